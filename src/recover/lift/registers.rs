//! What the registers hold, and the phis that join it.
//!
//! Each write makes a new variable, and a move makes none, so the registers are in SSA as they are lifted.

use smallvec::SmallVec;

use super::Lifter;
use super::fields::Fields;
use crate::analysis::Dominators;
use crate::ir::{BlockId, ExprId, Phi, StemId, VarId, Width};
use crate::recover::code::Code;
use crate::recover::findings::Home;
use crate::x86::{Reg, RegSet, RegUnits};

/// The value of each register and of the flags, if it has one. The bits above a value are zero, or else nothing reads them.
#[derive(Clone, Copy)]
pub(super) struct Registers {
    held: [Option<ExprId>; Reg::COUNT + 1],
    /// Each flag, and the lowest unit of each register, that a call has clobbered on every path.
    clobbered: RegUnits,
}

impl Default for Registers {
    fn default() -> Registers {
        Registers { held: [None; _], clobbered: RegUnits::NONE }
    }
}

impl Registers {
    pub fn value(&self, reg: Reg) -> Option<ExprId> {
        self.held[reg.index()]
    }
}

/// A register, or with `None` the flags.
type Holder = Option<Reg>;

fn position(holder: Holder) -> usize {
    holder.map_or(Reg::COUNT, Reg::index)
}

/// What the blocks that have been lifted leave behind.
#[derive(Default)]
pub(super) struct Joins {
    /// For each block of the machine code, its last block in the IR and the values at its end.
    pub exits: Vec<Option<(BlockId, Registers)>>,
    /// What goes on into the first block, if a loop comes back to it.
    pub prologue: Option<(BlockId, Registers)>,
    /// For the head of each loop, what may change on the way round.
    looping: Vec<RegUnits>,
    /// The block of the machine code, the position among its phis and the register of each phi.
    phis: Vec<(BlockId, usize, Holder)>,
}

impl Joins {
    /// `writes` gives what a block writes.
    pub fn new(code: &Code, writes: impl Fn(BlockId) -> RegUnits) -> Joins {
        let (cfg, order) = (&code.cfg, code.cfg.reverse_postorder());
        let (mut looping, mut dominators) = (vec![RegUnits::NONE; order.len()], None);
        // A loop lies between its head and its last latch in this order, once the loops that start inside it are added.
        let mut ends: Vec<usize> = (0..order.len()).collect();
        for (rank, &head) in order.iter().enumerate().rev() {
            let latches = || cfg.predecessors(head).iter().copied().filter(|&from| cfg.is_back_edge(from, head));
            let Some(mut end) = latches().filter_map(|latch| cfg.rank(latch)).max() else { continue };
            let (mut changed, mut at) = (writes(head), rank + 1);
            while at <= end {
                changed |= writes(order[at]) | looping[order[at].index()];
                (end, at) = (end.max(ends[at]), ends[at] + 1);
            }
            let dominators = dominators.get_or_insert_with(|| Dominators::new(cfg));
            let has_one_entry = latches().all(|latch| dominators.dominates(head, latch));
            (looping[head.index()], ends[rank]) = (if has_one_entry { changed } else { RegUnits::ALL }, end);
        }
        Joins { exits: vec![None; order.len()], prologue: None, looping, phis: Vec::new() }
    }

    fn arriving<'j>(
        &'j self,
        code: &'j Code,
        block: BlockId,
    ) -> impl Iterator<Item = &'j (BlockId, Registers)> + Clone {
        let from_blocks = code.cfg.predecessors(block).iter().filter_map(|from| self.exits[from.index()].as_ref());
        self.prologue.iter().filter(move |_| block == BlockId::ENTRY).chain(from_blocks)
    }
}

impl Lifter<'_> {
    pub(super) fn register_homes(&self) -> impl Iterator<Item = (StemId, Home)> {
        let homes = Reg::all().map(Home::Register).chain([Home::Flags]);
        self.stems.iter().zip(homes).filter_map(|(&stem, home)| Some((stem?, home)))
    }

    pub(super) fn stem(&mut self, holder: Holder) -> StemId {
        *self.stems[position(holder)].get_or_insert_with(|| match holder {
            Some(reg) => self.exprs.sized_stem(reg.spellings()),
            None => self.exprs.stem("flags"),
        })
    }

    fn new_value(&mut self, holder: Holder, width: Width) -> VarId {
        let stem = self.stem(holder);
        let var = self.exprs.new_var(stem, width);
        self.registers.held[position(holder)] = Some(self.exprs.var(var));
        var
    }

    pub(super) fn register_parameter(&mut self, reg: Reg, width: Width) -> VarId {
        let stem = self.stem(Some(reg));
        let var = self.exprs.named_var(stem, Some(0), width);
        self.registers.held[reg.index()] = Some(self.exprs.var(var));
        var
    }

    #[inline]
    fn held(&mut self, value: Option<ExprId>, width: Width) -> ExprId {
        match value {
            Some(value) => self.exprs.fit(value, width),
            None => self.exprs.undefined(width),
        }
    }

    /// The low bits of a register.
    #[inline]
    pub(super) fn get(&mut self, reg: Reg, width: Width) -> ExprId {
        let stack_pointer = (reg == Reg::STACK_POINTER).then(|| self.frame_address(self.stack.sp(self.at)));
        self.held(stack_pointer.or(self.registers.held[reg.index()]), width)
    }

    pub(super) fn forget(&mut self, reg: Reg) {
        self.registers.held[reg.index()] = None;
    }

    /// Turns the x87's stack.
    pub(super) fn pop(&mut self, count: i8) {
        self.registers.held[Reg::X87_STACK].rotate_left(count.rem_euclid(8) as usize);
    }

    /// Forgets the flags and the registers that a call changes, and notes those in which it gives no result.
    pub(super) fn clobber(&mut self, registers: RegSet, results: RegSet) {
        self.clobber_only(registers);
        self.registers.held[position(None)] = None;
        self.registers.clobbered |= RegUnits::FLAGS;
        self.registers.clobbered -= results.units();
    }

    /// The same where the flags are kept.
    pub(super) fn clobber_only(&mut self, registers: RegSet) {
        registers.iter().for_each(|reg| self.forget(reg));
        self.registers.clobbered |= RegUnits::lowest(registers - RegSet::X87);
    }

    /// Code that computes with a register that a call has clobbered counts on more than the convention says.
    #[inline]
    pub(super) fn note_clobbered_reads(&mut self) {
        let (effects, clobbered) = (self.inst.effects(), self.registers.clobbered);
        let operands =
            effects.bitwise.map(|bitwise| bitwise.live_before((self.live & bitwise.dst.whole()) - effects.other_defs));
        let used = effects.needs | operands.unwrap_or_default();
        if clobbered.meets(used) {
            self.expose_clobbered(used);
            if (clobbered & used).meets(RegUnits::FLAGS) {
                self.registers.held[position(None)] = Some(self.opaque_value("flags after a call", &[], Width::W8));
                self.registers.clobbered -= RegUnits::FLAGS;
            }
        }
        self.registers.clobbered -= effects.use_def.defs | effects.changed_flags();
    }

    /// Gives an opaque value to each of these registers that is clobbered.
    pub(super) fn expose_clobbered(&mut self, used: RegUnits) {
        for reg in (self.registers.clobbered & used).registers().iter() {
            let value = self.opaque_value(&format!("{} after a call", reg.name(reg.width())), &[], reg.width());
            self.registers.held[reg.index()] = Some(value);
            self.registers.clobbered -= reg.whole();
        }
    }

    /// A new variable for the whole register, zero-extended.
    pub(super) fn define(&mut self, reg: Reg, width: Width) -> VarId {
        self.new_value(Some(reg), width)
    }

    /// A value that a register is about to take, under that register's name if it needs one.
    pub(super) fn name_after(&mut self, reg: Reg, value: ExprId) -> ExprId {
        if self.is_invariant(value) {
            return value;
        }
        let stem = self.stem(Some(reg));
        let var = self.exprs.new_var(stem, self.exprs.width(value));
        self.assign(var, value);
        self.exprs.var(var)
    }

    /// Writes a register and clears the rest of it.
    pub(super) fn set(&mut self, reg: Reg, value: ExprId) {
        if reg == Reg::STACK_POINTER {
            let var = self.stack_pointer();
            self.assign(var, value);
        } else {
            self.registers.held[reg.index()] = Some(self.name_after(reg, value));
        }
    }

    /// Writes the bits of a register from `low` up, and keeps those of the rest that are live.
    pub(super) fn merge(&mut self, reg: Reg, low: u32, value: ExprId) {
        let (mask, held) = (self.exprs.width(value).mask() << low, self.registers.held[reg.index()]);
        let kept = self.live.width(reg).min(held.map(|held| self.exprs.width(held)));
        let width = kept.unwrap_or(Width::W8).max(Width::holding(mask));
        let mut merged = value;
        if width.mask() != mask {
            let (old, new) = (self.held(held, width), self.exprs.place(value, low, width));
            merged = self.exprs.overlay(old, !mask, new);
        }
        self.set(reg, merged);
    }

    pub(super) fn flags(&mut self) -> ExprId {
        self.held(self.registers.held[position(None)], Width::W8)
    }

    /// Sets the flags, with `inline` to an expression that each reader repeats.
    pub(super) fn set_flags(&mut self, flags: ExprId, inline: bool) {
        if inline {
            self.registers.held[position(None)] = Some(flags);
        } else {
            let var = self.new_value(None, Width::W8);
            self.assign(var, flags);
        }
    }

    /// Starts a block. A live register gets a phi, at its live width, unless every way in brings the same value.
    pub(super) fn enter(&mut self, block: BlockId, live: RegUnits) {
        let mut arriving = self.joins.arriving(self.code, block);
        let Some(&(_, first)) = arriving.next() else { return };
        let looping = self.joins.looping[block.index()];
        if looping.is_empty() && arriving.clone().next().is_none() {
            return self.registers = first;
        }
        let clobbered = arriving.clone().fold(first.clobbered - looping, |all, (_, other)| all & other.clobbered);
        // What is not live may hold a value from just one of the ways in.
        self.registers = Registers { clobbered, ..Registers::default() };
        let registers =
            live.registers().iter().map(|reg| (Some(reg), reg.whole(), live.width(reg).unwrap_or(Width::W64)));
        let mut joined = SmallVec::<[_; 8]>::new();
        for (holder, units, width) in
            registers.chain(live.meets(RegUnits::FLAGS).then_some((None, RegUnits::FLAGS, Width::W8)))
        {
            let at = position(holder);
            self.registers.held[at] = first.held[at];
            if looping.meets(units) || arriving.clone().any(|(_, other)| other.held[at] != first.held[at]) {
                joined.push((holder, width));
            }
        }
        drop(arriving);
        for (position, (holder, width)) in joined.into_iter().enumerate() {
            let dst = self.new_value(holder, width);
            self.blocks[self.current.index()].phis.push(Phi { dst, sources: Default::default() });
            self.joins.phis.push((block, position, holder));
        }
    }

    /// Gives the phis their sources, once every block has been lifted.
    pub(super) fn fill_phis(&mut self, first_block: usize) {
        let joins = std::mem::take(&mut self.joins);
        for &(block, at, holder) in &joins.phis {
            let home = BlockId::new(first_block + block.index());
            let width = self.exprs.var_width(self.blocks[home.index()].phis[at].dst);
            let arriving = joins.arriving(self.code, block);
            let mut sources: SmallVec<_> =
                arriving.map(|(from, registers)| (*from, self.held(registers.held[position(holder)], width))).collect();
            sources.sort_unstable_by_key(|&(from, _)| from);
            self.blocks[home.index()].phis[at].sources = sources;
        }
    }
}
