//! C's operators, and the types of their results.

use crate::c::types::{Lane, Type};

/// A unary operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Prefix {
    Negate,
    Complement,
    Not,
    Dereference,
    AddressOf,
}

impl Prefix {
    pub fn result_type(self, operand: Type) -> Type {
        match self {
            Prefix::Negate | Prefix::Complement => operand.promoted(),
            Prefix::Not => Type::INT,
            Prefix::Dereference => operand.pointee().expect("only a pointer is dereferenced"),
            // A plain pointer is not a type through which any memory may be read.
            Prefix::AddressOf if operand.is_pointer() => Type::FOREIGN,
            Prefix::AddressOf => operand.pointer(),
        }
    }
}

/// A binary operator without an effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Infix {
    Mul,
    Div,
    Rem,
    Add,
    Sub,
    Shl,
    Shr,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Equal,
    NotEqual,
    BitAnd,
    BitXor,
    BitOr,
    And,
    Or,
}

impl Infix {
    /// Whether its result is 0 or 1. Just the others have a compound assignment.
    pub fn gives_truth(self) -> bool {
        use Infix::*;
        matches!(self, Less | LessOrEqual | Greater | GreaterOrEqual | Equal | NotEqual | And | Or)
    }

    pub fn commutes(self) -> bool {
        use Infix::*;
        matches!(self, Mul | Add | Equal | NotEqual | BitAnd | BitXor | BitOr)
    }

    /// The type of the result. A pointer is on the left, and floats are of one type.
    pub fn result_type(self, a: Type, b: Type) -> Type {
        match self {
            // A scalar beside a vector is spread over its lanes, and a comparison gives a mask.
            _ if let Some(lanes) = a.lanes().or(b.lanes()) => {
                Type::vector(if self.gives_truth() { Lane::Signed(lanes.width()) } else { lanes })
            }
            _ if self.gives_truth() => Type::INT,
            Infix::Shl | Infix::Shr => a.promoted(),
            Infix::Sub if b.is_pointer() => Type::SIGNED_WORD,
            _ if a.is_int() => a.common(b),
            _ => a,
        }
    }
}
