//! What the user reads when a C program ends badly.

use libtest_mimic::Trial;

use crate::tree::INSTALLED;

pub fn trials() -> Vec<Trial> {
    crate::trials![
        a_fatal_error_says_who_what_and_why,
        abort_ends_the_job_with_its_code,
        a_killed_rank_is_named_in_one_line,
        a_call_outside_init_and_finalize_is_explained,
        a_failure_in_init_names_the_rank_and_tells_the_launcher,
    ]
}

struct Ending {
    code: Option<i32>,
    output: String,
    errors: String,
}

impl Ending {
    fn of(how: &str) -> Self {
        let program = INSTALLED.compile(&["programs/ending.c"]);
        let result = INSTALLED.job("2", &program).arg(how).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            code: result.status.code(),
            output: text(result.stdout),
            errors: text(result.stderr),
        }
    }

    fn assert_the_only_line_has(&self, words: &[&str]) {
        self.assert_a_line_has(words);
        assert_eq!(self.errors.lines().count(), 1, "{}", self.errors);
    }

    fn assert_a_line_has(&self, words: &[&str]) {
        let found = self.errors.lines().any(|line| words.iter().all(|word| line.contains(word)));
        assert!(found && !self.errors.contains("panicked"), "no {words:?} in:\n{}", self.errors);
    }
}

fn a_fatal_error_says_who_what_and_why() {
    let ending = Ending::of("error");
    ending.assert_the_only_line_has(&["rank 1", "MPI_Send", "MPI_ERR_RANK", "99"]);
    assert_eq!((ending.code, ending.output.trim()), (Some(6), "last words"));
}

fn abort_ends_the_job_with_its_code() {
    let ending = Ending::of("abort");
    ending.assert_the_only_line_has(&["rank 1", "23"]);
    assert_eq!((ending.code, ending.output.trim()), (Some(23), "last words"));
}

fn a_killed_rank_is_named_in_one_line() {
    let ending = Ending::of("kill");
    ending.assert_the_only_line_has(&["rank 1", "SIGKILL"]);
    assert_eq!(ending.code, Some(137));
}

fn a_call_outside_init_and_finalize_is_explained() {
    for (how, words) in [
        ("early", ["MPI_Comm_rank", "before MPI_Init"]),
        ("late", ["MPI_Barrier", "after MPI_Finalize"]),
    ] {
        let ending = Ending::of(how);
        ending.assert_a_line_has(&words);
        assert_eq!(ending.code, Some(16));
    }
}

fn a_failure_in_init_names_the_rank_and_tells_the_launcher() {
    let program = INSTALLED.compile(&["programs/ending.c"]);
    // The wrapper hides the rank's exit, as a launcher that ignores exits would.
    let wrapper = r#"[ "$PMI_RANK" = 1 ] && export WEFT_IFACE=none0; "$0" error; exec sleep 20"#;
    let mut job = INSTALLED.command("mpiexec");
    let result = job.args(["-n", "2", "sh", "-c", wrapper]).arg(&program.path).output().unwrap();
    let errors = String::from_utf8(result.stderr).unwrap();
    let ending = Ending { code: result.status.code(), output: String::new(), errors };
    ending.assert_the_only_line_has(&["rank 1", "MPI_Init", "WEFT_IFACE=none0"]);
    assert_eq!(ending.code, Some(16));
}
