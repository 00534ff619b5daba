//! Function prototypes from DWARF.

use std::borrow::Cow;

use gimli::{
    AttributeValue, DebuggingInformationEntry, DwarfSections, EndianSlice, LittleEndian, ReaderOffset, Relocate,
    RelocateReader, UnitRef, constants as dw,
};
use object::{Object, ObjectSection, ObjectSymbol, RelocationKind, RelocationTarget};
use rustc_hash::FxHashMap;

use crate::prototypes::{Parameter, Prototype, Scalar};

type Reader<'a> = RelocateReader<EndianSlice<'a, LittleEndian>, &'a Relocations>;
type Entry<'a> = DebuggingInformationEntry<Reader<'a>>;

/// How many references are followed from one entry. A corrupt file can hold a cycle of them.
const MAX_HOPS: usize = 32;

/// A file with debug information, kept until a prototype is asked for.
pub(super) struct Source<'data> {
    file: object::File<'data>,
    shifts: FxHashMap<usize, u64>,
}

/// What DWARF says of a function.
pub(super) struct Description {
    pub prototype: Prototype,
    /// Whether its compiler renames a function whose parameters it changes, as gcc does.
    pub marks_variants: bool,
}

impl<'data> Source<'data> {
    pub fn new(file: object::File<'data>, shifts: &FxHashMap<usize, u64>) -> Option<Self> {
        file.section_by_name(".debug_info")?;
        Some(Source { file, shifts: shifts.clone() })
    }

    /// The prototypes by address. Debug information is only a help, so what cannot be read is left out.
    pub fn prototypes(&self) -> FxHashMap<u64, Description> {
        let mut found = FxHashMap::default();
        let load = |id: gimli::SectionId| Ok::<_, std::convert::Infallible>(self.section(id).unwrap_or_default());
        let Ok(sections) = DwarfSections::load(load);
        let dwarf =
            sections.borrow(|(bytes, relocations)| Reader::new(EndianSlice::new(bytes, LittleEndian), relocations));
        let mut headers = dwarf.units();
        while let Ok(Some(header)) = headers.next() {
            let Ok(unit) = dwarf.unit(header) else { continue };
            let unit = unit.unit_ref(&dwarf);
            let mut entries = unit.entries();
            let mut marks_variants = false;
            while let Ok(Some(entry)) = entries.next_dfs() {
                if entry.tag() == dw::DW_TAG_compile_unit {
                    let producer = entry.attr_value(dw::DW_AT_producer).and_then(|name| unit.attr_string(name).ok());
                    marks_variants = producer.is_some_and(|name| name.inner().starts_with(b"GNU "));
                } else if entry.tag() == dw::DW_TAG_subprogram {
                    found.extend(
                        function(unit, entry).map(|(at, prototype)| (at, Description { prototype, marks_variants })),
                    );
                }
            }
        }
        found
    }

    /// A section's bytes, and the relocations of its fields.
    fn section(&self, id: gimli::SectionId) -> Option<(Cow<'data, [u8]>, Relocations)> {
        let (section, mut relocations) = (self.file.section_by_name(id.name())?, Relocations::default());
        for (offset, entry) in section.relocations() {
            let RelocationTarget::Symbol(index) = entry.target() else { continue };
            if matches!(entry.kind(), RelocationKind::Absolute | RelocationKind::SectionOffset) {
                let symbol = self.file.symbol_by_index(index).ok()?;
                let shift = symbol.section_index().and_then(|index| self.shifts.get(&index.0)).copied().unwrap_or(0);
                let addend = (!entry.has_implicit_addend()).then_some(entry.addend() as u64);
                relocations.0.insert(offset as usize, (symbol.address().wrapping_add(shift), addend));
            }
        }
        Some((section.uncompressed_data().ok()?, relocations))
    }
}

/// By the offset of each field: its symbol's address, and its addend unless the field holds that. `object`'s own
/// `RelocationMap` refuses COFF's section offsets, and does not know where the loader has put the sections.
#[derive(Debug, Default)]
struct Relocations(FxHashMap<usize, (u64, Option<u64>)>);

impl Relocate for &Relocations {
    fn relocate_address(&self, offset: usize, stored: u64) -> gimli::Result<u64> {
        Ok(self.0.get(&offset).map_or(stored, |&(symbol, addend)| symbol.wrapping_add(addend.unwrap_or(stored))))
    }

    fn relocate_offset(&self, offset: usize, stored: usize) -> gimli::Result<usize> {
        ReaderOffset::from_u64(self.relocate_address(offset, stored as u64)?)
    }
}

/// The address and prototype of a function whose parameters and result are all scalars.
fn function<'a>(unit: UnitRef<'_, Reader<'a>>, entry: &Entry<'a>) -> Option<(u64, Prototype)> {
    let address = match entry.attr_value(dw::DW_AT_low_pc) {
        Some(start) => unit.attr_address(start).ok()??,
        None => unit.die_ranges(entry).ok()?.next().ok()??.begin,
    };
    // Clang marks a function whose parameters it has rearranged.
    if entry.has_attr(dw::DW_AT_calling_convention) {
        return None;
    }
    let result = match inherited(unit, entry, dw::DW_AT_type) {
        Some(reference) => Some(scalar(unit, reference)?),
        None => None,
    };
    let no_return = inherited(unit, entry, dw::DW_AT_noreturn).is_some();
    let mut prototype = Prototype { result, no_return, ..Prototype::default() };
    // A copy of an inlined function may list its parameters in any order, so read the original's.
    let origin = match entry.attr_value(dw::DW_AT_abstract_origin) {
        Some(AttributeValue::UnitRef(origin)) => origin,
        Some(_) => return None,
        None => entry.offset(),
    };
    let mut tree = unit.entries_tree(Some(origin)).ok()?;
    let mut children = tree.root().ok()?.children();
    while let Some(child) = children.next().ok()? {
        let child = child.entry();
        match child.tag() {
            dw::DW_TAG_formal_parameter => {
                let name = inherited(unit, child, dw::DW_AT_name).and_then(|name| unit.attr_string(name).ok());
                let scalar = scalar(unit, inherited(unit, child, dw::DW_AT_type)?)?;
                prototype
                    .parameters
                    .push(Parameter { name: name.map(|name| name.inner().to_string_lossy().into()), scalar });
            }
            dw::DW_TAG_unspecified_parameters => prototype.variadic = true,
            dw::DW_TAG_GNU_formal_parameter_pack => return None,
            _ => {}
        }
    }
    Some((address, prototype))
}

/// An attribute of an entry, or of the declaration that the entry completes.
fn inherited<'a>(
    unit: UnitRef<'_, Reader<'a>>,
    entry: &Entry<'a>,
    name: gimli::DwAt,
) -> Option<AttributeValue<Reader<'a>>> {
    let mut entry = Cow::Borrowed(entry);
    for _ in 0..MAX_HOPS {
        if let Some(value) = entry.attr_value(name) {
            return Some(value);
        }
        let link = entry.attr_value(dw::DW_AT_abstract_origin).or_else(|| entry.attr_value(dw::DW_AT_specification));
        let AttributeValue::UnitRef(offset) = link? else { return None };
        entry = Cow::Owned(unit.entry(offset).ok()?);
    }
    None
}

/// The type referred to, if it travels in one register.
fn scalar<'a>(unit: UnitRef<'_, Reader<'a>>, mut reference: AttributeValue<Reader<'a>>) -> Option<Scalar> {
    for _ in 0..MAX_HOPS {
        let AttributeValue::UnitRef(offset) = reference else { return None };
        let entry = unit.entry(offset).ok()?;
        match entry.tag() {
            dw::DW_TAG_pointer_type | dw::DW_TAG_reference_type | dw::DW_TAG_rvalue_reference_type => {
                return Some(Scalar::Pointer);
            }
            dw::DW_TAG_base_type | dw::DW_TAG_enumeration_type => {
                let size = entry.attr(dw::DW_AT_byte_size)?.u8_value().filter(|size| matches!(size, 1 | 2 | 4 | 8))?;
                return match entry.attr_value(dw::DW_AT_encoding) {
                    Some(AttributeValue::Encoding(dw::DW_ATE_float)) => (size >= 4).then_some(Scalar::Float(size)),
                    Some(AttributeValue::Encoding(dw::DW_ATE_complex_float | dw::DW_ATE_decimal_float)) => None,
                    _ => Some(Scalar::Integer(size)),
                };
            }
            dw::DW_TAG_typedef
            | dw::DW_TAG_const_type
            | dw::DW_TAG_volatile_type
            | dw::DW_TAG_restrict_type
            | dw::DW_TAG_atomic_type => reference = entry.attr_value(dw::DW_AT_type)?,
            _ => return None,
        }
    }
    None
}
