//! The C of an executable or a library builds, by the command in its first comment, into a file that does the same.

use super::linkage::{Folder, assert_has, assert_lacks};

/// Prints the C of a file to `out.c`, and defines `build`, which runs the command in its comment with a compiler.
fn decompiled(file: &str) -> String {
    format!(
        "minidec decompile {file} --out out.c 2>/dev/null
        build() {{ sed -e '/\\*\\//q' out.c | sed -e \"s|^/\\* Build: gcc -O2|$1|\" -e 's|\\*/$||' | sh; }}"
    )
}

#[test]
fn a_program_does_the_same() {
    let folder = Folder::with(include_str!("whole_program.c"));
    let run = "--alpha --be=x -g || echo $?";
    for (build, rebuilds) in [
        ("gcc -O2 -s", &["gcc -O2", "clang -O2"][..]),
        ("gcc -O0 -g", &["gcc -O1"]),
        ("gcc -O2 -s -fno-pie -no-pie", &["gcc -O2"]),
        ("clang -O2 -rdynamic", &["gcc -O0"]),
    ] {
        let wanted = folder.run(&format!("mkdir -p in; {build} case.c -o in/whole; in/whole {run}"));
        assert_has(&wanted, "12 1 2 first text");
        for rebuild in rebuilds {
            let script = format!("{}; build '{rebuild}'; ./whole {run}", decompiled("in/whole"));
            assert_eq!(folder.run(&script), wanted, "{build}, {rebuild}");
        }
        let printed = folder.run("test $(wc -c < whole) -lt 200000; cat out.c");
        assert!(printed.len() < 60_000, "zeros cost nothing");
        assert_has(&printed, " main(i32 argc, ");
        assert_has(&printed, r#"{.name = "beta", .has_arg = 1, .val = 98}"#);
        assert_lacks(&printed, "__libc_start_main");
        assert_eq!(printed.contains("guessed: no relocation says"), build.contains("-no-pie"));
    }
}

#[test]
fn a_program_s_functions_agree_with_their_c() {
    let folder = Folder::with(include_str!("whole_program.c"));
    let verdicts = folder.run("gcc -O2 -s case.c -o whole; minidec check whole --prove --runs 8 2>/dev/null || true");
    assert_has(&verdicts, "agree        main");
    assert!(
        !verdicts.contains("differ") && !verdicts.contains("refuted") && !verdicts.contains("the C:"),
        "{verdicts}"
    );
}

#[test]
fn a_library_stands_in_for_the_original() {
    let folder = Folder::with(include_str!("whole_library.c"));
    let exports = |file: &str| format!("nm -D --defined-only {file} | cut -c 18- | sort");
    for (flags, rebuild) in [("-O2 -s", "gcc -O2"), ("-O1 -g", "clang -O2"), ("-O2 -s -mtls-dialect=gnu2", "gcc -O0")] {
        let wanted = folder.run(&format!(
            "mkdir -p in; echo 'V1 {{ add; total; }}; V2 {{ step; }} V1;' > map
            gcc {flags} -shared -fPIC case.c -o in/libwhole.so.1 -Wl,-soname,libwhole.so.1,--version-script=map
            gcc -DUSER case.c in/libwhole.so.1 -o user
            cp in/libwhole.so.1 second.so; LD_LIBRARY_PATH=in ./user; {}",
            exports("second.so")
        ));
        assert_has(&wanted, "1101 1103 103 33 55 66 9 6 42 10\nunloaded\nclosed\n");
        let script = format!(
            "{}; build '{rebuild}'; cp libwhole.so.1 second.so; LD_LIBRARY_PATH=. ./user; {}",
            decompiled("in/libwhole.so.1"),
            exports("second.so")
        );
        assert_eq!(folder.run(&script), wanted, "{flags}, {rebuild}");
    }
}

#[test]
fn the_batches_of_a_large_program_share_its_data() {
    let statements: String =
        (0..128).map(|at| format!("cells[{at}] += x; x += a * cells[(x + {at}) & 127];")).collect();
    let mut source = String::from("int printf(const char *, ...); static unsigned cells[128] = {1, 2, 3}, a = 3;\n");
    for at in 0..140 {
        let next = if at == 139 { "x".into() } else { format!("f{}(x)", at + 1) };
        source +=
            &format!("unsigned f{}(unsigned); unsigned f{at}(unsigned x) {{ {statements} return {next}; }}\n", at + 1);
    }
    source += "int main(int n) { a += n; printf(\"%u\", f0(n)); return 0; }";
    let folder = Folder::with(&source);
    let wanted = folder.run("mkdir in; clang -w -O0 case.c -o in/large; in/large");
    assert_eq!(folder.run(&format!("{}; build clang; ./large", decompiled("in/large"))), wanted);
    assert!(folder.run("cat out.c").matches("#define VIEW(name, place) name").count() > 1, "one batch");
}

#[test]
fn what_the_c_cannot_define_gives_status_3() {
    let folder = Folder::with("extern char _DYNAMIC[]; int main(void) { return _DYNAMIC[0] != 1; }");
    let said = folder.run("gcc -O1 -s case.c -o out; minidec decompile out 2>&1 >/dev/null || echo $?");
    assert!(said.contains("the C does not define `data_") && said.ends_with("3\n"), "{said}");
}

#[test]
fn a_call_to_error_with_a_status_does_not_return() {
    let source = "void error(int, int, const char *, ...); long double half(long double);
        long double get(int n, long double x) { if (n) return half(x); error(1, 0, \"no\"); return 0; }
        int warn(int n) { error(0, 0, \"careful\"); return n + 77; }";
    let folder = Folder::with(source);
    let printed = folder.run("gcc -O1 -shared -fPIC case.c -o out; minidec decompile out --check 2>/dev/null");
    assert_has(&printed, "error(1, 0, \"no\");\n");
    assert_has(&printed, "__builtin_unreachable();");
    assert_has(&printed, " + 77");
    assert_eq!(printed.matches("/* proved: ").count(), 2, "{printed}");
}

#[test]
fn one_function_comes_with_its_constants() {
    let folder = Folder::with(
        "static const short primes[] = {2, 3, 5, 7, 11, 13}; static const char *const names[] = {\"north\", \"south\"};
        const char *name(long at) { return names[at] + primes[at]; }",
    );
    for build in ["gcc -O1 -c", "gcc -O1 -shared -fPIC -s"] {
        let printed = folder.run(&format!(
            "{build} case.c -o out; minidec decompile out --function name > out.c
            echo 'int puts(char *); char *name(long); int main(void) {{ puts(name(1)); }}' > main.c
            gcc -O2 main.c out.c -o main; clang -O2 main.c out.c -o main2; ./main; ./main2; cat out.c"
        ));
        assert!(printed.starts_with("th\nth\n"), "{printed}");
        assert_has(&printed, "{2, 3, 5, 7, 11, 13}");
        assert_has(&printed, r#"{"north", "south"}"#);
    }
}

#[test]
fn an_indexed_literal_keeps_the_zeros_that_the_index_may_reach() {
    let folder = Folder::with(
        "static const char letters[18] = \"efIimnsxvVECabup\";
        __attribute__((noipa)) int find(char c) { for (int at = 0; at < 18; at++) if (letters[at] == c) return at; return 40; }
        __attribute__((noipa)) char digit(long x) { return \"0123456789abcdef\"[x & 15]; }
        int main(int n) { __builtin_printf(\"%d %d %c\", find('u'), find('-'), digit(n)); }",
    );
    let script = format!("mkdir in; gcc -O2 -s case.c -o in/find; {}; build 'gcc -O2'; ./find", decompiled("in/find"));
    assert_eq!(folder.run(&script), "14 40 1");
    assert_has(&folder.run("cat out.c"), "\"efIimnsxvVECabup\\000");
    assert_has(&folder.run("cat out.c"), "\"0123456789abcdef\"[");
}

#[test]
fn one_call_that_counts_vectors_shows_an_import_to_be_variadic() {
    // The second call has `al` at 0 from its test, and nothing in `rsi`.
    let folder = Folder::with(
        r#"asm(".globl with, without; .type with, @function; .type without, @function\n"
        "with: push %rbx; mov (%rdi), %rsi; test %rsi, %rsi; je 1f; xor %eax, %eax; call report@plt; 1: pop %rbx; ret\n"
        "without: push %rbx; call status@plt; test %eax, %eax; jne 1f; mov $7, %edi; call report@plt; 1: pop %rbx; ret");"#,
    );
    let printed = folder.run("gcc -shared case.c -o out; minidec decompile out --function with 2>/dev/null");
    assert_has(&printed, "return report(a1, v1");
}

#[test]
fn a_table_without_a_guard_in_a_cold_part_ends_at_the_next() {
    // Read from the first table's start, the second one's entries lead into the middle of `pop; pop`.
    let folder = Folder::with(
        r#"asm(".text; .type pick.cold, @function; pick.cold:\n"
        "lea .Lfirst(%rip), %rdx; movslq (%rdx,%rdi,4), %rax; add %rdx, %rax; jmp *%rax\n"
        ".Lone: mov $1, %eax; ret; .Ltwo: mov $2, %eax; ret; .fill 8, 1, 0x5b\n"
        ".Lthree: lea .Lsecond(%rip), %rax; ret; .size pick.cold, .-pick.cold\n"
        ".globl pick; .type pick, @function; pick: test %esi, %esi; jne pick.cold; mov $9, %eax; ret; .size pick, .-pick\n"
        ".section .rodata; .Lfirst: .long .Lone-.Lfirst, .Ltwo-.Lfirst; .Lsecond: .long .Lthree-.Lsecond; .text");"#,
    );
    let printed = folder.run("gcc -shared case.c -o out; minidec decompile out --function pick 2>/dev/null");
    ["return 1;", "return 2;"].iter().for_each(|case| assert_has(&printed, case));
}

#[test]
fn a_result_may_be_compared_with_an_allocation() {
    let folder = Folder::with(
        "#include <string.h>
        __attribute__((noipa)) char *look_up(char *key) { return *key == 'b' ? \"found\" : key; }
        __attribute__((noipa)) char *get(char *text) {
            char key[strlen(text) + 1];
            char *found = look_up(strcpy(key, text));
            return found == key ? text : found;
        }
        int main(void) { __builtin_printf(\"%s %s\", get(\"a\"), get(\"b\")); }",
    );
    let script = format!("mkdir in; gcc -O2 -s case.c -o in/get; {}; build 'gcc -O2'; ./get", decompiled("in/get"));
    assert_eq!(folder.run(&script), "a found");
}

#[test]
fn cold_parts_are_no_functions_in_a_stripped_file() {
    // One has no frame, and the other's is described in a common entry.
    let folder = Folder::with(
        r#"asm(".text; .p2align 4; nop\n"
        ".Lbare: .cfi_startproc; add $2, %eax; ret; .cfi_endproc\n"
        ".p2align 4; .Lframed: .cfi_startproc simple; .cfi_def_cfa 7, 16; .cfi_offset 16, -8; mov %ebx, %eax; pop %rbx; ret; .cfi_endproc\n"
        ".fill 200, 1, 0xcc; .globl bare, framed; .type bare, @function; .type framed, @function\n"
        "bare: mov %edi, %eax; test %esi, %esi; jne .Lbare; ret; .size bare, .-bare\n"
        "framed: push %rbx; lea 5(%rdi), %ebx; jmp .Lframed; .size framed, .-framed");"#,
    );
    let printed = folder.run("gcc -shared -s case.c -o out; minidec decompile out 2>/dev/null");
    assert_lacks(&printed, "sub_");
    [" + 2", " + 5"].iter().for_each(|sum| assert_has(&printed, sum));
}

#[test]
fn a_count_at_one_call_does_not_make_a_function_of_the_file_variadic() {
    let folder = Folder::with(
        r#"asm(".globl plain, counted; .type plain, @function; .type counted, @function; .type relay, @function\n"
        "relay: jmp *(%rdi)\n"
        "plain: push %rbx; call status@plt; mov %rax, %rdi; call relay; pop %rbx; ret\n"
        "counted: push %rbx; xor %eax, %eax; call relay; pop %rbx; ret");"#,
    );
    let printed = folder.run("gcc -shared case.c -o out; minidec decompile out --function plain 2>/dev/null");
    assert_has(&printed, "relay(");
    assert_lacks(&printed, "UNDEFINED");
}
