//! Right and wrong C with arrays in structs, early tags, bit fields, enumerators and structs in a register.

use minidec::Program;
use minidec::c::Hints;
use minidec_verify::emulator::Checker;

use crate::wrong_variants::{CAUGHT, DOUBTED, Outcome, REFUTED, outcome, settings};
use crate::{file, shell};

const RIGHT: Outcome = ("proved", "agree");

const PRELUDE: &str = "#define BOX struct __attribute__((packed, may_alias)) box
    typedef unsigned char u8; typedef unsigned short u16; typedef unsigned long long u64;
    typedef unsigned u32 __attribute__((may_alias, aligned(1)));\n";

/// Asserts the outcome of each text that defines `f`, against the machine code of these instructions.
fn assert_outcomes(code: &str, texts: &[(String, Outcome)]) {
    let folder = tempfile::tempdir().unwrap();
    let assembly = format!(".intel_syntax noprefix\n.globl f\n.type f, @function\nf: {code}; ret\n.size f, .-f\n");
    std::fs::write(folder.path().join("f.s"), assembly).unwrap();
    let object = shell(folder.path(), "gcc -c f.s && cat f.o");
    let program = Program::open(&object, &Default::default()).unwrap();
    let (checker, hints) = (Checker::new(&program, settings()), Hints { name: "f".into(), ..Hints::default() });
    for (text, wanted) in texts {
        let (proof, runs) = outcome(&program, &checker, 0, &file(&format!("{PRELUDE}{text}")), &hints);
        assert_eq!((proof, &*runs), *wanted, "{text}");
    }
}

fn reads(members: &str, value: &str) -> String {
    format!("BOX {{ {members} }}; u32 f(struct box *p, u64 i) {{ return {value}; }}")
}

#[test]
fn a_subscript_stays_inside_a_member_and_a_row() {
    assert_outcomes(
        "and esi, 7; mov eax, [rdi + 4 * rsi]",
        &[
            (reads("u32 a[8];", "p->a[i & 7]"), RIGHT),
            (reads("u32 a[4], b[4];", "p->a[i & 7]"), CAUGHT),
            (reads("u32 a[7], b;", "p->a[i & 7]"), CAUGHT),
            (reads("u32 a[4], b[4];", "p->b[(long)(i & 7) - 4]"), CAUGHT),
            (reads("u32 a[2][4];", "p->a[i >> 2 & 1][i & 3]"), RIGHT),
            (reads("u32 a[2][4];", "p->a[0][i & 7]"), CAUGHT),
            (reads("u32 a[4], b[4];", "*(p->a + (i & 7))"), RIGHT),
        ],
    );
}

#[test]
fn a_tag_that_is_older_than_its_definition_needs_the_pragma() {
    let (plain, pragma) = (reads("u32 a;", "p->a"), "#pragma GCC optimize(\"no-strict-aliasing\")\n");
    assert_outcomes(
        "mov eax, [rdi]",
        &[
            (plain.clone(), RIGHT),
            (format!("struct box; {plain}"), DOUBTED),
            (reads("u32 a; struct box *next;", "p->a"), DOUBTED),
            (format!("{pragma}struct box; {plain}"), RIGHT),
            (format!("struct box; {plain}\n{pragma}"), DOUBTED),
        ],
    );
}

#[test]
fn a_bit_field_is_read_from_no_more_bytes_than_the_code_reads() {
    assert_outcomes(
        "movzx eax, byte ptr [rdi]; shr eax, 3",
        &[
            (reads("u8 a : 3, b : 5, : 0, c : 8;", "p->b"), RIGHT),
            (reads("u8 a : 3; char b : 5;", "p->b"), CAUGHT),
            (reads("u8 b : 5, a : 3;", "p->b"), CAUGHT),
            (reads("u16 a : 3, b : 5, c : 8;", "p->b"), REFUTED),
            (reads("u8 a : 3, b : 5, c : 8;", "p->b"), DOUBTED),
            (reads("u32 a : 3, b : 5;", "p->b"), DOUBTED),
        ],
    );
    let wide = |value| reads("u64 a : 40, : 24;", value).replace("u32 f", "u64 f");
    assert_outcomes(
        "mov rax, [rdi]; shl rax, 24; shr rax, 56",
        &[(wide("(u64)p->a >> 32"), RIGHT), (wide("p->a >> 32"), DOUBTED)],
    );
}

#[test]
fn a_store_to_a_bit_field_stands_for_one_that_keeps_the_other_bytes() {
    let text = "BOX { u8 a; u8 b : 3, c : 5; }; u32 f(struct box *p, u32 v) { p->b = v; return 0; }";
    let code = |kept: u32| {
        format!("mov eax, [rdi]; and eax, {kept:#x}; and esi, 7; shl esi, 8; or eax, esi; mov [rdi], eax; xor eax, eax")
    };
    assert_outcomes(&code(0xffff_f8ff), &[(text.into(), RIGHT), (text.replace("p->b", "p->c"), CAUGHT)]);
    assert_outcomes(&code(0x7fff_f8ff), &[(text.into(), CAUGHT)]);
}

#[test]
fn an_enumerator_has_its_value_unless_a_local_hides_it() {
    let text = |value, name| format!("enum {{ A = {value}, }}; u32 f(u32 {name}) {{ return {name} + A; }}");
    assert_outcomes("lea eax, [rdi - 5]", &[(text(-5, "x"), RIGHT), (text(5, "x"), CAUGHT), (text(-5, "A"), CAUGHT)]);
}

#[test]
fn a_small_struct_travels_in_the_register_of_its_members() {
    let text = |members| format!("BOX {{ {members} }}; float f(struct box s) {{ return s.a; }}");
    assert_outcomes(
        "movq rax, xmm0; shr rax, 32; movd xmm0, eax",
        &[(text("float b, a;"), RIGHT), (text("float a, b;"), CAUGHT), (text("u32 b; float a;"), CAUGHT)],
    );
}
