//! Bit widths, and arithmetic on bit patterns of a given width.

use std::cmp::Ordering;
use std::fmt;

/// The number of bits in a value. Bit patterns are held zero-extended in a `u128`.
///
/// A 256-bit vector is two values of 128 bits, its low half and its high half, each in a variable of its own. An access is
/// two, at `p` and at `p + 16`; both halves are read before either is written. An operation is one on each half, and one
/// that crosses them is made of shifts, selects and [`LaneOp::Shuffle`](super::LaneOp::Shuffle) on both. No parameter or
/// result has 256 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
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
    /// An x87 extended-precision float, which takes 10 bytes of memory. It is no integer: it can be loaded, stored,
    /// selected and given to the floating-point operators, and only [`UnaryOp::Bitcast`](super::UnaryOp::Bitcast) gives
    /// its bits.
    W80,
}

/// By the number of bits.
impl Ord for Width {
    #[inline]
    fn cmp(&self, other: &Width) -> Ordering {
        self.bits().cmp(&other.bits())
    }
}

impl PartialOrd for Width {
    #[inline]
    fn partial_cmp(&self, other: &Width) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Width {
    /// Every width of an integer, narrowest first.
    pub const ALL: [Width; 6] = [Width::W1, Width::W8, Width::W16, Width::W32, Width::W64, Width::W128];

    /// [`Width::ALL`], and then [`Width::W80`].
    pub const WITH_EXTENDED: [Width; 7] =
        [Width::W1, Width::W8, Width::W16, Width::W32, Width::W64, Width::W128, Width::W80];

    /// The width of an integer with this many bits.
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
        const BITS: &[u32; 7] = &[1, 8, 16, 32, 64, 128, 80];
        BITS[self as usize]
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
        const MASKS: [u128; 7] = [1, 0xff, 0xffff, u32::MAX as u128, u64::MAX as u128, u128::MAX, (1 << 80) - 1];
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
