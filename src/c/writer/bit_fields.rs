//! The bytes between the members of a record, with the bit fields in them.
//!
//! A compiler may touch a whole run of adjacent bit fields to access one. So each unit is a run of its own, which unnamed
//! fields fill, and a field of no width or a struct ends. Units that overlap go in the rows of a union.

use std::ops::Range;

use super::output::Writer;
use crate::c::types::{BitField, Type};
use crate::ir::Width::W8;

/// The fields of one unit, in order.
type Unit<'a> = &'a [&'a BitField];

impl Writer<'_> {
    /// Writes the lines for a gap of a record that has these bit fields.
    pub fn gap(&mut self, fields: &[BitField], gap: Range<i64>, depth: usize) {
        let mut fields: Vec<_> = fields.iter().filter(|field| gap.contains(&field.offset)).collect();
        fields.sort_by_key(|field| (field.offset, field.ty.width()));
        let (mut units, mut at) = (fields.chunk_by(|a, b| a.unit() == b.unit()).peekable(), gap.start);
        while let Some(first) = units.next() {
            let (Range { start, mut end }, mut rows) = (first[0].unit(), vec![vec![first]]);
            while let Some(unit) = units.next_if(|unit| unit[0].offset < end) {
                end = end.max(unit[0].unit().end);
                match rows.iter_mut().find(|row| row[row.len() - 1][0].unit().end <= unit[0].offset) {
                    Some(row) => row.push(unit),
                    None => rows.push(vec![unit]),
                }
            }
            self.filler(at..start, depth);
            if let [row] = &rows[..] {
                self.row(row, start, units.peek().is_some_and(|next| next[0].offset == end), depth);
            } else {
                self.anonymous("union", depth, |this| {
                    rows.iter().for_each(|row| match row[..] {
                        [unit] if unit[0].offset == start => this.enclosed_unit(unit, depth + 1),
                        _ => this.anonymous("struct", depth + 1, |this| this.row(row, start, false, depth + 2)),
                    })
                });
            }
            at = end;
        }
        self.filler(at..gap.end, depth);
    }

    fn line(&mut self, text: &str, depth: usize) {
        self.indent(depth);
        self.text.extend([text, "\n"]);
    }

    fn filler(&mut self, bytes: Range<i64>, depth: usize) {
        if !bytes.is_empty() {
            self.line(&format!("char gap_{:x}[{}];", bytes.start, bytes.end - bytes.start), depth);
        }
    }

    /// Units that do not overlap, from an offset on. Another unit `is_next` after the last, or not.
    fn row(&mut self, units: &[Unit], mut at: i64, is_next: bool, depth: usize) {
        for (index, unit) in units.iter().enumerate() {
            // The rows of a union cannot each have a named gap at one offset.
            if let skipped @ 1.. = (unit[0].offset - at) as usize {
                self.line(&format!("char {};", vec![": 8, : 0"; skipped].join(", ")), depth);
            }
            if unit[0].ty.width() > W8 {
                self.enclosed_unit(unit, depth);
            } else {
                self.unit(unit, depth);
                if is_next || index + 1 < units.len() {
                    self.line("char : 0;", depth);
                }
            }
            at = unit[0].unit().end;
        }
    }

    fn anonymous(&mut self, keyword: &str, depth: usize, members: impl FnOnce(&mut Self)) {
        self.line(&format!("{keyword} __attribute__((packed)) {{"), depth);
        members(self);
        self.line("};", depth);
    }

    /// A unit as a struct. With Microsoft's rules clang aligns a bit field in spite of `packed`, and not a struct.
    fn enclosed_unit(&mut self, unit: Unit, depth: usize) {
        self.anonymous("struct", depth, |this| this.unit(unit, depth + 1));
    }

    fn unit(&mut self, unit: Unit, depth: usize) {
        let mut end = 0;
        for field in unit {
            self.padding(field.ty, end..field.bits.start, depth);
            self.bit_field(field.ty, &field.name, field.bits.len(), depth);
            end = field.bits.end;
        }
        self.padding(unit[0].ty, end..unit[0].ty.width().bits(), depth);
    }

    fn padding(&mut self, ty: Type, bits: Range<u32>, depth: usize) {
        if !bits.is_empty() {
            self.bit_field(ty, "", bits.len(), depth);
        }
    }

    fn bit_field(&mut self, ty: Type, name: &str, count: usize, depth: usize) {
        self.indent(depth);
        self.before_name(ty);
        self.format(format_args!("{name}{}: {count};\n", if name.is_empty() { "" } else { " " }));
    }
}
