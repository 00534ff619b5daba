//! Reads the imports, exports, pointers and unwind table of a PE executable or DLL.

use std::mem::offset_of;

use object::read::pe::{Import, ImportThunkList, PeFile64};
use object::{ExportTarget, LittleEndian as LE, Object, pe};
use rustc_hash::FxHashSet;

use super::loader::Loader;
use super::{Binding, Error, Extent, Relocation, RelocationKind, SectionKind, SymbolKind};

/// In the first byte of unwind information: it continues that of another stretch of the same function.
const CHAINED: u8 = 4 << 3;
const VERSION: u8 = 7;

/// What the security cookie holds until start-up code changes it.
const DEFAULT_COOKIE: u64 = 0x2b99_2ddf_a232;

/// An older linker writes no load configuration, so the cookie is known by its value.
fn default_cookie(loader: &Loader) -> Option<u64> {
    loader.sections.iter().filter(|section| section.is_writable()).find_map(|section| {
        let index = section.bytes.as_chunks().0.iter().position(|&word| word == DEFAULT_COOKIE.to_le_bytes())?;
        Some(section.address + 8 * index as u64)
    })
}

pub(super) fn bind<'data>(loader: &mut Loader<'data>, file: &PeFile64<'data>) -> Result<(), Error> {
    let base = file.relative_address_base();
    let at = |offset: u32| base.wrapping_add(u64::from(offset));
    if let Some(table) = file.import_table()? {
        let mut libraries = table.descriptors()?;
        while let Some(library) = libraries.next()? {
            let names = Some(library.original_first_thunk.get(LE)).filter(|&names| names != 0);
            let thunks = table.thunks(names.unwrap_or(library.first_thunk.get(LE)))?;
            let (dll, slots) = (table.name(library.name.get(LE))?, at(library.first_thunk.get(LE)));
            bind_library(loader, dll, slots, thunks, |thunk| table.import::<pe::ImageNtHeaders64>(thunk))?;
        }
    }
    for export in file.exports()? {
        let export = export?;
        let ExportTarget::Address { address } = export.target() else { continue };
        loader.extents.push(Extent::entry(address));
        if let Some(name) = export.name().name() {
            let holder = loader.sections.iter().find(|section| section.range().contains(&address));
            let is_code = holder.is_some_and(|section| section.kind == SectionKind::Code);
            let kind = if is_code { SymbolKind::Function } else { SymbolKind::Data };
            loader.define(String::from_utf8_lossy(name).into_owned().into(), address, 0, kind, Binding::Global);
            loader.dll_exports.push(address);
        }
    }
    let sections = file.section_table();
    if let Some(mut blocks) = file.data_directories().relocation_blocks(file.data(), &sections)? {
        while let Some(block) = blocks.next()? {
            for pointer in block.filter(|entry| entry.typ == pe::IMAGE_REL_BASED_DIR64) {
                let address = at(pointer.virtual_address);
                loader.point(address, loader.read_field(address, 8), 0);
            }
        }
    }
    apply_pseudo_relocations(loader, base);
    // The slot of a delayed import first leads to code that loads the DLL, and then goes on to the import.
    if let Ok(Some(table)) = file.data_directories().delay_load_import_table(file.data(), &sections) {
        let mut libraries = table.descriptors()?;
        while let Ok(Some(library)) = libraries.next() {
            let names = table.name(library.dll_name_rva.get(LE));
            let (Ok(dll), Ok(thunks)) = (names, table.thunks(library.import_name_table_rva.get(LE))) else { continue };
            let slots = at(library.import_address_table_rva.get(LE));
            let end = bind_library(loader, dll, slots, thunks, |thunk| table.import::<pe::ImageNtHeaders64>(thunk))?;
            loader.carve(slots..end, ".didat", SectionKind::Linkage);
        }
    }
    let configured = file.data_directory(pe::IMAGE_DIRECTORY_ENTRY_LOAD_CONFIG).and_then(|directory| {
        let (table, field) =
            (at(directory.virtual_address.get(LE)), offset_of!(pe::ImageLoadConfigDirectory64, security_cookie) as u64);
        let cookie = loader.read_field(table.wrapping_add(field), 8);
        (loader.read_field(table, 4) > field && cookie != 0).then_some(cookie)
    });
    if let Some(cookie) = configured.or_else(|| default_cookie(loader)) {
        loader.define("__security_cookie".into(), cookie, 8, SymbolKind::Data, Binding::Local);
    }
    if let Some(directory) = file.data_directory(pe::IMAGE_DIRECTORY_ENTRY_EXCEPTION) {
        let named: FxHashSet<_> = loader.symbols.iter().map(|symbol| symbol.address).collect();
        for entry in directory.data(file.data(), &sections)?.as_chunks::<4>().0.as_chunks::<3>().0 {
            let [start, end, unwind] = entry.map(|word| at(u32::from_le_bytes(word)));
            let [flags, prologue_size, steps, ..] = loader.read_field(unwind, 4).to_le_bytes();
            // Code that has a frame to undo and no prologue is not entered by a call. Version 2 lists epilogues as steps.
            let starts_in_frame = flags & VERSION == 1 && prologue_size == 0 && steps > 0 && !named.contains(&start);
            loader.extents.push(Extent::new(start, end.saturating_sub(start), flags & CHAINED != 0 || starts_in_frame));
        }
    }
    Ok(())
}

/// Points the slots that start at `slot` to the imports from one DLL, and gives their end.
fn bind_library<'data>(
    loader: &mut Loader<'data>,
    dll: &'data [u8],
    mut slot: u64,
    mut thunks: ImportThunkList<'data>,
    read: impl Fn(pe::ImageThunkData64) -> object::Result<Import<'data>>,
) -> Result<u64, Error> {
    let dll = String::from_utf8_lossy(dll);
    while let Some(thunk) = thunks.next::<pe::ImageNtHeaders64>()? {
        let name = match read(thunk)? {
            Import::Name(_, name) => loader.symbol_name(name),
            Import::Ordinal(ordinal) => format!("{dll}#{ordinal}").into(),
        };
        let import = loader.import(name.clone(), SymbolKind::Data, Binding::Global)?;
        loader.origins.insert((import, name), dll.clone());
        loader.point(slot, import, 0);
        slot = slot.wrapping_add(8);
    }
    Ok(slot)
}

/// Does what mingw's start-up code does for a variable that is imported without `dllimport`: a field that refers to the
/// variable's slot is made to refer to the variable. The list has no directory, so it is found by its header.
fn apply_pseudo_relocations(loader: &mut Loader, base: u64) {
    const HEADER: [u32; 3] = [0, 0, 1];
    let imports: FxHashSet<_> = loader.symbols.iter().filter(|it| it.imported).map(|it| it.address).collect();
    let mut fields = Vec::new();
    for section in loader.sections.iter().filter(|section| section.name == ".rdata") {
        let words: Vec<_> = section.bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect();
        for start in (0..words.len()).filter(|&start| words[start..].starts_with(&HEADER)) {
            fields.extend(words[start + HEADER.len()..].as_chunks().0.iter().map_while(|&[slot, field, bits]| {
                let [slot, field] = [slot, field].map(|offset| base.wrapping_add(offset.into()));
                let import = loader.read_field(slot, 8);
                (matches!(bits, 32 | 64) && imports.contains(&import)).then_some((slot, field, bits, import))
            }));
        }
    }
    for (slot, address, bits, import) in fields {
        let (size, kind) =
            if bits == 64 { (8, RelocationKind::Absolute) } else { (4, RelocationKind::RelativeTo(address)) };
        let stored = loader.read_field(address, size).wrapping_add(if bits == 64 { 0 } else { address });
        loader.apply(Relocation {
            address,
            size,
            kind,
            target: stored.wrapping_sub(slot).wrapping_add(import),
            anchor: import,
        });
    }
}
