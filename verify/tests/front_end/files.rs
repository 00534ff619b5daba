//! Linked files, names, and files that are damaged.

use minidec::Program;
use minidec::binary::Error;
use minidec::prototypes::Prototypes;

use crate::{assemble, assert_has, assert_lacks, build, checked, link_pe, open};

const PROGRAM: &str = r#"int puts(const char *); int total = 3; __thread int mine;
    __attribute__((noinline)) static int hidden(int x) { return x * total; }
    int f(int x) { puts("some text"); return hidden(x) + mine++; }
    int main(int count, char **words) { return f(count); }"#;

#[test]
fn imports_globals_and_strings_are_named_however_the_file_is_linked() {
    for flags in [
        "-c",
        "-c -fPIC",
        "-pie -fpie",
        "-no-pie -fno-pie",
        "-pie -fno-plt",
        "-pie -fcf-protection -Wl,-z,ibtplt",
        "-shared -fPIC",
    ] {
        let bytes = build(&format!("gcc -O2 {flags} $FILE -o out"), "case.c", PROGRAM);
        let program = open(&bytes);
        let text = checked(&program, "f");
        assert_has(&text, r#"call @puts("some text"@"#);
        assert_has(&checked(&program, "hidden"), "@total");
        if !flags.contains("-shared") {
            assert_has(&text, "@mine");
        }
    }
}

#[test]
fn a_stripped_file_has_the_same_functions_with_or_without_unwind_tables() {
    for flags in ["", "-fno-asynchronous-unwind-tables"] {
        let [named, stripped] =
            ["", "-s"].map(|strip| build(&format!("gcc -O2 {flags} {strip} $FILE -o out"), "case.c", PROGRAM));
        let (named, stripped) = (open(&named), open(&stripped));
        for name in ["f", "hidden", "main"] {
            let address = named.find(name).unwrap()[0].address();
            assert!(stripped.units()[0].function_at(address).is_some(), "{name} is not found with `{flags}`");
            checked(&stripped, &format!("{address:#x}"));
        }
    }
}

fn without_section_table(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes[0x28..0x30].fill(0);
    bytes[0x3c..0x40].fill(0);
    bytes
}

#[test]
fn a_file_without_a_section_table_reads_the_same() {
    for flags in [
        "",
        "-no-pie -fno-pie",
        "-fno-plt",
        "-fcf-protection -Wl,-z,ibtplt",
        "-Wl,-z,now",
        "-Wl,-z,noseparate-code,-z,norelro",
        "-shared -fPIC -Wl,--hash-style=sysv",
    ] {
        let whole = build(&format!("gcc -O2 -s -rdynamic {flags} $FILE -o out"), "case.c", PROGRAM);
        let bare = without_section_table(whole.clone());
        let (whole, bare) = (open(&whole), open(&bare));
        let addresses = |program: &Program| program.functions().map(|routine| routine.address()).collect::<Vec<_>>();
        assert_eq!(addresses(&bare), addresses(&whole), "{flags}");
        let [whole, bare] = [whole, bare].map(|program| {
            // The addresses that are made up for imports may differ.
            checked(&program, "f").lines().filter(|line| !line.contains("symbol")).collect::<String>()
        });
        assert_has(&bare, r#"call @puts("some text"@"#);
        assert_eq!(bare, whole, "{flags}");
    }
}

#[test]
fn a_cold_part_of_a_stripped_pe_file_is_no_function() {
    let frameless = ("", "", "or eax, -1; jmp 1b");
    let framed = ("push rbx; .seh_pushreg rbx", "pop rbx", "or eax, -1; pop rbx; ret");
    for (prologue, epilogue, cold) in [frameless, framed] {
        let bytes = link_pe(&format!(
            ".seh_proc f; f:; {prologue}; .seh_endprologue; mov eax, ecx; test ecx, ecx; js part; 1:; {epilogue}; ret; .seh_endproc
            .p2align 4; .seh_proc part; part:; {}; .seh_endprologue; {cold}; .seh_endproc",
            prologue.trim_start_matches("push rbx;")
        ));
        let program = open(&bytes);
        assert!(program.units()[0].function_at(0x1_4000_1010).is_none());
        assert_eq!(program.find("0x140001010").unwrap()[0].address(), 0x1_4000_1000);
        assert_has(&checked(&program, "0x140001000"), "-1");
    }
}

#[test]
fn bare_code_may_lie_wherever_a_debugger_shows_it() {
    // lea eax, [rdi + rsi]; ret
    let at = |base| Program::raw(&[0x8d, 0x04, 0x37, 0xc3], base, &Prototypes::default());
    for base in [0x5555_5555_4000, 0x7fff_f7dd_0000, 0x7fff_ffff_e000, 0xffff_ffff_8100_0000] {
        assert_has(&checked(&at(base).unwrap(), &format!("{base:#x}")), "edi_0 + esi_0");
    }
    assert!(matches!(at(u64::MAX - 1), Err(Error::Base(_))));
}

#[test]
fn a_file_that_cannot_be_used_says_why() {
    let cases = [
        ("gcc -flto -c $FILE -o out", "link-time optimization"),
        ("clang -flto -c $FILE -o out", "link-time optimization"),
        ("clang -flto -c $FILE -o a.o; ar rcS out a.o", "member a.o: an object for link-time"),
        ("gcc -g $FILE -o a; objcopy --only-keep-debug a out", "only debug information"),
        ("gcc -g -gsplit-dwarf -c $FILE -o a.o; mv a.dwo out", "only debug information"),
        (
            "gcc -c $FILE -o a.o; clang --target=aarch64-linux-gnu -c $FILE -o b.o; ar rcS out a.o b.o",
            "member b.o: the code is for AArch64",
        ),
    ];
    for (command, cause) in cases {
        let bytes = build(command, "case.c", PROGRAM);
        assert_has(&Program::open(&bytes, &Prototypes::default()).err().unwrap().to_string(), cause);
    }
}

#[test]
fn a_function_of_a_huge_file_prints_the_same_alone() {
    let filler = "fn filler; .fill 5 << 20, 1, 0xcc";
    let bytes = assemble(&format!(
        "fn f; mov rcx, rsi; call distant; add rax, rcx; ret; {filler}; fn distant; jmp farther; fn farther; lea rax, [rdi + 1]; ret"
    ));
    let whole = open(&bytes);
    whole.functions().collect::<Vec<_>>().iter().rev().for_each(|routine| _ = routine.lift());
    assert_eq!(checked(&whole, "f"), checked(&open(&bytes), "f"));
    assert_lacks(&checked(&whole, "f"), "undefined");
}

#[test]
fn another_processor_is_named() {
    let mut bytes = assemble("fn f; ret");
    bytes[18] = 183;
    assert!(
        matches!(Program::open(&bytes, &Prototypes::default()), Err(Error::OtherProcessor(name)) if name.contains("AArch64"))
    );
}

#[test]
fn damage_gives_an_error_or_valid_functions() {
    let folder = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../samples")).unwrap();
    let mut paths: Vec<_> =
        folder.map(|entry| entry.unwrap().path()).filter(|path| path.to_string_lossy().contains("-O2.")).collect();
    paths.sort();
    let mut files: Vec<_> = paths.iter().map(|path| std::fs::read(path).unwrap()).collect();
    files.push(build("gcc -O2 -g -shared -fPIC $FILE -o out", "case.c", PROGRAM));
    files.push(without_section_table(files[files.len() - 1].clone()));
    files.push(build("clang --target=x86_64-apple-macos11 -O2 -c $FILE -o out", "case.c", PROGRAM));
    let (mut random, mut refused, mut lifted) = (fastrand::Rng::with_seed(1), 0, 0);
    for round in 0..3000 {
        let mut bytes = files[round % files.len()].clone();
        for _ in 0..1 + round % 24 {
            let at = random.usize(..bytes.len());
            bytes[at] = [0, 0xff, random.u8(..)][round % 3];
        }
        bytes.truncate(if round % 11 == 0 { random.usize(..bytes.len()) } else { usize::MAX });
        let Ok(program) = Program::open(&bytes, &Prototypes::default()) else {
            refused += 1;
            continue;
        };
        for function in program.functions().filter_map(|routine| routine.lift().ok()).map(|lifted| lifted.function) {
            function.validate().unwrap_or_else(|invalid| panic!("round {round}: {invalid}\n{function}"));
            lifted += 1;
        }
    }
    assert!(refused > 100 && lifted > 5000, "{refused} refused, {lifted} lifted");
}

#[test]
fn data_among_the_code_of_a_stripped_file_is_no_function() {
    let noise: Vec<_> =
        (1..2000u64).map(|n| format!(".quad {}", n.pow(3).wrapping_mul(0x9e37_79b9_7f4a_7c15))).collect();
    let text = format!(
        "fn f; .cfi_startproc; call unaligned; ret; .cfi_endproc; end; {0}; unaligned: lea eax, [rdi + 1]; ret; {0}
        .fill 40, 1, 0x90; .p2align 4; mov eax, edi; add eax, esi; imul eax, edx; ret",
        noise.join(";")
    );
    let library = build("gcc -shared -nostdlib -s $FILE -o out", "case.s", &crate::source(&text));
    let program = open(&library);
    let found: Vec<_> = program.functions().map(|function| function.disassemble().unwrap().len()).collect();
    assert_eq!(found, [2, 2, 4]);
}

#[test]
fn a_function_of_a_huge_file_prints_the_same_once_its_summary_is_dropped() {
    let others: String = (0..80).map(|at| format!("fn other{at}; jmp callee; .fill 64 << 10, 1, 0xcc; ")).collect();
    let bytes = assemble(&format!(
        "fn f; mov rcx, rsi; call callee; add rax, rcx; ret; {others} fn callee; lea rax, [rdi + 1]; ret"
    ));
    let (whole, alone) = (open(&bytes), checked(&open(&bytes), "f"));
    whole.functions().for_each(|routine| assert!(routine.lift().is_ok()));
    assert_eq!(checked(&whole, "f"), alone);
}
