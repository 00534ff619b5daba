//! Which declaration applies to which function: the user's, the C library's, or that of DWARF.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::labels;
use crate::binary::Binary;
use crate::prototypes::{Prototype, Prototypes, RETURN_TWICE};
use crate::x86::{Convention, Layout, Lowered, Place, Reg};

/// What is declared of one function.
#[derive(Clone, Debug)]
pub(super) struct Declaration {
    prototype: Prototype,
    pub lowered: Lowered,
    /// Whether the machine code has to take its parameters just so. A compiler may rearrange those of a local function.
    pub is_binding: bool,
}

impl Declaration {
    fn new(convention: &Convention, prototype: Prototype, is_binding: bool) -> Arc<Declaration> {
        Arc::new(Declaration { lowered: convention.lower(&prototype, &[]), prototype, is_binding })
    }

    pub fn is_variadic(&self) -> bool {
        self.prototype.variadic
    }

    /// Whether it says what the parameters are, as `int f();` does not.
    pub fn lists_parameters(&self) -> bool {
        !self.prototype.is_unlisted
    }

    pub fn returns(&self) -> bool {
        !self.prototype.no_return
    }

    /// The register that holds its format string, if it takes one.
    pub fn format_register(&self) -> Option<Reg> {
        let &(Place::Register(holder), _) = self.prototype.format().and(self.lowered.params.last())? else {
            return None;
        };
        Some(holder)
    }

    /// All the arguments of a call with this format string.
    pub fn formatted(&self, convention: &Convention, text: &str) -> Option<Layout> {
        Some(convention.lower(&self.prototype, &self.prototype.format()?.arguments(text)?).params)
    }
}

pub(super) struct Declarations {
    convention: &'static Convention,
    trusted: FxHashMap<u64, Arc<Declaration>>,
    returning_twice: Vec<u64>,
}

impl Declarations {
    /// `user_names` are the names that the user's labels give to addresses.
    pub fn new(
        binary: &Binary,
        convention: &'static Convention,
        user: &Prototypes,
        user_names: &FxHashMap<u64, String>,
    ) -> Declarations {
        let mut trusted = FxHashMap::default();
        let mut declare = |address, prototype| trusted.insert(address, Declaration::new(convention, prototype, true));
        for symbol in binary.symbols() {
            let library = || Prototypes::c_library().get(&symbol.name);
            let prototype = match (user.get(&symbol.name), symbol.imported.then(library).flatten()) {
                (Some(own), Some(known)) if own.is_unlisted => {
                    Some(Prototype { result: own.result, no_return: own.no_return || known.no_return, ..known.clone() })
                }
                (own, known) => own.or(known).cloned(),
            };
            prototype.map(|prototype| declare(symbol.address, prototype));
        }
        let unnamed = user.names().filter_map(|name| {
            Some((labels::made_up_address(name).filter(|&address| binary.symbol_at(address).is_none())?, name))
        });
        for (address, name) in user_names.iter().map(|(&address, name)| (address, name.as_str())).chain(unnamed) {
            user.get(name).map(|prototype| declare(address, prototype.clone()));
        }
        let returning_twice = binary.symbols().iter().filter(|symbol| RETURN_TWICE.contains(&&*symbol.name));
        Declarations { convention, trusted, returning_twice: returning_twice.map(|symbol| symbol.address).collect() }
    }

    /// The declaration that is taken on trust, whatever the code seems to do.
    pub fn trusted(&self, address: u64) -> Option<&Arc<Declaration>> {
        self.trusted.get(&address)
    }

    /// The declaration that describes a function's source, so that its code may still show more. A compiler's variant
    /// of a function, such as `f.isra.0`, has none.
    pub fn described(&self, binary: &Binary, address: u64) -> Option<Arc<Declaration>> {
        let is_variant = || binary.symbol_at(address).is_some_and(|symbol| symbol.name.contains('.'));
        let prototype = binary.prototype_at(address).filter(|_| !is_variant())?;
        Some(Declaration::new(self.convention, prototype.clone(), binary.keeps_prototype(address)))
    }

    /// Whether this is `setjmp` or its like, after whose second return the frame holds its latest values.
    pub fn returns_twice(&self, callee: u64) -> bool {
        self.returning_twice.contains(&callee)
    }
}
