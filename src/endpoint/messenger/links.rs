//! An endpoint's backends, and putting one frame on one of their links.

use super::credit::MAX_EAGER;
use crate::datatype::Source;
use crate::endpoint::backend::Backend;
use crate::endpoint::loopback::Loopback;
use crate::endpoint::patience;
use crate::transport::{Bulk, Departure, Header, LinkId, Profile, Urgency};

/// A shorter payload is copied in less time than the kernel takes to gather it.
const WORTH_GATHERING: u64 = 8 << 10;
/// A ring holds only a few messages longer than this.
const BULKY_IN_A_RING: usize = 32 << 10;

/// One link of one backend.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Route {
    pub backend: u32,
    pub link: LinkId,
}

pub struct Backends {
    /// In order of preference. The loopback follows, from the first send to self.
    pub slots: Vec<Slot>,
    remote: usize,
}

pub struct Slot {
    pub backend: Backend,
    /// With its limits lowered to what one frame can hold.
    pub profile: Profile,
}

impl Slot {
    fn new(mut backend: Backend) -> Self {
        let mut profile = backend.transport().profile();
        let frame = profile.max_payload.bytes().min(1 << 30);
        profile.eager_limit = profile.eager_limit.min(frame).min(MAX_EAGER);
        // Whole dwords, so that only a message's last frame is padded.
        profile.fragment = (profile.fragment.min(frame) & !3).max(4);
        Self { backend, profile }
    }
}

impl Backends {
    pub fn new(backends: Vec<Backend>) -> Self {
        Self { remote: backends.len(), slots: backends.into_iter().map(Slot::new).collect() }
    }

    /// The backends that reach other endpoints.
    pub fn remote_mut(&mut self) -> &mut [Slot] {
        &mut self.slots[..self.remote]
    }

    pub fn addresses(&self) -> Vec<(String, String)> {
        let address = |slot: &Slot| (slot.profile.name.to_owned(), slot.profile.address.clone());
        self.slots[..self.remote].iter().map(address).collect()
    }

    pub fn loopback(&mut self) -> Route {
        if self.slots.len() == self.remote {
            self.slots.push(Slot::new(Backend::Bulk(Box::new(Loopback::default()))));
        }
        Route { backend: self.remote as u32, link: LinkId(0) }
    }

    pub fn profile(&self, route: Route) -> &Profile {
        &self.slots[route.backend as usize].profile
    }

    /// The length past which an eager message is [bulky](super::peer::PeerState::bulky_past).
    pub fn bulky_past(&self, route: Route) -> u64 {
        let Slot { backend, profile } = &self.slots[route.backend as usize];
        let most = if matches!(backend, Backend::Shm(_)) { BULKY_IN_A_RING } else { MAX_EAGER };
        profile.eager_limit.min(most) as u64
    }

    /// Whether a bulky message can leave. It waits about as long as a reader takes for a few.
    pub fn await_ease(&mut self, route: Route, len: usize) -> bool {
        let Backend::Shm(shm) = &mut self.slots[route.backend as usize].backend else {
            return false;
        };
        shm.await_ease(route.link, len, 4 * patience::free_spins())
    }

    pub fn bulk(&mut self, route: Route) -> Option<&mut dyn Bulk> {
        self.slots[route.backend as usize].backend.bulk()
    }

    pub fn disconnect(&mut self, route: Route) {
        self.slots[route.backend as usize].backend.transport().disconnect(route.link);
    }

    /// Sends a frame that holds all of `source`. `None` if the link is full.
    #[inline(always)]
    pub fn put_whole(
        &mut self,
        route: Route,
        header: &Header,
        urgency: Urgency,
        source: &Source,
    ) -> Option<Departure> {
        let backend = &mut self.slots[route.backend as usize].backend;
        if source.len() >= WORTH_GATHERING
            && !matches!(backend, Backend::Shm(_))
            && let Some(payload) = source.as_slice()
        {
            return backend.transport().send(route.link, header, payload, urgency);
        }
        self.put(route, header, urgency, |buffer| source.read(0, buffer))
    }

    /// Sends a frame whose `header.len` bytes `fill` writes. `None` if the link is full.
    #[inline(always)]
    pub fn put(
        &mut self,
        route: Route,
        header: &Header,
        urgency: Urgency,
        fill: impl FnOnce(&mut [u8]),
    ) -> Option<Departure> {
        match &mut self.slots[route.backend as usize].backend {
            Backend::Shm(shm) => shm.put(route.link, header, fill).map(|()| Departure::Gone),
            other => {
                let transport = other.transport();
                header.fill_padded(transport.lend(route.link, header.payload())?, fill);
                Some(transport.commit(route.link, header, urgency))
            }
        }
    }
}
