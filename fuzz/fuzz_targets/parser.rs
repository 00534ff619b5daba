//! Any text is refused with an error, or parses to valid functions that print and parse back.

#![no_main]

use libfuzzer_sys::fuzz_target;
use minidec_verify::properties;

fuzz_target!(|text: &str| {
    for function in minidec::ir::parse(text).unwrap_or_default() {
        function.validate().unwrap();
        properties::round_trips(&function).unwrap();
    }
});
