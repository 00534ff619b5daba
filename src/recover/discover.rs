//! Finds the functions that a file's tables leave out, and the size of those that they give none for.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::embedded::{Reading, reading};
use crate::binary::{Binary, Binding, Definition, Extent, Format};
use crate::x86::meaning::Control;
use crate::x86::{Decoder, Instruction, Reference, Stubs, for_each_reference, is_filler};

/// A cold part without a frame can make no call, and is short.
const MAX_FRAMELESS_PART: u64 = 256;
/// Past this much code, to scan all of it would slow the answer about one function.
const MAX_SCANNED_BYTES: u64 = 4 << 20;
/// Where a function follows data, it is aligned to so many bytes.
const FUNCTION_ALIGNMENT: u64 = 16;

/// Every function and fragment, by address, each with a size.
pub(super) fn functions(binary: &Binary, stubs: &Stubs, named: impl Iterator<Item = u64>) -> Vec<Extent> {
    let mut extents = binary.extents().to_vec();
    let is_code = |&address: &u64| {
        binary.section_at(address).is_some_and(|section| section.holds_functions())
            && !binary.bytes_at(address).is_empty()
    };
    extents.extend(named.filter(is_code).map(Extent::entry));
    sort(&mut extents);
    // An object names every function unless it is stripped, and so does a Mach-O file; what lies between them is tables.
    let has_locals = || binary.symbols().iter().any(|symbol| symbol.binding == Binding::Local);
    if !(binary.is_object() && has_locals()) && binary.format() != Format::MachO {
        let gaps = gaps(binary, &extents);
        let found = sweep(binary, &gaps, &extents);
        extents.extend(found.into_iter().map(Extent::entry));
        sort(&mut extents);
    }
    for index in 0..extents.len() {
        let start = extents[index].start;
        if extents[index].size == 0 {
            let stored_end = start + binary.bytes_at(start).len() as u64;
            extents[index].size = extents.get(index + 1).map_or(stored_end, |next| next.start.min(stored_end)) - start;
        }
    }
    if binary.format() == Format::Windows {
        extents.retain(|extent| stubs.target(binary, extent.start).is_none());
        for index in 0..extents.len() {
            extents[index].is_fragment |= is_frameless_part(binary, &extents, &extents[index]);
        }
    } else if binary.dynamic().is_some() && !binary.has_fixed_addresses() {
        mark_branch_targets(binary, &mut extents);
    }
    extents
}

/// Makes a fragment of each short, nameless and unaligned stretch that a branch leads to, and that nothing refers to but by
/// jumping. Every four bytes of the code are read as a displacement, so no reference is missed.
fn mark_branch_targets(binary: &Binary, extents: &mut [Extent]) {
    let may_be_part = |it: &&Extent| {
        let is_short = it.is_size_known && !it.is_fragment && it.size <= MAX_FRAMELESS_PART;
        is_short && !it.start.is_multiple_of(FUNCTION_ALIGNMENT) && binary.symbol_at(it.start).is_none()
    };
    // For each, whether a branch leads there.
    let mut parts: BTreeMap<_, _> = extents.iter().filter(may_be_part).map(|part| (part.start, false)).collect();
    let code = || binary.sections().iter().filter(|section| section.holds_functions());
    let Some((&first, &last)) = parts.keys().next().zip(parts.keys().next_back()) else { return };
    if code().map(|section| section.size).sum::<u64>() > MAX_SCANNED_BYTES {
        return;
    }
    for section in code() {
        for (end, bytes) in (section.address + 6..).zip(section.bytes.windows(6)) {
            let target = end.wrapping_add_signed(i32::from_le_bytes([bytes[2], bytes[3], bytes[4], bytes[5]]).into());
            match bytes {
                _ if !(first..=last).contains(&target) => {}
                [0x0f, 0x80..=0x8f, ..] => {
                    parts.get_mut(&target).into_iter().for_each(|is_branched_to| *is_branched_to = true)
                }
                [_, 0xe9, ..] => {}
                _ => _ = parts.remove(&target),
            }
        }
    }
    binary.relocations_in(0..u64::MAX).iter().for_each(|field| _ = parts.remove(&field.target));
    extents.iter_mut().for_each(|extent| extent.is_fragment |= parts.get(&extent.start) == Some(&true));
}

/// Whether a nameless stretch jumps back into the middle of a function that branches to it. The unwind table tells the
/// other cold parts, by the frame that they start in.
fn is_frameless_part(binary: &Binary, extents: &[Extent], part: &Extent) -> bool {
    let holds = |extent: &Extent, address: u64| address.wrapping_sub(extent.start) < extent.size;
    let jumps = |extent: Extent| {
        let own = Decoder::new(binary.bytes_at(extent.start), extent.start);
        own.take_while(move |inst| holds(&extent, inst.address())).filter_map(|inst| Some((jump_target(&inst)?, inst)))
    };
    let enters_part = |(target, inst): (u64, Instruction)| {
        matches!(inst.meaning().control, Control::Branch(_)) && holds(part, target)
    };
    let returns_to_owner = |(target, _)| {
        let owner = extents[..extents.partition_point(|extent| extent.start <= target)].last();
        owner.is_some_and(|owner| {
            owner.start < part.start
                && owner.start != target
                && owner.is_size_known
                && holds(owner, target)
                && jumps(*owner).any(enters_part)
        })
    };
    part.is_size_known
        && part.size <= MAX_FRAMELESS_PART
        && !part.is_fragment
        && binary.symbol_at(part.start).is_none()
        && jumps(*part).any(returns_to_owner)
}

fn sort(extents: &mut Vec<Extent>) {
    extents.sort_by_key(|extent| extent.start);
    extents.dedup_by_key(|extent| extent.start);
}

/// The stretches of code that no extent of known size covers.
fn gaps(binary: &Binary, extents: &[Extent]) -> Vec<Range<u64>> {
    let mut gaps = Vec::new();
    for section in binary.sections().iter().filter(|section| section.holds_functions()) {
        let (mut covered, end) = (section.address, section.address + section.bytes.len() as u64);
        let inside = &extents[extents.partition_point(|extent| extent.start < covered)..];
        for extent in inside.iter().take_while(|extent| extent.start < end) {
            gaps.extend((covered < extent.start).then_some(covered..extent.start));
            covered = covered.max(extent.start + extent.size);
        }
        gaps.extend((covered < end).then_some(covered..end));
    }
    gaps
}

/// Where a direct jump or a branch goes.
fn jump_target(inst: &Instruction) -> Option<u64> {
    inst.target().filter(|_| !matches!(inst.meaning().control, Control::Call(_)))
}

/// A linear sweep of the gaps. A function starts where a call goes, and after an instruction that does not fall through
/// if no earlier jump reaches further.
fn sweep(binary: &Binary, gaps: &[Range<u64>], extents: &[Extent]) -> BTreeSet<u64> {
    let gap_of =
        |address: u64| gaps.get(gaps.partition_point(|gap| gap.end <= address)).filter(|gap| gap.contains(&address));
    let instructions = |gap: &Range<u64>| {
        let bytes = &binary.bytes_at(gap.start)[..(gap.end - gap.start) as usize];
        // Some linkers pad with zeros.
        let bytes = if bytes.iter().take(64).all(|&byte| byte == 0) { &[] } else { bytes };
        Decoder::new(bytes, gap.start)
    };
    // Nearly every gap is a few bytes of padding, which a new decoder would take long to tell.
    let bytes = |gap: &Range<u64>| &binary.bytes_at(gap.start)[..(gap.end - gap.start) as usize];
    let gaps: Vec<_> = gaps.iter().filter(|gap| !is_filler(bytes(gap))).collect();
    let is_call = |inst: &Instruction| matches!(inst.meaning().control, Control::Call(_));
    // A call to the next instruction only asks where that is.
    let callee = |call: Instruction| call.target().filter(|&target| target != call.end());
    let calls = gaps.iter().copied().flat_map(instructions).filter(is_call).filter_map(callee);
    let mut starts: BTreeSet<u64> = calls.filter(|&target| gap_of(target).is_some()).collect();
    let mut rejected = BTreeSet::new();
    for gap in gaps {
        // A symbol of the file's own with no size covers everything up to the next one.
        if binary.symbol_at(gap.start).is_some_and(|symbol| symbol.definition != Definition::Derived) {
            continue;
        }
        let mut found = Vec::new();
        // Where the current function starts, and the furthest address that it jumps to.
        let mut current: Option<(u64, u64)> = None;
        let (mut has_table, mut follows_padding, mut judged) = (false, false, None);
        for inst in instructions(gap) {
            if inst.is_invalid() {
                current = None;
                continue;
            }
            // Data need not end as a function does, so padding ends it too.
            let is_aligned = follows_padding && !inst.is_padding() && inst.address().is_multiple_of(FUNCTION_ALIGNMENT);
            follows_padding = inst.is_padding();
            if let Some((start, _)) = current.filter(|&(start, _)| is_aligned && judged.replace(start) != Some(start))
                && !starts.contains(&start)
                && reading(binary, start, gap.end) == Reading::Data
            {
                found.push(start);
                current = None;
            }
            if starts.contains(&inst.address()) || (current.is_none() && !inst.is_padding()) {
                (current, has_table) = (Some((inst.address(), inst.address())), false);
            }
            let Some((start, reach)) = &mut current else { continue };
            if let Some(target) = jump_target(&inst) {
                let crosses_start =
                    target > inst.address() && starts.range(inst.end()..=target.max(inst.end())).next().is_some();
                if gap.contains(&target) && !crosses_start {
                    *reach = target.max(*reach);
                }
            }
            // The cases of a switch are reached only through its table, so past one only alignment tells.
            let control = inst.meaning().control;
            has_table |= matches!(control, Control::Jump(_)) && inst.target().is_none() && *reach > inst.address();
            if matches!(control, Control::Return | Control::Jump(_) | Control::Trap | Control::Unknown) {
                found.push(*start);
                let is_padded = || instructions(&(inst.end()..gap.end)).next().is_none_or(|next| next.is_padding());
                if *reach <= inst.address() && (!has_table || inst.end() == gap.end || is_padded()) {
                    current = None;
                }
            }
        }
        found.dedup();
        let is_data = data_among(binary, &found, gap.end, &starts);
        for (start, is_data) in found.into_iter().zip(is_data) {
            if is_data { &mut rejected } else { &mut starts }.insert(start);
        }
    }
    // Data throws a sweep out of step, so what the known functions call and the file points to has the last word.
    if !rejected.is_empty() {
        let mut targets: Vec<_> =
            binary.relocations_in(0..u64::MAX).iter().map(|field| (field.target, false)).collect();
        for extent in extents {
            let code = &binary.bytes_at(extent.start)[..extent.size as usize];
            for_each_reference(code, extent.start, false, |reference| match reference {
                Reference::Call(to) => targets.push((to, true)),
                Reference::Jump { to, is_conditional: false, .. } => targets.push((to, false)),
                Reference::Jump { .. } | Reference::Operand(_) => {}
            });
        }
        let holds_data = |gap: &Range<u64>| rejected.range(gap.clone()).next().is_some();
        let is_entry = |&(target, is_call): &(u64, bool)| {
            gap_of(target).is_some_and(|gap| {
                (is_call && holds_data(gap))
                    || (rejected.contains(&target) && reading(binary, target, gap.end) > Reading::Data)
            })
        };
        starts.extend(targets.into_iter().filter(is_entry).map(|(target, _)| target));
    }
    starts.retain(|start| extents.binary_search_by_key(start, |extent| extent.start).is_err());
    starts
}

/// For each of the starts that a sweep has found in a gap, whether it is data. Data comes in runs, parts of which decode
/// by chance, so a run spreads both ways up to a start that is called, or reads as a function and is padded to its alignment.
fn data_among(binary: &Binary, found: &[u64], end: u64, called: &BTreeSet<u64>) -> Vec<bool> {
    let follows_padding = |start: u64| binary.bytes_at(start.wrapping_sub(1)).get(..1).is_none_or(is_filler);
    let judge = |&start: &u64| match reading(binary, start, end) {
        _ if called.contains(&start) => Some(false),
        Reading::Data => Some(true),
        Reading::Function if start.is_multiple_of(FUNCTION_ALIGNMENT) && follows_padding(start) => Some(false),
        _ => None,
    };
    let verdicts: Vec<_> = found.iter().map(judge).collect();
    let spread = |is_data: &mut bool, verdict: &Option<bool>| {
        *is_data = verdict.unwrap_or(*is_data);
        Some(*is_data)
    };
    let backward: Vec<_> = verdicts.iter().rev().scan(false, spread).collect();
    verdicts.iter().scan(false, spread).zip(backward.into_iter().rev()).map(|(after, before)| after || before).collect()
}
