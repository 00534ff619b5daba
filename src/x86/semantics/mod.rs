//! The literal meaning of each instruction. This is the only place that says what one does.
//!
//! Each file has a `describe` function for one family, which gives `None` for an instruction of another.

mod avx;
mod bits;
mod builder;
mod control;
mod integer;
mod lanes;
mod memory;
mod named;
mod opaque;
mod packed;
mod sse;
mod term;
mod vectors;
mod x87;

use iced_x86::{EncodingKind, Instruction, OpKind};

use self::builder::Builder;
pub(super) use self::builder::build;
use super::meaning::Meaning;
use super::registers::Reg;

pub(super) fn meaning(raw: &Instruction) -> Meaning {
    let is_modelled = |operand| raw.op_kind(operand) != OpKind::Register || Reg::of(raw.op_register(operand)).is_some();
    let has_modelled_operands = (0..raw.op_count()).all(is_modelled);
    let meaning = build(raw, |x| {
        let families = [control::describe, memory::describe, integer::describe, bits::describe, vector];
        let described = has_modelled_operands.then(|| families.into_iter().find_map(|describe| describe(x))).flatten();
        if described.or_else(|| x87::describe(x)).is_none() {
            opaque::describe(x);
        }
    });
    Meaning { undefined_flags: opaque::flags_in(raw.rflags_undefined()).collect(), ..meaning }
}

/// The families that have both a legacy encoding and a VEX one. AVX-512's is not modelled.
fn vector(x: &Builder) -> Option<()> {
    let shared = || [sse::describe, packed::describe, named::describe].into_iter().find_map(|describe| describe(x));
    match x.raw.encoding() {
        EncodingKind::Legacy => shared(),
        EncodingKind::VEX => shared().or_else(|| avx::describe(x)).map(|()| x.clear_upper_halves()),
        _ => None,
    }
}
