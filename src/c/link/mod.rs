//! Ties functions to one another and to data: it names every symbol, and settles the types that they share.

mod functions;
mod signatures;
mod variables;

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::data::binding_attribute;
use super::names::{self, Names};
use super::tree::Region;
use super::types::{Signature, Type, Types};
use super::typing::{Cell, Cells, Layouts};
use super::{Draft, Source};
use crate::binary::{Binary, Binding};
use crate::ir::Symbol;

/// A function that has been declared.
pub struct Callable {
    pub name: String,
    /// Its name for the linker.
    label: String,
    pub signature: Signature,
    pub is_static: bool,
    pub never_returns: bool,
    is_defined: bool,
    /// Whether no other definition can take the place of the one here.
    is_final: bool,
}

/// What the address of a region is spelled from.
#[derive(Clone, Debug)]
pub enum Target {
    /// An index into [`Globals::callables`].
    Function(usize),
    /// The address lies `offset` bytes into a variable or a literal.
    Data { name: String, ty: Type, is_array: bool, offset: i64 },
}

/// How a call reaches its callee.
#[derive(Clone, Copy, Debug)]
pub enum Route {
    /// By name, with an index into [`Globals::callables`].
    Named(usize),
    /// Through a pointer of this type.
    Pointer(Type),
    Intrinsic,
}

/// All that has been decided about a function before it is printed.
pub struct Plan {
    pub callable: usize,
    pub locals: Vec<Type>,
    pub frame: Target,
    pub symbols: Vec<Target>,
    pub routes: Vec<Route>,
}

/// What makes two symbols the same.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Key {
    /// Its name for the linker.
    Linked(Arc<str>),
    /// Its address in an archive's member, or in the only file.
    Placed(Option<Arc<str>>, u64),
    /// An instruction that is not modelled.
    Opaque(Arc<str>),
}

/// A symbol as the linker sees it.
#[derive(Clone, Debug)]
struct Identity {
    key: Key,
    name: Arc<str>,
    /// What the user calls it.
    title: Arc<str>,
    address: u64,
    binding: Binding,
    is_import: bool,
}

/// What a translation unit has declared so far.
#[derive(Default)]
pub struct Globals {
    pub names: Names,
    pub callables: Vec<Callable>,
    functions: FxHashMap<Key, usize>,
    variables: FxHashMap<Key, Target>,
}

/// The declarations that a batch of functions needs, and a plan for each.
#[derive(Default)]
pub struct Linked {
    pub prototypes: String,
    pub data: String,
    /// The macros through which the functions see the data.
    pub views: Vec<(String, String)>,
    /// What has to follow the functions.
    pub aliases: String,
    /// Whether a function of the C library is declared.
    pub declares_builtins: bool,
    pub plans: Vec<Plan>,
}

struct Linker<'a> {
    globals: &'a mut Globals,
    drafts: &'a [Draft],
    binary: Option<&'a Binary<'a>>,
    member: Option<Arc<str>>,
    /// Whether the output replaces an object, and so defines its data and keeps its local symbols local.
    replaces_object: bool,
    /// Whether the binary's other functions are defined in this unit too.
    has_more: bool,
    /// How far the cells of each function have moved in the shared table.
    shifts: Vec<usize>,
    out: Linked,
}

pub fn link(globals: &mut Globals, types: &mut Types, drafts: &mut [Draft], source: Source) -> Linked {
    let mut cells = Cells::with_room_for(drafts.iter().map(|draft| &draft.evidence.cells));
    let shifts = drafts.iter_mut().map(|draft| cells.append(std::mem::take(&mut draft.evidence.cells))).collect();
    let binary = match source {
        Source::Ir => None,
        Source::Part(binary) | Source::Whole(binary) => Some(binary),
    };
    let replaces_object = matches!(source, Source::Whole(binary) if binary.is_object());
    let has_more = matches!(source, Source::Whole(_)) && !replaces_object;
    let member = binary.and_then(Binary::member).map(Arc::from);
    let mut linker =
        Linker { globals, drafts, binary, member, replaces_object, has_more, shifts, out: Linked::default() };

    let mut calls = linker.find_functions();
    let variables = linker.find_variables(&mut calls, &mut cells);
    cells.settle_loose_copies();
    linker.share_types(&calls, &mut cells);
    cells.solve_sums();
    cells.settle_loose_copies();
    let mut layouts = Layouts::new(&mut cells, types);
    linker.type_code_pointers(&calls, &mut layouts);
    linker.declare_functions(&mut calls, &mut layouts);
    let mut symbols = linker.declare_variables(variables, &calls, &mut layouts).into_iter();
    for (index, draft) in drafts.iter().enumerate() {
        let locals =
            (0..draft.tree.locals.len()).map(|local| layouts.type_of(linker.cell(index, Cell::new(local)))).collect();
        // The stack pointer at entry is 8 more than a multiple of 16, and the frame keeps that alignment.
        let depth = (draft.frame.start.saturating_neg().max(0).saturating_add(7) & !15) + 8;
        let ty = match draft.tree.uses_frame {
            true => layouts.frame(
                linker.cell(index, draft.evidence.region(Region::Frame)),
                depth,
                depth.saturating_add(draft.frame.end).max(1),
            ),
            false => Type::VOID,
        };
        let frame = Target::Data { name: "frame".into(), ty, is_array: false, offset: depth };
        let routes = linker.routes(index, &calls, &mut layouts);
        let plan = Plan {
            callable: calls.callable_of_draft(index),
            locals,
            frame,
            symbols: symbols.next().unwrap_or_default(),
            routes,
        };
        linker.out.plans.push(plan);
    }
    linker.out
}

impl Linker<'_> {
    fn cell(&self, draft: usize, cell: Cell) -> Cell {
        cell.moved(self.shifts[draft])
    }

    fn identify(&self, name: &Arc<str>, address: u64) -> Identity {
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
        let symbol = binary.symbols_at(address).iter().min_by_key(|symbol| (symbol.binding, symbol.name != **name));
        let (binding, is_import) = symbol.map_or((Binding::Local, false), |symbol| (symbol.binding, symbol.imported));
        // Other objects know an exported symbol by its own name, whatever the user calls it.
        let title = name.clone();
        let name = symbol
            .filter(|symbol| binary.is_object() && binding != Binding::Local && symbol.name != **name)
            .map_or_else(|| name.clone(), |symbol| Arc::from(&*symbol.name));
        let is_linked = is_import || binary.is_object() && binding != Binding::Local;
        let key = if is_linked { Key::Linked(name.clone()) } else { Key::Placed(self.member.clone(), address) };
        Identity { key, name, title, address, binding, is_import }
    }

    fn identify_symbol(&self, symbol: &Symbol) -> Identity {
        self.identify(&symbol.name, symbol.address)
    }

    /// A new name for a symbol, and what has to follow its declarator.
    fn name(&mut self, wanted: &str, name: &str, binding: Binding) -> (String, String) {
        let own = self.globals.names.claim(wanted);
        let label = if own == name || binding == Binding::Local { None } else { names::link_label(name) };
        (own, label.unwrap_or_default() + binding_attribute(binding))
    }

    /// The other exported names for an address, each with what makes it an alias of `target`.
    fn aliases(&mut self, target: &Identity, own_name: &str) -> Vec<(String, String)> {
        let Some(binary) = self.binary.filter(|_| self.replaces_object) else { return Vec::new() };
        let is_spelled = target.binding != Binding::Local
            && names::link_label(&target.name).is_some_and(|label| label.contains("__asm__"));
        let original = if is_spelled { &target.name } else { own_name };
        let others = binary
            .symbols_at(target.address)
            .iter()
            .filter(|symbol| symbol.binding != Binding::Local && symbol.name != *target.name);
        let alias = |symbol: &crate::binary::Symbol| {
            let (name, linkage) = self.name(&symbol.name, &symbol.name, symbol.binding);
            (name, format!("{linkage} __attribute__((alias(\"{original}\")))"))
        };
        others.map(alias).collect()
    }
}
