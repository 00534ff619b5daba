//! Functions that are lifted wrongly on purpose, by changing their text and the hints. None may be proved.

use minidec::ir::{Function, VarId};
use minidec::prototypes::Prototypes;
use minidec::recover::{Findings, Home, Lifted};
use minidec::{Program, Routine};
use minidec_verify::prover::Verdict;
use minidec_verify::recovery::prove;

use super::HANDLERS;
use crate::{assemble, assert_has, build, open};

/// The lifted function with its text changed. A variable keeps the home that its name had.
fn edited(Lifted { function: old, findings }: &Lifted, edits: &[(&str, &str)]) -> Lifted {
    let text = edits.iter().fold(format!("{old:#}"), |text, (from, to)| {
        assert_has(&text, from);
        text.replace(from, to)
    });
    let function: Function = text.parse().unwrap_or_else(|error| panic!("{error} in\n{text}"));
    let vars = |function: &Function| (0..function.exprs.var_count()).map(VarId::new);
    let home = |var: VarId| {
        let same = vars(old).find(|&it| old.exprs.var_name_parts(it).0 == function.exprs.var_name_parts(var).0)?;
        Some((function.exprs.var_stem(var), findings.homes.iter().find(|it| it.0 == old.exprs.var_stem(same))?.1))
    };
    let homes = vars(&function).filter_map(home).collect();
    Lifted { function, findings: Findings { homes, ..findings.clone() } }
}

#[track_caller]
fn assert_fails(routine: Routine, lifted: &Lifted, reason: &str) {
    match prove(routine, lifted).verdict {
        Verdict::Proved => panic!("this is proved:\n{:#}", lifted.function),
        Verdict::Refuted(found) | Verdict::Undecided(found) => {
            assert!(found.contains(reason), "`{found}` for\n{:#}", lifted.function)
        }
    }
}

/// The function `f` is proved as it is lifted, and fails for this reason once it is changed.
#[track_caller]
fn caught_in(bytes: &[u8], edits: &[(&str, &str)], forge: impl FnOnce(&mut Findings), reason: &str) {
    let program = open(bytes);
    let routine = program.find("f").unwrap()[0];
    let lifted = routine.lift().unwrap();
    assert_eq!(prove(routine, &edited(&lifted, &[])).verdict, Verdict::Proved, "{:#}", lifted.function);
    let mut wrong = edited(&lifted, edits);
    forge(&mut wrong.findings);
    assert_fails(routine, &wrong, reason);
}

#[track_caller]
fn caught(code: &str, edits: &[(&str, &str)], reason: &str) {
    caught_in(&assemble(code), edits, |_| {}, reason);
}

/// What is lifted from other code of the same layout, with its own hints, fails for `code`.
#[track_caller]
fn caught_as(code: &str, (from, to): (&str, &str), reason: &str) {
    assert_has(code, from);
    let (bytes, other) = (assemble(code), assemble(&code.replace(from, to)));
    let wrong = open(&other).find("f").unwrap()[0].lift().unwrap();
    assert_fails(open(&bytes).find("f").unwrap()[0], &wrong, reason);
}

/// The lifter believes a declaration, so a wrong one stands for a wrong signature.
#[track_caller]
fn caught_declared(code: &str, declarations: &str, reason: &str) {
    let bytes = assemble(code);
    let program = Program::open(&bytes, &Prototypes::parse(declarations).unwrap()).unwrap();
    let routine = program.find("f").unwrap()[0];
    assert_fails(routine, &routine.lift().unwrap(), reason);
}

const ESCAPE: &str =
    "fn f; sub rsp, 24; mov [rsp + 8], rsi; mov rdi, rsp; call puts; mov rax, [rsp + 8]; add rsp, 24; ret";

#[test]
fn a_slot_promoted_although_it_escapes() {
    let edits = [("store64(frame - 16) = rsi_0", "kept:64 = rsi_0"), ("load64(frame - 16)", "kept")];
    caught(ESCAPE, &edits, "lacks a store");
    caught_in(&assemble(ESCAPE), &edits, |hints| hints.exposed[0].end = -16, "not kept in memory");
    caught_in(&assemble(ESCAPE), &edits, |hints| hints.exposed.clear(), "not kept in memory");
}

#[test]
fn a_slot_promoted_although_an_index_reaches_it() {
    let code = "fn f; and edi, 3; mov [rsp + rdi*8 - 40], rsi; mov rax, [rsp - 40]; ret";
    let edits = [("load64(frame - 40)", "undefined:64")];
    caught_in(&assemble(code), &edits, |hints| hints.exposed[0].start = -32, "not kept in memory");
}

#[test]
fn a_stack_slot_cut_short() {
    caught(ESCAPE, &[("frame -24..0", "frame -24..-8")], "does not hold the frame's memory");
}

#[test]
fn a_wrong_stack_offset() {
    caught(ESCAPE, &[("load64(frame - 16)", "load64(frame - 8)")], "a result");
    caught(ESCAPE, &[("@puts(frame - 24)", "@puts(frame - 16)")], "an argument");
    let code = "fn f; mov [rsp - 8], rdi; mov [rsp - 16], rsi; mov rax, [rsp - 8]; sub rax, [rsp - 16]; ret";
    caught_as(code, ("mov rax, [rsp - 8]", "mov rax, [rsp - 12]"), "a result");
}

const TABLE: &str = "lea rdx, [rip + 5f]; mov edi, edi; movsxd rax, dword ptr [rdx + rdi*4]; add rax, rdx; jmp rax
    1: mov eax, 4; ret; 2: mov eax, 9; ret; 3: mov eax, 1; ret; 4: xor eax, eax; ret; end
    .section .rodata; 5: .long 1b - 5b, 2b - 5b, 3b - 5b, 1b - 5b";

#[test]
fn a_table_cut_short() {
    caught(&format!("fn f; cmp edi, 3; ja 4f; {TABLE}"), &[(", 3 => b2", "")], "no case 3");
    caught(&format!("fn f; {TABLE}"), &[(", 3 => b1", "")], "no case 3");
    caught(&format!("fn f; {TABLE}"), &[("0 => b1, ", "")], "no case 0");
}

#[test]
fn a_wrong_case() {
    caught(&format!("fn f; {TABLE}"), &[("3 => b1", "3 => b2")], "stands for other code");
    caught(&format!("fn f; {TABLE}"), &[("1 => b2, 2 => b3", "1 => b3, 2 => b2")], "a result");
}

#[test]
fn a_table_read_from_writable_memory() {
    let code = format!("fn f; cmp edi, 3; ja 4f; {TABLE}").replace(".rodata", ".data");
    caught_as(&code, (".data", ".rodata"), "no fixed address");
}

#[test]
fn a_jump_to_a_label_taken_for_a_tail_call() {
    let code = "fn f; lea rax, [rip + 1f]; test edi, edi; cmove rax, rsi; jmp rax; 1: xor eax, eax; ret";
    let bytes = assemble(code);
    let other = assemble("fn f; lea rax, [rip + f]; test edi, edi; cmove rax, rsi; jmp rax; xor eax, eax; ret");
    let wrong = edited(&open(&other).find("f").unwrap()[0].lift().unwrap(), &[(": @f", ": @f + 15")]);
    assert_fails(open(&bytes).find("f").unwrap()[0], &wrong, "");
}

const CALLS: &str = "fn f; push rbx; mov ebx, esi; mov esi, 5; call g; add eax, ebx; pop rbx; ret
    fn g; lea eax, [rdi + rsi]; ret";

#[test]
fn a_lost_argument() {
    caught(CALLS, &[("(edi_0, 5)", "(edi_0)")], "not those of the callee's signature");
    caught(CALLS, &[("(edi_0, 5)", "(edi_0, undefined)")], "an argument");
    let open = "fn f; push rbx; mov rbx, rdi; call tzset; mov rdi, rbx; mov esi, 5; call h; pop rbx; ret";
    caught(open, &[("(rdi_0, 5:64)", "(rdi_0)")], "may lack an argument");
    caught(open, &[("(rdi_0, 5:64)", "(undefined:64, 5:64)")], "an argument");
    caught(open, &[("(rdi_0, 5:64)", "(trunc32(rdi_0), 5:64)")], "a part of");
}

#[test]
fn a_lost_float_argument() {
    let code = "fn f; push rax; addsd xmm0, xmm0; movapd xmm1, xmm0; mov eax, 2; call h; pop rcx; ret";
    caught(code, &[(", float xmm0_1)", ")")], "may lack an argument");
}

#[test]
fn a_lost_stack_argument() {
    let code = "fn f; push rax; push 8; push 7; call h; add rsp, 24; ret";
    caught(code, &[(", t_2)", ")")], "may lack an argument");
}

#[test]
fn a_lost_parameter() {
    let reason = "no signature passes";
    caught_declared("fn f; lea eax, [rdi + rsi]; ret", "int f(int);", reason);
    caught_declared(
        "fn f; xor eax, eax; 1: add eax, edi; dec esi; jg 1b; ret",
        "int f(int);",
        "the condition of a branch",
    );
    caught_declared("fn f; mov [rdi], rsi; ret", "void f(long *);", reason);
    caught(CALLS, &[("+ esi_0", "+ undefined")], "a result");
}

#[test]
fn a_lost_result() {
    let lost = [("eax_1 = call @g", "eax_1 = undefined\n  call @g")];
    caught(CALLS, &lost, "not those of the callee's signature");
    let code = "fn f; push rax; call h; pop rcx; inc rax; ret";
    caught(code, &[("rax_1:64 = call @h", "rax_1:64 = undefined\n  call @h")], "no signature passes");
    caught("fn f; lea eax, [rdi + 1]; ret", &[(" -> 32", ""), ("return eax_1", "return")], "results are not those");
}

#[test]
fn the_upper_half_of_a_result_taken_for_zero() {
    let code = "fn f; push rbx; mov rbx, rsi; call g; mov [rbx], rax; pop rbx; ret; fn g; lea rax, [rdi + 1]; ret";
    caught_declared(code, "int g(long);", "no signature passes");
}

const LOOP: &str = "fn f; mov eax, edi; 1: xchg eax, esi; add eax, 3; dec edx; jg 1b; ret";

#[test]
fn a_wrong_phi_source() {
    caught(LOOP, &[("b0: edi_0", "b0: esi_0")], "a result");
    caught(LOOP, &[("b1: eax_1)", "b1: eax_2)")], "a result");
    caught(LOOP, &[("b0: edx_0", "b0: undefined")], "the condition of a branch");
}

#[test]
fn phis_said_to_live_in_each_other_s_registers() {
    let swap = |hints: &mut Findings| {
        let homes: Vec<Home> = hints.homes.iter().rev().map(|it| it.1).collect();
        hints.homes.iter_mut().zip(homes).for_each(|(hint, home)| hint.1 = home);
    };
    caught_in(&assemble(LOOP), &[("eax_2 = esi_1", "eax_2 = eax_1")], swap, "");
}

#[test]
fn a_swapped_branch() {
    let code = "fn f; cmp edi, esi; jl 1f; mov eax, 1; ret; 1: mov eax, 2; ret";
    caught(code, &[("goto b2 else b1", "goto b1 else b2")], "0x2 in the machine and 0x1 in the function");
    caught(code, &[("is_less", "is_carry")], "the condition of a branch");
}

#[test]
fn a_refutation_has_an_input() {
    let bytes = assemble("fn f; xor eax, eax; cmp edi, 77; jne 1f; lea eax, [rdi + 2]; ret; 1: ret");
    let program = open(&bytes);
    let routine = program.find("f").unwrap()[0];
    let Verdict::Refuted(witness) = prove(routine, &edited(&routine.lift().unwrap(), &[("+ 2", "+ 3")])).verdict else {
        panic!("it is not refuted")
    };
    assert_has(&witness, "edi_0 = 0x4d gives 0x4f in the machine and 0x50 in the function");
}

#[test]
fn a_clobbered_saved_register() {
    caught_as(&CALLS.replace("pop rbx", "pop rcx"), ("pop rcx", "pop rbx"), "rbx is not shown to be preserved");
    let code = "fn f; push rbx; push rbp; mov ebx, 1; mov ebp, 2; lea eax, [rbx + rbp]; pop rbx; pop rbp; ret";
    caught_as(code, ("pop rbx; pop rbp", "pop rbp; pop rbx"), "is not shown to be preserved");
}

#[test]
fn a_value_kept_in_a_register_that_the_callee_changes() {
    let code =
        "fn f; mov ecx, edi; call g; test ecx, ecx; je 1f; inc eax; 1: ret; fn g; xor eax, eax; xor ecx, ecx; ret";
    caught_as(code, ("xor ecx, ecx", "xor esi, esi"), "the condition of a branch");
}

#[test]
fn a_return_to_another_place() {
    let code = "fn f; xor eax, eax; mov [rsp], rax; ret";
    caught_as(code, ("mov [rsp], rax", "nop; nop; nop; nop"), "does not return to its caller");
}

#[test]
fn a_load_folded_from_memory_that_may_change() {
    for section in [".data", ".section .data.rel.ro, \"aw\"", ".section .rodata; .weak v; .size v, 4"] {
        caught(
            &format!("fn f; mov eax, [rip + v]; ret; end; {section}; v: .long 7"),
            &[("load32(@v)", "7")],
            "a result",
        );
    }
}

#[test]
fn a_wrong_constant_symbol_or_text() {
    let constant = "fn f; mov eax, [rip + 1f]; ret; end; .section .rodata; 1: .long 7";
    caught(constant, &[("return 7", "return 8")], "a result");
    let address = "fn f; lea rax, [rip + v]; ret; end; .data; v: .long 7; w: .long 8";
    caught(address, &[("return @v", "return @v + 4")], "a result");
    caught(address, &[("@v", "@w")], "`w` is not what lies at");
    caught("fn f; lea rax, [rip + f]; ret", &[("return @f", "return 0")], "a result");
    let text = "fn f; lea rdi, [rip + 1f]; jmp puts; end; .section .rodata; 1: .asciz \"hello\"";
    caught(text, &[("hello", "hell")], "is not what lies at");
}

const MEMORY: &str = "fn f; mov eax, [rdi]; mov [rsi], edx; mov [rcx], edx; ret";

#[test]
fn a_dropped_store() {
    caught(MEMORY, &[("store32(rcx_0) = edx_0", "unused = edx_0")], "lacks a store");
}

#[test]
fn stores_out_of_order() {
    caught(MEMORY, &[("(rsi_0)", "(first)"), ("(rcx_0)", "(rsi_0)"), ("(first)", "(rcx_0)")], "the address of a store");
}

#[test]
fn a_load_moved_over_a_store() {
    caught(MEMORY, &[("eax_1 = rdi_0->field_0", "eax_1 = 0"), ("return eax_1", "return rdi_0->field_0")], "a result");
}

#[test]
fn a_load_or_a_division_that_the_machine_lacks() {
    caught(MEMORY, &[("return", "unused = rsi_0->field_8\n  return")], "a load or a division");
    caught(MEMORY, &[("return", "unused = 1 / edx_0\n  return")], "a load or a division");
}

#[test]
fn a_discarded_volatile_read() {
    caught("fn f; mov eax, [rdi]; xor eax, eax; ret", &[("call volatile_load(rdi_0)", "0")], "lacks a load");
}

#[test]
fn a_call_taken_not_to_return() {
    caught("fn f; push rax; call h; pop rcx; xor eax, eax; ret", &[("return 0", "unreachable")], "the machine returns");
}

#[test]
fn a_call_to_another_function() {
    caught_as(&format!("{CALLS}; fn h; lea eax, [rdi + rsi*2]; ret"), ("call g", "call h"), "calls another address");
}

#[test]
fn a_jump_into_a_function_taken_for_a_tail_call() {
    let code = "fn f; jmp 1f; fn g; nop; 1: xor eax, eax; ret";
    let (bytes, other) = (assemble(code), assemble("fn f; jmp g; fn g; nop; xor eax, eax; ret"));
    let wrong = edited(&open(&other).find("f").unwrap()[0].lift().unwrap(), &[("call @g(", "call (@g + 1)(")]);
    assert_fails(open(&bytes).find("f").unwrap()[0], &wrong, "not shown to enter a function");
}

#[test]
fn a_test_that_is_not_the_canary_s() {
    let code = "fn f; sub rsp, 24; mov rax, fs:[0x28]; mov [rsp + 8], rax; mov [rsp + 8], rdi
        mov rdx, [rsp + 8]; sub rdx, fs:[0x28]; jne 1f; add rsp, 24; xor eax, eax; ret; 1: call __stack_chk_fail";
    let bytes = assemble(code);
    let program = open(&bytes);
    let routine = program.find("f").unwrap()[0];
    assert_fails(routine, &routine.lift().unwrap(), "lacks a branch");
}

#[test]
fn a_slot_promoted_across_a_second_return() {
    let code = "fn f; sub rsp, 24; mov [rsp + 8], rsi; call _setjmp; mov rax, [rsp + 8]; add rsp, 24; ret";
    let store = ("call volatile_store(frame - 16, rsi_0)", "store64(frame - 16) = rsi_0");
    caught(code, &[store], "the frame is not volatile");
    let promoted = [(store.0, "kept:64 = rsi_0"), ("call volatile_load(frame - 16)", "kept")];
    caught_in(&assemble(code), &promoted, |hints| hints.exposed.clear(), "a result");
}

#[test]
fn a_lost_handler() {
    let bytes = build("g++ -O2 -c $FILE -o out", "case.cc", &HANDLERS.replace("int f(", "extern \"C\" int f("));
    caught_in(&bytes, &[("call threw()", "false")], |_| {}, "lacks a handler");
    caught_in(&bytes, &[("(@_ZTIi)", "(0:64)")], |_| {}, "the type of a handler");
}

#[test]
fn a_system_call_short_of_an_argument() {
    caught("fn f; mov eax, 1; syscall; ret", &[(", rdx_0)", ")")], "the system call");
}
