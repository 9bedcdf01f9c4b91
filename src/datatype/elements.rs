//! Counting the items and basic elements in the first bytes of a message.

use super::{Constructor, Datatype, Representation, shape};

impl Datatype {
    /// The basic elements in one item. A pair has two.
    pub fn elements(&self) -> u64 {
        self.0.shape.elements
    }

    /// The items in `bytes` packed bytes, or `None` if the last is cut short (`MPI_Get_count`).
    /// A type of size 0 gives 0 for no bytes, and `None` for any.
    #[inline]
    pub fn count_in(&self, bytes: u64) -> Option<u64> {
        match self.size() {
            0 => (bytes == 0).then_some(0),
            size => bytes.is_multiple_of(size).then_some(bytes / size),
        }
    }

    /// The basic elements in `bytes` packed bytes, or `None` if the last is cut short
    /// (`MPI_Get_elements`). A type of size 0 gives 0 for no bytes, and `None` for any.
    pub fn elements_in(&self, bytes: u64) -> Option<u64> {
        match self.size() {
            0 => (bytes == 0).then_some(0),
            _ => self.convert(bytes, Self::size, Self::elements),
        }
    }

    /// The packed bytes of the first `elements` basic elements (`MPI_Status_set_elements`),
    /// or `None` if no message can hold so many.
    pub fn bytes_of_elements(&self, elements: u64) -> Option<u64> {
        match self.size() {
            0 => (elements == 0).then_some(0),
            _ => shape::scaled(self.convert(elements, Self::elements, Self::size)?, 1),
        }
    }

    /// Measures a prefix of the type signature in another unit, by taking whole items at each level
    /// and descending into the one that is cut.
    fn convert(&self, mut rest: u64, from: fn(&Self) -> u64, to: fn(&Self) -> u64) -> Option<u64> {
        let (mut current, mut total) = (self, 0_u64);
        loop {
            total = total.checked_add((rest / from(current)).checked_mul(to(current))?)?;
            rest %= from(current);
            if rest == 0 {
                return Some(total);
            }
            current = match current.constructor() {
                Constructor::Primitive(primitive) => {
                    let Representation::Pair(value, _) = primitive.representation() else {
                        return None;
                    };
                    let value = value.datatype();
                    return total.checked_add(to(value)).filter(|_| rest == from(value));
                }
                Constructor::Structure { fields } => {
                    let mut fields = fields.iter();
                    loop {
                        let field = fields.next()?;
                        match rest.checked_sub(field.length * from(&field.datatype)) {
                            Some(after) => rest = after,
                            None => break &field.datatype,
                        }
                        total = total.checked_add(field.length * to(&field.datatype))?;
                    }
                }
                other => other.children().next()?,
            };
        }
    }
}
