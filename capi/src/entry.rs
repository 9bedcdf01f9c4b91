//! The frame around every exported function: it stops panics, and gives failures to error handlers.

use std::any::Any;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::c_int;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use crate::abi;
use crate::classes::Class;
use crate::fault::{Fault, Result, fault};
use crate::objects::{Comm, Reaction};
use crate::state;

/// How long a rank whose peer has died leaves it to the launcher, which knows why, to say so.
const LAUNCHER_GRACE: Duration = Duration::from_millis(1500);

thread_local! {
    /// The text of this thread's latest error of each class. Error codes are the classes
    /// themselves, because many programs compare them without calling `MPI_Error_class`.
    static LATEST: RefCell<BTreeMap<c_int, String>> = const { RefCell::new(BTreeMap::new()) };
}

/// The argument of a call that names the object whose error handler applies.
pub trait Owner: Copy {
    fn comm(self) -> Option<abi::Comm>;
}

impl Owner for () {
    fn comm(self) -> Option<abi::Comm> {
        None
    }
}

impl Owner for abi::Comm {
    fn comm(self) -> Option<abi::Comm> {
        Some(self)
    }
}

impl<T: Owner> Owner for *mut T {
    fn comm(self) -> Option<abi::Comm> {
        // SAFETY: the exports pass only an argument that is null or points to a handle.
        unsafe { self.as_ref() }?.comm()
    }
}

/// Runs the body of `function`, and returns its error code.
#[inline(always)]
pub fn enter(
    function: &'static &'static str,
    owner: impl Owner,
    body: impl FnOnce() -> Result,
) -> c_int {
    match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(())) => abi::MPI_SUCCESS,
        Ok(Err(fault)) => raise(function, owner, fault),
        Err(panic) => raise(function, owner, internal(panic)),
    }
}

#[cold]
#[inline(never)]
fn internal(panic: Box<dyn Any + Send>) -> Fault {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no reason given");
    fault!(MPI_ERR_INTERN, "{text}; this is a bug in Weft, please report it")
}

/// The user's handler runs last, with nothing held: it may call MPI or throw.
#[cold]
#[inline(never)]
fn raise(function: &&str, owner: impl Owner, fault: Fault) -> c_int {
    let (mut class, returned) = (fault.class(), fault.0.returned);
    let comm = owner.comm();
    match catch_unwind(move || report(function, comm, fault)) {
        // SAFETY: the user registered it as a handler for communicators.
        Ok(Some((handler, mut comm))) => unsafe { handler(&mut comm, &mut class) },
        Ok(None) => {}
        Err(_) => std::process::abort(),
    }
    returned
}

/// Records the error, and ends the job or returns the user's handler if there is one to call.
fn report(
    function: &str,
    comm: Option<abi::Comm>,
    fault: Fault,
) -> Option<(abi::Comm_errhandler_function, abi::Comm)> {
    let (class, returned) = (fault.class(), fault.0.returned);
    let text = format!("{function}: {}", fault.0.text);
    if returned != abi::MPI_SUCCESS {
        remember(returned, &text);
        remember(class, &text);
    }
    match Comm::responsible(fault.0.comm, comm).filter(|_| state::is_running()) {
        Some((_, Reaction::Return)) => None,
        Some((comm, Reaction::Call(handler))) => Some((handler, comm)),
        Some((_, Reaction::Abort)) | None => {
            if class == abi::MPI_ERR_PROC_ABORTED {
                std::thread::sleep(LAUNCHER_GRACE);
            }
            let name = Class::of(class).map_or("an unknown error code", |class| class.name);
            state::abort(class, &format!("failed in {text} ({name})"))
        }
    }
}

/// Keeps `text` for `MPI_Error_string`, unless the thread is ending.
pub fn remember(class: c_int, text: &str) {
    let _ = LATEST.try_with(|latest| latest.borrow_mut().insert(class, text.into()));
}

/// What this thread's latest error of the class was.
pub fn recall(class: c_int) -> Option<String> {
    LATEST.try_with(|latest| latest.borrow().get(&class).cloned()).ok()?
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::objects::Object;

    #[test]
    fn a_panic_becomes_an_internal_error() {
        let start = || {
            state::start(abi::MPI_THREAD_SINGLE)?;
            Comm::find(abi::MPI_COMM_WORLD, "comm")?.set_errhandler(abi::MPI_ERRORS_RETURN)
        };
        assert_eq!(enter(&"MPI_Init", (), start), abi::MPI_SUCCESS);
        let code = enter(&"MPI_Send", abi::MPI_COMM_WORLD, || panic!("index {}", 7));
        assert_eq!(code, abi::MPI_ERR_INTERN);
        assert!(recall(code).unwrap().starts_with("MPI_Send: index 7"));
    }
}
