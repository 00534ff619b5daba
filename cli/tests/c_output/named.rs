//! What declarations and the C library give names to: bit fields, small structs, constants, characters and macros.

use std::process::Command;

use crate::{MINIDEC, assert_replaces, compiler, run, source};

const BUILDS: [&str; 3] = ["gcc -O0 -g", "gcc -O2 -g", "clang -O2 -g"];

/// Asserts that the C of a build replaces its object and is proved, and gives it.
pub fn exact_c(name: &str, build: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    let object = folder.path().join("subject.o");
    run(compiler(build).arg("-c").arg(source(name)).arg("-o").arg(&object));
    assert_replaces(&object, &[]);
    let output = Command::new(MINIDEC).args(["check", "--prove"]).arg(&object).output().unwrap();
    let report = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    let verdict = report.lines().find(|line| line.starts_with("c: "));
    assert!(verdict.is_some_and(|line| line.ends_with(" 0 refuted, 0 undecided")), "{build}: {report}");
    run(Command::new(MINIDEC).arg("decompile").arg(&object))
}

pub fn assert_reads(name: &str, builds: &[&str], parts: &[&str]) {
    for build in builds {
        let text = exact_c(name, build);
        parts.iter().for_each(|part| assert!(text.contains(part), "no `{part}` from {build} in\n{text}"));
    }
}

#[test]
fn bit_fields_are_read_tested_and_assigned_by_name() {
    let parts = [
        "return t->delta;",
        "return (u64)t->big;",
        "b->tiles[i & 3].delta - b->packet.window",
        "t->dirty)",
        "t->wide & 0x104",
        "t->level = v;",
        "t->delta = -5;",
        "t->level++;",
        "p->length -= 3;",
        "p->last = t->level;",
    ];
    assert_reads("bit_fields.c", &BUILDS, &parts);
}

/// Microsoft's rules give each bit field the room of its type.
#[test]
fn bit_fields_lie_alike_under_every_convention() {
    let folder = tempfile::tempdir().unwrap();
    let [object, printed, program] = ["subject.o", "printed.c", "program"].map(|name| folder.path().join(name));
    run(compiler("gcc -O2 -g -c").arg(source("bit_fields.c")).arg("-o").arg(&object));
    run(Command::new(MINIDEC).arg("decompile").arg(&object).arg("--out").arg(&printed));
    let outcome = |build: &str, input| {
        run(compiler(build).arg(input).arg("-o").arg(&program));
        run(&mut Command::new(&program))
    };
    for build in ["gcc -mms-bitfields", "clang -mms-bitfields"] {
        assert_eq!(outcome(build, &printed), outcome("gcc", &object), "{build}");
    }
}

#[test]
fn a_struct_in_one_register_has_its_members() {
    let parts = [
        "f32 area(struct offset size)",
        "pair.second",
        "return color.green;",
        "(struct pair){3, -4}",
        "line->ends[1] = pair;",
    ];
    assert_reads("small_structs.c", &BUILDS[..2], &parts);
    exact_c("small_structs.c", BUILDS[2]);
}

#[test]
fn constants_characters_and_macros_have_their_names() {
    let parts = [
        "paint(pen, CYAN, BOLD | WIDE);",
        "pen->color = NONE;",
        "*color = WHITE;",
        "color == BLACK",
        "~BOLD;",
        "case GREEN:",
        "open(path, O_WRONLY | O_CREAT | O_TRUNC, 0644)",
        "lseek(fd, 0, SEEK_END)",
        "__sys_lseek(fd, 0, SEEK_CUR)",
        "errno == ENOENT",
        "errno = EINVAL;",
        "fcntl(fd, F_GETFL)",
        "PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS",
        "(status->st_mode & S_IFMT) == S_IFDIR",
        "isdigit(*text)",
        " EOF)",
        "strrchr(path, '.')",
        "*dot = '/';",
        "case 'f':",
    ];
    assert_reads("constants.c", &BUILDS, &parts);
}

#[test]
fn other_systems_have_characters_and_none_of_linuxs_constants() {
    let folder = tempfile::tempdir().unwrap();
    let [text, object] = ["subject.c", "subject.o"].map(|name| folder.path().join(name));
    let code = "int open(const char *, int, ...); char *strchr(const char *, int);
        int create(const char *path) { return open(strchr(path, '/'), 0x41); }";
    std::fs::write(&text, code).unwrap();
    for target in ["x86_64-apple-macos11", "x86_64-w64-mingw32", "x86_64-unknown-freebsd"] {
        run(compiler(&format!("clang -O2 -c --target={target}")).arg(&text).arg("-o").arg(&object));
        let printed = run(Command::new(MINIDEC).arg("decompile").arg(&object));
        assert!(printed.contains("'/'), 65") && !printed.contains("O_CREAT"), "{target}: {printed}");
    }
}

#[test]
fn the_table_of_constants_agrees_with_the_headers() {
    let headers = "ctype dirent dlfcn errno fcntl locale netdb netinet/in netinet/tcp poll signal stdio sys/epoll sys/file \
        sys/ioctl sys/mman sys/resource sys/socket sys/stat sys/wait termios time unistd";
    let mut text: String = headers.split_whitespace().map(|name| format!("#include <{name}.h>\n")).collect();
    let table = include_str!("../../../src/c/constants/library.txt").lines().filter(|line| !line.starts_with('#'));
    for (name, value) in table.flat_map(str::split_whitespace).filter_map(|word| word.split_once('=')) {
        let value = value.split('/').next().unwrap();
        text += &format!("_Static_assert({name} == {value}, \"{name}\");\n");
    }
    assert!(text.lines().count() > 300);
    let file = tempfile::NamedTempFile::with_suffix(".c").unwrap();
    std::fs::write(&file, text).unwrap();
    run(compiler("gcc -D_GNU_SOURCE -fsyntax-only").arg(file.path()));
}

#[test]
fn each_class_of_characters_has_its_own_name() {
    let folder = tempfile::tempdir().unwrap();
    let [text, object] = ["subject.c", "subject.o"].map(|name| folder.path().join(name));
    let classes = "alnum alpha blank cntrl digit graph lower print punct space upper xdigit".split(' ');
    let test = |class| format!("int if_{class}(int c) {{ if (is{class}(c)) {class}(); return 0; }}\n");
    let declare = |class| format!("void {class}(void);\n");
    let code: String = classes.clone().flat_map(|class| [declare(class), test(class)]).collect();
    std::fs::write(&text, format!("#include <ctype.h>\n{code}")).unwrap();
    run(compiler("gcc -O2 -c").arg(&text).arg("-o").arg(&object));
    let printed = run(Command::new(MINIDEC).arg("decompile").arg(&object));
    for class in classes {
        let function = printed.split("\n\n").filter(|it| it.contains(&format!("if_{class}("))).last().unwrap();
        assert!(function.contains(&format!("is{class}(")), "{function}");
    }
}
