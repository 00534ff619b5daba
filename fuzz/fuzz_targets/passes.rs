//! Single passes run in a random order on a generated function, with the interpreter as the oracle.

#![no_main]

use libfuzzer_sys::fuzz_target;
use minidec::passes::{Options, Pass, run_passes};
use minidec_verify::{generate, properties};

fuzz_target!(|data: &[u8]| {
    let Some((order, shape)) = data.split_at_checked(6) else { return };
    let table: Vec<_> = Pass::all().collect();
    let mut function = generate::function(shape);
    for &choice in order {
        let pass = table[usize::from(choice) % table.len()];
        let run = |function: &mut _| _ = run_passes(function, &[pass], &Options::default(), None);
        function = properties::pass_is_exact(&function, run).expect(pass.name);
    }
});
