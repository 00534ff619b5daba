//! Constants as a person would write them: -1, 1000, 0xff00.

use std::fmt;

use crate::ir::{BinaryOp, Width};

/// How the surrounding operator reads a constant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reading {
    /// Nothing says whether it is signed.
    Plain,
    /// As two's complement.
    Signed,
    /// As a number that is never negative.
    Unsigned,
    /// As a set of bits.
    Mask,
}

/// A sign, a magnitude and a base in which to print a bit pattern.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Numeral {
    /// Whether it takes a minus sign.
    pub negative: bool,
    /// The digits' value.
    pub magnitude: u128,
    /// Whether it prints in hexadecimal.
    pub hex: bool,
}

impl Numeral {
    /// The most natural spelling of a bit pattern.
    pub fn new(pattern: u128, width: Width, reading: Reading) -> Numeral {
        if width == Width::W80 {
            return Numeral { negative: false, magnitude: pattern, hex: true };
        }
        let signed = width.signed(pattern);
        let negative = signed < 0
            && match reading {
                Reading::Signed => true,
                Reading::Unsigned => false,
                Reading::Plain => signed.unsigned_abs() <= 1 << (width.bits() * 3 / 4).saturating_sub(2),
                Reading::Mask => width >= Width::W32 && signed >= -4096,
            };
        let magnitude = if negative { signed.unsigned_abs() } else { pattern };
        let hex = if reading == Reading::Mask && !negative { magnitude > 9 } else { looks_binary(magnitude) };
        Numeral { negative, magnitude, hex }
    }

    /// The most natural spelling of an operand of this operator.
    pub fn operand_of(op: BinaryOp, pattern: u128, width: Width) -> Numeral {
        use BinaryOp::*;
        let reading = match op {
            DivS | RemS | ExactDivS | WideDivS | WideRemS | LtS | LeS | MinS | MaxS => Reading::Signed,
            DivU | RemU | ExactDivU | WideDivU | WideRemU | LtU | LeU | MinU | MaxU => Reading::Unsigned,
            // Narrow sums are mostly differences of characters.
            Add if width <= Width::W16 => Reading::Signed,
            And | Or | Xor | DepositBits | ExtractBits | Lanes(..) => Reading::Mask,
            _ => Reading::Plain,
        };
        let numeral = Numeral::new(pattern, width, reading);
        Numeral { hex: numeral.hex && !op.divides(), ..numeral }
    }
}

/// Small numbers and round decimals are counts. The rest are masks, addresses or magic, which read better in hex.
fn looks_binary(magnitude: u128) -> bool {
    let near_power_of_two = magnitude.trailing_zeros() >= 8 || magnitude.trailing_ones() >= 8;
    let round = magnitude.is_multiple_of(1000) || magnitude % 1000 == 999;
    magnitude > 4096 && !round && (magnitude >= 100_000 || near_power_of_two)
}

impl fmt::Display for Numeral {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = if self.negative { "-" } else { "" };
        if self.hex { write!(out, "{sign}{:#x}", self.magnitude) } else { write!(out, "{sign}{}", self.magnitude) }
    }
}
