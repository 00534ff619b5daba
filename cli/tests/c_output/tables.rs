//! Jumps through tables whose ends no comparison shows.

use super::support::{Folder, assert_prints};

const BUILDS: [&str; 5] =
    ["gcc -O2", "gcc -O0 -s", "gcc -Os -fno-pie -no-pie -s", "clang -O2 -s", "clang -O2 -fno-pie -no-pie"];

/// Asserts that each build of a program prints the same when it is rebuilt from its C.
fn assert_rebuilds(builds: &[&str], source: &str) {
    let folder = Folder::with(&format!(
        "int printf(const char *, ...); volatile int one = 1;\n#define APART __attribute__((noinline))\n{source}"
    ));
    for build in builds {
        let printed =
            folder.run(&format!("{build} -w case.c -o old; minidec decompile old 2>/dev/null > out.c; cat out.c"));
        let linker = if build.contains("-no-pie") { "gcc -no-pie" } else { "gcc" };
        let rebuilt = folder.run(&format!("{linker} -O1 -w out.c -o new; timeout 10 ./new || echo failed"));
        assert_eq!(rebuilt, folder.run("./old"), "{build}:\n{printed}");
    }
}

/// A program that interprets some code. `next` is the label for the byte `*p++`.
fn interpreter(tables: &str, next: &str, code: &str) -> String {
    format!(
        r#"APART int run(const signed char *p) {{
            {tables}; long s = 1; goto *{next};
            add: s += 3; goto *{next}; times: s *= 5; goto *{next}; flip: s ^= 77; goto *{next}; end: return s;
        }}
        int main(void) {{ const char *volatile code = "{code}"; printf("%d", run(code)); }}"#
    )
}

#[test]
fn a_table_of_labels_may_have_gaps() {
    let table = "static void *const t[128] = {&&end, ['a'] = &&add, &&times, [127] = &&flip}";
    assert_rebuilds(&BUILDS, &interpreter(table, "t[*p++]", r"ab\177ba"));
}

#[test]
fn a_table_of_labels_may_be_entered_anywhere() {
    let table = "static void *const t[] = {&&add, &&times, &&end, &&flip}";
    assert_rebuilds(&BUILDS, &interpreter(table, "(t + 2)[*p++]", r"\376\377\1\376"));
    assert_rebuilds(&BUILDS, &interpreter(table, "t[*p++ - 1L]", r"\1\2\4\1\3"));
}

#[test]
fn labels_may_lie_in_rows_or_in_structs() {
    let rows = "static void *const t[2][2] = {&&add, &&end, &&times, &&flip}";
    assert_rebuilds(&BUILDS, &interpreter(rows, "t[s & 1][*p++]", r"\1\0\0\0\1\1"));
    let structs = "static const struct { void *to; long k; } t[] = {&&add, 1, &&times, 2, &&flip, 3, &&end}";
    assert_rebuilds(&BUILDS, &interpreter(structs, "t[*p++].to", r"\0\1\2\0\3"));
}

#[test]
fn a_label_may_lie_in_a_cold_part() {
    let source = interpreter("static void *volatile t[] = {&&add, &&times, &&flip, &&end}", "t[*p++]", r"\0\1\2\0\3")
        .replace("times: s *= 5", "times: __attribute__((cold)); s = rare(s)");
    let source = format!("APART __attribute__((cold)) long rare(long s) {{ return s * 5 * one; }} {source}");
    assert_rebuilds(&["gcc -O2", "gcc -O2 -fno-pie -no-pie"], &source);
}

/// A program with a switch from `first` on, whose default cannot happen. `third` is the code of one case.
fn switch(first: i32, before: &str, third: &str) -> String {
    format!(
        r#"APART __attribute__((cold)) int rare(int s) {{ return s + one; }}
        APART int pick(long k, int s) {{
            {before} switch (k) {{
            case {first}: return s + one; case {first} + 1: return s * one * 3; case {first} + 2: return {third};
            case {first} + 3: return s ^ one; case {first} + 4: return s << one; case {first} + 5: return s % (one + 6);
            default: __builtin_unreachable();
            }}
            return 0;
        }}
        int main(void) {{ for (int k = 0; k < 6 * one; k++) printf("%d ", pick(k + {first}, 9 * one)); }}"#
    )
}

#[test]
fn a_switch_without_a_default_may_start_at_any_case() {
    assert_rebuilds(&BUILDS, &switch(-3, "", "s / one"));
    assert_rebuilds(&["gcc -O2", "gcc -Os -s"], &switch(4, "if (k <= 8ul)", "s / one"));
}

#[test]
fn a_case_may_lie_in_a_cold_part_without_a_name() {
    assert_rebuilds(&["gcc -O2 -s", "gcc -O2 -fno-pie -no-pie -s"], &switch(0, "", "rare(s)"));
}

#[test]
fn a_table_of_functions_may_start_with_the_one_that_jumps() {
    let source = r#"typedef long op(const char *, long); op *first(void);
        #ifdef OTHER
        int main(void) { printf("%ld", first()("\0\0\1\0\2", 1)); }
        #else
        static op add, triple, stop, *const table[] = {add, triple, stop};
        static long add(const char *p, long a) { return table[p[1]](p + 1, a + 1); }
        static long triple(const char *p, long a) { return table[p[1]](p + 1, a * 3); }
        static long stop(const char *p, long a) { return a; }
        op *first(void) { return add; }
        #endif"#;
    ["gcc -O2", "gcc -Os -fno-pic", "clang -O2"].iter().for_each(|build| _ = assert_prints(build, source, "10"));
}

#[test]
fn each_case_may_have_a_section_of_its_own() {
    let source = r#"APART int pick(int x, int y) {
            switch (x) {
            case -2: return y + 1; case -1: return y * y; case 0: return y - one; case 1: return y << 3;
            case 3: return y ^ one; case 5: return y / 3; default: __builtin_unreachable();
            }
        }
        int main(void) { printf("%d %d %d", pick(-2 * one, 3), pick(3 * one, 4), pick(5 * one, 9)); }"#;
    let builds = ["", " -s", " -fno-pie -no-pie"].map(|flags| format!("clang -O2 -fbasic-block-sections=all{flags}"));
    assert_rebuilds(&builds.each_ref().map(String::as_str), source);
}

#[test]
fn the_padding_after_a_table_of_labels_is_no_case() {
    let source = r#"#ifdef OTHER
        int run(const char *); int main(void) { printf("%d", run("\1\0\1\2")); }
        #else
        __asm__(".text; .globl first; .type first, @function; first: ret; .size first, 1\n"
            ".globl run; .type run, @function; run: push %rbx; xor %ebx, %ebx\n"
            "0: movzbl (%rdi), %eax; inc %rdi; and $7, %eax; lea labels(%rip), %rdx; jmp *(%rdx, %rax, 8)\n"
            "1: add %ebx, %ebx; jmp 0b; 2: add $3, %ebx; jmp 0b; 3: mov %ebx, %eax; pop %rbx; ret; .size run, . - run\n"
            ".section .data.rel.ro, \"aw\"; .balign 32; labels: .quad 1b, 2b, 3b; .size labels, 24; .balign 32");
        #endif"#;
    super::support::assert_prints("gcc", source, "9");
}
