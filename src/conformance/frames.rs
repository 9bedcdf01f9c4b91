//! Checks of the `Transport` trait itself.

use std::time::Duration;

use super::side::{Pair, Side, until};
use super::{Check, Checked, Factory, joined};
use crate::endpoint::Builder;
use crate::transport::LinkId;

pub const CHECKS: &[Check] = &[
    ("frames/profile", profile),
    ("frames/every-length", every_length),
    ("frames/full-link", full_link),
    ("frames/departed-needs-no-sender", departed_needs_no_sender),
    ("frames/disconnect", disconnect),
    ("frames/dropped-backend", dropped_backend),
    ("frames/absent-peer", absent_peer),
    ("frames/both-call-at-once", both_call_at_once),
    ("frames/reconnect", reconnect),
    ("frames/sleep-and-wake", sleep_and_wake),
];

/// A link that takes this much with nobody reading it has no bound.
const MAX_BUFFERED: usize = 256 << 20;

fn profile(start: &Factory) -> Checked {
    let mut pair = Pair::new(start)?;
    let (before, after) = (&pair.a.profile, pair.a.backend.transport().profile());
    ensure!(format!("{before:?}") == format!("{after:?}"), "{before:?} changed to {after:?}");
    ensure!(after.address != pair.b.profile.address, "two instances have one address");
    Builder::default().settings(Default::default()).backend(start()).build()?;
    Ok(())
}

fn every_length(start: &Factory) -> Checked {
    let mut pair = Pair::new(start)?;
    let longest = pair.a.longest();
    let near_powers = (9..22).flat_map(|shift| (1 << shift) - 4..(1 << shift) + 5);
    let lengths = (0..300).chain(near_powers).chain(longest.saturating_sub(8)..=longest);
    for _ in 0..2 {
        lengths.clone().filter(|&len| len <= longest).try_for_each(|len| pair.send(len))?;
        pair = pair.reversed();
    }
    pair.settle()
}

/// Sends, with only the sender polled, until the link stays full.
fn fill(side: &mut Side, link: LinkId, len: usize) -> Checked {
    let (mut refusals, mut bytes) = (0, 0);
    while refusals < 20 {
        if side.try_send(link, len)? {
            (refusals, bytes) = (0, bytes + len + 64);
            ensure!(bytes < MAX_BUFFERED, "a link that nobody reads is never full");
        } else {
            refusals += 1;
            side.poll()?;
        }
    }
    Ok(())
}

fn full_link(start: &Factory) -> Checked {
    let mut pair = Pair::new(start)?;
    for len in [pair.a.longest(), 1, 61, pair.a.longest() / 2 + 1] {
        fill(&mut pair.a, pair.ab, len)?;
        fill(&mut pair.b, pair.ba, len)?;
        pair.send(len)?;
        pair.settle()?;
    }
    Ok(())
}

/// Sends a few frames and waits for them to depart, with the receiver polled only if need be.
fn send_off(Pair { a, b, ab, .. }: &mut Pair) -> Checked {
    let mut lengths = (0..20).peekable();
    until("frames to depart", [a], |[a]| {
        let moved = match lengths.peek() {
            Some(&len) => a.try_send(*ab, len)? && lengths.next().is_some(),
            None if a.tally(*ab).held == 0 => return Ok(true),
            None => false,
        };
        if !moved && !a.poll()? {
            b.poll()?;
        }
        Ok(lengths.peek().is_none() && a.tally(*ab).held == 0)
    })
}

fn departed_needs_no_sender(start: &Factory) -> Checked {
    let mut pair = Pair::new(start)?;
    send_off(&mut pair)?;
    let sent = pair.a.tally(pair.ab).sent;
    until("departed frames, with their sender not polled", [&mut pair.b], |[b]| {
        Ok(b.tally(pair.ba).received == sent)
    })
}

fn expect_close(side: &mut Side, link: LinkId, frames: u64) -> Checked {
    until("`closed`", [side], |[side]| Ok(side.tally(link).closed))?;
    let received = side.tally(link).received;
    ensure!(received == frames, "{frames} frames departed, but {received} came before `closed`");
    side.try_send(link, 8)?;
    side.poll()?;
    side.disconnect(link);
    side.poll().map(drop)
}

fn disconnect(start: &Factory) -> Checked {
    for mut pair in [Pair::new(start)?, Pair::new(start)?.reversed()] {
        // Unread frames in the other direction must not cost the departed ones.
        pair.b.try_send(pair.ba, 8)?;
        send_off(&mut pair)?;
        pair.b.try_send(pair.ba, 8)?;
        let sent = pair.a.tally(pair.ab).sent;
        pair.a.disconnect(pair.ab);
        pair.a.poll()?;
        expect_close(&mut pair.b, pair.ba, sent)?;
    }
    Ok(())
}

fn dropped_backend(start: &Factory) -> Checked {
    for mut pair in [Pair::new(start)?, Pair::new(start)?.reversed()] {
        send_off(&mut pair)?;
        let sent = pair.a.tally(pair.ab).sent;
        drop(pair.a);
        expect_close(&mut pair.b, pair.ba, sent)?;
    }
    Ok(())
}

fn absent_peer(start: &Factory) -> Checked {
    let (mut caller, callee) = (Side::new(start), Side::new(start));
    let (link, address) = (caller.connect(&callee)?, callee.profile.address.clone());
    drop(callee);
    expect_close(&mut caller, link, 0)?;
    let Ok(link) = caller.backend.transport().connect(&address) else { return Ok(()) };
    caller.log.links.insert(link, Default::default());
    expect_close(&mut caller, link, 0)
}

fn both_call_at_once(start: &Factory) -> Checked {
    let (mut a, mut b) = (Side::new(start), Side::new(start));
    let calls = [[a.connect(&b)?, a.connect(&b)?], [b.connect(&a)?, b.connect(&a)?]];
    until("frames on two links each way", [&mut a, &mut b], |sides| {
        let mut done = true;
        for (side, links) in sides.iter_mut().zip(calls) {
            for (link, frames) in links.into_iter().zip([10, 20]) {
                if side.tally(link).sent < frames {
                    side.try_send(link, frames as usize)?;
                }
            }
            let mut received: Vec<u64> = side
                .log
                .opened
                .iter()
                .chain(&links)
                .map(|&link| side.tally(link).received)
                .collect();
            // A call and one that crosses it may share a link.
            received.retain(|&frames| frames > 0);
            received.sort_unstable();
            done &= received == [10, 20];
        }
        Ok(done)
    })
}

fn reconnect(start: &Factory) -> Checked {
    let mut pair = Pair::new(start)?;
    for round in 0..40 {
        let sent = pair.a.tally(pair.ab).sent;
        pair.a.disconnect(pair.ab);
        expect_close(&mut pair.b, pair.ba, sent)?;
        pair.b.log.opened.clear();
        pair.ab = pair.a.connect(&pair.b)?;
        pair.send(round)?;
        until("`opened`", [&mut pair.a, &mut pair.b], |[_, b]| Ok(!b.log.opened.is_empty()))?;
        pair.ba = pair.b.log.opened[0];
        pair.settle()?;
    }
    Ok(())
}

/// Each side has a thread that sleeps whenever it can, while the other dawdles.
fn sleep_and_wake(start: &Factory) -> Checked {
    const ROUNDS: u64 = 100;
    let dawdle = || std::thread::sleep(Duration::from_millis(20));
    let (mut a, mut b) = (Side::new(start), Side::new(start));
    let (address, len) = (b.profile.address.clone(), a.longest());
    std::thread::scope(|threads| {
        let callee = threads.spawn(move || {
            b.doze("a caller", |b| Ok(!b.log.opened.is_empty()))?;
            let link = b.log.opened[0];
            for round in 1..=ROUNDS {
                b.doze("a frame", |b| Ok(b.tally(link).received >= round))?;
                b.doze("room on a link", |b| b.try_send(link, 8))?;
            }
            b.doze("a departure", |b| Ok(b.tally(link).held == 0))?;
            dawdle();
            b.doze("a link closing", |b| Ok(b.tally(link).closed))
        });
        let caller = (move || {
            dawdle();
            let link = a.backend.transport().connect(&address)?;
            a.log.links.insert(link, Default::default());
            for round in 1..=ROUNDS {
                a.doze("room on a link", |a| a.try_send(link, 8))?;
                a.doze("a frame", |a| Ok(a.tally(link).received >= round))?;
            }
            let start = std::time::Instant::now();
            while a.try_send(link, len)? && start.elapsed() < Duration::from_millis(100) {}
            a.doze("room on a full link", |a| a.try_send(link, len))?;
            a.doze("a departure", |a| Ok(a.tally(link).held == 0))?;
            dawdle();
            Ok(())
        })();
        caller.and(joined(callee.join()))
    })
}
