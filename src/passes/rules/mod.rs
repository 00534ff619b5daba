//! The algebraic rules: one table that the simplifier runs and the prover proves.
//!
//! A rule is one line of a `.rules` file beside this one, in the expression syntax of the IR:
//!
//! ```text
//! name: [always] [ordered] pattern => result [if guard]
//! ```
//!
//! - `a` to `d` stand for constants and other names for any value. A rule holds at every width at which it is well
//!   typed. `e:8` fixes a width, `e:x` ties it to that of `x`, and `it` is the whole pattern.
//! - Commuted forms are derived, unless the rule is `ordered`.
//! - A pattern sees through a variable to its definition. Where others read that variable too, the definition stays,
//!   so the rule fires only if the result is smaller than what it replaces, or if it is marked `always`.
//! - `resize` and `sresize` extend or truncate as the widths require. [`Query`] lists what else a guard can ask.

mod index;
mod instances;
mod matcher;
mod syntax;
mod user;

use std::sync::LazyLock;

pub use instances::RuleInstance;
pub(super) use matcher::{Match, Scope};
pub use user::RuleSet;

use crate::ir::{BinaryOp, Condition, Flag, UnaryOp, Width};

/// The most names, and the most distinct widths, in one rule.
const MAX_NAMES: usize = 12;

type TermId = u16;

/// What a guard or a result can ask about a named value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Query {
    /// `bits(x)`: its number of bits.
    Bits,
    /// `mask(x)`: its greatest unsigned value.
    Mask,
    /// `sign(x)`: its top bit.
    Sign,
    /// `zeros(x)`, `umin(x)` and so on: what the range analysis knows.
    Fact(Bound),
    /// A matter of taste, on which no proof may depend.
    Shape(Shape),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Bound {
    Zeros,
    Umin,
    Umax,
    Smin,
    Smax,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Shape {
    /// `is_const`.
    Constant,
    /// `is_leaf`: it has no operands.
    Leaf,
    /// `is_scaled`: a product with a constant.
    Scaled,
    /// `is_address`: a symbol or the frame.
    Address,
    /// `in_frame`: the frame, plus offsets.
    InFrame,
    /// `is_quotient`: an unsigned division.
    Quotient,
    /// `narrows`: truncating it to the pattern's width would cancel an extension.
    Narrows,
    /// `negates`: its negation needs no `!`.
    Negates,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Term {
    Value(u8),
    Constant(u8),
    Literal(i128),
    Unary(UnaryOp, TermId),
    Binary(BinaryOp, TermId, TermId),
    Select(TermId, TermId, TermId),
    Resize(UnaryOp, TermId),
    Query(Query, u8),
}

impl Term {
    fn operands(self) -> impl Iterator<Item = TermId> {
        let (operands, count) = match self {
            Term::Value(_) | Term::Constant(_) | Term::Literal(_) | Term::Query(..) => ([0; 3], 0),
            Term::Unary(_, a) | Term::Resize(_, a) => ([a, 0, 0], 1),
            Term::Binary(_, a, b) => ([a, b, 0], 2),
            Term::Select(a, b, c) => ([a, b, c], 3),
        };
        operands.into_iter().take(count)
    }
}

#[derive(Clone, Copy, Debug)]
struct Node {
    term: Term,
    /// Terms with one class have one width.
    class: u8,
    /// Whether the term has a value once the constants are bound.
    is_constant: bool,
}

/// The width of each class of terms, where it is known.
type Widths = [Option<Width>; MAX_NAMES];

/// One line of the table.
#[derive(Clone, Debug)]
pub struct Rule {
    name: String,
    text: String,
    always: bool,
    nodes: Vec<Node>,
    /// The pattern as written, then its commuted forms.
    patterns: Vec<TermId>,
    result: TermId,
    guard: Option<TermId>,
    /// Each name, and the class of its width.
    names: Vec<(String, u8)>,
    classes: usize,
    fixed: Widths,
}

impl Rule {
    /// The rules that the simplifier runs, in the order in which it tries them.
    pub fn table() -> &'static [Rule] {
        &TABLE
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// `pattern => result if guard`, as written.
    pub fn text(&self) -> &str {
        &self.text
    }

    fn node(&self, id: TermId) -> &Node {
        &self.nodes[usize::from(id)]
    }

    fn width(&self, id: TermId, widths: &Widths) -> Option<Width> {
        widths[usize::from(self.node(id).class)]
    }

    fn is_well_typed(&self, id: TermId, widths: &Widths) -> bool {
        let term = self.node(id).term;
        let fits = || match term {
            Term::Unary(op, a) => Some(op.accepts(self.width(a, widths)?, self.width(id, widths)?)),
            Term::Binary(op, a, b) => Some(op.accepts(self.width(a, widths)?, self.width(b, widths)?)),
            // An 80-bit float is no integer to extend or to truncate.
            Term::Resize(_, a) => Some(self.width(a, widths)? != Width::W80 && self.width(id, widths)? != Width::W80),
            _ => self.width(id, widths).map(|_| true),
        };
        fits() == Some(true) && term.operands().all(|operand| self.is_well_typed(operand, widths))
    }
}

static TABLE: LazyLock<Vec<Rule>> = LazyLock::new(|| {
    let files = [
        include_str!("arithmetic.rules"),
        include_str!("bitwise.rules"),
        include_str!("casts.rules"),
        include_str!("compare.rules"),
        include_str!("select.rules"),
        &rules_for_every_flag(),
        include_str!("flags.rules"),
    ];
    let lines = files.into_iter().flat_map(str::lines).filter(|line| !line.is_empty() && !line.starts_with("//"));
    lines.map(|line| line.parse().unwrap_or_else(|error| panic!("in the rule `{line}`: {error}"))).collect()
});

/// The rules that are the same line for each flag and condition.
fn rules_for_every_flag() -> String {
    let pairs = Flag::ALL.into_iter().flat_map(|read| Flag::ALL.map(|written| (read, written)));
    let replaced = pairs.map(|(read, written)| {
        let result = if read == written { "p".to_owned() } else { format!("is_{read}(f)") };
        format!("{read}_after_{written}: always is_{read}(with_{written}(f, p)) => {result}\n")
    });
    let chosen = Condition::all()
        .into_iter()
        .map(|is| format!("{is}_of_select: always is_{is}(p ? f : g) => p ? is_{is}(f) : is_{is}(g)\n"));
    replaced.chain(chosen).collect()
}
