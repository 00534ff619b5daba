//! The operators and their typing. Their concrete meaning is in `eval`, `float`, `extended` and `lanes`.

use super::Width::{self, *};

/// One bit of a flags value, which is 8 bits wide.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Flag {
    /// Unsigned carry or borrow.
    Carry,
    /// The low byte has an even number of set bits.
    Parity,
    /// Carry or borrow out of the low four bits.
    Aux,
    /// The result is zero.
    Zero,
    /// The result's top bit.
    Sign,
    /// Signed overflow.
    Overflow,
}

impl Flag {
    /// Every flag, from bit 0 up.
    pub const ALL: [Flag; 6] = [Flag::Carry, Flag::Parity, Flag::Aux, Flag::Zero, Flag::Sign, Flag::Overflow];

    /// The flag's bit in a flags value.
    pub const fn mask(self) -> u128 {
        1 << self as u32
    }
}

/// A question asked of a flags value. The opposite question is its [`UnaryOp::Not`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Condition {
    /// The flag is set.
    Is(Flag),
    /// Carry or zero.
    BelowOrEqual,
    /// Sign differs from overflow.
    Less,
    /// Zero, or sign differs from overflow.
    LessOrEqual,
}

/// The direction in which [`UnaryOp::FloatRound`] goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Rounding {
    /// To the nearest integer, ties to even.
    Nearest,
    /// Toward minus infinity.
    Down,
    /// Toward plus infinity.
    Up,
    /// Toward zero.
    TowardZero,
}

/// IEEE 754 arithmetic on 32- or 64-bit patterns, rounding to nearest. A NaN operand comes back quieted, the left
/// one first; an invalid operation gives the negative quiet NaN.
///
/// At 80 bits it is the x87's, at full precision: of two NaNs the one with the larger significand comes back, and an
/// encoding that the x87 does not support is an invalid operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FloatOp {
    /// Sum.
    Add,
    /// Difference.
    Sub,
    /// Product.
    Mul,
    /// Quotient.
    Div,
    /// `a < b ? a : b`, with the chosen bits unchanged.
    Min,
    /// `a > b ? a : b`, with the chosen bits unchanged.
    Max,
}

/// An operation on two 128-bit vectors, cut into lanes. Comparisons give all ones or zero in each lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum LaneOp {
    /// Wrapping sum.
    Add,
    /// Wrapping difference.
    Sub,
    /// Low half of the product.
    Mul,
    /// Signed quotient. It wraps on overflow, and is zero for a zero divisor.
    DivS,
    /// Unsigned quotient, or zero for a zero divisor.
    DivU,
    /// High half of the signed product.
    MulHighS,
    /// High half of the unsigned product.
    MulHighU,
    /// The signed product, less its sign bit, rounded to its high half.
    MulHighRoundS,
    /// Signed saturating sum.
    AddSatS,
    /// Unsigned saturating sum.
    AddSatU,
    /// Signed saturating difference.
    SubSatS,
    /// Unsigned saturating difference.
    SubSatU,
    /// Signed minimum.
    MinS,
    /// Unsigned minimum.
    MinU,
    /// Signed maximum.
    MaxS,
    /// Unsigned maximum.
    MaxU,
    /// Unsigned mean, rounded up.
    AverageU,
    /// Equality.
    Eq,
    /// Signed greater-than.
    GtS,
    /// Left shift of every lane by the low 64 bits of the right operand.
    Shl,
    /// Logical right shift, counted like [`LaneOp::Shl`].
    ShrU,
    /// Arithmetic right shift, counted like [`LaneOp::Shl`].
    ShrS,
    /// Left shift of each lane by the same lane of the right operand.
    ShlEach,
    /// Logical right shift, counted like [`LaneOp::ShlEach`].
    ShrUEach,
    /// Arithmetic right shift, counted like [`LaneOp::ShlEach`].
    ShrSEach,
    /// Floating-point arithmetic.
    Float(FloatOp),
    /// Ordered floating-point equality.
    FloatEq,
    /// Ordered floating-point less-than.
    FloatLt,
    /// Ordered floating-point less-or-equal.
    FloatLe,
    /// Either lane is a NaN.
    FloatUnordered,
    /// `a0 b0 a1 b1 ...` from the low halves.
    InterleaveLow,
    /// The same from the high halves.
    InterleaveHigh,
    /// The signed lanes of `a`, then of `b`, each saturated to a signed lane of half the width.
    PackS,
    /// The signed lanes of `a`, then of `b`, each saturated to an unsigned lane of half the width.
    PackU,
    /// The full product of the low halves of two lanes, read as signed.
    MulLowHalvesS,
    /// The full product of the low halves of two lanes, read as unsigned.
    MulLowHalvesU,
    /// The signed product of the low halves of two lanes plus that of their high halves.
    MulAddHalves,
    /// The sum of the absolute differences of the bytes of two lanes.
    SumAbsDiff,
    /// Lane `i` is zero if `b[i]` is negative, and else `a[b[i] mod lanes]`.
    Shuffle,
}

/// An operator with one operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum UnaryOp {
    /// Bitwise complement; at width 1, logical negation.
    Not,
    /// Two's complement negation.
    Neg,
    /// Absolute value; the most negative number stays as it is.
    Abs,
    /// Zero extension to a wider width.
    Zext,
    /// Sign extension to a wider width.
    Sext,
    /// The low bits, at a narrower width.
    Trunc,
    /// The bytes in reverse order.
    ByteSwap,
    /// The number of set bits.
    Popcount,
    /// The number of leading zeros; the width for zero.
    LeadingZeros,
    /// The number of trailing zeros; the width for zero.
    TrailingZeros,
    /// Reads a flags value.
    Cond(Condition),
    /// Floating-point square root.
    FloatSqrt,
    /// Rounds a floating-point value to an integral one.
    FloatRound(Rounding),
    /// Converts between the 32-, 64- and 80-bit floating-point formats.
    FloatResize,
    /// Widens a float to 80 bits and leaves a signalling NaN one, as the x87 does with an operand in memory.
    FloatWiden,
    /// Converts a signed 32- or 64-bit integer to floating point.
    IntToFloat,
    /// Truncates to a signed 32- or 64-bit integer; the most negative one for a NaN or a value out of range.
    FloatToInt,
    /// An 80-bit float with its sign flipped. A narrower float is an integer too, and takes [`BinaryOp::Xor`].
    FloatNeg,
    /// An 80-bit float with its sign cleared.
    FloatAbs,
    /// The bits of an 80-bit float, zero-extended to 128, or the float in the low 80 of 128 bits.
    Bitcast,
    /// The top bit of each lane of a vector, gathered in 32 bits.
    LaneSigns(Width),
}

/// An operator with two operands, of one width unless it says otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BinaryOp {
    /// Wrapping sum.
    Add,
    /// Wrapping difference.
    Sub,
    /// Wrapping product.
    Mul,
    /// Signed quotient, rounded toward zero. Faults on a zero divisor and on overflow.
    DivS,
    /// Unsigned quotient. Faults on a zero divisor.
    DivU,
    /// The remainder of [`BinaryOp::DivS`], with its faults.
    RemS,
    /// The remainder of [`BinaryOp::DivU`], with its fault.
    RemU,
    /// Signed quotient of a double-width dividend, at the divisor's width. Faults also when it does not fit.
    WideDivS,
    /// The unsigned form of [`BinaryOp::WideDivS`].
    WideDivU,
    /// The remainder of [`BinaryOp::WideDivS`], with its faults.
    WideRemS,
    /// The remainder of [`BinaryOp::WideDivU`], with its faults.
    WideRemU,
    /// The signed quotient, if the divisor divides the dividend: a shift by the divisor's trailing zeros, times the
    /// modular inverse of the rest of it. That product is the value for any dividend, and is zero for a zero divisor.
    ExactDivS,
    /// The unsigned form of [`BinaryOp::ExactDivS`].
    ExactDivU,
    /// Bitwise and.
    And,
    /// Bitwise or.
    Or,
    /// Bitwise exclusive or.
    Xor,
    /// Left shift; zero for a count of the width or more.
    Shl,
    /// Logical right shift; zero for a count of the width or more.
    ShrU,
    /// Arithmetic right shift; the sign for a count of the width or more.
    ShrS,
    /// Left rotation, by the count modulo the width.
    RotateLeft,
    /// Right rotation, by the count modulo the width.
    RotateRight,
    /// Signed minimum.
    MinS,
    /// Unsigned minimum.
    MinU,
    /// Signed maximum.
    MaxS,
    /// Unsigned maximum.
    MaxU,
    /// Spreads the low bits of the left operand over the set bits of the right.
    DepositBits,
    /// Gathers the bits of the left operand that the right selects.
    ExtractBits,
    /// Equality.
    Eq,
    /// Inequality.
    Ne,
    /// Signed less-than. Greater-than is this with its operands exchanged.
    LtS,
    /// Unsigned less-than.
    LtU,
    /// Signed less-or-equal.
    LeS,
    /// Unsigned less-or-equal.
    LeU,
    /// The signed sum does not fit.
    AddOverflows,
    /// The signed difference does not fit.
    SubOverflows,
    /// The signed product does not fit.
    MulOverflowsS,
    /// The unsigned product does not fit.
    MulOverflowsU,
    /// The flags of `a - b`. The flags of a logical result `r` are those of `r - 0`.
    SubFlags,
    /// The flags of `a + b`.
    AddFlags,
    /// The flags of a floating-point comparison: carry if less, zero if equal, both and parity if unordered.
    FloatFlags,
    /// A flags value with one flag replaced by a truth value.
    SetFlag(Flag),
    /// Floating-point arithmetic.
    Float(FloatOp),
    /// Ordered floating-point equality.
    FloatEq,
    /// Ordered floating-point less-than.
    FloatLt,
    /// Ordered floating-point less-or-equal.
    FloatLe,
    /// Either operand is a NaN.
    FloatUnordered,
    /// A vector operation, with the width of its lanes.
    Lanes(LaneOp, Width),
}

/// The signs in a fused multiply-add. They are part of the operator because they leave a NaN's own sign alone.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Fused {
    /// Whether the product is subtracted.
    pub negates_product: bool,
    /// Whether the third operand is subtracted.
    pub negates_addend: bool,
}

/// An operator with three operands and a result, all of one width. None faults.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TernaryOp {
    /// `a * b + c` on 32- or 64-bit floats, rounded once. The first NaN among them comes back, quieted.
    MulAdd(Fused),
    /// The same on each lane of three vectors.
    LanesMulAdd(Fused, Width),
}

impl TernaryOp {
    /// Whether the operator takes operands of this width.
    pub fn accepts(self, width: Width) -> bool {
        match self {
            TernaryOp::MulAdd(_) => matches!(width, W32 | W64),
            TernaryOp::LanesMulAdd(_, lane) => width == W128 && matches!(lane, W32 | W64),
        }
    }
}

fn is_float(width: Width) -> bool {
    matches!(width, W32 | W64 | W80)
}

impl UnaryOp {
    /// The result's width for an operand of this width, or `None` for a conversion, which is told its width.
    pub fn implied_width(self, operand: Width) -> Option<Width> {
        use UnaryOp::*;
        match self {
            Zext | Sext | Trunc | FloatResize | FloatWiden | IntToFloat | FloatToInt | Bitcast => None,
            FloatNeg | FloatAbs => Some(operand),
            Cond(_) => Some(W1),
            LaneSigns(_) => Some(W32),
            Not | Neg | Abs | ByteSwap | Popcount | LeadingZeros | TrailingZeros | FloatSqrt | FloatRound(_) => {
                Some(operand)
            }
        }
    }

    /// Whether the operator goes from the one width to the other.
    pub fn accepts(self, operand: Width, result: Width) -> bool {
        use UnaryOp::*;
        self.implied_width(operand).is_none_or(|implied| implied == result)
            && match self {
                FloatSqrt | FloatRound(_) => is_float(operand),
                FloatResize => is_float(operand) && is_float(result) && operand != result,
                FloatWiden => matches!(operand, W32 | W64) && result == W80,
                IntToFloat => matches!(operand, W32 | W64) && is_float(result),
                FloatToInt => is_float(operand) && matches!(result, W32 | W64),
                FloatNeg | FloatAbs => operand == W80,
                Bitcast => matches!((operand, result), (W80, W128) | (W128, W80)),
                _ if operand == W80 || result == W80 => false,
                Not => true,
                Neg | Abs | Popcount | LeadingZeros | TrailingZeros => operand > W1,
                ByteSwap => operand > W8,
                Zext | Sext => operand < result,
                Trunc => operand > result,
                Cond(_) => operand == W8,
                LaneSigns(lane) => operand == W128 && W1 < lane && lane <= W64,
            }
    }
}

impl LaneOp {
    /// Whether it only moves lanes, and so does not care what they hold.
    pub fn moves_lanes(self) -> bool {
        matches!(self, LaneOp::InterleaveLow | LaneOp::InterleaveHigh | LaneOp::Shuffle)
    }

    fn accepts(self, lane: Width) -> bool {
        use LaneOp::*;
        match self {
            _ if lane == W80 => false,
            Float(_) | FloatEq | FloatLt | FloatLe | FloatUnordered => is_float(lane),
            PackS | PackU | MulLowHalvesS | MulLowHalvesU | MulAddHalves | SumAbsDiff => W8 < lane && lane < W128,
            _ => W1 < lane && lane < W128,
        }
    }
}

impl BinaryOp {
    /// The result's width, given the right operand's.
    pub fn result_width(self, right: Width) -> Width {
        use BinaryOp::*;
        match self {
            Eq | Ne | LtS | LtU | LeS | LeU | FloatEq | FloatLt | FloatLe | FloatUnordered => W1,
            AddOverflows | SubOverflows | MulOverflowsS | MulOverflowsU => W1,
            SubFlags | AddFlags | FloatFlags | SetFlag(_) => W8,
            _ => right,
        }
    }

    /// Whether the operator takes operands of these widths.
    pub fn accepts(self, left: Width, right: Width) -> bool {
        use BinaryOp::*;
        match self {
            Float(_) | FloatEq | FloatLt | FloatLe | FloatUnordered | FloatFlags => left == right && is_float(left),
            _ if left == W80 => false,
            And | Or | Xor | Eq | Ne => left == right,
            WideDivS | WideDivU | WideRemS | WideRemU => right.doubled() == Some(left),
            SetFlag(_) => left == W8 && right == W1,
            Lanes(op, lane) => left == W128 && right == W128 && op.accepts(lane),
            DepositBits | ExtractBits | MulOverflowsS | MulOverflowsU | ExactDivS | ExactDivU => {
                left == right && W1 < left && left < W128
            }
            _ => left == right && left > W1,
        }
    }

    /// Whether exchanging the operands leaves every bit of the result as it is.
    pub fn commutes(self) -> bool {
        use BinaryOp::*;
        matches!(self, Add | Mul | And | Or | Xor | MinS | MinU | MaxS | MaxU | Eq | Ne | FloatEq | FloatUnordered)
            || matches!(self, AddOverflows | MulOverflowsS | MulOverflowsU | AddFlags)
    }

    /// Whether the result is a flags value.
    pub fn gives_flags(self) -> bool {
        matches!(self, BinaryOp::SubFlags | BinaryOp::AddFlags | BinaryOp::FloatFlags | BinaryOp::SetFlag(_))
    }

    /// Whether this is a quotient or a remainder, the only operators that can fault.
    pub fn divides(self) -> bool {
        use BinaryOp::*;
        matches!(self, DivS | DivU | RemS | RemU | WideDivS | WideDivU | WideRemS | WideRemU)
    }
}
