//! A function's instructions as text, with the names that the IR has for the addresses in them.

use super::body::Body;
use super::code::Flow;
use super::error::LiftError;
use super::image::Image;
use crate::binary::{Relocation, RelocationKind, SectionKind};
use crate::x86::meaning::Field;
use crate::x86::{Instruction, Listing};

/// The instructions of the function at `entry`, each with its address.
pub(crate) fn disassemble(image: &Image, entry: u64) -> Result<Vec<(u64, String)>, LiftError> {
    let insts = Body::recover(image, entry)?.code.insts;
    let mut addresses: Vec<_> =
        insts.iter().filter(|inst| inst.flow != Flow::Impossible).map(|inst| inst.address()).collect();
    addresses.sort_unstable_by_key(|address| address.wrapping_sub(entry));
    addresses.dedup();
    let mut listing = Listing::new();
    let line = |address: u64| {
        let inst = image.decoder(address).decode();
        let name = |field, value| field_name(image, &inst, field, value);
        (address, listing.line(image.binary.bytes_at(address), address, name))
    };
    Ok(addresses.into_iter().map(line).collect())
}

fn field_name(image: &Image, inst: &Instruction, field: Field, value: u64) -> Option<(String, u64)> {
    let binary = &image.binary;
    if inst.target().is_some() {
        let callee = image.past_stub(value);
        return image.is_entry(callee).then(|| (image.name(callee).into_owned(), value));
    }
    let is_meant = |field: &Relocation| field.kind == RelocationKind::Absolute && field.target == value;
    let is_fixed = binary.has_fixed_addresses() && binary.section_at(value).is_some();
    (field == Field::Relative || is_fixed || binary.relocations_in(inst.range()).iter().any(is_meant))
        .then(|| name_near(image, value))?
}

/// The name of what lies at an address, as the IR has it, and where that starts.
fn name_near(image: &Image, address: u64) -> Option<(String, u64)> {
    let binary = &image.binary;
    let callee = image.past_stub(address);
    if image.extent_index(callee).is_some() || image.is_import(callee) {
        return Some((image.name(callee).into_owned(), address));
    }
    if let Some((start, name)) = binary.variable_containing(address) {
        return Some((name.to_string(), start));
    }
    if image.literal_at(address).is_some() {
        return Some((format!("string_{address:x}"), address));
    }
    if let Some(symbol) = binary.symbol_containing(address) {
        return Some((symbol.name.to_string(), symbol.address));
    }
    let kind = binary.section_at(address)?.kind;
    let slot = binary.fixed_pointer_at(address).filter(|_| kind == SectionKind::Linkage);
    let target = slot.and_then(|slot| binary.symbol_at(binary.thread_variable(address).unwrap_or(slot.target)));
    let name = target.map_or_else(|| format!("data_{address:x}"), |symbol| format!("{}@got", symbol.name));
    (kind != SectionKind::Code).then_some((name, address))
}
