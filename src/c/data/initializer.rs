//! The first values of variables, as initializers of their types.

use crate::c::address::AddressConstant;
use crate::c::ast::{DeclaredType, ExprId, Exprs, Extent, Infix, Member};
use crate::c::types::{Base, Type, Types};
use crate::ir::{Numeral, Reading, Width};

/// The initializer of one variable, whose bytes lie at an address.
pub struct Initializer<'a, 'e> {
    exprs: &'e mut Exprs,
    types: &'e Types,
    bytes: &'a [u8],
    start: u64,
    /// The pointers by their addresses, each with what it holds until a member takes that.
    fields: Vec<(u64, Option<AddressConstant>)>,
}

impl<'a, 'e> Initializer<'a, 'e> {
    pub fn new(
        exprs: &'e mut Exprs,
        types: &'e Types,
        bytes: &'a [u8],
        start: u64,
        fields: impl Iterator<Item = (u64, AddressConstant)>,
    ) -> Self {
        let fields = fields.map(|(field, address)| (field, Some(address))).collect();
        Initializer { exprs, types, bytes, start, fields }
    }

    /// For each pointer, whether no constant expression can fill it.
    pub fn are_left(self) -> impl Iterator<Item = bool> {
        self.fields.into_iter().map(|(_, address)| address.is_some())
    }

    /// The value of the variable. `None` is all zeros.
    pub fn variable(&mut self, DeclaredType { element, extent, .. }: DeclaredType) -> Option<ExprId> {
        if let Extent::Array(length) = extent { self.array(element, 0, length) } else { self.value(element, 0) }
    }

    fn value(&mut self, ty: Type, offset: u64) -> Option<ExprId> {
        let types = self.types;
        if let Some((element, length)) = types.as_array(ty) {
            return self.array(element, offset, length as u64);
        }
        let Type { base: Base::Record(id), stars: 0 } = ty else { return self.scalar(ty, offset) };
        let members = types.parts(id).filter_map(|member| {
            let (member, value) = match member {
                Ok((index, field)) => (Member::Named(id, index), self.value(field.ty, offset + field.offset as u64)?),
                Err(gap) => {
                    let (start, length) = (gap.start as u64, (gap.end - gap.start) as u64);
                    (Member::Gap(start), self.array(Type::CHAR, offset + start, length)?)
                }
            };
            Some(self.exprs.designated(member, value))
        });
        let members: Vec<_> = members.collect();
        (!members.is_empty()).then(|| self.exprs.initializer_list(&members, ty))
    }

    fn array(&mut self, element: Type, offset: u64, length: u64) -> Option<ExprId> {
        let size = self.types.size(element).filter(|&size| size > 0)? as u64;
        let rest = self.bytes.get(offset as usize..).unwrap_or_default();
        let bytes = &rest[..rest.len().min((length * size) as usize)];
        let bytes = &bytes[..bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)];
        if element.scalar_width() == Some(Width::W8) && is_text(bytes) {
            return Some(self.exprs.string(bytes.into()));
        }
        let before_end = self.fields.partition_point(|(field, _)| field - self.start < offset + length * size);
        let last_field = self.fields[..before_end].last().filter(|_| size >= 8);
        if element.is_int() && size <= 8 && last_field.is_none_or(|(field, _)| field - self.start < offset) {
            return (!bytes.is_empty()).then(|| self.exprs.numbers(bytes.into(), element));
        }
        let last_field = last_field.map_or(0, |(field, _)| (field - self.start + 8).saturating_sub(offset));
        let count = (bytes.len() as u64).max(last_field).div_ceil(size).min(length);
        let zero = self.exprs.zero();
        // Without braces of its own, a vector or an aggregate would take the items after it as its parts.
        let has_parts = element.lanes().is_some() || element.scalar_width().is_none();
        let zero = if has_parts { self.exprs.initializer_list(&[zero], element) } else { zero };
        let items: Vec<_> =
            (0..count).map(|index| self.value(element, offset + index * size).unwrap_or(zero)).collect();
        (count > 0).then(|| self.exprs.initializer_list(&items, element.pointer()))
    }

    fn scalar(&mut self, ty: Type, offset: u64) -> Option<ExprId> {
        if let Some(lanes) = ty.lanes() {
            let (element, zero) = (lanes.element(), self.exprs.zero());
            let starts = (offset..offset + 16).step_by(lanes.width().bytes() as usize);
            let items: Vec<_> = starts.map(|start| self.scalar(element, start)).collect();
            let filled: Vec<_> = items.iter().map(|item| item.unwrap_or(zero)).collect();
            return items.iter().any(Option::is_some).then(|| self.exprs.initializer_list(&filled, ty));
        }
        let (width, exprs) = (ty.width(), &mut *self.exprs);
        if let Ok(index) = self.fields.binary_search_by_key(&(self.start + offset), |field| field.0)
            && width == Width::W64
            && !ty.is_float()
        {
            return self.fields[index].1.take().map(|address| address.typed(ty, exprs));
        }
        let bytes = self.bytes.iter().skip(offset as usize).take(width.bytes() as usize);
        let pattern =
            Some(bytes.rev().fold(0, |value, &byte| value << 8 | u128::from(byte))).filter(|&pattern| pattern != 0)?;
        let mut number = |magnitude, hex| exprs.plain_number(Numeral { negative: false, magnitude, hex });
        Some(match width {
            _ if ty.is_pointer() => {
                let address = number(pattern, true);
                exprs.cast(address, ty)
            }
            Width::W128 => {
                let (high, count) = (number(pattern >> 64, true), number(64, false));
                let (low, high) =
                    (number(pattern & Width::W64.mask(), true), exprs.cast(high, Type::int(width, false)));
                let high = exprs.infix(Infix::Shl, high, count);
                exprs.infix(Infix::BitOr, high, low)
            }
            _ if ty.is_float() => exprs.float(pattern, width),
            _ if ty.is_signed() => exprs.plain_number(Numeral::new(pattern, width, Reading::Signed)),
            _ => exprs.plain_number(Numeral::new(pattern, width, Reading::Unsigned)),
        })
    }
}

/// Whether bytes read best as a string: nearly all are letters, or they are several strings with their padding.
pub fn is_text(bytes: &[u8]) -> bool {
    let letters = bytes.iter().filter(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace()).count();
    let zeros = bytes.iter().filter(|&&byte| byte == 0).count();
    bytes.len() > 2 && (letters * 10 >= bytes.len() * 9 || letters + zeros == bytes.len() && letters > zeros)
}

/// Whether an initializer can give each byte of a type any value.
pub fn has_initializer(types: &Types, ty: Type) -> bool {
    match ty {
        _ if let Some((element, _)) = types.as_array(ty) => has_initializer(types, element),
        Type { base: Base::Record(id), stars: 0 } => {
            let record = &types[id];
            let is_plain = record.tag.is_some() && !record.is_union && record.bit_fields.is_empty();
            is_plain && record.members.iter().all(|member| has_initializer(types, member.ty))
        }
        _ => ty.small_record().is_none() && ty.scalar_width().is_some_and(|it| it != Width::W1 && it != Width::W80),
    }
}

/// Whether a pointer or a 64-bit integer starts at an offset in a type.
pub fn holds_pointer(types: &Types, ty: Type, offset: i64) -> bool {
    match ty {
        _ if let Some((element, length)) = types.as_array(ty) => {
            let unit = types.size(element).filter(|&unit| unit > 0 && offset / unit < length);
            unit.is_some_and(|unit| holds_pointer(types, element, offset % unit))
        }
        Type { base: Base::Record(id), stars: 0 } => {
            let member = types[id].members.iter().rfind(|member| member.offset <= offset);
            member.is_some_and(|member| holds_pointer(types, member.ty, offset - member.offset))
        }
        _ => offset == 0 && ty.width() == Width::W64 && !ty.is_float(),
    }
}
