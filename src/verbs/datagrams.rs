//! Unreliable datagrams, which carry handshakes and nothing else.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::address::Place;
use super::device::{Completions, Pool};
use super::fabric::Fabric;
use super::queues::{DATAGRAM_KEY, QueuePair};
use super::sys::{self, Owned, QpCap, SendWr};

/// Room for the routing header, which the device puts before every datagram.
const ROUTING: usize = 40;
const SIZE: usize = 640;
pub const MAX_DATAGRAM: usize = SIZE - ROUTING;
const RECEIVES: usize = 63;
/// The slot after those for receives.
const OUTGOING: usize = RECEIVES;
const SEND_PATIENCE: Duration = Duration::from_secs(5);

pub struct Datagrams {
    pub place: Place,
    pub arrivals: Arc<Completions>,
    departures: Arc<Completions>,
    pair: QueuePair,
    pool: Pool,
    /// The route of a send that has not completed.
    sending: Option<Owned<sys::Ah>>,
    fabric: Arc<Fabric>,
}

impl Datagrams {
    pub fn new(fabric: &Arc<Fabric>) -> io::Result<Self> {
        let port = &fabric.chosen.port;
        let arrivals = Completions::new(&port.device, RECEIVES)?;
        let departures = Completions::new(&port.device, 1)?;
        let cap = QpCap {
            max_send_wr: 1,
            max_recv_wr: RECEIVES as u32,
            max_send_sge: 1,
            max_recv_sge: 1,
            max_inline_data: 0,
        };
        let pair = QueuePair::datagram([&departures, &arrivals], port.number, cap)?;
        let pool = Pool::new(&port.device, RECEIVES + 1, SIZE)?;
        for slot in 0..RECEIVES {
            // SAFETY: a slot is looked at only between its completion and its next posting.
            unsafe { pair.receive(slot as u64, pool.entry(slot, SIZE)) }?;
        }
        let lid = if port.is_ethernet() { 0 } else { port.facts.lid };
        let place =
            Place { gid: fabric.chosen.gid, queue_pair: pair.number.into(), lid: lid.into() };
        let fabric = Arc::clone(fabric);
        Ok(Self { place, arrivals, departures, pair, pool, sending: None, fabric })
    }

    /// The next datagram. One that came damaged is empty.
    pub fn receive(&mut self) -> Option<Vec<u8>> {
        let done = *self.arrivals.poll(&mut [sys::Wc::default()]).ok()?.first()?;
        let slot = done.wr_id as usize;
        let len = if done.status == sys::IBV_WC_SUCCESS { done.byte_len as usize } else { 0 };
        // SAFETY: the slot has completed, and is copied before it is posted again.
        unsafe {
            let datagram = self.pool.bytes(slot, len).get(ROUTING..).unwrap_or_default().to_vec();
            self.pair.receive(done.wr_id, self.pool.entry(slot, SIZE)).ok()?;
            Some(datagram)
        }
    }

    /// Returns once the datagram has left, which needs nothing of the peer.
    pub fn send(&mut self, to: &Place, datagram: &[u8]) -> io::Result<()> {
        self.finish_send()?;
        let device = &self.fabric.chosen.port.device;
        let library = device.library;
        // SAFETY: no send is under way, and the slot and the route are kept until this one ends.
        unsafe {
            let route = (library.create_ah)(device.domain.raw(), &mut self.fabric.route(to));
            let route = Owned::new(route, library.destroy_ah)?;
            self.pool.bytes(OUTGOING, datagram.len()).copy_from_slice(datagram);
            let request = SendWr {
                opcode: sys::IBV_WR_SEND,
                send_flags: sys::IBV_SEND_SIGNALED,
                remote_addr: route.raw().expose_provenance() as u64,
                rkey: to.queue_pair.get(),
                remote_qkey: DATAGRAM_KEY,
                ..Default::default()
            };
            self.pair.send(request, Some(&self.pool.entry(OUTGOING, datagram.len())))?;
            self.sending = Some(route);
        }
        self.finish_send()
    }

    fn finish_send(&mut self) -> io::Result<()> {
        let start = Instant::now();
        while self.sending.is_some() {
            if !self.departures.poll(&mut [sys::Wc::default()])?.is_empty() {
                self.sending = None;
            } else if start.elapsed() > SEND_PATIENCE {
                return Err(io::ErrorKind::TimedOut.into());
            } else {
                std::thread::sleep(Duration::from_micros(20));
            }
        }
        Ok(())
    }
}
