//! The examples, which check their own results.

use crate::harness::{is_rank, launch_with, text};

#[path = "../../examples/halo.rs"]
mod halo;
#[path = "../../examples/hello.rs"]
mod hello;
#[path = "../../examples/sort.rs"]
mod sort;

fn check(main: fn() -> weft::mpi::Result<()>, last_words: impl Fn(u32) -> String) {
    if is_rank() {
        return main().unwrap();
    }
    for (options, ranks) in [(&[][..], 1), (&[], 5), (&["--check"], 3)] {
        let output = launch_with(options, ranks);
        assert!(output.status.success(), "{}", text(&output.stderr));
        assert!(text(&output.stdout).contains(&last_words(ranks)), "{}", text(&output.stdout));
    }
}

#[test]
fn the_heat_solver_matches_a_serial_one() {
    check(halo::main, |_| "as in the serial solution".into());
}

#[test]
fn the_sort_orders_every_key() {
    check(sort::main, |ranks| format!("sorted {} keys", 20_000 * ranks));
}

#[test]
fn every_rank_says_hello() {
    check(hello::main, |ranks| format!("rank 0 of {ranks} is listening"));
}
