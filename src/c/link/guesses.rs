//! What the C of a rebuilt file takes for granted, where the file does not settle it.

use std::collections::BTreeSet;

use super::calls::CallGraph;
use super::ends::{Ends, symbol_of};
use super::globals::Doubt;
use super::linker::Linker;
use super::ranges::Adjacent;
use super::walks::Walks;
use super::wording::listed;
use super::{biased, distances};
use crate::Unit;
use crate::binary::{Binary, SectionKind, untagged};
use crate::c::draft::Draft;
use crate::c::tree::{Kind, NodeId, Offset, Region, Tree};
use crate::ir::{BinaryOp, SymbolKind, UnaryOp, Width};

impl Linker<'_> {
    /// Notes what the functions of a batch do with addresses that the rebuilt file does not keep.
    pub(super) fn note_doubts(&mut self, calls: &CallGraph, ends: &[Ends]) {
        let Some(unit) = self.resolver.rebuilt else { return };
        let bases: Vec<_> = (0..self.drafts.len()).flat_map(|index| self.may_be_biased(index, calls)).collect();
        let (views, walks) = (&mut self.globals.views, Walks::new(self.drafts, calls));
        views.doubts.extend(bases.into_iter().map(|it| (Doubt::Base, it)));
        views.doubts.extend(ends.iter().flat_map(|it| &it.doubts).map(|&it| (Doubt::Copy, it)));
        // The others stay literals, and are among the loose ones that a guess lists.
        let is_range = |pair: &&Adjacent| pair.is_likely_range(&walks) && pair.has_spare_use(|end| unit.is_shared(end));
        views.placed.extend(Adjacent::all(self.drafts, calls).iter().filter(is_range).flat_map(Adjacent::addresses));
        views.placed.extend(walks.crossed);
        views.loose.extend(walks.loose);
        for Draft { tree, address, .. } in self.drafts {
            views.doubts.extend(distances::follows_distance(tree).then_some((Doubt::Distance, *address)));
            views.displacements.extend(biased::displacements(tree));
            views.doubts.extend(taken_indirect(unit, tree).map(|it| (Doubt::Indirect, it)));
            views.doubts.extend(measured_functions(tree, *address).into_iter().map(|it| (Doubt::Spacing, it)));
            views.doubts.extend(ordered_ends(unit.binary(), tree).map(|it| (Doubt::End, it)));
            views.doubts.extend(numbers_like_addresses(unit.binary(), tree).into_iter().map(|it| (Doubt::Number, it)));
        }
    }

    /// `pointers` is the number of those in the data.
    pub(super) fn mark_guesses(&mut self, unit: &Unit, pointers: usize) {
        let (views, guesses) = (&mut self.globals.views, &mut self.out.guesses);
        if unit.binary().has_fixed_addresses() {
            guesses.push(format!(
                "no relocation says what is a pointer in this file, so a number that lies in or near its data is \
                 taken for one, in the code and in {pointers} aligned words of the data"
            ));
        }
        // An earlier batch had printed the literal.
        let doubled = BTreeSet::from_iter(views.literals.keys().filter(|it| views.placed.contains(it)));
        guesses
            .extend(doubled.iter().map(|it| format!("a literal does as well as the text at {it:#x} that it copies")));
        let strays = BTreeSet::from_iter(views.strays.drain(..));
        guesses.extend(
            strays.iter().map(|it| format!("{it:#x} lies outside the data, and counts from the nearest region")),
        );
        let loose = views.loose.iter().filter(|it| views.literals.contains_key(it));
        views.doubts.extend(loose.map(|&it| (Doubt::Literal, it)));
        views.doubts.extend(unit.split_exports().map(|it| (Doubt::Binding, it)));
        for group in Vec::from_iter(&views.doubts).chunk_by(|a, b| a.0 == b.0) {
            let item = |&&(doubt, address): &&(Doubt, u64)| match doubt {
                Doubt::Indirect | Doubt::Distance | Doubt::Spacing => unit.name_at(address).escape_debug().to_string(),
                Doubt::Binding => {
                    let exports = unit.binary().dynamic().into_iter().flat_map(|it| it.exports_at(address));
                    exports.map(|it| it.symbol.name.escape_debug().to_string()).collect::<Vec<_>>().join(" = ")
                }
                _ => format!("{address:#x}"),
            };
            guesses.push(format!("{}: {}", claim(group[0].0), listed(group.iter().map(item))));
        }
    }
}

fn claim(doubt: Doubt) -> &'static str {
    match doubt {
        Doubt::Literal => {
            "no pointer to these literals walks out of one, is compared with a pointer into its neighbours, or has to be aligned"
        }
        Doubt::Indirect => {
            "nothing compares the address of these ifuncs, which may be a stub's or the chosen function's"
        }
        Doubt::Number => "these are numbers, and not addresses such as `etext` or `end`",
        Doubt::End => "these addresses end a variable, and do not bound all data as `edata` and `end` do",
        Doubt::Copy => "the C tells the library's variables at these addresses from the end of the data before them",
        Doubt::Word => "the words here are numbers, and not unaligned pointers or pointers out of the data",
        Doubt::Bias => "the pointers here reach only the struct that their initializers name",
        Doubt::Base => "code reaches from these addresses only into the struct that holds them",
        Doubt::Distance => "no distance that these functions load and add to its own address leads out of its struct",
        Doubt::Spacing => {
            "nothing counts on how far these functions lie from others, as the checks of `-fsanitize=cfi` do"
        }
        Doubt::Binding => "no other file replaces these exports, whose uses here are bound in more than one way",
    }
}

/// The file's own indirect functions of which a function takes the address.
fn taken_indirect<'a>(unit: &'a Unit, tree: &'a Tree) -> impl Iterator<Item = u64> + 'a {
    tree.symbols.iter().enumerate().filter_map(|(number, symbol)| {
        let address = unit.indirect_at(symbol.address)?;
        let names = |&node: &NodeId| symbol_of(tree, node) == Some(number);
        let calls = tree.calls.iter().filter(|call| tree.called_symbol(call) == Some(number));
        (tree.nodes().filter(names).count() > calls.count()).then_some(address)
    })
}

/// The other functions whose addresses the one at `own` subtracts, subtracts from or orders something against.
fn measured_functions(tree: &Tree, own: u64) -> Vec<u64> {
    use BinaryOp::*;
    let mut found = Vec::new();
    for node in tree.nodes() {
        if let Kind::Binary(Sub | LtU | LeU | LtS | LeS, ..) | Kind::Unary(UnaryOp::Neg, _) = tree[node] {
            tree.for_each_operand(node, |operand| {
                let Some(symbol) = symbol_of(tree, operand).map(|number| &tree.symbols[number]) else { return };
                found.extend((symbol.kind == SymbolKind::Function && symbol.address != own).then_some(symbol.address));
            });
        }
    }
    found
}

/// The ends of sections of variables that a function orders something against.
fn ordered_ends<'a>(binary: &'a Binary, tree: &'a Tree) -> impl Iterator<Item = u64> + 'a {
    use BinaryOp::*;
    let operands = tree.nodes().filter_map(|node| match tree[node] {
        Kind::Binary(LtU | LeU | LtS | LeS, a, b) => Some([a, b]),
        _ => None,
    });
    operands.flatten().filter_map(|node| {
        let Kind::Address(Region::Symbol(symbol), Offset(offset)) = tree[node] else { return None };
        let address = tree.symbols[symbol as usize].address.wrapping_add_signed(offset);
        let mut variables = binary.sections().iter().filter(|it| it.kind == SectionKind::Data && it.holds_variables());
        // A linker may round them up to a word.
        variables.any(|it| (it.range().end..=it.range().end.next_multiple_of(8)).contains(&address)).then_some(address)
    })
}

/// The constants of a function that lie among the addresses of an executable that is not PIE, and are no masks or factors.
fn numbers_like_addresses(binary: &Binary, tree: &Tree) -> Vec<u64> {
    use BinaryOp::*;
    let (Some(span), mut found) = (binary.fixed_span(), Vec::new()) else { return Vec::new() };
    for node in tree.nodes().filter(|&node| !matches!(tree[node], Kind::Binary(And | Or | Xor | Mul, ..))) {
        tree.for_each_operand(node, |operand| {
            let number = tree.as_const(operand).filter(|_| matches!(tree.width(operand), Width::W32 | Width::W64));
            // One that is subtracted shows as its negative.
            let both = number.into_iter().flat_map(|it| [it as u64, (it as u64).wrapping_neg()]);
            found.extend(both.filter(|&it| span.contains(&untagged(it))));
        });
        // The base of an index may lie far before its array. No struct has a member at such an offset.
        if let Kind::Load { address, .. } | Kind::Store { address, .. } = tree[node] {
            let sum = tree.sum(address);
            let has_base = sum.terms.iter().any(|term| matches!(tree[term.node], Kind::Address(..)));
            let is_far =
                (span.start / 4..span.start).contains(&(sum.offset as u64)) || sum.terms.iter().all(|it| it.scale != 1);
            found
                .extend((is_far && !has_base && !sum.terms.is_empty() && sum.offset != 0).then_some(sum.offset as u64));
        }
    }
    found
}
