//! Every form of instruction that is modelled, against unicorn and, on x86-64, against the processor itself.
#![cfg(feature = "emulator")]

mod forms;
#[cfg(target_arch = "x86_64")]
mod literal;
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
    for wanted in [
        Adc, Rcr, Shld, Idiv, Cmovle, Btc, Cmpxchg, Scasb, Pdep, Mulx, Lahf, Cvttsd2si, Minss, Pshufb, Pcmpgtq, Ptest,
        Push, Jle, Loopne,
    ] {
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

/// The code, where the processor can run it. There is none if it lacks some of the instructions.
#[cfg(target_arch = "x86_64")]
fn executable(code: &[u8]) -> Option<memmap2::Mmap> {
    if !processor::is_capable() {
        eprintln!("skipped: this processor lacks some of the instructions");
        return None;
    }
    let mut memory = memmap2::MmapMut::map_anon(code.len()).unwrap();
    memory.copy_from_slice(code);
    Some(memory.make_exec().unwrap())
}

#[cfg(target_arch = "x86_64")]
fn compare_literal_meaning(code: &[u8], random: &mut fastrand::Rng) -> Result<(), String> {
    let mut machine = literal::Machine::new(code);
    processor::compare(code, |registers, memory| machine.call(registers, memory), 60, random)
}

#[cfg(target_arch = "x86_64")]
#[test]
fn each_literal_meaning_agrees_with_the_processor() {
    let Some(executable) = executable(&WRAPPERS.code) else { return };
    let program = Program::raw(&WRAPPERS.code, BASE, &Default::default()).unwrap();
    let mut random = fastrand::Rng::with_seed(2);
    for_each_wrapper(&program, |start, _, _| compare_literal_meaning(&executable[start..], &mut random));
}

#[cfg(target_arch = "x86_64")]
#[test]
fn the_literal_meanings_of_calls_and_jumps_agree_with_the_processor() {
    // Each leads to `inc rcx; ret`, and from there past it.
    let calls: [&[u8]; 3] = [
        &[0xe8, 2, 0, 0, 0],                                                    // call 1f
        &[0x48, 0x8d, 0x05, 4, 0, 0, 0, 0xff, 0xd0],                            // lea rax, [1f]; call rax
        &[0x48, 0x8d, 0x05, 7, 0, 0, 0, 0x50, 0x48, 0x83, 0xc0, 2, 0xff, 0xe0], // lea rax, [2f]; push rax; add rax, 2; jmp rax
    ];
    for call in calls {
        // 2: jmp 3f; 1: inc rcx; ret; 3: mov eax, 0
        let form = forms::Form::new([call, &[0xeb, 4, 0x48, 0xff, 0xc1, 0xc3, 0xb8, 0, 0, 0, 0]].concat());
        let Some(executable) = executable(&form.wrapper(1).unwrap()) else { return };
        assert_eq!(compare_literal_meaning(&executable, &mut fastrand::Rng::with_seed(3)), Ok(()), "{call:x?}");
    }
}

#[cfg(target_arch = "x86_64")]
#[test]
fn each_lifted_form_agrees_with_the_processor() {
    use minidec::x86::Place;
    let Some(executable) = executable(&WRAPPERS.code) else { return };
    let program = Program::raw(&WRAPPERS.code, BASE, &Default::default()).unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    for_each_wrapper(&program, |start, routine, _| {
        let lifted = routine.lift().map_err(|error| error.to_string())?;
        lifted.function.validate().map_err(|error| error.to_string())?;
        let mut optimized = lifted.function.clone();
        minidec::passes::optimize(&mut optimized, &Default::default());
        [&lifted.function, &optimized].into_iter().try_for_each(|function| {
            let model = |registers: &[u128; _], memory: &mut processor::Copy| {
                let argument =
                    |&(place, _): &_| if let Place::Register(reg) = place { registers[reg.index()] } else { 0 };
                let args: Vec<_> = lifted.findings.signature.params.iter().map(argument).collect();
                minidec::ir::interpret(function, &args, 0, memory).map(drop)
            };
            processor::compare(&executable[start..], model, 100, &mut random)
        })
    });
}
