//! Gives each instruction its meaning in the IR.
//!
//! The result is not yet SSA: a register has one variable for each width at which it is used. Liveness over the parts
//! of registers decides which flags are computed and at which width a register passes from block to block.
//!
//! A term names variables, so it goes stale when one of them is assigned. An instruction therefore reads first, then
//! sets the flags, and writes last; [`Lifter::keep`] saves a value that has to outlive a write.

mod bits;
mod control;
mod flags;
mod integer;
mod memory;
mod operands;
mod slots;
mod sse;
mod symbols;
mod term;
mod values;

use std::cell::RefCell;
use std::sync::Arc;

use iced_x86::{Instruction, Mnemonic, OpKind};

use self::slots::Slots;
use self::term::Term;
use self::values::Registers;
use super::code::{Code, Flow, Inst, live_in, live_out};
use super::effects::Effects;
use super::frame::Frame;
use super::registers::{Parts, RAX, RSP};
use super::signatures::Summary;
use super::stack::{Role, is_realigned};
use super::{Findings, Image, Lifted, Place};
use crate::ir::{Arena, Block, BlockId, Function, Param, Slot, StemId, Stmt, StmtKind, Terminator, VarId, Width};

/// Lifts the current instruction.
type Semantics = fn(&mut Lifter<'_>);

/// The meaning of an instruction that falls through, if it is modelled.
#[inline]
fn semantics(raw: &Instruction) -> Option<Semantics> {
    let is_modelled = |operand| {
        let register = raw.op_register(operand);
        raw.op_kind(operand) != OpKind::Register || !Parts::of(register).is_empty()
    };
    if !(0..raw.op_count()).all(is_modelled) || !operands::has_plain_address(raw) {
        return None;
    }
    memory::semantics(raw)
        .or_else(|| integer::semantics(raw))
        .or_else(|| bits::semantics(raw))
        .or_else(|| sse::semantics(raw))
}

/// Whether an instruction does no more with its memory operand than load or store it whole.
pub(super) fn accesses_plainly(raw: &Instruction) -> bool {
    let is_control = raw.is_call_near_indirect() || raw.is_jmp_near_indirect();
    is_control
        || (!memory::is_atomic(raw)
            && !bits::reaches_past_operand(raw)
            && semantics(raw).is_some()
            && raw.memory_size().size() > 0)
}

/// Whether an instruction whose first operand is memory writes it without reading it.
pub(super) fn only_stores(raw: &Instruction) -> bool {
    use Mnemonic::*;
    matches!(raw.mnemonic(), Mov | Movbe | Movnti | Pop)
        || integer::is_set_on_condition(raw)
        || sse::semantics(raw).is_some()
}

struct Lifter<'a> {
    image: &'a Image<'a>,
    code: &'a Code,
    frame: &'a Frame,
    summary: &'a Summary,
    exprs: &'a RefCell<Arena>,
    blocks: Vec<Block>,
    findings: Findings,
    /// The block being filled, and its statements so far.
    current: BlockId,
    stmts: Vec<Stmt>,
    /// The instruction being lifted, and what is live after it.
    inst: &'a Inst,
    raw: &'a Instruction,
    live: Parts,
    registers: Registers,
    slots: Slots,
    flags: VarId,
    temporaries: StemId,
    /// The index of each jump table, by the address at which a register holds it.
    table_indices: Vec<(u64, usize, VarId)>,
    /// Where a variadic function's stack arguments start.
    variadic_area: Option<Term<'a>>,
    /// The stack pointer as it was realigned, if anything in memory lies below that.
    realigned: Option<VarId>,
    /// The bytes that a loop has stepped down for the next allocation, if there is such a loop.
    stepped: Option<VarId>,
}

pub(super) fn function(image: &Image, code: &Code, frame: &Frame, summary: &Summary) -> Lifted {
    let mut arena = Arena::default();
    arena.reserve(4 * code.insts.len() + 16);
    let (flags, temporaries, indices) = (arena.stem("flags"), arena.stem("t"), arena.stem("index"));
    let flags = arena.new_var(flags, Width::W8);
    let tables = code.tables.iter().enumerate();
    let mut table_indices: Vec<_> =
        tables.map(|(at, table)| (table.indexed_at, at, arena.new_var(indices, Width::W64))).collect();
    table_indices.sort_unstable();
    let exprs = RefCell::new(arena);
    // The entry block of the IR sets up the parameters, so a loop cannot come back to it.
    let first_block = usize::from(!code.cfg.predecessors(BlockId::ENTRY).is_empty());
    let mut lifter = Lifter {
        image,
        code,
        frame,
        summary,
        exprs: &exprs,
        blocks: vec![Block::default(); first_block + code.blocks.len()],
        findings: Findings { signature: summary.signature.clone(), exposed: frame.exposed(), ..Findings::default() },
        current: BlockId::ENTRY,
        stmts: Vec::new(),
        inst: &code.insts[0],
        raw: &code.insts[0].raw,
        live: Parts::ALL,
        registers: Registers::default(),
        slots: Slots::new(code, frame, summary),
        flags,
        temporaries,
        table_indices,
        variadic_area: None,
        realigned: None,
        stepped: None,
    };
    let params = lifter.parameters();
    lifter.prepare_frame();
    lifter.body(first_block);
    let Lifter { blocks, mut findings, .. } = lifter;
    findings.calls.sort_unstable_by_key(|call| call.instruction.start);
    findings.has_unguarded_table = code.tables.iter().any(|table| !table.is_guarded);
    let entry = code.insts[0].raw.ip();
    let function = Function {
        name: image.name(entry).into(),
        address: entry,
        params,
        variadic: frame.is_variadic,
        results: summary.signature.results.iter().map(|&(reg, width)| Slot { width, class: reg.class() }).collect(),
        frame: if is_realigned(frame.memory.start) { 0..0 } else { frame.memory.start.into()..frame.memory.end.into() },
        blocks,
        exprs: exprs.into_inner(),
        ..Function::default()
    };
    Lifted { function, findings }
}

impl<'a> Lifter<'a> {
    fn parameters(&mut self) -> Vec<Param> {
        let (signature, entry) = (&self.summary.signature, self.raw.ip());
        let prototype = self.image.declaration(entry).or_else(|| self.image.debug_prototype(entry));
        let names =
            prototype.filter(|_| signature.follows_prototype).map_or(&[][..], |prototype| &prototype.parameters);
        if self.frame.is_variadic {
            self.variadic_area = self.intrinsic(crate::ir::Intrinsic::VariadicArea, &[], Some(Width::W64));
            // `al` only says whether the vector registers are worth saving.
            if self
                .summary
                .signature
                .params
                .iter()
                .any(|(place, _)| matches!(place, Place::Register(reg) if reg.is_vector()))
            {
                self.set(RAX, self.constant(8, Width::W8));
            }
        }
        let mut params = Vec::with_capacity(signature.params.len());
        for (position, &(place, width)) in signature.params.iter().enumerate() {
            let var = match place {
                Place::Register(reg) => self.register_parameter(reg, width),
                Place::Stack(offset) => self.stack_parameter(position, 8 + offset as i32, width),
            };
            let source_name = names.get(position).and_then(|parameter| parameter.name.as_deref()).map(Arc::from);
            params.push(Param { var, class: place.class(), source_name });
        }
        params
    }

    fn body(&mut self, first_block: usize) {
        let code = self.code;
        let block_effects = |block: BlockId, out: Parts| {
            let out = self.live_at_end(block, out);
            code.insts_of(block).iter().rev().fold(out, |live, inst| self.live_before(inst, live))
        };
        let live = live_in(&code.cfg, block_effects);
        if first_block > 0 {
            self.hand_over(live[0]);
            self.terminate(Terminator::Jump(BlockId::new(1)));
        }
        let mut live_after = Vec::new();
        for block in (0..code.blocks.len()).map(BlockId::new) {
            self.current = BlockId::new(first_block + block.index());
            if self.current != BlockId::ENTRY {
                self.registers.enter(live[block.index()]);
            }
            let insts = code.insts_of(block);
            let out = self.live_at_end(block, live_out(&code.cfg, &live, block));
            insts.iter().rev().fold(out, |live, inst| {
                live_after.push(live);
                self.live_before(inst, live)
            });
            for (inst, live) in insts.iter().zip(live_after.drain(..).rev()) {
                (self.inst, self.raw, self.live) = (inst, &inst.raw, live);
                self.instruction();
            }
            self.end_block(block, first_block, &live);
            if !matches!(insts, [only] if only.raw.is_jcc_short_or_near() && matches!(only.flow, Flow::Call { .. })) {
                self.findings.blocks.push(insts[0].raw.ip()..self.raw.next_ip());
            }
        }
    }

    fn live_at_end(&self, block: BlockId, out: Parts) -> Parts {
        if self.code.last_of(block).flow.leaves() { self.summary.signature.result_parts() } else { out }
    }

    #[inline]
    fn live_before(&self, inst: &Inst, after: Parts) -> Parts {
        let Flow::Call { .. } = inst.flow else { return inst.live_before(after) };
        let call = self.summary.call_at(inst.raw.ip());
        let writes = Parts::from_bits(call.signature.clobbers) | Parts::FLAGS;
        Effects { reads: inst.effects.reads | call.passed, writes }.live_before(after)
    }

    fn instruction(&mut self) {
        if !self.table_indices.is_empty() {
            self.note_table_index();
        }
        match (self.inst.flow, self.inst.role) {
            (Flow::Call { target, tail, returns }, _) => self.call(target, tail, returns),
            (Flow::Next, Role::Points(offset)) => self.point(offset),
            (Flow::Next, Role::Allocates(allocation)) => self.allocate(allocation),
            (Flow::Next, Role::StepsDown) => self.step_down(),
            (Flow::Next, Role::Realigns(align)) => self.realign(align),
            (Flow::Next, Role::Probes) => {}
            (Flow::Next, _) => semantics(self.raw).unwrap_or(|lifter| lifter.opaque())(self),
            _ => {}
        }
    }

    fn push(&mut self, kind: StmtKind) {
        self.stmts.push(Stmt { kind, origin: self.raw.ip() });
    }

    fn assign(&mut self, dst: VarId, value: Term<'a>) {
        self.push(StmtKind::Assign { dst, value: value.id });
    }

    fn terminate(&mut self, terminator: Terminator) {
        let block = &mut self.blocks[self.current.index()];
        (block.terminator, block.terminator_origin) = (terminator, self.raw.ip());
        // Moving them gives the block a list of the right size, and keeps the long one for the next.
        block.stmts.append(&mut self.stmts);
    }

    fn add_block(&mut self) -> BlockId {
        self.blocks.push(Block::default());
        BlockId::new(self.blocks.len() - 1)
    }

    fn constant(&self, pattern: u128, width: Width) -> Term<'a> {
        Term::build(self.exprs, |exprs| exprs.constant(pattern, width))
    }

    fn undefined(&self, width: Width) -> Term<'a> {
        Term::build(self.exprs, |exprs| exprs.undefined(width))
    }

    fn var(&self, var: VarId) -> Term<'a> {
        Term::build(self.exprs, |exprs| exprs.var(var))
    }

    fn temporary(&self, width: Width) -> VarId {
        self.exprs.borrow_mut().new_var(self.temporaries, width)
    }

    /// Evaluates a term now, and gives one that no later write changes.
    fn keep(&mut self, value: Term<'a>) -> Term<'a> {
        if value.as_const().is_some() {
            return value;
        }
        let var = self.temporary(value.width());
        self.assign(var, value);
        self.var(var)
    }

    /// Whether anything reads what the instruction leaves in these parts. The stack pointer is not followed by liveness.
    fn is_live(&self, parts: Parts) -> bool {
        (self.live | RSP.whole()).meets(parts)
    }
}
