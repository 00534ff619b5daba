//! The printed C of `subjects.c`, broken in one place at a time. None may be proved.

use minidec::c::{Draft, FrameHint, Hints, Primitive, Source, Translation, Unit};
use minidec::ir::BinaryOp;
use minidec::{Program, passes};
use minidec_verify::c::{File, Linkage, prove};
use minidec_verify::emulator::{Checker, Settings};

use crate::{file, shell};

/// What the proof says, and what the runs against the machine code do.
pub type Outcome = (&'static str, &'static str);

pub const CAUGHT: Outcome = ("refuted", "differ");
/// The runs do not show it.
pub const REFUTED: Outcome = ("refuted", "agree");
/// The oracle's samples do not show it.
const DIFFERS: Outcome = ("undecided", "differ");
/// No run can show it.
const UNPROVED: Outcome = ("undecided", "agree");
/// The reader has a doubt, or does not take the text.
pub const DOUBTED: Outcome = ("undecided", "inconclusive");

struct Variant {
    what: &'static str,
    function: &'static str,
    /// Each replaces a text in the function, or else in the declarations.
    edits: &'static [(&'static str, &'static str)],
    hints: fn(&mut Hints),
    outcome: Outcome,
}

fn variant(what: &'static str, function: &'static str, edits: &'static [(&str, &str)], outcome: Outcome) -> Variant {
    Variant { what, function, edits, hints: |_| {}, outcome }
}

impl Variant {
    fn with_hints(self, hints: fn(&mut Hints)) -> Variant {
        Variant { hints, ..self }
    }
}

/// An object, and its C with the definitions in the order of its functions.
fn printed(program: &Program) -> Translation {
    let draft = |routine: minidec::Routine| {
        let mut function = routine.lift().unwrap().function;
        passes::optimize(&mut function, &Default::default());
        Draft::new(function)
    };
    Unit::default()
        .with_hints()
        .translate(program.functions().map(draft).collect(), Source::Whole(program.units()[0].binary()))
}

pub fn outcome<'a>(
    program: &'a Program<'a>,
    checker: &'a Checker<'a>,
    index: usize,
    file: &File,
    hints: &Hints,
) -> (&'static str, String) {
    let routine = program.functions().nth(index).unwrap();
    let mut ir = routine.lift().unwrap().function;
    passes::optimize(&mut ir, &Default::default());
    passes::prepare_for_c(&mut ir);
    let proof = prove(file, hints, &ir, &Linkage::new(Some(routine.unit())).within(program));
    (proof.verdict.word(), checker.emulator().check_c(routine, file, hints).verdict.to_string())
}

pub fn settings() -> Settings {
    Settings { runs: 24, ..Settings::default() }
}

fn assert_caught(variants: &[Variant]) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("subjects.c"), include_str!("subjects.c")).unwrap();
    let object = shell(folder.path(), "gcc -O2 -fno-stack-protector -U_FORTIFY_SOURCE -c subjects.c && cat subjects.o");
    let program = Program::open(&object, &Default::default()).unwrap();
    let (text, checker) = (printed(&program), Checker::new(&program, settings()));
    let (right, mut checked, mut failures) = (file(&text.to_string()), Vec::new(), Vec::new());
    for Variant { what, function, edits, hints: forge, outcome: wanted } in variants {
        let index = text.hints.iter().position(|hints| hints.name == *function).unwrap();
        let (mut parts, mut hints) =
            ([text.definitions[index].clone(), text.declarations.clone()], text.hints[index].clone());
        if !checked.contains(&index) {
            assert_eq!(outcome(&program, &checker, index, &right, &hints), ("proved", "agree".into()), "{}", parts[0]);
            checked.push(index);
        }
        for (old, new) in *edits {
            let Some(part) = parts.iter_mut().find(|part| part.contains(old)) else {
                panic!("no `{old}` in\n{}", text.definitions[index])
            };
            *part = part.replacen(old, new, 1);
        }
        forge(&mut hints);
        // What the file remembers of a reading with the printer's hints must not speak for other hints.
        let file = file(&format!("{}{}", parts[1], parts[0]));
        _ = file.read(&text.hints[index], None, program.units()[0].convention());
        let (proof, runs) = outcome(&program, &checker, index, &file, &hints);
        failures.extend(((proof, &*runs) != *wanted).then(|| format!("{what}: {proof} and {runs}, not {wanted:?}")));
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

fn address(hints: &Hints, name: &str) -> u64 {
    hints.globals.iter().find(|global| global.0 == name).unwrap().1
}

#[test]
fn wrong_code_is_caught() {
    assert_caught(&[
        variant("another text", "banner", &[("noon", "moon")], CAUGHT),
        variant("a text without its end", "banner", &[("strcpy", "memcpy"), ("noon\"", "noon\", 18")], CAUGHT),
        variant("a value that `memcmp` need not give", "is_tagged", &[("== 0", "!= 1")], DOUBTED),
        variant("a dropped cast", "widen", &[("(char)a1", "a1")], CAUGHT),
        variant("the wrong extension", "widen", &[("(char)a1", "(u8)a1")], CAUGHT),
        variant("a narrow parameter", "widen", &[("widen(i32 a1", "widen(char a1")], CAUGHT),
        variant("a missing parenthesis", "group", &[("(a1 ^ a2)", "a1 ^ a2")], CAUGHT),
        variant("a signed overflow", "wrap", &[("a1 + a2", "(i32)a1 + (i32)a2")], CAUGHT),
        variant("an oversized shift", "shift", &[("(a2 & 31)", "a2")], CAUGHT),
        variant("a lost copy", "fibonacci", &[("u64 v4 = v2 + v3;", ""), ("v2 = v4", "v2 += v3")], CAUGHT),
        variant("an uninitialised variable", "fibonacci", &[("u64 v2 = 1;", "u64 v2;")], CAUGHT),
        variant("an uninitialised variable that was zero", "fibonacci", &[("u64 v3 = 0;", "u64 v3;")], UNPROVED),
        variant(
            "an uninitialised spare argument",
            "ninth",
            &[("return last(UNDEFINED_I6", "u64 x; return last(x, 0, 0, 0, 0, 0")],
            UNPROVED,
        ),
        variant(
            "a value from before a jump into its scope",
            "wrap",
            &[("return a1 + a2;", "{ u32 sum = a1 + a2; goto out; in: return sum; } out: goto in;")],
            CAUGHT,
        ),
        variant("a loop that does not end", "wrap", &[("return", "while (a1 == 12345678); return")], UNPROVED),
        variant("a wrong case label", "dispatch", &[("case 4:", "case 6:")], CAUGHT),
        variant("a `break` out of the wrong loop", "search", &[("return v2 + v3;", "break;")], CAUGHT),
        variant("a result returned in memory", "split", &[("u64 r1; }", "u64 r1; u64 r2; }")], CAUGHT),
        variant("a float result lost", "fused", &[("f64 fused", "void fused"), ("return ", "")], CAUGHT),
        variant("a float in the wrong format", "narrow", &[("f32 a2", "f64 a2")], CAUGHT),
        variant("a lost argument", "pass", &[(", a1 ^ a2)", ")"), ("blend(u64, u64, u64)", "blend(u64, u64)")], CAUGHT),
        variant(
            "a ninth double in a register",
            "ninth",
            &[("UNDEFINED_I6, ", ""), ("last(u64, u64, u64, u64, u64, u64, ", "last(")],
            CAUGHT,
        ),
        variant("a parameter that displaces the next", "widen", &[("widen(i32 a1", "widen(u128 a1")], CAUGHT),
        variant("a wrong callee", "both", &[("twice(a1)", "thrice(a1)")], CAUGHT),
        variant(
            "a frame that is too small",
            "framed",
            &[("char gap_18[16];", ""), ("u64 field_10;", "u32 field_10;")],
            CAUGHT,
        ),
        variant("a misaligned frame", "framed", &[("_Alignas(16) ", "")], CAUGHT),
        variant(
            "a frame that has died",
            "framed",
            &[
                ("_Alignas(16) struct", "for (_Alignas(16) struct"),
                ("} frame;", "} frame;;) {"),
                (".field_10;", ".field_10; }"),
            ],
            CAUGHT,
        ),
        variant("an array that is never released", "grow", &[("STACK_RESTORE(p1);", "")], REFUTED),
        variant("a dropped volatile", "acknowledge", &[("volatile ", "")], REFUTED),
        variant("a quotient that may leave its rounding mode", "upward", &[("__pin_f64(v1 /", "(v1 /")], UNPROVED),
        variant(
            "a load moved over a store",
            "exchange",
            &[("u32 v1 = *a1;", ""), ("return v1", "return *a1")],
            REFUTED,
        ),
        variant("an unsequenced call and load", "around", &[("^ v1", "^ *a1")], CAUGHT),
        variant("the same, with the load on the left", "around", &[("bump(a1) ^ v1", "*a1 ^ bump(a1)")], DOUBTED),
        variant("a wrong helper body", "rotate", &[("<< b % 32", "<< b % 16")], CAUGHT),
        variant(
            "a helper that is wrong on one input",
            "rotate",
            &[("return (u32)a <<", "return a == 0x12345 ? 0 : (u32)a <<")],
            REFUTED,
        ),
        variant(
            "a helper that cannot be read",
            "rotate",
            &[("return (u32)a <<", "return sizeof a + (u32)a <<")],
            DOUBTED,
        ),
        variant("a wrong struct layout", "weigh", &[("char gap_6[2];", "")], CAUGHT),
        variant(
            "a member that is aligned after all",
            "weigh",
            &[
                ("i16 field_4;", "i16 field_4 ALIGNED(8);"),
                (
                    "struct __attribute__((packed, may_alias)) s1",
                    "#define ALIGNED(n) __attribute__((aligned(n)))\nstruct __attribute__((packed, may_alias)) s1",
                ),
            ],
            CAUGHT,
        ),
        variant(
            "a callee that does return",
            "pass",
            &[("blend(u64, u64, u64)", "blend(u64, u64, u64) __attribute__((noreturn))")],
            DIFFERS,
        ),
        variant(
            "the same, through a pointer",
            "pass",
            &[
                ("blend(u64, u64, u64)", "blend(u64, u64, u64) __attribute__((noreturn))"),
                ("return blend", "u64 (*f)(u64, u64, u64) = blend; return f"),
            ],
            UNPROVED,
        ),
        variant("a function that does return", "wrap", &[("u32 wrap", "__attribute__((noreturn)) u32 wrap")], CAUGHT),
        variant(
            "an assumption that never holds",
            "wrap",
            &[("return a1 + a2", "(char *)(1ull << 60) - (char *)0; return 0")],
            DOUBTED,
        ),
    ]);
}

#[test]
fn wrong_hints_excuse_nothing() {
    assert_caught(&[
        variant("the name of another function", "wrap", &[("u32 wrap", "u32 group")], DOUBTED)
            .with_hints(|hints| hints.name = "group".into()),
        variant("a truncated literal", "greet", &[("hello, world", "hello")], CAUGHT),
        variant("the same, with its hint", "greet", &[("hello, world", "hello")], CAUGHT)
            .with_hints(|hints| hints.literals[0].0 = (*b"hello\0").into()),
        variant("a literal cut at its first zero", "record", &[(r"ab\000cd", "ab")], CAUGHT)
            .with_hints(|hints| hints.literals[0].0 = (*b"ab\0").into()),
        variant("an offset past a literal's end", "greet", &[(r#""hello, world""#, r#""" - 12"#)], UNPROVED)
            .with_hints(|hints| hints.literals[0] = ([0].into(), hints.literals[0].1 + 12)),
        variant(
            "two callees exchanged",
            "both",
            &[("return thrice(", "return twice("), ("= twice(", "= thrice(")],
            CAUGHT,
        )
        .with_hints(|hints| {
            hints.globals =
                vec![("twice".into(), address(hints, "thrice")), ("thrice".into(), address(hints, "twice"))];
        }),
        variant("two callees equated by unused literals", "both", &[("twice(a1)", "thrice(a1)")], CAUGHT).with_hints(
            |hints| {
                hints.literals = ["thrice", "twice"].map(|name| ([0].into(), address(hints, name))).into();
            },
        ),
        variant(
            "one variable under two names",
            "tally",
            &[("counter = v1", "other = v1"), ("u32 tally", "static u32 other; u32 tally")],
            DOUBTED,
        )
        .with_hints(|hints| hints.globals.push(("other".into(), address(hints, "counter")))),
        variant(
            "two variables in one slot",
            "framed",
            &[("frame;", "frame, copy;"), ("return frame.", "return copy.")],
            CAUGHT,
        )
        .with_hints(|hints| hints.frames.push(FrameHint { name: "copy".into(), ..hints.frames[0].clone() })),
        variant(
            "a callee that is said to be a helper",
            "wrap",
            &[("a1 + a2", "add(a1, a2)"), ("u32 wrap", "u32 add(u32, u32); u32 wrap")],
            DOUBTED,
        )
        .with_hints(|hints| hints.helpers.push(("add".into(), Primitive::Binary(BinaryOp::Add)))),
        variant(
            "a helper that stands for another operation",
            "rotate",
            &[("__rotl_u32(a1, a2)", "__rotl_u32(a1, -a2)")],
            CAUGHT,
        )
        .with_hints(|hints| hints.helpers[0].1 = Primitive::Binary(BinaryOp::RotateRight)),
    ]);
}

/// What a compiler would take otherwise than it looks.
#[test]
fn the_reader_overlooks_nothing() {
    assert_caught(&[
        variant("a product that may be fused", "fused", &[("#pragma GCC optimize(\"fp-contract=off\")", "")], DOUBTED),
        variant(
            "a pragma that comes too late",
            "fused",
            &[
                ("#pragma GCC optimize(\"fp-contract=off\")", ""),
                ("a3;\n}", "a3;\n}\n#pragma GCC optimize(\"fp-contract=off\")"),
            ],
            DOUBTED,
        ),
        variant("fast maths", "fused", &[("f64 fused", "__attribute__((optimize(\"fast-math\"))) f64 fused")], DOUBTED),
        variant("a load that its own address may change", "exchange", &[("*a2 = a3;", "a1[0 * (*a2 = a3)];")], DOUBTED),
        variant("strict aliasing", "exchange", &[("*a2 = a3", "*(int *)a2 = a3")], DOUBTED),
        variant(
            "a callee that is declared later",
            "pass",
            &[("static u64 blend(u64, u64, u64);", ""), ("+ 1;\n}", "+ 1;\n}\nu64 blend(u64, u64, u64);")],
            DOUBTED,
        ),
        variant(
            "a second declaration with an attribute",
            "around",
            &[("u32 around", "static u32 bump(u32 *) __attribute__((const)); u32 around")],
            DOUBTED,
        ),
        variant(
            "a write to a constant",
            "tally",
            &[("u32 counter", "const u32 counter"), ("counter = v1", "*(u32 *)&counter = v1")],
            DOUBTED,
        ),
        variant("a symbol that is no longer weak", "maybe", &[(" __attribute__((weak))", "")], DOUBTED),
        variant("a list that is not started", "relay", &[("va_start(list, ", "(void)(")], CAUGHT),
        variant("an argument of another class", "next_of", &[("i64))", "f64) > 0)")], CAUGHT),
        variant("a shorter argument", "next_of", &[("i64))", "i32) + 0ll)")], CAUGHT),
        variant("a list that starts too late", "relay", &[(", ...) {", ", u64 more, ...) {")], DOUBTED),
        variant("a save area in another place", "relay", &[], DOUBTED)
            .with_hints(|hints| hints.save_area = hints.save_area.map(|start| start + 8)),
        variant("a list without a save area", "relay", &[], DOUBTED).with_hints(|hints| hints.save_area = None),
        variant(
            "a store to a lane in memory",
            "spread",
            &[("*a1 ^= *a2;", "*a1 ^= *a2; (*(f64x2 *)a1)[1] = 0;")],
            DOUBTED,
        ),
        variant(
            "a tag that hides another",
            "weigh",
            &[("return (i32)(a1->field_4", "struct s3 { i16 field_4; }; return (i32)(((struct s3 *)a1)->field_4")],
            DOUBTED,
        ),
        variant("a macro of the compiler", "wrap", &[("return", "\n#ifdef __GNUC__\na1++;\n#endif\nreturn")], DOUBTED),
        variant("a comment that goes on", "exchange", &[("*a2 = a3", "// \\\n*a2 = a3")], DOUBTED),
        variant(
            "a pointer that gcc extends with its sign",
            "widen",
            &[("+ a2", "+ a2 + (u64)((u128)(void *)a2 >> 64)")],
            DOUBTED,
        ),
        variant(
            "arms of two pointer types",
            "exchange",
            &[("*a2 = a3", "*(u32 *)((a3 ? a2 - 1 : (i16 *)a2 - 2) + 1) = a3")],
            CAUGHT,
        ),
    ]);
}

/// The C of an archive declares a function of another member with the parameters that its definition reads.
#[test]
fn an_argument_may_be_as_narrow_as_another_member_reads_it() {
    let folder = tempfile::tempdir().unwrap();
    let command = "echo 'unsigned half(unsigned x) { return x / 2; }' > a.c
        echo 'int half(long); int outer(long x) { return half(x * x) + 1; }' > b.c
        gcc -O2 -c a.c b.c && ar rc both.a a.o b.o && cat both.a";
    let archive = shell(folder.path(), command);
    let program = Program::open(&archive, &Default::default()).unwrap();
    let half = program.units()[1].binary().symbols().iter().find(|symbol| symbol.name == "half").unwrap();
    let hints = Hints { name: "outer".into(), globals: vec![("half".into(), half.address)], ..Hints::default() };
    let checker = Checker::new(&program, settings());
    for (params, args, wanted) in [("unsigned", "x * x", ("proved", "agree")), ("void", "", CAUGHT)] {
        let text = format!("unsigned half({params}); unsigned outer(unsigned long x) {{ return half({args}) + 1; }}");
        let (proof, runs) = outcome(&program, &checker, 1, &file(&text), &hints);
        assert_eq!((proof, &*runs), wanted);
    }
}
