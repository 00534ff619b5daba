//! The passes under their checkers.

mod checkers;
mod extensions;
mod folds;
mod hints;
mod obfuscation;
mod properties;
mod prover;
mod undefined;
mod wrong_preparations;
mod wrong_variants;

use minidec::ir::Function;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 0,
        ..ProptestConfig::default()
    }
}

fn parse(text: &str) -> Function {
    text.parse().unwrap()
}
