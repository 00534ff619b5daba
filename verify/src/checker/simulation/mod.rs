//! The checker for passes that rewrite the control flow between blocks: a simulation relation, as in translation
//! validation.
//!
//! The hint pairs old blocks with new ones. A pair is a cut point: both have phis of the same variables, and they are
//! compared up to the first store, call or load in which they differ. The relation is that both runs are at the two
//! blocks of a pair, with the same memory and the same values in the *common* variables that the new function will read:
//! the parameters, what cut points define up to that line, and what both assign alike from common variables without a
//! load. In SSA such an assignment holds wherever it can be read, so it may stand in any block.
//!
//! From that line of each pair, both functions are executed symbolically along every path to the next cut point or out
//! of the function. For each old path, z3 shows that its condition implies that of a new path with the same end, the same
//! stores and calls, the same loads between them, the same values for the phis or results, and no other division that
//! can fault. The [`Premises`] of the old block may be assumed. An old path that reaches `unreachable` without an effect
//! asks nothing. A cycle without a cut point is refused, so the two runs also diverge together.
//!
//! Each `undefined` on a path is an unknown. An old one that decides no branch may take the value of what the new path has
//! in its place.

mod paths;
mod sides;

use minidec::ir::{BinaryOp, BlockId, Form, Function, UnaryOp, Width};
use rustc_hash::FxHashMap;

use self::paths::{End, Path, Terms};
use self::sides::Side;
use super::gap::{Gap, Proof, require, skeleton};
use super::premises::{Premises, join};

pub(super) fn check(before: &Function, after: &Function, origins: &[BlockId]) -> Proof {
    require(before.form == Form::Ssa && after.form == Form::Ssa, "this checker needs SSA")?;
    let origins = if origins.is_empty() { after.block_ids().collect() } else { origins.to_vec() };
    require(origins.len() == after.blocks.len() && origins[0] == BlockId::ENTRY, "the block map is malformed")?;
    let (old, new) = Side::pair(before, after, &origins)?;
    let premises = Premises::new(before);
    for (id, origin) in after.block_ids().filter_map(|id| Some((id, new.cut_points[id.index()]?))) {
        if !same_edges(&old, origin, &new, id) {
            let attempt = |passes_cuts| simulate((&old, origin), (&new, id), &premises, passes_cuts);
            let proof = attempt(false).or_else(|gap| attempt(true).map_err(|_| gap));
            proof.map_err(|gap| gap.at(id, after[id].terminator_origin))?;
        }
    }
    Ok(())
}

/// Whether both blocks go straight to the same cut points, with the same operands.
fn same_edges(old: &Side, old_id: BlockId, new: &Side, new_id: BlockId) -> bool {
    let outline = |side: &Side, id: BlockId| {
        let terminator = &side.function[id].terminator;
        let mut operands = terminator.exprs().to_vec();
        for target in terminator.successors() {
            side.cut_points[target.index()]?;
            operands.extend(side.function[target].phis.iter().filter_map(|phi| phi.source(id)));
        }
        let shape = skeleton(terminator, |target| side.cut_points[target.index()].unwrap_or(target));
        let is_whole = side.rest_of(id).iter().all(|stmt| side.is_pure(stmt));
        (is_whole && operands.iter().all(|&operand| side.is_common(operand))).then_some((shape, operands))
    };
    outline(old, old_id).is_some_and(|old| Some(old) == outline(new, new_id))
}

/// Proves that the new paths from a cut point do what the old ones do. If it `passes_cuts`, a new path may go on
/// through a cut point that only tests.
fn simulate(old: (&Side, BlockId), new: (&Side, BlockId), premises: &Premises, passes_cuts: bool) -> Proof {
    let mut terms = Terms::default();
    let mut new_paths = FxHashMap::<End, Vec<Path>>::default();
    terms
        .paths(new.0, new.1, passes_cuts)?
        .into_iter()
        .for_each(|(end, path)| new_paths.entry(end).or_default().push(path));
    let mut goals = Vec::new();
    for (end, path) in terms.paths(old.0, old.1, false)? {
        let is_safe = |other: &&Path| {
            (&other.effects, &other.loads) == (&path.effects, &path.loads)
                && other
                    .divisions
                    .iter()
                    .all(|&(late, term)| path.divisions.iter().any(|it| it.0 <= late && it.1 == term))
        };
        let matches = || new_paths.get(&end).into_iter().flatten().filter(is_safe);
        if end == End::Unreachable && path.effects.is_empty()
            || matches().any(|other| (other.condition, &other.values) == (path.condition, &path.values))
        {
            continue;
        }
        let exprs = &mut terms.claim.exprs;
        let mut ways = vec![exprs.unary(UnaryOp::Not, path.condition)];
        for other in matches() {
            require(other.values.len() == path.values.len(), "the phis differ")?;
            let mut way = other.condition;
            for (&a, &b) in path.values_like(other, exprs).iter().zip(&other.values).filter(|(a, b)| a != b) {
                require(exprs.width(a) == exprs.width(b), "the phis differ")?;
                let [a, b] = [a, b].map(|value| match exprs.width(value) {
                    Width::W80 => exprs.convert(UnaryOp::Bitcast, value, Width::W128),
                    _ => value,
                });
                let equal = exprs.binary(BinaryOp::Eq, a, b);
                way = exprs.binary(BinaryOp::And, way, equal);
            }
            ways.push(way);
        }
        goals.push(join(&mut terms.claim, BinaryOp::Or, &ways));
    }
    if goals.is_empty() {
        return Ok(());
    }
    let (goal, truth) = (join(&mut terms.claim, BinaryOp::And, &goals), terms.claim.exprs.constant(1, Width::W1));
    terms.claim.equations.push((goal, truth));
    premises.assume(&mut terms.claim, &mut terms.leaves, old.1, None);
    Gap::unless_proved(&terms.claim, "the new paths are not proved to end as the old ones do")
}
