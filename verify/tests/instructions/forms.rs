//! Finds every form of instruction by decoding, and wraps one in a function that shows all that it does.

use std::collections::HashSet;

use iced_x86::{
    Decoder, DecoderOptions, FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpKind, Register, RflagsBits,
};

/// The size of the buffer that a wrapper's first argument points to.
pub const BUFFER: usize = 0x200;

pub struct Form {
    pub raw: Instruction,
    bytes: Vec<u8>,
}

fn prefixes() -> Vec<Vec<u8>> {
    let legacy: [&[u8]; 8] = [&[], &[0x66], &[0xf2], &[0xf3], &[0xf0], &[0xf0, 0x66], &[0x66, 0xf2], &[0x66, 0xf3]];
    let maps: [&[u8]; 4] = [&[], &[0x0f], &[0x0f, 0x38], &[0x0f, 0x3a]];
    let mut all = Vec::new();
    for (prefix, map) in legacy.iter().flat_map(|prefix| maps.iter().map(move |map| (prefix, map))) {
        all.extend([&[][..], &[0x48]].map(|rex| [prefix, rex, map].concat()));
    }
    // VEX with `esi` or nothing as its extra operand.
    for (map, wide, extra, kind) in
        (0..32).map(|bits: u8| (2 + (bits & 1), bits >> 1 & 1, [9, 15][usize::from(bits >> 2 & 1)], bits >> 3))
    {
        all.push(vec![0xc4, 0xe0 | map, wide << 7 | extra << 3 | kind]);
    }
    all
}

/// Whether it stays among the registers that a wrapper sets and shows.
fn fits_wrapper(raw: &Instruction, factory: &mut InstructionInfoFactory) -> bool {
    use Register::*;
    let is_shown =
        |register: Register| matches!(register.full_register(), RAX | RCX | RDX | RSI | RDI | ZMM0 | ZMM1 | ZMM2);
    let has_fixed_address = (0..raw.op_count()).any(|at| raw.op_kind(at) == OpKind::Memory) && raw.memory_base() != RDI;
    // The high half of a dividend is never below itself.
    let always_faults =
        matches!(raw.mnemonic(), Mnemonic::Div | Mnemonic::Idiv) && matches!(raw.op0_register(), AH | DX | EDX | RDX);
    raw.flow_control() == FlowControl::Next
        && !always_faults
        && raw.mnemonic() != Mnemonic::Hlt
        && !has_fixed_address
        && factory.info(raw).used_registers().iter().all(|used| is_shown(used.register()))
}

/// Each encoding with two registers, with one register twice, with high bytes and with memory, and several immediates.
pub fn all() -> Vec<Form> {
    let (mut forms, mut seen, mut factory) = (Vec::new(), HashSet::new(), InstructionInfoFactory::new());
    for (prefix, opcode) in prefixes().iter().flat_map(|prefix| (0..=255).map(move |opcode| (prefix, opcode))) {
        for (field, operand) in [1, 2, 4, 0, 3, 5, 6, 7]
            .into_iter()
            .flat_map(|field| [0xc2, 0xc1, 0xc6, 0x47].map(|operand| (field, operand)))
        {
            for (choice, immediate) in [0, 1, 6, 0x1b, 0x84, 0xff].into_iter().enumerate() {
                let displacement: &[u8] = if operand == 0x47 { &[0x40] } else { &[] };
                let bytes = [prefix, &[opcode, field << 3 | operand][..], displacement, &[immediate; 8]].concat();
                let raw = Decoder::new(64, &bytes, DecoderOptions::NONE).decode();
                if raw.is_invalid() || bytes[0] & 0xf1 == 0x41 || !fits_wrapper(&raw, &mut factory) {
                    break;
                }
                let registers = [raw.op0_register(), raw.op1_register()];
                let shape = (
                    registers[0] == registers[1],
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

/// The instructions that move the stack pointer or branch, each first in a sequence that undoes or shows that.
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
    stack.into_iter().map(Vec::from).chain(branches).map(Form::new).collect()
}

impl Form {
    pub fn new(bytes: Vec<u8>) -> Form {
        Form { raw: Decoder::new(64, &bytes, DecoderOptions::NONE).decode(), bytes }
    }

    /// For a shift of a byte or a word, its width. A count of that or more leaves something undefined.
    fn narrow_shift(&self) -> Option<u8> {
        use Mnemonic::*;
        let size = if self.raw.op0_kind() == OpKind::Register {
            self.raw.op0_register().size()
        } else {
            self.raw.memory_size().size()
        };
        (matches!(self.raw.mnemonic(), Shl | Sal | Shr | Shld | Shrd) && size < 4).then(|| 8 * size as u8)
    }

    /// `f(buffer, rsi, rdx, rcx, rax, flags, xmm0, xmm1, xmm2)`, which stores the registers and the defined flags.
    ///
    /// Variant 0 shows everything. The others show less, since the lifter computes only what is read.
    pub fn wrapper(&self, variant: usize) -> Option<Vec<u8>> {
        let raw = &self.raw;
        let mut shown = [0x3f, 0, RflagsBits::ZF | RflagsBits::SF, RflagsBits::CF][variant] & !raw.rflags_undefined();
        // mov r11, rdi; mov rax, r8
        let mut code = vec![0x49, 0x89, 0xfb, 0x4c, 0x89, 0xc0];
        let is_vector = raw.op0_register().is_xmm()
            || raw.op1_register().is_xmm()
            || format!("{:?}", raw.mnemonic()).starts_with("Cvt");
        code.extend(match raw.mnemonic() {
            // movups [rdi + 0x40], xmm2
            _ if is_vector => [0x0f, 0x11, 0x57, 0x40],
            // mov [rdi + 0x40], rcx
            Mnemonic::Div | Mnemonic::Idiv => [0x48, 0x89, 0x4f, 0x40],
            // mov [rdi + 0x40], rdx
            _ => [0x48, 0x89, 0x57, 0x40],
        });
        if matches!(raw.mnemonic(), Mnemonic::Rcl | Mnemonic::Rcr) && raw.immediate8() != 1 {
            // It is undefined even after a whole turn, which the decoder takes to change nothing.
            shown &= !RflagsBits::OF;
        }
        if raw.is_string_instruction() {
            // lea rsi, [rdi + 0x3e]; add rdi, 0x40; and ecx, 7
            code.extend([0x48, 0x8d, 0x77, 0x3e, 0x48, 0x83, 0xc7, 0x40, 0x83, 0xe1, 0x07]);
        }
        if matches!(raw.mnemonic(), Mnemonic::Bt | Mnemonic::Bts | Mnemonic::Btr | Mnemonic::Btc)
            && raw.op0_kind() == OpKind::Memory
        {
            // movsx rcx, cl, which keeps the bit inside the buffer
            code.extend([0x48, 0x0f, 0xbe, 0xc9]);
        }
        if let Some(width) = self.narrow_shift() {
            match raw.op_kind(raw.op_count() - 1) {
                // and cl, width - 1
                OpKind::Register if raw.op_count() == 3 || shown & RflagsBits::CF != 0 => {
                    code.extend([0x80, 0xe1, width - 1])
                }
                OpKind::Immediate8 if raw.immediate8() & 31 >= width && raw.op_count() == 3 => return None,
                OpKind::Immediate8 if raw.immediate8() & 31 >= width => shown &= !RflagsBits::CF,
                _ => {}
            }
        }
        // cmp r9b, al
        code.extend([0x41, 0x38, 0xc1]);
        code.extend(&self.bytes);
        for (slot, register) in [0, 1, 2, 6, 7].into_iter().enumerate() {
            let store: &[u8] = [&[0x49, 0x89][..], &[0x41, 0x89], &[0x41, 0x88], &[0x66, 0x41, 0x89]][variant];
            code.extend([store, &[0x83 | register << 3, 8 * slot as u8, 1, 0, 0]].concat());
        }
        for register in 0..3 {
            let store: &[u8] =
                [&[0x41, 0x0f, 0x11][..], &[0xf2, 0x41, 0x0f, 0x11], &[0xf3, 0x41, 0x0f, 0x11]][variant % 3];
            code.extend([store, &[0x83 | register << 3, 0x30 + 16 * register, 1, 0, 0]].concat());
        }
        let conditions = [
            (RflagsBits::OF, 0x90),
            (RflagsBits::CF, 0x92),
            (RflagsBits::ZF, 0x94),
            (RflagsBits::SF, 0x98),
            (RflagsBits::PF, 0x9a),
        ];
        for (_, set) in conditions.into_iter().filter(|(flag, _)| shown & flag != 0) {
            code.extend([0x41, 0x0f, set, 0x83, set, 1, 0, 0]);
        }
        if shown & RflagsBits::AF != 0 {
            // lahf; and eax, 0x1000; mov [r11 + 0x1a0], eax
            code.extend([0x9f, 0x25, 0, 0x10, 0, 0, 0x41, 0x89, 0x83, 0xa0, 1, 0, 0]);
        }
        // xor eax, eax; ret
        code.extend([0x31, 0xc0, 0xc3]);
        Some(code)
    }
}
