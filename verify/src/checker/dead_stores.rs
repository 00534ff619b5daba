//! The checker for deleted stores.
//!
//! The new function must be the old one less some stores to its own frame. From each of those, every path in the new
//! function must overwrite each byte, or leave the function, before anything can read it.
//!
//! Addresses are worked out here, modulo 2^64 as the machine does, and not by the helpers that the pass uses.

use minidec::ir::{Arena, BinaryOp, BlockId, Expr, ExprId, Function, StackSlotId, StmtKind, Width};
use rustc_hash::{FxHashMap, FxHashSet};

use super::gap::{Gap, Proof, require};

/// The address of a byte: a slot's base, plus an offset.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Byte {
    slot: StackSlotId,
    offset: u64,
}

impl Byte {
    /// The byte that an expression addresses, if it only adds constants to a slot's base.
    fn at(exprs: &Arena, address: ExprId) -> Option<Byte> {
        match exprs[address] {
            Expr::Frame(slot) => Some(Byte { slot, offset: 0 }),
            Expr::Binary(BinaryOp::Add, base, addend) if let Expr::Const(addend) = exprs[addend] => {
                Some(Byte::at(exprs, base)?.plus(addend as u64))
            }
            _ => None,
        }
    }

    fn plus(self, distance: u64) -> Byte {
        Byte { offset: self.offset.wrapping_add(distance), ..self }
    }

    /// Whether an access from `start` covers this byte's offset, from whichever base.
    fn is_covered(self, start: Byte, width: Width) -> bool {
        self.offset.wrapping_sub(start.offset) < width.bytes().into()
    }

    fn is_in_its_slot(self, function: &Function) -> bool {
        let slot = function.stack_slots.get(self.slot.index());
        slot.is_some_and(|slot| self.offset.wrapping_sub(slot.offset as u64) < slot.size)
    }
}

/// The first byte and the width of a direct store to the frame.
fn direct_store(exprs: &Arena, stmt: &StmtKind) -> Option<(Byte, Width)> {
    let StmtKind::Store { address, value } = *stmt else { return None };
    Some((Byte::at(exprs, address)?, exprs.width(value)))
}

/// The slots whose base occurs more often than their direct loads and stores account for.
fn escaping_slots(function: &Function) -> FxHashSet<StackSlotId> {
    let (exprs, mut uses) = (&function.exprs, FxHashMap::<_, isize>::default());
    let mut count = |slot: StackSlotId, change: isize| *uses.entry(slot).or_default() += change;
    function.for_each_expr(|root| {
        exprs.walk(root, &mut |id| match exprs[id] {
            Expr::Frame(slot) => count(slot, 1),
            Expr::Load(address, _) if let Some(start) = Byte::at(exprs, address) => count(start.slot, -1),
            _ => {}
        });
    });
    let stmts = function.blocks.iter().flat_map(|block| &block.stmts);
    stmts.filter_map(|stmt| direct_store(exprs, &stmt.kind)).for_each(|(start, _)| count(start.slot, -1));
    uses.into_iter().filter(|&(_, unexplained)| unexplained != 0).map(|(slot, _)| slot).collect()
}

pub(super) fn check(before: &Function, after: &Function) -> Proof {
    require(before.blocks.len() == after.blocks.len(), "the graph changed")?;
    let mut search = Search { function: after, escaping: escaping_slots(after), cleared: FxHashSet::default() };
    for id in before.block_ids() {
        let (old, new) = (&before[id], &after[id]);
        require(old.phis == new.phis && old.terminator == new.terminator, "a phi or a terminator changed")?;
        let mut line = new.stmts.len();
        for stmt in old.stmts.iter().rev() {
            if line > 0 && new.stmts[line - 1] == *stmt {
                line -= 1;
            } else {
                search.is_dead(&stmt.kind, id, line).map_err(|gap| gap.at(id, stmt.origin))?;
            }
        }
        require(line == 0, "a statement is new")?;
    }
    Ok(())
}

struct Search<'a> {
    function: &'a Function,
    escaping: FxHashSet<StackSlotId>,
    /// The bytes that have been followed from the start of each block.
    cleared: FxHashSet<(Byte, BlockId)>,
}

impl Search<'_> {
    /// Shows that nothing would read what this statement stored, if it stood before this line.
    fn is_dead(&mut self, stmt: &StmtKind, block: BlockId, line: usize) -> Proof {
        let (start, width) = direct_store(&self.function.exprs, stmt)
            .ok_or_else(|| Gap::new("what is gone is not a store to the frame"))?;
        (0..width.bytes()).map(|distance| start.plus(distance.into())).try_for_each(|byte| {
            require(byte.is_in_its_slot(self.function), "the deleted store reaches outside its slot")?;
            self.is_unread(byte, block, line)
        })
    }

    fn may_read(&self, root: ExprId, byte: Byte) -> bool {
        let (exprs, mut reads) = (&self.function.exprs, false);
        exprs.walk(root, &mut |id| {
            if let Expr::Load(address, _) = exprs[id] {
                reads |= match Byte::at(exprs, address) {
                    Some(start) => byte.is_covered(start, exprs.width(id)),
                    None => self.escaping.contains(&byte.slot),
                };
            }
        });
        reads
    }

    fn is_unread(&mut self, byte: Byte, block: BlockId, line: usize) -> Proof {
        let mut pending = vec![(block, line)];
        'paths: while let Some((block, line)) = pending.pop() {
            let block = &self.function[block];
            for stmt in &block.stmts[line..] {
                let mut reads = matches!(stmt.kind, StmtKind::Call(_)) && self.escaping.contains(&byte.slot);
                stmt.for_each_expr(|expr| reads |= self.may_read(expr, byte));
                require(!reads, "the deleted store may be read")?;
                // In the C each slot is a variable, so a store from another base overwrites nothing.
                let store = direct_store(&self.function.exprs, &stmt.kind);
                if store.is_some_and(|(start, width)| start.slot == byte.slot && byte.is_covered(start, width)) {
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
