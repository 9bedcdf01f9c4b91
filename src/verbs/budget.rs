//! Living within the limit on locked memory, which every registration counts against.

use std::io;
use std::sync::Once;

use rustix::process::{Resource, getrlimit};

use super::SLOT;
use crate::transport::preamble::Preamble;

const ADVICE: &str = "Set `ulimit -l unlimited` on every host (memlock in \
                      /etc/security/limits.conf, or LimitMEMLOCK for a service such as slurmd)";

pub struct Budget {
    pub receive_slots: usize,
    pub send_slots: usize,
    /// The most bytes of a user's buffer in one registration.
    pub piece: usize,
    /// The most bytes that stay registered between transfers.
    pub kept: usize,
}

impl Budget {
    /// Fixed buffers take up to 3/8 of the limit, four pieces each way half, and what is kept 1/8.
    pub fn of_process() -> Self {
        let limit = limit().map_or(usize::MAX, |bytes| bytes as usize);
        let send_slots = (limit / 8 / SLOT).clamp(4, 128);
        let piece = 1 << (limit / 16).clamp(64 << 10, 1 << 20).ilog2();
        Self { receive_slots: 2 * send_slots, send_slots, piece, kept: limit / 8 }
    }
}

fn limit() -> Option<u64> {
    getrlimit(Resource::Memlock).current
}

/// Names the limit and its cure, if that may be what caused `error`.
fn blame(error: &io::Error) -> Option<String> {
    let kib = limit()? >> 10;
    matches!(error.raw_os_error()?, libc::ENOMEM | libc::EPERM)
        .then(|| format!("locked memory is limited to {kib} KiB. {ADVICE}"))
}

/// An error in words, with advice if there is any.
pub fn explain(error: &io::Error) -> String {
    blame(error).map_or_else(|| error.to_string(), |advice| format!("{error}; {advice}"))
}

/// Leaves a warning that a user's buffer could not be registered. The limit is the process's, so
/// this happens once in its life.
pub fn note_refusal(error: &io::Error, warning: &mut Option<String>) {
    static FIRST: Once = Once::new();
    if let Some(advice) = blame(error) {
        FIRST.call_once(|| {
            let host = Preamble::own().host();
            *warning = Some(format!("{host} copies large messages, which is slower: {advice}"));
        });
    }
}
