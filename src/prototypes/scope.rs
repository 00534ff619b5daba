//! Gives parsed declarations their meaning: the types that they define, and the names that they declare.
//!
//! A type that cannot be worked out has no size. That is no fault behind a pointer.

use std::sync::Arc;

use lang_c::ast::{self, DeclarationSpecifier, DerivedDeclarator, Expression, Extension, TypeQualifier, TypeSpecifier};
use lang_c::span::{Node, Span};
use rustc_hash::{FxHashMap, FxHashSet};

use super::constants::{Environment, evaluate};
use super::format::Format;
use super::platform::Platform;
use super::prototype::Attributes;
use super::syntax::{self, DOLLAR, Parsed};
use super::table;
use super::tokens::{self, Fault};
use crate::types::{
    DataModel, Enum, Field, FloatFormat, FunctionType, Parameter, Qualifiers, Rank, Record, Type, TypeId, Types,
};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Function,
    Variable,
    Type,
}

/// A name that a declaration declares.
pub(super) struct Declared {
    pub name: Arc<str>,
    pub kind: Kind,
    pub ty: TypeId,
    pub attributes: Attributes,
    /// The strings of its `asm` label, without their quotes.
    pub label: Vec<String>,
    /// The byte of the file at which its name stands.
    pub offset: usize,
}

/// The specifiers of a declaration, sorted by kind.
#[derive(Default)]
struct Specifiers<'a> {
    types: Vec<&'a TypeSpecifier>,
    qualifiers: Vec<&'a TypeQualifier>,
    extensions: Vec<&'a Extension>,
    is_typedef: bool,
}

impl<'a> Specifiers<'a> {
    fn of_declaration(list: &'a [Node<DeclarationSpecifier>]) -> Self {
        let mut found = Specifiers::default();
        for specifier in list {
            match &specifier.node {
                DeclarationSpecifier::TypeSpecifier(it) => found.types.push(&it.node),
                DeclarationSpecifier::TypeQualifier(it) => found.qualifiers.push(&it.node),
                DeclarationSpecifier::Extension(list) => found.extensions.extend(nodes(list)),
                DeclarationSpecifier::StorageClass(it) => {
                    found.is_typedef |= it.node == ast::StorageClassSpecifier::Typedef
                }
                DeclarationSpecifier::Function(_) | DeclarationSpecifier::Alignment(_) => {}
            }
        }
        found
    }

    fn of_type(list: &'a [Node<ast::SpecifierQualifier>]) -> Self {
        let mut found = Specifiers::default();
        for specifier in list {
            match &specifier.node {
                ast::SpecifierQualifier::TypeSpecifier(it) => found.types.push(&it.node),
                ast::SpecifierQualifier::TypeQualifier(it) => found.qualifiers.push(&it.node),
                ast::SpecifierQualifier::Extension(list) => found.extensions.extend(nodes(list)),
            }
        }
        found
    }
}

/// What a declarator declares.
struct Entity<'a> {
    name: Option<(Arc<str>, Span)>,
    ty: TypeId,
    extensions: Vec<&'a Extension>,
}

fn nodes<T>(list: &[Node<T>]) -> impl Iterator<Item = &T> {
    list.iter().map(|item| &item.node)
}

fn name_of(identifier: &Node<ast::Identifier>) -> Arc<str> {
    identifier.node.name.replace(DOLLAR, "$").into()
}

/// The arguments of an attribute, if it is among these.
fn attribute<'a>(extensions: &[&'a Extension], name: &str) -> Option<&'a [Node<Expression>]> {
    extensions.iter().find_map(|extension| match extension {
        Extension::Attribute(it) if it.name.node.trim_matches('_') == name => Some(&it.arguments[..]),
        _ => None,
    })
}

/// The word that an attribute has for its first argument.
fn first_word(arguments: &[Node<Expression>]) -> Option<&str> {
    let Expression::Identifier(word) = &arguments.first()?.node else { return None };
    Some(word.node.name.trim_matches('_'))
}

/// The file scope of a header.
pub(super) struct Scope {
    pub types: Types,
    type_names: FxHashMap<Arc<str>, TypeId>,
    tags: FxHashMap<Arc<str>, TypeId>,
    enumerators: FxHashMap<Arc<str>, i128>,
    packing: Option<u64>,
    platform: Platform,
    /// The tags that are not the C library's, even before they are defined.
    own_tags: FxHashSet<Box<str>>,
    /// Why a type has no size. `None` if that is no fault of the text, as with a typedef that changes an alignment.
    causes: FxHashMap<TypeId, Option<String>>,
    /// The first thing that is wrong with the current declaration.
    fault: Option<(Span, String)>,
}

impl Environment for Scope {
    fn types(&self) -> &Types {
        &self.types
    }

    fn enumerator(&self, name: &str) -> Option<i128> {
        self.enumerators.get(name).copied()
    }

    fn type_name(&mut self, name: &ast::TypeName) -> TypeId {
        let specifiers = Specifiers::of_type(&name.specifiers);
        let base = self.base_type(&specifiers);
        self.entity(base, &specifiers, name.declarator.as_ref()).ty
    }
}

impl Scope {
    pub fn new(platform: Platform, own_tags: FxHashSet<Box<str>>) -> Scope {
        let (type_names, tags, enumerators, packing, causes, fault) = Default::default();
        let types = Types::new(platform.data_model());
        Scope { types, type_names, tags, enumerators, packing, platform, own_tags, causes, fault }
    }

    pub fn is_type(&self, name: &str) -> bool {
        self.type_names.contains_key(name)
            || table::type_definition(name, self.platform).is_some() && !self.enumerators.contains_key(name)
    }

    pub fn define_type(&mut self, name: &str, ty: TypeId) {
        self.type_names.insert(name.into(), ty);
    }

    /// Takes in a line of the C library's table.
    pub fn declare_line(&mut self, line: &str) -> Vec<Declared> {
        let tokens = tokens::tokens(line).unwrap_or_default();
        let parsed = syntax::parse(syntax::split_off(&mut &tokens[..]).0, line.len(), &|_| false);
        let outer = (self.packing, self.fault.take());
        let (declared, _) = self.declare(&parsed.ok().flatten().expect("the built-in table is valid"));
        (self.packing, self.fault) = outer;
        declared
    }

    /// Takes in a declaration. Gives what it declares, and the first thing that is wrong with it.
    pub fn declare(&mut self, parsed: &Parsed) -> (Vec<Declared>, Option<Fault>) {
        self.packing = parsed.first.packing;
        let mut specifiers = Specifiers::of_declaration(&parsed.declaration.specifiers);
        let (base, mut declared) = (self.base_type(&specifiers), Vec::new());
        // The attributes around a record's definition are its own, and not those of a pointer to it.
        if specifiers.types.iter().any(|it| matches!(it, TypeSpecifier::Struct(it) if it.node.declarations.is_some())) {
            specifiers.extensions.clear();
        }
        for declarator in nodes(&parsed.declaration.declarators) {
            let Entity { name, ty, extensions } = self.entity(base, &specifiers, Some(&declarator.declarator));
            let Some((name, span)) = name else { continue };
            let (kind, attributes) = if specifiers.is_typedef {
                let target = self.aligned_typedef(ty, &extensions);
                let ty = self.types.add(Type::Typedef { name: name.clone(), target });
                self.type_names.insert(name.clone(), ty);
                (Kind::Type, Attributes::default())
            } else if let Type::Function(function) = self.types.kind(ty).clone() {
                (Kind::Function, self.attributes(&function, &extensions))
            } else {
                (Kind::Variable, Attributes::default())
            };
            declared.push(Declared {
                name,
                kind,
                ty,
                attributes,
                label: label(&extensions),
                offset: parsed.offset(span),
            });
        }
        let fault = self.fault.take().map(|(span, message)| Fault { offset: parsed.offset(span), message });
        (declared, parsed.skipped.clone().or(fault))
    }

    fn refuse(&mut self, span: Span, message: String) {
        self.fault.get_or_insert((span, message));
    }

    /// What the text lacks, for a type to have a size.
    pub fn why_sizeless(&self, mut ty: TypeId) -> Option<String> {
        loop {
            ty = match &self.types[ty] {
                _ if let Some(cause) = self.causes.get(&ty) => return cause.clone(),
                Type::Typedef { target, .. } | Type::Qualified(_, target) | Type::Array { element: target, .. } => {
                    *target
                }
                Type::Record(record) if let (Some(tag), None) = (&record.name, record.size) => {
                    return Some(format!(
                        "`{} {tag}` is not defined",
                        if record.is_union { "union" } else { "struct" }
                    ));
                }
                Type::Void | Type::Function(_) => return Some("it is `void` or a function".into()),
                _ => return None,
            };
        }
    }

    /// Adds a type that has no size because a name in it is not known, which may be a macro's.
    fn sizeless(&mut self, ty: Type, cause: &str) -> TypeId {
        let id = self.types.add(ty);
        self.causes.insert(id, Some(format!("{cause}; define it, and expand macros with `gcc -E`")));
        id
    }

    /// The arena has no alignment for a typedef, so one that changes it names a type of unknown layout.
    fn aligned_typedef(&mut self, ty: TypeId, extensions: &[&Extension]) -> TypeId {
        let own = self.types.layout(ty).map(|layout| layout.align);
        if attribute(extensions, "aligned").is_none() || self.alignment(extensions) == own {
            ty
        } else {
            TypeId::UNKNOWN
        }
    }

    fn attributes(&mut self, function: &FunctionType, extensions: &[&Extension]) -> Attributes {
        let last = function.parameters.last().filter(|_| function.variadic);
        let declared = attribute(extensions, "format").filter(|arguments| {
            let position = arguments.get(1).and_then(|position| evaluate(self, &position.node));
            last.is_some() && position == Some(function.parameters.len() as i128)
        });
        let format = match (declared.and_then(first_word), last.and_then(|last| last.name.as_deref())) {
            (Some("printf" | "gnu_printf"), _) | (_, Some("printf_format")) => Some(Format::Print),
            (Some("scanf" | "gnu_scanf"), _) | (_, Some("scanf_format")) => Some(Format::Scan),
            _ => None,
        };
        let [no_return, returns_twice] =
            ["noreturn", "returns_twice"].map(|name| attribute(extensions, name).is_some());
        Attributes { no_return, returns_twice, format, ..Attributes::default() }
    }

    /// The alignment that attributes ask for, or `None` if it is not a constant that is known.
    fn alignment(&mut self, extensions: &[&Extension]) -> Option<u64> {
        match attribute(extensions, "aligned").or_else(|| attribute(extensions, "align")) {
            None => Some(1),
            Some([]) => Some(16),
            Some([bytes, ..]) => self.count(&bytes.node).filter(|bytes| bytes.is_power_of_two()),
        }
    }

    fn count(&mut self, expression: &Expression) -> Option<u64> {
        evaluate(self, expression)?.try_into().ok()
    }

    /// A type name that the header does not declare may be one of the C library's.
    fn named_type(&mut self, name: Arc<str>) -> TypeId {
        if !self.type_names.contains_key(&name)
            && let Some(line) = table::type_definition(&name, self.platform)
        {
            self.declare_line(line);
        }
        self.type_names.get(&name).copied().unwrap_or_else(|| {
            let unknown = Type::Typedef { name: name.clone(), target: TypeId::UNKNOWN };
            let id = self.sizeless(unknown, &format!("the type `{name}` is not known"));
            self.type_names.insert(name, id);
            id
        })
    }

    fn qualified<'a>(&mut self, ty: TypeId, list: impl IntoIterator<Item = &'a TypeQualifier>) -> TypeId {
        let mut found = Qualifiers::default();
        for qualifier in list {
            match qualifier {
                TypeQualifier::Const => found.is_const = true,
                TypeQualifier::Volatile => found.is_volatile = true,
                TypeQualifier::Restrict => found.is_restrict = true,
                TypeQualifier::Atomic => found.is_atomic = true,
                TypeQualifier::Nonnull | TypeQualifier::NullUnspecified | TypeQualifier::Nullable => {}
            }
        }
        if found == Qualifiers::default() { ty } else { self.types.add(Type::Qualified(found, ty)) }
    }

    fn base_type(&mut self, specifiers: &Specifiers) -> TypeId {
        let count = |wanted: TypeSpecifier| specifiers.types.iter().filter(|&&it| *it == wanted).count();
        let (longs, is_signed) = (count(TypeSpecifier::Long), count(TypeSpecifier::Unsigned) == 0);
        let mut ty = TypeId::integer([Rank::Int, Rank::Long, Rank::LongLong, Rank::Int128][longs.min(3)], is_signed);
        let is_complex = count(TypeSpecifier::Complex) > 0;
        for specifier in &specifiers.types {
            ty = match specifier {
                TypeSpecifier::Void => TypeId::VOID,
                TypeSpecifier::Bool => TypeId::BOOL,
                TypeSpecifier::Char if is_signed && count(TypeSpecifier::Signed) == 0 => TypeId::CHAR,
                TypeSpecifier::Char => TypeId::integer(Rank::Char, is_signed),
                TypeSpecifier::Short => TypeId::integer(Rank::Short, is_signed),
                TypeSpecifier::Float => TypeId::float(FloatFormat::Single),
                TypeSpecifier::Double if longs > 0 => TypeId::float(FloatFormat::Extended),
                TypeSpecifier::Double => TypeId::DOUBLE,
                TypeSpecifier::Complex if specifiers.types.len() == 1 => TypeId::DOUBLE,
                TypeSpecifier::TS18661Float(float) => interchange_float(float),
                TypeSpecifier::Struct(record) => self.record(record, &specifiers.extensions),
                TypeSpecifier::Enum(enumeration) => self.enumeration(&enumeration.node, &specifiers.extensions),
                TypeSpecifier::TypedefName(name) => self.named_type(name_of(name)),
                TypeSpecifier::Atomic(name) => {
                    let inner = self.type_name(&name.node);
                    self.qualified(inner, &[TypeQualifier::Atomic])
                }
                TypeSpecifier::TypeOf(operand) => match &operand.node {
                    ast::TypeOf::Type(name) => self.type_name(&name.node),
                    ast::TypeOf::Expression(Node { node: Expression::Identifier(name), .. }) => {
                        self.named_type(name_of(name))
                    }
                    ast::TypeOf::Expression(_) => TypeId::UNKNOWN,
                },
                _ => continue,
            };
        }
        let ty = if is_complex { self.types.add(Type::Complex(ty)) } else { ty };
        self.qualified(ty, specifiers.qualifiers.iter().copied())
    }

    /// The type that a tag stands for so far, if it is of the kind that `is_kind` asks for.
    fn tagged(&mut self, tag: &Node<ast::Identifier>, is_kind: impl Fn(&Type) -> bool) -> Option<TypeId> {
        let name = name_of(tag);
        let known = self.tags.get(&name).copied()?;
        if !is_kind(&self.types[known]) {
            self.refuse(tag.span, format!("`{name}` is already the tag of another kind of type"));
            return None;
        }
        Some(known)
    }

    fn record(&mut self, Node { node: record, span }: &Node<ast::StructType>, extensions: &[&Extension]) -> TypeId {
        let (tag, is_union) = (record.identifier.as_ref(), record.kind.node == ast::StructKind::Union);
        let name = tag.map(name_of);
        // A tag that the header does not define may be one of the C library's.
        if let Some(name) =
            name.as_deref().filter(|&name| !self.tags.contains_key(name) && !self.own_tags.contains(name))
            && let Some(line) = table::struct_definition(name, self.platform).filter(|_| record.declarations.is_none())
        {
            self.declare_line(line);
        }
        let incomplete = Record::incomplete(name.clone(), is_union);
        let known =
            tag.and_then(|tag| self.tagged(tag, |ty| matches!(ty, Type::Record(it) if it.is_union == is_union)));
        // A second definition is a new type, or else it could contain itself.
        let earlier = known.filter(|&id| record.declarations.is_some() && self.types.layout(id).is_some());
        let id = known.filter(|_| earlier.is_none());
        let id = id.unwrap_or_else(|| self.types.add(Type::Record(Box::new(incomplete.clone()))));
        self.tags.extend(name.map(|name| (name, id)));
        let Some(body) = &record.declarations else { return id };
        let fields = self.fields(body, attribute(extensions, "packed").is_some());
        let has_sizes = fields.iter().flatten().all(|field| self.types.layout(field.ty).is_some());
        let placed = fields.zip(self.alignment(extensions)).filter(|_| self.types.layout(id).is_none());
        match placed.and_then(|(fields, align)| self.types.place(Record { align, ..incomplete }, fields, self.packing))
        {
            Some(complete) => self.types.complete(id, Type::Record(Box::new(complete))),
            None if has_sizes => {
                self.refuse(*span, "the members cannot be laid out: a width, an alignment or a size is wrong".into())
            }
            None => _ = self.causes.insert(id, None),
        }
        if let Some((tag, _)) = tag.zip(earlier).filter(|&(_, earlier)| !self.types.are_compatible(earlier, id)) {
            self.refuse(tag.span, format!("`{}` is already defined with other members", name_of(tag)));
        }
        id
    }

    fn fields(&mut self, body: &[Node<ast::StructDeclaration>], is_packed: bool) -> Option<Vec<Field>> {
        let (mut fields, mut names) = (Vec::new(), FxHashSet::default());
        for declaration in nodes(body) {
            let ast::StructDeclaration::Field(Node { node: field, .. }) = declaration else { continue };
            let specifiers = Specifiers::of_type(&field.specifiers);
            let base = self.base_type(&specifiers);
            // Only Microsoft's compiler takes a named record with no declarator for a member.
            let is_microsoft = self.types.model() == DataModel::Llp64;
            let is_member = matches!(self.types.kind(base), Type::Record(it) if it.name.is_none() || is_microsoft);
            if field.declarators.is_empty() && is_member {
                fields.push(Some(Field { name: None, ty: base, bit_width: None, align: 1, is_packed }));
            } else if let ([], Some(first), Type::Unknown) =
                (&field.declarators[..], field.specifiers.first(), self.types.kind(base))
            {
                self.refuse(first.span, "expected a member; expand macros with `gcc -E`".into());
                fields.push(None);
            }
            for member in nodes(&field.declarators) {
                let Entity { name, ty, extensions } = self.entity(base, &specifiers, member.declarator.as_ref());
                if let Some((name, span)) = &name {
                    if !names.insert(name.clone()) {
                        self.refuse(*span, format!("there is already a member `{name}`"));
                    } else if let (None, Some(why)) = (self.types.layout(ty), self.why_sizeless(ty)) {
                        self.refuse(*span, format!("the member `{name}` has no known size: {why}"));
                    }
                }
                let width = member.bit_width.as_ref().map(|width| self.count(&width.node)?.try_into().ok());
                let (name, is_packed) = (name.map(|it| it.0), is_packed || attribute(&extensions, "packed").is_some());
                let align = self.alignment(&extensions).filter(|_| width != Some(None));
                fields.push(align.map(|align| Field { name, ty, bit_width: width.flatten(), align, is_packed }));
            }
        }
        fields.into_iter().collect()
    }

    fn enumeration(&mut self, enumeration: &ast::EnumType, extensions: &[&Extension]) -> TypeId {
        let tag = enumeration.identifier.as_ref();
        let (name, earlier) =
            (tag.map(name_of), tag.and_then(|tag| self.tagged(tag, |ty| matches!(ty, Type::Enum(_)))));
        if let Some(known) = earlier.filter(|_| enumeration.enumerators.is_empty()) {
            return known;
        }
        let (mut enumerators, mut next) = (Vec::new(), Some(0));
        for constant in nodes(&enumeration.enumerators) {
            let value = constant.expression.as_ref().map_or(next, |value| evaluate(self, &value.node));
            let known = value.map(|value| (name_of(&constant.identifier), value));
            if let Some((name, value)) = &known
                && self.enumerators.insert(name.clone(), *value).is_some_and(|earlier| earlier != *value)
            {
                self.refuse(constant.identifier.span, format!("`{name}` already has another value"));
            }
            enumerators.extend(known);
            next = value.map(|value| value + 1);
        }
        if let Some((tag, Type::Enum(earlier))) = tag.zip(earlier.map(|id| &self.types[id]))
            && !earlier.enumerators.is_empty()
            && earlier.enumerators != enumerators
        {
            self.refuse(tag.span, format!("`{}` is already defined with other constants", name_of(tag)));
        }
        let is_signed = enumerators.iter().any(|&(_, value)| value < 0);
        let holds =
            |size: &u64| enumerators.iter().all(|it| matches!(it.1 >> (8 * size - u64::from(is_signed)), 0 | -1));
        let sizes = if attribute(extensions, "packed").is_some() { &[1, 2, 4][..] } else { &[4] };
        let size = sizes.iter().copied().find(holds).unwrap_or(8);
        let underlying = self.types.integer_of_size(size, is_signed).unwrap_or(TypeId::UNKNOWN);
        let id = self.types.add(Type::Enum(Box::new(Enum { name: name.clone(), underlying, enumerators })));
        self.tags.extend(name.map(|name| (name, id)));
        id
    }

    /// Applies a declarator to a base type, from the outside in.
    fn entity<'a>(
        &mut self,
        base: TypeId,
        specifiers: &Specifiers<'a>,
        declarator: Option<&'a Node<ast::Declarator>>,
    ) -> Entity<'a> {
        let inner = |declarator: &&'a Node<ast::Declarator>| match &declarator.node.kind.node {
            ast::DeclaratorKind::Declarator(inner) => Some(&**inner),
            _ => None,
        };
        let levels: Vec<_> = std::iter::successors(declarator, inner).map(|level| &level.node).collect();
        let mut extensions = specifiers.extensions.clone();
        for level in &levels {
            extensions.extend(nodes(&level.extensions));
            for derived in nodes(&level.derived) {
                let DerivedDeclarator::Pointer(qualifiers) = derived else { continue };
                for qualifier in nodes(qualifiers) {
                    let ast::PointerQualifier::Extension(list) = qualifier else { continue };
                    extensions.extend(nodes(list));
                }
            }
        }
        let (mut ty, mut name) = (self.resized(base, &extensions), None);
        for level in levels {
            let is_prefix =
                |it: &&DerivedDeclarator| matches!(it, DerivedDeclarator::Pointer(_) | DerivedDeclarator::Block(_));
            let (prefixes, suffixes): (Vec<_>, Vec<_>) = nodes(&level.derived).partition(is_prefix);
            for derived in prefixes.into_iter().chain(suffixes.into_iter().rev()) {
                ty = self.derived(ty, derived, &extensions);
            }
            if let ast::DeclaratorKind::Identifier(identifier) = &level.kind.node {
                name = Some((name_of(identifier), identifier.span));
            }
        }
        Entity { name, ty, extensions }
    }

    /// What the attributes `mode` and `vector_size` make of a base type.
    fn resized(&mut self, mut ty: TypeId, extensions: &[&Extension]) -> TypeId {
        if let Some(mode) = attribute(extensions, "mode") {
            let sizes =
                [("QI", 1), ("byte", 1), ("HI", 2), ("SI", 4), ("DI", 8), ("word", 8), ("pointer", 8), ("TI", 16)];
            let size = sizes.iter().find(|(name, _)| Some(*name) == first_word(mode));
            ty = match (size, self.types.kind(ty)) {
                (Some(&(_, size)), Type::Integer(it)) => self.types.integer_of_size(size, it.is_signed),
                _ => None,
            }
            .unwrap_or(TypeId::UNKNOWN);
        }
        match attribute(extensions, "vector_size").map(|arguments| self.count(&arguments.first()?.node)) {
            Some(Some(size)) => self.types.add(Type::Vector { element: ty, size }),
            None if attribute(extensions, "ext_vector_type").is_none() => ty,
            _ => TypeId::UNKNOWN,
        }
    }

    fn derived(&mut self, ty: TypeId, derived: &DerivedDeclarator, extensions: &[&Extension]) -> TypeId {
        let own = if self.types.model() == DataModel::Lp64 { "sysv_abi" } else { "ms_abi" };
        let conventions = ["sysv_abi", "ms_abi", "vectorcall", "regcall", "swiftcall", "preserve_none"];
        let has_other_convention = conventions.iter().any(|&name| name != own && attribute(extensions, name).is_some());
        let function = FunctionType { has_other_convention, ..FunctionType::returning(ty) };
        let derived = match derived {
            DerivedDeclarator::Pointer(qualifiers) | DerivedDeclarator::Block(qualifiers) => {
                let pointer = self.types.add(Type::Pointer(ty));
                let qualifiers = nodes(qualifiers).filter_map(|qualifier| match qualifier {
                    ast::PointerQualifier::TypeQualifier(it) => Some(&it.node),
                    ast::PointerQualifier::Extension(_) => None,
                });
                return self.qualified(pointer, qualifiers);
            }
            DerivedDeclarator::Array(array) => match &array.node.size {
                ast::ArraySize::Unknown | ast::ArraySize::VariableUnknown => Type::Array { element: ty, length: None },
                ast::ArraySize::VariableExpression(length) | ast::ArraySize::StaticExpression(length) => {
                    let Some(length) = self.count(&length.node) else {
                        let unknown = Type::Array { element: TypeId::UNKNOWN, length: None };
                        return self.sizeless(unknown, "an array's length is not a known count");
                    };
                    Type::Array { element: ty, length: Some(length) }
                }
            },
            DerivedDeclarator::KRFunction(_) => {
                Type::Function(Box::new(FunctionType { is_unlisted: true, ..function }))
            }
            DerivedDeclarator::Function(list) => {
                let parameters = nodes(&list.node.parameters).filter_map(|it| self.parameter(it)).collect();
                let variadic = list.node.ellipsis == ast::Ellipsis::Some;
                let is_unlisted = list.node.parameters.is_empty();
                Type::Function(Box::new(FunctionType { parameters, variadic, is_unlisted, ..function }))
            }
        };
        self.types.add(derived)
    }

    /// `None` for the `void` of an empty list.
    fn parameter(&mut self, parameter: &ast::ParameterDeclaration) -> Option<Parameter> {
        let mut specifiers = Specifiers::of_declaration(&parameter.specifiers);
        let base = self.base_type(&specifiers);
        specifiers.extensions.extend(nodes(&parameter.extensions));
        let Entity { name, ty, .. } = self.entity(base, &specifiers, parameter.declarator.as_ref());
        let ty = match *self.types.kind(ty) {
            Type::Void if name.is_none() => return None,
            Type::Array { element, .. } => self.types.add(Type::Pointer(element)),
            Type::Function(_) => self.types.add(Type::Pointer(ty)),
            _ => ty,
        };
        Some(Parameter { name: name.map(|(name, _)| name), ty })
    }
}

fn interchange_float(float: &ast::TS18661FloatType) -> TypeId {
    use ast::TS18661FloatFormat::{BinaryExtended, BinaryInterchange};
    TypeId::float(match (&float.format, float.width) {
        (BinaryInterchange, 16) => FloatFormat::Half,
        (BinaryInterchange, 32) => FloatFormat::Single,
        (BinaryInterchange, 64) | (BinaryExtended, 32) => FloatFormat::Double,
        (BinaryExtended, 64) => FloatFormat::Extended,
        (BinaryInterchange, 128) => FloatFormat::Quad,
        _ => return TypeId::UNKNOWN,
    })
}

fn label(extensions: &[&Extension]) -> Vec<String> {
    let strings = extensions.iter().flat_map(|extension| match extension {
        Extension::AsmLabel(label) => &label.node[..],
        _ => &[],
    });
    strings.map(|string| string.trim_matches('"').into()).collect()
}
