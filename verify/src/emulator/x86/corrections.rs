//! The instructions that unicorn gets wrong. A hook runs the wrong cases here, in its place.

use iced_x86::{EncodingKind, Instruction, Mnemonic, OpKind, Register};
use minidec::ir::Width;
use minidec::x86::Reg;
use unicorn_engine::RegisterX86;

use super::registers::{Engine, Registers};
use crate::emulator::memory::Memory;
use crate::emulator::record::Discard;

/// The register of which a decoded one is a part.
fn reg_of(register: Register) -> Option<Reg> {
    let number = register.full_register().number() as u8;
    (register.is_gpr().then(|| Reg::general(number))).or(register.is_xmm().then(|| Reg::xmm(number)))
}

const CARRY: u64 = 1;
const PARITY: u64 = 1 << 2;
const ZERO: u64 = 1 << 6;
const SIGN: u64 = 1 << 7;
const OVERFLOW: u64 = 1 << 11;
const ALL_FLAGS: u64 = CARRY | PARITY | 1 << 4 | ZERO | SIGN | OVERFLOW;

/// For floating-point arithmetic, the width and the number of its lanes.
fn float_lanes(mnemonic: Mnemonic) -> Option<(Width, u32)> {
    use Mnemonic::*;
    Some(match mnemonic {
        Addss | Subss | Mulss | Divss => (Width::W32, 1),
        Addsd | Subsd | Mulsd | Divsd => (Width::W64, 1),
        Addps | Subps | Mulps | Divps | Addsubps | Haddps | Hsubps => (Width::W32, 4),
        Addpd | Subpd | Mulpd | Divpd | Addsubpd | Haddpd | Hsubpd => (Width::W64, 2),
        _ => return None,
    })
}

fn is_horizontal(mnemonic: Mnemonic) -> bool {
    use Mnemonic::*;
    matches!(mnemonic, Phaddw | Phaddd | Phaddsw | Phsubw | Phsubd | Phsubsw | Haddps | Haddpd | Hsubps | Hsubpd)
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
        Bzhi | Blsi | Bextr | Pdep | Pext | Adcx | Adox => true,
        Cmpxchg | Bsf | Bsr => raw.op1_register().is_gpr32() || raw.op0_register().is_gpr32(),
        Vzeroupper => true,
        Loop | Loope | Loopne => bytes[..raw.len() - 2].contains(&0x67),
        mnemonic => {
            raw.encoding() == EncodingKind::Legacy && (float_lanes(mnemonic).is_some() || is_horizontal(mnemonic))
        }
    }
}

struct Operands<'r, 'e, 'a> {
    raw: &'r Instruction,
    engine: &'r mut Engine<'e>,
    memory: &'r mut Memory<'a>,
}

impl Operands<'_, '_, '_> {
    fn width(&self, operand: u32) -> Width {
        let is_register = self.raw.op_kind(operand) == OpKind::Register;
        let bytes = if is_register { self.raw.op_register(operand).size() } else { self.raw.memory_size().size() };
        Width::from_bits(8 * bytes as u32).unwrap_or(Width::W128)
    }

    fn address(&self, operand: u32) -> Result<u64, Discard> {
        let value = |register: Register, _, _| match register {
            Register::FS | Register::GS => Some(self.engine.word(RegisterX86::FS_BASE)),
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

    fn write_with_flags(&mut self, result: u128, carry: bool) -> Result<(), Discard> {
        let flag = |flag: u64, is_set: bool| if is_set { flag } else { 0 };
        let set = flag(CARRY, carry) | flag(ZERO, result == 0) | flag(SIGN, result & self.width(0).sign_bit() != 0);
        self.set_flags(ALL_FLAGS, set);
        self.write_first(result)
    }

    /// The processor gives the first of two NaNs, and unicorn the larger.
    fn two_nans(&mut self, lane: Width, count: u32) -> Result<bool, Discard> {
        use Mnemonic::*;
        let (a, b, mnemonic) = (self.read(0)?, self.read(1)?, self.raw.mnemonic());
        let get = |vector: u128, at: u32| vector >> (at * lane.bits()) & lane.mask();
        let number = |bits: u128| {
            if lane == Width::W32 { f32::from_bits(bits as u32).into() } else { f64::from_bits(bits as u64) }
        };
        let pair = |at: u32| match is_horizontal(mnemonic) {
            true => [0, 1].map(|side| get(if 2 * at < count { a } else { b }, 2 * at % count + side)),
            false => [get(a, at), get(b, at)],
        };
        if !is_horizontal(mnemonic) && !(0..count).any(|at| pair(at).into_iter().all(|bits| number(bits).is_nan())) {
            return Ok(false);
        }
        let quiet = if lane == Width::W32 { 1 << 22 } else { 1 << 51 };
        let result = |at: u32| {
            let [x, y] = pair(at).map(number);
            let exact = match mnemonic {
                Mulss | Mulsd | Mulps | Mulpd => x * y,
                Divss | Divsd | Divps | Divpd => x / y,
                Subss | Subsd | Subps | Subpd | Hsubps | Hsubpd => x - y,
                Addsubps | Addsubpd if at.is_multiple_of(2) => x - y,
                _ => x + y,
            };
            match pair(at).into_iter().find(|&bits| number(bits).is_nan()) {
                Some(nan) => nan | quiet,
                None if exact.is_nan() => lane.mask() & !(quiet - 1),
                None if lane == Width::W32 => (exact as f32).to_bits().into(),
                None => exact.to_bits().into(),
            }
        };
        let place =
            |vector: u128, at: u32| vector & !(lane.mask() << (at * lane.bits())) | result(at) << (at * lane.bits());
        self.write_first((0..count).fold(a, place)).map(|()| true)
    }

    /// Unicorn writes the low half of the result before it has read the source.
    fn horizontal_integers(&mut self) -> Result<(), Discard> {
        use Mnemonic::*;
        let (sources, mnemonic) = ([self.read(0)?, self.read(1)?], self.raw.mnemonic());
        let lane = if matches!(mnemonic, Phaddd | Phsubd) { Width::W32 } else { Width::W16 };
        let result = |bit: u32| {
            let [x, y] = [0, lane.bits()].map(|side| lane.signed(sources[bit as usize / 64] >> (2 * bit % 128 + side)));
            let exact = if matches!(mnemonic, Phaddw | Phaddd | Phaddsw) { x + y } else { x - y };
            lane.wrap(if matches!(mnemonic, Phaddsw | Phsubsw) { exact.clamp(-0x8000, 0x7fff) } else { exact }) << bit
        };
        self.write_first((0..128).step_by(lane.bits() as usize).map(result).sum())
    }

    /// Says whether it ran the instruction.
    fn run(&mut self) -> Result<bool, Discard> {
        use Mnemonic::*;
        let low_bits = |value: u128, count: u128| value & !u128::MAX.unbounded_shl(count as u32 & 0xff);
        match self.raw.mnemonic() {
            Vzeroupper => {}
            // Unicorn counts in `ecx` without clearing the upper half.
            Loop | Loope | Loopne => {
                self.engine.set_word(RegisterX86::RCX, self.engine.word(RegisterX86::RCX) as u32 as u64);
                return Ok(false);
            }
            // Unicorn does this division on the host, where it ends the process.
            Idiv => {
                let halves = [RegisterX86::EDX, RegisterX86::EAX].map(|half| self.engine.word(half) as u32);
                return if halves == [1 << 31, 0] { Err(Discard::Fault) } else { Ok(false) };
            }
            Bzhi => {
                let (value, index) = (self.read(1)?, self.read(2)? & 0xff);
                self.write_with_flags(low_bits(value, index), index >= u128::from(self.width(0).bits()))?;
            }
            Blsi => {
                let value = self.read(1)?;
                self.write_with_flags(value & value.wrapping_neg(), value != 0)?;
            }
            Bextr => {
                let (value, control) = (self.read(1)?, self.read(2)?);
                self.write_with_flags(low_bits(value.unbounded_shr(control as u32 & 0xff), control >> 8), false)?;
            }
            mnemonic @ (Pdep | Pext) => {
                let (value, mask) = (self.read(1)?, self.read(2)?);
                let moves = (0..64).filter(|bit| mask >> bit & 1 != 0).zip(0..);
                let moved = |(spread, packed): (u32, u32)| {
                    if mnemonic == Pdep { (value >> packed & 1) << spread } else { (value >> spread & 1) << packed }
                };
                self.write_first(moves.map(moved).sum())?;
            }
            mnemonic @ (Adcx | Adox) => {
                let flag = if mnemonic == Adcx { CARRY } else { OVERFLOW };
                let sum = self.read(0)? + self.read(1)? + u128::from(self.engine.word(RegisterX86::EFLAGS) & flag != 0);
                self.set_flags(flag, if sum > self.width(0).mask() { flag } else { 0 });
                self.write_first(sum)?;
            }
            Bsf | Bsr if self.read(1)? == 0 => self.set_flags(ZERO, ZERO),
            Bsf | Bsr => return Ok(false),
            Cmpxchg => {
                let (expected, old) = (self.engine.word(RegisterX86::EAX) as u32, self.read(0)? as u32);
                let flags = minidec::ir::BinaryOp::SubFlags.eval(expected.into(), old.into(), Width::W32).unwrap_or(0);
                let spread = [CARRY, PARITY, 1 << 4, ZERO, SIGN, OVERFLOW]
                    .into_iter()
                    .zip(0..)
                    .filter(|(_, bit)| flags >> bit & 1 != 0);
                self.set_flags(ALL_FLAGS, spread.map(|(flag, _)| flag).sum());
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
            mnemonic => match float_lanes(mnemonic) {
                Some((lane, count)) => return self.two_nans(lane, count),
                None => self.horizontal_integers()?,
            },
        }
        Ok(true)
    }
}

/// Runs a suspect instruction and steps over it, if unicorn would get it wrong.
pub(super) fn correct(
    raw: &Instruction,
    bytes: &[u8],
    engine: &mut Engine,
    memory: &mut Memory,
) -> Result<(), Discard> {
    if has_misread_prefix(raw, bytes) {
        return Err(Discard::Emulator);
    }
    if (Operands { raw, engine, memory }).run()? {
        engine.set_word(RegisterX86::RIP, raw.next_ip());
    }
    Ok(())
}
