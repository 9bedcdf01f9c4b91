//! The receiving side. Each round is a task, which receives the sender's partitions, or *pieces*.

use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock};

use super::{DIVISION, Landing, Route};
use crate::datatype::Sink;
use crate::mpi::construct::Team;
use crate::mpi::engine::completion::{Completion, Harvest};
use crate::mpi::engine::context::Channel::{Partitioned, PointToPoint};
use crate::mpi::engine::point_to_point::{Receive, Send};
use crate::mpi::engine::request::RequestId;
use crate::mpi::{Communicator, Error, ErrorClass, Rank, Result, Status};
use crate::support::lock;

pub struct Receiver {
    route: Route,
    sink: Sink,
    /// For scattered data, since a piece may end within an item.
    staging: Option<Landing>,
    /// `None` for [`Rank::NULL`].
    link: Option<Communicator>,
    /// The number of pieces, and the length of each.
    division: OnceLock<(u64, u64)>,
    round: Mutex<Round>,
}

enum Round {
    Over,
    /// The receives are not posted yet.
    Starting,
    /// The receive of each piece that is not in place yet.
    Receiving(Vec<Option<RequestId>>),
}

impl Receiver {
    pub(super) fn new(route: Route, sink: Sink) -> Result<Self> {
        let staging = sink.contiguous().is_none().then(|| Landing::new(sink.len())).transpose()?;
        let link = route.peer.map(|peer| invite(&route, peer)).transpose()?;
        let round = Mutex::new(Round::Over);
        Ok(Self { route, sink, staging, link, division: OnceLock::new(), round })
    }

    pub fn start(self: &Arc<Self>, label: u32) -> Result<RequestId> {
        *lock(&self.round) = Round::Starting;
        if self.route.runtime().is_observed() && self.route.peer.is_some() {
            crate::mpi::calls::count_bytes(0, self.sink.len());
        }
        let own = Arc::clone(self);
        self.route.runtime().spawn(label, async move {
            let completion = match own.route.peer.zip(own.link.as_ref()) {
                Some((peer, link)) => own.receive_all(peer, link).await,
                None => Ok(Completion::of(Status::NULL, None)),
            };
            *lock(&own.round) = Round::Over;
            completion.unwrap_or_else(Completion::failed)
        })
    }

    pub fn has_arrived(&self, partition: i32) -> Result<bool> {
        let index = u64::from(self.route.check_partition(partition)?);
        let runtime = self.route.runtime();
        runtime.driver.advance();
        let missing: Vec<_> = match &*lock(&self.round) {
            Round::Over => return Ok(true),
            Round::Starting => Vec::new(),
            Round::Receiving(receives) => {
                let pieces = self.pieces_over(index);
                let missing: Vec<_> = pieces.filter_map(|at| Some((at, receives[at]?))).collect();
                if missing.is_empty() {
                    return Ok(true);
                }
                missing
            }
        };
        if missing.is_empty() {
            // Gives way to the sender, as any test that finds nothing does.
            runtime.driver.test(|_| None::<()>);
            return Ok(false);
        }
        // The task takes the pieces in order, so a later one may be here and not yet in place.
        Ok(missing.into_iter().all(|(piece, receive)| {
            runtime.test(receive, Harvest::Peek).inspect(|_| self.place(piece)).is_some()
        }))
    }

    /// Ends only when no receive uses the buffer any more.
    async fn receive_all(&self, peer: u32, link: &Communicator) -> Result<Completion> {
        let (pieces, len) = match self.division.get() {
            Some(&division) => division,
            None => {
                let words = Team::tagged(link, DIVISION).exchange(None, &[], Some(0), 2).await?;
                *self.division.get_or_init(|| (words[0], words[1]))
            }
        };
        let target = self.staging.as_ref().map_or(&self.sink, |staging| &staging.sink);
        let post = |piece: usize| {
            let Range { start, end } = self.bytes_of(piece);
            let sink = target.run_at(start, end - start).unwrap_or(Sink::empty());
            Receive::new(link, PointToPoint, Rank::from(0), piece.into())?.start(sink)
        };
        let receives: Vec<_> = (0..pieces as usize).map(post).collect();
        *lock(&self.round) =
            Round::Receiving(receives.iter().map(|receive| receive.clone().ok()).collect());
        let mut error = None;
        for (piece, receive) in receives.into_iter().enumerate() {
            error = error.or(match receive {
                Ok(receive) => link.runtime().finished(receive).await.error,
                Err(error) => Some(error),
            });
            self.place(piece);
        }
        let (sent, room) = (pieces * len, self.sink.len());
        if sent > room {
            let message = format_args!(
                "the partitions from rank {peer} have {sent} bytes, but the receive buffer holds {room}"
            );
            error = Some(Error::new(ErrorClass::Truncate, message));
        }
        let (source, tag, bytes) = (peer.into(), self.route.tag, sent.min(room));
        Ok(Completion::of(Status { source, tag, bytes, cancelled: false }, error))
    }

    /// Puts a piece that has arrived where the program expects it, once.
    fn place(&self, piece: usize) {
        if let Round::Receiving(receives) = &mut *lock(&self.round)
            && receives[piece].take().is_some()
            && let Some(staging) = &self.staging
        {
            let Range { start, end } = self.bytes_of(piece);
            self.sink.copy_part(start, &staging.sink.as_source(), start, end - start);
        }
    }

    /// As much of a piece as the buffer has room for.
    fn bytes_of(&self, piece: usize) -> Range<u64> {
        let len = self.division.get().map_or(0, |division| division.1);
        let start = |piece: usize| (piece as u64 * len).min(self.sink.len());
        start(piece)..start(piece + 1)
    }

    fn pieces_over(&self, partition: u64) -> Range<usize> {
        let (partitions, (pieces, len)) =
            (u64::from(self.route.partitions), self.division.get().copied().unwrap_or_default());
        // Empty pieces arrive too, and are shared out evenly.
        let (own, piece) =
            if len == 0 { (pieces, partitions) } else { (self.sink.len() / partitions, len) };
        let end = ((partition + 1) * own).div_ceil(piece).min(pieces);
        (partition * own / piece) as usize..end as usize
    }
}

fn invite(route: &Route, peer: u32) -> Result<Communicator> {
    // This side sends nothing over the link.
    let link = route.link(peer, 0);
    let context = link.context().id().to_le_bytes();
    Send::new(&route.comm, Partitioned, peer.into(), route.tag)?.dispatch(&context)?;
    Ok(link)
}
