//! Options, finding the program, and what each rank is given.

use std::os::unix::fs::symlink;

use crate::harness::*;

#[test]
fn the_universe_has_room_for_every_slot() {
    let mut job = weft_run(&["-H", "localhost:5", "-n", "1", "printenv", "MPIEXEC_UNIVERSE_SIZE"]);
    assert_eq!(run(job.env_remove("MPIEXEC_UNIVERSE_SIZE")).succeeded(), "5\n");
    assert_eq!(run(job.env("MPIEXEC_UNIVERSE_SIZE", "9")).succeeded(), "9\n");
    let mut full = weft_run(&["-H", "localhost:1", "printenv", "MPIEXEC_UNIVERSE_SIZE"]);
    assert_eq!(run(full.env_remove("MPIEXEC_UNIVERSE_SIZE")).succeeded(), "2\n");
}

#[test]
fn every_name_and_spelling_starts_the_ranks() {
    let directory = tempfile::tempdir().unwrap();
    for name in ["mpiexec", "mpirun"] {
        let path = directory.path().join(name);
        symlink(WEFT, &path).unwrap();
        for options in ["-n 3", "--n 3", "-np 3", "--np=3", "-n3", "-oversubscribe -n 3 --"] {
            let mut command = piped(&path);
            command.args(options.split(' ')).args(["printenv", "PMI_RANK"]);
            assert_eq!(sorted_lines(&run(&mut command).succeeded()), ["0", "1", "2"]);
        }
    }
}

#[test]
fn the_programs_arguments_arrive_unchanged() {
    let arguments = ["-np", "1", "printf", "[%s]", "-np", "--help", "--", "a $b", ""];
    let printed = run(&mut weft_run(&arguments)).succeeded();
    assert_eq!(printed, "[-np][--help][--][a $b][]");
}

#[test]
fn a_bad_command_line_gets_one_line() {
    for count in ["0", "-1", "two", "99999999999"] {
        run(&mut weft_run(&["-n", count, "true"])).failed(2, "from 1 to");
    }
    run(&mut weft_run(&["-n", "2"])).failed(2, "PROGRAM");
    run(&mut weft_run(&["-report-binding", "true"])).failed(2, "--report-bindings");
}

#[test]
fn a_program_that_cannot_run_gets_one_line() {
    let directory = tempfile::tempdir().unwrap();
    // Written by a shell: a file that this process had open might be busy in another test's child.
    let files = r"echo '#!/bin/sh' >plain; echo '#!/no/such/shell' >orphan
        printf '#!/bin/sh\r\n' >crlf; chmod +x orphan crlf";
    run(shell(files).current_dir(&directory)).succeeded();
    for (program, status, text) in [
        ("no-such-program", 127, "no such program"),
        ("./no-such-program", 127, "no such file"),
        ("./plain", 126, "not executable"),
        ("./", 126, "directory"),
        ("./orphan", 127, "/no/such/shell"),
        ("./crlf", 127, "CRLF"),
    ] {
        run(weft_run(&["-n", "4", program]).current_dir(&directory)).failed(status, text);
    }
}

#[test]
fn a_program_in_the_current_directory_needs_no_path() {
    let directory = tempfile::tempdir().unwrap();
    symlink(WEFT, directory.path().join("a.out")).unwrap();
    let mut command = weft_run(&["-n", "1", "a.out", "--version"]);
    assert!(run(command.current_dir(&directory)).succeeded().starts_with("weft "));
}

#[test]
fn ranks_that_fit_get_disjoint_cpus_and_the_rest_get_all() {
    let mask = rustix::thread::sched_getaffinity(None).unwrap();
    let cpus: Vec<_> = (0..1024).filter(|&cpu| mask.is_set(cpu)).collect();
    let job = |ranks: usize| {
        let show = "sed -n 's/^Cpus_allowed_list:\t//p' /proc/self/status";
        let ranks = ranks.to_string();
        run(&mut weft_run(&["-n", &ranks, "--report-bindings", "sh", "-c", show]))
    };

    let fitting = job(cpus.len());
    let mut given: Vec<usize> = fitting.stdout.lines().map(|cpu| cpu.parse().unwrap()).collect();
    given.sort_unstable();
    assert_eq!(given, cpus);
    let first = format!("weft: rank 0 is bound to CPU {}\n", cpus[0]);
    assert!(fitting.stderr.contains(&first), "{fitting:?}");

    let crowded = job(cpus.len() + 1);
    assert_eq!(crowded.stdout, job(1).stdout.repeat(cpus.len() + 1));
    assert_eq!(crowded.stderr.matches("not bound").count(), cpus.len() + 1);
}

#[test]
fn the_default_count_follows_the_inherited_mask() {
    let mut one_cpu = rustix::thread::CpuSet::new();
    one_cpu.set(rustix::thread::sched_getcpu());
    let in_a_thread_of_its_own = std::thread::spawn(move || {
        rustix::thread::sched_setaffinity(None, &one_cpu).unwrap();
        run(&mut weft_run(&["printenv", "PMI_SIZE"])).succeeded()
    });
    assert_eq!(in_a_thread_of_its_own.join().unwrap(), "1\n");
}

#[test]
fn hundreds_of_ranks_pass_a_soft_descriptor_limit_and_keep_it() {
    let rank = r#"echo cmd=barrier_in >&$PMI_FD; read -u $PMI_FD; ulimit -Sn"#;
    let job = format!("ulimit -Sn 256; exec $WEFT run -n 300 bash -c '{rank}'");
    assert_eq!(run(&mut shell(&job)).succeeded(), "256\n".repeat(300));
    run(&mut shell("ulimit -n 256; exec $WEFT run -n 300 true")).failed(1, "ulimit -Hn");
}

#[test]
fn a_job_inside_a_job_has_its_own_variables() {
    let job = "$WEFT run -n 1 $WEFT run -n 2 env | grep ^PMI_SIZE=";
    assert_eq!(run(&mut shell(job)).succeeded(), "PMI_SIZE=2\nPMI_SIZE=2\n");
}

#[test]
fn only_rank_zero_reads_standard_input() {
    let job = r#"seq 200000 | $WEFT run -n 3 sh -c 'echo $PMI_RANK $(cksum)'; seq 200000 | cksum"#;
    let printed = run(&mut shell(job)).succeeded();
    let (ranks, whole) = printed.trim_end().rsplit_once('\n').unwrap();
    let expected = [&format!("0 {whole}"), "1 4294967295 0", "2 4294967295 0"];
    assert_eq!(sorted_lines(ranks), expected);
}

#[test]
fn input_that_rank_zero_does_not_read_is_left_for_the_next_command() {
    let job = "echo kept | { $WEFT run -n 2 true; cat; }";
    assert_eq!(run(&mut shell(job)).succeeded(), "kept\n");
}
