//! Decompiles functions to text, a batch at a time. `decompile` prints just what `check` reads.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use minidec::c::{self, Draft, Source, Translation};
use minidec::ir::Function;
use minidec::passes::{self, Options};
use minidec::recover::Lifted;
use minidec::{Program, Routine, Unit};

use crate::input::{BuildNames, Input};
use crate::output::title;
use crate::parallel::{Jobs, caught};

/// The C of a linked file is printed each time this many statements are ready, which bounds the memory that it takes.
/// Larger batches read no better, since unrelated types come to meet in them.
const BATCH_STATEMENTS: usize = 30_000;
/// A thread takes about this much machine code through one stage before the next, which keeps that stage's own code in the
/// processor's caches.
const RUN_BYTES: u64 = 12 << 10;

/// What is said of a function beside its text.
pub struct Summary {
    /// The number of its definition in the batch.
    pub index: usize,
    pub statements: usize,
    pub divisions: usize,
    pub has_unmodelled: bool,
    pub has_handlers: bool,
    pub guesses: Vec<String>,
    pub inputs: Inputs,
    /// Its instructions, each with its address.
    pub listing: Vec<(u64, String)>,
}

#[derive(Default)]
pub struct Batch<'a> {
    /// Each with its summary, or with why it has no text.
    pub functions: Vec<(Routine<'a>, Result<Summary, String>)>,
    /// The comment that starts the C of an executable or a library.
    pub heading: String,
    pub text: Translation,
    /// The data that follows the last batch of a file.
    pub data: String,
    /// Whether it is the last of its file, or of the archive's member with this name.
    pub is_last: bool,
    pub member: Option<String>,
    is_ir: bool,
}

/// A part of the text. A blank line sets each apart from the next.
pub enum Paragraph<'a> {
    /// The function in this position, or the comment that stands for it.
    Function(usize, Cow<'a, str>),
    Other(&'a str),
}

impl Paragraph<'_> {
    pub fn text(&self) -> &str {
        match self {
            Paragraph::Function(_, text) => text,
            Paragraph::Other(text) => text,
        }
    }
}

impl Batch<'_> {
    /// In order, and without the ends of their last lines.
    pub fn paragraphs(&self) -> impl Iterator<Item = Paragraph<'_>> {
        let functions = self.functions.iter().enumerate().map(|(at, (routine, summary))| {
            let text = match summary {
                Ok(summary) => self.text.definitions[summary.index].trim_end().into(),
                Err(error) if self.is_ir => format!("// {} is not decompiled: {error}", title(routine)).into(),
                Err(error) => c::comment(&format!("{} is not decompiled: {error}", title(routine))).into(),
            };
            Paragraph::Function(at, text)
        });
        let [before, after] =
            [[&self.heading, &self.text.declarations], [&self.text.closing, &self.data]].map(|texts| {
                texts.into_iter().filter(|text| !text.is_empty()).map(|text| Paragraph::Other(text.trim_end()))
            });
        before.chain(functions).chain(after)
    }
}

/// Counts the lines of paragraphs as they are printed.
#[derive(Default)]
pub struct Position(usize);

impl Position {
    /// Passes a paragraph, and gives the number of its first line.
    pub fn advance(&mut self, text: &str) -> usize {
        let first = self.0 + 1;
        self.0 += text.lines().count() + 1;
        first
    }
}

/// What is made of each function. Each kind of C has all that those before it have.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Detail {
    Ir,
    Plain,
    /// The origins of its lines, and what they name.
    References,
    /// [`Summary::inputs`].
    Instructions,
    /// [`Summary::listing`].
    Listing,
}

pub struct Batcher<'a> {
    jobs: &'a Jobs,
    options: Options,
    detail: Detail,
    /// Whether the functions are all of the file's.
    is_whole: bool,
    has_hints: bool,
    unit: Option<c::Unit>,
    units: &'a [Unit<'a>],
    /// How the members of an archive resolve each other's symbols, once they are joined.
    archive: Option<c::Archive>,
    /// The units after the last that has been translated.
    rest: &'a [Unit<'a>],
    pub has_handles: bool,
    /// Whether each member of an archive is a translation unit of its own.
    pub separates_members: bool,
    /// Whether the data of a file may come in batches of its own, after the last function's, so that it is never all held.
    pub streams_data: bool,
    /// With these, the C of an executable or a library starts with the command that builds it.
    pub build: Option<BuildNames>,
}

enum Body {
    Ir(String),
    C(Box<Draft>),
}

impl<'j> Batcher<'j> {
    pub fn new(jobs: &'j Jobs, options: Options, input: &Input, program: &'j Program<'j>, detail: Detail) -> Self {
        let (is_whole, (has_hints, unit, archive, has_handles, separates_members, streams_data, build)) =
            (input.functions.is_empty(), Default::default());
        Batcher {
            jobs,
            options,
            detail,
            is_whole,
            has_hints,
            unit,
            units: program.units(),
            archive,
            rest: program.units(),
            has_handles,
            separates_members,
            streams_data,
            build,
        }
    }

    pub fn run<'a>(
        &mut self,
        routines: &[Routine<'a>],
        mut consume: impl FnMut(Batch<'a>) -> Result<()> + Send,
    ) -> Result<()> {
        self.jobs.start_pool()?;
        let (jobs, options, detail) = (self.jobs, &self.options.clone(), self.detail);
        let routines: Vec<_> = routines.iter().copied().filter(|routine| self.prints(routine)).collect();
        let mut flush = |functions: Vec<(Routine<'a>, _)>, bodies: Vec<Body>, is_last| {
            let Some(unit) = functions.last().map(|(routine, _)| routine.unit()) else { return Ok(()) };
            self.translate(unit, Batch { functions, is_last, ..Batch::default() }, bodies, &mut consume)
        };
        let (mut functions, mut bodies, mut statements) = (Vec::<(Routine, _)>::new(), Vec::new(), 0);
        jobs.for_each_run(
            &runs(&routines),
            || (),
            |(), run| decompile(run, options, detail),
            |routine, outcome| {
                let is_full = statements > BATCH_STATEMENTS && !routine.unit().binary().is_object();
                let is_last = functions.last().is_some_and(|(last, _)| !std::ptr::eq(last.unit(), routine.unit()));
                if is_full || is_last {
                    statements = 0;
                    flush(std::mem::take(&mut functions), std::mem::take(&mut bodies), is_last)?;
                }
                let summary = outcome.map(|(body, summary)| {
                    statements += summary.statements;
                    bodies.push(body);
                    Summary { index: bodies.len() - 1, ..summary }
                });
                functions.push((*routine, summary));
                Ok(())
            },
        )?;
        flush(functions, bodies, true)
    }

    /// The compiler links its start-up code in again.
    fn prints(&self, routine: &Routine) -> bool {
        self.detail == Detail::Ir || !self.is_whole || !routine.is_startup()
    }

    fn has_functions(&self, unit: &Unit) -> bool {
        unit.functions().any(|routine| self.prints(&routine))
    }

    fn joins_members(&self) -> bool {
        let is_archive = self.units.iter().any(|unit| unit.binary().member().is_some());
        is_archive && self.is_whole && !self.separates_members
    }

    /// The members without functions that come before one, and are not yet translated.
    fn take_earlier_members(&mut self, unit: &Unit) -> Vec<&'j Unit<'j>> {
        let Some(at) = self.rest.iter().position(|it| std::ptr::eq(it, unit)) else { return Vec::new() };
        let earlier = self.rest[..at].iter().filter(|it| !self.has_functions(it)).collect();
        self.rest = &self.rest[at + 1..];
        earlier
    }

    /// Hands on the data of a unit that has no function to print.
    pub fn without_functions<'a>(
        &mut self,
        unit: &'a Unit<'a>,
        consume: impl FnMut(Batch<'a>) -> Result<()>,
    ) -> Result<()> {
        let is_done = self.joins_members() && !self.rest.iter().any(|it| std::ptr::eq(it, unit));
        if !self.is_whole || self.detail == Detail::Ir || is_done || self.has_functions(unit) {
            return Ok(());
        }
        self.translate(unit, Batch { is_last: true, ..Batch::default() }, Vec::new(), consume)
    }

    /// Gives a batch its text, and hands it on.
    fn translate<'a>(
        &mut self,
        unit: &'a Unit<'a>,
        batch: Batch<'a>,
        bodies: Vec<Body>,
        mut consume: impl FnMut(Batch<'a>) -> Result<()>,
    ) -> Result<()> {
        let (member, is_ir, is_last) =
            (unit.binary().member().map(Into::into), self.detail == Detail::Ir, batch.is_last);
        let (mut drafts, mut batch) = (Vec::new(), Batch { member, is_ir, ..batch });
        bodies.into_iter().for_each(|body| match body {
            Body::Ir(ir) => batch.text.definitions.push(ir),
            Body::C(draft) => drafts.push(*draft),
        });
        if is_ir {
            return consume(batch);
        }
        let mut c = self.unit.take().unwrap_or_else(|| {
            let c = if self.detail >= Detail::References { c::Unit::with_origins() } else { c::Unit::default() };
            let c = if self.has_hints { c.with_hints() } else { c };
            if self.has_handles { c.with_handles() } else { c }
        });
        batch.text = if self.joins_members() {
            let earlier = self.take_earlier_members(unit);
            let archive = self.archive.get_or_insert_with(|| c::Archive::new(self.units));
            c.translate_member(drafts, unit, &earlier, archive)
        } else {
            c.translate(drafts, if self.is_whole { Source::Program(unit) } else { Source::Part(unit.binary()) })
        };
        let build = self.build.take().filter(|_| self.is_whole);
        batch.heading = build.and_then(|it| c::build_comment(unit, &it.source, &it.output)).unwrap_or_default();
        let (last, data) = match is_last {
            false => (Translation::default(), None),
            true if self.streams_data => {
                let (last, data) = c.finish_in_parts(unit);
                (last, Some(data))
            }
            true => (c.finish(unit), None),
        };
        batch.data = last.declarations;
        batch.text.undefined.extend(last.undefined);
        batch.text.guesses.extend(last.guesses);
        consume(batch)?;
        data.iter().flat_map(c::Data::paragraphs).try_for_each(|data| consume(Batch { data, ..Batch::default() }))?;
        self.unit = (!is_last || !self.separates_members).then_some(c);
        Ok(())
    }

    /// All the batches at once, with what a checker needs.
    pub fn for_checking<'a>(&mut self, routines: &[Routine<'a>]) -> Result<Vec<Batch<'a>>> {
        self.has_hints = true;
        let mut batches = Vec::new();
        self.run(routines, |batch| {
            batches.push(batch);
            Ok(())
        })?;
        Ok(batches)
    }
}

/// Cuts the functions into runs of about [`RUN_BYTES`].
fn runs<'r, 'a>(routines: &'r [Routine<'a>]) -> Vec<&'r [Routine<'a>]> {
    let mut bytes = 0;
    let is_full = |routine: &Routine| {
        bytes = if bytes >= RUN_BYTES { 0 } else { bytes } + routine.size() + 16;
        bytes >= RUN_BYTES
    };
    routines.split_inclusive(is_full).collect()
}

/// A panic costs only its function.
fn decompile(run: &[Routine], options: &Options, detail: Detail) -> Vec<Result<(Body, Summary), String>> {
    let lift = |routine: &Routine| caught(|| routine.lift())?.map_err(|error| error.to_string());
    let lifted: Vec<_> = run.iter().map(lift).collect();
    let simplify = |(&routine, lifted): (_, Result<_, _>)| {
        lifted.and_then(|lifted| caught(|| simplify(routine, lifted, options, detail)))
    };
    let simplified: Vec<_> = run.iter().zip(lifted).map(simplify).collect();
    let body = |function: Function| match detail {
        Detail::Ir => Body::Ir(function.to_string()),
        _ => Body::C(Box::new(Draft::new(function))),
    };
    simplified.into_iter().map(|it| it.and_then(|(function, summary)| caught(|| (body(function), summary)))).collect()
}

fn simplify(routine: Routine, mut lifted: Lifted, options: &Options, detail: Detail) -> (Function, Summary) {
    let inputs = if detail >= Detail::Instructions { inputs(&lifted.function) } else { Inputs::new() };
    let report = passes::optimize(&mut lifted.function, options);
    if let Some(looping) = crate::rules::looping_note(&report.looping_rules) {
        crate::output::note(format_args!("{}: {looping}", crate::output::title(&routine)));
    }
    let summary = Summary {
        index: 0,
        statements: lifted.function.statement_count(),
        divisions: report.divisions.len(),
        has_unmodelled: !lifted.findings.unmodelled.is_empty(),
        has_handlers: lifted.findings.has_handlers,
        guesses: lifted.function.guesses.iter().map(ToString::to_string).collect(),
        inputs,
        listing: if detail == Detail::Listing { routine.disassemble().unwrap_or_default() } else { Vec::new() },
    };
    (lifted.function, summary)
}

/// For each instruction, those whose results it reads.
pub type Inputs = BTreeMap<u64, BTreeSet<u64>>;

/// Those of a function as it was lifted.
pub fn inputs(function: &Function) -> Inputs {
    let mut writers = vec![None; function.exprs.var_count()];
    let stmts = || function.blocks.iter().flat_map(|block| &block.stmts);
    stmts().for_each(|stmt| stmt.for_each_def(|var| writers[var.index()] = Some(stmt.origin)));
    let mut inputs = Inputs::new();
    let mut read = |origin, expr| {
        function.exprs.for_each_var(expr, &mut |var| inputs.entry(origin).or_default().extend(writers[var.index()]))
    };
    stmts().for_each(|stmt| stmt.for_each_expr(|expr| read(stmt.origin, expr)));
    function
        .blocks
        .iter()
        .for_each(|block| block.terminator.exprs().iter().for_each(|&expr| read(block.terminator_origin, expr)));
    inputs
}
