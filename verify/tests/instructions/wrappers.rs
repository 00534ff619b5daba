//! Wraps an instruction in a function that shows all that it does.

use iced_x86::{EncodingKind, Mnemonic, OpKind, RflagsBits};

use crate::forms::{Form, uses_x87};

/// The size of the buffer that a wrapper's first argument points to.
pub const BUFFER: usize = 0x240;
/// Where it holds the memory operand, the first upper halves, and the first values of the x87's stack.
pub const OPERAND: usize = 0x40;
pub const UPPER_HALVES: usize = 0x90;
pub const X87_STACK: usize = 0xc0;

/// The ModRM byte and the displacement of `[r11 + offset]`.
fn in_buffer(field: u8, offset: usize) -> Vec<u8> {
    [&[0x83 | field << 3][..], &(offset as u32).to_le_bytes()].concat()
}

impl Form {
    /// The code before and after it that sets and shows the upper halves, or the x87's stack.
    fn wider_state(&self) -> (Vec<u8>, Vec<u8>) {
        use Mnemonic::*;
        let (mut before, mut after, raw) = (Vec::new(), Vec::new(), &self.raw);
        let is_vector = (0..raw.op_count()).any(|at| raw.op_register(at).is_vector_register()) || raw.op_count() == 0;
        if raw.encoding() == EncodingKind::VEX && is_vector {
            for register in 0..3 {
                let at = 16 * usize::from(register);
                // vinsertf128 and vextractf128
                before.extend(
                    [&[0xc4, 0xc3, 0x7d - 8 * register, 0x18][..], &in_buffer(register, UPPER_HALVES + at), &[1]]
                        .concat(),
                );
                after.extend([&[0xc4, 0xc3, 0x7d, 0x19][..], &in_buffer(register, 0x1b0 + at), &[1]].concat());
            }
            after.extend([0xc5, 0xf8, 0x77]); // vzeroupper
        } else if uses_x87(raw) && !matches!(raw.mnemonic(), Fninit | Fnstsw) {
            // fld tbyte
            (0..3).for_each(|depth| before.extend([&[0x41, 0xdb][..], &in_buffer(5, X87_STACK + 16 * depth)].concat()));
            if matches!(raw.mnemonic(), Fptan | Fsincos) {
                // fld1; fpatan, which brings the operand into range
                before.extend([0xd9, 0xe8, 0xd9, 0xf3]);
            }
            let conditions = match raw.mnemonic() {
                Fxam => 0x47,
                Fcom | Fcomp | Fcompp | Fucom | Fucomp | Fucompp | Ficom | Ficomp | Ftst => 0x45,
                Fprem | Fprem1 | Fsin | Fcos => 4,
                _ => 0,
            };
            if conditions != 0 {
                // fnstsw ax; and eax, conditions; mov [r11 + 0x1a8], eax
                after.extend([&[0xdf, 0xe0, 0x25, 0, conditions, 0, 0, 0x41, 0x89][..], &in_buffer(0, 0x1a8)].concat());
            }
            for depth in 0..(3 - raw.fpu_stack_increment_info().increment()) as usize {
                after.extend([&[0x41, 0xdb][..], &in_buffer(7, 0x1e0 + 16 * depth)].concat()); // fstp tbyte
            }
        }
        (before, after)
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
        let is_vector = [raw.op0_register(), raw.op1_register()].iter().any(|register| register.is_vector_register())
            || format!("{:?}", raw.mnemonic()).to_lowercase().contains("cvt");
        let (before, after) = self.wider_state();
        code.extend(before);
        code.extend(match raw.mnemonic() {
            // A nop, which leaves the float that is there.
            _ if uses_x87(raw) => [0x0f, 0x1f, 0x40, 0],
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
        if raw.is_vsib() {
            // vpsrlq ymm1, ymm1, 60 or vpsrad ymm1, ymm1, 28, which keeps the lanes inside the buffer
            code.extend(if raw.is_vsib64() { [0xc5, 0xf5, 0x73, 0xd1, 60] } else { [0xc5, 0xf5, 0x72, 0xe1, 28] });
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
        code.extend(after);
        // xor eax, eax; ret
        code.extend([0x31, 0xc0, 0xc3]);
        Some(code)
    }
}
