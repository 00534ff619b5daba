//! The tests, for each extension.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use iced_x86::{CpuidFeature, Instruction, Mnemonic};
use libtest_mimic::Trial;
use minidec::ir::Function;
use minidec::recover::Lifted;
use minidec::x86::{Decoder, Place, Reg};
use minidec::{Program, Routine};
use minidec_verify::emulator::{Checker, Settings, Verdict};

use crate::forms::{self, Form};
use crate::processor::{self, Copy, Inputs};
use crate::{compiled, literal};

const BASE: u64 = 0x40_0000;

/// The wrappers one after another, and where each starts with the instruction that it is for.
#[derive(Default)]
struct Wrappers {
    code: Vec<u8>,
    starts: Vec<(usize, Instruction)>,
}

impl Wrappers {
    fn new(forms: &[Form]) -> Wrappers {
        let mut wrappers = Wrappers::default();
        for (number, form) in forms.iter().enumerate() {
            for code in [0, 1 + number % 3].into_iter().filter_map(|variant| form.wrapper(variant)) {
                wrappers.starts.push((wrappers.code.len(), form.raw));
                wrappers.code.extend(code);
            }
        }
        wrappers
    }

    fn program(&self) -> Program<'_> {
        Program::raw(&self.code, BASE, &Default::default()).unwrap()
    }

    fn routines<'a>(&'a self, program: &'a Program) -> impl Iterator<Item = (usize, Routine<'a>, Instruction)> {
        let find = |start: usize| program.units()[0].function_at(BASE + start as u64).expect("each wrapper is found");
        self.starts.iter().map(move |&(start, raw)| (start, find(start), raw))
    }
}

fn executable(code: &[u8]) -> memmap2::Mmap {
    let mut memory = memmap2::MmapMut::map_anon(code.len()).unwrap();
    memory.copy_from_slice(code);
    memory.make_exec().unwrap()
}

/// Fails with the first fault of each mnemonic.
fn report(outcomes: impl Iterator<Item = (Instruction, Result<(), String>)>) -> Result<(), String> {
    let faults = outcomes.filter_map(|(raw, outcome)| Some((raw.mnemonic(), format!("{raw}: {}", outcome.err()?))));
    let faults: BTreeMap<_, _> = faults.collect();
    if faults.is_empty() { Ok(()) } else { Err(faults.into_values().collect::<Vec<_>>().join("\n")) }
}

/// Spellings that no assembler emits: the second opcode of `test`, and a comparison with spare bits set.
fn unicorn_refuses(raw: &Instruction) -> bool {
    use Mnemonic::*;
    format!("{:?}", raw.code()).ends_with("r1")
        || (matches!(raw.mnemonic(), Cmpps | Cmppd | Cmpss | Cmpsd) && raw.immediate8() > 7)
}

fn emulator(wrappers: &Wrappers) -> Result<(), String> {
    let program = wrappers.program();
    let checker = Checker::new(&program, Settings { runs: 32, ..Settings::default() });
    let mut emulator = checker.emulator();
    report(wrappers.routines(&program).map(|(_, routine, raw)| match emulator.check(routine) {
        report if report.verdict == Verdict::Agree => (raw, Ok(())),
        report if report.verdict == Verdict::Inconclusive && unicorn_refuses(&raw) => (raw, Ok(())),
        report => (raw, Err(format!("{:?} {:?}", report.reason, report.difference))),
    }))
}

fn compare_literal_meaning(code: &[u8], inputs: &mut Inputs) -> Result<(), String> {
    let mut machine = literal::Machine::new(code);
    processor::compare(code.as_ptr(), |registers, memory| machine.call(registers, memory), 40, inputs)
}

fn literal_meaning(wrappers: &Wrappers) -> Result<(), String> {
    let (executable, mut inputs) = (executable(&wrappers.code), Inputs::new(2));
    // The first wrapper of a form shows everything.
    let firsts = wrappers.starts.chunk_by(|a, b| a.1 == b.1).map(|same| same[0]);
    let repeatable = firsts.filter(|(_, raw)| forms::is_repeatable(raw));
    report(repeatable.map(|(start, raw)| (raw, compare_literal_meaning(&executable[start..], &mut inputs))))
}

fn lift(routine: Routine) -> (Lifted, Function) {
    let lifted = routine.lift().unwrap();
    lifted.function.validate().unwrap();
    let mut optimized = lifted.function.clone();
    minidec::passes::optimize(&mut optimized, &Default::default());
    (lifted, optimized)
}

fn compare_function(code: *const u8, lifted: &Lifted, function: &Function, inputs: &mut Inputs) -> Result<(), String> {
    let model = |registers: &[u128; Reg::COUNT], memory: &mut Copy| {
        let argument = |&(place, _): &_| if let Place::Register(reg) = place { registers[reg.index()] } else { 0 };
        let args: Vec<_> = lifted.findings.signature.params.iter().map(argument).collect();
        minidec::ir::interpret(function, &args, 0, memory).map(drop)
    };
    processor::compare(code, model, 100, inputs)
}

fn lifted(wrappers: &Wrappers) -> Result<(), String> {
    let (executable, program, mut inputs) = (executable(&wrappers.code), wrappers.program(), Inputs::new(1));
    report(wrappers.routines(&program).filter(|(.., raw)| forms::is_repeatable(raw)).map(|(start, routine, raw)| {
        let ((lifted, optimized), code) = (lift(routine), executable[start..].as_ptr());
        let compare = |function| compare_function(code, &lifted, function, &mut inputs);
        (raw, [&lifted.function, &optimized].into_iter().try_for_each(compare))
    }))
}

/// One form of each mnemonic is enough here, since the C of an operator does not depend on where its operands were.
fn printed(wrappers: &Wrappers) -> Result<(), String> {
    let (program, mut seen) = (wrappers.program(), HashSet::new());
    let mut chosen: Vec<_> = wrappers.routines(&program).collect();
    chosen.sort_by_key(|(.., raw)| (raw.op0_register() == raw.op1_register(), raw.immediate8() != 0x1b));
    chosen.retain(|(.., raw)| seen.insert(raw.mnemonic()));
    let (lifted, functions): (Vec<_>, Vec<_>) = chosen.iter().map(|&(_, routine, _)| lift(routine)).unzip();
    for compiler in ["gcc -O1", "clang"] {
        let (entries, mut inputs) = (compiled::load(compiler, &functions)?, Inputs::new(4).without_nans());
        report((0..chosen.len()).filter(|&at| forms::is_repeatable(&chosen[at].2)).map(|at| {
            let outcome = compare_function(entries[at], &lifted[at], &functions[at], &mut inputs);
            (chosen[at].2, outcome.map_err(|fault| format!("by {compiler}, {fault}")))
        }))?;
    }
    Ok(())
}

fn calls_and_jumps() -> Result<(), String> {
    // Each leads to `inc rcx; ret`, and from there past it.
    let calls: [&[u8]; 3] = [
        &[0xe8, 2, 0, 0, 0],                                                    // call 1f
        &[0x48, 0x8d, 0x05, 4, 0, 0, 0, 0xff, 0xd0],                            // lea rax, [1f]; call rax
        &[0x48, 0x8d, 0x05, 7, 0, 0, 0, 0x50, 0x48, 0x83, 0xc0, 2, 0xff, 0xe0], // lea rax, [2f]; push rax; add rax, 2; jmp rax
    ];
    report(calls.into_iter().map(|call| {
        // 2: jmp 3f; 1: inc rcx; ret; 3: mov eax, 0
        let form = Form::new([call, &[0xeb, 4, 0x48, 0xff, 0xc1, 0xc3, 0xb8, 0, 0, 0, 0]].concat());
        (form.raw, compare_literal_meaning(&executable(&form.wrapper(1).unwrap()), &mut Inputs::new(3)))
    }))
}

/// Every form of these extensions is modelled, but for some that work on MMX's registers or on all of the state.
fn coverage(opaque: &[Form], modelled: &[Form]) -> Result<(), String> {
    use CpuidFeature::*;
    use Mnemonic::*;
    let whole = [SSE, SSE2, SSE3, SSSE3, SSE4_1, SSE4_2, AES, PCLMULQDQ, SHA, AVX, AVX2, FMA, F16C, BMI1, BMI2];
    let is_wanted = |raw: &&Instruction| {
        let uses_mmx =
            (0..raw.op_count()).any(|at| raw.op_register(at).is_mm()) || matches!(raw.mnemonic(), Cvtpi2ps | Cvtpi2pd);
        raw.cpuid_features().iter().all(|feature| whole.contains(feature)) && !uses_mmx
    };
    report(opaque.iter().map(|form| &form.raw).filter(is_wanted).map(|&raw| (raw, Err("it is not modelled".into()))))?;
    let found: BTreeSet<_> = modelled.iter().map(|form| form.raw.mnemonic()).collect();
    let wanted = [
        Adc,
        Rcr,
        Shld,
        Idiv,
        Cmovle,
        Btc,
        Cmpxchg,
        Scasb,
        Pdep,
        Mulx,
        Lahf,
        Cvttsd2si,
        Pshufb,
        Push,
        Jle,
        Loopne,
        Vpermd,
        Vpgatherqd,
        Vfnmsub132sd,
        Vblendvpd,
        Vzeroupper,
        Pcmpestri,
        Fsubrp,
        Fistp,
        Fcmovu,
        Fxam,
        Fsincos,
        Rdtsc,
    ];
    match wanted.iter().find(|wanted| !found.contains(wanted)) {
        Some(missing) => Err(format!("{missing:?} is not tested")),
        None if found.len() < 750 => Err(format!("only {} mnemonics are tested", found.len())),
        None => Ok(()),
    }
}

pub fn trials() -> Vec<Trial> {
    let is_modelled = |form: &Form| Decoder::new(&form.bytes, BASE).all(|inst| !inst.meaning().is_opaque());
    let (modelled, opaque): (Vec<_>, Vec<_>) = forms::all().into_iter().partition(is_modelled);
    let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
    modelled.iter().for_each(|form| groups.entry(processor::extension(&form.raw)).or_default().push(form.clone()));
    let mut trials = vec![
        Trial::test("coverage", move || Ok(coverage(&opaque, &modelled)?)),
        Trial::test("calls_and_jumps", || Ok(calls_and_jumps()?)),
    ];
    let checks: [(_, fn(&Wrappers) -> _); 4] =
        [("literal_meaning", literal_meaning), ("lifted", lifted), ("printed", printed), ("emulator", emulator)];
    for ((extension, is_present), forms) in groups {
        let wrappers = Arc::new(Wrappers::new(&forms));
        trials.extend(checks.map(|(name, check)| {
            let wrappers = wrappers.clone();
            Trial::test(format!("{extension}::{name}"), move || Ok(check(&wrappers)?)).with_ignored_flag(!is_present)
        }));
    }
    trials
}
