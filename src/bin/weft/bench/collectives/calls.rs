//! The collectives that are measured: their buffers, one call of each, and its right answer.

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use serde::Serialize;
use weft::mpi::{Communicator, ops};
use zerocopy::{FromZeros, IntoBytes};

use crate::output;

const ROOT: u32 = 0;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Collective {
    Barrier,
    Broadcast,
    Reduce,
    Allreduce,
    Gather,
    Scatter,
    Allgather,
    Alltoall,
}

impl Collective {
    pub fn label(self) -> &'static str {
        match self {
            Self::Barrier => "barrier",
            Self::Broadcast => "broadcast",
            Self::Reduce => "reduce",
            Self::Allreduce => "allreduce",
            Self::Gather => "gather",
            Self::Scatter => "scatter",
            Self::Allgather => "allgather",
            Self::Alltoall => "alltoall",
        }
    }

    /// How many blocks the busiest of `ranks` sends and receives.
    fn blocks(self, ranks: usize) -> (usize, usize) {
        match self {
            Self::Barrier => (0, 0),
            Self::Broadcast | Self::Reduce => (0, 1),
            Self::Allreduce => (1, 1),
            Self::Gather | Self::Allgather => (1, ranks),
            Self::Scatter => (ranks, 1),
            Self::Alltoall => (ranks, ranks),
        }
    }

    /// The most bytes that a rank needs, with as much again as it receives for the library.
    pub fn footprint(self, size: u64, ranks: usize) -> u64 {
        let (sent, received) = self.blocks(ranks);
        size.saturating_mul((sent + 2 * received) as u64)
    }

    fn is_reduction(self) -> bool {
        matches!(self, Self::Reduce | Self::Allreduce)
    }
}

/// One rank's part in a collective with blocks of one size.
pub struct Call<'a> {
    world: &'a Communicator,
    collective: Collective,
    size: usize,
    /// Reductions see these as numbers, and the others as bytes.
    outbox: Vec<f64>,
    inbox: Vec<f64>,
    gathered: Vec<u8>,
}

impl<'a> Call<'a> {
    pub fn new(world: &'a Communicator, collective: Collective, size: u64) -> Result<Self> {
        let (sent, received) = match collective.blocks(world.size() as usize) {
            (sent, _) if collective == Collective::Gather => (sent, 0),
            (_, received) if collective == Collective::Scatter && world.rank() != ROOT => {
                (0, received)
            }
            blocks => blocks,
        };
        let allocate = |blocks: usize| {
            let bytes = usize::try_from(size).ok().and_then(|size| size.checked_mul(blocks));
            let numbers = bytes.and_then(|bytes| f64::new_vec_zeroed(bytes.div_ceil(8)).ok());
            numbers.with_context(|| {
                format!("cannot allocate memory for blocks of size {}", output::size(size))
            })
        };
        let (outbox, inbox) = (allocate(sent)?, allocate(received)?);
        let mut call =
            Self { world, collective, size: size as usize, outbox, inbox, gathered: Vec::new() };
        call.fill();
        Ok(call)
    }

    #[inline]
    pub fn run(&mut self) -> Result<()> {
        let Self { world, size, outbox, inbox, .. } = self;
        let (one, all) = (..*size, ..*size * world.size() as usize);
        let sent = outbox.as_bytes();
        match self.collective {
            Collective::Barrier => world.barrier()?,
            Collective::Broadcast => world.broadcast(&mut inbox.as_mut_bytes()[one], ROOT)?,
            Collective::Reduce => world.reduce(inbox, ops::Sum, ROOT)?,
            Collective::Allreduce => world.allreduce_into(outbox, inbox, ops::Sum)?,
            Collective::Gather => {
                self.gathered = Vec::new();
                self.gathered = world.gather(&sent[one], ROOT)?.unwrap_or_default();
            }
            Collective::Scatter => {
                let sent = sent.get(all).unwrap_or_default();
                world.scatter(sent, &mut inbox.as_mut_bytes()[one], ROOT)?;
            }
            Collective::Allgather => {
                world.allgather_into(&sent[one], &mut inbox.as_mut_bytes()[all])?;
            }
            Collective::Alltoall => world.alltoall(&sent[all], &mut inbox.as_mut_bytes()[all])?,
        }
        Ok(())
    }

    /// Makes one more call from fresh buffers, and checks all that this rank gets.
    pub fn verify(&mut self) -> Result<()> {
        self.fill();
        self.run()?;
        let wrong = self.first_wrong();
        ensure!(
            wrong.is_none(),
            "the {} of size {} gave wrong data on rank {}, at offset {}",
            self.collective.label(),
            output::size(self.size as u64),
            self.world.rank(),
            wrong.unwrap_or_default(),
        );
        Ok(())
    }

    fn fill(&mut self) {
        let rank = self.world.rank() as usize;
        self.inbox.fill(0.0);
        let sent = match self.collective {
            Collective::Broadcast if rank == ROOT as usize => &mut self.inbox,
            Collective::Reduce => &mut self.inbox,
            _ => &mut self.outbox,
        };
        if self.collective.is_reduction() {
            sent.iter_mut().enumerate().for_each(|(index, one)| *one = number(rank + 1, index));
        } else {
            sent.as_mut_bytes().iter_mut().enumerate().for_each(|(at, one)| *one = byte(rank, at));
        }
    }

    fn first_wrong(&self) -> Option<usize> {
        let (rank, ranks) = (self.world.rank() as usize, self.world.size() as usize);
        let (root, size, inbox) = (ROOT as usize, self.size, self.inbox.as_bytes());
        // `origin` gives the rank and the offset that each byte must have come from.
        let check = |got: &[u8], len: usize, origin: &dyn Fn(usize) -> (usize, usize)| {
            (0..len).find(|&at| got.get(at) != Some(&byte(origin(at).0, origin(at).1)))
        };
        let in_rank_order = &|at| (at / size, at % size);
        match self.collective {
            Collective::Barrier => None,
            Collective::Reduce | Collective::Gather if rank != root => None,
            Collective::Reduce | Collective::Allreduce => {
                let is_wrong = |&at: &usize| self.inbox[at] != number(ranks * (ranks + 1) / 2, at);
                (0..self.inbox.len()).find(is_wrong).map(|index| index * 8)
            }
            Collective::Broadcast => check(inbox, size, &|at| (root, at)),
            Collective::Scatter => check(inbox, size, &|at| (root, rank * size + at)),
            Collective::Gather => check(&self.gathered, ranks * size, in_rank_order),
            Collective::Allgather => check(inbox, ranks * size, in_rank_order),
            Collective::Alltoall => {
                check(inbox, ranks * size, &|at| (at / size, rank * size + at % size))
            }
        }
    }
}

/// Whole, so that sums are exact in any order.
fn number(weight: usize, index: usize) -> f64 {
    (weight * (1 + index % 1021)) as f64
}

/// Never zero, which is what a buffer holds where nothing arrived.
fn byte(rank: usize, offset: usize) -> u8 {
    1 + ((rank * 37 + offset) % 251) as u8
}
