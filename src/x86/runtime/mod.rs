//! Recognises what compilers and linkers add to a program, and gives it the meaning that it has for the program.
//!
//! A stack probe, a profiler's counter and the check of a canary do nothing that a program can tell. A call through the
//! descriptor of a thread-local variable only says where that is. These calls keep the registers that an ordinary callee
//! may change.

mod canary;
mod probes;
mod startup;
mod stubs;
mod system_calls;
mod threads;
mod thunks;
mod transfers;
mod unwinding;

use std::ops::DerefMut;

pub(crate) use self::startup::{Footprint, StartCall};
pub(crate) use self::stubs::Stubs;
pub use self::thunks::Thunk;
use self::thunks::Thunks;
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
    thunks: Thunks,
    /// Stack probes and the profiler's counters.
    transparent: Vec<u64>,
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
            found.thunks.note(&symbol.name, symbol.address);
            let list = match &*symbol.name {
                "__chkstk" | "___chkstk_ms" | "___chkstk_darwin" | "__rust_probestack" => &mut found.transparent,
                "mcount" | "_mcount" | "__fentry__" => &mut found.transparent,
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
        is_check.or(self.transparent.contains(&address).then_some(Idiom::TransparentCall))
    }

    /// Recognises an idiom that ends with the last of these instructions, which follow one another.
    #[inline]
    pub fn recognize(&self, binary: &Binary, run: &mut [impl DerefMut<Target = Instruction>]) {
        let Some(last) = run.last_mut() else { return };
        let control = last.meaning().control;
        match control {
            Control::Call(_) | Control::Jump(_) if self.see_through_thunk(binary, last) => {}
            Control::Call(_) => self.recognize_call(binary, last),
            Control::Branch(_) if canary::recognize_branch(self, binary, last) => {}
            Control::Branch(_) => {
                probes::recognize_skip(binary, run);
                probes::recognize_loop(run);
            }
            _ => {
                canary::recognize_comparison(last);
                probes::recognize_page_step(run);
            }
        }
    }

    /// Whether the function at an address is no part of the program, since an idiom stands for each call to it.
    pub fn is_helper(&self, binary: &Binary, address: u64) -> bool {
        let is_probe = || self.named(address) == Some(Idiom::TransparentCall) || binary.format() == Format::Windows;
        self.thunk_at(binary, address).is_some() || (is_probe() && probes::is_probe(binary, address))
    }

    /// The thunk that starts at an address.
    pub fn thunk_at(&self, binary: &Binary, address: u64) -> Option<Thunk> {
        self.thunks.at(binary, address)
    }

    /// Makes a call or a jump that goes to a thunk, or starts one, go where that goes. Says whether it did.
    pub fn see_through_thunk(&self, binary: &Binary, inst: &mut Instruction) -> bool {
        let (control, destination) = (inst.meaning().control, self.stubs.destination(binary, inst));
        let (Control::Call(target) | Control::Jump(target)) = control else { return false };
        let calls = matches!(control, Control::Call(_));
        let is_near = destination.is_some_and(|to| to.wrapping_sub(inst.end()) <= u8::MAX.into());
        let own = (calls && is_near).then(|| self.thunks.at(binary, inst.address())).flatten();
        let behind_pointer = || self.thunks.behind_pointer(binary, inst.loaded_from(target)?, destination);
        let thunk = own.or_else(|| self.thunks.at(binary, destination?)).or_else(behind_pointer);
        thunk.inspect(|thunk| thunk.apply(inst, calls && own.is_none())).is_some()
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
                Control::Return => is_before_allocation.then_some(Idiom::TransparentCall),
                _ => probes::is_probe(binary, first.address()).then_some(Idiom::TransparentCall),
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
            Idiom::SystemCall => system_calls::CLOBBERED,
            _ => RegSet::NONE,
        }
    }

    /// Whether it is a call that an idiom gives another meaning.
    pub(crate) fn calls_helper(&self) -> bool {
        matches!(self.idiom, Idiom::TransparentCall | Idiom::CookieCheck | Idiom::DescriptorCall)
    }
}
