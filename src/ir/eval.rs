//! The concrete meaning of each operator, written once for constant folding and the interpreter.

use super::{BinaryOp, Condition, Flag, TernaryOp, UnaryOp, Width, extended, float, lanes};

/// The inverse of an odd number modulo 2^128, by Newton's iteration, which doubles the correct bits.
pub(crate) fn inverse(odd: u128) -> u128 {
    (0..6).fold(odd, |guess, _| guess.wrapping_mul(2u128.wrapping_sub(odd.wrapping_mul(guess))))
}

impl Condition {
    fn holds(self, flags: u128) -> bool {
        let set = |flag: Flag| flags & flag.mask() != 0;
        match self {
            Condition::Is(flag) => set(flag),
            Condition::BelowOrEqual => set(Flag::Carry) || set(Flag::Zero),
            Condition::Less => set(Flag::Sign) != set(Flag::Overflow),
            Condition::LessOrEqual => set(Flag::Zero) || set(Flag::Sign) != set(Flag::Overflow),
        }
    }
}

impl UnaryOp {
    /// Applies the operator to a bit pattern of width `from`, giving one of width `to`.
    pub fn eval(self, a: u128, from: Width, to: Width) -> u128 {
        use UnaryOp::*;
        let unused = 128 - from.bits();
        to.mask()
            & match self {
                Not => !a,
                Neg => a.wrapping_neg(),
                Abs => from.signed(a).unsigned_abs(),
                Zext | Trunc => a,
                Sext => from.signed(a) as u128,
                ByteSwap => a.swap_bytes() >> unused,
                Popcount => a.count_ones().into(),
                LeadingZeros => (a.leading_zeros() - unused).into(),
                TrailingZeros => a.trailing_zeros().min(from.bits()).into(),
                Cond(condition) => condition.holds(a).into(),
                Bitcast => a,
                FloatNeg => a ^ from.sign_bit(),
                FloatAbs => a & !from.sign_bit(),
                FloatSqrt if from == Width::W80 => extended::sqrt(a),
                FloatRound(rounding) if from == Width::W80 => extended::round(a, rounding),
                FloatResize if from == Width::W80 => extended::narrow(a, to),
                FloatResize if to == Width::W80 && from == Width::W64 => extended::from_double(a),
                FloatResize if to == Width::W80 => extended::from_double(float::resize(a, from, Width::W64)),
                FloatWiden => {
                    FloatResize.eval(a, from, to) & !if float::is_signalling(a, from) { extended::QUIET_BIT } else { 0 }
                }
                IntToFloat if to == Width::W80 => extended::from_int(from.signed(a) as i64),
                FloatToInt if from == Width::W80 => extended::to_int(a, to),
                FloatSqrt => float::sqrt(a, from),
                FloatRound(rounding) => float::round(a, from, rounding),
                FloatResize => float::resize(a, from, to),
                IntToFloat => float::from_int(from.signed(a) as i64, to),
                FloatToInt => float::to_int(a, from, to),
                LaneSigns(lane) => lanes::signs(a, lane),
            }
    }
}

impl BinaryOp {
    /// Applies the operator to two bit patterns, the left one of this width. `None` is a fault.
    pub fn eval(self, a: u128, b: u128, width: Width) -> Option<u128> {
        use BinaryOp::*;
        let bits = u128::from(width.bits());
        let (signed_a, signed_b) = (width.signed(a), width.signed(b));
        let compare = || if width == Width::W80 { extended::compare(a, b) } else { float::compare(a, b, width) };
        let result = match self {
            Add => a.wrapping_add(b),
            Sub => a.wrapping_sub(b),
            Mul => a.wrapping_mul(b),
            DivS => divide_signed(signed_a, signed_b, width)?.0,
            RemS => divide_signed(signed_a, signed_b, width)?.1,
            DivU => a.checked_div(b)?,
            RemU => a.checked_rem(b)?,
            WideDivS | WideRemS => {
                let half = Width::from_bits(width.bits() / 2)?;
                let (quotient, remainder) = divide_signed(signed_a, half.signed(b), half)?;
                if self == WideDivS { quotient } else { remainder }
            }
            WideDivU | WideRemU => {
                let quotient = a.checked_div(b).filter(|quotient| quotient >> (bits / 2) == 0)?;
                if self == WideDivU { quotient } else { a % b }
            }
            ExactDivS | ExactDivU if b == 0 => 0,
            ExactDivS => ((signed_a >> b.trailing_zeros()) as u128)
                .wrapping_mul(inverse((signed_b >> b.trailing_zeros()) as u128)),
            ExactDivU => (a >> b.trailing_zeros()).wrapping_mul(inverse(b >> b.trailing_zeros())),
            And => a & b,
            Or => a | b,
            Xor => a ^ b,
            Shl | ShrU if b >= bits => 0,
            Shl => a << b,
            ShrU => a >> b,
            ShrS => (signed_a >> b.min(127)) as u128,
            RotateLeft => a << (b % bits) | a >> (b.wrapping_neg() % bits),
            RotateRight => a >> (b % bits) | a << (b.wrapping_neg() % bits),
            MinS => signed_a.min(signed_b) as u128,
            MinU => a.min(b),
            MaxS => signed_a.max(signed_b) as u128,
            MaxU => a.max(b),
            DepositBits => set_bits(b).enumerate().fold(0, |sum, (from, to)| sum | (a >> from & 1) << to),
            ExtractBits => set_bits(b).enumerate().fold(0, |sum, (to, from)| sum | (a >> from & 1) << to),
            Eq => (a == b).into(),
            Ne => (a != b).into(),
            LtS => (signed_a < signed_b).into(),
            LtU => (a < b).into(),
            LeS => (signed_a <= signed_b).into(),
            LeU => (a <= b).into(),
            AddOverflows => overflows(signed_a.checked_add(signed_b), width).into(),
            SubOverflows => overflows(signed_a.checked_sub(signed_b), width).into(),
            MulOverflowsS => overflows(signed_a.checked_mul(signed_b), width).into(),
            MulOverflowsU => a.checked_mul(b).is_none_or(|product| product > width.mask()).into(),
            SubFlags => {
                let overflow = overflows(signed_a.checked_sub(signed_b), width);
                arithmetic_flags(a ^ b, a.wrapping_sub(b) & width.mask(), a < b, overflow, width)
            }
            AddFlags => {
                let sum = a.wrapping_add(b) & width.mask();
                arithmetic_flags(a ^ b, sum, sum < a, overflows(signed_a.checked_add(signed_b), width), width)
            }
            FloatFlags => match compare() {
                None => Flag::Carry.mask() | Flag::Zero.mask() | Flag::Parity.mask(),
                Some(order) => flag_if(Flag::Carry, order.is_lt()) | flag_if(Flag::Zero, order.is_eq()),
            },
            SetFlag(flag) => a & !flag.mask() | flag_if(flag, b != 0),
            Float(op) if width == Width::W80 => extended::arithmetic(op, a, b),
            Float(op) => float::arithmetic(op, a, b, width),
            FloatEq => compare().is_some_and(|order| order.is_eq()).into(),
            FloatLt => compare().is_some_and(|order| order.is_lt()).into(),
            FloatLe => compare().is_some_and(|order| order.is_le()).into(),
            FloatUnordered => compare().is_none().into(),
            Lanes(op, lane) => lanes::eval(op, lane, a, b)?,
        };
        Some(result & width.mask())
    }
}

impl TernaryOp {
    /// Applies the operator to three bit patterns of this width.
    pub fn eval(self, operands: [u128; 3], width: Width) -> u128 {
        match self {
            TernaryOp::MulAdd(fused) => float::mul_add(fused, operands, width),
            TernaryOp::LanesMulAdd(fused, lane) => lanes::map(lane, operands, |each| float::mul_add(fused, each, lane)),
        }
    }
}

fn overflows(exact: Option<i128>, width: Width) -> bool {
    exact.is_none_or(|number| width.signed(number as u128) != number)
}

/// The quotient and the remainder at this width, unless the quotient does not exist or does not fit.
fn divide_signed(a: i128, b: i128, width: Width) -> Option<(u128, u128)> {
    let quotient = a.checked_div(b).filter(|&quotient| !overflows(Some(quotient), width))?;
    Some((width.wrap(quotient), width.wrap(a % b)))
}

fn set_bits(pattern: u128) -> impl Iterator<Item = u32> {
    (0..128 - pattern.leading_zeros()).filter(move |bit| pattern >> bit & 1 != 0)
}

fn flag_if(flag: Flag, set: bool) -> u128 {
    if set { flag.mask() } else { 0 }
}

fn arithmetic_flags(operands_xor: u128, result: u128, carry: bool, overflow: bool, width: Width) -> u128 {
    flag_if(Flag::Carry, carry)
        | flag_if(Flag::Parity, (result as u8).count_ones().is_multiple_of(2))
        | flag_if(Flag::Aux, (operands_xor ^ result) & 0x10 != 0)
        | flag_if(Flag::Zero, result == 0)
        | flag_if(Flag::Sign, result & width.sign_bit() != 0)
        | flag_if(Flag::Overflow, overflow)
}
