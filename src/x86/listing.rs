//! A function's instructions as text, with names for the addresses in them.

use std::cell::RefCell;
use std::rc::Rc;

use iced_x86::{Formatter, Instruction, IntelFormatter, OpKind, Register, SymbolResolver, SymbolResult};

use super::code::{self, Flow};
use super::{Image, LiftError};
use crate::binary::{Relocation, RelocationKind, SectionKind};

/// A name, and the value that it stands for.
type Name = (String, u64);

/// The name in each operand of the instruction being formatted.
#[derive(Clone, Default)]
struct Names(Rc<RefCell<Vec<Option<Name>>>>);

impl SymbolResolver for Names {
    fn symbol(&mut self, _: &Instruction, _: u32, operand: Option<u32>, _: u64, _: u32) -> Option<SymbolResult<'_>> {
        let (name, value) = self.0.borrow().get(operand? as usize)?.clone()?;
        Some(SymbolResult::with_string(value, name))
    }
}

/// The instructions of the function at `entry`, each with its address, in Intel syntax.
pub(crate) fn disassemble(image: &Image, entry: u64) -> Result<Vec<(u64, String)>, LiftError> {
    let (code, _) = code::recover(image, entry)?;
    let mut addresses: Vec<_> =
        code.insts.iter().filter(|inst| inst.flow != Flow::Impossible).map(|inst| inst.raw.ip()).collect();
    addresses.sort_unstable_by_key(|address| address.wrapping_sub(entry));
    addresses.dedup();
    let names = Names::default();
    let mut formatter = IntelFormatter::with_options(Some(Box::new(names.clone())), None);
    let options = formatter.options_mut();
    options.set_hex_prefix("0x");
    options.set_hex_suffix("");
    options.set_uppercase_hex(false);
    options.set_branch_leading_zeros(false);
    options.set_show_branch_size(false);
    options.set_space_after_operand_separator(true);
    let line = |address: u64| {
        let (raw, mut text) = (image.decoder(address).decode(), String::new());
        let name =
            |operand| operand_name(image, &raw, operand).map(|(name, value)| (name.escape_debug().to_string(), value));
        *names.0.borrow_mut() = (0..raw.op_count()).map(name).collect();
        formatter.format(&raw, &mut text);
        (address, text)
    };
    Ok(addresses.into_iter().map(line).collect())
}

fn operand_name(image: &Image, raw: &Instruction, operand: u32) -> Option<Name> {
    let binary = &image.binary;
    let fields = binary.relocations_in(raw.ip()..raw.next_ip());
    let value = match raw.op_kind(operand) {
        OpKind::NearBranch64 => {
            let callee = image.past_stub(raw.near_branch64());
            return image.is_entry(callee).then(|| (image.name(callee).into_owned(), raw.near_branch64()));
        }
        OpKind::Memory if raw.memory_base() == Register::RIP => return name_near(image, raw.memory_displacement64()),
        OpKind::Memory => raw.memory_displacement64(),
        OpKind::Immediate32 | OpKind::Immediate32to64 | OpKind::Immediate64 => raw.immediate(operand),
        _ => return None,
    };
    let is_meant = |field: &Relocation| field.kind == RelocationKind::Absolute && field.target == value;
    let is_fixed = binary.has_fixed_addresses() && binary.section_at(value).is_some();
    (is_fixed || fields.iter().any(is_meant)).then(|| name_near(image, value))?
}

/// The name of what lies at an address, as the IR has it, and where that starts.
fn name_near(image: &Image, address: u64) -> Option<Name> {
    let binary = &image.binary;
    let callee = image.past_stub(address);
    if image.extent_index(callee).is_some() || image.is_import(callee) {
        return Some((image.name(callee).into_owned(), address));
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
