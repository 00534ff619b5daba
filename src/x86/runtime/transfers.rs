//! Calls and returns that hand-written code uses as plain jumps. They get their literal meanings, with the return address.

use crate::ir::Width::W64;
use crate::x86::decode::{Idiom, Instruction};
use crate::x86::meaning::{Control, Field, Op};
use crate::x86::registers::RSP;
use crate::x86::semantics::build;

impl Instruction {
    /// Makes a direct call push the address after it, as a label, and jump.
    pub(crate) fn make_push_and_jump(&mut self, target: u64) {
        let meaning = build(self.raw(), |x| {
            x.push(x.node(Op::Field(Field::Relative), W64));
            x.control(Control::Jump(x.constant(target.into(), W64).id));
        });
        self.replace(meaning, Idiom::PushedLabel);
        self.displacement = self.end();
    }

    /// Makes a return a jump through the slot that it pops. Gives an instruction of no length to go before it, which moves
    /// the stack pointer, so that the jump finds that as any other does.
    pub(crate) fn make_pop_and_jump(&mut self) -> Instruction {
        let mut pop = Instruction::empty(self.address(), 0);
        pop.replace(build(pop.raw(), |x| x.set(RSP, x.get(RSP, W64) + 8)), Idiom::None);
        let jump = build(self.raw(), |x| x.control(Control::Jump(x.load(x.get(RSP, W64) - 8, W64).id)));
        self.replace(jump, Idiom::PoppedTarget);
        pop
    }
}
