//! The recursive descent over expressions, with their order of evaluation.

use lang_c::ast::{
    BinaryOperator as Infix, BinaryOperatorExpression, BlockItem, CastExpression, ConditionalExpression, Constant,
    Expression, Initializer, InitializerListItem, MemberOperator, SpecifierQualifier, Statement, TypeSpecifier,
    UnaryOperator as Prefix, UnaryOperatorExpression,
};
use lang_c::span::Node;
use minidec::ir::Width::*;
use minidec::ir::{BinaryOp, BlockId, Terminator};

use super::file::COMPLEX_PARTS;
use super::lowering::{Effect, Lowering, Value};
use super::places::{Home, Place};
use super::types::{Kind, Type};
use super::{Result, literals, unread};

type Syntax = Node<Expression>;

/// The operator of a compound assignment.
fn compound(operator: &Infix) -> Option<Infix> {
    Some(match operator {
        Infix::AssignMultiply => Infix::Multiply,
        Infix::AssignDivide => Infix::Divide,
        Infix::AssignModulo => Infix::Modulo,
        Infix::AssignPlus => Infix::Plus,
        Infix::AssignMinus => Infix::Minus,
        Infix::AssignShiftLeft => Infix::ShiftLeft,
        Infix::AssignShiftRight => Infix::ShiftRight,
        Infix::AssignBitwiseAnd => Infix::BitwiseAnd,
        Infix::AssignBitwiseXor => Infix::BitwiseXor,
        Infix::AssignBitwiseOr => Infix::BitwiseOr,
        _ => return None,
    })
}

/// The part of a complex number that a cast stands for.
fn complex_part(cast: &CastExpression) -> Option<&str> {
    let SpecifierQualifier::TypeSpecifier(specifier) = &cast.type_name.node.specifiers.first()?.node else {
        return None;
    };
    let TypeSpecifier::TypedefName(name) = &specifier.node else { return None };
    COMPLEX_PARTS.into_iter().find(|&part| part == name.node.name)
}

/// Whether an expression designates a member or an element. gcc counts on a subscript to stay inside such an array.
fn is_part(syntax: &Syntax) -> bool {
    match &syntax.node {
        Expression::Member(_) => true,
        Expression::UnaryOperator(it) => it.node.operator.node == Prefix::Indirection,
        Expression::BinaryOperator(it) => it.node.operator.node == Infix::Index,
        _ => false,
    }
}

impl Lowering<'_> {
    /// The object that an expression designates. An rvalue gets a temporary one.
    pub fn place(&mut self, syntax: &Syntax) -> Result<Place> {
        match &syntax.node {
            Expression::Identifier(name) => self.identifier(&name.node.name),
            Expression::StringLiteral(parts) => self.string(&parts.node),
            Expression::Member(member) => {
                let whole = match member.node.operator.node {
                    MemberOperator::Direct => self.place(&member.node.expression)?,
                    MemberOperator::Indirect => {
                        self.value(&member.node.expression).and_then(|it| self.dereference(&it))?
                    }
                };
                self.member(whole, &member.node.identifier.node.name)
            }
            Expression::Cast(cast) if let Some(part) = complex_part(&cast.node) => {
                self.place(&cast.node.expression).and_then(|whole| self.member(whole, part))
            }
            Expression::UnaryOperator(it) if it.node.operator.node == Prefix::Indirection => {
                self.value(&it.node.operand).and_then(|pointer| self.dereference(&pointer))
            }
            Expression::BinaryOperator(it) if it.node.operator.node == Infix::Index => self.element(&it.node),
            _ => self.value(syntax).and_then(|value| self.held(&value)),
        }
    }

    /// An object and its value.
    fn fetch(&mut self, syntax: &Syntax) -> Result<(Value, Place)> {
        let (value, place) = self.fetch_for_cast(syntax)?;
        if place.needs_cast() { unread("a bit field of a 64-bit type without a cast") } else { Ok((value, place)) }
    }

    /// The same, of any object. An assignment on the way to it is not sequenced with reading it, as in `p[p[0]++]`.
    fn fetch_for_cast(&mut self, syntax: &Syntax) -> Result<(Value, Place)> {
        let (start, place) = (self.effects.len(), self.place(syntax)?);
        let (middle, value) = (self.effects.len(), self.load(&place)?);
        let (before, own) = self.effects[start..].split_at(middle - start);
        if before.iter().any(|&effect| effect != Effect::Call && own.iter().any(|&read| effect.disturbs(read))) {
            self.doubt("the order of evaluation matters");
        }
        Ok((value, place))
    }

    /// Evaluates two operands that are not sequenced.
    pub fn both<A, B>(
        &mut self,
        first: impl FnOnce(&mut Self) -> Result<A>,
        second: impl FnOnce(&mut Self) -> Result<B>,
    ) -> Result<(A, B)> {
        let (start, a) = (self.effects.len(), first(self)?);
        let (middle, b) = (self.effects.len(), second(self)?);
        self.unsequenced(start..middle);
        Ok((a, b))
    }

    /// Evaluates any number of them. Halving keeps a long list from costing its square.
    pub fn all(&mut self, operands: &[&Syntax]) -> Result<Vec<Value>> {
        if operands.len() < 2 {
            return operands.iter().map(|operand| self.value(operand)).collect();
        }
        let (first, second) = operands.split_at(operands.len() / 2);
        let (a, b) = self.both(|this| this.all(first), |this| this.all(second))?;
        Ok([a, b].concat())
    }

    fn element(&mut self, syntax: &BinaryOperatorExpression) -> Result<Place> {
        let base = |this: &mut Self| {
            if is_part(&syntax.lhs) {
                return this.fetch(&syntax.lhs).map(|(value, place)| (Some(place), Some(value)));
            }
            let is_object = matches!(syntax.lhs.node, Expression::Identifier(_));
            let place = is_object.then(|| this.place(&syntax.lhs)).transpose()?;
            let value = match &place {
                Some(Place { ty: Type { kind: Kind::Vector(_), .. }, home: Home::Variables(_) }) => None,
                Some(place) => Some(this.load(place)?),
                None => Some(this.value(&syntax.lhs)?),
            };
            Ok((place, value))
        };
        let ((place, value), index) = self.both(base, |this| this.offset(&syntax.rhs))?;
        let whole = match (value, place) {
            (Some(value), _) if matches!(value.ty.kind, Kind::Vector(_)) => self.held(&value)?,
            (Some(value), place) => {
                if let Some(Kind::Array(_, Some(length))) = place.filter(|_| is_part(&syntax.lhs)).map(|it| it.ty.kind)
                {
                    let index = self.convert(&index, &Type::int(W64, false))?.bits()?;
                    let is_inside = self.with_constant(BinaryOp::LtU, index, length.into());
                    self.guard(is_inside, self.undefined("a subscript outside its array"));
                }
                return self.operate(&Infix::Plus, &value, &index, true).and_then(|it| self.dereference(&it));
            }
            (None, place) => place.expect("a vector in a variable is an object"),
        };
        let (Kind::Vector(lane), Home::Variables(vars)) = (&whole.ty.kind, &whole.home) else {
            unreachable!("it is a vector")
        };
        let (index, bits) = (self.convert(&index, &Type::int(W64, false))?.bits()?, lane.width()?.bits());
        let is_lane = self.with_constant(BinaryOp::LtU, index, (128 / bits).into());
        self.guard(is_lane, self.undefined("a lane that its vector lacks"));
        Ok(Place {
            ty: Type { is_const: whole.ty.is_const, ..Type::clone(lane) },
            home: Home::Bits(vars[0], self.with_constant(BinaryOp::Mul, index, bits.into())),
        })
    }

    /// A subscript. Its constant factor and its constant term only scale and move an address.
    fn offset(&mut self, syntax: &Syntax) -> Result<Value> {
        let is_constant = |syntax: &Syntax| matches!(syntax.node, Expression::Constant(_));
        match &syntax.node {
            Expression::BinaryOperator(it)
                if let BinaryOperatorExpression { operator, lhs, rhs } = &it.node
                    && matches!(operator.node, Infix::Plus | Infix::Minus | Infix::Multiply)
                    && (is_constant(lhs) || is_constant(rhs)) =>
            {
                let (a, b) = (self.offset(lhs)?, self.offset(rhs)?);
                self.operate(&operator.node, &a, &b, true)
            }
            Expression::UnaryOperator(it) if it.node.operator.node == Prefix::Minus => {
                self.offset(&it.node.operand).and_then(|value| self.negate(&value, true))
            }
            _ => self.value(syntax),
        }
    }

    pub fn value(&mut self, syntax: &Syntax) -> Result<Value> {
        match &syntax.node {
            Expression::Constant(constant) => {
                let (pattern, ty) = match &constant.node {
                    Constant::Integer(integer) => literals::integer(integer).map(|(value, ty)| (value.into(), ty))?,
                    Constant::Float(float) => literals::float(float)?,
                    Constant::Character(text) => (literals::character(text)? as u128, Type::int(W32, true)),
                };
                Ok(Value::scalar(ty.clone(), self.constant(pattern, ty.width()?)))
            }
            Expression::Identifier(name)
                if let (None, Some(value)) = (self.local(&name.node.name), self.file.constant(&name.node.name)) =>
            {
                Ok(Value::scalar(Type::int(W32, true), self.constant((value as u32).into(), W32)))
            }
            Expression::Cast(cast) if complex_part(&cast.node).is_none() => {
                let ty = self.with_types(|types| types.type_name(&cast.node.type_name.node))?;
                let value = match &*cast.node.expression {
                    member @ Node { node: Expression::Member(_), .. } => self.fetch_for_cast(member)?.0,
                    other => self.value(other)?,
                };
                self.convert(&value, &ty)
            }
            Expression::UnaryOperator(it) if it.node.operator.node != Prefix::Indirection => self.prefixed(&it.node),
            Expression::BinaryOperator(it) if let Some(truth) = self.comparison_of_bytes(&it.node)? => Ok(truth),
            Expression::BinaryOperator(it) if it.node.operator.node != Infix::Index => self.infixed(syntax, &it.node),
            Expression::Identifier(_)
            | Expression::StringLiteral(_)
            | Expression::Member(_)
            | Expression::Cast(_)
            | Expression::UnaryOperator(_)
            | Expression::BinaryOperator(_) => self.fetch(syntax).map(|fetched| fetched.0),
            Expression::Conditional(it) => self.conditional(&it.node),
            Expression::Call(call) => self.call(&call.node),
            Expression::VaArg(it) => {
                let ty = self.with_types(|types| types.type_name(&it.node.type_name.node))?;
                self.next_argument(&it.node.va_list, ty)
            }
            Expression::CompoundLiteral(it) => {
                let ty = self.with_types(|types| types.type_name(&it.node.type_name.node))?;
                self.braced(&ty, &it.node.initializer_list)
            }
            Expression::Comma(list) => list.iter().try_fold(self.nothing(), |_, item| self.value(item)),
            Expression::Statement(block) if let Statement::Compound(items) = &block.node => self.block_value(items),
            _ => unread("this kind of expression"),
        }
    }

    pub fn nothing(&self) -> Value {
        Value { ty: Kind::Void.into(), parts: Vec::new() }
    }

    /// A statement expression. Its statements' effects count as the expression's.
    fn block_value(&mut self, items: &[Node<BlockItem>]) -> Result<Value> {
        self.jumps.expressions += 1;
        // Its loops are not arms of the enclosing `?:`.
        let joins = std::mem::take(&mut self.joins);
        let value = self.scoped(|this| {
            items.iter().try_fold(this.nothing(), |_, item| match &item.node {
                BlockItem::Statement(Node { node: Statement::Expression(Some(syntax)), .. }) => this.value(syntax),
                _ => this.item(item).map(|()| this.nothing()),
            })
        });
        (self.jumps.expressions, self.joins) = (self.jumps.expressions - 1, joins);
        value
    }

    pub fn initial(&mut self, ty: &Type, initializer: &Initializer) -> Result<Value> {
        match initializer {
            Initializer::Expression(syntax) => self.value(syntax).and_then(|value| self.convert(&value, ty)),
            Initializer::List(items) => self.braced(ty, items),
        }
    }

    /// The value that a list in braces gives a type. What it leaves out is zero.
    fn braced(&mut self, ty: &Type, items: &[Node<InitializerListItem>]) -> Result<Value> {
        let plain = items.iter().map(|item| match &item.node.initializer.node {
            Initializer::Expression(syntax) if item.node.designation.is_empty() => Ok(&**syntax),
            _ => unread("a designated or a nested initializer"),
        });
        let (values, record) = (self.all(&plain.collect::<Result<Vec<_>>>()?)?, self.file.records.of(ty));
        let types = match (&ty.kind, &record) {
            (Kind::Vector(lane), _) => vec![Type::clone(lane); (128 / lane.width()?.bits()) as usize],
            (_, Some(record)) => record.members.iter().map(|member| member.ty.clone()).collect(),
            _ => vec![ty.clone()],
        };
        let (mut parts, is_small) = (Vec::new(), self.file.records.register(ty).is_some());
        for (at, ty) in types.iter().enumerate() {
            parts.push(match values.get(at) {
                Some(value) => self.convert(value, ty).and_then(|value| self.register(&value))?,
                // The bits of the other members are zero as it is.
                None if is_small => break,
                None => self.constant(0, self.file.records.width(ty)?),
            });
        }
        if matches!(ty.kind, Kind::Vector(_)) {
            parts = vec![self.vector(&parts)];
        } else if let Some((slot, record)) = self.file.records.register(ty).zip(record.as_ref()) {
            let mut whole = self.constant(0, slot.width);
            for (&part, member) in parts.iter().zip(&record.members) {
                let part = self.resize(part, slot.width, false);
                let placed = self.with_constant(BinaryOp::Shl, part, (8 * member.offset).into());
                whole = self.binary(BinaryOp::Or, whole, placed);
            }
            parts = vec![whole];
        } else if record.is_some_and(|record| record.is_union) {
            parts = vec![self.widened(parts[0], self.part_widths(ty)?[0])];
        }
        Ok(Value { ty: ty.kind.clone().into(), parts })
    }

    fn prefixed(&mut self, UnaryOperatorExpression { operator, operand }: &UnaryOperatorExpression) -> Result<Value> {
        match operator.node {
            Prefix::Address => self.place(operand).and_then(|place| self.address_of(place)),
            Prefix::Plus => self.value(operand).and_then(|value| self.convert(&value, &value.ty.promoted())),
            Prefix::Minus => self.value(operand).and_then(|value| self.negate(&value, false)),
            Prefix::Complement => self.value(operand).and_then(|value| self.complement(&value)),
            Prefix::Negate => {
                let truth = self.value(operand).and_then(|value| self.truth(&value))?;
                let opposite = self.unary(minidec::ir::UnaryOp::Not, truth);
                Ok(self.flag(opposite))
            }
            ref step => {
                let (start, (mut old, place)) = (self.effects.len(), self.fetch(operand)?);
                let is_postfix = matches!(step, Prefix::PostIncrement | Prefix::PostDecrement);
                if is_postfix {
                    old.parts = vec![self.named(old.bits()?)];
                }
                let infix = if matches!(step, Prefix::PostIncrement | Prefix::PreIncrement) {
                    Infix::Plus
                } else {
                    Infix::Minus
                };
                let one = Value::scalar(Type::int(W32, true), self.constant(1, W32));
                let new = self.operate(&infix, &old, &one, false).and_then(|new| self.update(&place, &new, start))?;
                Ok(if is_postfix { old } else { new })
            }
        }
    }

    /// Assigns, after the values of the operands from `start` on, but in no order with their own assignments.
    pub fn update(&mut self, place: &Place, value: &Value, start: usize) -> Result<Value> {
        if place.ty.is_const {
            return unread("an assignment to a constant, to an rvalue or to a lane in memory");
        }
        let (value, end) = (self.convert(value, &place.ty)?, self.effects.len());
        let result = self.store(place, value)?;
        if self.effects[end..].iter().any(|own| *own != Effect::Call && self.effects[start..end].contains(own)) {
            self.doubt("two assignments are not sequenced");
        }
        Ok(result)
    }

    fn infixed(
        &mut self,
        whole: &Syntax,
        BinaryOperatorExpression { operator, lhs, rhs }: &BinaryOperatorExpression,
    ) -> Result<Value> {
        let start = self.effects.len();
        match &operator.node {
            Infix::LogicalAnd | Infix::LogicalOr => {
                let arm = |pattern| {
                    move |this: &mut Self| Ok(Value::scalar(Type::int(W32, true), this.constant(pattern, W32)))
                };
                self.choice(whole, arm(1), arm(0))
            }
            Infix::Assign => {
                let (place, value) = self.both(|this| this.place(lhs), |this| this.value(rhs))?;
                self.update(&place, &value, start)
            }
            operator if let Some(infix) = compound(operator) => {
                let ((old, place), value) = self.both(|this| this.fetch(lhs), |this| this.value(rhs))?;
                if matches!(infix, Infix::Plus | Infix::Multiply) {
                    self.assume_one_number(&old, &value)?;
                }
                self.operate(&infix, &old, &value, false).and_then(|new| self.update(&place, &new, start))
            }
            operator => {
                let (a, b) = self.both(|this| this.value(lhs), |this| this.value(rhs))?;
                self.operate(operator, &a, &b, false)
            }
        }
    }

    fn conditional(&mut self, syntax: &ConditionalExpression) -> Result<Value> {
        self.choice(
            &syntax.condition,
            |this| this.value(&syntax.then_expression),
            |this| this.value(&syntax.else_expression),
        )
    }

    /// The value of one of two arms, in the type that C gives both.
    fn choice(
        &mut self,
        condition: &Syntax,
        first: impl FnOnce(&mut Self) -> Result<Value>,
        second: impl FnOnce(&mut Self) -> Result<Value>,
    ) -> Result<Value> {
        let [then, otherwise, join] = [(); 3].map(|()| self.block());
        self.joins.push(join);
        self.branch(condition, then, otherwise)?;
        self.current = then;
        let (a, first_end) = (first(self)?, std::mem::replace(&mut self.current, otherwise));
        let (b, second_end) = (second(self)?, self.current);
        let is_null = |value: &Value| value.bits().is_ok_and(|bits| self.as_constant(bits) == Some(0));
        let ty = match (&a.ty.kind, &b.ty.kind) {
            (Kind::Int(..) | Kind::Float(_), Kind::Int(..) | Kind::Float(_)) => a.ty.common(&b.ty)?,
            (Kind::Pointer(_), Kind::Pointer(to)) if matches!(to.kind, Kind::Void) && !is_null(&b) => b.ty.clone(),
            (Kind::Pointer(to), Kind::Pointer(_)) if matches!(to.kind, Kind::Void) && is_null(&a) => b.ty.clone(),
            (Kind::Pointer(x), Kind::Pointer(y)) if !(x.is_like(y) || matches!(y.kind, Kind::Void) && is_null(&b)) => {
                Type::from(Kind::Void).pointer()
            }
            (Kind::Int(..), _) | (_, Kind::Void) => b.ty.clone(),
            _ => a.ty.clone(),
        };
        let result = self.temporary(&ty)?;
        for (value, end) in [(a, first_end), (b, second_end)] {
            self.current = end;
            let value = self.convert(&value, &ty)?;
            self.set(&result, &value.parts);
            self.fall_into(join);
        }
        self.joins.pop();
        self.load(&result)
    }

    /// Goes one of two ways, by jumping code.
    pub fn branch(&mut self, syntax: &Syntax, then: BlockId, otherwise: BlockId) -> Result<()> {
        match &syntax.node {
            Expression::UnaryOperator(it) if it.node.operator.node == Prefix::Negate => {
                self.branch(&it.node.operand, otherwise, then)
            }
            Expression::BinaryOperator(it)
                if let operator @ (Infix::LogicalAnd | Infix::LogicalOr) = &it.node.operator.node =>
            {
                let next = self.block();
                let (first, second) = if *operator == Infix::LogicalAnd { (next, otherwise) } else { (then, next) };
                self.branch(&it.node.lhs, first, second)?;
                self.current = next;
                self.branch(&it.node.rhs, then, otherwise)
            }
            _ => {
                let condition = self.value(syntax).and_then(|value| self.truth(&value))?;
                self.jumps.has_branched = true;
                self.reading.diamonds.extend(self.joins.last().map(|&join| (self.current, join)));
                self.leave(Terminator::Branch { condition, then, otherwise });
                Ok(())
            }
        }
    }
}
