//! The arguments that tell a collective's blocking, nonblocking and persistent functions apart.

use weft::mpi::raw::Collective;
use weft::mpi::{Communicator, Info};

use super::Out;
use crate::abi::Request;
use crate::fault::Result;

/// Which of the three was called, and where its request goes.
#[derive(Clone, Copy)]
pub enum Form<'a> {
    Blocking,
    Nonblocking(Out<'a, Request>),
    Persistent(Out<'a, Request>),
}

impl<'a> Form<'a> {
    /// No hint has a meaning here.
    pub fn persistent(_: Info, request: Out<'a, Request>) -> Self {
        Self::Persistent(request)
    }

    /// Runs a collective that has no user's function, or makes its request.
    #[inline(always)]
    pub fn submit(self, comm: &Communicator, collective: Collective) -> Result {
        self.submit_owning(comm, collective, None)
    }

    /// Like [`submit`](Self::submit), where `function` keeps a user's function alive.
    #[inline(always)]
    pub fn submit_owning(
        self,
        comm: &Communicator,
        collective: Collective,
        function: Option<Box<dyn Send + Sync>>,
    ) -> Result {
        // SAFETY: a function that is not owned is only ever given to the blocking form.
        let keep = |collective: Collective| unsafe { collective.keep(function) };
        match self {
            Self::Blocking => Ok(collective.run(comm)?),
            Self::Nonblocking(request) => Request::store(request, keep(collective).start(comm)),
            Self::Persistent(request) => Request::store(request, keep(collective).persist(comm)),
        }
    }
}
