//! A rank's own memory in a window, and the commands that others send for it.

use zerocopy::IntoBytes;

use super::Body;
use crate::datatype::Sink;
use crate::mpi::Result;
use crate::mpi::rma::regions::{Regions, outside, unattached};
use crate::mpi::rma::wire::{Action, Command, Head, Location, NO_TICKET, Stride};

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

    /// Refuses a stride with a run outside the window. Its gaps may be anywhere.
    fn check(&self, rank: u32, stride: Stride) -> Result<()> {
        if stride.hull().is_some_and(|(offset, len)| self.find(rank, offset, len).is_ok()) {
            return Ok(());
        }
        stride.runs().try_for_each(|(offset, len)| self.find(rank, offset, len).map(drop))
    }

    /// Packs the runs of `strides`, or else unpacks into them.
    ///
    /// # Safety
    /// They have been [checked](Self::check), and `packed` is valid for all their bytes.
    unsafe fn copy<const PACK: bool>(&self, strides: &[Stride], mut packed: *mut u8) {
        let window = if let &Self::Fixed { address, .. } = self { address } else { 0 };
        for &Stride { offset, step, len, count } in strides {
            let mut run = std::ptr::with_exposed_provenance_mut::<u8>(window + offset as usize);
            for _ in 0..count {
                let (from, to) = if PACK { (run, packed) } else { (packed, run) };
                // SAFETY: by this function's terms.
                unsafe { std::ptr::copy(from, to, len as usize) };
                (run, packed) =
                    (run.wrapping_add(step as usize), packed.wrapping_add(len as usize));
            }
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
        if strides.is_empty() && matches!(action, Action::Get) {
            return Ok(Body::Lent(self.find(rank, offset, head.len)?.as_source()));
        }
        let lone = [Stride { offset, step: 0, len: head.len as u32, count: 1 }];
        let (strides, len) =
            (if strides.is_empty() { &lone[..] } else { strides }, head.len as usize);
        strides.iter().try_for_each(|&stride| self.check(rank, stride))?;

        // SAFETY: the strides have been checked, and cover `len` bytes, as each caller's side does.
        let scatter =
            |packed: &[u8]| unsafe { self.copy::<false>(strides, packed.as_ptr().cast_mut()) };
        if let Action::Put = action {
            scatter(operand);
        } else {
            buffer.resize(len, 0);
            // SAFETY: as above.
            unsafe { self.copy::<true>(strides, buffer.as_mut_ptr()) };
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
            scatter(cells);
            buffer.truncate(len);
        }
        Ok(Body::Owned(buffer))
    }
}
