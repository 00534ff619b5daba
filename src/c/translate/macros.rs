//! Folds what the C library's macros expand to: `errno`, and glibc's `isdigit` and its kin.

use super::comparisons::equality;
use super::expressions::ExprTranslator;
use super::value::Value;
use crate::c::ast::{Entity, ExprId, Macro, Prefix};
use crate::c::link::Dispatch;
use crate::c::names::GlobalId;
use crate::c::tree::{Bit, Kind, LocalId, NodeId, Version};
use crate::c::types::Type;
use crate::ir::{BinaryOp, UnaryOp, Width};

/// A test of one bit in the table of character classes, which has 16 bits for each character.
pub struct ClassTest {
    /// The address that it loads from, and which of that's terms is the table.
    address: NodeId,
    term: usize,
    table: NodeId,
    /// How many bytes after that address the entry starts.
    entry: i64,
    name: GlobalId,
    meaning: Macro,
    is_set: bool,
}

impl<'a> ExprTranslator<'a> {
    /// The function that a call names.
    pub fn callee_name(&self, call: usize) -> Option<GlobalId> {
        if let Dispatch::Direct(id) = self.plan.calls[call] { Some(self.functions[id].name) } else { None }
    }

    /// `&errno`, for a call that gives it.
    pub fn errno_address(&mut self, call: usize) -> Option<Value<'a>> {
        let meaning = Macro::Errno(self.callee_name(call).filter(|_| self.tree.calls[call].value.is_some())?);
        let errno = self.build.exprs.name(Entity::Macro(*self.constants.macros.get(&meaning)?, meaning), Type::INT);
        Some(self.build.prefix(Prefix::AddressOf, errno))
    }

    /// The callee, if a node is a call that gives the address of the pointer to the table.
    pub fn gives_class_table(&self, node: NodeId) -> Option<GlobalId> {
        let Kind::Call(call) = self.tree[node] else { return None };
        self.callee_name(call as usize).filter(|name| self.constants.class_tables.contains(name))
    }

    /// The node that computes the value of a node, which may be in an earlier statement.
    fn definition(&self, node: NodeId) -> NodeId {
        if let Kind::Local(_, Version::Of(value)) | Kind::Assign(_, value) = self.tree[node] { value } else { node }
    }

    /// The only bit that a condition depends on, and whether it holds when that is set.
    fn tested_bit(&self, node: NodeId) -> Option<(Bit, bool)> {
        let tree = self.tree;
        let is_zero = |node| tree.as_const(node) == Some(0) && tree.width(node) <= Width::W64;
        let only = |node| match tree.bits(node).into_iter().filter(|&bit| bit != Bit::Zero).collect::<Vec<_>>()[..] {
            [bit] => Some(bit),
            _ => None,
        };
        match tree[node] {
            Kind::Binary(op @ (BinaryOp::Eq | BinaryOp::Ne), a, b) if is_zero(b) => {
                Some((only(a)?, op == BinaryOp::Ne))
            }
            Kind::Binary(BinaryOp::LtS, a, b) if is_zero(b) => Some((tree.bits(a).pop()?, true)),
            Kind::Binary(BinaryOp::LeS, a, b) if is_zero(a) => Some((tree.bits(b).pop()?, false)),
            Kind::Unary(UnaryOp::Trunc, _) => Some((only(node)?, true)),
            _ => None,
        }
    }

    /// The test that a condition is.
    pub fn class_test(&self, node: NodeId) -> Option<ClassTest> {
        let tree = Some(self.tree).filter(|_| !self.constants.class_tables.is_empty())?;
        let (Bit::Of(load, bit), is_set) = self.tested_bit(node)? else { return None };
        let Kind::Load { address, volatile: false } = tree[load] else { return None };
        let is_table = |node| matches!(tree[self.definition(node)], Kind::Load { address, .. } if self.gives_class_table(self.definition(address)).is_some());
        let sum = tree.sum(address);
        let term = sum.terms.iter().position(|term| term.scale == 1 && is_table(term.node))?;
        let is_index = sum.terms.iter().enumerate().all(|(at, other)| at == term || other.scale % 2 == 0);
        let (table, byte) = (sum.terms[term].node, i64::from(bit / 8));
        let half = sum.offset.checked_add(byte)?.rem_euclid(2);
        // Only a call that is made just here can be left to the macro.
        let (callee, calls) = match tree[table] {
            Kind::Load { address, volatile: false } => {
                (self.gives_class_table(self.substituted(address)), usize::from(matches!(tree[address], Kind::Call(_))))
            }
            _ => (None, 0),
        };
        let named = |callee| {
            let meaning = Macro::Class(8 * half as u32 + bit % 8, callee);
            Some((*self.constants.macros.get(&meaning)?, meaning))
        };
        let (name, meaning) = named(callee).or_else(|| named(None))?;
        // The commas of a vector's compound literal would split the macro's argument.
        let mut has_vector = false;
        tree.walk(address, &mut |part| has_vector |= tree.width(part) == Width::W128);
        let is_plain = is_index && !has_vector && tree.count(node, Kind::has_effect) <= calls;
        is_plain.then_some(ClassTest { address, term, table, entry: byte - half, name, meaning, is_set })
    }

    /// Whether the first thing that a condition does is a test whose macro makes the call that a local stands for.
    pub fn starts_with_class_of(&self, node: NodeId, local: LocalId) -> bool {
        match (self.class_test(node), self.tree[node]) {
            (Some(test), _) => {
                let reads = |node| self.tree.reads(node, local);
                matches!(test.meaning, Macro::Class(_, Some(_))) && reads(test.table) == 1 && reads(node) == 1
            }
            (_, Kind::Unary(UnaryOp::Not, opposite)) => self.starts_with_class_of(opposite, local),
            (_, Kind::Binary(BinaryOp::And | BinaryOp::Or, first, second)) => {
                self.tree.reads(second, local) == 0 && self.starts_with_class_of(first, local)
            }
            _ => false,
        }
    }

    /// A test or its negation. Where it `is_test`, any number but zero may stand for true.
    pub fn class_macro(&mut self, test: &ClassTest, negate: bool, is_test: bool) -> ExprId {
        let mut terms = self.terms(test.address);
        let table = terms.values.remove(test.term).0;
        terms.offset = terms.offset.wrapping_add(test.entry);
        let index = self.build.index(&terms, 2).map_or_else(|| self.build.exprs.zero(), |index| index.expr);
        let table =
            matches!(test.meaning, Macro::Class(_, None)).then(|| self.build.assignable(table, Type::OPAQUE).expr);
        let (exprs, args) = (&mut self.build.exprs, Vec::from_iter(table.into_iter().chain([index])));
        let name = exprs.name(Entity::Macro(test.name, test.meaning), Type::FOREIGN);
        let (bit, zero) = (exprs.call(name, &args, Type::INT), exprs.zero());
        match test.is_set != negate {
            false => exprs.prefix(Prefix::Not, bit),
            true if is_test => bit,
            true => exprs.infix(equality(false), bit, zero),
        }
    }
}
