//! Recovers functions from the literal meaning of their instructions, and builds their first SSA form.
//! [`Program`](crate::Program) is the way in.
//!
//! 1. `image` and `discover` find where functions lie.
//! 2. `control_flow` follows one function by recursive descent, and `tables` resolves its jump tables.
//! 3. `stack` follows the stack pointer, and `frame` decides which slots become values.
//! 4. `signatures` settles parameters and results over the call graph.
//! 5. `reach` frees more slots of unoptimized code, by following its pointers.
//! 6. `lift` specialises each instruction's meaning to all that, in SSA.
//!
//! Nothing here names an instruction or a register. What is particular to the machine comes from [`x86`](crate::x86).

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
mod preserved;
mod reach;
mod saves;
mod signatures;
mod slice;
mod stack;
mod startup;
mod system_calls;
mod tables;
mod threads;
mod variables;

use std::ops::Range;
use std::sync::Arc;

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

/// The function at `entry`, with its frame as it is lifted.
fn settled(
    image: &Image,
    summaries: &Summaries,
    entry: u64,
) -> Result<(body::Body, Arc<signatures::Summary>), LiftError> {
    let summary = summaries.of(image, entry);
    let mut body = summaries.body(image, entry)?;
    if image.convention.positional {
        body.frame.leave_out(lift::argument_area_end(image.convention, &body, &summary));
    }
    reach::narrow(image, summaries, &mut body, &summary);
    Ok((body, summary))
}

/// The parts of the local area of the function at `entry` that no pointer reaches.
pub(crate) fn out_of_reach(image: &Image, summaries: &Summaries, entry: u64) -> Vec<Range<i64>> {
    let parts = settled(image, summaries, entry).map(|(body, _)| body.frame.out_of_reach).unwrap_or_default();
    parts.into_iter().map(|part| part.start.into()..part.end.into()).collect()
}

/// Lifts the function at `entry`.
pub(crate) fn lift(image: &Image, summaries: &Summaries, entry: u64) -> Result<Lifted, LiftError> {
    let (body, summary) = settled(image, summaries, entry)?;
    let mut lifted = lift::function(image, &body, &summary);
    crate::passes::to_ssa(&mut lifted.function);
    Ok(lifted)
}
