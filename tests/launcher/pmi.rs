//! `weft::boot` under the launcher. A test here is also the program of its own ranks.

use std::process::Command;

use weft::boot::{self, Error};

use crate::harness::*;

/// What the ranks of a test are to do, if this process is one.
fn role() -> Option<String> {
    std::env::var("TEST_ROLE").ok()
}

/// A job whose ranks run a script, in which `this ROLE` runs the calling test in that role.
fn job_of_this_test(ranks: u32, text: &str) -> Command {
    let this = r#"this() { TEST_ROLE=$1 "$TEST_BINARY" --exact "$TEST_NAME" --nocapture -q; }"#;
    let mut command = script(ranks, &format!("{this}\n{text}"));
    command.env("TEST_BINARY", std::env::current_exe().unwrap());
    command.env("TEST_NAME", std::thread::current().name().unwrap());
    command
}

#[test]
fn addresses_of_any_length_and_content_are_exchanged() {
    if role().is_none() {
        let printed = run(&mut job_of_this_test(4, "this first && this second")).succeeded();
        return assert_eq!(printed.matches("checked 4 addresses").count(), 8);
    }
    let mut boot = boot::from_environment().unwrap();
    assert!(matches!(boot::from_environment(), Err(Error::AlreadyJoined)));
    assert!(matches!(boot.address_of(0), Err(Error::NoAddress(0))));
    for round in 0..2 {
        let address = |rank: u32| -> String {
            let printable = (' '..='~').cycle().skip(round + role().unwrap().len());
            printable.take([0, 1, 700, 20_000][rank as usize]).collect()
        };
        boot.exchange(&address(boot.rank())).unwrap();
        for rank in 0..boot.size() {
            assert_eq!(boot.address_of(rank).unwrap(), address(rank));
        }
    }
    assert!(matches!(boot.address_of(4), Err(Error::NoAddress(4))));
    assert_eq!(boot.app_number(), 0);
    boot.finalize().unwrap();
    println!("checked {} addresses", boot.size());
}

#[test]
fn abort_sets_the_status_and_lets_the_rank_finish_printing() {
    if role().is_none() {
        let outcome = run(&mut job_of_this_test(3, "this rank"));
        let printed = outcome.failed(23, "rank 1 aborted the job with code 23: x = 1; y");
        return assert!(printed.contains("last words"));
    }
    let mut boot = boot::from_environment().unwrap();
    boot.exchange("").unwrap();
    if boot.rank() == 1 {
        boot.abort(23, "x = 1;\ny");
        std::thread::sleep(std::time::Duration::from_millis(50));
        println!("last words");
        std::process::exit(23);
    }
    let _ = boot.exchange("");
}

#[test]
fn a_program_that_a_rank_starts_is_a_job_of_its_own() {
    let Some(role) = role() else {
        let printed = run(&mut job_of_this_test(2, "this rank")).succeeded();
        return assert_eq!(printed.matches("child of size 1").count(), 2);
    };
    let mut boot = boot::from_environment().unwrap();
    println!("{role} of size {}", boot.size());
    if role == "rank" {
        // The child finds an unrelated descriptor at the number in PMI_FD.
        let text = r#"eval "exec $PMI_FD>&2"; TEST_ROLE=child exec "$@""#;
        let mut child = Command::new("bash");
        child.args(["-c", text, "bash"]).args(std::env::args_os());
        assert!(child.status().unwrap().success());
    }
    boot.finalize().unwrap();
}

#[test]
fn a_rank_that_lost_its_socket_or_its_number_does_not_run_alone() {
    if role().is_some() {
        return println!("{}", boot::from_environment().err().unwrap());
    }
    for (text, expected) in [
        ("exec {PMI_FD}>&-", "does not lead to a launcher"),
        (r#"eval "exec $PMI_FD>&2""#, "does not lead to a launcher"),
        ("PMI_FD=x", "PMI_FD is \"x\""),
        ("PMI_RANK=1", "not below PMI_SIZE"),
        ("unset PMI_SIZE", "PMI_SIZE is not"),
    ] {
        let printed = run(&mut job_of_this_test(1, &format!("{text}; this rank"))).succeeded();
        assert!(printed.contains(expected), "{printed}");
    }
}

#[test]
fn the_server_answers_what_other_clients_ask() {
    let text = r#"init; ask() { pmi "$@"; rank 0 && echo "$reply"; }
        ask get_maxes; ask get_universe_size; ask get kvsname=any key=PMI_process_mapping
        ask get kvsname=any key=absent; ask put kvsname=any key=only; finalize"#;
    let expected = "cmd=maxes rc=0 kvsname_max=256 keylen_max=64 vallen_max=1024
cmd=universe_size rc=0 size=2
cmd=get_result rc=0 value=(vector,(0,1,2))
cmd=get_result rc=-1 msg=key_not_found
cmd=put_result rc=-1 msg=missing_field
";
    assert_eq!(run(&mut script(2, text)).succeeded(), expected);
}
