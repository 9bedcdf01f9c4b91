//! The bytes that messages carry. Writing and checking them runs at the speed of memory.

/// A prime, so that data displaced by any power of two, 2^32 included, does not match.
const PERIOD: usize = 65_521;

/// An endless sequence with no zero in it, so that a cleared byte never passes for a delivered one.
pub struct Pattern(Vec<u8>);

/// The first byte that is wrong.
#[derive(Debug, PartialEq)]
pub struct Mismatch {
    pub offset: usize,
    pub expected: u8,
    pub found: u8,
}

impl Pattern {
    pub fn new(seed: u64) -> Self {
        // The top of Knuth's MMIX generator, whose low bits are poor.
        let next =
            |state: &u64| Some(state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1));
        let states = std::iter::successors(Some(seed), next).skip(2);
        Self(states.map(|state| ((state >> 56) as u8).max(1)).take(PERIOD).collect())
    }

    pub fn write(&self, buffer: &mut [u8]) {
        for chunk in buffer.chunks_mut(PERIOD) {
            chunk.copy_from_slice(&self.0[..chunk.len()]);
        }
    }

    pub fn first_mismatch(&self, buffer: &[u8]) -> Option<Mismatch> {
        let (index, chunk) =
            buffer.chunks(PERIOD).enumerate().find(|c| !self.0.starts_with(c.1))?;
        let at = chunk.iter().zip(&self.0).position(|(found, expected)| found != expected)?;
        Some(Mismatch { offset: index * PERIOD + at, expected: self.0[at], found: chunk[at] })
    }
}

/// Zeroes a buffer, quickly in a debug build too.
pub fn clear(buffer: &mut [u8]) {
    Pattern(vec![0; PERIOD]).write(buffer);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wrong_missing_and_displaced_bytes_are_found() {
        let pattern = Pattern::new(1);
        let mut good = vec![0; 3 * PERIOD + 5];
        pattern.write(&mut good);
        assert_eq!(pattern.first_mismatch(&good), None);
        assert!(!good.contains(&0));
        for offset in [0, PERIOD - 1, PERIOD, good.len() - 1] {
            let mut bad = good.clone();
            clear(&mut bad[offset..]);
            let expected = Mismatch { offset, expected: good[offset], found: 0 };
            assert_eq!(pattern.first_mismatch(&bad), Some(expected));
        }
        assert!(pattern.first_mismatch(&good[65536..]).is_some());
        assert!(Pattern::new(2).first_mismatch(&good[..8]).is_some());
    }
}
