//! The frame around every exported function: it stops panics, and gives failures to error handlers.

use std::any::Any;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::c_int;
use std::ops::Deref;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use weft::mpi::raw::{Entered, Name};

use crate::abi::{self, Handle};
use crate::classes::Class;
use crate::fault::{Fault, Result, fault};
use crate::objects::{Comm, Errhandler, File, Handled, Object, Reaction, Type};
use crate::{codes, state};

/// How long a rank whose peer has died leaves it to the launcher, which knows why, to say so.
const LAUNCHER_GRACE: Duration = Duration::from_millis(1500);

thread_local! {
    /// The text of this thread's latest error of each class. Error codes are the classes
    /// themselves, because many programs compare them without calling `MPI_Error_class`.
    static LATEST: RefCell<BTreeMap<c_int, String>> = const { RefCell::new(BTreeMap::new()) };
}

/// The argument of a call that names the object whose error handler applies.
pub trait Owner: Copy {
    /// `None` if it names no object.
    fn reaction(self) -> Option<Reaction>;
}

impl Owner for () {
    fn reaction(self) -> Option<Reaction> {
        None
    }
}

impl<H: Handled> Owner for H {
    fn reaction(self) -> Option<Reaction> {
        self.for_errors().handler().ok()?.reaction(self.for_errors())
    }
}

/// The handler that a call is to give the object that it makes, and that kind's null handle.
impl<H: Handle> Owner for (abi::Errhandler, H) {
    fn reaction(self) -> Option<Reaction> {
        Errhandler::reaction(self.0, self.1)
    }
}

impl<T: Owner> Owner for *mut T {
    fn reaction(self) -> Option<Reaction> {
        // SAFETY: the exports pass only an argument that is null or points to a handle.
        unsafe { self.as_ref() }?.reaction()
    }
}

/// Begins a call that could not simply leave its name.
#[inline(never)]
pub fn begin(function: Name) -> Entered {
    Entered::exported(function, state::started_runtime())
}

/// Tells an observed call the datatypes of what it sends and receives. Either may be no handle.
pub fn declare(call: &Entered, send: abi::Datatype, receive: abi::Datatype) {
    let [send, receive] = [send, receive].map(|handle| Type::try_find(handle).map(Type::deref));
    call.declare(send, receive);
}

/// Tells an observed access to a window how many items it sends and receives.
pub fn count_items(call: &Entered, items: [(i64, abi::Datatype); 2]) {
    let [sent, received] = items.map(|(count, datatype)| {
        Type::try_find(datatype)?.packed_size(count.try_into().ok()?).ok()
    });
    call.count_bytes(sent.unwrap_or(0), received.unwrap_or(0));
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

/// All that a function does which exists only so that programs can be loaded.
#[cfg(mpich_abi)]
pub fn unsupported(function: &&str, owner: impl Owner) -> c_int {
    raise(
        function,
        owner,
        fault!(MPI_ERR_UNSUPPORTED_OPERATION, "Weft does not have this function"),
    )
}

/// Runs a function of the tool interface, which has codes of its own and no handlers.
pub fn enter_tool(body: impl FnOnce() -> Result) -> c_int {
    match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(())) => abi::MPI_SUCCESS,
        Ok(Err(fault)) if fault.0.is_reported => fault.0.returned,
        _ => abi::MPI_T_ERR_INVALID,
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
pub fn raise(function: &&str, owner: impl Owner, fault: Fault) -> c_int {
    let (mut code, mut returned) = (fault.class(), fault.0.returned);
    if fault.0.is_reported {
        return returned;
    }
    let report = || report(function, reaction(fault.0.comm, owner), &fault);
    match catch_unwind(AssertUnwindSafe(report)) {
        Ok(Reaction::Call(handler, object)) => {
            handler(object, &mut code);
            if returned == fault.class() {
                returned = code;
            }
        }
        Ok(_) => {}
        Err(_) => std::process::abort(),
    }
    returned
}

/// The handler of the failed request's communicator, or else of the call's object, or else the one
/// for other errors. Outside the world model there is none for those.
fn reaction(of_request: Option<abi::Comm>, of_call: impl Owner) -> Reaction {
    of_request
        .and_then(|comm| comm.reaction().or_else(|| Comm::reaction_of_freed(comm)))
        .or_else(|| File::reaction_of_label(of_request?.bits()))
        .or_else(|| abi::Win::from_bits(of_request?.bits() as u32).reaction())
        .or_else(|| of_call.reaction())
        .or_else(|| Comm::for_other_errors().reaction())
        .unwrap_or(Reaction::Abort)
}

/// Records the error, and ends the job if that is the reaction.
fn report(function: &str, reaction: Reaction, fault: &Fault) -> Reaction {
    let (code, returned) = (fault.class(), fault.0.returned);
    let text = format!("{function}: {}", fault.0.text);
    if returned != abi::MPI_SUCCESS {
        remember(returned, &text);
        remember(code, &text);
    }
    let class = codes::class_of(code);
    match reaction {
        Reaction::Return | Reaction::Call(..) => reaction,
        Reaction::Abort => {
            if class == Some(abi::MPI_ERR_PROC_ABORTED) {
                std::thread::sleep(LAUNCHER_GRACE);
            }
            // The low byte of any other code might make an exit status of 0.
            let known = class.and_then(Class::of);
            let status = class.filter(|_| known.is_some()).unwrap_or(abi::MPI_ERR_OTHER);
            let name = known.map_or("an error class of the program's", |class| class.name);
            state::abort(status, &format!("failed in {text} ({name})"))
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

    #[test]
    fn a_panic_becomes_an_internal_error() {
        let start = || {
            state::start(abi::MPI_THREAD_SINGLE)?;
            abi::MPI_COMM_WORLD.set_handler(abi::MPI_ERRORS_RETURN)
        };
        assert_eq!(enter(&"MPI_Init", (), start), abi::MPI_SUCCESS);
        let code = enter(&"MPI_Send", abi::MPI_COMM_WORLD, || panic!("index {}", 7));
        assert_eq!(code, abi::MPI_ERR_INTERN);
        assert!(recall(code).unwrap().starts_with("MPI_Send: index 7"));
    }
}
