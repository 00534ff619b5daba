//! A binary as x86-64 code: its functions, and what can be told of a call's target without analysing it.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind, Register};
use rustc_hash::{FxHashMap, FxHashSet};

use super::code::Flow;
use super::helpers::Runtime;
use super::{Convention, discover, labels};
use crate::binary::{Binary, Binding, Extent, Format, RelocationKind, SectionKind};
use crate::prototypes::{Prototype, Prototypes};

/// How many calls deep the search for a return goes. Past that, a callee is taken to return.
const RETURN_SEARCH_DEPTH: u8 = 4;

pub(crate) struct Image<'data> {
    pub binary: Binary<'data>,
    pub convention: &'static Convention,
    /// Functions and their fragments, by address, each with a size.
    pub extents: Vec<Extent>,
    user_names: FxHashMap<u64, String>,
    /// What each of the linker's stubs leads to.
    stubs: FxHashMap<u64, u64>,
    /// The position in `extents` of each start.
    starts: FxHashMap<u64, u32>,
    /// For each extent.
    names: Vec<OnceLock<Arc<str>>>,
    declarations: FxHashMap<u64, Prototype>,
    pub(super) runtime: Runtime,
    /// For each extent and each depth of search, whether a call to it can return.
    returning: Vec<[OnceLock<bool>; RETURN_SEARCH_DEPTH as usize]>,
    /// In an object, the addresses that relocations refer to, in order.
    referenced: OnceLock<Vec<u64>>,
}

impl<'data> Image<'data> {
    pub fn new(binary: Binary<'data>, user_prototypes: &Prototypes) -> Self {
        let convention =
            if binary.format() == Format::Windows { &Convention::MICROSOFT } else { &Convention::SYSTEM_V };
        let stubs = discover::stubs(&binary);
        let labelled = user_prototypes.labels().iter();
        let user_names: FxHashMap<_, _> = labelled
            .filter_map(|(label, name)| Some((labels::resolve(&binary, &stubs, label).ok()?, name.clone())))
            .collect();
        let extents = discover::functions(&binary, user_names.keys().copied());
        let (starts, returning) =
            extents.iter().zip(0..).map(|(extent, index)| ((extent.start, index), <[_; _]>::default())).unzip();
        let runtime = Runtime::new(&binary);
        let mut declarations = FxHashMap::default();
        for symbol in binary.symbols() {
            let library = || Prototypes::c_library().get(&symbol.name);
            let prototype = match (user_prototypes.get(&symbol.name), symbol.imported.then(library).flatten()) {
                (Some(own), Some(known)) if own.is_unlisted => {
                    Some(Prototype { result: own.result, no_return: own.no_return || known.no_return, ..known.clone() })
                }
                (own, known) => own.or(known).cloned(),
            };
            declarations.extend(prototype.map(|prototype| (symbol.address, prototype)));
        }
        let unnamed = user_prototypes.names().filter_map(|name| {
            Some((labels::made_up_address(name).filter(|&address| binary.symbol_at(address).is_none())?, name))
        });
        for (address, name) in user_names.iter().map(|(&address, name)| (address, name.as_str())).chain(unnamed) {
            declarations.extend(user_prototypes.get(name).map(|prototype| (address, prototype.clone())));
        }
        let (names, referenced) = (vec![OnceLock::new(); extents.len()], OnceLock::new());
        Image {
            binary,
            convention,
            extents,
            user_names,
            stubs,
            starts,
            names,
            declarations,
            runtime,
            returning,
            referenced,
        }
    }

    /// Why a label in the user's declarations means no function here, if it does not.
    pub fn label_fault(&self, label: &str) -> Option<String> {
        labels::resolve(&self.binary, &self.stubs, label).err()
    }

    pub(super) fn decoder(&self, address: u64) -> Decoder<'_> {
        let code = self.binary.section_at(address).filter(|section| section.kind == SectionKind::Code);
        let bytes = if code.is_some() { self.binary.bytes_at(address) } else { &[] };
        // AMD's reading shows a branch with a 16-bit operand, which Intel runs as a plain one.
        Decoder::with_ip(64, bytes, address, DecoderOptions::AMD)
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

    /// The same, kept for the next call to a function.
    pub(super) fn shared_name(&self, address: u64) -> Arc<str> {
        let make = || self.name(address).into();
        self.extent_index(address).map_or_else(make, |index| self.names[index].get_or_init(make).clone())
    }

    pub(super) fn given_name(&self, address: u64) -> Option<&str> {
        let symbol = || self.binary.symbol_at(address).map(|symbol| &*symbol.name);
        self.user_names.get(&address).map(String::as_str).or_else(symbol)
    }

    pub(super) fn is_import(&self, address: u64) -> bool {
        self.binary.section_at(address).is_none()
            && self.binary.symbol_at(address).is_some_and(|symbol| symbol.imported)
    }

    /// The prototype that is taken on trust: the user's, or the C library's for an import.
    pub(super) fn declaration(&self, address: u64) -> Option<&Prototype> {
        self.declarations.get(&address)
    }

    /// The prototype from DWARF, unless this is a compiler's variant of the function, such as `f.isra.0`.
    pub(super) fn debug_prototype(&self, address: u64) -> Option<&Prototype> {
        self.binary.prototype_at(address).filter(|_| !self.name(address).contains('.'))
    }

    /// The prototype that lists a function's parameters, the most trusted first.
    pub(super) fn listing_prototype(&self, address: u64) -> Option<&Prototype> {
        self.declaration(address).filter(|prototype| !prototype.is_unlisted).or_else(|| self.debug_prototype(address))
    }

    /// The text at an address, if a string literal can stand for it. In an object, which may be built again, that
    /// takes evidence that the code reads nothing around it.
    pub(super) fn literal_at(&self, address: u64) -> Option<&str> {
        let binary = &self.binary;
        let (text, section) = (binary.string_at(address)?, binary.section_at(address)?);
        let is_compilers =
            |name: &str| name.starts_with("??_C@") || name.starts_with("L_.str") || name.starts_with('.');
        if binary.symbol_containing(address).is_some_and(|symbol| !is_compilers(&symbol.name)) {
            return None;
        }
        let starts_text = address == section.address || binary.constant_at(address - 1, 1) == Some(0);
        if !binary.is_object() {
            return (text.len() > 2
                || (starts_text && !text.is_empty() && binary.constant_at(address + text.len() as u64, 2) != Some(0)))
            .then_some(text);
        }
        if section.name.contains(".str1.") || section.name == "__cstring" {
            return starts_text.then_some(text);
        }
        let referenced = self.referenced.get_or_init(|| {
            // A relative field in code counts from its own end.
            let targets = binary.relocations_in(0..u64::MAX).iter().map(|field| {
                field.target.wrapping_add(if field.kind == RelocationKind::RelativeTo(field.address) { 4 } else { 0 })
            });
            let mut addresses: Vec<_> = targets.chain(binary.symbols().iter().map(|symbol| symbol.address)).collect();
            addresses.sort_unstable();
            addresses
        });
        let next = referenced.get(referenced.partition_point(|&other| other <= address));
        let room = next.map_or(u64::MAX, |&next| next).min(section.range().end) - address;
        let padding = binary.bytes_at(address).get(text.len() + 1..room as usize)?;
        let is_padding =
            padding.is_empty() || (text.len() >= 4 && padding.len() < 8 && padding.iter().all(|&byte| byte == 0));
        is_padding.then_some(text)
    }

    /// Where a call or a jump goes, if that is fixed, seen through the linker's stubs and tables.
    pub(super) fn destination(&self, raw: &Instruction) -> Option<u64> {
        match raw.op0_kind() {
            OpKind::NearBranch64 => Some(self.past_stub(raw.near_branch64())),
            _ => self.through_slot(raw),
        }
    }

    fn through_slot(&self, raw: &Instruction) -> Option<u64> {
        let slot = (raw.op0_kind() == OpKind::Memory && raw.memory_base() == Register::RIP)
            .then(|| raw.memory_displacement64())?;
        self.binary.fixed_pointer_at(slot).filter(|slot| slot.kind == RelocationKind::Absolute).map(|slot| slot.target)
    }

    /// The function that a stub at this address jumps to, or else the address itself.
    pub fn past_stub(&self, address: u64) -> u64 {
        match self.stubs.get(&address) {
            Some(&target) => target,
            None if self.binary.format() == Format::Windows && self.extent_index(address).is_none() => {
                discover::import_behind(&self.binary, address).unwrap_or(address)
            }
            None => address,
        }
    }

    /// Whether a jump to this address enters a function, as opposed to a fragment or the middle of one.
    pub(super) fn is_entry(&self, address: u64) -> bool {
        self.extent_index(address).map_or_else(|| self.is_import(address), |index| !self.extents[index].is_fragment)
    }

    pub fn is_named_helper(&self, address: u64) -> bool {
        self.runtime.named(address).is_some()
    }

    /// Whether the instruction at an address calls the function that reports a smashed stack.
    pub(super) fn reports_smashed_stack(&self, address: u64) -> bool {
        let handlers = &self.runtime.smash_handlers;
        // The opcodes spare nearly every branch a second decoding. On Windows a `sub` may first make the home space.
        let call = match if handlers.is_empty() { &[] } else { self.binary.bytes_at(address) } {
            [0xe8, ..] | [0xff, 0x15, ..] | [0x67, 0xe8, ..] => address,
            [0x48, 0x83, 0xec, 0x20, 0xe8, ..] => address + 4,
            _ => return false,
        };
        self.destination(&self.decoder(call).decode()).is_some_and(|callee| handlers.contains(&callee))
    }

    /// Whether nothing but padding lies between an address and the end of the stretch of code before it.
    pub(super) fn is_past_end(&self, address: u64, extent: &Range<u64>) -> bool {
        let is_padding = |raw: Instruction| matches!(raw.mnemonic(), Mnemonic::Nop | Mnemonic::Int3);
        let room = extent.end.saturating_sub(address);
        !extent.is_empty()
            && room < 64
            && self.decoder(address).into_iter().take_while(|raw| raw.ip() < extent.end).all(is_padding)
    }

    /// Whether this is a call to `setjmp` or its like, after whose second return the frame holds its latest values.
    pub(super) fn returns_twice(&self, flow: Flow) -> bool {
        matches!(flow, Flow::Call { target: Some(target), tail: false, .. } if self.runtime.returning_twice.contains(&target))
    }

    /// Whether a call to this address can return.
    pub(super) fn returns(&self, target: u64) -> bool {
        self.returns_within(target, RETURN_SEARCH_DEPTH)
    }

    /// The answer is remembered with its depth, so that it does not depend on who asked first.
    fn returns_within(&self, target: u64, depth: u8) -> bool {
        if let Some(prototype) = self.declaration(target) {
            return !prototype.no_return;
        }
        let Some(index) = self.extent_index(target).filter(|_| depth > 0) else { return true };
        // A weak definition may give way to one that does return.
        let is_weak = || {
            self.binary.is_object()
                && self.binary.symbol_at(target).is_some_and(|symbol| symbol.binding == Binding::Weak)
        };
        let is_described = || self.debug_prototype(target).is_some_and(|prototype| prototype.no_return);
        *self.returning[index][usize::from(depth - 1)]
            .get_or_init(|| !is_described() && (is_weak() || self.finds_return(target, depth)))
    }

    fn finds_return(&self, entry: u64, depth: u8) -> bool {
        let (mut pending, mut seen) = (vec![entry], FxHashSet::default());
        let mut budget = super::MAX_INSTRUCTIONS;
        while let Some(start) = pending.pop() {
            let extent = self.range_around(start);
            for raw in self.decoder(start) {
                budget -= 1;
                let flow = raw.flow_control();
                let target = match flow {
                    _ if budget == 0 || raw.is_invalid() => return true,
                    FlowControl::Return => return true,
                    _ if super::code::is_trap(&raw) => break,
                    FlowControl::Next | FlowControl::Interrupt => continue,
                    _ => self.destination(&raw),
                };
                let callee_returns = || target.is_none_or(|target| self.returns_within(target, depth - 1));
                match target {
                    _ if raw.mnemonic() == Mnemonic::Call && self.is_past_end(raw.next_ip(), &extent) => break,
                    _ if raw.mnemonic() == Mnemonic::Call && !callee_returns() => break,
                    _ if matches!(flow, FlowControl::Call | FlowControl::IndirectCall) => {}
                    Some(target) if extent.contains(&target) || !self.is_entry(target) => {
                        pending.extend(seen.insert(target).then_some(target));
                    }
                    _ if callee_returns() => return true,
                    _ => {}
                }
                if raw.mnemonic() == Mnemonic::Jmp {
                    break;
                }
            }
        }
        false
    }
}
