//! `syscall` under Linux, as the kernel's table of calls declares it.

use minidec::ir::{Callee, Intrinsic, Width};
use minidec::prototypes::SystemCall;
use minidec::x86::Reg;

use super::{R8, R9, R10, R11, RAX, RCX, RDI, RDX, RSI};
use crate::recovery::agreement::Tolerance;
use crate::recovery::calls::Return;
use crate::recovery::checker::{Assumption, Checker};
use crate::recovery::evaluate::Effect;
use crate::recovery::gap::Outcome;
use crate::recovery::step::Run;
use crate::recovery::terms::Junk;

const ARGUMENTS: [Reg; 6] = [RDI, RSI, RDX, R10, R8, R9];

impl Checker<'_> {
    pub(in crate::recovery) fn system_call(&mut self, run: &mut Run) -> Outcome<Return> {
        let (args, result) = match run.expected.effects.pop_front() {
            Some(Effect::Call { call, args, results, .. })
                if call.callee == Callee::Intrinsic(Intrinsic::SystemCall) =>
            {
                (args, results.first().copied())
            }
            _ => return Err(self.gap("the function lacks a system call")),
        };
        let registers = run.state.registers;
        let constant = |reg: Reg| self.terms.as_const(registers[reg.index()]).map(|value| value as u64);
        let (number, argument) = (constant(RAX), |position: usize| constant(ARGUMENTS[position]));
        let call = number.and_then(SystemCall::numbered).unwrap_or(SystemCall::ANY);
        let read = call.params_read(argument);
        if number.is_some_and(|number| SystemCall::is_beyond_c(number, argument)) || args.len() <= read {
            return Err(self.gap("the system call is not shown to do what a call does"));
        }
        self.assume(Assumption::Convention);
        self.require_equal(registers[RAX.index()], args[0], Tolerance::InChoice, "the number of a system call");
        for ((reg, param), &arg) in ARGUMENTS.into_iter().zip(call.params()).zip(&args[1..]).take(read) {
            let value = self.terms.resize(registers[reg.index()], param.width);
            self.require_equal(value, arg, Tolerance::UpTo(Junk::Scratch), "an argument");
            self.escape(&run.state, value)?;
        }
        self.pass_effect();
        run.prepared.clear();
        let [unknown, unset] = [Junk::Unknown, Junk::Unset].map(|kind| self.terms.junk(kind, Width::W64));
        let result = result.filter(|&result| self.terms.width(result) == Width::W64).unwrap_or(unknown);
        for (reg, value) in [(RAX, result), (RCX, unset), (R11, unset)] {
            run.state.registers[reg.index()] = value;
        }
        Ok(if call.returns() { Return::Possible } else { Return::Never })
    }
}
