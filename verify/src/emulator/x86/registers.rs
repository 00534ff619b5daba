//! Unicorn's registers, by the front end's names for them.

use iced_x86::Register;
use minidec::ir::Width;
use minidec::x86::{Place, Reg};
use unicorn_engine::RegisterX86::{self, *};
use unicorn_engine::Unicorn;

use super::state::State;

/// Its data holds the registers that unicorn lacks: the upper halves of the `ymm` registers, MXCSR and the x87's.
pub(super) type Engine<'a> = Unicorn<'a, State>;

const GENERAL: [RegisterX86; 16] = [RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI, R8, R9, R10, R11, R12, R13, R14, R15];
/// The condition bits of the x87's status word.
const CONDITIONS: u16 = 0x4700;
const KNOWN: &str = "unicorn has this register";

/// Where an argument is at a function's entry, as an assembler writes it.
pub(in crate::emulator) fn place_name(place: Place, width: Width) -> String {
    match place {
        Place::Register(reg) => reg.name(width).into(),
        Place::Stack(above) => format!("[rsp + {}]", above + 8),
    }
}

/// The general or `xmm` register that a decoded one overlaps.
pub(super) fn reg_of(register: Register) -> Option<Reg> {
    let number = register.full_register().number() as u8;
    let is_vector = register.is_vector_register() && number < 16;
    (register.is_gpr().then(|| Reg::general(number))).or(is_vector.then(|| Reg::xmm(number)))
}

pub(super) trait Registers {
    fn word(&self, register: RegisterX86) -> u64;
    fn set_word(&mut self, register: RegisterX86, value: u64);
    fn get(&self, reg: Reg) -> u128;
    fn set(&mut self, reg: Reg, value: u128);
}

fn vector(reg: Reg) -> i32 {
    XMM0 as i32 + (reg.index() - GENERAL.len()) as i32
}

impl Registers for Engine<'_> {
    fn word(&self, register: RegisterX86) -> u64 {
        self.reg_read(register).expect(KNOWN)
    }

    fn set_word(&mut self, register: RegisterX86, value: u64) {
        self.reg_write(register, value).expect(KNOWN);
    }

    fn get(&self, reg: Reg) -> u128 {
        match reg.index() {
            at @ ..16 => self.word(GENERAL[at]).into(),
            16..32 => u128::from_le_bytes(*self.reg_read_long(vector(reg)).expect(KNOWN).first_chunk().expect(KNOWN)),
            at @ 32..48 => self.get_data().ymm[at - 32][1],
            at @ 48..56 => self.get_data().x87.get(at - 48),
            _ => (self.get_data().x87.status & CONDITIONS).into(),
        }
    }

    fn set(&mut self, reg: Reg, value: u128) {
        match reg.index() {
            at @ ..16 => self.set_word(GENERAL[at], value as u64),
            16..32 => self.reg_write_long(vector(reg), &value.to_le_bytes()).expect(KNOWN),
            at @ 32..48 => self.get_data_mut().ymm[at - 32][1] = value,
            at @ 48..56 => self.get_data_mut().x87.set(at - 48, value),
            _ => {
                let status = &mut self.get_data_mut().x87.status;
                *status = *status & !CONDITIONS | value as u16 & CONDITIONS;
            }
        }
    }
}
