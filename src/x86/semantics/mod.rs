//! The literal meaning of each instruction. This is the only place that says what one does.
//!
//! Each file has a `describe` function for one family, which gives `None` for an instruction of another.

mod bits;
mod builder;
mod control;
mod integer;
mod lanes;
mod memory;
mod opaque;
mod packed;
mod sse;
mod term;

use iced_x86::{Instruction, OpKind};

pub(super) use self::builder::build;
use super::meaning::Meaning;
use super::registers::Reg;

pub(super) fn meaning(raw: &Instruction) -> Meaning {
    let is_modelled = |operand| raw.op_kind(operand) != OpKind::Register || Reg::of(raw.op_register(operand)).is_some();
    let has_modelled_operands = (0..raw.op_count()).all(is_modelled) && !raw.is_vsib();
    let meaning = build(raw, |x| {
        let families = [control::describe, memory::describe, integer::describe, bits::describe, sse::describe];
        if !has_modelled_operands || families.into_iter().find_map(|describe| describe(x)).is_none() {
            opaque::describe(x);
        }
    });
    Meaning { undefined_flags: opaque::flags_in(raw.rflags_undefined()).collect(), ..meaning }
}
