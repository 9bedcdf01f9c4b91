//! The public endpoint, and the conformance suite.

mod calls;
mod chaos;
mod conformance;
mod examples;
mod harness;
mod peers;
mod processes;
