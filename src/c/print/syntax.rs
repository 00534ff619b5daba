//! C expressions as they are spelled, and the parentheses that they need.

use crate::ir::index_type;

index_type! {
    /// An expression of a [`Syntax`].
    Code
}

/// How tightly an operator binds, the loosest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Assignment,
    Choice,
    Or,
    And,
    BitOr,
    BitXor,
    BitAnd,
    Equality,
    Order,
    Shift,
    Sum,
    Product,
    Prefix,
    Postfix,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Operator(pub &'static str, pub Level);

impl Operator {
    pub const ASSIGN: Operator = Operator("=", Level::Assignment);
    pub const ADD: Operator = Operator("+", Level::Sum);
    pub const SUB: Operator = Operator("-", Level::Sum);
    pub const MUL: Operator = Operator("*", Level::Product);

    fn commutes(self) -> bool {
        matches!(self.0, "+" | "*" | "&" | "|" | "^")
    }
}

/// A part of [`Syntax::text`].
#[derive(Clone, Copy, Debug)]
struct Span(u32, u32);

#[derive(Clone, Copy, Debug)]
enum Node {
    Atom(Span),
    /// A unary operator or a cast.
    Prefix(Span, Code),
    Binary(Operator, Code, Code),
    /// `a += b` and its like.
    Update(Operator, Code, Code),
    Choice(Code, Code, Code),
    /// A member of the struct that a pointer points to.
    Arrow(Code, Span),
    Dot(Code, Span),
    Index(Code, Code),
    /// With a part of [`Syntax::arguments`].
    Call(Code, Span),
}

/// The expressions of one statement.
#[derive(Default)]
pub struct Syntax {
    nodes: Vec<Node>,
    arguments: Vec<Code>,
    text: String,
}

impl Syntax {
    pub fn clear(&mut self) {
        self.nodes.clear();
        self.arguments.clear();
        self.text.clear();
    }

    fn push(&mut self, node: Node) -> Code {
        self.nodes.push(node);
        Code::new(self.nodes.len() - 1)
    }

    fn span(&mut self, write: impl FnOnce(&mut String)) -> Span {
        let start = self.text.len() as u32;
        write(&mut self.text);
        Span(start, self.text.len() as u32)
    }

    fn text(&self, span: Span) -> &str {
        &self.text[span.0 as usize..span.1 as usize]
    }

    pub fn atom(&mut self, text: &str) -> Code {
        self.atom_with(|out| out.push_str(text))
    }

    pub fn is_atom(&self, code: Code, text: &str) -> bool {
        matches!(self.nodes[code.index()], Node::Atom(span) if self.text(span) == text)
    }

    pub fn atom_with(&mut self, write: impl FnOnce(&mut String)) -> Code {
        let span = self.span(write);
        self.push(Node::Atom(span))
    }

    /// Applies a unary operator. `*&x` is `x`.
    pub fn prefix(&mut self, operator: &str, operand: Code) -> Code {
        match self.address_operand(operand) {
            Some(object) if operator == "*" => object,
            _ => self.prefix_with(|out| out.push_str(operator), operand),
        }
    }

    pub fn prefix_with(&mut self, write: impl FnOnce(&mut String), operand: Code) -> Code {
        let span = self.span(write);
        self.push(Node::Prefix(span, operand))
    }

    fn address_operand(&self, code: Code) -> Option<Code> {
        match self.nodes[code.index()] {
            Node::Prefix(operator, object) if self.text(operator) == "&" => Some(object),
            _ => None,
        }
    }

    pub fn binary(&mut self, operator: Operator, a: Code, b: Code) -> Code {
        self.push(Node::Binary(operator, a, b))
    }

    pub fn choice(&mut self, condition: Code, a: Code, b: Code) -> Code {
        self.push(Node::Choice(condition, a, b))
    }

    /// A member of what `pointer` points to.
    pub fn arrow(&mut self, pointer: Code, write: impl FnOnce(&mut String)) -> Code {
        let name = self.span(write);
        self.push(self.address_operand(pointer).map_or(Node::Arrow(pointer, name), |object| Node::Dot(object, name)))
    }

    pub fn dot(&mut self, object: Code, write: impl FnOnce(&mut String)) -> Code {
        let name = self.span(write);
        self.push(Node::Dot(object, name))
    }

    pub fn index(&mut self, array: Code, index: Code) -> Code {
        self.push(Node::Index(array, index))
    }

    pub fn call(&mut self, function: Code, arguments: &[Code]) -> Code {
        let start = self.arguments.len() as u32;
        self.arguments.extend(arguments);
        self.push(Node::Call(function, Span(start, self.arguments.len() as u32)))
    }

    /// `target = value`, as `target += b` where that says the same.
    pub fn assign(&mut self, target: Code, value: Code) -> Code {
        let node = match self.nodes[value.index()] {
            Node::Binary(
                Operator(_, Level::Assignment | Level::Or | Level::And | Level::Equality | Level::Order),
                ..,
            ) => None,
            Node::Binary(operator, a, b) if self.is_same(target, a) => Some(Node::Update(operator, target, b)),
            Node::Binary(operator, a, b) if operator.commutes() && self.is_same(target, b) => {
                Some(Node::Update(operator, target, a))
            }
            _ => None,
        };
        self.push(node.unwrap_or(Node::Binary(Operator::ASSIGN, target, value)))
    }

    /// Whether two expressions are spelled alike, and have no effect.
    fn is_same(&self, a: Code, b: Code) -> bool {
        match (self.nodes[a.index()], self.nodes[b.index()]) {
            (Node::Atom(a), Node::Atom(b)) => self.text(a) == self.text(b),
            (Node::Prefix(s, a), Node::Prefix(t, b))
            | (Node::Arrow(a, s), Node::Arrow(b, t))
            | (Node::Dot(a, s), Node::Dot(b, t)) => self.text(s) == self.text(t) && self.is_same(a, b),
            (Node::Index(a, i), Node::Index(b, j)) => self.is_same(a, b) && self.is_same(i, j),
            (Node::Binary(s, a, i), Node::Binary(t, b, j)) => {
                s == t && s != Operator::ASSIGN && self.is_same(a, b) && self.is_same(i, j)
            }
            _ => false,
        }
    }

    pub fn level(&self, code: Code) -> Level {
        match self.nodes[code.index()] {
            Node::Prefix(..) => Level::Prefix,
            Node::Binary(operator, ..) => operator.1,
            Node::Update(..) => Level::Assignment,
            Node::Choice(..) => Level::Choice,
            Node::Atom(_) | Node::Arrow(..) | Node::Dot(..) | Node::Index(..) | Node::Call(..) => Level::Postfix,
        }
    }

    /// Writes an expression whose value is not used.
    pub fn write_statement(&self, code: Code, out: &mut String) {
        match self.nodes[code.index()] {
            Node::Update(operator @ (Operator::ADD | Operator::SUB), target, step) if matches!(self.nodes[step.index()], Node::Atom(span) if self.text(span) == "1") =>
            {
                let twice = [operator.0; 2];
                let is_simple = self.level(target) == Level::Postfix;
                out.extend(twice.into_iter().filter(|_| !is_simple));
                self.write(target, out);
                out.extend(twice.into_iter().filter(|_| is_simple));
            }
            _ => self.write(code, out),
        }
    }

    fn write_operand(&self, code: Code, needs_parentheses: bool, out: &mut String) {
        if needs_parentheses {
            out.push('(');
            self.write(code, out);
            out.push(')');
        } else {
            self.write(code, out);
        }
    }

    fn write_at(&self, code: Code, level: Level, out: &mut String) {
        self.write_operand(code, self.level(code) < level, out);
    }

    pub fn write(&self, code: Code, out: &mut String) {
        match self.nodes[code.index()] {
            Node::Atom(span) => out.push_str(self.text(span)),
            Node::Prefix(span, operand) => {
                let operator = self.text(span);
                let would_fuse = operator == "-"
                    && matches!(self.nodes[operand.index()], Node::Prefix(inner, _) if self.text(inner) == "-");
                out.push_str(operator);
                self.write_operand(operand, would_fuse || self.level(operand) < Level::Prefix, out);
            }
            Node::Binary(Operator(text, level), a, b) => {
                // Without parentheses these look like mistakes, and clang warns of them.
                let is_unclear = |operand| {
                    matches!(
                        (level, self.level(operand)),
                        (Level::Shift, Level::Sum)
                            | (Level::BitOr | Level::BitXor | Level::BitAnd, Level::Equality | Level::Order)
                    )
                };
                let regroups = self.level(b) == level && !matches!(level, Level::Or | Level::And | Level::Assignment);
                self.write_operand(a, self.level(a) < level || is_unclear(a), out);
                out.extend([" ", text, " "]);
                self.write_operand(b, self.level(b) < level || regroups || is_unclear(b), out);
            }
            Node::Update(operator, target, operand) => {
                self.write(target, out);
                out.extend([" ", operator.0, "= "]);
                self.write(operand, out);
            }
            Node::Choice(condition, a, b) => {
                self.write_at(condition, Level::Or, out);
                out.push_str(" ? ");
                self.write_at(a, Level::Or, out);
                out.push_str(" : ");
                self.write_at(b, Level::Choice, out);
            }
            node @ (Node::Arrow(object, name) | Node::Dot(object, name)) => {
                self.write_at(object, Level::Postfix, out);
                out.extend([if matches!(node, Node::Dot(..)) { "." } else { "->" }, self.text(name)]);
            }
            Node::Index(array, index) => {
                self.write_at(array, Level::Postfix, out);
                out.push('[');
                self.write(index, out);
                out.push(']');
            }
            Node::Call(function, Span(start, end)) => {
                self.write_at(function, Level::Postfix, out);
                out.push('(');
                for (index, &argument) in self.arguments[start as usize..end as usize].iter().enumerate() {
                    out.push_str(if index > 0 { ", " } else { "" });
                    self.write(argument, out);
                }
                out.push(')');
            }
        }
    }
}
