//! Shifts, rotations, bit tests, bit counts and BMI.

use iced_x86::{Instruction, Mnemonic, OpKind};

use super::flags::{OF_RESULT, of_result};
use super::{Lifter, Semantics, Term};
use crate::ir::Width::{self, *};
use crate::ir::{BinaryOp, Flag, StmtKind, UnaryOp};
use crate::x86::effects::register_operand;
use crate::x86::registers::Parts;

/// Whether this is a bit test whose index can select memory beyond its operand.
pub(super) fn reaches_past_operand(raw: &Instruction) -> bool {
    use Mnemonic::*;
    matches!(raw.mnemonic(), Bt | Bts | Btr | Btc)
        && raw.op0_kind() == OpKind::Memory
        && raw.op1_kind() == OpKind::Register
}

pub(super) fn semantics(raw: &Instruction) -> Option<Semantics> {
    use Mnemonic::*;
    Some(match raw.mnemonic() {
        Shl | Sal => |x| x.shift(BinaryOp::Shl),
        Shr => |x| x.shift(BinaryOp::ShrU),
        Sar => |x| x.shift(BinaryOp::ShrS),
        Rol => |x| x.rotate(BinaryOp::RotateLeft),
        Ror => |x| x.rotate(BinaryOp::RotateRight),
        Rcl => |x| x.rotate_through_carry(true),
        Rcr => |x| x.rotate_through_carry(false),
        Shld => |x| x.double_shift(true),
        Shrd => |x| x.double_shift(false),
        Shlx => |x| x.quiet_shift(BinaryOp::Shl),
        Shrx => |x| x.quiet_shift(BinaryOp::ShrU),
        Sarx => |x| x.quiet_shift(BinaryOp::ShrS),
        Rorx => |x| x.quiet_shift(BinaryOp::RotateRight),
        Bt | Bts | Btr | Btc => |x| x.bit_test(),
        Bsf | Bsr => |x| x.bit_scan(),
        Tzcnt => |x| x.count_zeros(UnaryOp::TrailingZeros),
        Lzcnt => |x| x.count_zeros(UnaryOp::LeadingZeros),
        Popcnt => |x| {
            let a = x.read(1);
            x.set_flags(|x| x.with_flag(x.constant(0, W8), Flag::Zero, || a.equals(0)));
            x.write(0, a.unary(UnaryOp::Popcount));
        },
        Bswap if raw.op0_register().is_gpr16() => return None,
        Bswap | Movbe => |x| {
            let a = x.read(x.raw.op_count() - 1);
            x.write(0, a.unary(UnaryOp::ByteSwap));
        },
        Andn => |x| {
            let (a, b) = (x.read(1), x.read(2));
            x.write_logical(!a & b);
        },
        Blsi => |x| x.lowest_bit(|a| a & -a, |a| a.is_nonzero()),
        Blsr => |x| x.lowest_bit(|a| a & (a - 1), |a| a.equals(0)),
        Blsmsk => |x| x.lowest_bit(|a| a ^ (a - 1), |a| a.equals(0)),
        Bzhi => |x| {
            let (a, index) = (x.read(1), x.read(2) & 0xff);
            let result = a & low_mask(index);
            x.write_with_flags(result, |x| x.with_flag(of_result(result), Flag::Carry, || !index.is_below(a.bits())));
        },
        Bextr => |x| {
            let (a, control) = (x.read(1), x.read(2));
            x.write_logical(a >> (control & 0xff) & low_mask(control >> 8 & 0xff));
        },
        Pdep => |x| x.gather(BinaryOp::DepositBits),
        Pext => |x| x.gather(BinaryOp::ExtractBits),
        _ => return None,
    })
}

/// So many low bits set, or all for a count of the width or more.
fn low_mask(count: Term<'_>) -> Term<'_> {
    (count.like(1) << count) - 1
}

/// `a - b`, worked out if both are constants, as shift counts mostly are.
fn difference<'a>(a: Term<'a>, b: Term<'a>) -> Term<'a> {
    a.as_const().zip(b.as_const()).map_or_else(|| a - b, |(x, y)| a.like(x.wrapping_sub(y)))
}

impl<'a> Lifter<'a> {
    /// The last operand as a count for a shift of this width.
    fn count(&mut self, width: Width) -> Term<'a> {
        let (last, mask) = (self.raw.op_count() - 1, if width == W64 { 63 } else { 31 });
        let count = self.read(last);
        count.as_const().map_or_else(|| count.resize(width) & mask, |count| self.constant(count & mask, width))
    }

    /// Writes the result of a shift or a rotation, and the flags unless the count is zero.
    fn write_shifted(&mut self, count: Term<'a>, result: Term<'a>, flags: impl FnOnce(&Self) -> Term<'a>) {
        match count.as_const() {
            Some(0) => {}
            Some(_) => self.set_flags(flags),
            None => self.set_flags(|x| count.equals(0).select(x.flags(), flags(x))),
        }
        self.write(0, result);
    }

    fn shift_flags(&self, a: Term<'a>, result: Term<'a>, count: Term<'a>, is_left: bool, is_signed: bool) -> Term<'a> {
        let last_out = || match (is_left, is_signed) {
            (true, _) => a.bit(difference(a.like(a.bits()), count)),
            (false, false) => a.bit(difference(count, a.like(1))),
            (false, true) => a.binary(BinaryOp::ShrS, difference(count, a.like(1))).bit(0),
        };
        let flags = self.with_flag(of_result(result), Flag::Carry, last_out);
        if is_signed { flags } else { self.with_flag(flags, Flag::Overflow, || (a ^ result).is_negative()) }
    }

    fn shift(&mut self, op: BinaryOp) {
        let a = self.read(0);
        let count = self.count(a.width());
        let result = a.binary(op, count);
        if count.as_const().is_some_and(|count| count != 0) && !self.is_live(Parts::FLAGS - OF_RESULT) {
            return self.write_logical(result);
        }
        self.write_shifted(count, result, |x| {
            x.shift_flags(a, result, count, op == BinaryOp::Shl, op == BinaryOp::ShrS)
        });
    }

    fn double_shift(&mut self, is_left: bool) {
        let (a, fill) = (self.read(0), self.read(1));
        let count = self.count(a.width());
        self.findings.uses_undefined_result |= a.bits() == 16 && count.as_const().is_none_or(|count| count > 16);
        let rest = difference(a.like(a.bits()), count);
        let result = if is_left { a << count | fill >> rest } else { a >> count | fill << rest };
        self.write_shifted(count, result, |x| x.shift_flags(a, result, count, is_left, false));
    }

    fn rotation_flags(&self, a: Term<'a>, result: Term<'a>, carry: impl FnOnce() -> Term<'a>) -> Term<'a> {
        let flags = self.with_flag(self.flags_besides(&[Flag::Carry, Flag::Overflow]), Flag::Carry, carry);
        self.with_flag(flags, Flag::Overflow, || (a ^ result).is_negative())
    }

    fn rotate(&mut self, op: BinaryOp) {
        let a = self.read(0);
        let count = self.count(a.width());
        let result = a.binary(op, count);
        let carry = || if op == BinaryOp::RotateLeft { result.bit(0) } else { result.is_negative() };
        self.write_shifted(count, result, |x| x.rotation_flags(a, result, carry));
    }

    fn rotate_through_carry(&mut self, is_left: bool) {
        let a = self.read(0);
        let (masked, carry) = (self.count(a.width()), self.flag(Flag::Carry));
        let count = match masked.as_const() {
            Some(count) => a.like(count % (a.bits() + 1)),
            None if a.width() < W32 => masked.binary(BinaryOp::RemU, a.bits() + 1),
            None => masked,
        };
        let (before, rest) = (difference(count, a.like(1)), difference(a.like(a.bits()), count));
        let bit = carry.resize(a.width());
        let (result, out) = match is_left {
            true => (a << count | bit << before | a >> (rest + 1), a.bit(rest)),
            false => (a >> count | bit << rest | a << (rest + 1), a.bit(before)),
        };
        self.write_shifted(count, result, |x| x.rotation_flags(a, result, || out));
    }

    fn quiet_shift(&mut self, op: BinaryOp) {
        let a = self.read(1);
        let count = self.count(a.width());
        self.write(0, a.binary(op, count));
    }

    /// The index of a bit test within its word, and the word's address if the index helps to choose it.
    pub(super) fn bit_position(&mut self) -> (Term<'a>, Option<Term<'a>>) {
        let width = self.operand_width(0);
        let (index, last) = (self.read_low(1, width), u128::from(width.bits() - 1));
        let word = reaches_past_operand(self.raw).then(|| {
            let words = index.extend(true, W64).binary(BinaryOp::ShrS, u128::from(width.bits().ilog2()));
            self.address_past(words * u128::from(width.bytes()))
        });
        (index.as_const().map_or_else(|| index & last, |constant| index.like(constant & last)), word)
    }

    fn bit_test(&mut self) {
        let (index, word) = self.bit_position();
        let a = match word {
            Some(address) => self.keep(Term::build(self.exprs, |exprs| exprs.load(address.id, exprs.width(index.id)))),
            None => self.read(0),
        };
        self.set_carry(|| a.bit(index));
        let result = match self.raw.mnemonic() {
            Mnemonic::Bts => a | a.like(1) << index,
            Mnemonic::Btr => a & !(a.like(1) << index),
            Mnemonic::Btc => a ^ a.like(1) << index,
            _ => return,
        };
        match word {
            Some(address) => self.push(StmtKind::Store { address: address.id, value: result.id }),
            None => self.write(0, result),
        }
    }

    /// A source of zero leaves the whole destination as it was.
    fn bit_scan(&mut self) {
        let (a, Some(dst)) = (self.read(1), register_operand(self.raw, 0)) else { return };
        let position = match self.raw.mnemonic() {
            Mnemonic::Bsf => a.unary(UnaryOp::TrailingZeros),
            _ => a.unary(UnaryOp::LeadingZeros) ^ (a.bits() - 1),
        };
        let width = if a.width() == W32 && self.is_live(dst.whole() - dst.low(W32)) { W64 } else { a.width() };
        let old = self.get(dst, width);
        self.set_flags(|_| of_result(a));
        self.put(dst, a.equals(0).select(old, position.resize(width)));
    }

    fn count_zeros(&mut self, op: UnaryOp) {
        let a = self.read(1);
        let result = a.unary(op);
        self.write_with_flags(result, |x| x.with_flag(of_result(result), Flag::Carry, || a.equals(0)));
    }

    fn lowest_bit(&mut self, result: fn(Term<'a>) -> Term<'a>, carry: fn(Term<'a>) -> Term<'a>) {
        let a = self.read(1);
        self.write_with_flags(result(a), |x| x.with_flag(of_result(result(a)), Flag::Carry, || carry(a)));
    }

    fn gather(&mut self, op: BinaryOp) {
        let (a, mask) = (self.read(1), self.read(2));
        self.write(0, a.binary(op, mask));
    }
}
