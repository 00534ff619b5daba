//! Specialises the meaning of one instruction: builds only what is live, at the width that is demanded.

use smallvec::SmallVec;

use super::Lifter;
use super::fields::Fields;
use crate::ir::{BinaryOp, Expr, ExprId, Flag, LaneOp, Rounding, Terminator, UnaryOp, Width};
use crate::recover::code::Flow;
use crate::recover::findings::HelperCall;
use crate::recover::stack::{FrameAddress, Role};
use crate::x86::meaning::{Control, Field, Op, Pattern, Value, Write};
use crate::x86::{Idiom, Reg, RegUnits, compares_floats, rounds, written_units};

/// Flags of up to this many nodes, such as those of a plain comparison, go straight to their readers.
const PLAIN_FLAGS_SIZE: usize = 5;

/// A larger part of an instruction gets a name, so that rules can still see through what is built on it.
const UNNAMED_SIZE: usize = 30;

/// The flags that depend on a result alone.
fn of_result() -> RegUnits {
    [Flag::Zero, Flag::Sign, Flag::Parity].into_iter().map(RegUnits::flag).collect()
}

fn is_bitwise(op: Op) -> bool {
    use BinaryOp::{And, Or, Xor};
    matches!(op, Op::Const(_) | Op::Register(..) | Op::Unary(UnaryOp::Not, _) | Op::Binary(And | Or | Xor, ..))
}

impl Lifter<'_> {
    /// Lifts the current instruction. Gives the operand of its transfer of control, if the end of a block needs one.
    pub(super) fn instruction(&mut self) -> Option<ExprId> {
        let (inst, meaning) = (self.inst, self.inst.meaning());
        self.values.clear();
        self.values.resize(meaning.nodes.len(), None);
        self.note_clobbered_reads();
        self.assign_shadows();
        self.mark_or_release();
        self.note_environment();
        self.findings.uses_undefined_result |=
            meaning.has_undefined_result || self.live.meets(inst.effects().undefined_flags());
        if inst.calls_helper() {
            self.findings
                .helper_calls
                .push(HelperCall { end: inst.end(), clobbered: inst.idiom_clobbers().iter().next() });
        }
        match (inst.flow, self.stack.role(self.at), meaning.control) {
            (Flow::Call { target, tail, returns }, ..) => self.call(target, tail, returns),
            (flow, ..) if let Some(table) = flow.table() => {
                return Some(self.table_index(table, self.code.tables[table].index));
            }
            (Flow::Impossible, ..) => {}
            _ if inst.idiom == Idiom::SystemCall => {
                self.note_system_call();
                self.perform(false);
                self.clobber_only(inst.idiom_clobbers());
            }
            (Flow::Next, _, Control::Trap) => self.opaque_effect("breakpoint", &[]),
            (_, Some(Role::Allocates(allocation)), _) => self.allocate(allocation),
            (_, Some(Role::StepsDown(page)), _) => self.step_down(page),
            (_, Some(Role::Realigns(align)), _) => self.realign(align),
            (_, Some(Role::KeepsLink), _) => {}
            (_, Some(Role::CopiesArguments { to, from, size }), _) => {
                self.copy_arguments(to, from, size);
                self.perform(false);
            }
            (_, _, Control::Repeat { enters, again }) => self.repeat(enters, again),
            (flow, role, control) => {
                let operand = control.operands().next().filter(|_| !matches!(flow, Flow::Jump(_)));
                let operand = operand.map(|operand| self.value(operand));
                self.perform(role == Some(Role::MovesStack));
                return operand;
            }
        }
        None
    }

    /// Emits the stores and the calls, and then makes the writes that are live.
    fn perform(&mut self, moves_stack: bool) {
        let (meaning, effects) = (self.inst.meaning(), self.inst.effects());
        let live_flags =
            if self.live.meets(effects.changed_flags()) { self.live & RegUnits::FLAGS } else { RegUnits::NONE };
        // The flags read the result by its name, where they can.
        let flagged =
            effects.flagged.filter(|_| live_flags.meets(of_result()) && (live_flags - of_result()).is_empty());
        if effects.has_effect {
            self.side_effects(flagged);
        } else if !self.live.meets(effects.use_def.defs | effects.changed_flags()) && meaning.control == Control::Next {
            self.keep_loads();
        }
        let mut written: SmallVec<[(Write, Option<ExprId>); 2]> = SmallVec::new();
        for (at, &write) in meaning.writes.iter().enumerate() {
            let replaced = if at == 0 && effects.bitwise.is_some() { effects.other_defs } else { RegUnits::NONE };
            let is_live = self.live.meets(written_units(meaning, write) - replaced);
            if write.reg == Reg::STACK_POINTER {
                if moves_stack {
                    written.push((write, Some(self.value(write.value))));
                }
            } else if is_live || !self.live.has(write.reg) {
                written.push((write, is_live.then(|| self.written_value(write, flagged))));
            }
        }
        let flags = meaning.flags.filter(|_| !live_flags.is_empty()).map(|flags| match flagged {
            Some(result) => {
                let result = self.named_value(result);
                self.exprs.binary_const(BinaryOp::SubFlags, result, 0)
            }
            None => self.flags_value(flags, live_flags),
        });
        flags.into_iter().for_each(|flags| self.set_flags(flags, self.exprs.size(flags) <= PLAIN_FLAGS_SIZE));
        for (write, value) in written {
            match value {
                Some(value) if write.clears => self.set(write.reg, value),
                Some(value) => self.merge(write.reg, write.low.into(), value),
                None => self.forget(write.reg),
            }
        }
        let live = self.live;
        for &reg in meaning.cleared.iter().filter(|&&reg| live.has(reg)) {
            let zero = self.exprs.constant(0, reg.width());
            self.set(reg, zero);
        }
        if meaning.pops != 0 {
            self.pop(meaning.pops);
        }
    }

    /// A compiler leaves a load that nothing reads only if it is volatile. No one else sees the stack or a constant.
    fn keep_loads(&mut self) {
        let meaning = self.inst.meaning();
        let is_private = self.inst.idiom != Idiom::None || !self.stack.addresses(self.at).is_empty();
        for (value, op) in meaning.ops().filter(|_| !is_private) {
            if let Op::Load(address) = op
                && self.fixed_contents(address, meaning.width(value)).is_none()
            {
                let address = self.value(address);
                self.load(address, meaning.width(value), true);
            }
        }
    }

    fn is_in_volatile_frame(&self, address: Value) -> bool {
        self.frame.is_volatile && self.frame_value(address).is_some()
    }

    fn side_effects(&mut self, flagged: Option<Value>) {
        let meaning = self.inst.meaning();
        let last = meaning.ops().rfind(|(_, op)| op.has_effect()).map(|(value, _)| value);
        for (value, op) in meaning.ops().take_while(|&(value, _)| Some(value) <= last) {
            match op {
                // It must not see what the instruction stores.
                Op::Load(_) => _ = self.value(value),
                Op::Store(address, stored) => {
                    let value = if flagged == Some(stored) { self.named_value(stored) } else { self.value(stored) };
                    match self.slot(address) {
                        Some(offset) => self.store_slot(offset, value),
                        None => {
                            let (is_volatile, address) = (self.is_in_volatile_frame(address), self.value(address));
                            self.store(address, value, is_volatile);
                        }
                    }
                }
                Op::Call(_) => self.operation(value),
                _ => {}
            }
        }
    }

    /// A value under a name of its own, which later readers of it get too.
    fn named_value(&mut self, value: Value) -> ExprId {
        let built = self.value(value);
        let named = self.materialize(built);
        *self.values[value.index()].insert(named)
    }

    fn written_value(&mut self, write: Write, flagged: Option<Value>) -> ExprId {
        let (meaning, value) = (self.inst.meaning(), write.value);
        let (width, demanded) = (meaning.width(value), self.live.width(write.reg).unwrap_or(Width::W64));
        // A choice between a register and a narrower value has an upper half only so that the register can keep its own.
        let is_widened = |arm| matches!((meaning[value], meaning[arm]), (Op::Select(..), Op::Unary(UnaryOp::Zext, _)));
        match meaning[value] {
            _ if self.frame_value(value).is_some_and(|address| self.has_no_address(address)) => {
                self.address_below_stack()
            }
            // An address that fits in 32 bits here need not fit once the program is built again.
            Op::Field(Field::Immediate)
                if width < demanded
                    && self.inst.field(Field::Immediate) as i32 >= 0
                    && let Some(address) = self.address_in(Field::Immediate) =>
            {
                address
            }
            _ if flagged == Some(value) && write.clears => {
                let built = self.value(value);
                let named = self.name_after(write.reg, built);
                *self.values[value.index()].insert(named)
            }
            _ if flagged == Some(value) => self.named_value(value),
            Op::Load(_) if write.clears => self.only_use(value),
            Op::Unary(op @ (UnaryOp::Zext | UnaryOp::Sext), inner) if matches!(meaning[inner], Op::Load(_)) => {
                let loaded = self.only_use(inner);
                self.exprs.convert(op, loaded, width)
            }
            op if demanded < width && (is_bitwise(op) && write.reg.is_vector() || op.operands().any(is_widened)) => {
                self.low_bits(value, demanded.max(Width::W32).min(width))
            }
            _ => self.value(value),
        }
    }

    /// A value that one write is about to take as it is, and that may so be a bare load.
    fn only_use(&mut self, value: Value) -> ExprId {
        let meaning = self.inst.meaning();
        let others = meaning.writes.iter().filter(|write| write.reg != Reg::STACK_POINTER).count() > 1;
        match self.values[value.index()] {
            None if !others && meaning.flags.is_none() => self.build(value),
            _ => self.value(value),
        }
    }

    /// The low bits of a value. Bitwise operators are built at that width.
    fn low_bits(&mut self, value: Value, width: Width) -> ExprId {
        match self.inst.meaning()[value] {
            Op::Register(reg, 0) => self.get(reg, width),
            Op::Unary(UnaryOp::Not, a) => {
                let a = self.low_bits(a, width);
                self.exprs.unary(UnaryOp::Not, a)
            }
            Op::Unary(UnaryOp::Zext, a) => {
                let a = self.value(a);
                self.exprs.fit(a, width)
            }
            Op::Binary(op @ (BinaryOp::And | BinaryOp::Or | BinaryOp::Xor), a, b) => {
                let (a, b) = (self.low_bits(a, width), self.low_bits(b, width));
                self.exprs.binary(op, a, b)
            }
            Op::Binary(BinaryOp::Lanes(LaneOp::GtS, lane), zero, a)
                if lane == width && self.inst.constant(zero) == Some(0) =>
            {
                let a = self.low_bits(a, width);
                self.exprs.binary_const(BinaryOp::ShrS, a, (width.bits() - 1).into())
            }
            Op::Select(condition, a, b) => {
                let (condition, a, b) = (self.value(condition), self.low_bits(a, width), self.low_bits(b, width));
                self.exprs.select(condition, a, b)
            }
            _ => {
                let whole = self.value(value);
                self.exprs.fit(whole, width)
            }
        }
    }

    /// A flags value of which only some flags are wanted.
    fn flags_value(&mut self, flags: Value, wanted: RegUnits) -> ExprId {
        match self.inst.meaning()[flags] {
            _ if wanted.is_empty() => self.exprs.constant(0, Width::W8),
            Op::Binary(op @ BinaryOp::SetFlag(flag), rest, bit) => {
                let rest = self.flags_value(rest, wanted - RegUnits::flag(flag));
                if !wanted.meets(RegUnits::flag(flag)) {
                    return rest;
                }
                let bit = self.value(bit);
                self.exprs.binary(op, rest, bit)
            }
            Op::Select(condition, a, b) => {
                let (condition, a, b) =
                    (self.value(condition), self.flags_value(a, wanted), self.flags_value(b, wanted));
                self.exprs.select(condition, a, b)
            }
            _ => self.value(flags),
        }
    }

    #[inline]
    fn frame_value(&self, value: Value) -> Option<FrameAddress> {
        self.stack.addresses(self.at).iter().find(|address| address.value == value).copied()
    }

    /// The offset of the slot that an address is known to be that of.
    fn slot(&self, address: Value) -> Option<i32> {
        self.frame_value(address).filter(|address| address.index.is_none()).map(|address| address.offset)
    }

    /// A value of the current instruction. Memory is read in a statement of its own.
    pub(super) fn value(&mut self, value: Value) -> ExprId {
        if let Some(known) = self.values[value.index()] {
            return known;
        }
        let meaning = self.inst.meaning();
        let is_pinned = self.environment.is_pinned() && rounds(meaning, value) && !compares_floats(meaning, value);
        let built = match meaning[value] {
            _ if is_pinned => self.build_pinned(value),
            Op::Binary(BinaryOp::FloatFlags, a, b) if self.environment.has_exact_comparisons() => {
                self.exact_comparison(a, b)
            }
            _ => self.build(value),
        };
        let is_load = matches!(self.inst.meaning()[value], Op::Load(_));
        let kept = if is_load || self.exprs.size(built) > UNNAMED_SIZE { self.materialize(built) } else { built };
        *self.values[value.index()].insert(kept)
    }

    fn build_pinned(&mut self, value: Value) -> ExprId {
        let meaning = self.inst.meaning();
        let is_unary = |op| matches!(meaning[value], Op::Unary(own, _) if own == op);
        for input in meaning.inputs(value) {
            let operand = self.value(input);
            self.values[input.index()] = Some(self.pinned(operand, !is_unary(UnaryOp::IntToFloat)));
        }
        let result = self.build(value);
        self.pinned(result, !is_unary(UnaryOp::FloatToInt) && meaning.width(value) > Width::W16)
    }

    fn build(&mut self, value: Value) -> ExprId {
        let (inst, meaning) = (self.inst, self.inst.meaning());
        let width = meaning.width(value);
        if let Some(address) = self.frame_value(value) {
            return self.indexed_address(address);
        }
        match meaning[value] {
            Op::Const(Pattern(pattern)) => self.exprs.constant(pattern, width),
            Op::Field(field) => match self.address_in(field) {
                Some(address) => self.exprs.fit(address, width),
                None => self.exprs.constant(inst.field(field).into(), width),
            },
            Op::Register(reg, 0) => self.get(reg, width),
            Op::Register(reg, low) => {
                let whole = self.get(reg, Width::holding(width.mask() << low));
                self.exprs.extract(whole, low.into(), width)
            }
            Op::Flags => self.flags(),
            Op::ThreadPointer if inst.idiom == Idiom::ThreadBlock => self.in_thread_block(0),
            Op::ThreadPointer => self.thread_pointer(),
            // The blocks of the original program are not those of the C.
            Op::SegmentBase if inst.idiom == Idiom::ThreadBlocks => self.opaque_value("thread blocks", &[], width),
            Op::SegmentBase => self.segment_base(),
            Op::Undefined => self.exprs.undefined(width),
            Op::Unary(UnaryOp::Zext | UnaryOp::Trunc, a) => {
                let a = self.value(a);
                self.exprs.fit(a, width)
            }
            Op::Unary(op, a) => {
                let a = self.value(a);
                match (op, self.exprs[a]) {
                    (UnaryOp::FloatRound(to), _) => {
                        let op = UnaryOp::FloatRound(self.direction(to));
                        self.exprs.unary(op, a)
                    }
                    // The conversion truncates by itself.
                    (UnaryOp::FloatToInt, Expr::Unary(UnaryOp::FloatRound(Rounding::TowardZero), exact)) => {
                        self.exprs.convert(op, exact, width)
                    }
                    _ => self.exprs.convert(op, a, width),
                }
            }
            Op::Ternary(op, a, b, c) => {
                let operands = [a, b, c].map(|operand| self.value(operand));
                self.exprs.ternary(op, operands)
            }
            Op::Apply(call) => self.apply(call, width),
            Op::Binary(BinaryOp::Add, a, b) if meaning[b] == Op::Field(Field::Displacement) => self.displaced(a, b),
            Op::Binary(op, a, b) => {
                let (a, b) = (self.value(a), self.value(b));
                self.exprs.binary(op, a, b)
            }
            Op::Select(condition, a, b) => {
                let (condition, a, b) = (self.value(condition), self.value(a), self.value(b));
                self.exprs.select(condition, a, b)
            }
            Op::Load(address) if let Some(offset) = self.slot(address) => self.load_slot(offset, width),
            Op::Load(address) => self.fixed_contents(address, width).unwrap_or_else(|| {
                let (is_volatile, address) = (self.is_in_volatile_frame(address), self.value(address));
                self.load(address, width, is_volatile)
            }),
            Op::Result(_) => {
                let call = meaning.ops().rfind(|&(call, op)| call < value && matches!(op, Op::Call(_)));
                self.operation(call.expect("a result follows its call").0);
                self.value(value)
            }
            Op::Store(..) | Op::Call(_) => unreachable!("an effect is no operand"),
        }
    }

    /// The address that a field is, if it is no plain number.
    fn address_in(&mut self, field: Field) -> Option<ExprId> {
        let is_moved = self.inst.effects().moved_field == Some(field);
        is_moved.then(|| self.label()).flatten().or_else(|| self.field_address(field))
    }

    /// A sum and its displacement. A symbol comes first, as the base of an array.
    fn displaced(&mut self, sum: Value, displacement: Value) -> ExprId {
        let meaning = self.inst.meaning();
        if let Some(variable) = (meaning[sum] == Op::ThreadPointer).then(|| self.thread_variable()).flatten() {
            return variable;
        } else if self.inst.idiom == Idiom::ThreadVariable {
            let (sum, block) = (self.value(sum), self.in_thread_block(0));
            let index = self.exprs.binary(BinaryOp::Sub, sum, block);
            let variable = self.in_thread_block(self.inst.field(Field::Displacement));
            return self.exprs.binary(BinaryOp::Add, variable, index);
        }
        let Some(symbol) = self.field_address(Field::Displacement) else {
            let sum = self.value(sum);
            return self.exprs.offset(sum, self.inst.field(Field::Displacement) as i64);
        };
        let terms: SmallVec<[Value; 2]> = match meaning[sum] {
            op @ Op::Binary(BinaryOp::Add, ..) => op.operands().collect(),
            _ => smallvec::smallvec![sum],
        };
        let symbol = self.exprs.fit(symbol, meaning.width(displacement));
        terms.into_iter().fold(symbol, |address, term| {
            let term = self.value(term);
            self.exprs.binary(BinaryOp::Add, address, term)
        })
    }

    /// An instruction that repeats becomes a loop of its own, over variables for what it writes.
    fn repeat(&mut self, enters: Value, again: Value) {
        let (meaning, enters) = (self.inst.meaning(), self.value(enters));
        let stem = self.stem(None);
        let flags = self.reassignable(stem, Width::W8);
        let mut vars = Vec::new();
        for write in &meaning.writes {
            let (stem, width) = (self.stem(Some(write.reg)), write.reg.width());
            let (var, start) = (self.reassignable(stem, width), self.get(write.reg, width));
            self.assign(var, start);
            vars.push(var);
        }
        let old_flags = self.flags();
        self.assign(flags, old_flags);
        let (body, exit) = (self.add_block(), self.add_block());
        self.terminate(Terminator::Branch { condition: enters, then: body, otherwise: exit });
        self.current = body;
        self.values.fill(None);
        meaning.writes.iter().zip(&vars).for_each(|(write, &var)| self.set(write.reg, self.exprs.var(var)));
        let results: Vec<_> = meaning.writes.iter().map(|write| write.value).chain(meaning.flags).collect();
        let (results, again): (Vec<_>, _) =
            (results.into_iter().map(|value| self.value(value)).collect(), self.value(again));
        vars.iter().chain([&flags]).zip(results).for_each(|(&var, result)| self.assign(var, result));
        self.terminate(Terminator::Branch { condition: again, then: body, otherwise: exit });
        self.current = exit;
        self.set_flags(self.exprs.var(flags), false);
        meaning.writes.iter().zip(&vars).for_each(|(write, &var)| self.set(write.reg, self.exprs.var(var)));
    }
}
