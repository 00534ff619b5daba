//! A file opened for decompiling: its functions, found by name or address and lifted one at a time.

use std::borrow::Cow;

use crate::binary::{self, Binary, Extent, demangle};
use crate::prototypes::Prototypes;
use crate::x86::{self, Convention, Image, LiftError, Lifted, Summaries};

/// How many names are suggested for one that is not found.
const SUGGESTIONS: usize = 3;

/// An object, archive, executable or library. Threads can share one.
///
/// ```
/// use minidec::{Program, prototypes::Prototypes};
///
/// // lea eax, [rdi + rsi]; ret
/// let program = Program::raw(&[0x8d, 0x04, 0x37, 0xc3], 0x1000, &Prototypes::default())?;
/// let function = program.find("0x1000")?[0].lift()?.function;
/// assert!(function.to_string().contains("edi_0 + esi_0"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Program<'data> {
    units: Vec<Unit<'data>>,
}

/// One address space of a [`Program`]: a member of an archive, or else the whole file.
pub struct Unit<'data> {
    image: Image<'data>,
    summaries: Summaries,
}

/// A function in a [`Unit`].
#[derive(Clone, Copy)]
pub struct Routine<'a> {
    unit: &'a Unit<'a>,
    extent: &'a Extent,
}

/// No function has the name or the address that was asked for.
#[derive(Clone, Debug, thiserror::Error)]
#[error("no function `{}`{}", wanted.escape_debug(), suggest(near))]
pub struct NotFound {
    /// What was asked for.
    pub wanted: String,
    /// The names that are most like it.
    pub near: Vec<String>,
}

fn suggest(names: &[String]) -> String {
    let quoted: Vec<_> = names.iter().map(|name| format!("`{}`", name.escape_debug())).collect();
    if names.is_empty() { String::new() } else { format!("; did you mean {}?", quoted.join(" or ")) }
}

impl<'data> Program<'data> {
    /// Reads an ELF, COFF, PE or Mach-O file, or an archive. The prototypes outrank all other evidence.
    pub fn open(data: &'data [u8], prototypes: &Prototypes) -> Result<Self, binary::Error> {
        Ok(Program { units: Binary::parse(data)?.into_iter().map(|binary| Unit::new(binary, prototypes)).collect() })
    }

    /// Takes bare instructions that lie at `base`, with a function at their start.
    pub fn raw(code: &'data [u8], base: u64, prototypes: &Prototypes) -> Result<Self, binary::Error> {
        Ok(Program { units: vec![Unit::new(Binary::raw(code, base)?, prototypes)] })
    }

    /// The members of an archive, or else the one file.
    pub fn units(&self) -> &[Unit<'data>] {
        &self.units
    }

    /// Every function, by unit and address.
    pub fn functions(&self) -> impl Iterator<Item = Routine<'_>> {
        self.units.iter().flat_map(Unit::functions)
    }

    /// The functions with this name, mangled or not, or around this `0x` address. There is at least one.
    pub fn find(&self, wanted: &str) -> Result<Vec<Routine<'_>>, NotFound> {
        let digits = wanted.strip_prefix("0x").or_else(|| wanted.strip_prefix("0X"));
        let address = digits.and_then(|digits| u64::from_str_radix(digits, 16).ok());
        // A mangled name holds each identifier as it is, which spares demangling all the others.
        let words = without_parameters(wanted).rsplit(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        let word = words.into_iter().next().filter(|_| !wanted.contains("operator") && !wanted.contains("std::"));
        let spelled = |name: &str| {
            name.contains(word.unwrap_or(""))
                && demangle(name).is_some_and(|plain| plain == wanted || without_parameters(&plain) == wanted)
        };
        let tests: [&dyn Fn(&Routine) -> bool; 4] = [
            &|routine| address == Some(routine.address()),
            &|routine| address.is_none() && routine.names().any(|name| name == wanted),
            &|routine| address.is_some_and(|address| address.wrapping_sub(routine.address()) < routine.size()),
            &|routine| routine.names().any(|name| spelled(&name)),
        ];
        let mut matches = tests.iter().map(|test| self.functions().filter(test).collect::<Vec<_>>());
        matches
            .find(|found| !found.is_empty())
            .ok_or_else(|| NotFound { wanted: wanted.into(), near: self.near(wanted) })
    }

    fn near(&self, wanted: &str) -> Vec<String> {
        let scored = |routine: Routine| {
            let name = routine.display_name().into_owned();
            let bare = without_parameters(&name);
            let likeness = if bare.len() > 4 * wanted.len() { 0.0 } else { strsim::jaro_winkler(bare, wanted) };
            let likeness = if wanted.len() > 2 && bare.contains(wanted) { likeness.max(0.85) } else { likeness };
            (likeness > 0.8 && !wanted.starts_with("0x")).then_some((likeness, name))
        };
        let mut names: Vec<_> = self.functions().filter_map(scored).collect();
        names.sort_by(|a, b| b.0.total_cmp(&a.0).then_with(|| a.1.cmp(&b.1)));
        names.dedup();
        names.into_iter().take(SUGGESTIONS).map(|(_, name)| name).collect()
    }
}

fn without_parameters(name: &str) -> &str {
    let skipped = name.rfind("(anonymous namespace)::").map_or(0, |at| at + 1);
    name[skipped..].find('(').map_or(name, |at| &name[..skipped + at])
}

impl<'data> Unit<'data> {
    fn new(binary: Binary<'data>, prototypes: &Prototypes) -> Self {
        let image = Image::new(binary, prototypes);
        Unit { summaries: Summaries::new(&image), image }
    }

    /// Its sections, symbols and relocations.
    pub fn binary(&self) -> &Binary<'data> {
        &self.image.binary
    }

    /// The calling convention of its platform.
    pub fn convention(&self) -> &'static Convention {
        self.image.convention
    }

    /// Its functions, by address.
    pub fn functions(&self) -> impl Iterator<Item = Routine<'_>> {
        self.image.extents.iter().filter(|extent| !extent.is_fragment).map(|extent| Routine { unit: self, extent })
    }

    /// The function that starts at an address.
    pub fn function_at(&self, address: u64) -> Option<Routine<'_>> {
        let extent = &self.image.extents[self.image.extent_index(address)?];
        (!extent.is_fragment).then_some(Routine { unit: self, extent })
    }

    /// The name of the function or import at an address: `sub_` and the address if it has none.
    pub fn name_at(&self, address: u64) -> Cow<'_, str> {
        self.image.name(address)
    }

    /// Whether an address has the name of a stack probe or of the check of a security cookie.
    pub fn is_named_helper(&self, address: u64) -> bool {
        self.image.is_named_helper(address)
    }

    /// The function or import that a linker's stub at this address leads to, or else the address itself.
    pub fn past_stub(&self, address: u64) -> u64 {
        self.image.past_stub(address)
    }
}

impl<'a> Routine<'a> {
    /// Its name as the linker has it. This is untrusted text.
    pub fn name(&self) -> Cow<'a, str> {
        self.unit.name_at(self.address())
    }

    /// Its name as the source had it. This is untrusted text.
    pub fn display_name(&self) -> Cow<'a, str> {
        let name = self.name();
        demangle(&name).map_or(name, Cow::Owned)
    }

    fn names(&self) -> impl Iterator<Item = Cow<'a, str>> {
        let aliases = self.unit.binary().symbols_at(self.address()).iter().map(|symbol| Cow::Borrowed(&*symbol.name));
        std::iter::once(self.name()).chain(aliases)
    }

    /// Where it starts.
    pub fn address(&self) -> u64 {
        self.extent.start
    }

    /// Its size in bytes, without any `.cold` part.
    pub fn size(&self) -> u64 {
        self.extent.size
    }

    /// The unit that holds it.
    pub fn unit(&self) -> &'a Unit<'a> {
        self.unit
    }

    /// Lifts it to SSA. The result does not depend on what else has been lifted.
    pub fn lift(&self) -> Result<Lifted, LiftError> {
        x86::lift(&self.unit.image, &self.unit.summaries, self.address())
    }

    /// Its instructions, each with its address, in Intel syntax.
    pub fn disassemble(&self) -> Result<Vec<(u64, String)>, LiftError> {
        x86::disassemble(&self.unit.image, self.address())
    }
}

impl PartialEq for Routine<'_> {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.extent, other.extent)
    }
}
