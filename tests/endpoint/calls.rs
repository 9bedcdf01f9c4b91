//! Each way to send and receive.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use weft::endpoint::{Endpoint, Error, Event, Filter, Refusal, Request};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::harness::{LONG, MOMENT, builder, pair, pair_from, timed_tests};

const _: () = {
    const fn shareable<T: Send + Sync>() {}
    shareable::<Endpoint>();
    shareable::<Request<u8>>();
};

#[derive(Clone, Copy, Debug, PartialEq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Point {
    x: f32,
    id: u32,
}

timed_tests! {
    fn structs_travel_and_sizes_are_checked() {
        let [(a, to_b), (b, to_a)] = pair();
        let points = [Point { x: 1.5, id: 7 }; 3];
        a.send(to_b, u64::MAX, &points).unwrap();
        let envelope = b.probe(Filter::ANY).unwrap();
        assert_eq!((envelope.peer, envelope.tag, envelope.len), (to_a, u64::MAX, 24));
        let message = b.recv(to_a).unwrap();
        assert_eq!(message.values(), Some(points.to_vec()));
        assert_eq!(message.value(), Some(points));
        assert_eq!(message.values::<[u8; 5]>(), None);
        assert_eq!(message.values::<()>(), None);
        assert_eq!(a.backend(to_b), Some("shm"));
    }

    fn nothing_comes_of_waiting_for_nothing() {
        let [(a, to_b), (b, to_a)] = pair();
        a.send(to_b, 1, b"other").unwrap();
        let absent = Filter::from(to_a).tag(2);
        assert_eq!(b.try_recv(absent), Ok(None));
        assert_eq!(b.try_probe(absent), Ok(None));
        assert_eq!(b.recv_timeout(absent, MOMENT), Ok(None));
        assert_eq!(b.probe_timeout(absent, MOMENT), Ok(None));
        assert_eq!(b.recv_into_timeout(absent, &mut [0u8], Duration::ZERO), Ok(None));
        assert_eq!(a.event_timeout(MOMENT), Ok(None));
        a.send(to_b, 2, b"late").unwrap();
        assert_eq!(*b.recv_timeout(absent, Duration::MAX).unwrap().unwrap(), *b"late");
    }

    fn a_receive_that_gives_up_loses_nothing_and_a_stalled_peer_blocks_no_other() {
        let builder = || builder().set("WEFT_SHM_SINGLE_COPY", "off");
        let [(stalled, to_b), (b, to_stalled)] = pair_from(builder);
        let send = stalled.start_send(to_b, 1, vec![7u8; LONG]);
        stalled.send(to_b, 2, b"after").unwrap();
        assert_eq!(b.recv_timeout(Filter::ANY, MOMENT), Ok(None));

        let other = builder().build().unwrap();
        other.send(other.connect(b.address()).unwrap(), 3, b"other").unwrap();
        assert_eq!(b.recv(Filter::ANY).unwrap().tag(), 3);

        let receive = b.start_recv(to_stalled, vec![0u8; LONG]);
        while !(send.is_done() & receive.is_done()) {}
        let (result, buffer) = receive.wait();
        assert_eq!((result.unwrap().tag, buffer), (1, vec![7; LONG]));
        assert_eq!(*b.recv(to_stalled).unwrap(), *b"after");
    }

    fn a_message_past_the_limit_is_discarded_and_the_next_arrives() {
        let [(a, to_b), (b, to_a)] = pair_from(|| builder().max_message(10));
        let sends = [11, LONG, 10].map(|len| a.start_send(to_b, 0, vec![1u8; len]));
        for len in [11, LONG] {
            let error = b.recv(to_a).unwrap_err();
            assert!(matches!(error, Error::TooLarge { envelope, limit: 10, .. } if envelope.len == len));
        }
        assert_eq!(b.recv(to_a).unwrap().len(), 10);
        let [short, long, fitting] = sends.map(|send| send.wait().0);
        assert!(short.is_ok() && fitting.is_ok());
        assert!(matches!(long, Err(Error::Refused { reason: Refusal::TooLarge, .. })));
        assert!(matches!(a.event(), Ok(Event::Refused { envelope, .. }) if envelope.len == 11));
    }

    fn a_sender_is_held_back_by_unreceived_messages() {
        let [(a, to_b), (b, to_a)] = pair_from(|| builder().set("WEFT_EAGER_BUDGET", "1M"));
        let sends: Vec<_> = (0..3000).map(|tag| a.start_send(to_b, tag, vec![0u8; 1024])).collect();
        while b.try_probe(Filter::ANY.tag(2999)).unwrap().is_none() {
            a.progress();
        }
        let buffered = sends.iter().filter(|send| send.is_done()).count();
        assert!((500..1200).contains(&buffered), "{buffered} messages were buffered");
        std::thread::scope(|threads| {
            threads.spawn(|| assert!(sends.into_iter().all(|send| send.wait().0.is_ok())));
            (0..3000).for_each(|tag| assert_eq!(b.recv(to_a).unwrap().tag(), tag));
            b.close().unwrap();
        });
    }

    fn dropped_and_forgotten_requests_do_no_harm() {
        let [(a, to_b), (b, to_a)] = pair();
        drop(b.start_recv(to_a, vec![0u8; LONG]));
        std::mem::forget(b.start_recv(to_a, vec![0u8; LONG]));
        std::mem::forget(a.start_send(to_b, 1, vec![1u8; LONG]));
        drop(a.start_send(to_b, 2, vec![2u8; LONG]));
        let reuse = vec![vec![9u8; LONG]; 4];
        std::thread::scope(|threads| {
            threads.spawn(|| a.close().unwrap());
            assert_eq!(*b.recv(to_a).unwrap(), *vec![2; LONG]);
            assert_eq!(b.recv(to_a), Err(Error::Left(to_a)));
        });
        assert_eq!(reuse, vec![vec![9; LONG]; 4]);
    }

    fn a_scope_waits_for_a_forgotten_request() {
        let endpoint = builder().build().unwrap();
        let me = endpoint.connect(endpoint.address()).unwrap();
        let (data, mut buffer) = (vec![3u8; LONG], vec![0u8; LONG]);
        let result = endpoint.scope(|scope| {
            let _ = std::mem::ManuallyDrop::new(scope.recv_into(me, &mut buffer));
            scope.send(me, 0, &data);
            Ok::<_, Error>(5)
        });
        assert_eq!((result, buffer), (Ok(5), data));
    }

    fn a_scope_that_unwinds_withdraws_its_receives() {
        let [(a, to_b), (b, to_a)] = pair();
        let mut buffer = [0u8; 4];
        let unwound = catch_unwind(AssertUnwindSafe(|| {
            b.scope(|scope| -> Result<(), Error> {
                scope.recv_into(to_a, &mut buffer);
                std::panic::resume_unwind(Box::new(()))
            })
        }));
        assert!(unwound.is_err());
        a.send(to_b, 0, b"next").unwrap();
        assert_eq!((&*b.recv(to_a).unwrap(), buffer), (&b"next"[..], [0; 4]));
    }

    fn a_scope_that_fails_cuts_off_a_peer_that_does_not_answer() {
        let [(a, to_b), (b, to_a)] = pair_from(|| builder().linger(MOMENT));
        let mut data = vec![1u8; LONG];
        let result = a.scope(|scope| {
            scope.send(to_b, 0, &data);
            Err::<(), _>(Error::Cancelled)
        });
        assert_eq!(result, Err(Error::Cancelled));
        data.fill(2);
        assert_eq!(b.recv(to_a), Err(Error::Left(to_a)));
    }

    fn threads_send_and_receive_at_once() {
        let sides = pair();
        std::thread::scope(|threads| {
            for (endpoint, peer) in &sides {
                for tag in 0..3 {
                    let message = move |n: usize| vec![n as u64 + tag; n % 5 * n % 7 * 2000];
                    threads.spawn(move || {
                        (0..200).for_each(|n| endpoint.send(*peer, tag, &message(n)).unwrap());
                    });
                    threads.spawn(move || {
                        for n in 0..200 {
                            let got = endpoint.recv(Filter::ANY.tag(tag)).unwrap();
                            assert!(*got == *message(n).as_bytes());
                        }
                    });
                }
            }
        });
    }
}
