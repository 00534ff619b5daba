//! Interprocedural type propagation: the constraints that calls put on their arguments and results.

use super::calls::CallGraph;
use super::linker::Linker;
use crate::c::draft::Draft;
use crate::c::tree::{Kind, Offset, Position, Region};
use crate::c::typing::{Category, TypeTerm, Unifier, var_of};
use crate::types::Type;

/// How many calls away from its accesses a pointer still gets their type, at least.
const ROUNDS: usize = 3;

/// Lets arguments and results take the types that they have on the other side of each call.
pub fn across_calls(linker: &Linker, calls: &CallGraph, vars: &mut Unifier) {
    // The caller's side and the callee's side of each argument and result.
    let mut pairs = Vec::new();
    // The frames whose addresses are passed, each with the offset and the parameter.
    let mut lent = Vec::new();
    for entry in &calls.entries {
        let variadic = entry.draft.map(|callee| &linker.drafts[callee]).filter(|draft| draft.variadic);
        let named = variadic.map_or(usize::MAX, Draft::named_parameters);
        for &(caller, index) in &entry.sites {
            let (call, site) =
                (&linker.drafts[caller].tree.calls[index], &linker.drafts[caller].constraints.sites[index]);
            let args = site.args.iter().map(|source| source.rebased(linker.bases[caller]));
            if let Some(callee) = entry.draft {
                let draft = &linker.drafts[callee];
                let params = draft.tree.params.iter().zip(&call.args).take_while(|(param, arg)| param.class == arg.1);
                // The optional arguments of one call have nothing in common with those of another.
                let params = params.take(named);
                let Draft { tree, constraints, .. } = &linker.drafts[caller];
                lent.extend(params.clone().filter_map(|(param, arg)| {
                    let Kind::Address(frame @ Region::Frame(_), Offset(offset)) = tree[arg.0] else { return None };
                    Some((
                        linker.var(caller, constraints.region(frame)),
                        offset,
                        linker.var(callee, var_of(param.local)),
                    ))
                }));
                pairs.extend(args.zip(params.map(|(param, _)| linker.var(callee, var_of(param.local)))));
                let positions = Position::of(draft.tree.results.iter().map(|slot| slot.class));
                for (position, &result) in positions.zip(&draft.constraints.results) {
                    let taken = site.results.iter().find(|taken| taken.0 == position);
                    pairs.extend(
                        taken.map(|taken| (TypeTerm::Var(linker.var(caller, taken.1)), linker.var(callee, result))),
                    );
                }
            } else if let Some(prototype) = &entry.library {
                let result = site.results.first().map(|result| TypeTerm::Var(linker.var(caller, result.1)));
                for (source, ty) in
                    args.zip(prototype.parameter_types()).chain(result.zip(Some(prototype.function.result)))
                {
                    match (source, prototype.types.kind(ty)) {
                        (TypeTerm::Var(var), Type::Pointer(_)) => vars.suggest(var, Category::Pointer),
                        (TypeTerm::Var(var), Type::Integer(_)) => vars.suggest(var, Category::Integer),
                        _ => {}
                    }
                }
            }
        }
    }
    // A parameter that is ever given a plain number is one.
    pairs.retain(|&(caller, callee)| {
        caller != TypeTerm::Known(Category::Integer) || !vars.unify_argument(caller, callee)
    });
    for round in 0..=ROUNDS {
        if round == ROUNDS - 1 {
            lent.iter().for_each(|&(frame, offset, param)| vars.unify_interior(frame, offset, param));
        }
        pairs.retain(|&(source, taker)| !vars.unify_argument(source, taker));
        pairs.reverse();
    }
}
