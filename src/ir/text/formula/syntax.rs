//! The grammar of a formula: C's expressions, Python's `**`, and the IR's signed operators and functions.

use crate::ir::names::is_word_byte;
use crate::ir::text::{Operator, ParseError};
use crate::ir::{BinaryOp, MAX_EXPR_DEPTH, MAX_EXPR_SIZE, UnaryOp, Width};

/// An integer type. Without a width it is the type of the variables.
#[derive(Clone, Copy)]
pub(super) struct Cast {
    pub width: Option<Width>,
    pub is_signed: bool,
}

/// What an infix operator means.
#[derive(Clone, Copy)]
pub(super) enum Infix {
    /// One operator for unsigned operands and one for signed, and whether the operands change places.
    Plain([BinaryOp; 2], bool),
    /// `&&` or `||`.
    Logical(BinaryOp),
    Power,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Suffix {
    pub is_unsigned: bool,
    pub is_long: bool,
    /// C makes a constant in any other radix unsigned if it is too large to be signed.
    pub is_decimal: bool,
}

pub(super) enum Kind<'a> {
    /// With C's suffix, and the width that the IR's gives it.
    Number(u128, Suffix, Option<Width>),
    Name(&'a str),
    Prefix(UnaryOp),
    LogicalNot,
    Cast(Cast),
    Infix(Infix),
    Select,
    Call(Operator),
}

pub(super) struct Node<'a> {
    pub kind: Kind<'a>,
    pub operands: Vec<Node<'a>>,
    pub offset: usize,
    height: usize,
}

/// The box keeps the parser's frames small, of which a deep expression needs many.
type Parsed<'a> = Result<Box<Node<'a>>, ParseError>;

const fn same(op: BinaryOp) -> Infix {
    Infix::Plain([op, op], false)
}

/// Each operator's spelling, precedence and meaning. Longer spellings stand before their prefixes.
const INFIX: [(&str, u8, Infix); 19] = {
    use BinaryOp::*;
    [
        ("||", 1, Infix::Logical(Or)),
        ("&&", 2, Infix::Logical(And)),
        ("**", POWER, Infix::Power),
        ("==", 6, same(Eq)),
        ("!=", 6, same(Ne)),
        ("<<", 8, same(Shl)),
        (">>", 8, Infix::Plain([ShrU, ShrS], false)),
        ("<=", 7, Infix::Plain([LeU, LeS], false)),
        (">=", 7, Infix::Plain([LeU, LeS], true)),
        ("<", 7, Infix::Plain([LtU, LtS], false)),
        (">", 7, Infix::Plain([LtU, LtS], true)),
        ("|", 3, same(Or)),
        ("^", 4, same(Xor)),
        ("&", 5, same(And)),
        ("+", 9, same(Add)),
        ("-", 9, same(Sub)),
        ("*", 10, same(Mul)),
        ("/", 10, Infix::Plain([DivU, DivS], false)),
        ("%", 10, Infix::Plain([RemU, RemS], false)),
    ]
};
const POWER: u8 = 11;

pub(super) fn error(text: &str, offset: usize, problem: impl Into<String>) -> ParseError {
    let before = &text[..offset];
    let column = before.chars().rev().take_while(|&char| char != '\n').count() + 1;
    ParseError { line: before.matches('\n').count() + 1, column, problem: problem.into() }
}

pub(super) fn parse(text: &str) -> Result<Node<'_>, ParseError> {
    let mut parser = Parser { text, at: 0, nesting: 0, nodes: 0 };
    let root = parser.infix(0)?;
    parser.eat(";");
    if parser.rest().is_empty() { Ok(*root) } else { Err(parser.expected("an operator")) }
}

/// The type that the words between a cast's parentheses name, as C, the IDA and Ghidra decompilers or Rust spell it.
fn integer_type(words: &str) -> Option<Cast> {
    let mut cast = None;
    for word in words.split_whitespace() {
        let Cast { width, is_signed } = cast.unwrap_or(Cast { width: Some(Width::W32), is_signed: true });
        let stem = word.trim_start_matches('_').trim_end_matches("_t");
        let (letters, digits) = stem.split_at(stem.find(|char: char| char.is_ascii_digit()).unwrap_or(stem.len()));
        let sized = digits.parse().ok().and_then(Width::from_bits).filter(|&width| width > Width::W1);
        let (width, is_signed) = match (letters, digits) {
            ("signed" | "int", "") => (width, is_signed),
            ("unsigned" | "uint", "") => (width, false),
            ("char", "") => (Some(Width::W8), is_signed),
            ("short", "") => (Some(Width::W16), is_signed),
            ("long", "") => (Some(Width::W64), is_signed),
            ("BYTE" | "uchar", "") => (Some(Width::W8), false),
            ("WORD" | "ushort", "") => (Some(Width::W16), false),
            ("DWORD", "") => (Some(Width::W32), false),
            ("QWORD" | "ulong", "") => (Some(Width::W64), false),
            ("int" | "i", _) => (Some(sized?), is_signed),
            ("uint" | "u", _) => (Some(sized?), false),
            ("T", "") => (None, false),
            _ => return None,
        };
        cast = Some(Cast { width, is_signed });
    }
    cast
}

fn starts_operand(text: &str) -> bool {
    text.bytes().next().is_some_and(|first| is_word_byte(first) || b"(~!".contains(&first))
}

struct Parser<'a> {
    text: &'a str,
    at: usize,
    nesting: usize,
    nodes: usize,
}

impl<'a> Parser<'a> {
    fn rest(&mut self) -> &'a str {
        let rest = self.text[self.at..].trim_start_matches(|char: char| char.is_whitespace() || char == '\u{feff}');
        self.at = self.text.len() - rest.len();
        rest
    }

    fn eat(&mut self, token: &str) -> bool {
        let found = self.rest().starts_with(token);
        self.at += if found { token.len() } else { 0 };
        found
    }

    fn expected(&mut self, what: &str) -> ParseError {
        let found = self.rest().chars().next().map_or("the end".into(), |char| format!("`{}`", char.escape_debug()));
        error(self.text, self.at, format!("expected {what}, found {found}"))
    }

    fn expect(&mut self, token: &str) -> Result<(), ParseError> {
        if self.eat(token) { Ok(()) } else { Err(self.expected(&format!("`{token}`"))) }
    }

    fn word(&mut self) -> &'a str {
        let rest = self.rest();
        let word = &rest[..rest.bytes().take_while(|&byte| is_word_byte(byte)).count()];
        self.at += word.len();
        word
    }

    fn too_deep(&self, offset: usize) -> ParseError {
        error(self.text, offset, format!("an expression is more than {MAX_EXPR_DEPTH} levels deep"))
    }

    fn node(&mut self, kind: Kind<'a>, operands: impl IntoIterator<Item = Box<Node<'a>>>, offset: usize) -> Parsed<'a> {
        let operands: Vec<_> = operands.into_iter().map(|operand| *operand).collect();
        let height = 1 + operands.iter().map(|operand| operand.height).max().unwrap_or(0);
        self.nodes += 1;
        if self.nodes > MAX_EXPR_SIZE {
            return Err(error(self.text, offset, format!("an expression has more than {MAX_EXPR_SIZE} nodes")));
        }
        if height > MAX_EXPR_DEPTH {
            Err(self.too_deep(offset))
        } else {
            Ok(Box::new(Node { kind, operands, offset, height }))
        }
    }

    fn infix(&mut self, binding: u8) -> Parsed<'a> {
        // An operator and its parentheses are one level of the tree, and two of the parser.
        if self.nesting > 2 * MAX_EXPR_DEPTH {
            return Err(self.too_deep(self.at));
        }
        self.nesting += 1;
        let mut left = self.prefix()?;
        while let Some((meaning, precedence, offset)) = self.operator(binding) {
            let right = self.infix(precedence + u8::from(precedence != POWER))?;
            left = self.node(Kind::Infix(meaning), [left, right], offset)?;
        }
        if binding == 0 && self.eat("?") {
            let (offset, then) = (self.at - 1, self.infix(0)?);
            let otherwise = self.expect(":").and_then(|()| self.infix(0))?;
            left = self.node(Kind::Select, [left, then, otherwise], offset)?;
        }
        self.nesting -= 1;
        Ok(left)
    }

    /// Takes an infix operator that binds at least so tightly, and gives its precedence and its offset too.
    fn operator(&mut self, binding: u8) -> Option<(Infix, u8, usize)> {
        let (rest, offset) = (self.rest(), self.at);
        let &(spelling, precedence, mut meaning) =
            INFIX.iter().find(|it| rest.starts_with(it.0)).filter(|it| it.1 >= binding)?;
        self.at += spelling.len();
        // Only what follows tells `x >>s 3` from a shift by the variable `s`.
        if let (Infix::Plain([unsigned, signed], mirrored), [letter @ (b'u' | b's'), b' ', after @ ..]) =
            (meaning, &rest.as_bytes()[spelling.len()..])
            && unsigned != signed
            && (starts_operand(&self.text[self.at + 2..]) || matches!(after, [b'-', next, ..] if *next != b' '))
        {
            meaning = Infix::Plain([if *letter == b's' { signed } else { unsigned }; 2], mirrored);
            self.at += 1;
        }
        Some((meaning, precedence, offset))
    }

    fn prefix(&mut self) -> Parsed<'a> {
        let (rest, offset) = (self.rest(), self.at);
        let (kind, length) = match rest.bytes().next() {
            Some(b'-') => (Kind::Prefix(UnaryOp::Neg), 1),
            Some(b'~') => (Kind::Prefix(UnaryOp::Not), 1),
            Some(b'!') => (Kind::LogicalNot, 1),
            Some(b'+') => return self.expect("+").and_then(|()| self.infix(POWER)),
            Some(b'(') => match self.cast() {
                Some((cast, length)) => (Kind::Cast(cast), length),
                None => {
                    let inside = self.expect("(").and_then(|()| self.infix(0))?;
                    return self.expect(")").map(|()| inside);
                }
            },
            Some(b'0'..=b'9') => return self.number(),
            Some(first) if is_word_byte(first) => return self.name(),
            _ => return Err(self.expected("a value")),
        };
        self.at += length;
        let operand = self.infix(POWER)?;
        self.node(kind, [operand], offset)
    }

    /// The cast that starts here, and its length. `(T) - x` subtracts, since `T` or `i8` may be a variable.
    fn cast(&mut self) -> Option<(Cast, usize)> {
        let inside = &self.rest()[1..];
        let (words, after) = inside.split_at(inside.bytes().take_while(|&it| is_word_byte(it) || it == b' ').count());
        let is_cast =
            starts_operand(after.strip_prefix(')')?.trim_start()) && !after[1..].trim_start().starts_with("!=");
        let could_be_name = words.trim() == "T" || words.trim().len() <= 4 && words.contains(char::is_numeric);
        integer_type(words).filter(|_| is_cast || !could_be_name).map(|cast| (cast, words.len() + 2))
    }

    fn number(&mut self) -> Parsed<'a> {
        let (offset, word) = (self.at, self.word().to_ascii_lowercase().replace('_', ""));
        let plain = word.strip_suffix("i64").unwrap_or(&word).trim_end_matches(['u', 'l']);
        let (digits, radix) = match (plain.strip_prefix("0x").or(plain.strip_suffix('h')), plain.strip_prefix("0b")) {
            (Some(digits), _) => (digits, 16),
            (None, Some(digits)) => (digits, 2),
            (None, None) => (plain, if plain.starts_with('0') { 8 } else { 10 }),
        };
        let value = u128::from_str_radix(digits, radix);
        let value = value.map_err(|why| error(self.text, offset, format!("cannot read this number: {why}")))?;
        // The printer gives a width as in `1:64`, and only before a space, a parenthesis or a comma.
        let stated = Width::ALL.into_iter().find_map(|width| {
            let after = self.text[self.at..].strip_prefix(':')?.strip_prefix(&width.to_string())?;
            (!starts_operand(after) && self.is_width_suffix()).then_some((width, self.text.len() - after.len()))
        });
        self.at = stated.map_or(self.at, |(_, end)| end);
        let letters = &word[plain.len()..];
        let suffix = Suffix {
            is_unsigned: letters.contains('u'),
            is_long: letters.contains(['l', 'i']),
            is_decimal: radix == 10,
        };
        self.node(Kind::Number(value, suffix, stated.map(|it| it.0)), [], offset)
    }

    /// In `p?1:8` the colon belongs to the select. A text with widths has spaces round the colons of its selects.
    fn is_width_suffix(&self) -> bool {
        self.text.matches('?').count() == self.text.matches(" : ").count()
    }

    fn name(&mut self) -> Parsed<'a> {
        let (offset, name) = (self.at, self.word());
        if !self.eat("(") {
            let truth = ["false", "true"].iter().position(|&word| word == name);
            let kind =
                truth.map_or(Kind::Name(name), |value| Kind::Number(value as u128, Suffix::default(), Some(Width::W1)));
            return self.node(kind, [], offset);
        }
        let Some(operator @ (Operator::Unary(..) | Operator::Binary(_))) = Operator::named(name) else {
            return Err(error(self.text, offset, format!("no operator is named `{name:.40}`")));
        };
        let mut operands = vec![self.infix(0)?];
        if let Operator::Binary(_) = operator {
            operands.push(self.expect(",").and_then(|()| self.infix(0))?);
        }
        self.expect(")")?;
        self.node(Kind::Call(operator), operands, offset)
    }
}
