//! A literal stands for an address only where its copy does as well.

use super::rebuilt;
use super::support::{Folder, assert_has, assert_lacks, assert_prints};

const FROM_OTHER: &str = "#ifdef OTHER
    int run(int); int main(void) { printf(\" %d\", run(1)); }
    #else";

#[test]
fn a_table_of_pointers_is_no_text() {
    // With these addresses, the first pointer reads as three letters.
    let source = "int main(int count) { const char *words[] = {\"one\", \"two\", \"three\", \"four\", \"five\", \"six\", \"seven\"}; puts(words[count]); }";
    let build = "clang -fno-pie -no-pie -Wl,--section-start=.rodata=0x414120";
    rebuilt::assert_prints(source, &[build], "two\n");
}

#[test]
fn the_end_of_the_first_merged_constant_is_not_the_next() {
    let source = format!(
        "{FROM_OTHER}
        extern const char *const range[2];
        int run(int k) {{ int sum = 0; for (const char *p = range[0]; p != range[1] && sum < 9999; p++) sum += *p * k; printf(\"sum\"); return sum; }}
        #endif"
    );
    let in_data = source.replace("extern const char *const range[2]", "const char *range[2] = {\"abc\", \"abc\" + 4}");
    assert_prints("gcc -O2 -fno-toplevel-reorder", &in_data, "sum 294");
    let in_code = source.replace("extern const char *const range[2];", "").replace("range[0]", "\"abc\"");
    for build in ["gcc -Og", "gcc -Og -fno-pic"] {
        assert_prints(build, &in_code.replace("range[1]", "\"abc\" + 4"), "sum 294");
    }
}

#[test]
fn an_index_may_count_back_from_the_end_of_a_merged_constant() {
    let source = format!(
        "{FROM_OTHER}
        __asm__(\".section .rodata.str1.1, \\\"aMS\\\", @progbits, 1; .Lword: .string \\\"word\\\"; .string \\\"next\\\"\\n\"
            \".text; .globl run; .type run, @function; run: mov $-3, %rax; sub %rdi, %rax; movzbl .Lword+5(%rax), %eax; ret\");
        #endif"
    );
    assert_prints("gcc -fno-pic", &source, " 111");
}

const RANGE: &str = "__attribute__((noinline)) int sum(const char *from, const char *to) {
        int total = 0; for (; from != to && total < 9999; from++) total += *from; return total;
    }
    int run(int k) { const char *from = \"abc\", *to = \"abc\" + 4; printf(\"%d,\", k); return sum(from, to); }";

#[test]
fn a_string_stays_before_what_its_end_looks_like() {
    for build in ["gcc -O0", "gcc -O0 -fno-pic", "clang -O2", "clang -O2 -fno-pic"] {
        assert_prints(build, &format!("{FROM_OTHER}\n{RANGE}\n#endif"), "1, 294");
    }
    let program = format!("{RANGE} int main(int count) {{ printf(\" %d\", run(count)); }}");
    rebuilt::assert_prints(&program, &["gcc -O0 -s", "gcc -Og -s", "clang -O0 -s -fno-pie -no-pie"], "1, 294");
}

#[test]
fn a_range_of_a_string_may_go_to_another_object() {
    let (sum, run) = RANGE.split_at(RANGE.find("int run").unwrap());
    let source =
        format!("#ifdef OTHER\n{sum}\n#endif\n{FROM_OTHER}\nint sum(const char *, const char *); {run}\n#endif");
    assert_prints("gcc -O0", &source, "1, 294");
}

const LEFT: &str = "guessed: no pointer walks out of these strings, or up to what follows them";
const WINDOWS: &str = "x86_64-w64-mingw32-gcc -shared case.c -o out.dll; mv out.dll out";
const MACOS: &str = "clang -O2 -Wno-string-plus-int --target=x86_64-apple-macos12 -fuse-ld=lld -nostdlib -shared -Wl,-undefined,dynamic_lookup case.c -o out";

/// The C of `run`, in each kind of output that has no data.
fn without_data(source: &str) -> [String; 5] {
    let folder = Folder::with(&format!("int printf(const char *, ...); __SIZE_TYPE__ strlen(const char *);\n{source}"));
    let alone = "--function run";
    let builds = [
        ("gcc -c case.c -o out", alone),
        ("gcc -shared -fPIC case.c -o out", alone),
        (WINDOWS, alone),
        (WINDOWS, ""),
        (MACOS, ""),
    ];
    builds.map(|(build, options)| {
        folder.run(&format!("{build}; minidec decompile out {options} 2>/dev/null || test $? = 3"))
    })
}

#[test]
fn a_literal_that_cannot_keep_its_place_is_a_guess() {
    let list =
        "int run(void) { int n = 0; for (const char *p = \"one\\0two\\0\"; *p; p += strlen(p) + 1) n++; return n; }";
    // Whatever order the linker gives them, one of the two is followed by a string.
    let ranges = RANGE.replace("sum(from, to);", "sum(from, to) + sum(\"de\", \"de\" + 3);");
    without_data(&ranges).iter().for_each(|printed| assert_has(printed, LEFT));
    // The literal may also hold the whole list.
    for printed in without_data(list) {
        assert!(printed.contains(LEFT) || printed.contains("two"), "{printed}");
    }
}

#[test]
fn neighbouring_literals_with_one_use_each_are_no_guess() {
    let source = "__attribute__((noinline)) int same(const char *a, const char *b) { return a == b; } int run(void) { return same(\"first\", \"second\"); }";
    without_data(source).iter().for_each(|printed| {
        assert_has(printed, "(\"first\", \"second\"");
        assert_lacks(printed, LEFT);
    });
}

#[test]
fn messages_that_go_to_one_place_stay_literals() {
    let source = "const char *volatile message; int printf(const char *, ...);
        void one(int n) { if (n) message = \"first message\"; else message = \"second message\"; }
        void two(void) { message = \"second message\"; }
        int main(int count) { one(count); two(); }";
    let printed = Folder::with(source).run("gcc case.c -o out; minidec decompile out 2>/dev/null");
    assert_has(&printed, "message = \"first message\";");
    assert_lacks(&printed, "string_");
    assert_has(&printed, "guessed: no pointer to these literals walks out of one");
}

#[test]
fn only_strings_that_are_stored_side_by_side_are_a_range() {
    let program = |fields: &str| {
        format!(
            "struct range {{ const char {fields}; }};
            KEPT int sum(struct range *it) {{ int n = 0; for (const char *p = it->from; p != it->to && n < 9999; p++) n += *p; return n; }}
            int main(void) {{ struct range it; it.from = \"abc\"; it.to = \"abc\" + 4; printf(\"%d\", sum(&it)); }}"
        )
    };
    for fields in ["*from, *to", "*to, *from"] {
        rebuilt::assert_prints(&program(fields), &["gcc -O0 -s", "clang -O0 -s"], "294");
    }
    let options = "const char *volatile option[3];
        int main(void) { option[0] = \"verbose\"; option[2] = \"say more\"; }
        void reset(void) { option[2] = \"say more\"; }";
    let printed = Folder::with(options).run("gcc case.c -o out; minidec decompile out 2>/dev/null");
    assert_has(&printed, "= \"verbose\";");
    assert_lacks(&printed, "string_");
}

#[test]
fn one_function_counts_the_end_of_a_merged_string_from_its_start() {
    let folder = Folder::with(&format!("int printf(const char *, ...); {RANGE}"));
    folder.write("main.c", "int run(int); int main(void) { __builtin_printf(\" %d\", run(1)); }");
    let script = "clang -O2 -w -c case.c; minidec decompile case.o --function run > out.c 2>/dev/null
        objcopy --weaken case.o; gcc out.c main.c case.o -o program; ./program";
    assert_eq!(folder.run(script), "1, 294");
}

#[test]
fn the_bounds_of_an_empty_section_name_no_string() {
    let build =
        "x86_64-w64-mingw32-gcc -nostdlib -shared -Wl,-e,0 case.c -o out.dll; minidec decompile out.dll --function run";
    assert_has(&Folder::with("const char *run(void) { return \"first\"; }").run(build), "return \"first");
}

#[test]
fn a_string_keeps_the_header_before_it() {
    let source = "static const struct { int length; char text[12]; } boxed = {5, \"boxed\"};
        KEPT int length(const char *text) { return ((const int *)text)[-1]; }
        int main(void) { printf(\"%d\", length(boxed.text)); }";
    rebuilt::assert_prints(source, &["gcc -O2 -s", "gcc -O0 -s"], "5");
}

#[test]
fn strings_that_are_only_handed_on_stay_literals() {
    let source = "void show(const char *); void run(void) { show(\"first\"); show(\"second\"); show(\"second\"); }";
    let printed = Folder::with(source).run("gcc -c case.c; minidec decompile case.o");
    assert_has(&printed, "show(\"first\"");
    assert_has(&printed, "show(\"second\"");
}

#[test]
fn a_count_down_may_end_in_a_string() {
    let source = r#"__asm__(".section .rodata; .balign 16; .string \"0123456789abcde\"; table: .short 1, 2, 3, 4, 5, 6, 7, 8\n"
            ".text; .type sum, @function; sum: lea table(%rip), %rdx; lea table-16(%rip), %rcx; xor %eax, %eax\n"
            "1: add 14(%rdx), %ax; sub $2, %rdx; cmp %rcx, %rdx; jne 1b; ret");
        int sum(void); int main(void) { printf("%d", sum()); }"#;
    rebuilt::assert_prints(source, &["gcc -O2 -s"], "36");
}

#[test]
fn the_data_may_hold_both_ends_of_a_string() {
    let source = format!(
        "{FROM_OTHER}
        static const char *const text = \"hello\";
        struct {{ const char *from, *to; }} range = {{text, text + 6}};
        const char *other = \"second\";
        int run(int k) {{ return range.to - range.from; }}
        #endif"
    );
    assert_prints("gcc -O0", &source, " 6");
}

#[test]
fn a_string_with_a_tagged_pointer_stays_aligned() {
    let source = "static const char word[] __attribute__((aligned(16))) = \"aligned word\";
        KEPT unsigned long tag(const char *p, int kind) { return (unsigned long)p | kind; }
        KEPT void show(unsigned long x) { printf(\"%s %lu\", (char *)(x & ~15ul), x & 15); }
        int main(int count) { printf(\"a \"); show(tag(word, count)); }";
    rebuilt::assert_prints(source, &["gcc -O1 -s", "clang -O2 -s"], "a aligned word 1");
}

#[test]
fn an_address_under_a_tag_is_a_guess() {
    let source = "char name[] = \"boxed\"; unsigned long kept = 0xfffc000000000000 + (unsigned long)name;
        unsigned long box(void) { return 0xfffc000000000000 + (unsigned long)name; } int main(void) { return kept; }";
    let printed = Folder::with(source).run("gcc -O2 -fno-pie -no-pie case.c -o out; minidec decompile out 2>/dev/null");
    assert_has(&printed, "`etext` or `end`: 0xfffc0000004");
    assert_has(&printed, "guessed: the words here are numbers");
}
