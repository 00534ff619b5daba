//! Large arguments, and the ways in which compilers probe, align and index the stack.

use super::support::{assert_has, assert_lacks, assert_prints, printed};

/// A program that passes a structure of so many `int`s by value, after some statements.
fn passing(length: usize, before: &str) -> String {
    format!(
        "struct big {{ int a[{length}]; }}; long take(int, struct big, char *, long, long, long, long, long);
        #ifdef OTHER
        long take(int k, struct big b, char *p, long c, long d, long e, long f, long g) {{ return k + b.a[0] + b.a[1] + b.a[{length} - 1] + *p + g; }}
        #else
        struct big b = {{{{1, 20, [{length} - 1] = 300}}}};
        int main(int n) {{ {before} printf(\"%ld\", take(n, b, p, 0, 0, 0, 0, 4000)); }}
        #endif"
    )
}

#[test]
fn a_structure_of_any_size_is_passed() {
    let source = passing(1301, "char *p = \"\";");
    ["gcc -O2", "clang -O0"].iter().for_each(|build| _ = assert_prints(build, &source, "4322"));
}

#[test]
fn a_structure_may_be_copied_by_a_loop() {
    for strategy in ["byte_loop", "loop", "unrolled_loop"] {
        assert_prints(&format!("gcc -O2 -mstringop-strategy={strategy}"), &passing(101, "char *p = \"\";"), "4322");
    }
    // Here the room is made for each call, apart from the frame.
    let repeated = passing(1250, "char *p = \"\"; volatile long v[3] = {0}; for (int i = 0; i < n; i++)");
    assert_prints("gcc -O2 -mstringop-strategy=vector_loop", &repeated, "4322");
}

#[test]
fn a_structure_may_be_passed_after_an_allocation() {
    for (build, length) in [("gcc -O0", 8), ("gcc -O2", 101), ("gcc -Os", 80), ("clang -O2", 80)] {
        assert_prints(build, &passing(length, "char p[n + 9]; p[0] = 5;"), "4327");
    }
}

#[test]
fn pushed_arguments_reach_a_call_that_is_shared_with_an_allocation() {
    let source = "void use(char *); long take(long, long, long, long, long, long, long, long), f(int, long), g(int);
        #ifdef OTHER
        void use(char *p) { printf(\"%d \", !p); }
        long take(long a, long b, long c, long d, long e, long f, long g, long h) { return 10 * g + h; }
        int main(void) { f(0, 4); f(9, 4); g(0); g(9); }
        #else
        long f(int n, long x) {
            long r;
            if (n) { use(__builtin_alloca(n)); r = take(1, 2, 3, 4, 5, 6, x, 7); }
            else { use(0); r = take(1, 2, 3, 4, 5, 6, 2, 9); }
            return printf(\"%ld \", r) + r;
        }
        long g(int n) {
            if (n) { use(__builtin_alloca(n)); putchar('a'); } else { printf(\"%d\", n); putchar('b'); }
            return 0;
        }
        #endif";
    for build in ["gcc -O2", "gcc -Os", "clang -O2", "clang -Oz"] {
        assert_prints(build, source, "1 29 0 47 0b0 a");
    }
}

#[test]
fn room_for_arguments_may_be_filled_in_a_shared_tail() {
    let source = r#"struct two { long a[4]; }; long f(long);
        #ifdef OTHER
        long take(struct two t) { return t.a[0] + t.a[1]; }
        int main(void) { printf("%ld %ld", f(0), f(32)); }
        #else
        __asm__(".globl f; .type f, @function; f: push %rbp; mov %rsp, %rbp; sub $16, %rsp; mov $5, %eax;"
            "test %rdi, %rdi; jz 1f; sub %rdi, %rsp; mov %rsp, %rsi; mov %rdi, (%rsi); mov (%rsi), %rax;"
            "sub $32, %rsp; jmp 2f; 1: sub $32, %rsp;"
            "2: mov %rax, (%rsp); movq $100, 8(%rsp); call take; add $32, %rsp; leave; ret; .size f, . - f");
        #endif"#;
    assert_lacks(&assert_prints("gcc -O2", source, "105 132"), "frame");
}

#[test]
fn a_call_returns_after_an_allocation_of_a_fixed_size() {
    let source = "void use(char *); int f(int), g(int);
        #ifdef OTHER
        void use(char *p) { printf(\"%d \", p && (p[39] = 1)); }
        int main(void) { printf(\"%d \", f(0)); printf(\"%d \", f(1)); printf(\"%d \", g(0)); printf(\"%d\", g(1)); }
        #else
        int f(int n) { use(0); if (n) use(__builtin_alloca(40)); return 7; }
        int g(int n) { use(0); if (n) use(__builtin_alloca(40)); return n + 7; }
        #endif";
    for build in ["gcc -O1", "gcc -O2", "gcc -Os"] {
        assert_prints(build, source, "0 7 0 1 7 0 7 0 1 8");
    }
}

#[test]
fn an_allocation_of_a_fixed_size_may_follow_another() {
    let source = "void use(int *); void f(int);
        #ifdef OTHER
        void use(int *p) { printf(\"%d \", p[1]); } int main(void) { f(12); }
        #else
        void f(int n) {
            if (n & 4) putchar('a');
            int *p = __builtin_alloca(n); p[1] = n; use(p);
            int *q = __builtin_alloca(40); q[1] = 5; use(q); use(p);
        }
        #endif";
    assert_prints("clang -O2", source, "a12 5 12 ");
}

#[test]
fn a_biased_address_may_lie_among_the_outgoing_arguments() {
    let source = "struct three { long a[3]; }; void fill(long *);
        long take(struct three), eight(int, int, int, int, int, int, long, long);
        long indexed(long, long), shifted(long, long), reversed(long, long), left_over(long, long);
        #ifdef OTHER
        void fill(long *p) { for (int i = 0; i < 8; i++) p[i] = i + 1; }
        long take(struct three s) { return printf(\"%ld %ld %ld, \", s.a[0], s.a[1], s.a[2]); }
        long eight(int a, int b, int c, int d, int e, int f, long g, long h) { return printf(\"%ld %ld, \", g, h); }
        int main(void) { indexed(5, 7); shifted(5, 6); reversed(2, 5); left_over(1, 4); }
        #else
        long indexed(long n, long k) { long a[8]; fill(a); return take((struct three){{a[n - 4], k, 3}}) + 1; }
        long shifted(long n, long k) {
            long a[8]; fill(a);
            for (long i = 7; i >= n; i--) a[i] = a[i - n];
            fill(a);
            return take((struct three){{a[7], k, 3}}) + 1;
        }
        long reversed(long n, long k) {
            long a[8], r = 0; fill(a);
            for (long *p = a + n; p != a - 1; p--) r = r * 10 + *p;
            return eight(1, 2, 3, 4, 5, 6, r, k) + 1;
        }
        long left_over(long n, long k) {
            long a[8], r = 0; fill(a);
            for (long i = 7; i >= 0; i--) r = r * n + a[i];
            fill(a);
            return eight(1, 2, 3, 4, 5, 6, r, k) + 1;
        }
        #endif";
    for build in ["gcc -O2", "gcc -O2 -mtune=intel", "clang -O2"] {
        assert_prints(build, source, "2 7 3, 8 6 3, 321 5, 36 4, ");
    }
}

#[test]
fn the_stack_pointer_may_be_copied_with_lea() {
    let source = "void use(int *); void f(int);
        #ifdef OTHER
        void use(int *p) { printf(\"%d \", p[1]); } int main(void) { f(3); f(2); }
        #else
        void f(int n) {
            int fixed[2] = {0, 7}, *p = fixed;
            if (n & 1) { p = __builtin_alloca(40); p[1] = n; use(p); }
            use(p); putchar(46);
        }
        #endif";
    assert_prints("clang -O2 -mtune=atom", source, "3 3 .7 .");
}

#[test]
fn room_for_arguments_may_be_kept_beside_an_allocation() {
    let source = "void use(char *); long take(long, long, long, long, long, long, long), f(int, long), g(int, long);
        #ifdef OTHER
        void use(char *p) { *p = 1; }
        long take(long a, long b, long c, long d, long e, long f, long g) { return printf(\"%ld \", g); }
        int main(void) { f(0, 4); f(9, 5); g(0, 6); g(9, 7); }
        #else
        long f(int n, long x) { if (n) use(__builtin_alloca(n)); return take(1, 2, 3, 4, 5, 6, x) + x; }
        long g(int n, long x) {
            take(1, 2, 3, 4, 5, 6, x);
            if (n) { char array[n]; use(array); }
            return take(1, 2, 3, 4, 5, 6, x + 2) + x;
        }
        #endif";
    for build in ["gcc -O0", "gcc -O1", "gcc -O2", "gcc -O2 -mtune=bonnell"] {
        let printed = assert_prints(&format!("{build} -maccumulate-outgoing-args"), source, "4 5 6 8 7 9 ");
        assert_lacks(&printed, "&frame -");
    }
}

#[test]
fn each_way_to_a_call_may_write_its_arguments_through_another_register() {
    let source = r#"struct big { long a[3]; }; long f(long);
        #ifdef OTHER
        long take(struct big b) { return b.a[0]; }
        int main(void) { printf("%ld %ld", f(0), f(1)); }
        #else
        __asm__(".globl f; .type f, @function; f: sub $24, %rsp; test %rdi, %rdi; jz 1f;"
            "mov %rsp, %rcx; movq $7, (%rcx); jmp 2f; 1: mov %rsp, %rax; movq $5, (%rax);"
            "2: mov $3, %ecx; call take; add $24, %rsp; ret; .size f, . - f");
        #endif"#;
    assert_prints("gcc -O2", source, "5 7");
}

#[test]
fn a_far_stack_argument_is_read_from_memory() {
    let source = "struct big { long a[9000]; }; long ends(int, struct big);
        #ifdef OTHER
        struct big b = {{1, [8999] = 20}}; int main(void) { printf(\"%ld\", ends(300, b)); }
        #else
        long ends(int k, struct big b) { return k + b.a[0] + b.a[8999]; }
        #endif";
    assert_has(&assert_prints("gcc -O2", source, "321"), "->field_11938");
}

#[test]
fn an_index_may_lead_to_the_locals_or_to_the_arguments() {
    let source = "struct four { long a[4]; }; void bump(long *); long far(long), stored(long), element(struct four, double, int);
        #ifdef OTHER
        void bump(long *p) { p[0] = 5; }
        int main(int n) { printf(\"%ld %ld %ld\", far(n - 101), stored(n - 6), element((struct four){{1, 2}}, 3, n)); }
        #else
        long far(long i) { long b[8]; bump(b); return b[i + 100]; }
        long stored(long i) { int b[4] = {1, 2, 3, 4}; b[i + 6] = 9; return b[1] + b[2]; }
        long element(struct four b, double d, int i) { bump(b.a + i); return b.a[i] * d; }
        #endif";
    ["gcc -Os", "clang -O2"].iter().for_each(|build| _ = assert_prints(build, source, "5 12 15"));
}

#[test]
fn an_allocation_may_be_probed_and_its_frame_aligned() {
    let source = "void *memset(void *, int, unsigned long); void keep(void *);
        #ifdef OTHER
        void keep(void *p) {}
        #else
        int sum(int n) {
            char fixed[20000], varying[n * 3000 + 1];
            keep(memset(fixed, n, sizeof fixed)), keep(memset(varying, 1, sizeof varying));
            return n ? sum(n - 1) + fixed[n] + varying[n * 3000] : 0;
        }
        int aligned(void) { _Alignas(256) char b[9]; char *volatile p = b; return (long)p & 255; }
        int main(int n) { printf(\"%d %d\", sum(n + 4), aligned()); }
        #endif";
    for build in ["clang -O2 -fstack-clash-protection", "gcc -O2 -fstack-check", "gcc -O2 -mforce-drap -mstackrealign"]
    {
        assert_prints(build, source, "20 0");
    }
}

#[test]
fn a_dead_spill_shows_no_parameter() {
    let source =
        r#"asm(".globl f; f: sub $40, %rsp; mov %r10, 8(%rsp); lea 16(%rsp), %rdi; call puts; add $40, %rsp; ret");"#;
    assert_lacks(&printed("gcc -c case.c -o out", source), "unmodelled");
}

#[test]
fn the_frame_pointer_may_be_added_to_an_index_last() {
    let source = "struct row { long double v[3]; }; long double pick(struct row, int);
        #ifdef OTHER
        int main(void) { printf(\"%Lg\", pick((struct row){{1, 20, 300}}, 2)); }
        #else
        long double pick(struct row a, int i) { return a.v[i] + a.v[0]; }
        #endif";
    assert_prints("gcc -O0", source, "301");
}

#[test]
fn padding_that_one_path_never_writes_decides_no_branch() {
    let source = "typedef struct { long v[4]; } Four; typedef struct { long a, b, c; } Three;
        long four(Four), three(Three), both(int, long);
        #ifdef OTHER
        long four(Four f) { return 100; }
        long three(Three t) { return t.a + t.c; }
        int main(void) { printf(\"%ld %ld\", both(0, 5), both(1, 5)); }
        #else
        long both(int k, long x) { long r = x; Three t = {x, 1, 1}; Four f = {{1, 2, 3, 4}}; if (k) r += four(f); return r + three(t); }
        #endif";
    assert_prints("gcc -O0", source, "11 111");
}

#[test]
fn a_call_made_of_a_push_and_a_jump_is_declined() {
    for jump in ["push %rsi; ret", "jmp *%rsi", "lea other(%rip), %rax; push %rax; ret"] {
        let source = format!(
            r#"int other(int x) {{ return x * 2; }}
            __asm__(".globl f; .type f, @function; f: lea 1f(%rip), %rax; push %rax; {jump}; 1: add $7, %eax; ret; .size f, .-f");"#
        );
        let text = super::support::printed("gcc -O2 -c case.c -o out", &source);
        assert!(text.contains("__unmodelled_computed_jump") || !text.contains(" f("), "{text}");
    }
}

#[test]
fn a_result_in_a_stack_argument_is_declined() {
    let printed = |after: &str| {
        let source = format!(
            r#"__asm__(".type twice, @function; twice: shlq 8(%rsp); ret; .size twice, .-twice\n"
            ".globl f; .type f, @function; f: push %rdi; call twice; {after}; ret; .size f, .-f");"#
        );
        super::support::printed("gcc -c case.c -o out", &source)
    };
    let mark = "__unmodelled_stack_argument_as_a_result";
    for used in ["mov (%rsp), %rax; add $8, %rsp", "pop %rax", "pop %rcx; lea 1(%rcx), %rax"] {
        super::support::assert_has(&printed(used), mark);
    }
    for freed in ["add $8, %rsp", "pop %rcx", "pop %rax; test %esi, %esi; jz 1f; nop; 1: mov $1, %eax"] {
        super::support::assert_lacks(&printed(freed), mark);
    }
}

#[test]
fn an_argument_that_may_be_overaligned_is_marked() {
    let source =
        "struct __attribute__((aligned(32))) s { long a[8]; }; void take(struct s); void f(struct s *p) { take(*p); }";
    let text = super::support::printed("gcc -O2 -Wno-psabi -c case.c -o out", source);
    assert_has(&text, "no stack argument is aligned to more than 16 bytes for take */");
    let source = "struct __attribute__((aligned(32))) s { long a[8]; }; struct t { long a[8]; };
        void first(struct t), take(struct s); void f(struct s *p, struct t *q) { first(*q); take(*p); }";
    assert_has(&super::support::printed("gcc -O2 -Wno-psabi -c case.c -o out", source), "16 bytes for first, take */");
}

#[test]
fn a_struct_on_the_stack_stays_aligned_where_its_function_could_be_inlined() {
    let source = "struct __attribute__((aligned(16))) s { long a[4]; }; long f(struct s *);
        #ifdef OTHER
        int main(void) { printf(\"%ld\", f(&(struct s){{7}})); }
        #else
        __attribute__((noipa)) long rest(void *p) { static void *volatile seen; seen = p; return (long)seen % 16; }
        __attribute__((noipa)) static long take(struct s s) { return rest(&s) + s.a[0]; }
        long f(struct s *p) { char text[8] = {1}; rest(text); return take(*p) + text[0]; }
        #endif";
    assert_has(&assert_prints("gcc -O1", source, "8"), "NO_IPA");
}

#[test]
fn a_stack_argument_keeps_its_latest_value_for_a_second_return() {
    let source = r#"#include <setjmp.h>
        struct three { long a, b, c; }; extern jmp_buf back; void leave(void);
        long scalars(int, int, int, int, int, int, long, int), members(struct three);
        #ifdef OTHER
        jmp_buf back; void leave(void) { longjmp(back, 1); }
        int main(void) { printf("%ld %ld", scalars(1, 2, 3, 4, 5, 6, 7, 8), members((struct three){1, 2, 3})); }
        #else
        long scalars(int a, int b, int c, int d, int e, int f, volatile long g, volatile int h) {
            if (setjmp(back)) return g * h + a;
            g = 77; h++; leave(); return 0;
        }
        long members(volatile struct three s) { if (setjmp(back)) return s.b + s.c; s.b = 40; leave(); return 0; }
        #endif"#;
    ["gcc -O0", "gcc -O2 -g", "clang -O2"].iter().for_each(|build| _ = assert_prints(build, source, "694 43"));
}

#[test]
fn a_call_through_a_register_may_return_twice() {
    let source = r#"#include <setjmp.h>
        extern jmp_buf back; void leave(void); int f(void);
        #ifdef OTHER
        jmp_buf back; void leave(void) { longjmp(back, 1); }
        int main(void) { printf("%d", f()); }
        #else
        int f(void) { volatile int step = 1; if (setjmp(back)) return step; step = 2; leave(); return 0; }
        #endif"#;
    for build in ["gcc -O2 -mcmodel=large -fno-pic", "gcc -O2 -mcmodel=large -fPIC", "clang -O2 -mcmodel=large -fPIC"] {
        assert_prints(build, source, "2");
    }
}

#[test]
fn a_counter_that_shares_a_slot_with_a_pointer_is_no_base() {
    let source = "long eight(int, int, int, int, int, int, long, long), sum(void *, int), f(long, long);
        struct seven { long a[7]; }; long take(struct seven); void fill(void *, int);
        #ifdef OTHER
        static long total;
        long take(struct seven s) { return 0; }
        void fill(void *p, int n) { while (n--) ((char *)p)[n] = n; }
        long sum(void *p, int n) { return n; }
        long eight(int a, int b, int c, int d, int e, int f, long g, long h) { return total += g; }
        int main(void) { f(1, 7); printf(\"%ld\", total); }
        #else
        long f(long n, long k) {
            unsigned char a[12]; long r = 1; fill(a, sizeof a);
            long u = sum(a, 2), v = sum(a, 3), w = sum(a, 4), x = sum(a, 5), y = sum(a, 6), z = sum(a, 7);
            for (int o = 0; o < n; o++) {
                for (long i = 11; i >= o; i--) {
                    u += eight(v, w, x, y, z, r, a[i], u);
                    v ^= u; w += v; x -= w; y ^= x; z += y + a[i - o];
                }
                for (int j = o; j > 0; j--) r += sum(a + j - 1, 1);
            }
            r += u + v + w + x + y + z;
            for (long i = 11; i >= 0; i--) for (long j = i; j >= 0; j--) r += eight(r, k, n, i, j, r ^ k, a[j], a[i]);
            return take((struct seven){{r, k, 3, 4, n, a[1], k}}) + 1;
        }
        #endif";
    assert_prints("gcc -O2 -fwrapv", source, "352");
}

#[test]
fn a_counter_in_a_slot_that_also_holds_a_pointer_steps_as_an_integer() {
    let source = r#"void fill(char *);
        #ifdef OTHER
        void fill(char *text) { text[0] = 5; }
        #else
        int main(void) {
            union { char *pointer; long count; } word; char text[4]; long total = 0;
            fill(text); word.pointer = text; total += *word.pointer;
            for (word.count = 3; word.count != -1; word.count--) total += 2;
            printf("%ld", total);
        }
        #endif"#;
    let text = assert_prints("gcc -O0", source, "13");
    assert!(text.contains("- 1") && !text.contains("--"), "{text}");
}

#[test]
fn bytes_that_nothing_wrote_may_be_passed() {
    let source = "struct maybe { long has, value; }; long use(struct maybe), f(int); void fill(long *);
        #ifdef OTHER
        long use(struct maybe m) { return m.has ? m.value : -1; }
        void fill(long *p) { *p = 5; }
        int main(void) { printf(\"%ld %ld\", f(1), f(2)); }
        #else
        long f(int k) { struct maybe m; m.has = 0; if (k > 1) { fill(&m.value); m.has = 1; } return use(m); }
        #endif";
    ["gcc -O0", "gcc -O2 -g"].iter().for_each(|build| assert_has(&assert_prints(build, source, "-1 5"), "IN_MEMORY"));
    assert_lacks(&assert_prints("gcc -O2", &source.replace("m.has = 0", "m.has = m.value = 0"), "-1 5"), "IN_MEMORY");
}

#[test]
fn an_address_in_the_frame_may_be_returned() {
    let source = "char *top(void), *either(char *);
        #ifdef OTHER
        int main(void) { char c; printf(\"%d %d\", &c - top() < 999ul, &c - either(0) < 999ul); }
        #else
        char *top(void) { return __builtin_frame_address(0); }
        char *either(char *p) { char c, *q = &c; asm(\"\" : \"+r\"(q)); return p ? p + *p : q; }
        #endif";
    ["gcc -O0 -g", "gcc -O2", "clang -O2 -g"].iter().for_each(|build| _ = assert_prints(build, source, "1 1"));
}

#[test]
fn a_local_may_count_on_a_stack_with_more_alignment() {
    let source = "int low(void *), one(void), two(void);
        #ifdef OTHER
        int low(void *p) { return (long)p & 31; }
        int main(void) { _Alignas(64) char own[9]; printf(\"%d %d %d\", low(own), one(), two()); }
        #else
        int one(void) { _Alignas(32) char x[32]; return low(x) + 1; }
        int two(void) { _Alignas(32) char x[40]; volatile char y[20] = {2}; return low(x) + y[0]; }
        #endif";
    for build in ["gcc -O0 -mpreferred-stack-boundary=5", "clang -O2 -mstack-alignment=32"] {
        assert_prints(build, source, "0 1 2");
    }
    let source = "__attribute__((noipa)) int low(void *p) { return (long)p & 31; }
        __attribute__((noipa)) int own(void) { _Alignas(32) char x[32]; return low(x); }";
    assert_has(&printed("gcc -O2 -mpreferred-stack-boundary=5 -c case.c -o out", source), "_Alignas(64)");
    let source = "int low(void *); int f(int n) { _Alignas(32) char x[n]; return low(x); }";
    assert_has(&printed("clang -O2 -mstack-alignment=32 -c case.c -o out", source), "more than 16 bytes of alignment");
}

#[test]
fn an_array_in_the_red_zone_may_be_reached_only_from_its_end() {
    let source = r#"__attribute__((noinline)) unsigned digits(unsigned long n) {
            char b[SIZE], *p = b + SIZE; unsigned sum = 0;
            do *--p = n % 10; while (n /= 10);
            while (p < b + SIZE) sum = sum * 3 + *p++;
            return sum;
        }
        int main(int n) { printf("%u", digits(10000000000000000000ul + n)); }"#;
    for (build, size) in [("gcc -O2", 128), ("gcc -Os", 24), ("clang -Oz", 24)] {
        let printed =
            assert_prints(&format!("{build} -DSIZE={size}"), &format!("#ifndef OTHER\n{source}\n#endif"), "1162261468");
        // A smaller frame may work by chance.
        let (_, rest) = printed.split_once("char gap_0[").unwrap();
        assert!(rest.split(']').next().unwrap().parse::<u32>().unwrap() >= size, "{printed}");
    }
}

#[test]
fn large_structs_are_copied_through_a_spilled_stack_pointer() {
    let source = "struct big { int x[40]; }; int pick(struct big, struct big, int), run(int);
        #ifdef OTHER
        int pick(struct big a, struct big b, int k) { return a.x[k] * 100 + b.x[40 - k]; }
        int main(void) { printf(\"%d\", run(1)); }
        #else
        int run(int k) { struct big a, b; for (int i = 0; i < 40; i++) a.x[i] = i, b.x[i] = i + 2; return pick(a, b, k); }
        #endif";
    super::support::assert_prints("clang -O0", source, "141");
}

#[test]
fn a_large_frame_is_not_inlined_above_a_recursion() {
    let source = "void touch(char *); int deep(int), run(int);
        #ifdef OTHER
        void touch(char *bytes) { *bytes = 1; }
        int deep(int n) { volatile char bytes[1 << 16]; bytes[n] = 1; return (n ? deep(n - 1) : 0) + bytes[n]; }
        int main(void) { printf(\"%d\", run(80)); }
        #else
        static __attribute__((noinline)) int large(void) { char bytes[5 << 20]; touch(bytes); return *bytes; }
        int run(int n) { int first = large(); return deep(n) + first; }
        #endif";
    assert_has(&assert_prints("gcc -O1", source, "82"), "NO_IPA");
}
