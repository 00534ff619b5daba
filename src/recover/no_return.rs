//! Finds the functions that never return, by a depth-limited search of the call graph for a way to a return.

use rustc_hash::FxHashSet;

use super::error::MAX_INSTRUCTIONS;
use super::handlers::Landings;
use super::image::{Image, RETURN_SEARCH_DEPTH};
use crate::prototypes::SystemCall;
use crate::x86::meaning::Control;
use crate::x86::{Instruction, Reg};

/// Past this much code, to look at every call to an import would slow the answer about one function.
const MAX_SWEPT_BYTES: u64 = 4 << 20;
const NUMBER: Reg = Reg::SYSTEM_CALL_NUMBER;

/// Whether the system call with this number ends the thread.
fn exits(number: u64) -> bool {
    SystemCall::numbered(number).is_some_and(|call| !call.returns())
}

impl Image<'_> {
    /// Whether a call to this address can return.
    pub(super) fn returns(&self, target: u64) -> bool {
        self.returns_within(target, RETURN_SEARCH_DEPTH)
    }

    /// The answer is remembered with its depth, so that it does not depend on who asked first.
    fn returns_within(&self, target: u64, depth: u8) -> bool {
        if let Some(declaration) = self.declaration(target) {
            return declaration.returns();
        }
        let Some(index) = self.extent_index(target).filter(|_| depth > 0) else { return !self.seems_final(target) };
        // A deeper search only finds more dead ends.
        if self.returning[index][usize::from(depth)..].iter().any(|deeper| deeper.get() == Some(&true)) {
            return true;
        }
        let is_described = || self.description(target).is_some_and(|described| !described.returns());
        *self.returning[index][usize::from(depth - 1)]
            .get_or_init(|| !is_described() && (self.is_replaceable(target) || self.finds_return(target, depth)))
    }

    /// Whether an import that nothing declares seems never to return: some function ends by calling it, and every other
    /// call runs into code that is there for another path.
    pub(super) fn seems_final(&self, import: u64) -> bool {
        let calls = || self.declarations.calls_to(&self.binary, &self.runtime.stubs, import);
        self.called_last.get_or_init(|| self.find_called_last()).binary_search(&import).is_ok()
            && self.declaration(import).is_none()
            && calls().iter().all(|call| !call.continues)
    }

    fn find_called_last(&self) -> Vec<u64> {
        if self.extents.iter().map(|extent| extent.size).sum::<u64>() > MAX_SWEPT_BYTES {
            return Vec::new();
        }
        let ends = self.extents.iter().filter(|extent| extent.is_size_known).map(|extent| extent.start + extent.size);
        let calls = ends.filter_map(|end| Instruction::call_ending_at(&self.binary, end));
        let mut imports: Vec<_> =
            calls.filter_map(|call| self.destination(&call)).filter(|&at| self.is_import(at)).collect();
        imports.sort_unstable();
        imports
    }

    fn finds_return(&self, entry: u64, depth: u8) -> bool {
        let (mut pending, mut seen) = (vec![entry], FxHashSet::default());
        let (mut budget, mut landings) = (MAX_INSTRUCTIONS, Landings::default());
        while let Some(start) = pending.pop() {
            let extent = self.range_around(start);
            pending.extend(
                landings.new_sites(self, start).iter().filter_map(|site| site.pad).filter(|&pad| seen.insert(pad)),
            );
            let mut system_call = None;
            for mut inst in self.decoder(start) {
                budget -= 1;
                if budget == 0 {
                    return true;
                } else if inst.is_system_call() && self.binary.is_linux() && system_call.is_some_and(exits) {
                    break;
                } else if inst.effects().written.has(NUMBER) || inst.meaning().control != Control::Next {
                    let write = inst.meaning().write_to(NUMBER).filter(|write| write.clears);
                    system_call = write.and_then(|write| inst.constant(write.value));
                }
                if inst.meaning().control != Control::Next {
                    self.runtime.see_through_thunk(&self.binary, &mut inst);
                }
                if matches!(inst.meaning().control, Control::Call(_)) && self.called_label(&inst, &extent).is_some() {
                    return true;
                }
                let control = inst.meaning().control;
                let target = match control {
                    Control::Return | Control::Unknown => return true,
                    Control::Trap if self.is_breakpoint(&inst, &extent) => continue,
                    Control::Trap => break,
                    Control::Next | Control::Repeat { .. } => continue,
                    Control::Call(_) | Control::Jump(_) | Control::Branch(_) => self.destination(&inst),
                };
                let callee_returns = || target.is_none_or(|target| self.returns_within(target, depth - 1));
                match (control, target) {
                    (Control::Call(_), _) if self.is_past_end(inst.end(), &extent) || !callee_returns() => break,
                    (Control::Call(_), _) => {}
                    (_, Some(target)) if extent.contains(&target) || !self.is_entry(target) => {
                        pending.extend(seen.insert(target).then_some(target));
                    }
                    _ if callee_returns() => return true,
                    _ => {}
                }
                if matches!(control, Control::Jump(_)) {
                    break;
                }
            }
        }
        landings.has_unread
    }
}
