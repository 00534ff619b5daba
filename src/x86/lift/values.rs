//! What the registers hold, and the phis that join it.
//!
//! Each write makes a new variable, and a move makes none, so the registers are in SSA as they are lifted.

use iced_x86::Mnemonic;

use super::{Lifter, Term};
use crate::analysis::Dominators;
use crate::ir::{BlockId, ExprId, Phi, StemId, VarId, Width};
use crate::x86::code::Code;
use crate::x86::effects::{Bitwise, flag_parts, register_operand, scalar_widths};
use crate::x86::registers::{Parts, RSP, Reg};

/// The place of the flags after the registers.
const FLAGS: usize = 32;

/// The value of each register and of the flags, if it has one. The bits above a value are zero, or else nothing reads them.
#[derive(Clone, Copy)]
pub(super) struct Values {
    held: [Option<ExprId>; FLAGS + 1],
    /// Each flag, and the lowest part of each register, that a call has taken on every path, and that nothing has written since.
    lost: Parts,
}

impl Default for Values {
    fn default() -> Values {
        Values { held: [None; FLAGS + 1], lost: Parts::NONE }
    }
}

/// What the blocks that have been lifted leave behind.
pub(super) struct Joins {
    /// For each block of the machine code, its last block in the IR and the values at its end.
    pub exits: Vec<Option<(BlockId, Values)>>,
    /// What goes on into the first block, if a loop comes back to it.
    pub prologue: Option<(BlockId, Values)>,
    /// For the head of each loop, what may change on the way round.
    looping: Vec<Parts>,
    /// The block of the machine code, the position among its phis and the register of each phi.
    phis: Vec<(BlockId, usize, usize)>,
}

impl Joins {
    /// `writes` gives what a block writes.
    pub fn new(code: &Code, writes: impl Fn(BlockId) -> Parts) -> Joins {
        let (cfg, order) = (&code.cfg, code.cfg.reverse_postorder());
        let (mut looping, mut dominators) = (vec![Parts::NONE; order.len()], None);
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
            (looping[head.index()], ends[rank]) = (if has_one_entry { changed } else { Parts::ALL }, end);
        }
        Joins { exits: vec![None; order.len()], prologue: None, looping, phis: Vec::new() }
    }

    fn arriving<'j>(&'j self, code: &'j Code, block: BlockId) -> impl Iterator<Item = &'j (BlockId, Values)> + Clone {
        let from_blocks = code.cfg.predecessors(block).iter().filter_map(|from| self.exits[from.index()].as_ref());
        self.prologue.iter().filter(move |_| block == BlockId::ENTRY).chain(from_blocks)
    }
}

impl<'a> Lifter<'a> {
    fn stem(&mut self, place: usize) -> StemId {
        *self.stems[place].get_or_insert_with(|| match place {
            FLAGS => self.exprs.borrow_mut().stem("flags"),
            _ => self.exprs.borrow_mut().sized_stem(Reg(place as u8).spellings()),
        })
    }

    fn new_value(&mut self, place: usize, width: Width) -> VarId {
        let stem = self.stem(place);
        let var = self.exprs.borrow_mut().new_var(stem, width);
        self.values.held[place] = Some(self.var(var).id);
        var
    }

    pub(super) fn register_parameter(&mut self, reg: Reg, width: Width) -> VarId {
        let stem = self.stem(reg.index());
        let var = self.exprs.borrow_mut().named_var(stem, Some(0), width);
        self.values.held[reg.index()] = Some(self.var(var).id);
        var
    }

    #[inline]
    fn held(&self, value: Option<ExprId>, width: Width) -> Term<'a> {
        value.map_or_else(|| self.undefined(width), |id| Term::build(self.exprs, |_| id).resize(width))
    }

    fn held_width(&self, reg: Reg) -> Option<Width> {
        self.values.held[reg.index()].map(|id| self.exprs.borrow().width(id))
    }

    /// The low bits of a register.
    pub(super) fn get(&mut self, reg: Reg, width: Width) -> Term<'a> {
        if reg == RSP {
            self.frame_address(self.inst.sp).resize(width)
        } else {
            self.held(self.values.held[reg.index()], width)
        }
    }

    pub(super) fn forget(&mut self, reg: Reg) {
        self.values.held[reg.index()] = None;
    }

    /// Forgets the registers in a set of [`Reg::bit`]s.
    pub(super) fn forget_all(&mut self, registers: u32) {
        (0..FLAGS).for_each(|place| {
            self.values.held[place] = self.values.held[place].filter(|_| registers >> place & 1 == 0)
        });
    }

    /// Forgets the flags and the [`Reg::bit`]s that a call changes, and notes those in which it gives no result.
    pub(super) fn lose(&mut self, registers: u32, results: Parts) {
        self.forget_all(registers);
        self.values.held[FLAGS] = None;
        self.values.lost = (self.values.lost | Parts::FLAGS | (Parts::from_bits(registers) & Parts::LOWEST)) - results;
    }

    /// Code that computes with a register that a call has taken counts on more than the convention says.
    #[inline]
    pub(super) fn note_lost_reads(&mut self) {
        if self.values.lost.is_empty() {
            return;
        }
        let effects = self.inst.effects;
        if self.values.lost.meets(effects.reads) || self.raw.op1_register().is_xmm() {
            self.mark_lost(self.used_parts());
        }
        if self.values.lost.meets(Parts::FLAGS) {
            let read = flag_parts(self.raw.rflags_read());
            if self.values.lost.meets(read) && self.used_parts().meets(read) {
                self.values.held[FLAGS] = Some(self.unmodelled_value("flags after a call", Width::W8).id);
                self.values.lost = self.values.lost - Parts::FLAGS;
            }
            // `effects` leaves out what a shift or a repeated comparison writes unless its count is zero.
            self.values.lost = self.values.lost - flag_parts(self.raw.rflags_modified());
        }
        self.values.lost = self.values.lost - effects.writes;
    }

    /// Gives an opaque value to each of these registers that is lost.
    pub(super) fn mark_lost(&mut self, used: Parts) {
        for reg in (self.values.lost & used).registers() {
            let width = if reg.is_vector() { Width::W128 } else { Width::W64 };
            let value = self.unmodelled_value(&format!("{} after a call", reg.name(width)), width);
            self.values.held[reg.index()] = Some(value.id);
            self.values.lost = self.values.lost - reg.whole();
        }
    }

    /// What the instruction reads, less what compilers let it read without caring for the value.
    fn used_parts(&self) -> Parts {
        use Mnemonic::*;
        let (raw, effects) = (self.raw, self.inst.effects);
        let destination = register_operand(raw, 0).filter(|&reg| effects.writes.has(reg));
        let old_value = destination.map_or(Parts::NONE, Reg::whole);
        match (raw.mnemonic(), Bitwise::of(raw)) {
            (_, Some(bitwise)) => effects.reads | bitwise.live_before(self.live & old_value),
            (Push | Syscall | Cpuid, _) => Parts::NONE,
            (Bsf | Bsr | Shld | Shrd, _) => effects.reads - old_value,
            // A conditional move, or a vector that is filled a lane at a time.
            _ if raw.condition_code() != iced_x86::ConditionCode::None => effects.reads - old_value,
            _ if destination.is_some_and(Reg::is_vector) && scalar_widths(raw).is_none() => effects.reads - old_value,
            _ => effects.reads,
        }
    }

    /// A new variable for the whole register, zero-extended.
    pub(super) fn define(&mut self, reg: Reg, width: Width) -> VarId {
        self.new_value(reg.index(), width)
    }

    /// Writes a register and clears the rest of it.
    pub(super) fn set(&mut self, reg: Reg, value: Term<'a>) {
        if reg == RSP {
            let var = self.stack_pointer();
            self.assign(var, value.resize(Width::W64));
        } else if !self.is_live(reg.whole()) {
            self.forget(reg);
        } else if self.is_settled(value) {
            self.values.held[reg.index()] = Some(value.id);
        } else {
            let var = self.define(reg, value.width());
            self.assign(var, value);
        }
    }

    /// Writes the low bits of a register and keeps the rest.
    pub(super) fn merge(&mut self, reg: Reg, value: Term<'a>) {
        let kept = self.live.width(reg).min(self.held_width(reg)).filter(|&kept| kept > value.width());
        let merged = kept.map_or(value, |kept| self.get(reg, kept).with_field(0, value));
        self.set(reg, merged);
    }

    /// Writes a general register as an instruction of the value's width does.
    pub(super) fn put(&mut self, reg: Reg, value: Term<'a>) {
        if value.width() < Width::W32 { self.merge(reg, value) } else { self.set(reg, value) }
    }

    /// Writes `ah` or one of its kind.
    pub(super) fn put_high_byte(&mut self, reg: Reg, value: Term<'a>) {
        let kept = self.live.width(reg).min(self.held_width(reg)).unwrap_or(Width::W16).max(Width::W16);
        let old = self.get(reg, kept);
        self.set(reg, old.with_field(8, value));
    }

    pub(super) fn flags(&self) -> Term<'a> {
        self.held(self.values.held[FLAGS], Width::W8)
    }

    pub(super) fn define_flags(&mut self) -> VarId {
        self.new_value(FLAGS, Width::W8)
    }

    /// Sets the flags if any is live. Those of a plain comparison go straight to their readers.
    pub(super) fn set_flags(&mut self, value: impl FnOnce(&Self) -> Term<'a>) {
        const PLAIN_SIZE: usize = 5;
        let Some(value) = self.is_live(Parts::FLAGS).then(|| value(self)) else { return };
        if self.exprs.borrow().size(value.id) <= PLAIN_SIZE {
            self.values.held[FLAGS] = Some(value.id);
        } else {
            let var = self.define_flags();
            self.assign(var, value);
        }
    }

    /// Starts a block. A live register gets a phi, at its live width, unless every way in brings the same value.
    pub(super) fn enter(&mut self, block: BlockId, live: Parts) {
        let mut arriving = self.joins.arriving(self.code, block);
        let Some(&(_, first)) = arriving.next() else { return };
        let looping = self.joins.looping[block.index()];
        self.values = first;
        if looping.is_empty() && arriving.clone().next().is_none() {
            return;
        }
        self.values.lost = arriving.clone().fold(first.lost - looping, |lost, (_, other)| lost & other.lost);
        let registers = (live - RSP.whole())
            .registers()
            .map(|reg| (reg.index(), reg.whole(), live.width(reg).unwrap_or(Width::W64)));
        let places = registers.chain(live.meets(Parts::FLAGS).then_some((FLAGS, Parts::FLAGS, Width::W8)));
        let differs = |&(place, parts, _): &(usize, Parts, Width)| {
            looping.meets(parts) || arriving.clone().any(|(_, other)| other.held[place] != first.held[place])
        };
        let joined: smallvec::SmallVec<[_; 8]> =
            places.filter(differs).map(|(place, _, width)| (place, width)).collect();
        drop(arriving);
        // What is not live may hold a value from just one of the ways in.
        let kept = u64::from(live.bits()) | u64::from(live.meets(Parts::FLAGS)) << FLAGS;
        (0..=FLAGS).filter(|place| kept >> place & 1 == 0).for_each(|place| self.values.held[place] = None);
        for (position, (place, width)) in joined.into_iter().enumerate() {
            let dst = self.new_value(place, width);
            self.blocks[self.current.index()].phis.push(Phi { dst, sources: Default::default() });
            self.joins.phis.push((block, position, place));
        }
    }

    /// Gives the phis their sources, once every block has been lifted.
    pub(super) fn fill_phis(&mut self, first_block: usize) {
        for &(block, position, place) in &self.joins.phis {
            let home = BlockId::new(first_block + block.index());
            let width = self.exprs.borrow().var_width(self.blocks[home.index()].phis[position].dst);
            let is_edge =
                |from: BlockId| from != home || self.blocks[from.index()].terminator.successors().any(|to| to == home);
            let arriving = self.joins.arriving(self.code, block).filter(|&&(from, _)| is_edge(from));
            let mut sources: smallvec::SmallVec<_> =
                arriving.map(|(from, values)| (*from, self.held(values.held[place], width).id)).collect();
            sources.sort_unstable_by_key(|&(from, _)| from);
            self.blocks[home.index()].phis[position].sources = sources;
        }
    }
}
