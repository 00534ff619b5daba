//! All that is recovered of one function without looking at others: its control flow, its stack and its frame.

use super::code::{Code, Flow};
use super::control_flow::explore;
use super::error::{Failure, LiftError};
use super::frame::Frame;
use super::image::Image;
use super::liveness::OwnReads;
use super::slice::{Operand, Origin, Slicer};
use super::stack::{self, Stack};
use crate::binary::Extent;
use crate::ir::{BinaryOp, Width};
use crate::x86::RegUnits;
use crate::x86::meaning::Op;

/// How many times a function is decoded again because a guess about its control flow proved wrong.
const MAX_CORRECTIONS: usize = 64;

pub(super) struct Body {
    pub code: Code,
    pub stack: Stack,
    pub frame: Frame,
}

impl Body {
    pub fn recover(image: &Image, entry: u64) -> Result<Body, LiftError> {
        let mut corrections = Vec::new();
        loop {
            match Body::attempt(image, entry, &corrections) {
                Ok(body) => return Ok(body),
                Err(Failure::WrongGuess(at)) if corrections.len() < MAX_CORRECTIONS && !corrections.contains(&at) => {
                    corrections.push(at)
                }
                Err(Failure::WrongGuess(at)) => return Err(LiftError::StackPointer(at)),
                Err(Failure::Refused(error)) => return Err(error),
            }
        }
    }

    fn attempt(image: &Image, entry: u64, corrections: &[u64]) -> Result<Body, Failure> {
        let mut code = explore(image, entry, corrections)?;
        resolve_descriptors(image, &mut code);
        drop_touches(image, &mut code);
        let returns = code.block_ids().any(|block| code.last_of(block).flow.leaves());
        image.runtime.mark_canary(&image.binary, &mut code.insts, returns);
        let (stack, accesses) = stack::analyze(image, &code)?;
        for jump in code.blocks.iter().map(|block| block.insts.end - 1).collect::<Vec<_>>() {
            let inst = &code.insts[jump];
            let may_leave =
                inst.flow == Flow::Computed && stack.sp(jump) == 0 && !corrections.contains(&inst.address());
            if may_leave && !is_computed_label(image, &code, jump) {
                code.insts[jump].flow = Flow::Call { target: None, tail: true, returns: true };
            }
        }
        let frame = Frame::new(image.convention, &code, &stack, accesses);
        Ok(Body { code, stack, frame })
    }
}

/// Whether the function at `entry` runs into a fragment.
pub(crate) fn reaches(image: &Image, entry: u64, part: &Extent) -> bool {
    let is_inside = |address: u64| address.wrapping_sub(part.start) < part.size;
    Body::recover(image, entry).is_ok_and(|body| body.code.insts.iter().any(|inst| is_inside(inst.address())))
}

/// Replaces the calls through the descriptors of thread-local variables.
fn resolve_descriptors(image: &Image, code: &mut Code) {
    let (binary, slicer) = (&image.binary, Slicer::for_temporaries(image, code));
    if !binary.has_thread_descriptors() {
        return;
    }
    let variable = |at: usize| {
        let holder = code.insts[at].descriptor_register(binary)?;
        Some((at, binary.thread_variable(slicer.constant_in(holder, Width::W64, at)?)?))
    };
    let calls = code.calls().filter(|(_, call)| !call.flow.ends_block());
    for (at, variable) in calls.filter_map(|(at, _)| variable(at)).collect::<Vec<_>>() {
        code.insts[at].resolve_descriptor(binary, variable);
        code.insts[at].flow = Flow::Next;
    }
}

/// Takes out the accesses that only make the system map a page of the stack.
fn drop_touches(image: &Image, code: &mut Code) {
    let reads = OwnReads::new(code, image.convention);
    let is_touch = |&at: &usize| code.insts[at].only_touches_stack() && !reads.is_read_after(at, RegUnits::FLAGS);
    for at in (0..code.insts.len()).filter(is_touch).collect::<Vec<_>>() {
        code.insts[at].drop_touch();
    }
}

/// Whether a jump's target is a sum, as that of a switch is. A function's address is loaded or passed whole.
fn is_computed_label(image: &Image, code: &Code, jump: usize) -> bool {
    let slicer = Slicer::new(image, code);
    let mut targets = code.insts[jump].meaning().control.operands().map(|value| Operand { at: jump, value });
    targets.any(|target| match slicer.origin(target) {
        (Origin::Computed(sum), _) if let Op::Binary(BinaryOp::Add, a, b) = slicer.op(sum) => {
            match (slicer.op(sum.beside(a)), slicer.op(sum.beside(b))) {
                (_, Op::Load(_)) | (Op::Register(..), Op::Field(_)) => false,
                _ => code.insts[sum.at].block == code.insts[jump].block,
            }
        }
        _ => false,
    })
}
