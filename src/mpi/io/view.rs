//! Which bytes of a file a rank sees. A *position* counts those bytes; an *offset* counts the file's.

use std::ops::Range;

use crate::datatype::{Datatype, External32, Primitive};
use crate::mpi::{Error, ErrorClass, Result};

/// How numbers are stored in a file: MPI's data representation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Encoding {
    /// As they are in memory.
    Native,
    /// As Weft likes, which is as they are in memory.
    Internal,
    /// Big-endian, in the sizes that the standard fixes for all machines.
    External32,
}

impl Encoding {
    /// The standard's name for it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Native => "native",
            Self::Internal => "internal",
            Self::External32 => "external32",
        }
    }

    /// The one of this name, in any case.
    #[doc(hidden)]
    pub fn named(name: &[u8]) -> Result<Self> {
        let mut all = [Self::Native, Self::Internal, Self::External32].into_iter();
        all.find(|known| name.eq_ignore_ascii_case(known.name().as_bytes())).ok_or_else(|| {
            let name = name.escape_ascii();
            Error::new(
                ErrorClass::UnsupportedDatarep,
                format_args!("there is no representation \"{name}\"; use native or external32"),
            )
        })
    }

    /// Where the bytes of `datatype` lie in a file.
    pub(super) fn layout(self, datatype: &Datatype) -> Result<Datatype> {
        Ok(if self == Self::External32 { External32::layout(datatype)? } else { datatype.clone() })
    }
}

/// The arguments of `MPI_File_set_view`, and what follows from them.
pub struct FileView {
    /// The offset at which it starts.
    pub displacement: u64,
    /// The unit of the file pointers.
    pub etype: Datatype,
    /// What is repeated to the end of the file.
    pub filetype: Datatype,
    /// How numbers are stored.
    pub encoding: Encoding,
    /// The filetype as it lies in the file.
    tile: Datatype,
    /// The bytes of an etype in the file.
    unit: u64,
}

/// `len` bytes at `offset` of the file, and at `at` of a buffer.
#[derive(Clone, Copy)]
pub(super) struct Extent {
    pub offset: u64,
    pub at: u64,
    pub len: u64,
}

impl Extent {
    pub fn end(&self) -> u64 {
        self.offset + self.len
    }
}

impl FileView {
    /// Every byte of the file.
    pub(super) fn whole() -> Self {
        let byte = || Datatype::primitive(Primitive::Byte);
        let encoding = Encoding::Native;
        Self { displacement: 0, etype: byte(), filetype: byte(), encoding, tile: byte(), unit: 1 }
    }

    pub(super) fn new(
        displacement: u64,
        etype: &Datatype,
        filetype: &Datatype,
        encoding: Encoding,
    ) -> Result<Self> {
        let (unit, tile) = (encoding.layout(etype)?.size(), encoding.layout(filetype)?);
        let refuse = |why: std::fmt::Arguments| Err(Error::new(ErrorClass::Type, why));
        if unit == 0 && tile.size() > 0 {
            return refuse(format_args!("the etype has no data, but the filetype has"));
        }
        if !tile.size().is_multiple_of(unit) {
            let size = tile.size();
            return refuse(format_args!(
                "the filetype has {size} bytes, which is no whole number of etypes of {unit}"
            ));
        }
        if displacement.checked_add_signed(tile.true_lower_bound()).is_none() {
            let why = "the filetype has data before the start of the file";
            return Err(Error::new(ErrorClass::Io, why));
        }
        let (etype, filetype) = (etype.clone(), filetype.clone());
        Ok(Self { displacement, etype, filetype, encoding, tile, unit: unit.max(1) })
    }

    /// Refuses a filetype that the standard forbids. One that is only read may overlap, and to tell
    /// that from disorder would take a walk over all of it, so it need only begin with its lowest byte.
    pub(super) fn check_order(&self, read_only: bool) -> Result<()> {
        let lowest = self.tile.true_lower_bound();
        let why = if self.is_empty() {
            return Ok(());
        } else if lowest < 0 {
            "has a negative displacement"
        } else if self.offset(0) != self.displaced(lowest) {
            "has displacements that decrease"
        } else if !read_only && !self.tile.ascends(1) {
            "has displacements that decrease or overlap"
        } else {
            return Ok(());
        };
        let message = format_args!(
            "the filetype {why}, which MPI forbids; WEFT_UNORDERED_VIEWS=on allows it"
        );
        Err(Error::new(ErrorClass::Io, message))
    }

    /// How many etypes make `bytes` of the file.
    pub(super) fn etypes_in(&self, bytes: u64) -> Result<u64> {
        let unit = self.unit;
        bytes.is_multiple_of(unit).then_some(bytes / unit).ok_or_else(|| {
            let message = format_args!(
                "the data has {bytes} bytes, which is no whole number of the view's etypes of {unit}"
            );
            Error::new(ErrorClass::Type, message)
        })
    }

    /// The positions of `len` bytes from etype `start` on, if all of them have an offset.
    pub(super) fn positions(&self, start: u64, len: u64) -> Result<Range<u64>> {
        if len == 0 || self.is_empty() {
            return Ok(0..0);
        }
        let positions = || {
            let start = start.checked_mul(self.unit)?;
            let end = start.checked_add(len)?;
            let span = self.tile.span(end.div_ceil(self.tile.size())).ok()?;
            self.displaced(span.start).and(self.displaced(span.end)).map(|_| start..end)
        };
        positions().ok_or_else(|| outside(start))
    }

    /// Whether `len` bytes need several copies of a filetype that all lie in one place.
    pub(super) fn piles_up(&self, len: u64) -> bool {
        self.tile.extent() == 0 && len > self.tile.size()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.tile.size() == 0
    }

    /// Whether later positions have higher offsets. The standard lets only reads overlap, but
    /// programs also use filetypes whose copies interleave.
    pub(super) fn ascends(&self, positions: &Range<u64>) -> bool {
        let size = self.tile.size();
        positions.is_empty()
            || self.tile.ascends(positions.end.div_ceil(size) - positions.start / size)
    }

    /// The runs of some checked [`positions`](Self::positions), for a buffer that holds just those.
    pub(super) fn extents(&self, positions: Range<u64>) -> impl Iterator<Item = Extent> {
        let mut end = 0;
        self.tile.runs(positions).expect("the positions were checked").map(move |(offset, len)| {
            end += len;
            Extent { offset: self.displacement.wrapping_add_signed(offset), at: end - len, len }
        })
    }

    /// `None` if no file can be so long.
    pub(super) fn offset(&self, position: u64) -> Option<u64> {
        if self.is_empty() {
            return Some(self.displacement);
        }
        self.displaced(self.tile.runs(position..position.checked_add(1)?).ok()?.next()?.0)
    }

    pub(super) fn offset_of_etype(&self, etype: u64) -> Result<u64> {
        let offset = etype.checked_mul(self.unit).and_then(|position| self.offset(position));
        offset.ok_or_else(|| outside(etype))
    }

    /// The first of some ascending positions that lies at or past `offset`, or else their end.
    pub(super) fn first_from(&self, offset: u64, positions: Range<u64>) -> u64 {
        let Range { mut start, mut end } = positions;
        while start < end {
            let middle = start.midpoint(end);
            if self.offset(middle).is_some_and(|there| there < offset) {
                start = middle + 1;
            } else {
                end = middle;
            }
        }
        start
    }

    /// The first etype that starts past the last byte of a file of `size` bytes.
    pub(super) fn end(&self, size: u64) -> u64 {
        let repeats = !self.is_empty() && self.tile.extent() > 0;
        let most = if repeats { i64::MAX as u64 } else { self.tile.size() };
        self.first_from(size, 0..most).div_ceil(self.unit)
    }

    fn displaced(&self, by: i64) -> Option<u64> {
        u64::try_from((self.displacement as i64).checked_add(by)?).ok()
    }
}

fn outside(etype: u64) -> Error {
    let message = format_args!("at offset {etype}, the view leaves the 2^63 bytes of a file");
    Error::new(ErrorClass::Arg, message)
}
