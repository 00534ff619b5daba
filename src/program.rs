//! A file opened for decompiling: its functions, found by name or address and lifted one at a time.

mod bindings;
mod data;
mod find;
mod inventory;
mod rename;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::OnceLock;

use rustc_hash::FxHashMap;

pub use find::NotFound;
pub use inventory::{Text, Variable};
pub use rename::RenameError;

use crate::binary::{self, Binary, Extent, demangle};
use crate::prototypes::Prototypes;
use crate::recover::{self, Contract, Image, LiftError, Lifted, Outcome, Startup, Summaries, Unwinding};
use crate::x86::{Convention, Thunk};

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
    clashes: OnceLock<FxHashMap<Box<str>, Clash>>,
    pointed_to: OnceLock<Vec<u64>>,
}

/// Why a function of a linked file cannot simply have a name for the linker when the file is built again.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Clash {
    /// An import or an export has the name.
    Linked,
    /// Several local functions do.
    Local,
}

/// A function in a [`Unit`].
#[derive(Clone, Copy)]
pub struct Routine<'a> {
    unit: &'a Unit<'a>,
    extent: &'a Extent,
}

impl<'data> Program<'data> {
    /// Reads an ELF, COFF, PE or Mach-O file, or an archive. The prototypes outrank all other evidence.
    pub fn open(data: &'data [u8], prototypes: &Prototypes) -> Result<Self, binary::Error> {
        Program::new(Binary::parse(data)?, prototypes)
    }

    /// Reads an executable or a library with its separate debug file, which [`binary::find_debug_file`] finds.
    pub fn open_with_debug(
        data: &'data [u8],
        debug: &'data [u8],
        prototypes: &Prototypes,
    ) -> Result<Self, binary::Error> {
        Program::new(vec![Binary::parse_with_debug(data, debug)?], prototypes)
    }

    /// Reads the members of a thin archive, each with its name. [`binary::thin_members`] says which files they are.
    pub fn open_members(
        members: impl IntoIterator<Item = (String, &'data [u8])>,
        prototypes: &Prototypes,
    ) -> Result<Self, binary::Error> {
        Program::new(Binary::parse_members(members)?, prototypes)
    }

    /// Takes bare instructions that lie at `base`, with a function at their start.
    pub fn raw(code: &'data [u8], base: u64, prototypes: &Prototypes) -> Result<Self, binary::Error> {
        Program::new(vec![Binary::raw(code, base)?], prototypes)
    }

    fn new(binaries: Vec<Binary<'data>>, prototypes: &Prototypes) -> Result<Self, binary::Error> {
        let mut outcomes: Vec<Outcome> = Vec::new();
        let mut units = Vec::new();
        for binary in binaries {
            let header = prototypes.on(binary.platform())?;
            let mut image = Image::new(binary, header);
            // In an archive, it is enough that one member bears a declaration out.
            for (index, outcome) in recover::bind(&mut image, &header.claims).into_iter().enumerate() {
                match (outcomes.get_mut(index), outcome) {
                    (Some(known), outcome @ Ok(true)) | (Some(known @ Ok(false)), outcome) => *known = outcome,
                    (Some(_), _) => {}
                    (None, outcome) => outcomes.push(outcome),
                }
            }
            let (clashes, pointed_to) = Default::default();
            units.push(Unit { summaries: Summaries::new(&image), image, clashes, pointed_to });
        }
        if let Some(fault) = outcomes.into_iter().find_map(Result::err) {
            return Err(prototypes.error(fault).into());
        }
        // The members of an archive are printed as one file.
        let has_own = units.iter().any(|unit: &Unit| unit.image.has_own_string_functions);
        units.iter_mut().for_each(|unit| unit.image.has_own_string_functions = has_own);
        Ok(Program { units })
    }

    /// The members of an archive, or else the one file.
    pub fn units(&self) -> &[Unit<'data>] {
        &self.units
    }

    /// Every function, by unit and address.
    pub fn functions(&self) -> impl Iterator<Item = Routine<'_>> {
        self.units.iter().flat_map(Unit::functions)
    }
}

impl<'data> Unit<'data> {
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

    /// The function, or the cold part of one, that holds an address.
    pub fn code_around(&self, address: u64) -> Option<Range<u64>> {
        self.image.extent_around(address).map(|extent| extent.start..extent.start + extent.size)
    }

    /// What a call to an address may count on.
    pub fn contract(&self, address: u64) -> Contract {
        recover::contract(&self.image, &self.summaries, address)
    }

    /// What becomes of an exception that comes out of the call that ends at an address.
    pub fn unwinding(&self, end: u64) -> Unwinding {
        recover::unwinding(&self.image, end)
    }

    /// The instruction that the code at an address stands for, if that is a retpoline or its like.
    pub fn thunk_at(&self, address: u64) -> Option<Thunk> {
        self.image.thunk_at(address)
    }

    /// Whether an address has the name of a stack probe, a profiler's counter or the check of a security cookie.
    pub fn is_named_helper(&self, address: u64) -> bool {
        self.image.is_named_helper(address)
    }

    pub(crate) fn startup(&self) -> &Startup {
        &self.image.startup
    }

    /// The names that an executable or a library imports, exports or copies.
    pub(crate) fn linked_names(&self) -> impl Iterator<Item = &str> {
        let (binary, dynamic) = (self.binary(), self.binary().dynamic().into_iter());
        let defined = dynamic.flat_map(|it| it.exports.iter().map(|export| &export.symbol).chain(&it.copies));
        binary.symbols().iter().filter(|symbol| symbol.imported).chain(defined).map(|symbol| &*symbol.name)
    }

    pub(crate) fn clash(&self, name: &str) -> Option<Clash> {
        let find = || {
            let (binary, mut seen, mut found) = (self.binary(), FxHashMap::default(), FxHashMap::default());
            for symbol in binary.symbols().iter().filter(|symbol| symbol.kind == binary::SymbolKind::Function) {
                found.extend(seen.insert(&*symbol.name, ()).map(|()| (Box::from(&*symbol.name), Clash::Local)));
            }
            found.extend(self.linked_names().map(|name| (name.into(), Clash::Linked)));
            found
        };
        self.clashes.get_or_init(find).get(name).copied()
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

    /// Whether it is start-up code that a C compiler supplies, such as `_start`. The C of a whole file leaves that out.
    pub fn is_startup(&self) -> bool {
        self.unit.startup().functions.contains(&self.address())
    }

    /// The unit that holds it.
    pub fn unit(&self) -> &'a Unit<'a> {
        self.unit
    }

    /// Lifts it to SSA. The result does not depend on what else has been lifted.
    pub fn lift(&self) -> Result<Lifted, LiftError> {
        recover::lift(&self.unit.image, &self.unit.summaries, self.address())
    }

    /// The parts of its local area that no pointer reaches, going by the extents of its variables. They are offsets from
    /// the stack pointer at entry.
    pub fn out_of_reach(&self) -> Vec<Range<i64>> {
        recover::out_of_reach(&self.unit.image, &self.unit.summaries, self.address())
    }

    /// Its instructions, each with its address, in Intel syntax.
    pub fn disassemble(&self) -> Result<Vec<(u64, String)>, LiftError> {
        recover::disassemble(&self.unit.image, self.address())
    }
}

impl PartialEq for Routine<'_> {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.extent, other.extent)
    }
}
