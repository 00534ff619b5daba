//! The cut points of the two functions, and the variables that they have in common.

use std::cell::RefCell;

use minidec::analysis::Cfg;
use minidec::ir::{BlockId, ExprId, Function, Stmt, VarId};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::checker::gap::{Gap, require};

/// One of the two functions.
pub(super) struct Side<'a> {
    pub function: &'a Function,
    cfg: Cfg,
    /// For each block that is a cut point, the old block of its pair.
    pub cut_points: Vec<Option<BlockId>>,
    /// For each cut point, the number of its statements up to the last that is compared.
    compared: Vec<usize>,
    common: FxHashSet<VarId>,
    /// The assignments that have one value wherever they stand.
    pub pure: FxHashMap<VarId, ExprId>,
    /// For a phi, the blocks at whose start it is live.
    live: RefCell<FxHashMap<VarId, FxHashSet<BlockId>>>,
}

impl<'a> Side<'a> {
    fn new(function: &'a Function, cut_points: Vec<Option<BlockId>>) -> Side<'a> {
        let (cfg, compared) = (Cfg::new(function), vec![0; function.blocks.len()]);
        let (common, pure, live) = Default::default();
        let mut side = Side { function, cfg, cut_points, compared, common, pure, live };
        let stmts = function.blocks.iter().flat_map(|block| &block.stmts);
        side.pure = stmts.filter(|stmt| side.is_pure(stmt)).filter_map(Stmt::as_assign).collect();
        side
    }

    /// Both sides, from the old block at which each new one starts.
    pub fn pair(before: &'a Function, after: &'a Function, origins: &[BlockId]) -> Result<(Side<'a>, Side<'a>), Gap> {
        let new_cuts: Vec<_> = origins.iter().map(|&old| (old.index() < before.blocks.len()).then_some(old)).collect();
        let mut old_cuts = vec![None; before.blocks.len()];
        for &old in new_cuts.iter().flatten() {
            require(old_cuts[old.index()].replace(old).is_none(), "the block map names a block twice")?;
        }
        let pairs: Vec<_> = after.block_ids().filter_map(|id| Some((new_cuts[id.index()]?, id))).collect();
        let (mut old, mut new) = (Side::new(before, old_cuts), Side::new(after, new_cuts));
        let (mut common, mut operands) =
            (FxHashSet::from_iter(before.params.iter().map(|param| param.var)), Vec::new());
        for (old_id, new_id) in pairs {
            let (a, b, origin) = (&before[old_id], &after[new_id], after[new_id].terminator_origin);
            let is_alike = a.phis.iter().map(|phi| phi.dst).eq(b.phis.iter().map(|phi| phi.dst));
            require(is_alike, "the phis differ").map_err(|gap| gap.at(new_id, origin))?;
            common.extend(a.phis.iter().map(|phi| phi.dst));
            let [own, other] = [(&old, a), (&new, b)].map(|(side, block)| {
                Vec::from_iter(block.stmts.iter().enumerate().filter(|(_, stmt)| !side.is_pure(stmt)))
            });
            for ((old_line, stmt), (new_line, _)) in
                own.into_iter().zip(other).take_while(|(a, b)| a.1.kind == b.1.kind)
            {
                (old.compared[old_id.index()], new.compared[new_id.index()]) = (old_line + 1, new_line + 1);
                stmt.for_each_def(|var| _ = common.insert(var));
                stmt.for_each_expr(|operand| operands.push((operand, new_id, stmt.origin)));
            }
        }
        old.common = common;
        // In this order a definition comes before its uses.
        for id in old.cfg.reverse_postorder().to_vec() {
            for (dst, value) in before[id].stmts.iter().filter_map(Stmt::as_assign) {
                if new.pure.get(&dst) == Some(&value) && old.is_common(value) {
                    old.common.insert(dst);
                }
            }
        }
        if let Some(&(_, block, origin)) = operands.iter().find(|operand| !old.is_common(operand.0)) {
            return Err(Gap::new("a statement reads a variable that is not defined as it was").at(block, origin));
        }
        new.common = old.common.clone();
        Ok((old, new))
    }

    pub fn is_pure(&self, stmt: &Stmt) -> bool {
        let exprs = &self.function.exprs;
        stmt.as_assign().is_some_and(|(_, value)| !exprs.may_fault(value) && !exprs.has_undefined(value))
    }

    /// Whether an expression reads only common variables.
    pub fn is_common(&self, expr: ExprId) -> bool {
        let mut holds = true;
        self.function.exprs.for_each_var(expr, &mut |var| holds &= self.common.contains(&var));
        holds
    }

    /// The statements of a block that are not compared.
    pub fn rest_of(&self, block: BlockId) -> &'a [Stmt] {
        &self.function[block].stmts[self.compared[block.index()]..]
    }

    /// Whether a phi of the `home` block, or what is computed from it alone, may be read once a block has been entered.
    pub fn is_live(&self, (phi, home): (VarId, BlockId), block: BlockId) -> bool {
        let (function, mut live) = (self.function, self.live.borrow_mut());
        let search = || {
            let (mut names, mut pending) = (FxHashSet::from_iter([phi]), Vec::new());
            for &id in self.cfg.reverse_postorder() {
                let reads = |names: &FxHashSet<VarId>, expr: ExprId| {
                    let mut found = false;
                    function.exprs.for_each_var(expr, &mut |var| found |= names.contains(&var));
                    found
                };
                for (dst, value) in function[id].stmts.iter().filter(|it| self.is_pure(it)).filter_map(Stmt::as_assign)
                {
                    names.extend(reads(&names, value).then_some(dst));
                }
                let phis = self.cfg.successors(id).iter().flat_map(|&next| &function[next].phis);
                let mut is_read = phis.filter_map(|phi| phi.source(id)).any(|source| reads(&names, source));
                function[id].for_each_expr(|expr| is_read |= reads(&names, expr));
                pending.extend(is_read.then_some(id));
            }
            let mut found = FxHashSet::default();
            while let Some(id) = pending.pop() {
                if id != home && found.insert(id) {
                    pending.extend(self.cfg.predecessors(id));
                }
            }
            found
        };
        live.entry(phi).or_insert_with(search).contains(&block)
    }
}
