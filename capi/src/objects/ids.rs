//! Requests and matched messages, which live in `weft`'s own tables. A handle is an id with the
//! top bit set.

use weft::mpi::raw::{MessageId, RequestId};

use super::table::USER;
use crate::abi::{self, Handle};
use crate::args::Out;
use crate::fault::{Result, fault};

/// An id that no table gives out, for handles that are not of this form.
const INVALID: u32 = !USER;

#[inline(always)]
fn id(handle: impl Handle) -> u32 {
    (handle.bits() ^ USER as usize).min(INVALID as usize) as u32
}

impl abi::Request {
    /// Hands the caller an operation that has just been started.
    #[inline(always)]
    pub fn store(place: Out<Self>, started: weft::mpi::Result<RequestId>) -> Result {
        place.set(Self::from_bits(started?.0 | USER));
        Ok(())
    }

    /// `None` for the null request. A bad handle gives an id that `weft` refuses.
    #[inline(always)]
    pub fn id(self) -> Option<RequestId> {
        (self != Self::NULL).then(|| RequestId(id(self)))
    }

    pub fn required_id(self) -> Result<RequestId> {
        self.id().ok_or_else(|| {
            fault!(MPI_ERR_REQUEST, "request is MPI_REQUEST_NULL, which is not allowed here")
        })
    }
}

impl abi::Message {
    pub fn new(id: MessageId) -> Self {
        if id == MessageId::NO_PROC {
            abi::MPI_MESSAGE_NO_PROC
        } else {
            Self::from_bits(id.0 | USER)
        }
    }

    pub fn id(self) -> Result<MessageId> {
        match self {
            abi::MPI_MESSAGE_NULL => Err(fault!(
                MPI_ERR_REQUEST,
                "message is MPI_MESSAGE_NULL, which is not allowed here"
            )),
            abi::MPI_MESSAGE_NO_PROC => Ok(MessageId::NO_PROC),
            _ => Ok(MessageId(id(self))),
        }
    }
}
