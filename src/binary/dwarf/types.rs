//! Turns DWARF's type entries into an arena of C types.
//!
//! The parts of a value are read depth first. What a pointer points to waits in a queue, so that neither a cycle nor a
//! long chain of structs deepens the recursion.

use gimli::{AttributeValue, DwAt, constants as dw};
use rustc_hash::FxHashMap;

use super::classes;
use super::entries::{Entries, Entry};
use crate::types::{
    DataModel, Enum, FloatFormat, FunctionType, Member, Parameter, Qualifiers, Rank, Record, Type, TypeId, Types,
};

/// How deep values are nested in one another, at most.
const MAX_DEPTH: u32 = 100;

pub(super) struct TypeReader<'a> {
    pub entries: Entries<'a>,
    pub types: Types,
    known: FxHashMap<usize, TypeId>,
    /// Pointers, each with the offset of the entry that it points to.
    pending: Vec<(TypeId, usize)>,
    depth: u32,
}

impl<'a> TypeReader<'a> {
    pub fn new(entries: Entries<'a>, model: DataModel) -> Self {
        TypeReader { entries, types: Types::new(model), known: FxHashMap::default(), pending: Vec::new(), depth: 0 }
    }

    pub fn finish(mut self) -> Types {
        while let Some((pointer, offset)) = self.pending.pop() {
            let target = self.at(offset);
            self.types.complete(pointer, Type::Pointer(target));
        }
        self.types
    }

    /// The type of an entry, which is `void` if it has none.
    pub fn type_of(&mut self, entry: &Entry<'a>) -> TypeId {
        match self.entries.reference(entry, dw::DW_AT_type) {
            Some(offset) => self.at(offset),
            None if entry.has(dw::DW_AT_type) => TypeId::UNKNOWN,
            None => TypeId::VOID,
        }
    }

    fn at(&mut self, offset: usize) -> TypeId {
        if let Some(&known) = self.known.get(&offset) {
            return known;
        }
        if self.depth == MAX_DEPTH {
            return TypeId::UNKNOWN;
        }
        // A value that contains itself finds this.
        self.known.insert(offset, TypeId::UNKNOWN);
        self.depth += 1;
        let id = self.entries.at(offset).and_then(|entry| self.read(&entry)).unwrap_or(TypeId::UNKNOWN);
        self.depth -= 1;
        self.known.insert(offset, id);
        id
    }

    fn read(&mut self, entry: &Entry<'a>) -> Option<TypeId> {
        if entry.has(dw::DW_AT_signature) {
            return Some(self.at(self.entries.reference(entry, dw::DW_AT_signature)?));
        }
        let none = Qualifiers::default();
        let ty = match entry.tag() {
            dw::DW_TAG_base_type => return self.base(entry),
            dw::DW_TAG_array_type => return self.array(entry),
            dw::DW_TAG_unspecified_type => {
                return (&*self.entries.name(entry)? == "decltype(nullptr)").then_some(TypeId::POINTER);
            }
            dw::DW_TAG_pointer_type | dw::DW_TAG_reference_type | dw::DW_TAG_rvalue_reference_type => {
                let pointer = self.types.add(Type::Pointer(TypeId::VOID));
                self.pending.extend(self.entries.reference(entry, dw::DW_AT_type).map(|target| (pointer, target)));
                return Some(pointer);
            }
            dw::DW_TAG_ptr_to_member_type => return self.member_pointer(entry),
            dw::DW_TAG_typedef => Type::Typedef { name: self.entries.name(entry)?, target: self.type_of(entry) },
            dw::DW_TAG_const_type => Type::Qualified(Qualifiers { is_const: true, ..none }, self.type_of(entry)),
            dw::DW_TAG_volatile_type => Type::Qualified(Qualifiers { is_volatile: true, ..none }, self.type_of(entry)),
            dw::DW_TAG_restrict_type => Type::Qualified(Qualifiers { is_restrict: true, ..none }, self.type_of(entry)),
            dw::DW_TAG_atomic_type => {
                // The compilers disagree about the size and the passing of an atomic struct.
                let inner = self.type_of(entry);
                let is_aggregate = matches!(self.types.kind(inner), Type::Record(_) | Type::Complex(_));
                (!is_aggregate).then_some(Type::Qualified(Qualifiers { is_atomic: true, ..none }, inner))?
            }
            dw::DW_TAG_structure_type | dw::DW_TAG_class_type | dw::DW_TAG_union_type => {
                let (name, is_union) = (self.entries.name(entry), entry.tag() == dw::DW_TAG_union_type);
                let incomplete = Record::incomplete(name, is_union);
                Type::Record(Box::new(self.record(entry, incomplete.clone()).unwrap_or(incomplete)))
            }
            dw::DW_TAG_enumeration_type => Type::Enum(Box::new(self.enumeration(entry)?)),
            dw::DW_TAG_subroutine_type => Type::Function(Box::new(self.subroutine(entry)?)),
            _ => return None,
        };
        Some(self.types.add(ty))
    }

    fn base(&mut self, entry: &Entry<'a>) -> Option<TypeId> {
        let (size, name) = (entry.number(dw::DW_AT_byte_size)?, self.entries.name(entry)?);
        let AttributeValue::Encoding(encoding) = entry.raw.attr_value(dw::DW_AT_encoding)? else { return None };
        let float = |size| match size {
            2 => Some(FloatFormat::Half),
            4 => Some(FloatFormat::Single),
            8 => Some(FloatFormat::Double),
            16 if name.contains("128") => Some(FloatFormat::Quad),
            16 if ["long double", "64x", "80"].iter().any(|word| name.contains(word)) => Some(FloatFormat::Extended),
            _ => None,
        };
        let is_signed = matches!(encoding, dw::DW_ATE_signed | dw::DW_ATE_signed_char);
        match encoding {
            dw::DW_ATE_float => float(size).map(TypeId::float),
            dw::DW_ATE_complex_float => Some(self.types.add(Type::Complex(TypeId::float(float(size / 2)?)))),
            dw::DW_ATE_boolean if size == 1 => Some(TypeId::BOOL),
            dw::DW_ATE_signed
            | dw::DW_ATE_signed_char
            | dw::DW_ATE_unsigned
            | dw::DW_ATE_unsigned_char
            | dw::DW_ATE_UTF => {
                let spelled =
                    [("long long", Rank::LongLong), ("long", Rank::Long)].into_iter().find(|it| name.contains(it.0));
                let spelled = spelled.map(|it| it.1).or((&*name == "char").then_some(Rank::PlainChar));
                let fits = |&id: &TypeId| self.types.layout(id).is_some_and(|layout| layout.size == size);
                // A `_BitInt` of two words is aligned as one.
                (size <= 8 || name.contains("__int128") || name.ends_with("128")).then_some(())?;
                let spelled = spelled.map(|rank| TypeId::integer(rank, is_signed)).filter(fits);
                spelled.or_else(|| self.types.integer_of_size(size, is_signed))
            }
            _ => None,
        }
    }

    fn array(&mut self, entry: &Entry<'a>) -> Option<TypeId> {
        let (lane, mut dimensions) = (self.type_of(entry), entry.children()?);
        dimensions.retain(|child| child.tag() == dw::DW_TAG_subrange_type);
        let length = |range: &Entry| {
            range.number(dw::DW_AT_count).or_else(|| Some(range.number(dw::DW_AT_upper_bound)?.wrapping_add(1)))
        };
        let wrap = |element, range| self.types.add(Type::Array { element, length: length(range) });
        let array = dimensions.iter().rev().fold(lane, wrap);
        if !entry.has(dw::DW_AT_GNU_vector) {
            return (array != lane).then_some(array);
        }
        let size = entry.number(dw::DW_AT_byte_size).or_else(|| Some(self.types.layout(array)?.size))?;
        Some(self.types.add(Type::Vector { element: lane, size }))
    }

    /// A pointer to data is an offset, and one to a function also holds an adjustment for `this`.
    fn member_pointer(&mut self, entry: &Entry<'a>) -> Option<TypeId> {
        let chain = self.entries.chain(entry, &[dw::DW_AT_type]).unwrap_or_default();
        let target = chain.iter().skip(1).find(|it| !matches!(it.tag(), dw::DW_TAG_typedef | dw::DW_TAG_const_type))?;
        if target.tag() != dw::DW_TAG_subroutine_type {
            return Some(TypeId::LONG_LONG);
        }
        let member = |name: &str, ty, bit_offset| Member { name: Some(name.into()), ty, bit_offset, bit_width: None };
        let members = vec![member("function", TypeId::POINTER, 0), member("adjustment", TypeId::LONG_LONG, 64)];
        Some(self.types.add(Type::Record(Box::new(Record { size: Some(16), align: 8, members, ..Record::default() }))))
    }

    fn record(&mut self, entry: &Entry<'a>, mut record: Record) -> Option<Record> {
        let size = entry.number(dw::DW_AT_byte_size).filter(|_| !entry.has(dw::DW_AT_declaration))?;
        let (children, is_stated) = (entry.children()?, entry.has(dw::DW_AT_calling_convention));
        record.is_nontrivial = classes::is_nontrivial(&mut self.entries, entry, &children)?;
        let mut asked = entry.number(dw::DW_AT_alignment).unwrap_or(1);
        for child in &children {
            let is_static = child.has(dw::DW_AT_declaration) || child.has(dw::DW_AT_external);
            match child.tag() {
                dw::DW_TAG_variant_part => return None,
                dw::DW_TAG_member | dw::DW_TAG_inheritance if !is_static => {}
                _ => continue,
            }
            let ty = self.type_of(child);
            let Some((member, layout)) = self.member(child, ty).zip(self.types.layout(ty)) else {
                // A virtual base has no fixed offset, and a class that is passed by reference needs none.
                if record.is_nontrivial { continue } else { return None }
            };
            record.is_nontrivial |= !is_stated && self.holds_nontrivial(ty);
            asked = asked.max(child.number(dw::DW_AT_alignment).unwrap_or(1));
            // DWARF does not mark a packed struct. Its offsets and its size show how far it is aligned.
            let offset = if member.bit_width.is_some() { 0 } else { member.bit_offset / 8 };
            record.align = record.align.max(layout.align.min(1 << (offset | size | 1 << 32).trailing_zeros()));
            record.members.push(member);
        }
        Some(Record { size: Some(size), align: record.align.max(asked.checked_next_power_of_two()?), ..record })
    }

    fn holds_nontrivial(&self, mut ty: TypeId) -> bool {
        while let Type::Array { element, .. } = *self.types.kind(ty) {
            ty = element;
        }
        matches!(self.types.kind(ty), Type::Record(record) if record.is_nontrivial)
    }

    fn member(&self, entry: &Entry<'a>, ty: TypeId) -> Option<Member> {
        let width = entry.number(dw::DW_AT_bit_size);
        let byte = match entry.raw.attr(dw::DW_AT_data_member_location) {
            None => 0,
            Some(location) => location.udata_value().or_else(|| {
                // Before version 4 it is an expression that adds the offset.
                let mut operations = location.exprloc_value()?.operations(entry.unit.encoding());
                let gimli::Operation::PlusConstant { value } = operations.next().ok()?? else { return None };
                Some(value)
            })?,
        };
        let bit = match signed(entry, dw::DW_AT_bit_offset) {
            None => entry.number(dw::DW_AT_data_bit_offset).unwrap_or(0).into(),
            // The older form counts from the most significant bit of the field's unit.
            Some(above) => {
                let unit = entry.number(dw::DW_AT_byte_size).or_else(|| Some(self.types.layout(ty)?.size))?;
                8 * i128::from(unit) - i128::from(above as i64) - i128::from(width?)
            }
        };
        let bit_offset = u64::try_from(8 * i128::from(byte) + bit).ok()?;
        let bit_width = width.map(u32::try_from).transpose().ok()?;
        Some(Member { name: self.entries.name(entry), ty, bit_offset, bit_width })
    }

    fn enumeration(&mut self, entry: &Entry<'a>) -> Option<Enum> {
        let constant = |child: &Entry<'a>| Some((self.entries.name(child)?, signed(child, dw::DW_AT_const_value)?));
        let enumerators: Vec<_> = entry.children()?.iter().filter_map(constant).collect();
        let underlying = match self.type_of(entry) {
            TypeId::VOID => {
                let is_signed = enumerators.iter().any(|&(_, value)| value < 0);
                self.types.integer_of_size(entry.number(dw::DW_AT_byte_size)?, is_signed)?
            }
            stated => stated,
        };
        let is_integer = matches!(self.types.kind(underlying), Type::Integer(_) | Type::Bool);
        is_integer.then(|| Enum { name: self.entries.name(entry), underlying, enumerators })
    }

    fn subroutine(&mut self, entry: &Entry<'a>) -> Option<FunctionType> {
        let mut function = FunctionType::returning(self.type_of(entry));
        for child in entry.children()? {
            match child.tag() {
                dw::DW_TAG_formal_parameter => {
                    function.parameters.push(Parameter { name: None, ty: self.type_of(&child) })
                }
                dw::DW_TAG_unspecified_parameters => function.variadic = true,
                _ => {}
            }
        }
        function.is_unlisted = function.variadic && function.parameters.is_empty();
        function.variadic &= !function.is_unlisted;
        function.has_other_convention = has_other_convention(entry);
        Some(function)
    }
}

/// Clang also marks a function in this way if it has rearranged its parameters.
pub(super) fn has_other_convention(entry: &Entry) -> bool {
    entry.number(dw::DW_AT_calling_convention).is_some_and(|convention| convention != u64::from(dw::DW_CC_normal.0))
}

/// A constant, which is negative only in the signed form.
fn signed(entry: &Entry, name: DwAt) -> Option<i128> {
    match entry.raw.attr(name)?.raw_value() {
        AttributeValue::Sdata(value) => Some(value.into()),
        other => other.udata_value().map(i128::from),
    }
}
