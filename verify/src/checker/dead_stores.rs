//! The checker for deleted stores.
//!
//! The new function must be the old one less some stores to its own frame. From each of those, every path in the new
//! function must overwrite each byte, or leave the function, before anything can read it.

use std::ops::Range;

use minidec::ir::{Arena, BlockId, Expr, ExprId, Function, StackSlotId, StmtKind, Width};
use rustc_hash::{FxHashMap, FxHashSet};

use super::gap::{Gap, Proof, require};

fn bytes_in_frame(exprs: &Arena, address: ExprId, width: Width) -> Option<Range<i128>> {
    let (base, offset) = exprs.split_offset(address);
    matches!(exprs[base], Expr::Frame(_)).then_some(offset..offset + i128::from(width.bytes()))
}

fn bytes_stored(exprs: &Arena, stmt: &StmtKind) -> Option<Range<i128>> {
    if let StmtKind::Store { address, value } = *stmt {
        bytes_in_frame(exprs, address, exprs.width(value))
    } else {
        None
    }
}

/// The slot that an address is a constant offset into.
fn slot_of(exprs: &Arena, address: ExprId) -> Option<StackSlotId> {
    if let Expr::Frame(slot) = exprs[exprs.split_offset(address).0] { Some(slot) } else { None }
}

/// For each slot, how much more often its base occurs than its direct loads and stores account for.
fn unexplained_uses(function: &Function) -> FxHashMap<Option<StackSlotId>, isize> {
    let (exprs, mut uses) = (&function.exprs, FxHashMap::default());
    function.for_each_expr(|root| {
        exprs.walk(root, &mut |id| match exprs[id] {
            Expr::Frame(slot) => *uses.entry(Some(slot)).or_default() += 1,
            Expr::Load(address, _) => *uses.entry(slot_of(exprs, address)).or_default() -= 1,
            _ => {}
        });
    });
    for stmt in function.blocks.iter().flat_map(|block| &block.stmts) {
        if let StmtKind::Store { address, .. } = stmt.kind {
            *uses.entry(slot_of(exprs, address)).or_default() -= 1;
        }
    }
    uses
}

/// The slot that holds all that a statement stores, and those bytes.
fn stored_in_slot(function: &Function, stmt: &StmtKind) -> Option<(StackSlotId, Range<i128>)> {
    let StmtKind::Store { address, .. } = *stmt else { return None };
    let (slot, bytes) = (slot_of(&function.exprs, address)?, bytes_stored(&function.exprs, stmt)?);
    let Range { start, end } = function.stack_slots.get(slot.index())?.offsets();
    (i128::from(start) <= bytes.start && bytes.end <= i128::from(end)).then_some((slot, bytes))
}

pub(super) fn check(before: &Function, after: &Function) -> Proof {
    require(before.blocks.len() == after.blocks.len(), "the graph changed")?;
    let mut search = Search { function: after, escapes: false, cleared: FxHashSet::default() };
    let unexplained = unexplained_uses(after);
    for id in before.block_ids() {
        let (old, new) = (&before[id], &after[id]);
        require(old.phis == new.phis && old.terminator == new.terminator, "a phi or a terminator changed")?;
        let mut line = new.stmts.len();
        for stmt in old.stmts.iter().rev() {
            if line > 0 && new.stmts[line - 1] == *stmt {
                line -= 1;
                continue;
            }
            let (slot, mut bytes) = stored_in_slot(before, &stmt.kind)
                .ok_or_else(|| Gap::new("what is gone is not a store to the frame").at(id, stmt.origin))?;
            search.escapes = unexplained.get(&Some(slot)).is_some_and(|&uses| uses != 0);
            bytes.try_for_each(|byte| search.is_unread(byte, id, line)).map_err(|gap| gap.at(id, stmt.origin))?;
        }
        require(line == 0, "a statement is new")?;
    }
    Ok(())
}

struct Search<'a> {
    function: &'a Function,
    /// Whether the slot of the store that is being followed escapes.
    escapes: bool,
    /// The bytes that have been followed from the start of each block.
    cleared: FxHashSet<(i128, BlockId)>,
}

impl Search<'_> {
    fn may_read(&self, root: ExprId, byte: i128) -> bool {
        let (exprs, mut reads) = (&self.function.exprs, false);
        exprs.walk(root, &mut |id| {
            if let Expr::Load(address, _) = exprs[id] {
                reads |=
                    bytes_in_frame(exprs, address, exprs.width(id)).map_or(self.escapes, |bytes| bytes.contains(&byte));
            }
        });
        reads
    }

    fn is_unread(&mut self, byte: i128, block: BlockId, line: usize) -> Proof {
        let mut pending = vec![(block, line)];
        'paths: while let Some((block, line)) = pending.pop() {
            let block = &self.function[block];
            for stmt in &block.stmts[line..] {
                let mut reads = self.escapes && matches!(stmt.kind, StmtKind::Call(_));
                stmt.for_each_expr(|expr| reads |= self.may_read(expr, byte));
                require(!reads, "the deleted store may be read")?;
                if bytes_stored(&self.function.exprs, &stmt.kind).is_some_and(|bytes| bytes.contains(&byte)) {
                    continue 'paths;
                }
            }
            require(
                !block.terminator.exprs().iter().any(|&expr| self.may_read(expr, byte)),
                "the deleted store may be read",
            )?;
            pending.extend(
                block.terminator.successors().filter(|&next| self.cleared.insert((byte, next))).map(|next| (next, 0)),
            );
        }
        Ok(())
    }
}
