//! The predefined types of MPI 5.0, and C's `_Float16`, as 64-bit Linux and gfortran lay them out.

use std::ffi::c_char;
use std::sync::LazyLock;

use super::{Constructor, Datatype};
use Representation as R;

const CHAR: Representation = if c_char::MIN == 0 { R::U8 } else { R::I8 };

macro_rules! primitives {
    ($($variant:ident = $name:literal, $representation:expr, $group:ident;)*) => {
        /// A predefined type.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Primitive {
            $(#[doc = concat!("`", $name, "`")] $variant,)*
        }

        impl Primitive {
            /// Every predefined type. `ALL[p as usize]` is `p`.
            pub const ALL: &'static [Self] = &[$(Self::$variant),*];

            /// The standard's name, such as `MPI_INT`.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// How a value is stored.
            #[inline]
            #[doc(hidden)]
            pub const fn representation(self) -> Representation {
                match self { $(Self::$variant => $representation,)* }
            }

            /// The group that decides which predefined reductions apply.
            #[inline]
            #[doc(hidden)]
            pub const fn group(self) -> Group {
                match self { $(Self::$variant => Group::$group,)* }
            }
        }
    };
}

primitives! {
    Char = "MPI_CHAR", CHAR, Character;
    SignedChar = "MPI_SIGNED_CHAR", R::I8, CInteger;
    UnsignedChar = "MPI_UNSIGNED_CHAR", R::U8, CInteger;
    WChar = "MPI_WCHAR", R::I32, Character;
    Short = "MPI_SHORT", R::I16, CInteger;
    UnsignedShort = "MPI_UNSIGNED_SHORT", R::U16, CInteger;
    Int = "MPI_INT", R::I32, CInteger;
    Unsigned = "MPI_UNSIGNED", R::U32, CInteger;
    Long = "MPI_LONG", R::I64, CInteger;
    UnsignedLong = "MPI_UNSIGNED_LONG", R::U64, CInteger;
    LongLong = "MPI_LONG_LONG", R::I64, CInteger;
    UnsignedLongLong = "MPI_UNSIGNED_LONG_LONG", R::U64, CInteger;
    Int8 = "MPI_INT8_T", R::I8, CInteger;
    Int16 = "MPI_INT16_T", R::I16, CInteger;
    Int32 = "MPI_INT32_T", R::I32, CInteger;
    Int64 = "MPI_INT64_T", R::I64, CInteger;
    Uint8 = "MPI_UINT8_T", R::U8, CInteger;
    Uint16 = "MPI_UINT16_T", R::U16, CInteger;
    Uint32 = "MPI_UINT32_T", R::U32, CInteger;
    Uint64 = "MPI_UINT64_T", R::U64, CInteger;
    Float = "MPI_FLOAT", R::F32, Floating;
    Double = "MPI_DOUBLE", R::F64, Floating;
    LongDouble = "MPI_LONG_DOUBLE", R::LongDouble, Floating;
    CBool = "MPI_C_BOOL", R::U8, Logical;
    CFloatComplex = "MPI_C_FLOAT_COMPLEX", R::ComplexF32, Complex;
    CDoubleComplex = "MPI_C_DOUBLE_COMPLEX", R::ComplexF64, Complex;
    CLongDoubleComplex = "MPI_C_LONG_DOUBLE_COMPLEX", R::ComplexLongDouble, Complex;
    CxxBool = "MPI_CXX_BOOL", R::U8, Logical;
    CxxFloatComplex = "MPI_CXX_FLOAT_COMPLEX", R::ComplexF32, Complex;
    CxxDoubleComplex = "MPI_CXX_DOUBLE_COMPLEX", R::ComplexF64, Complex;
    CxxLongDoubleComplex = "MPI_CXX_LONG_DOUBLE_COMPLEX", R::ComplexLongDouble, Complex;
    Aint = "MPI_AINT", R::I64, MultiLanguage;
    Offset = "MPI_OFFSET", R::I64, MultiLanguage;
    Count = "MPI_COUNT", R::I64, MultiLanguage;
    Byte = "MPI_BYTE", R::U8, Byte;
    Packed = "MPI_PACKED", R::U8, Packed;
    Character = "MPI_CHARACTER", R::U8, Character;
    Logical = "MPI_LOGICAL", R::I32, Logical;
    Integer = "MPI_INTEGER", R::I32, FortranInteger;
    Real = "MPI_REAL", R::F32, Floating;
    DoublePrecision = "MPI_DOUBLE_PRECISION", R::F64, Floating;
    Complex = "MPI_COMPLEX", R::ComplexF32, Complex;
    DoubleComplex = "MPI_DOUBLE_COMPLEX", R::ComplexF64, Complex;
    Logical1 = "MPI_LOGICAL1", R::I8, Logical;
    Logical2 = "MPI_LOGICAL2", R::I16, Logical;
    Logical4 = "MPI_LOGICAL4", R::I32, Logical;
    Logical8 = "MPI_LOGICAL8", R::I64, Logical;
    Logical16 = "MPI_LOGICAL16", R::I128, Logical;
    Integer1 = "MPI_INTEGER1", R::I8, FortranInteger;
    Integer2 = "MPI_INTEGER2", R::I16, FortranInteger;
    Integer4 = "MPI_INTEGER4", R::I32, FortranInteger;
    Integer8 = "MPI_INTEGER8", R::I64, FortranInteger;
    Integer16 = "MPI_INTEGER16", R::I128, FortranInteger;
    Real2 = "MPI_REAL2", R::F16, Floating;
    Real4 = "MPI_REAL4", R::F32, Floating;
    Real8 = "MPI_REAL8", R::F64, Floating;
    Real16 = "MPI_REAL16", R::F128, Floating;
    Complex4 = "MPI_COMPLEX4", R::ComplexF16, Complex;
    Complex8 = "MPI_COMPLEX8", R::ComplexF32, Complex;
    Complex16 = "MPI_COMPLEX16", R::ComplexF64, Complex;
    Complex32 = "MPI_COMPLEX32", R::ComplexF128, Complex;
    Float16 = "MPIX_C_FLOAT16", R::F16, Floating;
    FloatInt = "MPI_FLOAT_INT", R::Pair(Primitive::Float, Primitive::Int), Pair;
    DoubleInt = "MPI_DOUBLE_INT", R::Pair(Primitive::Double, Primitive::Int), Pair;
    LongInt = "MPI_LONG_INT", R::Pair(Primitive::Long, Primitive::Int), Pair;
    TwoInt = "MPI_2INT", R::Pair(Primitive::Int, Primitive::Int), Pair;
    ShortInt = "MPI_SHORT_INT", R::Pair(Primitive::Short, Primitive::Int), Pair;
    LongDoubleInt = "MPI_LONG_DOUBLE_INT", R::Pair(Primitive::LongDouble, Primitive::Int), Pair;
    TwoReal = "MPI_2REAL", R::Pair(Primitive::Real, Primitive::Real), Pair;
    TwoDoublePrecision = "MPI_2DOUBLE_PRECISION", R::Pair(Primitive::DoublePrecision, Primitive::DoublePrecision), Pair;
    TwoInteger = "MPI_2INTEGER", R::Pair(Primitive::Integer, Primitive::Integer), Pair;
}

impl Primitive {
    /// This primitive as a datatype, with no reference counting.
    #[inline]
    pub fn datatype(self) -> &'static Datatype {
        static TYPES: LazyLock<Vec<Datatype>> = LazyLock::new(|| {
            let new = |&primitive: &Primitive| Datatype::new(Constructor::Primitive(primitive));
            let types: Result<_, _> = Primitive::ALL.iter().map(new).collect();
            types.expect("a primitive is small and not nested")
        });
        &TYPES[self as usize]
    }

    /// The bytes of data, which leaves out the padding of a pair.
    #[inline]
    pub const fn size(self) -> u64 {
        match self.representation() {
            R::I8 | R::U8 => 1,
            R::I16 | R::U16 | R::F16 => 2,
            R::I32 | R::U32 | R::F32 | R::ComplexF16 => 4,
            R::I64 | R::U64 | R::F64 | R::ComplexF32 => 8,
            R::I128 | R::F128 | R::LongDouble | R::ComplexF64 => 16,
            R::ComplexF128 | R::ComplexLongDouble => 32,
            R::Pair(value, index) => value.size() + index.size(),
        }
    }

    /// The alignment that a C compiler gives it.
    pub fn alignment(self) -> u64 {
        match self.representation() {
            R::Pair(value, index) => value.alignment().max(index.alignment()),
            _ if self.group() == Group::Complex => self.size() / 2,
            _ => self.size(),
        }
    }
}

/// How the values of a [`Primitive`] are stored, in the machine's byte order.
/// A logical value is an integer, and true unless it is zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Representation {
    /// A signed integer of 8 bits.
    I8,
    /// A signed integer of 16 bits.
    I16,
    /// A signed integer of 32 bits.
    I32,
    /// A signed integer of 64 bits.
    I64,
    /// A signed integer of 128 bits.
    I128,
    /// An unsigned integer of 8 bits.
    U8,
    /// An unsigned integer of 16 bits.
    U16,
    /// An unsigned integer of 32 bits.
    U32,
    /// An unsigned integer of 64 bits.
    U64,
    /// IEEE 754 binary16.
    F16,
    /// IEEE 754 binary32.
    F32,
    /// IEEE 754 binary64.
    F64,
    /// IEEE 754 binary128.
    F128,
    /// The C compiler's `long double`, stored in 16 bytes.
    LongDouble,
    /// Two of [`Self::F16`]: the real part, then the imaginary.
    ComplexF16,
    /// Two of [`Self::F32`]: the real part, then the imaginary.
    ComplexF32,
    /// Two of [`Self::F64`]: the real part, then the imaginary.
    ComplexF64,
    /// Two of [`Self::F128`]: the real part, then the imaginary.
    ComplexF128,
    /// Two of [`Self::LongDouble`]: the real part, then the imaginary.
    ComplexLongDouble,
    /// A value and its index: a C struct in memory, and without the padding when packed.
    Pair(Primitive, Primitive),
}

/// The standard's groups of types for predefined reductions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Group {
    /// Takes arithmetic, ordering, logical and bitwise operations.
    CInteger,
    /// Takes arithmetic, ordering and bitwise operations.
    FortranInteger,
    /// Takes arithmetic and ordering operations.
    Floating,
    /// Takes logical operations.
    Logical,
    /// Takes sums and products.
    Complex,
    /// Takes bitwise operations.
    Byte,
    /// Addresses, offsets and counts, which take what C integers take.
    MultiLanguage,
    /// Takes `MPI_MINLOC` and `MPI_MAXLOC`.
    Pair,
    /// Text. The standard defines no reduction for it, but Weft takes a one-byte character for an integer.
    Character,
    /// Packed data, for which the standard defines no reduction.
    Packed,
}
