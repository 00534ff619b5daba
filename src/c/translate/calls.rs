//! Calls: to functions, with their arguments in place, and to intrinsics.

use smallvec::SmallVec;

use super::expressions::ExprTranslator;
use super::value::Value;
use crate::c::ast::{Builtin, Carrier, Entity, ExprId, Member, Prefix, Run, RunItem, RunKind};
use crate::c::link::{Dispatch, Stacked};
use crate::c::tree::{Call, Callee, Kind, NodeId, Position};
use crate::c::types::{Base, Signature, Type};
use crate::c::{helpers, operations};
use crate::ir::Width::*;
use crate::ir::{BinaryOp, Class, Intrinsic, Reading, UnaryOp};

impl<'a> ExprTranslator<'a> {
    /// A call. Its value is the callee's result, or the struct of several.
    pub fn call(&mut self, index: usize, hint: Option<Type>) -> Value<'a> {
        if let Some(address) = self.errno_address(index) {
            return address;
        }
        let (call, types) = (&self.tree.calls[index], self.build.types);
        let (function, signature) = match (self.plan.calls[index], &call.callee) {
            (Dispatch::Direct(function), _) => {
                let function = &self.functions[function];
                (self.build.exprs.name(Entity::Global(function.name), Type::FOREIGN), &function.signature)
            }
            (Dispatch::Indirect(ty), &Callee::Address(address)) => {
                let pointer = self.value(address, Some(ty));
                (self.build.typed(pointer, ty).expr, types.signature(ty))
            }
            (Dispatch::Mismatched(ty), &Callee::Address(address)) => {
                let pointer = self.value(address, Some(Type::OPAQUE));
                let pointer = self.build.typed(pointer, Type::OPAQUE).expr;
                let pointer = self.build.call_builtin(Builtin::Unbounded, &[pointer]);
                (self.build.typed(pointer, ty).expr, types.signature(ty))
            }
            (_, &Callee::Intrinsic(intrinsic)) => return self.intrinsic(intrinsic, call, hint),
            (_, Callee::Write(run)) => return self.write_bytes(call.args[0].0, run),
            _ => unreachable!("only an intrinsic is neither named nor called through a pointer"),
        };
        let takes_mode = self.callee_name(index).is_some_and(|name| self.constants.mode_takers.contains(&name));
        let args = match self.plan.calls[index] {
            Dispatch::Direct(id) if let Some(stacked) = &self.functions[id].stacked => {
                self.with_struct(call, signature, stacked)
            }
            _ => self.arguments(call, signature, takes_mode),
        };
        let call = self.build.exprs.call(function, &args, types.return_type(signature));
        self.build.value(call)
    }

    /// The one of a call's results that travels in this position.
    pub fn result(&mut self, all: Value<'a>, position: Position) -> Value<'a> {
        let Base::Results(id) = all.ty.base else { return all };
        let results = &self.build.types[id];
        let index = Position::of(results.iter().map(|ty| ty.class())).position(|other| other == position).unwrap_or(0);
        let member = self.build.exprs.dot(all.expr, Member::Result(index as u32), results[index]);
        self.build.value(member)
    }

    /// Gives each parameter the argument that travels in its place, or `UNDEFINED` if the call sets none. A callee
    /// that `takes_mode` reads 32 bits of its first optional argument.
    fn arguments(&mut self, call: &Call, signature: &Signature, takes_mode: bool) -> SmallVec<[ExprId; 8]> {
        let mut by_class = [Class::Int, Class::Float, Class::Extended].map(|class| {
            call.args.iter().enumerate().filter(move |(_, arg)| arg.1 == class).map(|(index, arg)| (index, arg.0))
        });
        let named = signature.params.iter().map(|&ty| (by_class[ty.class() as usize].next().map(|arg| arg.1), ty));
        let mut slots: SmallVec<[_; 8]> = named.collect();
        let mut rest: SmallVec<[_; 8]> = by_class.into_iter().flatten().filter(|_| signature.variadic).collect();
        rest.sort_unstable();
        let promoted = |arg, class| Type::passed(self.tree.width(arg).max(W64), class);
        slots.extend(rest.into_iter().map(|(index, arg)| (Some(arg), promoted(arg, call.args[index].1))));
        let positions = Position::of(slots.iter().map(|slot| slot.1.class()));
        let fillers: SmallVec<[_; 8]> =
            slots.iter().zip(positions).map(|(&(arg, ty), at)| self.filler(arg, ty, at)).collect();
        let (mut args, mut index) = (SmallVec::new(), 0);
        for group in fillers.chunk_by(|a, b| a.zip(*b).is_some_and(|(a, b)| a.0 == b.0)) {
            let arg = match (group[0], slots[index]) {
                (Some((kind, _)), _) if kind == RunKind::Arguments || group.len() > 1 => {
                    self.build.exprs.run(Run { kind, items: group.iter().flatten().map(|filler| filler.1).collect() })
                }
                (_, (Some(arg), ty)) if takes_mode && index == signature.params.len() && ty == Type::WORD => {
                    self.number(arg).expr
                }
                (_, (Some(arg), ty)) if index >= signature.params.len() => self.variadic_argument(arg, ty.class()),
                // The prototype converts it.
                (Some(_), (_, ty)) if ty.is_float() && ty.width() <= W64 => self.build.undefined().expr,
                (_, (Some(arg), Type::WORD)) if let Some(low) = self.low_half(arg) => low,
                (_, (Some(arg), ty)) => self.value_for(arg, ty).expr,
                (_, (None, ty)) => {
                    let undefined = self.build.undefined();
                    self.build.assignable(undefined, ty).expr
                }
            };
            let text = slots[index].0.and_then(|node| self.plan.texts.get(&node));
            args.push(text.map_or(arg, |text| self.build.exprs.with_text(arg, text.clone())));
            index += group.len();
        }
        args
    }

    /// The arguments of a function that takes a struct on the stack.
    fn with_struct(&mut self, call: &Call, signature: &Signature, stacked: &Stacked) -> SmallVec<[ExprId; 8]> {
        let apart = Signature { params: stacked.apart(&signature.params).collect(), ..Signature::default() };
        let mut args = self.arguments(call, &apart, false);
        let mut words = call.args.iter().filter(|arg| arg.1 == Class::Int).skip(stacked.gaps.end);
        let members = self.build.types[stacked.record].members.iter().map(|member| {
            let value = words.next().map(|arg| self.value(arg.0, Some(member.ty)));
            let value = value.unwrap_or_else(|| self.build.undefined());
            self.build.assignable(value, member.ty).expr
        });
        let members: Vec<_> = members.collect();
        args.push(self.build.exprs.compound_literal(&members, stacked.ty()));
        args
    }

    /// The kind of run that an argument of this type belongs in, and its item there, if it only fills its position.
    fn filler(&self, arg: Option<NodeId>, ty: Type, position: Position) -> Option<(RunKind, RunItem)> {
        let Some(arg) = arg.filter(|&arg| !self.tree.is_undefined(arg)) else {
            let takes_zero = !ty.is_float() && ty.width() <= W64 && ty.small_record().is_none();
            let carrier = if takes_zero { Carrier::Word } else { Carrier::of(ty)? };
            return Some((RunKind::Undefined, RunItem { carrier, number: 0 }));
        };
        let Kind::Local(local, _) = self.tree[arg] else { return None };
        let (own, carrier) = (self.passed_on[local.index()]?, Carrier::of(ty)?);
        let converts = own.carrier == carrier || (own.carrier, carrier) == (Carrier::Word, Carrier::Pointer);
        (converts && usize::from(own.number) == position.index + 1)
            .then_some((RunKind::Arguments, RunItem { carrier, ..own }))
    }

    /// A word without its upper half, as a mask. In an argument a cast would read as if the parameter were that narrow.
    fn low_half(&mut self, arg: NodeId) -> Option<ExprId> {
        let tree = self.tree;
        let (Kind::Unary(UnaryOp::Zext, half), W64) = (tree[arg], tree.width(arg)) else { return None };
        let (Kind::Unary(UnaryOp::Trunc, word), W32) = (tree[half], tree.width(half)) else { return None };
        matches!(tree[word], Kind::Local(local, _) if self.locals.ty(local).is_int() && tree.width(word) == W64).then(
            || {
                let (word, mask) = (self.number(word), self.build.constant(W32.mask(), W64, Reading::Mask));
                self.build.arithmetic(BinaryOp::And, word, mask, W64).expr
            },
        )
    }

    /// An argument that no parameter converts, so that its own type has to be wide enough.
    fn variadic_argument(&mut self, arg: NodeId, class: Class) -> ExprId {
        let width = self.tree.width(arg);
        if class != Class::Int {
            return self.value_for(arg, Type::float(width.max(W64))).expr;
        }
        if let Some(low) = self.low_half(arg) {
            return low;
        }
        let value = self.value(arg, None);
        let value = if value.ty.is_float() { self.build.integer(value) } else { value };
        let own = value.ty.promoted().width();
        if own >= width && (own == W128) == (width == W128) {
            return value.expr;
        }
        self.build.cast(value, Type::int(width.max(W32), value.may_be_negative())).expr
    }

    fn intrinsic(&mut self, intrinsic: Intrinsic, call: &Call, hint: Option<Type>) -> Value<'a> {
        if let Some(known) = self.tree.system_call(call) {
            let helper = helpers::system_call(Some(known), call.args.len() - 1);
            let pairs = call.args[1..].iter().zip(&helper.signature.params);
            let args: SmallVec<[_; 6]> = pairs.map(|(arg, &ty)| self.value_for(arg.0, ty)).collect();
            return self.build.call_helper(helper, &args);
        }
        let width = call.args.get(1).map_or(W64, |arg| self.tree.width(arg.0));
        let helper = match intrinsic {
            _ if let Some(helper) = operations::of(intrinsic) => Some(helper),
            Intrinsic::Pin => Some(operations::pin(match call.results[0] {
                slot if slot.class == Class::Int => Type::int(slot.width, false),
                slot => Type::passed(slot.width, slot.class),
            })),
            _ => helpers::intrinsic(intrinsic, width, call.args.len()),
        };
        if let Some(helper) = helper {
            let pairs = call.args.iter().zip(&helper.signature.params);
            let args: SmallVec<[_; 3]> = pairs.map(|(arg, &ty)| self.value(arg.0, Some(ty))).collect();
            return self.build.call_helper(helper, &args);
        }
        match intrinsic {
            Intrinsic::Allocate => self.builtin(Builtin::Alloca, call, Type::WORD),
            Intrinsic::StackSave => self.builtin(Builtin::StackSave, call, Type::VOID),
            Intrinsic::StackRestore => self.builtin(Builtin::StackRestore, call, Type::OPAQUE),
            Intrinsic::Threw => self.builtin(Builtin::Threw, call, Type::VOID),
            Intrinsic::Selector => self.builtin(Builtin::Selector, call, Type::VOID),
            Intrinsic::Catch | Intrinsic::Cleanup => {
                let clause = |&(arg, _): &(NodeId, Class)| match self.tree.as_const(arg) {
                    Some(0) => self.build.exprs.name(Entity::Builtin(Builtin::AnyException), Type::INT),
                    _ => self.value(arg, Some(Type::OPAQUE)).expr,
                };
                let clauses: Vec<_> = call.args.iter().map(clause).collect();
                self.build.call_builtin(
                    if intrinsic == Intrinsic::Catch { Builtin::Catch } else { Builtin::Cleanup },
                    &clauses,
                )
            }
            Intrinsic::VariadicArea if let ([(list, _)], [slot]) = (&call.args[..], &call.results[..]) => {
                self.next_argument(*list, *slot, hint)
            }
            Intrinsic::VariadicArea if let [(list, _)] = call.args[..] => self.start_list(list),
            Intrinsic::VariadicArea if let Some((variable, ty)) = self.stacked => {
                let whole = self.build.exprs.name(Entity::Variable(variable), ty);
                self.build.prefix(Prefix::AddressOf, whole)
            }
            Intrinsic::VariadicArea => {
                let list = self.argument_list();
                self.build.call_helper(helpers::stack_arguments(), &[list])
            }
            Intrinsic::Fence => self.builtin(Builtin::Fence, call, Type::VOID),
            _ => unreachable!("`{intrinsic}` has a helper, or is lowered to an access"),
        }
    }

    /// A builtin whose parameters have this type.
    fn builtin(&mut self, builtin: Builtin, call: &Call, ty: Type) -> Value<'a> {
        let args: SmallVec<[_; 1]> = call.args.iter().map(|&(arg, _)| self.value_for(arg, ty).expr).collect();
        self.build.call_builtin(builtin, &args)
    }
}
