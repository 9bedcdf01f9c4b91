//! Tasks, on ranks that are threads. Messages are empty, and their tags tell them apart.

use std::future::{Future, pending, poll_fn};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::thread;
use std::time::Duration;

use super::completion::{Completion, Harvest};
use super::point_to_point::{SendMode, iprobe, irecv, isend, probe, recv, send};
use super::request::RequestId;
use crate::datatype::{Sink, Source};
use crate::endpoint::Builder;
use crate::mpi::{Communicator, Error, ErrorClass, Mpi, Result, Status};

const REPLY: u32 = 1 << 20;

fn job(size: u32, setting: (&str, &str), body: impl Fn(&Communicator) -> Result<()> + Sync) {
    let builder = |_| Mpi::builder().endpoint(Builder::default().set(setting.0, setting.1));
    Mpi::threads_with(size, builder, body).unwrap();
}

/// A rank that has nothing to do sleeps at once, so a lost wake-up hangs.
const SLEEPY: (&str, &str) = ("WEFT_SPIN", "0ms");

fn tell(comm: &Communicator, to: u32, tag: u32) -> Result<()> {
    send(comm, &Source::empty(), to.into(), tag.into(), SendMode::Standard)
}

fn hear(comm: &Communicator, from: u32, tag: u32) -> Result<()> {
    recv(comm, Sink::empty(), from.into(), tag.into()).into_result().map(drop)
}

/// Waits for a message, and answers it.
async fn echo(comm: Communicator, peer: u32, tag: u32) -> Completion {
    let runtime = comm.runtime();
    let steps = async {
        let request = irecv(&comm, Sink::empty(), peer.into(), tag.into())?;
        let status = runtime.finished(request).await.into_result()?;
        let (to, tag) = (peer.into(), (REPLY + tag).into());
        let request = isend(&comm, &Source::empty(), to, tag, SendMode::Standard)?;
        runtime.finished(request).await.into_result().map(|_| status)
    };
    steps.await.into()
}

fn spawn_echo(comm: &Communicator, peer: u32, tag: u32) -> Result<RequestId> {
    comm.runtime().spawn(0, echo(comm.clone(), peer, tag))
}

#[test]
fn every_kind_of_call_runs_tasks() {
    type Block = fn(&Communicator) -> Result<()>;
    let calls: [Block; 5] = [
        |world| hear(world, 1, 9),
        |world| probe(world, 1.into(), 9.into()).and_then(|_| hear(world, 1, 9)),
        |world| {
            while iprobe(world, 1.into(), 9.into())?.is_none() {}
            hear(world, 1, 9)
        },
        |world| {
            let request = irecv(world, Sink::empty(), 1.into(), 9.into())?;
            while world.runtime().test(request, Harvest::Take).is_none() {}
            Ok(())
        },
        |world| {
            let request = irecv(world, Sink::empty(), 1.into(), 9.into())?;
            world.runtime().block_on(world.runtime().finished(request)).into_result().map(drop)
        },
    ];
    job(2, SLEEPY, |world| {
        for call in calls {
            if world.rank() == 0 {
                let task = spawn_echo(world, 1, 3)?;
                tell(world, 1, 0)?;
                call(world)?;
                assert_eq!(world.runtime().wait(task).into_result()?.tag, 3);
            } else {
                hear(world, 0, 0)?;
                tell(world, 0, 3)?;
                hear(world, 0, REPLY + 3)?;
                tell(world, 0, 9)?;
            }
        }
        Ok(())
    });
}

#[test]
fn sends_that_never_wait_run_tasks() {
    job(2, SLEEPY, |world| {
        let ran = Arc::new(AtomicBool::new(false));
        if world.rank() == 0 {
            let (comm, flag) = (world.clone(), Arc::clone(&ran));
            tell(world, 1, 0)?;
            world.runtime().detach(async move {
                flag.store(echo(comm, 0, 3).await.error.is_none(), SeqCst);
            });
            isend(world, &Source::empty(), 0.into(), 3.into(), SendMode::Standard)?;
            // Far too few to fill a ring, which would make a send wait.
            (0..40).try_for_each(|_| tell(world, 1, 0))?;
            assert!(ran.load(SeqCst));
        }
        Ok(())
    });
}

#[test]
fn a_completion_polls_only_its_own_task() {
    const TASKS: u32 = 10_000;
    job(1, SLEEPY, |world| {
        let (runtime, polls) = (world.runtime(), Arc::new(AtomicU32::new(0)));
        let mut started = Vec::new();
        for _ in 0..TASKS {
            let (own, polls, promise) = (runtime.clone(), polls.clone(), runtime.promise(0)?);
            let task = async move {
                let mut finished = pin!(own.finished(promise));
                poll_fn(|context| {
                    polls.fetch_add(1, SeqCst);
                    finished.as_mut().poll(context)
                })
                .await
            };
            started.push((promise, runtime.spawn(0, task)?));
        }
        assert_eq!(polls.load(SeqCst), TASKS);
        for (bytes, (promise, task)) in (0..).zip(started) {
            runtime.fulfil(promise, Completion::of(Status { bytes, ..Status::EMPTY }, None))?;
            assert_eq!(runtime.wait(task).into_result()?.bytes, bytes);
        }
        assert_eq!(polls.load(SeqCst), 2 * TASKS);
        Ok(())
    });
}

#[test]
fn tasks_that_block_do_not_nest_without_limit() {
    job(1, SLEEPY, |world| {
        let (runtime, mut tasks) = (world.runtime(), Vec::new());
        for _ in 0..10_000 {
            let (comm, promise) = (world.clone(), runtime.promise(0)?);
            let task = async move {
                comm.runtime().finished(promise).await;
                tell(&comm, 0, 0).and_then(|()| hear(&comm, 0, 0)).into()
            };
            tasks.push((promise, runtime.spawn(0, task)?));
        }
        tasks.iter().try_for_each(|&(promise, _)| runtime.fulfil(promise, Ok(()).into()))?;
        tasks.iter().try_for_each(|&(_, task)| runtime.wait(task).into_result().map(drop))
    });
}

#[test]
fn an_active_collective_cannot_be_cancelled_or_freed() {
    job(1, SLEEPY, |world| {
        let (runtime, comm) = (world.runtime(), world.clone());
        let request = runtime.persistent(0, Arc::new(move || spawn_echo(&comm, 0, 0)))?;
        let is_refused = || {
            [runtime.cancel(request), runtime.free(request, None)]
                .map(|result| result.map_err(|error| error.class()))
                == [Err(ErrorClass::Request); 2]
        };
        for _ in 0..3 {
            runtime.start(request)?;
            assert!(is_refused());
            tell(world, 0, 0)?;
            hear(world, 0, REPLY)?;
            assert!(is_refused());
            assert!(runtime.wait(request).persistent);
        }
        runtime.free(request, None)
    });
}

#[test]
fn a_panic_fails_only_its_own_request() {
    job(1, SLEEPY, |world| {
        let comm = world.clone();
        let task = world.runtime().spawn(0, async move {
            echo(comm, 0, 0).await;
            panic!("in a task")
        })?;
        tell(world, 0, 0)?;
        hear(world, 0, REPLY)?;
        assert!(world.runtime().wait(task).error.unwrap().to_string().contains("panicked"));
        Ok(())
    });
}

#[test]
fn a_promise_is_kept_once_by_any_thread() {
    job(1, SLEEPY, |world| {
        let runtime = world.runtime();
        let (awaited, freed) = (runtime.promise(7)?, runtime.promise(7)?);
        runtime.cancel(awaited)?;
        runtime.free(freed, None)?;
        runtime.fulfil(freed, Ok(()).into())?;
        assert!(runtime.fulfil(freed, Ok(()).into()).is_err());
        let error = thread::scope(|scope| {
            scope.spawn(|| {
                thread::sleep(Duration::from_millis(20));
                runtime.fulfil(awaited, Completion::failed(Error::new(ErrorClass::Arg, "no")))
            });
            runtime.wait(awaited).error.unwrap()
        });
        assert_eq!((error.class(), error.label()), (ErrorClass::Arg, 7));
        Ok(())
    });
}

#[test]
fn a_condition_is_seen_by_a_task_and_on_the_stack() {
    static STORED: AtomicU32 = AtomicU32::new(0);
    job(2, SLEEPY, |world| {
        let runtime = world.runtime();
        for round in 1..=20 {
            let stored = move || STORED.load(SeqCst) == round;
            if world.rank() == 1 {
                thread::sleep(Duration::from_millis(u64::from(round % 3)));
                STORED.store(round, SeqCst);
                // It only wakes the rank: no receive is posted.
                tell(world, 0, 0)?;
                hear(world, 0, 1)?;
                continue;
            }
            if round % 2 == 0 {
                runtime.block_on(runtime.until(None, stored))?;
            } else {
                let own = runtime.clone();
                let task = runtime.spawn(0, async move { own.until(None, stored).await.into() })?;
                runtime.wait(task).into_result()?;
            }
            assert!(stored());
            tell(world, 1, 1)?;
        }
        Ok(())
    });
}

#[test]
fn a_lost_rank_ends_conditions_and_shutting_down_ends_tasks() {
    let checked = AtomicBool::new(false);
    let outcome = Mpi::threads(2, |world| {
        let (runtime, own) = (world.runtime(), world.runtime().clone());
        if world.rank() == 1 {
            hear(world, 0, 0)?;
            return Err(Error::new(ErrorClass::Arg, "it gives up"));
        }
        let held = Arc::new(());
        let holder = Arc::clone(&held);
        runtime.detach(async move {
            let _holder = holder;
            pending().await
        });
        let tasks = [
            runtime.spawn(0, async move { own.until(None, || false).await.into() })?,
            runtime.spawn(0, pending())?,
        ];
        tell(world, 1, 0)?;
        assert!(runtime.block_on(runtime.until(None, || false)).is_err());
        assert!(tasks.iter().all(|&task| runtime.wait(task).error.is_some()));
        checked.store(Arc::strong_count(&held) == 1, SeqCst);
        Ok(())
    });
    assert!(outcome.is_err() && checked.into_inner());
}

#[test]
fn threads_run_each_other_s_tasks() {
    for setting in [SLEEPY, ("WEFT_SPIN", "5ms"), ("WEFT_PROGRESS_THREAD", "1")] {
        job(2, setting, |world| {
            let other = 1 - world.rank();
            let work = |thread: u32| {
                for round in 0..150 {
                    let tags = (0..1 + round % 4).map(|index| thread * 4 + index);
                    let tasks = tags.clone().map(|tag| spawn_echo(world, other, tag));
                    let tasks = tasks.collect::<Result<Vec<_>>>()?;
                    tags.clone().try_for_each(|tag| tell(world, other, tag))?;
                    for (tag, task) in tags.zip(tasks) {
                        hear(world, other, REPLY + tag)?;
                        assert_eq!(world.runtime().wait(task).into_result()?.tag, tag);
                    }
                }
                Ok(())
            };
            thread::scope(|scope| {
                let threads = [0, 1, 2, 3].map(|thread| scope.spawn(move || work(thread)));
                threads.into_iter().try_for_each(|thread| thread.join().unwrap())
            })
        });
    }
}

#[test]
fn the_progress_thread_runs_tasks_while_the_program_computes() {
    static DONE: AtomicBool = AtomicBool::new(false);
    job(2, ("WEFT_PROGRESS_THREAD", "1"), |world| {
        if world.rank() == 1 {
            (0..50).try_for_each(|tag| {
                tell(world, 0, tag).and_then(|()| hear(world, 0, REPLY + tag))
            })?;
            DONE.store(true, SeqCst);
            return Ok(());
        }
        let comm = world.clone();
        world.runtime().detach(async move {
            for tag in 0..50 {
                echo(comm.clone(), 1, tag).await;
            }
        });
        for _ in 0..60_000 {
            if DONE.load(SeqCst) {
                return Ok(());
            }
            thread::sleep(Duration::from_millis(1));
        }
        panic!("nothing moved while this rank made no call");
    });
}
