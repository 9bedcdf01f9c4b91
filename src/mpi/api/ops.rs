//! Reduction operations. One that does not apply to a type does not compile:
//!
//! ```compile_fail,E0277
//! # fn f(world: &weft::mpi::Communicator) {
//! world.allreduce_value(1.5, weft::mpi::ops::BitAnd);
//! # }
//! ```

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::datatype::Primitive;
use crate::mpi::raw::Operation;
pub(super) use sealed::Method;

/// A way to combine two values of type `T`: an operation of this module, or a closure
/// `Fn(T, T) -> T`. A closure must be associative. It need not commute: its first argument always
/// comes from lower ranks than its second.
#[diagnostic::on_unimplemented(message = "`{Self}` cannot reduce values of type `{T}`")]
pub trait Reduction<T>: sealed::Combine<T> {}

#[diagnostic::do_not_recommend]
impl<T, R: sealed::Combine<T>> Reduction<T> for R {}

mod sealed {
    use super::{Operation, Primitive};

    pub enum Method<F> {
        /// The primitive has the size and the meaning of `T`.
        Predefined(Operation, Primitive),
        Closure(F),
    }

    /// Implemented only where any bytes make a `T`, and a `T` has no padding.
    pub trait Combine<T> {
        fn method(&self) -> Method<impl Fn(T, T) -> T + Sync>;
    }
}

impl<T, F> sealed::Combine<T> for F
where
    T: Copy + FromBytes + IntoBytes + Immutable,
    F: Fn(T, T) -> T + Sync,
{
    #[inline]
    fn method(&self) -> Method<impl Fn(T, T) -> T + Sync> {
        Method::Closure(self)
    }
}

type IntPair = [i32; 2];
type FloatPair = [f32; 2];
type DoublePair = [f64; 2];

macro_rules! applies {
    ($name:ident to integers) => {
        applies!($name to i8 Int8, i16 Int16, i32 Int32, i64 Int64, isize Long);
        applies!($name to u8 Uint8, u16 Uint16, u32 Uint32, u64 Uint64, usize UnsignedLong);
    };
    ($name:ident to numbers) => {
        applies!($name to integers);
        applies!($name to f32 Float, f64 Double);
    };
    ($name:ident to pairs) => {
        applies!($name to IntPair TwoInt, FloatPair TwoReal, DoublePair TwoDoublePrecision);
    };
    ($name:ident to $($number:ident $primitive:ident),+) => {$(
        impl sealed::Combine<$number> for $name {
            #[inline]
            fn method(&self) -> Method<impl Fn($number, $number) -> $number + Sync> {
                type Unused = fn($number, $number) -> $number;
                Method::<Unused>::Predefined(Operation::$name, Primitive::$primitive)
            }
        }
    )+};
}

const _: () = assert!(size_of::<usize>() == 8, "`Long` must be as wide as `isize`");

macro_rules! operations {
    ($($(#[$doc:meta])* $name:ident: $types:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        pub struct $name;
        applies!($name to $types);
    )*};
}

operations! {
    /// The sum. Integers wrap around.
    Sum: numbers;
    /// The product. Integers wrap around.
    Product: numbers;
    /// The smallest.
    Min: numbers;
    /// The largest.
    Max: numbers;
    /// The bits that are set in all.
    BitAnd: integers;
    /// The bits that are set in any.
    BitOr: integers;
    /// The bits that are set in an odd number.
    BitXor: integers;
    /// 1 if none is zero, and otherwise 0.
    LogicalAnd: integers;
    /// 1 if any is not zero, and otherwise 0.
    LogicalOr: integers;
    /// 1 if an odd number are not zero, and otherwise 0.
    LogicalXor: integers;
    /// Of `[value, index]` pairs of `i32`, `f32` or `f64`: the smallest value, at its lowest index.
    MinLoc: pairs;
    /// The largest value, at its lowest index.
    ///
    /// ```
    /// use weft::mpi::{Mpi, ops};
    ///
    /// Mpi::threads(3, |world| {
    ///     let own = [[0.5, 2.5, 2.5][world.rank() as usize], f64::from(world.rank())];
    ///     assert_eq!(world.allreduce_value(own, ops::MaxLoc)?, [2.5, 1.0]);
    ///     assert_eq!(world.allreduce_value(own, ops::MinLoc)?, [0.5, 0.0]);
    ///     Ok(())
    /// })?;
    /// # Ok::<(), weft::mpi::Error>(())
    /// ```
    MaxLoc: pairs;
}
