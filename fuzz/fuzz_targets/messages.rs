//! Frames from an admitted peer, through a real endpoint that has operations pending.
//!
//! A step of the input is a byte that chooses it, and then its numbers.
#![no_main]

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use weft::endpoint::{Endpoint, Error as EndpointError, Filter};
use weft::transport::preamble::WIRE_VERSION;
use weft::transport::{
    Bulk, BulkKey, Departure, Dwords, Error, Events, Header, LinkId, Profile, Read, Region, Scan,
    Sleep, Transport, Urgency,
};
use zerocopy::IntoBytes;

const LINK: LinkId = LinkId(0);
const MAX_PAYLOAD: u32 = 128;
const MAX_MESSAGE: usize = 4096;
/// After each receive buffer, bytes that must not change.
const GUARD: u8 = 0xee;

#[derive(Default)]
struct Script {
    frames: VecDeque<(Header, Vec<u8>)>,
    full: bool,
    reads_fail: bool,
}

/// A backend whose one link delivers the script, and takes frames to nowhere.
#[derive(Default)]
struct Scripted {
    script: Arc<Mutex<Script>>,
    lent: Vec<u8>,
    reads: Vec<Read>,
}

impl Transport for Scripted {
    fn profile(&self) -> Profile {
        let mut profile = Profile::new("scripted", String::new(), Dwords::covering(MAX_PAYLOAD));
        profile.max_bulk = 200;
        profile
    }

    fn connect(&mut self, _: &str) -> Result<LinkId, Error> {
        Ok(LINK)
    }

    fn disconnect(&mut self, _: LinkId) {
        self.reads.clear();
    }

    fn lend(&mut self, _: LinkId, payload: Dwords) -> Option<&mut [u8]> {
        assert!(payload.bytes() <= MAX_PAYLOAD as usize);
        self.lent.resize(payload.bytes(), 0);
        (!self.script.lock().unwrap().full).then_some(&mut self.lent)
    }

    fn commit(&mut self, _: LinkId, _: &Header, _: Urgency) -> Departure {
        Departure::Gone
    }

    fn poll(&mut self, _: Scan, events: &mut dyn Events) -> bool {
        let mut script = self.script.lock().unwrap();
        let active = !script.frames.is_empty() || !self.reads.is_empty();
        for (header, payload) in script.frames.drain(..) {
            events.frame(LINK, &header, &payload);
        }
        for Read { id, destination: Region { address, len }, .. } in self.reads.drain(..) {
            // SAFETY: `read` was promised the destination until now.
            unsafe { std::ptr::with_exposed_provenance_mut::<u8>(address).write_bytes(1, len) };
            events.read_done(LINK, id, if script.reads_fail { Err(Error::Closed) } else { Ok(()) });
        }
        active
    }

    fn prepare_to_sleep(&mut self) -> Sleep<'_> {
        Sleep { descriptor: None, timeout: None }
    }
}

// SAFETY: exposed regions are never touched, and a destination only just before it is reported.
unsafe impl Bulk for Scripted {
    unsafe fn expose(&mut self, _: LinkId, _: Region) -> Option<BulkKey> {
        Some(BulkKey([1; 4]))
    }

    fn revoke(&mut self, _: LinkId, _: &BulkKey) {}

    unsafe fn read(&mut self, _: LinkId, read: Read) -> Result<(), Error> {
        self.reads.push(read);
        Ok(())
    }
}

struct Input<'a>(std::slice::Iter<'a, u8>);

impl Input<'_> {
    fn byte(&mut self) -> u8 {
        self.0.next().copied().unwrap_or(0)
    }

    /// Small numbers, ids of operations and numbers near the limit take one byte each.
    fn word(&mut self) -> u64 {
        match u64::from(self.byte()) {
            small @ ..128 => small,
            id @ ..160 => (1 + (id - 128) / 8) << 32 | id % 8,
            size @ ..240 => (size - 159) * 100,
            255 => u64::from_le_bytes([(); 8].map(|()| self.byte())),
            large => u64::MAX - (254 - large),
        }
    }

    fn frame(&mut self) -> (Header, Vec<u8>) {
        let (kind, channel, len) = (self.byte() % 20, self.byte() % 3, self.byte() % 129);
        let words = [self.word(), self.word()];
        let rest: Vec<u64> = (0..len.div_ceil(8)).map(|_| self.word()).collect();
        let header = Header { len: len.into(), kind: kind.into(), channel: channel.into(), words };
        (header, rest.as_bytes()[..len.into()].to_vec())
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (backend, mut input) = (Scripted::default(), Input(bytes.iter()));
    let script = Arc::clone(&backend.script);
    let builder = Endpoint::builder().settings(weft::Settings::default());
    let builder = builder.set("WEFT_TRANSPORT", "scripted").bulk_transport(backend);
    let endpoint = builder.max_message(MAX_MESSAGE).linger(Duration::ZERO).build().unwrap();
    let peer = endpoint.connect(&"scripted=".parse().unwrap()).unwrap();
    if input.byte() != 0 {
        let hello = Header { words: [WIRE_VERSION.into(), 1], ..Header::default() };
        script.lock().unwrap().frames.push_back((hello, Vec::new()));
    }

    let mut memory = [[GUARD; 600]; 8];
    let (sent, mut rooms) = ([7u8; 1000], Vec::new());
    let _ = endpoint.scope(|scope| {
        let (mut buffers, mut requests) = (memory.iter_mut(), Vec::new());
        while input.0.len() > 0 {
            match input.byte() % 12 {
                0 => requests.push(scope.send(peer, 0, &sent[..input.word() as usize % 1001])),
                1 => requests.extend(buffers.next().map(|buffer| {
                    let room = input.word() as usize % 501;
                    rooms.push(room);
                    scope.recv_into(peer, &mut buffer[..room])
                })),
                2 => {
                    let message = endpoint.try_recv(Filter::ANY).ok().flatten();
                    assert!(message.is_none_or(|message| message.len() <= MAX_MESSAGE));
                }
                3 => requests.get(usize::from(input.byte())).into_iter().for_each(|r| r.cancel()),
                4 => requests.get(usize::from(input.byte())).into_iter().for_each(|r| r.abandon()),
                5 => script.lock().unwrap().full ^= true,
                6 => script.lock().unwrap().reads_fail ^= true,
                7 => assert!(requests.last().is_none_or(|last| last.transferred() <= sent.len())),
                8 => _ = endpoint.progress(),
                _ => script.lock().unwrap().frames.push_back(input.frame()),
            }
        }
        endpoint.disconnect(peer);
        assert!(requests.iter().all(|request| request.is_done()), "an operation outlived its peer");
        Ok::<_, EndpointError>(())
    });
    for (buffer, room) in std::iter::zip(memory, rooms) {
        assert!(buffer[room..].iter().all(|&byte| byte == GUARD));
    }
});
