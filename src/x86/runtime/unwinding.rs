//! What the unwinder does between a call that throws and its landing pad.

use std::ops::Range;

use crate::ir::{Class, Intrinsic, Width::W64};
use crate::x86::decode::{Idiom, Instruction};
use crate::x86::registers::{RAX, RDX, RSP};
use crate::x86::semantics::build;

impl Instruction {
    /// An instruction in the place of a call, which drops so many bytes of its arguments and hands over the exception.
    /// The types that it catches are left to the lifter.
    pub(crate) fn landing(call: Range<u64>, pushed: u64) -> Instruction {
        let mut landing = Instruction::empty(call.start, call.end.wrapping_sub(call.start) as u8);
        let meaning = build(landing.raw(), |x| {
            x.intrinsic(Intrinsic::Catch, &[]);
            x.set(RAX, x.result(Class::Int, W64));
            x.intrinsic(Intrinsic::Selector, &[]);
            x.set(RDX, x.result(Class::Int, W64));
            if pushed > 0 {
                x.set(RSP, x.get(RSP, W64) + u128::from(pushed));
            }
        });
        landing.replace(meaning, Idiom::None);
        landing
    }
}
