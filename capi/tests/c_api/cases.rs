//! Runs each `tests/cases/*.c`, which prints nothing and exits with 0 when all is well.
//!
//! A case begins with `// ranks: 1 2`, the job sizes to try, and may add `// memory: 9G`.

use std::fs;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use libtest_mimic::Trial;

use crate::tree::{INSTALLED, TESTS, succeed};

/// Held by a case that needs gigabytes.
static MEMORY: Mutex<()> = Mutex::new(());

pub fn trials() -> Vec<Trial> {
    let entries = fs::read_dir(Path::new(TESTS).join("cases")).unwrap();
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "c"));
    paths.sort();
    paths.iter().map(|path| trial(path)).collect()
}

fn trial(path: &Path) -> Trial {
    let name = path.file_stem().unwrap().to_str().unwrap().to_owned();
    let source = fs::read_to_string(path).unwrap();
    let field = |prefix| source.lines().find_map(|line| line.strip_prefix(prefix));
    let ranks = field("// ranks: ").expect("a case names its job sizes").to_owned();
    let gib: u64 =
        field("// memory: ").map_or(0, |text| text.trim_end_matches('G').parse().unwrap());
    let too_big = gib > available_gib();
    if too_big {
        eprintln!(
            "{name} is not run: it needs {gib} GiB of memory, and {} are free",
            available_gib()
        );
    }
    let trial = Trial::test(format!("cases::{name}"), move || {
        let program = INSTALLED.compile(&[&format!("cases/{name}.c")]);
        let _alone = (gib > 0).then(|| MEMORY.lock().unwrap_or_else(PoisonError::into_inner));
        for ranks in ranks.split_whitespace() {
            assert_eq!(succeed(&mut INSTALLED.job(ranks, &program)), "");
        }
        Ok(())
    });
    trial.with_ignored_flag(too_big)
}

/// The machine's free memory, or the container's limit if that is less.
fn available_gib() -> u64 {
    let meminfo = fs::read_to_string("/proc/meminfo").unwrap();
    let line = meminfo.lines().find_map(|line| line.strip_prefix("MemAvailable:")).unwrap();
    let kib: u64 = line.trim_end_matches("kB").trim().parse().unwrap();
    let limit = fs::read_to_string("/sys/fs/cgroup/memory.max").unwrap_or_default();
    (kib << 10).min(limit.trim().parse().unwrap_or(u64::MAX)) >> 30
}
