//! Live variables: those that some path reads before it writes them.

use fixedbitset::FixedBitSet;

use super::{Direction, Problem};
use crate::ir::{BlockId, ExprId, Function, VarId};

/// The liveness problem, on sets of variable indices. A phi reads its source at the end of the predecessor, and its
/// own variable is not live on entry.
#[derive(Clone, Debug)]
pub struct Liveness {
    vars: usize,
    read_first: Vec<Vec<VarId>>,
    written: Vec<Vec<VarId>>,
    read_by_phis: Vec<Vec<VarId>>,
}

impl Liveness {
    /// Gathers what each block reads and writes.
    pub fn new(function: &Function) -> Liveness {
        let (exprs, empty) = (&function.exprs, vec![Vec::new(); function.blocks.len()]);
        let mut problem = Liveness {
            vars: exprs.var_count(),
            read_first: empty.clone(),
            written: empty.clone(),
            read_by_phis: empty,
        };
        let mut written_in = vec![None; exprs.var_count()];
        for id in function.block_ids() {
            let (block, read_first, written) =
                (&function[id], &mut problem.read_first[id.index()], &mut problem.written[id.index()]);
            let mut read = |written_in: &[Option<BlockId>], expr: ExprId| {
                exprs.for_each_var(expr, &mut |var| {
                    read_first.extend((written_in[var.index()] != Some(id)).then_some(var))
                });
            };
            let mut write = |written_in: &mut [Option<BlockId>], var: VarId| {
                written_in[var.index()] = Some(id);
                written.push(var);
            };
            for phi in &block.phis {
                write(&mut written_in, phi.dst);
                for &(from, source) in &phi.sources {
                    exprs.for_each_var(source, &mut |var| problem.read_by_phis[from.index()].push(var));
                }
            }
            for stmt in &block.stmts {
                stmt.for_each_expr(|expr| read(&written_in, expr));
                stmt.for_each_def(|var| write(&mut written_in, var));
            }
            block.terminator.exprs().iter().for_each(|&expr| read(&written_in, expr));
        }
        problem
    }

    /// The variables that the successors' phis read. They are live at the block's end, beside those of the solution.
    pub fn read_by_phis(&self, block: BlockId) -> &[VarId] {
        &self.read_by_phis[block.index()]
    }
}

impl Problem for Liveness {
    type Fact = FixedBitSet;

    const DIRECTION: Direction = Direction::Backward;

    fn top(&self) -> FixedBitSet {
        FixedBitSet::with_capacity(self.vars)
    }

    fn boundary(&self) -> FixedBitSet {
        self.top()
    }

    fn meet(&self, live: &mut FixedBitSet, other: &FixedBitSet) {
        live.union_with(other);
    }

    fn transfer(&self, block: BlockId, live: &mut FixedBitSet) {
        live.extend(self.read_by_phis(block).iter().map(|var| var.index()));
        self.written[block.index()].iter().for_each(|var| live.remove(var.index()));
        live.extend(self.read_first[block.index()].iter().map(|var| var.index()));
    }
}
