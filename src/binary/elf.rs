//! Does for a linked ELF file what the dynamic loader would.

use memchr::memmem;
use object::elf::Sym64;
use object::read::elf::{ElfFile64, Rela, RelrIterator, SectionHeader, Sym};
use object::{Endianness, StringTable, elf};
use rustc_hash::FxHashMap;

use super::loader::Loader;
use super::segments::{ENDIAN, Header, Rela64, Segments};
use super::{Binding, Error, Extent, Relocation, RelocationKind, SectionKind, SymbolKind};

/// Symbols and their names.
type Table<'data> = (&'data [Sym64<Endianness>], StringTable<'data>);

/// Binds a file by its section table.
pub(super) fn bind<'data>(loader: &mut Loader<'data>, file: &ElfFile64<'data, Endianness>) -> Result<(), Error> {
    let (mut packed, mut lists) = (Vec::new(), Vec::new());
    for section in file.elf_section_table().iter().filter(|section| section.sh_flags(ENDIAN).contains(elf::SHF_ALLOC)) {
        packed.extend(section.relr(ENDIAN, file.data())?);
        lists.extend(section.rela(ENDIAN, file.data())?.map(|(entries, _)| entries));
    }
    let tables =
        [file.elf_dynamic_symbol_table(), file.elf_symbol_table()].map(|table| (table.symbols(), table.strings()));
    relocate(loader, &tables, packed.into_iter().flatten(), lists.into_iter().flatten())
}

/// Binds a file that has no section table, by its dynamic segment.
pub(super) fn bind_segments<'data>(loader: &mut Loader<'data>, segments: &Segments<'data>) -> Result<(), Error> {
    let (symbols, names) = segments.symbols()?;
    for (index, symbol) in symbols.iter().enumerate().skip(1) {
        let (name, mut address) = (loader.symbol_name(symbol.name(ENDIAN, names)?), symbol.st_value(ENDIAN));
        let binding = if symbol.is_weak() { Binding::Weak } else { Binding::Global };
        let kind = match symbol.st_type() {
            elf::STT_FUNC | elf::STT_GNU_IFUNC => SymbolKind::Function,
            elf::STT_TLS => SymbolKind::ThreadLocal,
            _ => SymbolKind::Data,
        };
        if kind == SymbolKind::ThreadLocal {
            address = address.wrapping_add(loader.thread_block);
        }
        match symbol.st_shndx(ENDIAN) {
            _ if name.is_empty() => {}
            elf::SHN_UNDEF => address = loader.import(name, kind, binding)?,
            elf::SHN_ABS => {}
            _ => loader.define(name, address, symbol.st_size(ENDIAN), kind, binding),
        }
        loader.symbol_addresses.insert(index, address);
    }
    loader
        .extents
        .extend([elf::DT_INIT, elf::DT_FINI].into_iter().filter_map(|tag| segments.value(tag)).map(Extent::entry));
    let packed = RelrIterator::<Header>::new(ENDIAN, segments.table(elf::DT_RELR, elf::DT_RELRSZ)?);
    relocate(loader, &[(symbols, names)], packed, segments.relocations()?)
}

/// The first of the tables is the one that the relocations refer to. `packed` are the addresses of plain pointers.
fn relocate<'data>(
    loader: &mut Loader<'data>,
    tables: &[Table<'data>],
    packed: impl Iterator<Item = u64>,
    entries: impl Iterator<Item = &'data Rela64>,
) -> Result<(), Error> {
    let is_indirect = |symbol: &&Sym64<_>| symbol.st_type() == elf::STT_GNU_IFUNC;
    // The code of an indirect function only chooses the real one, so calls to it count as leaving the file.
    let mut resolvers = FxHashMap::default();
    for &(symbols, names) in tables {
        for symbol in symbols.iter().filter(is_indirect) {
            let name = symbol.name(ENDIAN, names)?;
            let best = resolvers.entry(symbol.st_value(ENDIAN)).or_insert(name);
            *best = if best.starts_with(b"_") && !name.starts_with(b"_") { name } else { best };
        }
    }
    let chosen_by = |loader: &mut Loader<'data>, resolver: u64| {
        let name = resolvers.get(&resolver).map(|name| loader.symbol_name(name));
        let name = name.unwrap_or_else(|| format!("ifunc_{resolver:x}").into());
        let import = loader.import(name, SymbolKind::Function, Binding::Global);
        import.inspect(|&import| loader.indirect.push((import, resolver)))
    };
    // The variable that each argument of `__tls_get_addr` stands for: a module, and then an offset in its block.
    let mut thread_indices = FxHashMap::default();
    for address in packed {
        let address = loader.field_at(address);
        loader.point(address, loader.read_field(address, 8), 0);
    }
    for entry in entries {
        let (address, addend) = (loader.field_at(entry.r_offset(ENDIAN)), entry.r_addend(ENDIAN));
        let index = entry.r_sym(ENDIAN, false) as usize;
        let symbol = loader.symbol_addresses.get(&index).copied();
        match (entry.r_type(ENDIAN, false), symbol) {
            (elf::R_X86_64_RELATIVE, _) => loader.point(address, addend as u64, 0),
            (elf::R_X86_64_IRELATIVE, _) => {
                let function = chosen_by(loader, addend as u64)?;
                loader.point(address, function, 0);
            }
            (elf::R_X86_64_64 | elf::R_X86_64_GLOB_DAT | elf::R_X86_64_JUMP_SLOT, Some(symbol)) => {
                let is_chosen = tables[0].0.get(index).filter(is_indirect).is_some() && resolvers.contains_key(&symbol);
                let anchor = if is_chosen { chosen_by(loader, symbol)? } else { symbol };
                loader.point(address, anchor, addend);
            }
            (elf::R_X86_64_TPOFF64, _) => {
                let target = symbol.unwrap_or(loader.thread_block).wrapping_add_signed(addend);
                let kind = RelocationKind::ThreadOffset;
                loader.apply(Relocation { address, size: 8, kind, target, anchor: target });
            }
            (elf::R_X86_64_DTPMOD64, _) => {
                // Its symbol gives only the module. gold names any variable there.
                let own = loader.thread_block.wrapping_add(loader.read_field(address.wrapping_add(8), 8));
                thread_indices.entry(address).or_insert(own);
            }
            (elf::R_X86_64_DTPOFF64, _) => {
                let variable = symbol.filter(|_| index != 0).unwrap_or(loader.thread_block);
                thread_indices.insert(address.wrapping_sub(8), variable.wrapping_add_signed(addend));
            }
            (elf::R_X86_64_TLSDESC, _) => {
                let variable = symbol.filter(|_| index != 0).unwrap_or(loader.thread_block);
                loader.descriptors.insert(address, variable.wrapping_add_signed(addend));
            }
            _ => {}
        }
    }
    loader.indirect.sort_unstable();
    loader.indirect.dedup();
    pass_thread_variables(loader, &thread_indices);
    let lists = loader.sections.iter().filter(|section| matches!(&*section.name, ".init_array" | ".fini_array"));
    let entries = lists.flat_map(|list| list.bytes.as_chunks().0).map(|pointer| u64::from_le_bytes(*pointer));
    loader.extents.extend(entries.map(Extent::entry));
    Ok(())
}

/// Hands each call to `__tls_get_addr` the variable itself, as linking an object does. The ABI fixes the instruction that
/// loads the argument, so that linkers can rewrite it.
fn pass_thread_variables(loader: &mut Loader, indices: &FxHashMap<u64, u64>) {
    const LEA_RDI: [u8; 3] = [0x48, 0x8d, 0x3d];
    let mut fields = Vec::new();
    for section in loader.sections.iter().filter(|section| section.kind == SectionKind::Code && !indices.is_empty()) {
        let starts = memmem::find_iter(&section.bytes, &LEA_RDI).filter(|at| at + 7 <= section.bytes.len());
        for start in starts.map(|at| section.address + at as u64) {
            let (address, end) = (start + 3, start + 7);
            let variable = indices.get(&end.wrapping_add(loader.read_field(address, 4)));
            let kind = RelocationKind::RelativeTo(end);
            fields.extend(variable.map(|&target| Relocation { address, size: 4, kind, target, anchor: target }));
        }
    }
    loader.has_direct_thread_access |= !fields.is_empty();
    fields.into_iter().for_each(|field| loader.apply(field));
}
