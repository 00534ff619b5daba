//! The emulator check can fail, and does not count what it should not.

use minidec::Program;
use minidec::ir::{BinaryOp, Expr, Function, StmtKind, Terminator};
use minidec::passes::{optimize, remove_dead_code};
use minidec::prototypes::Prototypes;
use minidec_verify::emulator::{Argument, Checker, Report, RunError, Settings, Verdict, run};

use crate::{assemble, assert_has, open};

fn check(text: &str) -> Report {
    let bytes = assemble(text);
    let program = open(&bytes);
    Checker::new(&program, Settings::default()).emulator().check(program.find("f").unwrap()[0])
}

/// Checks `f` after a sound pass, a wrong one and a sound one again. The wrong one has to be blamed.
fn check_spoiled(text: &str, spoil: impl Fn(&mut Function)) -> Report {
    let bytes = assemble(text);
    let program = open(&bytes);
    let report = Checker::new(&program, Settings::default()).emulator().check_stages(
        program.find("f").unwrap()[0],
        |function, observe| {
            optimize(function, &Default::default());
            observe("optimize", function);
            spoil(function);
            observe("wrong", function);
            remove_dead_code(function);
            observe("remove_dead_code", function);
        },
    );
    assert_eq!(
        (report.verdict, report.blame.as_ref().map(|blame| blame.stage)),
        (Verdict::Differ, Some("wrong")),
        "{report:?}"
    );
    report
}

fn replace_constant(old: u128, new: u128) -> impl Fn(&mut Function) {
    move |function| {
        function.map_exprs(|exprs, expr| {
            exprs.rewrite(expr, &mut |exprs, node| {
                if exprs.as_const(node) == Some(old) { exprs.constant(new, exprs.width(node)) } else { node }
            })
        })
    }
}

fn drop_first(is_meant: fn(&StmtKind) -> bool) -> impl Fn(&mut Function) {
    move |function| {
        let stmts = &mut function.blocks[0].stmts;
        stmts.remove(stmts.iter().position(|stmt| is_meant(&stmt.kind)).unwrap());
    }
}

#[test]
fn a_wrong_result_shows_with_its_input_and_reduces() {
    let spoil = replace_constant(1000, 1001);
    let report =
        check_spoiled("fn f; mov [rsi], edx; imul edx, edx; mov [rsi + 4], edx; lea eax, [rdi + 1000]; ret", &spoil);
    let difference = report.difference.unwrap();
    assert_has(&difference.input, "edi = ");
    assert!(difference.machine.starts_with("returns eax = ") && difference.machine != difference.ir);
    assert_eq!(report.blame.unwrap().reduce(spoil).statement_count(), 1);
}

#[test]
fn a_signed_comparison_made_unsigned_shows() {
    check_spoiled("fn f; xor eax, eax; cmp edi, esi; setl al; ret", |function| {
        function.map_exprs(|exprs, expr| {
            exprs.rewrite(expr, &mut |exprs, node| match exprs[node] {
                Expr::Binary(BinaryOp::LtS, a, b) => exprs.binary(BinaryOp::LtU, a, b),
                _ => node,
            })
        })
    });
}

#[test]
fn a_store_lost_before_a_call_shows_even_if_it_is_overwritten_after() {
    let is_store = |kind: &StmtKind| matches!(kind, StmtKind::Store { .. });
    let in_heap =
        "fn f; push rbx; mov rbx, rdi; mov byte ptr [rdi], 65; call puts; mov byte ptr [rbx], 0; pop rbx; ret";
    let in_frame = "fn f; sub rsp, 24; mov qword ptr [rsp + 8], 0; mov rdi, rsp; call puts; add rsp, 24; ret";
    for text in [in_heap, in_frame] {
        assert_eq!(check_spoiled(text, drop_first(is_store)).difference.unwrap().what, "memory");
    }
}

#[test]
fn a_lost_call_and_a_wrong_argument_show() {
    let text = "fn f; push rbx; mov edi, 1000; call srand; xor eax, eax; pop rbx; ret";
    check_spoiled(text, drop_first(|kind| matches!(kind, StmtKind::Call(_))));
    assert_eq!(check_spoiled(text, replace_constant(1000, 7)).difference.unwrap().what, "an argument");
    check_spoiled(&text.replace("srand", "unknown"), replace_constant(1000, 7));
}

#[test]
fn a_load_moved_across_a_call_shows() {
    check_spoiled("fn f; push rbx; mov rbx, [rdi]; call free; mov rax, rbx; pop rbx; ret", |function| {
        function.blocks[0].stmts.swap(0, 1)
    });
}

#[test]
fn an_access_outside_the_frame_and_a_false_unreachable_are_no_excuse() {
    let text = "fn f; sub rsp, 24; mov rdi, rsp; call puts; mov eax, [rsp + 8]; add rsp, 24; ret";
    check_spoiled(text, replace_constant(u64::MAX as u128 - 15, 64));
    check_spoiled(text, |function| function.blocks[0].terminator = Terminator::Unreachable);
}

#[test]
fn a_fault_behind_magic_numbers_and_a_callee_is_reached() {
    let valid = "static valid; mov rax, [rdi + 56]; cmp [rax], rdi; jne 1f; mov eax, [rax + 8]; sub eax, 16180; cmp eax, 31; ja 1f
        mov eax, 1; ret; 1: xor eax, eax; ret";
    check_spoiled(
        &format!("fn f; call valid; test eax, eax; je 2f; cmp esi, 0x5eed5eed; jne 2f; mov eax, 1000; 2: ret; {valid}"),
        replace_constant(1000, 7),
    );
}

#[test]
fn a_signature_that_leaves_out_a_parameter_differs() {
    let bytes = assemble("fn f; lea eax, [rdi + rsi]; ret");
    let program = Program::open(&bytes, &Prototypes::parse("int f(int);").unwrap()).unwrap();
    let report = Checker::new(&program, Settings::default()).emulator().check(program.find("f").unwrap()[0]);
    assert_eq!(report.verdict, Verdict::Differ);
}

#[test]
fn a_run_that_faults_or_never_ends_is_no_agreement() {
    let cases = [
        ("xor ecx, ecx; mov eax, edi; div ecx; ret", "faults"),
        ("mov [rip + f], edi; ret", "faults"),
        ("1: jmp 1b", "fuel"),
        ("push rbx; mov rax, rbx; pop rbx; ret", "never set"),
    ];
    for (body, reason) in cases {
        let report = check(&format!("fn f; {body}"));
        assert_eq!((report.verdict, report.runs), (Verdict::Inconclusive, 0), "{body}");
        assert_has(&report.reason.unwrap(), reason);
    }
}

#[test]
fn a_trap_agrees_and_an_inferred_arity_is_reported() {
    assert_eq!(check("fn f; ud2").verdict, Verdict::Agree);
    assert!(check("fn f; jmp unknown").guesses_arity && !check("fn f; jmp strlen").guesses_arity);
}

#[test]
fn what_a_signature_leaves_out_is_reported() {
    let omissions = |code: &str| check(&format!("fn f; {code}")).omissions;
    assert_eq!(omissions("lea rdx, [rdi + 1]; mov [rsi], rdx; lea rax, [rdi + 2]; ret"), ["rdx at the return"]);
    assert_eq!(omissions("lea rax, [rdi + 2]; ret"), [""; 0]);
    // The slot is read again, so it is taken for a spill.
    let spill =
        "sub rsp, 24; call rand; mov edi, eax; or eax, 1; mov [rsp], rax; call g; mov rax, [rsp]; add rsp, 24; ret";
    assert!(omissions(spill).contains(&"the stack slot at 0 at the call at 0x12".into()));
    assert!(omissions("push rbx; call g; call h; pop rbx; ret").contains(&"xmm1 at the call at 0x6".into()));
}

/// Each of these is a case that unicorn gets wrong by itself, on every input.
#[test]
fn unicorn_s_errors_are_corrected() {
    let two_nans =
        "mov rax, 0x7ff8000000000001; movq xmm0, rax; inc rax; movq xmm1, rax; addsd xmm0, xmm1; movq rax, xmm0";
    for body in [
        two_nans,
        "mov rax, rdi; mov [rsi], edi; cmpxchg [rsi], edx",
        "mov rax, rdi; xor ecx, ecx; bsf eax, ecx; inc rax",
        "mov esi, 200; bzhi rax, rdi, rsi",
    ] {
        let report = check(&format!("fn f; {body}; mov [r8], rax; ret"));
        assert_eq!(report.verdict, Verdict::Agree, "{body}: {report:?}");
    }
}

#[test]
fn run_follows_calls_and_makes_nothing_up() {
    let bytes =
        assemble("fn f; movzx edi, byte ptr [rdi + 1]; jmp twice; fn twice; lea eax, [rdi + rdi]; ret; fn g; jmp rand");
    let program = open(&bytes);
    let outcome = |name: &str, args: &[Argument]| {
        run(program.find(name).unwrap()[0], args, &Default::default()).map(|results| results[0].1)
    };
    assert_eq!(outcome("f", &[Argument::Text(b"ab".into())]), Ok(196));
    assert!(matches!(outcome("f", &[Argument::Integer(0x5000_0000)]), Err(RunError::Stopped(_))));
    assert!(matches!(outcome("f", &[]), Err(RunError::Arguments(_))));
    assert_eq!(outcome("g", &[]), Err(RunError::Outside("rand".into())));
}

#[test]
fn odd_code_gets_an_honest_verdict() {
    for (code, verdict) in [
        ("xor eax, eax; mov edx, 1 << 31; or ecx, -1; idiv ecx; ret", Verdict::Inconclusive),
        ("mov eax, edi; imul byte ptr [rdx]; lahf; ret", Verdict::Inconclusive),
        (".byte 0x64, 0x3e; add [rsi], edi; ret", Verdict::Inconclusive),
        ("mov eax, edi; .byte 0x48; sahf; setns al; ret", Verdict::Inconclusive),
        ("test edi, edi; jz 1f; call rsi; setc al; 1: ret", Verdict::Unsupported),
        (
            "push rbx; call rdx; lea rsi, [rip + f]; mov rdi, rsi; mov ecx, 2; repz cmpsb; seta al; pop rbx; ret",
            Verdict::Agree,
        ),
        // Nothing else in these loops changes the flags.
        (
            "test edx, edx; 1: jz 2f; mov ecx, 9; shl edx, cl; lea edi, [rdi + 1]; jmp 1b; 2: mov eax, edi; ret",
            Verdict::Agree,
        ),
        ("xor eax, eax; 1: jnz 2f; mov ecx, 1; repz cmpsb; jmp 1b; 2: mov rax, rsi; ret", Verdict::Agree),
        // The jump leads into its own operand, to a call that ends where the `ret` does.
        (".byte 0xe3, 0xff, 0x96, 0xff, 0x00, 0xab, 0xc3", Verdict::Agree),
        ("mov eax, edx; .byte 0xf2, 0xf3; scasb; movsb; ret", Verdict::Inconclusive),
        ("btc [edi], ecx; ret", Verdict::Agree),
        ("shrd [rdi], si, cl; ret", Verdict::Inconclusive),
        ("and [rsp + 0x555d45], dil; ret", Verdict::Agree),
        (".byte 0x66; jmp [rsi]", Verdict::Unsupported),
        ("mov rax, [rsp - 1]; ret", Verdict::Unsupported),
        ("mov rax, r12; ret", Verdict::Unsupported),
        ("mov rsp, [rdi]; ret", Verdict::Unsupported),
        ("mov rax, fs:[edi + edi*8 + 15]; ret", Verdict::Agree),
    ] {
        assert_eq!(check(&format!("fn f; {code}")).verdict, verdict, "{code}");
    }
}

#[test]
fn an_instruction_that_the_processor_lacks_leaves_the_verdict_open() {
    let bytes = assemble(
        "fn f; mov eax, edi; test esi, esi; je 1f; phaddd xmm0, xmm1; movd eax, xmm0; 1: ret
         fn g; addsd xmm0, xmm1; ret",
    );
    let program = open(&bytes);
    let settings = Settings { hidden_features: vec!["SSSE3".into(), "SSE2".into()], ..Settings::default() };
    let checker = Checker::new(&program, settings);
    let [f, g] = ["f", "g"].map(|name| checker.emulator().check(program.find(name).unwrap()[0]));
    assert_eq!(f.verdict, Verdict::Inconclusive);
    assert_has(&f.reason.unwrap(), "`phaddd` needs SSSE3");
    // Unicorn takes plain arithmetic over.
    assert_eq!(g.verdict, Verdict::Agree);
}

#[test]
fn a_block_goes_on_to_its_call_after_an_instruction_that_a_hook_ran() {
    for inst in ["mulsd xmm0, xmm1", "xor ecx, ecx; bsf edi, ecx"] {
        let report = check(&format!("fn f; push rbx; {inst}; mov esi, 1; call g; pop rbx; ret"));
        assert_eq!((report.verdict, report.discarded), (Verdict::Agree, 0), "{inst}");
    }
}

#[test]
fn a_computed_tail_call_to_the_next_instruction_is_still_a_call() {
    let report = check(
        "fn f; push rbx; and esi, 1; lea rdi, [rip + g + 6]; call g; pop rbx; ret
         static g; test esi, esi; je 1f; jmp rdi; 1: mov eax, 7; ret",
    );
    assert_eq!(report.verdict, Verdict::Agree, "{report:?}");
    assert!(report.discarded > 0);
}

#[test]
fn what_a_callee_leaves_in_its_stack_arguments_may_only_be_padding() {
    let around = |rest: &str| {
        let callee = "fn spoil; mov rax, [rsp + 8]; lea rcx, [rax + 0x12345678]; mov [rsp + 8], rcx; ret";
        check(&format!("fn f; sub rsp, 24; mov [rsp], rdi; call spoil; {rest}; add rsp, 24; ret; {callee}")).verdict
    };
    assert_eq!(around("mov byte ptr [rsp], 1; mov r9d, 2; call g"), Verdict::Agree);
    assert_eq!(around("mov rax, [rsp]"), Verdict::Unsupported);
    assert_eq!(around("push 0; pop rcx; test esi, esi; je 1f; xor edx, edx; 1: mov rax, [rsp]"), Verdict::Unsupported);
    assert_eq!(around("push rdi; call getpid; pop rcx; mov rax, [rsp]"), Verdict::Unsupported);
    assert_eq!(around("pop rax; push rax"), Verdict::Unsupported);
}
