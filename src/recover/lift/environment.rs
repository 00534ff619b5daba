//! The floating-point environment: the rounding mode and the exception flags.
//!
//! The operators of the IR round to nearest, and passes and C compilers move them freely. A function that uses the
//! environment is lifted once on trial, with the control registers as variables that start at their defaults. Constant
//! propagation then shows which of three cases it is:
//!
//! - The mode never leaves the default, and no flag is tested. Nothing changes.
//! - The x87's mode changes only around roundings to whole numbers. Those take its direction, and the changes go.
//! - Otherwise each operand and each result of its arithmetic is pinned, which keeps that in its place.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Lifter;
use crate::analysis::Uses;
use crate::ir::{
    BinaryOp, Callee, ExprId, FloatOp, Function, Intrinsic, LaneOp, OperationKind, Rounding, StmtKind, UnaryOp, VarId,
    Width,
};
use crate::recover::body::Body;
use crate::recover::code::Inst;
use crate::x86::float_control::{DEFAULT_MXCSR, DEFAULT_X87_CONTROL, DENORMALS_ARE_ZERO, MXCSR_FLAGS, x87_rounding};
use crate::x86::meaning::{Meaning, Op, Value};
use crate::x86::{RegSet, compares_floats, rounds};

/// What a trial marks: the control word where it has to be the default and where it directs a rounding, each value that
/// MXCSR is set to, and each read of the exception flags.
const PLAIN: &str = "x87 control";
const DIRECTED: &str = "x87 rounding";
const MXCSR: &str = "mxcsr";
const FLAGS: &str = "exception flags";
/// The lowest flag in both status registers.
const INVALID: &str = "flag for an invalid operation";

#[derive(Clone, Default)]
pub(super) enum Environment {
    /// Each instruction means what it says.
    #[default]
    Literal,
    Trial(Trial),
    /// The flags are not tested, and the instructions at these addresses round in other directions.
    Followed(FxHashMap<u64, Rounding>),
    Pinned {
        /// The values that have been pinned since the last call.
        values: FxHashSet<ExprId>,
        /// Whether the flag for an invalid operation may be tested, or denormals may count as zero.
        notices_comparisons: bool,
        /// Whether another function may have made denormals count as zero.
        inherits_denormals: bool,
    },
}

#[derive(Clone)]
pub(super) struct Trial {
    control: Option<VarId>,
    /// The slots through which control registers move. They are variables even in a frame that stays in memory.
    slots: Vec<(i32, Width)>,
}

impl Environment {
    pub fn pinned(notices_comparisons: bool, inherits_denormals: bool) -> Environment {
        Environment::Pinned { values: FxHashSet::default(), notices_comparisons, inherits_denormals }
    }

    /// `None` if the function's own instructions leave the environment alone.
    pub fn trial(body: &Body) -> Option<Environment> {
        let insts = || body.code.insts.iter().enumerate();
        let mut users = insts().filter(|(_, inst)| inst.effects().environment.is_some()).peekable();
        users.peek()?;
        let accesses = |(at, inst): (usize, &Inst)| -> Vec<(i32, Option<Width>)> {
            let (meaning, addresses) = (inst.meaning(), body.stack.addresses(at));
            let width = |address: Value| {
                let access =
                    meaning.ops().find(|&(_, op)| matches!(op, Op::Load(to) | Op::Store(to, _) if to == address));
                access.map(|(access, _)| meaning.width(access))
            };
            addresses.last().map(|last| (last.offset, width(last.value))).into_iter().collect()
        };
        let mut slots: Vec<_> = users.flat_map(accesses).filter_map(|(offset, width)| Some((offset, width?))).collect();
        slots.sort_unstable();
        slots.dedup();
        // One whose address is taken, or that is part of a wider store, could change unseen.
        for (offset, width) in insts().filter(|(_, inst)| inst.effects().stack_step.is_none()).flat_map(accesses) {
            slots.retain(|&(slot, own)| match width {
                Some(width) => {
                    offset == slot || offset >= slot + own.bytes() as i32 || offset + width.bytes() as i32 <= slot
                }
                None => offset != slot,
            });
        }
        Some(Environment::Trial(Trial { control: None, slots }))
    }

    /// Reads the marks that are left in a trial once it is simplified.
    pub fn shown_by(trial: &Function) -> Environment {
        let (uses, mut roundings) = (Uses::new(trial), FxHashMap::default());
        let (mut is_pinned, mut notices_comparisons) = (false, false);
        for stmt in trial.blocks.iter().flat_map(|block| &block.stmts) {
            let StmtKind::Call(call) = &stmt.kind else { continue };
            let control = call.args.first().and_then(|&(arg, _)| trial.exprs.as_const(arg));
            let is_followed = match (&call.callee, control.and_then(x87_rounding)) {
                (Callee::Opaque(mark), rounding) if [PLAIN, DIRECTED].contains(&&**mark) => {
                    roundings.extend(rounding.filter(|&it| it != Rounding::Nearest).map(|it| (stmt.origin, it)));
                    rounding == Some(Rounding::Nearest) || rounding.is_some() && &**mark == DIRECTED
                }
                (Callee::Opaque(mark), _) if &**mark == MXCSR => {
                    let denormals = trial.exprs.as_const(call.args[1].0);
                    notices_comparisons |= denormals != Some(0);
                    control == Some(DEFAULT_MXCSR)
                }
                (Callee::Opaque(mark), _) if [FLAGS, INVALID].contains(&&**mark) => {
                    notices_comparisons |= &**mark == INVALID && uses[call.results[0].0] > 0;
                    uses[call.results[0].0] == 0
                }
                (Callee::Intrinsic(Intrinsic::Operation(operation)), _) => {
                    !matches!(operation.kind, OperationKind::Fnstenv | OperationKind::Fldenv | OperationKind::Fninit)
                }
                _ => true,
            };
            is_pinned |= !is_followed;
        }
        if is_pinned { Environment::pinned(notices_comparisons, false) } else { Environment::Followed(roundings) }
    }

    pub fn promotes(&self, offset: i32) -> bool {
        matches!(self, Environment::Trial(trial) if trial.slots.iter().any(|&(slot, _)| slot == offset))
    }

    #[inline]
    pub fn is_pinned(&self) -> bool {
        matches!(self, Environment::Pinned { .. })
    }

    pub fn notices_comparisons(&self) -> bool {
        matches!(self, Environment::Pinned { notices_comparisons: true, .. })
    }

    pub fn has_exact_comparisons(&self) -> bool {
        self.notices_comparisons() || matches!(self, Environment::Pinned { inherits_denormals: true, .. })
    }
}

/// Whether a value is a minimum, a maximum or a mask of floats. C cannot say which instruction compares for it.
pub(super) fn hides_comparison(meaning: &Meaning, value: Value) -> bool {
    match meaning[value] {
        Op::Binary(BinaryOp::FloatFlags, ..) => false,
        Op::Binary(BinaryOp::Float(op) | BinaryOp::Lanes(LaneOp::Float(op), _), ..) => {
            matches!(op, FloatOp::Min | FloatOp::Max)
        }
        _ => compares_floats(meaning, value),
    }
}

impl Lifter<'_> {
    fn trial_control(&self) -> Option<VarId> {
        if let Environment::Trial(trial) = &self.environment { trial.control } else { None }
    }

    pub(super) fn prepare_environment(&mut self) {
        if let Environment::Trial(Trial { slots, .. }) = &self.environment {
            let (slots, control) = (slots.clone(), self.reassignable(self.temporaries, Width::W16));
            let default = self.exprs.constant(DEFAULT_X87_CONTROL, Width::W16);
            self.assign(control, default);
            self.environment = Environment::Trial(Trial { control: Some(control), slots });
            self.forget_environment();
        }
    }

    /// A call may change the slots of a trial, and the mode that values were pinned in.
    pub(super) fn forget_environment(&mut self) {
        match &self.environment {
            Environment::Trial(trial) => {
                for (offset, width) in trial.slots.clone().into_iter().filter(|slot| !self.frame.is_promoted(slot.0)) {
                    let (old, unknown) = (self.load_slot(offset, width), self.opaque_value("slot", &[], width));
                    // A saved MXCSR has to outlast calls to be of use, and none is taken to turn this bit on in it.
                    let kept = if width == Width::W32 { DENORMALS_ARE_ZERO } else { 0 };
                    let [old, new] = [(old, kept), (unknown, !kept)]
                        .map(|(part, bits)| self.exprs.binary_const(BinaryOp::And, part, bits));
                    let value = self.exprs.binary(BinaryOp::Or, old, new);
                    self.store_slot(offset, value);
                }
            }
            _ => self.forget_pins(),
        }
    }

    #[inline]
    pub(super) fn forget_pins(&mut self) {
        if let Environment::Pinned { values: pinned, .. } = &mut self.environment {
            pinned.clear();
        }
    }

    /// Comes before each instruction. Arithmetic whose result is dead is still done where its flags may be tested.
    #[inline]
    pub(super) fn note_environment(&mut self) {
        let (inst, meaning, effects) = (self.inst, self.inst.meaning(), self.inst.effects());
        match &self.environment {
            Environment::Trial(Trial { control: Some(control), .. }) => {
                let rounds_on_x87 = effects.rounds
                    && effects.read.meets(RegSet::X87_STACK)
                    && !meaning.ops().any(|(value, _)| compares_floats(meaning, value));
                if rounds_on_x87 || inst.flow.is_call() || inst.flow.leaves() {
                    let is_directed = meaning.rounds_by_mode || rounds_on_x87 && self.only_truncates();
                    self.opaque_effect(if is_directed { DIRECTED } else { PLAIN }, &[self.exprs.var(*control)]);
                }
            }
            &Environment::Pinned { notices_comparisons, .. } if effects.rounds => {
                // C does not say which comparisons raise a flag, and a conversion is made only after one.
                let is_unsure =
                    |(value, op)| hides_comparison(meaning, value) || matches!(op, Op::Unary(UnaryOp::FloatToInt, _));
                if notices_comparisons && meaning.ops().any(is_unsure) {
                    self.opaque_effect("float comparison in this environment", &[]);
                }
                let arithmetic = meaning.ops().filter(|&(value, _)| !effects.has_effect && rounds(meaning, value));
                arithmetic.for_each(|(value, _)| _ = self.value(value));
            }
            _ => {}
        }
    }

    /// A comparison as its own instruction, which raises the flags that it did and treats denormals as it did.
    pub(super) fn exact_comparison(&mut self, a: Value, b: Value) -> ExprId {
        use OperationKind::{Comisd, Comiss, Fcomi, Fucomi, Ucomisd, Ucomiss};
        let (meaning, args) = (self.inst.meaning(), [self.value(a), self.value(b)]);
        let kinds = match meaning.width(a) {
            Width::W32 => [Ucomiss, Comiss],
            Width::W64 => [Ucomisd, Comisd],
            _ => [Fucomi, Fcomi],
        };
        let operation = Intrinsic::Operation(kinds[usize::from(meaning.signals)].into());
        self.call_for_value(Callee::Intrinsic(operation), &args, Width::W8)
    }

    fn unknown_flags(&mut self, width: Width) -> ExprId {
        let [invalid, others] = [(INVALID, 1), (FLAGS, width.mask() - 1)].map(|(mark, bits)| {
            let unknown = self.opaque_value(mark, &[], width);
            self.exprs.binary_const(BinaryOp::And, unknown, bits)
        });
        self.exprs.binary(BinaryOp::Or, invalid, others)
    }

    fn only_truncates(&self) -> bool {
        let meaning = self.inst.meaning();
        meaning.ops().all(|(value, op)| !rounds(meaning, value) || matches!(op, Op::Unary(UnaryOp::FloatToInt, _)))
    }

    /// What takes the place of an operation on the environment, if it is not emitted as it is: its result, if it has one.
    pub(super) fn instead_of(&mut self, kind: OperationKind, args: &[ExprId]) -> Option<Option<ExprId>> {
        use OperationKind::{Fldcw, Fnstcw, Fnstsw, Ldmxcsr, Stmxcsr};
        let is_directed = matches!(&self.environment, Environment::Followed(roundings) if !roundings.is_empty());
        Some(match (kind, self.trial_control()) {
            (Fnstcw, Some(control)) => Some(self.materialize(self.exprs.var(control))),
            (Fldcw, Some(control)) => {
                self.assign(control, args[0]);
                None
            }
            (Fnstsw, Some(_)) => Some(self.unknown_flags(Width::W16)),
            (Stmxcsr, Some(_)) => {
                let unknown = self.unknown_flags(Width::W32);
                let flags = self.exprs.binary_const(BinaryOp::And, unknown, MXCSR_FLAGS);
                Some(self.exprs.binary_const(BinaryOp::Or, flags, DEFAULT_MXCSR))
            }
            (Ldmxcsr, Some(_)) => {
                let control = self.exprs.binary_const(BinaryOp::And, args[0], !MXCSR_FLAGS);
                let denormals = self.exprs.binary_const(BinaryOp::And, args[0], DENORMALS_ARE_ZERO);
                self.opaque_effect(MXCSR, &[control, denormals]);
                None
            }
            (Fnstcw, None) if is_directed => Some(self.exprs.constant(DEFAULT_X87_CONTROL, Width::W16)),
            (Fldcw, None) if is_directed => None,
            (Fnstsw, None) if matches!(self.environment, Environment::Followed(_)) => {
                Some(self.exprs.constant(0, Width::W16))
            }
            _ => {
                self.forget_pins();
                return None;
            }
        })
    }

    /// The direction of a rounding to a whole number.
    pub(super) fn direction(&mut self, rounding: Rounding) -> Rounding {
        match (&self.environment, self.inst.meaning().rounds_by_mode) {
            (Environment::Followed(roundings), true) => {
                roundings.get(&self.inst.address()).copied().unwrap_or(rounding)
            }
            // In C this one follows the mode.
            (Environment::Pinned { .. }, false) if rounding == Rounding::Nearest => {
                self.opaque_effect("rounding to nearest in another mode", &[]);
                rounding
            }
            _ => rounding,
        }
    }

    /// The value, pinned if the function needs that.
    pub(super) fn pinned(&mut self, value: ExprId, is_float: bool) -> ExprId {
        if !matches!(&self.environment, Environment::Pinned { values: pinned, .. } if !pinned.contains(&value)) {
            return value;
        }
        let result = self.pin(value, is_float);
        if let Environment::Pinned { values: pinned, .. } = &mut self.environment {
            pinned.insert(result);
        }
        result
    }
}
