//! Runs the machine through one block of the function, and finds where it is at each successor.

use minidec::ir::{BlockId, Terminator, UnaryOp, Width};
use minidec::recover::Unwinding;
use minidec::x86::meaning::{Control, Field, Op};
use minidec::x86::{Decoder, Instruction, Thunk};

use super::agreement::Tolerance;
use super::calls::Return;
use super::checker::{Assumption, Checker, Trust};
use super::evaluate::Hazard;
use super::gap::{Gap, Outcome};
use super::state::State;
use super::step::Run;
use super::terms::{Leaf, Node, Operator, Term};

/// The most instructions that one round runs. A loop that the function does not have is run to its end.
const MAX_STEPS: usize = 1 << 20;

/// Where the machine is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Position {
    At(u64),
    /// Inside an instruction that repeats, past the test for the first round.
    Repeating(u64),
    /// Past a branch, from the first address to the second, that is a tail call.
    Leaving(u64, u64),
    /// In the unwinder, for the call that ends at an address. Of the calls with one handler, the first stands for all.
    Unwinding(u64),
}

impl Position {
    pub fn address(self) -> u64 {
        let (Self::At(address) | Self::Repeating(address) | Self::Leaving(address, _) | Self::Unwinding(address)) =
            self;
        address
    }
}

/// A way out of a block, with a condition that is true on it.
pub(super) type Exit = (BlockId, Position, Option<Term>);

pub(super) enum Progress {
    Goes(Position),
    Ends(Vec<Exit>),
}

impl<'a> Checker<'a> {
    /// Gives the state at the end of the current block, and the ways out.
    pub fn run_block(&mut self, state: State, mut position: Position) -> Outcome<(State, Vec<Exit>)> {
        let mut run = Run { state, expected: self.behaviour()?, hazards: Vec::new(), prepared: Vec::new() };
        let first_step = self.round.steps;
        let exits = loop {
            if let (Position::At(address), true) = (position, run.expected.effects.is_empty())
                && let Some(exits) = self.ends_at(&run, address, self.round.steps > first_step)
            {
                break exits;
            }
            self.round.steps += 1;
            if self.round.steps > MAX_STEPS {
                return Err(self.gap("the machine does not come to the end of a block"));
            }
            match self.advance(&mut run, position)? {
                Progress::Goes(next) => position = next,
                Progress::Ends(exits) => break exits,
            }
        };
        self.require(run.expected.effects.is_empty(), || "the function has a store or a call too many".into());
        self.pair_hazards(run.hazards, &run.expected.hazards);
        Ok((run.state, exits))
    }

    fn terminator(&self) -> &'a Terminator {
        &self.function[self.block].terminator
    }

    /// The ways out, if the block ends when the machine comes to an address.
    fn ends_at(&mut self, run: &Run, address: u64, has_moved: bool) -> Option<Vec<Exit>> {
        match *self.terminator() {
            Terminator::Jump(next) if has_moved || !self.cfg.is_back_edge(self.block, next) => {
                let (last, blocks) = (self.function[next].terminator_origin, &self.hints.blocks);
                let around = blocks[..blocks.partition_point(|block| block.start <= last)].last();
                let start = around.filter(|block| last < block.end).map_or(last, |block| block.start);
                (address == start).then(|| vec![(next, Position::At(address), None)])
            }
            Terminator::Unreachable if self.is_end(address) => {
                let may_be_called = self.unit.function_at(address).is_some();
                (!may_be_called || run.state.stack_pointer(&self.terms) != Some(0)).then(|| {
                    self.assume(Assumption::Impossible);
                    Vec::new()
                })
            }
            _ => None,
        }
    }

    /// Whether an address lies just past the function's code, where compilers send what cannot happen.
    pub fn is_end(&self, address: u64) -> bool {
        let last = address.wrapping_sub(1);
        self.may_own(last) && self.unit.code_around(last).is_some_and(|code| code.end == address)
    }

    fn advance(&mut self, run: &mut Run<'a>, position: Position) -> Outcome<Progress> {
        let address = position.address();
        self.address = address;
        if let Position::Leaving(_, target) = position {
            let target = self.address_term(target);
            return self.leave(run, target, true);
        } else if let Position::Unwinding(end) = position {
            return self.land(run, end);
        }
        let inst = Decoder::at(self.binary, address).decode();
        let (meaning, next) = (inst.meaning(), Position::At(inst.end()));
        if let (Control::Repeat { enters, .. }, Position::At(_)) = (meaning.control, position) {
            self.assume(Assumption::DefaultModes);
            let enters = self.nodes(run, &inst, enters.index() + 1)?[enters.index()];
            return self.branch(run, enters, Position::Repeating(address), next);
        }
        if inst.is_system_call() && self.binary.is_linux() {
            let returns = self.system_call(run)?;
            return Ok(self.go_on(run, returns, next));
        }
        let values = self.step(run, &inst)?;
        match meaning.control {
            Control::Next => Ok(Progress::Goes(next)),
            Control::Repeat { again, .. } => self.branch(run, values[again.index()], position, next),
            Control::Branch(condition) => {
                let target = inst.field(Field::Relative);
                let taken = if self.is_tail_call() { Position::Leaving(address, target) } else { Position::At(target) };
                self.branch(run, values[condition.index()], taken, next)
            }
            Control::Jump(target) => self.jump(run, values[target.index()], is_direct(&inst)),
            Control::Call(target) => {
                let (target, is_direct) = match self.thunk(values[target.index()]) {
                    Some(Thunk::Jump(reg)) => (run.state.registers[reg.index()], false),
                    _ => (values[target.index()], is_direct(&inst)),
                };
                let returns = self.call(run, target, is_direct, Some(inst.end()))?;
                match self.unit.unwinding(inst.end()) {
                    Unwinding::Leaves => Ok(self.go_on(run, returns, next)),
                    handler => self.invoke(run, handler, returns, inst.end()),
                }
            }
            Control::Return => self.finish(run),
            Control::Trap => self.trap(),
            Control::Unknown => Err(self.gap("the transfer of control is not modelled")),
        }
    }

    fn go_on(&mut self, run: &Run, returns: Return, next: Position) -> Progress {
        let stops = run.expected.effects.is_empty() && self.stops(self.block, returns);
        if stops { Progress::Ends(Vec::new()) } else { Progress::Goes(next) }
    }

    pub fn trap(&self) -> Outcome<Progress> {
        match self.terminator() {
            Terminator::Trap => Ok(Progress::Ends(Vec::new())),
            _ => Err(self.gap("the machine traps, and the function does not")),
        }
    }

    /// The instruction that a target amounts to, if it is a retpoline or its like.
    fn thunk(&mut self, target: Term) -> Option<Thunk> {
        let address = self.as_address(target)?;
        self.unit.thunk_at(address).inspect(|_| _ = self.round.callees.insert(address, Trust::Helper))
    }

    fn is_tail_call(&self) -> bool {
        let calls = &self.hints.calls;
        calls.binary_search_by_key(&self.address, |call| call.instruction.start).is_ok_and(|at| calls[at].is_tail)
    }

    fn branch(&mut self, run: &mut Run, condition: Term, taken: Position, next: Position) -> Outcome<Progress> {
        run.prepared.clear();
        match (self.terminator(), self.terms.as_const(condition)) {
            (&Terminator::Branch { then, otherwise, .. }, _)
                if self.function[self.block].terminator_origin == self.address =>
            {
                let own = run.expected.operands[0];
                self.require_equal(condition, own, Tolerance::InChoice, "the condition of a branch");
                let opposite = self.terms.unary(UnaryOp::Not, own, Width::W1);
                Ok(Progress::Ends(vec![(then, taken, Some(own)), (otherwise, next, Some(opposite))]))
            }
            (_, Some(outcome)) => Ok(Progress::Goes(if outcome != 0 { taken } else { next })),
            (_, None) => Err(self.gap("the function lacks a branch")),
        }
    }

    fn jump(&mut self, run: &mut Run<'a>, target: Term, is_direct: bool) -> Outcome<Progress> {
        let (target, is_direct) = match self.thunk(target) {
            Some(Thunk::Return) => return self.finish(run),
            Some(Thunk::Jump(reg)) => (run.state.registers[reg.index()], false),
            None => (target, is_direct),
        };
        match (self.terminator(), self.as_address(target)) {
            _ if self.is_tail_call() => self.leave(run, target, is_direct),
            (Terminator::Switch { cases, default, .. }, _) if !is_direct => {
                let targets = self.switch(run.expected.operands[0], target, cases, *default)?;
                // The function need not load an entry that is the target itself.
                run.hazards
                    .retain(|load| load.term != target || run.expected.hazards.iter().any(|own| own.term == target));
                Ok(Progress::Ends(targets.into_iter().map(|(to, target)| (to, Position::At(target), None)).collect()))
            }
            (_, Some(target)) => Ok(Progress::Goes(Position::At(target))),
            (_, None) => Err(self.gap("the function lacks a computed jump")),
        }
    }

    /// A tail call is a call and a return.
    fn leave(&mut self, run: &mut Run<'a>, target: Term, is_direct: bool) -> Outcome<Progress> {
        let returns = self.call(run, target, is_direct, None)?;
        if self.stops(self.block, returns) { Ok(Progress::Ends(Vec::new())) } else { self.finish(run) }
    }

    fn finish(&mut self, run: &Run) -> Outcome<Progress> {
        if !matches!(self.terminator(), Terminator::Return(_)) {
            return Err(self.gap("the machine returns, and the function does not"));
        }
        self.check_return(&run.state, &run.expected.operands)?;
        Ok(Progress::Ends(Vec::new()))
    }

    /// The function may fault only where the machine does, and has to make each load outside the frame.
    fn pair_hazards(&mut self, mut machine: Vec<Hazard>, function: &[Hazard]) {
        machine.reverse();
        for own in function {
            let is_pair = |it: &Hazard| {
                it.epoch == own.epoch && self.agreement.holds(&self.terms, it.term, own.term, Tolerance::InChoice)
            };
            match machine.iter().rposition(is_pair) {
                Some(pair) => {
                    let agreed = self.agreed_bits(machine.remove(pair).term, own.term);
                    self.assume_for(self.terms.width(own.term).mask(), agreed);
                }
                None => {
                    let gap = Gap::new(own.address, "a load or a division is not shown to be the machine's");
                    self.round.gap.get_or_insert(gap);
                    return;
                }
            }
        }
        let is_load = |hazard: &&Hazard| match &self.terms[hazard.term] {
            Node::Apply(Operator::Load(_), address) => self.terms.offset_of(address[0], Leaf::Frame).is_none(),
            _ => false,
        };
        if let Some(lost) = machine.iter().rfind(is_load) {
            self.round.gap.get_or_insert(Gap::new(lost.address, "the function lacks a load"));
        }
        if function.iter().any(|hazard| is_load(&hazard)) {
            self.assume(Assumption::PlainAccesses);
        }
    }
}

/// Whether an instruction's target depends on no register.
fn is_direct(inst: &Instruction) -> bool {
    !inst.meaning().ops().any(|(_, op)| matches!(op, Op::Register(..)))
}
