//! One instance of a backend, driven by hand, with every event checked as it comes.

use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;
use rustix::event::{PollFd, PollFlags, Timespec};

use super::{Checked, Factory, compare, pattern};
use crate::endpoint::backend::Backend;
use crate::transport::{Departure, Error, Events, Header, LinkId, Profile, Scan, Urgency};

/// How long something that must happen is waited for.
const PATIENCE: Duration = Duration::from_secs(10);

pub struct Side {
    pub backend: Backend,
    pub profile: Profile,
    pub log: Log,
}

#[derive(Default)]
pub struct Log {
    pub links: FxHashMap<LinkId, Tally>,
    /// Links that peers have opened, in order.
    pub opened: Vec<LinkId>,
    pub reads: Vec<(u64, Result<(), Error>)>,
    fault: Option<super::Stop>,
}

#[derive(Default)]
pub struct Tally {
    pub sent: u64,
    pub received: u64,
    pub received_at_last_read: u64,
    pub held: u64,
    pub closed: bool,
}

/// The frame with this number on its link. All else follows from the number and the length.
fn numbered(number: u64, len: usize) -> (Header, Vec<u8>) {
    let kind = (number.wrapping_mul(4099) % u64::from(Header::BACKEND_KINDS)) as u16;
    let words = [number, number.wrapping_mul(!(len as u64))];
    (Header { len: len as u32, kind, channel: kind.wrapping_mul(3), words }, pattern(number, len))
}

impl Side {
    pub fn new(start: &Factory) -> Self {
        let mut backend = start();
        Self { profile: backend.transport().profile(), backend, log: Log::default() }
    }

    pub fn connect(&mut self, to: &Self) -> Checked<LinkId> {
        let link = self.backend.transport().connect(&to.profile.address);
        let link = link.map_err(|error| format!("connect failed: {error}"))?;
        let before = self.log.links.insert(link, Tally::default());
        ensure!(before.is_none(), "connect gave {link:?}, which is in use");
        Ok(link)
    }

    pub fn disconnect(&mut self, link: LinkId) {
        self.backend.transport().disconnect(link);
        self.log.links.remove(&link);
    }

    pub fn tally(&self, link: LinkId) -> &Tally {
        &self.log.links[&link]
    }

    /// The longest payload worth trying.
    pub fn longest(&self) -> usize {
        self.profile.max_payload.bytes().min(4 << 20)
    }

    /// Sends the link's next frame. False if the link is full.
    pub fn try_send(&mut self, link: LinkId, len: usize) -> Checked<bool> {
        let tally = self.log.links.entry(link).or_default();
        let (header, mut payload) = numbered(tally.sent, len);
        payload.resize(header.payload().bytes(), 0);
        let transport = self.backend.transport();
        let Some(buffer) = transport.lend(link, header.payload()) else { return Ok(false) };
        ensure!(!tally.closed, "a closed link lent a buffer");
        ensure!(buffer.len() == payload.len(), "lent {} bytes for {}", buffer.len(), payload.len());
        buffer.copy_from_slice(&payload);
        let urgency = if tally.sent % 3 == 1 { Urgency::Soon } else { Urgency::Now };
        tally.held += u64::from(transport.commit(link, &header, urgency) == Departure::Held);
        tally.sent += 1;
        Ok(true)
    }

    pub fn poll(&mut self) -> Checked<bool> {
        let transport = self.backend.transport();
        let active = transport.poll(Scan::Busy, &mut self.log);
        let active = transport.poll(Scan::All, &mut self.log) || active;
        self.log.fault.take().map_or(Ok(active), Err)
    }

    /// Does what an endpoint does until `done`: sleeps whenever a last look finds nothing.
    pub fn doze(
        &mut self,
        what: &str,
        mut done: impl FnMut(&mut Self) -> Checked<bool>,
    ) -> Checked {
        let start = Instant::now();
        loop {
            ensure!(start.elapsed() < 2 * PATIENCE, "waited {:?} for {what}", 2 * PATIENCE);
            let sleep = self.backend.transport().prepare_to_sleep();
            let descriptor = sleep.descriptor.map(|fd| fd.try_clone_to_owned()).transpose()?;
            let step = descriptor.is_none().then_some(Duration::from_millis(1));
            let timeout = sleep.timeout.or(step).filter(|&timeout| timeout < PATIENCE);
            let active = self.poll()?;
            if done(self)? {
                return Ok(());
            }
            if !active {
                let mut watched: Vec<_> =
                    descriptor.iter().map(|fd| PollFd::new(fd, PollFlags::IN)).collect();
                let limit = Timespec::try_from(timeout.unwrap_or(PATIENCE))?;
                let overslept = rustix::event::poll(&mut watched, Some(&limit)) == Ok(0);
                ensure!(timeout.is_some() || !overslept, "a sleeper was not woken by {what}");
            }
        }
    }
}

/// Polls the sides until `done`.
pub fn until<const N: usize>(
    what: &str,
    mut sides: [&mut Side; N],
    mut done: impl FnMut(&mut [&mut Side; N]) -> Checked<bool>,
) -> Checked {
    let start = Instant::now();
    while !done(&mut sides)? {
        ensure!(start.elapsed() < PATIENCE, "waited {PATIENCE:?} for {what}");
        if !sides.iter_mut().try_fold(false, |any, side| side.poll().map(|one| any | one))? {
            std::thread::yield_now();
        }
    }
    Ok(())
}

/// A caller and its callee, with each one's id for the link between them.
pub struct Pair {
    pub a: Side,
    pub b: Side,
    pub ab: LinkId,
    pub ba: LinkId,
}

impl Pair {
    pub fn new(start: &Factory) -> Checked<Self> {
        let (mut a, mut b) = (Side::new(start), Side::new(start));
        let ab = a.connect(&b)?;
        until("room on a new link", [&mut a, &mut b], |[a, _]| a.try_send(ab, 0))?;
        until("`opened`", [&mut a, &mut b], |[_, b]| Ok(!b.log.opened.is_empty()))?;
        let mut pair = Self { ba: b.log.opened[0], a, b, ab };
        pair.settle()?;
        Ok(pair)
    }

    pub fn reversed(self) -> Self {
        Self { a: self.b, b: self.a, ab: self.ba, ba: self.ab }
    }

    /// Sends a frame from `a` to `b`.
    pub fn send(&mut self, len: usize) -> Checked {
        until("room on a link", [&mut self.a, &mut self.b], |[a, _]| a.try_send(self.ab, len))
    }

    /// Waits until every frame has departed and arrived.
    pub fn settle(&mut self) -> Checked {
        let (ab, ba) = (self.ab, self.ba);
        until("frames to arrive", [&mut self.a, &mut self.b], |[a, b]| {
            let (a, b) = (a.tally(ab), b.tally(ba));
            ensure!(!a.closed && !b.closed, "a link closed for no reason");
            Ok(a.sent == b.received && b.sent == a.received)
        })?;
        until("held frames to be counted in `departed`", [&mut self.a, &mut self.b], |[a, b]| {
            Ok(a.tally(ab).held + b.tally(ba).held == 0)
        })
    }
}

impl Log {
    fn note(&mut self, event: &str, link: LinkId, update: impl FnOnce(&mut Tally) -> Checked) {
        let result = match self.links.get_mut(&link) {
            None => Err(format!("`{event}` named {link:?}, which is not a link").into()),
            Some(tally) if tally.closed => Err(format!("`{event}` came after `closed`").into()),
            Some(tally) => update(tally),
        };
        self.fault = self.fault.take().or(result.err());
    }
}

impl Events for Log {
    fn opened(&mut self, link: LinkId) {
        let before = self.links.insert(link, Tally::default());
        self.opened.push(link);
        self.note("opened", link, |_| {
            ensure!(before.is_none(), "`opened` named {link:?}, which is in use");
            Ok(())
        });
    }

    fn frame(&mut self, link: LinkId, header: &Header, payload: &[u8]) {
        self.note("frame", link, |tally| {
            let number = tally.received;
            tally.received += 1;
            let (expected, bytes) = numbered(number, header.len as usize);
            ensure!(
                header.words[0] == number,
                "frame {} came in place of {number}",
                header.words[0]
            );
            ensure!(*header == expected, "{expected:?} arrived as {header:?}");
            compare(format_args!("the payload of frame {number}"), payload, &bytes)
        });
    }

    fn departed(&mut self, link: LinkId, frames: u64) {
        self.note("departed", link, |tally| {
            ensure!(frames <= tally.held, "{frames} frames departed of {} held", tally.held);
            tally.held -= frames;
            Ok(())
        });
    }

    fn read_done(&mut self, link: LinkId, id: u64, result: Result<(), Error>) {
        self.note("read_done", link, |tally| {
            tally.received_at_last_read = tally.received;
            Ok(())
        });
        self.reads.push((id, result));
    }

    fn closed(&mut self, link: LinkId, _: Error) {
        self.note("closed", link, |tally| {
            tally.closed = true;
            Ok(())
        });
    }
}
