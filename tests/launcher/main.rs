//! `weft run`, and the PMI client under it, with real processes.
#![cfg(feature = "cli")]

mod command_line;
mod ending;
mod harness;
mod hosts;
#[path = "../denied/linux_3_10.rs"]
mod linux_3_10;
mod lost_hosts;
mod output;
mod pmi;
mod signals;
mod terminal;
