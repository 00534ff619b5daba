//! Finds what lies at each address that a batch names: a literal, a piece of an object's data, or an external.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::calls::CallGraph;
use super::ends::{Ends, ends_variable, in_order};
use super::identity::{Identity, Key, names_function};
use super::linker::Linker;
use super::{copies, literals};
use crate::binary::{self, Binary, SectionKind};
use crate::c::address::Object;
use crate::c::data::{self, Pieces, Reference, Role};
use crate::c::tree::Region;
use crate::c::typing::{Access, Category, TypeVar, Unifier};
use crate::ir::{Symbol, SymbolKind, Width};

/// What lies at an address.
#[derive(Clone, Debug)]
pub enum Place {
    /// An entry of the call graph.
    Function(usize),
    /// What needs no declaration.
    Anonymous(Object),
    Piece(usize),
    External(usize),
}

/// A variable that is defined elsewhere.
pub struct External {
    pub identity: Identity,
    pub var: TypeVar,
    pub is_thread_local: bool,
    /// Whether it may be read beyond the fields that are seen.
    pub is_open: bool,
    /// Whether it is loaded from or stored to at a fixed offset.
    pub is_accessed: bool,
}

/// The data that a batch names.
pub struct Places<'a> {
    pub pieces: Pieces<'a>,
    /// A pointer to each piece.
    pub pointers: Vec<TypeVar>,
    pub externals: Vec<External>,
    indices: FxHashMap<Key, usize>,
    /// For each function, the place of each symbol that is not a function, and how far into it.
    pub symbols: Vec<Vec<Option<(Place, i64)>>>,
    /// The same for the relocated fields of the pieces, by address.
    pub fields: FxHashMap<u64, (Place, i64)>,
    /// The literals of a rebuilt file that more than the library may see, with their addresses.
    pub copies: Vec<(u64, Object)>,
}

impl Places<'_> {
    fn external(&mut self, identity: Identity, is_thread_local: bool, vars: &mut Unifier) -> Place {
        Place::External(*self.indices.entry(identity.key.clone()).or_insert_with(|| {
            self.externals.push(External {
                identity,
                var: vars.add(Width::W64),
                is_thread_local,
                is_open: false,
                is_accessed: false,
            });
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
    pub(super) fn find_places(&self, ends: &[Ends], calls: &mut CallGraph, vars: &mut Unifier) -> Places<'a> {
        let mut uses: Vec<(usize, usize, &Symbol)> = Vec::new();
        let (mut references, ended) = (Vec::new(), self.ended_strings(calls));
        let mut symbols: Vec<_> = self.drafts.iter().map(|draft| vec![None; draft.tree.symbols.len()]).collect();
        for (index, draft) in self.drafts.iter().enumerate() {
            let mut literals = self
                .resolver
                .binary
                .map(|binary| literals::of_arguments(binary, &draft.tree, calls, index))
                .unwrap_or_default();
            for (number, symbol) in
                draft.tree.symbols.iter().enumerate().filter(|(number, _)| calls.symbols[index][*number].is_none())
            {
                let pointer = self.var(index, draft.constraints.region(Region::Symbol(number as u32)));
                if let Some(literal) = literals.remove(&number) {
                    symbols[index][number] = Some((Place::Anonymous(literal), 0));
                    continue;
                }
                uses.push((index, number, symbol));
                references.push(Reference {
                    address: symbol.address,
                    accesses: vars.take_shape(pointer).accesses,
                    has_switch: draft.tree.has_switch,
                    is_placed: ended.contains(&symbol.address),
                    is_written: draft.constraints.written.contains(&Region::Symbol(number as u32)),
                });
            }
        }
        // The data may be all that refers to them.
        references.extend(ended.iter().map(|&address| Reference {
            address,
            accesses: Default::default(),
            has_switch: false,
            is_placed: true,
            is_written: false,
        }));
        let object = self.resolver.object;
        let own = references.iter().filter(|it| self.replaced_data(it.address).is_none());
        let mut pieces =
            object.map_or(Pieces(Vec::new()), |binary| Pieces::new(binary, own, |it| self.resolver.loses(it)));
        if let Some(archive) = self.resolver.archive {
            pieces.0.iter_mut().for_each(|piece| piece.is_written |= archive.is_variable(piece.section));
        }
        let mut found = Places {
            pointers: pieces.0.iter().map(|_| vars.add(Width::W64)).collect(),
            pieces,
            externals: Vec::new(),
            indices: FxHashMap::default(),
            symbols,
            fields: FxHashMap::default(),
            copies: Vec::new(),
        };
        // A relocation that leads past a string names it as data. A literal for its other uses would be a second copy.
        let has_relocations = object.is_none() && self.resolver.binary.is_some_and(Binary::is_object);
        let as_data = uses.iter().filter(|it| has_relocations && !matches!(it.2.kind, SymbolKind::String(_)));
        let as_data: FxHashSet<_> = as_data.map(|it| it.2.address).collect();
        let lengths: Vec<_> = self.drafts.iter().map(|draft| literals::possible_lengths(&draft.tree)).collect();
        for ((draft, number, symbol), Reference { accesses, .. }) in uses.into_iter().zip(references) {
            let (place, offset) = object
                .filter(|binary| binary.thread_pointer() != symbol.address)
                .and_then(|binary| self.locate(binary, symbol.address, &mut found, vars))
                .unwrap_or_else(|| {
                    let is_thread_pointer =
                        self.resolver.binary.is_some_and(|binary| binary.thread_pointer() == symbol.address);
                    let place = match &symbol.kind {
                        SymbolKind::ThreadLocal if is_thread_pointer => Place::Anonymous(Object::ThreadPointer),
                        SymbolKind::ThreadLocal
                            if self.resolver.binary.is_some_and(|binary| binary.segment_base() == symbol.address) =>
                        {
                            Place::Anonymous(Object::SegmentBase)
                        }
                        SymbolKind::String(text)
                            if !ends[draft].variables.contains(&number)
                                && !as_data.contains(&symbol.address)
                                && !self.globals.views.placed.contains(&symbol.address)
                                && accesses.iter().all(|access| stays_in(access, text)) =>
                        {
                            Place::Anonymous(literals::literal(text.clone()))
                        }
                        _ if ends[draft].own.contains(&number) => {
                            found.external(Identity::unnamed_data(symbol.address), false, vars)
                        }
                        kind => found.external(
                            self.identify_data(&self.drafts[draft].tree, symbol, &accesses),
                            *kind == SymbolKind::ThreadLocal,
                            vars,
                        ),
                    };
                    (place, 0)
                });
            let place = match (place, self.resolver.binary) {
                (Place::Anonymous(Object::String(text)), Some(binary)) if offset == 0 => {
                    let mut lengths = lengths[draft].get(&number).cloned().unwrap_or_default();
                    let is_indexed = !binary.is_object() && accesses.iter().any(|access| access.is_indexed);
                    if is_indexed && literals::may_overrun(&self.drafts[draft].tree, number, text.len()) {
                        lengths.extend(text.len()..=text.len() + literals::MAX_PADDING);
                    }
                    let padded = self.resolver.rebuilt.and_then(|unit| copies::padded_text(unit, symbol.address));
                    let text = padded.unwrap_or(text);
                    Place::Anonymous(Object::String(literals::with_zeros(binary, symbol.address, text, &lengths)))
                }
                (place, _) => place,
            };
            let pointer = match place {
                Place::Piece(piece) => Some(found.pointers[piece]),
                Place::External(index) => {
                    let external = &mut found.externals[index];
                    external.is_open |= offset != 0;
                    external.is_open |= accesses.iter().any(|access| access.is_indexed || access.width == Width::W1);
                    external.is_accessed |= accesses.iter().any(|it| !it.is_indexed && it.width != Width::W1);
                    Some(external.var)
                }
                Place::Anonymous(ref literal @ (Object::String(_) | Object::WideString(..))) => {
                    found.copies.extend(self.resolver.rebuilt.map(|_| (symbol.address, literal.clone())));
                    None
                }
                _ => None,
            };
            for access in accesses {
                pointer.inspect(|&pointer| {
                    vars.add_access(pointer, Access { offset: access.offset.wrapping_add(offset), ..access })
                });
            }
            found.symbols[draft][number] = Some((place, offset));
        }
        ends.iter().enumerate().for_each(|(draft, ends)| self.anchor_ends(draft, ends, &mut found));
        object.inspect(|binary| self.follow_pointers(binary, &mut found, calls, vars));
        found
    }

    /// The variable of another member that takes the place of the one around an address.
    fn replaced_data(&self, address: u64) -> Option<Identity> {
        let binary = self.resolver.archive.and(self.resolver.object)?;
        let holder = || binary.symbol_at(address).or_else(|| binary.symbol_containing(address));
        // The end of a section belongs to its last variable.
        let last =
            || binary.symbol_containing(address.checked_sub(1)?).filter(|_| binary.section_at(address).is_none());
        let symbol = holder().or_else(last).filter(|it| it.kind != binary::SymbolKind::Function && !it.imported)?;
        self.resolver.replacement(symbol.address)
    }

    /// The place that an address in the object leads to, unless it is an import's.
    fn locate(&self, binary: &Binary, address: u64, found: &mut Places, vars: &mut Unifier) -> Option<(Place, i64)> {
        let Some(identity) = self.replaced_data(address) else { return found.defined(binary, address) };
        let is_thread_local = binary.section_at(identity.address).is_some_and(|it| it.kind == SectionKind::ThreadLocal);
        let offset = (address - identity.address) as i64;
        Some((found.external(identity, is_thread_local, vars), offset))
    }

    /// Makes an end count from its array, where it is the start of something that the C does not put next to that.
    fn anchor_ends(&self, draft: usize, ends: &Ends, found: &mut Places) {
        let Some(unit) = self.resolver.rebuilt.filter(|_| !ends.all.is_empty()) else { return };
        let (tree, regions, mut array) = (&self.drafts[draft].tree, &self.globals.views.regions, None);
        for at in in_order(tree) {
            let (address, own) = (tree.symbols[at].address, &mut found.symbols[draft][at]);
            let Some((Place::External(index), _)) = *own else { continue };
            let external = &found.externals[index];
            let lies_apart = |start: u64| {
                let region = regions.holding(start).filter(|region| address <= region.range.end);
                region.is_some_and(|region| external.identity.is_import || address == region.range.end)
            };
            let is_seam = || {
                unit.binary().section_at(address).is_some_and(|it| it.address == address)
                    || external.identity.is_import && ends_variable(unit, address)
            };
            match array.filter(|&(start, _)| ends.all.contains(&at) && lies_apart(start)) {
                Some((start, index)) if start < address && is_seam() => {
                    *own = Some((Place::External(index), (address - start) as i64))
                }
                _ if external.is_open && !external.identity.is_import && !ends.own.contains(&at) => {
                    array = Some((address, index))
                }
                _ => {}
            }
        }
    }

    /// Finds what the relocated fields of the data refer to.
    fn follow_pointers(&self, binary: &'a Binary, found: &mut Places<'a>, calls: &mut CallGraph, vars: &mut Unifier) {
        for index in 0..found.pointers.len() {
            let piece = &found.pieces.0[index];
            let (range, keeps_labels) = (piece.range.clone(), piece.has_switched_labels);
            let table = data::Table::new(binary, range.clone());
            for field in piece.fields(binary) {
                let is_address = field.kind == binary::RelocationKind::Absolute && data::is_label(binary, field);
                let owner = binary.symbol_containing(field.target).filter(|_| is_address && keeps_labels);
                let parent = owner.and_then(|owner| binary::cold_parent(&owner.name));
                let owner =
                    parent.and_then(|name| binary.symbols().iter().find(|symbol| symbol.name == name)).or(owner);
                let address = owner.map_or_else(|| table.referent(binary, field), |owner| owner.address);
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
                let mut function = |identity| {
                    let entry = calls.add(identity);
                    calls.entries[entry].is_taken = true;
                    (Place::Function(entry), 0)
                };
                let (place, offset) = if is_function && table.settles(binary, field) {
                    function(identity())
                } else if is_function || data::is_label(binary, field) {
                    function(Identity::unmodelled("code_address"))
                } else {
                    let is_thread_local = symbol.is_some_and(|symbol| symbol.kind == binary::SymbolKind::ThreadLocal);
                    self.locate(binary, address, found, vars)
                        .unwrap_or_else(|| (found.external(identity(), is_thread_local, vars), 0))
                };
                found
                    .fields
                    .insert(field.address, (place, offset.wrapping_add(field.target.wrapping_sub(address) as i64)));
                if field.size == 8 {
                    let (offset, var) = ((field.address - range.start) as i64, vars.add(Width::W64));
                    vars.force(var, Category::Pointer);
                    vars.add_access(
                        found.pointers[index],
                        Access { offset, width: Width::W64, var, count: u32::MAX, is_indexed: false, row: 0 },
                    );
                }
            }
        }
    }
}

/// Whether an access makes sense for a text, as opposed to a table that starts like one.
fn stays_in(access: &Access, text: &[u8]) -> bool {
    let is_inside = access.offset >= 0 && access.end() <= text.len() as i64 + 1;
    is_inside && (!access.is_indexed || access.width <= Width::W8 && text.len() > 3)
}
