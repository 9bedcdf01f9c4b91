//! Progress: completions, the door's notices, probes of quiet peers, and the end of links.

use std::time::{Duration, Instant};

use super::door::Notice;
use super::link::{FAREWELL, State, Work};
use super::sys::{self, Wc};
use super::{Verbs, post_failed};
use crate::transport::{Error, Events, Header, LinkId};

const BATCH: usize = 32;
/// How long a halted link is kept. Destroying a queue pair discards its completions, and with
/// them the shared buffers that they name.
const DRAINING: Duration = Duration::from_secs(1);

impl Verbs {
    pub(super) fn poll_all(&mut self, events: &mut dyn Events) -> bool {
        let mut active = self.door.notice_bell.silence();
        if self.armed && self.fabric.completions.take_wake_ups() {
            (self.armed, active) = (false, true);
        }
        active |= self.take_notices(events);
        let now = Instant::now();
        let completed = self.poll_completions(events);
        if now >= self.review {
            self.review_links(now, !completed);
        }
        for (index, cause) in std::mem::take(&mut self.failures) {
            self.end(index, cause, events);
            active = true;
        }
        active || completed
    }

    pub(super) fn take_notices(&mut self, events: &mut dyn Events) -> bool {
        let mut any = false;
        while let Ok(notice) = self.door.notices.try_recv() {
            any = true;
            match notice {
                Notice::Opened { connection, window } => {
                    let index = self.add_link(connection);
                    self.links[index].establish(window);
                    events.opened(LinkId(index as u32));
                }
                Notice::Called { link: index, result: Ok(window) } => {
                    let link = &mut self.links[index];
                    link.establish(window);
                    let leaving = link.state == State::Leaving;
                    if let Err(error) = if leaving { link.say_farewell() } else { link.repay() } {
                        self.end(index, post_failed(&error), events);
                    }
                }
                Notice::Called { link: index, result: Err(cause) } => {
                    self.links[index].calling = false;
                    self.end(index, cause, events);
                }
            }
        }
        any
    }

    pub(super) fn poll_completions(&mut self, events: &mut dyn Events) -> bool {
        let mut batch = self.batch.take().unwrap_or_else(|| [Wc::default(); BATCH].into());
        let polled = self.fabric.completions.poll(&mut batch);
        let active = polled.as_ref().is_ok_and(|done| !done.is_empty());
        let result = polled.and_then(|done| {
            done.iter().try_for_each(|done| {
                match Work::from_id(done.wr_id) {
                    Work::Receive { slot } => {
                        self.on_receive(slot, done, events);
                        return self.buffers.post_receive(slot);
                    }
                    Work::Send { link, count } => self.on_send(link, count, done, events),
                    Work::Read { link, serial } => self.on_read(link, serial, done, events),
                }
                Ok(())
            })
        });
        self.batch = Some(batch);
        if let Err(error) = result {
            let cause = Error::Failed(format!("the RDMA device has failed: {error}"));
            let open = self.links.iter().filter(|(_, link)| link.state == State::Open);
            for index in open.map(|(index, _)| index).collect::<Vec<_>>() {
                self.end(index, cause.clone(), events);
            }
        }
        active
    }

    fn on_receive(&mut self, slot: usize, done: &Wc, events: &mut dyn Events) {
        if !self.numbers.contains_key(&done.qp_num) {
            self.take_notices(events);
        }
        let Some(&index) = self.numbers.get(&done.qp_num) else { return };
        if done.status != sys::IBV_WC_SUCCESS {
            return self.end(index, self.cause(done), events);
        }
        let word = u32::from_be(done.imm_data);
        if word & FAREWELL != 0 {
            return self.end(index, Error::Closed, events);
        }
        let link = &mut self.links[index];
        link.heard = true;
        link.credit(word);
        if done.byte_len == 0 || link.state != State::Open {
            return;
        }
        let Some((header, payload)) = self.buffers.received(slot, done) else {
            return self.end(index, Error::Failed("it sent a malformed frame".to_owned()), events);
        };
        events.frame(LinkId(index as u32), &header, payload);
        link.owed += 1;
        if let Err(error) = link.repay() {
            self.failures.push((index, post_failed(&error)));
        }
    }

    fn on_send(&mut self, index: usize, count: u32, done: &Wc, events: &mut dyn Events) {
        let link = self.links.get_mut(index);
        let Some(link) = link.filter(|link| link.connection.frames.number == done.qp_num) else {
            return;
        };
        link.complete(count, &mut self.buffers.free);
        if done.status != sys::IBV_WC_SUCCESS {
            self.end(index, self.cause(done), events);
        } else if link.state == State::Leaving && link.is_flushed() {
            link.halt();
        } else if let Err(error) = link.repay() {
            self.failures.push((index, post_failed(&error)));
        }
    }

    fn on_read(&mut self, index: usize, serial: u32, done: &Wc, events: &mut dyn Events) {
        let Some(link) = self.links.get_mut(index) else { return };
        let Some((id, registration)) = link.reads.remove(&serial) else { return };
        let succeeded = done.status == sys::IBV_WC_SUCCESS;
        if succeeded {
            self.cache.give_back(registration);
        } else {
            drop(registration);
        }
        link.can_read &= succeeded;
        let result = if succeeded { Ok(()) } else { Err(self.cause(done)) };
        events.read_done(LinkId(index as u32), id, result);
    }

    fn cause(&self, done: &Wc) -> Error {
        let port = &self.fabric.chosen.port;
        let (name, status) = (port.name(), port.device.library.explain(done.status));
        Error::Failed(if done.status == sys::IBV_WC_RETRY_EXC_ERR {
            format!("it stopped answering on {name}: its process has ended, or the path is down")
        } else {
            format!("{name} reported \"{status}\" (vendor code {:#x})", done.vendor_err)
        })
    }

    /// The peer has gone, or cannot be reached any more.
    fn end(&mut self, index: usize, cause: Error, events: &mut dyn Events) {
        let Some(link) = self.links.get_mut(index) else { return };
        match link.state {
            State::Open => {
                link.end_transfers();
                link.state = State::Closed;
                events.closed(LinkId(index as u32), cause);
            }
            State::Leaving => link.halt(),
            State::Closed | State::Halted(_) => {}
        }
    }

    /// Probes peers that have been quiet, since a receiver is never told that its peer has died.
    fn review_links(&mut self, now: Instant, drained: bool) {
        let interval = self.fabric.peer_timeout / 8;
        self.review = now + interval.clamp(Duration::from_millis(50), Duration::from_secs(5));
        self.links.retain(|index, link| {
            if let State::Halted(since) = link.state
                && drained
                && !link.calling
                && now.saturating_duration_since(since) >= DRAINING
            {
                self.numbers.remove(&link.connection.frames.number);
                self.buffers.free.extend(link.slots.iter().map(|&(_, slot)| slot));
                self.failures.retain(|(other, _)| *other != index);
                return false;
            }
            if !std::mem::take(&mut link.heard)
                && let Err(error) = link.probe()
            {
                self.failures.push((index, post_failed(&error)));
            }
            true
        });
    }

    /// Waits until the peers' adapters have taken the last frames, or for the peer timeout.
    pub(super) fn linger(&mut self) {
        let start = Instant::now();
        while self.links.iter().any(|(_, link)| link.state == State::Leaving && !link.calling)
            && start.elapsed() < self.fabric.peer_timeout
        {
            if !self.poll_completions(&mut Unheard) {
                std::thread::sleep(Duration::from_micros(200));
            }
        }
    }
}

/// Takes the events of a backend that is being dropped.
pub struct Unheard;

impl Events for Unheard {
    fn opened(&mut self, _: LinkId) {}
    fn frame(&mut self, _: LinkId, _: &Header, _: &[u8]) {}
    fn departed(&mut self, _: LinkId, _: u64) {}
    fn read_done(&mut self, _: LinkId, _: u64, _: Result<(), Error>) {}
    fn closed(&mut self, _: LinkId, _: Error) {}
}
