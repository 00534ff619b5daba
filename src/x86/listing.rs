//! Instructions as text in Intel syntax, with names for the addresses in them.

use std::cell::RefCell;
use std::rc::Rc;

use iced_x86::{Formatter, Instruction, IntelFormatter, OpKind, SymbolResolver, SymbolResult};

use super::decode::raw_decoder;
use super::meaning::Field;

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

pub(crate) struct Listing {
    formatter: IntelFormatter,
    names: Names,
}

impl Listing {
    pub fn new() -> Listing {
        let names = Names::default();
        let mut formatter = IntelFormatter::with_options(Some(Box::new(names.clone())), None);
        let options = formatter.options_mut();
        options.set_hex_prefix("0x");
        options.set_hex_suffix("");
        options.set_uppercase_hex(false);
        options.set_branch_leading_zeros(false);
        options.set_show_branch_size(false);
        options.set_space_after_operand_separator(true);
        Listing { formatter, names }
    }

    /// The first instruction in bytes that lie at an address. `name` is asked about the number in each field.
    pub fn line(&mut self, bytes: &[u8], address: u64, name: impl Fn(Field, u64) -> Option<Name>) -> String {
        let (raw, mut text) = (raw_decoder(bytes, address).decode(), String::new());
        let name = |operand| {
            let (name, value) = match raw.op_kind(operand) {
                OpKind::NearBranch64 => name(Field::Relative, raw.near_branch64()),
                OpKind::Memory if raw.is_ip_rel_memory_operand() => name(Field::Relative, raw.memory_displacement64()),
                OpKind::Memory => name(Field::Displacement, raw.memory_displacement64()),
                OpKind::Immediate32 | OpKind::Immediate32to64 | OpKind::Immediate64 => {
                    name(Field::Immediate, raw.immediate(operand))
                }
                _ => None,
            }?;
            Some((name.escape_debug().to_string(), value))
        };
        *self.names.0.borrow_mut() = (0..raw.op_count()).map(name).collect();
        self.formatter.format(&raw, &mut text);
        text
    }
}
