//! `minidec completions`.

use anyhow::Result;
use clap::CommandFactory;

use crate::destination::{self, ClosedPipe};
use crate::{Cli, Status};

/// Print a script that completes commands and options in a shell
#[derive(clap::Args)]
#[command(after_help = "Examples:
  source <(minidec completions bash)
  minidec completions fish > ~/.config/fish/completions/minidec.fish")]
pub struct Completions {
    /// The shell that will read it
    shell: clap_complete::Shell,
}

impl Completions {
    pub fn run(&self) -> Result<Status> {
        // The generator panics if it cannot write.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "minidec", &mut script);
        destination::write("-".as_ref(), ClosedPipe::Stops, |out| Ok(out.write_all(&script)?))?;
        Ok(Status::Holds)
    }
}
