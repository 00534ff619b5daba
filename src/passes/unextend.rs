//! Zero-extension elimination: a variable that is always a zero extension gets the width of what is extended.
//!
//! A write to `eax` clears the rest of `rax`, so most 64-bit phis in machine code carry 32-bit values.

use rustc_hash::FxHashMap;

use super::context::Context;
use super::undefined;
use crate::ir::{
    Arena, BlockId, Expr, ExprId, Function, MAX_EXPR_DEPTH, MAX_EXPR_SIZE, StmtKind, UnaryOp, VarId, Width,
};

/// What a phi's sources need.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Need {
    width: Width,
    /// Whether some source is an extension. Constants alone are no reason to change a type.
    extended: bool,
}

impl Need {
    fn of(exprs: &Arena, source: ExprId) -> Need {
        match exprs[source] {
            Expr::Undefined | Expr::Const(0 | 1) => Need { width: Width::W1, extended: false },
            Expr::Const(pattern) => Need { width: Width::holding(pattern), extended: false },
            Expr::Unary(UnaryOp::Zext, a) => Need { width: exprs.width(a), extended: true },
            _ => Need { width: exprs.width(source), extended: false },
        }
    }

    fn with(self, other: Need) -> Need {
        Need { width: self.width.max(other.width), extended: self.extended || other.extended }
    }
}

/// The width that each phi needs, by a least fixed point over the phis that feed each other. The `unset` variables hold
/// `undefined`, and so fit any width.
fn phi_needs(function: &Function, unset: &FxHashMap<VarId, BlockId>) -> FxHashMap<VarId, Need> {
    let exprs = &function.exprs;
    let phis = || function.blocks.iter().flat_map(|block| &block.phis);
    let mut needs: FxHashMap<_, _> = phis().map(|phi| (phi.dst, Need { width: Width::W1, extended: false })).collect();
    let (mut feeds, mut pending) = (Vec::new(), Vec::new());
    for phi in phis() {
        for &(_, source) in &phi.sources {
            match exprs.as_var(source).filter(|var| needs.contains_key(var)) {
                Some(var) => feeds.push((var, phi.dst)),
                None if exprs.as_var(source).is_some_and(|var| unset.contains_key(&var)) => {}
                None => pending.push((phi.dst, Need::of(exprs, source))),
            }
        }
    }
    feeds.sort_unstable();
    while let Some((var, more)) = pending.pop() {
        let Some(need) = needs.get_mut(&var).filter(|need| need.with(more) != **need) else { continue };
        *need = need.with(more);
        let readers = &feeds[feeds.partition_point(|&(source, _)| source < var)..];
        pending.extend(readers.iter().take_while(|&&(source, _)| source == var).map(|&(_, reader)| (reader, *need)));
    }
    // A phi of constants that feeds a narrowed phi is narrowed with it.
    feeds.sort_unstable_by_key(|&(_, reader)| reader);
    let is_narrowed = |var: VarId, need: &Need| need.extended && need.width < exprs.var_width(var);
    let mut narrowed: Vec<_> =
        needs.iter().filter(|&(&var, need)| is_narrowed(var, need)).map(|(&var, _)| var).collect();
    while let Some(var) = narrowed.pop() {
        let sources = &feeds[feeds.partition_point(|&(_, reader)| reader < var)..];
        for &(source, _) in sources.iter().take_while(|&&(_, reader)| reader == var) {
            let was_extended = needs.get_mut(&source).is_none_or(|need| std::mem::replace(&mut need.extended, true));
            narrowed.extend((!was_extended).then_some(source));
        }
    }
    needs
}

/// The `unset` variables that feed a narrowed phi, each with the width of the narrowest. Their high bits are chosen zero.
fn unset_sources(
    function: &Function,
    needs: &FxHashMap<VarId, Need>,
    unset: &FxHashMap<VarId, BlockId>,
) -> Vec<(VarId, Need)> {
    let (exprs, mut found) = (&function.exprs, Vec::new());
    for phi in function.blocks.iter().filter(|_| !unset.is_empty()).flat_map(|block| &block.phis) {
        if let Some(&need) = needs.get(&phi.dst).filter(|need| need.extended && need.width < exprs.var_width(phi.dst)) {
            let vars = phi.sources.iter().filter_map(|&(_, source)| exprs.as_var(source));
            found.extend(vars.filter(|var| unset.contains_key(var)).map(|var| (var, need)));
        }
    }
    found.sort_unstable_by_key(|&(var, need)| (var, need.width));
    found.dedup_by_key(|&mut (var, _)| var);
    found
}

pub(super) fn run(function: &mut Function, context: &mut Context) -> usize {
    let mut sources = function.blocks.iter().flat_map(|block| &block.phis).flat_map(|phi| &phi.sources);
    let any_extended = sources.any(|&(_, source)| Need::of(&function.exprs, source).extended);
    let unset = if any_extended { undefined::assignments(function) } else { FxHashMap::default() };
    let needs = if any_extended { phi_needs(function, &unset) } else { FxHashMap::default() };
    let mut narrowed = Vec::new();
    for block in &function.blocks {
        let exprs = &function.exprs;
        let phis = block.phis.iter().filter_map(|phi| Some((phi.dst, *needs.get(&phi.dst)?)));
        let assigned =
            block.stmts.iter().filter_map(|stmt| stmt.as_assign()).map(|(dst, value)| (dst, Need::of(exprs, value)));
        narrowed.extend(phis.chain(assigned).filter(|&(var, need)| need.extended && need.width < exprs.var_width(var)));
    }
    narrowed.extend(unset_sources(function, &needs, &unset));
    if narrowed.is_empty() || !has_room_for_casts(function) {
        return 0;
    }
    let exprs = &mut function.exprs;
    let mut replacements = vec![None; exprs.var_count()];
    for &(old, need) in &narrowed {
        let new = exprs.new_version(old, need.width);
        let value = exprs.resize(exprs.var(new), exprs.var_width(old));
        context.trace.phi_values.extend(needs.contains_key(&old).then_some((old, value)));
        replacements[old.index()] = Some((new, value));
    }
    function.replace_vars(|var| Some(replacements[var.index()]?.1));
    let Function { blocks, exprs, .. } = function;
    let shrink = |exprs: &mut Arena, value: &mut ExprId, width: Width| {
        *value = match exprs[*value] {
            Expr::Const(pattern) => exprs.constant(pattern, width),
            Expr::Undefined => exprs.undefined(width),
            Expr::Unary(UnaryOp::Zext, a) => exprs.resize(a, width),
            _ => exprs.resize(*value, width),
        }
    };
    for block in blocks {
        for phi in &mut block.phis {
            if let Some((new, _)) = replacements[phi.dst.index()] {
                phi.dst = new;
                phi.sources.iter_mut().for_each(|(_, source)| shrink(exprs, source, exprs.var_width(new)));
            }
        }
        for stmt in &mut block.stmts {
            if let StmtKind::Assign { dst, value } = &mut stmt.kind
                && let Some((new, _)) = replacements[dst.index()]
            {
                *dst = new;
                shrink(exprs, value, exprs.var_width(new));
            }
        }
    }
    narrowed.len()
}

/// Whether every expression stays within the limits with a cast on each leaf.
pub(super) fn has_room_for_casts(function: &Function) -> bool {
    let mut fits = true;
    let exprs = &function.exprs;
    function
        .for_each_expr(|expr| fits &= exprs.depth(expr) + 2 <= MAX_EXPR_DEPTH && exprs.size(expr) * 2 < MAX_EXPR_SIZE);
    fits
}
