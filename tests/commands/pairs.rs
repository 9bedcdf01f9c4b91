//! `weft bench --pairs`, with ranks for hosts. `hw-ci/pairs` has real hosts, and slow links.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::harness::*;

const PAIRS: [&str; 6] = ["bench", "--pairs", "--time", "0.001", "--sizes", "64K"];
const SAVED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/commands/pairs-v1.json");

fn job(ranks: &str, arguments: &[&str]) -> Command {
    weft(&[&["run", "-n", ranks, WEFT], &PAIRS[..], &["--each-rank"], arguments].concat())
}

#[track_caller]
fn report(command: &mut Command, status: i32) -> Value {
    let outcome = run(command.arg("--json"));
    assert_eq!(outcome.status, Some(status), "{outcome:?}");
    serde_json::from_str(&outcome.stdout).unwrap()
}

#[track_caller]
fn assert_refused_unmeasured(command: &mut Command, cause: &str) {
    let outcome = run(command);
    assert_eq!((outcome.status, &*outcome.stdout), (Some(1), ""), "{outcome:?}");
    assert!(outcome.stderr.lines().next().unwrap().contains(cause), "{outcome:?}");
}

#[test]
fn an_odd_number_of_hosts_gets_every_pair_direction_and_load() {
    let report = report(&mut job("5", &[]), 0);
    assert_eq!((&report["format_version"], &report["pairs"]["passed"]), (&json!(1), &json!(null)));
    assert_eq!(report["pairs"]["hosts"].as_array().unwrap().len(), 5);
    let rows = report["results"].as_array().unwrap();
    for load in ["alone", "loaded"] {
        for (benchmark, size, count) in [("latency", 8, 10), ("bandwidth", 65536, 20)] {
            let wanted = json!([load, benchmark, size]);
            let kind = |row: &&Value| json!([row["load"], row["benchmark"], row["size_bytes"]]);
            let pairs = rows.iter().filter(|row| kind(row) == wanted);
            let pairs: BTreeSet<_> = pairs.map(|row| row["ranks"].to_string()).collect();
            assert_eq!(pairs.len(), count, "{wanted}");
        }
    }
    assert_eq!(rows.len(), 60);
}

#[test]
fn thresholds_set_the_status_and_a_failing_run_is_still_drawn() {
    let met = run(&mut job("2", &["--max-latency", "10 s", "--min-bandwidth", "8bit/s"]));
    assert!(met.status == Some(0) && met.stdout.contains("\nPASSED"), "{met:?}");
    assert!(met.stderr.contains("will take about"), "{met:?}");

    let scratch = tempfile::tempdir().unwrap();
    let plot = scratch.path().join("matrix.svg");
    let missed = run(job("3", &["--min-bandwidth", "900TB/s", "--plot"]).arg(&plot));
    assert_eq!(missed.status, Some(3), "{missed:?}");
    assert_eq!(missed.stdout.matches("the limit is 900 TB/s\n").count(), 10, "{missed:?}");
    assert!(missed.stdout.ends_with("and 2 more failures; --json lists all.\n"), "{missed:?}");
    assert_eq!(fs::read_to_string(plot).unwrap().matches(": median ").count(), 4);
}

#[test]
fn a_run_is_held_to_its_baseline_pair_by_pair() {
    let mut saved = report(&mut job("3", &["--only", "alone"]), 0);
    for row in saved["results"].as_array_mut().unwrap() {
        row["median_ns"] = json!(1e12);
        row["bytes_per_second"] = json!(if row["ranks"] == json!([2, 1]) { 1e15 } else { 1.0 });
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, saved.to_string()).unwrap();
    let against = |ranks, more: &[&str]| {
        job(ranks, &[&["--baseline", file.path().to_str().unwrap()], more].concat())
    };
    let verdict = report(&mut against("3", &["--only", "alone"]), 3)["pairs"].take();
    let [failure] = &verdict["failures"].as_array().unwrap()[..] else { panic!("{verdict}") };
    let named = json!([failure["check"], failure["benchmark"], failure["from"], failure["to"]]);
    assert_eq!(named, json!(["baseline", "bandwidth", 2, 1]));
    let tolerant = report(&mut against("3", &["--only", "alone", "--tolerance", "100%"]), 0);
    assert_eq!(tolerant["pairs"]["passed"], true);

    assert_refused_unmeasured(&mut against("3", &[]), "(loaded); give the same --only");
    assert_refused_unmeasured(&mut against("4", &[]), "other hosts: only this job has");
}

#[test]
fn mistakes_are_refused_before_any_measuring() {
    let alone = |arguments: &[&str]| run(&mut weft(&[&PAIRS[..2], arguments].concat()));
    alone(&[]).refused(1, "needs two hosts or more");
    alone(&["--max-latency", "5"]).refused(2, "with its unit");
    alone(&["--min-bandwidth", "10gb/s"]).refused(2, "bits or bytes");
    alone(&["--tolerance", "5%"]).refused(2, "--baseline");
    alone(&["--sizes", "1,2,3"]).refused(1, "--sizes takes");
    alone(&["--baseline", "/"]).refused(1, "not a regular file");
    run(&mut weft(&["bench", "--max-latency", "5us"])).refused(2, "--pairs");

    let one_host = &mut weft(&["run", "-n", "3", WEFT, "bench", "--pairs"]);
    assert_refused_unmeasured(one_host, "needs two hosts or more");
    assert_refused_unmeasured(&mut job("2", &["--sizes", "900T"]), "of memory");
    assert_refused_unmeasured(&mut job("2", &["--plot", "/"]), "cannot write the plot");
    assert_refused_unmeasured(&mut job("2", &["--baseline", "no.json"]), "No such file");
    assert_refused_unmeasured(&mut job("2", &["--baseline", SAVED]), "file has n1, n2, n3;");
}

#[test]
fn wrong_data_names_the_pair() {
    let outcome = run_copying_nothing(&mut job("2", &["--sizes", "1M"]));
    assert_eq!((outcome.status, &*outcome.stdout), (Some(1), ""), "{outcome:?}");
    assert!(outcome.stderr.contains("/1: wrong data at size 1048576"), "{outcome:?}");
}

#[test]
fn a_terminal_gets_a_progress_bar() {
    let shown = on_a_terminal(&mut job("2", &["--json"]));
    assert!(shown.contains("/6, ") && shown.contains(" left: "), "{shown}");
}
