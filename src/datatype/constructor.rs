//! The ways to make a type, and the record that a type keeps of how it was made.

use super::{DarrayDimension, Datatype, Error, Order, Primitive, SubarrayDimension};

/// The call that made a [`Datatype`]. Each variant holds the arguments of the function of its name.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "the functions document their arguments")]
pub enum Constructor {
    Primitive(Primitive),
    Dup {
        inner: Datatype,
    },
    Contiguous {
        count: u64,
        inner: Datatype,
    },
    Vector {
        count: u64,
        length: u64,
        stride: i64,
        inner: Datatype,
    },
    Hvector {
        count: u64,
        length: u64,
        stride: i64,
        inner: Datatype,
    },
    Indexed {
        blocks: Box<[Block]>,
        inner: Datatype,
    },
    Hindexed {
        blocks: Box<[Block]>,
        inner: Datatype,
    },
    IndexedBlock {
        length: u64,
        displacements: Box<[i64]>,
        inner: Datatype,
    },
    HindexedBlock {
        length: u64,
        displacements: Box<[i64]>,
        inner: Datatype,
    },
    Structure {
        fields: Box<[Field]>,
    },
    Subarray {
        dimensions: Box<[SubarrayDimension]>,
        order: Order,
        inner: Datatype,
    },
    Darray {
        size: u64,
        rank: u64,
        dimensions: Box<[DarrayDimension]>,
        order: Order,
        inner: Datatype,
    },
    Resized {
        lower_bound: i64,
        extent: i64,
        inner: Datatype,
    },
}

/// One block of an indexed type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block {
    /// The number of items.
    pub length: u64,
    /// Where the first lies: in extents for `indexed`, in bytes for `hindexed`.
    pub displacement: i64,
}

/// One block of a struct type.
#[derive(Clone, Debug)]
pub struct Field {
    /// The number of items.
    pub length: u64,
    /// Where the first lies, in bytes.
    pub displacement: i64,
    /// The type of the items.
    pub datatype: Datatype,
}

impl Datatype {
    /// A predefined type.
    pub fn primitive(primitive: Primitive) -> Self {
        primitive.datatype().clone()
    }

    /// The same type map, recorded as a duplicate of `inner`.
    pub fn dup(inner: &Self) -> Result<Self, Error> {
        Self::new(Constructor::Dup { inner: inner.clone() })
    }

    /// `count` items, one extent apart.
    pub fn contiguous(count: u64, inner: &Self) -> Result<Self, Error> {
        Self::new(Constructor::Contiguous { count, inner: inner.clone() })
    }

    /// `count` blocks of `length` items, which start `stride` extents apart.
    pub fn vector(count: u64, length: u64, stride: i64, inner: &Self) -> Result<Self, Error> {
        Self::new(Constructor::Vector { count, length, stride, inner: inner.clone() })
    }

    /// `count` blocks of `length` items, which start `stride` bytes apart.
    pub fn hvector(count: u64, length: u64, stride: i64, inner: &Self) -> Result<Self, Error> {
        Self::new(Constructor::Hvector { count, length, stride, inner: inner.clone() })
    }

    /// Blocks of the given numbers of items, at displacements counted in extents.
    pub fn indexed(lengths: &[u64], displacements: &[i64], inner: &Self) -> Result<Self, Error> {
        let blocks = blocks(lengths, displacements)?.collect();
        Self::new(Constructor::Indexed { blocks, inner: inner.clone() })
    }

    /// Blocks of the given numbers of items, at displacements counted in bytes.
    pub fn hindexed(lengths: &[u64], displacements: &[i64], inner: &Self) -> Result<Self, Error> {
        let blocks = blocks(lengths, displacements)?.collect();
        Self::new(Constructor::Hindexed { blocks, inner: inner.clone() })
    }

    /// Blocks of `length` items, at displacements counted in extents.
    pub fn indexed_block(length: u64, displacements: &[i64], inner: &Self) -> Result<Self, Error> {
        Self::new(Constructor::IndexedBlock {
            length,
            displacements: displacements.into(),
            inner: inner.clone(),
        })
    }

    /// Blocks of `length` items, at displacements counted in bytes.
    pub fn hindexed_block(length: u64, displacements: &[i64], inner: &Self) -> Result<Self, Error> {
        Self::new(Constructor::HindexedBlock {
            length,
            displacements: displacements.into(),
            inner: inner.clone(),
        })
    }

    /// Blocks that each have a type of their own, at displacements counted in bytes.
    /// Unless one of the types has explicit bounds, the extent is padded like that of a C struct.
    pub fn structure(
        lengths: &[u64],
        displacements: &[i64],
        types: &[Self],
    ) -> Result<Self, Error> {
        one_for_each_block(lengths, types.len(), "types")?;
        let field = |(block, datatype): (Block, &Self)| Field {
            length: block.length,
            displacement: block.displacement,
            datatype: datatype.clone(),
        };
        let fields = blocks(lengths, displacements)?.zip(types).map(field).collect();
        Self::new(Constructor::Structure { fields })
    }

    /// The same data with explicit bounds, which the types made from this one inherit.
    pub fn resized(lower_bound: i64, extent: i64, inner: &Self) -> Result<Self, Error> {
        Self::new(Constructor::Resized { lower_bound, extent, inner: inner.clone() })
    }
}

fn blocks(lengths: &[u64], displacements: &[i64]) -> Result<impl Iterator<Item = Block>, Error> {
    one_for_each_block(lengths, displacements.len(), "displacements")?;
    let block = |(&length, &displacement): (&u64, &i64)| Block { length, displacement };
    Ok(lengths.iter().zip(displacements).map(block))
}

fn one_for_each_block(lengths: &[u64], given: usize, what: &str) -> Result<(), Error> {
    if given == lengths.len() {
        return Ok(());
    }
    Err(Error::Argument(format!(
        "the datatype has {} block lengths but {given} {what}; give one of each for every block",
        lengths.len()
    )))
}

impl Constructor {
    /// The types among the arguments, in order.
    pub fn children(&self) -> impl Iterator<Item = &Datatype> {
        let (inner, fields): (Option<&Datatype>, &[Field]) = match self {
            Self::Primitive(_) => (None, &[]),
            Self::Structure { fields } => (None, fields),
            Self::Dup { inner }
            | Self::Contiguous { inner, .. }
            | Self::Vector { inner, .. }
            | Self::Hvector { inner, .. }
            | Self::Indexed { inner, .. }
            | Self::Hindexed { inner, .. }
            | Self::IndexedBlock { inner, .. }
            | Self::HindexedBlock { inner, .. }
            | Self::Subarray { inner, .. }
            | Self::Darray { inner, .. }
            | Self::Resized { inner, .. } => (Some(inner), &[]),
        };
        inner.into_iter().chain(fields.iter().map(|field| &field.datatype))
    }

    pub(super) fn children_mut(&mut self) -> Vec<&mut Datatype> {
        match self {
            Self::Primitive(_) => Vec::new(),
            Self::Structure { fields } => {
                fields.iter_mut().map(|field| &mut field.datatype).collect()
            }
            Self::Dup { inner }
            | Self::Contiguous { inner, .. }
            | Self::Vector { inner, .. }
            | Self::Hvector { inner, .. }
            | Self::Indexed { inner, .. }
            | Self::Hindexed { inner, .. }
            | Self::IndexedBlock { inner, .. }
            | Self::HindexedBlock { inner, .. }
            | Self::Subarray { inner, .. }
            | Self::Darray { inner, .. }
            | Self::Resized { inner, .. } => vec![inner],
        }
    }

    pub(super) fn uniform_primitive(&self) -> Option<Primitive> {
        let has_data = |field: &&Field| field.length > 0 && field.datatype.size() > 0;
        match self {
            Self::Primitive(primitive) => Some(*primitive),
            Self::Structure { fields } if fields.iter().any(|field| has_data(&field)) => {
                common_primitive(fields.iter().filter(has_data).map(|field| &field.datatype))
            }
            _ => common_primitive(self.children()),
        }
    }
}

fn common_primitive<'a>(mut types: impl Iterator<Item = &'a Datatype>) -> Option<Primitive> {
    let first = types.next()?.uniform_primitive()?;
    types.all(|other| other.uniform_primitive() == Some(first)).then_some(first)
}
