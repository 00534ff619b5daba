//! What compilers add for their run time: stack probes, stack protectors and the ways to thread-local variables.

use minidec::Program;
use minidec_verify::emulator::{Checker, Settings, Verdict};

use crate::{assemble, assert_has, assert_lacks, build, checked, ir, link_pe, open};

const MSVC: &str = "clang --target=x86_64-pc-windows-msvc";
const MINGW: &str = "clang --target=x86_64-w64-mingw32";
const MAC: &str = "clang --target=x86_64-apple-macos11";

/// Two probes in the manner of mingw's and of Microsoft's, and the empty one of a kernel.
const PROBES: [&str; 3] = [
    "push rcx; push rax; lea rcx, [rsp + 24]; 1: cmp rax, 0x1000; jb 2f; sub rcx, 0x1000; or qword ptr [rcx], 0
    sub rax, 0x1000; jmp 1b; 2: pop rax; pop rcx; ret",
    "sub rsp, 16; mov [rsp], r10; mov [rsp + 8], r11; lea r10, [rsp + 24]; sub r10, rax; mov r11, gs:[16]; cmp r10, r11
    jae 2f; 1: lea r11, [r11 - 0x1000]; mov byte ptr [r11], 0; cmp r10, r11; jb 1b; 2: mov r10, [rsp]; mov r11, [rsp + 8]
    add rsp, 16; ret",
    "ret",
];

const THREAD_LOCALS: &str =
    "_Thread_local int own = 5; static _Thread_local long row[4], last; extern _Thread_local int other;
    int f(int x) { return own += x; }
    long g(int i, long v) { row[i & 3] = v; last += i; return last + other + row[1]; }
    int *h(void) { return &own; }";

fn compile(compiler: &str, source: &str) -> Vec<u8> {
    build(&format!("{compiler} $FILE -o out"), "case.c", source)
}

/// What is not modelled in `f`, which must keep it from agreeing.
fn unmodelled(program: &Program) -> Vec<String> {
    let routine = program.find("f").unwrap()[0];
    assert_eq!(Checker::new(program, Settings::default()).emulator().check(routine).verdict, Verdict::Unsupported);
    routine.lift().unwrap().findings.unmodelled.iter().map(|name| name.to_string()).collect()
}

#[test]
fn a_stack_probe_needs_no_name() {
    for probe in PROBES {
        let bytes = link_pe(&format!(
            "f: mov eax, 9048; call 9f; sub rsp, rax; mov [rsp + 9040], rcx; lea rcx, [rsp + 32]; call [rsp + 9088]
            mov eax, [rsp + 9040]; add rsp, 9048; ret; .p2align 4; 9: {probe}"
        ));
        let text = checked(&open(&bytes), "0x140001000");
        assert_has(&text, "store64(frame - 8) = rcx_0");
        assert_has(&text, "(arg5_0)(frame - 9016");
        assert_lacks(&text, "allocate");
    }
}

#[test]
fn a_function_that_only_resembles_a_probe_is_called() {
    for body in ["add [rdi], rax; add r11, 0x1000; ret", "lea rax, [rdi + 0x1000]; and eax, 0xff0; ret"] {
        let caller = "fn f; push rbp; mov rbp, rsp; mov eax, 32; call g; sub rsp, rax; leave; xor eax, eax; ret";
        let bytes = assemble(&format!("{caller}; static g; {body}"));
        assert_has(&open(&bytes).find("f").unwrap()[0].lift().unwrap().function.to_string(), "call @g(");
    }
}

#[test]
fn a_probe_leaves_nothing_in_the_frame() {
    let source = "void use(void *); int f(int x) { char b[9000]; b[x & 1023] = 1; use(b); return b[7]; }";
    for compiler in [MSVC, MINGW] {
        assert_lacks(&checked(&open(&compile(&format!("{compiler} -O2 -c"), source)), "f"), "chkstk");
    }
}

#[test]
fn an_allocation_reaches_past_the_room_for_arguments() {
    let bytes = link_pe(&format!(
        "f: push rbp; mov rbp, rsp; sub rsp, 32; and ecx, 0xf0; lea eax, [rcx + 16]; call 9f; sub rsp, rax
        lea r8, [rsp + 32]; mov [r8 + rcx + 8], rdx; mov rax, [r8 + rcx + 8]; leave; ret; .p2align 4; 9: {}",
        PROBES[0]
    ));
    assert_has(&checked(&open(&bytes), "0x140001000"), "allocate(");
}

#[test]
fn what_a_call_left_in_the_room_for_arguments_is_no_difference() {
    let bytes = link_pe(&format!(
        "f: push rbp; mov rbp, rsp; sub rsp, 48; and ecx, 0xf0; mov [rsp + 32], rdx; call 8f
        lea eax, [rcx + 48]; call 9f; sub rsp, rax; lea r8, [rsp + 48]
        mov rax, [r8 + rcx + 8]; add rax, [r8 + rcx + 32]; leave; ret
        .p2align 4; 8: mov [rsp + 16], rdx; mov rax, [rsp + 40]; mov [rdx], rax; ret; .p2align 4; 9: {}",
        PROBES[0]
    ));
    checked(&open(&bytes), "0x140001000");
}

#[test]
fn no_platform_s_protector_leaves_a_trace() {
    let source = "void use(void *); int f(int x) { char b[32]; use(b); return b[x & 7]; }
        void g(int n) { char b[(n & 63) + 1]; use(b); }";
    for compiler in [MSVC, MINGW, MAC, "clang", "gcc -mstack-protector-guard=global"] {
        for level in ["-O0", "-O2"] {
            let bytes = compile(&format!("{compiler} {level} -fstack-protector-all -c"), source);
            for text in ["f", "g"].map(|name| checked(&open(&bytes), name)) {
                ["stack_chk", "security", "thread_pointer"].iter().for_each(|trace| assert_lacks(&text, trace));
            }
        }
    }
}

#[test]
fn a_stripped_pe_file_shows_its_cookie_by_its_value_or_its_load_configuration() {
    let mut bytes = link_pe(
        "f: sub rsp, 88; mov rax, [rip + 7f]; xor rax, rsp; mov [rsp + 72], rax; mov rax, rcx; lea rcx, [rsp + 32]; call rax
        mov eax, [rsp + 32]; mov rcx, [rsp + 72]; xor rcx, rsp; call 8f; add rsp, 88; ret
        .p2align 4; 8: cmp rcx, [rip + 7f]; jne 9f; rol rcx, 16; ret; 9: ud2
        .org 0x100; .long 0x70; .fill 0x54; .quad 7f; .fill 0x10; .data; 7: .quad 0x2b992ddfa232",
    );
    assert_lacks(&checked(&open(&bytes), "0x140001000"), "@");
    let value = bytes.windows(8).position(|word| word == 0x2b99_2ddf_a232u64.to_le_bytes()).unwrap();
    bytes[value] = 1;
    // The linker does not fill in the entry for that table, which is the eleventh.
    let entry = usize::from(bytes[0x3c]) + 136 + 10 * 8;
    bytes[entry..entry + 8].copy_from_slice(&[0, 0x11, 0, 0, 0x70, 0, 0, 0]);
    let text = checked(&open(&bytes), "0x140001000");
    assert_has(&text, "return load32(frame - 56)");
    ["cookie", "store", "@"].iter().for_each(|trace| assert_lacks(&text, trace));
}

#[test]
fn a_guard_that_nothing_tests_is_an_ordinary_variable() {
    let source =
        "extern long __stack_chk_guard; void use(long *); void f(void) { long copy = __stack_chk_guard; use(&copy); }";
    assert_has(&checked(&open(&compile("gcc -O2 -fno-stack-protector -c", source)), "f"), "@__stack_chk_guard");
}

#[test]
fn a_call_through_a_descriptor_is_the_address_of_its_variable() {
    let descriptors = "gcc -O2 -fPIC -mtls-dialect=gnu2";
    for compiler in [
        format!("{MAC} -O0 -c"),
        format!("{MAC} -O2 -c"),
        format!("{descriptors} -c"),
        format!("{descriptors} -shared"),
    ] {
        let bytes = compile(&compiler, THREAD_LOCALS);
        let [f, g, h] = ["f", "g", "h"].map(|name| checked(&open(&bytes), name));
        assert_has(&f, "f(edi_0) -> 32");
        assert_has(&g, "load32(@other");
        assert_has(&h, "return @own");
        for trace in ["call", "undefined", "thread_pointer"] {
            [&f, &g, &h].into_iter().for_each(|text| assert_lacks(text, trace));
        }
    }
}

#[test]
fn a_register_that_is_used_after_a_call_took_it_is_not_made_up() {
    for (keep, read, name) in [
        ("mov r8d, edi", "add eax, r8d", "r8"),
        ("", "call puts", "rdi"),
        ("movaps xmm9, xmm0", "addsd xmm0, xmm9", "xmm9"),
    ] {
        let bytes = assemble(&format!(
            "fn f; push rbx; {keep}; call g; test eax, eax; je 1f; inc eax; 1: {read}; pop rbx; ret"
        ));
        assert_eq!(unmodelled(&open(&bytes)), [format!("{name} after a call")]);
    }
    assert_eq!(unmodelled(&open(&assemble("fn f; push rbx; call g; int 0x80; pop rbx; ret"))), ["int"]);
    assert_lacks(
        &ir("fn f; push rbx; call g; test eax, eax; sete cl; and eax, ecx; movzx eax, al; pop rbx; ret"),
        "opaque",
    );
}

#[test]
fn the_way_through_windows_blocks_is_the_address_of_a_variable() {
    for compiler in
        [MSVC, MINGW].into_iter().flat_map(|target| ["-O0", "-O2"].map(|level| format!("{target} {level} -c")))
    {
        let bytes = compile(&compiler, THREAD_LOCALS);
        let [f, g, h] = ["f", "g", "h"].map(|name| checked(&open(&bytes), name));
        assert_has(&f, "load32(@own");
        assert_has(&g, "load32(@other");
        assert_has(&h, "return @own");
        for trace in ["call", "undefined", "thread_pointer", "gs_base", "_tls_index"] {
            [&f, &g, &h].into_iter().for_each(|text| assert_lacks(text, trace));
        }
    }
}

#[test]
fn a_pe_file_s_directory_says_where_its_thread_local_variables_are() {
    let data = ".section .tls$AAA, \"dw\"; first: .quad 0; .section .tls$ZZZ, \"dw\"; .quad 3, 4; last:
        .data; index: .long 0; .section .rdata, \"dr\"; .globl _tls_used; _tls_used: .quad first, last, index, 0, 0";
    for block in
        ["mov eax, [rip + index]; mov rdx, gs:[0x58]; mov rax, [rdx + 8*rax]", "mov rdx, gs:[0x58]; mov rax, [rdx]"]
    {
        let bytes = link_pe(&format!("f: {block}; add [rax + 8], rcx; mov rax, [rax + 16]; ret; {data}"));
        let text = checked(&open(&bytes), "0x140001000");
        assert_eq!(text.matches("= thread_local").count(), 2, "{text}");
        assert_lacks(&text, "gs_base");
    }
    let another = link_pe(&format!("f: mov rdx, gs:[0x58]; mov rax, [rdx + 8*rcx]; ret; {data}"));
    let lifted = open(&another).find("0x140001000").unwrap()[0].lift().unwrap();
    assert_eq!(lifted.findings.unmodelled, ["thread blocks".into()]);
}

#[test]
fn any_other_access_through_gs_counts_from_its_base() {
    let text = ir("fn f; lock add gs:[rdi], esi; mov rax, gs:[0x30]; add rax, fs:[0x30]; ret");
    assert_has(&text, "load64(@gs_base + 48)");
}

#[test]
fn a_large_structure_is_passed_whole() {
    for compiler in ["gcc -O0", "gcc -O2", "clang -O0", "clang -O2"] {
        let object = |count: usize, code: &str| {
            let source = format!("struct big {{ long x[{count}]; }}; long g(struct big), h(void *); {code}");
            build(&format!("{compiler} -c $FILE -o out"), "case.c", &source)
        };
        for count in [700, 2000] {
            let bytes = object(count, "long f(struct big *p) { return g(*p) + 1; }");
            let calls = open(&bytes).find("f").unwrap()[0].lift().unwrap().findings.calls;
            assert!(calls.last().unwrap().signature.params.len() >= count, "{compiler} {count}");
            assert_lacks(&checked(&open(&bytes), "f"), "opaque");
        }
        let bytes = object(2000, "long f(struct big *p) { struct big copy = *p; return h(&copy) + 1; }");
        assert_lacks(&checked(&open(&bytes), "f"), "opaque");
    }
    let far = assemble("fn f; mov rax, [rsp + 12008]; ret");
    assert!(open(&far).find("f").unwrap()[0].lift().unwrap().function.variadic);
}
