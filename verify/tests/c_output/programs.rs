//! Whole programs of printed functions and a `main`, for what the interpreter cannot stand in for.

use std::process::Command;

use minidec::c::{Draft, Source, Unit};
use minidec::passes::{self, Options};

/// The C for the optimized functions of a text.
fn c(ir: &str) -> String {
    let draft = |mut function| {
        minidec_verify::properties::round_trips(&function).unwrap();
        passes::to_ssa(&mut function);
        passes::optimize(&mut function, &Options::default());
        Draft::new(function)
    };
    Unit::default().translate(minidec::ir::parse(ir).unwrap().into_iter().map(draft).collect(), Source::Ir).to_string()
}

/// Panics unless the C has each of these parts, and `main` ends with status 0 beside it, however it is compiled.
#[track_caller]
fn assert_runs(ir: &str, parts: &[&str], flags: &[&str], main: &str) {
    let (text, folder) = (c(ir), tempfile::tempdir().unwrap());
    parts.iter().for_each(|part| assert!(text.contains(part), "no `{part}` in\n{text}"));
    std::fs::write(folder.path().join("printed.c"), &text).unwrap();
    std::fs::write(folder.path().join("main.c"), main).unwrap();
    for build in [["gcc", "-O0"], ["gcc", "-O2"], ["clang", "-O0"], ["clang", "-O2"]] {
        let mut command = Command::new(build[0]);
        command.current_dir(&folder).args([build[1], "-Werror=int-conversion", "printed.c", "main.c", "-o", "program"]);
        let built = command.args(flags).output().unwrap();
        assert!(built.status.success(), "{build:?}: {}\n{text}", String::from_utf8_lossy(&built.stderr));
        let status = Command::new(folder.path().join("program")).status().unwrap();
        assert!(status.success(), "{build:?}: {status}\n{text}");
    }
}

#[test]
fn registers_that_pass_through_cost_one_word() {
    let ir = r#"function wrap(x:64, b:64 passed_on, c:64 passed_on, d:64 passed_on, e:64 passed_on, f:64 passed_on,
            float u:128 passed_on, float v:128 passed_on, s:64 passed_on) -> 64 {
            symbol @sum = function 0x10
            b0: r:64 = call @sum(x + 1, b, c, d, e, f, float u, float v, s)
            return r }
        function swap(a:64 passed_on, b:64 passed_on) -> 64 { symbol @first = function 0x20
            b0: r:64 = call @first(b, a, undefined:64, undefined:64, float undefined:128)
            return r }
        function text(a:64 passed_on, b:64 passed_on) -> 64 { symbol @second = function 0x30
            b0: call @second(0:64, "two"@0x40)
            r:64 = call @second(a, b)
            return r }"#;
    let parts = [
        "wrap(u64 a1, PARAMS_I26_V12_I7)",
        "sum(a1 + 1, ARGS_I26_V12_I7)",
        "first(passed_i2, passed_i1, UNDEFINED_I2_V1)",
        "second(ARGS_I1_P2)",
    ];
    let main = "long wrap(long, long, long, long, long, long, double, float, long), swap(long, long), text(long, long);
        long sum(long a, long b, long c, long d, long e, long f, double u, float v, long s) {
            return a == 2 && b == 2 && c == 3 && d == 4 && e == 5 && f == 6 && u == 7.5 && v == 8.5 && s == 9;
        }
        long first(long a) { return a; }
        long second(long a, long b) { return b - a; }
        int main(void) { return !wrap(1, 2, 3, 4, 5, 6, 7.5, 8.5, 9) || swap(1, 2) != 2 || text(1, 8) != 7; }";
    assert_runs(ir, &parts, &[], main);
}

#[test]
fn guesses_are_one_comment_that_no_text_can_leave() {
    let text = c(r#"function f() { guess "no result" guess "guessed: */ x" guess: return }"#);
    assert!(text.contains("/* guessed: no result; guessed * / x */\nvoid f(void)"), "{text}");
}
