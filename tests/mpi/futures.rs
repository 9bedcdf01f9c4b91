//! Requests as futures, under tokio.

use std::future::Future;
use std::time::Duration;

use tokio::runtime::Builder;
use tokio::time::timeout;
use weft::mpi::{Error, ErrorClass, Mpi, Result};

use crate::harness::{LARGE, class, in_time, job, pattern, processes};

fn on_one_thread<T>(future: impl Future<Output = T>) -> T {
    Builder::new_current_thread().enable_time().build().unwrap().block_on(future)
}

#[test]
fn many_tokio_tasks_exchange_messages() {
    job(2, |world| {
        let tokio = Builder::new_multi_thread().worker_threads(2).build().unwrap();
        let other = 1 - world.rank();
        let exchange = |tag: usize| {
            let world = world.clone();
            tokio.spawn(async move {
                for (round, len) in [8, 3000, LARGE / 8, 0].into_iter().enumerate() {
                    let receive = world.irecv(vec![0u8; len], other, tag)?;
                    world.issend(pattern(len, tag + round), other, tag)?.await?;
                    assert!(receive.await?.0 == pattern(len, tag + round));
                }
                Ok(())
            })
        };
        let tasks: Vec<_> = (0..40).map(exchange).collect();
        tasks.into_iter().try_for_each(|task| tokio.block_on(task).unwrap())
    });
}

#[test]
fn a_request_outlives_a_timeout_and_reports_its_error() {
    job(1, |world| {
        on_one_thread(async {
            let moment = Duration::from_millis(5);
            let (mut once, mut again) = (world.irecv(0u32, 0, 0)?, world.recv_init(0u32, 0, 1));
            again.start()?;
            assert!(timeout(moment, &mut once).await.is_err());
            assert!(timeout(moment, again.finished()).await.is_err());
            assert!(timeout(moment, world.irecv(0u32, 0, 0)?).await.is_err());
            for (value, tag) in [(1u32, 0), (2, 1), (3, 0)] {
                world.send(&value, 0, tag)?;
            }
            again.finished().await?;
            assert_eq!((once.wait()?.0, *again.buffer()?), (1, 2));
            assert_eq!(class(world.irecv(0u8, 0, 0)?.await), ErrorClass::Truncate);
            Ok(())
        })
    });
}

#[test]
fn a_waiting_future_spins_no_core() {
    const SILENCE: Duration = Duration::from_millis(400);
    fn time_used() -> Duration {
        rustix::time::clock_gettime(rustix::time::ClockId::ProcessCPUTime).try_into().unwrap()
    }
    processes(2, |world| {
        world.barrier()?;
        if world.rank() == 1 {
            std::thread::sleep(SILENCE);
            return world.send(&7u32, 0, 0);
        }
        let (request, before) = (world.irecv(0u32, 1, 0)?, time_used());
        let (value, _) = on_one_thread(request)?;
        let used = time_used() - before;
        assert!(value == 7 && used < SILENCE / 4, "{used:?}");
        Ok(())
    });
}

#[test]
fn a_lost_rank_wakes_a_future() {
    let outcome: Result<_> = in_time(|| {
        Mpi::threads(2, |world| {
            if world.rank() == 1 {
                std::thread::sleep(Duration::from_millis(30));
                return Err(Error::new(ErrorClass::Arg, "it gives up"));
            }
            let awaited = on_one_thread(async { Ok::<_, Error>(world.irecv(0u32, 1, 0)?.await?) });
            awaited.map(drop)
        })
    });
    assert_eq!(class(outcome), ErrorClass::Arg);
}
