//! Reads the few instructions of the start-up code that a C compiler links into every ELF file.

use std::ops::Range;

use iced_x86::{Mnemonic, OpKind, Register};

use super::stubs::Stubs;
use crate::binary::Binary;
use crate::x86::decode::{Decoder, raw_decoder};
use crate::x86::references::{Reference, for_each_reference};

/// No piece of start-up code has more bytes.
const MAX_SIZE: u64 = 128;

/// The call with which `_start` hands over to the C library.
pub(crate) struct StartCall {
    pub callee: u64,
    pub main: u64,
    /// The functions that run the constructors and the destructors, which glibc was passed before 2.34.
    pub helpers: Vec<u64>,
}

impl StartCall {
    /// Reads an entry point that pops `argc`, and then only moves registers up to a call.
    pub fn at(binary: &Binary, stubs: &Stubs, entry: u64) -> Option<StartCall> {
        use Mnemonic::*;
        let (mut values, mut has_count) = ([Register::RDI, Register::RCX, Register::R8].map(|reg| (reg, None)), false);
        let bytes = binary.bytes_at(entry);
        for inst in raw_decoder(&bytes[..bytes.len().min(MAX_SIZE as usize)], entry) {
            let value = match inst.mnemonic() {
                Call if has_count => {
                    let callee = stubs.destination(binary, &Decoder::at(binary, inst.ip()).decode())?;
                    let [main, helpers @ ..] = values.map(|(_, value)| value);
                    return Some(StartCall { callee, main: main?, helpers: helpers.into_iter().flatten().collect() });
                }
                Lea if inst.is_ip_rel_memory_operand() => Some(inst.memory_displacement64()),
                Mov if inst.is_ip_rel_memory_operand() => {
                    Some(binary.fixed_pointer_at(inst.memory_displacement64())?.target)
                }
                Mov => inst.try_immediate(1).ok(),
                Endbr64 | Nop | Xor | And | Pop | Push => None,
                _ => return None,
            };
            has_count |= inst.mnemonic() == Pop && inst.op0_register() == Register::RSI;
            let written = values.iter_mut().filter(|(reg, _)| *reg == inst.op0_register().full_register());
            written.filter(|_| inst.mnemonic() != Push).for_each(|(_, known)| *known = value);
        }
        None
    }
}

/// All that a short and simple function touches.
#[derive(Default)]
pub(crate) struct Footprint {
    /// The addresses that it mentions, in order. A slot of the GOT stands for what it holds.
    pub addresses: Vec<u64>,
    /// The other functions that it calls or jumps to by name.
    pub callees: Vec<u64>,
    /// The variables that it stores to.
    pub stores: Vec<u64>,
}

impl Footprint {
    /// `None` if the code does more than such a function may, such as follow a pointer to data.
    pub fn of(binary: &Binary, stubs: &Stubs, code: Range<u64>) -> Option<Footprint> {
        use Mnemonic::*;
        let size = Some(code.end - code.start).filter(|&size| size <= MAX_SIZE)?;
        let (bytes, mut found) = (binary.bytes_at(code.start).get(..size as usize)?, Footprint::default());
        for inst in raw_decoder(bytes, code.start) {
            let has_memory = (0..inst.op_count()).any(|operand| inst.op_kind(operand) == OpKind::Memory);
            match inst.mnemonic() {
                Endbr64 | Nop | Int3 => {}
                _ if has_memory && !inst.is_ip_rel_memory_operand() => return None,
                Mov if inst.op0_kind() == OpKind::Memory => found.stores.push(inst.memory_displacement64()),
                Call | Jmp | Je | Jne | Jbe | Ja => {
                    let target = Some(inst.near_branch_target()).filter(|to| *to != 0 && !code.contains(to));
                    found.callees.extend(target.map(|target| stubs.target(binary, target).unwrap_or(target)));
                }
                Mov | Lea | Cmp | Test | Ret => {}
                Push | Pop | Add | Sub | Shr | Sar if !has_memory => {}
                _ => return None,
            }
        }
        for_each_reference(bytes, code.start, binary.has_fixed_addresses(), |reference| {
            if let Reference::Operand(address @ 1..) = reference {
                found.addresses.push(binary.fixed_pointer_at(address).map_or(address, |slot| slot.target));
            }
        });
        Some(found)
    }
}
