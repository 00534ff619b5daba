//! Turns a rule into plain IR at each width, for a prover.

use super::{Bound, Query, Rule, Term, TermId, Widths};
use crate::ir::{Arena, BinaryOp, ExprId, Width};

/// A rule at one choice of widths. It is sound if, whenever all assumptions are true and the pattern does not fault,
/// the result does not fault and equals the pattern.
#[derive(Clone, Debug)]
pub struct RuleInstance {
    /// Holds the expressions. Each name of the rule, constants too, is a free variable.
    pub exprs: Arena,
    /// The pattern.
    pub pattern: ExprId,
    /// The result.
    pub result: ExprId,
    /// The guard, and what the range analysis promises of each bound that the guard reads.
    pub assumptions: Vec<ExprId>,
}

impl Rule {
    /// The rule at every choice of widths at which it is well typed, which are all those at which it can fire.
    pub fn instances(&self) -> Vec<RuleInstance> {
        let mut choices = vec![self.fixed];
        for class in (0..self.classes).filter(|&class| self.fixed[class].is_none()) {
            let with = |mut widths: Widths, width: Width| {
                widths[class] = Some(width);
                widths
            };
            choices =
                choices.into_iter().flat_map(|widths| Width::WITH_EXTENDED.map(|width| with(widths, width))).collect();
        }
        let roots = || [self.patterns[0], self.result].into_iter().chain(self.guard);
        choices.retain(|widths| roots().all(|root| self.is_well_typed(root, widths)));
        choices.iter().map(|widths| self.instance(widths)).collect()
    }

    fn instance(&self, widths: &Widths) -> RuleInstance {
        let mut exprs = Arena::default();
        let mut writer = Writer { rule: self, widths, unknowns: Vec::new(), assumptions: Vec::new() };
        let (pattern, result) = (writer.term(&mut exprs, self.patterns[0]), writer.term(&mut exprs, self.result));
        let guard = self.guard.map(|guard| writer.term(&mut exprs, guard));
        RuleInstance { exprs, pattern, result, assumptions: writer.assumptions.into_iter().chain(guard).collect() }
    }
}

struct Writer<'a> {
    rule: &'a Rule,
    widths: &'a Widths,
    unknowns: Vec<(String, ExprId)>,
    assumptions: Vec<ExprId>,
}

impl Writer<'_> {
    fn unknown(&mut self, exprs: &mut Arena, name: String, width: Width) -> ExprId {
        if let Some((_, known)) = self.unknowns.iter().find(|(known, _)| *known == name) {
            return *known;
        }
        let var = exprs.var_called(&name, width);
        self.unknowns.push((name, exprs.var(var)));
        exprs.var(var)
    }

    fn term(&mut self, exprs: &mut Arena, id: TermId) -> ExprId {
        let rule = self.rule;
        let width = rule.width(id, self.widths).expect("every class has a width");
        let spelled = |name: u8| rule.names[usize::from(name)].0.clone();
        match rule.node(id).term {
            Term::Value(name) | Term::Constant(name) => self.unknown(exprs, spelled(name), width),
            Term::Query(Query::Shape(shape), name) => {
                self.unknown(exprs, format!("{shape:?}({})", spelled(name)), width)
            }
            Term::Query(Query::Fact(bound), name) => {
                let value = self.unknown(exprs, spelled(name), width);
                let fact = self.unknown(exprs, format!("{bound:?}({})", spelled(name)), width);
                self.assumptions.push(match bound {
                    Bound::Umin => exprs.binary(BinaryOp::LeU, fact, value),
                    Bound::Umax => exprs.binary(BinaryOp::LeU, value, fact),
                    Bound::Smin => exprs.binary(BinaryOp::LeS, fact, value),
                    Bound::Smax => exprs.binary(BinaryOp::LeS, value, fact),
                    Bound::Zeros => {
                        let shared = exprs.binary(BinaryOp::And, value, fact);
                        exprs.binary_const(BinaryOp::Eq, shared, 0)
                    }
                });
                fact
            }
            Term::Query(query, name) => {
                exprs.constant(rule.measure(query, name, self.widths).unwrap_or_default(), width)
            }
            term => term.build(exprs, width, |exprs, operand| self.term(exprs, operand)),
        }
    }
}
