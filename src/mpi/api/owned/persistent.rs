//! Requests that can be started many times.

use std::fmt;

use super::{Failed, Request};
use crate::mpi::api::lists::sealed::Handle;
use crate::mpi::raw::{self, RequestId, SendMode};
use crate::mpi::{Buffer, Communicator, Data, Error, ErrorClass, Rank, Result, Status, Tag};

/// An operation that can be started many times. It owns its buffer, and lends it out between
/// rounds. Its rank and tag are checked when it starts. Dropping it is like dropping a [`Request`].
///
/// ```
/// weft::mpi::Mpi::threads(2, |world| {
///     let other = 1 - world.rank();
///     let mut send = world.send_init(0, other, 0);
///     let mut receive = world.recv_init(0, other, 0);
///     for round in 0..3 {
///         *send.buffer_mut()? = round;
///         receive.start()?;
///         send.start()?;
///         send.wait()?;
///         receive.wait()?;
///         assert_eq!(*receive.buffer()?, round);
///     }
///     Ok(())
/// })?;
/// # Ok::<(), weft::mpi::Error>(())
/// ```
#[must_use = "a persistent request does nothing until it is started"]
pub struct Persistent<B: Send + 'static> {
    pub(super) request: Request<B>,
    round: Round<B>,
}

enum Round<B> {
    Message(Start<B>, Rank, Tag, SendMode),
    Collective(StartCollective<B>),
}

/// Starts an operation on a buffer, which the caller must leave alone until it is complete.
type Start<B> = unsafe fn(&Communicator, &mut B, Rank, Tag, SendMode) -> Result<RequestId>;

/// Like [`Start`], on the same terms.
type StartCollective<B> = Box<dyn Fn(&Communicator, &mut B) -> Result<RequestId> + Send + Sync>;

impl<B: Send + 'static> Persistent<B> {
    pub(in crate::mpi::api) fn collective(
        comm: &Communicator,
        buffers: B,
        has_destructor: bool,
        start: StartCollective<B>,
    ) -> Self {
        let request = Request::holding(comm, buffers, false, has_destructor);
        Self { request, round: Round::Collective(start) }
    }

    /// Starts a round. Fails if the last one has not been waited for.
    pub fn start(&mut self) -> Result<()> {
        let _call = self.request.comm.enter(&"MPI_Start");
        self.request.begin(|comm, buffer| match self.round {
            // SAFETY: an active request leaves its buffer alone.
            Round::Message(start, peer, tag, mode) => unsafe {
                start(comm, buffer, peer, tag, mode)
            },
            Round::Collective(ref start) => start(comm, buffer),
        })
    }

    /// Waits for the round to end. With none started, gives [`Status::EMPTY`].
    pub fn wait(&mut self) -> Result<Status> {
        self.request.finish()
    }

    /// Makes progress, and says whether [`wait`](Self::wait) would return at once.
    pub fn test(&self) -> bool {
        self.request.test()
    }

    /// Withdraws the round, unless it has been matched. It must still be waited for.
    pub fn cancel(&self) {
        self.request.cancel();
    }

    /// The buffer. Fails between [`start`](Self::start) and [`wait`](Self::wait).
    pub fn buffer(&self) -> Result<&B> {
        // SAFETY: no operation is using the buffer, and none can start while it is borrowed.
        self.check_idle().map(|()| unsafe { self.request.pointer().as_ref() })
    }

    /// Like [`buffer`](Self::buffer), to be changed. Its length may change too.
    pub fn buffer_mut(&mut self) -> Result<&mut B> {
        // SAFETY: as in `buffer`.
        self.check_idle().map(|()| unsafe { self.request.pointer().as_mut() })
    }

    /// Waits for the round, if one is started, and gives the buffer back.
    pub fn into_buffer(self) -> Result<B, Failed<B>> {
        self.request.wait().map(|(buffer, _)| buffer)
    }

    fn check_idle(&self) -> Result<()> {
        let message = "the request is using its buffer; wait for it first";
        self.request.active.map_or(Ok(()), |_| Err(Error::new(ErrorClass::Request, message)))
    }
}

unsafe fn start_send<K, B: Data<K>>(
    comm: &Communicator,
    data: &mut B,
    to: Rank,
    tag: Tag,
    mode: SendMode,
) -> Result<RequestId> {
    comm.declare([B::number; 2]);
    // SAFETY: by the terms of `Start`.
    raw::isend(comm, &unsafe { B::source(data) }, to, tag, mode)
}

unsafe fn start_receive<K, B: Buffer<K>>(
    comm: &Communicator,
    buffer: &mut B,
    from: Rank,
    tag: Tag,
    _: SendMode,
) -> Result<RequestId> {
    comm.declare([B::number; 2]);
    // SAFETY: by the terms of `Start`.
    raw::irecv(comm, unsafe { B::sink(buffer) }, from, tag)
}

macro_rules! persistent_sends {
    ($($(#[$doc:meta])* $name:ident: $mode:ident;)*) => {$(
        $(#[$doc])*
        pub fn $name<K, B: Data<K> + Send + 'static>(
            &self,
            data: B,
            to: impl Into<Rank>,
            tag: impl Into<Tag>,
        ) -> Persistent<B> {
            let (peer, tag, mode) = (to.into(), tag.into(), SendMode::$mode);
            let request = Request::idle(self, data, false);
            Persistent { request, round: Round::Message(start_send::<K, B>, peer, tag, mode) }
        }
    )*};
}

impl Communicator {
    persistent_sends! {
        /// Prepares a [`send`](Self::send) that can be started many times.
        send_init: Standard;
        /// Prepares an [`ssend`](Self::ssend) that can be started many times.
        ssend_init: Synchronous;
        /// Prepares a [`bsend`](Self::bsend) that can be started many times.
        bsend_init: Buffered;
    }

    /// Prepares a [`recv`](Self::recv) that can be started many times.
    pub fn recv_init<K, B: Buffer<K> + Send + 'static>(
        &self,
        buffer: B,
        from: impl Into<Rank>,
        tag: impl Into<Tag>,
    ) -> Persistent<B> {
        let (peer, tag, mode) = (from.into(), tag.into(), SendMode::Standard);
        let request = Request::idle(self, buffer, true);
        Persistent { request, round: Round::Message(start_receive::<K, B>, peer, tag, mode) }
    }
}

impl<B: Send + 'static> Handle for Persistent<B> {
    fn handle(&self) -> Option<(&Communicator, RequestId)> {
        self.request.handle()
    }
}

impl<B: Send + 'static> fmt::Debug for Persistent<B> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut tuple = formatter.debug_tuple("Persistent");
        match &self.round {
            Round::Message(_, peer, tag, _) => tuple.field(peer).field(tag).finish(),
            Round::Collective(_) => tuple.field(&self.request.comm).finish(),
        }
    }
}
