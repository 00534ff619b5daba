//! Decodes one function by following its control flow, and cuts it into blocks.

use std::cell::OnceCell;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use fixedbitset::FixedBitSet;
use iced_x86::{ConditionCode, FlowControl, Instruction, InstructionInfoFactory, Mnemonic};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::effects::{self, Bitwise, Effects, register_operand};
use super::frame::Frame;
use super::registers::{Parts, RAX, RCX, Reg};
use super::stack::{Obstacle, Role};
use super::tables::{self, Landmarks, Table};
use super::{Image, LiftError, MAX_INSTRUCTIONS, helpers, protector, stack};
use crate::analysis::Cfg;
use crate::ir::BlockId;

/// How many times a function is decoded again because its stack showed a guess about control flow to be wrong.
const MAX_CORRECTIONS: usize = 64;

/// Each round of decoding finds the tables that the last one led to. After this many, all are looked for at once.
const PATIENT_ROUNDS: usize = 8;
/// A function that needs more rounds even then is too large.
const MAX_ROUNDS: usize = 200;

/// Where control goes after an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Flow {
    Next,
    Jump(u64),
    Branch(u64),
    /// A conditional tail call. The call itself is a made-up instruction, in a block of its own.
    BranchOut(u64),
    /// A call, or with `tail` a jump that acts as one. It has no target if that is computed.
    Call {
        target: Option<u64>,
        tail: bool,
        returns: bool,
    },
    /// A jump through the table with this index.
    Table(u32),
    /// A computed jump, until it is found to be a switch or a tail call.
    Computed,
    Return,
    Trap,
    /// The end of the function, to which a compiler sends what cannot happen.
    Impossible,
    /// The bytes are not an instruction.
    Invalid,
}

impl Flow {
    fn falls_through(self) -> bool {
        matches!(
            self,
            Flow::Next | Flow::Branch(_) | Flow::BranchOut(_) | Flow::Call { tail: false, returns: true, .. }
        )
    }

    fn ends_block(self) -> bool {
        !matches!(self, Flow::Next | Flow::Call { tail: false, returns: true, .. })
    }

    /// Whether the function returns here, by itself or through a tail call.
    pub fn leaves(self) -> bool {
        matches!(self, Flow::Return | Flow::Call { tail: true, returns: true, .. })
    }
}

/// What an instruction does for the compiler's run time, as opposed to the program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Chore {
    None,
    ProbesStack,
    FindsThreadVariable,
    /// It combines the canary with the stack pointer.
    MasksCanary,
    /// It stores the canary in the frame.
    KeepsCanary,
    ComparesCanary,
    /// It branches on that comparison.
    TestsCanary,
    /// It calls the helper that does both.
    ChecksCookie,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Inst {
    pub raw: Instruction,
    pub effects: Effects,
    pub flow: Flow,
    /// The stack pointer before it, in bytes from the one at entry.
    pub sp: i32,
    pub role: Role,
    pub chore: Chore,
}

impl Inst {
    /// The [`Reg::bit`]s of the registers that its chore leaves with a value that means nothing to the program.
    #[inline]
    pub fn spoiled(&self) -> u32 {
        let operand = |index| register_operand(&self.raw, index).map_or(0, Reg::bit);
        match self.chore {
            Chore::FindsThreadVariable => self.effects.writes.bits() & !RAX.bit(),
            Chore::KeepsCanary if matches!(self.role, Role::Accesses(_)) => operand(1),
            Chore::ComparesCanary => operand(0) | operand(1),
            Chore::ChecksCookie => RCX.bit(),
            _ => 0,
        }
    }

    /// What is live before it, leaving aside what a callee reads and writes.
    #[inline]
    pub fn live_before(&self, after: Parts) -> Parts {
        match Bitwise::of(&self.raw) {
            Some(bitwise) => bitwise.live_before(after) | self.effects.reads,
            None => self.effects.live_before(after),
        }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Block {
    pub insts: Range<usize>,
    /// For a branch, the target and then the next block. For a table, the block of each case.
    pub successors: SmallVec<[BlockId; 2]>,
    /// The stack pointer at its end.
    pub last_sp: i32,
}

/// A function's instructions and control flow. The entry block is first.
pub(super) struct Code {
    pub insts: Vec<Inst>,
    pub blocks: Vec<Block>,
    pub cfg: Cfg,
    pub tables: Vec<Table>,
    /// The variable of each [`Chore::FindsThreadVariable`], by the address of the instruction.
    pub thread_variables: FxHashMap<u64, u64>,
}

impl Code {
    pub fn insts_of(&self, block: BlockId) -> &[Inst] {
        &self.insts[self.blocks[block.index()].insts.clone()]
    }

    pub fn last_of(&self, block: BlockId) -> &Inst {
        &self.insts[self.blocks[block.index()].insts.end - 1]
    }
}

pub(super) fn is_trap(raw: &Instruction) -> bool {
    matches!(raw.mnemonic(), Mnemonic::Ud0 | Mnemonic::Ud1 | Mnemonic::Ud2 | Mnemonic::Int3 | Mnemonic::Hlt)
}

fn has_short_target(raw: &Instruction) -> bool {
    raw.op0_kind() == iced_x86::OpKind::NearBranch16
        || matches!(raw.code(), iced_x86::Code::Jmp_rm16 | iced_x86::Code::Call_rm16)
}

/// Decodes the function at `entry` and lays out its frame.
pub(super) fn recover(image: &Image, entry: u64) -> Result<(Code, Frame), LiftError> {
    let mut corrections = Vec::new();
    loop {
        let analyze = |mut code: Code| {
            helpers::mark_thread_variables(image, &mut code);
            protector::mark(image, &mut code);
            stack::analyze(image, &mut code, &corrections).map(|frame| (code, frame))
        };
        match Explorer::new(image, entry, &corrections).run()?.and_then(analyze) {
            Ok(recovered) => return Ok(recovered),
            Err(Obstacle::Misread(address))
                if corrections.len() < MAX_CORRECTIONS && !corrections.contains(&address) =>
            {
                corrections.push(address);
            }
            Err(Obstacle::Misread(address) | Obstacle::Lost(address)) => return Err(LiftError::StackPointer(address)),
        }
    }
}

struct Explorer<'a> {
    image: &'a Image<'a>,
    entry: u64,
    home: Range<u64>,
    /// The calls that do not return after all, and the jumps that are not tail calls or switches after all.
    corrections: &'a [u64],
    insts: Vec<Inst>,
    tables: Vec<Table>,
    /// The number of entries in them all.
    cases: usize,
    landmarks: OnceCell<Landmarks>,
    /// Tables that were found before their jumps were reached.
    foreseen: FxHashMap<u64, Table>,
    pending: BinaryHeap<Reverse<u64>>,
    leaders: Vec<u64>,
    seen_at_home: FixedBitSet,
    seen_elsewhere: FxHashSet<u64>,
    factory: InstructionInfoFactory,
}

impl<'a> Explorer<'a> {
    fn new(image: &'a Image, entry: u64, corrections: &'a [u64]) -> Self {
        let home = image.range_around(entry);
        let size = (home.end - home.start) as usize;
        Explorer {
            image,
            entry,
            home,
            corrections,
            insts: Vec::with_capacity((size / 4 + 4).min(MAX_INSTRUCTIONS)),
            tables: Vec::new(),
            cases: 0,
            landmarks: OnceCell::new(),
            foreseen: FxHashMap::default(),
            pending: BinaryHeap::new(),
            leaders: Vec::new(),
            seen_at_home: FixedBitSet::with_capacity(size),
            seen_elsewhere: FxHashSet::default(),
            factory: InstructionInfoFactory::new(),
        }
    }

    fn run(mut self) -> Result<Result<Code, Obstacle>, LiftError> {
        self.reach(self.entry);
        for round in 0..MAX_ROUNDS {
            if round == PATIENT_ROUNDS {
                self.foreseen = Explorer::new(self.image, self.entry, self.corrections).all_tables()?;
                self.foreseen.retain(|jump, _| !self.corrections.contains(jump));
            }
            while let Some(Reverse(start)) = self.pending.pop() {
                self.decode_from(start)?;
            }
            let decoded = self.insts.len();
            let mut code = self.cut();
            let mut found = Vec::new();
            for &block in code.cfg.reverse_postorder() {
                let jump = code.last_of(block);
                // The cases of a table may lead back to its jump with an index of their own.
                let known = match jump.flow {
                    Flow::Computed if !self.corrections.contains(&jump.raw.ip()) => None,
                    Flow::Table(table) if !tables::is_current(&code, block, &code.tables[table as usize]) => {
                        Some(&code.tables[table as usize])
                    }
                    _ => continue,
                };
                let table = tables::find(self.image, &code, block, &self.landmarks)?;
                let keeps_cases =
                    |known: &Table| table.as_ref().is_some_and(|table| table.cases.starts_with(&known.cases));
                if !known.is_none_or(keeps_cases) {
                    return Ok(Err(Obstacle::Misread(jump.raw.ip())));
                }
                found.extend(table.filter(|table| Some(table) != known).map(|table| (block, table)));
            }
            if found.is_empty() {
                return Ok(Ok(code));
            }
            self.tables = std::mem::take(&mut code.tables);
            for (block, table) in found {
                let flow = &mut code.insts[code.blocks[block.index()].insts.end - 1].flow;
                if let Flow::Table(outdated) = *flow {
                    self.tables[outdated as usize].indices.clear();
                }
                *flow = self.add_table(table)?;
            }
            self.insts = code.insts;
            self.insts.truncate(decoded);
        }
        Err(LiftError::TooLarge)
    }

    /// The tables of all the code in the function's extent, whether it can be reached or not, by their jumps.
    fn all_tables(mut self) -> Result<FxHashMap<u64, Table>, LiftError> {
        let home = self.home.clone();
        let mut starts_block = true;
        for raw in
            self.image.decoder(home.start).into_iter().take_while(|raw| raw.ip() < home.end).take(MAX_INSTRUCTIONS)
        {
            if raw.mnemonic() != Mnemonic::Nop
                && std::mem::replace(
                    &mut starts_block,
                    raw.mnemonic() == Mnemonic::Jmp || raw.mnemonic() == Mnemonic::Ret,
                )
            {
                self.reach(raw.ip());
            }
        }
        while let Some(Reverse(start)) = self.pending.pop() {
            self.decode_from(start)?;
        }
        let code = self.cut();
        let computed =
            (0..code.blocks.len()).map(BlockId::new).filter(|&block| code.last_of(block).flow == Flow::Computed);
        Ok(computed
            .filter_map(|block| {
                Some((code.last_of(block).raw.ip(), tables::find(self.image, &code, block, &self.landmarks).ok()??))
            })
            .collect())
    }

    fn add_table(&mut self, table: Table) -> Result<Flow, LiftError> {
        table.cases.iter().for_each(|&(_, target)| self.reach(target));
        self.tables.push(table);
        self.cases += self.tables[self.tables.len() - 1].cases.len();
        if self.cases > 4 * MAX_INSTRUCTIONS {
            Err(LiftError::TooLarge)
        } else {
            Ok(Flow::Table(self.tables.len() as u32 - 1))
        }
    }

    fn reach(&mut self, address: u64) {
        self.leaders.push(address);
        self.pending.push(Reverse(address));
    }

    /// Marks an address as decoded, and says whether it already was.
    fn visit(&mut self, address: u64) -> bool {
        if self.home.contains(&address) {
            self.seen_at_home.put((address - self.home.start) as usize)
        } else {
            !self.seen_elsewhere.insert(address)
        }
    }

    /// Whether no code of the function can lie at its end.
    fn ends_in_nothing(&self) -> bool {
        let (image, end) = (self.image, self.home.end);
        let is_nothing = match image.extent_index(end) {
            // A jump to a function that starts right there has first to prove not to be a tail call.
            Some(next) => !image.extents[next].is_fragment && !self.corrections.is_empty(),
            None => image
                .decoder(end)
                .iter()
                .next()
                .is_none_or(|raw| matches!(raw.mnemonic(), Mnemonic::Nop | Mnemonic::Int3)),
        };
        is_nothing && image.extent_around(self.entry).is_some_and(|extent| extent.is_size_known)
    }

    fn decode_from(&mut self, start: u64) -> Result<(), LiftError> {
        if self.visit(start) {
            return Ok(());
        }
        if start == self.home.end && self.ends_in_nothing() {
            let mut raw = Instruction::default();
            raw.set_next_ip(start);
            self.insts.push(Inst {
                raw,
                effects: Effects::default(),
                flow: Flow::Impossible,
                sp: 0,
                role: Role::None,
                chore: Chore::None,
            });
            return Ok(());
        }
        let extent = if self.home.contains(&start) { self.home.clone() } else { self.image.range_around(start) };
        let mut decoder = self.image.decoder(start);
        loop {
            if self.insts.len() >= MAX_INSTRUCTIONS {
                return Err(LiftError::TooLarge);
            }
            let mut raw = decoder.decode();
            let mut chore = Chore::None;
            let flow = match self.flow(&mut raw, &mut chore, &extent) {
                Flow::Computed if let Some(table) = self.foreseen.remove(&raw.ip()) => self.add_table(table)?,
                flow => flow,
            };
            let mut effects = effects::of(&raw, &mut self.factory);
            if chore == Chore::ChecksCookie {
                effects.writes = RCX.whole();
            }
            self.insts.push(Inst { raw, effects, flow, sp: 0, role: Role::None, chore });
            if let Flow::Jump(target) | Flow::Branch(target) = flow {
                self.reach(target);
            }
            if !flow.falls_through() {
                return Ok(());
            }
            if self.visit(raw.next_ip()) {
                self.leaders.push(raw.next_ip());
                return Ok(());
            }
        }
    }

    fn flow(&self, raw: &mut Instruction, chore: &mut Chore, extent: &Range<u64>) -> Flow {
        let image = self.image;
        let is_corrected = || self.corrections.contains(&raw.ip());
        let leaves = |target: u64| !self.home.contains(&target) && image.is_entry(target) && !is_corrected();
        match raw.flow_control() {
            _ if raw.is_invalid() || has_short_target(raw) => Flow::Invalid,
            _ if is_trap(raw) => Flow::Trap,
            FlowControl::Return if raw.code() == iced_x86::Code::Retnq => Flow::Return,
            FlowControl::Call | FlowControl::IndirectCall if raw.is_call_near() || raw.is_call_near_indirect() => {
                let target = image.destination(raw);
                if let Some(found) = target.and_then(|target| helpers::recognize(image, raw, target)) {
                    *chore = found;
                    helpers::blank(raw);
                    return Flow::Next;
                }
                let is_last = image.is_past_end(raw.next_ip(), extent);
                let returns = !is_last && !is_corrected() && target.is_none_or(|target| image.returns(target));
                Flow::Call { target, tail: false, returns }
            }
            FlowControl::UnconditionalBranch | FlowControl::IndirectBranch => match self.target(raw) {
                Some(target) if leaves(target) => {
                    Flow::Call { target: Some(target), tail: true, returns: image.returns(target) }
                }
                Some(target) => Flow::Jump(target),
                None if raw.is_jmp_near_indirect() => Flow::Computed,
                None => Flow::Invalid,
            },
            FlowControl::ConditionalBranch => match self.target(raw) {
                Some(target) if raw.condition_code() == ConditionCode::ne && image.reports_smashed_stack(target) => {
                    *chore = Chore::TestsCanary;
                    helpers::blank(raw);
                    Flow::Next
                }
                Some(target)
                    if raw.condition_code() == ConditionCode::e && image.reports_smashed_stack(raw.next_ip()) =>
                {
                    *chore = Chore::TestsCanary;
                    Flow::Jump(target)
                }
                // In a stripped file a fragment can look like a function, and to follow a jump is never wrong.
                Some(target) if leaves(target) && (image.given_name(target).is_some() || target == self.home.end) => {
                    Flow::BranchOut(target)
                }
                Some(target) => Flow::Branch(target),
                None => Flow::Invalid,
            },
            FlowControl::Return => Flow::Invalid,
            _ => Flow::Next,
        }
    }

    fn target(&self, raw: &Instruction) -> Option<u64> {
        Some(raw.near_branch_target())
            .filter(|&target| target != 0 && self.home.contains(&target))
            .or_else(|| self.image.destination(raw))
    }

    /// Moves what has been decoded into blocks.
    fn cut(&mut self) -> Code {
        let mut insts = std::mem::take(&mut self.insts);
        // Addresses count from the entry, and wrap round, so that its block comes first.
        let key = |address: u64| address.wrapping_sub(self.entry);
        if !insts.is_sorted_by_key(|inst| key(inst.raw.ip())) {
            insts.sort_by_key(|inst| key(inst.raw.ip()));
        }
        self.leaders.sort_unstable_by_key(|&leader| key(leader));
        self.leaders.dedup();
        let mut leaders = self.leaders.iter().peekable();
        let (mut blocks, mut starts) = (Vec::<Block>::new(), Vec::new());
        let mut continues_at = None;
        for (index, inst) in insts.iter().enumerate() {
            let is_leader = leaders.next_if_eq(&&inst.raw.ip()).is_some();
            match blocks.last_mut() {
                Some(block) if !is_leader && continues_at == Some(inst.raw.ip()) => block.insts.end += 1,
                _ => {
                    blocks.push(Block { insts: index..index + 1, successors: SmallVec::new(), last_sp: 0 });
                    starts.push(key(inst.raw.ip()));
                }
            }
            continues_at = (!inst.flow.ends_block()).then(|| inst.raw.next_ip());
        }
        let block_at = |address: u64| BlockId::new(starts.partition_point(|&start| start < key(address)));
        for index in 0..starts.len() {
            let last = insts[blocks[index].insts.end - 1];
            let mut successors = SmallVec::new();
            match last.flow {
                Flow::Jump(target) | Flow::Branch(target) => successors.push(block_at(target)),
                Flow::Table(table) => {
                    successors.extend(self.tables[table as usize].cases.iter().map(|&(_, to)| block_at(to)))
                }
                Flow::BranchOut(target) => {
                    successors.push(BlockId::new(blocks.len()));
                    blocks.push(Block { insts: insts.len()..insts.len() + 1, successors: SmallVec::new(), last_sp: 0 });
                    let flow = Flow::Call { target: Some(target), tail: true, returns: self.image.returns(target) };
                    insts.push(Inst { flow, effects: Effects::default(), ..last });
                }
                _ => {}
            }
            if last.flow.falls_through() {
                successors.push(block_at(last.raw.next_ip()));
            }
            blocks[index].successors = successors;
        }
        let cfg = Cfg::from_successors(blocks.len(), |block| blocks[block.index()].successors.iter().copied());
        Code { insts, blocks, cfg, tables: std::mem::take(&mut self.tables), thread_variables: FxHashMap::default() }
    }
}

/// Solves a backward problem over sets of parts. `transfer` gives what is live into a block from what is live out of it.
pub(super) fn live_in(cfg: &Cfg, mut transfer: impl FnMut(BlockId, Parts) -> Parts) -> Vec<Parts> {
    let mut live = vec![Parts::NONE; cfg.block_count()];
    let mut is_queued = vec![true; cfg.block_count()];
    let mut queue: std::collections::VecDeque<_> = cfg.reverse_postorder().iter().rev().copied().collect();
    while let Some(block) = queue.pop_front() {
        is_queued[block.index()] = false;
        let before = transfer(block, live_out(cfg, &live, block));
        if before != std::mem::replace(&mut live[block.index()], before) {
            let waiting =
                cfg.predecessors(block).iter().filter(|from| !std::mem::replace(&mut is_queued[from.index()], true));
            queue.extend(waiting);
        }
    }
    live
}

#[inline]
pub(super) fn live_out(cfg: &Cfg, live_in: &[Parts], block: BlockId) -> Parts {
    cfg.successors(block).iter().map(|next| live_in[next.index()]).collect()
}
