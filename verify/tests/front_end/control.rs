//! Jump tables, calls that do not return, what is not modelled, and the limits.

use minidec::recover::{LiftError, MAX_INSTRUCTIONS, MAX_TABLE_ENTRIES};
use minidec_verify::emulator::{Verdict, check_code};

use crate::{assemble, assert_has, assert_lacks, build, checked, ir, open};

const DISPATCH: &str = "lea rdx, [rip + 9f]; movsxd rax, dword ptr [rdx + rdi*4]; add rax, rdx; jmp rax";

#[test]
fn the_tables_of_each_level_are_found() {
    let source = "int g(int); int f(unsigned char *p) { int s = 0; for (;;) switch (*p++) {
        case 1: s += 3; break; case 2: s ^= g(s); case 3: s *= 5; break; case 4: s--; break; case 6: s <<= 1; break; default: return s; } }";
    for flags in ["-O0", "-O1", "-O2", "-O2 -fno-pie", "-O0 -fno-pie", "-Os -fno-pie"] {
        assert_has(&checked(&open(&build(&format!("gcc {flags} -c $FILE -o out"), "case.c", source)), "f"), "switch");
    }
}

#[test]
fn a_table_without_a_guard_ends_where_the_next_one_starts() {
    let text = ir(&format!(
        "fn f; and edi, 7; {DISPATCH}; 1: mov eax, 10; ret; 2: mov eax, 20; ret; fn g; lea rax, [rip + 8f]; ret; end
        .section .rodata; 9: .long 1b - 9b, 2b - 9b, 1b - 9b; 8: .long 2b - 9b"
    ));
    assert_has(&text, "2 => ");
    assert_lacks(&text, "3 => ");
}

#[test]
fn a_long_chain_of_tables_is_followed_to_its_end() {
    let link = format!(
        "movzx edi, byte ptr [rsi]; inc rsi; and edi, 1; {DISPATCH}; 1: inc ecx; 2: rol ecx, 1; .section .rodata; 9: .long 1b - 9b, 2b - 9b; .text;"
    );
    assert_eq!(ir(&format!("fn f; {} mov eax, ecx; ret", link.repeat(300))).matches("switch").count(), 300);
}

#[test]
fn a_jump_to_the_very_end_cannot_happen() {
    let text = ir("fn f; push rbx; cmp edi, 100; je 1f; lea eax, [rdi + 1]; pop rbx; ret; 1:; fn g; mov eax, 5; ret");
    assert_lacks(&text, "return 5");
}

#[test]
fn a_callee_that_only_aborts_does_not_return() {
    let text =
        ir("fn f; test edi, edi; jne 1f; call fail; 1: lea eax, [rdi + 1]; ret; static fail; push rax; call abort");
    assert_has(&text, "call @fail()\n  unreachable");
}

#[test]
fn a_conditional_jump_can_be_a_tail_call() {
    assert_has(&ir("fn f; test edi, edi; jne abs; mov eax, 3; ret"), "call @abs(edi_0)");
}

#[test]
fn a_cold_part_is_joined_to_its_function() {
    let bytes = assemble(
        "fn f; push rbx; mov ebx, edi; test edi, edi; js f.cold; 1: mov eax, ebx; pop rbx; ret; static f.cold; mov ebx, 77; jmp 1b",
    );
    let program = open(&bytes);
    assert_eq!(program.functions().count(), 1);
    assert_has(&checked(&program, "f"), "77");
}

#[test]
fn what_is_not_modelled_shows_by_name_and_never_agrees() {
    // vaddsd xmm0, xmm1, xmm2, in AVX-512's encoding; cvttsd2si eax, xmm0; add eax, 0; ret
    let code = [0x62, 0xf1, 0xf7, 0x08, 0x58, 0xc2, 0xf2, 0x0f, 0x2c, 0xc0, 0x83, 0xc0, 0, 0xc3];
    assert_eq!(check_code(&code, &Default::default()).verdict, Verdict::Unsupported);
    let program = minidec::Program::raw(&code, 0, &Default::default()).unwrap();
    let mut function = program.functions().next().unwrap().lift().unwrap().function;
    minidec::passes::optimize(&mut function, &Default::default());
    assert_has(&function.to_string(), r#"opaque "vaddsd"(float xmm1_0, float xmm2_0)"#);
    assert_lacks(&function.to_string(), "+ 0");
}

#[test]
fn a_function_past_a_limit_is_refused_and_its_neighbour_is_not() {
    let bytes = assemble(&format!(
        "fn long; .fill {MAX_INSTRUCTIONS}, 1, 0x90; ret; fn lost; push rax; ret; fn fine; mov eax, 1; ret
        fn wide; cmp edi, {MAX_TABLE_ENTRIES}; ja 1f; {DISPATCH}; 1: ret; end
        .section .rodata; 9: .rept {MAX_TABLE_ENTRIES} + 1; .long 1b - 9b; .endr"
    ));
    let program = open(&bytes);
    let error = |name: &str| program.find(name).unwrap()[0].lift().err();
    assert_eq!(error("long"), Some(LiftError::TooLarge));
    assert!(matches!(error("wide"), Some(LiftError::TableTooLarge(_))));
    assert!(matches!(error("lost"), Some(LiftError::StackPointer(_))));
    assert_eq!(error("fine"), None);
}

#[test]
fn loops_with_two_entries_and_loops_at_the_entry_get_their_phis() {
    ir(
        "fn f; mov eax, esi; and edi, 7; test dl, 1; jz 3f; add eax, 9; jmp 2f; 3: nop; 1: imul eax, edx; 2: dec edi; jns 1b; ret",
    );
    ir("fn f; add esi, edi; shr edi, 1; jnz f; mov eax, esi; ret");
}

#[test]
fn a_jump_that_cases_lead_back_to_takes_each_way_s_index() {
    let threaded = |second_target: &str| {
        format!(
            "fn f; lea r9, [rip + 9f]; and edi, 1; mov r8, [r9 + rdi*8]; mov ecx, 3; xor eax, eax; jmp 3f
            1: add rax, 100; 2: inc rax; dec ecx; jz 4f; {second_target}; 3: jmp r8; 4: ret; end
            .section .data.rel.ro; 9: .quad 1b, 2b"
        )
    };
    assert_has(&ir(&threaded("mov edx, esi; and edx, 1; mov r8, [r9 + rdx*8]")), "switch");
    assert_has(&ir(&threaded("add eax, esi")), "switch");
    let bytes = assemble(&threaded("lea r8, [r8 + rsi*2]"));
    assert_eq!(open(&bytes).find("f").unwrap()[0].lift().unwrap().findings.unmodelled, ["computed jump".into()]);
}

#[test]
fn bits_that_scaling_drops_are_no_part_of_an_index() {
    let text =
        ir("fn f; shl edi, 3; lea rax, [rip + 9f]; jmp [rax + rdi]; 1: mov eax, 10; ret; 2: mov eax, 20; ret; end
        .section .data.rel.ro; 9: .quad 1b, 2b");
    assert_has(&text, "& 0x1fffffff");
}

#[test]
fn an_import_that_a_function_ends_with_is_guessed_not_to_return() {
    let caller = "fn f; push rbx; test edi, edi; jnz 1f; test esi, esi; js 2f; mov eax, 5; pop rbx; ret
        1: call give_up; 2: mov eax, 7; pop rbx; ret";
    let text = ir(&format!("{caller}; fn g; push rax; call give_up"));
    assert_has(&text, "give_up does not return");
    assert_has(&text, "unreachable");
    assert_lacks(&ir(caller), "unreachable");
    assert_lacks(
        &ir(&format!("{caller}; fn g; push rax; call give_up; fn h; push rax; call give_up; pop rcx; ret")),
        "unreachable",
    );
}

#[test]
fn every_run_through_thousands_of_branches_counts() {
    // mov eax, edi; then many times cmp eax, esi; jl +2; add eax, esi; and ret
    let code = [&[0x89, 0xf8], &*[0x39, 0xf0, 0x7c, 0x02, 0x01, 0xf0].repeat(3200), &[0xc3]].concat();
    let report = check_code(&code, &minidec_verify::emulator::Settings { runs: 8, ..Default::default() });
    assert_eq!((report.verdict, report.discarded), (Verdict::Agree, 0));
}
