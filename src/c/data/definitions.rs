//! The definitions of the data, and the macros through which functions see it.

use rustc_hash::FxHashSet;

use super::initializer::Initializer;
use super::objects::{Data, Object, Variable};
use super::relocations::{self, Patch};
use crate::binary::{Format, Relocation, SectionKind};
use crate::c::address::{self, AddressConstant};
use crate::c::ast::{
    Attribute, Batch, Builtin, DataMember, DeclaredType, ExprId, Exprs, Extent, GlobalVariable, Item, Member, Prefix,
    Qualifier, Storage,
};
use crate::c::names::GlobalId;
use crate::c::types::{Base, Type, Types};

/// What a relocated field refers to.
pub enum Referent {
    /// A place this many bytes into a piece.
    Piece(usize, i64),
    Other(AddressConstant),
}

/// Adds the definitions to a batch.
pub fn define(
    data: &Data,
    referent: impl Fn(&Relocation) -> Referent,
    types: &mut Types,
    name_function: impl FnOnce(&str) -> GlobalId,
    out: &mut Batch,
) {
    let (values, patches) = initializers(data, referent, types, &mut out.exprs);
    // The sections that cannot be constant in C, by address.
    let written = data.pieces.iter().filter(|piece| piece.is_written && !piece.section.is_writable());
    let patched: FxHashSet<_> =
        written.map(|piece| piece.section.address).chain(patches.iter().map(|(section, _)| *section)).collect();
    let (mut declarations, mut definitions, mut views) = (Vec::new(), Vec::new(), Vec::new());
    for object in &data.objects {
        let section = data.pieces[object.members.start].section;
        let is_patched = patched.contains(&section.address);
        if let Some(group) = object.group {
            let members = object.members.clone().map(|piece| member(data, piece)).collect();
            out.paragraphs.push(vec![Item::Group(group, members)]);
        }
        let definition = definition(data, object, &values, is_patched, &mut out.exprs);
        declarations.push(Item::Variable(declaration(&definition)));
        let own = data.variables[object.members.start].as_ref().filter(|_| object.group.is_none());
        let aliases = own.iter().flat_map(|own| own.aliases.iter().cloned());
        let aliases: Vec<_> =
            aliases.map(|(name, attributes)| GlobalVariable { name, attributes, ..declaration(&definition) }).collect();
        definitions.extend([definition].into_iter().chain(aliases).map(Item::Variable));
        let (is_const, is_unbounded) = (!section.is_writable() && !is_patched, is_patched || object.section.is_some());
        views.extend(
            object.members.clone().filter_map(|piece| view(data, piece, is_const, is_unbounded, types, &mut out.exprs)),
        );
    }
    // Only an initializer with an address in it can name a variable before its definition.
    if data.pieces.iter().any(|piece| !piece.fields(data.binary).is_empty()) {
        out.paragraphs.push(declarations);
    }
    out.data.start = out.paragraphs.len();
    out.paragraphs.push(definitions);
    if !patches.is_empty() {
        let patches: Vec<_> = patches.into_iter().map(|(_, patch)| patch).collect();
        let constructor = relocations::constructor(name_function("relocate"), &patches);
        out.paragraphs.push(vec![Item::Function(Box::new(constructor))]);
    }
    out.data.end = out.paragraphs.len();
    // The next member of an archive must not see these macros.
    if data.binary.member().is_some() {
        out.closing.extend(views.iter().map(|&(name, _)| Item::Undefine(name)));
    }
    out.paragraphs.push(views.into_iter().map(|(name, value)| Item::Define(name, value)).collect());
}

/// The initializer of each piece, and the fields that are left to the constructor, each with its section's address.
fn initializers<'a>(
    data: &Data<'a>,
    referent: impl Fn(&Relocation) -> Referent,
    types: &Types,
    exprs: &mut Exprs,
) -> (Vec<Option<ExprId>>, Vec<(u64, Patch<'a>)>) {
    let (mut values, mut patches) = (vec![None; data.pieces.len()], Vec::new());
    let members =
        data.objects.iter().enumerate().flat_map(|(rank, object)| object.members.clone().map(move |at| (rank, at)));
    for (rank, index) in members {
        let (Some(variable), piece) = (data.path(index), &data.pieces[index]) else { continue };
        let (mut early, mut late) = (Vec::new(), Vec::new());
        for field in piece.fields(data.binary) {
            let (address, is_late) = match referent(field) {
                Referent::Other(address) => (address, false),
                Referent::Piece(target, offset) => {
                    let base = address::Object::Variable(data.path(target).expect("a piece that is named is defined"));
                    // clang places a variable where it is first named, so one that is pinned must not be named early.
                    let is_late =
                        data.pinned_rank(target) > Some(rank) && piece.section.kind != SectionKind::ThreadLocal;
                    (AddressConstant { base, offset }, is_late)
                }
            };
            if field.is_pointer() && !is_late { &mut early } else { &mut late }.push((field, address));
        }
        let pointers = early.iter().map(|(field, address)| (field.address, address.clone()));
        let mut initializer = Initializer::new(exprs, types, piece.bytes(), piece.range.start, pointers);
        values[index] = initializer.variable(member(data, index).ty);
        let patch =
            |(field, target)| (piece.section.address, Patch { variable, start: piece.range.start, field, target });
        let left = early.into_iter().zip(initializer.are_left()).filter(|it| it.1).map(|it| it.0);
        patches.extend(left.chain(late).map(patch));
    }
    (values, patches)
}

/// The name and the type of a piece. One that is no variable is a gap in its group.
fn member(data: &Data, index: usize) -> DataMember {
    let piece = &data.pieces[index];
    let (name, element, extent) = match &data.variables[index] {
        Some(Variable { object, length, .. }) => (
            Member::Global(object.name),
            object.ty,
            if object.is_array { Extent::Array(*length) } else { Extent::Single },
        ),
        None => (Member::Gap(piece.range.start), Type::CHAR, Extent::Array(piece.size())),
    };
    DataMember { name, ty: DeclaredType::new(element, extent) }
}

fn definition(
    data: &Data,
    object: &Object,
    values: &[Option<ExprId>],
    is_patched: bool,
    exprs: &mut Exprs,
) -> GlobalVariable {
    let (index, first) = (object.members.start, &data.pieces[object.members.start]);
    let (name, ty, mut attributes, value) = match object.group {
        Some(group) => {
            let designated = |piece: usize| Some(exprs.designated(member(data, piece).name, values[piece]?));
            let (ty, items) =
                (Type::of(Base::Group(group)), Vec::from_iter(object.members.clone().filter_map(designated)));
            (group, ty.into(), Vec::new(), (!items.is_empty()).then(|| exprs.initializer_list(&items, ty)))
        }
        None => {
            let own = data.variables[index].as_ref().expect("an object that is no group is a variable");
            (own.object.name, member(data, index).ty, own.attributes.clone(), values[index])
        }
    };
    let is_const = !first.section.is_writable() && !is_patched;
    let in_order = |section| Attribute::InOrder(section, object.align);
    let is_common = object.section.is_none() && first.section.name == "COMMON" && first.is_exported();
    attributes.extend(is_common.then_some(Attribute::Common));
    let is_weak = attributes.contains(&Attribute::Weak);
    attributes.push(match &object.section {
        // Its sections have names of at most 16 characters.
        Some(_) if data.binary.format() == Format::MachO => {
            in_order(format!(".{}_{:x}", if is_const { "ro" } else { "rw" }, first.section.address))
        }
        // A Windows linker gathers thread-local variables by this prefix, and sorts them up to `.tls$ZZZ`.
        Some(_) if data.binary.format() == Format::Windows && first.section.kind == SectionKind::ThreadLocal => {
            in_order(format!(".tls$AT_{:x}", first.section.address))
        }
        Some(section) if is_patched && section.contains(".at_") => in_order(format!(".data{section}")),
        Some(section) => in_order(section.clone()),
        // GNU's tools for Windows misplace a weak variable that does not start its section.
        None if data.binary.format() == Format::Windows
            && is_weak
            && first.section.kind != SectionKind::ThreadLocal =>
        {
            in_order(format!(".{}$weak_{:x}", if is_const { "rdata" } else { "data" }, first.range.start))
        }
        None => Attribute::Aligned(object.align),
    });
    attributes.extend((object.section.is_some() && !first.is_exported()).then_some(Attribute::Used));
    // A tentative definition would be put off until the end of the file.
    let is_scalar = ty.extent == Extent::Single && ty.element.scalar_width().is_some();
    let initializer = match value {
        None if object.section.is_some() && is_scalar => Some(exprs.zero()),
        None if object.section.is_some() => Some(exprs.initializer_list(&[], ty.element)),
        _ => value,
    };
    GlobalVariable {
        name,
        ty: DeclaredType { qualifier: if is_const { Qualifier::Const } else { Qualifier::None }, ..ty },
        storage: if first.is_exported() { Storage::None } else { Storage::Static },
        is_thread_local: first.section.kind == SectionKind::ThreadLocal,
        attributes,
        initializer,
    }
}

/// The forward declaration of a variable.
fn declaration(definition: &GlobalVariable) -> GlobalVariable {
    GlobalVariable {
        storage: if definition.storage == Storage::None { Storage::Extern } else { definition.storage },
        attributes: definition.attributes.iter().filter(|&attribute| *attribute != Attribute::Used).cloned().collect(),
        initializer: None,
        ..*definition
    }
}

/// What the name of a piece stands for in functions, if the variable itself will not do.
fn view(
    data: &Data,
    index: usize,
    is_const: bool,
    is_unbounded: bool,
    types: &mut Types,
    exprs: &mut Exprs,
) -> Option<(GlobalId, ExprId)> {
    let (piece, variable) = (&data.pieces[index], data.path(index).filter(|_| data.pieces[index].is_referenced)?);
    let is_open = piece.is_open || piece.is_jump_table;
    let needs_cast = is_open && (is_const || is_unbounded || variable.is_array && variable.group.is_some());
    if !needs_cast {
        return variable.group.map(|_| (variable.name, variable.lvalue(exprs)));
    }
    let address = variable.address(exprs);
    let address = if is_unbounded { exprs.call_builtin(Builtin::Unbounded, &[address]) } else { address };
    let ty = if variable.ty.stars > 1 { variable.ty.pointer() } else { types.pointer_to(variable.ty) };
    let pointer = exprs.cast(address, ty);
    Some((variable.name, if variable.is_array { pointer } else { exprs.prefix(Prefix::Dereference, pointer) }))
}
