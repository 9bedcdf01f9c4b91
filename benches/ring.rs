//! The shared-memory ring alone: its cost on one core, and a round trip between two.

#[allow(dead_code)]
#[path = "../src/shm/ring.rs"]
mod ring;
#[allow(unused_imports)]
#[path = "../src/shm/sync.rs"]
mod sync;

use std::hint::black_box;
use std::ptr::NonNull;

use criterion::{BenchmarkId, Criterion, Throughput};
use ring::{Reader, Ring, Writer};
use weft::transport::{self, Header};

const SIZES: [usize; 3] = [8, 1024, 16 << 10];

fn ends() -> (Writer, Reader) {
    let ring = NonNull::from(Box::leak(Box::<Ring>::default()));
    // SAFETY: the ring is new and is never freed.
    unsafe { (Writer::new(ring), Reader::new(ring)) }
}

fn write(writer: &mut Writer, payload: &[u8]) {
    writer.lend(payload.len()).expect("one frame at a time fits").copy_from_slice(payload);
    writer.commit(&Header { len: payload.len() as u32, ..Header::default() });
}

/// Waits for one frame, and returns its length.
fn read(reader: &mut Reader, into: &mut [u8]) -> usize {
    while !reader.has_frame() {
        std::hint::spin_loop();
    }
    let mut len = 0;
    reader.drain(|_, payload| {
        len = payload.len();
        into[..len].copy_from_slice(payload);
        true
    });
    len
}

fn one_core(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("ring/write-then-read");
    for size in SIZES {
        let ((mut writer, mut reader), mut buffer) = (ends(), vec![1; size]);
        group.throughput(Throughput::Bytes(size as u64));
        group.bench_function(BenchmarkId::from_parameter(size), |bencher| {
            bencher.iter(|| {
                write(&mut writer, black_box(&buffer));
                read(&mut reader, &mut buffer)
            });
        });
    }
}

fn two_cores(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("ring/round-trip");
    for size in SIZES {
        let ((mut ping, mut pinged), (mut pong, mut ponged)) = (ends(), ends());
        let echo = std::thread::spawn(move || {
            let mut buffer = vec![0; size];
            while read(&mut pinged, &mut buffer) > 0 {
                write(&mut pong, &buffer);
            }
        });
        let mut buffer = vec![1; size];
        group.bench_function(BenchmarkId::from_parameter(size), |bencher| {
            bencher.iter(|| {
                write(&mut ping, &buffer);
                read(&mut ponged, &mut buffer)
            });
        });
        write(&mut ping, &[]);
        echo.join().expect("the echo ends at an empty frame");
    }
}

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    one_core(&mut criterion);
    two_cores(&mut criterion);
    criterion.final_summary();
}
