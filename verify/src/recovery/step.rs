//! The machine's side: runs the literal meaning of one instruction, and pairs its effects with the function's.

use minidec::ir::{BinaryOp, Callee, Intrinsic, LaneOp, UnaryOp, Width};
use minidec::recover::Home;
use minidec::x86::meaning::{Call, Control, Field, Op, Pattern};
use minidec::x86::{Instruction, Reg};

use super::agreement::Tolerance;
use super::checker::{Assumption, Checker, Purpose};
use super::evaluate::{Behaviour, Effect, Hazard};
use super::gap::Outcome;
use super::memory::{MAX_OFFSET, holds_address};
use super::state::{State, bytes_at};
use super::terms::{Junk, Leaf, Node, Operator, Term};

/// The machine on its way through one block.
pub(super) struct Run<'a> {
    pub state: State,
    /// What the function does in the block, less the effects that have been paired.
    pub expected: Behaviour<'a>,
    pub hazards: Vec<Hazard>,
    /// What has been written since the last call or branch and not read, and so can only be meant as an argument.
    pub prepared: Vec<Home>,
}

/// Whether an operator's result depends on the floating-point mode.
fn rounds(operator: Operator) -> bool {
    use UnaryOp::{FloatResize, FloatRound, FloatSqrt, IntToFloat};
    match operator {
        Operator::Unary(op) => matches!(op, FloatSqrt | FloatRound(_) | FloatResize | IntToFloat),
        Operator::Binary(op) => matches!(op, BinaryOp::Float(_) | BinaryOp::Lanes(LaneOp::Float(_), _)),
        Operator::Named(operation) => operation.kind.takes_floats(),
        _ => matches!(operator, Operator::Ternary(_)),
    }
}

impl<'a> Checker<'a> {
    pub fn stack_pointer(&self, state: &State) -> Outcome<i64> {
        let offset = state.stack_pointer(&self.terms).filter(|offset| (-MAX_OFFSET..=0).contains(offset));
        offset.ok_or_else(|| self.gap("the stack pointer is at no fixed depth"))
    }

    /// Runs an instruction but for its transfer of control, and gives the values of its nodes.
    pub fn step(&mut self, run: &mut Run<'a>, inst: &Instruction) -> Outcome<Vec<Term>> {
        let meaning = inst.meaning();
        let values = self.nodes(run, inst, meaning.nodes.len())?;
        let state = &mut run.state;
        for write in &meaning.writes {
            let (old, mut value) = (state.registers[write.reg.index()], values[write.value.index()]);
            // The linker has seen to it that an address fits its field.
            if meaning[write.value] == Op::Field(Field::Immediate) && self.is_relocated(inst, Field::Immediate) {
                value = self.address_term(inst.field(Field::Immediate));
            }
            state.registers[write.reg.index()] = match write.clears {
                true => self.terms.resize(value, write.reg.width()),
                false => self.terms.insert(old, write.low.into(), value),
            };
        }
        meaning.cleared.iter().for_each(|reg| state.registers[reg.index()] = self.terms.constant(0, reg.width()));
        state.registers[Reg::X87_STACK].rotate_left(meaning.pops.rem_euclid(8) as usize);
        if let Some(flags) = meaning.flags {
            let undefined = meaning.undefined_flags.iter().map(|flag| flag.mask()).sum();
            let unset = self.terms.junk(Junk::Unset, Width::W8);
            state.flags = self.terms.overlay(values[flags.index()], undefined, unset);
        }
        if meaning.has_undefined_result {
            self.assume(Assumption::Unset);
        }
        if let ([write], Control::Next) = (&meaning.writes[..], meaning.control) {
            run.prepared.push(Home::Register(write.reg));
        }
        Ok(values)
    }

    /// Whether a field holds an address that the linker or the loader fills in.
    fn is_relocated(&self, inst: &Instruction, field: Field) -> bool {
        let has_immediate = inst.meaning().ops().any(|(_, op)| op == Op::Field(Field::Immediate));
        self.binary.relocations_in(inst.range()).iter().any(|found| {
            let is_immediate = has_immediate && found.address + u64::from(found.size) == inst.end();
            holds_address(found) && is_immediate == (field == Field::Immediate)
        })
    }

    fn field(&mut self, inst: &Instruction, field: Field, width: Width) -> Term {
        let number = inst.field(field);
        let is_address = field == Field::Relative || self.is_relocated(inst, field);
        if inst.target().is_none() && (is_address || self.binary.has_fixed_addresses()) {
            self.round.mentioned.insert(number);
        }
        let whole = if is_address { self.address_term(number) } else { self.terms.constant(number.into(), Width::W64) };
        self.terms.resize(whole, width)
    }

    /// The values of the first nodes of an instruction.
    pub fn nodes(&mut self, run: &mut Run<'a>, inst: &Instruction, count: usize) -> Outcome<Vec<Term>> {
        let meaning = inst.meaning();
        let (mut values, mut results) = (Vec::<Term>::with_capacity(count), Vec::new().into_iter());
        for (id, op) in meaning.ops().take(count) {
            let width = meaning.width(id);
            let inputs: Vec<_> = meaning.inputs(id).map(|input| values[input.index()]).collect();
            let mut apply = |operator| {
                let value = self.terms.apply(operator, &inputs, width);
                let is_named = matches!(operator, Operator::Named(_));
                run.hazards.extend(self.division(operator, value).or(is_named.then(|| self.hazard(value))));
                self.round.assumptions.extend(rounds(operator).then_some(Assumption::DefaultModes));
                value
            };
            values.push(match op {
                Op::Unary(op, _) => apply(Operator::Unary(op)),
                Op::Binary(op, ..) => apply(Operator::Binary(op)),
                Op::Ternary(op, ..) => apply(Operator::Ternary(op)),
                Op::Select(..) => apply(Operator::Select),
                Op::Apply(call) => match meaning.calls[usize::from(call)].operation() {
                    Some(operation) => apply(Operator::Named(operation)),
                    None => return Err(self.gap("the instruction is not modelled")),
                },
                Op::Const(Pattern(pattern)) => self.terms.constant(pattern, width),
                Op::Field(field) => self.field(inst, field, width),
                Op::Register(reg, low) => {
                    run.prepared.retain(|&home| home != Home::Register(reg));
                    self.terms.extract(run.state.registers[reg.index()], low.into(), width)
                }
                Op::Flags => run.state.flags,
                Op::ThreadPointer => self.address_term(self.binary.thread_pointer()),
                Op::SegmentBase => self.address_term(self.binary.segment_base()),
                Op::Undefined => self.terms.junk(Junk::Unset, width),
                Op::Load(_) => self.machine_load(run, inputs[0], width)?,
                Op::Store(_, value) => {
                    let is_push = meaning.write_to(Reg::STACK_POINTER).is_some();
                    self.machine_store(run, inputs[0], inputs[1], is_push)?;
                    // A register is also pushed just to align the stack.
                    let slot = self.terms.offset_of(inputs[0], Leaf::Frame);
                    run.prepared.extend(slot.filter(|_| is_push && meaning.register(value).is_none()).map(Home::Slot));
                    inputs[1]
                }
                Op::Call(call) => {
                    results = self.intrinsic(run, &meaning.calls[usize::from(call)], &inputs)?.into_iter();
                    self.terms.junk(Junk::Unknown, width)
                }
                Op::Result(_) => match results.next().filter(|&result| self.terms.width(result) == width) {
                    Some(result) => result,
                    None => self.terms.junk(Junk::Unknown, width),
                },
            });
        }
        Ok(values)
    }

    pub fn machine_load(&mut self, run: &mut Run, address: Term, width: Width) -> Outcome<Term> {
        if let Some(offset) = self.private_offset(address, width)? {
            self.round.private.push((bytes_at(offset, width), Purpose::Read, self.address));
            return Ok(run.state.read(&mut self.terms, Home::Slot(offset), width));
        }
        self.access(&run.state, address)?;
        let (value, load) = self.load(address, width);
        run.hazards.extend(load.map(|load| self.hazard(load)));
        Ok(value)
    }

    fn access(&mut self, state: &State, address: Term) -> Outcome {
        if self.terms.offset_of(address, Leaf::Frame).is_some() { Ok(()) } else { self.escape(state, address) }
    }

    fn machine_store(&mut self, run: &mut Run, address: Term, value: Term, is_push: bool) -> Outcome {
        let width = self.terms.width(value);
        if let Some(offset) = self.private_offset(address, width)? {
            run.state.write(&mut self.terms, Home::Slot(offset), value);
            let purpose = match () {
                () if self.is_saved(value) => Purpose::Save,
                () if is_push || self.terms.junk_bits(value, Junk::Unset) == width.mask() => Purpose::Arguments,
                () => Purpose::Local,
            };
            self.round.private.push((bytes_at(offset, width), purpose, self.address));
            return Ok(());
        }
        // A probe of the stack writes back what it has read.
        let is_paired = matches!(run.expected.effects.front(), Some(&Effect::Store { value: own, .. }) if own == value);
        if !is_paired && self.terms.offset_of(address, Leaf::Frame).is_some() && self.load(address, width).0 == value {
            return Ok(());
        }
        let Some(Effect::Store { address: own_address, value: own_value }) = run.expected.effects.pop_front() else {
            return Err(self.gap("the function lacks a store"));
        };
        self.require_equal(address, own_address, Tolerance::InChoice, "the address of a store");
        self.require_equal(value, own_value, Tolerance::UpTo(Junk::Unset), "a stored value");
        let is_fixed = self.as_address(address).is_some_and(|fixed| self.run_time_word(fixed).is_some());
        self.require(!is_fixed, || "the code writes what the run time keeps fixed".into());
        self.access(&run.state, address)?;
        self.escape(&run.state, value)?;
        self.pass_effect();
        Ok(())
    }

    /// Whether a value is the return address, that of a callee-saved register, or a canary, which may be masked.
    pub fn is_saved(&self, value: Term) -> bool {
        match &self.terms[value] {
            &Node::Leaf(Leaf::Entry(reg, _)) => !self.convention.clobbers(reg),
            Node::Apply(Operator::Binary(BinaryOp::Xor), operands) => {
                self.terms.as_leaf(operands[0]) == Some(Leaf::Guard)
            }
            node => matches!(node, Node::Leaf(Leaf::Guard | Leaf::ReturnAddress)),
        }
    }

    /// Pairs an intrinsic of the instruction with the function's, and gives its results.
    fn intrinsic(&mut self, run: &mut Run, wanted: &Call, inputs: &[Term]) -> Outcome<Vec<Term>> {
        if let Callee::Opaque(name) = &wanted.callee {
            return Err(self.gap(format!("`{name}` is not modelled")));
        } else if matches!(wanted.callee, Callee::Intrinsic(Intrinsic::Fill | Intrinsic::CopyForward(_))) {
            self.assume(Assumption::DefaultModes);
        }
        match run.expected.effects.pop_front() {
            // An atomic operation that changes nothing in the frame only orders other accesses.
            Some(Effect::Call { call, .. })
                if call.callee == Callee::Intrinsic(Intrinsic::Fence)
                    && let (Callee::Intrinsic(Intrinsic::AtomicOr), &[address, bits]) = (&wanted.callee, inputs)
                    && self.terms.as_const(bits) == Some(0)
                    && self.terms.offset_of(address, Leaf::Frame).is_some() =>
            {
                self.pass_effect();
                Ok(Vec::new())
            }
            Some(Effect::Call { call, args, results, .. })
                if call.callee == wanted.callee && args.len() == inputs.len() =>
            {
                for (&input, arg) in inputs.iter().zip(args) {
                    self.require_equal(input, arg, Tolerance::InChoice, "an operand");
                    self.escape(&run.state, input)?;
                }
                self.pass_effect();
                Ok(results)
            }
            _ => Err(self.gap("the function lacks the instruction's effect")),
        }
    }
}
