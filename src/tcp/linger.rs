//! Closing a connection without losing what was written to it.
//!
//! Input on a closed socket makes the kernel reset the connection and forget what it had yet to
//! send. So a socket stays open, with its input thrown away, until the peer's kernel has it all.

use std::io::{ErrorKind, Read};
use std::net::Shutdown;
use std::time::{Duration, Instant};

use rustix::event::epoll::EventFlags;

use super::connection::{Connection, Owner};
use super::sys;

/// How long a backend that is being dropped waits for a peer that takes nothing.
const LAST_WAIT: Duration = Duration::from_secs(1);
/// Peers that never read cannot use up the process's descriptors.
const MAX_LINGERING: usize = 256;

#[derive(Default)]
pub struct Lingering(Vec<Connection>);

impl Lingering {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn add(&mut self, mut connection: Connection) {
        let owes = owed(&connection) > 0;
        let _ = connection.socket.shutdown(Shutdown::Write);
        if discard_input(&connection)
            && owes
            && connection.watch(Owner::Nobody, EventFlags::IN).is_ok()
        {
            self.0.push(connection);
        }
    }

    /// Closes the connections that have nothing left to deliver, or nobody to deliver it to.
    pub fn sweep(&mut self) {
        // The end of the stream counts as one byte, which is not worth waiting for.
        self.0.retain(|one| discard_input(one) && owed(one) > 1 && !one.host_is_silent());
        self.0.drain(..self.0.len().saturating_sub(MAX_LINGERING));
    }

    /// Waits for as long as peers keep taking bytes. The kernel goes on alone with the rest.
    pub fn finish(&mut self) {
        let (mut least, mut since) = (usize::MAX, Instant::now());
        while !self.is_empty() && since.elapsed() < LAST_WAIT {
            std::thread::sleep(Duration::from_micros(500));
            self.sweep();
            let left = self.0.iter().map(owed).sum();
            if left < least {
                (least, since) = (left, Instant::now());
            }
        }
    }
}

/// Loopback loses nothing that was sent, so there a delayed acknowledgement is not waited for.
fn owed(connection: &Connection) -> usize {
    if connection.remote.ip().is_loopback() {
        sys::unsent(&connection.socket)
    } else {
        sys::unacknowledged(&connection.socket)
    }
}

/// Returns whether the peer is still there.
fn discard_input(connection: &Connection) -> bool {
    let mut waste = [0; 16 << 10];
    for _ in 0..1024 {
        match (&connection.socket).read(&mut waste) {
            Ok(0) => return false,
            Ok(_) => {}
            Err(error) => return error.kind() == ErrorKind::WouldBlock,
        }
    }
    true
}
