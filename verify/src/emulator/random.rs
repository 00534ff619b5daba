//! Seeded values of the kinds that functions take and find in memory.

use std::ops::Range;

use minidec::ir::{UnaryOp, Width};

/// Where made-up pointers seed. It is small, so that they sometimes alias, and its upper half is a small number too.
pub(super) const HEAP: Range<u64> = 0x10_0000_0000..0x10_0002_0000;

const DOUBLES: [f64; 12] =
    [0.0, -0.0, 1.0, -1.0, 0.5, 2.5, 1e300, 1e-310, 9.3e18, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];

/// Mixes two numbers into one that looks like neither.
#[inline]
pub(super) fn mix(a: u64, b: u64) -> u64 {
    let mut z = (a ^ b.rotate_left(32)).wrapping_add(b).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    z = (z ^ z >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    z = (z ^ z >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    z ^ z >> 31
}

pub(super) struct Random(pub u64);

impl Random {
    pub fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        mix(self.0, 0)
    }

    pub fn wide(&mut self) -> u128 {
        u128::from(self.next()) << 64 | u128::from(self.next())
    }

    pub fn below(&mut self, limit: usize) -> usize {
        (self.next() % limit as u64) as usize
    }

    /// True in so many cases of a hundred.
    pub fn percent(&mut self, chance: usize) -> bool {
        self.below(100) < chance
    }

    pub fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())]
    }

    /// An 80-bit float: a double, often with more digits, and now and then any pattern.
    pub fn extended(&mut self) -> u128 {
        let widened = UnaryOp::FloatResize.eval(self.float(false).into(), Width::W64, Width::W80);
        match self.below(10) {
            0 => self.wide() & Width::W80.mask(),
            1..=4 => widened ^ self.below(1 << 11) as u128,
            _ => widened,
        }
    }

    pub fn pointer(&mut self) -> u64 {
        HEAP.start + ((self.next() % (HEAP.end - HEAP.start)) & !15)
    }

    pub fn small(&mut self) -> u64 {
        let limit = self.pick(&[3, 9, 41]);
        self.below(limit) as u64
    }

    /// A number from anywhere in the range, and most often from near an edge.
    pub fn integer(&mut self) -> u64 {
        match self.below(8) {
            0..=2 => self.small(),
            3 => self.small().wrapping_neg(),
            4 => (1u64 << self.below(64)).wrapping_add(self.below(5) as u64).wrapping_sub(2),
            5 => (1u64 << self.pick(&[7, 15, 31, 63])).wrapping_sub(self.below(3) as u64),
            6 => self.next() >> self.below(64),
            _ => self.next(),
        }
    }

    /// The bits of a `double`, or of two `float`s.
    pub fn float(&mut self, is_single: bool) -> u64 {
        let number = |random: &mut Random| match random.below(3) {
            0 => random.pick(&DOUBLES),
            1 => random.integer() as i64 as f64,
            _ => (random.below(4001) as f64 - 2000.0) / 16.0,
        };
        match is_single {
            _ if self.percent(20) => self.next(),
            true => u64::from((number(self) as f32).to_bits()) << 32 | u64::from((number(self) as f32).to_bits()),
            false => number(self).to_bits(),
        }
    }

    /// Eight bytes of text, which now and then ends.
    pub fn text(&mut self) -> u64 {
        u64::from_le_bytes(std::array::from_fn(|_| self.pick(b"\0\0\n  \"%+,-./0012789:AZ\\_aabcdefnstxz\x80\xff")))
    }
}
