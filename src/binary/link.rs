//! Applies the relocations of an object, as a linker would.

use object::{
    Object, ObjectSection, ObjectSymbol, RelocationFlags, RelocationKind as Kind, RelocationTarget, SectionFlags, elf,
    macho,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::loader::Loader;
use super::{Binding, Error, Format, Relocation, RelocationKind, Section, SectionKind, SymbolKind};

/// How a relocation reaches its symbol.
enum Route {
    Direct(RelocationKind),
    /// The field is relative to itself, and refers to a slot of the GOT that holds the symbol this way.
    Slot(RelocationKind),
    /// The field holds the address of such a slot.
    SlotAddress,
    /// The field is relative to itself, and refers to the base of the GOT.
    GotBase,
    /// The field asks for the base of this file's thread-local block.
    ThreadBlock,
    /// The field is relative to itself, and refers to the descriptor of a thread-local variable.
    Descriptor,
    /// The field is relative to itself, and refers to a slot that points to such a descriptor.
    DescriptorSlot,
}

/// The slots that the object needs, made as they are asked for.
struct Got {
    start: u64,
    slots: FxHashMap<(u64, bool), u64>,
    contents: Vec<Relocation>,
}

impl Got {
    fn slot(&mut self, target: u64, kind: RelocationKind) -> u64 {
        *self.slots.entry((target, kind == RelocationKind::Absolute)).or_insert_with(|| {
            let address = self.start + 8 * self.contents.len() as u64;
            self.contents.push(Relocation { address, size: 8, kind, target, anchor: target });
            address
        })
    }
}

pub(super) fn relocate<'data>(loader: &mut Loader<'data>, file: &object::File<'data>) -> Result<(), Error> {
    let dll_imports = if loader.format == Format::Windows { dll_imports(loader)? } else { FxHashMap::default() };
    // The offsets from this symbol are linked as offsets from the thread pointer.
    let [module_base, thread_resolver] = ["_TLS_MODULE_BASE_", "__tls_get_addr"]
        .map(|name| loader.symbols.iter().find(|symbol| symbol.name == name).map(|symbol| symbol.address));
    let mut got = Got { start: loader.reserve(0, 0x1000)?, slots: FxHashMap::default(), contents: Vec::new() };
    let (mut thread_locals, mut named_whole) = (FxHashSet::default(), FxHashSet::default());
    for section in file.sections() {
        let Some(&shift) = loader.shifts.get(&section.index().0) else { continue };
        for (offset, entry) in section.relocations() {
            let address = section.address().wrapping_add(shift).wrapping_add(offset);
            let Some((size, route)) = route(loader, &entry, address)? else { continue };
            let mut addend = entry.addend() as u64;
            if entry.has_implicit_addend() {
                // Mach-O has already taken a trailing immediate's size off the stored addend.
                if loader.format == Format::MachO {
                    addend = entry.addend().max(-4) as u64;
                }
                addend = addend.wrapping_add(loader.read_field(address, size));
            }
            let mut anchor = match entry.target() {
                RelocationTarget::Symbol(index) => loader.symbol_addresses.get(&index.0).copied().unwrap_or(0),
                // Mach-O stores the finished value in a field that refers to a section.
                RelocationTarget::Section(index) => {
                    let start = file.section_by_index(index)?.address();
                    let is_relative = entry.subtractor().is_none()
                        && matches!(route, Route::Direct(RelocationKind::RelativeTo(base)) if base == address);
                    let stored = loader.read_field(address, size);
                    addend = stored.wrapping_add(if is_relative { address } else { 0 }).wrapping_sub(start);
                    start
                }
                _ => 0,
            };
            // In a section whose contents are merged, a linker takes the addend to say which entry is meant.
            if let Some((section, is_whole)) = merged_section(file, &entry) {
                let start = section.address().wrapping_add(loader.shifts.get(&section.index().0).copied().unwrap_or(0));
                let is_absolute = matches!(route, Route::Direct(RelocationKind::Absolute));
                let is_data = loader.kind_at(address) != Some(SectionKind::Code);
                // clang names the section for `entry + 4` in code, where the distance to the next instruction cancels that.
                let is_entry = is_absolute || is_data || addend < section.size();
                match is_whole {
                    true if loader.format == Format::Elf && is_entry => {
                        (anchor, addend) = (anchor.wrapping_add(addend), 0);
                        loader.exact_anchors.insert(start);
                    }
                    true => _ = named_whole.insert(start),
                    false => _ = loader.exact_anchors.insert(start),
                }
            }
            // The call would not be seen for what it is, and its argument is linked for that.
            if size == 8 && Some(anchor) == thread_resolver && loader.kind_at(address) == Some(SectionKind::Code) {
                return Err(Error::Unsupported("a thread-local variable in the large code model".into()));
            }
            if let Some(&function) = dll_imports.get(&anchor) {
                anchor = got.slot(function, RelocationKind::Absolute);
            }
            // COFF has no type for a thread-local import. Only the way in which code reaches it tells.
            if loader.format == Format::Windows && matches!(route, Route::Direct(RelocationKind::ThreadOffset)) {
                thread_locals.insert(anchor);
            }
            let (kind, anchor) = match route {
                Route::Direct(kind) => (kind, anchor),
                Route::Slot(kind) => (RelocationKind::RelativeTo(address), got.slot(anchor, kind)),
                Route::SlotAddress => (RelocationKind::Absolute, got.slot(anchor, RelocationKind::Absolute)),
                Route::GotBase => {
                    let (kind, anchor) = (RelocationKind::RelativeTo(address), Relocation::NO_ANCHOR);
                    loader.apply(Relocation { address, size, kind, target: addend, anchor });
                    continue;
                }
                Route::ThreadBlock => (RelocationKind::RelativeTo(address), loader.thread_pointer),
                Route::Descriptor => {
                    let variable = if Some(anchor) == module_base { loader.thread_pointer } else { anchor };
                    let descriptor = got.slot(variable, RelocationKind::Absolute);
                    loader.descriptors.insert(descriptor, variable);
                    (RelocationKind::RelativeTo(address), descriptor)
                }
                Route::DescriptorSlot => {
                    let slot = got.slot(anchor, RelocationKind::Absolute);
                    loader.descriptor_slots.push(slot);
                    (RelocationKind::RelativeTo(address), slot)
                }
            };
            loader.apply(Relocation { address, size, kind, target: anchor.wrapping_add(addend), anchor });
        }
    }
    loader.exact_anchors.retain(|start| !named_whole.contains(start));
    let imports = loader.symbols.iter_mut().filter(|symbol| symbol.imported && thread_locals.contains(&symbol.address));
    imports.for_each(|symbol| symbol.kind = SymbolKind::ThreadLocal);
    let (address, size) = (got.start, 8 * got.contents.len() as u64);
    let (kind, bytes) = (SectionKind::Linkage, vec![0; size as usize].into());
    loader.add_section(Section { name: ".got".into(), address, size, align: 8, kind, bytes })?;
    got.contents.into_iter().for_each(|slot| loader.apply(slot));
    if loader.reserve(0, 1)? > i32::MAX as u64 {
        return Err(Error::Unsupported("an object of more than 2 GB".into()));
    }
    Ok(())
}

/// The section of merged constants that a relocation refers to, and whether it names all of that and not an entry.
fn merged_section<'data, 'file>(
    file: &'file object::File<'data>,
    entry: &object::Relocation,
) -> Option<(object::Section<'data, 'file>, bool)> {
    let (index, is_whole) = match entry.target() {
        RelocationTarget::Symbol(index) => {
            let symbol = file.symbol_by_index(index).ok()?;
            (symbol.section_index()?, symbol.kind() == object::SymbolKind::Section)
        }
        RelocationTarget::Section(index) => (index, true),
        _ => return None,
    };
    let section = file.section_by_index(index).ok()?;
    let is_merged = match section.flags() {
        SectionFlags::Elf { sh_flags, .. } => sh_flags.contains(elf::SHF_MERGE),
        _ => section.name().is_ok_and(|name| name == "__cstring" || name.starts_with("__literal")),
    };
    is_merged.then_some((section, is_whole))
}

/// `__imp_f` is a pointer to `f` that the linker makes. Maps the address of each to that of its `f`.
fn dll_imports(loader: &mut Loader) -> Result<FxHashMap<u64, u64>, Error> {
    let pointers: Vec<_> =
        loader.symbols.extract_if(.., |symbol| symbol.imported && symbol.name.starts_with("__imp_")).collect();
    let import = |pointer: super::Symbol| {
        let name = pointer.name["__imp_".len()..].to_owned();
        let address = loader.import(name.clone().into(), SymbolKind::Data, Binding::Global)?;
        loader.origins.insert((address, name.into()), super::ANY_DLL.into());
        Ok((pointer.address, address))
    };
    pointers.into_iter().map(import).collect()
}

/// The size of the field at `address` and how it reaches its symbol, or `None` if nothing is to be done.
fn route(loader: &Loader, entry: &object::Relocation, address: u64) -> Result<Option<(u8, Route)>, Error> {
    use RelocationKind::{Absolute, RelativeTo, ThreadOffset};
    let size = entry.size() / 8;
    let found = match (entry.kind(), entry.flags()) {
        (Kind::None | Kind::SectionIndex, _) => return Ok(None),
        (Kind::Absolute, _) => match entry.subtractor().and_then(|index| loader.symbol_addresses.get(&index.0)) {
            Some(&base) => (size, Route::Direct(RelativeTo(base))),
            None => (size, Route::Direct(Absolute)),
        },
        (Kind::Relative | Kind::PltRelative, _) => (size, Route::Direct(RelativeTo(address))),
        (Kind::GotRelative, _) => (size, Route::Slot(Absolute)),
        (Kind::ImageOffset, _) => (size, Route::Direct(RelativeTo(0))),
        // Outside debug information, Windows counts only thread-local variables from the start of their section.
        (Kind::SectionOffset, _) => (size, Route::Direct(ThreadOffset)),
        (_, RelocationFlags::Elf { r_type }) => match r_type {
            elf::R_X86_64_PC64 => (8, Route::Direct(RelativeTo(address))),
            // The medium and large code models add offsets to the base of the GOT, which is taken to be 0.
            elf::R_X86_64_GOTPC32 => (4, Route::GotBase),
            elf::R_X86_64_GOTPC64 => (8, Route::GotBase),
            elf::R_X86_64_GOTOFF64 | elf::R_X86_64_PLTOFF64 => (8, Route::Direct(Absolute)),
            elf::R_X86_64_GOT64 | elf::R_X86_64_GOTPLT64 => (8, Route::SlotAddress),
            elf::R_X86_64_GOTPCREL64 => (8, Route::Slot(Absolute)),
            elf::R_X86_64_TPOFF32 | elf::R_X86_64_DTPOFF32 => (4, Route::Direct(ThreadOffset)),
            elf::R_X86_64_TPOFF64 | elf::R_X86_64_DTPOFF64 => (8, Route::Direct(ThreadOffset)),
            elf::R_X86_64_GOTTPOFF => (4, Route::Slot(ThreadOffset)),
            // These two load the argument of `__tls_get_addr`. They get its result, and it becomes the identity.
            elf::R_X86_64_TLSGD => (4, Route::Direct(RelativeTo(address))),
            elf::R_X86_64_TLSLD => (4, Route::ThreadBlock),
            elf::R_X86_64_GOTPC32_TLSDESC => (4, Route::Descriptor),
            elf::R_X86_64_TLSDESC_CALL => return Ok(None),
            _ => return Err(Error::Unsupported(format!("the relocation {r_type:?}"))),
        },
        (_, RelocationFlags::MachO { r_type, .. }) => match r_type {
            macho::X86_64_RELOC_TLV => (4, Route::DescriptorSlot),
            macho::X86_64_RELOC_SIGNED_1 | macho::X86_64_RELOC_SIGNED_2 | macho::X86_64_RELOC_SIGNED_4 => {
                (4, Route::Direct(RelativeTo(address)))
            }
            _ => return Err(Error::Unsupported(format!("the relocation {r_type:?}"))),
        },
        (_, flags) => return Err(Error::Unsupported(format!("the relocation {flags:?}"))),
    };
    Ok((found.0 > 0).then_some(found))
}
