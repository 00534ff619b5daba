//! Access paths: which members and subscripts lead from a pointer to the bytes at an affine offset.

use smallvec::SmallVec;

use super::types::{Base, RecordId, Type, Types};
use crate::ir::Width;

/// How many members one search may look into. Unions of unions could make it exponential.
const MAX_VISITS: u32 = 200;

/// What is wanted of the bytes, each with the type that would suit best.
#[derive(Clone, Copy)]
pub enum Goal {
    Access(Width, Option<Type>),
    Address(Option<Type>),
    /// The record with a bit field that holds this bit of the first byte.
    Bit(u32),
}

#[derive(Clone, Copy)]
pub enum Step {
    Member(RecordId, u32),
    Element {
        ty: Type,
        constant: i64,
        /// The variable terms that are part of the index, a bit for each.
        terms: u32,
        /// The length of the array, unless the step is from a pointer.
        length: Option<i64>,
    },
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    /// Some terms or some bytes of the offset are left.
    Partial,
    /// It starts at the right byte.
    Start,
    Exact,
    /// It is also of the wanted kind.
    Kind,
    Wanted,
}

#[derive(Clone)]
pub struct Path {
    pub steps: SmallVec<[Step; 4]>,
    /// The type of the object that it leads to.
    pub ty: Type,
    /// What is left of the offset and of the terms.
    pub offset: i64,
    pub terms: u32,
    pub fit: Fit,
}

impl Path {
    /// The type of the object's address. An array stands for its first element.
    pub fn pointer(&self, types: &Types) -> Type {
        types.decayed_pointer(self.ty)
    }

    /// The bit field, by its record and its number, that holds a bit of the byte at the offset that is left.
    pub fn bit_field(&self, types: &Types, bit: u32) -> Option<(RecordId, u32)> {
        let (Type { base: Base::Record(id), stars: 0 }, 0) = (self.ty, self.terms) else { return None };
        let (fields, position) = (&types[id].bit_fields, self.offset.checked_mul(8)? + i64::from(bit));
        let index = fields.partition_point(|field| field.span().end <= position);
        fields.get(index)?.span().contains(&position).then_some((id, index as u32))
    }
}

struct Search<'a> {
    types: &'a Types,
    scales: &'a [i64],
    goal: Goal,
    visits: u32,
}

/// The best path from a pointer to a record or to an array. `None` for any other pointer.
pub fn find(types: &Types, pointer: Type, offset: i64, scales: &[i64], goal: Goal) -> Option<Path> {
    let ty = pointer.pointee().filter(|ty| matches!(ty, Type { base: Base::Record(_) | Base::Array(_), stars: 0 }))?;
    let terms = 1u32.checked_shl(scales.len() as u32)? - 1;
    let start = || Path { steps: SmallVec::new(), ty, offset, terms, fit: Fit::Partial };
    let (mut search, mut inside) = (Search { types, scales, goal, visits: 0 }, start());
    search.descend(&mut inside);
    // A subscript of a row takes every term, and so also those that count whole rows.
    let counts_rows = |size: i64| types.as_array(ty).is_some() && scales.iter().any(|scale| scale % size == 0);
    if (inside.fit < Fit::Exact || terms != 0)
        && let Some(size) = types.size(ty).filter(|&size| size > 0 && !types.is_anonymous(ty))
        && (inside.fit < Fit::Exact || counts_rows(size))
    {
        let mut other = start();
        search.subscript(&mut other, ty, size, None);
        search.descend(&mut other);
        // A byte outside the object is another's only if it is a whole member there.
        let is_better = other.fit > inside.fit || other.fit == inside.fit && counts_rows(size);
        if is_better && (other.fit >= Fit::Exact || terms != 0) {
            return Some(other);
        }
    }
    Some(inside)
}

/// The only record that holds what a pointer points to, and has a scalar at a negative offset from that. Gives a pointer to
/// the record, and where the pointer's own object lies in it.
pub fn container(types: &Types, pointer: Type, offset: i64, width: Width) -> Option<(Type, i64)> {
    let (Type { base: Base::Record(id), stars: 1 }, ..0) = (pointer, offset) else { return None };
    let all = types
        .containers(id)
        .iter()
        .take(MAX_VISITS as usize)
        .map(|&(id, at)| (Type::of(Base::Record(id)).pointer(), at));
    let mut fitting = all.filter(|&(outer, at)| {
        at + offset >= 0
            && find(types, outer, at + offset, &[], Goal::Access(width, None))
                .is_some_and(|path| path.fit >= Fit::Exact)
    });
    // A whole element back is more likely the one before in an array.
    let steps_back =
        find(types, pointer, offset, &[], Goal::Access(width, None)).is_some_and(|path| path.fit >= Fit::Exact);
    fitting.next().filter(|_| fitting.next().is_none() && (!steps_back || types.points_to_itself(id)))
}

impl Search<'_> {
    fn fit(&self, path: &Path) -> Fit {
        let has_rows = self.types.as_array(path.ty).is_some_and(|it| self.types.as_array(it.0).is_some());
        let is_nameable = !self.types.is_anonymous(path.ty) && !has_rows;
        match self.goal {
            Goal::Bit(bit) if path.bit_field(self.types, bit).is_some() => Fit::Wanted,
            Goal::Bit(_) => Fit::Partial,
            _ if path.offset != 0 || path.terms != 0 || !is_nameable => Fit::Partial,
            Goal::Address(wanted) if wanted == Some(path.pointer(self.types)) => Fit::Wanted,
            Goal::Address(_) => Fit::Exact,
            Goal::Access(width, _) if path.ty.scalar_width() != Some(width) => Fit::Start,
            Goal::Access(_, Some(wanted)) if wanted == path.ty => Fit::Wanted,
            Goal::Access(_, Some(wanted))
                if (wanted.is_pointer(), wanted.is_float()) == (path.ty.is_pointer(), path.ty.is_float()) =>
            {
                Fit::Kind
            }
            Goal::Access(..) => Fit::Exact,
        }
    }

    /// Goes on from a path as far as is best, by backtracking. An address names the outermost object, and an access the
    /// innermost.
    fn descend(&mut self, path: &mut Path) {
        path.fit = self.fit(path);
        self.visits += 1;
        let Path { ty, offset, terms, fit, .. } = *path;
        let depth = path.steps.len();
        let go_back = |path: &mut Path| {
            path.steps.truncate(depth);
            (path.ty, path.offset, path.terms, path.fit) = (ty, offset, terms, fit);
        };
        let goes_on = |inner: &Path| inner.fit > fit || inner.fit == fit && fit < Fit::Exact;
        match ty {
            _ if self.visits > MAX_VISITS || fit == Fit::Wanted || offset < 0 => {}
            Type { base: Base::Record(id), stars: 0 } => {
                let (record, mut best) = (&self.types[id], None::<Path>);
                let last = record.members.partition_point(|member| member.offset <= offset);
                for index in if record.is_union { 0..last } else { last.saturating_sub(1)..last } {
                    let member = &record.members[index];
                    let is_open = || {
                        index + 1 == record.members.len()
                            && record.tag.is_some()
                            && self.types.as_array(member.ty).is_some_and(|it| it.1 <= 1)
                    };
                    if member.is_filler() || Some(offset - member.offset) >= self.types.size(member.ty) && !is_open() {
                        continue;
                    }
                    (path.ty, path.offset) = (member.ty, offset - member.offset);
                    path.steps.push(Step::Member(id, index as u32));
                    self.descend(path);
                    if goes_on(path)
                        && !self.types.is_anonymous(path.ty)
                        && best.as_ref().is_none_or(|best| best.fit < path.fit)
                    {
                        if index + 1 == last {
                            return;
                        }
                        best = Some(path.clone());
                    }
                    go_back(path);
                }
                if let Some(best) = best {
                    *path = best;
                }
            }
            _ if let Some((element, length)) = self.types.as_array(ty) => {
                self.subscript(path, element, self.types.size(element).unwrap_or(1).max(1), Some(length));
                // Bytes are left to the cast that follows.
                let is_fruitless = matches!(path.steps.last(), Some(Step::Element { constant: 0, terms: 0, .. }));
                self.descend(path);
                if !goes_on(path) || is_fruitless && path.fit < Fit::Exact && element.scalar_width().is_some() {
                    go_back(path);
                }
            }
            _ => {}
        }
    }

    /// Adds a subscript, which takes every term that it can.
    fn subscript(&self, path: &mut Path, ty: Type, size: i64, length: Option<i64>) {
        let fitting = self.scales.iter().enumerate().filter(|&(_, scale)| scale % size == 0);
        let terms = fitting.fold(0, |terms, (at, _)| terms | 1 << at) & path.terms;
        path.steps.push(Step::Element { ty, constant: path.offset.div_euclid(size), terms, length });
        (path.ty, path.offset, path.terms) = (ty, path.offset.rem_euclid(size), path.terms & !terms);
    }
}
