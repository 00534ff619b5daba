//! Intraprocedural inference: generates the constraints of one function, and solves those that need no other.

use rustc_hash::{FxHashMap, FxHashSet};

use super::constraints::Constraints;
use super::generate::Generator;
use super::provenance;
use super::terms::{Category, TypeVar};
use crate::c::tree::{Stmt, Tree};
use crate::ir::Width;

pub fn infer(tree: &Tree, stmts: &[Stmt]) -> Constraints {
    let mut generator = Generator::run(tree, stmts);
    provenance::find_counters(tree, &mut generator);
    let Generator { mut found, copies, numbers, vectors, .. } = generator;
    let merge_points = merge_points(&mut found, &copies, tree.locals.len());
    let solver = &mut found.solver;
    for &(to, from) in &copies {
        match (merge_points.contains(&to), merge_points.contains(&from)) {
            (false, false) => solver.vars.copy(to, from),
            (true, _) => solver.merges.push((to, from)),
            (false, true) => solver.merges.push((from, to)),
        }
    }
    vectors.iter().for_each(|&(var, lanes)| solver.vars.suggest(var, Category::Vector(lanes)));
    numbers.iter().for_each(|&var| solver.vars.suggest(var, Category::Integer));
    numbers.iter().for_each(|&var| solver.vars.note_number(var));
    let sums = solver.open_sums.iter().filter(|sum| sum.access.is_none());
    let sums = if sums.clone().any(|sum| !sum.subtracted.is_empty()) { sums.cloned().collect() } else { Vec::new() };
    solver.solve_sums();
    found.steps.retain(|step| !solver.vars.has_accesses(step.1));
    found.is_distance = provenance::distances(&mut solver.vars, &sums, &copies, tree.locals.len());
    found
}

/// The results and the frame slots that take their words from several locals. Unrelated values meet in such a one: a
/// slot is used again, and a function without a result leaves something in the register all the same.
fn merge_points(found: &mut Constraints, copies: &[(TypeVar, TypeVar)], locals: usize) -> FxHashSet<TypeVar> {
    let (vars, results) = (&mut found.solver.vars, &found.results);
    let mut first_sources: FxHashMap<_, _> = results.iter().map(|&var| (var, None)).collect();
    for &frame in &found.frames {
        if vars.has_accesses(frame) {
            first_sources.extend(vars.shape(frame).accesses.iter().map(|access| (access.var, None)));
        }
    }
    let mut merge_points = FxHashSet::default();
    for &(to, from) in copies {
        if vars.width(to) == Width::W64
            && (from.index() < locals || results.contains(&to))
            && first_sources.get_mut(&to).is_some_and(|first| *first.get_or_insert(from) != from)
        {
            merge_points.insert(to);
        }
    }
    merge_points
}
