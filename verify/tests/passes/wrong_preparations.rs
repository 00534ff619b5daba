//! Wrong variants of the passes that prepare a function for C. Most are the real pass with its real hints, either with
//! one precondition hidden from it or with its result spoilt.

use minidec::analysis::Cfg;
use minidec::ir::BinaryOp::*;
use minidec::ir::{Arena, Block, Expr, ExprId, Function, Stmt, StmtKind, Terminator, Width};
use minidec::passes::{Options, Pass, ProofKind, Trace, run_passes};
use minidec_verify::generate;

use crate::wrong_variants::assert_caught_among;

fn assert_caught(kind: ProofKind, wrong: impl Fn(&mut Function, &mut Trace)) {
    assert_caught_among(|seed| generate::lowered(&generate::seeded_bytes(seed)), kind, wrong);
}

/// Runs the pass between `disguise` and `spoil`. Where it has nothing to do, neither has any effect.
fn assert_variant_caught(name: &str, disguise: impl Fn(&mut Function), spoil: impl Fn(&mut Function)) {
    let pass = Pass::named(name).unwrap();
    assert_caught(pass.proof, |function, trace| {
        let mut disguised = function.clone();
        disguise(&mut disguised);
        let mut observe = |stage: &minidec::passes::Stage<'_>| {
            if stage.pass.name == name {
                (*function, *trace) = (stage.after.clone(), stage.trace.clone());
                spoil(function);
            }
        };
        if disguised.validate().is_ok() {
            run_passes(&mut disguised, &[pass], &Options::default(), Some(&mut observe));
        }
    });
}

fn each_block(change: impl Fn(&mut Arena, &mut Block)) -> impl Fn(&mut Function) {
    move |function| function.blocks.iter_mut().for_each(|block| change(&mut function.exprs, block))
}

fn exchange_arms(_: &mut Arena, block: &mut Block) {
    if let Terminator::Branch { then, otherwise, .. } = &mut block.terminator {
        std::mem::swap(then, otherwise);
    }
}

fn first_source_on_every_edge(_: &mut Arena, block: &mut Block) {
    for phi in &mut block.phis {
        let first = phi.sources[0].1;
        phi.sources.iter_mut().for_each(|(_, source)| *source = first);
    }
}

#[test]
fn a_range_check_absorbed_though_it_stops_a_case() {
    let loosen = each_block(|exprs, block| {
        block.terminator.map_exprs(|operand| match exprs[operand] {
            Expr::Binary(LtU | LeU, index, _) => exprs.binary_const(LeU, index, 2),
            _ => operand,
        })
    });
    assert_variant_caught("recover_switches", loosen, |_| {});
}

#[test]
fn a_range_check_absorbed_though_the_table_has_a_default() {
    let kill_defaults = |function: &mut Function| {
        let dead = function.add_block();
        for block in &mut function.blocks {
            if let Terminator::Switch { default, .. } = &mut block.terminator {
                *default = dead;
            }
        }
    };
    assert_variant_caught("recover_switches", kill_defaults, |_| {});
}

#[test]
fn a_bias_added_to_the_cases() {
    let negate_bias = each_block(|exprs, block| {
        if let Terminator::Switch { value, .. } = &mut block.terminator
            && let (operand, bias @ ..0) = exprs.split_offset(*value)
        {
            *value = exprs.binary_const(Add, operand, -bias as u128);
        }
    });
    assert_variant_caught("recover_switches", negate_bias, |_| {});
}

#[test]
fn a_bias_factored_out_and_lost() {
    let lose_bias = each_block(|exprs, block| {
        if let Terminator::Switch { value, .. } = &mut block.terminator {
            *value = exprs.split_offset(*value).0;
        }
    });
    assert_variant_caught("factor_switch_phis", |_| {}, lose_bias);
}

#[test]
fn a_bias_factored_out_of_sources_that_differ_in_it() {
    let same_bias = |function: &mut Function| {
        function.map_exprs(|exprs, root| match exprs.split_offset(root) {
            (operand, ..0) => exprs.binary_const(Sub, operand, 5),
            _ => root,
        })
    };
    assert_variant_caught("factor_switch_phis", same_bias, |_| {});
}

#[test]
fn branches_with_different_bounds_merged() {
    let same_bound = each_block(|exprs, block| {
        block.terminator.map_exprs(|operand| match exprs[operand] {
            Expr::Binary(op @ (LtU | LeU), counter, bound) if exprs.as_const(bound) == Some(4) => {
                exprs.binary_const(op, counter, 5)
            }
            _ => operand,
        })
    });
    assert_variant_caught("unrotate_loops", same_bound, |_| {});
}

#[test]
fn branches_merged_with_their_arms_exchanged() {
    assert_variant_caught("unrotate_loops", |_| {}, |f| exchange_arms(&mut f.exprs, f.blocks.last_mut().unwrap()));
}

#[test]
fn branches_merged_with_the_values_of_the_first() {
    let spoil = |f: &mut Function| first_source_on_every_edge(&mut f.exprs, f.blocks.last_mut().unwrap());
    assert_variant_caught("unrotate_loops", |_| {}, spoil);
}

#[test]
fn a_phi_at_a_join_folded_as_if_it_had_one_entry() {
    assert_caught(ProofKind::Values, |function, trace| {
        for block in function.block_ids() {
            let Some(phi) = function[block].phis.pop() else { continue };
            let (_, first) = phi.sources[0];
            function.map_exprs(|exprs, root| exprs.replace_vars(root, &mut |var| (var == phi.dst).then_some(first)));
            return trace.phi_values.push((phi.dst, first));
        }
    });
}

#[test]
fn null_propagated_down_the_other_edge() {
    let exchange_first = |f: &mut Function| exchange_arms(&mut f.exprs, &mut f.blocks[0]);
    assert_variant_caught("propagate_null_checks", exchange_first, exchange_first);
}

#[test]
fn a_return_duplicated_with_another_edges_value() {
    let disguise = each_block(|exprs, block| {
        if matches!(block.terminator, Terminator::Return(_)) {
            first_source_on_every_edge(exprs, block);
        }
    });
    assert_variant_caught("duplicate_returns", disguise, |_| {});
}

/// Splits each store of `low | high << 64`, with the addresses and values that `parts` gives.
fn assert_split_caught(parts: impl Fn(&mut Arena, ExprId, [ExprId; 2]) -> [(ExprId, ExprId); 2]) {
    let split = each_block(|exprs, block| {
        for stmt in std::mem::take(&mut block.stmts) {
            if let StmtKind::Store { address, value } = stmt.kind
                && let (Expr::Binary(Or, low, high), Width::W128) = (exprs[value], exprs.width(value))
            {
                let high = exprs.binary_const(ShrU, high, 64);
                let words = [low, high].map(|half| exprs.resize(half, Width::W64));
                let store = |(address, value)| Stmt { kind: StmtKind::Store { address, value }, origin: 0 };
                block.stmts.extend(parts(exprs, address, words).map(store));
            } else {
                block.stmts.push(stmt);
            }
        }
    });
    assert_caught(ProofKind::SplitStores, |function, _| split(function));
}

#[test]
fn a_store_split_with_its_words_exchanged() {
    assert_split_caught(|exprs, at, [low, high]| [(at, high), (exprs.binary_const(Add, at, 8), low)]);
}

#[test]
fn a_store_split_into_words_that_overlap() {
    assert_split_caught(|exprs, at, [low, high]| [(at, low), (exprs.binary_const(Add, at, 4), high)]);
}

#[test]
fn a_store_split_though_its_second_word_is_loaded() {
    assert_split_caught(|exprs, at, [low, high]| [(at, low), (exprs.binary_const(Add, at, 8), high)]);
}

#[test]
fn an_address_rebased_without_the_step() {
    let rebase = each_block(|exprs, block| {
        for (new, value) in block.stmts.clone().iter().filter_map(Stmt::as_assign) {
            let (old, step) = exprs.split_offset(value);
            block.map_exprs(|root| {
                exprs.rewrite(root, &mut |exprs, id| match exprs[id] {
                    Expr::Load(..) if step != 0 => exprs.map_operands(id, |exprs, address| {
                        exprs.replace_vars(address, &mut |var| (var == new).then_some(old))
                    }),
                    _ => id,
                })
            });
        }
    });
    assert_caught(ProofKind::Values, |function, _| rebase(function));
}

#[test]
fn a_swap_hoisted_one_copy_after_the_other() {
    assert_caught(ProofKind::Values, |function, _| {
        let cfg = Cfg::new(function);
        for header in function.block_ids() {
            for &latch in cfg.predecessors(header).iter().filter(|&&from| cfg.is_back_edge(from, header)) {
                let (Function { blocks, exprs, .. }, mut written) = (&mut *function, Vec::new());
                let mut phis = blocks[header.index()].phis.clone().into_iter();
                let mut copies = Vec::new();
                blocks[header.index()].map_sources_from(latch, |source| {
                    let phi = phis.next().unwrap().dst;
                    let latest = |var| written.iter().find(|&&(old, _)| old == var).map(|&(_, new)| new);
                    let value = exprs.replace_vars(source, &mut { latest });
                    let copy = exprs.new_var(exprs.var_stem(phi), exprs.var_width(phi));
                    copies.push(Stmt::assign(copy, value, 0));
                    written.push((phi, exprs.var(copy)));
                    exprs.var(copy)
                });
                blocks[latch.index()].stmts.extend(copies);
            }
        }
    });
}

/// Replaces one constant by another wherever it occurs.
fn replace_constant(old: u128, new: u128) -> impl Fn(&mut Function) {
    move |function| {
        function.map_exprs(|exprs, root| {
            exprs.rewrite(root, &mut |exprs, id| match exprs.as_const(id) {
                Some(pattern) if pattern == old => exprs.constant(new, exprs.width(id)),
                _ => id,
            })
        })
    }
}

#[test]
fn a_label_lost_from_a_bit_test() {
    assert_variant_caught("recover_switches", replace_constant(0x640, 0x240), |_| {});
}

#[test]
fn a_counter_for_an_end_that_is_twice_as_far() {
    assert_variant_caught("recover_counters", replace_constant(8, 4), |_| {});
}

#[test]
fn a_counter_that_runs_one_pass_too_far() {
    let include_bound = each_block(|exprs, block| {
        block.terminator.map_exprs(|operand| match exprs[operand] {
            Expr::Binary(LtS, next, bound) if exprs.as_const(next).is_none() => exprs.binary(LeS, next, bound),
            _ => operand,
        })
    });
    assert_variant_caught("recover_counters", |_| {}, include_bound);
}

#[test]
fn a_test_decided_by_a_bound_that_is_too_tight() {
    assert_variant_caught("propagate_branch_facts", replace_constant(9, 1000), |_| {});
}

#[test]
fn a_division_folded_beyond_the_range_of_its_branch() {
    assert_variant_caught("propagate_branch_facts", replace_constant(30000, 1000), replace_constant(1000, 30000));
}

#[test]
fn facts_taken_from_the_other_edge() {
    let exchange_first = |f: &mut Function| exchange_arms(&mut f.exprs, &mut f.blocks[0]);
    assert_variant_caught("propagate_branch_facts", exchange_first, exchange_first);
}

#[test]
fn tails_merged_though_they_store_to_different_places() {
    assert_variant_caught("merge_tails", replace_constant(8, 4), |_| {});
}

#[test]
fn tails_merged_with_the_values_of_the_first() {
    assert_variant_caught("merge_tails", |_| {}, each_block(first_source_on_every_edge));
}

#[test]
fn an_edge_sent_through_a_test_that_it_fails() {
    let hide = each_block(|exprs, block| {
        let sources = block.phis.iter_mut().flat_map(|phi| &mut phi.sources);
        sources.filter(|it| exprs.as_const(it.1) == Some(4)).collect::<Vec<_>>().into_iter().for_each(|source| {
            source.1 = exprs.constant(8, Width::W32);
        })
    });
    assert_variant_caught("unthread_jumps", hide, replace_constant(8, 4));
}

#[test]
fn a_test_dropped_though_the_next_goes_elsewhere() {
    let exchange_second =
        |f: &mut Function| f.blocks.iter_mut().skip(1).take(1).for_each(|it| exchange_arms(&mut f.exprs, it));
    assert_variant_caught("remove_implied_tests", exchange_second, exchange_second);
}

#[test]
fn an_exact_division_for_a_factor_that_is_no_inverse() {
    assert_variant_caught("fold_late_divisions", replace_constant(0xaaaaaaa9, 0xaaaaaaab), |_| {});
}

#[test]
fn lanes_divided_though_one_has_another_factor() {
    let disguise = replace_constant(0xcccdcccdcccccccdcccdcccdcccdcccd, 0xcccdcccdcccdcccdcccdcccdcccdcccd);
    assert_variant_caught("fold_late_divisions", disguise, |_| {});
}

#[test]
fn stores_merged_though_they_differ_where_they_overlap() {
    let disguise = replace_constant(0x6f77206f6c6c6568, 0x6f77216f6c6c6568);
    assert_variant_caught("merge_constant_stores", disguise, |_| {});
}

#[test]
fn a_store_forwarded_past_another() {
    let is_byte = |exprs: &Arena, stmt: &Stmt| matches!(stmt.kind, StmtKind::Store { value, .. } if exprs.width(value) == Width::W8);
    let displace = |by: i128| {
        each_block(move |exprs, block| {
            for stmt in &mut block.stmts {
                if let (true, StmtKind::Store { address, .. }) = (is_byte(exprs, stmt), &mut stmt.kind) {
                    let (base, offset) = exprs.split_offset(*address);
                    *address = exprs.binary_const(Add, base, (offset + by) as u128);
                }
            }
        })
    };
    assert_variant_caught("forward_stores", displace(8), displace(-8));
}
