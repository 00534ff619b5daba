//! Structs that System V passes by value on the stack.
//!
//! To the IR such a struct is a row of integer arguments, behind fillers for the registers that it leaves unused. The C
//! declares the struct, which the convention puts in the same place.

use std::ops::Range;

use super::calls::Entry;
use super::linker::Linker;
use crate::c::draft::Draft;
use crate::c::tree::{Call, Callee, Kind, NodeId, Tree};
use crate::c::types::{Base, Field, RecordId, Signature, Type, Types};
use crate::ir::{Class, Intrinsic, Width};

/// How many arguments of each class travel in registers.
const INTEGERS: usize = 6;
const FLOATS: usize = 8;
/// A smaller struct travels in registers.
const MIN_WORDS: usize = 3;

/// The parameters of a [`Signature`] that one struct stands for.
#[derive(Clone)]
pub struct Stacked {
    /// The fillers, which are left out.
    pub gaps: Range<usize>,
    /// Where its members start. They are the last parameters, a word each.
    pub first: usize,
    pub record: RecordId,
    pub name: Option<std::sync::Arc<str>>,
}

impl Stacked {
    pub fn ty(&self) -> Type {
        Type::of(Base::Record(self.record))
    }

    /// Of one item for each parameter, those that stay apart from the struct.
    pub fn apart<T: Copy>(&self, all: &[T]) -> impl Iterator<Item = T> {
        all[..self.gaps.start].iter().chain(&all[self.gaps.end..self.first]).copied()
    }

    /// The signature as C declares it.
    pub fn declared(&self, signature: &Signature) -> Signature {
        Signature { params: self.apart(&signature.params).chain([self.ty()]).collect(), ..signature.clone() }
    }

    /// Whether a call loses nothing with the fillers.
    pub fn serves(&self, tree: &Tree, call: &Call) -> bool {
        used_registers(tree, call) <= self.gaps.start
    }
}

fn integers(call: &Call) -> impl Iterator<Item = NodeId> + Clone {
    call.args.iter().filter(|arg| arg.1 == Class::Int).map(|arg| arg.0)
}

/// How many integer registers a call fills, up to the last that holds something.
fn used_registers(tree: &Tree, call: &Call) -> usize {
    let used = integers(call).take(INTEGERS).zip(1..).filter(|&(arg, _)| !tree.is_undefined(arg));
    used.last().map_or(0, |(_, count)| count)
}

/// The same for those that a function reads or names.
fn read_registers(tree: &Tree) -> usize {
    let is_read =
        |local| (0..tree.len()).any(|at| matches!(tree[NodeId::new(at)], Kind::Local(own, _) if own == local));
    let mut params = tree.params.iter().take(INTEGERS);
    params.rposition(|param| param.name.is_some() || is_read(param.local)).map_or(0, |last| last + 1)
}

/// Whether a function is variadic only in that it takes the address of its stack arguments.
fn only_points_to_stack(Draft { tree, variadic, .. }: &Draft) -> bool {
    let takes_address = |call: &Call| matches!(call.callee, Callee::Intrinsic(Intrinsic::VariadicArea));
    *variadic && tree.lists.is_none() && tree.calls.iter().any(takes_address)
}

/// The types of the members of a struct that is nothing but words.
fn words_of(types: &Types, id: RecordId) -> Option<Vec<Type>> {
    let word =
        |part: Result<(u32, &Field), _>| Some(part.ok()?.1.ty).filter(|ty| ty.scalar_width() == Some(Width::W64));
    types.parts(id).map(word).collect::<Option<_>>().filter(|_| !types[id].is_union)
}

impl Linker<'_> {
    /// Makes a struct of a function's stack arguments, if it is declared so or leaves a register unused before them.
    pub(super) fn stack_struct(&self, entry: &Entry, signature: &mut Signature, types: &mut Types) -> Option<Stacked> {
        self.resolver.binary.filter(|binary| binary.format().data_model() == crate::types::DataModel::Lp64)?;
        let draft = entry.draft.map(|draft| &self.drafts[draft]);
        let is_in_place = draft.is_some_and(only_points_to_stack);
        if !is_in_place && (signature.variadic || signature.params.len() < INTEGERS + MIN_WORDS) {
            return None;
        }
        let sites =
            || entry.sites.iter().map(|&(caller, at)| (&self.drafts[caller].tree, &self.drafts[caller].tree.calls[at]));
        let declared = self.declarations.functions.get(&entry.identity.address).and_then(|it| it.stacked.clone());
        let mut params = signature.params.clone();
        if let Some(draft) = draft.filter(|_| is_in_place) {
            // Every call to a function that is not variadic passes as many words.
            let size = declared.as_ref().and_then(|it| types[it.0].size).map(|size| (size as usize).div_ceil(8));
            let mut counts = sites().map(|(_, call)| integers(call).count().saturating_sub(INTEGERS)).chain(size);
            let count = counts.next().filter(|&first| counts.all(|count| count == first))?;
            sites().all(|(_, call)| call.named_args.is_none()).then_some(())?;
            let passed = draft
                .tree
                .params
                .iter()
                .map(|it| Type::passed(draft.tree.locals[it.local.index()].max(Width::W64), it.class));
            params.extend(passed.skip(params.len()).chain(std::iter::repeat_n(Type::WORD, count)));
        }
        let floats = params.iter().skip(INTEGERS).take_while(|ty| ty.class() == Class::Float).count();
        let (first, is_word) = (INTEGERS + floats, |ty: &Type| ty.class() == Class::Int && ty.width() <= Width::W64);
        let used = sites().map(|(tree, call)| used_registers(tree, call));
        let gaps = used.chain(draft.map(|draft| read_registers(&draft.tree))).max()?..INTEGERS;
        let words = params.get(first..).filter(|words| words.len() >= MIN_WORDS && floats <= FLOATS)?;
        // A later batch may define it, and then says best what it takes.
        let is_settled = draft.is_some() || entry.identity.is_import;
        if !is_settled || gaps.is_empty() && declared.is_none() || !params[..INTEGERS].iter().chain(words).all(is_word)
        {
            return None;
        }
        let fits = |&id: &RecordId| words_of(types, id).is_some_and(|own| own.len() == words.len());
        let record = declared.as_ref().map(|it| it.0).filter(fits).unwrap_or_else(|| {
            let field = |(&ty, offset): (&Type, i64)| Field {
                name: format!("field_{offset:x}"),
                offset,
                ty: if ty.width() == Width::W64 && ty.small_record().is_none() { ty } else { Type::WORD },
            };
            let members = words.iter().zip((0..).step_by(8)).map(field).collect();
            let Base::Record(id) = types.define_struct(members, Some(8 * words.len() as i64), None).base else {
                unreachable!("a struct is a record")
            };
            id
        });
        params[first..].iter_mut().for_each(|ty| *ty = if ty.width() < Width::W64 { Type::WORD } else { *ty });
        (signature.params, signature.variadic) = (params, false);
        Some(Stacked { gaps, first, record, name: declared.and_then(|it| it.1) })
    }
}
