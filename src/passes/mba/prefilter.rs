//! The cheap test that spares ordinary code the algebra.
//!
//! An expression that reads each of its values once is about as short as it can be, and a predicate over such values is
//! no opaque one. So a candidate reads some value twice, or has complements or multiplications that could cancel.

use super::low_bits::is_followed;
use crate::ir::{Arena, BinaryOp, Expr, ExprId, UnaryOp};

/// What lies below a node, through definitions too.
#[derive(Clone, Copy, Default)]
pub(super) struct Prefilter {
    /// A Bloom filter of the leaves.
    leaves: u64,
    flags: u8,
}

const RECONVERGES: u8 = 1;
const COMPLEMENTS: u8 = 2;
const ADDS: u8 = 4;
/// It is a multiple of one value, plus a constant.
const SCALES: u8 = 8;
const CANCELS: u8 = 16;
const TANGLED: u8 = 32;

impl Prefilter {
    #[inline]
    pub fn leaf(id: ExprId) -> Prefilter {
        Prefilter { leaves: 1 << ((id.index() as u32).wrapping_mul(0x9e37_79b1) >> 26), flags: 0 }
    }

    /// That of an operator, from those of its first two operands.
    #[inline]
    pub fn of(exprs: &Arena, id: ExprId, [a, b]: [Prefilter; 2]) -> Prefilter {
        use BinaryOp::*;
        let (below, by_constant) = (a.flags | b.flags, a.leaves == 0 || b.leaves == 0);
        let (own, cancelled_by) = match exprs[id] {
            Expr::Binary(Add | Sub, ..) => (ADDS | if by_constant { below & SCALES } else { 0 }, COMPLEMENTS),
            Expr::Binary(Mul, ..) if by_constant => (SCALES, SCALES),
            Expr::Unary(UnaryOp::Not, _) => (COMPLEMENTS, COMPLEMENTS | ADDS),
            Expr::Unary(UnaryOp::Neg, _) => (ADDS, COMPLEMENTS),
            _ if is_followed(exprs, id) => (0, 0),
            _ => return Prefilter::leaf(id),
        };
        let cancels = if below & cancelled_by != 0 { CANCELS } else { 0 };
        let reconverges = if a.leaves & b.leaves != 0 { RECONVERGES } else { 0 };
        Prefilter { leaves: a.leaves | b.leaves, flags: below & !SCALES | own | cancels | reconverges }
    }

    /// Two leaves may share a bit of the filter, so only a cone can confirm this.
    #[inline]
    pub fn may_reconverge(self) -> bool {
        self.flags & RECONVERGES != 0
    }

    /// See [`limits`](super::limits).
    pub fn is_tangled(self) -> bool {
        self.flags & TANGLED != 0
    }

    pub fn tangled_if(self, is_tangled: bool) -> Prefilter {
        Prefilter { flags: self.flags | if is_tangled { TANGLED } else { 0 }, ..self }
    }

    #[inline]
    pub fn may_cancel(self) -> bool {
        self.flags & CANCELS != 0
    }
}
