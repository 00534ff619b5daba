//! Linked files, names, and files that are damaged.

use minidec::Program;
use minidec::binary::Error;
use minidec::prototypes::Prototypes;

use crate::{assemble, assert_has, assert_lacks, build, checked, open};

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

#[test]
fn a_name_is_found_in_either_spelling_or_near_ones_are_suggested() {
    let bytes = assemble("fn _ZN5shape4areaEi; ret; fn _ZN4core3fmt5write17h0123456789abcdefE; ret; fn inflate; ret");
    let program = open(&bytes);
    let found = |name: &str| program.find(name).map(|routines| routines[0].address()).ok();
    assert_eq!(
        ["_ZN5shape4areaEi", "shape::area(int)", "shape::area", "core::fmt::write", "0x20"].map(found),
        [0, 0, 0, 0x10, 0x20].map(Some)
    );
    assert_eq!(program.find("inflaet").err().unwrap().to_string(), "no function `inflaet`; did you mean `inflate`?");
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
