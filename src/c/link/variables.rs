//! Gives each variable of a batch a type and a name, and declares or defines it.

use super::calls::CallGraph;
use super::globals::{FunctionId, Globals, Named};
use super::identity::Key;
use super::linker::Linker;
use super::places::{External, Place, Places};
use crate::binary::{Binding, Relocation, SectionKind};
use crate::c::address::{AddressConstant, Object, StaticVariable};
use crate::c::ast::{Attribute, DeclaredType, Extent, GlobalVariable, Item, Storage};
use crate::c::data::{self, Data, Referent, Role, Variable};
use crate::c::types::{Type, Types};
use crate::c::typing::{Layouts, TypeVar};

impl<'a> Linker<'a> {
    /// Gives the address of each symbol of each function. `declared` has the declaration of each entry of `calls`.
    pub(super) fn declare_variables(
        &mut self,
        found: Places<'a>,
        calls: &CallGraph,
        declared: &[FunctionId],
        layouts: &mut Layouts,
    ) -> Vec<Vec<AddressConstant>> {
        // Exported names are claimed first, so that they need no label.
        let mut order: Vec<_> =
            (0..found.pointers.len()).filter(|&index| found.pieces.0[index].role == Role::Variable).collect();
        order.sort_by_key(|&index| !found.pieces.0[index].is_exported());
        let mut items = Vec::new();
        let externals: Vec<_> =
            found.externals.iter().map(|external| self.declare_external(external, layouts, &mut items)).collect();
        self.out.paragraphs.push(items);
        let mut variables = vec![None; found.pointers.len()];
        order.into_iter().for_each(|index| {
            variables[index] = Some(self.variable(&found.pieces.0[index], found.pointers[index], layouts))
        });
        let Globals { names, functions, views, importer, .. } = self.globals;
        for (address, literal) in &found.copies {
            views.literals.entry(*address).or_insert_with(|| literal.clone());
        }
        let address = |&(ref place, offset): &(Place, i64)| {
            let base = match *place {
                Place::Function(entry) => Object::Function(functions[declared[entry]].name),
                Place::Anonymous(ref object) => object.clone(),
                Place::External(index) => externals[index].clone(),
                Place::Piece(index) => {
                    Object::Variable(variables[index].as_ref().expect("a piece that is named is a variable").object)
                }
            };
            AddressConstant { base, offset }
        };
        if let Some(binary) = self.resolver.object {
            let referent = |field: &Relocation| match &found.fields[&field.address] {
                &(Place::Piece(piece), offset) => Referent::Piece(piece, offset),
                other => Referent::Other(address(other)),
            };
            let is_linked = |name: &str| self.resolver.is_linked_name(name);
            let data =
                Data::new(binary, &found.pieces.0, &variables, |stem| importer.claim_group(names, stem, is_linked));
            data::define(&data, referent, layouts.types, |stem| names.claim_unless(stem, is_linked), &mut self.out);
        }
        let addresses = |(places, entries): (&Vec<_>, &Vec<_>)| {
            let address = |(place, entry): (&Option<_>, &Option<usize>)| match place {
                Some(place) => address(place),
                None => address(&(Place::Function(entry.expect("a symbol is data or a function")), 0)),
            };
            places.iter().zip(entries).map(address).collect()
        };
        found.symbols.iter().zip(&calls.symbols).map(addresses).collect()
    }

    pub(super) fn declare_external(
        &mut self,
        external: &External,
        layouts: &mut Layouts,
        items: &mut Vec<Item>,
    ) -> Object {
        let identity = &external.identity;
        if let Some(known) = self.globals.variables.get(&identity.key) {
            return Object::Variable(*known);
        }
        if let Some(function) = self.globals.functions.find(&identity.key) {
            return Object::Function(self.globals.functions[function].name);
        }
        // clang places a variable where it is first named, unless its definition has another type. One that a later
        // member defines may be pinned in order, so here it is an array of unknown length.
        let owner = self.resolver.resolution(&identity.name).and_then(|it| it.shared_section());
        let is_awaited = owner.is_some_and(|member| !self.globals.members.contains(&member));
        let declared = self.declarations.data.get(&identity.address);
        let declared = declared.map(|&ty| (ty, !is_awaited && layouts.holds_accesses(external.var, ty)));
        let is_text = !layouts.is_accessed(external.var)
            && self.resolver.binary.is_some_and(|binary| binary.string_at(identity.address).is_some());
        let (mut ty, mut is_array) = if is_text { (Type::CHAR, true) } else { layouts.variable(external.var, None) };
        // An array of unknown length has no end for the compiler to count on. Nor has a view.
        let is_view = self.resolver.rebuilt.is_some() && identity.binding == Binding::Local;
        if (external.is_open || is_awaited) && !is_array && !is_view {
            (ty, is_array) = (layouts.types.pointer_to(ty).pointee().unwrap_or(ty), true);
        }
        match declared {
            Some((declared, _)) if let Some((element, _)) = layouts.types.as_array(declared) => {
                (ty, is_array) = (element, true)
            }
            Some((declared, true)) => (ty, is_array) = (declared, false),
            Some((declared, false)) => {
                (ty, is_array) = (layouts.types.pointer_to(declared).pointee().unwrap_or(declared), true)
            }
            None => {}
        }
        let (variable, label) = match self.declare_view(external, (ty, is_array), items) {
            Some(view) => (view, None),
            None => self.declare_extern(external, (ty, is_array), items),
        };
        self.globals.variables.insert(identity.key.clone(), variable);
        if !identity.is_import {
            self.globals.views.named.insert(identity.address, Named { variable, label });
        }
        Object::Variable(variable)
    }

    /// clang lets no variable have the name of a builtin, such as `index` or `log`.
    fn variable_name(&self, name: &str) -> String {
        format!("{}{name}", if self.resolver.library_namesake(name).is_some() { "sym_" } else { "" })
    }

    /// Gives the variable, and its label if it needs one.
    fn declare_extern(
        &mut self,
        external: &External,
        (ty, is_array): (Type, bool),
        items: &mut Vec<Item>,
    ) -> (StaticVariable, Option<Attribute>) {
        let identity = &external.identity;
        let is_placed = matches!(identity.key, Key::Placed(..)) && !self.resolver.is_linked_data(identity.address);
        let is_homonym = is_placed && self.globals.names.is_taken(&identity.name);
        let (name, attributes) = self.name(
            &self.variable_name(&identity.name),
            &identity.name,
            identity.address,
            if is_homonym { Binding::Local } else { identity.binding },
        );
        let label =
            attributes.first().filter(|it| matches!(it, Attribute::AsmLabel(_) | Attribute::PrefixedLabel(_))).cloned();
        items.push(Item::Variable(GlobalVariable {
            name,
            ty: DeclaredType::new(ty, if is_array { Extent::IncompleteArray } else { Extent::Single }),
            storage: Storage::Extern,
            is_thread_local: external.is_thread_local,
            attributes,
            initializer: None,
        }));
        (StaticVariable { name, group: None, ty, is_array }, label)
    }

    fn variable(&mut self, piece: &data::Piece, pointer: TypeVar, layouts: &mut Layouts) -> Variable {
        let declared = self.declared_type(piece, layouts.types);
        let (ty, is_array) = declared.unwrap_or_else(|| layouts.variable(pointer, Some(piece.size() as i64)));
        let length = layouts.types.size(ty).map_or(1, |size| piece.size() / size.max(1) as u64);
        let stem = if piece.section.kind == SectionKind::Constant { "const" } else { "data" };
        let wanted = piece
            .symbols
            .first()
            .map_or_else(|| format!("{stem}_{:x}", piece.range.start), |symbol| symbol.name.to_string());
        let binding = piece.symbols.first().map_or(Binding::Local, |symbol| symbol.binding);
        let (name, mut attributes) = self.name(&self.variable_name(&wanted), &wanted, piece.range.start, binding);
        let common = self.resolver.resolution(&wanted).filter(|_| piece.section.name == "COMMON");
        let align = common.map(|it| it.common_align).filter(|&align| align > piece.section.align);
        attributes.extend(align.map(Attribute::Aligned));
        let aliases = if piece.is_exported() {
            self.aliases(&self.resolver.identify(&wanted.into(), piece.range.start), name, &attributes)
        } else {
            Vec::new()
        };
        Variable { object: StaticVariable { name, group: None, ty, is_array }, length, attributes, aliases }
    }

    /// The type that DWARF or the user gives a piece, if it can hold its contents, and whether it is that of an element.
    fn declared_type(&mut self, piece: &data::Piece, types: &mut Types) -> Option<(Type, bool)> {
        let binary = self.resolver.object?;
        let ty = self.globals.importer.import(types, &binary.type_at(piece.range.start)?)?;
        let is_held = |field: &Relocation| {
            field.is_pointer() && data::holds_pointer(types, ty, (field.address - piece.range.start) as i64)
        };
        let fits = types.size(ty) == Some(piece.size() as i64) && piece.size() > 0 && data::has_initializer(types, ty);
        (fits && piece.fields(binary).iter().all(is_held))
            .then(|| types.as_array(ty).map_or((ty, false), |(element, _)| (element, true)))
    }
}
