//! A translation unit, which takes its functions through linking, translation and writing.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;

use super::ast::Batch;
use super::data::RegionDefinition;
use super::draft::Draft;
use super::hints::Hints;
use super::link::{self, Archive, Globals, Source};
use super::names::Names;
use super::references::{self, Reference};
use super::translate;
use super::types::Types;
use super::waits::Waits;
use super::writer::{FileWriter, Written};
use crate::ir::Function;

/// The C for a batch of functions. It displays as its texts in order.
#[derive(Clone, Debug, Default)]
pub struct Translation {
    /// The types, helpers, prototypes and data that no earlier batch has given.
    pub declarations: String,
    /// The part of the declarations that defines an object's data.
    pub data: Range<usize>,
    /// The definition of each function, in the order of the drafts.
    pub definitions: Vec<String>,
    /// For each definition, the offsets at which its statements' lines start, each with its instruction's address.
    /// They are empty unless the unit is [`Unit::with_origins`].
    pub origins: Vec<Vec<(usize, u64)>>,
    /// For each definition, what it names, in order. They are empty unless the unit is [`Unit::with_origins`].
    pub references: Vec<Vec<Reference>>,
    /// For each definition, what a checker needs beside its text. There are none unless the unit is [`Unit::with_hints`].
    pub hints: Vec<Hints>,
    /// What has to come after the definitions.
    pub closing: String,
    /// For a whole file, its own symbols that the C fails to define. With any, the C cannot replace it.
    pub undefined: Vec<Arc<str>>,
    /// What is guessed about the data. The text says so too.
    pub guesses: Vec<String>,
}

impl fmt::Display for Translation {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.declarations)?;
        self.definitions.iter().try_for_each(|definition| write!(out, "\n{definition}"))?;
        out.write_str(&self.closing)
    }
}

/// One C file, which is written a batch of functions at a time.
#[derive(Default)]
pub struct Unit {
    types: Types,
    globals: Globals,
    writer: FileWriter,
    waits: Waits,
    wants_origins: bool,
    wants_hints: bool,
    wants_handles: bool,
}

impl Unit {
    /// A unit that fills in [`Translation::origins`] and [`Translation::references`].
    pub fn with_origins() -> Unit {
        Unit { wants_origins: true, ..Unit::default() }
    }

    /// The same unit, which also fills in [`Translation::hints`].
    pub fn with_hints(self) -> Unit {
        Unit { wants_hints: true, ..self }
    }

    /// The same unit, which also says above each function by which handle a declaration can name each of its locals.
    pub fn with_handles(self) -> Unit {
        Unit { wants_handles: true, ..self }
    }

    /// Translates the next batch, with the help of rayon's current pool. Functions share types only within a batch.
    pub fn translate(&mut self, mut drafts: Vec<Draft>, source: Source) -> Translation {
        let Unit { types, globals, writer, waits, wants_origins, wants_hints, wants_handles } = self;
        let (mut plans, batch) = link::link(globals, types, &mut drafts, source);
        waits.keep_loads(&mut drafts, &mut plans, &globals.functions, types);
        let write = |(draft, plan)| {
            let definition = translate::definition(&draft, &plan, types, globals, *wants_handles);
            let hints = wants_hints.then(|| Hints::new(&draft, &plan, &definition, globals));
            let written = Written::function(&definition, types, &globals.names, *wants_origins);
            let references =
                wants_origins.then(|| references::resolve(&written.mentions, &draft, &plan, &definition.exprs, types));
            (written, (hints, references.unwrap_or_default()))
        };
        let (functions, (hints, references)): (Vec<_>, (Vec<_>, Vec<_>)) =
            match drafts.len() > 1 && rayon::current_num_threads() > 1 {
                true => drafts.into_par_iter().zip(plans).map(write).collect(),
                false => drafts.into_iter().zip(plans).map(write).collect(),
            };
        let (declarations, data, closing) = writer.surround(&functions, &batch, types, &globals.names);
        types.forget_frames();
        let (definitions, origins) = functions.into_iter().map(|function| (function.text, function.origins)).collect();
        let hints = hints.into_iter().flatten().collect();
        Translation {
            declarations,
            data,
            definitions,
            origins,
            references,
            hints,
            closing,
            undefined: batch.undefined,
            guesses: batch.guesses,
        }
    }

    /// Translates a member of an archive, after the data of the `earlier` members, which have no functions. A linker
    /// gathers sections in the order of their members.
    pub fn translate_member(
        &mut self,
        drafts: Vec<Draft>,
        member: &crate::Unit,
        earlier: &[&crate::Unit],
        archive: &Archive,
    ) -> Translation {
        let (mut before, mut undefined, mut guesses) = (String::new(), Vec::new(), Vec::new());
        for member in earlier {
            for part in [self.translate(Vec::new(), Source::Member(member, archive)), self.finish(member)] {
                let texts = [part.declarations.trim_end(), part.closing.trim_end()];
                before.extend(texts.into_iter().filter(|it| !it.is_empty()).flat_map(|it| [it, "\n\n"]));
                undefined.extend(part.undefined);
                guesses.extend(part.guesses);
            }
        }
        let mut text = self.translate(drafts, Source::Member(member, archive));
        text.data = text.data.start + before.len()..text.data.end + before.len();
        text.declarations.insert_str(0, &before);
        text.undefined.extend(undefined);
        text.guesses.extend(guesses);
        text
    }

    /// What follows the last batch of a file, all in [`Translation::declarations`]. After [`Source::Program`] that is the
    /// data of an ELF executable or library. Otherwise it is the constants that have been declared `extern`.
    pub fn finish(&mut self, file: &crate::Unit) -> Translation {
        let (mut last, data) = self.finish_in_parts(file);
        data.paragraphs().for_each(|paragraph| last.declarations.extend(["\n", &paragraph]));
        last
    }

    /// The same for a caller that prints as it goes, since the text of the data may be most of the C.
    pub fn finish_in_parts<'a>(&'a mut self, file: &'a crate::Unit) -> (Translation, Data<'a>) {
        let Unit { types, globals, writer, .. } = self;
        let (batch, regions) = link::finish(globals, types, file);
        // What the data needs has to be defined first, so its text is made twice rather than kept.
        let data = Data { regions, file, types, names: &globals.names };
        let needs: Vec<_> = data.parts().map(Written::without_text).collect();
        let (regions, names) = (data.regions, &globals.names);
        let (declarations, ..) = writer.surround(&needs, &batch, types, names);
        let Batch { undefined, guesses, .. } = batch;
        (
            Translation { declarations, undefined, guesses, ..Translation::default() },
            Data { regions, file, types, names },
        )
    }
}

/// The data of an executable or a library, whose text is made on demand.
pub struct Data<'a> {
    regions: Vec<RegionDefinition>,
    file: &'a crate::Unit<'a>,
    types: &'a Types,
    names: &'a Names,
}

impl Data<'_> {
    /// Its text, in pieces of whole lines. A blank line goes before each.
    pub fn paragraphs(&self) -> impl Iterator<Item = String> {
        self.parts().map(|part| part.text)
    }

    fn parts(&self) -> impl Iterator<Item = Written> {
        let parts = self.regions.iter().flat_map(|region| region.parts(self.file.binary(), self.types));
        parts.map(|(item, exprs)| Written::item(&item, &exprs, self.types, self.names))
    }
}

/// The C for one function, with just the declarations that it needs.
pub fn to_c(function: Function) -> String {
    Unit::default().translate(vec![Draft::new(function)], Source::Ir).to_string()
}
