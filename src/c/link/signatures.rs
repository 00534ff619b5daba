//! The signatures that calls and definitions imply.

use smallvec::{SmallVec, smallvec};

use super::declared::Typed;
use super::globals::DeclaredFunction;
use crate::c::draft::Draft;
use crate::c::tree::{Call, Kind, NodeId, Position, Tree};
use crate::c::types::{Signature, Type};
use crate::c::typing::{CallSite, Category, Layouts, Unifier};
use crate::ir::{Class, Width};
use crate::x86::Convention;

/// The signature that one call implies. Any pointer is `void *`.
pub fn of_call(tree: &Tree, call: &Call, site: &CallSite, base: usize, vars: &mut Unifier) -> Signature {
    let plain = |width: Width, class, category| match (class, category) {
        (Class::Int, Category::Pointer) if width == Width::W64 => Type::OPAQUE,
        _ => Type::passed(width, class),
    };
    let named = call.named_args.map_or(call.args.len(), |named| usize::from(named).max(1));
    let args = call.args.iter().zip(&site.args).take(named);
    let mut params: Vec<_> = args
        .map(|(&(arg, class), source)| plain(tree.width(arg), class, vars.category_of(source.rebased(base))))
        .collect();
    params.extend((call.named_args.is_some() && params.is_empty()).then_some(Type::WORD));
    let results =
        call.results.iter().zip(Position::of(call.results.iter().map(|slot| slot.class))).map(|(slot, position)| {
            let var = site.results.iter().find(|result| result.0 == position).map(|result| result.1.rebased(base));
            plain(slot.width, slot.class, var.map_or(Category::Unknown, |var| vars.category(var)))
        });
    let mut signature = Signature { params, variadic: call.named_args.is_some(), results: results.collect() };
    signature.widen_results();
    signature
}

/// Where the values of each class lie in a list. A large structure makes thousands of them.
struct Places(SmallVec<[(Class, SmallVec<[usize; 8]>); 2]>);

impl Places {
    fn of(list: &[Type]) -> Places {
        let mut places = Places(SmallVec::new());
        for (at, ty) in list.iter().enumerate() {
            match places.0.iter_mut().find(|(class, _)| *class == ty.class()) {
                Some((_, own)) => own.push(at),
                None => places.0.push((ty.class(), smallvec![at])),
            }
        }
        places
    }

    fn find(&self, position: Position) -> Option<usize> {
        self.0.iter().find(|(class, _)| *class == position.class)?.1.get(position.index).copied()
    }
}

/// Adds the values that `other` has more, and widens those that it has wider.
fn merge_lists(list: &mut Vec<Type>, other: &[Type]) {
    let places = Places::of(list);
    for (&ty, position) in other.iter().zip(Position::of(other.iter().map(|ty| ty.class()))) {
        match places.find(position).map(|at| &mut list[at]) {
            Some(own) if (ty.width(), ty.is_pointer()) > (own.width(), own.is_pointer()) => *own = ty,
            Some(_) => {}
            None => list.push(ty),
        }
    }
}

/// Makes a signature serve one more call. A spare argument is harmless, so the longer list wins unless one is open.
/// Only a placeholder, which no machine code defines, may return a struct in memory.
pub fn merge(signature: &mut Signature, other: &Signature, is_placeholder: bool) {
    let open_lists = [&*signature, other].into_iter().filter(|either| either.variadic);
    let named = open_lists.map(|open| open.params.len()).min();
    merge_lists(&mut signature.params, &other.params);
    signature.params.truncate(named.unwrap_or(usize::MAX));
    signature.variadic |= other.variadic;
    let mut results = signature.results.clone();
    merge_lists(&mut results, &other.results);
    // Otherwise the call is made through a cast.
    if is_placeholder || are_returned_in_registers(&results) {
        signature.results = results;
        signature.widen_results();
    }
}

/// A larger struct would be returned through a hidden first argument.
fn are_returned_in_registers(results: &[Type]) -> bool {
    match results {
        [] | [_] => true,
        [a, b] => a.width().max(b.width()) <= Width::W64 || [a, b].iter().all(|ty| ty.class() == Class::Extended),
        _ => false,
    }
}

fn find(list: &[Type], position: Position) -> Option<Type> {
    list.iter().copied().filter(|ty| ty.class() == position.class).nth(position.index)
}

fn gives_results(signature: &Signature, call: &Call) -> bool {
    let mut used = call.value.into_iter().chain(call.outputs.iter().map(|output| output.0));
    let slot = |position: Position| call.results.iter().filter(|slot| slot.class == position.class).nth(position.index);
    // A `long double` has to be popped whether or not it is used.
    let declared = signature.results.iter().filter(|ty| ty.class() == Class::Extended).count();
    declared == call.results.iter().filter(|slot| slot.class == Class::Extended).count()
        && used.all(|position| {
            find(&signature.results, position).map(Type::width) >= slot(position).map(|slot| slot.width)
        })
}

/// Whether the arguments on the stack stay where they are. A `long double` shares it with the integers.
fn keeps_stack(signature: &Signature, call: &Call) -> bool {
    let (declared, given) = (signature.params.iter().map(|ty| ty.class()), call.args.iter().map(|arg| arg.1));
    if !declared.clone().chain(given.clone()).any(|class| class == Class::Extended) {
        return true;
    }
    let placed = |classes: Vec<Class>| -> Vec<_> {
        Position::of(classes.clone()).zip(Convention::SYSTEM_V.argument_places(classes)).collect()
    };
    let declared = placed(declared.collect());
    placed(given.collect()).iter().all(|arg| declared.iter().all(|param| (param.0 == arg.0) == (param.1 == arg.1)))
}

/// Whether each argument has the class of the parameter in its position.
pub fn keeps_order(signature: &Signature, call: &Call) -> bool {
    signature.params.iter().zip(&call.args).all(|(ty, arg)| ty.class() == arg.1)
}

/// Whether a call can be made with a signature, and lose nothing.
pub fn serves(signature: &Signature, tree: &Tree, call: &Call) -> bool {
    let mut args = call.args.iter().zip(Position::of(call.args.iter().map(|arg| arg.1)));
    let places = Places::of(&signature.params);
    gives_results(signature, call)
        && keeps_stack(signature, call)
        && (!tree.source.is_positional || keeps_order(signature, call))
        && args.all(|(arg, position)| {
            places.find(position).map_or(signature.variadic, |at| signature.params[at].width() >= tree.width(arg.0))
        })
}

/// Whether a call can name a function. Its own definition shows which arguments may be left out.
pub fn can_name(function: &DeclaredFunction, tree: &Tree, call: &Call) -> bool {
    let has_effect = |&(arg, _): &(NodeId, Class)| tree.count(arg, Kind::has_effect) > 0;
    let is_served = serves(&function.signature, tree, call);
    match &function.stacked {
        Some(stacked) => is_served && stacked.serves(tree, call),
        None => {
            is_served
                || function.is_final && gives_results(&function.signature, call) && !call.args.iter().any(has_effect)
        }
    }
}

/// Whether a function can be defined with the signature that it was declared with before.
pub fn suits(signature: &Signature, draft: &Draft) -> bool {
    let tree = &draft.tree;
    let params = || tree.params.iter().zip(Position::of(tree.params.iter().map(|param| param.class)));
    let holds = |width| move |ty: Type| ty.width() >= width;
    // `va_start` goes on after the named parameters, so there may be no more and no fewer.
    let has_named = || {
        signature.params.len() == tree.params.len()
            && params().all(|(_, position)| find(&signature.params, position).is_some())
            && !ends_in_float(signature)
    };
    signature.variadic == draft.variadic
        && (tree.lists.is_none() || has_named())
        && params().all(|(param, position)| {
            find(&signature.params, position).map_or(draft.variadic, holds(tree.locals[param.local.index()]))
        })
        && signature.results.len() == tree.results.len()
        && signature
            .results
            .iter()
            .zip(&tree.results)
            .all(|(ty, slot)| ty.class() == slot.class && ty.width() >= slot.width)
}

/// The signature of a definition. A variadic one without lists names at most `named` parameters, and fetches the others.
pub fn of_definition(
    draft: &Draft,
    base: usize,
    locals: &[Type],
    named: Option<usize>,
    layouts: &mut Layouts,
) -> Signature {
    let tree = &draft.tree;
    let declared = |ty: Type, class, least: Width| match ty {
        ty if ty.class() == class && ty.width() >= least => ty,
        ty if class == Class::Int => Type::int(ty.width().max(least), ty.is_signed()),
        ty => Type::passed(ty.width(), class),
    };
    // Compilers disagree on who extends a narrow argument, so none is declared narrow.
    let mut params: Vec<_> =
        tree.params.iter().map(|param| declared(locals[param.local.index()], param.class, Width::W32)).collect();
    for (ty, param) in params.iter_mut().zip(&tree.params).filter(|(_, param)| param.is_passed_on) {
        *ty = Type::passed(ty.width(), param.class);
    }
    let fetches = draft.variadic && tree.lists.is_none();
    if fetches && tree.source.ignores_vector_count && tree.params.iter().any(|it| it.class == Class::Float) {
        // `va_arg` finds a float only if the caller counts the vectors, and `va_start` is undefined after a `float`.
        params.last_mut().into_iter().for_each(|last| *last = Type::passed(last.width().max(Width::W64), last.class()));
    } else if fetches {
        params.truncate(named.unwrap_or_else(|| params.iter().take_while(|ty| !ty.is_float()).count()).max(1));
        params.extend(params.is_empty().then_some(Type::WORD));
    }
    let results = draft
        .constraints
        .results
        .iter()
        .zip(&tree.results)
        .map(|(&var, slot)| declared(layouts.type_of(var.rebased(base)), slot.class, Width::W8));
    let mut signature = Signature { params, variadic: draft.variadic, results: results.collect() };
    signature.widen_results();
    signature
}

fn ends_in_float(signature: &Signature) -> bool {
    signature.params.last().is_some_and(|ty| (ty.class(), ty.width()) == (Class::Float, Width::W32))
}

/// Moves the integers to the end if a `float` is there, after which `va_start` is undefined. Each keeps its register.
pub fn allow_start(signature: &mut Signature) {
    if ends_in_float(signature) {
        signature.params.sort_by_key(|ty| ty.class() == Class::Int);
    }
}

/// Takes each declared type that travels just as the signature's own does.
pub fn adopt(signature: &mut Signature, declared: &Typed) {
    let result = if let [only] = &mut signature.results[..] { Some((only, &declared.result)) } else { None };
    for (own, ty) in signature.params.iter_mut().zip(&declared.params).chain(result) {
        *own = ty.filter(|ty| (ty.class(), ty.width()) == (own.class(), own.width())).unwrap_or(*own);
    }
}

/// Gives `main` the types that C prescribes. Tells whether it can have them.
pub fn conform_main(signature: &mut Signature, layouts: &mut Layouts) -> bool {
    let strings = layouts.types.pointer_to(Type::CHAR.pointer());
    let is_plain = |list: &[Type]| list.iter().all(|ty| !ty.is_float() && ty.width() <= Width::W64);
    let conforms = !signature.variadic
        && signature.params.len() <= 3
        && signature.results.len() <= 1
        && is_plain(&signature.params)
        && is_plain(&signature.results);
    if conforms {
        signature.params = [Type::INT, strings, strings]
            [..if signature.params.len() == 1 { 2 } else { signature.params.len() }]
            .to_vec();
        signature.results.iter_mut().for_each(|result| *result = Type::INT);
    }
    conforms
}
