//! Any bytes run as a function in unicorn, and their optimized IR must do the same.

#![no_main]

use libfuzzer_sys::fuzz_target;
use minidec_verify::emulator::{Settings, Verdict, check_code};

const RET: u8 = 0xc3;

fuzz_target!(|data: &[u8]| {
    let report = check_code(&[data, &[RET]].concat(), &Settings { runs: 12, ..Settings::default() });
    assert_ne!(report.verdict, Verdict::Differ, "{:?} {:?}", report.reason, report.difference);
});
