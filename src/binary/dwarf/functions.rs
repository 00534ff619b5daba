//! Reads the prototypes of one unit's functions.

use std::sync::Arc;

use gimli::{AttributeValue, DwAt, Operation, constants as dw};
use rustc_hash::FxHashMap;

use super::entries::{Entries, Entry};
use super::index::{Index, Language, Unit};
use super::sections::Dwarf;
use super::types::{TypeReader, has_other_convention};
use super::variables::{self, Global, Variable};
use crate::prototypes::{Attributes, Prototype};
use crate::types::{DataModel, FloatFormat, FunctionType, Parameter, Type, TypeId, TypeRef};

const ORIGIN: [DwAt; 1] = [dw::DW_AT_abstract_origin];
const ORIGIN_OR_DECLARATION: [DwAt; 2] = [dw::DW_AT_abstract_origin, dw::DW_AT_specification];

/// Where a parameter lives first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Location {
    /// In the register with this DWARF number.
    Register(u16),
    /// So many bytes from the caller's stack pointer.
    Frame(i64),
}

/// What DWARF says of a function.
pub(crate) struct Description {
    pub prototype: Prototype,
    pub is_rust: bool,
    /// gcc renames a function whose parameters it changes, and does not record a calling convention.
    pub is_from_gcc: bool,
    /// Where gcc has the first parameter.
    pub first_location: Option<Location>,
    /// Its parameters and its locals. Their types are in the arena of the prototype.
    pub variables: Vec<Variable>,
}

/// What one unit describes, by the offsets of the entries. It all shares one arena.
#[derive(Default)]
pub(super) struct Contents {
    pub functions: FxHashMap<usize, Description>,
    /// The variables that have an address.
    pub variables: FxHashMap<usize, Global>,
}

pub(super) fn read<'a>(dwarf: &'a Dwarf<'a>, index: &'a Index, unit: &Unit, model: DataModel) -> Contents {
    if unit.language == Language::Other {
        return Contents::default();
    }
    let mut reader = TypeReader::new(Entries::new(dwarf, &index.directory), model);
    let read = |&offset: &usize| {
        let entry = reader.entries.at(offset)?;
        Some((offset, function(&mut reader, index, unit, &entry)?, variables::of_function(&mut reader, &entry)))
    };
    let found: Vec<_> = unit.functions.iter().filter_map(read).collect();
    let global = |&offset: &usize| {
        let chain = reader.entries.at(offset).and_then(|entry| reader.entries.chain(&entry, &ORIGIN_OR_DECLARATION))?;
        // Clang describes a string literal as a variable without a name.
        let name = chain.iter().find_map(|entry| reader.entries.name(entry))?;
        Some((offset, name, reader.type_of(chain.iter().find(|entry| entry.has(dw::DW_AT_type))?)))
    };
    let globals: Vec<_> = unit.variables.iter().filter_map(global).collect();
    let (types, is_rust) = (Arc::new(reader.finish()), unit.language == Language::Rust);
    let describe = |(offset, (function, attributes, first_location), variables)| {
        let prototype = Prototype { types: types.clone(), function, attributes };
        let is_placed = !is_rust || prototype.is_scalar();
        is_placed.then_some((
            offset,
            Description { prototype, is_rust, is_from_gcc: unit.is_from_gcc, first_location, variables },
        ))
    };
    let global = |(offset, name, id)| (offset, Global { name, ty: TypeRef { types: types.clone(), id } });
    let variables = globals.into_iter().map(global).collect();
    Contents { functions: found.into_iter().filter_map(describe).collect(), variables }
}

fn function<'a>(
    reader: &mut TypeReader<'a>,
    index: &Index,
    unit: &Unit,
    entry: &Entry<'a>,
) -> Option<(FunctionType, Attributes, Option<Location>)> {
    let chain = reader.entries.chain(entry, &ORIGIN_OR_DECLARATION)?;
    let with = |name| chain.iter().find(|entry| entry.has(name));
    // A copy of an inlined function may list its parameters in any order, so read the original's.
    let origin = reader.entries.chain(entry, &ORIGIN)?.pop()?;
    let mut function = FunctionType::returning(with(dw::DW_AT_type).map_or(TypeId::VOID, |it| reader.type_of(it)));
    let own = own_parameters(&mut reader.entries, entry)?;
    let mut first = None;
    for child in origin.children()? {
        match child.tag() {
            dw::DW_TAG_formal_parameter => {
                let own = own.get(&child.offset());
                let name = reader.entries.name(&child);
                // gcc describes all the variants of a constructor at once. Each lists the hidden parameters that it has.
                if own.is_none() && matches!(name.as_deref(), Some("__in_chrg" | "__vtt_parm")) {
                    continue;
                }
                first = first.or(Some(own));
                function.parameters.push(Parameter { name, ty: reader.type_of(&child) });
            }
            dw::DW_TAG_unspecified_parameters => function.variadic = true,
            dw::DW_TAG_GNU_formal_parameter_pack => return None,
            _ => {}
        }
    }
    // After link-time optimization the original is in another unit, which may be in another language.
    let home = &index.units[index.directory.unit_of(origin.offset())?];
    let language = if home.language == Language::Other { unit.language } else { home.language };
    let (is_prototyped, is_declaration) = (with(dw::DW_AT_prototyped).is_some(), entry.has(dw::DW_AT_declaration));
    let is_bare = function.parameters.is_empty() && function.result == TypeId::VOID;
    let linked = with(dw::DW_AT_linkage_name).and_then(|it| reader.entries.text(it, dw::DW_AT_linkage_name));
    let is_mangled = linked.as_ref().is_some_and(|name| name.starts_with("_Z"));
    // A thunk, a function that the compiler made, and a declaration for the sake of a call site may list nothing.
    let lacks_parameters = function.parameters.is_empty()
        && (with(dw::DW_AT_artificial).or(with(dw::DW_AT_trampoline)).is_some()
            || language == Language::Cpp
                && linked.as_ref().is_some_and(|name| is_mangled && (name.starts_with("_ZT") || !name.ends_with('v'))));
    let is_silent = is_bare && (!home.has_types || is_declaration && !is_prototyped);
    let is_old_style = language == Language::C && !is_prototyped;
    if lacks_parameters
        || is_silent && !(is_prototyped && unit.is_from_gcc)
        || is_declaration && language == Language::Rust
    {
        return None;
    }
    if is_old_style {
        // Its callers promote the arguments, and a declaration does not know them.
        function.is_unlisted = is_declaration;
        function.variadic &= !function.parameters.is_empty();
        let is_promoted = |it: &&mut Parameter| *reader.types.kind(it.ty) == Type::Float(FloatFormat::Single);
        function.parameters.iter_mut().filter(is_promoted).for_each(|parameter| parameter.ty = TypeId::DOUBLE);
    }
    let returns_record = matches!(reader.types.kind(function.result), Type::Record(_));
    function.has_other_convention = chain.iter().any(has_other_convention) || home.has_pcc_results && returns_record;
    let attributes =
        Attributes { no_return: with(dw::DW_AT_noreturn).is_some(), llvm: unit.llvm, ..Attributes::default() };
    let location =
        first.flatten().filter(|_| unit.is_from_gcc).and_then(|first| first_location(&reader.entries, first));
    Some((function, attributes, location))
}

/// The parameters that an entry lists itself, by the offsets of their originals.
fn own_parameters<'a>(entries: &mut Entries<'a>, entry: &Entry<'a>) -> Option<FxHashMap<usize, Entry<'a>>> {
    let parameters = entry.children()?.into_iter().filter(|child| child.tag() == dw::DW_TAG_formal_parameter);
    parameters.map(|child| Some((entries.chain(&child, &ORIGIN)?.pop()?.offset(), child))).collect()
}

fn first_location<'a>(entries: &Entries<'a>, parameter: &Entry<'a>) -> Option<Location> {
    let expression = match parameter.raw.attr_value(dw::DW_AT_location)? {
        AttributeValue::Exprloc(expression) => expression,
        list => entries.dwarf.attr_locations(&parameter.unit, list).ok()??.next().ok()??.data,
    };
    match expression.operations(parameter.unit.encoding()).next().ok()?? {
        Operation::Register { register } => Some(Location::Register(register.0)),
        Operation::FrameOffset { offset } => Some(Location::Frame(offset)),
        _ => None,
    }
}
