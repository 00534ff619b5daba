//! The part of the transfer function for a stack pointer that is saved in the frame, to be restored from there.

use super::offsets::is_dynamic;
use super::results::{FrameUses, Role, Stack};
use super::state::Link;
use super::transfer::{Abstract, Tracker};
use crate::ir::Width;
use crate::recover::code::Code;
use crate::x86::meaning::Value;
use crate::x86::{RETURN_ADDRESS_SIZE, Reg, RegSet};

impl Tracker<'_> {
    /// Notes a store to a slot, and says whether it makes that the link.
    pub(super) fn stores_link(&mut self, slot: i32, stored: Value) -> bool {
        let (state, size) = (&mut self.state, self.inst.meaning().width(stored).bytes() as i32);
        let left = state.link.take_if(|link| link.slot < slot + size && slot < link.slot + 8);
        left.filter(|link| link.slot != slot || size < 8).inspect(|link| self.escape(link.offset, true));
        let (state, Abstract::Frame(offset, _)) = (&mut self.state, self.values[stored.index()]) else { return false };
        // Compilers find their way back through the frame pointer, and the first push may be of a local.
        let needs_link = state.was_aligned || (is_dynamic(slot) && !state.known.has(Reg::FRAME_POINTER));
        let is_link = needs_link && state.link.is_none() && (state.saves_end..=0).contains(&offset);
        if is_link {
            state.link = Some(Link { slot, offset });
            self.uses.dynamic_link = self.uses.dynamic_link.or(is_dynamic(slot).then_some(self.at));
        }
        is_link
    }

    /// The address that a load gives, if it is of the link.
    pub(super) fn loaded_link(&mut self, slot: i32, width: Width) -> Option<i32> {
        let link = self.state.link.filter(|link| link.slot < slot + width.bytes() as i32 && slot < link.slot + 8)?;
        let is_whole = link.slot == slot && width == Width::W64;
        if !is_whole {
            self.escape(link.offset, true);
        }
        is_whole.then_some(link.offset)
    }

    /// Those of these registers that hold the link's address for no further use.
    pub(super) fn leftovers(&self, registers: RegSet, last: usize) -> RegSet {
        let Some(link) = self.state.link else { return RegSet::NONE };
        let is_unread =
            |reg: &Reg| link.offset == RETURN_ADDRESS_SIZE || !self.context.reads.is_read_after(last, reg.whole());
        (self.state.pointing_at(link.offset) & registers).iter().filter(is_unread).collect()
    }
}

/// Whether the stack has reached its full depth, in plain steps and with nothing stored on the way, when the instruction
/// in a position saves the link. The last allocation can then stand for all that has been taken.
pub(super) fn is_built_at_once(code: &Code, stack: &Stack, uses: &FrameUses, link: usize) -> bool {
    let allocations = || {
        stack.roles.iter().filter_map(|&(at, role)| if let Role::Allocates(it) = role { Some((at, it)) } else { None })
    };
    let Some(((first, _), (last, _))) = allocations().next().zip(allocations().next_back()) else { return false };
    let is_commit = |at| allocations().any(|(_, allocation)| allocation.commit == at);
    let is_early = |at: usize| at < last && code.insts[at].block <= code.insts[link].block;
    last < link
        && !is_dynamic(stack.sp(first))
        && allocations().all(|(at, _)| code.insts[at].block == code.insts[link].block || at == first)
        && stack.roles.iter().all(|&(at, role)| role != Role::MovesStack || is_commit(at))
        && uses.accesses.iter().all(|access| !is_early(access.at) || access.is_push || access.offset >= 0)
}
