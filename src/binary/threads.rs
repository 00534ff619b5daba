//! Descriptors of thread-local variables, as Mach-O and ELF's `gnu2` dialect have them.
//!
//! Code finds such a variable by calling the first word of its descriptor. Here that word is always one made-up import.

use rustc_hash::{FxHashMap, FxHashSet};

use super::loader::Loader;
use super::{Binding, Error, Section, SectionKind, SymbolKind};

/// The import that every descriptor calls.
pub(super) const RESOLVER: &str = "__thread_variable";
/// The size of a Mach-O descriptor, and the offset of the word that says where the variable is.
const MACHO_DESCRIPTOR: (usize, u64) = (24, 16);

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
