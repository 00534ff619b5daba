//! Moves, arithmetic and logic on the general registers.

use iced_x86::{Code, ConditionCode, Mnemonic};

use super::builder::Builder;
use super::term::Term;
use crate::ir::BinaryOp::{self, AddFlags, SubFlags};
use crate::ir::Flag;
use crate::ir::Width::{self, *};
use crate::x86::meaning::Op;
use crate::x86::registers::{RAX, RBP, RDX, RSP, Reg};

/// Where `lahf` and `sahf` keep each flag in `ah`.
const FLAGS_IN_AH: [(Flag, u32); 5] =
    [(Flag::Carry, 0), (Flag::Parity, 2), (Flag::Aux, 4), (Flag::Zero, 6), (Flag::Sign, 7)];

pub(super) fn describe(x: &Builder) -> Option<()> {
    use Mnemonic::*;
    let raw = x.raw;
    match raw.mnemonic() {
        Mov | Movnti => x.write(0, x.read(1)),
        Movzx => x.write(0, x.read(1).resize(x.width(0))),
        Movsx | Movsxd => x.write(0, x.read(1).extend(true, x.width(0))),
        Lea => x.write(0, x.effective_address(x.address_width().min(x.width(0))).resize(x.width(0))),
        Push if raw.stack_pointer_increment() == -8 => x.push(x.read(0)),
        // The address of a destination would be that after the pop.
        Pop if raw.stack_pointer_increment() == 8 && Reg::of(raw.memory_base()) != Some(RSP) => x.write(0, x.pop()),
        Leave if raw.code() == Code::Leaveq => {
            let base = x.get(RBP, W64);
            x.set(RSP, base + 8);
            x.set(RBP, x.load(base, W64));
        }
        Xchg => {
            let (a, b) = (x.read(0), x.read(1));
            x.write(0, b);
            x.write(1, a);
        }
        // The result of these does not depend on the destination, which may hold nothing.
        Sub | Xor if x.repeats_register() => x.write_logical(x.constant(0, x.width(0))),
        Or | And if !x.is_memory(1) && is_absorbing(x.read(1), raw.mnemonic() == Or) => x.write_logical(x.read(1)),
        Sbb if x.repeats_register() => negate(x, x.carry().resize(x.width(0))),
        Add => arithmetic(x, BinaryOp::Add, AddFlags),
        Sub => arithmetic(x, BinaryOp::Sub, SubFlags),
        And => x.write_logical(x.read(0) & x.read(1)),
        Or => x.write_logical(x.read(0) | x.read(1)),
        Xor => x.write_logical(x.read(0) ^ x.read(1)),
        Cmp => x.set_flags(x.read(0).binary(SubFlags, x.read(1))),
        Test if x.repeats_register() => x.set_flags(x.read(0).flags()),
        Test => x.set_flags((x.read(0) & x.read(1)).flags()),
        Inc => step(x, BinaryOp::Add, AddFlags),
        Dec => step(x, BinaryOp::Sub, SubFlags),
        Neg => negate(x, x.read(0)),
        Not => x.write(0, !x.read(0)),
        Adc => with_carry(x, false),
        Sbb => with_carry(x, true),
        Adcx => add_through(x, Flag::Carry),
        Adox => add_through(x, Flag::Overflow),
        Xadd => {
            let (a, b) = (x.read(0), x.read(1));
            x.write(1, a);
            x.write_with_flags(a + b, a.binary(AddFlags, b));
        }
        Imul if raw.op_count() > 1 => {
            let (a, b) = (x.read(raw.op_count() - 2), x.read(raw.op_count() - 1));
            x.write_with_flags(a * b, product_flags(x, a, b, true));
        }
        Imul => multiply_wide(x, true),
        Mul => multiply_wide(x, false),
        Mulx => {
            let (a, b) = (x.get(RDX, x.width(0)), x.read(2));
            x.write(1, a * b);
            x.write(0, high_product(a, b, false));
        }
        Idiv => divide(x, BinaryOp::WideDivS, BinaryOp::WideRemS),
        Div => divide(x, BinaryOp::WideDivU, BinaryOp::WideRemU),
        Cbw => x.put(RAX, x.get(RAX, W8).extend(true, W16)),
        Cwde => x.put(RAX, x.get(RAX, W16).extend(true, W32)),
        Cdqe => x.put(RAX, x.get(RAX, W32).extend(true, W64)),
        Cwd => spread_sign(x, W16),
        Cdq => spread_sign(x, W32),
        Cqo => spread_sign(x, W64),
        Stc => x.set_flag(Flag::Carry, x.constant(1, W1)),
        Clc => x.set_flag(Flag::Carry, x.constant(0, W1)),
        Cmc => x.set_flag(Flag::Carry, !x.carry()),
        Lahf => {
            let bits = FLAGS_IN_AH.iter().map(|&(flag, bit)| x.flags().flag(flag).placed(bit, W8));
            x.merge(RAX, 8, bits.fold(x.constant(2, W8), |byte, bit| byte | bit));
        }
        Sahf => {
            let byte = x.node(Op::Register(RAX, 8), W8);
            x.set_flags(
                FLAGS_IN_AH.iter().fold(x.flags(), |old, &(flag, bit)| old.with(flag, byte.bit(u128::from(bit)))),
            );
        }
        // The direction flag is taken to be clear, and `std` is not modelled.
        Nop | Endbr64 | Endbr32 | Pause | Cld => {}
        Prefetchnta | Prefetcht0 | Prefetcht1 | Prefetcht2 | Prefetchw | Prefetch => {}
        _ if raw.condition_code() == ConditionCode::None => return None,
        // `setcc` and `cmovcc`.
        _ if raw.op_count() == 1 && x.width(0) == W8 => x.write(0, x.condition().resize(W8)),
        _ if raw.op_count() == 2 => {
            let (old, new) = (x.read(0), x.read(1));
            x.write(0, x.condition().select(new, old));
        }
        _ => return None,
    }
    Some(())
}

/// Whether an operand decides the result of an `or`, or else of an `and`.
fn is_absorbing(operand: Term, is_or: bool) -> bool {
    operand.as_const() == Some(if is_or { operand.width().mask() } else { 0 })
}

fn doubled(width: Width) -> Width {
    width.doubled().unwrap_or(W128)
}

fn wide_product<'a>(a: Term<'a>, b: Term<'a>, signed: bool) -> Term<'a> {
    let wide = doubled(a.width());
    a.extend(signed, wide) * b.extend(signed, wide)
}

fn high_product<'a>(a: Term<'a>, b: Term<'a>, signed: bool) -> Term<'a> {
    wide_product(a, b, signed).field(a.width().bits(), a.width())
}

fn product_flags<'a>(x: &Builder<'a>, a: Term<'a>, b: Term<'a>, signed: bool) -> Term<'a> {
    let overflows = a.binary(if signed { BinaryOp::MulOverflowsS } else { BinaryOp::MulOverflowsU }, b);
    x.no_flags().with(Flag::Carry, overflows).with(Flag::Overflow, overflows)
}

/// The carry out of `result = a + b + carry`, or the borrow out of the difference.
fn carry_out<'a>(a: Term<'a>, b: Term<'a>, result: Term<'a>, carry: Term<'a>, subtracts: bool) -> Term<'a> {
    let (low, high) = if subtracts { (a, b) } else { (result, a) };
    carry.select(low.binary(BinaryOp::LeU, high), low.is_below(high))
}

fn arithmetic(x: &Builder, op: BinaryOp, flags: BinaryOp) {
    let (a, b) = (x.read(0), x.read(1));
    x.write_with_flags(a.binary(op, b), a.binary(flags, b));
}

fn negate<'a>(x: &Builder<'a>, a: Term<'a>) {
    x.write_with_flags(-a, a.like(0).binary(SubFlags, a));
}

/// `inc` and `dec`, which keep the carry.
fn step(x: &Builder, op: BinaryOp, flags: BinaryOp) {
    let a = x.read(0);
    x.write_with_flags(a.binary(op, 1), a.binary(flags, 1).with(Flag::Carry, x.carry()));
}

fn with_carry(x: &Builder, subtracts: bool) {
    let (result, flags) = sum_with_carry(x, x.read(0), x.read(1), subtracts);
    x.write_with_flags(result, flags);
}

/// The result and the flags of `adc` or `sbb`.
pub(super) fn sum_with_carry<'a>(x: &Builder<'a>, a: Term<'a>, b: Term<'a>, subtracts: bool) -> (Term<'a>, Term<'a>) {
    let carry = x.carry();
    let result = if subtracts { a - b - carry.resize(a.width()) } else { a + b + carry.resize(a.width()) };
    let overflows = ((a ^ result) & if subtracts { a ^ b } else { b ^ result }).is_negative();
    let flags = result.flags().with(Flag::Carry, carry_out(a, b, result, carry, subtracts));
    (result, flags.with(Flag::Aux, (a ^ b ^ result).bit(4)).with(Flag::Overflow, overflows))
}

/// `adcx` and `adox`, which carry through one flag and keep the others.
fn add_through(x: &Builder, flag: Flag) {
    let (a, b, carry) = (x.read(0), x.read(1), x.flags().flag(flag));
    let result = a + b + carry.resize(a.width());
    x.write(0, result);
    x.set_flag(flag, carry_out(a, b, result, carry, false));
}

fn multiply_wide(x: &Builder, signed: bool) {
    let (a, b) = (x.get(RAX, x.width(0)), x.read(0));
    x.set_flags(product_flags(x, a, b, signed));
    if b.width() == W8 {
        return x.put(RAX, wide_product(a, b, signed));
    }
    x.put(RAX, a * b);
    x.put(RDX, high_product(a, b, signed));
}

fn divide(x: &Builder, quotient: BinaryOp, remainder: BinaryOp) {
    let (divisor, width) = (x.read(0), x.width(0));
    x.set_flags(x.no_flags());
    if width == W8 {
        x.merge(RAX, 0, x.get(RAX, W16).binary(quotient, divisor));
        return x.merge(RAX, 8, x.get(RAX, W16).binary(remainder, divisor));
    }
    let dividend = x.get(RDX, width).placed(width.bits(), doubled(width)) | x.get(RAX, width).resize(doubled(width));
    x.put(RAX, dividend.binary(quotient, divisor));
    x.put(RDX, dividend.binary(remainder, divisor));
}

fn spread_sign(x: &Builder, width: Width) {
    x.put(RDX, x.get(RAX, width).binary(BinaryOp::ShrS, u128::from(width.bits() - 1)));
}
