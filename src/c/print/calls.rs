//! Calls and returns.

use std::fmt::Write;

use smallvec::SmallVec;

use super::Printer;
use super::syntax::Code;
use super::value::{Value, promoted};
use crate::c::helpers;
use crate::c::link::Route;
use crate::c::tree::{Call, Callee, NodeId, Position};
use crate::c::types::{Signature, Type};
use crate::ir::Width::*;
use crate::ir::{Class, Intrinsic};

impl<'a> Printer<'a> {
    /// A call, with the value of the one result that is used.
    pub fn call(&mut self, index: usize) -> Value {
        let call = &self.tree.calls[index];
        let (code, results) = self.invocation(index);
        match (&results[..], call.value) {
            ([_, _, ..], Some(position)) => self.result(code, &results, position),
            ([only], _) => Value::new(code, *only),
            _ => Value::new(code, Type::VOID),
        }
    }

    /// One member of the struct that holds several results.
    pub fn result(&mut self, all: Code, results: &[Type], position: Position) -> Value {
        let index = Position::of(results.iter().map(|ty| ty.class())).position(|other| other == position).unwrap_or(0);
        Value::new(self.syntax.dot(all, |out| _ = write!(out, "r{index}")), results[index])
    }

    /// A call, and the types of its results.
    pub fn invocation(&mut self, index: usize) -> (Code, SmallVec<[Type; 2]>) {
        let call = &self.tree.calls[index];
        let (function, signature) = match (self.plan.routes[index], &call.callee) {
            (Route::Named(callable), _) => {
                let callable = &self.callables[callable];
                (self.syntax.atom(&callable.name), &callable.signature)
            }
            (Route::Pointer(ty), &Callee::Address(address)) => {
                let pointer = self.value(address, Some(ty));
                (self.typed(pointer, ty).code, self.types.signature(ty))
            }
            (_, &Callee::Intrinsic(intrinsic)) => {
                let value = self.intrinsic(intrinsic, call);
                return (value.code, smallvec::smallvec![value.ty]);
            }
            _ => unreachable!("only an intrinsic has no route"),
        };
        let args = self.arguments(call, signature);
        (self.syntax.call(function, &args), signature.results[..].into())
    }

    /// Gives each parameter the argument that travels in its place, or `UNDEFINED` if the call sets none.
    fn arguments(&mut self, call: &Call, signature: &Signature) -> SmallVec<[Code; 8]> {
        let mut by_class = [Class::Int, Class::Float].map(|class| {
            call.args.iter().enumerate().filter(move |(_, arg)| arg.1 == class).map(|(index, arg)| (index, arg.0))
        });
        let mut codes = SmallVec::new();
        for &ty in &signature.params {
            let value = match by_class[ty.class() as usize].next() {
                Some((_, arg)) => self.value(arg, Some(ty)),
                None => self.undefined(),
            };
            codes.push(self.assignable(value, ty).code);
        }
        let mut rest: SmallVec<[_; 8]> = by_class.into_iter().flatten().filter(|_| signature.variadic).collect();
        rest.sort_unstable();
        codes.extend(rest.into_iter().map(|(index, arg)| self.unnamed_argument(arg, call.args[index].1)));
        codes
    }

    /// An argument that no parameter converts, so that its own type has to be wide enough.
    fn unnamed_argument(&mut self, arg: NodeId, class: Class) -> Code {
        let width = self.tree.width(arg);
        if class == Class::Float {
            return self.value_for(arg, Type::float(width.max(W64))).code;
        }
        let value = self.value(arg, None);
        let value = if value.ty.is_float() { self.integer(value) } else { value };
        let own = promoted(value.ty).width();
        let is_right = own >= width && (own == W128) == (width == W128);
        if is_right { value.code } else { self.cast(value, Type::int(width.max(W32), value.bounds.min < 0)).code }
    }

    fn intrinsic(&mut self, intrinsic: Intrinsic, call: &Call) -> Value {
        let width = call.args.get(1).map_or(W64, |arg| self.tree.width(arg.0));
        if let Some(helper) = helpers::intrinsic(intrinsic, width) {
            let args: SmallVec<[_; 3]> =
                call.args.iter().zip(&helper.params).map(|(arg, &ty)| self.value(arg.0, Some(ty))).collect();
            return self.call_helper(helper, &args);
        }
        match intrinsic {
            Intrinsic::Allocate => {
                let (name, size) = (self.syntax.atom("__builtin_alloca"), self.value_for(call.args[0].0, Type::WORD));
                Value::new(self.syntax.call(name, &[size.code]), Type::OPAQUE)
            }
            Intrinsic::VariadicArea => {
                let list = Value::new(self.syntax.atom("arguments"), Type::OPAQUE);
                self.call_helper(helpers::stack_arguments(), &[list])
            }
            _ => Value::new(self.syntax.atom("__sync_synchronize()"), Type::VOID),
        }
    }

    pub fn returned(&mut self, values: usize) -> Value {
        let results = &self.signature.results;
        let mut text = String::from("return");
        if results.len() > 1 {
            let _ = write!(text, " ({}){{", self.types.result_prefix(results).trim_end());
        }
        for (index, (&value, &ty)) in self.tree.returns[values].iter().zip(results).enumerate() {
            text.push_str(if index > 0 {
                ", "
            } else if results.len() == 1 {
                " "
            } else {
                ""
            });
            let mut value = self.value_for(value, ty);
            // A result that is declared wider than it is must not have stray bits.
            if ty.is_int() && ty.width() > self.tree.results[index].width {
                value = self.exact(value, Type::int(self.tree.results[index].width, false));
            }
            self.syntax.write(value.code, &mut text);
        }
        text.push_str(if results.len() > 1 { "}" } else { "" });
        Value::new(self.syntax.atom(&text), Type::VOID)
    }
}
