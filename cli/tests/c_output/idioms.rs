//! Control flow, divisions and string functions come back as the source had them.

use super::assert_replaces_builds;
use super::support::{Folder, assert_has, assert_lacks, assert_prints};

/// The C of `idioms.c`, whose whole chain has to be proved.
fn proved(build: &str) -> String {
    let script = format!("{build} -c case.c; minidec check --prove case.o >&2; minidec decompile case.o");
    Folder::with(include_str!("idioms.c")).run(&format!("({script}) 2>/dev/null"))
}

#[test]
fn idioms_behave_the_same() {
    assert_replaces_builds("idioms.c", &["gcc -O0", "gcc -O2", "clang -O2 -g"]);
}

#[test]
fn idioms_read_as_in_the_source_and_are_proved() {
    let (gcc, clang) = (proved("gcc -O2"), proved("clang -O2 -g"));
    for text in [&gcc, &clang] {
        let flow = ["for (; ", "for (i32 i = 0; i < ", "case 'h':", "case 300:", "= 1.0)", "__builtin_copysign("];
        let divisions = ["__exact_div_i64(", ", 24)", " / 7;", " / 3;", " / 12", " / 11"];
        let strings = ["\"the tide turns at seven\"", "0x20, 40)", "\"RIFF\", 4) == 0", "\"under the pier\", 32)"];
        flow.iter().chain(&divisions).chain(&strings).for_each(|part| assert_has(text, part));
        ["goto", "__unordered", "mul_high"].iter().for_each(|part| assert_lacks(text, part));
    }
    assert_has(&gcc, " / 20");
}

#[test]
fn a_chain_of_tests_that_gives_0_or_1_is_one_condition() {
    let script = "gcc -c case.c; minidec check --prove case.o >/dev/null 2>&1; minidec decompile case.o";
    let text = Folder::with("int both(int a, int b) { return a > 3 && b < 9; }").run(script);
    assert_has(&text, "return a1 > 3 && a2 <= 8;");
}

#[test]
fn a_narrow_parameter_stays_wide_if_a_call_does_not_extend_it() {
    let source = "#ifndef OTHER
        static __attribute__((noinline, used)) unsigned char third(unsigned char x) { return x / 3; }
        __attribute__((naked)) int raw(int x) { __asm__(\"jmp third\"); }
        int main(int argc, char **argv) { printf(\"%d %d\", third(argc + 8), raw(300) & 255); }
        #endif";
    assert_lacks(&assert_prints("clang -O2 -g", source, "3 100"), " / 3");
}

#[test]
fn no_builtin_calls_a_string_function_of_the_file_itself() {
    let source = "#ifndef OTHER
        int calls;
        int memcmp(const void *a, const void *b, unsigned long n) { return ++calls; }
        __attribute__((noipa)) int is_riff(int *p) { return *p == 0x46464952; }
        __attribute__((noipa)) void clear(long *p) { p[0] = p[1] = p[2] = p[3] = 0; }
        int main(void) { long v[4] = {0x46464952}; int was = is_riff((int *)v); clear(v); printf(\"%d %d\", was, calls); }
        #endif";
    assert_lacks(&assert_prints("gcc -O1 -fno-builtin", source, "1 0"), "__builtin_mem");
}

#[test]
fn a_clamp_is_an_if_and_a_leftover_result_is_returned_once() {
    let source = "int level; __attribute__((noipa)) void keep(int x) { level = x; }
        void clamp(int x, int y) { int sum = x + y; if (sum < 20) sum = 20; keep(sum); }
        void mark(int *p) { int old = p[1]; if (old > 4) p[2] = p[3] ^ old; }";
    let script = "gcc -O2 -c case.c; minidec check --prove case.o >/dev/null 2>&1; minidec decompile case.o";
    let text = Folder::with(source).run(script);
    assert_has(&text, "if (v1 < 20)\n        v1 = 20;");
    let (_, mark) = text.rsplit_once(" mark(").unwrap();
    assert_eq!(mark.matches("return ").count(), 1, "{mark}");
}

#[test]
fn a_short_tail_is_copied_and_what_one_goto_reaches_takes_its_place() {
    let source = r#"#ifndef OTHER
        #define KEPT __attribute__((noipa))
        int total;
        KEPT int step(int x) { total = total * 3 % 1000 + x; return x & 1; }
        KEPT void tail(int x) {
            if (x & 4) { step(1); total ^= 5; if (step(x >> 1)) goto out; }
            do step(2); while (step(total) && x-- > 0);
        out:
            if (step(x)) step(9);
        }
        KEPT int fetch(int *state) {
            for (;;) {
                for (int i = 0; i < 3; i++) {
                    if (step(*state++)) { step(6); goto found; }
                    if (total == 77) return -1;
                }
                step(4);
            }
        found:
            for (int i = 0; i < *state; i++) step(i);
            return total;
        }
        int main(void) {
            int states[] = {0, 2, 6, 4, 1, 5};
            for (int i = 0; i < 8; i++) tail(i);
            printf("%d", fetch(states));
        }
        #endif"#;
    assert_lacks(&assert_prints("gcc -O1", source, "423"), "goto");
}
