//! What the machine code did in one run, for the IR to be held against.

use std::ops::Range;
use std::sync::Arc;

use minidec::recover::Signature;
use minidec::x86::Place;

use super::library::Compiled;
use super::x86::Missing;

/// Why a run does not count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub(super) enum Discard {
    #[error("the original faults")]
    Fault,
    #[error("the original runs out of fuel")]
    OutOfFuel,
    #[error("the original jumps to where no function or block starts")]
    WildJump,
    #[error("a call returns that the code does not expect to")]
    UnexpectedReturn,
    #[error("the original reaches outside its frame")]
    OutsideFrame,
    #[error("the outcome depends on a value that the code never set")]
    NeverSet,
    #[error("unicorn cannot run an instruction correctly")]
    Emulator,
    #[error("the outcome depends on the rounding mode or the exception flags")]
    Environment,
    #[error("the input breaks an assumption of the C")]
    Assumption,
    #[error("{0}")]
    Missing(Missing),
}

/// Which of the registers that no signature names hold junk. The others hold zero, as `undefined` does in the IR.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Junk {
    Everywhere,
    /// The argument registers at entry.
    InSignatures,
    Nowhere,
    /// The same, and what a callee leaves in its stack arguments is undone.
    Undone,
}

pub(super) enum Event {
    /// A call to a function that runs for real, with the stack pointer at its entry.
    Enters {
        callee: Arc<Compiled>,
        signature: Arc<Signature>,
        frame: u64,
    },
    Leaves(Box<OutsideCall>),
    /// Stack was allocated at an address, after all that lay below another was wiped.
    Allocates {
        address: u64,
        wiped: u64,
    },
}

/// A call, or a system call, that the stand-in took.
pub(super) struct OutsideCall {
    /// Its place among such calls.
    pub number: usize,
    /// `None` for a system call.
    pub target: Option<u64>,
    /// The address below which it wipes the stack.
    pub sp: u64,
    pub signature: Arc<Signature>,
    /// `None` for a register that only fills a gap.
    pub args: Vec<Option<u128>>,
    pub memory: u64,
    /// The live part of the local area of the function under test, and its digest.
    pub frame: (Vec<Range<u64>>, u64),
    pub results: Vec<u128>,
    /// The words that it stored: the position of the answer, the address and the value.
    pub stores: Vec<(usize, u64, u64)>,
    pub returns: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Ending {
    Returns(Vec<u128>),
    /// The last call does not return.
    Exits,
    Traps,
}

pub(super) struct Record {
    pub events: Vec<Event>,
    pub ending: Result<Ending, Discard>,
    /// The digest of memory at the end.
    pub memory: u64,
    /// The stretches of the function under test that ran, in order.
    pub path: Vec<Range<u64>>,
    /// The address of each of its calls to unknown code, or `None` for its return, with the places that held something
    /// there and that the signature leaves out.
    pub omissions: Vec<(Option<u64>, Vec<Place>)>,
    /// How many blocks ran, in any function.
    pub steps: usize,
}
