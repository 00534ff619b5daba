//! Which calls change or read the floating-point environment for their callers.

use super::solver::Solver;
use crate::recover::image::EnvironmentUse;

impl Solver<'_> {
    /// A function that rounds nothing itself uses the environment for its caller. One that does keeps the use to itself,
    /// unless it sets the environment just once, and so never sets it back.
    pub(super) fn follow_environment(&mut self) {
        for index in self.order.clone() {
            let node = &self.nodes[index];
            let Some(graph) = node.graph else { continue };
            let of_calls = self.sites(index).map(|(_, callee)| callee.environment);
            let uses = graph.floats.environment.iter().copied().chain(of_calls);
            let (sets, most) = uses.fold((0, node.environment), |(sets, most), one| {
                (sets + usize::from(one == EnvironmentUse::Sets), most.max(one))
            });
            self.nodes[index].environment = if !graph.floats.rounds || sets == 1 { most } else { node.environment };
        }
    }
}
