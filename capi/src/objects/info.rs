//! What an `MPI_Info` names.

use std::sync::{LazyLock, Mutex, MutexGuard};

use weft::mpi::Info;

use super::Object;
use crate::abi;
use crate::args::{Out, from_c};
use crate::fault::Result;
use crate::state::lock;

/// `MPI_INFO_ENV` is not in the table, since it may be read before anything has been started.
static ENVIRONMENT: LazyLock<InfoObject> =
    LazyLock::new(|| InfoObject(Mutex::new(Info::environment())));

pub struct InfoObject(Mutex<Info>);

impl InfoObject {
    /// Hands the caller a new object.
    pub fn store(place: Out<abi::Info>, info: Info) -> Result {
        place.set(Self(Mutex::new(info)).register()?);
        Ok(())
    }

    /// The copy that a call which takes hints gets. It is empty for `MPI_INFO_NULL`.
    pub fn hints(handle: abi::Info, name: &'static str) -> Result<Info> {
        Ok(if handle == abi::MPI_INFO_NULL {
            Info::new()
        } else {
            Self::open(handle, name)?.clone()
        })
    }

    pub fn open<'call>(handle: abi::Info, name: &'static str) -> Result<MutexGuard<'call, Info>> {
        let object =
            if handle == abi::MPI_INFO_ENV { &*ENVIRONMENT } else { Self::find(handle, name)? };
        Ok(lock(&object.0))
    }
}

from_c!(|raw: abi::Info, name| -> Info { InfoObject::hints(raw, name) });
