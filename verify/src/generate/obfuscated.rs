//! Obfuscated functions: mixed boolean-arithmetic, opaque predicates and flattened control flow, and near misses of each.

use arbitrary::Unstructured;
use minidec::ir::{Form, Function};

/// For each operator, other spellings of `A op B`.
const IDENTITIES: [(&str, &[&str]); 6] = [
    ("+", &["(A ^ B) + (A & B) * 2", "(A | B) + (A & B)", "A - ~B - 1", "((A | B) << 1) - (A ^ B)"]),
    ("-", &["(A ^ 0 - B) + (A & 0 - B) * 2", "~(~A + B)", "(A & ~B) - (~A & B)"]),
    ("^", &["(A | B) - (A & B)", "(A | B) & ~(A & B)", "A - B + (~A & B) * 2"]),
    ("&", &["(~A | B) + A + 1", "A - (A & ~B)", "(A ^ ~B) & A"]),
    ("|", &["(A & ~B) + B", "A + B - (A & B)", "(A & B) ^ A ^ B"]),
    ("*", &["(A & B) * (A | B) + (A & ~B) * (~A & B)", "A * ~B * -1 - A"]),
];

/// Conditions over `A` and `B`. The first half always hold, and the second half nearly always.
const PREDICATES: [&str; 10] = [
    "(A * (A + 1) & 1) == 0",
    "B * B * 7 - 1 != A * A",
    "(A * A & 2) == 0",
    "(A & B) <=u (A | B)",
    "(A | B) - (A ^ B) == (A & B)",
    "(A * (A + 1) & 3) != 2",
    "B * B * 7 + 1 != A * A",
    "A * A + A != 90",
    "(A & B) <u (A | B)",
    "(A | B) - (A ^ B) == (A & B & 127)",
];

struct Writer<'a>(Unstructured<'a>);

impl Writer<'_> {
    fn below(&mut self, count: usize) -> usize {
        self.0.choose_index(count).unwrap_or(0)
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    /// A plain expression with this many operators, and the same with each of them respelled.
    fn expression(&mut self, operators: usize, bits: u32) -> [String; 2] {
        if operators == 0 {
            let constant = (self.0.arbitrary::<u64>().unwrap_or(0) >> (64 - bits)).to_string();
            let leaf = self.pick(&["x", "y", "z", "x", "y", "w", &constant]).to_owned();
            return [leaf.clone(), leaf];
        }
        let left = self.below(operators);
        let ([a, long_a], [b, long_b]) = (self.expression(left, bits), self.expression(operators - 1 - left, bits));
        let (op, identities) = self.pick(&IDENTITIES);
        [format!("({a} {op} {b})"), fill(self.pick(identities), &long_a, &long_b)]
    }
}

fn fill(form: &str, a: &str, b: &str) -> String {
    format!("({})", form.replace('A', a).replace('B', b))
}

/// A short expression over `x`, `y`, `z` and `w` of this many bits, and an equal one in mixed boolean-arithmetic. Both are
/// text that the IR's parser and [`minidec::ir::Formulas`] read.
pub fn mba_pair(bytes: &[u8], bits: u32) -> [String; 2] {
    let mut writer = Writer(Unstructured::new(bytes));
    let operators = 1 + writer.below(3);
    writer.expression(operators, bits)
}

/// A valid function before SSA, with mixed boolean-arithmetic across statements, and a predicate that may be opaque.
pub fn obfuscated(bytes: &[u8]) -> Function {
    let mut writer = Writer(Unstructured::new(bytes));
    let bits = writer.pick(&[32, 64, 8, 16]);
    let [first, second, third] = [2, 1, 2].map(|operators| writer.expression(operators, bits)[1].clone());
    let read = writer
        .pick(&["z + 1", "x >>u 3", "LOAD(p)", "LOAD(p) ^ x", "x / (y | 1)"])
        .replace("LOAD", &format!("load{bits}"));
    let test = fill(writer.pick(&PREDICATES), writer.pick(&["x", "w"]), writer.pick(&["y", "z"]));
    let error = writer.pick(&["", "", " + (x & y & z)", " ^ 1"]);
    let bound = writer.pick(&[9, 9, 8]);
    parse(&format!(
        "function generated(x:{bits}, y:{bits}, z:{bits}, p:64) -> {bits} {{
         b0: w:{bits} = {read}; z = {first}{error}; if {test} goto b1 else b2
         b1: y = {second}; store{bits}(p) = y; goto b2
         b2: s:{bits} = phi(b0: x, b1: y); t:1 = phi(b0: x <u 9, b1: y <u {bound}); return t ? {third} : s }}"
    ))
}

/// A valid function before SSA whose blocks run under a dispatcher. Some take a state from their input, as an interpreter
/// does, or share work among their states.
pub fn flattened(bytes: &[u8]) -> Function {
    let mut writer = Writer(Unstructured::new(bytes));
    let (count, key, is_relative) = (3 + writer.below(5), writer.pick(&[0, 0, 0x55]), writer.below(4) == 3);
    let state = |block: usize| 7 + 13 * block;
    let mut text = format!(
        "function generated(x, p:64, y) -> 32 {{ b0: r = x; n = 0; s = {}; goto head  head: t = s ^ {key}\n",
        state(0) ^ key
    );
    if writer.below(2) == 0 {
        let cases: String = (0..=count).map(|block| format!("{} => c{block}, ", state(block))).collect();
        text += &format!("switch t {{ {cases}else head }}\n");
    } else {
        text.extend(
            (0..=count).map(|block| format!("if t == {} goto c{block} else t{block}  t{block}: ", state(block))),
        );
        text += "goto head\n";
    }
    for block in 0..count {
        let code = |to: usize| state(to) ^ key ^ if is_relative { state(block) ^ key } else { 0 };
        let (next, later, earlier) =
            (code(block + 1), code(count - writer.below(count - block)), code(writer.below(block + 1)));
        let work = writer.pick(&["r = r * 3 + y", "r = r ^ load32(p)", "store32(p) = r", "r = r + s", "y = y >>u 1"]);
        let choice = match writer.below(16) {
            0..=3 => next.to_string(),
            4..=6 => format!("(r & 1) != 0 ? {next} : {later}"),
            7..=9 => format!("n <u 4 ? {earlier} : {next}"),
            10 | 11 => format!("n <u 3 ? {earlier} : r <u y ? {later} : {next}"),
            12 => format!("(r >>s 31 & {}) ^ {next}", next ^ later),
            13 | 14 => format!("{next}; if r <u y goto d{block} else latch  d{block}: e = {later}"),
            _ => format!(
                "(y & 1) == 0 ? {next} : {}",
                if writer.below(2) == 0 { state(count).to_string() } else { "y".into() }
            ),
        };
        text += &format!("c{block}: {work}; n = n + 1; e = {choice}; goto latch\n");
    }
    let (update, shared) =
        (if is_relative { "s ^ e" } else { "e" }, writer.pick(&["", "", "", "r = r + 1;", "store32(p + 4) = n;"]));
    parse(&format!("{text} c{count}: return r  latch: s = {update}; {shared} goto head }}"))
}

fn parse(text: &str) -> Function {
    Function { form: Form::Mutable, ..text.parse().unwrap_or_else(|error| panic!("{error} in {text}")) }
}
