//! Division by a constant as compilers write it. The multiplier and the shift are often slightly off.

use ethnum::U256;
use minidec::ir::BinaryOp::{self, *};
use minidec::ir::{ExprId, Width};

use super::Generator;

impl Generator<'_> {
    fn with(&mut self, op: BinaryOp, a: ExprId, constant: u128) -> ExprId {
        let value = self.function.exprs.binary_const(op, a, constant);
        self.maybe_named(value)
    }

    fn both(&mut self, op: BinaryOp, a: ExprId, b: ExprId) -> ExprId {
        let value = self.function.exprs.binary(op, a, b);
        self.maybe_named(value)
    }

    fn nearly(&mut self, number: u128) -> u128 {
        number.wrapping_add(self.pick(&[0, 0, 0, 0, 0, 0, 1, u128::MAX]))
    }

    pub(super) fn division_idiom(&mut self, result: Width) -> Option<ExprId> {
        let width = if result == Width::W1 { self.pick(&Width::ALL[1..5]) } else { result };
        let wide = width.doubled()?;
        let x = self.variable(width);
        let large = 3 + self.pattern(width) % (width.sign_bit() - 3);
        let divisor = self.pick(&[10, 3, 7, 14, 5, 100, large]);
        let signed = self.one_in(2);
        if result == Width::W1 {
            return Some(self.divisibility(x, divisor, signed));
        }
        let (quotient, divisor) = match self.below(6) {
            5 => self.power_of_two(x),
            _ if signed => (self.signed_quotient(x, divisor, wide), divisor),
            _ => (self.unsigned_quotient(x, divisor, wide), divisor),
        };
        Some(match self.below(6) {
            3 => {
                let product = self.with(Mul, quotient, divisor);
                self.both(Sub, x, product)
            }
            4 => {
                let again = self.with(if signed { DivS } else { DivU }, quotient, 6);
                let product = self.with(Mul, again, 6);
                if self.one_in(2) { again } else { self.both(Sub, quotient, product) }
            }
            5 => self.function.exprs.unary(minidec::ir::UnaryOp::Neg, quotient),
            _ => quotient,
        })
    }

    fn multiplier(&mut self, divisor: u128, shift: u32) -> u128 {
        self.nearly((((U256::ONE << shift) + divisor - 1) / divisor).as_u128())
    }

    /// The product at the wide width, shifted, and cut back to the dividend's.
    fn high_part(&mut self, extended: ExprId, multiplier: u128, op: BinaryOp, shift: u32, width: Width) -> ExprId {
        let product = self.with(Mul, extended, multiplier);
        let shifted = self.with(op, product, shift.into());
        self.function.exprs.resize(shifted, width)
    }

    fn unsigned_quotient(&mut self, x: ExprId, divisor: u128, wide: Width) -> ExprId {
        let width = self.function.exprs.width(x);
        let early = if self.one_in(2) { divisor.trailing_zeros().min(divisor.ilog2() - 1) } else { 0 };
        let (x, divisor) = (if early > 0 { self.with(ShrU, x, early.into()) } else { x }, divisor >> early);
        let (extended, log) = (self.function.exprs.resize(x, wide), divisor.ilog2());
        if self.one_in(2) {
            let shift = width.bits() + log - self.below(2) as u32;
            let multiplier = self.multiplier(divisor, shift);
            return self.high_part(extended, multiplier, ShrU, shift, width);
        }
        let multiplier = self.multiplier(divisor, width.bits() + log + 1) & width.mask();
        let high = self.high_part(extended, multiplier, ShrU, width.bits(), width);
        let difference = self.both(Sub, x, high);
        let half = self.with(ShrU, difference, 1);
        let sum = self.both(Add, half, high);
        self.with(ShrU, sum, log.into())
    }

    fn signed_quotient(&mut self, x: ExprId, divisor: u128, wide: Width) -> ExprId {
        let width = self.function.exprs.width(x);
        let (extended, bits) = (self.function.exprs.resize_signed(x, wide), width.bits());
        let shift = bits + divisor.ilog2() - self.below(2) as u32;
        let multiplier = self.multiplier(divisor, shift);
        let floor = if multiplier >= width.sign_bit() && self.one_in(2) {
            let high = self.high_part(extended, multiplier | !width.mask(), ShrU, bits, width);
            let sum = self.both(Add, high, x);
            self.with(ShrS, sum, (shift - bits).into())
        } else {
            let op = self.pick(&[ShrS, ShrS, ShrS, ShrU]);
            self.high_part(extended, multiplier, op, shift, width)
        };
        let (op, correction) = match self.below(3) {
            0 => (Sub, self.with(ShrS, x, (bits - 1).into())),
            1 => (Add, self.with(ShrU, floor, (bits - 1).into())),
            _ => (Add, self.high_part(extended, multiplier, ShrU, 2 * bits - 1, width)),
        };
        self.both(op, floor, correction)
    }

    /// A signed quotient, and its divisor.
    fn power_of_two(&mut self, x: ExprId) -> (ExprId, u128) {
        let bits = self.function.exprs.width(x).bits();
        let shift = 1 + self.below(bits as usize - 2) as u32;
        let biased = if self.one_in(2) {
            let sign = self.with(ShrS, x, (bits - 1).into());
            let bias = self.with(ShrU, sign, (bits - shift).into());
            self.both(Add, x, bias)
        } else {
            let bias = self.nearly((1 << shift) - 1);
            let (negative, raised) = (self.with(LtS, x, 0), self.with(Add, x, bias));
            self.function.exprs.select(negative, raised, x)
        };
        (self.with(ShrS, biased, shift.into()), 1 << shift)
    }

    fn divisibility(&mut self, x: ExprId, divisor: u128, signed: bool) -> ExprId {
        let (width, twos) = (self.function.exprs.width(x), divisor.trailing_zeros());
        let odd = divisor >> twos;
        let inverse = (0..6).fold(odd, |guess, _| guess.wrapping_mul(2u128.wrapping_sub(odd.wrapping_mul(guess))));
        let steps = if signed { (width.sign_bit() - 1) / divisor } else { width.mask() / divisor };
        let product = self.with(Mul, x, inverse);
        let biased = self.with(Add, product, if signed { steps << twos } else { 0 });
        let rotated = match self.one_in(3) {
            true => self.with(RotateLeft, biased, (width.bits() - twos).into()),
            false => self.with(RotateRight, biased, twos.into()),
        };
        let (bound, strict) = (self.nearly(steps << u32::from(signed)), self.one_in(2));
        let test = if strict { self.with(LtU, rotated, bound.wrapping_add(1)) } else { self.with(LeU, rotated, bound) };
        if self.one_in(3) { self.function.exprs.unary(minidec::ir::UnaryOp::Not, test) } else { test }
    }
}
