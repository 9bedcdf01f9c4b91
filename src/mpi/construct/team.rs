//! The messages that make a communicator.
//!
//! They are lists of words, whose length the receiver may not know, among ranks that may be only
//! some of a communicator's.

use zerocopy::IntoBytes;

use crate::datatype::{Sink, Source};
use crate::mpi::engine::context::Channel;
use crate::mpi::engine::point_to_point::{Receive, Send};
use crate::mpi::engine::request::RequestId;
use crate::mpi::engine::runtime::Runtime;
use crate::mpi::{Communicator, Error, ErrorClass, Rank, Result, Tag};

/// Ranks that work together under one tag. Each is named by its place among them.
#[derive(Clone, Copy)]
pub struct Team<'a> {
    comm: &'a Communicator,
    channel: Channel,
    tag: Tag,
    /// By place. `None` for all of the communicator's.
    ranks: Option<&'a [u32]>,
    place: u32,
}

impl<'a> Team<'a> {
    /// All the ranks, in the collective with this sequence number.
    pub fn collective(comm: &'a Communicator, number: u32) -> Self {
        Self { channel: Channel::Collective, ..Self::tagged(comm, number.into()) }
    }

    /// Any of the ranks, apart from the communicator's messages and collectives.
    pub fn tagged(comm: &'a Communicator, tag: Tag) -> Self {
        Self { comm, channel: Channel::Construction, tag, ranks: None, place: comm.rank() }
    }

    /// Just these ranks, among which this one has `place`.
    pub fn among(self, ranks: &'a [u32], place: u32) -> Self {
        Self { ranks: Some(ranks), place, ..self }
    }

    pub fn place(self) -> u32 {
        self.place
    }

    fn size(self) -> u32 {
        self.ranks.map_or(self.comm.size(), |ranks| ranks.len() as u32)
    }

    /// 1, 2, 4 and so on, while below the size.
    fn distances(self) -> impl DoubleEndedIterator<Item = u32> + use<> {
        (0..self.size().next_power_of_two().ilog2()).map(|round| 1 << round)
    }

    /// The places that are `distance` before and after this one, in a ring.
    fn around(self, distance: u32) -> (u32, u32) {
        let (place, size) = (self.place, self.size());
        ((place + size - distance) % size, (place + distance) % size)
    }

    /// Everybody's words, in order of place, by Bruck's algorithm. All give as many.
    pub async fn gather(self, own: &[u64]) -> Result<Vec<u64>> {
        let mut all = own.to_vec();
        for distance in self.distances() {
            let (before, after) = self.around(distance);
            let len = distance.min(self.size() - distance) as usize * own.len();
            let more = self.exchange(Some(before), &all[..len], Some(after), len).await?;
            all.extend(more);
        }
        all.rotate_right(self.place as usize * own.len());
        Ok(all)
    }

    /// The root's `len` words, down a binomial tree.
    pub async fn spread(self, root: u32, mut words: Vec<u64>, len: usize) -> Result<Vec<u64>> {
        let offset = (self.place + self.size() - root) % self.size();
        for distance in self.distances().rev().filter(|distance| offset.is_multiple_of(*distance)) {
            let (before, after) = self.around(distance);
            if offset & distance != 0 {
                words = self.exchange(None, &[], Some(before), len).await?;
            } else if offset + distance < self.size() {
                self.exchange(Some(after), &words, None, 0).await?;
            }
        }
        Ok(words)
    }

    /// Like [`spread`](Self::spread), where only the root knows the length.
    pub async fn spread_any(self, root: u32, words: Vec<u64>) -> Result<Vec<u64>> {
        let len = self.spread(root, vec![words.len() as u64], 1).await?;
        self.spread(root, words, len[0] as usize).await
    }

    /// Takes each item to the place in its first word, and gives those for this one. An item moves
    /// by each power of two in its distance, so no rank talks to more than log N others.
    pub async fn route<const N: usize>(self, mut items: Vec<[u64; N]>) -> Result<Vec<[u64; N]>> {
        for distance in self.distances() {
            let (before, after) = self.around(distance);
            let way = |item: &[u64; N]| (item[0] as u32 + self.size() - self.place) % self.size();
            let leaving: Vec<_> = items.extract_if(.., |item| way(item) & distance != 0).collect();
            let arrived = self.exchange_any(after, leaving.as_flattened(), before).await?;
            items.extend(arrived.as_chunks().0);
        }
        Ok(items)
    }

    /// Like [`exchange`](Self::exchange), where only the sender knows the length.
    pub async fn exchange_any(self, to: u32, words: &[u64], from: u32) -> Result<Vec<u64>> {
        let len = self.exchange(Some(to), &[words.len() as u64], Some(from), 1).await?;
        self.exchange(Some(to), words, Some(from), len[0] as usize).await
    }

    /// Sends `words` and receives `len` others.
    #[allow(unsafe_code)]
    pub async fn exchange(
        self,
        to: Option<u32>,
        words: &[u64],
        from: Option<u32>,
        len: usize,
    ) -> Result<Vec<u64>> {
        let Self { comm, channel, tag, .. } = self;
        // Only a message of some other collective can give such a length.
        let mut received = zerocopy::FromZeros::new_vec_zeroed(len).map_err(|_| out_of_step())?;
        let mut open = Open { runtime: comm.runtime(), requests: [None; 2] };
        // SAFETY: `open` ends both operations before either buffer goes, and this future is never
        // leaked while it borrows.
        let (source, sink) = unsafe {
            let room = <[u64]>::as_mut_bytes(&mut received);
            let source = Source::bytes(words.as_ptr().cast(), size_of_val(words));
            (source, Sink::bytes(room.as_mut_ptr(), room.len()))
        };
        let receive = Receive::new(comm, channel, self.rank_at(from), tag)?;
        let send = Send::new(comm, channel, self.rank_at(to), tag)?;
        open.requests[1] = Some(send.start_standard(&source)?);
        open.requests[0] = Some(receive.start(sink)?);
        for (index, expected) in [len * size_of::<u64>(), 0].into_iter().enumerate() {
            let Some(request) = open.requests[index] else { continue };
            let completion = comm.runtime().finished(request).await;
            open.requests[index] = None;
            match completion.into_result() {
                Ok(status) if status.bytes >= expected as u64 => {}
                Err(error) if error.class() != ErrorClass::Truncate => return Err(error),
                _ => return Err(out_of_step()),
            }
        }
        Ok(received)
    }

    fn rank_at(self, place: Option<u32>) -> Rank {
        let rank = |place: u32| self.ranks.map_or(place, |ranks| ranks[place as usize]).into();
        place.map_or(Rank::NULL, rank)
    }
}

/// Requests under way. Once it is dropped, none uses its buffer.
struct Open<'a> {
    runtime: &'a Runtime,
    requests: [Option<RequestId>; 2],
}

impl Drop for Open<'_> {
    fn drop(&mut self) {
        for request in self.requests.into_iter().flatten() {
            if self.runtime.cancel(request).is_ok() {
                self.runtime.wait(request);
            }
        }
    }
}

#[cold]
pub fn out_of_step() -> Error {
    let message = "another rank is not making the same communicator; check that all ranks make \
                   their collective calls in the same order, and with the same groups";
    Error::new(ErrorClass::Other, message)
}
