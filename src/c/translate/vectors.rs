//! Vectors, with the operators, subscripts and compound literals of GNU C's vector extension.

use smallvec::SmallVec;

use super::arithmetic::infix_of;
use super::expressions::ExprTranslator;
use super::value::Value;
use crate::c::ast::{ExprId, Infix, Prefix};
use crate::c::lanes::{self, lanes_of};
use crate::c::tree::{Kind, NodeId, Source};
use crate::c::types::{Lane, Type};
use crate::ir::Width::{self, *};
use crate::ir::{BinaryOp, LaneOp, Reading, TernaryOp, UnaryOp};

impl<'a> ExprTranslator<'a> {
    /// The lanes that a node of 128 bits has by itself, if it is a vector.
    fn own_lanes(&self, node: NodeId) -> Option<Lane> {
        use BinaryOp::{And, Lanes, Or, Shl, ShrU, Xor};
        match self.tree[node] {
            _ if self.tree.width(node) != W128 => None,
            Kind::Local(local, _) => self.locals.ty(local).lanes(),
            Kind::Binary(Lanes(op, width), a, _) => Some(
                self.own_lanes(a)
                    .filter(|own| op.moves_lanes() && own.width() == width)
                    .unwrap_or(lanes_of(op, width).1),
            ),
            Kind::Ternary(TernaryOp::LanesMulAdd(_, width), ..) => Some(Lane::Float(width)),
            Kind::Unary(UnaryOp::Not, a) | Kind::Binary(Shl | ShrU, a, _) => self.own_lanes(a),
            Kind::Binary(And | Or | Xor, a, b) => {
                self.own_lanes(a).or_else(|| self.own_lanes(b)).or_else(|| self.tree.converted_lanes(node))
            }
            _ => None,
        }
    }

    /// Translates a node of 128 bits as a vector, if it is one or its user takes one.
    pub(super) fn vector(&mut self, node: NodeId, hint: Option<Type>) -> Option<Value<'a>> {
        let (tree, wanted) = (self.tree, hint.and_then(Type::lanes));
        let lanes = wanted.or_else(|| self.own_lanes(node))?;
        if tree.is_undefined(node) {
            return None;
        }
        if let Some(literal) = self.literal(node, lanes) {
            return Some(literal);
        }
        let bits = |this: &Self| this.own_lanes(node).or(wanted).map(Lane::as_integer);
        Some(match tree[node] {
            Kind::Binary(BinaryOp::Lanes(op, width), a, b) => self.lanes(op, width, a, b),
            Kind::Unary(UnaryOp::Not, a) => {
                let operand = self.value_for(a, Type::vector(bits(self)?));
                self.build.prefix(Prefix::Complement, operand.expr)
            }
            Kind::Binary(op @ (BinaryOp::And | BinaryOp::Or | BinaryOp::Xor), a, b) => {
                self.infix(infix_of(op)?, bits(self)?, a, b)
            }
            _ => return None,
        })
    }

    /// A compound literal, for a constant or for a vector that is put together from the lanes of others. Narrow lanes are
    /// too many to list, unless they are constants.
    fn literal(&mut self, node: NodeId, wanted: Lane) -> Option<Value<'a>> {
        let (tree, is_constant) = (self.tree, self.tree.as_const(node).is_some());
        let candidates = [wanted, Lane::Unsigned(W64), Lane::Unsigned(W32)];
        let (lanes, mut sources) = (candidates.into_iter().filter(|lanes| is_constant || lanes.width() >= W32))
            .find_map(|lanes| Some((lanes, tree.lane_sources(node, lanes.width(), lanes.count())?)))?;
        if sources.iter().all(|&source| source == Source::Const(0)) {
            sources.truncate(1);
        }
        let items: SmallVec<[_; 4]> = sources.into_iter().map(|source| self.source(source, lanes).expr).collect();
        let literal = self.build.exprs.compound_literal(&items, Type::vector(lanes));
        Some(self.build.value(literal))
    }

    /// One lane, as a scalar.
    fn source(&mut self, source: Source, lanes: Lane) -> Value<'a> {
        let element = lanes.element();
        let value = match source {
            Source::Const(pattern) => self.build.constant(
                pattern,
                lanes.width(),
                if element.is_signed() { Reading::Signed } else { Reading::Unsigned },
            ),
            Source::Scalar(node) if self.tree.width(node) < lanes.width() => self.exact_number(node, false),
            Source::Scalar(node) => self.value(node, Some(element)),
            Source::Lane(node, index) => {
                // Only the sign would be cast, and the lane converts by itself.
                let own = self.own_lanes(node).filter(|own| own.as_integer() == *own && own.width() == lanes.width());
                let lanes = own.filter(|_| element.is_int()).unwrap_or(lanes);
                let (vector, index) =
                    (self.value_for(node, Type::vector(lanes)), self.build.constant(index.into(), W32, Reading::Plain));
                let lane = self.build.exprs.lane(vector.expr, index.expr);
                self.build.value(lane)
            }
        };
        self.build.assignable(value, element)
    }

    /// The low bits of a vector, if they are one of its lanes or of another's.
    pub(super) fn extracted(&mut self, vector: NodeId, width: Width, hint: Option<Type>) -> Option<Value<'a>> {
        self.own_lanes(vector).filter(|_| width > W1)?;
        let source = self.tree.lane_sources(vector, width, 1)?[0];
        let own = if let Source::Lane(node, _) = source { self.own_lanes(node) } else { None };
        let is_float = hint.map_or(own == Some(Lane::Float(width)), |hint| hint == Type::float(width));
        Some(self.source(source, if is_float { Lane::Float(width) } else { Lane::Unsigned(width) }))
    }

    fn lanes(&mut self, op: LaneOp, width: Width, a: NodeId, b: NodeId) -> Value<'a> {
        let (input, _) = lanes_of(op, width);
        let count = self.tree.as_const(b).filter(|&count| count < u128::from(width.bits()));
        let operator = match op {
            LaneOp::Shl | LaneOp::ShrU | LaneOp::ShrS if let Some(count) = count => {
                let (vector, count) =
                    (self.value_for(a, Type::vector(input)), self.build.constant(count, W32, Reading::Plain));
                let shifted = self.build.exprs.infix(
                    if op == LaneOp::Shl { Infix::Shl } else { Infix::Shr },
                    vector.expr,
                    count.expr,
                );
                return self.build.value(shifted);
            }
            LaneOp::DivS | LaneOp::DivU if self.splat(b, input).is_some_and(|it| it != 0 && it != width.mask()) => {
                Infix::Div
            }
            _ if let Some(helper) = lanes::operator(op, width) => {
                let [a, b] =
                    [a, b].map(|node| if op == LaneOp::InterleaveLow { self.with_any_high_half(node) } else { node });
                let args = [(a, 0), (b, 1)].map(|(node, at)| self.value(node, Some(helper.signature.params[at])));
                return self.build.call_helper(helper, &args);
            }
            LaneOp::Add => Infix::Add,
            LaneOp::Sub => Infix::Sub,
            LaneOp::Mul => Infix::Mul,
            LaneOp::Float(op) => infix_of(BinaryOp::Float(op)).expect("the others have helpers"),
            LaneOp::Eq | LaneOp::FloatEq => Infix::Equal,
            LaneOp::GtS => Infix::Greater,
            LaneOp::FloatLt => Infix::Less,
            LaneOp::FloatLe => Infix::LessOrEqual,
            _ => unreachable!("`{op}` has a helper"),
        };
        self.infix(operator, input, a, b)
    }

    /// A vector with the same low half.
    fn with_any_high_half(&self, node: NodeId) -> NodeId {
        match self.tree.lane_sources(node, W64, 1).as_deref() {
            Some(&[Source::Lane(whole, 0)]) => whole,
            Some(&[Source::Scalar(low)])
                if let (Kind::Unary(UnaryOp::Trunc, whole), W64) = (self.tree[low], self.tree.width(low)) =>
            {
                whole
            }
            _ => node,
        }
    }

    /// The constant that every lane of a node holds.
    fn splat(&self, node: NodeId, lanes: Lane) -> Option<u128> {
        let (pattern, width) = (self.tree.as_const(node).filter(|_| !self.tree.is_undefined(node))?, lanes.width());
        let is_spelled = !matches!(lanes, Lane::Signed(W64)) || pattern & width.mask() != width.sign_bit();
        (pattern == pattern.rotate_left(width.bits()) && is_spelled).then_some(pattern & width.mask())
    }

    /// C's operator on vectors. It spreads a scalar over the lanes, so one constant may be written as that.
    fn infix(&mut self, operator: Infix, lanes: Lane, a: NodeId, b: NodeId) -> Value<'a> {
        let (ty, is_integer) = (Type::vector(lanes), lanes.as_integer() == lanes);
        let scalar = |this: &mut Self, pattern| -> ExprId { this.source(Source::Const(pattern), lanes).expr };
        let (operator, a, b) = match (operator, self.splat(a, lanes), self.splat(b, lanes)) {
            (Infix::Add, _, Some(pattern)) if is_integer && pattern > lanes.width().sign_bit() => {
                (Infix::Sub, self.value_for(a, ty).expr, scalar(self, pattern.wrapping_neg() & lanes.width().mask()))
            }
            (_, _, Some(pattern)) => (operator, self.value_for(a, ty).expr, scalar(self, pattern)),
            (Infix::Sub, Some(0), _) if is_integer => {
                let operand = self.value_for(b, ty);
                return self.build.prefix(Prefix::Negate, operand.expr);
            }
            (Infix::Greater, Some(pattern), _) => (Infix::Less, self.value_for(b, ty).expr, scalar(self, pattern)),
            (_, Some(pattern), _) => (operator, scalar(self, pattern), self.value_for(b, ty).expr),
            _ => (operator, self.value_for(a, ty).expr, self.value_for(b, ty).expr),
        };
        let result = self.build.exprs.infix(operator, a, b);
        self.build.value(result)
    }
}
