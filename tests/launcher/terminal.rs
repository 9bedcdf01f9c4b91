//! A job at a terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::FromRawFd;
use std::ptr::{null, null_mut};

use crate::harness::*;
use crate::hosts::with_ssh;

/// The user's end of a new terminal, and the program's.
fn open_terminal() -> (File, File) {
    let (mut user, mut program) = (0, 0);
    // SAFETY: the two pointers are writable, the rest may be null, and the descriptors are new.
    unsafe {
        assert_eq!(libc::openpty(&mut user, &mut program, null_mut(), null(), null()), 0);
        (File::from_raw_fd(user), File::from_raw_fd(program))
    }
}

#[test]
fn typed_input_reaches_rank_zero_up_to_its_end() {
    let (mut user, program) = open_terminal();
    let job = Job::start(weft_run(&["-n", "2", "cat"]).stdin(program));
    user.write_all(b"one\ntwo\n\x04").unwrap();
    assert_eq!(job.finish().succeeded(), "one\ntwo\n");
}

#[test]
fn ranks_see_a_terminal_where_the_user_does() {
    let (mut user, program) = open_terminal();
    let text = "[ -t 1 ] && [ ! -t 2 ] && echo yes || echo no!";
    run(script(2, text).stdout(program.try_clone().unwrap())).succeeded();
    // So that the read below returns even if the job printed nothing.
    (&program).write_all(b"..........").unwrap();
    let mut shown = [0; 10];
    user.read_exact(&mut shown).unwrap();
    assert_eq!(&shown, b"yes\r\nyes\r\n");
}

#[test]
fn ranks_see_a_terminal_on_the_oldest_kernel() {
    crate::linux_3_10::run(ranks_see_a_terminal_where_the_user_does);
}

#[test]
fn a_password_may_take_longer_than_the_timeout() {
    let (mut user, program) = open_terminal();
    let mut command = shell("setsid --ctty --wait $WEFT run --host asking head -1");
    let job = Job::start(with_ssh(&mut command).env("WEFT_CONNECT_TIMEOUT", "2s").stdin(program));
    std::thread::sleep(std::time::Duration::from_secs(3));
    user.write_all(b"secret\ninput\n").unwrap();
    assert_eq!(job.finish().succeeded(), "input\n");
}
