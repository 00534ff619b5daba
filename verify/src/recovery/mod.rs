//! The recovery checker: it proves that a function's first SSA form behaves as its instructions do.
//!
//! The proof is a simulation, found by running both sides symbolically in lockstep. The checker decodes from the entry
//! on, and gives each instruction its literal meaning. Each block of the function is a cut point.
//!
//! **The relation.** At a cut point each register, flag and private word of the frame holds a term over the function's
//! variables. All other memory is the same on both sides, since their stores and calls are paired off in order, so a load
//! is an uninterpreted function of its address and of how many of those have gone before.
//!
//! **The step** (`lockstep`). From the relation at a block, the machine must make the block's stores and calls with the
//! same operands, make the same loads between them, and decide the same way. That tells where it is at each successor. A
//! cycle of blocks takes at least one instruction, so both sides end or neither does.
//!
//! **The induction** (`joins`). At a join the relation keeps only what holds on every edge. A loop starts from the guess
//! that nothing changes, and is run again until its back edges take nothing away. Only that last round counts.
//!
//! **The ends** (`boundary`, `calls`). What a signature leaves out is junk, which equals no value of the function. Every
//! call is held to the [`Contract`](minidec::recover::Contract) of its callee, and every function to its own, so the
//! proofs of a file's functions rest on each other by induction on the depth of calls.
//!
//! The hints are the lifter's [`Findings`](minidec::recover::Findings): where blocks start, where each phi lives, which
//! jumps are tail calls and which part of the frame is in memory. Each only chooses what is then proved.

mod agreement;
mod arguments;
mod bits;
mod boundary;
mod calls;
mod checker;
mod claims;
mod escapes;
mod evaluate;
mod extension;
mod gap;
mod handlers;
mod joins;
mod lockstep;
mod memory;
mod operators;
mod rounds;
mod state;
mod step;
mod sums;
mod tables;
mod terms;
mod words;
mod x86;

use std::collections::{BTreeMap, BTreeSet};

use minidec::Routine;
use minidec::recover::Lifted;

use self::checker::Checker;
pub use self::checker::Trust;
use crate::prover::Verdict;

/// What the recovery checker says of one function.
#[derive(Clone, Debug)]
pub struct Proof {
    /// A refutation describes an input on which the two differ.
    pub verdict: Verdict<String>,
    /// The assumptions that a proof uses, by their numbers in `docs/checking.md`.
    pub assumptions: BTreeSet<u8>,
    /// The name of each function that is called directly, with what is taken on trust about it.
    pub callees: BTreeMap<String, Trust>,
}

/// Decides whether a lifted function behaves as the routine's machine code does, on all inputs.
///
/// ```
/// // lea eax, [rdi + rsi]; ret
/// let program = minidec::Program::raw(&[0x8d, 0x04, 0x37, 0xc3], 0x1000, &Default::default())?;
/// let routine = program.find("0x1000")?[0];
/// assert!(minidec_verify::recovery::prove(routine, &routine.lift()?).verdict.is_proved());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn prove(routine: Routine, lifted: &Lifted) -> Proof {
    let unproved = |verdict| Proof { verdict, assumptions: BTreeSet::new(), callees: BTreeMap::new() };
    let mut checker = match Checker::new(routine, lifted) {
        Ok(checker) => checker,
        Err(gap) => return unproved(Verdict::Undecided(gap.to_string())),
    };
    match checker.prove_with_callees() {
        Ok(()) => {
            let name = |(&address, &trust)| (routine.unit().name_at(address).into_owned(), trust);
            let assumptions = checker.round.assumptions.iter().map(|&assumption| assumption as u8).collect();
            Proof { verdict: Verdict::Proved, assumptions, callees: checker.round.callees.iter().map(name).collect() }
        }
        Err(gap) => unproved(match checker.witness(&gap) {
            Some(witness) => Verdict::Refuted(format!("{gap}: {witness}")),
            None => Verdict::Undecided(gap.to_string()),
        }),
    }
}
