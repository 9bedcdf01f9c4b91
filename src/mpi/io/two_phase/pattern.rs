//! Sets of bytes within a window.

use std::ops::Range;

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::datatype::{Sink, Source};
use crate::mpi::Result;
use crate::mpi::io::post::{Line, Parcel};

/// Where one rank's bytes lie in a window. There is at least one, and they ascend.
pub struct Pattern(Vec<Comb>);

/// `count` runs of `len` bytes. A window has at most 1 GiB.
#[derive(Clone, Copy, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct Comb {
    start: u32,
    len: u32,
    count: u32,
    stride: u32,
}

/// A pattern on its way to an aggregator.
pub struct Sent<'a>(Parcel<'a, Vec<u64>>, Parcel<'a, Vec<Comb>>);

impl FromIterator<(u64, u64)> for Pattern {
    fn from_iter<I: IntoIterator<Item = (u64, u64)>>(runs: I) -> Self {
        let mut combs: Vec<Comb> = Vec::new();
        for (start, len) in runs.into_iter().map(|(start, len)| (start as u32, len as u32)) {
            match combs.last_mut().filter(|last| last.len == len) {
                Some(last) if last.count == 1 => {
                    (last.count, last.stride) = (2, start - last.start)
                }
                Some(last) if start == last.start + last.count * last.stride => last.count += 1,
                _ => combs.push(Comb { start, len, count: 1, stride: 0 }),
            }
        }
        Self(combs)
    }
}

impl Pattern {
    pub fn send<'a>(self, line: &Line<'a>, to: u32) -> Result<Sent<'a>> {
        Ok(Sent(line.send_list(to, vec![self.0.len() as u64])?, line.send_list(to, self.0)?))
    }

    pub async fn receive(line: &Line<'_>, from: u32) -> Result<Self> {
        let len = line.receive_list::<u64>(from.into(), 1)?.delivered().await?[0];
        line.receive_list(from.into(), len as usize)?.delivered().await.map(Self)
    }

    /// How many bytes it names.
    pub fn bytes(&self) -> u64 {
        self.0.iter().map(|comb| u64::from(comb.len * comb.count)).sum()
    }

    /// The memory that it takes, together with its bytes.
    pub fn weight(&self) -> u64 {
        self.bytes() + size_of_val(&self.0[..]) as u64
    }

    /// Copies packed bytes to their places.
    pub fn scatter(&self, packed: &Source, window: &Sink) {
        self.each(|start, at, len| window.copy_part(start, packed, at, len));
    }

    pub fn gather(&self, window: &Source, packed: &Sink) {
        self.each(|start, at, len| packed.copy_part(at, window, start, len));
    }

    /// Gives `run` the place in the window, the place in the packed bytes, and the length.
    #[inline]
    fn each(&self, mut run: impl FnMut(u64, u64, u64)) {
        let mut at = 0;
        for comb in &self.0 {
            for index in 0..comb.count {
                run((comb.start + index * comb.stride).into(), at, comb.len.into());
                at += u64::from(comb.len);
            }
        }
    }
}

impl Sent<'_> {
    pub async fn delivered(self) -> Result<()> {
        self.0.delivered().await?;
        self.1.delivered().await.map(drop)
    }
}

/// The union of patterns: a bit for each byte.
#[derive(Default)]
pub struct Coverage(Vec<u64>);

impl Coverage {
    pub fn add(&mut self, pattern: &Pattern) {
        pattern.each(|start, _, len| {
            let last = start + len - 1;
            let (low, high) = (start as usize / 64, last as usize / 64);
            let (head, tail) = (u64::MAX << (start % 64), u64::MAX >> (63 - last % 64));
            if self.0.len() <= high {
                self.0.resize((high + 1).next_multiple_of(64), 0);
            }
            if low == high {
                self.0[low] |= head & tail;
            } else {
                self.0[low] |= head;
                self.0[low + 1..high].fill(u64::MAX);
                self.0[high] |= tail;
            }
        });
    }

    pub fn runs(&self) -> impl Iterator<Item = Range<u64>> {
        let mut end = 0;
        std::iter::from_fn(move || {
            let start = self.next(end, 0)?;
            end = self.next(start, u64::MAX).unwrap_or(self.0.len() as u64 * 64);
            Some(start..end)
        })
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// The first bit from `from` on that differs from those of `skipped`.
    fn next(&self, from: u64, skipped: u64) -> Option<u64> {
        let mut word = from as usize / 64;
        let mut bits = (self.0.get(word)? ^ skipped) & u64::MAX << (from % 64);
        while bits == 0 {
            word += 1;
            bits = self.0.get(word)? ^ skipped;
        }
        Some(word as u64 * 64 + u64::from(bits.trailing_zeros()))
    }
}
