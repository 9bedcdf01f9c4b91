//! The types of some data, in a few bytes, and the standard's rules for when two match.

use std::fmt;

use zerocopy::little_endian::U64;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::datatype::{Datatype, Group, Primitive, Signature};
use crate::mpi::calls::Typing;

/// Matches anything: no data, `MPI_PACKED`, or Rust values that are not numbers.
const ANY: u8 = 0;
/// Numbers of Rust's, which match any predefined type that is stored alike.
const NUMBERS: u8 = 1;
/// One predefined type.
const UNIFORM: u8 = 2;
const MIXED: u8 = 3;

/// The sequence of basic elements in data of a known length.
#[derive(Clone, Copy, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub(super) struct Types {
    hash: U64,
    kind: u8,
    /// The first elements, each as one more than its place among the primitives, and then zeros.
    first: [u8; 4],
}

/// Data of a length, with its types.
#[derive(Clone, Copy, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub(super) struct Content {
    pub len: u64,
    pub types: Types,
    padding: [u8; 3],
}

impl Types {
    /// Of the first `len` bytes of a buffer, which may have a `datatype` of its own.
    pub fn of(typing: &Typing, datatype: Option<&Datatype>, len: u64) -> Self {
        let types = match typing {
            _ if len == 0 => None,
            Typing::Datatype(given) => {
                datatype.or(given.as_ref()).and_then(|it| Self::exact(it, len))
            }
            Typing::Values(number) => {
                let own = datatype.and_then(Datatype::uniform_primitive).filter(|it| it.size() > 1);
                own.or(*number).map(Self::numbers)
            }
        };
        types.unwrap_or(Self { hash: U64::ZERO, kind: ANY, first: [0; 4] })
    }

    fn numbers(number: Primitive) -> Self {
        let code = number as u8 + 1;
        Self { hash: u64::from(code).into(), kind: NUMBERS, first: [code, 0, 0, 0] }
    }

    fn exact(datatype: &Datatype, len: u64) -> Option<Self> {
        let end = datatype.cut(len)?;
        // Part of an element equals no whole ones of the same length.
        let signature = match end.is_between_elements {
            true => end.before,
            false => end.before.then(Signature::of(end.next)),
        };
        if signature.contains(Primitive::Packed) {
            return None;
        }
        let (mut first, mut at) = ([0; 4], 0);
        for code in first.iter_mut().take(if signature.is_uniform() { 1 } else { usize::MAX }) {
            if at < len {
                let element = datatype.cut(at)?.next;
                (*code, at) = (element as u8 + 1, at + element.size());
            }
        }
        let kind = if signature.is_uniform() { UNIFORM } else { MIXED };
        Some(Self { hash: signature.hash.into(), kind, first })
    }

    fn first(&self) -> impl Iterator<Item = Primitive> {
        let element = |code: u8| Primitive::ALL.get(usize::from(code).checked_sub(1)?).copied();
        self.first.into_iter().map_while(element)
    }

    /// Whether data of one length may be sent as the one and received as the other.
    pub fn matches(&self, other: &Self) -> bool {
        match (self.kind, other.kind) {
            (UNIFORM | MIXED, UNIFORM | MIXED) => self.hash == other.hash,
            _ => self.resembles(other),
        }
    }

    /// Like [`matches`](Self::matches), as far as it can be told where the lengths differ.
    pub fn resembles(&self, other: &Self) -> bool {
        let Some((own, others)) = self.first().zip(other.first()).next() else { return true };
        if self.kind != NUMBERS && other.kind != NUMBERS {
            return own == others;
        }
        // Rust has no complex numbers, and sends arrays of two.
        [own, others].iter().any(|it| matches!(it.group(), Group::Complex | Group::Byte))
            || own.representation() == others.representation()
    }
}

impl Content {
    pub fn new(types: Types, len: u64) -> Self {
        Self { len, types, padding: [0; 3] }
    }

    /// Two that give the same match. Others may.
    pub fn digest(&self) -> (u64, u64) {
        (self.len, self.types.hash.get())
    }
}

impl fmt::Display for Content {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { len, types, .. } = *self;
        let Some(element) = types.first().next() else { return write!(formatter, "{len} bytes") };
        let count = len / element.size();
        match types.kind {
            NUMBERS => {
                let name = format!("{:?}", element.representation()).to_lowercase();
                write!(formatter, "{count} {name}")
            }
            UNIFORM => write!(formatter, "{count} {}", element.name()),
            _ => {
                let names: Vec<_> = types.first().map(Primitive::name).collect();
                let shown: u64 = types.first().map(Primitive::size).sum();
                let more = if shown < len { ", ..." } else { "" };
                write!(formatter, "{len} bytes of {{{}{more}}}", names.join(", "))
            }
        }
    }
}
