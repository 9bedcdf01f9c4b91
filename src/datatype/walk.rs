//! Cuts any byte range of a program into pieces that a tight loop can copy.

use std::fmt;
use std::iter::FusedIterator;
use std::ops::Range;

use smallvec::SmallVec;

use super::program::{Kind, Step, Table};

/// `count` copies of a pattern, the first at displacement `at`.
#[derive(Clone, Copy)]
pub(super) struct Piece<'a> {
    pub at: i64,
    pub count: u64,
    pub stride: i64,
    pub pattern: Pattern<'a>,
}

/// One or more whole runs.
#[derive(Clone, Copy)]
pub(super) enum Pattern<'a> {
    Strided {
        runs: u64,
        len: u64,
        stride: i64,
    },
    Indexed {
        len: u64,
        displacements: &'a [i64],
    },
    /// A slice of a [`Table`].
    Ragged {
        displacements: &'a [i64],
        offsets: &'a [u64],
    },
}

impl<'a> Pattern<'a> {
    fn run(len: u64) -> Self {
        Self::Strided { runs: 1, len, stride: 0 }
    }

    fn ragged(table: &'a Table, runs: Range<usize>) -> Self {
        Self::Ragged {
            offsets: &table.offsets[runs.start..=runs.end],
            displacements: &table.displacements[runs],
        }
    }

    /// The whole of a step, if it has no steps inside it.
    #[inline]
    pub fn of(step: &'a Step) -> Option<Self> {
        match step.kind {
            Kind::Run => Some(Self::run(step.size)),
            Kind::Strided { len, stride } => Some(Self::Strided { runs: step.runs, len, stride }),
            Kind::Indexed { len, ref displacements } => Some(Self::Indexed { len, displacements }),
            Kind::Ragged(ref table) => Some(Self::ragged(table, 0..table.displacements.len())),
            Kind::Repeat { .. } | Kind::Sequence(_) => None,
        }
    }

    #[inline]
    pub fn runs(&self) -> u64 {
        match *self {
            Self::Strided { runs, .. } => runs,
            Self::Indexed { displacements, .. } | Self::Ragged { displacements, .. } => {
                displacements.len() as u64
            }
        }
    }

    #[inline]
    pub fn size(&self) -> u64 {
        match *self {
            Self::Strided { runs, len, .. } => runs * len,
            Self::Indexed { len, displacements } => displacements.len() as u64 * len,
            Self::Ragged { offsets, .. } => offsets[offsets.len() - 1] - offsets[0],
        }
    }

    /// The displacement and length of one run.
    #[inline]
    pub fn nth(&self, run: u64) -> (i64, u64) {
        match *self {
            Self::Strided { len, stride, .. } => (advance(0, run, stride), len),
            Self::Indexed { len, displacements } => (displacements[run as usize], len),
            Self::Ragged { displacements, offsets } => {
                let run = run as usize;
                (displacements[run], offsets[run + 1] - offsets[run])
            }
        }
    }

    fn once(self, at: i64) -> Piece<'a> {
        Piece { at, count: 1, stride: 0, pattern: self }
    }
}

#[inline]
pub(super) fn advance(at: i64, count: u64, stride: i64) -> i64 {
    at.wrapping_add(stride.wrapping_mul(count as i64))
}

/// The pieces of a byte range, in packed order.
pub(super) struct Pieces<'a> {
    /// The steps that have been entered and have bytes left, outermost first.
    path: SmallVec<[Frame<'a>; 6]>,
}

/// The bytes `from..to` of a step that lies at displacement `at`.
struct Frame<'a> {
    step: &'a Step,
    at: i64,
    from: u64,
    to: u64,
    /// In a sequence, the part that holds `from`.
    part: usize,
}

/// The front of a frame.
enum Front<'a> {
    Piece(Piece<'a>),
    Inner(Frame<'a>),
}

impl<'a> Pieces<'a> {
    /// `bytes` must lie within the step.
    #[inline]
    pub fn new(step: &'a Step, bytes: Range<u64>) -> Self {
        let mut path = SmallVec::new();
        if !bytes.is_empty() {
            path.push(Frame::new(step, 0, bytes.start, bytes.end - bytes.start));
        }
        Self { path }
    }
}

impl<'a> Iterator for Pieces<'a> {
    type Item = Piece<'a>;

    #[inline]
    fn next(&mut self) -> Option<Piece<'a>> {
        loop {
            let frame = self.path.last_mut()?;
            let front = frame.front();
            frame.from += match &front {
                Front::Piece(piece) => piece.count * piece.pattern.size(),
                Front::Inner(inner) => inner.to - inner.from,
            };
            if frame.from == frame.to {
                self.path.pop();
            }
            match front {
                Front::Piece(piece) => return Some(piece),
                Front::Inner(inner) => self.path.push(inner),
            }
        }
    }
}

impl<'a> Frame<'a> {
    /// Up to `most` bytes of a step whose parent lies at `origin`.
    #[inline]
    fn new(step: &'a Step, origin: i64, from: u64, most: u64) -> Self {
        let part = match &step.kind {
            Kind::Sequence(parts) if from > 0 => parts.partition_point(|part| part.0 <= from) - 1,
            _ => 0,
        };
        Self { step, at: origin.wrapping_add(step.at), from, to: step.size.min(from + most), part }
    }

    #[inline]
    fn front(&mut self) -> Front<'a> {
        let Self { at, from, to, .. } = *self;
        let left = to - from;
        let part_of_run = |at: i64, skip: u64, len: u64| {
            Pattern::run(left.min(len - skip)).once(at.wrapping_add_unsigned(skip))
        };
        Front::Piece(match self.step.kind {
            Kind::Run => part_of_run(at, from, to),
            Kind::Strided { len, stride } => {
                let (at, skip) = (advance(at, from / len, stride), from % len);
                if skip > 0 || left < len {
                    part_of_run(at, skip, len)
                } else {
                    Pattern::Strided { runs: left / len, len, stride }.once(at)
                }
            }
            Kind::Indexed { len, ref displacements } => {
                let (displacements, skip) = (&displacements[(from / len) as usize..], from % len);
                if skip > 0 || left < len {
                    part_of_run(at.wrapping_add(displacements[0]), skip, len)
                } else {
                    let displacements = &displacements[..(left / len) as usize];
                    Pattern::Indexed { len, displacements }.once(at)
                }
            }
            Kind::Ragged(ref table) => {
                let (first, end) = (table.run_at(from), table.run_at(to));
                let skip = from - table.offsets[first];
                if skip > 0 || first == end {
                    let len = table.offsets[first + 1] - table.offsets[first];
                    part_of_run(at.wrapping_add(table.displacements[first]), skip, len)
                } else {
                    Pattern::ragged(table, first..end).once(at)
                }
            }
            Kind::Repeat { ref body, stride } => {
                let (at, skip) = (advance(at, from / body.size, stride), from % body.size);
                match Pattern::of(body) {
                    Some(pattern) if skip == 0 && left >= body.size => Piece {
                        at: at.wrapping_add(body.at),
                        count: left / body.size,
                        stride,
                        pattern,
                    },
                    _ => return Front::Inner(Frame::new(body, at, skip, left)),
                }
            }
            Kind::Sequence(ref parts) => {
                let (offset, step) = &parts[self.part];
                self.part += 1;
                return Front::Inner(Frame::new(step, at, from - offset, left));
            }
        })
    }
}

impl Table {
    /// The run that holds a packed offset, or the number of runs for the end.
    fn run_at(&self, offset: u64) -> usize {
        self.offsets.partition_point(|&start| start <= offset) - 1
    }
}

/// The `(displacement, length)` runs of a byte range: see [`Datatype::runs`](super::Datatype::runs).
pub struct Runs<'a> {
    pieces: Pieces<'a>,
    /// What is left of the current piece, and the next run in its first copy.
    piece: Option<Piece<'a>>,
    run: u64,
}

impl<'a> Runs<'a> {
    pub(super) fn new(step: &'a Step, bytes: Range<u64>) -> Self {
        let mut pieces = Pieces::new(step, bytes);
        Self { piece: pieces.next(), pieces, run: 0 }
    }

    fn peek(&self) -> Option<(i64, u64)> {
        let piece = self.piece.as_ref()?;
        let (at, len) = piece.pattern.nth(self.run);
        Some((piece.at.wrapping_add(at), len))
    }

    fn step(&mut self) {
        let Some(piece) = &mut self.piece else { return };
        self.run += 1;
        if self.run == piece.pattern.runs() {
            self.run = 0;
            piece.at = piece.at.wrapping_add(piece.stride);
            piece.count -= 1;
            if piece.count == 0 {
                self.piece = self.pieces.next();
            }
        }
    }
}

impl Iterator for Runs<'_> {
    type Item = (i64, u64);

    fn next(&mut self) -> Option<(i64, u64)> {
        let (start, mut total) = self.peek()?;
        loop {
            self.step();
            match self.peek() {
                Some((at, len)) if at == start.wrapping_add_unsigned(total) => total += len,
                _ => return Some((start, total)),
            }
        }
    }
}

impl FusedIterator for Runs<'_> {}

impl fmt::Debug for Runs<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Runs").finish_non_exhaustive()
    }
}
