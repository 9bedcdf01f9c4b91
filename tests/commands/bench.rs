//! `weft bench`. These tests check what is reported, never how fast it was.

use std::fs::{self, File};
use std::process::Command;

use rustix::thread::{CpuSet, sched_getcpu, sched_setaffinity};
use serde_json::{Value, json};

use crate::harness::*;

const QUICK: [&str; 5] = ["bench", "--time", "0.002", "--sizes", "8"];

fn bench(arguments: &[&str]) -> Command {
    weft(&[&QUICK[..3], arguments].concat())
}

fn job(ranks: &str, arguments: &[&str]) -> Command {
    weft(&[&["run", "-n", ranks, WEFT], &QUICK[..], arguments].concat())
}

fn number(row: &Value, name: &str) -> f64 {
    row[name].as_f64().unwrap_or_else(|| panic!("no {name} in {row}"))
}

#[test]
fn the_default_sweep_is_a_table_under_a_header() {
    let outcome = run(&mut bench(&[]));
    let text = outcome.succeeded();
    let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
    for expected in ["backend shm\n", &format!("rank 1: {host}, CPU"), "p99", "verified"] {
        assert!(text.contains(expected), "{text}");
    }
    let rows = text.lines().skip_while(|line| !line.contains("median")).skip(1);
    let rows: Vec<Vec<_>> = rows.map(|line| line.split_whitespace().collect()).collect();
    assert_eq!((rows[0][0], rows[12][0]), ("1", "64M"), "{text}");
    assert!(rows[..13].iter().all(|row| row.len() == 8), "{text}");
    assert_eq!(outcome.stderr.contains("debug build"), cfg!(debug_assertions));
}

#[test]
fn json_has_a_consistent_row_for_each_benchmark_and_size() {
    let arguments = ["--json", "--transport", "SHM", "--sizes", "1m, 0,65537,3,3"];
    let report = run(&mut bench(&arguments)).json();
    assert_eq!((&report["format"], &report["format_version"]), (&json!("weft-bench"), &json!(1)));
    assert_eq!(report["settings"]["WEFT_TRANSPORT"], "shm");
    assert!(number(&report, "clock_read_ns") > 0.0);
    let rows = report["results"].as_array().unwrap();
    assert_eq!(rows.len(), 12);
    for (rows, size) in rows.chunks(3).zip([0, 3, 65537, 1 << 20]) {
        let benchmarks = [("latency", 0.0), ("bandwidth", 1.0), ("bidirectional_bandwidth", 2.0)];
        for (row, (benchmark, directions)) in rows.iter().zip(benchmarks) {
            let named = json!([row["benchmark"], row["size_bytes"], row["backend"], row["ranks"]]);
            assert_eq!(named, json!([benchmark, size, "shm", [0, 1]]));
            let times = ["min_ns", "median_ns", "p99_ns", "max_ns"].map(|name| number(row, name));
            assert!(times[0] > 0.0 && times.is_sorted() && number(row, "samples") >= 3.0, "{row}");
            if benchmark != "latency" {
                let rate = number(row, "messages_per_second");
                let per_window = rate * number(row, "mean_ns") / 1e9;
                assert!((per_window - directions * number(row, "window_messages")).abs() < 1e-6);
                assert!((number(row, "bytes_per_second") - rate * f64::from(size)).abs() < 1.0);
            }
        }
    }
}

#[test]
fn tcp_is_measured_when_it_is_named() {
    let outcome = run(&mut bench(&["--transport", "tcp", "--sizes", "0,1001,4M"]));
    assert!(outcome.succeeded().contains("backend tcp"), "{outcome:?}");
}

#[test]
fn in_a_job_the_first_rank_is_measured_against_the_last() {
    for (ranks, last) in [("2", 1), ("5", 4)] {
        let report = run(&mut job(ranks, &["--json"])).json();
        assert_eq!(report["results"][0]["ranks"], json!([0, last]));
        assert_eq!(report["ranks"][1]["rank"], last);
    }
    let alone = run(&mut job("1", &[]));
    assert!(alone.status == Some(1) && alone.stderr.contains("needs two ranks"), "{alone:?}");
}

#[test]
fn ranks_on_one_core_are_warned_about() {
    let confined = || {
        let (cpu, mut mask) = (sched_getcpu(), CpuSet::new());
        mask.set(cpu);
        sched_setaffinity(None, &mask).unwrap();
        (cpu, run(weft(&QUICK).arg("--json")))
    };
    let (cpu, outcome) = std::thread::spawn(confined).join().unwrap();
    assert!(outcome.stderr.contains("share a core"), "{outcome:?}");
    let kernel_counts_waits =
        fs::read_to_string("/proc/self/schedstat").is_ok_and(|s| s != "0 0 0\n");
    assert_eq!(outcome.stderr.contains("% of the time"), kernel_counts_waits, "{outcome:?}");
    assert_eq!(outcome.json()["ranks"][1]["cpus"], json!([cpu]));
}

#[test]
fn mistakes_are_refused_in_one_line_before_any_measuring() {
    for size in ["8,lots", "-1", "", "8,,9", "1.5G", "99999999999T"] {
        run(&mut bench(&["--sizes", size])).refused(2, "--sizes");
    }
    for time in ["0", "-1", "nan", "1e99"] {
        run(&mut bench(&["--time", time])).refused(2, "--time");
    }
    run(&mut bench(&["--sizes", "8,900T"])).refused(1, "size 900T needs 1.76 PiB of memory");
    run(&mut bench(&["--sizes", &u64::MAX.to_string()])).refused(1, "of memory");
    run(&mut bench(&["--transport", "pigeon"])).refused(1, "choose from: shm");
    run(bench(&[]).env("WEFT_SPIN", "soon")).refused(1, "WEFT_SPIN");
    let scratch = tempfile::tempdir().unwrap();
    run(bench(&["--plot"]).arg(scratch.path())).refused(1, "cannot write the plot");
    run(bench(&["--plot"]).arg(scratch.path().join("no/a.svg"))).refused(1, "no/a.svg");

    let in_job = run(&mut job("2", &["--sizes", "900T"]));
    assert_eq!((in_job.status, &*in_job.stdout), (Some(1), ""), "{in_job:?}");
    assert!(in_job.stderr.starts_with("weft: size 900T needs"), "{in_job:?}");
}

#[test]
fn data_that_does_not_arrive_fails_the_run() {
    let outcome = run_copying_nothing(&mut bench(&["--sizes", "8,1M", "--json"]));
    assert_eq!((outcome.status, &*outcome.stdout), (Some(1), ""), "{outcome:?}");
    let complaint = "wrong data at size 1048576 (latency): offset 0 ";
    assert!(outcome.stderr.contains(complaint), "{outcome:?}");
}

#[test]
fn a_refused_run_leaves_the_plot_file_alone() {
    let scratch = tempfile::tempdir().unwrap();
    let (old, new) = (scratch.path().join("old.svg"), scratch.path().join("new.svg"));
    fs::write(&old, "kept").unwrap();
    for path in [&old, &new] {
        run(bench(&["--sizes", "900T", "--plot"]).arg(path)).refused(1, "memory");
    }
    assert_eq!((fs::read_to_string(old).unwrap().as_str(), new.exists()), ("kept", false));
}

#[test]
fn a_plot_is_drawn_for_any_sizes_even_if_nobody_reads_the_table() {
    let scratch = tempfile::tempdir().unwrap();
    let path = scratch.path().join("a plot.svg");
    for (sizes, points) in [("0", 5), ("1000", 7), ("0,8,1M", 19)] {
        run(bench(&["--sizes", sizes, "--plot"]).arg(&path).stdout(closed_pipe())).succeeded();
        let svg = fs::read_to_string(&path).unwrap();
        assert!(svg.starts_with("<svg") && svg.contains("backend shm"), "{svg}");
        assert_eq!(svg.matches("<circle").count(), points, "{svg}");
        assert!(svg.matches("B/s\n</text>").count() >= 2, "an axis has no labels: {svg}");
    }
}

#[test]
fn output_that_is_closed_is_no_failure_but_output_that_is_lost_is() {
    run(weft(&QUICK).stdout(closed_pipe())).succeeded();
    let full = run(weft(&QUICK).arg("--json").stdout(File::create("/dev/full").unwrap()));
    assert!(full.status == Some(1) && full.stderr.contains("No space left"), "{full:?}");
}

#[test]
fn a_terminal_gets_a_progress_bar_and_the_json_does_not() {
    let shown = on_a_terminal(weft(&QUICK).arg("--json"));
    assert!(shown.contains("8, both ways"), "{shown}");
}

#[test]
fn collectives_have_a_row_for_each_size_among_all_ranks() {
    let report = run(&mut job("3", &["--collectives", "--json", "--sizes", "0,20001"])).json();
    assert_eq!(report["ranks"].as_array().unwrap().len(), 3);
    let rows = report["results"].as_array().unwrap();
    let sized = ["broadcast", "reduce", "allreduce", "gather", "scatter", "allgather", "alltoall"];
    let expected = sized.into_iter().flat_map(|name| [0, 8, 20001].map(|size| (name, size)));
    let expected: Vec<_> = [("barrier", 0)].into_iter().chain(expected).collect();
    let found: Vec<_> = rows.iter().map(|row| [&row["benchmark"], &row["size_bytes"]]).collect();
    assert_eq!(json!(found), json!(expected));
    for row in rows {
        let times = ["min_ns", "median_ns", "p99_ns", "max_ns"].map(|name| number(row, name));
        assert!(times.is_sorted() && number(row, "samples") >= 3.0, "{row}");
        assert_eq!(json!([row["rank_count"], row["backend"]]), json!([3, "shm"]));
    }
}

#[test]
fn chosen_collectives_make_a_table_and_a_plot() {
    let scratch = tempfile::tempdir().unwrap();
    let path = scratch.path().join("out.svg");
    let chosen = ["--collectives", "alltoall,barrier,reduce", "--sizes", "8,1K", "--plot"];
    let outcome = run(bench(&chosen).arg(&path));
    let text = outcome.succeeded();
    let lines: Vec<Vec<_>> = text.lines().map(|line| line.split_whitespace().collect()).collect();
    let header = lines.iter().position(|line| *line == ["size", "reduce", "alltoall"]).expect(text);
    let starts = [header - 2, header + 1, header + 2].map(|at| (lines[at][0], lines[at].len()));
    assert_eq!(starts, [("barrier", 2), ("8", 3), ("1K", 3)], "{text}");
    let picture = fs::read_to_string(path).unwrap();
    assert!(picture.contains("alltoall") && !picture.contains("broadcast"));
    run(&mut bench(&["--collectives", "--sizes", "900T"])).refused(1, "of memory");
}

#[test]
fn one_sided_accesses_have_rows_in_both_kinds_of_memory() {
    let report = run(&mut job("2", &["--rma", "--json", "--sizes", "8,20000"])).json();
    let rows = report["results"].as_array().unwrap();
    let found: Vec<_> = rows.iter().map(|row| [&row["memory"], &row["benchmark"]]).collect();
    let accesses = ["put", "get", "accumulate", "fetch_add", "put", "get", "accumulate"];
    let expected = ["allocated", "own"].map(|memory| accesses.map(|access| [memory, access]));
    assert_eq!(json!(found), json!(expected.concat()));
}
