//! Times minidec beside `objdump -d`, in the same run: `make bench`.
//!
//! `cargo bench --bench speed -- PART...` runs only some of `commands`, `stages`, `scaling`, `huge` and `angr`.
//! Times are CPU time unless they say otherwise, and medians where a command is run several times.

#[path = "../../src/allocator.rs"]
mod allocator;
mod process;
mod shapes;
mod stages;

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::process::{compare, measure};

#[global_allocator]
static ALLOCATOR: allocator::Allocator = allocator::Allocator;

const ANGR: &str = "
import sys, angr
project = angr.Project(sys.argv[1], auto_load_libs=False)
cfg = project.analyses.CFGFast(normalize=True, data_references=True)
for function in list(cfg.functions.values()):
    if not (function.is_plt or function.is_simprocedure or function.is_alignment):
        project.analyses.Decompiler(function, cfg=cfg.model)
";

fn command(program: &str, words: &str, file: &Path) -> Command {
    let mut command = Command::new(program);
    command.args(words.split(' ')).arg(file);
    command
}

fn minidec(words: &str, file: &Path) -> Command {
    command(env!("CARGO_BIN_EXE_minidec"), words, file)
}

fn objdump(file: &Path) -> Command {
    command("objdump", "-d", file)
}

fn output(command: &mut Command) -> String {
    String::from_utf8_lossy(&command.output().expect("the command starts").stdout).into_owned()
}

/// Where gcc finds a library, if it does.
fn library(name: &str) -> Option<PathBuf> {
    Some(PathBuf::from(output(Command::new("gcc").arg(format!("-print-file-name={name}"))).trim()))
        .filter(|path| path.is_absolute())
}

fn build(folder: &Path, name: &str, source: &str, flags: &str) -> PathBuf {
    let (input, built) = (folder.join(name), folder.join(name).with_extension("built"));
    std::fs::write(&input, source).unwrap();
    assert!(Command::new("gcc").arg(&input).args(flags.split(' ')).arg("-o").arg(&built).status().unwrap().success());
    built
}

fn commands(name: &str, file: &Path) {
    let [c, ir, two] =
        ["decompile --jobs 1", "decompile --jobs 1 --ir", "decompile --jobs 2"].map(|words| minidec(words, file));
    let [base, c, ir, two] = compare(21, [objdump(file), c, ir, two]);
    println!("\n{name}: objdump -d takes {:.3} s", base.cpu_seconds);
    for (what, cost) in [("decompile --jobs 1", c), ("decompile --jobs 1 --ir", ir)] {
        println!(
            "  {what:<28}{:>8.3} s{:>8.2} x objdump{:>7.0} MB",
            cost.cpu_seconds,
            cost.cpu_seconds / base.cpu_seconds,
            cost.peak_megabytes
        );
    }
    println!("  two jobs are {:.2} times as fast as one, by the clock", c.wall_seconds / two.wall_seconds);
}

fn check(file: &Path) {
    let ([base], cost) = (compare(7, [objdump(file)]), measure(&mut minidec("check --jobs 1", file)));
    let records = output(&mut minidec("check --json", file));
    let runs: u64 =
        records.lines().filter_map(|line| serde_json::from_str::<serde_json::Value>(line).ok()?["runs"].as_u64()).sum();
    let (seconds, ratio) = (cost.cpu_seconds, cost.cpu_seconds / base.cpu_seconds);
    println!(
        "  {:<28}{seconds:>8.3} s{ratio:>8.0} x objdump{:>7.0} runs a second",
        "check --jobs 1",
        runs as f64 / seconds
    );
}

fn scaling(folder: &Path) {
    let page = format!("explain --html {}", folder.join("page.html").display());
    // The slower commands vary less, so they get fewer rounds.
    for (title, words, rounds) in
        [("decompile", "decompile --jobs 1", 5), ("check", "check --jobs 1", 3), ("explain --html", &*page, 3)]
    {
        println!("\n{title} on one function, from 5,000 to 50,000 instructions:");
        for (name, body) in shapes::SHAPES {
            let sized =
                |size| minidec(words, &build(folder, &format!("shape{size}.s"), &shapes::source(&body(size)), "-c"));
            let [small, large] = compare(rounds, [5_000, 50_000].map(sized));
            println!(
                "  {name:<20}{:>7.3} s to{:>7.3} s ({:>4.1} x){:>6.0} MB to{:>5.0} MB ({:.1} x)",
                small.cpu_seconds,
                large.cpu_seconds,
                large.cpu_seconds / small.cpu_seconds,
                small.peak_megabytes,
                large.peak_megabytes,
                large.peak_megabytes / small.peak_megabytes,
            );
        }
    }
}

fn huge(sqlite: &Path) {
    let Some(llvm) = library("libLLVM-14.so.1") else { return println!("\nlibLLVM-14.so.1 is not installed") };
    let [base, one] = compare(5, [objdump(sqlite), minidec("decompile --function LLVMGetValueName2", &llvm)]);
    println!("\nlibLLVM-14.so.1:");
    println!(
        "  one small function: {:.3} s, {:.2} x objdump -d on libsqlite3.so.0",
        one.cpu_seconds,
        one.cpu_seconds / base.cpu_seconds
    );
    let whole = measure(&mut minidec("decompile", &llvm));
    println!(
        "  every function: {:.0} s, {:.0} s by the clock, {:.0} MB",
        whole.cpu_seconds, whole.wall_seconds, whole.peak_megabytes
    );
}

fn angr(file: &Path) {
    if !Command::new("python3").args(["-c", "import angr"]).output().is_ok_and(|output| output.status.success()) {
        return println!("\nangr is not installed: pip install angr");
    }
    let [base, own] = compare(7, [objdump(file), minidec("decompile --jobs 1", file)]);
    let seconds = measure(Command::new("python3").args(["-c", ANGR]).arg(file)).cpu_seconds;
    println!(
        "\nangr on zlib: {seconds:.0} s, {:.0} x objdump, {:.0} x minidec",
        seconds / base.cpu_seconds,
        seconds / own.cpu_seconds
    );
}

fn main() {
    let parts: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let wants = |part: &str| parts.is_empty() || parts.iter().any(|wanted| wanted == part);
    let folder = tempfile::tempdir().unwrap();
    let zlib =
        build(folder.path(), "zlib.c", "int main(void) {}", "-Wl,--whole-archive -l:libz.a -Wl,--no-whole-archive");
    let sqlite = library("libsqlite3.so.0").expect("libsqlite3.so.0 is installed");
    if wants("commands") {
        commands("All of zlib, linked into a program", &zlib);
        check(&zlib);
        commands("libsqlite3.so.0", &sqlite);
    }
    if wants("scaling") {
        scaling(folder.path());
    }
    if wants("huge") {
        huge(&sqlite);
    }
    if wants("angr") {
        angr(&zlib);
    }
    // This comes last, since a child's peak memory is at least its parent's.
    for (name, file) in [("zlib", &zlib), ("libsqlite3.so.0", &sqlite)].into_iter().filter(|_| wants("stages")) {
        println!("\nThe stages on {name}, by the clock:");
        stages::report(file);
    }
}
