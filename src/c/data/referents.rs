//! What the relocated fields of an object's data refer to.
//!
//! A relocation counts a distance from its own field, whether the source counted from there or from the start of the
//! table. Where it names only a section, that hides which variable is meant.

use std::ops::Range;

use crate::binary::{Binary, Relocation, RelocationKind, SectionKind};

/// How the relocated fields of one piece of data are read.
#[derive(Clone, Copy, Default)]
pub struct Table {
    start: u64,
    /// Whether its entries for code lead to the starts of functions only if each counts from itself.
    is_self_relative: bool,
    /// Whether they do either way, or neither.
    is_open: bool,
}

impl Table {
    pub fn new(binary: &Binary, range: Range<u64>) -> Table {
        let is_code =
            |field: &&Relocation| binary.section_named_by(field.anchor).is_some_and(|it| it.kind == SectionKind::Code);
        let fields = binary.relocations_in(range.clone()).iter().filter(is_code);
        let entries = fields.filter_map(|field| readings(binary, field, range.start));
        let [from_start, from_itself] =
            [0, 1].map(|which| entries.clone().all(|entry| binary.symbol_at(entry[which]).is_some()));
        let is_open = from_start == from_itself && entries.clone().any(|[one, other]| one != other);
        Table { start: range.start, is_self_relative: from_itself && !from_start, is_open }
    }

    /// Whether it is clear which function a field means. Unlike variables, functions do not keep their distances.
    pub fn settles(self, binary: &Binary, field: &Relocation) -> bool {
        !self.is_open || readings(binary, field, self.start).is_none()
    }

    /// The address of the thing that a field refers to.
    pub fn referent(self, binary: &Binary, field: &Relocation) -> u64 {
        self.candidates(binary, field).next().unwrap_or(field.anchor)
    }

    /// Each address that a field may mean, the likeliest first.
    pub fn candidates(self, binary: &Binary, field: &Relocation) -> impl Iterator<Item = u64> + use<> {
        let found = match (readings(binary, field, self.start), binary.section_named_by(field.anchor)) {
            (Some(mut both), Some(section)) => {
                both.rotate_left(self.is_self_relative.into());
                both.map(|address| (section.address..=section.range().end).contains(&address).then_some(address))
            }
            (_, section) => [Some(if section.is_some() { field.target } else { field.anchor }), None],
        };
        found.into_iter().flatten()
    }
}

/// What a relative entry means if it counts from its table, and if it counts from itself.
fn readings(binary: &Binary, field: &Relocation, table: u64) -> Option<[u64; 2]> {
    let is_distance =
        field.kind == RelocationKind::RelativeTo(field.address) && binary.section_named_by(field.anchor).is_some();
    is_distance.then(|| [field.target.wrapping_sub(field.address - table), field.target])
}
