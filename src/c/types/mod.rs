//! Records and signatures, and the table in which a translation unit interns its C types.
//!
//! Every type through which memory is read may alias any other and needs no alignment, as in machine code.

mod kinds;

use std::hash::BuildHasher;
use std::ops::{Index, IndexMut, Range};

use hashbrown::HashTable;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

pub use self::kinds::{ArrayId, Base, Lane, RecordId, ResultsId, SignatureId, Type};
use crate::ir::Class;
use crate::ir::Width::*;

/// A member of a [`Record`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Field {
    pub name: String,
    pub offset: i64,
    pub ty: Type,
}

impl Field {
    /// Whether it only moves the next member to its offset.
    pub fn is_filler(&self) -> bool {
        super::names::is_gap(&self.name)
    }
}

/// A bit field of a [`Record`]. It is declared in a unit of its own choice: the narrowest integer that holds it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct BitField {
    pub name: String,
    /// Where its unit starts.
    pub offset: i64,
    /// The type of its unit, with its own sign.
    pub ty: Type,
    /// Its bits in the unit.
    pub bits: Range<u32>,
}

impl BitField {
    /// The bytes that an access to it may touch.
    pub fn unit(&self) -> Range<i64> {
        self.offset..self.offset + i64::from(self.ty.width().bytes())
    }

    /// Its bits in the record.
    pub fn span(&self) -> Range<i64> {
        8 * self.offset + i64::from(self.bits.start)..8 * self.offset + i64::from(self.bits.end)
    }
}

/// A struct or a union: one of the source, an inferred one, or a frame.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Record {
    /// A frame and an anonymous member have none, and are defined where they are declared.
    pub tag: Option<String>,
    pub is_union: bool,
    pub is_inferred: bool,
    /// Whether it is defined before anything names it, and not just when its members are needed.
    pub is_early: bool,
    /// Its size, if that is known.
    pub size: Option<i64>,
    /// By offset. Those of a struct do not overlap, and bytes fill the gaps.
    pub members: Vec<Field>,
    /// In order. Their units lie in the gaps between the members.
    pub bit_fields: Vec<BitField>,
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

/// A type that has to be defined before it is named.
#[derive(Clone, Copy, Debug)]
pub enum TypeDefinition {
    Struct(RecordId),
    Code(SignatureId),
    Results(ResultsId),
    /// The typedef for a pointer to this base, as the element of an array.
    Pointer(Base),
}

/// The types of a translation unit. They are interned, so equal types have equal ids.
#[derive(Default)]
pub struct Types {
    records: Vec<Record>,
    /// The inferred records that others like them are merged with, each with the size that it had at first.
    interned: HashTable<(RecordId, Option<i64>)>,
    /// The frames of the current batch.
    frames: Vec<RecordId>,
    /// How many have tags. Two that a field once led back to may be alike, and still get one each.
    struct_count: usize,
    /// For a record, those that have it as a member, each with its offset there.
    containers: FxHashMap<RecordId, Vec<(RecordId, i64)>>,
    /// Each with its element and its length.
    arrays: Vec<(Type, i64)>,
    array_ids: FxHashMap<(Type, i64), ArrayId>,
    signatures: Vec<Signature>,
    signature_ids: FxHashMap<Signature, SignatureId>,
    named_pointers: FxHashSet<Base>,
    /// Whether any record has one.
    pub has_bit_fields: bool,
    /// Whether any record is a value in a register.
    pub has_small_records: bool,
    result_lists: Vec<Vec<Type>>,
    /// The types that are not printed yet, each after those that it names.
    pending: Vec<TypeDefinition>,
}

impl Index<RecordId> for Types {
    type Output = Record;

    fn index(&self, id: RecordId) -> &Record {
        &self.records[id.index()]
    }
}

impl IndexMut<RecordId> for Types {
    fn index_mut(&mut self, id: RecordId) -> &mut Record {
        &mut self.records[id.index()]
    }
}

impl Index<SignatureId> for Types {
    type Output = Signature;

    fn index(&self, id: SignatureId) -> &Signature {
        &self.signatures[id.index()]
    }
}

impl Index<ResultsId> for Types {
    type Output = [Type];

    fn index(&self, id: ResultsId) -> &[Type] {
        &self.result_lists[id.index()]
    }
}

impl Types {
    /// The size of a type in which pointer arithmetic can count.
    pub fn size(&self, ty: Type) -> Option<i64> {
        match ty {
            Type { base: Base::Record(id), stars: 0 } => self[id].size,
            _ if let Some((element, length)) = self.as_array(ty) => self.size(element)?.checked_mul(length),
            Type::VOID => Some(1),
            Type { base: Base::VaList, stars: 0 } => Some(super::tree::LIST_BYTES),
            _ => ty.scalar_width().map(|width| width.bytes().into()),
        }
    }

    pub fn add_record(&mut self, record: Record) -> RecordId {
        self.records.push(record);
        RecordId::new(self.records.len() - 1)
    }

    /// The id of an inferred record, and whether that is new.
    fn intern(&mut self, record: Record) -> (RecordId, bool) {
        let Types { records, interned, .. } = self;
        let hash = |record: &Record| FxBuildHasher.hash_one(&record.members);
        let is_alike = |&(id, size): &(RecordId, _)| {
            let Record { is_union, is_early, ref members, .. } = records[id.index()];
            (size, is_union, is_early, members) == (record.size, record.is_union, record.is_early, &record.members)
        };
        let new = RecordId::new(records.len());
        let entry = interned.entry(hash(&record), is_alike, |(id, _)| hash(&records[id.index()]));
        let id = entry.or_insert((new, record.size)).get().0;
        records.extend((id == new).then_some(record));
        (id, id == new)
    }

    /// The type of an anonymous member of an inferred struct.
    pub fn anonymous(&mut self, is_union: bool, size: i64, members: Vec<Field>) -> Type {
        let record = Record { is_union, is_inferred: true, size: Some(size), members, ..Record::default() };
        Type::of(Base::Record(self.intern(record).0))
    }

    /// The type of a frame, which lasts until [`Types::forget_frames`].
    pub fn frame(&mut self, size: Option<i64>, members: Vec<Field>) -> Type {
        let id = self.add_record(Record { size, members, ..Record::default() });
        self.frames.push(id);
        Type::of(Base::Record(id))
    }

    /// Nothing can name a frame's type once its function is written.
    pub fn forget_frames(&mut self) {
        self.frames.drain(..).for_each(|id| self.records[id.index()].members = Vec::new());
    }

    /// Whether it is a record without a tag, to which no pointer can be declared.
    pub fn is_anonymous(&self, ty: Type) -> bool {
        matches!(ty, Type { base: Base::Record(id), stars: 0 } if self[id].tag.is_none())
    }

    /// A pointer to pointers is stored as `void *` there.
    pub fn array(&mut self, element: Type, length: u64) -> Type {
        let array = (if element.stars > 1 { Type::OPAQUE } else { element }, length as i64);
        let id = *self.array_ids.entry(array).or_insert_with(|| {
            self.arrays.push(array);
            ArrayId::new(self.arrays.len() - 1)
        });
        Type::of(Base::Array(id))
    }

    /// The element and the length of an array.
    pub fn as_array(&self, ty: Type) -> Option<(Type, i64)> {
        if let Type { base: Base::Array(id), stars: 0 } = ty { Some(self.arrays[id.index()]) } else { None }
    }

    /// The type that a variable has if it points to such an object. For an array it points to the innermost element.
    pub fn decayed_pointer(&self, mut ty: Type) -> Type {
        while let Some((element, _)) = self.as_array(ty) {
            ty = element;
        }
        if ty.stars > 1 { Type::OPAQUE } else { ty }.pointer()
    }

    /// Whether the typedef for a pointer to this base comes among the definitions.
    pub fn has_named_pointer(&self, base: Base) -> bool {
        self.named_pointers.contains(&base)
    }

    /// The record that a type points to.
    pub fn pointed_record(&self, pointer: Type) -> Option<&Record> {
        if let Type { base: Base::Record(id), stars: 1 } = pointer { Some(&self[id]) } else { None }
    }

    /// The members of a record by their numbers, and its gaps as `Err` of their range.
    pub fn parts(&self, id: RecordId) -> impl Iterator<Item = Result<(u32, &Field), Range<i64>>> {
        let (record, mut end) = (&self[id], 0);
        (0..).zip(record.members.iter().map(Some).chain([None])).flat_map(move |(index, member)| {
            let next = member.map_or(record.size.unwrap_or(0), |member| member.offset);
            let gap = (end < next).then_some(Err(if record.is_union { 0 } else { end }..next));
            end = member.map_or(end, |member| end.max(member.offset + self.size(member.ty).unwrap_or(0)));
            gap.into_iter().chain(member.map(|member| Ok((index, member))))
        })
    }

    /// Gives a record of the source its members.
    pub fn complete(&mut self, id: RecordId, members: Vec<Field>) {
        for member in members.iter().filter(|member| member.offset > 0) {
            if let Type { base: Base::Record(inner), stars: 0 } = member.ty {
                self.containers.entry(inner).or_default().push((id, member.offset));
            }
        }
        self[id].members = members;
    }

    /// The type of a record as a value, if it is a struct of scalars that System V passes in one register.
    pub fn in_register(&mut self, id: RecordId) -> Option<Type> {
        let Record { size: Some(size @ (4 | 8)), is_union: false, members, bit_fields, .. } = &self[id] else {
            return None;
        };
        let is_aligned =
            |member: &Field| member.ty.scalar_width().is_some_and(|it| member.offset % i64::from(it.bytes()) == 0);
        if members.is_empty() || !bit_fields.is_empty() || !members.iter().all(is_aligned) {
            return None;
        }
        let is_float = self.parts(id).all(|part| part.is_ok_and(|(_, member)| member.ty.is_float()));
        let width = if *size == 4 { W32 } else { W64 };
        self.has_small_records = true;
        Some(Type::of(Base::Small(id, width, is_float)))
    }

    /// Whether a record is a node of a list or a tree.
    pub fn points_to_itself(&self, id: RecordId) -> bool {
        self[id].members.iter().any(|member| member.ty == Type::of(Base::Record(id)).pointer())
    }

    /// The records that hold one, each with its offset there.
    pub fn containers(&self, id: RecordId) -> &[(RecordId, i64)] {
        self.containers.get(&id).map_or(&[], |all| all)
    }

    /// The signature of the function that a pointer points to.
    pub fn signature(&self, pointer: Type) -> &Signature {
        let Base::Code(id) = pointer.base else { unreachable!("only a pointer to code is called") };
        &self[id]
    }

    /// The type that points to an element of this type, with a pointer to pointers replaced by `void *`.
    pub fn pointer_to(&mut self, element: Type) -> Type {
        let element = if element.stars > 1 { Type::OPAQUE } else { element };
        if element.is_pointer() && element != Type::OPAQUE && self.named_pointers.insert(element.base) {
            self.pending.push(TypeDefinition::Pointer(element.base));
        }
        element.pointer()
    }

    /// Defines an inferred struct, after all that its fields point to. `own` is the record that they know it by, if they
    /// lead back to it.
    pub fn define_struct(&mut self, members: Vec<Field>, size: Option<i64>, own: Option<RecordId>) -> Type {
        let record = Record { is_inferred: true, is_early: own.is_none(), size, members, ..Record::default() };
        let (id, is_new) = match own {
            Some(id) => {
                self[id] = record;
                (id, true)
            }
            None => self.intern(record),
        };
        if is_new {
            self.struct_count += 1;
            self[id].tag = Some(format!("s{}", self.struct_count));
            self.pending.extend(own.is_none().then_some(TypeDefinition::Struct(id)));
        }
        Type::of(Base::Record(id))
    }

    /// The bytes that the members of an inferred struct cover. It is packed, so that is its size unless it has another.
    pub fn extent(&self, id: RecordId) -> Option<i64> {
        let Record { is_inferred: true, size, members, .. } = &self[id] else { return None };
        size.or_else(|| members.last().and_then(|last| Some(last.offset + self.size(last.ty)?)))
    }

    /// The type of a pointer to a function of this signature.
    pub fn code_pointer(&mut self, signature: Signature) -> Type {
        self.define_results(&signature.results);
        let id = *self.signature_ids.entry(signature).or_insert_with_key(|signature| {
            let id = SignatureId::new(self.signatures.len());
            self.signatures.push(signature.clone());
            self.pending.push(TypeDefinition::Code(id));
            id
        });
        Type::of(Base::Code(id)).pointer()
    }

    /// Defines the struct in which several results are returned.
    pub fn define_results(&mut self, results: &[Type]) {
        if results.len() > 1 && self.find_results(results).is_none() {
            self.pending.push(TypeDefinition::Results(ResultsId::new(self.result_lists.len())));
            self.result_lists.push(results.to_vec());
        }
    }

    fn find_results(&self, results: &[Type]) -> Option<ResultsId> {
        self.result_lists.iter().position(|list| list == results).map(ResultsId::new)
    }

    /// Whether a type is that of two `long double` results. C returns a struct of them in memory, so it is `_Complex`.
    pub fn is_complex(&self, ty: Type) -> bool {
        matches!(ty, Type { base: Base::Results(id), stars: 0 } if self[id][0].class() == Class::Extended)
    }

    /// The type that a function returns.
    pub fn return_type(&self, signature: &Signature) -> Type {
        match signature.results[..] {
            [] => Type::VOID,
            [only] => only,
            _ => Type::of(Base::Results(self.find_results(&signature.results).expect("the struct is defined"))),
        }
    }

    /// The definitions that are needed since the last time.
    pub fn take_definitions(&mut self) -> Vec<TypeDefinition> {
        std::mem::take(&mut self.pending)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_two_structs_get_one_tag() {
        let mut types = Types::default();
        let mut define = |size, is_named_early: bool| {
            let own = is_named_early.then(|| types.add_record(Record::default()));
            let ty = types.define_struct(Vec::new(), Some(size), own);
            types.pointed_record(ty.pointer()).and_then(|record| record.tag.clone()).unwrap()
        };
        assert_eq!([define(8, true), define(8, true), define(4, false), define(4, false)], ["s1", "s2", "s3", "s3"]);
    }
}
