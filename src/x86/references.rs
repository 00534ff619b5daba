//! A linear sweep for the addresses that code mentions, which needs no instruction's meaning.

use iced_x86::OpKind;

use super::decode::{displacement, raw_decoder};

/// An address in an instruction.
#[derive(Clone, Copy)]
pub(crate) enum Reference {
    /// The target of a `rip`-relative operand, or else an absolute displacement or immediate of 32 bits or more.
    Operand(u64),
    Call(u64),
    Jump {
        from: u64,
        to: u64,
        is_conditional: bool,
    },
}

/// Visits the references of the code at an address. Only with `are_absolute` can a plain number be one.
pub(crate) fn for_each_reference(code: &[u8], address: u64, are_absolute: bool, mut visit: impl FnMut(Reference)) {
    let (mut decoder, mut inst) = (raw_decoder(code, address), iced_x86::Instruction::default());
    while decoder.can_decode() {
        decoder.decode_out(&mut inst);
        if inst.op0_kind() == OpKind::NearBranch64 {
            let (from, to) = (inst.ip(), inst.near_branch64());
            let jump = || Reference::Jump { from, to, is_conditional: !inst.is_jmp_near() };
            visit(if inst.is_call_near() { Reference::Call(to) } else { jump() });
            continue;
        }
        if inst.is_ip_rel_memory_operand() || are_absolute && inst.memory_displ_size() >= 4 {
            visit(Reference::Operand(inst.memory_displacement64()));
        }
        let last = inst.op_count().saturating_sub(1);
        if are_absolute
            && matches!(inst.op_kind(last), OpKind::Immediate32 | OpKind::Immediate32to64 | OpKind::Immediate64)
        {
            visit(Reference::Operand(inst.immediate(last)));
        }
    }
}

/// The address of each instruction of some code, with its displacement or the target of its branch.
pub(crate) fn displacements(code: &[u8], address: u64) -> impl Iterator<Item = (u64, u64)> {
    raw_decoder(code, address).into_iter().map(|inst| (inst.ip(), displacement(&inst)))
}

/// The address of each operand that ends its instruction and counts from `rip`, and more: every byte is tried as a ModRM.
pub(crate) fn possible_operands(code: &[u8], start: u64) -> impl Iterator<Item = u64> {
    let relative = code.array_windows::<5>().zip(start + 5..).filter(|([modrm, ..], _)| modrm & 0xc7 == 0x05);
    relative.map(|(&[_, distance @ ..], end)| end.wrapping_add_signed(i32::from_le_bytes(distance).into()))
}
