//! Interned (hash-consed) expressions, and the variables and symbols that they name.

mod variables;

use std::borrow::Cow;
use std::hash::BuildHasher;
use std::ops::{Index, Range};

use hashbrown::HashTable;
use rustc_hash::{FxBuildHasher, FxHashMap};

use self::variables::{Stem, Var};
use super::ids::{ExprId, LoadId, StackSlotId, StemId, SymbolId, VarId};
use super::{BinaryOp, Expr, SourceInfo, Symbol, TernaryOp, UnaryOp, Width};

/// The most occurrences of variables that a node lists. A larger tree is walked.
const MAX_LISTED: u8 = 24;
const UNLISTED: u8 = u8::MAX;

// What a tree holds somewhere, so that a walk can skip it.
const LOAD: u8 = 1;
const UNDEFINED: u8 = 1 << 1;
const FAULT: u8 = 1 << 2;
const FRAME: u8 = 1 << 3;
const TRUNCATION: u8 = 1 << 4;

#[derive(Clone, Copy, Debug)]
struct Node {
    expr: Expr,
    width: Width,
    depth: u8,
    size: u16,
    holds: u8,
    /// Its part of [`Arena::reads`].
    read_count: u8,
    first_read: u32,
}

impl Node {
    #[inline]
    fn read_range(&self) -> Range<usize> {
        self.first_read as usize..self.first_read as usize + usize::from(self.read_count)
    }
}

/// A function's expressions, variables and symbols. It only grows, so an id never changes its meaning.
///
/// The constructors build what they are told, except that `x - constant` is held as `x + -constant`. The validator
/// checks the widths.
#[derive(Clone, Debug, Default)]
pub struct Arena {
    nodes: Vec<Node>,
    interned: HashTable<ExprId>,
    /// The variables of each tree, left to right. Most passes ask only for those, and a flat list spares them the walk.
    reads: Vec<VarId>,
    vars: Vec<Var>,
    stems: Vec<Stem>,
    plain_stems: FxHashMap<Cow<'static, str>, StemId>,
    symbols: Vec<Symbol>,
    symbol_ids: FxHashMap<Symbol, SymbolId>,
    loads: usize,
    /// What is known of the source program.
    pub source: SourceInfo,
}

impl Index<ExprId> for Arena {
    type Output = Expr;

    #[inline]
    fn index(&self, id: ExprId) -> &Expr {
        &self.nodes[id.index()].expr
    }
}

impl Index<SymbolId> for Arena {
    type Output = Symbol;

    fn index(&self, id: SymbolId) -> &Symbol {
        &self.symbols[id.index()]
    }
}

/// Building expressions.
impl Arena {
    /// Makes room for this many more expressions.
    pub fn reserve(&mut self, exprs: usize) {
        let nodes = &mut self.nodes;
        nodes.reserve(exprs);
        self.reads.reserve(exprs);
        self.vars.reserve(exprs / 3);
        self.interned.reserve(exprs, |id| hash(&nodes[id.index()].expr, nodes[id.index()].width));
    }

    /// The id of this node.
    pub fn intern(&mut self, expr: Expr, width: Width) -> ExprId {
        match expr {
            Expr::Var(var) => return self.var(var),
            Expr::Binary(BinaryOp::Sub, a, b) if let Some(pattern) = self.as_const(b) => {
                let negated = self.constant(pattern.wrapping_neg(), width);
                return self.intern(Expr::Binary(BinaryOp::Add, a, negated), width);
            }
            _ => {}
        }
        let (key, nodes) = (hash(&expr, width), &self.nodes);
        let same = |id: &ExprId| nodes[id.index()].expr == expr && nodes[id.index()].width == width;
        if let Some(&id) = self.interned.find(key, same) {
            return id;
        }
        let id = self.push(expr, width);
        let nodes = &self.nodes;
        self.interned.insert_unique(key, id, |id| hash(&nodes[id.index()].expr, nodes[id.index()].width));
        id
    }

    fn push(&mut self, expr: Expr, width: Width) -> ExprId {
        let is_safe = |divisor: u128| divisor != 0 && divisor != width.mask();
        let holds = match expr {
            Expr::Load(..) => LOAD | FAULT,
            Expr::Binary(op, a, b)
                if op.divides() && (self.width(a) != width || !self.as_const(b).is_some_and(is_safe)) =>
            {
                FAULT
            }
            Expr::Undefined => UNDEFINED,
            Expr::Frame(_) => FRAME,
            Expr::Unary(UnaryOp::Trunc, _) => TRUNCATION,
            _ => 0,
        };
        let mut node = Node { expr, width, depth: 1, size: 1, holds, read_count: 0, first_read: 0 };
        match expr {
            Expr::Var(var) => {
                (node.first_read, node.read_count) = (self.reads.len() as u32, 1);
                self.reads.push(var);
            }
            _ => expr.for_each_operand(|operand| self.adopt(&mut node, operand)),
        }
        self.nodes.push(node);
        ExprId::new(self.nodes.len() - 1)
    }

    /// Adds an operand to the summary of a new node.
    #[inline(always)]
    fn adopt(&mut self, node: &mut Node, operand: ExprId) {
        let operand = &self.nodes[operand.index()];
        node.depth = node.depth.max(operand.depth.saturating_add(1));
        node.size = node.size.saturating_add(operand.size);
        node.holds |= operand.holds;
        if node.read_count == 0 {
            (node.first_read, node.read_count) = (operand.first_read, operand.read_count);
        } else if node.read_count.saturating_add(operand.read_count) > MAX_LISTED {
            node.read_count = UNLISTED;
        } else if operand.read_count > 0 {
            let first = self.reads.len() as u32;
            for at in node.read_range().chain(operand.read_range()) {
                self.reads.push(self.reads[at]);
            }
            (node.first_read, node.read_count) = (first, node.read_count + operand.read_count);
        }
    }

    /// A constant, wrapped to the width.
    pub fn constant(&mut self, pattern: u128, width: Width) -> ExprId {
        self.intern(Expr::Const(pattern & width.mask()), width)
    }

    /// A variable's value.
    #[inline]
    pub fn var(&self, var: VarId) -> ExprId {
        self.vars[var.index()].expr
    }

    /// A symbol's address.
    pub fn symbol(&mut self, symbol: Symbol) -> ExprId {
        let id = *self.symbol_ids.entry(symbol).or_insert_with_key(|symbol| {
            self.symbols.push(symbol.clone());
            SymbolId::new(self.symbols.len() - 1)
        });
        self.intern(Expr::Symbol(id), Width::W64)
    }

    /// The stack pointer at entry, as the base of the first stack slot.
    pub fn frame(&mut self) -> ExprId {
        self.frame_of(StackSlotId::new(0))
    }

    /// The stack pointer at entry, as the base of this stack slot. The slot starts at its offset from there.
    pub fn frame_of(&mut self, slot: StackSlotId) -> ExprId {
        self.intern(Expr::Frame(slot), Width::W64)
    }

    /// A value that the code never set.
    pub fn undefined(&mut self, width: Width) -> ExprId {
        self.intern(Expr::Undefined, width)
    }

    /// A new load, unlike every other.
    pub fn load(&mut self, address: ExprId, width: Width) -> ExprId {
        self.loads += 1;
        self.intern(Expr::Load(address, LoadId::new(self.loads - 1)), width)
    }

    /// Applies an operator that implies its width. For a conversion, see [`Arena::convert`].
    pub fn unary(&mut self, op: UnaryOp, a: ExprId) -> ExprId {
        let operand = self.width(a);
        self.intern(Expr::Unary(op, a), op.implied_width(operand).unwrap_or(operand))
    }

    /// Applies a conversion to this width.
    pub fn convert(&mut self, op: UnaryOp, a: ExprId, width: Width) -> ExprId {
        self.intern(Expr::Unary(op, a), width)
    }

    /// Truncates or zero-extends, as the widths require.
    pub fn resize(&mut self, a: ExprId, width: Width) -> ExprId {
        self.resize_with(UnaryOp::Zext, a, width)
    }

    /// Truncates or sign-extends, as the widths require.
    pub fn resize_signed(&mut self, a: ExprId, width: Width) -> ExprId {
        self.resize_with(UnaryOp::Sext, a, width)
    }

    fn resize_with(&mut self, extend: UnaryOp, a: ExprId, width: Width) -> ExprId {
        match self.width(a).cmp(&width) {
            std::cmp::Ordering::Less => self.convert(extend, a, width),
            std::cmp::Ordering::Equal => a,
            std::cmp::Ordering::Greater => self.convert(UnaryOp::Trunc, a, width),
        }
    }

    /// Applies a binary operator.
    pub fn binary(&mut self, op: BinaryOp, a: ExprId, b: ExprId) -> ExprId {
        self.intern(Expr::Binary(op, a, b), op.result_width(self.width(b)))
    }

    /// Applies a binary operator to a value and a constant of its width.
    pub fn binary_const(&mut self, op: BinaryOp, a: ExprId, pattern: u128) -> ExprId {
        let b = self.constant(pattern, self.width(a));
        self.binary(op, a, b)
    }

    /// Applies an operator of three operands.
    pub fn ternary(&mut self, op: TernaryOp, [a, b, c]: [ExprId; 3]) -> ExprId {
        self.intern(Expr::Ternary(op, a, b, c), self.width(a))
    }

    /// `condition ? then : otherwise`.
    pub fn select(&mut self, condition: ExprId, then: ExprId, otherwise: ExprId) -> ExprId {
        self.intern(Expr::Select(condition, then, otherwise), self.width(then))
    }

    /// The same node over other operands of the same widths. A load keeps its identity.
    #[inline]
    pub fn map_operands(&mut self, id: ExprId, mut replace: impl FnMut(&mut Arena, ExprId) -> ExprId) -> ExprId {
        let old = self[id];
        let mut changed = false;
        let new = old.map(|operand| {
            let replaced = replace(self, operand);
            changed |= replaced != operand;
            replaced
        });
        if changed { self.intern(new, self.width(id)) } else { id }
    }

    /// Rebuilds a tree bottom-up, handing each node to `rule` after its operands.
    pub fn rewrite(&mut self, id: ExprId, rule: &mut impl FnMut(&mut Arena, ExprId) -> ExprId) -> ExprId {
        let rebuilt = self.map_operands(id, |arena, operand| arena.rewrite(operand, rule));
        rule(self, rebuilt)
    }

    /// Replaces the variables for which `replacement` has a value.
    pub fn replace_vars(&mut self, id: ExprId, replacement: &mut impl FnMut(VarId) -> Option<ExprId>) -> ExprId {
        match self[id] {
            Expr::Var(var) => replacement(var).unwrap_or(id),
            _ if self.nodes[id.index()].read_count == 0 => id,
            _ => self.map_operands(id, |arena, operand| arena.replace_vars(operand, replacement)),
        }
    }
}

/// Reading expressions.
impl Arena {
    /// The number of expressions: the length of a table indexed by [`ExprId`].
    pub fn expr_count(&self) -> usize {
        self.nodes.len()
    }

    /// The width of the value.
    #[inline]
    pub fn width(&self, id: ExprId) -> Width {
        self.nodes[id.index()].width
    }

    /// The height of the tree, up to 255.
    pub fn depth(&self, id: ExprId) -> usize {
        self.nodes[id.index()].depth.into()
    }

    /// The number of nodes in the tree as printed, up to 65,535.
    #[inline]
    pub fn size(&self, id: ExprId) -> usize {
        self.nodes[id.index()].size.into()
    }

    /// Whether the tree reads memory.
    #[inline]
    pub fn has_load(&self, id: ExprId) -> bool {
        self.nodes[id.index()].holds & LOAD != 0
    }

    /// Whether the tree holds [`Expr::Undefined`].
    #[inline]
    pub fn has_undefined(&self, id: ExprId) -> bool {
        self.nodes[id.index()].holds & UNDEFINED != 0
    }

    /// Whether the tree reads memory or holds a division that could fault.
    #[inline]
    pub fn may_fault(&self, id: ExprId) -> bool {
        self.nodes[id.index()].holds & FAULT != 0
    }

    /// Whether the tree holds an [`Expr::Frame`].
    #[inline]
    pub fn has_frame(&self, id: ExprId) -> bool {
        self.nodes[id.index()].holds & FRAME != 0
    }

    /// Whether the tree holds a [`UnaryOp::Trunc`].
    #[inline]
    pub fn has_truncation(&self, id: ExprId) -> bool {
        self.nodes[id.index()].holds & TRUNCATION != 0
    }

    /// The bit pattern, if this is a constant.
    #[inline]
    pub fn as_const(&self, id: ExprId) -> Option<u128> {
        if let Expr::Const(pattern) = self[id] { Some(pattern) } else { None }
    }

    /// The variable, if this is one.
    #[inline]
    pub fn as_var(&self, id: ExprId) -> Option<VarId> {
        if let Expr::Var(var) = self[id] { Some(var) } else { None }
    }

    /// Splits `base + constant`; anything else is its own base, at offset 0.
    pub fn split_offset(&self, id: ExprId) -> (ExprId, i128) {
        if let Expr::Binary(BinaryOp::Add, base, offset) = self[id]
            && let Some(offset) = self.as_const(offset)
        {
            return (base, self.width(id).signed(offset));
        }
        (id, 0)
    }

    /// Whether the value is the same all through a call: a constant, or a fixed address in the frame or a symbol.
    pub fn is_fixed(&self, id: ExprId) -> bool {
        matches!(self[id], Expr::Const(_) | Expr::Undefined)
            || matches!(self[self.split_offset(id).0], Expr::Symbol(_) | Expr::Frame(_))
    }

    /// Visits every node of the tree, each before its operands.
    pub fn walk(&self, id: ExprId, visit: &mut impl FnMut(ExprId)) {
        visit(id);
        self[id].for_each_operand(|operand| self.walk(operand, visit));
    }

    /// Visits every occurrence of a variable in the tree.
    #[inline(always)]
    pub fn for_each_var(&self, id: ExprId, visit: &mut impl FnMut(VarId)) {
        let node = &self.nodes[id.index()];
        let unlisted;
        let reads = if node.read_count == UNLISTED {
            unlisted = self.collect_vars(id);
            &unlisted
        } else {
            &self.reads[node.read_range()]
        };
        reads.iter().for_each(|&var| visit(var));
    }

    #[cold]
    fn collect_vars(&self, id: ExprId) -> Vec<VarId> {
        let mut vars = Vec::new();
        self.walk(id, &mut |part| vars.extend(self.as_var(part)));
        vars
    }

    /// Whether the tree reads a variable that passes a test.
    #[inline(always)]
    pub fn reads_any(&self, id: ExprId, mut test: impl FnMut(VarId) -> bool) -> bool {
        let mut found = false;
        self.for_each_var(id, &mut |var| found |= test(var));
        found
    }
}

#[inline]
fn hash(expr: &Expr, width: Width) -> u64 {
    FxBuildHasher.hash_one((expr, width))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tree_of_any_size_gives_its_variables_in_order() {
        let mut exprs = Arena::default();
        let vars = ["x", "y", "z"].map(|name| exprs.var_called(name, Width::W64));
        let (mut tree, mut expected) = (exprs.constant(1, Width::W64), Vec::new());
        for step in 0..3 * usize::from(MAX_LISTED) {
            let (var, on_left) = (vars[step % 3], step % 2 == 0);
            let leaf = exprs.load(exprs.var(var), Width::W64);
            let [a, b] = if on_left { [leaf, tree] } else { [tree, leaf] };
            tree = exprs.binary(BinaryOp::Xor, a, b);
            expected.insert(if on_left { 0 } else { expected.len() }, var);
            let mut found = Vec::new();
            exprs.for_each_var(tree, &mut |var| found.push(var));
            assert_eq!(found, expected);
        }
    }
}
