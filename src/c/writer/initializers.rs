//! Initializers, wrapped to the width of a line.

use smallvec::SmallVec;

use super::escape;
use super::output::Writer;
use crate::c::ast::{Expr, ExprId, Integer};
use crate::c::types::Type;
use crate::ir::{Numeral, Reading};

/// The width at which an initializer is wrapped.
const LINE: usize = 100;

impl Writer<'_> {
    /// The value in a definition at file scope, where a long string goes on over several lines.
    pub fn initializer(&mut self, id: ExprId) {
        match self.exprs[id] {
            Expr::String(string) if self.exprs[string].len() > LINE => {
                let line_break = self.line_break(1);
                // A line ends with a line of the text, or with the zeros after one of several strings.
                let lines = self.exprs[string].chunk_by(|&last, &next| next == 0 || last != 0 && last != b'\n');
                for (index, line) in lines.flat_map(|line| line.chunks(LINE)).enumerate() {
                    self.push(if index > 0 { &line_break } else { "" });
                    escape::write_string(line, &mut self.text);
                }
            }
            _ => self.expr(id),
        }
    }

    pub(super) fn initializer_list(&mut self, items: &[ExprId], is_group: bool) {
        self.braced(items.iter(), is_group, |this, &item| this.initializer(item));
    }

    /// Items of the outermost list, each on a line of its own.
    pub(super) fn initializer_lines(&mut self, items: &[ExprId]) {
        self.open_braces = 1;
        for &item in items {
            self.indent(1);
            self.initializer(item);
            self.push(",\n");
        }
        self.open_braces = 0;
    }

    /// Little-endian integers of a type. The last may lack its zero bytes.
    pub(super) fn numbers(&mut self, bytes: &[u8], ty: Type) {
        let (width, reading) = (ty.width(), if ty.is_signed() { Reading::Signed } else { Reading::Unsigned });
        self.braced(bytes.chunks(width.bytes() as usize), false, |this, bytes| {
            let pattern = bytes.iter().rev().fold(0, |value, &byte| value << 8 | u128::from(byte));
            let numeral = Numeral::new(pattern, width, reading);
            let digits = Integer::magnitude_of(numeral);
            this.push(if numeral.negative { "-" } else { "" });
            this.integer(digits, digits.natural_type());
        });
    }

    fn line_break(&self, more: usize) -> String {
        "\n".to_owned() + &"    ".repeat(self.open_braces + more)
    }

    /// A short list stays on its line. A longer one fills lines of its own, or has one for each variable of a group.
    /// Each item is written in place, and what goes before it is put in once its length is known.
    fn braced<T>(&mut self, items: impl Iterator<Item = T>, is_group: bool, mut write: impl FnMut(&mut Self, T)) {
        let (opening, line_break) = (self.text.len(), self.line_break(1));
        let (mut first_items, mut total, mut column) = (SmallVec::<[_; 16]>::new(), 0, LINE);
        self.push("{");
        self.open_braces += 1;
        for item in items {
            self.push(" ");
            let start = self.text.len();
            write(self, item);
            let length = self.text.len() - start;
            if is_group || column + length > LINE {
                self.text.replace_range(start - 1..start, &line_break);
                column = 0;
            }
            (column, total) = (column + length + 2, total + length + 2);
            if total <= LINE / 2 {
                first_items.push(self.text.len() - length..self.text.len());
            }
            self.push(",");
        }
        self.open_braces -= 1;
        if total <= LINE / 2 {
            let short = first_items.into_iter().map(|range| &self.text[range]).collect::<Vec<_>>().join(", ");
            self.text.replace_range(opening + 1.., &short);
        } else {
            self.push(&self.line_break(0));
        }
        self.push("}");
    }
}
