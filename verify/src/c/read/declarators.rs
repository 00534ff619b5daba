//! From the specifiers and declarators of a declaration to its types.

use std::sync::Arc;

use lang_c::ast::{
    AlignmentSpecifier, ArraySize, Constant, DeclarationSpecifier, Declarator, DeclaratorKind, DerivedDeclarator,
    Ellipsis, Expression, Extension, FunctionDeclarator, FunctionSpecifier, PointerQualifier, SpecifierQualifier,
    StorageClassSpecifier, StructDeclaration, StructKind, StructType, TypeName, TypeOf, TypeQualifier, TypeSpecifier,
};
use lang_c::span::Node;
use minidec::ir::Width::*;

use super::literals;
use super::types::{Field, Kind, Record, Records, Signature, Type};
use super::{Result, unread};

/// The attribute that holds those which stood between `struct` and its tag.
pub const TAG_ATTRIBUTES: &str = "__tag__";

/// Attributes that bear on linking and on code generation, and not on what a function does.
const WITHOUT_MEANING: [&str; 14] = [
    "alias",
    "common",
    "constructor",
    "destructor",
    "ifunc",
    "no_builtin",
    "no_reorder",
    "noinline",
    "noipa",
    "returns_twice",
    "section",
    "target",
    "used",
    "visibility",
];

/// The options of the attribute `optimize` that only make the compiler assume less.
const CAUTIOUS_OPTIONS: [&str; 2] = ["\"no-tree-loop-distribute-patterns\"", "\"no-delete-null-pointer-checks\""];

/// What a declaration says of a name.
#[derive(Clone)]
pub struct Declared {
    pub name: Option<String>,
    pub ty: Type,
    pub storage: Vec<StorageClassSpecifier>,
    pub is_inline: bool,
    pub never_returns: bool,
    pub is_weak: bool,
    /// The alignment that it asks for. That of a type name is part of its type.
    pub align: Option<u64>,
    /// Its name for the linker, if it has another.
    pub label: Option<String>,
    /// The tagged record that the specifiers define.
    pub defines: Option<(Arc<str>, Arc<Record>)>,
}

impl Declared {
    pub fn is(&self, storage: StorageClassSpecifier) -> bool {
        self.storage.contains(&storage)
    }

    fn into_field(self, bit_width: Option<u64>) -> Field {
        Field { name: self.name.unwrap_or_default(), ty: self.ty, align: self.align.unwrap_or(1), bit_width }
    }
}

/// The type names and the records in scope.
pub struct TypeScope<'a> {
    pub records: &'a Records,
    pub typedef: &'a dyn Fn(&str) -> Option<Type>,
}

pub fn number(expression: &Node<Expression>) -> Result<u64> {
    match &expression.node {
        Expression::Constant(constant) if let Constant::Integer(integer) = &constant.node => {
            Ok(literals::integer(integer)?.0)
        }
        _ => unread("a size that is no plain number"),
    }
}

fn as_specifier(item: &Node<SpecifierQualifier>) -> Node<DeclarationSpecifier> {
    let specifier = match item.node.clone() {
        SpecifierQualifier::TypeSpecifier(it) => DeclarationSpecifier::TypeSpecifier(it),
        SpecifierQualifier::TypeQualifier(it) => DeclarationSpecifier::TypeQualifier(it),
        SpecifierQualifier::Extension(it) => DeclarationSpecifier::Extension(it),
    };
    Node::new(specifier, item.span)
}

fn qualify(ty: &mut Type, qualifier: &TypeQualifier) -> Result<()> {
    ty.is_const |= *qualifier == TypeQualifier::Const;
    ty.is_volatile |= *qualifier == TypeQualifier::Volatile;
    if matches!(qualifier, TypeQualifier::Const | TypeQualifier::Volatile) {
        Ok(())
    } else {
        unread("`restrict` or `_Atomic`")
    }
}

impl TypeScope<'_> {
    pub fn type_name(&self, name: &TypeName) -> Result<Type> {
        let specifiers: Vec<_> = name.specifiers.iter().map(as_specifier).collect();
        Ok(self.declare_within(&specifiers, name.declarator.as_ref())?.ty)
    }

    /// Anywhere but at file scope, which alone keeps tags.
    pub fn declare_within(
        &self,
        specifiers: &[Node<DeclarationSpecifier>],
        declarator: Option<&Node<Declarator>>,
    ) -> Result<Declared> {
        let declared = self.declare(specifiers, declarator)?;
        if declared.defines.is_some() { unread("a tag that is not defined at file scope") } else { Ok(declared) }
    }

    pub fn declare(
        &self,
        specifiers: &[Node<DeclarationSpecifier>],
        declarator: Option<&Node<Declarator>>,
    ) -> Result<Declared> {
        let (mut words, mut qualifiers, mut extensions) = (Vec::new(), Vec::new(), Vec::new());
        let (storage, name, label, defines, is_inline, never_returns, is_weak, align) = Default::default();
        let mut declared =
            Declared { name, ty: Kind::Void.into(), storage, is_inline, never_returns, is_weak, align, label, defines };
        for specifier in specifiers {
            match &specifier.node {
                DeclarationSpecifier::StorageClass(it) => declared.storage.push(it.node.clone()),
                DeclarationSpecifier::TypeSpecifier(it) => words.push(&it.node),
                DeclarationSpecifier::TypeQualifier(it) => qualifiers.push(&it.node),
                DeclarationSpecifier::Function(it) if it.node == FunctionSpecifier::Inline => declared.is_inline = true,
                DeclarationSpecifier::Function(_) => declared.never_returns = true,
                DeclarationSpecifier::Alignment(it) if let AlignmentSpecifier::Constant(it) = &it.node => {
                    declared.align = declared.align.max(Some(number(it)?))
                }
                DeclarationSpecifier::Alignment(_) => return unread("the alignment of a type"),
                DeclarationSpecifier::Extension(list) => extensions.extend(list.iter().map(|it| &it.node)),
            }
        }
        declared.ty = match words[..] {
            [TypeSpecifier::Struct(it)] => self.record(&it.node, &extensions, &mut declared.defines)?,
            _ => self.basic(&words)?,
        };
        qualifiers.into_iter().try_for_each(|qualifier| qualify(&mut declared.ty, qualifier))?;
        let mut next = declarator;
        while let Some(Node { node: Declarator { kind, derived, extensions: own }, .. }) = next.take() {
            // Pointers apply from the left, and then arrays and functions from the right.
            let (pointers, suffixes): (Vec<_>, Vec<_>) =
                derived.iter().partition(|it| matches!(it.node, DerivedDeclarator::Pointer(_)));
            for step in pointers.into_iter().chain(suffixes.into_iter().rev()) {
                declared.ty = self.derive(declared.ty.clone(), &step.node)?;
            }
            extensions.extend(own.iter().map(|it| &it.node));
            match &kind.node {
                DeclaratorKind::Abstract => {}
                DeclaratorKind::Identifier(name) => declared.name = Some(name.node.name.clone()),
                DeclaratorKind::Declarator(inner) => next = Some(inner),
            }
        }
        extensions.into_iter().try_for_each(|extension| apply(&mut declared, extension))?;
        let is_typedef = declared.is(StorageClassSpecifier::Typedef);
        if is_typedef {
            declared.ty.align = declared.align.take().or(declared.ty.align);
        }
        if declared.never_returns && (is_typedef || !matches!(declared.ty.kind, Kind::Function(_))) {
            return unread("`noreturn` in a type");
        }
        Ok(declared)
    }

    fn basic(&self, words: &[&TypeSpecifier]) -> Result<Type> {
        use TypeSpecifier::*;
        let count = |word: TypeSpecifier| words.iter().filter(|&&it| *it == word).count();
        let (longs, signed) = (count(Long), count(Unsigned) == 0);
        let rest: Vec<_> = words.iter().filter(|it| !matches!(it, Long | Signed | Unsigned | Int)).collect();
        Ok(match (&rest[..], longs) {
            ([TypedefName(name)], 0) => match (self.typedef)(&name.node.name) {
                Some(ty) => ty,
                None if name.node.name == "__builtin_va_list" => Kind::VaList.into(),
                None => return unread(format_args!("the type `{}`", name.node.name)),
            },
            ([TypeSpecifier::TypeOf(of)], 0) if let self::TypeOf::Type(name) = &of.node => {
                self.type_name(&name.node)?
            }
            ([Void], 0) => Kind::Void.into(),
            ([Bool], 0) => Type::int(W1, false),
            ([Char], 0) => Type::int(W8, signed),
            ([Short], 0) => Type::int(W16, signed),
            ([], 0..=3) => Type::int([W32, W64, W64, W128][longs], signed),
            ([Float], 0) => Type::float(W32),
            ([Double], 0 | 1) => Type::float([W64, W80][longs]),
            ([Complex, Double] | [Double, Complex], 1) => Type::complex(),
            _ => return unread("this kind of type"),
        })
    }

    fn record(
        &self,
        syntax: &StructType,
        extensions: &[&Extension],
        defines: &mut Option<(Arc<str>, Arc<Record>)>,
    ) -> Result<Type> {
        let tag: Option<Arc<str>> = syntax.identifier.as_ref().map(|tag| tag.node.name.as_str().into());
        let Some(fields) = &syntax.declarations else { return Ok(Kind::Tag(tag.unwrap_or_default()).into()) };
        let mut members = Vec::new();
        for field in fields {
            let StructDeclaration::Field(field) = &field.node else { continue };
            let specifiers: Vec<_> = field.node.specifiers.iter().map(as_specifier).collect();
            if field.node.declarators.is_empty() {
                let anonymous = self.declare_within(&specifiers, None)?;
                if !matches!(anonymous.ty.kind, Kind::Record(_)) {
                    return unread("a member that declares nothing");
                }
                members.push(anonymous.into_field(None));
            }
            for declarator in &field.node.declarators {
                let member = self.declare_within(&specifiers, declarator.node.declarator.as_ref())?;
                members.push(member.into_field(declarator.node.bit_width.as_deref().map(number).transpose()?));
            }
        }
        let (mut record, mut is_packed) =
            (Record { is_union: syntax.kind.node == StructKind::Union, ..Record::default() }, false);
        for extension in extensions {
            let Extension::Attribute(attribute) = extension else { continue };
            if attribute.name.node == "aligned" {
                return unread("an alignment beside the definition of a struct");
            }
            for argument in attribute.arguments.iter().filter(|_| attribute.name.node == TAG_ATTRIBUTES) {
                match &argument.node {
                    Expression::Identifier(it) if it.node.name == "packed" => is_packed = true,
                    Expression::Identifier(it) if it.node.name == "may_alias" => record.may_alias = true,
                    _ => return unread("this attribute of a struct"),
                }
            }
        }
        let record = Arc::new(self.records.lay_out(record, &members, is_packed)?);
        *defines = tag.map(|tag| (tag, record.clone()));
        Ok(Kind::Record(record).into())
    }

    fn derive(&self, ty: Type, step: &DerivedDeclarator) -> Result<Type> {
        Ok(match step {
            DerivedDeclarator::Pointer(qualifiers) => {
                let mut pointer = ty.pointer();
                for qualifier in qualifiers {
                    let PointerQualifier::TypeQualifier(it) = &qualifier.node else {
                        return unread("an attribute of a pointer");
                    };
                    qualify(&mut pointer, &it.node)?;
                }
                pointer
            }
            DerivedDeclarator::Array(array) => match &array.node.size {
                ArraySize::VariableExpression(size) => Kind::Array(Arc::new(ty), Some(number(size)?)).into(),
                _ => Kind::Array(Arc::new(ty), None).into(),
            },
            DerivedDeclarator::Function(function) => self.function(ty, &function.node)?,
            DerivedDeclarator::KRFunction(_) | DerivedDeclarator::Block(_) => {
                return unread("a function without a prototype");
            }
        })
    }

    fn function(&self, result: Type, syntax: &FunctionDeclarator) -> Result<Type> {
        let mut params = Vec::new();
        for param in &syntax.parameters {
            let Declared { name, ty, .. } =
                self.declare_within(&param.node.specifiers, param.node.declarator.as_ref())?;
            match &ty.kind {
                Kind::Void => {}
                Kind::Array(element, _) => params.push((name, Type::clone(element).pointer())),
                Kind::Function(_) => params.push((name, ty.pointer())),
                _ => params.push((name, ty)),
            }
        }
        Ok(Kind::Function(Arc::new(Signature { result, params, is_variadic: syntax.ellipsis == Ellipsis::Some }))
            .into())
    }
}

fn is_cautious(option: &Node<Expression>) -> bool {
    matches!(&option.node, Expression::StringLiteral(it) if matches!(&it.node[..], [text] if CAUTIOUS_OPTIONS.contains(&&**text)))
}

fn apply(declared: &mut Declared, extension: &Extension) -> Result<()> {
    let attribute = match extension {
        Extension::Attribute(attribute) => attribute,
        Extension::AsmLabel(label) => {
            let bytes = literals::string(&label.node)?.0;
            declared.label = Some(String::from_utf8_lossy(&bytes[..bytes.len() - 1]).trim_matches('"').into());
            return Ok(());
        }
        Extension::AvailabilityAttribute(_) => return Ok(()),
    };
    match (attribute.name.node.as_str(), &attribute.arguments[..], &declared.ty.kind) {
        ("may_alias", [], _) => declared.ty.may_alias |= declared.is(StorageClassSpecifier::Typedef),
        ("aligned", [bytes], _) => declared.align = declared.align.max(Some(number(bytes)?.max(1))),
        ("weak", [], _) => declared.is_weak = true,
        ("optimize", options, _) if options.iter().all(is_cautious) => {}
        ("vector_size", [bytes], Kind::Int(W8 | W16 | W32 | W64, _) | Kind::Float(W32 | W64))
            if number(bytes)? == 16 =>
        {
            declared.ty = Kind::Vector(Arc::new(declared.ty.clone())).into();
        }
        ("noreturn", [], _) => declared.never_returns = true,
        (name, ..) if name == TAG_ATTRIBUTES || WITHOUT_MEANING.contains(&name) => {}
        (name, ..) => return unread(format_args!("the attribute `{name}`")),
    }
    Ok(())
}
