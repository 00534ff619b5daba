//! Which calls change or read the floating-point environment for their callers, and which functions compute in it.

use super::node::Node;
use super::solver::Solver;
use crate::recover::image::EnvironmentUse as Use;

impl Solver<'_> {
    /// A call through a pointer does whatever any function does whose address is taken, but for those that only the
    /// start-up code calls.
    pub(super) fn follow_environment(&mut self) {
        loop {
            self.gather_environment();
            let targets = self.order.iter().map(|&index| &self.nodes[index]);
            let targets = targets.filter(|node| node.is_pointed_to && !node.is_constructor && !node.is_main);
            let by_pointer = targets.map(|node| node.environment).fold(self.nodes[0].environment, Use::and);
            if std::mem::replace(&mut self.nodes[0].environment, by_pointer) == by_pointer {
                return self.hand_down_environment();
            }
        }
    }

    /// A function that rounds nothing itself uses the environment for its caller. One that does keeps the use to itself,
    /// unless it cannot set the mode back: it sets it just once, or never reads it.
    fn gather_environment(&mut self) {
        for index in self.order.clone() {
            let node = &self.nodes[index];
            let Some(graph) = node.graph else { continue };
            let of_calls = || self.sites(index).map(|(_, callee)| callee.environment);
            let uses = || graph.floats.environment.iter().copied().chain(of_calls());
            let (sets, all) =
                (uses().filter(|one| one.has(Use::SETS)).count(), uses().fold(node.environment, Use::and));
            let is_for_caller = !graph.floats.rounds || sets == 1 || sets > 1 && !all.has(Use::SAVES);
            let shared = of_calls().fold(Use::NONE, Use::and);
            let node = &mut self.nodes[index];
            node.environment = if is_for_caller { all } else { node.environment };
            node.shared_environment = if shared.orders_arithmetic() { shared } else { Use::NONE };
        }
    }

    /// A callee computes in the mode that its caller chose, and raises the flags that its caller tests. The mode also
    /// reaches what may be called through a pointer, or called back.
    fn hand_down_environment(&mut self) {
        let handed = |node: &Node| {
            let held = node.graph.filter(|graph| graph.floats.holds_mode).map_or(&[][..], |it| &it.floats.environment);
            held.iter().map(|one| one.mode()).fold(node.shared_environment, Use::and)
        };
        let mut pending: Vec<_> = (0..self.nodes.len()).filter(|&at| handed(&self.nodes[at]) != Use::NONE).collect();
        while let Some(index) = pending.pop() {
            let (node, shared) = (&self.nodes[index], handed(&self.nodes[index]));
            let mut heirs: Vec<_> = node.callees.iter().map(|&callee| (callee, shared)).collect();
            let mentions = node.graph.map_or(&[][..], |graph| &graph.mentions);
            if shared.has(Use::SETS) && (index == 0 || !mentions.is_empty()) {
                let is_target = |it: &Node| if index == 0 { it.is_pointed_to } else { mentions.contains(&it.address) };
                heirs
                    .extend(self.order.iter().filter(|&&at| is_target(&self.nodes[at])).map(|&at| (at, shared.mode())));
            }
            for (heir, inherited) in heirs {
                let old = &mut self.nodes[heir].shared_environment;
                if std::mem::replace(old, old.and(inherited)) != *old {
                    pending.push(heir);
                }
            }
        }
    }
}
