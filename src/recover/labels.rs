//! Finds the function or the data that a label in the user's declarations means.

use crate::binary::{Binary, Format, SymbolKind, parse_address};
use crate::x86::Stubs;

/// The address in a name of the form that is made up for a function without one.
pub(crate) fn made_up_address(name: &str) -> Option<u64> {
    name.strip_prefix("sub_").and_then(|digits| u64::from_str_radix(digits, 16).ok())
}

/// The address that a variable's label is, or that it holds as the name that is made up for data without one.
pub(crate) fn data_address(label: &str) -> Option<u64> {
    let digits = ["data_", "const_", "string_"].into_iter().find_map(|stem| label.strip_prefix(stem));
    parse_address(label).or_else(|| u64::from_str_radix(digits?, 16).ok())
}

/// The function or import that a label means, or else why there is none.
pub(super) fn resolve(binary: &Binary, stubs: &Stubs, label: &str) -> Result<u64, String> {
    let mut callable = binary.symbols().iter().filter(|symbol| symbol.kind == SymbolKind::Function || symbol.imported);
    let unprefixed = label.strip_prefix('_').filter(|_| binary.format() == Format::MachO);
    let symbol = callable.clone().find(|symbol| symbol.name == label);
    if let Some(symbol) = symbol.or_else(|| callable.find(|symbol| Some(&*symbol.name) == unprefixed)) {
        return Ok(symbol.address);
    }
    let address = parse_address(label).or_else(|| made_up_address(label)).ok_or("names no function")?;
    if let Some(callee) = stubs.target(binary, address) {
        return Ok(callee);
    }
    if binary.bytes_at(address).is_empty()
        || !binary.section_at(address).is_some_and(|section| section.holds_functions())
    {
        return Err("is not an address in the code".into());
    }
    // Where no table gives a size, a label is how to say that a function starts.
    let extents = binary.extents();
    match extents[..extents.partition_point(|extent| extent.start <= address)].last() {
        Some(extent) if extent.start < address && address - extent.start < extent.size => {
            Err(format!("lies inside the function at {:#x}", extent.start))
        }
        Some(extent) if extent.start == address && extent.is_fragment => Err("is the cold part of a function".into()),
        _ => Ok(address),
    }
}
