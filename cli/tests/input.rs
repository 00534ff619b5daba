//! The kinds of input, what is said of bad ones, and `list`, `run` and `check` on the samples.

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::Value;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
const SAMPLE: &str = "samples/samples-x86_64-O1.o";

/// The status, the standard output and the standard error.
fn minidec(arguments: &str, input: &[u8]) -> (i32, String, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_minidec"));
    command
        .args(arguments.split(' '))
        .current_dir(ROOT)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    _ = child.stdin.take().unwrap().write_all(input);
    let output = child.wait_with_output().unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8(output.stdout).unwrap(),
        String::from_utf8(output.stderr).unwrap(),
    )
}

fn sample(name: &str) -> Vec<u8> {
    std::fs::read(format!("{ROOT}/samples/samples-x86_64-{name}")).unwrap()
}

#[test]
fn every_block_of_every_sample_is_reached_and_agrees() {
    let names = std::fs::read_dir(format!("{ROOT}/samples"))
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let names: Vec<_> = names.filter(|name| name.starts_with("samples-")).collect();
    assert!(names.len() >= 15);
    for name in names {
        let (status, out, errors) = minidec(&format!("check samples/{name} --json --each-pass"), b"");
        assert!(status == 0 && out.lines().count() >= 12, "{name}: {errors}");
        for record in out.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()) {
            assert!(record["verdict"] == "agree" && record["blocks"] == record["blocks_reached"], "{name}: {record}");
        }
    }
}

#[test]
fn a_refused_function_has_its_line_and_an_unmodelled_one_its_status() {
    // sub rsp, 8; ret
    let (status, out, _) = minidec("decompile - --json", b"48 83 ec 08 c3");
    let record: Value = serde_json::from_str(&out).unwrap();
    assert!(status == 3 && record["error"].as_str().unwrap().contains("stack pointer"), "{record}");
    // fsin; ret
    assert_eq!(minidec("optimize -", b"d9 fe c3").0, 3);
    assert!(minidec("check - --runs 0x10 --jobs 1h", b"8d 04 37 c3").1.contains(": 16 runs"));
}

#[test]
fn run_prints_the_result_in_decimal() {
    for (arguments, result) in
        [("tenths_and_fifths -7", "-1\n"), ("gcd 0x54 24h", "12\n"), ("blend 1.0 3.0 25", "1.5\n")]
    {
        assert_eq!(minidec(&format!("run {SAMPLE} --function {arguments}"), b""), (0, result.into(), String::new()));
    }
    for (arguments, status, message) in [
        ("blend 1 3 25", 2, "argument 2 has to be a number with a point"),
        ("weeks 99999999999", 2, "a whole number of 32 bits"),
        ("thirds abc 1", 2, "argument 1 has to be a whole number"),
        ("fold 0 3", 3, "no result"),
    ] {
        let outcome = minidec(&format!("run {SAMPLE} --function {arguments}"), b"");
        assert!(outcome.0 == status && outcome.2.contains(message), "{outcome:?}");
    }
    assert_eq!(minidec("run samples/samples-x86_64-coff-O2.obj --function thirds 20 1", b"").1, "7\n");
}

#[test]
fn the_statuses_tell_a_difference_from_what_is_unsupported() {
    assert_eq!(minidec("check -", b"0f 05 c3").0, 3);
    let (status, out, _) =
        minidec(&format!("check {SAMPLE} --function thirds --prototypes - --each-pass"), b"int thirds(int);");
    assert!(status == 1 && out.contains("machine code  returns eax") && out.contains("at fault      lifting"), "{out}");
}

#[test]
fn bare_code_comes_as_bytes_or_as_hex() {
    let (_, expected, _) = minidec("decompile - --ir --raw --base 0x400", &[0x8d, 0x04, 0x37, 0xc3]);
    assert!(expected.contains("sub_400(edi_0, esi_0)") && expected.contains("edi_0 + esi_0"), "{expected}");
    for hex in ["8d 04 37 c3\n", "8D0437C3", "0x8d, 0x04,\r\n0x37, 0xc3", r#""\x8d\x04\x37\xc3""#] {
        assert_eq!(minidec("decompile - --ir --base 400h", hex.as_bytes()).1, expected);
    }
}

#[test]
fn a_universal_file_gives_its_x86_64_slice() {
    let slice = sample("macho-O2.o");
    let universal = |processor: u32| {
        let header = [0xcafe_babe, 1, processor, 3, 32, slice.len() as u32, 4, 0];
        [header.iter().flat_map(|word| word.to_be_bytes()).collect(), slice.clone()].concat()
    };
    assert_eq!(minidec("list -", &universal(0x0100_0007)), minidec("list -", &slice));
    assert!(minidec("list -", &universal(0x0100_000c)).2.contains("AArch64"));
}

#[test]
fn bad_input_gets_one_message_and_status_2() {
    let object = sample("O1.o");
    let cases: [(&str, &[u8], &str); 9] = [
        ("list missing.o", b"", "cannot read missing.o"),
        ("list samples", b"", "cannot read samples"),
        ("list samples/samples.c", b"", "not an ELF"),
        ("list -", b"", "is empty"),
        ("list -", &object[..object.len() / 2], "truncated or corrupt"),
        ("list -", b"8d 4", "odd number"),
        ("check - --function tenths_and_fiths", &object, "did you mean `tenths_and_fifths`"),
        ("run - --function thirds 1", &object, "takes 2 arguments"),
        (&format!("list {SAMPLE} --prototypes -"), b"int f(int\n,, int);", "line 2"),
    ];
    for (arguments, input, message) in cases {
        let (status, out, errors) = minidec(arguments, input);
        assert!(
            status == 2 && out.is_empty() && errors.lines().count() == 1 && errors.contains(message),
            "{arguments}: {errors}"
        );
    }
}

#[test]
fn a_name_cannot_steer_the_terminal() {
    let mut object = sample("O1.o");
    let at = object.windows(6).position(|window| window == b"thirds").unwrap();
    object[at..at + 6].copy_from_slice(b"\x1b[2J\n\"");
    // C cannot define a symbol of that name, so its check is inconclusive.
    for (command, expected) in
        [("list -", 0), ("list - --json", 0), ("check -", 3), ("check - --ir", 0), ("decompile - --ir", 0)]
    {
        let (status, out, _) = minidec(command, &object);
        assert!(status == expected && out.contains("[2J") && !out.contains('\x1b'), "{command}: {out}");
    }
}

#[test]
fn a_check_does_not_depend_on_the_jobs() {
    let report = |jobs: usize| minidec(&format!("check samples/samples-x86_64-O3.o --jobs {jobs}"), b"");
    assert_eq!(report(1), report(3));
}
