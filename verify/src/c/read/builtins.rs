//! The calls that are no calls: the compilers' builtins, and the helpers that stand for an operation of the IR.

use lang_c::ast::{Expression, UnaryOperator};
use lang_c::span::Node;
use minidec::c::Primitive;
use minidec::ir::Width::{self, *};
use minidec::ir::{BinaryOp, ExprId, Fused, Intrinsic, Symbol, SymbolKind, TernaryOp, UnaryOp};

use super::lowering::{Effect, Lowering, Value};
use super::types::{Kind, Type};
use super::{Result, literals, unread};

impl Lowering<'_> {
    /// `None` if the name is that of an ordinary function.
    pub fn special_call(&mut self, name: &str, operands: &[&Node<Expression>]) -> Result<Option<Value>> {
        let helper = self.hints.helpers.iter().find(|helper| helper.0 == name);
        let value = match (helper, self.file.globals.get(name).map(|global| &global.ty.kind)) {
            _ if let ("__builtin_thread_pointer" | "__gs_base", Some(address)) = (name, self.hinted(name)) => {
                let base = self.exprs().symbol(Symbol::new(name, address, SymbolKind::ThreadLocal));
                Value::scalar(Type::from(Kind::Void).pointer(), base)
            }
            (Some(&(_, primitive)), Some(Kind::Function(signature))) => {
                self.global(name)?;
                let args = match (primitive, operands) {
                    (Primitive::Intrinsic(Intrinsic::VariadicArea), [list]) => {
                        self.use_list(list).map(|()| Vec::new())?
                    }
                    _ => self.all(operands).and_then(|args| self.converted_arguments(signature, &args))?,
                };
                if self.file.is_helper_wrong(name, primitive)? {
                    self.forbid(self.undefined(&format!("a call of `{name}`, which does not do what it stands for,")));
                }
                if let Primitive::Ternary(TernaryOp::MulAdd(_)) = primitive {
                    self.note_fused_signs(operands, &args);
                }
                self.reading.helpers.insert(name.into(), primitive);
                self.primitive(primitive, &args, &signature.result)?
            }
            (_, None) if name.starts_with("__builtin_") || name == "__sync_synchronize" => {
                self.builtin(name, operands)?
            }
            _ => return Ok(None),
        };
        Ok(Some(value))
    }

    /// The compiler may fold a negation into a fused operation, which leaves the sign of a NaN alone.
    fn note_fused_signs(&mut self, operands: &[&Node<Expression>], args: &[Value]) {
        if operands.iter().any(|operand| is_negation(operand)) {
            let floats = args.iter().filter(|arg| matches!(arg.ty.kind, Kind::Float(_)));
            floats.for_each(|arg| self.assume_number(arg.parts[0]));
        }
    }

    /// Does what a helper stands for, to arguments of its parameters' types.
    pub fn primitive(&mut self, primitive: Primitive, args: &[Value], result: &Type) -> Result<Value> {
        let args = args.iter().map(Value::bits).collect::<Result<Vec<_>>>()?;
        let bits = match (primitive, &args[..]) {
            (Primitive::Bits, &[a]) => a,
            (Primitive::Join, &[high, low]) if [high, low].map(|half| self.width(half)) == [W64; 2] => {
                self.vector(&[low, high])
            }
            (Primitive::Unary(op, to), &[a]) if op.accepts(self.width(a), to) => self.exprs().convert(op, a, to),
            (Primitive::Binary(op), &[a, b]) => {
                let b = if matches!(op, BinaryOp::Lanes(..)) { self.resize(b, W128, false) } else { b };
                if !op.accepts(self.width(a), self.width(b)) {
                    return unread("a helper with the wrong parameters");
                }
                self.exprs().binary(op, a, b)
            }
            (Primitive::Ternary(op), &[a, b, c]) if op.accepts(self.width(a)) => self.exprs().ternary(op, [a, b, c]),
            (Primitive::Store { is_volatile }, &[address, value]) => {
                self.write(address, value, is_volatile);
                return Ok(self.nothing());
            }
            (Primitive::Intrinsic(Intrinsic::VariadicArea), _) if !self.has_taken_parameters() => {
                return unread("a `va_list` that is not past the parameters");
            }
            (Primitive::Intrinsic(intrinsic), _) => return self.effect(intrinsic, &args, result),
            (Primitive::SystemCall(number), _) => {
                let number = self.constant(number.into(), W64);
                return self.effect(Intrinsic::SystemCall, &[&[number], &args[..]].concat(), result);
            }
            _ => return unread("a helper with the wrong parameters"),
        };
        if self.width(bits) != result.width()? {
            return unread("a helper with a result of the wrong size");
        }
        Ok(Value::scalar(result.kind.clone().into(), self.resize(bits, result.width()?, false)))
    }

    fn effect(&mut self, intrinsic: Intrinsic, args: &[ExprId], result: &Type) -> Result<Value> {
        let results: Vec<_> = self.part_widths(result)?.into_iter().map(|width| self.variable(width)).collect();
        self.intrinsic(intrinsic, args, &results);
        self.effects.push(Effect::Call);
        Ok(Value { ty: result.kind.clone().into(), parts: results.iter().map(|&var| self.exprs().var(var)).collect() })
    }

    fn builtin(&mut self, name: &str, operands: &[&Node<Expression>]) -> Result<Value> {
        let stem = name.trim_start_matches("__builtin_");
        match (stem, operands) {
            ("va_start", [list, _]) => return self.start_list(list),
            (_, [a, b, result]) if let Some(op) = stem.strip_suffix("_overflow") => {
                return self.checked(op, [a, b], result);
            }
            ("strcpy" | "strncpy" | "memcpy" | "memset", [pointer, source, size @ ..]) => {
                return self.on_bytes(stem, pointer, source, size);
            }
            (_, [text]) if let Expression::StringLiteral(text) = &text.node => return self.nan(stem, &text.node),
            _ => {}
        }
        let args = self.all(operands)?;
        let (void, word) = (Type::from(Kind::Void), Type::int(W64, false));
        if stem.starts_with("fma") {
            self.note_fused_signs(operands, &args);
        }
        if let Some(value) = self.float_builtin(stem, &args)? {
            return Ok(value);
        }
        let mut integer = |ty: Type| self.convert(&args[0], &ty)?.bits();
        let (op, operand) = match (stem, args.len()) {
            ("trap" | "unreachable", 0) => {
                self.leave(if stem == "trap" {
                    minidec::ir::Terminator::Trap
                } else {
                    minidec::ir::Terminator::Unreachable
                });
                return Ok(self.nothing());
            }
            ("__sync_synchronize", 0) => return self.effect(Intrinsic::Fence, &[], &void),
            ("stack_save", 0) => return self.effect(Intrinsic::StackSave, &[], &void.pointer()),
            ("stack_restore", 1) => {
                return integer(word).and_then(|mark| self.effect(Intrinsic::StackRestore, &[mark], &void));
            }
            ("alloca", 1) => {
                return integer(word).and_then(|size| self.effect(Intrinsic::Allocate, &[size], &void.pointer()));
            }
            ("complex", 2) if args.iter().all(|arg| matches!(arg.ty.kind, Kind::Float(W80))) => {
                return Ok(Value { ty: Type::complex(), parts: args.iter().map(|arg| arg.parts[0]).collect() });
            }
            ("bswap16" | "bswap32" | "bswap64", 1) => {
                let ty = Type::int(Width::from_bits(stem[5..].parse().unwrap_or(64)).unwrap_or(W64), false);
                return integer(ty.clone()).map(|bits| Value::scalar(ty, self.unary(UnaryOp::ByteSwap, bits)));
            }
            ("popcountll", 1) => (UnaryOp::Popcount, integer(word)?),
            ("parity", 1) => (UnaryOp::Popcount, integer(Type::int(W32, false))?),
            ("clzll", 1) => (UnaryOp::LeadingZeros, integer(word)?),
            ("ctzll", 1) => (UnaryOp::TrailingZeros, integer(word)?),
            ("abs", 1) => (UnaryOp::Abs, integer(Type::int(W32, true))?),
            _ => return unread(format_args!("`{name}`")),
        };
        if op != UnaryOp::Popcount {
            let is_defined =
                self.with_constant(BinaryOp::Ne, operand, if op == UnaryOp::Abs { W32.sign_bit() } else { 0 });
            self.guard(is_defined, self.undefined(&format!("an operand that `{name}` does not take")));
        }
        let result = self.unary(op, operand);
        let result = if stem == "parity" { self.with_constant(BinaryOp::And, result, 1) } else { result };
        Ok(self.flag(result))
    }

    fn float_builtin(&mut self, stem: &str, args: &[Value]) -> Result<Option<Value>> {
        if let ("isunordered", [a, b]) = (stem, args) {
            let ty = a.ty.common(&b.ty)?;
            let (a, b) = (self.convert(a, &ty)?.bits()?, self.convert(b, &ty)?.bits()?);
            let is_unordered = self.binary(BinaryOp::FloatUnordered, a, b);
            return Ok(Some(self.flag(is_unordered)));
        }
        let Some((family, width)) = float_family(stem, &["inf", "fabs", "copysign", "fma"]) else { return Ok(None) };
        let ty = Type::float(width);
        let args = args.iter().map(|arg| self.convert(arg, &ty)?.bits()).collect::<Result<Vec<_>>>()?;
        let bits = match (family, &args[..]) {
            ("inf", []) => self.constant(infinity(width), width),
            ("fabs", &[a]) if width == W80 => self.unary(UnaryOp::FloatAbs, a),
            ("fabs", &[a]) => self.with_constant(BinaryOp::And, a, width.sign_bit() - 1),
            ("copysign", &[a, b]) => {
                let [a, b] = [(a, width.sign_bit() - 1), (b, width.sign_bit())].map(|(float, mask)| {
                    let bits = self.widened(float, width);
                    self.with_constant(BinaryOp::And, bits, mask)
                });
                let bits = self.binary(BinaryOp::Or, a, b);
                if width == W80 { self.exprs().convert(UnaryOp::Bitcast, bits, W80) } else { bits }
            }
            ("fma", &[a, b, c]) if width != W80 => self.exprs().ternary(TernaryOp::MulAdd(Fused::default()), [a, b, c]),
            _ => return unread(format_args!("this use of `__builtin_{stem}`")),
        };
        Ok(Some(Value::scalar(ty, bits)))
    }

    fn nan(&mut self, stem: &str, text: &[String]) -> Result<Value> {
        let digits = literals::string(text)?.0;
        let digits = std::str::from_utf8(&digits[..digits.len() - 1]).ok().and_then(|digits| digits.strip_prefix("0x"));
        let payload = digits.and_then(|digits| u128::from_str_radix(digits, 16).ok());
        let (Some((family, width @ (W32 | W64))), Some(payload)) = (float_family(stem, &["nan", "nans"]), payload)
        else {
            return unread(format_args!("this use of `__builtin_{stem}`"));
        };
        let quiet = if width == W32 { 1 << 22 } else { 1 << 51 };
        let fraction = match (family, payload & (quiet - 1)) {
            ("nan", payload) => quiet | payload,
            (_, 0) => quiet >> 1,
            (_, payload) => payload,
        };
        Ok(Value::scalar(Type::float(width), self.constant(infinity(width) | fraction, width)))
    }

    /// `__builtin_add_overflow` and its kin, where the operands and the result have one type.
    fn checked(&mut self, name: &str, operands: [&Node<Expression>; 2], result: &Node<Expression>) -> Result<Value> {
        use BinaryOp::*;
        let start = self.effects.len();
        let target = |this: &mut Self| match &result.node {
            Expression::UnaryOperator(it) if it.node.operator.node == UnaryOperator::Address => {
                this.place(&it.node.operand)
            }
            _ => this.value(result).and_then(|pointer| this.dereference(&pointer)),
        };
        let (args, place) = self.both(|this| this.all(&operands), target)?;
        let is_like =
            |arg: &Value| arg.ty.is_like(&place.ty) && matches!(arg.ty.kind, Kind::Int(width, _) if width > W1);
        let (op, overflows) = match (name, place.ty.is_signed()) {
            _ if !args.iter().all(is_like) => return unread("a checked operation on different types"),
            ("add", true) => (Add, AddOverflows),
            ("sub", true) => (Sub, SubOverflows),
            ("mul", signed) => (Mul, if signed { MulOverflowsS } else { MulOverflowsU }),
            _ => return unread(format_args!("this use of `__builtin_{name}_overflow`")),
        };
        let [result, overflows] = [op, overflows].map(|op| self.binary(op, args[0].parts[0], args[1].parts[0]));
        let overflows = self.named(overflows);
        self.update(&place, &Value::scalar(place.ty.clone(), result), start)?;
        Ok(Value::scalar(Type::int(W1, false), overflows))
    }
}

fn is_negation(syntax: &Node<Expression>) -> bool {
    matches!(&syntax.node, Expression::UnaryOperator(it) if it.node.operator.node == UnaryOperator::Minus)
}

/// The family that a builtin is of, and the float that its suffix names.
fn float_family(stem: &str, families: &[&'static str]) -> Option<(&'static str, Width)> {
    families.iter().find_map(|&family| {
        let suffix = stem.strip_prefix(family)?;
        [("f", W32), ("", W64), ("l", W80)].into_iter().find(|it| it.0 == suffix).map(|it| (family, it.1))
    })
}

fn infinity(width: Width) -> u128 {
    match width {
        W32 => f32::INFINITY.to_bits().into(),
        W64 => f64::INFINITY.to_bits().into(),
        _ => 0xffff << 63,
    }
}
