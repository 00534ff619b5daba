//! Use counts: how often each variable is read.

use std::ops::Index;

use super::Cfg;
use crate::ir::{Arena, ExprId, Function, VarId};

/// The number of uses of each variable, indexed by [`VarId`]. A variable made later has none.
#[derive(Clone, Debug, Default)]
pub struct Uses(Vec<u32>);

impl Uses {
    /// Counts every occurrence, in phis' sources too.
    pub fn new(function: &Function) -> Uses {
        let mut uses = Uses(vec![0; function.exprs.var_count()]);
        function.for_each_expr(|expr| uses.add(&function.exprs, expr, 1));
        uses
    }

    /// Takes counts that were made on the way, one for each variable.
    pub(crate) fn from_counts(counts: Vec<u32>) -> Uses {
        Uses(counts)
    }

    /// The counts that a function in SSA would have if each assigned value that passes `is_inlined` were written out at
    /// all its uses.
    pub fn after_inlining(function: &Function, cfg: &Cfg, is_inlined: impl Fn(&Arena, ExprId) -> bool) -> Uses {
        let exprs = &function.exprs;
        let mut uses = Uses(vec![0; exprs.var_count()]);
        let sources = function.blocks.iter().flat_map(|block| &block.phis).flat_map(|phi| &phi.sources);
        sources.for_each(|&(_, source)| uses.add(exprs, source, 1));
        // Backward, so that a variable's count is final when its definition is met.
        for block in cfg.reverse_postorder().iter().rev().map(|&id| &function[id]) {
            block.terminator.exprs().iter().for_each(|&expr| uses.add(exprs, expr, 1));
            for stmt in block.stmts.iter().rev() {
                let inlined = stmt.as_assign().filter(|&(_, value)| is_inlined(exprs, value));
                let times = inlined.map_or(1, |(dst, _)| uses[dst]);
                stmt.for_each_expr(|expr| uses.add(exprs, expr, times));
            }
        }
        uses
    }

    /// Records that one use of `old` now reads `new`. Both existed when the uses were counted.
    pub fn transfer(&mut self, old: VarId, new: VarId) {
        self.0[old.index()] -= 1;
        self.0[new.index()] += 1;
    }

    /// Counts an expression's variables again, this many times. They existed when the uses were counted.
    #[inline]
    pub(crate) fn add(&mut self, exprs: &Arena, expr: ExprId, times: u32) {
        exprs.for_each_var(expr, &mut |var| self.0[var.index()] = self.0[var.index()].saturating_add(times));
    }
}

impl Index<VarId> for Uses {
    type Output = u32;

    #[inline]
    fn index(&self, var: VarId) -> &u32 {
        self.0.get(var.index()).unwrap_or(&0)
    }
}
