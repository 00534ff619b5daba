//! A function reduced to what signatures depend on: its calls, and what the code between them does to registers.
//!
//! Outlines are small enough to keep for a whole file, and quick to solve data-flow problems on.

use iced_x86::{Mnemonic, OpKind, Register};

use super::Image;
use super::code::{Code, Flow, Inst};
use super::convention::Layout;
use super::effects::{
    Bitwise, Effects, clears_upper_lanes, has_memory_operand, immediate, register_operand, repeats_register,
    scalar_widths,
};
use super::frame::Frame;
use super::registers::{Parts, RAX, RDX, Reg};
use crate::analysis::Cfg;
use crate::ir::{BlockId, Width};

/// A run of instructions without a call.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Run {
    /// What it reads before writing, and what it writes.
    pub effects: Effects,
    /// The parts in which it settles whether there is anything of note, and those in which there is: for a general
    /// register bits that may be set, and for a vector register lanes that hold a value.
    pub settled: Parts,
    pub filled: Parts,
    /// The registers that it reads or writes.
    pub touched: u32,
    /// The registers that it writes and does not read afterwards.
    pub fresh: u32,
    /// Those of them whose writing has no other effect that is used.
    pub deliberate: u32,
    /// The registers that it leaves with a value that means nothing.
    pub spoiled: u32,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Step {
    Run(Run),
    Bitwise(Bitwise),
    /// The call with this index among the sites.
    Call(u32),
    /// A push of `rdx` that may only align the arguments pushed after it, and so is no sign of a result there.
    Padding,
}

#[derive(Clone, Debug)]
pub(super) struct Site {
    pub address: u64,
    pub target: Option<u64>,
    pub is_tail: bool,
    pub returns: bool,
    pub returns_twice: bool,
    /// Whether it runs straight into code that another path leads to, as a call that does not return may seem to.
    pub falls_into_join: bool,
    /// The registers that were written for it in its own block.
    pub prepared: u32,
    /// The number of stack arguments that seem to have been written for it.
    pub stack_slots: u32,
    /// What it is told in `al`, as a variadic function is: how many vector registers hold arguments.
    pub vector_count: Option<u8>,
    /// All its arguments, if it takes a format string and that is a constant.
    pub formatted: Option<Box<Layout>>,
}

pub(super) struct Outline {
    pub cfg: Cfg,
    steps: Vec<Step>,
    /// Where each block's steps end, and whether the function returns there.
    ends: Vec<(u32, bool)>,
    pub sites: Vec<Site>,
    /// What its own instructions write.
    pub writes: Parts,
    pub is_variadic: bool,
    /// The registers that a variadic function saves in case they hold arguments.
    pub saved_arguments: Parts,
    pub argument_sizes: Vec<u8>,
    /// The functions whose addresses it takes.
    pub mentions: Vec<u64>,
}

impl Outline {
    pub fn new(image: &Image, code: &Code, frame: &Frame) -> Outline {
        let (mut steps, mut ends, mut sites) = (Vec::with_capacity(code.blocks.len() * 3 / 2), Vec::new(), Vec::new());
        let (mut writes, mut saved_arguments, mut mentions) = (Parts::NONE, Parts::NONE, Vec::new());
        for (block, id) in code.blocks.iter().zip((0..).map(BlockId::new)) {
            let insts = &code.insts[block.insts.clone()];
            let (mut run, mut flag_setter) = (Run::default(), 0);
            let flush = |run: &mut Run, steps: &mut Vec<Step>| {
                steps.extend(Some(std::mem::take(run)).filter(|run| run.touched != 0).map(Step::Run))
            };
            let mut prepared = 0;
            for (index, inst) in insts.iter().enumerate() {
                let mut effects =
                    Effects { reads: inst.effects.reads - Parts::FLAGS, writes: inst.effects.writes - Parts::FLAGS };
                if frame.blind_stores.binary_search(&inst.raw.ip()).is_ok() {
                    saved_arguments |= if inst.raw.mnemonic() == Mnemonic::Push { Parts::NONE } else { effects.reads };
                    effects.reads = Parts::NONE;
                }
                if effects.reads == RDX.whole() && !run.effects.writes.has(RDX) && may_be_padding(insts, index) {
                    flush(&mut run, &mut steps);
                    steps.push(Step::Padding);
                    continue;
                }
                let (read, written) = (effects.reads.bits(), effects.writes.bits());
                if inst.effects.reads.meets(Parts::FLAGS) {
                    run.deliberate &= !flag_setter;
                }
                flag_setter = if inst.effects.writes.meets(Parts::FLAGS) { written } else { flag_setter & !written };
                writes |= effects.writes;
                prepared = prepared & !read | written;
                mentions.extend(constant_loaded(image, inst).filter(|&address| image.extent_index(address).is_some()));
                if let Some(bitwise) = Bitwise::of(&inst.raw) {
                    run.append(inst, Effects { writes: Parts::NONE, ..effects }, read, 0);
                    flush(&mut run, &mut steps);
                    steps.push(Step::Bitwise(bitwise));
                    prepared = prepared & !bitwise.src.map_or(0, Reg::bit) | written;
                    continue;
                }
                run.append(inst, effects, read, written);
                let spoiled = inst.spoiled();
                prepared &= !spoiled;
                run.spoiled |= if drops_slot(frame, insts, index) { written } else { spoiled };
                if let Flow::Call { target, tail, returns } = inst.flow {
                    flush(&mut run, &mut steps);
                    steps.push(Step::Call(sites.len() as u32));
                    let (address, before) = (inst.raw.ip(), &insts[..index]);
                    let is_count_given = prepared & RAX.bit() != 0 && !image.convention.positional;
                    sites.push(Site {
                        address,
                        target,
                        is_tail: tail,
                        returns,
                        returns_twice: image.returns_twice(inst.flow),
                        falls_into_join: is_before_join(code, id, &insts[index + 1..]),
                        prepared: std::mem::take(&mut prepared)
                            | if !image.convention.positional && relays_pair(image, before) { RDX.bit() } else { 0 },
                        stack_slots: frame.passed.get(&address).copied().filter(|_| !tail).unwrap_or(0),
                        vector_count: constant_in(image, before, RAX)
                            .filter(|&count| is_count_given && count <= 8)
                            .map(|count| count as u8),
                        formatted: target.and_then(|target| formatted(image, before, target)),
                    });
                }
            }
            flush(&mut run, &mut steps);
            ends.push((steps.len() as u32, insts.last().is_some_and(|last| last.flow.leaves())));
        }
        steps.shrink_to_fit();
        let (is_variadic, argument_sizes) = (frame.is_variadic, frame.argument_sizes.clone());
        Outline {
            cfg: code.cfg.clone(),
            steps,
            ends,
            sites,
            writes,
            is_variadic,
            saved_arguments,
            argument_sizes,
            mentions,
        }
    }

    #[inline]
    pub fn steps_of(&self, block: BlockId) -> &[Step] {
        let start = block.index().checked_sub(1).map_or(0, |before| self.ends[before].0);
        &self.steps[start as usize..self.ends[block.index()].0 as usize]
    }

    #[inline]
    pub fn returns_from(&self, block: BlockId) -> bool {
        self.ends[block.index()].1
    }
}

impl Run {
    #[inline]
    fn append(&mut self, inst: &Inst, effects: Effects, read: u32, written: u32) {
        self.effects.reads |= effects.reads - self.effects.writes;
        self.effects.writes |= effects.writes;
        self.touched |= read | written;
        self.fresh &= !read;
        self.deliberate &= !(read | written);
        if written == 0 {
            return;
        }
        let raw = &inst.raw;
        let by_product = match raw.mnemonic() {
            Mnemonic::Pop
            | Mnemonic::Xchg
            | Mnemonic::Xadd
            | Mnemonic::Cmpxchg
            | Mnemonic::Syscall
            | Mnemonic::Cpuid => !0,
            Mnemonic::Mul | Mnemonic::Div | Mnemonic::Idiv | Mnemonic::Mulx => !0,
            Mnemonic::Imul if raw.op_count() == 1 => !0,
            _ if raw.is_string_instruction() || !raw.op0_register().is_gpr() && raw.op0_kind() != OpKind::Register => {
                RDX.bit()
            }
            _ => 0,
        };
        self.fresh |= written;
        self.spoiled &= !written;
        self.deliberate |= written & !by_product;
        let (settled, filled) = filling(inst, effects.writes);
        self.settled |= settled;
        self.filled = (self.filled - settled) | filled;
    }
}

/// Whether an instruction writes a register only to drop padding or arguments from the stack.
fn drops_slot(frame: &Frame, insts: &[Inst], index: usize) -> bool {
    let inst = &insts[index];
    if inst.raw.mnemonic() != Mnemonic::Pop {
        return false;
    }
    let before = insts[..index].iter().rev().take(4).find(|inst| inst.raw.mnemonic() != Mnemonic::Pop);
    frame.padding == Some(inst.sp)
        || before.is_some_and(|call| frame.passed.get(&call.raw.ip()).is_some_and(|&count| count > 1))
}

/// Whether the rest of a block is only padding, before a block that is also reached from above.
fn is_before_join(code: &Code, block: BlockId, rest: &[Inst]) -> bool {
    let cfg = &code.cfg;
    let is_join =
        |&next: &BlockId| cfg.predecessors(next).iter().any(|&from| from != block && !cfg.is_back_edge(from, next));
    rest.iter().all(|inst| inst.raw.mnemonic() == Mnemonic::Nop) && cfg.successors(block).iter().any(is_join)
}

/// Whether these instructions move the result of unknown code to `rsi`, beside an untouched `rdx` that may be its other half.
fn relays_pair(image: &Image, insts: &[Inst]) -> bool {
    let mut moves_result = false;
    for Inst { raw, effects, flow, .. } in insts.iter().rev().take(8) {
        match *flow {
            Flow::Call { target, .. } => {
                let is_known = |target| image.extent_index(target).is_some() || image.declaration(target).is_some();
                return moves_result && !target.is_some_and(is_known);
            }
            _ if effects.writes.has(RDX) => return false,
            _ if raw.mnemonic() == Mnemonic::Mov
                && [raw.op0_register(), raw.op1_register()] == [Register::RSI, Register::RAX] =>
            {
                moves_result = true
            }
            _ => moves_result &= !effects.writes.has(RAX),
        }
    }
    false
}

/// Whether this is the first push of a row, and not of the two halves of a result.
fn may_be_padding(insts: &[Inst], index: usize) -> bool {
    let pushed = |at: usize| {
        insts.get(at).filter(|inst| inst.raw.mnemonic() == Mnemonic::Push).map(|inst| register_operand(&inst.raw, 0))
    };
    pushed(index) == Some(Some(RDX)) && pushed(index.wrapping_sub(1)).is_none() && pushed(index + 1) != Some(Some(RAX))
}

/// The parts of which an instruction settles whether they hold anything, and those of them that do.
fn filling(inst: &Inst, writes: Parts) -> (Parts, Parts) {
    let raw = &inst.raw;
    if let Some(dst) = register_operand(raw, 0).filter(|dst| dst.is_vector()) {
        let is_zeroing =
            repeats_register(raw) && inst.effects.reads.is_empty() && !matches!(raw.mnemonic(), Mnemonic::Pcmpeqd);
        let width = scalar_widths(raw).map_or(Width::W128, |(.., result)| result);
        // This puts one `float` beside those that are there, as when a struct of two is built.
        if raw.mnemonic() == Mnemonic::Cvtsi2ss || (raw.mnemonic() == Mnemonic::Movss && !clears_upper_lanes(raw)) {
            return (writes, dst.low(width));
        }
        return (writes | dst.whole(), if is_zeroing { Parts::NONE } else { dst.low(width) });
    }
    let is_narrow = match raw.mnemonic() {
        Mnemonic::Cwde | Mnemonic::Cdq => true,
        _ if raw.op0_kind() == OpKind::Memory => raw.memory_size().size() == 4 && raw.op_count() == 1,
        _ => raw.op0_register().is_gpr32(),
    };
    (writes, if is_narrow { writes.registers().map(|reg| reg.low(Width::W32)).collect() } else { writes })
}

/// The constant or the fixed address that an instruction loads.
fn constant_loaded(image: &Image, inst: &Inst) -> Option<u64> {
    let raw = &inst.raw;
    match raw.mnemonic() {
        Mnemonic::Lea => (raw.memory_base() == Register::RIP).then(|| raw.memory_displacement64()),
        Mnemonic::Mov | Mnemonic::Push if image.binary.has_fixed_addresses() || image.binary.is_object() => {
            immediate(raw, raw.op_count() - 1)
                .map(|value| value as u64)
                .filter(|&value| value != 0 || !has_memory_operand(raw))
        }
        _ => None,
    }
}

/// The constant that these instructions leave in a register.
fn constant_in(image: &Image, insts: &[Inst], mut reg: Reg) -> Option<u64> {
    for inst in insts.iter().rev().take(64).take_while(|inst| inst.flow == Flow::Next) {
        match (inst.raw.mnemonic(), register_operand(&inst.raw, 1)) {
            _ if !inst.effects.writes.has(reg) => {}
            (Mnemonic::Mov, Some(source)) => reg = source,
            (Mnemonic::Mov, None) => return immediate(&inst.raw, 1).map(|value| value as u64),
            (Mnemonic::Xor, _) if repeats_register(&inst.raw) => return Some(0),
            _ => return constant_loaded(image, inst),
        }
    }
    None
}

fn formatted(image: &Image, before: &[Inst], target: u64) -> Option<Box<Layout>> {
    let prototype = image.declaration(target)?;
    let format = prototype.format()?;
    let named = prototype.parameters.iter().map(|parameter| parameter.scalar);
    let &(super::Place::Register(holder), _) = image.convention.declared_layout(named.clone()).last()? else {
        return None;
    };
    let rest = format.arguments(image.binary.string_at(constant_in(image, before, holder)?)?)?;
    Some(Box::new(image.convention.declared_layout(named.chain(rest.iter().copied()))))
}
