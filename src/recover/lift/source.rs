//! Ties the source's variables and declarations to the values and the symbols of the IR.

use std::sync::Arc;

use super::Lifter;
use crate::binary::{FrameBase, Home, parameter_hints};
use crate::ir::{Class, Expr, ExprId, Param, SourceSignature, SourceVariable, SymbolKind, UnaryOp, VarId, Width};
use crate::prototypes::{Handle, Local};
use crate::recover::body::Body;
use crate::recover::image::Image;
use crate::recover::stack::is_dynamic;
use crate::types::TypeRef;
use crate::x86::{Place, RETURN_ADDRESS_SIZE, Reg};

/// Where the user and DWARF have the variables of a function.
#[derive(Default)]
pub(super) struct Homes {
    /// By the offset from the stack pointer at entry.
    slots: Vec<(i64, Arc<SourceVariable>)>,
    /// By the address of the instruction before which the register has come to hold it.
    registers: Vec<(u64, Reg, Arc<SourceVariable>)>,
    /// The user's other variables, by their handles.
    handles: Vec<(Arc<str>, Arc<SourceVariable>)>,
}

impl Homes {
    pub fn new(image: &Image, body: &Body) -> Homes {
        let mut homes = Homes::described(image, body);
        image.user_locals.get(&body.code.insts[0].address()).into_iter().flatten().for_each(|local| homes.add(local));
        homes
    }

    /// A variable of the user's takes the place of those that it overlaps.
    fn add(&mut self, Local { name, ty, handle, .. }: &Local) {
        let source = Arc::new(SourceVariable { name: Some(name.clone()), ty: ty.clone(), is_parameter: false });
        match *handle {
            Handle::Frame(start) => {
                let end = |start: i64, ty: &TypeRef| start.saturating_add_unsigned(size_of(ty).unwrap_or(1));
                self.slots.retain(|(other, variable)| end(*other, &variable.ty) <= start || end(start, ty) <= *other);
                self.slots.insert(self.slots.partition_point(|slot| slot.0 < start), (start, source));
            }
            Handle::Register(address, position) => {
                let position = position.map_or(String::new(), |position| format!(".{position}"));
                self.handles.push((format!("{address:#x}{position}").into(), source));
            }
        }
    }

    fn described(image: &Image, Body { code, stack, .. }: &Body) -> Homes {
        let mut homes = Homes::default();
        let Some(description) = image.binary.description(code.insts[0].address()) else { return homes };
        let deepest = (0..code.insts.len()).map(|at| stack.sp(at)).filter(|&sp| !is_dynamic(sp)).min().unwrap_or(0);
        for variable in &description.variables {
            let ty = TypeRef { types: description.prototype.types.clone(), id: variable.ty };
            let source =
                Arc::new(SourceVariable { name: Some(variable.name.clone()), ty, is_parameter: variable.is_parameter });
            for &home in &variable.homes {
                match home {
                    Home::Frame(base, offset) => {
                        let base = match base {
                            FrameBase::Call => RETURN_ADDRESS_SIZE,
                            FrameBase::FramePointer => -RETURN_ADDRESS_SIZE,
                            FrameBase::StackPointer => deepest,
                        };
                        homes.slots.push((offset.saturating_add(base.into()), source.clone()));
                    }
                    Home::Register(number, start) => {
                        homes.registers.extend(Reg::from_dwarf(number).map(|reg| (start, reg, source.clone())))
                    }
                }
            }
        }
        homes.slots.sort_by_key(|slot| slot.0);
        homes.slots.dedup_by(|a, b| a.0 == b.0 && Arc::ptr_eq(&a.1, &b.1));
        // Of several variables with one value, a local says more than a parameter.
        homes.registers.sort_by_key(|home| (home.0, home.2.is_parameter));
        homes
    }
}

pub(super) fn size_of(ty: &TypeRef) -> Option<u64> {
    Some(ty.types.layout(ty.id)?.size)
}

impl Lifter<'_> {
    /// Names the variable of a promoted slot after the source's.
    pub(super) fn name_slot(&mut self, var: VarId, offset: i32, width: Width) {
        let slots = &self.homes.slots[self.homes.slots.partition_point(|slot| slot.0 < offset.into())..];
        let mut here = slots.iter().take_while(|slot| slot.0 == offset.into());
        if let Some((_, source)) = here.find(|slot| size_of(&slot.1.ty) == Some(width.bytes().into())) {
            self.exprs.source.variables.insert(var, source.clone());
        }
    }

    /// Comes before each instruction. Names the values that registers have come to hold.
    #[inline]
    pub(super) fn name_registers(&mut self) {
        let (address, all) = (self.inst.address(), &self.homes.registers);
        for (_, reg, source) in
            all[all.partition_point(|home| home.0 < address)..].iter().take_while(|home| home.0 == address)
        {
            let mut value = self.registers.value(*reg);
            while let Some(Expr::Unary(UnaryOp::Zext, narrow)) = value.map(|value| self.exprs[value]) {
                value = Some(narrow);
            }
            if let Some(var) = value.and_then(|value| self.exprs.as_var(value)) {
                self.exprs.source.variables.entry(var).or_insert_with(|| source.clone());
            }
        }
    }

    /// Describes the parameters that no declaration lists, as far as the function's mangled name does.
    pub(super) fn follow_mangled_name(&mut self, params: &mut [Param]) {
        let (signature, entry) = (&self.summary.signature, self.code.insts[0].address());
        let is_open = signature.has_prototype || signature.named.is_some() || params.iter().any(|it| it.is_passed_on);
        let symbol = self.image.binary.symbol_at(entry).filter(|it| it.name.starts_with("_Z"));
        let Some(symbol) = symbol.filter(|_| !is_open && !self.image.convention.positional) else { return };
        let seen = |&(place, width): &(Place, Width)| (width.bytes().into(), place.class(width) != Class::Int);
        let Some(hints) = parameter_hints(&symbol.name, &Vec::from_iter(signature.params.iter().map(seen))) else {
            return;
        };
        for (param, _) in params.iter_mut().zip(&hints).filter(|(_, hint)| hint.is_this) {
            param.source_name = Some("this".into());
        }
        let params = hints.into_iter().map(|hint| hint.ty).collect();
        self.exprs.source.functions.entry(entry).or_insert(Arc::new(SourceSignature { params, ..Default::default() }));
    }

    /// Notes the variables that stay in the frame, and what is declared of the function and of its symbols.
    pub(super) fn note_declarations(&mut self) {
        let is_in_memory = |slot: &&(i64, _)| {
            i32::try_from(slot.0)
                .is_ok_and(|offset| self.frame.memory.contains(&offset) && !self.frame.is_promoted(offset))
        };
        self.exprs.source.objects = self.homes.slots.iter().filter(is_in_memory).cloned().collect();
        self.exprs.source.is_unoptimized = self.frame.looks_unoptimized;
        self.exprs.source.has_own_string_functions = self.image.has_own_string_functions;
        self.exprs.source.has_one_return =
            self.frame.looks_unoptimized && self.code.has_one_return(self.image.convention);
        self.exprs.source.has_leftover_result =
            !self.frame.looks_unoptimized && self.summary.signature.has_leftover_result;
        self.exprs.source.ignores_vector_count = self.summary.signature.ignores_vector_count;
        self.exprs.source.is_positional = self.image.convention.positional;
        self.exprs.source.locals = std::mem::take(&mut self.homes.handles);
        let own = self.summary.signature.has_prototype.then_some((self.code.insts[0].address(), true));
        let symbols = (0..self.exprs.expr_count()).filter_map(|at| match self.exprs[ExprId::new(at)] {
            Expr::Symbol(symbol) => Some((self.exprs[symbol].address, self.exprs[symbol].kind == SymbolKind::Function)),
            _ => None,
        });
        for (address, is_function) in own.into_iter().chain(symbols).collect::<Vec<_>>() {
            if is_function {
                let declared = self.image.listing_declaration(address).map(|declaration| declaration.source.clone());
                self.exprs.source.functions.extend(declared.map(|signature| (address, signature)));
            } else {
                self.exprs.source.data.extend(self.image.binary.type_at(address).map(|ty| (address, ty)));
            }
        }
    }
}
