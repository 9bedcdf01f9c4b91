//! The thread that keeps links alive while the program is away, and what the two share.
//!
//! While the program polls, the thread only glances at a flag now and then, and takes neither the
//! lock nor packets. Otherwise it sleeps until a packet comes or a timer is due.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::JoinHandle;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, epoll};

use super::engine::Engine;
use super::protocol::{Micros, NEVER};
use crate::support::bell::Bell;
use crate::support::{lock, signals};
use crate::transport::Events;

/// How long the program may stay away before the thread steps in.
pub const GLANCE: Duration = Duration::from_millis(4);

pub struct Shared {
    state: Mutex<State>,
    /// Set by every poll, and cleared by the thread.
    polled: AtomicBool,
    /// Wakes the thread.
    kick: Bell,
    /// Wakes the program for what the thread took.
    bell: Bell,
    /// The program sleeps on this. It holds the bell, and the socket unless the program is busy.
    pub sleep: OwnedFd,
}

pub struct State {
    pub engine: Engine,
    /// When the thread wakes by itself, or zero if that is within a glance.
    wakes_at: Micros,
    has_rung: bool,
    /// Once the backend is closing, when it stops waiting for its links.
    leave_by: Option<Micros>,
}

pub fn start(engine: Engine) -> io::Result<(Arc<Shared>, JoinHandle<()>)> {
    let (kick, bell, sleep) =
        (Bell::new()?, Bell::new()?, epoll::create(epoll::CreateFlags::CLOEXEC)?);
    let socket = engine.port().socket.try_clone()?;
    watch(&sleep, &bell)?;
    let state = Mutex::new(State { engine, wakes_at: 0, has_rung: false, leave_by: None });
    let shared = Arc::new(Shared { state, polled: AtomicBool::new(false), kick, bell, sleep });
    let own = Arc::clone(&shared);
    let thread = signals::spawn_deaf("weft-psm", move || own.run(&socket))?;
    Ok((shared, thread))
}

pub fn watch(sleep: &OwnedFd, source: impl AsFd) -> rustix::io::Result<()> {
    epoll::add(sleep, source, epoll::EventData::new_u64(0), epoll::EventFlags::IN)
}

impl Shared {
    pub fn lock(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    /// Lends the engine to the program, and then sees that the thread will not oversleep.
    pub fn with<R>(&self, act: impl FnOnce(&mut Engine) -> R) -> R {
        let mut state = self.lock();
        let result = act(&mut state.engine);
        self.hand_back(&mut state);
        result
    }

    pub fn poll(&self, events: &mut dyn Events) -> bool {
        self.polled.store(true, Relaxed);
        let mut state = self.lock();
        let had_rung = std::mem::take(&mut state.has_rung);
        if had_rung {
            self.bell.silence();
        }
        let active = state.engine.step(Some(events));
        self.hand_back(&mut state);
        active || had_rung
    }

    fn hand_back(&self, state: &mut State) {
        if state.engine.deadline() < state.wakes_at {
            state.wakes_at = 0;
            self.kick.ring();
        }
    }

    /// Has the thread end once all links have, or after `patience`.
    pub fn close(&self, patience: Duration) {
        let mut state = self.lock();
        state.engine.close();
        let patience = Micros::try_from(patience.as_micros()).unwrap_or(NEVER);
        state.leave_by = Some(state.engine.now().saturating_add(patience));
        self.polled.store(false, Relaxed);
        self.kick.ring();
    }

    fn run(&self, socket: &impl AsFd) {
        loop {
            let (timeout, watched) = if self.polled.swap(false, Relaxed) {
                (Some(GLANCE), 1)
            } else {
                let mut state = self.lock();
                state.engine.step(None);
                if state.engine.has_news() && !std::mem::replace(&mut state.has_rung, true) {
                    self.bell.ring();
                }
                let now = state.engine.now();
                if state.leave_by.is_some_and(|time| now >= time || state.engine.is_empty()) {
                    return;
                }
                let time = state.engine.deadline().min(state.leave_by.unwrap_or(NEVER));
                state.wakes_at = time;
                ((time != NEVER).then(|| Duration::from_micros(time.saturating_sub(now))), 2)
            };
            let mut sources = [self.kick.as_fd(), socket.as_fd()]
                .map(|source| PollFd::from_borrowed_fd(source, PollFlags::IN));
            let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout).ok());
            let _ = rustix::event::poll(&mut sources[..watched], timeout.as_ref());
            if !sources[0].revents().is_empty() {
                self.kick.silence();
            }
        }
    }
}
