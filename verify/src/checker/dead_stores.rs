//! The checker for deleted stores.
//!
//! The new function must be the old one less some stores to its own frame. From each of those, every path in the new
//! function must overwrite each byte, or leave the function, before anything can read it.

use std::ops::Range;

use minidec::ir::{Arena, BlockId, Expr, ExprId, Function, StmtKind, Width};
use rustc_hash::FxHashSet;

use super::gap::{Gap, Proof, require};

fn bytes_in_frame(exprs: &Arena, address: ExprId, width: Width) -> Option<Range<i128>> {
    let (base, offset) = exprs.split_offset(address);
    (exprs[base] == Expr::Frame).then_some(offset..offset + i128::from(width.bytes()))
}

fn bytes_stored(exprs: &Arena, stmt: &StmtKind) -> Option<Range<i128>> {
    if let StmtKind::Store { address, value } = *stmt {
        bytes_in_frame(exprs, address, exprs.width(value))
    } else {
        None
    }
}

/// Whether the frame's address occurs more often than its direct loads and stores account for.
fn frame_escapes(function: &Function) -> bool {
    let (exprs, mut unexplained) = (&function.exprs, 0isize);
    function.for_each_expr(|root| {
        exprs.walk(root, &mut |id| match exprs[id] {
            Expr::Frame => unexplained += 1,
            Expr::Load(address, _) if bytes_in_frame(exprs, address, Width::W8).is_some() => unexplained -= 1,
            _ => {}
        });
    });
    let stores =
        function.blocks.iter().flat_map(|block| &block.stmts).filter_map(|stmt| bytes_stored(exprs, &stmt.kind));
    unexplained != stores.count() as isize
}

pub(super) fn check(before: &Function, after: &Function) -> Proof {
    require(before.blocks.len() == after.blocks.len(), "the graph changed")?;
    let mut search = Search { function: after, escapes: frame_escapes(after), cleared: FxHashSet::default() };
    let frame = i128::from(before.frame.start)..i128::from(before.frame.end);
    for id in before.block_ids() {
        let (old, new) = (&before[id], &after[id]);
        require(old.phis == new.phis && old.terminator == new.terminator, "a phi or a terminator changed")?;
        let mut line = new.stmts.len();
        for stmt in old.stmts.iter().rev() {
            if line > 0 && new.stmts[line - 1] == *stmt {
                line -= 1;
                continue;
            }
            let bytes = bytes_stored(&before.exprs, &stmt.kind)
                .filter(|bytes| frame.start <= bytes.start && bytes.end <= frame.end);
            let bytes = bytes.ok_or_else(|| Gap::new("what is gone is not a store to the frame"));
            bytes
                .and_then(|mut bytes| bytes.try_for_each(|byte| search.is_unread(byte, id, line)))
                .map_err(|gap| gap.at(id, stmt.origin))?;
        }
        require(line == 0, "a statement is new")?;
    }
    Ok(())
}

struct Search<'a> {
    function: &'a Function,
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
