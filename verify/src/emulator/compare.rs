//! Differential testing of one run: whether the IR and the machine code agree on an input, and if not, how they differ.
//!
//! The machine code first runs with junk in every register that no signature names. Code does pass junk around, as a
//! spare argument or a saved register, and the IR calls that `undefined`. So a mismatch is tried again with zeros,
//! which is what the interpreter reads there, and it is a difference if it stays or if it comes from a signature.

use minidec::Program;
use minidec::ir::{Numeral, Reading, Width};

use super::Difference;
use super::input::Input;
use super::library::Compiled;
use super::memory::Memory;
use super::record::{Discard, Ending, Event, Junk, Record};
use super::replay::{Failure, Mismatch, Replay, Subject};
use super::x86::{Machine, place_name};

/// How many of the bytes and answers that an input sets are shown.
const SHOWN: usize = 24;

/// The two sides.
pub(super) struct Harness<'a> {
    pub program: &'a Program<'a>,
    pub machine: Machine<'a>,
    pub memory: Memory<'a>,
}

pub(super) enum Outcome {
    Agree,
    Discarded(Discard),
    Differ(Box<Difference>),
}

fn number(value: u128, width: Width) -> String {
    Numeral::new(value & width.mask(), width, Reading::Plain).to_string()
}

impl<'a> Harness<'a> {
    pub fn start_replay<'r>(&'r mut self, subject: Subject<'r>, input: &Input, record: &'r Record) -> Replay<'r, 'a> {
        Replay::new(self.program, self.machine.unit, &mut self.memory, subject.compiled, input, record, subject.callees)
    }

    /// Says whether a mismatch was tolerated.
    fn replay(&mut self, subject: Subject, input: &Input, record: &Record, is_lenient: bool) -> Result<bool, Failure> {
        if let Err(reason) = record.ending {
            return Err(Failure::Discarded(reason));
        }
        let mut replay = self.start_replay(subject, input, record);
        replay.is_lenient = is_lenient;
        replay.compare(subject).map(|()| replay.has_tolerated)
    }

    /// `record` is that of a run of the machine code on this input, with junk everywhere.
    pub fn decide(&mut self, subject: Subject, input: &Input, record: &Record) -> Outcome {
        let with_junk = match self.replay(subject, input, record, true) {
            Ok(false) => return Outcome::Agree,
            Err(Failure::Discarded(reason)) if record.ending.is_err() => return Outcome::Discarded(reason),
            outcome => outcome,
        };
        for junk in [Junk::Nowhere, Junk::InSignatures] {
            let record = self.machine.run(subject.compiled, input, junk, None);
            match self.replay(subject, input, &record, junk == Junk::InSignatures) {
                Ok(_) if with_junk.is_ok() => return Outcome::Agree,
                Ok(_) => {}
                Err(Failure::Discarded(reason)) => return self.confirm(subject, input, &record, reason),
                Err(Failure::Mismatch(_)) if self.changes_constants() => return Outcome::Discarded(Discard::Fault),
                Err(Failure::Mismatch(Mismatch::Argument { .. }))
                    if junk == Junk::Nowhere && with_junk.is_ok() && self.is_only_padding(subject, input) =>
                {
                    return Outcome::Agree;
                }
                Err(Failure::Mismatch(mismatch)) => return self.explain(subject, input, junk, &record, mismatch),
            }
        }
        Outcome::Discarded(Discard::NeverSet)
    }

    /// Whether all that differs is what a callee has left in its stack arguments, which may pad those of a later call.
    fn is_only_padding(&mut self, subject: Subject, input: &Input) -> bool {
        let record = self.machine.run(subject.compiled, input, Junk::Undone, None);
        self.replay(subject, input, &record, false).is_ok()
    }

    /// A run is discarded for what the IR does only if the function does that as lifted too.
    fn confirm(&mut self, subject: Subject, input: &Input, record: &Record, reason: Discard) -> Outcome {
        match self.replay(
            Subject { function: &subject.compiled.lifted, c: None, callees: None, ..subject },
            input,
            record,
            true,
        ) {
            Err(_) => Outcome::Discarded(reason),
            Ok(_) if matches!(reason, Discard::Environment | Discard::Assumption) => Outcome::Discarded(reason),
            Ok(_) => {
                let what = if reason == Discard::OutsideFrame {
                    "reaches outside its frame"
                } else {
                    "reaches a point marked unreachable"
                };
                self.explain(
                    subject,
                    input,
                    Junk::Nowhere,
                    record,
                    Mismatch::Step { event: record.events.len(), instead: what.into() },
                )
            }
        }
    }

    /// Whether the machine code wrote to constants that share a page with variables, which the emulator lets pass.
    fn changes_constants(&self) -> bool {
        let binary = self.machine.unit.binary();
        let is_constant =
            |&(address, _): &(u64, u64)| binary.section_at(address).is_some_and(|section| !section.is_writable());
        self.machine.with_memory(|memory| memory.changes(None).iter().any(is_constant))
    }

    fn explain(&mut self, subject: Subject, input: &Input, junk: Junk, record: &Record, mismatch: Mismatch) -> Outcome {
        let unit = self.machine.unit;
        let name = |target: Option<u64>| target.map_or("the kernel".into(), |address| unit.name_at(address));
        let results = |values: &[u128]| {
            let results = subject.compiled.findings.signature.results.iter().zip(values);
            let named: Vec<_> = results
                .map(|(&(reg, width), &value)| format!(" {} = {}", reg.name(width), number(value, width)))
                .collect();
            format!("returns{}", named.join(","))
        };
        let step = |event: usize| match (record.events.get(event), &record.ending) {
            (Some(Event::Enters { callee, .. }), _) => format!("calls {}", callee.lifted.name),
            (Some(Event::Leaves(call)), _) => {
                format!("calls {} with {} arguments", name(call.target), call.args.len())
            }
            (Some(Event::Allocates { .. }), _) => "allocates stack".into(),
            (None, Ok(Ending::Returns(values))) => results(values),
            (None, Ok(Ending::Traps)) => "traps".into(),
            (None, _) => "ends in a call that does not return".into(),
        };
        let outside =
            |event: usize| if let Some(Event::Leaves(call)) = record.events.get(event) { Some(call) } else { None };
        let (what, machine, ir) = match mismatch {
            Mismatch::Results(got) => ("the result", step(usize::MAX), results(&got)),
            Mismatch::Step { event, instead } => {
                ("the sequence of calls", format!("after {event} calls, {}", step(event)), instead)
            }
            Mismatch::Argument { event, position, value } => {
                let call = outside(event).expect("an argument belongs to a call");
                let with = |value| {
                    format!(
                        "calls {} with argument {} = {}",
                        name(call.target),
                        position + 1,
                        number(value, call.signature.params[position].1)
                    )
                };
                ("an argument", with(call.args[position].unwrap_or(0)), with(value))
            }
            Mismatch::Memory { event, frame } => {
                self.machine.run(subject.compiled, input, junk, outside(event).map(|call| call.number));
                let (wanted, got) = (
                    self.machine.with_memory(|memory| memory.changes(frame.as_deref())),
                    self.memory.changes(frame.as_deref()),
                );
                let lone = |these: &[(u64, u64)], those: &[(u64, u64)]| {
                    these.iter().find(|change| those.binary_search(change).is_err()).map(|change| change.0)
                };
                let address = lone(&wanted, &got).into_iter().chain(lone(&got, &wanted)).min().unwrap_or(0);
                let holding = |memory: &mut Memory| {
                    format!(
                        "{} with {:#018x} at {address:#x}",
                        step(event),
                        memory.load(address, Width::W64).unwrap_or(0)
                    )
                };
                ("memory", self.machine.with_memory(holding), holding(&mut self.memory))
            }
        };
        Outcome::Differ(Box::new(Difference { what, input: describe(subject.compiled, input, junk), machine, ir }))
    }
}

fn describe(function: &Compiled, input: &Input, junk: Junk) -> String {
    let argument = |(&(place, width), &value)| format!("{} = {}", place_name(place, width), number(value, width));
    let mut parts: Vec<_> = function.findings.signature.params.iter().zip(&input.args).map(argument).collect();
    let bytes: Vec<_> = input.bytes.iter().collect();
    for run in bytes.chunk_by(|a, b| a.0.wrapping_add(1) == *b.0).take(SHOWN) {
        parts.push(format!(
            "[{:#x}] = {}",
            run[0].0,
            run.iter().map(|(_, byte)| format!("{byte:02x}")).collect::<Vec<_>>().join(" ")
        ));
    }
    parts.extend(
        input
            .answers
            .iter()
            .take(SHOWN)
            .map(|((call, _), value)| format!("outside call {} gives {value:#x}", call + 1)),
    );
    parts.extend((junk == Junk::InSignatures).then(|| "junk in the other argument registers".into()));
    parts.push(format!("the rest from seed {:#x}", input.seed));
    parts.join(", ")
}
