//! What the user reads when a C program hangs, and that one that only seems to is left alone.

use std::os::fd::AsRawFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Output, Stdio};
use std::sync::{LazyLock, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use libtest_mimic::Trial;
use tempfile::TempDir;

use crate::tree::{INSTALLED, Program, succeed};

/// Short enough that the detector would act several times over while a scene dawdles.
const DEADLOCK: &str = "WEFT_DEADLOCK=250ms";
const AT_ONCE: usize = 8;

static PROGRAM: LazyLock<Program> = LazyLock::new(|| INSTALLED.compile(&["programs/hangs.c"]));

pub fn trials() -> Vec<Trial> {
    crate::trials![
        deadlocks_are_explained,
        jobs_that_can_go_on_do,
        status_shows_what_each_rank_does,
        a_report_on_256_ranks_fits_on_a_screen,
        a_time_limit_ends_the_job_with_a_report,
        ranks_keep_the_time_themselves_under_another_launcher,
        status_is_for_the_owner_and_has_json,
    ]
}

/// An entry of `programs/hangs.txt`.
struct Scene {
    name: &'static str,
    ranks: &'static str,
    settings: Vec<&'static str>,
    lines: Vec<&'static str>,
}

impl Scene {
    fn new(name: &'static str, ranks: &'static str, lines: &[&'static str]) -> Self {
        Self { name, ranks, settings: Vec::new(), lines: lines.into() }
    }

    /// Tries each with this outcome, several at once.
    fn try_all(outcome: &str, attempt: fn(&Self)) {
        let mut scenes = Vec::new();
        let mut lines = include_str!("../programs/hangs.txt").lines().peekable();
        while let Some(heading) = lines.find_map(|line| line.strip_prefix(outcome)) {
            let words: Vec<_> = heading.split_whitespace().collect();
            let report = std::iter::from_fn(|| lines.next_if(|line| line.starts_with(' ')));
            let (settings, lines) = (words[2..].into(), report.map(str::trim).collect());
            scenes.push(Self { name: words[0], ranks: words[1], settings, lines });
        }
        assert!(!scenes.is_empty());
        let scenes = Mutex::new(scenes);
        let next = || scenes.lock().unwrap().pop();
        thread::scope(|scope| {
            for _ in 0..AT_ONCE {
                scope.spawn(|| std::iter::from_fn(next).for_each(|scene| attempt(&scene)));
            }
        });
    }

    fn start(&self, options: &[&str]) -> Job {
        let directory = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let mut command = Command::new(INSTALLED.0.join("bin/mpiexec"));
        for setting in [DEADLOCK].iter().chain(&self.settings) {
            command.envs(setting.split_once('='));
        }
        command.args(["--timeout", "100", "-n", self.ranks]).args(options);
        command.arg(&PROGRAM.path).arg(self.name).current_dir(&directory);
        command.env_remove("LD_LIBRARY_PATH").stdin(Stdio::null()).stderr(Stdio::piped());
        Job { launcher: Some(command.spawn().unwrap()), _directory: directory }
    }

    fn is_told_by(&self, report: &str) -> bool {
        let squeeze = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
        self.lines.iter().all(|pattern| report.lines().any(|line| fits(pattern, &squeeze(line))))
    }

    /// Gives what the job printed.
    fn assert_ends_with(&self, status: i32, options: &[&str]) -> String {
        let output = self.start(options).finish();
        let errors = String::from_utf8(output.stderr).unwrap();
        let is_right = output.status.code() == Some(status) && self.is_told_by(&errors);
        assert!(
            is_right,
            "{}: {}, expected {:#?} in\n{errors}",
            self.name, output.status, self.lines
        );
        errors
    }

    fn await_status(&self, job: &Job) {
        let deadline = Instant::now() + Duration::from_secs(30);
        loop {
            thread::sleep(Duration::from_millis(250));
            let Output { stdout, stderr, .. } = job.status(&[]).output().unwrap();
            let report = String::from_utf8([stdout, stderr].concat()).unwrap();
            if self.is_told_by(&report) {
                return;
            }
            assert!(Instant::now() < deadline, "{}: no {:#?} in\n{report}", self.name, self.lines);
        }
    }
}

fn fits(pattern: &str, text: &str) -> bool {
    let Some((start, pattern)) = pattern.split_once('*') else { return pattern == text };
    let Some(rest) = text.strip_prefix(start) else { return false };
    (0..=rest.len()).any(|skipped| rest.get(skipped..).is_some_and(|rest| fits(pattern, rest)))
}

/// Its ranks end with its launcher.
struct Job {
    launcher: Option<Child>,
    _directory: TempDir,
}

impl Job {
    fn id(&self) -> String {
        self.launcher.as_ref().unwrap().id().to_string()
    }

    fn status(&self, options: &[&str]) -> Command {
        let mut command = INSTALLED.command("weft");
        command.arg("status").args(options).arg(self.id());
        command
    }

    fn finish(mut self) -> Output {
        self.launcher.take().unwrap().wait_with_output().unwrap()
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        let _ = self.launcher.take().map(|mut launcher| (launcher.kill(), launcher.wait()));
    }
}

fn deadlocks_are_explained() {
    Scene::try_all("deadlock ", |scene| {
        let errors = scene.assert_ends_with(1, &[]);
        assert!(errors.contains("ended by a deadlock"), "{errors}");
    });
}

fn jobs_that_can_go_on_do() {
    Scene::try_all("finishes ", |scene| drop(scene.assert_ends_with(0, &[])));
}

fn status_shows_what_each_rank_does() {
    Scene::try_all("lingers ", |scene| {
        let job = scene.start(&[]);
        scene.await_status(&job);
        // Time for the detector to act wrongly.
        thread::sleep(Duration::from_millis(400));
        scene.await_status(&job);
    });
}

fn a_report_on_256_ranks_fits_on_a_screen() {
    let lines = [
        "ranks 0-255 MPI_Recv(source rank+1, tag rank) on MPI_COMM_WORLD, * s",
        "deadlock: 0 -> 1 -> 2 -> ... -> 255 -> 0 (256 ranks)",
    ];
    let mut scene = Scene::new("ring", "256", &lines);
    scene.settings.push("WEFT_DEADLOCK=3s");
    let errors = scene.assert_ends_with(1, &[]);
    assert!(errors.lines().count() == 4 && errors.lines().all(|it| it.len() <= 80), "{errors}");

    // No two ranks do the same, and most lines wrap.
    (scene.name, scene.lines) = ("chaos", vec!["ranks * other things; *", "deadlock: *"]);
    let errors = scene.assert_ends_with(1, &[]);
    assert!(errors.lines().map(|it| it.len().div_ceil(80)).sum::<usize>() < 24, "{errors}");
}

fn a_time_limit_ends_the_job_with_a_report() {
    let lines = ["weft: the job has run out of time", "rank* *", "weft: * time limit of 700ms"];
    Scene::new("some_stuck", "3", &lines).assert_ends_with(124, &["--timeout", "0.7"]);
    let mut sleeper = INSTALLED.command("mpiexec");
    let output = sleeper.env("WEFT_TIMEOUT", "200ms").args(["-n", "2", "sleep", "60"]).output();
    assert_eq!(output.unwrap().status.code(), Some(124));
}

/// The launcher does not see a variable that a wrapper sets.
fn ranks_keep_the_time_themselves_under_another_launcher() {
    let heading = "weft: the job has reached its limit of 1s (WEFT_TIMEOUT)";
    let scenes = [
        Scene::new("some_stuck", "3", &[heading, "rank 2 *(pid * on *)", "rank* *MPI_Recv*"]),
        Scene::new("computing", "3", &[heading, "ranks 0-2 outside MPI*"]),
        Scene::new("left_running", "2", &[heading, "rank 1 finalized, and still running *"]),
        Scene::new("late_init", "3", &[heading, "rank* MPI_Init *", "rank 1 not seen"]),
    ];
    let attempt = |scene: &Scene| {
        let errors = scene.assert_ends_with(124, &["env", "WEFT_TIMEOUT=1"]);
        assert_eq!(errors.matches("WEFT_TIMEOUT").count(), 1, "{errors}");
    };
    thread::scope(|scope| scenes.iter().for_each(|scene| drop(scope.spawn(|| attempt(scene)))));
}

fn status_is_for_the_owner_and_has_json() {
    let mut scene = Scene::new("tags", "2", &["deadlock: 0 -> 1 -> 0"]);
    scene.settings.push("WEFT_DEADLOCK=off");
    let jobs = [scene.start(&[]), scene.start(&[])];
    jobs.iter().for_each(|job| scene.await_status(job));

    let list = succeed(INSTALLED.command("weft").arg("status"));
    for job in &jobs {
        assert!(
            list.lines().any(|line| fits(&format!("{} * 2  program", job.id()), line)),
            "{list}"
        );
    }

    let json: serde_json::Value =
        serde_json::from_str(&succeed(&mut jobs[0].status(&["--json"]))).unwrap();
    assert_eq!((&json["deadlock"], &json["cycle"]), (&true.into(), &[0, 1].into()));
    let (call, unmatched) = (&json["ranks"][1]["calls"][0], &json["ranks"][1]["unmatched"][0]);
    assert_eq!((&call["call"], &call["waiting_for"]), (&"MPI_Recv".into(), &[0].into()));
    assert_eq!((&call["operations"][0]["tag"], &unmatched["bytes"]), (&7.into(), &12.into()));
    let by_rank =
        succeed(INSTALLED.command("weft").args(["status", &json["ranks"][1]["pid"].to_string()]));
    assert!(by_rank.starts_with(&format!("job {}: program, 2 ranks", jobs[0].id())), "{by_rank}");

    // Through its descriptor, since another user may not be able to reach it by name.
    let mut stranger = Command::new("/proc/self/fd/0");
    stranger.arg0("weft").stdin(std::fs::File::open(INSTALLED.0.join("bin/weft")).unwrap());
    match stranger.args(["status", &jobs[0].id()]).uid(65534).current_dir("/").output() {
        Ok(output) => {
            assert!(!launchers_answer(&jobs[0], 0).is_empty());
            assert!(launchers_answer(&jobs[0], 65534).is_empty());
            let errors = String::from_utf8(output.stderr).unwrap();
            assert!(output.stdout.is_empty() && errors.contains("a job of yours"), "{errors}");
        }
        Err(error) => eprintln!("not tried as another user, which needs root: {error}"),
    }
}

/// What a user hears who calls the launcher's socket, whose name is no secret.
#[allow(unsafe_code)]
fn launchers_answer(job: &Job, user: u32) -> Vec<u8> {
    let is_notice = |path: &std::path::PathBuf| {
        path.read_link().is_ok_and(|it| it.to_string_lossy().starts_with("/memfd:weft-job"))
    };
    let descriptors = std::fs::read_dir(format!("/proc/{}/fd", job.id())).unwrap();
    let notice = descriptors.flatten().map(|it| it.path()).find(is_notice).unwrap();
    let notice: serde_json::Value =
        serde_json::from_slice(&std::fs::read(notice).unwrap()).unwrap();
    let address = SocketAddr::from_abstract_name(notice["socket"].as_str().unwrap()).unwrap();
    let mut listener = Command::new("/bin/cat");
    // SAFETY: these are plain system calls, which allocate nothing.
    unsafe {
        listener.pre_exec(move || {
            let launcher = UnixStream::connect_addr(&address)?;
            libc::dup2(launcher.as_raw_fd(), 0);
            Ok(())
        })
    };
    let output = listener.uid(user).current_dir("/").output().unwrap();
    assert!(output.status.success(), "{output:?}");
    output.stdout
}
