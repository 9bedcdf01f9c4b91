//! The results as an SVG picture: latency, bandwidth and message rate, on logarithmic axes.

use std::fs::{self, OpenOptions};
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result};
use plotters::coord::Shift;
use plotters::coord::ranged1d::DefaultFormatting;
use plotters::prelude::*;

use super::report::{Benchmark, Report, Row};
use crate::output;

pub const FONT: &str = "sans-serif";
const COLOURS: [RGBColor; 3] =
    [RGBColor(0, 114, 178), RGBColor(213, 94, 0), RGBColor(150, 150, 150)];
const TIME_UNITS: [&str; 4] = ["ns", "µs", "ms", "s"];
const MAX_SIZE_LABELS: usize = 8;

/// A name, and points whose coordinates are [`size_position`] and the logarithm of a figure.
pub type Curve = (&'static str, Vec<(f64, f64)>);

/// Fails if the file could not be written, and leaves things as they were.
pub fn check_writable(path: &Path) -> Result<()> {
    let is_new = fs::symlink_metadata(path).is_err();
    OpenOptions::new().append(true).create(true).open(path).with_context(|| cannot_write(path))?;
    if is_new {
        fs::remove_file(path).with_context(|| cannot_write(path))?;
    }
    Ok(())
}

pub fn save(report: &Report, path: &Path) -> Result<()> {
    write(path, &draw(report)?)
}

pub fn write(path: &Path, svg: &str) -> Result<()> {
    fs::write(path, svg).with_context(|| cannot_write(path))
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write the plot to {path:?}")
}

/// From sizes and their figures.
pub fn curve(name: &'static str, figures: impl Iterator<Item = (u64, f64)>) -> Curve {
    let figures = figures.filter(|&(_, figure)| figure > 0.0);
    (name, figures.map(|(size, figure)| (size_position(size), figure.log10())).collect())
}

/// A grid of named panels, whose figures are nanoseconds.
pub fn draw_times(title: &str, panels: &[(&str, [Curve; 2])]) -> Result<String> {
    let (across, down) = (panels.len().clamp(2, 4), panels.len().div_ceil(4));
    let mut svg = String::new();
    {
        let size = (460 * across as u32, 50 + 450 * down as u32);
        let page = SVGBackend::with_string(&mut svg, size).into_drawing_area();
        page.fill(&WHITE)?;
        let (top, bottom) = page.split_vertically(50);
        top.draw(&Text::new(title, (20, 14), (FONT, 26)))?;
        for (area, (name, curves)) in bottom.split_evenly((down, across)).iter().zip(panels) {
            panel(area, name, &TIME_UNITS, curves, SeriesLabelPosition::LowerRight)?;
        }
        page.present()?;
    }
    Ok(svg)
}

fn draw(report: &Report) -> Result<String> {
    let curve = |name, benchmark, figure: fn(&Row) -> Option<f64>| -> Curve {
        let rows = report.results.iter().filter(|row| row.benchmark == benchmark);
        curve(name, rows.filter_map(|row| Some((row.size_bytes, figure(row)?))))
    };
    let both_directions = |figure| {
        [Benchmark::Bandwidth, Benchmark::BidirectionalBandwidth]
            .map(|benchmark| curve(benchmark.label(), benchmark, figure))
    };
    let latency = [
        curve("median", Benchmark::Latency, |row| Some(row.time.median_ns)),
        curve("p99", Benchmark::Latency, |row| Some(row.time.p99_ns)),
        curve("max", Benchmark::Latency, |row| Some(row.time.max_ns)),
    ];
    let bandwidth = both_directions(|row| Some(row.flow.as_ref()?.bytes_per_second));
    let rate = both_directions(|row| Some(row.flow.as_ref()?.messages_per_second));

    let mut svg = String::new();
    {
        let page = SVGBackend::with_string(&mut svg, (1380, 540)).into_drawing_area();
        page.fill(&WHITE)?;
        let (top, bottom) = page.split_vertically(90);
        let backend = report.results.first().map_or("", |row| &row.backend);
        let title = report.title(&format!("backend {backend}"));
        top.draw(&Text::new(title, (20, 14), (FONT, 26)))?;
        for (rank, y) in report.ranks.iter().zip((46..).step_by(19)) {
            top.draw(&Text::new(rank.describe(), (20, y), (FONT, 17)))?;
        }
        let areas = bottom.split_evenly((1, 3));
        let (rising, falling) = (SeriesLabelPosition::LowerRight, SeriesLabelPosition::LowerLeft);
        let bytes = ["B/s", "kB/s", "MB/s", "GB/s", "TB/s"];
        panel(&areas[0], "Latency, one way", &TIME_UNITS, &latency, rising.clone())?;
        panel(&areas[1], "Bandwidth", &bytes, &bandwidth, rising)?;
        panel(&areas[2], "Messages per second", &["", "k", "M", "G"], &rate, falling)?;
        page.present()?;
    }
    Ok(svg)
}

/// `units` rise in thousands from that of the figures.
fn panel(
    area: &DrawingArea<SVGBackend<'_>, Shift>,
    title: &str,
    units: &[&str],
    curves: &[Curve],
    legend: SeriesLabelPosition,
) -> Result<()> {
    let points = || curves.iter().flat_map(|(_, points)| points);
    let (left, right) = whole_bounds(points().map(|point| point.0));
    let (low, high) = whole_bounds(points().map(|point| point.1));
    let stride = ((right - left + 1) as usize).div_ceil(MAX_SIZE_LABELS);
    let sizes = (left..=right).filter(|power| power % stride as i32 == 0);
    let across = axis(f64::from(left) - 0.5..f64::from(right) + 0.5, sizes);
    let up = axis(f64::from(low)..f64::from(high), low..=high);

    let mut chart = ChartBuilder::on(area)
        .caption(title, (FONT, 21))
        .margin(16)
        .x_label_area_size(48)
        .y_label_area_size(76)
        .build_cartesian_2d(across, up)?;
    chart
        .configure_mesh()
        .label_style((FONT, 16))
        .bold_line_style(BLACK.mix(0.12))
        .x_desc("message size (bytes)")
        .x_label_formatter(&|&power| output::size(power.exp2() as u64))
        .y_label_formatter(&|&power| decade_label(power as i32, units))
        .draw()?;
    for ((name, points), colour) in curves.iter().zip(COLOURS) {
        let stroke = colour.stroke_width(2);
        chart
            .draw_series(LineSeries::new(points.iter().copied(), stroke))?
            .label(*name)
            .legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], stroke));
        chart.draw_series(points.iter().map(|&point| Circle::new(point, 3, colour.filled())))?;
    }
    let mut key = chart.configure_series_labels();
    key.position(legend).label_font((FONT, 16)).background_style(WHITE.mix(0.8)).draw()?;
    Ok(())
}

/// An axis with labels at `ticks` and nowhere else.
fn axis(
    span: Range<f64>,
    ticks: impl Iterator<Item = i32>,
) -> impl Ranged<ValueType = f64, FormatOption = DefaultFormatting> {
    // A partial axis, here a whole one, is the only kind with key points that plotters can label.
    span.clone().with_key_points(ticks.map(f64::from).collect()).partial_axis(span)
}

/// The logarithm to base 2, with the empty message one step before one byte.
fn size_position(bytes: u64) -> f64 {
    (bytes as f64).log2().max(-1.0)
}

/// Two different whole numbers with all of `values` between them.
fn whole_bounds(values: impl Iterator<Item = f64> + Clone) -> (i32, i32) {
    let low = values.clone().reduce(f64::min).unwrap_or(0.0).floor() as i32;
    let high = values.reduce(f64::max).unwrap_or(0.0).ceil() as i32;
    (low, high.max(low + 1))
}

fn decade_label(power: i32, units: &[&str]) -> String {
    let thousands = (power / 3).clamp(0, units.len() as i32 - 1);
    format!("{} {}", 10_f64.powi(power - 3 * thousands), units[thousands as usize])
}

#[cfg(test)]
mod tests {
    use super::super::report::Placement;
    use super::*;

    #[test]
    fn a_host_name_stays_text() {
        let host = "<script>&\u{1b}".to_owned();
        let rank = Placement { rank: 0, host, cpu_model: String::new(), cpus: vec![0] };
        let svg = draw(&Report::new(&weft::Settings::default(), vec![rank], 20.0)).unwrap();
        assert!(svg.contains("rank 0: &lt;script&gt;&amp;?, CPU 0"), "{svg}");
    }

    #[test]
    fn decades_are_named_in_the_nearest_unit() {
        let labels = [-1, 2, 3, 7].map(|power| decade_label(power, &["ns", "µs"]));
        assert_eq!(labels, ["0.1 ns", "100 ns", "1 µs", "10000 µs"]);
    }
}
