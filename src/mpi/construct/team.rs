//! The messages that make a communicator.
//!
//! They are lists of words, whose length the receiver may not know, among ranks that may be only
//! some of a communicator's.

use zerocopy::{FromZeros, IntoBytes};

use crate::mpi::engine::context::Channel;
use crate::mpi::engine::point_to_point::{Receive, Send};
use crate::mpi::group::Process;
use crate::mpi::{Communicator, Error, ErrorClass, Group, Rank, Result, Tag};

/// Ranks that work together under one tag. Each is named by its place among them.
#[derive(Clone, Copy)]
pub struct Team<'a> {
    comm: &'a Communicator,
    channel: Channel,
    tag: Tag,
    members: Members<'a>,
    place: u32,
}

#[derive(Clone, Copy)]
enum Members<'a> {
    All,
    /// By place.
    Ranks(&'a [u32]),
    /// Some are of other jobs. Each is reached in its own job's world, where the sender has no rank.
    Across(&'a Group),
}

impl<'a> Team<'a> {
    /// All the ranks, in the collective with this sequence number.
    pub fn collective(comm: &'a Communicator, number: u32) -> Self {
        Self { channel: Channel::Collective, ..Self::tagged(comm, number.into()) }
    }

    /// Any of the ranks, apart from the communicator's messages and collectives.
    pub fn tagged(comm: &'a Communicator, tag: Tag) -> Self {
        Self {
            comm,
            channel: Channel::Construction,
            tag,
            members: Members::All,
            place: comm.rank(),
        }
    }

    /// Just these ranks, among which this one has `place`.
    pub fn among(self, ranks: &'a [u32], place: u32) -> Self {
        Self { members: Members::Ranks(ranks), place, ..self }
    }

    /// Any processes of any jobs, among which this one has `place`. The communicator is the world.
    pub fn across(self, group: &'a Group, place: u32) -> Self {
        Self { members: Members::Across(group), place, ..self }
    }

    pub fn place(self) -> u32 {
        self.place
    }

    fn size(self) -> u32 {
        match self.members {
            Members::All => self.comm.size(),
            Members::Ranks(ranks) => ranks.len() as u32,
            Members::Across(group) => group.size(),
        }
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
    pub async fn exchange(
        self,
        to: Option<u32>,
        words: &[u64],
        from: Option<u32>,
        len: usize,
    ) -> Result<Vec<u64>> {
        // Only a message of some other collective can give such a length.
        let room = u64::new_vec_zeroed(len).map_err(|_| out_of_step())?;
        let (receive, send) = (self.receive_from(from)?, self.send_to(to)?);
        let sent = send.list(words.to_vec())?;
        let received = match receive.list(room)?.with_status().await {
            Ok((received, status)) if status.bytes == size_of_val(&received[..]) as u64 => received,
            Err(error) if error.class() != ErrorClass::Truncate => return Err(error),
            _ => return Err(out_of_step()),
        };
        sent.delivered().await.map(|_| received)
    }

    fn receive_from(self, place: Option<u32>) -> Result<Receive<'a>> {
        let (rank, tag) = match (self.members, place) {
            (Members::Across(group), Some(place)) => (Rank::ANY, self.tag_of(group.process(place))),
            _ => (self.rank_at(place), self.tag),
        };
        Receive::new(self.comm, self.channel, rank, tag)
    }

    fn send_to(self, place: Option<u32>) -> Result<Send<'a>> {
        let Self { comm, channel, .. } = self;
        let (Members::Across(group), Some(place)) = (self.members, place) else {
            return Send::new(comm, channel, self.rank_at(place), self.tag);
        };
        let tag = self.tag_of(comm.group().process(comm.rank()));
        Ok(Send::new(comm, channel, comm.rank().into(), tag)?.redirect(group.process(place)))
    }

    /// Between jobs, the tag says who sends.
    fn tag_of(self, sender: Process) -> Tag {
        let identity = self.comm.runtime().identity(sender);
        tag_from([identity, self.tag.get().unwrap_or(0).into()].as_bytes())
    }

    fn rank_at(self, place: Option<u32>) -> Rank {
        match (self.members, place) {
            (_, None) => Rank::NULL,
            (Members::Ranks(ranks), Some(place)) => ranks[place as usize].into(),
            (_, Some(place)) => place.into(),
        }
    }
}

pub fn tag_from(name: &[u8]) -> Tag {
    let hash = blake3::hash(name);
    (u32::from_le_bytes(std::array::from_fn(|index| hash.as_bytes()[index])) >> 1).into()
}

/// Text as words, filled up with spaces.
pub fn words_of(text: &str) -> Vec<u64> {
    let mut words = vec![u64::from_le_bytes([b' '; 8]); text.len().div_ceil(8)];
    words.as_mut_bytes()[..text.len()].copy_from_slice(text.as_bytes());
    words
}

/// Undoes [`words_of`], for a text that does not end in a space.
pub fn text_of(words: &[u64]) -> String {
    String::from_utf8_lossy(words.as_bytes()).trim_end_matches(' ').into()
}

#[cold]
pub fn out_of_step() -> Error {
    let message = "another rank is not making the same communicator; check that all ranks make \
                   their collective calls in the same order, and with the same groups";
    Error::new(ErrorClass::Other, message)
}
