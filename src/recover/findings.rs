//! What recovery gives: a function, and what ties it to the machine code.

use std::ops::Range;
use std::sync::Arc;

use super::signatures::Signature;
use crate::ir::{Function, StemId};
use crate::x86::{Place, Reg, RegSet};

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
    /// The parts of [`Function::stack_slots`] that a pointer may reach: all but the canary and what a call saves.
    pub exposed: Vec<Range<i64>>,
    /// Where the machine keeps the variables of each stem.
    pub homes: Vec<(StemId, Home)>,
    /// Its calls, by address.
    pub calls: Vec<CallSite>,
    /// Its system calls. The number is the first parameter.
    pub system_calls: Vec<CallSite>,
    /// Its calls to the run time that are no calls in the IR.
    pub helper_calls: Vec<HelperCall>,
    /// Its allocations on the stack.
    pub allocations: Vec<Allocation>,
    /// Whether it has a jump that its compiler took never to happen: past its end, or past a table that has no guard.
    pub has_impossible_jump: bool,
    /// Whether it may use a flag or a result that the architecture leaves undefined, so that processors differ on it.
    pub uses_undefined_result: bool,
    /// Whether it may change the rounding mode or test the exception flags, which the interpreter does not follow.
    pub depends_on_environment: bool,
    /// Whether it has exception handlers, which the IR holds and C cannot run.
    pub has_handlers: bool,
    /// The names of the operations that are not modelled, in order of appearance.
    pub unmodelled: Vec<Arc<str>>,
}

impl Findings {
    /// Whether C can do all that the function does.
    pub fn is_complete(&self) -> bool {
        self.unmodelled.is_empty() && !self.has_handlers
    }
}

/// Where the machine keeps a variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Home {
    /// In the low bits of a register.
    Register(Reg),
    /// In the flags.
    Flags,
    /// So many bytes from the stack pointer at entry.
    Slot(i64),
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
    pub clobbered: Option<Reg>,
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
    pub(super) passed: RegSet,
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
