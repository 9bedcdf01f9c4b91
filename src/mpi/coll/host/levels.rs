//! Collectives across hosts, in two levels: within each host, and among one *head* from each.
//! Only heads use the network.

use rustc_hash::FxHashMap;

use super::board::Board;
use super::{movement, reduction};
use crate::datatype::Sink;
use crate::mpi::Result;
use crate::mpi::coll::call::Call;
use crate::mpi::coll::messages;
use crate::mpi::coll::operands::Reducer;

/// How a communicator's ranks are spread. Hosts are numbered in the order of their first ranks.
pub struct Hosts {
    host_of: Vec<u32>,
    firsts: Vec<u32>,
    /// Each host has consecutive ranks.
    consecutive: bool,
    /// The ranks of this host, and which of them this one is.
    pub local: Vec<u32>,
    pub index: u32,
    pub board: Option<Board>,
}

/// The heads for one collective: the root on its own host, and elsewhere the first rank.
struct Heads {
    ranks: Vec<u32>,
    /// The numbers of this host and of the root's.
    own: u32,
    root: u32,
    /// Which of this host's ranks is its head.
    index: u32,
}

impl Hosts {
    /// Ranks with the same name share a host, unless that is 0.
    pub fn new(names: &[u64], rank: u32) -> Self {
        let (mut known, mut firsts, mut host_of) = (FxHashMap::default(), Vec::new(), Vec::new());
        for (rank, &name) in (0..).zip(names) {
            let next = firsts.len() as u32;
            let host = if name == 0 { next } else { *known.entry(name).or_insert(next) };
            firsts.extend((host == next).then_some(rank));
            host_of.push(host);
        }
        let is_local = |&other: &u32| host_of[other as usize] == host_of[rank as usize];
        let local: Vec<_> = (0..names.len() as u32).filter(is_local).collect();
        let index = local.partition_point(|&other| other < rank) as u32;
        Self { consecutive: host_of.is_sorted(), host_of, firsts, local, index, board: None }
    }

    pub fn count(&self) -> u32 {
        self.firsts.len() as u32
    }

    /// Whether reducing host by host gives the result of reducing in order of rank.
    pub fn keep_order_of(&self, reducer: &Reducer<'_>) -> bool {
        self.consecutive || reducer.commutes()
    }

    fn heads(&self, root: u32) -> Heads {
        let (own, host) = (self.host_of[self.local[0] as usize], self.host_of[root as usize]);
        let mut ranks = self.firsts.clone();
        ranks[host as usize] = root;
        let index = self.local.binary_search(&root).unwrap_or(0) as u32;
        Heads { ranks, own, root: host, index }
    }

    async fn bcast(&self, call: &mut Call<'_>, buffer: Sink, head: u32) -> Result<()> {
        let host = &mut call.among(&self.local, self.index);
        match &self.board {
            Some(board) => movement::bcast(host, board, &buffer, head).await,
            None => messages::bcast(host, buffer, head).await,
        }
    }

    /// Leaves this host's result with its head. The others' receive buffers may be written too.
    async fn reduce(&self, call: &mut Call<'_>, reducer: Reducer<'_>, head: u32) -> Result<()> {
        let host = &mut call.among(&self.local, self.index);
        match &self.board {
            Some(board) if reduction::reduce(host, board, &reducer, Some(head)).await? => Ok(()),
            // Unlike a reduce, this brackets the operands as a board does.
            _ => messages::allreduce(host, reducer).await,
        }
    }
}

pub async fn barrier(call: &mut Call<'_>, hosts: &Hosts) -> Result<()> {
    let mut host = call.among(&hosts.local, hosts.index);
    match &hosts.board {
        Some(board) => movement::barrier(&mut host, board).await?,
        None => messages::barrier(&mut host).await?,
    }
    drop(host);
    if hosts.index == 0 {
        let heads = hosts.heads(0);
        messages::barrier(&mut call.among(&heads.ranks, heads.own)).await?;
    }
    hosts.bcast(call, Sink::empty(), 0).await
}

pub async fn bcast(call: &mut Call<'_>, hosts: &Hosts, buffer: Sink, root: u32) -> Result<()> {
    let heads = hosts.heads(root);
    if hosts.index == heads.index {
        let among = &mut call.among(&heads.ranks, heads.own);
        messages::bcast(among, buffer.clone(), heads.root).await?;
    }
    hosts.bcast(call, buffer, heads.index).await
}

pub async fn reduce(
    call: &mut Call<'_>,
    hosts: &Hosts,
    reducer: Reducer<'_>,
    root: u32,
) -> Result<()> {
    let heads = hosts.heads(root);
    if hosts.index != heads.index {
        return hosts.reduce(call, reducer.receiving(false), heads.index).await;
    }
    let own_result = (call.rank() != root).then(|| reducer.with_own_result()).transpose()?;
    let reducer = own_result.as_ref().map_or(reducer, |(_memory, reducer)| *reducer);
    hosts.reduce(call, reducer, heads.index).await?;
    messages::reduce(&mut call.among(&heads.ranks, heads.own), reducer.in_place(), heads.root).await
}

pub async fn allreduce(call: &mut Call<'_>, hosts: &Hosts, reducer: Reducer<'_>) -> Result<()> {
    hosts.reduce(call, reducer, 0).await?;
    if hosts.index == 0 {
        let heads = hosts.heads(0);
        messages::allreduce(&mut call.among(&heads.ranks, heads.own), reducer.in_place()).await?;
    }
    hosts.bcast(call, reducer.result()?, 0).await
}
