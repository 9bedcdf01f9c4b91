//! The TCP handshake: neither a stranger's bytes nor a damaged conversation opens a link.
#![no_main]

mod private;

use private::{support, transport};
use transport::Key;
use transport::handshake::{Handshake, Secrets};

/// The caller and the callee.
fn sides(choice: u8) -> [Handshake; 2] {
    let secret = |word: &[u8], wanted: bool| wanted.then(|| Key::from_secret(word));
    let (token, key) = (secret(b"token", choice % 3 != 0), secret(b"key", choice % 3 != 1));
    let secrets = Secrets { token, key };
    [Handshake::call(secrets.clone(), [1; 32]), Handshake::listen(secrets, [2; 32])]
}

/// Returns false if the side refuses.
fn tell(side: &mut Handshake, mut bytes: &[u8], piece: usize) -> bool {
    while !bytes.is_empty() && side.wanted() > 0 {
        assert!(side.wanted() <= Handshake::MAX_WANTED);
        let (first, rest) = bytes.split_at(piece.min(side.wanted()).min(bytes.len()));
        if side.hear(first).is_err() {
            return false;
        }
        bytes = rest;
    }
    true
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let [choice, piece, turn, offset, noise @ ..] = bytes else { return };
    let (piece, offset) = (usize::from(*piece) + 1, usize::from(*offset) * 2);
    for mut side in sides(*choice) {
        let opened = tell(&mut side, noise, piece) && side.wanted() == 0;
        assert!(!opened && side.peer().is_none(), "a stranger was believed");
    }

    let (mut sides, mut damaged) = (sides(*choice), false);
    for now in 0..4 {
        let mut message = sides[now % 2].take_output();
        if now == usize::from(turn % 4) {
            for (byte, noise) in message.iter_mut().skip(offset).zip(noise) {
                *byte ^= noise;
                damaged |= *noise != 0;
            }
        }
        if !tell(&mut sides[1 - now % 2], &message, piece) {
            return assert!(damaged, "a faultless conversation was refused");
        }
    }
    assert_eq!(sides.iter().all(|side| side.wanted() == 0), !damaged);
});
