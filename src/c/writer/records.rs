//! Defines the records that the text looks into, and only declares those that it merely points to.

use rustc_hash::FxHashSet;

use super::output::{Need, Writer};
use super::prelude::Prelude;
use crate::c::ast::{DataMember, Member};
use crate::c::types::{Base, RecordId, Type, TypeDefinition};

impl Writer<'_> {
    /// Notes that the size or the members of a type are used.
    pub fn open(&mut self, ty: Type) {
        match ty {
            Type { base: Base::Record(id), stars: 0 } if self.types[id].tag.is_some() => self.need(Need::Members(id)),
            _ if let Some((element, _)) = self.types.as_array(ty) => self.open(element),
            _ => {}
        }
    }

    pub fn need(&mut self, need: Need) {
        let is_met = matches!(need, Need::Tag(id) | Need::Members(id) if self.types[id].is_early);
        if !is_met && self.needs.last() != Some(&need) {
            self.needs.push(need);
        }
    }

    pub fn keyword(&mut self, id: RecordId) {
        self.push(if self.types[id].is_union { "union " } else { "struct " });
    }

    /// From the keyword to the closing brace.
    pub fn record_body(&mut self, id: RecordId, depth: usize) {
        let (types, record) = (self.types, &self.types[id]);
        self.keyword(id);
        let is_member = record.tag.is_none() && record.is_inferred;
        self.push(if is_member { "__attribute__((packed)) " } else { "__attribute__((packed, may_alias)) " });
        record.tag.iter().for_each(|tag| self.text.extend([tag, " "]));
        self.push("{\n");
        for part in types.parts(id) {
            let (index, field) = match part {
                Ok(member) => member,
                Err(gap) => {
                    self.gap(&record.bit_fields, gap, depth + 1);
                    continue;
                }
            };
            self.indent(depth + 1);
            match field.ty {
                Type { base: Base::Record(inner), stars: 0 } if types[inner].tag.is_none() => {
                    self.record_body(inner, depth + 1);
                    self.push(";");
                }
                // gcc warns of an array in a packed struct that it does not know to be aligned.
                Type { base: Base::VaList, stars: 0 } => {
                    self.predefined(Prelude::VaList);
                    self.text.extend([" ", &field.name, " "]);
                    self.predefined(Prelude::Aligned);
                    self.push("(8);");
                }
                ty => self.data_member(DataMember { name: Member::Named(id, index), ty: ty.into() }),
            }
            self.push("\n");
        }
        self.indent(depth);
        self.push("}");
    }

    /// Meets the needs so far that are not `met` yet. Gives the declarations, and the definitions that come after them.
    pub fn meet_needs(&mut self, met: &mut FxHashSet<Need>) -> (String, String) {
        let (mut early, mut late, mut definitions) = (Vec::new(), Vec::new(), String::new());
        // Each with the text of a definition that waits for those of its members.
        let mut pending: Vec<(Need, Option<String>)> = self.needs.drain(..).rev().map(|need| (need, None)).collect();
        while let Some((need, text)) = pending.pop() {
            match (need, text) {
                (_, Some(text)) => definitions += &text,
                _ if !met.insert(need) => {}
                (Need::Members(id), _) => {
                    let text = self.captured(|this| this.record_body(id, 0));
                    self.prelude.insert(Prelude::NoStrictAliasing);
                    pending.push((need, Some(format!("\n{text};\n"))));
                    pending.extend(self.needs.drain(..).rev().map(|need| (need, None)));
                }
                // Those of inferred types come with their definitions.
                (Need::Pointer(base), _) if self.types.has_named_pointer(base) => {}
                (Need::Pointer(base), _) if !matches!(base, Base::Record(id) if !self.types[id].is_early) => {
                    late.push(need)
                }
                _ => early.push(need),
            }
        }
        early.sort_unstable();
        let declare = |this: &mut Self, need| match need {
            Need::Pointer(base) => this.type_definition(TypeDefinition::Pointer(base)),
            Need::Tag(id) | Need::Members(id) => {
                this.type_name(Type::of(Base::Record(id)));
                this.push(";\n");
            }
        };
        let [early, late] =
            [early, late].map(|needs| self.captured(|this| needs.into_iter().for_each(|need| declare(this, need))));
        (early, late + &definitions)
    }
}
