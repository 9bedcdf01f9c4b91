//! Reading and writing: from a call's arguments to the future that moves its data.

use std::ops::Range;
use std::sync::Arc;

use super::team::{Team, Turn};
use super::{Encoding, FileView, Hints, Mode, OpenFile, Shared, directly, not_negative, two_phase};
use crate::datatype::{Datatype, External32, Sink, Source};
use crate::mpi::calls;
use crate::mpi::check::{Agreement, Traffic, Watched};
use crate::mpi::coll::Scratch;
use crate::mpi::engine::request::RequestId;
use crate::mpi::{Error, ErrorClass, Result, Status};
use crate::support::lock;

/// The bytes that are converted from or to `external32` at a time.
const CONVERTED: u64 = 4 << 20;

/// Where in a file's view a read or write starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum At {
    /// After this many etypes, which are bytes until a view is set. No pointer moves.
    Offset(i64),
    /// At this rank's own pointer, which moves past the data.
    Own,
    /// At the pointer that all ranks share. In a collective call they go in order of rank.
    Shared,
}

/// A buffer, and which way its data goes.
pub enum Transfer {
    /// From the file.
    Read(Sink),
    /// To the file.
    Write(Source),
}

impl Transfer {
    pub(super) fn is_write(&self) -> bool {
        matches!(self, Self::Write(_))
    }

    fn len(&self) -> u64 {
        match self {
            Self::Read(sink) => sink.len(),
            Self::Write(source) => source.len(),
        }
    }
}

/// The arguments of any read or write.
pub struct Access<'a> {
    /// Where it starts.
    pub at: At,
    /// The buffer.
    pub transfer: Transfer,
    /// The type of the buffer's items, which is the view's etype unless given.
    pub datatype: Option<&'a Datatype>,
    /// Whether all ranks call it.
    pub collective: bool,
    /// What the caller has found wrong with it, of which the other ranks must hear too.
    pub refusal: Option<Error>,
}

/// Which split collective a call belongs to. An offset does not count.
#[derive(Clone, Copy)]
pub struct Split {
    /// Where it starts.
    pub at: At,
    /// Whether it writes.
    pub writing: bool,
}

impl OpenFile {
    /// The blocking form.
    pub fn access(&self, access: Access) -> Result<Status> {
        self.block_on(self.prepare(access, true)?.run())
    }

    /// The nonblocking form. An ordered access waits until all ranks have started it.
    pub fn start(&self, access: Access) -> Result<RequestId> {
        let (job, runtime) = (self.prepare(access, false)?, self.comm().runtime());
        let watched = match &job.transfer {
            Transfer::Write(source) if runtime.is_checked() => {
                Some(Watched::on(self.comm()).sending(vec![source.clone()]))
            }
            _ => None,
        };
        if let Some(fault) = job.fault.clone() {
            // The other ranks must hear of it, although this one gets no request.
            runtime.detach(async { drop(job.run().await) });
            return Err(fault);
        }
        let (label, collective) = (runtime.label_of(self.comm()), job.turn.is_some());
        let future = async {
            let (file, writing) = (Arc::clone(&job.file), job.transfer.is_write());
            // The program may free the request without looking at it.
            job.run()
                .await
                .inspect_err(|error| {
                    if writing {
                        lock(&file.failed_write).get_or_insert_with(|| error.clone());
                    }
                })
                .into()
        };
        let request = if collective {
            runtime.spawn(label, future)
        } else {
            runtime.spawn_local(label, future)
        }?;
        watched.into_iter().for_each(|watched| runtime.watch(request, watched));
        Ok(request)
    }

    /// The first half of a split collective.
    pub fn begin(&self, mut access: Access) -> Result<()> {
        if self.state().split.is_some() {
            let why = "has a split collective in progress already; end that first";
            access.refusal = Some(self.0.disk.refusal(ErrorClass::Io, why));
        }
        let split = Split { at: access.at, writing: access.transfer.is_write() };
        let request = self.start(access)?;
        self.state().split = Some((split, request));
        Ok(())
    }

    /// The second half.
    pub fn end(&self, split: Split) -> Result<Status> {
        let kind = |split: Split| (std::mem::discriminant(&split.at), split.writing);
        let begun = self.state().split.take_if(|(begun, _)| kind(*begun) == kind(split));
        let why = "has no split collective of this kind in progress";
        let (_, request) = begun.ok_or_else(|| self.0.disk.refusal(ErrorClass::Io, why))?;
        self.comm().runtime().wait(request).into_result()
    }

    /// Checks an access and moves the pointers. A collective one that is wrong on this rank still
    /// takes part, with a fault and no data.
    fn prepare(&self, access: Access, is_blocking: bool) -> Result<Job> {
        let Access { at, transfer, datatype, collective, refusal } = access;
        if self.comm().runtime().is_observed() {
            let len = transfer.len();
            if transfer.is_write() {
                calls::count_bytes(len, 0)
            } else {
                calls::count_bytes(0, len)
            }
        }
        let (turn, mut agreement) = (collective.then(|| Turn::take(self.comm())), None);
        if collective && (is_blocking || at == At::Shared) {
            Agreement::on_call(self.comm())?;
        } else if collective {
            agreement = Agreement::begin(self.comm(), &Traffic::default());
        }
        let mut state = self.state();
        let mut job = Job {
            file: Arc::clone(&self.0),
            view: Arc::clone(&state.view),
            hints: state.hints,
            atomic: state.atomic,
            turn,
            agreement,
            start: Start::Known(0..0),
            conversion: None,
            fault: None,
            transfer,
        };
        let measured = refusal.map_or_else(|| self.measure(&mut job, at, datatype), Err);
        let mut placed = measured.and_then(|(len, etypes)| {
            job.start = match at {
                At::Offset(offset) => {
                    Start::Known(job.view.positions(not_negative(offset, "the offset")?, len)?)
                }
                At::Own => {
                    let positions = job.view.positions(state.position, len)?;
                    state.position += etypes;
                    Start::Known(positions)
                }
                At::Shared => Start::Shared { len, etypes },
            };
            Ok(())
        });
        drop(state);
        if let (At::Shared, Some(turn)) = (at, job.turn) {
            let (len, etypes) = match job.start {
                Start::Shared { len, etypes } => (len, etypes),
                Start::Known(_) => (0, 0),
            };
            let start =
                self.block_on(self.place_in_order(Team { comm: self.comm(), turn }, etypes))?;
            let positions = job.view.positions(start, len);
            job.start = Start::Known(positions.clone().unwrap_or(0..0));
            placed = placed.and(positions.map(drop));
        }
        match placed {
            Err(error) if !collective => Err(error),
            placed => Ok(Job { fault: placed.err(), ..job }),
        }
    }

    /// How many bytes and etypes of the view the job covers.
    fn measure(&self, job: &mut Job, at: At, datatype: Option<&Datatype>) -> Result<(u64, u64)> {
        let (disk, writing) = (&self.0.disk, job.transfer.is_write());
        if at != At::Shared {
            self.require_random_access()?;
        }
        if writing {
            self.require_writable()?;
        } else if self.mode().contains(Mode::WRITE_ONLY) {
            return Err(disk.refusal(ErrorClass::Access, "is open only for writing"));
        }
        let mut len = job.transfer.len();
        if job.view.is_empty() {
            let why = "has a view with no data, so nothing can be written to it";
            let refused = || Err(disk.refusal(ErrorClass::Io, why));
            return if writing && len > 0 { refused() } else { Ok((0, 0)) };
        }
        if job.view.encoding == Encoding::External32 {
            let datatype = datatype.unwrap_or(&job.view.etype);
            let count = datatype.count_in(len).ok_or_else(|| {
                Error::new(
                    ErrorClass::Type,
                    "the buffer holds no whole number of the view's etypes",
                )
            })?;
            len = External32::size(datatype, count)?;
            job.conversion = Some(External32::new(datatype, count));
        }
        if writing && job.view.piles_up(len) {
            let why = "has a filetype of extent 0, so this write would overwrite itself";
            return Err(disk.refusal(ErrorClass::Type, why));
        }
        Ok((len, job.view.etypes_in(len)?))
    }

    /// Moves the shared pointer past all ranks' etypes, and returns where this rank's start.
    async fn place_in_order(&self, team: Team<'_>, etypes: u64) -> Result<u64> {
        let all = team.share(etypes).await?;
        let sum = |ranks: &[u64]| ranks.iter().fold(0_u64, |sum, &more| sum.saturating_add(more));
        let start = team.on_first(self.0.keeper.advance(sum(&all))).await?;
        Ok(start.saturating_add(sum(&all[..team.comm.rank() as usize])))
    }
}

/// An access, with the file's state at the time of its call.
struct Job {
    file: Arc<Shared>,
    view: Arc<FileView>,
    hints: Hints,
    atomic: bool,
    /// Only if it is collective.
    turn: Option<Turn>,
    /// The check that a nonblocking one begins with.
    agreement: Option<Box<Agreement>>,
    start: Start,
    transfer: Transfer,
    conversion: Option<External32>,
    fault: Option<Error>,
}

enum Start {
    Known(Range<u64>),
    Shared { len: u64, etypes: u64 },
}

/// Bytes in the file's encoding, and their positions in the view.
pub(super) struct Pass<'a> {
    pub file: &'a Shared,
    pub view: &'a FileView,
    pub hints: &'a Hints,
    pub positions: Range<u64>,
    /// At least as long as `positions`.
    pub transfer: &'a Transfer,
}

/// How a pass ended, unless a rank was lost.
pub(super) struct Passed {
    pub bytes: Result<u64>,
    /// Some rank has another pass to make.
    pub again: bool,
}

impl Job {
    async fn run(mut self) -> Result<Status> {
        Agreement::reach(self.agreement.take()).await?;
        let file = Arc::clone(&self.file);
        let team = self.turn.map(|turn| Team { comm: &file.comm, turn });
        let positions = match self.start {
            Start::Known(ref positions) => positions.clone(),
            Start::Shared { len, etypes } => {
                self.view.positions(file.keeper.advance(etypes).await?, len)?
            }
        };
        let mut moved = if self.atomic {
            file.keeper.lock().await?;
            file.refresh();
            let moved = self.convey(positions, None).await;
            let published = file.publish();
            file.keeper.unlock().await?;
            published.and(moved?)
        } else {
            self.convey(positions, team).await?
        };
        if let Some(team) = team {
            moved = team.agree(self.fault.map_or(moved, Err)).await;
            file.refresh();
        }
        Ok(Status { bytes: moved?, ..Status::EMPTY })
    }

    /// Returns the buffer's bytes that were moved. The outer error is the library's failure.
    async fn convey(
        &mut self,
        mut left: Range<u64>,
        team: Option<Team<'_>>,
    ) -> Result<Result<u64>> {
        if self.view.encoding != Encoding::External32 {
            return Ok(self.pass(left, &self.transfer, team, false).await?.bytes);
        }
        let (mut conversion, mut failed) = (self.conversion.take(), Ok(()));
        let staging = Scratch::new(CONVERTED.min(left.end - left.start))?;
        loop {
            let mut len = CONVERTED.min(left.end - left.start);
            let transfer = match &self.transfer {
                Transfer::Read(_) => Transfer::Read(staging.whole()),
                Transfer::Write(items) => {
                    let room = staging.part(0..len);
                    len = conversion.as_mut().map_or(0, |next| next.encode(items, &room));
                    Transfer::Write(room.as_source())
                }
            };
            let positions = left.start..left.start + len;
            let more = positions.end < left.end;
            let Passed { bytes, again } = self.pass(positions, &transfer, team, more).await?;
            let bytes = bytes.unwrap_or_else(|error| {
                failed = failed.clone().and(Err(error));
                0
            });
            left.start += match (&self.transfer, &mut conversion) {
                (Transfer::Read(items), Some(next)) => {
                    next.decode(&staging.part(0..bytes).as_source(), items)
                }
                _ => bytes,
            };
            if bytes < len || failed.is_err() {
                left.end = left.start;
            }
            if !again {
                return Ok(failed.map(|()| conversion.map_or(0, |ended| ended.converted())));
            }
            super::pause(&self.file.comm).await;
        }
    }

    async fn pass(
        &self,
        positions: Range<u64>,
        transfer: &Transfer,
        team: Option<Team<'_>>,
        again: bool,
    ) -> Result<Passed> {
        let pass =
            Pass { file: &self.file, view: &self.view, hints: &self.hints, positions, transfer };
        match team.filter(|team| team.comm.size() > 1) {
            Some(team) => Box::pin(two_phase::run(pass, team, again)).await,
            None => Ok(Passed { bytes: directly::run(&pass).await, again }),
        }
    }
}
