//! Divides a stretch of a linked file into members, and gives each a type: the one that code sees there if the contents
//! fit it, and else one that the contents suggest, such as a table of structs from a pattern of pointers.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::initializer::{Initializer, has_initializer, holds_pointer, is_text};
use crate::binary::Binary;
use crate::c::address::AddressConstant;
use crate::c::ast::{DataMember, DeclaredType, ExprId, Exprs, Extent, Member};
use crate::c::names::GlobalId;
use crate::c::types::{Field, Type, Types};

/// A member ends after so many zeros, which its initializer then need not list.
const MAX_ZERO_RUN: usize = 1024;
/// A longer table goes on in another member, since the syntax tree of its rows takes twenty times their size.
const MAX_TABLE_BYTES: u64 = 256 << 10;
/// No longer row of a table is looked for, in words.
const MAX_STRIDE: usize = 32;
/// A stride is taken if this many per cent of the cells in its columns of pointers hold one.
const MIN_FILL: usize = 70;

/// What is known to start at an address.
#[derive(Clone, Copy)]
pub struct Label {
    pub name: GlobalId,
    /// The type that code sees there, and whether it is that of an array's elements.
    pub seen: Option<(Type, bool)>,
}

/// A field that holds an address.
pub struct Pointer {
    pub address: u64,
    /// Whether it prints as a string literal.
    pub is_text: bool,
}

/// The contents of some addresses.
pub struct Contents<'a> {
    pub binary: &'a Binary<'a>,
    /// By address. They do not overlap.
    pub pointers: &'a [Pointer],
}

impl<'a> Contents<'a> {
    fn bytes(&self, range: &Range<u64>) -> &'a [u8] {
        let rest = self.binary.bytes_at(range.start);
        &rest[..rest.len().min((range.end - range.start) as usize)]
    }

    /// The positions of the pointers that start in a range.
    fn span(&self, range: &Range<u64>) -> Range<usize> {
        let [start, end] = [range.start, range.end].map(|at| self.pointers.partition_point(|it| it.address < at));
        start..end
    }

    pub fn is_zero(&self, range: &Range<u64>) -> bool {
        self.span(range).is_empty() && self.bytes(range).iter().all(|&byte| byte == 0)
    }

    fn splits_pointer(&self, address: u64) -> bool {
        !self.span(&(address.saturating_sub(7)..address)).is_empty()
    }

    /// The members that cover a range, in order. One starts at each label, and each of `ends` ends one.
    pub fn members(
        &self,
        range: Range<u64>,
        labels: &BTreeMap<u64, Label>,
        ends: impl Iterator<Item = u64>,
        types: &mut Types,
    ) -> Vec<(Range<u64>, DataMember)> {
        let sections = self.binary.sections().iter().flat_map(|section| [section.address, section.range().end]);
        let sections: BTreeSet<_> = sections.filter(|at| range.contains(at)).collect();
        let mut cuts: BTreeSet<_> = labels.range(range.clone()).map(|(&at, _)| at).chain(ends).collect();
        cuts.extend(&sections);
        cuts.retain(|&at| range.contains(&at) && !self.splits_pointer(at));
        cuts.extend([range.start, range.end]);
        let mut pieces: Vec<_> =
            cuts.iter().zip(cuts.iter().skip(1)).map(|(&start, &end)| (start..end, false)).collect();
        for (piece, is_spare) in &mut pieces {
            let is_plain = !labels.contains_key(&piece.start) && self.span(piece).is_empty();
            *is_spare = is_plain && self.bytes(piece).iter().all(|&byte| matches!(byte, 0 | 9..=13 | b' '..=b'~'));
        }
        // Strings that nothing names read best as one.
        pieces.dedup_by(|(next, is_spare), (kept, is_kept_spare)| {
            (*is_spare && *is_kept_spare && !sections.contains(&next.start)).then(|| kept.end = next.end).is_some()
        });
        let mut members = Vec::new();
        for (Range { mut start, end }, _) in pieces {
            let mut limit = start;
            while start < end {
                if start == limit {
                    limit = self.end_of_zeros(start..end);
                }
                let label = labels.get(&start);
                let ty = self.leading_type(&(start..limit), label.and_then(|label| label.seen), types);
                let unit = types.size(ty.element).expect("a member has a size") as u64;
                let mut name = label.map(|label| Member::Global(label.name));
                let is_numbers = ty.element.is_int() && unit <= 8;
                for extent in cut(ty.extent, if is_numbers { u64::MAX } else { MAX_TABLE_BYTES.div_ceil(unit) }) {
                    let size = unit * if let Extent::Array(length) = extent { length } else { 1 };
                    let (name, ty) = (name.take().unwrap_or(Member::Gap(start)), DeclaredType { extent, ..ty });
                    members.push((start..start + size, DataMember { name, ty }));
                    start += size;
                }
            }
        }
        members
    }

    /// Where the first long run of zeros in a range ends, or else the range.
    fn end_of_zeros(&self, range: Range<u64>) -> u64 {
        let mut run = 0;
        let ends_run = |chunk: &[u8]| {
            let is_zero = chunk.iter().all(|&byte| byte == 0);
            let is_end = run >= MAX_ZERO_RUN && !is_zero;
            run = if is_zero { run + chunk.len() } else { 0 };
            is_end
        };
        let end = self.bytes(&range).chunks(16).position(ends_run).map(|index| range.start + 16 * index as u64);
        end.filter(|&end| !self.splits_pointer(end)).unwrap_or(range.end)
    }

    /// The type of a member at the start of a range. It ends inside no pointer.
    fn leading_type(&self, range: &Range<u64>, seen: Option<(Type, bool)>, types: &mut Types) -> DeclaredType {
        let (pointers, size) = (&self.pointers[self.span(range)], range.end - range.start);
        let offsets = || pointers.iter().map(|pointer| pointer.address - range.start);
        let array = |element, length| DeclaredType::new(element, Extent::Array(length));
        if let Some((ty, is_array)) =
            seen.filter(|&(ty, _)| has_initializer(types, ty) && (pointers.is_empty() || !ty.is_int()))
            && let Some(unit) = types.size(ty).map(|unit| unit as u64).filter(|unit| (1..=size).contains(unit))
        {
            let length = if is_array { size / unit } else { 1 };
            let misfit =
                offsets().take_while(|&at| at < length * unit).find(|at| !holds_pointer(types, ty, (at % unit) as i64));
            match misfit {
                None if is_array => return array(ty, length),
                None => return ty.into(),
                // Another table follows one of structs.
                Some(at) if at >= unit && ty.scalar_width().is_none() => return array(ty, at / unit),
                Some(_) => {}
            }
        }
        let plain = match offsets().next() {
            Some(first) if first % 8 == 0 && first < 8 * MAX_STRIDE as u64 => {
                let end = offsets().find(|at| at % 8 != 0).unwrap_or(size);
                return self.table(range.start..range.start + end / 8 * 8, types);
            }
            Some(first) => first,
            None => size,
        };
        let bytes = self.bytes(&(range.start..range.start + plain));
        let used = &bytes[..bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)];
        match used {
            _ if used.is_empty() || is_text(used) => array(Type::CHAR, plain),
            _ if (range.start | plain).is_multiple_of(4) => array(Type::INT, plain / 4),
            _ => array(Type::BYTE, plain),
        }
    }

    /// The type of whole words with pointers among them. A row is as long as the period of the pointers.
    fn table(&self, range: Range<u64>, types: &mut Types) -> DeclaredType {
        let words = self.bytes(&range).as_chunks().0.iter();
        let mut cells: Vec<_> = words.map(|&word| Cell::Number(u64::from_le_bytes(word))).collect();
        let pointers = &self.pointers[self.span(&range)];
        for pointer in pointers {
            let at = ((pointer.address - range.start) / 8) as usize;
            cells.resize(cells.len().max(at + 1), Cell::Number(0));
            cells[at] = Cell::Pointer { is_text: pointer.is_text };
        }
        cells.truncate(cells.iter().rposition(|&cell| cell != Cell::Number(0)).map_or(1, |last| last + 1));
        let column = |first: usize, stride| cells[first..].iter().copied().step_by(stride);
        let has_pointer = |first, stride| column(first, stride).any(|cell| matches!(cell, Cell::Pointer { .. }));
        let fill = |stride| {
            let columns = (0..stride).filter(|&first| has_pointer(first, stride));
            let mut theirs = columns.flat_map(|first| column(first, stride));
            let count = theirs.try_fold(0, |count, cell| (!matches!(cell, Cell::Number(1..))).then_some(count + 1))?;
            Some((stride, 100 * pointers.len() / count))
        };
        let fills: Vec<_> = (1..=cells.len().min(MAX_STRIDE)).filter_map(fill).collect();
        let best = fills.iter().find(|&&(_, fill)| fill >= MIN_FILL).or(fills.first());
        let stride = best.map_or(1, |&(stride, _)| stride);
        let mut members = Vec::new();
        for first in 0..stride {
            let is_small = |cell| matches!(cell, Cell::Number(number) if i32::try_from(number as i64).is_ok());
            let is_text = |cell| matches!(cell, Cell::Number(0) | Cell::Pointer { is_text: true });
            let parts: &[Type] = match has_pointer(first, stride) {
                true if column(first, stride).all(is_text) => &[Type::CHAR.pointer()],
                true => &[Type::OPAQUE],
                false if column(first, stride).all(is_small) => &[Type::SIGNED_WORD],
                false => &[Type::INT; 2],
            };
            let placed = parts.iter().zip((8 * first as i64..).step_by(4));
            members.extend(placed.map(|(&ty, offset)| Field { name: format!("field_{offset:x}"), offset, ty }));
        }
        let rows = (range.end - range.start) / (8 * stride as u64);
        let row = if stride == 1 { members[0].ty } else { types.define_struct(members, Some(8 * stride as i64), None) };
        DeclaredType::new(row, if rows == 1 { Extent::Single } else { Extent::Array(rows) })
    }

    /// The initializer of a member. `targets` has what each pointer holds. `None` is all zeros.
    pub fn value(
        &self,
        (range, member): &(Range<u64>, DataMember),
        targets: &[AddressConstant],
        types: &Types,
        exprs: &mut Exprs,
    ) -> Option<ExprId> {
        let fields = self.span(range).map(|at| (self.pointers[at].address, targets[at].clone()));
        Initializer::new(exprs, types, self.bytes(range), range.start, fields).variable(member.ty)
    }

    /// The items of a group's initializer, which leaves out the members that are all zeros.
    pub fn designated(
        &self,
        members: &[(Range<u64>, DataMember)],
        targets: &[AddressConstant],
        types: &Types,
        exprs: &mut Exprs,
    ) -> Vec<ExprId> {
        let item = |member: &(Range<u64>, DataMember)| {
            let value = self.value(member, targets, types, exprs)?;
            Some(exprs.designated(member.1.name, value))
        };
        members.iter().filter_map(item).collect()
    }
}

/// An extent as several that have at most so many elements each.
fn cut(extent: Extent, most: u64) -> Vec<Extent> {
    let Extent::Array(length) = extent else { return vec![extent] };
    (0..length).step_by(most as usize).map(|first| Extent::Array(most.min(length - first))).collect()
}

#[derive(Clone, Copy, PartialEq)]
enum Cell {
    Number(u64),
    Pointer { is_text: bool },
}
