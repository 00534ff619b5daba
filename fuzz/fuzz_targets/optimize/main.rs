//! Mutated valid IR goes through `optimize`, with the interpreter as the oracle.

#![no_main]

mod engine;
mod mutator;

use libfuzzer_sys::{Corpus, fuzz_mutator, fuzz_target};
use minidec_verify::{oracle, properties};

fuzz_target!(|data: &[u8]| -> Corpus {
    let Some(function) = mutator::parse(data) else { return Corpus::Reject };
    let optimized = properties::optimize_is_sound(&function).unwrap();
    // An endless loop is tested but not kept, since nearly all of its mutants would inherit it.
    if oracle::may_run_long(&optimized) { Corpus::Reject } else { Corpus::Keep }
});

fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    let Some(text) = mutator::mutant(&data[..size], max_size, seed.into()) else { return size.min(max_size) };
    data[..text.len()].copy_from_slice(text.as_bytes());
    text.len()
});
