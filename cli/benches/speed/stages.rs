//! The time that each stage and each pass takes, on one thread.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};

use minidec::Program;
use minidec::c::{Draft, Source, Unit};
use minidec::passes::{self, Options, Stage};
use minidec::prototypes::Prototypes;

fn timed<T>(total: &mut Duration, work: impl FnOnce() -> T) -> T {
    let start = Instant::now();
    let result = work();
    *total += start.elapsed();
    result
}

pub fn report(file: &Path) {
    let (bytes, options) = (std::fs::read(file).unwrap(), Options::default());
    let [mut load, mut lift, mut optimize, mut structure, mut print] = [Duration::ZERO; 5];
    let program = timed(&mut load, || Program::open(&bytes, &Prototypes::default()).unwrap());
    let mut drafts = Vec::new();
    for routine in program.functions() {
        let Ok(mut lifted) = timed(&mut lift, || routine.lift()) else { continue };
        timed(&mut optimize, || passes::optimize(&mut lifted.function, &options));
        drafts.push(timed(&mut structure, || Draft::new(lifted.function)));
    }
    let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
    pool.install(|| {
        timed(&mut print, || Unit::default().translate(drafts, Source::Whole(program.units()[0].binary())))
    });

    // Each run of a pass that changed something is made again, alone and under the clock.
    let mut by_pass = BTreeMap::<_, Duration>::new();
    for mut lifted in program.functions().filter_map(|routine| routine.lift().ok()) {
        let mut again = |stage: &Stage<'_>| {
            let mut function = stage.before.clone();
            timed(by_pass.entry(stage.pass.name).or_default(), || {
                passes::run_passes(&mut function, &[stage.pass], &options, None)
            });
        };
        passes::optimize_observed(&mut lifted.function, &options, &mut again);
        passes::prepare_for_c_observed(&mut lifted.function, again);
    }
    let row = |name: &str, time: Duration| println!("  {name:<44}{:>9.1} ms", time.as_secs_f64() * 1e3);
    row("load, and find functions", load);
    row("infer signatures, and lift to SSA", lift);
    row("optimize", optimize);
    by_pass.into_iter().for_each(|(name, time)| row(&format!("  {name}, where it had work"), time));
    row("prepare, leave SSA, structure, gather types", structure);
    row("settle types, and print C", print);
}
