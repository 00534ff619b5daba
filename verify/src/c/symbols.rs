//! Verifies where the hints put the names and the literals of the C.

use minidec::binary::{Binary, Binding, Section, SectionKind};
use minidec::c::Hints;
use minidec::ir::{Callee, Expr, ExprId, Function, StmtKind, Symbol, SymbolKind};
use minidec::prototypes::LibraryFunction;
use minidec::types::Type;

use super::read::Promise;
use super::{File, Linkage, Reading, Unread};

/// What is found of a hint that does not verify.
#[derive(Clone, Copy, PartialEq)]
enum Flaw {
    Unproved,
    Wrong,
}

impl File {
    /// Reads the C that was printed for `ir`, and verifies its hints. One that is not shown to be right is a doubt. One that is
    /// wrong is also dropped, so that a run tells its object from the one in the binary.
    pub fn read_verified(&self, hints: &Hints, ir: &Function, linkage: &Linkage) -> Result<Reading, Unread> {
        let mut reading = self.read(hints, Some(ir), linkage.convention)?;
        let flaws = verify(ir, &reading, linkage.unit.map(|unit| unit.binary()));
        let is_wrong = |address: u64| flaws.iter().any(|it| (it.0, it.1) == (Flaw::Wrong, address));
        if flaws.iter().any(|flaw| flaw.0 == Flaw::Wrong) {
            let mut hints = hints.clone();
            hints.globals.retain(|global| !is_wrong(global.1));
            hints.literals.retain(|literal| !is_wrong(literal.1));
            reading = self.read(&hints, Some(ir), linkage.convention)?;
        }
        reading.doubts.extend(flaws.into_iter().map(|flaw| flaw.2));
        Ok(reading)
    }
}

fn symbols(function: &Function) -> impl Iterator<Item = &Symbol> {
    let exprs = &function.exprs;
    (0..exprs.expr_count())
        .filter_map(|at| if let Expr::Symbol(symbol) = exprs[ExprId::new(at)] { Some(&exprs[symbol]) } else { None })
}

/// Each flaw, with its address and its description.
fn verify(ir: &Function, reading: &Reading, binary: Option<&Binary>) -> Vec<(Flaw, u64, String)> {
    let mut flaws = Vec::new();
    for (bytes, address) in &reading.literals {
        if let Err(flaw) = literal(ir, binary, *address, &bytes[..bytes.len() - 1]) {
            flaws.push((flaw, *address, format!("a literal does not hold what can be read at {address:#x}")));
        }
    }
    let named: Vec<_> = symbols(&reading.function).filter(|own| !matches!(own.kind, SymbolKind::String(_))).collect();
    for &own in &named {
        let Symbol { name, address, .. } = own;
        if let Err(flaw) = global(ir, binary, own, &named) {
            flaws.push((flaw, *address, format!("`{name}` is not shown to lie at {address:#x}")));
        }
        let promises = reading.promises.range((*address, Promise::Constant)..=(*address, Promise::NeverReturns));
        for what in promises.filter_map(|&(_, promise)| broken(promise, own, binary)) {
            flaws.push((Flaw::Unproved, *address, format!("`{name}` is not shown to be {what}")));
        }
    }
    // The struct that holds a rebuilt file's data covers the copied variables too, and has other bytes there.
    let is_missed = |it: &Symbol| {
        binary.is_some_and(|binary| binary.is_copied(it.address)) && named.iter().all(|own| own.address != it.address)
    };
    if symbols(ir).any(is_missed) {
        ir.for_each_expr(|root| {
            ir.exprs.walk(root, &mut |expr| match ir.exprs[expr] {
                Expr::Symbol(symbol)
                    if let symbol @ Symbol { name, address, .. } = &ir.exprs[symbol]
                        && is_missed(symbol) =>
                {
                    flaws.push((Flaw::Unproved, *address, format!("the copied variable `{name}` is not named")))
                }
                _ => {}
            })
        });
    }
    let itself = Symbol::new(&*reading.link_name, ir.address, SymbolKind::Function);
    if binary.is_some() && global(ir, binary, &itself, &named).is_err() {
        flaws.push((Flaw::Unproved, ir.address, format!("`{}` is not shown to be this function", itself.name)));
    }
    flaws
}

/// What a declaration says, if the binary does not bear it out. Each call is checked for whether it returns.
fn broken(promise: Promise, own: &Symbol, binary: Option<&Binary>) -> Option<&'static str> {
    match (promise, binary) {
        (Promise::Constant, _) => {
            binary.and_then(|it| it.section_at(own.address)).is_none_or(Section::is_writable).then_some("constant")
        }
        (Promise::Strong, Some(binary)) => {
            let mut here = binary.symbols_at(own.address).iter().filter(|it| it.imported || binary.is_object());
            here.any(|it| it.binding == Binding::Weak && *it.name == *own.name).then_some("other than weak")
        }
        // The C of an object places its own variables.
        (Promise::Aligned(bytes), Some(binary)) if !binary.is_object() => {
            (!own.address.is_multiple_of(bytes)).then_some("aligned as it is declared")
        }
        _ => None,
    }
}

/// Whether a name, which is one of `named`, stands for what lies at its address.
fn global(ir: &Function, binary: Option<&Binary>, own: &Symbol, named: &[&Symbol]) -> Result<(), Flaw> {
    let theirs = || symbols(ir).filter(|symbol| symbol.address == own.address);
    let is_thread_local = |symbol: &Symbol| symbol.kind == SymbolKind::ThreadLocal;
    let is_here = |symbol: &Symbol| {
        theirs().any(|it| it.name == symbol.name)
            || binary.is_some_and(|binary| binary.symbols_at(own.address).iter().any(|it| *it.name == *symbol.name))
    };
    let is_elsewhere = || match binary {
        Some(binary) => binary.symbols().iter().any(|it| *it.name == *own.name),
        None => symbols(ir).any(|it| it.name == own.name),
    };
    let is_code = |binary: &Binary| {
        binary.is_object() && binary.section_at(own.address).is_some_and(|it| it.kind == SectionKind::Code)
    };
    // Two names are two objects, unless the file gives both to one.
    let clashes = |other: &&Symbol| match (other.name == own.name, other.address == own.address) {
        (false, true) => !is_here(own) || !is_here(other),
        (is_same_name, is_same_address) => is_same_name && !is_same_address,
    };
    let is_named = match (&*own.name, binary) {
        ("__builtin_thread_pointer", _) => binary.is_some_and(|it| it.thread_pointer() == own.address),
        ("__gs_base", _) => binary.is_some_and(|it| it.segment_base() == own.address),
        _ if !is_here(own) && is_elsewhere() => return Err(Flaw::Wrong),
        _ if named.iter().any(clashes) => false,
        _ if theirs().any(|symbol| symbol.name == own.name) => true,
        // The data among an object's code is a struct that starts where the section's first function does.
        (name, Some(binary)) if own.kind == SymbolKind::Data && theirs().next().is_none() && is_code(binary) => {
            spelled_address(name).is_none() && !is_elsewhere()
        }
        (name, Some(binary)) => {
            (is_here(own) || spelled_address(name).is_none_or(|it| it == own.address)) && is_linked_to(binary, own)
        }
        (_, None) => true,
    };
    let is_right = is_named && theirs().all(|symbol| is_thread_local(symbol) == is_thread_local(own));
    is_right.then_some(()).ok_or(Flaw::Unproved)
}

/// The address in the name of something that has no symbol.
fn spelled_address(name: &str) -> Option<u64> {
    let digits = ["sub_", "data_", "const_"].into_iter().find_map(|prefix| name.strip_prefix(prefix))?;
    u64::from_str_radix(digits, 16).ok()
}

/// What the linker finds by name must keep its name. Anything else may have any name but such a one.
fn is_linked_to(binary: &Binary, own: &Symbol) -> bool {
    let is_linked =
        |symbol: &&minidec::binary::Symbol| symbol.imported || binary.is_object() && symbol.binding != Binding::Local;
    let here = binary.symbols_at(own.address);
    // A version is bound by a directive, under a label that starts with the name. A struct holds several symbols.
    here.iter().any(|symbol| {
        *symbol.name == *own.name || symbol.name.contains('@') && own.name.starts_with(symbol.plain_name())
    }) || !here.iter().any(|symbol| is_linked(&symbol))
        && !binary.symbols().iter().filter(is_linked).any(|symbol| *symbol.name == *own.name)
}

/// Whether a literal has the bytes at an address, as far as they can be read.
fn literal(ir: &Function, binary: Option<&Binary>, address: u64, text: &[u8]) -> Result<(), Flaw> {
    let shown = |holds: bool| holds.then_some(()).ok_or(Flaw::Unproved);
    let (size, inside) =
        (text.len() as u64 + 1, |symbol: &&Symbol| symbol.address.wrapping_sub(address) <= text.len() as u64);
    let own = || text.iter().copied().chain([0]);
    let Some(binary) = binary else {
        return shown(symbols(ir).any(|it| it.address == address && it.kind == SymbolKind::String(text.into())));
    };
    let matching = binary.bytes_at(address).iter().zip(own()).take_while(|(a, b)| **a == *b).count() as u64;
    let is_fixed =
        |section: &Section| !section.is_writable() && binary.relocations_in(address..address + matching).is_empty();
    shown(binary.section_at(address).is_some_and(is_fixed))?;
    for symbol in symbols(ir).filter(inside) {
        let left = (address + matching).saturating_sub(symbol.address);
        let (uses, lengths) = library_reads(ir, binary, symbol);
        // The front end says how far a constant reaches. The library's declarations say how far a call reads.
        let is_whole =
            matching == size && !matches!(&symbol.kind, SymbolKind::String(whole) if whole.len() as u64 >= left);
        let is_enough = |length: &Option<u64>| length.map_or(matching == size, |length| length <= left);
        lengths.iter().all(is_enough).then_some(()).ok_or(Flaw::Wrong)?;
        shown(is_whole || uses == lengths.len())?;
    }
    shown(matching + 1 >= size)
}

/// How often a function uses a symbol, and how many bytes the library's functions read there. `None` is up to a terminator.
fn library_reads(ir: &Function, binary: &Binary, symbol: &Symbol) -> (usize, Vec<Option<u64>>) {
    let (exprs, mut uses, mut lengths) = (&ir.exprs, 0, Vec::new());
    let is_symbol = |expr: ExprId| matches!(exprs[expr], Expr::Symbol(it) if exprs[it] == *symbol);
    ir.for_each_expr(|root| exprs.walk(root, &mut |expr| uses += usize::from(is_symbol(expr))));
    for stmt in ir.blocks.iter().flat_map(|block| &block.stmts).filter(|_| uses > 0) {
        let StmtKind::Call(call) = &stmt.kind else { continue };
        let positions: Vec<_> = (0..call.args.len()).filter(|&at| is_symbol(call.args[at].0)).collect();
        let prototype = match call.callee {
            Callee::Address(callee) if let (Expr::Symbol(callee), [_, ..]) = (exprs[callee], &positions[..]) => {
                let name = binary.symbol_at(exprs[callee].address).filter(|it| it.imported).map(|it| it.plain_name());
                name.and_then(|name| LibraryFunction::find(name, binary.format().data_model())).map(|it| it.prototype())
            }
            _ => None,
        };
        let Some(prototype) = prototype else { continue };
        let (types, params) = (&prototype.types, &prototype.function.parameters);
        let is_size = |at: &usize| {
            params.get(*at).is_some_and(|it| matches!(&types[it.ty], Type::Typedef { name, .. } if &**name == "size_t"))
        };
        for at in positions.into_iter().filter(|&at| at < params.len()) {
            let is_bytes =
                matches!(types.kind(params[at].ty), &Type::Pointer(target) if *types.kind(target) == Type::Void);
            let sizes = (at + 1..params.len()).skip_while(|at| !is_size(at)).take_while(is_size);
            let factors: Option<Vec<_>> = sizes.map(|at| exprs.as_const(call.args.get(at)?.0)).collect();
            // Two sizes are an element's and their count only if the first is called so.
            let count = 1 + usize::from(params[at + 1..].iter().any(|it| it.name.as_deref() == Some("size")));
            match factors.filter(|factors| is_bytes && !factors.is_empty()) {
                _ if prototype.reads_string(at) => lengths.push(None),
                Some(factors) => lengths
                    .push(Some(factors.iter().take(count).fold(1, |all: u64, &it| all.saturating_mul(it as u64)))),
                None => {}
            }
        }
    }
    (uses, lengths)
}
