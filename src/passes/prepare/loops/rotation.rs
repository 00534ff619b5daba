//! Undoes loop rotation: a guard, and the same test at the end of the loop, become one test at its head.
//!
//! The compiler has simplified the guard with the first values of the loop's variables, or dropped it if it was true. So
//! the loop's test is instantiated with those values, and takes the guard's place if the range analysis shows that they
//! agree. The two are then alike, and tail merging does the rest.

use super::{Homes, Rotated, Test, VISITS_PER_BLOCK, absorbing_predecessor, blocks_after};
use crate::analysis::{Cfg, Dominators, Ranges};
use crate::ir::{Arena, BlockId, Expr, ExprId, Function, Terminator};
use crate::passes::READABLE_SIZE;
use crate::passes::context::Context;
use crate::passes::edges::{self, Sources};
use crate::passes::prepare::tails::{Extent, Merger, negation};

/// How many definitions may lie between a test and the loop's variables.
const MAX_DEFINITIONS: u32 = 3;

struct Unrotator<'a> {
    cfg: &'a Cfg,
    dominators: &'a Dominators,
    homes: Homes,
    ranges: Ranges,
    merger: Merger<'a>,
    fuel: usize,
}

pub(in crate::passes) fn run(function: &mut Function, context: &mut Context) -> usize {
    let cfg = &context.cfg;
    let Some((dominators, loops)) = Rotated::find(function, cfg, &context.dominators) else { return 0 };
    let (ranges, merger) = (Ranges::on(function, cfg), Merger::new(function, cfg, &context.uses));
    let fuel = VISITS_PER_BLOCK * function.blocks.len();
    let mut unrotator = Unrotator { cfg, dominators, homes: Homes::new(function), ranges, merger, fuel };
    let plans: Vec<_> = loops.iter().filter_map(|looped| Some((looped, unrotator.plan(function, looped)?))).collect();
    let mut is_used = vec![false; function.blocks.len()];
    for (looped, plan) in plans {
        let Rotated { header, entry, back, latch, guard } = *looped;
        let own = [header, entry, back, latch.block].into_iter().chain(guard.map(|guard| guard.block));
        // An exit that both tests share only gets other edges, so it may be that of many loops.
        let exits = guard.filter(|guard| guard.exit != latch.exit).map(|guard| [guard.exit, latch.exit]);
        let changed = own.chain(exits.into_iter().flatten());
        if changed.clone().chain([latch.exit]).all(|block| !is_used[block.index()] && unrotator.merger.is_intact(block))
        {
            unrotator.apply(function, looped, plan);
            changed.for_each(|block| is_used[block.index()] = true);
        }
    }
    unrotator.merger.finish(function, &mut context.trace)
}

/// A value before the first pass of a loop, and the same after a pass, in terms of what the phis take on those edges.
type Instances = [ExprId; 2];

enum Plan {
    /// The guard is the loop's test, as it stands or as these instances of the condition for going in.
    Guarded(Test, Option<Instances>),
    /// The first test is true. The exit's phis would have these values.
    Unguarded(Instances, Sources),
}

impl Unrotator<'_> {
    fn plan(&mut self, function: &mut Function, looped: &Rotated) -> Option<Plan> {
        let Rotated { header, entry, back, latch, guard } = *looped;
        let pairs: Vec<_> =
            edges::sources(function, entry, header).into_iter().zip(edges::sources(function, back, header)).collect();
        let exprs = &mut function.exprs;
        let entering =
            |exprs: &mut Arena, test: Test| if test.enters { test.condition } else { negation(exprs, test.condition) };
        let condition = entering(exprs, latch);
        let Some(test) = self.instances(exprs, header, &pairs, condition, MAX_DEFINITIONS).filter(|it| it[0] != it[1])
        else {
            let own = entering(exprs, guard?);
            return looks_alike(exprs, own, condition).then_some(Plan::Guarded(guard?, None));
        };
        if let Some(guard) = guard {
            self.ranges.assume_path(function, self.cfg, self.dominators, guard.block);
            let agrees = [true, false].into_iter().all(|outcome| {
                let mark = self.ranges.mark();
                self.ranges.assume(&function.exprs, guard.condition, outcome);
                let decided = self.ranges.decide(&function.exprs, test[0]);
                self.ranges.forget(mark);
                decided == Some(outcome == guard.enters)
            });
            self.ranges.forget(0);
            if agrees && !function.exprs.may_fault(guard.condition) {
                return Some(Plan::Guarded(guard, Some(test)));
            }
        }
        // Only a loop that counts between constants is taken for a `for` whose guard is gone.
        crate::ir::evaluate(&function.exprs, test[0], &mut |_| None).filter(|&holds| holds != 0)?;
        let mut is_named_later = false;
        let after = blocks_after(self.cfg, self.dominators, looped, &mut self.fuel)?;
        for &block in &after {
            let mut check = |expr| {
                function.exprs.for_each_var(expr, &mut |var| {
                    let home = self.homes.of(var);
                    is_named_later |= home.is_some_and(|home| {
                        self.dominators.dominates(header, home) && self.dominators.dominates(home, latch.block)
                    });
                })
            };
            function[block].for_each_expr(&mut check);
            let sources = |&next: &BlockId| edges::sources(function, block, next);
            self.cfg.successors(block).iter().flat_map(sources).for_each(check);
        }
        let at_exit = edges::sources(function, latch.block, latch.exit).into_iter();
        let at_exit = at_exit.map(|value| Some(self.instances(&mut function.exprs, header, &pairs, value, 0)?[0]));
        let sources = at_exit.collect::<Option<_>>().filter(|_| !is_named_later && !after.contains(&latch.block))?;
        Some(Plan::Unguarded(test, sources))
    }

    /// Writes a value at the end of a loop in terms of the next values of its phis, and then of their first ones.
    fn instances(
        &self,
        exprs: &mut Arena,
        header: BlockId,
        pairs: &[(ExprId, ExprId)],
        id: ExprId,
        definitions: u32,
    ) -> Option<Instances> {
        let is_next = |next: ExprId| next == id || self.ranges.look_through(exprs, next) == id;
        if exprs.may_fault(id) || exprs.has_undefined(id) {
            return None;
        }
        let is_invariant = |id: ExprId| {
            let mut holds = true;
            exprs.for_each_var(id, &mut |var| {
                holds &= self.homes.of(var).is_none_or(|home| !self.dominators.dominates(header, home));
            });
            holds
        };
        match exprs[id] {
            _ if is_invariant(id) => Some([id; 2]),
            _ if let Some(&(first, next)) = pairs.iter().find(|pair| is_next(pair.1)) => {
                (!exprs.has_undefined(first)).then_some([first, next])
            }
            Expr::Var(var) => {
                self.instances(exprs, header, pairs, self.ranges.definition(var)?, definitions.checked_sub(1)?)
            }
            expr => {
                let operands =
                    expr.operands().map(|operand| self.instances(exprs, header, pairs, operand, definitions));
                let operands: Vec<_> = operands.collect::<Option<_>>()?;
                let both = [0, 1].map(|side| {
                    let mut operands = operands.iter();
                    exprs.intern(expr.map(|old| operands.next().map_or(old, |it| it[side])), exprs.width(id))
                });
                both.iter().all(|&it| exprs.size(it) <= READABLE_SIZE).then_some(both)
            }
        }
    }

    fn apply(&mut self, function: &mut Function, looped: &Rotated, plan: Plan) {
        let Rotated { header, entry, back, latch, .. } = *looped;
        let (guard, test, exit) = match plan {
            Plan::Guarded(guard, test) => {
                let beyond = |exit: BlockId| match (function[exit].terminator.clone(), self.absorbs(function, exit)) {
                    (Terminator::Jump(next), true) if self.merger.is_intact(next) && next != header => next,
                    _ => exit,
                };
                let ways = [guard.exit, beyond(guard.exit)];
                let Some(exit) = [latch.exit, beyond(latch.exit)].into_iter().find(|exit| ways.contains(exit)) else {
                    // The compiler has copied what follows, and the next round finds it merged.
                    let join = function[latch.exit].terminator.successors().next();
                    let join = join.filter(|_| matches!(function[latch.exit].terminator, Terminator::Jump(_)));
                    self.merger.merge(function, &[guard.exit, latch.exit], join, Extent::Whole);
                    return;
                };
                self.skip(function, guard.block, entry);
                [guard, latch]
                    .iter()
                    .filter(|it| it.exit != exit)
                    .for_each(|it| self.skip(function, it.block, it.exit));
                (guard.block, test, exit)
            }
            Plan::Unguarded(test, at_exit) => {
                let first = edges::sources(function, entry, header);
                let guard = edges::add_forwarder(function, header, &first, function[latch.block].terminator_origin);
                edges::redirect(function, (entry, header), guard, &[]);
                edges::set_sources(function, guard, latch.exit, &at_exit);
                self.merger.admit(guard);
                at_exit.iter().for_each(|&value| self.merger.add_uses(&function.exprs, value));
                (guard, Some(test), latch.exit)
            }
        };
        self.skip(function, latch.block, back);
        for (block, condition) in [guard, latch.block].into_iter().zip(test.into_iter().flatten()) {
            self.merger.add_uses(&function.exprs, condition);
            function[block].terminator = Terminator::Branch { condition, then: header, otherwise: exit };
        }
        self.merger.merge(function, &[guard, latch.block], None, Extent::Test);
    }

    fn absorbs(&self, function: &Function, block: BlockId) -> bool {
        absorbing_predecessor(function, self.cfg, block).is_some()
    }

    /// Moves the assignments of a block up into the branch before it, and sends that past it.
    fn skip(&mut self, function: &mut Function, branch: BlockId, skipped: BlockId) {
        let (Terminator::Jump(next), true) = (&function[skipped].terminator, branch != skipped) else { return };
        let (next, stmts) = (*next, std::mem::take(&mut function[skipped].stmts));
        function[branch].stmts.extend(stmts);
        let values = edges::sources(function, skipped, next);
        edges::redirect(function, (branch, skipped), next, &values);
        edges::drop_sources(function, skipped, next);
        function[skipped].terminator = Terminator::Unreachable;
        self.merger.touch(&[skipped]);
    }
}

/// Whether two tests make the same comparison, with the same value or a load from the same place.
fn looks_alike(exprs: &Arena, a: ExprId, b: ExprId) -> bool {
    let place = |id: ExprId| if let Expr::Load(address, _) = exprs[id] { (address, true) } else { (id, false) };
    matches!((exprs[a], exprs[b]), (Expr::Binary(op, w, x), Expr::Binary(other, y, z))
        if op == other && [w, x].map(place).iter().any(|operand| [y, z].map(place).contains(operand)))
}
