//! The layout of a file, which is written a batch at a time: what is named comes first, and only once.

use std::ops::Range;

use rustc_hash::FxHashSet;

use super::output::{Mention, Need, Writer};
use super::prelude::{Prelude, PreludeSet};
use super::runs::macro_name;
use crate::c::ast::{Batch, Exprs, FunctionDefinition, Item, Macro, Run};
use crate::c::helpers::Helper;
use crate::c::names::{GlobalId, Names};
use crate::c::types::Types;

/// The text of a function or of a part of the data, and what it needs to have defined.
pub struct Written {
    pub text: String,
    /// The offset of each statement's line, with the address of its instruction.
    pub origins: Vec<(usize, u64)>,
    pub mentions: Vec<Mention>,
    prelude: PreludeSet,
    helpers: Vec<Helper>,
    runs: Vec<Run>,
    constants: Vec<(GlobalId, i32)>,
    macros: Vec<(GlobalId, Macro)>,
    needs: Vec<Need>,
}

impl Written {
    pub fn function(function: &FunctionDefinition, types: &Types, names: &Names, wants_origins: bool) -> Written {
        let mut writer = Writer::new(types, names, &function.exprs);
        writer.origins = wants_origins.then(Vec::new);
        writer.text.reserve(40 * function.stmts.lists.len() + 64);
        writer.function(function);
        writer.into()
    }

    pub fn item(item: &Item, exprs: &Exprs, types: &Types, names: &Names) -> Written {
        let mut writer = Writer::new(types, names, exprs);
        writer.item(item);
        writer.needs.sort_unstable();
        writer.needs.dedup();
        writer.needs.shrink_to_fit();
        writer.into()
    }

    pub fn without_text(self) -> Written {
        Written { text: String::new(), ..self }
    }
}

impl From<Writer<'_>> for Written {
    fn from(writer: Writer) -> Written {
        let Writer { exprs, text, prelude, mut helpers, runs, constants, macros, origins, mentions, needs, .. } =
            writer;
        helpers.sort_unstable();
        helpers.dedup();
        let helpers = helpers.into_iter().map(|id| exprs[id].clone()).collect();
        Written {
            text,
            origins: origins.unwrap_or_default(),
            mentions,
            prelude,
            helpers,
            runs,
            constants,
            macros,
            needs,
        }
    }
}

/// The definition of a helper, after a prototype that renames it for the assembler if the file has a symbol of its name.
fn relabelled(name: &str, definition: &str, names: &Names) -> String {
    let header = || definition.lines().find(|line| line.starts_with("static inline "))?.strip_suffix(" {");
    match names.is_contested(name).then(header).flatten() {
        Some(header) => format!("{header} __asm__(\"{name}.helper\");\n{definition}"),
        None => definition.into(),
    }
}

/// Remembers what earlier batches have defined.
#[derive(Default)]
pub struct FileWriter {
    prelude: PreludeSet,
    /// The names of the helpers, and of the macros for runs.
    defined: FxHashSet<String>,
    /// The constants, and the macros of the library.
    named: FxHashSet<GlobalId>,
    met: FxHashSet<Need>,
}

impl FileWriter {
    /// The text that precedes the functions of a batch, the part of that which defines data, and the text that follows them.
    pub fn surround(
        &mut self,
        functions: &[Written],
        batch: &Batch,
        types: &mut Types,
        names: &Names,
    ) -> (String, Range<usize>, String) {
        let definitions = types.take_definitions();
        let mut writer = Writer::new(types, names, &batch.exprs);
        let defined = writer.captured(|this| definitions.into_iter().for_each(|ty| this.type_definition(ty)));
        let runs =
            functions.iter().flat_map(|function| &function.runs).filter(|run| self.defined.insert(macro_name(run)));
        let mut paragraphs = vec![writer.captured(|this| runs.for_each(|run| this.run_definition(run)))];
        let constants = functions.iter().flat_map(|function| &function.constants).filter(|it| self.named.insert(it.0));
        paragraphs.push(writer.captured(|this| this.enumeration(constants.copied().collect())));
        let macros = functions.iter().flat_map(|function| &function.macros).filter(|it| self.named.insert(it.0));
        paragraphs
            .push(writer.captured(|this| macros.for_each(|&(name, meaning)| this.macro_definition(name, meaning))));
        for function in functions {
            writer.prelude.extend(function.prelude);
            writer.needs.extend(&function.needs);
            let new = function.helpers.iter().filter(|helper| self.defined.insert(helper.name.clone()));
            let text = |helper: &Helper| relabelled(&helper.name, &writer.captured(|this| this.helper(helper)), names);
            paragraphs.extend(new.map(text));
        }
        // Data may be most of a file, so its text is never copied. Room that stays unused takes no memory.
        writer.text.reserve(batch.exprs.text_estimate());
        let mut starts = vec![0];
        for items in &batch.paragraphs {
            let start = writer.text.len();
            writer.push("\n");
            items.iter().for_each(|item| writer.item(item));
            if writer.text.len() == start + 1 {
                writer.text.pop();
            }
            starts.push(writer.text.len());
        }
        let mut text = std::mem::take(&mut writer.text);
        batch.closing.iter().for_each(|item| writer.item(item));
        let (tags, records) = writer.meet_needs(&mut self.met);

        let mut needed = writer.prelude;
        if Prelude::ALL.iter().any(|&entry| entry.is_type() && needed.contains(entry)) {
            needed.insert(Prelude::AnyMemory);
        }
        if [Prelude::F32, Prelude::F64, Prelude::F32x4, Prelude::F64x2].into_iter().any(|float| needed.contains(float))
        {
            needed.insert(Prelude::NoContraction);
        }
        if batch.declares_builtins {
            needed.insert(Prelude::QuietBuiltins);
        }
        let [typedefs, macros] = [true, false].map(|is_type| {
            let new = Prelude::ALL.iter().filter(|&&entry| needed.contains(entry) && !self.prelude.contains(entry));
            new.filter(|entry| entry.is_type() == is_type)
                .map(|entry| relabelled(entry.name(), entry.definition(), names))
                .collect::<String>()
        });
        self.prelude.extend(needed);
        let first = typedefs + &tags + &defined + &records;
        let all = [first.trim_start_matches('\n'), &macros].into_iter().chain(paragraphs.iter().map(String::as_str));
        let (head, length) = (all.filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n"), text.len());
        text.replace_range(..usize::from(head.is_empty() && length > 0), &head);
        let start_of = |index: usize| text.len().saturating_sub(length - starts[index]);
        let data = start_of(batch.data.start)..start_of(batch.data.end);
        (text, data, writer.text)
    }
}
