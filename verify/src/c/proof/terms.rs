//! Symbolic values in a normal form, so that most values which are equal are the same term.
//!
//! C computes in promoted types, and spells a sum in its own way. So truncations sink to the leaves, comparisons lose
//! their extensions, and sums are sorted linear combinations. Each rewrite holds for all operands. `soundness` holds
//! them against the evaluator.

use minidec::ir::Width::{self, *};
use minidec::ir::{Arena, BinaryOp, Expr, ExprId, Fused, LaneOp, StemId, TernaryOp, UnaryOp};
use rustc_hash::FxHashMap;

use super::bounds::Bounds;

/// A longer sum counts as one summand of the next, or a chain of sums would cost its square.
const MAX_SUMMANDS: usize = 24;

/// A shift does not sink into a larger tree.
const MAX_LANE_NODES: usize = 2000;

/// The values of a term on a few small inputs. Terms that differ on most of them are not worth a query.
pub type Samples = [u128; 3];

pub struct Terms {
    pub exprs: Arena,
    stem: StemId,
    truncations: FxHashMap<(ExprId, Width), ExprId>,
    samples: Vec<Samples>,
}

impl Terms {
    pub fn new() -> Terms {
        let mut exprs = Arena::default();
        Terms { stem: exprs.stem("x"), exprs, truncations: FxHashMap::default(), samples: Vec::new() }
    }

    pub fn width(&self, term: ExprId) -> Width {
        self.exprs.width(term)
    }

    /// A value of which nothing is known.
    pub fn unknown(&mut self, width: Width) -> ExprId {
        let var = self.exprs.new_var(self.stem, width);
        self.exprs.var(var)
    }

    pub fn constant(&mut self, pattern: u128, width: Width) -> ExprId {
        self.exprs.constant(pattern, width)
    }

    pub fn samples(&mut self, term: ExprId) -> Samples {
        for id in (self.samples.len()..=term.index()).map(ExprId::new) {
            let (exprs, width) = (&self.exprs, self.exprs.width(id));
            let values = std::array::from_fn(|at| {
                let of = |operand: ExprId| self.samples[operand.index()][at];
                match exprs[id] {
                    Expr::Const(pattern) => pattern,
                    Expr::Unary(op, a) => op.eval(of(a), exprs.width(a), width),
                    Expr::Binary(op, a, b) => op.eval(of(a), of(b), exprs.width(a)).unwrap_or(0),
                    Expr::Ternary(op, a, b, c) => op.eval([a, b, c].map(of), width),
                    Expr::Select(condition, a, b) => of(if of(condition) != 0 { a } else { b }),
                    _ => {
                        u128::from(fastrand::Rng::with_seed((3 * id.index() + at) as u64).u8(1..[7, 15, 100][at]))
                            & width.mask()
                    }
                }
            });
            self.samples.push(values);
        }
        self.samples[term.index()]
    }

    pub fn resemble(&mut self, a: ExprId, b: ExprId) -> bool {
        let are_unknowns = a != b && [a, b].iter().all(|&term| self.exprs.as_var(term).is_some());
        let agreements = self.samples(a).into_iter().zip(self.samples(b)).filter(|(x, y)| x == y).count();
        self.width(a) == self.width(b) && agreements >= 2 && !are_unknowns
    }

    /// An operator on terms.
    pub fn node(&mut self, expr: Expr, width: Width) -> ExprId {
        match expr {
            Expr::Unary(op, a) => self.unary(op, a, width),
            Expr::Binary(op, a, b) => self.binary(op, a, b),
            Expr::Select(condition, a, b) => self.select(condition, a, b),
            // The sign of a NaN is left to the compiler.
            Expr::Ternary(TernaryOp::MulAdd(Fused { negates_product, negates_addend }), a, b, c) => {
                let [a, c] = [(a, negates_product), (c, negates_addend)].map(|(term, negates)| {
                    self.with_constant(BinaryOp::Xor, term, if negates { width.sign_bit() } else { 0 })
                });
                self.exprs.ternary(TernaryOp::MulAdd(Fused::default()), [a, b, c])
            }
            _ => self.exprs.intern(expr, width),
        }
    }

    pub fn not(&mut self, a: ExprId) -> ExprId {
        self.unary(UnaryOp::Not, a, self.width(a))
    }

    /// The truth value that says so of a condition.
    pub fn outcome(&mut self, condition: ExprId, holds: bool) -> ExprId {
        if holds { condition } else { self.not(condition) }
    }

    pub fn resize(&mut self, a: ExprId, width: Width, signed: bool) -> ExprId {
        match self.width(a).cmp(&width) {
            std::cmp::Ordering::Equal => a,
            std::cmp::Ordering::Less => self.unary(if signed { UnaryOp::Sext } else { UnaryOp::Zext }, a, width),
            std::cmp::Ordering::Greater => self.unary(UnaryOp::Trunc, a, width),
        }
    }

    pub fn with_constant(&mut self, op: BinaryOp, a: ExprId, pattern: u128) -> ExprId {
        let b = self.constant(pattern, self.width(a));
        self.binary(op, a, b)
    }

    fn unary(&mut self, op: UnaryOp, a: ExprId, width: Width) -> ExprId {
        use UnaryOp::*;
        match (op, self.exprs[a]) {
            // Whether widening quiets a NaN is left to the compiler.
            (FloatWiden, _) => self.unary(FloatResize, a, width),
            (_, Expr::Const(pattern)) => self.constant(op.eval(pattern, self.width(a), width), width),
            (Not, Expr::Unary(Not, inner)) => inner,
            (Neg, _) => self.sum(&[(a, u128::MAX)]),
            (Zext | Sext, Expr::Unary(Zext, inner)) => self.unary(Zext, inner, width),
            (Sext, Expr::Unary(Sext, inner)) => self.unary(Sext, inner, width),
            (Sext, _) if self.width(a) == W1 => {
                let one = self.unary(Zext, a, width);
                self.sum(&[(one, u128::MAX)])
            }
            (Zext, _)
                if width == W128
                    && let Some(vector) = self.placed(a, 0) =>
            {
                vector
            }
            (Zext | Sext, _) if let Some(wide) = self.extended(op == Sext, a, width) => wide,
            (IntToFloat, _) => {
                let word = self.resize(a, W64, true);
                self.exprs.convert(op, word, width)
            }
            (Trunc, _) if let Some(&known) = self.truncations.get(&(a, width)) => known,
            (Trunc, _) => {
                let low = self.truncated(a, width);
                self.truncations.insert((a, width), low);
                low
            }
            _ => self.exprs.convert(op, a, width),
        }
    }

    /// An extension that sinks into a sum which cannot wrap, or whose operand has no sign to extend.
    fn extended(&mut self, signed: bool, a: ExprId, width: Width) -> Option<ExprId> {
        let mut bounds = Bounds::new(&self.exprs, std::iter::empty());
        let is_natural = bounds.of(a).0 >= 0;
        match self.exprs[a] {
            Expr::Binary(op @ (BinaryOp::Add | BinaryOp::Mul), x, y)
                if (signed || is_natural) && bounds.is_exact(op, x, y) =>
            {
                let [x, y] = [x, y].map(|operand| self.resize(operand, width, true));
                Some(self.binary(op, x, y))
            }
            Expr::Unary(UnaryOp::Trunc, whole) if (signed || is_natural) && bounds.of(whole) == bounds.of(a) => {
                Some(self.resize(whole, width, true))
            }
            _ => (signed && is_natural).then(|| self.unary(UnaryOp::Zext, a, width)),
        }
    }

    fn truncated(&mut self, a: ExprId, width: Width) -> ExprId {
        use BinaryOp::*;
        let low = |this: &mut Self, term| this.resize(term, width, false);
        match self.exprs[a] {
            Expr::Unary(op @ (UnaryOp::Zext | UnaryOp::Sext | UnaryOp::Trunc), inner) => {
                self.resize(inner, width, op == UnaryOp::Sext)
            }
            Expr::Unary(UnaryOp::Not, inner) => {
                let inner = low(self, inner);
                self.not(inner)
            }
            Expr::Binary(op @ (Add | Mul | And | Or | Xor), x, y) if width > W1 || !matches!(op, Add | Mul) => {
                let (x, y) = (low(self, x), low(self, y));
                self.binary(op, x, y)
            }
            Expr::Select(condition, x, y) => {
                let (x, y) = (low(self, x), low(self, y));
                self.select(condition, x, y)
            }
            _ => self.exprs.convert(UnaryOp::Trunc, a, width),
        }
    }

    /// The summands of a term with their factors. The constant is that of no term.
    fn summands(&self, mut term: ExprId) -> Vec<(Option<ExprId>, u128)> {
        let (whole, mut found) = (term, Vec::new());
        let scaled = |term: ExprId| match self.exprs[term] {
            Expr::Const(pattern) => (None, pattern),
            Expr::Binary(BinaryOp::Mul, a, b) if let Some(factor) = self.exprs.as_const(b) => (Some(a), factor),
            _ => (Some(term), 1),
        };
        while let Expr::Binary(BinaryOp::Add, rest, last) = self.exprs[term] {
            if found.len() == MAX_SUMMANDS {
                return vec![(Some(whole), 1)];
            }
            found.push(scaled(last));
            term = rest;
        }
        found.push(scaled(term));
        found
    }

    fn sum(&mut self, parts: &[(ExprId, u128)]) -> ExprId {
        let width = self.width(parts[0].0);
        let scale = |&(term, factor): &(ExprId, u128)| {
            self.summands(term).into_iter().map(move |(it, own)| (it, own.wrapping_mul(factor)))
        };
        let mut summands: Vec<_> = parts.iter().flat_map(scale).collect();
        summands.sort_by_key(|&(term, _)| (term.is_none(), term));
        let mut total = None;
        for alike in summands.chunk_by(|a, b| a.0 == b.0) {
            let next = match (alike[0].0, alike.iter().fold(0u128, |sum, it| sum.wrapping_add(it.1)) & width.mask()) {
                (_, 0) => continue,
                (None, pattern) => self.constant(pattern, width),
                (Some(term), 1) => term,
                (Some(term), factor) => self.exprs.binary_const(BinaryOp::Mul, term, factor),
            };
            total = Some(total.map_or(next, |total| self.exprs.binary(BinaryOp::Add, total, next)));
        }
        total.unwrap_or_else(|| self.constant(0, width))
    }

    pub fn binary(&mut self, op: BinaryOp, a: ExprId, b: ExprId) -> ExprId {
        use BinaryOp::*;
        let (width, order) = (self.width(a), |term: ExprId| (self.exprs.as_const(term).is_some(), term));
        // Which of two NaNs comes back is left to the compiler.
        let commutes = op.commutes() || is_float_sum_or_product(op);
        let (a, b) = if commutes && order(b) < order(a) { (b, a) } else { (a, b) };
        let opposite = |this: &mut Self, op, a, b| {
            let term = this.binary(op, a, b);
            this.not(term)
        };
        match (op, self.exprs.as_const(a), self.exprs.as_const(b)) {
            (_, Some(x), Some(y)) if let Some(pattern) = op.eval(x, y, width) => {
                self.constant(pattern, op.result_width(self.width(b)))
            }
            (Add, ..) => self.sum(&[(a, 1), (b, 1)]),
            (Sub, ..) => self.sum(&[(a, 1), (b, u128::MAX)]),
            (Mul, _, Some(factor)) => self.sum(&[(a, factor)]),
            (Shl, _, Some(count @ ..128))
                if width == W128
                    && let Some(vector) = self.placed(a, count) =>
            {
                vector
            }
            (Shl, _, Some(count)) => self.sum(&[(a, if count < 128 { 1 << count } else { 0 })]),
            (Or | Xor | ShrU | ShrS, _, Some(0)) => a,
            (And, _, Some(0)) => b,
            (And, _, Some(mask)) if mask == width.mask() => a,
            (Xor, _, Some(mask)) if mask == width.mask() => self.not(a),
            (ShrS, ..) if matches!(self.exprs[a], Expr::Unary(UnaryOp::Zext, _)) => self.binary(ShrU, a, b),
            (ShrU | ShrS, _, Some(count))
                if let Expr::Unary(extend, narrow) = self.exprs[a]
                    && extend == if op == ShrS { UnaryOp::Sext } else { UnaryOp::Zext }
                    && self.width(narrow) > W1 =>
            {
                let shifted = self.with_constant(op, narrow, count.min(self.width(narrow).bits().into()));
                self.unary(extend, shifted, width)
            }
            (ShrU, _, Some(count))
                if width == W128
                    && let Some(high) = self.high_lanes(a, count) =>
            {
                high
            }
            (Lanes(LaneOp::Sub, lane), None, Some(pattern)) => {
                let negated = self.constant(op.eval(0, pattern, W128).unwrap_or_default(), W128);
                self.binary(Lanes(LaneOp::Add, lane), a, negated)
            }
            (Or, ..) if width == W128 => self.lanes_in_order(a, b),
            (Or, ..) if width == W1 => {
                let (a, b) = (self.not(a), self.not(b));
                opposite(self, And, a, b)
            }
            (Xor, ..) if width == W1 => opposite(self, Eq, a, b),
            (Ne, ..) => opposite(self, Eq, a, b),
            (LeS, ..) => opposite(self, LtS, b, a),
            (LeU, ..) => opposite(self, LtU, b, a),
            (Eq | LtS | LtU, ..) => self.comparison(op, a, b),
            (WideDivS | WideDivU | WideRemS | WideRemU, ..) => {
                let (whole, signed) = whole_division(op);
                let divisor = self.resize(b, width, signed);
                let result = self.binary(whole, a, divisor);
                self.resize(result, self.width(b), false)
            }
            (Lanes(op, lane), _, count) if let Some(moved) = self.moved_lanes(op, lane, a, b, count) => moved,
            _ => self.exprs.binary(op, a, b),
        }
    }

    /// `==`, or a strict order.
    fn comparison(&mut self, op: BinaryOp, a: ExprId, b: ExprId) -> ExprId {
        use BinaryOp::*;
        let width = self.width(a);
        match (op, self.exprs.as_const(a), self.exprs.as_const(b)) {
            (Eq, _, Some(pattern)) if width == W1 => return self.outcome(a, pattern == 1),
            (LtU, _, Some(1)) => return self.with_constant(Eq, a, 0),
            (LtU | LtS, Some(pattern), _) if pattern != width.mask() >> u32::from(op == LtS) => {
                let is_below = self.with_constant(op, b, pattern.wrapping_add(1));
                return self.not(is_below);
            }
            _ => {}
        }
        if let Expr::Unary(extend @ (UnaryOp::Zext | UnaryOp::Sext), inner) = self.exprs[a]
            && (self.width(inner) > W1 || op == Eq)
        {
            let low = self.resize(b, self.width(inner), false);
            if self.unary(extend, low, width) == b {
                return self.binary(if (op, extend) == (LtS, UnaryOp::Zext) { LtU } else { op }, inner, low);
            }
        }
        self.exprs.binary(op, a, b)
    }

    /// A value that is put together from lanes, as a vector of those lanes from this bit on.
    fn placed(&mut self, value: ExprId, low: u128) -> Option<ExprId> {
        let at = |this: &mut Self, part: ExprId, low: u128| {
            let wide = this.resize(part, W128, false);
            this.with_constant(BinaryOp::Shl, wide, low)
        };
        match self.exprs[value] {
            Expr::Binary(BinaryOp::Or, a, b) if self.exprs.size(value) < MAX_LANE_NODES => {
                let (a, b) = (at(self, a, low), at(self, b, low));
                Some(self.binary(BinaryOp::Or, a, b))
            }
            _ if self.width(value) < W128
                && let Some((lane, own)) = self.as_shifted_lane(value) =>
            {
                Some(at(self, lane, low + own))
            }
            _ => None,
        }
    }

    /// The operand and the count of a left shift that loses no bit.
    fn as_shifted_lane(&self, term: ExprId) -> Option<(ExprId, u128)> {
        let Expr::Binary(BinaryOp::Mul, lane, factor) = self.exprs[term] else { return None };
        let low = self.exprs.as_const(factor).filter(|factor| factor.is_power_of_two())?.ilog2();
        (low + self.significant_bits(lane) <= self.width(term).bits()).then_some((lane, low.into()))
    }

    fn significant_bits(&self, term: ExprId) -> u32 {
        self.width(if let Expr::Unary(UnaryOp::Zext, narrow) = self.exprs[term] { narrow } else { term }).bits()
    }

    /// The union of two vectors, with its parts sorted.
    fn lanes_in_order(&mut self, a: ExprId, b: ExprId) -> ExprId {
        let mut parts = Vec::new();
        for mut rest in [a, b] {
            while let Expr::Binary(BinaryOp::Or, first, last) = self.exprs[rest]
                && parts.len() < MAX_SUMMANDS
            {
                parts.push(last);
                rest = first;
            }
            parts.push(rest);
        }
        parts.sort_by_key(|&part| (self.exprs.as_const(part).is_some(), part));
        let or = |all: ExprId, part: ExprId| self.exprs.binary(BinaryOp::Or, all, part);
        parts.into_iter().reduce(or).expect("there are two parts or more")
    }

    /// A right shift of a vector that is put together from lanes.
    fn high_lanes(&mut self, vector: ExprId, count: u128) -> Option<ExprId> {
        use BinaryOp::*;
        Some(match self.exprs[vector] {
            _ if count >= u128::from(self.significant_bits(vector)) => self.constant(0, W128),
            Expr::Binary(op @ (And | Or | Xor), a, b) if self.exprs.size(vector) < MAX_LANE_NODES => {
                let [a, b] = [a, b].map(|part| self.with_constant(ShrU, part, count));
                self.binary(op, a, b)
            }
            Expr::Binary(ShrU, a, first) => {
                self.with_constant(ShrU, a, self.exprs.as_const(first)?.saturating_add(count))
            }
            _ => {
                let (lane, low) = self.as_shifted_lane(vector)?;
                self.with_constant(if count < low { Shl } else { ShrU }, lane, count.abs_diff(low))
            }
        })
    }

    /// An operation that only moves the bits of vectors, as shifts. To the solver it would be uninterpreted.
    fn moved_lanes(&mut self, op: LaneOp, lane: Width, a: ExprId, b: ExprId, constant: Option<u128>) -> Option<ExprId> {
        let (bits, count) = (u128::from(lane.bits()), u128::from(128 / lane.bits()));
        let mut vector = self.constant(0, W128);
        for at in 0..count {
            let pick = constant.map(|constant| constant >> (at * bits) & lane.mask());
            let (source, index, shift) = match (op, pick) {
                (LaneOp::InterleaveLow, _) => ([a, b][at as usize % 2], at / 2, None),
                (LaneOp::InterleaveHigh, _) => ([a, b][at as usize % 2], (count + at) / 2, None),
                (LaneOp::Shuffle, Some(pick)) if pick & lane.sign_bit() != 0 => continue,
                (LaneOp::Shuffle, Some(pick)) => (a, pick % count, None),
                (LaneOp::Shl, Some(_)) => (a, at, Some(BinaryOp::Shl)),
                (LaneOp::ShrU, Some(_)) => (a, at, Some(BinaryOp::ShrU)),
                _ => return None,
            };
            let shifted = self.with_constant(BinaryOp::ShrU, source, index * bits);
            let mut value = self.resize(shifted, lane, false);
            if let Some(shift) = shift {
                value = self.with_constant(shift, value, (constant? & W64.mask()).min(bits));
            }
            let wide = self.resize(value, W128, false);
            let placed = self.with_constant(BinaryOp::Shl, wide, at * bits);
            vector = self.binary(BinaryOp::Or, vector, placed);
        }
        Some(vector)
    }

    /// The minimum or the maximum that `x < y ? a : b` is. A constant `y` may be the successor of an arm.
    fn extreme(&self, signed: bool, [x, y]: [ExprId; 2], [a, b]: [ExprId; 2]) -> Option<BinaryOp> {
        let last = self.width(y).mask() >> u32::from(signed);
        let next =
            |arm| self.exprs.as_const(arm).filter(|&it| it != last).map(|it| it.wrapping_add(1) & self.width(y).mask());
        let is_bound = |arm| arm == y || next(arm).is_some_and(|it| Some(it) == self.exprs.as_const(y));
        let [min, max] = if signed { [BinaryOp::MinS, BinaryOp::MaxS] } else { [BinaryOp::MinU, BinaryOp::MaxU] };
        (a == x && is_bound(b)).then_some(min).or((b == x && is_bound(a)).then_some(max))
    }

    pub fn select(&mut self, condition: ExprId, a: ExprId, b: ExprId) -> ExprId {
        let (width, exprs) = (self.width(a), &self.exprs);
        match (exprs[condition], exprs[a], exprs[b]) {
            _ if a == b => a,
            (Expr::Const(holds), ..) => [b, a][holds as usize],
            (Expr::Unary(UnaryOp::Not, opposite), ..) => self.select(opposite, b, a),
            (Expr::Binary(op @ (BinaryOp::LtS | BinaryOp::LtU), x, y), ..)
                if let Some(extreme) = self.extreme(op == BinaryOp::LtS, [x, y], [a, b]) =>
            {
                self.binary(extreme, a, b)
            }
            // Jumping code nests one choice in another for `&&` and `||`.
            (_, Expr::Select(inner, x, y), _) if x == b || y == b => {
                let inner = self.outcome(inner, y == b);
                let both = self.binary(BinaryOp::And, condition, inner);
                self.select(both, if y == b { x } else { y }, b)
            }
            (_, _, Expr::Select(inner, x, y)) if x == a || y == a => {
                let (first, inner) = (self.not(condition), self.outcome(inner, y == a));
                let both = self.binary(BinaryOp::And, first, inner);
                self.select(both, if y == a { x } else { y }, a)
            }
            _ if let (Some(x), Some(y)) = (self.as_truth(a), self.as_truth(b)) => {
                let opposite = self.not(condition);
                let truth = match (self.exprs.as_const(x), self.exprs.as_const(y)) {
                    (_, Some(0)) => self.binary(BinaryOp::And, condition, x),
                    (Some(0), _) => self.binary(BinaryOp::And, opposite, y),
                    (Some(_), _) => self.binary(BinaryOp::Or, condition, y),
                    (_, Some(_)) => self.binary(BinaryOp::Or, opposite, x),
                    _ => self.exprs.select(condition, x, y),
                };
                self.resize(truth, width, false)
            }
            _ => self.exprs.select(condition, a, b),
        }
    }

    /// The truth value that a term is, as 0 or 1.
    fn as_truth(&mut self, term: ExprId) -> Option<ExprId> {
        match self.exprs[term] {
            _ if self.width(term) == W1 => Some(term),
            Expr::Const(pattern @ (0 | 1)) if self.width(term) != W80 => Some(self.constant(pattern, W1)),
            Expr::Unary(UnaryOp::Zext, truth) if self.width(truth) == W1 => Some(truth),
            _ => None,
        }
    }
}

/// The division at the dividend's width that an operator is or takes the low half of, and whether it is signed.
pub fn whole_division(op: BinaryOp) -> (BinaryOp, bool) {
    use BinaryOp::*;
    match op {
        DivS | WideDivS => (DivS, true),
        RemS | WideRemS => (RemS, true),
        RemU | WideRemU => (RemU, false),
        _ => (DivU, false),
    }
}

pub fn is_float_sum_or_product(op: BinaryOp) -> bool {
    use minidec::ir::FloatOp::{Add, Mul};
    matches!(op, BinaryOp::Float(Add | Mul) | BinaryOp::Lanes(LaneOp::Float(Add | Mul), _))
}
