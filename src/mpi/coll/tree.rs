//! The trees that rooted collectives follow. In each, every subtree is a range of ranks whatever
//! the root, which keeps blocks in one piece and operands in order.

use std::cmp::Ordering;
use std::ops::Range;

use smallvec::SmallVec;

/// One rank's place in the tree for small data. The ranks are halved again and again, and each half
/// has a leader, which is the root in the half that holds it.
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

/// One rank's place in a tree for pipelines, which has at most one child on each side of a rank.
pub struct Links {
    pub parent: Option<u32>,
    pub children: [Option<u32>; 2],
}

impl Links {
    /// Each side's child is its middle rank.
    pub fn binary(rank: u32, size: u32, root: u32) -> Self {
        let middle =
            |ranks: &Range<u32>| (!ranks.is_empty()).then(|| ranks.start.midpoint(ranks.end));
        let (mut parent, mut node, mut sides) = (None, root, [0..root, root + 1..size]);
        while node != rank {
            let side = sides[usize::from(rank > node)].clone();
            (parent, node) = (Some(node), side.start.midpoint(side.end));
            sides = [side.start..node, node + 1..side.end];
        }
        Self { parent, children: sides.each_ref().map(middle) }
    }

    /// Each side's child is its nearest rank.
    pub fn chain(rank: u32, size: u32, root: u32) -> Self {
        let (before, after) = (rank.checked_sub(1), Some(rank + 1).filter(|&next| next < size));
        match rank.cmp(&root) {
            Ordering::Less => Self { parent: after, children: [before, None] },
            Ordering::Equal => Self { parent: None, children: [before, after] },
            Ordering::Greater => Self { parent: before, children: [None, after] },
        }
    }

    /// The same links, with every rank `by` further round a ring of `size`.
    pub fn rotated(self, by: u32, size: u32) -> Self {
        let rotate = |rank: Option<u32>| rank.map(|rank| (rank + by) % size);
        Self { parent: rotate(self.parent), children: self.children.map(rotate) }
    }
}
