//! Verifies where the hints put the names and the literals of the C.

use minidec::binary::{Binary, Binding};
use minidec::c::Hints;
use minidec::ir::{Callee, Expr, ExprId, Function, StmtKind, Symbol, SymbolKind};
use minidec::prototypes::LibraryFunction;
use minidec::types::Type;
use rustc_hash::FxHashMap;

use super::Gap;
use crate::c::{Linkage, Reading};

fn symbols(function: &Function) -> impl Iterator<Item = &Symbol> {
    let exprs = &function.exprs;
    (0..exprs.expr_count())
        .filter_map(|at| if let Expr::Symbol(symbol) = exprs[ExprId::new(at)] { Some(&exprs[symbol]) } else { None })
}

pub fn verify(ir: &Function, reading: &Reading, hints: &Hints, linkage: &Linkage) -> Result<(), Gap> {
    let binary = linkage.unit.map(|unit| unit.binary());
    let mut addresses = FxHashMap::default();
    for own in symbols(&reading.function) {
        let theirs = || symbols(ir).filter(|symbol| symbol.address == own.address);
        if let SymbolKind::String(text) = &own.kind {
            let places =
                hints.literals.iter().filter(|it| it.0.split_last().is_some_and(|(_, bytes)| bytes == &**text));
            for address in places.map(|it| it.1).chain([own.address]) {
                literal(ir, binary, address, text)
                    .ok_or_else(|| format!("a literal does not hold what can be read at {address:#x}"))?;
            }
            continue;
        }
        let is_thread_local = |symbol: &Symbol| symbol.kind == SymbolKind::ThreadLocal;
        let is_named = match binary {
            _ if own.name.is_empty() => {
                binary.is_some_and(|it| [it.thread_pointer(), it.segment_base()].contains(&own.address))
            }
            _ if *addresses.entry(&own.name).or_insert(own.address) != own.address => false,
            _ if theirs().any(|symbol| symbol.name == own.name) => true,
            Some(binary) => is_linked_to(binary, own),
            None => symbols(ir).all(|symbol| symbol.name != own.name),
        };
        if !is_named || theirs().any(|symbol| is_thread_local(symbol) != is_thread_local(own)) {
            return Err(format!("`{}` is not shown to lie at {:#x}", own.name, own.address).into());
        }
    }
    Ok(())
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
fn literal(ir: &Function, binary: Option<&Binary>, address: u64, text: &[u8]) -> Option<()> {
    let (size, inside) =
        (text.len() as u64 + 1, |symbol: &&Symbol| symbol.address.wrapping_sub(address) <= text.len() as u64);
    let own = || text.iter().copied().chain([0]);
    let Some(binary) = binary else {
        return symbols(ir).any(|it| it.address == address && it.kind == SymbolKind::String(text.into())).then_some(());
    };
    let matching = binary.bytes_at(address).iter().zip(own()).take_while(|(a, b)| **a == *b).count() as u64;
    binary.section_at(address).filter(|section| !section.is_writable() && matching + 1 >= size)?;
    binary.relocations_in(address..address + matching).is_empty().then_some(())?;
    for symbol in symbols(ir).filter(inside) {
        let left = (address + matching).saturating_sub(symbol.address);
        let (uses, lengths) = library_reads(ir, binary, symbol);
        // The front end says how far a constant reaches. The library's declarations say how far a call reads.
        let is_whole =
            matching == size && !matches!(&symbol.kind, SymbolKind::String(whole) if whole.len() as u64 >= left);
        let is_enough = |length: &Option<u64>| length.map_or(matching == size, |length| length <= left);
        (lengths.iter().all(is_enough) && (is_whole || uses == lengths.len())).then_some(())?;
    }
    Some(())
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
