//! The checker for passes that split a store into narrower ones, or [regroup](super::constant_stores) stores of constants.
//!
//! Nothing may change but that one store becomes a run of stores, which z3 shows to write its bytes in ascending order.
//! Only the first of the run may load, since the others see changed memory, and only what the old store loaded.

use minidec::ir::{Arena, BinaryOp, Expr, ExprId, Form, Function, Stmt, StmtKind};
use rustc_hash::FxHashMap;

use super::constant_stores::compare_stretches;
use super::gap::{Gap, Proof, require};
use crate::prover::Claim;

pub(super) fn check(before: &Function, after: &Function) -> Proof {
    // Before SSA a variable may be unassigned, and then two reads of it need not agree.
    require(before.form == Form::Ssa && after.form == Form::Ssa, "this checker needs SSA")?;
    require(before.blocks.len() == after.blocks.len(), "the graph changed")?;
    for id in before.block_ids() {
        let (old, new) = (&before[id], &after[id]);
        require(old.phis == new.phis && old.terminator == new.terminator, "a phi or a terminator changed")?;
        let (mut old, mut new) = (&old.stmts[..], new.stmts.iter());
        while !old.is_empty() {
            let (length, regrouped) = compare_stretches(&after.exprs, old, new.as_slice());
            let stretch = old.split_off(..length.max(1)).unwrap_or_default();
            if let Some(length) = regrouped {
                new = new.as_slice()[length..].iter();
                continue;
            }
            for stmt in stretch {
                match new.as_slice().first() {
                    Some(same) if same.kind == stmt.kind => _ = new.next(),
                    _ => check_run(&after.exprs, stmt, &mut new).map_err(|gap| gap.at(id, stmt.origin))?,
                }
            }
        }
        require(new.next().is_none(), "a statement is new")?;
    }
    Ok(())
}

/// Takes stores from `rest` until they have written as many bytes as `whole` does.
fn check_run<'a>(exprs: &Arena, whole: &Stmt, rest: &mut impl Iterator<Item = &'a Stmt>) -> Proof {
    let (address, value) = operands(Some(whole))?;
    let (mut claim, mut copies) = (Claim::default(), FxHashMap::default());
    let [start, bits] = [address, value].map(|operand| claim.copy(exprs, operand, &mut copies));
    let (mut readable, mut written) = (loads(exprs, [address, value]), 0);
    while written < exprs.width(value).bytes() {
        let (part_address, part) = operands(rest.next())?;
        let width = exprs.width(part);
        require(written + width.bytes() <= exprs.width(value).bytes(), "the stores write more bytes")?;
        let is_old = loads(exprs, [part_address, part]).iter().all(|load| readable.contains(load));
        require(is_old, "a load is new, or crossed a store")?;
        let at = claim.exprs.binary_const(BinaryOp::Add, start, written.into());
        let shifted = claim.exprs.binary_const(BinaryOp::ShrU, bits, 8 * u128::from(written));
        let wanted = [at, claim.exprs.resize(shifted, width)];
        let got = [part_address, part].map(|operand| claim.copy(exprs, operand, &mut copies));
        claim.equations.extend(wanted.into_iter().zip(got));
        readable.clear();
        written += width.bytes();
    }
    Gap::unless_proved(&claim, "the stores are not proved to write the same bytes")
}

fn operands(stmt: Option<&Stmt>) -> Result<(ExprId, ExprId), Gap> {
    match stmt.map(|stmt| &stmt.kind) {
        Some(&StmtKind::Store { address, value }) => Ok((address, value)),
        _ => Err(Gap::new("the statements differ")),
    }
}

fn loads(exprs: &Arena, roots: [ExprId; 2]) -> Vec<ExprId> {
    let mut found = Vec::new();
    for root in roots {
        exprs.walk(root, &mut |id| found.extend(matches!(exprs[id], Expr::Load(..)).then_some(id)));
    }
    found
}
