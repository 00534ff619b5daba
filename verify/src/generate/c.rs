//! Random C that the printer would never write, to hold the reader against compilers.
//!
//! A function is `u64 name(u8 *m, u64 a, u64 b)`. It stays within [`BUFFER_BYTES`] at `m`, ends, and leaves all its variables
//! in its result. It may overflow, shift too far, divide by zero, or depend on the order of evaluation.

use fastrand::Rng;

/// The size of the buffer that a function shares with its caller.
pub const BUFFER_BYTES: usize = 128;

/// What every function needs before it.
pub const PRELUDE: &str = r#"#ifndef __clang__
#pragma GCC optimize("fp-contract=off")
#endif
#define ANY __attribute__((may_alias, aligned(1)))
#define VECTOR __attribute__((vector_size(16))) ANY
typedef unsigned char u8; typedef signed char i8;
typedef unsigned short u16 ANY; typedef short i16 ANY;
typedef unsigned u32 ANY; typedef int i32 ANY;
typedef unsigned long long u64 ANY; typedef long i64 ANY;
typedef unsigned __int128 u128 ANY; typedef __int128 i128 ANY;
typedef float f32 ANY; typedef double f64 ANY; typedef long double f80 ANY;
typedef unsigned u32x4 VECTOR; typedef unsigned short u16x8 VECTOR; typedef short i16x8 VECTOR;
struct __attribute__((packed, may_alias)) packed { char a; i32 b; u16 c[3]; i64 d; u8 e; u128 f; };
struct padded { char a; int b; u64 c; char d __attribute__((aligned(8))); long double e; short f __attribute__((aligned(1))); };
struct __attribute__((packed)) mixed { char a; int b __attribute__((aligned(2))); long c; char d; short e[3]; char f; };
"#;

/// A variable of each is named after its index. A float converts only to the first nine.
const INTEGERS: [&str; 12] = ["_Bool", "char", "i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64", "i128", "u128"];
const FLOATS: [&str; 3] = ["f32", "f64", "f80"];
const LABELS: usize = 3;

const COMMA: u8 = 0;
const ASSIGNMENT: u8 = 1;
const CONDITIONAL: u8 = 2;
const UNARY: u8 = 13;
const POSTFIX: u8 = 14;
/// The binary operators by rising precedence, from just above [`CONDITIONAL`].
const INFIXES: [&[&str]; 10] = [
    &["||"],
    &["&&"],
    &["|"],
    &["^"],
    &["&"],
    &["==", "!="],
    &["<", ">", "<=", ">="],
    &["<<", ">>"],
    &["+", "-"],
    &["*", "/", "%"],
];

/// An expression, with the precedence of its outermost operator.
struct Text(u8, String);

impl Text {
    /// With parentheses only if it would not bind as an operand of this precedence.
    fn at(self, precedence: u8) -> String {
        if self.0 < precedence { format!("({})", self.1) } else { self.1 }
    }

    fn infix(self, operator: &str, right: Text) -> Text {
        let level = INFIXES.iter().position(|level| level.contains(&operator)).expect("it is in the table");
        let precedence = CONDITIONAL + 1 + level as u8;
        Text(precedence, format!("{} {operator} {}", self.at(precedence), right.at(precedence + 1)))
    }

    fn prefixed(self, operator: &str) -> Text {
        Text(UNARY, format!("{operator} {}", self.at(UNARY)))
    }

    fn cast(self, ty: &str) -> Text {
        self.prefixed(&format!("({ty})"))
    }

    fn masked(self, mask: u8) -> Text {
        self.infix("&", Text(POSTFIX, mask.to_string()))
    }
}

/// Which statements may stand at a place.
#[derive(Clone, Copy, Default)]
struct Context {
    may_break: bool,
    may_continue: bool,
    /// A jump to here would skip an initializer.
    has_declaration: bool,
}

struct Generator {
    random: Rng,
    labels: usize,
}

/// The definition of a function.
pub fn function(name: &str, seed: u64) -> String {
    let mut generator = Generator { random: Rng::with_seed(seed), labels: 0 };
    let mut text = format!("u64 {name}(u8 *m, u64 a, u64 b) {{\nint fuel = 6;\ni16 *p = (i16 *)m + 8;\n");
    let mut result = String::from("u64 r = (u8 *)p - m;\n");
    for (index, ty) in INTEGERS.iter().enumerate() {
        text += &format!("{ty} v{index} = (i64){} >> {};\n", ["a", "b"][index % 2], generator.random.u8(..4));
        result += &format!("r = r * 31 + (u64)v{index} + (u64)((u128)v{index} >> 64);\n");
    }
    for (index, ty) in FLOATS.iter().enumerate() {
        text += &format!("{ty} x{index} = v{};\n", generator.random.usize(..10));
        result += &format!("((f64 *)m)[{}] = x{index} != x{index} ? 0 : x{index};\n", 11 + index);
    }
    text += "u32x4 w = {a, b, v6};\n";
    text.extend((0..3).map(|_| generator.statement(2, Context::default())));
    text.extend((generator.labels..LABELS).map(|label| format!("l{label}:;\n")));
    text + &result + "((u32x4 *)m)[7] = w;\nreturn r;\n}\n"
}

impl Generator {
    fn pick<'a>(&mut self, choices: &[&'a str]) -> &'a str {
        choices[self.random.usize(..choices.len())]
    }

    fn literal(&mut self) -> Text {
        let edge = 1u64 << [7, 8, 15, 16, 31, 32, 63][self.random.usize(..7)];
        let value = if self.random.bool() { self.random.u64(..12) } else { edge - self.random.u64(..2) };
        let suffix = self.pick(&["", "", "", "u", "l", "UL", "ll", "llu"]);
        let text = match self.random.u8(..8) {
            0 => self.pick(&["'a'", r"'\n'", r"'\xf0'", r"'\377'", r"'\''"]).into(),
            1 => format!("0{value:o}{suffix}"),
            2..5 if value < 1 << 63 => format!("{value}{suffix}"),
            _ => format!("{value:#x}{suffix}"),
        };
        Text(POSTFIX, text)
    }

    /// An integer that can be assigned.
    fn lvalue(&mut self, depth: u8) -> Text {
        match self.random.u8(..if depth == 0 { 1 } else { 10 }) {
            5 => {
                let (ty, offset) = (self.pick(&INTEGERS[1..]), self.integer(depth - 1).masked(31));
                Text(POSTFIX, "m".into()).infix("+", offset).cast(&format!("{ty} *")).prefixed("*")
            }
            6 => Text(POSTFIX, format!("p[{}]", self.integer(depth - 1).masked(7).1)),
            7 => {
                let member = self.pick(&["[0].a", "->b", "->c[2]", "[1].d", "->e", "[1].f"]);
                Text(POSTFIX, format!("((struct packed *)m){member}"))
            }
            8 => Text(POSTFIX, format!("w[{}]", self.integer(depth - 1).masked(3).1)),
            _ => Text(POSTFIX, format!("v{}", self.random.usize(..INTEGERS.len()))),
        }
    }

    /// Mostly one that the operator is defined for.
    fn right_operand(&mut self, operator: &str, depth: u8) -> Text {
        match (operator, self.integer(depth)) {
            // clang's sanitizer truncates a count that is wider than what it shifts.
            ("<<" | ">>", operand) if self.random.u8(..8) == 0 => operand.cast("i32"),
            ("/" | "%", operand) if self.random.u8(..8) == 0 => operand,
            ("<<" | ">>", operand) => operand.masked([3, 31][self.random.usize(..2)]),
            ("/" | "%", operand) => operand.infix("|", Text(POSTFIX, "1".into())),
            (_, operand) => operand,
        }
    }

    fn assignment(&mut self, depth: u8) -> Text {
        let (target, operator) = (self.lvalue(depth), self.pick(&["++", "--"]));
        match self.random.u8(..8) {
            0 => target.prefixed(operator),
            1 => Text(POSTFIX, target.at(POSTFIX) + operator),
            _ => {
                let operator = self.pick(&["", "", "", "+", "-", "*", "/", "%", "<<", ">>", "&", "|", "^"]);
                let value = self.right_operand(operator, depth).at(ASSIGNMENT);
                Text(ASSIGNMENT, format!("{} {operator}= {value}", target.1))
            }
        }
    }

    fn choice(&mut self, depth: u8, first: Text, second: Text) -> Text {
        let condition = self.scalar(depth).at(CONDITIONAL + 1);
        Text(CONDITIONAL, format!("{condition} ? {} : {}", first.1, second.at(CONDITIONAL)))
    }

    fn scalar(&mut self, depth: u8) -> Text {
        if self.random.u8(..6) == 0 { self.float(depth) } else { self.integer(depth) }
    }

    fn integer(&mut self, depth: u8) -> Text {
        let Some(depth) = depth.checked_sub(1) else {
            return if self.random.u8(..3) == 0 { self.literal() } else { self.lvalue(0) };
        };
        match self.random.u8(..24) {
            0..3 => self.lvalue(depth + 1),
            3..5 => self.integer(depth).cast(self.pick(&INTEGERS)),
            5..7 => self.integer(depth).prefixed(self.pick(&["-", "+", "~", "!"])),
            7 => self.float(depth).cast(self.pick(&INTEGERS[..9])),
            8 => self.float(depth).infix(self.pick(&["<", "<=", ">", ">=", "==", "!=", "&&"]), self.float(depth)),
            9 => {
                let (first, second) = (self.integer(depth), self.integer(depth));
                self.choice(depth, first, second)
            }
            10 => Text(COMMA, format!("{}, {}", self.assignment(depth).1, self.integer(depth).at(ASSIGNMENT))),
            11 => self.assignment(depth),
            12 => Text(POSTFIX, format!("((i16x8){})[{}]", self.vector(depth).at(UNARY), self.random.u8(..8))),
            13 => {
                let (tag, member) = (self.pick(&["padded", "mixed"]), self.pick(&["b", "c", "d", "e", "f"]));
                Text(POSTFIX, format!("((u8 *)&((struct {tag} *)m)[1].{member} - m)"))
            }
            _ => {
                let level = INFIXES[self.random.usize(..INFIXES.len() + 2).min(self.random.usize(8..10))];
                let operator = self.pick(level);
                self.integer(depth).infix(operator, self.right_operand(operator, depth))
            }
        }
    }

    fn float(&mut self, depth: u8) -> Text {
        let Some(depth) = depth.checked_sub(1) else {
            let leaves = ["x0", "x1", "x2", "x0", "x1", "0.1f", "2.5", "1e10", "0x1.8p31", ".3L", "((f32 *)m)[1]"];
            return Text(POSTFIX, self.pick(&leaves).into());
        };
        let word = self.integer(depth).cast(self.pick(&INTEGERS[..10]));
        match self.random.u8(..8) {
            0 => word.cast(self.pick(&FLOATS)),
            1 => self.float(depth).cast(self.pick(&FLOATS)),
            2 => self.float(depth).prefixed("-"),
            3 => {
                let first = self.float(depth);
                self.choice(depth, first, word)
            }
            4 => self.float(depth).infix(self.pick(&["+", "*", "/"]), word),
            _ => self.float(depth).infix(self.pick(&["+", "-", "*", "/"]), self.float(depth)),
        }
    }

    /// A `u32x4`.
    fn vector(&mut self, depth: u8) -> Text {
        let Some(depth) = depth.checked_sub(1) else {
            return Text(POSTFIX, self.pick(&["w", "((u32x4 *)m)[1]", "(u32x4){v6, 1, v4}", "((u32x4)v11)"]).into());
        };
        let (left, arithmetic) = (self.vector(depth), self.pick(&["+", "-", "*", "&", "|", "^"]));
        match self.random.u8(..6) {
            0 => left.infix(self.pick(&["<<", ">>"]), self.integer(depth).masked(31).cast("u32")),
            1 => left.infix(arithmetic, self.integer(depth).cast("u32")),
            2 => left.cast("u16x8").infix(arithmetic, self.vector(depth).cast("u16x8")).cast("u32x4"),
            3 => {
                let comparison = self.pick(&["<", "<=", ">", ">=", "==", "!="]);
                left.cast("i16x8").infix(comparison, self.vector(depth).cast("i16x8")).cast("u32x4")
            }
            4 => left.prefixed(self.pick(&["~", "-"])),
            _ => left.infix(arithmetic, self.vector(depth)),
        }
    }

    /// A condition that holds only a few times in a run.
    fn fuelled(&mut self) -> String {
        Text(POSTFIX, "(fuel-- > 0)".into()).infix("&&", self.scalar(1)).1
    }

    fn statement(&mut self, depth: u8, context: Context) -> String {
        let in_loop = Context { may_break: true, may_continue: true, ..context };
        let block = |this: &mut Self, context| -> String {
            format!("{{\n{}{}}}\n", this.statement(depth - 1, context), this.statement(depth - 1, context))
        };
        match self.random.u8(..if depth == 0 { 9 } else { 18 }) {
            0 => {
                format!("x{} {}= {};\n", self.random.u8(..3), self.pick(&["", "+", "/"]), self.float(2).at(ASSIGNMENT))
            }
            1 => format!("w = {};\n", self.vector(2).1),
            2 if context.may_continue && self.random.bool() => format!("if ({}) continue;\n", self.scalar(1).1),
            2 | 3 if context.may_break => format!("if ({}) break;\n", self.scalar(1).1),
            4 => format!("if ({}) goto l{};\n", self.fuelled(), self.random.usize(..LABELS)),
            5 if self.random.bool() => format!("p = &((i16 *)m)[{}] + 9, p--;\n", self.integer(1).masked(7).1),
            9 => format!("if ({}) {}", self.scalar(2).1, self.statement(depth - 1, context)),
            10 => format!("if ({}) {} else {}", self.scalar(2).1, block(self, context), self.statement(0, context)),
            11 => format!("while ({}) {}", self.fuelled(), block(self, in_loop)),
            12 => format!("do {} while ({});\n", block(self, in_loop), self.fuelled()),
            13 => format!(
                "for ({}; {}; {}) {}",
                self.assignment(0).1,
                self.fuelled(),
                self.assignment(1).1,
                block(self, in_loop)
            ),
            14 => {
                let value = self.integer(1).infix("%", Text(POSTFIX, "3".into())).cast(self.pick(&INTEGERS[..10]));
                let mut labels = ["case 0", "case 1", "case -1", "case 254u", "default", "case 1 + 1"];
                self.random.shuffle(&mut labels);
                let arm = |label| format!("{label}: {}", self.statement(0, Context { may_break: true, ..context }));
                format!("switch ({}) {{\n{}}}\n", value.1, labels[..4].iter().map(arm).collect::<String>())
            }
            15 => {
                let (ty, index) = (self.pick(&INTEGERS[..11]), self.random.usize(..11));
                let body = block(self, Context { has_declaration: true, ..context });
                format!("{{\n{ty} v{index} = a;\n{body}}}\n")
            }
            16 | 17 if self.labels < LABELS && !context.has_declaration => {
                self.labels += 1;
                format!("l{}: {}", self.labels - 1, self.statement(depth - 1, context))
            }
            _ => format!("{};\n", self.assignment(3).1),
        }
    }
}
