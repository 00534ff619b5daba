//! Hands the instructions that unicorn lacks or gets wrong to the host's processor.
//!
//! Unicorn keeps the general registers, the flags and the `xmm` registers, and those that a stretch of such instructions
//! uses are copied out and back. The upper halves, MXCSR and the x87 live only in the engine's [`State`].

use iced_x86::{CpuidFeature, EncodingKind, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register};
use minidec::ir::Width;
use minidec::x86::Reg;
use unicorn_engine::RegisterX86::{EFLAGS, FS_BASE, GS_BASE, RIP};

use super::processor::{Failure, MAX_OPERAND, Missing, Operation, has_memory_operand, uses_x87};
use super::queries::is_query;
use super::registers::{Engine, Registers, reg_of};
use super::state::{STATUS_FLAGS, State};
use crate::emulator::memory::{AccessError, Memory};
use crate::emulator::record::Discard;

/// Bounds the work of one step, as unicorn bounds a block.
const MAX_STRETCH: usize = 128;

/// Whether unicorn must not run an instruction.
pub(super) fn is_delegated(raw: &Instruction) -> bool {
    use CpuidFeature::*;
    use Mnemonic::*;
    let is_beyond_unicorn = |feature: &CpuidFeature| {
        matches!(feature, AES | PCLMULQDQ | SHA | GFNI | ADX | SSE4_2 | FXSR | XSAVE | XSAVEC | XSAVEOPT)
    };
    match raw.mnemonic() {
        // It runs these rightly, and compilers mix them with ordinary code.
        Andn | Mulx | Rorx | Sarx | Shlx | Shrx | Blsr | Blsmsk | Pcmpgtq => false,
        Phaddw | Phaddd | Phaddsw | Phsubw | Phsubd | Phsubsw | Pmulhrsw | Mpsadbw | Phminposuw | Maskmovdqu => true,
        Haddps | Haddpd | Hsubps | Hsubpd | Addsubps | Addsubpd | Dpps | Dppd => true,
        Rcpps | Rcpss | Rsqrtps | Rsqrtss | Ldmxcsr | Stmxcsr => true,
        _ => {
            raw.encoding() != EncodingKind::Legacy
                || raw.cpuid_features().iter().any(is_beyond_unicorn)
                || uses_x87(raw)
                || is_query(raw)
        }
    }
}

/// Whether it is SSE arithmetic that unicorn gets right but for MXCSR and the choice between two NaNs. The processor
/// runs it if it can.
pub(super) fn is_float_arithmetic(raw: &Instruction) -> bool {
    use Mnemonic::*;
    match raw.mnemonic() {
        Addss | Addsd | Addps | Addpd | Subss | Subsd | Subps | Subpd | Mulss | Mulsd | Mulps | Mulpd => true,
        Divss | Divsd | Divps | Divpd | Sqrtss | Sqrtsd | Sqrtps | Sqrtpd => true,
        Minss | Minsd | Minps | Minpd | Maxss | Maxsd | Maxps | Maxpd | Roundss | Roundsd | Roundps | Roundpd => true,
        Comiss | Comisd | Ucomiss | Ucomisd | Cmpss | Cmpps | Cmppd => true,
        Cmpsd => !raw.is_string_instruction(),
        Cvtsi2ss | Cvtsi2sd | Cvtss2si | Cvtsd2si | Cvttss2si | Cvttsd2si | Cvtss2sd | Cvtsd2ss => true,
        Cvtdq2ps | Cvtps2dq | Cvttps2dq | Cvtpd2dq | Cvttpd2dq | Cvtps2pd | Cvtpd2ps => true,
        _ => false,
    }
}

/// Instructions in a row that the processor runs, before unicorn goes on.
pub(super) struct Stretch {
    /// Each with what it does to its memory operand.
    steps: Vec<(Operation, OpAccess)>,
    used: Vec<Reg>,
    written: Vec<Reg>,
}

impl Stretch {
    /// Starts with the first of these instructions, each of which comes with its bytes. It takes in any vector
    /// instruction that follows, since going back to unicorn costs more than running that.
    pub fn new<'b>(code: impl Iterator<Item = (Instruction, &'b [u8])>, hidden: &[String]) -> Result<Stretch, Missing> {
        let mut stretch = Stretch { steps: Vec::new(), used: Vec::new(), written: Vec::new() };
        let mut factory = InstructionInfoFactory::new();
        for (raw, bytes) in code.take(MAX_STRETCH) {
            let is_vector = (0..raw.op_count()).any(|operand| raw.op_register(operand).is_xmm());
            let operation = match (is_delegated(&raw) || is_vector || stretch.steps.is_empty())
                .then(|| Operation::new(&raw, bytes, hidden))
            {
                Some(Ok(operation)) => operation,
                Some(Err(missing)) if stretch.steps.is_empty() => return Err(missing),
                _ => break,
            };
            let info = factory.info(&raw);
            for (used, reg) in info.used_registers().iter().filter_map(|used| Some((used, reg_of(used.register())?))) {
                stretch.used.push(reg);
                stretch.written.extend((!matches!(used.access(), OpAccess::Read | OpAccess::CondRead)).then_some(reg));
            }
            let in_memory = raw.op_kinds().position(|kind| matches!(kind, OpKind::Memory | OpKind::MemorySegRDI));
            stretch.steps.push((operation, in_memory.map_or(OpAccess::None, |at| info.op_access(at as u32))));
        }
        for registers in [&mut stretch.used, &mut stretch.written] {
            registers.sort_unstable();
            registers.dedup();
        }
        Ok(stretch)
    }

    pub fn last(&self) -> &Instruction {
        &self.steps.last().expect("a stretch is not empty").0.raw
    }

    pub fn run(&self, engine: &mut Engine, memory: &mut Memory) -> Result<(), Discard> {
        for &reg in &self.used {
            let (value, state) = (engine.get(reg), engine.get_data_mut());
            match reg.index().checked_sub(Reg::GENERAL_COUNT) {
                Some(number) => state.ymm[number][0] = value,
                None => state.general[reg.index()] = value as u64,
            }
        }
        let flags = engine.word(EFLAGS);
        engine.get_data_mut().flags = flags & STATUS_FLAGS;
        for (operation, access) in &self.steps {
            let segment = match operation.raw.memory_segment() {
                Register::FS => engine.word(FS_BASE),
                Register::GS => engine.word(GS_BASE),
                _ => 0,
            };
            Step { operation, state: engine.get_data_mut(), memory, segment }.run(*access)?;
        }
        for &reg in &self.written {
            let state = engine.get_data();
            let vector = reg.index().checked_sub(Reg::GENERAL_COUNT).map(|number| state.ymm[number][0]);
            engine.set(reg, vector.unwrap_or_else(|| state.general[reg.index()].into()));
        }
        engine.set_word(EFLAGS, flags & !STATUS_FLAGS | engine.get_data().flags);
        engine.set_word(RIP, self.last().next_ip());
        Ok(())
    }
}

impl From<Failure> for Discard {
    fn from(failure: Failure) -> Discard {
        match failure {
            Failure::Missing(missing) => Discard::Missing(missing),
            Failure::Fault => Discard::Fault,
        }
    }
}

impl From<AccessError> for Discard {
    fn from(_: AccessError) -> Discard {
        Discard::Fault
    }
}

/// One instruction, with its memory operand in the emulator's memory.
struct Step<'s, 'a> {
    operation: &'s Operation,
    state: &'s mut State,
    memory: &'s mut Memory<'a>,
    /// The base of the operand's segment.
    segment: u64,
}

impl Step<'_, '_> {
    fn lane(&self, register: Register, index: usize, size: usize) -> u64 {
        let half = self.state.ymm[register.number()][index * size / 16];
        (half >> (index * size % 16 * 8)) as u64 & u64::MAX >> (64 - 8 * size)
    }

    /// The address of the operand, or of one element of a gather.
    fn address(&self, element: usize) -> Result<u64, Discard> {
        let raw = &self.operation.raw;
        let operand = raw.op_kinds().position(|kind| matches!(kind, OpKind::Memory | OpKind::MemorySegRDI));
        let value = |register: Register, index, size| match register {
            _ if register.is_segment_register() => Some(self.segment),
            _ if register.is_vector_register() => Some(self.lane(register, index, size)),
            _ => Some(self.state.general[reg_of(register)?.index()]),
        };
        operand.and_then(|operand| raw.virtual_address(operand as u32, element, value)).ok_or(Discard::Emulator)
    }

    fn run(&mut self, access: OpAccess) -> Result<(), Discard> {
        let (raw, mut buffer) = (&self.operation.raw, [0; MAX_OPERAND]);
        let size = raw.memory_size().size();
        if !has_memory_operand(raw) {
            return Ok(self.operation.run(self.state, &mut [])?);
        } else if let Some(has_wide_indices) = raw.vsib() {
            let indices = raw.memory_index().size() / if has_wide_indices { 8 } else { 4 };
            for element in 0..indices.min(raw.op0_register().size() / size) {
                if self.lane(raw.op2_register(), element, size) >> (8 * size - 1) != 0 {
                    self.memory.read(self.address(element)?, &mut buffer[element * size..][..size])?;
                }
            }
            return Ok(self.operation.run(self.state, &mut buffer)?);
        }
        let (address, operand) = (self.address(0)?, &mut buffer[..size]);
        let is_masked = {
            use Mnemonic::*;
            matches!(
                raw.mnemonic(),
                Vmaskmovps | Vmaskmovpd | Vpmaskmovd | Vpmaskmovq | Maskmovdqu | Vmaskmovdqu | Maskmovq
            )
        };
        if matches!(access, OpAccess::Read | OpAccess::CondRead) {
            self.memory.read(address, operand)?;
            self.operation.run(self.state, operand)?;
        } else if is_masked {
            // The bytes that it stores are those that come out the same over zeros and over ones.
            let mut ones = [0xff; 32];
            self.operation.run(self.state, operand)?;
            self.operation.run(self.state, &mut ones)?;
            for (at, &byte) in operand.iter().enumerate().filter(|&(at, &byte)| byte == ones[at]) {
                self.memory.store(address.wrapping_add(at as u64), Width::W8, byte.into())?;
            }
        } else {
            self.operation.run(self.state, operand)?;
            self.memory.write(address, operand)?;
        }
        Ok(())
    }
}

#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use iced_x86::{Decoder, DecoderOptions};
    use minidec::Program;
    use unicorn_engine::{Arch, Mode};

    use super::*;

    /// The last bytes of a page.
    const DATA: u64 = 0x10_0ff8;

    /// Runs code with `rdi` pointing to the doublewords 0 to 31, and gives what those are then.
    fn run(code: &[u8], prepare: impl FnOnce(&mut Engine)) -> Result<Vec<u128>, Discard> {
        let program = Program::raw(code, 0x1000, &Default::default()).unwrap();
        let mut memory = Memory::new(program.units()[0].binary());
        let mut engine = Engine::new_with_data(Arch::X86, Mode::MODE_64, State::new(0)).unwrap();
        (0..32).for_each(|index| memory.store(DATA + 4 * index, Width::W32, index.into()).unwrap());
        engine.set(Reg::general(7), DATA.into());
        prepare(&mut engine);
        let insts = Decoder::new(64, code, DecoderOptions::NONE).into_iter();
        let stretch =
            Stretch::new(insts.map(|raw| (raw, &code[raw.ip() as usize..])), &[]).map_err(Discard::Missing)?;
        stretch.run(&mut engine, &mut memory)?;
        assert_eq!(engine.word(RIP), code.len() as u64);
        Ok((0..32).map(|index| memory.load(DATA + 4 * index, Width::W32).unwrap()).collect())
    }

    #[track_caller]
    fn assert_starts(outcome: Result<Vec<u128>, Discard>, wanted: Result<&[u128], Discard>) {
        match outcome {
            Err(Discard::Missing(missing)) if !is_x86_feature_detected!("avx2") => eprintln!("skipped: {missing}"),
            _ => assert_eq!(outcome.as_ref().map(|words| &words[..8]).map_err(|&why| why), wanted),
        }
    }

    #[test]
    fn a_legacy_instruction_keeps_the_upper_half_and_a_vex_one_clears_it() {
        let (load, store) = ([0xc5, 0xfe, 0x6f, 0x47, 4], [0xc5, 0xfe, 0x7f, 0x07]); // vmovdqu ymm0, [rdi + 4] ...
        let with = |middle: [u8; 4]| run(&[&load[..], &middle, &store].concat(), |_| {});
        assert_starts(with([0x66, 0x0f, 0xfe, 0xc0]), Ok(&[2, 4, 6, 8, 5, 6, 7, 8])); // paddd xmm0, xmm0
        assert_starts(with([0xc5, 0xf9, 0xfe, 0xc0]), Ok(&[2, 4, 6, 8, 0, 0, 0, 0])); // vpaddd xmm0, xmm0, xmm0
    }

    #[test]
    fn a_gather_reads_the_elements_that_its_mask_selects() {
        // vpgatherdd ymm0, [rdi + ymm9*8 + 8], ymm2; vmovdqu [rdi], ymm0
        let code = [0xc4, 0xa2, 0x6d, 0x90, 0x44, 0xcf, 8, 0xc5, 0xfe, 0x7f, 0x07];
        let outcome = run(&code, |engine| {
            engine.set(Reg::xmm(0), 99 << 32);
            engine.set(Reg::xmm(9), 3 << 96 | 0xffff_ffff << 64 | 5);
            engine.set(Reg::xmm(2), !(1 << 63));
            let state = engine.get_data_mut();
            (state.ymm[9][1], state.ymm[2][1]) = (9 << 96 | 1, u128::MAX);
        });
        assert_starts(outcome, Ok(&[12, 99, 0, 8, 4, 2, 2, 20]));
    }

    #[test]
    fn a_masked_store_faults_only_where_it_writes() {
        let with = |address: u64, mask: u128| {
            // vpmaskmovd [rdi], ymm1, ymm0
            run(&[0xc4, 0xe2, 0x75, 0x8e, 0x07], |engine| {
                engine.set(Reg::general(7), address.into());
                engine.set(Reg::xmm(1), mask);
            })
        };
        assert_starts(with(DATA, 1 << 95), Ok(&[0, 1, 0, 3, 4, 5, 6, 7]));
        assert_starts(with(0, 0), Ok(&[0, 1, 2, 3, 4, 5, 6, 7]));
        assert_starts(with(0, 1 << 31), Err(Discard::Fault));
    }
}
