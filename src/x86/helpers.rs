//! Calls that a compiler makes to its run time, outside the calling convention. They are no calls in the IR.
//!
//! A stack probe and the check of a security cookie do nothing that a program can tell. A call through the descriptor of
//! a thread-local variable only says where that is. All three keep the registers that an ordinary callee may change.

use iced_x86::{FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpKind, Register};
use rustc_hash::FxHashSet;

use super::Image;
use super::code::{Chore, Code, Flow};
use super::effects::{self, Effects, immediate, register_operand};
use super::registers::{Parts, RAX, RDI, RSP, Reg};
use crate::binary::{Binary, Format};
use crate::ir::BlockId;
use crate::prototypes::RETURN_TWICE;

/// No stack probe has more instructions.
const MAX_PROBE_LENGTH: usize = 32;
const PAGE: u64 = 0x1000;

/// The addresses of what the run time is known by name to have.
#[derive(Default)]
pub(super) struct Runtime {
    probes: Vec<u64>,
    cookie_checks: Vec<u64>,
    /// The functions that report a smashed stack.
    pub smash_handlers: Vec<u64>,
    /// The variables that canaries are copied from.
    pub guards: Vec<u64>,
    /// `setjmp` and its like.
    pub returning_twice: Vec<u64>,
}

impl Runtime {
    pub fn new(binary: &Binary) -> Runtime {
        let mut found = Runtime::default();
        for symbol in binary.symbols() {
            let list = match &*symbol.name {
                "__chkstk" | "___chkstk_ms" | "___chkstk_darwin" | "__rust_probestack" => &mut found.probes,
                "__security_check_cookie" => &mut found.cookie_checks,
                "__stack_chk_fail" | "__stack_chk_fail_local" => &mut found.smash_handlers,
                "__stack_chk_guard" | "__security_cookie" => &mut found.guards,
                name if RETURN_TWICE.contains(&name) => &mut found.returning_twice,
                _ => continue,
            };
            list.push(symbol.address);
        }
        found
    }

    /// What a call to an address is for, going by its name.
    pub fn named(&self, address: u64) -> Option<Chore> {
        let is_check = self.cookie_checks.contains(&address).then_some(Chore::ChecksCookie);
        is_check.or(self.probes.contains(&address).then_some(Chore::ProbesStack))
    }
}

/// What a call is for, if it goes to a stack probe or to the check of a cookie. A stripped file names neither.
pub(super) fn recognize(image: &Image, call: &Instruction, target: u64) -> Option<Chore> {
    let binary = &image.binary;
    let is_before_allocation =
        matches!(binary.bytes_at(call.next_ip()), [0x48, 0x29, 0xc4, ..] | [0x48, 0x2b, 0xe0, ..]);
    let by_code = || {
        let mut first = image.decoder(target).decode();
        // An incremental linker sends every call through a jump.
        if first.is_jmp_short_or_near() {
            first = image.decoder(first.near_branch64()).decode();
        }
        match first.mnemonic() {
            Mnemonic::Cmp if first.op0_register() == Register::RCX && first.is_ip_rel_memory_operand() => {
                let is_cookie = image.runtime.guards.contains(&first.memory_displacement64());
                (is_cookie && binary.symbol_at(first.ip()).is_none()).then_some(Chore::ChecksCookie)
            }
            // A kernel's stack is all mapped, so its probe is empty.
            Mnemonic::Ret => is_before_allocation.then_some(Chore::ProbesStack),
            _ => is_stack_probe(image, first.ip()).then_some(Chore::ProbesStack),
        }
    };
    // Only gcc for Windows schedules other instructions between the probe and the allocation.
    image
        .runtime
        .named(target)
        .or_else(|| (is_before_allocation || binary.format() == Format::Windows).then(by_code)?)
}

/// Whether the code at an address takes a size in `rax`, steps by pages, and changes no more than `r10` and `r11`.
fn is_stack_probe(image: &Image, entry: u64) -> bool {
    let mut factory = InstructionInfoFactory::new();
    let mut free = Reg(10).whole() | Reg(11).whole() | RSP.whole() | Parts::FLAGS;
    let (mut takes_size, mut steps_by_page, mut reach) = (false, false, entry);
    for raw in image.decoder(entry).into_iter().take(MAX_PROBE_LENGTH) {
        let Effects { reads, writes } = effects::of(&raw, &mut factory);
        match raw.flow_control() {
            FlowControl::Return => return takes_size && steps_by_page && reach <= raw.ip(),
            FlowControl::ConditionalBranch | FlowControl::UnconditionalBranch if raw.near_branch64() >= entry => {
                reach = reach.max(raw.near_branch64())
            }
            FlowControl::Next if raw.mnemonic() == Mnemonic::Push => free |= reads,
            FlowControl::Next if (writes - free).is_empty() && !changes_memory(&raw) => {
                takes_size |= reads & RAX.whole() == RAX.whole();
                let step = immediate(&raw, 1).unwrap_or(raw.memory_displacement64() as i64);
                steps_by_page |= step.unsigned_abs() == PAGE;
                if writes.has(RAX) && !takes_size {
                    return false;
                }
            }
            _ => return false,
        }
    }
    false
}

/// Whether an instruction does more to memory than to keep a register on the stack or to touch a page.
fn changes_memory(raw: &Instruction) -> bool {
    let is_harmless = match raw.mnemonic() {
        Mnemonic::Cmp | Mnemonic::Test => true,
        Mnemonic::Or | Mnemonic::Mov => immediate(raw, 1) == Some(0) || raw.memory_base() == Register::RSP,
        _ => false,
    };
    raw.op0_kind() == OpKind::Memory && !is_harmless
}

/// Makes an instruction one that has no meaning of its own.
pub(super) fn blank(raw: &mut Instruction) {
    let (length, end) = (raw.len(), raw.next_ip());
    *raw = Instruction::default();
    raw.set_code(iced_x86::Code::Nopd);
    raw.set_len(length);
    raw.set_next_ip(end);
}

/// Finds the calls through the descriptors of thread-local variables.
pub(super) fn mark_thread_variables(image: &Image, code: &mut Code) {
    let binary = &image.binary;
    if !binary.has_thread_descriptors() {
        return;
    }
    let holder = if binary.format() == Format::MachO { RDI } else { RAX };
    for block in code.cfg.reverse_postorder().to_vec() {
        for index in code.blocks[block.index()].insts.clone() {
            let (raw, flow) = (code.insts[index].raw, code.insts[index].flow);
            let operand = (Reg::of(raw.memory_base()), raw.memory_index(), raw.memory_displacement64());
            if flow == (Flow::Call { target: None, tail: false, returns: true })
                && operand == (Some(holder), Register::None, 0)
                && let Some(descriptor) = address_in(image, code, block, index, holder)
                && let Some(variable) = binary.thread_variable(descriptor)
            {
                let inst = &mut code.insts[index];
                blank(&mut inst.raw);
                inst.effects = Effects { reads: Parts::NONE, writes: RAX.whole() | holder.whole() | Parts::FLAGS };
                (inst.flow, inst.chore) = (Flow::Next, Chore::FindsThreadVariable);
                code.thread_variables.insert(raw.ip(), variable);
            }
        }
    }
}

/// The fixed address that an instruction loads, by itself or from a slot that the linker fills.
pub(super) fn address_loaded(binary: &Binary, raw: &Instruction) -> Option<u64> {
    let address =
        (raw.memory_base() == Register::RIP && raw.op0_register().is_gpr64()).then(|| raw.memory_displacement64())?;
    match raw.mnemonic() {
        Mnemonic::Lea => Some(address),
        Mnemonic::Mov => binary.fixed_pointer_at(address).map(|slot| slot.target),
        _ => None,
    }
}

/// The fixed address that a register holds on every path to the instruction at an index.
fn address_in(image: &Image, code: &Code, block: BlockId, index: usize, reg: Reg) -> Option<u64> {
    let (mut pending, mut seen, mut found) = (vec![(block, index, reg)], FxHashSet::default(), None);
    'paths: while let Some((block, end, mut reg)) = pending.pop() {
        for inst in code.insts[code.blocks[block.index()].insts.start..end].iter().rev() {
            match register_operand(&inst.raw, 1) {
                _ if matches!(inst.flow, Flow::Call { .. }) && image.convention.is_volatile(reg) => return None,
                _ if !inst.effects.writes.has(reg) => {}
                Some(source) if inst.raw.mnemonic() == Mnemonic::Mov && inst.raw.op1_register().is_gpr64() => {
                    reg = source
                }
                _ => {
                    let address = address_loaded(&image.binary, &inst.raw)?;
                    if *found.get_or_insert(address) != address {
                        return None;
                    }
                    continue 'paths;
                }
            }
        }
        if block == BlockId::ENTRY {
            return None;
        }
        let unseen = code.cfg.predecessors(block).iter().filter(|&&from| seen.insert((from, reg)));
        pending.extend(unseen.map(|&from| (from, code.blocks[from.index()].insts.end, reg)));
    }
    found
}
