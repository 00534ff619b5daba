//! Lays out the members of a struct or a union as the platform's C compiler does.

use std::sync::Arc;

use super::arena::{DataModel, Types};
use super::kinds::{Member, Record, TypeId};

/// A member as it is declared.
pub(crate) struct Field {
    pub name: Option<Arc<str>>,
    pub ty: TypeId,
    pub bit_width: Option<u32>,
    /// The alignment that an attribute asks for, or else 1.
    pub align: u64,
    pub is_packed: bool,
}

impl Types {
    /// Completes a record whose `align` is the least that it asks for. `packing` is the limit of `#pragma pack`. Gives
    /// `None` if a member has no size.
    pub(crate) fn place(&self, mut record: Record, fields: Vec<Field>, packing: Option<u64>) -> Option<Record> {
        let is_microsoft = self.model() == DataModel::Llp64;
        // In bits. Microsoft's bit fields share a unit only while their types have one size: that size, and its free bits.
        let (mut end, mut unit) = (0u64, (0, 0));
        for Field { name, ty, bit_width, align, is_packed } in fields {
            let layout = self.layout(ty)?;
            let align = align.max(if is_packed { 1 } else { layout.align }).min(packing.unwrap_or(u64::MAX));
            let (bits, from) = (layout.size.checked_mul(8)?, if record.is_union { 0 } else { end });
            let aligned = from.checked_next_multiple_of(align.checked_mul(8)?)?;
            let free = std::mem::take(&mut unit);
            let (bit_offset, length) = match bit_width.map(u64::from) {
                None => (aligned, bits),
                Some(width) if width > bits || bits == 0 => return None,
                Some(0) if is_microsoft => (if free.0 == 0 { from } else { aligned }, 0),
                Some(0) => (from.checked_next_multiple_of(8 * layout.align)?, 0),
                Some(width) if is_microsoft => {
                    let shares = free.0 == bits && width <= free.1 && !record.is_union;
                    let room = if shares { free.1 } else { bits };
                    unit = (bits, room - width);
                    (if shares { from - room } else { aligned }, room)
                }
                Some(width) if is_packed || packing.is_some() || from % bits + width <= bits => (from, width),
                Some(width) => (aligned, width),
            };
            end = end.max(bit_offset.checked_add(length)?);
            if bit_width.is_none() || name.is_some() || is_microsoft && (length > 0 || free.0 > 0) {
                record.align = record.align.max(align);
            }
            if bit_width != Some(0) {
                record.members.push(Member { name, ty, bit_offset, bit_width });
            }
        }
        record.size = Some(end.div_ceil(8).checked_next_multiple_of(record.align)?);
        Some(record)
    }
}
