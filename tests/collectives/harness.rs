//! Jobs, and buffers that the tests can describe without `unsafe`.

use std::cell::Cell;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use weft::datatype::{Datatype, Primitive, Sink, Source};
use weft::endpoint::Builder;
use weft::mpi::Communicator;
use weft::mpi::raw::{Blocks, Operands, Runtime};
use weft::{Settings, boot};

/// What a buffer holds where nothing may be written.
pub const GAP: u32 = 0xdead_beef;

/// Runs `body` on every rank, and does not finalize.
pub fn bare_job(size: u32, body: impl Fn(&Communicator) + Copy + Send + 'static) {
    bare_job_with(&[], size, body);
}

type Changes = &'static [(&'static str, &'static str)];

fn bare_job_with(
    changes: Changes,
    size: u32,
    body: impl Fn(&Communicator) + Copy + Send + 'static,
) {
    let (report, reports) = mpsc::channel();
    for bootstrap in boot::in_process(size) {
        let report = report.clone();
        let rank = thread::spawn(move || {
            let mut settings = Settings::default();
            settings.set("WEFT_TRANSPORT", "shm").unwrap();
            settings.set("WEFT_SPIN", "0s").unwrap();
            changes.iter().for_each(|(name, value)| settings.set(name, value).unwrap());
            body(&Runtime::join(Builder::default().settings(settings), bootstrap).unwrap().world);
        });
        thread::spawn(move || report.send(rank.join().is_ok()));
    }
    for _ in 0..size {
        let passed = reports.recv_timeout(Duration::from_secs(120));
        assert!(passed.expect("the job hangs"), "a rank of {size} failed");
    }
}

pub fn job(size: u32, body: impl Fn(&Communicator) + Copy + Send + 'static) {
    job_with(&[], size, body);
}

/// A job with these settings.
pub fn job_with(changes: Changes, size: u32, body: impl Fn(&Communicator) + Copy + Send + 'static) {
    bare_job_with(changes, size, move |world| {
        body(world);
        runtime(world).finalize(world).unwrap();
    });
}

pub fn at_every_size(body: impl Fn(&Communicator) + Copy + Send + 'static) {
    (1..=9).chain([16, 17]).for_each(|size| job(size, body));
}

/// How one word of data is laid out.
#[derive(Clone, Copy, Debug)]
pub enum Layout {
    Dense,
    /// The second of three words.
    Spaced,
}

/// Words that the library reads and writes. A test keeps it alive until its calls have returned.
pub struct Buffer {
    words: Vec<Cell<u32>>,
    count: u64,
    stride: usize,
    pub datatype: Datatype,
}

impl Buffer {
    pub fn new(layout: Layout, values: impl IntoIterator<Item = u32>) -> Self {
        let word = Primitive::Uint32.datatype();
        let (words, stride, datatype): (Vec<_>, _, _) = match layout {
            Layout::Dense => (values.into_iter().map(Cell::new).collect(), 1, word.clone()),
            Layout::Spaced => {
                let second = Datatype::indexed(&[1], &[1], word).unwrap();
                let words = values.into_iter().flat_map(|value| [GAP, value, GAP]).map(Cell::new);
                (words.collect(), 3, Datatype::resized(0, 12, &second).unwrap())
            }
        };
        Self { count: (words.len() / stride) as u64, words, stride, datatype }
    }

    pub fn dense(values: impl IntoIterator<Item = u32>) -> Self {
        Self::new(Layout::Dense, values)
    }

    pub fn blank(layout: Layout, count: usize) -> Self {
        Self::new(layout, vec![GAP; count])
    }

    /// The data, after checking that the gaps are untouched.
    pub fn values(&self) -> Vec<u32> {
        let value = |item: &[Cell<u32>]| match item {
            [before, value, after] => {
                assert!(before.get() == GAP && after.get() == GAP, "a gap was written");
                value.get()
            }
            _ => item[0].get(),
        };
        self.words.chunks(self.stride).map(value).collect()
    }

    fn base(&self) -> *mut u8 {
        self.words.as_ptr().cast_mut().cast()
    }

    pub fn sink(&self) -> Sink {
        // SAFETY: the cells hold `count` items, and outlive the call that uses them.
        unsafe { Sink::typed(self.base(), self.count, &self.datatype) }.unwrap()
    }

    pub fn source(&self) -> Source {
        self.sink().as_source()
    }

    pub fn blocks(&self, comm: &Communicator) -> Blocks<'_> {
        // SAFETY: the cells hold a block of this count for each rank.
        unsafe { Blocks::uniform(self.base(), self.count / u64::from(comm.size()), &self.datatype) }
    }

    pub fn varying<'a>(&'a self, counts: &'a [u64], displacements: &'a [i64]) -> Blocks<'a> {
        for (&count, &at) in counts.iter().zip(displacements) {
            assert!(at >= 0 && at as u64 + count <= self.count);
        }
        // SAFETY: every block lies within the cells.
        unsafe { Blocks::varying(self.base(), counts, displacements, &self.datatype) }
    }

    /// This as the receive buffer of a reduction.
    pub fn operands<'a>(&'a self, send: Option<&'a Self>) -> Operands<'a> {
        assert!(send.is_none_or(|send| (send.count, send.stride) == (self.count, self.stride)));
        let send = send.map(|send| send.base().cast_const());
        // SAFETY: both hold `count` items of this type.
        unsafe { Operands::new(send, self.base(), self.count, &self.datatype) }
    }
}

/// Words that tell where they came from and where they go.
pub fn words(from: u32, to: u32, count: usize) -> Vec<u32> {
    (0..count as u32).map(|index| from << 26 | to << 20 | index).collect()
}

pub fn runtime(comm: &Communicator) -> &Runtime {
    // SAFETY: these tests start every request through the raw calls.
    unsafe { weft::mpi::raw::runtime(comm) }
}
