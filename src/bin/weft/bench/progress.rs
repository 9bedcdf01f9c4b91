//! The progress bar. It has no thread or timer, and is drawn only between measurements.

use std::time::Duration;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::report::Benchmark;
use crate::output;

/// The launcher holds the start of a line for 0.1 s. Its work, and the terminal's, comes after.
const TIME_TO_APPEAR: Duration = Duration::from_millis(120);

/// Shown on standard error, if that is a terminal.
pub struct Progress {
    bar: ProgressBar,
    begun: u64,
    on_new_line: bool,
}

impl Progress {
    pub fn new(sizes: usize) -> Result<Self> {
        Self::styled("[{bar:30}] {pos}/{len} {msg}", sizes * Benchmark::ALL.len())
    }

    /// For steps of about equal length, of which there are none until [`extend`](Self::extend).
    pub fn with_estimate() -> Result<Self> {
        Self::styled("[{bar:30}] {pos}/{len}, {eta} left: {wide_msg}", 0)
    }

    fn styled(template: &str, steps: usize) -> Result<Self> {
        let style = ProgressStyle::with_template(template)?;
        let bar = ProgressBar::new(steps as u64)
            .with_style(style.progress_chars("=> "))
            .with_finish(ProgressFinish::AndClear);
        Ok(Self { bar, begun: 0, on_new_line: true })
    }

    pub fn begin(&mut self, size: u64, benchmark: Benchmark) {
        self.step(format!("{}, {}", output::size(size), benchmark.label()));
    }

    pub fn extend(&self, steps: usize) {
        self.bar.inc_length(steps as u64);
    }

    pub fn step(&mut self, what: String) {
        self.bar.set_position(self.begun);
        self.bar.set_message(what);
        self.begun += 1;
        if std::mem::take(&mut self.on_new_line) && !self.bar.is_hidden() {
            std::thread::sleep(TIME_TO_APPEAR);
        }
    }

    /// [`output::print`], above the bar.
    pub fn print(&mut self, text: &str) -> Result<bool> {
        self.on_new_line = true;
        self.bar.suspend(|| output::print(text))
    }
}
