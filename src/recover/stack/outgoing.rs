//! The slots above the stack pointer that have been written, and so may hold the arguments of the next call.

use std::ops::{BitAndAssign, Range};

/// The most slots of stack arguments that are modelled.
pub(crate) const MAX_STACK_ARGUMENTS: u32 = 512;

const WORDS: usize = MAX_STACK_ARGUMENTS as usize / 64;

/// One bit for each slot of 8 bytes, from the stack pointer up.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Outgoing([u64; WORDS]);

impl Outgoing {
    /// Notes a write to these bytes, counted from the stack pointer.
    pub fn write(&mut self, bytes: Range<i32>) {
        for slot in bytes.start.max(0) / 8..(bytes.end.saturating_add(7) / 8).min(MAX_STACK_ARGUMENTS as i32) {
            self.0[slot as usize / 64] |= 1 << (slot % 64);
        }
    }

    /// The same slots once the stack pointer is lower by so many, or higher if that is negative.
    pub fn lowered(self, slots: i32) -> Outgoing {
        let word = |index: i32| u128::from(self.0.get(index as usize).copied().unwrap_or(0));
        Outgoing(std::array::from_fn(|index| {
            let source = index as i32 - slots.div_euclid(64);
            ((word(source) << 64 | word(source - 1)) << slots.rem_euclid(64) >> 64) as u64
        }))
    }

    pub fn has(&self, slot: u32) -> bool {
        self.0[slot as usize / 64] >> (slot % 64) & 1 != 0
    }

    /// One more than the highest slot that is written.
    pub fn end(&self) -> u32 {
        self.0.iter().rposition(|&word| word != 0).map_or(0, |last| 64 * last as u32 + self.0[last].ilog2() + 1)
    }
}

impl BitAndAssign for Outgoing {
    fn bitand_assign(&mut self, other: Outgoing) {
        self.0.iter_mut().zip(other.0).for_each(|(word, other)| *word &= other);
    }
}
