//! What the run time of x86-64 adds to the instructions' literal meaning.

mod system_calls;

use minidec::ir::Width;
use minidec::x86::meaning::{Control, Field, Op};
use minidec::x86::{Decoder, Instruction, Reg};

use super::checker::{Assumption, Checker, Trust};
use super::memory::holds_address;
use super::state::State;
use super::terms::{Junk, Leaf, Term};

const RAX: Reg = Reg::general(0);
const RCX: Reg = Reg::general(1);
const RDX: Reg = Reg::general(2);
const RSI: Reg = Reg::general(6);
const RDI: Reg = Reg::general(7);
const R8: Reg = Reg::general(8);
const R9: Reg = Reg::general(9);
const R10: Reg = Reg::general(10);
const R11: Reg = Reg::general(11);

/// Where the unwinder hands a handler the exception and the selector.
pub(super) const LANDING_REGISTERS: [Reg; 2] = [RAX, RDX];

/// Where Linux keeps the stack protector's guard, from the thread pointer.
const GUARD_OFFSET: u64 = 0x28;
const GUARDS: [&str; 2] = ["__stack_chk_guard", "__security_cookie"];
/// No stub has more instructions.
const STUB_LENGTH: usize = 3;

impl Checker<'_> {
    /// The word at an address, if the run time keeps it fixed: the guard, or the pointer of a thread's data to itself.
    pub fn run_time_word(&mut self, address: u64) -> Option<Term> {
        let thread = self.binary.thread_pointer();
        let is_guard = address == thread.wrapping_add(GUARD_OFFSET) && self.binary.symbol_containing(address).is_none()
            || self.binary.symbols_at(address).iter().any(|symbol| GUARDS.contains(&&*symbol.name));
        let word = match is_guard {
            true => self.terms.leaf(Leaf::Guard, Width::W64),
            false if address == thread => self.address_term(thread),
            false => return None,
        };
        self.assume(Assumption::Convention);
        Some(word)
    }

    /// Where the code at an address leads, if it is a linker's stub: it writes at most `r11`, and jumps through a slot.
    pub fn past_stub(&self, address: u64) -> u64 {
        let is_idle = |inst: &Instruction| {
            let meaning = inst.meaning();
            meaning.control == Control::Next && !meaning.has_effect() && meaning.writes.iter().all(|it| it.reg == R11)
        };
        let target = || {
            let jump = Decoder::at(self.binary, address).take(STUB_LENGTH).find(|inst| !is_idle(inst))?;
            let meaning = jump.meaning();
            let Control::Jump(target) = meaning.control else { return None };
            let is_slot = matches!(meaning[target], Op::Load(slot) if meaning[slot] == Op::Field(Field::Relative));
            self.binary.fixed_pointer_at(jump.field(Field::Relative)).filter(|slot| is_slot && holds_address(slot))
        };
        // A function that is no more than such a jump keeps its own name and contract.
        let is_stub = self.unit.past_stub(address) != address;
        is_stub.then(target).flatten().map_or(address, |slot| slot.target)
    }

    /// Runs a call to a helper of the run time, which is known by its name. Says whether it is one.
    pub fn run_helper(&mut self, state: &mut State, callee: u64) -> bool {
        if self.binary.is_identity(callee) {
            state.registers[RAX.index()] = state.registers[RDI.index()];
        } else if self.unit.is_named_helper(callee) {
            [R10, R11].iter().for_each(|reg| state.registers[reg.index()] = self.terms.junk(Junk::Unset, Width::W64));
        } else {
            return false;
        }
        state.flags = self.terms.junk(Junk::Unset, Width::W8);
        self.round.callees.insert(callee, Trust::Helper);
        true
    }
}
