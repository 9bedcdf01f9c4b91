//! Packing and unpacking of common shapes, in pieces of the size that a transport lends.
#![allow(missing_docs, reason = "criterion's macros make public functions")]

use std::hint::black_box;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use weft::datatype::{Datatype, Error, Order, Primitive, Sink, Source, SubarrayDimension};

const PIECE: usize = 16 << 10;
const DOUBLES: u64 = 32 << 10;

/// Each shape with its count.
fn shapes() -> Result<Vec<(&'static str, Datatype, u64)>, Error> {
    let (double, int, byte) =
        (Primitive::Double.datatype(), Primitive::Int.datatype(), Primitive::Byte.datatype());
    let scramble = |i: u64| u64::from(i.wrapping_mul(0x9E37_79B9_7F4A_7C15).count_ones() % 3);
    let starts: Vec<i64> = (0..DOUBLES).map(|i| (4 * i + scramble(i)) as i64).collect();
    let lengths: Vec<u64> = (0..DOUBLES).map(|i| 1 + scramble(i + DOUBLES)).collect();
    let spread: Vec<i64> = starts.iter().map(|start| 2 * start).collect();
    let particle = Datatype::structure(
        &[3, 1, 1],
        &[0, 48, 60],
        &[double.clone(), int.clone(), byte.clone()],
    )?;
    let halo = [(64, 62), (64, 62), (64, 3)].map(|(size, subsize)| SubarrayDimension {
        size,
        subsize,
        start: 1,
    });
    let column = Datatype::resized(0, 8, &Datatype::vector(512, 1, 512, double)?)?;
    Ok(vec![
        ("contiguous", double.clone(), DOUBLES),
        ("one-double-in-4", Datatype::vector(DOUBLES, 1, 4, double)?, 1),
        ("one-double-in-4-large", Datatype::vector(64 * DOUBLES, 1, 4, double)?, 1),
        ("one-double-in-128", Datatype::vector(DOUBLES, 1, 128, double)?, 1),
        ("one-int-in-2", Datatype::vector(2 * DOUBLES, 1, 2, int)?, 1),
        ("one-byte-in-3", Datatype::vector(8 * DOUBLES, 1, 3, byte)?, 1),
        ("indexed-doubles", Datatype::indexed_block(1, &starts, double)?, 1),
        ("ragged-ints", Datatype::indexed(&lengths, &spread, int)?, 1),
        ("structs", particle, DOUBLES / 4),
        ("halo", Datatype::subarray(&halo, Order::C, double)?, 1),
        ("transpose", column, 512),
    ])
}

fn packing(criterion: &mut Criterion) {
    for (name, datatype, count) in shapes().expect("the shapes are valid") {
        let span = datatype.span(count).expect("the shapes are small");
        let mut memory = vec![1_u8; span.end as usize];
        // SAFETY: no displacement is negative, and `memory` is used only through the sink.
        let sink =
            unsafe { Sink::typed(memory.as_mut_ptr(), count, &datatype) }.expect("the span fits");
        let (source, len) = (sink.as_source(), sink.len() as usize);
        let pieces = || (0..len).step_by(PIECE).map(|at| (at as u64, PIECE.min(len - at)));
        let mut piece = vec![2; PIECE];
        let mut group = criterion.benchmark_group(name);
        group.throughput(Throughput::Bytes(sink.len()));
        group.bench_function("pack", |bencher| {
            bencher.iter(|| {
                pieces().for_each(|(at, len)| source.read(at, black_box(&mut piece[..len])))
            });
        });
        group.bench_function("unpack", |bencher| {
            bencher
                .iter(|| pieces().for_each(|(at, len)| sink.write(at, black_box(&piece[..len]))));
        });
    }
}

/// What a small message pays, from the caller's arguments to the packed bytes.
fn small(criterion: &mut Criterion) {
    let double = Primitive::Double.datatype();
    let strided = Datatype::vector(4, 1, 2, double).expect("the shape is valid");
    let (memory, mut packed) = ([1_u8; 64], [0; 32]);
    for (name, datatype) in [("small/one-double", double), ("small/four-strided", &strided)] {
        criterion.bench_function(name, |bencher| {
            bencher.iter(|| {
                // SAFETY: one item of either type lies within `memory`.
                let source =
                    unsafe { Source::typed(memory.as_ptr(), black_box(1), black_box(datatype)) }
                        .expect("the span fits");
                source.read(0, &mut black_box(&mut packed)[..source.len() as usize]);
            });
        });
    }
}

criterion_group!(benches, packing, small);
criterion_main!(benches);
