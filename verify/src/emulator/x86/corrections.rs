//! The ordinary instructions that unicorn gets wrong. A hook runs the wrong cases here, in its place, on any host.

use iced_x86::{Code, Instruction, Mnemonic, OpKind, Register};
use minidec::ir::Width;
use unicorn_engine::RegisterX86;

use super::registers::{Engine, Registers, reg_of};
use super::state::{DEFAULT_MXCSR, STATUS_FLAGS};
use crate::emulator::memory::Memory;
use crate::emulator::record::Discard;

const CARRY: u64 = 1;
const PARITY: u64 = 1 << 2;
const ZERO: u64 = 1 << 6;
const SIGN: u64 = 1 << 7;
const OVERFLOW: u64 = 1 << 11;

/// For floating-point arithmetic, the width and the number of its lanes.
fn float_lanes(mnemonic: Mnemonic) -> Option<(Width, u32)> {
    use Mnemonic::*;
    Some(match mnemonic {
        Addss | Subss | Mulss | Divss => (Width::W32, 1),
        Addsd | Subsd | Mulsd | Divsd => (Width::W64, 1),
        Addps | Subps | Mulps | Divps => (Width::W32, 4),
        Addpd | Subpd | Mulpd | Divpd => (Width::W64, 2),
        _ => return None,
    })
}

/// Whether unicorn heeds a prefix that the processor ignores: a segment after `fs` or `gs`, the first of two kinds of
/// `rep`, or a REX that turns the `ah` of `sahf` and `lahf` into `spl`.
fn has_misread_prefix(raw: &Instruction, bytes: &[u8]) -> bool {
    let is_prefix =
        |byte: &&u8| matches!(**byte, 0x26 | 0x2e | 0x36 | 0x3e | 0x40..=0x4f | 0x64..=0x67 | 0xf0 | 0xf2 | 0xf3);
    let mut prefixes = bytes.iter().take(raw.len()).take_while(is_prefix);
    match (raw.mnemonic(), raw.segment_prefix()) {
        _ if prefixes.clone().any(|&byte| byte == 0xf2) && prefixes.clone().any(|&byte| byte == 0xf3) => true,
        (Mnemonic::Sahf | Mnemonic::Lahf, _) => prefixes.any(|byte| matches!(byte, 0x40..=0x4f)),
        (_, Register::FS | Register::GS) => {
            prefixes.filter(|&&byte| matches!(byte, ..0x40 | 0x64 | 0x65)).last().is_some_and(|&byte| byte < 0x40)
        }
        _ => false,
    }
}

/// Whether unicorn is wrong on this instruction, which starts these bytes, for some operands.
pub(super) fn is_suspect(raw: &Instruction, bytes: &[u8]) -> bool {
    use Mnemonic::*;
    match raw.mnemonic() {
        _ if has_misread_prefix(raw, bytes) => true,
        Idiv => raw.code() == iced_x86::Code::Idiv_rm32,
        Neg => raw.has_lock_prefix(),
        Cmpxchg8b | Cmpxchg16b => true,
        Cmpxchg | Bsf | Bsr => raw.op1_register().is_gpr32() || raw.op0_register().is_gpr32(),
        Loope | Loopne => true,
        Loop => bytes[..raw.len() - 2].contains(&0x67),
        _ => false,
    }
}

struct Operands<'r, 'e, 'a> {
    raw: &'r Instruction,
    engine: &'r mut Engine<'e>,
    memory: &'r mut Memory<'a>,
    /// Where control goes.
    next: u64,
}

impl Operands<'_, '_, '_> {
    fn width(&self, operand: u32) -> Width {
        let is_register = self.raw.op_kind(operand) == OpKind::Register;
        let bytes = if is_register { self.raw.op_register(operand).size() } else { self.raw.memory_size().size() };
        Width::from_bits(8 * bytes as u32).unwrap_or(Width::W128)
    }

    fn address(&self, operand: u32) -> Result<u64, Discard> {
        let value = |register: Register, _, _| match register {
            Register::FS => Some(self.engine.word(RegisterX86::FS_BASE)),
            Register::GS => Some(self.engine.word(RegisterX86::GS_BASE)),
            _ => Some(reg_of(register).map_or(0, |reg| self.engine.get(reg) as u64)),
        };
        self.raw.virtual_address(operand, 0, value).ok_or(Discard::Emulator)
    }

    fn read(&mut self, operand: u32) -> Result<u128, Discard> {
        match reg_of(self.raw.op_register(operand)) {
            Some(reg) => Ok(self.engine.get(reg) & self.width(operand).mask()),
            None => self.memory.load(self.address(operand)?, self.width(operand)).map_err(|_| Discard::Fault),
        }
    }

    fn write_first(&mut self, value: u128) -> Result<(), Discard> {
        match reg_of(self.raw.op0_register()) {
            Some(reg) => self.engine.set(reg, value & self.width(0).mask()),
            None => self.memory.store(self.address(0)?, self.width(0), value).map_err(|_| Discard::Fault)?,
        }
        Ok(())
    }

    fn set_flags(&mut self, written: u64, set: u64) {
        self.engine.set_word(RegisterX86::EFLAGS, self.engine.word(RegisterX86::EFLAGS) & !written | set);
    }

    fn set_flags_of_difference(&mut self, a: u128, b: u128) {
        let flags = minidec::ir::BinaryOp::SubFlags.eval(a, b, self.width(0)).unwrap_or(0);
        let spread = [CARRY, PARITY, 1 << 4, ZERO, SIGN, OVERFLOW].into_iter().zip(0..);
        self.set_flags(STATUS_FLAGS, spread.filter(|(_, bit)| flags >> bit & 1 != 0).map(|(flag, _)| flag).sum());
    }

    /// Whether some lane has a NaN in both operands. The processor gives the first, and unicorn the larger.
    fn has_two_nans(&mut self) -> Result<bool, Discard> {
        let Some((lane, count)) = float_lanes(self.raw.mnemonic()) else { return Ok(false) };
        let is_nan = |bits: u128| {
            if lane == Width::W32 { f32::from_bits(bits as u32).is_nan() } else { f64::from_bits(bits as u64).is_nan() }
        };
        let (a, b) = (self.read(0)?, self.read(1)?);
        Ok((0..count).map(|at| at * lane.bits()).any(|low| is_nan(a >> low) && is_nan(b >> low)))
    }

    /// Says whether it ran the instruction.
    fn run(&mut self) -> Result<bool, Discard> {
        use Mnemonic::*;
        match self.raw.mnemonic() {
            // Unicorn counts in `ecx` without clearing the upper half, and loses the flags when it tests one.
            mnemonic @ (Loop | Loope | Loopne) => {
                let is_short = matches!(
                    self.raw.code(),
                    Code::Loop_rel8_64_ECX | Code::Loope_rel8_64_ECX | Code::Loopne_rel8_64_ECX
                );
                let count = self.engine.word(RegisterX86::RCX).wrapping_sub(1)
                    & if is_short { u32::MAX.into() } else { u64::MAX };
                let is_zero = self.engine.word(RegisterX86::EFLAGS) & ZERO != 0;
                self.engine.set_word(RegisterX86::RCX, count);
                if count != 0 && (mnemonic == Loop || is_zero == (mnemonic == Loope)) {
                    self.next = self.raw.near_branch_target();
                }
            }
            // Unicorn does this division on the host, where it ends the process.
            Idiv => {
                let halves = [RegisterX86::EDX, RegisterX86::EAX].map(|half| self.engine.word(half) as u32);
                return if halves == [1 << 31, 0] { Err(Discard::Fault) } else { Ok(false) };
            }
            Bsf | Bsr if self.read(1)? == 0 => self.set_flags(ZERO, ZERO),
            Bsf | Bsr => return Ok(false),
            // Unicorn loses the flags that these keep.
            Cmpxchg8b | Cmpxchg16b => {
                use RegisterX86::{RAX, RBX, RCX, RDX};
                let (old, bits) = (self.read(0)?, self.width(0).bits() / 2);
                let half = |value: u128| value as u64 & u64::MAX >> (64 - bits);
                let pair = |registers: [RegisterX86; 2]| {
                    registers
                        .map(|register| half(self.engine.word(register).into()))
                        .iter()
                        .fold(0, |high, &low| high << bits | u128::from(low))
                };
                let (is_equal, new) = (pair([RDX, RAX]) == old, pair([RCX, RBX]));
                self.write_first(if is_equal { new } else { old })?;
                self.set_flags(ZERO, if is_equal { ZERO } else { 0 });
                if !is_equal {
                    self.engine.set_word(RAX, half(old));
                    self.engine.set_word(RDX, half(old >> bits));
                }
            }
            Neg => {
                let old = self.read(0)?;
                self.set_flags_of_difference(0, old);
                self.write_first(old.wrapping_neg())?;
            }
            Cmpxchg => {
                let (expected, old) = (self.engine.word(RegisterX86::EAX) as u32, self.read(0)? as u32);
                self.set_flags_of_difference(expected.into(), old.into());
                match self.read(1)? {
                    new if expected == old => self.write_first(new)?,
                    _ => {
                        // Memory is written either way, and so has to be writable.
                        if self.raw.op0_kind() == OpKind::Memory {
                            self.write_first(old.into())?;
                        }
                        self.engine.set_word(RegisterX86::RAX, old.into());
                    }
                }
            }
            // Floating-point arithmetic comes here only if the processor cannot run it.
            _ if self.has_two_nans()? || self.engine.get_data().mxcsr != DEFAULT_MXCSR => {
                return Err(Discard::Emulator);
            }
            _ => return Ok(false),
        }
        Ok(true)
    }
}

/// Runs a suspect instruction and steps over it, if unicorn would get it wrong. Says whether it did.
pub(super) fn correct(
    raw: &Instruction,
    bytes: &[u8],
    engine: &mut Engine,
    memory: &mut Memory,
) -> Result<bool, Discard> {
    if has_misread_prefix(raw, bytes) {
        return Err(Discard::Emulator);
    }
    let mut operands = Operands { raw, engine, memory, next: raw.next_ip() };
    let has_run = operands.run()?;
    if has_run {
        operands.engine.set_word(RegisterX86::RIP, operands.next);
    }
    Ok(has_run)
}
