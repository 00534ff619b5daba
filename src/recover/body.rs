//! All that is recovered of one function without looking at others: its control flow, its stack and its frame.

use super::code::{Code, Flow, Inst};
use super::control_flow::explore;
use super::error::{Failure, Guess, LiftError};
use super::frame::Frame;
use super::image::Image;
use super::liveness::OwnReads;
use super::slice::{Operand, Slicer};
use super::stack::{self, Stack};
use super::tables::labels;
use super::{system_calls, threads};
use crate::binary::Extent;
use crate::x86::meaning::Op;
use crate::x86::{Idiom, Reg, RegUnits, StackStep};

/// How many times a function is decoded again because a guess about its control flow proved wrong.
const MAX_CORRECTIONS: usize = 64;

pub(super) struct Body {
    pub code: Code,
    pub stack: Stack,
    pub frame: Frame,
}

impl Body {
    pub fn recover(image: &Image, entry: u64) -> Result<Body, LiftError> {
        let mut wrong = Vec::new();
        loop {
            match Body::attempt(image, entry, &wrong) {
                Ok(body) => return Ok(body),
                Err(Failure::WrongGuess(guess)) if wrong.len() < MAX_CORRECTIONS && !wrong.contains(&guess) => {
                    wrong.push(guess)
                }
                Err(Failure::WrongGuess(
                    Guess::Returns(at)
                    | Guess::Throws(at)
                    | Guess::Exits(at)
                    | Guess::Return(at)
                    | Guess::TailCall(at)
                    | Guess::Table(at)
                    | Guess::Goto(at),
                )) => {
                    return Err(LiftError::StackPointer(at));
                }
                Err(Failure::Refused(error)) => return Err(error),
            }
        }
    }

    fn attempt(image: &Image, entry: u64, wrong: &[Guess]) -> Result<Body, Failure> {
        let mut code = explore(image, entry, wrong)?;
        system_calls::resolve(image, &mut code)?;
        threads::resolve(image, &mut code);
        drop_touches(image, &mut code);
        let returns = code.block_ids().any(|block| code.last_of(block).flow.leaves());
        image.runtime.mark_canary(&image.binary, &mut code.insts, returns);
        let (stack, accesses) = stack::analyze(image, &code)?;
        let slicer = Slicer::for_temporaries(image, &code);
        let jumps =
            code.blocks.iter().map(|block| block.insts.end - 1).filter(|&at| code.insts[at].flow == Flow::Computed);
        for (jump, flow) in jumps.map(|at| (at, unresolved(&slicer, &stack, at, wrong))).collect::<Vec<_>>() {
            // More likely than a jump to nowhere or to a saved register, this is a return whose stack pointer was lost.
            if code.insts[jump].idiom == Idiom::PoppedTarget
                && (flow == Flow::Computed || (flow.is_call() && pops_save(image, &code, &stack, jump)))
            {
                return Err(LiftError::StackPointer(code.insts[jump].address()).into());
            }
            code.insts[jump].flow = flow;
        }
        let frame = Frame::new(image, &code, &stack, accesses);
        Ok(Body { code, stack, frame })
    }
}

/// Whether the function at `entry` runs into a fragment.
pub(crate) fn reaches(image: &Image, entry: u64, part: &Extent) -> bool {
    let is_inside = |address: u64| address.wrapping_sub(part.start) < part.size;
    Body::recover(image, entry).is_ok_and(|body| body.code.insts.iter().any(|inst| is_inside(inst.address())))
}

/// The labels to which the function at `entry` jumps by their addresses.
pub(crate) fn jumped_labels(image: &Image, entry: u64) -> Vec<u64> {
    let tables = Body::recover(image, entry).map(|body| body.code.tables).unwrap_or_default();
    let gotos = tables.iter().filter(|table| table.flow(0) == Flow::Goto(0));
    gotos.flat_map(|table| &table.cases).map(|&(_, label)| label).collect()
}

/// Takes out the accesses that only make the system map a page of the stack.
fn drop_touches(image: &Image, code: &mut Code) {
    let reads = OwnReads::new(code, image.convention);
    let is_touch = |&at: &usize| code.insts[at].only_touches_stack() && !reads.is_read_after(at, RegUnits::FLAGS);
    for at in (0..code.insts.len()).filter(is_touch).collect::<Vec<_>>() {
        code.insts[at].drop_touch();
    }
}

/// Whether a jump may go to what was stored of a register that carries no argument, as that was at entry.
fn pops_save(image: &Image, code: &Code, stack: &Stack, jump: usize) -> bool {
    let (slicer, meaning) = (Slicer::for_temporaries(image, code), code.insts[jump].meaning());
    let stores =
        |value| slicer.definitions(Operand { at: jump, value }, slicer.private_location(Operand { at: jump, value })?);
    let is_save = |store: &Operand| stack.entry_reads.iter().any(|&(at, _)| at == store.at);
    meaning.control.operands().any(|target| stores(target).is_none_or(|stores| stores.iter().any(is_save)))
}

/// What a computed jump is that goes through no table and to no label.
fn unresolved(slicer: &Slicer, stack: &Stack, jump: usize, wrong: &[Guess]) -> Flow {
    slicer.top_up();
    let code = slicer.code;
    // The way out of a jump to labels is a copy of that jump, in a block after it.
    let before = code.cfg.predecessors(code.insts[jump].block).first().filter(|_| jump >= code.decoded);
    let original = before.map_or(jump, |&block| code.range_of(block).end - 1);
    let sources = labels::sources(slicer, original);
    // A label is taken in the function, or is in an array of them in its frame.
    let is_label = |source: &Option<Operand>| {
        source.is_some_and(|source| match slicer.op(source) {
            Op::Load(address) => stack.addresses(source.at).iter().any(|at| at.value == address && at.index.is_some()),
            _ => code.tables.iter().flat_map(|table| &table.cases).any(|case| Some(case.1) == slicer.constant(source)),
        })
    };
    let is_worked_out = sources.iter().flatten().any(|&source| labels::is_sum(slicer, source)) || !slicer.spend();
    // A push just before a jump may be of a return address.
    let moves_stack = |inst: &&Inst| inst.flow.is_call() || inst.effects().written.has(Reg::STACK_POINTER);
    let earlier = code.insts_of(code.insts[original].block).iter();
    let step = earlier.filter(|inst| inst.address() != code.insts[jump].address()).rfind(moves_stack);
    let may_call =
        step.is_some_and(|inst| !inst.flow.is_call() && matches!(inst.effects().stack_step, Some(StackStep::Push(_))));
    match jump >= code.decoded {
        true if may_call && !sources.iter().all(is_label) => Flow::Computed,
        true if stack.sp(jump) != 0 || sources.iter().all(is_label) => Flow::Impossible,
        false if stack.sp(jump) != 0 || is_worked_out || wrong.contains(&Guess::Table(code.insts[jump].address())) => {
            Flow::Computed
        }
        _ => Flow::Call { target: None, tail: true, returns: true },
    }
}
