//! What an `MPI_Comm` names.

use std::collections::VecDeque;
use std::ffi::c_int;
use std::ops::Deref;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use weft::mpi::Communicator;
use weft::mpi::raw::Started;

use super::name::Name;
use super::{Attached, Attributes, Cached, Handled, Object, Reaction, Value};
use crate::abi::{self, Handle};
use crate::args::Out;
use crate::codes;
use crate::fault::Result;
use crate::state::{self, lock};

/// Whether the program has given `MPI_COMM_SELF` an error handler.
static SELF_HAS_HANDLER: AtomicBool = AtomicBool::new(false);

/// The error handlers of the communicators that were freed last, newest first.
static FREED: Mutex<VecDeque<(abi::Comm, Attached)>> = Mutex::new(VecDeque::new());
const REMEMBERED: usize = 1024;

/// In a spawned job, until it is freed.
static PARENT: Mutex<Option<abi::Comm>> = Mutex::new(None);

pub struct Comm {
    communicator: Communicator,
    handle: abi::Comm,
    errhandler: Attached,
    attributes: Attributes<abi::Comm>,
    pub name: Name,
}

impl Comm {
    fn new(communicator: Communicator, handle: abi::Comm, errhandler: Attached) -> Self {
        communicator.set_label(handle.bits() as u32);
        let name = Name::new(handle.name().unwrap_or_default());
        Self { communicator, handle, errhandler, attributes: Attributes::default(), name }
    }

    pub fn define_all(started: &Started) -> Result {
        for (handle, communicator) in
            [(abi::MPI_COMM_WORLD, &started.world), (abi::MPI_COMM_SELF, &started.own)]
        {
            Self::new(
                communicator.clone(),
                handle,
                Attached::new::<abi::Comm>(abi::MPI_ERRORS_ARE_FATAL)?,
            )
            .define(handle);
        }
        Ok(())
    }

    pub fn define_parent(communicator: Communicator) -> Result {
        communicator.set_name("MPI_COMM_PARENT");
        let handle = Self::adopt(communicator, abi::MPI_ERRORS_ARE_FATAL)?;
        *lock(&PARENT) = Some(handle);
        Self::find(handle, "parent")?.name.set(b"MPI_COMM_PARENT")
    }

    pub fn parent() -> Option<abi::Comm> {
        *lock(&PARENT)
    }

    /// Gives a handle to a communicator made from this one, whose error handler it inherits.
    pub fn derive(&self, communicator: Communicator) -> Result<abi::Comm> {
        let errhandler = self.errhandler.share()?;
        Self::register_with(|handle| Self::new(communicator, handle, errhandler))
    }

    /// Hands the caller a duplicate of this communicator, and runs the copy callbacks.
    pub fn store_duplicate(&self, place: Out<abi::Comm>, duplicate: Communicator) -> Result {
        place.set(self.derive(duplicate)?);
        Self::copy_attributes(self.handle, place)
    }

    /// Gives a handle to a communicator that starts with this error handler.
    pub fn adopt(communicator: Communicator, errhandler: abi::Errhandler) -> Result<abi::Comm> {
        let errhandler = Attached::new::<abi::Comm>(errhandler)?;
        Self::register_with(|handle| Self::new(communicator, handle, errhandler))
    }

    /// Frees a handle. Requests that outlive it still get its error handler.
    pub fn free(place: Out<abi::Comm>) -> Result {
        let Self { handle, errhandler, .. } = Self::retire(place)?;
        lock(&PARENT).take_if(|parent| *parent == handle);
        let mut freed = lock(&FREED);
        freed.truncate(REMEMBERED - 1);
        freed.push_front((handle, errhandler));
        Ok(())
    }

    /// Ends the world model's handles.
    pub fn withdraw_all() {
        for handle in [abi::MPI_COMM_WORLD, abi::MPI_COMM_SELF] {
            Self::table().withdraw(handle.bits());
        }
    }

    /// The reaction of a communicator that was freed while it had requests.
    pub fn reaction_of_freed(handle: abi::Comm) -> Option<Reaction> {
        lock(&FREED).iter().find(|freed| freed.0 == handle)?.1.reaction(handle)
    }

    /// Errors of no object belong to `MPI_COMM_SELF` since MPI 4.0, but older programs set only the
    /// world's handler.
    pub fn for_other_errors() -> abi::Comm {
        let own = SELF_HAS_HANDLER.load(Ordering::Relaxed);
        if own { abi::MPI_COMM_SELF } else { abi::MPI_COMM_WORLD }
    }
}

impl Handled for abi::Comm {
    fn handler<'call>(self) -> Result<&'call Attached> {
        Ok(&Comm::find(self, "comm")?.errhandler)
    }

    fn set_handler(self, errhandler: abi::Errhandler) -> Result {
        self.handler()?.replace(Attached::new::<Self>(errhandler)?);
        SELF_HAS_HANDLER.fetch_or(self == abi::MPI_COMM_SELF, Ordering::Relaxed);
        Ok(())
    }
}

impl Cached for Comm {
    const ARGUMENT: &str = "comm";

    fn attributes(&self) -> &Attributes<abi::Comm> {
        &self.attributes
    }

    /// Every communicator has them.
    fn predefined_attribute(&self, key: c_int) -> Option<Option<Value>> {
        let process = state::process().ok()?;
        Some(Some(Value::integer::<c_int>(match key {
            abi::MPI_TAG_UB => &process.tag_limit,
            abi::MPI_APPNUM => &process.app_number,
            abi::MPI_HOST => &abi::MPI_PROC_NULL,
            abi::MPI_IO => &abi::MPI_ANY_SOURCE,
            abi::MPI_WTIME_IS_GLOBAL => &0,
            abi::MPI_LASTUSEDCODE => return Some(Some(Value::integer(&codes::LAST_CLASS))),
            abi::MPI_UNIVERSE_SIZE => {
                return Some(process.universe_size.as_ref().map(Value::integer));
            }
            _ => return None,
        })))
    }
}

impl Deref for Comm {
    type Target = Communicator;

    #[inline(always)]
    fn deref(&self) -> &Communicator {
        &self.communicator
    }
}
