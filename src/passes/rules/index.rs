//! Term indexing: the few rules that could match a node, from its operator and those of its first two operands.

use std::sync::LazyLock;

use super::{Query, Rule, Shape, Term, TermId};
use crate::analysis::Ranges;
use crate::ir::{Arena, BinaryOp, Expr, ExprId, UnaryOp, Width};

/// The top node of a pattern or an expression.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Head(u8);

impl Head {
    const ANY: Head = Head(0);
    const CONSTANT: Head = Head(1);
    const SELECT: Head = Head(2);
    const ADDRESS: Head = Head(29);
    const COUNT: usize = 30;

    /// Operators may share a head, which costs only a failed match. The common ones do not.
    #[inline]
    fn unary(op: UnaryOp) -> Head {
        use UnaryOp::*;
        Head(match op {
            Not => 3,
            Neg => 4,
            Zext => 5,
            Sext => 6,
            Trunc => 7,
            Cond(_) => 8,
            _ => 9,
        })
    }

    #[inline]
    fn binary(op: BinaryOp) -> Head {
        use BinaryOp::*;
        Head(match op {
            Add => 10,
            Sub => 11,
            Mul => 12,
            And => 13,
            Or => 14,
            Xor => 15,
            Shl => 16,
            ShrU => 17,
            ShrS => 18,
            Eq => 19,
            Ne => 20,
            LtS => 21,
            LtU => 22,
            LeS => 23,
            LeU => 24,
            SubFlags => 25,
            AddFlags => 26,
            SetFlag(_) => 27,
            _ => 28,
        })
    }

    #[inline]
    fn of(expr: &Expr) -> Head {
        match *expr {
            Expr::Const(_) => Head::CONSTANT,
            Expr::Unary(op, _) => Head::unary(op),
            Expr::Binary(op, ..) => Head::binary(op),
            Expr::Select(..) => Head::SELECT,
            Expr::Symbol(_) | Expr::Frame(_) => Head::ADDRESS,
            Expr::Var(_) | Expr::Undefined | Expr::Load(..) | Expr::Ternary(..) => Head::ANY,
        }
    }

    fn of_term(term: Term) -> Head {
        match term {
            Term::Constant(_) | Term::Literal(_) => Head::CONSTANT,
            Term::Unary(op, _) => Head::unary(op),
            Term::Binary(op, ..) => Head::binary(op),
            Term::Select(..) => Head::SELECT,
            Term::Value(_) | Term::Resize(..) | Term::Query(..) => Head::ANY,
        }
    }
}

/// What a pattern asks of the second operand.
#[derive(Clone, Copy)]
enum Second {
    Anything,
    Head(Head),
    Literal(i8),
    SameAsFirst,
}

/// One form of one rule.
#[derive(Clone, Copy)]
pub(super) struct Candidate {
    pub rule: &'static Rule,
    pub pattern: TermId,
    root: Term,
    first: Head,
    second: Second,
    /// The widths of the node and of its first operand, where the rule fixes them.
    widths: [Option<Width>; 2],
}

/// Whether a guard holds only if a name stands for an address.
fn asks_for_address(rule: &Rule, guard: TermId, name: u8) -> bool {
    match rule.node(guard).term {
        Term::Binary(BinaryOp::And, a, b) => asks_for_address(rule, a, name) || asks_for_address(rule, b, name),
        term => term == Term::Query(Query::Shape(Shape::Address), name),
    }
}

impl Candidate {
    fn new(rule: &'static Rule, pattern: TermId) -> Candidate {
        let root = rule.node(pattern).term;
        let mut operands = root.operands().map(|operand| rule.node(operand).term);
        let (first, second) = (operands.next(), operands.next());
        let second = match second {
            Some(Term::Value(_)) if second == first => Second::SameAsFirst,
            Some(Term::Value(name)) if rule.guard.is_some_and(|guard| asks_for_address(rule, guard, name)) => {
                Second::Head(Head::ADDRESS)
            }
            None | Some(Term::Value(_)) => Second::Anything,
            Some(Term::Literal(number)) if let Ok(small) = number.try_into() => Second::Literal(small),
            Some(term) => Second::Head(Head::of_term(term)),
        };
        let widths = [Some(pattern), root.operands().next()].map(|term| rule.width(term?, &rule.fixed));
        Candidate { rule, pattern, root, first: first.map_or(Head::ANY, Head::of_term), second, widths }
    }
}

/// The candidates for a root's head and that of its first operand, in the order of their rules.
pub(super) struct Index(Vec<[Vec<Candidate>; Head::COUNT]>);

pub(super) static TABLE: LazyLock<Index> = LazyLock::new(|| Index::new(Rule::table().iter()));

impl Index {
    pub fn new(rules: impl Iterator<Item = &'static Rule>) -> Index {
        let mut index = vec![[const { Vec::new() }; Head::COUNT]; Head::COUNT];
        for candidate in rules.flat_map(|rule| rule.patterns.iter().map(move |&pattern| Candidate::new(rule, pattern)))
        {
            let lists = &mut index[usize::from(Head::of_term(candidate.root).0)];
            match candidate.first {
                Head::ANY => lists.iter_mut().for_each(|list| list.push(candidate)),
                Head(first) => lists[usize::from(first)].push(candidate),
            }
        }
        Index(index)
    }
}

/// The rules that could match, in their order.
#[inline]
pub(super) fn candidates<'a>(
    Index(index): &'a Index,
    exprs: &Arena,
    ranges: &Ranges,
    id: ExprId,
) -> impl Iterator<Item = &'a Candidate> + use<'a> {
    let expr = exprs[id];
    let mut operands = expr.operands();
    let (a, b) = (operands.next().unwrap_or(id), operands.next().unwrap_or(id));
    let [first, second] = [a, b].map(|operand| Head::of(&exprs[ranges.look_through(exprs, operand)]));
    let (constant, width, root) = (exprs.as_const(b), exprs.width(b), Head::of(&expr));
    let (listed, widths) = (&index[usize::from(root.0)][usize::from(first.0)], [exprs.width(id), exprs.width(a)]);
    listed.iter().filter(move |candidate| {
        let fits = match candidate.second {
            Second::Anything => true,
            Second::Head(head) => head == second,
            Second::Literal(number) => constant == Some(width.wrap(number.into())),
            Second::SameAsFirst => a == b,
        };
        fits && candidate.widths.iter().zip(widths).all(|(wanted, width)| wanted.is_none_or(|wanted| wanted == width))
            && !matches!((candidate.root, expr), (Term::Unary(wanted, _), Expr::Unary(op, _)) if wanted != op)
    })
}
