//! Follows the pointers to strings through a batch, to find those that may leave their string.

use rustc_hash::{FxHashMap, FxHashSet};

use super::calls::{CallGraph, Entry};
use crate::c::draft::Draft;
use crate::c::tree::{Kind, LocalId, NodeId, Position, Region, Tree};
use crate::ir::{BinaryOp, SymbolKind, UnaryOp, Width};
use crate::types::Type;

/// The addresses of some strings.
pub struct Walks {
    /// Code steps over a terminator with a pointer that may come from one of these.
    pub crossed: Vec<u64>,
    /// A pointer to one of these is moved, compared or lost from sight.
    pub loose: Vec<u64>,
}

/// Where a pointer comes from. Functions go by their numbers in the batch.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Origin {
    Text(u64),
    Local(usize, LocalId),
    Result(usize),
}

#[derive(Default)]
struct Flow {
    /// What each may have been given.
    sources: FxHashMap<Origin, Vec<Origin>>,
    crossed: Vec<Origin>,
    loose: Vec<Origin>,
}

impl Walks {
    pub fn new(drafts: &[Draft], calls: &CallGraph) -> Walks {
        let mut flow = Flow::default();
        for (index, Draft { tree, .. }) in drafts.iter().enumerate() {
            Function { index, tree, calls }.add_to(&mut flow, drafts);
        }
        let texts = |mut pending: Vec<Origin>| {
            let mut seen = FxHashSet::default();
            while let Some(origin) = pending.pop() {
                pending.extend(seen.insert(origin).then(|| flow.sources.get(&origin)).flatten().into_iter().flatten());
            }
            seen.into_iter()
                .filter_map(|it| if let Origin::Text(address) = it { Some(address) } else { None })
                .collect()
        };
        Walks { crossed: texts(flow.crossed), loose: texts(flow.loose) }
    }
}

struct Function<'a> {
    index: usize,
    tree: &'a Tree,
    calls: &'a CallGraph,
}

impl Function<'_> {
    fn add_to(&self, flow: &mut Flow, drafts: &[Draft]) {
        let (tree, mut lengths) = (self.tree, FxHashMap::default());
        for node in (0..tree.len()).map(NodeId::new) {
            match tree[node] {
                Kind::Assign(local, value) => {
                    self.origins(value, flow.sources.entry(Origin::Local(self.index, local)).or_default());
                    match self.past_terminator(value, &lengths) {
                        Some(distance) => lengths.insert(local, distance),
                        None => lengths.remove(&local),
                    };
                }
                Kind::Call(call) => self.add_call(call as usize, flow, drafts),
                Kind::Return(_) => tree.for_each_operand(node, |value| {
                    self.origins(value, flow.sources.entry(Origin::Result(self.index)).or_default());
                    self.origins(value, &mut flow.loose);
                }),
                Kind::Load { address, .. }
                    if tree.width(node) == Width::W8 || matches!(tree[address], Kind::Address(..)) => {}
                Kind::Select(..) => {}
                Kind::Binary(BinaryOp::Eq | BinaryOp::Ne, _, other) if tree.as_const(other).is_some() => {}
                Kind::Binary(BinaryOp::Add, a, b) => {
                    if self.past_terminator(node, &lengths).is_some_and(|distance| distance > 0) {
                        self.origins(node, &mut flow.crossed);
                    }
                    // An index into the string itself is either bounded, or makes it keep its place.
                    let moved = [a, b].into_iter().filter(|&it| !matches!(tree[it], Kind::Address(..)));
                    moved.for_each(|it| self.origins(it, &mut flow.loose));
                }
                _ => tree.for_each_operand(node, |operand| self.origins(operand, &mut flow.loose)),
            }
        }
    }

    fn add_call(&self, call: usize, flow: &mut Flow, drafts: &[Draft]) {
        let (args, callee) = (&self.tree.calls[call].args, self.callee(call));
        let library = callee.and_then(|callee| callee.library.as_ref());
        let own = callee.and_then(|callee| callee.draft).filter(|&own| !drafts[own].variadic);
        for (at, (&(arg, _), position)) in args.iter().zip(Position::of(args.iter().map(|arg| arg.1))).enumerate() {
            let param = own.and_then(|own| {
                let mut params = drafts[own].tree.params.iter().filter(|param| param.class == position.class);
                Some(Origin::Local(own, params.nth(position.index)?.local))
            });
            match param {
                Some(param) => self.origins(arg, flow.sources.entry(param).or_default()),
                // What follows a format is read as a string, if at all.
                None if library.is_some_and(|it| it.reads_string(at.min(it.function.parameters.len().max(1) - 1))) => {}
                None => self.origins(arg, &mut flow.loose),
            }
        }
    }

    fn callee(&self, call: usize) -> Option<&Entry> {
        self.calls.callees[self.index][call].map(|entry| &self.calls.entries[entry])
    }

    /// Adds what a value may count from.
    fn origins(&self, node: NodeId, found: &mut Vec<Origin>) {
        let tree = self.tree;
        match tree[node] {
            _ if tree.width(node) != Width::W64 => {}
            Kind::Local(local, _) | Kind::Assign(local, _) => found.push(Origin::Local(self.index, local)),
            Kind::Address(Region::Symbol(symbol), _) => {
                let symbol = &tree.symbols[symbol as usize];
                found.extend(matches!(symbol.kind, SymbolKind::String(_)).then_some(Origin::Text(symbol.address)));
            }
            Kind::Binary(BinaryOp::Add, a, b) | Kind::Select(_, a, b) => {
                [a, b].into_iter().for_each(|it| self.origins(it, found))
            }
            Kind::Binary(BinaryOp::Sub, a, _) => self.origins(a, found),
            Kind::Call(call) if let Some(callee) = self.callee(call as usize) => {
                found.extend(callee.draft.map(Origin::Result));
                // As `strchr` does, it may give back a pointer into an argument.
                if callee
                    .library
                    .as_ref()
                    .is_some_and(|it| matches!(it.types.kind(it.function.result), Type::Pointer(_)))
                {
                    tree.calls[call as usize].args.iter().for_each(|arg| self.origins(arg.0, found));
                }
            }
            _ => {}
        }
    }

    /// By how much a value exceeds the length of a string, or the address of its terminator. `locals` has that for some.
    fn past_terminator(&self, node: NodeId, locals: &FxHashMap<LocalId, i64>) -> Option<i64> {
        let tree = self.tree;
        match tree[node] {
            Kind::Local(local, _) | Kind::Assign(local, _) => locals.get(&local).copied(),
            Kind::Unary(UnaryOp::Zext | UnaryOp::Sext | UnaryOp::Trunc, inner) => self.past_terminator(inner, locals),
            Kind::Call(call) => {
                let seeks_zero = tree.calls[call as usize].args.get(1).is_some_and(|it| tree.as_const(it.0) == Some(0));
                let name = &*self.callee(call as usize)?.identity.name;
                (matches!(name, "strlen" | "strnlen") || seeks_zero && name.contains("chr")).then_some(0)
            }
            Kind::Binary(BinaryOp::Add, ..) => {
                let sum = tree.sum(node);
                let mut added = sum.terms.iter().filter(|term| term.scale == 1);
                let offset = if tree.width(node) == Width::W64 { sum.offset } else { (sum.offset as i32).into() };
                Some(added.find_map(|term| self.past_terminator(term.node, locals))?.saturating_add(offset))
            }
            _ => None,
        }
    }
}
