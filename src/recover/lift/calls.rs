//! Calls: to functions, to intrinsics, and to what is not modelled.

use rustc_hash::FxHashSet;
use smallvec::{SmallVec, smallvec};

use super::Lifter;
use super::slots::argument_offset;
use crate::ir::{Call, Callee, Class, ExprId, Intrinsic, StmtKind, VarId, Width};
use crate::recover::findings::CallSite;
use crate::recover::liveness::OwnReads;
use crate::recover::signatures::Signature;
use crate::recover::stack::FrameAddress;
use crate::x86::meaning::{Op, Value};
use crate::x86::{Place, Reg, RegSet, StackStep, units_in};

type Arguments = SmallVec<[(ExprId, Class); 6]>;
type Results = SmallVec<[(VarId, Class); 2]>;

impl Lifter<'_> {
    fn push_call(&mut self, callee: Callee, args: Arguments, results: Results, named_args: Option<u16>) {
        if let Callee::Opaque(name) = &callee
            && !self.findings.unmodelled.contains(name)
        {
            self.findings.unmodelled.push(name.clone());
        }
        self.push(StmtKind::Call(Box::new(Call { callee, args, results, named_args })));
    }

    pub(super) fn call(&mut self, target: Option<u64>, is_tail: bool, returns: bool) {
        let (image, call) = (self.image, self.summary.call_at(self.at));
        let (signature, passed) = (&call.signature, call.passed.registers());
        let instruction = self.inst.range();
        self.findings.calls.push(CallSite { instruction, signature: signature.clone(), is_tail, returns, passed });
        if target.is_some_and(|target| image.binary.is_identity(target)) {
            let result = image.convention.first_result(Class::Int);
            let variable = self.get(image.convention.int_arguments[0], Width::W64);
            self.clobber(RegSet::of(result), RegSet::of(result));
            return self.set(result, variable);
        }
        let callee = match (target, self.inst.meaning().control.operands().next()) {
            (None, Some(computed)) => self.value(computed),
            _ => self.function_symbol(target.expect("a call has a target or an operand")),
        };
        // Only the arguments of a declared function are known not to be spare.
        if let Some(known) = target.and_then(|target| image.declaration(target)).filter(|it| it.lists_parameters()) {
            let named = || call.passed & units_in(&known.lowered.params);
            self.expose_clobbered(if signature.is_guess { named() } else { call.passed });
        }
        for reg in call.unpassable.iter() {
            let value = self.get(reg, reg.width());
            self.opaque_effect(&format!("{} as an argument", reg.name(reg.width())), &[value]);
        }
        if let Some(what) = target.and_then(|target| image.beyond_c(target)) {
            self.opaque_effect(what, &[]);
        }
        if !is_tail && call.changed_arguments != 0 && self.reads_back(call.changed_arguments) {
            self.opaque_effect("stack argument as a result", &[]);
        }
        let mut args = Arguments::new();
        for &(place, width) in &signature.params {
            let value = match place {
                Place::Register(reg) if passed.has(reg) => self.get(reg, width),
                Place::Register(_) => self.exprs.undefined(width),
                Place::Stack(above) => {
                    let value = self.load_slot(argument_offset(self.code, self.stack, self.at, above), width);
                    self.materialize(value)
                }
            };
            let class = place.class(width);
            args.push((if class == Class::Int { value } else { self.pinned_argument(value, place, passed) }, class));
        }
        self.clobber(signature.clobbers, signature.results.iter().map(|&(reg, _)| reg).collect());
        let results = signature.results.iter().map(|&(reg, width)| (self.define(reg, width), reg.class())).collect();
        self.push_call(Callee::Address(callee), args, results, signature.named);
        self.forget_environment();
        // A C compiler may inline the callee, and move its arithmetic as any other.
        for &(reg, width) in signature.results.iter().filter(|(reg, _)| reg.class() != Class::Int) {
            let result = self.get(reg, width);
            let result = self.pinned(result, true);
            self.set(reg, result);
        }
    }

    /// Whether some path from the current call loads one of these stack arguments as the callee left it. Results come
    /// back that way in Go's assembly, and C cannot say so.
    fn reads_back(&self, arguments: u64) -> bool {
        let (code, stack) = (self.code, self.stack);
        let first = argument_offset(code, stack, self.at, self.image.convention.home_space);
        let bit = |offset: i32| if offset < first { 0 } else { 1u64.unbounded_shl((offset - first) as u32 / 8) };
        let result: RegSet = self.summary.signature.results.iter().take(1).map(|&(reg, _)| reg).collect();
        let reads = OwnReads::new(code, self.image.convention).returning(result.units());
        // Compilers also pop only to free a slot.
        let is_popped_for_use = |at: usize| reads.is_read_after(at, code.insts[at].effects().use_def.defs);
        let (mut pending, mut seen) = (vec![(self.inst.block, self.at + 1, arguments)], FxHashSet::default());
        while let Some((block, start, mut changed)) = pending.pop() {
            for at in start..code.range_of(block).end {
                let inst = &code.insts[at];
                let is_loaded = |value| {
                    inst.meaning().ops().any(|(_, op)| op == Op::Load(value))
                        && (inst.effects().stack_step != Some(StackStep::Pop) || is_popped_for_use(at))
                };
                let slots = || stack.addresses(at).iter().filter(|address| address.index.is_none());
                if slots().any(|slot| changed & bit(slot.offset) != 0 && is_loaded(slot.value)) {
                    return true;
                }
                for (store, op) in inst.meaning().ops() {
                    let Op::Store(to, _) = op else { continue };
                    let bytes =
                        |slot: &FrameAddress| slot.offset..slot.offset + inst.meaning().width(store).bytes() as i32;
                    slots().filter(|slot| slot.value == to).flat_map(bytes).for_each(|offset| changed &= !bit(offset));
                }
                // A pointer may reach the slots, or they may have been freed.
                let may_write = inst.flow.is_call() || !inst.meaning().calls.is_empty();
                if may_write && !self.frame.is_promoted(first) || stack.sp(at) > first {
                    changed = 0;
                }
            }
            let next = code.cfg.successors(block).iter().filter(|&&next| changed != 0 && seen.insert(next));
            pending.extend(next.map(|&next| (next, code.range_of(next).start, changed)));
        }
        false
    }

    fn pinned_argument(&mut self, value: ExprId, place: Place, passed: RegSet) -> ExprId {
        let is_spare =
            matches!(place, Place::Register(reg) if !passed.has(reg) || self.summary.signature.passed_on.has(reg));
        if is_spare { value } else { self.pinned(value, true) }
    }

    pub(super) fn pin(&mut self, value: ExprId, is_float: bool) -> ExprId {
        let width = self.exprs.width(value);
        let (var, class) = (
            self.temporary(width),
            if is_float && width != Width::W80 { Class::Float } else { Class::default_for(width) },
        );
        self.push_call(Callee::Intrinsic(Intrinsic::Pin), smallvec![(value, class)], smallvec![(var, class)], None);
        self.exprs.var(var)
    }

    /// The result of a call of the current instruction's meaning that has no effect, and so is made only if it is needed.
    pub(super) fn apply(&mut self, call: u8, width: Width) -> ExprId {
        let call = &self.inst.meaning().calls[usize::from(call)];
        let args = call.args.iter().map(|&(arg, class)| (self.value(arg), class)).collect();
        let var = self.temporary(width);
        self.push_call(call.callee.clone(), args, smallvec![(var, Class::default_for(width))], None);
        self.exprs.var(var)
    }

    /// Notes where the current instruction, a system call, takes its number and its arguments from.
    pub(super) fn note_system_call(&mut self) {
        let (inst, meaning, number) = (self.inst, self.inst.meaning(), Reg::SYSTEM_CALL_NUMBER);
        let args = [number].into_iter().chain(Reg::SYSTEM_CALL_ARGUMENTS).zip(&meaning.calls[0].args);
        let signature = Signature {
            params: args.map(|(reg, &(arg, _))| (Place::Register(reg), meaning.width(arg))).collect(),
            results: [(number, Width::W64)].into_iter().collect(),
            is_guess: !meaning.optional_reads.is_empty(),
            clobbers: inst.effects().written,
            ..Signature::default()
        };
        self.findings.system_calls.push(CallSite {
            instruction: inst.range(),
            signature: signature.into(),
            is_tail: false,
            returns: inst.flow.falls_through(),
            passed: inst.effects().read | RegSet::of(number),
        });
    }

    /// Emits a call of the current instruction's meaning, unless that is done, and names its results.
    pub(super) fn operation(&mut self, value: Value) {
        let meaning = self.inst.meaning();
        let (Op::Call(call), None) = (meaning[value], self.values[value.index()]) else { return };
        let call = &meaning.calls[usize::from(call)];
        let (callee, args): (_, Arguments) = match call.callee {
            Callee::Intrinsic(Intrinsic::Catch) => {
                let (start, types) = self.clauses();
                (Callee::Intrinsic(start), types.into_iter().map(|ty| (ty, Class::Int)).collect())
            }
            _ => (call.callee.clone(), call.args.iter().map(|&(arg, class)| (self.value(arg), class)).collect()),
        };
        if let Some(operation) = call.operation().filter(|operation| operation.kind.uses_environment())
            && let Some(result) = self.instead_of(operation.kind, &args.iter().map(|arg| arg.0).collect::<Vec<_>>())
        {
            self.values[value.index()] = Some(self.exprs.undefined(meaning.width(value)));
            return result.into_iter().for_each(|result| self.values[value.index() + 1] = Some(result));
        }
        let mut results = Results::new();
        for (result, op) in meaning.ops().skip(value.index() + 1) {
            let Op::Result(class) = op else { break };
            let var = self.temporary(meaning.width(result));
            self.values[result.index()] = Some(self.exprs.var(var));
            results.push((var, class));
        }
        self.values[value.index()] = Some(self.exprs.undefined(meaning.width(value)));
        self.push_call(callee, args, results, None);
    }

    pub(super) fn call_for_value(&mut self, callee: Callee, args: &[ExprId], width: Width) -> ExprId {
        let var = self.temporary(width);
        let args = args.iter().map(|&arg| (arg, Class::default_for(self.exprs.width(arg)))).collect();
        self.push_call(callee, args, smallvec![(var, Class::default_for(width))], None);
        self.exprs.var(var)
    }

    /// Runs an intrinsic that gives an address.
    pub(super) fn intrinsic(&mut self, intrinsic: Intrinsic, args: &[ExprId]) -> ExprId {
        self.call_for_value(Callee::Intrinsic(intrinsic), args, Width::W64)
    }

    pub(super) fn opaque_value(&mut self, name: &str, args: &[ExprId], width: Width) -> ExprId {
        self.call_for_value(Callee::Opaque(name.into()), args, width)
    }

    pub(super) fn opaque_effect(&mut self, name: &str, args: &[ExprId]) {
        self.call_for_effect(Callee::Opaque(name.into()), args);
    }

    pub(super) fn call_for_effect(&mut self, callee: Callee, args: &[ExprId]) {
        let args = args.iter().map(|&arg| (arg, Class::default_for(self.exprs.width(arg)))).collect();
        self.push_call(callee, args, Results::new(), None);
    }

    /// Reads memory. Unless that is volatile, the expression is the load.
    pub(super) fn load(&mut self, address: ExprId, width: Width, is_volatile: bool) -> ExprId {
        match is_volatile {
            true => self.call_for_value(Callee::Intrinsic(Intrinsic::VolatileLoad), &[address], width),
            false => self.exprs.load(address, width),
        }
    }

    pub(super) fn store(&mut self, address: ExprId, value: ExprId, is_volatile: bool) {
        match is_volatile {
            true => self.call_for_effect(Callee::Intrinsic(Intrinsic::VolatileStore), &[address, value]),
            false => self.push(StmtKind::Store { address, value }),
        }
    }
}
