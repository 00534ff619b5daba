//! Mutated valid IR goes through `optimize`, with the interpreter as the oracle.

#![no_main]

mod engine;

use libfuzzer_sys::{Corpus, fuzz_mutator, fuzz_target};
use minidec::ir::Function;
use minidec_verify::{generate, oracle, properties};

fn parse(data: &[u8]) -> Option<Function> {
    std::str::from_utf8(data).ok()?.parse().ok()
}

fuzz_target!(|data: &[u8]| -> Corpus {
    let Some(function) = parse(data) else { return Corpus::Reject };
    let optimized = properties::optimize_is_sound(&function).unwrap();
    // An endless loop is tested but not kept, since nearly all of its mutants would inherit it.
    if oracle::may_run_long(&optimized) { Corpus::Reject } else { Corpus::Keep }
});

/// The longer a function is, the likelier it is pruned and not added to. At this length the two are even.
const USUAL_BYTES: usize = 200;
/// How many mutants are made in search of one that is new and fits.
const ATTEMPTS: u64 = 8;

fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    let original = parse(&data[..size]).filter(|_| !seed.is_multiple_of(16));
    let mutant = |attempt: u64| {
        let bytes = generate::seeded_bytes(u64::from(seed) | attempt << 32);
        let Some(mut function) = original.clone() else { return Some(generate::function(&bytes).to_string()) };
        let prunes = (seed as usize / 16) % (size + USUAL_BYTES) < size;
        (if prunes { generate::prune } else { generate::mutate })(&mut function, &bytes);
        // Many mutants have a loop without an end. A few of those are enough.
        ((seed >> 24).is_multiple_of(8) || !oracle::may_run_long(&function)).then(|| function.to_string())
    };
    let is_useful = |text: &String| text.len() <= max_size && text.as_bytes() != &data[..size];
    let Some(text) = (0..ATTEMPTS).filter_map(mutant).find(is_useful) else { return size.min(max_size) };
    data[..text.len()].copy_from_slice(text.as_bytes());
    text.len()
});
