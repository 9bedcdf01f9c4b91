//! Times, rates and ratios as people type and read them.

/// Nanoseconds.
pub fn parse_time(text: &str) -> Result<f64, &'static str> {
    const EXPECTED: &str = "expected a time above zero with its unit, such as 900ns, 5us or 1.5ms";
    let (number, unit) = split(text).filter(|&(number, _)| number > 0.0).ok_or(EXPECTED)?;
    let unit = unit.to_lowercase();
    match unit.strip_suffix("ec").or(unit.strip_suffix("ecs")).unwrap_or(&unit) {
        "ns" => Ok(number),
        // The micro sign, and the Greek letter.
        "us" | "\u{b5}s" | "\u{3bc}s" => Ok(number * 1e3),
        "ms" => Ok(number * 1e6),
        "s" => Ok(number * 1e9),
        _ => Err(EXPECTED),
    }
}

/// Bytes a second.
pub fn parse_rate(text: &str) -> Result<f64, &'static str> {
    const EXPECTED: &str =
        "expected a rate above zero in bytes or bits, such as 10GB/s, 900MiB/s or 100Gbit/s";
    let (number, unit) = split(text).filter(|&(number, _)| number > 0.0).ok_or(EXPECTED)?;
    let lower = unit.to_ascii_lowercase();
    let power = lower.chars().next().and_then(|first| "kmgt".find(first)).map_or(0, |at| at + 1);
    let binary = power > 0 && lower[1..].starts_with('i');
    let start = power.min(1) + usize::from(binary);
    let rest = &lower[start..];
    let amount = ["/s", "/sec", "ps"].iter().find_map(|per| rest.strip_suffix(per));
    let bits = match amount.unwrap_or(rest) {
        "bit" | "bits" => true,
        "byte" | "bytes" => false,
        "b" if unit == lower && rest != "bps" || unit.ends_with("BPS") => {
            return Err("that could be bits or bytes; write it like 10Gbit/s or 10GB/s");
        }
        "b" => unit[start..].starts_with('b'),
        _ => return Err(EXPECTED),
    };
    let base: f64 = if binary { 1024.0 } else { 1000.0 };
    Ok(number * base.powi(power as i32) / if bits { 8.0 } else { 1.0 })
}

/// A fraction. A bare number below one could be meant either way, and is refused.
pub fn parse_percent(text: &str) -> Result<f64, &'static str> {
    match split(text) {
        Some((number, "%")) => Ok(number / 100.0),
        Some((number, "")) if number >= 1.0 || number == 0.0 => Ok(number / 100.0),
        _ => Err("expected a percentage, such as 20%"),
    }
}

pub fn parse_factor(text: &str) -> Result<f64, &'static str> {
    match split(text) {
        Some((number, "" | "x" | "X")) if number > 1.0 => Ok(number),
        _ => Err("expected a number above 1, such as 1.2"),
    }
}

/// A finite number that is not negative, and what follows it. No unit has an `e` in front.
fn split(text: &str) -> Option<(f64, &str)> {
    let text = text.trim();
    let end = text.find(|c: char| !c.is_ascii_digit() && !".eE+-".contains(c));
    let (number, unit) = text.split_at(end.unwrap_or(text.len()));
    let number: f64 = number.parse().ok()?;
    (0.0..1e100).contains(&number).then_some((number, unit.trim_start()))
}

pub fn show_time(nanoseconds: f64) -> String {
    show(nanoseconds, &["ns", "us", "ms", "s"])
}

pub fn show_rate(bytes_per_second: f64) -> String {
    show(bytes_per_second, &["B/s", "kB/s", "MB/s", "GB/s", "TB/s"])
}

/// Three digits, in one of `units`, which rise in thousands.
fn show(mut value: f64, mut units: &[&str]) -> String {
    while value >= 999.5 && units.len() > 1 {
        (value, units) = (value / 1000.0, &units[1..]);
    }
    let decimals = usize::from(value < 99.95) + usize::from(value < 9.995);
    format!("{value:.decimals$} {}", units[0])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_need_a_unit() {
        for text in ["1500ns", "1.5us", " 1.5 µs ", "1.5μs", "1.5USEC", "1.5e-3ms", "1.5e-6 s"] {
            assert!((parse_time(text).unwrap() - 1500.0).abs() < 1e-6, "{text}");
        }
        for text in ["", "5", "us", "0us", "-1us", "nan us", "1e999s", "5 GB/s", "1,5us"] {
            assert!(parse_time(text).is_err(), "{text}");
        }
    }

    #[test]
    fn bits_are_never_taken_for_bytes() {
        let same = ["1GB/s", "1 GB", "1000MBps", "8Gb/s", "8Gbps", "8gbps", "8gbit", "8 GBit/sec"];
        for text in same.into_iter().chain(["1e9 B/s", "1gbyte/s", "1e6kB/s"]) {
            assert_eq!(parse_rate(text), Ok(1e9), "{text}");
        }
        assert_eq!(parse_rate("1.5MiB/s"), Ok(1_572_864.0));
        for text in ["", "10", "10G", "10gb/s", "10GBPS", "0GB/s", "10Gé", "10é", "10iB", "5us"] {
            assert!(parse_rate(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_fraction_is_not_taken_for_a_percentage() {
        let parsed = ["20%", "20", "0.5 %", "0.2", "-5%"].map(|text| parse_percent(text).ok());
        assert_eq!(parsed, [Some(0.2), Some(0.2), Some(0.005), None, None]);
    }

    #[test]
    fn three_digits_are_shown() {
        let shown = [85.0, 999.7, 12_345.0, 5e12].map(show_time);
        assert_eq!(shown, ["85.0 ns", "1.00 us", "12.3 us", "5000 s"]);
    }
}
