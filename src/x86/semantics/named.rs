//! The instructions whose results only the processor defines: each is an [`Operation`] on its operands.

use iced_x86::{Mnemonic, OpKind};

use super::builder::Builder;
use super::lanes::from_lanes;
use super::term::Term;
use crate::ir::OperationKind::{self, *};
use crate::ir::Width::*;
use crate::ir::{BinaryOp, Class, Flag, Intrinsic, Operation, UnaryOp};
use crate::x86::registers::{RAX, RBX, RCX, RDI, RDX, XMM0};

pub(super) fn describe(x: &Builder) -> Option<()> {
    vector(x).or_else(|| strings(x)).or_else(|| system(x))
}

fn vector<'a>(x: &Builder<'a>) -> Option<()> {
    use Mnemonic as M;
    let has_immediate = x.raw.op_count().checked_sub(1).is_some_and(|last| x.width(last) == W8);
    let steered = |kind, immediate: u32, args: &[Term<'a>]| {
        x.apply(Operation { kind, immediate: if has_immediate { immediate as u8 } else { 0 } }, args)
    };
    let unary = |kind| x.map(|a| steered(kind, x.steering(), &[a]));
    let binary = |kind| x.combine(|a, b| steered(kind, x.steering(), &[a, b]));
    let estimate = |kind: OperationKind| x.write_scalar(x.apply(kind, &[x.read_low(x.sources()[1], W32)]));
    match x.sse_mnemonic() {
        M::Aesenc => binary(Aesenc),
        M::Aesenclast => binary(Aesenclast),
        M::Aesdec => binary(Aesdec),
        M::Aesdeclast => binary(Aesdeclast),
        M::Aesimc => unary(Aesimc),
        M::Aeskeygenassist => unary(Aeskeygenassist),
        M::Pclmulqdq => binary(Pclmulqdq),
        M::Sha1rnds4 => binary(Sha1rnds4),
        M::Sha1nexte => binary(Sha1nexte),
        M::Sha1msg1 => binary(Sha1msg1),
        M::Sha1msg2 => binary(Sha1msg2),
        M::Sha256rnds2 => x.combine(|a, b| x.apply(Sha256rnds2, &[a, b, x.get(XMM0, W64).resize(W128)])),
        M::Sha256msg1 => binary(Sha256msg1),
        M::Sha256msg2 => binary(Sha256msg2),
        M::Mpsadbw => x.combine_steered(3, |a, b, control| steered(Mpsadbw, control & 7, &[a, b])),
        M::Phminposuw => unary(Phminposuw),
        M::Dpps => binary(Dpps),
        M::Dppd => binary(Dppd),
        M::Rcpps => unary(Rcpps),
        M::Rsqrtps => unary(Rsqrtps),
        M::Rcpss => estimate(Rcpss),
        M::Rsqrtss => estimate(Rsqrtss),
        M::Vcvtph2ps => x.write_halves(|half| {
            x.apply(Cvtph2ps, &[x.half_low(1, 0, [W64, W128][half as usize]).field(64 * half, W64)])
        }),
        M::Vcvtps2ph => {
            let halves: Vec<_> = (0..x.halves(1)).map(|at| steered(Cvtps2ph, x.steering(), &[x.half(1, at)])).collect();
            x.write(0, if halves.len() == 1 { halves[0] } else { from_lanes(halves) })
        }
        M::Maskmovdqu if x.raw.op0_kind() == OpKind::MemorySegRDI => {
            x.intrinsic(Intrinsic::MaskedStore(W8), &[x.in_segment(x.get(RDI, W64)), x.read(2), x.read(1)])
        }
        _ => return None,
    }
    Some(())
}

/// `pcmpistri` and its kin. Each flag is an operation of its own, as it is a builtin of its own in C.
fn strings(x: &Builder) -> Option<()> {
    use Mnemonic as M;
    let (result, length) = match x.sse_mnemonic() {
        M::Pcmpistri => (Pcmpistri, None),
        M::Pcmpistrm => (Pcmpistrm, None),
        M::Pcmpestri => (Pcmpestri, Some(W32)),
        M::Pcmpestrm => (Pcmpestrm, Some(W32)),
        M::Pcmpestri64 => (Pcmpestri, Some(W64)),
        M::Pcmpestrm64 => (Pcmpestrm, Some(W64)),
        _ => return None,
    };
    // Only the magnitude of a length counts, and only up to 16.
    let length_in = |reg, width| match x.get(reg, width) {
        wide if width == W64 => wide.unary(UnaryOp::Abs).binary(BinaryOp::MinU, 16).resize(W32),
        narrow => narrow,
    };
    let (args, flags) = match length {
        Some(width) => (
            vec![x.read(0), length_in(RAX, width), x.read(1), length_in(RDX, width)],
            [Pcmpestrc, Pcmpestrz, Pcmpestrs, Pcmpestro],
        ),
        None => (vec![x.read(0), x.read(1)], [Pcmpistrc, Pcmpistrz, Pcmpistrs, Pcmpistro]),
    };
    let apply = |kind| x.apply(Operation { kind, immediate: x.raw.immediate8() }, &args);
    x.set(if matches!(result, Pcmpistri | Pcmpestri) { RCX } else { XMM0 }, apply(result));
    let pairs = [Flag::Carry, Flag::Zero, Flag::Sign, Flag::Overflow].into_iter().zip(flags);
    x.set_flags(pairs.fold(x.no_flags(), |flags, (flag, kind)| flags.with(flag, apply(kind).is_nonzero())));
    Some(())
}

fn system<'a>(x: &Builder<'a>) -> Option<()> {
    use Mnemonic as M;
    let ask = |kind: OperationKind, args: &[Term<'a>]| {
        x.run(kind, args);
        x.result(Class::Int, kind.signature().1[0])
    };
    let spread = |value: Term<'a>, registers: &[_]| {
        registers.iter().zip(0..).for_each(|(&reg, at)| x.set(reg, value.field(32 * at, W32)))
    };
    match x.sse_mnemonic() {
        M::Crc32 => {
            let kind = [Crc32b, Crc32w, Crc32l, Crc32q][x.width(1).bytes().ilog2() as usize];
            x.write(0, x.apply(kind, &[x.read_low(0, W32), x.read(1)]))
        }
        M::Stmxcsr => x.write(0, ask(Stmxcsr, &[])),
        M::Ldmxcsr => x.run(Ldmxcsr, &[x.read(0)]),
        M::Cpuid => spread(ask(Cpuid, &[x.get(RAX, W32), x.get(RCX, W32)]), &[RAX, RBX, RCX, RDX]),
        M::Xgetbv => spread(ask(Xgetbv, &[x.get(RCX, W32)]), &[RAX, RDX]),
        M::Rdtsc => spread(ask(Rdtsc, &[]), &[RAX, RDX]),
        M::Rdtscp => spread(ask(Rdtscp, &[]), &[RAX, RDX, RCX]),
        mnemonic @ (M::Rdrand | M::Rdseed) => {
            let answer = ask(if mnemonic == M::Rdrand { Rdrand } else { Rdseed }, &[]);
            x.write_with_flags(answer.resize(x.width(0)), x.no_flags().with(Flag::Carry, answer.bit(64)))
        }
        _ => return None,
    }
    Some(())
}
