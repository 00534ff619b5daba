//! What holds of every pass on generated functions.

use std::collections::BTreeSet;

use minidec::analysis::Ranges;
use minidec::ir::{Expr, Function, evaluate};
use minidec::passes::{self, Options, Pass, run_passes};
use minidec_verify::checker::{Chain, prove_all_passes};
use minidec_verify::{generate, oracle, properties};
use proptest::prelude::*;

use crate::seeded;

fn run(pass: &'static Pass) -> impl Fn(&mut Function) {
    move |function| _ = run_passes(function, &[pass], &Options::default(), None)
}

/// The number of operators in the function.
fn evaluations(function: &Function) -> usize {
    let mut count = 0;
    function
        .for_each_expr(|root| function.exprs.walk(root, &mut |id| count += usize::from(function.exprs.size(id) > 1)));
    count
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn generated_functions_are_valid_and_round_trip(seed in any::<u64>()) {
        let function = generate::from_seed(seed);
        function.validate().unwrap();
        properties::round_trips(&function).unwrap();
    }

    #[test]
    fn optimize_is_sound_and_idempotent(seed in any::<u64>()) {
        properties::optimize_is_sound(&generate::from_seed(seed)).unwrap();
    }

    #[test]
    fn optimize_is_sound_on_mutated_output(seed in any::<u64>(), changes in any::<u64>()) {
        let mut function = generate::from_seed(seed);
        passes::optimize(&mut function, &Options { max_rounds: 1, ..Options::default() });
        generate::mutate(&mut function, &generate::seeded_bytes(changes));
        properties::optimize_is_sound(&function).unwrap();
    }

    #[test]
    fn preparing_for_c_is_sound_and_proved_and_counts_its_changes(seed in any::<u64>(), is_optimized in any::<bool>()) {
        let mut function = generate::lowered(&generate::seeded_bytes(seed));
        if is_optimized {
            passes::optimize(&mut function, &Options::default());
        }
        let (mut chain, mut observed, mut counted) = (Chain::default(), BTreeSet::new(), BTreeSet::new());
        let prepare = |function: &mut Function| {
            let report = passes::prepare_for_c_observed(function, |stage| {
                chain.extend(stage);
                observed.insert(stage.pass.name);
            });
            counted.extend(report.changes.iter().map(|&(name, _)| name));
        };
        let prepared = properties::pass_is_exact(&function, prepare).unwrap();
        prop_assert_eq!(chain.gap, None, "{}", function);
        prop_assert_eq!(observed, counted);
        passes::prepare_for_c(&mut function);
        // The hints for an observer take ids of their own.
        prop_assert_eq!(function.to_string(), prepared.to_string());
    }

    #[test]
    fn a_wider_region_finds_all_that_a_narrower_one_does(seed in any::<u64>()) {
        let original = generate::from_seed(seed);
        let methods: [fn(&mut Function) -> usize; 3] = [passes::lvn, passes::svn, passes::dvn];
        let results = methods.map(|method| {
            let mut function = original.clone();
            (method(&mut function), function)
        });
        for pair in results.windows(2) {
            prop_assert!(pair[0].0 <= pair[1].0);
            // Block by block, so that one find cannot hide a miss.
            for (narrower, wider) in pair[0].1.blocks.iter().zip(&pair[1].1.blocks) {
                let alone = |function: &Function, block: &minidec::ir::Block| {
                    evaluations(&Function { blocks: vec![block.clone()], ..function.clone() })
                };
                prop_assert!(alone(&pair[1].1, wider) <= alone(&pair[0].1, narrower));
            }
        }
    }

    #[test]
    fn value_numbering_adds_no_evaluation_to_any_block(seed in any::<u64>()) {
        let mut original = generate::from_seed(seed);
        passes::to_ssa(&mut original);
        for method in [passes::lvn, passes::svn, passes::dvn, passes::gcse, passes::gvn] {
            let mut function = original.clone();
            let replaced = method(&mut function);
            prop_assert!(evaluations(&function) + replaced <= evaluations(&original));
            for (old, new) in original.blocks.iter().zip(&function.blocks).filter(|_| original.blocks.len() == function.blocks.len()) {
                let count = |owner: &Function, block| evaluations(&Function { blocks: vec![Clone::clone(block)], ..owner.clone() });
                prop_assert!(count(&function, new) <= count(&original, old));
            }
        }
    }

    #[test]
    fn ranges_hold_every_value_that_an_expression_takes(seed in any::<u64>(), seeds in prop::array::uniform8(any::<u128>())) {
        let mut function = generate::from_seed(seed);
        passes::to_ssa(&mut function);
        let (mut ranges, exprs) = (Ranges::new(&function), &function.exprs);
        let cfg = minidec::analysis::Cfg::new(&function);
        for seed in seeds {
            // Any value will do for a parameter, a load or a call's result, and any source that has one for a phi.
            let arbitrary = |index: usize| seed.rotate_left(index as u32 * 13).wrapping_shr(index as u32 * 37) ^ (seed % 3).wrapping_sub(1);
            let mut values: Vec<_> = (0..exprs.var_count()).map(arbitrary).collect();
            let value = |values: &[u128], id| {
                let pattern = |leaf: minidec::ir::ExprId| match exprs[leaf] {
                    Expr::Var(var) => values[var.index()],
                    Expr::Frame(_) => arbitrary(leaf.index()) << 4 | 8,
                    _ => arbitrary(leaf.index()),
                };
                evaluate(exprs, id, &mut |leaf| Some(pattern(leaf) & exprs.width(leaf).mask()))
            };
            'run: for &block in cfg.reverse_postorder() {
                for phi in &function[block].phis {
                    let forward: Vec<_> = phi.sources.iter().filter(|(from, _)| !cfg.is_back_edge(*from, block)).collect();
                    values[phi.dst.index()] = value(&values, forward[seed as usize % forward.len()].1).unwrap();
                }
                for (dst, root) in function[block].stmts.iter().filter_map(|stmt| stmt.as_assign()) {
                    let Some(result) = value(&values, root) else { break 'run };
                    values[dst.index()] = result;
                    exprs.walk(root, &mut |id| {
                        let pattern = value(&values, id).filter(|_| !matches!(exprs[id], Expr::Load(..)));
                        assert!(pattern.is_none_or(|pattern| ranges.of(exprs, id).allows(pattern)), "{}", exprs.display(id));
                    });
                }
            }
        }
    }
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn each_pass_is_sound(seed in any::<u64>()) {
        let function = generate::from_seed(seed);
        for pass in Pass::all() {
            properties::pass_is_exact(&function, run(pass)).expect(pass.name);
        }
    }

    #[test]
    fn passes_in_any_order_are_sound_and_proved(seed in any::<u64>(), order in Just(Pass::all().collect::<Vec<_>>()).prop_shuffle()) {
        let mut chain = Chain::default();
        let run = |function: &mut Function| _ = run_passes(function, &order, &Options::default(), Some(&mut |stage| chain.extend(stage)));
        properties::pass_is_exact(&generate::from_seed(seed), run).unwrap();
        prop_assert_eq!(chain.gap, None);
    }

    #[test]
    fn the_passes_up_to_the_c_are_proved(seed in any::<u64>()) {
        prop_assert_eq!(prove_all_passes(&mut generate::from_seed(seed), &Options::default()).gap, None);
    }
}

/// Properties that hold only because no run counts would show nothing.
#[test]
fn generated_functions_run_to_an_end_and_exercise_every_pass() {
    let (mut counted, mut determined, mut divisions) = (0, 0, 0);
    let mut idle: Vec<_> = Pass::all().map(|pass| pass.name).filter(|&name| name != "propagate_copies").collect();
    for seed in 0..200 {
        let mut function = generate::from_seed(seed);
        counted += oracle::compare_exactly(&function, &function).unwrap();
        determined += oracle::compare(&function, &function, &[]).unwrap();
        let numbering = ["lvn", "svn", "dvn", "gcse", "gvn"]
            .map(|name| run_passes(&mut function.clone(), &[Pass::named(name).unwrap()], &Options::default(), None));
        let report = passes::optimize(&mut function, &Options::default());
        divisions += report.divisions.len();
        let mut lowered = generate::lowered(&generate::seeded_bytes(seed));
        let late = passes::optimize(&mut lowered, &Options::default());
        let prepared = [&mut lowered, &mut function].map(passes::prepare_for_c);
        let plain = [generate::obfuscated, generate::flattened]
            .map(|generate| passes::optimize(&mut generate(&generate::seeded_bytes(seed)), &Options::default()));
        idle.retain(|name| {
            numbering
                .iter()
                .chain(&plain)
                .chain(&prepared)
                .chain([&report, &late])
                .all(|report| report.changes_by(name) == 0)
        });
    }
    assert!(counted > 200 * 8 && divisions > 30, "{counted} runs, {divisions} divisions");
    assert!(determined > 200 * 6, "{determined} runs do not depend on `undefined`");
    assert_eq!(idle, [""; 0]);
}
