//! Recognises what compilers and linkers add to a program, and gives it the meaning that it has for the program.
//!
//! A stack probe and the check of a canary do nothing that a program can tell. A call through the descriptor of a
//! thread-local variable only says where that is. These calls keep the registers that an ordinary callee may change.

mod canary;
mod probes;
mod stubs;
mod threads;

use std::ops::DerefMut;

pub(crate) use self::stubs::Stubs;
use super::decode::{Decoder, Idiom, Instruction};
use super::meaning::{Control, Meaning, Op};
use super::registers::{RAX, RCX, RegSet};
use super::semantics::build;
use crate::binary::{Binary, Format};
use crate::ir::Width;

/// The addresses of what the run time is known by name to have.
#[derive(Default)]
pub(crate) struct Runtime {
    pub stubs: Stubs,
    probes: Vec<u64>,
    cookie_checks: Vec<u64>,
    /// The functions that report a smashed stack.
    smash_handlers: Vec<u64>,
    /// The variables that canaries are copied from.
    guards: Vec<u64>,
}

impl Runtime {
    pub fn new(binary: &Binary) -> Runtime {
        let mut found = Runtime { stubs: Stubs::new(binary), ..Runtime::default() };
        for symbol in binary.symbols() {
            let list = match &*symbol.name {
                "__chkstk" | "___chkstk_ms" | "___chkstk_darwin" | "__rust_probestack" => &mut found.probes,
                "__security_check_cookie" => &mut found.cookie_checks,
                "__stack_chk_fail" | "__stack_chk_fail_local" => &mut found.smash_handlers,
                "__stack_chk_guard" | "__security_cookie" => &mut found.guards,
                _ => continue,
            };
            list.push(symbol.address);
        }
        found
    }

    /// What a call to an address is for, going by its name.
    pub fn named(&self, address: u64) -> Option<Idiom> {
        let is_check = self.cookie_checks.contains(&address).then_some(Idiom::CookieCheck);
        is_check.or(self.probes.contains(&address).then_some(Idiom::ProbeCall))
    }

    /// Recognises an idiom that ends with the last of these instructions, which follow one another.
    #[inline]
    pub fn recognize(&self, binary: &Binary, run: &mut [impl DerefMut<Target = Instruction>]) {
        let Some(last) = run.last_mut() else { return };
        let control = last.meaning().control;
        match control {
            Control::Call(_) => self.recognize_call(binary, last),
            Control::Branch(_) if canary::recognize_branch(self, binary, last) => {}
            Control::Branch(_) => probes::recognize_loop(run),
            _ => {
                canary::recognize_comparison(last);
                probes::recognize_page_step(run);
            }
        }
    }

    fn recognize_call(&self, binary: &Binary, call: &mut Instruction) {
        let Some(target) = self.stubs.destination(binary, call) else { return };
        // `sub rsp, rax`. Only gcc for Windows schedules other instructions between the probe and that.
        let is_before_allocation =
            matches!(binary.bytes_at(call.end()), [0x48, 0x29, 0xc4, ..] | [0x48, 0x2b, 0xe0, ..]);
        // A stripped file names neither helper.
        let by_code = || {
            let mut first = Decoder::at(binary, target).decode();
            // An incremental linker sends every call through a jump.
            if let (Control::Jump(_), Some(body)) = (first.meaning().control, first.target()) {
                first = Decoder::at(binary, body).decode();
            }
            match first.meaning().control {
                _ if canary::starts_cookie_check(self, binary, &first) => Some(Idiom::CookieCheck),
                // A kernel's stack is all mapped, so its probe is empty.
                Control::Return => is_before_allocation.then_some(Idiom::ProbeCall),
                _ => probes::is_probe(binary, first.address()).then_some(Idiom::ProbeCall),
            }
        };
        match self
            .named(target)
            .or_else(|| (is_before_allocation || binary.format() == Format::Windows).then(by_code)?)
        {
            Some(Idiom::CookieCheck) => {
                call.replace(build(call.raw(), |x| x.set(RCX, x.node(Op::Undefined, Width::W64))), Idiom::CookieCheck)
            }
            Some(idiom) => call.replace(Meaning::default(), idiom),
            None => {}
        }
    }

    /// Marks the instructions of the stack protector among all those of a function.
    pub fn mark_canary(&self, binary: &Binary, insts: &mut [impl DerefMut<Target = Instruction>], returns: bool) {
        canary::mark(self, binary, insts, returns);
    }
}

impl Instruction {
    /// The registers that its idiom leaves with a value that means nothing to the program.
    #[inline]
    pub(crate) fn idiom_clobbers(&self) -> RegSet {
        match self.idiom {
            Idiom::DescriptorCall => self.effects().written - RegSet::of(RAX),
            Idiom::CanaryStore => self.register_operand(1).into_iter().collect(),
            Idiom::CanaryCompare => (0..2).filter_map(|operand| self.register_operand(operand)).collect(),
            Idiom::CookieCheck => RegSet::of(RCX),
            _ => RegSet::NONE,
        }
    }

    /// Whether it is a call that an idiom gives another meaning.
    pub(crate) fn calls_helper(&self) -> bool {
        matches!(self.idiom, Idiom::ProbeCall | Idiom::CookieCheck | Idiom::DescriptorCall)
    }
}
