//! Calls, the ends of blocks, and what stands for an instruction that is not modelled.

use std::sync::Arc;

use iced_x86::{FormatMnemonicOptions, Formatter, IntelFormatter, Mnemonic};
use smallvec::{SmallVec, smallvec};

use super::slots::{TOO_MANY_ARGUMENTS, argument_offset};
use super::{Lifter, Term};
use crate::binary::Format;
use crate::ir::{BlockId, Call, Callee, Class, ExprId, Intrinsic, StmtKind, Terminator, VarId, Width};
use crate::x86::code::{Chore, Flow};
use crate::x86::effects::{address_parts, has_memory_operand, register_operand};
use crate::x86::frame::MAX_STACK_ARGUMENTS;
use crate::x86::registers::{Parts, RAX, RCX, RDI, RSP, Reg};
use crate::x86::stack::Role;
use crate::x86::{CallSite, HelperCall, Place};

type Arguments = SmallVec<[(ExprId, Class); 6]>;
type Results = SmallVec<[(VarId, Class); 2]>;

impl<'a> Lifter<'a> {
    fn push_call(&mut self, callee: Callee, args: Arguments, results: Results, named_args: Option<u16>) {
        self.push(StmtKind::Call(Box::new(Call { callee, args, results, named_args })));
    }

    pub(super) fn call(&mut self, target: Option<u64>, is_tail: bool, returns: bool) {
        let call = self.summary.call_at(self.raw.ip());
        let signature = &call.signature;
        let instruction = self.raw.ip()..self.raw.next_ip();
        self.findings.calls.push(CallSite {
            instruction,
            signature: signature.clone(),
            is_tail,
            returns,
            passed: call.passed,
        });
        if target.is_some_and(|target| self.image.binary.is_identity(target)) {
            let variable = self.get(RDI, Width::W64);
            self.lose(RAX.bit(), RAX.whole());
            return self.set(RAX, variable);
        }
        let callee = match target {
            Some(target) => self.function_symbol(target),
            None => self.read(0),
        };
        // Only the arguments of a declared function are known not to be spare.
        if !signature.is_guess
            && target.and_then(|target| self.image.declaration(target)).is_some_and(|known| !known.is_unlisted)
        {
            self.mark_lost(call.passed);
        }
        // The count of what a call is passed stops at the limit, so a call that reaches it may have lost some.
        if matches!(signature.params.last(), Some(&(Place::Stack(above), _)) if above / 8 + 1 >= MAX_STACK_ARGUMENTS) {
            self.unmodelled(TOO_MANY_ARGUMENTS, Arguments::new(), Results::new());
        }
        let mut args = Arguments::new();
        for &(place, width) in &signature.params {
            let value = match place {
                Place::Register(reg) if call.passed.has(reg) => self.get(reg, width),
                // To the passes and to a C compiler, the frame then stays current across every later call.
                Place::Register(_) if self.image.returns_twice(self.inst.flow) && !self.frame.memory.is_empty() => {
                    self.frame_address(self.frame.memory.start)
                }
                Place::Register(_) => self.undefined(width),
                Place::Stack(above) => {
                    let value = self.load_slot(argument_offset(self.inst, above), width);
                    self.keep(value)
                }
            };
            args.push((value.id, place.class()));
        }
        self.lose(signature.clobbers, signature.result_parts());
        let results = signature.results.iter().map(|&(reg, width)| (self.define(reg, width), reg.class())).collect();
        self.push_call(Callee::Address(callee.id), args, results, signature.named);
    }

    /// Lifts an instruction that serves the run time.
    pub(super) fn chore(&mut self) {
        let inst = self.inst;
        self.forget_all(inst.effects.writes.bits());
        if let Some(&variable) = self.code.thread_variables.get(&self.raw.ip()) {
            let address = self.named(variable, variable);
            let is_offset = self.image.binary.format() != Format::MachO;
            self.set(RAX, if is_offset { address - self.thread_pointer() } else { address });
        }
        if matches!(inst.chore, Chore::ProbesStack | Chore::ChecksCookie | Chore::FindsThreadVariable) {
            let spoiled = Parts::from_bits(inst.spoiled()).registers().next();
            self.findings.helper_calls.push(HelperCall { end: self.raw.next_ip(), spoiled });
        }
    }

    pub(super) fn intrinsic(
        &mut self,
        intrinsic: Intrinsic,
        args: &[Term<'a>],
        result: Option<Width>,
    ) -> Option<Term<'a>> {
        let result = result.map(|width| self.temporary(width));
        let args = args.iter().map(|arg| (arg.id, Class::Int)).collect();
        self.push_call(Callee::Intrinsic(intrinsic), args, result.iter().map(|&var| (var, Class::Int)).collect(), None);
        result.map(|var| self.var(var))
    }

    fn unmodelled(&mut self, name: &str, args: Arguments, results: Results) {
        let name = Arc::<str>::from(name);
        if !self.findings.unmodelled.contains(&name) {
            self.findings.unmodelled.push(name.clone());
        }
        self.push_call(Callee::Opaque(name), args, results, None);
    }

    pub(super) fn unmodelled_value(&mut self, name: &str, width: Width) -> Term<'a> {
        self.unmodelled_function(name, &[], width)
    }

    pub(super) fn unmodelled_function(&mut self, name: &str, args: &[Term<'a>], width: Width) -> Term<'a> {
        let var = self.temporary(width);
        self.unmodelled(name, args.iter().map(|arg| (arg.id, Class::Int)).collect(), smallvec![(var, Class::Int)]);
        self.var(var)
    }

    /// Stands for the instruction by its name, with the address and the registers that it reads and writes.
    pub(super) fn opaque(&mut self) {
        let (raw, effects) = (self.raw, self.inst.effects);
        let mut args = Arguments::new();
        let mut reads = effects.reads;
        if has_memory_operand(raw) && super::operands::has_plain_address(raw) {
            args.push((self.address().id, Class::Int));
            let operands = (0..raw.op_count()).filter_map(|operand| register_operand(raw, operand)).map(Reg::whole);
            reads = reads - (address_parts(raw) - operands.collect());
        }
        for reg in reads.registers() {
            args.push((self.get(reg, reads.width(reg).unwrap_or(Width::W64)).id, reg.class()));
        }
        let keeps_flags = effects.writes.meets(Parts::FLAGS) && self.is_live(Parts::FLAGS - effects.writes);
        if reads.meets(Parts::FLAGS) || keeps_flags {
            args.push((self.flags().id, Class::Int));
        }
        let written = (effects.writes - RSP.whole()).registers();
        let written: Vec<_> =
            written.map(|reg| (reg, self.temporary(effects.writes.width(reg).unwrap_or(Width::W64)))).collect();
        let mut results: Results = written.iter().map(|&(reg, var)| (var, reg.class())).collect();
        results.extend(effects.writes.meets(Parts::FLAGS).then(|| (self.define_flags(), Class::Int)));
        let mut name = String::new();
        IntelFormatter::new().format_mnemonic_options(raw, &mut name, FormatMnemonicOptions::NO_PREFIXES);
        self.unmodelled(&name, args, results);
        written.into_iter().for_each(|(reg, var)| self.merge(reg, self.var(var)));
    }

    pub(super) fn note_table_index(&mut self) {
        let first = self.table_indices.partition_point(|(holder, _)| holder.at < self.raw.ip());
        for at in first..self.table_indices.partition_point(|(holder, _)| holder.at <= self.raw.ip()) {
            let (holder, var) = self.table_indices[at];
            let index = self.get(holder.reg, Width::W64);
            self.assign(var, if holder.mask == u64::MAX { index } else { index & u128::from(holder.mask) });
        }
    }

    fn branch_condition(&mut self) -> Term<'a> {
        match self.raw.mnemonic() {
            Mnemonic::Jrcxz => self.get(RCX, Width::W64).equals(0),
            Mnemonic::Jecxz => self.get(RCX, Width::W32).equals(0),
            mnemonic @ (Mnemonic::Loop | Mnemonic::Loope | Mnemonic::Loopne) => {
                let count = self.get(RCX, self.inst.effects.reads.width(RCX).unwrap_or(Width::W64)) - 1;
                self.set(RCX, count);
                if mnemonic == Mnemonic::Loop { count.is_nonzero() } else { count.is_nonzero() & self.condition() }
            }
            Mnemonic::Xbegin => self.unmodelled_value("xbegin", Width::W1),
            _ => self.condition(),
        }
    }

    /// `first_block` is the number that the first block of the machine code has in the IR.
    pub(super) fn end_block(&mut self, block: BlockId, first_block: usize) {
        let code = self.code;
        let successors = &code.blocks[block.index()].successors;
        let target = |index: usize| BlockId::new(first_block + successors[index].index());
        let terminator = match self.inst.flow {
            flow if flow.leaves() => {
                let results = &self.summary.signature.results;
                Terminator::Return(results.iter().map(|&(reg, width)| self.get(reg, width).id).collect())
            }
            Flow::Call { returns: false, .. } | Flow::Impossible => Terminator::Unreachable,
            Flow::Trap => Terminator::Trap,
            Flow::Branch(_) if self.inst.role == Role::Probes => Terminator::Jump(target(1)),
            Flow::Branch(_) | Flow::BranchOut(_) => {
                Terminator::Branch { condition: self.branch_condition().id, then: target(0), otherwise: target(1) }
            }
            Flow::Table(index) => {
                let table = &code.tables[index as usize];
                let cases = table.cases.iter().enumerate().map(|(at, &(case, _))| (case, target(at))).collect();
                Terminator::Switch {
                    value: self.var(self.table_vars[index as usize]).id,
                    cases,
                    default: self.add_block(),
                }
            }
            Flow::Computed => {
                let destination = self.read(0);
                self.unmodelled("computed jump", smallvec![(destination.id, Class::Int)], Results::new());
                Terminator::Unreachable
            }
            Flow::Invalid if self.raw.is_invalid() => {
                self.unmodelled("invalid instruction", Arguments::new(), Results::new());
                Terminator::Unreachable
            }
            Flow::Invalid => {
                self.opaque();
                Terminator::Unreachable
            }
            Flow::Next | Flow::Jump(_) | Flow::Call { .. } | Flow::Return => Terminator::Jump(target(0)),
        };
        self.hand_over_stack_pointer(block);
        self.terminate(terminator);
    }
}
