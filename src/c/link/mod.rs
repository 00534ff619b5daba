//! Ties functions to one another and to data: it names every symbol, and settles the types that they share.

mod calls;
mod functions;
mod globals;
mod identity;
mod linkage;
mod linker;
mod literals;
mod optimizer;
mod places;
mod plan;
mod propagation;
mod signatures;
mod variables;

use self::calls::CallGraph;
pub use self::globals::{Functions, Globals};
use self::identity::Resolver;
pub use self::identity::Source;
use self::linker::Linker;
use self::plan::Frame;
pub use self::plan::{Dispatch, Plan};
use super::ast::Batch;
use super::draft::Draft;
use super::types::Types;
use super::typing::{Layouts, Solver, TypeVar};

/// Gives a plan for each function, and the declarations that they need.
pub fn link(globals: &mut Globals, types: &mut Types, drafts: &mut [Draft], source: Source) -> (Vec<Plan>, Batch) {
    let mut solver = Solver::with_room_for(drafts.iter().map(|draft| &draft.constraints.solver));
    let bases = drafts.iter_mut().map(|draft| solver.append(std::mem::take(&mut draft.constraints.solver))).collect();
    let mut linker = Linker {
        globals,
        drafts,
        resolver: Resolver::new(source),
        bases,
        directives: Vec::new(),
        out: Batch::default(),
    };

    let mut calls = CallGraph::new(drafts, &linker.resolver);
    let places = linker.find_places(&mut calls, &mut solver.vars);
    linker.mark_pointed_to(&mut calls);
    linker.note_undefined(&calls, &places);
    solver.solve_merges();
    propagation::across_calls(&linker, &calls, &mut solver.vars);
    solver.solve_sums();
    solver.solve_merges();
    let mut layouts = Layouts::new(&mut solver.vars, types);
    linker.type_code_pointers(&calls, &mut layouts);
    let declared = linker.declare_functions(&calls, &mut layouts);
    let symbols = linker.declare_variables(places, &calls, &declared, &mut layouts);
    linker.define_absolute_symbols();
    linker.out.paragraphs.push(std::mem::take(&mut linker.directives));
    linker.hide_builtins(&calls, &declared);
    let plan = |(index, (draft, symbols)): (usize, (&Draft, _))| Plan {
        function: declared[index],
        locals: (0..draft.tree.locals.len())
            .map(|local| layouts.type_of(linker.var(index, TypeVar::new(local))))
            .collect(),
        frames: (draft.constraints.frames.iter().zip(&draft.tree.stack_slots))
            .map(|(&pointer, slot)| layouts.frame(linker.var(index, pointer), slot))
            .map(|(ty, depth)| Frame { ty, depth })
            .collect(),
        symbols,
        calls: linker.dispatches(index, &calls, &declared, &mut layouts),
    };
    (drafts.iter().zip(symbols).enumerate().map(plan).collect(), linker.out)
}
