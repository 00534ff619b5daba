//! The `va_list`s that a variadic function starts in its frame.

use std::ops::Range;

/// The size of a `va_list` under System V.
pub const LIST_BYTES: i64 = 24;

/// Offsets are from the stack pointer at entry. A call of `variadic_area` with an argument starts the list there.
#[derive(Clone, Debug)]
pub struct Lists {
    /// Where each lies, in order.
    pub offsets: Vec<i64>,
    /// Where they pointed to, for the registers that the machine code saved.
    pub save_area: i64,
    /// The bytes that it set aside for those.
    pub reserved: Range<i64>,
}

impl Lists {
    pub fn extents(&self) -> impl Iterator<Item = Range<i64>> {
        self.offsets.iter().map(|&start| start..start + LIST_BYTES)
    }
}
