//! Tunes libFuzzer and AddressSanitizer for a structure-aware target, so that `cargo fuzz run` needs no flags.
//!
//! These are defaults: a flag on the command line, or `ASAN_OPTIONS`, overrides them.

use std::ffi::{CStr, c_char, c_int};

const FLAGS: [&CStr; 5] = [
    // The entropic schedule searches a list of rare features for each feature of each run, and a run here has thousands.
    c"-entropic=0",
    // With hit counts as features, half of all inputs look new, mostly for being longer.
    c"-use_counters=0",
    // A shorter input that reaches an edge takes the place of a longer one, which keeps the runs quick.
    c"-shrink=1",
    // One call of the mutator already makes several changes.
    c"-mutate_depth=1",
    // Naming a newly covered function starts a symbolizer.
    c"-print_funcs=0",
];

type Target = unsafe extern "C" fn(*const u8, usize) -> c_int;

unsafe extern "C" {
    fn LLVMFuzzerTestOneInput(data: *const u8, size: usize) -> c_int;
    fn LLVMFuzzerRunDriver(count: *mut c_int, words: *mut *const *const c_char, target: Target) -> c_int;
}

/// Replaces libFuzzer's `main`, to put [`FLAGS`] before the user's.
#[unsafe(no_mangle)]
unsafe extern "C" fn main(count: c_int, words: *const *const c_char) -> c_int {
    // SAFETY: the C runtime passes `count` words and then a null pointer.
    let mut words = unsafe { std::slice::from_raw_parts(words, count as usize + 1) }.to_vec();
    words.splice(1..1, FLAGS.map(CStr::as_ptr));
    // SAFETY: the list has the same form, and outlives the call.
    unsafe { LLVMFuzzerRunDriver(&mut (words.len() as c_int - 1), &mut words.as_ptr(), LLVMFuzzerTestOneInput) }
}

/// Keeps short stacks for allocations. That shortens a report, and finds the same errors.
#[unsafe(no_mangle)]
extern "C" fn __asan_default_options() -> *const c_char {
    c"malloc_context_size=2".as_ptr()
}

/// Stands in for the hooks that trace comparisons; `build.rs` links it. A naked function is not itself instrumented.
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
#[unsafe(naked)]
#[unsafe(no_mangle)]
extern "C" fn ignore_comparison() {
    std::arch::naked_asm!("ret")
}
