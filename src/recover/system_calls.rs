//! Gives each Linux system call its parameters, by finding its number with a backward slice.

use super::code::{Code, Flow};
use super::error::{Failure, Guess};
use super::image::Image;
use super::slice::{Location, Operand, Slicer};
use crate::ir::Width;
use crate::prototypes::SystemCall;
use crate::x86::Reg;
use crate::x86::meaning::Op;

/// A call that C cannot make stays opaque. One that ends the thread refutes the guess that it returns.
pub(super) fn resolve(image: &Image, code: &mut Code) -> Result<(), Failure> {
    let (slicer, mut resolved) = (Slicer::new(image, code), Vec::new());
    for (at, inst) in code.insts.iter().enumerate().filter(|(_, inst)| inst.is_system_call() && image.binary.is_linux())
    {
        slicer.top_up();
        let argument = |position: usize| slicer.constant_in(Reg::SYSTEM_CALL_ARGUMENTS[position], Width::W64, at);
        let number = slicer.constant_in(Reg::SYSTEM_CALL_NUMBER, Width::W64, at);
        let call = number.and_then(SystemCall::numbered);
        let returns = call.is_none_or(SystemCall::returns);
        if !returns && inst.flow != Flow::Exit {
            return Err(Failure::WrongGuess(Guess::Returns(inst.address())));
        }
        let numbers = number.map_or_else(|| possible_numbers(&slicer, at), |number| vec![number]);
        if returns != (inst.flow == Flow::Exit) && !numbers.iter().any(|&it| SystemCall::is_beyond_c(it, argument)) {
            resolved.push((at, call, call.unwrap_or(SystemCall::ANY).params_read(argument)));
        }
    }
    for (at, call, params_read) in resolved {
        code.insts[at].resolve_system_call(call, params_read);
    }
    Ok(())
}

/// The constants that the number is on some path, or that a conditional move may make it.
fn possible_numbers(slicer: &Slicer, at: usize) -> Vec<u64> {
    let read = slicer.code.insts[at].meaning().ops().find(|&(_, op)| op == Op::Register(Reg::SYSTEM_CALL_NUMBER, 0));
    let (mut pending, mut numbers) = (Vec::from_iter(read.map(|(value, _)| Operand { at, value })), Vec::new());
    let mut seen = rustc_hash::FxHashSet::default();
    while let Some(operand) = pending.pop() {
        match slicer.op(operand) {
            _ if !seen.insert(operand) => {}
            Op::Register(reg, 0) => pending.extend(slicer.reaching(operand, Location::Register(reg)).flatten()),
            Op::Select(_, a, b) => pending.extend([a, b].map(|arm| operand.beside(arm))),
            _ => numbers.extend(slicer.constant(operand)),
        }
    }
    numbers
}
