//! Interned (hash-consed) expressions, and the variables and symbols that they name.

use std::borrow::Cow;
use std::hash::BuildHasher;
use std::ops::{Index, Range};
use std::sync::Arc;

use hashbrown::HashTable;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::ids::{ExprId, LoadId, StackSlotId, StemId, SymbolId, VarId};
use super::{BinaryOp, SourceInfo, TernaryOp, UnaryOp, Width};
use crate::types::TypeRef;

/// One node of an expression tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Expr {
    /// A bit pattern.
    Const(u128),
    /// A variable's value.
    Var(VarId),
    /// A symbol's address.
    Symbol(SymbolId),
    /// The stack pointer at entry, as the base of the addresses in one stack slot. To the passes each slot's is a value
    /// of its own, so an address keeps its slot however its offsets are folded.
    Frame(StackSlotId),
    /// A value that the code never set: any value, chosen anew at each evaluation. The interpreter chooses zero.
    Undefined,
    /// Little-endian memory at an address, as it is when the statement starts. A load occurs once in a function.
    Load(ExprId, LoadId),
    /// An operator and its operand.
    Unary(UnaryOp, ExprId),
    /// An operator and its operands.
    Binary(BinaryOp, ExprId, ExprId),
    /// An operator and its three operands.
    Ternary(TernaryOp, ExprId, ExprId, ExprId),
    /// The second operand if the first is true, else the third. All three are evaluated.
    Select(ExprId, ExprId, ExprId),
}

impl Expr {
    /// The operands, left to right.
    #[inline]
    pub fn operands(self) -> impl DoubleEndedIterator<Item = ExprId> + ExactSizeIterator {
        let none = ExprId::new(0);
        let (operands, count) = match self {
            Expr::Const(_) | Expr::Var(_) | Expr::Symbol(_) | Expr::Frame(_) | Expr::Undefined => ([none; 3], 0),
            Expr::Load(a, _) | Expr::Unary(_, a) => ([a, none, none], 1),
            Expr::Binary(_, a, b) => ([a, b, none], 2),
            Expr::Ternary(_, a, b, c) | Expr::Select(a, b, c) => ([a, b, c], 3),
        };
        (0..count).map(move |at| operands[at])
    }

    /// Visits the operands, left to right.
    #[inline(always)]
    pub fn for_each_operand(self, mut visit: impl FnMut(ExprId)) {
        self.map(|operand| {
            visit(operand);
            operand
        });
    }

    /// The same node over other operands.
    #[inline(always)]
    pub fn map(self, mut replace: impl FnMut(ExprId) -> ExprId) -> Expr {
        match self {
            Expr::Const(_) | Expr::Var(_) | Expr::Symbol(_) | Expr::Frame(_) | Expr::Undefined => self,
            Expr::Load(a, id) => Expr::Load(replace(a), id),
            Expr::Unary(op, a) => Expr::Unary(op, replace(a)),
            Expr::Binary(op, a, b) => Expr::Binary(op, replace(a), replace(b)),
            Expr::Ternary(op, a, b, c) => Expr::Ternary(op, replace(a), replace(b), replace(c)),
            Expr::Select(a, b, c) => Expr::Select(replace(a), replace(b), replace(c)),
        }
    }
}

/// What lies at a symbol's address.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum SymbolKind {
    /// Code.
    Function,
    /// Data.
    Data,
    /// Data of which each thread has its own.
    ThreadLocal,
    /// Read-only text, here without its closing NUL.
    String(Arc<[u8]>),
}

/// A named address. It is not a constant to the passes, because the linker chooses it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Symbol {
    /// The name, which is untrusted text. Two symbols may share one.
    pub name: Arc<str>,
    /// The value that the interpreter gives it.
    pub address: u64,
    /// What lies there.
    pub kind: SymbolKind,
    /// The type of that in the source program, where it is known. It changes no meaning.
    pub ty: Option<TypeRef>,
}

impl Symbol {
    /// A symbol without a type.
    pub fn new(name: impl Into<Arc<str>>, address: u64, kind: SymbolKind) -> Symbol {
        Symbol { name: name.into(), address, kind, ty: None }
    }
}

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

#[derive(Clone, Debug)]
enum Spelling {
    Plain(Cow<'static, str>),
    Sized(&'static [&'static str; 6]),
}

#[derive(Clone, Debug)]
struct Stem {
    spelling: Spelling,
    next_version: u32,
}

#[derive(Clone, Copy, Debug)]
struct Var {
    stem: StemId,
    version: Option<u32>,
    expr: ExprId,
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

/// Variables and their names.
impl Arena {
    /// The stem with this spelling: a letter or `_`, then letters, digits and `_`.
    pub fn stem(&mut self, spelling: impl Into<Cow<'static, str>>) -> StemId {
        *self.plain_stems.entry(spelling.into()).or_insert_with_key(|spelling| {
            self.stems.push(Stem { spelling: Spelling::Plain(spelling.clone()), next_version: 0 });
            StemId::new(self.stems.len() - 1)
        })
    }

    /// A new stem that is spelled by the variable's width, in the order of [`Width::ALL`]: `eax` at 32 bits and `rax`
    /// at 64. At 80 bits it takes the last. No other stem may use its spellings.
    pub fn sized_stem(&mut self, spellings: &'static [&'static str; 6]) -> StemId {
        self.stems.push(Stem { spelling: Spelling::Sized(spellings), next_version: 0 });
        StemId::new(self.stems.len() - 1)
    }

    /// A new variable named `stem_version`, or just `stem`. The caller keeps names distinct.
    pub fn named_var(&mut self, stem: StemId, version: Option<u32>, width: Width) -> VarId {
        let var = VarId::new(self.vars.len());
        let expr = self.push(Expr::Var(var), width);
        let next = &mut self.stems[stem.index()].next_version;
        *next = (*next).max(version.map_or(0, |version| version.saturating_add(1)));
        self.vars.push(Var { stem, version, expr });
        var
    }

    /// A new variable with exactly this name. A suffix such as `_2` is its version.
    pub fn var_called(&mut self, name: &str, width: Width) -> VarId {
        let versioned = name.rsplit_once('_').and_then(|(stem, digits)| {
            // Leaving half the range free means that `new_var` never runs out.
            let version = digits.parse::<i32>().ok()?.unsigned_abs();
            (!stem.is_empty() && version.to_string() == digits).then_some((stem, Some(version)))
        });
        let (stem, version) = versioned.unwrap_or((name, None));
        let stem = self.stem(stem.to_owned());
        self.named_var(stem, version, width)
    }

    /// A new variable with the stem's next version. Version 0 is left for a parameter.
    pub fn new_var(&mut self, stem: StemId, width: Width) -> VarId {
        self.named_var(stem, Some(self.stems[stem.index()].next_version.max(1)), width)
    }

    /// A new variable for what another holds, with its stem and its part in the source.
    pub fn new_version(&mut self, old: VarId, width: Width) -> VarId {
        let var = self.new_var(self.var_stem(old), width);
        self.source.inherit(var, old);
        var
    }

    /// The number of variables ever made: the length of a table indexed by [`VarId`].
    pub fn var_count(&self) -> usize {
        self.vars.len()
    }

    /// The width of a variable.
    #[inline]
    pub fn var_width(&self, var: VarId) -> Width {
        self.width(self.var(var))
    }

    /// The stem of a variable.
    pub fn var_stem(&self, var: VarId) -> StemId {
        self.vars[var.index()].stem
    }

    /// The two parts of a variable's name: `("edi", Some(0))` for `edi_0`.
    pub fn var_name_parts(&self, var: VarId) -> (&str, Option<u32>) {
        let Var { stem, version, .. } = self.vars[var.index()];
        match &self.stems[stem.index()].spelling {
            Spelling::Plain(spelling) => (spelling, version),
            Spelling::Sized(spellings) => (spellings[(self.var_width(var) as usize).min(5)], version),
        }
    }

    /// The name of a variable.
    pub fn var_name(&self, var: VarId) -> String {
        match self.var_name_parts(var) {
            (stem, Some(version)) => format!("{stem}_{version}"),
            (stem, None) => stem.to_owned(),
        }
    }
}

#[inline]
fn hash(expr: &Expr, width: Width) -> u64 {
    FxBuildHasher.hash_one((expr, width))
}
