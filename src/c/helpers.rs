//! The functions that stand for operators which C lacks, or leaves undefined for some operands.
//!
//! In a helper's text, `$U`, `$I` and `$F` are the unsigned, signed and floating-point types of its width, `$N` is that
//! width, `$W` is an unsigned type that is not promoted, `$H` is the unsigned type of half the width, and `$L` is the
//! number of lanes of that width in a vector.

use super::primitive::Primitive;
use super::types::{Signature, Type};
use crate::ir::Width::{self, *};
use crate::ir::{BinaryOp, Condition, Flag, FloatOp, Intrinsic, Rounding, UnaryOp};
use crate::prototypes::SystemCall;

#[derive(Clone, Debug)]
pub struct Helper {
    pub name: String,
    /// The parameters are called `a`, `b` and so on.
    pub signature: Signature,
    /// The extension of the instruction set that it needs.
    pub target: Option<&'static str>,
    pub primitive: Primitive,
    width: Width,
    body: String,
}

pub fn helper(name: &str, width: Width, result: Type, params: &[Type], body: &str) -> Helper {
    let results = Vec::from_iter((result != Type::VOID).then_some(result));
    let signature = Signature { params: params.to_vec(), variadic: false, results };
    let name = format!("__{}", expand(name, width));
    Helper { name, signature, target: None, primitive: Primitive::Bits, width, body: body.into() }
}

fn expand(text: &str, width: Width) -> String {
    let bits = width.bits();
    let mut parts = text.split('$');
    let mut out = String::from(parts.next().unwrap_or_default());
    for (letter, rest) in parts.map(|part| part.split_at(1)) {
        out += &match letter {
            "I" if width == W8 && !text.ends_with("$I") => "char".into(),
            "U" => format!("u{bits}"),
            "I" => format!("i{bits}"),
            "F" => format!("f{bits}"),
            "W" => format!("u{}", bits.max(32)),
            "H" => format!("u{}", bits / 2),
            "L" => (128 / bits).to_string(),
            _ => bits.to_string(),
        };
        out += rest;
    }
    out
}

impl Helper {
    pub fn for_target(self, target: &'static str) -> Helper {
        Helper { target: Some(target), ..self }
    }

    pub fn standing_for(self, primitive: Primitive) -> Helper {
        Helper { primitive, ..self }
    }

    /// The lines between its braces.
    pub fn body(&self) -> String {
        expand(&self.body, self.width)
    }
}

/// Reads the bits of one type as another of the same width.
pub fn reinterpret(from: Type, to: Type) -> Helper {
    let width = from.width();
    let (name, from_name, to_name) = if to.is_float() { ("as", "$U", "$F") } else { ("bits", "$F", "$U") };
    let body = format!("union {{ {from_name} from; {to_name} to; }} bits = {{a}};\nreturn bits.to;");
    helper(&format!("{name}_$F"), width, to, &[from], &body)
}

/// Stores just the 10 bytes of a `long double`. An assignment may write its padding too.
pub fn store_extended(is_volatile: bool) -> Helper {
    let (name, qualifier) = if is_volatile { ("store_volatile_$F", "volatile ") } else { ("store_$F", "") };
    let body = format!(
        "union {{ f80 from; u128 to; }} bits = {{b}};\n*({qualifier}u64 *)a = bits.to;\n(({qualifier}u16 *)a)[4] = bits.to >> 64;"
    );
    helper(name, W80, Type::VOID, &[Type::OPAQUE, Type::float(W80)], &body)
        .standing_for(Primitive::Store { is_volatile })
}

/// Reads a `long double` as the low bits of 128, or the other way.
pub fn bitcast(from: Width) -> Helper {
    let (float, bits) = (Type::float(W80), Type::int(W128, false));
    let helper = match from {
        W80 => helper(
            "bits_$F",
            W80,
            bits,
            &[float],
            "union { f80 from; u128 to; } bits = {a};\nreturn bits.to << 48 >> 48;",
        ),
        _ => helper("as_$F", W80, float, &[bits], "union { u128 from; f80 to; } bits = {a};\nreturn bits.to;"),
    };
    helper.standing_for(Primitive::Unary(UnaryOp::Bitcast, if from == W80 { W128 } else { W80 }))
}

/// A constant of 128 bits, from its halves.
pub fn join_halves() -> Helper {
    helper("join_u128", W128, Type::int(W128, false), &[Type::WORD; 2], "return (u128)a << 64 | b;")
        .standing_for(Primitive::Join)
}

/// The helper for an operator, unless C has it or it takes a vector.
pub fn unary(op: UnaryOp, from: Width, to: Width) -> Option<Helper> {
    use UnaryOp::*;
    let (unsigned, float) = (Type::int(from, false), Type::float(from));
    let integer = |name, body: &str| helper(name, from, unsigned, &[unsigned], body);
    let by_halves = |whole, halves| if from == W128 { halves } else { whole };
    let helper = match op {
        Not | Neg | Zext | Sext | Trunc | FloatResize | FloatWiden | IntToFloat | FloatNeg | FloatAbs
        | LaneSigns(_) => return None,
        Bitcast => bitcast(from),
        Abs => helper("abs_$I", from, unsigned, &[Type::int(from, true)], "return a < 0 ? -($U)a : ($U)a;"),
        ByteSwap => integer(
            "bswap_$U",
            by_halves(
                "return __builtin_bswap$N(a);",
                "return (u128)__builtin_bswap64(a) << 64 | __builtin_bswap64(a >> 64);",
            ),
        ),
        Popcount => integer(
            "popcount_$U",
            by_halves(
                "return __builtin_popcountll(a);",
                "return __builtin_popcountll(a) + __builtin_popcountll(a >> 64);",
            ),
        ),
        LeadingZeros => integer(
            "leading_zeros_$U",
            by_halves(
                "return a ? __builtin_clzll(a) - (64 - $N) : $N;",
                "return a >> 64 ? __builtin_clzll(a >> 64) : a ? 64 + __builtin_clzll(a) : 128;",
            ),
        ),
        TrailingZeros => integer(
            "trailing_zeros_$U",
            by_halves(
                "return a ? __builtin_ctzll(a) : $N;",
                "return (u64)a ? __builtin_ctzll(a) : a ? 64 + __builtin_ctzll(a >> 64) : 128;",
            ),
        ),
        Cond(condition) => {
            let (name, test) = match condition {
                Condition::Is(flag) => (flag_name(flag), format!("a & {}", flag.mask())),
                Condition::BelowOrEqual => ("below_or_equal", "a & 9".into()),
                Condition::Less => ("less", "(a >> 4 ^ a >> 5) & 1".into()),
                Condition::LessOrEqual => ("less_or_equal", "a & 8 || (a >> 4 ^ a >> 5) & 1".into()),
            };
            helper(&format!("is_{name}_u8"), W8, Type::BOOL, &[Type::BYTE], &format!("return {test};"))
        }
        // `__builtin_sqrt` would set `errno`, and need the maths library.
        FloatSqrt if from == W80 => {
            helper("sqrt_$F", from, float, &[float], "__asm__(\"fsqrt\" : \"+t\"(a));\nreturn a;")
        }
        FloatSqrt => {
            let suffix = if from == W32 { "ss" } else { "sd" };
            let body =
                format!("$F __attribute__((vector_size(16))) v = {{a}};\nreturn __builtin_ia32_sqrt{suffix}(v)[0];");
            helper("sqrt_$F", from, float, &[float], &body)
        }
        FloatRound(rounding) => {
            let (name, adjust) = match rounding {
                Rounding::Nearest => ("round_even", ""),
                Rounding::Down => ("floor", " - (whole > a)"),
                Rounding::Up => ("ceil", " + (whole < a)"),
                Rounding::TowardZero => ("trunc", " + (a < 0 ? whole < a : -(whole > a))"),
            };
            let (f, limit) = match from {
                W32 => ("f", "0x1p23f"),
                W80 => ("l", "0x1p63L"),
                _ => ("", "0x1p52"),
            };
            let body = format!(
                "if (!(__builtin_fabs{f}(a) < {limit})) return a + 0;\n\
                 $F big = __builtin_copysign{f}({limit}, a), whole = a + big - big;\n\
                 return __builtin_copysign{f}(whole{adjust}, a);"
            );
            helper(&format!("{name}_$F"), from, float, &[float], &body)
        }
        FloatToInt => {
            let top = to.bits() - 1;
            let body = format!("return a > -0x1p{top} && a < 0x1p{top} ? (i{to})a : (i{to})(1ull << {top});");
            helper(&format!("$F_to_i{to}"), from, Type::int(to, true), &[float], &body)
        }
    };
    Some(helper.standing_for(Primitive::Unary(op, to)))
}

fn flag_name(flag: Flag) -> &'static str {
    match flag {
        Flag::Carry => "carry",
        Flag::Parity => "parity",
        Flag::Aux => "half_carry",
        Flag::Zero => "zero",
        Flag::Sign => "sign",
        Flag::Overflow => "overflow",
    }
}

/// The helper for an operator, unless C has it for all operands. `width` is that of the left one.
pub fn binary(op: BinaryOp, width: Width) -> Option<Helper> {
    use BinaryOp::*;
    let (unsigned, signed, float) = (Type::int(width, false), Type::int(width, true), Type::float(width));
    let closed = |name, ty, body: &str| helper(name, width, ty, &[ty, ty], body);
    let overflows = |name, ty, operation| {
        let result = if ty == signed { "$I" } else { "$U" };
        let body = format!("{result} result;\nreturn __builtin_{operation}_overflow(a, b, &result);");
        helper(name, width, Type::BOOL, &[ty, ty], &body)
    };
    let flags = |name, sign, carry, overflow| {
        let body = format!(
            "$U r = a {sign} b;\nreturn ({carry}) | !__builtin_parity((u8)r) << 1 | (a ^ b ^ r) >> 2 & 4 | (r == 0) << 3\n    \
             | r >> ($N - 1) << 4 | (({overflow}) & (a ^ r)) >> ($N - 1) << 5;"
        );
        helper(name, width, Type::BYTE, &[unsigned; 2], &body)
    };
    let helper = match op {
        Add | Sub | Mul | DivS | DivU | RemS | RemU | WideDivS | WideDivU | WideRemS | WideRemU => return None,
        And | Or | Xor | Eq | Ne | LtS | LtU | LeS | LeU | FloatEq | FloatLt | FloatLe => return None,
        Float(FloatOp::Add | FloatOp::Sub | FloatOp::Mul | FloatOp::Div) => return None,
        Shl => closed("shl_$U", unsigned, "return b < $N ? ($W)a << b : 0;"),
        ShrU => closed("shr_$U", unsigned, "return b < $N ? a >> b : 0;"),
        ShrS => helper("shr_$I", width, signed, &[signed, unsigned], "return a >> (b < $N ? b : $N - 1);"),
        RotateLeft => closed("rotl_$U", unsigned, "return ($W)a << b % $N | a >> -($W)b % $N;"),
        RotateRight => closed("rotr_$U", unsigned, "return a >> b % $N | ($W)a << -($W)b % $N;"),
        MinS => closed("min_$I", signed, "return a < b ? a : b;"),
        MinU => closed("min_$U", unsigned, "return a < b ? a : b;"),
        MaxS => closed("max_$I", signed, "return a > b ? a : b;"),
        MaxU => closed("max_$U", unsigned, "return a > b ? a : b;"),
        Float(FloatOp::Min) => closed("min_$F", float, "return a < b ? a : b;"),
        Float(FloatOp::Max) => closed("max_$F", float, "return a > b ? a : b;"),
        ExactDivS | ExactDivU => {
            let (name, ty) = if op == ExactDivS { ("exact_div_$I", signed) } else { ("exact_div_$U", unsigned) };
            let body = "if (b == 0) return 0;\nint twos = __builtin_ctzll(b);\n$W odd = b >> twos, inverse = odd;\n\
                for (int i = 0; i < 5; i++) inverse *= 2 - odd * inverse;\nreturn (a >> twos) * inverse;";
            closed(name, ty, body)
        }
        DepositBits => closed(
            "deposit_bits_$U",
            unsigned,
            "$U r = 0;\nfor (; b; b &= b - 1, a >>= 1) r |= a & 1 ? b & -b : 0;\nreturn r;",
        ),
        ExtractBits => closed(
            "extract_bits_$U",
            unsigned,
            "$U r = 0;\nfor ($W bit = 1; b; b &= b - 1, bit <<= 1) r |= a & b & -b ? bit : 0;\nreturn r;",
        ),
        AddOverflows => overflows("add_overflows_$I", signed, "add"),
        SubOverflows => overflows("sub_overflows_$I", signed, "sub"),
        MulOverflowsS => overflows("mul_overflows_$I", signed, "mul"),
        MulOverflowsU => overflows("mul_overflows_$U", unsigned, "mul"),
        SubFlags => flags("sub_flags_$U", '-', "a < b", "a ^ b"),
        AddFlags => flags("add_flags_$U", '+', "r < a", "b ^ r"),
        FloatFlags => {
            helper("flags_$F", width, Type::BYTE, &[float; 2], "return a < b ? 1 : a == b ? 8 : a > b ? 0 : 11;")
        }
        SetFlag(flag) => {
            let body = format!("return b ? a | {0} : a & ~{0};", flag.mask());
            helper(&format!("with_{}_u8", flag_name(flag)), W8, Type::BYTE, &[Type::BYTE, Type::BOOL], &body)
        }
        FloatUnordered => helper("unordered_$F", width, Type::BOOL, &[float; 2], "return a != a || b != b;"),
        Lanes(..) => return None,
    };
    Some(helper.standing_for(Primitive::Binary(op)))
}

/// The helper for an operation on so many values of this width, unless C or the prelude has it.
pub fn intrinsic(intrinsic: Intrinsic, width: Width, count: usize) -> Option<Helper> {
    let value = Type::int(width, false);
    // The atomic builtins want a type of natural alignment.
    let word = || {
        let word = ["char", "char", "short", "int", "long long", "__int128"][width as usize];
        format!("typedef unsigned {word} __attribute__((may_alias)) word;\n")
    };
    let atomic = |name: &str| {
        let body = format!("{}return __atomic_{name}((word *)a, b, __ATOMIC_SEQ_CST);", word());
        helper(&format!("locked_{}_$U", name.trim_end_matches("_n")), width, value, &[Type::OPAQUE, value], &body)
    };
    let helper = match intrinsic {
        Intrinsic::Fence | Intrinsic::Allocate | Intrinsic::VariadicArea => return None,
        Intrinsic::StackSave | Intrinsic::StackRestore | Intrinsic::VolatileLoad | Intrinsic::VolatileStore => {
            return None;
        }
        Intrinsic::Threw | Intrinsic::Catch | Intrinsic::Cleanup | Intrinsic::Selector => return None,
        Intrinsic::MaskedLoad(_) | Intrinsic::MaskedStore(_) | Intrinsic::Gather(..) => return None,
        Intrinsic::Pin | Intrinsic::Operation(_) => return None,
        Intrinsic::SystemCall => system_call(None, count - 1),
        Intrinsic::AtomicExchange => atomic("exchange_n"),
        Intrinsic::AtomicAdd => atomic("fetch_add"),
        Intrinsic::AtomicAnd => atomic("fetch_and"),
        Intrinsic::AtomicOr => atomic("fetch_or"),
        Intrinsic::AtomicXor => atomic("fetch_xor"),
        Intrinsic::AtomicSubtractFrom => {
            let retry = "while (!__atomic_compare_exchange_n((word *)a, &old, b - old, 0, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST)) {}";
            let body = format!("{}word old = 0;\n{retry}\nreturn old;", word());
            helper("locked_subtract_from_$U", width, value, &[Type::OPAQUE, value], &body)
        }
        // The builtin would need `-mcx16`, or libatomic.
        Intrinsic::AtomicCompareExchange if width == W128 => {
            let body = "u64 low = b, high = b >> 64;\n\
                __asm__ volatile(\"lock cmpxchg16b (%2)\" : \"+a\"(low), \"+d\"(high) : \"S\"(a), \"b\"((u64)c), \"c\"((u64)(c >> 64)) : \"memory\");\n\
                return (u128)high << 64 | low;";
            helper("locked_compare_exchange_$U", width, value, &[Type::OPAQUE, value, value], body)
        }
        Intrinsic::AtomicCompareExchange => {
            let body = format!("{}return __sync_val_compare_and_swap((word *)a, b, c);", word());
            helper("locked_compare_exchange_$U", width, value, &[Type::OPAQUE, value, value], &body)
        }
        Intrinsic::CopyForward(width) => {
            let body = "for (u64 i = 0; i < c; i++) (($U *)a)[i] = (($U *)b)[i];";
            helper("copy_forward_$U", width, Type::VOID, &[Type::OPAQUE, Type::OPAQUE, Type::WORD], body)
        }
        Intrinsic::Fill => {
            let body = "for (u64 i = 0; i < c; i++) (($U *)a)[i] = b;";
            helper("fill_$U", width, Type::VOID, &[Type::OPAQUE, value, Type::WORD], body)
        }
    };
    Some(helper.standing_for(Primitive::Intrinsic(intrinsic)))
}

/// Linux's `syscall`, which gives the negated error and leaves `errno` alone. No builtin does that. Unless the call is
/// known, its number comes before its `count` arguments.
pub fn system_call(known: Option<SystemCall>, count: usize) -> Helper {
    let (mut body, mut inputs) = (String::new(), Vec::new());
    let names = if known.is_some() { 'a'.. } else { 'b'.. };
    for (register, param) in ["rdi", "rsi", "rdx", "r10", "r8", "r9"].into_iter().zip(names).take(count) {
        body += &format!("register u64 {register} __asm__(\"{register}\") = (u64){param};\n");
        inputs.push(format!(" \"r\"({register})"));
    }
    body += &format!("i64 rax = {};\n", known.map_or("a".into(), |call| call.number.to_string()));
    body +=
        &format!("__asm__ volatile(\"syscall\" : \"+a\"(rax) :{} : \"rcx\", \"r11\", \"memory\");\n", inputs.join(","));
    body += "return rax;";
    let (name, params) = match known {
        Some(call) => {
            let typed =
                call.params().map(|param| if param.is_pointer { Type::OPAQUE } else { Type::int(param.width, true) });
            (format!("sys_{}", call.name), typed.collect())
        }
        None => (format!("syscall{count}_$I"), vec![Type::WORD; count + 1]),
    };
    let primitive =
        known.map_or(Primitive::Intrinsic(Intrinsic::SystemCall), |call| Primitive::SystemCall(call.number));
    helper(&name, W64, Type::SIGNED_WORD, &params, &body).standing_for(primitive)
}

/// Where the arguments on the stack continue, given a `va_list`.
pub fn stack_arguments() -> Helper {
    let body = "#ifdef _WIN64\nreturn a;\n#else\nreturn ((void_ptr *)a)[1];\n#endif";
    helper("stack_arguments_u64", W64, Type::OPAQUE, &[Type::OPAQUE], body)
        .standing_for(Primitive::Intrinsic(Intrinsic::VariadicArea))
}
