//! Memory use with very large messages.

#[allow(dead_code)]
#[path = "../mpi/harness.rs"]
mod harness;

use libtest_mimic::{Arguments, Trial};

use harness::{is_rank, pattern, processes};

const LEN: usize = (4 << 30) + 3;
const NEEDED_GIB: usize = 9;
const NAME: &str = "four_gibibytes_and_three_bytes_arrive_with_no_copy_kept";

/// Without the memory, the test is counted as ignored.
fn main() {
    let free_gib = available() >> 30;
    let too_big = !is_rank() && free_gib < NEEDED_GIB;
    if too_big {
        eprintln!(
            "{NAME} is not run: it needs {NEEDED_GIB} GiB of memory, and {free_gib} are free"
        );
    }
    let trial = Trial::test(NAME, || {
        // The harness takes a test's name from its thread.
        let thread = std::thread::Builder::new().name(NAME.to_owned()).spawn(send_and_check)?;
        thread.join().map_err(|_| "the job failed".into())
    });
    libtest_mimic::run(&Arguments::from_args(), vec![trial.with_ignored_flag(too_big)]).exit();
}

/// A figure in bytes from a file of `/proc`.
fn memory(file: &str, name: &str) -> usize {
    let text = std::fs::read_to_string(file).unwrap();
    let line = text.lines().find_map(|line| line.strip_prefix(name)).unwrap();
    line.split_whitespace().next().unwrap().parse::<usize>().unwrap() << 10
}

fn available() -> usize {
    let limit = std::fs::read_to_string("/sys/fs/cgroup/memory.max").unwrap_or_default();
    memory("/proc/meminfo", "MemAvailable:").min(limit.trim().parse().unwrap_or(usize::MAX))
}

fn send_and_check() {
    processes(2, |world| {
        let before = memory("/proc/self/status", "VmRSS:");
        // Its length does not divide 2^32, so an offset that wrapped would show.
        let block = pattern(251 * 4096, 1);
        let mut buffer = vec![0u8; LEN];
        if world.rank() == 0 {
            buffer
                .chunks_mut(block.len())
                .for_each(|part| part.copy_from_slice(&block[..part.len()]));
            world.send(&buffer, 1, 0)?;
        } else {
            assert_eq!(world.recv(&mut buffer, 0, 0)?.bytes, LEN as u64);
            assert!(buffer.chunks(block.len()).all(|part| *part == block[..part.len()]));
        }
        let extra = memory("/proc/self/status", "VmHWM:").saturating_sub(before + LEN);
        assert!(extra < 32 << 20, "each of the two ranks may use 32 MiB, not {extra} bytes");
        Ok(())
    });
}
