//! A variadic function starts a `va_list`, and has no register save area.

use std::process::Command;

use super::support::{Folder, assert_has, assert_prints};
use super::{MINIDEC, assert_replaces_builds, compiler, run, source};

const BUILDS: [&str; 6] = [
    "gcc -O0",
    "gcc -O2",
    "gcc -O2 -g -fstack-protector-all",
    "clang -O0 -g",
    "clang -O2",
    "clang -Os -fstack-protector",
];

#[test]
fn the_arguments_arrive() {
    assert_replaces_builds("variadic.c", &BUILDS);
}

#[test]
fn a_struct_has_room_for_a_list_and_a_jump_buffer() {
    let folder = tempfile::tempdir().unwrap();
    let [text, header, object] = ["a.c", "a.h", "a.o"].map(|name| folder.path().join(name));
    let declared = "struct job { va_list list; int first; jmp_buf back; int second; }; int both(struct job *job)";
    let includes = "#include <setjmp.h>\n#include <stdarg.h>\n";
    std::fs::write(&text, format!("{includes}{declared} {{ return job->first ^ job->second; }}")).unwrap();
    std::fs::write(&header, format!("{declared};")).unwrap();
    run(compiler("gcc -O2 -c").arg(&text).arg("-o").arg(&object));
    let printed = run(Command::new(MINIDEC).arg("decompile").arg(&object).arg("--prototypes").arg(&header));
    assert!(printed.contains("job->first") && printed.contains("job->second"), "{printed}");
}

#[test]
fn a_list_that_is_handed_on_is_only_started() {
    let folder = tempfile::tempdir().unwrap();
    let object = folder.path().join("variadic.o");
    for build in BUILDS {
        run(compiler(build).arg("-c").arg(source("variadic.c")).arg("-o").arg(&object));
        for name in ["on", "with_buffer", "twice", "two", "if_wanted", "after_six", "after_float", "in_struct"] {
            let function = ["--function", &format!("hands_{name}")];
            let text = run(Command::new(MINIDEC).arg("decompile").arg(&object).args(function).arg("--check"));
            assert!(text.contains("va_start(") && !text.contains("va_arg"), "{build}: {text}");
            assert!(text.contains("/* agree: "), "{build}: {text}");
        }
    }
}

#[test]
fn floats_arrive_where_a_struct_on_the_stack_makes_a_function_variadic() {
    let source = r#"struct three { long a, b, c; }; void change(struct three *);
        #ifdef OTHER
        void change(struct three *s) { s->b *= 5; }
        double few(struct three, double, float) __asm__("uncounted_few");
        double many(long, long, long, long, long, long, struct three, double) __asm__("uncounted_many");
        __asm__("uncounted_few: xor %eax, %eax; jmp few; uncounted_many: xor %eax, %eax; jmp many");
        int main(void) { struct three s = {1, 2, 3}; printf("%g %g", few(s, 1.5, 0.25), many(1, 2, 3, 4, 5, 6, s, 2.5)); }
        #else
        double few(struct three s, double x, float y) { change(&s); return s.b * x + y; }
        double many(long a, long b, long c, long d, long e, long f, struct three s, double x) {
            change(&s); return s.b * x + f;
        }
        #endif"#;
    for build in ["gcc -O0", "gcc -O2 -g", "clang -O2"] {
        super::support::assert_prints(build, source, "15.25 31");
    }
}

#[test]
fn an_argument_is_fetched_with_va_arg() {
    let source = r#"#include <stdarg.h>
        void each(const char *, va_list), all(const char *, ...);
        #ifdef OTHER
        int main(void) { all("sdgddddsggggggggg", 9l, "a", 1, .5, 2, 3, 4, 5, "z", 1., 2., 3., 4., 5., 6., 7., 8., 9.); }
        #else
        __attribute__((noinline)) void each(const char *kinds, va_list list) {
            for (; *kinds; kinds++)
                if (*kinds == 's') printf("<%s>", va_arg(list, char *));
                else if (*kinds == 'd') printf("%d,", va_arg(list, int));
                else printf("%g;", va_arg(list, double));
        }
        void all(const char *kinds, ...) {
            va_list list;
            va_start(list, kinds);
            printf("%ld:", va_arg(list, long));
            each(kinds, list);
            va_end(list);
        }
        #endif"#;
    for build in BUILDS {
        let text = assert_prints(build, source, "9:<a>1,0.5;2,3,4,5,<z>1;2;3;4;5;6;7;8;9;");
        [", i32))", ", f64))"].iter().for_each(|fetch| assert_has(&text, fetch));
        assert!(build != "gcc -O0" || text.contains("va_arg(frame.list, i64)"), "{text}");
    }
}

#[test]
fn a_fetch_is_sequenced_before_a_store() {
    let source = "#include <stdarg.h>\nvoid put(va_list list, int n) { *va_arg(list, int *) = n; }";
    assert_has(&Folder::with(source).run("gcc -O2 -c case.c; minidec decompile case.o --check"), "/* proved");
}
