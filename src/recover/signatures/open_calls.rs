//! Calls to unknown and variadic functions, whose arguments have to be told from the calls themselves.

use super::graph::Site;
use super::node::Node;
use super::reaching::Outputs;
use super::results::surely_read;
use super::solver::Solver;
use crate::ir::{Class, Width};
use crate::x86::{Reg, RegSet, RegUnits};

impl<'a> Solver<'a> {
    /// A jump to unknown code passes on the stack arguments unread, so only the callers show how many there are.
    pub(super) fn pass_on_stack_arguments(&mut self) {
        for index in self.order.clone() {
            let sites = self.nodes[index].graph.into_iter().flat_map(|graph| &graph.sites);
            for (site, callee) in
                sites.zip(self.nodes[index].callees.clone()).filter(|(site, at)| !site.is_tail && *at != 0)
            {
                let written = &mut self.nodes[callee].written_slots;
                *written = Some(site.stack_slots.min(written.unwrap_or(u32::MAX)));
            }
        }
        for index in self.order.clone() {
            let node = &self.nodes[index];
            let tails = self.sites(index).filter(|(site, callee)| site.is_tail && callee.is_open());
            let slots =
                tails.map(|(_, callee)| node.written_slots.or(callee.written_slots.filter(|_| !callee.is_variadic)));
            let slots = slots.chain(node.is_replaceable.then_some(node.written_slots)).flatten().max();
            let node = &mut self.nodes[index];
            if node.listed.is_none() && !node.is_variadic {
                node.stack_slots = node.stack_slots.max(slots.unwrap_or(0));
            }
        }
    }

    /// All calls to one unknown function are alike, so what one is seen to pass or to get back holds for the others.
    pub(super) fn learn_from_calls(&mut self) {
        let (results, arguments) = (self.convention.result_set.units(), self.convention.argument_set);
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
        for (node, (read, prepared, is_variadic)) in self.nodes.iter_mut().zip(learned).skip(1) {
            node.read_results = read & node.clobbers.units();
            node.read_results |=
                if node.is_main { self.convention.first_result(Class::Int).low(Width::W32) } else { RegUnits::NONE };
            if node.graph.is_some() || node.has_trusted_parameters() {
                continue;
            }
            // A scalar instruction keeps the other lanes of its register, which a shuffle then reads for nothing.
            let read = read & (surely_read(read) | RegSet::GENERAL.units());
            if node.is_unknown() && !read.is_empty() && node.x87_results == 0 {
                let units = |reg: Reg| reg.low(read.width(reg).filter(|_| reg.is_vector()).unwrap_or(Width::W64));
                let results = self.convention.dense_results(read.registers().iter().map(units).collect());
                // A call may ignore the second half of a pair that another passes on.
                let seconds = read.registers().iter().map(|reg| self.convention.second_result(reg.class()).units());
                node.outputs = Outputs::unknown(self.convention, results, results | seconds.collect());
            }
            node.expected = if is_variadic || self.convention.positional { RegSet::NONE } else { prepared & arguments };
        }
    }

    /// Finds the imports that have another convention, such as `preserve_most`. The signs are that a register which carries
    /// no result is read after a call, or that the first result's is given a value before one, for no other use.
    pub(super) fn find_keepers(&mut self) {
        let (convention, mut keepers) = (self.convention, Vec::new());
        let int = convention.first_result(Class::Int);
        for &index in &self.order {
            let node = &self.nodes[index];
            for (position, (site, callee)) in self.sites(index).enumerate() {
                let before = &node.before[position];
                let is_set = (before.otherwise_dead & site.prepared & before.valued.registers()).has(int)
                    && site.vector_count.is_none();
                let is_carried = is_set && node.live_after[position].has(int) && !site.is_tail && callee.is_unknown();
                if is_carried || !self.counted_on(node, position, site, callee).is_empty() {
                    keepers.push(node.callees[position]);
                }
            }
        }
        keepers.into_iter().filter(|&callee| callee != 0).for_each(|callee| self.nodes[callee].keeps_registers = true);
    }

    /// The argument registers that hold something at a site.
    fn held_at(&self, index: usize, site: usize) -> RegSet {
        let (node, before) = (&self.nodes[index], &self.nodes[index].before[site]);
        // A register that is written on some paths holds a parameter on the others.
        before.written() | (before.intact & (node.supplied | node.reads.registers()))
    }

    /// Those that hold something only if an earlier callee returns more than it is known to.
    fn relayable_at(&self, index: usize, site: usize) -> RegSet {
        let before = &self.nodes[index].before[site];
        (before.obtainable & before.produced_on_some & self.convention.argument_set) - (before.intact - before.relayed)
    }

    /// A call that leaves an argument register clobbered shows that its callee takes nothing there.
    pub(super) fn supply(&mut self) {
        for node in &mut self.nodes[1..] {
            node.written_for = if node.callers.is_empty() { RegSet::NONE } else { RegSet::ALL };
            node.supplied = match node.listed.is_some() && !node.is_variadic {
                true if node.listed.as_ref().is_some_and(|it| it.lowered.may_be_shifted) => {
                    node.reads.registers().with(self.convention.int_arguments)
                }
                true => node.reads.registers(),
                // The count, the arguments and the environment.
                false if node.is_main => self.convention.int_arguments[..3].iter().copied().collect(),
                false => RegSet::ALL,
            };
        }
        // One call that sets the count of vectors shows an import to be variadic. Others may have had it in place already.
        let mut takes_count = vec![false; self.nodes.len()];
        for node in &self.nodes {
            for (site, &callee) in node.graph.iter().flat_map(|graph| &graph.sites).zip(&node.callees) {
                // Microsoft's convention has no such sign, so there any may be.
                let may_be_variadic = site.vector_count.is_some() || self.convention.positional;
                takes_count[callee] |= may_be_variadic && self.nodes[callee].graph.is_none();
            }
        }
        self.settle(|solver, index, wake| {
            for site in 0..solver.nodes[index].callees.len() {
                let (node, callee) = (&solver.nodes[index], solver.nodes[index].callees[site]);
                let relayable =
                    if solver.nodes[callee].graph.is_none() { solver.relayable_at(index, site) } else { RegSet::NONE };
                let (held, written) = (solver.held_at(index, site) | relayable, node.before[site].fresh);
                let is_counted =
                    takes_count[callee] || node.graph.is_some_and(|graph| graph.sites[site].vector_count.is_some());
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

    /// Gives each call to unknown code every register that may hold an argument.
    pub(super) fn pass_arguments(&mut self) {
        for index in self.order.clone() {
            let passed = |(position, (site, callee)): (usize, (&Site, &Node))| {
                if callee.is_open() && !callee.reads_no_optional_register() {
                    self.open_arguments(index, position, site, callee)
                } else {
                    RegUnits::NONE
                }
            };
            self.nodes[index].passed = self.sites(index).enumerate().map(passed).collect();
            let node = &mut self.nodes[index];
            // A float that is only returned as it came may be none.
            node.own_reads |= node.reads & RegSet::GENERAL.units();
            node.firm_reads = node.reads.registers();
            node.certain_after = node.live_after.clone();
        }
        // What replaces a weak function may read whatever its callers give it. A default that reads any arguments is
        // likely to read all, so then only those count that were written for it.
        for index in self.order.clone() {
            let sites = self.nodes[index].graph.into_iter().flat_map(|graph| &graph.sites);
            for (position, (site, callee)) in sites.zip(self.nodes[index].callees.clone()).enumerate() {
                let node = &self.nodes[callee];
                if node.is_replaceable {
                    let written = self.convention.up_to(self.nodes[index].before[position].fresh).registers();
                    let likely = if node.own_reads.is_empty() { RegSet::ALL } else { written };
                    let passed = self.open_arguments(index, position, site, node) & likely.units();
                    self.nodes[callee].reads |= passed;
                }
            }
        }
    }

    /// The width at which a vector register is passed.
    fn float_width(&self, index: usize, position: usize, reg: Reg) -> Width {
        let (node, before) = (&self.nodes[index], &self.nodes[index].before[position]);
        let (filled, valued, read) = (before.filled.width(reg), before.valued.width(reg), node.reads.width(reg));
        match node.listed {
            // Its lanes may be those of a declared parameter.
            Some(_) => filled.max(read.min(valued)).or(valued),
            None if before.produced.has(reg) => filled,
            None => filled.max(read).or(valued),
        }
        .unwrap_or(Width::W64)
    }

    pub(super) fn open_arguments(&self, index: usize, position: usize, site: &Site, callee: &Node) -> RegUnits {
        let (convention, node) = (self.convention, &self.nodes[index]);
        let (before, float_result) = (&node.before[position], convention.first_result(Class::Float));
        // In `f(g(x))`, the signs that unknown code hands a float on are that one comes out, and that the code between
        // keeps clear of its register.
        let gives_float = node.live_after[position].has(float_result) || before.written().meets(RegSet::VECTOR);
        let relayed = self.relayable_at(index, position) & RegSet::of(float_result);
        let held = (self.held_at(index, position) | if gives_float { relayed } else { RegSet::NONE }) & callee.supplied;
        // A whole vector that has served a purpose is likely to be a piece of a copy.
        let used = (before.written() & RegSet::VECTOR) - before.fresh;
        let held = held - used.iter().filter(|&reg| before.filled.width(reg) == Some(Width::W128)).collect();
        let float = |reg: Reg| reg.low(self.float_width(index, position, reg));
        if convention.positional {
            let choose = |(&int, &vector): (&Reg, &Reg)| match (site.prepared.has(int), site.prepared.has(vector)) {
                (true, _) => Some(int.whole()),
                (_, true) => Some(float(vector) & vector.low(Width::W64)),
                _ if held.has(vector) && self.shows_float(index, position, vector) && !before.written().has(int) => {
                    Some(float(vector) & vector.low(Width::W64))
                }
                _ => held.has(int).then_some(int.whole()),
            };
            return convention.int_arguments.iter().zip(convention.float_arguments).filter_map(choose).collect();
        }
        // Arguments take registers in order, so they end at the first that holds nothing, or at the last one written.
        let taken = |registers: &'a [Reg]| {
            let written = registers.iter().rposition(|&reg| (site.prepared | callee.expected).has(reg));
            &registers
                [..registers.iter().take_while(|&&reg| held.has(reg)).count().max(written.map_or(0, |last| last + 1))]
        };
        let floats = site
            .vector_count
            .map_or(taken(convention.float_arguments), |count| &convention.float_arguments[..count.into()]);
        // C has no way to pass a lone `float` to a variadic function, and no caller does.
        let least = if site.vector_count.is_some() { Width::W64 } else { Width::W32 };
        let floats = floats.iter().map(|&reg| float(reg) | reg.low(least));
        taken(convention.int_arguments).iter().map(|reg| reg.whole()).chain(floats).collect()
    }

    /// Whether there is a sign that a vector register holds a scalar argument.
    fn shows_float(&self, index: usize, position: usize, reg: Reg) -> bool {
        let (node, before) = (&self.nodes[index], &self.nodes[index].before[position]);
        let is_passed_on = node.reads.has(reg) || node.written_for.has(reg) || node.live_after[position].has(reg);
        let is_scalar =
            before.filled.width(reg).map_or(!before.written().has(reg) && is_passed_on, |width| width < Width::W128);
        before.fresh.has(reg) || is_scalar
    }

    /// The registers in which a call to unknown code may be given more than it is passed.
    pub(super) fn unpassed(&self, index: usize, position: usize, site: &Site, callee: &Node) -> RegSet {
        let (convention, node) = (self.convention, &self.nodes[index]);
        let (before, passed) = (&node.before[position], node.passed[position]);
        let mut possible = (self.held_at(index, position) | self.relayable_at(index, position)) & callee.supplied;
        if convention.positional {
            // Each position has two registers, and a parameter that is only passed on may be in either.
            let pairs = convention.int_arguments.iter().zip(convention.float_arguments);
            let is_double = |vector| before.written().has(vector) && self.shows_float(index, position, vector);
            let open = pairs.clone().filter(|&(&int, &vector)| match site.prepared.has(int) {
                // A call that sets both may be to a variadic function, which takes a named float in the vector.
                true => callee.is_unknown() && is_double(vector) && before.filled.width(int) == Some(Width::W64),
                false if before.written().has(int) => self.shows_float(index, position, vector),
                false => !node.own_reads.has(int),
            });
            let is_chosen = |vector| passed.has(vector) && !site.prepared.has(vector) && !node.own_reads.has(vector);
            // A variadic function takes an optional float in the integer register, which may have been copied since.
            let is_optional = |int, vector| {
                let is_word = before.written().has(int) && before.filled.width(int) == Some(Width::W64);
                is_word && passed.has(vector) && int != convention.int_arguments[0]
            };
            let ints =
                pairs.filter(|&(&int, &vector)| is_chosen(vector) || is_optional(int, vector)).map(|pair| *pair.0);
            return open.map(|pair| *pair.1).chain(ints).collect::<RegSet>() & (possible - passed.registers());
        }
        possible -= if site.vector_count.is_some() { RegSet::VECTOR - passed.registers() } else { RegSet::NONE };
        let next = |registers: &[Reg]| {
            registers.iter().copied().find(|&reg| !passed.has(reg)).filter(|&reg| possible.has(reg))
        };
        let lanes = (before.valued - passed).registers() & passed.registers() & RegSet::VECTOR;
        [convention.int_arguments, convention.float_arguments].into_iter().filter_map(next).collect::<RegSet>() | lanes
    }
}
