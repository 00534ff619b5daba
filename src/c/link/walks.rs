//! Follows the pointers to strings through a batch, to find those that may leave their string.

use rustc_hash::FxHashMap;

use super::calls::{CallGraph, Entry};
use crate::c::draft::Draft;
use crate::c::tree::{Kind, LocalId, NodeId, Position, Region, Tree};
use crate::ir::{BinaryOp, SymbolKind, UnaryOp, Width};
use crate::types::Type;

/// The addresses of some strings.
pub struct Walks {
    /// Code steps over a terminator, or back from the start, with a pointer that may come from one of these, or
    /// keeps a tag in its low bits.
    pub crossed: Vec<u64>,
    /// A pointer to one of these is moved, compared or lost from sight.
    pub loose: Vec<u64>,
    /// A pointer to one of these is compared with another, so it may stand for the end of the string before.
    pub compared: Vec<u64>,
    /// A pointer to one of these is stored, so it may be compared anywhere.
    pub stored: Vec<u64>,
}

/// Where a pointer comes from.
#[derive(Clone, Copy)]
enum Origin {
    Text(u64),
    /// A local or the result of a function, numbered through the batch.
    Holder(u32),
}

#[derive(Default)]
struct Flow {
    /// What the holders may have been given, as linked lists: the head of each, and each entry with the next.
    heads: Vec<Option<u32>>,
    sources: Vec<(Origin, Option<u32>)>,
    crossed: Vec<Origin>,
    loose: Vec<Origin>,
    compared: Vec<Origin>,
    stored: Vec<Origin>,
}

impl Flow {
    fn give(&mut self, holder: u32, origin: Origin) {
        let next = self.heads[holder as usize].replace(self.sources.len() as u32);
        self.sources.push((origin, next));
    }

    /// The strings that some origins lead back to.
    fn texts(&self, origins: &[Origin]) -> Vec<u64> {
        let (mut heads, mut pending, mut found) = (self.heads.clone(), Vec::new(), Vec::new());
        let mut origins = origins.iter().copied();
        while let Some(origin) = pending.pop().or_else(|| origins.next()) {
            match origin {
                Origin::Text(address) => found.push(address),
                Origin::Holder(holder) => {
                    let entry = |at: Option<u32>| Some(self.sources[at? as usize]);
                    let entries = std::iter::successors(entry(heads[holder as usize].take()), |&(_, next)| entry(next));
                    pending.extend(entries.map(|(source, _)| source));
                }
            }
        }
        found.sort_unstable();
        found.dedup();
        found
    }
}

impl Walks {
    pub fn new(drafts: &[Draft], calls: &CallGraph) -> Walks {
        let (mut flow, mut results) = (Flow::default(), Vec::new());
        for draft in drafts {
            results.push(flow.heads.len() as u32);
            flow.heads.resize(flow.heads.len() + 1 + draft.tree.locals.len(), None);
        }
        for (index, Draft { tree, .. }) in drafts.iter().enumerate() {
            Function { index, tree, calls, results: &results }.add_to(&mut flow, drafts);
        }
        let [crossed, loose, compared, stored] =
            [&flow.crossed, &flow.loose, &flow.compared, &flow.stored].map(|origins| flow.texts(origins));
        Walks { crossed, loose, compared, stored }
    }
}

struct Function<'a> {
    index: usize,
    tree: &'a Tree,
    calls: &'a CallGraph,
    /// The holder that is each function's result. Its locals come next.
    results: &'a [u32],
}

impl Function<'_> {
    fn add_to(&self, flow: &mut Flow, drafts: &[Draft]) {
        let (tree, mut lengths) = (self.tree, FxHashMap::default());
        let measures = (0..tree.calls.len()).any(|call| self.finds_terminator(call));
        let past_terminator = |node, lengths: &_| measures.then(|| self.past_terminator(node, lengths)).flatten();
        for node in tree.nodes() {
            self.add_reach(node, flow);
            match tree[node] {
                Kind::Assign(local, value) => {
                    self.origins(value, &mut |it| flow.give(self.holder(self.index, local), it));
                    match past_terminator(value, &lengths) {
                        Some(distance) => lengths.insert(local, distance),
                        None => lengths.remove(&local),
                    };
                }
                Kind::Call(call) => self.add_call(call as usize, flow, drafts),
                Kind::Return(_) => tree.for_each_operand(node, |value| {
                    self.origins(value, &mut |it| flow.give(self.results[self.index], it));
                    self.origins(value, &mut |origin| flow.loose.push(origin));
                }),
                Kind::Load { address, .. }
                    if tree.width(node) == Width::W8 || matches!(tree[address], Kind::Address(..)) => {}
                Kind::Select(..) => {}
                Kind::Binary(BinaryOp::Eq | BinaryOp::Ne, _, other) if tree.as_const(other).is_some() => {}
                Kind::Binary(BinaryOp::Add, a, b) => {
                    if past_terminator(node, &lengths).is_some_and(|distance| distance > 0) {
                        self.origins(node, &mut |origin| flow.crossed.push(origin));
                    }
                    // An index into the string itself is either bounded, or makes it keep its place.
                    let moved = [a, b].into_iter().filter(|&it| !matches!(tree[it], Kind::Address(..)));
                    moved.for_each(|it| self.origins(it, &mut |origin| flow.loose.push(origin)));
                }
                _ => {
                    tree.for_each_operand(node, |operand| self.origins(operand, &mut |origin| flow.loose.push(origin)))
                }
            }
        }
    }

    /// Notes what may be used as a bound, and what is read from before its start, as a header of a string is.
    fn add_reach(&self, node: NodeId, flow: &mut Flow) {
        use BinaryOp::*;
        let tree = self.tree;
        match tree[node] {
            Kind::Binary(Eq | Ne | LtU | LeU | LtS | LeS | Sub, a, b) if tree.as_const(b).is_none() => {
                [a, b].into_iter().for_each(|it| self.origins(it, &mut |origin| flow.compared.push(origin)))
            }
            // A tag counts on the alignment, which a literal lacks.
            Kind::Binary(Or, a, b) => {
                [a, b].into_iter().for_each(|it| self.origins(it, &mut |origin| flow.crossed.push(origin)))
            }
            Kind::Store { value, .. } => self.origins(value, &mut |origin| flow.stored.push(origin)),
            // A walk through a string looks back by bytes.
            Kind::Load { address, .. }
                if tree.width(node) > Width::W8
                    && let Kind::Binary(op @ (Add | Sub), base, by) = tree[address]
                    && tree.as_const(by).is_some_and(|by| ((by as i64) < 0) == (op == Add))
                    && matches!(tree[base], Kind::Local(..)) =>
            {
                self.origins(base, &mut |origin| flow.crossed.push(origin))
            }
            _ => {}
        }
    }

    fn add_call(&self, call: usize, flow: &mut Flow, drafts: &[Draft]) {
        let (args, callee) = (&self.tree.calls[call].args, self.callee(call));
        let library = callee.and_then(|callee| callee.library.as_ref());
        let own = callee.and_then(|callee| callee.draft).filter(|&own| !drafts[own].variadic);
        for (at, (&(arg, _), position)) in args.iter().zip(Position::of(args.iter().map(|arg| arg.1))).enumerate() {
            let param = own.and_then(|own| {
                let mut params = drafts[own].tree.params.iter().filter(|param| param.class == position.class);
                Some(self.holder(own, params.nth(position.index)?.local))
            });
            match param {
                Some(param) => self.origins(arg, &mut |it| flow.give(param, it)),
                // What follows a format is read as a string, if at all.
                None if library.is_some_and(|it| it.reads_string(at.min(it.function.parameters.len().max(1) - 1))) => {}
                None => self.origins(arg, &mut |origin| flow.loose.push(origin)),
            }
        }
    }

    fn holder(&self, function: usize, local: LocalId) -> u32 {
        self.results[function] + 1 + local.index() as u32
    }

    fn callee(&self, call: usize) -> Option<&Entry> {
        self.calls.callees[self.index][call].map(|entry| &self.calls.entries[entry])
    }

    /// Visits what a value may count from.
    fn origins(&self, node: NodeId, found: &mut impl FnMut(Origin)) {
        let tree = self.tree;
        match tree[node] {
            _ if tree.width(node) != Width::W64 => {}
            Kind::Local(local, _) | Kind::Assign(local, _) => found(Origin::Holder(self.holder(self.index, local))),
            Kind::Address(Region::Symbol(symbol), _) => {
                let symbol = &tree.symbols[symbol as usize];
                if let SymbolKind::String(_) = symbol.kind {
                    found(Origin::Text(symbol.address));
                }
            }
            Kind::Binary(BinaryOp::Add, a, b) | Kind::Select(_, a, b) => {
                [a, b].into_iter().for_each(|it| self.origins(it, found))
            }
            Kind::Binary(BinaryOp::Sub, a, _) => self.origins(a, found),
            Kind::Call(call) if let Some(callee) = self.callee(call as usize) => {
                callee.draft.inspect(|&own| found(Origin::Holder(self.results[own])));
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

    /// Whether a call gives the length of a string, or the address of its terminator.
    fn finds_terminator(&self, call: usize) -> bool {
        let seeks_zero = self.tree.calls[call].args.get(1).is_some_and(|it| self.tree.as_const(it.0) == Some(0));
        let name = self.callee(call).map_or("", |callee| &callee.identity.name);
        matches!(name, "strlen" | "strnlen") || seeks_zero && name.contains("chr")
    }

    /// By how much a value exceeds the length of a string, or the address of its terminator. `locals` has that for some.
    fn past_terminator(&self, node: NodeId, locals: &FxHashMap<LocalId, i64>) -> Option<i64> {
        let tree = self.tree;
        match tree[node] {
            Kind::Local(local, _) | Kind::Assign(local, _) => locals.get(&local).copied(),
            Kind::Unary(UnaryOp::Zext | UnaryOp::Sext | UnaryOp::Trunc, inner) => self.past_terminator(inner, locals),
            Kind::Call(call) => self.finds_terminator(call as usize).then_some(0),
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
