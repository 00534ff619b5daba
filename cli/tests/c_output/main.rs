//! The printed C compiles, replaces the object that it came from, and reads as it should.

#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

mod addresses;
mod archives;
mod declared;
mod distances;
mod exact;
mod floats;
mod guesses;
mod idioms;
mod linkage;
mod literals;
mod named;
mod names;
mod reach;
mod rebuilt;
mod results;
mod stack;
mod support;
mod system;
mod tables;
mod variables;
mod variadic;
mod windows;
mod wrapping;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

const MINIDEC: &str = env!("CARGO_BIN_EXE_minidec");
const SANITIZE: &str = "-fsanitize=undefined -fsanitize-undefined-trap-on-error";

fn source(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/c_output").join(name)
}

fn samples(is_wanted: impl Fn(&str) -> bool) -> Vec<PathBuf> {
    let folder = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../samples")).unwrap();
    let names = folder
        .map(|entry| entry.unwrap())
        .filter(|entry| entry.file_name().to_str().is_some_and(|name| name.starts_with("samples-") && is_wanted(name)));
    names.map(|entry| entry.path()).collect()
}

/// The output of a command that has to succeed without a warning.
fn run(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    let is_quiet = errors.lines().all(|line| line.contains("guesses are marked"));
    assert!(output.status.success() && is_quiet, "{command:?}: {}\n{errors}", output.status);
    String::from_utf8_lossy(&output.stdout).into_owned()
}

fn compiler(line: &str) -> Command {
    let mut words = line.split(' ');
    let mut command = Command::new(words.next().unwrap());
    command.args(words);
    command
}

fn exports(object: &Path) -> String {
    run(Command::new("nm").args(["--extern-only", "--defined-only", "--just-symbols"]).arg(object))
}

/// Asserts that a program prints the same with an object as with the C made from it.
fn assert_replaces(object: &Path, rest: &[PathBuf]) {
    let folder = tempfile::tempdir().unwrap();
    let [printed, rebuilt, program] = ["printed.c", "rebuilt.o", "program"].map(|name| folder.path().join(name));
    let outcome = |object: &Path| {
        run(compiler("gcc").arg(object).args(rest).arg("-o").arg(&program));
        run(&mut Command::new(&program))
    };
    let expected = outcome(object);
    run(Command::new(MINIDEC).arg("decompile").arg(object).arg("--out").arg(&printed));
    for build in ["gcc -O2".into(), "clang -O2".into(), format!("gcc {SANITIZE}"), format!("clang {SANITIZE}")] {
        println!("{} by {build}", object.display());
        run(compiler(&build).arg("-c").arg(&printed).arg("-o").arg(&rebuilt));
        assert_eq!(exports(&rebuilt), exports(object));
        assert_eq!(outcome(&rebuilt), expected);
    }
}

fn assert_replaces_builds(name: &str, builds: &[&str]) {
    let folder = tempfile::tempdir().unwrap();
    for build in builds {
        let object = folder.path().join(format!("{}.o", build.replace(' ', "")));
        run(compiler(build).arg("-c").arg(source(name)).arg("-o").arg(&object));
        assert_replaces(&object, &[]);
    }
}

#[test]
fn the_samples_behave_the_same() {
    let folder = tempfile::tempdir().unwrap();
    let caller = [folder.path().join("caller.o")];
    run(compiler("gcc -c").arg(source("call_samples.c")).arg("-o").arg(&caller[0]));
    let objects = samples(|name| name.ends_with(".o") && !name.contains("macho"));
    assert!(objects.len() >= 10);
    objects.iter().for_each(|object| assert_replaces(object, &caller));
}

#[test]
fn data_and_calls_of_every_kind_survive() {
    let builds = [
        "gcc -O0",
        "gcc -O2 -fPIC",
        "gcc -Os -fdata-sections -fstack-protector-strong",
        "clang -O0",
        "clang -O2 -fPIC",
        "clang -O1 -g",
    ];
    assert_replaces_builds("program.c", &builds);
}

#[test]
fn arguments_and_results_travel_as_they_did() {
    assert_replaces_builds(
        "calls.c",
        &["gcc -O0", "gcc -Os", "gcc -O2 -fstack-clash-protection", "clang -O0", "clang -O2"],
    );
}

#[test]
fn what_the_code_barely_shows_survives() {
    assert_replaces_builds("corners.c", &["gcc -O0", "gcc -O1", "gcc -Os", "gcc -O2 -fPIC", "clang -O0", "clang -O2"]);
}

#[test]
fn code_may_walk_from_one_symbol_into_the_next() {
    assert_replaces_builds("layout.s", &["gcc"]);
}

#[test]
fn hand_written_code_behaves_the_same() {
    let folder = tempfile::tempdir().unwrap();
    let object = folder.path().join("by_hand.o");
    run(compiler("gcc -c").arg(source("by_hand.s")).arg("-o").arg(&object));
    assert_replaces(&object, &[source("by_hand.c")]);
    assert!(Command::new(MINIDEC).arg("check").arg(&object).output().unwrap().status.success());
}

/// The C of a file compiles for the file's own system, and for this one.
fn assert_compiles(file: &Path, target: &str) {
    let folder = tempfile::tempdir().unwrap();
    let [printed, rebuilt] = ["printed.c", "rebuilt.o"].map(|name| folder.path().join(name));
    run(Command::new(MINIDEC).arg("decompile").arg(file).arg("--out").arg(&printed));
    for build in ["gcc", "clang", &format!("clang --target={target}")] {
        run(compiler(build).args(["-O2", "-c"]).arg(&printed).arg("-o").arg(&rebuilt));
    }
}

#[test]
fn the_c_of_windows_and_macos_files_compiles() {
    let [msvc, mingw, macos] = ["x86_64-pc-windows-msvc", "x86_64-w64-mingw32", "x86_64-apple-macos11"];
    let (windows, apple) = (samples(|name| !name.ends_with(".o")), samples(|name| name.contains("macho")));
    assert!(windows.len() >= 3 && apple.len() >= 2);
    windows.iter().for_each(|file| assert_compiles(file, msvc));
    apple.iter().for_each(|file| assert_compiles(file, macos));
    let folder = tempfile::tempdir().unwrap();
    let [text, object] = ["data.c", "data.o"].map(|name| folder.path().join(name));
    let code = "extern int outer; int a[4] = {1, 2}, b[4] = {3, 4}; const int c[4] = {5, 6}, d[4] = {7, 8};
        double get(int i) { return (a[i] + b[i] + c[i] + d[i] + outer) * 2.5; }";
    std::fs::write(&text, code).unwrap();
    for target in [msvc, mingw, macos] {
        run(compiler(&format!("clang -O2 -c --target={target}")).arg(&text).arg("-o").arg(&object));
        assert_compiles(&object, target);
    }
}

#[test]
fn the_members_of_an_archive_make_one_file() {
    let folder = tempfile::tempdir().unwrap();
    let [caller, archive, printed, program] =
        ["caller.o", "both.a", "printed.c", "program"].map(|name| folder.path().join(name));
    run(compiler("gcc -O1 -c").arg(source("call_samples.c")).arg("-o").arg(&caller));
    // The caller comes first, so each function is declared before its own types are known.
    run(compiler("ar rc").arg(&archive).arg(&caller).args(samples(|name| name == "samples-x86_64-O2.o")));
    run(Command::new(MINIDEC).arg("decompile").arg(&archive).arg("--out").arg(&printed));
    let outcome = |build: &str, input: &Path| {
        run(compiler(build).arg(input).arg("-o").arg(&program));
        run(&mut Command::new(&program))
    };
    let expected = outcome("gcc", &archive);
    ["gcc -O2", "clang -O2"].iter().for_each(|build| assert_eq!(outcome(build, &printed), expected));
}

fn sample_function(name: &str, flags: &[&str]) -> String {
    run(Command::new(MINIDEC)
        .arg("decompile")
        .args(samples(|name| name == "samples-x86_64-O1.o"))
        .args(["--function", name])
        .args(flags))
}

#[test]
fn one_function_comes_with_just_what_it_needs() {
    let text = sample_function("tenths_and_fifths", &["--check"]);
    let (declarations, function) = text.split_once("\n\n").unwrap();
    assert_eq!(declarations.lines().skip(1).collect::<Vec<_>>(), ["typedef int i32 ANY_MEMORY;"]);
    let (verdict, definition) = function.split_once('\n').unwrap();
    assert!(verdict.starts_with("/* agree: "), "{verdict}");
    let (proof, definition) = definition.split_once('\n').unwrap();
    assert!(proof.starts_with("/* proved: recovery, "), "{proof}");
    let (assumed, definition) = definition.split_once('\n').unwrap();
    assert_eq!(assumed, "/* assuming: no unseen result (3) */");
    let (guess, definition) = definition.split_once('\n').unwrap();
    assert!(guess.starts_with("/* guessed: no more of a result is in rdx"), "{guess}");
    assert_eq!(definition, "i32 tenths_and_fifths(i32 a1) {\n    return a1 / 10 + a1 / 5;\n}\n");
}

#[test]
fn control_flow_and_memory_read_as_in_the_source() {
    for (name, part) in [
        ("band", "default:\n        return -1;"),
        ("fold", "for (i32 i = 0; i < a2; i++)"),
        ("record", "a1->field_4"),
        ("weight_up_to", "while ("),
    ] {
        let text = sample_function(name, &[]);
        assert!(text.contains(part) && !text.contains("goto"), "{text}");
    }
}

#[test]
fn a_declaration_renames_a_function_and_shows_what_it_leaves_unset() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "int sevenths(void) asm(\"weeks\");").unwrap();
    let text = sample_function("sevenths", &["--prototypes", file.path().to_str().unwrap()]);
    for part in ["i32 sevenths(void) __asm__(\"weeks\");", "#define UNDEFINED 0", "return UNDEFINED / 7;"] {
        assert!(text.contains(part), "{text}");
    }
}

#[test]
fn an_unmodelled_instruction_does_not_link() {
    let folder = tempfile::tempdir().unwrap();
    let printed = folder.path().join("printed.c");
    let mut child = Command::new(MINIDEC)
        .args(["decompile", "-", "--out"])
        .arg(&printed)
        .stdin(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    // in al, dx; ret
    child.stdin.take().unwrap().write_all(b"ec c3").unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(3));
    run(compiler("gcc -fsyntax-only").arg(&printed));
    let linked =
        compiler("gcc -shared -fPIC").arg(&printed).arg("-o").arg(folder.path().join("library")).output().unwrap();
    assert!(!linked.status.success() && String::from_utf8_lossy(&linked.stderr).contains("__unmodelled_in"));
}
