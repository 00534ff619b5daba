//! Typed expressions and initializers, and the arena that builds them.

use std::ops::Index;
use std::sync::Arc;

use super::list::{List, Pool};
use super::operators::{Infix, Prefix};
use super::runs::Run;
use crate::c::helpers::Helper;
use crate::c::names::GlobalId;
use crate::c::types::{RecordId, Type};
use crate::ir::{Numeral, Width, index_type};

index_type! {
    /// An expression of an [`Exprs`].
    ExprId
}
index_type! {
    /// A parameter or a local variable of the function.
    VariableId
}
index_type! {
    /// A [`Helper`] of an [`Exprs`].
    HelperId
}
index_type! {
    /// The bytes of a string literal of an [`Exprs`].
    StringId
}

index_type! {
    /// A [`Run`] of an [`Exprs`].
    RunId
}

/// What an identifier refers to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entity {
    Variable(VariableId),
    Global(GlobalId),
    Helper(HelperId),
    Builtin(Builtin),
    /// The macro for several arguments.
    Run(RunId),
    /// An enumerator, with its value.
    Constant(GlobalId, i32),
    Macro(GlobalId, Macro),
}

/// A macro of the C library's headers, defined as what the machine code does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Macro {
    /// `errno`, whose address this function gives.
    Errno(GlobalId),
    /// `isdigit(c)` and its kin, which test this bit in the table that this function leads to. Without one, the table is
    /// the first argument.
    Class(u32, Option<GlobalId>),
}

/// What the compilers, or the prelude of the output, provide.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Builtin {
    Alloca,
    /// The clause of a handler that catches every type.
    AnyException,
    Catch,
    Cleanup,
    /// The first of two floats of this width, with the sign of the second.
    CopySign(Width),
    /// The absolute value of a float of this width.
    Fabs(Width),
    Fence,
    /// Lets an address escape, so that what it points to is no longer the compiler's to keep in registers.
    InMemory,
    Memcmp,
    Memcpy,
    Memset,
    Strcpy,
    Strncpy,
    Selector,
    StackRestore,
    StackSave,
    SegmentBase,
    ThreadPointer,
    Threw,
    Trap,
    /// The same address, of which the compiler no longer knows what it points into.
    Unbounded,
    /// A value that the machine code never set. It is an `int` zero to the compiler.
    Undefined,
    Unreachable,
    VaStart,
}

/// A member of a struct.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Member {
    /// The member of a record with this number.
    Named(RecordId, u32),
    /// Its bit field with this number.
    Bits(RecordId, u32),
    /// The bytes at this offset or address, which no field or variable covers.
    Gap(u64),
    /// One of several results.
    Result(u32),
    /// A variable in a group of neighbours.
    Global(GlobalId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Qualifier {
    None,
    Const,
    Volatile,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Radix {
    Decimal,
    Hex,
    /// Only for an `int`.
    Octal,
    /// An ASCII character.
    Character,
}

/// An integer constant. C has no negative ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Integer {
    pub value: u64,
    pub radix: Radix,
}

impl Integer {
    /// The digits of a number, without its sign.
    pub fn magnitude_of(Numeral { negative, magnitude, hex }: Numeral) -> Integer {
        // A negated hexadecimal constant may be unsigned, and a large decimal one has no type.
        let is_hex = hex && !negative || i64::try_from(magnitude).is_err();
        Integer { value: magnitude as u64, radix: if is_hex { Radix::Hex } else { Radix::Decimal } }
    }

    /// The type that it has without a suffix. A decimal constant beyond `i64` has none, and always needs one.
    pub fn natural_type(self) -> Type {
        match self.value {
            0..0x8000_0000 => Type::INT,
            0x8000_0000..0x1_0000_0000 if self.radix == Radix::Hex => Type::int(Width::W32, false),
            value if i64::try_from(value).is_ok() => Type::SIGNED_WORD,
            _ => Type::WORD,
        }
    }
}

/// One node. Its type is beside it in the arena: see [`Exprs::ty`].
#[derive(Clone, Copy, Debug)]
pub enum Expr {
    Name(Entity),
    Integer(Integer),
    /// A float whose sign bit is clear, by its bits.
    Float(u64),
    /// A positive `long double`: its significand and its biased exponent.
    LongDouble(u64, i32),
    String(StringId),
    /// A string whose characters have this width.
    WideString(StringId, Width),
    /// An address, with a comment that shows the text there.
    WithText(ExprId, StringId),
    Prefix(Prefix, ExprId),
    /// A conversion to the type of the node. The qualifier is that of what a pointer points to.
    Cast(Qualifier, ExprId),
    /// The same bytes in the type of the node, to or from which no cast leads.
    Reinterpret(ExprId),
    Infix(Infix, ExprId, ExprId),
    /// `a = b`, or with an operator `a += b` and its like.
    Assign(Option<Infix>, ExprId, ExprId),
    /// `++a` or `--a`.
    PreIncrement(Infix, ExprId),
    /// `a++` or `a--`.
    PostIncrement(Infix, ExprId),
    Conditional(ExprId, ExprId, ExprId),
    Dot(ExprId, Member),
    Arrow(ExprId, Member),
    Index(ExprId, ExprId),
    Call(ExprId, List<ExprId>),
    /// The next argument of a `va_list`, with the type of the node.
    VaArg(ExprId),
    /// A struct or a vector of the type of the node, from its members.
    CompoundLiteral(List<ExprId>),
    /// An initializer in braces.
    InitializerList(List<ExprId>),
    /// The initializer of an array of integers, by its bytes, since a table may have millions. Its type points to one.
    Numbers(StringId),
    /// An item of an initializer list that names its member.
    Designated(Member, ExprId),
}

/// The expressions of one function, or of the declarations of a batch. An array has the type to which it decays.
#[derive(Default)]
pub struct Exprs {
    nodes: Vec<(Expr, Type)>,
    lists: Pool<ExprId>,
    strings: Vec<Arc<[u8]>>,
    helpers: Vec<Helper>,
    runs: Vec<Run>,
}

impl Index<ExprId> for Exprs {
    type Output = Expr;

    fn index(&self, id: ExprId) -> &Expr {
        &self.nodes[id.index()].0
    }
}

impl Index<List<ExprId>> for Exprs {
    type Output = [ExprId];

    fn index(&self, list: List<ExprId>) -> &[ExprId] {
        &self.lists[list]
    }
}

impl Index<StringId> for Exprs {
    type Output = [u8];

    fn index(&self, id: StringId) -> &[u8] {
        &self.strings[id.index()]
    }
}

impl Index<HelperId> for Exprs {
    type Output = Helper;

    fn index(&self, id: HelperId) -> &Helper {
        &self.helpers[id.index()]
    }
}

impl Index<RunId> for Exprs {
    type Output = Run;

    fn index(&self, id: RunId) -> &Run {
        &self.runs[id.index()]
    }
}

impl Exprs {
    pub fn with_capacity(nodes: usize) -> Exprs {
        Exprs { nodes: Vec::with_capacity(nodes), ..Exprs::default() }
    }

    pub fn ty(&self, id: ExprId) -> Type {
        self.nodes[id.index()].1
    }

    pub fn ids(&self) -> impl Iterator<Item = ExprId> + use<> {
        (0..self.nodes.len()).map(ExprId::new)
    }

    /// Puts an expression of the same type and value in the place of another, wherever that is used.
    pub fn replace(&mut self, old: ExprId, new: ExprId) {
        debug_assert_eq!(self.ty(old), self.ty(new));
        self.nodes[old.index()] = self.nodes[new.index()];
    }

    fn push(&mut self, expr: Expr, ty: Type) -> ExprId {
        self.nodes.push((expr, ty));
        ExprId::new(self.nodes.len() - 1)
    }

    pub fn list(&mut self, items: &[ExprId]) -> List<ExprId> {
        self.lists.add(items.iter().copied())
    }

    pub fn name(&mut self, entity: Entity, ty: Type) -> ExprId {
        self.push(Expr::Name(entity), ty)
    }

    /// A constant of a type that holds it, which is `int` or wider.
    pub fn integer(&mut self, integer: Integer, ty: Type) -> ExprId {
        self.push(Expr::Integer(integer), ty)
    }

    pub fn zero(&mut self) -> ExprId {
        self.integer(Integer { value: 0, radix: Radix::Decimal }, Type::INT)
    }

    /// A constant without a suffix, for where C converts it: an initializer or a case label. It has at most 64 bits.
    pub fn plain_number(&mut self, numeral: Numeral) -> ExprId {
        let integer = Integer::magnitude_of(numeral);
        let digits = self.integer(integer, integer.natural_type());
        if numeral.negative { self.prefix(Prefix::Negate, digits) } else { digits }
    }

    /// The float of 32 or 64 bits that has this bit pattern.
    pub fn float(&mut self, pattern: u128, width: Width) -> ExprId {
        let magnitude = self.push(Expr::Float((pattern & !width.sign_bit()) as u64), Type::float(width));
        if pattern & width.sign_bit() == 0 { magnitude } else { self.prefix(Prefix::Negate, magnitude) }
    }

    /// The `long double` that has this bit pattern, if it is a finite number in its usual encoding.
    pub fn long_double(&mut self, pattern: u128) -> Option<ExprId> {
        let (exponent, significand) = ((pattern >> 64) as i32 & 0x7fff, pattern as u64);
        if exponent == 0x7fff || (exponent == 0) != (significand >> 63 == 0) {
            return None;
        }
        let magnitude = self.push(Expr::LongDouble(significand, exponent), Type::float(Width::W80));
        Some(if pattern & Width::W80.sign_bit() == 0 { magnitude } else { self.prefix(Prefix::Negate, magnitude) })
    }

    /// A generous estimate of the bytes that these take in print.
    pub fn text_estimate(&self) -> usize {
        32 * self.nodes.len() + 6 * self.strings.iter().map(|bytes| bytes.len()).sum::<usize>()
    }

    pub fn string(&mut self, bytes: Arc<[u8]>) -> ExprId {
        self.strings.push(bytes);
        self.push(Expr::String(StringId::new(self.strings.len() - 1)), Type::CHAR.pointer())
    }

    pub fn with_text(&mut self, address: ExprId, text: Arc<[u8]>) -> ExprId {
        self.strings.push(text);
        self.push(Expr::WithText(address, StringId::new(self.strings.len() - 1)), self.ty(address))
    }

    pub fn wide_string(&mut self, bytes: Arc<[u8]>, unit: Width) -> ExprId {
        self.strings.push(bytes);
        let ty = Type::int(unit, unit == Width::W32).pointer();
        self.push(Expr::WideString(StringId::new(self.strings.len() - 1), unit), ty)
    }

    /// Applies a unary operator. `*&x` and `&*x` are `x`.
    pub fn prefix(&mut self, operator: Prefix, operand: ExprId) -> ExprId {
        match (operator, self[operand]) {
            (Prefix::Dereference, Expr::Prefix(Prefix::AddressOf, inner))
            | (Prefix::AddressOf, Expr::Prefix(Prefix::Dereference, inner)) => inner,
            _ => self.push(Expr::Prefix(operator, operand), operator.result_type(self.ty(operand))),
        }
    }

    pub fn cast(&mut self, operand: ExprId, ty: Type) -> ExprId {
        self.push(Expr::Cast(Qualifier::None, operand), ty)
    }

    pub fn reinterpret(&mut self, operand: ExprId, ty: Type) -> ExprId {
        self.push(Expr::Reinterpret(operand), ty)
    }

    /// The object of this type at an address, accessed as volatile.
    pub fn volatile(&mut self, address: ExprId, ty: Type) -> ExprId {
        let address = match self[address] {
            Expr::Cast(_, inner) if self.ty(address).is_pointer() => inner,
            _ => address,
        };
        let pointer = self.push(Expr::Cast(Qualifier::Volatile, address), ty.pointer());
        self.prefix(Prefix::Dereference, pointer)
    }

    pub fn infix(&mut self, operator: Infix, a: ExprId, b: ExprId) -> ExprId {
        self.push(Expr::Infix(operator, a, b), operator.result_type(self.ty(a), self.ty(b)))
    }

    /// The `char *` that lies this many bytes from a pointer.
    pub fn byte_offset(&mut self, pointer: ExprId, offset: i64) -> ExprId {
        // Even a string takes the cast, or clang warns that `+` does not append.
        let base = self.cast(pointer, Type::CHAR.pointer());
        let distance =
            self.plain_number(Numeral { negative: false, magnitude: offset.unsigned_abs().into(), hex: false });
        self.infix(if offset < 0 { Infix::Sub } else { Infix::Add }, base, distance)
    }

    /// `condition ? a : b`. The arms are two integers or of one type, except that 0 goes with any pointer.
    pub fn conditional(&mut self, condition: ExprId, a: ExprId, b: ExprId) -> ExprId {
        let ty = match (self.ty(a), self.ty(b)) {
            (a, b) if a.is_int() && b.is_int() => a.common(b),
            (null, ty) if null.is_int() => ty,
            (ty, _) => ty,
        };
        self.push(Expr::Conditional(condition, a, b), ty)
    }

    /// A member. `(*p).m` is `p->m`.
    pub fn dot(&mut self, object: ExprId, member: Member, ty: Type) -> ExprId {
        match self[object] {
            Expr::Prefix(Prefix::Dereference, pointer) => self.push(Expr::Arrow(pointer, member), ty),
            _ => self.push(Expr::Dot(object, member), ty),
        }
    }

    /// The same expression with the type to which it decays.
    pub fn retyped(&mut self, id: ExprId, ty: Type) -> ExprId {
        if self.ty(id) == ty { id } else { self.push(self[id], ty) }
    }

    pub fn element(&mut self, array: ExprId, index: ExprId) -> ExprId {
        self.push(Expr::Index(array, index), Prefix::Dereference.result_type(self.ty(array)))
    }

    pub fn lane(&mut self, vector: ExprId, index: ExprId) -> ExprId {
        self.push(Expr::Index(vector, index), self.ty(vector).lanes().expect("only a vector has lanes").element())
    }

    pub fn call(&mut self, function: ExprId, arguments: &[ExprId], result: Type) -> ExprId {
        let arguments = self.list(arguments);
        self.push(Expr::Call(function, arguments), result)
    }

    pub fn call_builtin(&mut self, builtin: Builtin, arguments: &[ExprId]) -> ExprId {
        let result = match builtin {
            Builtin::Alloca | Builtin::SegmentBase | Builtin::ThreadPointer | Builtin::Unbounded => Type::OPAQUE,
            Builtin::Catch | Builtin::Cleanup | Builtin::StackSave => Type::OPAQUE,
            Builtin::Selector => Type::SIGNED_WORD,
            Builtin::Threw => Type::BOOL,
            Builtin::Memcmp => Type::INT,
            Builtin::Memcpy | Builtin::Memset | Builtin::Strcpy | Builtin::Strncpy => Type::OPAQUE,
            Builtin::CopySign(width) | Builtin::Fabs(width) => Type::float(width),
            Builtin::Fence
            | Builtin::InMemory
            | Builtin::StackRestore
            | Builtin::Trap
            | Builtin::Unreachable
            | Builtin::VaStart => Type::VOID,
            Builtin::AnyException | Builtin::Undefined => unreachable!("a constant is not called"),
        };
        let function = self.name(Entity::Builtin(builtin), Type::FOREIGN);
        self.call(function, arguments, result)
    }

    pub fn call_helper(&mut self, helper: Helper, arguments: &[ExprId]) -> ExprId {
        let result = helper.signature.results.first().copied().unwrap_or(Type::VOID);
        let index = self.helpers.iter().position(|known| known.name == helper.name).unwrap_or_else(|| {
            self.helpers.push(helper);
            self.helpers.len() - 1
        });
        let function = self.name(Entity::Helper(HelperId::new(index)), Type::FOREIGN);
        self.call(function, arguments, result)
    }

    pub fn helpers(&self) -> impl Iterator<Item = &Helper> {
        self.helpers.iter()
    }

    /// Several arguments of a call, as one.
    pub fn run(&mut self, run: Run) -> ExprId {
        self.runs.push(run);
        self.name(Entity::Run(RunId::new(self.runs.len() - 1)), Type::VOID)
    }

    pub fn va_arg(&mut self, list: ExprId, ty: Type) -> ExprId {
        self.push(Expr::VaArg(list), ty)
    }

    pub fn compound_literal(&mut self, members: &[ExprId], ty: Type) -> ExprId {
        let members = self.list(members);
        self.push(Expr::CompoundLiteral(members), ty)
    }

    pub fn initializer_list(&mut self, items: &[ExprId], ty: Type) -> ExprId {
        let items = self.list(items);
        self.push(Expr::InitializerList(items), ty)
    }

    pub fn numbers(&mut self, bytes: Arc<[u8]>, element: Type) -> ExprId {
        self.strings.push(bytes);
        self.push(Expr::Numbers(StringId::new(self.strings.len() - 1)), element.pointer())
    }

    pub fn designated(&mut self, member: Member, value: ExprId) -> ExprId {
        self.push(Expr::Designated(member, value), self.ty(value))
    }

    /// `target = value`, as a compound assignment where that says the same.
    pub fn assign(&mut self, target: ExprId, value: ExprId) -> ExprId {
        let (operator, operand) = match self[value] {
            Expr::Infix(operator, ..) if operator.gives_truth() => (None, value),
            // No instruction divides lanes of integers, so that is worth writing out.
            Expr::Infix(Infix::Div, ..) if self.ty(target).lanes().is_some_and(|it| it == it.as_integer()) => {
                (None, value)
            }
            Expr::Infix(operator, a, b) if self.is_same(target, a) => (Some(operator), b),
            Expr::Infix(operator, a, b) if operator.commutes() && self.is_same(target, b) => (Some(operator), a),
            _ => (None, value),
        };
        self.push(Expr::Assign(operator, target, operand), self.ty(target))
    }

    /// An expression with the same effect, for where its value is not used: `x += 1` is `x++`.
    pub fn for_effect(&mut self, id: ExprId) -> ExprId {
        let Expr::Assign(Some(operator @ (Infix::Add | Infix::Sub)), target, step) = self[id] else { return id };
        match (self[step], self[target]) {
            (Expr::Integer(Integer { value: 1, .. }), place)
                if self.ty(step) == Type::INT && self.ty(target).lanes().is_none() =>
            {
                // `++*p` needs no parentheses, and `(*p)++` does.
                let increment =
                    if matches!(place, Expr::Prefix(..)) { Expr::PreIncrement } else { Expr::PostIncrement };
                self.push(increment(operator, target), self.ty(target))
            }
            _ => id,
        }
    }

    /// Whether two expressions are alike, and hold no call and no assignment.
    fn is_same(&self, a: ExprId, b: ExprId) -> bool {
        self.ty(a) == self.ty(b)
            && match (self[a], self[b]) {
                (Expr::Name(a), Expr::Name(b)) => a == b,
                (Expr::Integer(a), Expr::Integer(b)) => a.value == b.value,
                (Expr::Float(a), Expr::Float(b)) => a == b,
                (Expr::String(a), Expr::String(b)) => self[a] == self[b],
                (Expr::Prefix(s, a), Expr::Prefix(t, b)) => s == t && self.is_same(a, b),
                (Expr::Cast(s, a), Expr::Cast(t, b)) => s == t && self.is_same(a, b),
                (Expr::Dot(a, s), Expr::Dot(b, t)) | (Expr::Arrow(a, s), Expr::Arrow(b, t)) => {
                    s == t && self.is_same(a, b)
                }
                (Expr::Index(a, i), Expr::Index(b, j)) => self.is_same(a, b) && self.is_same(i, j),
                (Expr::Infix(s, a, i), Expr::Infix(t, b, j)) => s == t && self.is_same(a, b) && self.is_same(i, j),
                _ => false,
            }
    }
}
