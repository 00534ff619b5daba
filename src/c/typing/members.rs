//! Divides a struct or a stack slot into members: the declared ones, and scalars and arrays where the accesses show them.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use super::layout::Layouts;
use super::shape::Access;
use super::terms::TypeVar;
use crate::c::paths::{self, Fit, Goal};
use crate::c::types::{Base, Field, Type};
use crate::ir::{StackSlot, Width};

/// An index may be biased by so many elements, as in `a[i + 1]`, and still be one into the same array.
const MAX_BIAS: i64 = 4;
const ARRAY_ALIGN: i64 = 16;
/// Scalars that overlap over more bytes make no union, and only the most used are members.
const MAX_UNION: i64 = 16;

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
            let name =
                name.filter(|name| name.is_empty() || taken.insert(name.clone())).unwrap_or_else(|| own_name(offset));
            Field { name, offset, ty }
        };
        self.members.into_iter().map(field).collect()
    }
}

impl Layouts<'_> {
    /// The members of an inferred struct. The accesses are in order. If it `has_unions`, none loses to one that it overlaps.
    pub(super) fn struct_members(&mut self, accesses: Vec<Access>, size: Option<i64>, has_unions: bool) -> Vec<Field> {
        let mut placed = Placed { size, members: BTreeMap::new() };
        let name = |offset| format!("field_{offset:x}");
        self.place_arrays(&mut placed, &accesses, false);
        if has_unions {
            self.place_unions(&mut placed, &accesses, name);
        }
        self.place_scalars(&mut placed, accesses);
        placed.finish(name)
    }

    /// The type that covers a stack slot, how far below the stack pointer at entry it starts, and its name if it is one
    /// variable.
    pub fn frame(&mut self, pointer: TypeVar, slot: &StackSlot, objects: &[Object]) -> (Type, i64, Option<String>) {
        let is_whole = |object: &&Object| {
            Some(slot.offsets())
                == self.types.size(object.ty).map(|size| object.offset..object.offset.saturating_add(size))
        };
        if let Some(Object { offset: offset @ ..0, name: name @ Some(_), ty }) = objects.iter().find(is_whole) {
            self.types.pointer_to(*ty);
            return (*ty, -offset, name.clone());
        }
        // It starts at an aligned address, as the stack pointer before the call is.
        let mask = i64::from(slot.align) - 1;
        let depth = (slot.offset.saturating_neg().max(0).saturating_add(mask + 8) & !mask) - 8;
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
        let name = |offset: i64| match depth - offset {
            below @ 1.. => format!("local_{below:x}"),
            above => format!("above_{:x}", -above),
        };
        self.place_arrays(&mut placed, &accesses, true);
        self.place_unions(&mut placed, &accesses, name);
        self.place_scalars(&mut placed, accesses);
        let members = placed.finish(name);
        if let [Field { name, offset: 0, ty }] = &members[..]
            && self.types.size(*ty) == size
            && !name.is_empty()
            && ty.stars < 2
        {
            self.types.pointer_to(*ty);
            return (*ty, depth, Some(name.clone()));
        }
        (self.types.frame(size, members), depth, None)
    }

    /// Makes an object of an inferred struct at an offset in a frame, if every access there is to one of its members.
    pub fn struct_in_frame(&mut self, frame: TypeVar, offset: i64, pointer: Type) -> Option<Object> {
        let Type { base: base @ Base::Record(id), stars: 1 } = pointer else { return None };
        let end = offset.checked_add(self.types.extent(id)?)?;
        let accesses = &self.vars.shape(frame).accesses;
        let near = &accesses[accesses.partition_point(|it| it.offset < offset)..];
        let is_member = |it: &Access| {
            let goal = if it.width == Width::W1 { Goal::Address(None) } else { Goal::Access(it.width, None) };
            let path = paths::find(self.types, pointer, it.offset - offset, &[], goal);
            it.end() <= end
                && !it.is_indexed
                && (it.width == Width::W128 || path.is_some_and(|it| it.fit >= Fit::Exact))
        };
        near.iter().take_while(|it| it.offset < end).all(is_member).then_some(())?;
        self.types[id].size = Some(end - offset);
        Some(Object { offset, name: None, ty: Type::of(base) })
    }

    fn place_arrays(&mut self, placed: &mut Placed, accesses: &[Access], is_frame: bool) {
        for (at, access) in
            accesses.iter().enumerate().filter(|(_, it)| it.is_indexed || is_frame && it.width == Width::W1)
        {
            let first = accesses[..at].partition_point(|other| other.offset < access.offset);
            if let Some((element, length)) =
                placed.room(access.offset).and_then(|end| self.array_at(&accesses[first..], end))
            {
                let bytes = i64::from(element.width().bytes());
                let (mut start, mut end) = (access.offset, access.offset + length * bytes);
                // The convention aligns a local array of 16 bytes or more. What lies past its last 16 is another's.
                if is_frame && access.is_indexed && length * bytes >= ARRAY_ALIGN {
                    let (aligned, before) = (start & -ARRAY_ALIGN, accesses[..first].last().map_or(0, Access::end));
                    if start - aligned <= MAX_BIAS * bytes && before <= aligned && placed.fits(aligned, start) {
                        start = aligned;
                    }
                    let is_inside = |other: &Access| other.offset >= end & -ARRAY_ALIGN && other.offset < end;
                    if start == aligned
                        && end % ARRAY_ALIGN <= 4
                        && !accesses[first..].iter().take_while(|it| it.offset < end).any(is_inside)
                    {
                        end &= -ARRAY_ALIGN;
                    }
                }
                let ty = self.types.array(element, ((end - start) / bytes) as u64);
                self.types.pointer_to(element);
                placed.members.insert(start, (start + (end - start) / bytes * bytes, ty, None));
            }
        }
    }

    /// Makes an anonymous union of each few scalars that overlap.
    fn place_unions(&mut self, placed: &mut Placed, accesses: &[Access], name: impl Fn(i64) -> String) {
        let is_scalar = |it: &&Access| (Width::W8..=Width::W64).contains(&it.width) && placed.fits(it.offset, it.end());
        let scalars: Vec<_> = accesses.iter().filter(is_scalar).collect();
        let mut end = i64::MIN;
        for group in scalars.chunk_by(|a, b| {
            end = end.max(a.end());
            b.offset < end
        }) {
            let (start, end) = (group[0].offset, group.iter().map(|access| access.end()).max().unwrap_or(0));
            if group.len() < 2 || end - start > MAX_UNION {
                continue;
            }
            // Each goes into the first row that has room for it.
            let mut rows: Vec<Vec<Field>> = Vec::new();
            for same in group.chunk_by(|a, b| a.offset == b.offset) {
                let commonest = same.iter().max_by_key(|access| access.count).map(|access| access.width);
                for access in same.iter().rev() {
                    let (offset, ty) = (access.offset - start, self.type_of(access.var));
                    let suffix = if Some(access.width) == commonest {
                        String::new()
                    } else {
                        format!("_w{}", access.width.bits())
                    };
                    let field = Field { name: name(access.offset) + &suffix, offset, ty };
                    let row_end =
                        |row: &[Field]| row.last().map_or(0, |last| last.offset + i64::from(last.ty.width().bytes()));
                    let at = rows.iter().position(|row| row_end(row) <= offset).unwrap_or(rows.len());
                    rows.resize_with(rows.len().max(at + 1), Vec::new);
                    let gap = row_end(&rows[at])..offset;
                    if !gap.is_empty() {
                        let ty = self.types.array(Type::CHAR, (gap.end - gap.start) as u64);
                        rows[at].push(Field {
                            name: format!("gap_{:x}_{at}", start + gap.start),
                            offset: gap.start,
                            ty,
                        });
                    }
                    rows[at].push(field);
                }
            }
            let member = |mut row: Vec<Field>| match &row[..] {
                [.., _, last] => {
                    let size = last.offset + i64::from(last.ty.width().bytes());
                    Field { name: String::new(), offset: 0, ty: self.types.anonymous(false, size, row) }
                }
                _ => row.remove(0),
            };
            let members = rows.into_iter().map(member).collect();
            placed.members.insert(start, (end, self.types.anonymous(true, end - start, members), Some(String::new())));
        }
    }

    fn place_scalars(&mut self, placed: &mut Placed, mut accesses: Vec<Access>) {
        // Of scalars that overlap, the most used stays.
        accesses.sort_by_key(|it| (it.width == Width::W1, it.width == Width::W128, !it.count, it.offset));
        accesses.retain(|it| {
            placed.fits(it.offset, it.end()) && placed.members.insert(it.offset, (it.end(), Type::BYTE, None)).is_none()
        });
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
        let is_buffer =
            here[0].width == Width::W1 && here.iter().all(|it| !(Width::W16..Width::W128).contains(&it.width));
        let first = indexed.or(here.iter().rfind(|access| is_buffer && access.width <= Width::W8))?;
        let bytes = i64::from(first.width.bytes().max(1));
        let is_part = |access: &&Access| match access.width {
            width if access.is_indexed => {
                width.max(Width::W8) == first.width.max(Width::W8) && access.offset - start <= MAX_BIAS * bytes
            }
            Width::W1 => false,
            Width::W8 if is_buffer && access.offset - start < MAX_BIAS => true,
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
