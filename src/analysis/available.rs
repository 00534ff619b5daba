//! Available expressions: those that every path has evaluated, with no operand assigned since.
//!
//! ```text
//! AVAIL(entry) = ∅
//! AVAIL(b)     = ⋂ over predecessors x of DEEXPR(x) ∪ (AVAIL(x) − EXPRKILL(x))
//! ```

use fixedbitset::FixedBitSet;
use rustc_hash::FxHashMap;

use super::{Direction, Problem};
use crate::ir::{BlockId, ExprId, Function, VarId};

/// The AVAIL problem, on sets of indices into [`Available::expressions`]. Expressions are the same when they are
/// spelled the same. One that reads memory is never available.
#[derive(Clone, Debug)]
pub struct Available {
    expressions: Vec<ExprId>,
    downward_exposed: Vec<FixedBitSet>,
    killed: Vec<FixedBitSet>,
}

impl Available {
    /// Gathers DEEXPR and EXPRKILL for each block.
    pub fn new(function: &Function) -> Available {
        let exprs = &function.exprs;
        let evaluations = |root: ExprId, visit: &mut dyn FnMut(ExprId)| {
            exprs.walk(root, &mut |id| {
                if exprs.size(id) > 1 && !exprs.has_load(id) {
                    visit(id)
                }
            });
        };
        let (mut expressions, mut indices) = (Vec::new(), FxHashMap::default());
        let mut readers = vec![Vec::new(); exprs.var_count()];
        for block in &function.blocks {
            block.for_each_expr(|root| {
                evaluations(root, &mut |id| {
                    indices.entry(id).or_insert_with(|| {
                        exprs.for_each_var(id, &mut |var| readers[var.index()].push(expressions.len()));
                        expressions.push(id);
                        expressions.len() - 1
                    });
                });
            });
        }
        // An expression has an operand in VARKILL exactly when it is in EXPRKILL so far, so one set serves for both.
        let scan_backward = |id: BlockId| {
            let block = &function[id];
            let mut exposed = FixedBitSet::with_capacity(expressions.len());
            let mut killed = exposed.clone();
            let kill = |killed: &mut FixedBitSet, var: VarId| killed.extend(readers[var.index()].iter().copied());
            let mut expose = |killed: &FixedBitSet, root: ExprId| {
                evaluations(root, &mut |id| exposed.extend(Some(indices[&id]).filter(|&index| !killed[index])));
            };
            block.terminator.exprs().iter().for_each(|&root| expose(&killed, root));
            for stmt in block.stmts.iter().rev() {
                stmt.for_each_def(|var| kill(&mut killed, var));
                stmt.for_each_expr(|root| expose(&killed, root));
            }
            block.phis.iter().for_each(|phi| kill(&mut killed, phi.dst));
            (exposed, killed)
        };
        let (downward_exposed, killed) = function.block_ids().map(scan_backward).unzip();
        Available { expressions, downward_exposed, killed }
    }

    /// Every expression that the function's statements and terminators evaluate, in order of first appearance.
    pub fn expressions(&self) -> &[ExprId] {
        &self.expressions
    }

    /// DEEXPR: the expressions that the block evaluates, and whose operands it does not assign afterwards.
    pub fn downward_exposed(&self, block: BlockId) -> &FixedBitSet {
        &self.downward_exposed[block.index()]
    }

    /// EXPRKILL: the expressions with an operand that the block assigns.
    pub fn killed(&self, block: BlockId) -> &FixedBitSet {
        &self.killed[block.index()]
    }
}

impl Problem for Available {
    type Fact = FixedBitSet;

    const DIRECTION: Direction = Direction::Forward;

    fn top(&self) -> FixedBitSet {
        let mut all = self.boundary();
        all.insert_range(..);
        all
    }

    fn boundary(&self) -> FixedBitSet {
        FixedBitSet::with_capacity(self.expressions.len())
    }

    fn meet(&self, available: &mut FixedBitSet, other: &FixedBitSet) {
        available.intersect_with(other);
    }

    fn transfer(&self, block: BlockId, available: &mut FixedBitSet) {
        available.difference_with(self.killed(block));
        available.union_with(self.downward_exposed(block));
    }
}
