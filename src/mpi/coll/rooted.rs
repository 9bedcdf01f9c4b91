//! Moving data from a root, or to it.

use std::ops::Range;

use smallvec::SmallVec;

use super::blocks::{Blocks, Bundle};
use super::call::Call;
use super::scratch::{Piece, Scratch, segments};
use super::tree::{Links, Tree};
use crate::datatype::{Sink, Source};
use crate::mpi::Result;

pub async fn bcast_tree(call: &mut Call<'_>, buffer: Sink, root: u32) -> Result<()> {
    let (tree, source) = (Tree::new(call.rank(), call.size(), root), buffer.as_source());
    if let Some(parent) = tree.parent {
        call.receive(parent, buffer).await?;
    }
    let mut round = call.round();
    tree.children.iter().try_for_each(|child| round.send(child.start, &source))?;
    round.complete().await
}

/// A rank passes on one segment while it receives the next.
pub async fn bcast_pipelined(
    call: &mut Call<'_>,
    buffer: Sink,
    links: Links,
    segment: u64,
) -> Result<()> {
    let mut last: Option<Piece<'_>> = None;
    for bytes in segments(buffer.len(), segment).map(Some).chain([None]) {
        let next = bytes.map(|bytes| Piece::new(&buffer, bytes)).transpose()?;
        let mut round = call.round();
        if let Some(source) = last.as_ref().map(|last| last.sink().as_source()) {
            links.children.iter().flatten().try_for_each(|&child| round.send(child, &source))?;
        }
        match (&next, links.parent) {
            (Some(next), Some(parent)) => round.receive(parent, next.sink())?,
            (Some(next), None) => next.pack(),
            (None, _) => {}
        }
        round.complete().await?;
        if let Some(next) = next.as_ref().filter(|_| links.parent.is_some() && round.is_sound()) {
            next.unpack();
        }
        drop(round);
        last = next;
    }
    Ok(())
}

/// For equal blocks. Only the root uses `blocks`, and only its `send` may be `None`.
pub async fn gather_tree(
    call: &mut Call<'_>,
    send: Option<Source>,
    blocks: Blocks<'_>,
    root: u32,
) -> Result<()> {
    let tree = Tree::new(call.rank(), call.size(), root);
    let Some(parent) = tree.parent else {
        let (bundles, own) = (bundles(&blocks, &tree)?, blocks.sink(root)?);
        let mut round = call.round();
        for (child, bundle) in tree.children.iter().zip(&bundles) {
            round.receive(child.start, bundle.sink())?;
        }
        send.inspect(|send| round.copy(send, &own));
        round.complete().await?;
        return bundles.iter().filter(|_| round.is_sound()).try_for_each(Bundle::unpack);
    };
    let send = send.unwrap_or(Source::empty());
    if tree.children.is_empty() {
        return call.send(parent, &send).await;
    }
    let relay = Relay::new(&tree, send.len())?;
    let mut round = call.round();
    tree.children.iter().try_for_each(|child| round.receive(child.start, relay.of(child)))?;
    relay.own().copy_from(&send);
    round.complete().await?;
    round.send(parent, &relay.of(&tree.ranks).as_source())?;
    round.complete().await
}

/// For equal blocks. Only the root uses `blocks`, and only its `receive` may be `None`.
pub async fn scatter_tree(
    call: &mut Call<'_>,
    blocks: Blocks<'_>,
    receive: Option<Sink>,
    root: u32,
) -> Result<()> {
    let tree = Tree::new(call.rank(), call.size(), root);
    let Some(parent) = tree.parent else {
        let (bundles, own) = (bundles(&blocks, &tree)?, blocks.source(root)?);
        let mut round = call.round();
        for (child, bundle) in tree.children.iter().zip(&bundles) {
            round.send(child.start, &bundle.pack()?)?;
        }
        receive.inspect(|receive| round.copy(&own, receive));
        return round.complete().await;
    };
    let receive = receive.unwrap_or(Sink::empty());
    if tree.children.is_empty() {
        return call.receive(parent, receive).await;
    }
    let relay = Relay::new(&tree, receive.len())?;
    call.receive(parent, relay.of(&tree.ranks)).await?;
    let mut round = call.round();
    for child in &tree.children {
        round.send(child.start, &relay.of(child).as_source())?;
    }
    if round.is_sound() {
        receive.copy_from(&relay.own().as_source());
    }
    round.complete().await
}

/// Every rank sends straight to the root, so only the root needs to know the sizes.
pub async fn gather_linear(
    call: &mut Call<'_>,
    send: Option<Source>,
    blocks: Blocks<'_>,
    root: u32,
) -> Result<()> {
    if call.rank() != root {
        return call.send(root, &send.unwrap_or(Source::empty())).await;
    }
    let mut round = call.round();
    for rank in (0..round.call().size()).filter(|&rank| rank != root) {
        round.receive(rank, blocks.sink(rank)?)?;
    }
    if let Some(send) = send {
        round.copy(&send, &blocks.sink(root)?);
    }
    round.complete().await
}

/// The root sends straight to every rank, so only it needs to know the sizes.
pub async fn scatter_linear(
    call: &mut Call<'_>,
    blocks: Blocks<'_>,
    receive: Option<Sink>,
    root: u32,
) -> Result<()> {
    if call.rank() != root {
        return call.receive(root, receive.unwrap_or(Sink::empty())).await;
    }
    let mut round = call.round();
    for rank in (0..round.call().size()).filter(|&rank| rank != root) {
        round.send(rank, &blocks.source(rank)?)?;
    }
    if let Some(receive) = receive {
        round.copy(&blocks.source(root)?, &receive);
    }
    round.complete().await
}

/// The root's blocks for each of its children.
fn bundles<'a>(blocks: &'a Blocks<'a>, tree: &Tree) -> Result<SmallVec<[Bundle<'a>; 8]>> {
    tree.children.iter().map(|child| blocks.bundle(child.clone(), tree.ranks.end)).collect()
}

/// The packed blocks of a subtree, on their way through its first rank.
struct Relay {
    scratch: Scratch,
    first: u32,
    block: u64,
}

impl Relay {
    fn new(tree: &Tree, block: u64) -> Result<Self> {
        let scratch = Scratch::new(block.saturating_mul(tree.ranks.len() as u64))?;
        Ok(Self { scratch, first: tree.ranks.start, block })
    }

    fn of(&self, ranks: &Range<u32>) -> Sink {
        let offset = |rank: u32| u64::from(rank - self.first) * self.block;
        self.scratch.part(offset(ranks.start)..offset(ranks.end))
    }

    fn own(&self) -> Sink {
        self.scratch.part(0..self.block)
    }
}
