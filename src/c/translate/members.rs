//! Spells an access path as members and subscripts.

use super::builder::Builder;
use super::pointers::Terms;
use super::value::Value;
use crate::c::ast::{Entity, Expr, ExprId, Infix, Member, Prefix};
use crate::c::paths::{self, Fit, Goal, Path, Step};
use crate::c::types::Type;

impl<'a> Builder<'a> {
    pub fn path(&self, base: Type, terms: &Terms, goal: Goal) -> Option<Path> {
        paths::find(
            self.types,
            base,
            terms.offset,
            &terms.values.iter().map(|term| term.1).collect::<smallvec::SmallVec<[_; 3]>>(),
            goal,
        )
    }

    /// The object that a path leads to. The terms keep what it leaves.
    pub fn follow(&mut self, base: Value<'a>, path: &Path, terms: &mut Terms<'a>) -> ExprId {
        let among = |mask: u32| {
            terms.values.iter().enumerate().filter(move |(at, _)| mask >> at & 1 != 0).map(|(_, &term)| term)
        };
        let mut object = None;
        for &step in &path.steps {
            if matches!(step, Step::Member(id, index) if self.types[id].members[index as usize].name.is_empty()) {
                continue;
            }
            object = Some(match step {
                Step::Member(id, index) => {
                    let whole = object.unwrap_or_else(|| self.exprs.prefix(Prefix::Dereference, base.expr));
                    self.exprs.dot(
                        whole,
                        Member::Named(id, index),
                        self.decayed(self.types[id].members[index as usize].ty),
                    )
                }
                Step::Element { ty, constant, terms: mask, length } => {
                    let array = match (object, length) {
                        (Some(array), _) => array,
                        (None, None) => base.expr,
                        (None, Some(_)) => {
                            let array = self.exprs.prefix(Prefix::Dereference, base.expr);
                            self.exprs.retyped(array, ty.pointer())
                        }
                    };
                    let size = self.types.size(ty).unwrap_or(1);
                    let own = Terms { values: among(mask).collect(), offset: constant * size, ..Terms::default() };
                    let index = self.index(&own, size);
                    self.element(array, index, length)
                }
            });
            // An array has the type to which it decays.
            let ty = if let Step::Element { ty, .. } = step { Some(self.decayed(ty)) } else { None };
            object = object.map(|object| ty.map_or(object, |ty| self.exprs.retyped(object, ty)));
        }
        (terms.values, terms.offset) = (among(path.terms).collect(), path.offset);
        object.unwrap_or_else(|| self.exprs.prefix(Prefix::Dereference, base.expr))
    }

    /// An element of an array of this length, or with none of what a pointer points into.
    ///
    /// C compilers count on a subscript to stay inside a member, unless that is first made a pointer. Machine code has
    /// flattened and biased indices, and a declaration may be wrong, so only the index's range can show that it does.
    fn element(&mut self, array: ExprId, index: Option<Value<'a>>, length: Option<i64>) -> ExprId {
        let is_inside = |index: &Value, length: i64| index.facts.smin >= 0 && index.facts.smax < i128::from(length);
        match (index, length) {
            (None, None | Some(0)) => self.exprs.prefix(Prefix::Dereference, array),
            (Some(index), Some(length)) if !is_inside(&index, length) => {
                if let Expr::Dot(_, member) = self.exprs[array]
                    && let Some(alias) = self.aliases.get_mut(&member)
                {
                    alias.value = Some(array);
                    let pointer = self.exprs.name(Entity::Variable(alias.variable), self.exprs.ty(array));
                    return self.exprs.element(pointer, index.expr);
                }
                let ty = self.exprs.ty(array);
                let pointer = if ty.pointee().is_some_and(|row| self.types.as_array(row).is_some()) {
                    let zero = self.exprs.zero();
                    self.exprs.infix(Infix::Add, array, zero)
                } else {
                    self.exprs.cast(array, ty)
                };
                self.exprs.element(pointer, index.expr)
            }
            _ => {
                let index = index.map_or_else(|| self.exprs.zero(), |index| index.expr);
                self.exprs.element(array, index)
            }
        }
    }

    fn decayed(&self, ty: Type) -> Type {
        self.types.as_array(ty).map_or(ty, |(element, _)| element.pointer())
    }

    /// The address of the object that a path leads to, as a pointer that can be counted from and cast.
    pub fn address_along(&mut self, base: Value<'a>, path: &Path, terms: &mut Terms<'a>) -> Value<'a> {
        // A first member that accounts for nothing would only be cast away again.
        let is_idle = path.fit == Fit::Partial
            && path.offset == terms.offset
            && path.terms.count_ones() as usize == terms.values.len();
        let object = if path.steps.is_empty() || is_idle { None } else { Some(self.follow(base, path, terms)) };
        let pointer = match object {
            None => base,
            Some(array) if self.types.as_array(path.ty).is_some() => self.value(array),
            Some(object) => self.prefix(Prefix::AddressOf, object),
        };
        let is_nameless =
            pointer.ty.pointee().is_some_and(|ty| self.types.is_anonymous(ty) || self.types.as_array(ty).is_some());
        if is_nameless { self.cast(pointer, Type::OPAQUE) } else { pointer }
    }

    /// A pointer to a record as one to the member at its start, if that has this type.
    pub fn first_member(&mut self, pointer: Value<'a>, ty: Type) -> Option<Value<'a>> {
        let terms = &mut Terms::default();
        let path = self.path(pointer.ty, terms, Goal::Address(Some(ty))).filter(|path| path.fit == Fit::Wanted)?;
        Some(self.address_along(pointer, &path, terms)).filter(|address| address.ty == ty)
    }
}
