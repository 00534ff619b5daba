//! Ties functions to one another and to data: it names every symbol, and settles the types that they share.

mod archive;
mod biased;
mod by_value;
mod calls;
mod constants;
mod contents;
mod copies;
mod declared;
mod distances;
mod ends;
mod exports;
mod functions;
mod globals;
mod guesses;
mod identity;
mod linkage;
mod linker;
mod lists;
mod literals;
mod locals;
mod optimizer;
mod places;
mod plan;
mod propagation;
mod ranges;
mod roles;
mod seams;
mod signatures;
mod stacked;
mod variables;
mod views;
mod walks;
mod wording;

pub use self::archive::Archive;
use self::calls::CallGraph;
use self::contents::Definer;
use self::declared::Declarations;
use self::ends::Ends;
pub use self::globals::{DeclaredFunction, FunctionId, Functions, Globals};
use self::identity::Resolver;
pub use self::identity::Source;
use self::linker::Linker;
pub use self::plan::{Dispatch, Frame, Plan};
pub use self::stacked::Stacked;
use super::ast::{Batch, Item};
use super::data::RegionDefinition;
use super::draft::Draft;
use super::names;
use super::types::Types;
use super::typing::{Layouts, Solver};
use crate::binary::SymbolKind;

/// Gives a plan for each function, and the declarations that they need.
pub fn link(globals: &mut Globals, types: &mut Types, drafts: &mut [Draft], source: Source) -> (Vec<Plan>, Batch) {
    let resolver = Resolver::new(source);
    let ends_of = |draft| resolver.rebuilt.map(|unit| Ends::new(draft, unit)).unwrap_or_default();
    let ends: Vec<_> = drafts.iter_mut().map(ends_of).collect();
    let mut solver = Solver::with_room_for(drafts.iter().map(|draft| &draft.constraints.solver));
    let bases = drafts.iter_mut().map(|draft| solver.append(std::mem::take(&mut draft.constraints.solver))).collect();
    globals.names.note_linked(resolver.linked_names());
    // The data of an object is reached through macros of its names.
    if let Some(binary) = resolver.object {
        let data = binary.symbols().iter().filter(|symbol| symbol.kind != SymbolKind::Function && !symbol.imported);
        let declared = data.clone().filter_map(|symbol| binary.variable_containing(symbol.address));
        let all = data.map(|symbol| names::identifier(&symbol.name)).chain(declared.map(|it| names::identifier(&it.1)));
        globals.importer.macros.extend(all.chain(binary.user_names().map(|(_, name)| names::identifier(name))));
    }
    let mut linker = Linker::new(globals, drafts, resolver, bases);
    linker.start_member();
    linker.start_views();
    linker.declarations = Declarations::new(drafts, &mut linker.globals.importer, types);
    linker.note_uses();

    let mut calls = CallGraph::new(drafts, &linker.resolver);
    linker.note_doubts(&calls, &ends);
    linker.note_left_strings(&calls);
    let places = linker.find_places(&ends, &mut calls, &mut solver.vars);
    linker.mark_pointed_to(&mut calls);
    linker.note_distances_from_code();
    linker.note_undefined(&calls, &places);
    solver.solve_merges();
    propagation::across_calls(&linker, &calls, &mut solver.vars);
    solver.solve_sums();
    solver.solve_merges();
    let mut layouts = Layouts::new(&mut solver.vars, types);
    linker.seed_declared_types(&mut layouts);
    let untyped = linker.add_untyped_imports(&places, &mut calls, &mut layouts);
    linker.type_code_pointers(&calls, &mut layouts);
    let (locals, frames): (Vec<_>, Vec<_>) =
        (0..drafts.len()).map(|index| linker.type_locals(index, &calls, &mut layouts)).unzip();
    let declared = linker.declare_functions(&calls, &locals, &mut layouts);
    let symbols = linker.declare_variables(places, &calls, &declared, &mut layouts);
    linker.define_absolute_symbols();
    linker.out.paragraphs.push(std::mem::take(&mut linker.directives));
    linker.hide_builtins(&calls, &declared);
    linker.name_constants(&calls, &declared, &symbols, &frames, layouts.types);
    linker.switch_views();
    let plan = |(index, ((locals, frames), symbols)): (usize, (_, Vec<_>))| Plan {
        texts: linker
            .resolver
            .binary
            .map(|it| literals::counted_texts(it, &drafts[index].tree, &symbols))
            .unwrap_or_default(),
        function: declared[index],
        locals,
        frames,
        symbols,
        hidden: linker.exposed_imports(index, &untyped, &calls),
        roles: roles::of_locals(&drafts[index], &calls, index),
        mixed_steps: linker.mixed_steps(index, layouts.vars),
        calls: linker.dispatches(index, &calls, &declared, &mut layouts),
    };
    (locals.into_iter().zip(frames).zip(symbols).enumerate().map(plan).collect(), linker.out)
}

/// Gives what follows the last batch of a file, and the regions that follow that.
pub fn finish(globals: &mut Globals, types: &mut Types, unit: &crate::Unit) -> (Batch, Vec<RegionDefinition>) {
    let is_rebuilt = globals.views.is_started;
    let resolver = Resolver::new(if is_rebuilt { Source::Program(unit) } else { Source::Part(unit.binary()) });
    let (mut linker, mut solver) = (Linker::new(globals, &[], resolver, Vec::new()), Solver::default());
    let (calls, items, owners) = Default::default();
    let mut layouts = Layouts::new(&mut solver.vars, types);
    let mut definer = Definer { linker: &mut linker, layouts: &mut layouts, unit, calls, items, owners };
    let mut regions = Vec::new();
    if is_rebuilt {
        regions = definer.define_regions();
        linker.define_exports(unit);
        let unmodelled = unit.binary().dynamic().and_then(|dynamic| dynamic.unmodelled_field);
        let Linker { globals, out, .. } = &mut linker;
        out.undefined.extend(unmodelled.map(|address| format!("the relocation at {address:#x}").into()));
        out.undefined.extend(globals.functions.undefined().chain(globals.views.undefined.drain(..)));
        out.undefined.sort_unstable();
        out.undefined.dedup();
    } else {
        definer.define_constants();
        linker.mark_left_strings(unit);
    }
    let Linker { globals, directives, mut out, .. } = linker;
    out.paragraphs.insert(0, out.guesses.iter().map(|guess| Item::Comment(format!("guessed: {guess}"))).collect());
    out.paragraphs.push(directives);
    globals.views = Default::default();
    (out, regions)
}
