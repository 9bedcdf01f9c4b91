//! Reduction operations, and the types that each applies to.

#[allow(unsafe_code)]
mod kernels;

use super::{Error, ErrorClass, Result};
use crate::datatype::{Datatype, Group, Primitive};
use crate::support::vectors::Vectors;
pub(super) use kernels::Kernel;

/// A predefined reduction. Integers wrap around.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Operation {
    /// The largest.
    Max,
    /// The smallest.
    Min,
    /// The sum.
    Sum,
    /// The product.
    Product,
    /// 1 if none is zero, and otherwise 0.
    LogicalAnd,
    /// 1 if any is not zero, and otherwise 0.
    LogicalOr,
    /// 1 if an odd number are not zero, and otherwise 0.
    LogicalXor,
    /// The bits that are set in all.
    BitAnd,
    /// The bits that are set in any.
    BitOr,
    /// The bits that are set in an odd number.
    BitXor,
    /// Of pairs of a value and an index: the largest value, with the lowest index that it has.
    MaxLoc,
    /// Of pairs of a value and an index: the smallest value, with the lowest index that it has.
    MinLoc,
}

/// Called with `(left, right, count)`, sets each of `count` items at `right` to `left ∘ right`.
/// Both are laid out as the reduction's datatype says. It may call MPI.
pub type UserFunction<'a> = dyn Fn(*const u8, *mut u8, u64) + Sync + 'a;

/// What a reduction computes. Operands are combined in order of rank, so it need not commute.
#[derive(Clone, Copy)]
pub enum Op<'a> {
    /// Applies to the types that the standard lists, to characters of one byte, and to derived
    /// types made of just one of them.
    Predefined(Operation),
    /// Applies to any type.
    User(&'a UserFunction<'a>),
}

impl From<Operation> for Op<'_> {
    #[inline]
    fn from(operation: Operation) -> Self {
        Self::Predefined(operation)
    }
}

impl Operation {
    /// The standard's name, such as `MPI_SUM`.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Max => "MPI_MAX",
            Self::Min => "MPI_MIN",
            Self::Sum => "MPI_SUM",
            Self::Product => "MPI_PROD",
            Self::LogicalAnd => "MPI_LAND",
            Self::LogicalOr => "MPI_LOR",
            Self::LogicalXor => "MPI_LXOR",
            Self::BitAnd => "MPI_BAND",
            Self::BitOr => "MPI_BOR",
            Self::BitXor => "MPI_BXOR",
            Self::MaxLoc => "MPI_MAXLOC",
            Self::MinLoc => "MPI_MINLOC",
        }
    }

    /// The standard's table, with what programs rely on because other MPIs allow it: characters
    /// of one byte count as integers, and addresses, offsets and counts take logical operations.
    fn applies_to(self, primitive: Primitive) -> bool {
        use Group as G;
        let group = match primitive.group() {
            G::Character if primitive.size() == 1 => G::CInteger,
            G::MultiLanguage => G::CInteger,
            group => group,
        };
        let integer = matches!(group, G::CInteger | G::FortranInteger);
        match self {
            Self::Max | Self::Min => integer || group == G::Floating,
            Self::Sum | Self::Product => integer || matches!(group, G::Floating | G::Complex),
            Self::LogicalAnd | Self::LogicalOr | Self::LogicalXor => {
                matches!(group, G::CInteger | G::Logical)
            }
            Self::BitAnd | Self::BitOr | Self::BitXor => integer || group == G::Byte,
            Self::MaxLoc | Self::MinLoc => group == G::Pair,
        }
    }

    /// The code for this operation on the elements of `datatype`, and what those are.
    #[inline]
    pub(super) fn kernel(self, datatype: &Datatype) -> Result<(Kernel, Primitive)> {
        let primitive = datatype.uniform_primitive();
        let allowed = primitive.filter(|&primitive| self.applies_to(primitive));
        let find = |of: Primitive| kernels::find(Vectors::widest(), self, of.representation());
        let kernel = allowed.and_then(find);
        kernel.zip(allowed).ok_or_else(|| self.refusal(primitive))
    }

    #[cold]
    fn refusal(self, primitive: Option<Primitive>) -> Error {
        let what = primitive.map_or("a datatype that is not made of one type", Primitive::name);
        let advice = match primitive {
            Some(primitive) if self.applies_to(primitive) => {
                "the C compiler that built Weft lacks that type, so rebuild it with a newer one"
            }
            _ if self.applies_to(Primitive::DoubleInt) => "use a pair type such as MPI_DOUBLE_INT",
            Some(Primitive::Byte) => "for small integers, use MPI_SIGNED_CHAR or MPI_UNSIGNED_CHAR",
            _ => "use another type, or an operation of your own",
        };
        Error::new(
            ErrorClass::Op,
            format_args!("{} does not apply to {what}; {advice}", self.name()),
        )
    }
}
