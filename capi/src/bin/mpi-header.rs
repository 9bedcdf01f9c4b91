//! Prints the generated `mpi.h`, for the installer.

fn main() {
    print!("{}", include_str!(concat!(env!("OUT_DIR"), "/mpi.h")));
}
