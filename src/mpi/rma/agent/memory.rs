//! A rank's own memory in a window, and the commands that others send for it.

use zerocopy::IntoBytes;

use super::Body;
use crate::datatype::Sink;
use crate::mpi::Result;
use crate::mpi::rma::regions::{Regions, outside, unattached};
use crate::mpi::rma::wire::{Action, Command, Head, Location, NO_TICKET};

/// The window's maker keeps this memory valid for as long as it is listed here or being served.
pub enum Exposed {
    Fixed {
        address: usize,
        size: u64,
    },
    /// Offsets are addresses.
    Attached(Regions),
}

impl Default for Exposed {
    fn default() -> Self {
        Self::Fixed { address: 0, size: 0 }
    }
}

impl Exposed {
    /// `len` bytes from `offset` on, if the window has them all. `rank` is this one.
    #[inline]
    pub fn find(&self, rank: u32, offset: u64, len: u64) -> Result<Sink> {
        let end = offset.saturating_add(len);
        let start = match self {
            &Self::Fixed { size, .. } if end > size => {
                return Err(outside(rank, offset.into(), len, size));
            }
            Self::Fixed { address, .. } => address + offset as usize,
            Self::Attached(regions) => match regions.first_gap(&(offset..end)) {
                None if end < u64::MAX => offset as usize,
                gap => return Err(unattached(rank, gap.unwrap_or(offset), regions.bytes())),
            },
        };
        // SAFETY: the bytes are in the window, which nothing refers to.
        Ok(unsafe { Sink::bytes(std::ptr::with_exposed_provenance_mut(start), len as usize) })
    }

    pub fn locate(&self, address: u64) -> Location {
        let Self::Attached(regions) = self else { return Location::default() };
        match regions.around(address) {
            Some(region) => Location { start: region.start, end: region.end, elsewhere: 0 },
            None => Location { elsewhere: regions.bytes(), ..Location::default() },
        }
    }

    /// Carries out all of a command or none of it, and gives the body of its reply.
    pub(super) fn obey(
        &self,
        rank: u32,
        offset: u64,
        head: Head,
        Command { action, strides, operand }: Command<'_>,
        mut buffer: Vec<u8>,
    ) -> Result<Body> {
        if let Action::Locate = action {
            buffer.extend_from_slice(self.locate(offset).as_bytes());
            return Ok(Body::Owned(buffer));
        }
        let lone = strides.is_empty().then_some((offset, head.len));
        let runs = || lone.into_iter().chain(strides.iter().flat_map(|stride| stride.runs()));
        let each_run = |work: &mut dyn FnMut(Sink, std::ops::Range<usize>)| {
            runs().try_fold(0, |at, (offset, len)| {
                work(self.find(rank, offset, len)?, at..at + len as usize);
                Result::<_>::Ok(at + len as usize)
            })
        };
        each_run(&mut |_, _| {})?;

        let len = head.len as usize;
        match action {
            Action::Get if lone.is_some() => {
                return Ok(Body::Lent(self.find(rank, offset, head.len)?.as_source()));
            }
            Action::Put => drop(each_run(&mut |run, part| run.write(0, &operand[part]))?),
            _ => {
                buffer.resize(len, 0);
                each_run(&mut |run, part| run.as_source().read(0, &mut buffer[part]))?;
            }
        }
        if let Action::Accumulate(formula) = action
            && formula.has_operand()
        {
            // A reply takes the earlier values, so the new ones go behind them.
            let first = if head.ticket == NO_TICKET { 0 } else { len };
            buffer.extend_from_within(..first);
            let cells = &mut buffer[first..];
            // SAFETY: decoding has checked that both are `len` bytes of whole elements.
            unsafe { formula.apply(cells.as_mut_ptr(), operand.as_ptr(), len) };
            each_run(&mut |run, part| run.write(0, &cells[part]))?;
            buffer.truncate(len);
        }
        Ok(Body::Owned(buffer))
    }
}
