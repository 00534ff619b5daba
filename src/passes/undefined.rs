//! Gives `undefined` a variable wherever it is an operand, as LLVM's `freeze` does.
//!
//! Each evaluation of `undefined` chooses anew, so a pass that copied one would add behaviours: `x * 2` is even, and
//! `x + x` need not be. A variable holds one value, and can be copied like any other. After this pass `undefined` stands
//! only as the whole of an assigned, stored, passed or returned value, or of a phi's source.

use rustc_hash::{FxHashMap, FxHashSet};

use super::context::Context;
use crate::analysis::Uses;
use crate::ir::{
    Arena, BinaryOp, Block, BlockId, Callee, Expr, ExprId, Function, Phi, Stmt, StmtKind, Terminator, UnaryOp, VarId,
    Width,
};

pub(super) fn run(function: &mut Function, context: &mut Context) -> usize {
    if !context.may_have_undefined || !needs_attention(function, &mut context.may_have_undefined) {
        return 0;
    }
    let named = name_operands(function);
    let homes = assignments(function);
    if homes.is_empty() { named } else { named + zero_merged(function, &homes) + drop_needless_names(function) }
}

/// Whether `undefined` is assigned, or is anywhere not just handed on. Also finds out whether it occurs at all.
fn needs_attention(function: &Function, occurs: &mut bool) -> bool {
    let (exprs, mut found) = (&function.exprs, false);
    *occurs = false;
    function.for_each_expr(|root| {
        if exprs.has_undefined(root) {
            (*occurs, found) = (true, found || exprs.size(root) > 1);
        }
    });
    let is_used = |stmt: &Stmt| match &stmt.kind {
        StmtKind::Assign { value: root, .. } | StmtKind::Store { address: root, .. } => exprs.has_undefined(*root),
        StmtKind::Call(call) => matches!(call.callee, Callee::Address(root) if exprs.has_undefined(root)),
    };
    let is_tested = |terminator: &Terminator| {
        !matches!(terminator, Terminator::Return(_)) && terminator.exprs().iter().any(|&root| exprs.has_undefined(root))
    };
    found
        || *occurs
            && function.blocks.iter().any(|block| is_tested(&block.terminator) || block.stmts.iter().any(is_used))
}

/// For each width, one variable at the head of the entry block that holds `undefined`. To choose once and alike is a
/// refinement, and keeps equal expressions equal.
pub(super) struct Names {
    by_width: FxHashMap<Width, ExprId>,
    added: Vec<(VarId, ExprId)>,
}

impl Names {
    pub fn new(exprs: &Arena, entry: &Block) -> Names {
        let head =
            entry.stmts.iter().map_while(|stmt| stmt.as_assign().filter(|&(_, value)| exprs[value] == Expr::Undefined));
        Names { by_width: head.map(|(dst, value)| (exprs.width(value), exprs.var(dst))).collect(), added: Vec::new() }
    }

    fn get(&mut self, exprs: &mut Arena, width: Width) -> ExprId {
        *self.by_width.entry(width).or_insert_with(|| {
            let stem = exprs.stem("unset");
            let name = exprs.new_var(stem, width);
            self.added.push((name, exprs.undefined(width)));
            exprs.var(name)
        })
    }

    /// The variable that stands for a phi, if `undefined` is among its sources and nothing else is but that variable.
    pub fn for_phi(&mut self, exprs: &mut Arena, mut sources: impl Iterator<Item = ExprId> + Clone) -> Option<ExprId> {
        let undefined = sources.clone().find(|&source| exprs[source] == Expr::Undefined)?;
        let width = exprs.width(undefined);
        let is_unset = sources.all(|source| source == undefined || self.by_width.get(&width) == Some(&source));
        is_unset.then(|| self.get(exprs, width))
    }

    /// Assigns the variables that are new.
    pub fn define(self, entry: &mut Block) {
        let origin = entry.stmts.first().map_or(entry.terminator_origin, |stmt| stmt.origin);
        entry.stmts.splice(..0, self.added.into_iter().map(|(name, value)| Stmt::assign(name, value, origin)));
    }
}

/// Whether writing the phis' sources on one edge into their `readers` would evaluate an `undefined` twice.
pub(super) fn would_be_copied(exprs: &Arena, phis: &[Phi], from: BlockId, readers: &[ExprId]) -> bool {
    phis.iter().filter(|phi| phi.source(from).is_some_and(|source| exprs.has_undefined(source))).any(|phi| {
        let mut reads = 0;
        readers.iter().for_each(|&reader| exprs.for_each_var(reader, &mut |var| reads += usize::from(var == phi.dst)));
        reads > 1
    })
}

/// Writes `undefined` for each of the first `vars` variables that holds it, and tells whether there was one. That keeps
/// the meaning only in the C, where it is always zero.
pub(super) fn spell_out(function: &mut Function, vars: usize) -> bool {
    let mut names = assignments(function);
    names.retain(|var, _| var.index() < vars);
    if !names.is_empty() {
        let is_name = |var: VarId| names.contains_key(&var);
        function.map_exprs(|exprs, root| {
            exprs.rewrite(root, &mut |exprs, id| match exprs[id] {
                Expr::Var(var) if is_name(var) => exprs.undefined(exprs.width(id)),
                Expr::Unary(UnaryOp::Trunc | UnaryOp::Zext, a) if exprs[a] == Expr::Undefined => {
                    exprs.undefined(exprs.width(id))
                }
                _ => id,
            })
        });
        remove_assignments(function, is_name);
    }
    !names.is_empty()
}

/// The variables that are assigned `undefined`, each with its block.
pub(super) fn assignments(function: &Function) -> FxHashMap<VarId, BlockId> {
    let in_block = |id: BlockId| function[id].stmts.iter().filter_map(Stmt::as_assign).map(move |stmt| (stmt, id));
    let all = function.block_ids().flat_map(in_block);
    all.filter(|&((_, value), _)| function.exprs[value] == Expr::Undefined).map(|((dst, _), id)| (dst, id)).collect()
}

fn remove_assignments(function: &mut Function, is_gone: impl Fn(VarId) -> bool) {
    let is_kept = |stmt: &Stmt| stmt.as_assign().is_none_or(|(dst, _)| !is_gone(dst));
    function.blocks.iter_mut().for_each(|block| block.stmts.retain(is_kept));
}

/// Replaces the expressions that a block evaluates, those on its edges too. `replace` is told whether the value is only
/// handed on: an address or a condition is not.
fn map_roots(function: &mut Function, id: BlockId, mut replace: impl FnMut(&mut Arena, ExprId, bool) -> ExprId) {
    let Function { blocks, exprs, .. } = function;
    let block = &mut blocks[id.index()];
    for stmt in &mut block.stmts {
        let mut is_address = match &stmt.kind {
            StmtKind::Assign { .. } => false,
            StmtKind::Store { .. } => true,
            StmtKind::Call(call) => matches!(call.callee, Callee::Address(_)),
        };
        stmt.map_exprs(|root| replace(exprs, root, !std::mem::take(&mut is_address)));
    }
    let returns = matches!(block.terminator, Terminator::Return(_));
    block.terminator.map_exprs(|root| replace(exprs, root, returns));
    let mut targets: smallvec::SmallVec<[_; 2]> = block.terminator.successors().collect();
    targets.sort_unstable();
    targets.dedup();
    targets.into_iter().for_each(|to| blocks[to.index()].map_sources_from(id, |root| replace(exprs, root, true)));
}

fn name_operands(function: &mut Function) -> usize {
    fn name(exprs: &mut Arena, id: ExprId, names: &mut Names) -> ExprId {
        match exprs[id] {
            Expr::Undefined => names.get(exprs, exprs.width(id)),
            _ if !exprs.has_undefined(id) => id,
            // This keeps `zero_merged` from a name that others share.
            Expr::Binary(BinaryOp::Or, ..) => exprs.map_operands(id, |exprs, part| match kept_part(exprs, part) {
                Some(old) if exprs[old] == Expr::Undefined => exprs.constant(0, exprs.width(part)),
                _ => name(exprs, part, names),
            }),
            _ => exprs.map_operands(id, |exprs, operand| name(exprs, operand, names)),
        }
    }
    let (mut names, mut count) = (Names::new(&function.exprs, &function[BlockId::ENTRY]), 0);
    for id in function.block_ids() {
        map_roots(function, id, |exprs, root, is_handed_on| {
            let is_whole = is_handed_on && exprs[untruncated(exprs, root)] == Expr::Undefined;
            let new = if is_whole { exprs.undefined(exprs.width(root)) } else { name(exprs, root, &mut names) };
            count += usize::from(new != root);
            new
        });
    }
    names.define(&mut function[BlockId::ENTRY]);
    count
}

fn untruncated(exprs: &Arena, id: ExprId) -> ExprId {
    if let Expr::Unary(UnaryOp::Trunc, whole) = exprs[id] { whole } else { id }
}

/// The `old` of `old & mask`.
fn kept_part(exprs: &Arena, id: ExprId) -> Option<ExprId> {
    let Expr::Binary(BinaryOp::And, old, mask) = exprs[id] else { return None };
    exprs.as_const(mask).map(|_| old)
}

/// Chooses zero for `u` in `u & mask | x`, which is what a write to part of a register or a slot leaves. The simplifier
/// then makes it `x`.
fn zero_merged(function: &mut Function, names: &FxHashMap<VarId, BlockId>) -> usize {
    let (exprs, mut merged) = (&function.exprs, FxHashSet::default());
    function.for_each_expr(|root| {
        exprs.walk(root, &mut |id| {
            if let Expr::Binary(BinaryOp::Or, a, b) = exprs[id] {
                merged.extend(
                    [a, b]
                        .into_iter()
                        .filter_map(|part| exprs.as_var(kept_part(exprs, part)?))
                        .filter(|var| names.contains_key(var)),
                );
            }
        });
    });
    for stmt in function.blocks.iter_mut().flat_map(|block| &mut block.stmts) {
        if let StmtKind::Assign { dst, value } = &mut stmt.kind
            && merged.contains(dst)
        {
            *value = function.exprs.constant(0, function.exprs.var_width(*dst));
        }
    }
    merged.len()
}

/// Puts `undefined` back where its only reader is in its block, and hands it on whole or truncated.
fn drop_needless_names(function: &mut Function) -> usize {
    let (homes, uses, mut dropped) = (assignments(function), Uses::new(function), FxHashSet::default());
    for id in function.block_ids() {
        map_roots(function, id, |exprs, root, is_handed_on| match exprs.as_var(untruncated(exprs, root)) {
            Some(name) if is_handed_on && uses[name] == 1 && homes.get(&name) == Some(&id) => {
                dropped.insert(name);
                exprs.undefined(exprs.width(root))
            }
            _ => root,
        });
    }
    remove_assignments(function, |var| dropped.contains(&var));
    dropped.len()
}
