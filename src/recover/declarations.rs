//! Which declaration applies to which function: the user's, the C library's, or that of DWARF.

use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashMap;

use super::call_evidence::{self, Site};
use super::labels;
use crate::binary::{Binary, Definition, Description, Symbol};
use crate::ir::{SourceSignature, SourceVariable, Width};
use crate::prototypes::{Header, LibraryFunction, Prototype, Prototypes, Standard};
use crate::types::{FunctionType, Parameter, Type, TypeRef};
use crate::x86::{Convention, Layout, Lowered, Place, Reg, Stubs};

/// How the C library calls a program.
const MAIN: &str = "int main(int argc, char **argv, char **envp);";

/// What is declared of one function.
#[derive(Clone, Debug)]
pub(super) struct Declaration {
    prototype: Prototype,
    pub lowered: Lowered,
    pub source: Arc<SourceSignature>,
    /// Whether the machine code has to take its parameters just so. A compiler may rearrange those of a local function.
    pub is_binding: bool,
}

impl Declaration {
    /// `None` if the convention has no place for it.
    fn new(convention: &Convention, prototype: Prototype, is_binding: bool) -> Option<Arc<Declaration>> {
        Some(Declaration::lowered_as(convention, convention.lower(&prototype, &[])?, prototype, is_binding))
    }

    fn lowered_as(
        convention: &Convention,
        lowered: Lowered,
        prototype: Prototype,
        is_binding: bool,
    ) -> Arc<Declaration> {
        let typed = |id| TypeRef { types: prototype.types.clone(), id };
        let result =
            (lowered.results.len() == 1 && !lowered.has_result_pointer).then(|| typed(prototype.function.result));
        let types: FxHashMap<_, _> = lowered.params.iter().map(|param| param.0).zip(&lowered.types).collect();
        let passed = convention.passable(lowered.params.clone());
        let params = passed.iter().map(|(place, _)| types.get(place)?.map(typed)).collect();
        let slots = u64::from(convention.stack_slots(&lowered.params));
        let fills_stack = |param: &&Parameter| {
            let layout = prototype.types.layout(param.ty).filter(|it| it.size > 16 && it.align <= 8);
            layout.is_some_and(|it| it.size.div_ceil(8) == slots) && !convention.positional
        };
        let stacked = prototype.function.parameters.iter().find(fills_stack).filter(|_| !prototype.function.variadic);
        let stacked = stacked.map(|it| SourceVariable { name: it.name.clone(), ty: typed(it.ty), is_parameter: true });
        let source = Arc::new(SourceSignature { params, result, stacked });
        Arc::new(Declaration { prototype, lowered, source, is_binding })
    }

    pub fn is_variadic(&self) -> bool {
        self.prototype.function.variadic
    }

    /// The integers of 8 or 16 bits that it takes in registers.
    pub fn narrow_parameters(&self) -> impl Iterator<Item = (Reg, Width)> {
        self.lowered.params.iter().zip(&self.lowered.types).filter_map(|(&(place, _), &ty)| {
            let (Place::Register(reg), types) = (place, &self.prototype.types) else { return None };
            let width = Width::from_bits(u32::try_from(types.layout(ty?)?.size).ok()?.checked_mul(8)?)?;
            let is_integer = matches!(types.kind(ty?), Type::Bool | Type::Integer(_) | Type::Enum(_));
            (is_integer && width < Width::W32).then_some((reg, width))
        })
    }

    /// Whether it says what the parameters are, as `int f();` does not.
    pub fn lists_parameters(&self) -> bool {
        !self.prototype.function.is_unlisted
    }

    pub fn returns(&self) -> bool {
        !self.prototype.attributes.no_return
    }

    /// The register that holds its format string, if it takes one.
    pub fn format_register(&self) -> Option<Reg> {
        let &(Place::Register(holder), _) = self.prototype.attributes.format.and(self.lowered.params.last())? else {
            return None;
        };
        Some(holder)
    }

    /// All the arguments of a call with this format string.
    pub fn formatted(&self, convention: &Convention, text: &str) -> Option<Layout> {
        Some(convention.lower(&self.prototype, &self.prototype.attributes.format?.arguments(text)?)?.params)
    }

    /// Whether it lists its parameters, and takes or gives a struct or a union by value.
    fn passes_record(&self) -> bool {
        let Prototype { types, function, .. } = &self.prototype;
        let mut all = function.parameters.iter().map(|parameter| parameter.ty).chain([function.result]);
        self.lists_parameters() && all.any(|ty| matches!(types.kind(ty), Type::Record(_)))
    }

    fn agrees_with(&self, other: &Declaration) -> bool {
        (&self.lowered.params, &self.lowered.results, self.is_variadic())
            == (&other.lowered.params, &other.lowered.results, other.is_variadic())
    }
}

/// An import, or a function that the user declares.
#[derive(Default)]
struct Trusted {
    own: Option<Prototype>,
    settled: OnceLock<Option<Arc<Declaration>>>,
}

pub(super) struct Declarations {
    convention: &'static Convention,
    trusted: FxHashMap<u64, Trusted>,
    /// The addresses of `setjmp` and its like.
    pub returning_twice: Vec<u64>,
    /// The calls to each import.
    sites: OnceLock<FxHashMap<u64, Vec<Site>>>,
}

impl Declarations {
    /// `user_names` are the names that the user's labels give to addresses.
    pub fn new(
        binary: &Binary,
        convention: &'static Convention,
        user: &Header,
        user_names: &FxHashMap<u64, String>,
        main: Option<u64>,
    ) -> Declarations {
        let (model, mut trusted, mut returning_twice) =
            (binary.format().data_model(), FxHashMap::default(), Vec::new());
        for symbol in binary.symbols() {
            if symbol.imported && (binary.has_debug_info() || binary.library_match(symbol).is_some()) {
                trusted.insert(symbol.address, Trusted::default());
            }
            // To suppose this of any function of the name costs only precision.
            if LibraryFunction::find(symbol.plain_name(), model).is_some_and(|function| function.returns_twice()) {
                returning_twice.push(symbol.address);
            }
        }
        if let Some(main) = main.filter(|&main| binary.description(main).is_none()) {
            let own = Prototypes::parse(MAIN).ok().and_then(|it| it.get("main", binary.platform()).cloned());
            trusted.insert(main, Trusted { own, settled: OnceLock::new() });
        }
        let is_unnamed =
            |&address: &u64| binary.symbol_at(address).is_none_or(|it| it.definition == Definition::Derived);
        let named = binary.symbols().iter().map(|symbol| (symbol.address, symbol.plain_name()));
        let unnamed = user
            .functions
            .keys()
            .map(|name| &**name)
            .filter_map(|name| Some((labels::made_up_address(name).filter(is_unnamed)?, name)));
        for (address, name) in named.chain(user_names.iter().map(|(&at, name)| (at, name.as_str()))).chain(unnamed) {
            let Some(own) = user.functions.get(name) else { continue };
            returning_twice.extend(own.attributes.returns_twice.then_some(address));
            trusted.insert(address, Trusted { own: Some(own.clone()), settled: OnceLock::new() });
        }
        Declarations { convention, trusted, returning_twice, sites: OnceLock::new() }
    }

    /// The declaration that is taken on trust, whatever the code seems to do.
    pub fn trusted(&self, binary: &Binary, stubs: &Stubs, address: u64) -> Option<&Arc<Declaration>> {
        let Trusted { own, settled } = self.trusted.get(&address)?;
        let settle = || {
            let import = binary.symbol_at(address).filter(|symbol| symbol.imported);
            let Some(own) = own else { return self.imported(binary, stubs, import?) };
            let library = import.and_then(|import| binary.library_match(import));
            let library = library.and_then(|it| Declaration::new(self.convention, it.function.prototype(), true));
            let declared = Declaration::new(self.convention, own.clone(), true)?;
            match library {
                Some(library) if !declared.lists_parameters() => self.completed(own, &library.prototype),
                // A header leaves it to the compiler to know that `printf` takes a format.
                Some(library) if declared.agrees_with(&library) => {
                    let no_return = own.attributes.no_return;
                    let mut attributes = own.attributes.union(library.prototype.attributes);
                    attributes.no_return = no_return;
                    Declaration::new(self.convention, Prototype { attributes, ..own.clone() }, true)
                }
                _ => Some(declared),
            }
        };
        settled.get_or_init(settle).as_ref()
    }

    /// What the code shows around each call to an import.
    pub fn calls_to(&self, binary: &Binary, stubs: &Stubs, import: u64) -> &[Site] {
        let all = self.sites.get_or_init(|| call_evidence::sites(binary, stubs, self.convention));
        all.get(&import).map_or(&[], |sites| sites)
    }

    /// A declaration with `()`, given the library's parameters.
    fn completed(&self, own: &Prototype, library: &Prototype) -> Option<Arc<Declaration>> {
        let prototype = Prototype { attributes: own.attributes.union(library.attributes), ..library.clone() };
        let results = self.convention.lower(own, &[])?.results;
        let lowered = Lowered { results, ..self.convention.lower(&prototype, &[])? };
        Some(Declaration::lowered_as(self.convention, lowered, prototype, true))
    }

    /// The library's declaration if the import is bound to it, or else that of DWARF, or else the library's if the calls
    /// bear it out.
    fn imported(&self, binary: &Binary, stubs: &Stubs, import: &Symbol) -> Option<Arc<Declaration>> {
        let (convention, matched) = (self.convention, binary.library_match(import));
        let library = matched.and_then(|it| Declaration::new(convention, it.function.prototype(), true));
        if matched.is_some_and(|it| it.is_certain) {
            return library;
        }
        let sites = || self.calls_to(binary, stubs, import.address).iter();
        let description = binary.description(import.address).filter(|it| is_placeable(import, &it.prototype));
        let described = description.and_then(|it| Declaration::new(convention, it.prototype.clone(), true));
        let library = library.filter(|library| match described.as_ref().filter(|it| it.lists_parameters()) {
            Some(described) => described.agrees_with(library) && described.returns() == library.returns(),
            None => {
                let is_open_name =
                    matched.is_some_and(|it| matches!(it.function.standard, Standard::Posix | Standard::Gnu));
                !sites().any(|site| {
                    site.contradicts(convention, &library.lowered, library.is_variadic(), library.returns())
                        || is_open_name && library.is_variadic() && site.lacks_vector_count(convention)
                })
            }
        });
        let may_differ = description.is_some_and(|it| it.is_from_gcc);
        let is_refuted = |it: &Declaration, site: &Site| {
            // A bit-field without a name, which DWARF leaves out, may lie in what seems to be padding.
            site.avoids_convention(convention, &it.lowered)
                || it.passes_record() && site.contradicts(convention, &it.lowered, it.is_variadic(), it.returns())
        };
        let is_settled = |it: &Declaration| !it.lowered.may_be_shifted && !sites().any(|site| is_refuted(it, site));
        library.or_else(|| described.filter(|it| !may_differ || is_settled(it)))
    }

    /// The declaration that describes a function's source, so that its code may still show more. A compiler's variant
    /// of a function, such as `f.isra.0`, has none.
    pub fn described(&self, binary: &Binary, address: u64) -> Option<Arc<Declaration>> {
        let symbols = binary.symbols_at(address);
        if symbols.first().is_some_and(|symbol| symbol.imported || symbol.plain_name().contains('.')) {
            return None;
        }
        let Some(Description { prototype, first_location, .. }) = binary.description(address) else {
            let library = symbols.iter().find_map(|symbol| binary.library_match(symbol))?;
            return Declaration::new(self.convention, library.function.prototype(), false);
        };
        let declaration = Declaration::new(self.convention, prototype.clone(), binary.keeps_prototype(address))?;
        let is_elsewhere = first_location.is_some_and(|at| self.convention.rules_out(&declaration.lowered, at));
        (!is_elsewhere && symbols.iter().all(|symbol| is_placeable(symbol, prototype))).then_some(declaration)
    }
}

/// Microsoft's C++ has rules of its own for returning a class, which depend on more than DWARF says.
fn is_placeable(symbol: &Symbol, Prototype { types, function: FunctionType { result, .. }, .. }: &Prototype) -> bool {
    !symbol.name.starts_with('?') || !matches!(types.kind(*result), Type::Record(_))
}
