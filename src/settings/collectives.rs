//! The names of the collectives' algorithms, by which a setting forces one.

use super::value::Value;

/// A collective that has a choice of algorithms.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Bcast,
    Gather,
    Scatter,
    Allgather,
    Alltoall,
    Reduce,
    Allreduce,
    ReduceScatter,
    Scan,
}

/// `docs/collectives.md` describes each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Algorithm {
    Tree,
    Binary,
    Chain,
    Linear,
    Bruck,
    Ring,
    Pairwise,
    Doubling,
    Halving,
}

impl Kind {
    const ALL: [Self; 9] = [
        Self::Bcast,
        Self::Gather,
        Self::Scatter,
        Self::Allgather,
        Self::Alltoall,
        Self::Reduce,
        Self::Allreduce,
        Self::ReduceScatter,
        Self::Scan,
    ];

    /// The first is the one for small data.
    #[inline]
    pub(crate) fn algorithms(self) -> &'static [Algorithm] {
        use Algorithm::*;
        match self {
            Self::Bcast | Self::Reduce => &[Tree, Binary, Chain],
            Self::Gather | Self::Scatter => &[Tree, Linear],
            Self::Allgather => &[Bruck, Ring],
            Self::Alltoall => &[Bruck, Pairwise],
            Self::Allreduce | Self::ReduceScatter => &[Doubling, Halving, Pairwise],
            Self::Scan => &[Doubling, Chain],
        }
    }
}

/// The algorithms that MPI's collectives are forced to use.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Algorithms {
    text: String,
    by_kind: [Option<Algorithm>; Kind::ALL.len()],
}

impl Algorithms {
    #[inline]
    pub(crate) fn of(&self, kind: Kind) -> Option<Algorithm> {
        self.by_kind[kind as usize]
    }
}

impl Value for Algorithms {
    fn parse(text: &str) -> Result<Self, &'static str> {
        const EXPECTED: &str = "a list such as chain,allreduce:halving. There are tree, binary and \
            chain for bcast and reduce; tree and linear for gather and scatter; bruck and ring for \
            allgather; bruck and pairwise for alltoall; doubling, halving and pairwise for \
            allreduce and reduce_scatter; doubling and chain for scan";
        let is_named = |value: &dyn std::fmt::Debug, name: &str| {
            format!("{value:?}").eq_ignore_ascii_case(&name.trim().replace('_', ""))
        };
        let mut by_kind = [None; Kind::ALL.len()];
        for entry in text.split(',').filter(|entry| !entry.trim().is_empty()) {
            let (collective, name) = entry.split_once(':').unwrap_or(("", entry));
            let mut known = false;
            for kind in Kind::ALL {
                let algorithm = kind.algorithms().iter().find(|&known| is_named(known, name));
                if algorithm.is_some() && (collective.is_empty() || is_named(&kind, collective)) {
                    (by_kind[kind as usize], known) = (algorithm.copied(), true);
                }
            }
            if !known {
                return Err(EXPECTED);
            }
        }
        Ok(Self { text: text.to_owned(), by_kind })
    }

    fn show(&self) -> String {
        self.text.clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_forces_every_collective_that_has_it_and_later_entries_win() {
        let forced = Algorithms::parse("pairwise, Reduce_scatter:halving").unwrap();
        assert_eq!(forced.of(Kind::Alltoall), Some(Algorithm::Pairwise));
        assert_eq!(forced.of(Kind::ReduceScatter), Some(Algorithm::Halving));
        assert_eq!(forced.of(Kind::Bcast), None);
        for bad in ["fastest", "bcast:bruck", "broadcast:tree", "bcast:"] {
            assert!(Algorithms::parse(bad).is_err(), "{bad}");
        }
    }
}
