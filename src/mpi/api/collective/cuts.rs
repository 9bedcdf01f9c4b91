//! How a slice is cut into blocks.

use crate::datatype::{Datatype, Primitive, Source};
use crate::mpi::raw::Blocks;
use crate::mpi::{Error, ErrorClass, Result};

pub enum Cuts {
    /// Into equal numbers of values of this size.
    Equal(u64),
    /// One after another, in bytes. `whole` is their sum.
    Counted {
        lengths: Vec<u64>,
        starts: Vec<i64>,
        whole: u64,
        unit: u64,
    },
    Typed {
        counts: Vec<u64>,
        offsets: Vec<i64>,
        datatypes: Vec<Datatype>,
    },
}

impl Cuts {
    #[inline]
    pub fn equal<T>() -> Self {
        Self::Equal(size_of::<T>() as u64)
    }

    pub fn counted<T>(counts: &[usize]) -> Self {
        let (unit, mut whole) = (size_of::<T>() as u64, 0_u64);
        let lengths: Vec<_> =
            counts.iter().map(|&count| unit.saturating_mul(count as u64)).collect();
        let start = |&length| {
            let start = whole;
            whole = whole.saturating_add(length);
            start as i64
        };
        let starts = lengths.iter().map(start).collect();
        Self::Counted { lengths, starts, whole, unit }
    }

    pub fn typed(blocks: &[(usize, Datatype)]) -> Self {
        let offset = |offset: usize| offset.try_into().unwrap_or(i64::MAX);
        let (offsets, datatypes) = blocks.iter().map(|(at, it)| (offset(*at), it.clone())).unzip();
        Self::Typed { counts: vec![1; blocks.len()], offsets, datatypes }
    }

    #[inline]
    pub fn is_equal(&self) -> bool {
        matches!(self, Self::Equal(_))
    }

    /// The `needed` blocks of `memory`, or else ones that fail with an error that is put in `slot`.
    ///
    /// # Safety
    /// The memory must stay valid while the result is in use, and be writable if that is written.
    #[inline]
    pub unsafe fn blocks<'a>(
        &'a self,
        memory: &Source,
        needed: usize,
        slot: &'a mut Option<Error>,
    ) -> Blocks<'a> {
        // A slice is always one run.
        let (start, len) =
            memory.contiguous().map_or((std::ptr::null(), 0), |at| (at, memory.len()));
        if let Err(error) = self.check(len, needed as u64) {
            return Blocks::refused(slot.insert(error), self.is_equal());
        }
        let byte = Primitive::Byte.datatype();
        // SAFETY: every block lies within the memory. A collective refuses lists of a wrong length.
        unsafe {
            match self {
                Self::Equal(_) => {
                    Blocks::uniform(start, len.checked_div(needed as u64).unwrap_or(0), byte)
                }
                Self::Counted { lengths, starts, .. } => {
                    Blocks::varying(start, lengths, starts, byte)
                }
                Self::Typed { counts, offsets, datatypes } => {
                    Blocks::mixed(start, counts, offsets, datatypes)
                }
            }
        }
    }

    #[inline]
    fn check(&self, len: u64, needed: u64) -> Result<()> {
        let refusal =
            |message: std::fmt::Arguments<'_>| Err(Error::new(ErrorClass::Count, message));
        match *self {
            Self::Equal(unit) if needed > 0 && !len.is_multiple_of(unit * needed) => {
                let values = len / unit.max(1);
                refusal(format_args!(
                    "{values} values cannot be divided equally among {needed} ranks"
                ))
            }
            Self::Counted { whole, unit, .. } if whole != len => {
                let (sum, values) = (whole / unit.max(1), len / unit.max(1));
                refusal(format_args!("the counts add up to {sum}, but there are {values} values"))
            }
            Self::Typed { ref offsets, ref datatypes, .. } => {
                for (index, (&offset, datatype)) in offsets.iter().zip(datatypes).enumerate() {
                    let span = datatype.span(1)?;
                    let [start, end] =
                        [span.start, span.end].map(|at| i128::from(at) + i128::from(offset));
                    if !span.is_empty() && (start < 0 || end > len.into()) {
                        return refusal(format_args!(
                            "block {index} covers bytes {start} to {end}, but the buffer has {len}"
                        ));
                    }
                }
                Ok(())
            }
            _ => Ok(()),
        }
    }
}
