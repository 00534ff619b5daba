//! A function's definition: its variables and their names, and the prologue that sets them up.

use bumpalo::Bump;
use rustc_hash::{FxHashMap, FxHashSet};

use super::builder::Builder;
use super::expressions::{ExprTranslator, variable_of};
use super::locals::Locals;
use super::scopes::Scopes;
use super::statements::StmtTranslator;
use crate::analysis::Facts;
use crate::c::ast::{
    Builtin, Entity, Exprs, FunctionDefinition, FunctionHeader, RunItem, StmtKind, Variable, VariableId,
};
use crate::c::draft::Draft;
use crate::c::link::{Frame, Globals, Plan};
use crate::c::names::{self, LocalName, Names};
use crate::c::tree::{Call, Kind, NodeId, Param, Position, Region, Tree};
use crate::c::types::{Base, Signature, Type, Types};
use crate::ir::{Class, StackSlot, Width};

/// How many integers a call passes in registers.
const REGISTER_ARGUMENTS: usize = 6;

pub fn definition(draft: &Draft, plan: &Plan, types: &Types, globals: &Globals) -> FunctionDefinition {
    let (tree, declared) = (&draft.tree, &globals.functions[plan.function]);
    let (signature, scopes) = (&declared.signature, Scopes::new(tree, &draft.body));
    let mut table = VariableTable::new(&globals.names, &plan.locals);
    let (params, copies) = table.bind_parameters(tree, signature, &scopes);
    let frame = |(index, (frame, slot)): (usize, (&Frame, &StackSlot))| {
        let name = table.free_name(Some(&frame.name.clone().unwrap_or_else(|| names::frame_name(index))), index + 1);
        table.add(name, frame.ty, Some(slot.align))
    };
    let frames: Vec<_> = plan.frames.iter().zip(&tree.stack_slots).enumerate().map(frame).collect();
    table.name_from_source(tree, &scopes);
    for local in copies.iter().map(|copy| &copy.param.local).chain(&scopes.order) {
        table.name_local(variable_of(*local));
    }
    let local_types = table.variables[..tree.locals.len()].iter().map(|variable| variable.ty.element).collect();
    let arena = &Bump::with_capacity(tree.len() / 4 * size_of::<Facts>());
    let exprs = ExprTranslator {
        tree,
        plan,
        functions: &globals.functions,
        constraints: &draft.constraints,
        build: Builder { exprs: Exprs::with_capacity(tree.len()), types, arena },
        locals: Locals::new(tree, local_types, &scopes.duplicated, arena),
        frames: &frames,
        arguments: table.add(LocalName::new("arguments"), Type::of(Base::VaList), None),
        passed_on: table.variables[..tree.locals.len()].iter().map(|variable| variable.passed_on).collect(),
        keeps_provenance: false,
    };
    let mut translator = StmtTranslator::new(exprs, table.variables, signature, &scopes);
    prologue(&mut translator, params.last().copied().filter(|_| signature.variadic), &copies);
    let body = translator.body(&draft.body);
    FunctionDefinition {
        comments: comments(draft),
        header: FunctionHeader {
            name: declared.name,
            signature: signature.clone(),
            storage: declared.storage,
            attributes: declared.definition_attributes.clone(),
        },
        params,
        frames: frames.clone(),
        body,
        variables: translator.variables,
        stmts: translator.stmts,
        exprs: translator.exprs.build.exprs,
    }
}

/// What a reader is told above a function.
fn comments(draft: &Draft) -> Vec<String> {
    // Tools count the functions with a guess by this word.
    let guessed = || format!("guessed: {}", draft.guesses.join("; ").replace("guessed:", "guessed"));
    let handlers = draft.tree.has_handler.then(|| "C cannot run the exception handlers of this function.".into());
    let demangled = crate::binary::demangle(&draft.name);
    [demangled, handlers, (!draft.guesses.is_empty()).then(guessed)].into_iter().flatten().collect()
}

/// A parameter of the machine code that is not declared with the type of its local, and so is copied there.
struct ParamCopy<'a> {
    param: &'a Param,
    /// The declared parameter. Without one it is the next variadic argument.
    source: Option<VariableId>,
}

/// Declares the stack slots, starts the `va_list` after the last named parameter, and copies parameters.
fn prologue<'a>(translator: &mut StmtTranslator<'a>, last_named: Option<VariableId>, copies: &[ParamCopy]) {
    let ExprTranslator { tree, frames, arguments, .. } = translator.exprs;
    let read = |translator: &mut StmtTranslator<'a>, id: VariableId| {
        translator.exprs.build.name(Entity::Variable(id), translator.variables[id.index()].ty.element)
    };
    frames.iter().for_each(|&frame| translator.declare([frame]));
    let is_volatile =
        |node| matches!(tree[node], Kind::Load { volatile: true, .. } | Kind::Store { volatile: true, .. });
    let reaches_frame = |node| tree.count(node, |kind| matches!(kind, Kind::Address(Region::Frame(_), _))) > 0;
    // Stack arguments have padding that nothing wrote, and clang takes a path that is seen to pass it for impossible.
    let may_pass_padding = |call: &Call| {
        let mut words = call.args.iter().filter(|arg| arg.1 == Class::Int).skip(REGISTER_ARGUMENTS);
        words.any(|&(arg, _)| matches!(tree[arg], Kind::Load { .. }) && reaches_frame(arg))
    };
    let has_volatile = || (0..tree.len()).map(NodeId::new).any(|node| is_volatile(node) && reaches_frame(node));
    if !frames.is_empty() && (has_volatile() || tree.calls.iter().any(may_pass_padding)) {
        for &frame in frames {
            let variable = read(translator, frame).expr;
            let escape = translator.exprs.build.exprs.call_builtin(Builtin::InMemory, &[variable]);
            translator.add(StmtKind::Expr(escape), None);
        }
    }
    if let Some(last) = last_named {
        translator.declare([arguments]);
        let args = [translator.exprs.argument_list().expr, read(translator, last).expr];
        let start = translator.exprs.build.exprs.call_builtin(Builtin::VaStart, &args);
        translator.add(StmtKind::Expr(start), None);
    }
    for &ParamCopy { param, source } in copies {
        let value = source.map(|source| read(translator, source)).unwrap_or_else(|| {
            let ty = Type::passed(tree.locals[param.local.index()].max(Width::W64), param.class);
            let list = translator.exprs.argument_list();
            let next = translator.exprs.build.exprs.va_arg(list.expr, ty);
            translator.exprs.build.value(next)
        });
        let value = translator.exprs.build.assignable(value, translator.exprs.locals.ty(param.local));
        translator.add(StmtKind::Define(variable_of(param.local), value.expr), None);
    }
}

/// The name of a local until it is given one. Numbers start from 1.
const UNNAMED: LocalName = LocalName::Numbered('v', 0);

/// The variables of a function. The first are its locals.
struct VariableTable<'a> {
    variables: Vec<Variable>,
    globals: &'a Names,
    /// The names that are not numbered here.
    given: FxHashSet<LocalName>,
    /// The last number in the name of a local.
    count: u32,
}

impl<'a> VariableTable<'a> {
    fn new(globals: &'a Names, locals: &[Type]) -> Self {
        let mut variables = Vec::with_capacity(locals.len() + 4);
        variables.extend(locals.iter().map(|&ty| Variable::new(UNNAMED, ty)));
        VariableTable { variables, globals, given: Default::default(), count: 0 }
    }

    fn add(&mut self, name: LocalName, ty: Type, alignment: Option<u32>) -> VariableId {
        self.variables.push(Variable { alignment, ..Variable::new(name, ty) });
        VariableId::new(self.variables.len() - 1)
    }

    /// Gives the variable of each declared parameter, and the copies that fill the other locals.
    fn bind_parameters<'t>(
        &mut self,
        tree: &'t Tree,
        signature: &Signature,
        scopes: &Scopes,
    ) -> (Vec<VariableId>, Vec<ParamCopy<'t>>) {
        let (mut params, mut copies) = (vec![None; signature.params.len()], Vec::new());
        let declared: Vec<_> = Position::of(signature.params.iter().map(|ty| ty.class())).collect();
        let positions = Position::of(tree.params.iter().map(|param| param.class));
        for ((param, position), number) in tree.params.iter().zip(positions).zip(1..) {
            let name = self.free_name(param.name.as_deref(), number);
            let (local, mentions) = (&mut self.variables[param.local.index()], scopes.mentions[param.local.index()]);
            let Some(index) = declared.iter().position(|&other| other == position) else {
                local.name = name;
                copies.push(ParamCopy { param, source: None });
                continue;
            };
            let (own, ty) = (local.ty.element, signature.params[index]);
            let item =
                RunItem::passed_on(ty, position.index).filter(|_| param.is_passed_on && own.width() == ty.width());
            if let Some(item) = item {
                *local = Variable { passed_on: Some(item), ..Variable::new(LocalName::new(item.name()), ty) };
                params[index] = Some(variable_of(param.local));
                continue;
            }
            // One cast is shorter than a copy, and a wider integer holds the same low bits.
            if own == ty || ty.is_int() && own.is_int() && own != Type::BOOL && mentions == 1 {
                (local.name, local.ty, params[index]) = (name, ty.into(), Some(variable_of(param.local)));
            } else {
                params[index] = Some(self.add(name, ty, None));
                copies.extend((mentions > 0).then_some(ParamCopy { param, source: params[index] }));
            }
        }
        while copies.pop_if(|copy| scopes.mentions[copy.param.local.index()] == 0).is_some() {}
        let or_unused = |(index, param): (usize, Option<VariableId>)| {
            param.unwrap_or_else(|| {
                let name = self.free_name(Some("unused"), index + 1);
                self.add(name, signature.params[index], None)
            })
        };
        (params.into_iter().enumerate().map(or_unused).collect(), copies)
    }

    fn is_free(&self, name: &LocalName) -> bool {
        !self.globals.is_shadowed_by(name) && !self.given.contains(name)
    }

    fn free_name(&mut self, wanted: Option<&str>, number: usize) -> LocalName {
        let mut spelling = wanted.map_or_else(|| format!("a{number}"), names::identifier);
        while !self.is_free(&LocalName::new(spelling.clone())) {
            spelling = names::identifier(&format!("{spelling}_{number}"));
        }
        let name = LocalName::new(spelling);
        self.given.insert(name.clone());
        name
    }

    /// Gives the locals the names that they have in the source.
    fn name_from_source(&mut self, tree: &Tree, scopes: &Scopes) {
        let mut counts = FxHashMap::<String, u32>::default();
        for &local in scopes.order.iter().filter(|_| !tree.sources.is_empty()) {
            let source =
                tree.sources.binary_search_by_key(&local, |source| source.0).ok().map(|at| &tree.sources[at].1);
            let Some(stem) = source.and_then(|source| source.name.as_deref()).map(names::member) else { continue };
            while self.variables[local.index()].name == UNNAMED {
                let count = *counts.entry(stem.clone()).and_modify(|count| *count += 1).or_insert(1);
                let name = LocalName::new(if count == 1 {
                    stem.clone()
                } else {
                    names::identifier(&format!("{stem}_{count}"))
                });
                if self.is_free(&name) && name != UNNAMED {
                    self.variables[local.index()].name = name.clone();
                    self.given.insert(name);
                }
            }
        }
    }

    /// Numbers a local, unless it has a name.
    fn name_local(&mut self, id: VariableId) {
        let stem = if self.variables[id.index()].ty.element.is_pointer() { 'p' } else { 'v' };
        while self.variables[id.index()].name == UNNAMED {
            self.count += 1;
            let name = LocalName::Numbered(stem, self.count);
            if self.is_free(&name) {
                self.variables[id.index()].name = name;
            }
        }
    }
}
