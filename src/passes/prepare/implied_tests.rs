//! Makes one test of two that lead to the same place, where that is no longer than the second.
//!
//! `x != y` on floats is two branches, one for a NaN and one for the rest. Either the first only takes a short cut to
//! where the second would go anyway, or the rules make one comparison of both.

use crate::analysis::Ranges;
use crate::ir::{Arena, BinaryOp, BlockId, Expr, ExprId, Function, Terminator};
use crate::passes::context::Context;
use crate::passes::prepare::tails::negation;
use crate::passes::{edges, make_simplifier};

pub(in crate::passes) fn run(function: &mut Function, context: &mut Context) -> usize {
    let (mut ranges, mut simplifier) = (Ranges::without_definitions(&function.exprs), None);
    let mut seconds = Vec::new();
    for &id in context.cfg.reverse_postorder() {
        let Terminator::Branch { condition, then, otherwise } = function[id].terminator else { continue };
        for (outcome, next, target) in [(true, otherwise, then), (false, then, otherwise)] {
            let (block, exprs) = (&function[next], &function.exprs);
            let Terminator::Branch { condition: asked, then: taken, otherwise: other } = block.terminator else {
                continue;
            };
            let is_pair = block.phis.is_empty()
                && block.stmts.is_empty()
                && [condition, asked].iter().all(|&test| !exprs.may_fault(test) && !exprs.has_undefined(test))
                && next != target
                && context.cfg.predecessors(next) == [id]
                && (taken == target) != (other == target)
                && edges::sources(function, id, target) == edges::sources(function, next, target);
            if !is_pair {
                continue;
            }
            ranges.assume(exprs, condition, outcome);
            let is_implied = ranges.decide(exprs, asked) == Some(taken == target);
            ranges.forget(0);
            if !is_implied {
                if !tests_for_nan(exprs, asked) && !tests_for_nan(exprs, condition) {
                    continue;
                }
                let simplifier = simplifier.get_or_insert_with(|| make_simplifier(function, false));
                let exprs = &mut function.exprs;
                let [first, second] = [(condition, outcome), (asked, taken == target)]
                    .map(|(test, leaves)| if leaves { negation(exprs, test) } else { test });
                let both = exprs.binary(BinaryOp::And, first, second);
                let stays = simplifier.simplify(exprs, both);
                if tests_for_nan(exprs, stays) || exprs.may_fault(stays) {
                    continue;
                }
                let then = if taken == target { other } else { taken };
                function[next].terminator = Terminator::Branch { condition: stays, then, otherwise: target };
            }
            edges::drop_sources(function, id, target);
            function[id].terminator = Terminator::Jump(next);
            seconds.push(next);
            break;
        }
    }
    if !seconds.is_empty() {
        // Which of the two tests decides is no longer the same, so the second is no cut point.
        context.trace.block_starts = function.block_ids().collect();
        seconds.iter().for_each(|id| context.trace.block_starts[id.index()] = BlockId::new(function.blocks.len()));
    }
    seconds.len()
}

fn tests_for_nan(exprs: &Arena, condition: ExprId) -> bool {
    let mut found = false;
    exprs.walk(condition, &mut |id| found |= matches!(exprs[id], Expr::Binary(BinaryOp::FloatUnordered, ..)));
    found
}
