//! The safe API for MPI, with ranks that are processes under the launcher, and threads.

mod caching;
mod checking;
mod collectives;
mod communicators;
mod ending;
mod examples;
mod files;
mod futures;
mod hangs;
mod harness;
mod memory;
mod messages;
mod requests;
mod stress;
mod threads;
mod windows;
