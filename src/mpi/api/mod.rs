//! The safe API: lifetimes and ownership around [`raw`](super::raw).

#[allow(unsafe_code)]
mod blocking;
#[allow(unsafe_code)]
mod collective;
mod collectives;
mod constructors;
#[allow(unsafe_code)]
mod data;
#[allow(unsafe_code)]
mod file;
mod handler;
mod library;
mod lists;
#[allow(unsafe_code)]
mod memory;
pub mod ops;
#[allow(unsafe_code)]
mod owned;
#[allow(unsafe_code)]
mod reductions;
#[allow(unsafe_code)]
mod scope;
mod threads;
#[allow(unsafe_code)]
mod window;

pub use blocking::Message;
pub use collective::Collective;
pub use data::{Buffer, Data, View};
pub use file::File;
pub(crate) use handler::HandlerSlot;
pub(super) use library::end_job_unless_joined;
pub use library::{Builder, Mpi};
pub use lists::{Waitable, test_all, test_any, test_some, wait_all, wait_any, wait_some};
pub use memory::Memory;
pub use owned::{Failed, Persistent, Request};
pub use scope::{Pending, Scope};
pub use window::{Target, Window};

/// Runs a call during which the engine knows of a user's buffer. Should it panic, as a backend
/// from another crate may, nothing says who still uses the buffer, so it must never be freed.
#[inline(always)]
fn abort_on_panic<R>(call: impl FnOnce() -> R) -> R {
    struct Guard;
    impl Drop for Guard {
        fn drop(&mut self) {
            eprintln!("weft: aborting, since a panic left a message buffer in use");
            std::process::abort();
        }
    }
    let guard = Guard;
    let result = call();
    std::mem::forget(guard);
    result
}
