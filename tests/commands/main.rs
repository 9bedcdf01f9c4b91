//! `weft bench` and `weft info`, run as a user runs them.

mod bench;
mod harness;
mod info;
mod pairs;
