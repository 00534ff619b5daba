//! Classifies C types: which registers and stack slots carry the arguments and the result of a declared function.
//!
//! System V cuts a value of up to 16 bytes into eightbytes, and gives each the class of the fields in it. Microsoft's
//! convention passes a value of 1, 2, 4 or 8 bytes in its position's register, and any other by reference.

use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

use super::convention::{Convention, Layout, Place, Results};
use crate::binary::Location;
use crate::ir::{Class, Width};
use crate::prototypes::Prototype;
use crate::types::{FloatFormat, Type, TypeId, Types};

/// An argument with more bytes is not followed through the stack.
const MAX_ARGUMENT_SIZE: u64 = 4096;
/// How many fields are visited in one value. Nested unions can have exponentially many.
const MAX_FIELDS: u32 = 1024;

/// A prototype, lowered to a calling convention.
#[derive(Clone, Debug, Default)]
pub(crate) struct Lowered {
    /// Each piece of each argument, in the order of the source.
    pub params: Layout,
    /// The name of each piece, where the source gives one.
    pub names: Vec<Option<Arc<str>>>,
    /// The type of each piece that is a whole argument.
    pub types: Vec<Option<TypeId>>,
    pub results: Results,
    /// Whether the first parameter is the hidden pointer to the result.
    pub has_result_pointer: bool,
    /// Whether the arguments after a class that seems empty may lie one register later. DWARF leaves out a bit-field
    /// without a name, and gcc gives a register to a class that has only those.
    pub may_be_shifted: bool,
}

/// A part of a value that travels in one register.
#[derive(Clone, Copy)]
struct Piece {
    class: Class,
    width: Width,
    /// The byte of the value at which it starts.
    offset: u64,
}

/// How a value travels, given enough registers.
enum Passing {
    Registers(SmallVec<[Piece; 2]>),
    /// An argument is copied to the stack, and a result is written through a hidden pointer.
    Memory,
    /// As a pointer to a copy.
    Reference,
    /// An argument is copied to the stack, and a result is left in the x87's registers.
    X87,
}

impl Passing {
    fn whole(class: Class, size: u64) -> Option<Passing> {
        Some(Passing::Registers(smallvec![Piece { class, width: width_of(size)?, offset: 0 }]))
    }
}

/// The narrowest width with so many bytes.
fn width_of(size: u64) -> Option<Width> {
    Width::from_bits(u32::try_from(size.checked_next_power_of_two()?).ok()?.checked_mul(8)?)
}

impl Convention {
    /// Lowers a call to a declared function, with these arguments after the named ones. Gives `None` for another
    /// convention, and for a type that has no size, travels in registers that are not modelled, or has no settled place.
    pub(crate) fn lower(&self, prototype: &Prototype, unnamed: &[TypeId]) -> Option<Lowered> {
        let (types, function, llvm) = (&*prototype.types, &prototype.function, prototype.attributes.llvm);
        if function.has_other_convention {
            return None;
        }
        let classify =
            |ty, is_result| if self.positional { microsoft(types, ty, is_result) } else { system_v(types, ty, llvm) };
        let mut call =
            Call { convention: self, llvm, used: [0; 2], promised: 0, stack: 0, lowered: Lowered::default() };
        let pieces = match types.kind(function.result) {
            Type::Void => SmallVec::new(),
            _ => match classify(function.result, true)? {
                Passing::Registers(pieces) => pieces,
                Passing::X87 => smallvec![EXTENDED; types.layout(function.result)?.size as usize / 16],
                Passing::Memory | Passing::Reference => {
                    call.pass(types, TypeId::POINTER, Passing::Reference, Some(&"result".into()))?;
                    call.lowered.has_result_pointer = true;
                    smallvec![POINTER]
                }
            },
        };
        let registers = self.result_registers(pieces.iter().map(|piece| piece.class));
        call.lowered.results = registers.zip(pieces.iter().map(|piece| piece.width)).collect();
        let named = function.parameters.iter().map(|parameter| (parameter.ty, parameter.name.as_ref()));
        let mut first_empty = None;
        for (ty, name) in named.chain(unnamed.iter().map(|&ty| (ty, None))) {
            let before = call.lowered.params.len();
            call.pass(types, ty, classify(ty, false)?, name)?;
            let is_empty = call.lowered.params.len() == before && types.layout(ty)?.size > 0;
            first_empty = first_empty.or(is_empty.then_some(before));
        }
        let is_followed = |at| at < call.lowered.params.len() || function.variadic;
        call.lowered.may_be_shifted = llvm.is_none() && first_empty.is_some_and(is_followed);
        Some(call.lowered)
    }

    /// Whether the place that DWARF has for the first parameter shows the other platform's convention, which gcc does
    /// not record. Only Microsoft's has a home for a register in the caller's frame.
    pub(crate) fn rules_out(&self, lowered: &Lowered, first: Location) -> bool {
        let other = if self.positional { gimli::X86_64::RDI } else { gimli::X86_64::RCX };
        let is_in_register = matches!(lowered.params.first(), Some((Place::Register(_), _)));
        match first {
            Location::Register(number) => is_in_register && number == other.0,
            Location::Frame(offset) => !self.positional && is_in_register && !lowered.has_result_pointer && offset >= 0,
        }
    }
}

const POINTER: Piece = Piece { class: Class::Int, width: Width::W64, offset: 0 };
const EXTENDED: Piece = Piece { class: Class::Extended, width: Width::W80, offset: 0 };

/// Gives out registers and stack slots to the arguments of one call, from left to right.
struct Call<'a> {
    convention: &'a Convention,
    llvm: Option<u32>,
    /// How many registers of each class are taken.
    used: [usize; 2],
    /// How many integer registers clang's front end believes to be free although they are taken.
    promised: usize,
    stack: u64,
    lowered: Lowered,
}

impl Call<'_> {
    fn pass(&mut self, types: &Types, ty: TypeId, passing: Passing, name: Option<&Arc<str>>) -> Option<()> {
        let is_extended = matches!(passing, Passing::X87);
        let (pieces, layout) = match passing {
            Passing::Reference => (Some(smallvec![POINTER]), types.layout(TypeId::POINTER)?),
            Passing::Registers(pieces) => (Some(pieces), types.layout(ty)?),
            Passing::Memory | Passing::X87 => (None, types.layout(ty)?),
        };
        let is_int128 = matches!(types.kind(ty), Type::Integer(integer) if integer.size == 16);
        let (first, free) = (self.lowered.params.len(), self.free(Class::Int));
        let mut offsets = Vec::new();
        match pieces {
            Some(pieces) if self.convention.positional || self.has_room(&pieces) => {
                self.promised -= self.promised.min(count(&pieces, Class::Int).saturating_sub(free));
                pieces.iter().for_each(|&piece| self.place(piece));
                offsets.extend(pieces.iter().map(|piece| piece.offset));
            }
            // Before version 18, LLVM splits an `__int128` between the last register and the stack, unaligned.
            Some(pieces) if is_int128 && self.llvm.is_some_and(|version| version < 18) => {
                self.promised += free;
                pieces.iter().for_each(|&piece| self.place(piece));
                offsets.extend([0, 8]);
            }
            _ if layout.size > MAX_ARGUMENT_SIZE || layout.align > 16 => return None,
            _ => {
                // Versions 18 and 19 leave that last register unused.
                if is_int128 && self.llvm.is_some_and(|version| version < 20) {
                    self.promised += free;
                    self.used[Class::Int as usize] += free;
                }
                self.stack = self.stack.next_multiple_of(layout.align);
                let is_extended = is_extended && self.stack.is_multiple_of(16);
                for offset in (0..layout.size).step_by(if is_extended { 16 } else { 8 }) {
                    self.push_slot(if is_extended { Width::W80 } else { width_of(8.min(layout.size - offset))? });
                    offsets.push(offset);
                }
            }
        }
        let is_whole = self.lowered.params.len() - first == 1;
        let piece_name =
            |offset| name.map(|name| if is_whole { name.clone() } else { format!("{name}_{offset}").into() });
        self.lowered.types.extend(offsets.iter().map(|_| is_whole.then_some(ty)));
        self.lowered.names.extend(offsets.into_iter().map(piece_name));
        Some(())
    }

    fn free(&self, class: Class) -> usize {
        let all = [self.convention.int_arguments, self.convention.float_arguments][class as usize];
        all.len().saturating_sub(self.used[class as usize])
    }

    /// System V passes a value wholly in registers or wholly on the stack.
    fn has_room(&self, pieces: &[Piece]) -> bool {
        count(pieces, Class::Int) <= self.free(Class::Int) + self.promised
            && count(pieces, Class::Float) <= self.free(Class::Float)
    }

    fn place(&mut self, Piece { class, width, .. }: Piece) {
        let registers = [self.convention.int_arguments, self.convention.float_arguments][class as usize];
        let used = &mut self.used[if self.convention.positional { 0 } else { class as usize }];
        match registers.get(*used) {
            Some(&reg) => {
                *used += 1;
                self.push(Place::Register(reg), width);
            }
            None => self.push_slot(width),
        }
    }

    fn push_slot(&mut self, width: Width) {
        self.push(self.convention.stack_place((self.stack / 8) as u32), width);
        self.stack += u64::from(width.bytes().next_multiple_of(8));
    }

    /// Clang's code relies on callers to extend narrow arguments.
    fn push(&mut self, place: Place, width: Width) {
        self.lowered.params.push((place, width.max(Width::W32)));
    }
}

fn count(pieces: &[Piece], class: Class) -> usize {
    pieces.iter().filter(|piece| piece.class == class).count()
}

fn microsoft(types: &Types, ty: TypeId, is_result: bool) -> Option<Passing> {
    let size = types.layout(ty)?.size;
    match types.kind(ty) {
        Type::Record(record) if record.is_nontrivial => Some(Passing::Reference),
        Type::Float(FloatFormat::Single | FloatFormat::Double) => Passing::whole(Class::Float, size),
        Type::Vector { .. } | Type::Integer(_) if is_result && size == 16 => Passing::whole(Class::Float, size),
        // The compilers disagree about these.
        Type::Float(_) => None,
        Type::Vector { .. } if size != 16 => None,
        _ if size == 0 => None,
        _ if matches!(size, 1 | 2 | 4 | 8) => Passing::whole(Class::Int, size),
        _ => Some(Passing::Reference),
    }
}

/// The class of an eightbyte in System V.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Eightbyte {
    Padding,
    Integer,
    Sse,
    /// The upper half of the vector register before it.
    SseUp,
    X87,
    X87Up,
    Memory,
}

impl Eightbyte {
    fn merge(self, other: Eightbyte) -> Eightbyte {
        use Eightbyte::{Integer, Memory, Padding, Sse, X87, X87Up};
        match (self, other) {
            _ if self == other => self,
            (Padding, only) | (only, Padding) => only,
            (Memory, _) | (_, Memory) => Memory,
            (Integer, _) | (_, Integer) => Integer,
            (X87 | X87Up, _) | (_, X87 | X87Up) => Memory,
            _ => Sse,
        }
    }
}

fn system_v(types: &Types, ty: TypeId, llvm: Option<u32>) -> Option<Passing> {
    use Eightbyte::{Integer, Memory, Padding, SseUp, X87, X87Up};
    let (layout, kind) = (types.layout(ty)?, types.kind(ty));
    match kind {
        Type::Record(record) if record.is_nontrivial => return Some(Passing::Reference),
        // C passes no array. This is how DWARF describes clang's matrices, which travel as vectors.
        Type::Array { .. } => return None,
        &Type::Complex(part) if *types.kind(part) == Type::Float(FloatFormat::Extended) => return Some(Passing::X87),
        // A wider vector, even inside a struct, travels in a register only if the code is built for AVX.
        _ if layout.align > 16 && layout.size == layout.align => return None,
        _ if layout.size > 16 => return Some(Passing::Memory),
        _ => {}
    }
    let mut fields =
        Fields { types, classes: [Padding; 2], ends: [0; 2], budget: MAX_FIELDS, has_quad: false, has_hole: false };
    fields.visit(ty, 0)?;
    let classes = fields.classes;
    if fields.has_quad && matches!(kind, Type::Record(_)) && llvm.is_some_and(|version| version < 19) {
        return None;
    }
    // DWARF leaves out a bit-field without a name, which to gcc makes its eightbyte an integer.
    if fields.has_hole && classes[..layout.size.div_ceil(8) as usize].iter().any(|&class| class != Integer) {
        return None;
    }
    match classes {
        [X87, X87Up] => Some(Passing::X87),
        _ if classes.iter().any(|class| matches!(class, Memory | X87 | X87Up)) => Some(Passing::Memory),
        [Eightbyte::Sse, SseUp] => Passing::whole(Class::Float, 16),
        _ => {
            let piece = |index: usize| {
                let (class, least) = if classes[index] == Integer { (Class::Int, 1) } else { (Class::Float, 4) };
                Some(Piece { class, width: width_of(fields.ends[index].max(least))?, offset: 8 * index as u64 })
            };
            (0..2).filter(|&index| classes[index] != Padding).map(piece).collect::<Option<_>>().map(Passing::Registers)
        }
    }
}

/// Whether a type is a record without members.
fn is_bare(types: &Types, ty: TypeId) -> bool {
    matches!(types.kind(ty), Type::Record(record) if record.members.is_empty())
}

/// Merges the classes of the fields in a value of at most 16 bytes.
struct Fields<'a> {
    types: &'a Types,
    classes: [Eightbyte; 2],
    /// How many bytes of each eightbyte reach to the end of its last field.
    ends: [u64; 2],
    budget: u32,
    has_quad: bool,
    /// Whether a record has bytes in no member that alignment does not explain.
    has_hole: bool,
}

impl Fields<'_> {
    fn visit(&mut self, ty: TypeId, offset: u64) -> Option<()> {
        use Eightbyte::{Integer, Memory, Sse, SseUp, X87, X87Up};
        self.budget = self.budget.checked_sub(1)?;
        let (types, layout) = (self.types, self.types.layout(ty)?);
        let classes = match *types.kind(ty) {
            Type::Record(ref record) => {
                let mut end = 0;
                // An empty base or member may share its byte with a bit-field.
                let members = record.members.iter().filter(|member| !is_bare(types, member.ty));
                for (member, own) in members.filter_map(|member| Some((member, types.layout(member.ty)?))) {
                    self.has_hole |= member.bit_offset / 8 >= own.align.saturating_add(end);
                    end = end.max(own.size.saturating_add(member.bit_offset / 8));
                }
                self.has_hole |= layout.size > 1 && layout.size >= layout.align.saturating_add(end);
                return record.members.iter().try_for_each(|member| {
                    let start = member.bit_offset.checked_add(8 * offset).filter(|&start| start <= 128)?;
                    match member.bit_width {
                        Some(width) => self.cover(start / 8, (start + u64::from(width)).div_ceil(8), [Integer; 2]),
                        None => self.visit(member.ty, start / 8),
                    }
                });
            }
            // gcc ignores a flexible array member, and clang passes its struct in memory.
            Type::Array { length: None, .. } => return None,
            Type::Array { element, .. } | Type::Complex(element) => {
                let step = types.layout(element)?.size.max(1) as usize;
                return (0..layout.size.min(17)).step_by(step).try_for_each(|at| self.visit(element, offset + at));
            }
            _ if !offset.is_multiple_of(layout.align) => [Memory; 2],
            Type::Float(FloatFormat::Extended) => [X87, X87Up],
            Type::Float(format) => {
                self.has_quad |= format == FloatFormat::Quad;
                [Sse, SseUp]
            }
            // The compilers disagree about vectors of one lane, and of fewer than eight bytes.
            Type::Vector { element, size } if size < 8 || types.layout(element)?.size == size => {
                let is_m64 = size == 8 && matches!(types.kind(element), Type::Integer(_));
                is_m64.then_some([Sse; 2])?
            }
            Type::Vector { .. } => [Sse, SseUp],
            _ => [Integer; 2],
        };
        self.cover(offset, offset.checked_add(layout.size)?, classes)
    }

    /// Takes in a field from one byte up to another, with the class of its first eightbyte and of its second.
    fn cover(&mut self, start: u64, end: u64, classes: [Eightbyte; 2]) -> Option<()> {
        for (index, class) in (start / 8..end.div_ceil(8)).zip(classes) {
            let merged = self.classes.get_mut(index as usize)?;
            *merged = merged.merge(class);
            self.ends[index as usize] = self.ends[index as usize].max(8.min(end - 8 * index));
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::prototypes::Prototypes;
    use crate::types::DataModel;

    /// The places of `f`, such as `rdi:64 +8:32 -> rax:8`.
    fn places(convention: &Convention, llvm: Option<u32>, text: &str) -> String {
        let model = if convention.positional { DataModel::Llp64 } else { DataModel::Lp64 };
        let mut f = Prototypes::parse(text).unwrap().get("f", model).unwrap().clone();
        f.attributes.llvm = llvm;
        let Some(lowered) = convention.lower(&f, &[]) else { return "none".into() };
        assert_eq!(lowered.names.len(), lowered.params.len());
        let spell = |(place, width): (Place, Width)| match place {
            Place::Register(reg) => format!("{}:{}", reg.name(Width::W64), width.bits()),
            Place::Stack(above) => format!("+{above}:{}", width.bits()),
        };
        let results = lowered.results.iter().map(|&(reg, width)| spell((Place::Register(reg), width)));
        lowered.params.iter().copied().map(spell).chain(["->".into()]).chain(results).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn system_v_classifies_each_eightbyte() {
        let cases = [
            ("struct s { double d; char c; } f(struct s);", "xmm0:64 rdi:32 -> xmm0:64 rax:8"),
            ("struct s { float f; int i; float g; } f(struct s);", "rdi:64 xmm0:32 -> rax:64 xmm0:32"),
            ("union u { float f[4]; int i : 3; } f(union u);", "rdi:64 xmm0:64 -> rax:64 xmm0:64"),
            ("struct s { int a[5]; } f(int, struct s);", "rdi:64 rsi:32 +0:64 +8:64 +16:32 -> rax:64"),
            ("struct __attribute__((packed)) s { char c; int i; }; void f(struct s);", "+0:64 ->"),
            ("double _Complex f(float _Complex, __float128);", "xmm0:64 xmm1:128 -> xmm0:64 xmm1:64"),
            ("struct e {}; __int128 f(struct e, __int128);", "rdi:64 rsi:64 -> rax:64 rdx:64"),
            ("struct s { long a[3]; }; void f(struct s, long double);", "+0:64 +8:64 +16:64 +32:80 ->"),
            ("long double _Complex f(long double _Complex, int);", "+0:80 +16:80 rdi:32 -> st0:80 st1:80"),
            ("typedef int v __attribute__((vector_size(32))); struct s { v x; }; void f(struct s);", "none"),
            ("__attribute__((ms_abi)) int f(int);", "none"),
        ];
        cases.into_iter().for_each(|(text, wanted)| assert_eq!(places(&Convention::SYSTEM_V, None, text), wanted));
    }

    #[test]
    fn compilers_differ_on_an_int128_that_does_not_fit() {
        let text = "struct s { long l; double d; }; void f(long, long, long, long, long, __int128, struct s);";
        let rest = |llvm| places(&Convention::SYSTEM_V, llvm, text).split_once("r8:64 ").unwrap().1.to_owned();
        let wanted = ["+0:64 +8:64 r9:64 xmm0:64 ->", "r9:64 +0:64 +8:64 xmm0:64 ->", "+0:64 +8:64 +16:64 xmm0:64 ->"];
        assert_eq!([None, Some(14), Some(19)].map(rest), wanted);
    }

    #[test]
    fn microsoft_passes_by_size_and_position() {
        let cases = [
            ("struct s { float a, b; } f(struct s, double);", "rcx:64 xmm1:64 -> rax:64"),
            (
                "struct s { char c[3]; } f(struct s, float, int, double);",
                "rcx:64 rdx:64 xmm2:32 r9:32 +32:64 -> rax:64",
            ),
            ("__int128 f(__int128);", "rcx:64 -> xmm0:128"),
        ];
        cases.into_iter().for_each(|(text, wanted)| assert_eq!(places(&Convention::MICROSOFT, None, text), wanted));
    }
}
