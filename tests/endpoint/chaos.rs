//! Seeded mixes of operations over a backend that misbehaves.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use weft::endpoint::{Builder, Error, Filter};
use weft::transport::{
    Departure, Dwords, Events, Faults, Faulty, Header, LinkId, Profile, Scan, Sleep, Transport,
    Urgency,
};

use crate::conformance::shm;
use crate::harness::{LONG, builder, timed_tests};

fn faulty(faults: Faults) -> Builder {
    let builder = builder().set("WEFT_TRANSPORT", "shm").set("WEFT_EAGER_BUDGET", "0");
    builder.linger(Duration::ZERO).bulk_transport(Faulty::new(shm(), faults))
}

fn content(tag: u64, len: usize) -> Vec<u8> {
    (0..len).map(|index| (index as u64 % 251 + tag) as u8).collect()
}

/// Both sides send, receive, truncate and cancel. Every request must end, and none with wrong data.
fn run(seed: u64, cut_after: Option<u64>) {
    let mut faults = Faults::rough(seed);
    faults.cut_after = cut_after;
    let sides = [(); 2].map(|()| faulty(faults.clone()).build().unwrap());
    let call = |side: usize| sides[side].connect(sides[1 - side].address()).unwrap();
    let first = call(0);
    // With two links, a peer outlives the cut of one by a second, so few such runs have both.
    while cut_after.is_some_and(|frames| frames != 50) && sides[1].peers().is_empty() {
        sides.iter().for_each(|side| _ = side.progress());
    }
    let peers = [first, call(1)];
    let mut state = seed;
    let mut below = |bound: usize| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 33) as usize % bound
    };

    let mut transfers = Vec::new();
    for tag in 0..40 {
        let (from, longest) = (below(2), [40, 100, 7000][below(3)]);
        let len = below(longest);
        let room = if below(4) == 0 { below(len + 1) } else { len };
        let send = sides[from].start_send(peers[from], tag, content(tag, len));
        (0..below(4)).for_each(|_| _ = sides[below(2)].progress());
        let cancelled = below(5) == 0;
        if cancelled {
            send.cancel();
        }
        (0..below(4)).for_each(|_| _ = sides[below(2)].progress());
        let filter = Filter::from(peers[1 - from]).tag(tag);
        transfers.push((
            tag,
            len,
            cancelled,
            send,
            sides[1 - from].start_recv(filter, vec![0u8; room]),
        ));
    }
    for (tag, len, cancelled, send, receive) in transfers {
        let case = format!("seed {seed}, cut after {cut_after:?}, message {tag}");
        let both = || sides.iter().for_each(|side| _ = side.progress());
        while !send.is_done() {
            both();
        }
        match send.wait().0 {
            Ok(_) => {}
            Err(Error::Cancelled) if cancelled => {
                receive.cancel();
                let result = receive.wait().0;
                assert!(matches!(result, Err(Error::Cancelled | Error::Lost { .. })), "{case}");
                continue;
            }
            Err(error) => assert!(was_cut(&error, cut_after), "{case}: {error}"),
        }
        while !receive.is_done() {
            both();
        }
        match receive.wait() {
            (Ok(envelope) | Err(Error::Truncated { envelope, .. }), buffer) => {
                assert!(envelope.len == len && buffer == content(tag, buffer.len()), "{case}");
            }
            (Err(error), _) => assert!(was_cut(&error, cut_after), "{case}: {error}"),
        }
    }
}

fn was_cut(error: &Error, cut_after: Option<u64>) -> bool {
    let text = error.to_string();
    cut_after.is_some() && (text.contains("cut on purpose") || text.contains("closed the link"))
}

/// One side gives up at a random moment, and scribbles on its buffer as soon as it has it back.
fn abandon(seed: u64) {
    let sides = [(); 2].map(|()| faulty(Faults::rough(seed)).build().unwrap());
    let peers = [0, 1].map(|side| sides[side].connect(sides[1 - side].address()).unwrap());
    let both = || sides.iter().for_each(|side| _ = side.progress());
    for tag in 0..24 {
        let receive = sides[1].start_recv(Filter::from(peers[1]).tag(tag), vec![0u8; 7000]);
        let send = sides[0].start_send(peers[0], tag, content(tag, 7000));
        (0..tag / 2 * (seed % 4)).for_each(|_| both());
        [&send, &receive][tag as usize % 2].abandon();
        let (first, second) = if tag % 2 == 0 { (&send, &receive) } else { (&receive, &send) };
        while !first.is_done() {
            both();
        }
        if tag % 2 == 1 && !(0..200).any(|_| (both(), second.is_done()).1) {
            send.abandon();
        }
        while !send.is_done() {
            both();
        }
        send.wait().1.fill(0xff);
        (0..20).for_each(|_| both());
        receive.cancel();
        while !receive.is_done() {
            both();
        }
        match receive.wait() {
            (Ok(_), buffer) => assert!(buffer == content(tag, 7000), "seed {seed}, tag {tag}"),
            (Err(Error::Abandoned | Error::AbandonedBy(_) | Error::Cancelled), _) => {}
            (Err(error), _) => panic!("seed {seed}, tag {tag}: {error}"),
        }
    }
    assert!(sides.iter().all(|side| side.peers().len() == 1), "seed {seed} lost the link");
}

/// Panics when it is polled after lending a few frames.
struct Doomed<T>(T, u32);

impl<T: Transport> Transport for Doomed<T> {
    fn profile(&self) -> Profile {
        self.0.profile()
    }

    fn connect(&mut self, address: &str) -> Result<LinkId, weft::transport::Error> {
        self.0.connect(address)
    }

    fn disconnect(&mut self, link: LinkId) {
        self.0.disconnect(link);
    }

    fn lend(&mut self, link: LinkId, payload: Dwords) -> Option<&mut [u8]> {
        self.1 += 1;
        self.0.lend(link, payload)
    }

    fn commit(&mut self, link: LinkId, header: &Header, urgency: Urgency) -> Departure {
        self.0.commit(link, header, urgency)
    }

    fn poll(&mut self, scan: Scan, events: &mut dyn Events) -> bool {
        assert!(self.1 < 2, "the backend gives up");
        self.0.poll(scan, events)
    }

    fn prepare_to_sleep(&mut self) -> Sleep<'_> {
        self.0.prepare_to_sleep()
    }
}

timed_tests! {
    fn faults_lose_nothing() {
        (0..150).for_each(|seed| run(seed, None));
    }

    fn abandoning_amid_faults_gives_no_wrong_data() {
        (0..40).for_each(abandon);
    }

    fn a_link_cut_at_any_frame_ends_every_request() {
        (2..150).for_each(|frames| run(frames, Some(frames)));
    }

    fn a_panicking_backend_closes_the_endpoint_before_a_buffer_is_freed() {
        let doomed = builder().set("WEFT_TRANSPORT", "shm").transport(Doomed(shm(), 0));
        let (a, b) = (doomed.build().unwrap(), builder().build().unwrap());
        let (to_b, to_a) = (a.connect(b.address()).unwrap(), b.connect(a.address()).unwrap());
        assert!(catch_unwind(AssertUnwindSafe(|| a.send(to_b, 0, &vec![1u8; LONG]))).is_err());
        assert_eq!(a.try_recv(to_b), Err(Error::Closed));
        assert!(matches!(b.recv(to_a), Err(Error::Lost { .. })));
    }
}
