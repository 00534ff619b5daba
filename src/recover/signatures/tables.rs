//! Arrays of structs that hold functions. The functions in one member of such an array have one type.

use super::signature::Signature;
use super::solver::Solver;
use crate::recover::image::Image;
use crate::x86::{RegSet, RegUnits};

/// Neighbouring pointers may as well be the members of one struct, or separate variables.
const STRIDES: std::ops::RangeInclusive<u64> = 16..=64;
/// So many functions of an array have to show that a register holds no result.
const WITNESSES: usize = 2;

impl Solver<'_> {
    /// The nodes of each run of pointers at one stride, with no symbol and no other function between them.
    fn function_arrays(&self, image: &Image) -> Vec<Vec<usize>> {
        let nodes: rustc_hash::FxHashMap<_, _> =
            self.order.iter().map(|&index| (self.nodes[index].address, index)).collect();
        let pointers = image.code_pointers(0..u64::MAX).iter();
        let mut pointers: Vec<_> = pointers.filter_map(|&(target, at)| Some((at, *nodes.get(&target)?))).collect();
        // Code out of sight may cast the members of an array that it can name.
        let is_exported = |at| image.binary.symbol_containing(at).is_some_and(|it| image.is_exported(it.address));
        pointers.retain(|&(at, _)| !is_exported(at));
        pointers.sort_unstable();
        let stride = |pair: &[(u64, usize)]| {
            let has_symbol = || (pair[0].0 + 1..=pair[1].0).any(|at| image.binary.symbol_at(at).is_some());
            Some(pair[1].0 - pair[0].0).filter(|stride| STRIDES.contains(stride) && !has_symbol())
        };
        let steps: Vec<_> = pointers.windows(2).map(|pair| (stride(pair), pair[0].1, pair[1].1)).collect();
        let runs = steps.chunk_by(|a, b| a.0 == b.0).filter(|run| run[0].0.is_some() && run.len() >= WITNESSES);
        runs.map(|run| run.iter().map(|step| step.2).chain([run[0].1]).collect()).collect()
    }

    /// Rules out a result that is in doubt if other functions of an array return the same, and cannot return that too.
    /// A table whose functions show different results may have cast them to one type.
    pub(super) fn compare_array_members(&mut self, image: &Image, signatures: &[std::sync::Arc<Signature>]) {
        let first = self.convention.first_result(crate::ir::Class::Int);
        for mut members in self.function_arrays(image) {
            members.sort_unstable();
            members.dedup();
            let results = |index: usize| signatures[index].result_units();
            let others = |index: usize| self.nodes[index].outputs.certain - first.whole();
            if members.iter().any(|&index| others(index) != RegUnits::NONE) {
                continue;
            }
            let lacks = |index: usize, reg| {
                let node = &self.nodes[index];
                results(index).has(first) && !node.outputs.possible.has(reg) && !node.unread_results.has(reg)
            };
            let is_refuted = |&reg: &_| members.iter().filter(|&&index| lacks(index, reg)).count() >= WITNESSES;
            let refuted: RegSet = self.convention.result_set.iter().filter(is_refuted).collect();
            // A call through a pointer that reads the register may be a call of any of them.
            let refuted = refuted - (self.nodes[0].results.registers() - self.convention.first_results());
            for index in members {
                let node = &mut self.nodes[index];
                node.refuted_results |= if node.is_exported { RegSet::NONE } else { refuted };
            }
        }
    }
}
