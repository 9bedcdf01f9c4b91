//! What the ranks of a file have in common: the shared pointer, and the lock of atomic mode.
//!
//! Both are atomics in shared memory if every rank can map it. Otherwise a task of rank 0 keeps them.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64};

use super::post::Line;
use super::team::Team;
use crate::memory::{MemoryKey, SharedMemory};
use crate::mpi::engine::context::Channel;
use crate::mpi::engine::observer::Cause;
use crate::mpi::{Communicator, Rank, Result};
use crate::status::record::Kind;

pub struct Keeper {
    comm: Communicator,
    place: Place,
}

enum Place {
    Private(Words),
    Mapped(SharedMemory),
    /// With the number of questions asked so far.
    Served(AtomicU32),
}

#[derive(Default)]
#[repr(C)]
struct Words {
    pointer: AtomicU64,
    locked: AtomicU64,
    waiters: AtomicU64,
}

/// A question is one of these, a value, and the tag for the answer.
const ADD: u64 = 0;
const SWAP: u64 = 1;
const LOCK: u64 = 2;
const UNLOCK: u64 = 3;
const LEAVE: u64 = 4;

const QUESTION_TAG: u32 = 0;

impl Keeper {
    /// Collective. The pointer starts at 0.
    pub fn new(team: &Team) -> Result<Self> {
        let comm = team.comm.clone();
        let place = if comm.size() == 1 {
            Place::Private(Words::default())
        } else if let Some(memory) = map_everywhere(team)? {
            Place::Mapped(memory)
        } else {
            if comm.rank() == 0 {
                let own = comm.clone();
                // It fails only with the library, and then so does every question.
                comm.runtime().detach(async move { drop(serve(&own).await) });
            }
            Place::Served(AtomicU32::new(0))
        };
        Ok(Self { comm, place })
    }

    /// Moves the pointer on, and returns where it was. Calls take effect in the order of their
    /// first polls.
    pub async fn advance(&self, etypes: u64) -> Result<u64> {
        match self.words() {
            Ok(words) => Ok(words.pointer.fetch_add(etypes, SeqCst)),
            Err(asked) => self.ask(asked, ADD, etypes).await,
        }
    }

    /// Sets the pointer, and returns where it was.
    pub async fn swap(&self, position: u64) -> Result<u64> {
        match self.words() {
            Ok(words) => Ok(words.pointer.swap(position, SeqCst)),
            Err(asked) => self.ask(asked, SWAP, position).await,
        }
    }

    pub async fn lock(&self) -> Result<()> {
        let words = match self.words() {
            Ok(words) => words,
            Err(asked) => return self.ask(asked, LOCK, 0).await.map(drop),
        };
        while words.locked.swap(1, SeqCst) != 0 {
            words.waiters.fetch_add(1, SeqCst);
            let cause = Some(Cause::new(&self.comm, Kind::Answer, 0));
            let freed = self.comm.runtime().until(cause, || words.locked.load(SeqCst) == 0).await;
            words.waiters.fetch_sub(1, SeqCst);
            freed?;
        }
        Ok(())
    }

    pub async fn unlock(&self) -> Result<()> {
        let Ok(words) = self.words() else { return tell(&self.comm, [UNLOCK, 0, 0]).await };
        words.locked.store(0, SeqCst);
        if words.waiters.load(SeqCst) != 0 {
            self.comm.runtime().wake_all(&self.comm);
            // For this rank's other threads.
            self.comm.runtime().driver.advance();
        }
        Ok(())
    }

    fn words(&self) -> Result<&Words, &AtomicU32> {
        match &self.place {
            Place::Private(words) => Ok(words),
            // SAFETY: the memory is aligned and long enough, and all ranks use it only as `Words`.
            Place::Mapped(memory) => Ok(unsafe { &*memory.as_ptr().cast() }),
            Place::Served(asked) => Err(asked),
        }
    }

    async fn ask(&self, asked: &AtomicU32, verb: u64, value: u64) -> Result<u64> {
        let tag = 1 + asked.fetch_add(1, Relaxed) % (1 << 30);
        let answer = line(&self.comm, tag).receive_list::<u64>(0.into(), 1)?;
        tell(&self.comm, [verb, value, tag.into()]).await?;
        Ok(answer.delivered().await?[0])
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        if matches!(self.place, Place::Served(_)) && self.comm.runtime().check_alive().is_ok() {
            let comm = self.comm.clone();
            self.comm.runtime().detach(async move { drop(tell(&comm, [LEAVE, 0, 0]).await) });
        }
    }
}

/// Memory that all ranks have mapped, or `None` on all.
fn map_everywhere(team: &Team) -> Result<Option<SharedMemory>> {
    let (comm, runtime) = (team.comm, team.comm.runtime());
    let domains = runtime.block_on(team.share(runtime.memory_domain().unwrap_or(0)))?;
    if domains.iter().any(|&domain| domain == 0 || domain != domains[0]) {
        return Ok(None);
    }
    let create = || {
        let memory = SharedMemory::create(size_of::<Words>()).ok()?;
        (1..comm.size()).try_for_each(|rank| runtime.grant_memory(comm, rank, &memory)).ok()?;
        Some(memory)
    };
    let created = (comm.rank() == 0).then(create).flatten();
    let key = created.as_ref().map_or(MemoryKey::NONE, SharedMemory::key);
    let key = runtime.block_on(team.share(key))?[0];
    if key == MemoryKey::NONE {
        return Ok(None);
    }
    let memory = created.or_else(|| runtime.map_memory(key).ok());
    let mapped = runtime.block_on(team.share(u8::from(memory.is_some())))?;
    Ok(memory.filter(|_| !mapped.contains(&0)))
}

fn line(comm: &Communicator, tag: u32) -> Line<'_> {
    Line { comm, channel: Channel::PointToPoint, tag }
}

async fn tell(comm: &Communicator, question: [u64; 3]) -> Result<()> {
    line(comm, QUESTION_TAG).send_list(0, question.to_vec())?.delivered().await.map(drop)
}

/// Answers questions until every rank has left.
async fn serve(comm: &Communicator) -> Result<()> {
    // The first in the queue holds the lock.
    let (mut pointer, mut queue, mut present) = (0_u64, VecDeque::new(), comm.size());
    while present > 0 {
        let question = line(comm, QUESTION_TAG).receive_list::<[u64; 3]>(Rank::ANY, 1)?;
        let (question, status) = question.with_status().await?;
        let ([verb, value, tag], before) = (question[0], pointer);
        let asker = (status.source.get().unwrap_or(0), tag as u32);
        let answered = match verb {
            ADD | SWAP => {
                pointer = if verb == ADD { pointer.wrapping_add(value) } else { value };
                Some(asker)
            }
            LOCK => {
                queue.push_back(asker);
                Some(asker).filter(|_| queue.len() == 1)
            }
            UNLOCK => queue.pop_front().and(queue.front().copied()),
            _ => {
                present -= 1;
                None
            }
        };
        if let Some((rank, tag)) = answered {
            line(comm, tag).send_list(rank, vec![before])?.delivered().await?;
        }
    }
    Ok(())
}
