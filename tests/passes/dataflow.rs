//! The solver and the analyses, against brute force on small graphs of any shape.

use std::collections::BTreeSet;

use minidec::analysis::{Available, Cfg, Dominators, Liveness, Strategy as Order, UnionFind, Uses, solve};
use minidec::ir::{BinaryOp, BlockId, Builder, ExprId, Function, Terminator, VarId, Width};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const VARS: usize = 4;

/// Blocks of `v = v + v` with up to two targets anywhere, so that some are unreachable, some loops are irreducible, and
/// some edges go back to the entry.
fn functions() -> impl Strategy<Value = Function> {
    let block = (prop::collection::vec([0..VARS, 0..2, 2..VARS], 0..4), prop::collection::vec(0..64usize, 0..=2));
    prop::collection::vec(block, 1..8).prop_map(|blocks| {
        let mut build = Builder::new("f", &[]);
        let vars: Vec<_> = (0..VARS).map(|index| build.param(&format!("v{index}"), Width::W1)).collect();
        (1..blocks.len()).for_each(|_| _ = build.add_block());
        for (index, (stmts, targets)) in blocks.iter().enumerate() {
            build.switch_to(BlockId::new(index));
            for &[dst, a, b] in stmts {
                let (a, b) = (build.var(vars[a]), build.var(vars[b]));
                let value = build.binary(BinaryOp::Xor, a, b);
                build.assign(vars[dst], value);
            }
            let (condition, next) = (build.var(vars[0]), BlockId::new((index + 1) % blocks.len()));
            build.terminate(
                match targets.iter().map(|target| BlockId::new(target % blocks.len())).collect::<Vec<_>>()[..] {
                    [] if index % 2 == 1 => Terminator::Return(Default::default()),
                    [] => Terminator::Jump(next),
                    [then] => Terminator::Branch { condition, then, otherwise: next },
                    [then, otherwise, ..] => Terminator::Branch { condition, then, otherwise },
                },
            );
        }
        build.finish().unwrap()
    })
}

fn reads(function: &Function, expr: ExprId, var: VarId) -> bool {
    let mut found = false;
    function.exprs.for_each_var(expr, &mut |read| found |= read == var);
    found
}

/// Every set of expressions with which some path enters each block.
fn sets_on_all_paths(function: &Function) -> BTreeSet<(BlockId, BTreeSet<ExprId>)> {
    let (mut seen, mut pending) = (BTreeSet::new(), vec![(BlockId::ENTRY, BTreeSet::new())]);
    while let Some((block, mut available)) = pending.pop() {
        if seen.insert((block, available.clone())) {
            for (dst, value) in function[block].stmts.iter().filter_map(|stmt| stmt.as_assign()) {
                available.insert(value);
                available.retain(|&expr| !reads(function, expr, dst));
            }
            pending.extend(function[block].terminator.successors().map(|next| (next, available.clone())));
        }
    }
    seen
}

/// Whether a path from the start of the block reads the variable before it writes it.
fn is_read_first(function: &Function, block: BlockId, var: VarId, seen: &mut BTreeSet<BlockId>) -> bool {
    let touch = function[block]
        .stmts
        .iter()
        .filter_map(|stmt| stmt.as_assign())
        .find(|&(dst, value)| dst == var || reads(function, value, var));
    let terminator = &function[block].terminator;
    seen.insert(block)
        && match touch {
            Some((_, value)) => reads(function, value, var),
            None => {
                terminator.exprs().iter().any(|&expr| reads(function, expr, var))
                    || terminator.successors().any(|next| is_read_first(function, next, var, seen))
            }
        }
}

/// The most back edges on a path that starts here and visits no block twice.
fn most_back_edges(cfg: &Cfg, path: &mut Vec<BlockId>) -> usize {
    let from = *path.last().unwrap();
    let onward = |&next: &BlockId| {
        (!path.contains(&next)).then(|| {
            path.push(next);
            let rest = most_back_edges(cfg, path);
            path.pop();
            rest + usize::from(cfg.is_back_edge(from, next))
        })
    };
    cfg.successors(from).iter().filter_map(onward).max().unwrap_or(0)
}

fn is_reachable_without(cfg: &Cfg, target: BlockId, avoided: BlockId) -> bool {
    let (mut seen, mut pending) = (BTreeSet::new(), vec![BlockId::ENTRY]);
    while let Some(block) = pending.pop() {
        pending.extend(cfg.successors(block).iter().filter(|_| block != avoided && !seen.contains(&block)));
        seen.extend((block != avoided).then_some(block));
    }
    seen.contains(&target)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn the_strategies_agree(function in functions()) {
        let (cfg, orders) = (Cfg::new(&function), [Order::Worklist, Order::RoundRobin]);
        let [a, b] = orders.map(|order| solve(&Available::new(&function), &cfg, order));
        let [c, d] = orders.map(|order| solve(&Liveness::new(&function), &cfg, order));
        prop_assert_eq!((a.on_entry, a.on_exit, c.on_entry, c.on_exit), (b.on_entry, b.on_exit, d.on_entry, d.on_exit));
    }

    #[test]
    fn avail_is_the_meet_over_all_paths(function in functions()) {
        let (problem, paths) = (Available::new(&function), sets_on_all_paths(&function));
        let solution = solve(&problem, &Cfg::new(&function), Order::Worklist);
        for block in function.block_ids() {
            for (index, expr) in problem.expressions().iter().enumerate() {
                let on_all = paths.iter().filter(|(at, _)| *at == block).all(|(_, set)| set.contains(expr));
                prop_assert_eq!(solution.on_entry[block.index()][index], on_all);
            }
        }
    }

    #[test]
    fn a_variable_is_live_if_some_path_reads_it(function in functions()) {
        let solution = solve(&Liveness::new(&function), &Cfg::new(&function), Order::Worklist);
        let sparse = Liveness::new(&function).sparse(&Cfg::new(&function));
        for (block, var) in function.block_ids().flat_map(|block| (0..VARS).map(move |var| (block, var))) {
            prop_assert_eq!(sparse[block.index()].binary_search(&VarId::new(var)).is_ok(), solution.on_entry[block.index()][var]);
            prop_assert_eq!(solution.on_entry[block.index()][var], is_read_first(&function, block, VarId::new(var), &mut BTreeSet::new()));
        }
    }

    #[test]
    fn round_robin_settles_within_d_plus_3_sweeps(mut function in functions()) {
        function.reorder_blocks(Cfg::new(&function).reverse_postorder());
        let cfg = Cfg::new(&function);
        let d = function.block_ids().map(|start| most_back_edges(&cfg, &mut vec![start])).max().unwrap();
        prop_assert!((1..=d + 3).contains(&solve(&Available::new(&function), &cfg, Order::RoundRobin).sweeps));
        prop_assert!((1..=d + 3).contains(&solve(&Liveness::new(&function), &cfg, Order::RoundRobin).sweeps));
    }

    #[test]
    fn a_dominator_lies_on_every_path(function in functions()) {
        let cfg = Cfg::new(&function);
        let dominators = Dominators::new(&cfg);
        for (above, below) in function.block_ids().flat_map(|above| function.block_ids().map(move |below| (above, below))) {
            prop_assert_eq!(dominators.dominates(above, below), cfg.is_reachable(below) && !is_reachable_without(&cfg, below, above));
        }
    }
}

#[test]
fn a_set_keeps_the_representative_that_it_is_given() {
    let mut sets = UnionFind::<usize>::new(5);
    // The second union puts a deeper tree under a single id.
    [(1, 0), (2, 0), (0, 3)].into_iter().for_each(|(kept, absorbed)| sets.union(kept, absorbed));
    assert_eq!(sets.push(), 5);
    assert_eq!([0, 1, 2, 3, 4, 5].map(|id| sets.find(id)), [2, 2, 2, 2, 4, 5]);
}

#[test]
fn uses_are_counted_in_phis_and_through_inlined_values() {
    let function = crate::parse("function f(x) -> 32 { b0: y = x; goto b1  b1: z = phi(b0: x); return y * y + y + z }");
    let x = function.params[0].var;
    assert_eq!(Uses::new(&function)[x], 2);
    assert_eq!(Uses::after_inlining(&function, &Cfg::new(&function), |exprs, value| exprs.size(value) == 1)[x], 4);
}
