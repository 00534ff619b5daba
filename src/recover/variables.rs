//! The variables of unoptimized code, in which each has a slot of its own for all its life.
//!
//! A pointer to one variable does not reach another. So where their extents are known, an address that escapes exposes
//! less than the whole local area.

use std::ops::Range;

use super::code::Code;
use super::stack::{Access, Escape};
use crate::binary::{Description, FrameBase, Home};
use crate::types::Type;
use crate::x86::{Convention, RETURN_ADDRESS_SIZE, Reg, RegSet};

/// Unoptimized code saves the frame pointer, and at times one register more.
const MAX_SAVES: usize = 2;

/// Whether a function has a frame pointer, has registers to spare, and still reads back an integer that it has just stored.
/// The accesses are by offset and position.
pub(super) fn is_unoptimized(convention: &Convention, code: &Code, accesses: &[Access]) -> bool {
    let sets_frame_pointer = code.insts.iter().take(3).map(|inst| inst.meaning()).any(|meaning| {
        meaning.write_to(Reg::FRAME_POINTER).is_some_and(|it| meaning.register(it.value) == Some(Reg::STACK_POINTER))
    });
    let is_save = |it: &&Access| it.entry_value.is_some_and(|reg| !convention.caller_saved.has(reg));
    let is_integer = |access: &Access| {
        let effects = code.insts[access.at].effects();
        !access.is_push && !effects.uses_x87_stack() && !(effects.read | effects.written).meets(RegSet::VECTOR)
    };
    let is_reload = |[store, load]: &[Access; 2]| {
        (store.is_store, load.is_store, store.offset, store.size) == (true, false, load.offset, load.size)
            && code.insts[store.at].block == code.insts[load.at].block
            && is_integer(store)
            && is_integer(load)
            && !code.insts[store.at..load.at].iter().any(|inst| inst.flow.is_call())
    };
    sets_frame_pointer
        && accesses.iter().filter(is_save).count() <= MAX_SAVES
        && accesses.array_windows().any(is_reload)
}

/// The slot of each variable that DWARF describes, in order, and whether it is a scalar that is not volatile. `None` if one
/// is in a register.
fn declared(description: &Description) -> Option<Vec<(Range<i32>, bool)>> {
    let (types, mut slots) = (&description.prototype.types, Vec::new());
    for variable in &description.variables {
        let offset = match variable.homes[..] {
            [Home::Frame(FrameBase::Call, offset)] => offset.checked_add(RETURN_ADDRESS_SIZE.into())?,
            [Home::Frame(FrameBase::FramePointer, offset)] => offset.checked_sub(RETURN_ADDRESS_SIZE.into())?,
            _ => return None,
        };
        let start = i32::try_from(offset).ok()?;
        let end = start.checked_add(types.layout(variable.ty)?.size.try_into().ok()?)?;
        let mut layers = std::iter::successors(Some(&types[variable.ty]), |ty| match ty {
            Type::Typedef { target, .. } | Type::Qualified(_, target) => Some(&types[*target]),
            _ => None,
        });
        let is_scalar = !matches!(types.kind(variable.ty), Type::Array { .. } | Type::Record(_))
            && !layers.any(|ty| matches!(ty, Type::Qualified(it, _) if it.is_volatile || it.is_atomic));
        slots.extend((start < 0).then_some((start..end, is_scalar)));
    }
    slots.sort_unstable_by_key(|slot| (slot.0.start, slot.0.end));
    Some(slots)
}

/// The parts of an unoptimized function's local area that no pointer reaches, in order.
pub(super) fn out_of_reach(
    description: Option<&Description>,
    code: &Code,
    area: &Range<i32>,
    accesses: &[Access],
    escapes: &[Escape],
) -> Vec<Range<i32>> {
    let mut escaped: Vec<_> = escapes.iter().map(|escape| escape.offset).collect();
    escaped.sort_unstable();
    let mut found = Vec::new();
    match description.and_then(declared).filter(|slots| !slots.is_empty()) {
        Some(slots) => {
            let is_escaped = |it: &Range<i32>| {
                escaped.get(escaped.partition_point(|&at| at < it.start)).is_some_and(|&at| at < it.end)
            };
            let mut kept: Vec<_> =
                slots.iter().filter(|slot| !slot.1 || is_escaped(&slot.0)).map(|slot| slot.0.clone()).collect();
            merge(&mut kept);
            let meets_kept = |it: &Range<i32>| {
                kept.get(kept.partition_point(|kept| kept.end <= it.start)).is_some_and(|kept| kept.start < it.end)
            };
            found.extend(slots.into_iter().map(|slot| slot.0).filter(|slot| !meets_kept(slot)));
            // Unless a temporary escapes too, nothing matters below and above the variables that stay.
            if let Some((first, last)) = kept.first().zip(kept.last())
                && escaped.iter().all(|&at| meets_kept(&(at..at + 1)))
            {
                found.extend([area.start..first.start, last.end..area.end]);
            }
        }
        // gcc has the parameters below the locals, and an object reaches upward.
        None => {
            let is_home = |store: &&Access| {
                let inst = &code.insts[store.at];
                store.entry_value.is_some_and(|reg| inst.effects().read.has(reg))
                    && !store.is_push
                    && inst.block == code.insts[0].block
                    && escaped.first().is_some_and(|&lowest| store.offset + store.size <= lowest)
            };
            found.extend(accesses.iter().filter(is_home).map(|store| store.offset..store.offset + store.size));
        }
    }
    found.retain(|part| area.start <= part.start && part.start < part.end && part.end <= area.end);
    merge(&mut found);
    let is_cut = |access: &Access| {
        let edges = found[found.partition_point(|part| part.end <= access.offset)..]
            .iter()
            .flat_map(|part| [part.start, part.end]);
        edges.take(2).any(|edge| (access.offset + 1..access.offset + access.size).contains(&edge))
    };
    if accesses.iter().any(is_cut) { Vec::new() } else { found }
}

/// Sorts ranges, and joins those that touch.
pub(super) fn merge(ranges: &mut Vec<Range<i32>>) {
    ranges.sort_unstable_by_key(|range| range.start);
    ranges.dedup_by(|next, run| {
        let touches = next.start <= run.end;
        run.end = if touches { run.end.max(next.end) } else { run.end };
        touches
    });
}
