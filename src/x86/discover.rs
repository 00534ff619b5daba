//! Finds the functions that a file's tables leave out, and the size of those that they give none for.

use std::collections::BTreeSet;
use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind, Register};
use rustc_hash::FxHashMap;

use crate::binary::{Binary, Extent, Format, SectionKind};

/// A cold part without a frame can make no call, and is short.
const MAX_FRAMELESS_PART: u64 = 256;

/// Every function and fragment, by address, each with a size.
pub(super) fn functions(binary: &Binary, named: impl Iterator<Item = u64>) -> Vec<Extent> {
    let mut extents = binary.extents().to_vec();
    let is_code = |&address: &u64| {
        binary.section_at(address).is_some_and(|section| section.holds_functions())
            && !binary.bytes_at(address).is_empty()
    };
    extents.extend(named.filter(is_code).map(Extent::entry));
    sort(&mut extents);
    // An object names every function, and so does a Mach-O file; what lies between them there is tables.
    if !binary.is_object() && binary.format() != Format::MachO {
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
        extents.retain(|extent| import_behind(binary, extent.start).is_none());
        for index in 0..extents.len() {
            extents[index].is_fragment |= is_frameless_part(binary, &extents, &extents[index]);
        }
    }
    extents
}

/// Whether a nameless stretch jumps back into the middle of a function that branches to it. The unwind table tells the
/// other cold parts, by the frame that they start in.
fn is_frameless_part(binary: &Binary, extents: &[Extent], part: &Extent) -> bool {
    let holds = |extent: &Extent, address: u64| address.wrapping_sub(extent.start) < extent.size;
    let jumps = |extent: Extent| {
        let decoder = Decoder::with_ip(64, binary.bytes_at(extent.start), extent.start, DecoderOptions::NONE);
        let own = decoder.into_iter().take_while(move |raw| holds(&extent, raw.ip()));
        own.filter(|raw| raw.op0_kind() == OpKind::NearBranch64 && !raw.is_call_near())
    };
    let returns_to_owner = |jump: Instruction| {
        let owner = extents[..extents.partition_point(|extent| extent.start <= jump.near_branch64())].last();
        owner.is_some_and(|owner| {
            owner.start < part.start
                && owner.start != jump.near_branch64()
                && owner.is_size_known
                && holds(owner, jump.near_branch64())
                && jumps(*owner).any(|branch| branch.is_jcc_short_or_near() && holds(part, branch.near_branch64()))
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

/// Where an instruction jumps to through a slot that the linker fills.
fn jump_through_slot(binary: &Binary, raw: &Instruction) -> Option<u64> {
    let is_jump = raw.is_jmp_near_indirect() && raw.memory_base() == Register::RIP;
    is_jump.then(|| binary.fixed_pointer_at(raw.memory_displacement64()))?.map(|slot| slot.target)
}

/// The stubs in the PLT and its kin, each with the function that it leads to.
pub(super) fn stubs(binary: &Binary) -> FxHashMap<u64, u64> {
    let mut stubs = FxHashMap::default();
    for section in
        binary.sections().iter().filter(|section| section.kind == SectionKind::Code && !section.holds_functions())
    {
        let mut landing = None;
        for raw in Decoder::with_ip(64, &section.bytes, section.address, DecoderOptions::NONE) {
            stubs.extend(jump_through_slot(binary, &raw).map(|target| (landing.unwrap_or(raw.ip()), target)));
            landing = (raw.mnemonic() == Mnemonic::Endbr64).then(|| raw.ip());
        }
    }
    stubs
}

/// The import that the code at an address jumps to. Windows linkers put such stubs among the functions.
pub(super) fn import_behind(binary: &Binary, address: u64) -> Option<u64> {
    let first = Decoder::with_ip(64, binary.bytes_at(address), address, DecoderOptions::NONE).decode();
    jump_through_slot(binary, &first).filter(|&target| !binary.is_object() && binary.section_at(target).is_none())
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

/// The bytes that `nop`s of every length and `int3` are made of.
const PADDING_BYTES: [u8; 11] = [0, 0x0f, 0x1f, 0x66, 0x2e, 0x84, 0x90, 0xcc, 0x40, 0x44, 0x80];

fn is_padding(raw: &Instruction) -> bool {
    matches!(raw.mnemonic(), Mnemonic::Nop | Mnemonic::Int3)
}

/// Reads through the gaps. A function starts where a call goes, and after an instruction that does not fall through
/// if no earlier jump reaches further.
fn sweep(binary: &Binary, gaps: &[Range<u64>], extents: &[Extent]) -> BTreeSet<u64> {
    let gap_of =
        |address: u64| gaps.get(gaps.partition_point(|gap| gap.end <= address)).filter(|gap| gap.contains(&address));
    let instructions = |gap: &Range<u64>| {
        let bytes = &binary.bytes_at(gap.start)[..(gap.end - gap.start) as usize];
        // Some linkers pad with zeros.
        let bytes = if bytes.iter().take(64).all(|&byte| byte == 0) { &[] } else { bytes };
        Decoder::with_ip(64, bytes, gap.start, DecoderOptions::NONE).into_iter()
    };
    // Nearly every gap is a few bytes of padding, which a new decoder would take long to tell.
    let is_filler = |gap: &&Range<u64>| {
        binary.bytes_at(gap.start)[..(gap.end - gap.start) as usize].iter().all(|byte| PADDING_BYTES.contains(byte))
    };
    let gaps: Vec<_> = gaps.iter().filter(|gap| !is_filler(gap)).collect();
    let calls =
        gaps.iter().copied().flat_map(instructions).filter(Instruction::is_call_near).map(|call| call.near_branch64());
    let mut starts: BTreeSet<u64> = calls.filter(|&target| gap_of(target).is_some()).collect();
    for gap in gaps {
        // A symbol with no size covers everything up to the next one.
        if binary.symbol_at(gap.start).is_some() {
            continue;
        }
        let mut found = Vec::new();
        // Where the current function starts, and the furthest address that it jumps to.
        let mut current: Option<(u64, u64)> = None;
        let mut has_table = false;
        for raw in instructions(gap) {
            if raw.is_invalid() {
                current = None;
                continue;
            }
            if starts.contains(&raw.ip()) || (current.is_none() && !is_padding(&raw)) {
                (current, has_table) = (Some((raw.ip(), raw.ip())), false);
            }
            let Some((start, reach)) = &mut current else { continue };
            if raw.op0_kind() == OpKind::NearBranch64 && !raw.is_call_near() {
                let target = raw.near_branch64();
                let crosses_start =
                    target > raw.ip() && starts.range(raw.next_ip()..=target.max(raw.next_ip())).next().is_some();
                if gap.contains(&target) && !crosses_start {
                    *reach = target.max(*reach);
                }
            }
            // The cases of a switch are reached only through its table, so past one only alignment tells.
            has_table |= raw.is_jmp_near_indirect() && *reach > raw.ip();
            let ends = matches!(raw.flow_control(), FlowControl::Return)
                || raw.mnemonic() == Mnemonic::Jmp
                || super::code::is_trap(&raw);
            if ends {
                found.push(*start);
                let is_padded = || instructions(&(raw.next_ip()..gap.end)).next().is_none_or(|next| is_padding(&next));
                if *reach <= raw.ip() && (!has_table || raw.next_ip() == gap.end || is_padded()) {
                    current = None;
                }
            }
        }
        starts.extend(found);
    }
    starts.retain(|start| extents.binary_search_by_key(start, |extent| extent.start).is_err());
    starts
}
