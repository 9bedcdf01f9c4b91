//! Lists of hosts, as `--host` and host files give them.

use std::fs::File;
use std::io::Read;
use std::net::Ipv6Addr;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::MAX_RANKS;

const MAX_FILE: u64 = 64 << 20;
/// A user's name, and the longest name in DNS.
const MAX_NAME: usize = 32 + 1 + 255;

/// One mention of a host.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Entry {
    pub name: String,
    pub slots: Option<u32>,
    pub max_slots: Option<u32>,
}

/// Reads `a,b:4`.
pub fn parse_list(list: &str) -> Result<Vec<Entry>> {
    let words = list.split(',').map(str::trim).filter(|word| !word.is_empty());
    let entries: Vec<Entry> = words.map(parse_word).collect::<Result<_>>()?;
    ensure!(!entries.is_empty(), "it names no host");
    Ok(entries)
}

pub fn read_file(path: &Path) -> Result<Vec<Entry>> {
    let read = || {
        let mut text = String::new();
        let length = File::open(path)?.take(MAX_FILE + 1).read_to_string(&mut text)?;
        ensure!(length as u64 <= MAX_FILE, "it is longer than {} MiB", MAX_FILE >> 20);
        parse_file(&text)
    };
    read().with_context(|| format!("host file {path:?}"))
}

fn parse_file(text: &str) -> Result<Vec<Entry>> {
    let text = text.replace("\r\n", "\n").replace('\u{feff}', "");
    let mut entries = Vec::new();
    for (number, line) in (1..).zip(text.split(['\n', '\r'])) {
        let line = line.split('#').next().unwrap_or_default();
        entries.extend(parse_line(line).with_context(|| format!("line {number}"))?);
    }
    ensure!(!entries.is_empty(), "it names no host");
    Ok(entries)
}

fn parse_line(line: &str) -> Result<Option<Entry>> {
    let close_up = |text: &str, sign: &str| -> String {
        text.split(sign).map(str::trim).collect::<Vec<_>>().join(sign)
    };
    let line = close_up(&close_up(line, "="), ":");
    let mut words = line.split_whitespace();
    let Some(first) = words.next() else {
        return Ok(None);
    };
    let mut entry = parse_word(first)?;
    for word in words {
        let (key, count) = word.split_once('=').unwrap_or_default();
        let field = match &*key.to_ascii_lowercase().replace('-', "_") {
            "slots" | "cpu" | "count" => &mut entry.slots,
            "max_slots" => &mut entry.max_slots,
            _ => bail!("expected slots=N or max_slots=N after the host, not {:?}", start(word)),
        };
        ensure!(field.replace(parse_count(count)?).is_none(), "it gives the slots twice");
    }
    if let Some(most) = entry.max_slots {
        ensure!(*entry.slots.get_or_insert(most) <= most, "slots is above max_slots");
    }
    Ok(Some(entry))
}

/// `NAME`, `NAME:SLOTS`, an IPv6 address, or `[ADDRESS]:SLOTS`, each perhaps after `USER@`.
fn parse_word(word: &str) -> Result<Entry> {
    let (user, host) = word.split_at(word.rfind('@').map_or(0, |at| at + 1));
    let is_ipv6 =
        |text: &str| text.split('%').next().is_some_and(|t| t.parse::<Ipv6Addr>().is_ok());
    let (host, slots) = match host.rsplit_once(':') {
        Some((name, slots)) if !is_ipv6(host) && !host.ends_with(']') => (name, Some(slots)),
        _ => (host, None),
    };
    let bracketed = host.strip_prefix('[').and_then(|host| host.strip_suffix(']'));
    let host = bracketed.unwrap_or(host);
    let name = format!("{user}{host}");
    // Nothing that ssh would take for an option, or a shell for anything but a word.
    let allowed = |sign: char| sign.is_ascii_alphanumeric() || "._-@%:".contains(sign);
    let is_name = !host.is_empty()
        && name.len() <= MAX_NAME
        && name.chars().all(allowed)
        && name.contains(':') == is_ipv6(host)
        && !name.starts_with(['-', '@'])
        && !host.starts_with('-');
    ensure!(is_name, "{:?} is not a host name, or a name and :SLOTS", start(word));
    Ok(Entry { name, slots: slots.map(parse_count).transpose()?, max_slots: None })
}

fn parse_count(text: &str) -> Result<u32> {
    match text.parse() {
        Ok(count @ 1..=MAX_RANKS) => Ok(count),
        _ => bail!("{:?} is not a number of slots from 1 to {MAX_RANKS}", start(text)),
    }
}

fn start(text: &str) -> String {
    text.chars().take(80).collect()
}

/// Whether ranks for this name can be started without ssh. No name server is asked.
pub fn is_this_host(name: &str) -> bool {
    if let Ok(address) = name.parse::<std::net::IpAddr>() {
        let interfaces = if_addrs::get_if_addrs().unwrap_or_default();
        return interfaces.iter().any(|interface| interface.ip() == address);
    }
    let own = own_name();
    let short = own.split('.').next().unwrap_or_default();
    ["localhost", &own, short].iter().any(|known| known.eq_ignore_ascii_case(name))
}

pub fn own_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_dialects_read_alike_however_they_are_saved() {
        let text = "\u{feff}# rack 1\r\n\r\n a\tSLOTS = 2 # new\r\nb:3\rme@c\n[fd00::1]:4\n::1\nd max-slots=5";
        let entries = parse_file(text).unwrap();
        let read: Vec<_> = entries.iter().map(|e| (&*e.name, e.slots.unwrap_or(0))).collect();
        assert_eq!(read, [("a", 2), ("b", 3), ("me@c", 0), ("fd00::1", 4), ("::1", 0), ("d", 5)]);
    }

    #[test]
    fn a_bad_line_is_named_by_number() {
        let lines = "a:0|a:|a:x|a 4|a b|a slots=|a:2 slots=3|a slots=3 max_slots=2|-oX|me@-v|a;b|a,b|:2|a:2:2|[a";
        for line in lines.split('|') {
            let error = parse_file(&format!("good\r\n\r\n{line}\r\n")).unwrap_err();
            assert_eq!(error.to_string(), "line 3", "{line}");
        }
    }
}
