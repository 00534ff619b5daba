//! Finds the phis that hold a number on every path, such as an offset that starts at 0 and moves in a loop.
//!
//! Such a value may share a local or a type with a pointer. C must still add it as an integer: arithmetic on a null
//! pointer is undefined, and compilers take its result to be no address.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::ir::{Arena, BinaryOp, Expr, ExprId, Phi, UnaryOp, VarId, Width};

/// How many expressions are visited for one phi.
const MAX_VISITS: usize = 256;

/// What a value is counted from. Where paths join, the greatest holds.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Origin {
    Number,
    /// An earlier value of a phi that is being visited.
    Cycle,
    MaybeAddress,
}

struct Search<'a> {
    exprs: &'a Arena,
    definitions: &'a [Option<ExprId>],
    phis: &'a FxHashMap<VarId, &'a Phi>,
    /// For each phi that is being visited, how many others were before it.
    positions: Vec<Option<u16>>,
    depth: u16,
    visits: usize,
}

/// The indices of the 64-bit phis that are counted from a number. `definitions` has each variable's assigned value.
pub fn numeric_phis<'a>(
    exprs: &Arena,
    phis: impl Iterator<Item = &'a Phi>,
    definitions: &[Option<ExprId>],
) -> FxHashSet<u32> {
    let phis: FxHashMap<_, _> =
        phis.filter(|phi| exprs.var_width(phi.dst) == Width::W64).map(|phi| (phi.dst, phi)).collect();
    let positions = vec![None; if phis.is_empty() { 0 } else { exprs.var_count() }];
    let mut search = Search { exprs, definitions, phis: &phis, positions, depth: 0, visits: 0 };
    let is_number = |phi: &&&Phi| {
        search.visits = 0;
        search.phi(phi).0 == Origin::Number
    };
    phis.values().filter(is_number).map(|phi| phi.dst.index() as u32).collect()
}

/// An origin, and for a cycle the position in the path of the outermost phi that it leads back to.
type Found = (Origin, u16);

const NUMBER: Found = (Origin::Number, u16::MAX);
const MAYBE_ADDRESS: Found = (Origin::MaybeAddress, u16::MAX);

fn join(a: Found, b: Found) -> Found {
    (a.0.max(b.0), a.1.min(b.1))
}

impl Search<'_> {
    fn phi(&mut self, phi: &Phi) -> Found {
        if let Some(position) = self.positions[phi.dst.index()] {
            return (Origin::Cycle, position);
        }
        self.positions[phi.dst.index()] = Some(self.depth);
        self.depth += 1;
        let mut found = NUMBER;
        for &(_, source) in &phi.sources {
            if found.0 != Origin::MaybeAddress {
                found = join(found, self.expr(source));
            }
        }
        self.positions[phi.dst.index()] = None;
        self.depth -= 1;
        if found == (Origin::Cycle, self.depth) { NUMBER } else { found }
    }

    fn expr(&mut self, id: ExprId) -> Found {
        use BinaryOp::*;
        self.visits += 1;
        match self.exprs[id] {
            _ if self.visits > MAX_VISITS => MAYBE_ADDRESS,
            Expr::Var(var) if let Some(phi) = self.phis.get(&var) => self.phi(phi),
            Expr::Var(var) => self.definitions[var.index()].map_or(MAYBE_ADDRESS, |value| self.expr(value)),
            Expr::Const(_) | Expr::Unary(UnaryOp::Zext | UnaryOp::Sext | UnaryOp::Neg, _) => NUMBER,
            Expr::Binary(Mul | Shl | ShrU | ShrS | DivS | DivU | RemS | RemU, ..) => NUMBER,
            Expr::Binary(Sub, from, _) => self.expr(from),
            // What a loop adds in each round is a step, whatever it comes from.
            Expr::Binary(Add, a, b) => match (self.expr(a), self.expr(b)) {
                (cycle @ (Origin::Cycle, _), _) | (_, cycle @ (Origin::Cycle, _)) => cycle,
                (a, b) => join(a, b),
            },
            Expr::Select(_, a, b) => join(self.expr(a), self.expr(b)),
            _ => MAYBE_ADDRESS,
        }
    }
}
