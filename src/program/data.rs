//! What a unit shows of its data without any function being lifted: pointers, strings and variables.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::Unit;
use crate::binary::{Relocation, RelocationKind, SectionKind, cold_parent, untagged};
use crate::recover::jumped_labels;

impl Unit<'_> {
    /// The fields in a range that hold addresses, in order. In an executable that is not PIE this is a guess: an aligned
    /// word counts if it leads to a function, to a label that a `goto` may take, or into the data.
    pub fn pointers_in(&self, range: Range<u64>) -> Vec<Relocation> {
        let binary = self.binary();
        let mut found: Vec<_> =
            binary.relocations_in(range.clone()).iter().copied().filter(Relocation::is_pointer).collect();
        let mut labels = FxHashMap::default();
        for section in
            binary.sections().iter().filter(|it| binary.has_fixed_addresses() && it.kind != SectionKind::Code)
        {
            let stored_end = section.address + section.bytes.len() as u64;
            let starts =
                range.start.max(section.address).next_multiple_of(8)..range.end.min(stored_end.saturating_sub(7));
            found.extend(starts.step_by(8).filter_map(|address| {
                let target = self.guess_pointer(&section.bytes, (address - section.address) as usize, &mut labels)?;
                Some(Relocation { address, size: 8, kind: RelocationKind::Absolute, target, anchor: target })
            }));
        }
        // The sort is stable, so a relocation outranks a guess.
        found.sort_by_key(|field| field.address);
        found.dedup_by_key(|field| field.address);
        found
    }

    /// `labels` remembers those of each function.
    fn guess_pointer(&self, bytes: &[u8], at: usize, labels: &mut FxHashMap<u64, Vec<u64>>) -> Option<u64> {
        let (binary, word) = (self.binary(), u64::from_le_bytes(*bytes[at..].first_chunk()?));
        let is_data = |address| {
            binary.section_at(address).is_some_and(|it| matches!(it.kind, SectionKind::Constant | SectionKind::Data))
        };
        let leads_somewhere = is_data(word)
            || is_data(word.wrapping_sub(1))
            || self.function_at(word).is_some()
            || self.past_stub(word) != word
            || self.code_around(word).is_some_and(|Range { start, .. }| {
                labels.entry(start).or_insert_with(|| self.labels_around(start)).contains(&word)
            });
        // The last three letters of a string, with their padding, look like a small address.
        let ends_text = at >= 2 && bytes[at - 2..at + 3].iter().all(|byte| matches!(byte, b'\n' | b' '..=b'~'));
        (leads_somewhere && !ends_text).then_some(word)
    }

    /// The labels that a `goto` may take in the function or the cold part that starts at an address.
    fn labels_around(&self, start: u64) -> Vec<u64> {
        let name = self.name_at(start);
        let owner = cold_parent(&name).and_then(|_| self.owner_of(start));
        jumped_labels(&self.image, owner.unwrap_or(start))
    }

    /// The words in a range that may be pointers too, without PIE: those that are not aligned, or lead next to the data.
    /// `pointers` are the addresses of the fields that are taken for pointers, in order.
    pub(crate) fn words_like_pointers(&self, range: Range<u64>, pointers: &[u64]) -> Vec<u64> {
        let (binary, mut found) = (self.binary(), Vec::new());
        let Some(span) = binary.fixed_span() else { return found };
        for section in binary.sections().iter().filter(|it| range.contains(&it.address) && it.holds_variables()) {
            for (address, bytes) in (section.address..).zip(section.bytes.windows(8)) {
                let word = u64::from_le_bytes(bytes.try_into().expect("a window is a word"));
                let is_apart = || {
                    let next = pointers.get(pointers.partition_point(|&field| field + 8 <= address));
                    next.is_none_or(|&field| field >= address + 8)
                };
                // The entries of a switch's table lead into a function, and are not read again.
                let is_label = || self.code_around(word).is_some() && self.function_at(word).is_none();
                let is_placed = || address.is_multiple_of(8) || binary.section_at(word.wrapping_sub(1)).is_some();
                let target = if address.is_multiple_of(8) { untagged(word) } else { word };
                found.extend((span.contains(&target) && is_apart() && is_placed() && !is_label()).then_some(address));
            }
        }
        found
    }

    /// The bytes of the literal that can stand for an address.
    pub(crate) fn literal_at(&self, address: u64) -> Option<&[u8]> {
        self.image.literal_at(address)
    }

    /// The addresses of data that the file refers to, among others, in order.
    pub(crate) fn references(&self) -> &[u64] {
        self.image.referenced()
    }

    /// Whether the file refers to an address more than once.
    pub(crate) fn is_shared(&self, address: u64) -> bool {
        self.image.is_shared(address)
    }

    /// The next address of data after this one that anything refers to.
    pub(crate) fn next_reference(&self, address: u64) -> Option<u64> {
        let all = self.image.referenced();
        all.get(all.partition_point(|&other| other <= address)).copied()
    }

    pub(crate) fn is_data_in_code(&self, address: u64) -> bool {
        self.image.is_data_in_code(address)
    }

    /// The function around an address in a section of code with the gap after it, or the gap before the first.
    pub(crate) fn stretch_around(&self, address: u64) -> Option<Range<u64>> {
        let (section, extents) = (self.binary().section_at(address)?.range(), &self.image.extents);
        let next = extents.partition_point(|extent| extent.start <= address);
        let start = extents[..next].last().map_or(section.start, |extent| extent.start.max(section.start));
        Some(start..extents.get(next).map_or(section.end, |extent| extent.start.min(section.end)))
    }
}
