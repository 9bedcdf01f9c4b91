//! Memory use with very large messages.

use std::io::Write;

use crate::harness::{is_rank, pattern, processes};

const LEN: usize = (4 << 30) + 3;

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

#[test]
fn four_gibibytes_and_three_bytes_arrive_with_no_copy_kept() {
    if !is_rank() && available() < 2 * LEN + (1 << 30) {
        // Written directly, since the test harness hides what `eprintln!` prints.
        let note = "NOT RUN: the test of a 4 GiB message needs 9 GiB of free memory";
        return writeln!(std::io::stderr(), "{note}").unwrap();
    }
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
