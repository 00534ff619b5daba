//! What the machine code leaves open about a call is marked.

use super::support::{Folder, assert_has, assert_lacks, assert_prints, printed};

#[test]
fn callers_that_ignore_half_of_an_exported_pair_do_not_settle_it() {
    let source = "struct pair { int code; long value; }; struct pair other(int); long last;
        __attribute__((noipa)) struct pair narrow(int a, long b) { return (struct pair){a + 1, last = b * 3}; }
        __attribute__((noipa)) struct pair relayed(int a) { struct pair p = other(a); last = 1; return p; }
        #define CALLER(name, k) int name(int a) { return narrow(a, k).code * relayed(k).code; }
        CALLER(one, 1) CALLER(two, 2) CALLER(three, 3)";
    let text = printed("gcc -O2 -c case.c -o out", source);
    for name in ["narrow", "relayed"] {
        let is_marked = |line: &str| line.contains("result is in rdx") && line.contains(&format!("declare {name} "));
        let has_pair = |line: &str| line.starts_with("struct ") && line.contains(&format!(" {name}("));
        assert!(text.lines().any(|line| is_marked(line) || has_pair(line)), "{text}");
    }
}

#[test]
fn the_functions_in_one_member_of_an_array_have_one_result() {
    let source = "long last; static int zero(long a) { return 0; } static int one(long a) { return 1; }
        static int third(long a) { last = a / 3; return 2; }
        TABLE struct { const char *name; int (*run)(long); } table[] = {{\"0\", zero}, {\"1\", one}, {\"2\", third}};
        void *list(void) { return table; }";
    assert_lacks(&printed("gcc -O2 -DTABLE=static -c case.c -o out", source), "guessed");
    assert_has(&printed("gcc -O2 -DTABLE= -c case.c -o out", source), "result is in rdx; declare third");
}

#[test]
fn an_import_that_keeps_registers_is_marked_at_every_call() {
    let source = "__attribute__((preserve_most)) void rare(void); long plain(void);
        long carried(long a, long b, long c) { rare(); return c; }
        long joined(long *p) { long x = *p * 3; if (x > 2) rare(); return x; }
        long usual(void) { return plain() + 1; }";
    let text = printed("clang -O2 -c case.c -o out", source);
    assert_eq!(text.matches("nothing counts on rare to keep rax").count(), 2, "{text}");
    assert_lacks(&text, "counts on plain");
}

#[test]
fn a_small_struct_may_be_returned_in_memory() {
    let source = r#"struct two { int a, b; }; struct two make(int), twice(int);
        #ifdef OTHER
        struct two make(int a) { return (struct two){a, a + 1}; }
        int main(void) { printf("%d", twice(3).b); }
        #else
        struct two twice(int a) { struct two made = make(a); made.b *= 2; return made; }
        #endif"#;
    for level in ["0", "2"] {
        let text = assert_prints(&format!("gcc -O{level} -g -fpcc-struct-return"), source, "8");
        assert_lacks(&text, "make(i32);");
    }
}

#[test]
fn a_handler_of_faults_is_a_guess() {
    let source = "#include <signal.h>\nvoid caught(int); void f(void) { signal(SIGSEGV, caught); }";
    assert_has(&printed("gcc -O2 -c case.c -o out", source), "guessed: no handler of a fault");
    for harmless in [source.replace("SIGSEGV", "SIGINT"), source.replace(", caught", ", SIG_DFL")] {
        assert_lacks(&printed("gcc -O2 -c case.c -o out", &harmless), "handler of a fault");
    }
}

#[test]
fn a_register_that_an_import_keeps_on_some_paths_is_marked() {
    let source = "__attribute__((preserve_most)) void slow(void);
        long product(long a, long b) { if (a & 1) slow(); return a * b; }";
    assert_has(&printed("clang -O2 -c case.c -o out", source), "nothing counts on slow to keep r");
}

#[test]
fn tail_calls_that_recur_are_a_guess() {
    let source = "long odd(long); __attribute__((noinline)) long even(long n) { return n ? odd(n - 1) : 1; }
        __attribute__((noinline)) long odd(long n) { return n ? even(n - 1) : 0; } long once(long n) { return odd(n * 3); }";
    assert_eq!(printed("gcc -O2 -c case.c -o out", source).matches("its tail calls do not recur deeply").count(), 2);
}

#[test]
fn what_an_outlined_function_leaves_is_a_guess() {
    let source = r#"__asm__("step: inc %rdi; ret; .globl walk; .type walk, @function; .type step, @function\n"
        "walk: test %esi, %esi; jz 1f; call step; 1: mov (%rdi), %eax; ret");"#;
    assert_has(&printed("gcc -c case.c -o out", source), "nothing reads what is left in rdi by step");
}

#[test]
fn a_name_may_show_another_convention() {
    let source = "__attribute__((regcall)) int sum(int a, int b) { return a + b; }";
    assert_has(&printed("clang -c case.c -o out", source), "__regcall3__sum follows the usual convention");
    let source = "__attribute__((vectorcall)) int other(int); int f(int a) { return other(a) + 1; }";
    let script = "clang -O2 -c case.c; minidec decompile case.o 2>&1 >/dev/null || echo $?";
    assert_has(&Folder::with(source).run(script), "\n3\n");
}

#[test]
fn a_call_that_leaves_a_home_space_is_marked() {
    let source = "CONVENTION int other(int, int); int f(int a) { return other(a, a + 1) + a; }";
    for build in ["gcc -O0", "gcc -O2", "clang -O0", "clang -O2"] {
        let text = |convention| printed(&format!("{build} -c case.c -o out '-DCONVENTION={convention}'"), source);
        assert_has(&text("__attribute__((ms_abi))"), "other does not use the stack that is left free");
        assert_lacks(&text(""), "left free");
    }
}

#[test]
fn an_argument_may_wait_across_a_computed_call_to_a_known_function() {
    let source = "__attribute__((noinline)) static int one(void) { static volatile int count; return ++count; }
        int add(int, int); int run(int x, int y) { return add(one(), y) + 1; }";
    let guess = "no argument waits in a register across a computed call to one";
    for flags in ["-mforce-indirect-call", "-mcmodel=large -fno-pic"] {
        assert_has(&printed(&format!("gcc -O2 {flags} -c case.c -o out"), source), guess);
    }
    assert_lacks(&printed("gcc -O2 -c case.c -o out", source), guess);
}
