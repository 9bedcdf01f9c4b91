//! Starting, ending and asking about MPI.

use std::ffi::c_int;
use std::thread;

use rustix::time::{ClockId, Timespec, clock_getres, clock_gettime};

use crate::args::{Out, TextOut};
use crate::fault::Result;
use crate::objects::InfoObject;
use crate::{abi, state, system};

pub fn init() -> Result {
    state::start(abi::MPI_THREAD_SINGLE)
}

/// Every level is available. A number between two levels gets the higher.
pub fn thread_level_for(required: c_int) -> c_int {
    let lower = [abi::MPI_THREAD_SINGLE, abi::MPI_THREAD_FUNNELED, abi::MPI_THREAD_SERIALIZED];
    lower.into_iter().find(|&level| level >= required).unwrap_or(abi::MPI_THREAD_MULTIPLE)
}

pub fn init_thread(required: c_int, provided: Out<c_int>) -> Result {
    let level = thread_level_for(required);
    state::start(level)?;
    provided.set(level);
    Ok(())
}

pub fn finalize() -> Result {
    state::finish()
}

pub fn initialized(flag: Out<c_int>) -> Result {
    flag.set(state::is_initialized().into());
    Ok(())
}

pub fn finalized(flag: Out<c_int>) -> Result {
    flag.set(state::is_finalized().into());
    Ok(())
}

pub fn abort(code: c_int) -> Result {
    state::abort(code, &format!("called MPI_Abort with code {code}"))
}

pub fn query_thread(provided: Out<c_int>) -> Result {
    provided.set(state::thread_level());
    Ok(())
}

pub fn is_thread_main(flag: Out<c_int>) -> Result {
    flag.set((state::main_thread()? == thread::current().id()).into());
    Ok(())
}

pub fn get_version(version: Out<c_int>, subversion: Out<c_int>) -> Result {
    version.set(abi::MPI_VERSION);
    subversion.set(abi::MPI_SUBVERSION);
    Ok(())
}

pub fn abi_get_version(major: Out<c_int>, minor: Out<c_int>) -> Result {
    major.set(abi::VERSION.0);
    minor.set(abi::VERSION.1);
    Ok(())
}

pub fn abi_get_info(info: Out<abi::Info>) -> Result {
    let (address, wide) = (size_of::<isize>(), size_of::<i64>());
    let sizes = [("mpi_aint_size", address), ("mpi_count_size", wide), ("mpi_offset_size", wide)];
    InfoObject::store(info, sizes.into_iter().collect())
}

pub fn get_library_version(version: TextOut, length: Out<c_int>) -> Result {
    let text = concat!("Weft ", env!("CARGO_PKG_VERSION"));
    length.set(version.set(text, abi::MPI_MAX_LIBRARY_VERSION_STRING));
    Ok(())
}

pub fn get_processor_name(name: TextOut, length: Out<c_int>) -> Result {
    length.set(name.set(system::host_name(), abi::MPI_MAX_PROCESSOR_NAME));
    Ok(())
}

pub fn wtime() -> f64 {
    seconds(clock_gettime(ClockId::Monotonic))
}

pub fn wtick() -> f64 {
    seconds(clock_getres(ClockId::Monotonic))
}

fn seconds(time: Timespec) -> f64 {
    time.tv_sec as f64 + time.tv_nsec as f64 * 1e-9
}
