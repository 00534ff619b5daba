//! Which slots become values, and what stays in memory.

use crate::{assemble, assert_has, assert_lacks, build, checked, ir, open};

#[test]
fn slots_that_do_not_escape_become_values() {
    let text = ir(
        "fn f; push rbp; mov rbp, rsp; mov [rbp - 4], edi; add dword ptr [rbp - 4], 3; mov eax, [rbp - 4]; pop rbp; ret",
    );
    assert_has(&text, "return edi_0 + 3");
}

#[test]
fn a_slot_may_be_read_and_written_in_parts() {
    let text = ir(
        "fn f; mov [rsp - 16], rdi; mov [rsp - 13], si; movups xmm0, [rsp - 16]; movq rax, xmm0; add al, [rsp - 12]; ret",
    );
    assert_lacks(&text, "frame");
}

#[test]
fn an_escaped_address_keeps_its_neighbours_in_memory() {
    let text =
        ir("fn f; sub rsp, 24; mov [rsp + 8], rsi; mov rdi, rsp; call puts; mov rax, [rsp + 8]; add rsp, 24; ret");
    assert_has(&text, "store64(frame - 16) = rsi_0");
}

fn compiled(flags: &str, source: &str) -> String {
    checked(&open(&build(&format!("gcc {flags} -c $FILE -o out"), "case.c", source)), "f")
}

#[test]
fn the_canary_and_saved_registers_leave_no_trace() {
    let text = compiled(
        "-O2 -fstack-protector-all",
        "int puts(char *); int f(int x) { char b[40] = {1}; puts(b); return x; }",
    );
    for trace in ["thread_pointer", "__stack_chk_fail", "undefined"] {
        assert_lacks(&text, trace);
    }
}

#[test]
fn a_variadic_function_keeps_the_saves_above_its_canary() {
    let source = "#include <stdarg.h>\nint vprintf(const char *, va_list); int f(char *s, ...) { va_list a; va_start(a, s); return vprintf(s, a); }";
    let text = compiled("-O2 -fstack-protector-all", source);
    assert_has(&text, ") = r9_0");
    assert_lacks(&text, "thread_pointer");
}

#[test]
fn each_round_of_a_loop_allocates_anew() {
    let source = "void g(void *); void f(int n) { while (n-- > 0) g(__builtin_alloca(48)); }";
    assert_has(&compiled("-O2", source), "allocate(");
    let through_old_pointer =
        "fn f; push rbp; mov rbp, rsp; 1: mov rcx, rsp; lea rax, [rcx - 32]; mov rsp, rax; mov [rcx - 32], rsi
        dec edi; jg 1b; mov rax, [rax]; leave; ret";
    assert_has(&ir(through_old_pointer), "allocate(32");
}

#[test]
fn large_frames_may_be_probed_page_by_page() {
    let source = "int puts(char *); int f(int n) { char fixed[70000], varying[n & 0x3fff]; return puts(fixed) + puts(varying); }";
    assert_has(&compiled("-O2 -fstack-clash-protection", source), "allocate(");
}

#[test]
fn a_realigned_frame_keeps_its_alignment_and_its_arguments() {
    let source = "long g(void *, long, long, long, long, long, long);
        long f(long a, long b, long c, long d, long e, long h, long i) { _Alignas(64) char x[64]; return g(x, b, c, d, e, h, a) + i; }";
    for level in ["-O0", "-O2"] {
        let text = compiled(level, source);
        assert_has(&text, "& -64");
        assert_has(&text, "arg7_0:64) -> 64");
    }
}

#[test]
fn every_word_of_a_structure_is_passed() {
    for compiler in ["gcc -O0", "gcc -O2", "gcc -Os", "clang -O0", "clang -O2"] {
        for bytes in [24usize, 157, 261, 797, 800] {
            let source = format!(
                "struct big {{ char x[{bytes}]; }}; long g(struct big, long, long, long, long, long, long, long); void h(void);
                 long f(struct big *p, long y) {{ h(); return g(*p, 1, 2, 3, 4, 5, 6, y) + 1; }}"
            );
            let object = build(&format!("{compiler} -c $FILE -o out"), "case.c", &source);
            let calls = open(&object).find("f").unwrap()[0].lift().unwrap().findings.calls;
            let passed = calls.last().unwrap().signature.params.len();
            assert!(passed >= bytes.div_ceil(8) + 7, "{compiler} passes {bytes} bytes as {passed} arguments");
        }
    }
}

#[test]
fn a_saved_stack_pointer_that_is_overwritten_is_not_followed() {
    let restoring = |between: &str| {
        let text =
            format!("fn f; mov rax, rsp; and rsp, -64; sub rsp, 64; mov [rsp], rax; {between}; mov rsp, [rsp]; ret");
        open(&assemble(&text)).find("f").unwrap()[0].lift().is_ok_and(|lifted| lifted.findings.is_complete())
    };
    assert!(restoring("mov [rsp + 8], edi"));
    for between in ["mov [rsp + 4], edi", "add [rsp], rdi", "test edi, edi; jz 1f; mov [rsp], rsi; 1:", "sub rsp, rdi"]
    {
        assert!(!restoring(between), "{between}");
    }
}

#[test]
fn what_is_pushed_after_an_alignment_may_be_a_local() {
    let text = ir(
        "fn f; push rbp; mov rbp, rsp; and rsp, -32; push rsi; push rdi; mov rdi, rsp; call puts; mov rax, [rsp + 8]; leave; ret",
    );
    assert_has(&text, "allocate(");
}

#[test]
fn a_frame_may_be_aligned_twice() {
    let text = ir(
        "fn f; push rbp; mov rbp, rsp; sub rsp, 64; and rsp, -64; mov [rsp + 16], rdi; and rsp, -16; mov rax, [rsp + 16]; leave; ret",
    );
    assert_has(&text, "return rdi_0");
    assert_has(&ir("fn f; push rbp; mov rbp, rsp; sub rsp, 64; and rsp, -64; mov rax, rsp; leave; ret"), "allocate(");
}
