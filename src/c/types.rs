//! C types, and the definitions that they need.
//!
//! Every type through which memory is read may alias any other and needs no alignment, as in machine code.

use std::fmt::Write;
use std::sync::atomic::{AtomicU32, Ordering};

use rustc_hash::{FxHashMap, FxHashSet};

use crate::ir::Class;
use crate::ir::Width::{self, *};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Base {
    Void,
    /// With whether it is signed. At one bit it is `_Bool`.
    Int(Width, bool),
    /// At 128 bits it is a vector, which serves only to pass a value in a vector register.
    Float(Width),
    /// An index into [`Types::structs`].
    Struct(u32),
    /// A function, by an index into [`Types::signatures`].
    Code(u32),
    /// A type that only `void *` takes without a cast: that of a named function, or of a member that is a pointer.
    Foreign,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Type {
    pub base: Base,
    /// How many levels of pointer lie above the base, at most two.
    pub stars: u8,
}

impl Type {
    pub const VOID: Type = Type::of(Base::Void);
    pub const OPAQUE: Type = Type::VOID.pointer();
    pub const BOOL: Type = Type::int(W1, false);
    pub const FOREIGN: Type = Type::of(Base::Foreign).pointer();
    pub const CHAR: Type = Type::int(W8, true);
    pub const BYTE: Type = Type::int(W8, false);
    pub const INT: Type = Type::int(W32, true);
    pub const WORD: Type = Type::int(W64, false);

    pub const fn of(base: Base) -> Type {
        Type { base, stars: 0 }
    }

    pub const fn int(width: Width, signed: bool) -> Type {
        Type::of(Base::Int(width, signed && !matches!(width, W1)))
    }

    pub const fn float(width: Width) -> Type {
        Type::of(Base::Float(width))
    }

    pub const fn pointer(self) -> Type {
        Type { stars: self.stars + 1, ..self }
    }

    /// The type in which a value of this width and class is passed. Compilers disagree on how a narrower one extends.
    pub fn passed(width: Width, class: Class) -> Type {
        match class {
            Class::Int => Type::int(width.max(W32), false),
            Class::Float => Type::float(width.max(W32)),
        }
    }

    pub fn pointee(self) -> Option<Type> {
        Some(Type { stars: self.stars.checked_sub(1)?, ..self })
    }

    pub fn is_pointer(self) -> bool {
        self.stars > 0
    }

    pub fn is_float(self) -> bool {
        matches!(self, Type { base: Base::Float(_), stars: 0 })
    }

    pub fn is_int(self) -> bool {
        matches!(self, Type { base: Base::Int(..), stars: 0 })
    }

    pub fn is_signed(self) -> bool {
        matches!(self, Type { base: Base::Int(_, true), stars: 0 })
    }

    pub fn class(self) -> Class {
        if self.is_float() { Class::Float } else { Class::Int }
    }

    /// The width of a number or a pointer.
    pub fn scalar_width(self) -> Option<Width> {
        match self.base {
            _ if self.is_pointer() => Some(W64),
            Base::Int(width, _) | Base::Float(width) => Some(width),
            _ => None,
        }
    }

    /// The width of a value of this type.
    pub fn width(self) -> Width {
        self.scalar_width().unwrap_or(W64)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Field {
    pub offset: i64,
    pub ty: Type,
}

impl Field {
    pub fn end(&self) -> i64 {
        self.offset + i64::from(self.ty.width().bytes())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Struct {
    /// Scalars that do not overlap, in order. Bytes fill the gaps.
    pub fields: Vec<Field>,
    /// Its size, if that is known.
    pub size: Option<i64>,
    /// For a frame, how far below the stack pointer at entry it starts.
    pub depth: Option<i64>,
}

impl Struct {
    pub fn field_at(&self, offset: i64) -> Option<&Field> {
        self.fields.binary_search_by_key(&offset, |field| field.offset).ok().map(|at| &self.fields[at])
    }

    pub fn field_around(&self, offset: i64) -> Option<&Field> {
        self.fields[..self.fields.partition_point(|field| field.offset <= offset)]
            .last()
            .filter(|field| offset < field.end())
    }

    pub fn write_field_name(&self, offset: i64, out: &mut String) {
        let (stem, number) = match self.depth {
            Some(depth) if offset < depth => ("local_", depth - offset),
            Some(depth) => ("above_", offset - depth),
            None => ("field_", offset),
        };
        out.push_str(stem);
        let _ = write!(out, "{number:x}");
    }

    /// The fields, and the gaps as `Err` of their range.
    pub fn members(&self) -> impl Iterator<Item = Result<&Field, std::ops::Range<i64>>> {
        let ends = std::iter::once(0).chain(self.fields.iter().map(Field::end));
        ends.enumerate().flat_map(|(index, end)| {
            let field = self.fields.get(index);
            let gap = end..field.map_or(self.size.unwrap_or(end), |field| field.offset);
            (!gap.is_empty()).then_some(Err(gap)).into_iter().chain(field.map(Ok))
        })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Signature {
    pub params: Vec<Type>,
    pub variadic: bool,
    pub results: Vec<Type>,
}

impl Signature {
    /// The types in which several results come back: a struct of these fills one register for each.
    pub fn widen_results(&mut self) {
        let are_several = self.results.len() > 1;
        for result in self.results.iter_mut().filter(|_| are_several) {
            *result = Type::passed(result.width().max(W64), result.class());
        }
    }
}

/// The scalar types by name, with what each stands for.
const SCALARS: [(&str, &str); 13] = [
    ("u8", "unsigned char "),
    ("u16", "unsigned short "),
    ("i16", "short "),
    ("u32", "unsigned int "),
    ("i32", "int "),
    ("u64", "unsigned long long "),
    ("i64", "long long "),
    ("u128", "unsigned __int128 "),
    ("i128", "__int128 "),
    ("f32", "float "),
    ("f64", "double "),
    ("f64x2", "double __attribute__((vector_size(16))) "),
    ("void_ptr", "void *"),
];

/// The types of a translation unit.
#[derive(Default)]
pub struct Types {
    structs: Vec<Struct>,
    struct_ids: FxHashMap<Struct, u32>,
    signatures: Vec<Signature>,
    signature_ids: FxHashMap<Signature, u32>,
    named_pointers: FxHashSet<Base>,
    result_lists: FxHashSet<Vec<Type>>,
    /// The entries of [`SCALARS`] that have been named, and those that have been defined.
    named_scalars: AtomicU32,
    defined_scalars: u32,
    /// Definitions that are not printed yet.
    definitions: String,
}

impl Types {
    /// The size of a type in which pointer arithmetic can count.
    pub fn size(&self, ty: Type) -> Option<i64> {
        match ty {
            Type { base: Base::Struct(id), stars: 0 } => self.structs[id as usize].size,
            Type::VOID => Some(1),
            _ => ty.scalar_width().map(|width| width.bytes().into()),
        }
    }

    pub fn as_struct(&self, ty: Type) -> Option<&Struct> {
        if let Type { base: Base::Struct(id), stars: 0 } = ty { Some(&self.structs[id as usize]) } else { None }
    }

    /// The signature of the function that a pointer points to.
    pub fn signature(&self, pointer: Type) -> &Signature {
        let Base::Code(id) = pointer.base else { unreachable!("only a pointer to code is called") };
        &self.signatures[id as usize]
    }

    fn write_scalar(&self, index: usize, out: &mut String) {
        if self.named_scalars.load(Ordering::Relaxed) & 1 << index == 0 {
            self.named_scalars.fetch_or(1 << index, Ordering::Relaxed);
        }
        out.push_str(SCALARS[index].0);
    }

    /// Notes the scalar types that a text names.
    pub fn note_names_in(&self, text: &str) {
        for word in text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_') {
            let index = SCALARS.iter().position(|scalar| scalar.0 == word);
            index.inspect(|&index| self.write_scalar(index, &mut String::new()));
        }
    }

    fn write_base(&self, base: Base, out: &mut String) {
        match base {
            Base::Void | Base::Foreign => out.push_str("void"),
            Base::Int(W1, _) => out.push_str("_Bool"),
            Base::Int(W8, true) => out.push_str("char"),
            Base::Int(W8, false) => self.write_scalar(0, out),
            Base::Int(width, signed) => self.write_scalar(2 * width as usize - 3 + usize::from(signed), out),
            Base::Float(width) => self.write_scalar(width as usize + 6, out),
            Base::Struct(id) => drop(write!(out, "s{}", id + 1)),
            Base::Code(id) => drop(write!(out, "code{}", id + 1)),
        }
    }

    /// Writes the part of a declaration before the name, as in `u32 ` or `struct s1 *`.
    pub fn write_prefix(&self, ty: Type, out: &mut String) {
        match ty {
            Type { base: Base::Void, stars: 2 } => self.write_scalar(SCALARS.len() - 1, out),
            Type { base, stars: 2 } => {
                self.write_base(base, out);
                out.push_str("_ptr");
            }
            Type { base, .. } => {
                out.push_str(if matches!(base, Base::Struct(_)) { "struct " } else { "" });
                self.write_base(base, out);
            }
        }
        out.push_str(if ty.is_pointer() { " *" } else { " " });
    }

    pub fn prefix(&self, ty: Type) -> String {
        let mut text = String::new();
        self.write_prefix(ty, &mut text);
        text
    }

    /// The type as a cast spells it.
    pub fn name(&self, ty: Type) -> String {
        let mut text = self.prefix(ty);
        text.truncate(text.trim_end().len());
        text
    }

    /// The part of a declaration before the name, for an array's element. A pointer there has to alias as well.
    pub fn element_prefix(&self, ty: Type) -> String {
        let mut text = self.prefix(ty.pointer());
        text.pop();
        text
    }

    /// The type that points to an element of this type, with a pointer to pointers replaced by `void *`.
    pub fn pointer_to(&mut self, element: Type) -> Type {
        let element = if element.stars > 1 { Type::OPAQUE } else { element };
        if element.is_pointer() && element != Type::OPAQUE && self.named_pointers.insert(element.base) {
            let line = format!("typedef {}{}ANY_MEMORY;\n", self.prefix(element), self.element_prefix(element));
            self.definitions.push_str(&line);
        }
        element.pointer()
    }

    /// Defines a struct, after all that its fields point to: gcc ignores `may_alias` through an earlier pointer type.
    pub fn define_struct(&mut self, layout: Struct) -> Type {
        if let Some(&id) = self.struct_ids.get(&layout) {
            return Type::of(Base::Struct(id));
        }
        self.struct_ids.insert(layout.clone(), self.structs.len() as u32);
        let mut text = format!("\nstruct __attribute__((packed, may_alias)) s{} {{\n", self.structs.len() + 1);
        for member in layout.members() {
            text.push_str("    ");
            match member {
                Ok(field) => {
                    self.write_prefix(field.ty, &mut text);
                    layout.write_field_name(field.offset, &mut text);
                }
                Err(gap) => drop(write!(text, "char gap_{:x}[{}]", gap.start, gap.end - gap.start)),
            }
            text.push_str(";\n");
        }
        self.definitions.extend([&text, "};\n"]);
        self.structs.push(layout);
        Type::of(Base::Struct(self.structs.len() as u32 - 1))
    }

    /// The type of a pointer to a function of this signature.
    pub fn code_pointer(&mut self, signature: Signature) -> Type {
        let next = self.signatures.len() as u32;
        let id = *self.signature_ids.entry(signature.clone()).or_insert(next);
        if id == next {
            self.define_results(&signature.results);
            let line = format!("typedef {};\n", self.declarator(&signature, &format!("code{}", id + 1), &[]));
            self.definitions.push_str(&line);
            self.signatures.push(signature);
        }
        Type::of(Base::Code(id)).pointer()
    }

    /// Defines the struct in which several results are returned.
    pub fn define_results(&mut self, results: &[Type]) {
        if results.len() > 1 && self.result_lists.insert(results.to_vec()) {
            let fields: String =
                results.iter().enumerate().map(|(at, &ty)| format!(" {}r{at};", self.prefix(ty))).collect();
            let line = format!("{}{{{fields} }};\n", self.result_prefix(results));
            self.definitions.push_str(&line);
        }
    }

    pub fn result_prefix(&self, results: &[Type]) -> String {
        match results {
            [] => "void ".into(),
            [only] => self.prefix(*only),
            _ => format!("struct {} ", results.iter().map(|&ty| self.name(ty)).collect::<Vec<_>>().join("_")),
        }
    }

    /// A function's result, name and parameters.
    pub fn declarator(&self, signature: &Signature, name: &str, param_names: &[&str]) -> String {
        let mut text = self.result_prefix(&signature.results);
        text.extend([name, "("]);
        for (index, &param) in signature.params.iter().enumerate() {
            text.push_str(if index > 0 { ", " } else { "" });
            self.write_prefix(param, &mut text);
            text.push_str(param_names.get(index).unwrap_or(&""));
            text.truncate(text.trim_end().len());
        }
        text.push_str(match (signature.variadic, signature.params.is_empty()) {
            (true, _) => ", ...)",
            (false, true) => "void)",
            (false, false) => ")",
        });
        text
    }

    /// The definitions that are needed since the last time.
    pub fn take_definitions(&mut self) -> String {
        let named = *self.named_scalars.get_mut() | u32::from(!self.named_pointers.is_empty()) << SCALARS.len();
        let mut text = String::new();
        if named != 0 && self.defined_scalars == 0 {
            text.push_str("#define ANY_MEMORY __attribute__((may_alias, aligned(1)))\n");
        }
        for (index, (name, meaning)) in SCALARS.iter().enumerate() {
            if named & !self.defined_scalars & 1 << index != 0 {
                let _ = writeln!(text, "typedef {meaning}{name}{};", if index == 0 { "" } else { " ANY_MEMORY" });
            }
        }
        self.defined_scalars = named;
        text + &std::mem::take(&mut self.definitions)
    }
}
