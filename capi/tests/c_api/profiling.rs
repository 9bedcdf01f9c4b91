//! `mpiexec --profile` and `--trace`, on `programs/profiled.c`.

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use libtest_mimic::Trial;
use serde_json::Value;

use crate::tree::{INSTALLED, Program};

static PROGRAM: LazyLock<Program> = LazyLock::new(|| INSTALLED.compile(&["programs/profiled.c"]));

pub fn trials() -> Vec<Trial> {
    crate::trials![
        the_profile_counts_calls_and_bytes_once,
        the_trace_has_every_call_in_its_place,
        a_full_trace_says_what_it_lacks,
        a_trace_that_cannot_be_written_stops_the_job_at_once,
        a_job_that_aborts_reports_nothing,
    ]
}

/// The job's status, and what it wrote to standard error.
fn run(directory: &Path, options: &[&str], arguments: &[&str]) -> (Option<i32>, String) {
    let mut job = INSTALLED.command("mpiexec");
    job.current_dir(directory).args(options).args(["-n", "3"]).arg(&PROGRAM.path).args(arguments);
    let output = job.output().unwrap();
    (output.status.code(), String::from_utf8(output.stderr).unwrap())
}

/// The events of the trace that these options put in `job.json`, and the job's warnings.
fn traced(options: &[&str]) -> (Vec<Value>, String) {
    let directory = tempfile::tempdir().unwrap();
    let (status, errors) = run(directory.path(), options, &[]);
    assert_eq!(status, Some(0), "{errors}");
    let trace: Value =
        serde_json::from_slice(&fs::read(directory.path().join("job.json")).unwrap()).unwrap();
    (trace["traceEvents"].as_array().unwrap().clone(), errors)
}

fn the_profile_counts_calls_and_bytes_once() {
    let (status, report) = run(Path::new("."), &["--profile", "--check"], &[]);
    assert_eq!(
        (status, report.matches("profile of 3 ranks on 1 host").count()),
        (Some(0), 1),
        "{report}"
    );
    let lines: Vec<_> =
        report.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    for (start, middle) in [
        ("MPI_Send 100 ", "% 800 B - "),
        ("MPI_Recv 100 ", "% - 800 B "),
        ("MPI_Allreduce 300 ", "% 1.17 KiB 1.17 KiB "),
        ("MPI_Bcast 3 ", "% 4.00 KiB 8.00 KiB "),
        ("MPI_Irecv 3 ", "% - 84 B "),
        ("MPI_Sendrecv 3 ", "% 36 B 36 B "),
        ("MPI_Win_free 3 ", "% - - "),
        ("MPI_Get 3 ", "% - 60 B "),
        ("MPI_Iprobe 3000 ", ""),
        ("MPI_Barrier 3 ", ""),
        ("MPI_Init_thread 3 ", ""),
        ("MPI_Finalize 3 ", ""),
        ("imbalance: ", "rank 1 is outside MPI"),
        ("backends: ", "within hosts shm; between hosts none"),
    ] {
        let is_it = |line: &String| line.starts_with(start) && line.contains(middle);
        assert!(lines.iter().any(is_it), "no {start:?} with {middle:?} in\n{report}");
    }
}

fn the_trace_has_every_call_in_its_place() {
    // The launcher writes the first, and rank 0 the second.
    for options in [["--trace", "job.json"], ["-x", "WEFT_TRACE=job.json"]] {
        let (events, errors) = traced(&options);
        assert_eq!(errors, "");
        let calls = |rank: u32, name: &str| -> Vec<&Value> {
            events
                .iter()
                .filter(|event| event["pid"] == rank + 1 && event["name"] == name)
                .collect()
        };
        let span = |event: &Value| {
            let [start, length] = ["ts", "dur"].map(|key| event[key].as_f64().unwrap());
            (start, start + length)
        };
        let (sends, receives) = (calls(0, "MPI_Send"), calls(2, "MPI_Recv"));
        assert_eq!((sends.len(), receives.len()), (100, 100));
        for (tag, (send, receive)) in sends.into_iter().zip(receives).enumerate() {
            assert!(span(send).0 < span(receive).1, "{send} {receive}");
            assert!(
                receive["args"]["tag"] == tag && receive["args"]["bytes received"] == 8,
                "{receive}"
            );
            assert_eq!(send["args"]["communicator"], "\"quoted\" \\ %41\né");
        }
        let (outer, nested) = (calls(1, "MPI_Comm_free")[0], calls(1, "MPI_Barrier")[0]);
        assert!(span(outer).0 < span(nested).0 && span(nested).1 < span(outer).1);

        let polls = calls(1, "MPI_Iprobe");
        let count = |row: &&Value| row["args"]["calls"].as_u64().unwrap_or(1);
        assert!(polls.iter().map(count).sum::<u64>() == 1000 && polls.len() < 1000);
        assert!(polls.iter().all(|row| row["tid"] != outer["tid"]));
    }
}

fn a_full_trace_says_what_it_lacks() {
    let (events, errors) = traced(&["--trace", "job.json", "-x", "WEFT_TRACE_LIMIT=800"]);
    let count = |phase| events.iter().filter(|event| event["ph"] == phase).count();
    assert!((3..=30).contains(&count("X")) && count("i") == 3, "{events:?}");
    assert!(errors.contains("of 3 of the ranks; raise WEFT_TRACE_LIMIT"), "{errors}");
}

fn a_trace_that_cannot_be_written_stops_the_job_at_once() {
    let (status, errors) = run(Path::new("."), &["--trace", "absent/job.json"], &[]);
    assert!(status == Some(2) && errors.contains("cannot write \"absent/job.json\""), "{errors}");
    let (status, errors) = run(Path::new("."), &["-x", "WEFT_TRACE=absent/job.json"], &[]);
    assert!(status == Some(16) && errors.contains("MPI_Init_thread: cannot write"), "{errors}");
}

fn a_job_that_aborts_reports_nothing() {
    let directory = tempfile::tempdir().unwrap();
    let (status, errors) = run(directory.path(), &["--profile", "--trace", "job.json"], &["abort"]);
    assert!(status == Some(9) && !errors.contains("profile of"), "{errors}");
    assert_eq!(fs::read(directory.path().join("job.json")).unwrap(), b"");
}
