//! The variables of unoptimized code, in which each has a slot of its own for all its life.
//!
//! A pointer to one variable does not reach another. So where their extents are known, an address that escapes exposes
//! less than the whole local area.

use std::ops::Range;

use super::code::Code;
use super::stack::{Access, Escape, Stack};
use crate::binary::{Description, FrameBase, Home};
use crate::types::Type;
use crate::x86::{Convention, RETURN_ADDRESS_SIZE, Reg, RegSet};

/// Unoptimized code saves the frame pointer, and at times one register more.
const MAX_SAVES: usize = 2;
/// The most instructions before it stores its first parameter.
const MAX_PROLOGUE: usize = 5;

/// Whether a function has a frame pointer and registers to spare.
pub(super) fn has_plain_frame(convention: &Convention, code: &Code, accesses: &[Access]) -> bool {
    let sets_frame_pointer = code.insts.iter().take(3).map(|inst| inst.meaning()).any(|meaning| {
        meaning.write_to(Reg::FRAME_POINTER).is_some_and(|it| meaning.register(it.value) == Some(Reg::STACK_POINTER))
    });
    let is_save = |it: &&Access| it.entry_value.is_some_and(|reg| !convention.caller_saved.has(reg));
    sets_frame_pointer && accesses.iter().filter(is_save).count() <= MAX_SAVES
}

/// Whether such a function still reads back what it has just stored. The accesses are by offset and position.
pub(super) fn is_unoptimized(convention: &Convention, code: &Code, accesses: &[Access]) -> bool {
    has_plain_frame(convention, code, accesses)
        && accesses.chunk_by(|a, b| a.offset == b.offset).any(|slot| has_reload(code, slot))
}

/// Whether such a function starts by storing a parameter in its frame. That is weaker evidence, good only for layout.
pub(super) fn homes_parameter(convention: &Convention, code: &Code, accesses: &[Access]) -> bool {
    let is_home = |it: &Access| {
        it.is_store
            && !it.is_push
            && it.at <= MAX_PROLOGUE
            && it.entry_value.is_some_and(|reg| convention.caller_saved.has(reg))
    };
    has_plain_frame(convention, code, accesses) && accesses.iter().any(is_home)
}

/// Whether the accesses to a slot store an integer and load it again before any call or branch.
fn has_reload(code: &Code, slot: &[Access]) -> bool {
    let is_integer = |access: &Access| {
        let effects = code.insts[access.at].effects();
        !access.is_push && !effects.uses_x87_stack() && !(effects.read | effects.written).meets(RegSet::VECTOR)
    };
    let has_call = |positions: Range<usize>| code.insts[positions].iter().any(|inst| inst.flow.is_call());
    let is_reload = |store: &Access, load: &Access| {
        let [from, to] = [store, load].map(|access| code.insts[access.at].block);
        let follows = || match from == to {
            true => !has_call(store.at..load.at),
            false => {
                code.cfg.successors(from) == [to]
                    && !has_call(store.at..code.range_of(from).end)
                    && !has_call(code.range_of(to).start..load.at)
            }
        };
        (store.is_store, load.is_store, store.size) == (true, false, load.size)
            && is_integer(store)
            && is_integer(load)
            && follows()
    };
    // A loop's test may stand below its body, so the first store is tried with every load.
    slot.array_windows().any(|[store, load]| is_reload(store, load))
        || slot.iter().any(|load| is_reload(&slot[0], load))
}

/// A variable that DWARF describes.
struct Declared {
    bytes: Range<i32>,
    /// Whether it is a scalar that is not volatile.
    is_plain: bool,
    is_nested: bool,
}

/// `None` if a variable is in a register.
fn declared(description: &Description) -> Option<Vec<Declared>> {
    let (types, mut found) = (&description.prototype.types, Vec::new());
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
        let is_plain = !matches!(types.kind(variable.ty), Type::Array { .. } | Type::Record(_))
            && !layers.any(|ty| matches!(ty, Type::Qualified(it, _) if it.is_volatile || it.is_atomic));
        found.extend((start < 0).then_some(Declared { bytes: start..end, is_plain, is_nested: variable.is_nested }));
    }
    Some(found)
}

/// How an unoptimized function uses its local area.
pub(super) struct Area<'a> {
    pub code: &'a Code,
    pub stack: &'a Stack,
    pub bytes: Range<i32>,
    pub accesses: &'a [Access],
    pub escapes: &'a [Escape],
}

/// What the instructions show of a local area whose variables nothing describes.
#[derive(Clone)]
pub(super) struct Locals {
    /// The bytes of each access, and whether that reads them or stores a parameter.
    pub accessed: Vec<(Range<i32>, bool)>,
    /// The offsets whose addresses are taken.
    pub taken: Vec<i32>,
}

impl Area<'_> {
    pub fn locals(&self) -> Locals {
        let accessed = |it: &Access| (it.offset..it.offset + it.size, !it.is_store || it.entry_value.is_some());
        Locals { accessed: self.accesses.iter().map(accessed).collect(), taken: self.taken() }
    }

    /// The parts that no pointer reaches, in order.
    pub fn out_of_reach(&self, description: Option<&Description>) -> Vec<Range<i32>> {
        let mut found = match description {
            Some(description) => {
                declared(description).map(|all| self.apart(&all, description.is_from_gcc)).unwrap_or_default()
            }
            None => self.home_slots(),
        };
        found.retain(|part| self.bytes.start <= part.start && part.start < part.end && part.end <= self.bytes.end);
        merge(&mut found);
        let is_cut = |access: &Access| {
            let later = &found[found.partition_point(|part| part.end <= access.offset)..];
            let mut edges = later.iter().take(1).flat_map(|part| [part.start, part.end]);
            edges.any(|edge| (access.offset + 1..access.offset + access.size).contains(&edge))
        };
        if self.accesses.iter().any(is_cut) { Vec::new() } else { found }
    }

    /// The offsets that escape or that a register is set to, in order.
    fn taken(&self) -> Vec<i32> {
        let mut taken: Vec<_> = self.escapes.iter().map(|escape| escape.offset).collect();
        for (at, inst) in self.code.insts.iter().enumerate() {
            let kept =
                inst.meaning().writes.iter().filter(|it| ![Reg::STACK_POINTER, Reg::FRAME_POINTER].contains(&it.reg));
            let addresses = self.stack.addresses(at).iter();
            taken.extend(addresses.filter(|it| kept.clone().any(|write| write.value == it.value)).map(|it| it.offset));
        }
        taken.sort_unstable();
        taken
    }

    /// The scalars whose address is not taken, and what lies around the other variables if they are all that is used.
    fn apart(&self, variables: &[Declared], is_from_gcc: bool) -> Vec<Range<i32>> {
        let taken = self.taken();
        // gcc comes to the end of a variable from its start. Another compiler may name the end alone.
        let is_taken = |bytes: &Range<i32>| {
            let next = taken.get(taken.partition_point(|&at| at < bytes.start));
            next.is_some_and(|&at| at < bytes.end + i32::from(!is_from_gcc))
        };
        let staying = || variables.iter().filter(|it| !it.is_plain || is_taken(&it.bytes));
        let [mut kept, mut all] =
            [staying().map(|it| it.bytes.clone()).collect(), variables.iter().map(|it| it.bytes.clone()).collect()];
        merge(&mut kept);
        merge(&mut all);
        let mut found: Vec<_> =
            variables.iter().map(|it| it.bytes.clone()).filter(|bytes| !meets(&kept, bytes)).collect();
        // A temporary has no entry. It shows by its own address or accesses, unless it shares a nested variable's slot.
        let is_unnamed = |it: &Access| self.bytes.contains(&it.offset) && !meets(&all, &(it.offset..it.offset + 1));
        let has_temporary = taken.iter().any(|&at| !meets(&kept, &(at..at + 1)))
            || self.accesses.iter().any(is_unnamed)
            || staying().any(|it| it.is_nested && !it.is_plain);
        if let Some((first, last)) = kept.first().zip(kept.last()).filter(|_| !has_temporary) {
            found.extend([self.bytes.start..first.start, last.end..self.bytes.end]);
        }
        found
    }

    /// The slots in which the prologue keeps the parameters, if they all lie below every address that is taken, as gcc has
    /// them. One has to be read back at once, or else they may be the first members of a struct in optimized code.
    fn home_slots(&self) -> Vec<Range<i32>> {
        let is_home = |slot: &&[Access]| {
            let (store, inst) = (&slot[0], &self.code.insts[slot[0].at]);
            !store.is_push
                && inst.block == self.code.insts[0].block
                && store.entry_value.is_some_and(|reg| inst.effects().read.has(reg))
        };
        let homes = || self.accesses.chunk_by(|a, b| a.offset == b.offset).filter(is_home);
        let bytes: Vec<_> = homes().map(|slot| slot[0].offset..slot[0].offset + slot[0].size).collect();
        let are_below = self.taken().first().is_some_and(|&lowest| bytes.iter().all(|home| home.end <= lowest));
        if are_below && homes().any(|slot| has_reload(self.code, slot)) { bytes } else { Vec::new() }
    }
}

/// Whether some bytes overlap any of the ranges, which are merged.
fn meets(ranges: &[Range<i32>], bytes: &Range<i32>) -> bool {
    ranges.get(ranges.partition_point(|range| range.end <= bytes.start)).is_some_and(|range| range.start < bytes.end)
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
