//! Factors a common addend out of the phis that feed a switch.
//!
//! Partial redundancy elimination leaves a state machine subtracting its first state on each way into its switch.
//! `switch phi(x + c, y + c, k)` becomes `switch phi(x, y, k - c) + c`, whose bias `recover_switches` then removes.

use rustc_hash::FxHashMap;

use crate::analysis::Uses;
use crate::ir::{Arena, BinaryOp, Block, ExprId, Function, Stmt, StmtKind, Terminator, VarId};
use crate::passes::context::Context;

pub(in crate::passes) fn run(function: &mut Function, context: &mut Context) -> usize {
    let switches_on_var = |block: &Block| match block.terminator {
        Terminator::Switch { value, .. } => function.exprs.as_var(value).is_some(),
        _ => false,
    };
    if !function.blocks.iter().any(switches_on_var) {
        return 0;
    }
    let assignments = function.blocks.iter().flat_map(|block| &block.stmts).filter_map(Stmt::as_assign);
    let definitions = assignments.map(|(dst, value)| (function.exprs.var(dst), value)).collect();
    let values = Values { uses: Uses::new(function), definitions };
    let biased = biased_phis(function, &values);

    let Function { blocks, exprs, .. } = function;
    // Each biased phi gives way to a new variable, and to that plus the bias where the old value is meant.
    let mut factored = FxHashMap::default();
    for &(phi, bias) in &biased {
        let state = exprs.new_version(phi, exprs.var_width(phi));
        let sum = exprs.binary_const(BinaryOp::Add, exprs.var(state), bias);
        factored.insert(exprs.var(phi), (state, bias, sum));
        context.trace.phi_values.push((phi, sum));
    }
    // The assignments that only those phis read, each with what replaces it.
    let mut replaced = FxHashMap::<VarId, Option<(VarId, ExprId)>>::default();
    for block in blocks.iter_mut() {
        for phi in &mut block.phis {
            let Some(&(state, bias, _)) = factored.get(&exprs.var(phi.dst)) else { continue };
            phi.dst = state;
            for (_, source) in &mut phi.sources {
                let (operand, _) = values.split(exprs, *source);
                *source = match (factored.get(source), exprs.as_const(*source), values.only_use(exprs, *source)) {
                    (Some(&(state, ..)), ..) => exprs.var(state),
                    (_, Some(pattern), _) => exprs.constant(pattern.wrapping_sub(bias), exprs.width(*source)),
                    (.., Some(var)) => {
                        let named = exprs.size(operand) > 1;
                        let name = named.then(|| exprs.new_version(var, exprs.var_width(var)));
                        replaced.insert(var, name.map(|name| (name, operand)));
                        name.map_or(operand, |name| exprs.var(name))
                    }
                    _ => operand,
                };
            }
        }
        if let Terminator::Switch { value, .. } = &mut block.terminator
            && let Some(&(.., sum)) = factored.get(value)
        {
            *value = sum;
        }
    }
    let is_kept = |stmt: &mut Stmt| match stmt.as_assign().and_then(|(dst, _)| replaced.get(&dst)) {
        Some(new) => new.inspect(|&(dst, value)| stmt.kind = StmtKind::Assign { dst, value }).is_some(),
        None => true,
    };
    blocks.iter_mut().for_each(|block| block.stmts.retain_mut(is_kept));
    biased.len()
}

struct Values {
    uses: Uses,
    definitions: FxHashMap<ExprId, ExprId>,
}

impl Values {
    /// The variable, if this is one with a single use.
    fn only_use(&self, exprs: &Arena, value: ExprId) -> Option<VarId> {
        exprs.as_var(value).filter(|&var| self.uses[var] == 1)
    }

    /// Splits `operand + constant`, through a variable's definition.
    fn split(&self, exprs: &Arena, value: ExprId) -> (ExprId, i128) {
        exprs.split_offset(self.definitions.get(&value).copied().unwrap_or(value))
    }
}

/// The phis that only a switch reads, directly or through other such phis, each with the addend of all their sources.
fn biased_phis(function: &Function, values: &Values) -> Vec<(VarId, u128)> {
    let exprs = &function.exprs;
    let phis = function.blocks.iter().flat_map(|block| &block.phis).filter(|phi| values.uses[phi.dst] == 1);
    let phis: FxHashMap<_, _> = phis.map(|phi| (exprs.var(phi.dst), phi)).collect();
    let mut biased = Vec::new();
    for block in &function.blocks {
        let Terminator::Switch { value, .. } = block.terminator else { continue };
        // With one use each, the phis form a tree.
        let (mut pending, mut tree, mut leaves) = (vec![value], Vec::new(), Vec::new());
        while let Some(source) = pending.pop() {
            match phis.get(&source) {
                Some(phi) => {
                    tree.push(phi.dst);
                    pending.extend(phi.sources.iter().map(|&(_, source)| source));
                }
                None => leaves.extend(exprs.as_const(source).is_none().then_some(source)),
            }
        }
        let bias = leaves.first().map_or(0, |&first| values.split(exprs, first).1);
        let fits = |&leaf: &ExprId| {
            let (operand, own) = values.split(exprs, leaf);
            own == bias && (exprs.size(operand) == 1 || values.only_use(exprs, leaf).is_some())
        };
        if bias != 0 && leaves.iter().all(fits) {
            biased.extend(tree.into_iter().map(|phi| (phi, bias as u128)));
        }
    }
    biased
}
