//! The helpers for operations that need the processor's own instructions: a builtin where gcc and clang share one, and
//! else that one instruction as inline assembly.

use super::helpers::{Helper, helper};
use super::primitive::Primitive;
use super::types::{Lane, Type};
use crate::ir::Width::{self, *};
use crate::ir::{Fused, Intrinsic, Operation, OperationKind, TernaryOp};

/// `a * b + c`, rounded once. With the `fma` target the builtin is the instruction, and needs no library.
pub fn ternary(op: TernaryOp, width: Width) -> Helper {
    let builtin = |lane| if lane == W32 { "__builtin_fmaf" } else { "__builtin_fma" };
    let helper = match op {
        TernaryOp::MulAdd(_) => {
            let (float, body) = (Type::float(width), format!("return {}(a, b, c);", builtin(width)));
            helper("fma_$F", width, float, &[float; 3], &body)
        }
        TernaryOp::LanesMulAdd(fused @ Fused { negates_product, negates_addend }, lane) => {
            let [x, z] = [negates_product, negates_addend].map(|negates| if negates { "-" } else { "" });
            let (vector, fma) = (Type::vector(Lane::Float(lane)), builtin(lane));
            let body = format!("for (int i = 0; i < $L; i++)\n    a[i] = {fma}({x}a[i], b[i], {z}c[i]);\nreturn a;");
            helper(&format!("{fused}_$Fx$L"), lane, vector, &[vector; 3], &body)
        }
    };
    // The caller negates a scalar itself.
    let op = if let TernaryOp::MulAdd(_) = op { TernaryOp::MulAdd(Fused::default()) } else { op };
    helper.for_target("fma").standing_for(Primitive::Ternary(op))
}

/// The same 32 bits, in a register whose upper half is zero.
pub fn zero_extended(is_signed: bool) -> Helper {
    let (ty, name) = (Type::int(W32, is_signed), if is_signed { "$I" } else { "$U" });
    helper(&format!("zext_{name}"), W32, ty, &[ty], &format!("volatile {name} low = a;\nreturn low;"))
}

/// The same value, which the compiler has to have just here.
pub fn pin(ty: Type) -> Helper {
    let name = ty.lanes().map_or(if ty.is_float() { "$F" } else { "$U" }.into(), |lanes| lanes.to_string());
    helper(&format!("pin_{name}"), ty.width(), ty, &[ty], &format!("volatile {name} pinned = a;\nreturn pinned;"))
        .standing_for(Primitive::Intrinsic(Intrinsic::Pin))
}

/// The helper for a masked access or a named operation.
pub fn of(intrinsic: Intrinsic) -> Option<Helper> {
    let (unsigned, signed) = (|lane| Type::vector(Lane::Unsigned(lane)), |lane| Type::vector(Lane::Signed(lane)));
    let each = |count: &str, access: &str| format!("for (int i = 0; i < {count}; i++)\n    if (b[i] < 0) {access};");
    let load = |count: &str, element: &str| {
        format!("$Ux$L r = {{0}};\n{}\nreturn r;", each(count, &format!("r[i] = {element}")))
    };
    let helper = match intrinsic {
        Intrinsic::MaskedLoad(lane) => helper(
            "masked_load_$Ux$L",
            lane,
            unsigned(lane),
            &[Type::OPAQUE, signed(lane)],
            &load("$L", "(($U *)a)[i]"),
        ),
        Intrinsic::MaskedStore(lane) => {
            let params = [Type::OPAQUE, signed(lane), unsigned(lane)];
            helper("masked_store_$Ux$L", lane, Type::VOID, &params, &each("$L", "(($U *)a)[i] = c[i]"))
        }
        Intrinsic::Gather(lane, index) => {
            let body = load(&(128 / lane.max(index).bits()).to_string(), "*($U *)((u64)a + c[i] * d)");
            let params = [Type::OPAQUE, signed(lane), signed(index), Type::WORD];
            helper(&format!("gather_by_i{index}_$Ux$L"), lane, unsigned(lane), &params, &body)
        }
        Intrinsic::Operation(named) => operation(named),
        _ => return None,
    };
    Some(helper.standing_for(Primitive::Intrinsic(intrinsic)))
}

/// How an operation is written.
enum Text {
    /// A builtin of this name, which takes and gives vectors of this element, with the target that it needs. With a
    /// mask, the bits of the immediate that count are its last argument.
    Builtin(&'static str, &'static str, &'static str, u8),
    /// An instruction that works on the top of the x87's stack, and pops so many operands.
    X87(&'static str, usize),
    /// A comparison into the flags, with the constraints of its two operands.
    Comparison(&'static str),
    Body(&'static str, Option<&'static str>),
}

fn text(kind: OperationKind) -> Text {
    use OperationKind::*;
    use Text::*;
    let strings = |name| Builtin(name, "char", "sse4.2", 0x7f);
    match kind {
        Crc32b => Builtin("crc32qi", "", "sse4.2", 0),
        Crc32w => Builtin("crc32hi", "", "sse4.2", 0),
        Crc32l => Builtin("crc32si", "", "sse4.2", 0),
        Crc32q => Builtin("crc32di", "", "sse4.2", 0),
        Aesenc => Builtin("aesenc128", "long long", "aes", 0),
        Aesenclast => Builtin("aesenclast128", "long long", "aes", 0),
        Aesdec => Builtin("aesdec128", "long long", "aes", 0),
        Aesdeclast => Builtin("aesdeclast128", "long long", "aes", 0),
        Aesimc => Builtin("aesimc128", "long long", "aes", 0),
        Aeskeygenassist => Builtin("aeskeygenassist128", "long long", "aes", 0xff),
        Pclmulqdq => Builtin("pclmulqdq128", "long long", "pclmul", 0x11),
        Sha1rnds4 => Builtin("sha1rnds4", "int", "sha", 3),
        Sha1nexte => Builtin("sha1nexte", "int", "sha", 0),
        Sha1msg1 => Builtin("sha1msg1", "int", "sha", 0),
        Sha1msg2 => Builtin("sha1msg2", "int", "sha", 0),
        Sha256rnds2 => Builtin("sha256rnds2", "int", "sha", 0),
        Sha256msg1 => Builtin("sha256msg1", "int", "sha", 0),
        Sha256msg2 => Builtin("sha256msg2", "int", "sha", 0),
        Pcmpistri => strings("pcmpistri128"),
        Pcmpistrm => strings("pcmpistrm128"),
        Pcmpistrc => strings("pcmpistric128"),
        Pcmpistrz => strings("pcmpistriz128"),
        Pcmpistrs => strings("pcmpistris128"),
        Pcmpistro => strings("pcmpistrio128"),
        Pcmpestri => strings("pcmpestri128"),
        Pcmpestrm => strings("pcmpestrm128"),
        Pcmpestrc => strings("pcmpestric128"),
        Pcmpestrz => strings("pcmpestriz128"),
        Pcmpestrs => strings("pcmpestris128"),
        Pcmpestro => strings("pcmpestrio128"),
        Mpsadbw => Builtin("mpsadbw128", "char", "sse4.1", 7),
        Phminposuw => Builtin("phminposuw128", "short", "sse4.1", 0),
        Dpps => Builtin("dpps", "float", "sse4.1", 0xff),
        Dppd => Builtin("dppd", "double", "sse4.1", 0x33),
        Rcpps => Builtin("rcpps", "float", "sse", 0),
        Rsqrtps => Builtin("rsqrtps", "float", "sse", 0),
        Rcpss => Body("return __builtin_ia32_rcpss((f32x4){a})[0];", None),
        Rsqrtss => Body("return __builtin_ia32_rsqrtss((f32x4){a})[0];", None),
        Cvtph2ps => Body(
            "typedef short __attribute__((vector_size(16))) v;\nreturn __builtin_ia32_vcvtph2ps((v)(u64x2){a});",
            Some("f16c"),
        ),
        Cvtps2ph => Body("return ((u64x2)__builtin_ia32_vcvtps2ph(a, # & 7))[0];", Some("f16c")),
        Fprem => X87("fprem", 0),
        Fprem1 => X87("fprem1", 0),
        Fscale => X87("fscale", 0),
        Fpatan => X87("fpatan", 1),
        Fyl2x => X87("fyl2x", 1),
        Fyl2xp1 => X87("fyl2xp1", 1),
        F2xm1 => X87("f2xm1", 0),
        Fsin => X87("fsin", 0),
        Fcos => X87("fcos", 0),
        FpremStatus => {
            Body("u16 r;\n__asm__(\"fprem; fnstsw %0\" : \"=a\"(r), \"+t\"(a) : \"u\"(b));\nreturn r & 0x4700;", None)
        }
        Fprem1Status => {
            Body("u16 r;\n__asm__(\"fprem1; fnstsw %0\" : \"=a\"(r), \"+t\"(a) : \"u\"(b));\nreturn r & 0x4700;", None)
        }
        Fptan => Body(concat!(in_range!(), "__asm__(\"fptan\" : \"+t\"(a), \"=u\"(r));\nreturn r;"), None),
        FsincosSin => Body(concat!(in_range!(), "__asm__(\"fsincos\" : \"+t\"(a), \"=u\"(r));\nreturn r;"), None),
        FsincosCos => Body(concat!(in_range!(), "__asm__(\"fsincos\" : \"+t\"(a), \"=u\"(r));\nreturn a;"), None),
        FxtractExponent => Body("f80 r;\n__asm__(\"fxtract\" : \"+t\"(a), \"=u\"(r));\nreturn r;", None),
        FxtractSignificand => Body("f80 r;\n__asm__(\"fxtract\" : \"+t\"(a), \"=u\"(r));\nreturn a;", None),
        Comiss | Ucomiss | Comisd | Ucomisd => Comparison(r#""x"(a), "x"(b)"#),
        Fcomi | Fucomi => Comparison(r#""t"(a), "u"(b)"#),
        // The builtins for MXCSR may be merged or dropped, since compilers take no arithmetic to depend on it.
        Stmxcsr => Body("u32 r;\n__asm__ volatile(\"stmxcsr %0\" : \"=m\"(r) : : \"memory\");\nreturn r;", None),
        Ldmxcsr => Body("__asm__ volatile(\"ldmxcsr %0\" : : \"m\"(a) : \"memory\");", None),
        Fnstcw => Body("u16 r;\n__asm__ volatile(\"fnstcw %0\" : \"=m\"(r) : : \"memory\");\nreturn r;", None),
        Fldcw => Body("__asm__ volatile(\"fldcw %0\" : : \"m\"(a) : \"memory\");", None),
        Fnstsw => Body("u16 r;\n__asm__ volatile(\"fnstsw %0\" : \"=a\"(r) : : \"memory\");\nreturn r;", None),
        Fnstenv => Body(concat!("__asm__ volatile(\"fnstenv (%0)\" : : \"r\"(a) : ", empty_stack!(), ");"), None),
        Fldenv => Body(concat!("__asm__ volatile(\"fldenv (%0)\" : : \"r\"(a) : ", empty_stack!(), ");"), None),
        Fninit => Body(concat!("__asm__ volatile(\"fninit\" : : : ", empty_stack!(), ");"), None),
        Fnclex => Body("__asm__ volatile(\"fnclex\" : : : \"memory\");", None),
        Fwait => Body("__asm__ volatile(\"fwait\" : : : \"memory\");", None),
        Cpuid => Body(
            "u32 c, d;\n__asm__ volatile(\"cpuid\" : \"+a\"(a), \"=b\"(c), \"+c\"(b), \"=d\"(d) : : \"memory\");\n\
             return (u32x4){a, c, b, d};",
            None,
        ),
        Xgetbv => Body("return __builtin_ia32_xgetbv(a);", Some("xsave")),
        Rdtsc => Body("return __builtin_ia32_rdtsc();", None),
        Rdtscp => Body("unsigned id;\nu64 r = __builtin_ia32_rdtscp(&id);\nreturn (u64x2){r, id};", None),
        Rdrand => Body(
            "unsigned long long r;\nu64 is_ready = __builtin_ia32_rdrand64_step(&r);\nreturn (u64x2){r, is_ready};",
            Some("rdrnd"),
        ),
        // The compilers give this builtin different names.
        Rdseed => Body(
            "u64 r;\n_Bool is_ready;\n__asm__ volatile(\"rdseed %0\" : \"=r\"(r), \"=@ccc\"(is_ready));\n\
             return (u64x2){r, is_ready};",
            None,
        ),
    }
}

/// Out of range the instruction pushes nothing, which would unbalance the stack.
macro_rules! in_range {
    () => {
        "f80 r;\nif (__builtin_fabsl(a) >= 0x1p63L && !__builtin_isinf(a)) return a;\n"
    };
}

/// The environment holds the stack's tags, so the compiler must keep nothing on the stack across it.
macro_rules! empty_stack {
    () => {
        r#""memory", "st", "st(1)", "st(2)", "st(3)", "st(4)", "st(5)", "st(6)", "st(7)""#
    };
}
use {empty_stack, in_range};

/// What the lanes of an operation's vectors are.
fn lanes(kind: OperationKind) -> Lane {
    use OperationKind::*;
    match (kind, text(kind)) {
        (Cvtph2ps | Cvtps2ph, _) | (_, Text::Builtin(_, "float", ..)) => Lane::Float(W32),
        (_, Text::Builtin(_, "double", ..)) => Lane::Float(W64),
        (_, Text::Builtin(_, "char", ..)) => Lane::Unsigned(W8),
        (_, Text::Builtin(_, "short", ..)) => Lane::Unsigned(W16),
        (Cpuid, _) | (_, Text::Builtin(_, "int", ..)) => Lane::Unsigned(W32),
        _ => Lane::Unsigned(W64),
    }
}

fn operation(Operation { kind, immediate }: Operation) -> Helper {
    let (args, results) = kind.signature();
    let type_of = |&width: &Width| match kind {
        OperationKind::Fnstenv | OperationKind::Fldenv => Type::OPAQUE,
        OperationKind::Rcpss | OperationKind::Rsqrtss => Type::float(width),
        _ if width == W80 || width > W8 && matches!(text(kind), Text::Comparison(_)) => Type::float(width),
        _ if width == W128 => Type::vector(lanes(kind)),
        _ => Type::int(width, false),
    };
    let (params, result): (Vec<_>, _) =
        (args.iter().map(type_of).collect(), results.first().map_or(Type::VOID, type_of));
    let (body, target) = match text(kind) {
        Text::Builtin(name, element, target, mask) => {
            let cast = |width: &Width, to| if *width == W128 { to } else { "" };
            let operands = args.iter().zip('a'..).map(|(width, name)| format!("{}{name}", cast(width, "(v)")));
            let operands: Vec<_> = operands.chain((mask != 0).then(|| format!("{:#x}", immediate & mask))).collect();
            let typedef = format!("typedef {element} __attribute__((vector_size(16))) v;\n");
            let (typedef, back) = (
                if element.is_empty() { "" } else { &typedef },
                if results[0] == W128 { format!("({})", lanes(kind)) } else { String::new() },
            );
            (format!("{typedef}return {back}__builtin_ia32_{name}({});", operands.join(", ")), Some(target))
        }
        Text::X87(name, pops) => {
            let rest = [["", ""], [" : \"u\"(b)", " : \"u\"(b) : \"st(1)\""]][args.len() - 1][pops];
            (format!("__asm__ volatile(\"{name}\" : \"+t\"(a){rest});\nreturn a;"), None)
        }
        Text::Comparison(inputs) => {
            let outputs = r#""=@ccc"(carry), "=@ccp"(parity), "=@ccz"(zero)"#;
            let instruction = format!("__asm__ volatile(\"{} %4, %3\" : {outputs} : {inputs});", kind.name());
            (format!("_Bool carry, parity, zero;\n{instruction}\nreturn carry | parity << 1 | zero << 3;"), None)
        }
        Text::Body(body, target) => (body.replace('#', &immediate.to_string()), target),
    };
    let immediate = if immediate == 0 { String::new() } else { format!("_{immediate:#04x}") };
    let helper = helper(&format!("insn_{}{immediate}", kind.name()), W64, result, &params, &body);
    target.into_iter().fold(helper, Helper::for_target)
}
