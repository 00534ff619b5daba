//! Runs a wrapper on the processor itself, beside a model of it.

use std::arch::x86_64::__m128i;

use fastrand::Rng;
use iced_x86::{CpuidFeature, Instruction};
use minidec::ir::{CallEvent, CallTarget, Environment, Intrinsic, Stop, UnaryOp, Width};
use minidec::x86::Reg;
use minidec_verify::emulator::Operations;

use crate::forms::uses_x87;
use crate::wrappers::{BUFFER, OPERAND, UPPER_HALVES, X87_STACK};

#[allow(improper_ctypes_definitions)]
type Wrapper = unsafe extern "sysv64" fn(*mut u8, u64, u64, u64, u64, u64, __m128i, __m128i, __m128i);

#[repr(align(32))]
struct Buffer([u8; BUFFER]);

/// A copy of the buffer that seems to lie at the address of the real one, and a stack below address 0.
pub struct Copy {
    base: u64,
    bytes: [u8; BUFFER],
    stack: [u8; STACK],
}

const STACK: usize = 64;

impl Copy {
    fn at(&mut self, address: u64, width: Width) -> Result<&mut [u8], Stop> {
        let on_stack = self.stack.get_mut(address.wrapping_add(STACK as u64) as usize..);
        let rest = on_stack.or(self.bytes.get_mut(address.wrapping_sub(self.base) as usize..));
        rest.and_then(|rest| rest.get_mut(..width.bytes() as usize)).ok_or(Stop::MemoryFault(address))
    }
}

impl Environment for Copy {
    fn load(&mut self, address: u64, width: Width) -> Result<u128, Stop> {
        Ok(self.at(address, width)?.iter().rev().fold(0, |value, &byte| value << 8 | u128::from(byte)))
    }

    fn store(&mut self, address: u64, width: Width, value: u128) -> Result<(), Stop> {
        self.at(address, width)?.copy_from_slice(&value.to_le_bytes()[..width.bytes() as usize]);
        Ok(())
    }

    fn call(&mut self, event: &CallEvent<'_>, results: &mut [u128]) -> Result<(), Stop> {
        let CallTarget::Intrinsic(Intrinsic::Operation(operation)) = event.target else {
            return Err(Stop::Unsupported);
        };
        Operations::new(0).run(operation, event.args, self).map(|result| results.fill(result))
    }

    fn spend(&mut self, _: usize) -> Result<(), Stop> {
        Ok(())
    }
}

/// A word of edges of one width, or of small numbers, floats or random bits.
fn word(random: &mut Rng) -> u64 {
    let doubles = [0.0, -0.0, 1.5, -2.5, 1e10, 1e19, 1e-310, f64::INFINITY, f64::NAN];
    let (kind, draw) = (random.u32(..) % 10, random.u64(..));
    let mut double = || doubles[random.u32(..) as usize % doubles.len()];
    match kind {
        0 | 1 => (draw % 140).wrapping_sub(70),
        2 => double().to_bits() | (draw % 3),
        3 => {
            (u64::from((double() as f32).to_bits()) << 32 | u64::from((double() as f32).to_bits()))
                ^ (draw & 0x0040_0001_0040_0001)
        }
        4..=7 => {
            let bits = 8 << (kind - 4);
            let edge = |at: u32| {
                [0, 1u64 << (bits - 1)][(draw >> at & 1) as usize]
                    .wrapping_add((draw >> (at + 1) & 127) % 3)
                    .wrapping_sub(1)
            };
            (0..64).step_by(bits).fold(0, |word, at| word | (edge(at) & u64::MAX >> (64 - bits)) << at)
        }
        _ => draw,
    }
}

/// Makes the inputs of the runs.
pub struct Inputs {
    random: Rng,
    has_nans: bool,
}

impl Inputs {
    pub fn new(seed: u64) -> Inputs {
        Inputs { random: Rng::with_seed(seed), has_nans: true }
    }

    /// C leaves it to the compiler which NaN an operation gives.
    pub fn without_nans(self) -> Inputs {
        Inputs { has_nans: false, ..self }
    }

    fn word(&mut self) -> u64 {
        let is_special = |word: &u64| [*word as u32, (word >> 32) as u32].iter().any(|half| half >> 23 & 0xff == 0xff);
        std::iter::repeat_with(|| word(&mut self.random)).find(|word| self.has_nans || !is_special(word)).unwrap()
    }

    fn vector(&mut self) -> u128 {
        u128::from(self.word()) << 64 | u128::from(self.word())
    }

    /// A widened double or integer, perhaps with more digits, or else any encoding.
    fn extended(&mut self) -> u128 {
        let (word, kind) = (self.word().into(), self.random.u32(..8));
        let float = UnaryOp::FloatResize.eval(word, Width::W64, Width::W80);
        match kind {
            0 if self.has_nans => self.vector() & Width::W80.mask(),
            1 | 2 => UnaryOp::IntToFloat.eval(word, Width::W64, Width::W80),
            3 | 4 if float << 49 != 0 => float ^ self.random.u128(..1 << 11),
            _ => float,
        }
    }

    fn buffer(&mut self) -> Buffer {
        let mut buffer = Buffer(std::array::from_fn(|at| (at * 73) as u8));
        let mut set = |at: usize, value: u128| buffer.0[at..at + 16].copy_from_slice(&value.to_le_bytes());
        [OPERAND, OPERAND + 16, UPPER_HALVES, UPPER_HALVES + 16, UPPER_HALVES + 32]
            .into_iter()
            .for_each(|at| set(at, self.vector()));
        (0..3).for_each(|depth| set(X87_STACK + 16 * depth, self.extended()));
        buffer
    }
}

/// The extension under which an instruction is tested, and whether this processor has it.
pub fn extension(raw: &Instruction) -> (&'static str, bool) {
    macro_rules! first_of {
        ($($feature:ident $name:tt)*) => {
            $(if raw.cpuid_features().contains(&CpuidFeature::$feature) && !uses_x87(raw) {
                let has_encoding = raw.encoding() != iced_x86::EncodingKind::VEX || is_x86_feature_detected!("avx");
                return ($name, is_x86_feature_detected!($name) && has_encoding);
            })*
        };
    }
    // The standard library does not detect this one.
    if raw.cpuid_features().contains(&CpuidFeature::FMA4) {
        return ("fma4", std::arch::x86_64::__cpuid(0x8000_0001).ecx & 1 << 16 != 0);
    }
    first_of!(
        VAES "vaes" VPCLMULQDQ "vpclmulqdq" AES "aes" PCLMULQDQ "pclmulqdq" SHA "sha" FMA "fma" F16C "f16c" AVX2 "avx2"
        AVX "avx" BMI1 "bmi1" BMI2 "bmi2" ADX "adx" MOVBE "movbe" LZCNT "lzcnt" POPCNT "popcnt" SSE4_2 "sse4.2"
        SSE4_1 "sse4.1" SSSE3 "ssse3" SSE3 "sse3" SSE2 "sse2" SSE "sse"
    );
    (if uses_x87(raw) { "x87" } else { "general" }, true)
}

/// Gives the first input that differs. Some run has to get through without a fault.
pub fn compare(
    code: *const u8,
    mut model: impl FnMut(&[u128; Reg::COUNT], &mut Copy) -> Result<(), Stop>,
    runs: usize,
    inputs: &mut Inputs,
) -> Result<(), String> {
    let mut completed = 0;
    for _ in 0..runs {
        let mut real = inputs.buffer();
        let mut copy = Copy { base: real.0.as_ptr() as u64, bytes: real.0, stack: [0; STACK] };
        let mut registers = [0u128; Reg::COUNT];
        for index in [6, 2, 1, 8, 9, 16, 17, 18] {
            let fresh = inputs.vector() >> if index >= 16 { 0 } else { 64 };
            registers[index] = if index == 8 && inputs.random.u32(..).is_multiple_of(4) { registers[2] } else { fresh };
        }
        registers[7] = copy.base.into();
        if model(&registers, &mut copy).is_err() {
            continue;
        }
        let [rsi, rdx, rcx, r8, r9] = [6, 2, 1, 8, 9].map(|index| registers[index] as u64);
        // SAFETY: the code is executable and is a wrapper, which keeps the convention. The model has just found
        // that on this input it touches only the buffer and does not fault.
        unsafe {
            let [xmm0, xmm1, xmm2] = [16, 17, 18].map(|index| std::mem::transmute::<u128, __m128i>(registers[index]));
            std::mem::transmute::<*const u8, Wrapper>(code)(
                real.0.as_mut_ptr(),
                rsi,
                rdx,
                rcx,
                r8,
                r9,
                xmm0,
                xmm1,
                xmm2,
            );
        }
        if let Some(at) = (0..BUFFER).find(|&at| real.0[at] != copy.bytes[at]) {
            let (wanted, got, vectors) = (real.0[at], copy.bytes[at], &registers[16..19]);
            let floats =
                [OPERAND, X87_STACK + 32, X87_STACK + 16].map(|at| copy.load(copy.base + at as u64, Width::W80));
            return Err(format!(
                "byte {at:#x} is {got:#x}, not {wanted:#x}, on rax {r8:#x}, rcx {rcx:#x}, rdx {rdx:#x}, rsi {rsi:#x}, xmm {vectors:x?}, operand and stack {floats:x?}"
            ));
        }
        completed += 1;
    }
    if completed == 0 { Err("every run faults".into()) } else { Ok(()) }
}
