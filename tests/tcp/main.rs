//! The TCP backend, on loopback.

mod conformance;
