//! Starting a send, in each mode.

use zerocopy::IntoBytes;

use super::{check_rank, check_tag};
use crate::datatype::Source;
use crate::endpoint::messenger::{Label, Mode, SendId};
use crate::mpi::check::Note;
use crate::mpi::engine::Core;
use crate::mpi::engine::context::Channel;
use crate::mpi::engine::matching::Pattern;
use crate::mpi::engine::request::{Owned, RequestId, Work};
use crate::mpi::engine::send_buffer::Share;
use crate::mpi::group::Process;
use crate::mpi::{Communicator, Error, ErrorClass, Rank, Result, Status, Tag};
use crate::transport::Urgency;

/// When a send completes. A ready send is a standard one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SendMode {
    /// Once its buffer can be reused.
    Standard,
    /// Once a receive has matched it, too.
    Synchronous,
    /// At once. A copy waits for the receiver, within the size of the attached buffer.
    Buffered,
}

/// Who completes a send.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ending {
    /// The call itself.
    Blocking,
    /// The program, through a request.
    Nonblocking,
    /// The program, which can cancel it even after its message has left.
    Cancellable,
}

/// A send whose destination and tag have been checked.
#[derive(Clone, Copy)]
pub(crate) struct Send<'a> {
    pub(super) comm: &'a Communicator,
    /// `None` for [`Rank::NULL`].
    to: Option<Process>,
    label: Label,
    /// What a standard send is started as.
    standard: Mode,
}

impl<'a> Send<'a> {
    #[inline(always)]
    pub fn new(comm: &'a Communicator, channel: Channel, to: Rank, tag: Tag) -> Result<Self> {
        let envelope = Pattern::new(Some(comm.rank()), Some(check_tag(tag)?));
        let (to, context) = match check_rank_or_null(comm, to)? {
            Some(rank) => {
                let (process, context) = comm.destination(rank);
                (Some(process), context)
            }
            None => (None, 0),
        };
        Ok(Self {
            comm,
            to,
            label: Label { channel: channel as u16, words: [context, envelope.to_bits()] },
            standard: Mode::Standard,
        })
    }

    /// Sends it to another process instead, under the same context id.
    pub fn redirect(self, process: Process) -> Self {
        Self { to: Some(process), ..self }
    }

    /// Sends a note for the receiver's checks, and gives the send that must follow it, which waits
    /// for its receive in any mode.
    pub(super) fn after(self, note: &Note) -> Result<Self> {
        let ahead = Self { label: Label { channel: Note::CHANNEL, ..self.label }, ..self };
        ahead.dispatch(note.as_bytes())?;
        Ok(Self { standard: Mode::Synchronous, ..self })
    }

    /// Sends a copy of `bytes`, which nobody waits for.
    #[allow(unsafe_code)]
    pub fn dispatch(self, bytes: &[u8]) -> Result<()> {
        // SAFETY: the bytes are copied before `start_copy` returns.
        let source = unsafe { Source::bytes(bytes.as_ptr(), bytes.len()) };
        self.comm.runtime().free(self.start_copy(&source)?, None)
    }

    /// Starts a standard send that is about to be waited for.
    #[inline]
    pub fn start_standard(self, source: &Source) -> Result<RequestId> {
        self.start_as::<false>(source, SendMode::Standard, Urgency::Now)
    }

    #[inline(always)]
    pub fn start(self, source: &Source, mode: SendMode, ending: Ending) -> Result<RequestId> {
        match ending {
            Ending::Blocking => self.start_as::<false>(source, mode, Urgency::Now),
            Ending::Nonblocking => self.start_as::<false>(source, mode, Urgency::Soon),
            Ending::Cancellable => self.start_as::<true>(source, mode, Urgency::Soon),
        }
    }

    /// With `RECEIPT`, a send that is complete at once can still be cancelled.
    #[inline(always)]
    fn start_as<const RECEIPT: bool>(
        self,
        source: &Source,
        mode: SendMode,
        urgency: Urgency,
    ) -> Result<RequestId> {
        let Some(process) = self.to else { return Ok(RequestId::SENT) };
        let mode = match mode {
            SendMode::Standard => self.standard,
            SendMode::Synchronous => Mode::Synchronous,
            SendMode::Buffered => return self.start_buffered::<RECEIPT>(source),
        };
        let runtime = self.comm.runtime();
        loop {
            let started = runtime.driver.with(|core| {
                let peer = core.handler.peer(process)?;
                if let Err(error) = core.handler.requests.check_room() {
                    return Some(Err(error));
                }
                Some(match core.messenger.send(peer, self.label, source, mode, urgency) {
                    Ok(None) if RECEIPT => {
                        let (id, name) = core.handler.requests.receipts.issue();
                        core.messenger.name_sent(peer, self.label, name);
                        Ok(id)
                    }
                    Ok(None) => Ok(RequestId::SENT),
                    Ok(Some(send)) => Ok(track(core, self.comm, send)),
                    Err(error) => Err(core.handler.explain(error)),
                })
            });
            match started {
                Some(result) => return result,
                None => runtime.connect(process)?,
            }
        }
    }

    /// Sends a copy of `source`, which the request owns.
    pub fn start_copy(self, source: &Source) -> Result<RequestId> {
        let (request, owned) = self.send_copy::<false>(source, None)?;
        self.comm.runtime().driver.with(|core| {
            if let Ok((_, request)) = core.handler.requests.find(request) {
                request.owned = Some(owned);
            }
        });
        Ok(request)
    }

    #[inline(never)]
    fn start_buffered<const RECEIPT: bool>(self, source: &Source) -> Result<RequestId> {
        let runtime = self.comm.runtime();
        let share = Share::take(self.comm, source.len())?;
        let (request, owned) = self.send_copy::<RECEIPT>(source, Some(share))?;
        if request.is_sent() {
            return Ok(request);
        }
        runtime.driver.with(|core| {
            let (label, requests) = (core.handler.label_of(self.comm), &mut core.handler.requests);
            let (copy, _) = requests.find(request)?;
            requests.abandon(request, Some(owned))?;
            let original =
                RECEIPT.then(|| requests.add(Work::Buffered(copy), Status::EMPTY, label));
            Ok(original.map_or(RequestId::SENT, RequestId::from))
        })
    }

    /// The caller gives the memory to the request.
    #[allow(unsafe_code)]
    fn send_copy<const RECEIPT: bool>(
        self,
        source: &Source,
        share: Option<Share>,
    ) -> Result<(RequestId, Box<Owned>)> {
        let len = if self.to.is_some() { source.len() as usize } else { 0 };
        let mut copy = <u8 as zerocopy::FromZeros>::new_vec_zeroed(len).map_err(|_| {
            Error::new(
                ErrorClass::NoMem,
                format_args!("no memory for a copy of the {len}-byte message"),
            )
        })?;
        source.read(0, &mut copy);
        // SAFETY: moving a vector does not move its bytes, and the request keeps it until it is done.
        let source = unsafe { Source::bytes(copy.as_ptr(), len) };
        let owned = Box::new(Owned { _memory: Box::new((copy, share)) });
        let request = self.start_as::<RECEIPT>(&source, SendMode::Standard, Urgency::Now)?;
        if self.standard == Mode::Synchronous {
            self.comm.runtime().hold_copy(request);
        }
        Ok((request, owned))
    }
}

#[inline(always)]
fn check_rank_or_null(comm: &Communicator, to: Rank) -> Result<Option<u32>> {
    if to == Rank::NULL { Ok(None) } else { check_rank(comm, to, "destination").map(Some) }
}

/// Makes a request for a send that did not complete at once.
#[inline(never)]
fn track(core: &mut Core, comm: &Communicator, send: SendId) -> RequestId {
    let label = core.handler.label_of(comm);
    let request =
        core.handler.requests.add(Work::Sending(send, comm.context().key()), Status::EMPTY, label);
    if core.messenger.name_send(send, request.to_bits()) {
        // Credit or room may have come back, and the program may not call again for a long time.
        core.progress();
    }
    request.into()
}
