//! Expressions as people paste them: from C, from a decompiler, or from a list of MBA expressions.

mod syntax;

use self::syntax::{Cast, Infix, Kind, Node, Suffix, error};
use super::spelling::sibling_width;
use super::{Operator, ParseError};
use crate::ir::names::is_free_name;
use crate::ir::validate::check_node;
use crate::ir::{Arena, BinaryOp, Expr, ExprId, MAX_EXPR_DEPTH, MAX_EXPR_SIZE, UnaryOp, VarId, Width};

/// The highest power that `**` writes out.
const MAX_EXPONENT: u128 = 64;

/// Expressions over variables of one width, which need no declaration.
///
/// The notation is C's. Variables are unsigned, so `>>`, `/`, `%` and `<` are too, unless a cast or a letter as in `>>s`
/// says otherwise. A constant takes the type of its context. The IR's functions, such as `rotl(x, 3)`, are there too.
///
/// ```
/// let mut formulas = minidec::ir::Formulas::new(minidec::ir::Width::W64);
/// let id = formulas.parse("(int64_t)x >> 3 ^ y >> ~0xfffffffffffffffdUL")?;
/// assert_eq!(formulas.display(id), "(x >>s 3) ^ (y >> ~-3:64)");
/// # Ok::<(), minidec::ir::ParseError>(())
/// ```
#[derive(Clone, Debug)]
pub struct Formulas {
    /// Holds the expressions. Its variables are those that they name.
    pub exprs: Arena,
    width: Width,
    vars: rustc_hash::FxHashMap<String, VarId>,
}

#[derive(Clone, Copy, PartialEq)]
struct Type {
    width: Width,
    is_signed: bool,
}

impl Type {
    fn unsigned(width: Width) -> Type {
        Type { width, is_signed: false }
    }

    /// C's usual arithmetic conversions. A side without a type is a constant.
    fn common(a: Option<Type>, b: Option<Type>) -> Option<Type> {
        match (a, b) {
            (Some(a), Some(b)) if a.width == b.width => Some(Type { is_signed: a.is_signed && b.is_signed, ..a }),
            _ => a.into_iter().chain(b).max_by_key(|it| it.width),
        }
    }
}

impl Formulas {
    /// No expressions yet. Variables have this width, which is that of an integer of a byte or more.
    pub fn new(width: Width) -> Formulas {
        assert!(!matches!(width, Width::W1 | Width::W80), "variables are integers");
        Formulas { exprs: Arena::default(), width, vars: Default::default() }
    }

    /// Reads one more expression. It has the variables' width or more, so a condition is 0 or 1.
    pub fn parse(&mut self, text: &str) -> Result<ExprId, ParseError> {
        let (root, whole) = (syntax::parse(text)?, Type::unsigned(self.width));
        let ignores_types = self.width <= Width::W32 && is_modular(&root);
        let mut lowering = Lowering { ignores_types, formulas: self, text };
        let ty = lowering.type_of(&root).filter(|own| own.width > whole.width).unwrap_or(whole);
        lowering.value(&root, ty)
    }

    /// An expression in the notation that [`Formulas::parse`] reads.
    pub fn display(&self, id: ExprId) -> String {
        let id = match self.exprs[id] {
            Expr::Unary(UnaryOp::Zext, narrow) if self.exprs.width(id) == self.width => narrow,
            _ => id,
        };
        // The IR's text has a space on each side of an infix operator.
        let respell = |word| match word {
            "/" => "/s",
            "%" => "%s",
            ">>u" | "/u" | "%u" | "<u" | "<=u" | ">u" | ">=u" => &word[..word.len() - 1],
            _ => word,
        };
        self.exprs.display(id).to_string().split(' ').map(respell).collect::<Vec<_>>().join(" ")
    }
}

struct Lowering<'a> {
    formulas: &'a mut Formulas,
    text: &'a str,
    /// Whether the result is the same for any type of a constant, as no high bit can reach a low one.
    ignores_types: bool,
}

/// Whether the low bits of a value depend only on the low bits of all its parts.
fn is_modular(node: &Node<'_>) -> bool {
    use BinaryOp::*;
    let is_own = match node.kind {
        Kind::Infix(Infix::Plain([op, _], _)) => matches!(op, Add | Sub | Mul | And | Or | Xor | Shl),
        Kind::Number(..) | Kind::Name(_) | Kind::Prefix(_) | Kind::Infix(Infix::Power) => true,
        Kind::Cast(cast) => cast.width.is_none_or(|width| width < Width::W64),
        Kind::LogicalNot | Kind::Infix(Infix::Logical(_)) | Kind::Select | Kind::Call(_) => false,
    };
    is_own && node.operands.iter().all(is_modular)
}

/// Whether a number is above the range of the signed type of this width.
fn is_too_large(value: u128, width: Width) -> bool {
    value >= width.sign_bit()
}

/// Whether C makes a constant unsigned, where it would otherwise be signed at this width.
fn is_unsigned(value: u128, suffix: Suffix, width: Width) -> bool {
    suffix.is_unsigned || !suffix.is_decimal && width >= Width::W32 && is_too_large(value, width)
}

/// The first constant that passes a test, of those that give their type to arithmetic on constants.
fn find_constant<'a>(node: &'a Node<'a>, test: &impl Fn(&Node<'_>) -> bool) -> Option<&'a Node<'a>> {
    let operands = match node.kind {
        Kind::Number(..) => return test(node).then_some(node),
        Kind::Infix(Infix::Plain([BinaryOp::Shl | BinaryOp::ShrU, _], _)) => &node.operands[..1],
        Kind::Select => &node.operands[1..],
        _ => &node.operands[..],
    };
    operands.iter().find_map(|operand| find_constant(operand, test))
}

impl Lowering<'_> {
    fn exprs(&mut self) -> &mut Arena {
        &mut self.formulas.exprs
    }

    fn default_type(&self) -> Type {
        Type::unsigned(self.formulas.width)
    }

    /// Arithmetic on a truth value is done at the variables' width.
    fn promoted(&self, ty: Option<Type>) -> Option<Type> {
        ty.map(|ty| if ty.width == Width::W1 { self.default_type() } else { ty })
    }

    fn named_type(&self, cast: Cast) -> Type {
        Type { width: cast.width.unwrap_or(self.formulas.width), is_signed: cast.is_signed }
    }

    /// The type in which an operator on two values works. A constant with a `u` makes it unsigned.
    fn operand_type(&self, op: BinaryOp, a: &Node<'_>, b: &Node<'_>) -> Option<Type> {
        use BinaryOp::*;
        if matches!(op, Shl | ShrU | ShrS | RotateLeft | RotateRight) {
            return self.promoted(self.type_of(a));
        }
        let types = [self.type_of(a), self.type_of(b)];
        let common = Type::common(types[0], types[1]);
        let is_logical = matches!(op, And | Or | Xor | Eq | Ne) && types.iter().all(Option::is_some);
        let common = if is_logical { common } else { self.promoted(common) };
        common.map(|ty| self.with_suffixes(ty, [a, b], types))
    }

    fn with_suffixes(&self, ty: Type, sides: [&Node<'_>; 2], types: [Option<Type>; 2]) -> Type {
        let test = |node: &Node<'_>| matches!(node.kind, Kind::Number(value, suffix, _) if is_unsigned(value, suffix, ty.width));
        let is_unsigned =
            sides.iter().zip(types).any(|(side, own)| own.is_none() && find_constant(side, &test).is_some());
        Type { is_signed: ty.is_signed && !is_unsigned, ..ty }
    }

    /// An operand, converted to its operator's type. A constant that would turn negative there is an error.
    fn operand(&mut self, node: &Node<'_>, ty: Type) -> Result<ExprId, ParseError> {
        let test = |node: &Node<'_>| matches!(node.kind, Kind::Number(value, ..) if is_too_large(value, ty.width));
        let is_minimum = matches!(node.kind, Kind::Prefix(UnaryOp::Neg))
            && matches!(node.operands[0].kind, Kind::Number(value, ..) if value == ty.width.sign_bit());
        let id = self.value(node, ty)?;
        if ty.is_signed
            && !self.ignores_types
            && !is_minimum
            && self.type_of(node).is_none()
            && let Some(constant) = find_constant(node, &test)
        {
            let problem = format!("this number does not fit its context, which is signed and has {} bits", ty.width);
            return Err(error(self.text, constant.offset, problem));
        }
        Ok(id)
    }

    /// `None` for constants alone, which take the type of their context.
    fn type_of(&self, node: &Node<'_>) -> Option<Type> {
        let operands = &node.operands;
        match node.kind {
            Kind::Number(value, suffix, None) if suffix.is_long && !self.ignores_types => {
                let is_unsigned = suffix.is_unsigned || is_too_large(value, Width::W64);
                Some(Type { width: Width::W64, is_signed: !is_unsigned })
            }
            Kind::Number(_, _, width) => width.map(Type::unsigned),
            Kind::Name(_) => Some(self.default_type()),
            Kind::Prefix(_) | Kind::Infix(Infix::Power) => self.promoted(self.type_of(&operands[0])),
            Kind::LogicalNot | Kind::Infix(Infix::Logical(_)) => Some(Type::unsigned(Width::W1)),
            // C's integer promotion, to no more than the variables' width.
            Kind::Cast(cast) => match (self.named_type(cast), self.formulas.width.min(Width::W32)) {
                (named, int) if named.width >= int => Some(named),
                (_, int) => Some(Type { width: int, is_signed: true }),
            },
            Kind::Select => {
                let types = [self.type_of(&operands[1]), self.type_of(&operands[2])];
                let common = Type::common(types[0], types[1]);
                let common = if types.contains(&None) { self.promoted(common) } else { common };
                common.map(|ty| self.with_suffixes(ty, [&operands[1], &operands[2]], types))
            }
            Kind::Infix(Infix::Plain([op, _], _)) | Kind::Call(Operator::Binary(op)) => {
                match op.result_width(Width::W128) {
                    Width::W128 if op.accepts(Width::W64, Width::W32) => self.promoted(self.type_of(&operands[1])),
                    Width::W128 => self.operand_type(op, &operands[0], &operands[1]),
                    width => Some(Type::unsigned(width)),
                }
            }
            Kind::Call(Operator::Unary(op, stated)) => {
                let operand = self.type_of(&operands[0]).unwrap_or(self.default_type());
                stated.or(op.implied_width(operand.width)).map(Type::unsigned)
            }
            Kind::Call(_) => unreachable!("the parser takes no other function"),
        }
    }

    fn checked(&self, id: ExprId, offset: usize) -> Result<ExprId, ParseError> {
        let exprs = &self.formulas.exprs;
        if exprs.depth(id) > MAX_EXPR_DEPTH || exprs.size(id) > MAX_EXPR_SIZE {
            let problem = format!("an expression has at most {MAX_EXPR_DEPTH} levels and {MAX_EXPR_SIZE} nodes");
            return Err(error(self.text, offset, problem));
        }
        check_node(exprs, id).map(|()| id).map_err(|problem| error(self.text, offset, problem))
    }

    /// The value, converted to a type.
    fn value(&mut self, node: &Node<'_>, wanted: Type) -> Result<ExprId, ParseError> {
        let own = self.type_of(node).unwrap_or(wanted);
        let id = self.build(node, own).and_then(|id| self.checked(id, node.offset))?;
        let exprs = self.exprs();
        let id = if own.is_signed { exprs.resize_signed(id, wanted.width) } else { exprs.resize(id, wanted.width) };
        self.checked(id, node.offset)
    }

    fn truth(&mut self, node: &Node<'_>) -> Result<ExprId, ParseError> {
        let own = self.type_of(node).unwrap_or(self.default_type());
        let id = self.value(node, own)?;
        Ok(if own.width == Width::W1 { id } else { self.exprs().binary_const(BinaryOp::Ne, id, 0) })
    }

    /// A value that C evaluates only on one outcome of a test. The IR always does, so on the other it divides by 1.
    fn only_if(&mut self, test: ExprId, outcome: bool, value: ExprId) -> ExprId {
        self.exprs().rewrite(value, &mut |exprs, id| match exprs[id] {
            Expr::Binary(op, a, b) if op.divides() && exprs.may_fault(id) => {
                let one = exprs.constant(1, exprs.width(b));
                let divisor = if outcome { exprs.select(test, b, one) } else { exprs.select(test, one, b) };
                exprs.binary(op, a, divisor)
            }
            _ => id,
        })
    }

    /// The value, which has this type.
    fn build(&mut self, node: &Node<'_>, ty: Type) -> Result<ExprId, ParseError> {
        let (operands, text) = (&node.operands, self.text);
        let fail = |problem: String| Err(error(text, node.offset, problem));
        Ok(match node.kind {
            Kind::Number(value, ..) if value > ty.width.mask() => {
                return fail(format!(
                    "this number needs {} bits, and its context has {}",
                    Width::holding(value),
                    ty.width
                ));
            }
            Kind::Number(value, ..) => self.exprs().constant(value, ty.width),
            Kind::Name(name) if !is_free_name(name) => return fail(format!("`{name}` cannot name a variable")),
            Kind::Name(name) => {
                let Formulas { exprs, vars, width } = self.formulas;
                let var = vars.get(name).copied();
                let var = var.unwrap_or_else(|| *vars.entry(name.into()).or_insert(exprs.var_called(name, *width)));
                exprs.var(var)
            }
            Kind::Prefix(op) => match self.value(&operands[0], ty)? {
                a if let (UnaryOp::Neg, Some(value)) = (op, self.exprs().as_const(a)) => {
                    self.exprs().constant(value.wrapping_neg(), ty.width)
                }
                a => self.exprs().unary(op, a),
            },
            Kind::LogicalNot => self.truth(&operands[0]).map(|a| self.exprs().unary(UnaryOp::Not, a))?,
            Kind::Cast(cast) => {
                let named = self.named_type(cast);
                let a = match operands[0].kind {
                    Kind::Number(value, ..) => self.exprs().constant(value, named.width),
                    _ => self.value(&operands[0], named)?,
                };
                if named.is_signed { self.exprs().resize_signed(a, ty.width) } else { self.exprs().resize(a, ty.width) }
            }
            Kind::Select => {
                let (p, a, b) =
                    (self.truth(&operands[0])?, self.operand(&operands[1], ty)?, self.operand(&operands[2], ty)?);
                let (a, b) = (self.only_if(p, true, a), self.only_if(p, false, b));
                self.exprs().select(p, a, b)
            }
            Kind::Infix(Infix::Logical(op)) => {
                let (a, b) = (self.truth(&operands[0])?, self.truth(&operands[1])?);
                let b = self.only_if(a, op == BinaryOp::And, b);
                self.exprs().binary(op, a, b)
            }
            Kind::Infix(Infix::Power) => {
                let Kind::Number(exponent @ ..=MAX_EXPONENT, ..) = operands[1].kind else {
                    return fail(format!("an exponent is a number of at most {MAX_EXPONENT}"));
                };
                let (base, exprs) = (self.value(&operands[0], ty)?, self.exprs());
                let power = (0..exponent).map(|_| base).reduce(|a, b| exprs.binary(BinaryOp::Mul, a, b));
                power.unwrap_or_else(|| exprs.constant(1, ty.width))
            }
            Kind::Infix(Infix::Plain(ops, mirrored)) => self.binary(ops, mirrored, operands, ty)?,
            Kind::Call(Operator::Binary(op)) => self.binary([op; 2], false, operands, ty)?,
            Kind::Call(Operator::Unary(op, _)) => {
                let own = self.type_of(&operands[0]).unwrap_or(self.default_type());
                self.value(&operands[0], own).map(|a| self.exprs().convert(op, a, ty.width))?
            }
            Kind::Call(_) => unreachable!("the parser takes no other function"),
        })
    }

    fn binary(
        &mut self,
        ops: [BinaryOp; 2],
        mirrored: bool,
        operands: &[Node<'_>],
        ty: Type,
    ) -> Result<ExprId, ParseError> {
        let [left, right] = match (ops[0], ops[0].result_width(Width::W128)) {
            (op, _) if op.accepts(Width::W64, Width::W32) => {
                [Type::unsigned(sibling_width(op, ty.width, true).unwrap_or(ty.width)), ty]
            }
            (_, Width::W128) => [ty; 2],
            (op, _) => [self.operand_type(op, &operands[0], &operands[1]).unwrap_or(self.default_type()); 2],
        };
        let (a, b) = (self.operand(&operands[0], left)?, self.operand(&operands[1], right)?);
        let (a, b) = if mirrored { (b, a) } else { (a, b) };
        Ok(self.exprs().binary(ops[usize::from(left.is_signed)], a, b))
    }
}
