//! The messages between an origin and a target.
//!
//! A label's channel is the [`Kind`]. Its first word holds the receiver's id for the window and the
//! sender's rank, and its second is the kind's own.

use std::ops::Range;

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::formula::{Formula, Rule, Update, WIDEST};
use crate::datatype::Primitive;
use crate::endpoint::messenger::Label;
use crate::mpi::Operation;
use crate::mpi::engine::service::FIRST_CHANNEL;

/// The most data in a command that needs a buffer.
pub const CHUNK: u64 = 8 << 10;
/// The most strides in one command.
pub const STRIDES: usize = 256;
/// The longest message that is not written straight into place.
pub const LONGEST: u64 = CHUNK + (size_of::<Head>() + STRIDES * size_of::<Stride>()) as u64;
/// The ticket of what wants no reply.
pub const NO_TICKET: u32 = u32::MAX;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// Bytes of any length, for the offset in the word.
    Put,
    /// A [`Head`], its strides, and its operands.
    Command,
    /// The answer to the command whose ticket is the word.
    Reply,
    /// Like a reply, with the text of an error. Nothing was touched.
    Refused,
    /// Asks for `Flushed`, once all before it is done.
    Flush,
    Flushed,
    /// The word is a [`Claim`], and the answer is a `Verdict`.
    Lock,
    /// The word is 1 if the lock is granted.
    Verdict,
    /// Also a flush.
    Unlock,
    Posted,
    Completed,
    /// A short put that is also a flush.
    FlushedPut,
}

/// A request for a lock.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Claim {
    Shared,
    Exclusive,
    /// Refused if it would have to wait.
    SharedAtOnce,
}

impl Claim {
    pub const ALL: [Self; 3] = [Self::Shared, Self::Exclusive, Self::SharedAtOnce];
}

/// A label, taken apart.
#[derive(Clone, Copy)]
pub struct Envelope {
    pub kind: Kind,
    pub window: u32,
    pub sender: u32,
    pub word: u64,
}

impl Envelope {
    #[inline]
    pub fn label(self) -> Label {
        let first = u64::from(self.window) << 32 | u64::from(self.sender);
        Label { channel: FIRST_CHANNEL + self.kind as u16, words: [first, self.word] }
    }

    #[inline]
    pub fn of(Label { channel, words: [first, word] }: Label) -> Option<Self> {
        use Kind::*;
        const ALL: [Kind; 12] = [
            Put, Command, Reply, Refused, Flush, Flushed, Lock, Verdict, Unlock, Posted, Completed,
            FlushedPut,
        ];
        let kind = *ALL.get(usize::from(channel.checked_sub(FIRST_CHANNEL)?))?;
        Some(Self { kind, window: (first >> 32) as u32, sender: first as u32, word })
    }
}

/// The start of a command.
#[derive(Clone, Copy, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct Head {
    pub ticket: u32,
    action: u8,
    element: u8,
    /// With none, the data is one run at the offset in the label's word.
    pub strides: u16,
    /// The packed bytes of the target that it concerns.
    pub len: u64,
}

/// `count` runs of `len` bytes. A target's datatype travels as a list of these, so the receiver
/// can check every run against its window, and has nothing to compile or keep.
#[derive(Clone, Copy, FromBytes, Immutable, IntoBytes)]
#[repr(C, packed)]
pub struct Stride {
    pub offset: u64,
    pub step: u64,
    pub len: u32,
    pub count: u32,
}

impl Stride {
    pub fn runs(self) -> impl Iterator<Item = (u64, u64)> + Clone {
        let at = move |index: u32| self.offset.wrapping_add(self.step.wrapping_mul(index.into()));
        (0..self.count).map(move |index| (at(index), self.len.into()))
    }

    /// The offset and length of a run that holds all of these, unless their offsets wrap around.
    pub fn hull(self) -> Option<(u64, u64)> {
        let reach = (self.step as i64).checked_mul(self.count.checked_sub(1)?.into())?;
        let lowest = self.offset.checked_add_signed(reach.min(0))?;
        Some((lowest, reach.unsigned_abs() + u64::from(self.len)))
    }

    /// Takes one more run, if it continues the pattern.
    pub fn extend(&mut self, offset: u64, len: u32) -> bool {
        let distance = offset.wrapping_sub(self.offset);
        if self.count == 1 {
            self.step = distance;
        }
        let fits = len == self.len && distance == self.step.wrapping_mul(self.count.into());
        self.count += u32::from(fits);
        fits
    }
}

/// The answer to [`Action::Locate`].
#[derive(Clone, Copy, Default, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct Location {
    pub start: u64,
    pub end: u64,
    /// If that range is empty: the bytes that are attached elsewhere.
    pub elsewhere: u64,
}

impl Location {
    pub fn region(self) -> Option<Range<u64>> {
        Some(self.start..self.end).filter(|region| !region.is_empty())
    }
}

/// What a command does.
#[derive(Clone, Copy)]
pub enum Action {
    Put,
    Get,
    /// A swap's expected value comes before its operand.
    Accumulate(Formula),
    /// Asks a dynamic window for the region around an address.
    Locate,
}

const PUT: u8 = 0;
const GET: u8 = 1;
const LOCATE: u8 = 2;
const REPLACE: u8 = 3;
const KEEP: u8 = 4;
const SWAP: u8 = 5;
const FIRST_OPERATION: u8 = 6;

const OPERATIONS: [Operation; 12] = {
    use Operation::*;
    [
        Max, Min, Sum, Product, LogicalAnd, LogicalOr, LogicalXor, BitAnd, BitOr, BitXor, MaxLoc,
        MinLoc,
    ]
};

impl Action {
    /// The bytes that no command may cut.
    pub fn grain(&self) -> u64 {
        if let Self::Accumulate(formula) = self { formula.element.size() } else { 1 }
    }

    /// Appends all of a command but its operand.
    pub fn encode(&self, ticket: u32, strides: &[Stride], len: u64, out: &mut Vec<u8>) {
        let (mut element, mut expected) = (Primitive::Byte, &[][..]);
        let action = match self {
            Self::Put => PUT,
            Self::Get => GET,
            Self::Locate => LOCATE,
            Self::Accumulate(formula) => {
                element = formula.element;
                match &formula.rule {
                    Rule::Combine(operation, _) => FIRST_OPERATION + *operation as u8,
                    Rule::Replace => REPLACE,
                    Rule::Keep => KEEP,
                    Rule::SwapIf(value) => {
                        expected = &value[..formula.size()];
                        SWAP
                    }
                }
            }
        };
        let head =
            Head { ticket, action, element: element as u8, strides: strides.len() as u16, len };
        for part in [head.as_bytes(), strides.as_bytes(), expected] {
            out.extend_from_slice(part);
        }
    }
}

/// A command whose parts agree with each other. Whether it fits the window is still open.
pub struct Command<'a> {
    pub action: Action,
    pub strides: &'a [Stride],
    /// As long as the head says, if the action has one.
    pub operand: &'a [u8],
}

impl<'a> Command<'a> {
    /// `rest` is what follows the head.
    pub fn decode(head: Head, rest: &'a [u8]) -> Option<Self> {
        let (strides, mut operand) =
            <[Stride]>::ref_from_prefix_with_elems(rest, head.strides.into()).ok()?;
        let datatype = Primitive::ALL.get(usize::from(head.element))?.datatype();
        let update = |update| Formula::new(update, datatype).ok().map(Action::Accumulate);
        let action = match head.action {
            PUT => Action::Put,
            GET => Action::Get,
            LOCATE => Action::Locate,
            REPLACE => update(Update::Replace)?,
            KEEP => update(Update::Keep)?,
            SWAP => {
                let element = Formula::swappable(datatype).ok().filter(|e| e.size() == head.len)?;
                let (given, mut expected) = (operand.split_off(..head.len as usize)?, [0; WIDEST]);
                expected.get_mut(..given.len())?.copy_from_slice(given);
                Action::Accumulate(Formula { rule: Rule::SwapIf(expected), element })
            }
            code => {
                let is_it = |operation: &Operation| *operation as u8 == code - FIRST_OPERATION;
                update(Update::Combine(OPERATIONS.into_iter().find(is_it)?))?
            }
        };
        let has_operand = match action {
            Action::Accumulate(formula) => formula.has_operand(),
            other => matches!(other, Action::Put),
        };
        let covered = strides.iter().try_fold(0u64, |sum, stride| {
            let bytes = u64::from(stride.len) * u64::from(stride.count);
            sum.checked_add(bytes).filter(|_| bytes > 0)
        })?;
        let sound = operand.len() as u64 == if has_operand { head.len } else { 0 }
            && (strides.is_empty() || covered == head.len)
            && (head.len <= CHUNK || (strides.is_empty() && matches!(action, Action::Get)))
            && head.len.is_multiple_of(action.grain());
        sound.then_some(Self { action, strides, operand })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decodes(action: Action, strides: &[Stride], len: u64, operand: usize) -> bool {
        let mut bytes = Vec::new();
        action.encode(NO_TICKET, strides, len, &mut bytes);
        bytes.resize(bytes.len() + operand, 0);
        let (head, rest) = Head::read_from_prefix(&bytes).unwrap();
        Command::decode(head, rest).is_some()
    }

    #[test]
    fn a_command_whose_parts_disagree_is_refused() {
        let stride = |len, count| Stride { offset: 0, step: 16, len, count };
        let sum = Formula::new(Update::Combine(Operation::Sum), Primitive::Int.datatype()).unwrap();
        assert!(decodes(Action::Put, &[stride(4, 3)], 12, 12));
        assert!(!decodes(Action::Put, &[stride(4, 3)], 12, 11));
        assert!(!decodes(Action::Put, &[stride(4, 4)], 12, 12));
        assert!(!decodes(Action::Put, &[stride(4, 3), stride(0, u32::MAX)], 12, 12));
        assert!(!decodes(Action::Get, &[stride(u32::MAX, u32::MAX); 2], 12, 0));
        assert!(decodes(Action::Get, &[], 1 << 40, 0));
        assert!(!decodes(Action::Get, &[stride(1 << 20, 1)], 1 << 20, 0));
        assert!(decodes(Action::Accumulate(sum), &[], 8, 8));
        assert!(!decodes(Action::Accumulate(sum), &[], 6, 6));
    }
}
