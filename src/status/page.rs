//! The memory in which this process says what it is doing.
//!
//! It is a memfd, so nothing outlives the process, and the kernel lets only the process's owner and
//! root open it through `/proc`.

use std::io;
use std::os::fd::IntoRawFd;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64, fence};
use std::sync::{Mutex, MutexGuard, OnceLock};

use super::codec::{Plain, encode};
use super::record::{Account, Glimpse, Hope, Identity, Pulse};
use crate::memory::{map_sealed, sealed_file};
use crate::support::lock;

/// The name of the memfd. Its number goes up with any change to the layout or the records.
pub(super) const NAME: &str = "weft-rank-1";

/// The place of a record, in words: a version that is odd during a write, a length, and the bytes.
#[derive(Clone, Copy)]
pub(super) struct Note {
    pub start: usize,
    pub words: usize,
}

impl Note {
    const fn then(self, words: usize) -> Self {
        Self { start: self.start + self.words, words }
    }

    pub fn room(self) -> usize {
        (self.words - 2) * 8
    }
}

pub(super) const IDENTITY: Note = Note { start: 0, words: 128 };
pub(super) const PULSE: Note = IDENTITY.then(8);
pub(super) const GLIMPSE: Note = PULSE.then(56);
pub(super) const ON_DISK: Note = GLIMPSE.then(64);
/// Not a record: the number of seats that were ever used, and from the second on the seats.
pub(super) const SEATS: Note = ON_DISK.then(SEAT_WORDS * 1024);
/// Room for links to some 50,000 ranks. Only what is written takes memory.
pub(super) const ACCOUNT: Note = SEATS.then(64 << 10);

/// A seat has an identity, two counts of collectives, and locks.
pub(super) const SEAT_WORDS: usize = 8;
pub(super) const FIRST_LOCK: usize = 3;

static PAGE: OnceLock<Page> = OnceLock::new();

/// How many [`Excuse`]s there are of each kind.
static EXCUSES: [(Hope, AtomicU32); 2] =
    [(Hope::OpenPort, AtomicU32::new(0)), (Hope::GeneralisedRequest, AtomicU32::new(0))];

pub struct Page {
    words: &'static [AtomicU64],
    identity: Mutex<Identity>,
    /// Held while [`ON_DISK`] is written.
    on_disk: Mutex<()>,
    vacant_seats: Mutex<Vec<usize>>,
}

impl Page {
    /// The page of the one job that a process can be started in. Without it the job works as well.
    pub fn open(rank: u32, size: u32) -> Option<&'static Self> {
        let words = map().ok()?;
        let (identity, on_disk, vacant_seats) = Default::default();
        let page = PAGE.get_or_init(|| Self { words, identity, on_disk, vacant_seats });
        page.update(|identity| *identity = super::reader::own_identity(rank, size));
        Some(page)
    }

    pub fn get() -> Option<&'static Self> {
        PAGE.get()
    }

    pub fn update(&self, change: impl FnOnce(&mut Identity)) {
        let mut identity = lock(&self.identity);
        change(&mut identity);
        self.write(IDENTITY, &*identity);
    }

    /// For one thread at a time, like the next two.
    pub fn show_glimpse(&self, glimpse: Glimpse) {
        self.write(GLIMPSE, &Some(glimpse));
    }

    /// Returns whether it fitted.
    pub fn show_account(&self, account: &Account) -> bool {
        self.write(ACCOUNT, account)
    }

    pub fn show_pulse(&self, pulse: &Pulse) {
        self.write(PULSE, pulse);
    }

    /// Shows a call as being in the file system, until the result is dropped. Of several threads,
    /// only the first is shown.
    pub fn on_disk(&'static self, call: impl FnOnce() -> Glimpse) -> Option<Visit> {
        let visit = Visit { page: self, _turn: self.on_disk.try_lock().ok()? };
        self.write(ON_DISK, &Some(call()));
        Some(visit)
    }

    /// A place for one communicator's [tally](super::record::Tally), while there are any.
    pub fn seat(&'static self) -> Option<Seat> {
        let (mut vacant, used) = (lock(&self.vacant_seats), &self.words[SEATS.start]);
        let number = vacant.pop().or_else(|| {
            let next = used.load(Relaxed) as usize + 1;
            (next < SEATS.words / SEAT_WORDS).then(|| used.fetch_add(1, Relaxed) as usize + 1)
        })?;
        let words = self.words[SEATS.start + number * SEAT_WORDS..].first_chunk()?;
        Some(Seat { page: self, number, words })
    }

    fn write(&self, note: Note, record: &impl Plain) -> bool {
        let bytes = encode(record);
        let fits = bytes.len() <= note.room();
        if fits {
            self.write_bytes(note, &bytes);
        }
        fits
    }

    fn write_bytes(&self, note: Note, bytes: &[u8]) {
        let [version, len, body @ ..] = &self.words[note.start..][..note.words] else { return };
        let odd = version.load(Relaxed) | 1;
        version.store(odd, Relaxed);
        // A reader that sees any of what follows then sees that the version has changed.
        fence(Release);
        len.store(bytes.len() as u64, Relaxed);
        for (word, bytes) in body.iter().zip(bytes.chunks(8)) {
            let mut whole = [0; 8];
            whole[..bytes.len()].copy_from_slice(bytes);
            word.store(u64::from_le_bytes(whole), Relaxed);
        }
        version.store(odd + 1, Release);
    }
}

/// Both the mapping and the descriptor stay until the process ends.
fn map() -> io::Result<&'static [AtomicU64]> {
    let words = ACCOUNT.start + ACCOUNT.words;
    let file = sealed_file(NAME, words * 8)?;
    let mapping = std::mem::ManuallyDrop::new(map_sealed(&file)?);
    let _ = file.into_raw_fd();
    // SAFETY: the mapping is aligned, this long and never unmapped, and any bytes are atomics.
    Ok(unsafe { std::slice::from_raw_parts(mapping.as_ptr().cast(), words) })
}

/// See [`Page::on_disk`].
pub struct Visit {
    page: &'static Page,
    _turn: MutexGuard<'static, ()>,
}

impl Drop for Visit {
    fn drop(&mut self) {
        self.page.write_bytes(ON_DISK, &[]);
    }
}

/// See [`Page::seat`].
pub struct Seat {
    page: &'static Page,
    number: usize,
    words: &'static [AtomicU64; SEAT_WORDS],
}

impl Seat {
    pub fn set_identity(&self, identity: u64) {
        self.words[0].store(identity, Relaxed);
    }

    #[inline(always)]
    pub fn set_collectives(&self, nonblocking: bool, count: u32) {
        self.words[1 + usize::from(nonblocking)].store(count.into(), Relaxed);
    }

    /// Replaces one [lock](super::record::Tally::lock) by another, where 0 is none. Threads that
    /// race here can only make a lock go untold.
    #[inline]
    pub fn replace_lock(&self, old: u32, new: u32) {
        let place = self.words[FIRST_LOCK..].iter().find(|word| word.load(Relaxed) == old.into());
        place.into_iter().for_each(|word| word.store(new.into(), Relaxed));
    }

    pub fn set_only_lock(&self, lock: u32) {
        self.words[FIRST_LOCK..].iter().for_each(|word| word.store(0, Relaxed));
        self.words[FIRST_LOCK].store(lock.into(), Relaxed);
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.words.iter().for_each(|word| word.store(0, Relaxed));
        lock(&self.page.vacant_seats).push(self.number);
    }
}

/// Something by which a wait may end with no rank's doing. No deadlock is declared while it lives.
pub struct Excuse(&'static AtomicU32);

impl Excuse {
    pub fn open_port() -> Self {
        Self::counted_in(&EXCUSES[0].1)
    }

    pub fn generalised_request() -> Self {
        Self::counted_in(&EXCUSES[1].1)
    }

    fn counted_in(count: &'static AtomicU32) -> Self {
        count.fetch_add(1, Relaxed);
        Self(count)
    }

    pub fn any() -> Option<Hope> {
        EXCUSES.iter().find(|(_, count)| count.load(Relaxed) > 0).map(|&(hope, _)| hope)
    }
}

impl Drop for Excuse {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}
