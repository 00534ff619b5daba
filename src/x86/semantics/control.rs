//! Jumps, branches, calls, returns and traps.

use iced_x86::{Code, Mnemonic, OpKind};

use super::builder::Builder;
use crate::ir::Width::*;
use crate::x86::meaning::Control;
use crate::x86::registers::RCX;

pub(super) fn describe(x: &Builder) -> Option<()> {
    use Mnemonic::*;
    let raw = x.raw;
    let is_direct = raw.op0_kind() == OpKind::NearBranch64;
    let control = match raw.mnemonic() {
        Ud0 | Ud1 | Ud2 | Int3 | Hlt => Control::Trap,
        Ret if raw.code() == Code::Retnq => Control::Return,
        Jmp if is_direct || raw.code() == Code::Jmp_rm64 => Control::Jump(x.read(0).id),
        Call if is_direct || raw.code() == Code::Call_rm64 => Control::Call(x.read(0).id),
        _ if !is_direct => return None,
        Jrcxz => Control::Branch(x.get(RCX, W64).equals(0).id),
        Jecxz => Control::Branch(x.get(RCX, W32).equals(0).id),
        Loop | Loope | Loopne => {
            let short = [Code::Loop_rel8_64_ECX, Code::Loope_rel8_64_ECX, Code::Loopne_rel8_64_ECX];
            let count = x.get(RCX, if short.contains(&raw.code()) { W32 } else { W64 }) - 1;
            x.set(RCX, count);
            let goes_on = if raw.mnemonic() == Loop { count.is_nonzero() } else { count.is_nonzero() & x.condition() };
            Control::Branch(goes_on.id)
        }
        _ if raw.is_jcc_short_or_near() => Control::Branch(x.condition().id),
        _ => return None,
    };
    x.control(control);
    Some(())
}
