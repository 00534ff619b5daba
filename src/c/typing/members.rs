//! Divides a struct or a stack slot into members: the declared ones, and scalars and arrays where the accesses show them.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use super::layout::Layouts;
use super::shape::Access;
use super::terms::TypeVar;
use crate::c::types::{Base, Field, Record, Type};
use crate::ir::{StackSlot, Width};

/// An index may be biased by so many elements, as in `a[i + 1]`, and still be one into the same array.
const MAX_BIAS: i64 = 4;

/// A variable whose type is known, at its offset from the stack pointer at entry.
pub struct Object {
    pub offset: i64,
    pub name: Option<String>,
    pub ty: Type,
}

/// Members that do not overlap.
struct Placed {
    /// Where they all end by, if that is known.
    size: Option<i64>,
    /// By their offsets, each with its end.
    members: BTreeMap<i64, (i64, Type, Option<String>)>,
}

impl Placed {
    /// Where the room that starts at an offset ends, if there is any.
    fn room(&self, offset: i64) -> Option<i64> {
        let size = self.size.unwrap_or(i64::MAX);
        let is_free = (0..size).contains(&offset)
            && self.members.range(..=offset).next_back().is_none_or(|(_, before)| before.0 <= offset);
        is_free.then(|| self.members.range(offset..).next().map_or(size, |(&next, _)| next))
    }

    fn fits(&self, offset: i64, end: i64) -> bool {
        offset < end && self.room(offset).is_some_and(|limit| end <= limit)
    }

    /// `own_name` names a member after its offset, if it has no name or an earlier one has the same.
    fn finish(self, own_name: impl Fn(i64) -> String) -> Vec<Field> {
        let mut taken = FxHashSet::default();
        let field = |(offset, (_, ty, name)): (i64, (i64, Type, Option<String>))| {
            let name = name.filter(|name| taken.insert(name.clone())).unwrap_or_else(|| own_name(offset));
            Field { name, offset, ty }
        };
        self.members.into_iter().map(field).collect()
    }
}

impl Layouts<'_> {
    /// The members of an inferred struct. The accesses are in order.
    pub(super) fn struct_members(&mut self, accesses: Vec<Access>, size: Option<i64>) -> Vec<Field> {
        let mut placed = Placed { size, members: BTreeMap::new() };
        self.place_accesses(&mut placed, accesses, false);
        placed.finish(|offset| format!("field_{offset:x}"))
    }

    /// The type that covers a stack slot, how far below the stack pointer at entry it starts, and its name if it is one
    /// variable of the source.
    pub fn frame(&mut self, pointer: TypeVar, slot: &StackSlot, objects: &[Object]) -> (Type, i64, Option<String>) {
        let is_whole = |object: &&Object| {
            Some(slot.offsets()) == self.types.size(object.ty).map(|size| object.offset..object.offset.saturating_add(size))
        };
        if let Some(Object { offset: offset @ ..0, name: name @ Some(_), ty }) = objects.iter().find(is_whole) {
            return (*ty, -offset, name.clone());
        }
        // It starts at an aligned address, as the stack pointer before the call is.
        let mask = i64::from(slot.align) - 1;
        let depth = (slot.offset.saturating_neg().max(0).saturating_add(mask - 8) & !mask).saturating_add(8);
        let size = Some(depth.saturating_add(slot.offsets().end).max(1));
        let mut placed = Placed { size, members: BTreeMap::new() };
        for Object { offset, name, ty } in objects {
            let start = offset.saturating_add(depth);
            let end = start.saturating_add(self.types.size(*ty).unwrap_or(0));
            if placed.fits(start, end) {
                placed.members.insert(start, (end, *ty, name.clone()));
            }
        }
        let mut accesses = self.vars.take_shape(pointer).accesses;
        accesses.iter_mut().for_each(|access| access.offset = access.offset.wrapping_add(depth));
        self.place_accesses(&mut placed, accesses, true);
        let members = placed.finish(|offset| match depth - offset {
            below @ 1.. => format!("local_{below:x}"),
            above => format!("above_{:x}", -above),
        });
        (Type::of(Base::Record(self.types.add_record(Record { size, members, ..Record::default() }))), depth, None)
    }

    fn place_accesses(&mut self, placed: &mut Placed, mut accesses: Vec<Access>, has_buffers: bool) {
        for (at, access) in accesses.iter().enumerate().filter(|(_, it)| it.is_indexed || has_buffers && it.width == Width::W1) {
            let first = accesses[..at].partition_point(|other| other.offset < access.offset);
            if let Some((element, length)) = placed.room(access.offset).and_then(|end| self.array_at(&accesses[first..], end)) {
                let end = access.offset + length * i64::from(element.width().bytes());
                placed.members.insert(access.offset, (end, self.types.array(element, length as u64), None));
            }
        }
        // Of scalars that overlap, the most used stays.
        accesses.sort_by_key(|it| (it.width == Width::W1, it.width == Width::W128, !it.count, it.offset));
        accesses.retain(|it| placed.fits(it.offset, it.end()) && placed.members.insert(it.offset, (it.end(), Type::BYTE, None)).is_none());
        accesses.sort_unstable_by_key(|access| access.offset);
        for access in accesses.iter().filter(|access| access.width != Width::W1) {
            placed.members.insert(access.offset, (access.end(), self.type_of(access.var), None));
        }
    }

    /// The element and the length of an array that starts with the first access, and ends by `end`.
    ///
    /// One that is indexed goes on over what looks like its initializer. One whose address is only handed on is bytes.
    fn array_at(&mut self, accesses: &[Access], end: i64) -> Option<(Type, i64)> {
        let start = accesses[0].offset;
        let (here, later) = accesses.split_at(accesses.partition_point(|access| access.offset == start));
        let indexed = here.iter().filter(|it| it.is_indexed && it.width != Width::W1).max_by_key(|it| it.count);
        let is_buffer = here[0].width == Width::W1 && here.iter().all(|it| !(Width::W16..Width::W128).contains(&it.width));
        let first = indexed.or(here.iter().rfind(|access| is_buffer && access.width <= Width::W8))?;
        let bytes = i64::from(first.width.bytes().max(1));
        let is_part = |access: &&Access| match access.width {
            width if access.is_indexed => {
                width.max(Width::W8) == first.width.max(Width::W8) && access.offset - start <= MAX_BIAS * bytes
            }
            Width::W1 => false,
            width => {
                (access.offset - start) % bytes == 0
                    && (width == Width::W128 || indexed.is_some() && width >= first.width && access.count == 1)
            }
        };
        let end = later.iter().find(|access| !is_part(access)).map_or(end, |access| access.offset.min(end));
        // Nothing bounds the last array of a struct.
        let end = if end == i64::MAX { accesses.iter().map(Access::end).max()?.max(start + 2 * bytes) } else { end };
        let length = Some((end - start) / bytes).filter(|&length| length > 1)?;
        Some((if bytes == 1 && indexed.is_none() { Type::CHAR } else { self.type_of(first.var) }, length))
    }
}
