//! Moves, arithmetic and logic on the general registers.

use iced_x86::{ConditionCode, Instruction, Mnemonic, OpKind};

use super::flags::of_result;
use super::{Lifter, Semantics, Term};
use crate::ir::BinaryOp::{self, AddFlags, SubFlags};
use crate::ir::Flag;
use crate::ir::Width::{self, *};
use crate::x86::effects::{overwrites, register_operand, repeats_register};
use crate::x86::protector::reads_thread_guard;
use crate::x86::registers::{Parts, RAX, RBP, RDX};
use crate::x86::stack::Role;

/// Where `lahf` and `sahf` keep each flag in `ah`.
const FLAGS_IN_AH: [(Flag, u32); 5] =
    [(Flag::Carry, 0), (Flag::Parity, 2), (Flag::Aux, 4), (Flag::Zero, 6), (Flag::Sign, 7)];

pub(super) fn is_set_on_condition(raw: &Instruction) -> bool {
    raw.condition_code() != ConditionCode::None && raw.op_count() == 1
}

#[inline]
pub(super) fn semantics(raw: &Instruction) -> Option<Semantics> {
    use Mnemonic::*;
    Some(match raw.mnemonic() {
        Mov | Movnti => |x| x.mov(),
        Movzx => |x| x.extend(false),
        Movsx | Movsxd => |x| x.extend(true),
        Lea => |x| x.lea(),
        Push if raw.stack_pointer_increment() == -8 => |x| {
            let value = x.read(0);
            x.store_slot(x.inst.sp - 8, value);
        },
        Pop if raw.op0_kind() == OpKind::Register && raw.stack_pointer_increment() == 8 => |x| x.pop(),
        Leave => |x| {
            if let (Role::Accesses(offset), true) = (x.inst.role, x.is_live(RBP.whole())) {
                let saved = x.load_slot(offset, W64);
                x.set(RBP, saved);
            }
        },
        Xchg => |x| {
            let (a, b) = (x.read(0), x.read(1));
            x.write_both(b, a);
        },
        // The stack is taken not to be smashed, so the canary is what it was.
        Sub | Xor if reads_thread_guard(raw) && raw.op0_register().is_gpr64() => {
            |x| x.write_logical(x.constant(0, W64))
        }
        Sub | Xor if repeats_register(raw) => |x| x.write_logical(x.constant(0, x.operand_width(0))),
        Or | And if raw.op0_kind() == OpKind::Register && overwrites(raw) => |x| {
            let value = x.read(1);
            x.write_logical(value);
        },
        Add => |x| x.arithmetic(BinaryOp::Add, AddFlags),
        Sub => |x| x.arithmetic(BinaryOp::Sub, SubFlags),
        And => |x| x.logic(BinaryOp::And),
        Or => |x| x.logic(BinaryOp::Or),
        Xor => |x| x.logic(BinaryOp::Xor),
        Cmp => |x| {
            let (a, b) = (x.read(0), x.read(1));
            x.set_flags(|_| a.binary(SubFlags, b));
        },
        Test => |x| {
            let (a, b) = (x.read(0), x.read(1));
            x.set_flags(|_| of_result(if a.id == b.id { a } else { a & b }));
        },
        Inc => |x| x.step(BinaryOp::Add, AddFlags),
        Dec => |x| x.step(BinaryOp::Sub, SubFlags),
        Neg => |x| {
            let a = x.read(0);
            x.write_with_flags(-a, |_| a.like(0).binary(SubFlags, a));
        },
        Not => |x| {
            let a = x.read(0);
            x.write(0, !a);
        },
        Adc | Sbb => |x| x.with_carry(),
        Adcx => |x| x.add_through(Flag::Carry),
        Adox => |x| x.add_through(Flag::Overflow),
        Xadd => |x| {
            let (a, b) = (x.read(0), x.read(1));
            x.set_flags(|_| a.binary(AddFlags, b));
            x.write_both(a + b, a);
        },
        Imul if raw.op_count() > 1 => |x| x.multiply(),
        Imul => |x| x.multiply_wide(true),
        Mul => |x| x.multiply_wide(false),
        Mulx => |x| {
            let (b, width) = (x.read(2), x.operand_width(0));
            let a = x.get(RDX, width);
            x.write(1, a * b);
            x.write(0, high_product(a, b, false));
        },
        Idiv => |x| x.divide(BinaryOp::WideDivS, BinaryOp::WideRemS),
        Div => |x| x.divide(BinaryOp::WideDivU, BinaryOp::WideRemU),
        Cbw => |x| x.extend_accumulator(W8, W16),
        Cwde => |x| x.extend_accumulator(W16, W32),
        Cdqe => |x| x.extend_accumulator(W32, W64),
        Cwd => |x| x.spread_sign(W16),
        Cdq => |x| x.spread_sign(W32),
        Cqo => |x| x.spread_sign(W64),
        Stc => |x| x.set_carry_to(x.constant(1, W1)),
        Clc => |x| x.set_carry_to(x.constant(0, W1)),
        Cmc => |x| x.set_carry_to(!x.flag(Flag::Carry)),
        Lahf => |x| {
            let byte =
                FLAGS_IN_AH.iter().fold(x.constant(2, W8), |byte, &(flag, bit)| byte | x.flag(flag).placed(bit, W8));
            x.put_high_byte(RAX, byte);
        },
        Sahf => |x| {
            let byte = x.get(RAX, W16).field(8, W8);
            let kept = x.flags_besides(&FLAGS_IN_AH.map(|(flag, _)| flag));
            x.set_flags(|x| {
                FLAGS_IN_AH
                    .iter()
                    .fold(kept, |flags, &(flag, bit)| x.with_flag(flags, flag, || byte.bit(u128::from(bit))))
            });
        },
        // The direction flag is taken to be clear, and `std` is not modelled.
        Nop | Endbr64 | Endbr32 | Pause | Cld | Vzeroupper => |_| {},
        Prefetchnta | Prefetcht0 | Prefetcht1 | Prefetcht2 | Prefetchw | Prefetch => |_| {},
        _ if is_set_on_condition(raw) => |x| x.write(0, x.condition().resize(W8)),
        _ if raw.condition_code() != ConditionCode::None && raw.op_count() == 2 => |x| {
            let (old, new) = (x.read(0), x.read(1));
            x.write(0, x.condition().select(new, old));
        },
        _ => return None,
    })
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

/// The carry out of `result = a + b + carry`, or the borrow out of the difference.
fn carry_out<'a>(a: Term<'a>, b: Term<'a>, result: Term<'a>, carry: Term<'a>, subtracts: bool) -> Term<'a> {
    let (low, high) = if subtracts { (a, b) } else { (result, a) };
    carry.select(low.binary(BinaryOp::LeU, high), low.is_below(high))
}

impl<'a> Lifter<'a> {
    fn mov(&mut self) {
        let width = self.operand_width(0);
        match register_operand(self.raw, 0) {
            Some(dst) if !self.is_live(dst.whole()) => self.forget(dst),
            // An address that fits in 32 bits here need not fit once the program is built again.
            Some(dst)
                if self.raw.op1_kind() == OpKind::Immediate32
                    && let Some(address) = self.immediate_address(1)
                    && self.is_live(dst.whole() - dst.low(W32))
                    && self.raw.immediate32() as i32 >= 0 =>
            {
                self.set(dst, address);
            }
            _ => {
                let value = self.read_once(1, width);
                self.write(0, value);
            }
        }
    }

    fn extend(&mut self, signed: bool) {
        let value = self.read_once(1, self.operand_width(1)).extend(signed, self.operand_width(0));
        self.write(0, value);
    }

    fn lea(&mut self) {
        let raw = self.raw;
        let is_short = raw.memory_base().is_gpr32()
            || raw.memory_index().is_gpr32()
            || raw.memory_base() == iced_x86::Register::EIP;
        let width = self.operand_width(0);
        let address = self.effective_address(if is_short { width.min(W32) } else { width });
        self.write(0, address.resize(width));
    }

    fn pop(&mut self) {
        let Some(dst) = register_operand(self.raw, 0) else { return };
        if self.is_live(dst.whole()) {
            let value = self.load_slot(self.inst.sp, W64);
            self.set(dst, value);
        }
    }

    /// Writes both operands, the first one last unless it is memory, whose address may use the second.
    fn write_both(&mut self, first: Term<'a>, second: Term<'a>) {
        if self.raw.op0_kind() == OpKind::Memory {
            self.write(0, first);
            return self.write(1, second);
        }
        self.write(1, second);
        self.write(0, first);
    }

    fn arithmetic(&mut self, op: BinaryOp, flags: BinaryOp) {
        let (a, b) = (self.read(0), self.read(1));
        self.write_with_flags(a.binary(op, b), |_| a.binary(flags, b));
    }

    fn logic(&mut self, op: BinaryOp) {
        let (a, b) = (self.read(0), self.read(1));
        self.write_logical(a.binary(op, b));
    }

    /// `inc` and `dec`, which keep the carry.
    fn step(&mut self, op: BinaryOp, flags: BinaryOp) {
        let a = self.read(0);
        self.write_with_flags(a.binary(op, 1), |x| {
            x.with_flag(a.binary(flags, 1), Flag::Carry, || x.flag(Flag::Carry))
        });
    }

    fn set_carry_to(&mut self, value: Term<'a>) {
        self.set_carry(|| value);
    }

    fn with_carry(&mut self) {
        let (subtracts, width) = (self.raw.mnemonic() == Mnemonic::Sbb, self.operand_width(0));
        let carry = self.flag(Flag::Carry);
        if subtracts && repeats_register(self.raw) {
            let bit = carry.resize(width);
            return self.write_with_flags(-bit, |_| bit.like(0).binary(SubFlags, bit));
        }
        let (a, b) = (self.read(0), self.read(1));
        let result = if subtracts { a - b - carry.resize(width) } else { a + b + carry.resize(width) };
        self.write_with_flags(result, |x| x.flags_with_carry(a, b, result, carry, subtracts));
    }

    fn flags_with_carry(
        &self,
        a: Term<'a>,
        b: Term<'a>,
        result: Term<'a>,
        carry: Term<'a>,
        subtracts: bool,
    ) -> Term<'a> {
        let flags = self.with_flag(of_result(result), Flag::Carry, || carry_out(a, b, result, carry, subtracts));
        let flags = self.with_flag(flags, Flag::Aux, || (a ^ b ^ result).bit(4));
        self.with_flag(flags, Flag::Overflow, || {
            ((a ^ result) & if subtracts { a ^ b } else { b ^ result }).is_negative()
        })
    }

    /// `adcx` and `adox`, which carry through one flag and keep the others.
    fn add_through(&mut self, flag: Flag) {
        let (a, b) = (self.read(0), self.read(1));
        let carry = self.flag(flag);
        let result = a + b + carry.resize(a.width());
        self.set_flags(|x| x.with_flag(x.flags_besides(&[flag]), flag, || carry_out(a, b, result, carry, false)));
        self.write(0, result);
    }

    fn set_product_flags(&mut self, a: Term<'a>, b: Term<'a>, signed: bool) {
        let overflows = || a.binary(if signed { BinaryOp::MulOverflowsS } else { BinaryOp::MulOverflowsU }, b);
        self.set_flags(|x| {
            x.with_flag(x.with_flag(x.constant(0, W8), Flag::Carry, overflows), Flag::Overflow, overflows)
        });
    }

    fn multiply(&mut self) {
        let last = self.raw.op_count() - 1;
        let (a, b) = (self.read(last - 1), self.read(last));
        self.set_product_flags(a, b, true);
        self.write(0, a * b);
    }

    fn multiply_wide(&mut self, signed: bool) {
        let b = self.read(0);
        let a = self.get(RAX, b.width());
        self.set_product_flags(a, b, signed);
        if b.width() == W8 {
            return self.put(RAX, wide_product(a, b, signed));
        }
        self.put_pair(a * b, high_product(a, b, signed));
    }

    fn put_pair(&mut self, low: Term<'a>, high: Term<'a>) {
        self.put(RAX, low);
        self.put(RDX, high);
    }

    fn divide(&mut self, quotient: BinaryOp, remainder: BinaryOp) {
        let divisor = self.read(0);
        let (width, wide) = (divisor.width(), doubled(divisor.width()));
        if width == W8 {
            let dividend = self.get(RAX, W16);
            let (quotient, remainder) = (dividend.binary(quotient, divisor), dividend.binary(remainder, divisor));
            let is_remainder_read = self.is_live(Parts::of(iced_x86::Register::AH));
            return self
                .put(RAX, if is_remainder_read { remainder.placed(8, W16) | quotient.resize(W16) } else { quotient });
        }
        let dividend = self.get(RDX, width).placed(width.bits(), wide) | self.get(RAX, width).resize(wide);
        self.put_pair(dividend.binary(quotient, divisor), dividend.binary(remainder, divisor));
    }

    fn extend_accumulator(&mut self, from: Width, to: Width) {
        let value = self.get(RAX, from).extend(true, to);
        self.put(RAX, value);
    }

    fn spread_sign(&mut self, width: Width) {
        let value = self.get(RAX, width);
        self.put(RDX, value.binary(BinaryOp::ShrS, value.bits() - 1));
    }
}
