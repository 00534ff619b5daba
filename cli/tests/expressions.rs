//! `simplify`, `prove equal` and `--rules`.

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
const SAMPLE: &str = "samples/samples-x86_64-O1.o";

/// The status, the output and the messages.
fn run(arguments: &[&str], input: &str) -> (i32, String, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_minidec"));
    command.args(arguments).current_dir(ROOT);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    let [out, messages] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    (output.status.code().unwrap(), out, messages)
}

fn records(output: &str) -> Vec<Value> {
    output.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn with_rules(rules: &str, arguments: &[&str]) -> (i32, String, String) {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(rules.as_bytes()).unwrap();
    run(&[&arguments[..1], &["--rules", file.path().to_str().unwrap()], &arguments[1..]].concat(), "")
}

#[test]
fn simplify_answers_an_argument_or_each_line() {
    assert_eq!(
        run(&["simplify", "-(~x) - 1 + (y ^ y)", "--bits", "8"], ""),
        (0, "proved    x\n".into(), String::new())
    );
    let input = "\u{feff}# two good lines\r\n(x | y) - (x & y)\r\n\r\nx +\r\nx ^ ~2477519675323023630 ^ x\r\n";
    let (status, output, messages) = run(&["simplify", "--bits", "64", "--json"], input);
    let [first, bad, last] = &records(&output)[..] else { panic!("{output}") };
    assert_eq!(
        *first,
        json!({ "expression": "(x | y) - (x & y)", "simplified": "x ^ y", "verdict": "proved", "bits": 64 })
    );
    assert_eq!(last["simplified"], format!("{:#x}", !2477519675323023630u64));
    assert!(status == 2 && bad["error"].is_string() && messages.contains("line 4, column 4"), "{messages}");
    let (status, _, messages) = run(&["simplify", "x + 0x100000000"], "");
    assert!(status == 2 && messages.contains("--bits"), "{messages}");
    assert_eq!(run(&["simplify", "x", "--bits", "12"], "").0, 2);
}

#[test]
fn prove_equal_proves_or_gives_an_input() {
    assert_eq!(run(&["prove", "equal", "-x", "~x + 1"], "").0, 0);
    let (status, output, _) = run(&["prove", "equal", "left * 3 == 21 ? 0 : left", "left", "--json"], "");
    assert_eq!(
        (status, &records(&output)[0]["counterexample"]),
        (1, &json!({ "left": 7, "left side": 0, "right": 7 }))
    );
    let (status, output, _) =
        run(&["prove", "equal", "--json"], "x ^ y == y ^ x\nrotl(x, 1), x << 1 | x >> 31\nx, y\n");
    let verdicts: Vec<_> = records(&output).iter().map(|record| record["verdict"].clone()).collect();
    assert_eq!((status, verdicts), (1, ["proved", "proved", "refuted"].map(Value::from).into()));
    assert_eq!((run(&["prove", "equal", "x"], "").0, run(&["prove", "equal"], "x\n").0), (2, 2));
}

#[test]
fn every_command_that_simplifies_takes_rules() {
    let (right, wrong) = ("fifths: x / 10 + x / 5 => x / 5 - x / -10\n", "halve: x / 2 => x >>s 1\n");
    for command in [&["decompile"][..], &["decompile", "--check"], &["optimize"], &["explain"]] {
        let (status, output, messages) = with_rules(right, &[command, &[SAMPLE, "-f", "tenths_and_fifths"]].concat());
        assert!(status == 0 && output.contains("/ -10"), "{command:?}: {output}{messages}");
    }
    for command in ["decompile", "check", "optimize", "explain", "run", "simplify"] {
        let rest = if command == "simplify" { &["x"][..] } else { &[SAMPLE, "-f", "weeks"] };
        let (status, output, messages) = with_rules(wrong, &[&[command], rest].concat());
        assert!(
            status == 1 && output.is_empty() && messages.contains("halve") && messages.contains("at x = "),
            "{messages}"
        );
    }
}

#[test]
fn a_rule_that_is_undecided_or_loops_is_reported_and_left_out() {
    let (status, output, messages) =
        with_rules("again: fmin(fmin(x, y), y) => fmin(x, y)", &["simplify", "fmin(fmin(x, y), y)"]);
    assert!(status == 3 && output.contains("fmin(fmin(") && messages.contains("not used"), "{output}{messages}");
    let (status, output, messages) = with_rules("double: x * 2 => x + x", &["simplify", "x + x"]);
    assert!(status == 3 && output.contains("x * 2") && messages.contains("`add_self`"), "{output}{messages}");
    let (status, _, messages) = with_rules("\nbroken: x + => x", &["simplify", "x"]);
    assert!(status == 2 && messages.contains("line 2, column 13"), "{messages}");
}
