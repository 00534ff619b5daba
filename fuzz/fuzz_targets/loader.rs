//! Any bytes are refused with an error, or load, lift to valid IR and print as C.

#![no_main]

use libfuzzer_sys::fuzz_target;
use minidec::Program;
use minidec::c::{Draft, Source, Unit};
use minidec::passes::optimize;

fuzz_target!(|data: &[u8]| {
    let Ok(program) = Program::open(data, &Default::default()) else { return };
    for unit in program.units() {
        let drafts = unit.functions().take(16).filter_map(|routine| {
            let mut function = routine.lift().ok()?.function;
            function.validate().unwrap();
            optimize(&mut function, &Default::default());
            Some(Draft::new(function))
        });
        let mut c = Unit::default();
        c.translate(drafts.collect(), Source::Program(unit));
        c.finish(unit);
        _ = (unit.strings(), unit.variables(), unit.imports(), unit.exports());
    }
});
