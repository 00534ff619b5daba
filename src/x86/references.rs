//! A linear sweep for the addresses that code mentions, which needs no instruction's meaning.

use iced_x86::OpKind;

use super::decode::raw_decoder;

/// The targets of `rip`-relative operands. With `are_absolute`, also the displacements and immediates of 32 bits or more.
pub(crate) fn mentioned_addresses(code: &[u8], address: u64, are_absolute: bool) -> impl Iterator<Item = u64> {
    raw_decoder(code, address).into_iter().flat_map(move |inst| {
        let last = inst.op_count().saturating_sub(1);
        let is_wide = matches!(inst.op_kind(last), OpKind::Immediate32 | OpKind::Immediate32to64 | OpKind::Immediate64);
        let has_address = inst.is_ip_rel_memory_operand() || are_absolute && inst.memory_displ_size() >= 4;
        [has_address.then(|| inst.memory_displacement64()), (are_absolute && is_wide).then(|| inst.immediate(last))]
            .into_iter()
            .flatten()
    })
}

/// The targets of direct calls and of unconditional jumps, each with whether it is a call's.
pub(crate) fn transfer_targets(code: &[u8], address: u64) -> impl Iterator<Item = (u64, bool)> {
    let transfers = raw_decoder(code, address).into_iter().filter(|inst| inst.is_call_near() || inst.is_jmp_near());
    transfers.map(|inst| (inst.near_branch_target(), inst.is_call_near()))
}

/// The address and the target of each direct call, jump and branch, with whether it is a call.
pub(crate) fn branches(code: &[u8], address: u64) -> impl Iterator<Item = (u64, u64, bool)> {
    let direct = raw_decoder(code, address).into_iter().filter(|inst| inst.op0_kind() == OpKind::NearBranch64);
    direct.map(|inst| (inst.ip(), inst.near_branch_target(), inst.is_call_near()))
}
