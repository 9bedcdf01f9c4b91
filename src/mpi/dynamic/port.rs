//! Ports. One is a context of its process, and opens nothing on the network.
//!
//! Its name holds the job's key, so no error shows one.

use std::collections::BTreeMap;
use std::os::fd::BorrowedFd;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::net::{RecvFlags, SendFlags, recv, send};

use super::line::{Line, Meeting, port_error};
use super::{join_groups, missing_arguments, patiently};
use crate::mpi::engine::strangers::Card;
use crate::mpi::group::Process;
use crate::mpi::raw::Runtime;
use crate::mpi::{Communicator, Error, ErrorClass, Info, Rank, Result};
use crate::status::Excuse;
use crate::support::lock;

/// Far above any name.
const LONGEST_NAME: usize = 1 << 17;

/// The ports that the program has opened, by name.
static OPEN: Mutex<BTreeMap<String, Arc<Port>>> = Mutex::new(BTreeMap::new());

/// Dropping it closes it.
pub(super) struct Port {
    pub line: Line,
    pub name: String,
    _excuse: Excuse,
}

impl Port {
    pub fn open(runtime: &Arc<Runtime>) -> Result<Self> {
        Self::open_within(runtime, LONGEST_NAME)
    }

    fn open_within(runtime: &Arc<Runtime>, longest: usize) -> Result<Self> {
        // It only listens.
        let line = Line::new(runtime, Process(0), 0);
        let (start, mut card) = (format!("{:x}:", line.id()), runtime.own_card()?);
        card.shorten(longest.saturating_sub(start.len()));
        Ok(Self { name: format!("{start}{card}"), line, _excuse: Excuse::open_port() })
    }
}

/// `MPI_Open_port`, for a binding whose names have at most `longest` characters.
pub fn open_port(runtime: &Arc<Runtime>, longest: usize) -> Result<String> {
    let port = Port::open_within(runtime, longest)?;
    let name = port.name.clone();
    if name.len() > longest {
        return Err(port_error(format_args!(
            "the port's name needs {} characters, and there is room for {longest}; add tcp to \
             WEFT_TRANSPORT, or choose an interface with an IPv4 address in WEFT_IFACE",
            name.len()
        )));
    }
    lock(&OPEN).insert(name.clone(), Arc::new(port));
    Ok(name)
}

/// `MPI_Close_port`. Callers that still wait there fail.
pub fn close_port(name: &str) -> Result<()> {
    let port = lock(&OPEN).remove(name.trim());
    port.map(drop).ok_or_else(not_open)
}

/// `MPI_Comm_accept`. Only the root has a port's name and hints.
pub fn accept(
    comm: &Communicator,
    root: Rank,
    port: Option<(&str, &Info)>,
) -> Result<Communicator> {
    join_groups(comm, root, ErrorClass::Port, || {
        let (name, hints) = port.ok_or_else(missing_arguments)?;
        let port = lock(&OPEN).get(name.trim()).cloned().ok_or_else(not_open)?;
        port.line.answer(&mut patience(timeout(hints)?, "nobody connected to the port"))
    })
}

/// `MPI_Comm_connect`. Only the root has a port's name and hints.
pub fn connect(
    comm: &Communicator,
    root: Rank,
    port: Option<(&str, &Info)>,
) -> Result<Communicator> {
    join_groups(comm, root, ErrorClass::Port, || {
        let (name, hints) = port.ok_or_else(missing_arguments)?;
        let limit = timeout(hints)?.unwrap_or(comm.runtime().settings().port_timeout);
        call(comm.runtime(), name, Some(limit))
    })
}

/// `MPI_Comm_join`, where `own` holds this process alone. Both sides send a port's name through the
/// socket, and the one with the lower name accepts.
pub fn join(own: &Communicator, socket: BorrowedFd<'_>) -> Result<Communicator> {
    join_groups(own, Rank::from(0), ErrorClass::Other, || {
        let port = Port::open(own.runtime())?;
        let limit = Some(own.runtime().settings().port_timeout);
        let other = trade_lines(own.runtime(), socket, &port.name)?;
        if port.name < other {
            port.line.answer(&mut patience(limit, "the other process did not call"))
        } else {
            call(own.runtime(), &other, limit)
        }
    })
}

pub(super) fn call(runtime: &Arc<Runtime>, name: &str, limit: Option<Duration>) -> Result<Meeting> {
    let parts = name.trim().split_once(':').and_then(|(context, card)| {
        Some((u64::from_str_radix(context, 16).ok()?, card.parse().ok()?))
    });
    let (context, card) = parts
        .ok_or_else(|| port_error("that is not a name from MPI_Open_port, or is cut short"))?;
    let mut patience = patience(limit, "nobody accepted at the port");
    match Line::call(runtime, (runtime.meet(card), context), &mut patience) {
        Ok(meeting) => {
            meeting.ok_or_else(|| port_error("the port is closed, or its process has ended"))
        }
        Err(error) if error.class() == ErrorClass::ProcAborted => Err(port_error(format_args!(
            "{error}; the port's process has ended, or is on another host and one of the jobs lacks WEFT_IFACE"
        ))),
        Err(error) => Err(error),
    }
}

fn timeout(hints: &Info) -> Result<Option<Duration>> {
    let parse = |text: &str| {
        let time = text.trim().parse().ok().and_then(|time| Duration::try_from_secs_f64(time).ok());
        time.ok_or_else(|| {
            Error::new(
                ErrorClass::InfoValue,
                format_args!("timeout is {text}, and not a number of seconds"),
            )
        })
    };
    hints.get("timeout").map(parse).transpose()
}

fn patience(limit: Option<Duration>, what: &str) -> impl FnMut() -> Result<()> {
    let start = Instant::now();
    move || match limit.filter(|&limit| start.elapsed() > limit) {
        Some(limit) => Err(port_error(format_args!("{what} within {limit:?}"))),
        None => Ok(()),
    }
}

/// Reads not a byte past the other side's line, since what follows is the program's.
fn trade_lines(runtime: &Runtime, socket: BorrowedFd<'_>, own: &str) -> Result<String> {
    let failed = |why: &dyn std::fmt::Display| {
        Error::new(ErrorClass::Other, format_args!("cannot join through the socket: {why}"))
    };
    let (line, mut sent, mut heard) = (format!("{own}\n"), 0, String::new());
    patiently(|| {
        runtime.driver.advance();
        loop {
            let mut byte = [0u8];
            let step = if sent < line.len() {
                let flags = SendFlags::DONTWAIT | SendFlags::NOSIGNAL;
                send(socket, &line.as_bytes()[sent..], flags).map(|len| sent += len).map(|()| None)
            } else {
                recv(socket, &mut byte[..], RecvFlags::DONTWAIT).map(|(len, _)| Some(len))
            };
            match step {
                Ok(None) => {}
                Ok(Some(0)) => return Err(failed(&"the other side has closed it")),
                Ok(_) if byte[0] == b'\n' || heard.len() == LONGEST_NAME => return Ok(Some(())),
                Ok(_) => heard.push(byte[0].into()),
                Err(Errno::AGAIN | Errno::INTR) => return Ok(None),
                Err(error) => return Err(failed(&error)),
            }
        }
    })?;
    match heard.split_once(':').map(|(_, card)| card.parse::<Card>()) {
        Some(Ok(_)) => Ok(heard),
        _ => Err(failed(&"the other side is not Weft's MPI_Comm_join")),
    }
}

fn not_open() -> Error {
    port_error("this process has no open port of that name")
}
