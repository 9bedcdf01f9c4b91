//! Printing that does not panic when a stream is closed, and units for people to read.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};

use anyhow::{Context, Result};

/// Writes to standard output, and returns whether anybody still reads it.
pub fn print(text: &str) -> Result<bool> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(false),
        result => result.map(|()| true).context("cannot write to standard output"),
    }
}

pub fn print_json(value: &impl serde::Serialize) -> Result<()> {
    print(&(serde_json::to_string_pretty(value)? + "\n")).map(drop)
}

/// One line on standard error, in one write, so that two ranks' lines do not mix.
pub fn complain(message: impl Display) {
    let _ = io::stderr().write_all(format!("weft: {message}\n").as_bytes());
}

pub fn warn(message: impl Display) {
    complain(format_args!("warning: {message}"));
}

/// An exact size, as `weft::parse_size` reads it.
pub fn size(bytes: u64) -> String {
    let mut units = [("T", 40), ("G", 30), ("M", 20), ("K", 10)].into_iter();
    match units.find(|&(_, shift)| bytes != 0 && bytes.trailing_zeros() >= shift) {
        Some((unit, shift)) => format!("{}{unit}", bytes >> shift),
        None => bytes.to_string(),
    }
}
