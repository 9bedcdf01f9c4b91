//! Ranks, tags and statuses.

use std::ffi::c_int;

use weft::mpi::raw::Completion;
use weft::mpi::{self, Rank, Tag};

use super::{OpenArray, Out, from_c, null};
use crate::abi::{self, Status};
use crate::fault::{Result, fault};

from_c!(|raw: c_int, _| -> Rank {
    Ok(match raw {
        abi::MPI_ANY_SOURCE => Rank::ANY,
        abi::MPI_PROC_NULL => Rank::NULL,
        abi::MPI_ROOT => Rank::ROOT,
        _ => raw.into(),
    })
});

from_c!(|raw: c_int, _| -> Tag { Ok(if raw == abi::MPI_ANY_TAG { Tag::ANY } else { raw.into() }) });

from_c!(|raw: *const Status, name| -> Status {
    // SAFETY: the same terms, and the status is only read.
    Ok(unsafe { StatusOut::from_c(raw.cast_mut(), name) }?.required()?.get())
});

// Fortran's array of integers has the layout of C's status.
from_c!(|raw: OpenArray<*const c_int>, name| -> Status {
    // SAFETY: the same terms.
    unsafe { Self::from_c(raw.0.cast::<Status>(), name) }
});
from_c!(|raw: *mut c_int, name| -> StatusOut<'_> {
    // SAFETY: the same terms.
    unsafe { Self::from_c(raw.cast::<Status>(), name) }
});

/// A place for a status, unless the caller passed `MPI_STATUS_IGNORE`.
#[derive(Clone, Copy)]
pub struct StatusOut<'a>(Option<Out<'a, Status>>);

from_c!(|raw: *mut Status, name| -> StatusOut<'_> {
    if raw.addr() == abi::MPI_STATUS_IGNORE {
        return Ok(Self(None));
    }
    // SAFETY: the same terms.
    Ok(Self(Some(unsafe { Out::from_c(raw, name) }?)))
});

impl<'a> StatusOut<'a> {
    pub fn required(self) -> Result<Out<'a, Status>> {
        self.0.ok_or_else(|| fault!(MPI_ERR_ARG, "status is null or MPI_STATUS_IGNORE"))
    }

    /// Stores all but the error field, which the standard leaves to the user in most calls.
    #[inline(always)]
    pub fn set(self, from: &mpi::Status) {
        let Some(place) = self.0 else { return };
        let special =
            if from.source == Rank::NULL { abi::MPI_PROC_NULL } else { abi::MPI_ANY_SOURCE };
        place.update(|mut status| {
            status.source = from.source.get().map_or(special, |rank| rank as c_int);
            status.tag = from.tag.get().map_or(abi::MPI_ANY_TAG, |tag| tag as c_int);
            status.set_bytes(from.bytes);
            status.set_cancelled(from.cancelled);
            status
        });
    }

    #[inline(always)]
    pub fn set_error(self, error: c_int) {
        if let Some(place) = self.0 {
            place.update(|mut status| {
                status.error = error;
                status
            });
        }
    }

    /// Lets `change` set all but the error field, of a spare status if the caller wants none.
    pub fn edit<T>(self, change: impl FnOnce(&mut Status) -> T) -> T {
        // SAFETY: a status is only integers.
        let spare = std::cell::Cell::new(unsafe { std::mem::zeroed() });
        StatusOut(Some(&spare)).set_empty();
        let place = self.0.unwrap_or(&spare);
        let mut status = place.get();
        let result = change(&mut status);
        status.error = place.get().error;
        place.set(status);
        result
    }

    /// Stores the status of a null or inactive request.
    #[inline]
    pub fn set_empty(self) {
        self.set(&mpi::Status::EMPTY);
        self.set_error(abi::MPI_SUCCESS);
    }

    /// Stores an operation's status, and returns its error.
    #[inline(always)]
    pub fn finish(self, completion: Completion) -> Result {
        self.set(&completion.status);
        completion.error.map_or(Ok(()), |error| Err(error.into()))
    }
}

/// Room for a status for each of a call's requests, unless it is `MPI_STATUSES_IGNORE`.
#[derive(Clone, Copy)]
pub struct StatusesOut(*mut Status);

from_c!(|raw: OpenArray<*mut Status>, _| -> StatusesOut { Ok(Self(raw.0)) });

impl StatusesOut {
    /// Refuses a null pointer, in an ABI where that does not mean to ignore the statuses.
    #[inline(always)]
    pub fn check(self, requests: usize) -> Result {
        let missing = self.0.is_null() && self.0.addr() != abi::MPI_STATUSES_IGNORE;
        if missing && requests > 0 { Err(null("array_of_statuses")) } else { Ok(()) }
    }

    /// The place at an `index` below the number of requests.
    #[inline(always)]
    pub fn at<'call>(self, index: usize) -> StatusOut<'call> {
        let wanted = self.0.addr() != abi::MPI_STATUSES_IGNORE;
        // SAFETY: the C caller vouches for that many statuses, and a cell has the same layout.
        StatusOut(wanted.then(|| unsafe { &*self.0.add(index).cast() }))
    }
}
