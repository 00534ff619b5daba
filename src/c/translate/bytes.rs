//! The string functions that a compiler has inlined, where their bytes are constant.

use super::expressions::ExprTranslator;
use super::value::Value;
use crate::c::ast::{Builtin, ExprId};
use crate::c::tree::{Kind, NodeId, Offset, Region};
use crate::c::types::{Base, Field, Type};
use crate::ir::Reading;
use crate::ir::Width::{W8, W32};
use crate::passes::{ByteRun, Content, is_text};

impl<'a> ExprTranslator<'a> {
    pub(super) fn write_bytes(&mut self, address: NodeId, ByteRun { bytes, content }: &ByteRun) -> Value<'a> {
        let size = self.count(bytes.len());
        let (builtin, source) = match *content {
            Content::Fill => (Builtin::Memset, self.build.constant(bytes[0].into(), W32, Reading::Mask).expr),
            Content::Text { unit: W8, length } => {
                // A compiler holds `strcpy` to the member that it starts in, and `memcpy` only to the whole object.
                let builtin = match bytes.len() - length {
                    1 if matches!(self.tree[address], Kind::Local(..)) => Builtin::Strcpy,
                    0 | 1 => Builtin::Memcpy,
                    _ => Builtin::Strncpy,
                };
                (builtin, self.build.exprs.string(bytes[..length].into()))
            }
            Content::Text { unit, length } => {
                let written = length.max(bytes.len() - unit.bytes() as usize);
                (Builtin::Memcpy, self.build.exprs.wide_string(bytes[..written].into(), unit))
            }
        };
        let takes_text = matches!(builtin, Builtin::Strcpy | Builtin::Strncpy);
        let mut target = self.value_for(address, if takes_text { Type::CHAR.pointer() } else { Type::OPAQUE }).expr;
        if takes_text && !self.has_room(address, bytes.len()) {
            target = self.build.call_builtin(Builtin::Unbounded, &[target]).expr;
        }
        let args = [target, source, size];
        self.build.call_builtin(builtin, &args[..if builtin == Builtin::Strcpy { 2 } else { 3 }])
    }

    /// Whether a compiler cannot take an address for that of a member with fewer bytes.
    fn has_room(&self, address: NodeId, bytes: usize) -> bool {
        let Kind::Address(Region::Frame(slot), Offset(offset)) = self.tree[address] else {
            return matches!(self.tree[address], Kind::Local(..));
        };
        let (frame, types) = (&self.plan.frames[slot as usize], self.build.types);
        let Base::Record(id) = frame.ty.base else {
            return offset + frame.depth == 0 && types.size(frame.ty) >= Some(bytes as i64);
        };
        let member = types[id].members.iter().find(|member| member.offset == offset + frame.depth);
        let is_flat = |member: &&Field| !matches!(member.ty.base, Base::Record(_));
        member.filter(is_flat).and_then(|member| types.size(member.ty)) >= Some(bytes as i64)
    }

    /// `memcmp`, for a test of whether a load equals a constant that is a text.
    pub(super) fn compare_bytes(&mut self, load: NodeId, constant: NodeId) -> Option<Value<'a>> {
        let Kind::Load { address, volatile: false } = self.tree[load] else { return None };
        let constant = self.tree.as_const(constant).filter(|_| !self.tree.source.has_own_string_functions);
        let bytes = &constant?.to_le_bytes()[..self.tree.width(load).bytes() as usize];
        let text = Some(bytes.strip_suffix(&[0]).unwrap_or(bytes)).filter(|text| is_text(text))?;
        let args =
            [self.value_for(address, Type::OPAQUE).expr, self.build.exprs.string(text.into()), self.count(bytes.len())];
        Some(self.build.call_builtin(Builtin::Memcmp, &args))
    }

    fn count(&mut self, bytes: usize) -> ExprId {
        self.build.constant(bytes as u128, W32, Reading::Signed).expr
    }
}
