//! Coverage-guided input search: tries a function on many inputs, and works toward the blocks that they miss.
//!
//! Edge and random inputs come first. Each run that goes somewhere new is traced, and every way out of a branch that no
//! run has taken becomes a goal. A goal is chased by changing what the branch was decided by, again and again.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::rc::Rc;

use minidec::ir::{BlockId, Terminator};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Difference;
use minidec::x86::Place;

use super::compare::{Harness, Outcome};
use super::input::{FUEL, Input, Sampler};
use super::random::Random;
use super::record::{Discard, Event, Junk, Record};
use super::replay::Subject;
use super::steer::steer;
use super::trace::{Trace, trace};

/// From how many different runs one goal is chased, and for how many changes in a row.
const CHASES: usize = 3;
const CHASE_LENGTH: usize = 10;
/// How many changes are tried on a run that reached new blocks and then did not end well.
const REPAIRS: usize = 5;
/// How many steered runs a function gets for each of its blocks.
const RUNS_PER_BLOCK: usize = 12;
/// The fuel of a large function's runs, for each of its blocks. It is enough for any path without a loop.
const FUEL_PER_BLOCK: usize = 2;
/// How many times the usual fuel a few runs get when that is never enough.
const LONG_FUEL: usize = 30;
const LONG_RUNS: usize = 3;
/// The same for one last run, when no other has counted.
const LAST_FUEL: usize = 500;

/// A block, and the successor that is to follow it.
type Edge = (BlockId, BlockId);

/// A traced run, from which further inputs are derived.
struct Seed {
    input: Input,
    trace: Trace,
}

#[derive(Default)]
pub(super) struct Coverage {
    pub runs: usize,
    /// The runs in which the stand-in took the calls inside the file too.
    pub isolated_runs: usize,
    /// For each block of the machine code, whether a run that agreed went through it.
    pub confirmed: Vec<bool>,
    pub discards: BTreeMap<Discard, usize>,
    pub guesses_arity: bool,
    /// As in a [`Record`], but only the places that held something in every run.
    pub omissions: BTreeMap<Option<u64>, Vec<Place>>,
    /// The inputs that agreed and either went somewhere new or were among the first, and last the one that differs.
    pub inputs: Vec<Input>,
    pub difference: Option<Box<Difference>>,
}

struct Search<'s, 'a> {
    harness: &'s mut Harness<'a>,
    subject: Subject<'s>,
    random: Random,
    coverage: Coverage,
    /// Where each block of the machine code starts, in order.
    starts: Vec<u64>,
    /// How many of them are not confirmed.
    unconfirmed: usize,
    /// The pairs of stretches of machine code that have run one after the other, and whether that run agreed.
    seen: FxHashMap<(u64, u64), bool>,
    taken: FxHashSet<Edge>,
    /// From how many runs the ways out of each block have been made goals.
    chases: FxHashMap<BlockId, usize>,
    goals: VecDeque<(Edge, Rc<Seed>)>,
    broken: Vec<Rc<Seed>>,
    out_of_fuel: Vec<Input>,
    budget: usize,
}

/// Ends the search at a difference, or when the budget is spent.
struct Done;

pub(super) fn search(harness: &mut Harness, subject: Subject, runs: usize, seed: u64) -> Coverage {
    let mut starts: Vec<_> = subject.compiled.findings.blocks.iter().map(|block| block.start).collect();
    starts.sort_unstable();
    let coverage = Coverage { confirmed: vec![false; starts.len()], ..Coverage::default() };
    let (seen, taken, chases, goals, broken, out_of_fuel) = Default::default();
    let mut search = Search {
        harness,
        subject,
        random: Random(seed),
        coverage,
        unconfirmed: starts.len(),
        starts,
        seen,
        taken,
        chases,
        goals,
        broken,
        out_of_fuel,
        budget: 0,
    };
    _ = search.explore(runs, false);
    let calls_inside = || !subject.compiled.findings.calls.is_empty();
    if search.coverage.difference.is_none() && search.coverage.runs == 0 && calls_inside() {
        (search.seen, search.taken, search.chases, search.goals, search.broken, search.out_of_fuel) =
            Default::default();
        _ = search.explore(runs, true);
    }
    search.coverage
}

impl Search<'_, '_> {
    fn explore(&mut self, runs: usize, is_isolated: bool) -> Result<(), Done> {
        self.budget = runs + (runs / 2 + RUNS_PER_BLOCK * self.starts.len()) * runs.div_ceil(128);
        let is_last = is_isolated || self.subject.compiled.findings.calls.is_empty();
        let sampler = Sampler::new(self.subject.function);
        let fuel = FUEL.max(FUEL_PER_BLOCK * self.starts.len());
        for number in 0..runs {
            let input = Input { is_isolated, fuel, ..sampler.input(number, runs, &mut self.random) };
            self.attempt(input, false)?;
        }
        while self.unconfirmed > 0 {
            if let Some(seed) = self.broken.pop() {
                self.repair(seed)?;
            } else if let Some((edge, seed)) = self.goals.pop_front() {
                self.chase(edge, seed)?;
            } else {
                break;
            }
        }
        if self.unconfirmed * 2 > self.starts.len() {
            let out_of_fuel = std::mem::take(&mut self.out_of_fuel);
            for input in out_of_fuel.iter().take(LONG_RUNS) {
                self.attempt(Input { fuel: LONG_FUEL * fuel, ..input.clone() }, false)?;
            }
            if let Some(input) = out_of_fuel.into_iter().next().filter(|_| self.coverage.runs == 0 && is_last) {
                self.attempt(Input { fuel: LAST_FUEL * fuel, ..input }, false)?;
            }
        }
        Ok(())
    }

    fn confirm(&mut self, stretch: &Range<u64>) {
        let first = self.starts.partition_point(|&start| start < stretch.start);
        let count = self.starts[first..].iter().take_while(|&&start| start < stretch.end).count();
        for is_confirmed in &mut self.coverage.confirmed[first..first + count] {
            self.unconfirmed -= usize::from(!std::mem::replace(is_confirmed, true));
        }
    }

    /// Runs one input. Gives whether it agreed, and its trace if that was asked for or it went somewhere new.
    fn attempt(&mut self, input: Input, wants_trace: bool) -> Result<(bool, Option<Rc<Seed>>), Done> {
        self.budget = self.budget.checked_sub(1).ok_or(Done)?;
        let record = self.harness.machine.run(self.subject.compiled, &input, Junk::Everywhere, None);
        let agrees = match self.harness.decide(self.subject, &input, &record) {
            Outcome::Agree => true,
            Outcome::Discarded(reason) => {
                *self.coverage.discards.entry(reason).or_default() += 1;
                false
            }
            Outcome::Differ(difference) => {
                self.coverage.difference = Some(difference);
                self.coverage.inputs.push(input);
                return Err(Done);
            }
        };
        let (mut is_new, mut previous) = (false, 0);
        for stretch in &record.path {
            let known = self.seen.entry((std::mem::replace(&mut previous, stretch.start), stretch.start));
            let has_agreed = known.or_insert_with(|| {
                is_new = true;
                false
            });
            if agrees && !std::mem::replace(has_agreed, true) {
                is_new = true;
                self.confirm(stretch);
            }
        }
        if agrees {
            self.count(&input, &record, is_new);
        } else if is_new && record.ending == Err(Discard::OutOfFuel) {
            self.out_of_fuel.push(input.clone());
        }
        let is_open = self.unconfirmed > 0;
        let seed = (is_open && (is_new || wants_trace)).then(|| self.follow(input, &record, is_new));
        self.broken.extend(seed.clone().filter(|_| is_new && !agrees));
        Ok((agrees, seed))
    }

    fn count(&mut self, input: &Input, record: &Record, is_new: bool) {
        let coverage = &mut self.coverage;
        coverage.runs += 1;
        coverage.isolated_runs += usize::from(input.is_isolated);
        coverage.guesses_arity |= record
            .events
            .iter()
            .any(|event| matches!(event, Event::Leaves(call) if call.signature.is_guess && call.target.is_some()));
        for (site, places) in &record.omissions {
            coverage.omissions.entry(*site).or_insert_with(|| places.clone()).retain(|place| places.contains(place));
        }
        if is_new || coverage.runs <= 128 {
            coverage.inputs.push(input.clone());
        }
    }

    /// Traces a run, and makes goals of the ways that it passed by.
    fn follow(&mut self, input: Input, record: &Record, is_new: bool) -> Rc<Seed> {
        let function = self.subject.function;
        let trace = trace(&mut self.harness.start_replay(self.subject, &input, record), function);
        let seed = Rc::new(Seed { input, trace });
        let mut passed = Vec::new();
        for (block, value) in seed.trace.decisions.iter().filter_map(|decision| Some((decision.block?, decision.value)))
        {
            self.taken.extend(function[block].terminator.target_for(value.bits).map(|next| (block, next)));
            passed.extend(value.origin.map(|_| block));
        }
        passed.sort_unstable();
        passed.dedup();
        for block in passed.into_iter().filter(|_| is_new) {
            let chases = self.chases.entry(block).or_default();
            *chases += 1;
            if *chases > CHASES {
                continue;
            }
            let mut successors: Vec<_> = function[block].terminator.successors().collect();
            successors.sort_unstable();
            successors.dedup();
            for edge in successors.into_iter().map(|next| (block, next)).filter(|edge| !self.taken.contains(edge)) {
                match &function[edge.1] {
                    next if next.stmts.is_empty() && next.terminator == Terminator::Unreachable => {}
                    // A first try at any goal comes before a second try at another.
                    _ if *chases == 1 => self.goals.push_front((edge, seed.clone())),
                    _ => self.goals.push_back((edge, seed.clone())),
                }
            }
        }
        seed
    }

    fn chase(&mut self, edge: Edge, mut seed: Rc<Seed>) -> Result<(), Done> {
        let wanted = match &self.subject.function[edge.0].terminator {
            Terminator::Switch { cases, .. } => {
                let case = cases.iter().find(|case| case.1 == edge.1).map(|case| u128::from(case.0));
                case.or(cases.last().map(|last| u128::from(last.0) + 1))
            }
            _ => None,
        };
        let mut misses = 0;
        for _ in 0..CHASE_LENGTH {
            if self.taken.contains(&edge) || misses == 2 {
                return Ok(());
            }
            let is_at_goal =
                |decision: &&super::trace::Decision| decision.block == Some(edge.0) && decision.value.origin.is_some();
            let visits: Vec<_> = seed.trace.decisions.iter().filter(is_at_goal).take(4).collect();
            let value = self.random.pick(&visits).value;
            let Some(input) = steer(&seed.trace, &seed.input, value, wanted, &mut self.random) else { break };
            match self.attempt(input, true)?.1 {
                Some(next) if next.trace.decisions.iter().any(|decision| is_at_goal(&decision)) => {
                    misses += usize::from(next.trace.decisions.len() == seed.trace.decisions.len());
                    seed = next;
                }
                _ => misses += 1,
            }
        }
        Ok(())
    }

    /// Looks for a better end to a run: another address where it faulted, or another way at a late decision.
    fn repair(&mut self, start: Rc<Seed>) -> Result<(), Done> {
        let mut seed = start.clone();
        for _ in 0..REPAIRS {
            let Seed { input, trace } = &*seed;
            let open: Vec<_> = trace.decisions.iter().filter(|decision| decision.value.origin.is_some()).collect();
            let mended = trace.bad_address.and_then(|address| {
                let wanted = if address.width == minidec::ir::Width::W64 && address.bits != 0 || self.random.percent(70)
                {
                    self.random.pointer()
                } else {
                    7
                };
                steer(trace, input, address, Some(wanted.into()), &mut self.random)
            });
            let turned = || {
                let late = open.len().checked_sub(1 + self.random.below(open.len().clamp(1, 12)))?;
                // A loop is cut short at one of its first rounds, which decide by the same origin or one like it.
                let block = open[late].block;
                let early = open
                    .iter()
                    .position(|decision| block.is_some() && decision.block == block)
                    .filter(|_| self.random.percent(60));
                steer(trace, input, open[early.unwrap_or(late)].value, None, &mut self.random)
            };
            let Some(input) = mended.or_else(turned) else { continue };
            match self.attempt(input, true)? {
                (true, _) | (_, None) => break,
                (false, Some(next)) => seed = if next.trace.bad_address.is_some() { next } else { start.clone() },
            }
        }
        Ok(())
    }
}
