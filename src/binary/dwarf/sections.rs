//! DWARF's sections, with their relocations.

use std::borrow::Cow;

use gimli::{DwarfSections, EndianSlice, LittleEndian, ReaderOffset, Relocate, RelocateReader};
use object::{Object, ObjectSection, ObjectSymbol, RelocationKind, RelocationTarget, SectionIndex};
use rustc_hash::FxHashMap;

/// The most that deflate can expand. A section that claims more is not read, since the size is allocated first.
const MAX_RATIO: u64 = 1032;

pub(super) type Reader<'a> = RelocateReader<EndianSlice<'a, LittleEndian>, &'a Relocations>;
pub(super) type Dwarf<'a> = gimli::Dwarf<Reader<'a>>;

/// It borrows nothing, so that a cell that holds it leaves the file covariant in its lifetime.
pub(super) struct Sections(DwarfSections<(Contents, Relocations)>);

enum Contents {
    /// As they lie in the file.
    Stored(SectionIndex),
    Decompressed(Vec<u8>),
}

impl Sections {
    /// `shifts` says how far the loader has moved each section. One that cannot be read counts as empty.
    pub fn new(file: &object::File, shifts: &FxHashMap<usize, u64>) -> Self {
        let empty = || (Contents::Decompressed(Vec::new()), Relocations::default());
        let load = |id| Ok::<_, std::convert::Infallible>(section(file, shifts, id).unwrap_or_else(empty));
        let Ok(sections) = DwarfSections::load(load);
        Sections(sections)
    }

    pub fn dwarf<'a>(&'a self, file: &'a object::File) -> Dwarf<'a> {
        self.0.borrow(|(contents, relocations)| {
            let bytes = match contents {
                Contents::Stored(index) => file.section_by_index(*index).and_then(|it| it.data()).unwrap_or_default(),
                Contents::Decompressed(bytes) => bytes,
            };
            Reader::new(EndianSlice::new(bytes, LittleEndian), relocations)
        })
    }
}

fn section(
    file: &object::File,
    shifts: &FxHashMap<usize, u64>,
    id: gimli::SectionId,
) -> Option<(Contents, Relocations)> {
    let (section, mut relocations) = (file.section_by_name(id.name())?, Relocations::default());
    for (offset, entry) in section.relocations() {
        let RelocationTarget::Symbol(index) = entry.target() else { continue };
        if matches!(entry.kind(), RelocationKind::Absolute | RelocationKind::SectionOffset) {
            let symbol = file.symbol_by_index(index).ok()?;
            let shift = symbol.section_index().and_then(|index| shifts.get(&index.0)).copied().unwrap_or(0);
            let addend = (!entry.has_implicit_addend()).then_some(entry.addend() as u64);
            relocations.0.insert(offset as usize, (symbol.address().wrapping_add(shift), addend));
        }
    }
    let stored = section.compressed_data().ok()?;
    if stored.uncompressed_size / MAX_RATIO > stored.data.len() as u64 {
        return None;
    }
    let contents = match stored.decompress().ok()? {
        Cow::Borrowed(_) => Contents::Stored(section.index()),
        Cow::Owned(bytes) => Contents::Decompressed(bytes),
    };
    Some((contents, relocations))
}

/// By the offset of each field: its symbol's address, and its addend unless the field holds that. `object`'s own
/// `RelocationMap` refuses COFF's section offsets, and does not know where the loader has put the sections.
#[derive(Debug, Default)]
pub(super) struct Relocations(FxHashMap<usize, (u64, Option<u64>)>);

impl Relocate for &Relocations {
    fn relocate_address(&self, offset: usize, stored: u64) -> gimli::Result<u64> {
        Ok(self.0.get(&offset).map_or(stored, |&(symbol, addend)| symbol.wrapping_add(addend.unwrap_or(stored))))
    }

    fn relocate_offset(&self, offset: usize, stored: usize) -> gimli::Result<usize> {
        ReaderOffset::from_u64(self.relocate_address(offset, stored as u64)?)
    }
}
