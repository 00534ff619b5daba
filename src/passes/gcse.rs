//! Global common subexpression elimination, from available expressions.
//!
//! An expression that is available where it is evaluated gets one name. Every evaluation of it that remains writes
//! that name, and the redundant ones read it. This finds what is computed on every path, though in no dominator.

use fixedbitset::FixedBitSet;
use rustc_hash::{FxHashMap, FxHashSet};

use super::context::Context;
use super::numbering::evaluations;
use crate::analysis::{Available, Strategy, solve};
use crate::ir::{Arena, Block, Expr, ExprId, Form, Function, Stmt, VarId};

/// Spells `b + a` as `a + b` where that came first.
fn respell(function: &mut Function) {
    let mut seen = FxHashSet::default();
    let Function { blocks, exprs, .. } = function;
    let mut respell = |exprs: &mut Arena, id: ExprId| match exprs[id] {
        Expr::Binary(op, a, b) if op.commutes() && seen.contains(&(op, b, a)) => exprs.binary(op, b, a),
        Expr::Binary(op, a, b) => {
            seen.insert((op, a, b));
            id
        }
        _ => id,
    };
    blocks.iter_mut().for_each(|block| block.map_exprs(|expr| exprs.rewrite(expr, &mut respell)));
}

struct Eliminator {
    indices: FxHashMap<ExprId, usize>,
    /// The expressions that read each variable.
    readers: Vec<Vec<usize>>,
    available: FixedBitSet,
    names: Vec<Option<VarId>>,
    replaced: usize,
}

impl Eliminator {
    /// An expression gets its name when it is first found redundant, so the code is right only from a second sweep.
    fn rewrite(&mut self, exprs: &mut Arena, id: ExprId, origin: u64, out: &mut Vec<Stmt>) -> ExprId {
        let index = self.indices.get(&id).copied();
        if let Some(index) = index.filter(|&index| self.available[index]) {
            self.replaced += evaluations(exprs, id);
            let (stem, width) = (exprs.stem("t"), exprs.width(id));
            let name = *self.names[index].get_or_insert_with(|| exprs.new_var(stem, width));
            return exprs.var(name);
        }
        let value = exprs.map_operands(id, |exprs, operand| self.rewrite(exprs, operand, origin, out));
        self.available.extend(index);
        let Some(name) = index.and_then(|index| self.names[index]) else { return value };
        out.push(Stmt::assign(name, value, origin));
        exprs.var(name)
    }

    fn block(&mut self, exprs: &mut Arena, mut block: Block, on_entry: &FixedBitSet) -> Block {
        self.available.clone_from(on_entry);
        block.phis.iter().for_each(|phi| self.kill(phi.dst));
        let mut out = Vec::new();
        for mut stmt in block.stmts {
            let origin = stmt.origin;
            stmt.map_exprs(|expr| self.rewrite(exprs, expr, origin, &mut out));
            stmt.for_each_def(|var| self.kill(var));
            out.push(stmt);
        }
        block.terminator.map_exprs(|expr| self.rewrite(exprs, expr, block.terminator_origin, &mut out));
        Block { stmts: out, ..block }
    }

    fn kill(&mut self, var: VarId) {
        self.readers[var.index()].iter().for_each(|&index| self.available.remove(index));
    }
}

pub(super) fn run(function: &mut Function, context: &mut Context) -> usize {
    let original = function.blocks.clone();
    respell(function);
    let problem = Available::new(function);
    let solution = solve(&problem, &context.cfg, Strategy::RoundRobin);
    let Function { blocks, exprs, .. } = function;
    let mut readers = vec![Vec::new(); exprs.var_count()];
    for (index, &expr) in problem.expressions().iter().enumerate() {
        exprs.for_each_var(expr, &mut |var| readers[var.index()].push(index));
    }
    let indices = problem.expressions().iter().copied().zip(0..).collect();
    let names = vec![None; problem.expressions().len()];
    let mut eliminator = Eliminator { indices, readers, available: FixedBitSet::new(), names, replaced: 0 };
    let order = || context.cfg.reverse_postorder().iter().map(|id| id.index());
    order().for_each(|at| _ = eliminator.block(exprs, blocks[at].clone(), &solution.on_entry[at]));
    let replaced = eliminator.replaced;
    if replaced == 0 {
        *blocks = original;
        return 0;
    }
    order()
        .for_each(|at| blocks[at] = eliminator.block(exprs, std::mem::take(&mut blocks[at]), &solution.on_entry[at]));
    function.form = Form::Mutable;
    context.redundant += replaced;
    replaced
}
