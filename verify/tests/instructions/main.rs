//! Every form of instruction that is modelled, against unicorn and, on x86-64, against the processor itself.
#![cfg(feature = "emulator")]

mod forms;
#[cfg(target_arch = "x86_64")]
mod processor;

use std::collections::BTreeSet;
use std::sync::LazyLock;

use iced_x86::{Instruction, Mnemonic};
use minidec::Program;
use minidec_verify::emulator::{Checker, Settings, Verdict};

const BASE: u64 = 0x40_0000;

/// The wrappers one after another, and where each starts with the instruction that it is for.
struct Wrappers {
    code: Vec<u8>,
    starts: Vec<(usize, Instruction)>,
}

static WRAPPERS: LazyLock<Wrappers> = LazyLock::new(|| {
    let is_modelled = |code: &[u8]| {
        let program = Program::raw(code, BASE, &Default::default()).unwrap();
        program.functions().next().unwrap().lift().is_ok_and(|lifted| lifted.findings.unmodelled.is_empty())
    };
    let mut wrappers = Wrappers { code: Vec::new(), starts: Vec::new() };
    for (number, form) in
        forms::all().iter().filter(|form| form.wrapper(0).is_some_and(|code| is_modelled(&code))).enumerate()
    {
        for code in [0, 1 + number % 3].into_iter().filter_map(|variant| form.wrapper(variant)) {
            wrappers.starts.push((wrappers.code.len(), form.raw));
            wrappers.code.extend(code);
        }
    }
    wrappers
});

/// Fails with the first fault of each mnemonic.
fn for_each_wrapper<'a>(
    program: &'a Program,
    mut test: impl FnMut(usize, minidec::Routine<'a>, &Instruction) -> Result<(), String>,
) {
    let (mut faults, mut failed) = (Vec::new(), BTreeSet::new());
    for &(start, raw) in &WRAPPERS.starts {
        let routine = program.units()[0].function_at(BASE + start as u64).expect("each wrapper is found");
        if let Err(fault) = test(start, routine, &raw) {
            faults.extend(failed.insert(raw.mnemonic()).then(|| format!("{raw}: {fault}")));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn the_forms_cover_each_family() {
    use Mnemonic::*;
    let found: BTreeSet<_> = WRAPPERS.starts.iter().map(|(_, raw)| raw.mnemonic()).collect();
    for wanted in
        [Adc, Rcr, Shld, Idiv, Cmovle, Btc, Cmpxchg, Scasb, Pdep, Mulx, Lahf, Cvttsd2si, Minss, Pshufb, Pcmpgtq, Ptest]
    {
        assert!(found.contains(&wanted), "{wanted:?} is not tested");
    }
    assert!(found.len() > 330, "only {} mnemonics are tested", found.len());
}

/// Spellings that no assembler emits: the second opcode of `test`, and a comparison with spare bits set.
fn unicorn_refuses(raw: &Instruction) -> bool {
    use Mnemonic::*;
    format!("{:?}", raw.code()).ends_with("r1")
        || (matches!(raw.mnemonic(), Cmpps | Cmppd | Cmpss | Cmpsd) && raw.immediate8() > 7)
}

#[test]
fn each_form_agrees_with_unicorn() {
    let program = Program::raw(&WRAPPERS.code, BASE, &Default::default()).unwrap();
    let checker = Checker::new(&program, Settings { runs: 48, ..Settings::default() });
    let mut emulator = checker.emulator();
    for_each_wrapper(&program, |_, routine, raw| match emulator.check(routine) {
        report if report.verdict == Verdict::Agree => Ok(()),
        report if report.verdict == Verdict::Inconclusive && unicorn_refuses(raw) => Ok(()),
        report => Err(format!("{:?} {:?}", report.reason, report.difference)),
    });
}

#[cfg(target_arch = "x86_64")]
#[test]
fn each_form_agrees_with_the_processor() {
    if !processor::is_capable() {
        return eprintln!("skipped: this processor lacks some of the instructions");
    }
    let mut memory = memmap2::MmapMut::map_anon(WRAPPERS.code.len()).unwrap();
    memory.copy_from_slice(&WRAPPERS.code);
    let executable = memory.make_exec().unwrap();
    let program = Program::raw(&WRAPPERS.code, BASE, &Default::default()).unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    for_each_wrapper(&program, |start, routine, _| {
        let lifted = routine.lift().map_err(|error| error.to_string())?;
        lifted.function.validate().map_err(|error| error.to_string())?;
        let mut optimized = lifted.function.clone();
        minidec::passes::optimize(&mut optimized, &Default::default());
        [&lifted.function, &optimized].into_iter().try_for_each(|function| {
            let completed =
                processor::compare(&executable[start..], function, &lifted.findings.signature, 100, &mut random)?;
            if completed == 0 { Err("every run faults".into()) } else { Ok(()) }
        })
    });
}
