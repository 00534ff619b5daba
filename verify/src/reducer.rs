//! Test-case reduction: shrinks a function for as long as it still shows a fault.

use minidec::analysis::Cfg;
use minidec::ir::{Arena, BlockId, ExprId, Function, Terminator};

/// The most candidates that one reduction tries.
const BUDGET: usize = 20_000;

/// The smallest valid function found for which `still_fails` holds, as it must for `function` itself.
pub fn reduce(function: &Function, mut still_fails: impl FnMut(&Function) -> bool) -> Function {
    let (mut best, mut tried) = (function.clone(), 0);
    let mut improved = true;
    while std::mem::take(&mut improved) {
        for shrink in [cut_edge, skip_block, drop_statement, shrink_expr, drop_parameter] {
            let mut choice = 0;
            while let Some(candidate) = shrink(best.clone(), choice).filter(|_| tried < BUDGET) {
                tried += 1;
                if size(&candidate) < size(&best) && candidate.validate().is_ok() && still_fails(&candidate) {
                    (best, improved) = (candidate, true);
                } else {
                    choice += 1;
                }
            }
        }
    }
    best
}

fn size(function: &Function) -> usize {
    // A statement outweighs the parameters that can take its place.
    let mut nodes = 4 * function.statement_count() + function.params.len();
    function.for_each_expr(|expr| nodes += function.exprs.size(expr));
    nodes
}

/// Makes a terminator take one of its edges, or trap.
fn cut_edge(mut function: Function, choice: usize) -> Option<Function> {
    let endings = |id: BlockId| {
        function[id].terminator.successors().map(Terminator::Jump).chain([Terminator::Trap]).map(move |to| (id, to))
    };
    let (block, terminator) = function.block_ids().flat_map(endings).nth(choice)?;
    function[block].terminator = terminator;
    let cfg = Cfg::new(&function);
    for id in function.block_ids() {
        function[id]
            .phis
            .iter_mut()
            .for_each(|phi| phi.sources.retain(|(from, _)| cfg.predecessors(id).contains(from)));
    }
    function.reorder_blocks(cfg.reverse_postorder());
    Some(function)
}

/// Puts the code of a block in the place of a jump to it.
fn skip_block(mut function: Function, choice: usize) -> Option<Function> {
    let target = |id: BlockId| if let Terminator::Jump(to) = function[id].terminator { Some((id, to)) } else { None };
    let (from, to) = function.block_ids().filter_map(target).nth(choice)?;
    let cfg = Cfg::new(&function);
    if cfg.predecessors(to) == [from] && to != BlockId::ENTRY && function[to].phis.is_empty() {
        let skipped = std::mem::take(&mut function[to]);
        function[from].stmts.extend(skipped.stmts);
        function[from].terminator = skipped.terminator;
        for phi in function.blocks.iter_mut().flat_map(|block| &mut block.phis) {
            phi.sources.iter_mut().filter(|source| source.0 == to).for_each(|source| source.0 = from);
        }
        function.reorder_blocks(Cfg::new(&function).reverse_postorder());
    }
    Some(function)
}

fn drop_parameter(mut function: Function, choice: usize) -> Option<Function> {
    function.params.remove(function.params.len().checked_sub(choice + 1)?);
    Some(function)
}

/// Deletes a phi or a statement. What it defined becomes a parameter, if anything still needs it.
fn drop_statement(mut function: Function, choice: usize) -> Option<Function> {
    let lines = |id: BlockId| (0..function[id].phis.len() + function[id].stmts.len()).map(move |line| (id, line));
    let (block, line) = function.block_ids().flat_map(lines).nth(choice)?;
    let (block, mut orphans) = (&mut function[block], Vec::new());
    match line.checked_sub(block.phis.len()) {
        Some(line) => block.stmts.remove(line).for_each_def(|var| orphans.push(var)),
        None => orphans.push(block.phis.remove(line).dst),
    }
    for var in orphans {
        if minidec::analysis::Uses::new(&function)[var] > 0 && function.validate().is_err() {
            function.params.push(minidec::ir::Param::new(var, minidec::ir::Class::Int));
        }
    }
    Some(function)
}

/// Replaces one operator with one of its operands, or with 1.
fn shrink_expr(mut function: Function, choice: usize) -> Option<Function> {
    fn shrink(exprs: &mut Arena, id: ExprId, countdown: &mut Option<usize>) -> ExprId {
        let operands = exprs[id].operands();
        match *countdown {
            Some(left) if operands.len() > 0 && left <= operands.len() => {
                *countdown = None;
                let replacement = exprs[id].operands().nth(left).unwrap_or_else(|| exprs.constant(1, exprs.width(id)));
                exprs.resize(replacement, exprs.width(id))
            }
            Some(left) if operands.len() > 0 => {
                *countdown = Some(left - operands.len() - 1);
                exprs.map_operands(id, |exprs, operand| shrink(exprs, operand, countdown))
            }
            _ => id,
        }
    }
    let mut countdown = Some(choice);
    function.map_exprs(|exprs, expr| shrink(exprs, expr, &mut countdown));
    countdown.is_none().then_some(function)
}
