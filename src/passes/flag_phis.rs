//! Condition code propagation through phis: a phi of flags becomes one phi for each condition that is read from it, so
//! that the simplifier can turn each source into a comparison. It expects the simplifier to have moved the flags
//! operators into the sources.

use rustc_hash::FxHashMap;

use super::READABLE_SIZE;
use super::context::Context;
use crate::ir::{Arena, BlockId, Condition, Expr, ExprId, Function, Phi, UnaryOp, VarId, Width};

/// The phis that only conditions read, directly or through other such phis, each with its block.
fn splittable(function: &Function) -> FxHashMap<VarId, (BlockId, Phi)> {
    fn other_reads(exprs: &Arena, id: ExprId, visit: &mut impl FnMut(VarId)) {
        match exprs[id] {
            Expr::Var(var) => visit(var),
            Expr::Unary(UnaryOp::Cond(_), flags) if exprs.as_var(flags).is_some() => {}
            expr => expr.operands().for_each(|operand| other_reads(exprs, operand, visit)),
        }
    }
    let exprs = &function.exprs;
    let all = || function.block_ids().flat_map(|id| function[id].phis.iter().map(move |phi| (id, phi)));
    let is_flags = |phi: &Phi| {
        exprs.var_width(phi.dst) == Width::W8
            && phi.sources.iter().all(|&(_, source)| exprs.size(source) <= READABLE_SIZE)
    };
    let mut phis: FxHashMap<_, _> =
        all().filter(|(_, phi)| is_flags(phi)).map(|(id, phi)| (phi.dst, (id, phi))).collect();
    let sets_flags = |source: ExprId| matches!(exprs[source], Expr::Binary(op, ..) if op.gives_flags());
    if !phis.values().flat_map(|(_, phi)| &phi.sources).any(|&(_, source)| sets_flags(source)) {
        return FxHashMap::default();
    }
    let mut read = Vec::new();
    function.blocks.iter().for_each(|block| block.for_each_expr(|expr| read.push(expr)));
    for (_, phi) in all() {
        let sources = phi.sources.iter().map(|&(_, source)| source);
        read.extend(sources.filter(|&source| exprs.as_var(source).is_none() || !phis.contains_key(&phi.dst)));
    }
    while let Some(expr) = read.pop() {
        other_reads(exprs, expr, &mut |var| {
            read.extend(phis.remove(&var).into_iter().flat_map(|(_, phi)| &phi.sources).map(|&(_, source)| source));
        });
    }
    phis.into_iter().map(|(var, (id, phi))| (var, (id, phi.clone()))).collect()
}

struct Splitter {
    flags: FxHashMap<VarId, (BlockId, Phi)>,
    made: FxHashMap<ExprId, ExprId>,
    /// The new phis' variables, each with its condition and its phi of flags.
    wanted: Vec<(VarId, Condition, VarId)>,
}

impl Splitter {
    fn rewrite(&mut self, exprs: &mut Arena, root: ExprId) -> ExprId {
        exprs.rewrite(root, &mut |exprs, id| match exprs[id] {
            Expr::Unary(UnaryOp::Cond(condition), flags)
                if let Some(flags) = exprs.as_var(flags).filter(|flags| self.flags.contains_key(flags)) =>
            {
                *self.made.entry(id).or_insert_with(|| {
                    let stem = exprs.stem("test");
                    let var = exprs.new_var(stem, Width::W1);
                    self.wanted.push((var, condition, flags));
                    exprs.var(var)
                })
            }
            _ => id,
        })
    }
}

pub(super) fn run(function: &mut Function, context: &mut Context) -> usize {
    let mut splitter = Splitter { flags: splittable(function), made: FxHashMap::default(), wanted: Vec::new() };
    if splitter.flags.is_empty() {
        return 0;
    }
    function.blocks.iter_mut().for_each(|block| block.phis.retain(|phi| !splitter.flags.contains_key(&phi.dst)));
    function.map_exprs(|exprs, expr| splitter.rewrite(exprs, expr));
    while let Some((dst, condition, flags)) = splitter.wanted.pop() {
        let exprs = &mut function.exprs;
        let (block, mut phi) = splitter.flags[&flags].clone();
        for (_, source) in &mut phi.sources {
            // Every condition has to see the same flags.
            let flags = if exprs[*source] == Expr::Undefined { exprs.constant(0, Width::W8) } else { *source };
            let asked = exprs.unary(UnaryOp::Cond(condition), flags);
            *source = splitter.rewrite(exprs, asked);
        }
        context.trace.phi_values.push((dst, exprs.unary(UnaryOp::Cond(condition), exprs.var(flags))));
        function[block].phis.push(Phi { dst, ..phi });
    }
    splitter.flags.len()
}
