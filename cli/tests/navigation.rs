//! Finding one's way in a stripped program: `list`, `xrefs`, `--rename`, `--addresses` and `--out DIR/`.

#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

use std::process::Command;

use serde_json::Value;

const SOURCE: &str = include_str!("navigation.c");

/// A folder with the stripped `program`, in which shell commands run.
struct Folder(tempfile::TempDir);

impl Folder {
    fn new() -> Folder {
        let folder = Folder(tempfile::tempdir().unwrap());
        std::fs::write(folder.0.path().join("case.c"), SOURCE).unwrap();
        folder.run("gcc -O1 -s case.c -o program");
        folder
    }

    fn run(&self, script: &str) -> String {
        let script = format!("set -e; minidec() {{ \"$MINIDEC\" \"$@\"; }}; {script}");
        let mut shell = Command::new("sh");
        let output = shell
            .args(["-c", &script])
            .env("MINIDEC", env!("CARGO_BIN_EXE_minidec"))
            .current_dir(&self.0)
            .output()
            .unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    fn records(&self, arguments: &str) -> Vec<Value> {
        self.run(&format!("minidec {arguments} --json"))
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }

    /// The values of one key, in order.
    fn column(&self, arguments: &str, key: &str) -> Vec<String> {
        self.records(arguments).iter().filter_map(|record| record[key].as_str().map(Into::into)).collect()
    }
}

#[track_caller]
fn assert_has(text: &str, wanted: &str) {
    assert!(text.contains(wanted), "no `{wanted}` in\n{text}");
}

#[test]
fn each_kind_of_thing_is_listed() {
    let folder = Folder::new();
    assert_has(&folder.run("minidec list program"), "  main\n");
    let strings = folder.column("list program --show strings", "string");
    assert!(
        ["not in the format: %s\n", "north", "wide text"].iter().all(|it| strings.contains(&it.to_string())),
        "{strings:?}"
    );
    let shown = folder.run("minidec list program --show strings");
    assert_has(&shown, r#""</script><img id=x>\u{1b}[0m""#);
    assert_has(&folder.run("minidec list program --show imports"), "function     printf  (GLIBC_2.2.5)\n");
    assert_eq!(folder.column("list program --show exports", "export"), [""; 0]);
    folder.run("gcc -O1 -s -shared -fPIC case.c -o library; gcc -O1 -c case.c -o object");
    for file in ["library", "object"] {
        let mut exports = folder.column(&format!("list {file} --show exports"), "export");
        exports.sort();
        assert_eq!(exports, ["failures", "main"]);
        let data = folder.records(&format!("list {file} --show data"));
        assert!(
            data.iter().any(|it| it["data"] == "failures" && it["size"] == 4 && it["section"] == ".bss"),
            "{data:?}"
        );
    }
}

#[test]
fn references_lead_from_a_string_to_its_function_and_on_to_a_variable() {
    let folder = Folder::new();
    let [user] = &folder.records("xrefs program 'in the format'")[..] else { panic!("one function uses it") };
    let function = user["function"].as_str().unwrap();
    let printed = folder.run("minidec decompile program");
    assert_eq!(printed.lines().nth(user["line"].as_u64().unwrap() as usize - 1).unwrap().trim(), user["text"]);

    let callers = folder.records(&format!("xrefs program {function}"));
    let callers: Vec<_> = callers.iter().map(|it| (it["kind"].as_str().unwrap(), it["function"].as_str())).collect();
    assert_eq!(callers, [("call", Some("main")), ("pointer", None)]);

    let used = folder.records(&format!("xrefs program {function} --from"));
    assert!(used.iter().any(|it| it["kind"] == "call" && it["target"] == "printf"), "{used:?}");
    let variable = &used.iter().find(|it| it["kind"] == "write").unwrap();
    let (name, address) = (variable["target"].as_str().unwrap(), variable["target_address"].as_u64().unwrap());
    for target in [name.into(), format!("{:#x}", address + 1)] {
        let mut kinds = folder.column(&format!("xrefs program {target}"), "kind");
        kinds.sort();
        assert_eq!(kinds, ["address", "read", "write"]);
    }
    assert_eq!(folder.column("xrefs program north", "kind"), ["pointer"]);
    assert_has(&folder.run("minidec xrefs program nothing 2>&1 || echo $?"), "no function `nothing`\n2\n");

    let renamed = format!("program --rename {function}=complain --rename {name}=failures");
    let printed = folder.run(&format!("minidec decompile {renamed} | tee out.c; gcc out.c -o out; ./out a"));
    ["        complain(", "if (failures > 1)", "not in the format: a\n"]
        .iter()
        .for_each(|part| assert_has(&printed, part));
    assert_has(&folder.run(&format!("minidec xrefs {renamed} failures")), "complain  line");
    for (renaming, fault) in
        [("main=printf", "already"), ("main=a-b", "identifier"), ("printf=say", "not one"), ("x=y", "no variable")]
    {
        assert_has(&folder.run(&format!("! minidec list program --rename {renaming} 2>&1")), fault);
    }
}

#[test]
fn a_line_names_its_instructions() {
    let folder = Folder::new();
    let call = folder.run("objdump -d program | grep -m 1 'call.*<printf' | cut -d: -f1");
    let printed = folder.run("minidec decompile program --addresses | tee out.c; gcc out.c -o out");
    assert_has(printed.lines().find(|line| line.contains("printf(\"not in")).unwrap(), &format!("0x{} ", call.trim()));
    let records = folder.records("decompile program --addresses");
    let own = records.iter().find(|it| it["text"].as_str().unwrap().contains("not in")).unwrap();
    let call = Value::from(u64::from_str_radix(call.trim(), 16).unwrap());
    let entry =
        own["addresses"].as_array().unwrap().iter().find(|it| it["instructions"].as_array().unwrap().contains(&call));
    assert_has(
        own["text"].as_str().unwrap().lines().nth(entry.unwrap()["line"].as_u64().unwrap() as usize - 1).unwrap(),
        "printf",
    );
}

#[test]
fn a_folder_has_the_header_the_code_and_the_data_apart() {
    let folder = Folder::new();
    let wanted = folder.run("./program a");
    folder.run(
        "gcc -O1 -c case.c -o case.o; echo 'int spare = 3;' | gcc -c -x c - -o data.o; ar rc both.a case.o data.o",
    );
    for (file, files) in [
        ("program", "program.c program.data.h program.h"),
        ("case.o", "case.c case.data.h case.h"),
        ("both.a", "case.c case.data.h case.h data.c data.data.h data.h"),
    ] {
        let script = format!(
            "rm -rf out; minidec decompile {file} --check --out out/ || test $? = 3; cd out; echo *; gcc *.c -o ../rebuilt; ../rebuilt a"
        );
        assert_eq!(folder.run(&script), format!("{files}\n{wanted}"));
        assert_eq!(
            folder.run("cd out; grep -l 'north' *").lines().collect::<Vec<_>>(),
            [files.split(' ').nth(1).unwrap()]
        );
        assert!(folder.run("grep -h -n -m 1 ') {$' out/*.c | cut -d: -f1").trim().parse::<u32>().unwrap() < 10);
    }
}

#[test]
fn a_thin_archive_is_read_from_any_folder() {
    let folder = Folder::new();
    folder.run("mkdir lib; gcc -O1 -c case.c -o lib/case.o; cd lib; ar rcT thin.a case.o; ar rc full.a case.o");
    assert_eq!(folder.run("minidec decompile lib/thin.a"), folder.run("minidec decompile lib/full.a"));
    assert_has(&folder.run("! minidec list lib/thin.a --out lib/case.o 2>&1"), "is an input");
    assert_has(&folder.run("rm lib/case.o; ! minidec list lib/thin.a 2>&1"), "the member case.o is not a file");
}

#[test]
fn a_killed_run_leaves_no_file() {
    // The limit on the size of files kills it with a signal, in the middle of writing.
    let left = Folder::new()
        .run("mkdir out; (ulimit -c 0; ulimit -f 1; minidec decompile program --out out/c) || echo $?; ls -A out");
    assert_eq!(left, format!("{}\n", 128 + libc::SIGXFSZ));
}

#[test]
fn type_information_names_virtual_functions() {
    let folder = Folder::new();
    let source = "namespace shapes { struct Shape { virtual int sides() { return 0; } virtual int id() { return 7; } };
        struct Square : Shape { int sides() override { return 4; } }; }
        shapes::Shape plain; shapes::Square square; shapes::Shape *volatile any[] = {&plain, &square};
        int main(int n) { return any[n]->sides() + any[n]->id() - 11; }";
    std::fs::write(folder.0.path().join("shapes.cc"), source).unwrap();
    for flags in ["", "-no-pie -fno-pie", "-static-libstdc++ -static"] {
        let listed = folder.run(&format!(
            "g++ -w -O1 -s {flags} shapes.cc -o shapes; minidec list shapes | grep shapes | awk '{{ print $3 }}'"
        ));
        let mut names: Vec<_> = listed.split_whitespace().collect();
        names.sort();
        assert_eq!(
            names,
            ["shapes::Shape::virtual_0", "shapes::Shape::virtual_1", "shapes::Square::virtual_0"],
            "{flags}"
        );
        assert_has(&folder.run("minidec list shapes --show data"), "{vtable(shapes::Square)}");
        assert_has(&folder.run("minidec decompile shapes --function shapes::Square::virtual_0"), "return 4;");
        if !flags.contains("static") {
            folder.run("minidec decompile shapes > out.c; gcc out.c -lstdc++ -o out; ./out");
        }
    }
}
