//! Addresses, and the memory at them.

use super::expressions::ExprTranslator;
use super::pointers::Terms;
use super::value::Value;
use crate::c::address::Object;
use crate::c::ast::{Builtin, Entity, Expr, ExprId, Prefix};
use crate::c::tree::{Kind, NodeId, Offset, Region, Version};
use crate::c::types::Type;
use crate::ir::Width::{self, *};
use crate::ir::{BinaryOp, Reading, UnaryOp};

/// How many definitions and operators are followed to tell that a value is a number.
const MAX_NUMBER_DEPTH: u32 = 8;

impl<'a> ExprTranslator<'a> {
    /// Translates the terms of a sum.
    pub fn terms(&mut self, node: NodeId) -> Terms<'a> {
        let sum = self.tree.sum(node);
        let mut terms = Terms { offset: sum.offset, ..Terms::default() };
        for term in &sum.terms {
            let value = match self.tree[term.node] {
                Kind::Address(region, _) => {
                    let (address, offset) = self.region(region);
                    terms.offset = terms.offset.wrapping_add(offset.wrapping_mul(term.scale));
                    terms.region = terms.region.or(Some(terms.values.len()));
                    self.build.value(address)
                }
                kind => {
                    terms.has_distance |=
                        matches!(kind, Kind::Local(at, _) if self.constraints.is_distance[at.index()]);
                    let value = self.value(term.node, None);
                    terms.has_distance |= value.ty.is_pointer()
                        && sum.terms.len() > 1
                        && matches!(kind, Kind::Local(_, Version::Joined(it)) if self.constraints.counters.contains(&it));
                    terms.has_distance |= value.ty.is_pointer()
                        && (sum.terms.len() > 1 || sum.offset != 0)
                        && self.is_number(term.node, MAX_NUMBER_DEPTH);
                    value
                }
            };
            terms.values.push((if value.ty.is_float() { self.build.integer(value) } else { value }, term.scale));
        }
        terms
    }

    /// Whether a value is counted from a number. It is then no base for pointer arithmetic, whatever its local's type.
    fn is_number(&self, node: NodeId, depth: u32) -> bool {
        use BinaryOp::*;
        let is_number = |operand| depth > 0 && self.is_number(operand, depth - 1);
        match self.tree[node] {
            Kind::Local(_, Version::Joined(value)) => self.tree.numeric_phis.contains(&value),
            Kind::Local(_, Version::Of(value)) | Kind::Assign(_, value) | Kind::Binary(Sub, value, _) => {
                is_number(value)
            }
            Kind::Binary(Add, a, b) | Kind::Select(_, a, b) => is_number(a) && is_number(b),
            Kind::Local(_, Version::Counter) | Kind::Const(_) => true,
            Kind::Unary(op, _) => matches!(op, UnaryOp::Zext | UnaryOp::Sext | UnaryOp::Neg),
            Kind::Binary(op, ..) => matches!(op, Mul | Shl | ShrU | ShrS | DivS | DivU | RemS | RemU),
            _ => false,
        }
    }

    /// A pointer, and the distance in bytes from it to a region's own address.
    fn region(&mut self, region: Region) -> (ExprId, i64) {
        let exprs = &mut self.build.exprs;
        match region {
            Region::Frame(slot) => {
                let frame = &self.plan.frames[slot as usize];
                let (variable, array) =
                    (Entity::Variable(self.frames[slot as usize]), self.build.types.as_array(frame.ty));
                let variable = exprs.name(variable, array.map_or(frame.ty, |(element, _)| element.pointer()));
                let address = if array.is_some() { variable } else { exprs.prefix(Prefix::AddressOf, variable) };
                // A pointer in the frame is declared by its typedef.
                (if frame.ty.stars == 1 { exprs.retyped(address, frame.ty.pointer()) } else { address }, frame.depth)
            }
            Region::Symbol(symbol) => {
                let address = &self.plan.symbols[symbol as usize];
                let start = address.base.address(exprs);
                let is_hidden = self.plan.hidden.contains(&(symbol as usize));
                (if is_hidden { exprs.call_builtin(Builtin::Unbounded, &[start]) } else { start }, address.offset)
            }
        }
    }

    /// Translates a 64-bit sum, as a pointer if it is an offset from one.
    pub(super) fn sum(&mut self, node: NodeId, hint: Option<Type>) -> Value<'a> {
        let terms = &mut self.terms(node);
        if !self.keeps_provenance {
            self.build.subtract_pointers(terms);
        }
        let may_wrap = self.constraints.may_wrap.contains(&node) || self.plan.mixed_steps.contains(&node);
        if hint.is_some_and(Type::is_int) && terms.region.is_none() || may_wrap {
            self.build.integer_sum(terms)
        } else {
            self.build.pointer_sum(terms, hint)
        }
    }

    pub(super) fn integer_sum(&mut self, node: NodeId) -> Value<'a> {
        let terms = &mut self.terms(node);
        self.build.integer_sum(terms)
    }

    /// The memory at an address, as an lvalue.
    pub(super) fn memory(&mut self, address: NodeId, width: Width, hint: Option<Type>, is_volatile: bool) -> Value<'a> {
        let element = match hint.filter(|hint| hint.width() == width && *hint != Type::VOID) {
            Some(hint) if hint.is_pointer() => Type::OPAQUE,
            Some(hint) => hint,
            None if width == W80 => Type::float(width),
            None => Type::int(width, false),
        };
        let lvalue = match self.tree.as_const(address) {
            // A fixed address is a device's, or a way to crash on purpose.
            Some(pattern) => {
                let address = self.build.constant(pattern, W64, Reading::Mask);
                self.build.exprs.volatile(address.expr, element)
            }
            None if width == W80 => {
                let (pointer, exprs) = (self.value_for(address, Type::OPAQUE).expr, &mut self.build.exprs);
                if is_volatile {
                    exprs.volatile(pointer, element)
                } else {
                    let pointer = exprs.cast(pointer, element.pointer());
                    exprs.prefix(Prefix::Dereference, pointer)
                }
            }
            None if is_volatile => {
                let object = self.lvalue(address, element, hint);
                let exprs = &mut self.build.exprs;
                let (ty, address) = (exprs.ty(object), exprs.prefix(Prefix::AddressOf, object));
                exprs.volatile(address, if ty.is_pointer() { Type::OPAQUE } else { ty })
            }
            None => self.lvalue(address, element, hint),
        };
        let exprs = &mut self.build.exprs;
        let lvalue = match exprs[lvalue] {
            Expr::Prefix(Prefix::Dereference, array)
                if matches!(exprs[array], Expr::Name(Entity::Variable(it)) if self.frames.contains(&it))
                    && matches!(self.tree[address], Kind::Address(..)) =>
            {
                let first = exprs.zero();
                exprs.element(array, first)
            }
            _ => lvalue,
        };
        self.build.value(lvalue)
    }

    fn lvalue(&mut self, address: NodeId, element: Type, hint: Option<Type>) -> ExprId {
        if let Kind::Address(Region::Symbol(symbol), Offset(offset)) = self.tree[address]
            && let target = &self.plan.symbols[symbol as usize]
            && let Object::Variable(variable) = &target.base
            && offset.wrapping_add(target.offset) == 0
            && !variable.is_array
            && variable.ty.scalar_width() == Some(element.width())
        {
            return variable.lvalue(&mut self.build.exprs);
        }
        let terms = &mut self.terms(address);
        self.build.lvalue(terms, element, hint)
    }
}
