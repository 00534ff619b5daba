//! Proves an equation of vectors one lane at a time, where its right side divides lanes.
//!
//! Each lane of both sides becomes a scalar expression, in which every slice of an unknown vector is an unknown of its
//! own. That only makes the claim more general. A slice that no case here covers ends the attempt.

use minidec::analysis::Facts;
use minidec::ir::{Arena, BinaryOp, Expr, ExprId, LaneOp, UnaryOp, Width};
use rustc_hash::FxHashMap;

use super::Claim;

/// The claims that together imply this one, if it is of that kind.
pub(super) fn by_lanes(claim: &Claim) -> Option<Vec<Claim>> {
    let &[(left, right)] = &claim.equations[..] else { return None };
    let lane = claim.nodes().find_map(|id| match claim.exprs[id] {
        Expr::Binary(BinaryOp::Lanes(LaneOp::DivS | LaneOp::DivU, lane), ..) => Some(lane),
        _ => None,
    })?;
    let is_plain = claim.bounds.is_empty() && claim.exprs.width(left) == Width::W128 && !claim.exprs.may_fault(right);
    let one = |index: u32| {
        let mut slicer = Slicer { source: &claim.exprs, claim: Claim::default(), slices: FxHashMap::default() };
        let [left, right] = [left, right].map(|side| slicer.slice(side, index * lane.bits(), lane));
        slicer.claim.equations.push((left?, right?));
        // On each side of zero the bounds leave out most wraps.
        let half = lane.sign_bit() as i128;
        let own = slicer.claim.vars().find(|&var| slicer.claim.exprs.var_width(var) == lane)?;
        Some(
            [-half..=-1, 0..=half - 1]
                .map(|side| Claim { known: vec![(own, Facts::between(side, lane))], ..slicer.claim.clone() }),
        )
    };
    let parts: Vec<_> = is_plain.then(|| (0..128 / lane.bits()).map(one).collect::<Option<_>>())??;
    Some(parts.into_iter().flatten().collect())
}

struct Slicer<'a> {
    source: &'a Arena,
    claim: Claim,
    slices: FxHashMap<(ExprId, u32, Width), ExprId>,
}

impl Slicer<'_> {
    /// The bits of a vector from `start` on, which is a multiple of the width.
    fn slice(&mut self, id: ExprId, start: u32, width: Width) -> Option<ExprId> {
        if let Some(&known) = self.slices.get(&(id, start, width)) {
            return Some(known);
        }
        let slice = match self.source[id] {
            Expr::Const(pattern) => self.claim.exprs.constant(pattern >> start & width.mask(), width),
            Expr::Var(_) => self.claim.unknown(width, None),
            Expr::Binary(op @ (BinaryOp::And | BinaryOp::Or | BinaryOp::Xor), a, b) => {
                let (a, b) = (self.slice(a, start, width)?, self.slice(b, start, width)?);
                self.claim.exprs.binary(op, a, b)
            }
            Expr::Binary(op @ (BinaryOp::Shl | BinaryOp::ShrU), a, b) => {
                let distance = i64::try_from(self.source.as_const(b)?).ok()?;
                self.displaced(a, 0..128, if op == BinaryOp::Shl { -distance } else { distance }, start, width)?
            }
            Expr::Binary(BinaryOp::Lanes(op, lane), a, b) => {
                let packs = matches!(op, LaneOp::PackS | LaneOp::PackU);
                let own = if packs { Width::from_bits(lane.bits() / 2)? } else { lane };
                if width > own {
                    self.halves(id, start, width)?
                } else {
                    self.of_operator(op, lane, (a, b), start, width)?
                }
            }
            _ => return None,
        };
        self.slices.insert((id, start, width), slice);
        Some(slice)
    }

    fn halves(&mut self, id: ExprId, start: u32, width: Width) -> Option<ExprId> {
        let half = Width::from_bits(width.bits() / 2)?;
        let (low, high) = (self.slice(id, start, half)?, self.slice(id, start + half.bits(), half)?);
        let exprs = &mut self.claim.exprs;
        let [low, high] = [low, high].map(|part| exprs.resize(part, width));
        let high = exprs.binary_const(BinaryOp::Mul, high, 1 << half.bits());
        Some(exprs.binary(BinaryOp::Add, low, high))
    }

    /// The slice that lies some whole slices away, or zero outside the bounds.
    fn displaced(
        &mut self,
        id: ExprId,
        bounds: std::ops::Range<i64>,
        distance: i64,
        start: u32,
        width: Width,
    ) -> Option<ExprId> {
        let from = distance.checked_add(start.into()).filter(|_| distance % i64::from(width.bits()) == 0)?;
        if bounds.contains(&from) {
            self.slice(id, from as u32, width)
        } else {
            Some(self.claim.exprs.constant(0, width))
        }
    }

    fn of_operator(
        &mut self,
        op: LaneOp,
        lane: Width,
        (a, b): (ExprId, ExprId),
        start: u32,
        width: Width,
    ) -> Option<ExprId> {
        use LaneOp::*;
        let (bits, constant) = (lane.bits(), self.source.as_const(b));
        let (first, offset) = (start - start % bits, start % bits);
        let count = constant.map(|it| u128::from(it as u64).min(bits.into()));
        let operands = |this: &mut Self, width| Some([this.slice(a, first, width)?, this.slice(b, first, width)?]);
        let value = match op {
            InterleaveLow | InterleaveHigh => {
                let (pair, side) = (first / bits / 2, first / bits % 2);
                let from = pair * bits + offset + if op == InterleaveHigh { 64 } else { 0 };
                return self.slice(if side == 0 { a } else { b }, from, width);
            }
            Shuffle => {
                let pick = Some(constant? >> first & lane.mask()).filter(|pick| pick & lane.sign_bit() == 0)?;
                return self.slice(a, (pick % u128::from(128 / bits)) as u32 * bits + offset, width);
            }
            PackS | PackU if width.bits() * 2 == bits => {
                let wide = self.slice(if start < 64 { a } else { b }, 2 * (start % 64), lane)?;
                let most = if op == PackS { width.sign_bit() - 1 } else { width.mask() };
                let exprs = &mut self.claim.exprs;
                let raised = exprs.binary_const(BinaryOp::MaxS, wide, if op == PackS { !most } else { 0 });
                let clamped = exprs.binary_const(BinaryOp::MinS, raised, most);
                return Some(exprs.resize(clamped, width));
            }
            Shl | ShrU if count? % u128::from(width.bits()) == 0 => {
                let distance = count? as i64 * if op == Shl { -1 } else { 1 };
                return self.displaced(a, first.into()..(first + bits).into(), distance, start, width);
            }
            Shl | ShrU | ShrS => {
                let scalar = [(Shl, BinaryOp::Shl), (ShrU, BinaryOp::ShrU)].into_iter().find(|it| it.0 == op);
                let a = self.slice(a, first, lane)?;
                self.claim.exprs.binary_const(scalar.map_or(BinaryOp::ShrS, |it| it.1), a, count?)
            }
            MulHighS | MulHighU | MulLowHalvesS | MulLowHalvesU => {
                let is_high = matches!(op, MulHighS | MulHighU);
                let narrow = if is_high { lane } else { Width::from_bits(bits / 2)? };
                let (wide, signed) = (narrow.doubled()?, matches!(op, MulHighS | MulLowHalvesS));
                let [a, b] = operands(self, narrow)?.map(|it| match self.claim.exprs.as_const(it) {
                    Some(it) => self.claim.exprs.constant(if signed { narrow.signed(it) as u128 } else { it }, wide),
                    None => self.claim.exprs.convert(if signed { UnaryOp::Sext } else { UnaryOp::Zext }, it, wide),
                });
                let product = self.product(a, b);
                self.claim.exprs.binary_const(BinaryOp::ShrU, product, if is_high { bits.into() } else { 0 })
            }
            _ => {
                let [a, b] = operands(self, lane)?;
                let exprs = &mut self.claim.exprs;
                let is_safe = exprs.as_const(b).is_some_and(|divisor| divisor != 0 && divisor != lane.mask());
                match op {
                    Add => exprs.binary(BinaryOp::Add, a, b),
                    Sub => exprs.binary(BinaryOp::Sub, a, b),
                    Mul => self.product(a, b),
                    DivS if is_safe => exprs.binary(BinaryOp::DivS, a, b),
                    DivU if is_safe => exprs.binary(BinaryOp::DivU, a, b),
                    GtS => {
                        let is_greater = exprs.binary(BinaryOp::LtS, b, a);
                        exprs.convert(UnaryOp::Sext, is_greater, lane)
                    }
                    _ => return None,
                }
            }
        };
        let shifted = self.claim.exprs.binary_const(BinaryOp::ShrU, value, offset.into());
        Some(self.claim.exprs.resize(shifted, width))
    }

    /// The encoding over the integers wants a constant on the right.
    fn product(&mut self, a: ExprId, b: ExprId) -> ExprId {
        let exprs = &mut self.claim.exprs;
        if exprs.as_const(a).is_some() { exprs.binary(BinaryOp::Mul, b, a) } else { exprs.binary(BinaryOp::Mul, a, b) }
    }
}
