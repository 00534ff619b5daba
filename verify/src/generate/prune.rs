//! Mutations that make a function smaller, so that a fuzzer's corpus does not only grow.

use arbitrary::{Result, Unstructured};
use minidec::analysis::Cfg;
use minidec::ir::{Arena, BlockId, ExprId, Form, Function, Terminator};

/// Takes a few random parts out of a valid function. It stays valid, but may leave SSA.
pub fn prune(function: &mut Function, bytes: &[u8]) {
    let (mut pruned, mut bytes) = (Function { form: Form::Mutable, ..function.clone() }, Unstructured::new(bytes));
    let cuts = bytes.int_in_range(1..=4).unwrap_or(1);
    _ = (0..cuts).try_for_each(|_| cut(&mut pruned, &mut bytes));
    drop_unreachable(&mut pruned);
    replace_unassigned(&mut pruned);
    if pruned.validate().is_ok() {
        *function = pruned;
    }
}

/// Takes all edges but one from a block, or a run of its statements, or the top of each expression in one of those.
fn cut(function: &mut Function, bytes: &mut Unstructured) -> Result<()> {
    let at = bytes.choose_index(function.blocks.len())?;
    let (block, exprs) = (&mut function.blocks[at], &function.exprs);
    let (successors, line): (Vec<BlockId>, _) =
        (block.terminator.successors().collect(), bytes.int_in_range(0..=block.stmts.len())?);
    match bytes.choose_index(3)? {
        0 if successors.len() > 1 => block.terminator = Terminator::Jump(*bytes.choose(&successors)?),
        0 | 1 => _ = block.stmts.drain(line..bytes.int_in_range(line..=block.stmts.len())?),
        _ => match block.stmts.get_mut(line) {
            Some(stmt) => stmt.map_exprs(|expr| part_of(exprs, expr, bytes)),
            None => block.terminator.map_exprs(|expr| part_of(exprs, expr, bytes)),
        },
    }
    Ok(())
}

/// A subexpression with the width of the whole.
fn part_of(exprs: &Arena, whole: ExprId, bytes: &mut Unstructured) -> ExprId {
    let mut parts = Vec::new();
    exprs.walk(whole, &mut |part| parts.extend((exprs.width(part) == exprs.width(whole)).then_some(part)));
    bytes.choose(&parts).copied().unwrap_or(whole)
}

fn drop_unreachable(function: &mut Function) {
    let cfg = Cfg::new(function);
    for block in function.block_ids() {
        let is_edge = |from: BlockId| cfg.is_reachable(from) && cfg.predecessors(block).contains(&from);
        function[block].phis.iter_mut().for_each(|phi| phi.sources.retain(|source| is_edge(source.0)));
    }
    let kept: Vec<_> = function.block_ids().filter(|&block| cfg.is_reachable(block)).collect();
    function.reorder_blocks(&kept);
}

/// Reads a parameter, or else a constant, in the place of each variable that has lost all its definitions.
fn replace_unassigned(function: &mut Function) {
    let mut is_assigned = vec![false; function.exprs.var_count()];
    function.params.iter().for_each(|param| is_assigned[param.var.index()] = true);
    for block in &function.blocks {
        block.phis.iter().for_each(|phi| is_assigned[phi.dst.index()] = true);
        block.stmts.iter().for_each(|stmt| stmt.for_each_def(|var| is_assigned[var.index()] = true));
    }
    let mut lost = Vec::new();
    function.for_each_expr(|expr| {
        function.exprs.for_each_var(expr, &mut |var| lost.extend((!is_assigned[var.index()]).then_some(var)))
    });
    let mut replacements = vec![None; is_assigned.len()];
    for var in lost {
        let (exprs, params) = (&mut function.exprs, &function.params);
        let param = params.iter().find(|param| exprs.var_width(param.var) == exprs.var_width(var));
        replacements[var.index()] = Some(match param {
            Some(param) => exprs.var(param.var),
            None => exprs.constant(1, exprs.var_width(var)),
        });
    }
    function.replace_vars(|var| replacements[var.index()]);
}

#[cfg(test)]
mod tests {
    use super::prune;
    use crate::generate::{from_seed, seeded_bytes};

    #[test]
    fn most_functions_get_shorter_and_all_stay_valid() {
        let is_shorter = |&seed: &u64| {
            let mut function = from_seed(seed);
            let length = function.to_string().len();
            prune(&mut function, &seeded_bytes(!seed));
            function.validate().unwrap();
            function.to_string().len() < length
        };
        assert!((0..200).filter(is_shorter).count() > 120);
    }
}
