//! Sets of bytes in a frame.

use std::ops::Range;

/// Ranges in order, which do not touch.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Bytes(Vec<Range<i64>>);

impl Bytes {
    pub fn iter(&self) -> impl Iterator<Item = &Range<i64>> {
        self.0.iter()
    }

    pub fn insert(&mut self, bytes: Range<i64>) {
        if !bytes.is_empty() {
            let first = self.0.partition_point(|it| it.end < bytes.start);
            let touched = first..self.0.partition_point(|it| it.start <= bytes.end);
            let joined = self.0[touched.clone()].iter().fold(bytes, |a, b| a.start.min(b.start)..a.end.max(b.end));
            self.0.splice(touched, [joined]);
        }
    }

    /// The first range that ends after an offset.
    fn next(&self, offset: i64) -> Option<&Range<i64>> {
        self.0.get(self.0.partition_point(|it| it.end <= offset))
    }

    pub fn meets(&self, bytes: &Range<i64>) -> bool {
        self.next(bytes.start).is_some_and(|it| it.start < bytes.end)
    }

    /// The first byte from an offset on that is not in the set.
    pub fn first_gap(&self, offset: i64) -> i64 {
        self.next(offset).filter(|it| it.start <= offset).map_or(offset, |it| it.end)
    }

    /// The parts of a range that are not in the set.
    pub fn gaps(&self, within: &Range<i64>) -> impl Iterator<Item = Range<i64>> {
        let starts = [within.start].into_iter().chain(self.0.iter().map(|it| it.end.max(within.start)));
        let ends = self.0.iter().map(|it| it.start.min(within.end)).chain([within.end]);
        starts.zip(ends).map(|(start, end)| start..end).filter(|gap| !gap.is_empty())
    }
}
