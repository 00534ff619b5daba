//! What the rest of the program says about the things that one function names.

use std::cell::RefCell;
use std::rc::Rc;

use minidec::binary::Binding;
use minidec::ir::{Slot, Terminator, Width};
use minidec::x86::Convention;
use minidec::{Program, Routine, Unit};
use rustc_hash::FxHashMap;

use super::abi;

/// What the machine code of a callee shows.
struct Callee {
    params: Vec<Slot>,
    is_variadic: bool,
    #[cfg_attr(not(feature = "prover"), expect(dead_code))]
    returns: bool,
}

/// The file that a function is from, if it has one.
pub struct Linkage<'a> {
    pub(crate) unit: Option<&'a Unit<'a>>,
    pub(crate) convention: &'static Convention,
    /// The members of the archive that the unit is from.
    members: &'a [Unit<'a>],
    callees: RefCell<FxHashMap<u64, Option<Rc<Callee>>>>,
}

impl<'a> Linkage<'a> {
    /// That of a function of this unit. IR from no file follows System V, and nothing is known of its callees.
    pub fn new(unit: Option<&'a Unit<'a>>) -> Linkage<'a> {
        Linkage {
            unit,
            convention: unit.map_or(&Convention::SYSTEM_V, Unit::convention),
            members: &[],
            callees: RefCell::default(),
        }
    }

    /// The same, where an import is bound to the member of this archive that defines it.
    pub fn within(self, program: &'a Program<'a>) -> Linkage<'a> {
        Linkage { members: program.units(), ..self }
    }

    /// The function that a call of an address runs, unless the linker may take another.
    fn definition(&self, address: u64) -> Option<Routine<'a>> {
        let (unit, binary) = (self.unit?, self.unit?.binary());
        let Some(import) = binary.symbol_at(address).filter(|symbol| symbol.imported && binary.is_object()) else {
            let is_weak = binary.symbols_at(address).iter().any(|symbol| symbol.binding == Binding::Weak);
            return unit.function_at(address).filter(|_| !is_weak || !binary.is_object());
        };
        let mut definitions = self.members.iter().flat_map(|member| {
            let exported = member.binary().symbols().iter().filter(|it| !it.imported && it.binding != Binding::Local);
            exported.filter(|it| it.name == import.name).map(move |it| (member, it))
        });
        let (member, symbol) = definitions.next().filter(|_| definitions.next().is_none())?;
        member.function_at(symbol.address).filter(|_| symbol.binding != Binding::Weak)
    }

    fn callee(&self, address: u64) -> Option<Rc<Callee>> {
        let lift = || {
            let function = self.definition(address)?.lift().ok()?.function;
            let returns = function.blocks.iter().any(|block| matches!(block.terminator, Terminator::Return(_)));
            Some(Rc::new(Callee { params: abi::param_slots(&function), is_variadic: function.variadic, returns }))
        };
        self.callees.borrow_mut().entry(address).or_insert_with(lift).clone()
    }

    /// The bits of one of a call's arguments that the function at an address may read.
    pub(crate) fn bits_read(&self, address: u64, args: &[Slot], at: usize) -> u128 {
        let own = |callee: Rc<Callee>| match abi::arguments(self.convention, &callee.params, args)[at] {
            Some(param) => callee.params[param].width.mask(),
            None if callee.is_variadic => u128::MAX,
            None => 0,
        };
        let unseen = if self.mode_argument(address) == Some(at) { Width::W32.mask() } else { u128::MAX };
        args[at].width.mask() & self.callee(address).map_or(unseen, own)
    }

    /// Which argument of an import is POSIX's optional `mode_t`.
    fn mode_argument(&self, address: u64) -> Option<usize> {
        let binary = self.unit?.binary();
        match binary.symbol_at(address).filter(|symbol| symbol.imported && binary.is_linux())?.plain_name() {
            "open" | "open64" => Some(2),
            "openat" | "openat64" => Some(3),
            _ => None,
        }
    }

    /// Whether the function at an address is known not to be variadic.
    #[cfg(feature = "prover")]
    pub(crate) fn has_fixed_parameters(&self, address: u64) -> bool {
        self.callee(address).is_some_and(|callee| !callee.is_variadic)
    }

    /// Whether the function at an address is known never to return.
    #[cfg(feature = "prover")]
    pub(crate) fn never_returns(&self, address: u64) -> bool {
        self.callee(address).is_some_and(|callee| !callee.returns)
    }
}
