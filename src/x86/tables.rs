//! Jump tables.
//!
//! The instructions that lead to a computed jump are run on symbolic values, just rich enough to see an entry being
//! loaded from `table + index * size` and added to a base. The comparisons on the way bound the index.

use std::cell::OnceCell;
use std::collections::{BTreeSet, VecDeque};
use std::ops::Range;

use iced_x86::{ConditionCode, Instruction, Mnemonic, OpKind, Register};
use rustc_hash::{FxHashMap, FxHashSet};

use super::code::{Code, Flow, Inst};
use super::effects::{has_memory_operand, immediate, register_operand};
use super::registers::{Parts, RAX, RSP, Reg};
use super::{Image, LiftError, MAX_INSTRUCTIONS, MAX_TABLE_ENTRIES};
use crate::ir::BlockId;

/// How many blocks before the jump are read, and how many ways into them.
const PATH_BLOCKS: usize = 6;
const MAX_PATHS: usize = 512;
/// How many instructions are searched for a table address that was loaded ahead of a loop.
const SEARCH_BUDGET: usize = 50_000;

/// How many bytes of the functions that follow are searched for the start of the next table.
const LOOK_AHEAD: u64 = 16 << 10;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Table {
    /// Where the index is on each way to the jump. In order.
    pub indices: Vec<Holder>,
    /// Each index with its target.
    pub cases: Vec<(u64, u64)>,
    /// Whether a comparison keeps the index inside the table.
    pub is_guarded: bool,
}

/// The register that holds an index just before the instruction at an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Holder {
    pub at: u64,
    pub reg: Reg,
    /// The bits that count. Scaling in 32 bits drops the others, and a compiler may leave junk in them.
    pub mask: u64,
}

/// An unknown number, and where a register last held it.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Index {
    id: usize,
    holder: Holder,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Value {
    Constant(u64),
    /// An unknown, by its number. Extending a value keeps its number: a guard compares only the bits that matter.
    Unknown(usize),
    /// `index * scale + offset`.
    Scaled {
        index: Index,
        scale: u64,
        offset: u64,
    },
    Entry(Entry),
}

/// `table[index] + base`.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Entry {
    index: Index,
    table: u64,
    size: usize,
    is_signed: bool,
    base: u64,
}

/// How many values an unknown can have.
#[derive(Clone, Copy, Debug)]
struct Bound {
    count: u64,
    is_guard: bool,
}

/// What shows where a table without a guard ends.
pub(super) struct Landmarks {
    /// The addresses of the function's instructions.
    boundaries: FxHashSet<u64>,
    /// The addresses that they and the next functions mention, such as the next table's.
    mentioned: BTreeSet<u64>,
}

impl Landmarks {
    fn new(image: &Image, home: &Range<u64>) -> Landmarks {
        let instructions = image.decoder(home.start).into_iter().take_while(|raw| raw.ip() < home.end + LOOK_AHEAD);
        let (boundaries, mentioned) =
            instructions.take(MAX_INSTRUCTIONS).map(|raw| (raw.ip(), raw.memory_displacement64())).unzip();
        Landmarks { boundaries, mentioned }
    }
}

pub(super) fn find(
    image: &Image,
    code: &Code,
    jump: BlockId,
    landmarks: &OnceCell<Landmarks>,
) -> Result<Option<Table>, LiftError> {
    let Some((entry, bound, indices)) = locate(image, code, jump) else { return Ok(None) };
    let address = code.last_of(jump).raw.ip();
    let Some(cases) = read_cases(image, code, address, &entry, bound, landmarks) else { return Ok(None) };
    if cases.len() as u64 > MAX_TABLE_ENTRIES || (bound.is_guard && bound.count > MAX_TABLE_ENTRIES) {
        return Err(LiftError::TableTooLarge(address));
    }
    Ok(Some(Table { indices, cases, is_guarded: bound.is_guard }))
}

/// Whether a jump's target still comes from the one place where its index was found, now that more code is known.
pub(super) fn is_current(code: &Code, jump: BlockId, table: &Table) -> bool {
    let ([Holder { at, .. }], shared) = (&table.indices[..], extended(code, VecDeque::from([jump]))) else {
        return false;
    };
    passes(code, &shared, *at) || is_hoisted(code, &shared, *at)
}

/// Whether every way into a path comes from the block of an address, and leaves alone what the target is made of.
fn is_hoisted(code: &Code, path: &VecDeque<BlockId>, address: u64) -> bool {
    let (mut registers, mut slots) = (Parts::NONE, Vec::new());
    for inst in path.iter().flat_map(|&block| code.insts_of(block)).rev() {
        if matches!(inst.flow, Flow::Table(_)) || inst.effects.writes.meets(registers) {
            registers = inst.effects.live_before(registers) & (Parts::GENERAL - RSP.whole());
            slots.extend(
                (has_memory_operand(&inst.raw) && inst.raw.mnemonic() != Mnemonic::Lea).then(|| cell(&inst.raw)),
            );
        }
    }
    let disturbs = |inst: &Inst| {
        inst.effects.writes.meets(registers)
            || inst.raw.op0_kind() == OpKind::Memory && slots.contains(&cell(&inst.raw))
    };
    let (mut pending, mut seen) = (vec![path[0]], FxHashSet::default());
    while let Some(block) = pending.pop() {
        let ways = code
            .cfg
            .predecessors(block)
            .iter()
            .filter(|&&from| !passes(code, &[from].into(), address) && seen.insert(from));
        let first = pending.len();
        pending.extend(ways);
        if block == BlockId::ENTRY || pending[first..].iter().any(|&from| code.insts_of(from).iter().any(disturbs)) {
            return false;
        }
    }
    true
}

fn passes(code: &Code, path: &VecDeque<BlockId>, address: u64) -> bool {
    path.iter().any(|&block| (code.insts_of(block)[0].raw.ip()..=code.last_of(block).raw.ip()).contains(&address))
}

fn locate(image: &Image, code: &Code, jump: BlockId) -> Option<(Entry, Bound, Vec<Holder>)> {
    let (mut pending, mut paths, mut found) = (paths_to(code, jump), Vec::new(), Vec::new());
    while let Some(path) = pending.pop() {
        let mut walk = Walk::new(image, code, path[0]);
        match walk.run(&path) {
            Value::Entry(entry) => {
                let unbounded = Bound { count: u64::MAX, is_guard: false };
                found.push((entry, walk.bounds.get(&entry.index.id).copied().unwrap_or(unbounded)));
                paths.push(path);
            }
            // The target was in a register before the path began.
            Value::Unknown(..16) if path[0] != BlockId::ENTRY && path.len() < 2 * PATH_BLOCKS => {
                pending.extend(ways_into(code, &path))
            }
            _ => return None,
        }
        if pending.len() + paths.len() > MAX_PATHS {
            return None;
        }
    }
    let table = |entry: &Entry| (entry.table, entry.base, entry.size, entry.is_signed);
    let mut indices: Vec<_> = found.iter().map(|(entry, _)| entry.index.holder).collect();
    indices.sort_unstable();
    indices.dedup();
    // One variable takes the index wherever it is found, so no way may pass two such places.
    let is_clear = paths.iter().all(|path| indices.iter().filter(|holder| passes(code, path, holder.at)).count() == 1);
    let count = found.iter().map(|(_, bound)| bound.count).max()?;
    let bound = Bound { count, is_guard: found.iter().all(|(_, bound)| bound.is_guard) };
    (is_clear && found.iter().all(|(entry, _)| table(entry) == table(&found[0].0)))
        .then(|| (found[0].0, bound, indices))
}

/// Lengthens a path backward for as long as there is one way in.
fn extended(code: &Code, mut path: VecDeque<BlockId>) -> VecDeque<BlockId> {
    while let (&[only], true) = (code.cfg.predecessors(path[0]), path.len() < PATH_BLOCKS && path[0] != BlockId::ENTRY)
    {
        path.push_front(only);
    }
    path
}

/// Paths that end at the jump: one for each way into the first join before it, if there are few.
fn paths_to(code: &Code, jump: BlockId) -> Vec<VecDeque<BlockId>> {
    let shared = extended(code, VecDeque::from([jump]));
    let ways = code.cfg.predecessors(shared[0]);
    let is_compared = shared.iter().any(|&block| matches!(code.last_of(block).flow, Flow::Branch(_)));
    if is_compared || shared[0] == BlockId::ENTRY || !(2..=MAX_PATHS).contains(&ways.len()) {
        return vec![shared];
    }
    ways_into(code, &shared).collect()
}

fn ways_into<'a>(code: &'a Code, path: &'a VecDeque<BlockId>) -> impl Iterator<Item = VecDeque<BlockId>> + 'a {
    code.cfg
        .predecessors(path[0])
        .iter()
        .map(|&way| extended(code, [way].into_iter().chain(path.iter().copied()).collect()))
}

/// What tells one memory operand from another.
type Cell = (Register, Register, u32, u64);

fn cell(raw: &Instruction) -> Cell {
    (raw.memory_base(), raw.memory_index(), raw.memory_index_scale(), raw.memory_displacement64())
}

struct Walk<'a> {
    image: &'a Image<'a>,
    code: &'a Code,
    start: BlockId,
    /// The first sixteen unknowns are what the registers hold at the start.
    registers: [Value; 16],
    memory: Vec<(Cell, Value)>,
    unknowns: usize,
    bounds: FxHashMap<usize, Bound>,
    /// The unknown and the constant that the flags compare.
    compared: Option<(usize, u64)>,
    /// The memory from which an unknown was loaded, when nothing on the path had stored it.
    sources: FxHashMap<usize, Cell>,
}

impl<'a> Walk<'a> {
    fn new(image: &'a Image, code: &'a Code, start: BlockId) -> Self {
        let (registers, bounds, sources) =
            (std::array::from_fn(Value::Unknown), FxHashMap::default(), FxHashMap::default());
        Walk { image, code, start, registers, memory: Vec::new(), unknowns: 16, bounds, compared: None, sources }
    }

    /// The target of the jump at the end of a path.
    fn run(&mut self, path: &VecDeque<BlockId>) -> Value {
        for (position, &block) in path.iter().enumerate() {
            self.code.insts_of(block).iter().for_each(|inst| self.step(inst));
            let last = self.code.last_of(block);
            if let (Flow::Branch(_) | Flow::BranchOut(_), Some((id, limit))) = (last.flow, self.compared) {
                let is_taken = path.get(position + 1) == self.code.blocks[block.index()].successors.first();
                let count = match (last.raw.condition_code(), is_taken) {
                    (ConditionCode::a, false) | (ConditionCode::be, true) => limit.saturating_add(1),
                    (ConditionCode::ae, false) | (ConditionCode::b, true) => limit,
                    _ => continue,
                };
                let count = self.bounds.get(&id).map_or(count, |bound| bound.count.min(count));
                self.bounds.insert(id, Bound { count, is_guard: true });
            }
        }
        self.operand(&self.code.last_of(path[path.len() - 1]).raw, 0)
    }

    fn fresh(&mut self, count: Option<u64>) -> Value {
        self.unknowns += 1;
        self.bounds.extend(count.map(|count| (self.unknowns - 1, Bound { count, is_guard: false })));
        Value::Unknown(self.unknowns - 1)
    }

    fn step(&mut self, inst: &Inst) {
        use Mnemonic::*;
        let raw = &inst.raw;
        let constant = if raw.op_count() == 2 { immediate(raw, 1).map(|value| value as u64) } else { None };
        if inst.effects.writes.meets(Parts::FLAGS) {
            self.compared = match (raw.mnemonic(), constant) {
                (Cmp | Sub, Some(limit)) => {
                    if let Value::Unknown(id) = self.operand(raw, 0) {
                        Some((id, limit))
                    } else {
                        None
                    }
                }
                _ => None,
            };
        }
        let result = match (raw.mnemonic(), constant) {
            (Mov | Movzx, _) => Some(self.operand(raw, 1)),
            (Movsx | Movsxd, _) => Some(signed(self.operand(raw, 1))),
            (Cdqe, _) => Some(signed(self.registers[RAX.index()])),
            (Lea, _) => self.address(raw),
            (Add, _) => {
                let (a, b) = (self.operand(raw, 0), self.operand(raw, 1));
                self.sum(a, b)
            }
            (Shl, Some(count @ 1..=3)) => self.scaled(raw, raw.op0_register(), 1 << count),
            (And, Some(mask)) => Some(self.fresh(mask.checked_add(1))),
            _ => None,
        };
        let mut changed = inst.effects.writes;
        if matches!(inst.flow, Flow::Call { .. }) {
            // A compiler that keeps a table's address in any other register knows that the callee spares it.
            changed |= RAX.whole();
        }
        self.memory.retain(|((base, index, ..), _)| !changed.meets(Parts::of(*base) | Parts::of(*index)));
        for reg in (changed & Parts::GENERAL).registers() {
            self.registers[reg.index()] = result.unwrap_or_else(|| self.fresh(None));
        }
        if raw.op0_kind() == OpKind::Memory && !matches!(raw.mnemonic(), Cmp | Test | Jmp) {
            self.memory.retain(|(other, _)| *other != cell(raw));
            self.memory.extend(result.map(|value| (cell(raw), value)));
        }
    }

    fn operand(&mut self, raw: &Instruction, operand: u32) -> Value {
        if let Some(reg) = register_operand(raw, operand).filter(|reg| !reg.is_vector()) {
            return self.registers[reg.index()];
        }
        if raw.op_kind(operand) != OpKind::Memory {
            return immediate(raw, operand).map_or_else(|| self.fresh(None), |value| Value::Constant(value as u64));
        }
        if let Some(&(_, value)) = self.memory.iter().find(|(other, _)| *other == cell(raw)) {
            return value;
        }
        let size = raw.memory_size().size();
        let is_constant = |table| self.image.binary.constant_at(table, size).is_some();
        let value = match (size >= 4).then(|| self.address(raw)).flatten() {
            Some(Value::Scaled { index, scale, offset: table }) if scale == size as u64 && is_constant(table) => {
                return Value::Entry(Entry { index, table, size, is_signed: false, base: 0 });
            }
            _ => self.fresh((size == 1).then_some(256)),
        };
        self.sources.insert(self.unknowns - 1, cell(raw));
        self.memory.push((cell(raw), value));
        value
    }

    fn scaled(&mut self, raw: &Instruction, register: Register, scale: u64) -> Option<Value> {
        let reg = Reg::of(register).filter(|reg| !reg.is_vector())?;
        let id = match self.registers[reg.index()] {
            value if scale == 1 => return Some(value),
            Value::Unknown(id) => id,
            // An index that was itself read from a table, or that is constant on this path.
            _ => usize::MAX,
        };
        let is_narrow = matches!(raw.mnemonic(), Mnemonic::Shl | Mnemonic::Lea) && raw.op0_register().is_gpr32();
        let holder = Holder { at: raw.ip(), reg, mask: if is_narrow { u64::from(u32::MAX) / scale } else { u64::MAX } };
        Some(Value::Scaled { index: Index { id, holder }, scale, offset: 0 })
    }

    fn address(&mut self, raw: &Instruction) -> Option<Value> {
        let mut value = Value::Constant(raw.memory_displacement64());
        for (register, scale) in [(raw.memory_index(), raw.memory_index_scale()), (raw.memory_base(), 1)] {
            if !matches!(register, Register::None | Register::RIP) {
                let term = self.scaled(raw, register, scale.into())?;
                value = if value == Value::Constant(0) { term } else { self.sum(value, term)? };
            }
        }
        Some(value)
    }

    fn sum(&mut self, a: Value, b: Value) -> Option<Value> {
        let (term, other) = if matches!(b, Value::Scaled { .. } | Value::Entry(_)) { (b, a) } else { (a, b) };
        let addend = match (term, other) {
            (_, Value::Constant(addend)) => addend,
            (Value::Scaled { .. } | Value::Entry(_), Value::Unknown(id)) => self.hoisted(id)?,
            _ => return None,
        };
        match term {
            Value::Constant(value) => Some(Value::Constant(value.wrapping_add(addend))),
            Value::Scaled { index, scale, offset } => {
                Some(Value::Scaled { index, scale, offset: offset.wrapping_add(addend) })
            }
            Value::Entry(entry) => Some(Value::Entry(Entry { base: entry.base.wrapping_add(addend), ..entry })),
            Value::Unknown(_) => None,
        }
    }

    /// The address that an unknown holds, if every path to the start loads it with the same one.
    fn hoisted(&self, id: usize) -> Option<u64> {
        let origin = if id < 16 { Ok(Reg(id as u8)) } else { Err(*self.sources.get(&id)?) };
        let mut pending: Vec<_> = self.code.cfg.predecessors(self.start).iter().map(|&block| (block, origin)).collect();
        let (mut seen, mut budget, mut found) = (FxHashSet::default(), SEARCH_BUDGET, None);
        'paths: while let Some((block, mut holder)) = pending.pop() {
            if !seen.insert((block, holder)) {
                continue;
            }
            for Inst { raw, effects, .. } in self.code.insts_of(block).iter().rev() {
                budget = budget.checked_sub(1)?;
                let is_written = match holder {
                    Ok(reg) => effects.writes.has(reg),
                    Err(slot) => {
                        raw.op0_kind() == OpKind::Memory && raw.mnemonic() == Mnemonic::Mov && cell(raw) == slot
                    }
                };
                let address = match (raw.mnemonic(), raw.op1_kind()) {
                    _ if !is_written => continue,
                    (Mnemonic::Lea, _) if raw.memory_base() == Register::RIP => raw.memory_displacement64(),
                    (Mnemonic::Mov, OpKind::Register | OpKind::Memory) => {
                        holder = register_operand(raw, 1).ok_or(cell(raw));
                        continue;
                    }
                    (Mnemonic::Mov, _) => immediate(raw, 1)? as u64,
                    _ => return None,
                };
                if *found.get_or_insert(address) != address {
                    return None;
                }
                continue 'paths;
            }
            if block == BlockId::ENTRY {
                return None;
            }
            pending.extend(self.code.cfg.predecessors(block).iter().map(|&from| (from, holder)));
        }
        found
    }
}

fn signed(value: Value) -> Value {
    if let Value::Entry(entry) = value { Value::Entry(Entry { is_signed: true, ..entry }) } else { value }
}

/// Reads as many entries as the guard allows, or without one as many as look like entries.
fn read_cases(
    image: &Image,
    code: &Code,
    jump: u64,
    entry: &Entry,
    bound: Bound,
    landmarks: &OnceCell<Landmarks>,
) -> Option<Vec<(u64, u64)>> {
    let (home, around) = (image.range_around(code.insts[0].raw.ip()), image.range_around(jump));
    let is_local = |target: u64| {
        let is_fragment = || image.extent_around(target).is_some_and(|extent| extent.is_fragment);
        // A table of relative entries is a switch wherever it leads, and one of pointers may hold functions.
        home.contains(&target)
            || around.contains(&target)
            || is_fragment()
            || (entry.size == 4 && bound.is_guard && image.extent_around(target).is_some())
    };
    let mut limit = bound.count;
    let landmarks = (!bound.is_guard).then(|| landmarks.get_or_init(|| Landmarks::new(image, &home)));
    if let Some(next) = landmarks.and_then(|landmarks| landmarks.mentioned.range(entry.table + 1..).next()) {
        limit = limit.min((next - entry.table) / entry.size as u64);
    }
    let mut cases = Vec::new();
    for index in 0..limit.min(MAX_TABLE_ENTRIES + 1) {
        let address = entry.table + index * entry.size as u64;
        let stored = image.binary.constant_at(address, entry.size).map(|stored| stored as u64);
        let target =
            stored.map(|stored| entry.base.wrapping_add(if entry.is_signed { stored as i32 as u64 } else { stored }));
        let is_next_object = || index > 0 && image.binary.symbol_at(address).is_some();
        let is_plausible = |target| {
            (!home.contains(&target) || landmarks.is_some_and(|landmarks| landmarks.boundaries.contains(&target)))
                && !is_next_object()
        };
        match target {
            // Compilers point the cases that cannot happen just past the function.
            Some(target) if target == home.end || (target == around.end && !is_local(target)) => {}
            Some(target) if is_local(target) && (bound.is_guard || is_plausible(target)) => cases.push((index, target)),
            _ if bound.is_guard => return None,
            _ => break,
        }
    }
    (!cases.is_empty()).then_some(cases)
}
