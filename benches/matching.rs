//! The matching queues alone, at several depths, in the best order and in the worst.

// Its unit tests come along, without a harness to use them.
#[allow(dead_code, unused_imports)]
#[path = "../src/mpi/engine/matching.rs"]
mod matching;
#[path = "../src/support"]
mod support {
    pub mod fifo;
    #[allow(dead_code)]
    pub mod seeded;
}

use std::hint::black_box;

use criterion::{BenchmarkId, Criterion, Throughput};
use matching::{Pattern, Posted, Unexpected};

/// Times `round`, which queues `depth` entries and matches them all.
fn measure(criterion: &mut Criterion, name: &str, mut round: impl FnMut(u32)) {
    let mut group = criterion.benchmark_group(format!("matching/{name}"));
    for depth in [1, 64, 4096] {
        group.throughput(Throughput::Elements(depth.into()));
        group.bench_function(BenchmarkId::from_parameter(depth), |bencher| {
            bencher.iter(|| round(black_box(depth)));
        });
    }
}

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    let tagged = |tag| Pattern::new(Some(1), Some(tag));
    let (mut posted, mut unexpected) = (Posted::default(), Unexpected::default());
    measure(&mut criterion, "posted-in-order", |depth| {
        (0..depth).for_each(|tag| posted.push(tagged(tag), tag));
        (0..depth).for_each(|tag| assert_eq!(posted.take(tagged(tag)), Some(tag)));
    });
    measure(&mut criterion, "posted-reversed", |depth| {
        (0..depth).for_each(|tag| posted.push(tagged(tag), tag));
        (0..depth).rev().for_each(|tag| assert_eq!(posted.take(tagged(tag)), Some(tag)));
    });
    measure(&mut criterion, "unexpected-wildcard", |depth| {
        (0..depth).for_each(|tag| unexpected.push(tagged(tag), tag));
        (0..depth).for_each(|tag| assert_eq!(unexpected.take(Pattern::new(None, None)), Some(tag)));
    });
    measure(&mut criterion, "unexpected-reversed", |depth| {
        (0..depth).for_each(|tag| unexpected.push(tagged(tag), tag));
        (0..depth).rev().for_each(|tag| assert_eq!(unexpected.take(tagged(tag)), Some(tag)));
    });
    criterion.final_summary();
}
