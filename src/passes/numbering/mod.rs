//! Value numbering: an evaluation whose value a variable already holds is replaced by that variable.
//!
//! The methods differ only in the region within which numbers are shared. A load is a value of its own, so it is never
//! replaced, and no method adds an evaluation to any path.

mod leaders;
mod numbers;

use rustc_hash::FxHashMap;

use self::leaders::{Code, Leader, Leaders, Plan};
use self::numbers::Numbers;
use super::context::Context;
use super::simplify::is_transparent;
use crate::analysis::Dominators;
use crate::ir::{Arena, BinaryOp, BlockId, Expr, ExprId, Function, Stmt, StmtKind, UnaryOp, VarId, Width};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Method {
    Block,
    ExtendedBlock,
    Dominators,
    Global,
    /// Global, but only where the result reads better.
    Readable,
}

pub(super) fn run_lvn(function: &mut Function, context: &mut Context) -> usize {
    run(function, context, Method::Block)
}

pub(super) fn run_svn(function: &mut Function, context: &mut Context) -> usize {
    run(function, context, Method::ExtendedBlock)
}

pub(super) fn run_dvn(function: &mut Function, context: &mut Context) -> usize {
    run(function, context, Method::Dominators)
}

pub(super) fn run_gvn(function: &mut Function, context: &mut Context) -> usize {
    run(function, context, Method::Global)
}

pub(super) fn run_share(function: &mut Function, context: &mut Context) -> usize {
    run(function, context, Method::Readable)
}

/// The number of operators in a tree.
pub(super) fn evaluations(exprs: &Arena, root: ExprId) -> usize {
    let mut count = 0;
    exprs.walk(root, &mut |id| count += usize::from(exprs.size(id) > 1 && !matches!(exprs[id], Expr::Load(..))));
    count
}

/// How much a reader has to take in: nothing for a cast, 1 for `x + 1`, 2 for `x + y` or a division.
fn weight(exprs: &Arena, id: ExprId) -> usize {
    let own = match exprs[id] {
        Expr::Unary(UnaryOp::Zext | UnaryOp::Sext | UnaryOp::Trunc, _) => 0,
        Expr::Binary(op, a, b) => 1 + usize::from(op.divides() || !exprs.is_fixed(a) && !exprs.is_fixed(b)),
        expr => expr.operands().len().min(2),
    };
    own + exprs[id].operands().map(|operand| weight(exprs, operand)).sum::<usize>()
}

/// Where an expression stands.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    /// It is all of the value assigned to this variable.
    Assigned(VarId),
    /// It is an address or one of its terms, which read best as `base[index]`.
    Address,
    Operand,
}

struct Rewriter<'a> {
    code: Code<'a>,
    leaders: Leaders<'a>,
    method: Method,
    block: BlockId,
    line: usize,
    region: u32,
    replaced: usize,
}

impl Rewriter<'_> {
    fn rewrite(&mut self, id: ExprId, place: Place) -> ExprId {
        let exprs = &mut *self.code.exprs;
        let (expr, eager) = (exprs[id], self.method != Method::Readable);
        let is_field = |address: ExprId| exprs.size(exprs.split_offset(address).0) == 1;
        if exprs.size(id) == 1 || !eager && matches!(expr, Expr::Load(address, _) if is_field(address)) {
            return id;
        }
        let is_term = match expr {
            Expr::Binary(BinaryOp::Mul, _, scale) => exprs.as_const(scale).is_some(),
            _ => matches!(expr, Expr::Binary(BinaryOp::Add, ..)),
        };
        let in_address = place == Place::Address && is_term;
        let is_cast = matches!(expr, Expr::Unary(UnaryOp::Zext | UnaryOp::Sext | UnaryOp::Trunc, _));
        let worth_a_name = !exprs.has_load(id)
            && (eager
                || !in_address
                    && !is_cast
                    && exprs.width(id) > Width::W1
                    && !is_transparent(exprs, id)
                    && weight(exprs, id) >= 2);
        let is_named = matches!(place, Place::Assigned(_)) && !exprs.has_load(id) && !is_transparent(exprs, id);
        let key = (eager || worth_a_name || is_named).then(|| (self.code.numbers.of(exprs, id), self.region));
        if let Some(key) = key
            && let Some(replacement) = self.replacement(id, key, worth_a_name)
        {
            return replacement;
        }
        let below = if in_address || matches!(expr, Expr::Load(..)) { Place::Address } else { Place::Operand };
        let rebuilt = expr.map(|operand| self.rewrite(operand, below));
        let exprs = &mut *self.code.exprs;
        let new = if rebuilt == expr { id } else { exprs.intern(rebuilt, exprs.width(id)) };
        if let Some(key) = key.filter(|_| worth_a_name || is_named) {
            let nested = Leader::Nested { line: self.line, expr: new };
            self.leaders.add(key, self.block, if let Place::Assigned(var) = place { Leader::Var(var) } else { nested });
        }
        new
    }

    fn replacement(&mut self, id: ExprId, key: (ExprId, u32), worth_a_name: bool) -> Option<ExprId> {
        let Code { exprs, numbers, .. } = &mut self.code;
        let all = evaluations(exprs, id);
        if self.method != Method::Readable {
            if let Some(pattern) = numbers.as_const(key.0) {
                self.replaced += all;
                return Some(exprs.constant(pattern, exprs.width(id)));
            }
            if let Some(same) = exprs[id].operands().find(|&operand| numbers.of(exprs, operand) == key.0) {
                self.replaced += all - evaluations(exprs, same);
                return Some(self.rewrite(same, Place::Operand));
            }
        }
        let plan = match self.leaders.above(key, self.block) {
            _ if exprs.has_load(id) => return None,
            Some(site) => (worth_a_name || self.leaders.is_named(site)).then_some(Plan::Site(site))?,
            None if worth_a_name && self.method >= Method::Global => {
                self.leaders.through_phis(&mut self.code, id, self.block)?
            }
            None => return None,
        };
        self.replaced += all;
        let leader = self.leaders.carry_out(&mut self.code, plan);
        Some(self.code.exprs.var(leader))
    }
}

fn run(function: &mut Function, context: &mut Context, method: Method) -> usize {
    let cfg = &context.cfg;
    let dominators = context.dominators.get_or_init(|| Dominators::new(cfg));
    let mut numbers = Numbers::new(&function.exprs, method != Method::Readable);
    let global = method >= Method::Global;
    let equal_phis = if global { numbers.number_globally(function, cfg) } else { Vec::new() };
    let leaders = Leaders::new(function, cfg, dominators, global);
    let code = Code { blocks: &function.blocks, exprs: &mut function.exprs, numbers };
    let mut rewriter = Rewriter { code, leaders, method, block: BlockId::ENTRY, line: 0, region: 0, replaced: 0 };
    let mut regions = vec![0; function.blocks.len()];
    // Every expression of every block, in order. The blocks change only once all searches are over.
    let mut rewritten = Vec::new();
    for &id in dominators.preorder() {
        regions[id.index()] = match (method, cfg.predecessors(id)) {
            (Method::ExtendedBlock, [only]) if id != BlockId::ENTRY => regions[only.index()],
            (Method::Block | Method::ExtendedBlock, _) => id.index() as u32,
            _ => 0,
        };
        (rewriter.block, rewriter.region) = (id, regions[id.index()]);
        if !global {
            rewriter.code.numbers.stamp = rewriter.region;
        }
        let block = &function.blocks[id.index()];
        for (line, stmt) in block.stmts.iter().enumerate() {
            rewriter.line = line;
            match stmt.kind {
                StmtKind::Assign { dst, value } => {
                    rewritten.push(rewriter.rewrite(value, Place::Assigned(dst)));
                    if !global {
                        rewriter.code.numbers.define(rewriter.code.exprs, dst, value);
                    }
                }
                StmtKind::Store { address, value } => {
                    rewritten
                        .extend([rewriter.rewrite(address, Place::Address), rewriter.rewrite(value, Place::Operand)]);
                }
                StmtKind::Call(_) => stmt.for_each_expr(|expr| rewritten.push(rewriter.rewrite(expr, Place::Operand))),
            }
        }
        rewriter.line = block.stmts.len();
        rewritten.extend(block.terminator.exprs().iter().map(|&expr| rewriter.rewrite(expr, Place::Operand)));
    }
    let Rewriter { code: Code { numbers, .. }, leaders: Leaders { taken_out, phis, .. }, replaced, .. } = rewriter;
    if replaced + equal_phis.len() == 0 {
        return 0;
    }
    let mut rewritten = rewritten.into_iter();
    dominators.preorder().iter().for_each(|&id| function[id].map_exprs(|old| rewritten.next().unwrap_or(old)));
    take_out(function, taken_out);
    context.trace.steps = numbers.identities.unwrap_or_default();
    context.trace.phi_values = equal_phis.iter().map(|&(phi, leader)| (phi, function.exprs.var(leader))).collect();
    let leaders: FxHashMap<VarId, ExprId> = context.trace.phi_values.iter().copied().collect();
    for (block, phi, value) in phis {
        context.trace.phi_values.push((phi.dst, value));
        function[block].phis.push(phi);
    }
    function.blocks.iter_mut().for_each(|block| block.phis.retain(|phi| !leaders.contains_key(&phi.dst)));
    function.replace_vars(|var| leaders.get(&var).copied());
    context.redundant += replaced;
    replaced + equal_phis.len()
}

/// Gives each of these evaluations a statement of its own, just before the one that holds it.
fn take_out(function: &mut Function, mut evaluations: Vec<(BlockId, usize, ExprId, VarId)>) {
    fn name(exprs: &mut Arena, id: ExprId, names: &[(BlockId, usize, ExprId, VarId)]) -> ExprId {
        match names.binary_search_by_key(&id, |&(.., expr, _)| expr) {
            Ok(at) => exprs.var(names[at].3),
            Err(_) => exprs.map_operands(id, |exprs, operand| name(exprs, operand, names)),
        }
    }
    // An operand's id is below its user's, so this also puts inner evaluations first.
    evaluations.sort_unstable();
    let Function { blocks, exprs, .. } = function;
    for in_block in evaluations.chunk_by(|a, b| a.0 == b.0) {
        let block = &mut blocks[in_block[0].0.index()];
        let mut old = std::mem::take(&mut block.stmts).into_iter();
        let mut next_line = 0;
        for names in in_block.chunk_by(|a, b| a.1 == b.1) {
            block.stmts.extend(old.by_ref().take(names[0].1 - next_line));
            next_line = names[0].1 + 1;
            let mut stmt = old.next();
            let origin = stmt.as_ref().map_or(block.terminator_origin, |stmt| stmt.origin);
            for (at, &(.., expr, var)) in names.iter().enumerate() {
                block.stmts.push(Stmt::assign(var, name(exprs, expr, &names[..at]), origin));
            }
            match &mut stmt {
                Some(stmt) => stmt.map_exprs(|expr| name(exprs, expr, names)),
                None => block.terminator.map_exprs(|expr| name(exprs, expr, names)),
            }
            block.stmts.extend(stmt);
        }
        block.stmts.extend(old);
    }
}
