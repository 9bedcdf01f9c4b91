//! A host file, and the list after `--host`.
#![no_main]

#[allow(dead_code)]
#[path = "../../src/bin/weft/run/hosts.rs"]
mod hosts;

use std::os::fd::AsRawFd;

use rustix::fs::{MemfdFlags, memfd_create};

/// As in the launcher.
const MAX_RANKS: u32 = 1 << 20;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let file = memfd_create("hosts", MemfdFlags::CLOEXEC).unwrap();
    rustix::io::write(&file, bytes).unwrap();
    let from_file = hosts::read_file(format!("/proc/self/fd/{}", file.as_raw_fd()).as_ref());
    let from_list = hosts::parse_list(&String::from_utf8_lossy(bytes));
    for entry in [from_file, from_list].into_iter().flatten().flatten() {
        let name = &entry.name;
        assert!(!name.is_empty() && !name.starts_with('-'), "ssh would misread {name:?}");
        assert!(!name.contains(|c: char| c.is_whitespace() || c.is_control()), "{name:?}");
        assert!(entry.slots.is_none_or(|slots| slots <= MAX_RANKS));
    }
});
