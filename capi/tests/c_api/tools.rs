//! The header, the compiler wrappers, the installer and the profiling interface.

use std::fs;
use std::process::Command;

use libtest_mimic::Trial;

use crate::tree::{INSTALLED, Tree, installer, succeed};

pub fn trials() -> Vec<Trial> {
    let mut trials = crate::trials![
        the_header_is_clean_in_every_c_standard,
        a_program_without_a_launcher_is_one_rank,
        a_linked_profiler_sees_only_the_users_calls,
        a_preloaded_profiler_sees_only_the_users_calls,
        the_wrapper_links_only_when_asked_to,
        preloading_keeps_the_standard_abi,
        a_program_for_debians_mpich_runs,
        a_program_for_open_mpi_is_refused,
        a_staged_tree_works_after_a_move_to_an_awkward_path,
    ];
    let missing = Command::new("c++").arg("--version").output().is_err();
    if missing {
        eprintln!("the C++ tests are not run: there is no c++");
    }
    let cxx = crate::trials![the_header_is_clean_in_cxx, an_error_handler_may_throw];
    trials.extend(cxx.into_iter().map(|trial| trial.with_ignored_flag(missing)));
    trials
}

fn check_syntax(wrapper: &str, flags: &[&str]) {
    let strict = ["-fsyntax-only", "-Wall", "-Wextra", "-Wundef", "-pedantic", "-Werror"];
    succeed(INSTALLED.command(wrapper).args(strict).args(flags).arg("programs/ring.c"));
}

fn the_header_is_clean_in_every_c_standard() {
    for standard in ["-std=c89", "-std=c99", "-std=c11", "-std=c2x"] {
        check_syntax("mpicc", &[standard, "-Wstrict-prototypes"]);
    }
}

fn the_header_is_clean_in_cxx() {
    for standard in ["-std=c++98", "-std=c++17"] {
        check_syntax("mpicxx", &[standard, "-Wold-style-cast", "-xc++"]);
    }
}

fn an_error_handler_may_throw() {
    let program = INSTALLED.compile_with("mpicxx", &["programs/throwing.cc"]);
    assert_eq!(succeed(&mut INSTALLED.job("1", &program)), "caught\n");
}

fn a_program_without_a_launcher_is_one_rank() {
    let ring = INSTALLED.compile(&["programs/ring.c"]);
    assert_eq!(succeed(Command::new(&ring.path).env_clear()), "heard 0\n");
}

const PROFILED: &str = "heard 0\n1 sends, 0 waits\n";

fn a_linked_profiler_sees_only_the_users_calls() {
    let ring = INSTALLED.compile(&["programs/ring.c", "programs/profiler.c"]);
    assert_eq!(succeed(&mut INSTALLED.job("1", &ring)), PROFILED);
}

fn a_preloaded_profiler_sees_only_the_users_calls() {
    let ring = INSTALLED.compile(&["programs/ring.c"]);
    let profiler = INSTALLED.compile(&["-shared", "-fPIC", "programs/profiler.c"]);
    // By a relative path, since LD_PRELOAD splits at spaces.
    let mut run = Command::new(&ring.path);
    run.current_dir(profiler.path.parent().unwrap()).env_clear().env("LD_PRELOAD", "./program");
    assert_eq!(succeed(&mut run), PROFILED);
}

fn preloading_keeps_the_standard_abi() {
    let ring = INSTALLED.compile(&["programs/ring.c"]);
    let mut job = INSTALLED.command("mpiexec");
    assert_eq!(succeed(job.args(["--preload", "-n", "2"]).arg(&ring.path)), "heard 1\n");
}

fn a_program_for_debians_mpich_runs() {
    let scratch = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let program = scratch.path().join("version");
    let compile = || {
        let mut cc = Command::new("cc");
        cc.current_dir(&scratch).arg(format!("{}/programs/version.c", crate::tree::TESTS));
        cc
    };
    for name in ["libmpich.so.12", "libmpichfort.so.12"] {
        let soname = format!("-Wl,-soname,{name}");
        succeed(compile().args(["-DLIBRARY", "-shared", "-fPIC", &soname, "-o", "other.so"]));
        succeed(compile().args(["other.so", "-o", "version"]));

        let by_path =
            succeed(Command::new(&program).env("LD_LIBRARY_PATH", INSTALLED.0.join("lib")));
        assert!(by_path.starts_with("Weft"), "{name}: {by_path}");
        let mut job = INSTALLED.command("mpiexec");
        assert_eq!(succeed(job.args(["--preload", "-n", "1"]).arg(&program)), by_path);
    }
}

fn a_program_for_open_mpi_is_refused() {
    let library =
        INSTALLED.compile(&["-shared", "-fPIC", "-Wl,-soname,libmpi.so.40", "programs/profiler.c"]);
    let ring = INSTALLED.compile(&["programs/ring.c", library.path.to_str().unwrap()]);
    let output = INSTALLED.job("2", &ring).output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(126), "{message}");
    assert!(message.contains("Open MPI's own ABI; rebuild it"), "{message}");
}

fn the_wrapper_links_only_when_asked_to() {
    let ask =
        |words: &[&str]| succeed(INSTALLED.command("mpicc").env("WEFT_CC", "echo cc").args(words));
    for words in [&["a.c"][..], &["-show"], &["-showme:link"], &["-link_info"]] {
        assert!(ask(words).ends_with(" -lmpi_abi\n"), "{words:?}");
    }
    for words in
        [&["-c", "a.c"][..], &["a.c", "-E"], &["-v"], &["-show", "-c"], &["--showme:compile"]]
    {
        let line = ask(words);
        assert!(line.contains("/include") && !line.contains("-lmpi_abi"), "{words:?}: {line}");
    }
    assert!(ask(&["-show"]).starts_with("echo cc -I"));
}

fn a_staged_tree_works_after_a_move_to_an_awkward_path() {
    let scratch = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    succeed(
        installer().env("DESTDIR", scratch.path().join("a stage")).env("PREFIX", "/opt/my weft"),
    );
    let moved = Tree(scratch.path().join("it's \"here\", (now) *"));
    fs::rename(scratch.path().join("a stage/opt/my weft"), &moved.0).unwrap();
    let ring = moved.compile(&["programs/ring.c"]);
    assert_eq!(succeed(&mut moved.job("3", &ring)), "heard 2\n");

    // What `-show` prints is a command that does the same.
    let line =
        succeed(moved.command("mpicc").args(["-show", "programs/ring.c", "-o"]).arg(&ring.path));
    fs::remove_file(&ring.path).unwrap();
    succeed(Command::new("sh").current_dir(crate::tree::TESTS).args(["-c", &line]));
    assert_eq!(succeed(moved.command("mpirun").args(["-np", "2"]).arg(&ring.path)), "heard 1\n");
}
