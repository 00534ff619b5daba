//! Local search for an input on which a traced value comes out as wanted, by propagating inverse values down through
//! one operator at a time.

use minidec::ir::{BinaryOp, UnaryOp, Width};

use super::input::Input;
use super::random::Random;
use super::trace::{Symbolic, Trace, Value};

/// How many operators are undone for one change.
const MAX_STEPS: usize = 200;

pub(super) struct Steering<'s> {
    trace: &'s Trace,
    random: &'s mut Random,
    input: Input,
    steps: usize,
}

/// An input like this one, on which the value may be `wanted`. Without that, it may be anything else.
pub(super) fn steer(
    trace: &Trace,
    input: &Input,
    value: Value,
    wanted: Option<u128>,
    random: &mut Random,
) -> Option<Input> {
    let mut steering = Steering { trace, random, input: input.clone(), steps: 0 };
    let wanted = wanted.unwrap_or_else(|| steering.other_than(value));
    steering.make(value, wanted).then_some(steering.input)
}

impl Steering<'_> {
    fn other_than(&mut self, value: Value) -> u128 {
        let step = if value.width == Width::W1 { 1 } else { 1 + u128::from(self.random.small()) };
        if self.random.percent(50) { value.bits.wrapping_add(step) } else { value.bits.wrapping_sub(step) }
    }

    /// Says whether it changed the input.
    fn make(&mut self, value: Value, wanted: u128) -> bool {
        self.steps += 1;
        let wanted = wanted & value.width.mask();
        let Some(origin) = value.origin.filter(|_| wanted != value.bits && self.steps < MAX_STEPS) else {
            return false;
        };
        match self.trace.origins[origin as usize] {
            Symbolic::Input(source) => {
                self.input.set(source, wanted);
                true
            }
            Symbolic::Chosen(decided) => {
                let other = self.other_than(decided);
                self.make(decided, other)
            }
            Symbolic::Unary(op, a) => self.undo_unary(op, a, value.width, wanted),
            Symbolic::Binary(BinaryOp::And, a, b) if value.width == Width::W1 && wanted == 1 => {
                self.make(a, 1) | self.make(b, 1)
            }
            Symbolic::Binary(BinaryOp::Or, a, b) if wanted == 0 => self.make(a, 0) | self.make(b, 0),
            Symbolic::Binary(op, a, b) => self.undo_binary(op, a, b, wanted, |bits| bits == wanted),
            Symbolic::Select(condition, a, b) => {
                let (taken, other) = if condition.bits != 0 { (a, b) } else { (b, a) };
                let flips_first = other.bits == wanted || self.random.percent(25);
                (!flips_first && self.make(taken, wanted))
                    || self.make(condition, condition.bits ^ 1)
                    || self.make(taken, wanted)
            }
        }
    }

    fn undo_unary(&mut self, op: UnaryOp, a: Value, width: Width, wanted: u128) -> bool {
        let operand = match op {
            UnaryOp::Not | UnaryOp::Neg | UnaryOp::ByteSwap => op.eval(wanted, width, width),
            UnaryOp::Trunc => a.bits & !width.mask() | wanted,
            UnaryOp::TrailingZeros => 1u128.unbounded_shl(wanted as u32),
            UnaryOp::LeadingZeros => a.width.mask().unbounded_shr(wanted as u32),
            UnaryOp::IntToFloat => UnaryOp::FloatToInt.eval(wanted, width, a.width),
            UnaryOp::FloatToInt => UnaryOp::IntToFloat.eval(wanted, width, a.width),
            UnaryOp::FloatResize | UnaryOp::FloatWiden => UnaryOp::FloatResize.eval(wanted, width, a.width),
            UnaryOp::Cond(_)
                if let Some(Symbolic::Binary(compare, x, y)) =
                    a.origin.map(|origin| self.trace.origins[origin as usize]) =>
            {
                return self.undo_binary(compare, x, y, wanted, |flags| op.eval(flags, a.width, width) == wanted);
            }
            _ => wanted,
        };
        self.make(a, operand)
    }

    fn undo_binary(
        &mut self,
        op: BinaryOp,
        a: Value,
        b: Value,
        wanted: u128,
        is_wanted: impl Fn(u128) -> bool,
    ) -> bool {
        let is_chosen = |value: Value| {
            value.origin.is_some_and(|origin| matches!(self.trace.origins[origin as usize], Symbolic::Chosen(_)))
        };
        let left_chance = [10, 50, 90][1 + usize::from(is_chosen(b)) - usize::from(is_chosen(a))];
        let left_first = self.random.percent(left_chance);
        [left_first, !left_first].into_iter().any(|is_left| {
            let (own, other) = if is_left { (a, b) } else { (b, a) };
            let works = |bits: &u128| {
                if is_left { op.eval(*bits, b.bits, a.width) } else { op.eval(a.bits, *bits, a.width) }
                    .is_some_and(&is_wanted)
            };
            own.origin.is_some() && {
                let candidates =
                    self.candidates(op, own, other.bits, wanted, is_left).map(|bits| bits & own.width.mask());
                // Where nothing gives just what is wanted, the closest thing may still do.
                let fallback = (op.result_width(b.width) != Width::W1).then_some(candidates[0]);
                candidates.into_iter().find(works).or(fallback).is_some_and(|bits| self.make(own, bits))
            }
        })
    }

    /// Values for one operand that may give what is wanted, the best first.
    fn candidates(&mut self, op: BinaryOp, own: Value, other: u128, wanted: u128, is_left: bool) -> [u128; 8] {
        use BinaryOp::*;
        let count = other.min(127) as u32;
        let inverse = match op {
            Add => wanted.wrapping_sub(other),
            Sub if is_left => wanted.wrapping_add(other),
            Sub => other.wrapping_sub(wanted),
            Xor => wanted ^ other,
            And if wanted & other == 0 && wanted != 0 => own.bits | other & (other.wrapping_neg() | self.random.wide()),
            And => own.bits & !other | wanted & other,
            Mul => (own.width.signed(wanted).checked_div(own.width.signed(other)).unwrap_or(0) as u128)
                .max(u128::from(wanted != 0)),
            DivS | DivU if is_left => wanted.wrapping_mul(other),
            RemS | RemU if is_left => wanted,
            Shl if is_left => (wanted >> count).max(u128::from(wanted != 0)),
            ShrU | ShrS if is_left => wanted << count | own.bits & ((1 << count) - 1),
            RotateLeft | RotateRight if is_left => {
                if op == RotateLeft { RotateRight } else { RotateLeft }.eval(wanted, other, own.width).unwrap_or(0)
            }
            Shl | ShrU | ShrS => self.random.below(own.width.bits() as usize) as u128,
            Eq | Ne if other == 0 && own.bits == 0 && own.width == Width::W64 && self.random.percent(65) => {
                self.random.pointer().into()
            }
            Eq | Ne | LtS | LtU | LeS | LeU | SubFlags => {
                let distance = if self.random.percent(50) { 1 } else { 1 + u128::from(self.random.small()) };
                let upward = matches!(op, Eq | Ne) || is_left == (wanted == 0);
                if self.random.percent(30) {
                    other
                } else if upward {
                    other.wrapping_add(distance)
                } else {
                    other.wrapping_sub(distance)
                }
            }
            FloatEq | FloatLt | FloatLe | FloatUnordered | FloatFlags | Float(_) => {
                self.random.float(own.width == Width::W32).into()
            }
            _ => wanted,
        };
        let top = own.width.sign_bit();
        [inverse, other, other.wrapping_add(1), other.wrapping_sub(1), 0, top - 1, top, u128::MAX]
    }
}
