//! `WEFT_CHECK`: finds mistakes that usually pass in silence. `docs/checking.md` lists them.
//!
//! Every send is synchronous, and a [`Note`] of its [types](content) goes ahead of it. The engine
//! keeps notes and the program's requests in a [`Ledger`]. Every collective begins with an
//! [`Agreement`].

mod agreement;
mod content;
mod findings;
mod ledger;
mod note;
mod overlap;

use super::{Communicator, calls};
pub(crate) use agreement::{Agreement, Buffer, Traffic};
pub(crate) use findings::{fail_at_exit, mention_held_send};
pub(crate) use ledger::{Ledger, Stage, Watched};
pub(crate) use note::Note;

/// This thread's call, by name.
pub(crate) fn call_name() -> &'static str {
    calls::current().unwrap_or("MPI_Unnamed")
}

/// What findings call a communicator.
pub(crate) fn name_of(comm: &Communicator) -> String {
    match comm.name() {
        name if name == "MPI_COMM_WORLD" || name == "MPI_COMM_SELF" => name,
        name if !name.is_empty() => format!("{name:?}"),
        _ if call_name().starts_with("MPI_File_") && call_name() != "MPI_File_open" => {
            "a file".into()
        }
        _ if matches!(call_name(), "MPI_Win_fence" | "MPI_Win_free") => "a window".into(),
        _ if comm.is_inter() => format!("an intercommunicator (as its rank {})", comm.rank()),
        _ => format!("a communicator (as its rank {} of {})", comm.rank(), comm.size()),
    }
}
