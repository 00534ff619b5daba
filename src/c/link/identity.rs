//! Symbol resolution: which names and addresses are the same symbol, and how the linker knows it.

use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::archive::{Archive, Resolution};
use crate::Unit;
use crate::binary::{self, Binary, Binding, Definition, Dynamic, Export, SymbolKind};
use crate::c::names;
use crate::ir::Symbol;
use crate::program::Clash;
use crate::prototypes::{LibraryFunction, Prototype};
use crate::types::DataModel;

/// Where a batch of functions comes from.
#[derive(Clone, Copy)]
pub enum Source<'a> {
    /// From no file. Symbols are told apart by name, and all data is declared `extern`.
    Ir,
    /// They are some of a binary's functions. All data is declared `extern`.
    Part(&'a Binary<'a>),
    /// The unit gets all of a binary's functions. Those of an object come in one batch: the C then defines its data
    /// too, and can replace it.
    Whole(&'a Binary<'a>),
    /// The same, and the C of an ELF executable or library can replace it too. It takes no function that
    /// [is start-up code](crate::Routine::is_startup), and ends with [`finish`](crate::c::Unit::finish).
    Program(&'a Unit<'a>),
    /// The same for a member of an archive, all of whose members this unit gets. The C behaves as linking them all does.
    Member(&'a Unit<'a>, &'a Archive),
}

/// What makes two symbols the same.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Key {
    /// Its name for the linker.
    Linked(Arc<str>),
    /// Its address in an archive's member, or in the only file.
    Placed(Option<Arc<str>>, u64),
    /// An instruction that is not modelled.
    Opaque(Arc<str>),
}

/// A symbol as the linker sees it.
#[derive(Clone, Debug)]
pub struct Identity {
    pub key: Key,
    pub name: Arc<str>,
    /// What the user calls it.
    pub title: Arc<str>,
    pub address: u64,
    pub binding: Binding,
    pub is_import: bool,
}

impl Identity {
    /// What stands for something that is not modelled. It is hidden and undefined, so not even a library links.
    pub fn unmodelled(what: &str) -> Identity {
        let name: Arc<str> = format!("__unmodelled_{}", names::identifier(what)).into();
        let (key, title) = (Key::Opaque(name.clone()), name.clone());
        Identity { key, name, title, address: 0, binding: Binding::Hidden, is_import: false }
    }

    /// `__dso_handle`, which the compiler's start-up code defines again.
    pub fn handle(address: u64) -> Identity {
        let name: Arc<str> = "__dso_handle".into();
        Identity {
            key: Key::Linked(name.clone()),
            title: name.clone(),
            name,
            address,
            binding: Binding::Hidden,
            is_import: true,
        }
    }

    /// A place in a linked file, whatever symbol lies there.
    pub fn unnamed_data(address: u64) -> Identity {
        let name: Arc<str> = format!("data_{address:x}").into();
        Identity {
            key: Key::Placed(None, address),
            title: name.clone(),
            name,
            address,
            binding: Binding::Local,
            is_import: false,
        }
    }
}

/// Whether an import is a function, as far as its name tells.
pub fn names_function(name: &str) -> bool {
    let has_parameters = |readable: String| readable.ends_with(')') || readable.ends_with(") const");
    let is_table = name.starts_with("_ZT") || name.starts_with("_ZG");
    LibraryFunction::find(name, DataModel::Lp64).is_some()
        || !is_table && crate::binary::demangle(name).is_some_and(has_parameters)
}

/// The file in which the symbols of a batch are looked up.
pub struct Resolver<'a> {
    pub binary: Option<&'a Binary<'a>>,
    member: Option<Arc<str>>,
    /// The object that the output replaces. The C then defines its data, and keeps its local symbols local.
    pub object: Option<&'a Binary<'a>>,
    /// The executable or library that the output replaces.
    pub rebuilt: Option<&'a Unit<'a>>,
    /// Whether the binary's other functions are defined in this unit too.
    pub has_more: bool,
    /// The archive whose other members are in the output too.
    pub archive: Option<&'a Archive>,
    /// The names that the object imports or exports, unless the archive has them.
    linked: FxHashSet<&'a str>,
}

impl<'a> Resolver<'a> {
    pub fn new(source: Source<'a>) -> Self {
        let (binary, is_whole) = match source {
            Source::Ir => (None, false),
            Source::Part(binary) => (Some(binary), false),
            Source::Whole(binary) => (Some(binary), true),
            Source::Program(unit) | Source::Member(unit, _) => (Some(unit.binary()), true),
        };
        let rebuilt = if let Source::Program(unit) = source { unit.binary().dynamic().map(|_| unit) } else { None };
        let object = binary.filter(|binary| is_whole && binary.is_object());
        let member = binary.and_then(Binary::member).map(Arc::from);
        let archive = if let Source::Member(_, archive) = source { object.map(|_| archive) } else { None };
        let symbols = object.filter(|_| archive.is_none()).into_iter().flat_map(Binary::symbols);
        let linked = symbols.filter(|it| it.binding != Binding::Local).map(|it| &*it.name).collect();
        Resolver { binary, member, object, rebuilt, has_more: is_whole && object.is_none(), archive, linked }
    }

    /// Whether the file, or the archive that it is a member of, defines a symbol.
    pub fn is_own(&self, identity: &Identity) -> bool {
        !identity.is_import || self.resolution(&identity.name).is_some_and(|it| it.is_defined())
    }

    /// Whether the C imports or exports a name. An assembler would take anything private of that name for the same.
    pub fn is_linked_name(&self, name: &str) -> bool {
        self.linked.contains(name)
            || self.resolution(name).is_some()
            || self.rebuilt.is_some_and(|unit| unit.clash(name) == Some(Clash::Linked))
    }

    /// All such names, in no order.
    pub fn linked_names(&self) -> impl Iterator<Item = &str> {
        let of_rebuilt = self.rebuilt.into_iter().flat_map(Unit::linked_names);
        self.linked.iter().copied().chain(self.archive.into_iter().flat_map(Archive::names)).chain(of_rebuilt)
    }

    /// What the members of the archive together say of a name.
    pub fn resolution(&self, name: &str) -> Option<&'a Resolution> {
        self.archive?.find(name)
    }

    /// Whether a symbol is a definition that gives up its name to that of another member of the archive.
    pub fn loses(&self, symbol: &binary::Symbol) -> bool {
        self.archive.zip(self.object).is_some_and(|(archive, binary)| archive.loses(binary, symbol))
    }

    /// Whether other files see a symbol in the C.
    pub fn binding(&self, symbol: &binary::Symbol) -> Binding {
        if self.loses(symbol) { Binding::Local } else { symbol.binding }
    }

    /// Another member's definition, if that takes the place of the one at an address.
    pub fn replacement(&self, address: u64) -> Option<Identity> {
        let name: Arc<str> = (*self.archive?.replacement(self.object?, address)?.name).into();
        let (key, title, binding) = (Key::Linked(name.clone()), name.clone(), self.resolution(&name)?.binding());
        Some(Identity { key, name, title, address, binding, is_import: true })
    }

    /// Whether the unit gets all of a binary's functions.
    pub fn is_whole(&self) -> bool {
        self.object.is_some() || self.has_more
    }

    /// Whether the C of a rebuilt file has to leave it to the linker where the variable at an address is. An executable
    /// may copy any that a library exports.
    pub fn is_linked_data(&self, address: u64) -> bool {
        self.rebuilt.and_then(|unit| Some((unit, unit.binary().dynamic()?))).is_some_and(|(unit, dynamic)| {
            let is_data = |export: &Export| export.symbol.kind != SymbolKind::Function && is_plain(export);
            dynamic.copy_containing(address).is_some()
                || dynamic.entry.is_none()
                    && dynamic.exports_at(address).iter().any(is_data)
                    && !unit.is_bound_directly(address)
        })
    }

    /// What a reference to an address leads to.
    pub fn identify(&self, name: &Arc<str>, address: u64) -> Identity {
        self.replacement(address).unwrap_or_else(|| self.identify_own(name, address))
    }

    /// What lies at an address, even if references to it lead elsewhere.
    pub fn identify_own(&self, name: &Arc<str>, address: u64) -> Identity {
        let address = self.rebuilt.map_or(address, |unit| unit.past_stub(address));
        if let Some(own) = self.rebuilt.and_then(|unit| identify_defined(unit, name, address)) {
            return own;
        }
        let Some(binary) = self.binary else {
            return Identity {
                key: Key::Linked(name.clone()),
                name: name.clone(),
                title: name.clone(),
                address,
                binding: Binding::Global,
                is_import: true,
            };
        };
        let symbol =
            binary.symbols_at(address).iter().min_by_key(|symbol| (self.binding(symbol), symbol.name != **name));
        let (binding, is_import) = match symbol {
            Some(symbol) if symbol.imported => {
                (self.resolution(&symbol.name).map_or(symbol.binding, Resolution::binding), true)
            }
            _ => (symbol.map_or(Binding::Local, |symbol| self.binding(symbol)), false),
        };
        // Other objects know an exported symbol by its own name, whatever the user calls it.
        let title = name.clone();
        let name = symbol
            .filter(|symbol| binary.is_object() && binding != Binding::Local && symbol.name != **name)
            .map_or_else(|| name.clone(), |symbol| Arc::from(&*symbol.name));
        let is_linked = is_import || binary.is_object() && binding != Binding::Local;
        let key = if is_linked { Key::Linked(name.clone()) } else { Key::Placed(self.member.clone(), address) };
        Identity { key, name, title, address, binding, is_import }
    }

    /// The declaration of what may be imported from the C library, if it has only scalars. It is said not to return only
    /// if the import is certainly that function.
    pub fn library_prototype(&self, identity: &Identity) -> Option<Prototype> {
        let (function, is_certain) = match self.binary {
            _ if !identity.is_import => return None,
            None => (LibraryFunction::find(&identity.name, DataModel::Lp64)?, true),
            Some(binary) => {
                binary.library_match(binary.symbol_at(identity.address)?).map(|it| (it.function, it.is_certain))?
            }
        };
        let mut prototype = function.prototype();
        prototype.attributes.no_return &= is_certain;
        (prototype.is_scalar() && !prototype.function.is_unlisted).then_some(prototype)
    }

    /// The function of the C library that has a name, whatever the name means here.
    pub fn library_namesake(&self, name: &str) -> Option<LibraryFunction> {
        let name = name.split('@').next().unwrap_or(name);
        LibraryFunction::find(name, self.binary.map_or(DataModel::Lp64, |binary| binary.format().data_model()))
    }

    pub fn identify_symbol(&self, symbol: &Symbol) -> Identity {
        self.identify(&symbol.name, symbol.address)
    }
}

/// Whether an export can simply be the name of what lies at its address.
fn is_plain(Export { symbol, is_default, .. }: &Export) -> bool {
    *is_default && !matches!(symbol.definition, Definition::Indirect { .. }) && !Dynamic::is_supplied(&symbol.name)
}

/// The identity of what is no plain import in a file that is rebuilt. Only its exports keep their names for the linker.
fn identify_defined(unit: &Unit, name: &Arc<str>, address: u64) -> Option<Identity> {
    let (dynamic, startup) = (unit.binary().dynamic()?, unit.startup());
    unit.binary().symbol_at(address).is_none_or(|symbol| !symbol.imported).then_some(())?;
    let (key, title) = (Key::Placed(None, address), name.clone());
    let mut own = Identity { key, name: name.clone(), title, address, binding: Binding::Local, is_import: false };
    if let Some(copy) = dynamic.copy_containing(address).filter(|copy| copy.address == address) {
        let is_alias = dynamic.copies.iter().any(|it| it.address == address && it.name == **name);
        let name: Arc<str> = if is_alias { name.clone() } else { (*copy.name).into() };
        return Some(Identity {
            key: Key::Linked(name.clone()),
            name,
            binding: Binding::Global,
            is_import: true,
            ..own
        });
    }
    let (root, root_name) = if startup.is_hosted { (startup.main, "main") } else { (dynamic.entry, "_start") };
    let exports = dynamic.exports_at(address).iter().filter(|export| is_plain(export));
    let export = exports.min_by_key(|it| (!it.is_named, it.symbol.name != **name)).map(|export| &export.symbol);
    let is_reserved = Dynamic::is_supplied(name) || root.is_some() && **name == *root_name;
    match (export, unit.clash(name)) {
        _ if root == Some(address) => (own.name, own.binding) = (root_name.into(), Binding::Global),
        // Its exports become aliases, which can be replaced without it.
        (Some(export), _) if export.kind == SymbolKind::Function && unit.is_bound_directly(address) => {
            own.name = format!("{name}_{address:x}").into()
        }
        (Some(export), _) => (own.name, own.binding) = ((*export.name).into(), export.binding),
        (None, Some(Clash::Local)) if !is_reserved => own.name = format!("{name}_{address:x}").into(),
        (None, clash) if clash.is_some() || is_reserved => {
            own.name = format!("{name}_{address:x}").into();
            own.title = own.name.clone();
        }
        (None, _) => {}
    }
    Some(own)
}
