//! Collectives against naive references, with ranks that are threads and talk over shared memory.

mod algorithms;
mod communicators;
mod faults;
mod forms;
mod harness;
mod hosts;
mod movement;
mod operations;
mod reductions;
mod scale;
mod simulated;
