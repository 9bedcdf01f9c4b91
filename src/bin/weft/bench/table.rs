//! The results as a table, printed a line at a time.

use super::report::{Benchmark, Report, Row};
use crate::output;

const COLUMNS: &str = "
               latency, one way (us)                bandwidth (GB/s)       rate
      size    median       p99       max    trips   one way both ways  (Mmsg/s)
";

pub fn header(report: &Report, backend: &str) -> String {
    let mut text = format!("Weft {}, backend {backend}\n", report.weft_version);
    text.extend(report.ranks.iter().map(|rank| rank.describe() + "\n"));
    text + COLUMNS
}

/// The line for the rows of one size.
pub fn line(size: u64, rows: &[Row]) -> String {
    let mut text = format!("{:>10}", output::size(size));
    let mut rate = String::new();
    for Row { benchmark, samples, time, flow, .. } in rows {
        if let Some(flow) = flow {
            text += &cell(flow.bytes_per_second / 1e9);
            if *benchmark == Benchmark::Bandwidth {
                rate = cell(flow.messages_per_second / 1e6);
            }
        } else {
            text.extend([time.median_ns, time.p99_ns, time.max_ns].map(|ns| cell(ns / 1e3)));
            text += &format!(" {samples:>8}");
        }
    }
    text + &rate + "\n"
}

pub fn footer(report: &Report) -> String {
    let mut text = format!(
        "\nData verified at every size. Reading the clock takes {:.0} ns, not subtracted.\n",
        report.clock_read_ns
    );
    let halved = |row: &&Row| row.flow.as_ref().is_some_and(|f| f.message_bytes != row.size_bytes);
    if let Some(row) = report.results.iter().find(halved) {
        let size = output::size(row.size_bytes);
        text += &format!(
            "From {size} up, \"both ways\" sends half the size each way, to save memory.\n"
        );
    }
    text
}

/// At least three significant digits, where they fit.
pub fn cell(value: f64) -> String {
    let decimals = if value > 0.0 { (2.0 - value.log10().floor()).clamp(0.0, 7.0) } else { 0.0 };
    format!(" {value:>9.*}", decimals as usize)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_and_large_figures_keep_their_digits() {
        let cells = [0.0, 0.000_001_5, 0.2134, 12.34, 1_234_567.8].map(cell).concat();
        assert_eq!(cells, "         0 0.0000015     0.213      12.3   1234568");
    }
}
