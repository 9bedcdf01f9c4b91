//! Joining other jobs. A root whose arguments are bad still takes part, so that its group fails too.

use std::borrow::Cow;
use std::cell::Cell;
use std::ffi::{OsStr, c_int};
use std::os::unix::ffi::OsStrExt;

use weft::mpi::raw::{self, Program};
pub use weft::mpi::raw::{accept, connect};
use weft::mpi::{self, Communicator, Info, Rank};

use super::constructors::{New, hand_over};
use crate::abi::{self, Handle};
use crate::args::{Out, Text, TextOut, Unmeasured, WordLists, Words};
use crate::fault::{Result, fault};
use crate::objects::{Comm, InfoObject, Object};
use crate::state::{process, runtime};
use crate::system;

type Codes = Unmeasured<Cell<c_int>>;

fn text(bytes: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(bytes)
}

pub fn open_port(_: Info, name: TextOut) -> Result {
    let longest = abi::MPI_MAX_PORT_NAME as usize - 1;
    name.set(raw::open_port(&process()?.runtime, longest)?, abi::MPI_MAX_PORT_NAME);
    Ok(())
}

pub fn close_port(name: &[u8]) -> Result {
    Ok(raw::close_port(&text(name))?)
}

pub fn at_port(
    meet: impl FnOnce(&Communicator, Rank, Option<(&str, &Info)>) -> mpi::Result<Communicator>,
    name: Text,
    hints: abi::Info,
    root: Rank,
    comm: &Comm,
    new: New,
) -> Result {
    let read = || -> Result<_> { Ok((text(name.get()?), InfoObject::hints(hints, "info")?)) };
    let given = (root == comm.rank()).then(read);
    let port = given.as_ref().and_then(|given| given.as_ref().ok());
    let made = meet(comm, root, port.map(|(name, hints)| (&**name, hints)));
    given.transpose()?;
    hand_over(comm, Some(made?), new)
}

pub fn comm_join(socket: c_int, new: New) -> Result {
    let own = &process()?.own;
    let made = system::with_descriptor(socket, |socket| raw::join(own, socket));
    let made =
        made.ok_or_else(|| fault!(MPI_ERR_ARG, "fd must not be negative, but is {socket}"))?;
    new.set(Comm::adopt(made?, abi::MPI_ERRORS_ARE_FATAL)?);
    Ok(())
}

pub fn comm_disconnect(place: Out<abi::Comm>) -> Result {
    let comm = Communicator::clone(Comm::find(place.get(), "comm")?);
    // The delete callbacks may still use it, and a predefined one is refused.
    Comm::free(place)?;
    Ok(comm.barrier()?)
}

pub fn publish_name(service: &[u8], _: Info, port: &[u8]) -> Result {
    Ok(raw::publish_name(runtime()?, &text(service), &text(port))?)
}

pub fn unpublish_name(service: &[u8], _: Info, port: &[u8]) -> Result {
    Ok(raw::unpublish_name(&text(service), &text(port))?)
}

pub fn lookup_name(service: &[u8], _: Info, place: TextOut) -> Result {
    let port = raw::lookup_name(runtime()?, &text(service))?;
    if port.len() >= abi::MPI_MAX_PORT_NAME as usize {
        return Err(fault!(MPI_ERR_NAME, "the port's name is longer than MPI_MAX_PORT_NAME"));
    }
    place.set(port, abi::MPI_MAX_PORT_NAME);
    Ok(())
}

pub fn comm_spawn(
    command: Text,
    arguments: Words,
    ranks: c_int,
    hints: abi::Info,
    root: Rank,
    comm: &Comm,
    new: New,
    codes: Codes,
) -> Result {
    spawn(|| Ok(vec![program(&command, &arguments, ranks, hints)?]), root, comm, new, codes)
}

pub fn comm_spawn_multiple(
    count: c_int,
    commands: Words,
    arguments: WordLists,
    ranks: Unmeasured<c_int>,
    hints: Unmeasured<abi::Info>,
    root: Rank,
    comm: &Comm,
    new: New,
    codes: Codes,
) -> Result {
    let read = || {
        let count = usize::try_from(count)
            .map_err(|_| fault!(MPI_ERR_ARG, "count must not be negative, but is {count}"))?;
        let (ranks, hints) = (ranks.take(count)?, hints.take(count)?);
        (0..count)
            .map(|at| program(&commands.at(at)?, &arguments.at(at), ranks[at], hints[at]))
            .collect()
    };
    spawn(read, root, comm, new, codes)
}

fn program(command: &Text, arguments: &Words, ranks: c_int, hints: abi::Info) -> Result<Program> {
    let words = std::iter::once(command.get()?).chain(arguments.until_null());
    Ok(Program {
        words: words.map(|word| OsStr::from_bytes(word).into()).collect(),
        ranks: u32::try_from(ranks)
            .map_err(|_| fault!(MPI_ERR_ARG, "maxprocs must not be negative, but is {ranks}"))?,
        hints: InfoObject::hints(hints, "info")?,
    })
}

fn spawn(
    read: impl FnOnce() -> Result<Vec<Program>>,
    root: Rank,
    comm: &Comm,
    new: New,
    codes: Codes,
) -> Result {
    let given = (root == comm.rank()).then(read);
    let programs = given.as_ref().and_then(|given| given.as_deref().ok());
    let made = raw::spawn(comm, root, programs, &system::launcher());
    // After a failure only the root knows how many there were to be.
    let (count, code) = match &made {
        Ok(made) => (made.remote_size() as usize, abi::MPI_SUCCESS),
        Err(_) => {
            (programs.into_iter().flatten().map(|it| it.ranks as usize).sum(), abi::MPI_ERR_SPAWN)
        }
    };
    if !codes.is(abi::MPI_ERRCODES_IGNORE) {
        codes.take(count)?.iter().for_each(|place| place.set(code));
    }
    given.transpose()?;
    hand_over(comm, Some(made?), new)
}

pub fn comm_get_parent(parent: New) -> Result {
    parent.set(Comm::parent().unwrap_or(Handle::NULL));
    Ok(())
}
