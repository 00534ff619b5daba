//! Division of 128 bits, which a compiler makes of words.
//!
//! If an odd d divides 2^64 − 1, the sum of the dividend's two words and their carry has the dividend's remainder r. The
//! quotient is then an exact division: the dividend less r, times the inverse of d modulo 2^128, by long multiplication.
//! An even divisor adds a shift. z3 cannot prove the high word in one piece, so it is rewritten in steps.

use smallvec::{SmallVec, smallvec};

use super::fold::{Division, DivisionKind, Fold};
use super::write_out;
use crate::analysis::Ranges;
use crate::ir::BinaryOp::*;
use crate::ir::Width::{W64, W128};
use crate::ir::{Arena, BinaryOp, Expr, ExprId, UnaryOp, inverse};
use crate::passes::{Step, Trace};

/// The most terms of a high word.
const MAX_TERMS: usize = 6;

pub(super) struct Rewriter<'a> {
    pub exprs: &'a mut Arena,
    pub ranges: &'a Ranges,
    pub trace: &'a mut Trace,
    pub origin: u64,
}

/// A remainder, and the words of its dividend.
#[derive(Clone, Copy)]
struct Remainder {
    value: ExprId,
    words: [ExprId; 2],
    divisor: u128,
}

impl Rewriter<'_> {
    pub fn rewrite(&mut self, id: ExprId) -> Option<ExprId> {
        match self.exprs[id] {
            Expr::Binary(ShrU | DivU, ..) if self.exprs.width(id) == W128 => self.shifted(id),
            _ if self.exprs.width(id) != W64 || self.exprs.has_load(id) => None,
            Expr::Binary(RemU, ..) => self.remainder_of(id).map(|found| self.widen(found)),
            Expr::Binary(Mul, ..) => self.low_word(id),
            Expr::Binary(Add | Sub, ..) => self.high_word(id),
            _ => None,
        }
    }

    fn operands(&self, id: ExprId, wanted: BinaryOp) -> Option<[ExprId; 2]> {
        match self.exprs[self.ranges.look_through(self.exprs, id)] {
            Expr::Binary(op, a, b) if op == wanted => Some([a, b]),
            _ => None,
        }
    }

    fn with_constant(&self, id: ExprId, wanted: BinaryOp) -> Option<(ExprId, u128)> {
        self.operands(id, wanted).and_then(|[a, b]| Some((a, self.exprs.as_const(b)?)))
    }

    fn cast(&self, id: ExprId, wanted: UnaryOp) -> Option<ExprId> {
        match self.exprs[self.ranges.look_through(self.exprs, id)] {
            Expr::Unary(op, a) if op == wanted => Some(a),
            _ => None,
        }
    }

    fn remainder_of(&self, value: ExprId) -> Option<Remainder> {
        let (total, divisor) =
            self.with_constant(value, RemU).filter(|it| it.1 > 1 && W64.mask().is_multiple_of(it.1))?;
        let [a, b] = self.operands(total, Add)?;
        [(a, b), (b, a)].into_iter().find_map(|(sum, carry)| {
            let (words, [tested, bound]) =
                (self.operands(sum, Add)?, self.operands(self.cast(carry, UnaryOp::Zext)?, LtU)?);
            let is_carry = tested == sum && words.contains(&bound);
            (is_carry && !words.iter().any(|&word| self.exprs.may_fault(word))).then_some(Remainder {
                value,
                words,
                divisor,
            })
        })
    }

    /// The remainder that a word has had taken off, with that word first.
    fn reduced(&self, id: ExprId) -> Option<Remainder> {
        let [low, value] = self.operands(id, Sub)?;
        let Remainder { words: [a, b], divisor, .. } = self.remainder_of(value)?;
        let words = [[a, b], [b, a]].into_iter().find(|words| words[0] == low)?;
        Some(Remainder { value, words, divisor })
    }

    fn join(&mut self, op: BinaryOp, [low, high]: [ExprId; 2]) -> ExprId {
        let [low, high] = [low, high].map(|word| self.exprs.resize(word, W128));
        let high = self.exprs.binary_const(Shl, high, 64);
        self.exprs.binary(op, low, high)
    }

    fn word(&mut self, value: ExprId, is_high: bool) -> ExprId {
        let shifted = if is_high { self.exprs.binary_const(ShrU, value, 64) } else { value };
        self.exprs.resize(shifted, W64)
    }

    /// Notes that two expressions are equal whatever some of their parts are.
    fn step(&mut self, before: ExprId, after: ExprId, parts: &[ExprId]) -> ExprId {
        let [before, written] = [before, after].map(|side| write_out(self.exprs, self.ranges, side, parts));
        let operands = parts.iter().map(|&part| (part, false)).collect();
        self.trace.steps.push(Step { rule: "wide_division", before, after: written, operands, origin: self.origin });
        after
    }

    fn fold(&mut self, matched: ExprId, dividend: ExprId, divisor: u128) -> ExprId {
        let division = Division {
            kind: DivisionKind::Quotient,
            signed: false,
            width: W128,
            divisor: divisor as i128,
            known: None,
        };
        let (matched, result) =
            (write_out(self.exprs, self.ranges, matched, &[dividend]), division.build(self.exprs, dividend, W128));
        self.trace.folds.push(Fold { division, dividend, matched, result, origin: self.origin });
        self.step(matched, result, &[dividend])
    }

    fn widen(&mut self, Remainder { value, words, divisor }: Remainder) -> ExprId {
        let dividend = self.join(Or, words);
        let wide = self.exprs.binary_const(RemU, dividend, divisor);
        let narrow = self.word(wide, false);
        self.step(value, narrow, &words)
    }

    /// The quotient, with the steps to it from the dividend less the remainder, times the inverse.
    fn quotient(&mut self, remainder: Remainder) -> ExprId {
        let (narrow, dividend) = (self.widen(remainder), self.join(Or, remainder.words));
        let taken = self.exprs.resize(narrow, W128);
        let multiple = self.exprs.binary(Sub, dividend, taken);
        let product = self.exprs.binary_const(Mul, multiple, inverse(remainder.divisor));
        self.fold(product, dividend, remainder.divisor)
    }

    fn low_word(&mut self, id: ExprId) -> Option<ExprId> {
        let (low, factor) = self.with_constant(id, Mul)?;
        let remainder = self.reduced(low).filter(|it| factor == inverse(it.divisor) & W64.mask())?;
        let (result, [a, b]) = (self.quotient(remainder), remainder.words);
        let result = self.word(result, false);
        Some(self.step(id, result, &[a, b]))
    }

    /// Adds the terms of a sum, each with its factor.
    fn gather(&self, id: ExprId, factor: u128, terms: &mut SmallVec<[(ExprId, u128); 4]>) -> Option<()> {
        let is_product = |id| self.operands(id, Mul).is_some();
        match self.exprs[self.ranges.look_through(self.exprs, id)] {
            _ if terms.len() == MAX_TERMS => return None,
            Expr::Binary(op @ (Add | Sub), a, b) if op == Add || is_product(b) => {
                terms.push((id, 0));
                self.gather(a, factor, terms)?;
                self.gather(b, if op == Add { factor } else { factor.wrapping_neg() }, terms)?;
            }
            _ => terms.push(self.with_constant(id, Mul).map_or((id, factor), |it| (it.0, it.1.wrapping_mul(factor)))),
        }
        Some(())
    }

    fn high_word(&mut self, id: ExprId) -> Option<ExprId> {
        let mut terms = smallvec![];
        self.gather(id, 1, &mut terms)?;
        terms.retain(|term| term.1 != 0);
        let term = |factor: u128| terms.iter().find(|term| (term.1 ^ factor) & W64.mask() == 0).map(|term| term.0);
        let (carried, 64) =
            self.with_constant(self.cast(term(1).filter(|_| terms.len() == 3)?, UnaryOp::Trunc)?, ShrU)?
        else {
            return None;
        };
        let (extended, factor) = self.with_constant(carried, Mul)?;
        let low = self.cast(extended, UnaryOp::Zext).filter(|&low| self.exprs.width(low) == W64)?;
        let remainder = self.reduced(low)?;
        let (whole, [first, second]) = (inverse(remainder.divisor), remainder.words);
        let high = term(factor).filter(|_| factor == whole & W64.mask())?;
        let [from, borrow] = self.operands(high, Sub)?;
        let [smaller, larger] = self.operands(self.cast(borrow, UnaryOp::Zext)?, LtU)?;
        let pairs = [(term(whole >> 64)?, low), (from, second), (smaller, first), (larger, remainder.value)];
        pairs.iter().all(|(a, b)| a == b).then_some(())?;

        // The products that lie wholly in the high word join the one that reaches into it.
        let [a, b] = [low, high].map(|word| self.exprs.resize(word, W128));
        let [carried, c, d] =
            [(a, factor), (a, whole >> 64), (b, factor)].map(|it| self.exprs.binary_const(Mul, it.0, it.1));
        let crossed = self.exprs.binary(Add, c, d);
        let [upper, lower] = [(carried, true), (crossed, false)].map(|it| self.word(it.0, it.1));
        let apart = self.exprs.binary(Add, upper, lower);
        self.step(id, apart, &[low, high]);
        let raised = self.exprs.binary_const(Shl, crossed, 64);
        let total = self.exprs.binary(Add, carried, raised);
        let together = self.word(total, true);
        self.step(apart, together, &[carried, crossed]);
        // That is the product of the two words with the inverse, and they are the dividend less the remainder.
        let multiple = self.join(Add, [low, high]);
        let product = self.exprs.binary_const(Mul, multiple, whole);
        self.step(total, product, &[low, high]);
        let (dividend, taken) = (self.join(Or, remainder.words), self.exprs.resize(remainder.value, W128));
        let difference = self.exprs.binary(Sub, dividend, taken);
        self.step(multiple, difference, &[first, second, remainder.value]);
        let result = self.quotient(remainder);
        Some(self.word(result, true))
    }

    /// `x / d >> k` and `(x >> k) / d`, where the high word is taken apart.
    fn shifted(&mut self, id: ExprId) -> Option<ExprId> {
        let (dividend, divisor, count) = match self.with_constant(id, ShrU) {
            Some((quotient, count)) => self.with_constant(quotient, DivU).map(|it| (it.0, it.1, count))?,
            None => {
                self.with_constant(id, DivU).and_then(|(a, d)| self.with_constant(a, ShrU).map(|it| (it.0, d, it.1)))?
            }
        };
        let (twos, is_high) = (count % 64, count >= 64);
        let is_apt = twos != 0 && count < 128 && (2..1 << 63).contains(&divisor) && !self.exprs.may_fault(dividend);
        if !is_apt || is_high && self.operands(id, DivU).is_some() {
            return None;
        }
        if !is_high {
            return Some(self.fold(id, dividend, divisor << twos));
        }
        let quotient = self.exprs.binary_const(DivU, dividend, divisor);
        let first = self.exprs.binary_const(ShrU, quotient, twos);
        let apart = self.exprs.binary_const(ShrU, first, 64);
        self.step(id, apart, &[quotient]);
        let result = self.fold(first, dividend, divisor << twos);
        Some(self.exprs.binary_const(ShrU, result, 64))
    }
}
