//! The fields of MXCSR and of the x87's control word.

use crate::ir::Rounding;

/// The roundings, as both registers and the immediate of `roundsd` number them.
pub(super) const ROUNDINGS: [Rounding; 4] = [Rounding::Nearest, Rounding::Down, Rounding::Up, Rounding::TowardZero];

/// MXCSR as a program starts with it, and the exception flags that it has besides.
pub(crate) const DEFAULT_MXCSR: u128 = 0x1f80;
pub(crate) const MXCSR_FLAGS: u128 = 0x3f;
pub(crate) const DENORMALS_ARE_ZERO: u128 = 0x40;

/// The x87's control word as a program starts with it.
pub(crate) const DEFAULT_X87_CONTROL: u128 = 0x37f;

/// The rounding that a control word of the x87 selects, if it keeps full precision and masks all exceptions.
pub(crate) fn x87_rounding(control: u128) -> Option<Rounding> {
    (control & 0x33f == 0x33f).then(|| ROUNDINGS[(control >> 10 & 3) as usize])
}
