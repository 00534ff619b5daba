//! Keeps what the linker knows of a symbol: its name, version, binding, visibility and section.

use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::archive::member_id;
use super::calls::{CallGraph, Entry};
use super::ends::symbol_of;
use super::globals::Globals;
use super::identity::{Identity, Key};
use super::linker::Linker;
use super::places::{External, Places};
use crate::binary::SectionKind::{Code, Linkage};
use crate::binary::{Binary, Binding, Definition, Format, RelocationKind, Symbol, SymbolKind, Visibility, short_name};
use crate::c::ast::{Attribute, Directive, Item};
use crate::c::data::Role;
use crate::c::names::{self, GlobalId};
use crate::c::tree::{Kind, Offset, Region};
use crate::c::typing::Layouts;
use crate::ir::{self, BinaryOp};

/// The priority of a constructor that asks for none, and runs last.
const DEFAULT_PRIORITY: u16 = u16::MAX;

impl Linker<'_> {
    /// A new identifier for the symbol that has a name for the linker and an address, and the attributes of its linkage.
    pub(super) fn name(
        &mut self,
        wanted: &str,
        link_name: &str,
        address: u64,
        binding: Binding,
    ) -> (GlobalId, Vec<Attribute>) {
        let binary = self.resolver.binary;
        let symbol =
            binary.and_then(|binary| binary.symbols_at(address).iter().find(|symbol| symbol.name == link_name));
        let versioned = symbol.filter(|symbol| binding != Binding::Local && is_versioned(symbol));
        // Other objects know an exported variable by its own name, whatever the user calls it.
        let wanted = binary.and_then(|binary| binary.user_name(address)).map_or(wanted, |name| name);
        let wanted = versioned.filter(|_| wanted == link_name).map_or(wanted, Symbol::plain_name);
        let dynamic = self.resolver.rebuilt.and_then(|unit| unit.binary().dynamic());
        let exports = dynamic.map_or(&[][..], |it| it.exports_at(address));
        // An object's own data may be reached through a macro of its name, and a short one could be a member's too.
        let is_data = |symbol: &Symbol| symbol.kind != SymbolKind::Function && !symbol.imported;
        let may_be_macro = self.resolver.object.is_some_and(|binary| {
            binary.symbol_at(address).map_or_else(|| binary.section_at(address).is_some(), is_data)
        });
        // The identifier of what is local is its name for the assembler too.
        let is_barred = |name: &str| {
            binding == Binding::Local
                && self.resolver.is_linked_name(name)
                && exports.iter().all(|export| export.symbol.name != name)
        };
        let Globals { names, importer, .. } = self.globals;
        let plain = match may_be_macro {
            true => importer.claim_macro(names, wanted, is_barred),
            false => names.claim_unless(&names::identifier(wanted), is_barred),
        };
        let own = if may_be_macro { plain } else { self.claim_short(wanted, link_name).unwrap_or(plain) };
        if binding == Binding::Local {
            // The assembler must not know it by the short name, which another file may export.
            let label = (own != plain).then(|| self.globals.names[plain].into());
            // Nor by the name of one of its exports, which is an alias.
            let is_alias = exports.iter().any(|export| self.globals.names[plain] == *export.symbol.name);
            let label = if is_alias && names::fits_asm_label(link_name) { Some(link_name.into()) } else { label };
            return (own, Vec::from_iter(label.map(Attribute::AsmLabel)));
        }
        let is_macho = binary.is_some_and(|binary| binary.format() == Format::MachO);
        let is_prefixed = is_macho && symbol.is_none_or(|symbol| symbol.had_underscore);
        let is_elf = self.resolver.object.is_some_and(|binary| binary.format() == Format::Elf);
        let is_elf_import = is_elf && symbol.is_some_and(|symbol| symbol.imported);
        let label = match versioned {
            // An assembler takes a version only in a directive, which needs another name for the symbol.
            Some(symbol) => {
                let (label, name): (Arc<str>, _) = (link_name.replace('@', ".").into(), link_name.into());
                let is_defined = !symbol.imported && self.resolver.object.is_some();
                self.directives.push(Item::Directive(Directive::Version { label: label.clone(), name, is_defined }));
                Some(Attribute::AsmLabel(label))
            }
            // GNU's assembler for ELF would take the rest of an import's name for the kind of a relocation.
            None if !names::fits_asm_label(link_name) || is_elf_import && link_name.contains('@') => {
                self.out.undefined.extend(self.resolver.object.map(|_| link_name.into()));
                None
            }
            None if self.globals.names[own] == *link_name && is_macho == is_prefixed => None,
            None if is_prefixed => Some(Attribute::PrefixedLabel(link_name.into())),
            None => Some(Attribute::AsmLabel(link_name.into())),
        };
        let export = exports.iter().map(|export| &export.symbol).find(|it| it.name == link_name);
        let own_visibility = symbol.filter(|_| self.resolver.object.is_some()).or(export).map(|it| it.visibility);
        let visibility = match self.resolver.resolution(link_name).map(|it| it.visibility).or(own_visibility) {
            _ if binding == Binding::Hidden => Some(Attribute::Hidden),
            Some(Visibility::Hidden) => Some(Attribute::Hidden),
            Some(Visibility::Protected) => Some(Attribute::Protected),
            Some(Visibility::Default) | None => None,
        };
        (
            own,
            [label, (binding == Binding::Weak).then_some(Attribute::Weak), visibility].into_iter().flatten().collect(),
        )
    }

    /// An identifier for something `static` that the file has no symbol for.
    pub(super) fn claim_private(&mut self, wanted: &str) -> GlobalId {
        self.globals.names.claim_unless(&names::identifier(wanted), |name| self.resolver.is_linked_name(name))
    }

    /// A short identifier for a name that is mangled, or that is the mangled `link_name` with a suffix.
    fn claim_short(&mut self, wanted: &str, link_name: &str) -> Option<GlobalId> {
        let short = match wanted.strip_prefix(link_name).filter(|_| !link_name.is_empty()) {
            Some(suffix) => short_name(link_name)? + suffix,
            None => short_name(wanted)?,
        };
        // A compiler would take it for the C function of that name, whatever its label.
        if (short == "main" || self.resolver.library_namesake(&short).is_some()) && !self.globals.names.is_taken(&short)
        {
            return Some(self.globals.names.claim(&format!("{short}_1")));
        }
        Some(self.globals.names.claim(&short))
    }

    /// The other exported names for an address, each with the attributes that make it an alias of `target`, which is
    /// declared with a name and attributes.
    pub(super) fn aliases(
        &mut self,
        target: &Identity,
        name: GlobalId,
        attributes: &[Attribute],
    ) -> Vec<(GlobalId, Vec<Attribute>)> {
        let Some(binary) = self.resolver.object else { return Vec::new() };
        let original: Arc<str> = match attributes.first() {
            Some(Attribute::AsmLabel(label) | Attribute::PrefixedLabel(label)) if names::is_plain_symbol(label) => {
                label.clone()
            }
            _ => self.globals.names[name].into(),
        };
        let symbols: Vec<_> = self.other_names(binary, target).collect();
        let alias = |symbol: &Symbol| {
            let (name, mut attributes) = self.name(&symbol.name, &symbol.name, symbol.address, symbol.binding);
            attributes.push(Attribute::Alias(original.clone()));
            (name, attributes)
        };
        symbols.into_iter().map(alias).collect()
    }

    /// The symbols that export a definition, besides the one that it is known by.
    pub(super) fn other_names<'b>(
        &self,
        binary: &'b Binary<'b>,
        target: &Identity,
    ) -> impl Iterator<Item = &'b Symbol<'b>> {
        let symbols = binary.symbols_at(target.address).iter();
        symbols.filter(|symbol| self.resolver.binding(symbol) != Binding::Local && symbol.name != *target.name)
    }

    /// Takes each import of an ELF object for a function, unless something shows it to be data. gcc reaches a variable
    /// by its distance, which does not link if it is a library's function. It reaches a function in a way that suits both.
    /// Gives their addresses.
    pub(super) fn add_untyped_imports(
        &self,
        places: &Places,
        calls: &mut CallGraph,
        layouts: &mut Layouts,
    ) -> FxHashSet<u64> {
        let Some(binary) = self.resolver.object.filter(|it| it.format() == Format::Elf) else {
            return FxHashSet::default();
        };
        let is_untyped = |&external: &&External| {
            let Identity { key, name, address, binding, is_import, .. } = &external.identity;
            // A weak one is reached through the GOT anyway, and a mangled name tells which it is.
            (*is_import && *binding == Binding::Global && !name.starts_with("_Z"))
                && !(external.is_thread_local || layouts.is_accessed(external.var))
                && !(self.declarations.data.contains_key(address) || self.globals.variables.contains_key(key))
                && !self.resolver.resolution(name).is_some_and(|it| it.is_defined())
        };
        let untyped: Vec<_> = places.externals.iter().filter(is_untyped).map(|it| &it.identity).collect();
        if untyped.is_empty() {
            return FxHashSet::default();
        }
        // What the object itself reaches only by distance, or from its data, links as it did.
        let is_in_code = |at| binary.section_at(at).is_some_and(|it| matches!(it.kind, Code | Linkage));
        let fields = binary.relocations_in(0..u64::MAX).iter();
        let absolute = fields.filter(|it| it.kind == RelocationKind::Absolute && is_in_code(it.address));
        let taken: FxHashSet<_> = absolute.map(|it| it.anchor).collect();
        let untyped = untyped.into_iter().filter(|it| taken.contains(&it.address));
        untyped.inspect(|&it| _ = calls.add(it.clone())).map(|it| it.address).collect()
    }

    /// The symbols of a function, by their numbers, that are among the `untyped` imports and whose bits a compiler may get
    /// to look at. It takes the lowest of a function's address for zero.
    pub(super) fn exposed_imports(&self, index: usize, untyped: &FxHashSet<u64>, calls: &CallGraph) -> Vec<usize> {
        let (tree, mut found) = (&self.drafts[index].tree, Vec::new());
        let is_unseen = |call: u32| {
            calls.callees[index][call as usize].is_some_and(|it| !self.resolver.is_own(&calls.entries[it].identity))
        };
        for user in tree.nodes_if(!untyped.is_empty()) {
            let is_harmless = match tree[user] {
                Kind::Call(call) => is_unseen(call),
                kind => matches!(kind, Kind::Binary(BinaryOp::Eq | BinaryOp::Ne, ..)),
            };
            tree.for_each_operand(user, |node| {
                let symbol = symbol_of(tree, node).filter(|_| !is_harmless);
                found.extend(symbol.filter(|&symbol| untyped.contains(&tree.symbols[symbol].address)));
            });
        }
        found
    }

    /// Starts the C of a member with where it counts on which members are linked.
    pub(super) fn start_member(&mut self) {
        let Some((archive, binary)) = self.resolver.archive.zip(self.resolver.object) else { return };
        self.globals.members.insert(member_id(binary));
        let guesses = archive.guesses(binary);
        self.out.paragraphs.push(guesses.iter().map(|guess| Item::Comment(format!("guessed: {guess}"))).collect());
        self.out.guesses.extend(guesses);
    }

    /// Notes each address that code counts from a function to somewhere outside it, as position-independent code of the
    /// large model does for everything. The C does not keep those distances.
    pub(super) fn note_distances_from_code(&mut self) {
        let Some(binary) = self.resolver.binary else { return };
        let extent_around = |address: u64| {
            let before = &binary.extents()[..binary.extents().partition_point(|extent| extent.start <= address)];
            before.last().filter(|extent| extent.size == 0 || address - extent.start <= extent.size)
        };
        let is_inside = |start: u64, address: u64| {
            binary.section_at(address.wrapping_sub(1)).is_some_and(|section| section.holds_functions())
                && [address, address.wrapping_sub(1)]
                    .into_iter()
                    .filter_map(extent_around)
                    .any(|it| it.start == start || it.is_fragment)
        };
        for tree in self.drafts.iter().map(|draft| &draft.tree) {
            let leaves_function = |node| {
                let Kind::Address(Region::Symbol(symbol), Offset(offset)) = tree[node] else {
                    return None;
                };
                let symbol = &tree.symbols[symbol as usize];
                let is_code = symbol.kind == ir::SymbolKind::Function && binary.section_at(symbol.address).is_some();
                (offset != 0 && is_code && !is_inside(symbol.address, symbol.address.wrapping_add_signed(offset)))
                    .then(|| format!("{}{offset:+}", symbol.name).into())
            };
            self.out.undefined.extend(tree.nodes().find_map(leaves_function));
        }
    }

    /// Notes what an object has itself, and the C only declares. An instruction that is not modelled is reported elsewhere.
    pub(super) fn note_undefined(&mut self, calls: &CallGraph, places: &Places) {
        let is_instruction = |entry: &&Entry| matches!(entry.identity.key, Key::Opaque(_)) && !entry.sites.is_empty();
        let functions = calls.entries.iter().filter(|entry| entry.draft.is_none() && !is_instruction(entry));
        let declared = functions.map(|entry| &entry.identity).chain(places.externals.iter().map(|it| &it.identity));
        let own = declared.filter(|identity| !identity.is_import && self.resolver.object.is_some());
        self.out.undefined.extend(own.map(|identity| identity.name.clone()));
        // Whatever the cause, an export that is neither a function nor a variable here is lost.
        let Some(binary) = self.resolver.object else { return };
        let functions = calls.entries.iter().filter(|entry| entry.draft.is_some()).map(|entry| entry.identity.address);
        let variables = places.pieces.0.iter().filter(|piece| piece.role == Role::Variable);
        let defined: FxHashSet<_> = functions.chain(variables.map(|piece| piece.range.start)).collect();
        let exports = binary.symbols().iter().filter(|it| !it.imported && self.resolver.binding(it) != Binding::Local);
        let lost = exports.filter(|it| !defined.contains(&it.address) && it.definition != Definition::Shared);
        self.out.undefined.extend(lost.map(|symbol| Arc::from(&*symbol.name)));
        let unkept: Vec<_> = binary.symbols().iter().filter_map(|symbol| self.cannot_keep(symbol)).collect();
        self.out.undefined.extend(unkept);
        self.out.undefined.sort_unstable();
        self.out.undefined.dedup();
    }

    /// The name of a number or an indirect function that loses, if its member would still use its own. Only the name
    /// leads to those, so they cannot be private.
    fn cannot_keep(&self, symbol: &Symbol) -> Option<Arc<str>> {
        let is_same = self.resolver.resolution(&symbol.name)?.has_copy(symbol.definition);
        (symbol.imported && symbol.binding != Binding::Weak && self.resolver.loses(symbol) && !is_same)
            .then(|| (*symbol.name).into())
    }

    /// Defines the symbols of an object that stand for numbers.
    pub(super) fn define_absolute_symbols(&mut self) {
        for symbol in self.resolver.object.iter().flat_map(|binary| binary.symbols()) {
            let Definition::Absolute(value) = symbol.definition else { continue };
            if self.resolver.loses(symbol) {
                continue;
            }
            if !names::is_plain_symbol(&symbol.name) {
                self.out.undefined.push(Arc::from(&*symbol.name));
            } else {
                let name = format!("{}{}", if symbol.had_underscore { "_" } else { "" }, symbol.name).into();
                let (is_weak, is_hidden) = (symbol.binding == Binding::Weak, symbol.visibility == Visibility::Hidden);
                self.directives.push(Item::Directive(Directive::Absolute { name, value, is_weak, is_hidden }));
            }
        }
    }
}

/// Whether its name is `name@version` or `name@@version`, with nothing in either that an assembler would mind.
fn is_versioned(symbol: &Symbol) -> bool {
    let Some((name, version)) = symbol.name.split_once('@') else { return false };
    names::is_plain_symbol(name) && names::is_plain_symbol(version.strip_prefix('@').unwrap_or(version))
}

/// The alignment of a function, which a pointer to it shows.
pub fn alignment(binary: &Binary, address: u64) -> Option<Attribute> {
    let align = binary.section_at(address)?.align.min(1 << address.trailing_zeros().min(30));
    (align > 1).then_some(Attribute::AlignedCode(align))
}

/// What places the definition of a function: a section of its own, and Mach-O's lists of constructors and destructors.
/// The lists of other formats are data in a section whose name the linker knows.
pub fn placement(binary: &Binary, address: u64) -> Vec<Attribute> {
    let (mut attributes, is_weak) = (Vec::new(), |symbol: &Symbol| symbol.binding == Binding::Weak);
    if let Some(section) = binary.section_at(address).filter(|_| binary.format() != Format::MachO)
        && !section.name.starts_with(".text")
        && !section.name.starts_with(".ltext")
        && names::is_plain_section(&section.name)
    {
        attributes.extend([Attribute::Used, Attribute::Section(section.name.to_string())]);
    } else if binary.format() == Format::Windows && binary.symbols_at(address).iter().any(is_weak) {
        // GNU's tools for Windows misplace a weak symbol that does not start its section.
        attributes.push(Attribute::Section(format!(".text$weak_{address:x}")));
    }
    // A program may keep a tag in the low bits of a pointer to it. Compilers align code to 64 bytes only for speed.
    let asked = binary.section_at(address).map(|section| section.align.min(1 << address.trailing_zeros().min(30)));
    attributes.extend(asked.filter(|&align| align > 64).map(Attribute::AlignedCode));
    for list in binary.sections().iter().filter(|_| binary.format() == Format::MachO) {
        let attribute = match &*list.name {
            "__mod_init_func" => Attribute::Constructor,
            "__mod_term_func" => Attribute::Destructor,
            _ => continue,
        };
        let from_end = binary.relocations_in(list.range()).iter().rev().position(|entry| entry.target == address);
        attributes.extend(from_end.map(|position| attribute(DEFAULT_PRIORITY - position.min(0x7fff) as u16)));
    }
    attributes
}
