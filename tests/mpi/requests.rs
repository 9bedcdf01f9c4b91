//! Nonblocking calls: waiting, cancelling, dropping and forgetting.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex};

use weft::mpi::{
    Error, ErrorClass, Mpi, Status, Waitable, test_all, test_any, test_some, wait_all, wait_any,
    wait_some,
};

use crate::harness::{LARGE, class, in_time, job, pattern};

#[test]
fn every_form_of_wait_and_test() {
    job(2, |world| {
        if world.rank() == 1 {
            return (0..3).try_for_each(|_| {
                let (tag, _) = world.recv_value::<u32>(0, 9)?;
                world.send(&(tag * 10), 0, tag)
            });
        }
        let post = |tag: u32| world.irecv(0u32, 1, tag).map(Some);
        let mut requests = [post(0)?, post(1)?, post(2)?, None];
        assert_eq!((test_any(&requests)?, test_some(&requests)?), (None, vec![]));
        world.send(&2u32, 1, 9)?;
        assert_eq!(wait_any(&requests)?, Some(2));
        assert_eq!(test_all(&requests)?, None);
        assert_eq!(requests[2].take().unwrap().wait()?.0, 20);
        world.send(&1u32, 1, 9)?;
        assert_eq!(wait_some(&requests)?, [1]);
        world.send(&0u32, 1, 9)?;
        while !requests[0].as_ref().unwrap().test() {}
        assert_eq!((test_any(&requests)?, test_some(&requests)?), (Some(0), vec![0, 1]));
        let statuses = wait_all(&requests)?;
        assert_eq!((statuses[1].tag, statuses[3]), (1.into(), Status::EMPTY));
        assert_eq!(test_all(&requests)?, Some(statuses));
        assert_eq!((wait_any(&requests[2..])?, wait_some(&requests[2..])?), (None, vec![]));
        assert_eq!(test_all(&requests[2..])?, Some(vec![Status::EMPTY; 2]));
        Ok(())
    });
}

#[test]
fn kinds_of_request_mix_and_errors_return_the_buffer() {
    job(1, |world| {
        let short = world.irecv([0u8; 2], 0, 0)?;
        world.scope(|scope| {
            let send = scope.issend(b"abc", 0, 0)?;
            assert_eq!(class(wait_all(&[&send as &dyn Waitable, &short])), ErrorClass::Truncate);
            Ok(())
        })?;
        let failed = short.wait().unwrap_err();
        assert_eq!((failed.error.class(), &failed.buffer), (ErrorClass::Truncate, b"ab"));

        world.send(b"abc", 0, 0)?;
        let mut byte = 0u8;
        let unwaited = world.scope(|scope| scope.irecv(&mut byte, 0, 0).map(drop));
        assert_eq!(class(unwaited), ErrorClass::Truncate);
        Ok(())
    });
}

#[test]
fn a_scope_lends_one_buffer_many_times() {
    job(2, |world| {
        let (other, mut first, mut last) = (1 - world.rank(), 0u32, 0u32);
        world.scope(|scope| {
            scope.irecv(&mut last, other, 1)?;
            let mut buffer = &mut first;
            for round in 0..1000u32 {
                let receive = scope.irecv(buffer, other, 0)?;
                world.send(&round, other, 0)?;
                buffer = receive.wait_buffer()?.0;
                assert_eq!(*buffer, round);
            }
            world.send(&7u32, other, 1)
        })?;
        assert_eq!((first, last), (999, 7));
        Ok(())
    });
}

#[test]
fn persistent_requests_repeat_with_new_contents() {
    job(2, |world| {
        let other = 1 - world.rank();
        let mut receive = world.recv_init(vec![0u8; LARGE], other, 0);
        let mut sends = [
            world.send_init(vec![], other, 0),
            world.ssend_init(vec![], other, 0),
            world.bsend_init(vec![], other, 0),
        ];
        assert_eq!(receive.wait()?, Status::EMPTY);
        for (round, len) in [1, LARGE, 0, 70_000].into_iter().cycle().take(12).enumerate() {
            let send = &mut sends[round % 3];
            *send.buffer_mut()? = pattern(len, round);
            receive.start()?;
            assert_eq!(class(receive.start()), ErrorClass::Request);
            assert_eq!(class(receive.buffer()), ErrorClass::Request);
            send.start()?;
            send.wait()?;
            assert_eq!(receive.wait()?.bytes, len as u64);
            assert!(receive.buffer()?[..len] == pattern(len, round));
        }
        Ok(())
    });
}

#[test]
fn unmatched_sends_and_receives_can_be_cancelled() {
    job(2, |world| {
        for to in [0, 1] {
            let receive = world.irecv(5, to, 1)?;
            assert!(!receive.test());
            receive.cancel();
            assert!(matches!(receive.wait()?, (5, Status { cancelled: true, .. })));
            for len in [0, 4, LARGE] {
                let send = world.issend(pattern(len, 0), to, 2)?;
                send.cancel();
                send.cancel();
                assert!(send.wait()?.1.cancelled);
            }
        }
        world.barrier()?;
        assert_eq!(world.iprobe(1 - world.rank(), 2)?, None);
        Ok(())
    });
}

#[test]
fn a_cancel_that_races_a_receive_has_one_winner() {
    job(2, |world| {
        for round in 0..300 {
            let data = pattern([8, 40_000, 300_000][round % 3], round);
            if world.rank() == 0 {
                let send = world.issend(data, 1, round)?;
                (0..round % 7).for_each(|_| _ = send.test());
                send.cancel();
                world.send(&u8::from(send.wait()?.1.cancelled), 1, 999)?;
                world.barrier()?;
                continue;
            }
            if round % 2 == 0 {
                world.iprobe(0, round)?;
            }
            let receive = world.irecv(vec![0u8; data.len()], 0, round)?;
            let cancelled = world.recv_value::<u8>(0, 999)?.0 == 1;
            receive.cancel();
            let (buffer, status) = receive.wait()?;
            assert_eq!(status.cancelled, cancelled);
            assert!(cancelled || buffer == data);
            world.barrier()?;
        }
        Ok(())
    });
}

#[test]
fn a_dropped_send_arrives_and_a_dropped_receive_takes_nothing() {
    job(2, |world| {
        let (other, data) = (1 - world.rank(), Arc::new(pattern(LARGE, 3)));
        drop(world.irecv(vec![0u8; LARGE], other, 0)?);
        world.barrier()?;
        drop(world.isend(Arc::clone(&data), other, 0)?);
        assert!(world.recv_vec::<u8>(other, 0)?.0 == *data);
        while Arc::strong_count(&data) > 1 {
            world.iprobe(other, 0)?;
        }
        Ok(())
    });
}

#[test]
fn forgotten_requests_do_no_harm_even_at_finalize() {
    job(2, |world| {
        let (other, data, mut buffer) = (1 - world.rank(), pattern(LARGE, 0), vec![0u8; LARGE]);
        world.scope(|scope| {
            let _never_dropped = std::mem::ManuallyDrop::new(scope.irecv(&mut buffer, other, 0)?);
            scope.isend(&data, other, 0).map(drop)
        })?;
        assert!(buffer == data);
        std::mem::forget(world.irecv(buffer, other, 1)?);
        world.send(&data, other, 1)?;
        std::mem::forget(world.irecv(0, other, 2)?);
        std::mem::forget(world.isend(data, other, 3)?);
        std::mem::forget(world.mprobe(other, 3)?);
        std::mem::forget(world.issend(0, other, 4)?);
        Ok(())
    });
}

#[test]
fn a_scope_that_fails_or_panics_withdraws_its_operations() {
    job(2, |world| {
        let (other, data) = (1 - world.rank(), pattern(LARGE, 0));
        for panics in [false, true] {
            let mut untouched = 0;
            let outcome = catch_unwind(AssertUnwindSafe(|| {
                world.scope::<()>(|scope| {
                    scope.irecv(&mut untouched, other, 0)?;
                    scope.isend(&data, other, 1)?;
                    assert!(!panics, "on purpose");
                    Err(Error::new(ErrorClass::Other, "on purpose"))
                })
            }));
            assert_eq!(outcome.ok().map(class), (!panics).then_some(ErrorClass::Other));
            world.barrier()?;
            assert_eq!(world.iprobe(other, 1)?, None);
            world.send(&7, other, 0)?;
            assert_eq!((world.recv_value::<i32>(other, 0)?.0, untouched), (7, 0));
            world.barrier()?;
        }
        Ok(())
    });
}

#[test]
fn requests_of_different_ranks_cannot_share_a_list() {
    let requests = Mutex::new(Vec::new());
    let job = move || {
        let post = |world: &weft::mpi::Communicator| {
            requests.lock().unwrap().push(world.irecv(0, 0, 0)?);
            Ok(())
        };
        Mpi::threads(2, post).map(|_| requests.into_inner().unwrap())
    };
    let requests = in_time(job).unwrap();
    assert_eq!(class(wait_any(&requests)), ErrorClass::Request);
    for request in requests {
        assert!(request.wait().is_err(), "the job is over");
    }
}
