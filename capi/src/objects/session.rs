//! What an `MPI_Session` names.

use std::ops::Deref;

use weft::mpi::{self, Info};

use super::{Attached, Handled, Object};
use crate::args::Out;
use crate::fault::Result;
use crate::{abi, state};

pub struct Session {
    session: mpi::Session,
    errhandler: Attached,
}

impl Session {
    pub fn init(info: Info, errhandler: abi::Errhandler, place: Out<abi::Session>) -> Result {
        // Programs pass the null handle for the default, which other MPIs accept.
        let is_default = errhandler == abi::MPI_ERRHANDLER_NULL;
        let errhandler = if is_default { abi::MPI_ERRORS_ARE_FATAL } else { errhandler };
        let errhandler = Attached::new::<abi::Session>(errhandler)?;
        let session = mpi::Session::with_info(&info)?;
        state::add_user(session.started())?;
        place.set(Self { session, errhandler }.register().inspect_err(|_| state::remove_user())?);
        Ok(())
    }

    pub fn finalize(place: Out<abi::Session>) -> Result {
        let Self { session, .. } = Self::unregister(place, "session")?;
        state::remove_user();
        Ok(session.finalize()?)
    }
}

impl Handled for abi::Session {
    fn handler<'call>(self) -> Result<&'call Attached> {
        Ok(&Session::find(self, "session")?.errhandler)
    }
}

impl Deref for Session {
    type Target = mpi::Session;

    fn deref(&self) -> &mpi::Session {
        &self.session
    }
}
