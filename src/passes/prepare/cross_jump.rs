//! Cross-jumping (tail merging) of two branches that test the same condition and have the same targets.
//!
//! Loop rotation and jump threading make such pairs. One branch in a block of its own, with phis for what differs,
//! brings back the `while`, or the `if` after a join.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::ir::{Arena, BinaryOp, BlockId, Expr, ExprId, Function, Phi, Terminator, UnaryOp, VarId, Width};
use crate::passes::context::Context;

/// Blocks with more phis or predecessors are left alone, which bounds the work for each branch.
const MAX_PHIS: usize = 32;
const MAX_SOURCES: usize = 64;
/// How many earlier branches to the same places one is tried against.
const MAX_CANDIDATES: usize = 4;

/// The values on the two ways into the merged branch.
type Pair = [ExprId; 2];

pub(in crate::passes) fn run(function: &mut Function, _: &mut Context) -> usize {
    let mut earlier = FxHashMap::<[BlockId; 2], SmallVec<[BlockId; 1]>>::default();
    let mut merges = 0;
    for id in function.block_ids() {
        let Terminator::Branch { then, otherwise, .. } = function[id].terminator else { continue };
        let candidates = earlier.entry([then.min(otherwise), then.max(otherwise)]).or_default();
        let merged = candidates
            .iter_mut()
            .rev()
            .take(MAX_CANDIDATES)
            .find_map(|first| merge(function, [*first, id]).map(|both| *first = both));
        merges += usize::from(merged.is_some());
        candidates.extend(merged.is_none().then_some(id));
    }
    merges
}

fn merge(function: &mut Function, blocks: [BlockId; 2]) -> Option<BlockId> {
    let [
        Terminator::Branch { condition: first, then: first_then, .. },
        Terminator::Branch { condition, then, otherwise },
    ] = blocks.map(|block| function[block].terminator.clone())
    else {
        return None;
    };
    let phis = || function[then].phis.iter().chain(&function[otherwise].phis);
    if then == otherwise || phis().count() > MAX_PHIS || phis().any(|phi| phi.sources.len() > MAX_SOURCES) {
        return None;
    }
    let mut pairs: Vec<(Pair, VarId)> = Vec::new();
    for phi in phis() {
        let pair = [phi.source(blocks[0])?, phi.source(blocks[1])?];
        if pair[0] != pair[1] && pairs.iter().all(|known| known.0 != pair) {
            pairs.push((pair, phi.dst));
        }
    }
    let exprs = &mut function.exprs;
    let first = if first_then == then { first } else { negation(exprs, first) };
    pairs.iter_mut().for_each(|(_, var)| *var = exprs.new_version(*var, exprs.var_width(*var)));
    let condition = generalize(exprs, [first, condition], &pairs)?;

    let both = function.add_block();
    for target in [then, otherwise] {
        for phi in &mut function.blocks[target.index()].phis {
            let pair = blocks.map(|block| phi.source(block).expect("seen above"));
            phi.sources.retain(|source| !blocks.contains(&source.0));
            phi.sources.push((
                both,
                pairs.iter().find(|known| known.0 == pair).map_or(pair[0], |known| function.exprs.var(known.1)),
            ));
        }
    }
    let phi = |(pair, dst): (Pair, VarId)| {
        let mut sources: SmallVec<_> = blocks.into_iter().zip(pair).collect();
        sources.sort_unstable();
        Phi { dst, sources }
    };
    function[both].phis = pairs.into_iter().map(phi).collect();
    function[both].terminator_origin = function[blocks[1]].terminator_origin;
    function[both].terminator = Terminator::Branch { condition, then, otherwise };
    blocks.into_iter().for_each(|block| function[block].terminator = Terminator::Jump(both));
    Some(both)
}

fn negation(exprs: &mut Arena, condition: ExprId) -> ExprId {
    use BinaryOp::*;
    let (op, a, b) = match exprs[condition] {
        Expr::Unary(UnaryOp::Not, negation) => return negation,
        Expr::Binary(Eq, a, b) => (Ne, a, b),
        Expr::Binary(Ne, a, b) => (Eq, a, b),
        Expr::Binary(LtS, a, b) => (LeS, b, a),
        Expr::Binary(LeS, a, b) => (LtS, b, a),
        Expr::Binary(LtU, a, b) => (LeU, b, a),
        Expr::Binary(LeU, a, b) => (LtU, b, a),
        _ => return exprs.unary(UnaryOp::Not, condition),
    };
    exprs.binary(op, a, b)
}

/// Anti-unification: the expression that is each of the two, once the variables of `pairs` take their value on that way
/// in.
fn generalize(exprs: &mut Arena, [a, b]: Pair, pairs: &[(Pair, VarId)]) -> Option<ExprId> {
    if let Some(&(_, var)) = pairs.iter().find(|known| known.0 == [a, b]) {
        return Some(exprs.var(var));
    }
    let width: Width = exprs.width(b);
    let (first, second) = (exprs[a], exprs[b]);
    let is_alike = exprs.width(a) == width;
    let mut both = |a, b| generalize(exprs, [a, b], pairs);
    let expr = match (first, second) {
        _ if a == b => return Some(a),
        _ if !is_alike => return None,
        (Expr::Load(a, _), Expr::Load(b, id)) => Expr::Load(both(a, b)?, id),
        (Expr::Unary(op, a), Expr::Unary(other, b)) if op == other => Expr::Unary(op, both(a, b)?),
        (Expr::Binary(op, a, c), Expr::Binary(other, b, d)) if op == other => {
            let may_commute =
                op.commutes() && width == Width::W1 && !matches!(op, BinaryOp::And | BinaryOp::Or | BinaryOp::Xor);
            let straight = both(a, b).zip(both(c, d));
            let (left, right) = straight.or_else(|| may_commute.then(|| both(c, b).zip(both(a, d))).flatten())?;
            Expr::Binary(op, left, right)
        }
        _ => return None,
    };
    Some(exprs.intern(expr, width))
}
