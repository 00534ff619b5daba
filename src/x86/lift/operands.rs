//! Reads and writes the operands of the current instruction.

use iced_x86::{Instruction, OpKind, Register};

use super::{Lifter, Term};
use crate::ir::{StmtKind, Width};
use crate::x86::registers::Reg;
use crate::x86::stack::Role;

/// Whether the memory operand, if there is one, is made of general registers.
pub(super) fn has_plain_address(raw: &Instruction) -> bool {
    raw.memory_index() == Register::None || raw.memory_index().is_gpr()
}

fn is_high_byte(register: Register) -> bool {
    matches!(register, Register::AH | Register::CH | Register::DH | Register::BH)
}

fn width_of(bytes: usize) -> Width {
    Width::ALL[1 + bytes.trailing_zeros().min(4) as usize]
}

impl<'a> Lifter<'a> {
    pub(super) fn operand_width(&self, operand: u32) -> Width {
        match self.raw.op_kind(operand) {
            OpKind::Register => width_of(self.raw.op_register(operand).size()),
            OpKind::Immediate8 | OpKind::Immediate8_2nd => Width::W8,
            OpKind::Immediate16 | OpKind::Immediate8to16 => Width::W16,
            OpKind::Immediate32 | OpKind::Immediate8to32 => Width::W32,
            OpKind::Immediate64 | OpKind::Immediate8to64 | OpKind::Immediate32to64 => Width::W64,
            _ => width_of(self.raw.memory_size().size()),
        }
    }

    pub(super) fn read(&mut self, operand: u32) -> Term<'a> {
        self.read_low(operand, self.operand_width(operand))
    }

    /// The low bits of an operand. Memory is loaded whole, in a statement of its own.
    pub(super) fn read_low(&mut self, operand: u32, width: Width) -> Term<'a> {
        if self.raw.op_kind(operand) != OpKind::Memory {
            return self.read_once(operand, width);
        }
        let value = self.read_once(operand, self.operand_width(operand));
        self.keep(value).resize(width)
    }

    /// An operand that is about to be assigned to a variable as it is, and so may be a bare load.
    pub(super) fn read_once(&mut self, operand: u32, width: Width) -> Term<'a> {
        match self.raw.op_kind(operand) {
            OpKind::Register => {
                let register = self.raw.op_register(operand);
                match Reg::of(register) {
                    Some(reg) if is_high_byte(register) => self.get(reg, Width::W16).field(8, Width::W8).resize(width),
                    Some(reg) => self.get(reg, width),
                    None => self.undefined(width),
                }
            }
            OpKind::Memory => self.load(width),
            _ => match self.immediate_address(operand) {
                Some(address) => address.resize(width),
                None => self.constant(self.raw.immediate(operand).into(), width),
            },
        }
    }

    fn slot(&self) -> Option<i32> {
        match self.inst.role {
            Role::Accesses(offset) if self.raw.memory_index() == Register::None => Some(offset),
            _ => None,
        }
    }

    fn load(&mut self, width: Width) -> Term<'a> {
        if let Some(offset) = self.slot() {
            return self.load_slot(offset, width);
        }
        self.fixed_contents(width).unwrap_or_else(|| {
            let address = self.address().id;
            Term::build(self.exprs, |exprs| exprs.load(address, width))
        })
    }

    /// Writes an operand. A vector register is cleared above the value.
    pub(super) fn write(&mut self, operand: u32, value: Term<'a>) {
        if self.raw.op_kind(operand) == OpKind::Register {
            let register = self.raw.op_register(operand);
            match Reg::of(register) {
                Some(reg) if is_high_byte(register) => self.put_high_byte(reg, value),
                Some(reg) => self.put(reg, value),
                None => {}
            }
        } else if let Some(offset) = self.slot() {
            self.store_slot(offset, value);
        } else {
            let address = self.address().id;
            self.push(StmtKind::Store { address, value: value.id });
        }
    }

    fn has_short_address(&self) -> bool {
        let (base, index) = (self.raw.memory_base(), self.raw.memory_index());
        base.is_gpr32() || index.is_gpr32() || base == Register::EIP
    }

    /// The address that lies some bytes past the memory operand. A 32-bit address wraps before its segment is added.
    pub(super) fn address_past(&mut self, bytes: Term<'a>) -> Term<'a> {
        let address = self.address();
        if !self.has_short_address() {
            return address + bytes;
        }
        let own = self.effective_address(Width::W32);
        address - own.resize(Width::W64) + (own + bytes.resize(Width::W32)).resize(Width::W64)
    }

    /// The address of the memory operand.
    pub(super) fn address(&mut self) -> Term<'a> {
        let (raw, is_short) = (self.raw, self.has_short_address());
        match raw.segment_prefix() {
            Register::FS if is_short => self.thread_pointer() + self.effective_address(Width::W32).resize(Width::W64),
            Register::FS => self.thread_address(),
            // What lies there is the system's own, and C has no portable name for it.
            Register::GS => self.unmodelled_value("gs base", Width::W64) + self.effective_address(Width::W64),
            _ => self.effective_address(if is_short { Width::W32 } else { Width::W64 }).resize(Width::W64),
        }
    }

    /// `base + index * scale + displacement`, computed at a width.
    pub(super) fn effective_address(&mut self, width: Width) -> Term<'a> {
        let raw = self.raw;
        let index = Reg::of(raw.memory_index()).map(|index| match raw.memory_index_scale() {
            1 => self.get(index, width),
            scale => self.get(index, width) * u128::from(scale),
        });
        let (base, symbol, displacement) = match self.inst.role {
            Role::Accesses(offset) => (Some(self.frame_address(offset).resize(width)), None, 0),
            _ => {
                let symbol = self.displacement_address().map(|symbol| symbol.resize(width));
                let displacement = if symbol.is_some() { 0 } else { raw.memory_displacement64() as i64 };
                (Reg::of(raw.memory_base()).map(|base| self.get(base, width)), symbol, displacement)
            }
        };
        let sum = [symbol, base, index].into_iter().flatten().reduce(|sum, term| sum + term);
        sum.map_or_else(|| self.constant(displacement as u128, width), |sum| sum.offset(displacement))
    }
}
