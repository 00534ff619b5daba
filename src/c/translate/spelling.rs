//! Spells the numbers in an expression with the constants of a set. Each keeps its type and its value.

use crate::c::ast::{Entity, Expr, ExprId, Exprs, Infix, Integer, Prefix, Radix};
use crate::c::constants::{ConstantSet, Spelling};
use crate::c::types::Type;
use crate::ir::Width::W32;

/// A mask of more flags than this says less than its number.
const MAX_FLAGS_IN_MASK: usize = 4;

/// The value of a number, or of the constant that stands for one, as the `int` that converts to it.
pub fn number(exprs: &Exprs, id: ExprId) -> Option<i32> {
    match exprs[id] {
        Expr::Integer(Integer { value, .. }) if exprs.ty(id).width() == W32 => Some(value as i32),
        Expr::Integer(Integer { value, .. }) => value.try_into().ok(),
        Expr::Name(Entity::Constant(_, value)) => Some(value),
        Expr::Prefix(Prefix::Negate, digits) if exprs.ty(id).is_signed() => number(exprs, digits)?.checked_neg(),
        _ => None,
    }
}

pub fn is_character(number: i32) -> bool {
    u8::try_from(number).is_ok_and(|byte| matches!(byte, b' '..=b'~' | b'\t' | b'\n' | b'\r'))
}

pub fn character(exprs: &mut Exprs, number: i32) -> ExprId {
    exprs.integer(Integer { value: number as u64, radix: Radix::Character }, Type::INT)
}

/// Spells the numbers that make up the value of an expression. An operand of `&` or `|` is not `is_whole`.
pub fn spell(exprs: &mut Exprs, id: ExprId, set: &ConstantSet, is_whole: bool) {
    match exprs[id] {
        _ if !exprs.ty(id).is_int() => {}
        Expr::Name(_) => {}
        _ if let Some(number) = number(exprs, id) => {
            let inverse = (number < 0 && set.has_flags()).then(|| named(exprs, !number, set, false)).flatten();
            let inverse = inverse.map(|mask| exprs.prefix(Prefix::Complement, mask));
            if let Some(new) = inverse.or_else(|| named(exprs, number, set, is_whole)) {
                let new = if exprs.ty(id) == Type::INT { new } else { exprs.cast(new, exprs.ty(id)) };
                exprs.replace(id, new);
            }
        }
        Expr::Cast(_, inner) => spell(exprs, inner, set, is_whole),
        Expr::Conditional(_, a, b) => [a, b].into_iter().for_each(|arm| spell(exprs, arm, set, is_whole)),
        Expr::Infix(Infix::BitAnd | Infix::BitOr | Infix::BitXor, a, b) if set.has_flags() => {
            [a, b].into_iter().for_each(|operand| spell(exprs, operand, set, false));
        }
        _ => {}
    }
}

/// The `int` with this value, if the set has a better spelling for it than its digits.
fn named(exprs: &mut Exprs, number: i32, set: &ConstantSet, is_whole: bool) -> Option<ExprId> {
    let (constants, rest) = set.split(number, is_whole);
    let rest = match set.spelling {
        _ if rest == 0 => None,
        Spelling::Characters if is_character(rest) => return Some(character(exprs, rest)),
        Spelling::Modes if rest > 0 => Some(Integer { value: rest as u64, radix: Radix::Octal }),
        Spelling::Flags if rest > 0 && is_whole && !constants.is_empty() => {
            Some(Integer { value: rest as u64, radix: Radix::Hex })
        }
        _ => return None,
    };
    let mut parts: Vec<_> =
        constants.iter().map(|it| exprs.name(Entity::Constant(it.name, it.value), Type::INT)).collect();
    parts.extend(rest.map(|rest| exprs.integer(rest, Type::INT)));
    let is_short = is_whole || parts.len() <= MAX_FLAGS_IN_MASK;
    parts.into_iter().reduce(|all, part| exprs.infix(Infix::BitOr, all, part)).filter(|_| is_short)
}
