//! Recovers functions from the literal meaning of their instructions, and builds their first SSA form.
//! [`Program`](crate::Program) is the way in.
//!
//! 1. `image` and `discover` find where functions lie.
//! 2. `control_flow` follows one function by recursive descent, and `tables` resolves its jump tables.
//! 3. `stack` follows the stack pointer, and `frame` decides which slots become values.
//! 4. `signatures` settles parameters and results over the call graph.
//! 5. `lift` specialises each instruction's meaning to all that, in SSA.
//!
//! Nothing here names an instruction or a register. What is particular to the machine comes from [`x86`](crate::x86).

mod areas;
mod body;
mod call_evidence;
mod claims;
mod code;
mod contract;
mod control_flow;
mod declarations;
mod discover;
mod embedded;
mod error;
mod findings;
mod frame;
mod handlers;
mod image;
mod labels;
mod lift;
mod listing;
mod literals;
mod liveness;
mod mentions;
mod no_return;
mod saves;
mod signatures;
mod slice;
mod stack;
mod startup;
mod system_calls;
mod tables;
mod threads;
mod trim;
mod variables;

pub(crate) use body::{jumped_labels, reaches};
pub(crate) use claims::{Outcome, bind};
pub use contract::Contract;
pub(crate) use contract::contract;
pub(crate) use embedded::{instruction_runs, may_be_function};
pub use error::{LiftError, MAX_INSTRUCTIONS, MAX_TABLE_ENTRIES};
pub use findings::{Allocation, CallSite, Findings, HelperCall, Home, Lifted};
pub use handlers::Unwinding;
pub(crate) use handlers::unwinding;
pub(crate) use image::Image;
pub(crate) use labels::{data_address, made_up_address};
pub(crate) use lift::MAX_BIAS;
pub(crate) use listing::disassemble;
pub use signatures::Signature;
pub(crate) use signatures::Summaries;
pub(crate) use startup::{Startup, listed_functions};

/// The parts of the local area of the function at `entry` that belong to no variable whose address is taken.
pub(crate) fn out_of_reach(image: &Image, entry: u64) -> Vec<std::ops::Range<i64>> {
    let parts = body::Body::recover(image, entry).map(|body| body.frame.out_of_reach).unwrap_or_default();
    parts.into_iter().map(|part| part.start.into()..part.end.into()).collect()
}

/// Lifts the function at `entry`.
pub(crate) fn lift(image: &Image, summaries: &Summaries, entry: u64) -> Result<Lifted, LiftError> {
    let summary = &summaries.of(image, entry);
    let mut body = summaries.body(image, entry)?;
    if image.convention.positional {
        body.frame.leave_out(lift::argument_area_end(image.convention, &body, summary));
    }
    let mut lifted = lift::function(image, &body, summary);
    crate::passes::to_ssa(&mut lifted.function);
    Ok(lifted)
}
