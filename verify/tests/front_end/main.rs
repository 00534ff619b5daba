//! The front end and the emulator check, on small functions that are assembled or compiled here.
#![cfg(all(feature = "emulator", target_os = "linux", target_arch = "x86_64"))]

mod checker;
mod control;
mod declarations;
mod files;
mod frames;
mod headers;
mod imports;
mod names;
#[cfg(feature = "prover")]
mod recovery;
mod runtime;
mod signatures;
mod system;

use std::process::Command;

use minidec::Program;
use minidec::prototypes::Prototypes;
use minidec_verify::emulator::{Checker, Settings, Verdict};

/// Builds a source file with this command, and gives the output's bytes.
fn build(command: &str, file: &str, source: &str) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(file), source).unwrap();
    let output = Command::new("sh")
        .args(["-c", &format!("set -e; FILE={file}; {command}")])
        .current_dir(&folder)
        .output()
        .unwrap();
    assert!(output.status.success(), "{command}: {}", String::from_utf8_lossy(&output.stderr));
    std::fs::read(folder.path().join("out")).unwrap()
}

/// Intel syntax, in which `fn name` starts a global function and `static name` a local one.
fn source(text: &str) -> String {
    let (mut source, mut open) = (String::from(".intel_syntax noprefix\n"), None);
    for line in text.split([';', '\n']).map(str::trim).chain(["end"]) {
        let start = line.strip_prefix("fn ").or(line.strip_prefix("static "));
        if start.is_some() || line == "end" {
            source.extend(std::mem::replace(&mut open, start).map(|name| format!(".size {name}, . - {name}\n")));
            source.extend(start.filter(|_| line.starts_with("fn")).map(|name| format!(".globl {name}\n")));
            source.extend(start.map(|name| format!(".p2align 4\n.type {name}, @function\n{name}:\n")));
        } else {
            source += &format!("{line}\n");
        }
    }
    source
}

fn assemble(text: &str) -> Vec<u8> {
    build("gcc -c $FILE -o out", "case.s", &source(text))
}

/// A stripped PE executable whose code starts at 0x140001000, with the label `f`.
fn link_pe(text: &str) -> Vec<u8> {
    let command = "clang --target=x86_64-w64-mingw32 -c $FILE -o case.obj; ld -m i386pep -s -e f case.obj -o out";
    build(command, "case.s", &source(&format!(".globl f; {text}")))
}

fn open(bytes: &[u8]) -> Program<'_> {
    Program::open(bytes, &Prototypes::default()).unwrap()
}

/// The simplified IR of a function, which has to be valid and to agree with its machine code.
fn checked(program: &Program, name: &str) -> String {
    let routine = program.find(name).unwrap()[0];
    let mut function = routine.lift().unwrap().function;
    function.validate().unwrap();
    let report = Checker::new(program, Settings::default()).emulator().check(routine);
    assert_eq!(report.verdict, Verdict::Agree, "{report:?}\n{function}");
    minidec::passes::optimize(&mut function, &Default::default());
    function.to_string()
}

/// The checked IR of the function `f`.
fn ir(text: &str) -> String {
    checked(&open(&assemble(text)), "f")
}

#[track_caller]
fn assert_has(text: &str, wanted: &str) {
    assert!(text.contains(wanted), "no `{wanted}` in\n{text}");
}

#[track_caller]
fn assert_lacks(text: &str, unwanted: &str) {
    assert!(!text.contains(unwanted), "`{unwanted}` in\n{text}");
}
