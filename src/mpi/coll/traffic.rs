//! What a collective moves between which ranks, for checks and profiles.

use std::ops::Range;

use super::blocks::Blocks;
use super::collective::Collective;
use super::dispatch::Root;
use super::operands::Operands;
use crate::datatype::Source;
use crate::mpi::check::{Agreement, Buffer, Traffic};
use crate::mpi::op::Op;
use crate::mpi::{Communicator, Rank, Result, calls};

impl<'a> Collective<'a> {
    /// This rank's part. A reduction is compared with that of its root, or else of rank 0.
    #[cold]
    pub(super) fn traffic(&self, comm: &Communicator) -> Traffic<'a> {
        let mut survey = Survey { comm, traffic: Traffic::default() };
        if survey.add(self).is_err() {
            let Traffic { root, operation, .. } = survey.traffic;
            return Traffic { root, operation, is_faulty: true, ..Traffic::default() };
        }
        survey.traffic
    }

    /// Profiles and checks a blocking one.
    #[cold]
    pub(super) fn observe(&self, comm: &Communicator) -> Result<()> {
        let traffic = self.traffic(comm);
        traffic.record(comm);
        Agreement::on(comm, &traffic)
    }

    /// Checks a persistent one, whose buffers may yet change their lengths.
    pub(crate) fn agree_but_for_data(&self, comm: &Communicator) -> Result<()> {
        Agreement::on(comm, &Traffic { is_faulty: true, ..self.traffic(comm) })
    }
}

impl Traffic<'_> {
    /// Adds it to the profile of this thread's call, unless that only uses it, as `MPI_Win_free` does.
    pub(super) fn record(&self, comm: &Communicator) {
        let call = calls::current().unwrap_or_default().to_ascii_lowercase();
        let stems =
            ["barrier", "bcast", "gather", "scatter", "alltoall", "reduce", "scan", "start"];
        if !stems.iter().any(|stem| call.contains(stem)) {
            return;
        }
        let sum =
            |all: &[Buffer<'_>]| all.iter().fold(0, |sum: u64, it| sum.saturating_add(it.len));
        calls::with_timing(|timing| {
            timing.place(comm, self.root.and_then(Rank::get), None);
            let longest =
                self.sends.iter().map(|it| it.len).max().filter(|_| self.sends_one_buffer);
            timing.count_bytes(longest.unwrap_or_else(|| sum(&self.sends)), sum(&self.receives));
        });
    }
}

struct Survey<'c, 'a> {
    comm: &'c Communicator,
    traffic: Traffic<'a>,
}

/// Which of a rooted collective's two parts a rank has.
struct Parts {
    is_root: bool,
    /// The root, if this rank is one of those that it serves.
    root: Option<Range<u32>>,
}

impl<'a> Survey<'_, 'a> {
    fn add(&mut self, collective: &Collective<'a>) -> Result<()> {
        use Collective::*;
        let (comm, everyone) = (self.comm, 0..self.comm.remote_size());
        let each = || everyone.clone().map(only);
        match collective {
            Barrier => {}
            Bcast(buffer, root) => match self.rooted(*root)? {
                Parts { is_root: true, .. } => self.send(&buffer.as_source(), everyone),
                Parts { root, .. } => {
                    self.traffic.receives.extend(root.map(|root| whole(buffer.len(), root)))
                }
            },
            Gather(own, all, root) | Gatherv(own, all, root) => {
                let Parts { is_root, root } = self.rooted(*root)?;
                own.as_ref().zip(root).into_iter().for_each(|(own, root)| self.send(own, root));
                if let Some(all) = all.filter(|_| is_root) {
                    self.traffic.receives = divided(all, each())?;
                }
            }
            Scatter(all, own, root) | Scatterv(all, own, root) => {
                let Parts { is_root, root } = self.rooted(*root)?;
                self.traffic
                    .receives
                    .extend(own.as_ref().zip(root).map(|(own, root)| whole(own.len(), root)));
                if let Some(all) = all.filter(|_| is_root) {
                    self.send_blocks(all, each())?;
                }
            }
            Allgather(own, all) => {
                self.traffic.receives = divided(*all, each())?;
                match own {
                    Some(own) => self.send(own, everyone),
                    None => {
                        let block = self.traffic.receives.get(comm.rank() as usize);
                        self.traffic
                            .sends
                            .extend(block.map(|block| Buffer { peers: everyone, ..*block }));
                    }
                }
            }
            Alltoall(from, to) => {
                self.traffic.receives = divided(*to, each())?;
                match from {
                    Some(from) => self.send_blocks(*from, each())?,
                    None => self.traffic.sends = divided(*to, each())?,
                }
            }
            Reduce(operands, op, root) => {
                let Parts { is_root, root } = self.rooted(*root)?;
                if is_root || root.is_some() {
                    self.reduce(operands, op, root, is_root.then_some(everyone))?;
                }
            }
            ReduceScatter(operands, op, counts) if !comm.is_inter() => {
                self.reduce(operands, op, Some(0..0), None)?;
                let (datatype, equal) =
                    (operands.datatype(), operands.count() / u64::from(comm.size()));
                let share = |rank: u32, peers| {
                    let count =
                        counts.map_or(equal, |all| all.get(rank as usize).copied().unwrap_or(0));
                    Buffer {
                        len: count.saturating_mul(datatype.size()),
                        datatype: Some(datatype),
                        peers,
                    }
                };
                self.traffic.sends = everyone.clone().map(|rank| share(rank, only(rank))).collect();
                self.traffic.receives = vec![share(comm.rank(), everyone)];
            }
            Allreduce(operands, op)
            | ReduceScatter(operands, op, _)
            | Scan(operands, op)
            | Exscan(operands, op) => {
                let compared = if comm.rank() == 0 { everyone } else { 0..0 };
                self.reduce(operands, op, Some(only(0)), Some(compared))?;
            }
            NeighborAllgather(own, all) => {
                self.receive_from_neighbors(*all)?;
                let destinations =
                    comm.neighbors()?.destinations().iter().filter_map(|it| it.get());
                self.traffic.sends = destinations.map(|to| whole(own.len(), only(to))).collect();
                self.traffic.sends_one_buffer = true;
                self.traffic.constant.extend(self.traffic.sends.first().map(|_| own.clone()));
            }
            NeighborAlltoall(from, to) => {
                self.receive_from_neighbors(*to)?;
                self.send_blocks(*from, comm.neighbors()?.destinations().iter().map(neighbor))?;
            }
        }
        Ok(())
    }

    fn rooted(&mut self, root: Rank) -> Result<Parts> {
        self.traffic.root = Some(root);
        Ok(match Root::of(self.comm, root)? {
            Root::Within(root) => {
                Parts { is_root: root == self.comm.rank(), root: Some(only(root)) }
            }
            Root::Across(root) => Parts { is_root: false, root: Some(only(root)) },
            root => Parts { is_root: root == Root::Here, root: None },
        })
    }

    fn send(&mut self, source: &Source, peers: Range<u32>) {
        self.traffic.sends.push(whole(source.len(), peers));
        self.traffic.constant.push(source.clone());
    }

    fn send_blocks(
        &mut self,
        blocks: Blocks<'a>,
        peers: impl ExactSizeIterator<Item = Range<u32>>,
    ) -> Result<()> {
        self.traffic.sends = divided(blocks, peers)?;
        let read = (0..).zip(&self.traffic.sends).filter(|(_, block)| block.len > 0);
        self.traffic.constant =
            read.map(|(index, _)| blocks.source(index)).collect::<Result<_>>()?;
        Ok(())
    }

    /// In the order in which their messages match: see [`neighbors`](super::neighbors).
    fn receive_from_neighbors(&mut self, blocks: Blocks<'a>) -> Result<()> {
        let neighbors = self.comm.neighbors()?;
        self.traffic.receives = divided(blocks, neighbors.sources().iter().map(neighbor))?;
        if neighbors.is_cartesian() {
            self.traffic.receives.chunks_mut(2).for_each(<[_]>::reverse);
        }
        Ok(())
    }

    fn reduce(
        &mut self,
        operands: &Operands<'a>,
        op: &Op<'_>,
        to: Option<Range<u32>>,
        from: Option<Range<u32>>,
    ) -> Result<()> {
        self.traffic.operation = Some(match op {
            Op::Predefined(operation) => operation.name(),
            Op::User(_) => "a user's operation",
        });
        let datatype = operands.datatype();
        let len = datatype.packed_size(operands.count())?;
        let buffer = |peers| Buffer { len, datatype: Some(datatype), peers };
        if to.is_some() {
            self.traffic.constant.extend(operands.sent()?);
        }
        self.traffic.sends.extend(to.map(buffer));
        self.traffic.receives.extend(from.map(buffer));
        Ok(())
    }
}

fn only(rank: u32) -> Range<u32> {
    rank..rank + 1
}

fn neighbor(rank: &Rank) -> Range<u32> {
    rank.get().map_or(0..0, only)
}

fn whole<'a>(len: u64, peers: Range<u32>) -> Buffer<'a> {
    Buffer { len, datatype: None, peers }
}

fn divided<'a>(
    blocks: Blocks<'a>,
    peers: impl ExactSizeIterator<Item = Range<u32>>,
) -> Result<Vec<Buffer<'a>>> {
    blocks.check(peers.len() as u32)?;
    let buffer = |(index, peers): (u32, Range<u32>)| Buffer {
        // The block of a missing neighbour is never touched, and may be anywhere.
        len: if peers.is_empty() { 0 } else { blocks.len(index) },
        datatype: Some(blocks.datatype(index)),
        peers,
    };
    Ok((0..).zip(peers).map(buffer).collect())
}
