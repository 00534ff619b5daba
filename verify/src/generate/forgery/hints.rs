//! Mutations of the hints, and arguments that rest on their own conclusion.

use minidec::analysis::{Cfg, Dominators};
use minidec::ir::{BinaryOp, BlockId, Expr, ExprId, Phi, Stmt, VarId, Width};
use minidec::passes::Step;

use super::Forger;

impl Forger<'_> {
    fn add_step(&mut self, before: ExprId, after: ExprId, operands: &[(ExprId, bool)]) {
        self.trace.steps.push(Step { rule: "forged", before, after, operands: operands.into(), origin: 0 });
    }

    /// Claims a rewrite, which may rely on the ranges of its variables.
    pub(super) fn claim(&mut self, old: ExprId, new: ExprId) {
        let (exprs, mut vars) = (&self.after.exprs, Vec::new());
        exprs.for_each_var(old, &mut |var| vars.push(exprs.var(var)));
        let operands: Vec<_> = vars.into_iter().take(3).map(|var| (var, !self.one_in(4))).collect();
        self.add_step(old, new, &operands);
    }

    fn dominator(&self, block: BlockId) -> Option<BlockId> {
        Dominators::new(&Cfg::new(&self.after)).parent(block)
    }

    /// Gives a variable another value, by an assignment or a phi, in its block or above. The only evidence is the range
    /// that it has from then on.
    pub(super) fn redefine(&mut self) -> Option<()> {
        let (home, var) = match self.phi().filter(|_| self.one_in(3)) {
            Some((block, line)) => (block, self.after[block].phis.remove(line).dst),
            None => {
                let (block, line) = self.statement(|stmt| !stmt.has_effect())?;
                (block, self.after[block].stmts.remove(line).as_assign()?.0)
            }
        };
        let (value, block) =
            (self.value(self.after.exprs.var_width(var)), if self.one_in(4) { self.dominator(home)? } else { home });
        if self.one_in(3) {
            self.after[block].stmts.insert(0, Stmt::assign(var, value, 0));
        } else {
            let sources = Cfg::new(&self.after).predecessors(block).iter().map(|&from| (from, value)).collect();
            self.after[block].phis.push(Phi { dst: var, sources });
        }
        self.claim(self.after.exprs.var(var), value);
        Some(())
    }

    /// Replaces a phi `p` by some value, with the hint `p = t + error`. There `t` is `p` by another name, and the error
    /// is zero only if the replacement is right. True steps then cancel `t`.
    pub(super) fn argue_in_a_circle(&mut self) -> Option<()> {
        use BinaryOp::*;
        let (block, line) = self.phi()?;
        let Phi { dst, sources } = self.after[block].phis[line].clone();
        let width = Some(self.after.exprs.var_width(dst)).filter(|&width| !matches!(width, Width::W1 | Width::W80))?;
        let (value, zero) = (self.value(width), self.after.exprs.constant(0, width));
        let alias = self.alias(block, dst, value)?;
        self.replace(self.after.exprs.var(dst), value);
        let exprs = &mut self.after.exprs;
        let wishes = sources.iter().map(|&(_, source)| source).chain([alias]);
        let wishes: Vec<_> = wishes.map(|wish| (wish, exprs.binary(Xor, wish, value))).collect();
        let error = wishes.iter().map(|&(_, bits)| bits).reduce(|a, b| exprs.binary(Or, a, b))?;
        let hint = exprs.binary(Add, alias, error);
        let mut lemmas = vec![(Sub, hint, alias, error), (Sub, alias, alias, zero)];
        for (wish, bits) in wishes {
            lemmas.extend([
                (And, bits, error, bits),
                (And, bits, zero, zero),
                (Xor, wish, bits, value),
                (Xor, wish, zero, wish),
            ]);
        }
        for (op, left, right, result) in lemmas {
            let before = self.after.exprs.binary(op, left, right);
            self.add_step(before, result, &[]);
        }
        self.trace.phi_values.push((dst, hint));
        Some(())
    }

    /// Another name for a phi: itself, a phi with a hint of its own, a copy, or a new variable that reads the copy after
    /// that has moved above the block and taken `value`.
    fn alias(&mut self, block: BlockId, phi: VarId, value: ExprId) -> Option<ExprId> {
        let (own, width) = (self.after.exprs.var(phi), self.after.exprs.var_width(phi));
        let is_copy = |stmt: &Stmt| stmt.as_assign().is_some_and(|(_, source)| source == own);
        let copy = self.after[block].stmts.iter().position(is_copy);
        let var = match (self.below(5), copy) {
            (0, _) => phi,
            (1, _) | (_, None) => {
                let (twin, sources) = (self.new_var(width), self.after[block].phis.first()?.sources.clone());
                self.after[block]
                    .phis
                    .push(Phi { dst: twin, sources: sources.iter().map(|&(from, _)| (from, value)).collect() });
                self.trace.phi_values.push((twin, own));
                twin
            }
            (2, Some(line)) => self.after[block].stmts[line].as_assign()?.0,
            (_, Some(line)) => {
                let (above, reader) = (self.dominator(block)?, self.new_var(width));
                let (copy, _) = self.after[block].stmts.remove(line).as_assign()?;
                let stmts = [Stmt::assign(copy, value, 0), Stmt::assign(reader, self.after.exprs.var(copy), 0)];
                self.after[above].stmts.extend(stmts);
                reader
            }
        };
        Some(self.after.exprs.var(var))
    }

    /// Drops, moves or reverses a step, or changes what it gives or relies on. What it gives may be ill typed.
    pub(super) fn change_step(&mut self) -> Option<()> {
        let at = self.below(self.trace.steps.len());
        let mut step = self.trace.steps.get(at).cloned()?;
        let width = self.after.exprs.width(step.before);
        self.trace.steps.remove(at);
        match self.below(6) {
            0 => return Some(()),
            1 => (step.before, step.after) = (step.after, step.before),
            2 => step.operands.iter_mut().for_each(|(_, relies_on_range)| *relies_on_range ^= true),
            3 => step.operands.push((self.node(|_, _| true)?, true)),
            4 => step.after = self.value(width),
            _ => {
                let pattern = self.after.exprs.as_const(step.after)?.checked_add(width.mask())?.checked_add(1)?;
                step.after = self.after.exprs.intern(Expr::Const(pattern), width);
            }
        }
        let to = self.below(self.trace.steps.len() + 1);
        self.trace.steps.insert(to, step);
        Some(())
    }

    /// Adds a hint about a phi, anywhere among the others, and may drop one of those.
    pub(super) fn change_phi_hint(&mut self) -> Option<()> {
        let phis =
            [self.before, &self.after].into_iter().flat_map(|function| &function.blocks).flat_map(|block| &block.phis);
        let var = self.pick(&phis.map(|phi| phi.dst).collect::<Vec<_>>())?;
        let (value, at) = (self.value(self.after.exprs.var_width(var)), self.below(self.trace.phi_values.len() + 1));
        let end = (at + self.below(2)).min(self.trace.phi_values.len());
        self.trace.phi_values.splice(at..end, [(var, value)]);
        Some(())
    }

    /// Replaces a variable that some block reads, and claims that the two are equal there, or that it is never entered.
    pub(super) fn claim_invariant(&mut self) -> Option<()> {
        let (block, old) =
            (self.block(), self.node(|expr, width| matches!(expr, Expr::Var(_)) && width != Width::W80)?);
        let new = self.value(self.after.exprs.width(old));
        let (home, is_absurd) = (if self.one_in(3) { self.dominator(block)? } else { block }, self.one_in(4));
        let exprs = &mut self.after.exprs;
        let holds = if is_absurd { exprs.constant(0, Width::W1) } else { exprs.binary(BinaryOp::Eq, old, new) };
        self.after.blocks[block.index()]
            .map_exprs(|root| exprs.rewrite(root, &mut |_, id| if id == old { new } else { id }));
        self.trace.invariants.push((home, holds));
        Some(())
    }

    /// Lets a new block start at another old one, or at none.
    pub(super) fn change_block_map(&mut self) -> Option<()> {
        let (at, start) = (self.below(self.trace.block_starts.len()), self.below(self.before.blocks.len() + 1));
        *self.trace.block_starts.get_mut(at)? = BlockId::new(start);
        Some(())
    }
}
