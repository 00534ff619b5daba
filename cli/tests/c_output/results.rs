//! Each register that may hold a result is returned, or named by a guess.

use super::support::{assert_has, assert_lacks, assert_prints, printed};

/// The registers that the guess about a function's result names.
#[track_caller]
fn guessed<'a>(text: &'a str, function: &str) -> Vec<&'a str> {
    let end = format!("; declare {function} to settle it */");
    let names = |line: &'a str| line.strip_prefix("/* guessed: no more of a result is in ")?.strip_suffix(&end);
    text.lines().find_map(names).unwrap_or_else(|| panic!("no guess for {function} in\n{text}")).split(" or ").collect()
}

#[test]
fn the_second_half_of_a_pair_may_pass_through_on_some_paths() {
    let source = r#"struct text { const char *start; unsigned long size; } measure(int, struct text);
        struct point { double x, y; } reset(struct point, int);
        struct wide { long low, high; } cut(int, struct wide);
        #ifdef OTHER
        int main(void) {
            for (int k = 0; k < 2; k++) {
                struct point p = reset((struct point){5, 6}, k);
                printf("%lu %g %g %lx,", measure(k, (struct text){"hello", 99}).size, p.x, p.y, cut(k, (struct wide){1, 1l << 40}).high);
            }
        }
        #else
        volatile int seen;
        struct text measure(int k, struct text s) { if (k) s.size = __builtin_strlen(s.start); return s; }
        struct point reset(struct point p, int k) { return k ? (struct point){1, 0} : p; }
        struct wide cut(int k, struct wide w) { if (k) seen = 1, w.high = 7; return w; }
        #endif"#;
    for build in ["gcc -O2", "clang -O2"] {
        assert_prints(build, source, "99 5 6 10000000000,5 1 0 7,");
    }
}

#[test]
fn a_second_half_that_has_another_use_on_some_paths_is_named() {
    let source = r#"__asm__(".globl ints, floats; .type ints, @function; .type floats, @function\n"
        "ints: lea 2(%rsi), %rax; test %rdi, %rdi; jz 1f; mov 8(%rdi), %rdx; mov %rdx, (%rdi); 1: ret\n"
        "floats: test %rdi, %rdi; jz 1f; movsd 8(%rdi), %xmm1; movsd %xmm1, (%rdi); 1: ret");"#;
    let text = printed("gcc -c case.c -o out", source);
    assert_eq!(guessed(&text, "ints"), ["rdx"]);
    assert_eq!(guessed(&text, "floats"), ["xmm0", "xmm1"]);
}

#[test]
fn a_second_half_that_one_path_leaves_undefined_is_named() {
    let source = "struct pair { long a, b; } f(char *p, long k) {
        struct pair r; if (k) r.a = 1, r.b = k * 3; else r.a = __builtin_strlen(p); return r; }";
    assert_eq!(guessed(&printed("clang -O2 -c case.c -o out", source), "f"), ["rdx"]);
}

#[test]
fn wiping_the_canary_makes_no_pair() {
    let source = r#"__asm__(".globl f; .type f, @function\n"
        "f: sub $24, %rsp; mov %fs:0x28, %rdx; mov %rdx, 8(%rsp); xor %edx, %edx; test %edi, %edi; jz 1f\n"
        "mov %rsp, %rdi; mov $1, %edx; call fill; movl $0, (%rsp); 1: mov 8(%rsp), %rax; sub %fs:0x28, %rax; jne 2f\n"
        "mov $1, %eax; add $24, %rsp; ret; 2: call __stack_chk_fail");"#;
    assert_has(&printed("gcc -c case.c -o out", source), "u32 f(");
}

#[test]
fn lanes_that_a_conversion_keeps_are_no_result_of_an_import() {
    let source = r#"int get(long), wrap(long);
        #ifdef OTHER
        int get(long a) { return a + 1; }
        int main(void) { printf("%d", wrap(20)); }
        #else
        int wrap(long a) { return get(a * 2); }
        __asm__(".globl splat; .type splat, @function\n"
            "splat: push %rax; call get; cvtsi2ss %eax, %xmm1; movaps %xmm1, %xmm0; shufps $0, %xmm1, %xmm0; pop %rax; ret");
        #endif"#;
    assert_has(&assert_prints("gcc -O2", source, "41"), "u64 wrap(");
    let source = r#"__asm__(".globl other, f; .type other, @function; .type f, @function\n"
        "other: push %rax; call get; xorps %xmm0, %xmm0; cvtsi2ss %eax, %xmm1; unpcklps %xmm1, %xmm0; pop %rax; ret\n"
        "f: push %rax; call get; cvttss2si %xmm0, %rax; xorps %xmm0, %xmm0; cvtsi2sd %eax, %xmm0; pop %rcx; ret");"#;
    assert!(guessed(&printed("gcc -c case.c -o out", source), "f").contains(&"rax"));
}

#[test]
fn a_guess_names_what_other_callers_of_an_import_ignore() {
    let source = "struct mixed { long n; double d; } get(long);
        long count(void) { return get(1).n + 1; } struct mixed wrap(long a) { return get(a * 2); }";
    assert!(guessed(&printed("gcc -O2 -c case.c -o out", source), "wrap").contains(&"xmm0"));
}

#[test]
fn a_guess_names_every_register_if_more_seem_certain_than_fit() {
    let source = r#"__asm__(".globl f; .type f, @function\n"
        "f: mov $1, %eax; mov $2, %edx; movsd (%rdi), %xmm1; movsd %xmm1, (%rsi); movsd 8(%rdi), %xmm0; ret");"#;
    assert_eq!(guessed(&printed("gcc -c case.c -o out", source), "f"), ["rdx", "xmm1"]);
}

#[test]
fn a_result_that_is_zero_extended_on_purpose_has_64_bits() {
    let source = r#"unsigned long field(unsigned long), widened(unsigned long); unsigned long get(unsigned long);
        #ifdef OTHER
        unsigned long get(unsigned long a) { return ~a; }
        int main(void) { printf("%lx %lx", field(0x0123456789abcd), widened(1)); }
        #else
        unsigned long field(unsigned long a) { return (a >> 8) & 0xffffffff; }
        unsigned long widened(unsigned long a) { return (unsigned)get(a); }
        unsigned same(unsigned a) { return a; }
        #endif"#;
    let text = assert_prints("gcc -O2", source, "456789ab fffffffe");
    ["u64 field(", "u64 widened(", "u32 same("].into_iter().for_each(|wanted| assert_has(&text, wanted));
}

#[test]
fn a_bit_field_without_a_name_may_take_a_register() {
    let records = [
        "struct empty {}; struct base {}; struct pad : base { int : 8; empty e; };",
        "struct pad { char : 8; };",
        "struct pad {};",
    ];
    let source = r#"extern "C" { int show(pad, int, int), make(int), relay(pad, int, int); }
        #ifdef OTHER
        int show(pad, int a, int b) { return __builtin_printf("%d %d,", a, b); }
        int main() { make(3); relay(pad(), 1, 2); }
        #else
        int make(int k) { return show(pad(), k + 4, k * 1000) + 1; }
        int relay(pad p, int a, int b) { return show(p, a, b) + 1; }
        #endif"#;
    for record in records {
        assert_prints("gcc -x c++ -O2 -g", &format!("{record} {source}"), "7 3000,1 2,");
    }
    let source = "struct tag {}; int show(int, tag); int make(int count) { return show(count, tag()) + 1; }";
    assert_lacks(&printed("gcc -x c++ -O2 -g -c case.c -o out", source), "u64 show");
}

#[test]
fn a_float_may_come_back_untouched_through_a_pointer() {
    let source = r#"#ifndef OTHER
        int calls;
        static double linear(double x) { return x; }
        static double counted(double x) { calls++; return x; }
        static double square(double x) { return x * x; }
        __attribute__((noinline)) static double apply(double (*f)(double), double x) { return f(x + 1) * 2; }
        int main(int n) { printf("%g %g %g", apply(linear, n), apply(counted, n + 2), apply(square, n + 1)); }
        #endif"#;
    for build in ["gcc -O1", "clang -O1"] {
        assert_has(&assert_prints(build, source, "4 8 18"), "f64 linear(f64 ");
    }
}

#[test]
fn a_pair_may_be_changed_by_a_mask() {
    let source = "typedef struct { double x, y; } point;
        point mirror(point p) { p.x = -p.y; return p; }
        point flip(point p) { p.x = -p.x; return p; }";
    let text = printed("gcc -O2 -c case.c -o out", source);
    for function in ["mirror", "flip"] {
        assert!(guessed(&text, function).contains(&"xmm1"), "{text}");
    }
}

#[test]
fn an_extended_result_may_be_stored_too() {
    let source = r#"unsigned long ticks(void), stamp(unsigned long *);
        #ifdef OTHER
        unsigned long ticks(void) { return 0x123456789abcdef0; }
        int main(void) { unsigned long last; printf("%lx", stamp(&last)); }
        #else
        unsigned long stamp(unsigned long *last) { return *last = ticks() & 0xffffffff; }
        #endif"#;
    for build in ["gcc -O2", "clang -O2"] {
        assert_prints(build, source, "9abcdef0");
    }
    let body = "unsigned low = ticks(); *(unsigned *)last = low; return low;";
    assert_prints("gcc -O0", &source.replace("return *last = ticks() & 0xffffffff;", body), "9abcdef0");
}
