//! Parses a rule, works out which of its terms share a width, and derives its commuted forms.

use super::{Bound, MAX_NAMES, Node, Query, Rule, Shape, Term, TermId};
use crate::analysis::UnionFind;
use crate::ir::text::{Kind, Operator, Tokens, infix_precedence};
use crate::ir::{BinaryOp, ParseError, UnaryOp, Width};

/// The most tokens in a rule, which bounds the parser's depth and the numbers of terms and names.
const MAX_TOKENS: usize = 256;
/// The most operators that commute in a pattern that is not `ordered`. Each doubles its forms.
const MAX_COMMUTING: usize = 10;

const QUERIES: [(&str, Query); 16] = [
    ("bits", Query::Bits),
    ("mask", Query::Mask),
    ("sign", Query::Sign),
    ("zeros", Query::Fact(Bound::Zeros)),
    ("umin", Query::Fact(Bound::Umin)),
    ("umax", Query::Fact(Bound::Umax)),
    ("smin", Query::Fact(Bound::Smin)),
    ("smax", Query::Fact(Bound::Smax)),
    ("is_const", Query::Shape(Shape::Constant)),
    ("is_leaf", Query::Shape(Shape::Leaf)),
    ("is_scaled", Query::Shape(Shape::Scaled)),
    ("is_address", Query::Shape(Shape::Address)),
    ("in_frame", Query::Shape(Shape::InFrame)),
    ("is_quotient", Query::Shape(Shape::Quotient)),
    ("narrows", Query::Shape(Shape::Narrows)),
    ("negates", Query::Shape(Shape::Negates)),
];

/// Reads one line in the table's syntax.
impl std::str::FromStr for Rule {
    type Err = ParseError;

    fn from_str(line: &str) -> Result<Rule, ParseError> {
        let classes = UnionFind::new(Width::ALL.len());
        let mut parser = Parser { tokens: Tokens::new(line)?, terms: Vec::new(), names: Vec::new(), classes };
        if let token = parser.tokens.ahead(MAX_TOKENS)
            && token.kind != Kind::End
        {
            return Err(parser.tokens.error_at(token.offset, format!("a rule has at most {MAX_TOKENS} tokens")));
        }
        let name = parser.tokens.name()?;
        parser.tokens.expect(":")?;
        let (always, ordered) = (parser.tokens.eat("always"), parser.tokens.eat("ordered"));
        let text = line.get(parser.tokens.peek().offset..).unwrap_or(line).to_owned();
        let it = parser.name("it");
        let pattern = parser.infix(0)?;
        parser.tokens.expect("=>")?;
        let result = parser.infix(0)?;
        let guard = if parser.tokens.eat("if") { Some(parser.infix(0)?) } else { None };
        parser.tokens.take(Kind::End, "the end of the rule")?;
        [pattern, result].into_iter().for_each(|root| parser.unify(parser.names[it].1, parser.class(root)));
        guard.into_iter().for_each(|guard| parser.unify(Width::W1 as usize, parser.class(guard)));

        let fixed = [None; MAX_NAMES];
        let mut rule = Rule {
            name,
            text,
            always,
            nodes: vec![],
            patterns: vec![],
            result,
            guard,
            names: vec![],
            classes: 0,
            fixed,
        };
        parser.number_classes(&mut rule)?;
        rule.check_scoping(pattern).map_err(|problem| parser.tokens.error_at(0, problem))?;
        let commutes =
            |node: &&Node| matches!(node.term, Term::Binary(op, _, b) if op.commutes() && !rule.node(b).is_constant);
        if !ordered && rule.nodes[..=usize::from(pattern)].iter().filter(commutes).count() > MAX_COMMUTING {
            let problem = format!("more than {MAX_COMMUTING} operators commute; mark the rule `ordered`");
            return Err(parser.tokens.error_at(0, problem));
        }
        rule.patterns = if ordered { vec![pattern] } else { rule.commuted_forms(pattern) };
        Ok(rule)
    }
}

struct Parser<'a> {
    tokens: Tokens<'a>,
    terms: Vec<(Term, usize)>,
    names: Vec<(&'a str, usize)>,
    /// The classes of equal width. The first six are the widths themselves.
    classes: UnionFind<usize>,
}

impl<'a> Parser<'a> {
    /// The lower class stands for both, so that a width stands for its class.
    fn unify(&mut self, a: usize, b: usize) {
        let (a, b) = (self.classes.find(a), self.classes.find(b));
        self.classes.union(a.min(b), a.max(b));
    }

    fn class(&self, id: TermId) -> usize {
        self.terms[usize::from(id)].1
    }

    fn name(&mut self, name: &'a str) -> usize {
        self.names.iter().position(|(known, _)| *known == name).unwrap_or_else(|| {
            let class = self.classes.push();
            self.names.push((name, class));
            self.names.len() - 1
        })
    }

    fn push(&mut self, term: Term) -> TermId {
        let class = match term {
            Term::Value(name) | Term::Constant(name) | Term::Query(Query::Fact(_), name) => {
                self.names[usize::from(name)].1
            }
            Term::Query(Query::Shape(_), _) => Width::W1 as usize,
            Term::Literal(_) | Term::Resize(..) | Term::Query(..) => self.classes.push(),
            Term::Unary(UnaryOp::Cond(_), flags) => {
                self.unify(Width::W8 as usize, self.class(flags));
                Width::W1 as usize
            }
            Term::Unary(op, a) => match op.implied_width(Width::W128) {
                None => self.classes.push(),
                Some(Width::W128) => self.class(a),
                Some(width) => width as usize,
            },
            Term::Binary(BinaryOp::SetFlag(_), flags, bit) => {
                self.unify(Width::W8 as usize, self.class(flags));
                self.unify(Width::W1 as usize, self.class(bit));
                Width::W8 as usize
            }
            Term::Binary(op, a, b) => {
                if !op.accepts(Width::W64, Width::W32) {
                    self.unify(self.class(a), self.class(b));
                }
                Some(op.result_width(Width::W128))
                    .filter(|&width| width != Width::W128)
                    .map_or(self.class(b), |width| width as usize)
            }
            Term::Select(condition, a, b) => {
                self.unify(Width::W1 as usize, self.class(condition));
                self.unify(self.class(a), self.class(b));
                self.class(a)
            }
        };
        self.terms.push((term, class));
        (self.terms.len() - 1) as TermId
    }

    fn infix(&mut self, binding: u8) -> Result<TermId, ParseError> {
        let mut left = self.prefix()?;
        loop {
            let (op, mirrored) = match Operator::named(self.tokens.peek().text) {
                Some(Operator::Binary(op)) => (op, false),
                Some(Operator::Mirrored(op)) => (op, true),
                _ if binding == 0 && self.tokens.eat("?") => {
                    let then = self.infix(0)?;
                    let otherwise = self.tokens.expect(":").and_then(|()| self.infix(0))?;
                    return Ok(self.push(Term::Select(left, then, otherwise)));
                }
                _ => return Ok(left),
            };
            let Some(precedence) = infix_precedence(op).filter(|&precedence| precedence >= binding) else {
                return Ok(left);
            };
            self.tokens.advance();
            let right = self.infix(precedence + 1)?;
            left = match self.terms[usize::from(right)].0 {
                // As the arena holds it.
                Term::Literal(number) if op == BinaryOp::Sub => {
                    self.terms[usize::from(right)].0 = Term::Literal(-number);
                    self.push(Term::Binary(BinaryOp::Add, left, right))
                }
                _ => self.push(if mirrored { Term::Binary(op, right, left) } else { Term::Binary(op, left, right) }),
            };
        }
    }

    fn prefix(&mut self) -> Result<TermId, ParseError> {
        let op = match self.tokens.peek().text {
            "-" if self.tokens.ahead(1).kind != Kind::Number => UnaryOp::Neg,
            "~" | "!" => UnaryOp::Not,
            _ => return self.annotated(),
        };
        let logical = self.tokens.advance().text == "!";
        let operand = self.prefix()?;
        if logical {
            self.unify(Width::W1 as usize, self.class(operand));
        }
        Ok(self.push(Term::Unary(op, operand)))
    }

    fn annotated(&mut self) -> Result<TermId, ParseError> {
        let id = self.primary()?;
        let (token, next) = (self.tokens.peek(), self.tokens.ahead(1));
        if token.kind == Kind::Width {
            let width = token.text[1..]
                .parse()
                .ok()
                .and_then(Width::from_bits)
                .ok_or_else(|| self.tokens.expected("a width"))?;
            self.tokens.advance();
            self.unify(width as usize, self.class(id));
        } else if token.text == ":" && next.offset == token.offset + 1 {
            self.tokens.advance();
            let like = self.tokens.take(Kind::Word, "a name").map(|name| self.name(name.text))?;
            self.unify(self.names[like].1, self.class(id));
        }
        Ok(id)
    }

    fn primary(&mut self) -> Result<TermId, ParseError> {
        if self.tokens.eat("(") {
            let inside = self.infix(0)?;
            return self.tokens.expect(")").map(|()| inside);
        }
        if self.tokens.peek().kind != Kind::Word {
            let (negative, magnitude) = (self.tokens.eat("-"), self.tokens.number::<i128>()?);
            return Ok(self.push(Term::Literal(if negative { -magnitude } else { magnitude })));
        }
        let word = self.tokens.advance();
        if !self.tokens.eat("(") {
            let name = self.name(word.text) as u8;
            return Ok(self.push(if matches!(word.text, "a" | "b" | "c" | "d") {
                Term::Constant(name)
            } else {
                Term::Value(name)
            }));
        }
        let query = QUERIES.iter().find(|(name, _)| *name == word.text);
        let term = match (word.text, query, Operator::named(word.text)) {
            (_, Some(&(_, query)), _) => {
                Term::Query(query, self.tokens.take(Kind::Word, "a name").map(|name| self.name(name.text))? as u8)
            }
            ("zext", ..) => Term::Unary(UnaryOp::Zext, self.infix(0)?),
            ("sext", ..) => Term::Unary(UnaryOp::Sext, self.infix(0)?),
            ("trunc", ..) => Term::Unary(UnaryOp::Trunc, self.infix(0)?),
            ("bitcast", ..) => Term::Unary(UnaryOp::Bitcast, self.infix(0)?),
            ("resize", ..) => Term::Resize(UnaryOp::Zext, self.infix(0)?),
            ("sresize", ..) => Term::Resize(UnaryOp::Sext, self.infix(0)?),
            (.., Some(Operator::Unary(op, None))) => Term::Unary(op, self.infix(0)?),
            (.., Some(Operator::Binary(op))) => {
                Term::Binary(op, self.infix(0)?, self.tokens.expect(",").and_then(|()| self.infix(0))?)
            }
            _ => return Err(self.tokens.error_at(word.offset, "no operator has this name")),
        };
        self.tokens.expect(")").map(|()| self.push(term))
    }

    /// Copies the terms and names into the rule, with their classes numbered from zero.
    fn number_classes(&mut self, rule: &mut Rule) -> Result<(), ParseError> {
        let mut roots = Vec::new();
        let mut number = |class: usize| {
            let root = self.classes.find(class);
            roots.extend((!roots.contains(&root)).then_some(root));
            roots.iter().take_while(|&&known| known != root).count() as u8
        };
        rule.names = self.names.iter().map(|&(name, class)| (name.to_owned(), number(class))).collect();
        for &(term, class) in &self.terms {
            let is_constant =
                !matches!(term, Term::Value(_)) && term.operands().all(|operand| rule.node(operand).is_constant);
            rule.nodes.push(Node { term, class: number(class), is_constant });
        }
        if roots.len().max(rule.names.len()) > MAX_NAMES {
            return Err(self.tokens.error_at(0, "the rule has too many names or widths"));
        }
        if let Some(width) = (0..Width::ALL.len()).find(|&width| self.classes.find(width) != width) {
            return Err(self
                .tokens
                .error_at(0, format!("one term has {} bits and another width too", Width::ALL[width])));
        }
        rule.classes = roots.len();
        roots.iter().zip(&mut rule.fixed).for_each(|(&root, fixed)| *fixed = Width::ALL.get(root).copied());
        Ok(())
    }
}

impl Rule {
    /// The pattern itself, then every other order of the operands that commute. Constants stay on the right, where
    /// the simplifier puts them.
    fn commuted_forms(&mut self, id: TermId) -> Vec<TermId> {
        let node = *self.node(id);
        let mut terms = Vec::new();
        match node.term {
            Term::Unary(op, a) => terms.extend(self.commuted_forms(a).into_iter().map(|a| Term::Unary(op, a))),
            Term::Binary(op, a, b) => {
                let (lefts, rights) = (self.commuted_forms(a), self.commuted_forms(b));
                let pairs = lefts.iter().flat_map(|&a| rights.iter().map(move |&b| (a, b)));
                terms.extend(pairs.clone().map(|(a, b)| Term::Binary(op, a, b)));
                if op.commutes() && !self.node(b).is_constant && self.node(a).term != self.node(b).term {
                    terms.extend(pairs.map(|(a, b)| Term::Binary(op, b, a)));
                }
            }
            Term::Select(condition, a, b) => {
                let (conditions, thens, others) =
                    (self.commuted_forms(condition), self.commuted_forms(a), self.commuted_forms(b));
                for (&a, &b) in thens.iter().flat_map(|a| others.iter().map(move |b| (a, b))) {
                    terms.extend(conditions.iter().map(|&condition| Term::Select(condition, a, b)));
                }
            }
            _ => {}
        }
        let first = self.nodes.len() as TermId;
        self.nodes.extend(terms.into_iter().skip(1).map(|term| Node { term, ..node }));
        std::iter::once(id).chain(first..self.nodes.len() as TermId).collect()
    }
}
