//! Info objects.

use std::ffi::c_int;

use weft::mpi::Info;

use crate::abi::{self, MPI_MAX_INFO_KEY, MPI_MAX_INFO_VAL};
use crate::args::{Out, TextOut};
use crate::fault::{Result, fault};
use crate::objects::{InfoObject, Object};

pub fn info_create(info: Out<abi::Info>) -> Result {
    InfoObject::store(info, Info::new())
}

pub fn info_create_env(words: Vec<&[u8]>, info: Out<abi::Info>) -> Result {
    let mut environment = Info::environment();
    environment.set_command_line(&words);
    InfoObject::store(info, environment)
}

pub fn info_dup(info: abi::Info, new: Out<abi::Info>) -> Result {
    let copy = InfoObject::open(info, "info")?.clone();
    InfoObject::store(new, copy)
}

pub fn info_free(info: Out<abi::Info>) -> Result {
    InfoObject::unregister(info, "info").map(drop)
}

pub fn info_set(info: abi::Info, key: &[u8], value: &[u8]) -> Result {
    let (mut info, key, len) = (InfoObject::open(info, "info")?, checked(key)?, value.len());
    if len > MPI_MAX_INFO_VAL as usize {
        return Err(fault!(
            MPI_ERR_INFO_VALUE,
            "the value has {len} characters, and at most {MPI_MAX_INFO_VAL} are allowed"
        ));
    }
    info.set_bytes(key, value);
    Ok(())
}

pub fn info_delete(info: abi::Info, key: &[u8]) -> Result {
    if InfoObject::open(info, "info")?.remove_bytes(checked(key)?) {
        return Ok(());
    }
    Err(fault!(MPI_ERR_INFO_NOKEY, "info has no key \"{}\"", key.escape_ascii()))
}

pub fn info_get(
    info: abi::Info,
    key: &[u8],
    most: u64,
    place: TextOut,
    flag: Out<c_int>,
) -> Result {
    with_value(info, key, flag, |value| {
        place.set(value, (most as c_int).saturating_add(1));
        Ok(())
    })
}

pub fn info_get_valuelen(info: abi::Info, key: &[u8], len: Out<c_int>, flag: Out<c_int>) -> Result {
    with_value(info, key, flag, |value| {
        len.set(value.len() as c_int);
        Ok(())
    })
}

pub fn info_get_string(
    info: abi::Info,
    key: &[u8],
    length: Out<c_int>,
    place: Option<TextOut>,
    flag: Out<c_int>,
) -> Result {
    with_value(info, key, flag, |value| TextOut::set_measured(place, value, length))
}

pub fn info_get_nkeys(info: abi::Info, count: Out<c_int>) -> Result {
    count.set(InfoObject::open(info, "info")?.len() as c_int);
    Ok(())
}

pub fn info_get_nthkey(info: abi::Info, n: u64, place: TextOut) -> Result {
    let info = InfoObject::open(info, "info")?;
    let missing = || fault!(MPI_ERR_ARG, "n is {n}, but info has {} keys", info.len());
    place.set(info.key_at(n as usize).ok_or_else(missing)?, MPI_MAX_INFO_KEY);
    Ok(())
}

fn with_value(
    info: abi::Info,
    key: &[u8],
    flag: Out<c_int>,
    found: impl FnOnce(&[u8]) -> Result,
) -> Result {
    let info = InfoObject::open(info, "info")?;
    let value = info.get_bytes(checked(key)?);
    flag.set(value.is_some().into());
    value.map_or(Ok(()), found)
}

/// A key must fit, with its terminator, where `MPI_Info_get_nthkey` will put it.
fn checked(key: &[u8]) -> Result<&[u8]> {
    let (len, most) = (key.len(), MPI_MAX_INFO_KEY as usize - 1);
    if (1..=most).contains(&len) {
        return Ok(key);
    }
    Err(fault!(MPI_ERR_INFO_KEY, "the key has {len} characters, and must have 1 to {most}"))
}
