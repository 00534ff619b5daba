//! Exact sets of bit patterns, as sorted intervals.

use smallvec::{SmallVec, smallvec};

use crate::ir::Width;

/// A set of patterns of at most 64 bits.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ValueSet(SmallVec<[(u64, u64); 2]>);

impl ValueSet {
    /// The patterns from `first` up to `last`, round through zero if need be.
    pub fn wrapping(first: u64, last: u64, width: Width) -> ValueSet {
        let mask = width.mask() as u64;
        let (first, last) = (first & mask, last & mask);
        if first <= last {
            ValueSet(smallvec![(first, last)])
        } else {
            [(0, last), (first, mask)].into_iter().collect()
        }
    }

    pub fn all(width: Width) -> ValueSet {
        ValueSet::wrapping(0, u64::MAX, width)
    }

    pub fn len(&self) -> u128 {
        self.run_lengths().sum()
    }

    /// The size of each interval.
    pub fn run_lengths(&self) -> impl Iterator<Item = u128> {
        self.0.iter().map(|&(first, last)| u128::from(last - first) + 1)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = u64> {
        self.0.iter().flat_map(|&(first, last)| first..=last)
    }

    pub fn contains(&self, pattern: u64) -> bool {
        self.0.get(self.0.partition_point(|run| run.1 < pattern)).is_some_and(|run| run.0 <= pattern)
    }

    pub fn union(&self, other: &ValueSet) -> ValueSet {
        self.0.iter().chain(&other.0).copied().collect()
    }

    pub fn complement(&self, width: Width) -> ValueSet {
        let starts = [Some(0)].into_iter().chain(self.0.iter().map(|run| run.1.checked_add(1)));
        let ends = self.0.iter().map(|run| run.0.checked_sub(1)).chain([Some(width.mask() as u64)]);
        ValueSet(starts.zip(ends).filter_map(|(first, last)| first.zip(last)).filter(|run| run.0 <= run.1).collect())
    }

    pub fn intersection(&self, other: &ValueSet) -> ValueSet {
        let word = Width::W64;
        self.complement(word).union(&other.complement(word)).complement(word)
    }

    /// Each pattern plus an addend, at this width.
    pub fn shifted(&self, addend: u64, width: Width) -> ValueSet {
        let moved = |&(first, last): &(u64, u64)| {
            ValueSet::wrapping(first.wrapping_add(addend), last.wrapping_add(addend), width).0
        };
        self.0.iter().flat_map(moved).collect()
    }
}

/// From intervals with both their ends, in any order.
impl FromIterator<(u64, u64)> for ValueSet {
    fn from_iter<I: IntoIterator<Item = (u64, u64)>>(intervals: I) -> ValueSet {
        let mut runs: SmallVec<[_; 2]> = intervals.into_iter().collect();
        runs.sort_unstable();
        runs.dedup_by(|next, kept| {
            let touches = next.0 <= kept.1.saturating_add(1);
            kept.1 = if touches { kept.1.max(next.1) } else { kept.1 };
            touches
        });
        ValueSet(runs)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn sets() -> impl Strategy<Value = ValueSet> {
        let run = |(first, last): (u8, u8)| ValueSet::wrapping(first.into(), last.into(), Width::W8);
        prop::collection::vec(any::<(u8, u8)>().prop_map(run), 0..3)
            .prop_map(|runs| runs.iter().fold(ValueSet::default(), |all, run| all.union(run)))
    }

    proptest! {
        #![proptest_config(ProptestConfig { failure_persistence: None, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn each_operation_is_that_of_sets(a in sets(), b in sets(), addend in any::<u8>()) {
            let (shifted, rest) = (a.shifted(addend.into(), Width::W8), a.complement(Width::W8));
            prop_assert_eq!(a.len() + rest.len(), 256);
            for x in 0..256 {
                prop_assert_eq!(a.union(&b).contains(x), a.contains(x) || b.contains(x));
                prop_assert_eq!(a.intersection(&b).contains(x), a.contains(x) && b.contains(x));
                prop_assert_eq!(rest.contains(x), !a.contains(x));
                prop_assert_eq!(shifted.contains((x + u64::from(addend)) % 256), a.contains(x));
            }
        }
    }
}
