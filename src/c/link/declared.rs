//! Spreads the declared types through a function: from parameters, variables and callees, along members and copies.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::plan::Frame;
use crate::c::draft::Draft;
use crate::c::names;
use crate::c::paths::{self, Fit, Goal};
use crate::c::records::Importer;
use crate::c::tree::{Kind, LocalId, NodeId, Offset, Region, Tree, for_each_root};
use crate::c::types::{Base, RecordId, Type, Types};
use crate::c::typing::Object;
use crate::ir::{BinaryOp, Class, SourceSignature, Width};

/// How often the function is walked. A type gets one copy further against the flow in each round.
const ROUNDS: usize = 3;
/// So many bytes are more likely a scalar.
const MIN_BUFFER: i64 = 8;
/// Less than this lies unused after a buffer: its own alignment and that of the frame.
const MAX_PADDING: i64 = 32;

/// The types of a declared signature, where it has them.
#[derive(Clone, Default)]
pub struct Typed {
    pub params: Vec<Option<Type>>,
    pub result: Option<Type>,
    /// The struct that is all of its stack arguments, with the name of that parameter.
    pub stacked: Option<(RecordId, Option<Arc<str>>)>,
}

/// What the declarations say about the symbols of a batch, by their addresses.
#[derive(Default)]
pub struct Declarations {
    pub functions: FxHashMap<u64, Typed>,
    pub data: FxHashMap<u64, Type>,
}

impl Declarations {
    pub fn new(drafts: &[Draft], importer: &mut Importer, types: &mut Types) -> Declarations {
        let mut found = Declarations::default();
        for tree in drafts.iter().map(|draft| &draft.tree) {
            let mut functions: Vec<(_, &Arc<SourceSignature>)> = tree.source.functions.iter().collect();
            functions.sort_unstable_by_key(|function| function.0);
            for (&address, signature) in functions {
                found.functions.entry(address).or_insert_with(|| {
                    let stacked =
                        signature.stacked.as_ref().and_then(|param| match importer.import(types, &param.ty)? {
                            Type { base: Base::Record(id), stars: 0 } => Some((id, param.name.clone())),
                            _ => None,
                        });
                    let mut scalar = |ty: &Option<_>| importer.scalar(types, ty.as_ref()?);
                    Typed {
                        params: signature.params.iter().map(&mut scalar).collect(),
                        result: scalar(&signature.result),
                        stacked,
                    }
                });
            }
            for address in tree.symbols.iter().map(|symbol| symbol.address) {
                let ty = tree.source.data.get(&address).and_then(|ty| importer.import(types, ty));
                found
                    .data
                    .extend(ty.filter(|&ty| ty != Type::VOID && types.size(ty).is_some()).map(|ty| (address, ty)));
            }
        }
        found
    }

    /// What is declared of a definition. One that starts lists has its integers first, whatever their order in the source.
    pub fn own(&self, draft: &Draft) -> Option<Typed> {
        let mut own = self.functions.get(&draft.address)?.clone();
        if draft.tree.lists.is_some() && draft.tree.params.iter().any(|param| param.class != Class::Int) {
            own.params.sort_by_key(|ty| ty.map(|ty| ty.class() != Class::Int));
            // A part of a struct has no type that would tell its class.
            if own.params.contains(&None) {
                own.params.clear();
            }
        }
        Some(own)
    }

    pub fn callee(&self, tree: &Tree, call: usize) -> Option<&Typed> {
        self.functions.get(&tree.symbols[tree.called_symbol(&tree.calls[call])?].address)
    }

    /// The variables in a function's frame: the declared ones, the largest first, and then what callees take the address of.
    pub fn objects(&self, tree: &Tree, importer: &mut Importer, types: &mut Types) -> Vec<Object> {
        let mut objects = Vec::new();
        for (offset, variable) in &tree.source.objects {
            let name =
                variable.name.as_deref().map(|name| importer.member_name(names::member(name), &mut Default::default()));
            objects.extend(importer.import(types, &variable.ty).filter(|&ty| ty != Type::VOID).map(|ty| Object {
                offset: *offset,
                name,
                ty,
            }));
        }
        objects.sort_by_key(|object| std::cmp::Reverse(types.size(object.ty)));
        for (index, call) in tree.calls.iter().enumerate() {
            for (arg, param) in
                call.args.iter().zip(self.callee(tree, index).into_iter().flat_map(|callee| &callee.params))
            {
                if let (
                    Kind::Address(Region::Frame(_), Offset(offset)),
                    Some(Type { base: base @ Base::Record(_), stars: 1 }),
                ) = (tree[arg.0], *param)
                {
                    objects.push(Object { offset, name: None, ty: Type::of(base) });
                }
            }
        }
        objects.extend(buffers(tree, &objects).into_iter().map(|(offset, length)| Object {
            offset,
            name: None,
            ty: types.array(Type::CHAR, length),
        }));
        objects
    }
}

/// The addresses in the frame that a call is given with a length, where nothing else in the frame is named up to that.
fn buffers(tree: &Tree, known: &[Object]) -> Vec<(i64, u64)> {
    let offset_of =
        |node| if let Kind::Address(Region::Frame(_), Offset(offset)) = tree[node] { Some(offset) } else { None };
    let mut named: Vec<_> = tree.nodes().filter_map(offset_of).collect();
    named
        .extend(known.iter().map(|object| object.offset).chain(tree.stack_slots.iter().map(|slot| slot.offsets().end)));
    named.sort_unstable();
    let buffer = |pair: &[(NodeId, _)]| {
        let (start, length) = (offset_of(pair[0].0)?, i64::try_from(tree.as_const(pair[1].0)?).ok()?);
        let room = named.get(named.partition_point(|&offset| offset <= start))? - start;
        (length > MIN_BUFFER && (0..MAX_PADDING).contains(&(room - length))).then_some((start, length as u64))
    };
    tree.calls.iter().flat_map(|call| call.args.windows(2)).filter_map(buffer).collect()
}

pub struct Flow<'a> {
    pub tree: &'a Tree,
    pub types: &'a Types,
    pub declarations: &'a Declarations,
    pub own: Option<&'a Typed>,
    pub frames: &'a [Frame],
    /// The type of each local, where it is known.
    pub locals: Vec<Option<Type>>,
}

impl Flow<'_> {
    pub fn run(mut self, draft: &Draft) -> Vec<Option<Type>> {
        let mut nodes = Vec::new();
        let is_flow = |kind| {
            use BinaryOp::{Eq, LeU, LtU, Ne};
            matches!(
                kind,
                Kind::Assign(..)
                    | Kind::Store { .. }
                    | Kind::Return(_)
                    | Kind::Call(_)
                    | Kind::Binary(Eq | Ne | LtU | LeU, ..)
            )
        };
        for_each_root(&draft.body, &mut |root| {
            self.tree.walk(root, &mut |node| nodes.extend(is_flow(self.tree[node]).then_some(node)))
        });
        // What a use asks for is only a hint, so it waits until the definitions have had their say.
        for round in 0..ROUNDS {
            let known = self.locals.iter().flatten().count();
            nodes.iter().for_each(|&node| self.visit(node, round > 0));
            if round > 0 && known == self.locals.iter().flatten().count() {
                break;
            }
        }
        self.locals
    }

    fn learn(&mut self, local: LocalId, ty: Option<Type>) {
        let fits = |ty: &Type| *ty != Type::OPAQUE && ty.scalar_width() == Some(self.tree.locals[local.index()]);
        self.locals[local.index()] = self.locals[local.index()].or(ty.filter(fits));
    }

    fn suggest(&mut self, node: NodeId, ty: Option<Type>) {
        match self.tree[node] {
            Kind::Local(local, _) | Kind::Assign(local, _) => self.learn(local, ty.filter(|ty| ty.is_pointer())),
            Kind::Select(_, a, b) => [a, b].into_iter().for_each(|arm| self.suggest(arm, ty)),
            _ => {}
        }
    }

    fn visit(&mut self, node: NodeId, follows_uses: bool) {
        let tree = self.tree;
        match tree[node] {
            Kind::Assign(local, value) if self.locals[local.index()].is_none() => {
                self.learn(local, self.type_of(value))
            }
            _ if !follows_uses => {}
            Kind::Assign(local, value) => self.suggest(value, self.locals[local.index()]),
            Kind::Store { address, value, .. } => {
                self.suggest(value, self.reach(address, Goal::Access(tree.width(value), Some(Type::OPAQUE))))
            }
            Kind::Return(values) if let [value] = tree.returns[values as usize][..] => {
                self.suggest(value, self.own.and_then(|own| own.result))
            }
            Kind::Call(call) if let Some(callee) = self.declarations.callee(tree, call as usize) => {
                tree.calls[call as usize]
                    .args
                    .iter()
                    .zip(&callee.params)
                    .for_each(|(arg, &ty)| self.suggest(arg.0, ty));
            }
            Kind::Binary(_, a, b) if tree.width(a) == Width::W64 && tree.as_const(b).is_none() => {
                [(a, b), (b, a)].into_iter().for_each(|(own, other)| self.suggest(own, self.type_of(other)));
            }
            _ => {}
        }
    }

    fn type_of(&self, node: NodeId) -> Option<Type> {
        let (tree, width) = (self.tree, self.tree.width(node));
        match tree[node] {
            Kind::Local(local, _) | Kind::Assign(local, _) => self.locals[local.index()],
            Kind::Load { address, .. } => self.reach(address, Goal::Access(width, None)),
            Kind::Address(..) | Kind::Binary(BinaryOp::Add | BinaryOp::Sub, ..) if width == Width::W64 => {
                self.reach(node, Goal::Address(None))
            }
            Kind::Select(_, a, b) => self.type_of(a).or_else(|| self.type_of(b)),
            Kind::Call(call) => self.declarations.callee(tree, call as usize)?.result,
            _ => None,
        }
    }

    /// The type of what lies at an address, or of that address.
    fn reach(&self, address: NodeId, goal: Goal) -> Option<Type> {
        let (mut sum, mut base) = (self.tree.sum(address), None);
        let mut scales = smallvec::SmallVec::<[_; 3]>::new();
        for term in &sum.terms {
            let ty = match self.tree[term.node] {
                Kind::Address(Region::Frame(slot), _) => {
                    sum.offset = sum.offset.wrapping_add(self.frames[slot as usize].depth);
                    Some(self.frames[slot as usize].ty.pointer())
                }
                Kind::Address(Region::Symbol(symbol), _) => {
                    let ty = *self.declarations.data.get(&self.tree.symbols[symbol as usize].address)?;
                    Some(self.types.as_array(ty).map_or(ty, |array| array.0).pointer())
                }
                // A sum of one term is that term.
                Kind::Binary(..) => None,
                _ => self.type_of(term.node).filter(|ty| ty.is_pointer()),
            };
            match ty {
                Some(_) if term.scale != 1 || base.is_some() => return None,
                Some(_) => base = ty,
                None => scales.push(term.scale),
            }
        }
        let (base, is_address) = (base?, matches!(goal, Goal::Address(_)));
        if let Some(path) = paths::find(self.types, base, sum.offset, &scales, goal) {
            return (path.fit >= Fit::Exact).then(|| if is_address { path.pointer(self.types) } else { path.ty });
        }
        let (element, size) = base.pointee().and_then(|element| Some((element, self.types.size(element)?)))?;
        let is_element = scales.iter().chain([&sum.offset]).all(|bytes| bytes % size == 0);
        is_element
            .then_some(if is_address { Type { stars: base.stars.min(2), ..base } } else { element })
            .filter(|_| base.stars <= 2 || !is_address)
    }
}

/// The better of a declared type and an inferred one. A pointer to bytes may well be one to a struct that starts with them.
pub fn better(types: &Types, declared: Option<Type>, inferred: Type) -> Type {
    let is_better = |declared: &Type| match declared.base {
        _ if !declared.is_pointer() => !inferred.is_pointer() && declared.class() == inferred.class(),
        Base::Record(id) => types[id].size.is_some() || types.pointed_record(inferred).is_none(),
        _ => {
            let element = |pointer: Type| pointer.pointee().map(Type::scalar_width);
            !inferred.is_pointer() || inferred == Type::OPAQUE || element(inferred) == element(*declared)
        }
    };
    declared.filter(is_better).unwrap_or(inferred)
}
