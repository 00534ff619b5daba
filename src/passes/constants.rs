//! Sparse conditional constant propagation, after Wegman and Zadeck.
//!
//! Every variable is assumed constant and every edge dead until the code shows otherwise, so it finds constants that
//! go round a loop, and those that differ only on an edge that is never taken.

use super::context::Context;
use crate::analysis::Cfg;
use crate::ir::{Arena, Block, BlockId, Expr, ExprId, Function, Phi, Stmt, Terminator, VarId};

/// The lattice, of values for a variable and of targets for a terminator.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Lattice<T> {
    Unknown,
    Constant(T),
    Overdefined,
}

impl<T: Copy + Eq> Lattice<T> {
    /// Meets with a value, `None` being one that varies, and tells whether it changed.
    fn lower(&mut self, value: Option<T>) -> bool {
        let met = match (*self, value) {
            (Lattice::Unknown, Some(value)) => Lattice::Constant(value),
            (Lattice::Constant(own), Some(value)) if own == value => Lattice::Constant(own),
            _ => Lattice::Overdefined,
        };
        std::mem::replace(self, met) != met
    }

    fn constant(self) -> Option<T> {
        if let Lattice::Constant(value) = self { Some(value) } else { None }
    }
}

/// An evaluation on code that can run.
#[derive(Clone, Copy)]
enum Item {
    Define(VarId, ExprId),
    Leave(BlockId),
}

const NO_READER: u32 = u32::MAX;

struct Solver {
    values: Vec<Lattice<ExprId>>,
    exits: Vec<Lattice<BlockId>>,
    reached: Vec<bool>,
    /// For each variable that is constant so far, the head of its list in `readers`.
    first_reader: Vec<u32>,
    readers: Vec<(Item, u32)>,
    /// Items that read a variable which has stopped being constant.
    stale: Vec<Item>,
    edges: Vec<(BlockId, BlockId)>,
}

impl Solver {
    fn value(&self, exprs: &Arena, id: ExprId) -> Option<u128> {
        match exprs[id] {
            Expr::Const(pattern) => Some(pattern),
            Expr::Var(var) => exprs.as_const(self.values[var.index()].constant()?),
            Expr::Symbol(_) | Expr::Frame(_) | Expr::Undefined | Expr::Load(..) => None,
            Expr::Unary(op, a) => Some(op.eval(self.value(exprs, a)?, exprs.width(a), exprs.width(id))),
            Expr::Binary(op, a, b) => op.eval(self.value(exprs, a)?, self.value(exprs, b)?, exprs.width(a)),
            Expr::Ternary(op, a, b, c) => {
                Some(op.eval([self.value(exprs, a)?, self.value(exprs, b)?, self.value(exprs, c)?], exprs.width(id)))
            }
            Expr::Select(condition, a, b) => {
                let arms = [self.value(exprs, b)?, self.value(exprs, a)?];
                Some(arms[self.value(exprs, condition)? as usize])
            }
        }
    }

    /// The constant, which holds for as long as those of its variables do.
    fn watch(&mut self, exprs: &Arena, id: ExprId, item: Item) -> Option<u128> {
        let value = self.value(exprs, id)?;
        exprs.for_each_var(id, &mut |var| {
            let next = std::mem::replace(&mut self.first_reader[var.index()], self.readers.len() as u32);
            self.readers.push((item, next));
        });
        Some(value)
    }

    fn visit(&mut self, function: &mut Function, item: Item) {
        match item {
            Item::Define(var, _) if self.values[var.index()] == Lattice::Overdefined => {}
            Item::Define(var, expr) => {
                let exprs = &mut function.exprs;
                let value = self.watch(exprs, expr, item).map(|value| exprs.constant(value, exprs.width(expr)));
                if self.values[var.index()].lower(value) {
                    let mut next = std::mem::replace(&mut self.first_reader[var.index()], NO_READER);
                    while let Some(&(reader, after)) = self.readers.get(next as usize) {
                        self.stale.push(reader);
                        next = after;
                    }
                }
            }
            Item::Leave(block) => {
                let terminator = &function[block].terminator;
                let operand =
                    terminator.exprs().first().map_or(Some(0), |&expr| self.watch(&function.exprs, expr, item));
                let exit = &mut self.exits[block.index()];
                if exit.lower(operand.and_then(|operand| terminator.target_for(operand))) {
                    match exit.constant() {
                        Some(target) => self.edges.push((block, target)),
                        None => self.edges.extend(terminator.successors().map(|target| (block, target))),
                    }
                }
            }
        }
    }

    fn reach(&mut self, function: &mut Function, block: BlockId) {
        if std::mem::replace(&mut self.reached[block.index()], true) {
            return;
        }
        for line in 0..function[block].stmts.len() {
            if let Some((dst, value)) = function[block].stmts[line].as_assign() {
                self.visit(function, Item::Define(dst, value));
            }
        }
        self.visit(function, Item::Leave(block));
    }
}

/// Whether there is anything to start from. The first constant in reverse postorder follows from no other, so it is
/// assigned or tested as such, or comes into its phi by every forward edge.
fn has_seed(function: &Function, cfg: &Cfg) -> bool {
    let exprs = &function.exprs;
    let is_closed = |id: ExprId| !exprs.has_load(id) && !exprs.reads_any(id, |_| true);
    function.block_ids().any(|id| {
        let starts_constant = |phi: &Phi| {
            let mut forward = phi.sources.iter().filter(|&&(from, _)| !cfg.is_back_edge(from, id)).map(|it| it.1);
            forward.next().is_some_and(|first| {
                let may_equal = |other| other == first || is_closed(other) && exprs.size(first) + exprs.size(other) > 2;
                is_closed(first) && forward.all(may_equal)
            })
        };
        let Block { phis, stmts, terminator, .. } = &function[id];
        phis.iter().any(starts_constant)
            || stmts.iter().filter_map(Stmt::as_assign).any(|(_, value)| is_closed(value))
            || !matches!(terminator, Terminator::Return(_)) && terminator.exprs().iter().copied().any(is_closed)
    })
}

pub(super) fn run(function: &mut Function, context: &mut Context) -> usize {
    if !has_seed(function, &context.cfg) {
        return 0;
    }
    let (vars, blocks) = (function.exprs.var_count(), function.blocks.len());
    // Parameters and call results stay unseen, which is not a constant either.
    let mut solver = Solver {
        values: vec![Lattice::Unknown; vars],
        exits: vec![Lattice::Unknown; blocks],
        reached: vec![false; blocks],
        first_reader: vec![NO_READER; vars],
        readers: Vec::new(),
        stale: Vec::new(),
        edges: Vec::new(),
    };
    solver.reach(function, BlockId::ENTRY);
    loop {
        if let Some(item) = solver.stale.pop() {
            solver.visit(function, item);
        } else if let Some((from, to)) = solver.edges.pop() {
            for line in 0..function[to].phis.len() {
                let phi = &function[to].phis[line];
                if let Some(source) = phi.source(from) {
                    solver.visit(function, Item::Define(phi.dst, source));
                }
            }
            solver.reach(function, to);
        } else {
            break;
        }
    }
    if solver.values.iter().all(|value| value.constant().is_none()) {
        return 0;
    }
    let Function { blocks, exprs, .. } = function;
    let mut changed = 0;
    for block in blocks {
        let constant_phis =
            block.phis.iter().filter_map(|phi| Some((phi.dst, solver.values[phi.dst.index()].constant()?)));
        context.trace.phi_values.extend(constant_phis);
        let mut replace = |old: ExprId| {
            let new = match solver.value(exprs, old) {
                Some(value) => exprs.constant(value, exprs.width(old)),
                None => exprs.replace_vars(old, &mut |var| solver.values[var.index()].constant()),
            };
            changed += usize::from(new != old);
            new
        };
        block.map_phi_sources(&mut replace);
        block.map_exprs(replace);
    }
    changed
}
