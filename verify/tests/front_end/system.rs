//! System calls, and the atomic operations on pairs of registers.

use minidec::ir::{Callee, Intrinsic, StmtKind};
use minidec_verify::emulator::{Checker, Settings, Verdict};

use crate::{assemble, assert_has, assert_lacks, build, ir, link_pe, open, source};

fn unmodelled(bytes: &[u8]) -> String {
    open(bytes).functions().next().unwrap().lift().unwrap().findings.unmodelled.join(", ")
}

#[test]
fn a_system_call_takes_the_arguments_of_its_number_in_order() {
    assert_has(&ir("fn f; mov eax, 1; syscall; ret"), "system_call(1:64, edi_0, rsi_0, rdx_0)");
    assert_has(&ir("fn f; mov r10, rcx; push 17; pop rax; syscall; ret"), "edi_0, rsi_0, rdx_0, rcx_0)");
    assert_has(&ir("fn f; xor eax, eax; mov al, 3; syscall; ret"), "system_call(3:64, edi_0)");
    assert_has(&ir("fn f; mov eax, 39; syscall; ret"), "f() -> 64");
    assert_has(
        &ir("fn f; mov rax, rcx; xor r10d, r10d; syscall; ret"),
        "(rcx_0, rdi_0, rsi_0, rdx_0, 0:64, r8_0, r9_0)",
    );
    // A futex that is woken has no time limit.
    assert_has(&ir("fn f; mov esi, 129; mov edx, 1; mov eax, 202; syscall; ret"), "f(rdi_0:64)");
}

#[test]
fn the_kernel_keeps_the_flags_the_red_zone_and_all_but_two_registers() {
    ir("fn f; mov [rsp - 8], rdx; mov [rsp - 16], rsi; lea rsi, [rsp - 16]; cmp edi, 3; mov eax, 0; syscall
        sete al; add al, dl; add al, [rsp - 8]; add al, [rsp - 16]; addsd xmm0, xmm1; ret");
    assert_eq!(unmodelled(&assemble("fn f; mov eax, 39; syscall; add rax, rcx; ret")), "rcx after a call");
    assert_eq!(unmodelled(&assemble("fn f; push rbx; call g; mov eax, 3; syscall; pop rbx; ret")), "rdi after a call");
    // The mode of `open` may be anything.
    ir("fn f; push rbx; call g; mov rdi, rax; xor esi, esi; mov eax, 2; syscall; pop rbx; ret");
}

#[test]
fn exit_does_not_return() {
    let text = ir("fn f; mov edx, 231; test edi, edi; je 1f; inc edi; 1: mov eax, edx; syscall; .byte 6");
    assert_has(&text, "unreachable");
    assert_lacks(&ir("fn f; push rax; call g; mov eax, 77; pop rdx; ret; fn g; mov eax, 60; syscall"), "77");
}

#[test]
fn what_c_cannot_say_stays_opaque() {
    for setup in [
        "mov eax, 15",
        "mov eax, 58",
        "mov eax, 435",
        "mov eax, 0x4000003a",
        "mov eax, 56",
        "mov eax, 56; mov edi, 0x4111; xor esi, esi",
        "mov eax, 158; mov edi, 0x1002",
        "mov eax, ecx; test edi, edi; je 1f; mov eax, 58; 1:",
        "mov eax, 57; mov ecx, 58; test edi, edi; cmove eax, ecx",
    ] {
        assert_eq!(unmodelled(&assemble(&format!("fn f; {setup}; syscall; ret"))), "syscall", "{setup}");
    }
    // This is `fork`.
    ir("fn f; mov eax, 56; mov edi, 0x1200011; xor esi, esi; xor r10d, r10d; syscall; ret");
}

#[test]
fn another_system_s_calls_stay_opaque() {
    let code = "f: mov eax, 1; syscall; ret";
    assert_eq!(unmodelled(&link_pe(code)), "syscall");
    for target in ["x86_64-apple-macos11", "x86_64-freebsd"] {
        let bytes =
            build(&format!("clang --target={target} -c $FILE -o out"), "case.s", &source(&format!(".globl f; {code}")));
        assert_eq!(unmodelled(&bytes), "syscall", "{target}");
    }
}

#[test]
fn a_wrong_number_argument_or_buffer_shows() {
    let bytes = assemble("fn f; mov [rsp - 8], rsi; lea rsi, [rsp - 8]; mov edx, 8; mov eax, 1; syscall; ret");
    let program = open(&bytes);
    for spoiled in [Some(0), Some(3), None] {
        let checker = Checker::new(&program, Settings::default());
        let report = checker.emulator().check_stages(program.find("f").unwrap()[0], |function, observe| {
            let other = function.exprs.constant(5, minidec::ir::Width::W64);
            for stmt in function.blocks.iter_mut().flat_map(|block| &mut block.stmts) {
                match (&mut stmt.kind, spoiled) {
                    (StmtKind::Call(call), Some(at)) if call.callee == Callee::Intrinsic(Intrinsic::SystemCall) => {
                        call.args[at].0 = other;
                    }
                    (StmtKind::Store { value, .. }, None) => *value = other,
                    _ => {}
                }
            }
            observe("wrong", function);
        });
        assert_eq!(report.verdict, Verdict::Differ, "{spoiled:?}");
    }
}

#[test]
fn a_pair_of_registers_is_compared_and_exchanged() {
    for (inst, expected) in
        ["cmpxchg8b", "lock cmpxchg8b", "cmpxchg16b", "lock cmpxchg16b"].into_iter().flat_map(|inst| {
            ["mov rax, r9", "mov rax, [rdi]; mov rdx, [rdi + 8]", "mov rax, [rdi]; mov edx, [rdi + 4]"]
                .map(|it| (inst, it))
        })
    {
        ir(&format!(
            "fn f; push rbx; and rdi, -16; mov rbx, rsi; {expected}; cmp esi, ecx; {inst} [rdi]; sete [r8]; setl [r8 + 1]
            mov [r8 + 8], rdx; pop rbx; ret"
        ));
    }
}
