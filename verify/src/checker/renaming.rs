//! The checker for SSA construction.
//!
//! The statements must be the old ones with other variables. Where the old code reads a name and the new code a
//! variable, the variable must hold what the name does. That is followed backward: to the statement that writes both,
//! through a phi to each of its sources, or to the function's entry.

use minidec::analysis::Cfg;
use minidec::ir::{BlockId, Expr, ExprId, Form, Function, Stmt, Terminator, VarId};
use rustc_hash::{FxHashMap, FxHashSet};

use super::gap::{Gap, Proof, require, skeleton};

struct Renaming<'a> {
    before: &'a Function,
    after: &'a Function,
    /// The variable that stands for each name's latest write in each new block.
    latest: FxHashMap<(BlockId, VarId), VarId>,
    /// The new block whose statement writes each variable.
    homes: FxHashMap<VarId, BlockId>,
    /// That on entering a new block, a name equals an expression.
    pending: Vec<(BlockId, VarId, ExprId)>,
    seen: FxHashSet<(BlockId, VarId, ExprId)>,
}

pub(super) fn check(before: &Function, after: &Function) -> Proof {
    require(after.form == Form::Ssa, "the result is not in SSA")?;
    // The reachable blocks keep their order, and may follow a new, empty entry.
    let old_cfg = Cfg::new(before);
    let mut origins: Vec<_> = before.block_ids().filter(|&id| old_cfg.is_reachable(id)).map(Some).collect();
    if after.blocks.len() > origins.len() {
        let entry = &after[BlockId::ENTRY];
        require(
            entry.stmts.is_empty() && entry.terminator == Terminator::Jump(BlockId::new(1)),
            "the new entry does something",
        )?;
        origins.insert(0, None);
    }
    require(after.blocks.len() == origins.len(), "the graph changed")?;
    let (latest, homes, pending, seen) = Default::default();
    let mut renaming = Renaming { before, after, latest, homes, pending, seen };
    for (id, old) in after.block_ids().zip(&origins).filter_map(|(id, old)| Some((id, &before[(*old)?]))) {
        let new = &after[id];
        let graph =
            skeleton(&new.terminator, |target| origins[target.index()].unwrap_or(BlockId::new(before.blocks.len())));
        require(
            graph == skeleton(&old.terminator, |target| target) && old.stmts.len() == new.stmts.len(),
            "the graph changed",
        )?;
        old.stmts
            .iter()
            .zip(&new.stmts)
            .try_for_each(|(old, new)| renaming.statement(id, old, new).map_err(|gap| gap.at(id, new.origin)))?;
        old.terminator
            .exprs()
            .iter()
            .zip(new.terminator.exprs())
            .try_for_each(|(&old, &new)| renaming.expression(id, old, new))?;
    }
    let cfg = Cfg::new(after);
    while let Some((block, name, value)) = renaming.pending.pop() {
        renaming
            .on_entry(block, name, value, &cfg, &origins)
            .map_err(|gap| gap.at(block, after[block].terminator_origin))?;
    }
    Ok(())
}

impl Renaming<'_> {
    fn statement(&mut self, block: BlockId, old: &Stmt, new: &Stmt) -> Proof {
        let [(old_shape, old_reads, names), (new_shape, new_reads, vars)] = [old, new].map(|stmt| {
            let (mut stmt, mut reads, mut writes) = (stmt.clone(), Vec::new(), Vec::new());
            stmt.for_each_expr(|expr| reads.push(expr));
            stmt.for_each_def(|var| writes.push(var));
            stmt.map_exprs(|_| ExprId::new(0));
            stmt.map_defs(|_| VarId::new(0));
            (stmt.kind, reads, writes)
        });
        require(old_shape == new_shape, "a statement changed")?;
        old_reads.into_iter().zip(new_reads).try_for_each(|(old, new)| self.expression(block, old, new))?;
        for (name, var) in names.into_iter().zip(vars) {
            require(self.after.exprs.var_width(name) == self.after.exprs.var_width(var), "a variable changed width")?;
            self.latest.insert((block, name), var);
            self.homes.insert(var, block);
        }
        Ok(())
    }

    /// The expressions are equal after the statements of the block that have been seen so far.
    fn expression(&mut self, block: BlockId, old: ExprId, new: ExprId) -> Proof {
        let exprs = &self.after.exprs;
        let unequal = || Gap::new(format!("{} does not stand for {}", exprs.display(new), exprs.display(old)));
        require(exprs.width(old) == exprs.width(new), "a width changed")?;
        let Expr::Var(name) = exprs[old] else {
            let shape = |id: ExprId| exprs[id].map(|_| ExprId::new(0));
            (shape(old) == shape(new)).then_some(()).ok_or_else(unequal)?;
            return exprs[old]
                .operands()
                .zip(exprs[new].operands())
                .try_for_each(|(old, new)| self.expression(block, old, new));
        };
        match (self.latest.get(&(block, name)), exprs[new]) {
            (Some(&latest), Expr::Var(var)) if latest == var => {}
            (None, Expr::Var(var)) if self.homes.get(&var) == Some(&block) => return Err(unequal()),
            (None, Expr::Var(_) | Expr::Undefined) => {
                self.pending.extend(Some((block, name, new)).filter(|&claim| self.seen.insert(claim)))
            }
            _ => return Err(unequal()),
        }
        Ok(())
    }

    fn on_entry(
        &mut self,
        block: BlockId,
        name: VarId,
        value: ExprId,
        cfg: &Cfg,
        origins: &[Option<BlockId>],
    ) -> Proof {
        let (before, after) = (self.before, self.after);
        let own = after.exprs.var(name);
        if block == BlockId::ENTRY {
            let is_param = before.params.iter().any(|param| param.var == name);
            require(
                if is_param { value == own } else { after.exprs[value] == Expr::Undefined },
                "a name starts with another value",
            )?;
        }
        let old_phi = origins[block.index()].and_then(|old| before[old].phis.iter().rfind(|phi| phi.dst == name));
        // A phi holds one value for all its readers, even if its source is `undefined`.
        require(old_phi.is_none() || after.exprs[value] != Expr::Undefined, "a phi is read as `undefined`")?;
        let new_phi = after[block].phis.iter().find(|phi| after.exprs.var(phi.dst) == value);
        for &from in cfg.predecessors(block) {
            let old = old_phi.and_then(|phi| phi.source(origins[from.index()]?)).unwrap_or(own);
            self.expression(from, old, new_phi.and_then(|phi| phi.source(from)).unwrap_or(value))?;
        }
        Ok(())
    }
}
