//! The checker for passes that keep the graph and the statements, and rewrite an expression into one that is equal only
//! where it stands: because of the branches above it, or of an invariant of a loop around it.
//!
//! The two functions run side by side. The new one may have more phis and more assignments that cannot fault, and a phi
//! may become an assignment at the head of its block. By induction over the run, every variable of both has the same
//! value so far, and each hinted invariant holds. So the [`Premises`] of the new function hold at the current point,
//! and from them z3 shows the next step:
//!
//! - an expression that has changed has its old value, and loads only what it did;
//! - a load from the frame that is gone has the bytes of the last store to them, on the only way there;
//! - on each edge, an assignment that replaces a phi gives that phi's source;
//! - on each edge, the invariants of the target hold of the values that its phis take.

use minidec::analysis::Facts;
use minidec::ir::{BinaryOp, BlockId, Expr, ExprId, Form, Function, Stmt, StmtKind, VarId, Width};
use minidec::passes::{Fold, Trace};
use rustc_hash::FxHashMap;

use super::faults::divisions_in;
use super::gap::{Gap, Proof, require, skeleton};
use super::premises::{Copies, Premises};
use crate::prover::{Claim, Verdict, prove};

struct Prover<'a> {
    before: &'a Function,
    after: &'a Function,
    premises: Premises<'a>,
    /// The block that defines each variable of the new function but its parameters.
    homes: FxHashMap<VarId, BlockId>,
    folds: &'a [Fold],
}

pub(super) fn check(before: &Function, after: &Function, trace: &Trace) -> Proof {
    require(before.form == Form::Ssa && after.form == Form::Ssa, "this checker needs SSA")?;
    let graph = |block: &minidec::ir::Block| skeleton(&block.terminator, |target| target);
    require(before.blocks.iter().map(graph).eq(after.blocks.iter().map(graph)), "the graph changed")?;
    let mut prover = Prover { before, after, premises: Premises::new(after), homes: homes(after), folds: &trace.folds };
    require(prover.premises.cfg.reverse_postorder().len() == after.blocks.len(), "a block is unreachable")?;
    let hinted = trace.folds.iter().flat_map(|fold| [fold.matched, fold.result, fold.dividend]);
    require(
        hinted.chain(trace.invariants.iter().map(|it| it.1)).all(|id| after.exprs.is_well_formed(id)),
        "a hint is malformed",
    )?;
    for &(block, holds) in &trace.invariants {
        let is_sound = block != BlockId::ENTRY
            && block.index() < after.blocks.len()
            && after.exprs.width(holds) == Width::W1
            && prover.is_known_on_entry(holds, block);
        require(is_sound, "an invariant is out of scope")?;
        prover.premises.invariants.entry(block).or_default().push(holds);
    }
    let old_homes = homes(before);
    after.block_ids().try_for_each(|id| prover.check_block(id, &old_homes))
}

fn homes(function: &Function) -> FxHashMap<VarId, BlockId> {
    let mut homes = FxHashMap::default();
    for id in function.block_ids() {
        homes.extend(function[id].phis.iter().map(|phi| (phi.dst, id)));
        function[id].stmts.iter().for_each(|stmt| stmt.for_each_def(|var| _ = homes.insert(var, id)));
    }
    homes
}

/// The statement without its operands, and those.
fn take_apart(stmt: &Stmt) -> (StmtKind, Vec<ExprId>) {
    let (mut stmt, mut operands) = (stmt.clone(), Vec::new());
    stmt.map_exprs(|operand| {
        operands.push(operand);
        ExprId::new(0)
    });
    (stmt.kind, operands)
}

impl Prover<'_> {
    /// Whether a value depends only on a block's phis and on what is defined above it.
    fn is_known_on_entry(&self, value: ExprId, block: BlockId) -> bool {
        let (after, exprs) = (self.after, &self.after.exprs);
        let mut holds = !exprs.may_fault(value) && !exprs.has_undefined(value);
        exprs.for_each_var(value, &mut |var| {
            holds &= match self.homes.get(&var) {
                Some(&home) if home == block => after[block].phis.iter().any(|phi| phi.dst == var),
                Some(&home) => self.premises.dominators.dominates(home, block),
                None => after.params.iter().any(|param| param.var == var),
            }
        });
        holds
    }

    fn check_block(&self, id: BlockId, old_homes: &FxHashMap<VarId, BlockId>) -> Proof {
        let (old, new, exprs) = (&self.before[id], &self.after[id], &self.after.exprs);
        let at = |origin: u64| move |gap: Gap| gap.at(id, origin);
        let (mut old_stmts, mut replaced) = (old.stmts.iter(), Vec::new());
        for (line, stmt) in new.stmts.iter().enumerate() {
            match stmt.as_assign() {
                Some((dst, value)) if let Some(phi) = old.phis.iter().find(|phi| phi.dst == dst) => {
                    require(line == replaced.len() && self.is_known_on_entry(value, id), "a phi is computed too late")?;
                    replaced.push((phi, value));
                }
                Some((dst, value)) if !old_homes.contains_key(&dst) => {
                    require(!exprs.may_fault(value), "a new assignment may fault")?
                }
                _ => {
                    let (kind, operands) = take_apart(stmt);
                    let own = old_stmts.next().map(take_apart).filter(|own| own.0 == kind);
                    let (_, own) = own.ok_or_else(|| Gap::new("the statements differ")).map_err(at(stmt.origin))?;
                    own.into_iter()
                        .zip(operands)
                        .try_for_each(|(a, b)| self.equate(a, b, (id, line), None))
                        .map_err(at(stmt.origin))?;
                }
            }
        }
        require(old_stmts.next().is_none(), "a statement is gone")?;
        let mut operands = old.terminator.exprs().iter().zip(new.terminator.exprs());
        operands
            .try_for_each(|(&a, &b)| self.equate(a, b, (id, new.stmts.len()), None))
            .map_err(at(new.terminator_origin))?;
        let mut kept = Vec::new();
        for phi in new.phis.iter().filter(|phi| old_homes.contains_key(&phi.dst)) {
            let own = old.phis.iter().find(|own| own.dst == phi.dst);
            kept.push((own.ok_or_else(|| Gap::new("a variable has become a phi"))?, phi));
        }
        require(kept.len() + replaced.len() == old.phis.len(), "a phi is gone")?;
        let invariants = self.premises.invariants.get(&id).map_or(&[][..], Vec::as_slice);
        for &from in self.premises.cfg.predecessors(id) {
            let at = |gap: Gap| gap.at(from, self.after[from].terminator_origin);
            for (own, phi) in &kept {
                let sources = own.source(from).zip(phi.source(from)).ok_or_else(|| Gap::new("a phi lacks a source"))?;
                self.equate(sources.0, sources.1, (from, self.after[from].stmts.len()), Some(id)).map_err(at)?;
            }
            let sources = replaced.iter().map(|&(phi, value)| (value, phi.source(from)));
            for (value, source) in sources.chain(invariants.iter().map(|&holds| (holds, None))) {
                self.check_edge((from, id), value, source).map_err(at)?;
            }
        }
        Ok(())
    }

    /// Proves that a value of a block's phis is true on an edge, or else equal to a `source`.
    fn check_edge(&self, (from, to): (BlockId, BlockId), value: ExprId, source: Option<ExprId>) -> Proof {
        let (exprs, mut claim, mut copies) = (&self.after.exprs, Claim::default(), Copies::default());
        let mut incoming = Copies::default();
        exprs.walk(value, &mut |leaf| {
            if exprs.size(leaf) == 1 && !incoming.contains_key(&leaf) {
                let phi = self.after[to].phis.iter().find(|phi| exprs.var(phi.dst) == leaf);
                incoming
                    .insert(leaf, claim.copy(exprs, phi.and_then(|phi| phi.source(from)).unwrap_or(leaf), &mut copies));
            }
        });
        let value = claim.copy(exprs, value, &mut incoming);
        let wanted = match source {
            Some(source) => claim.copy(exprs, source, &mut copies),
            None => claim.exprs.constant(1, Width::W1),
        };
        claim.equations.push((wanted, value));
        self.premises.assume(&mut claim, &mut copies, from, Some(to));
        Gap::unless_proved(&claim, "an invariant is not proved to hold on this edge")
    }

    /// Proves that an expression keeps its value at a line of a block, or on an edge out of it.
    fn equate(&self, old: ExprId, new: ExprId, (block, line): (BlockId, usize), next: Option<BlockId>) -> Proof {
        let exprs = &self.after.exprs;
        let shape = |id: ExprId| (exprs[id].map(|_| ExprId::new(0)), exprs.width(id));
        let by_parts = || {
            let mut parts = exprs[old].operands().zip(exprs[new].operands());
            shape(old) == shape(new) && parts.all(|(a, b)| self.equate(a, b, (block, line), next).is_ok())
        };
        let is_folded = |fold: &Fold| {
            fold.result == new
                && self.is_written_out(old, fold.matched)
                && prove_fold(&self.premises, self.after, fold, block).is_proved()
        };
        if old == new || self.folds.iter().any(is_folded) && !exprs.may_fault(new) || by_parts() {
            return Ok(());
        }
        let mut divisions = Vec::new();
        divisions_in(exprs, new, &[], &mut divisions);
        let is_safe = exprs.width(old) == exprs.width(new) && divisions.is_empty() && !exprs.has_load(new);
        let reason = format!("{} is not proved to equal {}", exprs.display(new), exprs.display(old));
        require(is_safe, &reason)?;
        let (mut claim, mut copies) = (Claim::default(), Copies::default());
        if let Some((value, skipped)) = self.last_store(old, block, line) {
            let stored = claim.copy(exprs, value, &mut copies);
            let shifted = claim.exprs.binary_const(BinaryOp::ShrU, stored, 8 * skipped);
            copies.insert(old, claim.exprs.resize(shifted, exprs.width(old)));
        }
        let sides = [old, new].map(|side| claim.copy(exprs, side, &mut copies));
        claim.equations.push(sides.into());
        self.premises.assume(&mut claim, &mut copies, block, next);
        Gap::unless_proved(&claim, &reason)
    }

    /// The value of the store that holds all the bytes of a load from the frame, and how many of its bytes come first.
    fn last_store(&self, load: ExprId, block: BlockId, line: usize) -> Option<(ExprId, u128)> {
        let (after, exprs) = (self.after, &self.after.exprs);
        let place = |address: ExprId, width: Width| {
            let (base, offset) = exprs.split_offset(address);
            matches!(exprs[base], Expr::Frame(_)).then(|| (base, offset..offset + i128::from(width.bytes())))
        };
        let Expr::Load(address, _) = exprs[load] else { return None };
        let (base, read) = place(address, exprs.width(load)).filter(|_| exprs.width(load) != Width::W80)?;
        let only_way = |&block: &BlockId| match *self.premises.cfg.predecessors(block) {
            [only] if block != BlockId::ENTRY => Some(only),
            _ => None,
        };
        let above = std::iter::successors(only_way(&block), only_way).flat_map(|id| after[id].stmts.iter().rev());
        for stmt in after[block].stmts[..line].iter().rev().chain(above).filter(|stmt| stmt.as_assign().is_none()) {
            let StmtKind::Store { address, value } = stmt.kind else { return None };
            let (own, written) = place(address, exprs.width(value))?;
            if written.start < read.end && read.start < written.end {
                let is_plain =
                    !exprs.may_fault(value) && !exprs.has_undefined(value) && exprs.width(value) != Width::W80;
                let holds = own == base && written.start <= read.start && read.end <= written.end;
                return (is_plain && holds).then(|| (value, (read.start - written.start) as u128));
            }
        }
        None
    }

    /// Whether an expression is another with some variables replaced by their definitions.
    fn is_written_out(&self, id: ExprId, long: ExprId) -> bool {
        let exprs = &self.after.exprs;
        let shape = |id: ExprId| (exprs[id].map(|_| ExprId::new(0)), exprs.width(id));
        match exprs[id] {
            _ if exprs.has_undefined(id) => false,
            _ if id == long => true,
            Expr::Var(var) => self.premises.definition(var).is_some_and(|value| self.is_written_out(value, long)),
            expr => {
                shape(id) == shape(long)
                    && expr.operands().zip(exprs[long].operands()).all(|(a, b)| self.is_written_out(a, b))
            }
        }
    }
}

/// Proves a division in a block, from a range of the dividend that is proved there.
fn prove_fold(premises: &Premises, function: &Function, fold: &Fold, block: BlockId) -> Verdict {
    let (exprs, mut claim, mut copies) = (&function.exprs, Claim::default(), Copies::default());
    let known = fold.division.known.unwrap_or(Facts::any(exprs.width(fold.dividend)));
    let dividend = claim.copy(exprs, fold.dividend, &mut copies);
    claim.bounds.push((dividend, known));
    premises.assume(&mut claim, &mut copies, block, None);
    if known.width != exprs.width(fold.dividend)
        || exprs.width(fold.matched) != exprs.width(fold.result)
        || !prove(&claim).is_proved()
    {
        return Verdict::Undecided(format!("the range of {} is not proved", exprs.display(fold.dividend)));
    }
    prove(&Claim::equation(exprs, fold.matched, fold.result, &[(fold.dividend, Some(known))]))
}
