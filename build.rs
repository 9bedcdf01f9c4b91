//! Compiles the arithmetic that Rust has no types for.

fn main() {
    const SOURCE: &str = "src/mpi/op/foreign.c";
    println!("cargo::rerun-if-changed={SOURCE}");
    cc::Build::new().file(SOURCE).flag_if_supported("-ffp-contract=off").compile("weft_foreign");
}
