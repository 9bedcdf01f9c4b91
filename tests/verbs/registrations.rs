//! Which registrations are kept. A source's shows as its remote key, and any as pinned memory.

use std::sync::{Arc, Mutex};
use std::thread;

use weft::conformance::built_in;
use weft::endpoint::{Endpoint, Filter, Peer};
use weft::mpi::Memory;
use weft::mpi::raw::KnownRange;

use crate::peers::{Process, builder, limit_locked_memory};
use crate::settings;
use crate::spy::{Seen, Spy};

const PIECES: usize = 3;
const LEN: usize = PIECES << 20;
const ROUNDS: usize = 4;

pub fn kept_for_known_memory() {
    assert!(Process::start("registrations unlimited".to_owned()).succeeds());
}

pub fn kept_within_the_limit() {
    assert!(Process::start("registrations limited".to_owned()).succeeds());
}

struct Pair {
    sender: Endpoint,
    receiver: Endpoint,
    peer: Peer,
    seen: Arc<Mutex<Seen>>,
}

impl Pair {
    fn new() -> Self {
        let seen = Arc::new(Mutex::new(Seen::default()));
        let [sender, receiver] = [(); 2].map(|()| {
            let spy = Spy(built_in("verbs", &settings()).unwrap(), Arc::clone(&seen));
            builder().bulk_transport(spy).build().unwrap()
        });
        let peer = sender.connect(receiver.address()).unwrap();
        let pair = Self { sender, receiver, peer, seen };
        pair.repeat(&mut [0], &mut [0]);
        pair
    }

    /// Sends different bytes from one buffer several times, and says how they went.
    fn repeat(&self, source: &mut [u8], destination: &mut [u8]) -> Seen {
        for round in 1..=ROUNDS {
            for (index, block) in source.chunks_mut(4093).enumerate() {
                block.fill((index + round) as u8);
            }
            thread::scope(|threads| {
                threads.spawn(|| self.sender.send(self.peer, 1, &*source).unwrap());
                self.receiver.recv_into(Filter::ANY, &mut *destination).unwrap();
            });
            assert!(source == destination, "round {round} is damaged");
        }
        std::mem::take(&mut *self.seen.lock().unwrap())
    }
}

fn pinned() -> usize {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmPin:")).unwrap();
    line.trim_end_matches("kB").trim().parse::<usize>().unwrap() << 10
}

pub fn unlimited() {
    limit_locked_memory(None);
    let pair = Pair::new();
    let fixed = pinned();
    let (mut plain, mut room) = (vec![0; LEN], vec![0; LEN]);
    assert!(pair.repeat(&mut plain, &mut room).remote_keys.len() > PIECES);
    assert_eq!(pinned(), fixed);

    // The second pair of buffers has the addresses of the first, and other pages.
    for _ in 0..2 {
        let [mut source, mut destination] = [(); 2].map(|()| Memory::zeroed(LEN).unwrap());
        let seen = pair.repeat(&mut source, &mut destination);
        assert_eq!((seen.remote_keys.len(), seen.read), (PIECES, ROUNDS * LEN));
        assert_eq!(pinned(), fixed + 2 * LEN);
        let inner = pair.repeat(&mut source[77..50_000], &mut destination[77..50_000]);
        assert!(inner.remote_keys.len() == 1 && inner.remote_keys.is_subset(&seen.remote_keys));
        drop(source);
        assert_eq!(pinned(), fixed + LEN);
        drop(destination);
        assert_eq!(pinned(), fixed);
    }

    // SAFETY: the vector outlives it.
    let declared = unsafe { KnownRange::declare(plain.as_ptr().expose_provenance(), LEN) };
    assert_eq!(pair.repeat(&mut plain, &mut room).remote_keys.len(), PIECES);
    assert!(pinned() >= fixed + LEN);
    drop(declared);
    assert_eq!(pinned(), fixed);

    let mut survivor = Memory::zeroed(LEN).unwrap();
    pair.repeat(&mut survivor, &mut room);
    drop(pair);
    assert!(pinned() < LEN, "the backend left its registrations behind");
}

/// The two endpoints share the limit, which leaves too little for the pieces of both.
pub fn limited() {
    const LIMIT: usize = 8 << 20;
    limit_locked_memory(Some(LIMIT as u64));
    let pair = Pair::new();
    let fixed = pinned();
    let [mut source, mut destination] = [(); 2].map(|()| Memory::zeroed(LEN + 3).unwrap());
    let seen = pair.repeat(&mut source, &mut destination);
    assert!(seen.framed > 64 << 10 && seen.warnings.len() == 1, "{seen:?}");
    assert!(pinned() <= fixed + 2 * (LIMIT / 8));
}
