//! Divides a stack slot into variables: the declared ones, and scalars and arrays where the accesses show them.

use std::collections::BTreeMap;

use super::layout::Layouts;
use super::shape::Access;
use super::terms::TypeVar;
use crate::c::records::{Member, Record};
use crate::c::types::{Base, Type};
use crate::ir::{StackSlot, Width};

/// An index may be biased by so many elements, as in `a[i + 1]`, and still be one into the same array.
const MAX_BIAS: i64 = 4;

/// A variable whose type is known, at its offset from the stack pointer at entry.
pub struct Object {
    pub offset: i64,
    pub name: Option<String>,
    pub ty: Type,
}

/// Members that do not overlap, by their offsets, each with its end.
struct Placed(BTreeMap<i64, (i64, Member)>);

impl Placed {
    /// Where the room that starts at an offset ends, if there is any.
    fn room(&self, offset: i64, size: i64) -> Option<i64> {
        let is_free = (0..size).contains(&offset)
            && self.0.range(..=offset).next_back().is_none_or(|(_, before)| before.0 <= offset);
        is_free.then(|| self.0.range(offset..).next().map_or(size, |(&next, _)| next))
    }
}

impl Layouts<'_> {
    /// The struct that covers a stack slot, and how far below the stack pointer at entry it starts.
    pub fn frame(&mut self, pointer: TypeVar, slot: &StackSlot, objects: &[Object]) -> (Type, i64) {
        // It starts at an aligned address, as the stack pointer before the call is.
        let mask = i64::from(slot.align) - 1;
        let depth = (slot.offset.saturating_neg().max(0).saturating_add(mask - 8) & !mask).saturating_add(8);
        let (size, mut placed) = (depth.saturating_add(slot.offsets().end).max(1), Placed(BTreeMap::new()));
        let place =
            |placed: &mut Placed, offset: i64, bytes: i64, ty: Type, name: Option<&String>, is_declared: bool| {
                let own = || {
                    if offset < depth {
                        format!("local_{:x}", depth - offset)
                    } else {
                        format!("above_{:x}", offset - depth)
                    }
                };
                let name = name
                    .filter(|&name| placed.0.values().all(|other| other.1.name != *name))
                    .cloned()
                    .unwrap_or_else(own);
                if bytes > 0 && placed.room(offset, size).is_some_and(|end| offset + bytes <= end) {
                    placed.0.insert(offset, (offset + bytes, Member { name, offset, ty, is_declared }));
                }
            };
        for Object { offset, name, ty } in objects {
            place(
                &mut placed,
                offset.saturating_add(depth),
                self.types.size(*ty).unwrap_or(0),
                *ty,
                name.as_ref(),
                true,
            );
        }
        let mut accesses = self.vars.take_shape(pointer).accesses;
        accesses.iter_mut().for_each(|access| access.offset = access.offset.wrapping_add(depth));
        for (at, access) in accesses.iter().enumerate() {
            let Some(end) = placed.room(access.offset, size) else { continue };
            if let Some((element, length)) = self.array_at(&accesses[at..], end) {
                let ty = self.types.array(element, length as u64);
                place(&mut placed, access.offset, length * i64::from(element.width().bytes()), ty, None, false);
            }
        }
        // Of scalars that overlap, the most used stays.
        accesses.sort_by_key(|access| {
            (access.width == Width::W1, access.width == Width::W128, !access.count, access.offset)
        });
        for access in &accesses {
            if placed.room(access.offset, size).is_some_and(|end| access.end() <= end) {
                let ty = if access.width == Width::W1 { Type::BYTE } else { self.type_of(access.var) };
                place(&mut placed, access.offset, access.end() - access.offset, ty, None, false);
            }
        }
        let members = placed.0.into_values().map(|(_, member)| member).collect();
        (
            Type::of(Base::Record(self.types.add_record(Record { size: Some(size), members, ..Record::default() }))),
            depth,
        )
    }

    /// The element and the length of an array that starts with the first access, and ends by `end`.
    ///
    /// One that is indexed goes on over what looks like its initializer. One whose address is only handed on is bytes.
    fn array_at(&mut self, accesses: &[Access], end: i64) -> Option<(Type, i64)> {
        let start = accesses[0].offset;
        let (here, later) = accesses.split_at(accesses.partition_point(|access| access.offset == start));
        let indexed = here
            .iter()
            .filter(|access| access.is_indexed && access.width != Width::W1)
            .max_by_key(|access| access.count);
        let is_buffer =
            here[0].width == Width::W1 && here.iter().all(|access| !(Width::W16..Width::W128).contains(&access.width));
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
        let element = if bytes == 1 && indexed.is_none() { Type::CHAR } else { self.type_of(first.var) };
        Some((element, (end - start) / bytes)).filter(|&(_, length)| length > 1)
    }
}
