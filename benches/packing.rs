//! Packing speed.
fn main() {}
