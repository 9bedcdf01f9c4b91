//! The Sessions model.

use std::ffi::c_int;

use weft::mpi::Info;

use crate::abi;
use crate::args::{Out, TextOut};
use crate::fault::{Result, fault};
pub use crate::objects::Session;
use crate::objects::{Group, InfoObject};

pub fn session_get_info(session: &Session, info: Out<abi::Info>) -> Result {
    InfoObject::store(info, session.info())
}

pub fn session_get_num_psets(session: &Session, _: Info, count: Out<c_int>) -> Result {
    count.set(session.process_sets().len() as c_int);
    Ok(())
}

pub fn session_get_nth_pset(
    session: &Session,
    _: Info,
    n: u64,
    length: Out<c_int>,
    name: Option<TextOut>,
) -> Result {
    let sets = session.process_sets();
    let missing = || fault!(MPI_ERR_ARG, "n is {n}, but there are {} process sets", sets.len());
    TextOut::set_measured(name, sets.get(n as usize).ok_or_else(missing)?.as_bytes(), length)
}

pub fn session_get_pset_info(session: &Session, name: &[u8], info: Out<abi::Info>) -> Result {
    InfoObject::store(info, session.process_set_info(&String::from_utf8_lossy(name))?)
}

pub fn group_from_session_pset(session: &Session, name: &[u8], group: Out<abi::Group>) -> Result {
    Group::store(group, session.group(&String::from_utf8_lossy(name))?)
}
