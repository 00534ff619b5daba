//! Statements and declarations, as a graph of blocks.

use std::collections::BTreeMap;

use lang_c::ast::{
    AsmStatement, BlockItem, Declaration, Expression, ForInitializer, ForStatement, Label, LabeledStatement, Statement,
    StorageClassSpecifier, SwitchStatement,
};
use lang_c::span::Node;
use minidec::analysis::{Cfg, Liveness};
use minidec::ir::Width::W64;
use minidec::ir::{BlockId, Terminator, VarId};
use rustc_hash::FxHashMap;

use super::lowering::{Entity, Lowering, Value};
use super::types::{Kind, Type};
use super::{Result, unread};

/// A block, with the declarations that are in scope there.
type Point = (BlockId, Option<usize>);

struct Switch {
    ty: Type,
    scope: Option<usize>,
    cases: BTreeMap<u64, BlockId>,
    default: Option<BlockId>,
}

#[derive(Default)]
pub struct Jumps {
    breaks: Vec<BlockId>,
    continues: Vec<BlockId>,
    switches: Vec<Switch>,
    labels: FxHashMap<String, Point>,
    gotos: Vec<(Point, String)>,
    /// How many scopes and how many statement expressions are open.
    pub depth: usize,
    pub expressions: usize,
    /// Whether the code so far is more than a straight line.
    pub has_branched: bool,
}

impl Jumps {
    /// Whether a declaration here is reached at most once, and lasts until the function returns.
    pub fn is_outermost(&self) -> bool {
        self.depth <= 1 && self.labels.is_empty()
    }
}

impl Lowering<'_> {
    /// The body of a function. Control may go on after it.
    pub fn body(&mut self, body: &Node<Statement>) -> Result<()> {
        self.statement(body)?;
        let (end, mut entering) = (self.current, Vec::new());
        for ((block, scope), name) in std::mem::take(&mut self.jumps.gotos) {
            let Some(&(label, inner)) = self.jumps.labels.get(&name) else {
                return unread(format_args!("a jump to `{name}`, which is no label"));
            };
            self.current = block;
            self.fall_into(label);
            entering.extend(self.entered(scope, inner).next().map(|_| (block, scope, label, inner)));
        }
        if !entering.is_empty() {
            // Each of many jumps may skip many declarations, so only the variables that are live at its label are unset.
            let function = &self.reading.function;
            let live = Liveness::new(function).sparse(&Cfg::new(function));
            for (block, scope, label, inner) in entering {
                let is_live = |var: &VarId| live[label.index()].binary_search(var).is_ok();
                let unset = self.entered(scope, inner).filter(|entity| entity.vars().iter().any(is_live));
                let unset: Vec<_> = unset.cloned().collect();
                self.current = block;
                unset.iter().for_each(|entity| self.forget(entity));
            }
        }
        self.current = end;
        Ok(())
    }

    /// The declarations whose scope a jump enters. Their variables are not set.
    fn entered(&self, mut from: Option<usize>, mut to: Option<usize>) -> impl Iterator<Item = &Entity> {
        std::iter::from_fn(move || {
            while from > to {
                from = from.and_then(|at| self.bindings[at].outer);
            }
            let binding = &self.bindings[to.filter(|_| from != to)?];
            to = binding.outer;
            Some(&binding.entity)
        })
    }

    pub fn item(&mut self, item: &Node<BlockItem>) -> Result<()> {
        match &item.node {
            BlockItem::Declaration(declaration) => self.declaration(declaration),
            BlockItem::Statement(statement) => self.statement(statement),
            BlockItem::StaticAssert(_) => Ok(()),
        }
    }

    /// Evaluates a full expression, which is sequenced with all around it.
    fn full<T>(&mut self, evaluate: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let (diamonds, result) = (self.reading.diamonds.len(), evaluate(self)?);
        if self.jumps.expressions == 0 {
            self.effects.clear();
        }
        if self.reading.diamonds.len() > diamonds {
            let next = self.block();
            self.fall_into(next);
            self.reading.settled.insert(next);
        }
        Ok(result)
    }

    fn discard(&mut self, syntax: &Node<Expression>) -> Result<()> {
        self.at(syntax.span);
        self.full(|this| this.value(syntax).map(drop))
    }

    fn test(&mut self, syntax: &Node<Expression>, then: BlockId, otherwise: BlockId) -> Result<()> {
        self.at(syntax.span);
        self.full(|this| this.branch(syntax, then, otherwise))
    }

    fn declaration(&mut self, syntax: &Node<Declaration>) -> Result<()> {
        self.at(syntax.span);
        if syntax.node.declarators.is_empty() {
            return unread("a declaration in a block that has no name");
        }
        for item in &syntax.node.declarators {
            let declared =
                self.with_types(|types| types.declare_within(&syntax.node.specifiers, Some(&item.node.declarator)))?;
            let name = declared.name.as_deref().unwrap_or_default();
            let entity = match declared.storage[..] {
                [StorageClassSpecifier::Typedef] => Entity::Typedef(declared.ty.clone()),
                [] => {
                    let ty = Type { align: declared.align.or(declared.ty.align), ..declared.ty.clone() };
                    Entity::Object(self.allocate(name, &ty)?)
                }
                // It stays zero, since it may not be assigned here and has no address.
                [StorageClassSpecifier::Static] if item.node.initializer.is_none() => {
                    let zero = self.constant(0, declared.ty.width()?);
                    let place = self.held(&Value::scalar(declared.ty.clone(), zero))?;
                    self.bind(name, Entity::Object(place));
                    continue;
                }
                _ => return unread("a storage class in a block"),
            };
            self.forget(&entity);
            self.bind(name, entity.clone());
            if let (Some(initializer), Entity::Object(place)) = (&item.node.initializer, entity) {
                self.full(|this| {
                    this.initial(&declared.ty, &initializer.node).and_then(|value| this.store(&place, value))
                })?;
            }
        }
        Ok(())
    }

    fn statement(&mut self, syntax: &Node<Statement>) -> Result<()> {
        self.at(syntax.span);
        match &syntax.node {
            Statement::Compound(items) => self.scoped(|this| items.iter().try_for_each(|item| this.item(item)))?,
            Statement::Expression(expression) => expression.iter().try_for_each(|it| self.discard(it))?,
            Statement::If(it) => {
                let [then, otherwise, after] = [(); 3].map(|()| self.block());
                let (head, first) = (self.current, self.reading.function.blocks.len());
                self.test(&it.node.condition, then, otherwise)?;
                if let (Statement::Expression(_), None) = (&it.node.then_statement.node, &it.node.else_statement) {
                    let tests = (first..self.reading.function.blocks.len()).map(BlockId::new).chain([head]);
                    self.reading.moves.extend(tests.map(|test| (test, after)));
                }
                for (start, arm) in
                    [(then, Some(&it.node.then_statement)), (otherwise, it.node.else_statement.as_ref())]
                {
                    self.current = start;
                    arm.into_iter().try_for_each(|arm| self.statement(arm))?;
                    self.fall_into(after);
                }
            }
            Statement::While(it) => self.repeat(Some(&it.node.expression), &it.node.statement, None, true)?,
            Statement::DoWhile(it) => self.repeat(Some(&it.node.expression), &it.node.statement, None, false)?,
            Statement::For(it) => self.scoped(|this| this.for_loop(&it.node))?,
            Statement::Switch(it) => self.switch(&it.node)?,
            Statement::Labeled(it) => self.labeled(&it.node)?,
            Statement::Goto(label) => {
                self.jumps.gotos.push(((self.current, self.scope), label.node.name.clone()));
                (self.current, self.jumps.has_branched) = (self.block(), true);
            }
            Statement::Break | Statement::Continue => {
                let targets = if syntax.node == Statement::Break { &self.jumps.breaks } else { &self.jumps.continues };
                let Some(&target) = targets.last() else { return unread("a `break` or a `continue` outside a loop") };
                self.leave(Terminator::Jump(target));
            }
            Statement::Return(value) => {
                let value = self.full(|this| value.as_ref().map(|value| this.value(value)).transpose())?;
                self.return_with(value)?;
            }
            // It does nothing, and only keeps the compiler from assuming so.
            Statement::Asm(it)
                if let AsmStatement::GnuExtended(it) = &it.node
                    && it.template.node == ["\"\""]
                    && it.outputs.is_empty() =>
            {
                it.inputs.iter().try_for_each(|input| self.discard(&input.node.variable_name))?;
            }
            Statement::Asm(_) => return unread("inline assembly"),
        }
        Ok(())
    }

    fn for_loop(&mut self, syntax: &ForStatement) -> Result<()> {
        match &syntax.initializer.node {
            ForInitializer::Expression(expression) => self.discard(expression)?,
            ForInitializer::Declaration(declaration) => self.declaration(declaration)?,
            ForInitializer::Empty | ForInitializer::StaticAssert(_) => {}
        }
        self.repeat(syntax.condition.as_deref(), &syntax.statement, syntax.step.as_deref(), true)
    }

    fn repeat(
        &mut self,
        condition: Option<&Node<Expression>>,
        body: &Node<Statement>,
        step: Option<&Node<Expression>>,
        tests_first: bool,
    ) -> Result<()> {
        let [test, start, next, after] = [(); 4].map(|()| self.block());
        self.jumps.has_branched = true;
        self.end(Terminator::Jump(if tests_first { test } else { start }), test);
        match condition {
            Some(condition) => self.test(condition, start, after)?,
            None => self.fall_into(start),
        }
        self.current = start;
        self.jumps.breaks.push(after);
        self.jumps.continues.push(next);
        self.statement(body)?;
        self.jumps.breaks.pop();
        self.jumps.continues.pop();
        self.fall_into(next);
        step.into_iter().try_for_each(|step| self.discard(step))?;
        self.end(Terminator::Jump(test), after);
        Ok(())
    }

    fn switch(&mut self, syntax: &SwitchStatement) -> Result<()> {
        let value = self.full(|this| this.value(&syntax.expression))?;
        let ty = value.ty.promoted();
        if !matches!(ty.kind, Kind::Int(width, _) if width <= W64) {
            return unread("a `switch` on this type");
        }
        let (value, head, after) = (self.convert(&value, &ty)?.bits()?, self.current, self.block());
        self.current = self.block();
        self.jumps.has_branched = true;
        self.jumps.switches.push(Switch { ty, scope: self.scope, cases: BTreeMap::new(), default: None });
        self.jumps.breaks.push(after);
        self.statement(&syntax.statement)?;
        self.jumps.breaks.pop();
        let Switch { cases, default, .. } = self.jumps.switches.pop().expect("it was pushed above");
        self.end(Terminator::Jump(after), head);
        self.at(syntax.expression.span);
        self.end(
            Terminator::Switch { value, cases: cases.into_iter().collect(), default: default.unwrap_or(after) },
            after,
        );
        Ok(())
    }

    fn labeled(&mut self, syntax: &LabeledStatement) -> Result<()> {
        let start = self.block();
        self.fall_into(start);
        self.jumps.has_branched = true;
        let is_new = match (&syntax.label.node, self.jumps.switches.last()) {
            (Label::Identifier(name), _) => {
                self.jumps.labels.insert(name.node.name.clone(), (start, self.scope)).is_none()
            }
            (Label::CaseRange(_), _) | (_, None) => return unread("this label"),
            (label, Some(Switch { ty, scope, .. })) => {
                let (ty, scope, entry) = (ty.clone(), *scope, self.block());
                self.current = entry;
                let case = if let Label::Case(case) = label {
                    Some(self.value(case).and_then(|it| self.convert(&it, &ty))?)
                } else {
                    None
                };
                let case = case.map(|case| self.as_constant(case.parts[0]));
                let unset: Vec<_> = self.entered(scope, self.scope).cloned().collect();
                unset.iter().for_each(|entity| self.forget(entity));
                self.fall_into(start);
                let switch = self.jumps.switches.last_mut().expect("it was there above");
                match case {
                    Some(Some(pattern)) => switch.cases.insert(pattern as u64, entry).is_none(),
                    Some(None) => return unread("a case that is no constant"),
                    None => switch.default.replace(entry).is_none(),
                }
            }
        };
        if is_new { self.statement(&syntax.statement) } else { unread("the same label twice") }
    }
}
