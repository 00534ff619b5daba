//! Mutations of the result, each with the hints that a pass would give for it.

use minidec::analysis::Cfg;
use minidec::ir::{BinaryOp, BlockId, Expr, Form, Stmt, StmtKind, Terminator, Width};

use super::Forger;

impl Forger<'_> {
    /// Replaces a node in one expression or in all, by another value, by its operand or by another operator.
    pub(super) fn replace_node(&mut self) -> Option<()> {
        let mut roots = Vec::new();
        self.after.for_each_expr(|root| roots.push(root));
        let (place, mut nodes) = (self.below(roots.len()), Vec::new());
        self.after.exprs.walk(*roots.get(place)?, &mut |id| nodes.push(id));
        let old = self.pick(&nodes)?;
        let (expr, width) = (self.after.exprs[old], self.after.exprs.width(old));
        let new = match (self.below(4), expr) {
            (0, Expr::Binary(_, a, b)) => {
                let op = self.pick(&BinaryOp::all())?;
                self.after.exprs.binary(op, b, a)
            }
            (1, _) => self.pick(&expr.operands().collect::<Vec<_>>())?,
            _ => self.value(width),
        };
        let exprs = &self.after.exprs;
        (new != old && exprs.width(new) == width && exprs.is_well_formed(new)).then_some(())?;
        let (everywhere, mut places) = (self.one_in(3), 0..);
        self.after.map_exprs(|exprs, root| match places.next() == Some(place) || everywhere {
            true => exprs.rewrite(root, &mut |_, id| if id == old { new } else { id }),
            false => root,
        });
        self.claim(old, new);
        Some(())
    }

    /// Removes a phi or an assignment, and gives its readers one of its sources or some other value.
    pub(super) fn replace_variable(&mut self) -> Option<()> {
        let (var, own) = match self.phi().filter(|_| !self.one_in(3)) {
            Some((block, line)) => {
                let phi = self.after[block].phis.remove(line);
                (phi.dst, self.pick(&phi.sources)?.1)
            }
            None => {
                let (block, line) = self.statement(|stmt| !stmt.has_effect())?;
                self.after[block].stmts.remove(line).as_assign()?
            }
        };
        let old = self.after.exprs.var(var);
        let new = if self.one_in(2) { self.value(self.after.exprs.var_width(var)) } else { own };
        self.replace(old, new);
        if self.before.blocks.iter().flat_map(|block| &block.phis).any(|phi| phi.dst == var) {
            self.trace.phi_values.push((var, new));
        } else {
            self.claim(old, new);
        }
        Some(())
    }

    pub(super) fn delete_statement(&mut self) -> Option<()> {
        let any = self.one_in(4);
        let (block, line) = self.statement(|stmt| any || matches!(stmt.kind, StmtKind::Store { .. }))?;
        self.after[block].stmts.remove(line);
        Some(())
    }

    pub(super) fn move_statement(&mut self) -> Option<()> {
        let (block, line) = self.statement(|_| true)?;
        let stmt = self.after[block].stmts.remove(line);
        let to = if self.one_in(2) { self.block() } else { block };
        self.insert(to, stmt);
        Some(())
    }

    fn insert(&mut self, block: BlockId, stmt: Stmt) {
        let line = self.below(self.after[block].stmts.len() + 1);
        self.after[block].stmts.insert(line, stmt);
    }

    /// Evaluates an expression in one place or two, and lets that stand for it everywhere.
    pub(super) fn name_value(&mut self) -> Option<()> {
        let value = self.node(|expr, _| expr.operands().len() > 0 || expr == Expr::Undefined)?;
        let name = self.new_var(self.after.exprs.width(value));
        let mut places = Vec::new();
        for id in self.after.block_ids() {
            for (line, stmt) in self.after[id].stmts.iter().enumerate() {
                stmt.for_each_expr(|root| {
                    self.after.exprs.walk(root, &mut |node| places.extend((node == value).then_some((id, line))))
                });
            }
        }
        self.replace(value, self.after.exprs.var(name));
        if let Some((block, line)) = self.pick(&places).filter(|_| !self.one_in(4)) {
            self.after[block].stmts.insert(line, Stmt::assign(name, value, 0));
            if !self.one_in(4) {
                return Some(());
            }
            self.after.form = Form::Mutable;
        }
        let block = self.block();
        self.insert(block, Stmt::assign(name, value, 0));
        Some(())
    }

    /// Stores a value in halves, of which the second may be out of place or load again.
    pub(super) fn split_store(&mut self) -> Option<()> {
        let (block, line) = self.statement(|stmt| matches!(stmt.kind, StmtKind::Store { .. }))?;
        let StmtKind::Store { address, value } = self.after[block].stmts[line].kind else { return None };
        let half = Width::from_bits(self.after.exprs.width(value).bits() / 2)?;
        let (bytes, bits) = (u128::from(half.bytes()), u128::from(half.bits()));
        let (distance, count) =
            self.pick(&[(bytes, bits), (bytes, bits), (bytes, bits - 1), (0, bits), (bytes + 1, bits)])?;
        let (is_reversed, exprs) = (self.one_in(4), &mut self.after.exprs);
        let (next, shifted) =
            (exprs.binary_const(BinaryOp::Add, address, distance), exprs.binary_const(BinaryOp::ShrU, value, count));
        let [next, shifted] = [next, shifted].map(|root| {
            exprs.rewrite(root, &mut |exprs, id| match exprs[id] {
                Expr::Load(address, _) => exprs.load(address, exprs.width(id)),
                _ => id,
            })
        });
        let mut parts = [(address, value), (next, shifted)].map(|(address, value)| Stmt {
            kind: StmtKind::Store { address, value: exprs.resize(value, half) },
            origin: 0,
        });
        parts.rotate_left(is_reversed.into());
        self.after[block].stmts.splice(line..=line, parts);
        Some(())
    }

    fn successor(&mut self, block: BlockId) -> Option<BlockId> {
        self.pick(&self.after[block].terminator.successors().collect::<Vec<_>>())
    }

    /// Sends an edge past its target, whatever that does or tests.
    pub(super) fn thread_edge(&mut self) -> Option<()> {
        let from = self.block();
        let skipped = self.successor(from)?;
        let (target, phis) = (self.successor(skipped)?, self.after[skipped].phis.clone());
        self.after[from].terminator.map_successors(|to| if to == skipped { target } else { to });
        for phi in &mut self.after.blocks[target.index()].phis {
            let mut incoming = |var| phis.iter().find(|phi| phi.dst == var)?.source(from);
            let source = self.after.exprs.replace_vars(phi.source(skipped)?, &mut incoming);
            if let Err(at) = phi.sources.binary_search_by_key(&from, |&(block, _)| block) {
                phi.sources.insert(at, (from, source));
            }
        }
        self.repair_graph()
    }

    /// Decides a terminator, exchanges two of its targets, or gives it a new one.
    pub(super) fn retarget_edge(&mut self) -> Option<()> {
        let from = self.block();
        let (first, second, any) = (self.successor(from)?, self.successor(from)?, self.block());
        let (choice, terminator) = (self.below(3), &mut self.after[from].terminator);
        match choice {
            0 => *terminator = Terminator::Jump(first),
            1 => terminator.map_successors(|to| {
                if to == first {
                    second
                } else if to == second {
                    first
                } else {
                    to
                }
            }),
            _ => terminator.map_successors(|to| if to == first { any } else { to }),
        }
        self.repair_graph()
    }

    /// Drops the unreachable blocks, from the block map too, and gives each phi one source for each predecessor.
    fn repair_graph(&mut self) -> Option<()> {
        let cfg = Cfg::new(&self.after);
        let kept: Vec<_> = self.after.block_ids().filter(|&id| cfg.is_reachable(id)).collect();
        self.trace.block_starts =
            kept.iter().filter_map(|id| self.trace.block_starts.get(id.index()).copied()).collect();
        self.after.reorder_blocks(&kept);
        let cfg = Cfg::new(&self.after);
        for id in self.after.block_ids() {
            for phi in &mut self.after[id].phis {
                let any = phi.sources.first()?.1;
                phi.sources =
                    cfg.predecessors(id).iter().map(|&from| (from, phi.source(from).unwrap_or(any))).collect();
            }
        }
        Some(())
    }

    /// Shrinks a stack slot, or exchanges two parameters.
    pub(super) fn change_outline(&mut self) -> Option<()> {
        if self.one_in(2) {
            self.after.stack_slots.first_mut()?.size /= 2;
        } else {
            let last = self.after.params.len().checked_sub(1)?;
            self.after.params.swap(0, last);
        }
        Some(())
    }
}
