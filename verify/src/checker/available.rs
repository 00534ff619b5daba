//! The checker for passes that give expressions names, in or outside SSA.
//!
//! Each new variable stands for one expression without loads. With those written out, the statements must be the old
//! ones, up to the order of operands that commute. A new variable is assigned only where its expression was evaluated
//! anyway. From each of its readers, every path backward must reach an assignment to it before any to its operands.

use minidec::analysis::Cfg;
use minidec::ir::{Arena, BlockId, Expr, ExprId, Function, Stmt, VarId};
use rustc_hash::{FxHashMap, FxHashSet};

use super::gap::{Gap, Proof, require, skeleton};

struct Names<'a> {
    function: &'a Function,
    cfg: Cfg,
    exprs: Arena,
    first_new: usize,
    meanings: FxHashMap<VarId, ExprId>,
    /// The names that have been followed back from the end of each block.
    followed: FxHashSet<(VarId, BlockId)>,
}

pub(super) fn check(before: &Function, after: &Function) -> Proof {
    require(before.blocks.len() == after.blocks.len(), "the graph changed")?;
    let (cfg, exprs, first_new) = (Cfg::new(after), after.exprs.clone(), before.exprs.var_count());
    let mut names = Names {
        function: after,
        cfg,
        exprs,
        first_new,
        meanings: FxHashMap::default(),
        followed: FxHashSet::default(),
    };
    for id in names.cfg.reverse_postorder().to_vec() {
        let (old, new) = (&before[id], &after[id]);
        require(old.phis == new.phis, "a phi changed")?;
        let (mut old_stmts, mut named) = (old.stmts.iter(), Vec::new());
        for (line, stmt) in new.stmts.iter().enumerate() {
            let mut check_stmt = || match stmt.as_assign().filter(|(dst, _)| dst.index() >= first_new) {
                Some((name, value)) => {
                    let meaning = names.read(value, id, line)?;
                    named.push(meaning);
                    let is_constant = *names.meanings.entry(name).or_insert(meaning) == meaning;
                    require(is_constant && !names.exprs.has_load(meaning), "a new variable has two meanings, or loads")
                }
                None => {
                    let old = old_stmts.next().ok_or_else(|| Gap::new("a statement is new"))?;
                    let ([old_shape, new_shape], [old, new]) = ([old, stmt].map(shape), [old, stmt].map(operands));
                    require(old_shape == new_shape, "a statement changed")?;
                    names.compare(&old, &new, std::mem::take(&mut named), id, line)
                }
            };
            check_stmt().map_err(|gap| gap.at(id, stmt.origin))?;
        }
        let [old_end, new_end] = [old, new].map(|block| skeleton(&block.terminator, |target| target));
        require(old_stmts.next().is_none() && old_end == new_end, "a statement is gone, or a terminator changed")?;
        names
            .compare(old.terminator.exprs(), new.terminator.exprs(), named, id, new.stmts.len())
            .map_err(|gap| gap.at(id, new.terminator_origin))?;
    }
    Ok(())
}

fn shape(stmt: &Stmt) -> minidec::ir::StmtKind {
    let mut stmt = stmt.clone();
    stmt.map_exprs(|_| ExprId::new(0));
    stmt.kind
}

fn operands(stmt: &Stmt) -> Vec<ExprId> {
    let mut operands = Vec::new();
    stmt.for_each_expr(|operand| operands.push(operand));
    operands
}

impl Names<'_> {
    /// The expression with the names written out, and commuting operands in one order.
    fn spell(&mut self, root: ExprId) -> ExprId {
        self.exprs.rewrite(root, &mut |exprs, id| match exprs[id] {
            Expr::Var(var) => self.meanings.get(&var).copied().unwrap_or(id),
            Expr::Binary(op, a, b) if op.commutes() => exprs.binary(op, a.min(b), a.max(b)),
            _ => id,
        })
    }

    /// The new operands mean the old ones, which evaluate all that was `named` just before.
    fn compare(
        &mut self,
        old: &[ExprId],
        new: &[ExprId],
        mut named: Vec<ExprId>,
        block: BlockId,
        line: usize,
    ) -> Proof {
        for (&old, &new) in old.iter().zip(new) {
            let old = self.spell(old);
            require(self.read(new, block, line)? == old, "an operand means something else")?;
            self.exprs.walk(old, &mut |evaluated| named.retain(|&meaning| meaning != evaluated));
        }
        require(named.is_empty(), "an evaluation is new")
    }

    /// Spells an expression, and checks that each name in it holds its meaning at this line.
    fn read(&mut self, root: ExprId, block: BlockId, line: usize) -> Result<ExprId, Gap> {
        let mut read = Vec::new();
        self.exprs.for_each_var(root, &mut |var| read.extend((var.index() >= self.first_new).then_some(var)));
        read.into_iter().try_for_each(|name| self.require_fresh(name, block, line)).map(|()| self.spell(root))
    }

    fn require_fresh(&mut self, name: VarId, block: BlockId, line: usize) -> Proof {
        let stale =
            || Gap::new(format!("`{}` does not hold its expression on every path", self.function.exprs.var_name(name)));
        let mut operands = FxHashSet::default();
        self.exprs.for_each_var(*self.meanings.get(&name).ok_or_else(stale)?, &mut |var| _ = operands.insert(var));
        let mut pending = vec![(block, line)];
        'paths: while let Some((id, line)) = pending.pop() {
            let block = &self.function[id];
            for stmt in block.stmts[..line].iter().rev() {
                let (mut assigned, mut killed) = (false, false);
                stmt.for_each_def(|var| {
                    (assigned, killed) = (assigned || var == name, killed || operands.contains(&var))
                });
                if killed {
                    return Err(stale());
                } else if assigned {
                    continue 'paths;
                }
            }
            if id == BlockId::ENTRY || block.phis.iter().any(|phi| operands.contains(&phi.dst)) {
                return Err(stale());
            }
            let unvisited = self
                .cfg
                .predecessors(id)
                .iter()
                .filter(|&&from| self.cfg.is_reachable(from) && self.followed.insert((name, from)));
            pending.extend(unvisited.map(|&from| (from, self.function[from].stmts.len())));
        }
        Ok(())
    }
}
