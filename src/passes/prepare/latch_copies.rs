//! Hoists the copies that a back edge needs into the loop's latch, so that the loop ends with its test.
//!
//! Leaving SSA puts a phi's copy on its edge, and a conditional back edge is a critical edge, which has to be split for
//! that. Where the exit does not need what the copies overwrite, each gets a new variable before the branch instead,
//! as in Sreedhar's phi isolation. That variable coalesces with the phi, and the edge stays empty.

use std::cell::LazyCell;

use smallvec::SmallVec;

use crate::analysis::{Copies, Move, Uses, Webs};
use crate::ir::{Block, BlockId, Function, Stmt, Terminator, VarId};
use crate::passes::context::Context;

/// The most copies that are moved above one branch.
const MAX_HOISTED: usize = 16;

pub(in crate::passes) fn run(function: &mut Function, context: &mut Context) -> usize {
    let cfg = &context.cfg;
    let uses = LazyCell::new(|| Uses::new(function));
    let mut plans = Vec::new();
    for latch in function.block_ids() {
        let Terminator::Branch { then, otherwise, .. } = function[latch].terminator else { continue };
        let (header, exit) = if cfg.is_back_edge(latch, then) { (then, otherwise) } else { (otherwise, then) };
        if !cfg.is_back_edge(latch, header) || cfg.is_back_edge(latch, exit) || function[header].phis.is_empty() {
            continue;
        }
        let webs = context.webs.get_or_insert_with(|| Webs::new(function, cfg));
        let copies = webs.copies(function, latch, header);
        if copies.is_empty() || copies.len() > MAX_HOISTED {
            continue;
        }
        let line = start_of_test(function, &function[latch], &uses);
        if !is_needed_later(function, webs, (latch, line), exit, &copies) {
            plans.push((latch, line, header, webs.sequentialize(&function.exprs, &copies), copies));
        }
    }
    let Function { blocks, exprs, .. } = function;
    for (latch, line, header, moves, copies) in &plans {
        let mut values: SmallVec<[_; 4]> = copies.iter().map(|&(_, source)| source).collect();
        let origin = blocks[latch.index()].terminator_origin;
        let stmts = moves.iter().map(|&(Move::Save(at) | Move::Assign(at))| {
            let phi = copies[at].0;
            let var = exprs.new_version(phi, exprs.var_width(phi));
            Stmt::assign(var, std::mem::replace(&mut values[at], exprs.var(var)), origin)
        });
        blocks[latch.index()].stmts.splice(*line..*line, stmts);
        for phi in &mut blocks[header.index()].phis {
            let Some(at) = copies.iter().position(|&(dst, _)| dst == phi.dst) else { continue };
            phi.sources.iter_mut().filter(|(from, _)| from == latch).for_each(|(_, source)| *source = values[at]);
        }
    }
    plans.iter().map(|(.., copies)| copies.len()).sum()
}

/// The first of the last statements that only feed the branch, each through the next. They print as part of the test.
pub(super) fn start_of_test(function: &Function, latch: &Block, uses: &Uses) -> usize {
    let (mut line, mut read) = (latch.stmts.len(), SmallVec::<[VarId; 8]>::new());
    latch.terminator.exprs().iter().for_each(|&expr| function.exprs.for_each_var(expr, &mut |var| read.push(var)));
    for stmt in latch.stmts.iter().rev() {
        let (mut all, mut here) = (0, false);
        stmt.for_each_def(|var| (all, here) = (all + uses[var], here || read.contains(&var)));
        if (all, here) != (1, true) {
            break;
        }
        line -= 1;
        read.clear();
        stmt.for_each_expr(|expr| function.exprs.for_each_var(expr, &mut |var| read.push(var)));
    }
    line
}

/// Whether a copy at this line would overwrite what the rest of the latch or its exit reads.
fn is_needed_later(
    function: &Function,
    webs: &Webs,
    (latch, line): (BlockId, usize),
    exit: BlockId,
    copies: &Copies,
) -> bool {
    let mut is_read = false;
    let mut note = |expr| {
        let overwrites = |var| copies.iter().any(|&(phi, _)| webs.leader(phi) == webs.leader(var));
        function.exprs.for_each_var(expr, &mut |var| is_read |= overwrites(var));
    };
    function[latch].stmts[line..].iter().for_each(|stmt| stmt.for_each_expr(&mut note));
    function[latch].terminator.exprs().iter().for_each(|&expr| note(expr));
    webs.copies(function, latch, exit).iter().for_each(|&(_, source)| note(source));
    is_read || copies.iter().any(|&(phi, _)| webs.is_live_in(phi, exit))
}
