//! Whole programs of printed functions and a `main`, for what the interpreter cannot stand in for.

use std::process::Command;

use minidec::c::{Draft, Source, Unit};
use minidec::passes::{self, Options};

/// The C for the optimized functions of a text.
fn c(ir: &str) -> String {
    let draft = |mut function| {
        minidec_verify::properties::round_trips(&function).unwrap();
        passes::to_ssa(&mut function);
        passes::optimize(&mut function, &Options::default());
        Draft::new(function)
    };
    Unit::default().translate(minidec::ir::parse(ir).unwrap().into_iter().map(draft).collect(), Source::Ir).to_string()
}

/// Panics unless the C has each of these parts, and `main` ends with status 0 beside it, however it is compiled.
#[track_caller]
fn assert_runs(ir: &str, parts: &[&str], flags: &[&str], main: &str) {
    let (text, folder) = (c(ir), tempfile::tempdir().unwrap());
    parts.iter().for_each(|part| assert!(text.contains(part), "no `{part}` in\n{text}"));
    std::fs::write(folder.path().join("printed.c"), &text).unwrap();
    std::fs::write(folder.path().join("main.c"), main).unwrap();
    for build in [["gcc", "-O0"], ["gcc", "-O2"], ["clang", "-O0"], ["clang", "-O2"]] {
        let mut command = Command::new(build[0]);
        command.current_dir(&folder).args([build[1], "-Werror=int-conversion", "printed.c", "main.c", "-o", "program"]);
        let built = command.args(flags).output().unwrap();
        assert!(built.status.success(), "{build:?}: {}\n{text}", String::from_utf8_lossy(&built.stderr));
        let status = Command::new(folder.path().join("program")).status().unwrap();
        assert!(status.success(), "{build:?}: {status}\n{text}");
    }
}

#[test]
fn registers_that_pass_through_cost_one_word() {
    let ir = r#"function wrap(x:64, b:64 passed_on, c:64 passed_on, d:64 passed_on, e:64 passed_on, f:64 passed_on,
            float u:128 passed_on, float v:128 passed_on, s:64 passed_on) -> 64 {
            symbol @sum = function 0x10
            b0: r:64 = call @sum(x + 1, b, c, d, e, f, float u, float v, s)
            return r }
        function swap(a:64 passed_on, b:64 passed_on) -> 64 { symbol @first = function 0x20
            b0: r:64 = call @first(b, a, undefined:64, undefined:64, float undefined:128)
            return r }
        function text(a:64 passed_on, b:64 passed_on) -> 64 { symbol @second = function 0x30
            b0: call @second(0:64, "two"@0x40)
            r:64 = call @second(a, b)
            return r }"#;
    let parts = [
        "wrap(u64 a1, PARAMS_I26_V12_I7)",
        "sum(a1 + 1, ARGS_I26_V12_I7)",
        "first(passed_i2, passed_i1, UNDEFINED_I2_V1)",
        "second(ARGS_I1_P2)",
    ];
    let main = "long wrap(long, long, long, long, long, long, double, float, long), swap(long, long), text(long, long);
        long sum(long a, long b, long c, long d, long e, long f, double u, float v, long s) {
            return a == 2 && b == 2 && c == 3 && d == 4 && e == 5 && f == 6 && u == 7.5 && v == 8.5 && s == 9;
        }
        long first(long a) { return a; }
        long second(long a, long b) { return b - a; }
        int main(void) { return !wrap(1, 2, 3, 4, 5, 6, 7.5, 8.5, 9) || swap(1, 2) != 2 || text(1, 8) != 7; }";
    assert_runs(ir, &parts, &[], main);
}

#[test]
fn guesses_are_one_comment_that_no_text_can_leave() {
    let text = c(r#"function f() { guess "no result" guess "guessed: */ x" guess: return }"#);
    assert!(text.contains("/* guessed: no result; guessed * / x */\nvoid f(void)"), "{text}");
}

#[test]
fn stores_that_are_overwritten_and_loads_that_are_not_used_still_happen() {
    let ir = "function thrice(p:64) { b0: store32(p) = 1\n store32(p) = 2\n store32(p) = 3\n return }
        function count(p:64, n) { b0: store32(p) = n\n n = n - 1\n if n != 0 goto b0 else b1\n b1: return }
        function touch(p:64) { b0: x = call volatile_load(p + 4)\n call volatile_store(p, 1:8)\n return }";
    // Each access faults, and is let through for one step.
    let main = r#"#define _GNU_SOURCE
        #include <signal.h>
        #include <sys/mman.h>
        #include <ucontext.h>
        void thrice(void *), count(void *, int), touch(void *), *page;
        volatile int accesses;
        void step(int signal, siginfo_t *info, void *context) {
            accesses += signal == SIGSEGV;
            mprotect(page, 4096, signal == SIGSEGV ? PROT_READ | PROT_WRITE : PROT_NONE);
            ((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL] ^= 256;
        }
        int main(void) {
            struct sigaction action = {.sa_sigaction = step, .sa_flags = SA_SIGINFO};
            sigaction(SIGSEGV, &action, 0), sigaction(SIGTRAP, &action, 0);
            page = mmap(0, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            thrice(page), count(page, 10), touch(page);
            return accesses != 3 + 10 + 2;
        }"#;
    assert_runs(ir, &[], &[], main);
}

#[test]
fn any_loop_sees_the_flag_that_it_waits_on() {
    let ir = "function search(p:64, n:64) { symbol @stop = data 0x100
            b0: i:64 = 0\n if load32(@stop) != 0 goto b3 else b1
            b1: if p[i] != 0 goto b3 else b2
            b2: i = i + 1\n if i <u n goto b1 else b0
            b3: return }
        function tally(p:64) { b0: store32(p + 4) = load32(p + 4) + 1\n if load32(p) == 0 goto b0 else b1\n b1: return }
        function tick(p:64) at 0x200 { b0: store32(p + 4) = load32(p + 4) + 1\n return }
        function ticks(p:64) { symbol @tick = function 0x200
            b0: call @tick(p)\n if load32(p) == 0 goto b0 else b1\n b1: return }
        function serve(p:64) { symbol @getpid = function 0x300
            b0: if load32(p) != 0 goto b3 else b1
            b1: if load32(p + 8) != 0 goto b2 else b0
            b2: call @getpid()\n goto b0
            b3: return }";
    let main = "#include <signal.h>
        #include <unistd.h>
        void search(int *, long), tally(volatile int *), ticks(volatile int *), serve(volatile int *);
        volatile int stop[3], alarms;
        void ring(int signal) { stop[0] = 1; if (++alarms > 200) _exit(1); }
        int main(void) {
            int zeros[2] = {0};
            signal(SIGALRM, ring), ualarm(10000, 10000);
            search(zeros, 2), stop[0] = 0, tally(stop), stop[0] = 0, ticks(stop), stop[0] = 0, serve(stop);
        }";
    assert_runs(ir, &["*(volatile u32 *)&a1->field_8"], &[], main);
    // Every access but that of `tick`, which waits for nothing.
    assert_eq!(c(ir).matches("volatile").count(), 7, "{}", c(ir));
}

#[test]
fn ordinary_accesses_are_not_volatile() {
    let text =
        c("function twice(p:64, q:64) { b0: store32(p) = 1\n store32(p + 4) = load32(q)\n store32(p) = 3\n return }
        function scan(p:64, s:64) { b0: if load32(s) != 0 goto b2 else b1
            b1: p = p + 1\n if load8(p) != 0 goto b0 else b2\n b2: return }
        function finish(p:64) at 0x20 { b0: store32(p + 4) = load32(p)\n return }
        function until(p:64) { symbol @finish = function 0x20
            b0: call @finish(p)\n if load32(p + 4) != 0 goto b0 else b1\n b1: return }
        function drain(p:64) { symbol @step = function 0x10
            b0: call @step(p)\n if load32(p) != 0 goto b0 else b1\n b1: return }
        function down(p:64) { b0: store32(p) = load32(p) - 1\n if load32(p) != 0 goto b0 else b1\n b1: return }");
    assert!(!text.contains("volatile"), "{text}");
}

#[test]
fn a_loop_that_searches_on_only_some_passes_still_waits() {
    let text = c("function f(p:64, s:64) { b0: if load32(s) == 0 goto b0 else b1
        b1: p = p + 1\n if load8(p) != 0 goto b0 else b2\n b2: return }");
    assert!(text.contains("*(volatile u32 *)a2"), "{text}");
}

#[test]
fn a_product_and_a_sum_are_not_fused() {
    let ir = "function f(float a:64, float b:64, float c:64) -> float 64 { b0: return fadd(fmul(a, b), c) }";
    let main = "double f(double, double, double); int main(void) { return f(0.1, 10, -1) != 0; }";
    let flags: &[&str] = if is_x86_feature_detected!("fma") { &["-mfma"] } else { &[] };
    assert_runs(ir, &["fp-contract=off", "FP_CONTRACT OFF"], flags, main);
}

#[test]
fn an_array_in_a_long_loop_gives_its_stack_back() {
    let ir = "function churn(n:64) { symbol @fill = function 0x10
        b0: kept:64 = call allocate(n & 255)\n store64(kept) = n\n goto b1
        b1: mark:64 = call stack_save()\n p:64 = call allocate(4000 + n % 50)\n call @fill(p, kept)
            call stack_restore(mark)\n n = n - 1\n if n != 0 goto b1 else b2
        b2: return }";
    let main = "#include <stdlib.h>
        #include <string.h>
        void churn(long);
        void fill(char *p, long *kept) { memset(p, 1, 4000); if (*kept != 100000) abort(); }
        int main(void) { churn(100000); }";
    assert_runs(ir, &["STACK_RESTORE(p"], &[], main);
}

#[test]
fn a_system_call_takes_its_arguments_in_order() {
    let ir = "function map(size:64) -> 64 { b0: p:64 = call system_call(9:64, 0:64, size, 3:64, 0x22:64, -1:64, 0:64)
            return p }
        function shut() -> 64 { b0: r:64 = call system_call(3:64, -1:64)\n return r }
        function own() -> 64 { b0: r:64 = call system_call(39:64)\n return r }";
    let main = "#include <unistd.h>
        char *map(long); long shut(void), own(void);
        int main(void) { return map(8192)[8191]++ || shut() != -9 || own() != getpid(); }";
    assert_runs(ir, &["__sys_mmap(0, a1, 3, 34, -1, 0)", "__syscall1_i64(3, -1)"], &[], main);
}

#[test]
fn a_handler_stands_after_its_call_with_what_it_catches() {
    let ir = "function careful(x) -> 32 {
        symbol @risky = function 0x10  symbol @report = function 0x20  symbol @int_type = data 0x30
        b0: r = call @risky(x)\n t:1 = call threw()\n if t goto b1 else b2
        b1: e:64 = call catch(@int_type, 0:64)\n s:64 = call selector()\n call @report(e, s)\n return x
        b2: return r }";
    let parts = [
        "C cannot run the exception handlers",
        "risky(a1);\n    if (",
        "THREW()",
        "CATCH(int_type, ANY_EXCEPTION)",
        "SELECTOR()",
    ];
    let main = "int careful(int); int risky(int x) { return x + 1; } void report(void) {} int main(void) { return careful(1) != 2; }";
    assert_runs(ir, &parts, &[], main);
}

#[test]
fn each_stack_slot_is_a_variable_with_its_alignment() {
    let ir = "function f() -> 32 { frame -88..-56 align 32  frame -12..-8 align 4  symbol @g = function 0x10
        b0: call @g(frame - 88, frame - 56, frame#1 - 12)\n return load32(frame#1 - 12) }";
    let main = "int f(void);
        void g(char *start, char *end, int *out) {
            *out = (long)start % 32 != 0 || end - start != 32 || (long)out % 4 != 0;
            while (start < end) *start++ = -1;
        }
        int main(void) { return f(); }";
    assert_runs(ir, &["_Alignas(32) char local_58[32];", "_Alignas(4) u32 local_c;"], &[], main);
}

#[test]
fn a_long_double_travels_as_the_convention_says() {
    let ir = "function mix(a:64, b:64, c:64, d:64, e:64, f:64, odd:64, x:80, float y:64) -> 80 { symbol @turn = function 0x10
            b0: re:80, im:80 = call @turn(x, 0x4000c90fdaa22168c235:80)
            store80(a) = im
            return fadd(fmul(re, fresize80(y)), fadd(int_to_float80(odd), 0x3fffc000000000000000)) }
        function pair(x:80) -> 80, 80 { b0: return x, fneg(x) }";
    let main = "#include <string.h>
        long double mix(char *, long, long, long, long, long, long, long double, double);
        _Complex long double pair(long double);
        _Complex long double turn(long double x, long double y) { return __builtin_complex(x + 1, y); }
        int main(void) {
            long double pi = 3.14159265358979323846264L;
            char out[16] = {[10] = 7};
            return mix(out, 0, 0, 0, 0, 0, 5, 0x1p-60L, 2) != 8.5L + 0x1p-59L || memcmp(out, &pi, 10) || out[10] != 7
                || pair(2) != __builtin_complex(2.0L, -2.0L);
        }";
    assert_runs(ir, &["typedef long double f80", "f80 mix(", "1.5L", "3.14159265358979323851L"], &[], main);
}

#[test]
fn a_wide_vector_is_two_halves() {
    let ir = "function add(p:64, q:64) { b0: low = lanes32_add(load128(p), load128(q))
        high = lanes32_add(load128(p + 16), load128(q + 16))\n store128(q) = low\n store128(q + 16) = high\n return }";
    let main = "void add(int *, int *);
        int main(void) { int v[12] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}; add(v, v + 4); return v[4] != 6 || v[11] != 20; }";
    assert_runs(ir, &[], &[], main);
}
