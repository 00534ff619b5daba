//! Narrowing by demanded bits: a variable whose high bits nobody reads gets the width that is read.
//!
//! The low bits of a sum, a product or a bitwise result depend only on the low bits of its operands, so the demand of a
//! truncation travels back through those, and through phis.

use smallvec::SmallVec;

use super::Step;
use super::context::Context;
use super::unextend::has_room_for_casts;
use crate::analysis::Uses;
use crate::ir::{Arena, BinaryOp, BlockId, Expr, ExprId, Function, StmtKind, UnaryOp, VarId, Width};

/// The operands of which a node needs only as many low bits as are wanted of it. It needs all of its others.
fn passes_demand(exprs: &Arena, id: ExprId, wanted: Width) -> std::ops::Range<usize> {
    use BinaryOp::*;
    match exprs[id] {
        // Truth values have no arithmetic.
        _ if wanted == Width::W1 => 0..0,
        Expr::Unary(UnaryOp::Trunc | UnaryOp::Neg | UnaryOp::Not, _) => 0..1,
        Expr::Unary(UnaryOp::Zext | UnaryOp::Sext, a) if wanted <= exprs.width(a) => 0..1,
        Expr::Binary(Add | Sub | Mul | And | Or | Xor, ..) => 0..2,
        Expr::Binary(Shl, _, count) if exprs.as_const(count).is_some_and(|count| count < u128::from(wanted.bits())) => {
            0..1
        }
        Expr::Select(..) => 1..3,
        _ => 0..0,
    }
}

/// Shows `visit` each variable with the width that is wanted of it.
fn demands(exprs: &Arena, id: ExprId, wanted: Width, visit: &mut impl FnMut(VarId, Width)) {
    let wanted = wanted.min(exprs.width(id));
    if wanted == exprs.width(id) && !exprs.has_truncation(id) {
        return exprs.for_each_var(id, &mut |var| visit(var, exprs.var_width(var)));
    } else if let Expr::Var(var) = exprs[id] {
        return visit(var, wanted);
    }
    let passing = passes_demand(exprs, id, wanted);
    for (at, operand) in exprs[id].operands().enumerate() {
        demands(exprs, operand, if passing.contains(&at) { wanted } else { Width::W128 }, visit);
    }
}

/// What defines a variable that may be narrowed.
#[derive(Clone, Copy)]
enum Inputs<'a> {
    None,
    Value(ExprId),
    Sources(&'a [(BlockId, ExprId)]),
}

impl Inputs<'_> {
    fn for_each(self, mut visit: impl FnMut(ExprId)) {
        match self {
            Inputs::None => {}
            Inputs::Value(value) => visit(value),
            Inputs::Sources(sources) => sources.iter().for_each(|&(_, source)| visit(source)),
        }
    }
}

/// The variables of which less than all is wanted, each with the widest demand on it.
///
/// Only those that a truncation reaches can be such, so the rest of the function is seen through its use counts alone.
fn narrow_demands(function: &Function, uses: &Uses) -> Vec<(VarId, Width)> {
    let (exprs, mut reached) = (&function.exprs, Vec::new());
    let (mut inputs, mut is_reached) = (vec![Inputs::None; exprs.var_count()], vec![false; exprs.var_count()]);
    // The truncating roots, each with the variable that it defines.
    let mut roots = Vec::new();
    let mut note = |dst: Option<VarId>, root: ExprId| roots.extend(exprs.has_truncation(root).then_some((dst, root)));
    for block in &function.blocks {
        for phi in &block.phis {
            inputs[phi.dst.index()] = Inputs::Sources(&phi.sources);
            phi.sources.iter().for_each(|&(_, source)| note(Some(phi.dst), source));
        }
        for stmt in &block.stmts {
            let assigned = stmt.as_assign().inspect(|&(dst, value)| inputs[dst.index()] = Inputs::Value(value));
            stmt.for_each_expr(|root| note(assigned.map(|(dst, _)| dst), root));
        }
        block.terminator.exprs().iter().for_each(|&root| note(None, root));
    }
    let mut reach = |root: ExprId, wanted: Width, reached: &mut Vec<VarId>| {
        demands(exprs, root, wanted, &mut |var, wanted| {
            if wanted < exprs.var_width(var) && !std::mem::replace(&mut is_reached[var.index()], true) {
                reached.push(var);
            }
        })
    };
    roots.iter().for_each(|&(_, root)| reach(root, Width::W128, &mut reached));
    for at in 0.. {
        let Some(&var) = reached.get(at) else { break };
        inputs[var.index()].for_each(|input| reach(input, Width::W8, &mut reached));
    }
    roots.retain(|(dst, _)| dst.is_none_or(|dst| !is_reached[dst.index()]));
    // A variable with a use outside these roots and definitions is wanted whole.
    let mut seen = vec![0; exprs.var_count()];
    let mut count = |root: ExprId| exprs.for_each_var(root, &mut |var| seen[var.index()] += 1);
    roots.iter().for_each(|&(_, root)| count(root));
    reached.iter().for_each(|var| inputs[var.index()].for_each(&mut count));
    let whole = |var: VarId| (exprs.var(var), Width::W128);
    let mut pending: Vec<_> = roots.iter().map(|&(_, root)| (root, Width::W128)).collect();
    pending.extend(reached.iter().copied().filter(|&var| seen[var.index()] != uses[var]).map(whole));
    let mut widest = vec![None; exprs.var_count()];
    let settle = |mut pending: Vec<(ExprId, Width)>, widest: &mut [Option<Width>]| {
        while let Some((expr, wanted)) = pending.pop() {
            demands(exprs, expr, wanted, &mut |var, wanted| {
                if is_reached[var.index()] && widest[var.index()] < Some(wanted) {
                    widest[var.index()] = Some(wanted);
                    inputs[var.index()].for_each(|input| pending.push((input, wanted)));
                }
            });
        }
    };
    settle(pending, &mut widest);
    // Dead definitions keep their width, so they want all of it.
    settle(reached.iter().copied().filter(|var| widest[var.index()].is_none()).map(whole).collect(), &mut widest);
    let may_shrink = |var: &VarId| match inputs[var.index()] {
        Inputs::None => false,
        // Nothing would tie a narrower `undefined` to the one that the old variable held.
        Inputs::Value(value) => !exprs.has_undefined(value),
        Inputs::Sources(_) => true,
    };
    reached.sort_unstable();
    let demanded = reached.into_iter().filter(may_shrink).filter_map(|var| Some((var, widest[var.index()]?)));
    demanded.filter(|&(var, width)| width < exprs.var_width(var)).collect()
}

struct Narrower {
    replacements: Vec<Option<VarId>>,
    steps: Option<Vec<Step>>,
    origin: u64,
}

impl Narrower {
    /// Whether the demand reaches a variable that is replaced.
    fn reaches_replaced(&self, exprs: &Arena, id: ExprId, wanted: Width) -> bool {
        let passing = passes_demand(exprs, id, wanted);
        let mut operands = exprs[id].operands().skip(passing.start).take(passing.len());
        exprs.as_var(id).is_some_and(|var| self.replacements[var.index()].is_some())
            || operands.any(|operand| self.reaches_replaced(exprs, operand, wanted))
    }

    /// The same value, over the new variables.
    fn whole(&mut self, exprs: &mut Arena, id: ExprId) -> ExprId {
        match exprs[id] {
            _ if !exprs.has_truncation(id) => id,
            Expr::Unary(UnaryOp::Trunc, a) if exprs.width(id) > Width::W1 => self.low(exprs, a, exprs.width(id)),
            _ => exprs.map_operands(id, |exprs, operand| self.whole(exprs, operand)),
        }
    }

    /// The value's low bits, over the new variables.
    fn low(&mut self, exprs: &mut Arena, id: ExprId, width: Width) -> ExprId {
        if exprs[id] == Expr::Undefined {
            return exprs.undefined(width);
        }
        let replaced = exprs.as_var(id).and_then(|var| self.replacements[var.index()]);
        if let Some(new) = replaced {
            let (between, operands) = (exprs.resize(id, exprs.var_width(new)), [id]);
            let (before, after) = (exprs.resize(id, width), exprs.resize(between, width));
            self.record(before, after, operands);
            return exprs.resize(exprs.var(new), width);
        }
        if exprs.width(id) == width || !self.reaches_replaced(exprs, id, width) {
            let whole = self.whole(exprs, id);
            return exprs.resize(whole, width);
        }
        if self.steps.is_some() {
            let before = exprs.resize(id, width);
            let after = rebuild(exprs, id, width, |exprs, a, low| if low { exprs.resize(a, width) } else { a });
            let operands: SmallVec<[ExprId; 3]> =
                exprs[id].operands().filter(|&a| exprs.as_const(a).is_none()).collect();
            self.record(before, after, operands);
        }
        rebuild(exprs, id, width, |exprs, a, low| if low { self.low(exprs, a, width) } else { self.whole(exprs, a) })
    }

    fn record(&mut self, before: ExprId, after: ExprId, operands: impl IntoIterator<Item = ExprId>) {
        if let Some(steps) = self.steps.as_mut().filter(|_| before != after) {
            let operands = operands.into_iter().map(|operand| (operand, false)).collect();
            steps.push(Step { rule: "low_bits", before, after, operands, origin: self.origin });
        }
    }
}

/// A node that passes the demand on, at the lower width. `operand` is told whether to give an operand's low bits.
fn rebuild(
    exprs: &mut Arena,
    id: ExprId,
    width: Width,
    mut operand: impl FnMut(&mut Arena, ExprId, bool) -> ExprId,
) -> ExprId {
    let expr = match exprs[id] {
        Expr::Unary(UnaryOp::Trunc | UnaryOp::Zext | UnaryOp::Sext, a) => return operand(exprs, a, true),
        Expr::Select(condition, a, b) => {
            Expr::Select(operand(exprs, condition, false), operand(exprs, a, true), operand(exprs, b, true))
        }
        expr => expr.map(|a| match exprs.as_const(a) {
            Some(pattern) => exprs.constant(pattern, width),
            None => operand(exprs, a, true),
        }),
    };
    exprs.intern(expr, width)
}

pub(super) fn run(function: &mut Function, context: &mut Context) -> usize {
    let narrowed = narrow_demands(function, context.uses.get_or_init(|| Uses::new(function)));
    if narrowed.is_empty() || !has_room_for_casts(function) {
        return 0;
    }
    let Function { blocks, exprs, .. } = function;
    let mut replacements = vec![None; exprs.var_count()];
    narrowed.iter().for_each(|&(old, width)| replacements[old.index()] = Some(exprs.new_version(old, width)));
    let mut narrower = Narrower { replacements, steps: context.wants_steps.then(Vec::new), origin: 0 };
    for block in blocks {
        for phi in &mut block.phis {
            if let Some(new) = narrower.replacements[phi.dst.index()] {
                let old = exprs.var(std::mem::replace(&mut phi.dst, new));
                context.trace.phi_values.push((new, exprs.resize(old, exprs.var_width(new))));
            }
            let width = exprs.var_width(phi.dst);
            phi.sources.iter_mut().for_each(|(_, source)| *source = narrower.low(exprs, *source, width));
        }
        for stmt in &mut block.stmts {
            narrower.origin = stmt.origin;
            if let StmtKind::Assign { dst, value } = &mut stmt.kind {
                *dst = narrower.replacements[dst.index()].unwrap_or(*dst);
                *value = narrower.low(exprs, *value, exprs.var_width(*dst));
            } else {
                stmt.map_exprs(|expr| narrower.whole(exprs, expr));
            }
        }
        narrower.origin = block.terminator_origin;
        block.terminator.map_exprs(|expr| narrower.whole(exprs, expr));
    }
    context.trace.steps = narrower.steps.unwrap_or_default();
    narrowed.len()
}
