//! Every form of instruction that is modelled, against the processor: its literal meaning, the lifted function, and the
//! compiled C. It also holds the emulator to the same meanings.
//!
//! There are tests for each extension of the instruction set. Those that this processor cannot run are reported as ignored.

#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
mod checks;
#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
mod compiled;
#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
mod forms;
#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
mod literal;
#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
mod processor;
#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
mod wrappers;

fn main() -> std::process::ExitCode {
    #[cfg(all(target_arch = "x86_64", target_os = "linux"))]
    let trials = checks::trials();
    #[cfg(not(all(target_arch = "x86_64", target_os = "linux")))]
    let trials = vec![libtest_mimic::Trial::test("needs Linux on x86-64", || Ok(())).with_ignored_flag(true)];
    libtest_mimic::run(&libtest_mimic::Arguments::from_args(), trials).exit_code()
}
