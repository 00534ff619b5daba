//! How code finds its thread-local variables: by descriptors, as in Mach-O and ELF's `gnu2` dialect, or by Windows' blocks.
//!
//! Code calls the first word of a variable's descriptor. Here that word is always one made-up import.

use std::mem::offset_of;

use object::{LittleEndian as LE, Object, ObjectKind, pe};
use rustc_hash::{FxHashMap, FxHashSet};

use super::loader::{Loader, PAGE};
use super::{Binding, Error, Format, Section, SectionKind, SymbolKind};

/// The import that every descriptor calls.
pub(super) const RESOLVER: &str = "__thread_variable";
/// The size of a Mach-O descriptor, and the offset of the word that says where the variable is.
const MACHO_DESCRIPTOR: (usize, u64) = (24, 16);

/// Where a Windows module's thread-local variables are. Each thread has an array of such blocks, one for each module.
#[derive(Clone, Copy, Debug)]
pub struct ThreadBlock {
    /// The address from which the variables' offsets count.
    pub start: u64,
    /// The address of `_tls_index`, which holds the module's place in the array.
    pub index: Option<u64>,
    /// Whether code may take the first block for its own, as that of an executable is.
    pub is_first: bool,
}

impl ThreadBlock {
    /// Where the address of the array is, from [`Binary::segment_base`](super::Binary::segment_base).
    pub const ARRAY_OFFSET: u64 = 0x58;
    /// How many addresses are kept free from that base on. Windows' own data takes less than half of them.
    pub const SEGMENT_SIZE: u64 = 4 * PAGE;
}

pub(super) fn reserve_segment(loader: &mut Loader) -> Result<(), Error> {
    loader.segment_base = loader.reserve(ThreadBlock::SEGMENT_SIZE, PAGE)?;
    Ok(())
}

/// A linker may merge the variables' first values into the constants, so they are made a section again.
pub(super) fn read_windows(loader: &mut Loader, file: &object::File) -> Option<ThreadBlock> {
    let object::File::Pe64(image) = file else {
        let index = loader.symbols.iter().find(|symbol| symbol.name == "_tls_index").map(|symbol| symbol.address);
        return (loader.format == Format::Windows).then_some(ThreadBlock {
            start: loader.thread_pointer,
            index,
            is_first: true,
        });
    };
    let Some(directory) = image.data_directory(pe::IMAGE_DIRECTORY_ENTRY_TLS) else {
        return Some(ThreadBlock { start: loader.thread_pointer, index: None, is_first: false });
    };
    let table = image.relative_address_base().wrapping_add(directory.virtual_address.get(LE).into());
    let [start, end, index] = [
        offset_of!(pe::ImageTlsDirectory64, start_address_of_raw_data),
        offset_of!(pe::ImageTlsDirectory64, end_address_of_raw_data),
        offset_of!(pe::ImageTlsDirectory64, address_of_index),
    ]
    .map(|field| loader.read_field(table.wrapping_add(field as u64), 8));
    if matches!(loader.kind_at(start), Some(SectionKind::Constant | SectionKind::Data)) {
        loader.carve(start..end, ".tls", SectionKind::ThreadLocal);
        let variables = loader.symbols.iter_mut().filter(|symbol| (start..end).contains(&symbol.address));
        variables.for_each(|symbol| symbol.kind = SymbolKind::ThreadLocal);
    }
    let is_sound = loader.kind_at(start) == Some(SectionKind::ThreadLocal);
    Some(ThreadBlock {
        start,
        index: is_sound.then_some(index),
        is_first: is_sound && file.kind() == ObjectKind::Executable,
    })
}

/// Points each descriptor that has been noted at the resolver.
pub(super) fn bind_descriptors(loader: &mut Loader) -> Result<(), Error> {
    if loader.descriptors.is_empty() {
        return Ok(());
    }
    let resolver = loader.import(RESOLVER.into(), SymbolKind::Function, Binding::Global)?;
    let mut descriptors = Vec::from_iter(loader.descriptors.keys().copied());
    descriptors.sort_unstable();
    loader.relocations.retain(|field| descriptors.binary_search(&field.address).is_err());
    descriptors.into_iter().for_each(|descriptor| loader.point(descriptor, resolver, 0));
    Ok(())
}

/// Notes the descriptors of a Mach-O file. Its symbols name those, and are moved to the variables.
pub(super) fn read_macho(loader: &mut Loader) -> Result<(), Error> {
    let named = |name: &'static str| loader.sections.iter().filter(move |section| section.name == name);
    let stored = |section: &Section| section.address..section.address + section.bytes.len() as u64;
    let is_variable = |address: u64| {
        loader
            .sections
            .iter()
            .any(|section| section.kind == SectionKind::ThreadLocal && section.range().contains(&address))
    };
    let first = loader.sections.iter().find(|section| section.kind == SectionKind::ThreadLocal);
    // An object has the variable's address, and a linked file its offset among them all.
    let base = first.filter(|_| !loader.is_object).map_or(0, |section| section.address);
    let own: FxHashMap<u64, u64> = named("__thread_vars")
        .flat_map(|section| stored(section).step_by(MACHO_DESCRIPTOR.0))
        .map(|descriptor| (descriptor, base.wrapping_add(loader.read_field(descriptor + MACHO_DESCRIPTOR.1, 8))))
        .filter(|&(_, variable)| is_variable(variable))
        .collect();
    let mut slots: Vec<_> = named("__thread_ptrs").flat_map(|section| stored(section).step_by(8)).collect();
    slots.append(&mut loader.descriptor_slots);
    loader.symbols.retain(|symbol| !symbol.name.ends_with("$tlv$init"));
    for symbol in &mut loader.symbols {
        if let Some(&variable) = own.get(&symbol.address) {
            (symbol.address, symbol.kind) = (variable, SymbolKind::ThreadLocal);
        }
    }
    loader.descriptors = own;
    describe_imports(loader, slots)
}

/// Makes up a descriptor for each of these slots that points to an import.
fn describe_imports(loader: &mut Loader, mut slots: Vec<u64>) -> Result<(), Error> {
    slots.retain(|&slot| !loader.descriptors.contains_key(&loader.read_field(slot, 8)));
    slots.sort_unstable();
    slots.dedup();
    let size = 8 * slots.len() as u64;
    let (address, kind, bytes) = (loader.reserve(size, 8)?, SectionKind::Linkage, vec![0; size as usize].into());
    loader.add_section(Section { name: "__thread_vars".into(), address, size, align: 8, kind, bytes })?;
    loader.relocations.retain(|field| slots.binary_search(&field.address).is_err());
    let mut imports = FxHashSet::default();
    for (slot, descriptor) in slots.into_iter().zip((address..).step_by(8)) {
        let variable = loader.read_field(slot, 8);
        imports.insert(variable);
        loader.descriptors.insert(descriptor, variable);
        loader.point(slot, descriptor, 0);
    }
    let variables = loader.symbols.iter_mut().filter(|symbol| imports.contains(&symbol.address));
    variables.for_each(|symbol| symbol.kind = SymbolKind::ThreadLocal);
    Ok(())
}
