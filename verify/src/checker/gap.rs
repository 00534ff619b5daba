//! How a checker says that a proof has failed.

use std::fmt;

use minidec::ir::{BlockId, ExprId, Terminator};

use crate::prover::{Claim, Verdict, prove};

/// Where a proof stopped, and why.
#[derive(Debug)]
pub(super) struct Gap {
    /// The block of the function after the pass, and the address of the statement.
    pub place: Option<(BlockId, u64)>,
    pub reason: String,
    /// Values on which some part of the proof fails, to be tried as arguments.
    pub suspects: Vec<u128>,
}

impl Gap {
    pub fn new(reason: impl fmt::Display) -> Gap {
        Gap { place: None, reason: reason.to_string(), suspects: Vec::new() }
    }

    /// Proves a claim, or else keeps the values that refute it.
    pub fn unless_proved(claim: &Claim, reason: &str) -> Proof {
        match prove(claim) {
            Verdict::Proved => Ok(()),
            Verdict::Refuted(counterexample) => Err(Gap {
                suspects: counterexample.inputs.iter().map(|&(.., pattern)| pattern).collect(),
                ..Gap::new(reason)
            }),
            Verdict::Undecided(_) => Err(Gap::new(reason)),
        }
    }

    pub fn at(self, block: BlockId, origin: u64) -> Gap {
        Gap { place: self.place.or(Some((block, origin))), ..self }
    }
}

pub(super) type Proof = Result<(), Gap>;

pub(super) fn require(holds: bool, reason: &str) -> Proof {
    if holds { Ok(()) } else { Err(Gap::new(reason)) }
}

/// The terminator without its operands, and with its targets mapped.
pub(super) fn skeleton(terminator: &Terminator, target: impl FnMut(BlockId) -> BlockId) -> Terminator {
    let mut skeleton = terminator.clone();
    skeleton.map_exprs(|_| ExprId::new(0));
    skeleton.map_successors(target);
    skeleton
}
