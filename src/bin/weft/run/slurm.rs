//! The Slurm allocation that the launcher was started in: its hosts, and how to reach them.

use std::env;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

/// Far above the largest Slurm cluster.
const MAX_HOSTS: usize = 1 << 20;
/// The longest name in DNS.
const MAX_NAME: usize = 255;

/// What `srun` would take from these suits the job's own tasks, and would give a helper too few
/// CPUs, or alter or divert its output.
const NOT_FOR_HELPERS: [&str; 14] = [
    "SLURM_CPUS_PER_TASK",
    "SLURM_DISTRIBUTION",
    "SLURM_EXACT",
    "SLURM_EXCLUSIVE",
    "SLURM_HOSTFILE",
    "SLURM_LABELIO",
    "SLURM_NTASKS_PER_NODE",
    "SLURM_STDINMODE",
    "SLURM_STDOUTMODE",
    "SLURM_TRES_PER_TASK",
    "SRUN_CPUS_PER_TASK",
    "SRUN_ERROR",
    "SRUN_INPUT",
    "SRUN_OUTPUT",
];

#[derive(Debug, PartialEq, Eq)]
pub struct Allocation {
    /// Slurm's name for each host, and its slots.
    pub hosts: Vec<(String, u32)>,
    /// How many tasks the job asked for.
    pub default_ranks: u32,
}

/// The allocation, if this process runs under `sbatch` or `salloc`.
pub fn allocation() -> Result<Option<Allocation>> {
    Allocation::read(|name| env::var(name).ok()).context("cannot read the Slurm allocation")
}

impl Allocation {
    /// An `srun` that runs one process on `host`, with all of the allocation's CPUs there, and
    /// passes its input and output on unchanged. The caller adds the program and its arguments.
    pub fn command(&self, host: &str) -> Command {
        let mut srun = Command::new("srun");
        srun.arg(format!("--nodelist={host}"));
        srun.args(["--nodes=1", "--ntasks=1", "--overlap", "--whole", "--cpu-bind=none"]);
        srun.args(["--mpi=none", "--unbuffered", "--quiet", "--export=ALL", "--job-name=weft"]);
        srun.arg("--");
        for name in NOT_FOR_HELPERS {
            srun.env_remove(name);
        }
        srun
    }

    fn read(variable: impl Fn(&str) -> Option<String>) -> Result<Option<Self>> {
        let (Some(_), Some(list)) = (variable("SLURM_JOB_ID"), variable("SLURM_JOB_NODELIST"))
        else {
            return Ok(None);
        };
        let names = host_names(&list).with_context(|| format!("SLURM_JOB_NODELIST is {list:?}"))?;
        let counts_in = |name: &str| -> Result<Vec<u32>> {
            let Some(text) = variable(name) else { return Ok(Vec::new()) };
            counts(&text).with_context(|| format!("{name} is {text:?}"))
        };

        let mut slots = counts_in("SLURM_TASKS_PER_NODE")?;
        let mut tasks = counts_in("SLURM_NTASKS")?.first().copied();
        // In a shell that `srun` started, those two describe the shell's step and not the job.
        if slots.len() != names.len() {
            let each = counts_in("SLURM_CPUS_PER_TASK")?.first().copied().unwrap_or(1);
            let cpus = counts_in("SLURM_JOB_CPUS_PER_NODE")?;
            slots = cpus.iter().map(|cpus| (cpus / each.max(1)).max(1)).collect();
            tasks = None;
        }
        ensure!(
            slots.len() == names.len(),
            "neither SLURM_TASKS_PER_NODE nor SLURM_JOB_CPUS_PER_NODE has a count for each of the \
             {} hosts in SLURM_JOB_NODELIST",
            names.len()
        );
        let all_slots = slots.iter().fold(0, |sum: u32, &more| sum.saturating_add(more));
        let default_ranks = tasks.unwrap_or(all_slots);
        ensure!(default_ranks > 0 && all_slots > 0, "it has no tasks");
        let hosts = names.into_iter().zip(slots).filter(|&(_, slots)| slots > 0).collect();
        Ok(Some(Self { hosts, default_ranks }))
    }
}

/// Expands a list such as `login,rack[1-2]n[08-10,15]`.
fn host_names(list: &str) -> Result<Vec<String>> {
    let mut in_brackets = false;
    let between_patterns = |character| {
        in_brackets = character == '[' || (in_brackets && character != ']');
        character == ',' && !in_brackets
    };
    let mut names = Vec::new();
    for pattern in list.trim().split(between_patterns) {
        names.extend(expand(pattern, MAX_HOSTS - names.len())?);
    }
    Ok(names)
}

fn expand(pattern: &str, room: usize) -> Result<Vec<String>> {
    ensure!(!pattern.is_empty(), "a host name is empty");
    let mut names = vec![String::new()];
    let mut rest = pattern;
    while !rest.is_empty() {
        let endings;
        if let Some(opened) = rest.strip_prefix('[') {
            let ranges;
            (ranges, rest) = opened.split_once(']').context("a `[` is not closed")?;
            endings = numbers(ranges)?;
        } else {
            let text;
            (text, rest) = rest.split_at(rest.find('[').unwrap_or(rest.len()));
            let fits = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
            ensure!(text.chars().all(fits), "{text:?} cannot be part of a host name");
            endings = vec![text.to_owned()];
        }
        ensure!(names.len() * endings.len() <= room, "it has more than {MAX_HOSTS} hosts");
        let longest = |texts: &[String]| texts.iter().map(String::len).max().unwrap_or(0);
        let length = longest(&names) + longest(&endings);
        ensure!(length <= MAX_NAME, "a host name is longer than {MAX_NAME} characters");
        let starts = names.iter();
        names =
            starts.flat_map(|start| endings.iter().map(move |end| start.clone() + end)).collect();
    }
    Ok(names)
}

/// Expands `08-10,15`. The first number of a range sets its width.
fn numbers(ranges: &str) -> Result<Vec<String>> {
    let mut numbers = Vec::new();
    for range in ranges.split(',') {
        let (low, high) = range.split_once('-').unwrap_or((range, range));
        let (first, last, width) = (number(low)?, number(high)?, low.len());
        ensure!(first <= last, "the range {range} runs backwards");
        let room = MAX_HOSTS - numbers.len();
        ensure!(((last - first) as usize) < room, "it has more than {MAX_HOSTS} hosts");
        numbers.extend((first..=last).map(|number| format!("{number:0width$}")));
    }
    Ok(numbers)
}

/// Expands `2(x3),1` to 2, 2, 2, 1.
fn counts(list: &str) -> Result<Vec<u32>> {
    let mut counts = Vec::new();
    for item in list.trim().split(',') {
        let repeated = item.strip_suffix(')').and_then(|item| item.split_once("(x"));
        let (count, times) = repeated.unwrap_or((item, "1"));
        let length = counts.len() + number(times)? as usize;
        ensure!(length <= MAX_HOSTS, "it has more than {MAX_HOSTS} hosts");
        counts.resize(length, number(count)?);
    }
    Ok(counts)
}

fn number(digits: &str) -> Result<u32> {
    match digits.parse() {
        Ok(number) if digits.len() <= 20 && !digits.starts_with('+') => Ok(number),
        _ => bail!("{digits:?} is not a whole number below 2^32"),
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    /// Reads `NAME=value` words, each name short of its `SLURM_`.
    fn read(variables: &str) -> Result<Option<Allocation>> {
        Allocation::read(|name| {
            let start = format!("{}=", name.strip_prefix("SLURM_")?);
            variables.split(' ').find_map(|word| word.strip_prefix(&start)).map(str::to_owned)
        })
    }

    fn slots_and_ranks(variables: &str) -> (Vec<u32>, u32) {
        let job = read(&format!("JOB_ID=7 JOB_NODELIST=n[1-3] {variables}")).unwrap().unwrap();
        (job.hosts.iter().map(|host| host.1).collect(), job.default_ranks)
    }

    #[test]
    fn slots_and_ranks_follow_the_job() {
        assert_eq!(read("JOB_NODELIST=a").unwrap(), None);
        assert_eq!(slots_and_ranks("TASKS_PER_NODE=2(x2),1"), (vec![2, 2, 1], 5));
        assert_eq!(slots_and_ranks("TASKS_PER_NODE=2(x3) NTASKS=4"), (vec![2, 2, 2], 4));
        let in_a_step = "TASKS_PER_NODE=1 NTASKS=1 JOB_CPUS_PER_NODE=8(x2),4 CPUS_PER_TASK=4";
        assert_eq!(slots_and_ranks(in_a_step), (vec![2, 2, 1], 5));
        assert!(read("JOB_ID=7 JOB_NODELIST=a,b TASKS_PER_NODE=1").is_err());
    }

    #[test]
    fn host_lists_expand_in_order() {
        let names = host_names("login,r[1-2]n[09-10,7]-ib").unwrap().join(" ");
        assert_eq!(names, "login r1n09-ib r1n10-ib r1n7-ib r2n09-ib r2n10-ib r2n7-ib");
    }

    #[test]
    fn bad_and_huge_lists_are_refused() {
        let long = "n".repeat(MAX_NAME + 1);
        let huge = ["n[0-4294967295]", "a[0-9999]b[0-9999]", &long];
        for list in ["", "a,,b", "n[1", "n1]", "n[]", "n[3-1]", "n[a]", "a/b"].iter().chain(&huge) {
            assert!(host_names(list).is_err(), "{list}");
        }
        for list in ["", "2(x", "2(3)", "-1", "1(x4294967295)"] {
            assert!(counts(list).is_err(), "{list}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded::cases(256))]

        #[test]
        fn compressed_lists_expand_to_what_they_stand_for(
            runs in vec(("[a-z]{1,5}", 0..200u32, 1..20u32, 1..4usize, 1..99u32), 1..6),
        ) {
            let (mut patterns, mut repeats, mut hosts) = (vec![], vec![], vec![]);
            for (stem, first, length, width, slots) in runs {
                let last = first + length - 1;
                patterns.push(format!("{stem}[{first:0width$}-{last:0width$}]"));
                repeats.push(format!("{slots}(x{length})"));
                hosts.extend((first..=last).map(|n| (format!("{stem}{n:0width$}"), slots)));
            }
            let (patterns, repeats) = (patterns.join(","), repeats.join(","));
            let job = read(&format!("JOB_ID=1 JOB_NODELIST={patterns} TASKS_PER_NODE={repeats}"));
            prop_assert_eq!(job.unwrap().unwrap().hosts, hosts);
        }

        #[test]
        fn any_text_gives_plain_names_or_an_error(text in r"([nxé,()\[\]-]|[0-9]{1,2}){0,12}") {
            for name in host_names(&text).unwrap_or_default() {
                prop_assert!(!name.is_empty() && !name.contains(['[', ']', ',']));
            }
            prop_assert!(counts(&text).unwrap_or_default().len() <= MAX_HOSTS);
        }
    }
}
