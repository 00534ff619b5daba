//! The function under construction: its blocks, its scopes, its guards, and the record of side effects.

use std::ops::Range;

use lang_c::span::Span;
use minidec::c::Hints;
use minidec::ir::Width::{self, *};
use minidec::ir::{
    Arena, BinaryOp, BlockId, Call, Callee, ExprId, Stmt, StmtKind, Terminator, UnaryOp, VarId, evaluate,
};
use minidec::x86::Convention;
use rustc_hash::FxHashMap;

use super::calls::Arguments;
use super::declarators::TypeScope;
use super::file::Body;
use super::places::{Home, Place};
use super::statements::Jumps;
use super::types::Type;
use super::{File, Guard, Reading, Result, unread};

/// A larger expression gets a variable, since a guard repeats its operands.
const MAX_UNNAMED: usize = 24;

/// An rvalue: one expression, one for each member of a struct, or none.
#[derive(Clone)]
pub struct Value {
    pub ty: Type,
    pub parts: Vec<ExprId>,
}

impl Value {
    pub fn scalar(ty: Type, bits: ExprId) -> Value {
        Value { ty, parts: vec![bits] }
    }

    pub fn bits(&self) -> Result<ExprId> {
        self.ty.width().map(|_| self.parts[0])
    }
}

/// What a name in a block stands for.
#[derive(Clone)]
pub enum Entity {
    Object(Place),
    Typedef(Type),
}

impl Entity {
    /// The variables that hold it, unless it is in memory.
    pub fn vars(&self) -> &[VarId] {
        if let Entity::Object(Place { home: Home::Variables(vars), .. }) = self { vars } else { &[] }
    }
}

/// A declaration in a block. They form a tree, in which the way to the root is all that is in scope.
pub struct Binding {
    pub name: String,
    pub entity: Entity,
    pub outer: Option<usize>,
    /// The declaration of the same name that this one hides.
    hidden: Option<usize>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Effect {
    Read(VarId),
    Write(VarId),
    Load,
    /// With the variable that takes its result.
    VolatileLoad(VarId),
    Store,
    Call,
}

impl Effect {
    /// Whether it changes what the other one sees or does.
    pub fn disturbs(self, other: Effect) -> bool {
        match (self, other) {
            (Effect::Write(a), Effect::Read(b) | Effect::Write(b)) => a == b,
            (Effect::Store | Effect::Call, _) => !matches!(other, Effect::Read(_) | Effect::Write(_)),
            _ => false,
        }
    }
}

pub struct Lowering<'a> {
    pub file: &'a File,
    pub hints: &'a Hints,
    pub body: &'a Body,
    pub convention: &'static Convention,
    pub reading: Reading,
    pub current: BlockId,
    pub bindings: Vec<Binding>,
    /// The innermost declaration in scope.
    pub scope: Option<usize>,
    names: FxHashMap<String, usize>,
    /// Those of the current full expression, in the order of evaluation.
    pub effects: Vec<Effect>,
    /// Where the values of the enclosing `?:`, `&&` and `||` will be.
    pub joins: Vec<BlockId>,
    pub jumps: Jumps,
    pub arguments: Arguments,
    /// The stack slots that a variable holds.
    pub held_slots: Vec<usize>,
    line_ends: Vec<usize>,
    line: u64,
}

impl<'a> Lowering<'a> {
    pub fn new(file: &'a File, hints: &'a Hints, body: &'a Body, text: &str, convention: &'static Convention) -> Self {
        let mut reading = Reading::default();
        let (current, line_ends) = (reading.function.add_block(), text.match_indices('\n').map(|end| end.0).collect());
        let (bindings, scope, names, effects, joins, jumps, arguments, held_slots) = Default::default();
        Lowering {
            file,
            hints,
            body,
            convention,
            reading,
            current,
            bindings,
            scope,
            names,
            effects,
            joins,
            jumps,
            arguments,
            held_slots,
            line_ends,
            line: 1,
        }
    }

    pub fn exprs(&mut self) -> &mut Arena {
        &mut self.reading.function.exprs
    }

    pub fn width(&self, bits: ExprId) -> Width {
        self.reading.function.exprs.width(bits)
    }

    pub fn constant(&mut self, pattern: u128, width: Width) -> ExprId {
        self.exprs().constant(pattern, width)
    }

    /// The value of a constant expression.
    pub fn as_constant(&self, bits: ExprId) -> Option<u128> {
        let exprs = &self.reading.function.exprs;
        evaluate(exprs, bits, &mut |_| None).filter(|_| !exprs.has_undefined(bits))
    }

    pub fn binary(&mut self, op: BinaryOp, a: ExprId, b: ExprId) -> ExprId {
        let result = self.exprs().binary(op, a, b);
        self.bounded(result)
    }

    pub fn with_constant(&mut self, op: BinaryOp, a: ExprId, pattern: u128) -> ExprId {
        let b = self.constant(pattern, self.width(a));
        self.binary(op, a, b)
    }

    pub fn unary(&mut self, op: UnaryOp, a: ExprId) -> ExprId {
        let result = self.exprs().unary(op, a);
        self.bounded(result)
    }

    pub fn resize(&mut self, bits: ExprId, width: Width, signed: bool) -> ExprId {
        let result = if signed { self.exprs().resize_signed(bits, width) } else { self.exprs().resize(bits, width) };
        self.bounded(result)
    }

    fn bounded(&mut self, bits: ExprId) -> ExprId {
        match self.as_constant(bits) {
            Some(pattern) => self.constant(pattern, self.width(bits)),
            None if self.exprs().size(bits) > MAX_UNNAMED => self.named(bits),
            None => bits,
        }
    }

    /// Bits that nothing has set, with `low` as the lowest.
    pub fn junk(&mut self, low: Option<ExprId>, width: Width) -> ExprId {
        let exprs = self.exprs();
        let any = exprs.undefined(width);
        match low {
            Some(low) if exprs.width(low) >= width => exprs.resize(low, width),
            Some(low) => {
                let (high, low) =
                    (exprs.binary_const(BinaryOp::And, any, !exprs.width(low).mask()), exprs.resize(low, width));
                exprs.binary(BinaryOp::Or, high, low)
            }
            // A bare `undefined` would forbid reading it.
            None => {
                let always = exprs.constant(1, W1);
                exprs.select(always, any, any)
            }
        }
    }

    pub fn variable(&mut self, width: Width) -> VarId {
        let stem = self.exprs().stem("t");
        self.exprs().new_var(stem, width)
    }

    /// The value as it is now.
    pub fn named(&mut self, bits: ExprId) -> ExprId {
        let var = self.variable(self.width(bits));
        self.assign(var, bits);
        self.exprs().var(var)
    }

    pub fn at(&mut self, span: Span) {
        self.line = self.line_ends.partition_point(|&end| end < span.start) as u64 + 1;
    }

    pub fn push(&mut self, kind: StmtKind) {
        self.reading.function[self.current].stmts.push(Stmt { kind, origin: self.line });
    }

    pub fn assign(&mut self, dst: VarId, value: ExprId) {
        self.push(StmtKind::Assign { dst, value });
    }

    pub fn block(&mut self) -> BlockId {
        self.reading.function.add_block()
    }

    /// Ends the current block, and goes on in `next`.
    pub fn end(&mut self, terminator: Terminator, next: BlockId) {
        let block = &mut self.reading.function[std::mem::replace(&mut self.current, next)];
        (block.terminator, block.terminator_origin) = (terminator, self.line);
    }

    /// Ends the current block. What follows is not reached from it.
    pub fn leave(&mut self, terminator: Terminator) {
        let next = self.block();
        self.end(terminator, next);
    }

    pub fn fall_into(&mut self, next: BlockId) {
        self.end(Terminator::Jump(next), next);
    }

    /// Control goes on only if `holds`.
    pub fn guard(&mut self, holds: ExprId, guard: Guard) {
        if self.as_constant(holds) == Some(1) {
            return;
        }
        let (then, otherwise) = (self.block(), self.block());
        self.end(Terminator::Branch { condition: holds, then, otherwise }, otherwise);
        let name = match &guard {
            Guard::Undefined(what) => what.as_str(),
            Guard::Returned(_) => Guard::RETURNED,
            Guard::Assumed(_) => Guard::ASSUMED,
        };
        self.push(StmtKind::Call(Box::new(Call::new(Callee::Opaque(name.into()), &[], &[]))));
        self.end(Terminator::Unreachable, then);
        self.reading.guards.insert(otherwise, guard);
    }

    pub fn undefined(&self, what: &str) -> Guard {
        Guard::Undefined(format!("{what} in line {}", self.line))
    }

    /// Control must not get here.
    pub fn forbid(&mut self, guard: Guard) {
        let never = self.constant(0, W1);
        self.guard(never, guard);
    }

    pub fn doubt(&mut self, what: &str) {
        self.reading.doubts.push(format!("{what} in line {}", self.line));
    }

    /// Notes that the effects in a range and those after it are unsequenced.
    pub fn unsequenced(&mut self, first: Range<usize>) {
        let (before, after) = (&self.effects[first.clone()], &self.effects[first.end..]);
        let is_loud = |effect: &&Effect| !matches!(effect, Effect::Read(_) | Effect::Load);
        let mut conflicts = false;
        for (these, those) in [(after, before), (before, after)] {
            for (&a, &b) in these.iter().filter(is_loud).flat_map(|a| those.iter().map(move |b| (a, b))) {
                conflicts |= a.disturbs(b);
                if let (Effect::VolatileLoad(var), Effect::VolatileLoad(_)) = (a, b) {
                    self.reading.unordered.insert(var);
                }
            }
        }
        if conflicts {
            self.doubt("the order of evaluation matters");
        }
    }

    pub fn bind(&mut self, name: &str, entity: Entity) {
        let hidden = self.names.insert(name.into(), self.bindings.len());
        self.bindings.push(Binding { name: name.into(), entity, outer: self.scope, hidden });
        self.scope = Some(self.bindings.len() - 1);
    }

    pub fn local(&self, name: &str) -> Option<&Entity> {
        self.names.get(name).map(|&at| &self.bindings[at].entity)
    }

    /// Ends the scope of what `work` declares.
    pub fn scoped<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.jumps.depth += 1;
        let (outer, result) = (self.scope, work(self));
        self.jumps.depth -= 1;
        while let Some(Binding { name, outer, hidden, .. }) =
            self.scope.filter(|_| self.scope != outer).map(|at| &self.bindings[at])
        {
            match hidden {
                Some(hidden) => self.names.insert(name.clone(), *hidden),
                None => self.names.remove(name),
            };
            self.scope = *outer;
        }
        result
    }

    pub fn with_types<T>(&self, work: impl FnOnce(TypeScope) -> Result<T>) -> Result<T> {
        let typedef = |name: &str| match self.local(name) {
            Some(Entity::Typedef(ty)) => Some(ty.clone()),
            _ => self.file.typedefs.get(name).cloned(),
        };
        work(TypeScope { records: &self.file.records, typedef: &typedef })
    }

    /// Skips the empty blocks, so that nested statements end at one join.
    pub fn finish(mut self) -> Result<Reading> {
        let Reading { function, diamonds, moves, .. } = &mut self.reading;
        let mut ends: Vec<_> = function.block_ids().map(Err).collect();
        diamonds.values().chain(moves.values()).for_each(|&join| ends[join.index()] = Ok(join));
        for start in function.block_ids() {
            let (mut chain, mut at) = (Vec::new(), start);
            while let Err(block) = ends[at.index()] {
                ends[at.index()] = Ok(block);
                chain.push(block);
                if let (true, &Terminator::Jump(next)) = (function[block].stmts.is_empty(), &function[block].terminator)
                {
                    at = next;
                }
            }
            let end = ends[at.index()];
            chain.into_iter().for_each(|block| ends[block.index()] = end);
        }
        for block in &mut function.blocks {
            block.terminator.map_successors(|target| ends[target.index()].unwrap_or(target));
        }
        function.validate().or_else(|invalid| unread(format_args!("what it has made of the function: {invalid}")))?;
        Ok(self.reading)
    }
}
