//! Exceptions: the edge from a call to its handler, and what the unwinder does on it.

use minidec::ir::{Callee, Intrinsic, Terminator, Width};
use minidec::recover::Unwinding;
use minidec::x86::Reg;

use super::agreement::Tolerance;
use super::calls::Return;
use super::checker::Checker;
use super::evaluate::Effect;
use super::gap::Outcome;
use super::lockstep::{Position, Progress};
use super::step::Run;
use super::terms::{Junk, Term};
use super::x86::LANDING_REGISTERS;

impl Checker<'_> {
    /// Pairs the function's next effect with an intrinsic that has these operands, and gives its result.
    fn expect(&mut self, run: &mut Run, intrinsic: Intrinsic, operands: &[Term]) -> Outcome<Term> {
        match run.expected.effects.pop_front() {
            Some(Effect::Call { call, args, results, .. })
                if call.callee == Callee::Intrinsic(intrinsic)
                    && (args.len(), results.len()) == (operands.len(), 1) =>
            {
                for (&operand, arg) in operands.iter().zip(args) {
                    self.require_equal(operand, arg, Tolerance::Exact, "the type of a handler");
                }
                self.pass_effect();
                Ok(results[0])
            }
            _ => Err(self.gap("the function lacks a handler")),
        }
    }

    /// Ends the block after a call that has a handler, and that returns to `end`.
    pub fn invoke(&mut self, run: &mut Run, handler: Unwinding, returns: Return, end: u64) -> Outcome<Progress> {
        let threw = self.expect(run, Intrinsic::Threw, &[])?;
        let (&Terminator::Branch { then, otherwise, .. }, true) =
            (&self.function[self.block].terminator, run.expected.operands == [threw])
        else {
            return Err(self.gap("the function lacks a handler"));
        };
        let known = self.round.handlers.iter().find(|(known, _)| *known == handler).map(|&(_, first)| first);
        self.round.handlers.extend(known.is_none().then_some((handler, end)));
        let mut exits = vec![(then, Position::Unwinding(known.unwrap_or(end)), None)];
        if !(self.function[otherwise].stmts.is_empty() && self.stops(otherwise, returns)) {
            exits.push((otherwise, Position::At(end), None));
        }
        Ok(Progress::Ends(exits))
    }

    /// Enters the handler of the call that ends at an address. The unwinder restores only the callee-saved registers.
    pub fn land(&mut self, run: &mut Run, end: u64) -> Outcome<Progress> {
        let Unwinding::Lands { pad, types, cleans_up, pushed } = self.unit.unwinding(end) else {
            return Err(self.gap("the table of handlers is not read"));
        };
        let any = self.terms.constant(0, Width::W64);
        let types: Vec<_> = types.into_iter().map(|ty| ty.map_or(any, |address| self.address_term(address))).collect();
        let exception = self.expect(run, if cleans_up { Intrinsic::Cleanup } else { Intrinsic::Catch }, &types)?;
        let selector = self.expect(run, Intrinsic::Selector, &[])?;
        let registers = &mut run.state.registers;
        for reg in Reg::all().filter(|&reg| self.convention.clobbers(reg)) {
            registers[reg.index()] = self.terms.junk(Junk::Unset, reg.width());
        }
        for (reg, value) in LANDING_REGISTERS.into_iter().zip([exception, selector]) {
            registers[reg.index()] = self.terms.resize(value, reg.width());
        }
        let stack_pointer = &mut registers[Reg::STACK_POINTER.index()];
        *stack_pointer = self.terms.sum(pushed.into(), &[(*stack_pointer, 1)], Width::W64);
        pad.map_or_else(|| self.trap(), |pad| Ok(Progress::Goes(Position::At(pad))))
    }
}
