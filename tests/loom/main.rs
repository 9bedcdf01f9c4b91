//! The shared-memory backend's lock-free source files, under every interleaving that loom finds.
//!
//! Loom has no `membarrier`, so both sides fence, as they do where the kernel refuses it.

#[allow(dead_code)]
#[path = "../../src/shm/attention.rs"]
mod attention;
#[allow(dead_code)]
#[path = "../../src/shm/board.rs"]
mod board;
#[allow(dead_code)]
#[path = "../../src/shm/ring.rs"]
mod ring;
mod sync;

use std::ptr::NonNull;
use std::sync::Arc;

use attention::{Attention, Calm};
use board::{Posting, Task};
use loom::sync::{Condvar, Mutex};
use loom::thread;
use ring::{Reader, Ring, Writer};
use sync::Shadow;
use weft::transport::{self, Header};

fn model(check: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(3);
    builder.check(check);
}

/// The ring must outlive its ends.
fn ends(ring: &Ring) -> (Writer, Reader) {
    // SAFETY: each test makes one pair for a new ring, and joins its threads before dropping it.
    unsafe { (Writer::new(NonNull::from(ring)), Reader::new(NonNull::from(ring))) }
}

/// Sends `len` bytes that all equal `len`. False if the ring is full.
fn try_write(writer: &mut Writer, len: u8) -> bool {
    let header = Header { len: len.into(), ..Header::default() };
    let Some(buffer) = writer.lend(header.payload().bytes()) else { return false };
    buffer.fill(len);
    writer.commit(&header);
    true
}

fn read_into(reader: &mut Reader, lengths: &mut Vec<u8>) {
    reader.drain(|header, payload| {
        assert_eq!(payload, vec![header.len as u8; header.len as usize]);
        lengths.push(header.len as u8);
        true
    });
}

fn frames_arrive_in_order(sent: &'static [u8]) {
    model(move || {
        let ring = Box::default();
        let (mut writer, mut reader) = ends(&ring);
        let sender = thread::spawn(move || {
            for &len in sent {
                while !try_write(&mut writer, len) {
                    thread::yield_now();
                }
            }
        });
        let mut got = Vec::new();
        while got.len() < sent.len() {
            while !reader.has_frame() {
                thread::yield_now();
            }
            read_into(&mut reader, &mut got);
        }
        sender.join().unwrap();
        assert_eq!(got, sent);
    });
}

#[test]
fn slots_are_reused_only_after_they_are_read() {
    frames_arrive_in_order(&[1, 0, 32, 7]);
}

#[test]
fn the_data_area_wraps_without_overwriting() {
    frames_arrive_in_order(&[33, 128, 127, 65]);
}

/// One side's flag, and its socket. Loom reports a deadlock if a sleeper is never rung.
#[derive(Default)]
struct Side {
    attention: Attention,
    rung: Mutex<bool>,
    bell: Condvar,
}

impl Side {
    fn notify(&self) {
        if self.attention.wants_ringing(Calm::new(false)) {
            *self.rung.lock().unwrap() = true;
            self.bell.notify_one();
        }
    }

    fn sleep_until(&self, mut ready: impl FnMut() -> bool) {
        while !ready() {
            self.attention.request();
            if ready() {
                return;
            }
            let mut rung = self.rung.lock().unwrap();
            while !std::mem::take(&mut *rung) {
                rung = self.bell.wait(rung).unwrap();
            }
        }
    }
}

#[test]
fn neither_an_idle_reader_nor_a_blocked_writer_sleeps_for_ever() {
    model(|| {
        let ring = Box::default();
        let (mut writer, mut reader) = ends(&ring);
        let sides = Arc::new([Side::default(), Side::default()]);
        let theirs = Arc::clone(&sides);
        let sender = thread::spawn(move || {
            for len in 1..=3 {
                theirs[0].sleep_until(|| try_write(&mut writer, len));
                theirs[1].notify();
            }
        });
        let mut got = Vec::new();
        while got.len() < 3 {
            sides[1].sleep_until(|| reader.has_frame());
            read_into(&mut reader, &mut got);
            sides[0].notify();
        }
        sender.join().unwrap();
        assert_eq!(got, [1, 2, 3]);
    });
}

#[derive(Default)]
struct Shared {
    posting: Posting,
    destination: Shadow<5>,
}

/// The destination's cells stand for bytes, and a chunk is one byte.
fn cell(part: &Task) -> std::ops::Range<usize> {
    assert_eq!((part.source, part.len), (part.destination + 100, 1));
    part.destination as usize..part.destination as usize + 1
}

fn helper(shared: &Arc<Shared>) -> thread::JoinHandle<Vec<u64>> {
    let shared = Arc::clone(shared);
    thread::spawn(move || {
        let help = |_| {
            let part = shared.posting.claim_back(1).map(|(chunks, task)| task.part(chunks))?;
            shared.destination.write(cell(&part));
            shared.posting.report(true);
            Some(part.destination)
        };
        (0..3).filter_map(help).collect()
    })
}

fn await_helper(shared: &Shared, task: &Task) {
    while shared.posting.settled(task.chunks()) != Some(true) {
        thread::yield_now();
    }
}

#[test]
fn every_chunk_is_copied_once_before_its_read_ends() {
    model(|| {
        let shared = Arc::<Shared>::default();
        let helper = helper(&shared);
        let mut copied = Vec::new();
        for (destination, len) in [(0, 3), (3, 2)] {
            let task =
                Task { source: destination + 100, destination, len, chunk: 1, ..Task::default() };
            shared.posting.post(&task);
            while let Some(chunk) = shared.posting.claim_front(1) {
                shared.destination.write(cell(&task.part(chunk.clone())));
                copied.push(task.part(chunk).destination);
            }
            await_helper(&shared, &task);
            shared.destination.read(destination as usize..(destination + len) as usize);
        }
        copied.extend(helper.join().unwrap());
        copied.sort_unstable();
        assert_eq!(copied, [0, 1, 2, 3, 4]);
    });
}

#[test]
fn a_withdrawn_read_is_no_longer_written() {
    model(|| {
        let shared = Arc::<Shared>::default();
        let helper = helper(&shared);
        let task = Task { source: 100, destination: 0, len: 5, chunk: 1, ..Task::default() };
        shared.posting.post(&task);
        shared.posting.withdraw();
        await_helper(&shared, &task);
        shared.destination.write(0..5);
        assert!(helper.join().unwrap().iter().all(|&chunk| chunk >= 2));
    });
}
