//! A function's definition: its variables and their names, and the prologue that sets them up.

use bumpalo::Bump;

use super::builder::Builder;
use super::expressions::{ExprTranslator, variable_of};
use super::locals::Locals;
use super::scopes::Scopes;
use super::statements::StmtTranslator;
use super::variables::{ParamCopy, Source, VariableTable};
use crate::analysis::Facts;
use crate::c::ast::{Builtin, Entity, Exprs, FunctionDefinition, FunctionHeader, Member, StmtKind, VariableId};
use crate::c::draft::Draft;
use crate::c::link::{Dispatch, Globals, Plan};
use crate::c::names::LocalName;
use crate::c::tree::{Call, Kind, Region};
use crate::c::types::{Base, Type, Types};
use crate::ir::{Class, Width};

/// How many integers a call passes in registers.
const REGISTER_ARGUMENTS: usize = 6;
const HANDLES_PER_LINE: usize = 6;

/// With `shows_handles`, a comment gives the handle of each local.
pub fn definition(
    draft: &Draft,
    plan: &Plan,
    types: &Types,
    globals: &Globals,
    shows_handles: bool,
) -> FunctionDefinition {
    let (tree, declared) = (&draft.tree, &globals.functions[plan.function]);
    let (signature, scopes) = (&declared.signature, Scopes::new(tree, &draft.body));
    let mut table = VariableTable::new(&globals.names, &plan.locals);
    let (params, copies) = table.bind_parameters(tree, declared, &scopes, types);
    let frames = table.add_frames(&plan.frames, &tree.stack_slots);
    table.name_locals(tree, &scopes, &plan.roles);
    let aliases = table.add_aliases(&plan.frames, types);
    for local in copies.iter().map(|copy| &copy.param.local).chain(&scopes.order) {
        table.name_local(variable_of(*local));
    }
    let mut comments = comments(draft);
    if shows_handles {
        let handles = tree.handles().into_iter().filter(|(_, local)| scopes.mentions[local.index()] > 0);
        let lines: Vec<_> =
            handles.map(|(handle, local)| format!("{} is {handle}", table.variables[local.index()].name)).collect();
        comments.extend(lines.chunks(HANDLES_PER_LINE).map(|line| line.join(", ")));
    }
    let local_types = table.variables[..tree.locals.len()].iter().map(|variable| variable.ty.element).collect();
    let last_named = params.last().copied().filter(|_| signature.variadic);
    let arena = &Bump::with_capacity(tree.len() / 4 * size_of::<Facts>());
    let exprs = ExprTranslator {
        tree,
        plan,
        functions: &globals.functions,
        constants: &globals.constants,
        constraints: &draft.constraints,
        build: Builder { exprs: Exprs::with_capacity(tree.len()), types, arena, aliases },
        locals: Locals::new(tree, local_types, &scopes.duplicated, arena),
        frames: &frames,
        arguments: table.add(LocalName::new("arguments"), Type::of(Base::VaList), None),
        last_named: last_named.map(|id| (id, table.variables[id.index()].ty.element)),
        stacked: params.last().copied().zip(declared.stacked.as_ref().map(|stacked| stacked.ty())),
        passed_on: table.variables[..tree.locals.len()].iter().map(|variable| variable.passed_on).collect(),
        keeps_provenance: false,
        substitutes: Default::default(),
        reloads: 0,
    };
    let mut translator = StmtTranslator::new(exprs, table.variables, signature, &scopes);
    if tree.source.functions.get(&draft.address).is_none_or(|declared| declared.result.is_none()) {
        // Unoptimized code narrows a result in its slot, where optimized code shows that with a move.
        let may_be_wider = |call: usize| {
            let address = tree.called_symbol(&tree.calls[call]).map(|symbol| tree.symbols[symbol].address);
            let is_import = matches!(plan.calls[call], Dispatch::Direct(callee) if !globals.functions[callee].is_own);
            tree.source.is_unoptimized
                && is_import
                && address.is_some_and(|it| !tree.source.functions.contains_key(&it))
        };
        translator.truncated_results = tree.truncated_results(may_be_wider);
    }
    prologue(&mut translator, last_named.filter(|_| tree.lists.is_none()), &copies);
    let body = translator.body(&draft.body);
    let mut definition = FunctionDefinition {
        comments,
        header: FunctionHeader {
            name: declared.name,
            signature: declared.declared(),
            storage: declared.storage,
            attributes: declared.definition_attributes.clone(),
        },
        params,
        frames: frames.clone(),
        body,
        variables: translator.variables,
        stmts: translator.stmts,
        exprs: translator.exprs.build.exprs,
    };
    super::constants::name_constants(&mut definition, tree, plan, &globals.constants);
    definition
}

/// What a reader is told above a function.
fn comments(draft: &Draft) -> Vec<String> {
    // Tools count the functions with a guess by this word.
    let guessed = || format!("guessed: {}", draft.guesses.join("; ").replace("guessed:", "guessed"));
    let handlers = draft.tree.has_handler.then(|| "C cannot run the exception handlers of this function.".into());
    let demangled = crate::binary::demangle(&draft.name);
    let unknown = &draft.tree.unknown_handles;
    let unknown = (!unknown.is_empty()).then(|| format!("No local has the handle {}.", unknown.join(" or ")));
    [demangled, handlers, unknown, (!draft.guesses.is_empty()).then(guessed)].into_iter().flatten().collect()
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
    let has_volatile = || tree.nodes().any(|node| is_volatile(node) && reaches_frame(node));
    if !frames.is_empty() && (tree.reads_unset_frame || has_volatile() || tree.calls.iter().any(may_pass_padding)) {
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
        let value = match (source, translator.exprs.stacked) {
            (Source::Parameter(declared), _) => read(translator, declared),
            (Source::Member(index), Some((whole, Type { base: Base::Record(id), .. }))) => {
                let (whole, build) = (read(translator, whole).expr, &mut translator.exprs.build);
                let member =
                    build.exprs.dot(whole, Member::Named(id, index), build.types[id].members[index as usize].ty);
                build.value(member)
            }
            _ => {
                let ty = Type::passed(tree.locals[param.local.index()].max(Width::W64), param.class);
                let list = translator.exprs.argument_list();
                let next = translator.exprs.build.exprs.va_arg(list.expr, ty);
                translator.exprs.build.value(next)
            }
        };
        let value = translator.exprs.build.assignable(value, translator.exprs.locals.ty(param.local));
        translator.add(StmtKind::Define(variable_of(param.local), value.expr), None);
    }
}
