//! String literals for the arguments of library functions, whose declarations say how far they are read.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::calls::CallGraph;
use crate::binary::Binary;
use crate::c::address::{AddressConstant, Object};
use crate::c::tree::{Call, Kind, NodeId, Offset, Region, Sum, Term, Tree};
use crate::ir::{BinaryOp, Symbol, SymbolKind, Width};
use crate::prototypes::Prototype;
use crate::types::Type;

/// A longer constant is better read as an array.
const MAX_LENGTH: u128 = 4096;
/// A longer text would drown its call.
const MAX_COMMENTED: u128 = 200;
/// No more zeros after a text are taken for padding.
pub const MAX_PADDING: usize = 32;

/// A literal with these bytes, and a zero byte after them. One that spells a wide string is printed as such.
pub fn literal(bytes: Arc<[u8]>) -> Object {
    let is_wide = |unit: &Width| {
        let unit = unit.bytes() as usize;
        let (text, terminator) = bytes.split_at(bytes.len() - bytes.len() % unit);
        let is_letter = |letter: &[u8]| letter[0] != 0 && letter[1..].iter().all(|&byte| byte == 0);
        text.len() > unit && terminator == &[0; 3][..unit - 1] && text.chunks(unit).all(is_letter)
    };
    match [Width::W16, Width::W32].into_iter().find(is_wide) {
        Some(unit) => Object::WideString(bytes[..bytes.len() + 1 - unit.bytes() as usize].into(), unit),
        None => Object::String(bytes),
    }
}

/// The literals for those symbols of a function that only library functions read, by their numbers.
pub fn of_arguments(binary: &Binary, tree: &Tree, calls: &CallGraph, caller: usize) -> FxHashMap<usize, Object> {
    // Each with the number of its uses that the literal serves.
    let mut found = FxHashMap::<usize, (Object, usize)>::default();
    for (call, entry) in tree.calls.iter().zip(&calls.callees[caller]) {
        let Some(prototype) = entry.and_then(|entry| calls.entries[entry].library.as_ref()) else { continue };
        for (position, &(argument, _)) in call.args.iter().enumerate().take(prototype.function.parameters.len()) {
            let Kind::Address(Region::Symbol(number), Offset(0)) = tree[argument] else { continue };
            let address = tree.symbols[number as usize].address;
            let is_unnamed = binary.symbol_containing(address).is_none_or(|symbol| symbol.is_literal());
            let Some(read) = is_unnamed.then(|| read_by(binary, address, tree, call, prototype, position)).flatten()
            else {
                continue;
            };
            let (longest, uses) = found.entry(number as usize).or_insert((read.clone(), 0));
            *uses += 1;
            if size(&read) > size(longest) {
                *longest = read;
            }
        }
    }
    for node in tree.nodes_if(!found.is_empty()) {
        if let Kind::Address(Region::Symbol(number), _) = tree[node]
            && let Some((_, uses)) = found.get_mut(&(number as usize))
        {
            *uses = uses.wrapping_sub(1);
        }
    }
    found.into_iter().filter(|(_, (_, uses))| *uses == 0).map(|(number, (literal, _))| (number, literal)).collect()
}

/// For the symbols of a function, by their numbers, the constants that calls pass right after them. Each may be a length.
pub fn possible_lengths(tree: &Tree) -> FxHashMap<usize, Vec<usize>> {
    let mut found = FxHashMap::<_, Vec<_>>::default();
    for pair in tree.calls.iter().flat_map(|call| call.args.windows(2)) {
        if let Kind::Address(Region::Symbol(number), Offset(0)) = tree[pair[0].0]
            && let Some(length) = tree.as_const(pair[1].0).filter(|&length| length <= MAX_LENGTH)
        {
            found.entry(number as usize).or_default().push(length as usize);
        }
    }
    found
}

/// The arguments that point to constant text and come before its length, as Rust and Go pass strings, each with that text.
/// Nothing shows that the callee reads no further, so it is only for a comment.
pub fn counted_texts(binary: &Binary, tree: &Tree, symbols: &[AddressConstant]) -> FxHashMap<NodeId, Arc<[u8]>> {
    let text = |pair: &[(NodeId, _)]| {
        let Kind::Address(Region::Symbol(number), Offset(offset)) = tree[pair[0].0] else { return None };
        let length = tree.as_const(pair[1].0).filter(|length| (2..=MAX_COMMENTED).contains(length))?;
        let address = tree.symbols[number as usize].address.wrapping_add_signed(offset);
        let is_constant = binary.constant_at(address, 1).is_some();
        (is_constant && matches!(symbols[number as usize].base, Object::Variable(_))).then_some(())?;
        let text = str::from_utf8(binary.bytes_at(address).get(..length as usize)?).ok()?;
        text.chars().all(|c| !c.is_control() || c.is_ascii_whitespace()).then(|| (pair[0].0, text.as_bytes().into()))
    };
    tree.calls.iter().flat_map(|call| call.args.windows(2)).filter_map(text).collect()
}

/// Whether an index may lead past the terminator of a function's symbol, into zeros that only look like padding.
pub fn may_overrun(tree: &Tree, symbol: usize, length: usize) -> bool {
    let overruns =
        |node| matches!(tree[node], Kind::Load { address, .. } if leads_past(tree, &tree.sum(address), symbol, length));
    tree.nodes().any(overruns)
}

/// The addresses of the strings to which a function adds what may lead out of them, as in a table of rows of text.
pub fn overrun_strings(tree: &Tree) -> Vec<u64> {
    let mut found = Vec::new();
    let has_strings = tree.symbols.iter().any(|symbol| matches!(symbol.kind, SymbolKind::String(_)));
    for node in tree.nodes_if(has_strings) {
        let Kind::Binary(BinaryOp::Add | BinaryOp::Sub, ..) = tree[node] else { continue };
        let sum = tree.sum(node);
        for term in sum.terms.iter().filter(|term| term.scale == 1) {
            if let Kind::Address(Region::Symbol(number), _) = tree[term.node]
                && let Symbol { address, kind: SymbolKind::String(text), .. } = &tree.symbols[number as usize]
                && leads_past(tree, &sum, number as usize, text.len())
            {
                found.push(*address);
            }
        }
    }
    found
}

/// Whether a sum counts from a symbol, and may come to more than `length` bytes after it.
fn leads_past(tree: &Tree, sum: &Sum, symbol: usize, length: usize) -> bool {
    let is_text = |node| matches!(tree[node], Kind::Address(Region::Symbol(own), _) if own as usize == symbol);
    let most = |term: &Term| Some(tree.upper_bound(term.node).saturating_mul(term.scale.try_into().ok()?));
    let mut indices = sum.terms.iter().filter(|term| !is_text(term.node));
    let end = indices.try_fold(sum.offset.max(0) as u128, |end, term| Some(end.saturating_add(most(term)?)));
    sum.terms.iter().any(|term| is_text(term.node)) && end.is_none_or(|end| end > length as u128)
}

/// The text at an address, with as many of the zeros after it as one of these lengths covers. They look like padding.
pub fn with_zeros(binary: &Binary, address: u64, text: Arc<[u8]>, lengths: &[usize]) -> Arc<[u8]> {
    let stored = binary.bytes_at(address);
    let adds_zeros = |&&length: &&usize| {
        stored.get(text.len()..length).is_some_and(|it| it.len() > 1 && it.iter().all(|&byte| byte == 0))
    };
    lengths.iter().filter(adds_zeros).max().map_or_else(|| text.clone(), |&length| stored[..length - 1].into())
}

fn size(literal: &Object) -> usize {
    match literal {
        Object::String(bytes) | Object::WideString(bytes, _) => bytes.len(),
        _ => 0,
    }
}

/// A literal that holds all that a call reads through an argument: up to a terminator, or a constant length.
fn read_by(
    binary: &Binary,
    address: u64,
    tree: &Tree,
    call: &Call,
    prototype: &Prototype,
    position: usize,
) -> Option<Object> {
    let (types, parameters) = (&prototype.types, &prototype.function.parameters);
    let pointee = |ty| if let &Type::Pointer(target) = types.kind(ty) { Some(target) } else { None };
    let target = pointee(parameters[position].ty)?;
    // `strchr` and `strtol` give back a pointer into their first argument, and what reads that is not known.
    let mut outputs = parameters.iter().filter_map(|it| pointee(it.ty)).chain([prototype.function.result]);
    if position == 0
        && outputs.any(|ty| pointee(ty).is_some_and(|to| matches!(types.kind(to), Type::Integer(_) | Type::Void)))
    {
        return None;
    }
    if prototype.reads_string(position) {
        return match Width::from_bits(8 * types.layout(target)?.size as u32)? {
            Width::W8 => Some(Object::String(binary.string_at(address)?.as_bytes().into())),
            unit => Some(Object::WideString(binary.wide_string_at(address, unit.bytes() as usize)?.into(), unit)),
        };
    }
    let text = binary.string_at(address)?;
    let is_bytes = matches!(types[target], Type::Qualified(qualifiers, inner) if qualifiers.is_const && *types.kind(inner) == Type::Void);
    let is_size = |&at: &usize| matches!(&types[parameters[at].ty], Type::Typedef { name, .. } if &**name == "size_t");
    let first = (position + 1..parameters.len()).find(is_size).filter(|_| is_bytes)?;
    // A size and a count, as `fwrite` has them.
    let has_count =
        parameters[first].name.as_deref() == Some("size") && first + 1 < parameters.len() && is_size(&(first + 1));
    let factor = |at: usize| tree.as_const(call.args.get(at)?.0).filter(|&factor| factor <= MAX_LENGTH);
    let length =
        Some(factor(first)? * if has_count { factor(first + 1)? } else { 1 }).filter(|&it| it <= MAX_LENGTH)?;
    let bytes = binary.bytes_at(address).get(..text.len().max(length as usize))?;
    let is_plain = !text.is_empty() && !binary.may_hold_pointer(address..address + bytes.len() as u64);
    is_plain.then(|| Object::String(bytes.strip_suffix(&[0]).unwrap_or(bytes).into()))
}
