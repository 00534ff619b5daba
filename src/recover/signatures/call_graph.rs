//! Builds the call graph, with what is known of each function before anything is solved.

use rustc_hash::{FxHashMap, FxHashSet};

use super::graph::SummaryGraph;
use super::node::Node;
use super::reaching::Outputs;
use super::signature::Signature;
use crate::binary::{Binding, SectionKind};
use crate::ir::Class;
use crate::recover::frame::MAX_STACK_ALIGN;
use crate::recover::image::{EnvironmentUse, Image};
use crate::recover::startup::constructors;
use crate::x86::{RegSet, RegUnits, extended_pairs, units_in};

/// A node for every computed target, one for each of the functions, and one for each of their other callees. `is_whole`
/// says that the functions are all of the file's.
pub(super) fn nodes<'a>(image: &Image, functions: &[(u64, Option<&'a SummaryGraph>)], is_whole: bool) -> Vec<Node<'a>> {
    let constructors = constructors(&image.binary);
    let node = |address, graph| node(image, &constructors, address, graph);
    // Most of the nodes that come later are imports.
    let mut nodes = Vec::with_capacity(functions.len() * 9 / 8 + 64);
    nodes.push(node(None, None));
    nodes.extend(functions.iter().map(|&(address, graph)| node(Some(address), graph)));
    let mut index_of: FxHashMap<u64, usize> =
        functions.iter().zip(1..).map(|(&(address, _), index)| (address, index)).collect();
    for (caller, &(_, graph)) in (1..).zip(functions) {
        for site in graph.iter().flat_map(|graph| &graph.sites) {
            let callee = site.target.map_or(0, |target| {
                *index_of.entry(target).or_insert_with(|| {
                    nodes.push(node(Some(target), None));
                    nodes.len() - 1
                })
            });
            nodes[caller].callees.push(callee);
            nodes[callee].is_seen_to_return |= site.returns && !site.falls_into_join;
            if nodes[callee].callers.last() != Some(&caller) {
                nodes[callee].callers.push(caller);
            }
        }
    }
    let is_fragment = |address| image.extent_around(address).is_some_and(|extent| extent.is_fragment);
    if is_whole && functions.iter().all(|&(address, graph)| graph.is_some() || is_fragment(address)) {
        close(image, &mut nodes, &index_of);
    }
    nodes
}

fn node<'a>(
    image: &Image,
    constructors: &FxHashSet<u64>,
    address: Option<u64>,
    graph: Option<&'a SummaryGraph>,
) -> Node<'a> {
    let convention = image.convention;
    let declared = address.and_then(|address| image.declaration(address)).cloned();
    let own = address.filter(|_| graph.is_some());
    let described = declared.clone().or_else(|| image.description(own?));
    let listed = declared.clone().filter(|declared| declared.lists_parameters()).or_else(|| image.description(own?));
    let signature = listed.as_ref().map(|listed| Signature::declared(convention, listed)).unwrap_or_default();
    let results = described.iter().flat_map(|described| &described.lowered.results);
    let results: RegUnits = results.map(|&(reg, width)| reg.low(width)).collect();
    let (on_x87, results) = (results.registers() & RegSet::X87_STACK, results - RegSet::X87_STACK.units());
    let is_exact = own.is_some() && listed.as_ref().is_some_and(|listed| listed.is_binding);
    let is_described = described.is_some();
    let sites = graph.map_or(0, |graph| graph.sites.len());
    let is_replaceable = !is_described && own.is_some_and(|address| image.is_replaceable(address));
    let departures = graph.map(|graph| graph.departures).filter(|_| declared.is_none()).unwrap_or_default();
    let writes = graph.filter(|_| !is_replaceable).map_or(RegSet::ALL, |graph| graph.writes - graph.preserved);
    let unknown_results = convention.first_result(Class::Int).whole();
    Node {
        is_replaceable,
        is_main: own
            .is_some_and(|address| image.binary.symbol_at(address).is_some_and(|symbol| symbol.plain_name() == "main")),
        is_constructor: own.is_some_and(|address| constructors.contains(&address)),
        is_exported: own.is_some_and(|address| image.is_exported(address)),
        unread_results: RegSet::NONE,
        refuted_results: RegSet::NONE,
        stack_align: graph.and_then(|graph| graph.stack_align).unwrap_or(MAX_STACK_ALIGN).into(),
        is_given_float: false,
        extended: extended_pairs(&signature.params) | graph.map_or(0, |graph| graph.floats.extended),
        x87_results: on_x87.iter().count() as u8,
        x87_results_of_calls: Vec::new(),
        loses_x87_depth: false,
        environment: address.map_or_else(|| image.environment_use_by_pointer(), |at| image.environment_use(at)),
        shared_environment: EnvironmentUse::NONE,
        upper_result: Default::default(),
        inputs: departures.inputs,
        own_reads: RegUnits::NONE,
        firm_reads: RegSet::NONE,
        read_results: RegUnits::NONE,
        written_slots: None,
        address: address.unwrap_or(0),
        graph,
        declared,
        described,
        listed,
        narrow: if is_exact { units_in(&signature.params).registers().units() } else { RegUnits::NONE },
        callees: Vec::new(),
        callers: Vec::new(),
        is_closed: false,
        is_sealed: false,
        is_pointed_to: false,
        keeps_registers: false,
        is_seen_to_return: address.is_none(),
        is_variadic: signature.named.is_some() || graph.is_some_and(|graph| graph.is_variadic),
        clobbers: (writes & convention.caller_saved) | departures.unsaved,
        stack_slots: convention
            .stack_slots(&signature.params)
            .max(graph.map_or(0, |graph| graph.argument_sizes.len() as u32)),
        reads: units_in(&signature.params),
        results,
        outputs: match (is_described, graph) {
            (true, _) => Outputs::declared(results),
            (false, None) => Outputs::unknown(convention, unknown_results, convention.result_set.units()),
            (false, Some(_)) => Outputs::PENDING,
        },
        supplied: RegSet::ALL,
        written_for: RegSet::NONE,
        expected: RegSet::NONE,
        live_after: vec![RegUnits::NONE; sites],
        certain_after: Vec::new(),
        before: Vec::new(),
        passed: vec![RegUnits::NONE; sites],
        live_out: Vec::new(),
    }
}

/// Escape analysis of functions: finds those of a whole file to which every call is in sight.
fn close(image: &Image, nodes: &mut [Node], index_of: &FxHashMap<u64, usize>) {
    for (index, node) in nodes.iter_mut().enumerate() {
        let is_private = image.binary.symbols_at(node.address).iter().all(|symbol| symbol.binding == Binding::Local);
        node.is_closed = is_private && node.callers.iter().any(|&caller| caller != index);
    }
    let graphs: Vec<_> = nodes.iter().filter_map(|node| node.graph).collect();
    let in_code = graphs.into_iter().flat_map(|graph| &graph.mentions).copied();
    let pointers =
        image.binary.relocations_in(0..u64::MAX).iter().filter(|field| field.size == 8).map(|field| field.target);
    let unmarked = image.binary.has_fixed_addresses().then(|| image.code_pointers(0..u64::MAX));
    in_code
        .chain(pointers)
        .chain(unmarked.into_iter().flatten().map(|&(target, _)| target))
        .filter_map(|address| index_of.get(&address))
        .for_each(|&index| (nodes[index].is_closed, nodes[index].is_pointed_to) = (false, true));
    nodes.iter_mut().for_each(|node| node.is_sealed = node.is_closed && !image.binary.has_fixed_addresses());
    let is_data =
        |at| image.binary.section_at(at).is_some_and(|it| matches!(it.kind, SectionKind::Constant | SectionKind::Data));
    let offsets =
        image.binary.relocations_in(0..u64::MAX).iter().filter(|field| field.size < 8 && is_data(field.address));
    let named = offsets.flat_map(|field| [field.target, field.anchor]).filter_map(|address| index_of.get(&address));
    named.for_each(|&index| nodes[index].is_sealed = false);
}

/// A postorder of the call graph.
pub(super) fn callees_first(nodes: &[Node]) -> Vec<usize> {
    let (mut order, mut is_seen) = (Vec::new(), vec![false; nodes.len()]);
    for root in 0..nodes.len() {
        let mut path =
            Vec::from_iter((!std::mem::replace(&mut is_seen[root], true)).then(|| (root, nodes[root].callees.iter())));
        while let Some((node, callees)) = path.last_mut() {
            match callees.find(|&&callee| !std::mem::replace(&mut is_seen[callee], true)) {
                Some(&callee) => path.push((callee, nodes[callee].callees.iter())),
                None => {
                    order.extend(nodes[*node].graph.map(|_| *node));
                    path.pop();
                }
            }
        }
    }
    order
}
