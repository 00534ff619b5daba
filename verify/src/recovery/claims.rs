//! The two questions that go to z3: whether branches bound an index, and whether some input shows a difference.

use minidec::ir::{BinaryOp, BlockId, Expr, ExprId, Stmt, Terminator, UnaryOp, Width};
use rustc_hash::FxHashMap;

use super::checker::Checker;
use super::gap::Gap;
use super::terms::{Leaf, Node, Operator, Term, Terms};
use crate::prover::{self, Claim, Verdict};

/// What lies deeper in a term is an unknown.
const MAX_DEPTH: usize = 10;
/// The most conditions that one claim assumes.
const MAX_CONDITIONS: usize = 8;

struct Translator<'a> {
    terms: &'a Terms,
    claim: Claim,
    copies: FxHashMap<Term, ExprId>,
    /// The term that each of the claim's variables stands for.
    unknowns: Vec<Term>,
}

impl<'a> Translator<'a> {
    fn new(terms: &'a Terms, conditions: &[Term]) -> Translator<'a> {
        let mut translator =
            Translator { terms, claim: Claim::default(), copies: FxHashMap::default(), unknowns: Vec::new() };
        translator.claim.assumptions = conditions.iter().map(|&it| translator.translate(it, MAX_DEPTH)).collect();
        translator
    }

    fn decide(&mut self, a: Term, b: Term) -> Verdict {
        let sides = (self.translate(a, MAX_DEPTH), self.translate(b, MAX_DEPTH));
        self.claim.equations.push(sides);
        prover::prove(&self.claim)
    }

    /// Whether a term has a meaning that z3 is quick with.
    fn is_interpreted(&self, term: Term) -> bool {
        let node = &self.terms[term];
        let has_integers = node.operands().chain([term]).all(|part| self.terms.width(part) != Width::W80);
        has_integers
            && match node {
                Node::Apply(Operator::Unary(op), _) => prover::interprets_unary(*op),
                Node::Apply(Operator::Binary(BinaryOp::Mul), operands) => self.terms.as_const(operands[1]).is_some(),
                Node::Apply(Operator::Binary(op), _) => prover::interprets_binary(*op) && !op.divides(),
                Node::Apply(operator, _) => *operator == Operator::Select,
                Node::Leaf(_) => false,
                Node::Const(_) | Node::Splice(..) | Node::Sum(..) => true,
            }
    }

    fn translate(&mut self, term: Term, depth: usize) -> ExprId {
        if let Some(&copy) = self.copies.get(&term) {
            return copy;
        }
        let (node, width) = (&self.terms[term], self.terms.width(term));
        let copy = if (depth > 0 || matches!(node, Node::Const(_))) && self.is_interpreted(term) {
            let operands: Vec<_> = node.operands().map(|operand| self.translate(operand, depth - 1)).collect();
            self.build(node, &operands, width)
        } else {
            self.unknowns.push(term);
            self.claim.unknown(width, None)
        };
        self.copies.extend((!self.terms.has_junk(term)).then_some((term, copy)));
        copy
    }

    fn build(&mut self, node: &Node, operands: &[ExprId], width: Width) -> ExprId {
        let exprs = &mut self.claim.exprs;
        match (node, operands) {
            (Node::Splice(constant, pieces), _) => {
                pieces.iter().zip(operands).fold(exprs.constant(*constant, width), |rest, (piece, &source)| {
                    let low = if piece.from == 0 {
                        source
                    } else {
                        exprs.binary_const(BinaryOp::ShrU, source, piece.from.into())
                    };
                    let low = exprs.resize(low, width);
                    let moved =
                        if piece.at == 0 { low } else { exprs.binary_const(BinaryOp::Shl, low, piece.at.into()) };
                    let cut = exprs.binary_const(BinaryOp::And, moved, piece.mask());
                    exprs.binary(BinaryOp::Or, rest, cut)
                })
            }
            (Node::Sum(constant, addends), _) => {
                addends.iter().zip(operands).fold(exprs.constant(*constant, width), |rest, (&(_, times), &addend)| {
                    let product = match times {
                        1 => addend,
                        _ if times == width.mask() => exprs.unary(UnaryOp::Neg, addend),
                        _ => exprs.binary_const(BinaryOp::Mul, addend, times),
                    };
                    exprs.binary(BinaryOp::Add, product, rest)
                })
            }
            (&Node::Const(pattern), _) => exprs.constant(pattern, width),
            (&Node::Apply(Operator::Unary(op), _), &[a]) => exprs.intern(Expr::Unary(op, a), width),
            (&Node::Apply(Operator::Binary(op), _), &[a, b]) => exprs.binary(op, a, b),
            (Node::Apply(Operator::Select, _), &[condition, a, b]) => exprs.select(condition, a, b),
            _ => unreachable!("no other term is interpreted"),
        }
    }
}

impl Checker<'_> {
    fn dominators_of(&self, block: BlockId) -> impl Iterator<Item = BlockId> {
        std::iter::successors(Some(block), |&block| self.dominators.parent(block))
    }

    /// The nearest conditions that hold in a block and share a part with a term.
    pub fn conditions_on(&self, block: BlockId, term: Term) -> Vec<Term> {
        let is_computed = |part| !matches!(self.terms[part], Node::Apply(Operator::Load(_), _));
        let mut parts = self.terms.parts(term, MAX_DEPTH, is_computed);
        parts.retain(|&part| self.terms.as_const(part).is_none());
        let conditions = self.dominators_of(block).filter_map(|block| self.round.conditions.get(&block).copied());
        let is_related =
            |&it: &Term| self.terms.parts(it, MAX_DEPTH, is_computed).iter().any(|part| parts.contains(part));
        conditions.filter(is_related).take(MAX_CONDITIONS).collect()
    }

    /// Whether a truth value is true wherever the conditions are.
    pub fn follows(&mut self, goal: Term, conditions: &[Term]) -> bool {
        let truth = self.terms.constant(1, Width::W1);
        goal == truth || Translator::new(&self.terms, conditions).decide(goal, truth).is_proved()
    }

    /// Arguments on which two values differ, if they and the branches on the way depend on the arguments alone, and nothing
    /// on that way can fault, call or loop.
    pub fn witness(&self, gap: &Gap) -> Option<String> {
        let (block, machine, function) = gap.values.filter(|it| self.terms.width(it.1) == self.terms.width(it.2))?;
        let is_plain = |stmt: &Stmt| stmt.as_assign().is_some_and(|(_, value)| !self.function.exprs.may_fault(value));
        let mut conditions = Vec::new();
        for on_way in self.dominators_of(block) {
            let before = |stmt: &&Stmt| on_way != block || stmt.origin != gap.address;
            let is_straight = self.cfg.predecessors(on_way).len() <= 1
                && !matches!(self.function[on_way].terminator, Terminator::Switch { .. })
                && self.function[on_way].stmts.iter().take_while(before).all(is_plain);
            conditions.extend(is_straight.then(|| self.round.conditions.get(&on_way))?);
        }
        let mut translator = Translator::new(&self.terms, &conditions);
        let Verdict::Refuted(example) = translator.decide(machine, function) else { return None };
        let name = |&unknown: &Term| match self.terms.as_leaf(unknown)? {
            Leaf::Var(var, _) => {
                self.function.params.iter().any(|it| it.var == var).then(|| self.function.exprs.var_name(var))
            }
            _ => None,
        };
        let names: Vec<_> = translator.unknowns.iter().map(name).collect::<Option<_>>()?;
        let inputs: Vec<_> =
            names.iter().zip(&example.inputs).map(|(name, input)| format!("{name} = {:#x}", input.2)).collect();
        let inputs = if inputs.is_empty() { "any input".into() } else { inputs.join(", ") };
        let [Some(machine), Some(function)] = example.sides?.1 else { return None };
        Some(format!("{inputs} gives {machine:#x} in the machine and {function:#x} in the function"))
    }
}
