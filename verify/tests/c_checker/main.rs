//! The C checker: its reader against compilers, its proofs against the oracle, and wrong C that it has to catch.
#![cfg(all(feature = "emulator", feature = "prover", target_os = "linux", target_arch = "x86_64"))]

mod compilers;
mod declared_types;
mod properties;
mod wrong_variants;

use std::ops::Range;
use std::path::Path;
use std::process::Command;

use minidec_verify::c::File;

/// The seeds of each batch of a test. `MINIDEC_C_BATCHES=50` goes on with further ones.
fn batches(size: u64) -> impl Iterator<Item = Range<u64>> {
    let count = std::env::var("MINIDEC_C_BATCHES").map_or(1, |count| count.parse().unwrap());
    (0..count).map(move |batch| batch * size..(batch + 1) * size)
}

fn file(text: &str) -> File {
    let mut file = File::default();
    file.extend(text);
    file
}

/// Runs a command in a folder, and gives its output.
fn shell(folder: &Path, command: &str) -> Vec<u8> {
    let output = Command::new("sh").args(["-c", command]).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{command}: {}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}
