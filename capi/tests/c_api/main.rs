//! The C API as its users meet it: C programs on an installed tree's `mpicc` and `mpiexec`.

mod cases;
mod checking;
mod crowd;
mod endings;
mod hangs;
mod profiling;
mod tools;
mod tree;

use libtest_mimic::{Arguments, Trial};

/// Makes a trial of each function, which fails by panicking.
macro_rules! trials {
    ($($function:path),* $(,)?) => {
        vec![$(libtest_mimic::Trial::test(concat!(module_path!(), "::", stringify!($function)).trim_start_matches("c_api::"), || {
            $function();
            Ok(())
        })),*]
    };
}
use trials;

fn main() {
    let groups = [
        cases::trials(),
        checking::trials(),
        crowd::trials(),
        endings::trials(),
        hangs::trials(),
        profiling::trials(),
        tools::trials(),
    ];
    let trials: Vec<Trial> = groups.into_iter().flatten().collect();
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}
