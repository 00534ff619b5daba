//! Decides which functions take a struct by value on the stack, from their declarations, bodies and calls.

use super::calls::Entry;
use super::linker::Linker;
use super::stacked::{INTEGERS, Stacked, integers, used_registers};
use crate::c::draft::Draft;
use crate::c::tree::{Call, Callee, Kind, Param, Tree};
use crate::c::types::{Base, Field, RecordId, Signature, Type, Types};
use crate::ir::{Class, Intrinsic, Width};
use crate::types::DataModel;

/// How many floats travel in registers.
const FLOATS: usize = 8;
/// A smaller struct travels in registers.
const MIN_WORDS: usize = 3;

/// How many integer registers a function reads or names, up to the last.
fn read_registers(tree: &Tree) -> usize {
    let is_read = |local| tree.nodes().any(|node| matches!(tree[node], Kind::Local(own, _) if own == local));
    let mut params = tree.params.iter().take(INTEGERS);
    params.rposition(|param| param.name.is_some() || is_read(param.local)).map_or(0, |last| last + 1)
}

/// Whether a function is variadic only in that it takes the address of its stack arguments.
fn only_points_to_stack(Draft { tree, variadic, .. }: &Draft) -> bool {
    let takes_address =
        |call: &Call| matches!(call.callee, Callee::Intrinsic(Intrinsic::VariadicArea)) && call.args.is_empty();
    *variadic && tree.lists.is_none() && tree.calls.iter().any(takes_address)
}

/// How many members a struct has, if it is nothing but words.
fn count_words(types: &Types, id: RecordId) -> Option<usize> {
    let is_word = |part: Result<(u32, &Field), _>| part.is_ok_and(|it| it.1.ty.scalar_width() == Some(Width::W64));
    (!types[id].is_union && types.parts(id).all(is_word)).then(|| types[id].members.len())
}

/// A struct with a member for each of these arguments.
fn inferred_struct(types: &mut Types, words: &[Type]) -> RecordId {
    let field = |(&ty, offset): (&Type, i64)| Field {
        name: format!("field_{offset:x}"),
        offset,
        ty: if ty.small_record().is_some() { Type::WORD } else { ty },
    };
    let members = words.iter().zip((0..).step_by(8)).map(field).collect();
    let Base::Record(id) = types.define_struct(members, Some(8 * words.len() as i64), None).base else {
        unreachable!("a struct is a record")
    };
    id
}

impl Linker<'_> {
    fn calls_to<'e>(&'e self, entry: &'e Entry) -> impl Iterator<Item = (&'e Tree, &'e Call)> {
        entry.sites.iter().map(|&(caller, at)| (&self.drafts[caller].tree, &self.drafts[caller].tree.calls[at]))
    }

    /// How many words a function takes on the stack, if no call to it is variadic and all agree with any declared size.
    fn stack_words(&self, entry: &Entry, declared_size: Option<i64>) -> Option<usize> {
        let passed = self
            .calls_to(entry)
            .map(|(_, call)| call.named_args.is_none().then(|| integers(call).count().saturating_sub(INTEGERS)));
        let mut counts = passed.chain(declared_size.map(|size| Some((size as usize).div_ceil(8))));
        counts.next().filter(|&first| counts.all(|count| count == first))?
    }

    /// Makes a struct of a function's stack arguments, if it is declared so or leaves a register unused before them.
    pub(super) fn stack_struct(&self, entry: &Entry, signature: &mut Signature, types: &mut Types) -> Option<Stacked> {
        self.resolver.binary.filter(|binary| binary.format().data_model() == DataModel::Lp64)?;
        // A function of a later batch says best itself what it takes.
        let draft = entry.draft.map(|draft| &self.drafts[draft]);
        let in_place = draft.filter(|draft| only_points_to_stack(draft));
        let has_row = !signature.variadic && signature.params.len() >= INTEGERS + MIN_WORDS;
        (in_place.is_some() || has_row && (draft.is_some() || entry.identity.is_import)).then_some(())?;

        let declared = self.declarations.functions.get(&entry.identity.address).and_then(|it| it.stacked.clone());
        let mut params = signature.params.clone();
        if let Some(Draft { tree, .. }) = in_place {
            let count = self.stack_words(entry, declared.as_ref().and_then(|it| types[it.0].size))?;
            let passed = |it: &Param| Type::passed(tree.locals[it.local.index()].max(Width::W64), it.class);
            params.extend(
                tree.params.iter().map(passed).skip(params.len()).chain(std::iter::repeat_n(Type::WORD, count)),
            );
        }
        let floats = params.iter().skip(INTEGERS).take_while(|ty| ty.class() == Class::Float).count();
        let (first, is_word) = (INTEGERS + floats, |ty: &Type| ty.class() == Class::Int && ty.width() <= Width::W64);
        let words = params.get(first..).filter(|words| words.len() >= MIN_WORDS && floats <= FLOATS)?;
        let used = self.calls_to(entry).map(|(tree, call)| used_registers(tree, call));
        let gaps = used.chain(draft.map(|draft| read_registers(&draft.tree))).max()?..INTEGERS;
        if gaps.is_empty() && declared.is_none() || !params[..INTEGERS].iter().chain(words).all(is_word) {
            return None;
        }

        params[first..].iter_mut().filter(|ty| ty.width() < Width::W64).for_each(|ty| *ty = Type::WORD);
        let (record, name) = declared.unzip();
        let record = record.filter(|&id| count_words(types, id) == Some(params.len() - first));
        let record = record.unwrap_or_else(|| inferred_struct(types, &params[first..]));
        (signature.params, signature.variadic) = (params, false);
        Some(Stacked { gaps, first, record, name: name.flatten() })
    }
}
