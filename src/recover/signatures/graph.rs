//! A function's summary graph: its calls, and the gen and kill sets of the code between them.
//!
//! That is all that signatures depend on. It is small enough to keep for a whole file, and quick to solve data-flow
//! problems on.

use std::ops::Range;

use super::floats::{FloatUses, OutgoingPairs};
use super::narrow::{self, NarrowUse};
use super::returns::ReturnSigns;
use super::runs::{Run, RunId, Runs};
use crate::analysis::Cfg;
use crate::ir::{BlockId, Class, Width};
use crate::recover::body::Body;
use crate::recover::code::{Code, Flow, Inst};
use crate::recover::frame::alignment_at;
use crate::recover::image::Image;
use crate::recover::saves::Departures;
use crate::recover::slice::Slicer;
use crate::x86::meaning::Field;
use crate::x86::{Bitwise, ExtendedPairs, Idiom, Layout, Reg, RegSet, RegUnits, StackStep, UseDef};

#[derive(Clone, Copy, Debug)]
pub(super) enum Step {
    Run(RunId),
    Bitwise(Bitwise),
    /// The call with this index among the sites.
    Call(u32),
    /// A push of the second result's register that may only align the arguments pushed after it, and so is no sign of
    /// a result there.
    Padding(Reg),
}

#[derive(Clone, Debug)]
pub(super) struct Site {
    /// The position of the instruction.
    pub at: usize,
    pub target: Option<u64>,
    pub is_tail: bool,
    pub returns: bool,
    /// Whether it runs straight into code that another path leads to, as a call that does not return may seem to.
    pub falls_into_join: bool,
    /// The registers that were written for it in its own block.
    pub prepared: RegSet,
    /// The registers that are still as they were at entry.
    pub untouched: RegSet,
    /// The number of stack arguments that seem to have been written for it.
    pub stack_slots: u32,
    /// How many vector registers it is told hold arguments, as a variadic function is.
    pub vector_count: Option<u8>,
    /// All its arguments, if it takes a format string and that is a constant.
    pub formatted: Option<Box<Layout>>,
    pub pairs: OutgoingPairs,
    /// The registers of its callee's narrow parameters that hold just their zero extension, and their sign extension.
    pub extensions: [RegSet; 2],
    pub narrow_use: Option<NarrowUse>,
}

impl Site {
    /// The pairs of stack slots in which it passes a `long double`, given those in which the function takes one.
    pub fn extended_pairs(&self, own: ExtendedPairs) -> ExtendedPairs {
        if self.is_tail { own } else { self.pairs.extended(own) }
    }
}

pub(super) struct SummaryGraph {
    pub cfg: Cfg,
    steps: Vec<Step>,
    pub runs: Runs,
    /// Where each block's steps end, and whether the function returns there.
    ends: Vec<(u32, bool)>,
    pub sites: Vec<Site>,
    /// What its own instructions write.
    pub writes: RegSet,
    /// The caller-saved registers that it restores before it returns.
    pub preserved: RegSet,
    pub departures: Departures,
    pub is_variadic: bool,
    /// Whether it is of System V, and has no register save area.
    pub saves_no_argument: bool,
    pub signs: ReturnSigns,
    /// The registers that a variadic function saves in case they hold arguments.
    pub saved_arguments: RegUnits,
    pub argument_sizes: Vec<u8>,
    pub changed_arguments: u64,
    pub floats: FloatUses,
    /// The alignment that it keeps at every call to unknown code. A compiler may give a known callee less.
    pub stack_align: Option<u16>,
    /// The blocks in which handlers start.
    pub landings: Vec<BlockId>,
    /// The functions whose addresses it takes.
    pub mentions: Vec<u64>,
}

impl SummaryGraph {
    pub fn new(image: &Image, body: &Body) -> SummaryGraph {
        let graph = SummaryGraph {
            cfg: body.code.cfg.clone(),
            steps: Vec::with_capacity(body.code.blocks.len() * 3 / 2),
            runs: Runs::default(),
            ends: Vec::with_capacity(body.code.blocks.len()),
            sites: Vec::new(),
            writes: RegSet::NONE,
            preserved: body.frame.preserved,
            departures: Departures::of(image.convention, body),
            is_variadic: body.frame.is_variadic,
            saves_no_argument: false,
            signs: ReturnSigns::default(),
            saved_arguments: RegUnits::NONE,
            argument_sizes: body.frame.argument_sizes.clone(),
            changed_arguments: body.frame.changed_arguments,
            floats: FloatUses::default(),
            stack_align: None,
            landings: body.code.landings.iter().map(|&(at, _)| body.code.insts[at].block).collect(),
            mentions: Vec::new(),
        };
        let mut builder = Builder { image, body, slicer: Slicer::new(image, &body.code), graph, run: Run::default() };
        body.code.block_ids().for_each(|block| builder.block(block));
        builder.graph.saves_no_argument = builder.graph.saved_arguments.is_empty() && !image.convention.positional;
        builder.graph.floats = FloatUses::of(body, builder.graph.writes);
        builder.graph.signs = ReturnSigns::of(image.convention, body, builder.graph.writes);
        builder.graph.runs.shrink_to_fit();
        builder.graph.steps.shrink_to_fit();
        builder.graph.sites.shrink_to_fit();
        builder.graph
    }

    /// The positions of a block's steps among all.
    #[inline]
    pub fn range_of(&self, block: BlockId) -> Range<usize> {
        let start = block.index().checked_sub(1).map_or(0, |before| self.ends[before].0);
        start as usize..self.ends[block.index()].0 as usize
    }

    #[inline]
    pub fn steps_of(&self, block: BlockId) -> &[Step] {
        &self.steps[self.range_of(block)]
    }

    #[inline]
    pub fn returns_from(&self, block: BlockId) -> bool {
        self.ends[block.index()].1
    }

    /// What is live before a step, given what each call reads and writes.
    #[inline]
    pub fn live_before(&self, step: Step, calls: &[UseDef], live: RegUnits) -> RegUnits {
        match step {
            Step::Run(run) => self.runs.get(run).use_def.live_before(live),
            Step::Bitwise(bitwise) => bitwise.live_before(live),
            Step::Padding(reg) => live | reg.whole(),
            Step::Call(site) => calls[site as usize].live_before(live),
        }
    }
}

struct Builder<'a> {
    image: &'a Image<'a>,
    body: &'a Body,
    slicer: Slicer<'a>,
    graph: SummaryGraph,
    run: Run,
}

impl Builder<'_> {
    fn end_run(&mut self, next: Option<Step>) {
        if !self.run.touched.is_empty() {
            self.graph.steps.push(Step::Run(self.graph.runs.push(std::mem::take(&mut self.run))));
        }
        self.graph.steps.extend(next);
    }

    fn block(&mut self, block: BlockId) {
        let Body { code, frame, .. } = self.body;
        let (mut flag_setter, mut prepared) = (RegSet::NONE, RegSet::NONE);
        for at in code.range_of(block) {
            let (inst, effects) = (&code.insts[at], code.insts[at].effects());
            let UseDef { mut uses, defs } = effects.use_def;
            if frame.blind_stores.binary_search(&at).is_ok() {
                self.graph.saved_arguments |= if effects.stack_step.is_some() { RegUnits::NONE } else { uses };
                uses = RegUnits::NONE;
            }
            if let Some(reg) = self.padding(at).filter(|&reg| uses.has(reg) && !self.run.use_def.defs.has(reg)) {
                self.end_run(Some(Step::Padding(reg)));
                continue;
            }
            let (read, written) = (uses.registers(), effects.written);
            if uses.meets(RegUnits::FLAGS) {
                self.run.deliberate -= flag_setter;
            }
            flag_setter = if defs.meets(RegUnits::FLAGS) { written } else { flag_setter - written };
            self.graph.writes |= written;
            prepared = (prepared - read) | written;
            self.graph.mentions.extend(mentioned(self.image, inst));
            self.run.read(uses - RegUnits::FLAGS);
            if let Some(bitwise) = effects.bitwise {
                self.end_run(Some(Step::Bitwise(bitwise)));
                prepared = (prepared - bitwise.sources()) | written;
            }
            self.run.write(inst, frame.is_unoptimized);
            // A variable may be copied like a canary to somewhere else than the frame.
            let is_idiom = inst.idiom != Idiom::CanaryStore || !self.body.stack.addresses(at).is_empty();
            let clobbered = if is_idiom { inst.idiom_clobbers() } else { RegSet::NONE };
            prepared -= clobbered;
            self.run.clobbered |= if self.drops_slot(at) { written } else { clobbered };
            if let Flow::Call { target, tail, returns } = inst.flow {
                self.end_run(Some(Step::Call(self.graph.sites.len() as u32)));
                let site = self.site(at, target, tail, returns, std::mem::take(&mut prepared));
                if !tail && target.is_none_or(|it| self.image.is_import(it)) {
                    let kept = alignment_at(self.body.stack.sp(at));
                    self.graph.stack_align = self.graph.stack_align.into_iter().chain(kept).min();
                }
                self.graph.sites.push(site);
            }
        }
        if code.last_of(block).flow == Flow::Return {
            // A result may be zero on purpose.
            let scrubbed = self.scrubbed(code.range_of(block).end - 1);
            self.run.deliberate -= scrubbed;
            self.run.clobbered |= scrubbed - self.image.convention.result_set;
        }
        self.end_run(None);
        self.graph.ends.push((self.graph.steps.len() as u32, code.last_of(block).flow.leaves()));
    }

    fn site(&self, at: usize, target: Option<u64>, is_tail: bool, returns: bool, prepared: RegSet) -> Site {
        let counter = self.image.convention.vector_count.filter(|&reg| prepared.has(reg));
        let count = counter.and_then(|reg| self.slicer.constant_in(reg, Width::W8, at));
        let untouched = self.body.stack.untouched_at_calls.binary_search_by_key(&at, |&(call, _)| call);
        let stack_slots = self.body.frame.passed.get(&at).copied().filter(|_| !is_tail).unwrap_or(0);
        let (code, convention) = (&self.body.code, self.image.convention);
        let own = target.filter(|&target| self.image.extent_index(target).is_some());
        let (described, result) =
            (own.and_then(|own| self.image.description(own)), convention.first_result(Class::Int));
        Site {
            at,
            pairs: OutgoingPairs::of(self.body, at, stack_slots),
            target,
            is_tail,
            returns,
            falls_into_join: is_before_join(&self.body.code, at),
            prepared: prepared | self.relayed_half(at),
            untouched: untouched.map_or(RegSet::NONE, |found| self.body.stack.untouched_at_calls[found].1),
            stack_slots,
            vector_count: count.filter(|&count| count <= 8).map(|count| count as u8),
            extensions: described.map(|callee| narrow::extensions(code, at, &callee)).unwrap_or_default(),
            narrow_use: own.filter(|_| !is_tail).and_then(|_| NarrowUse::after(code, convention, at, result)),
            formatted: target.and_then(|target| self.formatted(at, target)),
        }
    }

    /// The instructions of its block before a position, the nearest first.
    fn before(&self, at: usize) -> impl Iterator<Item = (usize, &Inst)> {
        let code = &self.body.code;
        (code.range_of(code.insts[at].block).start..at).rev().map(|at| (at, &code.insts[at]))
    }

    /// The registers that are zeroed just before a return so that they leak nothing, as `-fzero-call-used-regs` has it.
    /// The sign of that is that some can hold no result.
    fn scrubbed(&self, at: usize) -> RegSet {
        let (convention, mut zeroed) = (self.image.convention, RegSet::NONE);
        for (_, inst) in self.before(at).filter(|(_, inst)| !inst.effects().written.has(Reg::STACK_POINTER)) {
            let (writes, written) = (&inst.meaning().writes, inst.effects().written);
            if written.is_empty() || !writes.iter().all(|write| inst.constant(write.value) == Some(0) && write.clears) {
                break;
            }
            zeroed |= written & (RegSet::GENERAL | RegSet::VECTOR);
        }
        // All code with wide vectors ends in `vzeroupper`.
        if zeroed.meets(convention.caller_saved - convention.result_set - RegSet::UPPER) {
            zeroed
        } else {
            RegSet::NONE
        }
    }

    /// Whether an instruction writes a register only to drop padding or arguments from the stack.
    #[inline]
    fn drops_slot(&self, at: usize) -> bool {
        let Body { code, stack, frame } = self.body;
        let is_pop = |inst: &Inst| inst.effects().stack_step == Some(StackStep::Pop);
        let drops_argument = || {
            // Only pops of caller-saved registers drop arguments, so there are no more of them than of those.
            let mut before = self.before(at).take(self.image.convention.caller_saved.iter().count());
            let call = before.find(|(_, inst)| !is_pop(inst));
            call.and_then(|(call, _)| frame.passed.get(&call)).is_some_and(|&count| count > 1)
        };
        is_pop(&code.insts[at]) && (frame.padding == Some(stack.sp(at)) || drops_argument())
    }

    /// The register pushed, if it is the second result's and starts a row of pushes that is not of a pair of results.
    #[inline]
    fn padding(&self, at: usize) -> Option<Reg> {
        let (code, convention) = (&self.body.code, self.image.convention);
        let pushed = |other: usize| {
            let inst = code.insts.get(other).filter(|inst| inst.block == code.insts[at].block)?;
            let Some(StackStep::Push(value)) = inst.effects().stack_step else { return None };
            Some(inst.meaning().register(value))
        };
        let reg = pushed(at)?.filter(|&reg| convention.second_result(Class::Int).has(reg))?;
        (pushed(at.wrapping_sub(1)).is_none() && pushed(at + 1) != Some(Some(convention.first_result(Class::Int))))
            .then_some(reg)
    }

    /// The second result's register, if a call is passed the first result of unknown code in the register before it.
    fn relayed_half(&self, call: usize) -> RegSet {
        let (image, convention) = (self.image, self.image.convention);
        let (first, second) = (convention.first_result(Class::Int), convention.second_result(Class::Int));
        let Some(&[neighbour, _]) = convention.int_arguments.windows(2).find(|pair| second.has(pair[1])) else {
            return RegSet::NONE;
        };
        let mut moves_result = false;
        for (_, inst) in self.before(call).take_while(|(_, inst)| !inst.effects().written.meets(second)) {
            let (meaning, is_known) =
                (inst.meaning(), |at| image.extent_index(at).is_some() || image.declaration(at).is_some());
            match (inst.flow, meaning.write_to(neighbour).map(|write| write.value)) {
                (Flow::Call { target, .. }, _) if moves_result && !target.is_some_and(is_known) => return second,
                (Flow::Call { .. }, _) => break,
                (_, Some(value)) if meaning.register(value) == Some(first) && meaning.width(value) == Width::W64 => {
                    moves_result = true
                }
                _ => moves_result &= !inst.effects().written.has(first),
            }
        }
        RegSet::NONE
    }

    fn formatted(&self, call: usize, target: u64) -> Option<Box<Layout>> {
        let (image, declaration) = (self.image, self.image.declaration(target)?);
        let format = self.slicer.constant_in(declaration.format_register()?, Width::W64, call)?;
        declaration.formatted(image.convention, image.binary.string_at(format)?).map(Box::new)
    }
}

/// Whether only padding follows an instruction, before a block that is also reached from above.
fn is_before_join(code: &Code, at: usize) -> bool {
    let (cfg, block) = (&code.cfg, code.insts[at].block);
    let is_join =
        |&next: &BlockId| cfg.predecessors(next).iter().any(|&from| from != block && !cfg.is_back_edge(from, next));
    code.insts[at + 1..code.range_of(block).end].iter().all(|inst| inst.is_padding())
        && cfg.successors(block).iter().any(is_join)
}

/// The function whose address an instruction puts in a register or in memory.
#[inline]
fn mentioned(image: &Image, inst: &Inst) -> Option<u64> {
    let (binary, field) = (&image.binary, inst.effects().moved_field?);
    let address = Some(inst.field(field)).filter(|&address| image.extent_index(address).is_some())?;
    (field == Field::Relative || binary.has_fixed_addresses() || !binary.relocations_in(inst.range()).is_empty())
        .then_some(address)
}
