//! The kinds of value that a setting can have, as text.

use std::time::Duration;

pub(super) trait Value: Sized {
    /// On failure, says what was expected.
    fn parse(text: &str) -> Result<Self, &'static str>;
    fn show(&self) -> String;
}

const SIZE_UNITS: [(&str, u32); 4] = [("T", 40), ("G", 30), ("M", 20), ("K", 10)];

/// Reads a number of bytes, such as `4096`, `64K` or `5GiB`. Units are powers of 1024.
///
/// ```
/// assert_eq!(weft::parse_size("64k"), Some(65536));
/// assert_eq!(weft::parse_size("-1"), None);
/// ```
pub fn parse_size(text: &str) -> Option<u64> {
    let text = text.trim().to_ascii_uppercase();
    let (number, unit) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let shift = match unit.trim_start() {
        "" | "B" => 0,
        unit => {
            let letter = unit.strip_suffix("IB").or(unit.strip_suffix('B')).unwrap_or(unit);
            SIZE_UNITS.iter().find(|(name, _)| *name == letter)?.1
        }
    };
    number.parse::<u64>().ok()?.checked_mul(1 << shift)
}

impl Value for u64 {
    fn parse(text: &str) -> Result<Self, &'static str> {
        parse_size(text).ok_or("a size such as 4096, 64K or 2G")
    }

    fn show(&self) -> String {
        match SIZE_UNITS.iter().find(|(_, shift)| *self != 0 && self.trailing_zeros() >= *shift) {
            Some((name, shift)) => format!("{}{name}", self >> shift),
            None => self.to_string(),
        }
    }
}

impl Value for bool {
    fn parse(text: &str) -> Result<Self, &'static str> {
        match text.to_ascii_lowercase().as_str() {
            "on" | "1" | "yes" | "true" => Ok(true),
            "off" | "0" | "no" | "false" => Ok(false),
            _ => Err("on or off"),
        }
    }

    fn show(&self) -> String {
        if *self { "on" } else { "off" }.to_owned()
    }
}

/// `auto` is `None`, which leaves the choice to Weft.
fn parse_or_auto<T: Value>(text: &str) -> Result<Option<T>, &'static str> {
    (!text.eq_ignore_ascii_case("auto")).then(|| T::parse(text)).transpose()
}

fn show_or_auto(value: Option<&impl Value>) -> String {
    value.map_or("auto".to_owned(), Value::show)
}

impl Value for Option<bool> {
    fn parse(text: &str) -> Result<Self, &'static str> {
        parse_or_auto(text).map_err(|_| "auto, on or off")
    }

    fn show(&self) -> String {
        show_or_auto(self.as_ref())
    }
}

impl Value for Option<u64> {
    fn parse(text: &str) -> Result<Self, &'static str> {
        parse_or_auto(text).map_err(|_| "auto, or a size such as 4096 or 32K")
    }

    fn show(&self) -> String {
        show_or_auto(self.as_ref())
    }
}

impl Value for Duration {
    fn parse(text: &str) -> Result<Self, &'static str> {
        const EXPECTED: &str = "a time such as 50us, 5ms or 30s";
        let text = text.to_ascii_lowercase();
        let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
        let per_second = match unit {
            "" | "s" => 1.0,
            "m" | "min" => 1.0 / 60.0,
            "h" => 1.0 / 3600.0,
            "ms" => 1e3,
            "us" | "µs" => 1e6,
            _ => return Err(EXPECTED),
        };
        let number: f64 = number.trim().parse().map_err(|_| EXPECTED)?;
        Duration::try_from_secs_f64(number / per_second).map_err(|_| EXPECTED)
    }

    fn show(&self) -> String {
        format!("{self:?}")
    }
}

/// A limit, which zero turns off too.
impl Value for Option<Duration> {
    fn parse(text: &str) -> Result<Self, &'static str> {
        if bool::parse(text) == Ok(false) {
            return Ok(None);
        }
        let time = Duration::parse(text).map_err(|_| "off, or a time such as 30s, 10min or 2h")?;
        Ok(Some(time).filter(|time| !time.is_zero()))
    }

    fn show(&self) -> String {
        self.map_or("off".to_owned(), |time| time.show())
    }
}

impl Value for Vec<String> {
    fn parse(text: &str) -> Result<Self, &'static str> {
        let names = text.split(',').map(str::trim).filter(|name| !name.is_empty());
        Ok(names.map(str::to_ascii_lowercase).collect())
    }

    fn show(&self) -> String {
        self.join(",")
    }
}

impl Value for String {
    fn parse(text: &str) -> Result<Self, &'static str> {
        Ok(text.to_owned())
    }

    fn show(&self) -> String {
        self.clone()
    }
}
