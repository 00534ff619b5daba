//! Addresses as affine expressions: scaled terms and a constant.

use smallvec::SmallVec;

use super::nodes::{Kind, NodeId, Offset, Tree};
use crate::ir::{BinaryOp, UnaryOp};

/// One summand of a [`Sum`]: `node * scale`.
#[derive(Clone, Copy, Debug)]
pub struct Term {
    pub node: NodeId,
    pub scale: i64,
}

/// A 64-bit value as terms and a constant. The constant includes the offsets of the terms that are addresses.
#[derive(Clone, Debug, Default)]
pub struct Sum {
    pub terms: SmallVec<[Term; 3]>,
    pub offset: i64,
}

impl Tree {
    /// Takes a 64-bit value apart.
    pub fn sum(&self, node: NodeId) -> Sum {
        let mut sum = Sum::default();
        self.add_terms(node, 1, &mut sum);
        sum
    }

    fn add_terms(&self, node: NodeId, sign: i64, sum: &mut Sum) {
        let mut term = Term { node, scale: sign };
        match self[node] {
            Kind::Const(_) if let Some(pattern) = self.as_const(node) => {
                return sum.offset = sum.offset.wrapping_add(sign.wrapping_mul(pattern as i64));
            }
            Kind::Address(region, Offset(offset)) => {
                sum.offset = sum.offset.wrapping_add(sign.wrapping_mul(offset));
                let cancels = |term: &Term| {
                    term.scale == -sign && matches!(self[term.node], Kind::Address(other, _) if other == region)
                };
                if let Some(opposite) = sum.terms.iter().position(cancels) {
                    sum.terms.remove(opposite);
                    return;
                }
            }
            Kind::Unary(UnaryOp::Neg, a) => return self.add_terms(a, -sign, sum),
            Kind::Binary(op @ (BinaryOp::Add | BinaryOp::Sub), a, b) => {
                self.add_terms(a, sign, sum);
                return self.add_terms(b, if op == BinaryOp::Add { sign } else { -sign }, sum);
            }
            Kind::Binary(op, a, b) if !matches!(self[a], Kind::Address(..)) => {
                let factor = match (op, self.as_const(b)) {
                    (BinaryOp::Mul, Some(factor)) => i32::try_from(factor as i64).ok().filter(|&factor| factor != 0),
                    (BinaryOp::Shl, Some(count @ 1..=16)) => Some(1 << count),
                    _ => None,
                };
                let is_scaled = |node| matches!(self[node], Kind::Binary(BinaryOp::Mul | BinaryOp::Shl, _, by) if self.as_const(by).is_some());
                // The index of a second dimension is scaled inside that of the first.
                let is_nested = is_scaled(a)
                    || matches!(self[a], Kind::Binary(BinaryOp::Add, x, y) if is_scaled(x) || is_scaled(y));
                if let Some(scale) =
                    factor.and_then(|factor| factor.checked_mul(sign.try_into().ok()?)).filter(|_| is_nested)
                {
                    return self.add_terms(a, scale.into(), sum);
                }
                term = factor.map_or(term, |factor| Term { node: a, scale: sign * i64::from(factor) });
            }
            _ => {}
        }
        sum.terms.push(term);
    }
}
