//! Settles the types of each function's locals and frames, from the declarations and from inference.

use super::declared::{Flow, better};
use super::linker::Linker;
use super::plan::Frame;
use crate::c::types::{Base, Type};
use crate::c::typing::{Layouts, TypeVar, var_of};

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

    pub(super) fn type_locals(&mut self, index: usize, layouts: &mut Layouts) -> (Vec<Type>, Vec<Frame>) {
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
            super::lists::add_objects(lists, slot, &mut objects, layouts.types);
        }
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
