//! Jump tables.
//!
//! A backward slice from a computed jump shows an entry being loaded from `table + index * size` and added to a base.
//! The range analysis bounds the index, from its definition and from the comparisons on the way.

mod bounds;
pub(super) mod labels;
mod target;

use std::cell::OnceCell;
use std::ops::Range;

use self::bounds::Bound;
use self::target::{Entry, Lookup};
use super::code::Table;
use super::error::{LiftError, MAX_INSTRUCTIONS, MAX_TABLE_ENTRIES};
use super::image::Image;
use super::slice::Slicer;
use crate::binary::{Extent, SectionKind, cold_parent};
use crate::ir::Width;
use crate::x86::displacements;

/// How many bytes of the functions that follow are searched for the start of the next table.
const LOOK_AHEAD: u64 = 16 << 10;
/// How many bytes apart two pointers are taken to be of one table, where no symbol says whose a cold part is.
const NEAR_IN_TABLE: u64 = 256;

/// What shows where a table without a guard ends. Both lists are in order.
struct Landmarks {
    /// The addresses of the function's instructions.
    boundaries: Vec<u64>,
    /// The addresses that they and the next functions mention, such as the next table's.
    mentioned: Vec<u64>,
}

impl Landmarks {
    fn starts_instruction(&self, address: u64) -> bool {
        self.boundaries.binary_search(&address).is_ok()
    }
}

/// The first address of a sorted list that lies above another.
fn next_above(addresses: &[u64], address: u64) -> Option<u64> {
    addresses.get(addresses.partition_point(|&other| other <= address)).copied()
}

/// Finds the tables of one function.
pub(super) struct Tables<'a> {
    image: &'a Image<'a>,
    home: Range<u64>,
    landmarks: OnceCell<Landmarks>,
    label_pointers: OnceCell<Vec<(u64, u64)>>,
}

impl<'a> Tables<'a> {
    pub fn new(image: &'a Image, home: Range<u64>) -> Tables<'a> {
        Tables { image, home, landmarks: OnceCell::new(), label_pointers: OnceCell::new() }
    }

    /// The table that the computed jump in a position goes through, if it has one.
    pub fn find(&self, slicer: &Slicer, jump: usize) -> Result<Option<Table>, LiftError> {
        let Some(lookup) = Lookup::of(slicer, jump) else { return Ok(None) };
        let bounds = lookup.indices.iter().map(|&index| bounds::of(slicer, index));
        let (bound, address) = (bounds.fold(Bound::NONE, Bound::join), slicer.code.insts[jump].address());
        let (entry, first, bound) = self.unbiased(lookup.entry, bound);
        let Some((mut cases, bound)) = self.cases(address, &entry, bound) else { return Ok(None) };
        if cases.len() as u64 > MAX_TABLE_ENTRIES || (bound.is_guard && bound.count > MAX_TABLE_ENTRIES) {
            return Err(LiftError::TableTooLarge(address));
        }
        let Lookup { index, shadow_count, assignments, .. } = lookup;
        let count = cases.last().map_or(0, |&(last, _)| last + 1);
        let entries = entry.table..entry.table + count * u64::from(entry.width.bytes());
        cases.iter_mut().for_each(|(index, _)| *index = index.wrapping_add(first));
        cases.sort_unstable();
        let holds_pointers = entry.width == Width::W64 && entry.base == 0;
        let reach = (holds_pointers && !bound.is_guard).then_some(bound.count);
        Ok(Some(Table { cases, entries, is_guarded: bound.is_guard, reach, index, shadow_count, assignments }))
    }

    /// Relative entries count from the start of their table. Where no index is below the first case, gcc folds that into
    /// the address, even if it is negative. Gives the table from its start, and the index and the bound from there.
    fn unbiased(&self, entry: Entry, bound: Bound) -> (Entry, u64, Bound) {
        let section = |address| self.image.binary.section_at(address).filter(|it| it.kind != SectionKind::Code);
        let (distance, size) = (entry.base.wrapping_sub(entry.table) as i64, i64::from(entry.width.bytes()));
        let is_start = entry.is_signed && distance != 0 && distance % size == 0 && section(entry.base).is_some();
        let (start, first) = (Entry { table: entry.base, ..entry }, (distance / size) as u64);
        match bound.is_guard {
            false if is_start => (start, first, Bound::OPEN),
            true if is_start && first < bound.count => (start, first, Bound { count: bound.count - first, ..bound }),
            _ => (entry, 0, bound),
        }
    }

    /// The target and the address of each pointer in data that leads to an instruction of the function, past its entry.
    fn label_pointers(&self) -> &[(u64, u64)] {
        self.label_pointers.get_or_init(|| {
            let (image, is_unmarked) = (self.image, self.image.binary.has_fixed_addresses());
            let mut found = image.code_pointers(self.home.start + 1..self.home.end).to_vec();
            found.retain(|&(target, _)| !is_unmarked || self.landmarks().starts_instruction(target));
            let is_near = |&(_, field): &(u64, u64)| found.iter().any(|own| own.1.abs_diff(field) <= NEAR_IN_TABLE);
            let cold = |part: &Extent| {
                let pointers = image.code_pointers(part.start..part.start + part.size);
                let is_own = match image.given_name(part.start).and_then(cold_parent) {
                    Some(parent) => image.given_name(self.home.start) == Some(parent),
                    None => !is_unmarked && pointers.iter().any(is_near),
                };
                if is_own { pointers } else { &[] }
            };
            let parts = if found.is_empty() { &[] } else { &image.extents[..] };
            let cold: Vec<_> = parts.iter().filter(|part| part.is_fragment).flat_map(cold).copied().collect();
            [found, cold].concat()
        })
    }

    /// The pointers to labels that a table without a guard may reach past what was read of it: over a gap, backward, or
    /// in the next row. Those are the ones that the program wrote itself, and any that no table holds.
    pub fn strays(&self, found: &[(usize, Table)]) -> Vec<(u64, u64)> {
        if found.iter().all(|(_, table)| table.reach.is_none()) {
            return Vec::new();
        }
        let binary = &self.image.binary;
        // The first case of a switch on 64 bits may be folded into the address, which then lies in a neighbour.
        let has_known_ends = (binary.is_object() || binary.has_fixed_addresses())
            && found.iter().all(|(_, table)| table.reach != Some(u64::MAX));
        let is_of_switch = |field: u64| {
            found.iter().any(|(_, table)| table.entries.contains(&field) && (table.is_guarded || has_known_ends))
                && binary.symbol_containing(field).is_none()
        };
        self.label_pointers().iter().copied().filter(|&(_, field)| !is_of_switch(field)).collect()
    }

    fn landmarks(&self) -> &Landmarks {
        self.landmarks.get_or_init(|| {
            let marks = displacements(self.image.binary.bytes_at(self.home.start), self.home.start);
            let marks = marks.take_while(|&(address, _)| address < self.home.end + LOOK_AHEAD).take(MAX_INSTRUCTIONS);
            let (boundaries, mut mentioned): (_, Vec<_>) = marks.unzip();
            mentioned.retain(|&address| address != 0);
            mentioned.sort_unstable();
            Landmarks { boundaries, mentioned }
        })
    }

    /// The cases, with the bound that they were read by. Where the default cannot happen there is no guard, and another
    /// test may pass for one. So a table that goes on past a doubtful guard is read as if it had none.
    fn cases(&self, jump: u64, entry: &Entry, bound: Bound) -> Option<(Vec<(u64, u64)>, Bound)> {
        self.target(entry, 0)?;
        let is_inside_array =
            self.image.binary.symbol_containing(entry.table).is_some_and(|array| {
                array.address < entry.table && array.size > 0 && !self.home.contains(&entry.table)
            });
        // An index into the middle of an array may be negative.
        let cases = self.read_cases(jump, entry, bound).filter(|_| bound.is_guard || !is_inside_array)?;
        let goes_on = || self.target(entry, bound.count).is_some_and(|next| self.home.contains(&next));
        let open =
            (bound.is_guard && bound.is_doubtful && goes_on()).then(|| self.read_cases(jump, entry, Bound::OPEN));
        Some(open.flatten().filter(|open| open.len() > cases.len()).map_or((cases, bound), |open| (open, Bound::OPEN)))
    }

    fn target(&self, entry: &Entry, index: u64) -> Option<u64> {
        let (binary, size) = (&self.image.binary, entry.width.bytes());
        let address = entry.table.wrapping_add(index.wrapping_mul(size.into()));
        let stored = binary.constant_at(address, size as usize)?;
        // An object's first function lies at 0, and only a relocation tells its address from padding or a null pointer.
        if (stored, entry.base) == (0, 0)
            && binary.is_object()
            && binary.relocations_in(address..address + 1).is_empty()
        {
            return None;
        }
        Some(entry.base.wrapping_add(if entry.is_signed { entry.width.signed(stored) as u64 } else { stored as u64 }))
    }

    /// Reads as many entries as the guard allows, or without one as many as look like entries.
    fn read_cases(&self, jump: u64, entry: &Entry, bound: Bound) -> Option<Vec<(u64, u64)>> {
        let (image, home, around) = (self.image, &self.home, self.image.range_around(jump));
        let size = u64::from(entry.width.bytes());
        let is_local = |target: u64| {
            let is_fragment = || image.extent_around(target).is_some_and(|extent| extent.is_fragment);
            // A table of relative entries is a switch wherever it leads, and one of pointers may hold functions.
            home.contains(&target)
                || around.contains(&target)
                || is_fragment()
                || (size == 4 && bound.is_guard && image.extent_around(target).is_some())
        };
        let landmarks = (!bound.is_guard).then(|| self.landmarks());
        let next = landmarks.and_then(|landmarks| next_above(&landmarks.mentioned, entry.table));
        // The landmarks do not cover a cold part, which lies far from its function.
        let is_cold = !bound.is_guard && !home.contains(&jump) && !image.binary.is_object();
        let others = if is_cold { image.referenced() } else { &[] };
        let next = next.into_iter().chain(next_above(others, entry.table)).min();
        let limit = next.map_or(bound.count, |next| bound.count.min((next - entry.table) / size));
        // A table inside the function throws the sweep out of step, and ends where the first case after it starts.
        let (is_inline, mut cases, mut end) = (home.contains(&entry.table), Vec::new(), u64::MAX);
        let mut past_end = Vec::new();
        for index in 0..limit.min(MAX_TABLE_ENTRIES + 1) {
            let address = entry.table + index * size;
            let is_next_object = || index > 0 && image.binary.symbol_at(address).is_some();
            let is_plausible = |target| {
                let starts_instruction = match is_inline {
                    true => address < end && !(entry.table..address + size).contains(&target),
                    false => landmarks.is_some_and(|landmarks| landmarks.starts_instruction(target)),
                };
                (!home.contains(&target) || starts_instruction) && !is_next_object()
            };
            match self.target(entry, index) {
                // Compilers point the cases that cannot happen just past the function.
                Some(target) if target == home.end || (target == around.end && !is_local(target)) => {
                    past_end.extend(image.extent_index(target).map(|_| (index, target)))
                }
                Some(target) if is_local(target) && (bound.is_guard || is_plausible(target)) => {
                    cases.push((index, target));
                    end = if target > entry.table { end.min(target) } else { end };
                }
                _ if bound.is_guard => return None,
                Some(target) if !is_local(target) && self.continues_elsewhere(entry.table, address, target) => {
                    cases.push((index, target))
                }
                // Or just past a part of it.
                Some(target) if self.ends_part(entry.table, address, target) => {}
                _ => break,
            }
        }
        // Where each block has a section of its own, the first case starts as the function seems to end.
        if !cases.is_empty() && cases.iter().all(|(_, target)| !home.contains(target) && !around.contains(target)) {
            cases.extend(past_end);
            cases.sort_unstable();
        }
        // A table of functions may hold this one too.
        let is_label = |target| size == 4 || bound.is_guard || is_local(target) && target != home.start;
        cases.iter().any(|&(_, target)| is_label(target)).then_some(cases)
    }

    /// Whether an entry that leads out of the function is still of its table, since nothing else refers to it. Without
    /// symbols, a cold part may pass for a function.
    fn continues_elsewhere(&self, table: u64, address: u64, target: u64) -> bool {
        let image = self.image;
        let starts_instruction = |extent: &Extent| {
            let starts = image.decoder(extent.start).map(|inst| inst.address()).take(MAX_INSTRUCTIONS);
            starts.take_while(|&start| start <= target).any(|start| start == target)
        };
        image.extent_around(target).is_some_and(starts_instruction) && self.is_unnamed(table, address)
    }

    /// The same for an entry that leads to no code, but to where some ends.
    fn ends_part(&self, table: u64, address: u64, target: u64) -> bool {
        self.image.range_around(target.wrapping_sub(1)).end == target
            && !self.home.contains(&target)
            && self.is_unnamed(table, address)
    }

    /// Whether nothing refers to a table's entries, from the second up to the one at an address.
    fn is_unnamed(&self, table: u64, address: u64) -> bool {
        next_above(self.image.referenced(), table).is_none_or(|next| next > address)
    }
}
