//! Making progress: which sockets a poll looks at, and what it does about them.

use std::mem::MaybeUninit;
use std::time::{Duration, Instant};

use rustix::event::epoll::{self, EventFlags};

use super::connection::{Connection, Owner};
use super::link::{Flow, Link, Reader};
use super::{Slot, Tcp};
use crate::support::readiness::ready_now;
use crate::transport::handshake::Name;
use crate::transport::{Error, Events, LinkId};

/// Idle polls after any traffic that still make system calls: a few round trips' worth.
pub const WARMTH: u32 = 512;
/// While one link has all the traffic, the others are looked at in one poll of this many.
const POLLS_PER_EPOLL: u64 = 8;
/// How long a call waits for one that crosses it. After that, each side may get a link of its own.
const RIGHT_OF_WAY: Duration = Duration::from_millis(50);
const EVENTS_PER_POLL: usize = 128;
const REVIEW_PERIOD: Duration = Duration::from_millis(250);

impl Tcp {
    pub(super) fn poll_busy(&mut self, events: &mut dyn Events) -> bool {
        self.warmth -= 1;
        if self.warmth == 0 {
            // A caller that only tests never sleeps, and its next full scan finds this cold.
            self.review_soon();
        }
        let mut active = self.flush(events);
        active |= self.reap(events);
        active |= self.busiest.is_some_and(|index| self.read(index, events));
        if (self.busiest.is_none() && self.ring.is_none())
            || self.polls.is_multiple_of(POLLS_PER_EPOLL)
        {
            active |= self.look_around(events);
        }
        self.flush(events) || active
    }

    pub(super) fn poll_all(&mut self, events: &mut dyn Events) -> bool {
        if self.links.is_empty() && !self.door.is_open() && self.lingering.is_empty() {
            self.review = None;
            return false;
        }
        let mut active = self.flush(events);
        active |= self.look_around(events);
        active |= self.reap(events);
        active |= self.flush(events);
        match self.review {
            Some(time) if time <= Instant::now() => active |= self.hold_review(events),
            Some(_) => {}
            None if self.warmth > 0 => self.review_soon(),
            None => {}
        }
        active
    }

    /// Handles whatever the epoll set reports.
    fn look_around(&mut self, events: &mut dyn Events) -> bool {
        let mut buffer = [MaybeUninit::uninit(); EVENTS_PER_POLL];
        let ready = ready_now(&self.context.epoll, &mut buffer);
        for &epoll::Event { flags, data, .. } in ready {
            match Owner::of(data) {
                Owner::Listener(index) => {
                    self.door.accept(index);
                    self.review_soon();
                }
                Owner::Caller(index) => {
                    if let Some((connection, host, name)) = self.door.hear(index) {
                        let index = name.and_then(|name| self.call_to(name)).unwrap_or_else(|| {
                            let index = self.links.insert(Slot::Closed);
                            events.opened(LinkId(index as u32));
                            index
                        });
                        self.establish(index, connection, host, events);
                    }
                }
                Owner::Link(index) => self.serve(index, flags, events),
                Owner::Nobody => self.lingering.sweep(),
            }
        }
        !ready.is_empty()
    }

    /// An unfinished call to a peer, whose own call can stand in for it. On one connection
    /// acknowledgements ride on replies; a connection each way costs half as much again a message.
    fn call_to(&self, name: Name) -> Option<usize> {
        let is_it = |slot: &Slot| matches!(slot, Slot::Dialling(dial) if dial.unanswered_callee() == Some(name));
        let found = self.links.iter().find(|(_, slot)| is_it(slot));
        found.map(|(index, _)| index).filter(|_| name != self.context.name)
    }

    fn serve(&mut self, index: usize, flags: EventFlags, events: &mut dyn Events) {
        let Some(link) = self.open(index) else {
            self.advance_dial(index, events);
            return;
        };
        if link.flow == Flow::Blocked && flags != EventFlags::IN {
            link.flow = Flow::Free;
            self.attend(index);
        }
        if flags != EventFlags::OUT {
            self.read(index, events);
        }
    }

    fn read(&mut self, index: usize, events: &mut dyn Events) -> bool {
        let link = self.links[index].open().filter(|link| link.reader == Reader::Epoll);
        let Some(link) = link else { return false };
        match link.read(&mut self.scratch, events) {
            Ok(false) => return false,
            Ok(true) => {
                (self.busiest, self.warmth) = (Some(index), WARMTH);
                if link.can_write() {
                    self.attend(index);
                }
                self.enter_ring(index, events);
            }
            Err(cause) => self.close(index, cause, events),
        }
        true
    }

    /// Writes for each listed link, and reports what has left.
    #[inline]
    fn flush(&mut self, events: &mut dyn Events) -> bool {
        if self.listed.is_empty() {
            return false;
        }
        let mut listed = std::mem::take(&mut self.listed);
        let written = self.write_together(&listed);
        listed.retain(|&index| {
            let Some(link) = self.links[index].open() else { return false };
            if !written {
                link.write(&mut self.spares);
            }
            let departed = link.outbox.take_departed();
            if departed > 0 {
                events.departed(link.id, departed);
            }
            link.listed = link.can_write();
            let (listed, watched) = (link.listed, link.watch());
            watched.map_err(|cause| self.close(index, cause, events)).is_ok() && listed
        });
        (self.listed, self.warmth) = (listed, WARMTH);
        true
    }

    /// Returns whether the call has ended, one way or the other.
    fn advance_dial(&mut self, index: usize, events: &mut dyn Events) -> bool {
        let Some(Slot::Dialling(dial)) = self.links.get_mut(index) else { return false };
        // Of two calls that cross, the one to the greater name waits for the other.
        let crossing = dial
            .unanswered_callee()
            .filter(|&name| name > self.context.name)
            .and_then(|name| self.door.arrival_of(name));
        if crossing.is_some_and(|since| since.elapsed() < RIGHT_OF_WAY) {
            return false;
        }
        match dial.advance(Instant::now()) {
            Ok(None) => {
                self.review = self.review.into_iter().chain(dial.deadline()).min();
                return false;
            }
            Ok(Some(connection)) => {
                let host = std::mem::take(&mut dial.host);
                self.establish(index, connection, host, events);
            }
            Err(cause) => self.close(index, cause, events),
        }
        true
    }

    fn establish(
        &mut self,
        index: usize,
        connection: Connection,
        host: String,
        events: &mut dyn Events,
    ) {
        let mut link = Box::new(Link::new(LinkId(index as u32), connection, host));
        let watched = link.watch();
        (self.links[index], self.warmth) = (Slot::Open(link), WARMTH);
        if let Err(cause) = watched {
            self.close(index, cause, events);
        }
    }

    pub(super) fn close(&mut self, index: usize, cause: Error, events: &mut dyn Events) {
        let id = LinkId(index as u32);
        let departed = self.retire(index).map_or(0, |mut link| link.outbox.take_departed());
        if departed > 0 {
            events.departed(id, departed);
        }
        events.closed(id, cause);
    }

    /// Does what only the passing of time calls for. Returns whether a link opened or closed.
    fn hold_review(&mut self, events: &mut dyn Events) -> bool {
        self.review = None;
        self.door.sweep(Instant::now());
        self.lingering.sweep();
        let mut active = false;
        for index in self.links.iter().map(|(index, _)| index).collect::<Vec<_>>() {
            active |= self.advance_dial(index, events);
            let Some(link) = self.open(index).filter(|link| link.unsettled) else { continue };
            link.unsettled = super::sys::unacknowledged(&link.connection.socket) > 0;
            if link.unsettled && link.connection.host_is_silent() {
                let cause = link.silent();
                while self.read(index, events) {}
                if self.open(index).is_some() {
                    self.close(index, cause, events);
                }
                active = true;
            }
        }
        self.review_soon_if_needed();
        active
    }

    pub(super) fn review_soon(&mut self) {
        let soon = Instant::now() + REVIEW_PERIOD;
        self.review = Some(self.review.map_or(soon, |time| time.min(soon)));
    }

    /// With nothing under way, a sleep needs no timer: keepalive watches idle links.
    pub(super) fn review_soon_if_needed(&mut self) {
        let under_way = |(_, slot): (usize, &Slot)| match slot {
            Slot::Dialling(_) => true,
            Slot::Open(link) => link.unsettled,
            Slot::Closed => false,
        };
        if self.door.has_callers() || !self.lingering.is_empty() || self.links.iter().any(under_way)
        {
            self.review_soon();
        }
    }
}
