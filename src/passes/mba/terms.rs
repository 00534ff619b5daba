//! Candidate expressions with their costs. They are kept apart from the function's arena, which only grows.

use crate::ir::{Arena, BinaryOp, ExprId, UnaryOp, Width};

/// What an operator costs. A constant costs 1, and so only breaks ties.
pub(super) const OPERATOR: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct TermId(usize);

#[derive(Clone, Copy)]
enum Node {
    /// An expression of the function and its width. It is truncated or zero-extended.
    Existing(ExprId, Width),
    Constant(u128),
    Unary(UnaryOp, TermId),
    Binary(BinaryOp, TermId, TermId),
}

/// A coefficient and what it multiplies.
pub(super) type Summand = (u128, TermId);

pub(super) struct Terms {
    width: Width,
    nodes: Vec<(Node, usize)>,
}

impl Terms {
    pub fn new(width: Width) -> Terms {
        Terms { width, nodes: Vec::new() }
    }

    pub fn cost(&self, id: TermId) -> usize {
        self.nodes[id.0].1
    }

    /// The first, unless the second costs less.
    pub fn cheaper(&self, a: TermId, b: TermId) -> TermId {
        if self.cost(b) < self.cost(a) { b } else { a }
    }

    fn push(&mut self, node: Node, cost: usize) -> TermId {
        self.nodes.push((node, cost));
        TermId(self.nodes.len() - 1)
    }

    pub fn existing(&mut self, id: ExprId, width: Width, cost: usize) -> TermId {
        self.push(Node::Existing(id, width), cost)
    }

    pub fn constant(&mut self, value: u128) -> TermId {
        self.push(Node::Constant(value & self.width.mask()), 1)
    }

    /// A complement or a negation.
    pub fn unary(&mut self, op: UnaryOp, a: TermId) -> TermId {
        match self.nodes[a.0].0 {
            Node::Constant(value) => self.constant(op.eval(value, self.width, self.width)),
            Node::Unary(inner, operand) if inner == op => operand,
            _ => self.push(Node::Unary(op, a), self.cost(a).saturating_add(OPERATOR)),
        }
    }

    pub fn binary(&mut self, op: BinaryOp, a: TermId, b: TermId) -> TermId {
        use BinaryOp::*;
        match (op, self.nodes[a.0].0, self.nodes[b.0].0) {
            (_, Node::Constant(a), Node::Constant(b)) if let Some(value) = op.eval(a, b, self.width) => {
                self.constant(value)
            }
            (_, Node::Constant(_), _) if op.commutes() => self.binary(op, b, a),
            (Add | Sub | Or | Xor, _, Node::Constant(0)) | (Mul, _, Node::Constant(1)) => a,
            (And | Mul, _, Node::Constant(0)) => b,
            (And, _, Node::Constant(mask)) if mask == self.width.mask() => a,
            (And, Node::Existing(_, own), Node::Constant(mask)) if own.mask() & !mask == 0 => a,
            (Xor, Node::Unary(UnaryOp::Not, a), Node::Constant(mask)) => {
                let mask = self.constant(!mask);
                self.binary(Xor, a, mask)
            }
            // A chain that leans left needs no parentheses.
            (_, _, Node::Binary(inner, x, y)) if inner == op && op.commutes() || (op, inner) == (Add, Sub) => {
                let left = self.binary(op, a, x);
                self.binary(inner, left, y)
            }
            (Add, _, Node::Unary(UnaryOp::Neg, b)) => self.binary(Sub, a, b),
            (Add, Node::Unary(UnaryOp::Neg, a), _) => self.binary(Sub, b, a),
            _ => self.push(Node::Binary(op, a, b), self.cost(a).saturating_add(self.cost(b)).saturating_add(OPERATOR)),
        }
    }

    /// A coefficient's magnitude, and whether it is subtracted.
    fn magnitude(&self, coefficient: u128) -> (u128, bool) {
        let signed = self.width.signed(coefficient);
        (signed.unsigned_abs(), signed < 0)
    }

    /// A sum, in which the summands with one coefficient share their multiplication.
    pub fn sum(&mut self, summands: &[Summand], constant: u128) -> TermId {
        let mut groups: Vec<(u128, Vec<(bool, TermId)>)> = Vec::new();
        let mut parts = Vec::new();
        for &(coefficient, term) in summands {
            match self.magnitude(coefficient) {
                (1, is_negative) => parts.push((is_negative, term)),
                (scale, is_negative) => match groups.iter_mut().find(|(own, _)| *own == scale) {
                    Some((_, group)) => group.push((is_negative, term)),
                    None => groups.push((scale, vec![(is_negative, term)])),
                },
            }
        }
        let mut constant = constant & self.width.mask();
        for (scale, group) in groups {
            let (mut is_negative, term) = self.signed_sum(&group).expect("a group has a member");
            // A product takes a sign for free, and a sum needs one part that is not subtracted.
            let takes_sign = is_negative && parts.iter().all(|&(is_negative, _)| is_negative);
            is_negative &= !takes_sign;
            let scale = self.constant(if takes_sign { scale.wrapping_neg() } else { scale });
            parts.push((is_negative, self.binary(BinaryOp::Mul, term, scale)));
        }
        if constant != 0 && parts.iter().all(|&(is_negative, _)| is_negative) {
            parts.insert(0, (false, self.constant(std::mem::take(&mut constant))));
        }
        let constant = self.constant(constant);
        let Some((is_negative, term)) = self.signed_sum(&parts) else { return constant };
        let term = if is_negative { self.unary(UnaryOp::Neg, term) } else { term };
        self.binary(BinaryOp::Add, term, constant)
    }

    /// Adds and subtracts, and tells whether the result is still to be negated.
    fn signed_sum(&mut self, parts: &[(bool, TermId)]) -> Option<(bool, TermId)> {
        let first = parts.iter().position(|&(is_negative, _)| !is_negative).unwrap_or(0);
        let (sign, mut sum) = *parts.get(first)?;
        for (_, &(is_negative, term)) in parts.iter().enumerate().filter(|&(at, _)| at != first) {
            sum = self.binary(if is_negative == sign { BinaryOp::Add } else { BinaryOp::Sub }, sum, term);
        }
        Some((sign, sum))
    }

    /// Builds a term in the function's arena.
    pub fn emit(&self, exprs: &mut Arena, id: TermId) -> ExprId {
        match self.nodes[id.0].0 {
            Node::Existing(id, _) => exprs.resize(id, self.width),
            Node::Constant(value) => exprs.constant(value, self.width),
            Node::Unary(op, a) => {
                let a = self.emit(exprs, a);
                exprs.unary(op, a)
            }
            Node::Binary(op, a, b) => {
                let (a, b) = (self.emit(exprs, a), self.emit(exprs, b));
                exprs.binary(op, a, b)
            }
        }
    }
}
