//! Infers what functions take, give and change, for a set of functions together.
//!
//! 1. Bottom-up: the registers that each function changes, and those that it is certain to read.
//! 2. Bottom-up: the results that each one offers, going by what it leaves in the result registers.
//! 3. Top-down: the argument registers that all its callers supply.
//! 4. The arguments of calls to unknown code: every register that could hold one.
//! 5. Both ways, until nothing grows: the parameters, and the results that callers read. An argument that may be spare
//!    makes a parameter, but not a second result.

mod open;

use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::code::{live_in, live_out};
use super::contents::{self, Contents, Gift};
use super::convention::{Layout, parts_in};
use super::effects::Effects;
use super::outline::{Outline, Site, Step};
use super::registers::{Parts, RAX, RDX, Reg};
use super::{Convention, Image, Place};
use crate::binary::Binding;
use crate::ir::Width;
use crate::prototypes::Prototype;

/// How many times the functions are gone through for their offers, which recursion can keep from settling.
const OFFER_ROUNDS: usize = 8;

/// How a function is called.
#[derive(Clone, Debug, Default)]
pub struct Signature {
    /// Where each argument travels, and how wide it is.
    pub params: Layout,
    /// For a variadic function, how many parameters its callers name.
    pub named: Option<u16>,
    /// The register and the width of each result.
    pub results: SmallVec<[(Reg, Width); 2]>,
    /// Whether the number of arguments is inferred from the call alone, so that some may be spare.
    pub is_guess: bool,
    /// The [`Reg::bit`]s of the registers that it may change.
    pub(super) clobbers: u32,
    /// Whether the parameters are in the order of a prototype, and so can take its names.
    pub(super) follows_prototype: bool,
}

impl Signature {
    /// Whether the call may change a register.
    pub fn changes(&self, reg: Reg) -> bool {
        self.clobbers & reg.bit() != 0
    }

    /// Whether the parameters come in the order of the source. Otherwise only those of one class do.
    pub fn is_in_source_order(&self, convention: &Convention) -> bool {
        let is_of_one_class = self.params.windows(2).all(|pair| pair[0].0.class() == pair[1].0.class());
        self.follows_prototype || convention.positional || is_of_one_class
    }

    pub(super) fn result_parts(&self) -> Parts {
        self.results.iter().map(|&(reg, width)| reg.low(width)).collect()
    }
}

pub(super) struct CallShape {
    address: u64,
    pub signature: Arc<Signature>,
    /// The registers that hold arguments. The signature may name others, only to fill a gap.
    pub passed: Parts,
}

pub(super) struct Summary {
    pub signature: Arc<Signature>,
    /// By address.
    calls: Vec<CallShape>,
}

impl Summary {
    pub fn call_at(&self, address: u64) -> &CallShape {
        &self.calls[self.calls.partition_point(|call| call.address < address)]
    }
}

/// What is known of one function, in the set or outside it.
struct Node<'a> {
    address: u64,
    outline: Option<&'a Outline>,
    /// A prototype that is taken on trust.
    declared: Option<&'a Prototype>,
    /// That one or else one from DWARF, which describes the source, so that the code may still show more.
    described: Option<&'a Prototype>,
    /// The same, if it lists the parameters.
    listed: Option<&'a Prototype>,
    /// The registers in which only the function's own instructions can show more than the listed parameter.
    narrow: Parts,
    /// The node that each site calls. Node 0 stands for every computed target.
    callees: Vec<usize>,
    callers: Vec<usize>,
    /// Whether every call to it is in sight.
    is_closed: bool,
    /// Whether the file takes its address.
    is_pointed_to: bool,
    /// For an unknown function, whether some call to it is followed by code that nothing else leads to.
    is_seen_to_return: bool,
    is_variadic: bool,
    clobbers: u32,
    stack_slots: u32,
    reads: Parts,
    results: Parts,
    gift: Gift,
    /// The argument registers that hold something at every call to it, and those that were written for every call.
    supplied: u32,
    written_for: u32,
    /// For an unknown function, the argument registers that some call to it writes.
    expected: u32,
    /// For each site: what is live after it, what the registers hold before it, and what it is passed if it is open.
    live_after: Vec<Parts>,
    before: Vec<Contents>,
    passed: Vec<Parts>,
    live_in: Vec<Parts>,
}

impl Node<'_> {
    /// Whether what a call to it is passed has to be told from the call.
    fn is_open(&self) -> bool {
        self.is_variadic || (self.outline.is_none() && !self.has_trusted_parameters())
    }

    fn has_trusted_parameters(&self) -> bool {
        self.declared.is_some_and(|prototype| !prototype.is_unlisted)
    }

    fn is_unknown(&self) -> bool {
        self.outline.is_none() && self.declared.is_none()
    }
}

/// What counts as a read. Each round adds to the one before.
#[derive(Clone, Copy, PartialEq)]
enum Round {
    /// Instructions, and the arguments that were written for a call.
    Certain,
    /// The function's results.
    Results,
    /// Every register that could hold an argument of a call to unknown code.
    Spare,
}

struct Solver<'a> {
    convention: &'a Convention,
    nodes: Vec<Node<'a>>,
    /// The nodes that have outlines, callees before callers.
    order: Vec<usize>,
}

/// The summaries of the first `wanted` of the functions. `is_whole` says that they are all of the file's.
pub(super) fn solve(
    image: &Image,
    functions: &[(u64, Option<&Outline>)],
    wanted: usize,
    is_whole: bool,
) -> Vec<Summary> {
    let mut solver = Solver::new(image, functions, is_whole);
    solver.pass_on_stack_arguments();
    solver.settle(Solver::update_clobbers);
    solver.settle(|solver, node, wake| solver.update_reads(node, Round::Certain, wake));
    solver.learn_from_calls();
    solver.offer_results();
    solver.supply();
    solver.settle(|solver, node, wake| solver.update_reads(node, Round::Results, wake));
    solver.pass_arguments();
    solver.settle(|solver, node, wake| solver.update_reads(node, Round::Spare, wake));
    let signatures: Vec<_> = solver.nodes.iter().map(|node| Arc::new(solver.signature(node))).collect();
    (1..=wanted).map(|node| solver.summary(node, &signatures)).collect()
}

/// The signature that a prototype declares.
fn declared(convention: &Convention, prototype: &Prototype) -> Signature {
    let mut params = convention.declared_layout(prototype.parameters.iter().map(|parameter| parameter.scalar));
    // Clang's code relies on callers to extend narrow arguments.
    params.iter_mut().for_each(|(_, width)| *width = Width::W32.max(*width));
    Signature {
        named: prototype.variadic.then_some(params.len() as u16),
        params,
        results: convention.results(convention.declared_result(prototype.result)),
        clobbers: convention.volatile,
        is_guess: false,
        follows_prototype: !prototype.is_unlisted,
    }
}

fn stack_slots_in(layout: &Layout) -> u32 {
    layout.iter().filter(|(place, _)| matches!(place, Place::Stack(_))).count() as u32
}

impl<'a> Solver<'a> {
    fn new(image: &'a Image, functions: &[(u64, Option<&'a Outline>)], is_whole: bool) -> Self {
        let convention = image.convention;
        let node = |address: Option<u64>, outline: Option<&'a Outline>| {
            let declared = address.and_then(|address| image.declaration(address));
            let own = address.filter(|_| outline.is_some());
            let described = declared.or_else(|| image.debug_prototype(own?));
            let listed = declared.filter(|prototype| !prototype.is_unlisted).or_else(|| image.debug_prototype(own?));
            let signature = listed.map(|prototype| self::declared(convention, prototype)).unwrap_or_default();
            let results = convention.declared_result(described.and_then(|prototype| prototype.result));
            let is_exact = listed.is_some() && own.is_some_and(|address| image.binary.keeps_prototype(address));
            let sites = outline.map_or(0, |outline| outline.sites.len());
            Node {
                address: address.unwrap_or(0),
                outline,
                declared,
                described,
                listed,
                narrow: Parts::from_bits(if is_exact { parts_in(&signature.params).bits() } else { 0 }),
                callees: Vec::new(),
                callers: Vec::new(),
                is_closed: false,
                is_pointed_to: false,
                is_seen_to_return: address.is_none(),
                is_variadic: signature.named.is_some() || outline.is_some_and(|outline| outline.is_variadic),
                clobbers: outline.map_or(!0, |outline| outline.writes.bits()) & convention.volatile,
                stack_slots: stack_slots_in(&signature.params)
                    .max(outline.map_or(0, |outline| outline.argument_sizes.len() as u32)),
                reads: parts_in(&signature.params),
                results,
                gift: match (described, outline) {
                    (Some(_), _) => Gift::declared(results),
                    (None, None) => Gift::unknown(convention, RAX.whole()),
                    (None, Some(_)) => Gift::PENDING,
                },
                supplied: !0,
                written_for: 0,
                expected: 0,
                live_after: vec![Parts::NONE; sites],
                before: Vec::new(),
                passed: vec![Parts::NONE; sites],
                live_in: Vec::new(),
            }
        };
        let mut nodes = vec![node(None, None)];
        nodes.extend(functions.iter().map(|&(address, outline)| node(Some(address), outline)));
        let mut index_of: FxHashMap<u64, usize> =
            functions.iter().zip(1..).map(|(&(address, _), index)| (address, index)).collect();
        for (caller, &(_, outline)) in (1..).zip(functions) {
            for site in outline.iter().flat_map(|outline| &outline.sites) {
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
        if is_whole && functions.iter().all(|&(address, outline)| outline.is_some() || is_fragment(address)) {
            for (index, node) in nodes.iter_mut().enumerate() {
                let is_private =
                    image.binary.symbols_at(node.address).iter().all(|symbol| symbol.binding == Binding::Local);
                node.is_closed = is_private && node.callers.iter().any(|&caller| caller != index);
            }
            let in_code =
                functions.iter().flat_map(|(_, outline)| outline.iter().flat_map(|outline| &outline.mentions)).copied();
            let pointers = image
                .binary
                .relocations_in(0..u64::MAX)
                .iter()
                .filter(|field| field.size == 8)
                .map(|field| field.target);
            in_code
                .chain(pointers)
                .filter_map(|address| index_of.get(&address))
                .for_each(|&index| (nodes[index].is_closed, nodes[index].is_pointed_to) = (false, true));
        }
        let order = callees_first(&nodes);
        Solver { convention, nodes, order }
    }

    /// Updates every function, and again each one that an update wakes, until none is awake.
    fn settle(&mut self, update: impl Fn(&mut Self, usize, &mut Vec<usize>)) {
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

    fn sites(&self, index: usize) -> impl Iterator<Item = (&'a Site, &Node<'a>)> {
        let node = &self.nodes[index];
        node.outline
            .into_iter()
            .flat_map(|outline| &outline.sites)
            .zip(node.callees.iter().map(|&callee| &self.nodes[callee]))
    }

    fn update_clobbers(&mut self, index: usize, wake: &mut Vec<usize>) {
        let old = (self.nodes[index].clobbers, self.nodes[index].stack_slots);
        let new = self.sites(index).fold(old, |(clobbers, slots), (site, callee)| {
            let clobbers = clobbers | if site.returns { callee.clobbers } else { 0 };
            (clobbers, slots.max(if site.is_tail { callee.stack_slots } else { 0 }))
        });
        let node = &mut self.nodes[index];
        if new != old {
            (node.clobbers, node.stack_slots) = new;
            wake.extend(&node.callers);
        }
    }

    /// Finds what a function reads, and after the first round which results of its callees it uses.
    fn update_reads(&mut self, index: usize, round: Round, wake: &mut Vec<usize>) {
        let returning = round != Round::Certain;
        let node = &self.nodes[index];
        let Some(outline) = node.outline else { return };
        let arguments = self.convention.argument_parts();
        let calls: Vec<Effects> = (self.sites(index).zip(&node.passed))
            .map(|((site, callee), &passed)| {
                let counted = &self.convention.float_arguments[..site.vector_count.map_or(0, usize::from)];
                let counted: Parts =
                    counted.iter().filter(|_| callee.is_open()).map(|reg| reg.low(Width::W64)).collect();
                let prepared = counted
                    | match round {
                        Round::Certain if callee.is_open() => Parts::from_bits(site.prepared) & arguments,
                        Round::Results if callee.is_open() => self.convention.up_to(site.prepared),
                        _ => passed,
                    };
                // A variadic function may read an optional argument straight from its register.
                let is_optional = round == Round::Results
                    && callee.outline.is_some()
                    && (callee.is_variadic || site.vector_count.is_some());
                let own = if is_optional { callee.reads - RDX.whole() } else { callee.reads };
                let reads = site.formatted.as_deref().map_or(own | prepared, |layout| parts_in(layout));
                Effects { reads, writes: Parts::from_bits(callee.clobbers) }
            })
            .collect();
        let at_return = if returning { node.results } else { Parts::NONE };
        let mut live_after = vec![Parts::NONE; calls.len()];
        let live = live_in(&outline.cfg, |block, out| {
            let out = if outline.returns_from(block) { at_return } else { out };
            outline.steps_of(block).iter().rev().fold(out, |live, step| {
                if let Step::Call(site) = *step {
                    // `sete dl; and eax, edx` reads the rest of `rdx`, but wants no result there.
                    let is_wanted = live.meets(RDX.low(Width::W8));
                    live_after[site as usize] = if is_wanted { live } else { live - RDX.whole() };
                }
                if matches!(step, Step::Padding) && round != Round::Spare {
                    live
                } else {
                    step_back(step, &calls, live)
                }
            })
        });
        let node = &mut self.nodes[index];
        // What a variadic function saves is passed by the calls that have it, and is not for all calls to supply.
        let reads = (live[0] - outline.saved_arguments) & if returning { arguments - node.narrow } else { arguments };
        if !node.has_trusted_parameters() && !(reads - node.reads).is_empty() {
            node.reads |= reads;
            wake.extend(&node.callers);
        }
        if round == Round::Spare {
            let second = RDX.whole() | Reg::xmm(1).whole();
            live_after.iter_mut().zip(&node.live_after).for_each(|(live, &before)| *live = (*live - second) | before);
        }
        if !returning {
            node.live_in = live;
            node.passed = calls.iter().map(|call| call.reads).collect();
        }
        for (site, &live) in live_after.iter().enumerate().filter(|_| returning) {
            let callee = self.nodes[index].callees[site];
            let node = &mut self.nodes[callee];
            let wanted = node.gift.serving(live & Parts::from_bits(node.clobbers));
            if node.declared.is_some() || node.outline.is_none() || (wanted - node.results).is_empty() {
                continue;
            }
            let results = self.convention.dense_results(node.results | wanted);
            if results != std::mem::replace(&mut node.results, results) {
                wake.push(callee);
            }
        }
        self.nodes[index].live_after = live_after;
    }

    fn offer_results(&mut self) {
        let mut is_awake = vec![true; self.nodes.len()];
        for index in std::iter::repeat_n(self.order.clone(), OFFER_ROUNDS).flatten() {
            let node = &self.nodes[index];
            let Some(outline) = node.outline.filter(|_| std::mem::take(&mut is_awake[index])) else { continue };
            let calls: Vec<_> = (self.sites(index).zip(&node.passed))
                .map(|((_, callee), &reads)| {
                    (Effects { reads, writes: Parts::from_bits(callee.clobbers) }, callee.gift)
                })
                .collect();
            let live_out = |block| live_out(&outline.cfg, &node.live_in, block);
            let in_doubt = |site: usize| match &self.nodes[node.callees[site]] {
                callee if callee.is_seen_to_return || !callee.is_unknown() || !outline.sites[site].falls_into_join => {
                    Parts::NONE
                }
                _ => self.convention.argument_parts(),
            };
            let (before, at_return) = contents::follow(outline, &calls, live_out, in_doubt);
            let mut gift = at_return.map_or(Gift::PENDING, |contents| contents.gift(self.convention));
            if let Some(contents) = at_return.filter(|_| node.is_pointed_to && self.nodes[0].results.has(RDX)) {
                gift = gift.with_spare_half(&contents);
            }
            let node = &mut self.nodes[index];
            node.before = before;
            if node.described.is_some() {
                gift = gift.declaring(node.results);
            } else {
                node.results = self.convention.dense_results(if node.is_closed { gift.certain } else { gift.offered });
            }
            if gift != std::mem::replace(&mut node.gift, gift) {
                node.callers.iter().for_each(|&caller| is_awake[caller] = true);
            }
        }
    }

    fn signature(&self, node: &Node) -> Signature {
        let convention = self.convention;
        let Some(outline) = node.outline else {
            let signature = node.declared.map(|prototype| declared(convention, prototype)).unwrap_or_default();
            return Signature { params: convention.passable(signature.params), ..signature };
        };
        let mut signature = node.listed.map(|prototype| declared(convention, prototype)).unwrap_or_default();
        let is_passed_on = outline.sites.iter().any(|site| site.is_tail);
        let covers_code = node.reads.bits() & !parts_in(&signature.params).bits() == 0
            && node.stack_slots <= stack_slots_in(&signature.params);
        if signature.follows_prototype && (node.has_trusted_parameters() || covers_code) && !outline.is_variadic {
            for (place, width) in &mut signature.params {
                *width = match *place {
                    Place::Register(reg) => node.reads.width(reg).unwrap_or(*width),
                    Place::Stack(_) if is_passed_on => Width::W64,
                    Place::Stack(_) => *width,
                };
            }
            // A `float` that overflows the registers can stand before an integer that does not.
            if stack_slots_in(&signature.params) > 0
                && !convention.positional
                && signature.params.iter().any(|(place, _)| place.class() == crate::ir::Class::Float)
            {
                signature.params = convention.layout(parts_in(&signature.params), stack_slots_in(&signature.params));
                signature.follows_prototype = false;
            }
        } else if outline.is_variadic {
            let floats =
                outline.saved_arguments.registers().filter(|reg| reg.is_vector()).map(|reg| reg.low(Width::W64));
            let all: Parts = convention.int_arguments.iter().map(|reg| reg.whole()).chain(floats).collect();
            signature.params = convention.layout(all | node.reads, 0);
            signature.named = Some(convention.layout(node.reads & Parts::GENERAL, 0).len().max(1) as u16);
            signature.follows_prototype &= (node.reads - Parts::GENERAL).is_empty();
        } else {
            signature.params = convention.layout(node.reads, node.stack_slots);
            let first = signature.params.len() - node.stack_slots as usize;
            for ((_, width), &size) in
                signature.params[first..].iter_mut().zip(&outline.argument_sizes).filter(|_| !is_passed_on)
            {
                *width = Width::from_bits(8 * u32::from(size)).unwrap_or(Width::W64);
            }
            signature.follows_prototype = false;
        }
        let clobbers = node.clobbers | node.results.bits();
        Signature { results: convention.results(node.results), clobbers, ..signature }
    }

    fn summary(&self, index: usize, signatures: &[Arc<Signature>]) -> Summary {
        let node = &self.nodes[index];
        let shape = |(position, (site, callee)): (usize, (&Site, &Node))| {
            let known = &signatures[node.callees[position]];
            let (passed, mut signature) = match callee.is_open() {
                true => self.open_call(node, position, site, callee, known),
                false => (callee.reads | (parts_in(&known.params) & Parts::from_bits(site.prepared)), known.clone()),
            };
            if site.returns_twice && !self.convention.positional {
                // The lifter puts the frame's address there.
                let spare = self.convention.int_arguments.iter().find(|&&reg| !parts_in(&signature.params).has(reg));
                Arc::make_mut(&mut signature).params.extend(spare.map(|&reg| (Place::Register(reg), Width::W64)));
            }
            CallShape { address: site.address, signature, passed }
        };
        let mut calls: Vec<_> = self.sites(index).enumerate().map(shape).collect();
        calls.sort_unstable_by_key(|call| call.address);
        Summary { signature: signatures[index].clone(), calls }
    }
}

/// What is live before a step, given the effects of each call.
#[inline]
pub(super) fn step_back(step: &Step, calls: &[Effects], live: Parts) -> Parts {
    match step {
        Step::Run(run) => run.effects.live_before(live),
        Step::Bitwise(bitwise) => bitwise.live_before(live),
        Step::Padding => live | RDX.whole(),
        Step::Call(site) => calls[*site as usize].live_before(live),
    }
}

fn callees_first(nodes: &[Node]) -> Vec<usize> {
    let (mut order, mut is_seen) = (Vec::new(), vec![false; nodes.len()]);
    for root in 0..nodes.len() {
        let mut path =
            Vec::from_iter((!std::mem::replace(&mut is_seen[root], true)).then(|| (root, nodes[root].callees.iter())));
        while let Some((node, callees)) = path.last_mut() {
            match callees.find(|&&callee| !std::mem::replace(&mut is_seen[callee], true)) {
                Some(&callee) => path.push((callee, nodes[callee].callees.iter())),
                None => {
                    order.extend(nodes[*node].outline.map(|_| *node));
                    path.pop();
                }
            }
        }
    }
    order
}
