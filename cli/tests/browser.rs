//! Clicks through the page of `minidec explain --html` in headless Chromium: `cargo test --test browser -- --ignored`.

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
try { steps(); document.title = "passed"; } catch (error) { document.title = "failed: " + error.message; }
"#;

fn browse(object: &[u8], function: &str, steps: &str) {
    let folder = tempfile::tempdir().unwrap();
    let (input, page) = (folder.path().join("input.o"), folder.path().join("page.html"));
    fs::write(&input, object).unwrap();
    let mut explain = Command::new(env!("CARGO_BIN_EXE_minidec"));
    assert!(
        explain
            .arg("explain")
            .arg(&input)
            .args(["--function", function, "--html"])
            .arg(&page)
            .status()
            .unwrap()
            .success()
    );
    let html = fs::read_to_string(&page).unwrap();
    fs::write(&page, format!("{html}<script>function steps() {{ {steps} }} {HARNESS}</script>")).unwrap();

    let mut chromium = Command::new("chromium");
    chromium.args(["--headless", "--disable-gpu", "--no-first-run", "--window-size=1500,900", "--dump-dom"]);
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
