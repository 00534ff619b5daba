//! What every command does alike: help, colour, pipes and output files.

use std::fs;
use std::process::{Command, Output, Stdio};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
const SAMPLE: &str = "samples/samples-x86_64-O1.o";

fn minidec(args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_minidec"));
    command.args(args).current_dir(ROOT).env_remove("NO_COLOR").env_remove("CLICOLOR_FORCE");
    command
}

fn text(command: &mut Command) -> String {
    let Output { status, stdout, stderr } = command.output().unwrap();
    assert!(status.success(), "{command:?}: {}", String::from_utf8_lossy(&stderr));
    String::from_utf8(stdout).unwrap()
}

fn subcommands(help: &str) -> Vec<&str> {
    let listed =
        help.lines().skip_while(|line| *line != "Commands:").skip(1).map_while(|line| line.split_whitespace().next());
    listed.filter(|&name| name != "help").collect()
}

#[test]
fn every_command_has_an_example_and_completes() {
    let (help, script) = (text(&mut minidec(&["--help"])), text(&mut minidec(&["completions", "bash"])));
    assert!(subcommands(&help).len() >= 9);
    for name in subcommands(&help) {
        let own = text(&mut minidec(&[name, "--help"]));
        assert!(
            own.split_once("Example").is_some_and(|(_, examples)| examples.contains(&format!("minidec {name} "))),
            "{own}"
        );
        assert!(script.contains(name));
    }
}

#[test]
fn colour_is_only_where_it_is_wanted() {
    for args in [&["decompile", SAMPLE][..], &["decompile", SAMPLE, "--ir"], &["explain", SAMPLE, "-f", "weeks"]] {
        let (plain, forced) = (text(&mut minidec(args)), text(minidec(args).env("CLICOLOR_FORCE", "1")));
        assert!(!plain.contains('\x1b') && forced.contains('\x1b'));
        assert_eq!(anstream::adapter::strip_str(&forced).to_string(), plain);
        assert_eq!(text(minidec(args).env("CLICOLOR_FORCE", "1").env("NO_COLOR", "1")), plain);
    }
}

#[test]
fn a_closed_pipe_makes_no_noise() {
    for args in [
        &["decompile", SAMPLE][..],
        &["list", SAMPLE],
        &["explain", SAMPLE, "-f", "weeks"],
        &["completions", "zsh"],
        &["--help"],
    ] {
        let (_, writer) = std::io::pipe().unwrap();
        let output = minidec(args).stdout(writer).output().unwrap();
        assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &b""[..]), "{args:?}");
    }
}

#[test]
fn standard_input_and_any_number_of_jobs_give_the_same_c() {
    let piped =
        text(minidec(&["decompile", "-", "--jobs", "3"]).stdin(fs::File::open(format!("{ROOT}/{SAMPLE}")).unwrap()));
    assert_eq!(piped, text(&mut minidec(&["decompile", SAMPLE, "--jobs", "1"])));
}

#[test]
fn an_output_file_is_whole_or_untouched() {
    let folder = tempfile::tempdir().unwrap();
    let out = folder.path().join("out.c");
    fs::write(&out, "old").unwrap();
    // The limit on the size of files makes the write fail halfway.
    let mut limited = Command::new("sh");
    limited.args([
        "-c",
        "trap '' XFSZ; ulimit -f 1; exec \"$@\"",
        "sh",
        env!("CARGO_BIN_EXE_minidec"),
        "decompile",
        SAMPLE,
        "--out",
    ]);
    assert_eq!(limited.arg(&out).current_dir(ROOT).stderr(Stdio::null()).status().unwrap().code(), Some(2));
    assert_eq!((fs::read_to_string(&out).unwrap(), fs::read_dir(&folder).unwrap().count()), ("old".into(), 1));

    assert_eq!(text(minidec(&["decompile", SAMPLE, "--out"]).arg(&out)), "");
    assert_eq!(fs::read_to_string(&out).unwrap(), text(&mut minidec(&["decompile", SAMPLE])));
}

#[test]
fn an_input_is_never_overwritten() {
    let folder = tempfile::tempdir().unwrap();
    let (input, other_name) = (folder.path().join("input.o"), folder.path().join("link.o"));
    fs::copy(format!("{ROOT}/{SAMPLE}"), &input).unwrap();
    fs::hard_link(&input, &other_name).unwrap();
    let mut commands =
        [minidec(&["decompile"]), minidec(&["list", "-", "--out"]), minidec(&["explain", "-f", "weeks"])];
    commands[0].arg(&input).arg("--out").arg(&other_name);
    commands[1].arg(&input).stdin(fs::File::open(&input).unwrap());
    commands[2].arg(&input).arg("--html").arg(&input);
    for mut command in commands {
        let output = command.output().unwrap();
        assert_eq!(output.status.code(), Some(2));
        assert!(String::from_utf8_lossy(&output.stderr).contains("is an input"));
    }
    assert_eq!(fs::read(&other_name).unwrap(), fs::read(format!("{ROOT}/{SAMPLE}")).unwrap());
}

#[test]
fn explain_names_rules_and_proves_folds() {
    let story = text(&mut minidec(&["explain", SAMPLE, "--function", "tenths_and_fifths"]));
    let parts = [
        "== instructions",
        "imul",
        "== lift",
        "[proved]",
        "division s32 x / 10",
        "0x66666667 * 10 = 2^34 + 6",
        "z3 proves",
        "\n- ",
        "\n+ ",
        "== C",
    ];
    parts.iter().for_each(|part| assert!(story.contains(part), "no `{part}` in\n{story}"));
    let unsure = minidec(&["explain", SAMPLE]).output().unwrap();
    assert!(unsure.status.code() == Some(2) && String::from_utf8_lossy(&unsure.stderr).contains("--function"));
}

#[test]
fn a_closed_pipe_loses_no_difference() {
    let folder = tempfile::tempdir().unwrap();
    let prototypes = folder.path().join("wrong.h");
    fs::write(&prototypes, "int tenths_and_fifths(void);").unwrap();
    for command in [&["check"][..], &["decompile", "--check"]] {
        let (_, writer) = std::io::pipe().unwrap();
        let output = minidec(command).args([SAMPLE, "--prototypes"]).arg(&prototypes).stdout(writer).output().unwrap();
        assert_eq!(output.status.code(), Some(1), "{command:?}");
    }
}
