//! The variables that hold the registers.

use super::{Lifter, Term};
use crate::ir::{StemId, VarId, Width};
use crate::x86::registers::{Parts, RSP, Reg};

#[derive(Default)]
pub(super) struct Registers {
    stems: [Option<StemId>; 32],
    vars: [[Option<VarId>; 6]; 32],
    /// For each register, a bit for each width whose variable is up to date. The bits above the widest of them are
    /// zero, or else nothing reads them.
    current: [u8; 32],
}

const fn bit(width: Width) -> u8 {
    1 << width as u8
}

impl Registers {
    /// Starts a block, into which each live register comes at its live width.
    pub fn enter(&mut self, live: Parts) {
        self.current = [0; 32];
        live.registers().for_each(|reg| self.current[reg.index()] = live.width(reg).map_or(0, bit));
    }

    pub fn forget(&mut self, reg: Reg) {
        self.current[reg.index()] = 0;
    }

    fn widest(&self, reg: Reg) -> Option<Width> {
        Some(Width::ALL[self.current[reg.index()].checked_ilog2()? as usize])
    }
}

impl<'a> Lifter<'a> {
    fn register_stem(&mut self, reg: Reg) -> StemId {
        *self.registers.stems[reg.index()].get_or_insert_with(|| self.exprs.borrow_mut().sized_stem(reg.spellings()))
    }

    #[inline]
    pub(super) fn register_var(&mut self, reg: Reg, width: Width) -> VarId {
        if let Some(var) = self.registers.vars[reg.index()][width as usize] {
            return var;
        }
        let stem = self.register_stem(reg);
        *self.registers.vars[reg.index()][width as usize].insert(self.exprs.borrow_mut().new_var(stem, width))
    }

    pub(super) fn register_parameter(&mut self, reg: Reg, width: Width) -> VarId {
        let stem = self.register_stem(reg);
        self.registers.current[reg.index()] = bit(width);
        *self.registers.vars[reg.index()][width as usize].insert(self.exprs.borrow_mut().named_var(
            stem,
            Some(0),
            width,
        ))
    }

    /// The low bits of a register.
    pub(super) fn get(&mut self, reg: Reg, width: Width) -> Term<'a> {
        if reg == RSP {
            return self.frame_address(self.inst.sp).resize(width);
        }
        let wide_enough = self.registers.current[reg.index()] & !(bit(width) - 1);
        let held = Width::ALL.get(wide_enough.trailing_zeros() as usize).copied().or(self.registers.widest(reg));
        let Some(held) = held else { return self.undefined(width) };
        let var = self.register_var(reg, held);
        if held == width { self.var(var) } else { self.var(var).resize(width) }
    }

    /// The variable to which a new value of the whole register goes, zero-extended.
    pub(super) fn define(&mut self, reg: Reg, width: Width) -> VarId {
        self.registers.current[reg.index()] = bit(width);
        self.register_var(reg, width)
    }

    /// Writes a register and clears the rest of it.
    pub(super) fn set(&mut self, reg: Reg, value: Term<'a>) {
        if self.is_live(reg.whole()) {
            let var = self.define(reg, value.width());
            self.assign(var, value);
        } else {
            self.registers.forget(reg);
        }
    }

    /// Writes the low bits of a register and keeps the rest.
    pub(super) fn merge(&mut self, reg: Reg, value: Term<'a>) {
        let width = value.width();
        match self.live.width(reg).min(self.registers.widest(reg)).filter(|&kept| kept > width) {
            Some(kept) => {
                let (old, low) = (self.get(reg, kept), self.register_var(reg, width));
                self.assign(low, value);
                self.set(reg, old.with_field(0, self.var(low)));
                self.registers.current[reg.index()] |= bit(width);
            }
            None => self.set(reg, value),
        }
    }

    /// Writes a general register as an instruction of the value's width does.
    pub(super) fn put(&mut self, reg: Reg, value: Term<'a>) {
        if value.width() < Width::W32 { self.merge(reg, value) } else { self.set(reg, value) }
    }

    /// Writes `ah` or one of its kind.
    pub(super) fn put_high_byte(&mut self, reg: Reg, value: Term<'a>) {
        let kept = self.live.width(reg).min(self.registers.widest(reg)).unwrap_or(Width::W16).max(Width::W16);
        let old = self.get(reg, kept);
        self.set(reg, old.with_field(8, value));
    }

    /// Brings up to date the variables in which a successor expects the registers.
    pub(super) fn hand_over(&mut self, live: Parts) {
        for reg in (live - RSP.whole()).registers() {
            let Some(width) = live.width(reg).filter(|&width| self.registers.current[reg.index()] & bit(width) == 0)
            else {
                continue;
            };
            let (value, var) = (self.get(reg, width), self.register_var(reg, width));
            self.assign(var, value);
            self.registers.current[reg.index()] |= bit(width);
        }
    }
}
