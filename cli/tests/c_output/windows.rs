//! Microsoft's convention, in which each position has two registers, and GNU's tools for Windows.

use super::support::{Folder, assert_has, assert_lacks, printed};

const CLANG: &str = "clang --target=x86_64-w64-mingw32";

/// Asserts what a program prints if the functions of the C and of `other` follow Microsoft's convention, as they would in
/// Windows. Gives the C.
fn assert_runs(level: &str, source: &str, other: &str, wanted: &str) -> String {
    let folder = Folder::with(source);
    let text = folder.run(&format!(
        "{CLANG} {level} -c case.c; minidec decompile case.o > out.c; cat out.c
        cat > other.c <<'END'\n{other}\nEND
        echo '#include <stdio.h>
        __attribute__((ms_abi)) int test(void); int main(void) {{ printf(\"%d\", test()); }}' > main.c
        clang -w --target=x86_64-pc-windows-elf -O1 -mno-stack-arg-probe -c out.c other.c
        gcc -no-pie -z noexecstack main.c out.o other.o -o program"
    ));
    assert_eq!(folder.run("./program"), wanted, "{level}:\n{text}");
    text
}

#[test]
fn a_float_parameter_is_not_lost_to_a_spare_argument() {
    let source = "void note(int); int scale(int n, double x) { note(n); return n * x; }";
    let other = "void note(int n) {} int scale(int, double); int test(void) { return scale(4, 2.5); }";
    ["-O0", "-O2"].iter().for_each(|level| assert_lacks(&assert_runs(level, source, other, "10"), "UNDEFINED)"));
}

#[test]
fn a_double_that_is_changed_and_passed_on_is_no_vector() {
    let source = "double half(double); int next(double x) { return half(x + 1); }";
    let other = "double half(double x) { return x / 2; } int next(double); int test(void) { return next(9); }";
    assert_runs("-O2", source, other, "5");
    let source = "typedef int v __attribute__((vector_size(16))); int __vectorcall last(v x) { return x[3]; }";
    assert_has(&printed(&format!("{CLANG} -O2 -c case.c -o out"), source), "no register passes a vector");
}

#[test]
fn a_variadic_function_may_name_a_float() {
    let source = "int times(int a, double x, ...) {
        __builtin_va_list list; __builtin_va_start(list, x); return a + x * __builtin_va_arg(list, int);
    }";
    let other = "int times(int, double, ...); int test(void) { return times(1, 2.5, 4); }";
    ["-O0", "-O2"].iter().for_each(|level| _ = assert_runs(level, source, other, "11"));
}

#[test]
fn calls_to_one_import_keep_their_positions() {
    let source = "int pick(int, ...); int first(int a, double x) { return pick(0) + x; }
        int second(void) { return pick(1, 7) + 1; }";
    let other =
        "int pick(int n, int next) { return n ? next : 0; } int second(void); int test(void) { return second(); }";
    assert_runs("-O2", source, other, "8");
}

#[test]
fn a_position_whose_class_is_open_is_a_guess() {
    let source =
        "double take(double); void wide(double, ...); double relay(int x) { return ((double (*)(int))take)(x) + 1; }
        void both(void) { wide(1.5, 2); }";
    let text = printed(&format!("{CLANG} -O2 -c case.c -o out"), source);
    ["no more is passed in rcx", "no more is passed in xmm0"].iter().for_each(|it| assert_has(&text, it));
}

#[test]
fn system_v_in_windows_is_declined() {
    let source = "__attribute__((sysv_abi)) int times(int a, int b) { return a * b; }";
    assert_has(&printed(&format!("{CLANG} -O0 -c case.c -o out"), source), "__unmodelled_rdi_at_entry");
}

#[test]
fn a_weak_symbol_starts_its_section() {
    let source = "int before = 1; __attribute__((selectany)) int shared = 7;
        int get(void) { return before + shared; } __attribute__((weak)) int hook(void) { return 2; }";
    let folder = Folder::with(source);
    let symbols = folder.run(&format!(
        "{CLANG} -O2 -c case.c; minidec decompile case.o > out.c; gcc -O2 -c out.c; nm out.o; cat out.c"
    ));
    ["0000000000000000 V shared", "0000000000000000 W hook"].iter().for_each(|it| assert_has(&symbols, it));
}

#[test]
fn a_float_parameter_is_not_lost_to_a_value_that_is_built_in_its_position() {
    let source = "int take(char, char); int both(char c, double x) { return take(c, c) + x; }";
    let other =
        "int take(char a, char b) { return a + b; } int both(char, double); int test(void) { return both(2, 3); }";
    assert_runs("-O0", source, other, "7");
}

#[test]
fn two_results_of_which_c_can_return_one_are_a_guess() {
    let source = "double second(double a, double b, int c, int d, long long unused) { return b; }
        double last(double a, double b, int c, int d, int e, long long unused) { return b; }";
    assert_has(&printed(&format!("{CLANG} -O0 -c case.c -o out"), source), "no more of a result is in xmm0");
}

#[test]
fn a_macro_of_windows_names_no_variable() {
    let script = format!("{CLANG} -std=c11 -UWIN32 -c case.c; minidec decompile case.o > out.c; {CLANG} -c out.c");
    Folder::with("int WIN32 = 1; int get(void) { return WIN32; }").run(&script);
}

#[test]
fn microsoft_s_decorated_names_link_here() {
    let folder = super::support::Folder::with("int base = 40; int next(int x) { return x + base; }");
    folder.write(
        "user.cc",
        "int next(int); int (*volatile hook)(int); extern \"C\" int run() { hook = next; return next(1) + hook(2); }",
    );
    folder.write("main.c", "int printf(const char *, ...), run(void); int main(void) { printf(\"%d\", run()); }");
    let script =
        "for file in case.c user.cc; do clang --target=x86_64-pc-windows-msvc -O1 -c -xc++ $file -o $file.obj; done
        ar rc both.a user.cc.obj case.c.obj; minidec decompile both.a > out.c
        for flag in -fPIE -fPIC; do gcc -w -O2 $flag out.c main.c -o program; ./program; done";
    assert_eq!(folder.run(script), "8383");
}

/// Asserts what `run` gives for 1, when the C of its object is built for this system.
fn assert_runs_to(build: &str, source: &str, wanted: &str) {
    let folder = super::support::Folder::with(source);
    folder.write("main.c", "int printf(const char *, ...), run(int); int main(void) { printf(\"%d\", run(1)); }");
    let script =
        format!("{build} -c case.c -o case.obj; minidec decompile case.obj > out.c; gcc -w -O2 out.c main.c; ./a.out");
    assert_eq!(folder.run(&script), wanted, "{build}");
}

#[test]
fn an_index_into_a_local_array_may_be_biased_past_the_home_space() {
    let source = "__attribute__((noinline)) int bump(long long i) { int x[4] = {1, 2, 3, 4}; x[i + 1000] += 5; return x[0] + x[1] * 10; }
        __attribute__((noinline)) int pick(long long i, int k) { int x[8]; for (int at = 0; at < 8; at++) x[at] = at * k; return x[i + 30]; }
        int run(int k) { return bump(k - 1000) * 100 + pick(k - 28, k + 1); }";
    for build in ["x86_64-w64-mingw32-gcc -O2", "clang -O2 --target=x86_64-pc-windows-msvc"] {
        assert_runs_to(build, source, "7106");
    }
}

#[test]
fn a_pooled_literal_keeps_what_follows_a_zero() {
    let source = r#"int run(int k) { return "\1\0\7\5\0\6"[k + 1]; }"#;
    assert_runs_to("clang --target=x86_64-pc-windows-msvc", source, "7");
}

#[test]
fn a_variadic_function_may_name_all_registers_and_ignore_some() {
    let source = "__attribute__((noinline)) int digits(int count, int b, int c, int d, int first, ...) {
            __builtin_va_list list; __builtin_va_start(list, first);
            while (count--) first = first * 10 + __builtin_va_arg(list, int);
            return first;
        }
        int run(int k) { return digits(k + 2, 0, 0, 0, k, 4, 5, 6); }";
    let text = assert_runs("-O2", source, "int run(int); int test(void) { return run(1); }", "1456");
    assert_has(&text, "its C is compiled for Windows");
}
