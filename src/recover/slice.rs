//! Backward slicing on demand: the definitions that reach an operand, constants, and which operands are one value.
//!
//! Few operands are ever asked about, so each question walks back from its operand, where `analysis::solve` would work
//! out every register in every block.

use std::cell::{Cell, RefCell};

use rustc_hash::{FxHashMap, FxHashSet};

use super::code::Code;
use super::image::Image;
use crate::binary::Binary;
use crate::ir::{BinaryOp, BlockId, Class, UnaryOp, Width};
use crate::x86::meaning::{Control, Op, Value};
use crate::x86::{Instruction, Reg, RegSet, StackStep};

/// The instructions that one slicer may step over, besides so many for each in the function. It keeps the cost linear.
const BASE_BUDGET: usize = 50_000;
const BUDGET_PER_INSTRUCTION: usize = 64;
const BUDGET_PER_QUESTION: usize = 512;
/// How many additions deep a constant is looked for.
const MAX_DEPTH: u32 = 4;

/// A value of the instruction at a position.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Operand {
    pub at: usize,
    pub value: Value,
}

impl Operand {
    /// Another value of the same instruction.
    pub fn beside(self, value: Value) -> Operand {
        Operand { value, ..self }
    }
}

/// An address as a sum of registers, each with a scale, and a displacement.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Address {
    terms: [Option<(Reg, u64)>; 2],
    displacement: u64,
}

impl Address {
    fn of(inst: &Instruction, value: Value) -> Option<Address> {
        let mut address = Address::default();
        address.add(inst, value, 1).map(|()| address)
    }

    fn add(&mut self, inst: &Instruction, value: Value, scale: u64) -> Option<()> {
        match inst.meaning()[value] {
            _ if inst.meaning().width(value) != Width::W64 => return None,
            Op::Register(reg, _) => *self.terms.iter_mut().find(|term| term.is_none())? = Some((reg, scale)),
            Op::Binary(op @ (BinaryOp::Add | BinaryOp::Sub), a, b) => {
                self.add(inst, a, scale)?;
                self.add(inst, b, if op == BinaryOp::Add { scale } else { scale.wrapping_neg() })?;
            }
            Op::Binary(BinaryOp::Mul, a, b) => self.add(inst, a, scale.wrapping_mul(inst.constant(b)?))?,
            _ => self.displacement = self.displacement.wrapping_add(inst.constant(value)?.wrapping_mul(scale)),
        }
        Some(())
    }

    fn registers(&self) -> RegSet {
        self.terms.iter().flatten().map(|&(reg, _)| reg).collect()
    }

    fn is_stack_slot(&self) -> bool {
        matches!(self.terms, [Some((Reg::STACK_POINTER | Reg::FRAME_POINTER, 1)), None])
    }
}

/// Where a value is kept between instructions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Location {
    Register(Reg),
    Flags,
    /// Two addresses with other registers are taken not to alias, as a compiler that reloads a value has found.
    Memory(Address),
}

/// How a walk back through one block ends.
enum Reached {
    /// At the instruction that defines the low bits that are wanted, as this value with zeros above it.
    Definition(Operand),
    /// At the instruction in this position, which changes the location in some other way.
    Barrier(usize, Location),
    /// At the start of the block, with the location as it is addressed there.
    Start(Location),
}

/// Where a value comes from, past all copies. Along a path without joins, equal origins are equal values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Origin {
    Computed(Operand),
    /// What a location holds after the instruction in this position.
    After(usize, Location),
    /// What a location holds on entering a join, or the function.
    Entering(BlockId, Location),
}

pub(super) struct Slicer<'a> {
    binary: &'a Binary<'a>,
    pub code: &'a Code,
    /// The registers that a call is taken to change.
    clobbered: RegSet,
    /// Whether a stack slot is taken to keep what was spilled to it.
    follows_spills: bool,
    budget: Cell<usize>,
    /// Set when an origin is traced through memory, which something may have changed unseen.
    pub has_traced_memory: Cell<bool>,
    /// The constants that locations are known to hold on entering blocks.
    constants: RefCell<FxHashMap<(BlockId, Location, Width), u64>>,
}

impl<'a> Slicer<'a> {
    /// A slicer that counts on the calling convention alone.
    pub fn new(image: &'a Image, code: &'a Code) -> Slicer<'a> {
        let budget = Cell::new(BASE_BUDGET + BUDGET_PER_INSTRUCTION * code.insts.len());
        let (binary, clobbered) = (&image.binary, image.convention.caller_saved);
        Slicer {
            binary,
            code,
            clobbered,
            follows_spills: false,
            budget,
            has_traced_memory: Cell::new(false),
            constants: RefCell::default(),
        }
    }

    /// A slicer for values that only the compiler handles, such as the address of a jump table. No pointer reaches a
    /// spill of one, and a compiler that keeps one in a register across a call knows that the callee spares it.
    pub fn for_temporaries(image: &'a Image, code: &'a Code) -> Slicer<'a> {
        let clobbered = RegSet::of(image.convention.first_result(Class::Int));
        Slicer { clobbered, follows_spills: true, ..Slicer::new(image, code) }
    }

    pub fn op(&self, operand: Operand) -> Op {
        self.code.insts[operand.at].meaning()[operand.value]
    }

    pub fn width(&self, operand: Operand) -> Width {
        self.code.insts[operand.at].meaning().width(operand.value)
    }

    fn location(&self, operand: Operand) -> Option<Location> {
        match self.op(operand) {
            Op::Register(reg, 0) => Some(Location::Register(reg)),
            Op::Flags => Some(Location::Flags),
            Op::Load(address) => Address::of(&self.code.insts[operand.at], address).map(Location::Memory),
            _ => None,
        }
    }

    /// The register or the spill slot that an operand reads, if it does no more.
    pub fn private_location(&self, operand: Operand) -> Option<Location> {
        self.location(operand).filter(|location| match location {
            Location::Memory(address) => self.follows_spills && address.is_stack_slot(),
            Location::Register(_) | Location::Flags => true,
        })
    }

    /// Walks back from just before a position, for the low bits of a location.
    fn walk(&self, block: BlockId, before: usize, mut location: Location, width: Width) -> Reached {
        for at in (self.code.range_of(block).start..before).rev() {
            self.budget.set(self.budget.get().saturating_sub(1));
            match self.step(at, &mut location, width).filter(|_| self.budget.get() > 0) {
                None => return Reached::Barrier(at, location),
                Some(Some(value)) => return Reached::Definition(Operand { at, value }),
                Some(None) => {}
            }
        }
        Reached::Start(location)
    }

    /// The value that an instruction puts in a location, if any, or `None` if it changes it in another way.
    fn step(&self, at: usize, location: &mut Location, width: Width) -> Option<Option<Value>> {
        let inst = &self.code.insts[at];
        let (meaning, effects) = (inst.meaning(), inst.effects());
        let clobbered = if inst.flow.is_call() { self.clobbered } else { RegSet::NONE };
        let repeats = matches!(meaning.control, Control::Repeat { .. });
        match location {
            Location::Flags => (!inst.flow.is_call() && !repeats).then_some(meaning.flags),
            &mut Location::Register(reg) if effects.written.has(reg) => {
                let write = meaning.write_to(reg).filter(|_| !repeats)?;
                (write.low == 0 && (write.clears || meaning.width(write.value) >= width)).then_some(Some(write.value))
            }
            Location::Register(reg) => (!clobbered.has(*reg)).then_some(None),
            Location::Memory(address) => {
                if effects.written.meets(address.registers()) {
                    // A push moves the stack pointer, and the slot stays where it was.
                    let [Some((base, 1)), None] = address.terms else { return None };
                    let moved =
                        Address::of(inst, meaning.write_to(base)?.value).filter(|to| to.terms == address.terms)?;
                    address.displacement = address.displacement.wrapping_add(moved.displacement);
                }
                for (_, op) in meaning.ops() {
                    let Op::Store(to, value) = op else { continue };
                    let Some(to) = Address::of(inst, to).filter(|to| to.terms == address.terms) else { continue };
                    let (ahead, stored) =
                        (to.displacement.wrapping_sub(address.displacement) as i64, meaning.width(value));
                    if (1 - i64::from(stored.bytes())..width.bytes().into()).contains(&ahead) {
                        return (ahead == 0 && stored >= width).then_some(Some(value));
                    }
                }
                (!inst.flow.is_call() || address.is_stack_slot()).then_some(None)
            }
        }
    }

    /// Every definition that reaches a read of a location, or `None` if some path has none that is known.
    pub fn definitions(&self, read: Operand, location: Location) -> Option<Vec<Operand>> {
        self.reaching(read, location).collect()
    }

    /// The same one at a time, with `None` for each path that has no known definition.
    pub fn reaching(&self, read: Operand, location: Location) -> impl Iterator<Item = Option<Operand>> {
        let mut pending = vec![(self.code.insts[read.at].block, read.at, location)];
        let (mut seen, width) = (FxHashSet::default(), self.width(read));
        std::iter::from_fn(move || {
            loop {
                let (block, before, location) = pending.pop()?;
                match self.walk(block, before, location, width) {
                    Reached::Definition(definition) => return Some(Some(definition)),
                    Reached::Start(location) if block != BlockId::ENTRY => pending
                        .extend(self.ways_into(block, location).filter(|&(from, ..)| seen.insert((from, location)))),
                    Reached::Start(_) | Reached::Barrier(..) => return Some(None),
                }
            }
        })
    }

    fn ways_into(&self, block: BlockId, location: Location) -> impl Iterator<Item = (BlockId, usize, Location)> {
        self.code.cfg.predecessors(block).iter().map(move |&from| (from, self.code.range_of(from).end, location))
    }

    /// The number that an operand is on every path.
    pub fn constant(&self, operand: Operand) -> Option<u64> {
        self.constant_within(operand, MAX_DEPTH)
    }

    /// The number that a register holds on every path to just before a position.
    pub fn constant_in(&self, reg: Reg, width: Width, before: usize) -> Option<u64> {
        self.constant_at(before, Location::Register(reg), width, MAX_DEPTH)
    }

    fn constant_within(&self, operand: Operand, depth: u32) -> Option<u64> {
        let (inst, width) = (&self.code.insts[operand.at], self.width(operand));
        let value = match self.op(operand) {
            _ if let Some(location) = self.private_location(operand) => {
                self.constant_at(operand.at, location, width, depth)?
            }
            Op::Binary(BinaryOp::Add, a, b) => {
                let addend = self.constant_within(operand.beside(b), depth.checked_sub(1)?)?;
                addend.wrapping_add(self.constant_within(operand.beside(a), depth - 1)?)
            }
            Op::Load(_) if let Some(pushed) = self.just_pushed(operand.at) => {
                self.constant_within(pushed, depth.checked_sub(1)?)?
            }
            Op::Load(_) => self.binary.fixed_pointer_at(inst.loaded_from(operand.value)?)?.target,
            _ => inst.constant(operand.value)?,
        };
        Some(value & width.mask() as u64)
    }

    /// What the instruction before a `pop` has pushed, which is how the shortest code loads a constant.
    fn just_pushed(&self, pop: usize) -> Option<Operand> {
        let step = |at: usize| self.code.insts[at].effects().stack_step;
        let at = pop.checked_sub(1).filter(|&at| self.code.insts[at].block == self.code.insts[pop].block)?;
        let (Some(StackStep::Push(value)), Some(StackStep::Pop)) = (step(at), step(pop)) else { return None };
        Some(Operand { at, value })
    }

    /// The number in a register after the instruction in a position has replaced some of its bits.
    fn merged_constant(&self, at: usize, reg: Reg, width: Width, depth: u32) -> Option<u64> {
        let meaning = self.code.insts[at].meaning();
        let (&[write], Control::Next) = (&meaning.writes[..], meaning.control) else { return None };
        let part = self.code.insts[at].constant(write.value).filter(|_| write.reg == reg && !reg.is_vector())?;
        let (old, replaced) =
            (self.constant_at(at, Location::Register(reg), width, depth)?, meaning.width(write.value).mask() as u64);
        (!write.clears).then_some((old & !(replaced << write.low) | part << write.low) & width.mask() as u64)
    }

    /// Copies go on the worklist, so that a value may be spilled and reloaded round a loop.
    fn constant_at(&self, before: usize, location: Location, width: Width, depth: u32) -> Option<u64> {
        let mut pending = vec![((self.code.insts[before].block, before, location), width)];
        let (mut entered, mut walked, mut found) = (FxHashSet::default(), FxHashSet::default(), None);
        while let Some(((block, before, location), width)) = pending.pop() {
            let value = match self.walk(block, before, location, width) {
                Reached::Definition(copy) if let Some(source) = self.private_location(copy) => {
                    pending.push(((block, copy.at, source), width.min(self.width(copy))));
                    continue;
                }
                Reached::Definition(definition) => self.constant_within(definition, depth)? & width.mask() as u64,
                Reached::Start(location) if block != BlockId::ENTRY => {
                    let Some(known) = self.constants.borrow().get(&(block, location, width)).copied() else {
                        let is_new = entered.insert((block, location, width));
                        let ways = self.ways_into(block, location).filter(|_| is_new).map(|way| (way, width));
                        pending.extend(ways.filter(|&way| walked.insert(way)));
                        continue;
                    };
                    known
                }
                Reached::Barrier(at, Location::Register(reg)) => {
                    self.merged_constant(at, reg, width, depth.checked_sub(1)?)?
                }
                Reached::Start(_) | Reached::Barrier(..) => return None,
            };
            if *found.get_or_insert(value) != value {
                return None;
            }
        }
        let found = found?;
        self.constants.borrow_mut().extend(entered.into_iter().map(|key| (key, found)));
        Some(found)
    }

    /// Where an operand comes from, and how many of the low bits of that it keeps. An extension keeps them all.
    pub fn origin(&self, operand: Operand) -> (Origin, Width) {
        self.trace(Origin::Computed(operand), self.width(operand))
    }

    /// The same for the low bits of a location at the end of a block.
    pub fn origin_at_end(&self, block: BlockId, location: Location, width: Width) -> (Origin, Width) {
        self.trace(self.origin_before(block, self.code.range_of(block).end, location, width), width)
    }

    fn trace(&self, mut origin: Origin, mut width: Width) -> (Origin, Width) {
        while let Origin::Computed(operand) = origin {
            width = width.min(self.width(operand));
            origin = match (self.op(operand), self.location(operand)) {
                (Op::Unary(UnaryOp::Zext | UnaryOp::Sext | UnaryOp::Trunc, inner), _) => {
                    Origin::Computed(operand.beside(inner))
                }
                (_, Some(location)) => {
                    self.has_traced_memory.update(|has| has || matches!(location, Location::Memory(_)));
                    self.origin_before(self.code.insts[operand.at].block, operand.at, location, width)
                }
                _ => break,
            };
        }
        (origin, width)
    }

    fn origin_before(&self, mut block: BlockId, mut before: usize, mut location: Location, width: Width) -> Origin {
        loop {
            match (self.walk(block, before, location, width), self.code.cfg.predecessors(block)) {
                (Reached::Definition(definition), _) => return Origin::Computed(definition),
                (Reached::Barrier(at, location), _) => return Origin::After(at, location),
                (Reached::Start(there), &[only]) if block != BlockId::ENTRY => {
                    (block, before, location) = (only, self.code.range_of(only).end, there)
                }
                (Reached::Start(there), _) => return Origin::Entering(block, there),
            }
        }
    }

    /// Leaves enough for the next question to be answered, if it is an ordinary one, whatever the earlier ones have cost.
    pub fn top_up(&self) {
        self.budget.update(|left| left.max(BUDGET_PER_QUESTION));
    }

    /// Charges for a step of another walk, and says whether it may go on.
    pub fn spend(&self) -> bool {
        self.budget.replace(self.budget.get().saturating_sub(1)) > 0
    }
}
