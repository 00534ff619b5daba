//! Parses expressions. A constant, or arithmetic on constants alone, takes its width from its sibling or its place, and
//! otherwise has 32 bits.

use rustc_hash::FxHashMap;

use super::lex::{Kind, ParseError, Tokens};
use super::spelling::{Operator, SELECT, infix_precedence, sibling_width};
use super::types::{TypeName, TypeParser};
use crate::ir::names::is_free_name;
use crate::ir::validate::check_node;
use crate::ir::{Arena, BinaryOp, ExprId, MAX_EXPR_DEPTH, StackSlotId, Symbol, SymbolKind, UnaryOp, VarId, Width};
use crate::types::TypeRef;

pub(super) type Parsed<T> = Result<T, ParseError>;

#[derive(Clone, Copy)]
enum Literal {
    Integer { negative: bool, magnitude: u128 },
    Decimal(f32, f64),
    Undefined,
}

/// An expression, or one of literals alone that waits for its width.
#[derive(Clone, Copy)]
enum Operand {
    Built(ExprId),
    Pending(Literal, usize),
    /// The place of an operator in [`ExprParser::deferred`], and the height of its tree.
    Deferred(usize, usize),
}

/// An operator that gives its own width to its operands.
#[derive(Clone, Copy)]
enum Deferred {
    Unary(UnaryOp, Operand),
    Binary(BinaryOp, Operand, Operand),
}

impl Operand {
    /// The height of a tree that has no width yet.
    fn open_height(self) -> Option<usize> {
        match self {
            Operand::Built(_) => None,
            Operand::Pending(..) => Some(1),
            Operand::Deferred(_, height) => Some(height),
        }
    }
}

/// The names in one function, and the parser of its expressions.
pub(super) struct ExprParser<'t, 'a> {
    pub(super) tokens: &'t mut Tokens<'a>,
    pub(super) exprs: Arena,
    pub(super) vars: FxHashMap<&'a str, VarId>,
    pub(super) symbols: FxHashMap<(String, usize), ExprId>,
    pub(super) types: TypeParser,
    /// Each with its offset in the text.
    deferred: Vec<(Deferred, usize)>,
    nesting: usize,
}

impl<'t, 'a> ExprParser<'t, 'a> {
    pub(super) fn new(tokens: &'t mut Tokens<'a>) -> Self {
        ExprParser {
            tokens,
            exprs: Arena::default(),
            vars: FxHashMap::default(),
            symbols: FxHashMap::default(),
            types: TypeParser::default(),
            deferred: Vec::new(),
            nesting: 0,
        }
    }

    /// An expression, in a place that gives a bare constant this width.
    pub(super) fn expr(&mut self, inferred: Option<Width>) -> Parsed<ExprId> {
        let operand = self.infix(SELECT)?;
        self.settle(operand, inferred)
    }

    pub(super) fn width(&self, digits: &str, offset: usize) -> Parsed<Width> {
        let width = Width::WITH_EXTENDED.into_iter().find(|width| digits.parse() == Ok(width.bits()));
        width.ok_or_else(|| self.tokens.error_at(offset, "a width is 1, 8, 16, 32, 64, 80 or 128"))
    }

    pub(super) fn width_suffix(&mut self) -> Parsed<Option<Width>> {
        if self.tokens.peek().kind != Kind::Width {
            return Ok(None);
        }
        let token = self.tokens.advance();
        self.width(&token.text[1..], token.offset).map(Some)
    }

    pub(super) fn var_name(&mut self) -> Parsed<&'a str> {
        if is_free_name(self.tokens.peek().text) {
            Ok(self.tokens.advance().text)
        } else {
            Err(self.tokens.expected("a variable"))
        }
    }

    pub(super) fn var_called(&mut self, name: &'a str, width: Width) -> VarId {
        *self.vars.entry(name).or_insert_with(|| self.exprs.var_called(name, width))
    }

    /// A variable. Its first mention fixes its width.
    pub(super) fn var(&mut self, inferred: Option<Width>) -> Parsed<VarId> {
        let offset = self.tokens.peek().offset;
        let (name, stated) = (self.var_name()?, self.width_suffix()?);
        let var = self.var_called(name, stated.or(inferred).unwrap_or(Width::W32));
        match self.exprs.var_width(var) {
            width if stated.is_none_or(|stated| stated == width) => Ok(var),
            width => Err(self.tokens.error_at(offset, format!("`{name}` has {width} bits since its first mention"))),
        }
    }

    /// The type after `of`, if that comes next.
    pub(super) fn source_type(&mut self) -> Parsed<Option<TypeRef>> {
        let name = TypeName::annotation(self.tokens)?;
        self.types.resolve(name, self.tokens)
    }

    /// What follows the `@` of a symbol.
    pub(super) fn symbol_key(&mut self) -> Parsed<(String, usize)> {
        Ok((self.tokens.name()?, if self.tokens.eat("#") { self.tokens.number()? } else { 0 }))
    }

    /// A whole number, as a bit pattern of this width.
    pub(super) fn pattern(&mut self, width: Width) -> Parsed<u128> {
        let offset = self.tokens.peek().offset;
        let (negative, magnitude) = (self.tokens.eat("-"), self.tokens.number()?);
        self.fit(negative, magnitude, width, offset)
    }

    fn fit(&self, negative: bool, magnitude: u128, width: Width, offset: usize) -> Parsed<u128> {
        match negative {
            true if magnitude <= width.sign_bit() => Ok(magnitude.wrapping_neg() & width.mask()),
            false if magnitude <= width.mask() => Ok(magnitude),
            _ => Err(self.tokens.error_at(offset, format!("this number does not fit in {width} bits"))),
        }
    }

    fn settle(&mut self, operand: Operand, inferred: Option<Width>) -> Parsed<ExprId> {
        let width = inferred.unwrap_or(Width::W32);
        let pattern = match operand {
            Operand::Built(id) => return Ok(id),
            Operand::Deferred(at, _) => {
                let id = match self.deferred[at].0 {
                    Deferred::Unary(op, a) => self.settle(a, inferred).map(|a| self.exprs.unary(op, a))?,
                    Deferred::Binary(op, a, b) => {
                        let (a, b) = (self.settle(a, inferred)?, self.settle(b, inferred)?);
                        self.exprs.binary(op, a, b)
                    }
                };
                return self.checked(id, self.deferred[at].1).map(|_| id);
            }
            Operand::Pending(Literal::Undefined, _) => return Ok(self.exprs.undefined(width)),
            Operand::Pending(Literal::Integer { negative, magnitude }, offset) => {
                self.fit(negative, magnitude, width, offset)?
            }
            Operand::Pending(Literal::Decimal(single, double), offset) => match width {
                Width::W32 => single.to_bits().into(),
                Width::W64 => double.to_bits().into(),
                _ => return Err(self.tokens.error_at(offset, "a decimal fraction has 32 or 64 bits")),
            },
        };
        Ok(self.exprs.constant(pattern, width))
    }

    /// Keeps an operator until its context gives it a width. `below` is the height of its operands.
    fn defer(&mut self, operator: Deferred, below: usize, offset: usize) -> Parsed<Operand> {
        self.deferred.push((operator, offset));
        let operand = Operand::Deferred(self.deferred.len() - 1, below + 1);
        if below < MAX_EXPR_DEPTH { Ok(operand) } else { Err(self.too_deep(offset)) }
    }

    fn checked(&self, id: ExprId, offset: usize) -> Parsed<Operand> {
        if self.exprs.depth(id) > MAX_EXPR_DEPTH {
            return Err(self.too_deep(offset));
        }
        check_node(&self.exprs, id)
            .map(|()| Operand::Built(id))
            .map_err(|problem| self.tokens.error_at(offset, problem))
    }

    fn too_deep(&self, offset: usize) -> ParseError {
        self.tokens.error_at(offset, format!("an expression is more than {MAX_EXPR_DEPTH} levels deep"))
    }

    fn known_width(&self, operand: Operand) -> Option<Width> {
        if let Operand::Built(id) = operand { Some(self.exprs.width(id)) } else { None }
    }

    fn pair(&mut self, op: BinaryOp, a: Operand, b: Operand) -> Parsed<(ExprId, ExprId)> {
        let a = self.settle(a, self.known_width(b).and_then(|other| sibling_width(op, other, true)))?;
        Ok((a, self.settle(b, sibling_width(op, self.exprs.width(a), false))?))
    }

    fn binary(&mut self, op: BinaryOp, (a, b): (ExprId, ExprId), offset: usize) -> Parsed<Operand> {
        let id = self.exprs.binary(op, a, b);
        self.checked(id, offset)
    }

    fn nested(&mut self, inside: impl FnOnce(&mut Self) -> Parsed<Operand>) -> Parsed<Operand> {
        // An operator and its parentheses are one level of the tree, and two of the parser.
        if self.nesting > 2 * MAX_EXPR_DEPTH {
            return Err(self.too_deep(self.tokens.peek().offset));
        }
        self.nesting += 1;
        let operand = inside(self);
        self.nesting -= 1;
        operand
    }

    fn infix(&mut self, binding: u8) -> Parsed<Operand> {
        self.nested(|this| {
            let mut left = this.prefix()?;
            loop {
                let token = this.tokens.peek();
                let (op, mirrored) = match Operator::named(token.text) {
                    Some(Operator::Binary(op)) => (op, false),
                    Some(Operator::Mirrored(op)) => (op, true),
                    _ if binding <= SELECT && this.tokens.eat("?") => return this.select(left, token.offset),
                    _ => return Ok(left),
                };
                let Some(precedence) = infix_precedence(op).filter(|&precedence| precedence >= binding) else {
                    return Ok(left);
                };
                this.tokens.advance();
                let right = this.infix(precedence + 1)?;
                if let Some((a, b)) = left.open_height().zip(right.open_height())
                    && op.result_width(Width::W32) == Width::W32
                {
                    left = this.defer(Deferred::Binary(op, left, right), a.max(b), token.offset)?;
                    continue;
                }
                let (a, b) = this.pair(op, left, right)?;
                left = this.binary(op, if mirrored { (b, a) } else { (a, b) }, token.offset)?;
            }
        })
    }

    fn select(&mut self, condition: Operand, offset: usize) -> Parsed<Operand> {
        let condition = self.settle(condition, Some(Width::W1))?;
        let then = self.infix(SELECT)?;
        self.tokens.expect(":")?;
        let otherwise = self.infix(SELECT)?;
        let then = self.settle(then, self.known_width(otherwise))?;
        let otherwise = self.settle(otherwise, Some(self.exprs.width(then)))?;
        let id = self.exprs.select(condition, then, otherwise);
        self.checked(id, offset)
    }

    fn prefix(&mut self) -> Parsed<Operand> {
        let token = self.tokens.peek();
        let op = match token.text {
            "-" if self.tokens.ahead(1).kind != Kind::Number => UnaryOp::Neg,
            "~" | "!" => UnaryOp::Not,
            _ => return self.postfix(),
        };
        self.tokens.advance();
        let operand = self.nested(Self::prefix)?;
        if let Some(below) = operand.open_height().filter(|_| token.text != "!") {
            return self.defer(Deferred::Unary(op, operand), below, token.offset);
        }
        let operand = self.settle(operand, (token.text == "!").then_some(Width::W1))?;
        if token.text == "!" && self.exprs.width(operand) != Width::W1 {
            return Err(self.tokens.error_at(token.offset, "`!` takes a truth value; use `~` or `== 0`"));
        }
        let id = self.exprs.unary(op, operand);
        self.checked(id, token.offset)
    }

    fn postfix(&mut self) -> Parsed<Operand> {
        let mut operand = self.primary()?;
        while let token @ ("[" | "->") = self.tokens.peek().text {
            let offset = self.tokens.advance().offset;
            let base = self.settle(operand, Some(Width::W64))?;
            let (displacement, width) = if token == "[" { self.element(offset)? } else { self.field()? };
            let address =
                displacement.map_or(base, |displacement| self.exprs.binary(BinaryOp::Add, base, displacement));
            self.checked(address, offset)?;
            let id = self.exprs.load(address, width);
            operand = self.checked(id, offset)?;
        }
        Ok(operand)
    }

    fn element(&mut self, offset: usize) -> Parsed<(Option<ExprId>, Width)> {
        let index = self.expr(Some(Width::W64))?;
        self.tokens.expect("]")?;
        let width = self.width_suffix()?.unwrap_or(Width::W32);
        let scaled = if width == Width::W8 {
            index
        } else {
            self.exprs.binary_const(BinaryOp::Mul, index, width.bytes().into())
        };
        self.checked(scaled, offset).map(|_| (Some(scaled), width))
    }

    fn field(&mut self) -> Parsed<(Option<ExprId>, Width)> {
        let offset = self.tokens.peek().text.strip_prefix("field_").and_then(|hex| u64::from_str_radix(hex, 16).ok());
        let offset = offset.ok_or_else(|| self.tokens.expected("a field, such as `field_1c`"))?;
        self.tokens.advance();
        let displacement = (offset != 0).then(|| self.exprs.constant(offset.into(), Width::W64));
        Ok((displacement, self.width_suffix()?.unwrap_or(Width::W32)))
    }

    fn primary(&mut self) -> Parsed<Operand> {
        let token = self.tokens.peek();
        let id = match (token.kind, token.text) {
            (Kind::Number, _) | (_, "-" | "undefined") => return self.literal(),
            (_, "(") => {
                self.tokens.advance();
                let inside = self.infix(SELECT)?;
                return self.tokens.expect(")").map(|()| inside);
            }
            (_, "true" | "false") => self.exprs.constant((self.tokens.advance().text == "true").into(), Width::W1),
            _ if self.tokens.eat("frame") => {
                let slot: u32 = self.tokens.attribute("#")?.unwrap_or(0);
                self.exprs.frame_of(StackSlotId::new(slot as usize))
            }
            (Kind::Quoted, _) | (_, "@") => self.symbol()?,
            (Kind::Word, _) if self.tokens.ahead(1).text == "(" => return self.application(),
            (Kind::Word, name) if is_free_name(name) => self.var(None).map(|var| self.exprs.var(var))?,
            _ => return Err(self.tokens.expected("a value")),
        };
        Ok(Operand::Built(id))
    }

    /// `@name`, or a string with its address.
    pub(super) fn symbol(&mut self) -> Parsed<ExprId> {
        let offset = self.tokens.peek().offset;
        if self.tokens.eat("@") {
            let key = self.symbol_key()?;
            let hint = "declare this symbol before the first block, as in `symbol @name = function 0x1000`";
            return self.symbols.get(&key).copied().ok_or_else(|| self.tokens.error_at(offset, hint));
        }
        let kind = SymbolKind::String(self.tokens.quoted()?.into());
        self.tokens.expect("@")?;
        let address: u64 = self.tokens.number()?;
        let ty = self.source_type()?;
        Ok(self.exprs.symbol(Symbol { name: format!("string_{address:x}").into(), address, kind, ty }))
    }

    fn literal(&mut self) -> Parsed<Operand> {
        let offset = self.tokens.peek().offset;
        let negative = self.tokens.eat("-");
        let text = self.tokens.peek().text;
        let literal = match (text.parse::<f32>(), text.parse::<f64>()) {
            _ if self.tokens.eat("undefined") => Literal::Undefined,
            (Ok(single), Ok(double)) if text.contains('.') => {
                self.tokens.advance();
                if negative { Literal::Decimal(-single, -double) } else { Literal::Decimal(single, double) }
            }
            _ => Literal::Integer { negative, magnitude: self.tokens.number()? },
        };
        match self.width_suffix()? {
            None => Ok(Operand::Pending(literal, offset)),
            stated => self.settle(Operand::Pending(literal, offset), stated).map(Operand::Built),
        }
    }

    fn application(&mut self) -> Parsed<Operand> {
        let operator =
            Operator::named(self.tokens.peek().text).ok_or_else(|| self.tokens.expected("an operator's name"))?;
        let offset = self.tokens.advance().offset;
        self.tokens.expect("(")?;
        let id = match operator {
            Operator::Load(width) => self.expr(Some(Width::W64)).map(|address| self.exprs.load(address, width))?,
            Operator::Unary(op, None) => self.expr(None).map(|a| self.exprs.unary(op, a))?,
            Operator::Unary(op, Some(width)) => self.expr(None).map(|a| self.exprs.convert(op, a, width))?,
            Operator::Binary(op) | Operator::Mirrored(op) => {
                let a = self.infix(SELECT)?;
                self.tokens.expect(",")?;
                let b = self.infix(SELECT)?;
                self.pair(op, a, b).map(|(a, b)| self.exprs.binary(op, a, b))?
            }
            Operator::Ternary(op) => {
                let a = self.expr(None)?;
                let width = self.exprs.width(a);
                let mut next = || self.tokens.expect(",").and_then(|()| self.expr(Some(width)));
                let operands = [a, next()?, next()?];
                self.exprs.ternary(op, operands)
            }
        };
        self.tokens.expect(")")?;
        self.checked(id, offset)
    }
}
