//! Source types in the text form: a numbered table at the top of a function, and a word for each basic type.
//!
//! An entry names only earlier ones, except that a pointer may name any. So only a pointer closes a cycle, as in
//! [`Types`]. The types of a function may come from several arenas, and are read back into one.

use std::collections::VecDeque;
use std::fmt::{self, Display, Formatter};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::lex::{Kind, ParseError, Tokens};
use super::spelling::quoted;
use crate::types::{
    DataModel, Enum, FloatFormat, FunctionType, Integer, Member, Parameter, Qualifiers, Rank, Record, Type, TypeId,
    TypeRef, Types,
};

const RANKS: [(Rank, &str); 7] = [
    (Rank::PlainChar, "plain_char"),
    (Rank::Char, "char"),
    (Rank::Short, "short"),
    (Rank::Int, "int"),
    (Rank::Long, "long"),
    (Rank::LongLong, "long_long"),
    (Rank::Int128, "int128"),
];

const BASIC: [(TypeId, &str); 8] = [
    (TypeId::VOID, "void"),
    (TypeId::BOOL, "bool"),
    (TypeId::UNKNOWN, "unknown"),
    (TypeId::float(FloatFormat::Half), "half"),
    (TypeId::float(FloatFormat::Single), "single"),
    (TypeId::float(FloatFormat::Double), "double"),
    (TypeId::float(FloatFormat::Extended), "extended"),
    (TypeId::float(FloatFormat::Quad), "quad"),
];

/// The word for a type that has no parts.
fn basic_word(types: &Types, id: TypeId) -> Option<String> {
    if let Type::Integer(Integer { rank, size, is_signed }) = types[id] {
        let (_, word) = RANKS.iter().find(|known| known.0 == rank)?;
        return Some(format!("{word}_{}{size}", if is_signed { 's' } else { 'u' }));
    }
    BASIC.iter().find(|basic| types[basic.0] == types[id]).map(|basic| basic.1.into())
}

/// The types that have to be in the table before this one.
fn parts(ty: &Type) -> Vec<TypeId> {
    match *ty {
        Type::Void | Type::Bool | Type::Integer(_) | Type::Float(_) | Type::Unknown | Type::Pointer(_) => Vec::new(),
        Type::Complex(part) | Type::Qualified(_, part) | Type::Typedef { target: part, .. } => vec![part],
        Type::Vector { element, .. } | Type::Array { element, .. } => vec![element],
        Type::Enum(ref enumeration) => vec![enumeration.underlying],
        Type::Record(ref record) => record.members.iter().map(|member| member.ty).collect(),
        Type::Function(ref function) => function.parameters.iter().map(|it| it.ty).chain([function.result]).collect(),
    }
}

/// The types that a function reaches, numbered in postorder. It displays as the lines of the table.
#[derive(Default)]
pub(super) struct TypeTable<'a> {
    entries: Vec<(&'a Types, TypeId)>,
    numbers: FxHashMap<(*const Types, TypeId), usize>,
    is_llp64: bool,
}

impl<'a> TypeTable<'a> {
    pub(super) fn add(&mut self, root: &'a TypeRef) {
        let (types, mut roots) = (&*root.types, VecDeque::from([root.id]));
        self.is_llp64 |= types.model() == DataModel::Llp64;
        while let Some(root) = roots.pop_front() {
            let mut stack = vec![(root, false)];
            while let Some((id, has_parts)) = stack.pop() {
                if self.numbers.contains_key(&(types as _, id)) || basic_word(types, id).is_some() {
                    continue;
                }
                if has_parts {
                    self.numbers.insert((types, id), self.entries.len());
                    self.entries.push((types, id));
                    roots.extend(if let Type::Pointer(target) = types[id] { Some(target) } else { None });
                } else {
                    stack.push((id, true));
                    stack.extend(parts(&types[id]).into_iter().rev().map(|part| (part, false)));
                }
            }
        }
    }

    fn name(&self, types: &Types, id: TypeId) -> String {
        basic_word(types, id).unwrap_or_else(|| format!("#{}", self.numbers[&(types as _, id)]))
    }

    /// ` of type`, for a type that has been added.
    pub(super) fn annotation(&self, ty: Option<&TypeRef>) -> String {
        ty.map_or_else(String::new, |ty| format!(" of {}", self.name(&ty.types, ty.id)))
    }

    fn definition(&self, out: &mut Formatter<'_>, types: &Types, id: TypeId) -> fmt::Result {
        let name = |id| self.name(types, id);
        let flag = |is_set, word| if is_set { word } else { "" };
        let label = |text: &Option<Arc<str>>| {
            text.as_ref().map_or_else(String::new, |text| format!("{} ", quoted(text.as_bytes())))
        };
        let number = |word, value: Option<u64>| value.map_or_else(String::new, |value| format!(" {word} {value}"));
        match types[id] {
            Type::Void | Type::Bool | Type::Integer(_) | Type::Float(_) | Type::Unknown => {
                unreachable!("it has a word")
            }
            Type::Complex(part) => write!(out, "complex {}", name(part)),
            Type::Pointer(target) => write!(out, "pointer {}", name(target)),
            Type::Vector { element, size } => write!(out, "vector {} size {size}", name(element)),
            Type::Array { element, length } => write!(out, "array {}{}", name(element), number("length", length)),
            Type::Typedef { name: ref own, target } => {
                write!(out, "typedef {} {}", quoted(own.as_bytes()), name(target))
            }
            Type::Qualified(Qualifiers { is_const, is_volatile, is_restrict, is_atomic }, target) => {
                let words = [
                    (is_const, "const "),
                    (is_volatile, "volatile "),
                    (is_restrict, "restrict "),
                    (is_atomic, "atomic "),
                ];
                write!(out, "qualified {}{}", words.map(|(is_set, word)| flag(is_set, word)).concat(), name(target))
            }
            Type::Enum(ref enumeration) => {
                let Enum { name: tag, underlying, enumerators } = &**enumeration;
                let items = enumerators.iter().map(|(name, value)| format!("{} = {value}", quoted(name.as_bytes())));
                write!(out, "enum {}{} {{{}}}", label(tag), name(*underlying), items.collect::<Vec<_>>().join(", "))
            }
            Type::Record(ref record) => {
                let Record { name: tag, is_union, size, align, members, is_nontrivial } = &**record;
                let item = |Member { name: own, ty, bit_offset, bit_width }: &Member| {
                    format!("{}{} bit {bit_offset}{}", label(own), name(*ty), number("width", bit_width.map(u64::from)))
                };
                write!(out, "{} {}align {align}", if *is_union { "union" } else { "struct" }, label(tag))?;
                let items: Vec<_> = members.iter().map(item).collect();
                write!(out, "{}{} {{{}}}", number("size", *size), flag(*is_nontrivial, " nontrivial"), items.join(", "))
            }
            Type::Function(ref function) => {
                let FunctionType { parameters, result, variadic, is_unlisted, has_other_convention } = &**function;
                let words =
                    [(variadic, "variadic "), (is_unlisted, "unlisted "), (has_other_convention, "other_convention ")];
                let items: Vec<_> = parameters.iter().map(|it| format!("{}{}", label(&it.name), name(it.ty))).collect();
                let words = words.map(|(&is_set, word)| flag(is_set, word)).concat();
                write!(out, "function {words}{{{}}} -> {}", items.join(", "), name(*result))
            }
        }
    }
}

impl Display for TypeTable<'_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        out.write_str(if self.is_llp64 { "  model llp64\n" } else { "" })?;
        self.entries.iter().enumerate().try_for_each(|(number, &(types, id))| {
            write!(out, "  type #{number} = ")?;
            self.definition(out, types, id)?;
            out.write_str("\n")
        })
    }
}

type Parsed<T> = Result<T, ParseError>;

/// A type as the text names it.
#[derive(Clone, Copy)]
pub(super) enum TypeName {
    Basic(TypeId),
    Integer(Integer),
    /// An entry of the table, and where the text names it.
    Entry(usize, usize),
}

impl TypeName {
    fn parse(tokens: &mut Tokens<'_>) -> Parsed<TypeName> {
        let token = tokens.peek();
        if tokens.eat("#") {
            return Ok(TypeName::Entry(tokens.number()?, token.offset));
        }
        let integer = || {
            let (word, rest) = token.text.rsplit_once('_')?;
            let (rank, _) = *RANKS.iter().find(|known| known.1 == word)?;
            let size = rest.strip_prefix(['s', 'u'])?.parse().ok()?;
            Some(TypeName::Integer(Integer { rank, size, is_signed: rest.starts_with('s') }))
        };
        let name = BASIC.iter().find(|basic| basic.1 == token.text).map(|basic| TypeName::Basic(basic.0));
        name.or_else(integer).ok_or_else(|| tokens.expected("a type")).inspect(|_| _ = tokens.advance())
    }

    /// Parses `of type`, if that comes next. A label or a variable may be called `of` too.
    pub(super) fn annotation(tokens: &mut Tokens<'_>) -> Parsed<Option<TypeName>> {
        let is_type = tokens.ahead(1).text == "#" || tokens.ahead(1).kind == Kind::Word;
        (is_type && tokens.eat("of")).then(|| TypeName::parse(tokens)).transpose()
    }
}

/// The table of a function, as it is read.
pub(super) struct TypeParser {
    types: Arc<Types>,
    entries: Vec<TypeId>,
}

impl Default for TypeParser {
    fn default() -> TypeParser {
        TypeParser { types: Arc::new(Types::new(DataModel::Lp64)), entries: Vec::new() }
    }
}

impl TypeParser {
    /// Parses the table, which may be empty.
    pub(super) fn table(&mut self, tokens: &mut Tokens<'_>) -> Parsed<()> {
        if tokens.ahead(1).text == "llp64" && tokens.eat("model") {
            tokens.advance();
            self.types = Arc::new(Types::new(DataModel::Llp64));
        }
        let mut pointers = Vec::new();
        while tokens.ahead(1).text == "#" && tokens.eat("type") {
            ["#", &self.entries.len().to_string(), "="].into_iter().try_for_each(|text| tokens.expect(text))?;
            let pointee = tokens.eat("pointer").then(|| TypeName::parse(tokens)).transpose()?;
            let ty = if pointee.is_some() { Type::Pointer(TypeId::VOID) } else { self.definition(tokens)? };
            let id = Arc::make_mut(&mut self.types).add(ty);
            self.entries.push(id);
            pointers.extend(pointee.map(|pointee| (id, pointee)));
        }
        for (id, pointee) in pointers {
            let pointee = self.id(pointee, tokens)?;
            Arc::make_mut(&mut self.types).complete(id, Type::Pointer(pointee));
        }
        Ok(())
    }

    pub(super) fn resolve(&mut self, name: Option<TypeName>, tokens: &Tokens<'_>) -> Parsed<Option<TypeRef>> {
        let id = name.map(|name| self.id(name, tokens)).transpose()?;
        Ok(id.map(|id| TypeRef { types: self.types.clone(), id }))
    }

    fn id(&mut self, name: TypeName, tokens: &Tokens<'_>) -> Parsed<TypeId> {
        match name {
            TypeName::Basic(id) => Ok(id),
            TypeName::Integer(integer) => match TypeId::integer(integer.rank, integer.is_signed) {
                usual if self.types[usual] == Type::Integer(integer) => Ok(usual),
                _ => Ok(Arc::make_mut(&mut self.types).add(Type::Integer(integer))),
            },
            TypeName::Entry(number, offset) => self
                .entries
                .get(number)
                .copied()
                .ok_or_else(|| tokens.error_at(offset, "no earlier type has this number")),
        }
    }

    fn part(&mut self, tokens: &mut Tokens<'_>) -> Parsed<TypeId> {
        self.id(TypeName::parse(tokens)?, tokens)
    }

    fn definition(&mut self, tokens: &mut Tokens<'_>) -> Parsed<Type> {
        let word = tokens.advance();
        Ok(match word.text {
            "complex" => Type::Complex(self.part(tokens)?),
            "vector" => Type::Vector { element: self.part(tokens)?, size: required(tokens, "size")? },
            "array" => Type::Array { element: self.part(tokens)?, length: tokens.attribute("length")? },
            "typedef" => Type::Typedef { name: tokens.name()?.into(), target: self.part(tokens)? },
            "qualified" => {
                let [is_const, is_volatile, is_restrict, is_atomic] =
                    ["const", "volatile", "restrict", "atomic"].map(|word| tokens.eat(word));
                Type::Qualified(Qualifiers { is_const, is_volatile, is_restrict, is_atomic }, self.part(tokens)?)
            }
            "enum" => {
                let (name, underlying) = (label(tokens)?, self.part(tokens)?);
                let enumerators = braced(tokens, |tokens| {
                    let name = tokens.name()?.into();
                    let (is_negative, value) =
                        (tokens.expect("=").map(|()| tokens.eat("-"))?, tokens.number::<u128>()?);
                    Ok((name, if is_negative { value.wrapping_neg() } else { value } as i128))
                })?;
                Type::Enum(Box::new(Enum { name, underlying, enumerators }))
            }
            "struct" | "union" => {
                let (name, align, size) = (label(tokens)?, required(tokens, "align")?, tokens.attribute("size")?);
                let (is_union, is_nontrivial) = (word.text == "union", tokens.eat("nontrivial"));
                let members = braced(tokens, |tokens| {
                    let (name, ty) = (label(tokens)?, self.part(tokens)?);
                    Ok(Member { name, ty, bit_offset: required(tokens, "bit")?, bit_width: tokens.attribute("width")? })
                })?;
                Type::Record(Box::new(Record { name, is_union, size, align, members, is_nontrivial }))
            }
            "function" => {
                let [variadic, is_unlisted, has_other_convention] =
                    ["variadic", "unlisted", "other_convention"].map(|word| tokens.eat(word));
                let parameters =
                    braced(tokens, |tokens| Ok(Parameter { name: label(tokens)?, ty: self.part(tokens)? }))?;
                let result = tokens.expect("->").and_then(|()| self.part(tokens))?;
                Type::Function(Box::new(FunctionType {
                    parameters,
                    result,
                    variadic,
                    is_unlisted,
                    has_other_convention,
                }))
            }
            _ => return Err(tokens.error_at(word.offset, "expected a kind of type, such as `pointer` or `struct`")),
        })
    }
}

fn label(tokens: &mut Tokens<'_>) -> Parsed<Option<Arc<str>>> {
    (tokens.peek().kind == Kind::Quoted).then(|| tokens.name().map(Arc::from)).transpose()
}

fn required(tokens: &mut Tokens<'_>, word: &str) -> Parsed<u64> {
    tokens.expect(word).and_then(|()| tokens.number())
}

fn braced<T>(tokens: &mut Tokens<'_>, mut item: impl FnMut(&mut Tokens<'_>) -> Parsed<T>) -> Parsed<Vec<T>> {
    let mut items = Vec::new();
    tokens.expect("{")?;
    while !tokens.eat("}") {
        if !items.is_empty() {
            tokens.expect(",")?;
        }
        items.push(item(tokens)?);
    }
    Ok(items)
}
