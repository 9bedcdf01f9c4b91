//! Partitioned communication.
//!
//! A receive reserves a context of its own, and sends its id to the sender as an *invitation*.
//! Invitations have their own channel, where they match in the order of initialisation. In that
//! context the sender says once how it divides the data, and then sends each of its partitions as a
//! message whose tag is the index. So the two sides may divide the data differently.

mod receiver;
mod sender;

use std::sync::{Arc, Mutex, OnceLock, Weak};

use rustc_hash::FxHashMap;

use super::{check_rank, check_tag};
use crate::datatype::{Sink, Source};
use crate::mpi::engine::context::Context;
use crate::mpi::engine::request::RequestId;
use crate::mpi::engine::runtime::Runtime;
use crate::mpi::{Communicator, Error, ErrorClass, Rank, Result, Tag};
use crate::support::lock;
use receiver::Receiver;
use sender::Sender;

/// Each partition on its way takes a request.
const MOST_PARTITIONS: u64 = 1 << 22;
/// The tag of the message with the sender's number of partitions and their length.
const DIVISION: Tag = Tag::MAX;

/// The partitioned requests, by id.
#[derive(Default)]
pub(crate) struct Transfers(Mutex<FxHashMap<u32, Weak<Transfer>>>);

/// It lasts as long as its request.
struct Transfer {
    route: Route,
    side: Side,
    id: OnceLock<RequestId>,
}

enum Side {
    Send(Arc<Sender>),
    Receive(Arc<Receiver>),
}

/// What both sides know, checked.
#[derive(Clone)]
struct Route {
    comm: Communicator,
    /// `None` for [`Rank::NULL`].
    peer: Option<u32>,
    tag: Tag,
    partitions: u32,
}

/// `MPI_Psend_init`. `source` holds a whole number of items for each partition.
pub fn psend_init(
    comm: &Communicator,
    source: Source,
    partitions: u64,
    to: Rank,
    tag: Tag,
) -> Result<RequestId> {
    let route = Route::new(comm, partitions, (to, "destination"), tag)?;
    Transfer::open(Side::Send(Arc::new(Sender::new(route.clone(), source)?)), route)
}

/// `MPI_Precv_init`.
pub fn precv_init(
    comm: &Communicator,
    sink: Sink,
    partitions: u64,
    from: Rank,
    tag: Tag,
) -> Result<RequestId> {
    let route = Route::new(comm, partitions, (from, "source"), tag)?;
    Transfer::open(Side::Receive(Arc::new(Receiver::new(route.clone(), sink)?)), route)
}

impl Runtime {
    /// `MPI_Pready` and its forms. If any of the partitions is refused, none is sent.
    pub fn mark_ready(&self, id: RequestId, partitions: impl Iterator<Item = i32>) -> Result<()> {
        self.with_transfer(id, |side| match side {
            Side::Send(sender) => sender.mark_ready(partitions),
            Side::Receive(_) => Err(refusal("is a receive, which has no partitions to make ready")),
        })
    }

    /// `MPI_Parrived`.
    pub fn has_arrived(&self, id: RequestId, partition: i32) -> Result<bool> {
        self.with_transfer(id, |side| match side {
            Side::Receive(receiver) => receiver.has_arrived(partition),
            Side::Send(_) => Err(refusal("is a send, where no partitions arrive")),
        })
    }

    fn with_transfer<T>(&self, id: RequestId, call: impl FnOnce(&Side) -> Result<T>) -> Result<T> {
        let found = lock(&self.transfers.0).get(&id.0).and_then(Weak::upgrade);
        let found = found.ok_or_else(|| refusal("is not a partitioned one, or has been freed"))?;
        call(&found.side).map_err(|error| error.labelled(self.label_of(&found.route.comm)))
    }
}

impl Transfer {
    fn open(side: Side, route: Route) -> Result<RequestId> {
        let transfer = Arc::new(Self { route, side, id: OnceLock::new() });
        let (own, runtime) = (Arc::clone(&transfer), transfer.route.comm.runtime());
        let label = runtime.label_of(&transfer.route.comm);
        let start = move || match &own.side {
            Side::Send(sender) => sender.start(label),
            Side::Receive(receiver) => receiver.start(label),
        };
        let id = runtime.persistent(label, Arc::new(start))?;
        transfer.id.get_or_init(|| id);
        lock(&runtime.transfers.0).insert(id.0, Arc::downgrade(&transfer));
        Ok(id)
    }
}

impl Drop for Transfer {
    fn drop(&mut self) {
        if let Some(id) = self.id.get() {
            lock(&self.route.runtime().transfers.0).remove(&id.0);
        }
    }
}

impl Route {
    fn new(
        comm: &Communicator,
        partitions: u64,
        (peer, role): (Rank, &str),
        tag: Tag,
    ) -> Result<Self> {
        if partitions > MOST_PARTITIONS {
            let message = format_args!("{partitions} partitions are more than {MOST_PARTITIONS}");
            return Err(Error::new(ErrorClass::Arg, message));
        }
        check_tag(tag)?;
        let peer = (peer != Rank::NULL).then(|| check_rank(comm, peer, role)).transpose()?;
        Ok(Self { comm: comm.clone(), peer, tag, partitions: partitions as u32 })
    }

    fn runtime(&self) -> &Arc<Runtime> {
        self.comm.runtime()
    }

    /// A communicator in which each side knows the other as rank 0, and sends to `context`.
    fn link(&self, peer: u32, context: u64) -> Communicator {
        Communicator::pair(Context::reserve(self.runtime()), self.comm.destination(peer).0, context)
    }

    fn check_partition(&self, partition: i32) -> Result<u32> {
        u32::try_from(partition).ok().filter(|&index| index < self.partitions).ok_or_else(|| {
            let message =
                format_args!("there is no partition {partition} among {}", self.partitions);
            Error::new(ErrorClass::Arg, message)
        })
    }
}

fn refusal(why: &str) -> Error {
    Error::new(ErrorClass::Request, format_args!("the request {why}"))
}

/// Memory that a receive fills, and that is read only where it has finished.
struct Landing {
    sink: Sink,
    _bytes: Vec<u8>,
}

impl Landing {
    /// The caller keeps it until every receive into it has ended.
    #[allow(unsafe_code)]
    fn new(len: u64) -> Result<Self> {
        let mut bytes =
            <u8 as zerocopy::FromZeros>::new_vec_zeroed(len as usize).map_err(|_| {
                Error::new(ErrorClass::NoMem, format_args!("no memory to receive {len} bytes"))
            })?;
        // SAFETY: moving a vector does not move its bytes, and only the sink reaches them.
        Ok(Self { sink: unsafe { Sink::bytes(bytes.as_mut_ptr(), bytes.len()) }, _bytes: bytes })
    }
}
