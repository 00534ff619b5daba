//! The `minidec` command: arguments and presentation only.

mod allocator;
mod batches;
mod browse;
mod chain;
mod commands;
mod destination;
mod explain;
mod findings;
mod folder;
mod formulas;
mod highlight;
mod input;
mod items;
mod lines;
mod number;
mod output;
mod page;
mod parallel;
mod proofs;
mod rules;
mod subjects;
mod verdicts;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::output::printable;

#[global_allocator]
static ALLOCATOR: allocator::Allocator = allocator::Allocator;

/// Decompiles x86-64 machine code, and checks that nothing changed on the way.
#[derive(Parser)]
#[command(
    name = "minidec",
    version,
    after_help = "\
Exit status:
  0  all done, and all holds
  1  a difference or a refutation
  2  bad usage or input
  3  nothing refuted, but some part was undecided or unsupported"
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    List(commands::list::List),
    Decompile(commands::decompile::Decompile),
    Xrefs(commands::xrefs::Xrefs),
    Run(commands::run::Run),
    Check(commands::check::Check),
    Optimize(commands::optimize::Optimize),
    Analyze(commands::analyze::Analyze),
    Simplify(commands::simplify::Simplify),
    Prove(commands::prove::Prove),
    Explain(commands::explain::Explain),
    Completions(commands::completions::Completions),
}

/// How a command that ran to its end came out, from best to worst.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Status {
    #[default]
    Holds,
    Undecided,
    Refuted,
}

fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::List(command) => command.run(),
        Command::Decompile(command) => command.run(),
        Command::Xrefs(command) => command.run(),
        Command::Run(command) => command.run(),
        Command::Check(command) => command.run(),
        Command::Optimize(command) => command.run(),
        Command::Analyze(command) => command.run(),
        Command::Simplify(command) => command.run(),
        Command::Prove(command) => command.run(),
        Command::Explain(command) => command.run(),
        Command::Completions(command) => command.run(),
    };
    let is_closed_pipe = |error: &std::io::Error| error.kind() == std::io::ErrorKind::BrokenPipe;
    ExitCode::from(match outcome {
        Ok(Status::Holds) => 0,
        Ok(Status::Refuted) => 1,
        Ok(Status::Undecided) => 3,
        Err(error) if error.downcast_ref().is_some_and(is_closed_pipe) => 0,
        Err(error) => {
            output::note(format_args!("error: {}", printable(&format!("{error:#}"))));
            2
        }
    })
}
