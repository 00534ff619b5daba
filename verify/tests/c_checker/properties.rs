//! The proof against the oracle, on the C of generated functions.

use fastrand::Rng;
use minidec::c::{Draft, Source, Translation, Unit};
use minidec::ir::Function;
use minidec::passes;
use minidec_verify::c::{Assumption, Linkage, prove};
use minidec_verify::prover::Verdict;
use minidec_verify::{generate, oracle};

use crate::{batches, file};

/// A function as it is prepared for C, and that C.
fn printed(seed: u64) -> (Function, Translation) {
    let mut function = generate::from_seed(seed);
    passes::to_ssa(&mut function);
    passes::optimize(&mut function, &Default::default());
    let text = Unit::default().with_hints().translate(vec![Draft::new(function.clone())], Source::Ir);
    passes::prepare_for_c(&mut function);
    (function, text)
}

#[test]
fn printed_c_is_never_refuted_and_mostly_proved() {
    for seeds in batches(80) {
        let (mut proved, mut open) = (0, 0);
        for seed in seeds.clone() {
            let (ir, text) = printed(seed);
            match prove(&file(&text.to_string()), &text.hints[0], &ir, &Linkage::new(None)).verdict {
                Verdict::Proved => proved += 1,
                Verdict::Refuted(difference) => panic!("seed {seed}: {difference}\n{ir}\n{text}"),
                Verdict::Undecided(reason) => {
                    assert!(!reason.contains("the reader does not take"), "seed {seed}: {reason}\n{text}");
                    open += usize::from(!reason.contains("exception handlers") && !reason.contains("not modelled"));
                }
            }
        }
        println!("{seeds:?}: {proved} proved, {open} open");
        assert!(proved > 3 * open, "only {proved} are proved, and {open} are not");
    }
}

/// The oracle reads the changed text with the printer's own hints, since hints are no part of what C means.
#[test]
fn no_wrong_text_is_proved_whatever_the_hints() {
    let linkage = Linkage::new(None);
    for seeds in batches(30) {
        let (mut wrong, mut proved) = (0, 0);
        for seed in seeds.clone() {
            let ((ir, text), mut random) = (printed(seed), Rng::with_seed(seed));
            let honest = prove(&file(&text.to_string()), &text.hints[0], &ir, &linkage);
            // The oracle tells one NaN from another.
            if !honest.verdict.is_proved() || honest.assumptions.contains(&Assumption::Nans) {
                continue;
            }
            for _ in 0..16 {
                let (mut definition, mut hints) = (text.definitions[0].clone(), text.hints[0].clone());
                (0..random.u8(1..3)).for_each(|_| generate::tamper(&mut definition, &mut hints, &mut random));
                let file = file(&format!("{}{definition}", text.declarations));
                let is_proved = prove(&file, &hints, &ir, &linkage).verdict.is_proved();
                let Ok(reading) = file.read(&text.hints[0], Some(&ir), &minidec::x86::Convention::SYSTEM_V) else {
                    continue;
                };
                if let Err(difference) = oracle::compare_reading(&ir, &reading, &linkage, &[]) {
                    assert!(!is_proved, "seed {seed}: {difference}\n{ir}\n{text}\n{definition}\n{hints:?}");
                    wrong += 1;
                }
                proved += usize::from(is_proved);
            }
        }
        println!("{seeds:?}: {wrong} wrong, {proved} proved");
        assert!(wrong > 10 && proved > 10, "too few changes count");
    }
}
