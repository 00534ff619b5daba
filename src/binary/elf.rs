//! Does for a linked ELF file what the dynamic loader would.

use object::read::elf::{ElfFile64, Rela, SectionHeader, Sym};
use object::{Endianness, SymbolIndex, elf};
use rustc_hash::FxHashMap;

use super::load::Loader;
use super::{Binding, Error, Extent, Relocation, RelocationKind, SymbolKind};

pub(super) fn bind<'data>(loader: &mut Loader<'data>, file: &ElfFile64<'data, Endianness>) -> Result<(), Error> {
    let (endian, data) = (file.endian(), file.data());
    let dynamic_symbols = file.elf_dynamic_symbol_table();
    // The code of an indirect function only chooses the real one, so calls to it count as leaving the file.
    let mut resolvers = FxHashMap::default();
    for table in [dynamic_symbols, file.elf_symbol_table()] {
        for symbol in table.iter().filter(|symbol| symbol.st_type() == elf::STT_GNU_IFUNC) {
            let name = table.symbol_name(endian, symbol)?;
            let best = resolvers.entry(symbol.st_value(endian)).or_insert(name);
            *best = if best.starts_with(b"_") && !name.starts_with(b"_") { name } else { best };
        }
    }
    let chosen_by = |loader: &mut Loader<'data>, resolver: u64| {
        let name = resolvers.get(&resolver).map(|name| loader.symbol_name(name));
        let name = name.unwrap_or_else(|| format!("ifunc_{resolver:x}").into());
        loader.import(name, SymbolKind::Function, Binding::Global)
    };
    for section in file.elf_section_table().iter().filter(|section| section.sh_flags(endian).contains(elf::SHF_ALLOC)) {
        for address in section.relr(endian, data)?.into_iter().flatten() {
            loader.point(address, loader.read_field(address, 8), 0);
        }
        for entry in section.rela(endian, data)?.map_or(&[][..], |(entries, _)| entries) {
            let (address, addend) = (entry.r_offset(endian), entry.r_addend(endian));
            let index = entry.r_sym(endian, false) as usize;
            let symbol = loader.symbol_addresses.get(&index).copied();
            match (entry.r_type(endian, false), symbol) {
                (elf::R_X86_64_RELATIVE, _) => loader.point(address, addend as u64, 0),
                (elf::R_X86_64_IRELATIVE, _) => {
                    let function = chosen_by(loader, addend as u64)?;
                    loader.point(address, function, 0);
                }
                (elf::R_X86_64_64 | elf::R_X86_64_GLOB_DAT | elf::R_X86_64_JUMP_SLOT, Some(symbol)) => {
                    let is_indirect = dynamic_symbols.symbol(SymbolIndex(index))?.st_type() == elf::STT_GNU_IFUNC
                        && resolvers.contains_key(&symbol);
                    let anchor = if is_indirect { chosen_by(loader, symbol)? } else { symbol };
                    loader.point(address, anchor, addend);
                }
                (elf::R_X86_64_TPOFF64, _) => {
                    let target = symbol.unwrap_or(loader.thread_block).wrapping_add_signed(addend);
                    let kind = RelocationKind::ThreadOffset;
                    loader.apply(Relocation { address, size: 8, kind, target, anchor: target });
                }
                (elf::R_X86_64_TLSDESC, _) => {
                    let variable = symbol.filter(|_| index != 0).unwrap_or(loader.thread_block);
                    loader.descriptors.insert(address, variable.wrapping_add_signed(addend));
                }
                _ => {}
            }
        }
    }
    let lists = loader.sections.iter().filter(|section| matches!(&*section.name, ".init_array" | ".fini_array"));
    let entries = lists.flat_map(|list| list.bytes.as_chunks().0).map(|pointer| u64::from_le_bytes(*pointer));
    loader.extents.extend(entries.map(Extent::entry));
    Ok(())
}
