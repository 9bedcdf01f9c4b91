//! What the engine keeps of all windows: the messages under way, and what each rank still owes.
//!
//! A rank obeys an origin's messages in the order in which they were sent. One that is offered
//! arrives later than its envelope, so those behind it wait in an inbox.

mod arrivals;
mod contact;
mod lock;
mod memory;

use std::ops::Range;

use super::wire::{Envelope, Kind, NO_TICKET};
use crate::datatype::{Sink, Source};
use crate::endpoint::Peer;
use crate::endpoint::messenger::{Messenger, Mode, Token};
use crate::mpi::engine::request::RequestId;
use crate::mpi::{Error, ErrorClass, Result};
use crate::support::table::{Key, Table};
use crate::transport::Urgency;
pub use contact::Contact;
pub use memory::Exposed;

/// What an operation under way counts for, beside its buffers.
const OVERHEAD: u64 = 256;
/// Buffers kept for reuse.
const SPARES: usize = 16;

#[derive(Default)]
pub struct Agent {
    windows: Table<State>,
    transfers: Table<Transfer>,
    /// These three wait for the end of the poll.
    answers: Vec<(Route, Message)>,
    credits: Vec<(Peer, usize)>,
    finished: Vec<(RequestId, Result<()>)>,
    spares: Vec<Vec<u8>>,
}

/// One window.
#[derive(Default)]
pub struct State {
    pub rank: u32,
    /// Every rank's id for the window.
    pub ids: Vec<u32>,
    pub memory: Exposed,
    /// By rank, made on first use.
    pub contacts: Vec<Option<Box<Contact>>>,
    /// The ranks whose contacts are [listed](Contact::listed).
    pub busy: Vec<u32>,
    /// The memory that this rank's operations hold, here and at their targets.
    pub weight: u64,
    /// Transfers for other ranks, which may be using the window's memory.
    pub serving: u32,
    /// Origins that have completed their access epochs.
    pub completed: Vec<u32>,
    lock: lock::Lock,
}

/// The other end of a message.
#[derive(Clone, Copy)]
pub struct Route {
    pub peer: Peer,
    /// This rank's id for the window.
    pub window: u32,
    pub rank: u32,
}

pub struct Message {
    pub kind: Kind,
    pub word: u64,
    pub body: Body,
}

pub enum Body {
    Lent(Source),
    Owned(Vec<u8>),
}

/// Where a reply goes: `len` packed bytes of `sink`, from `at` on.
pub struct Destination {
    pub sink: Sink,
    pub at: u64,
    pub len: u64,
}

struct Transfer {
    route: Route,
    /// For this rank's own operations: the number at its contact, and the weight.
    share: Option<(u64, u64)>,
    buffer: Vec<u8>,
    /// The addresses of the run that it was lent, which may be in the window.
    lent: Range<u64>,
    stage: Stage,
}

enum Stage {
    /// The messenger has it, and nothing is left to do after that.
    Moving,
    Awaited(Destination),
    /// A reply is arriving in the buffer.
    Buffering(Destination),
    /// It holds up an inbox.
    Letter,
}

impl Message {
    #[inline]
    pub fn signal(kind: Kind, word: u64) -> Self {
        Self { kind, word, body: Body::Lent(Source::empty()) }
    }
}

impl State {
    /// `rank` is below the window's size.
    #[inline]
    pub fn contact(&mut self, rank: u32) -> &mut Contact {
        self.contacts[rank as usize].get_or_insert_default()
    }

    /// The contact, for an operation that a flush of all ranks must cover.
    #[inline]
    pub fn engage(&mut self, rank: u32) -> &mut Contact {
        if !std::mem::replace(&mut self.contact(rank).listed, true) {
            self.busy.push(rank);
        }
        self.contact(rank)
    }
}

fn token(key: Key) -> Token {
    Token::from(key.short()) + 1
}

impl Agent {
    /// Gives a new window its id. It refuses all messages until its state is filled in.
    pub fn open(&mut self) -> u32 {
        self.windows.insert(State::default()).short()
    }

    pub fn close(&mut self, id: u32) {
        if let Some((key, _)) = self.windows.find_short(id) {
            self.windows.remove(key);
        }
    }

    /// The state of a window that is open.
    #[inline]
    pub fn state(&mut self, id: u32) -> &mut State {
        self.find(id).expect("a window is open until it is freed")
    }

    #[inline]
    fn find(&mut self, id: u32) -> Option<&mut State> {
        self.windows.find_short(id).map(|(_, state)| state)
    }

    /// Whether a transfer for another rank is using some of these addresses.
    pub fn is_lending(&mut self, id: u32, range: &Range<u64>) -> bool {
        let overlaps = |Transfer { share, lent, .. }: &Transfer| {
            share.is_none() && lent.start < range.end && range.start < lent.end
        };
        self.state(id).serving > 0 && self.transfers.iter().any(|(_, one)| overlaps(one))
    }

    /// An empty buffer.
    #[inline]
    pub fn buffer(&mut self) -> Vec<u8> {
        self.spares.pop().unwrap_or_default()
    }

    #[inline]
    fn recycle(&mut self, mut buffer: Vec<u8>) {
        if buffer.capacity() > 0 && self.spares.len() < SPARES {
            buffer.clear();
            self.spares.push(buffer);
        }
    }

    /// Gives the ticket for a reply, for which the target may hold `buffered` bytes.
    pub fn expect(&mut self, route: Route, destination: Destination, buffered: u64) -> u32 {
        let nothing = (Vec::new(), &Source::empty());
        self.track(route, Some(buffered), nothing, Stage::Awaited(destination)).short()
    }

    /// Gives up on a reply whose command was never sent.
    pub fn withdraw(&mut self, ticket: u32) {
        if let Some((key, _)) = self.transfers.find_short(ticket).filter(|_| ticket != NO_TICKET) {
            self.finish(key, Ok(()));
        }
    }

    /// Sends one of this rank's own messages. Returns whether it is still under way.
    #[inline(always)]
    pub fn send(
        &mut self,
        messenger: &mut Messenger,
        route: Route,
        message: Message,
        urgency: Urgency,
    ) -> Result<bool> {
        self.dispatch(messenger, route, message, urgency, true)
    }

    #[inline(always)]
    fn dispatch(
        &mut self,
        messenger: &mut Messenger,
        route: Route,
        Message { kind, word, body }: Message,
        urgency: Urgency,
        own: bool,
    ) -> Result<bool> {
        let Some(state) = self.find(route.window) else { return Ok(false) };
        let window = state.ids[route.rank as usize];
        let label = Envelope { kind, window, sender: state.rank, word }.label();
        let (source, buffer) = match body {
            Body::Lent(source) => (source, Vec::new()),
            // SAFETY: moving a vector does not move its bytes, and its transfer keeps it.
            Body::Owned(bytes) => (unsafe { Source::bytes(bytes.as_ptr(), bytes.len()) }, bytes),
        };
        match messenger.send(route.peer, label, &source, Mode::Standard, urgency) {
            Ok(None) => {
                self.recycle(buffer);
                Ok(false)
            }
            Ok(Some(send)) => {
                let weight = own.then_some(buffer.capacity() as u64);
                let key = self.track(route, weight, (buffer, &source), Stage::Moving);
                messenger.name_send(send, token(key));
                Ok(true)
            }
            Err(_) => Err(gone(route.rank)),
        }
    }

    /// With a `weight`, it is one of this rank's own operations.
    fn track(
        &mut self,
        route: Route,
        weight: Option<u64>,
        (buffer, source): (Vec<u8>, &Source),
        stage: Stage,
    ) -> Key {
        let start = source.contiguous().map_or(0, |start| start.addr() as u64);
        let lent = start..start + source.len();
        let state = self.state(route.window);
        state.serving += u32::from(weight.is_none());
        let share = weight.map(|weight| {
            state.weight += weight + OVERHEAD;
            (state.engage(route.rank).begin(), weight + OVERHEAD)
        });
        self.transfers.insert(Transfer { route, share, buffer, lent, stage })
    }

    fn finish(&mut self, key: Key, result: Result<()>) {
        let Some(Transfer { route, share, buffer, stage, .. }) = self.transfers.remove(key) else {
            return;
        };
        if let (Stage::Buffering(Destination { sink, at, .. }), Ok(())) = (&stage, &result) {
            sink.write(*at, &buffer);
        }
        let Some((_, state)) = self.windows.find_short(route.window) else { return };
        match share {
            Some((number, weight)) => {
                state.weight -= weight;
                state.contact(route.rank).end(number, result.clone(), &mut self.finished);
            }
            None => state.serving -= 1,
        }
        match stage {
            Stage::Letter => self.letter_arrived(route, key, result.ok().map(|()| buffer)),
            _ => self.recycle(buffer),
        }
    }
}

#[cold]
fn gone(rank: u32) -> Error {
    Error::new(ErrorClass::ProcAborted, format_args!("rank {rank} of the window has left"))
}
