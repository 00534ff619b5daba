//! The x87, the floating-point environment, and AVX.

use super::support::{Folder, assert_has, assert_prints, printed};

const BUILDS: [&str; 5] = ["gcc -O0", "gcc -O2", "gcc -Os -fzero-call-used-regs=all", "clang -O0", "clang -O2"];

#[test]
fn long_doubles_are_parameters_and_results() {
    let source = "typedef long double L; L scale(L, int, L), blend(L, L), relay(L); extern L (*hook)(L);
        _Complex long double turn(_Complex long double);
        #ifdef OTHER
        L scale(L a, int n, L b) { return a * n - b; }
        L other(void) { return 7; }
        static L half(L x) { return x / 2; }
        int main(void) {
            hook = half;
            _Complex long double z = turn(__builtin_complex(1.0L, 2.0L));
            L sum = 0;
            for (int i = 0; i < 20; i++) sum += relay(i);
            printf(\"%.20Lg %Lg %Lg %Lg\", blend(2, 5), __real__ z, __imag__ z, sum);
        }
        #else
        L (*hook)(L);
        L blend(L a, L b) { return a * 0.3L + b; }
        L other(void), strtold(const char *, char **);
        L relay(L x) { other(); strtold(\"1\", 0); return hook(scale(x, 3, 1)); }
        _Complex long double turn(_Complex long double z) { return __builtin_complex(-__imag__ z, __real__ z); }
        #endif";
    for build in BUILDS {
        let text = assert_prints(build, source, "5.5999999999999999999 -2 1 275");
        assert_has(&text, "f80 blend(f80 a1, f80 a2) {");
        assert_has(&text, "0.3L");
        assert!(!text.contains("__as_f80"), "{text}");
    }
}

#[test]
fn a_truncation_hides_the_control_word() {
    let source = "long whole(long double); int around(long double);
        #ifdef OTHER
        void look(char *p) { *p = 2; }
        int main(void) { printf(\"%ld %ld %d\", whole(2.75), whole(-2.75), around(7.75)); }
        #else
        void look(char *);
        long whole(long double x) { return x; }
        int around(long double x) { char buffer[9]; look(buffer); return (int)(x * 2) + buffer[0]; }
        #endif";
    for build in BUILDS {
        let text = assert_prints(build, source, "2 -2 17");
        assert!(!text.contains("__insn_") && !text.contains("__pin"), "{text}");
    }
}

#[test]
fn a_long_double_beyond_the_doubles_is_written_in_hexadecimal() {
    let source = "long double scale(long double, int);
        #ifdef OTHER
        int main(void) { for (int i = 0; i < 5; i++) printf(\"%La \", scale(1, i)); }
        #else
        long double scale(long double x, int i) {
            if (i == 0) return x * __LDBL_MAX__;
            if (i == 1) return x * __LDBL_DENORM_MIN__;
            if (i == 2) return x * -0x1.8p-5000L;
            return i == 3 ? x * 0x1p-16390L : x * 1e300L;
        }
        #endif";
    let wanted =
        "0xf.fffffffffffffffp+16380 0x0.000000000000001p-16385 -0xcp-5003 0x0.08p-16385 0xb.f21e44003acdd2dp+993 ";
    let text = assert_prints("gcc -O2", source, wanted);
    for constant in ["0x1.fffffffffffffffep16383L", "0x0.0000000000000002p-16382L", "0x1.8p-5000L", "1e300L"] {
        assert_has(&text, constant);
    }
}

#[test]
fn the_status_word_gives_its_conditions() {
    let source = "int sign(long double); long double rest(long double, long double);
        #ifdef OTHER
        int main(void) { printf(\"%d %d %Lg\", sign(-0.0L), sign(3), rest(0x1p200L, 7)); }
        #else
        int sign(long double x) { return __builtin_signbitl(x) != 0; }
        long double rest(long double x, long double y) {
            __asm__(\"1: fprem; fnstsw; test $4, %%ah; jnz 1b\" : \"+t\"(x) : \"u\"(y) : \"ax\", \"cc\");
            return x;
        }
        #endif";
    for build in ["gcc -O0", "gcc -O2"] {
        assert!(!assert_prints(build, source, "1 0 4").contains("__insn_fnstsw"));
    }
}

#[test]
fn a_stack_that_is_not_balanced_is_declined() {
    for code in [
        "test %edi, %edi; jz 1f; fld1; 1:",
        "fchs",
        "fld1; fninit; fstpl (%rdi)",
        ".rept 9; fldz; .endr; .rept 8; faddp; .endr",
    ] {
        let source = format!(r#"__asm__(".globl f; .type f, @function; f: {code}; ret; .size f, . - f");"#);
        assert_has(&printed("gcc -c case.c -o out", &source), "__unmodelled_depth_of_the_x87");
    }
}

#[test]
fn arithmetic_keeps_its_place_among_changes_of_the_environment() {
    let source = r#"#include <fenv.h>
        #include <xmmintrin.h>
        #define KEEP __attribute__((noinline))
        KEEP static void down(void) { _mm_setcsr(_mm_getcsr() | 0x2000); }
        volatile float one = 1, sink;
        KEEP float library(float x) { fesetround(FE_DOWNWARD); sink = x / 3; fesetround(FE_TONEAREST); return sink - x / 3; }
        KEEP float own(float x) { unsigned old = _mm_getcsr(); down(); sink = one / x; _mm_setcsr(old); return sink - one / x; }
        KEEP int inexact(float x) { feclearexcept(FE_ALL_EXCEPT); sink = one / x; return !!fetestexcept(FE_INEXACT); }
        int main(void) { __builtin_printf("%g %g %d %d", library(one), own(3 * one), inexact(2), inexact(3)); }"#;
    let folder = Folder::with(source);
    let wanted = folder.run("gcc -O0 -frounding-math case.c -lm -o program; ./program");
    assert_eq!(wanted, "-2.98023e-08 -2.98023e-08 0 1");
    folder.run("gcc -O0 -frounding-math -c case.c; minidec decompile case.o > out.c");
    for build in ["gcc -O2", "clang -O2"] {
        assert_eq!(folder.run(&format!("{build} out.c -lm -o program; ./program")), wanted, "{build}");
    }
}

#[test]
fn scalar_avx_reads_as_sse_does() {
    let source = "double shade(double level, int bias) { return level * 0.25 + bias; }
        float least(float a, float b, float c) { return a < b ? c : a; }
        double away(double a, double b) { return -__builtin_fabs(a) / b; }
        long whole(float a, float b) { return a - b; }";
    for compiler in ["gcc", "clang"] {
        let body = |flags| {
            let text = printed(&format!("{compiler} -O2 {flags} -c case.c -o out"), source);
            text.lines().filter(|line| line.starts_with("    return ")).map(String::from).collect::<Vec<_>>()
        };
        assert_eq!(body("-mavx2"), body("-msse4.1"));
        assert!(
            body("-mavx2").iter().all(|line| !line.contains("__as_") && !line.contains("__bits_")),
            "{:?}",
            body("-mavx2")
        );
    }
}

#[test]
fn a_fused_operation_stays_fused() {
    let text =
        printed("gcc -O2 -mfma -c case.c -o out", "double f(double a, double b, double c) { return c - a * b; }");
    assert_has(&text, "return __fma_f64(-a1, a2, a3);");
}

#[test]
fn a_vector_of_256_bits_is_not_cut_short() {
    let vector = "typedef float V __attribute__((vector_size(32)));";
    for (code, wanted) in [
        ("V make(V *p) { return *p + *p; }", "ymm0_high_as_a_result"),
        ("float sum(V v) { return v[7]; }", "ymm0_high_at_entry"),
        ("void take(V); void give(V *p) { take(*p); take(p[1]); }", "ymm0_high_as_an_argument"),
    ] {
        assert_has(&printed("gcc -O2 -mavx -c case.c -o out", &format!("{vector} {code}")), wanted);
    }
}

#[test]
fn vectors_have_their_types_and_operators() {
    let source = "typedef float V __attribute__((vector_size(16))); V mix(V, V); int total(int *); void scale(float *, float);
        #ifdef OTHER
        int main(void) {
            _Alignas(16) int all[65]; _Alignas(16) float each[65];
            int *numbers = all + 1; float *floats = each + 1;
            for (int i = 0; i < 64; i++) floats[i] = numbers[i] = i;
            scale(floats, 0.5);
            printf(\"%g %d %g\", mix((V){1, 2, 3, 4}, (V){5, 6, 7, 8})[3], total(numbers), floats[63]);
        }
        #else
        static V offsets[2] = {{0, 1}, {1.5, 0, 0, 2.5}};
        V mix(V a, V b) { offsets[0] += a; return __builtin_shufflevector(a, b, 0, 5, 2, 7) * a + offsets[1] - offsets[0]; }
        int total(int *p) { int sum = 0; for (int i = 0; i < 64; i++) sum += p[i] + 3; return sum; }
        void scale(float *p, float by) { for (int i = 0; i < 64; i++) p[i] *= by; }
        #endif";
    for build in ["gcc -O3", "clang -O2"] {
        let text = assert_prints(build, source, "30.5 2208 31.5");
        ["f32x4 mix(f32x4 a1, ", "(f32x4){a2, a2, a2, a2}"].iter().for_each(|part| assert_has(&text, part));
        assert!(!text.contains("u128") && !text.contains("union"), "{text}");
    }
}

#[test]
fn a_stack_argument_survives_however_it_is_written_and_freed() {
    let source = "typedef long double L; typedef struct { long a, b, c; } S; typedef struct { L v[2]; } A;
        L one(L), four(L, L, _Complex long double, L), many(L, L, S, L, L, A, L, L), popped(L), reloaded(L, L), spilled(L, int);
        #ifdef OTHER
        L one(L x) { return x + 1; }
        L four(L a, L b, _Complex long double z, L c) { return a + b + __imag__ z + c; }
        L many(L a, L b, S s, L c, L d, A e, L f, L g) { return a + s.c + e.v[1] + f + g; }
        int main(void) { printf(\"%Lg %Lg %Lg\", popped(0.5), reloaded(2, 3), spilled(2, 1)); }
        #else
        L popped(L x) { return x < 0 ? 1 : 1 - 2 / (one(__builtin_fabsl(x) * 2) + 2); }
        L reloaded(L a, L b) { return a + four(1.5L, a, __builtin_complex(a * b, 1.5L), b); }
        L spilled(L x, int k) { return k ? many(1.5L, x, (S){k, 1, 2}, x, x, (A){{x, x}}, x * x, x + 1) : 0; }
        #endif";
    for build in BUILDS.into_iter().chain(["gcc -O2 -mtune=intel"]) {
        assert_prints(build, source, "0.5 10 12.5");
    }
}

#[test]
fn a_complex_result_may_have_a_constant_part() {
    let source = "_Complex long double real(long double);
        #ifdef OTHER
        int main(void) { printf(\"%Lg %Lg\", __real__ real(3), __imag__ real(3)); }
        #else
        _Complex long double real(long double x) { return x; }
        #endif";
    assert_prints("gcc -O2", source, "3 0");
}

#[test]
fn a_callee_computes_in_the_mode_of_its_caller() {
    let source = "double gap(void); int fesetround(int);
        #ifdef OTHER
        int fesetround(int mode) { __builtin_ia32_ldmxcsr(0x1f80 | mode << 3); }
        int main(void) { printf(\"%a\", gap()); }
        #else
        __attribute__((noinline)) double third(void) { volatile double one = 1, three = 3; return one / three; }
        __attribute__((noinline)) double up(int k, double x) { if (k) fesetround(0x800); else fesetround(0x400); return x * 3; }
        double gap(void) { volatile double low = third(), other = up(1, low), high = third(); fesetround(0); return high - low; }
        #endif";
    for build in ["gcc -O0", "gcc -O2 -frounding-math"] {
        assert_prints(build, source, "0x1p-54");
    }
}

#[test]
fn a_comparison_is_exact_where_the_environment_notices_it() {
    let source = "int fetestexcept(int), feclearexcept(int); int flushed(volatile float *);
        #define BOTH(T, n) int n(T a, T b) { feclearexcept(1); volatile int r = __builtin_isless(a, b); \\
            int quiet = fetestexcept(1); volatile T c = a; r += 2 * (c < b); return r * 100 + quiet * 10 + fetestexcept(1); }
        #ifdef OTHER
        int feclearexcept(int bits) { __asm__(\"fnclex\"); __builtin_ia32_ldmxcsr(0x1f80); return 0; }
        int fetestexcept(int bits) { short x87; __asm__(\"fnstsw %0\" : \"=a\"(x87)); return (x87 | __builtin_ia32_stmxcsr()) & bits; }
        int f(float, float), d(double, double), l(long double, long double);
        int main(void) {
            float nan = __builtin_nanf(\"\"), tiny = 1e-40f;
            printf(\"%d %d %d \", f(nan, 1), d(nan, 1), l(nan, 1));
            printf(\"%d %d %d %d \", f(1, 2), d(1, 2), l(1, 2), l(2, 1));
            printf(\"%d\", flushed(&tiny));
        }
        #else
        BOTH(float, f) BOTH(double, d) BOTH(long double, l)
        int flushed(volatile float *p) { __builtin_ia32_ldmxcsr(0x1fc0); return *p == 0; }
        #endif";
    assert_prints("gcc -O2", source, "1 1 1 300 300 300 0 1");
}

#[test]
fn a_conversion_is_declined_where_the_environment_notices_it() {
    let source = "int fetestexcept(int); int f(double a) { volatile int whole = a; return fetestexcept(1); }";
    assert_has(&printed("gcc -O2 -c case.c -o out", source), "__unmodelled_float_comparison");
}

#[test]
fn a_zero_that_only_breaks_a_dependency_is_no_result() {
    let source = "int none(float *, int *, int); long count(float *, int *, int);
        #ifdef OTHER
        int main(void) { float a[20]; int c[20] = {1}; for (int n = 3; n < 20; n += 6) printf(\"%d,%ld \", none(a, c, n), count(a, c, n)); }
        #else
        int none(float *restrict a, int *restrict c, int n) { for (int i = 0; i < n; i++) a[i] = c[i]; return 0; }
        long count(float *restrict a, int *restrict c, int n) { for (int i = 0; i < n; i++) a[i] = c[i]; return n; }
        #endif";
    let text = printed("gcc -O3 -march=x86-64-v3 -c case.c -o out", source);
    assert!(!text.contains("f32x4 none(") && !text.contains("f32x4 count("), "{text}");
    if is_x86_feature_detected!("avx2") {
        assert_prints("gcc -O3 -mavx2", source, "0,3 0,9 0,15 ");
    }
}

#[test]
fn a_table_of_vectors_may_hold_zeros() {
    let source = "typedef int V __attribute__((vector_size(16))); void add(V *, int);
        #ifdef OTHER
        int main(void) { for (int i = 0; i < 3; i++) { V v = {1, 1, 1, 1}; add(&v, i); printf(\"%d%d\", v[0], v[3]); } }
        #else
        static const V table[3] = {{0}, {1, 2, 3, 4}, {5, 6, 7, 8}};
        void add(V *v, int i) { *v += table[i]; }
        #endif";
    assert_prints("gcc -O2", source, "112569");
}

#[test]
fn packed_arithmetic_may_compute_a_pair_of_results() {
    let source = r#"struct three { float x, y, z; }; struct four { float x, y, z, w; };
        struct three add(struct three, struct three); struct four times(struct four, struct four);
        #ifdef OTHER
        int main(void) {
            struct three a = add((struct three){1, 2, 3}, (struct three){4, 5, 6});
            struct four b = times((struct four){1, 2, 3, 4}, (struct four){5, 6, 7, 8});
            printf("%g %g %g %g %g %g %g", a.x, a.y, a.z, b.x, b.y, b.z, b.w);
        }
        #else
        struct three add(struct three a, struct three b) { return (struct three){a.x + b.x, a.y + b.y, a.z + b.z}; }
        struct four times(struct four a, struct four b) { return (struct four){a.x * b.x, a.y * b.y, a.z * b.z, a.w * b.w}; }
        #endif"#;
    for build in ["gcc -O2", "clang -O2"] {
        super::support::assert_prints(build, source, "5 7 9 5 12 21 32");
    }
}

#[test]
fn a_second_result_that_is_in_doubt_is_marked() {
    let printed = |source| super::support::printed("gcc -O2 case.c -o out", source);
    let vector = "typedef float v __attribute__((vector_size(16))); v twice(v a) { return a + a; } void *kept = twice;
        int main(void) {}";
    super::support::assert_has(&printed(vector), "no more of a result is in xmm1; declare twice");
    // The call in sight reads only the first half.
    let pair = "struct two { double a, b; };
        __attribute__((noipa)) struct two both(double x, double y) { y *= y; return (struct two){x + y, y}; }
        struct two (*volatile kept)(double, double) = both;
        int main(int one, char **unused) { return both(one, 2).a + kept(one, 3).b; }";
    super::support::assert_has(&printed(pair), "no more of a result is in xmm1; declare both");
}

#[test]
fn a_result_that_a_callee_leaves_beside_another_is_marked() {
    let source = "unsigned long strlen(const char *); double sin(double); struct both { long count; double weight; };
        struct both counted(char *text) { return (struct both){strlen(text), 2.5}; }
        struct both weighed(double x) { return (struct both){3, sin(x)}; }";
    let text = super::support::printed("gcc -O2 -c case.c -o out", source);
    super::support::assert_has(&text, "no more of a result is in rax; declare counted");
    super::support::assert_has(&text, "no more of a result is in xmm0; declare weighed");
}

#[test]
fn a_result_that_an_unknown_callee_leaves_beside_another_is_marked() {
    let source = "long count(void); double weight(void); struct both { long count; double weight; };
        struct both counted(void) { return (struct both){count(), 2.5}; }
        struct both weighed(void) { return (struct both){3, weight()}; }
        void weigh(double *total) { *total += weight(); }";
    let text = super::support::printed("gcc -O2 -c case.c -o out", source);
    super::support::assert_has(&text, "no more of a result is in rax or xmm1; declare counted");
    super::support::assert_has(&text, "no more of a result is in rdx or xmm0; declare weighed");
}

#[test]
fn a_zero_beside_a_float_is_kept_or_marked() {
    let source = r#"struct two { float x, y; }; struct two real(struct two); void show(struct two), pass(struct two);
        #ifdef OTHER
        void show(struct two a) { printf("%g %g ", a.x, a.y); }
        int main(void) { show(real((struct two){3, 5})), pass((struct two){4, 6}); }
        #else
        struct two real(struct two a) { return (struct two){a.x * a.y, 0}; }
        void pass(struct two a) { show((struct two){a.x * a.y, 0}); }
        #endif"#;
    super::support::assert_prints("clang -O2", source, "15 0 24 0 ");
    let source = "struct two { float x, y; }; struct two real(float x) { return (struct two){x, 0}; }";
    let text = super::support::printed("gcc -O2 -c case.c -o out", source);
    super::support::assert_has(&text, "no more of a result is in rax or xmm0 or xmm1; declare real");
}

#[test]
fn the_half_of_an_exported_result_that_its_caller_ignores_is_marked() {
    let source = "struct two { long a, b; };
        __attribute__((noipa)) struct two divide(long x, long y) { return (struct two){x / y, x % y}; }
        int main(int one, char **unused) { return divide(7, one).a > 3; }";
    let printed = |build| super::support::printed(build, source);
    for build in ["gcc -O2 -c case.c -o out", "gcc -O2 -rdynamic case.c -o out"] {
        super::support::assert_has(&printed(build), "no more of a result is in rdx; declare divide");
    }
    assert!(!printed("gcc -O2 case.c -o out").contains("declare divide"));
}

#[test]
fn a_mode_that_is_set_at_start_up_is_marked() {
    let main = "int main(void) { long double one = 1; return one / 3 > 0.3; }";
    for (flag, name) in [("-mpc32", "set_precision"), ("-ffast-math", "set_fast_math")] {
        let text = super::support::printed(&format!("gcc {flag} case.c -o out"), main);
        super::support::assert_has(&text, &format!("guessed: the floating-point mode that {name} sets at start-up"));
    }
    let source = "int fesetround(int); __attribute__((constructor)) static void up(void) { fesetround(0x800); }";
    super::support::assert_has(&super::support::printed("gcc -O2 -c case.c -o out", source), "mode that up sets");
}

#[test]
fn a_mode_reaches_every_function_that_runs_in_it() {
    let third = r#"void back(double (*)(void)), run(void);
        #ifdef OTHER
        void back(double (*callee)(void)) { printf("%a", callee()); }
        int main(void) { run(); }
        #else
        static double third(void) { double one = 1, three = 3; return one / three; }
        double (*kept)(void) = third;
        void run(void) { __builtin_ia32_ldmxcsr(0x5f80); BODY; }
        #endif"#;
    for body in [r#"__builtin_printf("%a", third())"#, r#"__builtin_printf("%a", kept())"#, "back(third)"] {
        let source = third.replace("BODY", body);
        super::support::assert_prints("gcc -O0", &source, "0x1.5555555555556p-2");
    }
}

#[test]
fn a_function_that_inherits_a_mode_still_sees_its_own_flags() {
    let source = r#"int run(double);
        #ifdef OTHER
        int main(void) { printf("%d", run(__builtin_nan(""))); }
        #else
        static int invalid(double x) { int is_low = x < 1; return is_low * 2 + (__builtin_ia32_stmxcsr() & 1); }
        int run(double x) { __builtin_ia32_ldmxcsr(0x5f80); return invalid(x); }
        #endif"#;
    super::support::assert_prints("gcc -O0", source, "1");
    super::support::assert_has(&super::support::printed("gcc -O0 -c case.c -o out", source), "__insn_comisd(");
}

#[test]
fn a_comparison_sees_denormals_as_its_caller_has_set() {
    let source = r#"void run(void);
        #ifdef OTHER
        int main(void) { run(); }
        #else
        static int is_zero(void) { float tiny = 1e-40f; return tiny == 0; }
        static int is_above(float *p) { return *p > 0; }
        void run(void) { float tiny = 1e-40f; __builtin_ia32_ldmxcsr(0x1fc0); __builtin_printf("%d%d", is_zero(), is_above(&tiny)); }
        #endif"#;
    ["gcc -O0", "clang -O0"].iter().for_each(|build| _ = assert_prints(build, source, "10"));
    let source = "__attribute__((noipa)) float least(float a, float b) { return a < b ? a : b; }
        float run(float a, float b) { __builtin_ia32_ldmxcsr(0x1fc0); return least(a, b); }";
    assert_has(&printed("gcc -O2 -c case.c -o out", source), "no denormal counts as zero in a minimum");
}

#[test]
fn a_mode_may_be_set_through_a_pointer() {
    let library = r#"int fesetround(int); void run(void);
        #ifdef OTHER
        int fesetround(int mode) { __builtin_ia32_ldmxcsr(0x1f80 | mode << 3); }
        int main(void) { run(); }
        #else
        static int up(int mode) { return fesetround(mode); }
        int (*hook)(int) = FIRST;
        void run(void) { double one = 1, three = 3; LATER; hook(0x800); __builtin_printf("%a", one / three); }
        #endif"#;
    for (first, later) in [("up", ""), ("fesetround", ""), ("0", "hook = fesetround")] {
        let source = library.replace("FIRST", first).replace("LATER", later);
        for build in ["gcc -O0", "clang -O0 -fno-pic"] {
            assert_prints(build, &source, "0x1.5555555555556p-2");
        }
        for build in ["gcc", "gcc -fno-pie -no-pie -fno-plt"] {
            let text = printed(&format!("{build} case.c -lm -o out"), &format!("{source}\nint main(void) {{}}"));
            assert_has(&text, "__pin_f64(3.0)");
        }
    }
    let unrelated = library.replace("FIRST", "0").replace("LATER", "") + "\nint main(void) {}";
    for build in ["gcc -c", "gcc", "gcc -fno-plt"] {
        assert!(!printed(&format!("{build} case.c -lm -o out"), &unrelated).contains("__pin"), "{build}");
    }
}

#[test]
fn a_float_that_only_an_unknown_callee_sets_may_be_a_result() {
    let source = "double weight(void), (*hook)(void); struct both { long count; double weight; };
        struct both named(void) { return (struct both){7, weight()}; }
        struct both pointed(void) { return (struct both){7, hook()}; }";
    for compiler in ["gcc", "clang"] {
        let text = printed(&format!("{compiler} -O2 -c case.c -o out"), source);
        assert_has(&text, "no more of a result is in rdx or xmm0; declare named");
        assert_has(&text, "no more of a result is in rdx or xmm0; declare pointed");
    }
}

#[test]
fn a_loaded_float_may_have_a_zero_beside_it() {
    let source = "struct two { float x, y; }; struct two real(float *p) { return (struct two){*p, 0}; }
        float half(void) { return 0.5; } float next(float *p) { return *p + 1; }";
    for compiler in ["gcc", "clang"] {
        let text = printed(&format!("{compiler} -O2 -c case.c -o out"), source);
        assert_has(&text, "no more of a result is in xmm0; declare real");
        assert_eq!(text.matches("guessed:").count(), 1, "{text}");
    }
}

#[test]
fn an_exported_function_that_may_return_a_pair_is_marked_whatever_its_callers_read() {
    let source = "struct two { long a, b; };
        #define KEEP __attribute__((noipa))
        KEEP struct two divide(long x, long y) { return (struct two){x / y, x % y}; }
        KEEP struct two relay(long x, long y, long z) { return (struct two){x + y * z, z}; }
        KEEP int narrow(int x, int y) { return x / y; }
        #define CALLER(n) long caller##n(long x) { return divide(x, n).a + relay(x, n, x).a + narrow(x, n); }
        CALLER(1) CALLER(2) CALLER(3)";
    let text = printed("gcc -O2 -c case.c -o out", source);
    assert_has(&text, "no more of a result is in rdx; declare divide");
    assert_has(&text, "no more of a result is in rdx; declare relay");
    assert_has(&text, "no more of a result is in rdx; declare narrow");
}

#[test]
fn a_matrix_is_not_passed_as_the_array_that_dwarf_calls_it() {
    let source = "typedef float m __attribute__((matrix_type(2, 2))); float corner(float);
        #ifdef OTHER
        int main(void) { printf(\"%g\", corner(4)); }
        #else
        __attribute__((noinline)) static m times(m a, m b) { return a * b; }
        float corner(float k) { m a; a[0][0] = a[1][1] = k; a[0][1] = 2; a[1][0] = 3; return times(a, a)[1][1]; }
        #endif";
    assert_prints("clang -O1 -g -fenable-matrix", source, "22");
}
