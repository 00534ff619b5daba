//! Shifts, rotations, bit tests, bit counts and BMI.

use iced_x86::Mnemonic;

use super::builder::Builder;
use super::term::Term;
use crate::ir::Width::{self, *};
use crate::ir::{BinaryOp, Flag, UnaryOp};

pub(super) fn describe(x: &Builder) -> Option<()> {
    use Mnemonic::*;
    match x.raw.mnemonic() {
        Shl | Sal => shift(x, BinaryOp::Shl),
        Shr => shift(x, BinaryOp::ShrU),
        Sar => shift(x, BinaryOp::ShrS),
        Rol => rotate(x, BinaryOp::RotateLeft),
        Ror => rotate(x, BinaryOp::RotateRight),
        Rcl => rotate_through_carry(x, true),
        Rcr => rotate_through_carry(x, false),
        Shld => double_shift(x, true),
        Shrd => double_shift(x, false),
        Shlx => quiet_shift(x, BinaryOp::Shl),
        Shrx => quiet_shift(x, BinaryOp::ShrU),
        Sarx => quiet_shift(x, BinaryOp::ShrS),
        Rorx => quiet_shift(x, BinaryOp::RotateRight),
        Bt | Bts | Btr | Btc => bit_test(x),
        Bsf => bit_scan(x, |a| a.unary(UnaryOp::TrailingZeros)),
        Bsr => bit_scan(x, |a| a.unary(UnaryOp::LeadingZeros) ^ (a.bits() - 1)),
        Tzcnt => with_carry(x, |a| a.unary(UnaryOp::TrailingZeros), |a| a.equals(0)),
        Lzcnt => with_carry(x, |a| a.unary(UnaryOp::LeadingZeros), |a| a.equals(0)),
        Popcnt => {
            let a = x.read(1);
            x.write_with_flags(a.unary(UnaryOp::Popcount), x.no_flags().with(Flag::Zero, a.equals(0)));
        }
        Bswap if x.width(0) == W16 => return None,
        Bswap | Movbe => x.write(0, x.read(x.raw.op_count() - 1).unary(UnaryOp::ByteSwap)),
        Andn => x.write_logical(!x.read(1) & x.read(2)),
        Blsi => with_carry(x, |a| a & -a, |a| a.is_nonzero()),
        Blsr => with_carry(x, |a| a & (a - 1), |a| a.equals(0)),
        Blsmsk => with_carry(x, |a| a ^ (a - 1), |a| a.equals(0)),
        Bzhi => {
            let index = x.read(2) & 0xff;
            with_carry(x, |a| a & low_mask(index), |a| !index.is_below(a.bits()));
        }
        Bextr => {
            let (a, control) = (x.read(1), x.read(2));
            x.write_logical(a >> (control & 0xff) & low_mask(control >> 8 & 0xff));
        }
        Pdep => x.write(0, x.read(1).binary(BinaryOp::DepositBits, x.read(2))),
        Pext => x.write(0, x.read(1).binary(BinaryOp::ExtractBits, x.read(2))),
        _ => return None,
    }
    Some(())
}

/// So many low bits set, or all for a count of the width or more.
fn low_mask(count: Term) -> Term {
    (count.like(1) << count) - 1
}

/// `a - b`, worked out if both are constants, as shift counts mostly are.
fn difference<'a>(a: Term<'a>, b: Term<'a>) -> Term<'a> {
    a.as_const().zip(b.as_const()).map_or_else(|| a - b, |(x, y)| a.like(x.wrapping_sub(y)))
}

/// The last operand as a count for a shift of this width.
fn count<'a>(x: &Builder<'a>, width: Width) -> Term<'a> {
    let (count, mask) = (x.read(x.raw.op_count() - 1), if width == W64 { 63 } else { 31 });
    count.as_const().map_or_else(|| count.resize(width) & mask, |count| x.constant(count & mask, width))
}

/// Writes the result of a shift or a rotation, and the flags unless the count is zero.
fn write_shifted<'a>(x: &Builder<'a>, count: Term<'a>, result: Term<'a>, flags: Term<'a>) {
    match count.as_const() {
        Some(0) => {}
        Some(_) => x.set_flags(flags),
        None => x.set_flags(count.equals(0).select(x.flags(), flags)),
    }
    x.write(0, result);
}

fn shift_flags<'a>(a: Term<'a>, result: Term<'a>, count: Term<'a>, op: BinaryOp) -> Term<'a> {
    let before_last = difference(count, a.like(1));
    let last_out = match op {
        BinaryOp::Shl => a.bit(difference(a.like(a.bits()), count)),
        BinaryOp::ShrU => a.bit(before_last),
        _ => return result.flags().with(Flag::Carry, a.binary(op, before_last).bit(0)),
    };
    result.flags().with(Flag::Carry, last_out).with(Flag::Overflow, (a ^ result).is_negative())
}

fn shift(x: &Builder, op: BinaryOp) {
    let (a, count) = (x.read(0), count(x, x.width(0)));
    let result = a.binary(op, count);
    write_shifted(x, count, result, shift_flags(a, result, count, op));
}

fn double_shift(x: &Builder, is_left: bool) {
    let (a, fill, count) = (x.read(0), x.read(1), count(x, x.width(0)));
    if a.width() == W16 && count.as_const().is_none_or(|count| count > 16) {
        x.leave_result_undefined();
    }
    let rest = difference(a.like(a.bits()), count);
    let result = if is_left { a << count | fill >> rest } else { a >> count | fill << rest };
    write_shifted(
        x,
        count,
        result,
        shift_flags(a, result, count, if is_left { BinaryOp::Shl } else { BinaryOp::ShrU }),
    );
}

fn write_rotated<'a>(x: &Builder<'a>, a: Term<'a>, count: Term<'a>, result: Term<'a>, carry: Term<'a>) {
    write_shifted(
        x,
        count,
        result,
        x.flags().with(Flag::Carry, carry).with(Flag::Overflow, (a ^ result).is_negative()),
    );
}

fn rotate(x: &Builder, op: BinaryOp) {
    let (a, count) = (x.read(0), count(x, x.width(0)));
    let result = a.binary(op, count);
    write_rotated(x, a, count, result, if op == BinaryOp::RotateLeft { result.bit(0) } else { result.is_negative() });
}

fn rotate_through_carry(x: &Builder, is_left: bool) {
    let (a, masked) = (x.read(0), count(x, x.width(0)));
    let count = match masked.as_const() {
        Some(count) => a.like(count % (a.bits() + 1)),
        None if a.width() < W32 => masked.binary(BinaryOp::RemU, a.bits() + 1),
        None => masked,
    };
    let (before, rest) = (difference(count, a.like(1)), difference(a.like(a.bits()), count));
    let bit = x.carry().resize(a.width());
    match is_left {
        true => write_rotated(x, a, count, a << count | bit << before | a >> (rest + 1), a.bit(rest)),
        false => write_rotated(x, a, count, a >> count | bit << rest | a << (rest + 1), a.bit(before)),
    }
}

fn quiet_shift(x: &Builder, op: BinaryOp) {
    x.write(0, x.read(1).binary(op, count(x, x.width(0))));
}

/// The index of a bit test within its word, and the word's address if it is in memory.
pub(super) fn bit_position<'a>(x: &Builder<'a>) -> (Term<'a>, Option<Term<'a>>) {
    let width = x.width(0);
    let (index, last) = (x.read_low(1, width), u128::from(width.bits() - 1));
    let address = x.is_memory(0).then(|| {
        if index.as_const().is_some() {
            return x.address();
        }
        // An index in a register also chooses the word.
        let words = index.extend(true, W64).binary(BinaryOp::ShrS, u128::from(width.bits().ilog2()));
        let bytes = (words * u128::from(width.bytes())).resize(x.address_width());
        x.in_segment(x.effective_address(x.address_width()) + bytes)
    });
    (index.as_const().map_or_else(|| index & last, |constant| index.like(constant & last)), address)
}

fn bit_test(x: &Builder) {
    let (index, address) = bit_position(x);
    let a = address.map_or_else(|| x.read(0), |address| x.load(address, index.width()));
    x.set_flag(Flag::Carry, a.bit(index));
    let result = match x.raw.mnemonic() {
        Mnemonic::Bts => a | a.like(1) << index,
        Mnemonic::Btr => a & !(a.like(1) << index),
        Mnemonic::Btc => a ^ a.like(1) << index,
        _ => return,
    };
    address.map_or_else(|| x.write(0, result), |address| x.store(address, result));
}

/// A source of zero leaves the whole destination as it was.
fn bit_scan<'a>(x: &Builder<'a>, position: fn(Term<'a>) -> Term<'a>) {
    let (a, width) = (x.read(1), if x.width(0) == W32 { W64 } else { x.width(0) });
    x.write_with_flags(a.equals(0).select(x.read_low(0, width), position(a).resize(width)), a.flags());
}

/// Writes a function of the second operand, with the flags of that result and a carry of its own.
fn with_carry<'a>(x: &Builder<'a>, result: impl Fn(Term<'a>) -> Term<'a>, carry: impl Fn(Term<'a>) -> Term<'a>) {
    let a = x.read(1);
    x.write_with_flags(result(a), result(a).flags().with(Flag::Carry, carry(a)));
}
