//! The protocol itself. It holds no socket and no clock: packets and the time are handed in.
//!
//! Each direction of a [`Link`] is a stream of frames, which is cut into packets anywhere between
//! two dwords. Positions in it are byte counts here, and wrapping dword counts on the wire.

mod inbound;
mod link;
mod opening;
mod outbound;
mod pace;
pub mod packet;
#[cfg(test)]
mod simulation;

pub use link::{End, Link, Outgoing, Terms};
pub use opening::{Dial, Door, Greeting, Offer, Opened};
pub use outbound::Spares;

use crate::transport::Header;

/// A time or a duration, in microseconds.
pub type Micros = u64;
pub const NEVER: Micros = Micros::MAX;

pub const MAX_PAYLOAD: usize = 64 << 10;
pub const FRAME_HEADER: usize = size_of::<Header>();
const MAX_FRAME: usize = FRAME_HEADER + MAX_PAYLOAD;
/// The least credit that leaves room for a whole frame, whatever is still to be granted.
pub const MIN_WINDOW: usize = 3 * MAX_PAYLOAD;
pub const MAX_WINDOW: usize = 1 << 20;
