//! The instructions of one function, in basic blocks.

use std::ops::{Deref, DerefMut, Range};

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use crate::analysis::Cfg;
use crate::binary::Action;
use crate::ir::{BinaryOp, BlockId};
use crate::x86::meaning::{Meaning, Op, Value};
use crate::x86::{Convention, Instruction, Reg, RegSet};

/// Where control goes after an instruction, in the function that holds it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Flow {
    Next,
    Jump(u64),
    Branch(u64),
    /// A conditional tail call. The call itself is an empty instruction, in a block of its own.
    BranchOut(u64),
    /// A call, or with `tail` a jump that acts as one. It has no target if that is computed.
    Call {
        target: Option<u64>,
        tail: bool,
        returns: bool,
    },
    /// A jump through the table with this index.
    Table(u32),
    /// A computed `goto`, as the table with this index. Its last successor is the same jump, for any other target.
    Goto(u32),
    /// A computed jump, until it is found to be a switch or a tail call.
    Computed,
    Return,
    Trap,
    /// A system call that ends the thread.
    Exit,
    /// The end of the function, to which a compiler sends what cannot happen.
    Impossible,
    /// A transfer that is not modelled, or bytes that are no instruction.
    Unknown,
}

impl Flow {
    pub fn falls_through(self) -> bool {
        matches!(self, Flow::Branch(_) | Flow::BranchOut(_)) || !self.ends_block()
    }

    pub fn ends_block(self) -> bool {
        !matches!(self, Flow::Next | Flow::Call { tail: false, returns: true, .. })
    }

    /// Whether the function returns here, by itself or through a tail call.
    pub fn leaves(self) -> bool {
        matches!(self, Flow::Return | Flow::Call { tail: true, returns: true, .. })
    }

    #[inline]
    pub fn is_call(self) -> bool {
        matches!(self, Flow::Call { .. })
    }

    pub fn table(self) -> Option<usize> {
        if let Flow::Table(index) | Flow::Goto(index) = self { Some(index as usize) } else { None }
    }

    /// The target of a direct call that is no tail call.
    pub fn callee(self) -> Option<u64> {
        if let Flow::Call { target, tail: false, .. } = self { target } else { None }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Inst {
    pub instruction: Instruction,
    pub flow: Flow,
    /// The block that holds it, once there are blocks.
    pub block: BlockId,
}

impl Inst {
    pub fn new(instruction: Instruction, flow: Flow) -> Inst {
        Inst { instruction, flow, block: BlockId::ENTRY }
    }
}

impl Deref for Inst {
    type Target = Instruction;

    #[inline]
    fn deref(&self) -> &Instruction {
        &self.instruction
    }
}

impl DerefMut for Inst {
    fn deref_mut(&mut self) -> &mut Instruction {
        &mut self.instruction
    }
}

#[derive(Clone, Debug)]
pub(super) struct Block {
    pub insts: Range<usize>,
    /// For a branch, the target and then the next block. For a table, the block of each case.
    pub successors: SmallVec<[BlockId; 2]>,
    /// Whether it ends in a call that has a handler, the way into which is the first successor.
    pub has_handler: bool,
}

impl Block {
    /// A block that starts with the instruction in a position.
    pub fn new(at: usize) -> Block {
        Block { insts: at..at + 1, successors: SmallVec::new(), has_handler: false }
    }
}

/// Where an instruction finds the index of a jump table.
#[derive(Clone, Copy, Debug)]
pub(super) enum Index {
    /// In these bits of one of its values. Scaling in 32 bits drops the others, and a compiler may leave junk in them.
    Value(Value, u64),
    /// In the shadow variable with this number.
    Shadow(u32),
    /// In how far this value, the address of a label, lies from the function's entry.
    Label(Value),
}

/// A jump table.
///
/// The switch needs the index, which the registers may have lost by the time of the jump. So each operand on the way
/// from the index to the jump has a shadow variable, which the instructions that define the operand assign.
#[derive(Clone, Debug)]
pub(super) struct Table {
    /// Each index with its target.
    pub cases: Vec<(u64, u64)>,
    /// Where its entries lie.
    pub entries: Range<u64>,
    /// Whether a comparison keeps the index inside the table.
    pub is_guarded: bool,
    /// For a table of pointers without a guard, how many values the index can have.
    pub reach: Option<u64>,
    /// The index, at the jump.
    pub index: Index,
    pub shadow_count: u32,
    /// The position of an instruction, the shadow variable that it assigns, and the value.
    pub assignments: Vec<(usize, u32, Index)>,
}

impl Table {
    /// Adds a case for each pointer that the index can reach. A pointer is given by its target and its address.
    pub fn add_cases(&mut self, pointers: &[(u64, u64)]) {
        let Some(reach) = self.reach else { return };
        // A byte or more may have been extended with its sign.
        let is_reached = |index: u64| index < reach || reach >= 256;
        let case = |&(target, field): &(u64, u64)| {
            let distance = field.wrapping_sub(self.entries.start) as i64;
            Some(((distance / 8) as u64, target)).filter(|&(index, _)| distance % 8 == 0 && is_reached(index))
        };
        let cases: Vec<_> = pointers.iter().filter_map(case).collect();
        self.cases.extend(cases);
        self.cases.sort_unstable();
        self.cases.dedup();
    }

    /// The flow of its jump, given its own index.
    pub fn flow(&self, index: usize) -> Flow {
        if matches!(self.index, Index::Label(_)) { Flow::Goto(index as u32) } else { Flow::Table(index as u32) }
    }
}

/// A function's instructions and control flow. The entry block is first.
pub(super) struct Code {
    pub insts: Vec<Inst>,
    pub blocks: Vec<Block>,
    pub cfg: Cfg,
    pub tables: Vec<Table>,
    /// The number of instructions that were decoded. Those after them stand for one way out of a jump or a call.
    pub decoded: usize,
    /// The position of each instruction that lands in a handler, with what that is entered for. In order.
    pub landings: Vec<(usize, Vec<Action>)>,
    /// Whether it has handlers that cannot be followed.
    pub has_unread_handlers: bool,
}

impl Code {
    /// The positions of a block's instructions.
    #[inline]
    pub fn range_of(&self, block: BlockId) -> Range<usize> {
        self.blocks[block.index()].insts.clone()
    }

    #[inline]
    pub fn insts_of(&self, block: BlockId) -> &[Inst] {
        &self.insts[self.range_of(block)]
    }

    #[inline]
    pub fn last_of(&self, block: BlockId) -> &Inst {
        &self.insts[self.range_of(block).end - 1]
    }

    /// The instruction before the last epilogue, and the epilogue.
    pub fn before_epilogue(&self, convention: &Convention) -> Option<(&Inst, &[Inst])> {
        let end = self.insts.iter().rposition(|inst| inst.flow == Flow::Return)?;
        let is_body =
            |inst: &Inst| (inst.effects().written - convention.caller_saved).is_empty() && inst.flow != Flow::Return;
        let last = self.insts[..end].iter().rposition(is_body)?;
        Some((&self.insts[last], &self.insts[last + 1..=end]))
    }

    /// Whether unoptimized code has no jump to its epilogue. gcc makes one for each `return` but the last, and is known
    /// by a `nop` there or by restoring the stack pointer from the frame pointer.
    pub fn has_one_return(&self, convention: &Convention) -> bool {
        self.before_epilogue(convention).is_some_and(|(last, epilogue)| {
            last.block == epilogue[0].block
                && (last.is_padding() || epilogue.iter().any(|it| it.effects().read.has(Reg::FRAME_POINTER)))
        })
    }

    pub fn block_ids(&self) -> impl Iterator<Item = BlockId> + use<> {
        (0..self.blocks.len()).map(BlockId::new)
    }

    /// The next instruction in the block of a position that reads or writes a register, or makes a call.
    pub fn next_use(&self, at: usize, reg: Reg) -> Option<&Inst> {
        let rest = &self.insts[at + 1..self.range_of(self.insts[at].block).end];
        rest.iter().find(|inst| (inst.effects().read | inst.effects().written).has(reg) || inst.flow.is_call())
    }

    /// The positions of the last instruction on each path to a return that writes a register or makes a call.
    pub fn last_writes(&self, reg: Reg) -> Vec<usize> {
        let mut pending: Vec<_> = self.block_ids().filter(|&block| self.last_of(block).flow == Flow::Return).collect();
        let (mut seen, mut found): (FxHashSet<_>, _) = (pending.iter().copied().collect(), Vec::new());
        let sets = |&at: &usize| self.insts[at].flow.is_call() || self.insts[at].effects().written.has(reg);
        while let Some(block) = pending.pop() {
            match self.range_of(block).rev().find(sets) {
                Some(at) => found.push(at),
                None => pending.extend(self.cfg.predecessors(block).iter().filter(|&&from| seen.insert(from))),
            }
        }
        found
    }

    /// Whether the next use of what the instruction in a position writes is in the address of a load.
    pub fn is_loaded_through(&self, at: usize) -> bool {
        let loads = |reg: Reg| {
            self.next_use(at, reg).map(|inst| inst.meaning()).is_some_and(|meaning| {
                let is_base = |term| meaning.register(term) == Some(reg);
                meaning.ops().any(|(_, op)| matches!(op, Op::Load(address) if has_term(meaning, address, &is_base)))
            })
        };
        (self.insts[at].effects().written - RegSet::of(Reg::STACK_POINTER)).iter().any(loads)
    }

    /// The constant that is added to a register, if that is the next use of it in the block of a position.
    pub fn added_next(&self, at: usize, reg: Reg) -> Option<i64> {
        let reader = self.next_use(at, reg)?;
        let meaning = reader.meaning();
        let Op::Binary(BinaryOp::Add, old, by) = meaning[meaning.write_to(reg)?.value] else { return None };
        reader.constant(by).filter(|_| meaning.register(old) == Some(reg)).map(|by| by as i64)
    }

    /// Whether an address lies in one of its instructions.
    pub fn covers(&self, address: u64) -> bool {
        let (decoded, entry) = (&self.insts[..self.decoded], self.insts[0].address());
        let after = decoded.partition_point(|inst| inst.address().wrapping_sub(entry) <= address.wrapping_sub(entry));
        decoded[..after].last().is_some_and(|inst| inst.range().contains(&address))
    }

    /// The positions of the calls, with the instructions.
    pub fn calls(&self) -> impl Iterator<Item = (usize, &Inst)> {
        self.insts.iter().enumerate().filter(|(_, inst)| inst.flow.is_call())
    }
}

/// Whether any of the terms of a sum is such a one.
pub(super) fn has_term(meaning: &Meaning, sum: Value, is_wanted: &impl Fn(Value) -> bool) -> bool {
    match meaning[sum] {
        Op::Binary(BinaryOp::Add, a, b) => has_term(meaning, a, is_wanted) || has_term(meaning, b, is_wanted),
        _ => is_wanted(sum),
    }
}
