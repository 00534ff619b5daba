//! What the stack analysis finds.

use super::outgoing::Outgoing;
use crate::ir::BlockId;
use crate::recover::code::Code;
use crate::x86::meaning::Value;
use crate::x86::{Reg, RegSet};

/// An instruction that takes more of the stack, and leaves the address in a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Allocation {
    pub dst: Reg,
    /// The number of bytes, or with `is_negated` its negation.
    pub size: Value,
    pub is_negated: bool,
    /// The address is aligned to `1 << align`.
    pub align: u8,
    /// The bytes that the stack pointer then goes further down.
    pub extra: u32,
    /// The position of the instruction at which the stack pointer takes that address.
    pub commit: usize,
    /// The registers that hold the old stack pointer, and so the end of the new block.
    pub copies: RegSet,
    pub spills: Spills,
}

/// The last slots that the stack pointer was spilled to, since it moved.
pub(crate) type Spills = [Option<i32>; 4];

/// An instruction that puts the stack pointer back to an earlier value.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Release {
    pub at: usize,
    /// The position of the instruction that read that value. Without one, it is from before every allocation.
    pub mark: Option<usize>,
}

/// What an instruction does to the stack, beyond moving its pointer to a known offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Allocates(Allocation),
    /// It lowers the stack pointer by this value, a page, which belongs to the next allocation.
    StepsDown(Value),
    /// It aligns the stack pointer to `1 << n`.
    Realigns(u8),
    /// It gives the stack pointer a value that is not fixed.
    MovesStack,
    /// It copies so many bytes, from the address in this value, to arguments that have no address in C.
    CopiesArguments {
        to: i32,
        from: Value,
        size: i32,
    },
    /// It keeps what a realigned frame needs to find its way back, which the program cannot tell.
    KeepsLink,
}

/// A value that is the address at an offset in the frame, plus an index if it has one.
#[derive(Clone, Copy, Debug)]
pub(crate) struct FrameAddress {
    pub value: Value,
    pub offset: i32,
    pub index: Option<Value>,
    /// What the next instruction that uses it adds, which shows better what it points into.
    pub bias: i32,
}

/// What is known at each instruction, by its position.
#[derive(Default)]
pub(crate) struct Stack {
    /// The stack pointer before each, and where its addresses start.
    pub(super) points: Vec<(i32, u32)>,
    pub(super) addresses: Vec<FrameAddress>,
    /// In order.
    pub roles: Vec<(usize, Role)>,
    /// Each instruction that reads registers which carry no arguments and are as they were at entry, with those.
    pub entry_reads: Vec<(usize, RegSet)>,
    /// Each call, with the registers that are then as they were at entry.
    pub untouched_at_calls: Vec<(usize, RegSet)>,
    /// In order.
    pub releases: Vec<Release>,
    /// Whether the frame itself is allocated: each allocation then holds all that was taken of the stack before it.
    pub is_frame_allocated: bool,
    /// Whether arguments that are pushed after an allocation are written through a pointer that cannot be followed.
    pub has_lost_arguments: bool,
    /// In the order of their blocks.
    pub handovers: Vec<Handover>,
    /// The stack pointer at the end of each block.
    pub exits: Vec<i32>,
}

impl Stack {
    pub fn shrink_to_fit(&mut self) {
        self.addresses.shrink_to_fit();
        self.untouched_at_calls.shrink_to_fit();
    }

    #[inline]
    pub fn sp(&self, at: usize) -> i32 {
        self.points[at].0
    }

    pub(in crate::recover) fn sp_after(&self, code: &Code, at: usize) -> i32 {
        let block = code.insts[at].block;
        if at + 1 == code.range_of(block).end { self.exits[block.index()] } else { self.sp(at + 1) }
    }

    /// The values of an instruction that are known addresses.
    #[inline]
    pub fn addresses(&self, at: usize) -> &[FrameAddress] {
        let end = self.points.get(at + 1).map_or(self.addresses.len(), |next| next.1 as usize);
        &self.addresses[self.points[at].1 as usize..end]
    }

    #[inline]
    pub fn role(&self, at: usize) -> Option<Role> {
        self.roles.binary_search_by_key(&at, |&(at, _)| at).ok().map(|found| self.roles[found].1)
    }
}

/// A read or a write of a known slot.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Access {
    pub offset: i32,
    pub size: i32,
    /// Whether it writes without reading.
    pub is_store: bool,
    /// Whether it writes, with or without reading.
    pub changes: bool,
    pub is_push: bool,
    /// The register stored, if it still held its value from entry.
    pub entry_value: Option<Reg>,
    /// The position of the instruction.
    pub at: usize,
}

/// An address that is used in a way that cannot be followed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Escape {
    pub offset: i32,
    /// The stack pointer at the time, less any arguments being pushed.
    pub floor: Option<i32>,
    /// Whether the address is used as it is, and so is not just the far end of a loop.
    pub is_direct: bool,
    /// Whether an index is added to it, which may lead far from it.
    pub is_indexed: bool,
    /// Whether the sum is then only loaded from.
    pub is_loaded: bool,
    /// Whether the sum is kept, so that it may be moved further before it is used.
    pub is_kept: bool,
    /// Whether it may only have served to write stack arguments.
    pub is_copy: bool,
}

impl Escape {
    /// That of a slot's own address, wherever the stack pointer is.
    pub fn direct(offset: i32) -> Escape {
        Escape {
            offset,
            floor: None,
            is_direct: true,
            is_indexed: false,
            is_loaded: false,
            is_kept: false,
            is_copy: false,
        }
    }
}

/// How the function uses its frame.
#[derive(Default)]
pub(crate) struct FrameUses {
    pub accesses: Vec<Access>,
    pub escapes: Vec<Escape>,
    /// The offsets of the addresses that may only end a loop: those that are compared, or lie below the stack pointer.
    pub bounds: Vec<i32>,
    /// The position of each call before which slots were written, with those slots.
    pub outgoing: Vec<(usize, Outgoing)>,
    /// Whether the function makes a call that returns twice.
    pub returns_twice: bool,
    /// The position of the first store of the link, if that lies in what has been allocated.
    pub dynamic_link: Option<usize>,
    /// If the stack is realigned, the offset below which the locals lie.
    pub realigned_ceiling: Option<i32>,
}

/// The end of a block whose successor counts its offsets from another base.
#[derive(Clone, Debug)]
pub(crate) struct Handover {
    pub block: BlockId,
    /// The stack pointer as the block counts it, and as its successor does.
    pub from: i32,
    pub to: i32,
    /// The slots that the successor may read, in bytes above the stack pointer.
    pub pushed: Vec<i32>,
}
