//! Checks that the ranks of a communicator are in the same collective, before it moves any data.
//!
//! All learn a hash of each rank's call, and the sum of hashes of what each sends less what it
//! expects. If the first agree and the second cancel, all is well. Otherwise every pair of ranks
//! compares its calls in full, since types can match and still differ.

use std::hash::BuildHasher;
use std::ops::Range;

use rustc_hash::FxBuildHasher;
use zerocopy::{FromBytes, IntoBytes};

use super::content::{Content, Types};
use super::findings::{Finding, STATUS};
use super::{call_name, name_of};
use crate::datatype::{Datatype, Source};
use crate::mpi::calls::{self, Typing};
use crate::mpi::construct::{Team, gather_from_all, text_of, words_of};
use crate::mpi::{Communicator, Rank, Result};

/// What one rank gives to a collective, and expects of it.
#[derive(Default)]
pub(crate) struct Traffic<'a> {
    pub root: Option<Rank>,
    /// The name of a reduction's operation.
    pub operation: Option<&'static str>,
    pub sends: Vec<Buffer<'a>>,
    /// All those are the same memory.
    pub sends_one_buffer: bool,
    pub receives: Vec<Buffer<'a>>,
    /// The send buffers, which nothing writes while it lasts.
    pub constant: Vec<Source>,
    /// This rank's buffers are not to be compared: the collective will report what is wrong with them.
    pub is_faulty: bool,
}

/// Data that must match that of each of some ranks.
pub(crate) struct Buffer<'a> {
    pub len: u64,
    pub datatype: Option<&'a Datatype>,
    pub peers: Range<u32>,
}

/// One rank's part in the check.
pub(crate) struct Agreement {
    comm: Communicator,
    tag: u32,
    call: Call,
    is_faulty: bool,
    sends: Vec<(Range<u32>, Content)>,
    receives: Vec<(Range<u32>, Content)>,
}

/// A call, in words. A field that does not apply is empty.
struct Call {
    name: String,
    root: String,
    operation: String,
}

impl Agreement {
    /// For this thread's call, unless it is not to be checked. It takes a place among `comm`'s.
    #[inline]
    pub fn begin(comm: &Communicator, traffic: &Traffic<'_>) -> Option<Box<Self>> {
        if comm.runtime().is_checked() { Self::new(comm, traffic) } else { None }
    }

    /// Checks a blocking call that has no data of the user's to compare.
    #[inline]
    pub fn on_call(comm: &Communicator) -> Result<()> {
        if comm.runtime().is_checked() { Self::on(comm, &Traffic::default()) } else { Ok(()) }
    }

    /// Checks a blocking call.
    #[cold]
    pub fn on(comm: &Communicator, traffic: &Traffic<'_>) -> Result<()> {
        Self::begin(comm, traffic).map_or(Ok(()), |it| comm.runtime().block_on(it.settle()))
    }

    /// Ends once all ranks agree. If they do not, it ends the job.
    pub async fn reach(agreement: Option<Box<Self>>) -> Result<()> {
        let Some(agreement) = agreement else { return Ok(()) };
        Box::pin(agreement.settle()).await
    }

    #[cold]
    fn new(comm: &Communicator, traffic: &Traffic<'_>) -> Option<Box<Self>> {
        // Another job may not be checked.
        let groups = comm.remote_group().into_iter().chain([comm.group()]);
        let mut processes = groups.flat_map(|group| group.processes());
        if comm.reach() == 0 || !processes.all(|process| comm.runtime().is_of_this_job(process)) {
            return None;
        }
        let contents = |buffers: &[Buffer<'_>], typing: &Typing| {
            let types = |it: &Buffer<'_>| Types::of(typing, it.datatype, it.len);
            buffers.iter().map(|it| (it.peers.clone(), Content::new(types(it), it.len))).collect()
        };
        let typings = calls::typings();
        Some(Box::new(Self {
            comm: comm.clone(),
            tag: comm.next_agreement(),
            call: Call {
                name: call_name().into(),
                root: traffic.root.map(|root| root.to_string()).unwrap_or_default(),
                operation: traffic.operation.unwrap_or_default().into(),
            },
            is_faulty: traffic.is_faulty,
            sends: contents(&traffic.sends, &typings.send),
            receives: contents(&traffic.receives, &typings.receive),
        }))
    }

    async fn settle(&self) -> Result<()> {
        let (comm, own) = (&self.comm, self.entry());
        let all = gather_from_all(comm, self.tag, &own).await?;
        let entries = all.as_chunks::<3>().0;
        let balance = entries.iter().fold(0, |sum: u64, entry| sum.wrapping_add(entry[1]));
        let is_faulty = entries.iter().any(|entry| entry[2] != 0);
        if balance == 0 && entries.iter().all(|entry| entry[0] == own[0]) {
            return Ok(());
        }
        let finding = self.compare_with_each(is_faulty).await?;
        // One rank tells of it: the first that knows.
        let claim = finding.as_ref().map_or(u64::MAX, |_| self.process().into());
        let first = gather_from_all(comm, self.tag, &[claim]).await?.into_iter().min();
        match finding {
            _ if first == Some(u64::MAX) => Ok(()),
            Some(finding) if first == Some(claim) => {
                finding.print();
                comm.runtime().abort(STATUS, &finding.headline())
            }
            // That rank never joins this, so it ends only with the job.
            _ => gather_from_all(comm, self.tag, &[0]).await.map(drop),
        }
    }

    /// This rank's number in its job.
    fn process(&self) -> u32 {
        self.comm.group().process(self.comm.rank()).0
    }

    fn is_self(&self, peer: u32) -> bool {
        !self.comm.is_inter() && peer == self.comm.rank()
    }

    /// The hash of the call, the balance of its data, and whether it is faulty.
    fn entry(&self) -> [u64; 3] {
        let (Call { root, operation, .. }, own) = (&self.call, self.process());
        let sum = |buffers: &[(Range<u32>, Content)], is_sent: bool| {
            let flows = buffers
                .iter()
                .flat_map(|(peers, content)| peers.clone().map(move |it| (it, content)));
            flows.filter(|&(peer, _)| !self.is_self(peer)).fold(0, |sum: u64, (peer, content)| {
                let other = self.comm.destination(peer).0.0;
                let ends = if is_sent { (own, other) } else { (other, own) };
                sum.wrapping_add(mixed((ends, content.digest(), operation)))
            })
        };
        let rank = self.comm.rank();
        let differs_from_self =
            self.is_self(rank) && self.difference(rank, &self.sent_to(rank)).is_some();
        let balance = sum(&self.sends, true).wrapping_sub(sum(&self.receives, false));
        // The groups of an intercommunicator name a root differently, but it shows in the balance.
        let common = (!self.comm.is_inter()).then_some((root, operation));
        [
            mixed((self.call.family(), common)),
            balance.wrapping_add(differs_from_self.into()),
            self.is_faulty.into(),
        ]
    }

    fn sent_to(&self, peer: u32) -> Vec<Content> {
        concerning(&self.sends, peer).collect()
    }

    /// The first of what `peer` sends that is not as this rank expects it.
    fn difference(&self, peer: u32, sent: &[Content]) -> Option<(Content, Content)> {
        let mut pairs = sent.iter().copied().zip(concerning(&self.receives, peer));
        pairs.find(|(sent, expected)| {
            sent.len != expected.len || !sent.types.matches(&expected.types)
        })
    }

    /// The gravest disagreement with any rank that a message can name.
    async fn compare_with_each(&self, skip_data: bool) -> Result<Option<Finding>> {
        let (comm, Call { name, root, operation }) = (&self.comm, &self.call);
        let (team, rounds) =
            (Team::collective(comm, self.tag), comm.size().max(comm.remote_size()));
        let own = words_of(&format!("{name}\n{root}\n{operation}\n{}", name_of(comm)));
        let (mut of_calls, mut of_data) = (None, None);
        // In each round, the ranks whose numbers add up to the round's meet.
        let peers = (0..rounds).map(|round| (round + rounds - comm.rank()) % rounds);
        for peer in peers.filter(|&peer| peer < comm.remote_size()) {
            let text = text_of(&team.exchange_any(peer, &own, peer).await?);
            let words = <[u64]>::ref_from_bytes(self.sent_to(peer).as_bytes())
                .map(<[u64]>::to_vec)
                .unwrap_or_default();
            let words = team.exchange_any(peer, &words, peer).await?;
            let sent: Vec<_> = words
                .as_chunks::<3>()
                .0
                .iter()
                .map(|&it| -> Content { zerocopy::transmute!(it) })
                .collect();

            let mut fields = text.splitn(4, '\n').map(str::to_owned);
            let mut field = || fields.next().unwrap_or_default();
            let (other, its_comm) =
                (Call { name: field(), root: field(), operation: field() }, field());
            let finding = |(what, advice), own_data: String, its_data: String| {
                let mut lines = [
                    (comm.destination(peer).0.0, format!("{other} on {its_comm}{its_data}")),
                    (self.process(), format!("{} on {}{own_data}", self.call, name_of(comm))),
                ];
                lines.sort_by_key(|line| line.0);
                Finding {
                    what,
                    lines: lines.map(|(rank, call)| format!("rank {rank}: {call}")).into(),
                    advice,
                }
            };
            let about_calls = self.mistake_in_calls(peer, &other);
            of_calls = of_calls
                .or_else(|| about_calls.map(|it| finding(it, String::new(), String::new())));
            of_data = of_data.or_else(|| {
                let (sent, expected) = self.difference(peer, &sent).filter(|_| !skip_data)?;
                let mistake = if sent.len == expected.len { TYPES } else { SIZE };
                let [takes, gives] =
                    if operation.is_empty() { ["expects", "sends"] } else { ["has"; 2] };
                Some(finding(mistake, format!(" {takes} {expected}"), format!(" {gives} {sent}")))
            });
        }
        // Sizes mean nothing while the calls differ, as they may where this rank cannot see it.
        let any = gather_from_all(comm, self.tag, &[of_calls.is_some().into()]).await?.contains(&1);
        Ok(if any { of_calls } else { of_data })
    }

    fn mistake_in_calls(&self, peer: u32, other: &Call) -> Option<Mistake> {
        let (own, rank) = (&self.call, self.comm.rank());
        let points_at = |call: &Call, rank: u32, its: &Call| {
            let is_named = call.root.parse::<u32>().map(|root| root == rank);
            is_named.is_ok_and(|is_named| its.root == if is_named { "ROOT" } else { "NULL" })
        };
        let roots_agree = match self.comm.is_inter() && !own.root.is_empty() {
            true => points_at(own, peer, other) || points_at(other, rank, own),
            false => own.root == other.root,
        };
        let both_reduce = !own.operation.is_empty() && !other.operation.is_empty();
        match () {
            () if own.family() != other.family() => Some(CALL),
            () if !roots_agree => Some(ROOT),
            () if both_reduce && own.operation != other.operation => Some(OPERATION),
            () => None,
        }
    }
}

/// What is wrong, and what to do.
type Mistake = (&'static str, &'static str);

const CALL: Mistake = (
    "ranks are in different collectives",
    "All ranks of a communicator must make the same collective calls, in the same order.",
);
const ROOT: Mistake =
    ("ranks disagree on the root of a collective", "All must name the same root.");
const OPERATION: Mistake =
    ("ranks disagree on the operation of a reduction", "All must give the same operation.");
const SIZE: Mistake = (
    "ranks disagree on the size of a collective",
    "What one rank sends must be exactly as long as what the other expects.",
);
const TYPES: Mistake = (
    "ranks disagree on the types of a collective",
    "Both must name the same basic types, in the same order.",
);

fn concerning(buffers: &[(Range<u32>, Content)], peer: u32) -> impl Iterator<Item = Content> {
    buffers.iter().filter(move |(peers, _)| peers.contains(&peer)).map(|(_, content)| *content)
}

/// A hash whose sums do not cancel by chance, as those of a merely multiplicative one would.
fn mixed(value: impl std::hash::Hash) -> u64 {
    let round = |bits: u64| (bits ^ bits >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    round(round(FxBuildHasher.hash_one(value)))
}

impl Call {
    /// The same for the forms of a function that ranks may mix.
    fn family(&self) -> &str {
        ["_c", "_with_info", "_thread"]
            .into_iter()
            .fold(&self.name, |name: &str, suffix| name.trim_end_matches(suffix))
    }
}

impl std::fmt::Display for Call {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let root = match self.root.as_str() {
            "" => String::new(),
            "ROOT" => "MPI_ROOT".into(),
            "NULL" => "MPI_PROC_NULL".into(),
            root => format!("root {root}"),
        };
        let arguments: Vec<_> =
            [&self.operation, &root].into_iter().filter(|it| !it.is_empty()).cloned().collect();
        match arguments.is_empty() {
            true => write!(formatter, "{}", self.name),
            false => write!(formatter, "{}({})", self.name, arguments.join(", ")),
        }
    }
}
