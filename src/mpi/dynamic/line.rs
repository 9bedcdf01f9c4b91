//! How two roots meet. Until they have, either may give up or die without harm to the other.
//!
//! | From | To | Text |
//! |---|---|---|
//! | Caller | The port | Where to answer, the caller's end of the bridge, and its card |
//! | Host | The caller | Where to answer, and the host's end of the bridge |
//! | Caller | The host | Nothing: it is still there |

use std::sync::Arc;

use super::patiently;
use crate::datatype::{Sink, Source};
use crate::mpi::engine::context::{Channel, Context};
use crate::mpi::engine::point_to_point::{Ending, Send};
use crate::mpi::engine::strangers::Card;
use crate::mpi::group::Process;
use crate::mpi::raw::{self, Harvest, Runtime, SendMode};
use crate::mpi::{Communicator, Error, ErrorClass, Rank, Result};

const TEXT: u32 = 0;
const TRIPWIRE: u32 = 1;
/// Far above any card.
const LONGEST_TEXT: u64 = 1 << 17;

/// Fails when it is time to give up.
pub type Patience<'a> = &'a mut dyn FnMut() -> Result<()>;

/// Two roots that have met.
pub struct Meeting {
    /// Each knows the other as rank 0.
    pub bridge: Communicator,
    /// Closing it early would look like giving up.
    _line: Line,
}

/// A context that takes texts, and the one of another process that its own go to.
pub struct Line(Communicator);

impl Line {
    pub fn new(runtime: &Arc<Runtime>, process: Process, context: u64) -> Self {
        let comm = Communicator::pair(Context::reserve(runtime), process, context);
        comm.context().set_connected(None);
        Self(comm)
    }

    /// Where others send to it.
    pub fn id(&self) -> u64 {
        self.0.context().id()
    }

    /// Calls the port with this context id. `None` if it is closed, or its process is gone.
    pub fn call(
        runtime: &Arc<Runtime>,
        (host, port): (Process, u64),
        patience: Patience,
    ) -> Result<Option<Meeting>> {
        let (line, end) = (Self::new(runtime, host, port), Context::reserve(runtime));
        let knock = format!("{} {} {}", line.id(), end.id(), runtime.own_card()?);
        let answer = line.ask(&knock, patience)?;
        let Some(([reply_to, far_end], _)) = answer.as_deref().and_then(ids) else {
            return Ok(None);
        };
        let bridge = Communicator::pair(end, host, far_end);
        Self::new(runtime, host, reply_to).say("")?;
        Ok(Some(Meeting { bridge, _line: line }))
    }

    /// Waits at this line, a port, for a caller that is still there.
    pub fn answer(&self, patience: Patience) -> Result<Meeting> {
        let runtime = self.0.runtime();
        loop {
            let knock = patiently(|| {
                self.hear()?.map_or_else(|| patience().map(|()| None), |text| Ok(Some(text)))
            })?;
            let Some(([reply_to, far_end], card)) = ids(&knock) else { continue };
            let Ok(card) = card.parse::<Card>() else { continue };
            let caller = runtime.meet(card);
            let (line, end) = (Self::new(runtime, caller, reply_to), Context::reserve(runtime));
            // The caller takes an answer as final, so from here only its going ends the wait.
            match line.ask(&format!("{} {} ", line.id(), end.id()), &mut || Ok(())) {
                Ok(Some(_)) => {
                    return Ok(Meeting {
                        bridge: Communicator::pair(end, caller, far_end),
                        _line: line,
                    });
                }
                _ => runtime.check_alive()?,
            }
        }
    }

    /// The answer to `text`, or `None` once the other end is closed or gone. A synchronous message
    /// that is never received shows that: it ends only then.
    fn ask(&self, text: &str, patience: Patience) -> Result<Option<String>> {
        let runtime = self.0.runtime();
        self.say(text)?;
        let (nothing, to) = (Source::empty(), Rank::from(0));
        let tripwire = Send::new(&self.0, Channel::PointToPoint, to, TRIPWIRE.into())?.start(
            &nothing,
            SendMode::Synchronous,
            Ending::Nonblocking,
        )?;
        let answer = patiently(|| {
            let is_gone = runtime.test(tripwire, Harvest::Peek).is_some();
            match self.hear()? {
                None if !is_gone => patience().map(|()| None),
                answer => Ok(Some(answer)),
            }
        });
        runtime.cancel(tripwire).and(runtime.free(tripwire, None)).and(answer)
    }

    fn say(&self, text: &str) -> Result<()> {
        Send::new(&self.0, Channel::PointToPoint, Rank::from(0), TEXT.into())?
            .dispatch(text.as_bytes())
    }

    #[allow(unsafe_code)]
    fn hear(&self) -> Result<Option<String>> {
        let Some((message, status)) = raw::improbe(&self.0, Rank::ANY, TEXT.into())? else {
            return Ok(None);
        };
        let (runtime, mut text) =
            (self.0.runtime(), vec![0; status.bytes.min(LONGEST_TEXT) as usize]);
        // SAFETY: the receive ends before the vector is used or dropped.
        let sink = unsafe { Sink::bytes(text.as_mut_ptr(), text.len()) };
        let received = runtime.wait(runtime.receive_matched(message, sink)?);
        Ok(received.error.is_none().then(|| String::from_utf8_lossy(&text).into_owned()))
    }
}

/// The two context ids at the start of a text, and the rest.
fn ids(text: &str) -> Option<([u64; 2], &str)> {
    let mut words = text.splitn(3, ' ');
    Some(([words.next()?.parse().ok()?, words.next()?.parse().ok()?], words.next()?))
}

pub fn port_error(message: impl std::fmt::Display) -> Error {
    Error::new(ErrorClass::Port, message)
}
