//! The x86-64 front end: from the bytes of a function to SSA. [`Program`](crate::Program) is the way in.
//!
//! A function is decoded (`code`, `tables`) and its stack pointer followed (`stack`, `frame`). Its `outline` joins
//! those of other functions to settle the `signatures`, and then `lift` gives each instruction its meaning.

mod allocation;
mod code;
mod contents;
mod convention;
mod discover;
mod effects;
mod frame;
mod helpers;
mod image;
mod labels;
mod lift;
mod listing;
mod outgoing;
mod outline;
mod protector;
mod registers;
mod signatures;
mod stack;
mod summaries;
mod tables;

use std::ops::Range;
use std::sync::Arc;

pub use convention::{Convention, Place};
pub(crate) use image::Image;
pub(crate) use listing::disassemble;
pub use registers::Reg;
pub use signatures::Signature;
pub(crate) use summaries::Summaries;

use crate::binary::Extent;
use crate::ir::Function;

/// The most instructions in one function.
pub const MAX_INSTRUCTIONS: usize = 400_000;
/// The most entries in one jump table.
pub const MAX_TABLE_ENTRIES: u64 = 65_536;

/// Why a function cannot be lifted.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum LiftError {
    /// It is past [`MAX_INSTRUCTIONS`], or has as much in its jump tables.
    #[error("the function is too large: the limit is {MAX_INSTRUCTIONS} instructions")]
    TooLarge,
    /// The jump at this address goes through a table that is past [`MAX_TABLE_ENTRIES`].
    #[error("the jump table at {0:#x} has more than {MAX_TABLE_ENTRIES} entries")]
    TableTooLarge(u64),
    /// The stack pointer is not known at the instruction at this address.
    #[error("the stack pointer cannot be followed at {0:#x}")]
    StackPointer(u64),
}

/// A function in SSA, with what ties it to the machine code.
#[derive(Clone, Debug)]
pub struct Lifted {
    /// The function, not yet simplified.
    pub function: Function,
    /// What the front end found on the way.
    pub findings: Findings,
}

/// What the front end found about a function's machine code, for those who run or show it.
#[derive(Clone, Debug, Default)]
pub struct Findings {
    /// Where its parameters and results travel.
    pub signature: Arc<Signature>,
    /// The addresses of each basic block, in order.
    pub blocks: Vec<Range<u64>>,
    /// The parts of [`Function::frame`] that a pointer may reach: all but the canary and what a call saves.
    pub exposed: Vec<Range<i64>>,
    /// Its calls, by address.
    pub calls: Vec<CallSite>,
    /// Its calls to the run time that are no calls in the IR.
    pub helper_calls: Vec<HelperCall>,
    /// Its allocations on the stack.
    pub allocations: Vec<Allocation>,
    /// Whether it has a jump that its compiler took never to happen: past its end, or past a table that has no guard.
    pub has_impossible_jump: bool,
    /// Whether it may use a flag or a result that the architecture leaves undefined, so that processors differ on it.
    pub uses_undefined_result: bool,
    /// The names of the operations that are not modelled, in order of appearance.
    pub unmodelled: Vec<Arc<str>>,
}

/// Where [`Intrinsic::Allocate`](crate::ir::Intrinsic::Allocate) comes from.
#[derive(Clone, Debug)]
pub struct Allocation {
    /// The addresses of the instructions that move the stack pointer.
    pub instructions: Range<u64>,
    /// How far below the new stack pointer the block starts.
    pub below: u64,
}

/// A call to a stack probe, to the check of a security cookie, or through the descriptor of a thread-local variable.
#[derive(Clone, Debug)]
pub struct HelperCall {
    /// Where it returns to.
    pub end: u64,
    /// The register that it leaves with no meaning.
    pub spoiled: Option<Reg>,
}

/// A call, or a jump that acts as one.
#[derive(Clone, Debug)]
pub struct CallSite {
    /// The addresses of the instruction.
    pub instruction: Range<u64>,
    /// What is passed and what comes back.
    pub signature: Arc<Signature>,
    /// Whether it is a jump, so that the callee returns in the caller's place.
    pub is_tail: bool,
    /// Whether the callee is taken to return.
    pub returns: bool,
    passed: registers::Parts,
}

impl CallSite {
    /// Whether a place among the parameters holds an argument, and is not named only to fill a gap.
    pub fn passes(&self, place: Place) -> bool {
        match place {
            Place::Register(reg) => self.passed.has(reg),
            Place::Stack(_) => true,
        }
    }
}

/// Lifts the function at `entry`.
pub(crate) fn lift(image: &Image, summaries: &Summaries, entry: u64) -> Result<Lifted, LiftError> {
    let summary = summaries.of(image, entry);
    let (code, frame) = summaries.code(image, entry)?;
    let mut lifted = lift::function(image, &code, &frame, summary);
    crate::passes::to_ssa(&mut lifted.function);
    Ok(lifted)
}

/// Whether the function at `entry` runs into a fragment.
pub(crate) fn reaches(image: &Image, entry: u64, part: &Extent) -> bool {
    let is_inside = |inst: &code::Inst| inst.raw.ip().wrapping_sub(part.start) < part.size;
    code::recover(image, entry).is_ok_and(|(code, _)| code.insts.iter().any(is_inside))
}
