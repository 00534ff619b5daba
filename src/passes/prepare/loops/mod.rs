//! Undoes what compilers do to loops: rotation, strength reduction, and the replacement of a bound by `!=`.

pub(in crate::passes) mod counters;
mod linear;
pub(in crate::passes) mod rotation;

use std::cell::OnceCell;

use crate::analysis::{Cfg, Dominators, only_entry};
use crate::ir::{BlockId, ExprId, Function, Terminator, VarId};

/// A loop that has one way in and one way round, and ends with a test.
#[derive(Clone, Copy)]
struct Rotated {
    header: BlockId,
    /// The blocks whose edges give the phis their first values and their next ones.
    entry: BlockId,
    back: BlockId,
    /// The block with the test, which is `back` or comes just before it.
    latch: Test,
    /// The branch that comes before the loop in the same way, if there is one.
    guard: Option<Test>,
}

/// A branch that goes into a loop or past it.
#[derive(Clone, Copy)]
struct Test {
    block: BlockId,
    condition: ExprId,
    /// The outcome that leads in.
    enters: bool,
    exit: BlockId,
}

/// The block that a block does nothing but follow with assignments, which could as well be made there.
fn absorbing_predecessor(function: &Function, cfg: &Cfg, id: BlockId) -> Option<BlockId> {
    let (block, exprs) = (&function[id], &function.exprs);
    let is_pure = |value| !exprs.may_fault(value) && !exprs.has_undefined(value);
    let &[only] = cfg.predecessors(id) else { return None };
    (matches!(block.terminator, Terminator::Jump(_))
        && id != BlockId::ENTRY
        && block.phis.is_empty()
        && block.stmts.iter().all(|stmt| stmt.as_assign().is_some_and(|(_, value)| is_pure(value))))
    .then_some(only)
}

impl Test {
    /// The branch that decides whether the edge from `last` to the header is taken.
    fn before(function: &Function, cfg: &Cfg, last: BlockId, header: BlockId) -> Option<Test> {
        let (block, inside) = absorbing_predecessor(function, cfg, last).map_or((last, header), |block| (block, last));
        let Terminator::Branch { condition, then, otherwise } = function[block].terminator else { return None };
        let exit = if then == inside { otherwise } else { then };
        (exit != inside && exit != header).then_some(Test { block, condition, enters: then == inside, exit })
    }
}

impl Rotated {
    /// All such loops, if there are any, with the dominators. A function without a loop is spared those.
    fn find<'d>(
        function: &Function,
        cfg: &Cfg,
        cached: &'d OnceCell<Dominators>,
    ) -> Option<(&'d Dominators, Vec<Rotated>)> {
        let dominators = has_loop(cfg).then(|| cached.get_or_init(|| Dominators::new(cfg)))?;
        let at = |&header: &BlockId| {
            let &[a, b] = cfg.predecessors(header) else { return None };
            let entry = only_entry(cfg, dominators, header)?;
            let back = if entry == a { b } else { a };
            let (latch, guard) =
                (Test::before(function, cfg, back, header)?, Test::before(function, cfg, entry, header));
            Some(Rotated { header, entry, back, latch, guard })
        };
        let loops: Vec<_> = cfg.reverse_postorder().iter().filter_map(at).collect();
        (!loops.is_empty()).then_some((dominators, loops))
    }
}

fn has_loop(cfg: &Cfg) -> bool {
    cfg.reverse_postorder().iter().any(|&from| cfg.successors(from).iter().any(|&to| cfg.is_back_edge(from, to)))
}

/// The block that defines each variable but the parameters.
struct Homes(Vec<Option<BlockId>>);

impl Homes {
    fn new(function: &Function) -> Homes {
        let mut homes = vec![None; function.exprs.var_count()];
        for id in function.block_ids() {
            function[id].phis.iter().for_each(|phi| homes[phi.dst.index()] = Some(id));
            function[id].stmts.iter().for_each(|stmt| stmt.for_each_def(|var| homes[var.index()] = Some(id)));
        }
        Homes(homes)
    }

    fn of(&self, var: VarId) -> Option<BlockId> {
        *self.0.get(var.index())?
    }
}

/// The blocks after a loop's exit that can name its variables, unless the `fuel` runs out.
fn blocks_after(cfg: &Cfg, dominators: &Dominators, looped: &Rotated, fuel: &mut usize) -> Option<Vec<BlockId>> {
    let is_after = |block: BlockId| block != looped.header && dominators.dominates(looped.header, block);
    let mut found = Vec::from_iter(Some(looped.latch.exit).filter(|&exit| is_after(exit)));
    let mut seen: rustc_hash::FxHashSet<_> = found.iter().copied().collect();
    for at in 0.. {
        let Some(&block) = found.get(at) else { break };
        *fuel = fuel.checked_sub(1)?;
        found.extend(cfg.successors(block).iter().filter(|&&next| is_after(next) && seen.insert(next)));
    }
    Some(found)
}

/// How many blocks [`blocks_after`] may visit for each block of the function.
const VISITS_PER_BLOCK: usize = 16;
