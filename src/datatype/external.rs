//! `external32`, MPI's portable representation: big-endian, of fixed sizes, with no padding.

use std::collections::HashMap;
use std::ptr;

use super::{Constructor, Datatype, Error, Group, Primitive, Representation, Sink, Source};

/// The bytes that are converted at a time.
const BATCH: usize = 4096;

/// One number in both forms. A complex value is two.
#[derive(Clone, Copy)]
struct Scalar {
    native: usize,
    external: usize,
    form: Form,
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    /// Only the order of the bytes differs, and perhaps the number of leading zeros.
    Plain,
    /// An integer that is narrower outside.
    Signed,
    /// The x87's 80 bits, which are binary128 outside.
    Extended,
}

impl Scalar {
    /// `primitive` is no pair.
    fn of(primitive: Primitive) -> Self {
        use Representation::{ComplexLongDouble, LongDouble};
        let native = (primitive.size() >> u8::from(primitive.group() == Group::Complex)) as usize;
        let is_long_double = matches!(primitive.representation(), LongDouble | ComplexLongDouble);
        let (external, form) = match primitive {
            Primitive::Long => (4, Form::Signed),
            Primitive::UnsignedLong => (4, Form::Plain),
            Primitive::WChar => (2, Form::Plain),
            _ if is_long_double && cfg!(target_arch = "x86_64") => (16, Form::Extended),
            _ => (native, Form::Plain),
        };
        Self { native, external, form }
    }

    fn encode(self, native: &[u8], external: &mut [u8]) {
        if self.form == Form::Plain && self.native == self.external {
            return reverse_each(self.native, native, external);
        }
        for (from, to) in native.chunks(self.native).zip(external.chunks_mut(self.external)) {
            let mut bytes = [0; 16];
            bytes[..from.len()].copy_from_slice(from);
            let value = u128::from_le_bytes(bytes);
            let value = match self.form {
                Form::Plain => value,
                // A value that does not fit keeps its low bits and its sign.
                Form::Signed => value & 0x7fff_ffff | value >> 63 << 31,
                Form::Extended => (value >> 64) << 112 | (value & FRACTION) << SURPLUS,
            };
            to.copy_from_slice(&value.to_be_bytes()[16 - self.external..]);
        }
    }

    fn decode(self, external: &[u8], native: &mut [u8]) {
        if self.form == Form::Plain && self.native == self.external {
            return reverse_each(self.native, external, native);
        }
        for (from, to) in external.chunks(self.external).zip(native.chunks_mut(self.native)) {
            let mut bytes = [0; 16];
            bytes[16 - from.len()..].copy_from_slice(from);
            let value = u128::from_be_bytes(bytes);
            let value = match self.form {
                Form::Plain => value,
                Form::Signed => value as i32 as u128,
                Form::Extended => extended_from_quad(value),
            };
            to.copy_from_slice(&value.to_le_bytes()[..self.native]);
        }
    }
}

/// An x87 number's fraction, without its explicit integer bit.
const FRACTION: u128 = (1 << 63) - 1;
/// How many more bits binary128's fraction has. The exponents are alike.
const SURPLUS: u32 = 112 - 63;

fn extended_from_quad(quad: u128) -> u128 {
    const INFINITY: u128 = 0x7fff << 112;
    let magnitude = quad & u128::MAX >> 1;
    let short = if magnitude > INFINITY {
        magnitude >> SURPLUS | 1 << 62
    } else {
        // To the nearest, and to even in a tie. A carry goes into the exponent.
        (magnitude + (1 << (SURPLUS - 1)) - 1 + (magnitude >> SURPLUS & 1)) >> SURPLUS
    };
    let exponent = short >> 63;
    quad >> 127 << 79 | exponent << 64 | u128::from(exponent != 0) << 63 | short & FRACTION
}

fn reverse_each(size: usize, from: &[u8], to: &mut [u8]) {
    fn each<const SIZE: usize>(bytes: &mut [u8]) {
        bytes.as_chunks_mut::<SIZE>().0.iter_mut().for_each(|value| value.reverse());
    }
    to.copy_from_slice(from);
    match size {
        2 => each::<2>(to),
        4 => each::<4>(to),
        8 => each::<8>(to),
        16 => each::<16>(to),
        _ => {}
    }
}

/// Converts a buffer's items from first to last, in parts of any size.
pub struct External32 {
    /// What is still to come, with the next part last.
    parts: Vec<Part>,
    converted: u64,
}

enum Part {
    Scalars(Scalar, u64),
    /// `count` items, of whose first the parts before `next` have been dealt with.
    Items {
        datatype: Datatype,
        count: u64,
        next: usize,
    },
}

impl External32 {
    /// For `count` items, whose packed size does not overflow.
    pub fn new(datatype: &Datatype, count: u64) -> Self {
        let mut whole = Self { parts: Vec::new(), converted: 0 };
        whole.push(datatype, count);
        whole
    }

    /// The bytes that `count` items take.
    pub fn size(datatype: &Datatype, count: u64) -> Result<u64, Error> {
        Self::layout(datatype)?.packed_size(count)
    }

    /// Where the bytes of `datatype` lie in a file. Displacements that were given in extents
    /// shrink with the elements, and those given in bytes stay.
    pub fn layout(datatype: &Datatype) -> Result<Datatype, Error> {
        let identity = |datatype: &Datatype| ptr::from_ref(datatype.constructor());
        let mut done = HashMap::new();
        let mut path = vec![(datatype, datatype.constructor().children())];
        while let Some((current, children)) = path.last_mut() {
            if let Some(child) = children.find(|child| !done.contains_key(&identity(child))) {
                path.push((child, child.constructor().children()));
                continue;
            }
            let mut constructor = current.constructor().clone();
            for child in constructor.children_mut() {
                *child = Datatype::clone(&done[&identity(child)]);
            }
            let layout = match constructor {
                Constructor::Primitive(primitive) => {
                    Datatype::contiguous(size_outside(primitive), Primitive::Byte.datatype())
                }
                derived => Datatype::new(derived),
            };
            done.insert(identity(current), layout?);
            path.pop();
        }
        Ok(done[&identity(datatype)].clone())
    }

    /// How many of the buffer's packed bytes have been converted.
    pub fn converted(&self) -> u64 {
        self.converted
    }

    /// Converts as many more numbers of `items` as fit in `into`, and returns their bytes there.
    pub fn encode(&mut self, items: &Source, into: &Sink) -> u64 {
        self.convert(into.len(), |scalar, (at, native), (outside, external)| {
            items.read(at, native);
            scalar.encode(native, external);
            into.write(outside, external);
        })
    }

    /// Converts the whole numbers in `from` to the next of `items`, and returns their bytes there.
    pub fn decode(&mut self, from: &Source, items: &Sink) -> u64 {
        self.convert(from.len(), |scalar, (at, native), (outside, external)| {
            from.read(outside, external);
            scalar.decode(external, native);
            items.write(at, native);
        })
    }

    /// `batch` is given the offset and some space for each form.
    fn convert(
        &mut self,
        room: u64,
        mut batch: impl FnMut(Scalar, (u64, &mut [u8]), (u64, &mut [u8])),
    ) -> u64 {
        let (mut native, mut external, mut used) = ([0; BATCH], [0; BATCH], 0);
        while let Some((scalar, left)) = self.front() {
            let fitting = (room - used) / scalar.external as u64;
            let count = fitting.min(*left).min((BATCH / scalar.native) as u64);
            if count == 0 {
                break;
            }
            *left -= count;
            let [inside, outside] = [scalar.native, scalar.external].map(|n| n * count as usize);
            batch(
                scalar,
                (self.converted, &mut native[..inside]),
                (used, &mut external[..outside]),
            );
            self.converted += inside as u64;
            used += outside as u64;
        }
        used
    }

    /// The next run of numbers of one kind.
    fn front(&mut self) -> Option<(Scalar, &mut u64)> {
        loop {
            match self.parts.last_mut()? {
                Part::Scalars(_, 0) | Part::Items { count: 0, .. } => drop(self.parts.pop()),
                Part::Scalars(..) => break,
                Part::Items { datatype, count, next } => match part_of(datatype, *next) {
                    Some((inner, items)) => {
                        *next += 1;
                        self.push(&inner, items);
                    }
                    None => (*count, *next) = (*count - 1, 0),
                },
            }
        }
        let Part::Scalars(scalar, left) = self.parts.last_mut()? else { return None };
        Some((*scalar, left))
    }

    fn push(&mut self, datatype: &Datatype, count: u64) {
        self.parts.push(match datatype.uniform_primitive() {
            _ if datatype.size() == 0 => return,
            Some(primitive) if primitive.group() != Group::Pair => {
                let scalar = Scalar::of(primitive);
                Part::Scalars(scalar, count * datatype.size() / scalar.native as u64)
            }
            _ => Part::Items { datatype: datatype.clone(), count, next: 0 },
        });
    }
}

/// One part of the signature of a type that has data, as items of an inner type.
fn part_of(datatype: &Datatype, index: usize) -> Option<(Datatype, u64)> {
    match datatype.constructor() {
        Constructor::Primitive(primitive) => {
            let Representation::Pair(value, place) = primitive.representation() else {
                return None;
            };
            [value, place].get(index).map(|part| (part.datatype().clone(), 1))
        }
        Constructor::Structure { fields } => {
            fields.get(index).map(|field| (field.datatype.clone(), field.length))
        }
        other => {
            other.children().nth(index).map(|inner| (inner.clone(), datatype.size() / inner.size()))
        }
    }
}

fn size_outside(primitive: Primitive) -> u64 {
    if let Representation::Pair(value, index) = primitive.representation() {
        return size_outside(value) + size_outside(index);
    }
    let scalar = Scalar::of(primitive);
    primitive.size() * scalar.external as u64 / scalar.native as u64
}
