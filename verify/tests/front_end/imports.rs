//! The ways in which a Windows file reaches another, besides its table of imports.

use super::*;

#[test]
fn a_delayed_import_has_its_name() {
    // The descriptor lies at the start of `.data`. Its slot first leads to the code that would load the DLL.
    let mut bytes = link_pe(
        "f: sub rsp, 40; call [rip + slot]; add rsp, 40; add eax, 1; ret; load: ud2
        .data; .long 1; .rva dll, handle, slot, names; .long 0, 0, 0; .zero 32
        handle: .quad 0; slot: .quad load, 0; names: .rva hint; .long 0; .quad 0
        hint: .short 0; .asciz \"Late\"; dll: .asciz \"late.dll\"",
    );
    // GNU ld does not fill in the 14th data directory.
    let directory = usize::from(bytes[0x3c]) + 24 + 112 + 13 * 8;
    bytes[directory..directory + 8].copy_from_slice([0x2000u32, 64].map(u32::to_le_bytes).as_flattened());
    let function = open(&bytes).find("0x140001000").unwrap()[0].lift().unwrap().function;
    assert_has(&function.to_string(), "call @Late(");
}

#[test]
fn a_pseudo_relocation_leads_to_the_variable_and_not_to_its_slot() {
    let script = "compile() { clang --target=x86_64-w64-mingw32 -O2 -c $FILE \"$@\"; }; compile -DDLL -o dll.obj; compile -o case.obj
        ld -m i386pep --shared -e 0 dll.obj -o counts.dll
        ld -m i386pep -s -e f --enable-auto-import --enable-runtime-pseudo-reloc case.obj counts.dll -o out";
    let source = "#ifdef DLL\nint counts[4] = {1};\n#else
        extern int counts[4]; int f(void) { return counts[2]; } void _pei386_runtime_relocator(void) {}\n#endif";
    let bytes = build(script, "case.c", source);
    let mut function = open(&bytes).find("0x140001000").unwrap()[0].lift().unwrap().function;
    minidec::passes::optimize(&mut function, &Default::default());
    assert_has(&function.to_string(), "load32(@counts + 8)");
}
