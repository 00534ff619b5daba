//! One quick pass over DWARF, which finds the entry of each function and reads no type.

use std::collections::BTreeMap;

use gimli::{AttributeValue, DwLang, UnitType, constants as dw};
use rustc_hash::{FxHashMap, FxHashSet};

use super::entries::Directory;
use super::sections::{Dwarf, Reader};

/// How the parameters that DWARF lists travel.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Language {
    C,
    Cpp,
    /// As in C, if they are scalars.
    Rust,
    /// In some other way, or it is assembly.
    #[default]
    Other,
}

impl Language {
    fn of(code: DwLang) -> Language {
        match code {
            dw::DW_LANG_C89 | dw::DW_LANG_C | dw::DW_LANG_C99 | dw::DW_LANG_C11 | dw::DW_LANG_C17 => Language::C,
            dw::DW_LANG_C_plus_plus
            | dw::DW_LANG_C_plus_plus_03
            | dw::DW_LANG_C_plus_plus_11
            | dw::DW_LANG_C_plus_plus_14
            | dw::DW_LANG_C_plus_plus_17
            | dw::DW_LANG_C_plus_plus_20 => Language::Cpp,
            dw::DW_LANG_Rust => Language::Rust,
            _ => Language::Other,
        }
    }
}

#[derive(Default)]
pub(super) struct Unit {
    pub language: Language,
    pub is_from_gcc: bool,
    /// Whether it returns even the smallest struct in memory.
    pub has_pcc_results: bool,
    /// The major version of LLVM, if clang compiled it.
    pub llvm: Option<u32>,
    /// Whether any entry has a type. None has with `-g1` or `-gline-tables-only`.
    pub has_types: bool,
    /// The entries of its functions that are wanted.
    pub functions: Vec<usize>,
    /// Those of its variables that have an address.
    pub variables: Vec<usize>,
}

#[derive(Default)]
pub(super) struct Index {
    pub directory: Directory,
    pub units: Vec<Unit>,
    /// The entry of the function at each address.
    pub definitions: FxHashMap<u64, usize>,
    /// That of the variable at each address.
    pub variables: BTreeMap<u64, usize>,
    /// The entries that declare each import.
    pub declarations: FxHashMap<Box<[u8]>, Vec<usize>>,
}

impl Index {
    /// Debug information is only a help, so what cannot be read is left out.
    pub fn new(dwarf: &Dwarf, imports: &FxHashSet<Box<[u8]>>) -> Index {
        let (mut index, mut headers) = (Index::default(), dwarf.units());
        while let Ok(Some(header)) = headers.next() {
            let Some(start) = header.debug_info_offset() else { continue };
            let mut found = Unit::default();
            if let UnitType::Type { type_signature, type_offset } = header.type_() {
                index.directory.signatures.insert(type_signature.0, start.0.saturating_add(type_offset.0));
            } else if let Ok(unit) = dwarf.unit(header) {
                index.scan(unit.unit_ref(dwarf), start.0, imports, &mut found).ok();
            }
            index.directory.starts.push(start.0);
            index.units.push(found);
        }
        index
    }

    fn scan(
        &mut self,
        unit: gimli::UnitRef<Reader>,
        start: usize,
        imports: &FxHashSet<Box<[u8]>>,
        found: &mut Unit,
    ) -> gimli::Result<()> {
        let mut raw = unit.entries_raw(None)?;
        while !raw.is_empty() {
            let offset = raw.next_offset();
            let Some(abbreviation) = raw.read_abbreviation()? else { continue };
            let has = |name| abbreviation.attributes().iter().any(|attribute| attribute.name() == name);
            found.has_types = found.has_types || has(dw::DW_AT_type);
            raw.skip_attributes(abbreviation.attributes())?;
            if abbreviation.tag() == dw::DW_TAG_variable
                && has(dw::DW_AT_location)
                && let Some(address) = fixed_address(unit, &unit.entry(offset)?)
            {
                self.variables.insert(address, start + offset.0);
                found.variables.push(start + offset.0);
            }
            if !matches!(abbreviation.tag(), dw::DW_TAG_compile_unit | dw::DW_TAG_subprogram) {
                continue;
            }
            let entry = unit.entry(offset)?;
            let text = |name| Some(unit.attr_string(entry.attr_value(name)?).ok()?.inner().slice());
            if entry.tag() == dw::DW_TAG_compile_unit {
                let producer = String::from_utf8_lossy(text(dw::DW_AT_producer).unwrap_or_default());
                (found.is_from_gcc, found.llvm) = (producer.starts_with("GNU "), llvm_version(&producer));
                found.has_pcc_results = producer.contains(" -fpcc-struct-return");
                if let Some(AttributeValue::Language(code)) = entry.attr_value(dw::DW_AT_language) {
                    found.language = Language::of(code);
                }
            } else if has(dw::DW_AT_low_pc) || has(dw::DW_AT_ranges) {
                let address = match entry.attr_value(dw::DW_AT_low_pc) {
                    Some(low) => unit.attr_address(low).ok().flatten(),
                    None => {
                        unit.die_ranges(&entry).and_then(|mut ranges| ranges.next()).ok().flatten().map(|it| it.begin)
                    }
                };
                self.definitions.extend(address.map(|address| (address, start + offset.0)));
                found.functions.push(start + offset.0);
            } else if has(dw::DW_AT_declaration) && has(dw::DW_AT_external) {
                let linked = text(dw::DW_AT_linkage_name).or_else(|| text(dw::DW_AT_MIPS_linkage_name));
                // gcc declares its builtins without their types.
                let plain = text(dw::DW_AT_name).filter(|name| !name.starts_with(b"__builtin_"));
                if let Some(name) = plain.map(|plain| linked.unwrap_or(plain)).filter(|name| imports.contains(*name)) {
                    self.declarations.entry(name.into()).or_default().push(start + offset.0);
                    found.functions.push(start + offset.0);
                }
            }
        }
        Ok(())
    }
}

fn fixed_address<'a>(
    unit: gimli::UnitRef<Reader<'a>>,
    variable: &gimli::DebuggingInformationEntry<Reader<'a>>,
) -> Option<u64> {
    let mut operations = variable.attr(dw::DW_AT_location)?.exprloc_value()?.operations(unit.encoding());
    match operations.next().ok()?.filter(|_| matches!(operations.next(), Ok(None)))? {
        gimli::Operation::Address { address } => Some(address),
        gimli::Operation::AddressIndex { index } => unit.address(index).ok(),
        _ => None,
    }
}

/// Apple's version 16 is LLVM's 17, and its 17 is LLVM's 19.
fn llvm_version(producer: &str) -> Option<u32> {
    let major: u32 = producer.split_once("clang version ")?.1.split('.').next()?.parse().ok()?;
    Some(major.saturating_add(producer.starts_with("Apple").into()))
}
