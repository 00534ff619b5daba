//! The frame: slots that are promoted to variables, and addresses of what stays in memory.
//!
//! There is a variable for each offset and width at which the frame is read, and a store updates all that it overlaps.
//! A slot that is reused at another width thus never mixes its two lives, once the dead updates are gone.

use smallvec::SmallVec;

use super::Lifter;
use super::fields::Fields;
use crate::ir::{BinaryOp, BlockId, ExprId, StemId, UnaryOp, VarId, Width};
use crate::recover::body::Body;
use crate::recover::code::{Code, Flow};
use crate::recover::findings::Home;
use crate::recover::signatures::Summary;
use crate::recover::stack::{DYNAMIC, FrameAddress, Handover, REALIGNED, Stack, is_dynamic, is_realigned};
use crate::x86::meaning::{Op, Value};
use crate::x86::{Convention, Place, RETURN_ADDRESS_SIZE, Reg};

/// The variables that stand for the frame.
#[derive(Default)]
pub(super) struct Slots {
    /// The offsets and widths that are read, in order, each with its variable once it has one.
    promoted: Vec<((i32, Width), Option<VarId>)>,
    /// The stack pointer, where its offset is not fixed.
    stack_pointer: Option<VarId>,
    /// Where a variadic function's stack arguments start.
    pub variadic_area: Option<ExprId>,
    /// The stack pointer as it was realigned, if anything in memory lies below that.
    pub realigned: Option<VarId>,
}

/// Where a stack argument of the call in a position lies in the caller's frame.
pub(super) fn argument_offset(code: &Code, stack: &Stack, call: usize, above_stack_pointer: u32) -> i32 {
    let is_tail = matches!(code.insts[call].flow, Flow::Call { tail: true, .. });
    stack.sp(call) + above_stack_pointer as i32 + if is_tail { RETURN_ADDRESS_SIZE } else { 0 }
}

/// Where the room for outgoing arguments is known to end, in a convention that keeps it at the bottom of the frame and
/// passes no address of it. Callees may write there.
pub(in crate::recover) fn argument_area_end(convention: &Convention, body: &Body, summary: &Summary) -> Option<i32> {
    let end = |(at, _)| {
        let signature = Some(&summary.call_at(at).signature).filter(|signature| !signature.is_guess);
        let slots = signature.map_or(0, |signature| convention.stack_slots(&signature.params));
        body.stack.sp(at) + (convention.home_space + 8 * slots) as i32
    };
    let deepest = body.code.calls().map(|(at, _)| body.stack.sp(at)).min()?;
    let calls = body
        .code
        .calls()
        .filter(|&(at, call)| body.stack.sp(at) == deepest && !matches!(call.flow, Flow::Call { tail: true, .. }));
    calls.map(end).max()
}

/// The offsets and widths at which a function and its calls read the frame, in order.
pub(in crate::recover) fn read_slots(Body { code, stack, frame }: &Body, summary: &Summary) -> Vec<(i32, Width)> {
    let mut read = frame.loads.clone();
    for (call, _) in code.calls() {
        for &(place, width) in &summary.call_at(call).signature.params {
            if let Place::Stack(above) = place {
                read.push((argument_offset(code, stack, call, above), width));
            }
        }
    }
    let handed = stack.handovers.iter().flat_map(|it| it.pushed.iter().map(|above| (it.from + above, Width::W64)));
    read.extend(handed);
    read.sort_unstable();
    read.dedup();
    read
}

impl Slots {
    pub fn new(body: &Body, summary: &Summary) -> Slots {
        Slots {
            promoted: read_slots(body, summary).into_iter().map(|shape| (shape, None)).collect(),
            ..Slots::default()
        }
    }
}

impl Lifter<'_> {
    pub(super) fn slot_homes(&self) -> impl Iterator<Item = (StemId, Home)> {
        let promoted = self.slots.promoted.iter();
        promoted.filter_map(|&((offset, _), var)| Some((self.exprs.var_stem(var?), Home::Slot(offset.into()))))
    }

    fn slot_var(&mut self, index: usize) -> VarId {
        let ((offset, width), var) = self.slots.promoted[index];
        var.unwrap_or_else(|| {
            let stem = self.exprs.stem(match offset {
                ..DYNAMIC => format!("pushed{:x}", DYNAMIC - offset),
                DYNAMIC..REALIGNED => format!("aligned{:x}", REALIGNED - offset),
                REALIGNED..0 => format!("local{:x}", -offset),
                _ => format!("stack{offset:x}"),
            });
            let var = self.reassignable(stem, width);
            self.name_slot(var, offset, width);
            *self.slots.promoted[index].1.insert(var)
        })
    }

    pub(super) fn stack_pointer(&mut self) -> VarId {
        let var = self.slots.stack_pointer.unwrap_or_else(|| {
            let stem = self.exprs.stem(Reg::STACK_POINTER.name(Width::W64));
            self.reassignable(stem, Width::W64)
        });
        *self.slots.stack_pointer.insert(var)
    }

    pub(super) fn frame_address(&mut self, offset: i32) -> ExprId {
        let (base, start) = match (self.slots.variadic_area, self.slots.realigned) {
            _ if is_dynamic(offset) => {
                let allocated = self.stack_pointer();
                (self.materialize(self.exprs.var(allocated)), DYNAMIC)
            }
            (_, Some(realigned)) if is_realigned(offset) => (self.materialize(self.exprs.var(realigned)), REALIGNED),
            (_, None) if is_realigned(offset) => (self.exprs.undefined(Width::W64), REALIGNED),
            (Some(area), _) if self.frame.argument_floor.is_some_and(|floor| offset >= floor) => {
                (area, RETURN_ADDRESS_SIZE + self.image.convention.home_space as i32)
            }
            _ => (self.exprs.frame(), 0),
        };
        self.exprs.offset(base, (offset - start).into())
    }

    /// An address in the frame, with its index. Where that may lead to the locals or to the stack arguments, which C does
    /// not keep side by side, the sum decides.
    pub(super) fn indexed_address(&mut self, FrameAddress { offset, index, bias, .. }: FrameAddress) -> ExprId {
        let Some(index) = index else { return self.frame_address(offset) };
        // What has been pushed since an allocation is in variables, where no index finds it.
        if offset.max(self.stack.sp(self.at)) < DYNAMIC {
            return self.address_below_stack();
        }
        if !self.frame.has_both_areas || is_dynamic(offset) {
            let (base, index) = (self.frame_address(offset + bias), self.value(index));
            let base = self.exprs.offset(base, (-bias).into());
            return self.exprs.binary(BinaryOp::Add, base, index);
        }
        let (index, arguments) = (self.value(index), self.frame_address(RETURN_ADDRESS_SIZE));
        let (distance, zero) = (self.exprs.offset(index, offset.into()), self.exprs.constant(0, Width::W64));
        let last = self.exprs.offset(distance, bias.into());
        let is_argument = self.exprs.binary(BinaryOp::LtS, zero, last);
        let (locals, arguments) = (self.exprs.frame(), self.exprs.offset(arguments, (-RETURN_ADDRESS_SIZE).into()));
        let base = self.exprs.select(is_argument, arguments, locals);
        self.exprs.binary(BinaryOp::Add, base, distance)
    }

    /// Whether an address lies below an allocation, and is used for more than to write known slots.
    pub(super) fn has_no_address(&self, address: FrameAddress) -> bool {
        address.offset < DYNAMIC
            && (self.stack.has_lost_arguments || address.index.is_some() || address.offset < self.stack.sp(self.at))
    }

    pub(super) fn address_below_stack(&mut self) -> ExprId {
        self.opaque_value("address below the stack pointer", &[], Width::W64)
    }

    /// Stands in for the copy that the current instruction makes, with a load for each slot.
    pub(super) fn copy_arguments(&mut self, to: i32, from: Value, size: i32) {
        let (source, mut done) = (self.value(from), 0);
        while done < size {
            let width = Width::from_bits(8 << (size - done).min(8).ilog2()).expect("up to 8 bytes have a width");
            let address = self.exprs.offset(source, done.into());
            let word = self.exprs.load(address, width);
            let word = self.materialize(word);
            self.store_slot(to + done, word);
            done += width.bytes() as i32;
        }
        for (call, _) in self.inst.meaning().ops().filter(|(_, op)| matches!(op, Op::Call(_))) {
            self.values[call.index()] = Some(source);
        }
    }

    /// Where paths meet with different stack pointers, offsets start again from a variable, and what has been pushed
    /// moves to the slots below it.
    pub(super) fn hand_over_stack_pointer(&mut self, block: BlockId) {
        let handovers = &self.stack.handovers;
        let Ok(found) = handovers.binary_search_by_key(&block, |handover| handover.block) else { return };
        let Handover { from, to, ref pushed, .. } = handovers[found];
        // From the top, since the slots may move up onto each other.
        for &above in pushed.iter().rev() {
            let value = self.load_slot(from + above, Width::W64);
            let value = self.materialize(value);
            self.store_slot(to + above, value);
        }
        let address = self.frame_address(from + (DYNAMIC - to));
        self.set(Reg::STACK_POINTER, address);
    }

    /// What these bytes of the stack are, if no variable can stand for them.
    fn out_of_reach(&self, offset: i32, width: Width) -> Option<&'static str> {
        (offset < RETURN_ADDRESS_SIZE && offset + width.bytes() as i32 > 0).then_some("return address")
    }

    /// The expression holds a load if the slot is in memory.
    pub(super) fn load_slot(&mut self, offset: i32, width: Width) -> ExprId {
        if self.frame.stale.contains(&offset) {
            return self.opaque_value("load from below the stack pointer", &[], width);
        }
        if !self.frame.is_promoted(offset) && !self.environment.promotes(offset) {
            let address = self.frame_address(offset);
            return self.load(address, width, self.frame.is_volatile);
        }
        if let Some(what) = self.out_of_reach(offset, width) {
            return self.opaque_value(what, &[], width);
        }
        match self.slots.promoted.binary_search_by_key(&(offset, width), |&(shape, _)| shape) {
            Ok(index) => {
                let var = self.slot_var(index);
                self.exprs.var(var)
            }
            Err(_) if self.frame.is_saved(offset) => self.exprs.undefined(width),
            Err(_) => self.opaque_value("frame access", &[], width),
        }
    }

    pub(super) fn store_slot(&mut self, offset: i32, mut value: ExprId) {
        if !self.frame.is_promoted(offset) && !self.environment.promotes(offset) {
            let address = self.frame_address(offset);
            return self.store(address, value, self.frame.is_volatile);
        }
        let (end_of, width) = (|offset: i32, width: Width| offset + width.bytes() as i32, self.exprs.width(value));
        let (end, slots) = (end_of(offset, width), &self.slots.promoted);
        let near = slots.partition_point(|&((start, _), _)| end_of(start, Width::W128) <= offset);
        let overlapping: SmallVec<[_; 4]> = (slots.iter().enumerate().skip(near))
            .take_while(|(_, ((start, _), _))| *start < end)
            .filter(|(_, ((start, width), _))| end_of(*start, *width) > offset)
            .map(|(index, &(shape, _))| (index, shape))
            .collect();
        if let Some(what) = self.out_of_reach(offset, width) {
            self.opaque_effect(what, &[]);
        }
        if overlapping.len() > 1 {
            value = self.materialize(value);
        }
        for (index, (start, own_width)) in overlapping {
            let var = self.slot_var(index);
            if (start, own_width) == (offset, width) {
                self.assign(var, value);
                continue;
            }
            let (value, old) = (self.exprs.bits(value), self.exprs.bits(self.exprs.var(var)));
            let slot_width = self.exprs.width(old);
            let moved = match start - offset {
                skipped @ 0.. => self.exprs.extract(value, 8 * skipped as u32, slot_width),
                ahead => self.exprs.place(value, 8 * -ahead as u32, slot_width),
            };
            let bytes_below = |limit: i32| !u128::MAX.unbounded_shl(8 * (limit - start).max(0) as u32);
            let kept = !(bytes_below(end) ^ bytes_below(offset)) & own_width.mask();
            let updated = if kept == 0 { moved } else { self.exprs.overlay(old, kept, moved) };
            let updated = if own_width == slot_width {
                updated
            } else {
                self.exprs.convert(UnaryOp::Bitcast, updated, own_width)
            };
            self.assign(var, updated);
        }
    }

    pub(super) fn stack_parameter(&mut self, position: usize, offset: i32, width: Width) -> VarId {
        let stem = self.exprs.stem(format!("arg{}", position + 1));
        let var = self.exprs.named_var(stem, Some(0), width);
        self.store_slot(offset, self.exprs.var(var));
        var
    }
}
