//! MPI datatypes: type maps, compiled to copy programs.
//!
//! A [`Datatype`] says where the bytes of one item lie in memory, and in which order they travel.
//! That order is the item's *packed* form. A [`Source`] or a [`Sink`] joins a type to an address
//! and a count, and converts any byte range between the two forms.
//!
//! ```
//! use weft::datatype::{Datatype, Primitive};
//!
//! // The first column of a matrix of three rows and four columns.
//! let column = Datatype::vector(3, 1, 4, Primitive::Byte.datatype())?;
//! let mut packed = [0; 3];
//! column.pack(1, b"abcdefghijkl", 0, &mut packed)?;
//! assert_eq!(&packed, b"aei");
//! # Ok::<(), weft::datatype::Error>(())
//! ```

mod array;
#[allow(unsafe_code)]
mod buffer;
mod constructor;
#[allow(unsafe_code)]
mod copy;
mod elements;
mod error;
mod external;
mod layout;
mod primitive;
mod program;
mod shape;
mod signature;
mod walk;

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

pub use array::{DarrayDimension, Distribution, Order, SubarrayDimension};
pub(crate) use buffer::copy_bytes;
pub use buffer::{Sink, Source};
pub use constructor::{Block, Constructor, Field};
pub use error::Error;
#[doc(hidden)]
pub use error::ErrorClass;
#[doc(hidden)]
pub use external::External32;
pub use primitive::Primitive;
#[doc(hidden)]
pub use primitive::{Group, Representation};
pub(crate) use signature::Signature;
pub use walk::Runs;

use program::Program;
use shape::Shape;

/// How many constructors may be stacked on top of a primitive.
pub const MAX_DEPTH: u32 = 10_000;

/// An immutable type map. Clones share it.
#[derive(Clone)]
pub struct Datatype(Arc<Node>);

struct Node {
    constructor: Constructor,
    shape: Shape,
    /// The largest count whose data is a single run.
    single_run_limit: u64,
    depth: u32,
    uniform: Option<Primitive>,
    program: OnceLock<Program>,
    signature: OnceLock<Box<Signature>>,
}

impl Datatype {
    fn new(constructor: Constructor) -> Result<Self, Error> {
        let depth = constructor.children().map(|child| child.0.depth + 1).max();
        let depth = depth.unwrap_or(0);
        if depth > MAX_DEPTH {
            return Err(Error::TooDeep);
        }
        let shape = Shape::of(&constructor).ok_or(Error::TypeTooLarge)?;
        Ok(Self(Arc::new(Node {
            single_run_limit: shape.single_run_limit(),
            uniform: constructor.uniform_primitive(),
            program: OnceLock::new(),
            signature: OnceLock::new(),
            constructor,
            shape,
            depth,
        })))
    }

    /// The call that made this type, with its arguments.
    pub fn constructor(&self) -> &Constructor {
        &self.0.constructor
    }

    /// The bytes of data in one item. At most `i64::MAX`.
    #[inline]
    pub fn size(&self) -> u64 {
        self.0.shape.size
    }

    /// Where an item is deemed to begin, for placing it beside others.
    #[inline]
    pub fn lower_bound(&self) -> i64 {
        self.0.shape.bounds.lower
    }

    /// The distance from one item to the next. Resizing can make it zero or negative.
    #[inline]
    pub fn extent(&self) -> i64 {
        self.0.shape.bounds.width()
    }

    /// The displacement of the lowest byte of data, or 0 if there is none.
    #[inline]
    pub fn true_lower_bound(&self) -> i64 {
        self.0.shape.data.lower
    }

    /// The distance from the lowest byte of data to just past the highest.
    #[inline]
    pub fn true_extent(&self) -> i64 {
        self.0.shape.data.width()
    }

    /// The predefined type that all the data is made of, if there is just one.
    /// A pair such as [`Primitive::DoubleInt`] counts as one.
    #[inline]
    pub fn uniform_primitive(&self) -> Option<Primitive> {
        self.0.uniform
    }

    /// Whether `count` items lie in memory just as they are packed, from the true lower bound on.
    #[inline]
    pub fn is_contiguous(&self, count: u64) -> bool {
        count <= self.0.single_run_limit
    }

    /// Whether each byte of `count` items lies above the one that is packed before it.
    pub(crate) fn ascends(&self, count: u64) -> bool {
        self.0.shape.ascends && (count < 2 || self.extent() >= self.true_extent())
    }

    /// The bytes of data in `count` items. Fails past `i64::MAX`.
    #[inline]
    pub fn packed_size(&self, count: u64) -> Result<u64, Error> {
        shape::scaled(self.size(), count).ok_or(Error::CountTooLarge { count })
    }

    /// The displacements between which the data of `count` items lies.
    pub fn span(&self, count: u64) -> Result<Range<i64>, Error> {
        if self.packed_size(count)? == 0 {
            return Ok(0..0);
        }
        let span = self.0.shape.data.repeated(count, self.extent());
        let span = span.ok_or(Error::CountTooLarge { count })?;
        Ok(span.lower..span.upper)
    }

    /// Compiles the copy program now, which otherwise happens on first use.
    pub fn commit(&self) {
        if !self.is_contiguous(2) {
            self.program();
        }
    }

    /// Where a range of packed bytes lies in memory, as `(displacement, length)` runs in packed
    /// order. The range may reach over any number of items. Runs that touch are joined.
    ///
    /// ```
    /// use weft::datatype::{Datatype, Primitive};
    ///
    /// let ends = Datatype::vector(2, 1, 3, Primitive::Int32.datatype())?;
    /// let runs: Vec<_> = ends.runs(2..14)?.collect();
    /// assert_eq!(runs, [(2, 2), (12, 8), (28, 2)]);
    /// # Ok::<(), weft::datatype::Error>(())
    /// ```
    pub fn runs(&self, bytes: Range<u64>) -> Result<Runs<'_>, Error> {
        if !bytes.is_empty() {
            if self.size() == 0 {
                return Err(Error::NoData);
            }
            self.span(bytes.end.div_ceil(self.size()))?;
        }
        Ok(Runs::new(&self.program().items, bytes))
    }

    #[inline]
    fn program(&self) -> &Program {
        self.0.program.get().unwrap_or_else(|| Program::of(self))
    }
}

impl fmt::Debug for Datatype {
    /// Leaves out the inner types: printing each use of a shared one could take exponential time.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Constructor::Primitive(primitive) = self.constructor() {
            return primitive.fmt(f);
        }
        f.debug_struct("Datatype")
            .field("size", &self.size())
            .field("lower_bound", &self.lower_bound())
            .field("extent", &self.extent())
            .finish_non_exhaustive()
    }
}

impl Drop for Node {
    /// Frees the inner types in a loop, because recursion could overflow the stack.
    fn drop(&mut self) {
        let mut orphans = Vec::new();
        self.release(&mut orphans);
        while let Some(Datatype(node)) = orphans.pop() {
            if let Some(mut node) = Arc::into_inner(node) {
                node.release(&mut orphans);
            }
        }
    }
}

impl Node {
    fn release(&mut self, orphans: &mut Vec<Datatype>) {
        // The program goes first, while the inner types still keep its inner steps alive.
        self.program.take();
        let derived = |child: &&Datatype| child.0.depth > 0;
        orphans.extend(self.constructor.children().filter(derived).cloned());
        self.constructor = Constructor::Primitive(Primitive::Byte);
    }
}
