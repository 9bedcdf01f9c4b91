//! A wrapper for tests, which narrows a backend's limits and makes it misbehave within its rights.

use std::collections::VecDeque;
use std::time::Duration;

use rustc_hash::FxHashMap;
use slab::Slab;

use super::{
    Bulk, BulkKey, Departure, Dwords, Error, Events, Faults, Header, LinkId, Profile, Read, Region,
    Scan, Sleep, Transport, Urgency,
};

/// Frames held on one link before it is full.
const MAX_HELD: usize = 8;

/// Another backend, with [`Faults`].
///
/// # Panics
///
/// Its methods panic if their caller exceeds a limit, pads with anything but zeros, or uses a link
/// that it has disconnected. Padding goes unchecked while the link has a region exposed.
#[derive(Debug)]
pub struct Faulty<T> {
    inner: T,
    profile: Profile,
    state: State,
    loan: Option<Loan>,
}

#[derive(Debug)]
struct State {
    faults: Faults,
    links: Slab<Link>,
    by_inner: FxHashMap<LinkId, usize>,
}

#[derive(Debug, Default)]
struct Link {
    /// `None` once it is cut, since the inner backend may then reuse the id.
    inner: Option<LinkId>,
    closed: bool,
    committed: u64,
    held: VecDeque<(Header, Vec<u8>)>,
    /// While there are any, no frame is held: a revocation must not overtake one.
    exposures: usize,
}

#[derive(Debug)]
struct Loan {
    link: LinkId,
    payload: Dwords,
    /// `None` if the inner backend's buffer was lent.
    buffer: Option<Vec<u8>>,
}

impl State {
    fn strikes(&mut self, chance: fn(&Faults) -> f64) -> bool {
        // SplitMix64.
        self.faults.seed = self.faults.seed.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mut bits = self.faults.seed;
        bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((bits >> 32) as f64) < chance(&self.faults) * (1u64 << 32) as f64
    }

    fn add(&mut self, inner: LinkId) -> LinkId {
        let index = self.links.insert(Link { inner: Some(inner), ..Link::default() });
        self.by_inner.insert(inner, index);
        LinkId(index as u32)
    }

    fn link(&mut self, id: LinkId) -> &mut Link {
        self.links.get_mut(id.0 as usize).expect("a link was used after it was disconnected")
    }

    fn outer(&self, inner: LinkId) -> LinkId {
        LinkId(*self.by_inner.get(&inner).expect("the backend named an unknown link") as u32)
    }
}

impl<T: Transport> Faulty<T> {
    /// Wraps `inner`, keeping its name and address.
    pub fn new(inner: T, faults: Faults) -> Self {
        let mut profile = inner.profile();
        profile.max_payload = profile.max_payload.min(faults.max_payload);
        profile.max_bulk = profile.max_bulk.min(faults.max_bulk);
        let state = State { faults, links: Slab::new(), by_inner: FxHashMap::default() };
        Self { inner, profile, state, loan: None }
    }

    fn cut(&mut self, id: LinkId) {
        if let Some(inner) = self.state.link(id).inner.take() {
            self.state.by_inner.remove(&inner);
            self.inner.disconnect(inner);
        }
    }

    /// Lets the held frames of a link go, and cuts it if its time has come.
    fn tend(&mut self, id: LinkId, events: &mut dyn Events) -> bool {
        let cut_after = self.state.faults.cut_after;
        let link = self.state.link(id);
        let (Some(inner), false) = (link.inner, link.closed) else { return false };
        let before = link.held.len();
        while let Some((header, payload)) = link.held.front()
            && let Some(departure) = forward(&mut self.inner, inner, header, payload, Urgency::Now)
        {
            link.held.pop_front();
            if departure == Departure::Gone {
                events.departed(id, 1);
            }
        }
        if cut_after.is_none_or(|frames| link.committed < frames) {
            return link.held.len() < before;
        }
        link.closed = true;
        self.cut(id);
        events.closed(id, Error::Failed("the link was cut on purpose".to_owned()));
        true
    }
}

fn forward(
    backend: &mut impl Transport,
    link: LinkId,
    header: &Header,
    padded: &[u8],
    urgency: Urgency,
) -> Option<Departure> {
    backend.lend(link, header.payload())?.copy_from_slice(padded);
    Some(backend.commit(link, header, urgency))
}

impl<T: Transport> Transport for Faulty<T> {
    fn profile(&self) -> Profile {
        self.profile.clone()
    }

    fn connect(&mut self, address: &str) -> Result<LinkId, Error> {
        self.inner.connect(address).map(|inner| self.state.add(inner))
    }

    fn disconnect(&mut self, link: LinkId) {
        self.cut(link);
        self.state.links.remove(link.0 as usize);
    }

    fn lend(&mut self, id: LinkId, payload: Dwords) -> Option<&mut [u8]> {
        assert!(self.loan.is_none(), "a loan was not followed by a commit");
        assert!(payload <= self.profile.max_payload, "{payload:?} is more than a frame holds");
        let (refused, cut_after) = (self.state.strikes(|f| f.full), self.state.faults.cut_after);
        let link = self.state.link(id);
        let spent = cut_after.is_some_and(|frames| link.committed >= frames);
        if refused || spent || link.closed || link.held.len() == MAX_HELD {
            return None;
        }
        let mut loan = Loan { link: id, payload, buffer: None };
        if link.exposures > 0 {
            let buffer = self.inner.lend(link.inner?, payload)?;
            self.loan = Some(loan);
            return Some(buffer);
        }
        loan.buffer = Some(vec![0xa5; payload.bytes()]);
        self.loan.insert(loan).buffer.as_deref_mut()
    }

    fn commit(&mut self, id: LinkId, header: &Header, urgency: Urgency) -> Departure {
        let loan = self.loan.take().expect("a commit came without a loan");
        assert_eq!((id, header.payload()), (loan.link, loan.payload), "the loan was for another");
        assert!(header.kind < Header::BACKEND_KINDS, "{header:?} has a backend's kind");
        let hold = self.state.strikes(|faults| faults.hold);
        let link = self.state.link(id);
        link.committed += 1;
        let inner = link.inner.expect("a link that lends is open");
        let Some(buffer) = loan.buffer else { return self.inner.commit(inner, header, urgency) };
        let padding = &buffer[header.len as usize..];
        assert!(padding.iter().all(|&byte| byte == 0), "{header:?} is padded with {padding:?}");
        if !hold
            && link.held.is_empty()
            && let Some(departure) = forward(&mut self.inner, inner, header, &buffer, urgency)
        {
            return departure;
        }
        link.held.push_back((*header, buffer));
        Departure::Held
    }

    fn poll(&mut self, scan: Scan, events: &mut dyn Events) -> bool {
        assert!(self.loan.is_none(), "a loan was not followed by a commit");
        let mut active = self.inner.poll(scan, &mut Relay { state: &mut self.state, events });
        let ids: Vec<usize> = self.state.links.iter().map(|(index, _)| index).collect();
        for index in ids {
            active |= self.tend(LinkId(index as u32), events);
        }
        active
    }

    fn is_backed_up(&mut self, id: LinkId) -> bool {
        self.state.link(id).inner.is_some_and(|inner| self.inner.is_backed_up(inner))
    }

    fn take_warning(&mut self) -> Option<String> {
        self.inner.take_warning()
    }

    fn prepare_to_sleep(&mut self) -> Sleep<'_> {
        // Nothing signals the end of a pretended "full", or that a link is due to be cut.
        let Faults { full, cut_after, .. } = self.state.faults;
        let step = (full > 0.0 || cut_after.is_some()).then_some(Duration::from_millis(1));
        let sleep = self.inner.prepare_to_sleep();
        Sleep { timeout: sleep.timeout.into_iter().chain(step).min(), ..sleep }
    }
}

// SAFETY: only the inner backend touches the regions. A link's end and a read's end are passed on
// no earlier than it reports them, and no frame is held back on a link with a region exposed.
unsafe impl<T: Bulk> Bulk for Faulty<T> {
    unsafe fn expose(&mut self, id: LinkId, region: Region) -> Option<BulkKey> {
        assert!((1..=self.profile.max_bulk).contains(&region.len), "{region:?} was exposed");
        let refused = self.state.strikes(|faults| faults.refuse_exposure);
        let link = self.state.link(id);
        let inner = link.inner.filter(|_| !refused && link.held.is_empty())?;
        // SAFETY: this method's caller makes the same promise.
        let key = unsafe { self.inner.expose(inner, region) }?;
        link.exposures += 1;
        Some(key)
    }

    fn revoke(&mut self, id: LinkId, key: &BulkKey) {
        let link = self.state.link(id);
        link.exposures = link.exposures.checked_sub(1).expect("nothing was exposed");
        if let Some(inner) = link.inner {
            self.inner.revoke(inner, key);
        }
    }

    unsafe fn read(&mut self, id: LinkId, read: Read) -> Result<(), Error> {
        assert!((1..=self.profile.max_bulk).contains(&read.destination.len), "{read:?} was asked");
        let inner = self.state.link(id).inner.ok_or(Error::Closed)?;
        if self.state.strikes(|faults| faults.fail_read / 2.0) {
            return Err(failed_read());
        }
        // SAFETY: this method's caller makes the same promise.
        unsafe { self.inner.read(inner, read) }
    }
}

fn failed_read() -> Error {
    Error::Failed("the read was failed on purpose".to_owned())
}

/// Passes the inner backend's events on, under the outer link ids.
struct Relay<'a> {
    state: &'a mut State,
    events: &'a mut dyn Events,
}

impl Events for Relay<'_> {
    fn opened(&mut self, link: LinkId) {
        self.events.opened(self.state.add(link));
    }

    fn frame(&mut self, link: LinkId, header: &Header, payload: &[u8]) {
        self.events.frame(self.state.outer(link), header, payload);
    }

    fn departed(&mut self, link: LinkId, frames: u64) {
        self.events.departed(self.state.outer(link), frames);
    }

    fn read_done(&mut self, link: LinkId, id: u64, result: Result<(), Error>) {
        let failed = self.state.strikes(|faults| faults.fail_read / 2.0);
        let result = if failed { Err(failed_read()) } else { result };
        self.events.read_done(self.state.outer(link), id, result);
    }

    fn closed(&mut self, link: LinkId, cause: Error) {
        let outer = self.state.outer(link);
        self.state.link(outer).closed = true;
        self.events.closed(outer, cause);
    }
}
