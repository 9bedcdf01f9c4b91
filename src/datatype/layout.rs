//! What each constructor means, in terms of shifting, repeating and joining type maps.
//! Bounds and copy programs both follow from this one definition.

use super::{Block, Constructor, Datatype, Primitive, Representation, array};

/// Something known of a type map that can be worked out from its parts. `None` means overflow.
pub(super) trait Layout: Sized + Clone {
    /// One basic element at displacement 0.
    fn element(primitive: Primitive) -> Self;
    /// What is already known of an inner type.
    fn inner(datatype: &Datatype) -> Self;
    fn shift(self, bytes: i64) -> Option<Self>;
    fn repeat(self, count: u64, stride: i64) -> Option<Self>;
    fn join(parts: impl Iterator<Item = Option<Self>>) -> Option<Self>;
    fn resize(self, lower_bound: i64, extent: i64) -> Option<Self>;
}

pub(super) fn evaluate<L: Layout>(constructor: &Constructor) -> Option<L> {
    use Constructor as C;
    match constructor {
        C::Primitive(primitive) => match primitive.representation() {
            Representation::Pair(value, index) => {
                let gap = value.size().next_multiple_of(index.alignment());
                L::join([Some(L::element(value)), L::element(index).shift(gap as i64)].into_iter())
            }
            _ => Some(L::element(*primitive)),
        },
        C::Dup { inner } => Some(L::inner(inner)),
        C::Contiguous { count, inner } => items(*count, inner),
        C::Vector { count, length, stride, inner } => {
            strided(*count, *length, stride.checked_mul(inner.extent()), inner)
        }
        C::Hvector { count, length, stride, inner } => {
            strided(*count, *length, Some(*stride), inner)
        }
        C::Indexed { blocks, inner } => indexed(blocks.iter().copied(), inner.extent(), inner),
        C::Hindexed { blocks, inner } => indexed(blocks.iter().copied(), 1, inner),
        C::IndexedBlock { length, displacements, inner } => {
            indexed(equal_blocks(*length, displacements), inner.extent(), inner)
        }
        C::HindexedBlock { length, displacements, inner } => {
            indexed(equal_blocks(*length, displacements), 1, inner)
        }
        C::Structure { fields } => L::join(
            fields
                .iter()
                .map(|field| items::<L>(field.length, &field.datatype)?.shift(field.displacement)),
        ),
        C::Subarray { dimensions, order, inner } => array::subarray(dimensions, *order, inner),
        C::Darray { rank, dimensions, order, inner, .. } => {
            array::darray(*rank, dimensions, *order, inner)
        }
        C::Resized { lower_bound, extent, inner } => L::inner(inner).resize(*lower_bound, *extent),
    }
}

fn items<L: Layout>(count: u64, inner: &Datatype) -> Option<L> {
    L::inner(inner).repeat(count, inner.extent())
}

fn strided<L: Layout>(count: u64, length: u64, stride: Option<i64>, inner: &Datatype) -> Option<L> {
    // A stride that is never taken may be anything.
    match (count, length) {
        (0, _) | (_, 0) => items(0, inner),
        (1, _) => items(length, inner),
        _ => items::<L>(length, inner)?.repeat(count, stride?),
    }
}

fn indexed<L: Layout>(
    blocks: impl Iterator<Item = Block>,
    unit: i64,
    inner: &Datatype,
) -> Option<L> {
    let place = |block: Block| {
        items::<L>(block.length, inner)?.shift(block.displacement.checked_mul(unit)?)
    };
    L::join(blocks.filter(|block| block.length > 0).map(place))
}

fn equal_blocks(length: u64, displacements: &[i64]) -> impl Iterator<Item = Block> {
    displacements.iter().map(move |&displacement| Block { length, displacement })
}
