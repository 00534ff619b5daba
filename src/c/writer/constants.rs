//! Defines the constants and the library's macros that the text names, since it includes no header.

use super::output::Writer;
use super::prelude::Prelude;
use crate::c::ast::Macro;
use crate::c::names::GlobalId;

/// The width at which the enumerators are wrapped.
const LINE: usize = 100;

impl Writer<'_> {
    /// Unlike a macro, an enumerator leaves members and tags of the same name alone.
    pub fn enumeration(&mut self, mut constants: Vec<(GlobalId, i32)>) {
        if constants.is_empty() {
            return;
        }
        // The constants of one set have neighbouring ids.
        constants.sort_unstable();
        self.push("enum {");
        let mut column = LINE;
        for (name, value) in constants {
            let name = &self.names[name];
            let is_mask = value > 0xff && value.trailing_zeros() >= 4;
            let text = if is_mask { format!(" {name} = {value:#x},") } else { format!(" {name} = {value},") };
            if column + text.len() > LINE {
                self.push("\n   ");
                column = 0;
            }
            column += text.len();
            self.push(&text);
        }
        self.push("\n};\n");
    }

    pub fn macro_definition(&mut self, name: GlobalId, meaning: Macro) {
        let names = self.names;
        // Compilers read just the byte that has the bit, or else both.
        let test = |table, bit: u32| format!("((u8 *)((u16 *){table} + (c)))[{}] & {:#x}", bit / 8, 1 << (bit % 8));
        let (types, definition): (&[_], _) = match meaning {
            Macro::Errno(function) => (&[Prelude::I32], format!(" (*(i32 *){}())", &names[function])),
            Macro::Class(bit, None) => (&[Prelude::U8, Prelude::U16], format!("(table, c) ({})", test("(table)", bit))),
            // The call comes before whatever the argument reads.
            Macro::Class(bit, Some(function)) => (
                &[Prelude::U8, Prelude::U16, Prelude::VoidPtr],
                format!(
                    "(c) ({{ void_ptr *__table__ = (void *){}(); {}; }})",
                    &names[function],
                    test("*__table__", bit)
                ),
            ),
        };
        types.iter().for_each(|&ty| self.prelude.insert(ty));
        self.text.extend(["#define ", &names[name], &definition, "\n"]);
    }
}
