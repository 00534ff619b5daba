//! Builds the first SSA form, by specialising each instruction's literal meaning to what is known of the function.
//!
//! Liveness over register units decides which writes and flags are computed, and at which width a register passes from
//! block to block. Registers are in SSA from the start. Frame slots are variables that are reassigned, which
//! [`to_ssa`](crate::passes::to_ssa) then renames.

mod allocations;
mod calls;
mod environment;
mod exceptions;
mod fields;
mod guesses;
mod instruction;
mod labels;
mod registers;
mod slots;
mod source;
mod symbols;
mod terminators;

use std::ops::Range;

use fixedbitset::FixedBitSet;
use smallvec::SmallVec;

use rustc_hash::FxHashMap;

use self::allocations::Allocations;
use self::environment::Environment;
use self::registers::{Joins, Registers};
use self::slots::Slots;
pub(super) use self::slots::{argument_area_end, read_slots};
pub(crate) use self::symbols::MAX_BIAS;
use super::body::Body;
use super::code::{Code, Flow, Index, Inst};
use super::findings::{Findings, Lifted};
use super::frame::Frame;
use super::image::{EnvironmentUse, Image};
use super::liveness::liveness;
use super::signatures::Summary;
use super::stack::Stack;
use crate::analysis::Uses;
use crate::ir::{
    Arena, Block, BlockId, Class, ExprId, Form, Function, Intrinsic, Param, Slot, StemId, Stmt, StmtKind, Terminator,
    UnaryOp, VarId, Width,
};
use crate::passes::{self, Options};
use crate::x86::{Place, RETURN_ADDRESS_SIZE, Reg, RegSet, RegUnits, UseDef};

struct Lifter<'a> {
    image: &'a Image<'a>,
    code: &'a Code,
    stack: &'a Stack,
    frame: &'a Frame,
    summary: &'a Summary,
    /// Where the function lies.
    home: Range<u64>,
    exprs: Arena,
    blocks: Vec<Block>,
    findings: Findings,
    /// The block being filled, and its statements so far.
    current: BlockId,
    stmts: Vec<Stmt>,
    /// The instruction being lifted, its position, and what is live once it has made its writes.
    inst: &'a Inst,
    at: usize,
    live: RegUnits,
    /// Those of its values that have been built.
    values: Vec<Option<ExprId>>,
    registers: Registers,
    joins: Joins,
    /// The stems of the registers and of the flags.
    stems: [Option<StemId>; Reg::COUNT + 1],
    slots: Slots,
    homes: source::Homes,
    allocations: Allocations,
    environment: Environment,
    /// The variables that are assigned more than once.
    reassigned: FixedBitSet,
    temporaries: StemId,
    /// The shadow variables of each jump table.
    shadows: Vec<Vec<VarId>>,
    /// The position, the table, the variable and the value of each assignment to one, in order.
    shadow_assignments: Vec<(usize, usize, u32, Index)>,
}

pub(super) fn function(image: &Image, body: &Body, summary: &Summary) -> Lifted {
    let mut unbound = summary.unbound;
    if !unbound.is_empty() {
        // Unoptimized code builds a pair in a register that it never set, and masks all of the old value away.
        let mut trial = lift(image, body, summary, unbound, RegSet::NONE, Environment::Literal).function;
        passes::optimize(&mut trial, &Options::default());
        let uses = Uses::new(&trial);
        let extra = unbound.iter().zip(&trial.params[summary.signature.params.len()..]);
        unbound = extra.filter(|(_, param)| uses[param.var] > 0).map(|(reg, _)| reg).collect();
    }
    let mut environment = Environment::trial(body).map_or(Environment::Literal, |trial| {
        let mut trial = lift(image, body, summary, RegSet::NONE, unbound, trial).function;
        passes::optimize(&mut trial, &Options::default());
        Environment::shown_by(&trial)
    });
    if summary.environment.orders_arithmetic() && body.code.insts.iter().any(|inst| inst.effects().rounds) {
        let is_tested = summary.environment.has(EnvironmentUse::TESTS);
        let inherits_denormals = summary.environment.has(EnvironmentUse::DENORMALS);
        environment = Environment::pinned(is_tested || environment.notices_comparisons(), inherits_denormals);
    }
    lift(image, body, summary, RegSet::NONE, unbound, environment)
}

/// The `extra` registers are parameters after those of the signature, and the `unbound` ones start with opaque values.
fn lift(
    image: &Image,
    body: &Body,
    summary: &Summary,
    extra: RegSet,
    unbound: RegSet,
    environment: Environment,
) -> Lifted {
    let Body { code, stack, frame } = body;
    let mut exprs = Arena::default();
    exprs.reserve(2 * code.insts.len() + 16);
    // The entry block of the IR sets up the parameters, so a loop cannot come back to it.
    let first_block = usize::from(!code.cfg.predecessors(BlockId::ENTRY).is_empty());
    let mut lifter = Lifter {
        image,
        code,
        stack,
        frame,
        summary,
        home: image.range_around(code.insts[0].address()),
        temporaries: exprs.stem("t"),
        exprs,
        blocks: vec![Block::default(); first_block + code.blocks.len()],
        findings: Findings { signature: summary.signature.clone(), exposed: frame.exposed(), ..Findings::default() },
        current: BlockId::ENTRY,
        stmts: Vec::new(),
        inst: &code.insts[0],
        at: 0,
        live: RegUnits::ALL,
        values: Vec::new(),
        registers: Registers::default(),
        joins: Joins::new(code, |block| code.range_of(block).map(|at| changed_by(code, summary, at)).collect()),
        stems: [None; _],
        reassigned: FixedBitSet::new(),
        slots: Slots::new(body, summary),
        homes: source::Homes::new(image, body),
        allocations: Allocations::default(),
        environment,
        shadows: Vec::new(),
        shadow_assignments: Vec::new(),
    };
    let mut params = lifter.parameters(unbound);
    params.extend(extra.iter().map(|reg| Param::new(lifter.register_parameter(reg, reg.width()), reg.class())));
    lifter.prepare_allocations();
    lifter.prepare_tables();
    lifter.prepare_environment();
    lifter.body(first_block);
    lifter.fill_phis(first_block);
    lifter.note_declarations();
    lifter.follow_mangled_name(&mut params);
    lifter.findings.homes = lifter.register_homes().chain(lifter.slot_homes()).collect();
    let Lifter { blocks, mut findings, reassigned, exprs, environment, .. } = lifter;
    findings.depends_on_environment = environment.is_pinned();
    findings.calls.sort_unstable_by_key(|call| call.instruction.start);
    findings.blocks.sort_unstable_by_key(|block| block.start);
    findings.has_impossible_jump = code.tables.iter().any(|table| !table.is_guarded)
        || code.block_ids().any(|block| code.last_of(block).flow == Flow::Impossible);
    let entry = code.insts[0].address();
    let function = Function {
        guesses: guesses::describe(image, body, summary),
        name: image.shared_name(entry),
        address: entry,
        form: if reassigned.is_empty() { Form::Ssa } else { Form::Mutable },
        params,
        variadic: frame.is_variadic,
        results: summary.signature.results.iter().map(|&(reg, width)| Slot { width, class: reg.class() }).collect(),
        stack_slots: Vec::from_iter(frame.slot(summary.stack_align)),
        blocks,
        exprs,
    };
    Lifted { function, findings }
}

/// What the instruction in a position reads and writes, with a callee's part in that.
#[inline]
fn use_def(code: &Code, summary: &Summary, at: usize) -> UseDef {
    let own = code.insts[at].effects().use_def;
    if !code.insts[at].flow.is_call() {
        return own;
    }
    let call = summary.call_at(at);
    UseDef { uses: own.uses | call.passed, defs: call.signature.clobbers.units() | RegUnits::FLAGS }
}

/// The units that may hold something else after the instruction in a position.
fn changed_by(code: &Code, summary: &Summary, at: usize) -> RegUnits {
    let effects = code.insts[at].effects();
    // A shift by `cl` and a repeated comparison only may change the flags, so they define none.
    use_def(code, summary, at).defs | effects.changed_flags() | (effects.written & RegSet::X87_STACK).units()
}

impl Lifter<'_> {
    fn parameters(&mut self, unbound: RegSet) -> Vec<Param> {
        let (signature, convention) = (&self.summary.signature, self.image.convention);
        let declaration = self.image.listing_declaration(self.inst.address()).filter(|_| signature.has_prototype);
        let names =
            declaration.iter().flat_map(|it| it.lowered.params.iter().map(|param| param.0).zip(&it.lowered.names));
        let names: FxHashMap<_, _> = names.collect();
        if self.frame.is_variadic {
            self.slots.variadic_area = Some(self.intrinsic(Intrinsic::VariadicArea, &[]));
        }
        // The count only says whether the vector registers are worth saving.
        if let Some(counter) = convention.vector_count.filter(|_| signature.takes_vector_count) {
            let all = self.exprs.constant(convention.float_arguments.len() as u128, Width::W8);
            self.set(counter, all);
        }
        for reg in unbound.iter() {
            let value = self.opaque_value(&format!("{} at entry", reg.name(reg.width())), &[], reg.width());
            self.set(reg, value);
        }
        for reg in self.summary.unsaved.iter() {
            self.opaque_effect(&format!("{} as a result", reg.name(reg.width())), &[]);
        }
        if self.summary.loses_x87_depth {
            self.opaque_effect("depth of the x87's stack", &[]);
        }
        if self.image.has_type_hash(self.inst.address()) {
            self.opaque_effect("type hash before the function", &[]);
        }
        if self.code.has_unread_handlers {
            self.opaque_effect("exception handlers", &[]);
        }
        let (mut params, mut words) = (Vec::with_capacity(signature.params.len()), 0);
        for &(place, width) in &signature.params {
            let var = match place {
                Place::Register(reg) => {
                    let var = self.register_parameter(reg, width);
                    if let Some(signed) = signature.extension(reg) {
                        let narrow = self.exprs.var(var);
                        let wide =
                            self.exprs.convert(if signed { UnaryOp::Sext } else { UnaryOp::Zext }, narrow, Width::W32);
                        self.set(reg, wide);
                    }
                    var
                }
                Place::Stack(offset) => self.stack_parameter(words, RETURN_ADDRESS_SIZE + offset as i32, width),
            };
            words += usize::from(place.class(width) != Class::Float);
            let source_name = names.get(&place).and_then(|&name| name.clone());
            let is_passed_on = matches!(place, Place::Register(reg) if signature.passed_on.has(reg));
            params.push(Param { source_name, is_passed_on, ..Param::new(var, place.class(width)) });
        }
        params
    }

    fn body(&mut self, first_block: usize) {
        let (code, summary) = (self.code, self.summary);
        let results = summary.signature.result_units();
        let live_at_end = |block, out| if code.last_of(block).flow.leaves() { results } else { out };
        let live_before = |after: RegUnits, at: usize| match &code.insts[at] {
            inst if inst.flow.is_call() => use_def(code, summary, at).live_before(after),
            inst => inst.effects().live_before(after),
        };
        let live =
            liveness(&code.cfg, |block, out| code.range_of(block).rev().fold(live_at_end(block, out), live_before));
        if first_block > 0 {
            self.joins.prologue = Some((BlockId::ENTRY, self.registers));
            self.terminate(Terminator::Jump(BlockId::new(1)));
        }
        let mut live_after: SmallVec<[RegUnits; 16]> = SmallVec::new();
        for &block in code.cfg.reverse_postorder() {
            self.current = BlockId::new(first_block + block.index());
            self.enter(block, live.on_entry[block.index()]);
            self.forget_pins();
            code.range_of(block).rev().fold(live_at_end(block, live.on_exit[block.index()]), |after, at| {
                live_after.push(after);
                live_before(after, at)
            });
            let mut operand = None;
            for (at, live) in code.range_of(block).zip(live_after.drain(..).rev()) {
                (self.inst, self.at, self.live) =
                    (&code.insts[at], at, live.before_pops(code.insts[at].effects().pops));
                self.name_registers();
                operand = self.instruction();
            }
            self.end_block(block, first_block, operand);
            self.joins.exits[block.index()] = Some((self.current, self.registers));
            if self.at < code.decoded && self.inst.flow != Flow::Impossible {
                self.findings.blocks.push(code.insts_of(block)[0].address()..self.inst.end());
            }
        }
    }

    fn push(&mut self, kind: StmtKind) {
        self.stmts.push(Stmt { kind, origin: self.inst.address() });
    }

    fn assign(&mut self, dst: VarId, value: ExprId) {
        self.push(StmtKind::Assign { dst, value });
    }

    fn terminate(&mut self, terminator: Terminator) {
        let block = &mut self.blocks[self.current.index()];
        (block.terminator, block.terminator_origin) = (terminator, self.inst.address());
        // Moving them gives the block a list of the right size, and keeps the long one for the next.
        block.stmts.append(&mut self.stmts);
    }

    fn add_block(&mut self) -> BlockId {
        self.blocks.push(Block::default());
        BlockId::new(self.blocks.len() - 1)
    }

    fn temporary(&mut self, width: Width) -> VarId {
        self.exprs.new_var(self.temporaries, width)
    }

    /// A variable that may be assigned more than once.
    fn reassignable(&mut self, stem: StemId, width: Width) -> VarId {
        let var = self.exprs.new_var(stem, width);
        self.reassigned.grow_and_insert(var.index());
        var
    }

    /// Whether an expression is one value wherever it is read, and needs no name.
    #[inline]
    fn is_invariant(&self, value: ExprId) -> bool {
        self.exprs
            .as_var(value)
            .map_or_else(|| self.exprs.is_fixed(value), |var| !self.reassigned.contains(var.index()))
    }

    /// Evaluates an expression now, if it is a load or could change.
    fn materialize(&mut self, value: ExprId) -> ExprId {
        if self.is_invariant(value) {
            return value;
        }
        let var = self.temporary(self.exprs.width(value));
        self.assign(var, value);
        self.exprs.var(var)
    }
}
