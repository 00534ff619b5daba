//! Builds a case, decompiles it, and builds and runs its C.

use std::process::Command;

use super::{MINIDEC, run};

/// A folder in which shell commands run. `minidec` is on their path.
pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn with(source: &str) -> Folder {
        let folder = Folder(tempfile::tempdir().unwrap());
        folder.write("case.c", source);
        folder
    }

    pub fn write(&self, name: &str, text: &str) {
        std::fs::write(self.0.path().join(name), text).unwrap();
    }

    pub fn run(&self, script: &str) -> String {
        let script = format!("set -e; minidec() {{ \"$MINIDEC\" \"$@\"; }}; {script}");
        run(Command::new("sh").args(["-c", &script]).env("MINIDEC", MINIDEC).current_dir(&self.0))
    }
}

/// Asserts what a program prints when the C stands in for its object. What is under `#ifdef OTHER` is built apart.
pub fn assert_prints(build: &str, source: &str, wanted: &str) -> String {
    let folder = Folder::with(&format!("int printf(const char *, ...);\n{source}"));
    let printed = folder.run(&format!(
        "{build} -w -c case.c -o case.o; {build} -w -DOTHER -c case.c -o other.o; minidec decompile case.o > out.c; cat out.c"
    ));
    let linker = if build.contains("-fno-pic") { "gcc -no-pie" } else { "gcc" };
    // The large model calls through slots that are constants in the C, so gcc sees their casts.
    let flags = if build.contains("=large") { "-O2 -fPIC -w -c out.c" } else { "-O2 -fPIC -c out.c" };
    for rebuild in ["cp case.o out.o".into(), format!("gcc {flags}"), format!("clang {flags}")] {
        let output = folder.run(&format!("{rebuild}; {linker} other.o out.o -o program; ./program"));
        assert_eq!(output, wanted, "{build}, {rebuild}:\n{printed}");
    }
    printed
}

/// The C for the file `out` that a command makes. Start-up code may be declined.
pub fn printed(build: &str, source: &str) -> String {
    Folder::with(source).run(&format!("{build}; minidec decompile out 2>/dev/null || test $? = 3"))
}

#[track_caller]
pub fn assert_has(text: &str, wanted: &str) {
    assert!(text.contains(wanted), "no `{wanted}` in\n{text}");
}

#[track_caller]
pub fn assert_lacks(text: &str, unwanted: &str) {
    assert!(!text.contains(unwanted), "`{unwanted}` in\n{text}");
}
