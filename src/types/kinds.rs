//! The kinds of C type.

use std::sync::Arc;

/// A type in an arena. The constants mean the same in every arena.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TypeId(pub(super) u32);

impl TypeId {
    /// `void`.
    pub const VOID: TypeId = TypeId(0);
    /// `_Bool`.
    pub const BOOL: TypeId = TypeId(1);
    /// `void *`.
    pub const POINTER: TypeId = TypeId(2);
    /// A type of which nothing is known.
    pub const UNKNOWN: TypeId = TypeId(3);
    /// `char`.
    pub const CHAR: TypeId = TypeId::integer(Rank::PlainChar, true);
    /// `int`.
    pub const INT: TypeId = TypeId::integer(Rank::Int, true);
    /// `long`.
    pub const LONG: TypeId = TypeId::integer(Rank::Long, true);
    /// `long long`.
    pub const LONG_LONG: TypeId = TypeId::integer(Rank::LongLong, true);
    /// `double`.
    pub const DOUBLE: TypeId = TypeId::float(FloatFormat::Double);

    /// A floating type.
    pub const fn float(format: FloatFormat) -> TypeId {
        TypeId(4 + format as u32)
    }

    /// An integer type.
    pub const fn integer(rank: Rank, is_signed: bool) -> TypeId {
        TypeId(4 + FloatFormat::ALL.len() as u32 + 2 * rank as u32 + is_signed as u32)
    }
}

/// A C type.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Type {
    /// `void`.
    Void,
    /// `_Bool`.
    Bool,
    /// An integer.
    Integer(Integer),
    /// A floating-point number.
    Float(FloatFormat),
    /// A real and an imaginary part, each of this type.
    Complex(TypeId),
    /// A GNU vector.
    Vector {
        /// The type of a lane.
        element: TypeId,
        /// The size of the whole, in bytes.
        size: u64,
    },
    /// A pointer to this type, or a C++ reference.
    Pointer(TypeId),
    /// An array.
    Array {
        /// The type of an element.
        element: TypeId,
        /// The number of elements, unless it is left open or is variable.
        length: Option<u64>,
    },
    /// A struct, a union or a class.
    Record(Box<Record>),
    /// An enumeration.
    Enum(Box<Enum>),
    /// Another name for a type.
    Typedef {
        /// The name.
        name: Arc<str>,
        /// What it stands for.
        target: TypeId,
    },
    /// A type with qualifiers.
    Qualified(Qualifiers, TypeId),
    /// A function.
    Function(Box<FunctionType>),
    /// A type that C lacks or that the source does not describe. It has no size.
    Unknown,
}

/// An integer type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Integer {
    /// Which of C's it is.
    pub rank: Rank,
    /// Its size in bytes.
    pub size: u8,
    /// Whether it is signed.
    pub is_signed: bool,
}

/// C's integer types, apart from their signs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    /// `char`.
    PlainChar,
    /// `signed char` and `unsigned char`.
    Char,
    /// `short`.
    Short,
    /// `int`.
    Int,
    /// `long`, whose size depends on the data model.
    Long,
    /// `long long`.
    LongLong,
    /// `__int128`.
    Int128,
}

impl Rank {
    pub(super) const ALL: [Rank; 7] =
        [Rank::PlainChar, Rank::Char, Rank::Short, Rank::Int, Rank::Long, Rank::LongLong, Rank::Int128];
}

/// The encoding of a floating-point number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FloatFormat {
    /// `_Float16`.
    Half,
    /// `float`.
    Single,
    /// `double`.
    Double,
    /// `long double`: 80 bits, stored in 16 bytes.
    Extended,
    /// `__float128`.
    Quad,
}

impl FloatFormat {
    pub(super) const ALL: [FloatFormat; 5] =
        [FloatFormat::Half, FloatFormat::Single, FloatFormat::Double, FloatFormat::Extended, FloatFormat::Quad];

    /// The bytes that it takes in memory.
    pub fn size(self) -> u64 {
        [2, 4, 8, 16, 16][self as usize]
    }
}

/// Type qualifiers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Qualifiers {
    /// `const`.
    pub is_const: bool,
    /// `volatile`.
    pub is_volatile: bool,
    /// `restrict`.
    pub is_restrict: bool,
    /// `_Atomic`.
    pub is_atomic: bool,
}

/// A struct, a union or a class.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Record {
    /// Its tag.
    pub name: Option<Arc<str>>,
    /// Whether it is a union.
    pub is_union: bool,
    /// Its size in bytes, or `None` if it is declared and not defined.
    pub size: Option<u64>,
    /// Its alignment in bytes.
    pub align: u64,
    /// Its members, in order. A base class is a member without a name.
    pub members: Vec<Member>,
    /// Whether C++ cannot copy it as bytes, and so passes and returns it by invisible reference.
    pub is_nontrivial: bool,
}

impl Record {
    /// One that is declared and not yet defined. Each C library hides `FILE` behind a tag of its own, which is dropped.
    pub(crate) fn incomplete(tag: Option<Arc<str>>, is_union: bool) -> Record {
        let name = tag.map(|tag| if matches!(&*tag, "_IO_FILE" | "_iobuf" | "__sFILE") { "FILE".into() } else { tag });
        Record { name, is_union, align: 1, ..Record::default() }
    }
}

/// A member of a [`Record`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member {
    /// Its name, if it has one.
    pub name: Option<Arc<str>>,
    /// Its type.
    pub ty: TypeId,
    /// Where it starts, in bits from the start of the record.
    pub bit_offset: u64,
    /// Its width, if it is a bit field.
    pub bit_width: Option<u32>,
}

/// An enumeration.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Enum {
    /// Its tag.
    pub name: Option<Arc<str>>,
    /// The integer type that holds it.
    pub underlying: TypeId,
    /// Its constants, in order.
    pub enumerators: Vec<(Arc<str>, i128)>,
}

/// The type of a function.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FunctionType {
    /// The fixed parameters.
    pub parameters: Vec<Parameter>,
    /// The result, which may be [`TypeId::VOID`].
    pub result: TypeId,
    /// Whether more arguments may follow the fixed ones.
    pub variadic: bool,
    /// Whether it is declared with `()`, which says nothing about its parameters.
    pub is_unlisted: bool,
    /// Whether it is declared with a calling convention other than its platform's.
    pub has_other_convention: bool,
}

impl FunctionType {
    /// A function with this result and no parameters.
    pub fn returning(result: TypeId) -> Self {
        FunctionType {
            parameters: Vec::new(),
            result,
            variadic: false,
            is_unlisted: false,
            has_other_convention: false,
        }
    }
}

/// A declared parameter.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Parameter {
    /// Its name, if the declaration gives one.
    pub name: Option<Arc<str>>,
    /// Its type. An array or a function has already decayed to a pointer.
    pub ty: TypeId,
}
