//! A backend that notes how the bytes went through the one inside it.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use weft::transport::{
    Bulk, BulkKey, Departure, Dwords, Error, Events, Header, LinkId, Profile, Read, Region, Scan,
    Sleep, Transport, Urgency,
};

#[derive(Debug, Default)]
pub struct Seen {
    pub framed: usize,
    pub read: usize,
    pub longest_read: usize,
    /// Of the exposures. Each registration has its own.
    pub remote_keys: BTreeSet<u64>,
    pub warnings: Vec<String>,
}

pub struct Spy<T>(pub T, pub Arc<Mutex<Seen>>);

impl<T: Bulk> Transport for Spy<T> {
    fn profile(&self) -> Profile {
        self.0.profile()
    }

    fn connect(&mut self, address: &str) -> Result<LinkId, Error> {
        self.0.connect(address)
    }

    fn disconnect(&mut self, link: LinkId) {
        self.0.disconnect(link);
    }

    fn lend(&mut self, link: LinkId, payload: Dwords) -> Option<&mut [u8]> {
        self.0.lend(link, payload)
    }

    fn commit(&mut self, link: LinkId, header: &Header, urgency: Urgency) -> Departure {
        self.1.lock().unwrap().framed += header.len as usize;
        self.0.commit(link, header, urgency)
    }

    fn poll(&mut self, scan: Scan, events: &mut dyn Events) -> bool {
        self.1.lock().unwrap().warnings.extend(self.0.take_warning());
        self.0.poll(scan, events)
    }

    fn prepare_to_sleep(&mut self) -> Sleep<'_> {
        self.0.prepare_to_sleep()
    }
}

// SAFETY: every call goes unchanged to a backend that makes the same promises.
unsafe impl<T: Bulk> Bulk for Spy<T> {
    unsafe fn expose(&mut self, link: LinkId, region: Region) -> Option<BulkKey> {
        // SAFETY: the caller makes the same promise.
        let key = unsafe { self.0.expose(link, region) }?;
        self.1.lock().unwrap().remote_keys.insert(key.0[2]);
        Some(key)
    }

    fn revoke(&mut self, link: LinkId, key: &BulkKey) {
        self.0.revoke(link, key);
    }

    fn conclude(&mut self, link: LinkId, key: &BulkKey) {
        self.0.conclude(link, key);
    }

    unsafe fn read(&mut self, link: LinkId, read: Read) -> Result<(), Error> {
        let mut seen = self.1.lock().unwrap();
        seen.read += read.destination.len;
        seen.longest_read = seen.longest_read.max(read.destination.len);
        // SAFETY: the caller makes the same promise.
        unsafe { self.0.read(link, read) }
    }
}
