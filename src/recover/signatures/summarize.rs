//! Reads signatures off the solved call graph.

use std::sync::Arc;

use smallvec::SmallVec;

use super::graph::Site;
use super::node::Node;
use super::results::{halves, left_out, returnable, surely_read, unlikely};
use super::signature::{CallSignature, Guess, Signature, Summary};
use super::solver::Solver;
use crate::ir::{Class, Width};
use crate::recover::declarations::Declaration;
use crate::recover::image::EnvironmentUse;
use crate::x86::{Place, Reg, RegSet, RegUnits, extended_pairs, units_in};

/// How many functions are searched for a cycle of tail calls.
const MAX_TAIL_CALLERS: usize = 256;

impl Solver<'_> {
    pub(super) fn signature(&self, node: &Node) -> Signature {
        let convention = self.convention;
        let Some(graph) = node.graph else {
            let signature =
                node.declared.as_ref().map(|prototype| Signature::declared(convention, prototype)).unwrap_or_default();
            return Signature { params: convention.passable(signature.params), ..signature };
        };
        let mut signature =
            node.listed.as_ref().map(|prototype| Signature::declared(convention, prototype)).unwrap_or_default();
        let is_passed_on = graph.sites.iter().any(|site| site.is_tail);
        let covers_code = (node.reads.registers() - units_in(&signature.params).registers()).is_empty()
            && node.stack_slots <= convention.stack_slots(&signature.params);
        if signature.follows_prototype && (node.has_trusted_parameters() || covers_code) && !graph.is_variadic {
            let (extensions, narrow) =
                (self.extensions(node), || node.listed.iter().flat_map(|it| it.narrow_parameters()));
            for (place, width) in &mut signature.params {
                *width = match *place {
                    Place::Register(reg)
                        if node.reads.width(reg) == Some(Width::W32)
                            && let Some(kind) = extensions.iter().position(|registers| registers.has(reg)) =>
                    {
                        signature.extensions[kind] |= RegSet::of(reg);
                        narrow().find(|own| own.0 == reg).map_or(*width, |own| own.1)
                    }
                    Place::Register(reg) => node.reads.width(reg).unwrap_or(*width),
                    Place::Stack(_) if is_passed_on => Width::W64.max(*width),
                    Place::Stack(_) => *width,
                };
            }
            // A struct, or a `float` that overflows the registers, can stand before an integer that does not.
            if signature.params.iter().any(|&(place, width)| matches!(place, Place::Stack(_)) && width != Width::W80)
                && !convention.positional
                && (signature.params.iter().any(|&(place, width)| place.class(width) == Class::Float)
                    || convention.passable(signature.params.clone()) != signature.params)
            {
                let (params, slots) = (&signature.params, convention.stack_slots(&signature.params));
                let relaid = convention.layout(units_in(params), slots, extended_pairs(params));
                (signature.has_prototype, signature.follows_prototype) =
                    (convention.passable(params.clone()) == relaid, false);
                signature.params = relaid;
            }
        } else if graph.is_variadic {
            let floats = (graph.saved_arguments.registers() & RegSet::VECTOR).iter().map(Reg::whole);
            // Where a position has two registers, a named float takes that of the integer.
            let is_free = |&(int, float): &(&Reg, &Reg)| {
                !convention.positional || (node.reads | graph.saved_arguments).has(*int) || !node.reads.has(*float)
            };
            let ints = convention.int_arguments.iter().zip(convention.float_arguments).filter(is_free);
            let all: RegUnits = ints.clone().map(|(reg, _)| reg.whole()).chain(floats).collect();
            signature.params = convention.layout(all | node.reads, 0, 0);
            let shadowed = ints.clone().map(|(_, float)| *float);
            let named = if convention.positional && graph.saved_arguments.is_empty() {
                // `va_start` leads to the stack arguments only from the last register, whether or not that is read.
                (all | node.reads) - shadowed.collect::<RegSet>().units()
            } else if convention.positional {
                node.reads - shadowed.collect::<RegSet>().units()
            } else {
                node.reads & RegSet::GENERAL.units()
            };
            signature.named = Some(convention.layout(named, 0, 0).len().max(1) as u16);
            signature.follows_prototype &= (node.reads - RegSet::GENERAL.units()).is_empty();
            signature.has_prototype = signature.follows_prototype;
        } else {
            signature.params =
                convention.layout(node.reads - self.displaced(node).units(), node.stack_slots, node.extended);
            for (place, width) in signature.params.iter_mut().filter(|(_, width)| !is_passed_on && *width != Width::W80)
            {
                if let Place::Stack(above) = *place
                    && let Some(&size) = graph.argument_sizes.get((above - convention.home_space) as usize / 8)
                {
                    *width = Width::from_bits(8 * u32::from(size)).unwrap_or(Width::W64);
                }
            }
            (signature.has_prototype, signature.follows_prototype) = (false, false);
        }
        let extra = node.extra_parameters(convention).iter();
        signature.params.extend(extra.filter_map(|reg| Some((Place::Register(reg), node.reads.width(reg)?))));
        // What comes back in a register that carries no argument is the caller's own value.
        let results = node.returned(convention) - (graph.preserved - convention.argument_set).units();
        let has_floats = signature.params.iter().any(|&(place, width)| place.class(width) == Class::Float);
        Signature {
            results: if node.x87_results > 0 {
                convention.x87_results(node.x87_results)
            } else {
                convention.results(results)
            },
            has_leftover_result: !results.is_empty() && node.read_results.is_empty() && !self.makes_result(node),
            ignores_vector_count: graph.is_variadic && !graph.departures.takes_vector_count,
            takes_vector_count: has_floats && (graph.is_variadic || graph.departures.takes_vector_count),
            passed_on: if signature.follows_prototype { RegSet::NONE } else { self.passed_on(node) },
            gaps: if node.is_variadic && !node.reads_no_optional_register() {
                RegSet::NONE
            } else {
                convention.argument_set - node.reads.registers()
            },
            clobbers: node.clobbers
                | results.registers()
                | if node.x87_results > 0 { RegSet::X87_STACK } else { RegSet::NONE },
            ..signature
        }
    }

    /// The positions of which a function reads both registers. It has a parameter in only one.
    fn contested(&self, node: &Node) -> impl Iterator<Item = (Reg, Reg)> {
        let (convention, reads) = (self.convention, node.reads);
        let pairs = convention.int_arguments.iter().copied().zip(convention.float_arguments.iter().copied());
        pairs.filter(move |&(int, float)| convention.positional && reads.has(int) && reads.has(float))
    }

    /// The integer registers whose positions hold floats. It may forward one as a spare argument, or build a value in it.
    fn displaced(&self, node: &Node) -> RegSet {
        let is_float = |&(int, float): &_| {
            node.firm_reads.has(float) && !node.firm_reads.has(int) || surely_read(node.own_reads).has(float)
        };
        self.contested(node).filter(is_float).map(|pair| pair.0).collect()
    }

    /// Whether a function computes a result that nothing in it uses, or ends by jumping to one of the file that does.
    fn makes_result(&self, node: &Node) -> bool {
        let sites = node.graph.into_iter().flat_map(|graph| &graph.sites).zip(&node.callees);
        let tails = sites.filter(|(site, _)| site.is_tail).map(|(_, &callee)| &self.nodes[callee]);
        tails.chain([node]).any(|it| it.graph.is_some() && !it.outputs.certain.is_empty())
    }

    /// The narrow parameters that every call extends, as clang's callees count on.
    fn extensions(&self, node: &Node) -> [RegSet; 2] {
        let is_plain = |listed: &Arc<Declaration>| {
            listed.narrow_parameters().next().is_some()
                && listed.lowered.params.iter().all(|param| matches!(param.0, Place::Register(_)))
        };
        if !node.is_sealed || node.declared.is_some() || !node.listed.as_ref().is_some_and(is_plain) {
            return Default::default();
        }
        let sites =
            node.callers.iter().flat_map(|&caller| self.sites(caller)).filter(|it| it.1.address == node.address);
        sites.fold([RegSet::ALL; 2], |all, (site, _)| [0, 1].map(|kind| all[kind] & site.extensions[kind]))
    }

    /// The parameters after the last of each class that the function or its callers show to be real.
    fn passed_on(&self, node: &Node) -> RegSet {
        let real = node.own_reads.registers() | node.written_for;
        let spare =
            |registers: &[Reg]| registers.iter().rev().copied().take_while(|&reg| !real.has(reg)).collect::<RegSet>();
        let ints = if node.stack_slots > 2 * node.extended.count_ones() {
            RegSet::NONE
        } else {
            spare(self.convention.int_arguments)
        };
        if node.is_variadic || node.callees.is_empty() {
            RegSet::NONE
        } else {
            ints | spare(self.convention.float_arguments)
        }
    }

    pub(super) fn summary(&self, index: usize, signatures: &[Arc<Signature>]) -> Summary {
        let (convention, node, mut guesses) = (self.convention, &self.nodes[index], Vec::new());
        let is_open = !node.is_closed && node.described.is_none() && node.graph.is_some();
        let left_out = self.results_in_doubt(node, signatures[index].result_units()) - node.refuted_results;
        let halved = self.halved_vector(node, signatures[index].result_units());
        guesses.extend(halved.map(|reg| Guess::Results(RegSet::of(reg))));
        if is_open && !left_out.is_empty() {
            let left_out = left_out | unlikely(convention, &node.outputs, signatures[index].result_units());
            // What leaves an unknown callee's float in place leaves its `long double` too.
            let may_relay = node.graph.is_some_and(|graph| graph.floats.uses_x87)
                && node.x87_results == 0
                && left_out.has(convention.first_result(Class::Float));
            let top: RegSet = RegSet::X87_STACK.iter().take(may_relay.into()).collect();
            guesses.push(Guess::Results(top | left_out));
        }
        let (upper_result, unread_upper_result) = node.upper_result;
        guesses.extend((is_open && upper_result != unread_upper_result).then_some(Guess::Results(upper_result)));
        let read_whole = node.graph.filter(|_| node.listed.is_none()).map_or(0, |graph| graph.floats.read_whole);
        guesses.extend((read_whole & extended_pairs(&signatures[index].params) != 0).then_some(Guess::Padding));
        let sets_mode = node.is_constructor && node.environment.has(EnvironmentUse::SETS);
        guesses.extend(sets_mode.then_some(Guess::StartingMode));
        if convention.positional && node.graph.is_some() {
            let params = units_in(&signatures[index].params);
            let is_tied = |&(int, float): &_| node.firm_reads.has(int) == node.firm_reads.has(float);
            let tied = self.contested(node).filter(is_tied).flat_map(|(int, float)| [int, float]);
            let is_inferred = !signatures[index].follows_prototype && !node.is_variadic;
            let lost = tied.filter(|&reg| is_inferred && !params.has(reg)).collect::<RegSet>();
            guesses.extend((!lost.is_empty()).then_some(Guess::Parameters(lost)));
            guesses.extend((halves(params) != params).then_some(Guess::VectorParameter));
        }
        guesses.extend(self.may_loop_by_tail_calls(index).then_some(Guess::TailDepth));
        let mut calls = Vec::with_capacity(node.callees.len());
        for (position, (site, callee)) in self.sites(index).enumerate() {
            let known = &signatures[node.callees[position]];
            let (passed, signature) = match callee.is_open() {
                true => self.open_call(node, position, site, callee, known),
                false => (callee.reads | (units_in(&known.params) & site.prepared.units()), known.clone()),
            };
            let mut unpassable = (callee.inputs - callee.extra_parameters(convention)) & site.prepared;
            if callee.is_open() && site.formatted.is_none() {
                if !callee.reads_no_optional_register() {
                    let (upper, unread_upper) = node.before[position].upper_halves(convention.argument_set);
                    let unpassed = self.unpassed(index, position, site, callee) | (upper - unread_upper);
                    unpassable |= unread_upper;
                    guesses.extend((!unpassed.is_empty()).then_some(Guess::Arguments(site.at, unpassed)));
                }
                let is_shown = node.listed.is_some() || node.written_slots.or(callee.written_slots).is_some();
                // A function that reaches its stack arguments through a pointer does not know how many it has.
                let is_counted = !node.is_variadic || node.graph.is_some_and(|graph| !graph.saved_arguments.is_empty());
                guesses.extend((site.is_tail && !(is_shown && is_counted)).then_some(Guess::StackArguments(site.at)));
            }
            if callee.is_replaceable {
                let unpassed = self.open_arguments(index, position, site, callee).registers() - passed.registers();
                guesses.extend((!unpassed.is_empty()).then_some(Guess::Arguments(site.at, unpassed)));
            }
            let kept = self.counted_on(node, position, site, callee);
            guesses.extend((!kept.is_empty()).then_some(Guess::Clobbers(site.at, kept)));
            if callee.graph.is_some() && site.returns && !site.is_tail {
                let left = self.read_leftovers(node, position, callee);
                guesses.extend((!left.is_empty()).then_some(Guess::Leftovers(site.at, left)));
            }
            let changed_arguments = callee.graph.map_or(0, |graph| graph.changed_arguments);
            calls.push(CallSignature { at: site.at, signature, passed, unpassable, changed_arguments });
        }
        let unbound = node.inputs - node.extra_parameters(convention);
        let unsaved =
            node.graph.filter(|_| node.declared.is_none()).map_or(RegSet::NONE, |graph| graph.departures.unsaved);
        Summary {
            signature: signatures[index].clone(),
            guesses,
            has_unseen_readers: is_open && (node.read_results.is_empty() || node.is_exported),
            stack_align: node.stack_align,
            unbound,
            unsaved: unsaved | unread_upper_result,
            loses_x87_depth: node.loses_x87_depth,
            environment: node.shared_environment,
            calls,
        }
    }

    /// Whether tail calls may lead back to a function. They take no stack, but C's calls may.
    fn may_loop_by_tail_calls(&self, index: usize) -> bool {
        let (mut reached, mut next) = (SmallVec::<[usize; 8]>::from_slice(&[index]), 0);
        while let Some(&caller) = reached.get(next).filter(|_| next < MAX_TAIL_CALLERS) {
            next += 1;
            for (_, &callee) in self.sites(caller).zip(&self.nodes[caller].callees).filter(|it| it.0.0.is_tail) {
                if callee == index || callee == 0 && caller == index && self.nodes[index].is_pointed_to {
                    return true;
                }
                reached.extend((!reached.contains(&callee)).then_some(callee));
            }
        }
        false
    }

    /// The registers in which a caller out of sight may read more of a result than is returned.
    fn results_in_doubt(&self, node: &Node, results: RegUnits) -> RegSet {
        let left_out = left_out(self.convention, &node.outputs, results);
        if node.read_results.is_empty() {
            return left_out;
        }
        let unread = node.unread_results - (results.registers() & RegSet::GENERAL);
        let wanted = if node.is_exported { unread } else { RegSet::NONE };
        (left_out & self.halves_read_by_pointer(node)) | wanted
    }

    /// The register of a vector that a call reads whole, if C returns only half of it, beside an integer.
    fn halved_vector(&self, node: &Node, results: RegUnits) -> Option<Reg> {
        let float = self.convention.first_result(Class::Float);
        let is_whole = [node.read_results, node.outputs.filled].iter().all(|it| it.width(float) == Some(Width::W128));
        let is_halved = results.width(float) < Some(Width::W128) && results.registers().meets(RegSet::GENERAL);
        (is_whole && is_halved).then_some(float)
    }

    /// The registers that may be read after a call to unknown code, although the convention lets it change them. Either
    /// it has another convention, or the path to the read is never taken.
    pub(super) fn counted_on(&self, caller: &Node, position: usize, site: &Site, callee: &Node) -> RegSet {
        if !callee.is_unknown() || !site.returns || site.is_tail {
            return RegSet::NONE;
        }
        // Once one call shows another convention, what is read after any may be what was there before.
        let results = caller.live_after[position].registers() & self.convention.result_set;
        self.read_leftovers(caller, position, callee) | if callee.keeps_registers { results } else { RegSet::NONE }
    }

    /// The registers that may be read after a call, although the callee may change them and they carry no result.
    fn read_leftovers(&self, caller: &Node, position: usize, callee: &Node) -> RegSet {
        let clobbered = (callee.clobbers - self.convention.result_set) & (RegSet::GENERAL | RegSet::VECTOR);
        surely_read(caller.certain_after[position]).registers() & clobbered
    }

    /// The registers passed to a variadic or unknown function at one site, and its signature there.
    fn open_call(
        &self,
        caller: &Node,
        position: usize,
        site: &Site,
        callee: &Node,
        known: &Signature,
    ) -> (RegUnits, Arc<Signature>) {
        let (convention, passed, live) = (self.convention, caller.passed[position], caller.live_after[position]);
        let stack_slots = if site.is_tail && !caller.is_variadic { caller.stack_slots } else { site.stack_slots };
        let passed = site.formatted.as_deref().map_or(passed | callee.reads, |layout| units_in(layout));
        let guessed = || {
            let extended = callee.extended | site.extended_pairs(caller.extended);
            let mut params = convention.layout(passed, stack_slots.max(callee.stack_slots), extended);
            // The declared parameters keep their own widths.
            let declared =
                |place| known.params.iter().find(|&&(other, _)| other == place).filter(|_| callee.graph.is_none());
            params.iter_mut().for_each(|(place, width)| *width = declared(*place).map_or(*width, |&(_, width)| width));
            params
        };
        let params = site.formatted.as_deref().map_or_else(guessed, |layout| convention.passable(layout.clone()));
        let is_counted = site.vector_count.is_some() && !params.is_empty();
        let is_fixed = callee.reads_no_optional_register()
            && !known.takes_vector_count
            && !callee.listed.as_ref().is_some_and(|it| it.is_variadic());
        let signature = Signature {
            named: known
                .named
                .filter(|_| !is_fixed)
                .or(is_counted.then_some(1))
                .map(|named| named.min(params.len() as u16)),
            params,
            results: if let Some(&count @ 1..) = caller.x87_results_of_calls.get(position) {
                convention.x87_results(count)
            } else if callee.is_unknown() {
                let certain = live & caller.certain_after[position];
                convention.results(returnable(convention, [certain & surely_read(certain), certain, live]))
            } else {
                known.results.clone()
            },
            is_declared: known.is_declared,
            is_guess: site.formatted.is_none(),
            clobbers: callee.clobbers,
            gaps: known.gaps,
            ..Signature::default()
        };
        (passed, Arc::new(signature))
    }
}
