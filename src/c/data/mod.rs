//! The definitions of an object's data.
//!
//! In a section that has to keep its layout, neighbouring local pieces become members of one struct, and macros give
//! them back their names. An exported piece has to be a variable of its own. Then the variables are pinned in order,
//! and open ones are reached through a pointer of which the compiler knows nothing.

mod initializer;
mod pieces;

use std::fmt::Write;

use rustc_hash::FxHashSet;

use self::initializer::{Initializer, braces};
pub use self::pieces::{Piece, Pieces, Reference, Role, is_label, merged_string, referent};
use super::names::Names;
use super::types::{Type, Types};
use crate::binary::{Binary, Binding, Format, Relocation, RelocationKind, SectionKind};
use crate::ir::Width;

/// How a piece is declared.
#[derive(Clone)]
pub struct Variable {
    pub name: String,
    /// What follows the declarator: the name for the linker, and attributes.
    pub linkage: String,
    pub ty: Type,
    pub is_array: bool,
    /// The exported names that it has besides, each with its linkage.
    pub aliases: Vec<(String, String)>,
}

/// Pieces that make one C object.
struct Object {
    members: std::ops::Range<usize>,
    /// The name of the struct, if there are several members.
    group: Option<String>,
    /// The section in which it is pinned.
    section: Option<String>,
    align: u64,
}

/// The data of an object, with a variable for each piece that needs one.
pub struct Data<'a> {
    binary: &'a Binary<'a>,
    pieces: &'a [Piece<'a>],
    variables: &'a [Option<Variable>],
    objects: Vec<Object>,
    /// The object of each piece.
    owners: Vec<Option<usize>>,
}

#[derive(Default)]
struct Parts {
    layouts: String,
    declarations: String,
    definitions: String,
}

/// The output that defines data.
pub struct Definitions {
    pub text: String,
    /// The statements that fill in what no constant expression gives.
    pub patches: String,
    /// The macros through which functions see the data, with their names.
    pub views: Vec<(String, String)>,
}

impl<'a> Data<'a> {
    pub fn new(
        binary: &'a Binary<'a>,
        pieces: &'a [Piece<'a>],
        variables: &'a [Option<Variable>],
        names: &mut Names,
    ) -> Self {
        let (mut objects, mut next) = (Vec::new(), 0);
        for alike in pieces.chunk_by(|a, b| a.section.address == b.section.address) {
            let (section, first) = (alike[0].section, next);
            next += alike.len();
            let is_variable = |index: &usize| pieces[*index].role == Role::Variable;
            let Some(last) = (first..next).rfind(is_variable) else { continue };
            let align = |index: usize| {
                section.align.min(1 << (pieces[index].range.start - section.address).trailing_zeros().min(32))
            };
            let is_named = pieces::is_found_by_name(binary, section);
            let is_open = alike.iter().any(|piece| piece.is_open && piece.role == Role::Variable);
            let single = |index| Object { members: index..index + 1, group: None, section: None, align: align(index) };
            if !is_named && (!is_open || !pieces::has_layout(section) || (first..next).filter(is_variable).count() == 1)
            {
                let is_wanted = |index: &usize| pieces[*index].is_referenced || !pieces[*index].symbols.is_empty();
                objects.extend((first..next).filter(is_variable).filter(is_wanted).map(single));
                continue;
            }
            let stem = match section.kind {
                SectionKind::ThreadLocal => "tdata",
                SectionKind::Data if section.bytes.is_empty() => "bss",
                SectionKind::Data => "data",
                _ if alike.iter().all(|piece| piece.fields(binary).is_empty()) => "rodata",
                _ => "data.rel.ro",
            };
            let indices: Vec<_> = (first..=last).collect();
            let runs: Vec<_> =
                indices.chunk_by(|&a, &b| !pieces[a].is_exported() && !pieces[b].is_exported()).collect();
            let pinned = if is_named { section.name.to_string() } else { format!(".{stem}.at_{:x}", section.address) };
            let pinned = (is_named || runs.len() > 1).then_some(pinned);
            for run in &runs {
                let members = run[0]..run[0] + run.len();
                let (start, end) = (pieces[members.start].range.start, pieces[members.end - 1].range.end);
                // The alignment of the next variable brings such padding back.
                if !run.iter().any(is_variable) && end - start < align(members.end) {
                    continue;
                }
                let group = (run.len() > 1 || !is_variable(&run[0])).then(|| names.claim(stem));
                objects.push(Object { members, group, section: pinned.clone(), ..single(run[0]) });
            }
        }
        // Sections that hold pointers come last, after most of what they point to.
        let pointers = pieces.iter().filter(|piece| !piece.fields(binary).is_empty());
        let have_pointers: FxHashSet<_> = pointers.map(|piece| piece.section.address).collect();
        objects.sort_by_key(|object| have_pointers.contains(&pieces[object.members.start].section.address));
        let mut owners = vec![None; pieces.len()];
        objects.iter().enumerate().for_each(|(index, object)| owners[object.members.clone()].fill(Some(index)));
        Data { binary, pieces, variables, objects, owners }
    }

    /// The variable of a piece, as it is named before any macro is defined.
    pub fn path(&self, piece: usize) -> Option<String> {
        let (object, name) = (&self.objects[self.owners[piece]?], &self.variables[piece].as_ref()?.name);
        Some(object.group.as_ref().map_or_else(|| name.clone(), |group| format!("{group}.{name}")))
    }

    fn length(&self, piece: usize, variable: &Variable) -> Option<u64> {
        variable.is_array.then(|| self.pieces[piece].size() / u64::from(variable.ty.width().bytes()))
    }

    /// The type and the name, with `const` if asked for.
    fn declarator(&self, types: &Types, piece: usize, name: &str, qualifier: &str) -> String {
        let Some(variable) = &self.variables[piece] else {
            return format!("char gap_{:x}[{}]", self.pieces[piece].range.start, self.pieces[piece].size());
        };
        match self.length(piece, variable) {
            Some(length) => format!("{qualifier}{}{name}[{length}]", types.element_prefix(variable.ty)),
            None if variable.ty.is_pointer() => format!("{}{qualifier}{name}", types.prefix(variable.ty)),
            None => format!("{qualifier}{}{name}", types.prefix(variable.ty)),
        }
    }

    /// `address` spells what a relocated field holds, and tells which piece that is in.
    pub fn define(&self, types: &Types, address: impl Fn(&Relocation) -> (String, Option<usize>)) -> Definitions {
        let mut ranks = vec![0; self.pieces.len()];
        for (rank, object) in self.objects.iter().enumerate().filter(|(_, object)| object.section.is_some()) {
            ranks[object.members.clone()].fill(rank);
        }
        let (mut values, mut patches, mut patched) =
            (vec![None; self.pieces.len()], String::new(), FxHashSet::default());
        for (rank, object) in self.objects.iter().enumerate() {
            for index in object.members.clone() {
                let (Some(variable), Some(path), piece) =
                    (&self.variables[index], self.path(index), &self.pieces[index])
                else {
                    continue;
                };
                let fields = piece.fields(self.binary).iter().map(|field| (field, address(field)));
                // clang places a variable where it is first named, so one that is pinned must not be named too early.
                let (late, early): (Vec<_>, Vec<_>) = fields.partition(|(_, (_, target))| {
                    target.is_some_and(|target| ranks[target] > rank) && piece.section.kind != SectionKind::ThreadLocal
                });
                let spelled = |(field, (text, _))| (field, text);
                let mut initializer = Initializer::new(types, piece, early.into_iter().map(spelled));
                values[index] = initializer.variable(variable.ty, self.length(index, variable));
                for (field, target) in initializer.leftovers().chain(late.into_iter().map(spelled)) {
                    patches.push_str(&patch(types, &path, piece, field, &target));
                    patched.insert(piece.section.address);
                }
            }
        }
        patched.extend(
            self.pieces
                .iter()
                .filter(|piece| piece.is_written && !piece.section.is_writable())
                .map(|piece| piece.section.address),
        );
        let (mut parts, mut views) = (Parts::default(), Vec::new());
        for object in &self.objects {
            let section = self.pieces[object.members.start].section;
            let is_patched = patched.contains(&section.address);
            self.define_object(types, object, &values, is_patched, &mut parts);
            let (is_const, is_unbounded) =
                (!section.is_writable() && !is_patched, is_patched || object.section.is_some());
            views.extend(object.members.clone().filter_map(|piece| self.view(types, piece, is_const, is_unbounded)));
        }
        if self.pieces.iter().all(|piece| piece.fields(self.binary).is_empty()) {
            parts.declarations.clear();
        }
        let mut text = parts.layouts;
        [parts.declarations, parts.definitions]
            .iter()
            .filter(|part| !part.is_empty())
            .for_each(|part| text.extend(["\n", part]));
        Definitions { text, patches, views }
    }

    fn define_object(
        &self,
        types: &Types,
        object: &Object,
        values: &[Option<String>],
        is_patched: bool,
        parts: &mut Parts,
    ) {
        let (first, members) = (&self.pieces[object.members.start], object.members.clone());
        let qualifier = if first.section.is_writable() || is_patched { "" } else { "const " };
        let thread = if first.section.kind == SectionKind::ThreadLocal { "__thread " } else { "" };
        let name_of = |piece: usize| self.variables[piece].as_ref().map_or("", |variable| &variable.name);
        let (declarator, value) = match &object.group {
            Some(group) => {
                _ = writeln!(parts.layouts, "\nstruct __attribute__((packed, may_alias)) {group} {{");
                members.clone().for_each(|piece| {
                    _ = writeln!(parts.layouts, "    {};", self.declarator(types, piece, name_of(piece), ""))
                });
                parts.layouts.push_str("};\n");
                let value = |piece: usize| Some(format!(".{} = {}", name_of(piece), values[piece].as_ref()?));
                (format!("{qualifier}struct {group} {group}"), braces(members.filter_map(value).collect()))
            }
            None => (
                self.declarator(types, members.start, name_of(members.start), qualifier),
                values[members.start].clone(),
            ),
        };
        let own = self.variables[object.members.start].as_ref().filter(|_| object.group.is_none());
        let placement = match &object.section {
            // Its sections have names of at most 16 characters.
            Some(_) if self.binary.format() == Format::MachO => {
                let access = if qualifier.is_empty() { "rw" } else { "ro" };
                format!("IN_ORDER(\".{access}_{:x}\", {})", first.section.address, object.align)
            }
            Some(section) if is_patched && section.contains(".at_") => {
                format!("IN_ORDER(\".data{section}\", {})", object.align)
            }
            Some(section) => format!("IN_ORDER(\"{section}\", {})", object.align),
            None if first.section.name == "COMMON" => format!("__attribute__((common)) ALIGNED({})", object.align),
            None => format!("ALIGNED({})", object.align),
        };
        let head = format!("{thread}{declarator}{} {placement}", own.map_or("", |variable| &variable.linkage));
        let (declared, defined) = match object.section {
            _ if first.is_exported() => ("extern ", ""),
            Some(_) => ("static ", "__attribute__((used)) static "),
            None => ("static ", "static "),
        };
        // A definition without a value would be put off until the end of the file.
        let is_scalar = own.is_some_and(|own| !own.is_array && own.ty.scalar_width().is_some());
        let value = value.or_else(|| object.section.as_ref().map(|_| if is_scalar { "0" } else { "{}" }.into()));
        _ = writeln!(parts.declarations, "{declared}{head};");
        _ = writeln!(
            parts.definitions,
            "{defined}{head}{};",
            value.map_or(String::new(), |value| format!(" = {value}"))
        );
        for (alias, linkage) in own.iter().flat_map(|variable| &variable.aliases) {
            let declarator = self.declarator(types, object.members.start, alias, qualifier);
            _ = writeln!(parts.definitions, "extern {thread}{declarator}{linkage};");
        }
    }

    /// The macro that stands for a piece in functions, if its own name will not do.
    fn view(&self, types: &Types, piece: usize, is_const: bool, is_unbounded: bool) -> Option<(String, String)> {
        let (variable, path) = (self.variables[piece].as_ref()?, self.path(piece)?);
        let is_open = self.pieces[piece].is_open || self.pieces[piece].is_jump_table;
        let address = if variable.is_array { path.clone() } else { format!("&{path}") };
        let address = if is_unbounded && is_open { format!("__unbounded({address})") } else { address };
        let view = match variable.is_array {
            _ if !self.pieces[piece].is_referenced => return None,
            _ if !is_open || !is_const && !is_unbounded && (!variable.is_array || path == variable.name) => path,
            true => format!("(({}){address})", types.name(variable.ty.pointer())),
            false => format!("(*({}*){address})", types.prefix(variable.ty)),
        };
        (view != variable.name).then(|| (variable.name.clone(), view))
    }
}

/// The statement that fills in a relocated field when the program starts.
fn patch(types: &Types, path: &str, piece: &Piece, field: &Relocation, target: &str) -> String {
    let (word, ty) = (
        types.name(Type::WORD),
        types.name(Type::int(Width::from_bits(8 * u32::from(field.size)).unwrap_or(Width::W8), false)),
    );
    let at = |address: u64| format!("((char *)&{path} + {})", address.wrapping_sub(piece.range.start) as i64);
    let base = match field.kind {
        RelocationKind::Absolute | RelocationKind::RelativeTo(0) => String::new(),
        RelocationKind::RelativeTo(base) => format!(" - ({word}){}", at(base)),
        RelocationKind::ThreadOffset => format!(" - ({word})__builtin_thread_pointer()"),
    };
    format!("    *({ty} *){} = ({word}){target}{base};\n", at(field.address))
}

/// The attributes that give a symbol its visibility.
pub fn binding_attribute(binding: Binding) -> &'static str {
    match binding {
        Binding::Weak => " __attribute__((weak))",
        Binding::Hidden => " __attribute__((visibility(\"hidden\")))",
        Binding::Global | Binding::Local => "",
    }
}
