//! The tree that rooted collectives follow.
//!
//! The ranks are halved again and again. Each half has a leader, which is the root in the half that
//! holds it. So every subtree is a range of ranks whatever the root, which keeps blocks in one
//! piece and operands in order.

use std::ops::Range;

use smallvec::SmallVec;

/// One rank's place in the tree.
pub struct Tree {
    pub parent: Option<u32>,
    /// This rank and all below it. Unless it is the root, it is the first.
    pub ranks: Range<u32>,
    /// The ranks under each child, which is the first of them. The largest comes first.
    pub children: SmallVec<[Range<u32>; 8]>,
}

impl Tree {
    #[inline]
    pub fn new(rank: u32, size: u32, root: u32) -> Self {
        let mut tree = Self { parent: None, ranks: 0..size, children: SmallVec::new() };
        let (mut ranks, mut leader) = (0..size, root);
        while ranks.len() > 1 {
            let middle = ranks.start + (ranks.end - ranks.start).div_ceil(2);
            let (low, high) = (ranks.start..middle, middle..ranks.end);
            let (kept, given) = if leader < middle { (low, high) } else { (high, low) };
            if rank == leader {
                tree.children.push(given.clone());
            } else if rank == given.start {
                (tree.parent, tree.ranks) = (Some(leader), given.clone());
            }
            (leader, ranks) =
                if given.contains(&rank) { (given.start, given) } else { (leader, kept) };
        }
        tree
    }
}
