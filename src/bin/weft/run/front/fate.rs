//! Decides when a job must end, with what status, and whom to blame. It does no I/O.

use std::time::{Duration, Instant};

use libc::{SIGKILL, SIGPIPE, SIGTERM};

use crate::run::link::{Ending, Order};
use crate::run::signals;

/// After a rank fails without having joined, how long the others have to print why, or to finish.
const WAIT_FOR_OTHERS: Duration = Duration::from_secs(1);
/// The same after one that joined vanishes or omits to finalize. Others may be spinning on it.
const WAIT_AFTER_LOSS: Duration = Duration::from_millis(500);
/// From SIGTERM to SIGKILL, when a rank has failed.
const WAIT_AFTER_SIGTERM: Duration = Duration::from_secs(1);
/// Signals this close together are one request: `timeout` signals its child, then its group.
const SAME_REQUEST: Duration = Duration::from_millis(300);

pub struct Fate {
    ranks: Vec<Membership>,
    names: Names,
    /// The cause cannot be the consequence of losing a host.
    cause_is_settled: bool,
    anyone_joined: bool,
    /// The first rank to exit without harm, which does harm if others go on to wait for it.
    first_to_leave: Option<u32>,
    cause: Option<Cause>,
    /// It gets no SIGTERM, since it is on its way out and may still be flushing its output.
    first_to_abort: Option<u32>,
    interrupted: Option<(i32, Instant)>,
    terminate_at: Option<Instant>,
    stage: Stage,
    kill_after: Duration,
}

/// What to call ranks. In a job that needs no host names, both lists are empty.
#[derive(Default)]
pub struct Names {
    pub hosts: Vec<String>,
    pub host_of: Vec<usize>,
}

impl Names {
    fn of(&self, rank: u32) -> String {
        match self.host_of.get(rank as usize) {
            Some(&host) => format!("rank {rank} ({})", self.hosts[host]),
            None => format!("rank {rank}"),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Membership {
    Outside,
    Joined,
    Finalized,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Running,
    Terminating { kill_at: Instant },
    Killed,
}

/// The first thing to go wrong.
enum Cause {
    /// The rank's socket closed before it finalized, and its exit has not been seen yet.
    Vanished(u32),
    Killed {
        rank: u32,
        signal: i32,
    },
    Other(Verdict),
}

/// How the launcher ends.
#[derive(Debug, Default, PartialEq)]
pub struct Verdict {
    pub status: u8,
    pub message: Option<String>,
}

impl Verdict {
    pub fn new(status: u8, message: String) -> Self {
        let message = Some(message);
        Self { status, message }
    }
}

impl Fate {
    pub fn new(ranks: u32, names: Names, kill_after: Duration) -> Self {
        Self {
            ranks: vec![Membership::Outside; ranks as usize],
            names,
            cause_is_settled: false,
            anyone_joined: false,
            first_to_leave: None,
            cause: None,
            first_to_abort: None,
            interrupted: None,
            terminate_at: None,
            stage: Stage::Running,
            kill_after,
        }
    }

    pub fn joined(&mut self, rank: u32) {
        self.ranks[rank as usize] = Membership::Joined;
        self.anyone_joined = true;
    }

    pub fn finalized(&mut self, rank: u32) {
        self.ranks[rank as usize] = Membership::Finalized;
    }

    pub fn aborted(&mut self, rank: u32, code: i32, reason: &str, now: Instant) {
        self.first_to_abort.get_or_insert(rank);
        // A status has eight bits, and a failure must not turn into a success.
        let status = (code as u8).max(u8::from(code != 0));
        // A whole line of Weft's own is one that the rank has printed already.
        if reason.starts_with("weft: ") {
            return self.blame(Cause::Other(Verdict { status, message: None }), Some(now));
        }
        let mut message = format!("{} aborted the job with code {code}", self.name(rank));
        if !reason.is_empty() {
            message += ": ";
            message += &reason.replace(char::is_control, " ");
        }
        self.fail(Verdict::new(status, message), now);
    }

    /// Ends the job now.
    pub fn fail(&mut self, verdict: Verdict, now: Instant) {
        self.cause_is_settled |= self.cause.is_none();
        self.blame(Cause::Other(verdict), Some(now));
    }

    /// Ends the job now. Ranks that missed the host's ranks may have failed first.
    pub fn lost_host(&mut self, verdict: Verdict, now: Instant) {
        if self.interrupted.is_some() {
            return;
        }
        if !self.cause_is_settled && !matches!(self.cause, Some(Cause::Killed { .. })) {
            self.cause = None;
        }
        self.fail(verdict, now);
    }

    pub fn name(&self, rank: u32) -> String {
        self.names.of(rank)
    }

    pub fn is_ending(&self) -> bool {
        self.stage != Stage::Running || self.cause.is_some()
    }

    /// Whether the ranks have been told to end, or are about to be.
    pub fn is_doomed(&self) -> bool {
        self.stage != Stage::Running || self.terminate_at.is_some()
    }

    /// A dying process closes its socket before its parent hears, and so perhaps after a peer has
    /// noticed and failed too. This keeps its place as the first.
    pub fn disconnected(&mut self, rank: u32, now: Instant) {
        if self.ranks[rank as usize] == Membership::Joined && self.interrupted.is_none() {
            self.blame(Cause::Vanished(rank), Some(now + WAIT_AFTER_LOSS));
        }
    }

    pub fn ended(&mut self, rank: u32, ending: Ending, now: Instant) {
        if self.stage == Stage::Killed {
            return;
        }
        let was_awaited = matches!(self.cause, Some(Cause::Vanished(first)) if first == rank);
        if let Some((passed_on, _)) = self.interrupted
            && [Ending::Exited(0), Ending::Killed(passed_on)].contains(&ending)
        {
            return;
        }
        if ending == Ending::Killed(SIGTERM) && self.stage != Stage::Running && was_awaited {
            return;
        }
        // No rank's failure makes another get SIGKILL, so it is the cause even if it is seen late.
        let is_root_cause = ending == Ending::Killed(SIGKILL)
            && !matches!(self.cause, Some(Cause::Killed { .. }))
            && self.terminate_at.is_some()
            && self.anyone_joined;
        if was_awaited || is_root_cause {
            self.cause = None;
        }
        let name = self.name(rank);
        let exited = |status: u8, when: &str| {
            let mut message = format!("{name} exited with status {status}{when}");
            if let signal @ 1..32 = i32::from(status) - 128 {
                let signal = signals::describe(signal);
                message += &format!(", as a wrapper script does when its program gets {signal}");
            }
            Cause::Other(Verdict::new(status.max(1), message))
        };
        let unfinalized = " without calling MPI_Finalize";
        let (cause, wait) = match (ending, self.ranks[rank as usize]) {
            (Ending::Killed(signal), _) => (Cause::Killed { rank, signal }, Some(Duration::ZERO)),
            (Ending::Exited(0), Membership::Joined) => {
                (exited(0, unfinalized), Some(WAIT_AFTER_LOSS))
            }
            (Ending::Exited(0), _) => {
                self.first_to_leave.get_or_insert(rank);
                return;
            }
            (Ending::Exited(status), Membership::Joined) => {
                (exited(status, unfinalized), Some(Duration::ZERO))
            }
            (Ending::Exited(status), Membership::Outside) => {
                (exited(status, ""), Some(WAIT_FOR_OTHERS))
            }
            // Nobody needs it any more, so the others may finish their work.
            (Ending::Exited(status), Membership::Finalized) => {
                self.first_to_leave.get_or_insert(rank);
                (exited(status, ""), None)
            }
        };
        self.blame(cause, wait.map(|wait| now + wait));
    }

    /// Ends the job if ranks wait, or are about to, for one that has left.
    pub fn check_for_absentee(&mut self, barrier_is_pending: bool, now: Instant) {
        let Some(rank) = self.first_to_leave else {
            return;
        };
        let how = match self.ranks[rank as usize] {
            Membership::Outside if self.anyone_joined => "without calling MPI_Init",
            Membership::Finalized if barrier_is_pending => "after MPI_Finalize",
            _ => return,
        };
        if self.stage == Stage::Running {
            let message =
                format!("{} exited {how}, while other ranks wait for it", self.name(rank));
            self.fail(Verdict::new(1, message), now);
        }
    }

    fn blame(&mut self, cause: Cause, terminate_at: Option<Instant>) {
        self.cause.get_or_insert(cause);
        self.terminate_at = self.terminate_at.into_iter().chain(terminate_at).min();
    }

    /// The user asks for the job to end. Asking again kills it.
    pub fn interrupt(&mut self, signal: i32, now: Instant) -> Option<Order> {
        let (_, first) = *self.interrupted.get_or_insert((signal, now));
        if self.stage == Stage::Running {
            let kill_at = now + self.kill_after;
            self.stage = Stage::Terminating { kill_at };
            Some(Order::Terminate { signal, spared: None })
        } else if now >= first + SAME_REQUEST {
            self.stage = Stage::Killed;
            Some(Order::Kill)
        } else {
            None
        }
    }

    /// Somebody signals an agent on another host. That never hurries an end that has begun.
    pub fn interrupt_from_afar(
        &mut self,
        signal: i32,
        message: String,
        now: Instant,
    ) -> Option<Order> {
        if self.stage != Stage::Running {
            return None;
        }
        self.cause.get_or_insert(Cause::Other(Verdict::new(signals::exit_status(signal), message)));
        self.interrupt(signal, now)
    }

    pub fn was_interrupted(&self) -> bool {
        self.interrupted.is_some()
    }

    /// When [`due`](Self::due) will next have an order.
    pub fn deadline(&self) -> Option<Instant> {
        match self.stage {
            Stage::Running => self.terminate_at,
            Stage::Terminating { kill_at } => Some(kill_at),
            Stage::Killed => None,
        }
    }

    pub fn due(&mut self, now: Instant) -> Option<Order> {
        self.deadline().filter(|&deadline| deadline <= now)?;
        if self.stage == Stage::Running {
            let kill_at = now + WAIT_AFTER_SIGTERM;
            self.stage = Stage::Terminating { kill_at };
            let (signal, spared) = (SIGTERM, self.first_to_abort);
            Some(Order::Terminate { signal, spared })
        } else {
            self.stage = Stage::Killed;
            Some(Order::Kill)
        }
    }

    /// `reader_left`: the launcher's output was closed, as by `head`, which needs no comment.
    pub fn verdict(self, reader_left: bool) -> Verdict {
        match (self.cause, self.interrupted) {
            (Some(Cause::Other(verdict)), _) => verdict,
            (Some(Cause::Vanished(rank)), _) => Verdict::new(
                1,
                format!("{} left the job without calling MPI_Finalize", self.names.of(rank)),
            ),
            (Some(Cause::Killed { rank, signal }), _) => Verdict {
                status: signals::exit_status(signal),
                message: (signal != SIGPIPE || !reader_left).then(|| {
                    format!("{} was killed by {}", self.names.of(rank), signals::describe(signal))
                }),
            },
            (None, Some((signal, _))) => Verdict::new(
                signals::exit_status(signal),
                format!("the job was ended by {}", signals::describe(signal)),
            ),
            (None, None) => Verdict::default(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn two_joined() -> (Fate, Instant) {
        let mut fate = Fate::new(2, Names::default(), Duration::from_secs(3));
        fate.joined(0);
        fate.joined(1);
        (fate, Instant::now())
    }

    #[test]
    fn a_peer_that_notices_a_death_first_is_not_blamed() {
        let (mut fate, now) = two_joined();
        fate.disconnected(1, now);
        fate.aborted(0, 5, "peer lost", now);
        let (signal, spared) = (SIGTERM, Some(0));
        assert_eq!(fate.due(now), Some(Order::Terminate { signal, spared }));
        fate.ended(0, Ending::Exited(5), now);
        fate.ended(1, Ending::Killed(libc::SIGSEGV), now);
        let expected = Verdict::new(139, "rank 1 was killed by signal 11 (SIGSEGV)".into());
        assert_eq!(fate.verdict(false), expected);
    }

    #[test]
    fn sigkill_is_the_cause_unless_it_was_ours() {
        for (ours, status) in [(false, 137), (true, 5)] {
            let (mut fate, now) = two_joined();
            fate.aborted(0, 5, "", now);
            fate.due(now);
            if ours {
                assert_eq!(fate.due(now + WAIT_AFTER_SIGTERM), Some(Order::Kill));
            }
            fate.ended(1, Ending::Killed(SIGKILL), now);
            assert_eq!(fate.verdict(false).status, status);
        }
    }

    #[test]
    fn an_abort_code_that_does_not_fit_is_still_a_failure() {
        for (code, status) in [(0, 0), (23, 23), (256, 1), (-1, 255)] {
            let (mut fate, now) = two_joined();
            fate.aborted(0, code, "", now);
            assert_eq!(fate.verdict(false).status, status);
        }
    }

    #[test]
    fn a_second_interrupt_kills_but_an_echo_of_the_first_does_not() {
        let (mut fate, now) = two_joined();
        let (signal, spared) = (2, None);
        assert_eq!(fate.interrupt(2, now), Some(Order::Terminate { signal, spared }));
        assert_eq!(fate.interrupt(2, now + SAME_REQUEST / 2), None);
        assert_eq!(fate.interrupt(2, now + SAME_REQUEST), Some(Order::Kill));
    }
}
