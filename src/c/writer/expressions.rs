//! Expressions, with the parentheses that precedence or clarity asks for.

use super::escape;
use super::output::Writer;
use super::prelude::Prelude;
use crate::c::ast::{Builtin, Entity, Expr, ExprId, Infix, Integer, List, Member, Prefix, Radix};
use crate::c::types::{Base, Type};
use crate::ir::Width::{self, *};
use crate::ir::extended_to_decimal;

/// How tightly an operator binds, the loosest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Precedence {
    Assignment,
    Conditional,
    Or,
    And,
    BitOr,
    BitXor,
    BitAnd,
    Equality,
    Relational,
    Shift,
    Additive,
    Multiplicative,
    Prefix,
    Postfix,
}

fn spelling(operator: Infix) -> (&'static str, Precedence) {
    match operator {
        Infix::Mul => ("*", Precedence::Multiplicative),
        Infix::Div => ("/", Precedence::Multiplicative),
        Infix::Rem => ("%", Precedence::Multiplicative),
        Infix::Add => ("+", Precedence::Additive),
        Infix::Sub => ("-", Precedence::Additive),
        Infix::Shl => ("<<", Precedence::Shift),
        Infix::Shr => (">>", Precedence::Shift),
        Infix::Less => ("<", Precedence::Relational),
        Infix::LessOrEqual => ("<=", Precedence::Relational),
        Infix::Greater => (">", Precedence::Relational),
        Infix::GreaterOrEqual => (">=", Precedence::Relational),
        Infix::Equal => ("==", Precedence::Equality),
        Infix::NotEqual => ("!=", Precedence::Equality),
        Infix::BitAnd => ("&", Precedence::BitAnd),
        Infix::BitXor => ("^", Precedence::BitXor),
        Infix::BitOr => ("|", Precedence::BitOr),
        Infix::And => ("&&", Precedence::And),
        Infix::Or => ("||", Precedence::Or),
    }
}

impl Writer<'_> {
    fn precedence(&self, id: ExprId) -> Precedence {
        match self.exprs[id] {
            Expr::Assign(..) | Expr::Designated(..) => Precedence::Assignment,
            Expr::WithText(inner, _) => self.precedence(inner),
            Expr::Conditional(..) => Precedence::Conditional,
            Expr::Infix(operator, ..) => spelling(operator).1,
            Expr::Prefix(..) | Expr::Cast(..) | Expr::PreIncrement(..) => Precedence::Prefix,
            Expr::Name(_)
            | Expr::Integer(_)
            | Expr::Float(_)
            | Expr::LongDouble(..)
            | Expr::String(_)
            | Expr::WideString(..) => Precedence::Postfix,
            Expr::PostIncrement(..) | Expr::Dot(..) | Expr::Arrow(..) | Expr::Index(..) => Precedence::Postfix,
            Expr::Call(..)
            | Expr::VaArg(_)
            | Expr::Reinterpret(_)
            | Expr::CompoundLiteral(_)
            | Expr::InitializerList(_)
            | Expr::Numbers(_) => Precedence::Postfix,
        }
    }

    fn operand(&mut self, id: ExprId, needs_parentheses: bool) {
        if needs_parentheses {
            self.push("(");
            self.expr(id);
            self.push(")");
        } else {
            self.expr(id);
        }
    }

    /// Writes an expression where the grammar takes none that binds more loosely than `least`.
    pub fn expr_at(&mut self, id: ExprId, least: Precedence) {
        self.operand(id, self.precedence(id) < least);
    }

    pub fn exprs(&mut self, list: List<ExprId>) {
        self.separated(&self.exprs[list], |this, &item| this.expr(item));
    }

    pub fn expr(&mut self, id: ExprId) {
        if self.origins.is_none() {
            return self.node(id);
        }
        self.path.push(id);
        if matches!(self.exprs[id], Expr::Name(Entity::Global(_)) | Expr::String(_) | Expr::WideString(..)) {
            self.note_mention();
        }
        self.node(id);
        self.path.pop();
    }

    fn node(&mut self, id: ExprId) {
        let (exprs, ty) = (self.exprs, self.exprs.ty(id));
        // A step from a pointer to a record needs its size or its members.
        if let Expr::Arrow(pointer, _)
        | Expr::Index(pointer, _)
        | Expr::Infix(Infix::Add | Infix::Sub, pointer, _)
        | Expr::Assign(Some(_), pointer, _)
        | Expr::PreIncrement(_, pointer)
        | Expr::PostIncrement(_, pointer) = exprs[id]
            && let Some(target) = exprs.ty(pointer).pointee()
        {
            self.open(target);
            // An access shows that its pointer holds an address.
            if !matches!(exprs[id], Expr::Arrow(..) | Expr::Index(..)) {
                self.prelude.insert(Prelude::PointersWrap);
            }
        }
        if matches!(exprs[id], Expr::Prefix(Prefix::AddressOf, place) if !matches!(exprs[place], Expr::Name(_))) {
            self.prelude.insert(Prelude::PointersWrap);
        }
        if let Expr::Assign(_, target, _) | Expr::PreIncrement(_, target) | Expr::PostIncrement(_, target) = exprs[id]
            && !matches!(exprs[target], Expr::Name(_))
        {
            self.prelude.insert(Prelude::NoReordering);
        }
        match exprs[id] {
            Expr::Name(entity) => self.entity(entity),
            Expr::Integer(integer) => self.integer(integer, ty),
            Expr::Float(bits) => self.float(bits, ty.width()),
            Expr::LongDouble(significand, exponent) => self.long_double(significand, exponent),
            Expr::String(string) => escape::write_string(&exprs[string], &mut self.text),
            Expr::WithText(inner, text) => {
                let mut quoted = String::new();
                escape::write_string(&exprs[text], &mut quoted);
                self.expr(inner);
                self.text.extend([" ", &escape::comment(&quoted)]);
            }
            Expr::WideString(string, unit) => {
                escape::write_wide_string(&exprs[string], unit.bytes() as usize, &mut self.text)
            }
            Expr::Prefix(operator, operand) => {
                self.push(match operator {
                    Prefix::Negate => "-",
                    Prefix::Complement => "~",
                    Prefix::Not => "!",
                    Prefix::Dereference => "*",
                    Prefix::AddressOf => "&",
                });
                // Two minus signs would be read as a decrement.
                let would_fuse = operator == Prefix::Negate
                    && matches!(exprs[operand], Expr::Prefix(Prefix::Negate, _) | Expr::PreIncrement(..));
                self.operand(operand, would_fuse || self.precedence(operand) < Precedence::Prefix);
            }
            Expr::Cast(qualifier, operand) => {
                self.push("(");
                self.qualifier(qualifier);
                self.type_name(ty);
                self.push(")");
                self.expr_at(operand, Precedence::Prefix);
            }
            Expr::Infix(operator, a, b) => self.infix(operator, a, b),
            Expr::Assign(operator, target, value) => {
                self.expr_at(target, Precedence::Prefix);
                self.push(" ");
                operator.inspect(|&operator| self.push(spelling(operator).0));
                self.push("= ");
                self.expr(value);
            }
            Expr::PreIncrement(operator, target) => {
                self.text.extend([spelling(operator).0; 2]);
                self.expr_at(target, Precedence::Prefix);
            }
            Expr::PostIncrement(operator, target) => {
                self.expr_at(target, Precedence::Postfix);
                self.text.extend([spelling(operator).0; 2]);
            }
            Expr::Conditional(condition, a, b) => {
                self.expr_at(condition, Precedence::Or);
                self.push(" ? ");
                self.expr_at(a, Precedence::Or);
                self.push(" : ");
                self.expr_at(b, Precedence::Conditional);
            }
            Expr::Dot(object, member) if self.types.is_complex(exprs.ty(object)) => {
                self.push(if member == Member::Result(0) { "(__real__ " } else { "(__imag__ " });
                self.expr_at(object, Precedence::Prefix);
                self.push(")");
            }
            node @ (Expr::Dot(object, member) | Expr::Arrow(object, member)) => {
                self.expr_at(object, Precedence::Postfix);
                self.push(if matches!(node, Expr::Dot(..)) { "." } else { "->" });
                self.member(member);
            }
            Expr::Index(array, index) => {
                self.expr_at(array, Precedence::Postfix);
                self.push("[");
                self.expr(index);
                self.push("]");
            }
            Expr::Call(function, arguments) => {
                self.expr_at(function, Precedence::Postfix);
                self.push("(");
                self.exprs(arguments);
                self.push(")");
            }
            Expr::Reinterpret(operand) => {
                self.predefined(Prelude::Reinterpret);
                self.push("(");
                self.separated([exprs.ty(operand), ty], Self::type_name);
                self.push(", ");
                self.expr(operand);
                self.push(")");
            }
            Expr::VaArg(list) => {
                self.predefined(Prelude::VaArg);
                self.push("(");
                self.expr(list);
                self.push(", ");
                self.type_name(ty);
                self.push(")");
            }
            Expr::CompoundLiteral(parts) if self.types.is_complex(ty) => {
                // gcc wants one type for both, and tells `f80` from `long double`.
                for (start, &part) in ["__builtin_complex(", ", "].into_iter().zip(&exprs[parts]) {
                    self.text.extend([start, "(long double)"]);
                    self.expr_at(part, Precedence::Prefix);
                }
                self.push(")");
            }
            Expr::CompoundLiteral(members) => {
                self.open(ty);
                self.push("(");
                self.type_name(ty);
                self.push("){");
                self.exprs(members);
                self.push("}");
            }
            Expr::Numbers(bytes) => self.numbers(&exprs[bytes], Type { stars: 0, ..ty }),
            Expr::InitializerList(items) => self.initializer_list(&exprs[items], matches!(ty.base, Base::Group(_))),
            Expr::Designated(member, value) => {
                self.push(".");
                self.member(member);
                self.push(" = ");
                self.initializer(value);
            }
        }
    }

    fn infix(&mut self, operator: Infix, a: ExprId, b: ExprId) {
        use Precedence::*;
        let ((text, own), left, right) = (spelling(operator), self.precedence(a), self.precedence(b));
        // Without parentheses these look like mistakes, and clang warns of them.
        let is_unclear =
            |operand| matches!((own, operand), (Shift, Additive) | (BitOr | BitXor | BitAnd, Equality | Relational));
        let regroups = right == own && !matches!(own, Or | And);
        self.operand(a, left < own || is_unclear(left));
        self.push(" ");
        self.push(text);
        self.push(" ");
        self.operand(b, right < own || regroups || is_unclear(right));
    }

    fn entity(&mut self, entity: Entity) {
        let name = match entity {
            Entity::Variable(id) => return self.variable(id),
            Entity::Run(id) => return self.run(&self.exprs[id]),
            Entity::Global(id) => &self.names[id],
            Entity::Constant(id, value) => {
                self.constants.push((id, value));
                &self.names[id]
            }
            Entity::Macro(id, meaning) => {
                self.macros.push((id, meaning));
                &self.names[id]
            }
            Entity::Helper(id) => &self.exprs[id].name,
            Entity::Builtin(Builtin::Alloca) => "__builtin_alloca",
            Entity::Builtin(Builtin::AnyException) => return self.predefined(Prelude::AnyException),
            Entity::Builtin(Builtin::Catch) => return self.predefined(Prelude::Catch),
            Entity::Builtin(Builtin::Cleanup) => return self.predefined(Prelude::Cleanup),
            Entity::Builtin(Builtin::InMemory) => return self.predefined(Prelude::InMemory),
            Entity::Builtin(Builtin::Selector) => return self.predefined(Prelude::Selector),
            Entity::Builtin(Builtin::StackRestore) => return self.predefined(Prelude::StackRestore),
            Entity::Builtin(Builtin::StackSave) => return self.predefined(Prelude::StackSave),
            Entity::Builtin(Builtin::Threw) => return self.predefined(Prelude::Threw),
            Entity::Builtin(Builtin::Fabs(W32)) => "__builtin_fabsf",
            Entity::Builtin(Builtin::Fabs(W80)) => "__builtin_fabsl",
            Entity::Builtin(Builtin::Fabs(_)) => "__builtin_fabs",
            Entity::Builtin(Builtin::CopySign(W32)) => "__builtin_copysignf",
            Entity::Builtin(Builtin::CopySign(_)) => "__builtin_copysign",
            Entity::Builtin(Builtin::Memcmp) => "__builtin_memcmp",
            Entity::Builtin(Builtin::Memcpy) => "__builtin_memcpy",
            Entity::Builtin(Builtin::Memset) => "__builtin_memset",
            Entity::Builtin(Builtin::Strcpy) => "__builtin_strcpy",
            Entity::Builtin(Builtin::Strncpy) => "__builtin_strncpy",
            Entity::Builtin(Builtin::Fence) => "__sync_synchronize",
            Entity::Builtin(Builtin::SegmentBase) => return self.predefined(Prelude::SegmentBase),
            Entity::Builtin(Builtin::ThreadPointer) => "__builtin_thread_pointer",
            Entity::Builtin(Builtin::Trap) => "__builtin_trap",
            Entity::Builtin(Builtin::Unbounded) => return self.predefined(Prelude::Unbounded),
            Entity::Builtin(Builtin::Undefined) => return self.predefined(Prelude::Undefined),
            Entity::Builtin(Builtin::Unreachable) => "__builtin_unreachable",
            Entity::Builtin(Builtin::VaStart) => return self.predefined(Prelude::VaStart),
        };
        self.push(name);
        if let Entity::Helper(id) = entity {
            self.helpers.push(id);
        }
    }

    /// A constant, with the suffix that gives it its type.
    pub(super) fn integer(&mut self, integer: Integer, ty: Type) {
        match integer.radix {
            Radix::Decimal => self.digits::<10>(integer.value),
            Radix::Hex => {
                self.push("0x");
                self.digits::<16>(integer.value);
            }
            Radix::Octal => {
                self.push("0");
                self.digits::<8>(integer.value);
            }
            Radix::Character => escape::write_character(integer.value as u8, &mut self.text),
        }
        match (ty.width(), ty.is_signed()) {
            (_, signed) if ty == integer.natural_type() && (signed || integer.radix == Radix::Hex) => {}
            (W64, true) => self.push("ll"),
            (W64, false) => self.push("ull"),
            _ => self.push("u"),
        }
    }

    /// The shortest digits that read back as the same bits, or the builtin for what has no digits.
    fn float(&mut self, bits: u64, width: Width) {
        let (single, double) = (f32::from_bits(bits as u32), f64::from_bits(bits));
        let (suffix, quiet, is_nan) =
            if width == W32 { ("f", 1 << 22, single.is_nan()) } else { ("", 1 << 51, double.is_nan()) };
        match width {
            W32 if single.is_finite() => self.format(format_args!("{single:?}f")),
            W64 if double.is_finite() => self.format(format_args!("{double:?}")),
            _ if is_nan => {
                let kind = if bits & quiet == 0 { "nans" } else { "nan" };
                self.format(format_args!("__builtin_{kind}{suffix}(\"{:#x}\")", bits & (quiet - 1)));
            }
            _ => self.format(format_args!("__builtin_inf{suffix}()")),
        }
    }

    /// In decimal, unless it is a power of two with many digits, or lies beyond the doubles.
    fn long_double(&mut self, significand: u64, exponent: i32) {
        let (power, is_power) = (exponent.max(1) - 0x3fff, significand == 1 << 63);
        // The time to find the digits grows with the square of the power.
        let decimal = (power.abs() < if is_power { 64 } else { f64::MAX_EXP })
            .then(|| extended_to_decimal((exponent as u128) << 64 | u128::from(significand)));
        match decimal.filter(|decimal| !is_power || decimal.len() <= 10) {
            _ if significand == 0 => self.push("0.0L"),
            None => {
                let digits = format!("{}.{:016x}", significand >> 63, significand << 1);
                self.format(format_args!("0x{}p{power}L", digits.trim_end_matches('0').trim_end_matches('.')))
            }
            Some(decimal) => {
                self.text.extend([decimal.as_str(), if decimal.contains(['.', 'e', 'E']) { "L" } else { ".0L" }])
            }
        }
    }
}
