//! Which accesses are allowed when, and the epochs in which targets take part.

use std::marker::PhantomData;
use std::sync::atomic::Ordering::{Acquire, Release, SeqCst};
use std::sync::atomic::{AtomicU8, fence};
use std::sync::{Mutex, MutexGuard};

use super::agent::Agent;
use super::wire::Kind;
use super::{Awaited, Flavor, Subject, Target, Window};
use crate::mpi::{Error, ErrorClass, Group, Result};
use crate::support::lock;

/// A small enum that every access reads, and so without a lock.
pub struct Flag<T>(AtomicU8, PhantomData<T>);

macro_rules! flag {
    ($(#[$doc:meta])* $name:ident { $($(#[$about:meta])* $variant:ident,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
        pub enum $name {
            $($(#[$about])* $variant,)*
        }

        impl Flag<$name> {
            #[inline(always)]
            pub fn get(&self) -> $name {
                const ALL: &[$name] = &[$($name::$variant),*];
                let value = self.0.load(Acquire);
                $(if value == $name::$variant as u8 { return $name::$variant; })*
                ALL[0]
            }

            #[inline(always)]
            pub fn set(&self, value: $name) {
                self.0.store(value as u8, Release);
            }
        }
    };
}

/// The first variant.
impl<T> Default for Flag<T> {
    fn default() -> Self {
        Self(AtomicU8::new(0), PhantomData)
    }
}

flag! {
    /// This rank's right to one target, apart from fences.
    Access {
        Closed,
        Locking,
        AwaitingPost,
        Started,
        Shared,
        Exclusive,
        /// Locked by assertion alone.
        Unchecked,
    }
}

flag! {
    /// This rank's access epoch.
    Epoch {
        None,
        /// After a fence, which begins an epoch only if an access follows.
        Fenced,
        FenceInUse,
        Started,
        Locks,
        LockAll,
    }
}

impl Access {
    #[inline(always)]
    pub fn is_open(self) -> bool {
        self >= Self::Started
    }

    #[inline(always)]
    pub fn is_locked(self) -> bool {
        self >= Self::Shared
    }
}

#[derive(Default)]
pub struct Epochs {
    pub current: Flag<Epoch>,
    ledger: Mutex<Ledger>,
}

/// Held while an epoch changes, and never across a wait.
#[derive(Default)]
pub struct Ledger {
    pub locks: u32,
    /// Locks of [`Rank::NULL`](crate::mpi::Rank::NULL), which only allow flushes.
    pub null_locks: u32,
    targets: Vec<u32>,
    /// During an exposure epoch, its origins.
    origins: Option<Vec<u32>>,
}

impl Epochs {
    pub fn ledger(&self) -> MutexGuard<'_, Ledger> {
        lock(&self.ledger)
    }

    pub fn end_fence(&self) {
        if self.current.get() == Epoch::FenceInUse {
            self.current.set(Epoch::None);
        }
    }

    /// Notes an access that has passed its checks.
    #[inline(always)]
    pub fn note_access(&self) {
        if self.current.get() == Epoch::Fenced {
            self.current.set(Epoch::FenceInUse);
        }
    }

    /// Refuses to do `what` while an access epoch is open.
    pub fn check_none(&self, what: &str) -> Result<()> {
        let open = match self.current.get() {
            Epoch::None | Epoch::Fenced => return Ok(()),
            Epoch::FenceInUse => "accesses since the last fence are open; call a fence first",
            Epoch::Started => "an epoch has been started; complete it first",
            Epoch::Locks => "this rank holds locks; unlock them first",
            Epoch::LockAll => "this rank has locked all ranks; unlock them all first",
        };
        Err(out_of_turn(format_args!("cannot {what}: {open}")))
    }
}

impl Ledger {
    fn check_unexposed(&self, what: &str) -> Result<()> {
        let exposed = || format!("cannot {what}: the window is posted; wait for that epoch first");
        self.origins.as_ref().map_or(Ok(()), |_| Err(out_of_turn(exposed())))
    }
}

#[cold]
pub fn out_of_turn(message: impl std::fmt::Display) -> Error {
    Error::new(ErrorClass::RmaSync, message)
}

impl Window {
    /// Refuses an access outside an epoch. `rank` is the target's.
    #[inline(always)]
    pub(super) fn check_epoch(&self, target: Target<'_>, rank: u32) -> Result<()> {
        let open = self.parts[rank as usize].access.get().is_open();
        if open || matches!(self.epochs.current.get(), Epoch::Fenced | Epoch::FenceInUse) {
            return Ok(());
        }
        self.begin_access(rank, target.displacement)
    }

    #[inline(never)]
    fn begin_access(&self, rank: u32, displacement: i64) -> Result<()> {
        let part = &self.parts[rank as usize];
        if matches!(part.access.get(), Access::AwaitingPost | Access::Started) {
            self.await_post(rank)?;
        } else {
            let offset = i128::from(displacement) * i128::from(part.segment.unit);
            return Err(out_of_turn(format_args!(
                "no epoch is open for the access at offset {offset} in the window of rank {rank}, \
                 whose size is {} bytes; first call a fence, or lock or start that rank",
                part.segment.size
            )));
        }
        Ok(())
    }

    fn await_post(&self, rank: u32) -> Result<()> {
        let access = &self.parts[rank as usize].access;
        self.wait_for(Awaited::Post, Some(rank), |state| {
            // Another thread may have taken the post.
            if access.get() == Access::AwaitingPost {
                let posts = &mut state.contact(rank).posts;
                *posts = posts.checked_sub(1)?;
                access.set(Access::Started);
            }
            Some(())
        })
    }

    /// `MPI_Win_fence`. Unless it is the `last`, an epoch may follow.
    pub fn fence(&self, last: bool) -> Result<()> {
        let ledger = self.epochs.ledger();
        if self.epochs.current.get() != Epoch::FenceInUse {
            self.epochs.check_none("fence")?;
        }
        ledger.check_unexposed("fence")?;
        drop(ledger);
        // The others must not be left waiting because an access of this rank's failed.
        let settled = self.settle_all(true);
        fence(SeqCst);
        let met = self.comm.barrier();
        self.epochs.current.set(if last { Epoch::None } else { Epoch::Fenced });
        self.runtime().serve_once();
        settled.and(met)
    }

    /// `MPI_Win_post`
    pub fn post(&self, origins: &Group) -> Result<()> {
        let origins = self.ranks_of(origins)?;
        let mut ledger = self.epochs.ledger();
        ledger.check_unexposed("post")?;
        ledger.origins = Some(origins.clone());
        drop(ledger);
        fence(SeqCst);
        origins.into_iter().try_for_each(|rank| self.signal(rank, Kind::Posted, 0))
    }

    /// `MPI_Win_start`. It is the first access to each target that waits for its post.
    pub fn start(&self, targets: &Group) -> Result<()> {
        let targets = self.ranks_of(targets)?;
        let mut ledger = self.epochs.ledger();
        self.epochs.check_none("start an epoch")?;
        targets.iter().for_each(|&rank| self.parts[rank as usize].access.set(Access::AwaitingPost));
        ledger.targets = targets;
        self.epochs.current.set(Epoch::Started);
        Ok(())
    }

    /// `MPI_Win_complete`
    pub fn complete(&self) -> Result<()> {
        let mut ledger = self.epochs.ledger();
        if self.epochs.current.get() != Epoch::Started {
            return Err(out_of_turn("there is nothing to complete: no epoch has been started"));
        }
        let targets = std::mem::take(&mut ledger.targets);
        drop(ledger);
        // Targets obey in order. Only those of a dynamic window may have a refusal to report.
        let mut outcome = self.settle_all(self.flavor == Flavor::Dynamic);
        fence(SeqCst);
        for rank in targets {
            let told = self.await_post(rank).and_then(|()| self.signal(rank, Kind::Completed, 0));
            outcome = outcome.and(told);
            self.parts[rank as usize].access.set(Access::Closed);
        }
        self.epochs.current.set(Epoch::None);
        outcome.and(self.settle_all(false))
    }

    /// `MPI_Win_wait`
    pub fn wait(&self) -> Result<()> {
        let origins = self.origins()?;
        // The ledger is never held during a step, so a step may take it.
        let laggards = |agent: &mut Agent| {
            let mut ranks = self.epochs.ledger().origins.clone().unwrap_or_default();
            ranks.retain(|rank| !agent.state(self.id).completed.contains(rank));
            Subject::window(&self.comm, Awaited::Completion, ranks)
        };
        self.wait_explained(laggards, |state| (state.completed.len() >= origins).then_some(()))?;
        self.end_exposure(origins);
        Ok(())
    }

    /// `MPI_Win_test`
    pub fn test(&self) -> Result<bool> {
        let origins = self.origins()?;
        self.poll()?;
        let over = self.with_state(|state| state.completed.len() >= origins);
        if over {
            self.end_exposure(origins);
        }
        Ok(over)
    }

    fn origins(&self) -> Result<usize> {
        let unposted = || out_of_turn("there is nothing to wait for: the window is not posted");
        self.epochs.ledger().origins.as_ref().map(Vec::len).ok_or_else(unposted)
    }

    fn end_exposure(&self, origins: usize) {
        if self.epochs.ledger().origins.take().is_some() {
            self.with_state(|state| {
                drop(state.completed.drain(..origins.min(state.completed.len())))
            });
        }
        fence(SeqCst);
    }

    /// Fails if an epoch is open, without involving the other ranks.
    pub fn check_closed(&self) -> Result<()> {
        self.epochs.check_none("free the window")?;
        self.epochs.ledger().check_unexposed("free the window")
    }

    fn ranks_of(&self, group: &Group) -> Result<Vec<u32>> {
        let translate = |rank: u32| {
            group.translate(rank, self.group())?.ok_or_else(|| {
                let message = format_args!("rank {rank} of the group is not in the window");
                Error::new(ErrorClass::Group, message)
            })
        };
        (0..group.size()).map(translate).collect()
    }
}
