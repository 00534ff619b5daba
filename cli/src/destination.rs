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
    refuse_input(path)?;
    let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path)).with_context(failure)?;
    let folder = target.parent().unwrap_or(&target);
    let mut builder = tempfile::Builder::new();
    builder.prefix(".minidec-");
    // Unlike the usual temporary file, these have the permissions of any new file.
    let (file, name) = match unnamed::create(folder) {
        Some(file) => (file, None),
        None => {
            let (file, name) =
                builder.make_in(folder, |name| File::create_new(name)).with_context(failure)?.into_parts();
            (file, Some(name))
        }
    };
    if let Ok(old) = fs::metadata(&target) {
        file.set_permissions(old.permissions()).with_context(failure)?;
    }
    let outcome = buffered(&file, print)?;
    let link = || builder.make_in(folder, |name| unnamed::link(&file, name)).map(|linked| linked.into_temp_path());
    name.map_or_else(link, Ok).and_then(|name| Ok(name.persist(&target)?)).with_context(failure)?;
    Ok(outcome)
}

/// Fails for a file that this run has read.
pub fn refuse_input(path: &Path) -> Result<()> {
    let is_input = |handle| INPUTS.lock().unwrap_or_else(PoisonError::into_inner).contains(&handle);
    let is_protected = path.is_file() && Handle::from_path(path).is_ok_and(is_input);
    ensure!(!is_protected, "{} is an input, and will not be overwritten", path.display());
    Ok(())
}

/// A name from anywhere as one that stays in its folder and in an `#include`.
pub fn plain_stem(name: &str) -> String {
    let base = name.rsplit(['/', '\\']).next().unwrap_or(name).split('.').find(|part| !part.is_empty());
    let plain = |c: char| if c.is_ascii_alphanumeric() || "+-".contains(c) { c } else { '_' };
    base.unwrap_or("program").chars().take(100).map(plain).collect()
}

/// Files that get their names when they are complete, so that not even a kill leaves one behind.
#[cfg(target_os = "linux")]
mod unnamed {
    use std::ffi::CString;
    use std::fs::File;
    use std::io;
    use std::os::fd::AsRawFd;
    use std::os::unix::ffi::OsStrExt;
    use std::os::unix::fs::OpenOptionsExt;
    use std::path::Path;

    fn own_path(file: &File) -> String {
        format!("/proc/self/fd/{}", file.as_raw_fd())
    }

    /// `None` where the file system has no such files.
    pub fn create(folder: &Path) -> Option<File> {
        let file = File::options().write(true).custom_flags(libc::O_TMPFILE).open(folder).ok()?;
        Path::new(&own_path(&file)).exists().then_some(file)
    }

    pub fn link(file: &File, name: &Path) -> io::Result<()> {
        let (old, new) = (CString::new(own_path(file))?, CString::new(name.as_os_str().as_bytes())?);
        // SAFETY: both are terminated strings that outlive the call.
        let status = unsafe {
            libc::linkat(libc::AT_FDCWD, old.as_ptr(), libc::AT_FDCWD, new.as_ptr(), libc::AT_SYMLINK_FOLLOW)
        };
        if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
    }
}

#[cfg(not(target_os = "linux"))]
mod unnamed {
    use std::fs::File;
    use std::io;
    use std::path::Path;

    pub fn create(_: &Path) -> Option<File> {
        None
    }

    pub fn link(_: &File, _: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
