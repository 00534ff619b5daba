//! Where and why a proof stops.

use std::fmt;

use minidec::ir::BlockId;

use super::terms::Term;

#[derive(Clone, Debug)]
pub(super) struct Gap {
    pub address: u64,
    pub reason: String,
    /// Whether two values would agree but for junk in the machine.
    pub needs_junk: bool,
    /// The block, the machine's value and the function's, if those are results or arguments.
    pub values: Option<(BlockId, Term, Term)>,
}

pub(super) type Outcome<T = ()> = Result<T, Gap>;

impl Gap {
    pub fn new(address: u64, reason: impl Into<String>) -> Gap {
        Gap { address, reason: reason.into(), needs_junk: false, values: None }
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "at {:#x}, {}", self.address, self.reason)
    }
}
