//! The sending side of a message.

mod giving_up;

use std::ops::Range;

use smallvec::SmallVec;
use zerocopy::IntoBytes;

use super::credit::Plea;
use super::links::{Backends, Route};
use super::peer::{Peer, PeerState};
use super::recall::Newest;
use super::wire::{self, Control, INLINE, Opening};
use super::{Handler, Label, Messenger, Token};
use crate::datatype::Source;
use crate::endpoint::Error;
use crate::endpoint::backend::Backend;
use crate::support::table::Key;
use crate::transport::{BulkKey, Departure, Header, Region, Urgency};

/// Pieces of one message that may be exposed at once: enough to prepare one while others are read.
const MAX_EXPOSED: usize = 4;
/// Fragments for one peer in one step, so that other work gets a turn.
const FRAGMENTS_PER_STEP: usize = 16;

/// When a send completes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Once its source can be reused.
    Standard,
    /// Not before the receiver has matched it.
    Synchronous,
}

/// A send that is still pending.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SendId(Key);

pub struct Outgoing {
    peer: Peer,
    label: Label,
    source: Source,
    token: Token,
    stage: Stage,
    /// Bytes that the receiver has not taken and that have not left in frames.
    unsettled: u64,
    /// Bytes that the receiver has said it has, in pieces that it may not have finished.
    reported: u64,
    /// The receiver has been asked to give the offer back.
    retracting: bool,
    /// The pieces that the receiver may read, by offset.
    exposed: SmallVec<[(u64, BulkKey); 1]>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Queued(Mode),
    /// It went eagerly, and the backend holds the frame.
    Held,
    Offered,
    /// Its memory stays exposed until the receiver is sure to hear of this before any change.
    Abandoning,
}

/// A range of a message that the receiver has asked for.
pub struct Stream {
    send: Key,
    receive: u64,
    range: Range<u64>,
    exposed: bool,
}

impl Messenger {
    /// Starts a send. `None` means that it is complete already; otherwise give it a token with
    /// [`name_send`](Self::name_send) before making progress.
    #[inline(always)]
    pub fn send(
        &mut self,
        peer: Peer,
        label: Label,
        source: &Source,
        mode: Mode,
        urgency: Urgency,
    ) -> Result<Option<SendId>, Error> {
        let mut stage = Stage::Queued(mode);
        if let Some(state) = self.roster.peers.get_mut(peer.0)
            && mode == Mode::Standard
            && state.takes_eager(source.len())
        {
            match put_eager(&mut self.backends, state, label, source, urgency) {
                Some(Departure::Gone) => return Ok(None),
                Some(Departure::Held) => stage = Stage::Held,
                None => {}
            }
        }
        self.send_otherwise(peer, label, source, stage, urgency)
    }

    #[inline(never)]
    fn send_otherwise(
        &mut self,
        peer: Peer,
        label: Label,
        source: &Source,
        mut stage: Stage,
        urgency: Urgency,
    ) -> Result<Option<SendId>, Error> {
        if let Some(state) = self.roster.peers.get_mut(peer.0)
            && stage == Stage::Queued(Mode::Standard)
            && (state.bulky_past + 1..=state.eager_limit).contains(&source.len())
        {
            if !state.backlogged
                && state.wallet.covers(source.len() as usize)
                && self.backends.await_ease(state.route, source.len() as usize)
                && put_eager(&mut self.backends, state, label, source, urgency).is_some()
            {
                return Ok(None);
            }
            // The program may now compute. An offer needs nothing more from it, unlike a queue.
            stage = Stage::Queued(Mode::Synchronous);
        }
        self.send_later(peer, label, source, stage).map(Some)
    }

    fn send_later(
        &mut self,
        peer: Peer,
        label: Label,
        source: &Source,
        stage: Stage,
    ) -> Result<SendId, Error> {
        let grain = self.roster.grain;
        let state = self.roster.peers.get_mut(peer.0).ok_or(Error::Left(peer))?;
        let (source, exposed) = (source.clone(), SmallVec::new());
        let unsettled = source.len();
        let key = self.sends.insert(Outgoing {
            peer,
            label,
            source,
            token: 0,
            stage,
            unsettled,
            reported: 0,
            retracting: false,
            exposed,
        });
        if stage == Stage::Held {
            state.held.push(Some((key, unsettled)));
        } else if let Some(outgoing) = self.sends.get_mut(key)
            && !(state.controls.is_empty()
                && state.envelopes.is_empty()
                && !outgoing.could_be_eager(state)
                && outgoing.offer(key, state, &mut self.backends, grain))
        {
            state.envelopes.push_back(key);
            state.join_backlog(peer, &mut self.backlog);
        }
        Ok(SendId(key))
    }

    /// Sets the token that [`Handler::sent`] will get. Returns whether the message's envelope is
    /// still queued, in which case making progress may get it on its way.
    pub fn name_send(&mut self, send: SendId, token: Token) -> bool {
        self.sends.get_mut(send.0).is_some_and(|outgoing| {
            outgoing.token = token;
            if outgoing.stage == Stage::Held
                && let Some(state) = self.roster.peers.get_mut(outgoing.peer.0)
            {
                state.name_newest(token, outgoing.label);
            }
            matches!(outgoing.stage, Stage::Queued(_))
        })
    }

    /// Sends what the links have room for. Returns whether anything left.
    pub(super) fn flush_backlog(&mut self, handler: &mut impl Handler) -> bool {
        let mut active = false;
        let mut position = 0;
        while let Some(&peer) = self.backlog.get(position) {
            while self.flush_envelope(handler, peer).is_some() {
                active = true;
            }
            for _ in 0..FRAGMENTS_PER_STEP {
                if self.flush_stream(handler, peer).is_none() {
                    break;
                }
                active = true;
            }
            let state = self.roster.peers.get_mut(peer.0);
            if state.is_some_and(|state| {
                state.backlogged = state.has_queued();
                state.backlogged
            }) {
                position += 1;
            } else {
                self.backlog.swap_remove(position);
            }
        }
        active
    }

    /// Sends the next control frame or envelope, if there is one and it can go.
    fn flush_envelope(&mut self, handler: &mut impl Handler, peer: Peer) -> Option<()> {
        let state = self.roster.peers.get_mut(peer.0)?;
        if let Some(&control) = state.controls.front() {
            state.try_control(&mut self.backends, &control).then_some(())?;
            state.controls.pop_front();
            if let Control::Abandon { send, .. } = control {
                self.abandonment_committed(handler, peer, send);
            }
            return Some(());
        }
        let key = *state.envelopes.front()?;
        let Some(outgoing) = self.sends.get_mut(key) else {
            return state.envelopes.pop_front().map(drop);
        };
        let len = outgoing.source.len();
        if outgoing.could_be_eager(state) {
            if state.wallet.covers(len as usize) {
                let urgency = if state.envelopes.len() > 1 { Urgency::Soon } else { Urgency::Now };
                let Outgoing { label, source, .. } = outgoing;
                let departure = put_eager(&mut self.backends, state, *label, source, urgency)?;
                outgoing.stage = Stage::Held;
                state.name_newest(outgoing.token, outgoing.label);
                state.envelopes.pop_front();
                self.on_its_way(handler, peer, key, len, departure);
                return Some(());
            }
            match state.wallet.plead() {
                Plea::NotMade => {
                    state.control(&mut self.backends, Control::Starved);
                    return Some(());
                }
                Plea::Pending => return None,
                Plea::Refused => {}
            }
        }
        outgoing.offer(key, state, &mut self.backends, self.roster.grain).then_some(())?;
        state.envelopes.pop_front().map(|_| ())
    }

    /// Sends one fragment, or exposes one piece, of the stream whose turn it is.
    fn flush_stream(&mut self, handler: &mut impl Handler, peer: Peer) -> Option<()> {
        let state = self.roster.peers.get_mut(peer.0)?;
        let sends = &self.sends;
        let ready = |stream: &Stream| {
            !stream.exposed || sends.get(stream.send).is_none_or(|o| o.exposed.len() < MAX_EXPOSED)
        };
        let position = state.streams.iter().position(ready)?;
        state.streams.rotate_left(position);
        let mut stream = state.streams.pop_front()?;
        let Some(outgoing) = self.sends.get_mut(stream.send).filter(|o| o.stage == Stage::Offered)
        else {
            return Some(());
        };
        let (send, receive, offset) = (stream.send, stream.receive, stream.range.start);

        let mut fragment = None;
        if !stream.exposed {
            let len =
                (stream.range.end - offset).min(self.backends.profile(state.route).fragment as u64);
            let header = Header {
                len: len as u32,
                kind: wire::FRAGMENT,
                channel: 0,
                words: [receive, offset],
            };
            let urgency =
                if offset + len < stream.range.end { Urgency::Soon } else { Urgency::Now };
            let fill = |buffer: &mut [u8]| outgoing.source.read(offset, buffer);
            let Some(departure) = self.backends.put(state.route, &header, urgency, fill) else {
                state.streams.push_front(stream);
                return None;
            };
            stream.range.start += len;
            state.others_sent += 1;
            fragment = Some((len, departure));
        } else if let Some((len, key)) =
            outgoing.expose(&mut self.backends, state.route, &stream.range, self.roster.grain)
        {
            state.control(&mut self.backends, Control::Piece { receive, offset, len, key });
            stream.range.start += len;
        } else {
            stream.exposed = false;
        }
        if !stream.range.is_empty() {
            state.streams.push_back(stream);
        }
        if let Some((len, departure)) = fragment {
            self.on_its_way(handler, peer, send, len, departure);
        }
        Some(())
    }

    fn on_its_way(
        &mut self,
        handler: &mut impl Handler,
        peer: Peer,
        send: Key,
        len: u64,
        departure: Departure,
    ) {
        if departure == Departure::Gone {
            self.settle(handler, send, len);
        } else if let Some(state) = self.roster.peers.get_mut(peer.0) {
            state.held.push(Some((send, len)));
        }
    }

    pub(super) fn departed(&mut self, handler: &mut impl Handler, peer: Peer, frames: u64) {
        if let Some(state) = self.roster.peers.get_mut(peer.0) {
            state.held.depart(frames);
        }
        while let Some((send, len)) =
            self.roster.peers.get_mut(peer.0).and_then(|s| s.held.pop_departed())
        {
            self.settle(handler, send, len);
        }
    }

    /// The offered send that a frame from `peer` names.
    fn offered(&mut self, peer: Peer, id: u64) -> Option<Key> {
        let key = Key::from_bits(id)?;
        self.sends.get(key).filter(|o| o.peer == peer && o.stage == Stage::Offered).map(|_| key)
    }

    pub(super) fn wanted(
        &mut self,
        peer: Peer,
        id: u64,
        receive: u64,
        range: Range<u64>,
        exposed: bool,
    ) -> Option<()> {
        let send = self.offered(peer, id)?;
        self.sends.get(send).filter(|outgoing| range.end <= outgoing.source.len())?;
        self.end_exposures(send, Some(range.start));
        let state = self.roster.peers.get_mut(peer.0)?;
        state.streams.push_back(Stream { send, receive, range, exposed });
        state.join_backlog(peer, &mut self.backlog);
        Some(())
    }

    pub(super) fn taken(
        &mut self,
        handler: &mut impl Handler,
        peer: Peer,
        id: u64,
        start: u64,
        len: u64,
    ) -> Option<()> {
        let send = self.offered(peer, id)?;
        self.end_exposures(send, Some(start));
        self.settle(handler, send, len);
        Some(())
    }

    pub(super) fn progressed(&mut self, peer: Peer, id: u64, bytes: u64) -> Option<()> {
        let send = self.offered(peer, id)?;
        self.sends.get_mut(send).map(|outgoing| outgoing.reported = bytes)
    }

    /// The peer, label and length of a pending send.
    pub fn envelope_of(&self, SendId(key): SendId) -> Option<(Peer, Label, u64)> {
        self.sends.get(key).map(|send| (send.peer, send.label, send.source.len()))
    }

    /// How much of a pending send has left, or has been read.
    pub fn bytes_sent(&self, SendId(key): SendId) -> u64 {
        self.sends.get(key).map_or(0, |Outgoing { source, unsettled, reported, .. }| {
            source.len().saturating_sub(*unsettled).max(*reported).min(source.len())
        })
    }

    fn settle(&mut self, handler: &mut impl Handler, send: Key, len: u64) {
        if let Some(outgoing) = self.sends.get_mut(send) {
            outgoing.unsettled = outgoing.unsettled.saturating_sub(len);
            if outgoing.unsettled == 0 {
                let abandoned = outgoing.stage == Stage::Abandoning;
                self.finish_send(
                    handler,
                    send,
                    if abandoned { Err(Error::Abandoned) } else { Ok(()) },
                );
            }
        }
    }

    /// Concludes the piece at the offset that the receiver has `answered`, or else revokes all.
    fn end_exposures(&mut self, send: Key, answered: Option<u64>) {
        // A peer that has been removed took its exposures with its links.
        if let Some(outgoing) = self.sends.get_mut(send)
            && let Some(&PeerState { route, .. }) = self.roster.peers.get(outgoing.peer.0)
            && let Some(bulk) = self.backends.bulk(route)
        {
            outgoing.exposed.retain(|(offset, key)| {
                match answered {
                    Some(answered) if answered != *offset => return true,
                    Some(_) => bulk.conclude(route.link, key),
                    None => bulk.revoke(route.link, key),
                }
                false
            });
        }
    }

    fn finish_send(&mut self, handler: &mut impl Handler, send: Key, result: Result<(), Error>) {
        self.end_exposures(send, None);
        if let Some(outgoing) = self.sends.remove(send) {
            handler.sent(outgoing.token, result);
        }
    }

    pub(super) fn fail_sends(&mut self, handler: &mut impl Handler, peer: Peer, cause: &Error) {
        for send in self.sends.keys_where(|outgoing| outgoing.peer == peer) {
            self.finish_send(handler, send, Err(cause.clone()));
        }
    }
}

#[inline(always)]
fn put_eager(
    backends: &mut Backends,
    state: &mut PeerState,
    Label { channel, words }: Label,
    source: &Source,
    urgency: Urgency,
) -> Option<Departure> {
    let header = Header { len: source.len() as u32, kind: wire::EAGER, channel, words };
    let departure = backends.put_whole(state.route, &header, urgency, source)?;
    state.wallet.spend(header.len as usize);
    Some(departure)
}

/// Through shared memory the receiver cuts its own reads, and so needs nothing from the sender.
fn longest_piece(backends: &Backends, route: Route, grain: u64) -> u64 {
    let slot = &backends.slots[route.backend as usize];
    let most = slot.profile.max_bulk as u64;
    if matches!(slot.backend, Backend::Shm(_)) { most } else { most.min(grain) }
}

impl Outgoing {
    fn could_be_eager(&self, state: &PeerState) -> bool {
        self.stage == Stage::Queued(Mode::Standard) && self.source.len() <= state.eager_limit
    }

    /// Returns false if the link is full.
    fn offer(
        &mut self,
        key: Key,
        state: &mut PeerState,
        backends: &mut Backends,
        grain: u64,
    ) -> bool {
        let len = self.source.len();
        let opening = if len <= INLINE as u64 {
            let mut words = [0; INLINE / 8];
            self.source.read(0, &mut words.as_mut_bytes()[..len as usize]);
            Opening::Inline(words)
        } else {
            // An attempt that met a full link has exposed the first piece already.
            let first = len.min(longest_piece(backends, state.route, grain));
            let earlier = self.exposed.first().map(|&(_, key)| (first, key));
            let piece = earlier.or_else(|| self.expose(backends, state.route, &(0..len), grain));
            piece.map_or(Opening::Nothing, |(len, key)| Opening::Exposed { len, key })
        };
        let offer = Control::Offer { label: self.label, send: key.to_bits(), len, opening };
        let sent = state.try_control(backends, &offer);
        if sent {
            self.stage = Stage::Offered;
            state.newest = Newest::NONE;
        }
        sent
    }

    /// Exposes as much of the start of `range` as the backend allows.
    #[allow(unsafe_code)]
    fn expose(
        &mut self,
        backends: &mut Backends,
        route: Route,
        range: &Range<u64>,
        grain: u64,
    ) -> Option<(u64, BulkKey)> {
        let len = (range.end - range.start).min(longest_piece(backends, route, grain)) as usize;
        let address = self.source.contiguous()?.expose_provenance() + range.start as usize;
        // SAFETY: the range lies in the source, which stays valid until the handler hears that the
        // send has ended. `finish_send` revokes every piece before that.
        let key = unsafe { backends.bulk(route)?.expose(route.link, Region { address, len }) }?;
        self.exposed.push((range.start, key));
        Some((len as u64, key))
    }
}
