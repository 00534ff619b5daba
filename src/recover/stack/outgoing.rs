//! The slots above the stack pointer that have been written, and so may hold the arguments of the next call.

use std::ops::{BitAndAssign, Range};

use smallvec::SmallVec;

use super::offsets::OFFSET_LIMIT;

/// What lies further up counts from another base.
const MAX_SLOTS: i32 = (OFFSET_LIMIT / 8) as i32;

/// An interval set of slots of 8 bytes, counted from the stack pointer up. Its runs are in order, and none touches another.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Outgoing(SmallVec<[(i32, i32); 4]>);

/// The derived one goes run by run, and each block's state is copied several times.
impl Clone for Outgoing {
    #[inline]
    fn clone(&self) -> Outgoing {
        if self.0.is_empty() { Outgoing::default() } else { Outgoing(SmallVec::from_slice(&self.0)) }
    }
}

impl Outgoing {
    /// Notes a write to these bytes, counted from the stack pointer.
    pub fn write(&mut self, bytes: Range<i32>) {
        let (start, end) = (bytes.start.max(0) / 8, bytes.end.saturating_add(7) / 8);
        if start < end {
            let touched = self.0.partition_point(|run| run.1 < start)..self.0.partition_point(|run| run.0 <= end);
            let at = touched.start;
            let merged = self.0.drain(touched).fold((start, end), |all, run| (all.0.min(run.0), all.1.max(run.1)));
            self.0.insert(at, merged);
        }
    }

    /// Counts from a stack pointer that is lower by so many slots, or higher if that is negative.
    pub fn lower(&mut self, slots: i32) {
        self.0.retain(|run| {
            *run = (run.0.saturating_add(slots).max(0), run.1.saturating_add(slots));
            run.0 < run.1 && run.1 <= MAX_SLOTS
        });
    }

    pub fn has(&self, slot: u32) -> bool {
        self.0.get(self.0.partition_point(|run| run.1 <= slot as i32)).is_some_and(|run| run.0 <= slot as i32)
    }

    /// One more than the highest slot that is written.
    pub fn end(&self) -> u32 {
        self.0.last().map_or(0, |run| run.1 as u32)
    }
}

impl BitAndAssign<&Outgoing> for Outgoing {
    fn bitand_assign(&mut self, other: &Outgoing) {
        let overlaps = |&(start, end): &(i32, i32)| {
            let rest = &other.0[other.0.partition_point(|run| run.1 <= start)..];
            rest.iter().take_while(move |run| run.0 < end).map(move |run| (run.0.max(start), run.1.min(end)))
        };
        if self != other {
            self.0 = self.0.iter().flat_map(overlaps).collect();
        }
    }
}
