//! One-sided communication. `docs/rma.md` describes it.
//!
//! A [`Window`] checks each [access], and then makes it [directly](direct) where the target's
//! memory is mapped, or else by [messages](remote), which the target's [agent] obeys.

#[allow(unsafe_code)]
mod access;
#[allow(unsafe_code)]
mod agent;
#[allow(unsafe_code)]
mod control;
#[allow(unsafe_code)]
mod create;
#[allow(unsafe_code)]
mod direct;
#[allow(unsafe_code)]
mod dynamic;
mod epochs;
#[allow(unsafe_code)]
mod formula;
mod hints;
mod passive;
mod regions;
mod remote;
mod wire;

use std::mem::ManuallyDrop;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;

use super::engine::observer::Subject;
use super::engine::runtime::Runtime;
use super::{Communicator, Error, ErrorClass, Group, Info, Rank, Result};
use crate::status::record::{Kind as Awaited, Role};
pub use access::Target;
use control::Control;
pub use create::Backing;
use epochs::{Access, Epochs, Flag};
pub use formula::Update;
pub use passive::LockKind;

/// Memory that each rank of a group opens to the others. Any thread may use it.
///
/// If it is dropped without [`free`](Self::free), its memory stays open until the process ends,
/// since other ranks may still use it.
pub struct Window {
    /// A duplicate, which only the window uses.
    comm: Communicator,
    /// Names the window to this rank's agent.
    id: u32,
    flavor: Flavor,
    /// By rank.
    parts: Box<[Part]>,
    way: Way,
    /// `Some` if all ranks share memory.
    control: Option<Control>,
    epochs: Epochs,
    /// Set for good by the first load or store that is not atomic. From then on a flush fences.
    needs_fence: AtomicBool,
    attachments: Mutex<dynamic::Attachments>,
    hints: Mutex<Info>,
    holdings: ManuallyDrop<create::Holdings>,
}

/// How a window was made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flavor {
    /// `MPI_Win_create`
    Create,
    /// `MPI_Win_allocate`
    Allocate,
    /// `MPI_Win_allocate_shared`
    Shared,
    /// `MPI_Win_create_dynamic`
    Dynamic,
}

/// One rank's memory in a window.
#[derive(Clone, Copy, Debug)]
pub struct Segment {
    /// Its address in this process, if loads and stores reach it.
    pub address: Option<usize>,
    /// In bytes.
    pub size: u64,
    /// The bytes in one step of a displacement.
    pub unit: u64,
}

struct Part {
    segment: Segment,
    access: Flag<Access>,
}

/// How accumulates exclude each other. No two ways are atomic with each other, so all ranks of a
/// window use the same.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Way {
    /// The origin updates each element with the CPU's atomics.
    Atomics,
    /// The origin holds the target's latch, and so can use vector instructions.
    Latch,
    /// The target updates its own memory, under the engine's lock.
    Target,
}

impl Window {
    /// The ranks that made it.
    pub fn group(&self) -> &Group {
        self.comm.group()
    }

    /// This process's rank.
    pub fn rank(&self) -> u32 {
        self.comm.rank()
    }

    /// How it was made.
    pub fn flavor(&self) -> Flavor {
        self.flavor
    }

    /// This rank's memory. That of a dynamic window is empty, and at address 0.
    pub fn own_segment(&self) -> Segment {
        self.parts[self.rank() as usize].segment
    }

    /// `MPI_Win_shared_query`. [`Rank::NULL`] stands for the first rank with memory in reach.
    pub fn segment(&self, rank: Rank) -> Result<Segment> {
        if self.flavor == Flavor::Dynamic {
            let message = "a dynamic window has no memory of its own to ask about";
            return Err(Error::new(ErrorClass::RmaFlavor, message));
        }
        let mut all = self.parts.iter().map(|part| part.segment);
        Ok(match self.member(rank)? {
            Some(rank) => self.parts[rank as usize].segment,
            None => all
                .find(|segment| segment.size > 0 && segment.address.is_some())
                .unwrap_or(self.own_segment()),
        })
    }

    /// Sets what [`Error::label`] gives for this window's requests.
    pub fn set_label(&self, label: u32) {
        self.comm.set_label(label);
    }

    /// Sets what reports call it.
    pub fn show_as(&self, name: &str) {
        self.comm.describe(Role::Window, name);
    }

    /// Explains a wait for something of `rank`, or else of no rank in particular.
    #[inline(always)]
    fn subject<S>(&self, awaited: Awaited, rank: Option<u32>) -> impl Fn(&mut S) -> Subject {
        move |_| Subject::window(&self.comm, awaited, rank)
    }

    pub(crate) fn communicator(&self) -> &Communicator {
        &self.comm
    }

    #[inline(always)]
    fn runtime(&self) -> &Runtime {
        self.comm.runtime()
    }

    /// `None` for [`Rank::NULL`].
    #[inline(always)]
    fn member(&self, rank: Rank) -> Result<Option<u32>> {
        #[cold]
        fn stranger(rank: Rank, last: usize) -> Error {
            let message =
                format_args!("the target is {rank}, but the window has ranks 0 to {last}");
            Error::new(ErrorClass::Rank, message)
        }
        match rank.get() {
            Some(rank) if (rank as usize) < self.parts.len() => Ok(Some(rank)),
            _ if rank == Rank::NULL => Ok(None),
            _ => Err(stranger(rank, self.parts.len() - 1)),
        }
    }
}
