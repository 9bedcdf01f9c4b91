//! Type signatures: the sequence of a message's basic elements, as a hash that counts do not lengthen.

use super::{Constructor, Datatype, Primitive, Representation};

const PRIME: u64 = (1 << 61) - 1;
/// Any large number serves whose powers do not repeat soon.
const BASE: u64 = 0x0123_4567_89ab_cdef;

const _: () = assert!(Primitive::ALL.len() <= u128::BITS as usize);

/// A sequence of basic elements, read as the digits of a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Signature {
    pub hash: u64,
    /// The base, to the power of the number of elements.
    scale: u64,
    /// A bit for each primitive that occurs.
    kinds: u128,
}

/// A place in the packed form of a datatype's items.
pub(crate) struct Cut {
    /// The whole elements before it.
    pub before: Signature,
    /// The element that comes next, or that it cuts.
    pub next: Primitive,
    pub is_between_elements: bool,
}

impl Signature {
    const EMPTY: Self = Self { hash: 0, scale: 1, kinds: 0 };

    pub fn of(element: Primitive) -> Self {
        Self { hash: element as u64 + 1, scale: BASE, kinds: 1 << element as u32 }
    }

    pub fn then(self, next: Self) -> Self {
        let scaled = |number: u64, plus: u64| {
            ((u128::from(number) * u128::from(next.scale) + u128::from(plus)) % u128::from(PRIME))
                as u64
        };
        let (hash, scale) = (scaled(self.hash, next.hash), scaled(self.scale, 0));
        Self { hash, scale, kinds: self.kinds | next.kinds }
    }

    fn times(self, count: u64) -> Self {
        let bits = (0..u64::BITS - count.leading_zeros()).rev().map(|bit| count >> bit & 1 == 1);
        bits.fold(Self::EMPTY, |half, is_odd| {
            let whole = half.then(half);
            if is_odd { whole.then(self) } else { whole }
        })
    }

    pub fn contains(self, element: Primitive) -> bool {
        self.kinds >> element as u32 & 1 == 1
    }

    /// Whether all its elements are alike.
    pub fn is_uniform(self) -> bool {
        self.kinds.is_power_of_two()
    }
}

impl Datatype {
    /// That of one item. Inner types come first, each only once and without recursion.
    fn signature(&self) -> Signature {
        if let Some(known) = self.0.signature.get() {
            return **known;
        }
        let mut path = vec![(self, self.constructor().children())];
        while let Some((current, children)) = path.last_mut() {
            if let Some(child) = children.find(|child| child.0.signature.get().is_none()) {
                path.push((child, child.constructor().children()));
            } else {
                current.0.signature.get_or_init(|| Box::new(current.signature_from_children()));
                path.pop();
            }
        }
        self.signature()
    }

    fn signature_from_children(&self) -> Signature {
        match self.constructor() {
            Constructor::Primitive(primitive) => match primitive.representation() {
                Representation::Pair(value, index) => {
                    Signature::of(value).then(Signature::of(index))
                }
                _ => Signature::of(*primitive),
            },
            Constructor::Structure { fields } => {
                fields.iter().fold(Signature::EMPTY, |all, field| {
                    all.then(field.datatype.signature().times(field.length))
                })
            }
            other => other.children().next().map_or(Signature::EMPTY, |inner| {
                inner.signature().times(self.size().checked_div(inner.size()).unwrap_or(0))
            }),
        }
    }

    /// What lies before and after this many packed bytes, of any number of items. `None` for a type
    /// with no data.
    pub(crate) fn cut(&self, bytes: u64) -> Option<Cut> {
        let (mut current, mut rest, mut before) = (self, bytes, Signature::EMPTY);
        loop {
            before = before.then(current.signature().times(rest.checked_div(current.size())?));
            rest %= current.size();
            current = match current.constructor() {
                &Constructor::Primitive(next) => match next.representation() {
                    Representation::Pair(value, _) if rest < value.size() => value.datatype(),
                    Representation::Pair(value, index) => {
                        (before, rest) = (before.then(Signature::of(value)), rest - value.size());
                        index.datatype()
                    }
                    _ => return Some(Cut { before, next, is_between_elements: rest == 0 }),
                },
                Constructor::Structure { fields } => {
                    let mut fields = fields.iter();
                    loop {
                        let field = fields.next()?;
                        match rest.checked_sub(field.length * field.datatype.size()) {
                            Some(after) => rest = after,
                            None => break &field.datatype,
                        }
                        before = before.then(field.datatype.signature().times(field.length));
                    }
                }
                other => other.children().next()?,
            };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use Primitive::{Char, Double, DoubleInt, Int};

    fn record(parts: &[(u64, &Datatype)]) -> Datatype {
        let (lengths, types): (Vec<_>, Vec<_>) =
            parts.iter().map(|it| (it.0, it.1.clone())).unzip();
        Datatype::structure(&lengths, &vec![0; parts.len()], &types).unwrap()
    }

    #[test]
    fn every_cut_agrees_with_the_flattened_sequence() {
        let inner = record(&[(1, Char.datatype()), (0, Int.datatype()), (2, DoubleInt.datatype())]);
        let outer =
            record(&[(1, Int.datatype()), (1, &Datatype::vector(2, 1, 3, &inner).unwrap())]);
        let five = [Char, Double, Int, Double, Int];
        let (mut before, mut at) = (Signature::EMPTY, 0);
        for element in [&[Int][..], &five, &five].concat().repeat(3) {
            for within in 0..element.size() {
                let cut = outer.cut(at + within).unwrap();
                assert_eq!(
                    (cut.before, cut.next, cut.is_between_elements),
                    (before, element, within == 0)
                );
            }
            (before, at) = (before.then(Signature::of(element)), at + element.size());
        }
    }

    #[test]
    fn huge_counts_and_deep_types_are_not_expanded() {
        let before = |datatype: &Datatype| datatype.cut(12 << 58).unwrap().before;
        let mut deep = record(&[(1, Double.datatype()), (1, Int.datatype())]);
        for level in 0..9000 {
            let half = &[(1, &deep), (u64::from(level < 50), &deep)];
            deep = record(half);
        }
        assert_eq!(before(&deep), before(DoubleInt.datatype()));
        assert_ne!(before(&deep), before(&record(&[(1, Int.datatype()), (1, Double.datatype())])));
    }
}
