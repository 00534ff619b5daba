//! An address keeps its meaning in a rebuilt file, whose data lies elsewhere, or is marked as a guess.

use super::rebuilt::{FIXED, PIE, assert_prints, decompiled, guesses};
use super::support::{Folder, assert_has, assert_lacks};

#[test]
fn an_indexed_string_keeps_the_zeros_that_the_index_may_reach() {
    let folder = Folder::with(
        "static const char letters[18] = \"efIimnsxvVECabup\";
        __attribute__((noipa)) int find(char c) { for (int at = 0; at < 18; at++) if (letters[at] == c) return at; return 40; }
        __attribute__((noipa)) char digit(long x) { return \"0123456789abcdef\"[x & 15]; }
        int main(int n) { __builtin_printf(\"%d %d %c\", find('u'), find('-'), digit(n)); }",
    );
    let script = format!("mkdir in; gcc -O2 -s case.c -o in/find; {}; build 'gcc -O2'; ./find", decompiled("in/find"));
    assert_eq!(folder.run(&script), "14 40 1");
    let part = folder.run("gcc -O2 case.c -o named; strip -N letters named; minidec decompile named --function find");
    assert_has(&part, "\"efIimnsxvVECabup\\000");
    assert_has(&folder.run("cat out.c"), "\"0123456789abcdef\"[");
}

#[test]
fn a_string_keeps_its_place_where_a_copy_would_show() {
    let source = r#"static const char rows[][8] = {"Sunday", "Monday", "Tuesday"};
        static const char one[] = "default", other[] = "default", text[] = "hello wonderful world";
        const char *volatile chosen[] = {one, other}, *volatile end = text + sizeof text - 1;
        KEPT const char *row(int at) { return rows[at]; }
        KEPT const char *start(void) { return text; }
        int main(int n) { printf("%s %s %d %ld", rows[1], row(n + 1), chosen[0] == chosen[1], end - start()); }"#;
    assert_prints(source, &[PIE, FIXED], "Monday Tuesday 0 21");
}

#[test]
fn a_wide_string_goes_on_past_a_reference_into_it() {
    let source = r#"#include <wchar.h>
        const wchar_t *volatile table[] = {L"b", L"xyz", L"c\u20ac", L"\u20ac", L"\u4e2d\u4e2d", L"\u4e2d", L""};
        const unsigned short *volatile halves[] = {u"d", u"e\u20ac", u"\u20ac", u""};
        int main(void) {
            printf("[%ls] [%ls] [%s]", L"a", L"", "tail");
            for (int i = 0; i < 7; i++) printf(" %zu", wcslen(table[i]));
            for (int i = 0; i < 4; i++) for (const unsigned short *p = halves[i]; *p; p++) printf(" %x", *p);
        }"#;
    assert_prints(source, &["gcc -O2", PIE, FIXED, "clang -O2"], "[a] [] [tail] 1 3 2 1 2 1 0 64 65 20ac 20ac");
}

#[test]
fn the_end_of_an_array_is_not_the_string_after_it() {
    let source = r#"static const int table[4] = {1, 2, 3, 4};
        KEPT const int *start(void) { return table; }
        KEPT const int *end(void) { return table + 4; }
        int main(void) { printf("length %ld", end() - start()); }"#;
    assert_prints(source, &["gcc -O0 -s"], "length 4");
    let only_by_its_end = r#"const short table[8] = {1, 2, 3, 4, 5, 6, 7, 8};
        __attribute__((noinline)) long back(const short *end, int n) { long s = 0; while (n--) s = s * 10 + *--end; return s; }
        int main(void) { printf("%ld", back(table + 8, 8)); }"#;
    assert_prints(only_by_its_end, &["clang -O1 -s"], "87654321");
}

#[test]
fn an_array_may_end_where_a_copied_variable_starts() {
    let program = |body: &str| {
        format!(
            r#"extern char *tzname[2]; int A[16] = {{1, 2, 3, 4, 5, 6, 7, 8, 9, 1, 2, 3, 4, 5, 6, 7}};
            KEPT int last(int *end) {{ return end[-1]; }} KEPT int is_set(char **names) {{ return !!*names; }}
            int main(void) {{ {body} }}"#
        )
    };
    let builds = ["gcc -O0", "gcc -O1", PIE, "clang -Os -fno-pie -no-pie"];
    for (body, wanted) in [
        (r#"for (int *p = A; p < A + 16; p++) fprintf(stdout, "%d", *p);"#, "1234567891234567"),
        (r#"for (int i = 0; i < 16; i++) fprintf(stdout, "%d", A[i]);"#, "1234567891234567"),
        (r#"for (int *p = A + 16; p != A;) fprintf(stdout, "%d", *--p);"#, "7654321987654321"),
        (r#"for (int *p = A; p < A + 16; p++) printf("%d", *p * is_set(tzname));"#, "1234567891234567"),
        (r#"for (int i = 0; i < 16; i++) printf("%d", A[i] * !!tzname[0]);"#, "1234567891234567"),
    ] {
        assert_prints(&program(body), &builds, wanted);
    }
    let mark = "from the end of the data before them";
    assert_has(&guesses(&program(r#"fprintf(stdout, "%d", last(A + 16));"#), PIE), mark);
    assert_lacks(&guesses(&program(r#"fprintf(stdout, "%d", last(A + 2));"#), PIE), mark);
}

#[test]
fn a_struct_that_starts_with_text_keeps_its_zeros() {
    let source = r#"struct setting { char name[12]; int a; long b, c; };
        static const struct setting first = {"standard"}, second = {"another one"};
        const struct setting *volatile kept = &second;
        KEPT void show(const struct setting *it) { printf("%s %d %ld %ld,", it->name, it->a, it->b, it->c); }
        int main(void) { show(&first); show(kept); printf("and the text that follows"); }"#;
    assert_prints(source, &[PIE], "standard 0 0 0,another one 0 0 0,and the text that follows");
}

#[test]
fn without_pie_an_address_may_be_subtracted_biased_or_loaded_in_a_vector() {
    let source = r#"static const int table[4] = {1, 2, 3, 4}; char buffer[9];
        static const char *const names[] = {"north", "south"};
        __attribute__((section("last"), used)) static const int only = 7; extern const int __start_last[], __stop_last[];
        KEPT long position(char *inside) { return inside - buffer; }
        KEPT int letter(long code) { return table[code - 'a']; }
        KEPT void fill(const char **pair) { pair[0] = "left"; pair[1] = "right"; }
        KEPT const void *same(const void *pointer) { return pointer; }
        int main(void) {
            const char *pair[2];
            fill(pair);
            printf("%ld %d %s %s ", position(buffer + 3), letter('b'), pair[0], pair[1]);
            printf("%s %ld", ((char **)same(names))[1], same(__stop_last) - same(__start_last));
        }"#;
    assert_prints(source, &[FIXED, &format!("{FIXED} -fuse-ld=gold")], "3 2 left right south 4");
}

#[test]
fn a_walk_past_a_terminator_is_kept_or_marked() {
    let program = |step: &str| {
        format!(
            r#"static const char list[] = "first\0second\0third\0";
            KEPT const char *next(const char *at) {{ {step} }}
            KEPT void show(const char *at) {{ for (; *at; at = next(at)) printf("%s,", at); }}
            int main(void) {{ show(list); puts(list + 6); }}"#
        )
    };
    let measured = program("return at + __builtin_strlen(at) + 1;");
    assert_prints(&measured, &[PIE, FIXED, "gcc -O0 -s"], "first,second,third,second\n");
    assert_has(&guesses(&program("while (*at++); return at;"), "gcc -O1 -s"), "these literals walks out of one");
    let plain = r#"KEPT void say(const char *text) { printf("<%s>", text); } int main(void) { say("plain text"); }"#;
    assert_lacks(&guesses(plain, PIE), "literals");
}

#[test]
fn a_biased_pointer_counts_from_what_it_reaches_or_is_marked() {
    let program = |bias: u32, index: &str| {
        format!(
            r#"const int filler[8000] = {{1}}; int value = 3; int *volatile biased = &value - {bias};
            int main(int n) {{ printf("%d %d", biased[{index}], filler[n]); }}"#
        )
    };
    // Between the sections, and among the constants.
    for bias in [500, 5000] {
        assert_prints(&program(bias, &bias.to_string()), &[PIE, "gcc -Os -Wl,-z,norelro"], "3 0");
    }
    let mark = "reach only the struct";
    assert_has(&guesses(&program(5000, "n * 5000"), PIE), mark);
    assert_lacks(&guesses(&program(0, "n - 1"), "gcc -O2"), mark);
}

#[test]
fn an_address_in_code_that_may_be_biased_is_marked() {
    let program = |base: &str| {
        format!(
            r#"const int filler[8000] = {{1}}; int table[16] = {{1, 2, 3}};
            __attribute__((noipa)) int at(const int *base, long index) {{ return base[index]; }}
            int main(int n) {{ printf("%d %d", at({base}, 5000 + n), filler[n]); }}"#
        )
    };
    let mark = "only into the struct that holds them";
    ["gcc -O2", "gcc -O2 -s"].iter().for_each(|build| assert_has(&guesses(&program("table - 5000"), build), mark));
    assert_lacks(&guesses(&program("filler"), "gcc -O2"), mark);
}

#[test]
fn the_base_of_an_index_may_land_in_a_string() {
    let source = format!(
        r#"int table[10]; KEPT int count(long year) {{ return table[year - 2600]++; }}
        int main(int n) {{ count(2600 + n); puts("{}"); }}"#,
        "text ".repeat(800)
    );
    assert_has(&guesses(&source, "clang -O1 -fno-pie -no-pie"), "only into the struct that holds them");
}

#[test]
fn the_last_array_may_end_with_a_page() {
    let source = r#"static char heap[8192] __attribute__((aligned(4096)));
        KEPT long room(char *p) { return heap + sizeof heap - p; }
        int main(int n) { char *volatile p = heap + n; printf("%ld", room(p)); }"#;
    assert_prints(source, &["gcc -O2", "gcc -O2 -s", FIXED], "8191");
}

#[test]
fn a_string_in_a_table_of_distances_keeps_its_place() {
    let source = r#"__attribute__((noinline)) const char *name(int at) {
            switch (at) { case 0: return "zero"; case 1: return "one"; case 2: return "two"; case 3: return "three"; }
            return "many";
        }
        int main(int n) { const char *volatile own = "three"; printf("%s %d", name(n), own == name(n + 2)); }"#;
    assert_prints(source, &["clang -O2 -s"], "one 1");
}

#[test]
fn the_address_of_an_ifunc_is_marked() {
    let source = r#"static int real(int x) { return x + 1; } static void *choose(void) { return real; }
        int chosen(int) __attribute__((ifunc("choose")));"#;
    let mark = "the address of these ifuncs";
    for taken in [
        "int (*volatile kept)(int) = chosen; int main(void) { return !kept; }",
        "int main(void) { printf(\"%p\", chosen); }",
    ] {
        [PIE, FIXED].iter().for_each(|build| assert_has(&guesses(&format!("{source} {taken}"), build), mark));
    }
    assert_lacks(&guesses(&format!("{source} int main(int n) {{ return chosen(n) + chosen(2); }}"), PIE), mark);
}

#[test]
fn what_may_be_a_linker_s_symbol_or_an_unaligned_pointer_is_marked() {
    let source = r#"extern char etext, edata; int value = 3;
        struct __attribute__((packed)) { char tag; int *pointer; } entry = {1, &value};
        KEPT int part(char *at) { return at < &etext ? 1 : at < &edata ? 2 : 7; }
        int main(void) { return part((char *)entry.pointer); }"#;
    let marked = guesses(source, FIXED);
    ["such as `etext`", "as `edata` and `end` do", "not unaligned pointers"]
        .iter()
        .for_each(|it| assert_has(&marked, it));
    assert_lacks(&guesses("int main(int n) { printf(\"%d\", n & 0x400000); }", FIXED), "these");
}

#[test]
fn a_distance_between_functions_is_a_guess() {
    let folder = Folder::with(
        "int one(void) { return 1; } int two(void) { return 2; }
        int (*volatile table[])(void) = {one, two};
        int main(int count) { return table[count](); }",
    );
    let build = "clang -w -O2 -flto -fuse-ld=lld -fvisibility=hidden -fno-sanitize-ignorelist case.c -o case";
    let printed = |flag| folder.run(&format!("{build} {flag}; minidec decompile case 2>/dev/null"));
    assert_has(&printed("-fsanitize=cfi-icall"), "guessed: nothing counts on how far these functions lie from others");
    assert_lacks(&printed(""), "how far these functions");
}

#[test]
fn an_end_that_an_import_takes_first_is_a_guess() {
    let folder = Folder::with(
        "extern int optind; int printf(const char *, ...); void push(char *); char stack[64] = {1};
        int main(void) { push(stack + 64); return optind; }",
    );
    folder.write("push.c", "void push(char *top) { top[-1] = 1; }");
    let printed = folder.run(
        "gcc -shared -fPIC push.c -o push.so; gcc -O2 -s case.c ./push.so -o case; minidec decompile case 2>/dev/null",
    );
    assert_has(&printed, "guessed: the C tells the library's variables at these addresses");
}

#[test]
fn an_address_that_counts_from_a_function_is_declined() {
    let folder = Folder::with("int puts(const char *); int main(void) { puts(\"text\"); }");
    for build in ["gcc -O2", "clang -O0 -s"] {
        let script =
            format!("{build} -mcmodel=large case.c -o old; minidec decompile old 2>&1 >out.c || echo status $?");
        let notes = folder.run(&script);
        assert_has(&notes, "the C does not define `main");
        assert_has(&notes, "status 3");
    }
}
