//! Tables that hold distances instead of addresses.

use super::support::{assert_has, assert_prints, printed};

#[test]
fn an_entry_may_count_from_itself() {
    let program = |definitions: &str, entries: &str, print: &str| {
        format!(
            r#"char *get(int);
            #ifdef OTHER
            int main(void) {{ for (int at = 0; at < 3; at++) {print}; }}
            #else
            asm("{definitions}; .section .rodata; .type t, @object; t: .long {entries}; .size t, 12; .text");
            extern const int t[] __attribute__((visibility("hidden")));
            char *get(int at) {{ return (char *)&t[at] + t[at]; }}
            #endif"#
        )
    };
    let variables = ".data; a: .long 11; c: .long 33; .section .data.b; b: .long 22";
    let strings = r#"a: .asciz \"one\"; b: .asciz \"two\"; c: .asciz \"three\""#;
    let function = |name, result| {
        format!(".type {name}, @function; {name}: push ${result}; pop %rax; ret; .size {name}, 4; .balign 16")
    };
    let functions = [function("a", 1), function("b", 2), function("c", 3)].join(";");
    for (definitions, print, wanted) in [
        (variables.to_owned(), r#"printf("%d", *(int *)get(at))"#, "112233"),
        (format!(".section .rodata; {strings}"), r#"printf("%s", get(at))"#, "onetwothree"),
        (
            format!(r#".section .rodata.str1.1, \"aMS\", @progbits, 1; {strings}"#),
            r#"printf("%s", get(at))"#,
            "onetwothree",
        ),
        (format!(".text; {functions}"), r#"printf("%d", ((int (*)(void))get(at))())"#, "123"),
    ] {
        for build in ["gcc -O2", "clang -O2"] {
            assert_prints(build, &program(&definitions, "a - ., b - ., c - .", print), wanted);
        }
    }
    let crowded = program(&format!(".text; {}", functions.replace("16", "4")), "a - ., b - ., c - .", "get(at)");
    assert_has(&printed("gcc -O2 -c case.c -o out", &crowded), "__unmodelled_code_address");
    let linked = program(variables, "a - ., b - ., c - .", "get(at)");
    for level in ["-O0", "-O2"] {
        let text = printed(&format!("gcc {level} -shared -fPIC case.c -o out"), &linked);
        assert_has(&text, "add to its own address leads out of its struct: get");
        let optional = "char *get(int *p) { int distance = *p; return distance ? (char *)p + distance : 0; }";
        assert_has(&printed(&format!("gcc {level} -shared -fPIC case.c -o out"), optional), "of its struct: get");
    }
}
