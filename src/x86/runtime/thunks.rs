//! Thunks that stand for an indirect branch or a return: retpolines, return thunks and Control Flow Guard's dispatcher.

use iced_x86::{Code, Register};
use rustc_hash::FxHashMap;

use crate::binary::Binary;
use crate::ir::Width::W64;
use crate::x86::decode::{Decoder, Idiom, Instruction};
use crate::x86::meaning::Control;
use crate::x86::registers::{RAX, Reg};
use crate::x86::semantics::build;

/// The one instruction that a thunk amounts to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Thunk {
    /// A jump to the address in a register.
    Jump(Reg),
    /// A return.
    Return,
}

/// The thunks that are known by name, and the pointers to them.
#[derive(Default)]
pub(super) struct Thunks {
    named: FxHashMap<u64, Thunk>,
    dispatch_pointers: Vec<u64>,
}

impl Thunk {
    fn named(name: &str) -> Option<Thunk> {
        let prefixes = ["__x86_indirect_thunk_", "__llvm_retpoline_", "__llvm_external_retpoline_"];
        let register = name.starts_with("__").then(|| prefixes.iter().find_map(|prefix| name.strip_prefix(prefix)))?;
        let jump = register.and_then(|name| Reg::all().find(|reg| !reg.is_vector() && reg.name(W64) == name));
        jump.map(Thunk::Jump).or((name == "__x86_return_thunk").then_some(Thunk::Return))
    }

    /// Recognises `call 2f; 1: pause; lfence; jmp 1b; 2: mov [rsp], reg; ret`, and the same with `lea rsp, [rsp + 8]`.
    fn retpoline(binary: &Binary, address: u64) -> Option<Thunk> {
        let &[0xe8, distance, 0, 0, 0, 0xf3, 0x90, 0x0f, 0xae, 0xe8, ..] = binary.bytes_at(address) else {
            return None;
        };
        let mut rest = Decoder::at(binary, address + 5 + u64::from(distance));
        let (first, last) = (rest.decode(), rest.decode());
        let (raw, returns) = (first.raw(), last.meaning().control == Control::Return);
        match (raw.code(), raw.memory_base(), raw.memory_index(), first.displacement) {
            (Code::Mov_rm64_r64, Register::RSP, Register::None, 0) if returns => {
                first.register_operand(1).map(Thunk::Jump)
            }
            (Code::Lea_r64_m, Register::RSP, Register::None, 8) if returns && raw.op0_register() == Register::RSP => {
                Some(Thunk::Return)
            }
            _ => None,
        }
    }

    /// Makes an instruction the thunk's own, or with `calls` the call that goes through it.
    pub(crate) fn apply(self, inst: &mut Instruction, calls: bool) {
        let meaning = build(inst.raw(), |x| {
            x.control(match self {
                Thunk::Jump(reg) if calls => Control::Call(x.get(reg, W64).id),
                Thunk::Jump(reg) => Control::Jump(x.get(reg, W64).id),
                Thunk::Return if calls => Control::Next,
                Thunk::Return => Control::Return,
            })
        });
        inst.replace(meaning, Idiom::None);
    }
}

impl Thunks {
    pub fn note(&mut self, name: &str, address: u64) {
        self.named.extend(Thunk::named(name).map(|thunk| (address, thunk)));
        self.dispatch_pointers.extend(matches!(name, "__guard_dispatch_icall_fptr").then_some(address));
    }

    /// The thunk that starts at an address.
    #[inline]
    pub fn at(&self, binary: &Binary, address: u64) -> Option<Thunk> {
        self.named.get(&address).copied().or_else(|| Thunk::retpoline(binary, address))
    }

    /// The thunk that a call or a jump goes to through a pointer, given where that pointer is known to lead.
    pub fn behind_pointer(&self, binary: &Binary, pointer: u64, destination: Option<u64>) -> Option<Thunk> {
        // Until the loader changes it, the dispatcher of Control Flow Guard is `jmp rax`.
        let is_dispatcher = |code: u64| binary.bytes_at(code).starts_with(&[0xff, 0xe0]);
        (self.dispatch_pointers.contains(&pointer) || destination.is_some_and(is_dispatcher))
            .then_some(Thunk::Jump(RAX))
    }
}
