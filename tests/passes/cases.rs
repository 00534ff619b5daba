//! Each file in `cases/` holds pairs of functions: an input, and `expected`, which is what the file's passes make of it.
//! Its first line names the passes, or `optimize`.

use minidec::ir::parse;
use minidec::passes::{Options, Pass, optimize, run_passes};

#[test]
fn each_case_gives_the_function_after_it() {
    let mut wrong = String::new();
    for entry in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/passes/cases")).unwrap() {
        let path = entry.unwrap().path();
        let text = std::fs::read_to_string(&path).unwrap();
        let passes = text.lines().next().unwrap().strip_prefix("// passes: ").unwrap();
        for pair in parse(&text).unwrap().chunks(2) {
            let (mut function, mut expected) = (pair[0].clone(), pair[1].clone());
            if passes == "optimize" {
                assert!(optimize(&mut function, &Options::default()).converged);
            } else {
                let passes: Vec<_> = passes.split(", ").map(|name| Pass::named(name).unwrap()).collect();
                run_passes(&mut function, &passes, &Options::default(), None);
            }
            function.validate().unwrap();
            assert_eq!(&*std::mem::replace(&mut expected.name, function.name.clone()), "expected");
            if function.to_string() != expected.to_string() {
                wrong += &format!("\n{}:\n{function}", path.display());
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong}");
}
