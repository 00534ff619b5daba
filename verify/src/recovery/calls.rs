//! Pairs a call or a tail call of the machine with one of the function, under the callee's contract.

use minidec::ir::{BlockId, Call, Class, Terminator, Width};
use minidec::recover::{Contract, Home};
use minidec::x86::{Decoder, Reg};

use super::agreement::Tolerance;
use super::boundary::is_lost_in_calls;
use super::checker::{Assumption, Checker, Purpose, Trust};
use super::evaluate::Effect;
use super::gap::Outcome;
use super::state::WORD;
use super::step::Run;
use super::terms::{Junk, Leaf, Node, Term};

/// What can be said of a computed target.
const UNKNOWN: Contract =
    Contract { signature: None, is_defined: false, is_open: true, returns: true, returns_twice: false };

/// How many operators deep the target of a computed tail call is searched for a table.
const TARGET_DEPTH: usize = 6;

/// Whether a call comes back.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Return {
    Possible,
    /// The compiler has left no code for that.
    Impossible,
    /// The callee's contract rules it out.
    Never,
}

impl<'a> Checker<'a> {
    /// `end` is the return address, which a tail call does not have.
    pub fn call(&mut self, run: &mut Run<'a>, target: Term, is_direct: bool, end: Option<u64>) -> Outcome<Return> {
        self.assume(Assumption::Convention);
        let fixed = self.as_address(target).filter(|_| is_direct).map(|address| self.past_stub(address));
        if end.is_some() && fixed.is_some_and(|callee| self.run_helper(&mut run.state, callee)) {
            return Ok(Return::Possible);
        }
        let Some(Effect::Call { call, target: Some(own), args, results }) = run.expected.effects.pop_front() else {
            return Err(self.gap("the function lacks a call"));
        };
        match fixed {
            Some(callee) => {
                let is_same = self.as_address(own).is_some_and(|own| self.past_stub(own) == callee);
                self.require(is_same, || "the function calls another address".into());
            }
            None => self.require_equal(target, own, Tolerance::InChoice, "the target of a call"),
        }
        let contract = fixed.map_or(UNKNOWN, |callee| self.contract(callee));
        // The arguments are shown to be the machine's below.
        let status = args.first().and_then(|&status| self.terms.as_const(status)).map(|status| status as u32);
        let exits =
            fixed.is_some_and(|callee| self.binary.exits_with_status(callee)) && status.is_some_and(|it| it != 0);
        let stack_pointer = self.stack_pointer(&run.state)?;
        match end {
            Some(_) => self.round.makes_calls = true,
            None => self.check_tail_call(run, target, fixed)?,
        }
        let start = stack_pointer + if end.is_some() { 0 } else { WORD };
        let arguments_end = self.pass_arguments(run, call, &args, &contract, start)?;
        if contract.is_open {
            self.check_left_out(run, call, fixed.is_none(), start);
        }
        self.pass_effect();
        run.prepared.clear();
        // A callee has the stack below, and its arguments, for its own.
        let return_address = run.state.read(&mut self.terms, Home::Slot(0), Width::W64);
        run.state.clear_below(&mut self.terms, arguments_end);
        if end.is_none() {
            run.state.write(&mut self.terms, Home::Slot(0), return_address);
        }
        self.round.private.extend((start < arguments_end).then_some((
            start..arguments_end,
            Purpose::Arguments,
            self.address,
        )));
        if contract.returns_twice && end.is_some() {
            // The second return brings back the registers, and finds the frame as later code has left it.
            let unknown = self.terms.junk(Junk::Unknown, Width::W64);
            run.state.replace_words(|word| if self.is_saved(word) { word } else { unknown });
            self.round.second_return = Some(self.address);
        }
        self.take_results(run, call, &results, &contract, fixed.is_some_and(|it| self.zero_extending.contains(&it)));
        let is_last = end.is_some_and(|end| self.is_last_call(end));
        Ok(match () {
            () if exits || !contract.returns && contract.signature.is_some() => Return::Never,
            () if !contract.returns || is_last => Return::Impossible,
            () => Return::Possible,
        })
    }

    /// Whether the function may leave out what follows a call, in a block that has nothing more to do.
    pub fn stops(&mut self, block: BlockId, returns: Return) -> bool {
        let stops = returns != Return::Possible && self.function[block].terminator == Terminator::Unreachable;
        self.round.assumptions.extend((stops && returns == Return::Impossible).then_some(Assumption::Impossible));
        stops
    }

    fn contract(&mut self, callee: u64) -> Contract {
        let contract = self.unit.contract(callee);
        let trust = match contract {
            Contract { is_open: true, .. } => Trust::Arguments,
            Contract { is_defined: true, .. } => Trust::OwnProof,
            _ => Trust::Declaration,
        };
        self.round.callees.insert(callee, trust);
        self.round.assumptions.extend(contract.is_defined.then_some(Assumption::ReadOnly));
        contract
    }

    /// Whether only padding follows the call that ends at an address.
    fn is_last_call(&self, end: u64) -> bool {
        self.unit.code_around(self.address).is_some_and(|code| {
            Decoder::at(self.binary, end).take_while(|inst| inst.address() < code.end).all(|inst| inst.is_padding())
        })
    }

    /// A jump is a call if it enters a function, with the stack as it was at entry.
    fn check_tail_call(&mut self, run: &Run, target: Term, fixed: Option<u64>) -> Outcome {
        let return_address = run.state.read(&mut self.terms, Home::Slot(0), Width::W64);
        if self.stack_pointer(&run.state)? != 0 || self.terms.as_leaf(return_address) != Some(Leaf::ReturnAddress) {
            return Err(self.gap("a tail call does not return to the caller"));
        }
        let enters = match fixed {
            Some(callee) => self.unit.function_at(callee).is_some() || self.binary.section_at(callee).is_none(),
            None => {
                self.round.computed_exits.push(self.address);
                !matches!(self.terms[target], Node::Sum(..)) && !self.has_table_of_labels(target)
                    || self.as_address(target).is_some_and(|address| !self.is_label(address))
            }
        };
        self.require(enters, || "a jump is not shown to enter a function".into());
        Ok(())
    }

    pub fn is_label(&self, address: u64) -> bool {
        self.may_own(address) && address != self.routine.address()
    }

    fn has_table_of_labels(&mut self, target: Term) -> bool {
        self.terms.parts(target, TARGET_DEPTH, |_| true).into_iter().any(|part| {
            let Node::Sum(table, _) = self.terms[part] else { return false };
            let first = self.contents(table as u64, Width::W64);
            first.and_then(|first| self.as_address(first)).is_some_and(|first| self.is_label(first))
        })
    }

    fn take_results(&mut self, run: &mut Run, call: &Call, results: &[Term], contract: &Contract, is_extended: bool) {
        let (convention, signature) = (self.convention, contract.signature.as_deref());
        let registers = convention.result_registers(call.results.iter().map(|&(_, class)| class));
        let taken: Vec<_> = registers.zip(results).map(|(reg, &result)| (reg, self.terms.width(result))).collect();
        let are_given = taken.len() == results.len() && signature.is_none_or(|it| it.results[..] == taken);
        self.require(are_given, || "the results are not those of the callee's signature".into());
        let changes = |reg| signature.map_or(convention.clobbers(reg), |it| it.changes(reg));
        for reg in Reg::all().filter(|&reg| changes(reg) || is_lost_in_calls(reg)) {
            let is_taken = taken.iter().any(|it| it.0 == reg);
            let is_first = convention.result_registers([reg.class()]).next() == Some(reg);
            let kind = match convention.returns_in(reg) {
                true if signature.is_some_and(|it| it.is_declared) && !is_taken => Junk::Unset,
                true if signature.is_none() && is_first && !is_taken => Junk::Unknown,
                true => Junk::Scratch,
                false => Junk::Unset,
            };
            run.state.registers[reg.index()] = self.terms.junk(kind, reg.width());
        }
        run.state.flags = self.terms.junk(Junk::Unset, Width::W8);
        for (&(reg, width), &result) in taken.iter().zip(results) {
            let value =
                self.terms.resize(result, if is_extended && reg.class() == Class::Int { reg.width() } else { width });
            run.state.write(&mut self.terms, Home::Register(reg), value);
        }
    }
}
