//! The TCP backend, on loopback.

mod conformance;
mod harness;
mod opening;
mod patience;
