//! The commands that optimize, analyze and prove, and the examples in the README.

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

/// The status, the output and the messages.
fn run_with(arguments: &str, input: &[u8]) -> (i32, String, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_minidec"));
    // Every other piece stands between single quotes.
    for (at, piece) in arguments.split('\'').enumerate() {
        command.args(if at % 2 == 1 { vec![piece] } else { piece.split_whitespace().collect() });
    }
    command.current_dir(ROOT);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input).unwrap();
    let output = child.wait_with_output().unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8(output.stdout).unwrap(),
        String::from_utf8(output.stderr).unwrap(),
    )
}

fn records(arguments: &str, status: i32) -> Vec<Value> {
    let (actual, output, messages) = run_with(&format!("{arguments} --json"), b"");
    assert_eq!(actual, status, "{arguments}: {output}{messages}");
    output.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn the_readme_examples_print_what_it_shows() {
    let readme = std::fs::read_to_string(format!("{ROOT}/README.md")).unwrap();
    let sessions = readme.split("```console\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let examples: Vec<_> = sessions.flat_map(|session| session.split("$ minidec ").skip(1)).collect();
    assert!(examples.len() >= 5);
    for example in examples {
        let (arguments, shown) = example.split_once('\n').unwrap();
        let (_, output, messages) = run_with(arguments, b"");
        let mut rest = &output[..];
        for piece in shown.split("...") {
            rest =
                &rest[rest.find(piece).unwrap_or_else(|| panic!("{arguments}: no {piece:?} in {output}{messages}"))
                    + piece.len()..];
        }
    }
}

#[test]
fn optimize_counts_redundant_evaluations() {
    for (pass, redundant) in [("lvn", 2), ("svn", 5), ("dvn", 8), ("gcse", 10)] {
        let record = &records(&format!("optimize samples/redundancy.ir --passes {pass}"), 0)[0];
        assert_eq!((&record["function"], &record["redundant"]), (&json!("redundancy"), &json!(redundant)));
        assert!(minidec::ir::parse(record["text"].as_str().unwrap()).is_ok());
    }
    let (status, output, _) = run_with("optimize samples/samples-x86_64-O0.o --stats --function fold", b"");
    assert!(status == 0 && output.starts_with("fold: ") && output.contains("substitute_once"), "{output}");
}

#[test]
fn a_product_in_both_arms_is_not_computed_again_after_the_join() {
    let arguments = "samples/samples-x86_64-gcc-O0.o --function product_after_join";
    let text = records(&format!("decompile {arguments} --ir"), 0)[0]["text"].as_str().unwrap().to_owned();
    assert_eq!(text.matches(" * ").count(), 2, "{text}");
    assert!(!text[text.find("phi").unwrap()..].contains(" * "), "{text}");
    assert_eq!(records(&format!("check {arguments}"), 0)[0]["verdict"], "agree");
}

#[test]
fn analyze_shows_each_blocks_sets() {
    let column = |analysis: &str, key: &str| -> Vec<Value> {
        let record = &records(&format!("analyze samples/redundancy.ir --show {analysis}"), 0)[0];
        record["blocks"].as_array().unwrap().iter().map(|block| block[key].clone()).collect()
    };
    let (one, two, three) = (json!(["a + b"]), json!(["a + b", "c + d"]), json!(["a + b", "c + d", "e + f"]));
    assert_eq!(column("avail", "avail"), [json!([]), one.clone(), one, two.clone(), two.clone(), three, two]);
    assert_eq!(column("dominators", "idom")[5..], [json!(["C"]), json!(["A"])]);
    assert_eq!(column("liveness", "livein")[6], json!(["a", "b", "c", "d"]));
}

#[test]
fn bad_ir_gets_one_message_and_status_2() {
    for (arguments, input, message) in [
        ("optimize -", &b"function f(x) -> 32 {\nb0:\n  return x +\n}"[..], "line 4, column 1"),
        ("optimize - --function g", b"function f() { b0: return }", "the file has f"),
        ("optimize samples/redundancy.ir --passes lvm", b"", "lvn"),
        ("analyze missing.ir --show avail", b"", "cannot read missing.ir"),
        ("prove div --multiplier 0 --shift 34", b"", "zero"),
        ("prove div --multiplier 3 --shift 99", b"", "--shift"),
        ("prove div --multiplier 3 --shift 32 --bits 24", b"", "--bits"),
        ("prove div --multiplier 3 --shift 32 --divisor 0", b"", "fault"),
    ] {
        let (status, output, messages) = run_with(arguments, input);
        assert!(status == 2 && output.is_empty() && messages.contains(message), "{arguments}: {messages}");
    }
}

#[test]
fn prove_div_finds_the_divisor_however_the_multiplier_is_written() {
    for (arguments, divisor) in [
        ("--multiplier 0x66666667 --shift 34", 10),
        ("--multiplier 66666667h --shift 0x22", 10),
        ("--multiplier 0xffffffff92492493 --shift 34", 7),
        ("--multiplier -1840700269 --shift 34", 7),
        ("--multiplier 0xffffffff99999999 --shift 34", -10),
        ("--multiplier 0x124924925 --shift 35 --unsigned", 7),
        ("--multiplier 0xcccccccccccccccd --shift 67 --unsigned --bits 64", 10),
        ("--multiplier 0x8888888888888889 --shift 69 --bits 64", 60),
        ("--multiplier 205 --shift 11 --unsigned --bits 8", 10),
    ] {
        let record = &records(&format!("prove div {arguments}"), 0)[0];
        assert_eq!((&record["verdict"], &record["divisor"]), (&json!("proved"), &json!(divisor)), "{arguments}");
    }
}

#[test]
fn a_refutation_gives_the_input_and_both_quotients() {
    let record = &records("prove div --multiplier 0x33333334 --shift 33 --divisor 10", 1)[0];
    let [x, idiom, quotient] = ["x", "left", "right"].map(|key| record["counterexample"][key].as_i64().unwrap());
    assert_eq!((idiom, quotient), (((x * 0x3333_3334) >> 33) + i64::from(x < 0), x / 10));
    assert_ne!(idiom, quotient);
}

#[test]
fn every_sample_function_and_fold_is_proved() {
    let names = std::fs::read_dir(format!("{ROOT}/samples"))
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap());
    for name in names.filter(|name| name.starts_with("samples-")) {
        let checks = records(&format!("check samples/{name} --prove --runs 8"), 0);
        assert!(checks.len() >= 12 && checks.iter().all(|record| record["proved"] == true), "{name}");
        assert!(records(&format!("prove folds samples/{name}"), 0).iter().all(|record| record["verdict"] == "proved"));
    }
    assert_eq!(records("prove folds samples/samples-x86_64-O1.o --function tenths_and_fifths", 0).len(), 2);
}

#[test]
fn explain_and_prove_go_on_to_the_ir_that_the_c_is_printed_from() {
    let arguments = "samples/samples-x86_64-O1.o --function gcd";
    let stages = records(&format!("explain {arguments}"), 0);
    let passes: Vec<_> = stages.iter().filter(|stage| stage["verdict"] == "proved").collect();
    assert!(passes.iter().any(|stage| stage["stage"] == "unrotate_loops"), "{stages:?}");
    assert_eq!(records(&format!("check {arguments} --prove"), 0)[0]["proof"]["stages"], passes.len() - 2);
    assert_eq!([&passes[0]["stage"], &passes[passes.len() - 1]["stage"]], ["lift", "C"]);
}

#[test]
fn a_proof_has_three_links_and_names_what_it_rests_on() {
    let arguments = "samples/samples-x86_64-O1.o --function tenths_and_fifths";
    for command in ["check --prove", "decompile --check"] {
        let record = &records(&format!("{command} {arguments}"), 0)[0];
        assert_eq!(record["proof"]["links"], json!({ "recovery": "proved", "passes": "proved", "c": "proved" }));
        assert!(record["proof"]["assumptions"].as_array().unwrap().contains(&json!(3)), "{record}");
        assert!(record["guesses"][0].as_str().unwrap().contains("rdx"), "{record}");
    }
    let [c, ir] =
        ["check", "check --ir"].map(|command| records(&format!("{command} --prove {arguments}"), 0).remove(0));
    assert_eq!([&c["subject"], &ir["subject"]], ["c", "ir"]);
    assert_eq!(ir["proof"]["links"], json!({ "recovery": "proved", "passes": "proved" }));
}
