//! Settles the types of each function's locals and frames, from the declarations and from inference.

use std::cmp::Reverse;

use rustc_hash::FxHashSet;

use super::calls::CallGraph;
use super::declared::{Flow, better};
use super::linker::Linker;
use super::plan::Frame;
use crate::c::draft::Draft;
use crate::c::tree::{Kind, NodeId, Offset, Region};
use crate::c::types::{Base, Type};
use crate::c::typing::{Layouts, Object, TypeVar, Unifier, var_of};

impl Linker<'_> {
    /// Lets inference carry the records that parameters point to into the functions that have no declaration.
    pub(super) fn seed_declared_types(&self, layouts: &mut Layouts) {
        for (index, draft) in self.drafts.iter().enumerate() {
            let declared = self.declarations.own(draft).into_iter().flat_map(|own| own.params);
            for (param, ty) in draft.tree.params.iter().zip(declared) {
                if let Some(ty @ Type { base: Base::Record(_), stars: 1 }) = ty {
                    layouts.declare(self.var(index, var_of(param.local)), ty);
                }
            }
        }
    }

    /// The structs in a function's frame that it passes to parameters of inferred types, the largest first.
    fn passed_structs(&self, index: usize, calls: &CallGraph, layouts: &mut Layouts) -> Vec<Object> {
        let (Draft { tree, constraints, .. }, mut passed) = (&self.drafts[index], Vec::new());
        for (call, entry) in tree.calls.iter().zip(&calls.callees[index]).filter(|_| tree.stack_slots.len() == 1) {
            let Some(callee) = entry.and_then(|entry| calls.entries[entry].draft) else { continue };
            let params = self.drafts[callee].tree.params.iter().zip(&call.args);
            for (param, arg) in params.take_while(|(param, arg)| param.class == arg.1) {
                if let Kind::Address(Region::Frame(_), Offset(offset)) = tree[arg.0] {
                    passed.push((offset, layouts.type_of(self.var(callee, var_of(param.local)))));
                }
            }
        }
        let mut seen = FxHashSet::default();
        let object =
            |(offset, pointer)| layouts.struct_in_frame(self.var(index, constraints.frames[0]), offset, pointer);
        let mut objects: Vec<_> = passed.into_iter().filter(|&it| seen.insert(it)).filter_map(object).collect();
        objects.sort_by_key(|object| Reverse(layouts.types.size(object.ty)));
        objects
    }

    pub(super) fn mixed_steps(&self, index: usize, vars: &mut Unifier) -> FxHashSet<NodeId> {
        let steps = self.drafts[index].constraints.steps.iter();
        steps.filter(|step| vars.is_mixed(self.var(index, step.1))).map(|step| step.0).collect()
    }

    pub(super) fn type_locals(
        &mut self,
        index: usize,
        calls: &CallGraph,
        layouts: &mut Layouts,
    ) -> (Vec<Type>, Vec<Frame>) {
        let passed = self.passed_structs(index, calls, layouts);
        let (draft, importer) = (&self.drafts[index], &mut self.globals.importer);
        let declared = self.declarations.own(draft);
        let (tree, own) = (&draft.tree, declared.as_ref());
        let mut stated = vec![None; tree.locals.len()];
        let variables = tree.sources.iter().map(|(local, source)| (*local, importer.scalar(layouts.types, &source.ty)));
        let params =
            tree.params.iter().zip(own.into_iter().flat_map(|own| &own.params)).map(|(param, &ty)| (param.local, ty));
        for (local, ty) in variables.chain(params) {
            stated[local.index()] = ty.filter(|ty| ty.width() == tree.locals[local.index()]).or(stated[local.index()]);
        }
        let mut objects = if tree.stack_slots.is_empty() {
            Vec::new()
        } else {
            self.declarations.objects(tree, importer, layouts.types)
        };
        if let (Some(lists), [slot]) = (&tree.lists, &tree.stack_slots[..]) {
            super::lists::add_objects(lists, slot, &mut objects, importer, layouts.types);
        }
        objects.extend(passed);
        let slots = draft.constraints.frames.iter().zip(&tree.stack_slots);
        let frames: Vec<_> = slots
            .map(|(&pointer, slot)| layouts.frame(self.var(index, pointer), slot, &objects))
            .map(|(ty, depth, name)| Frame { ty, depth, name })
            .collect();
        let (types, declarations) = (&*layouts.types, &self.declarations);
        let spread = match tree.source.functions.is_empty() && tree.source.data.is_empty() && tree.sources.is_empty() {
            true => stated.clone(),
            false => Flow { tree, types, declarations, own, frames: &frames, locals: stated.clone() }.run(draft),
        };
        let settle = |(local, (stated, spread)): (usize, (Option<Type>, _))| {
            stated.unwrap_or_else(|| {
                let inferred = layouts.type_of(self.var(index, TypeVar::new(local)));
                better(layouts.types, spread, inferred)
            })
        };
        let locals = stated.into_iter().zip(spread).enumerate().map(settle).collect();
        (locals, frames)
    }
}
