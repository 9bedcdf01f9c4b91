//! A rank that calls into another MPI job, as one with a stale address would.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;

use weft::boot::{self, Bootstrap, Error};
use weft::mpi::{Communicator, Mpi, Rank};

use crate::harness::{BACKENDS, LONG, builder, timed_tests};

/// Lets its own address out, or takes another job's for that of rank 1.
struct Leaky {
    inner: Box<dyn Bootstrap>,
    tells: Option<Sender<String>>,
    hears: Option<Receiver<String>>,
}

impl Bootstrap for Leaky {
    fn rank(&self) -> u32 {
        self.inner.rank()
    }

    fn size(&self) -> u32 {
        self.inner.size()
    }

    fn exchange(&mut self, address: &str) -> Result<(), Error> {
        self.tells.iter().for_each(|other_job| other_job.send(address.to_owned()).unwrap());
        self.inner.exchange(address)
    }

    fn address_of(&mut self, rank: u32) -> Result<String, Error> {
        match &self.hears {
            Some(other_job) if rank == 1 => Ok(other_job.recv().unwrap()),
            _ => self.inner.address_of(rank),
        }
    }

    fn finalize(&mut self) -> Result<(), Error> {
        self.inner.finalize()
    }

    fn abort(&mut self, status: i32, reason: &str) {
        self.inner.abort(status, reason);
    }
}

fn job() -> [Leaky; 2] {
    let mut ranks = boot::in_process(2);
    [(); 2].map(|()| Leaky { inner: ranks.remove(0), tells: None, hears: None })
}

fn run(
    backend: &str,
    rank: Leaky,
    body: impl FnOnce(&Communicator) -> weft::mpi::Result<()>,
) -> weft::mpi::Result<()> {
    let endpoint = builder().set("WEFT_TRANSPORT", backend);
    Mpi::builder().endpoint(endpoint).bootstrap(Box::new(rank)).run(body)
}

timed_tests! {
    fn another_jobs_rank_is_dropped_without_harm() {
        for backend in BACKENDS {
            let ([sender, mut called], [mut stray, mut bystander]) = (job(), job());
            let ((tell, hear), (over, is_over)) = (channel(), channel());
            (called.tells, stray.hears) = (Some(tell), Some(hear));
            thread::scope(|threads| {
                threads.spawn(move || bystander.exchange("unused").unwrap());
                threads.spawn(move || {
                    let error = run(backend, stray, |world| {
                        world.send(&[666u32], 1, 0)?;
                        world.send(&vec![6u8; LONG], 1, 0)
                    });
                    over.send(error.unwrap_err().to_string()).unwrap();
                });
                threads.spawn(move || {
                    run(backend, sender, |world| {
                        let error = is_over.recv().unwrap();
                        assert!(error.contains("key"), "{backend}: {error}");
                        world.send(&[7u32], 1, 0)
                    })
                    .unwrap();
                });
                run(backend, called, |world| {
                    assert_eq!(world.recv_vec::<u32>(Rank::ANY, 0)?.0, [7]);
                    Ok(())
                })
                .unwrap();
            });
        }
    }
}
