//! The fixed typedefs, macros and pragmas, each of which is printed once if anything needs it.

/// Defines [`Prelude`] from a table, in the order of printing.
macro_rules! prelude {
    ($($entry:ident $name:literal => $definition:expr,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Prelude {
            $($entry,)*
        }

        impl Prelude {
            pub const ALL: &[Prelude] = &[$(Prelude::$entry,)*];

            /// The identifier that it defines.
            pub fn name(self) -> &'static str {
                match self {
                    $(Prelude::$entry => $name,)*
                }
            }

            pub fn definition(self) -> &'static str {
                match self {
                    $(Prelude::$entry => $definition,)*
                }
            }
        }
    };
}

prelude! {
    AnyMemory "ANY_MEMORY" => "#define ANY_MEMORY __attribute__((may_alias, aligned(1)))\n",
    U8 "u8" => "typedef unsigned char u8;\n",
    U16 "u16" => "typedef unsigned short u16 ANY_MEMORY;\n",
    I16 "i16" => "typedef short i16 ANY_MEMORY;\n",
    U32 "u32" => "typedef unsigned int u32 ANY_MEMORY;\n",
    I32 "i32" => "typedef int i32 ANY_MEMORY;\n",
    U64 "u64" => "typedef unsigned long long u64 ANY_MEMORY;\n",
    I64 "i64" => "typedef long long i64 ANY_MEMORY;\n",
    U128 "u128" => "typedef unsigned __int128 u128 ANY_MEMORY;\n",
    I128 "i128" => "typedef __int128 i128 ANY_MEMORY;\n",
    F32 "f32" => "typedef float f32 ANY_MEMORY;\n",
    F64 "f64" => "typedef double f64 ANY_MEMORY;\n",
    F80 "f80" => "typedef long double f80 ANY_MEMORY;\n",
    U8x16 "u8x16" => "typedef unsigned char u8x16 __attribute__((vector_size(16))) ANY_MEMORY;\n",
    I8x16 "i8x16" => "typedef signed char i8x16 __attribute__((vector_size(16))) ANY_MEMORY;\n",
    U16x8 "u16x8" => "typedef unsigned short u16x8 __attribute__((vector_size(16))) ANY_MEMORY;\n",
    I16x8 "i16x8" => "typedef short i16x8 __attribute__((vector_size(16))) ANY_MEMORY;\n",
    U32x4 "u32x4" => "typedef unsigned int u32x4 __attribute__((vector_size(16))) ANY_MEMORY;\n",
    I32x4 "i32x4" => "typedef int i32x4 __attribute__((vector_size(16))) ANY_MEMORY;\n",
    U64x2 "u64x2" => "typedef unsigned long long u64x2 __attribute__((vector_size(16))) ANY_MEMORY;\n",
    I64x2 "i64x2" => "typedef long long i64x2 __attribute__((vector_size(16))) ANY_MEMORY;\n",
    F32x4 "f32x4" => "typedef float f32x4 __attribute__((vector_size(16))) ANY_MEMORY;\n",
    F64x2 "f64x2" => "typedef double f64x2 __attribute__((vector_size(16))) ANY_MEMORY;\n",
    VoidPtr "void_ptr" => "typedef void *void_ptr ANY_MEMORY;\n",
    VaList "va_list" => "typedef __builtin_va_list va_list;\n",
    Aligned "ALIGNED" => "#define ALIGNED(bytes) __attribute__((aligned(bytes)))\n",
    InOrder "IN_ORDER" => IN_ORDER,
    LinkName "LINK_NAME" => LINK_NAME,
    DecoratedName "DECORATED_NAME" => DECORATED_NAME,
    PrefixedName "PREFIXED_NAME" => PREFIXED_NAME,
    NoBuiltins "NO_BUILTINS" => NO_BUILTINS,
    NoIpa "NO_IPA" => NO_IPA,
    Internal "INTERNAL" => INTERNAL,
    Exported "EXPORTED" => "#define EXPORTED __attribute__((visibility(\"default\"))) NO_IPA\n",
    Opaque "OPAQUE" => OPAQUE,
    Unbounded "__unbounded" => UNBOUNDED,
    SegmentBase "__gs_base" => SEGMENT_BASE,
    QuietBuiltins "" => QUIET_BUILTINS,
    NoContraction "" => NO_CONTRACTION,
    NoStrictAliasing "" => NO_STRICT_ALIASING,
    NoReordering "" => NO_REORDERING,
    PointersWrap "" => POINTERS_WRAP,
    InMemory "IN_MEMORY" => IN_MEMORY,
    Reinterpret "REINTERPRET" => REINTERPRET,
    StackSave "STACK_SAVE" => STACK_SAVE,
    StackRestore "STACK_RESTORE" => STACK_RESTORE,
    VaStart "va_start" => "#define va_start __builtin_va_start\n",
    VaArg "va_arg" => "#define va_arg __builtin_va_arg\n",
    Threw "THREW" => "/* Whether the call before ended with an exception. In C one goes straight past. */\n#define THREW() 0\n",
    Catch "CATCH" => "/* Starts a handler for these types, and gives the exception. */\n#define CATCH(...) ((void *)0)\n",
    Cleanup "CLEANUP" => "/* Starts a handler that every exception enters, and gives it. */\n#define CLEANUP(...) ((void *)0)\n",
    AnyException "ANY_EXCEPTION" => "#define ANY_EXCEPTION 0\n",
    Selector "SELECTOR" => "/* Which type the handler was entered for, or 0 to clean up. */\n#define SELECTOR() 0ll\n",
    Undefined "UNDEFINED" => "/* A value that the machine code never set. */\n#define UNDEFINED 0\n",
}

const IN_ORDER: &str = r#"/* Code may reach from one variable of a section into the next, so they keep their order. */
#if defined __APPLE__
#define IN_ORDER(name, bytes) __attribute__((section("__DATA," name), aligned(bytes)))
#elif defined __clang__
#define IN_ORDER(name, bytes) __attribute__((section(name), aligned(bytes)))
#else
#define IN_ORDER(name, bytes) __attribute__((section(name), aligned(bytes), no_reorder))
#endif
"#;

const LINK_NAME: &str = r#"#ifdef __clang__
#define LINK_NAME(name) __asm__(name)
#else
#define LINK_NAME(name) __asm__("\"" name "\"")
#endif
"#;

/// GNU as takes the first `@` of an operand for that of `@PLT` or `@GOTPCREL`, even in quotes. A hidden name needs neither.
const DECORATED_NAME: &str = r#"#ifdef __clang__
#define DECORATED_NAME(name) __asm__(name)
#elif defined __ELF__
#define DECORATED_NAME(name) __asm__("\"" name "\"") __attribute__((visibility("hidden")))
#else
#define DECORATED_NAME(name) __asm__("\"" name "\"")
#endif
"#;

const PREFIXED_NAME: &str = r#"#ifdef __APPLE__
#define PREFIXED_NAME(name) __asm__("_" name)
#elif defined __clang__
#define PREFIXED_NAME(name) __asm__(name)
#else
#define PREFIXED_NAME(name) __asm__("\"" name "\"")
#endif
"#;

const NO_BUILTINS: &str = r#"/* This file defines a library's function, so the compiler must not assume what that does. */
#ifdef __clang__
#define NO_BUILTINS __attribute__((no_builtin))
#else
#define NO_BUILTINS __attribute__((optimize("no-tree-loop-distribute-patterns", "no-delete-null-pointer-checks")))
#endif
"#;

const NO_IPA: &str =
    "/* A real call may go through a pointer of another type, and keeps its own frame and the alignment of stack arguments. */
#ifdef __clang__
#define NO_IPA __attribute__((noinline))
#else
#define NO_IPA __attribute__((noipa))
#endif
";

const INTERNAL: &str = "#define INTERNAL __attribute__((visibility(\"hidden\"))) NO_IPA\n";

/// gcc has `nonnull` in the type of a builtin, which the pointer keeps.
const OPAQUE: &str = r#"/* The same function, which the compiler no longer takes for its builtin. */
#define OPAQUE(function, type) ({ __typeof__(type) volatile __callee = (void *)function; __callee; })
#ifndef __clang__
#pragma GCC optimize("no-delete-null-pointer-checks")
#endif
"#;

const UNBOUNDED: &str = "/* The same address, of which the compiler no longer knows what it points into. */
static inline void *__unbounded(const void *address) {
    __attribute__((used)) static volatile unsigned long long zero;
    return (void *)((unsigned long long)address + zero);
}
";

/// Windows keeps the base at an offset from itself. In macOS the first word points to the thread, which starts earlier.
const SEGMENT_BASE: &str = r#"/* The address that gs points to. */
static inline void *__gs_base(void) {
    void *base;
#if defined _WIN64
    __asm__ volatile("movq %%gs:0x30, %0" : "=r"(base));
#elif defined __APPLE__
    __asm__ volatile("movq %%gs:0, %0; addq $224, %0" : "=r"(base));
#else
    __asm__ volatile("rdgsbase %0" : "=r"(base));
#endif
    return base;
}
"#;

const NO_CONTRACTION: &str = r#"/* A product is rounded before it is added. */
#ifdef __clang__
#pragma STDC FP_CONTRACT OFF
#else
#pragma GCC optimize("fp-contract=off")
#endif
"#;

const NO_STRICT_ALIASING: &str = r#"/* gcc ignores may_alias through a pointer type that is older than its struct's definition. */
#ifndef __clang__
#pragma GCC optimize("no-strict-aliasing")
#endif
"#;

/// These are the passes that trust gcc's analysis of dependences, which neither `may_alias` nor `aligned(1)` reaches.
const NO_REORDERING: &str = r#"/* gcc reorders a loop as if two values of one type could not overlap in part. */
#ifndef __clang__
#pragma GCC optimize("no-tree-loop-vectorize", "no-predictive-commoning", "no-loop-interchange")
#pragma GCC optimize("no-tree-loop-distribution", "no-tree-loop-distribute-patterns", "no-loop-unroll-and-jam")
#endif
"#;

/// clang has no pragma for this, only `-fwrapv`.
const POINTERS_WRAP: &str = r#"/* A pointer may hold a number, so that a step from it may wrap or give null. */
#ifndef __clang__
#pragma GCC optimize("wrapv-pointer")
#endif
"#;

const IN_MEMORY: &str = r#"/* Else gcc drops even volatile accesses to it, and clang the paths that read what is unset. */
#define IN_MEMORY(variable) ({ __asm__ volatile("" : : "r"(&variable)); })
"#;

const REINTERPRET: &str = "/* The same bytes in another type. */
#define REINTERPRET(from, to, ...) ((union { from __from__; to __to__; }){__VA_ARGS__}.__to__)
";

/// clang has no builtin for this and the next, but takes the name of an LLVM intrinsic as a label.
const STACK_SAVE: &str = r#"/* Marks the stack. */
#if __clang_major__ >= 18
void *STACK_SAVE(void) __asm__("llvm.stacksave.p0");
#elif defined __clang__
void *STACK_SAVE(void) __asm__("llvm.stacksave");
#else
#define STACK_SAVE __builtin_stack_save
#endif
"#;

const STACK_RESTORE: &str = r#"/* Frees what was allocated on the stack since a mark. */
#if __clang_major__ >= 18
void STACK_RESTORE(void *) __asm__("llvm.stackrestore.p0");
#elif defined __clang__
void STACK_RESTORE(void *) __asm__("llvm.stackrestore");
#else
#define STACK_RESTORE __builtin_stack_restore
#endif
"#;

/// Library functions are declared with the sizes of their types, and not with the types themselves.
const QUIET_BUILTINS: &str = r#"#ifdef __clang__
#pragma clang diagnostic ignored "-Wincompatible-library-redeclaration"
#pragma clang diagnostic ignored "-Wbuiltin-requires-header"
#pragma clang diagnostic ignored "-Wstring-plus-int"
#else
#pragma GCC diagnostic ignored "-Wbuiltin-declaration-mismatch"
#endif
"#;

impl Prelude {
    /// Whether it is one of the typedefs, or the macro that they need.
    pub fn is_type(self) -> bool {
        self < Prelude::Aligned
    }
}

/// A set of entries of the prelude.
#[derive(Clone, Copy, Debug, Default)]
pub struct PreludeSet(u128);

impl PreludeSet {
    pub fn insert(&mut self, entry: Prelude) {
        self.0 |= 1 << entry as u32;
    }

    pub fn contains(self, entry: Prelude) -> bool {
        self.0 & 1 << entry as u32 != 0
    }

    pub fn extend(&mut self, other: PreludeSet) {
        self.0 |= other.0;
    }
}
