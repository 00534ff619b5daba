//! Compiles printed functions, and holds what they do on the processor against the interpreter.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::process::Command;

use minidec::c::{Draft, Source, Unit};
use minidec::ir::{CallEvent, CallTarget, Environment, Function, Intrinsic, Stop, Width, interpret};

/// Where the only memory lies that functions share with their caller.
pub const MEMORY: u64 = 0x2000_0000_0000;
const FRAME: u64 = MEMORY + 256 + 64;
const SANITIZE: [&str; 2] = ["-fsanitize=undefined", "-fsanitize-undefined-trap-on-error"];

/// The record that `driver.c` reads and writes.
#[derive(Clone)]
pub struct Run {
    args: [u64; 6],
    log: u64,
    /// The shared memory, and then the frame.
    memory: Vec<u8>,
    fuel: usize,
}

impl Run {
    pub fn new(args: [u64; 6], memory: &[u8; 256]) -> Run {
        Run { args, log: 0, memory: [&memory[..], &[0; 64]].concat(), fuel: 5000 }
    }

    fn record(&self, function: usize, result: u64) -> Vec<u8> {
        let words = [function as u64].into_iter().chain(self.args).chain([result, self.log]);
        words.flat_map(u64::to_le_bytes).chain(self.memory[..256].iter().copied()).collect()
    }

    fn see(&mut self, value: u64) {
        self.log = (self.log ^ value ^ self.log >> 29).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    }

    fn bytes(&mut self, address: u64, width: Width) -> &mut [u8] {
        &mut self.memory[(address - MEMORY) as usize..][..width.bytes() as usize]
    }
}

impl Environment for Run {
    fn load(&mut self, address: u64, width: Width) -> Result<u128, Stop> {
        Ok(self.bytes(address, width).iter().rev().fold(0, |value, &byte| value << 8 | u128::from(byte)))
    }

    fn store(&mut self, address: u64, width: Width, value: u128) -> Result<(), Stop> {
        self.bytes(address, width).copy_from_slice(&value.to_le_bytes()[..width.bytes() as usize]);
        Ok(())
    }

    fn call(&mut self, event: &CallEvent<'_>, results: &mut [u128]) -> Result<(), Stop> {
        if matches!(event.target, CallTarget::Intrinsic(Intrinsic::StackSave | Intrinsic::StackRestore)) {
            return Ok(());
        }
        event.args.iter().for_each(|&arg| self.see(arg as u64));
        self.see(self.memory[(self.log >> 56) as usize].into());
        self.memory[(self.log >> 56) as usize] = self.log as u8;
        results.fill(self.log.into());
        Ok(())
    }

    fn spend(&mut self, steps: usize) -> Result<(), Stop> {
        self.fuel = self.fuel.checked_sub(steps).ok_or(Stop::OutOfFuel)?;
        Ok(())
    }
}

/// The name of the driver's function that logs arguments of these widths.
pub fn callee_name(widths: impl Iterator<Item = Width>) -> String {
    widths.fold("callee".into(), |name, width| format!("{name}_{width}"))
}

/// The part of the driver that depends on the functions.
fn header(functions: &[&Function], c: &str) -> String {
    let mut text = format!("#define MEMORY {MEMORY:#x}\n");
    let words = c.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    for name in words.filter(|word| word.starts_with("callee")).collect::<BTreeSet<_>>() {
        let sees =
            name.split('_').skip(1).zip(['a', 'b', 'c']).map(|(bits, arg)| format!("see((uint{bits}_t){arg}); "));
        let sees: String = sees.collect();
        _ = writeln!(text, "uint64_t {name}(uint64_t a, uint64_t b, uint64_t c) {{ {sees}return answer(); }}");
    }
    let names = functions.iter().map(|function| &*function.name).collect::<Vec<_>>().join(", ");
    text + &format!("function {names};\nstatic function *const functions[] = {{{names}}};\n")
}

/// Panics unless each function's C does what the interpreter does. Gives the number of runs that returned.
pub fn compare(cases: &[(Function, Vec<Run>)]) -> usize {
    let (mut input, mut expected) = (Vec::new(), Vec::new());
    for (index, (function, runs)) in cases.iter().enumerate() {
        for run in runs {
            let mut after = run.clone();
            if let Ok(results) = interpret(function, &run.args.map(u128::from), FRAME, &mut after) {
                input.extend(run.record(index, 0));
                expected.push((index, after, results.first().map_or(0, |&result| result as u64)));
            }
        }
    }
    let functions: Vec<_> = cases.iter().map(|case| &case.0).collect();
    let drafts = functions.iter().map(|&function| Draft::new(function.clone())).collect();
    let c = Unit::default().translate(drafts, Source::Ir);
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    std::fs::write(path("printed.c"), c.to_string()).unwrap();
    std::fs::write(path("functions.h"), header(&functions, &c.declarations)).unwrap();
    std::fs::write(path("driver.c"), include_str!("driver.c")).unwrap();
    std::fs::write(path("input"), input).unwrap();
    let builds: [(&str, &[&str]); 4] =
        [("gcc", &["-O2"]), ("clang", &["-O2"]), ("gcc", &SANITIZE), ("clang", &SANITIZE)];
    for (compiler, flags) in builds {
        let mut command = Command::new(compiler);
        let built = command
            .current_dir(&folder)
            .args(flags)
            .args(["-w", "printed.c", "driver.c", "-o", "program"])
            .output()
            .unwrap();
        assert!(built.status.success(), "{compiler} {flags:?}: {}", String::from_utf8_lossy(&built.stderr));
        let ran = Command::new(path("program")).stdin(std::fs::File::open(path("input")).unwrap()).output().unwrap();
        let mut records = ran.stdout.chunks(9 * 8 + 256);
        for (index, after, result) in &expected {
            let (function, actual) = (functions[*index], records.next());
            let mask = function.results.first().map_or(0, |slot| slot.width.mask() as u64);
            let returned = actual.map_or(0, |record| u64::from_le_bytes(record[56..64].try_into().unwrap()));
            assert!(
                returned & mask == *result && actual == Some(&after.record(*index, returned)),
                "{compiler} {flags:?} on {:x?}: wanted {result:#x}, got {returned:#x} ({})\n{function}\n{}",
                after.args,
                ran.status,
                c.definitions[*index],
            );
        }
    }
    expected.len()
}
