//! The value that a tree of tests is about, and which of its patterns pass each test.

use rustc_hash::FxHashMap;

use crate::analysis::ValueSet;
use crate::ir::{Arena, BinaryOp, Expr, ExprId, UnaryOp, VarId, Width};

/// A set of at most this size is split by trying each of its values, which is what a bit test needs.
const MAX_TRIED: u128 = 256;
/// How many operators and definitions may lie between a test and its subject.
const MAX_DEPTH: u32 = 12;

/// The values that variables are assigned, where those cannot fault.
pub(super) type Definitions = FxHashMap<VarId, ExprId>;

pub(super) struct Subject<'a> {
    definitions: &'a Definitions,
    /// The subject is the low `width` bits of this.
    whole: ExprId,
    pub width: Width,
}

fn is_comparison(op: BinaryOp) -> bool {
    use BinaryOp::*;
    matches!(op, Eq | Ne | LtS | LeS | LtU | LeU)
}

impl<'a> Subject<'a> {
    /// What a branch or a switch looks at, below its constants and its casts.
    pub fn of(exprs: &Arena, definitions: &'a Definitions, mut id: ExprId) -> Option<Subject<'a>> {
        let (mut width, mut found) = (Width::W64, None);
        for _ in 0..MAX_DEPTH {
            if exprs.width(id) > Width::W1 {
                width = width.min(exprs.width(id));
                // Only a variable is at hand in other blocks.
                if found.is_none_or(|(whole, _)| exprs.as_var(whole).is_none()) || exprs.as_var(id).is_some() {
                    found = Some((id, width));
                }
            }
            id = match exprs[id] {
                Expr::Var(var) if let Some(&value) = definitions.get(&var) => value,
                Expr::Unary(UnaryOp::Zext | UnaryOp::Sext | UnaryOp::Trunc, a) => a,
                Expr::Binary(BinaryOp::Add, a, b) if exprs.as_const(b).is_some() => a,
                Expr::Binary(op, a, b) if is_comparison(op) && found.is_none() => match exprs.as_const(a) {
                    Some(_) => b,
                    None => a,
                },
                Expr::Unary(UnaryOp::Not, a) | Expr::Binary(BinaryOp::And | BinaryOp::Or, a, _) if found.is_none() => a,
                _ => break,
            };
        }
        let (whole, width) = found.filter(|&(whole, _)| exprs.width(whole) != Width::W80)?;
        (exprs.as_const(whole).is_none() && !exprs.has_undefined(whole)).then_some(Subject {
            definitions,
            whole,
            width,
        })
    }

    pub fn build(&self, exprs: &mut Arena) -> ExprId {
        exprs.resize(self.whole, self.width)
    }

    /// Those of some patterns of the subject for which an expression has one of the `wanted` values.
    pub fn filter(&self, exprs: &Arena, id: ExprId, among: &ValueSet, wanted: &ValueSet) -> Option<ValueSet> {
        if let Some(all) = self.preimage(exprs, id, exprs.width(id), wanted, MAX_DEPTH) {
            return Some(all.intersection(among));
        }
        let outcomes =
            (among.len() <= MAX_TRIED).then(|| among.iter().map(|it| Some((it, self.value(exprs, id, it)?))));
        let outcomes: Vec<_> = outcomes?.collect::<Option<_>>()?;
        Some(outcomes.into_iter().filter(|outcome| wanted.contains(outcome.1)).map(|(it, _)| (it, it)).collect())
    }

    /// Whether a test is more than a comparison of the subject with constants.
    pub fn is_computed(&self, exprs: &Arena, id: ExprId) -> bool {
        self.preimage(exprs, id, exprs.width(id), &ValueSet::default(), MAX_DEPTH).is_none()
    }

    /// The value of an expression for one pattern of the subject.
    pub fn value(&self, exprs: &Arena, id: ExprId, pattern: u64) -> Option<u64> {
        self.low_bits(exprs, id, exprs.width(id), pattern, MAX_DEPTH).map(|value| value as u64)
    }

    /// The patterns for which the low bits of an expression are among the `wanted`.
    fn preimage(&self, exprs: &Arena, id: ExprId, bits: Width, wanted: &ValueSet, depth: u32) -> Option<ValueSet> {
        use BinaryOp::*;
        let below = |id, bits, wanted: &ValueSet| self.preimage(exprs, id, bits, wanted, depth.checked_sub(1)?);
        match exprs[id] {
            _ if bits > Width::W64 => None,
            _ if id == self.whole => (bits == self.width).then(|| wanted.clone()),
            Expr::Var(var) => below(*self.definitions.get(&var)?, bits, wanted),
            Expr::Unary(UnaryOp::Trunc | UnaryOp::Zext | UnaryOp::Sext, a) if exprs.width(a) >= bits => {
                below(a, bits, wanted)
            }
            Expr::Unary(op @ (UnaryOp::Zext | UnaryOp::Sext), a) => {
                let narrow = exprs.width(a);
                let bias = if op == UnaryOp::Sext { narrow.sign_bit() as u64 } else { 0 };
                let biased = wanted.shifted(bias, bits).intersection(&ValueSet::all(narrow));
                below(a, narrow, &biased.shifted(bias.wrapping_neg(), narrow))
            }
            Expr::Binary(Add, a, b) => {
                below(a, bits, &wanted.shifted((exprs.as_const(b)? as u64).wrapping_neg(), bits))
            }
            _ if exprs.width(id) != Width::W1 => None,
            expr => {
                let truth = ValueSet::wrapping(1, 1, Width::W1);
                let holds = match expr {
                    Expr::Unary(UnaryOp::Not, a) => below(a, bits, &truth)?.complement(self.width),
                    Expr::Binary(And, a, b) => below(a, bits, &truth)?.intersection(&below(b, bits, &truth)?),
                    Expr::Binary(Or, a, b) => below(a, bits, &truth)?.union(&below(b, bits, &truth)?),
                    Expr::Binary(op, a, b) if is_comparison(op) && exprs.width(a) <= Width::W64 => {
                        let (operand, passing) = solve(exprs, op, a, b)?;
                        below(operand, exprs.width(a), &passing)?
                    }
                    _ => return None,
                };
                let parts = [(1, holds.clone()), (0, holds.complement(self.width))];
                Some(
                    parts
                        .iter()
                        .filter(|part| wanted.contains(part.0))
                        .fold(ValueSet::default(), |all, it| all.union(&it.1)),
                )
            }
        }
    }

    /// The low bits of an expression, if the subject's pattern fixes them.
    fn low_bits(&self, exprs: &Arena, id: ExprId, bits: Width, pattern: u64, depth: u32) -> Option<u128> {
        use BinaryOp::*;
        let low = |id, bits| self.low_bits(exprs, id, bits, pattern, depth.checked_sub(1)?);
        let whole = |id| low(id, exprs.width(id));
        let value = match exprs[id] {
            _ if id == self.whole => (bits <= self.width).then_some(pattern.into())?,
            Expr::Const(pattern) => pattern,
            Expr::Var(var) => low(*self.definitions.get(&var)?, bits)?,
            Expr::Unary(UnaryOp::Trunc | UnaryOp::Zext | UnaryOp::Sext, a) if exprs.width(a) >= bits => low(a, bits)?,
            Expr::Unary(op, a) => op.eval(whole(a)?, exprs.width(a), exprs.width(id)),
            Expr::Binary(And, a, b) if let Some(mask) = exprs.as_const(b) => {
                low(a, bits.min(Width::holding(mask)))? & mask
            }
            Expr::Binary(op @ (Add | Sub | And | Or | Xor), a, b) => op.eval(low(a, bits)?, low(b, bits)?, bits)?,
            Expr::Binary(op, a, b) if !op.divides() => op.eval(whole(a)?, whole(b)?, exprs.width(a))?,
            _ => return None,
        };
        Some(value & bits.mask())
    }
}

/// The operand that is compared with a constant, and its patterns that pass.
fn solve(exprs: &Arena, op: BinaryOp, a: ExprId, b: ExprId) -> Option<(ExprId, ValueSet)> {
    use BinaryOp::*;
    let width = exprs.width(a);
    let (operand, bound) = exprs.as_const(b).map(|bound| (a, bound)).or(exprs.as_const(a).map(|bound| (b, bound)))?;
    let least = if matches!(op, LtS | LeS) { width.sign_bit() as u64 } else { 0 };
    let at_most = ValueSet::wrapping(least, bound as u64, width);
    let at_least = ValueSet::wrapping(bound as u64, least.wrapping_sub(1), width);
    let passing = match (op, operand == a) {
        (Eq, _) => at_most.intersection(&at_least),
        (Ne, _) => at_most.intersection(&at_least).complement(width),
        (LeS | LeU, true) => at_most,
        (LeS | LeU, false) => at_least,
        (_, true) => at_least.complement(width),
        (_, false) => at_most.complement(width),
    };
    Some((operand, passing))
}
