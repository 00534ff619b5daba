//! Writes a file whole or not at all, and never over one that was read.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result, ensure};
use same_file::Handle;

const BUFFER_BYTES: usize = 1 << 16;

/// Every input of this run, under whatever name it came.
static INPUTS: Mutex<Vec<Handle>> = Mutex::new(Vec::new());

/// Notes that a file, or standard input for `-`, must not be overwritten.
pub fn protect(path: &Path) {
    // Opening a pipe once more could wait for ever.
    let handle =
        if path == "-" { Handle::stdin().ok() } else { path.is_file().then(|| Handle::from_path(path).ok()).flatten() };
    INPUTS.lock().unwrap_or_else(PoisonError::into_inner).extend(handle);
}

/// What it means that nothing reads the output any more.
#[derive(Clone, Copy, PartialEq)]
pub enum ClosedPipe {
    Stops,
    Discards,
}

struct Sink<W>(W, ClosedPipe);

impl<W> Sink<W> {
    fn unless_closed<T>(&self, outcome: io::Result<T>, instead: T) -> io::Result<T> {
        let is_closed = outcome.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::BrokenPipe);
        if is_closed && self.1 == ClosedPipe::Discards { Ok(instead) } else { outcome }
    }
}

impl<W: Write> Write for Sink<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let outcome = self.0.write(bytes);
        self.unless_closed(outcome, bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        let outcome = self.0.flush();
        self.unless_closed(outcome, ())
    }
}

fn buffered<T>(sink: impl Write + Send, print: impl FnOnce(&mut (dyn Write + Send)) -> Result<T>) -> Result<T> {
    let mut out = BufWriter::with_capacity(BUFFER_BYTES, sink);
    let outcome = print(&mut out)?;
    out.flush()?;
    Ok(outcome)
}

/// Runs `print` on a file, or on standard output for `-`.
pub fn write<T>(
    path: &Path,
    closed: ClosedPipe,
    print: impl FnOnce(&mut (dyn Write + Send)) -> Result<T>,
) -> Result<T> {
    if path == "-" {
        return buffered(Sink(io::stdout(), closed), print);
    }
    let failure = || format!("cannot write {}", path.display());
    // A device or a pipe cannot be replaced.
    if path.exists() && !path.is_file() {
        return buffered(Sink(File::options().write(true).open(path).with_context(failure)?, closed), print);
    }
    let is_input = |handle| INPUTS.lock().unwrap_or_else(PoisonError::into_inner).contains(&handle);
    ensure!(
        !Handle::from_path(path).is_ok_and(is_input),
        "{} is an input, and will not be overwritten",
        path.display()
    );
    let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path)).with_context(failure)?;
    let folder = target.parent().unwrap_or(&target);
    // Unlike the usual temporary file, this one has the permissions of any new file.
    let draft = tempfile::Builder::new()
        .prefix(".minidec-")
        .make_in(folder, |name| File::create_new(name))
        .with_context(failure)?;
    if let Ok(old) = fs::metadata(&target) {
        draft.as_file().set_permissions(old.permissions()).with_context(failure)?;
    }
    let outcome = buffered(draft.as_file(), print)?;
    draft.persist(&target).map_err(|error| error.error).with_context(failure)?;
    Ok(outcome)
}
