//! Refinement: `undefined` is any value, chosen anew at each evaluation.

use minidec::ir::{Arena, BlockId, Expr, ExprId, Function, VarId};
use minidec::passes::ProofKind::{self, *};
use minidec::passes::{Options, Trace};
use minidec_verify::checker::{Checker, prove_all_passes};
use minidec_verify::{oracle, properties};

use crate::parse;

fn function(body: &str) -> Function {
    parse(&format!("function f(x, p:64, c:1) -> 32 {{ symbol @g = function 0x10\n {body} }}"))
}

/// The function with this body, in an arena that extends that of `before`. Variables are matched by name.
fn rewritten(before: &Function, body: &str) -> Function {
    fn copy(from: &Arena, to: &mut Arena, vars: &[VarId], id: ExprId) -> ExprId {
        match from[id] {
            Expr::Var(var) => to.var(vars[var.index()]),
            Expr::Symbol(symbol) => to.symbol(from[symbol].clone()),
            expr => {
                let expr = expr.map(|operand| copy(from, to, vars, operand));
                to.intern(expr, from.width(id))
            }
        }
    }
    let mut after = function(body);
    let own = std::mem::replace(&mut after.exprs, before.exprs.clone());
    let all = |exprs: &Arena| (0..exprs.var_count()).map(VarId::new);
    let find = |var: VarId| {
        let old = all(&before.exprs).find(|&old| before.exprs.var_name(old) == own.var_name(var));
        old.unwrap_or_else(|| after.exprs.var_called(&own.var_name(var), own.var_width(var)))
    };
    let vars: Vec<_> = all(&own).map(find).collect();
    after.map_exprs(|exprs, root| copy(&own, exprs, &vars, root));
    for block in &mut after.blocks {
        block.phis.iter_mut().for_each(|phi| phi.dst = vars[phi.dst.index()]);
        block.stmts.iter_mut().for_each(|stmt| stmt.map_defs(|var| vars[var.index()]));
    }
    after
}

fn verdict_with(kind: ProofKind, before: &str, after: &str, starts: &[usize]) -> &'static str {
    let before = function(before);
    let after = rewritten(&before, after);
    after.validate().unwrap();
    let trace = Trace { block_starts: starts.iter().map(|&start| BlockId::new(start)).collect(), ..Trace::default() };
    Checker::of(kind).check(&before, &after, &trace).word()
}

fn verdict(before: &str, after: &str) -> &'static str {
    verdict_with(Values, &format!("b0: {before}"), &format!("b0: {after}"), &[])
}

#[test]
fn no_checker_lets_zero_become_undefined() {
    for kind in [Values, ControlFlow, Simulation, DeadStores, SplitStores, Available, Renaming] {
        assert_eq!(verdict_with(kind, "b0: return 0", "b0: return undefined", &[0]), "refuted", "{kind:?}");
        assert_eq!(
            verdict_with(kind, "b0: store32(p) = 0; return x", "b0: store32(p) = undefined; return x", &[0]),
            "refuted"
        );
        assert_eq!(verdict_with(kind, "b0: return undefined", "b0: return undefined", &[0]), "proved", "{kind:?}");
    }
}

#[test]
fn undefined_may_become_anything_definite() {
    for value in ["0", "7", "x", "x * 3 + 1"] {
        let after = format!("b0: return {value}");
        for kind in [Values, Simulation] {
            assert_eq!(verdict_with(kind, "b0: return undefined", &after, &[]), "proved", "{value}");
        }
        let before = function("b0: call @g(undefined:32); return undefined");
        assert!(
            oracle::compare(&before, &function(&format!("b0: call @g({value}:32); return {value}")), &[]).unwrap() > 0
        );
    }
    assert_eq!(verdict("return undefined & -256 | x & 255", "return x & 255"), "proved");
    assert_eq!(verdict("return undefined - undefined", "u = undefined; return u - u"), "proved");
}

#[test]
fn what_depends_on_undefined_is_still_not_any_value() {
    assert_eq!(verdict("return undefined * 2", "return 1"), "undecided");
    assert_eq!(verdict("return undefined * 2", "return undefined"), "undecided");
    assert_eq!(verdict("return undefined * 2", "return undefined + undefined"), "undecided");
    assert_eq!(verdict("return 0", "return undefined ^ undefined"), "refuted");
}

#[test]
fn a_variable_holds_one_value() {
    assert_eq!(verdict("u = undefined; return u - u", "return 0"), "proved");
    assert_eq!(verdict("u = undefined; return u - u", "return undefined - undefined"), "undecided");
    assert_eq!(verdict("u = undefined; call @g(u); return u", "call @g(undefined:32); return undefined"), "undecided");
    assert_eq!(verdict("u = undefined; call @g(u); return u", "call @g(1:32); return 2"), "undecided");
    let looping =
        |head: &str, arg: &str| format!("b0: {head} goto b1  b1: call @g({arg}); if c goto b1 else b2  b2: return 0");
    let [once, anew] = [looping("u = undefined;", "u"), looping("", "undefined:32")];
    assert_eq!(
        [verdict_with(Values, &once, &anew, &[]), verdict_with(Values, &anew, &once, &[])],
        ["undecided", "proved"]
    );
}

#[test]
fn a_choice_cannot_depend_on_what_follows_from_it() {
    assert_eq!(verdict("u = undefined; y = u + 1; call @g(u); return y", "y = x; call @g(y); return y"), "undecided");
    assert_eq!(verdict("u = undefined; r = call @g(); return u", "r = call @g(); return r"), "undecided");
}

#[test]
fn a_phi_holds_one_value() {
    let before = |result: &str| format!("b0: goto b1  b1: u = phi(b0: undefined); return {result}");
    for kind in [ControlFlow, Simulation] {
        assert_eq!(verdict_with(kind, &before("u + x"), "b0: return undefined + x", &[0]), "proved");
        assert_eq!(verdict_with(kind, &before("u - u"), "b0: return undefined - undefined", &[0]), "undecided");
    }
    for kind in [Values, Renaming] {
        assert_eq!(
            verdict_with(kind, &before("u - u"), "b0: goto b1  b1: return undefined - undefined", &[]),
            "undecided"
        );
    }
}

#[test]
fn a_choice_that_decided_a_branch_is_not_made_again() {
    let before = "b0: goto b1  b1: u = phi(b0: undefined); if u == u goto b2 else b3  b2: return u * 2  b3: trap";
    assert_eq!(verdict_with(Simulation, before, "b0: return 1", &[0]), "undecided");
    let before = "b0: goto b1  b1: u = phi(b0: undefined); if u <u 5 goto b2 else b3  b2: return u  b3: unreachable";
    assert_eq!(verdict_with(Simulation, before, "b0: return 9", &[0]), "undecided");
}

#[test]
fn a_store_to_an_undefined_address_is_not_split() {
    let after = "b0: store16(undefined) = 0; store16(undefined:64 + 2) = 0; return 0";
    assert_eq!(verdict_with(SplitStores, "b0: store32(undefined) = 0; return 0", after, &[]), "undecided");
}

#[test]
fn the_passes_copy_no_undefined() {
    for body in [
        "b0: u = undefined; call @g(u); return u",
        "b0: u = undefined; v = undefined; call @g(u * x, v * x, v); return 0",
        "b0: u = undefined; goto b1  b1: call @g(u); if c goto b1 else b2  b2: return 0",
        "b0: goto b1  b1: u = phi(b0: undefined, b1: u); call @g(u); if c goto b1 else b2  b2: return u",
        "b0: if c goto b1 else b2  b1: call @g(); goto b2  b2: u = phi(b0: undefined, b1: x); return u * u",
        "b0: if c goto b1 else b2  b1: call @g(); goto b2  b2: u:64 = phi(b0: undefined, b1: p); return load32(u)",
        "b0: if c goto b1 else b2  b1: call @g(); goto b2  b2: u:64 = phi(b0: undefined, b1: zext64(x)); return trunc32(u)",
        "b0: if c goto b1 else b2  b1: call @g(); goto b2
         b2: f:8 = phi(b0: undefined, b1: cmp(x, 3)); call @g(zext32(is_zero(f))); return zext32(is_below_or_equal(f))",
        "b0: if c goto b1 else b2  b1: call @g(); if x == 0 goto b2 else b3
         b2: k = phi(b0: 0, b1: x); u = phi(b0: undefined, b1: x); if k == 0 goto b3 else b4
         b3: s = phi(b1: 1, b2: u); t = phi(b1: 2, b2: u); call @g(s, t); goto b4  b4: return 0",
        "b0: u:64 = undefined; call @g(trunc8(u), u); if c goto b1 else b2  b1: call @g(); goto b2
         b2: r:64 = phi(b0: u, b1: zext64(x)); call @g(r); return 0",
        "b0: if false goto b1 else b2  b1: return x / (undefined + 1)  b2: return 0",
        "b0: store128(undefined) = zext128(p) | zext128(p + 1) << 64; return trunc32(undefined:64)",
    ] {
        assert_eq!(prove_all_passes(&mut function(body), &Options::default()).gap, None, "{body}");
        properties::optimize_is_sound(&function(body)).unwrap();
    }
}

#[test]
fn the_exact_comparison_also_holds_undefined_to_zero() {
    for (before, after, is_refinement) in [
        ("b0: return undefined", "b0: return 7", true),
        ("b0: call @g(undefined:32); return x", "b0: call @g(7:32); return x", true),
        ("b0: if undefined goto b1 else b2  b1: return 1  b2: return 2", "b0: return 1", true),
        ("b0: return 0", "b0: return undefined", false),
    ] {
        let (before, after) = (function(before), function(after));
        assert_eq!(oracle::compare(&before, &after, &[]).is_ok(), is_refinement, "{before}");
        assert!(oracle::compare_exactly(&before, &after).is_err(), "{before}");
    }
}
