//! Jump tables.
//!
//! A backward slice from a computed jump shows an entry being loaded from `table + index * size` and added to a base.
//! The range analysis bounds the index, from its definition and from the comparisons on the way.

mod bounds;
pub(super) mod labels;
mod target;

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::ops::Range;

use rustc_hash::FxHashSet;

use self::bounds::Bound;
use self::target::{Entry, Lookup};
use super::code::Table;
use super::error::{LiftError, MAX_INSTRUCTIONS, MAX_TABLE_ENTRIES};
use super::image::Image;
use super::slice::Slicer;
use crate::x86::meaning::Field;

/// How many bytes of the functions that follow are searched for the start of the next table.
const LOOK_AHEAD: u64 = 16 << 10;

/// What shows where a table without a guard ends.
struct Landmarks {
    /// The addresses of the function's instructions.
    boundaries: FxHashSet<u64>,
    /// The addresses that they and the next functions mention, such as the next table's.
    mentioned: BTreeSet<u64>,
}

/// Finds the tables of one function.
pub(super) struct Tables<'a> {
    image: &'a Image<'a>,
    home: Range<u64>,
    landmarks: OnceCell<Landmarks>,
}

impl<'a> Tables<'a> {
    pub fn new(image: &'a Image, home: Range<u64>) -> Tables<'a> {
        Tables { image, home, landmarks: OnceCell::new() }
    }

    /// The table that the computed jump in a position goes through, if it has one.
    pub fn find(&self, slicer: &Slicer, jump: usize) -> Result<Option<Table>, LiftError> {
        let Some(lookup) = Lookup::of(&self.image.binary, slicer, jump) else { return Ok(None) };
        let bounds = lookup.indices.iter().map(|&index| bounds::of(slicer, index));
        let (bound, address) = (bounds.fold(Bound::NONE, Bound::join), slicer.code.insts[jump].address());
        let Some((cases, bound)) = self.cases(address, &lookup.entry, bound) else { return Ok(None) };
        if cases.len() as u64 > MAX_TABLE_ENTRIES || (bound.is_guard && bound.count > MAX_TABLE_ENTRIES) {
            return Err(LiftError::TableTooLarge(address));
        }
        let Lookup { index, shadow_count, assignments, .. } = lookup;
        let count = cases.last().map_or(0, |&(last, _)| last + 1);
        let entries = lookup.entry.table..lookup.entry.table + count * u64::from(lookup.entry.width.bytes());
        Ok(Some(Table { cases, entries, is_guarded: bound.is_guard, index, shadow_count, assignments }))
    }

    fn landmarks(&self) -> &Landmarks {
        self.landmarks.get_or_init(|| {
            let insts =
                self.image.decoder(self.home.start).take_while(|inst| inst.address() < self.home.end + LOOK_AHEAD);
            let marks = insts.take(MAX_INSTRUCTIONS).map(|inst| (inst.address(), inst.field(Field::Displacement)));
            let (boundaries, mentioned) = marks.unzip();
            Landmarks { boundaries, mentioned }
        })
    }

    /// The cases, with the bound that they were read by. Where the default cannot happen there is no guard, and another
    /// test may pass for one. So a table that goes on past a doubtful guard is read as if it had none.
    fn cases(&self, jump: u64, entry: &Entry, bound: Bound) -> Option<(Vec<(u64, u64)>, Bound)> {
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
        let size = entry.width.bytes();
        let stored =
            self.image.binary.constant_at(entry.table.wrapping_add(index.wrapping_mul(size.into())), size as usize)?;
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
        let next = landmarks.and_then(|landmarks| landmarks.mentioned.range(entry.table + 1..).next());
        // The landmarks do not cover a cold part, which lies far from its function.
        let is_cold = !bound.is_guard && !home.contains(&jump) && !image.binary.is_object();
        let others = if is_cold { image.referenced() } else { &[] };
        let next = next.into_iter().chain(others.get(others.partition_point(|&other| other <= entry.table))).min();
        let limit = next.map_or(bound.count, |next| bound.count.min((next - entry.table) / size));
        // A table inside the function throws the sweep out of step, and ends where the first case after it starts.
        let (is_inline, mut cases, mut end) = (home.contains(&entry.table), Vec::new(), u64::MAX);
        for index in 0..limit.min(MAX_TABLE_ENTRIES + 1) {
            let address = entry.table + index * size;
            let is_next_object = || index > 0 && image.binary.symbol_at(address).is_some();
            let is_plausible = |target| {
                let starts_instruction = match is_inline {
                    true => address < end && !(entry.table..address + size).contains(&target),
                    false => landmarks.is_some_and(|landmarks| landmarks.boundaries.contains(&target)),
                };
                (!home.contains(&target) || starts_instruction) && !is_next_object()
            };
            match self.target(entry, index) {
                // Compilers point the cases that cannot happen just past the function.
                Some(target) if target == home.end || (target == around.end && !is_local(target)) => {}
                Some(target) if is_local(target) && (bound.is_guard || is_plausible(target)) => {
                    cases.push((index, target));
                    end = if target > entry.table { end.min(target) } else { end };
                }
                _ if bound.is_guard => return None,
                _ => break,
            }
        }
        (!cases.is_empty()).then_some(cases)
    }
}
