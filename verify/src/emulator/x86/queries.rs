//! Made-up answers for the instructions that ask about the machine: `cpuid`, `xgetbv`, the clock and random numbers.
//!
//! They depend on the seed and on how many readings came before, so both sides of a run get the same ones.

use iced_x86::{Instruction, Mnemonic};

use super::state::State;
use crate::emulator::random::{Random, mix};

const RAX: usize = 0;
const RCX: usize = 1;
const RDX: usize = 2;
const RBX: usize = 3;
/// The leaves of `cpuid` that read `ecx`.
const WITH_SUBLEAVES: [u32; 18] = [
    4,
    7,
    0xb,
    0xd,
    0xf,
    0x10,
    0x12,
    0x14,
    0x17,
    0x18,
    0x1b,
    0x1d,
    0x1f,
    0x23,
    0x24,
    0x8000_001d,
    0x8000_0020,
    0x8000_0026,
];

pub(super) fn is_query(raw: &Instruction) -> bool {
    use Mnemonic::*;
    matches!(raw.mnemonic(), Cpuid | Xgetbv | Rdtsc | Rdtscp | Rdpid | Rdrand | Rdseed)
}

pub(super) fn answer(raw: &Instruction, state: &mut State) {
    let [leaf, subleaf] = [RAX, RCX].map(|at| state.general[at] as u32);
    let question = match raw.mnemonic() {
        Mnemonic::Cpuid => mix(leaf.into(), if WITH_SUBLEAVES.contains(&leaf) { subleaf.into() } else { 0 }),
        Mnemonic::Xgetbv => subleaf.into(),
        _ => {
            state.readings += 1;
            !state.readings
        }
    };
    let mut random = Random(mix(state.seed, question));
    let written: &[usize] = match raw.mnemonic() {
        Mnemonic::Cpuid => &[RAX, RBX, RCX, RDX],
        Mnemonic::Xgetbv | Mnemonic::Rdtsc => &[RAX, RDX],
        Mnemonic::Rdtscp => &[RAX, RDX, RCX],
        mnemonic => {
            let (register, succeeds) = (raw.op0_register(), random.percent(80));
            let (value, target) = (if succeeds { random.next() } else { 0 }, register.number());
            state.general[target] = match register.size() {
                2 => state.general[target] & !0xffff | value & 0xffff,
                4 => value & 0xffff_ffff,
                _ => value,
            };
            if mnemonic != Mnemonic::Rdpid {
                state.flags = succeeds.into();
            }
            &[]
        }
    };
    for &at in written {
        state.general[at] = random.integer() & 0xffff_ffff;
    }
}
