//! Interprocedural type propagation: the constraints that calls put on their arguments and results.

use super::calls::CallGraph;
use super::linker::Linker;
use crate::c::tree::Position;
use crate::c::typing::{Cell, Cells, Nature, Source};
use crate::prototypes::Scalar;

/// How many calls away from its accesses a pointer still gets their type, at least.
const SHARING_ROUNDS: usize = 3;

/// Lets arguments and results take the types that they have on the other side of each call.
pub fn across_calls(linker: &Linker, calls: &CallGraph, cells: &mut Cells) {
    // The caller's side and the callee's side of each argument and result.
    let mut pairs = Vec::new();
    for entry in &calls.entries {
        let prototype = entry.identity.library_prototype();
        for &(caller, index) in &entry.sites {
            let (call, site) = (&linker.drafts[caller].tree.calls[index], &linker.drafts[caller].evidence.sites[index]);
            let args = site.args.iter().map(|source| source.moved(linker.shifts[caller]));
            if let Some(callee) = entry.draft {
                let draft = &linker.drafts[callee];
                let params = draft.tree.params.iter().zip(&call.args).take_while(|(param, arg)| param.class == arg.1);
                pairs.extend(args.zip(params.map(|(param, _)| linker.cell(callee, Cell::new(param.local.index())))));
                let positions = Position::of(draft.tree.results.iter().map(|slot| slot.class));
                for (position, &result) in positions.zip(&draft.evidence.results) {
                    let taken = site.results.iter().find(|taken| taken.0 == position);
                    pairs.extend(
                        taken.map(|taken| (Source::Cell(linker.cell(caller, taken.1)), linker.cell(callee, result))),
                    );
                }
            } else if let Some(prototype) = prototype {
                let result = site
                    .results
                    .first()
                    .map(|result| Source::Cell(linker.cell(caller, result.1)))
                    .zip(prototype.result);
                for (source, scalar) in
                    args.zip(prototype.parameters.iter().map(|parameter| parameter.scalar)).chain(result)
                {
                    if let (Source::Cell(cell), Scalar::Pointer | Scalar::Integer(_)) = (source, scalar) {
                        cells.suggest(cell, if scalar == Scalar::Pointer { Nature::Pointer } else { Nature::Integer });
                    }
                }
            }
        }
    }
    // A parameter that is ever given a plain number is one.
    pairs.retain(|&(caller, callee)| caller != Source::Known(Nature::Integer) || !cells.pass(caller, callee));
    for _ in 0..SHARING_ROUNDS {
        pairs.retain(|&(source, taker)| !cells.pass(source, taker));
        pairs.reverse();
    }
}
