//! Redundant phi elimination: removes phis that are congruent to another of their block, or trivial (of one value).

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::context::Context;
use super::undefined::Names;
use crate::ir::{Arena, ExprId, Function, Phi, Stmt};

/// What each copy and each removed phi stands for.
struct Aliases(Vec<Option<ExprId>>);

impl Aliases {
    #[inline]
    fn of(&mut self, exprs: &Arena, id: ExprId) -> Option<&mut ExprId> {
        self.0.get_mut(exprs.as_var(id)?.index())?.as_mut()
    }

    #[inline]
    fn resolve(&mut self, exprs: &Arena, start: ExprId) -> ExprId {
        let mut end = start;
        while let Some(&mut next) = self.of(exprs, end) {
            end = next;
        }
        // Shorten the path for the next reader.
        let mut at = start;
        while at != end
            && let Some(next) = self.of(exprs, at)
        {
            at = std::mem::replace(next, end);
        }
        end
    }

    /// The value on each edge, with `None` where the phi keeps its own.
    fn sources(&mut self, exprs: &Arena, phi: &Phi) -> SmallVec<[Option<ExprId>; 4]> {
        let own = exprs.var(phi.dst);
        let mut values = SmallVec::with_capacity(phi.sources.len());
        phi.sources
            .iter()
            .for_each(|&(_, source)| values.push(Some(self.resolve(exprs, source)).filter(|&value| value != own)));
        values
    }
}

pub(super) fn run(function: &mut Function, context: &mut Context) -> usize {
    let Function { blocks, exprs, .. } = function;
    let mut joins: Vec<_> =
        context.cfg.reverse_postorder().iter().filter(|id| !blocks[id.index()].phis.is_empty()).collect();
    if joins.is_empty() {
        return 0;
    }
    let assignments = blocks.iter().flat_map(|block| &block.stmts).filter_map(|stmt| stmt.as_assign());
    let mut aliases = Aliases(vec![None; exprs.var_count()]);
    assignments
        .filter(|&(_, value)| is_atom(exprs, value))
        .for_each(|(dst, value)| aliases.0[dst.index()] = Some(value));
    let (mut removed, mut unset) = (Vec::new(), Names::new(exprs, &blocks[0]));
    let (mut earlier, mut assigned) = (FxHashMap::default(), Vec::new());
    // A forward sweep settles chains, and a backward one nests of loops.
    loop {
        let removed_before = removed.len();
        for id in &joins {
            earlier.clear();
            let has_others = blocks[id.index()].phis.len() > 1;
            blocks[id.index()].phis.retain(|phi| {
                let (own, sources) = (exprs.var(phi.dst), aliases.sources(exprs, phi));
                let mut values = sources.iter().flatten();
                let only = values.next().filter(|&first| values.all(|value| value == first));
                let value = match only {
                    // The phi's readers have to agree on one value.
                    _ if let Some(name) = unset.for_phi(exprs, sources.iter().flatten().copied()) => name,
                    Some(&value) if is_atom(exprs, value) => value,
                    Some(&value) => {
                        assigned.push((**id, phi.dst, value));
                        return false;
                    }
                    None if has_others => *earlier.entry(sources).or_insert(own),
                    None => own,
                };
                if value != own {
                    aliases.0[phi.dst.index()] = Some(value);
                    removed.push(phi.dst);
                }
                value == own
            });
        }
        if removed.len() == removed_before {
            break;
        }
        joins.reverse();
    }
    unset.define(&mut blocks[0]);
    // A value that is more than a name is not copied to every reader.
    assigned.sort_unstable();
    for in_block in assigned.chunk_by(|a, b| a.0 == b.0) {
        let block = &mut blocks[in_block[0].0.index()];
        let origin = block.stmts.first().map_or(block.terminator_origin, |stmt| stmt.origin);
        block.stmts.splice(..0, in_block.iter().map(|&(_, dst, value)| Stmt::assign(dst, value, origin)));
    }
    context.trace.phi_values.extend(assigned.iter().map(|&(_, dst, value)| (dst, value)));
    if !removed.is_empty() {
        let values: FxHashMap<_, _> =
            removed.iter().map(|&var| (var, aliases.resolve(exprs, exprs.var(var)))).collect();
        context.trace.phi_values.extend(removed.iter().map(|var| (*var, values[var])));
        function.replace_vars(|var| values.get(&var).copied());
    }
    removed.len() + assigned.len()
}

fn is_atom(exprs: &Arena, id: ExprId) -> bool {
    exprs.size(id) == 1 && !exprs.has_undefined(id)
}
