//! System calls, thread-local variables of Windows, `gs`, and the locked instructions that compilers seldom emit.

use super::support::{Folder, assert_has, assert_prints};

const BUILDS: [&str; 3] = ["gcc -O0", "gcc -O2", "clang -O2"];

#[test]
fn a_system_call_has_its_name_and_gives_the_negated_error() {
    let source = r#"#ifndef OTHER
        #define SYS(n, a, b, c) ({ long r; __asm__ volatile("syscall" : "=a"(r) : "0"((long)(n)), "D"(a), "S"(b), "d"(c) : "rcx", "r11", "memory"); r; })
        __attribute__((noinline)) long any(long n, long a) { return SYS(n, a, 0L, 0L); }
        int main(int n) {
            int ends[2]; char text[8] = {0};
            SYS(22, ends, 0L, 0L); SYS(1, ends[1], "piped", 5L); SYS(0, ends[0], text, 7L);
            SYS(1, 1, text, 5L); text[0] = '0' - any(n + 2, -1); SYS(1, 1, text, 1L);
            if (n < 5) SYS(231, 0, 0L, 0L);
            return 1;
        }
        #endif"#;
    for build in BUILDS {
        let text = assert_prints(build, source, "piped9");
        [r#", "piped", 5)"#, "__sys_write(1, ", "__sys_exit_group(0)", "__syscall6_i64("]
            .iter()
            .for_each(|it| assert_has(&text, it));
    }
}

#[test]
fn a_windows_thread_local_variable_is_one_in_the_c() {
    let source = "_Thread_local int depth = 3, row[4]; int enter(int i) { row[i] += 2; return ++depth + row[1]; }";
    for level in ["-O0", "-O2"] {
        let script = format!(
            r#"clang {level} --target=x86_64-pc-windows-msvc -c case.c -o case.obj; minidec decompile case.obj > out.c
            clang --target=x86_64-pc-windows-msvc -c out.c -o again.obj
            echo 'int main(void) {{ enter(1); return enter(1) != 9; }}' >> out.c
            for cc in gcc clang; do $cc -O2 out.c -o program; ./program; done; cat out.c"#
        );
        let text = Folder::with(source).run(&script);
        ["__thread u32 depth", r#"".tls$AT_"#].iter().for_each(|wanted| assert_has(&text, wanted));
    }
}

#[test]
fn an_access_through_gs_reaches_the_same_memory() {
    let source = r#"long bump(long);
        #ifdef OTHER
        #include <sys/syscall.h>
        int main(void) { static long area[4] = {1, 2, 3, 4}; syscall(SYS_arch_prctl, 0x1001, area); printf("%ld ", bump(3)); printf("%ld", area[3]); }
        #else
        long bump(long i) { long __seg_gs *area = 0; __asm__("" : "+r"(area)); return area[i] += *(long __seg_gs *)8; }
        #endif"#;
    BUILDS.iter().for_each(|build| assert_has(&assert_prints(build, source, "6 6"), "__gs_base()"));
}

#[test]
fn every_locked_form_builds_without_flags_or_libraries() {
    let source = r#"typedef unsigned long word; int rare(word *), wide(word *, word, word), narrow(word *, int, int);
        #ifdef OTHER
        int main(void) {
            _Alignas(16) word p[2] = {5, 6};
            int a = rare(p), b = wide(p, -9, 0), c = wide(p, -9, 2), d = narrow(p, 1, 1), e = narrow(p, 7, 0);
            printf("%d %d %d %d %d %lx %lx", a, b, c, d, e, p[0], p[1]);
        }
        #else
        int rare(word *p) {
            char carry;
            __asm__("stc; lock adcq $3, (%1); stc; lock sbbl $3, 8(%1); lock negq (%1); setc %0" : "=r"(carry) : "r"(p) : "memory");
            return carry;
        }
        int wide(word *p, word a, word d) {
            char done;
            __asm__("lock cmpxchg16b (%3); sete %0" : "=q"(done), "+a"(a), "+d"(d) : "D"(p), "b"(7L), "c"(8L) : "memory");
            return 10 * d + done;
        }
        int narrow(word *p, int a, int d) {
            char done;
            __asm__("lock cmpxchg8b (%3); sete %0" : "=q"(done), "+a"(a), "+d"(d) : "D"(p), "b"(1), "c"(2) : "memory");
            return 10 * a + done;
        }
        #endif"#;
    BUILDS.iter().for_each(|build| _ = assert_prints(build, source, "1 20 21 70 71 200000001 8"));
}

#[test]
fn a_windows_thread_local_variable_may_be_imported() {
    let source = "extern _Thread_local int depth; int enter(void) { return ++depth; }";
    let script = "clang -O2 --target=x86_64-pc-windows-msvc -c case.c -o case.obj; minidec decompile case.obj";
    assert_has(&Folder::with(source).run(script), "extern __thread u32 depth");
}
