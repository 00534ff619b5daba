//! The data that follows the last function: all that a rebuilt file has, or else the constants that were named.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use super::calls::CallGraph;
use super::ends::ends_variable;
use super::globals::{Doubt, FunctionId, Globals};
use super::identity::{Identity, Key, names_function};
use super::linker::Linker;
use super::places::External;
use super::{copies, literals};
use crate::Unit;
use crate::binary::{Format, Relocation, SectionKind, SymbolKind};
use crate::c::address::{AddressConstant, Object, StaticVariable};
use crate::c::ast::{Attribute, DataMember, DeclaredType, Extent, GlobalVariable, Item, Member, Storage};
use crate::c::data::{Contents, Label, Pointer, Region, RegionDefinition};
use crate::c::types::Type;
use crate::c::typing::Layouts;
use crate::ir::Width;
use crate::recover::listed_functions;

type Members = Vec<(Range<u64>, DataMember)>;

/// What a pointer in the data leads to.
enum Target {
    /// An entry of the call graph, and how far into it.
    Function(usize, i64),
    Known(AddressConstant),
    /// A place in a region: a member, once those are settled.
    Own(u64, AddressConstant),
}

/// The steps of defining data, and what they share.
pub struct Definer<'a, 'l, 't> {
    pub linker: &'l mut Linker<'a>,
    pub layouts: &'l mut Layouts<'t>,
    pub unit: &'a Unit<'a>,
    pub calls: CallGraph,
    /// The declarations that the definitions need first.
    pub items: Vec<Item>,
    /// The function that each cold part belongs to.
    pub owners: BTreeMap<u64, Option<u64>>,
}

impl<'a> Definer<'a, '_, '_> {
    /// Defines the constructors, and gives the definitions of the regions that they, the code or the exports lead to.
    pub fn define_regions(&mut self) -> Vec<RegionDefinition> {
        let (binary, startup) = (self.unit.binary(), self.unit.startup());
        let dynamic = binary.dynamic().expect("a rebuilt file has one");
        // An executable may count its thread-local variables from the thread pointer, without naming any.
        let unnamed =
            binary.sections().iter().find(|it| it.kind == SectionKind::ThreadLocal && dynamic.entry.is_some());
        let exported = dynamic.own_exports().map(|it| &it.symbol).filter(|it| it.kind != SymbolKind::Function);
        for address in exported.map(|symbol| symbol.address).chain(unnamed.map(|section| section.address)) {
            self.linker.place_in_region(address, true, &mut self.items);
        }
        let lists = [
            (".preinit_array", listed_functions(binary, &dynamic.preinit_array)),
            (".init_array", dynamic.init.into_iter().chain(listed_functions(binary, &dynamic.init_array)).collect()),
            (".fini_array", dynamic.fini.into_iter().chain(listed_functions(binary, &dynamic.fini_array)).collect()),
        ];
        let lists = lists.map(|(section, functions): (_, Vec<u64>)| {
            let own = functions.into_iter().filter(|it| !startup.functions.contains(it));
            (section, own.map(|function| self.target(function, function, false)).collect::<Vec<_>>())
        });
        let regions = self.follow_pointers();
        let labels = self.labels(regions.iter().flat_map(|(_, _, targets)| targets));
        let declared = self.declare_functions();
        let mut all = Members::new();
        let spans = regions.iter().map(|(region, pointers, _)| {
            let (first, range) = (all.len(), region.range.clone());
            let padding = DeclaredType::new(Type::CHAR, Extent::Array(range.start - region.base));
            let padding = (region.base..range.start, DataMember { name: Member::Gap(region.base), ty: padding });
            let members =
                Contents { binary, pointers }.members(range.clone(), &labels, self.ends(range), self.layouts.types);
            all.extend(members);
            (first..all.len(), Some(padding).filter(|(range, _)| !range.is_empty()).map(|(_, member)| member))
        });
        let spans: Vec<_> = spans.collect();
        for (region, pointers, _) in &regions {
            let fields: Vec<_> = pointers.iter().map(|pointer| pointer.address).collect();
            let words = self.unit.words_like_pointers(region.range.clone(), &fields);
            self.linker.globals.views.doubts.extend(words.into_iter().map(|word| (Doubt::Word, word)));
        }
        self.linker.mark_guesses(self.unit, regions.iter().flat_map(|(_, pointers, _)| pointers).count());
        let mut definitions = Vec::new();
        for ((region, pointers, targets), (span, padding)) in regions.into_iter().zip(spans) {
            let name = region.name.expect("only a region with a name is followed");
            let members = padding.into_iter().chain(all[span.clone()].iter().map(|it| it.1));
            self.linker.out.paragraphs.push(vec![Item::Group(name, members.collect())]);
            let targets = targets.into_iter().map(|target| self.address(&target, &declared, &all)).collect();
            let mut variable = GlobalVariable { storage: Storage::None, ..region.declaration(name) };
            variable.attributes.extend(region.section());
            definitions.push(RegionDefinition::new(binary, variable, &all[span], pointers, targets));
        }
        for (section, targets) in lists.iter().filter(|(_, targets)| !targets.is_empty()) {
            let targets: Vec<_> = targets.iter().map(|target| self.address(target, &declared, &all)).collect();
            self.define_list(section, &targets);
        }
        definitions
    }

    /// Each region that is needed, by address, with its pointers and their targets.
    fn follow_pointers(&mut self) -> Vec<(Region, Vec<Pointer>, Vec<Target>)> {
        let (binary, regions) = (self.unit.binary(), &self.linker.globals.views.regions);
        // A literal holds no place that something else names.
        let fields = regions.0.values().flat_map(|region| self.fields(region.range.clone()));
        let inner = fields.map(|field| field.target).filter(|&it| self.unit.literal_at(it).is_none());
        let inner: BTreeSet<_> = inner.chain(self.linker.globals.views.named.keys().copied()).collect();
        let mut followed = BTreeMap::new();
        loop {
            let regions = self.linker.globals.views.regions.0.values();
            let is_new = |region: &&Region| region.name.is_some() && !followed.contains_key(&region.range.start);
            let new: Vec<_> = regions.filter(is_new).cloned().collect();
            if new.is_empty() {
                return followed.into_values().collect();
            }
            for region in new {
                let is_code = binary.section_at(region.range.start).is_some_and(|it| it.kind == SectionKind::Code);
                let fields = if is_code { Vec::new() } else { self.fields(region.range.clone()) };
                let (pointers, targets) = self.targets(fields, &inner);
                followed.insert(region.range.start, (region, pointers, targets));
            }
        }
    }

    /// The fields in a range that hold addresses.
    fn fields(&self, range: Range<u64>) -> Vec<Relocation> {
        let mut fields = self.unit.pointers_in(range.clone());
        fields.retain(|field| field.address + 8 <= range.end);
        fields.dedup_by(|next, kept| next.address < kept.address + 8);
        fields
    }

    /// `inner` are the addresses that are known to need a variable.
    fn targets(&mut self, fields: Vec<Relocation>, inner: &BTreeSet<u64>) -> (Vec<Pointer>, Vec<Target>) {
        let mut previous: Option<Relocation> = None;
        let follow = |field: Relocation| {
            let length = self.unit.literal_at(field.target).map_or(0, <[u8]>::len) as u64;
            // Two pointers side by side may be the start and the end of an array.
            let ends_array = previous.replace(field).is_some_and(|it| {
                (it.address + 8, self.unit.next_reference(it.target)) == (field.address, Some(field.target))
                    && self.unit.literal_at(it.target).is_none()
            });
            let is_whole =
                !ends_array && inner.range(field.target..=field.target.saturating_add(length)).next().is_none();
            let biased = self.linker.place_biased(&field, &mut self.items);
            let target = biased.map_or_else(|| self.target(field.target, field.anchor, is_whole), Target::Known);
            if let Target::Own(..) = target {
                self.linker.doubt_bias(&field);
            }
            let is_text = matches!(target, Target::Known(AddressConstant { base: Object::String(_), .. }));
            (Pointer { address: field.address, is_text }, target)
        };
        fields.into_iter().map(follow).unzip()
    }

    /// What lies at an address that counts from `anchor`.
    fn target(&mut self, address: u64, anchor: u64, may_be_literal: bool) -> Target {
        let (unit, binary) = (self.unit, self.unit.binary());
        let views = &mut self.linker.globals.views;
        views.doubts.extend(unit.indirect_at(address).map(|it| (Doubt::Indirect, it)));
        // Code may compare a pointer with its own literal.
        let may_be_literal = may_be_literal && !views.placed.contains(&address);
        let own = || match literals::literal(unit.literal_at(address).filter(|_| may_be_literal)?.into()) {
            // A narrow literal would lose the alignment that `wcslen` counts on.
            wide @ Object::WideString(..) => Some(wide),
            _ => copies::padded_text(unit, address).map(Object::String),
        };
        if let Some(base) = views.literals.get(&address).cloned().or_else(own) {
            views.doubts.insert((Doubt::Literal, address));
            return Target::Known(AddressConstant { base, offset: 0 });
        }
        if let Some(entry) = self.function_around(address, anchor) {
            let identity = self.linker.resolver.identify(&unit.name_at(unit.past_stub(entry)).into(), entry);
            return Target::Function(self.calls.add(identity), address.wrapping_sub(entry) as i64);
        }
        let (resolver, dynamic) = (&self.linker.resolver, binary.dynamic());
        let is_library = resolver.rebuilt.is_some() && dynamic.is_some_and(|dynamic| dynamic.entry.is_none());
        let copy = dynamic.and_then(|dynamic| dynamic.copy_containing(anchor));
        let may_be_end = copy.is_some_and(|it| it.address == address) && ends_variable(unit, address);
        self.linker.globals.views.doubts.extend(may_be_end.then_some((Doubt::Copy, address)));
        let is_linked = binary.symbol_at(anchor).is_some_and(|it| it.imported) || resolver.is_linked_data(anchor);
        let holder = binary.symbol_containing(address).filter(|_| resolver.rebuilt.is_none());
        let identity = match copy.map(|it| it.address).or(is_linked.then_some(anchor)).or(holder.map(|it| it.address)) {
            _ if is_library && unit.startup().handle == Some(address) => Identity::handle(address),
            Some(start) => resolver.identify(&unit.name_at(start).into(), start),
            None => match self.linker.place_in_region(address, false, &mut self.items) {
                Some(place) => return Target::Own(address, place),
                None => self.linker.resolver.identify(&format!("data_{address:x}").into(), address),
            },
        };
        let (offset, var) = (address.wrapping_sub(identity.address) as i64, self.layouts.vars.add(Width::W64));
        let external = External { identity, var, is_thread_local: false, is_open: true, is_accessed: false };
        Target::Known(AddressConstant {
            base: self.linker.declare_external(&external, self.layouts, &mut self.items),
            offset,
        })
    }

    /// The function or the imported one that an address counts from. That of a label is its function.
    fn function_around(&mut self, address: u64, anchor: u64) -> Option<u64> {
        let (unit, globals) = (self.unit, &mut *self.linker.globals);
        if let Some(import) = unit.binary().symbol_at(anchor).filter(|symbol| symbol.imported) {
            let is_function = import.kind == SymbolKind::Function || names_function(&import.name);
            let is_variable = globals.variables.contains_key(&Key::Linked((*import.name).into()));
            return (is_function && !is_variable).then_some(anchor);
        }
        if unit.function_at(address).is_some() || unit.past_stub(address) != address {
            return Some(address);
        }
        let start = unit.code_around(address)?.start;
        let owner = (*self.owners.entry(start).or_insert_with(|| unit.owner_of(start)))?;
        if !globals.views.switching.contains(&owner) {
            (!unit.is_data_in_code(address)).then_some(())?;
            globals.views.undefined.push(format!("a label in {}", unit.name_at(owner)).into());
        }
        Some(owner)
    }

    fn declare_functions(&mut self) -> Vec<FunctionId> {
        let resolver = &self.linker.resolver;
        self.calls.entries.iter_mut().for_each(|entry| entry.library = resolver.library_prototype(&entry.identity));
        self.linker.out.paragraphs.push(std::mem::take(&mut self.items));
        self.linker.declare_functions(&self.calls, &[], self.layouts)
    }

    /// What code sees at an address. A callee's struct says more than bytes do.
    fn label(&self, address: u64, variable: StaticVariable) -> Label {
        let element = self.linker.globals.views.elements.get(&address).filter(|_| variable.ty == Type::BYTE);
        Label { name: variable.name, seen: Some(element.map_or((variable.ty, variable.is_array), |&ty| (ty, true))) }
    }

    /// A label for each view, each symbol, and each other place that a pointer leads to.
    fn labels<'x>(&mut self, targets: impl Iterator<Item = &'x Target>) -> BTreeMap<u64, Label> {
        let (binary, views) = (self.unit.binary(), &self.linker.globals.views);
        let mut labels: BTreeMap<_, _> =
            views.identifiers.iter().map(|(&at, &name)| (at, Label { name, seen: None })).collect();
        labels.extend(views.named.iter().map(|(&address, named)| (address, self.label(address, named.variable))));
        let own = targets.filter_map(|target| if let Target::Own(address, _) = *target { Some(address) } else { None });
        let is_inside = |&address: &u64| {
            binary.symbol_containing(address).is_some() || binary.variable_containing(address).is_some()
        };
        let unnamed = own.filter(|it| !is_inside(it)).map(|it| (it, format!("data_{it:x}")));
        let exported = binary.dynamic().into_iter().flat_map(|dynamic| dynamic.own_exports()).map(|it| &it.symbol);
        let exported =
            exported.filter(|it| it.kind != SymbolKind::Function).map(|it| (it.address, it.name.to_string()));
        let globals = &mut *self.linker.globals;
        for (address, name) in exported.chain(unnamed) {
            labels.entry(address).or_insert_with(|| Label { name: globals.claim_view(&name), seen: None });
        }
        for (&address, label) in labels.iter_mut().filter(|(_, label)| label.seen.is_none()) {
            let declared = binary.type_at(address).and_then(|ty| globals.importer.import(self.layouts.types, &ty));
            label.seen = declared.map(|ty| self.layouts.types.as_array(ty).map_or((ty, false), |it| (it.0, true)));
        }
        labels
    }

    /// The addresses in a range at which something is known to end.
    fn ends(&self, range: Range<u64>) -> impl Iterator<Item = u64> + use<'a> {
        let (unit, binary) = (self.unit, self.unit.binary());
        let symbols = &binary.symbols()[binary.symbols().partition_point(|symbol| symbol.address < range.start)..];
        let sized =
            symbols.iter().take_while(move |it| it.address < range.end).map(|it| it.address.saturating_add(it.size));
        let referenced =
            std::iter::successors(Some(range.start), move |&it| unit.next_reference(it).filter(|&it| it < range.end));
        referenced
            .filter(move |&it| binary.symbol_containing(it).is_none() && binary.variable_containing(it).is_none())
            .chain(sized)
    }

    /// `members` are those of all the regions, by address.
    fn address(&self, target: &Target, declared: &[FunctionId], members: &Members) -> AddressConstant {
        match *target {
            Target::Function(entry, offset) => {
                AddressConstant { base: Object::Function(self.linker.globals.functions[declared[entry]].name), offset }
            }
            Target::Known(ref address) => address.clone(),
            Target::Own(address, ref place) => {
                let holder = members[..members.partition_point(|(range, _)| range.start <= address)].last();
                match (holder.filter(|(range, _)| range.contains(&address)), &place.base) {
                    (Some((range, DataMember { name: Member::Global(name), ty })), Object::Variable(region)) => {
                        let (group, is_array) = (Some(region.name), ty.extent != Extent::Single);
                        let base = Object::Variable(StaticVariable { name: *name, group, ty: ty.element, is_array });
                        AddressConstant { base, offset: (address - range.start) as i64 }
                    }
                    _ => place.clone(),
                }
            }
        }
    }

    /// Defines a list of constructors or destructors, in the section that the linker gathers.
    fn define_list(&mut self, section: &str, functions: &[AddressConstant]) {
        let name = self.linker.claim_private(&section[1..]);
        let exprs = &mut self.linker.out.exprs;
        let items: Vec<_> = functions.iter().map(|function| function.typed(Type::OPAQUE, exprs)).collect();
        let list = GlobalVariable {
            name,
            ty: DeclaredType::new(Type::OPAQUE, Extent::Array(items.len() as u64)),
            storage: Storage::Static,
            is_thread_local: false,
            attributes: vec![Attribute::Used, Attribute::Section(section.into()), Attribute::Aligned(8)],
            initializer: Some(exprs.initializer_list(&items, Type::OPAQUE)),
        };
        self.linker.out.paragraphs.push(vec![Item::Variable(list)]);
    }

    /// Defines each constant that is declared `extern`. The definition is weak and has a name of its own, so it neither
    /// replaces the real one nor tells a compiler where that ends.
    pub fn define_constants(&mut self) {
        let binary = self.unit.binary();
        let named = self.linker.globals.views.named.clone();
        let constants = named.into_iter().filter_map(|(address, named)| Some((self.extent_of(address)?, named)));
        let constants: Vec<_> = constants.collect();
        let follow = |(range, _): &(Range<u64>, _)| self.targets(self.fields(range.clone()), &BTreeSet::new());
        let followed: Vec<_> = constants.iter().map(follow).collect();
        let declared = self.declare_functions();
        for ((range, named), (pointers, targets)) in constants.into_iter().zip(followed) {
            let (contents, own) = (Contents { binary, pointers: &pointers }, named.variable.name);
            let labels = BTreeMap::from([(range.start, self.label(range.start, named.variable))]);
            let members = contents.members(range.clone(), &labels, std::iter::empty(), self.layouts.types);
            let targets: Vec<_> = targets.iter().map(|target| self.address(target, &declared, &Vec::new())).collect();
            let label: Arc<str> = self.linker.globals.names[own].into();
            let Globals { names, importer, .. } = self.linker.globals;
            let name = importer.claim_group(names, &format!("{label}_contents"), |_| false);
            let comment = binary
                .variable_size(range.start)
                .is_none()
                .then(|| format!("{label} is taken to end at {:#x}.", range.end));
            let mut items = Vec::from_iter(comment.map(Item::Comment));
            let (ty, initializer) = match &members[..] {
                [only] => (only.1.ty, contents.value(only, &targets, self.layouts.types, &mut self.linker.out.exprs)),
                _ => {
                    items.push(Item::Group(name, members.iter().map(|it| it.1).collect()));
                    let (ty, exprs) = (Region::variable(name).ty, &mut self.linker.out.exprs);
                    let values = contents.designated(&members, &targets, self.layouts.types, exprs);
                    (ty.into(), (!values.is_empty()).then(|| exprs.initializer_list(&values, ty)))
                }
            };
            let plain = if binary.format() == Format::MachO { Attribute::PrefixedLabel } else { Attribute::AsmLabel };
            let attributes = vec![named.label.unwrap_or_else(|| plain(label)), Attribute::Weak];
            let (storage, is_thread_local) = (Storage::None, false);
            items.push(Item::Variable(GlobalVariable { name, ty, storage, is_thread_local, attributes, initializer }));
            self.linker.out.paragraphs.push(items);
        }
    }

    /// The addresses of the constant that starts at one, if C can say what they hold.
    fn extent_of(&self, address: u64) -> Option<Range<u64>> {
        let binary = self.unit.binary();
        let section = binary.section_at(address).filter(|section| section.kind == SectionKind::Constant)?;
        let end = match binary.variable_size(address) {
            Some(size) => Some(address.saturating_add(size)),
            None => self.unit.next_reference(address),
        };
        let range = address..end.unwrap_or(u64::MAX).min(section.range().end);
        (!binary.is_copied(address) && binary.relocations_in(range.clone()).iter().all(Relocation::is_pointer))
            .then_some(range)
    }
}
