//! Constants stay what they were, symbols keep their linkage, and the compiler's builtins change nothing.

use super::support::{Folder, assert_has, assert_lacks, assert_prints, printed};

#[test]
fn a_routine_of_the_compiler_does_not_call_itself() {
    let source = r#"int main(int one, char **unused) {
        __builtin_printf("%d", (int)(((unsigned __int128)one << 70) / ((one + 2ul) << 60)));
    }"#;
    let script =
        "gcc -O2 case.c -o out; minidec decompile out > out.c 2>/dev/null; gcc -O2 out.c -o program; ./program";
    assert_eq!(Folder::with(source).run(script), "341");
    let source = r#"unsigned long __udivti3(unsigned long low, unsigned long high, unsigned long by) {
        __asm__("div %2" : "+a"(low), "+d"(high) : "r"(by));
        return low;
    }"#;
    assert_has(&printed("gcc -O2 -c case.c -o out", source), "the compiler does not call __udivti3");
}

#[test]
fn a_pointer_to_a_function_keeps_its_low_bits() {
    let source = r#"struct A { int one(), two(), three(); }; extern int (*const kept[2])();
        #ifdef OTHER
        int main() {
            int (A::*members[])() = {&A::one, &A::two, &A::three};
            for (auto member : members) __builtin_printf("%d", (A().*member)());
            __builtin_printf(" %ld", ((long)kept[0] | (long)kept[1]) & 15);
        }
        #else
        int A::one() { return 1; } int A::two() { return 2; } int A::three() { return 3; }
        __attribute__((aligned(16))) static int four() { return 4; }
        __attribute__((aligned(16))) static int five() { return 5; }
        int (*const kept[2])() = {four, five};
        #endif"#;
    let script = "g++ -c case.c; g++ -DOTHER -c case.c -o other.o; minidec decompile case.o > out.c
        for level in 0 s; do gcc -O$level out.c other.o -o program; ./program; done";
    assert_eq!(Folder::with(source).run(script), "123 0123 0");
}

#[test]
fn a_pointer_without_a_relocation_is_a_caller_too() {
    let source = r#"int last; __attribute__((noipa)) static int triple(int x) { return last = x * 3; }
        int (*volatile hook)(int) = triple;
        int main(int one, char **unused) { triple(one); __builtin_printf("%d", hook(one + 4)); }"#;
    let script = "gcc -O2 -fno-pie -no-pie case.c -o out; minidec decompile out > out.c 2>/dev/null
        gcc -O2 -fzero-call-used-regs=all -no-pie out.c -o program; ./program";
    assert_eq!(Folder::with(source).run(script), "15");
}

#[test]
fn a_literal_is_not_merged_with_a_named_constant() {
    let source = r#"#ifndef OTHER
        static const char one[] = "abc", two[] = "abc";
        __attribute__((noinline)) int same(const void *a, const void *b) { asm("" : "+r"(a)); return a == b; }
        int main(void) { printf("%d%s", same(one, two), "abc"); }
        #endif"#;
    assert_prints("clang -O2 -fdata-sections", source, "0abc");
}

#[test]
fn a_literal_holds_all_that_is_read() {
    let source = r#"#include <unistd.h>
        #include <wchar.h>
        void own(const char *, int), wide(const wchar_t *);
        void hello(void) { write(1, "USER\0root\0", 10); write(1, "padded\0\0\0\0\0", 12); own("left\0right", 10); }
        int check(const wchar_t *s) { wide(L"label"); wide(L"/"); own(".", 1); own("next", 4); return wcscmp(s, L"secret\u20ac") == 0; }"#;
    for build in ["gcc -O2 -shared -fPIC -s", "clang -O2 -shared -fPIC -s", "gcc -O0 -shared -fPIC"] {
        let text = printed(&format!("{build} case.c -o out"), source);
        for literal in [
            r#""USER\000root", 10"#,
            r#""padded\000\000\000\000\000""#,
            r#""left\000right""#,
            r#"L"label""#,
            r#"wide(data_"#,
            r#"own("next""#,
            r#"L"secret\U000020ac""#,
        ] {
            assert_has(&text, literal);
        }
    }
}

#[test]
fn what_is_protected_only_after_start_up_is_not_constant() {
    let source = r#"static long n __attribute__((section(".data.rel.ro")));
        static long (*hook)(void) __attribute__((section(".data.rel.ro")));
        void init(long x, long (*f)(void)) { n = x; hook = f; }
        long get(void) { return n; }
        long call(void) { return hook() + 1; }"#;
    let text = printed("gcc -O2 -shared -fPIC -s case.c -o out", source);
    assert_has(&text, "get(void) {\n    return data_");
    assert!(!text.contains(")0)("), "{text}");

    let copied = "#include <netinet/in.h>\nstruct in6_addr a; int main(void) { a = in6addr_loopback; }";
    assert_has(&printed("gcc -O2 -s case.c -o out", copied), "= in6addr_loopback;");
}

#[test]
fn a_weak_constant_may_be_replaced() {
    let source = "#ifdef OTHER\nconst double scale = 7; const char form[] = \"%g %d\";\n#else
        __attribute__((weak)) const double scale = 2; __attribute__((weak)) const char form[] = \"%g\";
        int main(int n) { return printf(form, n * *(volatile const double *)&scale, 5) < 0; }\n#endif";
    assert_prints("gcc -O2", source, "7 5");
}

#[test]
fn common_symbols_keep_their_alignment() {
    let source = "char small, page[100] __attribute__((aligned(4096))); int big[100000];\n#ifndef OTHER
        int main(int n) { char *volatile p = page; small = big[n] = 5; return printf(\"%d %d\", (int)p % 4096, big[1]) < 0; }\n#endif";
    let printed = assert_prints("gcc -O2 -fcommon -mcmodel=medium -fno-pic", source, "0 5");
    assert_has(&printed, "ALIGNED(4096)");
}

#[test]
fn the_medium_and_large_code_models_are_linked() {
    let source = "#ifdef OTHER\nint shared = 4; int twice(int x) { return 2 * x; }\n#else
        extern int shared; int twice(int); static int big[100000];
        int main(int n) { big[n] = 5; return printf(\"%d\", twice(big[1]) + shared) < 0; }\n#endif";
    for build in ["gcc -O2 -fPIC -mcmodel=medium", "gcc -O2 -fPIC -mcmodel=large", "clang -O0 -fPIC -mcmodel=large"] {
        assert_prints(build, source, "14");
    }
}

#[test]
fn each_object_may_have_its_copy_of_an_inline_variable() {
    let source = "inline int next() { static int n; return ++n; } int other();\n#ifdef OTHER\nint other() { return next(); }\n#else
        extern \"C\" int putchar(int); int main() { next(); other(); putchar('0' + next()); }\n#endif";
    assert_prints("g++ -O2", source, "3");
}

#[test]
fn the_linker_sees_the_same_symbols() {
    let source = r#"#ifdef OTHER
        extern char LIMIT[], __start_hooks[], __stop_hooks[]; int hook(void), chosen(int), old(void);
        int main(void) {
            return printf("%ld %d %d %d", (long)LIMIT, (char *)hook >= __start_hooks && (char *)hook < __stop_hooks, chosen(1), old()) < 0;
        }
        #else
        __asm__(".globl LIMIT\n.set LIMIT, 1234\n.symver realpath, realpath@GLIBC_2.2.5");
        __attribute__((section("hooks"))) int hook(void) { return 1; }
        static int next(int x) { return x + 1; }
        static void *choose(void) { return next; }
        int chosen(int) __attribute__((ifunc("choose")));
        char *realpath(const char *, char *);
        int old(void) { return realpath("/", 0) == 0; }
        __attribute__((weak, visibility("hidden"))) int quiet(void) { return 2; }
        __attribute__((visibility("protected"))) int kept = 3;
        #endif"#;
    let printed = assert_prints("gcc -O2 -fno-pic", source, "1234 1 2 1");
    assert_has(&printed, "quiet(void) __attribute__((weak)) __attribute__((visibility(\"hidden\")))");
    assert_has(&printed, "visibility(\"protected\")");
}

#[test]
fn a_declared_struct_on_the_stack_keeps_its_place() {
    let source = "struct big { long a, b, c; }; long f(struct big, int);\n#ifdef OTHER
        int main(void) { return printf(\"%ld\", f((struct big){1, 2, 3}, 4)) < 0; }\n#else
        long f(struct big s, int n) { return s.a * 100 + s.c * 10 + n; }\n#endif";
    assert_prints("gcc -O2 -g", source, "134");
}

#[test]
fn builtins_change_no_call() {
    let source = r#"void free(void *), *memcpy(void *, const void *, unsigned long), wipe(char *); int copy(char *, char *, long);
        #ifdef OTHER
        void free(void *p) { if (p) printf("%d ", *(char *)p); }
        int main(int n) { static char text[] = "secret"; wipe(text); return printf("%d", copy(text, 0, n - 1)) < 0; }
        #else
        void wipe(char *p) { *p = 0; free(p); }
        int copy(char *to, char *from, long n) { memcpy(to, from, n); return from ? 5 : 7; }
        #endif"#;
    assert_prints("gcc -O2 -fno-builtin", source, "0 7");
}

#[test]
fn builtins_change_no_definition() {
    let source = r#"#ifndef OTHER
        void *memset(void *p, int c, unsigned long n) { char *q = p; while (n--) *q++ = c; return p; }
        void *(*volatile set)(void *, int, unsigned long) = memset;
        __attribute__((noinline)) unsigned long strlen(const char *s) { return s ? 40 : 2; }
        int main(int n) { char b[9] = {0}; set(b, 'x', 2 + n); return printf("%s %ld", b, strlen("a") + strlen(0)) < 0; }
        #endif"#;
    assert_prints("gcc -O0 -fno-builtin", source, "xxx 42");
}

#[test]
fn a_call_through_a_pointer_works_where_the_compiler_sees_the_callee() {
    let source =
        "#ifndef OTHER\nstatic double widen(float level) { return level * 2; } static double (*convert)(float);
        int main(void) { convert = widen; return printf(\"%g\", convert(1.25f)) < 0; }\n#endif";
    assert_prints("gcc -O0", source, "2.5");
}

#[test]
fn coff_keeps_weak_externals_and_constructors() {
    let source = "int puts(const char *); __attribute__((weak)) int hook(int x) { return x + 1; }
        int call(int x) { return hook(x) + 1; } __attribute__((constructor)) static void start(void) { puts(\"start\"); }";
    for (target, list) in [("w64-mingw32", ".ctors"), ("pc-windows-msvc", ".CRT$XCU")] {
        let text = printed(&format!("clang -O2 --target=x86_64-{target} -c case.c -o out"), source);
        [" hook(a1) + 1", "__attribute__((weak))", &format!("IN_ORDER(\"{list}\"")]
            .iter()
            .for_each(|part| assert_has(&text, part));
    }
}

#[test]
fn mach_o_keeps_tables_constructors_and_underscores() {
    let source = r#"int puts(const char *), odd(void) __asm__("_a.b"), bare(void) __asm__("bare");
        __attribute__((noinline)) const char *name(int i) { static const char *const t[] = {"zero", "one", "two"}; return t[i]; }
        __attribute__((constructor)) static void start(void) { puts("start"); }
        int odd(void) { return 1; } int bare(void) { return 2; }
        int main(int n, char **v) { return puts(name(n)) < 0; }"#;
    let folder = Folder::with(source);
    folder.run("clang -O2 --target=x86_64-apple-macos12 -c case.c; minidec decompile case.o > out.c");
    assert_eq!(folder.run("gcc -O2 out.c -o program; ./program"), "start\none\n");
    let assembly = folder.run("clang --target=x86_64-apple-macos12 -S out.c -o -");
    ["\n_a.b:", "\nbare:", "\n_name:", "__mod_init_func"].iter().for_each(|part| assert_has(&assembly, part));
}

#[test]
fn c_that_cannot_link_is_not_a_success() {
    let source = r#"__asm__(".text\n.globl f\n.type f, @function\nf: nop\n1: ret\n.size f, . - f\n.data\n.globl p\np: .quad 1b");"#;
    let output = Folder::with(source).run("gcc -c case.c; minidec decompile case.o 2>&1 >/dev/null || echo status $?");
    assert_eq!(
        output,
        "the C does not define `__unmodelled_code_address`, so it cannot replace the object\nstatus 3\n"
    );
}

#[test]
fn a_stub_that_first_sets_a_register_has_its_name() {
    // The form of mold's stubs.
    let source = r#"__asm__(".section .plt.own, \"ax\"\nstub: endbr64\nmov $0, %r11d\njmp *puts@GOTPCREL(%rip)\n"
        ".text\n.globl f\n.type f, @function\nf: jmp stub\n.size f, . - f");"#;
    assert_has(&printed("gcc -c case.c -o out", source), "return puts(a1);");
}

#[test]
fn a_pointer_that_a_library_gives_back_may_be_read_past_the_terminator() {
    let source = "char *strchr(const char *, int);\n#ifndef OTHER
        int main(int n) { return printf(\"%s\", strchr(\"key\\0value\", n - 1) + 1) < 0; }\n#endif";
    assert_prints("gcc -O2", source, "value");
}

#[test]
fn an_archive_may_call_an_indirect_function_before_it_defines_it() {
    let source = r#"int chosen(void);
        #ifdef OTHER
        int main(void) { return chosen(); }
        #else
        static int seven(void) { return 7; } static void *choose(void) { return seven; }
        int chosen(void) __attribute__((ifunc("choose")));
        #endif"#;
    let script = "gcc -O2 -c -DOTHER case.c -o a.o; gcc -O2 -c case.c -o b.o; ar rc both.a a.o b.o
        minidec decompile both.a > out.c; gcc -O2 out.c -o program; ./program || echo $?";
    assert_eq!(Folder::with(source).run(script), "7\n");
}

#[test]
fn a_variable_among_merged_strings_is_defined() {
    let source = r#"#ifdef OTHER
        extern const char domain[]; const char *other(void);
        int main(void) { return printf("%s %s", domain, other()) < 0; }
        #else
        const char domain[] = "libc"; const char *other(void) { return "text"; }
        #endif"#;
    assert_prints("gcc -O2 -fmerge-all-constants", source, "libc text");
}

#[test]
fn the_zeros_that_end_a_constant_are_not_padding() {
    let source = r#"void show(const char *, int), twelve(const char *);
        #ifdef OTHER
        void show(const char *p, int n) { while (n--) printf("%c", *p ? *p : '.'), p++; }
        void twelve(const char *p) { show(p, 12); }
        #else
        int main(void) {
            show("USER\0\0\0", 8); show("a long text that gcc aligns to eight bytes", 1); twelve("name\0\0\0\0\0\0\0"); show("x\0y", 3);
            return 0;
        }
        #endif"#;
    ["gcc -O0", "gcc -O2", "clang -O2"]
        .iter()
        .for_each(|build| _ = assert_prints(build, source, "USER....aname........x.y"));
}

#[test]
fn the_parts_of_one_merged_constant_stay_together() {
    let source = r#"long pick(long);
        #ifdef OTHER
        int main(void) { printf("%ld %ld", pick(0), pick(1)); }
        #else
        __asm__(".section .rodata.cst16, \"aM\", @progbits, 16; .align 16; low: .quad 5; .size low, 8; high: .quad 9; .size high, 8;"
                ".text; .globl pick; .type pick, @function; pick: lea low(%rip), %rax; mov (%rax,%rdi,8), %rax; ret; .size pick, .-pick");
        #endif"#;
    assert_prints("gcc -O2", source, "5 9");
}

#[test]
fn a_table_whose_base_lies_in_the_code_before_it_is_declined() {
    let source = r#"__asm__(".globl f; .type f, @function; f: lea 2f-8(%rip), %rdx; xor %eax, %eax;"
        "1: add (%rdx,%rdi,8), %rax; dec %rdi; jnz 1b; ret; .size f, .-f; 2: .quad 11, 22");"#;
    assert_has(&printed("gcc -c case.c -o out", source), "__unmodelled_bytes_of_an_instruction");
}

#[test]
fn structs_of_one_type_may_overlap_in_a_loop() {
    let source = r#"void sums(int *), shift(long *, long *);
        #ifdef OTHER
        int main(void) {
            static int t[257] = {[0 ... 256] = 1}; static long l[129];
            sums(t); shift(l + 1, l); printf("%d %ld", t[256], l[128]);
        }
        #else
        void sums(int *t) { for (int i = 0; i < 256; i++) t[i + 1] += t[i]; }
        void shift(long *d, long *s) { for (int i = 0; i < 128; i += 2) { d[i] = s[i] + 1; d[i + 1] = s[i + 1] + 1; } }
        #endif"#;
    ["gcc -O1", "gcc -Os", "clang -O1"].iter().for_each(|build| _ = assert_prints(build, source, "257 128"));
}

#[test]
fn a_library_keeps_its_exports_replaceable_and_its_aliases_apart() {
    let source = r#"#ifdef OTHER
        int use(void), depth(int); int hook(void) { return 2; }
        int main(void) { __builtin_printf("%d %d", use(), depth(3)); }
        #else
        int hook(void) { return 1; } int use(void) { return hook() * 10; }
        __attribute__((noipa)) static int own(int n) { return n + 1; }
        int depth(int) __attribute__((alias("own"))); int twice(int n) { return own(n) * 2; }
        #endif"#;
    let script = "gcc -O2 -s -shared -fPIC case.c -o libcase.so; gcc -DOTHER case.c -L. -lcase -Wl,-rpath,. -o program
        minidec decompile libcase.so > out.c 2>/dev/null
        flags=$(sed -n '1s/.*\\.new\\(.*\\)..$/\\1/p' out.c)
        for cc in gcc clang; do $cc -O2 out.c -o libcase.so $flags; ./program; done";
    assert_eq!(Folder::with(source).run(script), "20 420 4");
}

#[test]
fn a_variable_may_have_the_name_of_a_builtin() {
    let source = "extern int index, log; int sum(void);
        #ifdef OTHER
        int log = 4; int main(void) { index++; printf(\"%d\", sum()); }
        #else
        int index = 2; static int fmax; int sum(void) { return index + log + ++fmax; }
        #endif";
    assert_prints("gcc -O1", source, "8");
}

#[test]
fn a_placeholder_may_give_several_vectors() {
    let source = r#"asm(".globl f; .type f, @function; f: vmovdqa64 (%rdi), %zmm0; vmovdqu %ymm0, (%rsi); ret");"#;
    let script = "gcc -c case.c; minidec decompile case.o > out.c 2>/dev/null || echo $?; gcc -c out.c; clang -c out.c";
    assert_eq!(Folder::with(source).run(script), "3\n");
}

#[test]
fn a_placeholder_may_give_a_long_double() {
    let source = r#"asm(".globl f; .type f, @function; f: push %rax; call g; pop %rax; fldt -24(%rsp); ret");"#;
    let script = "gcc -c case.c; minidec decompile case.o > out.c 2>/dev/null || echo $?; gcc -c out.c; cat out.c";
    let text = Folder::with(source).run(script);
    assert!(text.starts_with("3\n"), "{text}");
    assert_has(&text, "f80 __unmodelled_load_from_below");
}

#[test]
fn main_gives_an_int_in_an_object_too() {
    let folder = Folder::with("long t[4] = {-1, 2, 3, 4}; int main(int c, char **v) { return t[c & 3]; }");
    assert_has(&folder.run("gcc -O0 -c case.c; minidec check case.o 2>/dev/null"), "agree        main");
}

#[test]
fn an_import_that_is_only_handed_on_links_as_a_function_or_as_data() {
    let folder = Folder::with(
        r#"int hook(void); extern int value, seen; int show(int (*)(void), int *, int);
        #ifdef OTHER
        int value = 2, seen = 3; int hook(void) { return 1; }
        int show(int (*f)(void), int *p, int n) { return __builtin_printf("%d %d %d %d", f(), *p, n, f == hook); }
        #else
        int main(void) { show(hook, &value, seen); }
        #endif"#,
    );
    folder.run("gcc -DOTHER -shared -fPIC case.c -o libother.so");
    for build in ["gcc -O2 -fPIC", "gcc -O0", "clang -O2", "gcc -O2 -fno-pic"] {
        let printed = folder.run(&format!("{build} -c case.c; minidec decompile case.o > out.c; cat out.c"));
        assert_lacks(&printed, "seen(");
        for rebuild in ["gcc -O2", "clang -O2", "gcc -O2 -fno-pie -no-pie"] {
            assert_eq!(folder.run(&format!("{rebuild} out.c ./libother.so; ./a.out")), "1 2 3 1", "{build}, {rebuild}");
        }
    }
}

#[test]
fn an_import_of_unknown_kind_keeps_its_lowest_bit() {
    let source = r#"extern char odd[]; int run(void);
        #ifdef OTHER
        __asm__(".data; .balign 2; .byte 0; .globl odd; odd: .byte 1; .text");
        int main(void) { printf("%d", run()); }
        #else
        int lowest(void *address) { return (long)address & 1; }
        int run(void) { return lowest(odd); }
        #endif"#;
    let folder = Folder::with(&format!("int printf(const char *, ...);\n{source}"));
    let script =
        "gcc -fPIC -c case.c; minidec decompile case.o > out.c; gcc -O2 -DOTHER out.c case.c -o program; ./program";
    assert_eq!(folder.run(script), "1");
}

#[test]
fn a_function_import_that_is_computed_with_links() {
    let folder = Folder::with("void far(void); long tagged(long tag) { return (long)far ^ tag; }");
    folder.write("far.c", "void far(void) {}");
    folder
        .write("main.c", "void far(void); long tagged(long); int main(void) { return tagged(3) != ((long)far ^ 3); }");
    let script = "gcc -shared -fPIC far.c -o far.so; gcc -O2 -c case.c; minidec decompile case.o > out.c
        gcc -O2 out.c main.c ./far.so -o program; ./program; echo $?";
    assert_eq!(folder.run(script), "0\n");
}
