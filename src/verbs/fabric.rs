//! What the backend and its door share, and the making of a connection from it.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use zerocopy::little_endian::U32;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::address::Place;
use super::device::Completions;
use super::port::Chosen;
use super::queues::{Path, QueuePair, RETRIES, SharedReceives};
use super::sys::{self, AhAttr, GlobalRoute, QpCap};
use crate::transport::handshake;

/// Requests that a connection's queue of frames holds.
pub const SEND_DEPTH: u32 = 64;
/// Reads that a connection's other queue holds.
pub const READ_DEPTH: usize = 64;
/// The most that is asked to be sent inline.
pub const MAX_INLINE: usize = 220;
const SEQUENCE_MASK: u32 = (1 << 24) - 1;

pub struct Fabric {
    pub chosen: Chosen,
    pub completions: Arc<Completions>,
    pub receives: Arc<SharedReceives>,
    /// Frames that one peer may send before it is given credit.
    pub window: u8,
    pub peer_timeout: Duration,
}

/// A read of revoked memory breaks its queue pair, so reads do not share one with frames.
pub struct Connection {
    pub frames: QueuePair,
    pub reads: QueuePair,
    pub terms: Terms,
}

/// One side's part of a connection. It is that side's nonce, so the handshake's proofs cover it.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Terms {
    frames: U32,
    reads: U32,
    sequence: U32,
    mtu: u8,
    window: u8,
    reads_in_flight: u8,
    random: [u8; 17],
}

impl Fabric {
    pub fn route(&self, to: &Place) -> AhAttr {
        let Chosen { port, gid, gid_index, .. } = &self.chosen;
        let other_subnet = to.gid[..8] != gid[..8];
        let (dgid, sgid_index) = (zerocopy::transmute!(to.gid), *gid_index);
        AhAttr {
            grh: GlobalRoute { dgid, sgid_index, hop_limit: 64, ..Default::default() },
            dlid: to.lid.get(),
            is_global: (port.is_ethernet() || other_subnet).into(),
            port_num: port.number,
            ..Default::default()
        }
    }

    /// This side of a new connection.
    pub fn prepare(&self) -> io::Result<Arc<Connection>> {
        let port = &self.chosen.port;
        let pair = |receives, max_send_wr, inline: usize, access| {
            let max_inline_data = inline as u32;
            let cap = QpCap { max_send_wr, max_send_sge: 1, max_inline_data, ..Default::default() };
            QueuePair::reliable(&self.completions, receives, port.number, cap, access)
        };
        // No call tells how much a device sends inline. Writes are for probes: no memory allows one.
        let frames =
            |inline| pair(Some(&self.receives), SEND_DEPTH, inline, sys::IBV_ACCESS_REMOTE_WRITE);
        let frames = frames(MAX_INLINE).or_else(|_| frames(64)).or_else(|_| frames(0))?;
        let reads = pair(None, READ_DEPTH as u32, 0, sys::IBV_ACCESS_REMOTE_READ)?;
        let limits = &port.device.limits;
        let terms = Terms {
            frames: frames.number.into(),
            reads: reads.number.into(),
            mtu: self.chosen.mtu as u8,
            window: self.window,
            reads_in_flight: limits.max_qp_rd_atom.min(limits.max_qp_init_rd_atom).min(16) as u8,
            ..zerocopy::transmute!(handshake::nonce()?)
        };
        Ok(Arc::new(Connection { frames, reads, terms }))
    }

    /// Joins this side to the peer's, and returns the window that both use.
    pub fn join(&self, own: &Connection, place: &Place, peer: &Terms) -> io::Result<u8> {
        // A try lasts 4.096 µs times two to this power.
        let tries = f64::from(RETRIES + 1);
        let ack_timeout = (self.peer_timeout.as_secs_f64() / tries / 4.096e-6).log2();
        let path = Path {
            route: self.route(place),
            mtu: own.terms.mtu.min(peer.mtu).into(),
            own_sequence: own.terms.sequence.get() & SEQUENCE_MASK,
            peer_sequence: peer.sequence.get() & SEQUENCE_MASK,
            reads_in_flight: own.terms.reads_in_flight.min(peer.reads_in_flight),
            ack_timeout: (ack_timeout as u8).clamp(12, 31),
        };
        own.frames.connect(peer.frames.get(), &path)?;
        own.reads.connect(peer.reads.get(), &path)?;
        Ok(own.terms.window.min(peer.window))
    }
}
