//! The built-in backends as plain values, for tests to wrap.

use crate::Settings;
use crate::endpoint::backend::Backend;
use crate::endpoint::{self, Builder};
use crate::transport::{
    Bulk, BulkKey, Departure, Dwords, Error, Events, Header, LinkId, Profile, Read, Region, Scan,
    Sleep, Transport, Urgency,
};

/// Starts the built-in backend that has this name in `WEFT_TRANSPORT`, to be checked or wrapped.
/// One that has no bulk transfers refuses every exposure.
pub fn built_in(name: &str, settings: &Settings) -> Result<impl Bulk + use<>, endpoint::Error> {
    let mut backend = Builder::built_in(name, settings)?;
    Ok(AnyBackend { profile: backend.transport().profile(), backend })
}

struct AnyBackend {
    backend: Backend,
    profile: Profile,
}

impl Transport for AnyBackend {
    fn profile(&self) -> Profile {
        self.profile.clone()
    }

    fn connect(&mut self, address: &str) -> Result<LinkId, Error> {
        self.backend.transport().connect(address)
    }

    fn take_warning(&mut self) -> Option<String> {
        self.backend.transport().take_warning()
    }

    fn disconnect(&mut self, link: LinkId) {
        self.backend.transport().disconnect(link);
    }

    fn lend(&mut self, link: LinkId, payload: Dwords) -> Option<&mut [u8]> {
        self.backend.transport().lend(link, payload)
    }

    fn commit(&mut self, link: LinkId, header: &Header, urgency: Urgency) -> Departure {
        self.backend.transport().commit(link, header, urgency)
    }

    fn poll(&mut self, scan: Scan, events: &mut dyn Events) -> bool {
        self.backend.transport().poll(scan, events)
    }

    fn is_backed_up(&mut self, link: LinkId) -> bool {
        self.backend.transport().is_backed_up(link)
    }

    fn prepare_to_sleep(&mut self) -> Sleep<'_> {
        self.backend.transport().prepare_to_sleep()
    }
}

// SAFETY: every call goes unchanged to a backend that makes the same promises, or is refused.
unsafe impl Bulk for AnyBackend {
    unsafe fn expose(&mut self, link: LinkId, region: Region) -> Option<BulkKey> {
        // SAFETY: this method's caller makes the same promise.
        unsafe { self.backend.bulk()?.expose(link, region) }
    }

    fn revoke(&mut self, link: LinkId, key: &BulkKey) {
        if let Some(bulk) = self.backend.bulk() {
            bulk.revoke(link, key);
        }
    }

    fn conclude(&mut self, link: LinkId, key: &BulkKey) {
        if let Some(bulk) = self.backend.bulk() {
            bulk.conclude(link, key);
        }
    }

    unsafe fn read(&mut self, link: LinkId, read: Read) -> Result<(), Error> {
        let missing = || Error::Unavailable("it has no bulk transfers".to_owned());
        // SAFETY: this method's caller makes the same promise.
        unsafe { self.backend.bulk().ok_or_else(missing)?.read(link, read) }
    }

    fn release_destination(&mut self, link: LinkId, id: u64) -> bool {
        self.backend.bulk().is_some_and(|bulk| bulk.release_destination(link, id))
    }

    fn revokes_at_once(&self) -> bool {
        matches!(&self.backend, Backend::Bulk(bulk) if bulk.revokes_at_once())
    }
}
