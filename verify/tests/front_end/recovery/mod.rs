//! The recovery checker: what it proves, and that it proves nothing wrong.

mod forgeries;
mod wrong_variants;

use std::path::Path;

use minidec::Program;
use minidec_verify::prover::Verdict;
use minidec_verify::recovery::{Proof, Trust, prove};

use crate::{assemble, assert_has, build, open};

/// A little of all that compilers do with frames, calls and tables.
const PROGRAM: &str = r#"
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
struct pair { long a, b; };
int counter;
static const short squares[] = {0, 1, 4, 9, 16, 25, 36, 49};
#define OWN __attribute__((noinline))
OWN unsigned long small(unsigned x) { return x > 9; }
OWN void fill(int *p, int n) { while (n-- > 0) p[n] = n * 3; }
OWN struct pair split(long x) { return (struct pair){x >> 4, x & 15}; }
OWN long eight(long a, long b, long c, long d, long e, long f, long g, long h) { return a - b + c * d - e + f + g * h; }
long widened(unsigned x, long *p) { return *p = small(x) + 5; }
long joined(long x) { struct pair p = split(x); return p.a * p.b; }
long stacked(long x, long y) { return eight(x, 1, y, 2, x, 3, y, 4) + 1; }
int escaping(int n) { int a[8], spare = n * 7; fill(a, 8); return a[n & 7] + spare; }
int swapped(int a, int b, int n) { for (n &= 15; n; n--) { int t = a; a = b + counter; b = t; } return a - b; }
int nested(int *p, int n) { int s = 0; for (int i = 0; i < (n & 3); i++) for (int j = i; j < 4; j++) s += p[j] ^ i; return s; }
int ordered(int *p, int *q) { int old = *p; *q = old + 1; counter = *p; return old; }
int looked_up(unsigned i) { return squares[i & 7] + squares[3]; }
double scaled(double x, float y, int n) { return n > 2 ? x * 2.5 : y - x; }
int chosen(unsigned k, int x) {
    switch (k) {
    case 0: return x + 1; case 1: return x * 5; case 2: counter = x; case 3: return x ^ 9;
    case 5: return x >> 2; case 6: return -x; default: return 0;
    }
}
int forwarded(int (*f)(int, int), int x) { return f(x, 7); }
int printed(const char *name, int n) { char text[40]; snprintf(text, sizeof text, "%s %d", name, n); return puts(text); }
long summed(int n, ...) { va_list a; va_start(a, n); long s = 0; for (n &= 7; n; n--) s += va_arg(a, long); va_end(a); return s; }
"#;

fn compiled(compiler: &str) -> Vec<u8> {
    build(&format!("{compiler} $FILE -o out"), "case.c", PROGRAM)
}

fn proof(program: &Program, name: &str) -> Proof {
    let routine = program.find(name).unwrap()[0];
    prove(routine, &routine.lift().unwrap())
}

#[track_caller]
fn assert_all_proved(bytes: &[u8], context: &str) {
    for routine in open(bytes).functions() {
        let lifted = routine.lift().unwrap();
        assert_eq!(prove(routine, &lifted).verdict, Verdict::Proved, "{context}\n{:#}", lifted.function);
    }
}

#[test]
fn every_function_of_every_sample_is_proved() {
    let samples = std::fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("../samples")).unwrap();
    let is_built = |path: &Path| path.extension().is_some_and(|it| it == "o" || it == "obj" || it == "dll");
    let paths: Vec<_> = samples.map(|entry| entry.unwrap().path()).filter(|path| is_built(path)).collect();
    assert!(!paths.is_empty());
    paths.iter().for_each(|path| assert_all_proved(&std::fs::read(path).unwrap(), &path.display().to_string()));
}

#[test]
fn compiled_code_is_proved() {
    for compiler in [
        "gcc -O0 -c",
        "gcc -O2 -c -fstack-protector-all",
        "gcc -Os -c -fno-pie",
        "gcc -O2 -c -mindirect-branch=thunk-extern -mfunction-return=thunk-extern -fcf-protection=none",
        "gcc -O3 -shared -fPIC -nostartfiles",
        "clang -O0 -c -fstack-protector-all",
        "clang -O2 -c",
    ] {
        assert_all_proved(&compiled(compiler), compiler);
    }
}

#[test]
fn repeats_probes_fences_and_system_calls_are_proved() {
    for text in [
        "fn f; mov rcx, rdx; repe cmpsb; seta al; movzx eax, al; ret",
        "fn f; lock or qword ptr [rsp], 0; mov eax, [rdi]; ret",
        "fn f; lea r11, [rsp - 0x4000]; 1: sub rsp, 0x1000; or qword ptr [rsp], 0; cmp rsp, r11; jne 1b
            push rax; mov rdi, rsp; call puts; add rsp, 0x4008; ret",
        "fn f; mov eax, 1; syscall; test rax, rax; js 1f; ret; 1: mov eax, 231; mov edi, 1; syscall",
        "fn f; test edi, edi; jne g; xor eax, eax; ret; fn g; lea eax, [rdi + 1]; ret",
        "fn f; mov eax, edi; test esi, esi; je 2f; 1: add eax, 3; 2: shl eax; dec edx; jg 1b; ret",
    ] {
        assert_all_proved(&assemble(text), text);
    }
}

const HANDLERS: &str = "struct S { ~S(); }; int g(int);
    int f(int x) { S s; try { return g(x) + 1; } catch (int e) { return e + x; } }";

#[test]
fn handlers_are_proved() {
    assert_all_proved(&build("g++ -O2 -c $FILE -o out", "case.cc", HANDLERS), "g++");
}

#[test]
fn a_proof_names_what_it_rests_on() {
    let assumptions = |text| Vec::from_iter(proof(&open(&assemble(text)), "f").assumptions);
    assert_eq!(assumptions("fn f; lea eax, [rdi + rsi]; ret"), [3]);
    assert_eq!(assumptions("fn f; push rbx; mov ebx, [rdi]; mov [rsi], ebx; pop rbx; ret"), [1, 2, 3, 8]);
    assert_eq!(assumptions("fn f; test edi, edi; je 1f; mov r10d, esi; 1: lea eax, [r10 + 1]; ret"), [3, 4]);
    assert_eq!(assumptions("fn f; mulsd xmm0, [rip + 1f]; ret; end; .section .rodata; 1: .double 3"), [3, 5, 7]);
    let table = "lea rdx, [rip + 5f]; mov edi, edi; movsxd rax, dword ptr [rdx + rdi*4]; add rax, rdx; jmp rax
        1: mov eax, 4; ret; 2: mov eax, 9; ret; end; .section .rodata; 5: .long 1b - 5b, 2b - 5b";
    assert_eq!(Vec::from_iter(proof(&open(&assemble(&format!("fn f; {table}"))), "f").assumptions), [1, 3, 5, 6, 8]);
    let guarded = assemble(&format!("fn f; cmp edi, 1; ja 2f; {table}"));
    assert_eq!(Vec::from_iter(proof(&open(&guarded), "f").assumptions), [1, 3, 5, 8]);

    let bytes =
        assemble("fn f; push rax; call g; mov rdi, rax; call puts; call h; pop rcx; ret; fn g; mov rax, rdi; ret");
    let callees = [("g", Trust::OwnProof), ("h", Trust::Arguments), ("puts", Trust::Declaration)];
    assert_eq!(proof(&open(&bytes), "f").callees, callees.map(|(name, trust)| (name.to_owned(), trust)).into());
}

#[test]
fn what_is_not_followed_is_undecided() {
    for (text, reason) in [
        ("fn f; xtest; ret", "at 0x0, `xtest` is not modelled"),
        (
            "fn f; push rbp; mov rbp, rsp; sub rsp, rdi; mov rdi, rsp; call puts; leave; ret",
            "at 0x0, allocations on the stack are not followed",
        ),
    ] {
        assert_eq!(proof(&open(&assemble(text)), "f").verdict, Verdict::Undecided(reason.into()));
    }
}

/// gcc gives the bytes to drop only for calls that can throw, and lets the table's entry cover the others too.
#[test]
fn a_call_that_cannot_throw_does_not_end_the_one_before_it() {
    let bytes = assemble(
        "fn f; .cfi_startproc; .cfi_personality 0x1b, __gxx_personality_v0; .cfi_lsda 0x1b, 8f; 0: push rbx
        push 1; push 2; .cfi_escape 0x2e, 16; 1: call g; add rsp, 16; call h; 2: pop rbx; ret
        3: mov rdi, rax; call _Unwind_Resume; .cfi_endproc; end
        .section .gcc_except_table, \"a\"; 8: .byte 0xff, 0xff, 1, 4; .uleb128 1b - 0b, 2b - 1b, 3b - 0b, 0",
    );
    let function = open(&bytes).find("f").unwrap()[0].lift().unwrap().function.to_string();
    ["call @h(", "threw()", "return"].iter().for_each(|wanted| assert_has(&function, wanted));
}
