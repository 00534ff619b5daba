//! What the simplifier keeps from one run to the next.

use std::num::NonZeroU32;

use super::division::Prefilter;
use crate::ir::ExprId;

/// What the simplifier has learnt of one expression.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Memo {
    /// Its simplest form, and the run that found it.
    pub simplified: Option<(ExprId, NonZeroU32)>,
    pub prefilter: Prefilter,
    /// The fingerprint with which no rewrite applied anywhere in it, or zero. This outlives a run, so that the next one
    /// skips each tree that has not changed. A collision costs a rewrite, and never makes a wrong one.
    pub normal_form: u32,
}

/// The memos of all expressions, and the number of the last run.
pub(super) type Memos = (Vec<Memo>, u32);
