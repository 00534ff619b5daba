//! Clicks through the pages of `explain` and `decompile` in headless Chromium: `cargo test --test browser -- --ignored`.

#![cfg(unix)]

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::process::Command;

const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../samples/samples-x86_64-O1.o");

/// Defines what the steps use, and leaves their outcome in the title.
const HARNESS: &str = r#"
const texts = (selector, root = document) => [...root.querySelectorAll(selector)].map((node) => node.textContent);
const find = (selector, text, root = document) => [...root.querySelectorAll(selector)].find((node) => node.textContent.includes(text));
const section = (name) => [...document.querySelectorAll("section")].find((node) => node.querySelector("h2").textContent.startsWith(name + " "));
const click = (node) => node.dispatchEvent(new MouseEvent("click", { bubbles: true }));
const expect = (holds, what) => { if (!holds) throw new Error(what); };
const follow = (node) => new Promise((done) => { addEventListener("hashchange", done, { once: true }); node.click(); });
const type = (selector, text) => Object.assign(document.querySelector(selector), { value: text }).dispatchEvent(new Event("input"));
steps().then(() => "passed", (error) => "failed: " + error.message).then((title) => (document.title = title));
"#;

fn browse(object: &[u8], function: &str, steps: &str) {
    open(object, &["explain", "--function", function], steps);
}

/// Takes the steps in the page that a command makes of a file.
fn open(file: &[u8], command: &[&str], steps: &str) {
    let folder = tempfile::tempdir().unwrap();
    let (input, page) = (folder.path().join("input.o"), folder.path().join("page.html"));
    fs::write(&input, file).unwrap();
    let mut minidec = Command::new(env!("CARGO_BIN_EXE_minidec"));
    assert!(minidec.args(command).arg(&input).arg("--html").arg(&page).status().unwrap().success());
    let html = fs::read_to_string(&page).unwrap();
    fs::write(&page, format!("{html}<script>async function steps() {{ {steps} }} {HARNESS}</script>")).unwrap();

    let mut chromium = Command::new("chromium");
    chromium.args(["--headless", "--disable-gpu", "--no-first-run", "--window-size=1500,900", "--dump-dom"]);
    chromium.arg("--virtual-time-budget=10000");
    chromium.args([
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--disable-default-apps",
    ]);
    // Chromium refuses to start its sandbox as root.
    chromium.args((fs::metadata(&page).unwrap().uid() == 0).then_some("--no-sandbox"));
    let output = chromium
        .arg(format!("--user-data-dir={}", folder.path().join("profile").display()))
        .arg(&page)
        .output()
        .unwrap();
    let dom = String::from_utf8_lossy(&output.stdout);
    let title = dom.split_once("<title>").and_then(|(_, rest)| rest.split_once("</title>")).map(|(title, _)| title);
    assert_eq!(title, Some("passed"), "{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
#[ignore = "needs Chromium"]
fn a_statement_lights_up_its_instructions_and_a_fold_shows_its_proof() {
    let steps = r#"
        expect(texts("section").length === 3, "three stages are open");
        click(find(".line", "return", section("C")));
        expect(texts(".line.lit", section("instructions")).some((text) => text.includes("imul")), "the multiplication is lit");
        document.dispatchEvent(new KeyboardEvent("keydown", { key: "Escape" }));
        expect(!texts(".lit").length, "Escape clears");
        click(find("nav button", "\u00f7"));
        expect(find(".notes li", "z3 proves"), "the proof is shown");
        click(find(".notes li", "x / 10"));
        const lit = texts(".line.lit", section("instructions"));
        expect(lit.length && !lit.some((text) => text.includes("ret")), "a fold lights only its own instructions");
    "#;
    browse(&fs::read(SAMPLE).unwrap(), "tenths_and_fifths", steps);
}

#[test]
#[ignore = "needs Chromium"]
fn a_value_lights_up_its_uses_and_the_graph_is_drawn() {
    let steps = r#"
        click(find("nav button", "lift"));
        const value = find(".line", "phi", section("lift")).querySelector(".name");
        click(value);
        const uses = texts(".name", section("lift")).filter((text) => text === value.textContent);
        expect(uses.length > 1 && texts(".name.lit", section("lift")).join() === uses.join(), "just its uses are lit");
        expect(texts(".node").length >= 3 && texts(".edge.back").length === 1, "the loop is drawn");
        expect([...document.querySelectorAll(".edge")].every((edge) => edge.getTotalLength() > 10), "edges have paths");
        click(document.querySelector(".node rect"));
        expect(texts(".node.lit").join() === "b0" && texts(".line.lit", section("instructions")).length, "a block lights its code");
        click(find("nav button", "lift"));
        expect(!section("lift"), "a stage closes");
    "#;
    browse(&fs::read(SAMPLE).unwrap(), "fold", steps);
}

#[test]
#[ignore = "needs Chromium"]
fn a_symbol_s_name_stays_text() {
    let (mut object, old, new) = (fs::read(SAMPLE).unwrap(), b"product_after_join", b"</script><img id=x");
    let at = object.windows(old.len()).position(|window| window == old).unwrap();
    object[at..at + old.len()].copy_from_slice(new);
    let steps = r#"
        expect(texts("h1")[0] === "<" + "/script><img id=x" && !document.querySelector("img"), "the name is text");
        expect(texts("section").length === 3, "the page still works");
    "#;
    browse(&object, "</script><img id=x", steps);
}

#[test]
#[ignore = "needs Chromium"]
fn a_string_leads_to_its_function_which_gets_a_name() {
    let folder = tempfile::tempdir().unwrap();
    let (source, program) = (concat!(env!("CARGO_MANIFEST_DIR"), "/tests/navigation.c"), folder.path().join("program"));
    assert!(Command::new("gcc").args(["-O1", "-s", source, "-o"]).arg(&program).status().unwrap().success());
    let steps = r##"
        const heading = () => texts("h1")[0];
        const rename = (name) => { type("#new-name", name); one("#naming").requestSubmit(); };
        expect(heading() === "main" && find("#verdict .agree", "agree"), "it starts at main, with its verdict");
        type("#search", "IN THE FORMAT");
        expect(texts("#results a").length === 1, "one string is found");
        await follow(one("#results a"));
        await follow(find("#uses a", "printf("));
        const old = heading();
        expect(old.startsWith("sub_") && find("#c .lit", "not in the format"), "its line is lit");
        expect(find("#instructions .lit", "call printf"), "so is its instruction");
        rename("main");
        expect(heading() === old, "a name that is taken is refused");
        rename("complain");
        expect(find("#c .line", "complain(") && find("#uses a", "complain("), "the C has the name");
        await follow(find("#c a", "data_"));
        rename("failures");
        expect(find("#uses a", "if (failures > 1)") && find("#uses a", "reads"), "so has the variable, at each use");
        expect(/^--rename 0x\w+=complain --rename 0x\w+=failures$/.test(texts("#options")[0]), "the options are given");
        await follow(one("#back"));
        expect(heading() === "complain" && find("#c .lit", "failures"), "back returns to the line");
        await follow(one("#forward"));
        expect(heading() === "failures", "forward goes on");
        await follow(find("#uses a", "takes the address"));
        await follow(find("#c a", "char_ptr"));
        expect(find("#c .line", "typedef char *char_ptr"), "a type leads to its definition");
        type("#search", "<img");
        await follow(one("#results a"));
        await follow(find("#uses a", "points to it"));
        expect(find("#c .text", "<img id=x>") && !one("img"), "a table shows its strings, as text");
    "##;
    open(&fs::read(program).unwrap(), &["decompile", "--check"], steps);
}
