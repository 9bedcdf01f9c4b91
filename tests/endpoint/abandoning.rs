//! Watching a transfer, and giving it up. One thread drives both sides, so a side that is not
//! called is a stalled one.

use weft::endpoint::{Endpoint, Error, Filter, Peer, Request};

use crate::harness::{BACKENDS, LONG, builder, builder_on, pair, pair_from, timed_tests};

const HUGE: usize = 64 << 20;

type Sides = [(Endpoint, Peer); 2];

fn on_every_path(test: impl Fn(Sides)) {
    BACKENDS.into_iter().for_each(|backend| test(pair_from(|| builder_on(backend))));
    test(pair_from(|| builder().set("WEFT_SHM_SINGLE_COPY", "off")));
    test(pair_from(|| builder().set("WEFT_SHM_RELAY", "off")));
}

/// A send and its receive, with some bytes moved and most to go.
fn under_way([(a, to_b), (b, to_a)]: &Sides) -> [Request<u8>; 2] {
    let requests = [a.start_send(*to_b, 0, vec![7u8; HUGE]), b.start_recv(*to_a, vec![0u8; HUGE])];
    while requests.each_ref().map(Request::transferred).contains(&0) {}
    assert!(requests[1].transferred() < HUGE);
    requests
}

fn finish(requests: [Request<u8>; 2]) -> [(Result<usize, Error>, Vec<u8>); 2] {
    while requests.each_ref().map(Request::is_done) != [true; 2] {}
    requests.map(Request::wait).map(|(result, buffer)| (result.map(|sent| sent.len), buffer))
}

fn still_works([(a, to_b), (b, to_a)]: &Sides) {
    let requests = [a.start_send(*to_b, 1, vec![9u8; LONG]), b.start_recv(*to_a, vec![0u8; LONG])];
    assert!(finish(requests).iter().all(|ended| *ended == (Ok(LONG), vec![9; LONG])));
}

timed_tests! {
    fn both_sides_see_a_transfer_advance() {
        on_every_path(|sides| {
            let requests = under_way(&sides);
            let mut seen = [vec![], vec![]];
            while seen.iter().any(|counts| counts.last() != Some(&HUGE)) {
                std::iter::zip(&mut seen, &requests).for_each(|(s, r)| s.push(r.transferred()));
            }
            for mut counts in seen {
                counts.dedup();
                assert!(counts.is_sorted() && counts.len() >= 3, "{counts:?}");
            }
            assert!(finish(requests)[1] == (Ok(HUGE), vec![7; HUGE]));
        });
    }

    fn an_exchange_needs_few_polls_from_sides_that_compute_between_them() {
        let [(a, to_b), (b, to_a)] = pair_from(|| builder().set("WEFT_SHM_RELAY", "on"));
        let requests = [
            a.start_send(to_b, 0, vec![7u8; HUGE]),
            b.start_send(to_a, 0, vec![8u8; HUGE]),
            a.start_recv(to_b, vec![0u8; HUGE]),
            b.start_recv(to_a, vec![0u8; HUGE]),
        ];
        let mut polls = 0;
        while requests.each_ref().map(Request::is_done) != [true; 4] {
            std::thread::sleep(std::time::Duration::from_micros(200));
            polls += 1;
        }
        assert!(polls < 2 * (HUGE >> 20), "{polls} polls");
        let [_, _, at_a, at_b] = requests.map(|request| request.wait().1);
        assert!(at_a == vec![8; HUGE] && at_b == vec![7; HUGE]);
    }

    fn more_bulky_messages_than_a_ring_holds_arrive_from_a_stalled_sender() {
        let [(a, to_b), (b, to_a)] = pair_from(|| builder().set("WEFT_SHM_EAGER", "64K"));
        // The first burst runs out of credit, and the later ones of room.
        for _ in 0..8 {
            let sends: Vec<_> = (0..20u8).map(|i| a.start_send(to_b, 0, vec![i; 64 << 10])).collect();
            for i in 0..20u8 {
                assert!(*b.recv(to_a).unwrap() == [i; 64 << 10]);
            }
            sends.into_iter().for_each(|send| assert!(send.wait().0.is_ok()));
        }
    }

    fn a_sender_abandons_a_stalled_receiver() {
        on_every_path(|sides| {
            let [send, receive] = under_way(&sides);
            (0..100).for_each(|_| _ = send.is_done());
            send.abandon();
            let (result, mut buffer) = send.wait();
            assert_eq!(result, Err(Error::Abandoned));
            buffer.fill(0);
            drop(buffer);
            while !receive.is_done() {
                sides[0].0.progress();
            }
            assert_eq!(receive.wait().0, Err(Error::AbandonedBy(sides[1].1)));
            still_works(&sides);
        });
    }

    fn a_receiver_abandons_a_stalled_sender() {
        on_every_path(|sides| {
            let [send, receive] = under_way(&sides);
            receive.abandon();
            let (result, mut buffer) = receive.wait();
            assert_eq!(result, Err(Error::Abandoned));
            buffer.fill(1);
            while !send.is_done() {
                sides[1].0.progress();
            }
            assert_eq!(send.wait().0, Err(Error::AbandonedBy(sides[0].1)));
            still_works(&sides);
            assert!(buffer == vec![1; HUGE], "it was written to after it was given back");
        });
    }

    fn both_sides_abandon_at_once() {
        on_every_path(|sides| {
            let requests = under_way(&sides);
            requests.iter().for_each(Request::abandon);
            assert!(finish(requests).iter().all(|(result, _)| *result == Err(Error::Abandoned)));
            still_works(&sides);
        });
    }

    fn an_abandoned_offer_is_never_read() {
        let [(a, to_b), (b, to_a)] = pair();
        let me = a.connect(a.address()).unwrap();
        for (to, receiver, from) in [(to_b, &b, to_a), (me, &a, me)] {
            let send = a.start_send(to, 0, vec![7u8; HUGE]);
            receiver.probe(from).unwrap();
            send.abandon();
            assert_eq!(send.wait().0, Err(Error::Abandoned));
            // On a busy machine the time can run out before the receiver has heard.
            loop {
                let taken = receiver.recv_timeout(from, crate::harness::MOMENT);
                assert!(matches!(taken, Ok(None) | Err(Error::AbandonedBy(_))), "{taken:?}");
                if receiver.try_probe(Filter::ANY) == Ok(None) {
                    break;
                }
            }
        }
    }

    fn a_receive_that_took_over_a_fetch_can_be_abandoned() {
        let sides = pair();
        let [(a, to_b), (b, to_a)] = &sides;
        let send = a.start_send(*to_b, 0, vec![7u8; HUGE]);
        b.probe(*to_a).unwrap();
        assert_eq!(b.try_recv(*to_a), Ok(None));
        let receive = b.start_recv(*to_a, vec![0u8; HUGE]);
        while receive.transferred() == 0 {}
        receive.abandon();
        let [(sent, _), (received, _)] = finish([send, receive]);
        assert_eq!((sent, received), (Err(Error::AbandonedBy(*to_b)), Err(Error::Abandoned)));
    }

    fn cancelling_again_and_again_does_not_fill_the_link() {
        let [(a, to_b), _stalled] = pair();
        let send = a.start_send(to_b, 0, vec![0u8; LONG]);
        (0..100_000).for_each(|_| send.cancel());
        assert!(a.start_send(to_b, 1, vec![0u8]).is_done());
    }
}
