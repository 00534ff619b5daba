//! How functions and data are named, and found by name.

use minidec::Program;

use crate::{assemble, assert_has, assert_lacks, build, checked, open, source};

/// The symbols of the functions that are found.
fn found(program: &Program, wanted: &str) -> Vec<String> {
    program.find(wanted).unwrap_or_default().iter().map(|routine| routine.name().into_owned()).collect()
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
fn a_cpp_name_may_be_written_as_people_do() {
    let source = "namespace ns { struct K { int operator()(int); bool operator>(int); int get() const; };
        int K::operator()(int a) { return a; } bool K::operator>(int a) { return a; } int K::get() const { return 1; }
        template <class T> T tw(T a) { return a * 2; } template int tw<int>(int); }
        int hot(int x, int *p) { return x + *p; } int hot(long x) { return x; }";
    let spellings = [
        ("ns::tw<int>", "tw"),
        ("ns::tw", "tw"),
        ("ns::tw<int>(int)", "tw"),
        ("ns::K::operator()", "operator()"),
        ("ns::K::operator()(int)", "operator()"),
        ("ns::K::operator>", "operator>"),
        ("ns::K::get()", "get"),
        ("ns::K::get() const", "get"),
        ("hot(int,int*)", "hot(int,"),
        ("hot(int, int *)", "hot(int,"),
    ];
    for target in ["linux-gnu", "pc-windows-msvc", "apple-macos11"] {
        let bytes = build(&format!("clang --target=x86_64-{target} -O1 -c $FILE -o out"), "case.cpp", source);
        let program = open(&bytes);
        for (wanted, part) in spellings {
            let routines = program.find(wanted).unwrap();
            assert_eq!(routines.len(), 1, "{wanted}");
            assert_has(&routines[0].display_name(), part);
        }
        assert_eq!([found(&program, "hot").len(), found(&program, "K::get").len()], [2, 0]);
        if target.starts_with("apple") {
            assert_eq!(found(&program, "__Z3hotl"), ["_Z3hotl"]);
        }
    }
}

#[test]
fn a_member_an_address_or_a_cold_part_picks_a_function() {
    let text = source("fn each; ret; fn hot; test edi, edi; js hot.cold; ret; static hot.cold; xor eax, eax; ret");
    let bytes = build("gcc -c $FILE -o a.o; cp a.o b.o; ar rc out a.o b.o", "case.s", &text);
    let program = open(&bytes);
    for wanted in ["hot", "10h", "0x11", "hot.cold", "0x22"] {
        assert_eq!(found(&program, wanted), ["hot", "hot"], "{wanted}");
        let routines = program.find(&format!("b.o:{wanted}")).unwrap();
        assert_eq!(routines.iter().map(|routine| routine.unit().binary().member()).collect::<Vec<_>>(), [Some("b.o")]);
    }
    assert_eq!(found(&program, "each"), ["each", "each"]);
    assert!(found(&program, "c.o:hot").is_empty());
}

#[test]
fn the_listing_names_addresses() {
    let source = r#"int puts(const char *); static volatile int row[4]; int f(void) { puts("some text"); return row[2]; }
        int main(void) { return 0; }"#;
    for (flags, call) in [
        ("-c", "call puts"),
        ("-c -fno-pie", "call puts"),
        ("-no-pie -fno-pie", "call puts"),
        ("-fno-plt", "[puts@got]"),
    ] {
        let bytes = build(&format!("gcc -O1 {flags} $FILE -o out"), "case.c", source);
        let lines = open(&bytes).find("f").unwrap()[0].disassemble().unwrap();
        let text = lines.into_iter().map(|(_, line)| line + "\n").collect::<String>();
        [call, "string_", "[row+8]"].iter().for_each(|name| assert_has(&text, name));
    }
}

#[test]
fn the_sections_of_a_pe_file_s_objects_are_no_names() {
    let text = source(".globl f; f: mov eax, [rip + 1f]; ret; .data; \".idata$5\":; 1: .long 7");
    let bytes =
        build("clang --target=x86_64-w64-mingw32 -c $FILE -o a.obj; ld -m i386pep -e f a.obj -o out", "case.s", &text);
    assert_lacks(&checked(&open(&bytes), "0x140001000"), "idata");
}
