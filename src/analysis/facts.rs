//! What is known of one value: its bits, and its range read as unsigned and as signed.
//!
//! The three views tighten one another, so each operator only has to give the view that it knows best.

use crate::ir::{BinaryOp, UnaryOp, Width};

/// A set that holds every value that an expression can take.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Facts {
    /// The value's width.
    pub width: Width,
    /// The bits known to be 0.
    pub zeros: u128,
    /// The bits known to be 1.
    pub ones: u128,
    /// The least unsigned value.
    pub umin: u128,
    /// The greatest unsigned value.
    pub umax: u128,
    /// The least signed value.
    pub smin: i128,
    /// The greatest signed value.
    pub smax: i128,
}

/// The mask of the lowest `count` bits.
fn low_bits(count: u32) -> u128 {
    !u128::MAX.unbounded_shl(count)
}

impl Facts {
    /// Nothing is known.
    pub fn any(width: Width) -> Facts {
        let smax = (width.mask() >> 1) as i128;
        Facts { width, zeros: 0, ones: 0, umin: 0, umax: width.mask(), smin: -smax - 1, smax }
    }

    /// The value is this bit pattern.
    pub fn exactly(pattern: u128, width: Width) -> Facts {
        let signed = width.signed(pattern);
        Facts {
            width,
            zeros: !pattern & width.mask(),
            ones: pattern,
            umin: pattern,
            umax: pattern,
            smin: signed,
            smax: signed,
        }
    }

    /// Whether the value can be this bit pattern.
    pub fn allows(&self, pattern: u128) -> bool {
        pattern & self.zeros == 0
            && pattern & self.ones == self.ones
            && (self.umin..=self.umax).contains(&pattern)
            && (self.smin..=self.smax).contains(&self.width.signed(pattern))
    }

    /// What holds of a value that is one of two.
    pub fn join(&self, other: &Facts) -> Facts {
        Facts {
            width: self.width,
            zeros: self.zeros & other.zeros,
            ones: self.ones & other.ones,
            umin: self.umin.min(other.umin),
            umax: self.umax.max(other.umax),
            smin: self.smin.min(other.smin),
            smax: self.smax.max(other.smax),
        }
    }

    fn bits(self, zeros: u128, ones: u128) -> Facts {
        Facts { zeros: zeros & self.width.mask(), ones: ones & self.width.mask(), ..self }
    }

    /// Takes exact bounds as the unsigned range, if neither wraps.
    fn unsigned(self, least: Option<u128>, greatest: Option<u128>) -> Facts {
        match least.zip(greatest) {
            Some((umin, umax)) if umax <= self.width.mask() => Facts { umin, umax, ..self },
            _ => self,
        }
    }

    /// Takes the hull of exact results as the signed range, if none wraps.
    fn signed<const N: usize>(self, corners: [Option<i128>; N]) -> Facts {
        let hull = corners.into_iter().try_fold((i128::MAX, i128::MIN), |(low, high), corner| {
            corner
                .filter(|&corner| self.width.signed(corner as u128) == corner)
                .map(|corner| (low.min(corner), high.max(corner)))
        });
        hull.map_or(self, |(smin, smax)| Facts { smin, smax, ..self })
    }

    fn tightened(mut self) -> Facts {
        let (width, sign) = (self.width, self.width.sign_bit());
        let possible = !self.zeros & width.mask();
        self.umin = self.umin.max(self.ones);
        self.umax = self.umax.min(possible);
        self.smin = self.smin.max(width.signed(self.ones | possible & sign));
        self.smax = self.smax.min(width.signed(possible & !sign | self.ones & sign));
        if self.smin >= 0 || self.smax < 0 {
            self.umin = self.umin.max(width.wrap(self.smin));
            self.umax = self.umax.min(width.wrap(self.smax));
        }
        if (self.umin ^ self.umax) & sign == 0 {
            self.smin = self.smin.max(width.signed(self.umin));
            self.smax = self.smax.min(width.signed(self.umax));
        }
        let shared = !low_bits(128 - (self.umin ^ self.umax).leading_zeros()) & width.mask();
        self.zeros |= shared & !self.umin;
        self.ones |= shared & self.umin;
        self
    }

    /// What holds of an operator's result, at this width.
    pub fn unary(op: UnaryOp, a: &Facts, width: Width) -> Facts {
        let any = Facts::any(width);
        let extended = |pattern: u128| a.width.signed(pattern) as u128;
        match op {
            UnaryOp::Not => any.bits(a.ones, a.zeros).signed([Some(!a.smin), Some(!a.smax)]),
            UnaryOp::Neg => any.signed([a.smin.checked_neg(), a.smax.checked_neg()]),
            UnaryOp::Abs => any.unsigned(Some(0), Some(a.smin.unsigned_abs().max(a.smax.unsigned_abs()))),
            UnaryOp::Zext => any.bits(a.zeros, a.ones).unsigned(Some(a.umin), Some(a.umax)),
            UnaryOp::Sext => any.bits(extended(a.zeros), extended(a.ones)).signed([Some(a.smin), Some(a.smax)]),
            UnaryOp::Trunc => {
                any.bits(a.zeros, a.ones).unsigned(Some(a.umin), Some(a.umax)).signed([Some(a.smin), Some(a.smax)])
            }
            UnaryOp::Popcount | UnaryOp::LeadingZeros | UnaryOp::TrailingZeros => {
                any.unsigned(Some(0), Some(width.bits().into()))
            }
            _ => return any,
        }
        .tightened()
    }

    /// What holds of an operator's result, where it does not fault.
    pub fn binary(op: BinaryOp, a: &Facts, b: &Facts) -> Facts {
        use BinaryOp::*;
        let width = op.result_width(b.width);
        let any = Facts::any(width);
        let constant = (b.umin == b.umax).then_some(b.umin);
        let count = constant.filter(|&count| count < u128::from(width.bits())).map(|count| count as u32);
        let divisor = (b.smin == b.smax && b.smin > 0).then_some(b.smin);
        let (even_a, even_b) = (a.zeros.trailing_ones(), b.zeros.trailing_ones());
        match (op, count) {
            (Add, _) => any
                .bits(low_bits(even_a.min(even_b)), 0)
                .unsigned(a.umin.checked_add(b.umin), a.umax.checked_add(b.umax))
                .signed([a.smin.checked_add(b.smin), a.smax.checked_add(b.smax)]),
            (Sub, _) => any
                .bits(low_bits(even_a.min(even_b)), 0)
                .unsigned(a.umin.checked_sub(b.umax), a.umax.checked_sub(b.umin))
                .signed([a.smin.checked_sub(b.smax), a.smax.checked_sub(b.smin)]),
            (Mul, _) => any
                .bits(low_bits(even_a + even_b), 0)
                .unsigned(a.umin.checked_mul(b.umin), a.umax.checked_mul(b.umax))
                .signed(
                    [(a.smin, b.smin), (a.smin, b.smax), (a.smax, b.smin), (a.smax, b.smax)]
                        .map(|(x, y)| x.checked_mul(y)),
                ),
            (DivU, _) if b.umin > 0 => any.unsigned(Some(a.umin / b.umax), Some(a.umax / b.umin)),
            (RemU, _) if b.umin > 0 => any.unsigned(Some(0), Some(a.umax.min(b.umax - 1))),
            (DivS, _) => any.signed([a.smin, a.smax].map(|x| divisor.map(|divisor| x / divisor))),
            (RemS, _) => any.signed([a.smin.min(0), a.smax.max(0)].map(|x| divisor.map(|d| x.clamp(1 - d, d - 1)))),
            (And, _) => any.bits(a.zeros | b.zeros, a.ones & b.ones).unsigned(Some(0), Some(a.umax.min(b.umax))),
            (Or, _) => any.bits(a.zeros & b.zeros, a.ones | b.ones),
            (Xor, _) => any.bits(a.zeros & b.zeros | a.ones & b.ones, a.zeros & b.ones | a.ones & b.zeros),
            (Shl, Some(count)) => {
                let product = Facts::binary(Mul, a, &Facts::exactly(1 << count, width));
                product.bits(a.zeros << count | low_bits(count), a.ones << count)
            }
            (ShrU, Some(count)) => {
                any.bits(a.zeros >> count, a.ones >> count).unsigned(Some(a.umin >> count), Some(a.umax >> count))
            }
            (ShrU, None) => any.unsigned(Some(0), Some(a.umax)),
            (ShrS, Some(count)) => any
                .bits((width.signed(a.zeros) >> count) as u128, (width.signed(a.ones) >> count) as u128)
                .signed([Some(a.smin >> count), Some(a.smax >> count)]),
            (MinU, _) => any.unsigned(Some(a.umin.min(b.umin)), Some(a.umax.min(b.umax))),
            (MaxU, _) => any.unsigned(Some(a.umin.max(b.umin)), Some(a.umax.max(b.umax))),
            (MinS, _) => any.signed([Some(a.smin.min(b.smin)), Some(a.smax.min(b.smax))]),
            (MaxS, _) => any.signed([Some(a.smin.max(b.smin)), Some(a.smax.max(b.smax))]),
            _ => return any,
        }
        .tightened()
    }
}
