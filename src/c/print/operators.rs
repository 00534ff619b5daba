//! Spells each operator in C so that it is defined for every operand on which the machine's is.

use super::Printer;
use super::bounds::Bounds;
use super::syntax::{Code, Level, Operator};
use super::value::{Value, common, promoted};
use crate::c::helpers;
use crate::c::tree::{Kind, NodeId, Version};
use crate::c::types::Type;
use crate::ir::Width::{self, *};
use crate::ir::{BinaryOp, FloatOp, Numeral, Reading, UnaryOp};

/// No run lasts until a [`Version::Counter`] gets here.
const COUNTER_LIMIT: i128 = 1 << 62;

fn operator(op: BinaryOp) -> Option<Operator> {
    use BinaryOp::*;
    Some(match op {
        Add | Float(FloatOp::Add) => Operator::ADD,
        Sub | Float(FloatOp::Sub) => Operator::SUB,
        Mul | Float(FloatOp::Mul) => Operator::MUL,
        DivS | DivU | Float(FloatOp::Div) => Operator("/", Level::Product),
        RemS | RemU => Operator("%", Level::Product),
        And => Operator("&", Level::BitAnd),
        Or => Operator("|", Level::BitOr),
        Xor => Operator("^", Level::BitXor),
        Shl => Operator("<<", Level::Shift),
        ShrU | ShrS => Operator(">>", Level::Shift),
        _ => return None,
    })
}

/// The type in which C would compute, if that gives a result that is defined and congruent at this width.
fn sound_type(op: BinaryOp, a: (Type, Bounds), b: (Type, Bounds), width: Width) -> Option<Type> {
    let ty = common(a.0, b.0);
    let wraps = !ty.is_signed() || matches!(op, BinaryOp::And | BinaryOp::Or | BinaryOp::Xor);
    (wraps && ty.width() >= width || Bounds::apply(op, a.1, b.1).fit(ty)).then_some(ty)
}

impl Printer<'_> {
    /// Translates a node. `hint` is the type that would suit its user best.
    pub fn value(&mut self, node: NodeId, hint: Option<Type>) -> Value {
        let (tree, width) = (self.tree, self.tree.width(node));
        match tree[node] {
            Kind::Const(_) if tree.is_undefined(node) => self.undefined(),
            Kind::Const(_) => {
                let pattern = tree.as_const(node).unwrap_or_default();
                let reading = match hint.filter(|ty| ty.is_int() && width < W32) {
                    Some(narrow) if narrow.is_signed() => Reading::Signed,
                    Some(_) => Reading::Unsigned,
                    None => Reading::Plain,
                };
                self.constant(pattern, width, reading)
            }
            Kind::Local(local, version) => {
                let (code, ty) = (self.syntax.atom(&self.local_names[local.index()]), self.local_types[local.index()]);
                let bounds = match version {
                    Version::Opaque(_) | Version::Joined(_) => None,
                    Version::Counter => Some(Bounds { min: 0, max: COUNTER_LIMIT }),
                    Version::Of(value) => self.assigned.get(&value).copied(),
                };
                let bounds = bounds.map_or(Bounds::of(ty), |bounds| bounds.converted(ty));
                Value { code, ty, bounds: self.narrowed(local, version, bounds), literal: None }
            }
            Kind::Address(..) => self.sum(node, hint),
            Kind::Load { address, volatile } => self.memory(address, width, hint, volatile),
            Kind::Unary(UnaryOp::Not, _) | Kind::Binary(..) if width == W1 => {
                Value::within(self.condition(node, false, false), Type::INT, Bounds::of(Type::BOOL))
            }
            Kind::Unary(op, a) => self.unary(op, a, width),
            Kind::Binary(BinaryOp::Add | BinaryOp::Sub, ..) if width == W64 => self.sum(node, hint),
            Kind::Binary(op, a, b) => self.binary(op, a, b, hint),
            Kind::Select(condition, a, b) => self.select(condition, a, b, hint),
            Kind::Call(call) => self.call(call as usize),
            Kind::Assign(local, value) => {
                let (target, ty) =
                    (self.syntax.atom(&self.local_names[local.index()]), self.local_types[local.index()]);
                let value = self.initializer(local, value);
                Value::new(self.syntax.assign(target, value), ty)
            }
            Kind::Store(address, value) => {
                let stored = self.value(value, None);
                let target = self.memory(address, width, Some(stored.ty), false);
                let is_flexible = matches!(tree[value], Kind::Const(_) | Kind::Load { .. } | Kind::Select(..));
                let stored =
                    if is_flexible && stored.ty != target.ty { self.value(value, Some(target.ty)) } else { stored };
                let stored = self.assignable(stored, target.ty);
                Value::new(self.syntax.assign(target.code, stored.code), target.ty)
            }
            Kind::Trap => Value::new(self.syntax.atom("__builtin_trap()"), Type::VOID),
            Kind::Unreachable => Value::new(self.syntax.atom("__builtin_unreachable()"), Type::VOID),
            Kind::Return(values) => self.returned(values as usize),
        }
    }

    /// Translates a node for assignment to a type.
    pub fn value_for(&mut self, node: NodeId, ty: Type) -> Value {
        let value = self.value(node, Some(ty));
        self.assignable(value, ty)
    }

    pub fn number(&mut self, node: NodeId) -> Value {
        let value = self.value(node, None);
        self.integer(value)
    }

    pub fn exact_number(&mut self, node: NodeId, signed: bool) -> Value {
        let ty = Type::int(self.tree.width(node), signed);
        let value = self.value(node, Some(ty));
        self.exact(value, ty)
    }

    /// Translates an operand, with a constant spelled as suits the operator.
    pub fn operand(&mut self, op: BinaryOp, node: NodeId, hint: Option<Type>) -> Value {
        match self.tree.as_const(node) {
            Some(pattern) if self.tree.width(node) > W1 && !self.tree.is_undefined(node) => {
                self.numeral(Numeral::operand_of(op, pattern, self.tree.width(node)), None)
            }
            _ => self.value(node, hint),
        }
    }

    fn unary(&mut self, op: UnaryOp, a: NodeId, width: Width) -> Value {
        let from = self.tree.width(a);
        if let Some(helper) = helpers::unary(op, from, width) {
            let operand = self.value(a, Some(helper.params[0]));
            let value = self.call_helper(helper, &[operand]);
            let counts = matches!(op, UnaryOp::Popcount | UnaryOp::LeadingZeros | UnaryOp::TrailingZeros);
            return if counts { Value { bounds: Bounds { min: 0, max: from.bits().into() }, ..value } } else { value };
        }
        match op {
            UnaryOp::Not => {
                let value = self.number(a);
                // The complement of a narrower unsigned type would lack its upper bits.
                let is_short = !promoted(value.ty).is_signed() && value.ty.width() < width;
                let value = if is_short { self.cast(value, Type::int(width, false)) } else { value };
                let bounds = Bounds { min: !value.bounds.max, max: !value.bounds.min };
                Value::within(self.syntax.prefix("~", value.code), promoted(value.ty), bounds)
            }
            UnaryOp::Neg => {
                let value = self.number(a);
                self.negated(value, width)
            }
            UnaryOp::Sext if from == W1 => {
                let value = self.number(a);
                self.negated(value, width)
            }
            UnaryOp::Zext | UnaryOp::Sext => self.exact_number(a, op == UnaryOp::Sext),
            UnaryOp::Trunc if width == W1 => {
                let (value, one) = (self.number(a), self.constant(1, W8, Reading::Plain));
                self.arithmetic(BinaryOp::And, value, one, W8)
            }
            UnaryOp::FloatResize | UnaryOp::IntToFloat => {
                let value = if op == UnaryOp::IntToFloat {
                    self.exact_number(a, true)
                } else {
                    self.value_for(a, Type::float(from))
                };
                self.cast(value, Type::float(width))
            }
            _ => self.value(a, None),
        }
    }

    pub fn negated(&mut self, value: Value, width: Width) -> Value {
        let zero = (Type::INT, Bounds::exactly(0));
        let is_sound = sound_type(BinaryOp::Sub, zero, (value.ty, value.bounds), width).is_some();
        let value = if is_sound { value } else { self.cast(value, Type::int(width.max(W32), false)) };
        let bounds = Bounds::apply(BinaryOp::Sub, zero.1, value.bounds);
        Value::within(self.syntax.prefix("-", value.code), promoted(value.ty), bounds)
    }

    fn binary(&mut self, op: BinaryOp, a: NodeId, b: NodeId, hint: Option<Type>) -> Value {
        use BinaryOp::*;
        let (width, constant) = (self.tree.width(a), self.tree.as_const(b));
        match op {
            Shl | ShrU | ShrS => self.shift(op, a, b),
            DivS | WideDivS => self.divide(DivS, a, b),
            DivU | WideDivU => self.divide(DivU, a, b),
            RemS | WideRemS => self.divide(RemS, a, b),
            RemU | WideRemU => self.divide(RemU, a, b),
            Add | Sub | Mul | And | Or | Xor => {
                let flips = op == Xor && constant == Some(width.sign_bit());
                let clears = op == And && constant == Some(width.sign_bit() - 1);
                // A mask makes up for the cast that would clear the upper bits.
                let a = match (op, self.tree[a], constant) {
                    (And, Kind::Unary(UnaryOp::Zext, narrow), Some(mask)) if mask <= self.tree.width(narrow).mask() => {
                        narrow
                    }
                    _ => a,
                };
                let left = self.operand(op, a, hint.filter(|_| flips || clears));
                if left.ty == Type::float(width) && width < W128 && (flips || clears) {
                    let fabs = self.syntax.atom(if width == W32 { "__builtin_fabsf" } else { "__builtin_fabs" });
                    let code =
                        if flips { self.syntax.prefix("-", left.code) } else { self.syntax.call(fabs, &[left.code]) };
                    return Value::new(code, left.ty);
                }
                let is_idle = |mask: u128| {
                    let all = Bounds { min: 0, max: mask.min(u64::MAX.into()) as i128 };
                    mask & mask.wrapping_add(1) == 0 && left.ty.is_int() && left.bounds.hull(all) == all
                };
                if op == And && constant.is_some_and(is_idle) {
                    return left;
                }
                let is_count = op == And && matches!(constant, Some(15 | 31 | 63));
                let right = if is_count { self.value(b, None) } else { self.operand(op, b, None) };
                let (left, right) = (self.integer(left), self.integer(right));
                self.arithmetic(op, left, right, width)
            }
            _ => match operator(op) {
                Some(operator) => {
                    let [a, b] = [a, b].map(|operand| self.value_for(operand, Type::float(width)).code);
                    Value::new(self.syntax.binary(operator, a, b), Type::float(width))
                }
                None => self.by_helper(op, a, b),
            },
        }
    }

    pub fn by_helper(&mut self, op: BinaryOp, a: NodeId, b: NodeId) -> Value {
        let helper = helpers::binary(op, self.tree.width(a)).expect("an operator is C's own or has a helper");
        let args = [self.operand(op, a, Some(helper.params[0])), self.operand(op, b, Some(helper.params[1]))];
        let value = self.call_helper(helper, &args);
        let [a, b] =
            args.map(|arg| if arg.ty.is_int() { arg.bounds.converted(value.ty) } else { Bounds::of(value.ty) });
        let bounds = match op {
            BinaryOp::MinS | BinaryOp::MinU => Bounds { min: a.min.min(b.min), max: a.max.min(b.max) },
            BinaryOp::MaxS | BinaryOp::MaxU => Bounds { min: a.min.max(b.min), max: a.max.max(b.max) },
            _ => value.bounds,
        };
        Value { bounds, ..value }
    }

    /// Applies an operator that only needs congruent operands, with the fewest casts that keep it from overflowing.
    pub fn arithmetic(&mut self, mut op: BinaryOp, a: Value, mut b: Value, width: Width) -> Value {
        if let (BinaryOp::Add, Some(hex), ..0) = (op, b.literal, b.bounds.min) {
            op = BinaryOp::Sub;
            b = self.numeral(Numeral { negative: false, magnitude: b.bounds.min.unsigned_abs(), hex }, None);
        }
        let (signed, unsigned) = (Type::int(width.max(W32), true), Type::int(width.max(W32), false));
        let is_negative = a.bounds.min < 0 || b.bounds.min < 0;
        let wide = if is_negative && Bounds::apply(op, a.bounds, b.bounds).fit(signed) { signed } else { unsigned };
        let suffixed = Some(wide).filter(|_| b.literal.is_some() && b.fits(wide));
        // With the left operand as it is, an assignment may become an update.
        let spared = Some(wide).filter(|_| a.ty.width() == wide.width() && b.literal.is_none());
        let choices = [(None, None), (None, suffixed.or(spared)), (Some(wide), None), (None, Some(wide))];
        let after = |value: Value, cast: Option<Type>| {
            cast.map_or((value.ty, value.bounds), |ty| (ty, value.bounds.converted(ty)))
        };
        let (left, right) = choices
            .into_iter()
            .find(|&(left, right)| sound_type(op, after(a, left), after(b, right), width).is_some())
            .unwrap_or((Some(unsigned), Some(unsigned)));
        let [a, b] = [(a, left), (b, right)].map(|(value, cast)| cast.map_or(value, |ty| self.cast(value, ty)));
        self.infix(op, a, b, common(a.ty, b.ty))
    }

    fn infix(&mut self, op: BinaryOp, a: Value, b: Value, ty: Type) -> Value {
        let code = self.syntax.binary(operator(op).expect("C has the operator"), a.code, b.code);
        Value::within(code, ty, Bounds::apply(op, a.bounds, b.bounds))
    }

    fn shift(&mut self, op: BinaryOp, a: NodeId, b: NodeId) -> Value {
        let width = self.tree.width(a);
        let count = self.exact_number(b, false);
        if count.bounds.max >= i128::from(width.max(W32).bits()) {
            return self.by_helper(op, a, b);
        }
        let value = if op == BinaryOp::Shl { self.number(a) } else { self.exact_number(a, op == BinaryOp::ShrS) };
        let ty = promoted(value.ty);
        let is_sound = count.bounds.max < i128::from(ty.width().bits())
            && (op != BinaryOp::Shl
                || !ty.is_signed() && ty.width() >= width
                || value.bounds.min >= 0 && Bounds::apply(op, value.bounds, count.bounds).fit(ty));
        let value = if is_sound { value } else { self.cast(value, Type::int(width.max(W32), op == BinaryOp::ShrS)) };
        // Only the logical shift knows that an unbounded operand may have its top bit set.
        let op = if op == BinaryOp::ShrS && !promoted(value.ty).is_signed() { BinaryOp::ShrU } else { op };
        self.infix(op, value, count, promoted(value.ty))
    }

    fn divide(&mut self, op: BinaryOp, a: NodeId, b: NodeId) -> Value {
        let signed = matches!(op, BinaryOp::DivS | BinaryOp::RemS);
        let ty = Type::int(self.tree.width(a), signed);
        let (dividend, divisor) = (self.operand(op, a, Some(ty)), self.operand(op, b, None));
        let is_wide = self.tree.width(b) != ty.width();
        let divisor = if is_wide { self.exact(divisor, Type::int(self.tree.width(b), signed)) } else { divisor };
        let (mut dividend, divisor) = self.exact_pair(dividend, divisor, ty);
        let narrow = common(dividend.ty, divisor.ty);
        if narrow.width() < ty.width() && divisor.bounds.contain(-1) && dividend.bounds.contain(Bounds::of(narrow).min)
        {
            dividend = self.cast(dividend, ty);
        }
        self.infix(op, dividend, divisor, common(dividend.ty, divisor.ty))
    }

    /// Two operands that C converts to the numbers that they are in a type.
    pub fn exact_pair(&mut self, a: Value, b: Value, ty: Type) -> (Value, Value) {
        let mut pair = [a, b]
            .map(|value| if value.ty.is_int() && value.literal.is_none() { value } else { self.exact(value, ty) });
        for index in 0..2 {
            if common(pair[0].ty, pair[1].ty) == ty {
                let [a, b] = pair.map(|value| Value { bounds: value.bounds.converted(ty), ..value });
                return (a, b);
            }
            pair[index] = self.exact(pair[index], ty);
        }
        for index in 0..2 {
            let shared = common(pair[0].ty, pair[1].ty);
            if !pair[1 - index].fits(shared) {
                pair[index] = self.cast(pair[index], Type::int(ty.width().max(W32), ty.is_signed()));
            }
        }
        (pair[0], pair[1])
    }

    fn select(&mut self, condition: NodeId, a: NodeId, b: NodeId, hint: Option<Type>) -> Value {
        let width = self.tree.width(a);
        let condition: Code = self.condition(condition, false, true);
        let (a, b) = (self.value(a, hint), self.value(b, hint));
        let suits = |ty: Type, other: Value| {
            ty.width() == width
                && !ty.is_int()
                && (other.literal.is_some() || other.ty.is_float() == ty.is_float() && !other.ty.is_int())
        };
        let wanted = hint.filter(|&ty| suits(ty, a) && suits(ty, b) && (a.ty != b.ty || a.ty.is_int()));
        if let Some(ty) = wanted.or(suits(a.ty, b).then_some(a.ty)).or(suits(b.ty, a).then_some(b.ty)) {
            let ty = if ty == Type::FOREIGN { Type::OPAQUE } else { ty };
            // Arms of one type keep the attributes of that type.
            let first = if a.is_null() && ty.is_pointer() && !b.is_null() { a } else { self.typed(a, ty) };
            let second = if b.is_null() && ty.is_pointer() { b } else { self.typed(b, ty) };
            return Value::new(self.syntax.choice(condition, first.code, second.code), ty);
        }
        let (mut a, b) = (self.integer(a), self.integer(b));
        let bounds = a.bounds.hull(b.bounds);
        if common(a.ty, b.ty).width() < width && !bounds.fit(common(a.ty, b.ty)) {
            a = self.cast(a, Type::int(width, true));
        }
        Value::within(self.syntax.choice(condition, a.code, b.code), common(a.ty, b.ty), bounds.hull(a.bounds))
    }
}
