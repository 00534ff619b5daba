//! The members of a frame that its `va_list`s bring.

use crate::c::records::Importer;
use crate::c::tree::{LIST_BYTES, Lists};
use crate::c::types::{Base, Type, Types};
use crate::c::typing::Object;
use crate::ir::StackSlot;

/// Puts the lists in the place of the objects that they overlap, and keeps a buffer from growing over the save area.
pub fn add_objects(
    lists: &Lists,
    slot: &StackSlot,
    objects: &mut Vec<Object>,
    importer: &mut Importer,
    types: &mut Types,
) {
    let list = |(index, &offset): (usize, &i64)| {
        let is_same = |object: &&Object| object.offset == offset && types.size(object.ty) == Some(LIST_BYTES);
        let declared = objects.iter().filter(is_same).find_map(|object| object.name.clone());
        let name = declared.unwrap_or_else(|| {
            let plain = if index == 0 { "list".into() } else { format!("list{}", index + 1) };
            importer.member_name(plain, &mut Default::default())
        });
        Object { offset, name: Some(name), ty: Type::of(Base::VaList) }
    };
    let mut own: Vec<_> = lists.offsets.iter().enumerate().map(list).collect();
    if slot.offsets().contains(&lists.reserved.start) {
        let ty = types.array(Type::CHAR, (lists.reserved.end.min(slot.offsets().end) - lists.reserved.start) as u64);
        own.push(Object { offset: lists.reserved.start, name: Some("gap_unused".into()), ty });
    }
    let end = |object: &Object| object.offset.saturating_add(types.size(object.ty).unwrap_or(0));
    objects.retain(|object| own.iter().all(|own| end(object) <= own.offset || end(own) <= object.offset));
    objects.splice(..0, own);
}
