//! Tells the room that is made for a call's arguments from an allocation of a fixed size. Both lower the stack pointer by a
//! constant, once the frame is built.

use std::ops::Range;

use super::offsets::DYNAMIC;
use super::state::SP;
use super::transfer::Tracker;
use crate::ir::{BinaryOp, BlockId, Callee, Intrinsic};
use crate::recover::code::Inst;
use crate::x86::meaning::{Op, Write};
use crate::x86::{Reg, RegSet};

/// How many blocks are searched for the stores of the arguments.
const MAX_TAIL_BLOCKS: usize = 4;

impl Tracker<'_> {
    /// Whether the bytes that the current instruction takes off the stack pointer are for the arguments of a call.
    pub(super) fn makes_room_for_arguments(&self, bytes: i64) -> bool {
        let (code, sp) = (self.context.code, self.state.sp());
        // Code without a frame pointer is not a compiler's, and is still building its frame.
        if self.context.image.convention.positional || !self.state.known.has(Reg::FRAME_POINTER) {
            return false;
        }
        let end = code.range_of(self.inst.block).end;
        let call = (self.at + 1..end).find(|&at| code.insts[at].flow.is_call());
        let before_call = self.at + 1..call.unwrap_or(end);
        let follows_pushes = sp < DYNAMIC && self.state.pushed > 0 && self.state.outgoing.has(0);
        follows_pushes
            || self.is_given_back(bytes)
            || code.insts[before_call.clone()].iter().any(writes_stack)
            || self.is_copied_to(before_call, call)
            || self.is_written_in_tail()
    }

    /// Whether the next use of the stack pointer writes there, in a tail that this block may share with others.
    fn is_written_in_tail(&self) -> bool {
        let code = self.context.code;
        let next = |&block: &BlockId| code.cfg.successors(block).first().copied();
        let tail = std::iter::successors(next(&self.inst.block), next).take(MAX_TAIL_BLOCKS);
        let later = (self.at + 1..code.range_of(self.inst.block).end).chain(tail.flat_map(|it| code.range_of(it)));
        let mut later = later.take_while(|_| self.context.slicer.spend()).map(|at| &code.insts[at]);
        later
            .find(|inst| inst.flow.is_call() || inst.effects().read.has(SP))
            .is_some_and(|inst| !inst.flow.is_call() && writes_stack(inst))
    }

    /// Whether the next addition to the stack pointer, in the order of the code, gives back so many bytes and all that has
    /// been taken since.
    fn is_given_back(&self, mut bytes: i64) -> bool {
        let later = self.context.code.insts[self.at + 1..].iter().take_while(|_| self.context.slicer.spend());
        for inst in later.filter(|inst| inst.effects().written.has(SP)) {
            let meaning = inst.meaning();
            let added = meaning.write_to(SP).and_then(|write| match meaning[write.value] {
                Op::Binary(_, old, _) if meaning.register(old) != Some(SP) => None,
                Op::Binary(BinaryOp::Add, _, by) => inst.constant(by),
                Op::Binary(BinaryOp::Sub, _, by) => inst.constant(by).map(u64::wrapping_neg),
                _ => None,
            });
            match added.map(|added| added as i64) {
                Some(added @ 1..) => return added >= bytes,
                Some(added) => bytes = bytes.saturating_sub(added),
                None => break,
            }
        }
        false
    }

    /// Whether these instructions copy the stack pointer for the `call` after them to copy memory there and forget it, or
    /// for a loop after them to do so.
    fn is_copied_to(&self, before_call: Range<usize>, call: Option<usize>) -> bool {
        let (code, image) = (self.context.code, self.context.image);
        let copies = code.insts[before_call].iter().fold(RegSet::NONE, |copies, inst| {
            let is_copy =
                |write: &&Write| inst.meaning().register(write.value).is_some_and(|reg| reg == SP || copies.has(reg));
            (copies - inst.effects().written)
                | inst.meaning().writes.iter().filter(is_copy).map(|write| write.reg).collect()
        });
        let fills = |at: usize| code.insts[at].effects().read.meets(copies) && self.context.copied_to(at).is_some();
        let is_copy_loop =
            |&next: &BlockId| code.cfg.successors(next).contains(&next) && code.range_of(next).any(fills);
        match call {
            Some(call) => {
                copies.has(image.convention.int_arguments[0])
                    && (copies - image.convention.caller_saved).is_empty()
                    && self.context.is_blind_copy(call)
            }
            None => code.cfg.successors(self.inst.block).iter().any(is_copy_loop),
        }
    }
}

/// Whether an instruction writes memory at the stack pointer, or copies a block.
fn writes_stack(inst: &Inst) -> bool {
    let (meaning, effects) = (inst.meaning(), inst.effects());
    let is_copy = meaning.calls.iter().any(|call| matches!(call.callee, Callee::Intrinsic(Intrinsic::CopyForward(_))));
    effects.has_effect && !effects.written.has(SP) && !inst.only_touches_stack() && (is_copy || effects.read.has(SP))
}
