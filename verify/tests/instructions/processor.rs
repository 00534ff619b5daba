//! Runs a wrapper on the processor itself, beside a model of it.

use std::arch::x86_64::__m128i;

use fastrand::Rng;
use minidec::ir::{CallEvent, Environment, Stop, Width};
use minidec::x86::Reg;

use crate::forms::BUFFER;

#[allow(improper_ctypes_definitions)]
type Wrapper = unsafe extern "sysv64" fn(*mut u8, u64, u64, u64, u64, u64, __m128i, __m128i, __m128i);

#[repr(align(16))]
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

    fn call(&mut self, _: &CallEvent<'_>, _: &mut [u128]) -> Result<(), Stop> {
        Err(Stop::Unsupported)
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

/// Whether this processor has every instruction that is modelled.
pub fn is_capable() -> bool {
    is_x86_feature_detected!("sse4.2")
        && is_x86_feature_detected!("bmi2")
        && is_x86_feature_detected!("adx")
        && is_x86_feature_detected!("movbe")
}

/// Gives the first input that differs. Some run has to get through without a fault.
pub fn compare(
    code: &[u8],
    mut model: impl FnMut(&[u128; Reg::COUNT], &mut Copy) -> Result<(), Stop>,
    runs: usize,
    random: &mut Rng,
) -> Result<(), String> {
    let mut completed = 0;
    for _ in 0..runs {
        let mut real = Buffer(std::array::from_fn(|at| (at * 73) as u8));
        let mut copy = Copy { base: real.0.as_ptr() as u64, bytes: real.0, stack: [0; STACK] };
        let mut registers = [0u128; Reg::COUNT];
        for index in [6, 2, 1, 8, 9, 16, 17, 18] {
            let fresh = u128::from(word(random)) | if index >= 16 { u128::from(word(random)) << 64 } else { 0 };
            registers[index] = if index == 8 && random.u32(..).is_multiple_of(4) { registers[2] } else { fresh };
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
            std::mem::transmute::<*const u8, Wrapper>(code.as_ptr())(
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
            return Err(format!(
                "byte {at:#x} is {got:#x}, not {wanted:#x}, on rax {r8:#x}, rcx {rcx:#x}, rdx {rdx:#x}, rsi {rsi:#x}, xmm {vectors:x?}"
            ));
        }
        completed += 1;
    }
    if completed == 0 { Err("every run faults".into()) } else { Ok(()) }
}
