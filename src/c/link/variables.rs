//! Finds the data that a batch names, and declares or defines it.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::calls::CallGraph;
use super::globals::{FunctionId, Globals};
use super::identity::{Identity, Key, names_function};
use super::linker::Linker;
use crate::binary::{self, Binary, Binding, Relocation, SectionKind};
use crate::c::address::{AddressConstant, Object, StaticVariable};
use crate::c::ast::{DeclaredType, Extent, GlobalVariable, Item, Storage};
use crate::c::data::{self, Data, Pieces, Reference, Referent, Role, Variable};
use crate::c::tree::Region;
use crate::c::typing::{Access, Cell, Cells, Layouts, Nature};
use crate::ir::{Symbol, SymbolKind, Width};

/// What lies at an address.
#[derive(Clone, Debug)]
enum Place {
    /// An entry of the call graph.
    Function(usize),
    /// What needs no declaration.
    Anonymous(Object),
    Piece(usize),
    External(usize),
}

/// A variable that is defined elsewhere.
struct External {
    identity: Identity,
    cell: Cell,
    is_thread_local: bool,
    /// Whether it may be read beyond the fields that are seen.
    is_open: bool,
}

/// The data that a batch names.
pub struct Variables<'a> {
    pieces: Pieces<'a>,
    /// A pointer to each piece.
    cells: Vec<Cell>,
    externals: Vec<External>,
    indices: FxHashMap<Key, usize>,
    /// For each function, the place of each symbol that is not a function, and how far into it.
    symbols: Vec<Vec<Option<(Place, i64)>>>,
    /// The same for the relocated fields of the pieces, by address.
    fields: FxHashMap<u64, (Place, i64)>,
}

impl Variables<'_> {
    fn external(&mut self, identity: Identity, is_thread_local: bool, cells: &mut Cells) -> Place {
        Place::External(*self.indices.entry(identity.key.clone()).or_insert_with(|| {
            self.externals.push(External { identity, cell: cells.add(Width::W64), is_thread_local, is_open: false });
            self.externals.len() - 1
        }))
    }

    /// The place of an address in the object that is being replaced.
    fn defined(&self, binary: &Binary, address: u64) -> Option<(Place, i64)> {
        if let Some((text, start)) = data::merged_string(binary, address) {
            return Some((Place::Anonymous(Object::String(text.into())), (address - start) as i64));
        }
        let (index, offset) = self.pieces.locate(binary, address)?;
        let piece = &self.pieces.0[index];
        Some((
            if piece.role == Role::Literal {
                Place::Anonymous(Object::String(piece.bytes().into()))
            } else {
                Place::Piece(index)
            },
            offset,
        ))
    }
}

impl<'a> Linker<'a> {
    pub(super) fn find_variables(&self, calls: &mut CallGraph, cells: &mut Cells) -> Variables<'a> {
        let mut uses: Vec<(usize, usize, &Symbol)> = Vec::new();
        let mut references = Vec::new();
        for (index, draft) in self.drafts.iter().enumerate() {
            for (number, symbol) in
                draft.tree.symbols.iter().enumerate().filter(|(number, _)| calls.symbols[index][*number].is_none())
            {
                let pointer = self.cell(index, draft.evidence.region(Region::Symbol(number as u32)));
                uses.push((index, number, symbol));
                references.push(Reference {
                    address: symbol.address,
                    accesses: cells.take_shape(pointer).accesses,
                    has_switch: draft.tree.has_switch,
                    is_written: draft.evidence.written.contains(&Region::Symbol(number as u32)),
                });
            }
        }
        let object = self.resolver.object;
        let pieces = object.map_or(Pieces(Vec::new()), |binary| Pieces::new(binary, &references));
        let mut found = Variables {
            cells: pieces.0.iter().map(|_| cells.add(Width::W64)).collect(),
            pieces,
            externals: Vec::new(),
            indices: FxHashMap::default(),
            symbols: self.drafts.iter().map(|draft| vec![None; draft.tree.symbols.len()]).collect(),
            fields: FxHashMap::default(),
        };
        for ((draft, number, symbol), Reference { accesses, .. }) in uses.into_iter().zip(references) {
            let (place, offset) = object
                .filter(|binary| binary.thread_pointer() != symbol.address)
                .and_then(|binary| found.defined(binary, symbol.address))
                .unwrap_or_else(|| {
                    let is_thread_pointer =
                        self.resolver.binary.is_some_and(|binary| binary.thread_pointer() == symbol.address);
                    let place = match &symbol.kind {
                        SymbolKind::ThreadLocal if is_thread_pointer => Place::Anonymous(Object::ThreadPointer),
                        SymbolKind::String(text) if accesses.iter().all(|access| stays_in(access, text)) => {
                            Place::Anonymous(Object::String(text.clone()))
                        }
                        kind => found.external(
                            self.resolver.identify_symbol(symbol),
                            *kind == SymbolKind::ThreadLocal,
                            cells,
                        ),
                    };
                    (place, 0)
                });
            let pointer = match place {
                Place::Piece(piece) => Some(found.cells[piece]),
                Place::External(index) => {
                    let external = &mut found.externals[index];
                    external.is_open |= accesses.iter().any(|access| access.is_indexed || access.width == Width::W1);
                    Some(external.cell)
                }
                _ => None,
            };
            for access in accesses {
                pointer.inspect(|&pointer| {
                    cells.adopt(pointer, Access { offset: access.offset.wrapping_add(offset), ..access })
                });
            }
            found.symbols[draft][number] = Some((place, offset));
        }
        object.inspect(|binary| self.follow_pointers(binary, &mut found, calls, cells));
        found
    }

    /// Finds what the relocated fields of the data refer to.
    fn follow_pointers(&self, binary: &'a Binary, found: &mut Variables<'a>, calls: &mut CallGraph, cells: &mut Cells) {
        for index in 0..found.cells.len() {
            let piece = &found.pieces.0[index];
            let range = piece.range.clone();
            for field in piece.fields(binary) {
                let address = data::referent(binary, field, range.start);
                let symbol = binary.symbol_at(address);
                let identity = || {
                    self.resolver.identify(
                        &symbol.map_or_else(|| format!("data_{address:x}").into(), |symbol| Arc::from(&*symbol.name)),
                        address,
                    )
                };
                let is_function = symbol.is_some_and(|symbol| {
                    symbol.kind == binary::SymbolKind::Function
                        || symbol.imported && (calls.has(&identity().key) || names_function(&symbol.name))
                });
                let mut function = |identity| (Place::Function(calls.add(identity)), 0);
                let (place, offset) = if is_function {
                    function(identity())
                } else if data::is_label(binary, field) {
                    function(Identity::unmodelled("code_address"))
                } else {
                    let is_thread_local = symbol.is_some_and(|symbol| symbol.kind == binary::SymbolKind::ThreadLocal);
                    found
                        .defined(binary, address)
                        .unwrap_or_else(|| (found.external(identity(), is_thread_local, cells), 0))
                };
                found
                    .fields
                    .insert(field.address, (place, offset.wrapping_add(field.target.wrapping_sub(address) as i64)));
                if field.size == 8 {
                    let (offset, cell) = ((field.address - range.start) as i64, cells.add(Width::W64));
                    cells.insist(cell, Nature::Pointer);
                    cells.adopt(
                        found.cells[index],
                        Access { offset, width: Width::W64, cell, count: u32::MAX, is_indexed: false },
                    );
                }
            }
        }
    }

    /// Gives the address of each symbol of each function. `declared` has the declaration of each entry of `calls`.
    pub(super) fn declare_variables(
        &mut self,
        found: Variables<'a>,
        calls: &CallGraph,
        declared: &[FunctionId],
        layouts: &mut Layouts,
    ) -> Vec<Vec<AddressConstant>> {
        // Exported names are claimed first, so that they need no label.
        let mut order: Vec<_> =
            (0..found.cells.len()).filter(|&index| found.pieces.0[index].role == Role::Variable).collect();
        order.sort_by_key(|&index| !found.pieces.0[index].is_exported());
        let mut items = Vec::new();
        let externals: Vec<_> =
            found.externals.iter().map(|external| self.declare_external(external, layouts, &mut items)).collect();
        self.out.paragraphs.push(items);
        let mut variables = vec![None; found.cells.len()];
        order.into_iter().for_each(|index| {
            variables[index] = Some(self.variable(&found.pieces.0[index], found.cells[index], layouts))
        });
        let Globals { names, functions, .. } = self.globals;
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
            let data = Data::new(binary, &found.pieces.0, &variables, names);
            data::define(&data, referent, layouts.types, names, &mut self.out);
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

    fn declare_external(&mut self, external: &External, layouts: &mut Layouts, items: &mut Vec<Item>) -> Object {
        let identity = &external.identity;
        if let Some(known) = self.globals.variables.get(&identity.key) {
            return Object::Variable(*known);
        }
        if let Some(function) = self.globals.functions.find(&identity.key) {
            return Object::Function(self.globals.functions[function].name);
        }
        let (mut ty, mut is_array) = layouts.variable(external.cell, None);
        // An array of unknown length has no end for the compiler to count on.
        if external.is_open && !is_array {
            (ty, is_array) = (layouts.types.pointer_to(ty).pointee().unwrap_or(ty), true);
        }
        let is_homonym = matches!(identity.key, Key::Placed(..)) && self.globals.names.is_taken(&identity.name);
        let (name, attributes) = self.globals.name(
            &identity.name,
            &identity.name,
            if is_homonym { Binding::Local } else { identity.binding },
        );
        items.push(Item::Variable(GlobalVariable {
            name,
            ty: DeclaredType::new(ty, if is_array { Extent::IncompleteArray } else { Extent::Single }),
            storage: Storage::Extern,
            is_thread_local: external.is_thread_local,
            attributes,
            initializer: None,
        }));
        let variable = StaticVariable { name, group: None, ty, is_array };
        self.globals.variables.insert(identity.key.clone(), variable);
        Object::Variable(variable)
    }

    fn variable(&mut self, piece: &data::Piece, pointer: Cell, layouts: &mut Layouts) -> Variable {
        let (ty, is_array) = layouts.variable(pointer, Some(piece.size() as i64));
        let stem = if piece.section.kind == SectionKind::Constant { "const" } else { "data" };
        let wanted = piece
            .symbols
            .first()
            .map_or_else(|| format!("{stem}_{:x}", piece.range.start), |symbol| symbol.name.to_string());
        let binding = piece.symbols.first().map_or(Binding::Local, |symbol| symbol.binding);
        let (name, attributes) = self.globals.name(&wanted, &wanted, binding);
        let aliases = if piece.is_exported() {
            self.aliases(&self.resolver.identify(&wanted.into(), piece.range.start), name)
        } else {
            Vec::new()
        };
        Variable { object: StaticVariable { name, group: None, ty, is_array }, attributes, aliases }
    }
}

/// Whether an access makes sense for a text, as opposed to a table that starts like one.
fn stays_in(access: &Access, text: &[u8]) -> bool {
    let is_inside = access.offset >= 0 && access.end() <= text.len() as i64 + 1;
    is_inside && (!access.is_indexed || access.width <= Width::W8 && text.len() > 3)
}
