//! Moving data from a root, or to it.

use std::ops::Range;

use super::blocks::Blocks;
use super::call::Call;
use super::scratch::Scratch;
use super::tree::Tree;
use crate::datatype::{Sink, Source};
use crate::mpi::{ErrorClass, Rank, Result};

pub async fn bcast(call: &mut Call<'_>, buffer: Sink, root: Rank) -> Result<()> {
    let tree = Tree::new(call.rank(), call.size(), call.root(root)?);
    let source = buffer.as_source();
    if let Some(parent) = tree.parent {
        call.receive(parent, buffer).await?;
    }
    let mut round = call.round();
    tree.children.iter().try_for_each(|child| round.send(child.start, &source))?;
    round.complete().await
}

pub async fn gather(
    call: &mut Call<'_>,
    send: Option<Source>,
    receive: Option<Blocks<'_>>,
    root: Rank,
) -> Result<()> {
    let tree = Tree::new(call.rank(), call.size(), call.root(root)?);
    let Some(parent) = tree.parent else {
        let blocks = roots_blocks(call, receive);
        let bundles = tree.children.iter().map(|child| blocks.bundle(child.clone()));
        let bundles = bundles.collect::<Result<Vec<_>>>()?;
        let own = blocks.sink(call.rank())?;
        let mut round = call.round();
        for (child, bundle) in tree.children.iter().zip(&bundles) {
            round.receive(child.start, bundle.sink())?;
        }
        send.inspect(|send| round.copy(send, &own));
        round.complete().await?;
        return if round.is_sound() {
            bundles.iter().try_for_each(|bundle| bundle.unpack())
        } else {
            Ok(())
        };
    };
    let send = not_in_place(call, send, Source::empty());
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

pub async fn scatter(
    call: &mut Call<'_>,
    send: Option<Blocks<'_>>,
    receive: Option<Sink>,
    root: Rank,
) -> Result<()> {
    let tree = Tree::new(call.rank(), call.size(), call.root(root)?);
    let Some(parent) = tree.parent else {
        let blocks = roots_blocks(call, send);
        let bundles = tree.children.iter().map(|child| blocks.bundle(child.clone()));
        let bundles = bundles.collect::<Result<Vec<_>>>()?;
        let own = blocks.source(call.rank())?;
        let mut round = call.round();
        for (child, bundle) in tree.children.iter().zip(&bundles) {
            round.send(child.start, &bundle.pack()?)?;
        }
        receive.inspect(|receive| round.copy(&own, receive));
        return round.complete().await;
    };
    let receive = not_in_place(call, receive, Sink::empty());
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

/// Only the root knows the sizes, so every rank sends straight to it.
pub async fn gatherv(
    call: &mut Call<'_>,
    send: Option<Source>,
    receive: Option<Blocks<'_>>,
    root: Rank,
) -> Result<()> {
    let (root, size) = (call.root(root)?, call.size());
    if call.rank() != root {
        let send = not_in_place(call, send, Source::empty());
        return call.send(root, &send).await;
    }
    let blocks = roots_blocks(call, receive);
    let mut round = call.round();
    for rank in (0..size).filter(|&rank| rank != root) {
        round.receive(rank, blocks.sink(rank)?)?;
    }
    if let Some(send) = send {
        round.copy(&send, &blocks.sink(root)?);
    }
    round.complete().await
}

/// Only the root knows the sizes, so it sends straight to every rank.
pub async fn scatterv(
    call: &mut Call<'_>,
    send: Option<Blocks<'_>>,
    receive: Option<Sink>,
    root: Rank,
) -> Result<()> {
    let (root, size) = (call.root(root)?, call.size());
    if call.rank() != root {
        let receive = not_in_place(call, receive, Sink::empty());
        return call.receive(root, receive).await;
    }
    let blocks = roots_blocks(call, send);
    let mut round = call.round();
    for rank in (0..size).filter(|&rank| rank != root) {
        round.send(rank, &blocks.source(rank)?)?;
    }
    if let Some(receive) = receive {
        round.copy(&blocks.source(root)?, &receive);
    }
    round.complete().await
}

fn roots_blocks<'a>(call: &mut Call<'_>, blocks: Option<Blocks<'a>>) -> Blocks<'a> {
    let Some(blocks) = blocks else {
        call.fault(ErrorClass::Buffer, "the root needs a buffer with a block for each rank");
        return Blocks::empty();
    };
    blocks.checked(call)
}

fn not_in_place<B>(call: &mut Call<'_>, buffer: Option<B>, empty: B) -> B {
    if buffer.is_none() {
        call.misplaced_in_place();
    }
    buffer.unwrap_or(empty)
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
