//! C expressions with the range of their values, which tells where a cast is not needed.
//!
//! A [`Value`] stands for a node of some width. Its low bits are the node's, but its type may be wider or narrower: as
//! a number it is only *congruent* to the node. Most operators need no more. The others ask for the exact number,
//! which takes a cast unless the range shows that it is right as it is.
//!
//! The range is the [`Facts`] of that number at 128 bits. So a conversion that keeps the number keeps its facts, and
//! the transfer functions give the result of an operator before it wraps to its type.

use std::ops::RangeInclusive;
use std::sync::LazyLock;

use crate::analysis::Facts;
use crate::c::ast::{ExprId, Radix};
use crate::c::types::Type;
use crate::ir::UnaryOp;
use crate::ir::Width::{self, W128};

/// The one type with numbers that look negative at 128 bits, and are not.
const U128: Type = Type::int(W128, false);

pub static ZERO: Facts = Facts::exactly(0, W128);

#[derive(Clone, Copy, Debug)]
pub struct Value<'a> {
    pub expr: ExprId,
    pub ty: Type,
    pub facts: &'a Facts,
    /// The radix, if it is an integer constant.
    pub literal: Option<Radix>,
}

impl Value<'_> {
    /// Whether conversion to a type keeps the number.
    pub fn fits(&self, ty: Type) -> bool {
        self.ty == ty || (self.ty != U128 || self.facts.smin >= 0) && holds(ty, self.facts.smin..=self.facts.smax)
    }

    pub fn may_be_negative(&self) -> bool {
        self.ty.is_signed() && self.facts.smin < 0
    }

    /// The number, if it is an integer constant.
    pub fn as_literal(&self) -> Option<i128> {
        self.literal.map(|_| self.facts.smin)
    }

    pub fn is_null(&self) -> bool {
        self.as_literal() == Some(0)
    }
}

/// The facts of a bit pattern, as those of the number that it is in an integer type of its width.
pub fn extended(facts: &Facts, signed: bool) -> Facts {
    if facts.width == W128 {
        *facts
    } else {
        Facts::unary(if signed { UnaryOp::Sext } else { UnaryOp::Zext }, facts, W128)
    }
}

/// The facts of a number, as those of its low bits.
pub fn truncated(facts: &Facts, width: Width) -> Facts {
    if width == W128 { *facts } else { Facts::unary(UnaryOp::Trunc, facts, width) }
}

/// What holds of every value of a type. A pointer or a float counts as its bits.
pub fn any_of(ty: Type) -> &'static Facts {
    static TABLE: LazyLock<[[Facts; 2]; Width::WITH_EXTENDED.len()]> = LazyLock::new(|| {
        Width::WITH_EXTENDED.map(|width| [false, true].map(|signed| extended(&Facts::any(width), signed)))
    });
    &TABLE[ty.width() as usize][usize::from(ty.is_signed())]
}

/// Whether a type holds every number of a range.
pub fn holds(ty: Type, range: RangeInclusive<i128>) -> bool {
    let all = any_of(ty);
    *range.start() >= if ty == U128 { 0 } else { all.smin } && *range.end() <= all.smax
}

/// The facts after conversion to a type.
pub fn converted(facts: &Facts, ty: Type) -> &Facts {
    if ty == U128 || holds(ty, facts.smin..=facts.smax) { facts } else { any_of(ty) }
}
