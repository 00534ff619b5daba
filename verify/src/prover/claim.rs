//! What the prover is asked: a truth value, over unknowns, that should be true for all of their values.

use std::fmt;

use minidec::analysis::Facts;
use minidec::ir::{Arena, BinaryOp, Expr, ExprId, VarId, Width, evaluate};
use minidec::passes::RuleInstance;
use rustc_hash::FxHashMap;

/// A statement about expressions whose variables are free. They hold no load, symbol, frame address or `undefined`.
///
/// A division that faults has some fixed value here, as in SMT-LIB, and the goal must hold with that value too.
#[derive(Clone, Debug, Default)]
pub struct Claim {
    /// Holds the expressions.
    pub exprs: Arena,
    /// What may be assumed of some variables.
    pub known: Vec<(VarId, Facts)>,
    /// Other truth values that may be assumed.
    pub assumptions: Vec<ExprId>,
    /// Pairs that are to be equal. The second of a pair may also fault only where the first does.
    pub equations: Vec<(ExprId, ExprId)>,
    /// Values that are to lie within these facts.
    pub bounds: Vec<(ExprId, Facts)>,
}

/// Values of a claim's variables on which it fails.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Counterexample {
    /// Each variable's name, width and bit pattern.
    pub inputs: Vec<(String, Width, u128)>,
    /// For an equation, the width and the values of its sides. `None` is a fault.
    pub sides: Option<(Width, [Option<u128>; 2])>,
}

impl fmt::Display for Counterexample {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let inputs: Vec<_> = self.inputs.iter().map(|(name, _, pattern)| format!("{name} = {pattern:#x}")).collect();
        out.write_str(&inputs.join(", "))?;
        let Some((_, sides)) = self.sides else { return Ok(()) };
        let [left, right] = sides.map(|side| side.map_or("a fault".to_owned(), |value| format!("{value:#x}")));
        write!(out, " gives {left} on the left and {right} on the right")
    }
}

/// Two claims with one key are the same claim.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Key(
    Vec<(Expr, Width)>,
    Vec<(VarId, Facts)>,
    Vec<ExprId>,
    Vec<(ExprId, ExprId)>,
    Vec<(ExprId, Facts)>,
);

impl From<RuleInstance> for Claim {
    fn from(RuleInstance { exprs, pattern, result, assumptions }: RuleInstance) -> Claim {
        Claim { exprs, assumptions, equations: vec![(pattern, result)], ..Claim::default() }
    }
}

impl Claim {
    /// That two expressions of some function are equal, whatever values their `operands` have within these facts.
    pub fn equation(source: &Arena, left: ExprId, right: ExprId, operands: &[(ExprId, Option<Facts>)]) -> Claim {
        let (mut claim, mut copies) = (Claim::default(), FxHashMap::default());
        for &(operand, facts) in operands {
            copies.entry(operand).or_insert_with(|| claim.unknown(source.width(operand), facts));
        }
        let sides = (claim.copy(source, left, &mut copies), claim.copy(source, right, &mut copies));
        claim.equations.push(sides);
        claim
    }

    /// A new free variable: `x`, then `y`, then numbered ones.
    pub fn unknown(&mut self, width: Width, facts: Option<Facts>) -> ExprId {
        let count = self.exprs.var_count();
        let stem = self.exprs.stem(if count == 1 { "y" } else { "x" });
        let var = self.exprs.named_var(stem, (count > 1).then_some(count as u32), width);
        self.known.extend(facts.filter(|facts| *facts != Facts::any(width)).map(|facts| (var, facts)));
        self.exprs.var(var)
    }

    /// Copies an expression from another arena. Each leaf that is not yet in `copies` becomes an unknown, and each
    /// occurrence of `undefined` one of its own.
    pub fn copy(&mut self, source: &Arena, id: ExprId, copies: &mut FxHashMap<ExprId, ExprId>) -> ExprId {
        copies.get(&id).copied().unwrap_or_else(|| {
            let copy = match source[id] {
                Expr::Var(_) | Expr::Symbol(_) | Expr::Undefined | Expr::Load(..) => {
                    self.unknown(source.width(id), None)
                }
                Expr::Frame(_) => self.unknown(Width::W64, Some(Facts::FRAME)),
                expr => {
                    let expr = expr.map(|operand| self.copy(source, operand, copies));
                    self.exprs.intern(expr, source.width(id))
                }
            };
            if !source.has_undefined(id) || matches!(source[id], Expr::Load(..)) {
                copies.insert(id, copy);
            }
            copy
        })
    }

    /// The assumptions and equations alone, without the nodes that they do not use.
    pub(super) fn trimmed(&self) -> Claim {
        let (mut claim, mut copies) = (Claim::default(), FxHashMap::default());
        let mut copy = |id: ExprId| claim.copy(&self.exprs, id, &mut copies);
        let assumptions = self.assumptions.iter().map(|&id| copy(id)).collect();
        let equations = self.equations.iter().map(|&(left, right)| (copy(left), copy(right))).collect();
        Claim { assumptions, equations, ..claim }
    }

    pub(super) fn nodes(&self) -> impl Iterator<Item = ExprId> + use<> {
        (0..self.exprs.expr_count()).map(ExprId::new)
    }

    pub(super) fn vars(&self) -> impl Iterator<Item = VarId> + use<> {
        (0..self.exprs.var_count()).map(VarId::new)
    }

    pub(super) fn key(&self) -> Key {
        let nodes = self.nodes().map(|id| (self.exprs[id], self.exprs.width(id))).collect();
        Key(nodes, self.known.clone(), self.assumptions.clone(), self.equations.clone(), self.bounds.clone())
    }

    /// The divisions in a tree that could fault.
    pub(super) fn risky_divisions(&self, root: ExprId) -> Vec<(BinaryOp, ExprId, ExprId)> {
        let mut reached = vec![false; root.index() + 1];
        reached[root.index()] = true;
        let mut found = Vec::new();
        for id in (0..=root.index()).rev().map(ExprId::new) {
            if reached[id.index()] && self.exprs.may_fault(id) {
                self.exprs[id].operands().for_each(|operand| reached[operand.index()] = true);
                if let Expr::Binary(op, a, b) = self.exprs[id] {
                    found.extend(op.divides().then_some((op, a, b)));
                }
            }
        }
        found
    }

    /// Checks a solver's model with the IR's own evaluator, so that no abstraction can refute a true claim.
    pub(crate) fn refuted_by(&self, patterns: &[u128]) -> Option<Counterexample> {
        let exprs = &self.exprs;
        let mut values: Vec<Option<u128>> = Vec::new();
        for id in self.nodes() {
            let value = |operand: ExprId| values[operand.index()];
            values.push(match exprs[id] {
                Expr::Unary(op, a) => value(a).map(|x| op.eval(x, exprs.width(a), exprs.width(id))),
                Expr::Binary(op, a, b) => value(a).zip(value(b)).and_then(|(x, y)| op.eval(x, y, exprs.width(a))),
                Expr::Ternary(op, a, b, c) => {
                    value(a).zip(value(b).zip(value(c))).map(|(x, (y, z))| op.eval([x, y, z], exprs.width(id)))
                }
                Expr::Select(p, a, b) => {
                    value(p).zip(value(a).zip(value(b))).map(|(p, (x, y))| if p != 0 { x } else { y })
                }
                _ => evaluate(exprs, id, &mut |leaf| Some(patterns[exprs.as_var(leaf)?.index()])),
            });
        }
        let value = |id: ExprId| values[id.index()];
        let allowed = self.known.iter().all(|(var, facts)| facts.allows(patterns[var.index()]))
            && self.assumptions.iter().all(|&assumption| value(assumption) == Some(1));
        let broken = self.equations.iter().find(|&&(left, right)| value(left).is_some() && value(left) != value(right));
        let escapes = self.bounds.iter().any(|(id, facts)| value(*id).is_some_and(|value| !facts.allows(value)));
        (allowed && (broken.is_some() || escapes)).then(|| Counterexample {
            inputs: self.vars().map(|var| (exprs.var_name(var), exprs.var_width(var), patterns[var.index()])).collect(),
            sides: broken.map(|&(left, right)| (exprs.width(left), [value(left), value(right)])),
        })
    }
}
