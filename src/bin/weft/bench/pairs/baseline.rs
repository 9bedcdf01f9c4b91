//! Reads a saved run. It asks for as few fields as it can, so that files of any release open.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

use super::figures::{Figures, Key, Metric};
use super::options::Sizes;
use super::text::some_of;
use crate::bench::report::{FORMAT, FORMAT_VERSION, Load};
use crate::output;

/// A run on 1000 hosts takes about a third of this.
const MAX_BYTES: u64 = 4 << 30;
const HOW_TO_SAVE: &str = "save one with `weft bench --pairs --json`";

#[derive(Deserialize)]
pub struct Baseline {
    ranks: Vec<Rank>,
    pairs: Option<Pairs>,
    results: Vec<Row>,
}

#[derive(Deserialize)]
struct Header {
    format: Option<String>,
    format_version: Option<u64>,
}

#[derive(Deserialize)]
struct Rank {
    rank: u32,
}

#[derive(Deserialize)]
struct Pairs {
    hosts: Vec<String>,
}

/// All is optional, since rows of kinds to come may have other fields.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Row {
    benchmark: String,
    load: String,
    ranks: Vec<u32>,
    size_bytes: Option<u64>,
    median_ns: Option<f64>,
    bytes_per_second: Option<f64>,
}

impl Baseline {
    pub fn read(path: &Path) -> Result<Self> {
        let metadata = fs::metadata(path)?;
        ensure!(metadata.is_file(), "it is not a regular file");
        ensure!(metadata.len() <= MAX_BYTES, "it is larger than {}", output::size(MAX_BYTES));
        Self::parse(&fs::read(path)?)
    }

    fn parse(bytes: &[u8]) -> Result<Self> {
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        ensure!(
            !bytes.trim_ascii().is_empty(),
            "it is empty; the shell empties a file that is also named after `>`"
        );
        let header: Header = serde_json::from_slice(bytes)
            .with_context(|| format!("it is not the JSON of a saved run ({HOW_TO_SAVE})"))?;
        let (Some(FORMAT), Some(version)) = (header.format.as_deref(), header.format_version)
        else {
            bail!("it is not in the format {FORMAT:?}; {HOW_TO_SAVE}");
        };
        ensure!(
            version <= FORMAT_VERSION.into(),
            "it has format version {version}, and this Weft reads up to {FORMAT_VERSION}; use a \
             newer Weft"
        );
        let baseline: Self = serde_json::from_slice(bytes).context("it is malformed")?;
        ensure!(baseline.pairs.is_some(), "it was made without --pairs; {HOW_TO_SAVE}");
        Ok(baseline)
    }

    /// The saved figure for each of `keys`, whose hosts are `names`.
    pub fn figures(
        &self,
        names: &[String],
        sizes: Sizes,
        keys: impl Iterator<Item = Key>,
    ) -> Result<Figures> {
        let hosts = self.hosts_by_rank(names)?;
        let mut saved = BTreeMap::new();
        for row in &self.results {
            let load = Load::ALL.into_iter().find(|load| load.label() == row.load);
            let metric = Metric::ALL.into_iter().find(|metric| metric.label() == row.benchmark);
            if let (Some(load), Some(metric), [from, to]) = (load, metric, &row.ranks[..])
                && let (Some(&from), Some(&to)) = (hosts.get(from), hosts.get(to))
            {
                saved.insert(Key::new(load, metric, from, to), row);
            }
        }
        let figure = |key: Key| {
            let (metric, load) = (key.metric.label(), key.load.label());
            let what = || format!("{metric} for {} ({load})", key.route(names));
            let Some(row) = saved.get(&key) else {
                bail!("it has no {}; give the same --only as when it was saved", what());
            };
            let value = match key.metric {
                Metric::Bandwidth => row.bytes_per_second,
                Metric::Latency => row.median_ns,
            };
            let (Some(value), Some(size)) = (value.filter(|&value| value > 0.0), row.size_bytes)
            else {
                bail!("it is malformed: the {} lacks a size, or a figure above zero", what());
            };
            ensure!(
                size == sizes.of(key.metric),
                "its {metric} is for messages of size {}, not {}; give the same --sizes",
                output::size(size),
                output::size(sizes.of(key.metric))
            );
            Ok((key, value))
        };
        keys.map(figure).collect()
    }

    /// Hosts are matched by name, since their order and their ranks may have changed.
    fn hosts_by_rank(&self, names: &[String]) -> Result<BTreeMap<u32, usize>> {
        let saved = self.pairs.as_ref().map_or(&[][..], |pairs| &pairs.hosts);
        ensure!(saved.len() == self.ranks.len(), "it is malformed: its hosts and ranks differ");
        let only_in = |these: &[String], those: &[String], place: &str| {
            let extra: Vec<_> = these.iter().filter(|name| !those.contains(name)).collect();
            (!extra.is_empty()).then(|| format!("only {place} has {}", some_of(&extra)))
        };
        let differences = [only_in(saved, names, "the file"), only_in(names, saved, "this job")];
        let differences: Vec<String> = differences.into_iter().flatten().collect();
        ensure!(differences.is_empty(), "it is of other hosts: {}", differences.join("; "));
        let host = |(name, rank): (&String, &Rank)| {
            Some((rank.rank, names.iter().position(|other| other == name)?))
        };
        Ok(saved.iter().zip(&self.ranks).filter_map(host).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::super::schedule;
    use super::*;

    /// Saved by release 0.1.0. It must keep opening, so it is never regenerated.
    const SAVED: &str = include_str!("../../../../../tests/commands/pairs-v1.json");

    fn open(text: &str, names: [&str; 3]) -> Result<Figures> {
        let rounds = schedule::rounds(3, &Load::ALL);
        let keys = rounds.iter().flat_map(|round| round.keys());
        let sizes = Sizes { latency: 8, bandwidth: 1 << 20 };
        Baseline::parse(text.as_bytes())?.figures(&names.map(String::from), sizes, keys)
    }

    #[test]
    fn a_file_of_the_first_release_opens_with_the_hosts_in_any_order() {
        let forward = open(SAVED, ["n1", "n2", "n3"]).unwrap();
        let edited = format!("\u{feff}{}", SAVED.replace('\n', "\r\n"))
            .replace("\"results\": [", "\"new\": 1, \"results\": [{\"benchmark\": \"new\"},");
        let backward = open(&edited, ["n3", "n2", "n1"]).unwrap();
        assert_eq!(forward.len(), 18);
        for (key, value) in forward {
            assert_eq!(backward[&Key::new(key.load, key.metric, 2 - key.from, 2 - key.to)], value);
        }
    }

    #[test]
    fn each_fault_of_a_file_is_named() {
        let changed = |from, to| SAVED.replace(from, to);
        for (text, cause) in [
            (" \n".into(), "it is empty"),
            (SAVED[..900].into(), "EOF while parsing"),
            ("[".repeat(100_000), "not the JSON"),
            (changed("weft-bench", "weft-info"), "not in the format"),
            (r#"{"format": "weft-bench", "format_version": 2, "ranks": 0}"#.into(), "version 2"),
            (changed("\"results\"", "\"r\""), "malformed: missing field `results`"),
            (changed("\"pairs\"", "\"p\""), "without --pairs"),
            (changed("\"n2\"", "\"x\\n\""), "only the file has x?; only this job has n2"),
            (changed("\"loaded\"", "\"l\""), "(loaded); give the same --only"),
            (changed("1048576", "4096"), "size 4K, not 1M"),
            (changed("\"median_ns\": ", "\"median_ns\": -"), "a figure above zero"),
        ] {
            let error = format!("{:#}", open(&text, ["n1", "n2", "n3"]).unwrap_err());
            assert!(error.contains(cause), "{error}");
        }
    }
}
