//! Checks of whole messages, between endpoints that use only the backend under test.

use std::time::Duration;

use super::{Check, Checked, Factory, Guarded, compare, joined, pattern};
use crate::Settings;
use crate::endpoint::{Endpoint, Error, Event, Filter, Peer};

pub const CHECKS: &[Check] = &[
    ("messages/sizes-and-alignments", sizes_and_alignments),
    ("messages/truncation", truncation),
    ("messages/both-directions", both_directions),
    ("messages/flood", flood),
    ("messages/cancel", cancel),
    ("messages/many-senders", many_senders),
    ("messages/close-flushes", close_flushes),
    ("messages/peer-goes-in-mid-transfer", peer_goes_in_mid_transfer),
];

const EAGER_BUDGET: u64 = 256 << 10;
/// Longer than any eager message.
const LONG: usize = (64 << 10) + 1;

fn endpoint(start: &Factory, linger: Duration) -> Checked<Endpoint> {
    let mut backend = start();
    let transport = vec![backend.transport().profile().name.to_owned()];
    // Little spinning, so that sleeping and waking are exercised.
    let spin = Duration::from_micros(20);
    let settings = Settings { transport, spin, eager_budget: EAGER_BUDGET, ..Settings::default() };
    Ok(Endpoint::builder().settings(settings).linger(linger).backend(backend).build()?)
}

fn patient_endpoint(start: &Factory) -> Checked<Endpoint> {
    endpoint(start, Duration::from_secs(10))
}

/// Runs each part on a thread of its own, with two endpoints that have called each other.
fn duet(
    start: &Factory,
    first: impl FnOnce(&Endpoint, Peer) -> Checked + Send,
    second: impl FnOnce(&Endpoint, Peer) -> Checked + Send,
) -> Checked {
    let (a, b) = (patient_endpoint(start)?, patient_endpoint(start)?);
    let (to_b, to_a) = (a.connect(b.address())?, b.connect(a.address())?);
    std::thread::scope(|threads| {
        let first = threads.spawn(move || first(&a, to_b).and_then(|()| Ok(a.close()?)));
        let second = threads.spawn(move || second(&b, to_a).and_then(|()| Ok(b.close()?)));
        // One side's failure usually makes the other lose its peer, so report both.
        match (joined(first.join()), joined(second.join())) {
            (Err(super::Stop::Failed(one)), Err(super::Stop::Failed(other))) => {
                Err(format!("one side: {one}; the other: {other}").into())
            }
            (first, second) => first.and(second),
        }
    })
}

/// Short lengths, and those around each of the backend's limits.
fn lengths(start: &Factory) -> Vec<usize> {
    let profile = start().transport().profile();
    let frame = profile.max_payload.bytes();
    let longest = frame.saturating_mul(1000).clamp(2 * LONG, 3 << 20);
    let limits = [frame, profile.eager_limit, profile.fragment, profile.max_bulk, LONG];
    let edges = limits.into_iter().flat_map(|limit| [1, 2, 5].map(|n| limit.saturating_mul(n)));
    let near = edges.filter(|&edge| edge < longest).flat_map(|e| e.saturating_sub(1)..=e + 1);
    (0..=70).chain(near).chain([longest + 3]).collect()
}

fn sizes_and_alignments(start: &Factory) -> Checked {
    let lengths = lengths(start);
    let send = |endpoint: &Endpoint, peer| {
        for (tag, &len) in (0..).zip(&lengths) {
            let mut data = Guarded::new(len, tag as usize % 7);
            data.room().copy_from_slice(&pattern(tag, len));
            (0..2).try_for_each(|_| endpoint.send(peer, !tag, data.room()))?;
        }
        Ok(())
    };
    duet(start, send, |endpoint, peer| {
        for (tag, &len) in (0..).zip(&lengths) {
            let mut buffer = Guarded::new(len + tag as usize % 3, tag as usize % 8);
            let got = endpoint.recv_into(peer, buffer.room())?;
            ensure!((got.tag, got.len) == (!tag, len), "{got} came in place of {len} bytes");
            let expected = pattern(tag, len);
            buffer.holds("a message", &expected)?;
            compare("a message", &endpoint.recv(Filter::ANY)?, &expected)?;
        }
        Ok(())
    })
}

fn truncation(start: &Factory) -> Checked {
    let cases =
        || [5, 61, 3001, LONG].into_iter().flat_map(|n| [0, 1, n / 2, n - 1].map(|r| (n, r)));
    let send = |endpoint: &Endpoint, peer| {
        Ok(cases().try_for_each(|(len, _)| endpoint.send(peer, 0, &pattern(0, len)))?)
    };
    duet(start, send, |endpoint, peer| {
        for (len, room) in cases() {
            let mut buffer = Guarded::new(room, 1);
            let result = endpoint.recv_into(peer, buffer.room());
            let cut =
                matches!(result, Err(Error::Truncated { envelope, .. }) if envelope.len == len);
            ensure!(cut, "receiving {len} bytes into {room} gave {result:?}");
            buffer.holds("a truncated message", &pattern(0, room))?;
        }
        Ok(())
    })
}

fn both_directions(start: &Factory) -> Checked {
    let messages: Vec<Vec<u8>> =
        (0..).zip(lengths(start)).map(|(n, len)| pattern(n, len)).collect();
    let exchange = |endpoint: &Endpoint, peer: Peer| {
        let mut buffers: Vec<_> = messages.iter().map(|one| Guarded::new(one.len(), 3)).collect();
        endpoint.scope(|scope| {
            for (tag, message) in (0..).zip(&messages) {
                scope.send(peer, tag, message);
            }
            for (tag, buffer) in buffers.iter_mut().enumerate().rev() {
                scope.recv_into(Filter::from(peer).tag(tag as u64), buffer.room());
            }
            Ok::<_, Error>(())
        })?;
        buffers.iter().zip(&messages).try_for_each(|(got, sent)| got.holds("a message", sent))
    };
    duet(start, exchange, exchange)
}

/// Far more than the receiver will hold, while it waits for the message behind them all.
fn flood(start: &Factory) -> Checked {
    const COUNT: u64 = 4000;
    let message = |number: u64| pattern(number, number as usize % 65);
    let send = |endpoint: &Endpoint, peer| {
        let requests: Vec<_> =
            (0..COUNT).map(|number| endpoint.start_send(peer, 0, message(number))).collect();
        endpoint.send(peer, 1, b"last")?;
        let buffered = requests.iter().take_while(|request| request.is_done()).count() as u64;
        ensure!(buffered < COUNT, "a receiver took every message, past its budget");
        endpoint.send(peer, 1, b"counted")?;
        requests.into_iter().try_for_each(|request| request.wait().0.map(drop))?;
        Ok((COUNT..2 * COUNT).try_for_each(|number| endpoint.send(peer, 0, &message(number)))?)
    };
    duet(start, send, |endpoint, peer| {
        (0..2).try_for_each(|_| endpoint.recv(Filter::ANY.tag(1)).map(drop))?;
        (0..2 * COUNT).try_for_each(|number| {
            compare(format_args!("message {number}"), &endpoint.recv(peer)?, &message(number))
        })
    })
}

/// Cancellations race with receives. Exactly the sends that say they succeeded must arrive.
fn cancel(start: &Factory) -> Checked {
    const SUMMARY: u64 = u64::MAX;
    let send = |endpoint: &Endpoint, peer| {
        let mut delivered = Vec::new();
        for tag in 0..24 {
            let request = endpoint.start_send(peer, tag, pattern(tag, LONG));
            request.is_done_within(Duration::from_micros(tag % 4 * 100));
            request.cancel();
            match request.wait().0 {
                Err(Error::Cancelled) => {}
                outcome => delivered.push(outcome?.tag),
            }
        }
        Ok(endpoint.send(peer, SUMMARY, &delivered)?)
    };
    duet(start, send, |endpoint, peer| {
        let mut tags = Vec::new();
        loop {
            let message = endpoint.recv(peer)?;
            if message.tag() == SUMMARY {
                let sent = message.values::<u64>().unwrap_or_default();
                ensure!(sent == tags, "sends {sent:?} succeeded, but {tags:?} arrived");
                return Ok(());
            }
            compare("a message", &message, &pattern(message.tag(), LONG))?;
            tags.push(message.tag());
            std::thread::sleep(Duration::from_micros(300));
        }
    })
}

fn many_senders(start: &Factory) -> Checked {
    const EACH: u64 = 20;
    let message = |number: u64| pattern(number, if number % 8 == 3 { LONG } else { 9 });
    let server = patient_endpoint(start)?;
    let client = || {
        let endpoint = patient_endpoint(start)?;
        let peer = endpoint.connect(server.address())?;
        (0..EACH).try_for_each(|number| endpoint.send(peer, number, &message(number)))?;
        endpoint.recv(peer)?;
        Ok(())
    };
    let serve = || {
        let mut counts = std::collections::BTreeMap::<Peer, u64>::new();
        for _ in 0..4 * EACH {
            let got = server.recv(Filter::ANY)?;
            let count = counts.entry(got.peer()).or_default();
            ensure!(got.tag() == *count, "message {} came in place of {count}", got.tag());
            compare("a message", &got, &message(*count))?;
            *count += 1;
        }
        Ok(counts.into_keys().try_for_each(|peer| server.send(peer, 0, b"done"))?)
    };
    std::thread::scope(|threads| {
        let clients = [(); 4].map(|()| threads.spawn(client));
        let served: Checked = serve();
        let served = served.and(server.close().map_err(Into::into));
        clients.into_iter().map(|client| joined(client.join())).fold(served, Result::and)
    })
}

fn close_flushes(start: &Factory) -> Checked {
    let messages = [3, LONG, 0, 2000].map(|len| pattern(7, len));
    let send = |endpoint: &Endpoint, peer| {
        messages.iter().for_each(|one| drop(endpoint.start_send(peer, 0, one.clone())));
        Ok(())
    };
    duet(start, send, |endpoint, peer| {
        std::thread::sleep(Duration::from_millis(10));
        messages.iter().try_for_each(|one| compare("a message", &endpoint.recv(peer)?, one))?;
        let (after, event) = (endpoint.recv(peer), endpoint.event()?);
        ensure!(after == Err(Error::Left(peer)), "after a close, a receive gave {after:?}");
        ensure!(event == Event::Left(peer), "a close was reported as {event:?}");
        Ok(())
    })
}

/// One thread drives both sides, and drops one of them ever later in an exchange.
fn peer_goes_in_mid_transfer(start: &Factory) -> Checked {
    let data = pattern(5, 16 * LONG);
    let survivor = endpoint(start, Duration::ZERO)?;
    for steps in 0..12 {
        let quitter = endpoint(start, Duration::ZERO)?;
        let sides = [
            (&survivor, survivor.connect(quitter.address())?),
            (&quitter, quitter.connect(survivor.address())?),
        ];
        let [ours, theirs] = sides.map(|(side, peer)| {
            [side.start_send(peer, 0, data.clone()), side.start_recv(peer, vec![0; data.len()])]
        });
        let peer = sides[0].1;
        for _ in 0..steps {
            quitter.progress();
            survivor.progress();
        }
        drop(quitter);
        // Its buffers are its own again, and what it writes there must never pass for a message.
        let mut theirs = theirs.map(|request| request.wait().1);
        theirs.iter_mut().for_each(|buffer| buffer.fill(0xdd));
        for request in ours {
            match request.wait() {
                (Ok(_), buffer) => compare("a message from a peer that left", &buffer, &data)?,
                (Err(Error::Left(_) | Error::Lost { .. }), _) => {}
                (Err(error), _) => return Err(error.into()),
            }
        }
        ensure!(survivor.recv(peer).is_err(), "a message came twice");
        let scribbled = vec![0xdd; data.len()];
        ensure!(theirs.iter().all(|one| *one == scribbled), "a closed endpoint's buffer changed");
    }
    Ok(())
}
