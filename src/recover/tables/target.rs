//! Slices the target of a computed jump back to `table[index] + base`.

use rustc_hash::FxHashMap;

use crate::ir::{BinaryOp, UnaryOp, Width};
use crate::recover::code::Index;
use crate::recover::slice::{Location, Operand, Slicer};
use crate::x86::meaning::Op;

/// No compiler computes a target in more steps, copies aside.
const MAX_DEPTH: u32 = 16;

/// `table[index] + base`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Entry {
    pub table: u64,
    pub width: Width,
    pub is_signed: bool,
    pub base: u64,
}

/// A value as a function of the index.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Shape {
    /// `index * scale + offset`.
    Scaled {
        scale: u64,
        offset: u64,
    },
    Entry(Entry),
}

/// How a jump gets its target.
pub(super) struct Lookup {
    pub entry: Entry,
    /// The index on each way to the jump, where it is scaled.
    pub indices: Vec<Operand>,
    /// As in a [`Table`](crate::recover::code::Table).
    pub index: Index,
    pub shadow_count: u32,
    pub assignments: Vec<(usize, u32, Index)>,
}

impl Lookup {
    pub fn of(slicer: &Slicer, jump: usize) -> Option<Lookup> {
        let value = slicer.code.insts[jump].meaning().control.operands().next()?;
        let mut slice = Slice { slicer, indices: Vec::new(), shadow_count: 0, assignments: Vec::new() };
        let (Shape::Entry(entry), index) = slice.shape(Operand { at: jump, value }, MAX_DEPTH)? else { return None };
        let Slice { indices, shadow_count, assignments, .. } = slice;
        Some(Lookup { entry, indices, index, shadow_count, assignments })
    }
}

struct Slice<'a> {
    slicer: &'a Slicer<'a>,
    indices: Vec<Operand>,
    shadow_count: u32,
    assignments: Vec<(usize, u32, Index)>,
}

impl Slice<'_> {
    /// The shape of an operand, and where its instruction finds the index.
    fn shape(&mut self, operand: Operand, depth: u32) -> Option<(Shape, Index)> {
        let (slicer, width, depth) = (self.slicer, self.slicer.width(operand), depth.checked_sub(1)?);
        match slicer.op(operand) {
            _ if let Some(location) = slicer.private_location(operand) => self.shape_in(operand, location, depth),
            Op::Binary(op @ (BinaryOp::Mul | BinaryOp::Shl), index, by) if width >= Width::W32 => {
                let by = slicer.code.insts[operand.at].constant(by)?;
                let scale = if op == BinaryOp::Mul { by } else { 1u64.checked_shl(by.try_into().ok()?)? };
                let mask = if width == Width::W64 { u64::MAX } else { (width.mask() as u64).checked_div(scale)? };
                self.indices.push(operand.beside(index));
                Some((Shape::Scaled { scale, offset: 0 }, Index::Value(index, mask)))
            }
            Op::Binary(BinaryOp::Add, a, b) => {
                let split = |(term, other)| Some((term, slicer.constant(operand.beside(other))?));
                let (term, addend) = [(a, b), (b, a)].into_iter().find_map(split)?;
                let (shape, index) = self.shape(operand.beside(term), depth)?;
                let sum = match shape {
                    Shape::Scaled { scale, offset } => Shape::Scaled { scale, offset: offset.wrapping_add(addend) },
                    Shape::Entry(entry) => Shape::Entry(Entry { base: entry.base.wrapping_add(addend), ..entry }),
                };
                (width == Width::W64 || sum == shape).then_some((sum, index))
            }
            Op::Load(address) => match self.shape(operand.beside(address), depth)? {
                (Shape::Scaled { scale, offset: table }, index) if scale == width.bytes().into() && scale >= 4 => {
                    Some((Shape::Entry(Entry { table, width, is_signed: false, base: 0 }), index))
                }
                _ => None,
            },
            Op::Unary(UnaryOp::Zext, inner) => self.shape(operand.beside(inner), depth),
            Op::Unary(UnaryOp::Sext, inner) => match self.shape(operand.beside(inner), depth)? {
                (Shape::Entry(entry), index)
                    if entry.base == 0 && entry.width == slicer.width(operand.beside(inner)) =>
                {
                    Some((Shape::Entry(Entry { is_signed: true, ..entry }), index))
                }
                _ => None,
            },
            _ => None,
        }
    }

    fn new_shadow(&mut self) -> u32 {
        self.shadow_count += 1;
        self.shadow_count - 1
    }

    /// The one shape of all the definitions that reach a read. Copies go on a worklist, since they may form a loop.
    fn shape_in(&mut self, read: Operand, location: Location, depth: u32) -> Option<(Shape, Index)> {
        let (slicer, first) = (self.slicer, self.new_shadow());
        let (mut pending, mut shadows) = (vec![(read, location, first)], FxHashMap::from_iter([(read, first)]));
        let mut common = None;
        while let Some((read, location, shadow)) = pending.pop() {
            for definition in slicer.definitions(read, location)? {
                if slicer.width(definition) > slicer.width(read) {
                    return None;
                }
                let index = match slicer.private_location(definition) {
                    Some(source) => Index::Shadow(*shadows.entry(definition).or_insert_with(|| {
                        pending.push((definition, source, self.shadow_count));
                        self.new_shadow()
                    })),
                    None => {
                        let (shape, index) = self.shape(definition, depth)?;
                        (*common.get_or_insert(shape) == shape).then_some(index)?
                    }
                };
                self.assignments.push((definition.at, shadow, index));
            }
        }
        Some((common?, Index::Shadow(first)))
    }
}
