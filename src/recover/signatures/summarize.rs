//! Reads signatures off the solved call graph.

use std::sync::Arc;

use super::graph::Site;
use super::signature::{CallSignature, Signature, Summary};
use super::solver::{Node, Solver};
use crate::ir::{Class, Width};
use crate::x86::{Place, RegSet, RegUnits, units_in};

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
            && node.stack_slots <= signature.stack_slots();
        if signature.follows_prototype && (node.has_trusted_parameters() || covers_code) && !graph.is_variadic {
            for (place, width) in &mut signature.params {
                *width = match *place {
                    Place::Register(reg) => node.reads.width(reg).unwrap_or(*width),
                    Place::Stack(_) if is_passed_on => Width::W64,
                    Place::Stack(_) => *width,
                };
            }
            // A struct, or a `float` that overflows the registers, can stand before an integer that does not.
            if signature.stack_slots() > 0
                && !convention.positional
                && (signature.params.iter().any(|(place, _)| place.class() == Class::Float)
                    || convention.passable(signature.params.clone()) != signature.params)
            {
                signature.params = convention.layout(units_in(&signature.params), signature.stack_slots());
                signature.follows_prototype = false;
            }
        } else if graph.is_variadic {
            let floats = (graph.saved_arguments.registers() & RegSet::VECTOR).iter().map(|reg| reg.low(Width::W64));
            let all: RegUnits = convention.int_arguments.iter().map(|reg| reg.whole()).chain(floats).collect();
            signature.params = convention.layout(all | node.reads, 0);
            signature.named = Some(convention.layout(node.reads & RegSet::GENERAL.units(), 0).len().max(1) as u16);
            signature.follows_prototype &= (node.reads - RegSet::GENERAL.units()).is_empty();
        } else {
            signature.params = convention.layout(node.reads, node.stack_slots);
            let first = signature.params.len() - node.stack_slots as usize;
            for ((_, width), &size) in
                signature.params[first..].iter_mut().zip(&graph.argument_sizes).filter(|_| !is_passed_on)
            {
                *width = Width::from_bits(8 * u32::from(size)).unwrap_or(Width::W64);
            }
            signature.follows_prototype = false;
        }
        let clobbers = node.clobbers | node.results.registers();
        Signature { results: convention.results(node.results), clobbers, ..signature }
    }

    pub(super) fn summary(&self, index: usize, signatures: &[Arc<Signature>]) -> Summary {
        let node = &self.nodes[index];
        let shape = |(position, (site, callee)): (usize, (&Site, &Node))| {
            let known = &signatures[node.callees[position]];
            let (passed, mut signature) = match callee.is_open() {
                true => self.open_call(node, position, site, callee, known),
                false => (callee.reads | (units_in(&known.params) & site.prepared.units()), known.clone()),
            };
            if site.returns_twice && !self.convention.positional {
                // The lifter puts the frame's address there.
                let spare = self.convention.int_arguments.iter().find(|&&reg| !units_in(&signature.params).has(reg));
                Arc::make_mut(&mut signature).params.extend(spare.map(|&reg| (Place::Register(reg), Width::W64)));
            }
            CallSignature { at: site.at, signature, passed }
        };
        let calls = self.sites(index).enumerate().map(shape).collect();
        Summary { signature: signatures[index].clone(), calls }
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
            let mut params = convention.layout(passed, stack_slots.max(callee.stack_slots));
            // The declared parameters keep their own widths.
            let declared =
                |place| known.params.iter().find(|&&(other, _)| other == place).filter(|_| callee.graph.is_none());
            params.iter_mut().for_each(|(place, width)| *width = declared(*place).map_or(*width, |&(_, width)| width));
            params
        };
        let params = site.formatted.as_deref().map_or_else(guessed, |layout| convention.passable(layout.clone()));
        let is_counted = site.vector_count.is_some() && !params.is_empty();
        let signature = Signature {
            named: known.named.or(is_counted.then_some(1)).map(|named| named.min(params.len() as u16)),
            params,
            results: if callee.is_unknown() { convention.results(live) } else { known.results.clone() },
            is_guess: site.formatted.is_none(),
            clobbers: callee.clobbers,
            follows_prototype: false,
        };
        (passed, Arc::new(signature))
    }
}
