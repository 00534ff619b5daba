//! How the functions of a rebuilt file see its data. Each variable is a *view*: a macro for a place in its region. So a
//! batch can be printed before the data, which comes last, when all that names it is known.

use super::distances::{leaves_region, relative_tables};
use super::ends::MAX_SCALAR;
use super::globals::Globals;
use super::identity::{Identity, Key};
use super::linker::Linker;
use super::places::External;
use super::{copies, literals};
use crate::binary::{Binary, Binding, SectionKind, SymbolKind, short_name};
use crate::c::address::{AddressConstant, Object, StaticVariable};
use crate::c::ast::{Item, View};
use crate::c::data::{Region, Regions};
use crate::c::names::GlobalId;
use crate::c::tree::{Kind, Offset, Region as Storage, Tree};
use crate::c::types::{Base, Type};
use crate::c::typing::Access;
use crate::ir::{Symbol, Width};
use crate::recover::{MAX_BIAS, may_be_function};

impl<'a> Linker<'a> {
    /// Prepares for the first batch of a file that is rebuilt.
    pub(super) fn start_views(&mut self) {
        let Some(unit) = self.resolver.rebuilt else { return };
        let (binary, globals) = (unit.binary(), &mut *self.globals);
        if std::mem::replace(&mut globals.views.is_started, true) {
            return;
        }
        globals.views.regions = Regions::new(binary, |address| self.resolver.is_linked_data(address));
        globals.views.placed = copies::placed_strings(unit);
        let symbols = binary.symbols().iter().filter(|symbol| symbol.kind != SymbolKind::Function && !symbol.imported);
        let mut symbols: Vec<_> = symbols.map(|symbol| (symbol.address, &*symbol.name)).collect();
        symbols.dedup_by_key(|symbol| symbol.0);
        for (address, name) in binary.user_names().chain(symbols) {
            let is_viewed = !self.resolver.is_linked_data(address) && globals.views.regions.holding(address).is_some();
            if is_viewed && !globals.views.identifiers.contains_key(&address) {
                let id = globals.claim_view(name);
                globals.views.identifiers.insert(address, id);
            }
        }
    }

    /// Notes what a batch shows, besides the variables that it names.
    pub(super) fn note_uses(&mut self) {
        for draft in self.drafts {
            let (tree, views) = (&draft.tree, &mut self.globals.views);
            views.switching.extend(tree.has_switch.then_some(draft.address));
            if let Some(unit) = self.resolver.rebuilt {
                views.placed.extend(literals::overrun_strings(tree));
                let broken = relative_tables(tree).filter(|&table| leaves_region(unit, &views.regions, table, tree));
                views.undefined.extend(broken.map(|table| format!("the distances at {table:#x}").into()));
            }
            for (index, call) in tree.calls.iter().enumerate() {
                let params = self.declarations.callee(tree, index).into_iter().flat_map(|callee| &callee.params);
                for (arg, param) in call.args.iter().zip(params) {
                    if let Kind::Address(Storage::Symbol(symbol), Offset(0)) = tree[arg.0]
                        && let Some(Type { base: base @ Base::Record(_), stars: 1 }) = *param
                    {
                        views.elements.insert(tree.symbols[symbol as usize].address, Type::of(base));
                    }
                }
            }
        }
    }

    /// What a function means by a symbol of data. A table's biased address may fall on what another file defines.
    pub(super) fn identify_data(&self, tree: &Tree, symbol: &Symbol, accesses: &[Access]) -> Identity {
        let Some(unit) = self.resolver.rebuilt else { return self.resolver.identify_symbol(symbol) };
        let dynamic = unit.binary().dynamic().expect("a rebuilt file has one");
        let registers_handler = || {
            tree.symbols.iter().any(|it| ["atexit", "atfork", "quick_exit"].iter().any(|word| it.name.contains(word)))
        };
        if unit.startup().handle == Some(symbol.address) && dynamic.entry.is_none() && registers_handler() {
            return Identity::handle(symbol.address);
        }
        let is_indexed = |access: &Access| access.is_indexed && access.width != Width::W1;
        match dynamic.copy_containing(symbol.address) {
            Some(copy) if copy.size <= MAX_SCALAR && accesses.iter().any(is_indexed) => {
                Identity::unnamed_data(symbol.address)
            }
            _ => self.resolver.identify_symbol(symbol),
        }
    }

    /// The object of the region that an address counts from. The region is declared if it is new.
    pub(super) fn place_in_region(
        &mut self,
        address: u64,
        is_accessed: bool,
        items: &mut Vec<Item>,
    ) -> Option<AddressConstant> {
        let (unit, views) = (self.resolver.rebuilt?, &mut self.globals.views);
        let binary = unit.binary();
        if binary.section_at(address).is_some_and(|section| section.holds_functions()) {
            (is_accessed || !may_be_function(binary, address)).then_some(())?;
            views.regions.add_code(binary, unit.stretch_around(address)?);
        }
        let start = match views.regions.holding(address) {
            Some(region) => region.range.start,
            // The linker's own tables are not defined again.
            None if is_accessed || starts_table(binary, address) => return None,
            None => {
                let (region, _) = views.regions.nearest(address).filter(|&(_, distance)| distance <= MAX_BIAS)?;
                views.strays.push(address);
                region.range.start
            }
        };
        let region = views.regions.0.get_mut(&start)?;
        let name = region.name.unwrap_or_else(|| {
            let is_linked = |name: &str| self.resolver.is_linked_name(name);
            let name = self.globals.importer.claim_group(&mut self.globals.names, region.stem(), is_linked);
            items.push(Item::Variable(region.declaration(name)));
            name
        });
        region.name = Some(name);
        Some(AddressConstant {
            base: Object::Variable(Region::variable(name)),
            offset: address.wrapping_sub(region.base) as i64,
        })
    }

    /// Declares a variable as a view, unless the linker has to find it.
    pub(super) fn declare_view(
        &mut self,
        External { identity, is_accessed, .. }: &External,
        (ty, is_array): (Type, bool),
        items: &mut Vec<Item>,
    ) -> Option<StaticVariable> {
        let address = identity.address;
        (self.resolver.rebuilt.is_some() && matches!(identity.key, Key::Placed(..))).then_some(())?;
        let Some(place) = self.place_in_region(address, *is_accessed, items) else {
            self.globals.views.undefined.push(identity.name.clone());
            return None;
        };
        if self.resolver.is_linked_data(address) && identity.binding != Binding::Local {
            return None;
        }
        let known = self.globals.views.identifiers.get(&address).copied();
        let name = known.unwrap_or_else(|| self.globals.claim_view(&identity.title));
        let start = place.base.address(&mut self.out.exprs);
        let address = self.out.exprs.byte_offset(start, place.offset);
        items.push(Item::View(View { name, ty, is_array, address }));
        self.globals.views.has_macros = true;
        Some(StaticVariable { name, group: None, ty, is_array })
    }

    /// Lets the views stand for their places in the functions of a batch, and for their names outside.
    pub(super) fn switch_views(&mut self) {
        if self.globals.views.has_macros {
            self.out.paragraphs.push(vec![Item::ViewsArePlaces(true)]);
            self.out.closing.push(Item::ViewsArePlaces(false));
        }
    }
}

fn starts_table(binary: &Binary, address: u64) -> bool {
    let is_header = || address == 0 || binary.sections().first().is_some_and(|first| address < first.address);
    binary.section_at(address).map_or_else(is_header, |it| it.address == address || it.kind == SectionKind::Code)
}

impl Globals {
    /// The identifier of the view for a symbol.
    pub(super) fn claim_view(&mut self, name: &str) -> GlobalId {
        let short = short_name(name).filter(|it| it.contains('_'));
        self.importer.claim_macro(&mut self.names, short.as_deref().unwrap_or(name), |_| false)
    }
}
