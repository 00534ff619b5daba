//! The edges from calls to their handlers, and the starts of those.

use super::Lifter;
use crate::binary::Action;
use crate::ir::{Callee, ExprId, Intrinsic, StmtKind, Width};

impl Lifter<'_> {
    /// Whether the call that has just been lifted threw. One that an idiom has replaced cannot.
    pub(super) fn threw(&mut self) -> ExprId {
        match self.stmts.last().filter(|last| last.origin == self.inst.address()).map(|last| &last.kind) {
            Some(StmtKind::Call(call)) if matches!(call.callee, Callee::Address(_)) => {
                self.call_for_value(Callee::Intrinsic(Intrinsic::Threw), &[], Width::W1)
            }
            _ => self.exprs.constant(0, Width::W1),
        }
    }

    /// How the handler starts that the current instruction lands in, and the types that it catches.
    pub(super) fn clauses(&mut self) -> (Intrinsic, Vec<ExprId>) {
        let landings = &self.code.landings;
        let actions =
            landings.binary_search_by_key(&self.at, |&(at, _)| at).map_or(&[][..], |found| &landings[found].1);
        let (mut start, mut types) = (Intrinsic::Catch, Vec::new());
        for action in actions {
            match *action {
                Action::Catch { type_info: Some(address) } => types.push(self.named(address, address)),
                Action::Catch { type_info: None } => types.push(self.exprs.constant(0, Width::W64)),
                Action::Cleanup | Action::Filter => start = Intrinsic::Cleanup,
            }
        }
        self.findings.has_handlers = true;
        (start, types)
    }
}
