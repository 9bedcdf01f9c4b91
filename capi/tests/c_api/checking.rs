//! `mpiexec --check`: each mistake of `programs/mistakes.c`, and its innocent twin.

use std::process::Output;
use std::sync::LazyLock;

use libtest_mimic::Trial;

use crate::tree::{INSTALLED, Program, succeed};

static PROGRAM: LazyLock<Program> = LazyLock::new(|| INSTALLED.compile(&["programs/mistakes.c"]));

pub fn trials() -> Vec<Trial> {
    let mut lines = include_str!("../programs/mistakes.txt").lines().peekable();
    let of_mistakes = std::iter::from_fn(move || {
        let mode = lines.find(|line| !line.starts_with('#'))?;
        let words = std::iter::from_fn(|| lines.next_if(|line| line.starts_with(' ')));
        let words: Vec<_> = words.map(str::trim).collect();
        Some(Trial::test(format!("checking::{mode}"), move || {
            finds(mode, &words);
            Ok(())
        }))
    });
    let others = crate::trials![
        a_job_goes_on_after_a_finding_and_fails_at_its_end,
        ranks_that_differ_in_the_setting_do_not_start,
        a_program_that_relies_on_buffering_passes_unchecked,
        a_held_send_is_mentioned_where_no_deadlock_is_proved,
        a_deadlock_of_synchronous_sends_is_not_blamed_on_buffering,
        a_full_send_buffer_says_why,
        the_c_example_is_clean,
        correct_programs_are_clean,
    ];
    of_mistakes.chain(others).collect()
}

fn run(options: &[&str], mode: &str, how: &str) -> (Option<i32>, String, String) {
    let directory = tempfile::tempdir().unwrap();
    let mut job = INSTALLED.command("mpiexec");
    job.args(options).args(["-n", "3"]).arg(&PROGRAM.path).args([mode, how]);
    let Output { status, stdout, stderr } = job.current_dir(&directory).output().unwrap();
    (status.code(), String::from_utf8(stdout).unwrap(), String::from_utf8(stderr).unwrap())
}

fn finds(mode: &str, words: &[&str]) {
    let (status, _, errors) = run(&["--check", "-x", "WEFT_DEADLOCK=250ms"], mode, "wrong");
    let squeezed = errors.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(
        status == Some(1) && words.iter().all(|it| squeezed.contains(it)),
        "{status:?}\n{errors}"
    );
    assert_eq!(run(&["--check"], mode, "right"), (Some(0), "finished\n".repeat(3), String::new()));
}

fn a_job_goes_on_after_a_finding_and_fails_at_its_end() {
    assert_eq!(run(&[], "types", "wrong").0, Some(0));
    let (status, output, errors) = run(&["-x", "WEFT_CHECK=on"], "types", "wrong");
    assert_eq!((status, output), (Some(1), "finished\n".repeat(3)), "{errors}");
    assert!(errors.contains("rank 2 found 1 mistake\n"), "{errors}");
}

fn ranks_that_differ_in_the_setting_do_not_start() {
    let first =
        ["-n", "1", "-env", "WEFT_CHECK=on", PROGRAM.path.to_str().unwrap(), "types", "right", ":"];
    let (status, _, errors) = run(&first, "types", "right");
    assert!(status == Some(16) && errors.contains("differ in WEFT_CHECK"), "{status:?}\n{errors}");
}

fn a_program_that_relies_on_buffering_passes_unchecked() {
    for mode in ["buffered", "buffered_wait", "buffered_collective"] {
        assert_eq!(run(&[], mode, "wrong").0, Some(0), "{mode}");
    }
}

fn a_held_send_is_mentioned_where_no_deadlock_is_proved() {
    let (status, _, errors) = run(&["--check", "-x", "WEFT_DEADLOCK=100ms"], "slow", "right");
    let note = "rank 0 has waited 300ms in MPI_Send for rank 2 to receive";
    assert_eq!((status, errors.matches(note).count()), (Some(0), 1), "{errors}");
}

fn a_deadlock_of_synchronous_sends_is_not_blamed_on_buffering() {
    let (_, _, errors) = run(&["--check", "-x", "WEFT_DEADLOCK=250ms"], "synchronous", "wrong");
    assert!(errors.contains("deadlock: 0 -> 2 -> 0") && !errors.contains("buffered"), "{errors}");
}

fn a_full_send_buffer_says_why() {
    let (_, _, errors) = run(&["--check"], "small_buffer", "wrong");
    assert!(errors.contains("--check keeps each until it is received"), "{errors}");
}

fn the_c_example_is_clean() {
    let example = INSTALLED.compile(&["../../examples/ring.c"]);
    succeed(INSTALLED.command("mpiexec").args(["--check", "-n", "3"]).arg(&example.path));
}

fn correct_programs_are_clean() {
    for (case, ranks) in [
        ("coll_neighbors", "2"),
        ("comm_sessions", "3"),
        ("dtype_matching_types", "2"),
        ("dynamic_spawn", "1"),
        ("io_pointers", "3"),
        ("p2p_completion", "1"),
        ("p2p_partitioned", "3"),
        ("p2p_send_modes", "2"),
    ] {
        let program = INSTALLED.compile(&[&format!("cases/{case}.c")]);
        assert_eq!(succeed(INSTALLED.job(ranks, &program).env("WEFT_CHECK", "on")), "", "{case}");
    }
}
