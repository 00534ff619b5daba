//! The calling convention: parameters, results, variadic arguments, and calls.

use std::ops::Range;

use lang_c::ast::{CallExpression, Expression, FunctionDefinition};
use lang_c::span::Node;
use minidec::c::Primitive;
use minidec::ir::Width::*;
use minidec::ir::{
    BinaryOp, Call, Callee, Class, Expr, ExprId, Function, Intrinsic, Param, Slot, StmtKind, Terminator, VarId,
};

use super::declarators::Declared;
use super::lowering::{Effect, Entity, Lowering, Value};
use super::places::{Home, Place};
use super::types::{Kind, Member, Signature, Type};
use super::{Assumption, Guard, Promise, Reading, Result, unread};
use crate::c::abi::{self, param_slots};
use crate::c::save_area::SaveArea;

/// What the function that is being read takes and gives.
#[derive(Default)]
pub struct Arguments {
    /// Those that it has declared or fetched so far.
    taken: Vec<Slot>,
    result: Option<Type>,
    /// The variable of the `va_list` that is started.
    list: Option<VarId>,
    /// The variable with the address of the stack arguments, if the registers are saved.
    pub stacked: Option<VarId>,
    /// The parameter that is a struct on the stack, if the outline reaches those arguments by their address.
    in_place: Option<(String, Type)>,
}

impl Lowering<'_> {
    /// The register that carries a value. Microsoft's convention has an integer one for any struct.
    fn slot(&self, ty: &Type) -> Result<Slot> {
        match self.file.records.register(ty) {
            Some(slot) if self.convention.home_space() > 0 => Ok(Slot { class: Class::Int, ..slot }),
            Some(slot) => Ok(slot),
            None => ty.slot(),
        }
    }

    /// The slots of a list of arguments. A last one that System V passes in memory gives a word for each member, after as many
    /// slots as fill the integer registers.
    fn slots<'t>(
        &self,
        mut types: impl DoubleEndedIterator<Item = &'t Type> + Clone,
    ) -> Result<(Vec<Slot>, Range<usize>)> {
        let last = types.clone().next_back().and_then(|ty| self.file.records.of(ty));
        let in_memory = last.filter(|it| it.size > 16 && !it.is_complex && self.convention.home_space() == 0);
        let words = in_memory.inspect(|_| _ = types.next_back());
        let mut slots = types.map(|ty| self.slot(ty)).collect::<Result<Vec<_>>>()?;
        let count = slots.len();
        let Some(record) = words else { return Ok((slots, count..count)) };
        let is_word = |(member, index): (&Member, u64)| member.offset == 8 * index && member.ty.width() == Ok(W64);
        let is_plain = !record.is_union && !record.has_bit_fields && record.size == 8 * record.members.len() as u64;
        if !is_plain || !record.members.iter().zip(0..).all(is_word) {
            return unread("a struct on the stack whose members are not words");
        }
        let (word, integers) =
            (Slot { width: W64, class: Class::Int }, slots.iter().filter(|it| it.class == Class::Int));
        let gaps = count..count + 6usize.saturating_sub(integers.map(|it| 1 + usize::from(it.width > W64)).sum());
        slots.resize(gaps.end + record.members.len(), word);
        Ok((slots, gaps))
    }

    /// The registers in which a value comes back. `None` is memory.
    fn result_slots(&self, ty: &Type) -> Result<Option<Vec<Slot>>> {
        let Some(record) = self.file.records.of(ty).filter(|_| self.file.records.register(ty).is_none()) else {
            return Ok(Some(if matches!(ty.kind, Kind::Void) { Vec::new() } else { vec![self.slot(ty)?] }));
        };
        let slots = record.members.iter().map(|member| member.ty.slot()).collect::<Result<Vec<_>>>()?;
        let has_own_eightbytes = record.members.iter().zip(0..).all(|(member, index)| member.offset == 8 * index);
        match record.size {
            _ if record.is_complex => Ok(Some(slots)),
            size if size > if self.convention.home_space() > 0 { 8 } else { 16 } => Ok(None),
            _ if has_own_eightbytes && !record.is_union => Ok(Some(slots)),
            _ => unread("a result whose members share a register"),
        }
    }

    /// Microsoft's convention passes what is wider than a word by its address.
    fn note_by_reference(&mut self, args: &[Slot]) {
        if self.convention.home_space() > 0 && args.iter().any(|arg| arg.width > W64) {
            self.doubt("Windows passes an argument by its address");
        }
    }

    /// Declares the parameters, and takes each from where the convention puts it.
    fn enter(&mut self, syntax: &FunctionDefinition, outline: Option<&Function>) -> Result<Vec<Value>> {
        let Declared { name, ty, .. } =
            self.with_types(|types| types.declare(&syntax.specifiers, Some(&syntax.declarator)))?;
        let Kind::Function(signature) = &ty.kind else { return unread("a body for what is no function") };
        let (declared, gaps) = self.slots(signature.params.iter().map(|param| &param.1))?;
        self.note_by_reference(&declared);
        let (slots, results) = (outline.map_or(declared.clone(), param_slots), self.result_slots(&signature.result)?);
        let params = slots.iter().map(|slot| Param::new(self.variable(slot.width), slot.class)).collect();
        let function = &mut self.reading.function;
        (function.name, function.params, function.variadic) =
            (name.unwrap_or_default().into(), params, signature.is_variadic);
        function.results = outline.map_or(results.clone().unwrap_or_default(), |outline| outline.results.clone());
        function.stack_slots = outline.iter().flat_map(|outline| outline.stack_slots.clone()).collect();
        if results.is_none() {
            self.forbid(self.undefined("a result that is returned in memory"));
        }
        let mut values = Vec::new();
        let sources = abi::arguments(self.convention, &slots, &declared);
        for (&source, (name, ty)) in sources.iter().zip(&signature.params).take(gaps.start) {
            let (value, name) = (self.parameter(source, ty)?, name.as_deref().unwrap_or_default());
            if let Some(at) = source.filter(|_| outline.is_some()) {
                self.require_extended(at, &value)?;
            }
            let place = self.allocate(name, ty)?;
            self.bind(name, Entity::Object(place.clone()));
            values.push(self.store(&place, value)?);
        }
        if let Some((name, ty)) = signature.params.get(gaps.start) {
            self.bind_struct(name.as_deref().unwrap_or_default(), ty, &sources[gaps.end..], outline)?;
        }
        self.save_registers(outline, &declared)?;
        self.effects.clear();
        (self.arguments.taken, self.arguments.result) = (declared, Some(signature.result.clone()));
        Ok(values)
    }

    /// Declares a struct on the stack, whose words are these parameters of the outline or else its unnamed arguments.
    fn bind_struct(
        &mut self,
        name: &str,
        ty: &Type,
        sources: &[Option<usize>],
        outline: Option<&Function>,
    ) -> Result<()> {
        if outline.is_some_and(|outline| outline.variadic) {
            let named = abi::stack_end(self.convention, &param_slots(&self.reading.function));
            (self.reading.function.variadic, self.arguments.in_place) = (true, Some((name.into(), ty.clone())));
            return named.map_or(Ok(()), |_| unread("a struct that is not all of the stack arguments"));
        }
        let word = Type::int(W64, false);
        let parts = sources.iter().map(|&source| self.parameter(source, &word)?.bits()).collect::<Result<Vec<_>>>()?;
        let place = self.temporary(ty)?;
        self.set(&place, &parts);
        self.bind(name, Entity::Object(place));
        Ok(())
    }

    /// The parameter of this name, if it is the struct that lies where the unnamed arguments do.
    pub fn struct_in_place(&mut self, name: &str) -> Option<Place> {
        let (_, ty) = self.arguments.in_place.clone().filter(|own| own.0 == name)?;
        let start = self.variable(W64);
        self.intrinsic(Intrinsic::VariadicArea, &[], &[start]);
        Some(Place { ty, home: Home::Memory { address: self.exprs().var(start), is_safe: true } })
    }

    /// A parameter of the outline in a type, with junk for the bits that it lacks.
    fn parameter(&mut self, source: Option<usize>, ty: &Type) -> Result<Value> {
        let function = &self.reading.function;
        let low = source.map(|at| function.exprs.var(function.params[at].var));
        Ok(Value::scalar(ty.kind.clone().into(), self.junk(low, self.file.records.width(ty)?)))
    }

    /// clang takes it that the caller has extended a narrow argument to 32 bits. No caller of the machine code had to.
    fn require_extended(&mut self, at: usize, value: &Value) -> Result<()> {
        let function = &self.reading.function;
        let register = function.exprs.var(function.params[at].var);
        // C gives `main` an `int`, even where its code passes the whole register on.
        let is_argc = &*function.name == "main" && at == 0 && matches!(value.ty.kind, Kind::Int(W32, true));
        let width = if is_argc { self.width(register).min(W64) } else { W32 };
        if self.file.records.width(&value.ty)? < width {
            let (given, extended) =
                (self.junk(Some(register), width), self.resize(value.bits()?, width, value.ty.is_signed()));
            let is_extended = self.binary(BinaryOp::Eq, given, extended);
            let narrow = self.undefined("an argument that its narrow parameter cannot hold");
            self.guard(is_extended, if is_argc { Guard::Assumed(Assumption::UnsetValues) } else { narrow });
        }
        Ok(())
    }

    pub fn definition(mut self, syntax: &FunctionDefinition, outline: Option<&Function>) -> Result<Reading> {
        self.enter(syntax, outline)?;
        self.reading.link_name = self.file.global(&self.reading.function.name)?.link_name.clone();
        self.body(&syntax.statement)?;
        self.return_with(None)?;
        let Reading { function, save_area, .. } = &mut self.reading;
        function.stack_slots.extend(save_area.as_ref().map(|_| SaveArea::slot()));
        self.finish()
    }

    /// A function with the signature of a helper, which does what that stands for.
    pub fn specification(mut self, syntax: &FunctionDefinition, primitive: Primitive) -> Result<Function> {
        let args = self.enter(syntax, None)?;
        let result = self.arguments.result.clone().expect("the function is entered");
        let value = self.primitive(primitive, &args, &result)?;
        self.return_with(Some(value))?;
        Ok(self.finish()?.function)
    }

    pub fn return_with(&mut self, value: Option<Value>) -> Result<()> {
        let ty = self.arguments.result.clone().expect("the function is entered");
        let (given, wanted) = (self.result_slots(&ty)?.unwrap_or_default(), self.reading.function.results.clone());
        let parts = value.map(|value| self.convert(&value, &ty)).transpose()?.map_or(Vec::new(), |value| value.parts);
        // A result that no caller takes still has to be set.
        let parts: Vec<_> = parts.into_iter().map(|part| self.named(part)).collect();
        if self.file.globals.get(&*self.reading.function.name).is_some_and(|own| own.never_returns) {
            self.forbid(self.undefined(Guard::RETURNED));
        }
        if !abi::balances_x87(&given, &wanted) {
            self.forbid(self.undefined("a result that unbalances the x87's stack"));
        }
        let results = abi::results(&given, &wanted).into_iter().zip(wanted).map(|(source, slot)| {
            let part = source.and_then(|at| Some((*parts.get(at)?, given[at].width)));
            let low = part.map(|(part, width)| self.resize(part, width, false));
            self.junk(low, slot.width)
        });
        let results = results.collect();
        self.leave(Terminator::Return(results));
        Ok(())
    }

    /// The variable of a `va_list`.
    fn list(&mut self, syntax: &Node<Expression>) -> Result<VarId> {
        match self.place(syntax)? {
            Place { ty: Type { kind: Kind::VaList, .. }, home: Home::Variables(vars) } => Ok(vars[0]),
            _ => unread("this `va_list`"),
        }
    }

    /// `va_start`. A list outside the frame is followed here and not at run time, so there is one, and only the straight
    /// start of a function may move it.
    pub fn start_list(&mut self, syntax: &Node<Expression>) -> Result<Value> {
        let list = match self.place(syntax)? {
            Place { ty: Type { kind: Kind::VaList, .. }, home: Home::Variables(vars) } => vars[0],
            Place { ty: Type { kind: Kind::VaList, .. }, home: Home::Memory { address, .. } } => {
                return self.start_in_frame(address);
            }
            _ => return unread("this `va_list`"),
        };
        if self.arguments.list.replace(list).is_some() || self.jumps.has_branched || !self.reading.function.variadic {
            return unread("this `va_start`");
        }
        self.effects.push(Effect::Write(list));
        Ok(self.nothing())
    }

    /// Notes a use of the list that is started.
    pub fn use_list(&mut self, syntax: &Node<Expression>) -> Result<()> {
        let list = self.list(syntax)?;
        self.effects.push(Effect::Write(list));
        if self.arguments.list == Some(list) { Ok(()) } else { unread("a `va_list` that is not started") }
    }

    /// `va_arg`.
    pub fn next_argument(&mut self, list: &Node<Expression>, ty: Type) -> Result<Value> {
        match self.place(list)? {
            Place { ty: Type { kind: Kind::VaList, .. }, home: Home::Memory { address, .. } } => {
                return self.next_in_memory(address, ty);
            }
            _ => self.use_list(list)?,
        }
        self.arguments.taken.push(ty.slot()?);
        let sources = abi::arguments(self.convention, &param_slots(&self.reading.function), &self.arguments.taken);
        let is_promoted = ty.width()? >= if matches!(ty.kind, Kind::Float(_)) { W64 } else { W32 };
        match sources.last().copied().flatten() {
            source @ Some(_) if !self.jumps.has_branched && is_promoted => self.parameter(source, &ty),
            _ => unread("this `va_arg`"),
        }
    }

    /// Whether the arguments that are not fetched start where the outline's unnamed ones do.
    pub fn has_taken_parameters(&self) -> bool {
        let function = &self.reading.function;
        let on_stack = |slots: &[Slot]| abi::stack_end(self.convention, slots);
        function.variadic && on_stack(&self.arguments.taken) == on_stack(&param_slots(function))
    }

    pub fn call(&mut self, syntax: &CallExpression) -> Result<Value> {
        let operands: Vec<_> = syntax.arguments.iter().collect();
        if let Expression::Identifier(name) = &syntax.callee.node
            && self.local(&name.node.name).is_none()
            && let Some(value) = self.special_call(&name.node.name, &operands)?
        {
            return Ok(value);
        }
        let values = self.all(&[&[&*syntax.callee], &operands[..]].concat())?;
        let signature = match &values[0].ty.kind {
            Kind::Pointer(target) if let Kind::Function(signature) = &target.kind => signature,
            _ => return unread("a call of what is no function"),
        };
        let (callee, args) = (values[0].bits()?, self.converted_arguments(signature, &values[1..])?);
        let (slots, gaps) = self.slots(args.iter().map(|arg| &arg.ty))?;
        self.note_by_reference(&slots);
        let (scalars, words) = args.split_at(gaps.start);
        let args = scalars.iter().zip(slots).map(|(arg, Slot { width, class })| {
            // Both compilers extend a narrow argument to 32 bits.
            Ok((self.resize(self.register(arg)?, width.max(W32), arg.ty.is_signed()), class))
        });
        let mut args: Vec<_> = args.collect::<Result<_>>()?;
        args.extend(gaps.map(|_| (self.junk(None, W64), Class::Int)));
        args.extend(words.iter().flat_map(|whole| &whole.parts).map(|&word| (word, Class::Int)));
        let Some(slots) = self.result_slots(&signature.result)? else {
            self.forbid(self.undefined("a result that is returned in memory"));
            return self.temporary(&signature.result).and_then(|place| self.load(&place));
        };
        let results: Vec<(_, Class)> = slots.iter().map(|slot| (self.variable(slot.width), slot.class)).collect();
        let named_args = signature.is_variadic.then_some(signature.params.len() as u16);
        let call = Call { callee: Callee::Address(callee), args: args.into(), results: results[..].into(), named_args };
        self.push(StmtKind::Call(Box::new(call)));
        self.effects.push(Effect::Call);
        self.note_return(callee);
        let parts = results.iter().zip(self.part_widths(&signature.result)?).map(|(&(var, _), width)| {
            let bits = self.exprs().var(var);
            self.narrowed(bits, width)
        });
        Ok(Value { ty: signature.result.kind.clone().into(), parts: parts.collect() })
    }

    fn note_return(&mut self, callee: ExprId) {
        let exprs = &self.reading.function.exprs;
        if let Expr::Symbol(symbol) = exprs[callee]
            && self.reading.promises.contains(&(exprs[symbol].address, Promise::NeverReturns))
        {
            self.forbid(Guard::Returned(exprs[symbol].address));
        }
    }

    /// Converts each argument to its parameter, and promotes the others.
    pub fn converted_arguments(&mut self, signature: &Signature, args: &[Value]) -> Result<Vec<Value>> {
        if args.len() < signature.params.len() || args.len() > signature.params.len() && !signature.is_variadic {
            return unread("a call with the wrong number of arguments");
        }
        let convert = |(at, arg): (usize, &Value)| match (signature.params.get(at), &arg.ty.kind) {
            (Some((_, ty)), _) => self.convert(arg, ty),
            (None, Kind::Float(W32)) => self.convert(arg, &Type::float(W64)),
            (None, _) => self.convert(arg, &arg.ty.promoted()),
        };
        args.iter().enumerate().map(convert).collect()
    }
}
