//! What a checked send says of itself, in a message that goes just ahead of its own.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::content::Types;
use crate::mpi::calls;

const PREFIX: &str = "MPI_";

/// It is short enough to travel inside an offer, and so never arrives after its message.
#[derive(Clone, Copy, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub(crate) struct Note {
    pub(super) types: Types,
    /// 1 if the send has a request that its program can still cancel.
    may_be_cancelled: u8,
    /// The call's name after its prefix, and then zeros.
    name: [u8; 18],
}

const _: () = assert!(size_of::<Note>() == 32);

impl Note {
    /// A channel that has no queues, and is not the service's.
    pub const CHANNEL: u16 = 0x80;

    /// For this thread's call, which sends `len` bytes.
    pub fn new(len: u64, may_be_cancelled: bool) -> Self {
        let (mut name, whole) = ([0; 18], super::call_name().trim_end_matches("_c"));
        name.iter_mut()
            .zip(whole.trim_start_matches(PREFIX).bytes())
            .for_each(|(to, byte)| *to = byte);
        let types = Types::of(&calls::typings().send, None, len);
        Self { types, may_be_cancelled: may_be_cancelled.into(), name }
    }

    pub(super) fn may_be_cancelled(&self) -> bool {
        self.may_be_cancelled != 0
    }

    pub(super) fn name(&self) -> String {
        format!("{PREFIX}{}", String::from_utf8_lossy(&self.name).trim_end_matches('\0'))
    }
}
