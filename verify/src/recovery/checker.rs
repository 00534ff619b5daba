//! What all parts of one proof share.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use minidec::analysis::{Cfg, Dominators};
use minidec::binary::Binary;
use minidec::ir::{BlockId, Form, Function, StemId};
use minidec::recover::{Findings, Home, Lifted, Signature, Unwinding};
use minidec::x86::Convention;
use minidec::{Routine, Unit};
use rustc_hash::{FxHashMap, FxHashSet};

use super::agreement::{Agreement, Tolerance};
use super::gap::{Gap, Outcome};
use super::terms::{Epoch, Junk, Term, Terms};

/// The list in `docs/checking.md`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Assumption {
    Convention = 1,
    PrivateFrame,
    Signatures,
    Unset,
    ReadOnly,
    Impossible,
    DefaultModes,
    PlainAccesses,
}

/// What a proof takes on trust about a callee.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Trust {
    /// That it keeps to its signature, as its own proof shows.
    OwnProof,
    /// That it keeps to its declaration.
    Declaration,
    /// That it reads no more than the call passes.
    Arguments,
    /// That it is a helper of the run time, which does nothing that the program can tell.
    Helper,
}

/// An address in the frame that gets to where the checker cannot follow it.
#[derive(Clone, Copy)]
pub(super) struct Escape {
    pub offset: i64,
    pub is_indexed: bool,
    pub stack_pointer: i64,
    pub address: u64,
}

/// Why the machine accesses some private bytes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    /// For a callee-saved register or the canary.
    Save,
    /// For the arguments of a call.
    Arguments,
    /// To keep a value.
    Local,
    Read,
}

/// A jump through a table, whose index has yet to be bounded.
pub(super) struct Lookup {
    pub block: BlockId,
    pub index: Term,
    pub target: Term,
}

/// What one run over all blocks finds.
#[derive(Default)]
pub(super) struct Round {
    pub gap: Option<Gap>,
    pub assumptions: BTreeSet<Assumption>,
    pub callees: BTreeMap<u64, Trust>,
    pub escapes: Vec<Escape>,
    /// The private bytes that are accessed, each with the address of the instruction.
    pub private: Vec<(Range<i64>, Purpose, u64)>,
    pub lookups: Vec<Lookup>,
    /// The addresses that the instructions hold.
    pub mentioned: FxHashSet<u64>,
    /// The computed jumps that are taken for tail calls.
    pub computed_exits: Vec<u64>,
    /// For each block that has one way in, a condition that is true on it.
    pub conditions: FxHashMap<BlockId, Term>,
    /// Each handler, with the end of the first call that has it.
    pub handlers: Vec<(Unwinding, u64)>,
    pub steps: usize,
    /// Whether the bits above some integer result are not shown to be zero.
    pub leaves_upper_bits: bool,
    /// A call that may return twice, and whether the function has an access to its frame that is not volatile.
    pub second_return: Option<u64>,
    pub has_plain_slot: bool,
    pub makes_calls: bool,
    pub uses_shared_memory: bool,
}

pub(super) struct Checker<'a> {
    pub routine: Routine<'a>,
    pub unit: &'a Unit<'a>,
    pub binary: &'a Binary<'a>,
    pub convention: &'static Convention,
    pub signature: Arc<Signature>,
    pub function: &'a Function,
    pub hints: &'a Findings,
    pub homes: FxHashMap<StemId, Home>,
    pub cfg: Cfg,
    pub dominators: Dominators,
    pub terms: Terms,
    pub agreement: Agreement,
    /// The value of each variable of the function.
    pub values: Vec<Option<Term>>,
    /// The callees whose integer results are proved to have zeros above them.
    pub zero_extending: FxHashSet<u64>,
    pub round: Round,
    /// The block, the instruction and the memory that the proof has come to.
    pub block: BlockId,
    pub address: u64,
    pub epoch: Epoch,
}

impl<'a> Checker<'a> {
    pub fn new(routine: Routine<'a>, Lifted { function, findings }: &'a Lifted) -> Outcome<Checker<'a>> {
        let (unit, address) = (routine.unit(), routine.address());
        function.validate().map_err(|invalid| Gap::new(address, format!("the function is invalid: {invalid}")))?;
        let signature = unit.contract(address).signature.filter(|_| function.form == Form::Ssa);
        let cfg = Cfg::new(function);
        Ok(Checker {
            routine,
            unit,
            binary: unit.binary(),
            convention: unit.convention(),
            signature: signature.ok_or_else(|| Gap::new(address, "the function has no signature, or is not in SSA"))?,
            function,
            hints: findings,
            homes: findings.homes.iter().copied().collect(),
            dominators: Dominators::new(&cfg),
            cfg,
            terms: Terms::default(),
            agreement: Agreement::default(),
            values: vec![None; function.exprs.var_count()],
            zero_extending: FxHashSet::default(),
            round: Round::default(),
            block: BlockId::ENTRY,
            address,
            epoch: Epoch(BlockId::ENTRY, 0),
        })
    }

    pub fn gap(&self, reason: impl Into<String>) -> Gap {
        Gap::new(self.address, reason)
    }

    /// Fails the round and goes on with it, since the failure may be due to a guess that a back edge has yet to refute.
    pub fn require(&mut self, holds: bool, reason: impl FnOnce() -> String) {
        if !holds && self.round.gap.is_none() {
            self.round.gap = Some(self.gap(reason()));
        }
    }

    pub fn assume(&mut self, assumption: Assumption) {
        self.round.assumptions.insert(assumption);
    }

    /// The bits in which the two agree at each tolerance, the strictest first.
    pub fn agreed_bits(&mut self, machine: Term, function: Term) -> [u128; 3] {
        [Tolerance::Exact, Tolerance::UpTo(Junk::Unset), Tolerance::UpTo(Junk::Scratch)]
            .map(|it| self.agreement.bits(&self.terms, machine, function, it))
    }

    /// Notes what it takes for these bits to agree.
    pub fn assume_for(&mut self, bits: u128, [exactly, if_unset, _]: [u128; 3]) {
        self.round.assumptions.extend((bits & if_unset & !exactly != 0).then_some(Assumption::Unset));
        self.round.assumptions.extend((bits & !if_unset != 0).then_some(Assumption::Signatures));
    }

    pub fn require_equal(&mut self, machine: Term, function: Term, tolerance: Tolerance, what: &str) {
        if self.agreement.holds(&self.terms, machine, function, tolerance) {
            let agreed = self.agreed_bits(machine, function);
            self.assume_for(self.terms.width(machine).mask(), agreed);
        } else if self.round.gap.is_none() {
            let needs_junk = self.agreement.holds(&self.terms, machine, function, Tolerance::UpTo(Junk::Unknown));
            let fault = if needs_junk {
                "depends on a value that no signature passes"
            } else {
                "is not shown to be the machine's"
            };
            self.round.gap = Some(Gap { needs_junk, ..self.gap(format!("{what} {fault}")) });
        }
    }

    /// The same for a value that is part of the function's behaviour, so that any difference refutes it.
    pub fn require_observed(&mut self, machine: Term, function: Term, worst: Junk, what: &str) {
        let had_gap = self.round.gap.is_some();
        self.require_equal(machine, function, Tolerance::UpTo(worst), what);
        self.round
            .gap
            .iter_mut()
            .filter(|_| !had_gap)
            .for_each(|gap| gap.values = Some((self.block, machine, function)));
    }

    /// Whether an address lies in the function, or in a cold part, which may be its own.
    pub fn may_own(&self, address: u64) -> bool {
        let is_own = |start| start == self.routine.address() || self.unit.function_at(start).is_none();
        self.unit.code_around(address).is_some_and(|code| is_own(code.start))
    }
}
