//! The name of every operator, and the lists that the parser and the generators search.

use std::fmt::{self, Display, Write};
use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use crate::ir::{
    BinaryOp, Condition, Flag, FloatOp, Fused, Intrinsic, LaneOp, Operation, OperationKind, Rounding, TernaryOp,
    UnaryOp, Width,
};

/// Writes `Display` and `all` from one list, so that a new operator cannot be missing from either.
macro_rules! spellings {
    ($type:ident { $($plain:ident => $name:literal,)* } $($holder:ident($($field:ident in $values:expr),+) => $format:literal,)*) => {
        impl fmt::Display for $type {
            fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
                match self {
                    $($type::$plain => out.write_str($name),)*
                    $($type::$holder($($field),+) => write!(out, $format, $($field = $field),+),)*
                }
            }
        }

        impl $type {
            /// Every value of the type.
            pub fn all() -> Vec<$type> {
                [vec![$($type::$plain),*] $(, spellings!(@each $type::$holder($($field),+); $($field in $values),+))*].concat()
            }
        }
    };
    (@each $value:expr; $field:ident in $values:expr) => {
        $values.into_iter().map(|$field| $value).collect::<Vec<_>>()
    };
    (@each $value:expr; $field:ident in $values:expr, $($rest:tt)+) => {
        $values.into_iter().flat_map(|$field| spellings!(@each $value; $($rest)+)).collect::<Vec<_>>()
    };
}

const LANES: [Width; 4] = [Width::W8, Width::W16, Width::W32, Width::W64];

spellings!(Flag { Carry => "carry", Parity => "parity", Aux => "aux", Zero => "zero", Sign => "sign", Overflow => "overflow", });
spellings!(Rounding { Nearest => "nearest", Down => "floor", Up => "ceil", TowardZero => "trunc", });
spellings!(FloatOp { Add => "add", Sub => "sub", Mul => "mul", Div => "div", Min => "min", Max => "max", });

spellings!(
    Condition { BelowOrEqual => "below_or_equal", Less => "less", LessOrEqual => "less_or_equal", }
    Is(flag in Flag::ALL) => "{flag}",
);

spellings!(
    LaneOp {
        Add => "add", Sub => "sub", Mul => "mul", MulHighS => "mul_high_s", MulHighU => "mul_high_u",
        AddSatS => "add_sat_s", AddSatU => "add_sat_u", SubSatS => "sub_sat_s", SubSatU => "sub_sat_u",
        MinS => "min_s", MinU => "min_u", MaxS => "max_s", MaxU => "max_u", AverageU => "average_u",
        Eq => "eq", GtS => "gt_s", Shl => "shl", ShrU => "shr_u", ShrS => "shr_s",
        FloatEq => "feq", FloatLt => "flt", FloatLe => "fle", FloatUnordered => "funordered",
        InterleaveLow => "interleave_low", InterleaveHigh => "interleave_high", PackS => "pack_s", PackU => "pack_u",
        MulLowHalvesS => "mul_low_halves_s", MulLowHalvesU => "mul_low_halves_u", MulAddHalves => "mul_add_halves",
        SumAbsDiff => "sum_abs_diff", Shuffle => "shuffle", MulHighRoundS => "mul_high_round_s",
        DivS => "div_s", DivU => "div_u", ShlEach => "shl_each", ShrUEach => "shr_u_each", ShrSEach => "shr_s_each",
    }
    Float(op in FloatOp::all()) => "f{op}",
);

// A conversion's name is followed by its width: `zext64`.
spellings!(
    UnaryOp {
        Not => "not", Neg => "neg", Abs => "abs", Zext => "zext", Sext => "sext", Trunc => "trunc",
        ByteSwap => "bswap", Popcount => "popcount", LeadingZeros => "clz", TrailingZeros => "ctz",
        FloatSqrt => "fsqrt", FloatResize => "fresize", IntToFloat => "int_to_float", FloatToInt => "float_to_int",
        FloatWiden => "fwiden", FloatNeg => "fneg", FloatAbs => "fabs", Bitcast => "bitcast",
    }
    Cond(condition in Condition::all()) => "is_{condition}",
    FloatRound(rounding in Rounding::all()) => "f{rounding}",
    LaneSigns(lane in LANES) => "lanes{lane}_signs",
);

spellings!(
    BinaryOp {
        Add => "+", Sub => "-", Mul => "*", DivS => "/", DivU => "/u", RemS => "%", RemU => "%u",
        WideDivS => "wide_div_s", WideDivU => "wide_div_u", WideRemS => "wide_rem_s", WideRemU => "wide_rem_u",
        ExactDivS => "exact_div_s", ExactDivU => "exact_div_u",
        And => "&", Or => "|", Xor => "^", Shl => "<<", ShrU => ">>u", ShrS => ">>s",
        RotateLeft => "rotl", RotateRight => "rotr", MinS => "min_s", MinU => "min_u", MaxS => "max_s", MaxU => "max_u",
        DepositBits => "deposit_bits", ExtractBits => "extract_bits",
        Eq => "==", Ne => "!=", LtS => "<s", LtU => "<u", LeS => "<=s", LeU => "<=u",
        AddOverflows => "add_overflows", SubOverflows => "sub_overflows",
        MulOverflowsS => "mul_overflows_s", MulOverflowsU => "mul_overflows_u",
        SubFlags => "cmp", AddFlags => "add_flags", FloatFlags => "fcmp",
        FloatEq => "feq", FloatLt => "flt", FloatLe => "fle", FloatUnordered => "funordered",
    }
    SetFlag(flag in Flag::ALL) => "with_{flag}",
    Float(op in FloatOp::all()) => "f{op}",
    Lanes(op in LaneOp::all(), lane in LANES) => "lanes{lane}_{op}",
);

impl Display for Fused {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(
            [["fma", "fms"], ["fnma", "fnms"]][usize::from(self.negates_product)][usize::from(self.negates_addend)],
        )
    }
}

fn all_fused() -> [Fused; 4] {
    std::array::from_fn(|signs| Fused { negates_product: signs & 2 != 0, negates_addend: signs & 1 != 0 })
}

spellings!(
    TernaryOp {}
    MulAdd(fused in all_fused()) => "{fused}",
    LanesMulAdd(fused in all_fused(), lane in [Width::W32, Width::W64]) => "lanes{lane}_{fused}",
);

// An operation's immediate follows its name: `pclmulqdq#17`.
spellings!(
    Intrinsic {
        AtomicExchange => "atomic_exchange", AtomicAdd => "atomic_add", AtomicAnd => "atomic_and",
        AtomicOr => "atomic_or", AtomicXor => "atomic_xor", AtomicCompareExchange => "atomic_compare_exchange",
        AtomicSubtractFrom => "atomic_subtract_from",
        Fence => "fence", Fill => "fill", Allocate => "allocate", VariadicArea => "variadic_area",
        StackSave => "stack_save", StackRestore => "stack_restore", SystemCall => "system_call",
        VolatileLoad => "volatile_load", VolatileStore => "volatile_store",
        Threw => "threw", Catch => "catch", Cleanup => "cleanup", Selector => "selector", Pin => "pin",
    }
    CopyForward(width in [Width::W8, Width::W16, Width::W32, Width::W64, Width::W128]) => "copy_forward{width}",
    MaskedLoad(lane in LANES) => "masked_load{lane}",
    MaskedStore(lane in LANES) => "masked_store{lane}",
    Gather(lane in LANES, index in LANES) => "gather{lane}_by{index}",
    Operation(operation in OperationKind::ALL.iter().copied().map(Operation::from)) => "{operation}",
);

/// Any bytes, between double quotes.
pub(super) fn quoted(bytes: &[u8]) -> impl Display + '_ {
    fmt::from_fn(|out| {
        out.write_char('"')?;
        bytes
            .iter()
            .try_for_each(|&byte| if byte == b'\'' { out.write_char('\'') } else { byte.escape_ascii().fmt(out) })?;
        out.write_char('"')
    })
}

pub(super) const SELECT: u8 = 1;
pub(super) const COMPARISON: u8 = 5;
pub(super) const SHIFT: u8 = 6;
pub(super) const PREFIX: u8 = 9;
pub(super) const POSTFIX: u8 = 10;

/// How tightly the operator binds, in C's order, unless it is written as a function.
pub(crate) fn infix_precedence(op: BinaryOp) -> Option<u8> {
    use BinaryOp::*;
    Some(match op {
        Or => 2,
        Xor => 3,
        And => 4,
        Eq | Ne | LtS | LtU | LeS | LeU => COMPARISON,
        Shl | ShrU | ShrS => SHIFT,
        Add | Sub => 7,
        Mul | DivS | DivU | RemS | RemU => 8,
        _ => return None,
    })
}

/// The comparisons that are also written with their operands exchanged.
pub(super) const MIRRORED: [(BinaryOp, &str); 4] =
    [(BinaryOp::LtS, ">s"), (BinaryOp::LtU, ">u"), (BinaryOp::LeS, ">=s"), (BinaryOp::LeU, ">=u")];

/// The width of a constant that stands to the left, or to the right, of an operand of width `other`.
pub(super) fn sibling_width(op: BinaryOp, other: Width, constant_is_left: bool) -> Option<Width> {
    Width::WITH_EXTENDED
        .into_iter()
        .find(|&own| if constant_is_left { op.accepts(own, other) } else { op.accepts(other, own) })
}

/// Whether the operator reads its operands as floating point.
pub(super) fn takes_floats(op: BinaryOp) -> bool {
    use BinaryOp::*;
    matches!(op, Float(_) | FloatEq | FloatLt | FloatLe | FloatUnordered | FloatFlags)
}

/// What a name or a sign means in an expression.
#[derive(Clone, Copy)]
pub(crate) enum Operator {
    Load(Width),
    Unary(UnaryOp, Option<Width>),
    Binary(BinaryOp),
    Mirrored(BinaryOp),
    Ternary(TernaryOp),
}

static OPERATORS: LazyLock<FxHashMap<String, Operator>> = LazyLock::new(|| {
    let mut table = FxHashMap::default();
    for op in UnaryOp::all() {
        match op.implied_width(Width::W32) {
            Some(_) => table.extend([(op.to_string(), Operator::Unary(op, None))]),
            None => table
                .extend(Width::WITH_EXTENDED.map(|width| (format!("{op}{width}"), Operator::Unary(op, Some(width))))),
        }
    }
    table.extend(Width::WITH_EXTENDED.map(|width| (format!("load{width}"), Operator::Load(width))));
    table.extend(BinaryOp::all().into_iter().map(|op| (op.to_string(), Operator::Binary(op))));
    table.extend(TernaryOp::all().into_iter().map(|op| (op.to_string(), Operator::Ternary(op))));
    table.extend(MIRRORED.map(|(op, spelling)| (spelling.to_owned(), Operator::Mirrored(op))));
    table
});

impl Operator {
    pub(crate) fn named(spelling: &str) -> Option<Operator> {
        OPERATORS.get(spelling).copied()
    }
}

pub(super) fn intrinsic_named(spelling: &str) -> Option<Intrinsic> {
    static INTRINSICS: LazyLock<FxHashMap<String, Intrinsic>> =
        LazyLock::new(|| Intrinsic::all().into_iter().map(|intrinsic| (intrinsic.to_string(), intrinsic)).collect());
    INTRINSICS.get(spelling).copied()
}
