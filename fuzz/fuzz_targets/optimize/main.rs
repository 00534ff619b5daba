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

fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    let bytes = generate::seeded_bytes(seed.into());
    let function = match parse(&data[..size]).filter(|_| !seed.is_multiple_of(16)) {
        Some(mut function) => {
            generate::mutate(&mut function, &bytes);
            function
        }
        None => generate::function(&bytes),
    };
    let text = function.to_string();
    if text.len() > max_size {
        return size.min(max_size);
    }
    data[..text.len()].copy_from_slice(text.as_bytes());
    text.len()
});
