//! Windows: making them, asking about them, and their epochs.

use std::ffi::{c_int, c_void};
use std::ptr::with_exposed_provenance_mut;

pub use weft::mpi::raw::Backing;
use weft::mpi::raw::{LockKind, Window};
use weft::mpi::{Info, Rank};

use crate::abi::{self, MPI_MODE_NOCHECK, MPI_MODE_NOPRECEDE, MPI_MODE_NOSUCCEED};
use crate::args::{CountOut, Out, TextOut};
use crate::fault::{Result, fault};
pub use crate::objects::Win;
use crate::objects::{Comm, Group, InfoObject, Name};

pub fn win_create(
    base: *mut c_void,
    size: i64,
    unit: i64,
    info: Info,
    comm: &Comm,
    win: Out<abi::Win>,
) -> Result {
    let backing = Backing::Own(base.expose_provenance(), size);
    // SAFETY: the C caller keeps the memory until it has freed the window.
    Win::store(win, unsafe { Window::new(comm, backing, unit, &info) }?)
}

pub fn allocate(
    backing: fn(i64) -> Backing,
    size: i64,
    unit: i64,
    info: Info,
    comm: &Comm,
    base: Out<*mut c_void>,
    win: Out<abi::Win>,
) -> Result {
    // SAFETY: the memory is not the caller's.
    let window = unsafe { Window::new(comm, backing(size), unit, &info) }?;
    base.set(with_exposed_provenance_mut(window.own_segment().address.unwrap_or(0)));
    Win::store(win, window)
}

pub fn win_create_dynamic(info: Info, comm: &Comm, win: Out<abi::Win>) -> Result {
    // SAFETY: it has no memory yet.
    Win::store(win, unsafe { Window::new(comm, Backing::Dynamic, 1, &info) }?)
}

pub fn win_attach(win: &Win, base: *mut c_void, size: i64) -> Result {
    let negative = |_| fault!(MPI_ERR_SIZE, "size must not be negative, but is {size}");
    let size = usize::try_from(size).map_err(negative)?;
    // SAFETY: the C caller keeps the memory until it has detached it, or freed the window.
    Ok(unsafe { win.attach(base.expose_provenance(), size) }?)
}

pub fn win_detach(win: &Win, base: *const c_void) -> Result {
    Ok(win.detach(base.addr())?)
}

pub fn win_shared_query(
    win: &Win,
    rank: Rank,
    size: CountOut,
    unit: CountOut,
    base: Out<*mut c_void>,
) -> Result {
    let segment = win.segment(rank)?;
    base.set(with_exposed_provenance_mut(segment.address.unwrap_or(0)));
    size.set(segment.address.map_or(0, |_| segment.size))?;
    unit.set(segment.unit)
}

pub fn win_get_group(win: &Win, group: Out<abi::Group>) -> Result {
    Group::store(group, win.group().clone())
}

pub fn win_set_info(win: &Win, info: Info) -> Result {
    win.set_info(&info);
    Ok(())
}

pub fn win_get_info(win: &Win, info: Out<abi::Info>) -> Result {
    InfoObject::store(info, win.info())
}

pub fn win_set_name(win: &Win, name: &[u8]) -> Result {
    win.show_as(String::from_utf8_lossy(name).trim_end());
    win.name.set(name)
}

pub fn win_get_name(win: abi::Win, name: TextOut, length: Out<c_int>) -> Result {
    Name::get(win, |win: &Win| &win.name, name, length)
}

/// Whether `assert` includes `mode`. An assertion that says nothing about a call is let pass.
fn asserts(assert: c_int, mode: c_int) -> Result<bool> {
    const ALL: c_int = MPI_MODE_NOCHECK
        | MPI_MODE_NOPRECEDE
        | MPI_MODE_NOSUCCEED
        | abi::MPI_MODE_NOPUT
        | abi::MPI_MODE_NOSTORE;
    if assert & !ALL != 0 {
        return Err(fault!(MPI_ERR_ASSERT, "assert is {assert}, which has unknown bits"));
    }
    Ok(assert & mode != 0)
}

pub fn win_fence(assert: c_int, win: &Win) -> Result {
    Ok(win.fence(asserts(assert, MPI_MODE_NOSUCCEED)?)?)
}

pub fn win_post(group: &Group, assert: c_int, win: &Win) -> Result {
    asserts(assert, 0)?;
    Ok(win.post(group)?)
}

pub fn win_start(group: &Group, assert: c_int, win: &Win) -> Result {
    asserts(assert, 0)?;
    Ok(win.start(group)?)
}

pub fn win_complete(win: &Win) -> Result {
    Ok(win.complete()?)
}

pub fn win_wait(win: &Win) -> Result {
    Ok(win.wait()?)
}

pub fn win_test(win: &Win, flag: Out<c_int>) -> Result {
    flag.set(win.test()?.into());
    Ok(())
}

pub fn win_lock(kind: c_int, rank: Rank, assert: c_int, win: &Win) -> Result {
    let kind = match kind {
        abi::MPI_LOCK_SHARED => LockKind::Shared,
        abi::MPI_LOCK_EXCLUSIVE => LockKind::Exclusive,
        _ => {
            return Err(fault!(
                MPI_ERR_LOCKTYPE,
                "lock_type is {kind}, but must be MPI_LOCK_SHARED or MPI_LOCK_EXCLUSIVE"
            ));
        }
    };
    Ok(win.lock(kind, rank, asserts(assert, MPI_MODE_NOCHECK)?)?)
}

pub fn win_unlock(rank: Rank, win: &Win) -> Result {
    Ok(win.unlock(rank)?)
}

pub fn win_lock_all(assert: c_int, win: &Win) -> Result {
    Ok(win.lock_all(asserts(assert, MPI_MODE_NOCHECK)?)?)
}

pub fn win_unlock_all(win: &Win) -> Result {
    Ok(win.unlock_all()?)
}

#[inline(always)]
pub fn flush(remotely: bool, rank: Rank, win: &Win) -> Result {
    Ok(win.flush(rank, remotely)?)
}

pub fn flush_all(remotely: bool, win: &Win) -> Result {
    Ok(win.flush_all(remotely)?)
}

pub fn win_sync(win: &Win) -> Result {
    win.sync();
    Ok(())
}
