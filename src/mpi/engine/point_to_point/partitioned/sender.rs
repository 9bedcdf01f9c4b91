//! The sending side. Each round is a task, which sends the partitions as they are marked.

use std::future::poll_fn;
use std::sync::{Arc, Mutex, OnceLock};
use std::task::{Poll, Waker};

use super::{DIVISION, Landing, Route, refusal};
use crate::datatype::Source;
use crate::mpi::construct::Team;
use crate::mpi::engine::context::Channel::{Partitioned, PointToPoint};
use crate::mpi::engine::point_to_point::{Receive, Send};
use crate::mpi::engine::request::RequestId;
use crate::mpi::{Communicator, Error, ErrorClass, Rank, Result};
use crate::support::lock;

pub struct Sender {
    route: Route,
    source: Source,
    /// Its receive, until the first round takes it.
    invitation: Mutex<Option<(RequestId, Arc<Landing>)>>,
    link: OnceLock<Result<Communicator>>,
    /// `None` while the request is inactive.
    round: Mutex<Option<Round>>,
}

struct Round {
    marked: Vec<bool>,
    /// Marked, and not yet sent.
    queue: Vec<u32>,
    task: Option<Waker>,
}

impl Sender {
    pub(super) fn new(route: Route, source: Source) -> Result<Self> {
        let await_invitation = |peer: u32| {
            let landing = Arc::new(Landing::new(size_of::<u64>() as u64)?);
            let receive = Receive::new(&route.comm, Partitioned, peer.into(), route.tag)?;
            Ok::<_, Error>((receive.start(landing.sink.clone())?, landing))
        };
        let invitation = Mutex::new(route.peer.map(await_invitation).transpose()?);
        Ok(Self { route, source, invitation, link: OnceLock::new(), round: Mutex::new(None) })
    }

    pub fn start(self: &Arc<Self>, label: u32) -> Result<RequestId> {
        let marked = vec![false; self.route.partitions as usize];
        *lock(&self.round) = Some(Round { marked, queue: Vec::new(), task: None });
        let Some(peer) = self.route.peer else { return Ok(RequestId::SENT) };
        if self.route.runtime().is_observed() {
            crate::mpi::calls::count_bytes(self.source.len(), 0);
        }
        let own = Arc::clone(self);
        self.route.runtime().spawn(label, async move {
            let result = own.send_all(peer).await;
            *lock(&own.round) = None;
            result.into()
        })
    }

    pub fn mark_ready(&self, partitions: impl Iterator<Item = i32>) -> Result<()> {
        let mut round = lock(&self.round);
        let Some(Round { marked, queue, task }) = &mut *round else {
            return Err(refusal("has no partitions left to send; start it first"));
        };
        let before = queue.len();
        let outcome = { partitions }.try_for_each(|partition| {
            let index = self.route.check_partition(partition)?;
            if std::mem::replace(&mut marked[index as usize], true) {
                let message = format_args!("partition {index} is ready already");
                return Err(Error::new(ErrorClass::Arg, message));
            }
            queue.push(index);
            Ok(())
        });
        outcome.inspect_err(|_| {
            queue.drain(before..).for_each(|index| marked[index as usize] = false)
        })?;
        let task = task.take();
        drop(round);
        task.into_iter().for_each(Waker::wake);
        self.route.runtime().driver.advance();
        Ok(())
    }

    /// Ends only when no send uses the buffer any more.
    async fn send_all(&self, peer: u32) -> Result<()> {
        let (link, partitions) = (self.link(peer).await?, self.route.partitions);
        let mut sends = Vec::new();
        while sends.len() < partitions as usize {
            sends.extend(self.next_marked().await.into_iter().map(|index| {
                Send::new(link, PointToPoint, Rank::from(0), index.into())?
                    .start_standard(&self.source.share(index.into(), partitions.into()))
            }));
        }
        let mut outcome = Ok(());
        for send in sends {
            outcome = outcome.and(match send {
                Ok(send) => link.runtime().finished(send).await.into_result().map(drop),
                Err(error) => Err(error),
            });
        }
        outcome
    }

    fn next_marked(&self) -> impl Future<Output = Vec<u32>> {
        poll_fn(|context| match &mut *lock(&self.round) {
            Some(Round { queue, .. }) if !queue.is_empty() => Poll::Ready(std::mem::take(queue)),
            Some(Round { task, .. }) => {
                *task = Some(context.waker().clone());
                Poll::Pending
            }
            None => Poll::Pending,
        })
    }

    async fn link(&self, peer: u32) -> Result<&Communicator> {
        let invitation = lock(&self.invitation).take();
        if let Some((request, landing)) = invitation {
            let link = self.accept(peer, request, &landing).await;
            self.link.get_or_init(|| link);
        }
        let link = self.link.get().ok_or_else(|| refusal("was cut short in its first round"))?;
        link.as_ref().map_err(Error::clone)
    }

    async fn accept(
        &self,
        peer: u32,
        request: RequestId,
        landing: &Landing,
    ) -> Result<Communicator> {
        self.route.runtime().finished(request).await.into_result()?;
        let mut context = [0; size_of::<u64>()];
        landing.sink.as_source().read(0, &mut context);
        let link = self.route.link(peer, u64::from_le_bytes(context));
        let partitions = u64::from(self.route.partitions);
        let division = [partitions, self.source.len().checked_div(partitions).unwrap_or(0)];
        Team::tagged(&link, DIVISION).exchange(Some(0), &division, None, 0).await?;
        Ok(link)
    }
}

impl Drop for Sender {
    /// The receive stays posted, so that later requests match as they would have.
    fn drop(&mut self) {
        if let Some((request, landing)) = lock(&self.invitation).take() {
            // Only a stale id fails, and nobody else has this one.
            let _ = self.route.runtime().free(request, Some(Box::new(landing)));
        }
    }
}
