//! Joining, leaving and closing.

use std::time::Duration;

use weft::endpoint::{Endpoint, Error, Event, Filter, Peer};

use crate::harness::{LONG, MOMENT, builder, builder_on, pair, pair_from, timed_tests};

timed_tests! {
    fn messages_outlive_an_endpoint_that_was_never_answered() {
        let (server, client) = (builder().build().unwrap(), builder().build().unwrap());
        let to_server = client.connect(server.address()).unwrap();
        (0..100).for_each(|tag| client.send(to_server, tag, b"note").unwrap());
        client.close().unwrap();
        let Ok(Event::Joined(peer)) = server.event() else { panic!("nobody joined") };
        assert_eq!(server.event(), Ok(Event::Left(peer)));
        (0..100).for_each(|tag| assert_eq!(server.recv(peer).unwrap().tag(), tag));
        assert_eq!(server.recv(peer), Err(Error::Left(peer)));
        assert_eq!(server.send(peer, 0, b"late"), Err(Error::Left(peer)));
        assert_eq!(server.try_recv(Filter::ANY), Ok(None));
        assert!(matches!(server.connect(client.address()), Err(Error::Unreachable(_))));
    }

    fn an_undelivered_message_leaves_no_silent_gap() {
        let [(a, to_b), (b, to_a)] = pair();
        let long = a.start_send(to_b, 1, vec![0u8; LONG]);
        a.send(to_b, 2, b"short").unwrap();
        a.disconnect(to_b);
        assert_eq!(long.wait(), (Err(Error::Left(to_b)), vec![0; LONG]));
        while b.event() != Ok(Event::Left(to_a)) {}
        assert_eq!(b.recv(to_a), Err(Error::Left(to_a)));
        assert_eq!(b.recv(to_a).unwrap().tag(), 2);
    }

    fn a_peer_can_call_again_at_once() {
        for first_caller_hangs_up in [true, false] {
            let mut sides = pair();
            if !first_caller_hangs_up {
                sides.reverse();
            }
            let [(a, old), (b, _)] = sides;
            a.disconnect(old);
            let new = a.connect(b.address()).unwrap();
            a.send(new, 0, b"again").unwrap();
            let peer = b.recv(Filter::ANY).unwrap().peer();
            b.send(peer, 0, b"welcome").unwrap();
            assert_eq!(*a.recv(new).unwrap(), *b"welcome");
        }
    }

    fn closing_wakes_other_threads_and_returns_buffers() {
        let [(a, to_b), _b] = pair_from(|| builder().linger(MOMENT));
        let requests = [a.start_send(to_b, 0, vec![1u8; LONG]), a.start_recv(to_b, vec![1u8; LONG])];
        std::thread::scope(|threads| {
            threads.spawn(|| assert_eq!(a.recv(Filter::ANY), Err(Error::Closed)));
            threads.spawn(|| assert_eq!(a.event(), Err(Error::Closed)));
            std::thread::sleep(MOMENT);
            assert_eq!(a.close(), Err(Error::Unflushed(1)));
        });
        assert_eq!(a.send(to_b, 0, b"late"), Err(Error::Closed));
        drop(a);
        for request in requests {
            assert_eq!(request.wait(), (Err(Error::Closed), vec![1; LONG]));
        }
    }

    fn two_endpoints_close_at_once_with_sends_pending() {
        let sides = pair_from(|| builder().linger(Duration::MAX));
        std::thread::scope(|threads| {
            for (endpoint, peer) in &sides {
                drop(endpoint.start_send(*peer, 0, vec![0u8; LONG]));
                threads.spawn(|| assert_eq!(endpoint.close(), Ok(())));
            }
        });
    }

    fn a_close_is_no_loss_when_the_link_is_full() {
        let [(a, to_b), (b, to_a)] = pair_from(|| builder().linger(Duration::ZERO));
        // They are offers, which need no credit, so only the ring's size stops them.
        let sends: Vec<_> = (0..5000).map(|_| a.start_send(to_b, 0, vec![0u8; 70_000])).collect();
        assert_eq!(a.close(), Err(Error::Unflushed(sends.len())));
        assert_eq!(b.event(), Ok(Event::Joined(to_a)));
        assert_eq!(b.event(), Ok(Event::Left(to_a)));
    }

    fn a_peer_of_another_endpoint_is_nobody_here() {
        let [(a, to_b), (b, to_a)] = pair();
        assert_eq!(a.send(to_a, 0, b"astray"), Err(Error::Left(to_a)));
        assert_eq!((b.backend(to_b), b.try_recv(to_a)), (None, Ok(None)));
    }

    fn a_loss_ends_every_wait_on_any_peer() {
        let endpoint = builder().build().unwrap();
        // A peer that turns out to have another id is lost, as soon as it answers.
        let other = builder().build().unwrap();
        let address = other.address().to_string();
        let stale = format!("id=1;{}", address.split_once(';').unwrap().1);
        let peer = endpoint.connect(&stale.parse().unwrap()).unwrap();
        let posted = endpoint.start_recv(Filter::ANY, vec![0u8]);
        let errors = std::thread::scope(|threads| {
            let waits = [
                threads.spawn(|| endpoint.recv(Filter::ANY).err()),
                threads.spawn(|| endpoint.recv_timeout(Filter::ANY.tag(1), Duration::MAX).err()),
                threads.spawn(|| endpoint.probe(Filter::ANY).err()),
                threads.spawn(|| posted.wait().0.err()),
            ];
            std::thread::sleep(25 * MOMENT);
            drop(other);
            waits.map(|wait| wait.join().unwrap())
        });
        for error in errors {
            assert!(matches!(error, Some(Error::Lost { peer: lost, .. }) if lost == peer));
        }
        assert_eq!(endpoint.try_recv(Filter::ANY), Ok(None));
    }

    fn unread_events_are_bounded() {
        let endpoint = builder().build().unwrap();
        for _ in 0..5000 {
            endpoint.disconnect(endpoint.connect(endpoint.address()).unwrap());
        }
        assert_eq!(endpoint.event(), Ok(Event::Missed(5000 - 4096)));
        assert_eq!(std::iter::from_fn(|| endpoint.try_event().unwrap()).count(), 4096);
    }

    fn bad_settings_and_addresses_are_named() {
        let error = builder().set("WEFT_TRANSPORT", "pigeon").build().unwrap_err();
        assert!(error.to_string().contains("\"pigeon\", which is not a backend"), "{error}");
        let endpoint = builder().build().unwrap();
        let error = endpoint.connect(&"id=1;pigeon=loft".parse().unwrap()).unwrap_err();
        assert!(error.to_string().contains("shm: the peer does not use it"), "{error}");
    }
}

timed_tests! {
    fn close_waits_for_a_peer_that_computes_behind_a_full_window() {
        let [(a, to_b), (b, to_a)] = pair_from(|| builder_on("tcp"));
        let sent = fill_window(&a, to_b, &b, to_a);
        let closing = std::thread::spawn(move || a.close());
        std::thread::sleep(Duration::from_millis(1500));
        // Input makes a closed socket forget what it had yet to send.
        b.send(to_a, 0, b"late").unwrap();
        (0..sent).for_each(|tag| assert_eq!(b.recv(to_a).unwrap().tag(), tag));
        assert_eq!(closing.join().unwrap(), Ok(()));
    }

    fn close_reports_what_a_full_window_held_back() {
        let [(a, to_b), (b, to_a)] = pair_from(|| builder_on("tcp").linger(MOMENT));
        fill_window(&a, to_b, &b, to_a);
        assert_eq!(a.close(), Err(Error::Unflushed(1)));
    }
}

/// Completes more sends than the kernel of `b` takes while `b` makes no progress.
fn fill_window(a: &Endpoint, to_b: Peer, b: &Endpoint, to_a: Peer) -> u64 {
    // Empty messages that wait at `b` earn credit, and are too small to widen its window.
    std::thread::scope(|scope| {
        let burst = scope.spawn(|| (0..3000).for_each(|_| a.send(to_b, 0, b"").unwrap()));
        while !burst.is_finished() {
            b.progress();
        }
    });
    (0..3000).for_each(|_| drop(b.recv(to_a).unwrap()));
    b.send(to_a, 0, b"ready").unwrap();
    a.recv(to_b).unwrap();
    (0..60).for_each(|tag| a.send(to_b, tag, &[0u8; 8000]).unwrap());
    60
}
