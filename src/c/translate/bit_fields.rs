//! Reads, tests and assigns bit fields by name, where the machine code shifts and masks the bytes that hold them.
//!
//! A field is named only if its whole unit lies in the machine's access, so the C touches no other byte.

use std::ops::Range;

use super::comparisons::equality;
use super::expressions::ExprTranslator;
use super::value::Value;
use crate::analysis::Facts;
use crate::c::ast::{ExprId, Infix, Member};
use crate::c::paths::Goal;
use crate::c::tree::{Bit, Kind, NodeId};
use crate::c::types::Type;
use crate::ir::Width::{self, *};
use crate::ir::{BinaryOp, Numeral, Reading, UnaryOp};

/// A comparison of more fields at once is left as it is.
const MAX_TESTED_FIELDS: usize = 4;

/// A bit field that an access holds.
struct Field<'a> {
    lvalue: ExprId,
    value: Value<'a>,
    /// Its bits in the access.
    bits: Range<u32>,
    is_signed: bool,
}

/// Adjacent bits of a field, of which a node is a shifted copy.
struct Slice<'a> {
    field: Field<'a>,
    /// Which of the field's bits they are.
    bits: Range<u32>,
    /// How many zeros the node has below them.
    shift: u32,
    /// Whether it has copies of the highest above them, and not zeros.
    is_extended: bool,
}

impl Slice<'_> {
    /// Whether it is all of its field.
    fn is_whole(&self) -> bool {
        self.bits.len() == self.field.bits.len()
    }
}

fn mask(bits: &Range<u32>) -> u128 {
    (1 << bits.end) - (1 << bits.start)
}

impl<'a> ExprTranslator<'a> {
    fn may_have_fields(&self, width: Width) -> bool {
        self.build.types.has_bit_fields && width <= W64
    }

    /// The address of a plain load of at most 64 bits, or of the one that a local stands for.
    fn loaded_from(&self, node: NodeId) -> Option<NodeId> {
        match self.tree[self.substituted(node)] {
            Kind::Load { address, volatile: false } if self.tree.width(node) <= W64 => Some(address),
            _ => None,
        }
    }

    /// The field that holds one bit of an access.
    fn field_at(&mut self, address: NodeId, width: Width, bit: u32) -> Option<Field<'a>> {
        let (terms, byte, types) = (&mut self.terms(address), i64::from(bit / 8), self.build.types);
        let base = terms.take_base()?;
        terms.offset = terms.offset.checked_add(byte)?;
        let path = self.build.path(base.ty, terms, Goal::Bit(bit % 8))?;
        let (id, index) = path.bit_field(types, bit % 8)?;
        let (field, start) = (&types[id].bit_fields[index as usize], path.offset - byte);
        if field.unit().start < start || field.unit().end > start + i64::from(width.bytes()) {
            return None;
        }
        let (count, is_signed, low) = (field.bits.len() as u32, field.ty.is_signed(), field.span().start - 8 * start);
        let ty = if field.ty.width() < W64 && count < 32 { Type::INT } else { field.ty };
        let record = self.build.follow(base, &path, terms);
        let lvalue = self.build.exprs.dot(record, Member::Bits(id, index), ty);
        // gcc would compute with a wide field at its own width.
        let read = if ty.width() == W64 { self.build.exprs.cast(lvalue, ty) } else { lvalue };
        let least = if is_signed { -1 << (count - 1) } else { 0 };
        let facts = self.build.arena.alloc(Facts::between(least..=least + (1 << count) - 1, W128));
        Some(Field { lvalue, value: self.build.within(read, facts), bits: low as u32..low as u32 + count, is_signed })
    }

    /// The slice that these bits are.
    fn slice(&mut self, bits: &[Bit]) -> Option<Slice<'a>> {
        let shift = bits.iter().position(|&bit| bit != Bit::Zero)?;
        let Bit::Of(load, low) = bits[shift] else { return None };
        let count = bits[shift..].iter().zip(low..).take_while(|&(&bit, at)| bit == Bit::Of(load, at)).count();
        let above = &bits[shift + count..];
        let is_all = |wanted| above.iter().all(|&bit| bit == wanted);
        let (is_zero, is_sign) = (is_all(Bit::Zero), is_all(bits[shift + count - 1]));
        let address = self.loaded_from(load).filter(|_| is_zero || is_sign)?;
        let field = self.field_at(address, self.tree.width(load), low)?;
        let own = low - field.bits.start..low - field.bits.start + count as u32;
        let is_extended = is_sign && (!is_zero || field.is_signed);
        (own.end as usize <= field.bits.len()).then_some(Slice { field, bits: own, shift: shift as u32, is_extended })
    }

    /// The same for a node, unless it has effects that would be lost.
    fn slice_of(&mut self, node: NodeId) -> Option<Slice<'a>> {
        let bits = self.may_have_fields(self.tree.width(node)).then(|| self.tree.bits(node))?;
        self.slice(&bits).filter(|_| self.tree.count(node, Kind::has_effect) == 0)
    }

    fn with_constant(&mut self, op: BinaryOp, value: Value<'a>, pattern: u128, width: Width) -> Value<'a> {
        let reading = if op == BinaryOp::And { Reading::Mask } else { Reading::Unsigned };
        let constant = self.build.constant(pattern, width, reading);
        match op {
            BinaryOp::And => self.build.arithmetic(op, value, constant, width),
            _ if pattern == 0 => value,
            _ => self.build.shift(op, value, constant, width),
        }
    }

    /// A node that is one field, or that masks and shifts one.
    pub fn field_read(&mut self, node: NodeId) -> Option<Value<'a>> {
        let slice = self.slice_of(node)?;
        let width = self.tree.width(node).max(slice.field.value.ty.width());
        let value = match slice.field.value {
            whole if slice.is_whole() && slice.is_extended == slice.field.is_signed => whole,
            _ if slice.is_extended => return None,
            whole => self.with_constant(BinaryOp::And, whole, mask(&slice.bits), width),
        };
        Some(match slice.shift.checked_sub(slice.bits.start) {
            Some(count) => self.with_constant(BinaryOp::Shl, value, count.into(), width),
            None => {
                let value = self.build.exact(value, Type::int(width, false));
                self.with_constant(BinaryOp::ShrU, value, (slice.bits.start - slice.shift).into(), width)
            }
        })
    }

    /// `a == b` or its negation, where `a` has only the bits of a few fields and `b` is a constant.
    pub fn field_equality(&mut self, a: NodeId, b: NodeId, is_equal: bool, is_test: bool) -> Option<ExprId> {
        let tree = self.tree;
        let pattern = tree.as_const(b).filter(|_| self.may_have_fields(tree.width(a)))?;
        // Each field with its load, the mask of its bits that are tested, and what those have to be.
        let mut tests: Vec<(NodeId, Field, u128, u128)> = Vec::new();
        for (bit, wanted) in tree.bits(a).into_iter().zip((0..).map(|at| pattern >> at & 1)) {
            let (load, at) = match bit {
                Bit::Zero if wanted == 0 => continue,
                Bit::Of(load, at) => (load, at),
                _ => return None,
            };
            if tests.last().is_none_or(|test| test.0 != load || !test.1.bits.contains(&at)) {
                let field = self.field_at(self.loaded_from(load)?, tree.width(load), at)?;
                tests.push((load, field, 0, 0));
            }
            let (_, field, mask, number) = tests.last_mut()?;
            let at = at - field.bits.start;
            if *mask >> at & 1 == 1 && *number >> at & 1 != wanted {
                return None;
            }
            (*mask, *number) = (*mask | 1 << at, *number | wanted << at);
        }
        if tests.len() > MAX_TESTED_FIELDS || tree.count(a, Kind::has_effect) > 0 {
            return None;
        }
        // The machine code makes one test of them all, so the C does not branch between them.
        let (is_test, join) = (is_test && tests.len() == 1, if is_equal { Infix::BitAnd } else { Infix::BitOr });
        let test = |(_, field, mask, number): &(_, Field<'a>, u128, u128)| {
            // One bit is tested for being set, and not for its value.
            let (number, is_equal) =
                if mask.is_power_of_two() { (0, is_equal == (*number == 0)) } else { (*number, is_equal) };
            let width = field.value.ty.width();
            let (value, constant) = match mask.count_ones() as usize == field.bits.len() {
                true => (field.value, self.held_by(field, number as i128)),
                false => {
                    let masked = self.with_constant(BinaryOp::And, field.value, *mask, width);
                    (masked, self.build.constant(number, width, Reading::Mask))
                }
            };
            self.build.equal(value, constant, width, is_equal, is_test)
        };
        let tests: Vec<_> = tests.iter().map(test).collect();
        tests.into_iter().reduce(|all, test| self.build.exprs.infix(join, all, test))
    }

    /// The constant that a field holds once it is assigned a number.
    fn held_by(&mut self, field: &Field, number: i128) -> Value<'a> {
        let least = field.value.facts.smin;
        let number = (number - least).rem_euclid(1 << field.bits.len()) + least;
        self.build.constant(W64.wrap(number), W64, if number < 0 { Reading::Signed } else { Reading::Unsigned })
    }

    /// An ordering with a constant, or its negation, that the highest bits of the other operand decide, which are one field.
    pub fn field_order(&mut self, op: BinaryOp, a: NodeId, b: NodeId, negate: bool) -> Option<ExprId> {
        let (tree, width) = (self.tree, Some(self.tree.width(a)).filter(|&width| self.may_have_fields(width))?);
        let (is_signed, is_strict) =
            (matches!(op, BinaryOp::LtS | BinaryOp::LeS), matches!(op, BinaryOp::LtS | BinaryOp::LtU));
        let number = |pattern| if is_signed { width.signed(pattern) } else { pattern as i128 };
        // It becomes `node < bound`, or the opposite.
        let (node, bound, is_less) = match (tree.as_const(a), tree.as_const(b)) {
            (None, Some(pattern)) => (a, number(pattern) + i128::from(!is_strict), !negate),
            (Some(pattern), None) => (b, number(pattern) + i128::from(is_strict), negate),
            _ => return None,
        };
        // The bits below the lowest one of the bound do not matter.
        let (mut bits, ignored) = (tree.bits(node), bound.trailing_zeros());
        let top = bits.iter().rposition(|&bit| bit != Bit::Zero).filter(|_| tree.count(node, Kind::has_effect) == 0)?;
        let Bit::Of(load, high) = bits[top] else { return None };
        let address = self.loaded_from(load)?;
        let lowest = Bit::Of(load, self.field_at(address, tree.width(load), high)?.bits.start);
        let below = bits.iter().position(|&bit| bit == lowest)?.min(ignored as usize);
        bits[..below].fill(Bit::Zero);
        let slice = self.slice(&bits).filter(Slice::is_whole)?;
        let (value, count, has_sign) = (slice.field.value, slice.bits.len(), top + 1 == bits.len());
        let bound = (bound + (1 << slice.shift) - 1) >> slice.shift;
        if is_signed && has_sign && (count, bound) == (1, 0) {
            let zero = self.build.exprs.zero();
            return Some(self.build.exprs.infix(equality(!is_less), value.expr, zero));
        }
        let is_exact = slice.field.is_signed == (is_signed && has_sign) && slice.is_extended == slice.field.is_signed;
        (is_exact && (value.facts.smin + 1..=value.facts.smax).contains(&bound)).then(|| {
            let bound = self.held_by(&slice.field, bound);
            let ty = Type::int(value.ty.width(), value.ty.is_signed());
            if is_less {
                self.build.order(value, bound, ty, true, false)
            } else {
                self.build.order(bound, value, ty, false, true)
            }
        })
    }

    /// A store that changes one field, and writes the other bits back as they were.
    pub fn field_store(&mut self, address: NodeId, value: NodeId) -> Option<ExprId> {
        let (tree, width) = (self.tree, Some(self.tree.width(value)).filter(|&width| self.may_have_fields(width))?);
        let is_kept = |bit: Bit, at: u32| matches!(bit, Bit::Of(load, own) if own == at && self.loaded_from(load).is_some_and(|from| tree.is_same(from, address)));
        let changed: Vec<_> = tree.bits(value).into_iter().zip(0..).filter(|&(bit, at)| !is_kept(bit, at)).collect();
        let (first, last) = (changed.first()?.1, changed.last()?.1);
        let has_effect = [address, value].iter().any(|&node| tree.count(node, Kind::has_effect) > 0);
        let field = self.field_at(address, width, first).filter(|field| last < field.bits.end && !has_effect)?;
        let value = self.extracted_number(value, field.bits.clone());
        // A constant that the field does not hold would draw a warning.
        let value = value.as_literal().map_or(value, |number| self.held_by(&field, number));
        Some(self.build.exprs.assign(field.lvalue, value.expr))
    }

    fn extracted_number(&mut self, node: NodeId, range: Range<u32>) -> Value<'a> {
        let value = self.extracted_bits(node, range);
        self.build.integer(value)
    }

    /// A value whose low bits are these bits of a node without effects. It leaves out what only makes the others.
    pub fn extracted_bits(&mut self, node: NodeId, range: Range<u32>) -> Value<'a> {
        use BinaryOp::*;
        let (tree, width, Range { start, end }) = (self.tree, self.tree.width(node), range.clone());
        let are = |node, range: Range<u32>, wanted| {
            tree.bits(node)[range.start as usize..range.end as usize].iter().all(|&bit| bit == wanted)
        };
        let (own, narrow) = (&tree.bits(node)[start as usize..end as usize], if end - start <= 32 { W32 } else { W64 });
        if own.iter().all(|bit| !matches!(bit, Bit::Of(..))) {
            let pattern = own.iter().rev().fold(0, |high, &bit| high << 1 | u128::from(bit == Bit::One));
            return self.build.constant(pattern, narrow, Reading::Unsigned);
        }
        match tree[node] {
            _ if let Some(member) = self.member_in(node, own) => member,
            _ if let Some(slice) = self.slice(own).filter(|slice| slice.bits == (0..end - start)) => slice.field.value,
            _ if let Some((a, count)) = tree.as_left_shift(node).filter(|shift| shift.1 <= start) => {
                self.extracted_bits(a, start - count..end - count)
            }
            Kind::Binary(ShrU | ShrS, a, b)
                if let Some(count) = tree.as_const(b).filter(|&count| count <= u128::from(width.bits() - end)) =>
            {
                self.extracted_bits(a, start + count as u32..end + count as u32)
            }
            Kind::Unary(UnaryOp::Zext | UnaryOp::Sext | UnaryOp::Trunc, a)
                if (end..=64).contains(&tree.width(a).bits()) =>
            {
                self.extracted_bits(a, range)
            }
            Kind::Binary(op @ (And | Or | Xor | Add | Sub), a, b) if width > W1 => {
                let (left, right) = (tree.bits(a), tree.bits(b));
                let is_carry = |(&a, &b): (&Bit, &Bit)| b != Bit::Zero && (op == Sub || op == Add && a != Bit::Zero);
                let neutral = if op == And { Bit::One } else { Bit::Zero };
                match () {
                    _ if left.iter().zip(&right).take(start as usize).any(is_carry) => self.shifted_down(node, start),
                    _ if are(b, range.clone(), neutral) => self.extracted_bits(a, range),
                    _ if are(a, range.clone(), neutral) && op != Sub => self.extracted_bits(b, range),
                    _ => {
                        let (a, mut b) = (self.extracted_number(a, range.clone()), self.extracted_number(b, range));
                        // A sum with a large constant is a difference.
                        if let (Add, Some(number)) = (op, b.as_literal().filter(|&it| it > 1 << (end - start - 1))) {
                            b = self.build.constant(
                                narrow.wrap(number - (1 << (end - start))),
                                narrow,
                                Reading::Signed,
                            );
                        }
                        if let (And | Or | Xor, Some(number)) = (op, b.as_literal()) {
                            b = self.build.numeral(Numeral::operand_of(op, narrow.wrap(number), narrow), None);
                        }
                        self.build.arithmetic(op, a, b, narrow)
                    }
                }
            }
            _ => self.shifted_down(node, start),
        }
    }

    fn shifted_down(&mut self, node: NodeId, count: u32) -> Value<'a> {
        let value = if count == 0 { self.value(node, None) } else { self.exact_number(node, false) };
        self.with_constant(BinaryOp::ShrU, value, count.into(), self.tree.width(node))
    }
}
