//! Division in the lanes of a vector, by scalarization: each lane of the result is written as a scalar expression, through
//! the shuffles and the widening that the instruction set needs, and all must be one division of their own lane.

use super::fold::{Division, DivisionKind};
use super::reduce::MAX_NODES;
use super::{bottlenecks, is_at_hand, recognize_quotient};
use crate::ir::{Arena, BinaryOp, Expr, ExprId, LaneOp, UnaryOp, Width};
use crate::passes::rules::Scope;

pub(super) fn recognize(exprs: &mut Arena, scope: &mut Scope, root: ExprId) -> Option<(Division, ExprId)> {
    let mut candidates = bottlenecks(exprs, &scope.ranges, root);
    candidates.retain(|vector| exprs.width(*vector) == Width::W128 && is_at_hand(exprs, root, *vector));
    let tries = candidates.into_iter().rev().flat_map(|it| [Width::W32, Width::W16, Width::W8].map(|lane| (it, lane)));
    for (vector, lane) in tries {
        let mut in_lane = |index: u32| {
            let (at, fuel) = (index * lane.bits(), 8 * MAX_NODES);
            let mut scalarizer = Scalarizer { exprs, scope, vector, fuel };
            let [own, value] = [vector, root].map(|id| scalarizer.bits(id, at, lane));
            let (division, dividend) = recognize_quotient(exprs, scope, value?)?;
            let is_plain = matches!(division.kind, DivisionKind::Quotient | DivisionKind::Remainder);
            (is_plain && Some(dividend) == own && division.known.is_none()).then_some(division)
        };
        // `x - x / d * d` would read the vector twice.
        if let Some(first) = in_lane(0)
            && (1..128 / lane.bits()).all(|index| in_lane(index) == Some(first))
            && (first.kind == DivisionKind::Quotient || exprs.size(vector) == 1)
        {
            return Some((first, vector));
        }
    }
    None
}

struct Scalarizer<'a> {
    exprs: &'a mut Arena,
    scope: &'a mut Scope,
    vector: ExprId,
    fuel: usize,
}

impl Scalarizer<'_> {
    /// The `width` bits of a vector from bit `at` on, which is a multiple of that width.
    fn bits(&mut self, id: ExprId, at: u32, width: Width) -> Option<ExprId> {
        self.fuel = self.fuel.checked_sub(1)?;
        match self.exprs[id] {
            _ if id == self.vector => Some(self.part(id, at, width)),
            Expr::Const(pattern) => Some(self.exprs.constant(pattern >> at, width)),
            Expr::Var(var) => self.bits(self.scope.ranges.definition(var)?, at, width),
            Expr::Binary(op @ (BinaryOp::And | BinaryOp::Or | BinaryOp::Xor), a, b) => {
                let mask = self.exprs.as_const(b).filter(|_| op == BinaryOp::And).map(|it| it >> at & width.mask());
                match mask {
                    Some(0) => Some(self.exprs.constant(0, width)),
                    // Bytes are shifted as words, and the mask clears what has come in from the neighbour.
                    Some(mask)
                        if let Expr::Binary(BinaryOp::Lanes(LaneOp::ShrU, lane), wide, by) = self.exprs[a]
                            && let Some(by) = self.exprs.as_const(by).filter(|&by| by < u128::from(width.bits()))
                            && lane > width
                            && mask == width.mask() >> by =>
                    {
                        let own = self.bits(wide, at, width)?;
                        Some(self.exprs.binary_const(BinaryOp::ShrU, own, by))
                    }
                    _ => self.both(op, [a, b], at, width),
                }
            }
            Expr::Binary(op @ (BinaryOp::Shl | BinaryOp::ShrU), a, b) => {
                self.moved(op == BinaryOp::Shl, (a, Width::W128), self.exprs.as_const(b)?, at, width)
            }
            Expr::Binary(BinaryOp::Lanes(op, lane), a, b) => self.of_lanes(op, lane, [a, b], at, width),
            _ => None,
        }
    }

    fn part(&mut self, id: ExprId, at: u32, width: Width) -> ExprId {
        let shifted = if at == 0 { id } else { self.exprs.binary_const(BinaryOp::ShrU, id, at.into()) };
        self.exprs.resize(shifted, width)
    }

    fn both(&mut self, op: BinaryOp, [a, b]: [ExprId; 2], at: u32, width: Width) -> Option<ExprId> {
        let (a, b) = (self.bits(a, at, width)?, self.bits(b, at, width)?);
        Some(if op == BinaryOp::Mul && self.exprs.as_const(a).is_some() {
            self.exprs.binary(op, b, a)
        } else {
            self.exprs.binary(op, a, b)
        })
    }

    /// A logical shift by whole parts only moves them.
    fn moved(&mut self, left: bool, (a, lane): (ExprId, Width), by: u128, at: u32, width: Width) -> Option<ExprId> {
        let by = u32::try_from(by).ok().filter(|by| by % width.bits() == 0 && *by < 128)?;
        match if left { at.checked_sub(by) } else { Some(at + by) } {
            Some(from) if from / lane.bits() == at / lane.bits() => self.bits(a, from, width),
            _ => Some(self.exprs.constant(0, width)),
        }
    }

    fn of_lanes(&mut self, op: LaneOp, lane: Width, [a, b]: [ExprId; 2], at: u32, width: Width) -> Option<ExprId> {
        use LaneOp::*;
        let (size, count) = (lane.bits(), 128 / lane.bits());
        let (index, within) = (at / size, at % size);
        let whole = match op {
            PackU | PackS if width.doubled() == Some(lane) => {
                let wide = self.bits([a, b][at as usize / 64], at % 64 * 2, lane)?;
                let (facts, half) = (self.scope.ranges.of(self.exprs, wide), width.sign_bit() as i128);
                let least = if op == PackS { -half } else { 0 };
                return (least <= facts.smin && facts.smax < least + 2 * half).then(|| self.exprs.resize(wide, width));
            }
            _ if width > lane => return self.widened(op, lane, [a, b], at, width),
            InterleaveLow | InterleaveHigh => {
                let from = index / 2 + if op == InterleaveHigh { count / 2 } else { 0 };
                return self.bits([a, b][index as usize % 2], from * size + within, width);
            }
            Shuffle => {
                let from = u32::try_from(lane.signed(self.exprs.as_const(b)? >> (index * size) & lane.mask())).ok()?;
                return self.bits(a, from % count * size + within, width);
            }
            Shl | ShrU if let Some(part) = self.moved(op == Shl, (a, lane), self.exprs.as_const(b)?, at, width) => {
                return Some(part);
            }
            Shl | ShrU | ShrS => {
                let scalar =
                    [BinaryOp::Shl, BinaryOp::ShrU, BinaryOp::ShrS][usize::from(op != Shl) + usize::from(op == ShrS)];
                let (value, by) =
                    (self.bits(a, at - within, lane)?, self.exprs.as_const(b).filter(|&by| by < u128::from(size))?);
                self.exprs.binary_const(scalar, value, by)
            }
            Add => self.both(BinaryOp::Add, [a, b], at - within, lane)?,
            Sub => self.both(BinaryOp::Sub, [a, b], at - within, lane)?,
            Mul => self.both(BinaryOp::Mul, [a, b], at - within, lane)?,
            GtS => {
                let is_greater = self.both(BinaryOp::LtS, [b, a], at - within, lane)?;
                self.exprs.convert(UnaryOp::Sext, is_greater, lane)
            }
            MulHighS | MulHighU => {
                let product = self.product(op == MulHighS, [a, b], at - within, lane)?;
                self.part(product, size, lane)
            }
            MulLowHalvesS | MulLowHalvesU => {
                self.product(op == MulLowHalvesS, [a, b], at - within, Width::from_bits(size / 2)?)?
            }
            DivS | DivU => {
                let divisor = self.exprs.as_const(b)? >> (at - within) & lane.mask();
                let scalar = if op == DivS { BinaryOp::DivS } else { BinaryOp::DivU };
                (divisor != 0 && divisor != lane.mask()).then(|| self.both(scalar, [a, b], at - within, lane))??
            }
            _ => return None,
        };
        Some(self.part(whole, within, width))
    }

    /// A lane that an interleave has made of two narrower ones.
    fn widened(&mut self, op: LaneOp, lane: Width, operands: [ExprId; 2], at: u32, width: Width) -> Option<ExprId> {
        (lane.doubled() == Some(width) && op.moves_lanes()).then_some(())?;
        let [low, high] = [at, at + lane.bits()].map(|at| self.of_lanes(op, lane, operands, at, lane));
        if self.exprs.as_const(high?) == Some(0) {
            return Some(self.exprs.resize(low?, width));
        }
        let [low, high] = [low?, high?].map(|half| self.exprs.resize(half, width));
        let high = self.exprs.binary_const(BinaryOp::Shl, high, lane.bits().into());
        Some(self.exprs.binary(BinaryOp::Add, high, low))
    }

    /// The full product of a lane and a constant one.
    fn product(&mut self, signed: bool, [a, b]: [ExprId; 2], at: u32, lane: Width) -> Option<ExprId> {
        let (value, factor) = self.exprs.as_const(b).map(|it| (a, it)).or(self.exprs.as_const(a).map(|it| (b, it)))?;
        let (value, factor) = (self.bits(value, at, lane)?, factor >> at & lane.mask());
        let wide = self.exprs.convert(if signed { UnaryOp::Sext } else { UnaryOp::Zext }, value, lane.doubled()?);
        Some(self.exprs.binary_const(BinaryOp::Mul, wide, if signed { lane.signed(factor) as u128 } else { factor }))
    }
}
