//! The reader: from the text of C to its meaning in the IR.
//!
//! The meaning is that of GNU C on x86-64. Operands are evaluated from left to right, and a [`Reading::doubts`] entry says
//! where C leaves an order open that could matter. Undefined behaviour is a [`Guard`]: a branch to a dead end, which a
//! run reports and a proof has to rule out.

mod builtins;
mod bytes;
mod calls;
mod conversions;
mod declarators;
mod expressions;
mod file;
mod lists;
mod literals;
mod lowering;
mod operators;
mod places;
mod preprocess;
mod statements;
mod types;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use minidec::c::{Hints, Primitive};
use minidec::ir::{BlockId, Function, VarId};
use minidec::x86::Convention;
use rustc_hash::{FxHashMap, FxHashSet};

pub use self::file::File;
use self::lowering::Lowering;
use super::save_area::SaveArea;

/// Why some C has no meaning here.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the reader does not take {0}")]
pub struct Unread(String);

type Result<T, E = Unread> = std::result::Result<T, E>;

fn unread<T>(what: impl fmt::Display) -> Result<T> {
    Err(Unread(what.to_string()))
}

/// What the C takes for granted, beyond what the IR does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Assumption {
    /// The upper half of the register of `argc`, which nothing sets, decides nothing.
    UnsetValues,
    /// What is used as a pointer holds an address, so that an offset from it does not wrap.
    Addresses,
    /// A 64-bit counter that starts below 2^32 and grows by at most 16 never reaches 2^62.
    Counters,
    /// Which NaN an operation gives is left to the compiler.
    Nans,
    /// Equal string literals have one address.
    Literals,
}

impl Assumption {
    /// Its number in the manual's list.
    pub fn number(self) -> u8 {
        if self == Assumption::UnsetValues { 4 } else { self as u8 + 8 }
    }
}

/// What it means when control reaches a dead end.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Guard {
    /// The C has undefined behaviour, or does what no caller expects.
    Undefined(String),
    /// The function at this address has returned, although it is declared not to.
    Returned(u64),
    /// The input breaks an assumption.
    Assumed(Assumption),
}

impl Guard {
    /// The name of the opaque call at a dead end that only breaks an assumption.
    pub const ASSUMED: &str = "an assumption of the C";
    /// That at a [`Guard::Returned`].
    pub const RETURNED: &str = "a return from a function that is declared not to return";
}

/// What a declaration lets the compiler count on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::c) enum Promise {
    Constant,
    /// It is not weak, so it is neither null nor replaced.
    Strong,
    Aligned(u64),
    NeverReturns,
}

/// What the reader has made of one function.
#[derive(Clone, Debug, Default)]
pub struct Reading {
    /// Its meaning. Names are reassigned, and the origin of a statement is its line. A variable that is assigned a bare
    /// `undefined` may not be read.
    pub function: Function,
    /// Where C leaves the meaning open, so that neither a run nor a proof can settle it.
    pub doubts: Vec<String>,
    /// The helpers that it calls, with what they stand for.
    pub helpers: BTreeMap<String, Primitive>,
    /// Whether two of its literals are equal, and lie apart in the binary.
    pub has_twin_literals: bool,
    /// Whether it names a bit field, and so may access a part of what the machine code does.
    pub(in crate::c) has_bit_fields: bool,
    /// The bytes of each of its literals, with each address that the hints give it.
    pub(in crate::c) literals: BTreeSet<(Arc<[u8]>, u64)>,
    /// Its own name for the linker.
    pub(in crate::c) link_name: String,
    /// What it is told of each function and variable that it names, by the address.
    pub(in crate::c) promises: BTreeSet<(u64, Promise)>,
    /// Where it saves the registers that `va_start` leads to. That is its second stack slot.
    pub(in crate::c) save_area: Option<SaveArea>,
    /// The blocks that are dead ends.
    pub(in crate::c) guards: FxHashMap<BlockId, Guard>,
    /// For each branch inside a `?:`, `&&` or `||` whose value is used, the block at which that value is there.
    pub(in crate::c) diamonds: FxHashMap<BlockId, BlockId>,
    /// The same for the tests of each `if` that holds one expression, and so may be a conditional move.
    pub(in crate::c) moves: FxHashMap<BlockId, BlockId>,
    /// The blocks that follow the assignment of such a value.
    pub(in crate::c) settled: FxHashSet<BlockId>,
    /// The results of volatile loads whose order among one another is open.
    pub(in crate::c) unordered: FxHashSet<VarId>,
}

impl File {
    /// Reads the function that the hints name. With an `outline`, the result has that function's parameters, results and
    /// stack slots, and takes and gives them where the convention puts them.
    pub fn read(&self, hints: &Hints, outline: Option<&Function>, convention: &'static Convention) -> Result<Reading> {
        self.with_definition(&hints.name, |syntax, body, text| {
            Lowering::new(self, hints, body, text, convention).definition(syntax, outline)
        })
    }

    /// What a helper's body means, and what the hints say that it stands for.
    pub(in crate::c) fn read_helper(&self, name: &str, primitive: Primitive) -> Result<(Reading, Function)> {
        let none = Hints::default();
        self.with_definition(name, |syntax, body, text| {
            let start = || Lowering::new(self, &none, body, text, &Convention::SYSTEM_V);
            let stands_for = start().specification(syntax, primitive)?;
            Ok((start().definition(syntax, None)?, stands_for))
        })
    }
}
