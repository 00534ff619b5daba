//! Parameters, results and the arguments of calls.

use minidec::Program;
use minidec::prototypes::Prototypes;

use crate::{assemble, assert_has, assert_lacks, build, checked, ir, open};

#[test]
fn parameters_and_results_have_their_true_widths() {
    assert_has(&ir("fn f; lea eax, [rdi + rdx]; ret"), "f(edi_0, rsi_0:64, edx_0) -> 32");
    assert_has(&ir("fn f; addss xmm0, xmm1; ret"), "f(float xmm0_0, float xmm1_0) -> float 32");
    assert_has(&ir("fn f; cmp dil, 3; sete al; ret"), "f(dil_0:8) -> 8");
    assert_has(&ir("fn f; mov eax, [rsp + 16]; ret"), "arg7_0:64, arg8_0) -> 32");
}

#[test]
fn the_spare_half_of_a_product_is_no_result() {
    assert_has(&ir("fn f; mov rax, rdi; mul rsi; ret"), "-> 64 {");
    assert_has(&ir("fn f; lea rax, [rdi + 1]; lea rdx, [rdi + 2]; ret"), "-> 64, 64 {");
}

#[test]
fn padding_is_neither_an_argument_nor_a_result() {
    assert_has(&ir("fn f; push rax; mov edi, 1; call srand; pop rax; ret"), "f() {");
    let pushed = "push rdx; push 7; mov edx, 3; mov r9d, 1; call g; add rsp, 16";
    let program = assemble(&format!(
        "fn h; mov edx, 5; lea eax, [rdx + rdi]; ret; fn f; push rbx; call h; {pushed}; pop rbx; ret"
    ));
    assert_has(&checked(&open(&program), "h"), "-> 32 {");
}

#[test]
fn a_push_and_a_pop_that_move_a_value_are_no_padding() {
    assert_has(&ir("fn f; push rsi; pop qword ptr [rdi]; ret"), "rsi_0");
    assert_has(&ir("fn f; lea rax, [rdi + 1]; push rsi; pop rdx; ret"), "rsi_0");
}

#[test]
fn the_upper_bits_of_rdx_ask_for_no_result() {
    let text = ir("fn f; push rbx; call g; test eax, eax; sete dl; and eax, edx; movzx eax, al; pop rbx; ret");
    assert_has(&text, "\n  eax_1 = call @g");
}

#[test]
fn a_value_stays_in_a_register_that_the_callee_spares() {
    let text = ir("fn f; mov rcx, rsi; call next; add rax, rcx; ret; static next; lea rax, [rdi + 1]; ret");
    assert_has(&text, "(rdi_0:64, rsi_0:64) -> 64");
    assert_lacks(&text, "undefined");
}

#[test]
fn arguments_pass_through_to_unknown_code() {
    assert_has(&ir("fn f; mov edi, 1; jmp g"), "rsi_0, rdx_0, rcx_0, r8_0, r9_0, float xmm0_0, float xmm1_0");
}

#[test]
fn one_call_to_an_unknown_function_shows_what_the_others_pass() {
    let relay = "fn f; push rax; call get; call put; pop rax; ret";
    for evidence in ["pxor xmm0, xmm0; jmp put", "push rax; call get; cvttsd2si eax, xmm0; pop rcx; ret"] {
        assert_has(&ir(&format!("{relay}; fn g; {evidence}")), "call @put(float xmm0_1)");
    }
}

#[test]
fn recursion_settles() {
    let text = ir("fn f; test edi, edi; jle 1f; dec edi; jmp odd; 1: mov eax, esi; ret; fn odd; add esi, edx; jmp f");
    assert_has(&text, "f(edi_0, esi_0, edx_0) -> 32");
}

#[test]
fn a_format_says_what_is_passed() {
    let text = ir(r#"fn f; mov edx, edi; mov esi, 7; lea rdi, [rip + 1f]; mov eax, 1; jmp printf; end
        .section .rodata.str1.1, "aMS", 1; 1: .string "%d %g""#);
    assert_has(&text, r#"call @printf("%d %g"@"#);
    assert_has(&text, "..., 7, float xmm0_0)");
}

#[test]
fn every_pushed_argument_is_passed() {
    let text =
        ir("fn f; push rbx; push 0x70; push rbx; mov r9d, 6; call g; pop rcx; pop rsi; pop rbx; xor eax, eax; ret");
    assert_has(&text, ", 112:64)");
    let through_copy = ir(
        "fn f; sub rsp, 24; mov rax, rsp; mov qword ptr [rax], 7; mov qword ptr [rax + 8], 8; call g; add rsp, 24; ret",
    );
    assert_has(&through_copy, ", 7:64, 8:64)");
}

#[test]
fn a_prototype_outranks_the_code_and_can_name_a_function() {
    let bytes = assemble("fn f; push rbx; mov esi, 2; call g; call stop; mov eax, 9; pop rbx; ret");
    let prototypes =
        Prototypes::parse(r#"void g(int); _Noreturn void stop(void); void begin(int count) asm("f");"#).unwrap();
    let text = checked(&Program::open(&bytes, &prototypes).unwrap(), "begin");
    assert_has(&text, "call @g(edi_0)");
    assert_has(&text, "call @stop()\n  unreachable");
}

#[test]
fn dwarf_gives_unused_parameters_and_names() {
    let bytes =
        build("gcc -O2 -g -c $FILE -o out", "case.c", "void f(int *place, double unused, int last) { *place = 1; }");
    let program = open(&bytes);
    assert_has(&checked(&program, "f"), "float xmm0_0:64");
    let params = program.find("f").unwrap()[0].lift().unwrap().function.params;
    assert_eq!(
        params.iter().map(|param| param.source_name.as_deref()).collect::<Vec<_>>(),
        ["place", "unused", "last"].map(Some)
    );
}

#[test]
fn empty_parentheses_keep_the_inferred_parameters() {
    let bytes = assemble(
        "fn f; lea eax, [rdi + rsi]; ret; fn g; mov edi, 5; mov esi, 6; jmp outside; fn h; mov esi, 6; jmp puts",
    );
    let program = Program::open(&bytes, &Prototypes::parse("short f(); void outside(); int puts();").unwrap()).unwrap();
    assert_has(&checked(&program, "f"), "f(edi_0, esi_0) -> 16");
    assert_has(&checked(&program, "g"), "  call @outside(5:64, 6:64");
    assert_has(&checked(&program, "h"), "call @puts(rdi_0)");
}

#[test]
fn a_label_has_to_mean_a_function() {
    let bytes = assemble("fn f; mov eax, 1; ret; end; .data; .globl variable; variable: .long 0");
    let fault = |label: &str| {
        let prototypes = Prototypes::parse(&format!("int g(void) asm(\"{label}\");")).unwrap();
        Program::open(&bytes, &prototypes).err().map(|error| error.to_string()).unwrap_or_default()
    };
    assert_eq!(["f", "0x0", "0h", "sub_0"].map(fault), ["", "", "", ""]);
    assert_eq!(
        fault("0x2"),
        "line 1, column 5: the label \"0x2\" in the prototype of `g` lies inside the function at 0x0"
    );
    assert_has(&fault("0x9999"), "is not an address in the code");
    ["missing", "variable"].iter().for_each(|label| assert_has(&fault(label), "names no function"));
}

#[test]
fn dwarf_gives_the_width_of_what_is_only_passed_on() {
    let source = "int g(int); __attribute__((noinline)) static int inner(int x) { return g(x) + 1; } int f(int x) { return inner(x) * 3; }";
    let [gcc, clang] = ["gcc", "clang"].map(|name| build(&format!("{name} -O2 -g -c $FILE -o out"), "case.c", source));
    for (bytes, name) in [(&gcc, "f"), (&gcc, "inner"), (&clang, "f")] {
        assert_has(&checked(&open(bytes), name), "(edi_0 as x) -> 32");
    }
}

#[test]
fn an_argument_survives_a_call_that_may_not_return() {
    let code = "fn f; push rbx; imul rdx, [rdi], 7; test esi, esi; jle 1f; call die; 1: mov edi, 1; mov esi, 2; call use; pop rbx; ret";
    assert_has(&ir(code), "call @use(1:64, 2:64, rdx_");
    assert_lacks(&ir(&format!("{code}; fn g; push rbx; call die; pop rbx; ret")), "call @use(1:64, 2:64, rdx_");
}

#[test]
fn a_float_goes_from_one_unknown_call_into_the_next() {
    let text = ir("fn f; push rbx; mov rbx, rdi; call g; call h; movsd [rbx], xmm0; pop rbx; ret");
    assert_has(&text, "call @h(float xmm0_");
}

#[test]
fn a_vector_is_returned_alone() {
    assert_has(&ir("fn f; movups xmm1, [rdi]; addps xmm1, xmm0; movaps xmm0, xmm1; ret"), "-> float 128 {");
}

#[test]
fn the_stack_pointer_is_not_a_saved_register() {
    assert_has(&ir("fn f; push rsp; pop rax; ret"), "frame");
}

#[test]
fn cmpxchg_into_ah_also_writes_al() {
    assert_has(&ir("fn f; mov eax, edi; cmpxchg ah, dl; ret"), "return");
}

#[test]
fn an_indirect_function_is_not_its_resolver() {
    let text = ir("fn f; mov edi, 3; jmp chosen; static resolve; lea rax, [rip + f]; ret; end
        .type chosen, @gnu_indirect_function; .set chosen, resolve");
    assert_has(&text, "call @chosen(3");
}

#[test]
fn a_caller_that_reads_more_than_two_results_can_hold_gets_what_they_can() {
    let bytes = assemble(
        "fn f; push rbx; mov rbx, rdi; call g; movups [rbx], xmm0; movups [rbx + 16], xmm1; pop rbx; ret
        static g; movups xmm0, [rsi]; movups xmm1, [rdx]; ret",
    );
    let results = open(&bytes).find("g").unwrap()[0].lift().unwrap().function.results;
    assert_eq!(results.iter().map(|slot| slot.width.bits()).collect::<Vec<_>>(), [64, 64]);
}

#[test]
fn a_variadic_function_with_six_named_parameters_asks_for_no_floats() {
    let source = "void sink(__builtin_va_list);
        __attribute__((noinline)) void say(long a, long b, long c, long d, long e, long g, ...) {
            __builtin_va_list list; __builtin_va_start(list, g); sink(list); __builtin_va_end(list); }
        void f(long a) { say(a, 2, 3, 4, 5, 6, 7); }";
    assert_lacks(&checked(&open(&build("gcc -O2 -c $FILE -o out", "case.c", source)), "f"), "xmm0_0");
}

#[test]
fn a_variadic_function_s_spare_arguments_do_not_spread() {
    let source = "void (*sink)(const char *, __builtin_va_list); void tick(void);
        __attribute__((noinline)) void say(const char *text, ...) {
            __builtin_va_list list; __builtin_va_start(list, text); sink(text, list); __builtin_va_end(list); }
        void f(const char *text) { tick(); say(text); }";
    assert_lacks(&checked(&open(&build("gcc -O2 -c $FILE -o out", "case.c", source)), "f"), "undefined");
}

#[test]
fn a_sum_with_al_is_no_count_of_vectors() {
    let bytes = assemble("fn f; add byte ptr [rdi], al; ret");
    assert_has(&open(&bytes).functions().next().unwrap().lift().unwrap().function.to_string(), "rax at entry");
}

#[test]
fn a_result_is_as_narrow_as_all_its_calls_read_it() {
    let callee = "static g; lea eax, [rdi + 1]; ret";
    let kept = |read: &str| ir(&format!("fn f; push rbx; call g; mov ebx, eax; {read}; pop rbx; ret; {callee}"));
    assert_has(&kept("movzx eax, bx"), ":16 = call @g(");
    assert_has(&kept("lea eax, [rbx + 1]"), "eax_1 = call @g(");
    assert_has(&kept("movzx eax, bl; test esi, esi; je 1f; mov eax, ebx; 1:"), "eax_1 = call @g(");
}
