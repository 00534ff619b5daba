//! Locals, lists, arrays and unions: as DWARF declares them, and as they are inferred.

use std::process::Command;

use crate::named::{assert_reads, exact_c};
use crate::{MINIDEC, assert_replaces_builds, compiler, run, source};

#[test]
fn unoptimized_code_has_the_variables_of_its_source() {
    let parts = ["char caption[16];", "i32 written = 0;", "row < n; row++", "bump(&counter);", "->priority * "];
    assert_reads("variables.c", &["gcc -O0 -g"], &parts);
    assert_reads("variables.c", &["clang -O0 -g"], &["char caption[16];", "for (i32 row = 0;"]);
}

#[test]
fn optimized_code_has_the_members_of_its_source() {
    let parts = ["node = node->next", "row->b = 7;", "((struct job *)", "].c + ", "((i16 *)table->marks)[index] = 7;"];
    assert_reads("variables.c", &["gcc -O2 -g"], &parts);
}

#[test]
fn lists_arrays_unions_and_roles_are_inferred() {
    let text = exact_c("variables.c", "gcc -O2");
    for part in ["].field_8 + ", "union __attribute__((packed)) {", "length = strlen(", "char local_"] {
        assert!(text.contains(part), "no `{part}` in\n{text}");
    }
    let list = text.lines().find_map(|line| line.strip_prefix("u64 walk(struct ")?.split(' ').next()).unwrap();
    assert!(text.contains(&format!("{list} {{\n    u64 field_0;\n    struct {list} *field_8;\n}};")), "{text}");
}

#[test]
fn a_pointer_gets_the_type_that_needs_the_fewest_casts() {
    let parts = ["widen(&local_18, 4);", " local_18.field_8 = 3;", "area(a1[-1].field_0)", "size_of(a1[-1].field_0)"];
    assert_reads(
        "inferred.c",
        &["gcc -O0"],
        &[&parts[..], &["a1[-3].field_8", " table[3][4] ", "a1--", "++*a1;"]].concat(),
    );
    assert_reads(
        "inferred.c",
        &["gcc -O2", "clang -O2"],
        &["widen(&frame.local_", "wide(a1 & 0xffffffff, a1)", " window["],
    );
}

#[test]
fn a_struct_on_the_stack_is_one_parameter() {
    let inferred = ["with_tip(struct s", " stacked) {", "&stacked)", "){7, 3, 5", "u64 a7, u64 a8, u64 a9) {"];
    assert_reads("large_structs.c", &["gcc -O2", "clang -O2"], &inferred);
    let declared =
        ["cost(&order)", "scaled(i32 factor, struct order order)", "rate = terms.rate;", "(struct mixed){0.25, "];
    assert_reads("large_structs.c", &["gcc -O2 -g", "clang -O2 -g"], &declared);
    assert_replaces_builds("large_structs.c", &["gcc -O0", "gcc -Os", "clang -O0 -g"]);
}

#[test]
fn unoptimized_code_that_returns_nothing_is_void() {
    assert_reads("variables.c", &["gcc -O0"], &["void bump(", "void reset(", "for (i32 i = 0;"]);
}

#[test]
fn the_first_member_of_a_struct_is_no_home_slot() {
    assert_replaces_builds(
        "variables.c",
        &["clang -O0", "gcc -O2 -fno-omit-frame-pointer", "clang -O2 -fno-omit-frame-pointer -g"],
    );
}

#[test]
fn a_handle_names_a_local() {
    let folder = tempfile::tempdir().unwrap();
    let [object, header] = ["subject.o", "names.h"].map(|name| folder.path().join(name));
    run(compiler("gcc -O2 -c").arg(source("variables.c")).arg("-o").arg(&object));
    let decompile = || {
        let mut command = Command::new(MINIDEC);
        command.args(["decompile", "--function", "shout"]).arg(&object);
        command
    };
    let text = run(decompile().arg("--handles"));
    let handle = text.split_once("length is ").unwrap().1.split([',', ' ']).next().unwrap();
    let locals = format!("long letters asm(\"{handle}\"); int stale asm(\"{handle}.9\");");
    std::fs::write(&header, format!("long shout(const char *text) {{ {locals} }}")).unwrap();
    let named = run(decompile().arg("--prototypes").arg(&header));
    assert!(named.contains("i64 letters = strlen(text);"), "{named}");
    assert!(named.contains(&format!("No local has the handle {handle}.9.")), "{named}");
}
