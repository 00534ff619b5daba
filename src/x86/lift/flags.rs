//! The flags, as one lazy value. Only the flags that are live are computed.

use iced_x86::ConditionCode;

use super::{Lifter, Term};
use crate::ir::{BinaryOp, Condition, Flag, UnaryOp, Width};
use crate::x86::registers::Parts;

/// The flags that depend on the result alone.
pub(super) const OF_RESULT: Parts = Parts::flags(Flag::Zero.mask() | Flag::Sign.mask() | Flag::Parity.mask());

/// The flags of a logical result, which leave carry and overflow clear.
pub(super) fn of_result(result: Term<'_>) -> Term<'_> {
    result.binary(BinaryOp::SubFlags, 0)
}

fn read(flags: Term<'_>, flag: Flag) -> Term<'_> {
    flags.unary(UnaryOp::Cond(Condition::Is(flag)))
}

impl<'a> Lifter<'a> {
    pub(super) fn flag(&self, flag: Flag) -> Term<'a> {
        read(self.flags(), flag)
    }

    /// The condition that the instruction tests.
    pub(super) fn condition(&self) -> Term<'a> {
        use ConditionCode::*;
        let code = self.raw.condition_code();
        let condition = match code {
            o | no => Condition::Is(Flag::Overflow),
            b | ae => Condition::Is(Flag::Carry),
            e | ne | None => Condition::Is(Flag::Zero),
            be | a => Condition::BelowOrEqual,
            s | ns => Condition::Is(Flag::Sign),
            p | np => Condition::Is(Flag::Parity),
            l | ge => Condition::Less,
            le | g => Condition::LessOrEqual,
        };
        let holds = self.flags().unary(UnaryOp::Cond(condition));
        if matches!(code, no | ae | ne | a | ns | np | ge | g) { !holds } else { holds }
    }

    /// A flags value with one flag replaced, if that flag is live.
    pub(super) fn with_flag(&self, flags: Term<'a>, flag: Flag, value: impl FnOnce() -> Term<'a>) -> Term<'a> {
        if self.is_live(Parts::flag(flag)) { flags.binary(BinaryOp::SetFlag(flag), value()) } else { flags }
    }

    /// The flags as they were, to which an instruction that writes only these adds its own.
    pub(super) fn flags_besides(&self, written: &[Flag]) -> Term<'a> {
        let kept = Parts::FLAGS - written.iter().map(|&flag| Parts::flag(flag)).collect();
        if self.is_live(kept) { self.flags() } else { self.constant(0, Width::W8) }
    }

    pub(super) fn set_carry(&mut self, value: impl FnOnce() -> Term<'a>) {
        self.set_flags(|this| this.with_flag(this.flags_besides(&[Flag::Carry]), Flag::Carry, value));
    }

    /// Writes the first operand. `flags` is asked only if more is read of the flags than the result shows.
    pub(super) fn write_with_flags(&mut self, result: Term<'a>, flags: impl FnOnce(&Self) -> Term<'a>) {
        if self.is_live(Parts::FLAGS - OF_RESULT) {
            self.set_flags(flags);
            self.write(0, result);
        } else {
            self.write_logical(result);
        }
    }

    /// Writes the first operand, and sets the flags from that value.
    pub(super) fn write_logical(&mut self, result: Term<'a>) {
        if !self.is_live(Parts::FLAGS) {
            return self.write(0, result);
        }
        let holder = crate::x86::effects::register_operand(self.raw, 0)
            .filter(|reg| self.live.has(*reg) && result.width() >= Width::W32);
        let result = if holder.is_some() { result } else { self.keep(result) };
        self.write(0, result);
        let result = holder.map_or(result, |reg| self.get(reg, result.width()));
        self.set_flags(|_| of_result(result));
    }
}
