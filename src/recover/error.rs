//! The limits of recovery, and why a function is refused.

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

/// A guess about control flow, at the address of an instruction.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Guess {
    /// That a call, or a system call, returns.
    Returns(u64),
    /// That a call which an entry of the exception table covers can throw.
    Throws(u64),
    /// That every way to a call passes the status with which the callee exits.
    Exits(u64),
    /// That a return goes to the caller.
    Return(u64),
    /// That a jump to another function is a tail call.
    TailCall(u64),
    /// That a jump goes through a table.
    Table(u64),
    /// That a computed jump may go to one of the function's labels.
    Goto(u64),
}

/// Why an attempt at a function stopped.
pub(super) enum Failure {
    /// Another attempt that knows better may succeed.
    WrongGuess(Guess),
    Refused(LiftError),
}

impl From<LiftError> for Failure {
    fn from(error: LiftError) -> Failure {
        Failure::Refused(error)
    }
}
