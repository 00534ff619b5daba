//! Matches rules against an expression, and builds their results.

use super::{Bound, MAX_NAMES, Query, Rule, RuleSet, Shape, Term, TermId, Widths, index};
use crate::analysis::{Ranges, Uses};
use crate::ir::{Arena, BinaryOp, Expr, ExprId, UnaryOp, Width};
use crate::passes::{READABLE_SIZE, Step};

/// How far `narrows` and `negates` look.
const SHAPE_DEPTH: u32 = 5;

/// What a rule may know beyond the expression itself.
#[derive(Debug, Default)]
pub(in crate::passes) struct Scope {
    pub ranges: Ranges,
    pub uses: Uses,
}

impl Scope {
    /// The node that a pattern sees at `id` without copying a definition that others read.
    fn unshared(&self, exprs: &Arena, id: ExprId) -> Expr {
        let private = exprs.as_var(id).is_some_and(|var| self.uses[var] == 1);
        exprs[if private { self.ranges.look_through(exprs, id) } else { id }]
    }

    fn narrows(&self, exprs: &Arena, id: ExprId, to: Width, depth: u32) -> bool {
        use BinaryOp::*;
        let inner = |operand: ExprId| depth > 0 && self.narrows(exprs, operand, to, depth - 1);
        match self.unshared(exprs, id) {
            Expr::Unary(UnaryOp::Zext | UnaryOp::Sext, a) => exprs.width(a) >= to || to >= Width::W32,
            Expr::Unary(UnaryOp::Neg | UnaryOp::Not, a) => inner(a),
            Expr::Binary(Shl, a, count) => exprs.as_const(count).is_some() && inner(a),
            Expr::Binary(And, _, mask) if exprs.as_const(mask).is_some_and(|mask| mask & to.mask() == 0) => true,
            Expr::Binary(Add | Sub | Mul | And | Or | Xor, a, b) | Expr::Select(_, a, b) => inner(a) || inner(b),
            _ => false,
        }
    }

    fn negates(&self, exprs: &Arena, id: ExprId, depth: u32) -> bool {
        use BinaryOp::*;
        match self.unshared(exprs, id) {
            Expr::Unary(UnaryOp::Not, _) | Expr::Binary(Eq | Ne | LtS | LtU | LeS | LeU, ..) => true,
            Expr::Binary(And | Or, a, b) => {
                depth > 0 && [a, b].into_iter().all(|side| self.negates(exprs, side, depth - 1))
            }
            _ => false,
        }
    }

    fn has_shape(&self, exprs: &Arena, id: ExprId, shape: Shape, root: Width) -> bool {
        match shape {
            Shape::Constant => exprs.as_const(id).is_some(),
            Shape::Leaf => exprs.size(id) == 1,
            Shape::Address => matches!(exprs[id], Expr::Symbol(_) | Expr::Frame(_)),
            Shape::InFrame => {
                let base = |&id: &ExprId| match exprs[self.ranges.look_through(exprs, id)] {
                    Expr::Binary(BinaryOp::Add, base, _) => Some(base),
                    _ => None,
                };
                std::iter::successors(Some(id), base).take(4).any(|id| matches!(exprs[id], Expr::Frame(_)))
            }
            Shape::Quotient => matches!(exprs[self.ranges.look_through(exprs, id)], Expr::Binary(BinaryOp::DivU, ..)),
            Shape::Narrows => self.narrows(exprs, id, root, SHAPE_DEPTH),
            Shape::Negates => self.negates(exprs, id, SHAPE_DEPTH),
            Shape::Scaled => matches!(
                exprs[self.ranges.look_through(exprs, id)],
                Expr::Binary(BinaryOp::Mul, _, scale) if exprs.as_const(scale).is_some()
            ),
        }
    }
}

/// A rule that applies, with what its names stand for.
#[derive(Clone, Copy)]
pub(in crate::passes) struct Match<'r> {
    pub rule: &'r Rule,
    pattern: TermId,
    values: [ExprId; MAX_NAMES],
    widths: Widths,
    /// The names that are bound, one bit each.
    bound: u16,
    /// The names that were bound inside a variable's definition.
    from_definitions: u16,
    /// The names whose facts the guard read.
    facts_read: u16,
    saw_shared_definition: bool,
}

impl Match<'static> {
    /// The record of this rewrite.
    pub fn step(mut self, exprs: &mut Arena, scope: &mut Scope, origin: u64) -> Step {
        let [before, after] =
            [self.pattern, self.rule.result].map(|term| self.build(exprs, scope, |_, _, id| id, term));
        let names = (0..MAX_NAMES).filter(|name| self.bound >> name & 1 != 0);
        let operands = names.map(|name| (self.values[name], self.facts_read >> name & 1 != 0));
        let operands = operands.filter(|&(value, _)| exprs.as_const(value).is_none()).collect();
        Step { rule: &self.rule.name, before, after, operands, origin }
    }

    /// The first rule of the table that applies to this node and that `allowed` lets through.
    pub fn find(
        exprs: &Arena,
        scope: &mut Scope,
        id: ExprId,
        allowed: impl Fn(&Rule) -> bool,
    ) -> Option<Match<'static>> {
        Match::find_in(&index::TABLE, exprs, scope, id, allowed)
    }

    /// The first of a user's rules that applies to this node.
    #[inline]
    pub fn find_among(rules: &RuleSet, exprs: &Arena, scope: &mut Scope, id: ExprId) -> Option<Match<'static>> {
        Match::find_in(rules.index.as_deref()?, exprs, scope, id, |_| true)
    }

    #[inline]
    fn find_in(
        rules: &index::Index,
        exprs: &Arena,
        scope: &mut Scope,
        id: ExprId,
        allowed: impl Fn(&Rule) -> bool,
    ) -> Option<Match<'static>> {
        index::candidates(rules, exprs, &scope.ranges, id).filter(|candidate| allowed(candidate.rule)).find_map(
            |candidate| {
                let mut found = Match::new(candidate.rule, candidate.pattern, candidate.rule.fixed);
                (found.bind(exprs, scope, candidate.pattern, id, false) && found.applies(exprs, scope, id))
                    .then_some(found)
            },
        )
    }
}

impl Rule {
    /// Whether it takes one operator over names to a name or a literal, whatever their values: `x + 0`, `x - x`.
    pub(in crate::passes) fn is_identity(&self) -> bool {
        let is_leaf = |id: TermId| self.node(id).term.operands().next().is_none();
        self.guard.is_none() && is_leaf(self.result) && self.node(self.patterns[0]).term.operands().all(is_leaf)
    }
}

impl<'r> Match<'r> {
    fn new(rule: &'r Rule, pattern: TermId, widths: Widths) -> Match<'r> {
        let values = [ExprId::new(0); MAX_NAMES];
        Match {
            rule,
            pattern,
            values,
            widths,
            bound: 0,
            from_definitions: 0,
            facts_read: 0,
            saw_shared_definition: false,
        }
    }

    fn bind(&mut self, exprs: &Arena, scope: &Scope, term: TermId, id: ExprId, mut in_definition: bool) -> bool {
        let (node, width) = (self.rule.node(term), exprs.width(id));
        if *self.widths[usize::from(node.class)].get_or_insert(width) != width {
            return false;
        }
        match node.term {
            Term::Literal(number) => return exprs.as_const(id) == Some(width.wrap(number)),
            Term::Constant(_) if exprs.as_const(id).is_none() => return false,
            Term::Value(name) | Term::Constant(name) if self.bound >> name & 1 != 0 => {
                return self.values[usize::from(name)] == id;
            }
            Term::Value(name) | Term::Constant(name) => {
                self.values[usize::from(name)] = id;
                self.bound |= 1 << name;
                self.from_definitions |= u16::from(in_definition) << name;
                return true;
            }
            _ => {}
        }
        let mut seen = id;
        if let Expr::Var(var) = exprs[id] {
            let small = |&definition: &ExprId| exprs.size(definition) <= READABLE_SIZE;
            let Some(definition) = scope.ranges.definition(var).filter(small) else { return false };
            self.saw_shared_definition |= scope.uses[var] > 1;
            (seen, in_definition) = (definition, true);
        }
        let mut bind = |term: TermId, operand: ExprId| self.bind(exprs, scope, term, operand, in_definition);
        match (node.term, exprs[seen]) {
            (Term::Unary(wanted, x), Expr::Unary(op, a)) => wanted == op && bind(x, a),
            (Term::Binary(wanted, x, y), Expr::Binary(op, a, b)) => wanted == op && bind(y, b) && bind(x, a),
            (Term::Select(p, x, y), Expr::Select(condition, a, b)) => bind(p, condition) && bind(x, a) && bind(y, b),
            _ => false,
        }
    }

    fn applies(&mut self, exprs: &Arena, scope: &mut Scope, id: ExprId) -> bool {
        let rule = self.rule;
        if rule
            .guard
            .is_some_and(|guard| self.value(exprs, scope, guard) != Some(1) || !rule.is_well_typed(guard, &self.widths))
        {
            return false;
        }
        // A load stays where it is, and is not copied.
        let mut spent = self.from_definitions;
        let size = self.result_size(exprs, scope, rule.result, &mut spent);
        rule.is_well_typed(rule.result, &self.widths)
            && size.is_some_and(|size| rule.always || !self.saw_shared_definition || size < exprs.size(id))
    }

    fn result_size(&mut self, exprs: &Arena, scope: &mut Scope, term: TermId, spent: &mut u16) -> Option<usize> {
        match *self.rule.node(term) {
            node if node.is_constant => self.value(exprs, scope, term).map(|_| 1),
            super::Node { term: Term::Value(name), .. } => {
                let (value, again) = (self.values[usize::from(name)], *spent >> name & 1 != 0);
                *spent |= 1 << name;
                (!again || !exprs.has_load(value)).then(|| exprs.size(value))
            }
            node => {
                let vanishes = matches!(node.term, Term::Resize(_, a) if self.rule.node(a).class == node.class
                    || self.rule.width(a, &self.widths) == self.rule.width(term, &self.widths));
                let mut sizes = node.term.operands().map(|operand| self.result_size(exprs, scope, operand, spent));
                sizes.try_fold(usize::from(!vanishes), |sum, size| Some(sum + size?))
            }
        }
    }

    /// The value of a guard, or of a part of the result that holds only constants.
    fn value(&mut self, exprs: &Arena, scope: &mut Scope, term: TermId) -> Option<u128> {
        let rule = self.rule;
        let width = rule.width(term, &self.widths)?;
        Some(match rule.node(term).term {
            Term::Value(name) | Term::Constant(name) => exprs.as_const(self.values[usize::from(name)])?,
            Term::Literal(number) => width.wrap(number),
            Term::Unary(op, a) | Term::Resize(op, a) => {
                op.eval(self.value(exprs, scope, a)?, rule.width(a, &self.widths)?, width)
            }
            Term::Binary(op, a, b) => match (op, self.value(exprs, scope, a)?) {
                (BinaryOp::And, 0) => 0,
                (_, left) => op.eval(left, self.value(exprs, scope, b)?, rule.width(a, &self.widths)?)?,
            },
            Term::Select(condition, a, b) => {
                let chosen = if self.value(exprs, scope, condition)? != 0 { a } else { b };
                self.value(exprs, scope, chosen)?
            }
            Term::Query(Query::Shape(shape), name) => scope
                .has_shape(exprs, self.values[usize::from(name)], shape, rule.width(self.pattern, &self.widths)?)
                .into(),
            Term::Query(Query::Fact(bound), name) => {
                self.facts_read |= 1 << name;
                let facts = scope.ranges.of(exprs, self.values[usize::from(name)]);
                match bound {
                    Bound::Zeros => facts.zeros,
                    Bound::Umin => facts.umin,
                    Bound::Umax => facts.umax,
                    Bound::Smin => width.wrap(facts.smin),
                    Bound::Smax => width.wrap(facts.smax),
                }
            }
            Term::Query(query, name) => rule.measure(query, name, &self.widths)? & width.mask(),
        })
    }

    /// Builds the result, handing each new node to `finish` after its operands.
    pub fn result<S: AsMut<Scope>>(
        mut self,
        exprs: &mut Arena,
        state: &mut S,
        finish: fn(&mut S, &mut Arena, ExprId) -> ExprId,
    ) -> ExprId {
        self.build(exprs, state, finish, self.rule.result)
    }

    fn build<S: AsMut<Scope>>(
        &mut self,
        exprs: &mut Arena,
        state: &mut S,
        finish: fn(&mut S, &mut Arena, ExprId) -> ExprId,
        term: TermId,
    ) -> ExprId {
        let node = *self.rule.node(term);
        let width = self.rule.width(term, &self.widths).expect("a match is well typed");
        if node.is_constant {
            let value = self.value(exprs, state.as_mut(), term).expect("a match has evaluated its constants");
            return exprs.constant(value, width);
        }
        if let Term::Value(name) = node.term {
            return self.values[usize::from(name)];
        }
        let id = node.term.build(exprs, width, |exprs, operand| self.build(exprs, state, finish, operand));
        finish(state, exprs, id)
    }
}

impl AsMut<Scope> for Scope {
    fn as_mut(&mut self) -> &mut Scope {
        self
    }
}

impl Rule {
    /// Answers `bits`, `mask` or `sign`.
    pub(super) fn measure(&self, query: Query, name: u8, widths: &Widths) -> Option<u128> {
        let width = widths[usize::from(self.names[usize::from(name)].1)]?;
        match query {
            Query::Bits => Some(width.bits().into()),
            Query::Mask => Some(width.mask()),
            Query::Sign => Some(width.sign_bit()),
            Query::Fact(_) | Query::Shape(_) => None,
        }
    }
}

impl Term {
    /// Builds an operator or a literal; names and queries are the caller's to resolve.
    pub(super) fn build(
        self,
        exprs: &mut Arena,
        width: Width,
        mut operand: impl FnMut(&mut Arena, TermId) -> ExprId,
    ) -> ExprId {
        let expr = match self {
            Term::Literal(number) => Expr::Const(width.wrap(number)),
            Term::Unary(op, a) => Expr::Unary(op, operand(exprs, a)),
            Term::Binary(op, a, b) => Expr::Binary(op, operand(exprs, a), operand(exprs, b)),
            Term::Select(condition, a, b) => {
                Expr::Select(operand(exprs, condition), operand(exprs, a), operand(exprs, b))
            }
            Term::Resize(op, a) => {
                let a = operand(exprs, a);
                return if op == UnaryOp::Sext { exprs.resize_signed(a, width) } else { exprs.resize(a, width) };
            }
            Term::Value(_) | Term::Constant(_) | Term::Query(..) => unreachable!("not an operator"),
        };
        exprs.intern(expr, width)
    }
}
