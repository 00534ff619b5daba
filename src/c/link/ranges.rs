//! Past-the-end pointers of strings. One has the address of whatever follows the string, which a literal would not keep.

use std::cell::LazyCell;

use rustc_hash::{FxHashMap, FxHashSet};

use super::calls::CallGraph;
use super::ends::{in_order, symbol_of};
use super::linker::Linker;
use super::walks::Walks;
use super::wording::listed;
use crate::Unit;
use crate::c::data;
use crate::c::draft::Draft;
use crate::c::tree::{Kind, LocalId, NodeId, Offset, Region, Tree};
use crate::ir::SymbolKind;

/// A string, and the address after its terminator.
pub struct Adjacent {
    text: u64,
    end: u64,
    is_end_text: bool,
    /// Whether a call is given one right after the other.
    is_passed: bool,
    /// Whether that callee is out of sight: neither in the batch nor in the C library.
    is_handed_out: bool,
    /// Whether the function only stores the second where it also stores the first, as it does one message or another.
    pub are_alternatives: bool,
}

impl Adjacent {
    /// The pairs of which one function names both.
    pub fn all(drafts: &[Draft], calls: &CallGraph) -> Vec<Adjacent> {
        let mut found = Vec::new();
        for (Draft { tree, .. }, callees) in drafts.iter().zip(&calls.callees) {
            let (order, mut passed) = (in_order(tree), FxHashMap::<_, bool>::default());
            let stored = LazyCell::new(|| Stored::new(tree));
            for (call, callee) in tree.calls.iter().zip(callees) {
                let is_seen = |at: usize| calls.entries[at].draft.is_some() || calls.entries[at].library.is_some();
                for pair in call.args.windows(2).filter_map(|pair| addresses_apart(tree, pair[0].0, pair[1].0)) {
                    *passed.entry(pair).or_default() |= !callee.is_some_and(is_seen);
                }
            }
            for (at, symbol) in order.iter().map(|&number| &tree.symbols[number]).enumerate() {
                let SymbolKind::String(text) = &symbol.kind else { continue };
                let end = symbol.address + text.len() as u64 + 1;
                let next = order[at..].iter().map(|&number| &tree.symbols[number]).find(|it| it.address >= end);
                let passed = passed.get(&(symbol.address, end));
                let next = next.filter(|it| it.address == end);
                found.extend((next.is_some() || passed.is_some()).then(|| Adjacent {
                    text: symbol.address,
                    end,
                    is_end_text: next.is_some_and(|it| matches!(it.kind, SymbolKind::String(_))),
                    is_passed: passed.is_some(),
                    is_handed_out: passed == Some(&true),
                    are_alternatives: passed.is_none() && stored.are_alternatives(symbol.address, end),
                }));
            }
        }
        found
    }

    pub fn addresses(&self) -> [u64; 2] {
        [self.text, self.end]
    }

    /// Whether the batch is seen to use the two as it would a range.
    pub fn looks_like_range(&self, walks: &Walks) -> bool {
        let is_bound = |address| walks.bounds.binary_search(&address).is_ok();
        match self.is_end_text {
            true => is_bound(self.text) && is_bound(self.end),
            false => is_bound(self.text) || self.is_passed && walks.loose.binary_search(&self.text).is_ok(),
        }
    }

    /// The same, or whether code out of sight may.
    fn may_be_range(&self, walks: &Walks) -> bool {
        self.is_handed_out || self.looks_like_range(walks)
    }

    /// Whether the end has a use to spare. A string that starts there has one of its own, so it has to be shared.
    pub fn has_spare_use(&self, is_shared: impl Fn(u64) -> bool) -> bool {
        !self.is_end_text || is_shared(self.end)
    }
}

/// Where a store goes, whatever its local holds at the time.
#[derive(Clone, Copy, PartialEq)]
enum Target {
    Member(LocalId, i64),
    Fixed(Region, i64),
}

/// For each address that a function names, how often it does, and where it stores it.
struct Stored(FxHashMap<u64, (usize, Vec<Target>)>);

impl Stored {
    fn new(tree: &Tree) -> Stored {
        let (mut found, named) =
            (FxHashMap::<_, (_, Vec<_>)>::default(), |node| Some(tree.symbols[symbol_of(tree, node)?].address));
        let target = |address| {
            let sum = tree.sum(address);
            let [base] = sum.terms[..] else { return None };
            match tree[base.node] {
                Kind::Local(local, _) => Some(Target::Member(local, sum.offset)),
                Kind::Address(region, _) => Some(Target::Fixed(region, sum.offset)),
                _ => None,
            }
        };
        for node in (0..tree.len()).map(NodeId::new) {
            if let Some(symbol) = named(node) {
                found.entry(symbol).or_default().0 += 1;
            } else if let Kind::Store { address, value, .. } = tree[node]
                && let Some(symbol) = named(value)
            {
                found.entry(symbol).or_default().1.extend(target(address));
            }
        }
        Stored(found)
    }

    fn are_alternatives(&self, first: u64, second: u64) -> bool {
        let (Some((_, own)), Some((uses, others))) = (self.0.get(&first), self.0.get(&second)) else { return false };
        others.len() == *uses && others.iter().all(|other| own.first() == Some(other))
    }
}

/// The addresses that two values are, if the first is a symbol and the second counts from another.
fn addresses_apart(tree: &Tree, first: NodeId, second: NodeId) -> Option<(u64, u64)> {
    let Kind::Address(Region::Symbol(other), Offset(offset)) = tree[second] else { return None };
    let (start, base) = (tree.symbols[symbol_of(tree, first)?].address, tree.symbols[other as usize].address);
    (start != base).then(|| (start, base.wrapping_add_signed(offset)))
}

impl Linker<'_> {
    /// The strings of an object that may be walked up to the address of what follows them, and those addresses.
    pub(super) fn ended_strings(&self, calls: &CallGraph) -> FxHashSet<u64> {
        let Some(binary) = self.resolver.object else { return FxHashSet::default() };
        let mut pairs = Adjacent::all(self.drafts, calls);
        pairs.retain(|pair| data::merged_string(binary, pair.text).is_none());
        if pairs.is_empty() {
            return FxHashSet::default();
        }
        let (walks, mut uses) = (Walks::new(self.drafts, calls), FxHashMap::<u64, u32>::default());
        for field in binary.relocations_in(0..u64::MAX) {
            *uses.entry(field.target_in_code()).or_default() += 1;
        }
        let is_shared = |end| uses.get(&end).is_some_and(|&count| count > 1);
        let ranges = pairs.iter().filter(|pair| pair.may_be_range(&walks) && pair.has_spare_use(is_shared));
        ranges.flat_map(Adjacent::addresses).collect()
    }

    /// Notes the strings that a pointer may leave, where the C has no data in which they could keep their place.
    pub(super) fn note_left_strings(&mut self, calls: &CallGraph) {
        let has_data = self.resolver.object.is_some() || self.resolver.rebuilt.is_some();
        if has_data || self.resolver.binary.is_none() {
            return;
        }
        let (views, walks) = (&mut self.globals.views, Walks::new(self.drafts, calls));
        for pair in Adjacent::all(self.drafts, calls).iter().filter(|pair| pair.may_be_range(&walks)) {
            match pair.is_end_text {
                true => views.ranges.push(pair.addresses()),
                false => _ = views.crossed.insert(pair.text),
            }
        }
        views.crossed.extend(walks.crossed);
    }

    /// Marks those as a guess. Only now is the file at hand, to say which addresses are shared.
    pub(super) fn mark_left_strings(&mut self, unit: &Unit) {
        let views = &mut self.globals.views;
        let ranges = views.ranges.iter().filter(|&&[_, end]| unit.is_shared(end));
        views.crossed.extend(ranges.map(|&[text, _]| text));
        if !views.crossed.is_empty() {
            let all = listed(views.crossed.iter().map(|it| format!("{it:#x}")));
            self.out.guesses.push(format!("no pointer walks out of these strings, or up to what follows them: {all}"));
        }
    }
}
