//! Hoists the constant that a phi takes where an `if` is skipped above that `if`, so that it needs no `else`.
//!
//! `x = 0; if (c) x = f();` is a phi with a constant on a critical edge, and leaving SSA would put a copy there. A new
//! variable holds the constant instead, wherever it can share the phi's local. Optimized code is left alone,
//! since there the same edge is as often an `else` that the compiler has emptied.

use rustc_hash::{FxHashMap, FxHashSet};

use super::latch_copies::start_of_test;
use crate::analysis::{Cfg, Dominators, Uses, Webs};
use crate::ir::{BlockId, ExprId, Function, Stmt, Terminator, VarId};
use crate::passes::context::Context;

/// The most blocks through which a hoisted constant stays live.
const MAX_REGION: usize = 32;

pub(in crate::passes) fn run(function: &mut Function, context: &mut Context) -> usize {
    let (cfg, exprs) = (&context.cfg, &function.exprs);
    if !exprs.source.is_unoptimized {
        return 0;
    }
    let is_skipping = |&&(from, source): &&(BlockId, ExprId)| {
        exprs.is_fixed(source)
            && !exprs.has_undefined(source)
            && matches!(function[from].terminator, Terminator::Branch { .. })
    };
    let mut found = Vec::new();
    for join in function.block_ids() {
        for (line, phi) in function[join].phis.iter().enumerate() {
            let forward = || phi.sources.iter().filter(|source| !cfg.is_back_edge(source.0, join));
            let Some(&(_, constant)) = forward().filter(is_skipping).min_by_key(|source| cfg.rank(source.0)) else {
                continue;
            };
            if forward().any(|source| source.1 != constant) {
                let own = forward().filter(|source| source.1 == constant).map(|source| source.0);
                let (skipping, others): (Vec<_>, Vec<_>) = own.partition(|&from| is_skipping(&&(from, constant)));
                found.push((join, line, constant, skipping, others));
            }
        }
    }
    if found.is_empty() {
        return 0;
    }
    let (dominators, uses) = (Dominators::new(cfg), Uses::new(function));
    let webs = context.webs.get_or_insert_with(|| Webs::new(function, cfg));
    // The outermost first, so that an inner `if` can use its constant.
    found.sort_by_key(|&(join, ..)| dominators.parent(join).and_then(|above| cfg.rank(above)));
    let (mut hoisted, mut assignments) =
        (FxHashMap::<(VarId, ExprId), (VarId, (BlockId, usize))>::default(), Vec::new());
    let mut changes = 0;
    for (join, line, constant, mut entries, others) in found {
        let (phi, Some(above)) = (function[join].phis[line].dst, dominators.parent(join)) else { continue };
        let is_kept = |top: BlockId, ends: &[BlockId]| {
            region(cfg, top, ends).is_some_and(|blocks| blocks.into_iter().all(|block| webs.is_free(phi, block, None)))
        };
        let reaches = |(top, line): (BlockId, usize)| {
            dominators.dominates(top, above) && webs.is_free(phi, top, Some(line)) && is_kept(top, &entries)
        };
        let (key, place) = ((webs.leader(phi), constant), (above, start_of_test(function, &function[above], &uses)));
        let var = match hoisted.get(&key).filter(|outer| reaches(outer.1)) {
            Some(&(var, _)) => var,
            None if reaches(place) => {
                let var = function.exprs.new_version(phi, function.exprs.width(constant));
                hoisted.insert(key, (var, place));
                assignments.push((place, Stmt::assign(var, constant, function[above].terminator_origin)));
                var
            }
            None => continue,
        };
        let top = hoisted[&key].1.0;
        entries.extend(others.into_iter().filter(|&from| !function[from].stmts.is_empty() && is_kept(top, &[from])));
        let value = function.exprs.var(var);
        function[join].phis[line].sources.iter_mut().filter(|it| entries.contains(&it.0)).for_each(|it| it.1 = value);
        changes += 1;
    }
    assignments.into_iter().rev().for_each(|((block, line), stmt)| function[block].stmts.insert(line, stmt));
    changes
}

/// The blocks on the ways from a block to some that it dominates, without the first.
fn region(cfg: &Cfg, top: BlockId, ends: &[BlockId]) -> Option<FxHashSet<BlockId>> {
    let (mut seen, mut pending) = (FxHashSet::default(), ends.to_vec());
    while let Some(block) = pending.pop() {
        if block != top && seen.insert(block) {
            pending.extend(cfg.predecessors(block));
        }
        if seen.len() > MAX_REGION {
            return None;
        }
    }
    Some(seen)
}
