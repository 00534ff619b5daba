//! Translates statements, and places the declarations among them.

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::expressions::{ExprTranslator, variable_of};
use super::scopes::Scopes;
use super::value::holds;
use crate::c::ast::{self, Builtin, Entity, ExprId, Label, List, StmtKind, Stmts, Variable, VariableId};
use crate::c::link::Dispatch;
use crate::c::names::LocalName;
use crate::c::operations;
use crate::c::tree::{Case, Kind, LocalId, Loop, NodeId, Position, Stmt, Test, falls_through};
use crate::c::types::{Signature, Type};
use crate::ir::{BlockId, Numeral, Reading, Width};

pub struct StmtTranslator<'a> {
    pub exprs: ExprTranslator<'a>,
    pub stmts: Stmts,
    pub variables: Vec<Variable>,
    signature: &'a Signature,
    scopes: &'a Scopes,
    /// The returned values whose registers a compiler would leave stray bits in, which a caller may read.
    pub truncated_results: FxHashSet<NodeId>,
    labels: FxHashMap<BlockId, Label>,
    /// The number of the last statement translated, and the declarations still to come.
    position: u32,
    undeclared: &'a [(u32, LocalId)],
    /// The statements of the lists that are not finished, the outermost first.
    open: Vec<ast::Stmt>,
}

impl<'a> StmtTranslator<'a> {
    pub fn new(
        exprs: ExprTranslator<'a>,
        variables: Vec<Variable>,
        signature: &'a Signature,
        scopes: &'a Scopes,
    ) -> Self {
        StmtTranslator {
            exprs,
            stmts: Stmts::with_capacity(scopes.ends.len() + scopes.declarations.len()),
            variables,
            signature,
            scopes,
            truncated_results: FxHashSet::default(),
            labels: scopes.labels.iter().zip(1..).map(|(label, number)| (label.1, Label(number))).collect(),
            position: 0,
            undeclared: &scopes.declarations,
            open: Vec::new(),
        }
    }

    /// Adds a statement to the current list. It comes from the same instruction as the node.
    pub fn add(&mut self, kind: StmtKind, node: Option<NodeId>) {
        self.open.push(ast::Stmt { kind, origin: node.map(|node| self.exprs.tree.origin_of(node)) });
    }

    pub fn declare(&mut self, variables: impl IntoIterator<Item = VariableId>) {
        let list = self.stmts.variables.add(variables);
        self.add(StmtKind::Declare(list), None);
    }

    /// The list of the statements that `fill` adds.
    fn nested(&mut self, fill: impl FnOnce(&mut Self)) -> List<ast::Stmt> {
        let start = self.open.len();
        fill(self);
        self.stmts.lists.add(self.open.drain(start..))
    }

    /// The body of the function, after what has been added so far.
    pub fn body(&mut self, stmts: &[Stmt]) -> List<ast::Stmt> {
        let prologue = self.open.len();
        self.declarations(None);
        self.list(stmts);
        let used = self.exprs.build.aliases.values().filter_map(|alias| Some((alias.variable, alias.value?)));
        let mut aliases: Vec<_> = used.collect();
        aliases.sort_unstable_by_key(|alias| alias.0);
        let define = |(variable, value)| ast::Stmt { kind: StmtKind::Define(variable, value), origin: None };
        self.open.splice(prologue..prologue, aliases.into_iter().map(define));
        self.open.pop_if(|last| matches!(last.kind, StmtKind::Return(None)));
        self.stmts.lists.add(self.open.drain(..))
    }

    /// Adds the declarations that are due. Tells whether `merged` is among them, and is left to the statement.
    fn declarations(&mut self, merged: Option<LocalId>) -> bool {
        let count = self.undeclared.iter().take_while(|&&(at, _)| at <= self.position).count();
        if count == 0 {
            return false;
        }
        let due = self.undeclared.split_off(..count).unwrap_or_default();
        let others = due.iter().map(|&(_, local)| local).filter(|&local| Some(local) != merged);
        let mut others: Vec<_> = others.map(|local| (self.exprs.locals.ty(local), variable_of(local))).collect();
        others.sort_by_key(|&(ty, _)| ty);
        for alike in others.chunk_by(|a, b| a.0 == b.0) {
            self.declare(alike.iter().map(|&(_, variable)| variable));
        }
        others.len() < due.len()
    }

    /// Whether a statement only says that control does not get past a call, which is declared not to return.
    fn is_implied(&self, stmts: &[Stmt], index: usize) -> bool {
        let ExprTranslator { tree, plan, functions, .. } = self.exprs;
        let [.., Stmt::Do(before), Stmt::Do(node)] = stmts[..=index] else { return false };
        let (Kind::Call(call), Kind::Unreachable) = (tree[before], tree[node]) else { return false };
        matches!(plan.calls[call as usize], Dispatch::Direct(callee) if functions[callee].never_returns)
    }

    /// Makes one `return` of a call with several results and the statement after it, if that returns just those.
    fn forward_results(&mut self, stmts: &[Stmt]) -> bool {
        let tree = self.exprs.tree;
        let [Stmt::Do(node), Stmt::Do(next), ..] = *stmts else { return false };
        let (Kind::Call(call), Kind::Return(values)) = (tree[node], tree[next]) else { return false };
        let (outputs, values) = (&tree.calls[call as usize].outputs, &tree.returns[values as usize]);
        let positions = Position::of(tree.results.iter().map(|slot| slot.class));
        let is_forwarded = |((&value, ty), position): ((&NodeId, &Type), Position)| {
            matches!(tree[value], Kind::Local(local, _) if outputs.contains(&(position, local)) && tree.locals[local.index()] == ty.width())
                && tree.width(value) == ty.width()
        };
        let is_own = |&(_, local): &(u32, LocalId)| {
            outputs.iter().any(|output| output.1 == local) && self.scopes.last[local.index()] <= self.position + 1
        };
        let due = self.undeclared.iter().take_while(|&&(at, _)| at <= self.position + 1);
        if outputs.len() < 2
            || !values.iter().zip(&self.signature.results).zip(positions).all(is_forwarded)
            || !due.clone().all(is_own)
        {
            return false;
        }
        let (count, all) = (due.count(), self.exprs.call(call as usize, None));
        let is_alike = all.ty == self.exprs.build.types.return_type(self.signature);
        if is_alike {
            (self.undeclared, self.position) = (&self.undeclared[count..], self.position + 1);
            self.add(StmtKind::Return(Some(all.expr)), Some(node));
        }
        is_alike
    }

    /// Leaves out the assignment of a local that only the next statement reads, if that can do without it.
    fn substitute(&mut self, stmts: &[Stmt]) -> bool {
        let tree = self.exprs.tree;
        let [Stmt::Do(first), Stmt::Do(next) | Stmt::If(next, ..), ..] = *stmts else { return false };
        let Kind::Assign(local, value) = tree[first] else { return false };
        let may_hold_fields = self.exprs.build.types.has_bit_fields && matches!(tree[value], Kind::Load { .. });
        let is_table = matches!(stmts[1], Stmt::If(..)) && self.exprs.gives_class_table(value).is_some();
        if !(may_hold_fields || is_table)
            || self.undeclared.first() != Some(&(self.position, local))
            || self.scopes.mentions[local.index()] as usize != 1 + tree.reads(next, local)
        {
            return false;
        }
        self.exprs.substitutes.insert(local, value);
        let is_spared =
            if is_table { self.exprs.starts_with_class_of(next, local) } else { self.takes_only_fields(next, value) };
        if !is_spared {
            self.exprs.substitutes.remove(&local);
        }
        is_spared
    }

    /// Whether a statement needs only the bit fields of a load that is substituted, and may read them at any point.
    fn takes_only_fields(&mut self, node: NodeId, load: NodeId) -> bool {
        let (tree, before) = (self.exprs.tree, self.exprs.reloads);
        let effects = |node| tree.count(node, Kind::has_effect);
        if effects(load) > 0 || effects(node) > usize::from(tree[node].has_effect()) {
            return false;
        }
        match tree[node] {
            Kind::Return(values) => _ = self.returned(&tree.returns[values as usize]),
            _ => _ = self.exprs.value(node, None),
        }
        self.exprs.reloads == before
    }

    fn list(&mut self, stmts: &[Stmt]) {
        let mark = self.exprs.locals.mark();
        let mut rest = stmts.iter().enumerate();
        while let Some((index, stmt)) = rest.next() {
            self.position += 1;
            // A `goto` could get here without the tests of the early exits above.
            if self.exprs.locals.mark() > mark && self.scopes.holds_label(self.position) {
                self.exprs.locals.forget(mark);
            }
            if self.is_implied(stmts, index) {
                continue;
            }
            if self.forward_results(&stmts[index..]) {
                rest.next();
                continue;
            }
            if self.substitute(&stmts[index..]) {
                self.undeclared = &self.undeclared[1..];
                continue;
            }
            // A declaration becomes the initializer of what first assigns it, if its scope then holds every mention.
            let assigned = |node| if let Kind::Assign(local, _) = self.exprs.tree[node] { Some(local) } else { None };
            let stays_inside =
                |local: &LocalId| self.scopes.last[local.index()] <= self.scopes.ends[self.position as usize];
            let declares = self.declarations(match stmt {
                Stmt::Do(node) => assigned(*node),
                Stmt::Loop(looped) => looped.init.and_then(assigned).filter(stays_inside),
                _ => None,
            });
            match stmt {
                Stmt::Do(node) => self.simple(*node, declares),
                Stmt::If(condition, then, otherwise) => self.branch(*condition, then, otherwise),
                Stmt::Loop(looped) => self.looped(looped, declares),
                Stmt::Switch(value, cases) => self.switch(*value, cases),
                Stmt::Label(block) => self.add(StmtKind::Label(self.labels[block]), None),
                Stmt::Goto(block) => self.add(StmtKind::Goto(self.labels[block]), None),
                Stmt::Break => self.add(StmtKind::Break, None),
                Stmt::Continue => self.add(StmtKind::Continue, None),
            }
        }
        self.exprs.locals.forget(mark);
    }

    /// A node that is there for its effect. It `declares` the local that it assigns, or not.
    fn simple(&mut self, node: NodeId, declares: bool) {
        let tree = self.exprs.tree;
        let kind = match tree[node] {
            Kind::Assign(local, value) if declares => {
                StmtKind::Define(variable_of(local), self.exprs.initializer(local, value))
            }
            Kind::Call(call) if !tree.calls[call as usize].outputs.is_empty() => {
                StmtKind::Block(self.nested(|this| this.destructure(node, call as usize)))
            }
            Kind::Return(values) => StmtKind::Return(self.returned(&tree.returns[values as usize])),
            _ => StmtKind::Expr(self.effect(node)),
        };
        self.add(kind, Some(node));
    }

    fn effect(&mut self, node: NodeId) -> ExprId {
        let value = self.exprs.value_or_record(node, None);
        // A test whose two ways have become one is kept for the call in it.
        if matches!(self.exprs.tree[node], Kind::Unary(..) | Kind::Binary(..)) {
            return self.exprs.build.exprs.cast(value.expr, Type::VOID);
        }
        self.exprs.build.exprs.for_effect(value.expr)
    }

    /// Takes the struct of a call's results, and assigns its members to their locals.
    fn destructure(&mut self, node: NodeId, call: usize) {
        let (all, results) = (self.exprs.call(call, None), VariableId::new(self.variables.len()));
        self.variables.push(Variable::new(LocalName::new("results"), all.ty));
        self.add(StmtKind::Define(results, all.expr), Some(node));
        for &(position, local) in &self.exprs.tree.calls[call].outputs {
            let all = self.exprs.build.name(Entity::Variable(results), all.ty);
            let (target, result) = (self.exprs.local(local), self.exprs.result(all, position));
            let result = self.exprs.build.assignable(result, self.exprs.locals.ty(local));
            let assignment = self.exprs.build.exprs.assign(target, result.expr);
            self.add(StmtKind::Expr(assignment), Some(node));
        }
    }

    fn returned(&mut self, values: &[NodeId]) -> Option<ExprId> {
        let mut results = SmallVec::<[ExprId; 2]>::new();
        for ((&node, &ty), slot) in values.iter().zip(&self.signature.results).zip(&self.exprs.tree.results) {
            let mut value = self.exprs.value_for(node, ty);
            // A result that is declared wider than it is must not have stray bits.
            if ty.is_int() && ty.width() > slot.width {
                value = self.exprs.build.exact(value, Type::int(slot.width, false));
            }
            if ty.is_int() && ty.width() == Width::W32 && self.truncated_results.contains(&node) {
                value = self.exprs.build.call_helper(operations::zero_extended(ty.is_signed()), &[value]);
            }
            // gcc returns null in place of a local's address, by which a program may measure its stack.
            if ty.is_pointer() && self.exprs.tree.may_be_in_frame(node) {
                let address = self.exprs.build.call_builtin(Builtin::Unbounded, &[value.expr]);
                value = self.exprs.build.assignable(address, ty);
            }
            results.push(value.expr);
        }
        let build = &mut self.exprs.build;
        match results[..] {
            [] | [_] => results.first().copied(),
            _ => Some(build.exprs.compound_literal(&results, build.types.return_type(self.signature))),
        }
    }

    /// Translates what runs only if a condition has this outcome. It is part of the statement at `position`.
    fn guarded<T>(
        &mut self,
        position: u32,
        guard: Option<(NodeId, bool)>,
        translate: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let mark = self.exprs.locals.mark();
        // A `goto` could get in without the test.
        if let Some((condition, outcome)) = guard.filter(|_| !self.scopes.holds_label(position)) {
            self.exprs.locals.assume(condition, outcome);
        }
        let result = translate(self);
        self.exprs.locals.forget(mark);
        result
    }

    fn block(&mut self, stmts: &[Stmt]) -> List<ast::Stmt> {
        self.nested(|this| this.list(stmts))
    }

    fn test(&mut self, condition: NodeId) -> ExprId {
        self.exprs.condition(condition, false, true)
    }

    fn branch(&mut self, node: NodeId, then: &[Stmt], otherwise: &[Stmt]) {
        let (position, condition) = (self.position, self.test(node));
        let exits = [then, otherwise].map(|arm| !falls_through(self.exprs.tree, arm));
        let [then, otherwise] = [(then, true), (otherwise, false)].map(|(arm, outcome)| {
            self.guarded(position, (!arm.is_empty()).then_some((node, outcome)), |this| this.block(arm))
        });
        self.add(StmtKind::If { condition, then, otherwise }, Some(node));
        // After an early exit, the rest of the list runs only on the other outcome.
        if exits[0] != exits[1] && !self.scopes.holds_label(position) {
            self.exprs.locals.assume(node, exits[1]);
        }
    }

    fn looped(&mut self, looped: &Loop, declares: bool) {
        let test = match looped.test {
            Test::After(test) => {
                let (body, condition) = (self.block(&looped.body), self.test(test));
                return self.add(StmtKind::DoWhile { body, condition }, Some(test));
            }
            Test::Before(test) => Some(test),
            Test::Never => None,
        };
        let init = self.nested(|this| looped.init.into_iter().for_each(|init| this.simple(init, declares)));
        let (tree, condition) = (self.exprs.tree, test.map(|test| self.test(test)));
        let is_from_zero = |&init: &NodeId| matches!(tree[init], Kind::Assign(_, first) | Kind::Store { value: first, .. } if tree.as_const(first) == Some(0));
        let counts = looped.init.iter().any(is_from_zero);
        let counter =
            looped.init.and_then(|init| if let Kind::Assign(local, _) = tree[init] { Some(local) } else { None });
        let condition =
            condition.map(|it| counter.map_or(it, |local| self.exprs.build.with_left(it, variable_of(local))));
        let condition = condition.map(|it| if counts { self.exprs.build.with_exclusive_bound(it) } else { it });
        let (body, steps) = self.guarded(self.position, test.map(|test| (test, true)), |this| {
            let body = this.block(&looped.body);
            let steps: SmallVec<[_; 4]> = looped.step.iter().map(|&step| this.effect(step)).collect();
            (body, this.exprs.build.exprs.list(&steps))
        });
        let kind = match condition {
            Some(condition) if init.is_empty() && steps.is_empty() => StmtKind::While { condition, body },
            _ => StmtKind::For { init, condition, steps, body },
        };
        self.add(kind, test.or(looped.header().next()));
    }

    fn switch(&mut self, node: NodeId, cases: &[Case]) {
        let (width, value) = (self.exprs.tree.width(node), self.exprs.number(node));
        let signed = value.may_be_negative() && value.fits(Type::int(width, true));
        let mut value = self.exprs.build.exact(value, Type::int(width, signed));
        let is_label = |&pattern: &u64| {
            let number = if signed { width.signed(pattern.into()) } else { pattern.into() };
            holds(value.ty.promoted(), number..=number)
        };
        if value.ty == Type::BOOL || !cases.iter().flat_map(|case| &case.values).all(is_label) {
            value = self.exprs.build.cast(value, Type::int(width.max(Width::W32), signed));
        }
        let reading = if signed { Reading::Signed } else { Reading::Unsigned };
        let translate = |(index, case): (usize, &Case)| {
            let exprs = &mut self.exprs.build.exprs;
            let labels = case.values.iter().map(|&pattern| Numeral::new(pattern.into(), width, reading));
            let labels: SmallVec<[_; 8]> = labels.map(|numeral| exprs.plain_number(numeral)).collect();
            let values = exprs.list(&labels);
            // A label has to be followed by a statement.
            let body = match case.body.is_empty() && index + 1 == cases.len() {
                true => self.nested(|this| this.add(StmtKind::Break, None)),
                false => self.block(&case.body),
            };
            ast::Case { values, is_default: case.is_default, body }
        };
        let cases: Vec<_> = cases.iter().enumerate().map(translate).collect();
        let cases = self.stmts.cases.add(cases);
        self.add(StmtKind::Switch { value: value.expr, cases }, Some(node));
    }
}
