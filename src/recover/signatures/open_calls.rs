//! Calls to unknown and variadic functions, whose arguments have to be told from the calls themselves.

use super::graph::Site;
use super::reaching::Outputs;
use super::solver::{Node, Solver};
use crate::ir::{Class, Width};
use crate::x86::{Reg, RegSet, RegUnits};

impl<'a> Solver<'a> {
    /// A jump to unknown code passes on the stack arguments unread, so only the callers show how many there are.
    pub(super) fn pass_on_stack_arguments(&mut self) {
        let mut written = vec![None; self.nodes.len()];
        for &index in &self.order {
            for ((site, _), &callee) in
                self.sites(index).zip(&self.nodes[index].callees).filter(|((site, _), _)| !site.is_tail)
            {
                written[callee] = Some(site.stack_slots.min(written[callee].unwrap_or(u32::MAX)));
            }
        }
        for index in self.order.clone() {
            let passes_on = self.sites(index).any(|(site, callee)| site.is_tail && callee.is_open());
            let node = &mut self.nodes[index];
            if passes_on && node.listed.is_none() && !node.is_variadic {
                node.stack_slots = node.stack_slots.max(written[index].unwrap_or(0));
            }
        }
    }

    /// All calls to one unknown function are alike, so what one is seen to pass or to get back holds for the others.
    pub(super) fn learn_from_calls(&mut self) {
        let (results, arguments) = (self.convention.result_set.units(), self.convention.argument_set);
        let unusual =
            self.convention.second_result(Class::Int) | RegSet::of(self.convention.first_result(Class::Float));
        let mut learned = vec![(RegUnits::NONE, RegSet::NONE, false); self.nodes.len()];
        for &index in &self.order {
            let node = &self.nodes[index];
            for (((site, _), &callee), &live) in self.sites(index).zip(&node.callees).zip(&node.live_after) {
                let (read, prepared, is_variadic) = &mut learned[callee];
                *read |= live & results;
                *prepared |= site.prepared;
                *is_variadic |= site.vector_count.is_some();
            }
        }
        self.nodes[0].results = learned[0].0;
        for (node, (read, prepared, is_variadic)) in self
            .nodes
            .iter_mut()
            .zip(learned)
            .skip(1)
            .filter(|(node, _)| node.graph.is_none() && !node.has_trusted_parameters())
        {
            if node.is_unknown() && read.registers().meets(unusual) {
                let units = read
                    .registers()
                    .iter()
                    .map(|reg| reg.low(read.width(reg).filter(|_| reg.is_vector()).unwrap_or(Width::W64)));
                node.outputs = Outputs::unknown(self.convention, self.convention.dense_results(units.collect()));
            }
            node.expected = if is_variadic || self.convention.positional { RegSet::NONE } else { prepared & arguments };
        }
    }

    /// The argument registers that hold something at a site.
    fn held_at(&self, index: usize, site: usize) -> RegSet {
        let node = &self.nodes[index];
        node.before[site].written() | (node.before[site].intact & (node.supplied | node.reads.registers()))
    }

    pub(super) fn supply(&mut self) {
        for node in &mut self.nodes[1..] {
            node.written_for = if node.callers.is_empty() { RegSet::NONE } else { RegSet::ALL };
            if node.listed.is_some() && !node.is_variadic {
                node.supplied = node.reads.registers();
            }
        }
        self.settle(|solver, index, wake| {
            for site in 0..solver.nodes[index].callees.len() {
                let (held, node) = (solver.held_at(index, site), &solver.nodes[index]);
                let written = node.before[site].fresh;
                let is_counted = node.graph.is_some_and(|graph| graph.sites[site].vector_count.is_some());
                let callee = node.callees[site];
                let node = &mut solver.nodes[callee];
                node.written_for &= written;
                // Each call to a variadic function has its own number of arguments.
                if callee != 0 && !node.is_variadic && !is_counted && !(node.supplied - held).is_empty() {
                    node.supplied &= held;
                    wake.push(callee);
                }
            }
        });
    }

    pub(super) fn pass_arguments(&mut self) {
        for index in self.order.clone() {
            let passed = |(position, (site, callee)): (usize, (&Site, &Node))| {
                if callee.is_open() { self.open_arguments(index, position, site, callee) } else { RegUnits::NONE }
            };
            self.nodes[index].passed = self.sites(index).enumerate().map(passed).collect();
        }
    }

    fn open_arguments(&self, index: usize, position: usize, site: &Site, callee: &Node) -> RegUnits {
        let (convention, node) = (self.convention, &self.nodes[index]);
        let (before, float_result) = (&node.before[position], convention.first_result(Class::Float));
        // In `f(g(x))`, the only sign that unknown code hands a float on is that one comes out.
        let relayed = if node.live_after[position].has(float_result) {
            (before.obtainable - before.intact) & RegSet::of(float_result)
        } else {
            RegSet::NONE
        };
        let held = self.held_at(index, position) & callee.supplied | relayed;
        // Few functions take floats, so a vector register counts only with some sign that it holds one.
        let float_width = |reg: Reg| before.filled.width(reg).or(node.reads.width(reg)).unwrap_or(Width::W64);
        let is_float = |reg: Reg| {
            let is_passed_on =
                node.written_for.has(reg) || (reg == float_result && node.live_after[position].has(float_result));
            let is_scalar =
                before.filled.has(reg) || (!before.written().has(reg) && (node.reads.has(reg) || is_passed_on));
            before.fresh.has(reg) || (is_scalar && float_width(reg) < Width::W128)
        };
        let up_to_last = |registers: &'a [Reg], holds: &dyn Fn(Reg) -> bool| {
            let unbroken = registers.iter().take_while(|&&reg| held.has(reg)).count();
            let is_wanted = |(position, &reg): (usize, &Reg)| {
                (site.prepared | callee.expected).has(reg) || (position < unbroken && holds(reg))
            };
            &registers[..registers.iter().enumerate().rposition(is_wanted).map_or(0, |last| last + 1)]
        };
        if convention.positional {
            let pairs = convention.int_arguments.iter().zip(convention.float_arguments);
            let choose = |(&int, &float): (&Reg, &Reg)| match (site.prepared.has(int), site.prepared.has(float)) {
                (true, _) => Some(int.whole()),
                (_, true) => Some(float.low(float_width(float))),
                _ if held.has(float) && is_float(float) && !before.written().has(int) => {
                    Some(float.low(float_width(float)))
                }
                _ => (held.has(int)).then_some(int.whole()),
            };
            return pairs.filter_map(choose).collect();
        }
        let ints = up_to_last(convention.int_arguments, &|_| true);
        let floats = match site.vector_count {
            Some(count) => &convention.float_arguments[..count.into()],
            None => up_to_last(convention.float_arguments, &is_float),
        };
        // C has no way to pass a lone `float` to a variadic function, and no caller does.
        let least = if site.vector_count.is_some() { Width::W64 } else { Width::W32 };
        let floats = floats.iter().map(|&reg| reg.low(float_width(reg).max(least)));
        ints.iter().map(|reg| reg.whole()).chain(floats).collect()
    }
}
