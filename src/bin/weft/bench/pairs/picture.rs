//! The matrices as an SVG picture, coloured by how far each figure is from the median.

use std::collections::BTreeMap;

use anyhow::Result;
use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::figures::{Matrix, Metric};
use super::{Verdict, text};
use crate::bench::plot::FONT;

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;

/// Past this many hosts, a cell stands for several pairs and shows the worst.
const MAX_CELLS: usize = 96;
const MAX_LABELS: usize = 32;
const MAX_CELLS_WITH_FIGURES: usize = 7;
const MAX_NAME_CHARS: usize = 20;
const MAX_FINDINGS: usize = 6;
/// In pixels: a matrix, the names beside it, and the caption above.
const SIDE: i32 = 480;
const CAPTION: i32 = 36;
const CHAR_WIDTH: i32 = 8;
/// Slowdowns and their colours, with blends between.
const SCALE: [(f64, [f64; 3]); 5] = [
    (0.5, [146.0, 197.0, 222.0]),
    (1.0, [236.0, 240.0, 243.0]),
    (1.5, [253.0, 204.0, 138.0]),
    (2.5, [239.0, 101.0, 72.0]),
    (5.0, [153.0, 0.0, 0.0]),
];

pub fn draw(title: &str, verdict: &Verdict, matrices: &[Matrix]) -> Result<String> {
    let names: Vec<String> = verdict.hosts.iter().map(|name| shorten(name)).collect();
    let longest = names.iter().map(|name| name.chars().count()).max().unwrap_or(0);
    let margin = 30 + CHAR_WIDTH * longest as i32;
    let (width, height) = (margin + SIDE + 30, CAPTION + SIDE + margin);

    let headline = |finding| text::headline(finding, &verdict.hosts);
    let mut notes: Vec<String> = verdict.slow.iter().take(MAX_FINDINGS).map(headline).collect();
    if verdict.slow.len() > MAX_FINDINGS {
        notes.push(format!("and {} more", verdict.slow.len() - MAX_FINDINGS));
    }
    let top = 120 + 20 * notes.len() as i32;
    let size = (2 * width as u32, (top + height * matrices.len().div_ceil(2) as i32) as u32);

    let mut svg = String::new();
    {
        let page = SVGBackend::with_string(&mut svg, size).into_drawing_area();
        page.fill(&WHITE)?;
        page.draw(&Text::new(title, (20, 14), (FONT, 26)))?;
        legend(&page, names.len().div_ceil(MAX_CELLS))?;
        for (note, y) in notes.iter().zip((110..).step_by(20)) {
            page.draw(&Text::new(note.as_str(), (20, y), (FONT, 19)))?;
        }
        for (matrix, index) in matrices.iter().zip(0..) {
            let corner = (index % 2 * width + margin, top + index / 2 * height + CAPTION);
            panel(&page, corner, matrix, &names)?;
        }
        page.present()?;
    }
    Ok(svg)
}

fn legend(page: &Area<'_>, group: usize) -> Result<()> {
    let mut guide = "Rows send, and columns receive.".to_owned();
    if group > 1 {
        guide += &format!(" A cell shows the worst pair among {group} by {group} hosts.");
    }
    page.draw(&Text::new(guide, (20, 48), (FONT, 17)))?;
    page.draw(&Text::new("Times slower than the median:", (20, 78), (FONT, 17)))?;
    for ((slowdown, _), x) in SCALE.into_iter().zip((250..).step_by(56)) {
        cell(page, [(x, 72), (x + 56, 96)], slowdown, Some(slowdown.to_string()))?;
    }
    Ok(())
}

fn panel(
    page: &Area<'_>,
    (left, top): (i32, i32),
    matrix: &Matrix,
    names: &[String],
) -> Result<()> {
    let Matrix { load, metric, median, .. } = *matrix;
    let caption = format!("{}, {}: median {}", metric.label(), load.label(), metric.show(median));
    page.draw(&Text::new(caption, (left, top - 26), (FONT, 21)))?;

    let group = names.len().div_ceil(MAX_CELLS);
    let count = names.len().div_ceil(group);
    let edge = |index: usize| index as i32 * SIDE / count as i32;
    let mut worst = BTreeMap::new();
    for &(key, value) in &matrix.cells {
        let (row, column) = (key.from / group, key.to / group);
        let mirrored = (metric == Metric::Latency).then_some((column, row));
        for place in mirrored.into_iter().chain([(row, column)]) {
            let held = worst.entry(place).or_insert(value);
            if metric.slowdown(value, *held) > 1.0 {
                *held = value;
            }
        }
    }
    let gap = i32::from(count <= MAX_LABELS);
    for ((row, column), value) in worst {
        let first = (left + edge(column), top + edge(row));
        let last = (left + edge(column + 1) - gap, top + edge(row + 1) - gap);
        let figure = (count <= MAX_CELLS_WITH_FIGURES).then(|| metric.show(value));
        cell(page, [first, last], metric.slowdown(value, median), figure)?;
    }
    page.draw(&Rectangle::new([(left, top), (left + SIDE, top + SIDE)], BLACK.mix(0.4)))?;

    let across = TextStyle::from((FONT, 16)).pos(Pos::new(HPos::Right, VPos::Center));
    let upward = across.transform(FontTransform::Rotate270);
    for index in (0..count).step_by(count.div_ceil(MAX_LABELS)) {
        let (name, middle) = (&names[index * group], (edge(index) + edge(index + 1)) / 2);
        page.draw_text(name, &across, (left - 6, top + middle))?;
        page.draw_text(name, &upward, (left + middle, top + SIDE + 6))?;
    }
    Ok(())
}

fn cell(page: &Area<'_>, at: [(i32, i32); 2], slowdown: f64, label: Option<String>) -> Result<()> {
    page.draw(&Rectangle::new(at, colour(slowdown).filled()))?;
    if let Some(label) = label {
        let ink = if slowdown > 3.0 { &WHITE } else { &BLACK };
        let style =
            TextStyle::from((FONT, 16)).color(ink).pos(Pos::new(HPos::Center, VPos::Center));
        page.draw_text(&label, &style, ((at[0].0 + at[1].0) / 2, (at[0].1 + at[1].1) / 2))?;
    }
    Ok(())
}

fn colour(slowdown: f64) -> RGBColor {
    let above = SCALE.partition_point(|stop| stop.0 < slowdown).clamp(1, SCALE.len() - 1);
    let ((low, from), (high, to)) = (SCALE[above - 1], SCALE[above]);
    let share = ((slowdown - low) / (high - low)).clamp(0.0, 1.0);
    let [red, green, blue] = [0, 1, 2].map(|at| (from[at] + share * (to[at] - from[at])) as u8);
    RGBColor(red, green, blue)
}

/// Keeps both ends, since either may hold the number.
fn shorten(name: &str) -> String {
    let chars: Vec<char> = name.chars().collect();
    if chars.len() <= MAX_NAME_CHARS {
        return name.to_owned();
    }
    let (head, tail) = (&chars[..MAX_NAME_CHARS - 6], &chars[chars.len() - 5..]);
    head.iter().chain(&['…']).chain(tail).collect()
}
