//! Imports the source's types: its structs and unions, with their names and their members.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::ast::Member;
use super::names::{self, GlobalId, Names};
use super::types::{Base, BitField, Field, Record, RecordId, Type, Types};
use crate::ir::Width::{self, *};
use crate::types::{self as source, FloatFormat, TypeId, TypeRef};

/// No larger type is given members, so that no offset overflows.
const MAX_SIZE: u64 = 1 << 40;

/// What makes the records of two compilation units the same: the name, and the size with the members' names and offsets.
type Outline = (Option<Arc<str>>, bool, Option<u64>, Vec<(Option<Arc<str>>, u64)>);

/// Brings the source's types into the table of a translation unit.
#[derive(Default)]
pub struct Importer {
    known: FxHashMap<(usize, TypeId), Option<Type>>,
    /// They are kept, since their addresses identify them.
    arenas: FxHashMap<usize, Arc<source::Types>>,
    outlines: FxHashMap<Outline, RecordId>,
    /// The first record of each name.
    named: FxHashMap<(Arc<str>, bool), RecordId>,
    /// Every tag that is not reserved, with the last suffix that was tried on it.
    tags: FxHashMap<String, u32>,
    /// The records whose members are still to be read. A pointer does not wait for them, so a cycle ends.
    pending: Vec<(RecordId, TypeRef)>,
    /// The names that no member or tag may have, since macros do or are going to.
    pub macros: FxHashSet<String>,
    /// The names that members have, and so no later macro may.
    member_names: FxHashSet<String>,
    /// The members that have been defined, each with its type in the source. Whoever names constants takes them.
    pub members: Vec<(Member, TypeRef)>,
}

impl Importer {
    /// The type of an object, if C can say it here.
    pub fn import(&mut self, types: &mut Types, ty: &TypeRef) -> Option<Type> {
        self.arenas.entry(Arc::as_ptr(&ty.types).addr()).or_insert_with(|| ty.types.clone());
        let imported = self.convert(types, &ty.types, ty.id, None);
        while let Some((id, record)) = self.pending.pop() {
            self.define(types, id, &record);
        }
        imported
    }

    /// The type of a value in a register.
    pub fn scalar(&mut self, types: &mut Types, ty: &TypeRef) -> Option<Type> {
        match self.import(types, ty)? {
            Type { base: Base::Record(id), stars: 0 } => types.in_register(id),
            other => other.scalar_width().map(|_| other),
        }
    }

    /// `alias` names a record that has no tag.
    fn convert(
        &mut self,
        types: &mut Types,
        arena: &Arc<source::Types>,
        id: TypeId,
        alias: Option<&str>,
    ) -> Option<Type> {
        let key = (Arc::as_ptr(arena).addr(), id);
        if let Some(&known) = self.known.get(&key) {
            return known;
        }
        // Only a corrupt pointer leads back to itself.
        self.known.insert(key, Some(Type::OPAQUE));
        let ty = match &arena[id] {
            source::Type::Void => Some(Type::VOID),
            source::Type::Bool => Some(Type::BYTE),
            source::Type::Integer(integer) => {
                Width::from_bits(8 * u32::from(integer.size)).map(|width| Type::int(width, integer.is_signed))
            }
            source::Type::Float(FloatFormat::Single) => Some(Type::float(W32)),
            source::Type::Float(FloatFormat::Double) => Some(Type::float(W64)),
            source::Type::Enum(enumeration) => self.convert(types, arena, enumeration.underlying, None),
            source::Type::Typedef { name, target } => self.convert(types, arena, *target, Some(name)),
            &source::Type::Qualified(_, target) => self.convert(types, arena, target, alias),
            &source::Type::Pointer(target) => {
                Some(self.convert(types, arena, target, alias).map_or(Type::OPAQUE, |ty| types.decayed_pointer(ty)))
            }
            &source::Type::Array { element, length } => {
                let element = self
                    .convert(types, arena, element, alias)
                    .filter(|&element| types.size(element) > Some(0) && element != Type::VOID);
                let fits = arena.layout(id).is_some_and(|layout| layout.size < MAX_SIZE);
                element.filter(|_| fits).map(|element| types.array(element, length.unwrap_or(0)))
            }
            source::Type::Record(record) => {
                Some(Type::of(Base::Record(self.record(types, record, alias, TypeRef { types: arena.clone(), id }))))
            }
            source::Type::Float(_) | source::Type::Complex(_) | source::Type::Vector { .. } => None,
            source::Type::Function(_) | source::Type::Unknown => None,
        };
        self.known.insert(key, ty);
        ty
    }

    fn record(&mut self, types: &mut Types, record: &source::Record, alias: Option<&str>, whole: TypeRef) -> RecordId {
        let (name, size) = (record.name.clone().or(alias.map(Arc::from)), record.size.filter(|&size| size < MAX_SIZE));
        let members = record.members.iter().map(|member| (member.name.clone(), member.bit_offset)).collect();
        let outline = (name.clone(), record.is_union, size, members);
        if let Some(&id) = self.outlines.get(&outline) {
            return id;
        }
        // One unit may define what another only declares.
        let namesake = name.clone().and_then(|name| self.named.get(&(name, record.is_union)).copied());
        let id = namesake.filter(|&id| size.is_none() || types[id].size.is_none()).unwrap_or_else(|| {
            let stem = names::tag(name.as_deref().unwrap_or("anonymous"));
            let mut tag = stem.clone();
            while self.tags.contains_key(&tag) || self.is_macro(&tag) {
                let count = self.tags.entry(stem.clone()).or_insert(1);
                *count += 1;
                tag = format!("{stem}_{count}");
            }
            self.tags.insert(tag.clone(), 1);
            types.add_record(Record { tag: Some(tag), is_union: record.is_union, ..Record::default() })
        });
        if let Some(size) = size {
            types[id].size = Some(size as i64);
            self.pending.push((id, whole));
        }
        name.into_iter().for_each(|name| _ = self.named.entry((name, record.is_union)).or_insert(id));
        *self.outlines.entry(outline).or_insert(id)
    }

    /// A member that overlaps the one before is left to the gaps.
    fn define(&mut self, types: &mut Types, id: RecordId, TypeRef { types: arena, id: source }: &TypeRef) {
        let source::Type::Record(record) = &arena[*source] else { unreachable!("only records are pending") };
        let (mut members, mut taken, mut end) = (Vec::new(), FxHashSet::default(), 0);
        let typed = |id| TypeRef { types: arena.clone(), id };
        let mut sorted: Vec<_> = record.members.iter().filter(|member| member.bit_width.is_none()).collect();
        sorted.sort_by_key(|member| member.bit_offset);
        for member in sorted {
            let (offset, Some(layout)) = ((member.bit_offset / 8) as i64, arena.layout(member.ty)) else { continue };
            let wanted = member.name.as_deref().map_or_else(|| format!("part_{offset:x}"), names::member);
            let alias = format!("{}_{wanted}", types[id].tag.as_deref().unwrap_or_default());
            let size = layout.size.min(MAX_SIZE) as i64;
            let own = self.convert(types, arena, member.ty, Some(&alias)).filter(|&ty| types.size(ty) == Some(size));
            // An empty class has one byte, and takes none as a base.
            let is_empty = matches!(arena.kind(member.ty), source::Type::Record(record) if record.members.is_empty());
            if offset < end || Some(offset + size) > types[id].size || is_empty || record.is_union && offset > 0 {
                continue;
            }
            let name = self.member_name(wanted, &mut taken);
            end = if record.is_union { 0 } else { offset + size };
            self.members.push((Member::Named(id, members.len() as u32), typed(member.ty)));
            members.push(Field { name, offset, ty: own.unwrap_or_else(|| types.array(Type::BYTE, size as u64)) });
        }
        types.complete(id, members);
        let gaps: Vec<_> = types.parts(id).filter_map(Result::err).filter(|_| !record.is_union).collect();
        for member in record.members.iter().filter(|member| member.bit_offset < 8 * MAX_SIZE) {
            let (Some(name), Some(count @ 1..=64)) = (&member.name, member.bit_width) else { continue };
            let start = member.bit_offset as i64;
            let is_free = types[id].bit_fields.last().is_none_or(|last| last.span().end <= start);
            let ty = self.convert(types, arena, member.ty, None).filter(|ty| ty.is_int() && is_free);
            if let Some((ty, (offset, width))) = ty.zip(unit(start..start + i64::from(count), &gaps)) {
                let (name, low) = (self.member_name(names::member(name), &mut taken), (start - 8 * offset) as u32);
                let ty = Type::int(width, ty.is_signed());
                self.members.push((Member::Bits(id, types[id].bit_fields.len() as u32), typed(member.ty)));
                types[id].bit_fields.push(BitField { name, offset, ty, bits: low..low + count });
                types.has_bit_fields = true;
            }
        }
    }

    /// Whether a macro has a name, or may get it in a later batch.
    fn is_macro(&self, name: &str) -> bool {
        self.macros.contains(name) || name == "errno"
    }

    /// An identifier for a member that no macro has or gets, and that is not `taken` by another in its struct.
    pub fn member_name(&mut self, mut name: String, taken: &mut FxHashSet<String>) -> String {
        while self.is_macro(&name) || !taken.insert(name.clone()) {
            name.push('_');
        }
        if !self.member_names.contains(&name) {
            self.member_names.insert(name.clone());
        }
        name
    }

    /// An identifier for data that may become a macro, which would replace any member or tag of its name.
    pub fn claim_macro(&mut self, names: &mut Names, wanted: &str, is_barred: impl Fn(&str) -> bool) -> GlobalId {
        let is_used = |name: &str| self.member_names.contains(name) || self.tags.contains_key(name);
        let id = names.claim_macro(wanted, |name| is_used(name) || is_barred(name));
        self.macros.insert(names[id].into());
        id
    }

    /// An identifier for a group of variables, which is the tag of its struct too.
    pub fn claim_group(&mut self, names: &mut Names, wanted: &str, is_barred: impl Fn(&str) -> bool) -> GlobalId {
        let id = names.claim_unless(&names::identifier(wanted), |name| self.tags.contains_key(name) || is_barred(name));
        self.tags.insert(names[id].into(), 1);
        id
    }
}

/// The offset and the width of the narrowest integer in a gap that holds these bits. Machine code prefers an aligned one.
fn unit(bits: Range<i64>, gaps: &[Range<i64>]) -> Option<(i64, Width)> {
    let (first, end) = (bits.start / 8, (bits.end + 7) / 8);
    let gap = gaps.get(gaps.partition_point(|gap| gap.end <= first))?;
    let width = [W8, W16, W32, W64].into_iter().find(|width| i64::from(width.bytes()) >= end - first)?;
    let size = i64::from(width.bytes());
    let fits = |&offset: &i64| gap.start <= offset && (end..=gap.end).contains(&(offset + size));
    Some(([first - first % size, first, end - size].into_iter().find(fits)?, width))
}
