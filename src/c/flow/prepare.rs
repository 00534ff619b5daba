//! Reshapes a function in SSA so that it needs fewer variables and jumps in C.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::coalesce::updated_var;
use crate::analysis::{Cfg, Dominators, Uses};
use crate::ir::{Arena, BinaryOp, BlockId, Expr, ExprId, Function, Stmt, StmtKind, Terminator, UnaryOp, VarId, Width};

/// The largest returned expression that is repeated on each path to it.
const MAX_REPEATED_RESULT: usize = 4;
/// The most updates that wait for their first use at once.
const MAX_DEFERRED: usize = 12;

pub fn prepare(function: &mut Function) {
    if function.blocks.iter().any(|block| matches!(block.terminator, Terminator::Switch { .. })) {
        super::tables::absorb_range_checks(function);
        super::tables::remove_biases(function);
    }
    super::branches::merge_branches(function);
    restart_counters(function);
    split_returns(function);
    split_pair_stores(function);
    let mut uses = Uses::new(function);
    function.block_ids().for_each(|block| defer_updates(function, block, &mut uses));
}

/// Where a loop starts counting from a pointer that is known to be null, makes it start from zero. Otherwise the counter
/// would be that pointer's variable, and C does not let a null pointer be advanced.
fn restart_counters(function: &mut Function) {
    let (exprs, mut zero_edges) = (&function.exprs, FxHashMap::default());
    for id in function.block_ids() {
        if let Terminator::Branch { condition, then, otherwise } = function[id].terminator
            && let Expr::Binary(op @ (BinaryOp::Eq | BinaryOp::Ne), value, zero) = exprs[condition]
            && exprs.as_const(zero) == Some(0)
            && exprs.width(zero) == Width::W64
            && exprs.as_var(value).is_some()
            && then != otherwise
        {
            zero_edges.insert(value, (id, if op == BinaryOp::Eq { then } else { otherwise }));
        }
    }
    let graphs = std::cell::LazyCell::new(|| {
        let cfg = Cfg::new(function);
        (Dominators::new(&cfg), cfg)
    });
    let mut found = Vec::new();
    for id in function.block_ids() {
        for (index, phi) in function[id].phis.iter().enumerate() {
            for (edge, &(from, source)) in phi.sources.iter().enumerate() {
                let Some(&(test, zero)) = zero_edges.get(&source) else { continue };
                let (dominators, cfg) = &*graphs;
                let is_zero = (test, zero) == (from, id)
                    || cfg.predecessors(zero).len() == 1 && zero != BlockId::ENTRY && dominators.dominates(zero, from);
                let is_header = || cfg.predecessors(id).iter().any(|&latch| cfg.is_back_edge(latch, id));
                found.extend((is_zero && !cfg.is_back_edge(from, id) && is_header()).then_some((id, index, edge)));
            }
        }
    }
    for (id, index, edge) in found {
        function[id].phis[index].sources[edge].1 = function.exprs.constant(0, Width::W64);
    }
}

/// Turns `result = phi(a, b); return result` into one return for each distinct value.
fn split_returns(function: &mut Function) {
    for id in function.block_ids() {
        let block = &function[id];
        let Terminator::Return(values) = &block.terminator else { continue };
        let size: usize = values.iter().map(|&value| function.exprs.size(value)).sum();
        if block.phis.is_empty() || !block.stmts.is_empty() || size > MAX_REPEATED_RESULT {
            continue;
        }
        let (values, phis) = (values.clone(), std::mem::take(&mut function[id].phis));
        let mut groups = FxHashMap::default();
        let mut returns: Vec<(SmallVec<[ExprId; 2]>, Vec<BlockId>)> = Vec::new();
        for (edge, &(from, _)) in phis[0].sources.iter().enumerate() {
            let mut source = |var| phis.iter().find(|phi| phi.dst == var).map(|phi| phi.sources[edge].1);
            let results: SmallVec<_> = values.iter().map(|&v| function.exprs.replace_vars(v, &mut source)).collect();
            let group = *groups.entry(results.clone()).or_insert(returns.len());
            returns.resize(returns.len().max(group + 1), (results, Vec::new()));
            returns[group].1.push(from);
        }
        for (results, origins) in returns {
            let home = match origins[..] {
                [only] if matches!(function[only].terminator, Terminator::Jump(_)) => only,
                _ => function.add_block(),
            };
            for from in origins {
                function[from].terminator.map_successors(|target| if target == id { home } else { target });
            }
            function[home].terminator_origin = function[id].terminator_origin;
            function[home].terminator = Terminator::Return(results);
        }
    }
}

/// The two words from which a vector is put together.
fn halves(exprs: &Arena, vector: ExprId) -> Option<[ExprId; 2]> {
    let word = |id| match exprs[id] {
        Expr::Unary(UnaryOp::Zext, word) if exprs.width(word) == Width::W64 => Some(word),
        _ => None,
    };
    let high = |id| match exprs[id] {
        Expr::Binary(BinaryOp::Shl, extended, count) if exprs.as_const(count) == Some(64) => word(extended),
        _ => None,
    };
    let Expr::Binary(BinaryOp::Or, a, b) = exprs[vector] else { return None };
    word(a).zip(high(b)).or(word(b).zip(high(a))).map(Into::into)
}

/// Stores two words one after the other, where a compiler has joined them to store both at once.
fn split_pair_stores(function: &mut Function) {
    let exprs = &mut function.exprs;
    let pair = |exprs: &Arena, stmt: &Stmt| match stmt.kind {
        StmtKind::Store { address, value } if !exprs.may_fault(address) => {
            halves(exprs, value).filter(|halves| !exprs.may_fault(halves[1])).map(|halves| (address, halves))
        }
        _ => None,
    };
    for block in &mut function.blocks {
        if block.stmts.iter().all(|stmt| pair(exprs, stmt).is_none()) {
            continue;
        }
        for stmt in std::mem::take(&mut block.stmts) {
            let Some((address, [low, high])) = pair(exprs, &stmt) else {
                block.stmts.push(stmt);
                continue;
            };
            let (base, offset) = exprs.split_offset(address);
            let next = exprs.binary_const(BinaryOp::Add, base, (offset + 8) as u128);
            let store = |(address, value)| Stmt { kind: StmtKind::Store { address, value }, ..stmt };
            block.stmts.extend([(address, low), (next, high)].map(store));
        }
    }
}

/// The updates of a block that have not been placed yet.
struct Deferred {
    waiting: SmallVec<[Stmt; MAX_DEFERRED]>,
    placed: Vec<Stmt>,
}

fn reads(exprs: &Arena, expr: ExprId, var: VarId) -> bool {
    let mut found = false;
    exprs.for_each_var(expr, &mut |read| found |= read == var);
    found
}

impl Deferred {
    /// Places the waiting updates that pass a test.
    fn place(&mut self, exprs: &Arena, test: &dyn Fn(VarId, ExprId) -> bool) {
        while let Some(at) =
            self.waiting.iter().position(|stmt| stmt.as_assign().is_some_and(|(dst, value)| test(dst, value)))
        {
            let stmt = self.waiting.remove(at);
            self.push(exprs, stmt);
        }
    }

    /// Places a statement, after what still reads the variable that it updates.
    fn push(&mut self, exprs: &Arena, stmt: Stmt) {
        if let Some((dst, old)) = stmt.as_assign().and_then(|(dst, value)| Some((dst, updated_var(exprs, value)?))) {
            self.place(exprs, &|_, other| reads(exprs, other, old) && !reads(exprs, other, dst));
        }
        self.placed.push(stmt);
    }

    /// Spells the offsets from a pointer that waits to be advanced from its old value, and places what is still needed.
    fn resolve(&mut self, exprs: &mut Arena, expr: ExprId, is_address: bool, uses: &mut Uses) -> ExprId {
        let (base, offset) = exprs.split_offset(expr);
        let Some(var) = exprs.as_var(base) else {
            let is_load = matches!(exprs[expr], Expr::Load(..));
            return exprs.map_operands(expr, |exprs, operand| self.resolve(exprs, operand, is_load, uses));
        };
        let Some((_, value)) = self.waiting.iter().filter_map(Stmt::as_assign).find(|&(dst, _)| dst == var) else {
            return expr;
        };
        let (old, step) = exprs.split_offset(value);
        if let (true, Some(old_var), Width::W64) = (is_address && offset != 0, exprs.as_var(old), exprs.width(expr)) {
            uses.transfer(var, old_var);
            return if offset + step == 0 {
                old
            } else {
                exprs.binary_const(BinaryOp::Add, old, (offset + step) as u128)
            };
        }
        self.place(exprs, &|dst, _| dst == var);
        expr
    }
}

/// Moves `y = x + 1` down past the other uses of `x`, so that the two can be one variable. If only a phi needs it, it
/// goes on the edge.
fn defer_updates(function: &mut Function, id: BlockId, uses: &mut Uses) {
    let is_update = |exprs: &Arena, stmt: &Stmt| {
        stmt.as_assign().is_some_and(|(_, value)| !exprs.may_fault(value) && updated_var(exprs, value).is_some())
    };
    if !function[id].stmts.iter().any(|stmt| is_update(&function.exprs, stmt)) {
        return;
    }
    let stmts = std::mem::take(&mut function[id].stmts);
    let mut deferred = Deferred { waiting: SmallVec::new(), placed: Vec::with_capacity(stmts.len()) };
    let exprs = &mut function.exprs;
    for mut stmt in stmts {
        if !deferred.waiting.is_empty() {
            let mut is_address = matches!(stmt.kind, StmtKind::Store { .. });
            stmt.map_exprs(|expr| deferred.resolve(exprs, expr, std::mem::take(&mut is_address), uses));
        }
        if deferred.waiting.len() < MAX_DEFERRED && is_update(exprs, &stmt) {
            deferred.waiting.push(stmt);
        } else {
            deferred.push(exprs, stmt);
        }
    }
    function.blocks[id.index()].terminator.map_exprs(|expr| deferred.resolve(exprs, expr, false, uses));
    deferred.waiting.retain(|stmt| stmt.as_assign().is_some_and(|(dst, _)| uses[dst] > 0));
    if let Terminator::Branch { then, otherwise, .. } = function[id].terminator {
        for target in [then, otherwise] {
            let (exprs, block) = (&function.exprs, &mut function.blocks[target.index()]);
            block.map_sources_from(id, |source| {
                let is_only_use =
                    |stmt: &Stmt| stmt.as_assign().is_some_and(|(dst, _)| exprs.var(dst) == source && uses[dst] == 1);
                let at = deferred.waiting.iter().position(is_only_use);
                at.and_then(|at| deferred.waiting.remove(at).as_assign()).map_or(source, |(_, value)| value)
            });
        }
    }
    deferred.place(&function.exprs, &|_, _| true);
    function[id].stmts = deferred.placed;
}
