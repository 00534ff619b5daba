//! System V's `va_start` and `va_arg` of a list in memory: the code that a compiler makes for them.

use minidec::ir::Width::{self, *};
use minidec::ir::{BinaryOp, ExprId, Function, Intrinsic, Slot, StackSlotId, Terminator};

use super::lowering::{Effect, Lowering, Value};
use super::types::{Kind, Type};
use super::{Result, unread};
use crate::c::save_area::{AREA_FIELD, SaveArea, frame_offset};

impl Lowering<'_> {
    /// Saves the registers that are not `named`, if the hints say where.
    pub fn save_registers(&mut self, outline: Option<&Function>, named: &[Slot]) -> Result<()> {
        let Some(start) = self.hints.save_area else { return Ok(()) };
        let is_possible = self.reading.function.variadic && self.convention.home_space() == 0;
        let Some(area) = outline.filter(|_| is_possible).and_then(|ir| SaveArea::new(ir, start, named)) else {
            return unread("a register save area that the IR does not have");
        };
        let stacked = self.variable(W64);
        self.intrinsic(Intrinsic::VariadicArea, &[], &[stacked]);
        for &(offset, at) in &area.saves {
            let (address, param) = (self.in_save_area(offset), self.reading.function.params[at].var);
            let value = self.exprs().var(param);
            self.write(address, value, false);
        }
        (self.arguments.stacked, self.reading.save_area) = (Some(stacked), Some(area));
        Ok(())
    }

    fn in_save_area(&mut self, offset: i64) -> ExprId {
        let base = self.exprs().frame_of(StackSlotId::new(1));
        self.with_constant(BinaryOp::Add, base, offset as u128)
    }

    pub fn start_in_frame(&mut self, list: ExprId) -> Result<Value> {
        let (Some(stacked), Some(area)) = (self.arguments.stacked, self.reading.save_area.clone()) else {
            return unread("a `va_start` without a register save area");
        };
        let fields = [
            (0, self.constant(area.gp_offset as u128, W32)),
            (4, self.constant(area.fp_offset as u128, W32)),
            (8, self.exprs().var(stacked)),
            (AREA_FIELD, self.in_save_area(area.start)),
        ];
        for (offset, value) in fields {
            let address = self.with_constant(BinaryOp::Add, list, offset as u128);
            self.write(address, value, false);
        }
        Ok(self.nothing())
    }

    fn field(&mut self, address: ExprId, width: Width) -> ExprId {
        let load = self.exprs().load(address, width);
        self.effects.push(Effect::Load);
        self.named(load)
    }

    pub fn next_in_memory(&mut self, list: ExprId, ty: Type) -> Result<Value> {
        let (field, step, end) = match (&ty.kind, ty.width()?) {
            _ if self.convention.home_space() != 0 => return unread("this `va_arg`"),
            (Kind::Int(..) | Kind::Pointer(_), W32 | W64) => (0, 8, 48),
            (Kind::Float(_), W64) => (4, 16, 176),
            _ => return unread("a `va_arg` of this type"),
        };
        let list = self.named(list);
        let [counter, overflow, area] =
            [field, 8, AREA_FIELD as u128].map(|at| self.with_constant(BinaryOp::Add, list, at));
        let (offset, address) = (self.field(counter, W32), self.variable(W64));
        let condition =
            self.with_constant(BinaryOp::LeU, offset, end - if self.hints.tests_whole_slots { step } else { 1 });
        let [then, otherwise, join] = [(); 3].map(|()| self.block());
        self.end(Terminator::Branch { condition, then, otherwise }, then);

        let (base, index) = (self.field(area, W64), self.resize(offset, W64, false));
        let (slot, next) = (self.binary(BinaryOp::Add, base, index), self.with_constant(BinaryOp::Add, offset, step));
        self.assign(address, slot);
        self.write(counter, next, false);
        self.end(Terminator::Jump(join), otherwise);

        let word = self.field(overflow, W64);
        let next = self.with_constant(BinaryOp::Add, word, 8);
        self.assign(address, word);
        self.write(overflow, next, false);
        self.end(Terminator::Jump(join), join);

        let address = self.exprs().var(address);
        let argument = self.field(address, ty.width()?);
        Ok(Value::scalar(ty.kind.into(), argument))
    }

    /// The frame of the C does not hold the saved registers, even where it has room for them.
    pub fn forbid_save_area(&mut self, address: ExprId, size: u64) {
        let (start, area) = (frame_offset(&self.reading.function.exprs, address), &self.reading.save_area);
        if start.zip(area.as_ref()).is_some_and(|(at, area)| area.overlaps(&(at..at.saturating_add_unsigned(size)))) {
            self.forbid(self.undefined("a use of the register save area"));
        }
    }
}
