//! Jobs on the oldest kernel, which has no memfd, `getrandom`, `membarrier`, `statx` or io_uring.

use weft::endpoint;
use weft::mpi::{Communicator, Mpi, Result};

use crate::harness::{self, LARGE, pattern, text};
use crate::linux_3_10;

fn exchange(world: &Communicator, backend: &str) -> Result<()> {
    let (rank, other) = (world.rank(), 1 - world.rank());
    for sender in 0..2 {
        if rank == sender {
            world.send(&pattern(LARGE + 3, 1), other, 0)?;
        } else {
            assert!(world.recv_vec::<u8>(other, 0)?.0 == pattern(LARGE + 3, 1));
        }
    }
    assert_eq!(world.backend_to(other)?, backend);
    world.barrier()
}

#[test]
fn a_job_on_one_host_uses_tcp_and_says_why() {
    if harness::is_rank() {
        return Mpi::run(|world| exchange(world, "tcp")).unwrap();
    }
    let output = linux_3_10::run(|| harness::launch(2));
    let said = text(&output.stderr);
    assert!(output.status.success(), "{said}");
    assert_eq!(said.matches("has no shared memory").count(), 1, "{said}");
    assert!(said.contains("memfd_create failed"), "{said}");
}

#[test]
fn psm_works_without_offloads() {
    let job = || {
        let psm = endpoint::Builder::default().set("WEFT_TRANSPORT", "psm");
        Mpi::builder().endpoint(psm).run(|world| exchange(world, "psm"))
    };
    linux_3_10::run(|| harness::in_each_process(2, job));
}
