//! The register save area of a function whose C leaves it to `va_start`.
//!
//! The compiler of the C puts it where it likes. So it gets a stack slot of its own, which the C has no name for, and the IR
//! may name it only to fill it and to point its lists at it.

use std::ops::Range;

use minidec::ir::{
    Arena, BinaryOp, Call, Callee, Class, Expr, ExprId, Function, Slot, StackSlot, Stmt, StmtKind, Width,
};

use super::abi;

pub const LIST_BYTES: i64 = 24;
/// Where a list has the address of the area.
pub const AREA_FIELD: i64 = 16;
const INTEGERS: usize = 6;
const VECTORS: usize = 8;
const FIRST_VECTOR: i64 = 8 * INTEGERS as i64;
const AREA_BYTES: i64 = FIRST_VECTOR + 16 * VECTORS as i64;
/// So many bytes at the end of a frame only align it.
const PADDING: i64 = 8;

/// Its offsets are from the stack pointer at entry.
#[derive(Clone, Debug)]
pub struct SaveArea {
    pub start: i64,
    /// The values of a list's first two fields.
    pub gp_offset: i64,
    pub fp_offset: i64,
    /// The offset of each parameter that is saved, with its index, in order.
    pub saves: Vec<(i64, usize)>,
    /// The offsets of the lists.
    pub lists: Vec<i64>,
    /// The part of the IR's slot that the C still has to hold.
    pub rest: StackSlot,
}

/// The offset of a fixed address in the frame.
pub fn frame_offset(exprs: &Arena, address: ExprId) -> Option<i64> {
    match (exprs[address], exprs.split_offset(address)) {
        (Expr::Frame(_), _) => Some(0),
        (_, (base, offset)) if base != address => {
            Some(frame_offset(exprs, base)? + i64::from(offset as i32)).filter(|_| i32::try_from(offset).is_ok())
        }
        _ => None,
    }
}

/// The offset and the value of a store to a fixed address in the frame.
pub fn frame_store(exprs: &Arena, stmt: &Stmt) -> Option<(i64, ExprId)> {
    let StmtKind::Store { address, value } = stmt.kind else { return None };
    Some((frame_offset(exprs, address)?, value))
}

/// The bytes of the frame that a function names.
#[derive(Default)]
struct Named {
    bytes: Vec<Range<i64>>,
    /// Whether it computes with one of the addresses.
    is_indexed: bool,
    /// Whether it hands one on, unless as a declared `va_list`.
    is_shared: bool,
}

impl Named {
    fn address(&mut self, exprs: &Arena, address: ExprId, size: u32) {
        match frame_offset(exprs, address) {
            Some(start) => self.bytes.push(start..start + i64::from(size)),
            None => self.operand(exprs, address, 0),
        }
    }

    fn value(&mut self, exprs: &Arena, value: ExprId, is_list: bool) {
        self.is_shared |= !is_list && frame_offset(exprs, value).is_some();
        self.address(exprs, value, 1);
    }

    fn call(&mut self, exprs: &Arena, call: &Call) {
        let mut symbol = None;
        if let Callee::Address(callee) = call.callee {
            self.operand(exprs, callee, 0);
            symbol = if let Expr::Symbol(id) = exprs[callee] { Some(exprs[id].address) } else { None };
        }
        for (at, arg) in call.args.iter().enumerate() {
            self.value(exprs, arg.0, symbol.is_some_and(|address| exprs.source.takes_list(address, at)));
        }
    }

    /// `offset` is the sum of the constants that are added to it.
    fn operand(&mut self, exprs: &Arena, expr: ExprId, offset: i64) {
        match exprs[expr] {
            Expr::Frame(_) => {
                self.bytes.push(offset..offset.saturating_add(1));
                self.is_indexed = true;
            }
            Expr::Load(address, _) => self.address(exprs, address, exprs.width(expr).bytes()),
            Expr::Binary(op @ (BinaryOp::Add | BinaryOp::Sub), a, b) => {
                let offset = offset.wrapping_add(exprs.split_offset(expr).1 as i64);
                self.operand(exprs, a, offset);
                self.operand(exprs, b, if op == BinaryOp::Add { offset } else { 0 });
            }
            other => other.operands().for_each(|operand| self.operand(exprs, operand, 0)),
        }
    }
}

impl SaveArea {
    /// The area at an offset, for a C function with these parameters. `None` if the IR has none such there.
    pub fn new(ir: &Function, start: i64, named: &[Slot]) -> Option<SaveArea> {
        let ([slot], params) = (&ir.stack_slots[..], abi::param_slots(ir)) else { return None };
        let count =
            |slots: &[Slot], class, most| slots.iter().filter(|slot| slot.class == class && slot.width <= most).count();
        let counts = |slots| (count(slots, Class::Int, Width::W64), count(slots, Class::Float, Width::W128));
        let (integers, vectors) = counts(named);
        let are_in_registers = integers + vectors == named.len() && integers <= INTEGERS && vectors <= VECTORS;
        let has_registers = params.len() == INTEGERS + VECTORS && counts(&params[..INTEGERS]).0 == INTEGERS;
        if !ir.variadic || !are_in_registers || !has_registers || counts(&params).1 != VECTORS {
            return None;
        }
        let start = i64::from(i32::try_from(start).ok()?);
        let mut saves: Vec<_> = (integers..INTEGERS).map(|at| (start + 8 * at as i64, at)).collect();
        saves.extend((vectors..VECTORS).map(|at| (start + FIRST_VECTOR + 16 * at as i64, INTEGERS + at)));
        if saves.iter().any(|&(_, at)| params[at].width != if at < INTEGERS { Width::W64 } else { Width::W128 }) {
            return None;
        }
        let (gp_offset, fp_offset) = (8 * integers as i64, FIRST_VECTOR + 16 * vectors as i64);
        let mut area = SaveArea { start, gp_offset, fp_offset, saves, lists: Vec::new(), rest: slot.clone() };
        let named = area.survey(ir);
        if named.bytes.iter().any(|bytes| area.overlaps(bytes)) {
            return None;
        }
        area.trim(&named);
        Some(area)
    }

    /// Its own slot. That is empty, since the function's already has the bytes.
    pub fn slot() -> StackSlot {
        StackSlot::covering(0..0)
    }

    /// The bytes that are set aside for it. A class of registers that are all named may have none.
    pub fn reserved(&self) -> Range<i64> {
        let low = if self.gp_offset == FIRST_VECTOR { FIRST_VECTOR } else { 0 };
        self.start + low..self.start + if self.fp_offset == AREA_BYTES { FIRST_VECTOR } else { AREA_BYTES }
    }

    pub fn overlaps(&self, bytes: &Range<i64>) -> bool {
        bytes.start < self.reserved().end && self.reserved().start < bytes.end
    }

    /// Whether a statement stores an unnamed parameter in its place.
    pub fn is_save(&self, ir: &Function, stmt: &Stmt) -> bool {
        frame_store(&ir.exprs, stmt).is_some_and(|(offset, value)| {
            self.saves.iter().any(|&(own, at)| own == offset && ir.exprs.as_var(value) == Some(ir.params[at].var))
        })
    }

    /// The offset of the list that a statement points at the area.
    pub fn list_of(&self, exprs: &Arena, stmt: &Stmt) -> Option<i64> {
        let (offset, value) = frame_store(exprs, stmt)?;
        (frame_offset(exprs, value) == Some(self.start)).then_some(offset - AREA_FIELD)
    }

    /// Finds the lists, and gives all that the IR names apart from the area.
    fn survey(&mut self, ir: &Function) -> Named {
        let (exprs, mut named) = (&ir.exprs, Named::default());
        for block in &ir.blocks {
            let sources = block.phis.iter().flat_map(|phi| &phi.sources).map(|source| &source.1);
            sources.chain(block.terminator.exprs()).for_each(|&expr| named.operand(exprs, expr, 0));
            for stmt in &block.stmts {
                match stmt.kind {
                    _ if self.is_save(ir, stmt) => {}
                    _ if let Some(list) = self.list_of(exprs, stmt) => {
                        self.lists.extend((!self.lists.contains(&list)).then_some(list));
                        named.bytes.push(list..list + LIST_BYTES);
                    }
                    StmtKind::Assign { value, .. } => named.operand(exprs, value, 0),
                    StmtKind::Store { address, value } => {
                        named.address(exprs, address, exprs.width(value).bytes());
                        named.value(exprs, value, false);
                    }
                    StmtKind::Call(ref call) => named.call(exprs, call),
                }
            }
        }
        named
    }

    /// Drops the end of the slot that the area lies at, or all but a list that is the only object.
    fn trim(&mut self, named: &Named) {
        let (mut kept, reserved) = (self.rest.offsets(), self.reserved());
        let lie_in = |range: Range<i64>| named.bytes.iter().all(|it| range.start <= it.start && it.end <= range.end);
        let is_unreached = |slack: i64| slack <= PADDING || !named.is_indexed;
        match self.lists[..] {
            [list] if !named.is_indexed && !named.is_shared && lie_in(list..list + LIST_BYTES) => {
                (kept, self.rest.align) = (list..list + LIST_BYTES, 8)
            }
            _ if lie_in(i64::MIN..reserved.start) && is_unreached(kept.end - reserved.end) => {
                kept.end = self.saves.first().map_or(kept.end, |save| save.0)
            }
            _ if lie_in(reserved.end..i64::MAX) && is_unreached(reserved.start - kept.start) => {
                kept.start = reserved.end
            }
            _ => {}
        }
        (self.rest.offset, self.rest.size) = (kept.start, (kept.end - kept.start).max(0) as u64);
    }
}
