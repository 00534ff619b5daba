//! A binary as code: its functions, and what can be told of a call's target without analysing it.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashMap;

use super::declarations::{Declaration, Declarations};
use super::startup::Startup;
use super::{discover, embedded, labels};
use crate::binary::{
    Binary, Binding, Exceptions, Extent, Format, RelocationKind, Section, SectionKind, Symbol, SymbolKind, demangle,
};
use crate::prototypes::{Header, Local, Subject};
use crate::x86::meaning::Field;
use crate::x86::{Convention, Decoder, Instruction, Runtime, Thunk};

/// No compiler aligns a function to more bytes.
const MAX_PADDING: u64 = 64;
/// How many calls deep the search for a return goes. Past that, a callee is taken to return.
pub(super) const RETURN_SEARCH_DEPTH: u8 = 4;

/// What a function does with the floating-point environment, for its caller.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct EnvironmentUse(u8);

impl EnvironmentUse {
    pub const NONE: Self = Self(0);
    /// It may change the rounding mode.
    pub const SETS: Self = Self(1);
    /// It reads the mode, which can then be set back.
    pub const SAVES: Self = Self(2);
    /// It saves or clears the exception flags.
    pub const FLAGS: Self = Self(4);
    /// It tells which flags are raised.
    pub const TESTS: Self = Self(8);
    /// It may make denormals count as zero, which comparisons notice.
    pub const DENORMALS: Self = Self(16);
    /// It may change any part of the mode.
    pub const REPLACES: Self = Self::SETS.and(Self::DENORMALS);

    pub const fn and(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub fn has(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    /// Without what concerns the exception flags.
    pub fn mode(self) -> Self {
        Self(self.0 & Self::REPLACES.0)
    }

    /// Whether arithmetic may not move across it.
    pub fn orders_arithmetic(self) -> bool {
        self.has(Self::SETS.and(Self::FLAGS).and(Self::TESTS))
    }
}

/// What a function of the run time does beyond what a call in C says.
#[derive(Clone, Copy, PartialEq)]
enum Beyond {
    Environment(EnvironmentUse),
    Unmodelled(&'static str),
}

const BEYOND_C: [(&[&str], Beyond); 9] = [
    (&["fesetround"], Beyond::Environment(EnvironmentUse::SETS)),
    (&["fesetenv", "fesetmode", "feupdateenv"], Beyond::Environment(EnvironmentUse::REPLACES)),
    (
        &["_controlfp", "_controlfp_s", "_control87"],
        Beyond::Environment(EnvironmentUse::REPLACES.and(EnvironmentUse::SAVES)),
    ),
    (&["fegetround", "fegetmode"], Beyond::Environment(EnvironmentUse::SAVES)),
    (&["feholdexcept", "fegetenv"], Beyond::Environment(EnvironmentUse::FLAGS.and(EnvironmentUse::SAVES))),
    (&["feclearexcept"], Beyond::Environment(EnvironmentUse::FLAGS)),
    (&["fetestexcept", "fegetexceptflag", "_statusfp", "_clearfp"], Beyond::Environment(EnvironmentUse::TESTS)),
    (&["feenableexcept"], Beyond::Unmodelled("floating-point traps")),
    (&["__morestack", "__morestack_non_split"], Beyond::Unmodelled("split stack")),
];

/// The addresses that symbols, relocations and instructions refer to, in order.
pub(super) struct References {
    pub all: Vec<u64>,
    /// Those that more than one refers to.
    pub repeated: Vec<u64>,
}

/// The addresses in a file's instructions, each list in order.
#[derive(Default)]
pub(crate) struct Mentions {
    /// Those of operands, with repeats.
    pub taken: Vec<u64>,
    /// The functions that code calls, or jumps to from another function.
    pub entered: Vec<u64>,
}

/// What a compiler may call for `__builtin_memset` and its kin.
const STRING_BUILTINS: [&str; 9] =
    ["memcpy", "memmove", "memset", "memcmp", "bcmp", "bzero", "strcpy", "stpcpy", "strncpy"];

pub(crate) struct Image<'data> {
    pub has_own_string_functions: bool,
    pub binary: Binary<'data>,
    pub convention: &'static Convention,
    /// Functions and their fragments, by address, each with a size.
    pub extents: Vec<Extent>,
    pub startup: Startup,
    user_names: FxHashMap<u64, String>,
    /// The locals that the user declares, by the address of their function.
    pub(super) user_locals: FxHashMap<u64, Vec<Local>>,
    /// The position in `extents` of each start.
    starts: FxHashMap<u64, u32>,
    /// For each extent.
    names: Vec<OnceLock<Arc<str>>>,
    pub(super) declarations: Declarations,
    pub(super) runtime: Runtime,
    /// For each extent and each depth of search, whether a call to it can return.
    pub(super) returning: Vec<[OnceLock<bool>; RETURN_SEARCH_DEPTH as usize]>,
    /// For each extent, its [`Image::description`].
    descriptions: Vec<OnceLock<Option<Arc<Declaration>>>>,
    pub(super) mentions: OnceLock<Mentions>,
    pub(super) referenced: OnceLock<References>,
    /// The imports that some function ends by calling, in order.
    pub(super) called_last: OnceLock<Vec<u64>>,
    /// The target and the address of each pointer in data that leads into code, in order.
    code_pointers: OnceLock<Vec<(u64, u64)>>,
    exceptions: OnceLock<Exceptions>,
    environment_by_pointer: OnceLock<EnvironmentUse>,
    /// The addresses of those of [`BEYOND_C`] that the file has.
    beyond_c: Vec<(u64, Beyond)>,
}

impl<'data> Image<'data> {
    pub fn new(mut binary: Binary<'data>, header: &Header) -> Self {
        let convention =
            if binary.format() == Format::Windows { &Convention::MICROSOFT } else { &Convention::SYSTEM_V };
        let runtime = Runtime::new(&binary);
        let mut startup = Startup::new(&binary, &runtime.stubs);
        let main = startup.main.map(|main| Symbol::new("main".into(), main, 0, SymbolKind::Function, Binding::Local));
        binary.derive_symbols(Vec::from_iter(main));
        let functions = header.claims.iter().filter(|claim| matches!(claim.subject, Subject::Function(_)));
        // Of two names for one function the first stays, so that the error points to the second.
        let user_names: FxHashMap<_, _> = functions
            .rev()
            .filter_map(|claim| {
                Some((labels::resolve(&binary, &runtime.stubs, claim.label.as_ref()?).ok()?, claim.name.to_string()))
            })
            .collect();
        let mut extents = discover::functions(&binary, &runtime.stubs, user_names.keys().copied().chain(startup.main));
        // In an object's data, only a symbol tells a pointer to a function from an entry of a jump table.
        let nameless =
            extents.iter().filter(|it| binary.is_object() && !it.is_fragment && binary.symbol_at(it.start).is_none());
        let symbol = |it: &Extent| {
            Symbol::new(format!("sub_{:x}", it.start).into(), it.start, it.size, SymbolKind::Function, Binding::Local)
        };
        binary.derive_symbols(nameless.map(symbol).collect::<Vec<_>>());
        extents.retain(|extent| !runtime.is_helper(&binary, extent.start));
        startup.add_constructors(&binary, &runtime.stubs, &extents);
        let (starts, returning) =
            extents.iter().zip(0..).map(|(extent, index)| ((extent.start, index), <[_; _]>::default())).unzip();
        let declarations = Declarations::new(&binary, convention, header, &user_names, startup.main);
        let (names, descriptions) = (vec![OnceLock::new(); extents.len()], vec![OnceLock::new(); extents.len()]);
        let listed = |symbol: &Symbol| {
            let name = symbol.plain_name();
            Some((symbol.address, BEYOND_C.iter().find(|(names, _)| names.contains(&name))?.1))
        };
        let beyond_c = binary.symbols().iter().filter_map(listed).collect();
        let is_own = |symbol: &Symbol| !symbol.imported && STRING_BUILTINS.contains(&symbol.plain_name());
        let has_own_string_functions = binary.symbols().iter().any(is_own)
            || user_names
                .iter()
                .any(|(&address, name)| STRING_BUILTINS.contains(&&**name) && binary.section_at(address).is_some());
        Image {
            has_own_string_functions,
            binary,
            convention,
            extents,
            startup,
            user_names,
            user_locals: FxHashMap::default(),
            starts,
            names,
            declarations,
            runtime,
            returning,
            mentions: OnceLock::new(),
            descriptions,
            referenced: OnceLock::new(),
            called_last: OnceLock::new(),
            code_pointers: OnceLock::new(),
            exceptions: OnceLock::new(),
            environment_by_pointer: OnceLock::new(),
            beyond_c,
        }
    }

    pub(super) fn decoder(&self, address: u64) -> Decoder<'_> {
        Decoder::at(&self.binary, address)
    }

    /// The position in `extents` of the function or fragment that starts at an address.
    pub fn extent_index(&self, start: u64) -> Option<usize> {
        self.starts.get(&start).map(|&index| index as usize)
    }

    /// The function or fragment that holds an address.
    pub fn extent_around(&self, address: u64) -> Option<&Extent> {
        let after = self.extents.partition_point(|extent| extent.start <= address);
        self.extents[..after].last().filter(|extent| address - extent.start < extent.size)
    }

    pub(super) fn range_around(&self, address: u64) -> Range<u64> {
        self.extent_around(address).map_or(address..address, |extent| extent.start..extent.start + extent.size)
    }

    /// The name of the function or import at an address.
    pub fn name(&self, address: u64) -> Cow<'_, str> {
        self.given_name(address).map_or_else(|| format!("sub_{address:x}").into(), Cow::Borrowed)
    }

    pub fn rename(&mut self, function: u64, name: &str) {
        self.user_names.insert(function, name.into());
        self.names.iter_mut().for_each(|name| _ = name.take());
    }

    /// The same as [`Image::name`], kept for the next call to a function.
    pub(super) fn shared_name(&self, address: u64) -> Arc<str> {
        let make = || self.name(address).into();
        self.extent_index(address).map_or_else(make, |index| self.names[index].get_or_init(make).clone())
    }

    pub(super) fn given_name(&self, address: u64) -> Option<&str> {
        let symbol = || self.binary.symbol_at(address).map(|symbol| &*symbol.name);
        self.user_names.get(&address).map(String::as_str).or_else(symbol)
    }

    pub fn is_import(&self, address: u64) -> bool {
        self.binary.section_at(address).is_none()
            && self.binary.symbol_at(address).is_some_and(|symbol| symbol.imported)
    }

    /// The declaration that is taken on trust.
    pub(super) fn declaration(&self, address: u64) -> Option<&Arc<Declaration>> {
        self.declarations.trusted(&self.binary, &self.runtime.stubs, address)
    }

    /// The declaration that describes the source.
    pub(super) fn description(&self, address: u64) -> Option<Arc<Declaration>> {
        let describe = || self.declarations.described(&self.binary, address);
        self.extent_index(address).map_or_else(describe, |index| self.descriptions[index].get_or_init(describe).clone())
    }

    /// The declaration that lists a function's parameters, the most trusted first.
    pub(super) fn listing_declaration(&self, address: u64) -> Option<Arc<Declaration>> {
        let trusted = self.declaration(address).filter(|declaration| declaration.lists_parameters());
        trusted.cloned().or_else(|| self.description(address))
    }

    /// Where a call, a jump or a branch goes, if that is fixed, seen through the linker's stubs and tables.
    pub(super) fn destination(&self, inst: &Instruction) -> Option<u64> {
        self.runtime.stubs.destination(&self.binary, inst)
    }

    /// Where a call goes, if that is a label of the function that lies in `extent`. Without a size for the function, a
    /// call further on may as well be to one that has no symbol.
    #[inline]
    pub(super) fn called_label(&self, call: &Instruction, extent: &Range<u64>) -> Option<u64> {
        let label = call.target().filter(|target| *target != extent.start && extent.contains(target))?;
        let has_size = || self.extent_around(label).is_some_and(|extent| extent.is_size_known);
        (self.extent_index(label).is_none() && (label == call.end() || self.binary.is_object() || has_size()))
            .then_some(label)
    }

    /// Whether an address in a section of code is that of data, unless it is one of a label in the function that asks.
    pub fn is_data_in_code(&self, address: u64) -> bool {
        let runs = |extent: &Extent| {
            embedded::instruction_runs(&self.binary, extent.start..extent.start + extent.size, |_| false)
        };
        let is_reached =
            |extent: &Extent| extent.start == address || runs(extent).iter().any(|run| run.contains(&address));
        self.binary.section_at(address).is_some_and(|section| section.holds_functions())
            && !self.extent_around(address).is_some_and(is_reached)
            && self.binary.symbol_at(address).is_none_or(|symbol| symbol.kind != SymbolKind::Function)
    }

    /// The function that a stub at this address jumps to, or else the address itself.
    pub fn past_stub(&self, address: u64) -> u64 {
        self.runtime.stubs.target(&self.binary, address).unwrap_or(address)
    }

    /// Whether a jump to this address enters a function, as opposed to a fragment or the middle of one.
    pub(super) fn is_entry(&self, address: u64) -> bool {
        self.extent_index(address).map_or_else(|| self.is_import(address), |index| !self.extents[index].is_fragment)
    }

    /// The target and the address of each pointer in data that leads into a stretch of code. Where no
    /// relocation marks the pointers, any aligned word may be one.
    pub(super) fn code_pointers(&self, code: Range<u64>) -> &[(u64, u64)] {
        let kind = |address| self.binary.section_at(address).map(|section| section.kind);
        let all = self.code_pointers.get_or_init(|| {
            let fields = self.binary.relocations_in(0..u64::MAX).iter().filter(|field| {
                (field.size, field.kind, kind(field.target)) == (8, RelocationKind::Absolute, Some(SectionKind::Code))
                    && !matches!(kind(field.address), Some(SectionKind::Code | SectionKind::Linkage))
            });
            let mut pointers: Vec<_> = fields.map(|field| (field.target, field.address)).collect();
            let is_unmarked = |section: &&Section| {
                self.binary.has_fixed_addresses() && !matches!(section.kind, SectionKind::Code | SectionKind::Linkage)
            };
            for section in self.binary.sections().iter().filter(is_unmarked) {
                let words = section.words().map(|(address, word)| (word, address));
                pointers.extend(words.filter(|&(word, _)| word != 0 && kind(word) == Some(SectionKind::Code)));
            }
            pointers.sort_unstable();
            pointers.dedup();
            pointers
        });
        let start = all.partition_point(|&(target, _)| target < code.start);
        &all[start..all.partition_point(|&(target, _)| target < code.end).max(start)]
    }

    pub(super) fn exceptions(&self) -> &Exceptions {
        self.exceptions.get_or_init(|| Exceptions::read(&self.binary))
    }

    /// Whether a function is a weak default. The copies of a C++ inline function are weak too, but all do the same.
    pub(super) fn is_replaceable(&self, address: u64) -> bool {
        let symbols = self.binary.symbols_at(address);
        let is_default = |symbol: &Symbol| symbol.binding == Binding::Weak && demangle(&symbol.name).is_none();
        self.binary.is_object() && matches!(symbols, [only] if is_default(only))
    }

    /// Whether other files can reach an address by a name.
    pub(super) fn is_exported(&self, address: u64) -> bool {
        let is_offered = |symbol: &Symbol| symbol.binding != Binding::Local && self.binary.offers(symbol);
        match self.binary.dynamic() {
            Some(dynamic) => !dynamic.is_private(address),
            None => self.binary.symbols_at(address).iter().any(is_offered),
        }
    }

    pub fn thunk_at(&self, address: u64) -> Option<Thunk> {
        self.runtime.thunk_at(&self.binary, address)
    }

    pub fn is_named_helper(&self, address: u64) -> bool {
        self.runtime.named(address).is_some()
    }

    /// Whether nothing but padding lies between an address and the end of the stretch of code before it.
    pub(super) fn is_past_end(&self, address: u64, extent: &Range<u64>) -> bool {
        let rest = || self.decoder(address).take_while(|inst| inst.address() < extent.end);
        !extent.is_empty() && extent.end.saturating_sub(address) < MAX_PADDING && rest().all(|inst| inst.is_padding())
    }

    /// Whether a trap is a breakpoint in the middle of code, and not padding after a call that does not return.
    pub(super) fn is_breakpoint(&self, trap: &Instruction, extent: &Range<u64>) -> bool {
        trap.is_padding()
            && trap.end() < extent.end
            && self.decoder(trap.end()).next().is_some_and(|next| !next.is_padding())
            && Instruction::call_ending_at(&self.binary, trap.address()).is_none_or(|call| {
                self.destination(&call).and_then(|callee| self.declaration(callee)).is_some_and(|known| known.returns())
            })
    }

    /// What a function does that is beyond a call in C, if anything.
    pub(super) fn beyond_c(&self, callee: u64) -> Option<&'static str> {
        if let Some(Beyond::Unmodelled(what)) = self.listed_beyond_c(callee) { Some(what) } else { None }
    }

    /// What a function of this name does with the floating-point environment.
    pub(super) fn environment_use(&self, callee: u64) -> EnvironmentUse {
        if let Some(Beyond::Environment(how)) = self.listed_beyond_c(callee) { how } else { EnvironmentUse::NONE }
    }

    /// The same for all such functions whose addresses the file takes.
    pub(super) fn environment_use_by_pointer(&self) -> EnvironmentUse {
        *self.environment_by_pointer.get_or_init(|| {
            let users = self.beyond_c.iter().filter(|(_, what)| matches!(what, Beyond::Environment(_)));
            let taken = self.taken_among(&Vec::from_iter(users.map(|&(address, _)| address)));
            taken.into_iter().map(|user| self.environment_use(user)).fold(EnvironmentUse::NONE, EnvironmentUse::and)
        })
    }

    fn listed_beyond_c(&self, callee: u64) -> Option<Beyond> {
        self.beyond_c.iter().find(|&&(address, _)| address == callee).map(|&(_, what)| what)
    }

    /// Whether the bytes before a function hold the hash of its type, which `-fsanitize=kcfi` tests at each indirect call.
    pub(super) fn has_type_hash(&self, entry: u64) -> bool {
        let before = self.binary.is_object().then(|| self.binary.symbol_containing(entry.wrapping_sub(1))).flatten();
        // It is the operand of a `mov eax`, which `nop`s pad to 16 bytes.
        let prefix = self.binary.bytes_at(entry.wrapping_sub(16)).first_chunk::<12>();
        before.is_some_and(|symbol| symbol.name.starts_with("__cfi_"))
            || prefix.is_some_and(|[padding @ .., opcode]| *padding == [0x90; 11] && *opcode == 0xb8)
    }

    /// Whether this is `setjmp` or its like, after whose second return the frame holds its latest values.
    pub(super) fn returns_twice(&self, callee: u64) -> bool {
        self.declarations.returning_twice.contains(&callee)
    }

    /// Whether any of these instructions takes the address of such a function, or of a stub or a slot that leads to one.
    pub(super) fn mentions_returning_twice<'i>(&self, insts: impl Iterator<Item = &'i Instruction>) -> bool {
        let leads_there = |address: u64| {
            let slot = || Some(self.binary.fixed_pointer_at(address)?.target);
            self.returns_twice(self.runtime.stubs.target(&self.binary, address).or_else(slot).unwrap_or(address))
        };
        let mut fields = insts.flat_map(|inst| [Field::Immediate, Field::Displacement].map(|field| inst.field(field)));
        !self.declarations.returning_twice.is_empty() && fields.any(|field| field != 0 && leads_there(field))
    }
}
