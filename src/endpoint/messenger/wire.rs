//! The frames of the message protocol, and their encoding.
//!
//! A control frame is a list of 64-bit words. The first two ride in the header and the rest in the
//! payload, where trailing zeros are left off so that the frame fits one cache line.

use zerocopy::IntoBytes;

use super::Label;
use crate::endpoint::Refusal;
use crate::transport::{BulkKey, Header};

/// The longest message that travels inside its offer.
pub const INLINE: usize = 32;

/// A whole message. The header holds its label.
pub const EAGER: u16 = 1;
/// Part of an offered message. The header's words are the receive and the offset.
pub const FRAGMENT: u16 = 2;
const HELLO: u16 = 0;
const OFFER: u16 = 3;
const OFFER_INLINE: u16 = 4;
const WANT: u16 = 5;
const PIECE: u16 = 6;
const TAKEN: u16 = 7;
const RETRACT: u16 = 8;
const RETRACTED: u16 = 9;
const STARVED: u16 = 10;
const CREDIT: u16 = 11;
pub const GOODBYE: u16 = 12;
const ABANDON: u16 = 13;
const REFUSE: u16 = 14;
const PROGRESS: u16 = 15;
const LEAVING: u16 = 16;
const RECALL: u16 = 17;
const RECALLED: u16 = 18;
const VERDICT: u16 = 19;

/// By their number on the wire.
const REFUSALS: [Option<Refusal>; 3] = [None, Some(Refusal::TooLarge), Some(Refusal::OutOfMemory)];

const MAX_WORDS: usize = 9;

/// A frame that needs no credit. `send` and `receive` are ids chosen by the side that does each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Control {
    Hello(Hello),
    /// A message that waits at its sender until it is matched.
    Offer {
        label: Label,
        send: u64,
        len: u64,
        opening: Opening,
    },
    /// Asks for bytes of an offer, as exposed pieces or else as fragments.
    Want {
        send: u64,
        receive: u64,
        start: u64,
        end: u64,
        exposed: bool,
    },
    /// More of a message is ready to be read.
    Piece {
        receive: u64,
        offset: u64,
        len: u64,
        key: BulkKey,
    },
    /// The receiver has read these bytes, or has no room for them.
    Taken {
        send: u64,
        offset: u64,
        len: u64,
    },
    /// Withdraws an offer, unless it has been matched.
    Retract {
        label: Label,
        send: u64,
    },
    Retracted {
        send: u64,
    },
    /// Asks that the last whole message be [set aside](super::recall), unless it has been matched.
    Recall {
        label: Label,
        name: u64,
    },
    Recalled {
        name: u64,
        is_aside: bool,
    },
    /// Follows every recall, answered or not.
    Verdict {
        withdrawn: bool,
    },
    /// The sender has given up, and its memory may change from here on. It needs no answer.
    Abandon {
        label: Label,
        send: u64,
    },
    /// The receiver wants no more of a message. With no reason, it has abandoned the transfer.
    Refuse {
        send: u64,
        reason: Option<Refusal>,
    },
    /// The receiver is closing, and will not take this message.
    Leaving {
        send: u64,
    },
    /// The receiver has this many bytes so far. It only informs, and may be left out.
    Progress {
        send: u64,
        bytes: u64,
    },
    /// Asks for credit. It is always answered.
    Starved,
    Credit {
        bytes: u64,
        answer: bool,
    },
    /// The link is about to close on purpose.
    Goodbye,
}

/// The first frame on a link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hello {
    pub wire: u64,
    pub from: u64,
    /// Zero if the sender does not know whom it called.
    pub to: u64,
    /// What the sender's handler calls itself, such as a rank.
    pub alias: u64,
    /// A keyed hash of the fields above, or zeros from an endpoint with no key.
    pub proof: [u64; 4],
}

/// What an offer brings of its message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Opening {
    Nothing,
    /// All of it.
    Inline([u64; INLINE / 8]),
    /// The means to read its first `len` bytes.
    Exposed {
        len: u64,
        key: BulkKey,
    },
}

/// A control frame, ready to be sent.
pub struct Encoded {
    pub header: Header,
    words: [u64; MAX_WORDS],
}

impl Encoded {
    #[inline]
    fn new<const N: usize>(kind: u16, channel: u16, given: [u64; N]) -> Self {
        let mut words = [0; MAX_WORDS];
        words[..N].copy_from_slice(&given);
        let used = words[2..].iter().rposition(|&word| word != 0).map_or(0, |last| last + 1);
        let header = Header { len: used as u32 * 8, kind, channel, words: [words[0], words[1]] };
        Self { header, words }
    }

    pub fn payload(&self) -> &[u8] {
        &self.words[2..].as_bytes()[..self.header.len as usize]
    }
}

impl Control {
    pub fn encode(&self) -> Encoded {
        match *self {
            Self::Hello(Hello { wire, from, to, alias, proof: [w, x, y, z] }) => {
                Encoded::new(HELLO, 0, [wire, from, to, alias, w, x, y, z])
            }
            Self::Offer { label: Label { channel, words: [a, b] }, send, len, opening } => {
                match opening {
                    Opening::Nothing => Encoded::new(OFFER, channel, [a, b, send, len]),
                    Opening::Inline([w, x, y, z]) => {
                        Encoded::new(OFFER_INLINE, channel, [a, b, send, len, w, x, y, z])
                    }
                    Opening::Exposed { len: first, key: BulkKey([w, x, y, z]) } => {
                        Encoded::new(OFFER, channel, [a, b, send, len, first, w, x, y, z])
                    }
                }
            }
            Self::Want { send, receive, start, end, exposed } => {
                Encoded::new(WANT, 0, [send, receive, start, end, exposed.into()])
            }
            Self::Piece { receive, offset, len, key: BulkKey([w, x, y, z]) } => {
                Encoded::new(PIECE, 0, [receive, offset, len, w, x, y, z])
            }
            Self::Taken { send, offset, len } => Encoded::new(TAKEN, 0, [send, offset, len]),
            Self::Retract { label: Label { channel, words: [a, b] }, send } => {
                Encoded::new(RETRACT, channel, [a, b, send])
            }
            Self::Retracted { send } => Encoded::new(RETRACTED, 0, [send]),
            Self::Recall { label: Label { channel, words: [a, b] }, name } => {
                Encoded::new(RECALL, channel, [a, b, name])
            }
            Self::Recalled { name, is_aside } => Encoded::new(RECALLED, 0, [name, is_aside.into()]),
            Self::Verdict { withdrawn } => Encoded::new(VERDICT, 0, [withdrawn.into()]),
            Self::Abandon { label: Label { channel, words: [a, b] }, send } => {
                Encoded::new(ABANDON, channel, [a, b, send])
            }
            Self::Refuse { send, reason } => {
                let number = REFUSALS.iter().position(|&known| known == reason).unwrap_or(0);
                Encoded::new(REFUSE, 0, [send, number as u64])
            }
            Self::Leaving { send } => Encoded::new(LEAVING, 0, [send]),
            Self::Progress { send, bytes } => Encoded::new(PROGRESS, 0, [send, bytes]),
            Self::Starved => Encoded::new(STARVED, 0, []),
            Self::Credit { bytes, answer } => Encoded::new(CREDIT, 0, [bytes, answer.into()]),
            Self::Goodbye => Encoded::new(GOODBYE, 0, []),
        }
    }

    /// `None` for a frame that no peer of this wire version would send.
    pub fn decode(header: &Header, payload: &[u8]) -> Option<Self> {
        let mut words = [0; MAX_WORDS];
        words[..2].copy_from_slice(&header.words);
        words[2..].as_mut_bytes().get_mut(..payload.len())?.copy_from_slice(payload);
        let [a, b, c, d, e, f, g, h, i] = words;
        let label = Label { channel: header.channel, words: header.words };
        let offer = |opening| Self::Offer { label, send: c, len: d, opening };
        Some(match header.kind {
            HELLO => Self::Hello(Hello { wire: a, from: b, to: c, alias: d, proof: [e, f, g, h] }),
            OFFER if e == 0 => offer(Opening::Nothing),
            OFFER if e <= d => offer(Opening::Exposed { len: e, key: BulkKey([f, g, h, i]) }),
            OFFER_INLINE if d <= INLINE as u64 => offer(Opening::Inline([e, f, g, h])),
            WANT if c < d => Self::Want { send: a, receive: b, start: c, end: d, exposed: e != 0 },
            PIECE if c > 0 => {
                Self::Piece { receive: a, offset: b, len: c, key: BulkKey([d, e, f, g]) }
            }
            TAKEN => Self::Taken { send: a, offset: b, len: c },
            RETRACT => Self::Retract { label, send: c },
            RETRACTED => Self::Retracted { send: a },
            RECALL => Self::Recall { label, name: c },
            RECALLED => Self::Recalled { name: a, is_aside: b != 0 },
            VERDICT => Self::Verdict { withdrawn: a != 0 },
            ABANDON => Self::Abandon { label, send: c },
            REFUSE => Self::Refuse { send: a, reason: *REFUSALS.get(b as usize)? },
            LEAVING => Self::Leaving { send: a },
            PROGRESS => Self::Progress { send: a, bytes: b },
            STARVED => Self::Starved,
            CREDIT => Self::Credit { bytes: a, answer: b != 0 },
            GOODBYE => Self::Goodbye,
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::support::seeded::cases(4000))]

        #[test]
        fn whatever_decodes_survives_encoding(
            kind in 0u16..21,
            channel: u16,
            words in prop::collection::vec(prop_oneof![0u64..40, any::<u64>()], 2..12),
        ) {
            let payload = words[2..].as_bytes();
            let header = Header { len: payload.len() as u32, kind, channel, words: [words[0], words[1]] };
            if let Some(control) = Control::decode(&header, payload) {
                let encoded = control.encode();
                prop_assert!(encoded.payload().len() <= 64);
                prop_assert_eq!(Control::decode(&encoded.header, encoded.payload()), Some(control));
            }
        }
    }
}
