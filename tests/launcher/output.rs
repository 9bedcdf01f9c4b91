//! The ranks' output.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::Stdio;
use std::time::Duration;

use crate::harness::*;

#[test]
fn a_slow_reader_gets_every_line_whole_and_in_order() {
    let job = Job::start(&mut script(4, r#"seq -f "$PMI_RANK %.0f" 0 49999"#));
    std::thread::sleep(Duration::from_millis(300));
    let mut next = [0; 4];
    for line in job.finish().succeeded().lines() {
        let (rank, number) = line.split_once(' ').unwrap();
        let next = &mut next[rank.parse::<usize>().unwrap()];
        assert_eq!(number, next.to_string());
        *next += 1;
    }
    assert_eq!(next, [50_000; 4]);
}

#[test]
fn very_long_lines_stay_whole() {
    let job = r"for _ in 1 2; do head -c 1000000 /dev/zero | tr '\0' $PMI_RANK; echo; done";
    let printed = run(&mut script(3, job)).succeeded();
    let expected = ["0", "0", "1", "1", "2", "2"].map(|digit| digit.repeat(1_000_000));
    assert!(sorted_lines(&printed) == expected);
}

#[test]
fn lines_written_in_slow_pieces_stay_whole() {
    let job = "printf 'rank '; barrier; sleep 0.3; echo $PMI_RANK";
    let printed = run(&mut script(3, job)).succeeded();
    assert_eq!(sorted_lines(&printed), ["rank 0", "rank 1", "rank 2"]);
}

#[test]
fn binary_output_is_unchanged() {
    let job = r#"$WEFT run -n 2 sh -c '[ $PMI_RANK = 0 ] || cat "$WEFT"' | cmp - "$WEFT""#;
    run(&mut shell(job)).succeeded();
}

#[test]
fn a_prompt_appears_before_its_answer_is_given() {
    let text = r#"rank 0 && printf 'name? ' && read -r name && echo "hello $name"; barrier"#;
    let mut job = Job::start(script(2, text).stdin(Stdio::piped()));
    let mut prompt = [0; 6];
    job.stdout.as_mut().unwrap().read_exact(&mut prompt).unwrap();
    assert_eq!(&prompt, b"name? ");
    job.child.stdin.take().unwrap().write_all(b"weft\n").unwrap();
    assert_eq!(job.finish().succeeded(), "hello weft\n");
}

#[test]
fn an_unfinished_line_cannot_deadlock_the_job() {
    let job = "rank 0 && printf wait; barrier; rank 1 && sleep 0.2 && seq 100000; barrier";
    assert_eq!(run(&mut script(2, job)).succeeded().lines().count(), 100_000);
}

#[test]
fn the_two_streams_stay_apart_or_in_order() {
    let job = "$WEFT run -n 1 sh -c 'echo 1; echo 2 >&2; echo 3'";
    let apart = run(&mut shell(job));
    assert_eq!([apart.stdout, apart.stderr], ["1\n3\n", "2\n"]);
    assert_eq!(run(&mut shell(&format!("{job} 2>&1"))).succeeded(), "1\n2\n3\n");
}

#[test]
fn a_filter_that_outlives_its_rank_is_heard() {
    let job = "exec > >(sleep 0.1; cat); echo late";
    assert_eq!(run(&mut script(2, job)).succeeded(), "late\nlate\n");
}

#[test]
fn a_stuck_reader_holds_back_the_ranks_but_not_pmi_or_a_failure() {
    let text = "init; rank 0 && { yes & sleep 0.5; }; barrier; rank 1 && kill -9 $$; sleep 100";
    let mut job = Job::start(&mut script(2, text));
    let mut message = String::new();
    let mut stderr = BufReader::new(job.child.stderr.take().unwrap());
    stderr.read_line(&mut message).unwrap();
    assert_eq!(message, "weft: rank 1 was killed by signal 9 (SIGKILL)\n");
    let outcome = job.finish();
    assert_eq!(outcome.status, Some(137));
    assert!((1..4 << 20).contains(&outcome.stdout.len()));
}

#[test]
fn a_reader_that_leaves_ends_the_job_quietly() {
    let job = "$WEFT run -n 3 yes | head -n 1; echo ${PIPESTATUS[0]}";
    assert_eq!(run(&mut shell(job)).succeeded(), "y\n141\n");
}

#[test]
fn output_that_cannot_be_written_fails_the_job() {
    for program in ["echo lost", "yes"] {
        let job = format!("$WEFT run -n 2 {program} >/dev/full");
        run(&mut shell(&job)).failed(1, "cannot write the job's output");
    }
}

#[test]
fn closed_streams_do_no_harm() {
    run(&mut shell("$WEFT run -n 2 sh -c 'cat; echo gone' <&- >&-")).succeeded();
}
