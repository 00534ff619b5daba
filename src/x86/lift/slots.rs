//! The frame: slots that become variables, and addresses of what stays in memory.
//!
//! There is a variable for each offset and width at which the frame is read, and a store updates all that it overlaps.
//! A slot that is reused at another width thus never mixes its two lives, once the dead updates are gone.

use iced_x86::Mnemonic;

use super::{Lifter, Term};
use crate::ir::{BlockId, Intrinsic, StmtKind, VarId, Width};
use crate::x86::allocation::Allocation;
use crate::x86::code::{Code, Flow, Inst};
use crate::x86::effects::register_operand;
use crate::x86::frame::{Frame, MAX_STACK_ARGUMENTS};
use crate::x86::registers::{Parts, RSP};
use crate::x86::signatures::Summary;
use crate::x86::stack::{DYNAMIC, REALIGNED, Role, is_dynamic, is_realigned};
use crate::x86::{self, Place};

pub(super) const TOO_MANY_ARGUMENTS: &str = "stack arguments past the limit";

/// The offsets and widths that are read, in order, each with its variable once it has one.
pub(super) struct Slots(Vec<((i32, Width), Option<VarId>)>);

/// Where a call's stack argument lies in the caller's frame.
pub(super) fn argument_offset(call: &Inst, above_stack_pointer: u32) -> i32 {
    let is_tail = matches!(call.flow, Flow::Call { tail: true, .. });
    call.sp + above_stack_pointer as i32 + if is_tail { 8 } else { 0 }
}

impl Slots {
    pub fn new(code: &Code, frame: &Frame, summary: &Summary) -> Slots {
        let mut read = frame.loads.clone();
        for call in code.insts.iter().filter(|inst| matches!(inst.flow, Flow::Call { .. })) {
            for &(place, width) in &summary.call_at(call.raw.ip()).signature.params {
                if let Place::Stack(above) = place {
                    read.push((argument_offset(call, above), width));
                }
            }
        }
        read.sort_unstable();
        read.dedup();
        Slots(read.into_iter().map(|shape| (shape, None)).collect())
    }
}

impl<'a> Lifter<'a> {
    fn slot_var(&mut self, index: usize) -> VarId {
        let ((offset, width), var) = self.slots.0[index];
        var.unwrap_or_else(|| {
            let stem = self.exprs.borrow_mut().stem(match offset {
                ..DYNAMIC => format!("pushed{:x}", DYNAMIC - offset),
                DYNAMIC..REALIGNED => format!("aligned{:x}", REALIGNED - offset),
                REALIGNED..0 => format!("local{:x}", -offset),
                _ => format!("stack{offset:x}"),
            });
            let var = self.reassignable(stem, width);
            *self.slots.0[index].1.insert(var)
        })
    }

    pub(super) fn stack_pointer(&mut self) -> VarId {
        let var = self.stack_pointer.unwrap_or_else(|| {
            let stem = self.exprs.borrow_mut().stem("rsp");
            self.reassignable(stem, Width::W64)
        });
        *self.stack_pointer.insert(var)
    }

    pub(super) fn frame_address(&mut self, offset: i32) -> Term<'a> {
        match self.variadic_area {
            _ if is_dynamic(offset) => {
                let allocated = self.stack_pointer();
                self.keep(self.var(allocated)).offset((offset - DYNAMIC).into())
            }
            _ if is_realigned(offset) => self
                .realigned
                .map_or(self.undefined(Width::W64), |var| self.var(var))
                .offset((offset - REALIGNED).into()),
            Some(area) if offset >= 8 => {
                area.offset(i64::from(offset - 8) - i64::from(self.image.convention.home_space))
            }
            _ => Term::build(self.exprs, |exprs| exprs.frame()).offset(offset.into()),
        }
    }

    /// Where paths meet with different stack pointers, offsets start again from a variable.
    pub(super) fn hand_over_stack_pointer(&mut self, block: BlockId) {
        let (code, own) = (self.code, self.code.blocks[block.index()].last_sp);
        let mut expected = code.cfg.successors(block).iter().map(|&next| code.insts_of(next)[0].sp);
        if own != DYNAMIC
            && expected.clone().any(|sp| sp == DYNAMIC)
            && expected.all(|sp| sp == DYNAMIC || !is_dynamic(sp))
        {
            let address = self.frame_address(own);
            self.set(RSP, address);
        }
    }

    /// What these bytes of the stack are, if no variable can stand for them.
    fn out_of_reach(&self, offset: i32, width: Width) -> Option<&'static str> {
        let end = offset + width.bytes() as i32;
        if end > (8 + self.image.convention.home_space + 8 * MAX_STACK_ARGUMENTS) as i32 {
            return Some(TOO_MANY_ARGUMENTS);
        }
        (offset < 8 && end > 0).then_some("return address")
    }

    /// The term holds a load if the slot is in memory.
    pub(super) fn load_slot(&mut self, offset: i32, width: Width) -> Term<'a> {
        if !self.frame.is_promoted(offset) {
            let address = self.frame_address(offset).id;
            return Term::build(self.exprs, |exprs| exprs.load(address, width));
        }
        if let Some(what) = self.out_of_reach(offset, width) {
            return self.unmodelled_value(what, width);
        }
        match self.slots.0.binary_search_by_key(&(offset, width), |&(shape, _)| shape) {
            Ok(index) => {
                let var = self.slot_var(index);
                self.var(var)
            }
            Err(_) if self.frame.is_saved(offset) => self.undefined(width),
            Err(_) => self.unmodelled_value("frame access", width),
        }
    }

    pub(super) fn store_slot(&mut self, offset: i32, mut value: Term<'a>) {
        if !self.frame.is_promoted(offset) {
            let address = self.frame_address(offset).id;
            return self.push(StmtKind::Store { address, value: value.id });
        }
        let end_of = |offset: i32, width: Width| offset + width.bytes() as i32;
        let (end, width) = (end_of(offset, value.width()), value.width());
        if let Some(what) = self.out_of_reach(offset, width) {
            self.unmodelled_value(what, width);
        }
        let near = self.slots.0.partition_point(|&((start, _), _)| start <= offset - 16);
        let overlapping: smallvec::SmallVec<[_; 4]> = (self.slots.0.iter().enumerate().skip(near))
            .take_while(|(_, ((start, _), _))| *start < end)
            .filter(|(_, ((start, width), _))| end_of(*start, *width) > offset)
            .map(|(index, &(shape, _))| (index, shape))
            .collect();
        if overlapping.len() > 1 {
            value = self.keep(value);
        }
        for (index, (start, slot_width)) in overlapping {
            let var = self.slot_var(index);
            let moved = match start - offset {
                skipped @ 0.. => value.field(8 * skipped as u32, slot_width),
                ahead => value.placed(8 * -ahead as u32, slot_width),
            };
            let bytes_below = |limit: i32| !u128::MAX.unbounded_shl(8 * (limit - start).max(0) as u32);
            let kept = !(bytes_below(end) ^ bytes_below(offset)) & slot_width.mask();
            self.assign(var, if kept == 0 { moved } else { self.var(var) & kept | moved });
        }
    }

    pub(super) fn stack_parameter(&mut self, position: usize, offset: i32, width: Width) -> VarId {
        let stem = self.exprs.borrow_mut().stem(format!("arg{}", position + 1));
        let var = self.exprs.borrow_mut().named_var(stem, Some(0), width);
        self.store_slot(offset, self.var(var));
        var
    }

    /// Lifts an instruction that computes a known address in the frame.
    pub(super) fn point(&mut self, offset: i32) {
        let Some(dst) = register_operand(self.raw, 0).filter(|&dst| dst != RSP && self.is_live(dst.whole())) else {
            return;
        };
        let address = match offset {
            ..DYNAMIC => self.unmodelled_value("address below the stack pointer", Width::W64),
            _ => self.frame_address(offset),
        };
        self.set(dst, address);
    }

    pub(super) fn prepare_frame(&mut self) {
        self.realigned = is_realigned(self.frame.memory.start).then(|| self.reassignable(self.temporaries, Width::W64));
        self.stepped = self
            .code
            .insts
            .iter()
            .any(|inst| inst.role == Role::StepsDown)
            .then(|| self.reassignable(self.temporaries, Width::W64));
        self.stepped.into_iter().for_each(|var| self.assign(var, self.constant(0, Width::W64)));
    }

    /// `end` is where the stack pointer has its new value, and the block starts so far `below` that.
    fn take_stack(&mut self, size: Term<'a>, end: u64, below: u64) -> Term<'a> {
        self.findings.allocations.push(x86::Allocation { instructions: self.raw.ip()..end, below });
        self.intrinsic(Intrinsic::Allocate, &[size], Some(Width::W64)).expect("a result was asked for")
    }

    /// The locals of a realigned frame are cut from a block that is large enough for any alignment.
    pub(super) fn realign(&mut self, align: u8) {
        let Some(var) = self.realigned else { return };
        let (size, slack) = (i64::from(REALIGNED - self.frame.memory.start).max(0), (1i64 << align) - 1);
        let size = (size + 15) & -16;
        let block = self.take_stack(self.constant((size + slack) as u128, Width::W64), self.raw.next_ip(), size as u64);
        self.assign(var, block.offset(size + slack) & !slack as u128);
    }

    pub(super) fn step_down(&mut self) {
        let (stack_pointer, page) = (self.read(0), self.read(1));
        self.stepped.into_iter().for_each(|var| self.assign(var, self.var(var) + page));
        self.set(RSP, stack_pointer - page);
    }

    /// An upper bound on the room for outgoing arguments that gcc keeps at the stack pointer, as it does for Windows.
    /// An allocation starts above that room, and so ends as far past the old stack pointer.
    fn find_argument_area(&self) -> i64 {
        let has_home_space = self.image.convention.home_space > 0;
        let offsets = self.code.insts.iter().filter_map(|inst| match inst.role {
            Role::Points(offset) if register_operand(&inst.raw, 0) != Some(RSP) => Some(offset),
            Role::Accesses(offset) if has_home_space || inst.raw.mnemonic() == Mnemonic::Lea => Some(offset),
            _ => None,
        });
        offsets.filter(|&offset| is_dynamic(offset)).fold(0, |most, offset| most.max(i64::from(offset - DYNAMIC) & -16))
    }

    /// Lifts an instruction that takes more of the stack. An instruction that aligns the address is lifted as usual.
    pub(super) fn allocate(&mut self, Allocation { align, commit, copies }: Allocation) {
        let Some(dst) = register_operand(self.raw, 0) else { return self.opaque() };
        let size = match self.raw.mnemonic() {
            Mnemonic::Sub => self.read(1),
            Mnemonic::Add => -self.read(1),
            _ => self.constant(self.raw.memory_displacement64().wrapping_neg().into(), Width::W64),
        };
        let size = self.keep(self.stepped.map_or(size, |stepped| size + self.var(stepped)));
        self.stepped.into_iter().for_each(|var| self.assign(var, size.like(0)));
        let slack = if align > 4 { (1i64 << align.min(30)) - 1 } else { 0 };
        let room = self.argument_area.unwrap_or_else(|| self.find_argument_area());
        self.argument_area = Some(room);
        let end = self.image.decoder(self.raw.ip()).iter().nth(commit.into()).map_or(0, |raw| raw.next_ip());
        let block = self.take_stack(size.offset(slack + room), end, 0).offset(slack);
        self.set(dst, block);
        Parts::from_bits(copies.into()).registers().for_each(|reg| self.set(reg, block + size));
    }
}
