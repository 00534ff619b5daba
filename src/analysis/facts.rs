//! The abstract domain of the range analysis: known bits, an unsigned interval and a signed interval.
//!
//! It is a reduced product: the three views tighten one another, so each transfer function only has to give the view
//! that it knows best. [`Facts::unary`] and [`Facts::binary`] go forward through an operator, and [`Facts::assuming`]
//! goes backward from the outcome of a comparison to its operands.

use std::ops::RangeInclusive;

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

/// The least interval that holds some numbers, if all of them are there.
fn hull<const N: usize>(corners: [Option<i128>; N]) -> Option<RangeInclusive<i128>> {
    let widen = |(low, high): (i128, i128), corner: Option<i128>| corner.map(|x| (low.min(x), high.max(x)));
    corners.into_iter().try_fold((i128::MAX, i128::MIN), widen).map(|(low, high)| low..=high)
}

impl Facts {
    /// Nothing is known.
    pub const fn any(width: Width) -> Facts {
        let smax = (width.mask() >> 1) as i128;
        Facts { width, zeros: 0, ones: 0, umin: 0, umax: width.mask(), smin: -smax - 1, smax }
    }

    /// What holds of `frame`: the stack pointer is aligned to 16 bytes before the call pushes the return address.
    pub const FRAME: Facts = Facts { zeros: 7, ones: 8, umin: 8, ..Facts::any(Width::W64) };

    /// The value is this bit pattern.
    pub const fn exactly(pattern: u128, width: Width) -> Facts {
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

    /// The value, read as signed, lies in this interval, which is not empty.
    pub fn between(range: RangeInclusive<i128>, width: Width) -> Facts {
        Facts::any(width).signed(Some(range)).tightened()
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

    /// What holds of a value of which both hold. `None` says that there is no such value.
    pub fn meet(&self, other: &Facts) -> Option<Facts> {
        Facts {
            width: self.width,
            zeros: self.zeros | other.zeros,
            ones: self.ones | other.ones,
            umin: self.umin.max(other.umin),
            umax: self.umax.min(other.umax),
            smin: self.smin.max(other.smin),
            smax: self.smax.min(other.smax),
        }
        .unless_empty()
    }

    fn unless_empty(self) -> Option<Facts> {
        Some(self.tightened()).filter(|x| x.zeros & x.ones == 0 && x.umin <= x.umax && x.smin <= x.smax)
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

    /// Takes exact bounds as the signed range, if neither wraps.
    fn signed(self, range: Option<RangeInclusive<i128>>) -> Facts {
        let fits = |number: i128| self.width.signed(number as u128) == number;
        match range.map(RangeInclusive::into_inner) {
            Some((smin, smax)) if fits(smin) && fits(smax) => Facts { smin, smax, ..self },
            _ => self,
        }
    }

    /// The reduction of the product: each view takes what the others imply.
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
            UnaryOp::Not => any.bits(a.ones, a.zeros).signed(Some(!a.smax..=!a.smin)),
            UnaryOp::Neg => any.signed(hull([a.smin.checked_neg(), a.smax.checked_neg()])),
            UnaryOp::Abs => any.unsigned(Some(0), Some(a.smin.unsigned_abs().max(a.smax.unsigned_abs()))),
            UnaryOp::Zext => any.bits(a.zeros, a.ones).unsigned(Some(a.umin), Some(a.umax)),
            UnaryOp::Sext => any.bits(extended(a.zeros), extended(a.ones)).signed(Some(a.smin..=a.smax)),
            UnaryOp::Trunc => {
                any.bits(a.zeros, a.ones).unsigned(Some(a.umin), Some(a.umax)).signed(Some(a.smin..=a.smax))
            }
            UnaryOp::Bitcast => any.unsigned(Some(0), Some(Width::W80.mask())),
            UnaryOp::Popcount | UnaryOp::LeadingZeros | UnaryOp::TrailingZeros => {
                any.unsigned(Some(0), Some(width.bits().into()))
            }
            _ => return any,
        }
        .tightened()
    }

    /// The range of a signed `+`, `-`, `*` or `<<` on unbounded integers. The operation cannot overflow a type that
    /// holds this range. It is `None` for any other operator, or if it may exceed 128 bits.
    #[inline]
    pub fn unwrapped(op: BinaryOp, a: &Facts, b: &Facts) -> Option<RangeInclusive<i128>> {
        let products = |low: i128, high: i128| {
            hull([(a.smin, low), (a.smin, high), (a.smax, low), (a.smax, high)].map(|(x, y)| x.checked_mul(y)))
        };
        match op {
            BinaryOp::Add => Some(a.smin.checked_add(b.smin)?..=a.smax.checked_add(b.smax)?),
            BinaryOp::Sub => Some(a.smin.checked_sub(b.smax)?..=a.smax.checked_sub(b.smin)?),
            BinaryOp::Mul => products(b.smin, b.smax),
            BinaryOp::Shl if b.umax < 127 => products(1 << b.umin, 1 << b.umax),
            _ => None,
        }
    }

    /// What holds of an operator's result, where it does not fault.
    pub fn binary(op: BinaryOp, a: &Facts, b: &Facts) -> Facts {
        use BinaryOp::*;
        let width = op.result_width(b.width);
        let any = Facts::any(width);
        let [least, most] = [b.umin, b.umax].map(|count| count.min(width.bits().into()) as u32);
        let count = (least == most && most < width.bits()).then_some(least);
        let (even_a, even_b) = (a.zeros.trailing_ones(), b.zeros.trailing_ones());
        // The low bits of a sum are known as far as those of both operands are.
        let low_part = |sum: u128| {
            let known = low_bits(((a.zeros | a.ones) & (b.zeros | b.ones)).trailing_ones());
            any.bits(!sum & known, sum & known)
        };
        // A bitwise operator keeps the copies of the sign bit that both operands have.
        let bitwise = || {
            let greatest = low_bits(128 - (a.smax.max(!a.smin) | b.smax.max(!b.smin)).leading_zeros()) as i128;
            any.signed(Some(!greatest..=greatest))
        };
        match (op, count) {
            (Add, _) => low_part(a.ones.wrapping_add(b.ones))
                .unsigned(a.umin.checked_add(b.umin), a.umax.checked_add(b.umax))
                .signed(Facts::unwrapped(Add, a, b)),
            (Sub, _) => low_part(a.ones.wrapping_sub(b.ones))
                .unsigned(a.umin.checked_sub(b.umax), a.umax.checked_sub(b.umin))
                .signed(Facts::unwrapped(Sub, a, b)),
            (Mul, _) => any
                .bits(low_bits(even_a + even_b), 0)
                .unsigned(a.umin.checked_mul(b.umin), a.umax.checked_mul(b.umax))
                .signed(Facts::unwrapped(Mul, a, b)),
            (DivU, _) if b.umin > 0 => any.unsigned(Some(a.umin / b.umax), Some(a.umax / b.umin)),
            (RemU, _) if b.umin > 0 => any.unsigned(Some(0), Some(a.umax.min(b.umax - 1))),
            (DivS, _) if b.smin > 0 => {
                any.signed(Some((a.smin / b.smin).min(a.smin / b.smax)..=(a.smax / b.smin).max(a.smax / b.smax)))
            }
            (RemS, _) if b.smin > 0 => any.signed(Some(a.smin.clamp(1 - b.smax, 0)..=a.smax.clamp(0, b.smax - 1))),
            (And, _) => bitwise().bits(a.zeros | b.zeros, a.ones & b.ones).unsigned(Some(0), Some(a.umax.min(b.umax))),
            (Or, _) => bitwise().bits(a.zeros & b.zeros, a.ones | b.ones),
            (Xor, _) => bitwise().bits(a.zeros & b.zeros | a.ones & b.ones, a.zeros & b.ones | a.ones & b.zeros),
            (Shl, _) if most < width.bits() => {
                let (zeros, ones) = count.map_or((0, 0), |count| (a.zeros << count, a.ones << count));
                any.bits(zeros | low_bits(least), ones)
                    .unsigned(a.umin.checked_mul(1 << least), a.umax.checked_mul(1 << most))
                    .signed(Facts::unwrapped(Shl, a, b))
            }
            (ShrU, _) => {
                let (zeros, ones) = count.map_or((0, 0), |count| (a.zeros >> count, a.ones >> count));
                any.bits(zeros, ones).unsigned(Some(a.umin.unbounded_shr(most)), Some(a.umax.unbounded_shr(least)))
            }
            (ShrS, _) => {
                let shifted = |bits: u128| count.map_or(0, |count| (width.signed(bits) >> count) as u128);
                let corners = [(a.smin, least), (a.smin, most), (a.smax, least), (a.smax, most)];
                any.bits(shifted(a.zeros), shifted(a.ones))
                    .signed(hull(corners.map(|(number, count)| Some(number.unbounded_shr(count)))))
            }
            (MinU, _) => any.unsigned(Some(a.umin.min(b.umin)), Some(a.umax.min(b.umax))),
            (MaxU, _) => any.unsigned(Some(a.umin.max(b.umin)), Some(a.umax.max(b.umax))),
            (MinS, _) => any.signed(Some(a.smin.min(b.smin)..=a.smax.min(b.smax))),
            (MaxS, _) => any.signed(Some(a.smin.max(b.smin)..=a.smax.max(b.smax))),
            _ => return any,
        }
        .tightened()
    }

    /// Refines the operands of a comparison by its outcome: what holds of `a` and `b` on that side of a branch.
    ///
    /// `None` says that the outcome is impossible. An operator that compares no integers refines nothing.
    pub fn assuming(op: BinaryOp, outcome: bool, a: &Facts, b: &Facts) -> Option<(Facts, Facts)> {
        use BinaryOp::*;
        match op {
            Eq | Ne if (op == Eq) == outcome => a.meet(b).map(|both| (both, both)),
            Eq | Ne => a.other_than(b).zip(b.other_than(a)),
            LtS | LeS | LtU | LeU => {
                // `!(a < b)` is `b <= a`, and `!(a <= b)` is `b < a`.
                let (mut low, mut high) = if outcome { (*a, *b) } else { (*b, *a) };
                let gap = matches!(op, LtS | LtU) == outcome;
                if matches!(op, LtS | LeS) {
                    low.smax = low.smax.min(high.smax.checked_sub(gap.into())?);
                    high.smin = high.smin.max(low.smin.checked_add(gap.into())?);
                } else {
                    low.umax = low.umax.min(high.umax.checked_sub(gap.into())?);
                    high.umin = high.umin.max(low.umin.checked_add(gap.into())?);
                }
                let (low, high) = (low.unless_empty()?, high.unless_empty()?);
                Some(if outcome { (low, high) } else { (high, low) })
            }
            _ => Some((*a, *b)),
        }
    }

    /// The outcome of a comparison, if it can have only one.
    pub(super) fn outcome(op: BinaryOp, a: &Facts, b: &Facts) -> Option<bool> {
        // The usual test of a value of which nothing is known.
        if matches!(op, BinaryOp::Eq | BinaryOp::Ne) && *a == Facts::any(a.width) {
            return None;
        }
        [true, false].into_iter().find(|&outcome| Facts::assuming(op, !outcome, a, b).is_none())
    }

    /// What holds of a value that differs from another. An interval can only lose a constant at one of its ends.
    fn other_than(&self, other: &Facts) -> Option<Facts> {
        if other.umin != other.umax {
            return Some(*self);
        }
        Facts {
            umin: self.umin.checked_add((self.umin == other.umin).into())?,
            umax: self.umax.checked_sub((self.umax == other.umax).into())?,
            smin: self.smin.checked_add((self.smin == other.smin).into())?,
            smax: self.smax.checked_sub((self.smax == other.smax).into())?,
            ..*self
        }
        .unless_empty()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// A few values of one width, near the places where arithmetic wraps.
    fn values(width: Width) -> impl Strategy<Value = Vec<u128>> {
        let near =
            prop_oneof![Just(0), Just(width.sign_bit()), Just(width.bits().into()), any::<u128>(), 0..1u128 << 20];
        let cluster = (near, prop::collection::vec(-9..9i128, 1..4), prop::option::weighted(0.2, any::<u128>()));
        cluster.prop_map(move |(centre, offsets, stray)| {
            let values = offsets.into_iter().map(|offset| centre.wrapping_add_signed(offset)).chain(stray);
            values.map(|value| value & width.mask()).collect()
        })
    }

    fn operands() -> impl Strategy<Value = (Width, Vec<u128>, Vec<u128>)> {
        prop::sample::select(&Width::ALL[..]).prop_flat_map(|width| (Just(width), values(width), values(width)))
    }

    fn abstracted(values: &[u128], width: Width) -> Facts {
        values.iter().map(|&value| Facts::exactly(value, width)).reduce(|a, b| a.join(&b)).unwrap()
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 3000, failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn no_transfer_function_or_refinement_loses_a_value((width, left, right) in operands()) {
            let (a, b) = (abstracted(&left, width), abstracted(&right, width));
            let is_scalar = |op: &BinaryOp| op.accepts(width, width) && !matches!(op, BinaryOp::Lanes(..));
            for op in BinaryOp::all().into_iter().filter(is_scalar) {
                for (&x, &y) in left.iter().flat_map(|x| right.iter().map(move |y| (x, y))) {
                    let Some(result) = op.eval(x, y, width) else { continue };
                    prop_assert!(Facts::binary(op, &a, &b).allows(result), "{op:?} {x} {y}");
                    let refined = Facts::assuming(op, result != 0, &a, &b);
                    prop_assert!(refined.is_some_and(|(a, b)| a.allows(x) && b.allows(y)), "{op:?} {x} {y}");
                    let count_or_number = if op == BinaryOp::Shl { y } else { width.signed(y) as u128 };
                    let wide = op.eval(width.signed(x) as u128, count_or_number, Width::W128);
                    let range = Facts::unwrapped(op, &a, &b);
                    prop_assert!(range.is_none_or(|range| range.contains(&(wide.unwrap() as i128))), "{op:?} {x} {y}");
                }
            }
        }
    }

    #[test]
    fn a_comparison_bounds_its_operands() {
        let (any, ten) = (Facts::any(Width::W32), Facts::exactly(10, Width::W32));
        let left = |op, outcome, a: &Facts| Facts::assuming(op, outcome, a, &ten).map(|(a, _)| (a.smin, a.smax));
        assert_eq!(left(BinaryOp::LtU, true, &any), Some((0, 9)));
        assert_eq!(left(BinaryOp::LeS, false, &any), Some((11, i32::MAX.into())));
        assert_eq!(left(BinaryOp::Eq, true, &any), Some((10, 10)));
        assert_eq!(left(BinaryOp::Eq, false, &Facts::between(-3..=10, Width::W32)), Some((-3, 9)));
        assert_eq!(left(BinaryOp::LtS, true, &ten), None);
    }
}
