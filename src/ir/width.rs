//! Bit widths, and arithmetic on bit patterns of a given width.

use std::fmt;

/// The number of bits in a value. Bit patterns are held zero-extended in a `u128`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Width {
    /// A truth value.
    W1,
    /// 8 bits.
    W8,
    /// 16 bits.
    W16,
    /// 32 bits.
    W32,
    /// 64 bits, and every address.
    W64,
    /// 128 bits.
    W128,
}

impl Width {
    /// Every width, narrowest first.
    pub const ALL: [Width; 6] = [Width::W1, Width::W8, Width::W16, Width::W32, Width::W64, Width::W128];

    /// The width with this many bits.
    pub fn from_bits(bits: u32) -> Option<Width> {
        Width::ALL.into_iter().find(|width| width.bits() == bits)
    }

    /// The narrowest whole-byte width that holds this bit pattern.
    pub fn holding(pattern: u128) -> Width {
        Width::ALL[1..].iter().copied().find(|width| pattern <= width.mask()).unwrap_or(Width::W128)
    }

    /// The number of bits.
    #[inline]
    pub const fn bits(self) -> u32 {
        [1, 8, 16, 32, 64, 128][self as usize]
    }

    /// The number of whole bytes.
    #[inline]
    pub const fn bytes(self) -> u32 {
        self.bits() / 8
    }

    /// The width with twice the bits, if there is one.
    pub fn doubled(self) -> Option<Width> {
        Width::from_bits(self.bits() * 2)
    }

    /// All bits set.
    #[inline]
    pub const fn mask(self) -> u128 {
        const MASKS: [u128; 6] = [1, 0xff, 0xffff, u32::MAX as u128, u64::MAX as u128, u128::MAX];
        MASKS[self as usize]
    }

    /// Only the top bit set.
    #[inline]
    pub const fn sign_bit(self) -> u128 {
        (self.mask() >> 1) + 1
    }

    /// Reads a bit pattern as two's complement.
    #[inline]
    pub const fn signed(self, pattern: u128) -> i128 {
        ((pattern & self.mask()) ^ self.sign_bit()).wrapping_sub(self.sign_bit()) as i128
    }

    /// The bit pattern of a number, wrapped to this width.
    #[inline]
    pub const fn wrap(self, number: i128) -> u128 {
        number as u128 & self.mask()
    }
}

impl fmt::Display for Width {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.bits().fmt(out)
    }
}
