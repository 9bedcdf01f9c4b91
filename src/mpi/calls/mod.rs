//! The name of the MPI call that a thread is in.
//!
//! A thread-local costs a function call in a shared library. So a binding *favours* one thread,
//! whose calls only store their names in a static, and never clear them. Every other call holds an
//! [`Entered`].

mod frame;

use std::cell::Cell;
use std::marker::PhantomData;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicPtr, AtomicUsize};

use super::Communicator;
use super::engine::runtime::Runtime;
use crate::datatype::{Datatype, Primitive};
use crate::support::biased_lock::current_thread;
pub(crate) use frame::{Typing, Typings, count_bytes, declare, end_timing, typings, with_timing};

/// The standard's name of a function, such as `MPI_Send`, in one word.
pub type Name = &'static &'static str;

const NOBODY: usize = 0;

static FAVOURED: AtomicUsize = AtomicUsize::new(NOBODY);
/// The [`Name`] of the favoured thread's latest call.
static LATEST: AtomicPtr<&'static str> = AtomicPtr::new(std::ptr::null_mut());

thread_local! {
    static CURRENT: Cell<Option<Name>> = const { Cell::new(None) };
}

/// The call that this thread is in. Only code that runs within one may ask.
pub fn current() -> Option<&'static str> {
    let latest = || latest().filter(|_| is_favoured());
    CURRENT.get().or_else(latest).copied()
}

#[allow(unsafe_code)]
fn latest() -> Option<Name> {
    // SAFETY: it is null or a `Name`.
    unsafe { LATEST.load(Relaxed).as_ref() }
}

#[inline(always)]
fn set_latest(name: Name) {
    LATEST.store(std::ptr::from_ref(name).cast_mut(), Relaxed);
}

#[inline(always)]
fn is_favoured() -> bool {
    FAVOURED.load(Relaxed) == current_thread()
}

/// Favours this thread, or else none. It must then name every call that it makes.
pub fn favour(this_thread: bool) {
    FAVOURED.store(if this_thread { current_thread() } else { NOBODY }, Relaxed);
}

/// Names this thread's call if the thread is favoured, and says whether it is.
#[inline(always)]
pub fn name_if_favoured(name: Name) -> bool {
    let favoured = is_favoured();
    if favoured {
        set_latest(name);
    }
    favoured
}

/// Runs a user's function within a call. The calls that it makes have their own names.
pub(crate) fn call_back<R>(function: impl FnOnce() -> R) -> R {
    struct Resume(Option<Name>, Option<Name>);
    impl Drop for Resume {
        fn drop(&mut self) {
            CURRENT.set(self.0);
            self.1.into_iter().for_each(set_latest);
        }
    }
    let _resume = Resume(CURRENT.take(), latest().filter(|_| is_favoured()));
    function()
}

/// A call, which ends when this is dropped.
#[must_use]
pub struct Entered {
    /// The name to go back to, unless this call gave none.
    outer: Option<Option<Name>>,
    /// Whether it has a [`frame`].
    is_observed: bool,
    on_one_thread: PhantomData<*const ()>,
}

impl Entered {
    /// Stands for a part of another call.
    const PART: Self = Self { outer: None, is_observed: false, on_one_thread: PhantomData };

    /// A call that the program has made through a binding, on a thread that is not favoured.
    #[inline]
    pub fn exported(name: Name, runtime: Option<&Runtime>) -> Self {
        let observed = runtime.filter(|runtime| runtime.is_observed());
        observed.inspect(|runtime| frame::open(name, runtime));
        let outer = Some(CURRENT.replace(Some(name)));
        Self { outer, is_observed: observed.is_some(), on_one_thread: PhantomData }
    }

    /// Whether it is checked or profiled, and so is to be told of its arguments.
    #[inline]
    pub fn is_observed(&self) -> bool {
        self.is_observed
    }

    /// Gives the datatypes of what it sends and receives, which contiguous buffers do not keep.
    pub fn declare(&self, send: Option<&Datatype>, receive: Option<&Datatype>) {
        let [send, receive] = [send, receive].map(|it| Typing::Datatype(it.cloned()));
        declare(Typings { send, receive });
    }

    /// Counts the bytes of an access to a window, whose code is too short to spare the test.
    pub fn count_bytes(&self, sent: u64, received: u64) {
        count_bytes(sent, received);
    }

    /// A binding's call whose shortcut has declined, and which may have no name yet.
    #[inline]
    pub fn late(name: Name, comm: &Communicator) -> Self {
        if name_if_favoured(name) { Self::PART } else { comm.enter(name) }
    }
}

impl Drop for Entered {
    #[inline]
    fn drop(&mut self) {
        if let Some(outer) = self.outer {
            CURRENT.set(outer);
            if self.is_observed {
                frame::close();
            }
        }
    }
}

impl Communicator {
    /// Begins a call of the Rust API. Within another call, it is only a part of that.
    #[inline]
    pub(crate) fn enter(&self, name: Name) -> Entered {
        self.runtime().enter(name)
    }

    /// Gives the kinds of number that a call of the Rust API sends and receives.
    #[inline]
    pub(crate) fn declare(&self, [send, receive]: [fn() -> Option<Primitive>; 2]) {
        if self.runtime().is_checked() {
            declare(Typings { send: Typing::Values(send()), receive: Typing::Values(receive()) });
        }
    }
}

impl Runtime {
    /// See [`Communicator::enter`].
    #[inline]
    pub(crate) fn enter(&self, name: Name) -> Entered {
        if is_favoured() || CURRENT.get().is_some() {
            return Entered::PART;
        }
        Entered::exported(name, Some(self))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mpi::Mpi;

    #[test]
    fn a_call_keeps_its_name_around_its_parts_and_callbacks() {
        let mpi = Mpi::init().unwrap();
        let world = mpi.world();
        let call = world.enter(&"MPI_File_open");
        let part = world.enter(&"MPI_Comm_dup");
        assert_eq!(current(), Some("MPI_File_open"));
        drop(part);
        call_back(|| {
            let _nested = world.enter(&"MPI_Barrier");
            assert_eq!(current(), Some("MPI_Barrier"));
        });
        assert_eq!(current(), Some("MPI_File_open"));
        drop(call);
        assert_eq!(current(), None);
    }
}
