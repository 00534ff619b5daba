//! Past-the-end pointers of strings. One has the address of whatever follows the string, which a literal would not keep.

use std::cell::LazyCell;

use rustc_hash::{FxHashMap, FxHashSet};

use super::calls::CallGraph;
use super::ends::{in_order, symbol_of};
use super::linker::Linker;
use super::walks::Walks;
use super::wording::listed;
use crate::Unit;
use crate::binary::{Binary, Relocation, RelocationKind};
use crate::c::data;
use crate::c::draft::Draft;
use crate::c::tree::{Kind, LocalId, NodeId, Offset, Region, Tree};
use crate::ir::SymbolKind;

/// A string, and the address after its terminator.
pub struct Adjacent {
    text: u64,
    end: u64,
    is_end_text: bool,
    /// Whether the two lie side by side, as arguments of a call or as words in memory.
    is_paired: bool,
    /// Whether they are so given to code out of sight, such as a callee that is neither in the batch nor in the C library.
    is_handed_out: bool,
}

impl Adjacent {
    /// The pairs of which one function names both.
    pub fn all(drafts: &[Draft], calls: &CallGraph) -> Vec<Adjacent> {
        let mut found = Vec::new();
        for (Draft { tree, .. }, callees) in drafts.iter().zip(&calls.callees) {
            let (order, mut passed) = (in_order(tree), FxHashMap::<_, bool>::default());
            let stored = LazyCell::new(|| stored_pairs(tree));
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
                    is_paired: passed.is_some() || stored.contains(&symbol.address),
                    is_handed_out: passed == Some(&true),
                }));
            }
        }
        found
    }

    /// The pairs that lie in neighbouring words of an object's data, where any code may find them.
    fn in_data<'a>(binary: &'a Binary) -> impl Iterator<Item = Adjacent> + 'a {
        let is_pointer = |field: &Relocation| field.size == 8 && field.kind == RelocationKind::Absolute;
        let words = binary.relocations_in(0..u64::MAX).windows(2);
        words.filter(move |pair| pair[0].address + 8 == pair[1].address && pair.iter().all(is_pointer)).filter_map(
            |pair| {
                let (text, end) = (pair[0].target.min(pair[1].target), pair[0].target.max(pair[1].target));
                let is_literal = binary.symbol_containing(text).is_none_or(|symbol| symbol.is_literal());
                let length = binary.string_at(text).filter(|_| is_literal)?.len() as u64;
                let is_end_text = binary.string_at(end).is_some();
                (end - text == length + 1).then_some(Adjacent {
                    text,
                    end,
                    is_end_text,
                    is_paired: true,
                    is_handed_out: true,
                })
            },
        )
    }

    pub fn addresses(&self) -> [u64; 2] {
        [self.text, self.end]
    }

    /// Whether the batch is seen to use the two as it would a range. Pointers that are stored apart are rather an
    /// option's name and its help, or one message and another.
    pub fn is_likely_range(&self, walks: &Walks) -> bool {
        self.is_bounded(walks, self.is_paired)
    }

    /// The same, or whether code out of sight may.
    fn may_be_range(&self, walks: &Walks) -> bool {
        self.is_handed_out || self.is_bounded(walks, true)
    }

    fn is_bounded(&self, walks: &Walks, counts_stores: bool) -> bool {
        let has = |all: &[u64], address| all.binary_search(&address).is_ok();
        let is_bound = |address| has(&walks.compared, address) || counts_stores && has(&walks.stored, address);
        match self.is_end_text {
            true => is_bound(self.text) && is_bound(self.end),
            false => is_bound(self.text) || self.is_paired && has(&walks.loose, self.text),
        }
    }

    /// Whether the end has a use to spare. A string that starts there has one of its own, so it has to be shared.
    pub fn has_spare_use(&self, is_shared: impl Fn(u64) -> bool) -> bool {
        !self.is_end_text || is_shared(self.end)
    }
}

/// What a store counts from, whatever a local holds at the time.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Base {
    Local(LocalId),
    Fixed(Region),
}

/// The strings whose start and end a function stores in neighbouring words.
fn stored_pairs(tree: &Tree) -> FxHashSet<u64> {
    let word = |node| {
        let Kind::Store { address, value, .. } = tree[node] else { return None };
        let (symbol, sum) = (symbol_of(tree, value)?, tree.sum(address));
        let base = sum.terms.iter().find_map(|term| match tree[term.node] {
            Kind::Local(local, _) => Some(Base::Local(local)),
            Kind::Address(region, _) => Some(Base::Fixed(region)),
            _ => None,
        });
        Some(((base, sum.offset, tree.symbols[symbol].address), symbol))
    };
    let words: FxHashMap<_, _> = tree.nodes().filter_map(word).collect();
    let paired = words.iter().filter_map(|(&(base, offset, start), &symbol)| {
        let SymbolKind::String(text) = &tree.symbols[symbol].kind else { return None };
        let holds_end = |step| words.contains_key(&(base, offset.wrapping_add(step), start + text.len() as u64 + 1));
        [8, -8].into_iter().any(holds_end).then_some(start)
    });
    paired.collect()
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
        let walks = LazyCell::new(|| Walks::new(self.drafts, calls));
        let uses = LazyCell::new(|| {
            let mut uses = FxHashMap::<u64, u32>::default();
            binary.relocations_in(0..u64::MAX).iter().for_each(|it| *uses.entry(it.target_in_code()).or_default() += 1);
            uses
        });
        let is_shared = |end| uses.get(&end).is_some_and(|&count| count > 1);
        let pairs = Adjacent::all(self.drafts, calls).into_iter().chain(Adjacent::in_data(binary));
        let own = pairs.filter(|pair| data::merged_string(binary, pair.text).is_none());
        let ranges = own.filter(|pair| pair.may_be_range(&walks) && pair.has_spare_use(is_shared));
        ranges.flat_map(|pair| pair.addresses()).collect()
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
