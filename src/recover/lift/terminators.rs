//! The ends of blocks, and the indices of jump tables.

use super::Lifter;
use super::fields::Fields;
use crate::ir::{BinaryOp, BlockId, ExprId, Terminator, Width};
use crate::recover::code::{Flow, Index};
use crate::recover::stack::is_dynamic;

impl Lifter<'_> {
    pub(super) fn prepare_tables(&mut self) {
        for (number, table) in self.code.tables.iter().enumerate() {
            let shadows = (0..table.shadow_count).map(|_| self.reassignable(self.temporaries, Width::W64)).collect();
            self.shadows.push(shadows);
            self.shadow_assignments.extend(table.assignments.iter().map(|&(at, dst, index)| (at, number, dst, index)));
        }
        self.shadow_assignments.sort_by_key(|&(at, ..)| at);
    }

    pub(super) fn table_index(&mut self, table: usize, index: Index) -> ExprId {
        match index {
            Index::Shadow(shadow) => self.exprs.var(self.shadows[table][shadow as usize]),
            Index::Label(target) => {
                let (target, entry) = (self.value(target), self.function_symbol(self.code.insts[0].address()));
                self.exprs.binary(BinaryOp::Sub, target, entry)
            }
            Index::Value(value, mask) => {
                let value = self.value(value);
                let value = self.exprs.fit(value, Width::W64);
                if mask == u64::MAX { value } else { self.exprs.binary_const(BinaryOp::And, value, mask.into()) }
            }
        }
    }

    #[inline]
    pub(super) fn assign_shadows(&mut self) {
        let mut next = self.shadow_assignments.partition_point(|&(at, ..)| at < self.at);
        while let Some(&(_, table, dst, index)) = self.shadow_assignments.get(next).filter(|(at, ..)| *at == self.at) {
            let index = self.table_index(table, index);
            self.assign(self.shadows[table][dst as usize], index);
            next += 1;
        }
    }

    /// `first_block` is the number that the first block of the machine code has in the IR.
    pub(super) fn end_block(&mut self, block: BlockId, first_block: usize, operand: Option<ExprId>) {
        let code = self.code;
        let target = |index: usize| BlockId::new(first_block + code.blocks[block.index()].successors[index].index());
        let terminator = match (self.inst.flow, operand) {
            (flow, _) if flow.leaves() => {
                if is_dynamic(self.stack.exits[block.index()]) {
                    self.opaque_effect("return from another stack", &[]);
                }
                let results = &self.summary.signature.results;
                Terminator::Return(results.iter().map(|&(reg, width)| self.get(reg, width)).collect())
            }
            (flow, _) if code.blocks[block.index()].has_handler => {
                let (condition, then) = (self.threw(), target(0));
                let otherwise = if flow.falls_through() { target(1) } else { self.add_block() };
                Terminator::Branch { condition, then, otherwise }
            }
            (Flow::Call { returns: false, .. } | Flow::Exit | Flow::Impossible | Flow::Unknown, _) => {
                Terminator::Unreachable
            }
            (Flow::Trap, _) => Terminator::Trap,
            (flow, Some(value)) if let Some(table) = flow.table() => {
                let cases = code.tables[table].cases.iter().enumerate();
                let cases: Vec<_> = cases.map(|(at, &(case, _))| (case, target(at))).collect();
                let default = if matches!(flow, Flow::Goto(_)) { target(cases.len()) } else { self.add_block() };
                Terminator::Switch { value, cases, default }
            }
            (Flow::Computed, Some(destination)) => {
                self.opaque_effect("computed jump", &[destination]);
                Terminator::Unreachable
            }
            (_, Some(condition)) => Terminator::Branch { condition, then: target(0), otherwise: target(1) },
            (_, None) => Terminator::Jump(target(0)),
        };
        self.hand_over_stack_pointer(block);
        self.terminate(terminator);
    }
}
