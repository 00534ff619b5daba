//! System V's `va_start` of a list in the frame: the stores that a compiler makes for it.

use minidec::ir::Width::*;
use minidec::ir::{BinaryOp, ExprId, Function, Intrinsic, Slot, StackSlotId};

use super::lowering::{Lowering, Value};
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

    /// The frame of the C does not hold the saved registers, even where it has room for them.
    pub fn forbid_save_area(&mut self, address: ExprId, size: u64) {
        let (start, area) = (frame_offset(&self.reading.function.exprs, address), &self.reading.save_area);
        if start.zip(area.as_ref()).is_some_and(|(at, area)| area.overlaps(&(at..at.saturating_add_unsigned(size)))) {
            self.forbid(self.undefined("a use of the register save area"));
        }
    }
}
