//! Without DWARF, a variable of unoptimized code leaves the frame just if no pointer can reach it.

use super::support::{assert_has, assert_lacks, assert_prints};

/// The C of each compiler's build of `int f(int)` and its helpers, which has to give `wanted` for 1.
fn printed(source: &str, wanted: &str) -> [String; 2] {
    let source = format!(
        "#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\nint f(int); void poke(void); extern int *kept;
        #ifdef OTHER
        int *kept; void poke(void) {{ kept[1] = 7; }}
        void pad(int *p) {{ p[1] = 7; }}
        int main(void) {{ printf(\"%d\", f(1)); }}
        #else
        {source}
        #endif"
    );
    ["gcc -O0", "clang -O0"].map(|build| assert_prints(build, &source, wanted))
}

#[test]
fn a_buffer_with_a_size_leaves_the_counters_alone() {
    let source = r#"int f(int k) {
        char text[32]; int sum = 0;
        snprintf(text, sizeof text, "%d:x", 123 * k);
        text[strcspn(text, ":")] = 0;
        for (int i = 0; i < strlen(text); i++) sum += text[i] - '0';
        return sum;
    }"#;
    for text in printed(source, "6") {
        ["[32];", "; i < strlen("].iter().for_each(|part| assert_has(&text, part));
        assert_lacks(&text, "frame");
    }
}

#[test]
fn a_format_bounds_what_is_scanned() {
    let source = r#"int f(int k) { int n, sum = 0; for (int i = 0; i < 3; i++) { sscanf("5", "%d", &n); sum += n * k; } return sum; }"#;
    for text in printed(source, "15") {
        assert_has(&text, "for (i32 i = 0; i < 3; i++)");
        assert_lacks(&text, "frame");
    }
}

#[test]
fn a_callee_reaches_as_far_as_its_arguments_allow() {
    let source = "void swap(int *a, int *b) { int t = *a; *a = *b; *b = t; }
        void sort(int *a, int n) {
            for (int i = 0; i < n; i++) for (int j = i + 1; j < n; j++) if (a[j] < a[i]) swap(a + i, a + j);
        }
        int f(int k) { int a[5] = {5, k, 3, 9, 2}, s = 0; sort(a, 5); for (int i = 4; i >= 0; i--) s = s * 10 + a[i]; return s; }";
    for text in printed(source, "95321") {
        assert_has(&text, "[0] = 5;");
        assert_lacks(&text, "frame");
    }
}

#[test]
fn a_lone_pointer_is_read_by_its_name() {
    let source = r#"int f(int k) { char *end; int n = strtol("12x", &end, 10); return n + k + (*end == 'x'); }"#;
    printed(source, "14").iter().for_each(|text| assert_has(text, "(*local_"));
}

#[test]
fn a_neighbour_that_a_pointer_reaches_stays() {
    let forward = [
        "a[k] = 7;",
        "int *p = a; p[1] = 7;",
        "for (int *p = a; p != a + 2; p++) *p = 7;",
        "for (int i = 0; i <= k; i++) a[i] = 7;",
        "kept = a; poke();",
        "pad(a);",
        "*next(a) = 7;",
        "*(int *)((unsigned long)a + 7 & -4ul) = 7;",
        "strcpy((char *)a, k ? \"abcd\\7\" : \"\");",
        "char *end; a[0] = '1'; strtol((char *)a, &end, 10); end[3] = 7;",
        "a[0] = 'x'; strchr((char *)a, 'x')[4] = 7;",
        "sscanf(\"30064771072\", \"%ld\", (long *)a);",
        "sscanf(\"abcd\\7\", \"%5c\", (char *)a);",
        "char text[32]; int *p; sprintf(text, \"%p\", a); sscanf(text, \"%p\", &p); p[1] = 7;",
        "char own[4] = \"a\"; ((char *)a)[strlen(k ? \"abcd\" : own)] = 7;",
    ];
    let helpers = "int *next(int *p) { return p + 1; } __attribute__((weak)) void pad(int *p) {}
        int *back(int *p, int n) { return p - n; }";
    let case = |(at, body)| format!("int f{at}(int k) {{ int a[2]; a[1] = 3 * k; {body} return a[1]; }}");
    let cases: String = forward.iter().enumerate().map(case).collect();
    let calls: String = (0..forward.len()).map(|at| format!("printf(\"%d\", f{at}(k));")).collect();
    let last = "int a[2]; a[0] = 3; *back(a + 1, k) = 7; return a[0];";
    printed(&format!("{helpers} {cases} int f(int k) {{ {calls} {last} }}"), &"7".repeat(forward.len() + 1));
}

#[test]
fn a_string_runs_on_through_words_that_are_set() {
    let source =
        "int f(int k) { long a[2]; a[0] = 0x6161616161616161; a[1] = 0x6262; a[1] += k; return strlen((char *)a); }";
    printed(source, "10");
}

#[test]
fn a_counter_that_stays_in_the_frame_still_heads_its_loop() {
    let source =
        "int f(int k) { int a[2], s = 0; kept = a; for (int i = 0; i < k; i++) { poke(); s += a[1]; } return s; }";
    printed(source, "7").iter().for_each(|text| assert_has(text, "for (frame.local_"));
}
