//! `minidec xrefs`.

use std::collections::BTreeSet;
use std::io::Write;

use anyhow::{Context, Result, anyhow};
use minidec::c::Usage;
use minidec::passes::Options;
use serde_json::json;

use crate::Status;
use crate::batches::{Batcher, Detail, Paragraph, Position};
use crate::input::{Input, label};
use crate::items::{Items, Kind};
use crate::lines::Lines;
use crate::output::{Output, counted, named_record, note};
use crate::parallel::Jobs;

/// Show who calls, reads, writes or takes the address of something, with the line of C
#[derive(clap::Args)]
#[command(
    mut_arg("functions", |arg| arg.help("Search only this function; may be repeated [default: every function]")),
    after_help = "Examples:
  minidec xrefs /usr/bin/gzip 'not in gzip format'
  minidec xrefs /usr/bin/gzip optind
  minidec xrefs /usr/bin/gzip main --from"
)]
pub struct Xrefs {
    #[command(flatten)]
    input: Input,
    /// The name or 0xADDRESS of a function, an import or a variable, or else part of a string
    target: String,
    /// Show what the target uses instead
    #[arg(long)]
    from: bool,
    /// Take the target for part of a string, even if something has that name
    #[arg(long, conflicts_with = "from")]
    string: bool,
    #[command(flatten)]
    jobs: Jobs,
    #[command(flatten)]
    output: Output,
}

/// A reference between two items, by their numbers.
struct Xref {
    user: usize,
    target: usize,
    /// `None` for a pointer in the data.
    usage: Option<Usage>,
    /// The address of the instruction or of the pointer.
    site: Option<u64>,
    /// The number of the line in the output of `decompile`, and its text.
    line: Option<(usize, String)>,
}

impl Xrefs {
    pub fn run(&self) -> Result<Status> {
        let loaded = self.input.load()?;
        let program = self.input.open(&loaded)?;
        let (routines, mut items) = (self.input.select(&program)?, Items::new(&program));
        let chosen = self.targets(&mut items).with_context(|| label(&self.input.file))?;
        let is_wanted = |user, target| chosen.contains(if self.from { &user } else { &target });
        let mut batcher = Batcher::new(&self.jobs, Options::default(), &self.input, &program, Detail::References);
        batcher.build = Some(self.input.build_names(None));
        let (mut found, mut position, mut refused) = (Vec::new(), Position::default(), 0);
        batcher.run(&routines, |batch| {
            for paragraph in batch.paragraphs() {
                let first_line = position.advance(paragraph.text());
                let Paragraph::Function(at, _) = paragraph else { continue };
                let (routine, summary) = &batch.functions[at];
                let user = items.number(routine.unit(), routine.address(), "");
                let Ok(summary) = summary else {
                    refused += usize::from(!self.from || chosen.contains(&user));
                    continue;
                };
                let lines = Lines::new(&batch.text, summary);
                for (line, _, reference) in lines.references().filter(|it| it.2.usage != Usage::Definition) {
                    let target = items.number(routine.unit(), reference.address, lines.identifier(reference));
                    found.extend(is_wanted(user, target).then(|| Xref {
                        user,
                        target,
                        usage: Some(reference.usage),
                        site: lines.origin(line),
                        line: Some((first_line + line, lines.text(line).trim().into())),
                    }));
                }
            }
            Ok(())
        })?;
        found.dedup_by(|a, b| (a.target, a.usage, &a.line) == (b.target, b.usage, &b.line));
        let pointers = items.pointers().into_iter().filter(|_| self.input.functions.is_empty());
        let pointers = pointers.filter(|&(_, holder, target)| is_wanted(holder, target));
        found.extend(pointers.map(|(site, user, target)| Xref {
            user,
            target,
            usage: None,
            site: Some(site),
            line: None,
        }));
        found.sort_by_key(|xref| self.sides(xref).0);
        self.output.write(|out| self.print(&found, &items, out))?;
        if found.is_empty() {
            note("no references");
        }
        if refused > 0 {
            note(format_args!(
                "{} not decompiled, and may have more",
                counted(refused, "function") + if refused == 1 { " is" } else { " are" }
            ));
        }
        Ok(if refused == 0 { Status::Holds } else { Status::Undecided })
    }

    /// The item that was asked about, and the other.
    fn sides(&self, xref: &Xref) -> (usize, usize) {
        if self.from { (xref.user, xref.target) } else { (xref.target, xref.user) }
    }

    /// The numbers of the items that the target means. There is at least one.
    fn targets(&self, items: &mut Items) -> Result<BTreeSet<usize>> {
        let (program, wanted) = (items.program, &self.target);
        let functions = program.find(wanted);
        let places = functions.iter().flatten().map(|routine| (routine.unit(), routine.address()));
        let places = places.chain(program.find_data(wanted)).filter(|_| !self.string);
        let item = |(unit, address)| items.around(unit, address).unwrap_or_else(|| items.number(unit, address, ""));
        let mut found: BTreeSet<_> = places.map(item).collect();
        if found.is_empty() && !self.from {
            let strings = items.all.iter().filter(|item| item.kind == Kind::String && item.name.contains(wanted));
            found.extend(strings.filter_map(|item| items.around(item.unit, item.address)));
        }
        match functions {
            _ if !found.is_empty() => Ok(found),
            Err(error) if !self.string => {
                Err(anyhow!("no {}variable and {error}", if self.from { "" } else { "string, no " }))
            }
            _ => Err(anyhow!("no string holds `{wanted}`")),
        }
    }

    fn print(&self, found: &[Xref], items: &Items, out: &mut dyn Write) -> Result<()> {
        for group in found.chunk_by(|a, b| self.sides(a).0 == self.sides(b).0) {
            let subject = &items.all[self.sides(&group[0]).0];
            let others: Vec<_> = group.iter().map(|xref| items.all[self.sides(xref).1].title()).collect();
            let width = others.iter().map(String::len).filter(|&length| length <= 32).max().unwrap_or(0);
            match subject.kind {
                _ if self.output.json => {}
                Kind::Import => writeln!(out, "{}", subject.title())?,
                _ => writeln!(out, "{} at {:#x}", subject.title(), subject.address)?,
            }
            for (Xref { user, target, usage, site, line }, other) in group.iter().zip(others) {
                let (user, target) = (&items.all[*user], &items.all[*target]);
                let kind = match usage {
                    Some(Usage::Call) => "call",
                    Some(Usage::Read) => "read",
                    Some(Usage::Write) => "write",
                    Some(_) => "address",
                    None => "pointer",
                };
                if self.output.json {
                    let keys = json!({
                        "address": user.address,
                        "kind": kind,
                        "target": target.name,
                        "target_kind": target.kind.word(),
                        "target_address": (target.kind != Kind::Import).then_some(target.address),
                        "site": site,
                        "line": line.as_ref().map(|line| line.0),
                        "text": line.as_ref().map(|line| &line.1),
                    });
                    writeln!(out, "{}", named_record(user.unit, user.kind.word(), &user.name, keys))?;
                } else {
                    let site = site.map(|site| format!("{site:#x}")).unwrap_or_default();
                    let line =
                        line.as_ref().map(|(number, text)| format!("  line {number}: {}", self.output.code(text)));
                    writeln!(
                        out,
                        "{}",
                        format!("  {kind:<7} {site:>8}  {other:<width$}{}", line.unwrap_or_default()).trim_end()
                    )?;
                }
            }
        }
        Ok(())
    }
}
