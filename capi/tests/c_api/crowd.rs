//! Many ranks on one machine.

use libtest_mimic::Trial;

use crate::tree::{INSTALLED, succeed};

pub fn trials() -> Vec<Trial> {
    crate::trials![memory_stays_flat_on_shm, memory_stays_flat_on_tcp]
}

fn memory_stays_flat_on_shm() {
    memory_stays_flat("shm");
}

fn memory_stays_flat_on_tcp() {
    memory_stays_flat("tcp");
}

fn memory_stays_flat(transport: &str) {
    let program = INSTALLED.compile(&["programs/crowd.c"]);
    let [few, many] = ["16", "256"].map(|ranks| {
        let printed = succeed(INSTALLED.job(ranks, &program).env("WEFT_TRANSPORT", transport));
        printed.trim().parse::<u64>().unwrap()
    });
    assert!(many < 2 * few, "{few} KiB for each of 16 ranks, and {many} KiB for each of 256");
}
