//! An instruction that is not modelled: a call by its name, with the registers that the decoder says it reads and writes.

use iced_x86::{
    FlowControl, FormatMnemonicOptions, Formatter, InstructionInfoFactory, InstructionInfoOptions, IntelFormatter,
    Mnemonic, OpAccess, RflagsBits,
};

use super::builder::{Builder, low_bit, width_of};
use crate::ir::Width::{self, *};
use crate::ir::{Callee, Class, Flag};
use crate::x86::meaning::Control;
use crate::x86::registers::{R8, R9, R10, R11, RAX, RCX, RDI, RDX, RSI, RSP, Reg, RegSet, RegUnits};

/// The flags among the decoder's bits.
pub(super) fn flags_in(bits: u32) -> impl Iterator<Item = Flag> {
    let masks = [RflagsBits::CF, RflagsBits::PF, RflagsBits::AF, RflagsBits::ZF, RflagsBits::SF, RflagsBits::OF];
    Flag::ALL.into_iter().zip(masks).filter(move |(_, mask)| bits & mask != 0).map(|(flag, _)| flag)
}

/// The units that the instruction reads and writes. A register that it may leave as it was is among both.
fn reads_and_writes(x: &Builder) -> (RegUnits, RegUnits) {
    if x.raw.mnemonic() == Mnemonic::Syscall {
        let arguments = RegSet::NONE.with(&[RAX, RDI, RSI, RDX, R10, R8, R9]);
        return (arguments.units(), RegSet::NONE.with(&[RAX, RCX, R11]).units());
    }
    let (mut reads, mut writes) = (RegUnits::NONE, RegUnits::NONE);
    let mut factory = InstructionInfoFactory::new();
    for used in factory.info_options(x.raw, InstructionInfoOptions::NO_MEMORY_USAGE).used_registers() {
        let Some(reg) = Reg::of(used.register()) else { continue };
        let mut units = reg.bits(low_bit(used.register()).into(), width_of(used.register().size()));
        units |= if used.register().size() > 16 { reg.upper_half().whole() } else { RegUnits::NONE };
        if !matches!(used.access(), OpAccess::Write | OpAccess::None | OpAccess::NoMemAccess) {
            reads |= units;
        }
        if !matches!(used.access(), OpAccess::Read | OpAccess::CondRead | OpAccess::None | OpAccess::NoMemAccess) {
            writes |= if used.register().is_gpr32() { reg.whole() } else { units };
        }
    }
    (reads, writes)
}

pub(super) fn describe(x: &Builder) {
    let raw = x.raw;
    let mut name = String::from(if raw.is_invalid() { "invalid instruction" } else { "" });
    if !raw.is_invalid() {
        IntelFormatter::new().format_mnemonic_options(raw, &mut name, FormatMnemonicOptions::NO_PREFIXES);
    }
    let goes_on = match raw.flow_control() {
        FlowControl::Call | FlowControl::IndirectCall => raw.mnemonic() != Mnemonic::Call,
        flow => matches!(flow, FlowControl::Next | FlowControl::Interrupt | FlowControl::XbeginXabortXend),
    };
    let (mut reads, mut writes) = reads_and_writes(x);
    let named: RegSet = (0..raw.op_count()).filter_map(|operand| x.register(operand)).collect();
    let mut args = Vec::new();
    if (0..raw.op_count()).any(|operand| x.is_memory(operand)) && !raw.is_vsib() {
        args.push((x.address(), Class::Int));
        let addressing: RegSet = [raw.memory_base(), raw.memory_index()].into_iter().filter_map(Reg::of).collect();
        reads -= (addressing - named).units();
    }
    reads -= (RegSet::of(RSP) - named).units();
    if matches!(raw.mnemonic(), Mnemonic::Pushfq | Mnemonic::Popfq) || !goes_on {
        writes -= RSP.whole();
    }
    let width = |units: RegUnits, reg: Reg| -> Width { units.width(reg).unwrap_or(reg.width()) };
    // A write to `ah` alone is given as one to `ax`, so it needs the rest.
    reads |= (writes.registers().iter().map(|reg| reg.low(width(writes, reg))).collect::<RegUnits>()) - writes;
    args.extend(reads.registers().iter().map(|reg| (x.get(reg, width(reads, reg)), reg.class())));
    // The system gives the flags back as they were.
    let flag_bits =
        if raw.mnemonic() == Mnemonic::Syscall { [0, 0] } else { [raw.rflags_read(), raw.rflags_modified()] };
    args.extend(flags_in(flag_bits[0]).next().map(|_| (x.flags(), Class::Int)));
    args.extend((raw.mnemonic() == Mnemonic::Popfq).then(|| (x.pop(), Class::Int)));
    x.call(Callee::Opaque(name.into()), args);
    x.shift_stack();
    writes.registers().iter().for_each(|reg| x.put(reg, x.result(reg.class(), width(writes, reg))));
    let changed: Vec<_> = flags_in(flag_bits[1]).collect();
    let flags = (!changed.is_empty()).then(|| x.result(Class::Int, W8));
    match raw.mnemonic() {
        Mnemonic::Pushfq => x.push(x.result(Class::Int, W64)),
        Mnemonic::Xbegin if raw.near_branch_target() != 0 => x.control(Control::Branch(x.result(Class::Int, W1).id)),
        _ if !goes_on => x.control(Control::Unknown),
        _ => {}
    }
    match flags {
        Some(flags) if changed.len() == Flag::ALL.len() => x.set_flags(flags),
        Some(flags) => x.set_flags(changed.into_iter().fold(x.flags(), |old, flag| old.with(flag, flags.flag(flag)))),
        None => {}
    }
}
