//! The reader gives generated C the meaning that gcc and clang do, and finds undefined behaviour just where UBSan does.

use fastrand::Rng;
use minidec::c::Hints;
use minidec::ir::{CallEvent, CallTarget, Environment, Function, Stop, Terminator, Width, interpret};
use minidec::x86::Convention;
use minidec_verify::c::Guard;
use minidec_verify::generate::c::{self, BUFFER_BYTES, PRELUDE};

use crate::{batches, file, shell};

const BUFFER: u64 = 0x1000;
const RUNS: usize = 24;
const SANITIZE: &str = "-fsanitize=undefined,float-cast-overflow -fsanitize-undefined-trap-on-error";

/// The record of `driver.c`, and the guard that a run has reached.
#[derive(Clone, Debug)]
struct Run {
    words: [u64; 4],
    buffer: [u8; BUFFER_BYTES],
    guard: Option<String>,
}

impl Run {
    fn new(function: usize, random: &mut Rng) -> Run {
        let mut word = || match random.u8(..5) {
            0 => random.u64(..),
            1 => (1u64 << random.u8(..64)).wrapping_sub(random.u64(..2)),
            2 => random.i16(..) as u64,
            _ => random.i64(-9..40) as u64,
        };
        let (words, cells) =
            ([function as u64, word(), word(), 0], [(); BUFFER_BYTES / 8].map(|()| word().to_le_bytes()));
        Run { words, buffer: cells.as_flattened().try_into().unwrap(), guard: None }
    }

    fn record(&self) -> Vec<u8> {
        self.words.into_iter().flat_map(u64::to_le_bytes).chain(self.buffer).collect()
    }

    fn bytes(&mut self, address: u64, width: Width) -> &mut [u8] {
        &mut self.buffer[(address - BUFFER) as usize..][..width.bytes() as usize]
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

    fn call(&mut self, event: &CallEvent<'_>, _: &mut [u128]) -> Result<(), Stop> {
        let CallTarget::Opaque(guard) = event.target else { panic!("a call of {:?}", event.target) };
        self.guard = Some(guard.into());
        Err(Stop::Unreachable)
    }

    fn spend(&mut self, _: usize) -> Result<(), Stop> {
        Ok(())
    }
}

/// Whether a guard always fails. The compilers fold such an operation before a sanitizer sees it.
fn has_undefined_constant(function: &Function) -> bool {
    function.blocks.iter().any(|block| {
        matches!(block.terminator, Terminator::Branch { condition, otherwise, .. }
            if function.exprs.as_const(condition) == Some(0) && function[otherwise].terminator == Terminator::Unreachable)
    })
}

#[test]
fn generated_c_means_what_it_compiles_to() {
    for seeds in batches(120) {
        let (mut texts, mut names, mut runs) = (Vec::new(), Vec::new(), Vec::new());
        for seed in seeds.clone() {
            let (name, mut random) = (format!("seed{seed}"), Rng::with_seed(seed));
            let (text, hints) = (c::function(&name, seed), Hints { name: name.clone(), ..Hints::default() });
            let reading = file(&format!("{PRELUDE}{text}")).read(&hints, None, &Convention::SYSTEM_V);
            let reading = reading.unwrap_or_else(|unread| panic!("{unread}\n{text}"));
            if !reading.doubts.is_empty() || has_undefined_constant(&reading.function) {
                continue;
            }
            for before in (0..RUNS).map(|_| Run::new(texts.len(), &mut random)) {
                let (mut after, args) = (before.clone(), [BUFFER, before.words[1], before.words[2]].map(u128::from));
                match interpret(&reading.function, &args, 0, &mut after) {
                    Ok(results) => after.words[3] = results[0] as u64,
                    Err(stop) => assert!(after.guard.is_some(), "{stop} without a guard\n{text}"),
                }
                runs.extend((after.guard.as_deref() != Some(Guard::ASSUMED)).then_some((before, after)));
            }
            texts.push(text);
            names.push(name);
        }
        let undefined = runs.iter().filter(|run| run.1.guard.is_some()).count();
        println!("{seeds:?}: {} functions, {} runs, {undefined} of them undefined", texts.len(), runs.len());
        assert!(runs.len() - undefined > RUNS * seeds.count() / 4 && undefined > 10, "too few runs count");

        let folder = tempfile::tempdir().unwrap();
        let write = |name: &str, bytes: &[u8]| std::fs::write(folder.path().join(name), bytes).unwrap();
        let table = format!("u64 (*const functions[])(u8 *, u64, u64) = {{{}}};", names.join(", "));
        write("cases.c", [PRELUDE, &texts.concat(), &table].concat().as_bytes());
        write("driver.c", include_bytes!("driver.c"));
        // gcc folds some undefined operations away before it checks them, so only clang has to trap on all.
        for (compiler, traps) in [("gcc -O1".into(), false), (format!("clang -ffp-contract=off {SANITIZE}"), true)] {
            let runs: Vec<_> = runs.iter().filter(|run| traps || run.1.guard.is_none()).collect();
            write("input", &runs.iter().flat_map(|run| run.0.record()).collect::<Vec<_>>());
            let command = format!("{compiler} -w -DBUFFER_BYTES={BUFFER_BYTES} cases.c driver.c && ./a.out < input");
            let output = shell(folder.path(), &command);
            let records: Vec<_> = output.chunks(32 + BUFFER_BYTES).collect();
            assert_eq!(records.len(), runs.len());
            for ((before, after), record) in runs.into_iter().zip(records) {
                let has_trapped = record[..8] == [0xff; 8];
                assert!(
                    if after.guard.is_some() { has_trapped } else { record == after.record() },
                    "{compiler} on {:x?} gives {record:x?}, and the reader {after:x?}\n{}",
                    before.words,
                    texts[before.words[0] as usize]
                );
            }
        }
    }
}
