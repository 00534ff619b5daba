//! Evaluates C's integer constant expressions, for array lengths, enumerators and attributes.

use lang_c::ast::{BinaryOperator, Constant, Expression, IntegerBase, IntegerSize, TypeName, UnaryOperator};

use crate::types::{Layout, Type, TypeId, Types};

/// The names and types that an expression can refer to.
pub(super) trait Environment {
    fn types(&self) -> &Types;
    fn enumerator(&self, name: &str) -> Option<i128>;
    fn type_name(&mut self, name: &TypeName) -> TypeId;
}

/// A number, with the width and the sign of its promoted type.
#[derive(Clone, Copy)]
struct Value {
    number: i128,
    bits: u32,
    is_signed: bool,
}

impl Value {
    fn new(number: i128, bits: u32, is_signed: bool) -> Value {
        let shifted = number << (128 - bits);
        let number = if is_signed { shifted >> (128 - bits) } else { (shifted as u128 >> (128 - bits)) as i128 };
        Value { number, bits: bits.max(32), is_signed: is_signed || bits < 32 }
    }

    fn int(number: impl Into<i128>) -> Value {
        Value::new(number.into(), 32, true)
    }

    /// In the first of these types that holds it.
    fn fitted(number: i128, types: impl IntoIterator<Item = (u32, bool)>) -> Option<Value> {
        types.into_iter().map(|(bits, is_signed)| Value::new(number, bits, is_signed)).find(|it| it.number == number)
    }

    /// The usual arithmetic conversions.
    fn balanced(self, other: Value) -> [Value; 2] {
        let bits = self.bits.max(other.bits);
        let is_signed = [self, other].iter().all(|value| value.is_signed || value.bits < bits);
        [self, other].map(|value| Value::new(value.number, bits, is_signed))
    }
}

const TYPES: [(u32, bool); 4] = [(32, true), (32, false), (64, true), (64, false)];

/// The value of an expression, or `None` if it is not a constant that is known.
pub(super) fn evaluate(scope: &mut impl Environment, expression: &Expression) -> Option<i128> {
    value(scope, expression).map(|value| value.number)
}

fn value(scope: &mut impl Environment, expression: &Expression) -> Option<Value> {
    let mut measure = |name: &TypeName, part: fn(Layout) -> u64| {
        let ty = scope.type_name(name);
        Some(Value::new(part(scope.types().layout(ty)?).into(), 64, false))
    };
    match expression {
        Expression::SizeOfTy(size) => measure(&size.node.0.node, |layout| layout.size),
        Expression::SizeOfVal(size) if let Expression::StringLiteral(strings) = &size.node.0.node => {
            let plain =
                |text: &String| text.strip_prefix('"').filter(|text| !text.contains('\\')).map(|it| it.len() - 1);
            Some(Value::new(strings.node.iter().map(plain).sum::<Option<usize>>()? as i128 + 1, 64, false))
        }
        Expression::AlignOf(align) => measure(&align.node.0.node, |layout| layout.align),
        Expression::Identifier(name) => Value::fitted(scope.enumerator(&name.node.name)?, TYPES),
        Expression::Constant(constant) => literal(&constant.node, scope.types()),
        Expression::Cast(cast) => {
            let (ty, operand) = (scope.type_name(&cast.node.type_name.node), value(scope, &cast.node.expression.node)?);
            let Type::Integer(integer) = scope.types().kind(ty) else { return None };
            (integer.size <= 8).then(|| Value::new(operand.number, 8 * u32::from(integer.size), integer.is_signed))
        }
        Expression::UnaryOperator(unary) => {
            let Value { number, bits, is_signed } = value(scope, &unary.node.operand.node)?;
            match unary.node.operator.node {
                UnaryOperator::Plus => Some(Value::new(number, bits, is_signed)),
                UnaryOperator::Minus => Some(Value::new(-number, bits, is_signed)),
                UnaryOperator::Complement => Some(Value::new(!number, bits, is_signed)),
                UnaryOperator::Negate => Some(Value::int(number == 0)),
                _ => None,
            }
        }
        Expression::BinaryOperator(it) => {
            binary(&it.node.operator.node, value(scope, &it.node.lhs.node)?, value(scope, &it.node.rhs.node)?)
        }
        Expression::Conditional(it) => {
            let arms =
                value(scope, &it.node.then_expression.node)?.balanced(value(scope, &it.node.else_expression.node)?);
            Some(arms[usize::from(value(scope, &it.node.condition.node)?.number == 0)])
        }
        _ => None,
    }
}

fn literal(constant: &Constant, types: &Types) -> Option<Value> {
    match constant {
        Constant::Integer(integer) => {
            let radix = match integer.base {
                IntegerBase::Binary => 2,
                IntegerBase::Octal => 8,
                IntegerBase::Decimal => 10,
                IntegerBase::Hexadecimal => 16,
            };
            let least = match integer.suffix.size {
                IntegerSize::Int => 32,
                IntegerSize::Long => 8 * types.layout(TypeId::LONG)?.size as u32,
                IntegerSize::LongLong => 64,
            };
            let is_allowed = |&(bits, is_signed): &(u32, bool)| {
                bits >= least && if integer.suffix.unsigned { !is_signed } else { is_signed || radix != 10 }
            };
            Value::fitted(
                u64::from_str_radix(&integer.number, radix).ok()?.into(),
                TYPES.into_iter().filter(is_allowed),
            )
        }
        Constant::Character(text) => match text.as_bytes() {
            &[b'\'', character, b'\''] => Some(Value::int(character)),
            _ => None,
        },
        Constant::Float(_) => None,
    }
}

fn binary(operator: &BinaryOperator, left: Value, right: Value) -> Option<Value> {
    let [Value { number: a, bits, is_signed }, Value { number: b, .. }] = left.balanced(right);
    let number = |number| Value::new(number, bits, is_signed);
    let count = u32::try_from(right.number).ok().filter(|&count| count < left.bits);
    Some(match operator {
        BinaryOperator::Plus => number(a + b),
        BinaryOperator::Minus => number(a - b),
        BinaryOperator::Multiply => number(a.wrapping_mul(b)),
        BinaryOperator::Divide => number(a.checked_div(b)?),
        BinaryOperator::Modulo => number(a.checked_rem(b)?),
        BinaryOperator::BitwiseAnd => number(a & b),
        BinaryOperator::BitwiseOr => number(a | b),
        BinaryOperator::BitwiseXor => number(a ^ b),
        BinaryOperator::ShiftLeft => Value::new(left.number << count?, left.bits, left.is_signed),
        BinaryOperator::ShiftRight => Value::new(left.number >> count?, left.bits, left.is_signed),
        BinaryOperator::Less => Value::int(a < b),
        BinaryOperator::Greater => Value::int(a > b),
        BinaryOperator::LessOrEqual => Value::int(a <= b),
        BinaryOperator::GreaterOrEqual => Value::int(a >= b),
        BinaryOperator::Equals => Value::int(a == b),
        BinaryOperator::NotEquals => Value::int(a != b),
        BinaryOperator::LogicalAnd => Value::int(a != 0 && b != 0),
        BinaryOperator::LogicalOr => Value::int(a != 0 || b != 0),
        _ => return None,
    })
}
