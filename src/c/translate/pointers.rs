//! Pointer arithmetic and lvalues: `base[index]`, `base->field_4`, and casts where the types do not reach.

use std::sync::LazyLock;

use smallvec::SmallVec;

use super::builder::Builder;
use super::value::Value;
use crate::analysis::Facts;
use crate::c::ast::{ExprId, Infix, Prefix};
use crate::c::paths::{self, Fit, Goal, Path, Step};
use crate::c::types::Type;
use crate::c::typing::MAX_OFFSET;
use crate::ir::Width::*;
use crate::ir::{BinaryOp, Reading};

/// An access faults if its index is further from zero than this, and no object is larger.
static INDEX_RANGE: LazyLock<Facts> = LazyLock::new(|| Facts::between(-(1 << 56)..=1 << 56, W128));

/// A 64-bit sum whose terms are translated.
#[derive(Default)]
pub struct Terms<'a> {
    /// Each with its scale.
    pub values: SmallVec<[(Value<'a>, i64); 2]>,
    pub offset: i64,
    /// Whether a term may be the distance between two objects, or is a number that has a pointer's type.
    pub has_distance: bool,
    /// The first term that is the address of a region.
    pub region: Option<usize>,
}

impl<'a> Terms<'a> {
    fn are_multiples_of(&self, size: i64) -> bool {
        self.values.iter().all(|term| term.1 % size == 0)
    }

    fn is_zero(&self) -> bool {
        self.values.is_empty() && self.offset == 0
    }

    /// Takes out the pointer that the other terms are an offset from, if there is one.
    pub fn take_base(&mut self) -> Option<Value<'a>> {
        let mut pointers = self.values.iter().enumerate().filter(|(_, term)| term.0.ty.is_pointer());
        let (index, &(_, scale)) = pointers.next()?;
        let is_near = self.offset.unsigned_abs() < MAX_OFFSET || self.region == Some(index);
        (scale == 1 && is_near && pointers.next().is_none() && !self.has_distance).then(|| self.values.remove(index).0)
    }
}

impl<'a> Builder<'a> {
    /// Makes one term of two that are the difference of pointers to bytes.
    pub fn subtract_pointers(&mut self, terms: &mut Terms<'a>) {
        if let [(end, 1), (start, -1)] | [(start, -1), (end, 1)] = &terms.values[..]
            && end.ty == start.ty
            && self.element_size(end.ty) == Some(1)
            && terms.region.is_none()
        {
            let distance = self.exprs.infix(Infix::Sub, end.expr, start.expr);
            terms.values = smallvec::smallvec![(self.within(distance, &INDEX_RANGE), 1)];
        }
    }

    /// The sum as a pointer if it is an offset from one, and else as an integer.
    pub fn pointer_sum(&mut self, terms: &mut Terms<'a>, hint: Option<Type>) -> Value<'a> {
        match terms.take_base() {
            Some(base)
                if let Some(path) = self.path(base.ty, terms, Goal::Address(hint))
                    && !self.is_step(base.ty, &path, terms) =>
            {
                let base = self.address_along(base, &path, terms);
                self.advanced(base, terms)
            }
            Some(base) => self.advanced(base, terms),
            None => self.integer_sum(terms),
        }
    }

    /// Whether a path leads only a constant number of structs on, which reads better as `p + 1` than as `&p[1]`.
    fn is_step(&self, pointer: Type, path: &Path, terms: &Terms) -> bool {
        matches!(path.steps[..], [Step::Element { length: None, .. }])
            && (path.offset, terms.values.len()) == (0, 0)
            && self.types.pointed_record(pointer).is_some()
    }

    /// The sum in integer arithmetic, which may wrap.
    pub fn integer_sum(&mut self, terms: &mut Terms<'a>) -> Value<'a> {
        if let Some(first) = terms.values.iter().position(|term| term.1 > 0) {
            terms.values[..=first].rotate_right(1);
        }
        let offset = |this: &mut Self| this.constant(W64.wrap(terms.offset.into()), W64, Reading::Plain);
        let starts_with_offset = terms.values.first().is_some_and(|term| term.1 < 0 && terms.offset != 0);
        let mut total = starts_with_offset.then(|| offset(self));
        for &(value, scale) in &terms.values {
            let term = self.scaled(value, scale.abs());
            total = Some(match total {
                Some(total) => self.arithmetic(if scale < 0 { BinaryOp::Sub } else { BinaryOp::Add }, total, term, W64),
                None if scale < 0 => self.negated(term, W64),
                None => term,
            });
        }
        match total {
            None => offset(self),
            Some(total) if starts_with_offset || terms.offset == 0 => total,
            Some(total) => {
                let offset = offset(self);
                self.arithmetic(BinaryOp::Add, total, offset, W64)
            }
        }
    }

    fn scaled(&mut self, value: Value<'a>, factor: i64) -> Value<'a> {
        let value = self.integer(value);
        if factor == 1 {
            return value;
        }
        let factor = self.constant(W64.wrap(factor.into()), W64, Reading::Plain);
        self.arithmetic(BinaryOp::Mul, value, factor, W64)
    }

    /// The unit in which arithmetic on a pointer counts.
    fn element_size(&self, pointer: Type) -> Option<i64> {
        self.types.size(pointer.pointee()?).filter(|&size| size > 0)
    }

    /// The index of the element of this size that the terms lead to, if they are not all zero.
    pub fn index(&mut self, terms: &Terms<'a>, size: i64) -> Option<Value<'a>> {
        let scale = |&(value, scale): &(Value<'a>, i64)| (value, scale / size);
        let mut index =
            Terms { values: terms.values.iter().map(scale).collect(), offset: terms.offset.div_euclid(size), ..*terms };
        match &mut index.values[..] {
            [] if index.offset == 0 => return None,
            [(only, -64..=64)] if only.ty == Type::SIGNED_WORD => {
                only.facts = only.facts.meet(&INDEX_RANGE).map_or(only.facts, |facts| self.arena.alloc(facts));
            }
            _ => {}
        }
        let total = self.integer_sum(&mut index);
        Some(self.exact(total, Type::SIGNED_WORD))
    }

    /// `base` plus the terms, as a pointer to whatever is handy.
    fn advanced(&mut self, mut base: Value<'a>, terms: &mut Terms<'a>) -> Value<'a> {
        let unit = |this: &Self, pointer: Type, terms: &Terms| {
            this.element_size(pointer).filter(|&size| terms.are_multiples_of(size) && terms.offset % size == 0)
        };
        if terms.is_zero() {
            return base;
        }
        let size = unit(self, base.ty, terms).unwrap_or_else(|| {
            base = self.cast(base, Type::OPAQUE);
            1
        });
        let offset = (terms.offset != 0).then(|| {
            let count = terms.offset.unsigned_abs() / size as u64;
            (self.constant(count.into(), W64, Reading::Plain), terms.offset.signum() * size)
        });
        let mut sum = base.expr;
        for &(value, scale) in terms.values.iter().chain(&offset) {
            let step = self.scaled(value, scale.abs() / size);
            let step = self.exact(step, Type::SIGNED_WORD);
            sum = self.exprs.infix(if scale < 0 { Infix::Sub } else { Infix::Add }, sum, step.expr);
        }
        self.value(sum)
    }

    /// The lvalue at a sum. It has the width of `fallback`, and that type unless the pointer has one of its own.
    pub fn lvalue(&mut self, terms: &mut Terms<'a>, fallback: Type, hint: Option<Type>) -> ExprId {
        let Some(mut base) = terms.take_base() else {
            let total = self.integer_sum(terms);
            let pointer = self.typed(total, fallback.pointer());
            return self.exprs.prefix(Prefix::Dereference, pointer.expr);
        };
        let width = fallback.width();
        if let Some((container, offset)) = paths::container(self.types, base.ty, terms.offset, width) {
            let start = self.advanced(base, &mut Terms { offset: -offset, ..Terms::default() });
            (base, terms.offset) = (self.cast(start, container), terms.offset + offset);
        }
        match self.path(base.ty, terms, Goal::Access(width, hint)) {
            Some(path) if path.fit >= Fit::Exact => return self.follow(base, &path, terms),
            Some(path) => base = self.address_along(base, &path, terms),
            None => {}
        }
        let size = i64::from(width.bytes());
        let element = base.ty.pointee().filter(|ty| ty.scalar_width() == Some(width)).unwrap_or(fallback);
        let (base, index) = match terms.are_multiples_of(size) && terms.offset % size == 0 {
            true => (base, self.index(terms, size)),
            false => (self.advanced(base, terms), None),
        };
        let pointer = self.cast(base, element.pointer()).expr;
        match index {
            Some(index) => self.exprs.element(pointer, index.expr),
            None => self.exprs.prefix(Prefix::Dereference, pointer),
        }
    }
}
