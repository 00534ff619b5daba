//! What the branches on the way to a block say of the values there, as a layer over [`Ranges`].
//!
//! A walk down the dominator tree assumes the condition of each edge that it enters, and forgets it on leaving. In SSA
//! that is sound: a path that defined a value again would have to take the same edge again to get here.

use super::assumptions::Relation;
use super::{Cfg, Dominators, Facts, Ranges};
use crate::ir::{Arena, BinaryOp, BlockId, Expr, ExprId, Function, Terminator, UnaryOp, Width};

/// How many nodes one question or one assumption may visit.
const FUEL: u32 = 48;
/// How many dominators [`Ranges::assume_path`] looks at.
const MAX_DOMINATORS: usize = 24;

/// The relation that a comparison asks about, and whether it is true if that holds.
fn relation(exprs: &Arena, op: BinaryOp, a: ExprId, b: ExprId) -> Option<(Relation, bool)> {
    use BinaryOp::*;
    Some(match (op, exprs[a], exprs[b]) {
        (Eq | Ne, ..) => ((Eq, a.min(b), a.max(b)), op == Eq),
        (LtS | LeS, Expr::Unary(UnaryOp::Sext, x), Expr::Unary(UnaryOp::Sext, y))
            if exprs.width(x) == exprs.width(y) =>
        {
            return relation(exprs, op, x, y);
        }
        (FloatEq | FloatUnordered, ..) => ((op, a.min(b), a.max(b)), true),
        (LtS | LtU | FloatLt | FloatLe, ..) => ((op, a, b), true),
        (LeS, ..) => ((LtS, b, a), false),
        (LeU, ..) => ((LtU, b, a), false),
        _ => return None,
    })
}

/// Whether there is nothing to learn of a value: it is a constant, or a load, which occurs nowhere else.
fn is_sealed(exprs: &Arena, id: ExprId) -> bool {
    matches!(exprs[id], Expr::Const(_) | Expr::Load(..))
}

/// The block from which every path first comes to this one, if there is just one.
pub fn only_entry(cfg: &Cfg, dominators: &Dominators, block: BlockId) -> Option<BlockId> {
    let mut entries = cfg.predecessors(block).iter().filter(|&&from| !dominators.dominates(block, from));
    entries.next().filter(|_| entries.next().is_none()).copied()
}

impl Ranges {
    /// The state to which [`Ranges::forget`] goes back.
    pub fn mark(&self) -> usize {
        self.assumptions.count()
    }

    /// Drops what has been assumed since a mark.
    pub fn forget(&mut self, mark: usize) {
        self.assumptions.truncate(mark);
    }

    /// Makes [`Ranges::of`] speak only of the runs in which a truth value has this outcome.
    pub fn assume(&mut self, exprs: &Arena, condition: ExprId, outcome: bool) {
        self.refine(exprs, condition, Facts::exactly(outcome.into(), Width::W1), &mut { FUEL });
    }

    /// Assumes that control has gone from one block to another.
    pub fn assume_edge(&mut self, function: &Function, from: BlockId, to: BlockId) {
        match &function[from].terminator {
            &Terminator::Branch { condition, then, otherwise } if then != otherwise => {
                self.assume(&function.exprs, condition, to == then)
            }
            // A search for each of many targets would be quadratic.
            Terminator::Switch { value, cases, default } if *default != to && cases.len() <= 256 => {
                let width = function.exprs.width(*value);
                let own = cases.iter().filter(|case| case.1 == to).map(|case| Facts::exactly(case.0.into(), width));
                own.reduce(|a, b| a.join(&b)).inspect(|&it| self.refine(&function.exprs, *value, it, &mut { FUEL }));
            }
            _ => {}
        }
    }

    /// Assumes the nearest of the edges that every path to a block takes.
    pub fn assume_path(&mut self, function: &Function, cfg: &Cfg, dominators: &Dominators, block: BlockId) {
        let above: Vec<_> =
            std::iter::successors(Some(block), |&block| dominators.parent(block)).take(MAX_DOMINATORS).collect();
        for &to in above.iter().rev() {
            only_entry(cfg, dominators, to).inspect(|&from| self.assume_edge(function, from, to));
        }
    }

    /// The outcome of a truth value, if it has only one.
    pub fn decide(&mut self, exprs: &Arena, condition: ExprId) -> Option<bool> {
        let facts = self.conditional(exprs, condition, &mut { FUEL });
        (facts.umin == facts.umax).then_some(facts.umin != 0)
    }

    /// Whether an assumption speaks of just this value.
    #[inline]
    pub fn is_constrained(&self, id: ExprId) -> bool {
        self.assumptions.facts(id).is_some()
    }

    /// Records facts of a value, and carries them backward to its operands.
    fn refine(&mut self, exprs: &Arena, id: ExprId, facts: Facts, fuel: &mut u32) {
        use BinaryOp::*;
        if *fuel == 0 || is_sealed(exprs, id) || exprs.has_undefined(id) {
            return;
        }
        *fuel -= 1;
        let outer = self.assumptions.facts(id);
        let Some(facts) = outer.map_or(Some(facts), |outer| outer.meet(&facts)) else { return };
        if !exprs.has_load(id) {
            self.assumptions.bound(id, facts);
        }
        let outcome = (facts.width == Width::W1 && facts.umin == facts.umax).then_some(facts.umin != 0);
        match (exprs[id], outcome) {
            (Expr::Var(var), _) if let Some(value) = self.definition(var) => self.refine(exprs, value, facts, fuel),
            (Expr::Unary(UnaryOp::Not, a), _) => {
                self.refine(exprs, a, Facts::unary(UnaryOp::Not, &facts, facts.width), fuel)
            }
            (Expr::Unary(UnaryOp::Zext | UnaryOp::Sext, a), _) => {
                self.refine(exprs, a, Facts::unary(UnaryOp::Trunc, &facts, exprs.width(a)), fuel)
            }
            (Expr::Binary(Add, a, b), _) if let Some(addend) = exprs.as_const(b) => {
                self.refine(exprs, a, Facts::binary(Sub, &facts, &Facts::exactly(addend, facts.width)), fuel)
            }
            (Expr::Binary(op @ (And | Or), a, b), Some(outcome)) if (op == And) == outcome => {
                [a, b].into_iter().for_each(|part| self.refine(exprs, part, facts, fuel))
            }
            (Expr::Binary(FloatUnordered, a, b), Some(outcome)) => {
                self.assumptions.relate((FloatUnordered, a.min(b), a.max(b)), outcome);
                let orders =
                    [(FloatEq, a.min(b), a.max(b)), (FloatLt, a, b), (FloatLt, b, a), (FloatLe, a, b), (FloatLe, b, a)];
                orders.into_iter().filter(|_| outcome).for_each(|order| self.assumptions.relate(order, false));
            }
            (Expr::Binary(_, a, b), _) if is_sealed(exprs, a) && is_sealed(exprs, b) => {}
            (Expr::Binary(op, a, b), Some(outcome)) if let Some((asked, sense)) = relation(exprs, op, a, b) => {
                let (kind, x, y) = asked;
                self.assumptions.relate(asked, outcome == sense);
                if outcome == sense && matches!(kind, LtS | LtU) {
                    self.assumptions.relate((kind, y, x), false);
                    self.assumptions.relate((Eq, x.min(y), x.max(y)), false);
                }
                let [left, right] = [a, b].map(|operand| self.of(exprs, operand));
                if let Some((left, right)) = Facts::assuming(op, outcome, &left, &right) {
                    self.refine(exprs, a, left, fuel);
                    self.refine(exprs, b, right, fuel);
                }
            }
            _ => {}
        }
    }

    pub(super) fn under_conditions(&mut self, exprs: &Arena, id: ExprId) -> Facts {
        self.conditional(exprs, id, &mut { FUEL })
    }

    fn conditional(&mut self, exprs: &Arena, id: ExprId, fuel: &mut u32) -> Facts {
        self.sharpened(exprs, id, fuel).unwrap_or_else(|| self.everywhere(exprs, id))
    }

    /// The facts of a value, unless they are plainly those that hold everywhere. Most are, and cost no arithmetic.
    fn sharpened(&mut self, exprs: &Arena, id: ExprId, fuel: &mut u32) -> Option<Facts> {
        if *fuel == 0 || exprs.as_const(id).is_some() {
            return None;
        }
        *fuel -= 1;
        let derived = match exprs[id] {
            Expr::Var(var) => self.definition(var).and_then(|value| self.sharpened(exprs, value, fuel)),
            Expr::Unary(op, a) => self.sharpened(exprs, a, fuel).map(|a| Facts::unary(op, &a, exprs.width(id))),
            Expr::Binary(op, a, b) => {
                let (left, right, asked) =
                    (self.sharpened(exprs, a, fuel), self.sharpened(exprs, b, fuel), relation(exprs, op, a, b));
                if let Some(outcome) = asked.and_then(|(asked, sense)| Some(self.assumptions.holds(asked)? == sense)) {
                    Some(Facts::exactly(outcome.into(), Width::W1))
                } else if left.is_some() || right.is_some() || asked.is_some() {
                    let left = left.unwrap_or_else(|| self.everywhere(exprs, a));
                    let right = right.unwrap_or_else(|| self.everywhere(exprs, b));
                    match asked {
                        Some(_) => Facts::outcome(op, &left, &right).map(|it| Facts::exactly(it.into(), Width::W1)),
                        None => Some(Facts::binary(op, &left, &right)),
                    }
                } else {
                    None
                }
            }
            _ => None,
        };
        if derived.is_none() && !self.is_constrained(id) {
            return None;
        }
        // Facts that contradict each other speak of code that never runs, and are left out.
        let everywhere = self.everywhere(exprs, id);
        let more = derived.iter().chain(self.assumptions.facts(id));
        Some(more.fold(everywhere, |facts, more| facts.meet(more).unwrap_or(facts)))
    }
}
