//! Finds System V's `va_start` in the stores that it is compiled to, and drops the register save area.
//!
//! The compiler of the C makes a save area of its own. So the function's may be reached only through its lists.

mod fetches;
mod mentions;
mod motion;

use std::ops::Range;

pub use self::fetches::fetch_arguments;
use self::mentions::{Mention, Use, frame_offset, overlap};
use self::motion::Motion;
use crate::analysis::Uses;
use crate::c::tree::{LIST_BYTES, Lists};
use crate::ir::{
    BinaryOp, BlockId, Call, Callee, Class, Expr, ExprId, Function, Intrinsic, StackSlot, Stmt, StmtKind, VarId, Width,
};

const INTEGERS: i64 = 6;
const VECTORS: i64 = 8;
/// Where the vectors start in the save area, and where they end.
const FIRST_VECTOR: i64 = 8 * INTEGERS;
const AREA_BYTES: i64 = FIRST_VECTOR + 16 * VECTORS;
/// An optimizer may index the save area from so far below it.
const MAX_BIAS: i64 = 16;
/// So many bytes at the end of a frame only align it.
const PADDING: i64 = 8;

/// What a list is started with, besides the address of the stack arguments.
#[derive(Clone, Copy, PartialEq)]
struct Fields {
    gp_offset: i64,
    fp_offset: i64,
    save_area: i64,
}

impl Fields {
    fn first_save(self) -> i64 {
        self.save_area + if self.gp_offset < FIRST_VECTOR { self.gp_offset } else { self.fp_offset }
    }

    /// The bytes that belong to the save area. gcc leaves out a class of registers that are all named.
    fn reserved(self) -> Range<i64> {
        let start = if self.gp_offset == FIRST_VECTOR { FIRST_VECTOR } else { 0 };
        let end = if self.fp_offset == AREA_BYTES { FIRST_VECTOR } else { AREA_BYTES };
        self.save_area + start..self.save_area + end
    }
}

/// The four stores that start a list.
struct Start {
    block: BlockId,
    stores: [usize; 4],
    list: i64,
    fields: Fields,
}

/// Replaces each start with a call of `variadic_area` that is given the list, and leaves only the named parameters. Takes SSA.
pub fn start_lists(function: &mut Function) -> Option<Lists> {
    let [slot] = &function.stack_slots[..] else { return None };
    if !function.variadic || slot.align < 8 {
        return None;
    }
    let (uses, motion) = (Uses::new(function), Motion::new(function));
    let (fetch, stacked) = stack_arguments(function)?;
    let starts = find_starts(function, &motion, stacked)?;
    let fields = starts.first()?.fields;
    let (saves, unnamed) = find_saves(function, &motion, fields)?;
    let is_only_use = uses[stacked] as usize == starts.len() && unnamed.iter().all(|&param| uses[param] == 1);
    if !is_only_use || starts.iter().any(|start| start.fields != fields) {
        return None;
    }
    let mut dropped: Vec<_> = saves.into_iter().chain([fetch]).map(|at| (BlockId::ENTRY, at)).collect();
    dropped.extend(starts.iter().flat_map(|start| start.stores.map(|at| (start.block, at))));
    dropped.sort_unstable();
    let mut offsets: Vec<_> = starts.iter().map(|start| start.list).collect();
    offsets.sort_unstable();
    offsets.dedup();
    let lists = Lists { offsets, save_area: fields.save_area, reserved: fields.reserved() };
    let others = other_mentions(function, &dropped);
    if !is_private(&lists, slot, &others) {
        return None;
    }
    function.stack_slots[0] = trimmed(&lists, slot, fields.first_save(), &others);
    function.params.retain(|param| !unnamed.contains(&param.var));
    for start in &starts {
        let frame = function.exprs.frame();
        let list = function.exprs.binary_const(BinaryOp::Add, frame, start.list as u128);
        let last = start.stores.into_iter().max().unwrap_or(0);
        let call = Call::new(Callee::Intrinsic(Intrinsic::VariadicArea), &[list], &[]);
        function[start.block].stmts[last].kind = StmtKind::Call(Box::new(call));
        dropped.retain(|&place| place != (start.block, last));
    }
    dropped.into_iter().rev().for_each(|(block, at)| _ = function[block].stmts.remove(at));
    Some(lists)
}

/// The statement of the entry that gets the address of the stack arguments, and its variable.
fn stack_arguments(function: &Function) -> Option<(usize, VarId)> {
    let is_fetch = |stmt: &&Stmt| mentions::takes_area(stmt);
    let fetches = function.blocks.iter().flat_map(|block| &block.stmts).filter(is_fetch).count();
    let (at, stmt) = function[BlockId::ENTRY].stmts.iter().enumerate().find(|(_, stmt)| is_fetch(stmt))?;
    let StmtKind::Call(call) = &stmt.kind else { return None };
    (fetches == 1).then_some((at, call.results.first()?.0))
}

/// A start for each store of the address of the stack arguments. `None` if one is no part of a start.
fn find_starts(function: &Function, motion: &Motion, stacked: VarId) -> Option<Vec<Start>> {
    let (exprs, mut starts) = (&function.exprs, Vec::<Start>::new());
    for block in function.block_ids() {
        let stores = frame_stores(function, block);
        for &(anchor, overflow, value) in stores.iter().filter(|store| exprs.as_var(store.2) == Some(stacked)) {
            let list = overflow - 8;
            let earlier = starts.iter().filter(|start| start.block == block).flat_map(|start| start.stores);
            let taken: Vec<_> = earlier.collect();
            let field = |offset, width| {
                let fitting = stores.iter().filter(|it| it.1 == list + offset && exprs.width(it.2) == width);
                fitting.filter(|it| !taken.contains(&it.0)).min_by_key(|it| it.0.abs_diff(anchor))
            };
            let (gp, fp, area) = (field(0, Width::W32)?, field(4, Width::W32)?, field(16, exprs.width(value))?);
            let own = [gp.0, fp.0, anchor, area.0];
            let mut between = (*own.iter().min()?..*own.iter().max()?).filter(|at| !own.contains(at));
            if !between.all(|at| motion.ignores(block, at, &(list..list + LIST_BYTES))) {
                return None;
            }
            let (gp_offset, fp_offset) = (exprs.as_const(gp.2)? as i64, exprs.as_const(fp.2)? as i64);
            let fields = Fields { gp_offset, fp_offset, save_area: frame_offset(exprs, area.2)? };
            starts.push(Start { block, stores: own, list, fields });
        }
    }
    Some(starts)
}

/// The place, the offset and the value of each store of a block to a fixed address in the frame.
fn frame_stores(function: &Function, block: BlockId) -> Vec<(usize, i64, ExprId)> {
    let store = |(at, stmt): (usize, &Stmt)| match stmt.kind {
        StmtKind::Store { address, value } => Some((at, frame_offset(&function.exprs, address)?, value)),
        _ => None,
    };
    function[block].stmts.iter().enumerate().filter_map(store).collect()
}

/// The statements of the entry that save the registers which the fields leave unnamed, and those parameters.
fn find_saves(function: &Function, motion: &Motion, fields: Fields) -> Option<(Vec<usize>, Vec<VarId>)> {
    let (exprs, stores) = (&function.exprs, frame_stores(function, BlockId::ENTRY));
    let integers = (0..INTEGERS).map(|at| (Class::Int, Width::W64, 8 * at, fields.gp_offset));
    let vectors = (0..VECTORS).map(|at| (Class::Float, Width::W128, FIRST_VECTOR + 16 * at, fields.fp_offset));
    let are_offsets = (0..=INTEGERS).any(|named| fields.gp_offset == 8 * named)
        && (0..=VECTORS).any(|named| fields.fp_offset == FIRST_VECTOR + 16 * named);
    if !are_offsets || function.params.len() as i64 != INTEGERS + VECTORS {
        return None;
    }
    let (mut saves, mut unnamed, mut last_named) = (Vec::new(), Vec::new(), Width::W1);
    for (param, (class, width, offset, first)) in function.params.iter().zip(integers.chain(vectors)) {
        let own = exprs.var_width(param.var);
        if param.class != class || own > width || offset >= first && own != width {
            return None;
        } else if offset < first {
            last_named = own;
            continue;
        }
        let is_save = |it: &&(_, _, _)| it.1 == fields.save_area + offset && exprs[it.2] == Expr::Var(param.var);
        saves.push(stores.iter().find(is_save)?.0);
        unnamed.push(param.var);
    }
    let mut before = (0..*saves.iter().max()?).filter(|at| !saves.contains(at));
    // `va_start` is undefined after a `float`, which the default promotions change. An integer can come last instead.
    let can_start = fields.gp_offset > 0 || last_named >= Width::W64;
    let runs_once = function.blocks.iter().all(|block| block.terminator.successors().all(|to| to != BlockId::ENTRY));
    let can_move = before.all(|at| motion.ignores(BlockId::ENTRY, at, &fields.reserved()));
    (can_start && runs_once && can_move).then_some((saves, unnamed))
}

/// The mentions of the frame outside some statements, which are in order.
fn other_mentions(function: &Function, dropped: &[(BlockId, usize)]) -> Vec<Mention> {
    let mut found: Vec<_> = mentions::of_edges(function).into_iter().flatten().collect();
    for block in function.block_ids() {
        let kept = function[block].stmts.iter().enumerate().filter(|it| dropped.binary_search(&(block, it.0)).is_err());
        found.extend(kept.flat_map(|(_, stmt)| mentions::of_stmt(&function.exprs, stmt)));
    }
    found
}

/// Whether the lists and the save area lie apart, and only the lists lead to the save area.
fn is_private(lists: &Lists, slot: &StackSlot, others: &[Mention]) -> bool {
    let (whole, reserved) = (slot.offsets(), &lists.reserved);
    let is_inside = |bytes: &Range<i64>| whole.start <= bytes.start && bytes.end <= whole.end;
    let are_apart = lists.offsets.windows(2).all(|pair| pair[0] + LIST_BYTES <= pair[1])
        && lists.extents().all(|list| list.start % 8 == 0 && is_inside(&list) && !overlap(&list, reserved));
    // An inlined `va_arg` reads a list, and may then index the save area from anywhere.
    let reads_list =
        others.iter().any(|it| it.used == Use::Load && lists.extents().any(|list| overlap(&list, &it.bytes)));
    let is_harmless = |it: &Mention| match it.used {
        Use::Computed => {
            !reads_list && is_inside(&it.bytes) && !overlap(&it.bytes, &(lists.save_area - MAX_BIAS..reserved.end))
        }
        _ => !overlap(&it.bytes, reserved),
    };
    is_inside(reserved) && are_apart && others.iter().all(is_harmless)
}

/// The slot without the save area, if that lies at one of its ends. A list that is all there is has no neighbours.
fn trimmed(lists: &Lists, slot: &StackSlot, first_save: i64, others: &[Mention]) -> StackSlot {
    let (mut kept, reserved) = (slot.offsets(), &lists.reserved);
    if let [list] = lists.offsets[..]
        && others.iter().all(|it| it.used == Use::AsList && it.bytes.start == list)
    {
        return StackSlot { align: 8, ..StackSlot::covering(list..list + LIST_BYTES) };
    }
    let starts = || others.iter().map(|it| it.bytes.start).chain(lists.offsets.iter().copied());
    let is_unreached = |slack: i64| slack <= PADDING || others.iter().all(|it| it.used != Use::Computed);
    if starts().all(|start| start < reserved.start) && is_unreached(kept.end - reserved.end) {
        // Nothing says that an object ends before the room of the named registers.
        kept.end = first_save;
    } else if starts().all(|start| start >= reserved.end) && is_unreached(reserved.start - kept.start) {
        kept.start = reserved.end;
    }
    StackSlot { align: slot.align, ..StackSlot::covering(kept) }
}
