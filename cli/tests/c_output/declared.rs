//! Names and types reach the C from a header, from a separate debug file, from the library and from mangled names.

use super::support::{Folder, assert_prints};

const SERVER: &str = "#include <string.h>\n#include <sys/stat.h>
    struct config { char name[16]; int port; long limit; } settings;
    __attribute__((noinline)) long parse(char *text) {
        char name[32]; struct stat status;
        strcpy(name, text); stat(name, &status);
        return settings.port = status.st_size + settings.limit;
    }
    int main(int count, char **words) { return parse(words[0]); }";

const BUILD: &str = "gcc -O1 -g -fno-stack-protector -U_FORTIFY_SOURCE case.c -o whole; strip whole -o bare
    PARSE=0x$(nm whole | sed -n 's/ T parse//p')";

#[track_caller]
fn assert_has_all(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(text.contains(part), "no `{part}` in\n{text}"));
}

#[test]
fn a_header_names_and_types_the_data_of_a_stripped_file() {
    let folder = Folder::with(SERVER);
    let bare = folder.run(&format!("{BUILD}; minidec decompile bare -f $PARSE"));
    let slot = bare.split_once("local_").map(|(_, rest)| rest).unwrap();
    let slot = &slot[..slot.find(|c: char| !c.is_ascii_hexdigit()).unwrap()];
    let text = folder.run(&format!(
        r#"{BUILD}; echo "struct config {{ char name[16]; int port; long limit; }};
        struct config options asm(\"0x$(nm whole | sed -n 's/ B settings//p')\");
        long read_port(char *path) asm(\"$PARSE\") {{ struct stat found asm(\"local_{slot}\"); }}" > own.h
        minidec decompile bare -f read_port --prototypes own.h --check"#
    ));
    assert_has_all(&text, &["extern struct config options;", "options.port = ", "options.limit", "found.st_size"]);
    assert!(!text.contains("undecided"), "{text}");
}

#[test]
fn a_renamed_variable_keeps_its_name_for_the_linker() {
    let text = Folder::with("extern int theirs[2]; int ours; int f(void) { return ours += theirs[1]; }").run(
        r#"gcc -O1 -c case.c; echo 'struct pair { int a, b; } pair asm("theirs"); int total asm("ours");' > own.h
        minidec decompile case.o --prototypes own.h > out.c; gcc -c out.c; nm -j out.o
        minidec decompile case.o -f f --prototypes own.h"#,
    );
    assert_has_all(&text, &["f\nours\ntheirs\n", "pair.b", "total"]);
}

#[test]
fn a_debug_link_leads_to_names_and_types_unless_it_is_stale() {
    let folder = Folder::with(SERVER);
    let text = folder.run(&format!(
        "{BUILD}; mkdir .debug; objcopy --only-keep-debug whole .debug/whole.debug
        objcopy --add-gnu-debuglink=.debug/whole.debug bare; minidec decompile bare -f parse"
    ));
    assert_has_all(&text, &["parse(char *text)", "settings.port = ", "status.st_size"]);
    let text = folder.run("echo >> .debug/whole.debug; minidec list bare 2>&1");
    assert!(text.contains("whole.debug is from another build") && !text.contains("parse"), "{text}");
}

#[test]
fn dwarf_gives_a_variable_the_extent_that_its_symbol_lacks() {
    let text =
        Folder::with(SERVER).run(&format!("{BUILD}; objcopy -N settings whole; minidec decompile whole -f parse"));
    assert_has_all(&text, &["settings.port = "]);
}

#[test]
fn mangled_names_are_short_and_link_as_before() {
    let source = r#"#ifdef OTHER
        extern "C" int step(int x) { return x + 100; }
        struct Parser { int at; int next(const char *); int next(int) const; };
        int run(Parser &); int main() { Parser p{1}; __builtin_printf("%d", run(p)); }
        #else
        struct Parser { int at; int next(const char *); int next(int) const; };
        namespace c { extern "C" int step(int); }
        __attribute__((noinline)) static int step(long x) { return x * 3; }
        __attribute__((noinline)) int abs(short x) { return x + 5; }
        int Parser::next(const char *text) { return text[at++]; }
        int Parser::next(int by) const { return at + by; }
        int run(Parser &p) {
            int first = p.next("ab");
            return first + p.next(3) + step(2L) + c::step(1) + abs((short)-1);
        }
        #endif"#;
    for build in ["gcc -xc++ -O0 -fno-exceptions", "clang -xc++ -O1 -fno-exceptions"] {
        let text = assert_prints(build, source, "214");
        assert_has_all(&text, &["Parser_next(", "Parser_next_1(", "*this, i32 ", r#"__asm__("_ZNK6Parser4nextEi")"#]);
    }
}

#[test]
fn an_object_s_data_has_its_declared_types() {
    let source = r#"#ifndef OTHER
        struct config { char tag; const char *name; double weights[2]; }
            one = {'a', "one", {1.5, 2}}, several[3] = {{'b', "two"}, {'c', 0, {3, 4}}};
        int grid[3][5] = {{1}, {2, 3}};
        static const short steps[2][2] = {{4, 5}, {6, 7}};
        int main(int n) { printf("%s %c %g %d %d", one.name, several[n].tag, one.weights[n], grid[n][one.tag & 3], steps[n][n]); }
        #endif"#;
    for build in ["gcc -O0 -g", "gcc -O2 -g", "clang -O1 -g"] {
        let text = assert_prints(build, source, "one c 2 3 7");
        assert_has_all(
            &text,
            &["struct config several[3]", "i32 grid[3][5]", ".name = \"one\"", "one.name", "grid[n][one.tag & 3]"],
        );
    }
}

#[test]
fn text_that_is_passed_with_its_length_shows_in_a_comment() {
    let source = r#"#ifndef OTHER
        const char words[12] = "good*/daybad";
        __attribute__((noipa)) void show(const char *text, long length) { printf("%.*s", (int)length, text); }
        int main(void) { show(words, 6); show(words + 9, 3); }
        #endif"#;
    let text = assert_prints("gcc -O1", source, "good*/bad");
    assert_has_all(&text, &[r#" /* "good* /" */, 6)"#, r#" /* "bad" */, 3)"#]);
}
