//! The C of an archive behaves as linking all its members does.

use super::support::{Folder, assert_has, assert_lacks};

/// Builds `a.o`, `b.o` and so on, each with its letter in upper case as a macro.
fn members(build: &str, source: &str, letters: &str) -> Folder {
    let folder = Folder::with(source);
    for letter in letters.chars() {
        folder.run(&format!("{build} -w -D{} -c case.c -o {letter}.o", letter.to_ascii_uppercase()));
    }
    folder
}

/// What the C of some members prints, which no compiler changes, and that C.
fn rebuilt(folder: &Folder, objects: &str) -> (String, String) {
    let printed = folder.run(&format!(
        "rm -f all.a; ar qc all.a {objects}; minidec decompile all.a > out.c 2> notes || ! cat notes >&2; cat out.c"
    ));
    let [gcc, plain, clang] = ["gcc -O2", "gcc -O0", "clang -O2"]
        .map(|compiler| folder.run(&format!("{compiler} -w out.c -o again -lstdc++; ./again")));
    assert_eq!([&plain, &clang], [&gcc; 2], "{objects}:\n{printed}");
    (gcc, printed)
}

/// Compares with the linker, for three members in every order. Gives the C for the first.
fn assert_links(build: &str, source: &str) -> String {
    let folder = members(build, source, "abc");
    let compare = |order: &str| {
        let objects: String = order.chars().map(|letter| format!("{letter}.o ")).collect();
        let (output, printed) = rebuilt(&folder, &objects);
        assert_eq!(output, folder.run(&format!("g++ {objects} -o linked; ./linked")), "{build} {objects}:\n{printed}");
        printed
    };
    let [first, ..] = ["abc", "acb", "bac", "bca", "cab", "cba"].map(compare);
    first
}

#[test]
fn a_weak_definition_gives_way() {
    let source = "int printf(const char *, ...), from_b(int), from_c(int);
        #define WEAK __attribute__((weak))
        #if A
        WEAK int hook(void) { return 1; } WEAK int level = 1; WEAK const int table[3] = {1, 2, 3}; WEAK __thread int own = 1;
        WEAK int either(void) { return 10; } WEAK int which = 10;
        static int fallback(void) { return 7; } int handler(void) __attribute__((weak, alias(\"fallback\")));
        int (*pointer)(void) = hook; const int *inside = table + 2;
        int main(int count, char **words) {
            printf(\"%d %d %d %d %d %d \", hook(), level, table[count], own, pointer(), *inside);
            printf(\"%d %d %d %d %d %d\", either(), which, handler(), fallback(), from_b(count), from_c(count));
        }
        #elif B
        int hook(void) { return 2; } int level = 2; const int table[4] = {4, 5, 6, 7}; __thread int own = 2;
        int handler(void) { return 8; } int second(void) __attribute__((alias(\"handler\")));
        int from_b(int x) { return x + level; }
        #else
        WEAK int either(void) { return 30; } WEAK int which = 30; extern int level; int hook(void), second(void);
        int from_c(int x) { return either() + which + level + hook() + second(); }
        #endif";
    for build in ["gcc -O2", "clang -O0 -fPIC"] {
        let printed = assert_links(build, source);
        assert_has(&printed, "guessed: b.o is linked, so a.o takes `handler`, `hook`, `level`, `own`, `table` from it");
        assert_has(&printed, "guessed: a.o is linked, so c.o takes `either`, `which` from it");
    }
}

#[test]
fn common_symbols_merge() {
    let source = "int printf(const char *, ...); void from_b(void), from_c(void);
        #if A
        int set, grown[2], weaker, after;
        int main(void) {
            from_b(), from_c();
            printf(\"%d %d %d %d %d\", set, grown[1], weaker, after, (int)((volatile long){(long)grown} & 4095));
        }
        #elif B
        int set = 5, grown[500], after;
        void from_b(void) { for (int i = 0; i < 500; i++) grown[i] = i + set; }
        #else
        int set, grown[1] __attribute__((aligned(4096))); __attribute__((weak)) int weaker = 9;
        void from_c(void) { set++, weaker++; }
        #endif";
    let printed = assert_links("gcc -O1 -fcommon", source);
    assert_has(&printed, "guessed: b.o is linked, so a.o takes `set` from it");
    assert_lacks(&printed, "`grown`");
}

#[test]
fn members_share_one_copy_of_what_is_inline() {
    let source = "extern \"C\" int printf(const char *, ...); struct Seen { void *function, *table; int *count; };
        inline int &count() { static int value; return ++value, value; }
        inline thread_local int own = 3;
        inline int listed __attribute__((section(\"listing\"))) = 1;
        extern int __start_listing[], __stop_listing[];
        struct Shape { virtual int sides() { return 4; } };
        template <class T> struct Box { static T items[3]; }; template <class T> T Box<T>::items[3] = {1, 2, 3};
        static Seen see(int i) {
            Shape *shape = new Shape;
            Box<int>::items[i] += shape->sides() + own++ + listed++;
            return {(void *)count, *(void **)shape, &count()};
        }
        Seen from_b(), from_c();
        #if A
        int main() {
            Seen a = see(1), b = from_b(), c = from_c();
            printf(\"%d %d %d \", a.function == b.function, a.table == c.table, b.count == c.count);
            printf(\"%d %d %d %d\", count(), Box<int>::items[1], own, int(__stop_listing - __start_listing));
        }
        #elif B
        Seen from_b() { return see(1); }
        #else
        Seen from_c() { return see(2); }
        #endif";
    for build in ["g++ -O0", "g++ -O2", "clang++ -O1"] {
        let printed = assert_links(&format!("{build} -xc++ -std=c++17 -fno-exceptions"), source);
        assert_lacks(&printed, "is linked");
    }
}

#[test]
fn a_variable_is_one_for_all_members() {
    let source = "int printf(const char *, ...); void bump(void), again(void); extern int level;
        #if A
        int main(void) { level = 1; bump(); int seen = level; again(); printf(\"%d %d\", seen, level); }
        #elif B
        int level; void bump(void) { level++; }
        #else
        void again(void) { level *= 5; bump(); level *= 3; }
        #endif";
    assert_links("gcc -O1", source);
}

#[test]
fn what_is_private_stays_apart_from_other_members_names() {
    let source = "int printf(const char *, ...), from_b(int), from_c(int);
        #if A
        static int value = 1, row[2] = {1, 2}, next[2] = {3, 4}; static int work(void) { return value++; }
        static int atoi(const char *text) { return 99; }
        int main(int n, char **words) { printf(\"%d %d %d %d\", work() + atoi(0), row[n] + next[n], from_b(n), from_c(n)); }
        #elif B
        int value = 20, data = 30; int work(void) { return value; } int from_b(int n) { return work() + data; }
        #else
        extern int value, data; int work(void), atoi(const char *);
        int from_c(int n) { return work() + value + data + atoi(\"5\"); }
        #endif";
    assert_links("gcc -O0 -fno-builtin", source);
}

#[test]
fn variables_keep_their_order_when_an_earlier_member_names_them() {
    let source = "int printf(const char *, ...), total(void), from_c(void); extern int last;
        #if A
        int main(void) { last++; printf(\"%d %d\", total(), from_c()); }
        #elif B
        static int first[3] = {1, 2, 3}; int last = 100;
        int total(void) { int sum = 0; for (int *volatile at = first; at != first + 3; at++) sum += *at; return sum + first[last - 98]; }
        #else
        int from_c(void) { return last; }
        #endif";
    assert_links("gcc -O0", source);
}

#[test]
fn a_section_gathers_the_members_in_order() {
    let source = "int printf(const char *, ...), from_b(void); extern const int __start_set[], __stop_set[];
        #define IN_SET __attribute__((section(\"set\")))
        #if A
        const int one IN_SET = 1;
        int main(void) { from_b(); for (const int *at = __start_set; at < __stop_set; at++) printf(\"%d \", *at); }
        #elif B
        int two IN_SET = 1; int from_b(void) { return two++; }
        #else
        const int three IN_SET = 3;
        #endif";
    assert_links("gcc -O1", source);
}

#[test]
fn a_reference_is_weak_only_if_all_are() {
    let source = "int printf(const char *, ...), from_b(void), from_c(void);
        #if A
        __attribute__((weak)) int optional(void), absent(void), chosen(void); extern char number[];
        int main(void) { printf(\"%d %d %d %d %d\", optional ? optional() : 0, !absent, chosen(), from_b(), from_c()); }
        #elif B
        int optional(void) { return 4; } int from_b(void) { return 1; } __asm__(\".globl number; number = 5\");
        #else
        static int fast(void) { return 6; } static void *choose(void) { return fast; }
        int chosen(void) __attribute__((ifunc(\"choose\"))); __asm__(\".globl number; number = 5\");
        int from_c(void) { return chosen(); }
        #endif";
    let printed = assert_links("gcc -O1", source);
    assert_has(&printed, "guessed: b.o is linked, so a.o takes `optional` from it");
}

#[test]
fn a_member_keeps_its_own_strong_definition() {
    let source = "int printf(const char *, ...), from_c(void), twice(void); extern int both;
        #if A
        int main(void) { printf(\"%d %d %d\", twice(), both, from_c()); }
        #elif B
        int both = 2; int twice(void) { return 20; }
        #else
        int both = 3; int twice(void) { return 30; } int from_c(void) { return twice() + both; }
        __attribute__((constructor)) static void start(void) { both++; }
        #endif";
    let (output, printed) = rebuilt(&members("gcc -O0", source, "abc"), "a.o b.o c.o");
    assert_eq!(output, "20 2 34");
    assert_has(&printed, "guessed: only c.o uses its own `both`, `twice`, which b.o defines first");
    assert_has(&printed, "guessed: c.o is linked, so its constructors and destructors run");
}

#[test]
fn members_may_have_one_name() {
    let source = "int printf(const char *, ...), from_b(void);
        #if A
        static int own(void) { return 1; } __attribute__((weak)) int hook(void) { return 3; }
        int main(void) { printf(\"%d %d %d\", own(), from_b(), hook()); }
        #else
        static int own(void) { return 2; } int hook(void) { return 4; } int from_b(void) { return own(); }
        #endif";
    let folder = members("gcc -O0", source, "ab");
    folder.run("mkdir other; mv b.o other/a.o");
    assert_eq!(rebuilt(&folder, "a.o other/a.o").0, "1 2 4");
    // Members that are printed apart leave it to the linker.
    assert_eq!(folder.run("minidec decompile all.a --out apart/; gcc -w apart/*.c -o again; ./again"), "1 2 4");
}

#[test]
fn a_function_of_another_member_may_never_return() {
    let source = "void give_up(void), abort(void);
        #if A
        void give_up(void) { abort(); }
        #else
        int next(int x) { if (x & 1) give_up(); return x + 1; }
        #endif";
    assert_has(&members("gcc -O2", source, "ab").run("ar qc all.a a.o b.o; minidec check all.a 2>&1"), "2 agree");
}

#[test]
fn a_loop_may_poll_a_getter_of_another_member() {
    let folder = super::support::Folder::with("int get(int *flag) { return *(volatile int *)flag; }");
    folder.write("wait.c", "int get(int *); int await(int *flag) { while (!get(flag)) {} return 7; }");
    folder.write(
        "main.c",
        "#include <signal.h>\n#include <unistd.h>\nint flag, await(int *); void set(int signal) { flag = 1; }
        int main(void) { signal(SIGALRM, set); ualarm(20000, 0); return await(&flag); }",
    );
    for order in ["case.o wait.o", "wait.o case.o"] {
        let script = format!(
            "gcc -O2 -c case.c wait.c; rm -f both.a; ar rc both.a {order}; minidec decompile both.a > out.c
            for cc in gcc clang; do $cc -w -O2 out.c main.c -o program; timeout 5 ./program || echo $?; done"
        );
        assert_eq!(folder.run(&script), "7\n7\n", "{order}");
    }
}
