//! Applies an operator to terms, and gives the result in normal form. Each rule is an identity.

use minidec::ir::{BinaryOp, Condition, Flag, Rounding, UnaryOp, Width};

use super::bits::Bits;
use super::sums::MINUS;
use super::terms::{Node, Operator, Term, Terms};

impl Terms {
    pub fn apply(&mut self, operator: Operator, operands: &[Term], width: Width) -> Term {
        let constants: Option<Vec<_>> = operands.iter().map(|&operand| self.as_const(operand)).collect();
        let folded = match (operator, constants.as_deref()) {
            (Operator::Unary(op), Some(&[a])) => Some(op.eval(a, self.width(operands[0]), width)),
            (Operator::Binary(op), Some(&[a, b])) => op.eval(a, b, self.width(operands[0])),
            (Operator::Ternary(op), Some(&[a, b, c])) => Some(op.eval([a, b, c], width)),
            _ => None,
        };
        let simplified = match (operator, operands) {
            _ if let Some(pattern) = folded => Some(self.constant(pattern, width)),
            (Operator::Unary(op), &[a]) => self.simplify_unary(op, a, width),
            (Operator::Binary(op), &[a, b]) => self.simplify_binary(op, a, b, width),
            (Operator::Select, &[condition, a, b]) => self.as_const(condition).map(|it| if it != 0 { a } else { b }),
            _ => None,
        };
        simplified.unwrap_or_else(|| self.intern(Node::Apply(operator, operands.into()), width))
    }

    pub fn unary(&mut self, op: UnaryOp, a: Term, width: Width) -> Term {
        self.apply(Operator::Unary(op), &[a], width)
    }

    pub fn binary(&mut self, op: BinaryOp, a: Term, b: Term) -> Term {
        self.apply(Operator::Binary(op), &[a, b], op.result_width(self.width(b)))
    }

    fn simplify_unary(&mut self, op: UnaryOp, a: Term, width: Width) -> Option<Term> {
        Some(match op {
            UnaryOp::Zext | UnaryOp::Trunc | UnaryOp::Bitcast => self.resize(a, width),
            UnaryOp::Neg => self.sum(0, &[(a, MINUS)], width),
            UnaryOp::Cond(condition) => self.condition(condition, a),
            // The conversion truncates by itself.
            UnaryOp::FloatToInt => match &self[a] {
                Node::Apply(Operator::Unary(UnaryOp::FloatRound(Rounding::TowardZero)), exact) => {
                    self.unary(op, exact[0], width)
                }
                _ => return None,
            },
            _ => return None,
        })
    }

    fn simplify_binary(&mut self, op: BinaryOp, a: Term, b: Term, width: Width) -> Option<Term> {
        let count = self.as_const(b).map(|count| count.min(128) as u32);
        let bits = match op {
            BinaryOp::Add => return Some(self.sum(0, &[(a, 1), (b, 1)], width)),
            BinaryOp::Sub => return Some(self.difference(a, b)),
            BinaryOp::SetFlag(flag) => return Some(self.insert(a, flag as u32, b)),
            BinaryOp::Xor if a == b && !self.has_junk(a) => Bits::default(),
            BinaryOp::And | BinaryOp::Or | BinaryOp::Xor => self.bitwise(op, a, b),
            BinaryOp::Shl => self.bits(a).shifted_left(count?),
            BinaryOp::ShrU => self.bits(a).shifted_right(count?),
            _ => return None,
        };
        Some(self.splice(&bits, width))
    }

    fn condition(&mut self, condition: Condition, flags: Term) -> Term {
        let (op, first, second) = match condition {
            Condition::Is(flag) => return self.flag(flags, flag),
            Condition::BelowOrEqual => (BinaryOp::Or, Condition::Is(Flag::Carry), Flag::Zero),
            Condition::Less => (BinaryOp::Xor, Condition::Is(Flag::Sign), Flag::Overflow),
            Condition::LessOrEqual => (BinaryOp::Or, Condition::Less, Flag::Zero),
        };
        let (first, second) = (self.condition(first, flags), self.flag(flags, second));
        self.binary(op, first, second)
    }

    /// One flag. Those that depend on a result alone are written in terms of that, whichever operation gave it.
    pub fn flag(&mut self, flags: Term, flag: Flag) -> Term {
        let bit = self.extract(flags, flag as u32, Width::W1);
        let Node::Splice(_, pieces) = &self[bit] else { return bit };
        let (op, a, b) = match &self[pieces[0].source] {
            _ if pieces[0].from != flag as u32 => return bit,
            Node::Apply(Operator::Binary(BinaryOp::SubFlags), operands) => (BinaryOp::Sub, operands[0], operands[1]),
            Node::Apply(Operator::Binary(BinaryOp::AddFlags), operands) => (BinaryOp::Add, operands[0], operands[1]),
            _ => return bit,
        };
        if !matches!(flag, Flag::Zero | Flag::Sign | Flag::Parity) {
            return bit;
        }
        let (result, zero) = (self.binary(op, a, b), self.constant(0, self.width(a)));
        let of_result = self.binary(BinaryOp::SubFlags, result, zero);
        self.extract(of_result, flag as u32, Width::W1)
    }

    /// The operator itself is left only for the bits that are neither a constant nor a bit of one operand.
    fn bitwise(&mut self, op: BinaryOp, left: Term, right: Term) -> Bits {
        let (a, b) = (self.bits(left), self.bits(right));
        let (in_a, in_b) = (a.filled(), b.filled());
        let (from_a, from_b, constant) = match op {
            BinaryOp::And => (b.constant, a.constant, a.constant & b.constant),
            BinaryOp::Or => (!b.constant, !a.constant, a.constant | b.constant),
            _ => (!b.constant, !a.constant, (a.constant ^ b.constant) & !(in_a | in_b)),
        };
        let inverted = if op == BinaryOp::Xor { in_a & b.constant | in_b & a.constant } else { 0 };
        let computed = in_a & in_b | inverted;
        let plain = Bits { constant, ..a.masked(from_a & !computed).beside(b.masked(from_b & !computed)) };
        if computed == 0 {
            return plain;
        }
        let width = self.width(left);
        let operands = [a, b].map(|operand| self.splice(&operand.masked(computed), width));
        let whole = self.intern(Node::Apply(Operator::Binary(op), operands.into()), width);
        plain.beside(self.bits(whole).masked(computed))
    }
}
