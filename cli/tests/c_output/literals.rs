//! A literal stands for an address only where its copy does as well.

use super::linkage::{Folder, assert_has, assert_prints};
use super::rebuilt;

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
    for build in ["gcc -O0", "gcc -O0 -fno-pic"] {
        assert_prints(build, &format!("{FROM_OTHER}\n{RANGE}\n#endif"), "1, 294");
    }
    let program = format!("{RANGE} int main(int count) {{ printf(\" %d\", run(count)); }}");
    rebuilt::assert_prints(&program, &["gcc -O0 -s", "gcc -Og -s", "clang -O0 -s -fno-pie -no-pie"], "1, 294");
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
