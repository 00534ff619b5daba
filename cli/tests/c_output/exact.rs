//! Arguments, results and control that the machine code barely shows. The C does the same, or says that it may not.

use super::support::{Folder, assert_has, assert_prints, printed};

const BUILDS: [&str; 4] = ["gcc -O0", "gcc -O2", "clang -O0", "clang -O2"];

/// The C of the object that a command makes, which has to come with status 3.
fn declined(build: &str, source: &str) -> String {
    let script = format!("{build} -w -c case.c -o out; minidec decompile out 2>/dev/null && exit 1; test $? = 3");
    Folder::with(source).run(&script)
}

#[test]
fn floats_pass_through_untouched() {
    let source = "double sink(double, float, int), relay(double, float, int);
        #ifdef OTHER
        double sink(double a, float b, int c) { return a * b + c; }
        int main(void) { printf(\"%g\", relay(1.5, 4, 2)); }
        #else
        double relay(double a, float b, int c) { return sink(a, b, c + 1); }
        #endif";
    BUILDS.iter().for_each(|build| _ = assert_prints(build, source, "9"));
}

#[test]
fn a_stack_argument_may_leave_a_gap() {
    let source = "typedef struct { _Alignas(16) long a[3]; } S; long take(long, long, long, long, long, long, long, S, long);
        #ifdef OTHER
        long take(long a, long b, long c, long d, long e, long f, long g, S s, long h) { return g + s.a[0] * s.a[2] - h; }
        #else
        int main(int n) { printf(\"%ld\", take(1, 2, 3, 4, 5, 6, n + 6, (S){{n + 7, 0, 10}}, 3)); }
        #endif";
    BUILDS.iter().for_each(|build| _ = assert_prints(build, source, "84"));
}

#[test]
fn a_result_that_may_be_longer_is_marked_as_a_guess() {
    let source = "struct { long a, b; } both(long *p, long x) { long y = x * 3; *p = y; return (__typeof__(both(p, x))){x, y}; }";
    assert_has(&printed("gcc -O2 -c case.c -o out", source), "guessed: no more of a result is in rdx; declare both");
}

#[test]
fn the_upper_half_of_a_result_stays_zero() {
    let source = "typedef unsigned long word; word field(word), low(word), either(word, word, int), last(word *, int);
        #ifdef OTHER
        int main(void) {
            word big = 0x123456789abcdef, all[] = {big, big + 1};
            printf(\"%lx %lx %lx %lx\", field(big), low(big), either(big, 1, 1), last(all, 2));
        }
        #else
        word kept, total;
        word field(word a) { return a >> 8 & 0xffffffff; }
        word low(word a) { unsigned half = kept = a * 3; return half; }
        word either(word a, word b, int first) { unsigned half = first ? a : b; return half; }
        word last(word *all, int count) { unsigned half = 0; while (count--) half = total += *all++; return half; }
        #endif";
    BUILDS.iter().for_each(|build| _ = assert_prints(build, source, "6789abcd 9d0369cd 89abcdef 13579bdf"));
}

#[test]
fn the_compiler_does_not_compute_a_function_of_the_library() {
    let source = "double jn(int, double), exp10(double); float y0f(float); int ffs(int), toascii(int);
        #ifdef OTHER
        double jn(int n, double x) { return n; } double exp10(double x) { return x; } float y0f(float x) { return x; }
        int ffs(int x) { return x; } int toascii(int x) { return x; }
        #else
        int main(void) { printf(\"%g %g %g %d %d\", jn(7, 9.5), exp10(2), y0f(3), ffs(8), toascii(200)); }
        #endif";
    assert_prints("gcc -O2 -fno-builtin", source, "7 2 3 8 200");
}

#[test]
fn a_static_chain_is_a_parameter() {
    let source = "#ifndef OTHER
        int main(int n) { int k = n; __attribute__((noinline)) int step(int by) { return k *= by; } step(5); printf(\"%d\", step(3) + k * 0); }
        #endif";
    ["gcc -O0", "gcc -O2"].iter().for_each(|build| _ = assert_prints(build, source, "15"));
}

#[test]
fn another_convention_is_declined() {
    let source = "__attribute__((regcall)) long sum(long a, long b, long c) { return a + b * c; }";
    assert_has(&declined("clang -O2", source), "__unmodelled_rax_at_entry");
}

#[test]
fn a_weak_default_may_be_replaced_by_one_that_reads_its_arguments() {
    let source = "#ifdef OTHER\nint hook(int a, int b) { return a - b; }\n#else
        __attribute__((weak)) int hook(int a, int b) { return 0; }
        int main(int n) { printf(\"%d\", hook(n + 9, 4)); }\n#endif";
    BUILDS.iter().for_each(|build| _ = assert_prints(build, source, "6"));
}

#[test]
fn the_run_time_s_idioms_change_nothing() {
    let source = "#ifndef OTHER
        static int twice(int x) { return 2 * x; } int (*volatile through)(int) = twice;
        __attribute__((noinline)) int apply(int x, int y) { return through(x) + y; }
        int main(int n) { printf(\"%d\", apply(n + 3, 5)); }
        #endif";
    let gcc = [
        "-mindirect-branch=thunk -mfunction-return=thunk",
        "-mindirect-branch=thunk-inline",
        "-fzero-call-used-regs=all-gpr",
    ];
    let builds = gcc.map(|flags| format!("gcc -O2 -fcf-protection=none {flags}"));
    for build in builds.iter().map(String::as_str).chain(["clang -O2 -mretpoline"]) {
        let text = assert_prints(build, source, "13");
        assert!(!text.contains("thunk") && !text.contains("retpoline") && !text.contains("struct u64"), "{text}");
    }
    let profiled = printed("gcc -O2 -pg -c case.c -o out", "int area(int w, int h) { return w * h; }");
    assert_has(&profiled, "{\n    return a1 * a2;");
}

#[test]
fn a_label_s_address_is_jumped_to() {
    let source = "#ifndef OTHER
        __attribute__((noinline)) int run(const char *code) {
            void *on_stack[] = {&&add, &&twice, &&back}, *volatile saved = &&done; int sum = 0;
            next: goto *on_stack[*code++ - '0'];
            add: sum += 3; goto next;
            twice: sum *= 2; goto next;
            back: goto *saved;
            done: return sum;
        }
        int main(void) { printf(\"%d\", run(\"01012\")); }
        #endif";
    BUILDS.iter().for_each(|build| _ = assert_prints(build, source, "18"));
}

#[test]
fn a_variable_length_array_is_given_back() {
    let source = "void fill(char *, long);
        #ifdef OTHER
        void fill(char *p, long n) { p[0] = p[n - 1] = 1; }
        #else
        int main(int n) {
            long sum = 0; char outer[n + 40];
            for (int i = 0; i < 3000; i++) {
                char row[n + 9000 + i % 7]; fill(row, sizeof row);
                for (int j = 0; j < 2; j++) { char cell[n + 9000 + j]; fill(cell, sizeof cell); sum += cell[0] + row[0]; }
                if (!i) fill(outer, sizeof outer);
            }
            printf(\"%ld\", sum + outer[0]);
        }
        #endif";
    BUILDS.iter().for_each(|build| _ = assert_prints(build, source, "12001"));
}

#[test]
fn the_frame_is_current_at_a_second_return() {
    let source = "#include <ucontext.h>\n#include <unistd.h>\n#ifndef OTHER
        static ucontext_t context;
        __attribute__((noinline)) int child(void) { volatile int seen = 1; if (!vfork()) { seen = 8; _exit(0); } return seen; }
        __attribute__((noinline)) int again(void) { volatile int n = 0; getcontext(&context); if (++n < 3) setcontext(&context); return n; }
        int main(void) { printf(\"%d %d\", child(), again()); }
        #endif";
    BUILDS.iter().for_each(|build| _ = assert_prints(build, source, "8 3"));
}

#[test]
fn a_load_that_nothing_reads_is_made() {
    let text = printed("gcc -O2 -c case.c -o out", "int clear(volatile short *port) { port[3]; return 1; }");
    assert_has(&text, "volatile u16");
}

#[test]
fn handlers_and_cleanups_are_shown_with_what_they_catch() {
    let source =
        "struct Lock { ~Lock(); }; int risky(int, int, int, int, int, int, int, int); void report(const char *);
        int careful(int x) {
            try { Lock lock; return risky(x, 2, 3, 4, 5, 6, 7, 8); }
            catch (long code) { report(\"a number\"); return code; } catch (...) { report(\"anything\"); return -1; }
        }
        int only_by_catching() { try { throw 1; } catch (int thrown) { return thrown; } }
        void after() { only_by_catching(); report(\"it returned\"); }";
    let targets = ["clang -O2 --target=x86_64-w64-mingw32", "gcc -O2 -fno-pic -ffunction-sections"];
    for build in BUILDS.into_iter().chain(targets) {
        let text = declined(&format!("{build} -x c++"), source);
        ["THREW()", "_ZTIl", "a number", "anything", "it returned", "_ZN4LockD"]
            .iter()
            .for_each(|part| assert_has(&text, part));
        assert!(!text.contains("__unmodelled"), "{build}:\n{text}");
    }
    let promise = "void risky(); int calm() noexcept { risky(); return 1; }";
    BUILDS.iter().for_each(|build| assert_has(&declined(&format!("{build} -x c++"), promise), "THREW()"));
}

#[test]
fn a_windows_handler_is_marked() {
    let source = "void risky(void); int careful(void) { __try { risky(); } __except (1) { return 1; } return 0; }";
    assert_has(&declined("clang -O2 --target=x86_64-pc-windows-msvc", source), "__unmodelled_exception_handlers");
}

/// Asserts what the whole of a program prints. It has `fill`, which is built apart and sets bytes to their index.
fn assert_program_prints(builds: &[&str], body: &str, wanted: &str) {
    let source = format!(
        "#define APART __attribute__((noinline))\nvoid fill(void *, long);\n#ifdef OTHER
        void fill(void *p, long n) {{ while (n--) ((char *)p)[n] = n; }}\n#else\n{body}\n#endif"
    );
    builds.iter().for_each(|build| _ = assert_prints(build, &source, wanted));
}

#[test]
fn a_frame_stays_whole_beside_an_allocation() {
    let main = "int main(int n) { printf(\"%d\", f(n + 20)); }";
    let aligned =
        "APART int f(int n) { _Alignas(64) char a[70]; char v[n]; fill(a, 70); fill(v, n); return a[n] + v[3]; }";
    assert_program_prints(&["clang -O0", "clang -O2", "gcc -O2"], &format!("{aligned} {main}"), "24");
    let plain = "APART int f(int n) { char a[70], v[n]; fill(a, 70); fill(v, n); return a[n] + v[3]; }";
    assert_program_prints(&["clang -O2 -mstackrealign"], &format!("{plain} {main}"), "24");
    let large = "APART int f(int n) { char a[21000], v[n]; fill(a, sizeof a); fill(v, n); return a[n] + v[3]; }";
    assert_program_prints(&["gcc -O2 -fstack-clash-protection"], &format!("{large} {main}"), "24");
    let twice =
        "#include <setjmp.h>\njmp_buf back; APART int f(int n) { volatile int k = 1; char *p = __builtin_alloca(n);
        fill(p, n); if (setjmp(back)) return k; k += p[n - 1]; longjmp(back, 1); }";
    assert_program_prints(&["gcc -O2", "clang -O2"], &format!("{twice} {main}"), "21");
}

#[test]
fn a_variadic_function_may_realign_its_frame() {
    let body = "#include <stdarg.h>\nint vsprintf(char *, const char *, va_list);
        APART void say(int n, ...) { _Alignas(64) char text[64]; va_list all; va_start(all, n); vsprintf(text, \"%d %g\", all); printf(\"%s\", text); }
        int main(int n) { say(0, n + 3, 0.5); }";
    assert_program_prints(&["gcc -O0", "gcc -O2"], body, "4 0.5");
}

#[test]
fn an_index_may_be_biased_past_the_return_address() {
    let body = "typedef struct { int a[12]; } S; int at(S s, long i) { return s.a[i - 3]; }
        int (*volatile call)(S, long) = at; int main(int n) { printf(\"%d\", call((S){{5, 6, 7}}, n + 4)); }";
    assert_program_prints(&["gcc -O2", "clang -O2"], body, "7");
}

#[test]
fn a_struct_argument_may_be_copied_by_the_library() {
    let source = "typedef struct { long a[60]; } S; long last(S);
        #ifdef OTHER\nlong last(S s) { return s.a[59]; }\n#else\nS s = {.a[59] = 31}; int main(void) { printf(\"%ld\", last(s)); }\n#endif";
    assert_prints("gcc -O2 -mstringop-strategy=libcall", source, "31");
}

#[test]
fn a_threaded_interpreter_keeps_every_jump() {
    let labels: String = (0..40).map(|op| format!("&&op{op} - &&op0, ")).collect();
    let next = "goto *(&&op0 + table[*code++]);";
    let ops: String =
        (0..40).map(|op| format!("op{op}: sum = sum > {op} ? sum * {op} + *cell : ++*cell; {next}\n")).collect();
    let body = format!(
        "APART long run(const char *code, long *cell) {{ static const int table[] = {{{labels} &&end - &&op0}}; long sum = 50;
        {next} {ops} end: return sum; }}
        int main(void) {{ long cell = 1; printf(\"%ld\", run(\"\\2\\47\\3\\50\", &cell)); }}"
    );
    assert_program_prints(&["gcc -O2", "clang -O2"], &body, "11821");
}

#[test]
fn a_test_of_something_else_does_not_cut_a_table_short() {
    let cases =
        "case 0: return x + 1; case 1: return x * 7; case 2: return x ^ 9; case 3: return x << 4; case 4: return -x;
        case 5: return x / 3; default: __builtin_unreachable();";
    let body = format!(
        "APART int pick(int *p, int *q, int x) {{ if (*(unsigned *)p > 2) return 0; *q = 4; switch (*p) {{ {cases} }} }}
        int main(int n) {{ int k = n; int *volatile q = &k; printf(\"%d\", pick(&k, q, 8)); }}"
    );
    assert_program_prints(&["gcc -O2", "clang -O2"], &body, "-8");
}

#[test]
fn a_byte_built_in_the_result_register_crowds_out_no_result() {
    let body = "typedef struct { double a, b; } P;
        APART P scale(long n, P p) { for (long m = 1; m < n; m *= 2) p = (P){p.a + p.b, p.b * 2}; return p; }
        APART int test(long n, double *out) { P p = scale(n, (P){1, 3}); *out = p.b; return (p.a > 2 & p.b > 5) + (p.a > 1e9 | p.b > 1e9); }
        int main(int n) { double b; int both = test(n + 3, &b); printf(\"%d %g\", both, b); }";
    assert_program_prints(&["gcc -O2"], body, "1 12");
}

#[test]
fn a_weak_alias_may_be_replaced_alone() {
    let source = "#ifdef OTHER\nint hook(int a) { return -a; }\n#else
        __attribute__((noinline)) int usual(int a) { return a + 1; } int hook(int) __attribute__((weak, alias(\"usual\")));
        int main(int n) { printf(\"%d %d\", usual(n), hook(n)); }\n#endif";
    ["gcc -O2", "clang -O2"].iter().for_each(|build| _ = assert_prints(build, source, "2 -1"));
}

#[test]
fn a_library_call_may_set_errno() {
    let source = "#include <errno.h>\n#include <math.h>
        int main(int n) { errno = 0; volatile double huge = pow(n * 1e200, 3); return errno; }";
    let script = "gcc -O2 -c case.c; minidec decompile case.o > out.c; gcc -O2 out.c -lm; ./a.out || echo $?";
    assert_eq!(Folder::with(source).run(script), "34\n");
}

#[test]
fn a_function_keeps_an_unusual_alignment() {
    let text = printed("gcc -O2 -c case.c -o out", "__attribute__((aligned(512))) int tagged(void) { return 1; }");
    assert_has(&text, "__attribute__((aligned(512))) u32 tagged(void) {");
}

#[test]
fn an_endless_loop_keeps_its_stores() {
    assert_has(&printed("gcc -O2 -c case.c -o out", "volatile int n; void count(void) { for (;;) n++; }"), "volatile");
}

#[test]
fn what_c_cannot_follow_is_declined() {
    let after_alloca = "typedef struct { long a[40]; } S; long take(S, char *); S s;
        long f(int n) { return take(s, __builtin_alloca(n)) + 1; }";
    for (build, source, mark) in [
        ("gcc -O2 -mstringop-strategy=loop", after_alloca, "address_below_the_stack_pointer"),
        ("gcc -O0 -mstringop-strategy=byte_loop", after_alloca, "address_below_the_stack_pointer"),
        ("gcc -O2 -mstringop-strategy=libcall", after_alloca, "address_below_the_stack_pointer"),
        ("gcc -O2", "int f(int x) { __asm__ volatile(\"int3\"); return x + 1; }", "breakpoint"),
        ("gcc -O2 -fsplit-stack", "void g(void); int f(void) { g(); return 1; }", "split_stack"),
        ("clang -O2 -mspeculative-load-hardening", "int g(void); int f(int *p) { return p[g()]; }", "below_the_stack"),
        (
            "gcc -O2 -x c++ -fnon-call-exceptions",
            "int f(int *p) { try { return *p; } catch (...) { return 0; } }",
            "handlers",
        ),
    ] {
        assert_has(&declined(build, source), mark);
    }
}

#[test]
fn results_that_only_pass_through_are_returned_as_they_come() {
    assert_has(
        &printed("gcc -O2 -c case.c -o out", "long next(long); long first(void) { return next(1); }"),
        "return next(1, ",
    );
}

#[test]
fn an_import_is_not_declared_to_return_more_than_registers_hold() {
    let source = r#"struct ints { long a, b; }; typedef float four __attribute__((vector_size(16)));
        struct ints ints(long); long word(long);
        #ifdef OTHER
        __asm__(".globl ints, word; ints: word: mov %rdi, %rax; lea 1(%rdi), %rdx; cvtsi2sd %rdi, %xmm0; ret");
        long f(long), h(long); double g(long); void k(long, four *);
        int main(void) { four v; k(4, &v); printf("%ld %g %ld %g", f(1), g(2), h(3), *(double *)&v); }
        #else
        long f(long x) { struct ints r = ints(x); return 10 * r.a + r.b; }
        long h(long x) { return word(x) + 1; }
        double g(long x) { return ((double (*)(long))ints)(x) + 0.5; }
        void k(long x, four *to) { *to = ((four (*)(long))word)(x); }
        #endif"#;
    // gcc warns of the casts.
    let script = "clang -O2 -w -c case.c; minidec decompile case.o > out.c
        for cc in gcc clang; do $cc -O2 -w -DOTHER -include stdio.h case.c -c -o other.o; $cc -O2 -w other.o out.c; ./a.out; done";
    assert_eq!(Folder::with(source).run(script), "12 2.5 4 4".repeat(2));
}

#[test]
fn a_wait_keeps_the_accesses_around_it_in_order() {
    let source = "int data; _Atomic int go, done;
        int swap(void) { data = 5; __atomic_store_n(&go, 1, 3); while (!__atomic_load_n(&done, 2)); return data; }";
    let text = printed("gcc -O2 -c case.c -o out", source);
    assert_has(text.rsplit("return").next().unwrap(), "volatile");
}

#[test]
fn results_in_further_registers_are_marked_as_a_guess() {
    let source = "struct four { long a, b, c, d; };
        __attribute__((swiftcall)) struct four multiples(long a) { return (struct four){a, a + 1, a * 3, a * 5}; }";
    assert_has(&printed("clang -O2 -c case.c -o out", source), "no more of a result is in rcx or r8");
}

#[test]
fn a_type_hash_before_a_function_is_declined() {
    let source = r#"asm(".globl __cfi_f, f; __cfi_f: mov $0x1234, %eax; .size __cfi_f, 5; f: ret");"#;
    assert_has(&declined("gcc", source), "__unmodelled_type_hash");
}

#[test]
fn the_large_model_s_base_is_no_label_for_a_tail_call() {
    let source = "#ifndef OTHER
        int puts(const char *); int x, y;
        __attribute__((noinline)) int pick(long i) {
            switch (i) { case -3: return puts(\"a\"); case -2: return 4; case -1: return puts(\"c\") + 1; case 0: return x; case 1: return y++; }
            return 9;
        }
        int main(int n) { pick(-3 * n); printf(\"%d\", pick(-2 * n)); }
        #endif";
    assert_prints("clang -O2 -mcmodel=large", source, "a\n4");
}

#[test]
fn code_that_is_read_or_entered_without_a_name_is_declined() {
    for (code, mark) in [
        ("0: lea 0b(%rip), %rax; mov 1(%rax), %eax; ret", "bytes_of_an_instruction"),
        ("0: mov 0b(%rip), %eax; ret", "bytes_of_an_instruction"),
        ("lea 1f(%rip), %rdi; jmp apply; 1: lea 3(%rdi), %eax; ret", "address_of_a_label"),
        ("mov p(%rip), %rdi; jmp apply; .size f, . - f; nop; 1: inc %eax; ret; .data; p: .quad 1b", "code_address"),
    ] {
        assert_has(&declined("gcc", &format!("asm(\".globl f; f: {code}\");")), mark);
    }
}

#[test]
fn a_push_that_makes_room_reads_no_result() {
    let source = r#"typedef float V __attribute__((vector_size(16))); void show(int);
        #ifdef OTHER
        int main(void) { show(3); }
        #else
        static __attribute__((noinline)) V g(int a) { return (V){a, a + 3, a + 6, a + 9} / 3; }
        void show(int a) { V r = g(a); for (int i = 0; i < 4; i++) printf("%Lg", (long double)r[i]); }
        #endif"#;
    assert_prints("gcc -Os", source, "1234");
}

#[test]
fn an_argument_in_a_callee_saved_register_is_declined() {
    let code = "push %rbp; mov %rsp, %rbp; mov %r12, -8(%rbp); mov -8(%rbp), %rax; pop %rbp; ret";
    assert_has(&declined("gcc", &format!(r#"asm(".globl f; .type f, @function; f: {code}");"#)), "r12_at_entry");
}

#[test]
fn a_type_hash_is_declined_in_a_stripped_file() {
    let source = r#"asm(".fill 11, 1, 0x90; mov $0x50794, %eax; .globl f; .type f, @function; f: ret; .size f, 1");"#;
    assert_has(&printed("gcc -shared -s case.c -o out", source), "__unmodelled_type_hash");
}

#[test]
fn a_float_that_a_wrapper_relays_may_be_an_argument() {
    let source = "double make(int); long take(double); __attribute__((noinline)) double wrap(int x) { return make(x); }
        int main(int count) { return take(wrap(count)) + 1; }";
    assert_has(&printed("gcc -O2 -w -c case.c -o out", source), "no more is passed in xmm0 to take");
}

#[test]
fn a_wait_may_load_through_a_temporary_a_getter_or_an_inner_loop() {
    let source = r#"#include <pthread.h>
        #include <stdatomic.h>
        #include <unistd.h>
        extern atomic_int flags[4]; void *raise_all(void *);
        #ifdef OTHER
        atomic_int flags[4];
        void *raise_all(void *p) { alarm(5); for (int i = 0; i < 4; i++) usleep(20000), flags[i] = 1; return p; }
        #else
        __attribute__((noinline)) static int ready(int i) { return flags[i]; }
        __attribute__((noinline)) static void any(long *p) { for (;;) for (int i = 2; i < *p; i++) if (flags[i]) return; }
        __attribute__((noinline)) static void start(void) {
            pthread_t thread;
            pthread_create(&thread, 0, raise_all, 0);
            for (int spins = 0; !atomic_load(&flags[0]); ) spins++;
        }
        int main(void) { long n = 4; start(); while (!ready(1)); any(&n); printf("done"); }
        #endif"#;
    BUILDS.iter().for_each(|build| _ = assert_prints(build, source, "done"));
}

#[test]
fn a_frame_may_be_aligned_to_less_than_it_has() {
    let source = "int pick(int, int, int);
        #ifdef OTHER
        int main(void) { printf(\"%d\", pick(5, 7, 2)); }
        #else
        int pick(int a, int b, int i) { int t[3] = {a, b, a * b}; return t[i]; }
        #endif";
    ["clang -O0 -mstackrealign", "clang -O2 -mstackrealign"].iter().for_each(|it| _ = assert_prints(it, source, "35"));
}

#[test]
fn an_index_among_what_was_pushed_after_an_allocation_is_declined() {
    let code = "push %rbp; mov %rsp, %rbp; sub %rdi, %rsp; push %rsi; push %rdx; mov (%rsp,%rcx,8), %rax; leave; ret";
    assert_has(&declined("gcc", &format!(r#"asm(".globl f; .type f, @function; f: {code}");"#)), "below_the_stack");
}

#[test]
fn data_may_point_to_a_function_of_a_stripped_object() {
    let source = r#"static int first(int x) { return x + 7; } static int second(int x) { return x * 5; }
        static struct { char *name; int (*call)(int); } table[] = {{"a", first}, {"b", second}};
        int (*exported)(int) = second;
        int main(int n) { printf("%d %d %d", table[n - 1].call(1), table[n].call(2), exported(3)); }"#;
    for build in ["gcc -O0", "clang -O2", "gcc -O2 -fno-asynchronous-unwind-tables"] {
        let script = format!(
            "{build} -w -include stdio.h -c case.c; strip --strip-unneeded case.o; minidec decompile case.o > out.c
            gcc -O2 out.c; ./a.out"
        );
        assert_eq!(Folder::with(source).run(&script), "8 10 15");
    }
}

#[test]
fn a_function_after_main_may_have_only_a_pointer_to_it() {
    let source = r#"static int twice(int); int (*volatile call)(int) = twice;
        int main(void) { printf("%d", call(21)); } static int twice(int x) { return 2 * x; }"#;
    let script = "clang -Os -w -include stdio.h -s -fno-pie -no-pie -fno-asynchronous-unwind-tables case.c -o out
        minidec decompile out > out.c 2> notes; gcc -O2 -no-pie out.c; ./a.out";
    assert_eq!(Folder::with(source).run(script), "42");
}

#[test]
fn the_base_of_an_index_may_lie_far_before_the_program() {
    let source = "int table[9]; __attribute__((noinline)) int at(long i) { return table[i - 100000]++; }
        int main(int n) { return at(n + 100000); }";
    assert_has(&printed("clang -O2 -w -fno-pie -no-pie case.c -o out", source), "these are numbers, and not addresses");
}
