//! The variables of a function, and their names.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::builder::Alias;
use super::expressions::variable_of;
use super::scopes::Scopes;
use crate::c::ast::{Member, RunItem, Variable, VariableId};
use crate::c::link::{DeclaredFunction, Frame};
use crate::c::names::{self, LocalName, Names};
use crate::c::tree::{LocalId, Param, Position, Tree};
use crate::c::types::{Base, Type, Types};
use crate::ir::StackSlot;

/// A parameter of the machine code that is not declared with the type of its local, and so is copied there.
pub struct ParamCopy<'a> {
    pub param: &'a Param,
    pub source: Source,
}

#[derive(Clone, Copy)]
pub enum Source {
    Parameter(VariableId),
    /// This member of the struct on the stack.
    Member(u32),
    /// The next variadic argument.
    Variadic,
}

/// The name of a local until it is given one. Numbers start from 1.
const UNNAMED: LocalName = LocalName::Numbered('v', 0);

/// The variables of a function. The first are its locals.
pub struct VariableTable<'a> {
    pub variables: Vec<Variable>,
    globals: &'a Names,
    /// The names that are not numbered here.
    given: FxHashSet<LocalName>,
    /// The last number in the name of a local.
    count: u32,
    /// How many variables have been named after each stem.
    stems: FxHashMap<String, u32>,
}

impl<'a> VariableTable<'a> {
    pub fn new(globals: &'a Names, locals: &[Type]) -> Self {
        let mut variables = Vec::with_capacity(locals.len() + 4);
        variables.extend(locals.iter().map(|&ty| Variable::new(UNNAMED, ty)));
        VariableTable { variables, globals, given: Default::default(), count: 0, stems: Default::default() }
    }

    pub fn add(&mut self, name: LocalName, ty: Type, alignment: Option<u32>) -> VariableId {
        self.variables.push(Variable { alignment, ..Variable::new(name, ty) });
        VariableId::new(self.variables.len() - 1)
    }

    /// Gives the variable of each declared parameter, and the copies that fill the other locals.
    pub fn bind_parameters<'t>(
        &mut self,
        tree: &'t Tree,
        DeclaredFunction { signature, stacked, .. }: &DeclaredFunction,
        scopes: &Scopes,
        types: &Types,
    ) -> (Vec<VariableId>, Vec<ParamCopy<'t>>) {
        let (mut params, mut copies) = (vec![None; signature.params.len()], Vec::new());
        let declared: FxHashMap<_, _> = Position::of(signature.params.iter().map(|ty| ty.class())).zip(0..).collect();
        let positions = Position::of(tree.params.iter().map(|param| param.class));
        for ((param, position), number) in tree.params.iter().zip(positions).zip(1..) {
            let skipped = stacked.as_ref().filter(|it| number > it.gaps.end).map_or(0, |it| it.gaps.len());
            let name = self.parameter_name(param.name.as_deref(), number - skipped);
            let (local, mentions) = (&mut self.variables[param.local.index()], scopes.mentions[param.local.index()]);
            let Some(&index): Option<&usize> = declared.get(&position) else {
                local.name = name;
                copies.push(ParamCopy { param, source: Source::Variadic });
                continue;
            };
            match stacked {
                Some(stacked) if stacked.gaps.contains(&index) => continue,
                Some(stacked) if let Some(at) = index.checked_sub(stacked.first) => {
                    let member = &types[stacked.record].members[at];
                    if !types[stacked.record].is_inferred && mentions > 0 {
                        self.variables[param.local.index()].name = self.fresh(&member.name);
                    }
                    copies.extend((mentions > 0).then_some(ParamCopy { param, source: Source::Member(at as u32) }));
                    continue;
                }
                _ => {}
            }
            let (own, ty) = (local.ty.element, signature.params[index]);
            let item =
                RunItem::passed_on(ty, position.index).filter(|_| param.is_passed_on && own.width() == ty.width());
            if let Some(item) = item {
                *local = Variable { passed_on: Some(item), ..Variable::new(LocalName::new(item.name()), ty) };
                params[index] = Some(variable_of(param.local));
                continue;
            }
            // One cast is shorter than a copy, and a wider integer holds the same low bits.
            if own == ty || ty.is_int() && own.is_int() && own != Type::BOOL && mentions == 1 {
                (local.name, local.ty, params[index]) = (name, ty.into(), Some(variable_of(param.local)));
            } else {
                let declared = *params[index].insert(self.add(name, ty, None));
                copies.extend((mentions > 0).then_some(ParamCopy { param, source: Source::Parameter(declared) }));
            }
        }
        while copies.pop_if(|copy| scopes.mentions[copy.param.local.index()] == 0).is_some() {}
        let mut indices: Vec<_> = (0..params.len()).collect();
        stacked.iter().for_each(|stacked| indices = stacked.apart(&indices).collect());
        let or_unused = |index: usize| {
            params[index].unwrap_or_else(|| {
                let name = self.parameter_name(Some("unused"), index + 1);
                self.add(name, signature.params[index], None)
            })
        };
        let mut params: Vec<_> = indices.into_iter().map(or_unused).collect();
        if let Some(stacked) = stacked {
            let name = self.parameter_name(stacked.name.as_deref().or(Some("stacked")), params.len() + 1);
            params.push(self.add(name, stacked.ty(), None));
        }
        (params, copies)
    }

    fn is_free(&self, name: &LocalName) -> bool {
        !self.globals.is_shadowed_by(name) && !self.given.contains(name)
    }

    fn parameter_name(&mut self, wanted: Option<&str>, number: usize) -> LocalName {
        let mut spelling = wanted.map_or_else(|| format!("a{number}"), names::identifier);
        while !self.is_free(&LocalName::new(spelling.clone())) {
            spelling = names::identifier(&format!("{spelling}_{number}"));
        }
        let name = LocalName::new(spelling);
        self.given.insert(name.clone());
        name
    }

    /// The first free name among `stem`, `stem_2` and so on.
    fn fresh(&mut self, stem: &str) -> LocalName {
        loop {
            let count = *self.stems.entry(stem.into()).and_modify(|count| *count += 1).or_insert(1);
            let name =
                LocalName::new(if count == 1 { stem.into() } else { names::identifier(&format!("{stem}_{count}")) });
            if self.is_free(&name) && name != UNNAMED {
                self.given.insert(name.clone());
                return name;
            }
        }
    }

    pub fn add_frames(&mut self, frames: &[Frame], slots: &[StackSlot]) -> Vec<VariableId> {
        let add = |(index, (frame, slot)): (usize, (&Frame, &StackSlot))| {
            let name = match &frame.name {
                Some(name) => self.fresh(name),
                None => LocalName::new(if index == 0 { "frame".into() } else { format!("frame{}", index + 1) }),
            };
            self.add(name, frame.ty, Some(slot.align).filter(|_| frame.ty.base != Base::VaList))
        };
        frames.iter().zip(slots).enumerate().map(add).collect()
    }

    /// Adds a pointer for each array in a frame.
    pub fn add_aliases(&mut self, frames: &[Frame], types: &Types) -> FxHashMap<Member, Alias> {
        let mut aliases = FxHashMap::default();
        for frame in frames.iter().filter(|frame| frame.name.is_none()) {
            let Base::Record(id) = frame.ty.base else { continue };
            for (index, member) in (0..).zip(&types[id].members).filter(|(_, member)| !member.is_filler()) {
                if let Some((element, _)) = types.as_array(member.ty).filter(|array| types.as_array(array.0).is_none())
                {
                    let name = self.fresh(&member.name);
                    aliases.insert(
                        Member::Named(id, index),
                        Alias { variable: self.add(name, element.pointer(), None), value: None },
                    );
                }
            }
        }
        aliases
    }

    /// Gives the locals the names that they have in the source, and then those of their roles.
    pub fn name_locals(&mut self, tree: &Tree, scopes: &Scopes, roles: &FxHashMap<LocalId, Arc<str>>) {
        let declared = |local: &LocalId| {
            tree.sources[tree.sources.binary_search_by_key(local, |source| source.0).ok()?].1.name.as_deref()
        };
        let names = scopes.order.iter().filter_map(|local| Some((local, declared(local)?)));
        for (local, name) in names.chain(scopes.order.iter().filter_map(|local| Some((local, &**roles.get(local)?)))) {
            if self.variables[local.index()].name == UNNAMED {
                self.variables[local.index()].name = self.fresh(&names::member(name));
            }
        }
    }

    /// Numbers a local, unless it has a name.
    pub fn name_local(&mut self, id: VariableId) {
        let stem = if self.variables[id.index()].ty.element.is_pointer() { 'p' } else { 'v' };
        while self.variables[id.index()].name == UNNAMED {
            self.count += 1;
            let name = LocalName::Numbered(stem, self.count);
            if self.is_free(&name) {
                self.variables[id.index()].name = name;
            }
        }
    }
}
