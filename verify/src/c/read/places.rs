//! Lvalues: where an object lies, and reading and writing it.
//!
//! A local variable lies in variables of the IR, unless the hints give it a place in the frame. Only then has it an address.

use std::ops::Range;

use minidec::ir::Width::{self, *};
use minidec::ir::{
    BinaryOp, Call, Callee, Class, ExprId, Intrinsic, StackSlotId, StmtKind, Symbol, SymbolKind, UnaryOp, VarId,
};

use super::file::Global;
use super::lowering::{Effect, Entity, Lowering, Value};
use super::types::{Kind, Type};
use super::{Promise, Result, literals, unread};

/// Where the things lie that the hints do not place. No binary has anything there.
const NOWHERE: u64 = 0x6e6f_0000_0000;

#[derive(Clone)]
pub struct Place {
    pub ty: Type,
    pub home: Home,
}

#[derive(Clone)]
pub enum Home {
    Memory {
        address: ExprId,
        /// Whether the access is defined whatever else the bytes are used as, and however they are aligned.
        is_safe: bool,
    },
    /// These bits of the integer of the place's type at an address.
    BitField { address: ExprId, is_safe: bool, bits: Range<u32> },
    /// One variable for a scalar, a union or a struct in one register, and one for each member of any other struct.
    Variables(Vec<VarId>),
    /// A lane of a vector or a member that shares its variable, from this bit on.
    Bits(VarId, ExprId),
}

impl Place {
    /// Whether it is a bit field of a 64-bit type. gcc computes with one at its own width and clang does not, so they agree
    /// only on what a cast makes of it.
    pub fn needs_cast(&self) -> bool {
        matches!((&self.home, &self.ty.kind), (Home::BitField { .. }, Kind::Int(W64, _)))
    }
}

impl<'a> Lowering<'a> {
    /// The widths of the variables that hold a value of a type.
    pub fn part_widths(&self, ty: &Type) -> Result<Vec<Width>> {
        match (&ty.kind, self.file.records.of(ty)) {
            (Kind::Void, _) => Ok(Vec::new()),
            // Its variable only tells it from another.
            (Kind::VaList, _) => Ok(vec![W1]),
            _ if let Some(slot) = self.file.records.register(ty) => Ok(vec![slot.width]),
            (_, Some(record)) if record.has_anonymous_member => unread("an anonymous member outside memory"),
            (_, Some(record)) if record.has_bit_fields => unread("a bit field outside memory"),
            (_, Some(record)) if record.is_union => match Width::from_bits(8 * record.size.min(32) as u32) {
                Some(width) => Ok(vec![width]),
                None => unread("a union of this size"),
            },
            (_, Some(record)) => record.members.iter().map(|member| member.ty.width()).collect(),
            _ => Ok(vec![ty.width()?]),
        }
    }

    /// A new object that has no address.
    pub fn temporary(&mut self, ty: &Type) -> Result<Place> {
        let vars = self.part_widths(ty)?.into_iter().map(|width| self.variable(width)).collect();
        Ok(Place { ty: ty.clone(), home: Home::Variables(vars) })
    }

    /// The object of a local variable.
    pub fn allocate(&mut self, name: &str, ty: &Type) -> Result<Place> {
        let Some(hint) = self.hints.frames.iter().find(|frame| frame.name == name) else { return self.temporary(ty) };
        let (size, align) = (self.file.records.size(ty)?, self.file.records.align(ty)?);
        let slots = &self.reading.function.stack_slots;
        let index = slots
            .iter()
            .position(|slot| slot.offset == hint.slot_offset && slot.size > 0)
            .or((slots.len() <= 1).then_some(0));
        // Each byte has to keep its address modulo the slot's alignment, wherever the compiler puts the object.
        let rest = self.reading.save_area.as_ref().map(|area| &area.rest);
        let holds_slot = rest.or(slots.get(index.unwrap_or(usize::MAX))).is_none_or(|slot| {
            let is_aligned = align >= slot.align.into() && hint.start.wrapping_sub(8) % i64::from(slot.align) == 0;
            is_aligned && hint.start <= slot.offset && slot.offsets().end <= hint.start.saturating_add_unsigned(size)
        });
        let is_alone = index.is_some_and(|index| !self.held_slots.contains(&index));
        self.held_slots.extend(index);
        if !holds_slot || !is_alone || !self.jumps.is_outermost() || ty.is_constant() {
            self.forbid(self.undefined(&format!("`{name}` does not hold its part of the frame")));
        }
        let base = self.exprs().frame_of(StackSlotId::new(index.unwrap_or(0)));
        let address = self.with_constant(BinaryOp::Add, base, hint.start as u128);
        Ok(Place { ty: ty.clone(), home: Home::Memory { address, is_safe: true } })
    }

    /// Makes the value of a variable indeterminate.
    pub fn forget(&mut self, entity: &Entity) {
        for &var in entity.vars() {
            let width = self.exprs().var_width(var);
            let any = self.exprs().undefined(width);
            self.assign(var, any);
        }
    }

    fn unplaced(&mut self) -> u64 {
        NOWHERE + ((self.exprs().expr_count() as u64) << 20)
    }

    /// The address that the hints give a name.
    pub fn hinted(&self, name: &str) -> Option<u64> {
        self.hints.globals.iter().find(|global| global.0 == name).map(|global| global.1)
    }

    /// What is declared of a name before this function. A call of any other would go by an implicit declaration.
    pub fn global(&self, name: &str) -> Result<&'a Global> {
        let global = Some(self.file.global(name)?).filter(|global| global.rank < self.body.globals);
        global.map_or_else(|| unread(format_args!("`{name}` before its declaration")), Ok)
    }

    pub fn identifier(&mut self, name: &str) -> Result<Place> {
        if let Some(Entity::Object(place)) = self.local(name) {
            return Ok(place.clone());
        } else if let Some(place) = self.struct_in_place(name) {
            return Ok(place);
        }
        let global = self.global(name)?;
        // Neighbours that are members of one struct are hinted by their own names.
        let by_member = || {
            let record = self.file.records.of(&global.ty)?;
            record.members.iter().find_map(|member| Some(self.hinted(&member.name)?.wrapping_sub(member.offset)))
        };
        let address = self.hinted(name).or_else(by_member).unwrap_or_else(|| self.unplaced());
        let promises = [
            global.ty.is_constant().then_some(Promise::Constant),
            (!global.is_weak).then_some(Promise::Strong),
            global.align.or(self.file.records.align(&global.ty).ok()).map(Promise::Aligned),
            global.never_returns.then_some(Promise::NeverReturns),
        ];
        self.reading.promises.extend(promises.into_iter().flatten().map(|promise| (address, promise)));
        let kind = match global.ty.kind {
            Kind::Function(_) => SymbolKind::Function,
            _ if global.is_thread_local => SymbolKind::ThreadLocal,
            _ => SymbolKind::Data,
        };
        let address = self.exprs().symbol(Symbol::new(global.link_name.as_str(), address, kind));
        Ok(Place { ty: global.ty.clone(), home: Home::Memory { address, is_safe: true } })
    }

    pub fn string(&mut self, parts: &[String]) -> Result<Place> {
        let (bytes, element) = literals::string(parts)?;
        let addresses: Vec<_> = self.hints.literals.iter().filter(|it| *it.0 == bytes).map(|it| it.1).collect();
        self.reading.has_twin_literals |= addresses.iter().any(|&address| address != addresses[0]);
        self.reading.literals.extend(addresses.iter().map(|&address| (bytes[..].into(), address)));
        let address = addresses.first().copied().unwrap_or_else(|| self.unplaced());
        let address =
            self.exprs().symbol(Symbol::new("", address, SymbolKind::String(bytes[..bytes.len() - 1].into())));
        Ok(Place { ty: Kind::Array(element.into(), None).into(), home: Home::Memory { address, is_safe: true } })
    }

    pub fn dereference(&mut self, pointer: &Value) -> Result<Place> {
        let Kind::Pointer(ty) = &pointer.ty.kind else { return unread("a dereference of what is no pointer") };
        // gcc ignores `may_alias` through a pointer type that is older than the definition of its struct.
        let is_stale = matches!(&ty.kind, Kind::Tag(tag) if self.file.early_tags.contains(&**tag));
        let is_safe = self.file.records.fits_any_memory(ty) && (!is_stale || self.body.forbids_strict_aliasing);
        let home = Home::Memory { address: pointer.bits()?, is_safe };
        Ok(Place { ty: Type::clone(ty), home })
    }

    pub fn member(&mut self, whole: Place, name: &str) -> Result<Place> {
        let record = self.file.records.of(&whole.ty);
        let found = record.iter().flat_map(|record| record.members.iter().enumerate()).find(|it| it.1.name == name);
        let (Some(record), Some((index, member))) = (&record, found) else {
            return unread(format_args!("the member `{name}`"));
        };
        let home = match whole.home {
            Home::Memory { address, is_safe } => {
                let address = self.with_constant(BinaryOp::Add, address, member.offset.into());
                self.forbid_save_area(address, self.file.records.size(&member.ty).unwrap_or(1));
                let whole = Home::Memory { address, is_safe };
                member.bits.clone().map_or(whole, |bits| Home::BitField { address, is_safe, bits })
            }
            Home::Variables(vars) if record.is_union || self.file.records.register(&whole.ty).is_some() => {
                Home::Bits(vars[0], self.constant((8 * member.offset).into(), W8))
            }
            Home::Variables(vars) => Home::Variables(vec![vars[index]]),
            Home::Bits(..) | Home::BitField { .. } => return unread("a member of a member of a union"),
        };
        let (is_const, is_volatile) =
            (whole.ty.is_const || member.ty.is_const, whole.ty.is_volatile || member.ty.is_volatile);
        Ok(Place { ty: Type { is_const, is_volatile, ..member.ty.clone() }, home })
    }

    /// An object that holds a value, so that a part of it can be named. It is `const`, since a store to it would be lost.
    pub fn held(&mut self, value: &Value) -> Result<Place> {
        let place = self.temporary(&Type { is_const: true, ..value.ty.clone() })?;
        self.set(&place, &value.parts);
        Ok(place)
    }

    /// Assigns the variables of an object that has no address, apart from the record of side effects.
    pub fn set(&mut self, place: &Place, parts: &[ExprId]) {
        let Home::Variables(vars) = &place.home else { unreachable!("a temporary has variables") };
        vars.iter().zip(parts).for_each(|(&var, &part)| self.assign(var, part));
    }

    pub fn address_of(&mut self, place: Place) -> Result<Value> {
        match place.home {
            Home::Memory { address, .. } => Ok(Value::scalar(place.ty.pointer(), address)),
            _ => unread("the address of a variable that has no place in the frame"),
        }
    }

    /// The bits of a scalar, or of a struct in one register.
    pub fn register(&self, value: &Value) -> Result<ExprId> {
        self.file.records.width(&value.ty).map(|_| value.parts[0])
    }

    /// The width of an access to memory.
    fn access(&mut self, ty: &Type, is_safe: bool) -> Result<Width> {
        if !is_safe {
            self.doubt("an access counts on the type or the alignment of memory");
        }
        Ok(self.file.records.width(ty)?.max(W8))
    }

    pub fn load(&mut self, place: &Place) -> Result<Value> {
        let ty = Type::from(place.ty.kind.clone());
        let parts = match (&place.home, &ty.kind) {
            (&Home::Memory { address, .. }, Kind::Array(element, _)) => {
                return Ok(Value::scalar(Type::clone(element).pointer(), address));
            }
            (&Home::Memory { address, .. }, Kind::Function(_)) => return Ok(Value::scalar(ty.pointer(), address)),
            (&Home::Memory { address, is_safe }, _) => {
                let width = self.access(&ty, is_safe)?;
                let result = self.variable(width);
                if place.ty.is_volatile {
                    self.intrinsic(Intrinsic::VolatileLoad, &[address], &[result]);
                } else {
                    let load = self.exprs().load(address, width);
                    self.assign(result, load);
                }
                self.effects.push(if place.ty.is_volatile { Effect::VolatileLoad(result) } else { Effect::Load });
                let bits = self.exprs().var(result);
                vec![self.narrowed(bits, self.file.records.width(&ty)?)]
            }
            (Home::BitField { address, is_safe, bits }, _) => {
                let unit = self.load_unit(&place.ty, *address, *is_safe)?;
                self.effects.push(Effect::Load);
                return Ok(self.bit_field(&ty, unit, bits));
            }
            (Home::Variables(vars), _) => {
                self.effects.extend(vars.iter().map(|&var| Effect::Read(var)));
                vars.iter().map(|&var| self.exprs().var(var)).collect()
            }
            (&Home::Bits(var, low), _) => {
                self.effects.push(Effect::Read(var));
                let whole = self.exprs().var(var);
                let low = self.resize(low, self.width(whole), false);
                let shifted = self.binary(BinaryOp::ShrU, whole, low);
                vec![match self.file.records.width(&ty)? {
                    W80 => self.exprs().convert(UnaryOp::Bitcast, shifted, W80),
                    width => self.narrowed(shifted, width),
                }]
            }
        };
        Ok(Value { ty, parts })
    }

    /// Reads the integer that a run of bit fields fills.
    fn load_unit(&mut self, ty: &Type, address: ExprId, is_safe: bool) -> Result<ExprId> {
        if ty.is_volatile {
            return unread("a volatile bit field");
        }
        let width = self.access(ty, is_safe)?;
        let load = self.exprs().load(address, width);
        self.reading.has_bit_fields = true;
        Ok(self.named(load))
    }

    /// The value of a bit field in its unit, after the integer promotions.
    fn bit_field(&mut self, ty: &Type, unit: ExprId, bits: &Range<u32>) -> Value {
        let (width, count, signed) = (self.width(unit), bits.len() as u32, ty.is_signed());
        let high = self.with_constant(BinaryOp::Shl, unit, (width.bits() - bits.end).into());
        let right = if signed { BinaryOp::ShrS } else { BinaryOp::ShrU };
        let low = self.with_constant(right, high, (width.bits() - count).into());
        let width = width.max(W32);
        Value::scalar(Type::int(width, signed || width == W32 && count < 32), self.resize(low, width, signed))
    }

    /// A unit with some of its bits replaced by the low ones of a value.
    fn with_bits(&mut self, unit: ExprId, bits: &Range<u32>, value: ExprId) -> ExprId {
        let hole = (1 << bits.end) - (1 << bits.start);
        let moved = self.with_constant(BinaryOp::Shl, value, bits.start.into());
        let (new, kept) =
            (self.with_constant(BinaryOp::And, moved, hole), self.with_constant(BinaryOp::And, unit, !hole));
        let merged = self.binary(BinaryOp::Or, kept, new);
        self.named(merged)
    }

    /// The scalar in the low bits of a register or of memory. Compilers count on the whole byte of a `_Bool`.
    pub fn narrowed(&mut self, bits: ExprId, width: Width) -> ExprId {
        if width == W1 {
            let byte = self.resize(bits, W8, false);
            let is_truth = self.with_constant(BinaryOp::LeU, byte, 1);
            self.guard(is_truth, self.undefined("a `_Bool` that is neither 0 nor 1"));
        }
        self.resize(bits, width, false)
    }

    /// The bits of a scalar, as the low ones of an integer.
    pub fn widened(&mut self, bits: ExprId, width: Width) -> ExprId {
        if self.width(bits) == W80 {
            self.exprs().convert(UnaryOp::Bitcast, bits, W128)
        } else {
            self.resize(bits, width, false)
        }
    }

    /// Stores a value of the place's type, and gives the value of the assignment.
    pub fn store(&mut self, place: &Place, value: Value) -> Result<Value> {
        match &place.home {
            &Home::Memory { address, is_safe } => {
                let width = self.access(&place.ty, is_safe)?;
                if width == W80 {
                    self.doubt("an assignment may write the padding of a `long double`");
                }
                let bits = self.resize(self.register(&value)?, width, false);
                self.write(address, bits, place.ty.is_volatile);
                Ok(value)
            }
            Home::BitField { address, is_safe, bits } => {
                let (width, value) = (self.access(&place.ty, *is_safe)?, value.bits()?);
                // One that fills its unit has no neighbours to keep.
                let merged = if bits.len() == width.bits() as usize && !place.ty.is_volatile {
                    self.named(value)
                } else {
                    self.load_unit(&place.ty, *address, *is_safe).map(|unit| self.with_bits(unit, bits, value))?
                };
                self.reading.has_bit_fields = true;
                self.write(*address, merged, false);
                Ok(if place.needs_cast() { self.nothing() } else { self.bit_field(&place.ty, merged, bits) })
            }
            Home::Variables(vars) => {
                self.effects.extend(vars.iter().map(|&var| Effect::Write(var)));
                // The parts of a struct are assigned at once.
                let parts: Vec<_> =
                    value.parts.iter().map(|&part| if vars.len() > 1 { self.named(part) } else { part }).collect();
                self.set(place, &parts);
                Ok(Value { parts: vars.iter().map(|&var| self.exprs().var(var)).collect(), ..value })
            }
            &Home::Bits(var, low) => {
                self.effects.push(Effect::Write(var));
                let (whole, bits) = (self.exprs().var(var), self.named(value.bits()?));
                let width = self.width(whole);
                let (low, mask) =
                    (self.resize(low, width, false), self.constant(self.width(bits).max(W8).mask(), width));
                let [new, hole] = [self.widened(bits, width), mask].map(|part| self.binary(BinaryOp::Shl, part, low));
                let kept = self.unary(UnaryOp::Not, hole);
                let kept = self.binary(BinaryOp::And, whole, kept);
                let merged = self.binary(BinaryOp::Or, kept, new);
                self.assign(var, merged);
                Ok(Value::scalar(value.ty, bits))
            }
        }
    }

    pub fn write(&mut self, address: ExprId, value: ExprId, is_volatile: bool) {
        self.effects.push(Effect::Store);
        if is_volatile {
            self.intrinsic(Intrinsic::VolatileStore, &[address, value], &[]);
        } else {
            self.push(StmtKind::Store { address, value });
        }
    }

    pub fn intrinsic(&mut self, intrinsic: Intrinsic, args: &[ExprId], results: &[VarId]) {
        let mut call = Call::new(Callee::Intrinsic(intrinsic), args, results);
        call.args.iter_mut().for_each(|(arg, class)| *class = Class::default_for(self.width(*arg)));
        call.results.iter_mut().for_each(|(var, class)| *class = Class::default_for(self.exprs().var_width(*var)));
        self.push(StmtKind::Call(Box::new(call)));
    }
}
