//! Finds every form of instruction by decoding.

use std::collections::HashSet;

use iced_x86::{
    CpuidFeature, Decoder, DecoderOptions, FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpKind, Register,
};

#[derive(Clone)]
pub struct Form {
    pub raw: Instruction,
    pub bytes: Vec<u8>,
}

fn prefixes() -> Vec<Vec<u8>> {
    let legacy: [&[u8]; 8] = [&[], &[0x66], &[0xf2], &[0xf3], &[0xf0], &[0xf0, 0x66], &[0x66, 0xf2], &[0x66, 0xf3]];
    let maps: [&[u8]; 4] = [&[], &[0x0f], &[0x0f, 0x38], &[0x0f, 0x3a]];
    let mut all = Vec::new();
    for (prefix, map) in legacy.iter().flat_map(|prefix| maps.iter().map(move |map| (prefix, map))) {
        all.extend([&[][..], &[0x48]].map(|rex| [prefix, rex, map].concat()));
    }
    // VEX with register 0, which also stands for none, 1 or 2, or with `esi`, as its extra operand.
    for (map, extra) in (1..=3).flat_map(|map| [15, 14, 13, 9].map(|extra| (map, extra))) {
        all.extend((0..16).map(|bits: u8| vec![0xc4, 0xe0 | map, bits >> 3 << 7 | extra << 3 | bits & 7]));
    }
    all
}

pub fn uses_x87(raw: &Instruction) -> bool {
    use CpuidFeature::{FPU, FPU287, FPU387};
    raw.cpuid_features().iter().any(|feature| matches!(feature, FPU | FPU287 | FPU387))
}

/// Whether the host may run it on any input, and gives what the input decides. The others run only in the emulator.
pub fn is_repeatable(raw: &Instruction) -> bool {
    use Mnemonic::*;
    let is_query = matches!(raw.mnemonic(), Cpuid | Xgetbv | Rdtsc | Rdtscp | Rdrand | Rdseed);
    let is_control = matches!(raw.mnemonic(), Ldmxcsr | Vldmxcsr | Fldcw | Fldenv | Fninit | Fnclex);
    !(is_query || is_control || matches!(raw.mnemonic(), Stmxcsr | Vstmxcsr | Fnstsw | Fnstenv))
}

/// Whether it stays among the registers that a wrapper sets and shows.
fn fits_wrapper(raw: &Instruction, factory: &mut InstructionInfoFactory) -> bool {
    use Register::*;
    let is_shown = |register: Register| {
        matches!(register.full_register(), RAX | RCX | RDX | RSI | RDI | ZMM0 | ZMM1 | ZMM2 | ST0 | ST1 | ST2)
    };
    let has_fixed_address = (0..raw.op_count()).any(|at| raw.op_kind(at) == OpKind::Memory) && raw.memory_base() != RDI;
    // The high half of a dividend is never below itself.
    let always_faults =
        matches!(raw.mnemonic(), Mnemonic::Div | Mnemonic::Idiv) && matches!(raw.op0_register(), AH | DX | EDX | RDX);
    raw.flow_control() == FlowControl::Next
        && !always_faults
        && raw.mnemonic() != Mnemonic::Hlt
        && !has_fixed_address
        // What these load has to be valid, so `sequences` has them.
        && !matches!(raw.mnemonic(), Mnemonic::Ldmxcsr | Mnemonic::Vldmxcsr | Mnemonic::Fldcw | Mnemonic::Fldenv | Mnemonic::Fnstenv)
        && factory.info(raw).used_registers().iter().all(|used| is_shown(used.register()))
}

/// Each encoding with two registers, with one register twice, with high bytes and with memory, and several immediates.
pub fn all() -> Vec<Form> {
    let (mut forms, mut seen, mut factory) = (Vec::new(), HashSet::new(), InstructionInfoFactory::new());
    for (prefix, opcode) in prefixes().iter().flat_map(|prefix| (0..=255).map(move |opcode| (prefix, opcode))) {
        // The x87 takes the register bits for more of its opcode.
        let is_x87 = prefix.is_empty() && opcode & 0xf8 == 0xd8;
        let operands = &[0xc2, 0xc1, 0xc6, 0x47, 0xc0, 0xc3, 0xc4, 0xc5, 0xc7][..if is_x87 { 9 } else { 4 }];
        for (field, operand) in
            [1, 2, 4, 0, 3, 5, 6, 7].into_iter().flat_map(|field| operands.iter().map(move |&operand| (field, operand)))
        {
            for (choice, immediate) in [0, 1, 6, 0x1b, 0x84, 0xff, 8, 0x19, 0x2a, 0x2d, 0x0e].into_iter().enumerate() {
                let displacement: &[u8] = if operand == 0x47 { &[0x40] } else { &[] };
                let bytes = [prefix, &[opcode, field << 3 | operand][..], displacement, &[immediate; 8]].concat();
                let raw = Decoder::new(64, &bytes, DecoderOptions::NONE).decode();
                // Only the comparisons of AVX, and `insertps`, need the later immediates.
                let is_spare =
                    choice > 5 && !matches!(raw.mnemonic(), Mnemonic::Vcmpps | Mnemonic::Vcmpsd | Mnemonic::Insertps);
                if raw.is_invalid() || is_spare || bytes[0] & 0xf1 == 0x41 || !fits_wrapper(&raw, &mut factory) {
                    break;
                }
                let registers = [raw.op0_register(), raw.op1_register()];
                let shape = (
                    registers[0] == registers[1],
                    raw.op2_register().is_vector_register() && registers[1] == raw.op2_register(),
                    registers.map(|register| matches!(register, Register::AH | Register::DH)),
                    operand == 0x47,
                );
                let has_immediate = raw.len() > prefix.len() + 2 + displacement.len();
                if seen.insert((
                    raw.code(),
                    raw.has_lock_prefix(),
                    raw.is_string_instruction().then(|| prefix.clone()),
                    shape,
                    choice,
                )) {
                    forms.push(Form { raw, bytes: bytes[..raw.len()].to_vec() });
                }
                if !has_immediate {
                    break;
                }
            }
        }
    }
    forms.extend(sequences());
    forms
}

/// The instructions that decoding does not find, or that need others around them to undo or to show what they do.
fn sequences() -> Vec<Form> {
    const SKIPPED: [u8; 5] = [0xb8, 0x34, 0x12, 0, 0]; // mov eax, 0x1234
    let stack: [&[u8]; 7] = [
        &[0x51, 0x5e],                               // push rcx; pop rsi
        &[0x6a, 0x84, 0x58],                         // push -0x7c; pop rax
        &[0x68, 1, 2, 3, 0x84, 0x58],                // push -0x7bfcfdff; pop rax
        &[0xff, 0x77, 0x40, 0x59],                   // push [rdi + 0x40]; pop rcx
        &[0x56, 0x8f, 0x47, 0x48],                   // push rsi; pop [rdi + 0x48]
        &[0x51, 0xff, 0x34, 0x24, 0x5a, 0x5e],       // push rcx; push [rsp]; pop rdx; pop rsi
        &[0x55, 0x48, 0x89, 0xe5, 0x51, 0x52, 0xc9], // push rbp; mov rbp, rsp; push rcx; push rdx; leave
    ];
    let conditional = (0..16).flat_map(|code| [vec![0x70 + code, 5], vec![0x0f, 0x80 + code, 5, 0, 0, 0]]);
    let counted = (0xe0..=0xe3).flat_map(|opcode| [vec![opcode, 5], vec![0x67, opcode, 5]]);
    let branches = conditional.chain(counted).map(|branch| [&branch[..], &SKIPPED].concat());
    // A gather into register 0 from `[rdi + 0x60 + 4 * index]`, with the indices in register 1 and the mask in 2.
    let gathers =
        (0..16).map(|bits: u8| vec![0xc4, 0xe2, bits >> 3 << 7 | 0x69 | bits & 4, 0x90 | bits & 3, 0x44, 0x8f, 0x60]);
    let whole: [&[u8]; 7] = [
        &[0xc5, 0xf8, 0x77],                                           // vzeroupper
        &[0xc5, 0xfc, 0x77],                                           // vzeroall
        &[0x0f, 0x31],                                                 // rdtsc
        &[0x0f, 0x01, 0xf9],                                           // rdtscp
        &[0x53, 0x0f, 0xa2, 0x89, 0xde, 0x5b],                         // push rbx; cpuid; mov esi, ebx; pop rbx
        &[0x0f, 0xae, 0x5c, 0x24, 0xf8, 0x0f, 0xae, 0x54, 0x24, 0xf8], // stmxcsr [rsp - 8]; ldmxcsr [rsp - 8]
        &[0xd9, 0x7f, 0x40, 0xd9, 0x6f, 0x40],                         // fnstcw [rdi + 0x40]; fldcw [rdi + 0x40]
    ];
    stack.into_iter().chain(whole).map(Vec::from).chain(branches).chain(gathers).map(Form::new).collect()
}

impl Form {
    pub fn new(bytes: Vec<u8>) -> Form {
        let all: Vec<_> = Decoder::new(64, &bytes, DecoderOptions::NONE).into_iter().collect();
        Form { raw: all.iter().copied().find(|raw| !is_repeatable(raw)).unwrap_or(all[0]), bytes }
    }
}
