//! Undoes what a compiler does to a switch to make a jump table of it.

use rustc_hash::FxHashMap;

use crate::analysis::{Cfg, Uses};
use crate::ir::{Arena, Block, BlockId, Expr, ExprId, Function, Stmt, StmtKind, Terminator, UnaryOp};

/// Gives the phis of `block` from `new` what they took from `old`.
fn move_edge(function: &mut Function, block: BlockId, old: BlockId, new: BlockId) {
    for phi in &mut function[block].phis {
        if let Ok(at) = phi.sources.binary_search_by_key(&old, |source| source.0) {
            let (_, value) = phi.sources.remove(at);
            phi.sources.insert(phi.sources.partition_point(|source| source.0 < new), (new, value));
        }
    }
}

/// Makes the branch that guards a jump table the `default` of its switch.
pub fn absorb_range_checks(function: &mut Function) {
    let cfg = Cfg::new(function);
    for &id in cfg.reverse_postorder() {
        let (block, exprs) = (&function[id], &function.exprs);
        let (Terminator::Switch { value, cases, default }, &[guard]) = (&block.terminator, cfg.predecessors(id)) else {
            continue;
        };
        let Terminator::Branch { condition, then, otherwise } = function[guard].terminator else { continue };
        let index = if let Expr::Unary(UnaryOp::Zext, narrow) = exprs[*value] { narrow } else { *value };
        let passes = |&(case, _): &(u64, BlockId)| {
            let outcome = evaluate_at(exprs, condition, index, case.into());
            u128::from(case) <= exprs.width(index).mask() && outcome.is_some_and(|holds| (holds != 0) == (then == id))
        };
        let is_dead = |block: &Block| block.stmts.is_empty() && block.terminator == Terminator::Unreachable;
        let is_bare = block.phis.is_empty() && block.stmts.is_empty() && id != BlockId::ENTRY && then != otherwise;
        if !is_bare || !is_dead(&function[*default]) || cases.is_empty() || !cases.iter().all(passes) {
            continue;
        }
        let (cases, outside) = (cases.clone(), if then == id { otherwise } else { then });
        let detour = function.add_block();
        function[detour].terminator = Terminator::Jump(outside);
        move_edge(function, outside, guard, detour);
        cfg.successors(id).iter().for_each(|&target| move_edge(function, target, id, guard));
        function[id].terminator = Terminator::Unreachable;
        function[guard].terminator = Terminator::Switch { value: index, cases, default: detour };
    }
}

/// The value of an expression that depends on nothing but `unknown`.
fn evaluate_at(exprs: &Arena, id: ExprId, unknown: ExprId, value: u128) -> Option<u128> {
    let operand = |id| evaluate_at(exprs, id, unknown, value);
    match exprs[id] {
        _ if id == unknown => Some(value),
        Expr::Const(pattern) => Some(pattern),
        Expr::Unary(op, a) => Some(op.eval(operand(a)?, exprs.width(a), exprs.width(id))),
        Expr::Binary(op, a, b) => op.eval(operand(a)?, operand(b)?, exprs.width(a)),
        _ => None,
    }
}

/// Where a state machine subtracts its first state on each way into its switch, switches on the state itself.
pub fn remove_biases(function: &mut Function) {
    let uses = Uses::new(function);
    let Function { blocks, exprs, .. } = function;
    let assignments = blocks.iter().flat_map(|block| &block.stmts).filter_map(|stmt| stmt.as_assign());
    let definitions: FxHashMap<_, _> = assignments.map(|(dst, value)| (exprs.var(dst), value)).collect();
    let is_private = |exprs: &Arena, value| exprs.as_var(value).is_some_and(|var| uses[var] == 1);
    let phis = blocks.iter().flat_map(|block| &block.phis).map(|phi| (exprs.var(phi.dst), phi));
    let private_phis: FxHashMap<_, _> = phis.filter(|&(var, _)| is_private(exprs, var)).collect();
    let split = |exprs: &Arena, source| exprs.split_offset(definitions.get(&source).copied().unwrap_or(source));
    // The bias of each phi that only a switch reads, directly or through other such phis.
    let mut biases = FxHashMap::default();
    for block in blocks.iter() {
        let Terminator::Switch { value, .. } = block.terminator else { continue };
        let (mut pending, mut web, mut leaves) = (vec![value], Vec::new(), Vec::new());
        while let Some(source) = pending.pop() {
            match private_phis.get(&source) {
                Some(phi) => {
                    web.push(source);
                    pending.extend(phi.sources.iter().map(|&(_, source)| source));
                }
                None => leaves.extend(exprs.as_const(source).is_none().then_some(source)),
            }
        }
        let bias = leaves.first().map_or(0, |&first| split(exprs, first).1);
        let fits = |&leaf: &ExprId| {
            let (state, own) = split(exprs, leaf);
            own == bias && (exprs.size(state) == 1 || is_private(exprs, leaf))
        };
        if bias != 0 && leaves.iter().all(fits) {
            biases.extend(web.into_iter().map(|var| (var, bias as u128)));
        }
    }
    let mut states = FxHashMap::default();
    for block in blocks.iter_mut() {
        for phi in &mut block.phis {
            let Some(&bias) = biases.get(&exprs.var(phi.dst)) else { continue };
            for (_, source) in phi.sources.iter_mut().filter(|(_, source)| !biases.contains_key(source)) {
                let (state, _) = split(exprs, *source);
                if is_private(exprs, *source) {
                    states.insert(*source, state);
                }
                *source = match exprs.as_const(*source) {
                    Some(pattern) => exprs.constant(pattern.wrapping_sub(bias), exprs.width(*source)),
                    None if exprs.size(state) == 1 => state,
                    None => *source,
                };
            }
        }
        if let Terminator::Switch { value, cases, .. } = &mut block.terminator
            && let Some(&bias) = biases.get(value)
        {
            let mask = exprs.width(*value).mask() as u64;
            cases.iter_mut().for_each(|case| case.0 = case.0.wrapping_sub(bias as u64) & mask);
            cases.sort_unstable();
        }
    }
    // A state that has no name of its own takes that of the difference.
    let is_kept = |stmt: &mut Stmt| {
        let StmtKind::Assign { dst, value } = &mut stmt.kind else { return true };
        states.get(&exprs.var(*dst)).is_none_or(|&state| {
            *value = state;
            exprs.size(state) > 1
        })
    };
    blocks.iter_mut().for_each(|block| block.stmts.retain_mut(is_kept));
}
