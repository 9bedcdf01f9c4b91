//! The C API as its users meet it: C programs on an installed tree's `mpicc` and `mpiexec`.

mod cases;
mod crowd;
mod endings;
mod hangs;
mod tools;
mod tree;

use libtest_mimic::{Arguments, Trial};

/// Makes a trial of each function, which fails by panicking.
macro_rules! trials {
    ($($function:path),* $(,)?) => {
        vec![$(libtest_mimic::Trial::test(stringify!($function), || {
            $function();
            Ok(())
        })),*]
    };
}
use trials;

fn main() {
    let groups =
        [cases::trials(), crowd::trials(), endings::trials(), hangs::trials(), tools::trials()];
    let trials: Vec<Trial> = groups.into_iter().flatten().collect();
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}
