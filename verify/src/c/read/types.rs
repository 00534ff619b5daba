//! C's types on x86-64, with their sizes, their layout, and the conversions that pick a type for an operator.

use std::ops::Range;
use std::sync::Arc;

use minidec::ir::Width::{self, *};
use minidec::ir::{Class, Slot};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Result, unread};

#[derive(Clone, Debug)]
pub enum Kind {
    Void,
    /// With its signedness. `_Bool` has one bit.
    Int(Width, bool),
    Float(Width),
    Pointer(Arc<Type>),
    Array(Arc<Type>, Option<u64>),
    /// Of 16 bytes.
    Vector(Arc<Type>),
    /// A struct or a union by its tag, which may be defined later.
    Tag(Arc<str>),
    Record(Arc<Record>),
    Function(Arc<Signature>),
    VaList,
}

#[derive(Clone, Debug)]
pub struct Type {
    pub kind: Kind,
    pub is_const: bool,
    pub is_volatile: bool,
    pub may_alias: bool,
    /// What an attribute puts in place of its natural alignment.
    pub align: Option<u64>,
}

#[derive(Debug)]
pub struct Signature {
    pub result: Type,
    pub params: Vec<(Option<String>, Type)>,
    pub is_variadic: bool,
}

#[derive(Clone, Debug)]
pub struct Member {
    pub name: String,
    pub ty: Type,
    pub offset: u64,
    /// For a bit field, its bits in the integer of that type at that offset.
    pub bits: Option<Range<u32>>,
}

/// A member as it is declared.
pub struct Field {
    pub name: String,
    pub ty: Type,
    /// The alignment that it asks for, which can only raise its own.
    pub align: u64,
    pub bit_width: Option<u64>,
}

#[derive(Debug, Default)]
pub struct Record {
    pub members: Vec<Member>,
    pub size: u64,
    pub align: u64,
    pub is_union: bool,
    pub may_alias: bool,
    /// Whether some of the members are those of an anonymous one, and so may overlap.
    pub has_anonymous_member: bool,
    pub has_bit_fields: bool,
    /// Whether it stands for `_Complex long double`.
    pub is_complex: bool,
}

impl Record {
    /// Adds a run of adjacent bit fields, which is one memory location: an access to one may touch them all. They have to
    /// fill just one integer of their type, since only then do all compilers and conventions lay them out alike.
    fn add_bit_fields(&mut self, run: &[Field], is_packed: bool) -> Result<()> {
        let (unit, mut end) = (run[0].ty.width()?, 0u32);
        for Field { name, ty, align, bit_width } in run {
            let is_plain = matches!(ty.kind, Kind::Int(width @ (W8 | W16 | W32 | W64), _) if width == unit);
            if !is_plain || *align > 1 || ty.align > Some(1) || !is_packed || self.is_union {
                return unread("this bit field");
            }
            let bits = end..end.saturating_add(bit_width.unwrap_or(0).min(u32::MAX.into()) as u32);
            end = bits.end;
            let member = Member { name: name.clone(), ty: ty.clone(), offset: self.size, bits: Some(bits) };
            self.members.extend((!name.is_empty()).then_some(member));
        }
        if end != unit.bits() && (end, unit, &*run[0].name) != (0, W8, "") {
            return unread("bit fields that do not fill their type");
        }
        (self.size, self.has_bit_fields) = (self.size + u64::from(end / 8), true);
        Ok(())
    }
}

impl From<Kind> for Type {
    fn from(kind: Kind) -> Type {
        Type { kind, is_const: false, is_volatile: false, may_alias: false, align: None }
    }
}

impl Type {
    pub fn int(width: Width, signed: bool) -> Type {
        Kind::Int(width, signed).into()
    }

    pub fn float(width: Width) -> Type {
        Kind::Float(width).into()
    }

    pub fn complex() -> Type {
        let part = |name: &str, offset| Member { name: name.into(), ty: Type::float(W80), offset, bits: None };
        let members = vec![part("__real_part", 0), part("__imaginary_part", 16)];
        Kind::Record(Arc::new(Record { members, size: 32, align: 16, is_complex: true, ..Record::default() })).into()
    }

    pub fn pointer(self) -> Type {
        Kind::Pointer(Arc::new(self)).into()
    }

    /// The width of a number, a pointer or a vector.
    pub fn width(&self) -> Result<Width> {
        match self.kind {
            Kind::Int(width, _) | Kind::Float(width) => Ok(width),
            Kind::Pointer(_) => Ok(W64),
            Kind::Vector(_) => Ok(W128),
            _ => unread("a value that is no scalar, where one is needed"),
        }
    }

    pub fn is_signed(&self) -> bool {
        matches!(self.kind, Kind::Int(_, true))
    }

    /// Whether it or its elements are `const`.
    pub fn is_constant(&self) -> bool {
        self.is_const || matches!(&self.kind, Kind::Array(element, _) if element.is_constant())
    }

    /// Whether two types are the same, apart from their qualifiers and attributes.
    pub fn is_like(&self, other: &Type) -> bool {
        use Kind::*;
        match (&self.kind, &other.kind) {
            (Void, Void) => true,
            (Int(a, x), Int(b, y)) => (a, x) == (b, y),
            (Float(a), Float(b)) => a == b,
            (Pointer(a), Pointer(b)) | (Vector(a), Vector(b)) => a.is_like(b),
            (Array(a, x), Array(b, y)) => x == y && a.is_like(b),
            (Tag(a), Tag(b)) => a == b,
            (Record(a), Record(b)) => Arc::ptr_eq(a, b),
            (Function(a), Function(b)) => {
                (a.is_variadic, a.params.len()) == (b.is_variadic, b.params.len())
                    && a.result.is_like(&b.result)
                    && a.params.iter().zip(&b.params).all(|(x, y)| x.1.is_like(&y.1))
            }
            _ => false,
        }
    }

    /// After the integer promotions.
    pub fn promoted(&self) -> Type {
        match self.kind {
            Kind::Int(width, _) if width < W32 => Type::int(W32, true),
            _ => self.kind.clone().into(),
        }
    }

    /// The type that the usual arithmetic conversions give two numbers.
    pub fn common(&self, other: &Type) -> Result<Type> {
        Ok(match (self.promoted().kind, other.promoted().kind) {
            (Kind::Float(a), Kind::Float(b)) => Type::float(a.max(b)),
            (Kind::Float(width), Kind::Int(..)) | (Kind::Int(..), Kind::Float(width)) => Type::float(width),
            (Kind::Int(a, x), Kind::Int(b, y)) => {
                Type::int(a.max(b), if a == b { x && y } else { (a > b && x) || (b > a && y) })
            }
            _ => return unread("arithmetic on what is no number"),
        })
    }

    /// The register that carries a scalar of this type.
    pub fn slot(&self) -> Result<Slot> {
        let width = self.width()?.max(W8);
        let is_float = matches!(self.kind, Kind::Float(W32 | W64) | Kind::Vector(_));
        Ok(Slot { width, class: if is_float { Class::Float } else { Class::default_for(width) } })
    }
}

/// The structs and unions that have tags.
#[derive(Default)]
pub struct Records(pub FxHashMap<Arc<str>, Arc<Record>>);

impl Records {
    pub fn of(&self, ty: &Type) -> Option<Arc<Record>> {
        match &ty.kind {
            Kind::Record(record) => Some(record.clone()),
            Kind::Tag(tag) => self.0.get(tag).cloned(),
            _ => None,
        }
    }

    /// In GNU C, `void` and functions have one byte.
    pub fn size(&self, ty: &Type) -> Result<u64> {
        match &ty.kind {
            Kind::Void | Kind::Function(_) => Ok(1),
            Kind::VaList => Ok(crate::c::save_area::LIST_BYTES as u64),
            Kind::Array(element, Some(length)) => Ok(self.size(element)?.saturating_mul(*length)),
            _ if let Some(record) = self.of(ty) => Ok(record.size),
            _ => Ok(u64::from(ty.width()?.bytes()).next_power_of_two()),
        }
    }

    pub fn align(&self, ty: &Type) -> Result<u64> {
        match (ty.align, &ty.kind) {
            (Some(align), _) => Ok(align),
            (_, Kind::Array(element, _)) => self.align(element),
            (_, Kind::VaList) => Ok(8),
            _ if let Some(record) = self.of(ty) => Ok(record.align),
            _ => self.size(ty),
        }
    }

    /// The register that holds a struct of at most a word under System V, if its scalars are aligned and leave no padding.
    pub fn register(&self, ty: &Type) -> Option<Slot> {
        let record = self.of(ty).filter(|it| !it.is_union && !it.has_anonymous_member && !it.has_bit_fields)?;
        let (mut end, mut class) = (0, Class::Float);
        for Member { ty, offset, .. } in &record.members {
            let scalar = if let Kind::Array(element, _) = &ty.kind { element } else { ty };
            let slot = scalar.slot().ok().filter(|slot| *offset == end && end % u64::from(slot.width.bytes()) == 0)?;
            (end, class) = (end + self.size(ty).ok()?, if slot.class == Class::Float { class } else { Class::Int });
        }
        let width = [W32, W64].into_iter().find(|width| [end, record.size] == [width.bytes().into(); 2])?;
        Some(Slot { width, class })
    }

    /// The width of a scalar, or of a struct in one register.
    pub fn width(&self, ty: &Type) -> Result<Width> {
        self.register(ty).map_or_else(|| ty.width(), |slot| Ok(slot.width))
    }

    /// Whether an lvalue of this type may stand for any bytes at any address.
    pub fn fits_any_memory(&self, ty: &Type) -> bool {
        let may_alias =
            ty.may_alias || matches!(ty.kind, Kind::Int(W8, _)) || self.of(ty).is_some_and(|it| it.may_alias);
        may_alias && self.align(ty).is_ok_and(|align| align == 1)
    }

    /// Places the members of a record that has none yet.
    pub fn lay_out(&self, mut record: Record, fields: &[Field], is_packed: bool) -> Result<Record> {
        let is_in_run = |field: &Field| field.bit_width.is_some_and(|width| width > 0);
        for run in fields.chunk_by(|a, b| is_in_run(a) && is_in_run(b)) {
            let (name, ty, least) = (run[0].name.clone(), run[0].ty.clone(), run[0].align);
            if run[0].bit_width.is_some() {
                record.add_bit_fields(run, is_packed)?;
                continue;
            }
            let align = least.max(if is_packed { 1 } else { self.align(&ty)? });
            let offset = if record.is_union { 0 } else { record.size.next_multiple_of(align) };
            let size = if matches!(ty.kind, Kind::Array(_, None)) { 0 } else { self.size(&ty)? };
            (record.size, record.align) = (record.size.max(offset.saturating_add(size)), record.align.max(align));
            match &ty.kind {
                Kind::Record(inner) if name.is_empty() => {
                    let moved = |it: &Member| Member { offset: offset + it.offset, ..it.clone() };
                    record.members.extend(inner.members.iter().map(moved));
                    record.has_anonymous_member = true;
                }
                _ => record.members.push(Member { name, ty, offset, bits: None }),
            }
        }
        if record.members.iter().map(|member| &member.name).collect::<FxHashSet<_>>().len() < record.members.len() {
            return unread("two members of one name");
        }
        let align = record.align.max(1);
        Ok(Record { size: record.size.next_multiple_of(align), align, ..record })
    }
}
