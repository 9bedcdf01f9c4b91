//! Ranks and times, as short text.

use super::record::Run;

/// A longer list is cut short.
const WIDEST: usize = 28;

/// Ascending ranks, such as `0-2,4-63` or `0,2,...,254`.
pub fn list(ranks: &[u32]) -> String {
    let span = |run: &[u32]| match run {
        [first, _, .., last] => format!("{first}-{last}"),
        _ => run.iter().map(u32::to_string).collect::<Vec<_>>().join(","),
    };
    let mut pieces: Vec<_> =
        ranks.chunk_by(|a, b| a.checked_add(1) == Some(*b)).map(span).collect();
    let runs = Run::compress(ranks.iter().copied());
    if runs.len() + 2 < pieces.len() / 2 + 1 && runs.len() <= 3 {
        let stride = |run: &Run| match run.count {
            5.. if run.step != 1 => {
                format!("{},{},...,{}", run.first, run.nth(1), run.nth(run.count - 1))
            }
            _ => list(&(0..run.count).map(|index| run.nth(index)).collect::<Vec<_>>()),
        };
        pieces = runs.iter().map(stride).collect();
    }
    let whole = pieces.join(",");
    if whole.len() <= WIDEST {
        return whole;
    }
    let count = format!(" and others ({})", ranks.len());
    let cut = whole[..WIDEST - count.len().min(WIDEST / 2)].rfind(',').unwrap_or(pieces[0].len());
    format!("{}{count}", &whole[..cut].trim_end_matches(",..."))
}

/// `rank 3` or `ranks 0-2`.
pub(super) fn named(ranks: &[u32]) -> String {
    format!("rank{} {}", if ranks.len() == 1 { "" } else { "s" }, list(ranks))
}

/// The shortest and the longest of some times in milliseconds, such as `41 s` or `3-12 min`.
pub fn span(shortest: u64, longest: u64) -> String {
    let (unit, name, decimals) = match longest {
        ..950 => (1e3, "s", 1),
        950..300_000 => (1e3, "s", 0),
        300_000..18_000_000 => (6e4, "min", 0),
        _ => (3.6e6, "h", 0),
    };
    let [low, high] = [shortest, longest].map(|time| format!("{:.decimals$}", time as f64 / unit));
    // Ranks that differ by a tenth began together, for all that a reader cares.
    if low == high || shortest >= longest - longest / 10 {
        format!("{high} {name}")
    } else {
        format!("{low}-{high} {name}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_are_short() {
        let of = |keep: fn(&u32) -> bool| list(&(0..256).filter(keep).collect::<Vec<_>>());
        assert_eq!(of(|&rank| rank != 3), "0-2,4-255");
        assert_eq!(of(|&rank| rank < 2), "0,1");
        assert_eq!(of(|&rank| rank % 2 == 0), "0,2,...,254");
        assert_eq!(of(|&rank| rank % 16 > 1), "2-15,18-31 and others (224)");
    }
}
