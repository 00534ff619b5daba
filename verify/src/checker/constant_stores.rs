//! Shows that two stretches of a block leave the same bytes in memory, where a pass has regrouped stores of constants.
//!
//! A stretch is the longest run of assignments that cannot fault, and of stores at constant distances from one base whose
//! operands cannot. Nothing in it reads memory, so only its assignments and the last store to each byte matter.

use std::collections::BTreeMap;

use minidec::ir::{Arena, ExprId, Stmt, StmtKind, Width};

#[derive(PartialEq, Eq)]
enum Byte {
    Known(u8),
    /// The byte of a value with this number.
    Of(ExprId, u32),
}

#[derive(Default, PartialEq, Eq)]
struct Stretch<'a> {
    base: Option<ExprId>,
    assignments: Vec<&'a StmtKind>,
    bytes: BTreeMap<u64, Byte>,
}

/// The length of the stretch that starts the old statements. If it is not empty and the one that starts the new
/// statements has the same effect, the length of that too.
pub(super) fn compare_stretches(exprs: &Arena, old: &[Stmt], new: &[Stmt]) -> (usize, Option<usize>) {
    let [(old, old_length), (new, new_length)] = [old, new].map(|stmts| stretch(exprs, stmts));
    (old_length, (old == new && old_length > 0).then_some(new_length))
}

fn stretch<'a>(exprs: &Arena, stmts: &'a [Stmt]) -> (Stretch<'a>, usize) {
    let (mut stretch, is_plain) = (Stretch::default(), |id| !exprs.may_fault(id) && !exprs.has_undefined(id));
    let extends = |stmt: &&'a Stmt| match stmt.kind {
        StmtKind::Assign { value, .. } if !exprs.may_fault(value) => {
            stretch.assignments.push(&stmt.kind);
            true
        }
        StmtKind::Store { address, value } if is_plain(address) && is_plain(value) => {
            let ((base, offset), width) = (exprs.split_offset(address), exprs.width(value));
            let is_near = *stretch.base.get_or_insert(base) == base;
            for at in (0..width.bytes()).filter(|_| is_near) {
                let known = exprs.as_const(value).filter(|_| width != Width::W80);
                let byte = known.map_or(Byte::Of(value, at), |pattern| Byte::Known((pattern >> (8 * at)) as u8));
                stretch.bytes.insert((offset as u64).wrapping_add(at.into()), byte);
            }
            is_near
        }
        _ => false,
    };
    let length = stmts.iter().take_while(extends).count();
    (stretch, length)
}
