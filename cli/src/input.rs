//! The file that a command works on, and the functions chosen from it.

use std::io::Read;
use std::ops::Deref;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use minidec::binary::{Error, SYSTEM_DEBUG_FOLDER, find_debug_file, thin_members};
use minidec::prototypes::Prototypes;
use minidec::{Program, Routine};

use crate::destination::plain_stem;

/// Where bare instructions lie unless `--base` says otherwise.
const DEFAULT_BASE: u64 = 0x1000;

#[derive(clap::Args)]
pub struct Input {
    /// An object, archive, executable or library; `-` for standard input, which may also be bytes in hex
    pub file: PathBuf,
    /// A function's name or 0xADDRESS; may be repeated [default: every function]
    #[arg(short, long = "function", value_name = "NAME")]
    pub functions: Vec<String>,
    /// C declarations that correct what is inferred: signatures, structs, globals, locals and their names
    #[arg(long, value_name = "FILE")]
    pub prototypes: Option<PathBuf>,
    /// Give the function or the variable with this name or 0xADDRESS a name of your own; may be repeated
    #[arg(long = "rename", value_name = "OLD=NEW", value_parser = renaming)]
    pub renamings: Vec<(String, String)>,
    /// Read the file as bare instructions, with a function at their start
    #[arg(long)]
    pub raw: bool,
    /// The address of bare instructions [default: 0x1000]
    #[arg(long, value_name = "ADDRESS", value_parser = crate::number::unsigned)]
    pub base: Option<u64>,
}

fn renaming(text: &str) -> Result<(String, String), &'static str> {
    text.rsplit_once('=').map(|(old, new)| (old.into(), new.into())).ok_or("write OLD=NEW, as in sub_1130=parse")
}

/// The names of the files in the command that builds the C.
pub struct BuildNames {
    pub source: String,
    pub output: String,
}

/// The contents of a file.
pub enum Bytes {
    Mapped(memmap2::Mmap),
    Read(Vec<u8>),
}

impl Bytes {
    /// Lets go of the pages that have been read, as most of a file's tables are read once. They come back on demand.
    fn release_pages(&self) {
        #[cfg(unix)]
        if let Bytes::Mapped(map) = self {
            // SAFETY: the map is shared and never written, so a page that comes back holds what it held.
            _ = unsafe { map.unchecked_advise(memmap2::UncheckedAdvice::DontNeed) };
        }
    }
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Bytes::Mapped(map) => map,
            Bytes::Read(bytes) => bytes,
        }
    }
}

/// How a path is called in a message.
pub fn label(path: &Path) -> String {
    if path == "-" { "standard input".into() } else { path.display().to_string() }
}

/// Reads a file, or standard input for `-`.
pub fn read(path: &Path) -> Result<Bytes> {
    crate::destination::protect(path);
    let drain = |mut source: Box<dyn Read>| {
        let mut bytes = Vec::new();
        source.read_to_end(&mut bytes).map(|_| Bytes::Read(bytes))
    };
    let open = || {
        let file = std::fs::File::open(path)?;
        // SAFETY: the map is only read. As with any tool that maps its input, the file must not shrink meanwhile.
        unsafe { memmap2::Mmap::map(&file) }.map(Bytes::Mapped).or_else(|_| drain(Box::new(file)))
    };
    if path == "-" { drain(Box::new(std::io::stdin())) } else { open() }
        .with_context(|| format!("cannot read {}", label(path)))
}

/// The digits of text such as `8d 04 37`, `8d0437`, `0x8d, 0x04` or `\x8d\x04`, a word at a time.
fn hex_words(bytes: &[u8]) -> Option<Vec<&str>> {
    let words = std::str::from_utf8(bytes).ok()?.split(|c: char| c.is_whitespace() || ",\\\"\u{feff}".contains(c));
    let words: Vec<_> = words
        .map(|word| word.strip_prefix("0x").or(word.strip_prefix('x')).unwrap_or(word))
        .filter(|word| !word.is_empty())
        .collect();
    (!words.is_empty() && words.iter().all(|word| word.bytes().all(|byte| byte.is_ascii_hexdigit()))).then_some(words)
}

/// A file's bytes, and whether they are bare instructions.
pub struct Loaded {
    pub bytes: Bytes,
    pub is_raw: bool,
    /// Those of its separate debug file.
    debug: Option<Vec<u8>>,
    /// The name and the bytes of each member, if it is a thin archive.
    members: Option<Vec<(String, Bytes)>>,
}

impl Input {
    pub fn load(&self) -> Result<Loaded> {
        let bytes = read(&self.file)?;
        if bytes.is_empty() {
            bail!("{} is empty", label(&self.file));
        }
        let Some(words) = (self.file == *"-").then(|| hex_words(&bytes)).flatten() else {
            return Ok(Loaded {
                debug: self.debug_file(&bytes),
                members: self.members(&bytes)?,
                bytes,
                is_raw: self.raw,
            });
        };
        if let Some(word) = words.iter().find(|word| word.len() % 2 == 1) {
            bail!("standard input: `{word:.40}` has an odd number of hex digits");
        }
        let digits = words.concat();
        let code = (0..digits.len()).step_by(2).map(|at| u8::from_str_radix(&digits[at..at + 2], 16));
        Ok(Loaded { bytes: Bytes::Read(code.collect::<Result<_, _>>()?), is_raw: true, debug: None, members: None })
    }

    fn members(&self, bytes: &[u8]) -> Result<Option<Vec<(String, Bytes)>>> {
        let member = |name: String| {
            let path = self.file.parent().unwrap_or(Path::new("")).join(".").join(&name);
            // To read a device or a pipe might never end.
            ensure!(path.is_file(), "the member {} is not a file", name.escape_debug());
            Ok((name, read(&path)?))
        };
        let paths = thin_members(bytes).filter(|_| !self.raw);
        paths
            .map(|paths| paths?.into_iter().map(member).collect::<Result<_>>())
            .transpose()
            .with_context(|| label(&self.file))
    }

    fn debug_file(&self, bytes: &[u8]) -> Option<Vec<u8>> {
        let search = (!self.raw).then(|| find_debug_file(bytes, &self.file, Path::new(SYSTEM_DEBUG_FOLDER)))?;
        for stale in search.stale.iter().filter(|_| search.found.is_none()) {
            let path = stale.to_string_lossy();
            crate::output::note(format_args!("{} is from another build, and is not used", path.escape_debug()));
        }
        search.found.inspect(|(path, _)| crate::destination::protect(path)).map(|(_, debug)| debug)
    }

    pub fn open<'data>(&self, loaded: &'data Loaded) -> Result<Program<'data>> {
        let parse =
            |path: &PathBuf| Prototypes::parse(&String::from_utf8_lossy(&read(path)?)).with_context(|| label(path));
        let prototypes = self.prototypes.as_ref().map(parse).transpose()?.unwrap_or_default();
        let program = match self.base {
            base if loaded.is_raw => Program::raw(&loaded.bytes, base.unwrap_or(DEFAULT_BASE), &prototypes),
            Some(_) => bail!("--base is for bare instructions, and needs --raw"),
            None if let Some(debug) = &loaded.debug => Program::open_with_debug(&loaded.bytes, debug, &prototypes),
            None if let Some(members) = &loaded.members => {
                Program::open_members(members.iter().map(|(name, bytes)| (name.clone(), &bytes[..])), &prototypes)
            }
            None => Program::open(&loaded.bytes, &prototypes),
        };
        let at_fault = match (&program, &self.prototypes) {
            (Err(Error::Declaration(_)), Some(prototypes)) => prototypes,
            _ => &self.file,
        };
        let hinted = |error| match error {
            Error::UnknownFormat => anyhow!("{error}; bare instructions need --raw, and hex goes on standard input"),
            _ => error.into(),
        };
        let mut program = program.map_err(hinted).with_context(|| label(at_fault))?;
        loaded.bytes.release_pages();
        for (old, new) in &self.renamings {
            program.rename(old, new).with_context(|| format!("--rename {old}={new}"))?;
        }
        Ok(program)
    }

    /// The file's name without its folder.
    pub fn name(&self) -> String {
        let name = self.file.file_name().filter(|_| self.file != *"-");
        name.map_or("program".into(), |name| name.to_string_lossy().into_owned())
    }

    /// The name for what its C is built into in a folder. The command must not overwrite the original.
    pub fn rebuilt_name(&self, folder: &Path) -> String {
        let is_original = same_file::is_same_file(folder.join(self.name()), &self.file).unwrap_or(false);
        self.name() + if is_original { ".new" } else { "" }
    }

    /// `source` is the file that the C goes to, if that is known.
    pub fn build_names(&self, source: Option<&Path>) -> BuildNames {
        let source = source.map_or_else(|| plain_stem(&self.name()) + ".c", |path| path.to_string_lossy().into_owned());
        let output = self.rebuilt_name(Path::new("."));
        BuildNames { output: if output == source { output + ".new" } else { output }, source }
    }

    /// The functions that were asked for, each once, or else all.
    pub fn select<'a>(&self, program: &'a Program) -> Result<Vec<Routine<'a>>> {
        if self.functions.is_empty() {
            let all: Vec<_> = program.functions().collect();
            if all.is_empty() {
                crate::output::note(format_args!("{} has no functions", label(&self.file)));
            }
            return Ok(all);
        }
        let mut chosen = Vec::new();
        for wanted in &self.functions {
            for routine in program.find(wanted).with_context(|| label(&self.file))? {
                if !chosen.contains(&routine) {
                    chosen.push(routine);
                }
            }
        }
        Ok(chosen)
    }
}
