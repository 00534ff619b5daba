//! Addresses and accesses: `base[index]`, `base->field_4`, and casts where the types do not reach.

use smallvec::SmallVec;

use super::Printer;
use super::bounds::Bounds;
use super::syntax::{Code, Operator};
use super::value::Value;
use crate::c::link::Target;
use crate::c::tree::{Kind, NodeId, Offset, Region};
use crate::c::types::Type;
use crate::c::typing::MAX_OFFSET;
use crate::ir::Width::{self, *};
use crate::ir::{BinaryOp, Reading};

const SIGNED_WORD: Type = Type::int(W64, true);
/// An access faults if its index is further from zero than this.
const INDEX_LIMIT: i128 = 1 << 56;

/// A sum whose terms are translated.
#[derive(Default)]
struct Terms {
    /// Each with its scale.
    values: SmallVec<[(Value, i64); 2]>,
    offset: i64,
    /// Whether a term may be the distance between two objects.
    has_distance: bool,
    /// The first term that is the address of a region.
    region: Option<usize>,
}

impl Terms {
    fn are_multiples_of(&self, size: i64) -> bool {
        self.values.iter().all(|term| term.1 % size == 0)
    }

    /// Takes out the pointer that the other terms are an offset from, if there is one.
    fn take_base(&mut self) -> Option<Value> {
        let mut pointers = self.values.iter().enumerate().filter(|(_, term)| term.0.ty.is_pointer());
        let (index, &(base, scale)) = pointers.next()?;
        let is_near = self.offset.unsigned_abs() < MAX_OFFSET || self.region == Some(index);
        (scale == 1 && is_near && pointers.next().is_none() && !self.has_distance)
            .then(|| self.values.remove(index))
            .map(|_| base)
    }
}

impl Printer<'_> {
    fn terms(&mut self, node: NodeId) -> Terms {
        let sum = self.tree.sum(node);
        let mut terms = Terms { offset: sum.offset, ..Terms::default() };
        for term in sum.terms {
            let value = match self.tree[term.node] {
                Kind::Address(region, _) => {
                    let (value, offset) = self.region(region);
                    terms.offset = terms.offset.wrapping_add(offset.wrapping_mul(term.scale));
                    terms.region = terms.region.or(Some(terms.values.len()));
                    value
                }
                kind => {
                    terms.has_distance |= matches!(kind, Kind::Local(local, _) if self.is_distance[local.index()]);
                    self.value(term.node, None)
                }
            };
            terms.values.push((if value.ty.is_float() { self.integer(value) } else { value }, term.scale));
        }
        terms
    }

    /// A pointer, and the distance in bytes from it to a region's own address.
    fn region(&mut self, region: Region) -> (Value, i64) {
        let target = match region {
            Region::Frame => &self.plan.frame,
            Region::Symbol(symbol) => &self.plan.symbols[symbol as usize],
        };
        match target {
            Target::Function(index) => {
                let name = self.syntax.atom(&self.callables[*index].name);
                (Value::new(name, Type::FOREIGN), 0)
            }
            Target::Data { name, ty, is_array, offset } => {
                let name = self.syntax.atom(name);
                (
                    if *is_array { Value::new(name, ty.pointer()) } else { self.address_of(Value::new(name, *ty)) },
                    *offset,
                )
            }
        }
    }

    fn address_of(&mut self, object: Value) -> Value {
        // A plain pointer is not a type through which any memory may be read.
        Value::new(
            self.syntax.prefix("&", object.code),
            if object.ty.is_pointer() { Type::FOREIGN } else { object.ty.pointer() },
        )
    }

    /// Translates a 64-bit sum, as a pointer if it is an offset from one.
    pub fn sum(&mut self, node: NodeId, hint: Option<Type>) -> Value {
        let mut terms = self.terms(node);
        if let [(end, 1), (start, -1)] | [(start, -1), (end, 1)] = terms.values[..]
            && end.ty == start.ty
            && end.ty.pointee().and_then(|element| self.types.size(element)) == Some(1)
            && terms.region.is_none()
            && !self.keeps_provenance
        {
            let bounds = Bounds { min: -INDEX_LIMIT, max: INDEX_LIMIT };
            let distance = Value::within(self.syntax.binary(Operator::SUB, end.code, start.code), SIGNED_WORD, bounds);
            terms.values = smallvec::smallvec![(distance, 1)];
        }
        let is_number = hint.is_some_and(Type::is_int) && terms.region.is_none() || self.may_wrap.contains(&node);
        match if is_number { None } else { terms.take_base() } {
            Some(base) => self.advanced(base, terms),
            None => self.total(terms),
        }
    }

    /// Translates a 64-bit sum with integer arithmetic, which may wrap.
    pub fn integer_sum(&mut self, node: NodeId) -> Value {
        let terms = self.terms(node);
        self.total(terms)
    }

    fn scaled(&mut self, value: Value, factor: i64) -> Value {
        let value = self.integer(value);
        if factor == 1 {
            return value;
        }
        let factor = self.constant(W64.wrap(factor.into()), W64, Reading::Plain);
        self.arithmetic(BinaryOp::Mul, value, factor, W64)
    }

    fn total(&mut self, mut terms: Terms) -> Value {
        if let Some(first) = terms.values.iter().position(|term| term.1 > 0) {
            terms.values[..=first].rotate_right(1);
        }
        let offset = self.constant(W64.wrap(terms.offset.into()), W64, Reading::Plain);
        let starts_with_offset = terms.values.first().is_none_or(|term| term.1 < 0 && terms.offset != 0);
        let mut total = starts_with_offset.then_some(offset);
        for (value, scale) in terms.values {
            let term = self.scaled(value, scale.abs());
            total = Some(match total {
                Some(total) => self.arithmetic(if scale < 0 { BinaryOp::Sub } else { BinaryOp::Add }, total, term, W64),
                None if scale < 0 => self.negated(term, W64),
                None => term,
            });
        }
        let total = total.unwrap_or(offset);
        if starts_with_offset || terms.offset == 0 { total } else { self.arithmetic(BinaryOp::Add, total, offset, W64) }
    }

    /// The index of the element of this size that the terms lead to, if they are not all zero.
    fn index(&mut self, terms: &Terms, size: i64) -> Option<Code> {
        let scale = |&(value, scale): &(Value, i64)| (value, scale / size);
        let mut index =
            Terms { values: terms.values.iter().map(scale).collect(), offset: terms.offset.div_euclid(size), ..*terms };
        match &mut index.values[..] {
            [] if index.offset == 0 => return None,
            [(only, -64..=64)] if only.ty == SIGNED_WORD => {
                only.bounds = Bounds { min: only.bounds.min.max(-INDEX_LIMIT), max: only.bounds.max.min(INDEX_LIMIT) };
            }
            _ => {}
        }
        let total = self.total(index);
        Some(self.exact(total, SIGNED_WORD).code)
    }

    /// The field of a struct that `base` and the terms lead to.
    fn field(&mut self, base: Value, terms: &Terms, width: Option<Width>) -> Option<Value> {
        let layout = self.types.as_struct(base.ty.pointee()?)?;
        let stride = layout.size.filter(|&size| size > 0 && layout.depth.is_none() && terms.are_multiples_of(size));
        let offset = stride.map_or(terms.offset, |size| terms.offset.rem_euclid(size));
        let field = layout.field_at(offset).filter(|field| width.is_none_or(|width| field.ty.width() == width))?;
        let name = |out: &mut String| layout.write_field_name(offset, out);
        let code = match stride.and_then(|size| self.index(terms, size)) {
            Some(index) => {
                let element = self.syntax.index(base.code, index);
                self.syntax.dot(element, name)
            }
            None if terms.values.is_empty() => self.syntax.arrow(base.code, name),
            None => return None,
        };
        Some(Value::new(code, field.ty))
    }

    /// The address of the first field of the struct that a pointer points to.
    pub fn first_field(&mut self, pointer: Value) -> Option<Value> {
        self.field(pointer, &Terms::default(), None).map(|field| self.address_of(field))
    }

    /// Moves the constant of an indexed sum into its base, if that gives the address of a field, or of a part of one.
    fn enter_field(&mut self, base: Value, terms: &mut Terms) -> Value {
        let layout = base.ty.pointee().and_then(|ty| self.types.as_struct(ty));
        let start =
            layout.and_then(|layout| layout.field_around(terms.offset)).map_or(terms.offset, |field| field.offset);
        let Some(field) = self.field(base, &Terms { offset: start, ..Terms::default() }, None) else { return base };
        terms.offset -= start;
        self.address_of(field)
    }

    /// `base` plus the terms, as a pointer to whatever is handy.
    fn advanced(&mut self, mut base: Value, mut terms: Terms) -> Value {
        let size_of =
            |base: Value| base.ty.pointee().and_then(|element| self.types.size(element)).filter(|&size| size > 0);
        let counts = |base, terms: &Terms| {
            size_of(base).filter(|&size| terms.are_multiples_of(size) && terms.offset % size == 0)
        };
        let is_start = terms.values.is_empty() && terms.offset == 0;
        if !is_start && counts(base, &terms).is_none() || self.is_frame(base) {
            base = self.enter_field(base, &mut terms);
        }
        if terms.values.is_empty() && terms.offset == 0 {
            return base;
        }
        let size = counts(base, &terms).unwrap_or_else(|| {
            base = self.cast(base, Type::OPAQUE);
            1
        });
        let offset = (terms.offset != 0).then(|| {
            (
                self.constant(terms.offset.unsigned_abs() as u128 / size as u128, W64, Reading::Plain),
                terms.offset.signum() * size,
            )
        });
        for (value, scale) in terms.values.into_iter().chain(offset) {
            let step = self.scaled(value, scale.abs() / size);
            let step = self.exact(step, SIGNED_WORD);
            let operator = if scale < 0 { Operator::SUB } else { Operator::ADD };
            base = Value::new(self.syntax.binary(operator, base.code, step.code), base.ty);
        }
        base
    }

    fn is_frame(&self, pointer: Value) -> bool {
        pointer.ty.pointee().and_then(|ty| self.types.as_struct(ty)).is_some_and(|layout| layout.depth.is_some())
    }

    /// The memory at an address, as something that can be assigned.
    pub fn memory(&mut self, address: NodeId, width: Width, hint: Option<Type>, is_volatile: bool) -> Value {
        let object = self.object(address, width, hint);
        // A fixed address is a device's, or a way to crash on purpose.
        if !is_volatile && self.tree.as_const(address).is_none() {
            return object;
        }
        let ty = if object.ty.is_pointer() { Type::OPAQUE } else { object.ty };
        let address = match self.tree.as_const(address) {
            Some(pattern) => self.constant(pattern, W64, Reading::Mask).code,
            None => self.syntax.prefix("&", object.code),
        };
        let cast = format!("*(volatile {})", self.types.name(ty.pointer()));
        Value::new(self.syntax.prefix(&cast, address), ty)
    }

    fn object(&mut self, address: NodeId, width: Width, hint: Option<Type>) -> Value {
        let element = match hint.filter(|hint| hint.width() == width && *hint != Type::VOID) {
            Some(hint) if hint.is_pointer() => Type::OPAQUE,
            Some(hint) => hint,
            None => Type::int(width, false),
        };
        if let Kind::Address(Region::Symbol(symbol), Offset(offset)) = self.tree[address]
            && let Target::Data { ref name, ty, is_array: false, offset: start } = self.plan.symbols[symbol as usize]
            && offset.wrapping_add(start) == 0
            && ty.scalar_width() == Some(width)
        {
            return Value::new(self.syntax.atom(name), ty);
        }
        let mut terms = self.terms(address);
        let Some(mut base) = terms.take_base() else {
            let total = self.total(terms);
            let pointer = self.typed(total, element.pointer());
            return Value::new(self.syntax.prefix("*", pointer.code), element);
        };
        if let Some(field) = self.field(base, &terms, Some(width)) {
            return field;
        }
        let size = i64::from(width.bytes());
        base = self.enter_field(base, &mut terms);
        let own = base.ty.pointee().filter(|ty| ty.scalar_width() == Some(width));
        let is_element = terms.are_multiples_of(size) && terms.offset % size == 0;
        let (base, ty, index) = match own {
            _ if !is_element => (self.advanced(base, terms), own.unwrap_or(element), None),
            _ => (base, own.unwrap_or(element), self.index(&terms, size)),
        };
        let pointer = self.cast(base, ty.pointer()).code;
        Value::new(
            if let Some(index) = index { self.syntax.index(pointer, index) } else { self.syntax.prefix("*", pointer) },
            ty,
        )
    }
}
