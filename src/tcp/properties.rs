//! Seeded property tests of everything that parses a peer's bytes.

use proptest::collection::vec;
use proptest::prelude::*;
use zerocopy::IntoBytes;

use super::inbox::{Arrival, Inbox};
use super::outbox::{Outbox, Spares};
use super::wire::Own;
use crate::ip::Address;
use crate::transport::handshake::{Handshake, Refusal, Secrets};
use crate::transport::{Header, Key, Region};

/// The bytes of a whole handshake, both ways.
const HANDSHAKE: usize = 72 + 488 + 456 + 40;

fn secrets(token: Option<u8>, key: Option<u8>) -> Secrets {
    let make = |seed| Key::from_secret(&[seed]);
    Secrets { token: token.map(make), key: key.map(|seed| make(!seed)) }
}

/// Runs a handshake a byte at a time, with one of them damaged. Returns how many were sent.
fn shake(caller: Secrets, callee: Secrets, damage: Option<(usize, u8)>) -> Result<usize, Refusal> {
    let mut sides = [Handshake::call(caller, [1; 32]), Handshake::listen(callee, [2; 32])];
    let mut position = 0;
    for turn in 0..4 {
        for byte in sides[turn % 2].take_output() {
            let flip = damage.filter(|&(at, _)| at == position).map_or(0, |(_, flip)| flip);
            sides[1 - turn % 2].hear(&[byte ^ flip])?;
            position += 1;
        }
    }
    assert!(sides.iter().all(|side| side.wanted() == 0));
    Ok(position)
}

fn region(bytes: &mut [u8]) -> Region {
    Region { address: bytes.as_mut_ptr().expose_provenance(), len: bytes.len() }
}

#[test]
fn a_handshake_needs_the_same_key_and_any_token_given() {
    for token in [None, Some(1), Some(2)] {
        for (own, other) in
            [None, Some(1), Some(2)].into_iter().flat_map(|k| [(k, None), (k, Some(1))])
        {
            let opens = own == other && token.map_or(own.is_some(), |token| token == 1);
            let outcome = shake(secrets(token, own), secrets(Some(1), other), None);
            assert_eq!(outcome.ok(), opens.then_some(HANDSHAKE), "{token:?} {own:?} {other:?}");
        }
    }
}

proptest! {
    #![proptest_config(crate::support::seeded::cases(256))]

    #[test]
    fn no_damaged_handshake_opens(at in 0..HANDSHAKE, flip in 1..=255u8) {
        let both = secrets(Some(1), Some(1));
        prop_assert!(shake(both.clone(), both, Some((at, flip))).is_err());
    }

    #[test]
    fn a_damaged_address_is_refused_or_reads_back(at in 0..110usize, noise in ".{0,3}") {
        let mut text = format!("10.0.0.1:80,[fd00::2]:81/node9/1f2e3d4c5b6a7988/{}", "a".repeat(64));
        prop_assert_eq!(&Address::parse(&text).unwrap().to_text(), &text);
        text.replace_range(at..=at, &noise);
        if let Some(text) = Address::parse(&text).map(|address| address.to_text()) {
            prop_assert!(text.bytes().all(|byte| byte.is_ascii_graphic() && byte != b';'));
            prop_assert_eq!(Address::parse(&text).unwrap().to_text(), text);
        }
    }

    #[test]
    fn no_stream_writes_outside_a_destination(
        parts in vec((0..4u8, 0..80u64, vec(any::<u8>(), 0..60)), 0..6),
    ) {
        let (mut memory, mut inbox) = ([0; 192], Inbox::default());
        // SAFETY: the memory outlives the inbox's last use.
        unsafe { inbox.expect(0, region(&mut memory[64..128])) };
        for (kind, len, bytes) in parts {
            let own = if kind == 0 { Own::End { whole: true } } else { Own::Piece { len } };
            let stream = [own.header().as_bytes(), &bytes].concat();
            if inbox.feed(&stream, &mut |_| Ok(())).is_err() {
                break;
            }
        }
        prop_assert!(memory[..64].iter().chain(&memory[128..]).all(|&byte| byte == 0));
    }

    #[test]
    fn frames_written_from_their_source_survive_any_cuts(
        steps in vec((vec(any::<u8>(), 0..90), 0..160usize), 1..12),
    ) {
        let (mut outbox, mut spares) = (Outbox::default(), Spares::default());
        let (mut stream, mut expected) = (Vec::new(), Vec::new());
        for (payload, cut) in steps {
            let header = Header { len: payload.len() as u32, ..Header::default() };
            expected.extend([header.as_bytes(), &payload].concat());
            expected.resize(expected.len().next_multiple_of(4), 0);
            let slices = outbox.slices_with(&header, &payload).unwrap();
            let bytes: Vec<_> = slices.iter().flat_map(|s| s.to_vec()).take(cut).collect();
            outbox.push(&header, &payload, bytes.len(), &mut spares);
            outbox.advance(bytes.len(), &mut spares);
            stream.extend(bytes);
        }
        stream.extend(outbox.slices().iter().flat_map(|slice| slice.to_vec()));
        prop_assert_eq!(stream, expected);
    }

    #[test]
    fn frames_and_a_read_survive_any_cuts(
        steps in vec((vec(any::<u8>(), 0..90), 1..200usize), 1..12),
        mut source in vec(any::<u8>(), 1..400),
    ) {
        let (mut outbox, mut inbox) = (Outbox::default(), Inbox::default());
        let (mut spares, mut sink) = (Spares::default(), vec![0; source.len()]);
        // SAFETY: both buffers are left alone until the read is reported.
        let exposed = unsafe {
            inbox.expect(0, region(&mut sink));
            outbox.expose(region(&mut source))
        };
        outbox.serve(exposed, source.len() as u64).unwrap();
        let (mut frames, mut reads, mut unsent) = (Vec::new(), Vec::new(), steps.iter());
        loop {
            let mut cut = 61;
            if let Some((payload, next_cut)) = unsent.next() {
                let header = Header { len: payload.len() as u32, ..Header::default() };
                let lent = outbox.lend(header.payload().bytes(), &mut spares);
                header.fill_padded(lent, |room| room.copy_from_slice(payload));
                outbox.commit(&header);
                cut = *next_cut;
            } else if outbox.is_empty() {
                break;
            }
            let bytes: Vec<_> = outbox.slices().iter().flat_map(|s| s.to_vec()).take(cut).collect();
            outbox.advance(bytes.len(), &mut spares);
            inbox.feed(&bytes, &mut |arrival| {
                match arrival {
                    Arrival::Frame(_, payload) => frames.push(payload.to_vec()),
                    Arrival::ReadDone { whole, .. } => reads.push(whole),
                    Arrival::Request { .. } => return Err("a request that nobody made"),
                }
                Ok(())
            }).unwrap();
        }
        prop_assert!(frames.iter().eq(steps.iter().map(|(payload, _)| payload)));
        prop_assert_eq!((reads, sink), (vec![true], source));
    }
}
