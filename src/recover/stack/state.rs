//! The lattice of the stack analysis: which registers hold known addresses in the frame.

use super::offsets::{DYNAMIC, is_dynamic};
use super::outgoing::Outgoing;
use super::results::Spills;
use crate::ir::BlockId;
use crate::x86::{Reg, RegSet};

pub(super) const SP: Reg = Reg::STACK_POINTER;

/// A slot that keeps the way back from a frame that is aligned, or whose size is not fixed. Like a saved register, it is
/// taken to be out of every pointer's reach.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Link {
    pub slot: i32,
    /// The address in it: that of the stack arguments, of the return address or of a saved register.
    pub offset: i32,
}

#[derive(Clone, PartialEq)]
pub(super) struct State {
    /// The general registers that have an offset. The stack pointer always has one.
    pub known: RegSet,
    offsets: [i32; Reg::GENERAL_COUNT],
    /// The registers that still hold their value from entry.
    pub untouched: RegSet,
    /// The slots from the stack pointer up that were written since the last call.
    pub outgoing: Outgoing,
    /// The bytes pushed since the stack pointer last moved in another way.
    pub pushed: i32,
    /// Whether the stack pointer has been lowered other than by a push.
    pub has_frame: bool,
    /// Whether it has been aligned, and no allocation has been made since.
    pub is_aligned: bool,
    /// Whether it was last lowered by whole pages, as a probe does on the way to the frame's real end.
    pub is_probing: bool,
    /// The registers that were copied from the stack pointer since it last moved.
    pub copies: RegSet,
    pub spills: Spills,
    /// The registers through which slots were written since the last call.
    pub bases: RegSet,
    /// The bytes by which the stack pointer was lowered since the last call, after the frame was built.
    pub lowered: i32,
    /// The stack pointer after the pushes with which the function starts.
    pub saves_end: i32,
    /// Whether it has ever been aligned.
    pub was_aligned: bool,
    pub has_copied_return_address: bool,
    pub link: Option<Link>,
    /// The block that it comes from, which is blamed if stack pointers clash.
    pub from: BlockId,
}

impl State {
    pub fn at_entry() -> State {
        State {
            known: RegSet::of(SP),
            offsets: [0; Reg::GENERAL_COUNT],
            untouched: RegSet::ALL - RegSet::of(SP),
            outgoing: Outgoing::default(),
            pushed: 0,
            has_frame: false,
            is_aligned: false,
            is_probing: false,
            copies: RegSet::NONE,
            spills: Spills::default(),
            bases: RegSet::NONE,
            lowered: 0,
            saves_end: 0,
            was_aligned: false,
            has_copied_return_address: false,
            link: None,
            from: BlockId::ENTRY,
        }
    }

    #[inline]
    pub fn sp(&self) -> i32 {
        self.offsets[SP.index()]
    }

    #[inline]
    pub fn offset(&self, reg: Reg) -> Option<i32> {
        self.known.has(reg).then(|| self.offsets[reg.index()])
    }

    pub fn point(&mut self, reg: Reg, offset: i32) {
        self.known |= RegSet::of(reg);
        self.offsets[reg.index()] = offset;
    }

    /// Forgets the offsets of these registers, but for the stack pointer's.
    #[inline]
    pub fn forget(&mut self, registers: RegSet) {
        self.known -= registers - RegSet::of(SP);
    }

    pub fn move_sp(&mut self, to: i32) {
        self.outgoing.lower((self.sp() - to) / 8);
        (self.pushed, self.copies) = (0, RegSet::NONE);
        self.spills = Spills::default();
        self.is_aligned &= !is_dynamic(to);
        self.point(SP, to);
    }

    pub fn holds_sp(&self, reg: Reg) -> bool {
        reg == SP || self.copies.has(reg)
    }

    /// Notes a store to a slot, which may be of the stack pointer.
    pub fn note_spill(&mut self, offset: i32, is_sp: bool) {
        self.spills.iter_mut().for_each(|spill| _ = spill.take_if(|spill| *spill == offset));
        if is_sp && !is_dynamic(offset) {
            self.spills.rotate_right(1);
            self.spills[0] = Some(offset);
        }
    }

    pub fn note_outgoing(&mut self, start: i32, end: i32) {
        self.outgoing.write(start.saturating_sub(self.sp())..end.saturating_sub(self.sp()));
    }

    /// The registers that hold this address. Unoptimized code hands a copy's destination through several.
    pub fn pointing_at(&self, offset: i32) -> RegSet {
        self.known.iter().filter(|&reg| reg != SP && self.offsets[reg.index()] == offset).collect()
    }

    /// The registers whose offsets count from [`DYNAMIC`], but for the stack pointer.
    pub fn dynamic(&self) -> RegSet {
        self.known.iter().filter(|&reg| reg != SP && is_dynamic(self.offsets[reg.index()])).collect()
    }

    /// Whether an offset lies among the arguments that have been pushed since an allocation.
    pub fn is_pushed(&self, offset: i32) -> bool {
        (self.sp()..DYNAMIC).contains(&offset)
    }

    /// Where paths meet with different stack pointers, offsets start again from [`DYNAMIC`]. What each has pushed since
    /// its allocation stays below that.
    pub fn meet(&mut self, other: &State) {
        if self.sp() != other.sp() {
            let shallowest = [self.sp(), other.sp()].into_iter().filter(|&sp| is_dynamic(sp)).max();
            self.point(SP, shallowest.map_or(DYNAMIC, |sp| sp.min(DYNAMIC)));
            self.link.take_if(|link| is_dynamic(link.slot));
            self.forget(self.dynamic());
        }
        self.forget(self.known.iter().filter(|&reg| self.offset(reg) != other.offset(reg)).collect());
        self.untouched &= other.untouched;
        self.outgoing &= &other.outgoing;
        self.has_frame &= other.has_frame;
        self.is_aligned &= other.is_aligned;
        self.is_probing &= other.is_probing;
        self.copies &= other.copies;
        self.spills = self.spills.map(|spill| spill.filter(|_| other.spills.contains(&spill)));
        self.bases &= other.bases;
        self.lowered = self.lowered.min(other.lowered);
        self.pushed = self.pushed.min(other.pushed);
        self.saves_end = self.saves_end.max(other.saves_end);
        self.was_aligned &= other.was_aligned;
        self.has_copied_return_address &= other.has_copied_return_address;
        self.link = self.link.filter(|_| self.link == other.link);
    }
}
