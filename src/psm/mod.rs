//! The `psm` backend: a connectionless protocol in the style of Omni-Path, over one UDP socket.
//!
//! [`protocol`] makes packets reliable, [`engine`] joins it to the [`port`] and the clock, and
//! [`timer`] runs the engine while the program is away. A frame is taken only if the peer has
//! promised room for it, so every frame has departed once it is committed.

mod engine;
mod port;
mod protocol;
pub(crate) mod psm2;
#[allow(unsafe_code)]
mod sys;
mod timer;

use std::os::fd::AsFd;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use rustix::event::epoll;
use zerocopy::IntoBytes;

use crate::Settings;
use crate::ip::{Address, Network, host_name};
use crate::transport::handshake::Secrets;
use crate::transport::{
    Departure, Dwords, Error, Events, Header, Key, LinkId, Profile, Scan, Setup, Sleep, Transport,
    Urgency,
};
use engine::Engine;
use port::Port;
use protocol::{FRAME_HEADER, MAX_PAYLOAD};
use timer::Shared;

/// A fragment with its headers fits one datagram on loopback, and one offloaded send elsewhere.
const FRAGMENT: usize = 60 << 10;
/// How many idle polls look at the socket, before that is left to full scans.
const WARMTH: u32 = 1 << 14;
/// Watching the socket slows every packet, so it stops after this many without a sleep.
const WATCHED_POLLS: u32 = 64;

pub(crate) struct Psm {
    shared: Arc<Shared>,
    /// The timer thread, and the process that it runs in.
    thread: Option<(JoinHandle<()>, u32)>,
    network: Network,
    profile: Profile,
    key: Option<Key>,
    linger: Duration,
    /// The frame being written, which the lock need not cover.
    loan: Vec<u8>,
    warmth: u32,
    /// While sleep watches the socket, the polls that found something since the last sleep.
    watched: Option<u32>,
}

impl Psm {
    pub fn start(settings: &Settings, setup: &Setup) -> Result<Self, Error> {
        let unavailable = |error| Error::Unavailable(format!("setting up failed: {error}"));
        let network = Network::survey();
        let (port, candidates) = Port::open(&network, settings, setup)?;
        let (token, key) = (Some(Key::random().map_err(unavailable)?), setup.key.clone());
        let secrets = Secrets { token: token.clone(), key: key.clone() };
        let address = Address { candidates, host: host_name(), place: network.place, token };

        let max_payload = Dwords::covering(MAX_PAYLOAD as u32);
        let mut profile = Profile::new("psm", address.to_text(), max_payload);
        profile.fragment = FRAGMENT;
        profile.details = vec![
            ("credit", format!("{} KiB a peer", port.window >> 10)),
            ("segmentation offload", if port.segments { "yes" } else { "no" }.to_owned()),
        ];
        let (shared, thread) =
            timer::start(Engine::new(port, secrets, settings)).map_err(unavailable)?;
        let (thread, linger) = (Some((thread, std::process::id())), settings.peer_timeout);
        Ok(Self {
            shared,
            thread,
            network,
            profile,
            key,
            linger,
            loan: Vec::new(),
            warmth: 0,
            watched: None,
        })
    }
}

impl Transport for Psm {
    fn profile(&self) -> Profile {
        self.profile.clone()
    }

    fn connect(&mut self, address: &str) -> Result<LinkId, Error> {
        // The text is not shown, since it may hold a token.
        let damaged = || Error::Unreachable("its address is damaged; pass it on whole".to_owned());
        let peer = Address::parse(address).ok_or_else(damaged)?;
        let mut candidates = self.network.rank(&peer)?;
        let secrets = Secrets { token: peer.token, key: self.key.clone() };
        self.warmth = WARMTH;
        self.shared.with(|engine| {
            candidates.retain(|&candidate| engine.port().reaches(candidate));
            if candidates.is_empty() {
                return Err(Error::Unreachable(format!(
                    "{} has no address that {} can send to. Choose an interface with WEFT_IFACE",
                    peer.host,
                    engine.port().bound
                )));
            }
            match engine.connect(peer.host.clone(), &candidates, &secrets) {
                Ok(index) => Ok(LinkId(index as u32)),
                Err(error) => Err(Error::Failed(format!("cannot call {}: {error}", peer.host))),
            }
        })
    }

    fn disconnect(&mut self, link: LinkId) {
        self.shared.with(|engine| engine.disconnect(link.0 as usize));
    }

    fn lend(&mut self, link: LinkId, payload: Dwords) -> Option<&mut [u8]> {
        let bytes = FRAME_HEADER + payload.bytes();
        self.warmth = WARMTH;
        self.shared.with(|engine| engine.has_room(link.0 as usize, bytes)).then(|| {
            self.loan.resize(bytes, 0);
            &mut self.loan[FRAME_HEADER..]
        })
    }

    fn commit(&mut self, link: LinkId, header: &Header, urgency: Urgency) -> Departure {
        self.loan[..FRAME_HEADER].copy_from_slice(header.as_bytes());
        self.shared.with(|engine| engine.commit(link.0 as usize, &mut self.loan, urgency));
        Departure::Gone
    }

    fn poll(&mut self, scan: Scan, events: &mut dyn Events) -> bool {
        if scan == Scan::Busy && self.warmth == 0 {
            return false;
        }
        let active = self.shared.poll(events);
        self.warmth = if active { WARMTH } else { self.warmth.saturating_sub(1) };
        // Only after activity, which makes any sleeper prepare again.
        if active && let Some(polls) = self.watched {
            self.watched = Some(polls + 1).filter(|&polls| polls < WATCHED_POLLS);
            if self.watched.is_none() {
                let _ = epoll::delete(&self.shared.sleep, &self.shared.lock().engine.port().socket);
            }
        }
        active
    }

    fn prepare_to_sleep(&mut self) -> Sleep<'_> {
        let engine = &self.shared.lock().engine;
        // If this fails, the thread still takes the packets and rings.
        let watch = || timer::watch(&self.shared.sleep, &engine.port().socket).is_ok();
        self.watched = (self.watched.is_some() || watch()).then_some(0);
        let due = if engine.has_news() { 0 } else { engine.deadline() };
        // Later timers are the thread's.
        let timeout = Some(Duration::from_micros(due.saturating_sub(engine.now())))
            .filter(|&left| left < 2 * timer::GLANCE);
        Sleep { descriptor: Some(self.shared.sleep.as_fd()), timeout }
    }
}

impl Drop for Psm {
    fn drop(&mut self) {
        match self.thread.take() {
            Some((thread, process)) if process == std::process::id() => {
                self.shared.close(self.linger);
                let _ = thread.join();
            }
            // After a fork, the thread and the links are the parent's.
            inherited => std::mem::forget(inherited),
        }
    }
}
