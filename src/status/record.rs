//! What a rank says about itself. Times are milliseconds on its host's clock.

use super::codec::{Plain, choices, records};

/// A collective's tag holds its form above this many bits of its number.
const NUMBER_BITS: u32 = 29;

choices! {
    /// How far a rank has come.
    Phase {
        /// Nothing was heard of it.
        #[default]
        Unknown,
        /// Its process has no page.
        Outside,
        Starting,
        Running,
        Finalized,
        /// It is in an exit handler, which may wait for the other ranks.
        Exiting,
        Exited,
    }

    /// What a communicator is for.
    Role {
        #[default]
        Communicator,
        Window,
        File,
        /// The library's own.
        Internal,
    }

    /// What kind of thing a call needs.
    Kind {
        Receive,
        Send,
        Probe,
        /// A matched message whose bytes are on their way.
        Arrival,
        Collective,
        SharedLock,
        ExclusiveLock,
        /// A target's `MPI_Win_post`.
        Post,
        /// The origins' `MPI_Win_complete`.
        Completion,
        /// Something that the library has asked of other ranks.
        #[default]
        Answer,
    }

    /// Why a rank that waits may go on without any other rank's doing.
    Hope {
        #[default]
        Transfer,
        Timer,
        /// A thread of Weft's is running a nonblocking operation.
        Task,
        Futures,
        OpenPort,
        OtherJob,
        GeneralisedRequest,
        /// What it had to say did not fit its page.
        Untold,
    }
}

records! {
    /// What changes only a few times.
    Identity {
        rank: u32,
        size: u32,
        /// In the process's own PID namespace.
        pid: u32,
        /// The same for all ranks of a job, or 0 while it is starting.
        job: u64,
        host: String,
        program: String,
        /// `JOB.STEP`, or `JOB`, or nothing.
        slurm: String,
        phase: Phase,
        /// It has noticed that `WEFT_TIMEOUT` has passed, and its page changes no more.
        expired: bool,
    }

    /// A call that was seen at some time.
    Glimpse {
        call: String,
        /// The name of a file, if the call is about one.
        file: String,
        at: u64,
    }

    /// Ranks of the job, `step` apart. The step wraps, so it may go down.
    Run {
        first: u32,
        step: u32,
        count: u32,
    }

    Comm {
        /// The same on all its ranks, or 0 if none is known.
        identity: u64,
        role: Role,
        name: String,
        own_rank: u32,
        /// Whom its messages go to. A process of another job has a number past this one's ranks.
        members: Vec<Run>,
    }

    /// One thing that a call waits for.
    Need {
        kind: Kind,
        comm: Comm,
        /// Ranks of `comm`. For a receive or a probe, none means any.
        peers: Vec<u32>,
        tag: Option<u32>,
        bytes: u64,
        /// It is a standard send, which `WEFT_CHECK` does not buffer.
        is_held: bool,
    }

    /// A call in which one thread is blocked, or with which it polls.
    Wait {
        /// Its time is that of the wait's beginning.
        call: Glimpse,
        needs: Vec<Need>,
        /// How many more there are.
        untold: u64,
    }

    /// A message that no receive has matched.
    Message {
        comm: Comm,
        source: u32,
        tag: u32,
        bytes: u64,
    }

    /// Measures of all that was sent to one rank and received from it. Each agrees with the other
    /// side's exactly when nothing is in flight.
    Link {
        rank: u32,
        sent: u64,
        received: u64,
    }

    /// How things stood when the rank last came to a halt.
    Account {
        /// Changes whenever the rank has done anything.
        epoch: u64,
        at: u64,
        waits: Vec<Wait>,
        polled: Option<Wait>,
        /// The first few.
        unmatched: Vec<Message>,
        unmatched_count: u64,
        /// In order of rank.
        links: Vec<Link>,
        hope: Option<Hope>,
        has_progress_thread: bool,
    }

    /// Shows that the waiting threads still run, and still find nothing to do.
    Pulse {
        epoch: u64,
        /// Goes up once each of them has looked again at all that could end its wait.
        looks: u64,
        at: u64,
    }

    /// What a rank has done on one communicator. It is up to date even while the rank computes.
    Tally {
        identity: u64,
        /// How many collectives it has begun.
        blocking: u32,
        nonblocking: u32,
        /// The first few [locks](Tally::lock) that it holds, on a window.
        locks: Vec<u32>,
    }

    /// A rank's threads.
    Threads {
        is_stopped: bool,
        /// The program's, whether in MPI or not, but for those that are parked.
        lively: u32,
        /// A digest of the parked ones, which changes if any has run.
        parked: u64,
        /// MPI has one at most, and so has each endpoint of the program's own.
        for_progress: u32,
    }

    /// One rank, at one moment.
    Sighting {
        identity: Identity,
        /// As whoever looked knows it.
        pid: u32,
        now: u64,
        threads: Threads,
        glimpse: Option<Glimpse>,
        /// A call that is in the file system.
        on_disk: Option<Glimpse>,
        account: Account,
        pulse: Pulse,
        tallies: Vec<Tally>,
    }
}

impl Run {
    pub fn compress(ranks: impl IntoIterator<Item = u32>) -> Vec<Self> {
        let mut runs: Vec<Self> = Vec::new();
        for rank in ranks {
            match runs.last_mut() {
                Some(run) if run.count == 1 => {
                    (run.step, run.count) = (rank.wrapping_sub(run.first), 2)
                }
                Some(run) if run.nth(run.count) == rank => run.count += 1,
                _ => runs.push(Self { first: rank, step: 1, count: 1 }),
            }
        }
        runs
    }

    pub fn nth(&self, index: u32) -> u32 {
        self.first.wrapping_add(index.wrapping_mul(self.step))
    }
}

impl Comm {
    pub fn size(&self) -> u32 {
        self.members.iter().fold(0, |sum, run| sum.saturating_add(run.count))
    }

    /// The job's rank for one of the communicator's.
    pub fn member(&self, mut rank: u32) -> Option<u32> {
        for run in &self.members {
            match rank.checked_sub(run.count) {
                Some(later) => rank = later,
                None => return Some(run.nth(rank)),
            }
        }
        None
    }

    /// Its members that are among the ranks of a job of `size`.
    pub fn members_below(&self, size: u32) -> impl Iterator<Item = u32> {
        let each = move |run: &Run| {
            (0..run.count.min(size)).map({
                let run = run.clone();
                move |index| run.nth(index)
            })
        };
        self.members.iter().flat_map(each).filter(move |&rank| rank < size).take(size as usize)
    }

    /// Whether its ranks are the job's own numbers.
    pub fn is_numbered_as_job(&self) -> bool {
        matches!(self.members[..], [Run { first: 0, step: 1, .. }])
    }
}

impl Wait {
    /// A send among its needs that `WEFT_CHECK` does not buffer.
    pub fn held_send(&self) -> Option<&Need> {
        self.needs.iter().find(|need| need.is_held)
    }
}

impl Tally {
    /// Stands for a shared lock of every rank.
    pub const ALL_LOCKS: u32 = u32::MAX - 1;

    /// Stands for a lock of `target`, and is never 0.
    pub fn lock(target: u32, is_exclusive: bool) -> u32 {
        target.wrapping_add(1) << 1 | u32::from(is_exclusive)
    }

    /// How many collectives it has begun since the one with this tag, which counts as the first.
    /// `None` for a persistent one, whose rounds are not counted.
    pub fn begun_since(&self, tag: u32) -> Option<u32> {
        let count = *[self.blocking, self.nonblocking].get((tag >> NUMBER_BITS) as usize)?;
        let ahead = count.wrapping_sub(tag) % (1 << NUMBER_BITS);
        Some(if ahead >> (NUMBER_BITS - 1) == 0 { ahead } else { 0 })
    }
}

impl Sighting {
    /// A rank whose page cannot be read.
    pub fn without_page(rank: u32, host: &str, phase: Phase) -> Self {
        let identity = Identity { rank, host: host.into(), phase, ..Identity::default() };
        Self { identity, ..Self::default() }
    }

    /// Each rank of a job of `size` in its place, and unknown if it is not among `seen`.
    pub fn roll(size: u32, seen: impl IntoIterator<Item = Self>) -> Vec<Self> {
        let unknown = |rank| Self::without_page(rank, "", Phase::Unknown);
        let mut roll: Vec<Self> = (0..size).map(unknown).collect();
        for sighting in seen {
            if let Some(place) = roll.get_mut(sighting.identity.rank as usize) {
                *place = sighting;
            }
        }
        roll
    }

    /// How long ago a time on its host was.
    pub fn age(&self, at: u64) -> u64 {
        self.now.saturating_sub(at)
    }

    /// The call with which it polls, unless it seems to have gone on to other things.
    pub fn polling(&self) -> Option<&Wait> {
        /// Programs often sleep for a second between polls.
        const LONGEST_PAUSE: u64 = 2500;
        const LONGEST_DETOUR: u64 = 500;
        let Account { polled, at, .. } = &self.account;
        let detour = self.glimpse.as_ref().map_or(0, |glimpse| glimpse.at.saturating_sub(*at));
        polled.as_ref().filter(|_| self.age(*at) < LONGEST_PAUSE && detour < LONGEST_DETOUR)
    }

    /// The calls in which it is blocked, or else with which it polls.
    pub fn waits(&self) -> &[Wait] {
        match self.polling() {
            _ if self.identity.phase == Phase::Finalized => &[],
            Some(polled) if self.account.waits.is_empty() => std::slice::from_ref(polled),
            _ => &self.account.waits,
        }
    }

    pub fn tally(&self, comm: &Comm) -> Option<&Tally> {
        self.tallies.iter().find(|tally| tally.identity == comm.identity)
    }
}
