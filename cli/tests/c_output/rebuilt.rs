//! The C of an executable or a library builds, by the command in its first comment, into a file that does the same.

use super::support::{Folder, assert_has, assert_lacks};

/// Prints the C of a file to `out.c`, and defines `build`, which runs the command in its comment with a compiler.
pub fn decompiled(file: &str) -> String {
    format!(
        "minidec decompile {file} --out out.c 2>/dev/null
        build() {{ sed -e '/\\*\\//q' out.c | sed -e \"s|^/\\* Build: gcc -O2|$1|\" -e 's|\\*/$||' | sh; }}"
    )
}

pub const PIE: &str = "gcc -O2 -s";
pub const FIXED: &str = "gcc -O2 -s -fno-pie -no-pie";

/// Builds a program in each way, and checks that it prints this both before and after it is rebuilt.
pub fn assert_prints(source: &str, builds: &[&str], wanted: &str) {
    let folder = Folder::with(&format!("#include <stdio.h>\n#define KEPT __attribute__((noipa))\n{source}"));
    for build in builds {
        assert_eq!(folder.run(&format!("mkdir -p in; {build} -w case.c -o in/case; in/case")), wanted, "{build}");
        assert_eq!(folder.run(&format!("{}; build 'gcc -O2'; ./case", decompiled("in/case"))), wanted, "{build}");
    }
}

/// The same for a library, under the program that its source gives with `USER` defined.
fn assert_library_prints(source: &str, flags: &str, wanted: &str) {
    let folder = Folder::with(&format!("#include <stdio.h>\n{source}"));
    let build = format!("mkdir in; gcc -shared -fPIC {flags} case.c -o in/libcase.so -Wl,-soname,libcase.so");
    let original =
        format!("{build}; gcc -DUSER case.c -Wl,--as-needed in/libcase.so -o user; LD_LIBRARY_PATH=in ./user");
    assert_eq!(folder.run(&original), wanted, "{flags}");
    let script = format!("{}; build 'gcc -O2'; LD_LIBRARY_PATH=. ./user", decompiled("in/libcase.so"));
    assert_eq!(folder.run(&script), wanted, "{flags}");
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
fn one_call_that_counts_vectors_shows_an_import_to_be_variadic() {
    // The second call has `al` at 0 from its test, and nothing in `rsi`.
    let folder = Folder::with(
        r#"asm(".globl with, without; .type with, @function; .type without, @function\n"
        "with: push %rbx; mov (%rdi), %rsi; test %rsi, %rsi; je 1f; xor %eax, %eax; call report@plt; 1: pop %rbx; ret\n"
        "without: push %rbx; call status@plt; test %eax, %eax; jne 1f; mov $7, %edi; call report@plt; 1: pop %rbx; ret");"#,
    );
    let printed = folder.run("gcc -shared case.c -o out; minidec decompile out --function with 2>/dev/null");
    assert_has(&printed, "report(a1, v1");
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

#[test]
fn a_thread_local_variable_may_start_as_a_pointer() {
    let source = r#"static int shared = 5; __thread int *number = &shared; __thread const char *text = "text";
        int main(void) { printf("%d %s", *number, text); }"#;
    assert_prints(source, &[PIE, "gcc -O2 -Wl,-z,pack-relative-relocs"], "5 text");
}

#[test]
fn a_thread_local_variable_may_be_aligned_to_more_than_a_page() {
    let source = r#"static __thread char small[3] = {1, 2, 3}; static __thread _Alignas(8192) long large[3];
        int main(int n) { large[n] += n; small[n]++; printf("%d %ld", small[n & 1], large[n & 1]); }"#;
    assert_prints(source, &["gcc -O2 -s -no-pie -fuse-ld=gold"], "3 1");
}

#[test]
fn the_symbol_of_a_module_s_relocation_is_not_the_variable() {
    let source = r#"#ifdef USER
        int next(void); int main(void) { printf("%d", next()); }
        #else
        static __thread int a = 1, b = 20, c = 300; int next(void) { return ++a + ++b + ++c; }
        #endif"#;
    assert_library_prints(source, "-O0 -fuse-ld=gold", "324");
}

#[test]
fn what_would_change_its_meaning_gives_status_3() {
    let versions = r#"asm(".symver old, realpath@GLIBC_2.2.5"); char *old(char *, char *), *realpath(char *, char *);
        int main(void) { return !old("/", 0) + !realpath("/", 0); }"#;
    let distances = r#"asm(".section .rodata; table: .long value - table; .text"); extern const int table[]; int value = 7;
        int main(int n) { return *(int *)((char *)table + table[n - 1]); }"#;
    for (source, named) in [(versions, "`realpath@GLIBC_"), (distances, "`the distances at ")] {
        let said = Folder::with(source).run("gcc -O2 case.c -o out; minidec decompile out 2>&1 >/dev/null || echo $?");
        assert!(said.contains(named) && said.ends_with("3\n"), "{said}");
    }
}

#[test]
fn a_library_keeps_how_it_binds_and_loads() {
    let replaced = r#"#ifdef USER
        int both(void); int plain(void) { return 8; } int guarded(void) { return 9; }
        int main(void) { printf("%d", both()); }
        #else
        int plain(void) { return 1; } __attribute__((visibility("protected"))) int guarded(void) { return 2; }
        int both(void) { return 10 * plain() + guarded(); }
        #endif"#;
    assert_library_prints(replaced, "-O0", "82");
    assert_library_prints(replaced, "-O0 -Wl,-Bsymbolic-functions", "12");
    let reloaded = r#"#ifdef USER
        #include <dlfcn.h>
        void use(void) { void *it = dlopen("libcase.so", RTLD_NOW); ((void (*)(void))dlsym(it, "count"))(); dlclose(it); }
        int main(void) { use(); use(); }
        #else
        void count(void) { static int calls; printf("%d", ++calls); }
        #endif"#;
    assert_library_prints(reloaded, "-O2 -Wl,-z,nodelete", "12");
}

#[test]
fn a_case_or_a_cold_part_after_a_call_does_not_show_it_to_return() {
    let folder = Folder::with(
        r#"asm(".text; .type cold, @function; cold: call quit@plt; .Lcold: call quit@plt; .size cold, .-cold\n"
        ".globl pick; .type pick, @function; pick: push %rbx; cmp $1, %edi; ja .Lcold; mov %edi, %edi\n"
        "lea .Ltable(%rip), %rdx; movslq (%rdx,%rdi,4), %rax; add %rdx, %rax; jmp *%rax\n"
        ".Lzero: call quit@plt; .Lone: mov $1, %eax; pop %rbx; ret; .size pick, .-pick\n"
        ".section .rodata; .Ltable: .long .Lzero-.Ltable, .Lone-.Ltable; .text");"#,
    );
    let printed = folder.run("gcc -shared case.c -o out; minidec decompile out --function pick 2>/dev/null");
    assert_has(&printed, "quit does not return");
}

#[test]
fn the_target_of_a_switch_may_be_left_in_a_register() {
    let source = r#"asm(".text; .type pick, @function; pick: and $1, %edi; mov %rsi, %r8\n"
        "lea .Ltable(%rip), %rsi; movslq (%rsi,%rdi,4), %rdx; add %rsi, %rdx; jmp *%rdx\n"
        ".Lzero: mov $4, %edi; jmp *%r8; .Lone: mov $5, %edi; jmp *%r8; .size pick, .-pick\n"
        ".section .rodata; .Ltable: .long .Lzero-.Ltable, .Lone-.Ltable; .text");
        int pick(int, int (*)(int)); int twice(int x) { return 2 * x; }
        int main(int n) { printf("%d", pick(n, twice)); }"#;
    assert_prints(source, &["gcc -O2"], "10");
}

/// The guesses above the data in the C of a file. Its status is 0.
pub fn guesses(source: &str, build: &str) -> String {
    let folder = Folder::with(&format!("#include <stdio.h>\n#define KEPT __attribute__((noipa))\n{source}"));
    folder.run(&format!("{build} -w case.c -o out; {}; grep '^/. guessed' out.c || true", decompiled("out")))
}

#[test]
fn each_export_is_bound_as_it_was_or_marked() {
    let source = r#"#ifdef USER
        int all(void), value = 6; int direct(void) { return 7; } int second(void) { return 8; } int open(void) { return 9; }
        int main(void) { printf("%d", all()); }
        #else
        #define HIDDEN(name) __attribute__((alias(name), visibility("hidden")))
        int value = 1; int direct(void) { return 2; } int first(void) { return 3; } int open(void) { return 4; }
        extern int own_value HIDDEN("value"), own_direct(void) HIDDEN("direct"), second(void) __attribute__((alias("first")));
        int all(void) { return 1000 * own_value + 100 * own_direct() + 10 * second() + open(); }
        #endif"#;
    ["-O0", "-O0 -s"].iter().for_each(|flags| assert_library_prints(source, flags, "1289"));
    let build = "gcc -shared -fPIC -s";
    assert_lacks(&guesses(source, build), "exports");
    let both = guesses(&format!("{source}\nint more(void) {{ return first() + direct() + value; }}"), build);
    ["bound in more than one way", "direct", "first", "second", "value"].iter().for_each(|it| assert_has(&both, it));
}

#[test]
fn a_function_keeps_its_alignment() {
    let source = r#"int odd(void) { return 1; } __attribute__((aligned(256))) int wide(void) { return 2; }
        __attribute__((aligned(2))) int even(void) { return 3; } void *volatile kept[] = {odd, wide, even};
        int main(void) { printf("%ld %ld", (long)kept[1] & 255, (long)kept[2] & 1); }"#;
    let folder = Folder::with(&format!("#include <stdio.h>\n{source}"));
    let rebuilds = "for cc in 'gcc -O0' 'gcc -Os' 'clang -O2'; do build \"$cc\"; ./case; echo; done";
    let script = format!("mkdir in; gcc -O0 -s case.c -o in/case; {}; {rebuilds}", decompiled("in/case"));
    assert_eq!(folder.run(&script), "0 0\n".repeat(3));
}

#[test]
fn relocated_constants_are_protected_if_they_were() {
    let source = r#"#include <signal.h>
        #include <unistd.h>
        static void refused(int signal) { write(1, "refused", 7); _exit(0); } int value, *const table[] = {&value};
        int main(void) { signal(SIGSEGV, refused); int *volatile *volatile at = (void *)table; *at = 0; printf("written"); }"#;
    assert_prints(source, &[PIE], "refused");
    assert_prints(source, &[&format!("{PIE} -Wl,-z,norelro")], "written");
}

#[test]
fn a_callee_may_preserve_more_registers_than_it_has_to() {
    let source = r#"#define APART __attribute__((noinline))
        APART void work(void) { printf("%s", "."); }
        APART __attribute__((CONVENTION)) void rare(void) { work(); work(); }
        APART long sum(long a, long b) { return a * 3 + b; }
        APART long product(long a, long b) { if (a > 2) rare(); return a * b + 1; }
        APART long passed(long a, long b) { rare(); return sum(a, b) + 1; }
        int main(int one, char **unused) { long a = product(one + 4, 7); printf("%ld %ld", a, passed(one + 4, 7)); }"#;
    assert_prints(source, &["clang -O2 -DCONVENTION=ms_abi", "clang -O2 -g -DCONVENTION=preserve_most"], "....36 23");
}

#[test]
fn data_that_is_printed_in_parts_is_whole() {
    let rows: String = (0..20_000).map(|at| format!("{{{}, {at}}},", ["\"one\"", "\"three\""][at % 2])).collect();
    let folder = Folder::with(&format!(
        "int printf(const char *, ...); unsigned long strlen(const char *);
        struct {{ const char *text; long number; }} rows[] = {{{rows}}};
        float last = __builtin_inff(); char zeros[600000];
        int main(int count, char **words) {{
            long sum = 0;
            for (int at = 0; at < 20000; at += count) sum += strlen(rows[at].text) * rows[at].number + zeros[30 * at];
            printf(\"%ld %f\\n\", sum, last);
        }}"
    ));
    let wanted = folder.run(&format!("mkdir in; {PIE} case.c -o in/case; in/case"));
    assert_eq!(wanted, "799970000 inf\n");
    assert_eq!(folder.run(&format!("{}; build 'gcc -O2'; ./case", decompiled("in/case"))), wanted);
    let [streamed, held] = ["out.c", "parts/case.data.h"].map(|file| {
        folder.run(&format!("minidec decompile in/case --out parts/ 2>/dev/null; sed -n '/ DATA .*= {{$/,$p' {file}"))
    });
    assert_has(&streamed, "},\n\n    .gap_");
    assert!(streamed == held);
}

#[test]
fn a_long_text_is_printed_once() {
    let source = format!(
        "int printf(const char *, ...); const char *t[] = {{[0 ... 99] = \"{}\"}};
        int main(int count, char **words) {{ printf(\"%.4s\", t[count] + 4996); }}",
        "word ".repeat(1000)
    );
    let script = format!("mkdir in; {PIE} case.c -o in/case; {}; build 'gcc -O2'; ./case", decompiled("in/case"));
    let folder = Folder::with(&source);
    assert_eq!(folder.run(&script), "ord ");
    assert!(folder.run("cat out.c").len() < 20_000);
}

#[test]
fn code_may_take_the_address_of_what_sets_the_rounding_mode() {
    let source = r#"int fesetround(int); volatile double one = 1, three = 3;
        KEPT int rises(int (*set)(int)) {
            double a = one, b = three;
            volatile double low = a / b;
            set(0x800);
            __asm__ volatile("" : "+x"(a));
            volatile double high = a / b;
            set(0);
            return high > low;
        }
        int main(void) { printf("%d", rises(fesetround)); }"#;
    assert_prints(source, &["gcc -O2 -Wl,--no-as-needed -lm"], "1");
}
