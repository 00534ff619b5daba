//! The shape of an address, from which the printers make `base[index]` and `base->field_4`.

use super::{Arena, BinaryOp, Expr, ExprId, Width};

/// An address as `base + index * scale + offset`. The simplifier brings sums into this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address {
    /// What is left when the index and the offset are taken off.
    pub base: ExprId,
    /// The index, whose scale is the size of the access.
    pub index: Option<ExprId>,
    /// The constant displacement in bytes.
    pub offset: i64,
}

impl Address {
    /// Takes apart the address of an access of this width.
    pub fn of(exprs: &Arena, address: ExprId, access: Width) -> Address {
        let (base, offset) = exprs.split_offset(address);
        let offset = offset as i64;
        if let Expr::Binary(BinaryOp::Add, array, scaled) = exprs[base] {
            let index = match exprs[scaled] {
                Expr::Const(_) => None,
                _ if access == Width::W8 => Some(scaled),
                Expr::Binary(BinaryOp::Mul, index, scale) => {
                    (exprs.as_const(scale) == Some(access.bytes().into())).then_some(index)
                }
                _ => None,
            };
            if index.is_some() {
                return Address { base: array, index, offset };
            }
        }
        Address { base, index: None, offset }
    }
}
