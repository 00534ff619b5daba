//! The interprocedural data-flow problems: clobbers, parameters and results, over the call graph.

use std::cell::{LazyCell, RefCell};

use super::call_graph;
use super::graph::{Site, Step, SummaryGraph};
use super::narrow::NarrowUse;
use super::node::Node;
use super::reaching::{self, CallEffect, Outputs};
use super::results::{halves, left_out, returnable};
use crate::ir::{Class, StackSlot, Width};
use crate::recover::image::Image;
use crate::recover::liveness::liveness;
use crate::x86::{Convention, RegSet, RegUnits, UseDef, units_in};

/// So many functions, as those of the start-up code, may keep just 16 bytes in a file that counts on more.
const MAX_ORDINARY_FRAMES: usize = 4;
/// How many times the functions are gone through for their offers, which recursion can keep from settling.
const OFFER_ROUNDS: usize = 8;

/// What counts as a read. Each round adds to the one before.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Round {
    /// Instructions, and the arguments that were written for a call.
    Certain,
    /// The function's results.
    Results,
    /// Every register that could hold an argument of a call to unknown code.
    Spare,
}

pub(super) struct Solver<'a> {
    pub convention: &'a Convention,
    pub nodes: Vec<Node<'a>>,
    /// The nodes that have graphs, callees before callers.
    pub order: Vec<usize>,
}

impl<'a> Solver<'a> {
    pub fn new(image: &'a Image, functions: &[(u64, Option<&'a SummaryGraph>)], is_whole: bool) -> Self {
        let nodes = call_graph::nodes(image, functions, is_whole);
        Solver { convention: image.convention, order: call_graph::callees_first(&nodes), nodes }
    }

    /// Updates every function, and again each one that an update wakes, until none is awake.
    ///
    /// Facts flow from callees to callers and back in the same problem, which `analysis::solve` cannot express.
    pub fn settle(&mut self, update: impl Fn(&mut Self, usize, &mut Vec<usize>)) {
        let (mut is_awake, mut woken) = (vec![true; self.nodes.len()], Vec::new());
        let mut order = self.order.clone();
        while order.iter().any(|&node| is_awake[node]) {
            for &node in &order {
                if std::mem::take(&mut is_awake[node]) {
                    update(self, node, &mut woken);
                    woken.drain(..).for_each(|node| is_awake[node] = true);
                }
            }
            // Facts flow both ways, so the direction alternates.
            order.reverse();
        }
    }

    pub fn sites(&self, index: usize) -> impl Iterator<Item = (&'a Site, &Node<'a>)> {
        let node = &self.nodes[index];
        node.graph
            .into_iter()
            .flat_map(|graph| &graph.sites)
            .zip(node.callees.iter().map(|&callee| &self.nodes[callee]))
    }

    pub fn update_clobbers(&mut self, index: usize, wake: &mut Vec<usize>) {
        let (node, caller_saved) = (&self.nodes[index], self.convention.caller_saved);
        let preserved = node.graph.filter(|_| !node.is_replaceable).map_or(RegSet::NONE, |graph| graph.preserved);
        let old = (node.clobbers, node.stack_slots, node.inputs);
        let new = self.sites(index).fold(old, |(clobbers, slots, inputs), (site, callee)| {
            // What it changes of the callee-saved registers, a caller in the convention has saved.
            let changed = callee.clobbers & if site.is_tail { RegSet::ALL } else { caller_saved };
            let clobbers = clobbers | if site.returns { changed - preserved } else { RegSet::NONE };
            let inputs = inputs | (callee.extra_parameters(self.convention) & site.untouched);
            (clobbers, slots.max(if site.is_tail { callee.stack_slots } else { 0 }), inputs)
        });
        let node = &mut self.nodes[index];
        if new != old {
            (node.clobbers, node.stack_slots, node.inputs) = new;
            wake.extend(&node.callers);
        }
    }

    /// A frame keeps more than the convention's alignment by chance too, so the rest of the file has to agree.
    pub fn limit_stack_alignment(&mut self) {
        let kept = self.nodes.iter().filter_map(|node| node.graph?.stack_align);
        if kept.filter(|&it| u32::from(it) <= StackSlot::STACK_ALIGN).count() > MAX_ORDINARY_FRAMES {
            self.nodes.iter_mut().for_each(|node| node.stack_align = StackSlot::STACK_ALIGN);
        }
    }

    /// Finds what a function reads, and after the first round which results of its callees it uses.
    pub fn update_reads(&mut self, index: usize, round: Round, wake: &mut Vec<usize>) {
        let returning = round != Round::Certain;
        let node = &self.nodes[index];
        let Some(graph) = node.graph else { return };
        let arguments = (self.convention.argument_set | node.extra_parameters(self.convention)).units();
        let second_int = self.convention.second_result(Class::Int);
        let calls: Vec<UseDef> = (self.sites(index).zip(&node.passed))
            .map(|((site, callee), &passed)| {
                let counted = &self.convention.float_arguments[..site.vector_count.map_or(0, usize::from)];
                let counted: RegUnits =
                    counted.iter().filter(|_| callee.is_open()).map(|reg| reg.low(Width::W64)).collect();
                let prepared = counted
                    | match round {
                        Round::Certain if callee.is_open() => (site.prepared & self.convention.argument_set).units(),
                        Round::Results if callee.is_open() => self.convention.up_to(site.prepared),
                        _ => passed,
                    };
                // Microsoft's convention passes no more than a scalar in a vector register.
                let prepared = if self.convention.positional { halves(prepared) } else { prepared };
                // A variadic function may read an optional argument straight from its register.
                let is_optional = round == Round::Results
                    && callee.graph.is_some()
                    && (callee.is_variadic || site.vector_count.is_some());
                let own = if is_optional { callee.reads - second_int.units() } else { callee.reads };
                let reads = site.formatted.as_deref().map_or(own | prepared, |layout| units_in(layout));
                UseDef { uses: reads, defs: callee.clobbers.units() }
            })
            .collect();
        let at_return = if returning { node.returned(self.convention) } else { RegUnits::NONE };
        let live_after = RefCell::new(vec![RegUnits::NONE; calls.len()]);
        let live = liveness(&graph.cfg, |block, out| {
            let out = if graph.returns_from(block) { at_return } else { out };
            graph.steps_of(block).iter().rev().fold(out, |live, &step| {
                if let Step::Call(site) = step {
                    // Code that writes the low byte of a register and then reads all of it wants no result there.
                    let is_wanted = live.meets(RegUnits::lowest(second_int));
                    live_after.borrow_mut()[site as usize] = if is_wanted { live } else { live - second_int.units() };
                }
                let is_read = !matches!(step, Step::Padding(_)) || round == Round::Spare;
                if is_read { graph.live_before(step, &calls, live) } else { live }
            })
        });
        let mut live_after = live_after.into_inner();
        let (int, passes_more) = (
            self.convention.first_result(Class::Int),
            LazyCell::new(|| self.sites(index).any(|it| !it.1.inputs.is_empty())),
        );
        for ((site, callee), after) in self.sites(index).zip(&mut live_after) {
            let Some(NarrowUse { width, block, holders }) = site.narrow_use.filter(|_| callee.is_sealed) else {
                continue;
            };
            let at_end = if graph.returns_from(block) { at_return } else { live.on_exit[block.index()] };
            if holders.iter().all(|reg| at_end.width(reg) <= Some(width)) && !*passes_more {
                *after -= int.whole() - int.low(width);
            }
        }
        let node = &mut self.nodes[index];
        // What a variadic function saves is passed by the calls that have it, and is not for all calls to supply.
        let reads =
            (live.on_entry[0] - graph.saved_arguments) & if returning { arguments - node.narrow } else { arguments };
        if !node.has_trusted_parameters() && !(reads - node.reads).is_empty() {
            node.reads |= reads;
            wake.extend(&node.callers);
        }
        if round == Round::Spare {
            let second = (second_int | self.convention.second_result(Class::Float)).units();
            live_after.iter_mut().zip(&node.live_after).for_each(|(live, &before)| *live = (*live - second) | before);
        }
        if !returning {
            node.live_out = live.on_exit;
            node.own_reads = node.reads;
            node.passed = calls.iter().map(|call| call.uses).collect();
        }
        for (site, &live) in live_after.iter().enumerate().filter(|_| returning) {
            let callee = self.nodes[index].callees[site];
            let node = &mut self.nodes[callee];
            let wanted =
                node.outputs.serving(self.convention, live & node.clobbers.units(), node.read_results.registers());
            if node.declared.is_some()
                || node.graph.is_none()
                || node.x87_results > 0
                || (wanted - node.results).is_empty()
            {
                continue;
            }
            let results = match round {
                Round::Spare => returnable(self.convention, [node.results, wanted]) | node.results,
                _ => self.convention.dense_results(node.results | wanted),
            };
            if results != std::mem::replace(&mut node.results, results) {
                wake.push(callee);
            }
        }
        self.nodes[index].live_after = live_after;
    }

    /// Finds the results that functions offer, and the arguments that their callers supply. A function may return a float
    /// that it is given, and so supply that to the next: this is the least fixed point of the two.
    pub fn offer_and_supply(&mut self) {
        let (mut is_awake, float) = (vec![true; self.nodes.len()], self.convention.first_result(Class::Float));
        for round in 0.. {
            self.offer_results(&mut is_awake);
            self.supply();
            for (node, is_awake) in self.nodes.iter_mut().zip(&mut is_awake) {
                *is_awake = node.outputs.awaits_float && (node.supplied.has(float) || round >= OFFER_ROUNDS);
                node.is_given_float |= *is_awake || round >= OFFER_ROUNDS;
            }
            if !is_awake.contains(&true) {
                break;
            }
        }
    }

    /// The second results that calls through pointers read, of the classes that a function's own calls do.
    pub fn halves_read_by_pointer(&self, node: &Node) -> RegSet {
        let own = node.read_results.registers().iter().filter(|_| node.is_pointed_to);
        own.map(|reg| self.convention.second_result(reg.class())).collect::<RegSet>()
            & self.nodes[0].results.registers()
    }

    fn offer_results(&mut self, is_awake: &mut [bool]) {
        for index in std::iter::repeat_n(self.order.clone(), OFFER_ROUNDS).flatten() {
            let node = &self.nodes[index];
            let Some(graph) = node.graph.filter(|_| std::mem::take(&mut is_awake[index])) else { continue };
            let convention = self.convention;
            let effect = |(position, ((site, callee), &uses)): (usize, ((&Site, &Node), _))| {
                let is_on_x87 = node.x87_results_of_calls.get(position).is_some_and(|&count| count > 0);
                let may_not_return = callee.is_unknown() && !callee.is_seen_to_return && site.falls_into_join;
                let in_doubt = if may_not_return { convention.argument_set } else { RegSet::NONE };
                CallEffect {
                    use_def: UseDef { uses, defs: callee.clobbers.units() },
                    outputs: if is_on_x87 { Outputs::declared(RegUnits::NONE) } else { callee.outputs },
                    in_doubt,
                }
            };
            let calls: Vec<_> = self.sites(index).zip(&node.passed).enumerate().map(effect).collect();
            let valued = if node.listed.is_some() && !node.is_variadic { node.reads } else { RegSet::VECTOR.units() };
            let (before, at_return) = reaching::follow(convention, graph, &calls, &node.live_out, valued);
            let mut outputs = at_return.map_or(Outputs::PENDING, |reaching| {
                reaching.outputs(convention, node.reads.registers(), node.is_given_float, graph.signs)
            });
            if let Some(reaching) = at_return.filter(|_| node.is_pointed_to) {
                let read = self.nodes[0].results;
                if read.registers().meets(convention.second_result(Class::Int)) {
                    outputs = outputs.with_spare_half(convention, &reaching);
                }
                // Callers would relay the float to theirs, and so spread it through the file. What takes a pointer is
                // rather a procedure.
                if node.callers.is_empty() && node.callees.is_empty() && !node.reads.registers().meets(RegSet::GENERAL)
                {
                    outputs = outputs.with_passed_float(convention, &reaching, read);
                }
            }
            let halves = self.halves_read_by_pointer(node);
            let node = &mut self.nodes[index];
            node.before = before;
            if let Some(reaching) = at_return.filter(|_| node.described.is_none()) {
                node.upper_result = reaching.upper_halves(RegSet::of(convention.first_result(Class::Float)));
            }
            if node.described.is_some() || node.x87_results > 0 {
                outputs = outputs.declaring(node.results);
            } else {
                let whole = outputs;
                outputs = outputs.narrowed_to(convention, node.read_results.registers() | halves);
                node.unread_results = left_out(convention, &whole, outputs.offered);
                if node.is_replaceable {
                    outputs.obtainable = convention.result_set;
                }
                // Where the calls read only a byte or a word, the bits above it are what its arithmetic has left there.
                let int = convention.first_result(Class::Int);
                let read = node.read_results.width(int).filter(|&width| width < Width::W32);
                let is_alone = node.is_sealed && outputs.certain.registers() == RegSet::of(int);
                let certain =
                    read.filter(|_| is_alone).map_or(outputs.certain, |width| outputs.certain & int.low(width));
                node.results = convention.dense_results(if node.is_closed { certain } else { outputs.offered });
            }
            if outputs != std::mem::replace(&mut node.outputs, outputs) {
                node.callers.iter().for_each(|&caller| is_awake[caller] = true);
            }
        }
    }
}
