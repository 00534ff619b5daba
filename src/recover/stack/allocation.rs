//! Finds the subtractions with which compilers take a variable amount of stack.

use rustc_hash::FxHashMap;

use super::state::SP;
use crate::ir::{BinaryOp, BlockId};
use crate::recover::code::{Code, Inst};
use crate::recover::slice::{Operand, Origin, Slicer};
use crate::x86::Idiom;
use crate::x86::meaning::Op;

/// How many jumps may lie between a subtraction and its commit, as those of a stack probe do.
const MAX_JUMPS: usize = 2;

/// A move to the stack pointer of an address that was worked out in another register.
#[derive(Clone, Copy)]
pub(super) struct Commit {
    /// The position of the move.
    pub at: usize,
    /// The address is aligned to `1 << align` on the way.
    pub align: u8,
    /// The bytes that are taken off it besides.
    pub extra: u32,
}

/// Whether a block is another, or has no way on but to that one.
fn leads_to(code: &Code, from: BlockId, to: BlockId) -> bool {
    let only = |&block: &BlockId| <[_; 1]>::try_from(code.cfg.successors(block)).ok().map(|[next]| next);
    std::iter::successors(Some(from), only).take(MAX_JUMPS + 1).any(|block| block == to)
}

/// The commits, by the position of the instruction that works their address out.
pub(super) fn commits(code: &Code, slicer: &Slicer) -> FxHashMap<usize, Commit> {
    let is_committed = |from: usize, to: usize| {
        let between = &code.insts[from..to.max(from + 1)];
        between.iter().take_while(|_| slicer.spend()).any(|inst| inst.effects().written.has(SP))
    };
    let commit = |(at, inst): (usize, &Inst)| {
        let value = inst.meaning().write_to(SP).filter(|_| inst.idiom != Idiom::ProbeLoop)?.value;
        let (mut operand, mut align, mut extra) = (Operand { at, value }, 0, 0u32);
        loop {
            code.insts[operand.at].meaning().register(operand.value).filter(|&reg| reg != SP)?;
            let (Origin::Computed(source), _) = slicer.origin(operand) else { return None };
            let definition = Some(&code.insts[source.at]).filter(|found| leads_to(code, found.block, inst.block))?;
            match slicer.op(source) {
                Op::Binary(BinaryOp::And, inner, mask) => {
                    let mask = definition.constant(mask).filter(|&mask| (mask as i64) < 0)?;
                    (operand, align) = (source.beside(inner), align.max(mask.trailing_zeros() as u8));
                }
                Op::Binary(BinaryOp::Add, inner, by)
                    if let Some(bytes) =
                        definition.constant(by).and_then(|by| u32::try_from(by.wrapping_neg()).ok())
                        && let (Origin::Computed(first), _) = slicer.origin(source.beside(inner))
                        && matches!(slicer.op(first), Op::Binary(BinaryOp::Sub, ..))
                        && !is_committed(first.at, source.at) =>
                {
                    (operand, extra) = (source.beside(inner), extra.checked_add(bytes)?);
                }
                _ => return Some((source.at, Commit { at, align, extra })),
            }
        }
    };
    let moves = code.insts.iter().enumerate().filter(|(_, inst)| inst.effects().written.has(SP));
    moves.filter_map(commit).collect()
}
