//! Live variables: those that some path reads before it writes them.

use fixedbitset::FixedBitSet;
use rustc_hash::FxHashSet;

use super::{Cfg, Direction, Problem};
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

    /// The variables that are live on entry to each block, in order. This explores the paths back from each read, so it
    /// costs only as much as its answer, where the solver takes a bit for each pair of a block and a variable.
    pub fn sparse(&self, cfg: &Cfg) -> Vec<Vec<VarId>> {
        let pairs = |lists: &[Vec<VarId>]| -> Vec<_> {
            let numbered = lists.iter().enumerate();
            numbered.flat_map(|(block, vars)| vars.iter().map(move |&var| (var, BlockId::new(block)))).collect()
        };
        let written: FxHashSet<_> = pairs(&self.written).into_iter().collect();
        let mut reads = pairs(&self.read_first);
        reads.extend(pairs(&self.read_by_phis).into_iter().filter(|read| !written.contains(read)));
        reads.sort_unstable();
        let (mut live, mut pending) = (vec![Vec::new(); self.written.len()], Vec::new());
        for (var, start) in reads {
            pending.push(start);
            while let Some(block) = pending.pop() {
                if live[block.index()].last() != Some(&var) {
                    live[block.index()].push(var);
                    pending.extend(cfg.predecessors(block).iter().filter(|&&from| !written.contains(&(var, from))));
                }
            }
        }
        live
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
