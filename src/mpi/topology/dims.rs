//! Choosing the lengths of a grid.

use std::cmp::Reverse;

use super::Cartesian;
use crate::mpi::{Error, ErrorClass, Result};

impl Cartesian {
    /// Replaces each 0 in `dims`, so that the grid has `ranks` ranks: `MPI_Dims_create`. The new
    /// lengths are in descending order, with the least possible difference from first to last.
    /// Among equals, the smallest lengths are as large as they can be.
    pub fn balance(ranks: u32, dims: &mut [u32]) -> Result<()> {
        if ranks == 0 {
            return Err(Error::new(ErrorClass::Arg, "a grid needs at least one rank"));
        }
        let fixed = dims.iter().fold(1u64, |fixed, &len| fixed.saturating_mul(len.max(1).into()));
        let free = dims.iter().filter(|&&len| len == 0).count();
        let rest = (u64::from(ranks) / fixed) as u32;
        if u64::from(ranks) % fixed != 0 || (free == 0 && rest != 1) {
            let message = format_args!("no grid of {ranks} ranks has the dimensions {dims:?}");
            return Err(Error::new(ErrorClass::Dims, message));
        }
        let mut lengths = closest_factors(rest, free).into_iter();
        for len in dims.iter_mut().filter(|len| **len == 0) {
            *len = lengths.next().unwrap_or(1);
        }
        Ok(())
    }
}

/// `count` factors of `number` in descending order, of which trailing ones may be left out.
fn closest_factors(number: u32, count: usize) -> Vec<u32> {
    let mut divisors: Vec<u32> =
        (1..=number.isqrt()).filter(|&divisor| number.is_multiple_of(divisor)).collect();
    divisors.extend(divisors.clone().iter().rev().map(|divisor| number / divisor));
    divisors.dedup();
    let (mut primes, mut rest) = (Vec::new(), number);
    for &divisor in &divisors[1..] {
        while rest.is_multiple_of(divisor) {
            primes.insert(0, divisor);
            rest /= divisor;
        }
    }
    if primes.len() <= count {
        return primes;
    }
    let mut search =
        Search { divisors: &divisors, primes: &primes, chosen: Vec::new(), best: Vec::new() };
    search.extend(number, count as u32);
    search.best
}

fn merit(factors: &[u32]) -> impl Ord {
    let ascending: Vec<u32> = factors.iter().rev().copied().collect();
    (Reverse(factors[0] - ascending[0]), ascending)
}

/// Tries descending lists of factors, the smallest first.
struct Search<'a> {
    /// Ascending.
    divisors: &'a [u32],
    /// Descending.
    primes: &'a [u32],
    chosen: Vec<u32>,
    best: Vec<u32>,
}

impl Search<'_> {
    /// Adds `count` more factors, whose product is `rest`.
    fn extend(&mut self, rest: u32, count: u32) {
        if !self.may_improve(rest, count) {
            return;
        }
        if count == 1 {
            let found = [&self.chosen[..], &[rest]].concat();
            if self.best.is_empty() || merit(&found) > merit(&self.best) {
                self.best = found;
            }
            return;
        }
        // The next factor is the largest that remains.
        let least = self.primes.iter().find(|&&prime| rest.is_multiple_of(prime)).unwrap_or(&1);
        let most = self.chosen.last().map_or(rest, |&last| last.min(rest));
        for &factor in self.divisors.iter().take_while(|&&factor| factor <= most) {
            if factor >= *least
                && rest.is_multiple_of(factor)
                && factor.saturating_pow(count) >= rest
            {
                self.chosen.push(factor);
                self.extend(rest / factor, count - 1);
                self.chosen.pop();
            }
        }
    }

    /// Whether all the remaining factors could be close enough to the first to rival the best.
    fn may_improve(&self, rest: u32, count: u32) -> bool {
        let (Some(first), [largest, .., smallest]) = (self.chosen.first(), &self.best[..]) else {
            return true;
        };
        let needed = first.saturating_sub(largest - smallest);
        needed.checked_pow(count).is_some_and(|product| product <= rest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn balanced(ranks: u32, count: usize) -> Vec<u32> {
        let mut dims = vec![0; count];
        Cartesian::balance(ranks, &mut dims).unwrap();
        assert!(dims.iter().product::<u32>() == ranks && dims.is_sorted_by(|a, b| a >= b));
        dims
    }

    /// The largest that the smallest of `count` factors can be, with none above `most`.
    fn best_smallest(rest: u32, count: usize, most: u32) -> Option<u32> {
        if count == 0 {
            return (rest == 1).then_some(most);
        }
        let factors = (1..=most.min(rest)).filter(|&factor| rest.is_multiple_of(factor));
        factors.filter_map(|factor| best_smallest(rest / factor, count - 1, factor)).max()
    }

    #[test]
    fn the_spread_is_the_least_that_an_exhaustive_search_finds() {
        for (ranks, count) in (1..=400u32).flat_map(|ranks| (1..=5).map(move |n| (ranks, n))) {
            let firsts = (1..=ranks).filter(|&first| ranks.is_multiple_of(first));
            let spread = |first| Some(first - best_smallest(ranks / first, count - 1, first)?);
            let dims = balanced(ranks, count);
            assert_eq!(Some(dims[0] - dims[count - 1]), firsts.filter_map(spread).min());
        }
    }

    #[test]
    fn numbers_with_many_divisors_or_none_are_divided() {
        for ranks in [2_095_133_040, 1_816_214_400, 1021 << 20, 1 << 31, (1 << 31) - 1, u32::MAX] {
            (1..=33).for_each(|count| drop(balanced(ranks, count)));
        }
        assert_eq!(balanced(72, 2), [9, 8]);
        assert_eq!(balanced(1 << 30, 3), [1024; 3]);
    }
}
