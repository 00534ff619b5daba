//! Runs one instruction on the host's processor, which is the oracle for what it does.
//!
//! The instruction is copied to a page of its own with a `ret` after it, and a trampoline swaps a [`State`] in and out
//! around a call of that. Four things keep the host safe. Only the listed extensions run, whose instructions do nothing
//! but compute. A memory operand is re-encoded to address a buffer. The stack pointer stays the host's. And no
//! floating-point exception is ever delivered: SSE runs with all of them masked, and the x87 only reports one at the
//! next instruction that waits, which is not run.

use std::fmt;

use iced_x86::{CpuidFeature, Decoder, DecoderOptions, Instruction, Mnemonic, OpKind, Register};

use self::host::Stub;
use super::queries;
use super::state::{STATUS_FLAGS, State};

/// The size of the largest memory operand, that of `fnsave`.
pub(super) const MAX_OPERAND: usize = 108;
/// The exception flags of MXCSR, and how far above them their masks lie.
const EXCEPTIONS: u32 = 0x3f;
const MASK_SHIFT: u32 = 7;

/// An instruction that cannot be run here.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::emulator) struct Missing {
    mnemonic: Mnemonic,
    /// The extension that the processor lacks, if that is why.
    feature: Option<CpuidFeature>,
}

impl fmt::Display for Missing {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = format!("{:?}", self.mnemonic).to_lowercase();
        match self.feature {
            Some(feature) => write!(out, "`{name}` needs {feature:?}, which cannot be run on this processor"),
            None => write!(out, "this form of `{name}` cannot be run on the processor"),
        }
    }
}

/// Why an instruction has no result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::emulator) enum Failure {
    Missing(Missing),
    /// It raises an exception that is not masked, or sets a reserved bit of MXCSR.
    Fault,
}

enum Method {
    Native(Stub),
    LoadMxcsr,
    StoreMxcsr,
    Query,
}

/// An instruction that is ready to run.
pub(super) struct Operation {
    pub raw: Instruction,
    method: Method,
    /// The general register that points to the buffer, if there is a memory operand.
    pointer: Option<usize>,
    uses_x87: bool,
}

/// Runs the instruction that starts these bytes. `operand` holds its memory operand, before and after, whatever the
/// address is. For a gather it holds the elements in order.
pub(in crate::emulator) fn execute(bytes: &[u8], state: &mut State, operand: &mut [u8]) -> Result<(), Failure> {
    Operation::new(&decode(bytes), bytes, &[]).map_err(Failure::Missing)?.run(state, operand)
}

fn decode(bytes: &[u8]) -> Instruction {
    Decoder::new(64, bytes, DecoderOptions::NONE).decode()
}

pub(super) fn has_memory_operand(raw: &Instruction) -> bool {
    raw.op_kinds().any(|kind| matches!(kind, OpKind::Memory | OpKind::MemorySegRDI))
}

fn registers(raw: &Instruction) -> impl Iterator<Item = Register> {
    (0..raw.op_count()).map(|operand| raw.op_register(operand))
}

/// Whether it works on the x87's state, which MMX shares.
pub(super) fn uses_x87(raw: &Instruction) -> bool {
    use CpuidFeature::*;
    raw.cpuid_features().iter().any(|feature| matches!(feature, FPU | FPU287 | FPU387 | MMX))
        || raw.mnemonic() == Mnemonic::Wait
        || registers(raw).any(Register::is_mm)
}

/// The instruction without its segment and address-size prefixes, and with `[pointer]` for a memory operand. A gather
/// keeps its index register, scaled by the size of an element.
fn reencode(raw: &Instruction, bytes: &[u8], pointer: u8) -> Option<Vec<u8>> {
    let is_prefix = |byte: &u8| matches!(byte, 0x26 | 0x2e | 0x36 | 0x3e | 0x40..=0x4f | 0x64..=0x67 | 0xf2 | 0xf3);
    let (prefixes, rest) = bytes.split_at(bytes.iter().position(|byte| !is_prefix(byte))?);
    let is_addressed = raw.op_kinds().any(|kind| kind == OpKind::Memory);
    // The bit of REX, and the inverted one of VEX, that extends the base register.
    let (rex_b, vex_b) = if is_addressed { (1, 0x20) } else { (0, 0) };
    let mut code = Vec::from_iter(prefixes.contains(&0x66).then_some(0x66));
    code.extend(prefixes.iter().rfind(|&&byte| byte >= 0xf2));
    code.extend(prefixes.last().filter(|&&byte| byte & 0xf0 == 0x40).map(|rex| rex & !rex_b));
    let start = code.len();
    let opcode_length = match rest {
        [0xc4, ..] => 4,
        [0xc5, ..] | [0x0f, 0x38 | 0x3a, ..] => 3,
        [0x0f, ..] => 2,
        _ => 1,
    };
    let (opcode, operands) = rest.split_at_checked(opcode_length)?;
    code.extend(opcode);
    if opcode[0] == 0xc4 {
        code[start + 1] |= vex_b;
    }
    if !is_addressed {
        code.extend(operands);
        return Some(code);
    }
    let (&modrm, after) = operands.split_first()?;
    let sib = after.first().copied().filter(|_| modrm & 7 == 4);
    let displacement = match modrm >> 6 {
        0 if sib.unwrap_or(modrm) & 7 != 5 => 0,
        1 => 1,
        _ => 4,
    };
    if raw.is_vsib() {
        let scale = raw.memory_size().size().ilog2() as u8;
        code.extend([modrm & 0x38 | 4, scale << 6 | sib? & 0x38 | pointer]);
    } else {
        code.push(modrm & 0x38 | pointer);
    }
    code.extend(after.get(usize::from(sib.is_some()) + displacement..)?);
    Some(code)
}

impl Operation {
    /// `raw` starts `bytes`. The extensions named in `hidden` count as missing.
    pub fn new(raw: &Instruction, bytes: &[u8], hidden: &[String]) -> Result<Operation, Missing> {
        let missing = |feature| Missing { mnemonic: raw.mnemonic(), feature };
        let pointer = if registers(raw).any(|register| register.full_register() == Register::RDI) { 6 } else { 7 };
        let method = match raw.mnemonic() {
            Mnemonic::Ldmxcsr | Mnemonic::Vldmxcsr => Method::LoadMxcsr,
            Mnemonic::Stmxcsr | Mnemonic::Vstmxcsr => Method::StoreMxcsr,
            _ if queries::is_query(raw) => Method::Query,
            _ => {
                let features = match raw.mnemonic() {
                    Mnemonic::Wait => &[CpuidFeature::FPU],
                    _ => raw.cpuid_features(),
                };
                let is_hidden = |feature| hidden.iter().any(|name| name.eq_ignore_ascii_case(&format!("{feature:?}")));
                if let Some(&feature) = features.iter().find(|&&feature| !host::has(feature) || is_hidden(feature)) {
                    return Err(missing(Some(feature)));
                }
                let code = bytes.get(..raw.len()).and_then(|bytes| reencode(raw, bytes, pointer));
                let code = code.filter(|code| is_safe(raw, code, pointer));
                Method::Native(code.and_then(Stub::of).ok_or(missing(None))?)
            }
        };
        let pointer = has_memory_operand(raw).then_some(pointer.into());
        Ok(Operation { raw: *raw, method, pointer, uses_x87: uses_x87(raw) })
    }

    /// As [`execute`].
    pub fn run(&self, state: &mut State, operand: &mut [u8]) -> Result<(), Failure> {
        match &self.method {
            Method::Native(stub) => return self.run_natively(stub, state, operand),
            Method::LoadMxcsr => {
                let value = operand.first_chunk().map(|&bytes| u32::from_le_bytes(bytes));
                state.mxcsr = value.filter(|&value| value <= 0xffff).ok_or(Failure::Fault)?;
            }
            Method::StoreMxcsr => *operand.first_chunk_mut().ok_or(Failure::Fault)? = state.mxcsr.to_le_bytes(),
            Method::Query => queries::answer(&self.raw, state),
        }
        Ok(())
    }

    fn run_natively(&self, stub: &Stub, state: &mut State, operand: &mut [u8]) -> Result<(), Failure> {
        #[repr(align(64))]
        struct Buffer([u8; MAX_OPERAND]);

        if self.uses_x87 && !state.x87.settle() {
            return Err(Failure::Fault);
        }
        let (mut buffer, size) = (Buffer([0; MAX_OPERAND]), operand.len().min(MAX_OPERAND));
        buffer.0[..size].copy_from_slice(&operand[..size]);
        let address = buffer.0.as_mut_ptr().expose_provenance() as u64;
        let pointer = self.pointer.map(|at| (at, std::mem::replace(&mut state.general[at], address)));
        let index = self.raw.vsib().map(|is_wide| {
            let at = self.raw.memory_index().number();
            let steps = if is_wide { [1 << 64, 3 << 64 | 2] } else { [0x3_0000_0002_0000_0001 << 32, SECOND_INDICES] };
            (at, std::mem::replace(&mut state.ymm[at], steps))
        });
        let mxcsr = state.mxcsr;
        state.mxcsr = mxcsr & 0xffff & !EXCEPTIONS | EXCEPTIONS << MASK_SHIFT;
        state.flags &= STATUS_FLAGS;
        // SAFETY: `is_safe` has passed the stub, its pointer and its indices stay in the buffer, MXCSR is valid and masks
        // every exception, none is pending in the x87, and only the status flags are set.
        unsafe { stub.call(state, self.uses_x87) };
        let raised = state.mxcsr & EXCEPTIONS;
        state.mxcsr = mxcsr | raised;
        state.flags &= STATUS_FLAGS;
        if let Some((at, value)) = pointer {
            state.general[at] = value;
        }
        if let Some((at, value)) = index {
            state.ymm[at] = value;
        }
        operand[..size].copy_from_slice(&buffer.0[..size]);
        let traps = raised & !(mxcsr >> MASK_SHIFT) != 0 || (self.uses_x87 && !state.x87.settle());
        if traps { Err(Failure::Fault) } else { Ok(()) }
    }
}

/// The doublewords 4 to 7.
const SECOND_INDICES: u128 = 0x7_0000_0006_0000_0005_0000_0004;

/// Whether the code is the same instruction, leaves the stack pointer alone, and reaches no memory but the buffer.
fn is_safe(raw: &Instruction, code: &[u8], pointer: u8) -> bool {
    let copy = decode(code);
    let index = if raw.is_vsib() { raw.memory_index() } else { Register::None };
    let reaches_buffer = |kind| match kind {
        OpKind::Memory => {
            (copy.memory_base(), copy.memory_index(), copy.memory_displacement64())
                == (Register::RAX + u32::from(pointer), index, 0)
        }
        OpKind::MemorySegRDI => pointer == 7,
        kind => matches!(kind, OpKind::Register | OpKind::Immediate8),
    };
    let is_reserved = |register: Register| {
        register.full_register() == Register::RSP
            || (has_memory_operand(raw) && register.full_register() == Register::RAX + u32::from(pointer))
    };
    (copy.code(), copy.len()) == (raw.code(), code.len())
        && registers(&copy).eq(registers(raw))
        && !registers(raw).any(is_reserved)
        && copy.op_kinds().all(reaches_buffer)
        && copy.memory_size().size() <= MAX_OPERAND
}

#[cfg(target_arch = "x86_64")]
mod host {
    use std::cell::RefCell;
    use std::mem::offset_of;
    use std::rc::Rc;

    use iced_x86::CpuidFeature::{self, *};
    use memmap2::{Mmap, MmapMut};
    use rustc_hash::FxHashMap;

    use super::State;

    /// How many stubs a thread keeps. Each takes a page.
    const MAX_STUBS: usize = 4096;
    const RET: u8 = 0xc3;

    /// Whether the processor has an extension, and that is one whose instructions only compute.
    pub fn has(feature: CpuidFeature) -> bool {
        macro_rules! detect {
            ($($feature:ident $name:tt)*) => {
                match feature {
                    FPU | FPU287 | FPU387 | CMOV | MMX | SSE | SSE2 => true,
                    $($feature => is_x86_feature_detected!($name),)*
                    _ => false,
                }
            };
        }
        detect!(
            SSE3 "sse3" SSSE3 "ssse3" SSE4_1 "sse4.1" SSE4_2 "sse4.2" AES "aes" PCLMULQDQ "pclmulqdq" SHA "sha"
            GFNI "gfni" AVX "avx" AVX2 "avx2" FMA "fma" F16C "f16c" VAES "vaes" VPCLMULQDQ "vpclmulqdq"
            AVX_VNNI "avxvnni" BMI1 "bmi1" BMI2 "bmi2" ADX "adx"
        )
    }

    /// An instruction and a `ret`, in executable memory.
    #[derive(Clone)]
    pub struct Stub(Rc<Mmap>);

    impl Stub {
        pub fn of(code: Vec<u8>) -> Option<Stub> {
            thread_local!(static STUBS: RefCell<FxHashMap<Vec<u8>, Stub>> = RefCell::default());
            STUBS.with_borrow_mut(|stubs| {
                if let Some(stub) = stubs.get(&code) {
                    return Some(stub.clone());
                } else if stubs.len() == MAX_STUBS {
                    stubs.clear();
                }
                let mut page = MmapMut::map_anon(code.len() + 1).ok()?;
                page.fill(RET);
                page[..code.len()].copy_from_slice(&code);
                Some(stubs.entry(code).or_insert(Stub(Rc::new(page.make_exec().ok()?))).clone())
            })
        }

        /// # Safety
        ///
        /// On this state the instruction must not fault, change the stack pointer or touch memory that is in use.
        pub unsafe fn call(&self, state: &mut State, uses_x87: bool) {
            // SAFETY: the caller vouches for the instruction, and the trampoline keeps the convention.
            unsafe { trampoline(state, self.0.as_ptr(), has(AVX), uses_x87) }
        }
    }

    #[unsafe(naked)]
    unsafe extern "sysv64" fn trampoline(state: *mut State, stub: *const u8, has_avx: bool, uses_x87: bool) {
        std::arch::naked_asm!(
            ".irp saved, rbx, rbp, r12, r13, r14, r15, rdi, rsi, rdx, rcx, rax",
            "push \\saved",
            ".endr",
            // From the top: the host's control words, `uses_x87`, `has_avx`, `stub` and `state`.
            "stmxcsr [rsp]",
            "ldmxcsr [rdi + {mxcsr}]",
            "test cl, cl",
            "jz 2f",
            "fnstcw [rsp + 4]",
            "frstor [rdi + {x87}]",
            "2: test dl, dl",
            "jz 3f",
            ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15",
            "vmovups ymm\\n, [rdi + {ymm} + 32 * \\n]",
            ".endr",
            "jmp 4f",
            "3:",
            ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15",
            "movups xmm\\n, [rdi + {ymm} + 32 * \\n]",
            ".endr",
            "4: push qword ptr [rdi + {flags}]",
            "popfq",
            "mov rax, [rdi]; mov rcx, [rdi + 8]; mov rdx, [rdi + 16]",
            "mov rbx, [rdi + 24]; mov rbp, [rdi + 40]; mov rsi, [rdi + 48]",
            ".irp n, 8, 9, 10, 11, 12, 13, 14, 15",
            "mov r\\n, [rdi + 8 * \\n]",
            ".endr",
            "mov rdi, [rdi + 56]",
            "call qword ptr [rsp + 24]",
            "push rdi",
            "mov rdi, [rsp + 40]",
            "pop qword ptr [rdi + 56]",
            "pushfq",
            "pop qword ptr [rdi + {flags}]",
            "mov [rdi], rax; mov [rdi + 8], rcx; mov [rdi + 16], rdx",
            "mov [rdi + 24], rbx; mov [rdi + 40], rbp; mov [rdi + 48], rsi",
            ".irp n, 8, 9, 10, 11, 12, 13, 14, 15",
            "mov [rdi + 8 * \\n], r\\n",
            ".endr",
            "cmp byte ptr [rsp + 16], 0",
            "je 5f",
            ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15",
            "vmovups [rdi + {ymm} + 32 * \\n], ymm\\n",
            ".endr",
            "vzeroupper",
            "jmp 6f",
            "5:",
            ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15",
            "movups [rdi + {ymm} + 32 * \\n], xmm\\n",
            ".endr",
            "6: cmp byte ptr [rsp + 8], 0",
            "je 7f",
            // This does not wait, and leaves the x87 empty with nothing pending.
            "fnsave [rdi + {x87}]",
            "fldcw [rsp + 4]",
            "7: stmxcsr [rdi + {mxcsr}]",
            "ldmxcsr [rsp]",
            "add rsp, 40",
            ".irp saved, r15, r14, r13, r12, rbp, rbx",
            "pop \\saved",
            ".endr",
            "ret",
            flags = const offset_of!(State, flags),
            ymm = const offset_of!(State, ymm),
            mxcsr = const offset_of!(State, mxcsr),
            x87 = const offset_of!(State, x87),
        )
    }
}

#[cfg(not(target_arch = "x86_64"))]
mod host {
    pub fn has(_: iced_x86::CpuidFeature) -> bool {
        false
    }

    pub enum Stub {}

    impl Stub {
        pub fn of(_: Vec<u8>) -> Option<Stub> {
            None
        }

        pub unsafe fn call(&self, _: &mut super::State, _: bool) {
            match *self {}
        }
    }
}

#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use super::*;
    use crate::emulator::random::Random;

    const ONE: u128 = 0x3fff_8000_0000_0000_0000;

    #[test]
    fn the_x87_keeps_its_stack_and_its_rounding_mode() {
        let mut state = State::new(0);
        execute(&[0xdd, 0x44, 0x24, 8], &mut state, &mut 2.75f64.to_le_bytes()).unwrap(); // fld qword [rsp + 8]
        let mut rounded = [0; 4];
        for (control, wanted) in [(0x37fu16, 3), (0xf7f, 2)] {
            execute(&[0x64, 0x41, 0xd9, 0x28], &mut state, &mut control.to_le_bytes()).unwrap(); // fldcw fs:[r8]
            execute(&[0xdb, 0x15, 1, 2, 3, 4], &mut state, &mut rounded).unwrap(); // fist dword [rip + ...]
            assert_eq!(u32::from_le_bytes(rounded), wanted);
        }
        state.x87.push(ONE);
        execute(&[0xde, 0xc1], &mut state, &mut []).unwrap(); // faddp
        assert_eq!(state.x87.get(0), 0x4000_f000_0000_0000_0000);
    }

    #[test]
    fn an_unmasked_exception_is_a_fault_of_the_run() {
        let divide = [0xf2, 0x0f, 0x5e, 0xc1]; // divsd xmm0, xmm1
        let mut state = State::new(0);
        execute(&divide, &mut state, &mut []).unwrap();
        assert_eq!((state.ymm[0][0], state.mxcsr), (0xfff8 << 48, 0x1f81));
        assert_eq!(execute(&divide, &mut State { mxcsr: 0, ..State::new(0) }, &mut []), Err(Failure::Fault));
        assert_eq!(execute(&[0x0f, 0xae, 0x10], &mut state, &mut [0, 0, 1, 0]), Err(Failure::Fault)); // ldmxcsr
        state.x87.control = 0;
        assert_eq!(execute(&[0xde, 0xc1], &mut state, &mut []), Err(Failure::Fault)); // faddp, of nothing
        assert_eq!(execute(&[0x9b], &mut state, &mut []), Err(Failure::Fault)); // wait
    }

    #[test]
    fn what_could_harm_the_host_is_refused() {
        // syscall; push rax; crc32 rsp, rax; fxrstor [rax]; div ecx
        for code in [&[0x0f, 0x05][..], &[0x50], &[0xf2, 0x48, 0x0f, 0x38, 0xf1, 0xe0], &[0x0f, 0xae, 8], &[0xf7, 0xf1]]
        {
            assert!(matches!(execute(code, &mut State::new(0), &mut []), Err(Failure::Missing(_))), "{code:x?}");
        }
    }

    #[test]
    fn random_encodings_on_random_states_leave_the_host_as_it_was() {
        let (mut random, mut completed) = (Random(1), 0);
        let starts: [&[u8]; 7] = [&[0xc4], &[0xc5], &[0x0f], &[0x0f, 0x38], &[0x0f, 0x3a], &[0xd8], &[]];
        for _ in 0..100_000 {
            let prefixes = [0x66, 0x66, 0xf2, 0xf3, 0x67, 0x64, 0x2e, 0x41, 0x4f, 0xf0];
            let mut code: Vec<_> = (0..random.below(3)).map(|_| random.pick(&prefixes)).collect();
            let start = code.len();
            code.extend(random.pick(&starts).iter().chain(&random.wide().to_le_bytes()));
            match code[start] {
                0xc4 => code[start + 1] &= 0xe3,
                0xd8 => code[start] += random.below(8) as u8,
                _ => {}
            }
            let mut state = State::new(0);
            (state.general, state.flags) = (std::array::from_fn(|_| random.next()), random.next());
            (state.ymm, state.mxcsr) = (std::array::from_fn(|_| [random.wide(), random.wide()]), random.next() as u32);
            state.x87.control = random.next() as u16;
            (0..random.below(9)).for_each(|_| state.x87.push(random.wide()));
            let mut operand: [u8; MAX_OPERAND] = std::array::from_fn(|_| random.next() as u8);
            completed += usize::from(execute(&code, &mut state, &mut operand).is_ok());
        }
        assert!(completed > 5000, "only {completed} ran");
        assert_eq!(std::hint::black_box(1.0f64) / 10.0, 0.1);
    }
}
