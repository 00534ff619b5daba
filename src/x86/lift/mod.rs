//! Gives each instruction its meaning in the IR.
//!
//! Liveness over the parts of registers decides which flags are computed, and at which width a register passes from
//! block to block. Registers are in SSA from the start. Frame slots are variables that are reassigned, which
//! [`to_ssa`](crate::passes::to_ssa) then renames.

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

use fixedbitset::FixedBitSet;
use iced_x86::{Instruction, Mnemonic, OpKind};

use self::slots::Slots;
use self::term::Term;
use self::values::{Joins, Values};
use super::code::{Chore, Code, Flow, Inst, live_in, live_out};
use super::effects::{Effects, flag_parts};
use super::frame::Frame;
use super::registers::{Parts, RAX, RSP};
use super::signatures::Summary;
use super::stack::{Role, is_realigned};
use super::tables::Holder;
use super::{Findings, Image, Lifted, Place};
use crate::ir::{Arena, Block, BlockId, Form, Function, Param, Slot, StemId, Stmt, StmtKind, Terminator, VarId, Width};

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
    values: Values,
    joins: Joins,
    /// The stems of the registers and of the flags.
    stems: [Option<StemId>; 33],
    slots: Slots,
    /// The variables that are assigned more than once.
    reassigned: FixedBitSet,
    /// The stack pointer, where its offset is not fixed.
    stack_pointer: Option<VarId>,
    temporaries: StemId,
    /// The index of each jump table, and the addresses at which a register holds one.
    table_vars: Vec<VarId>,
    table_indices: Vec<(Holder, VarId)>,
    /// Where a variadic function's stack arguments start.
    variadic_area: Option<Term<'a>>,
    /// The stack pointer as it was realigned, if anything in memory lies below that.
    realigned: Option<VarId>,
    /// The bytes that a loop has stepped down for the next allocation, if there is such a loop.
    stepped: Option<VarId>,
    /// The bytes that each allocation takes besides its own, once one has asked.
    argument_area: Option<i64>,
}

pub(super) fn function(image: &Image, code: &Code, frame: &Frame, summary: &Summary) -> Lifted {
    let mut arena = Arena::default();
    arena.reserve(2 * code.insts.len() + 16);
    let temporaries = arena.stem("t");
    let table_vars: Vec<_> = code.tables.iter().map(|_| arena.new_var(temporaries, Width::W64)).collect();
    let tables = code.tables.iter().zip(&table_vars);
    let mut table_indices: Vec<_> =
        tables.flat_map(|(table, &var)| table.indices.iter().map(move |&holder| (holder, var))).collect();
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
        values: Values::default(),
        joins: Joins::new(code, |block| {
            code.insts_of(block).iter().map(|inst| effects(summary, inst).writes).collect()
        }),
        stems: [None; 33],
        reassigned: table_indices.iter().map(|(.., var)| var.index()).collect(),
        stack_pointer: None,
        slots: Slots::new(code, frame, summary),
        temporaries,
        table_vars,
        table_indices,
        variadic_area: None,
        realigned: None,
        stepped: None,
        argument_area: None,
    };
    let params = lifter.parameters();
    lifter.prepare_frame();
    lifter.body(first_block);
    lifter.fill_phis(first_block);
    let Lifter { blocks, mut findings, reassigned, .. } = lifter;
    findings.calls.sort_unstable_by_key(|call| call.instruction.start);
    findings.blocks.sort_unstable_by_key(|block| block.start);
    findings.has_impossible_jump = code.tables.iter().any(|table| !table.is_guarded)
        || code.insts.iter().any(|inst| inst.flow == Flow::Impossible);
    let entry = code.insts[0].raw.ip();
    let function = Function {
        name: image.shared_name(entry),
        address: entry,
        form: if reassigned.is_empty() { Form::Ssa } else { Form::Mutable },
        params,
        variadic: frame.is_variadic,
        results: summary.signature.results.iter().map(|&(reg, width)| Slot { width, class: reg.class() }).collect(),
        frame: if is_realigned(frame.memory.start) { 0..0 } else { frame.memory.start.into()..frame.memory.end.into() },
        blocks,
        exprs: exprs.into_inner(),
    };
    Lifted { function, findings }
}

/// What an instruction reads and writes, with a callee's part in that.
#[inline]
fn effects(summary: &Summary, inst: &Inst) -> Effects {
    let Flow::Call { .. } = inst.flow else { return inst.effects };
    let call = summary.call_at(inst.raw.ip());
    Effects {
        reads: inst.effects.reads | call.passed,
        writes: Parts::from_bits(call.signature.clobbers) | Parts::FLAGS,
    }
}

impl<'a> Lifter<'a> {
    fn parameters(&mut self) -> Vec<Param> {
        let (signature, entry) = (&self.summary.signature, self.raw.ip());
        let prototype = self.image.listing_prototype(entry);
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
            self.joins.prologue = Some((BlockId::ENTRY, self.values));
            self.terminate(Terminator::Jump(BlockId::new(1)));
        }
        let mut live_after = Vec::new();
        for &block in code.cfg.reverse_postorder() {
            self.current = BlockId::new(first_block + block.index());
            self.enter(block, live[block.index()]);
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
            self.end_block(block, first_block);
            self.joins.exits[block.index()] = Some((self.current, self.values));
            let is_conditional_call = self.raw.is_jcc_short_or_near() && matches!(self.inst.flow, Flow::Call { .. });
            if !is_conditional_call && self.inst.flow != Flow::Impossible {
                self.findings.blocks.push(insts[0].raw.ip()..self.raw.next_ip());
            }
        }
    }

    fn live_at_end(&self, block: BlockId, out: Parts) -> Parts {
        if self.code.last_of(block).flow.leaves() { self.summary.signature.result_parts() } else { out }
    }

    #[inline]
    fn live_before(&self, inst: &Inst, after: Parts) -> Parts {
        if matches!(inst.flow, Flow::Call { .. }) {
            effects(self.summary, inst).live_before(after)
        } else {
            inst.live_before(after)
        }
    }

    fn instruction(&mut self) {
        if !self.table_indices.is_empty() {
            self.note_table_index();
        }
        self.note_lost_reads();
        self.findings.uses_undefined_result |=
            self.live.meets(Parts::FLAGS) && self.live.meets(flag_parts(self.raw.rflags_undefined()));
        match (self.inst.flow, self.inst.role) {
            _ if !matches!(self.inst.chore, Chore::None | Chore::KeepsCanary | Chore::ComparesCanary) => self.chore(),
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

    /// A variable that may be assigned more than once.
    fn reassignable(&mut self, stem: StemId, width: Width) -> VarId {
        let var = self.exprs.borrow_mut().new_var(stem, width);
        self.reassigned.grow_and_insert(var.index());
        var
    }

    /// Whether a term is one value wherever it is read, and needs no name.
    #[inline]
    fn is_settled(&self, value: Term<'a>) -> bool {
        let exprs = self.exprs.borrow();
        exprs.as_var(value.id).map_or_else(|| exprs.is_fixed(value.id), |var| !self.reassigned.contains(var.index()))
    }

    /// Evaluates a term now, if it is a load or could change.
    fn keep(&mut self, value: Term<'a>) -> Term<'a> {
        if self.is_settled(value) {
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
