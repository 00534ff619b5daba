//! Reads a file's symbol tables into the loader.

use std::borrow::Cow;

use object::read::coff::{CoffFile, CoffHeader, Symbol as _};
use object::{
    ComdatKind, Object, ObjectComdat, ObjectSection, ObjectSymbol, RelocationTarget, SymbolFlags, SymbolScope, elf,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::loader::Loader;
use super::{Binding, Definition, Error, Extent, Format, Section, SectionKind, Symbol, SymbolKind, Visibility};

/// The section index of a common symbol in the medium and large code models.
const LARGE_COMMON: u16 = 0xff02;
/// The alignment that linkers give a common symbol at most, unless it asks for one.
const COMMON_ALIGNMENT: u64 = 32;

pub(super) fn read<'data>(loader: &mut Loader<'data>, file: &object::File<'data>) -> Result<(), Error> {
    let comdats = file.comdats().filter(|comdat| loader.is_object && comdat.kind() != ComdatKind::NoDuplicates);
    let shared: FxHashSet<_> = comdats.flat_map(|comdat| comdat.sections()).map(|section| section.0).collect();
    let mut commons = Vec::new();
    for symbol in file.symbols() {
        match common_alignment(file, &symbol) {
            Some(align) => commons.push((symbol, align)),
            // Its default may come later in the table.
            None if loader.format == Format::Windows && symbol.is_weak() => {}
            None => {
                let address = read_symbol(loader, &symbol, &shared)?.filter(|_| loader.is_object);
                loader.symbol_addresses.extend(address.map(|address| (symbol.index().0, address)));
            }
        }
    }
    if loader.is_object && loader.format != Format::Windows {
        weak_aliases(loader, file)?;
    }
    let versions = match file {
        object::File::Elf64(file) => file.elf_section_table().versions(file.endian(), file.data()).ok().flatten(),
        object::File::Coff(file) => weak_externals(loader, file).map(|()| None)?,
        object::File::CoffBig(file) => weak_externals(loader, file).map(|()| None)?,
        _ => None,
    };
    for symbol in file.dynamic_symbols() {
        let Some(address) = read_symbol(loader, &symbol, &shared)? else { continue };
        loader.symbol_addresses.insert(symbol.index().0, address);
        let version = versions.as_ref().and_then(|table| {
            table.version(table.version_index(object::Endianness::Little, symbol.index()).index()).ok()?
        });
        let name = loader.symbol_name(symbol.name_bytes()?);
        loader.origins.extend(version.map(|version| ((address, name), String::from_utf8_lossy(version.name()))));
    }
    for (symbol, align) in commons {
        let (size, align) = (symbol.size(), align.clamp(1, 1 << 30).next_power_of_two());
        let address = loader.reserve(size.saturating_add(1), align)?;
        let (kind, bytes) = (SectionKind::Data, Cow::default());
        loader.add_section(Section { name: "COMMON".into(), address, size, align, kind, bytes })?;
        let defined = Symbol { address, size, binding: Binding::Global, ..described(loader, &symbol)? };
        loader.symbols.push(defined);
        loader.symbol_addresses.insert(symbol.index().0, address);
    }
    Ok(())
}

/// A weak alias may be replaced while the other names for its address stay, so the object refers to it as to an import.
fn weak_aliases<'data>(loader: &mut Loader<'data>, file: &object::File<'data>) -> Result<(), Error> {
    let mut names = FxHashMap::<u64, u32>::default();
    let defined = loader.symbols.iter().filter(|symbol| !symbol.imported && symbol.definition != Definition::Shared);
    defined.for_each(|symbol| *names.entry(symbol.address).or_default() += 1);
    let referred: FxHashSet<_> =
        file.sections().flat_map(|section| section.relocations()).map(|(_, entry)| entry.target()).collect();
    for symbol in
        file.symbols().filter(|symbol| symbol.is_weak() && referred.contains(&RelocationTarget::Symbol(symbol.index())))
    {
        if loader.symbol_addresses.get(&symbol.index().0).is_some_and(|address| names.get(address) > Some(&1)) {
            let import = loader.import_symbol(described(loader, &symbol)?)?;
            loader.symbol_addresses.insert(symbol.index().0, import);
        }
    }
    Ok(())
}

/// Adds the definitions that a linked file has lost to its debug file.
pub(super) fn read_separate<'data>(loader: &mut Loader<'data>, debug: &object::File<'data>) -> Result<(), Error> {
    // The two number their sections differently, and agree on their addresses.
    let in_memory = debug.sections().filter(|section| section.address() != 0).map(|section| (section.index().0, 0));
    let own = std::mem::replace(&mut loader.shifts, in_memory.collect());
    for symbol in debug.symbols().filter(|symbol| !symbol.is_undefined()) {
        read_symbol(loader, &symbol, &FxHashSet::default())?;
    }
    loader.shifts = own;
    Ok(())
}

/// The alignment of a common symbol, or `None` for any other.
fn common_alignment(file: &object::File, symbol: &object::Symbol) -> Option<u64> {
    match (file, symbol.flags()) {
        (object::File::Elf64(file), _) => {
            let raw = file.elf_symbol_table().symbol(symbol.index()).ok()?;
            let is_common = symbol.is_common() || raw.st_shndx.get(file.endian()).0 == LARGE_COMMON;
            is_common.then(|| raw.st_value.get(file.endian()))
        }
        _ if !symbol.is_common() => None,
        (_, SymbolFlags::MachO { n_desc, .. }) => Some(COMMON_ALIGNMENT.max(1 << (n_desc.0 >> 8 & 15))),
        _ => {
            // COFF leaves it to an option for the linker.
            let asked = || {
                let options = String::from_utf8_lossy(file.section_by_name(".drectve")?.data().ok()?);
                let (_, rest) = options.split_once(&format!("-aligncomm:\"{}\",", symbol.name().ok()?))?;
                1u64.checked_shl(rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()?)
            };
            Some(COMMON_ALIGNMENT.max(asked().unwrap_or(0)))
        }
    }
}

/// A weak external of COFF stands for another symbol, its default, unless something defines it.
fn weak_externals<'data, Coff: CoffHeader>(
    loader: &mut Loader<'data>,
    file: &CoffFile<'data, &'data [u8], Coff>,
) -> Result<(), Error> {
    let table = file.coff_symbol_table();
    for (index, symbol) in table.iter().filter(|(_, symbol)| symbol.has_aux_weak_external()) {
        let (name, default) =
            (loader.symbol_name(symbol.name(table.strings())?), table.aux_weak_external(index)?.default_symbol());
        let is_defined = table.symbol(default)?.section().is_some();
        let address = match loader.symbol_addresses.get(&default.0).copied().filter(|_| is_defined) {
            Some(address) => {
                let is_code = loader.kind_at(address) == Some(SectionKind::Code);
                loader.define(
                    name,
                    address,
                    0,
                    if is_code { SymbolKind::Function } else { SymbolKind::Data },
                    Binding::Weak,
                );
                address
            }
            None => loader.import(name, SymbolKind::Data, Binding::Weak)?,
        };
        loader.symbol_addresses.insert(index.0, address);
    }
    Ok(())
}

/// What an entry says by itself, apart from where it lies.
fn described<'data>(loader: &Loader<'data>, symbol: &object::Symbol<'data, '_>) -> Result<Symbol<'data>, Error> {
    let (raw_name, is_hidden) =
        (symbol.name_bytes()?, symbol.scope() == SymbolScope::Linkage && loader.format != Format::Windows);
    let binding = match symbol.scope() {
        _ if symbol.is_weak() => Binding::Weak,
        SymbolScope::Compilation => Binding::Local,
        _ if is_hidden => Binding::Hidden,
        _ => Binding::Global,
    };
    let kind = match symbol.kind() {
        object::SymbolKind::Text => SymbolKind::Function,
        object::SymbolKind::Tls => SymbolKind::ThreadLocal,
        _ => SymbolKind::Data,
    };
    let visibility = match symbol.flags() {
        SymbolFlags::Elf { st_other, .. } if st_other.visibility() == elf::STV_PROTECTED => Visibility::Protected,
        SymbolFlags::Elf { st_other, .. } if st_other.visibility() != elf::STV_DEFAULT => Visibility::Hidden,
        _ if is_hidden => Visibility::Hidden,
        _ => Visibility::Default,
    };
    let had_underscore = loader.format == Format::MachO && raw_name.starts_with(b"_");
    Ok(Symbol {
        visibility,
        had_underscore,
        ..Symbol::new(loader.symbol_name(raw_name), 0, symbol.size(), kind, binding)
    })
}

/// Records a symbol that is worth a name, and returns its address if it has one. `shared` are the COMDAT sections.
fn read_symbol<'data>(
    loader: &mut Loader<'data>,
    symbol: &object::Symbol<'data, '_>,
    shared: &FxHashSet<usize>,
) -> Result<Option<u64>, Error> {
    let mut found = described(loader, symbol)?;
    let (name, binding, is_elf) = (&found.name, found.binding, loader.format == Format::Elf);
    if symbol.is_undefined() {
        let is_named = !name.is_empty() && (loader.is_object || is_elf);
        return is_named.then(|| loader.import_symbol(found)).transpose();
    }
    let Some(index) = symbol.section_index() else {
        let is_absolute = symbol.section() == object::SymbolSection::Absolute && !name.starts_with(".weak.");
        if is_absolute && loader.is_object && binding != Binding::Local {
            return loader
                .import_symbol(Symbol { definition: Definition::Absolute(symbol.address()), ..found })
                .map(Some);
        }
        return Ok(Some(symbol.address()));
    };
    let Some(&shift) = loader.shifts.get(&index.0) else { return Ok(None) };
    let is_thread_offset = found.kind == SymbolKind::ThreadLocal && !loader.is_object && is_elf;
    let address = if is_thread_offset { loader.thread_block } else { shift }.wrapping_add(symbol.address());
    let info = if let SymbolFlags::Elf { st_info, .. } = symbol.flags() { Some(st_info) } else { None };
    if info.is_some_and(|info| info.st_type() == elf::STT_GNU_IFUNC) {
        found.definition = Definition::Indirect { resolver: address };
        // Its code only chooses the function that the name stands for, which is therefore not at that address.
        if loader.is_object {
            loader.extents.push(Extent::new(address, symbol.size(), false));
            return loader.import_symbol(found).map(Some);
        }
    } else if binding != Binding::Local
        && (shared.contains(&index.0) || info.is_some_and(|info| info.st_bind() == elf::STB_GNU_UNIQUE))
    {
        (found.binding, found.definition) = (Binding::Weak, Definition::Shared);
    }
    // Nothing but its name marks the section of an object in the symbols of a PE file, or a weak external's default.
    let is_windows = loader.format == Format::Windows;
    let is_section = is_windows && name.starts_with('.') && !name.starts_with(".refptr.");
    let is_label = binding == Binding::Local && (is_section || name.starts_with(".L") || name.starts_with('$'));
    let is_marker = matches!(symbol.kind(), object::SymbolKind::Section | object::SymbolKind::File);
    // GNU's linker moves the bounds of an empty `.data` onto the first constant, and defines them anew for the C.
    let is_stray_bound = is_windows
        && matches!(name.as_ref(), "__data_start__" | "__data_end__")
        && loader.kind_at(address) == Some(SectionKind::Constant);
    if is_label
        || is_marker
        || is_stray_bound
        || name.is_empty()
        || is_windows && loader.is_object && name.starts_with(".weak.")
    {
        return Ok(Some(address));
    }
    match (loader.kind_at(address), found.kind) {
        (Some(SectionKind::ThreadLocal), _) => found.kind = SymbolKind::ThreadLocal,
        // Hand-written assembly often gives its functions no type. Its local labels are not functions.
        (Some(SectionKind::Code), SymbolKind::Data) => match binding {
            _ if symbol.kind() == object::SymbolKind::Data && is_elf => {}
            Binding::Local => return Ok(Some(address)),
            _ => found.kind = SymbolKind::Function,
        },
        _ => {}
    }
    loader.symbols.push(Symbol { address, ..found });
    Ok(Some(address))
}
