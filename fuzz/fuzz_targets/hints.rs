//! A pass's result and its hints, mutated together. No checker may prove what the interpreter refutes.

#![no_main]

use libfuzzer_sys::fuzz_target;
use minidec_verify::{generate, properties};

fuzz_target!(|data: &[u8]| {
    properties::forgery_is_not_proved(&generate::forgery(data)).unwrap();
});
