//! Small changes to the printed C of a function and to its hints, most of which make it wrong.

use fastrand::Rng;
use minidec::c::{Hints, Primitive};
use minidec::ir::BinaryOp;

/// Tokens that can stand in one another's place.
const KINDS: [&[&str]; 8] = [
    &["+", "-", "*", "/", "%", "&", "|", "^", "<<", ">>", "&&", "||"],
    &["<", "<=", ">", ">=", "==", "!="],
    &["=", "+=", "-=", "*=", "&=", "|=", "^=", "<<=", ">>="],
    &["char", "u8", "i16", "u16", "i32", "u32", "i64", "u64"],
    &["!", "~", "-", ""],
    &["++", "--"],
    &["break", "continue"],
    &["if", "while"],
];

/// Words, runs of operators and single characters, which together are the text.
fn pieces(text: &str) -> Vec<String> {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let is_operator = |c: char| "+-*/%&|^<>=!".contains(c);
    let chars: Vec<_> = text.chars().collect();
    chars
        .chunk_by(|&a, &b| is_word(a) && is_word(b) || is_operator(a) && is_operator(b))
        .map(String::from_iter)
        .collect()
}

/// Changes the definition of a function, or its hints, or both alike.
pub fn tamper(definition: &mut String, hints: &mut Hints, random: &mut Rng) {
    let mut lines: Vec<_> = definition.lines().map(String::from).collect();
    let [at, other] = [(); 2].map(|()| random.usize(..lines.len()));
    let is_simple = |line: &String| line.ends_with(';');
    match random.u8(..12) {
        0 if is_simple(&lines[at]) => lines[at] = ";".into(),
        1 if is_simple(&lines[at]) => lines.insert(at, lines[at].clone()),
        2 if lines.get(at..at + 2).is_some_and(|pair| pair.iter().all(is_simple)) => lines.swap(at, at + 1),
        3 if is_simple(&lines[at]) && is_simple(&lines[other]) => lines.swap(at, other),
        4 => return tamper_with_hints(definition, hints, random),
        _ => return *definition = with_other_token(definition, random),
    }
    *definition = lines.join("\n");
}

fn with_other_token(text: &str, random: &mut Rng) -> String {
    let mut pieces = pieces(text);
    let stem = |piece: &str| piece.trim_end_matches(|c: char| c.is_ascii_digit()).to_owned();
    for _ in 0..pieces.len() {
        let at = random.usize(..pieces.len());
        let piece = pieces[at].clone();
        match piece.as_str() {
            // A cast, or parentheses.
            "(" if pieces.get(at + 2).is_some_and(|it| it == ")") => _ = pieces.drain(at..at + 3),
            "(" if random.u8(..4) == 0 => {
                let mut depth = 0;
                let closes = |it: &String| (depth += i32::from(it == "(") - i32::from(it == ")"), depth == 0).1;
                let Some(length) = pieces[at..].iter().position(closes) else { continue };
                (pieces[at], pieces[at + length]) = (" ".into(), " ".into());
            }
            "volatile" => pieces[at].clear(),
            _ if let Ok(number) = piece.parse::<u64>() => pieces[at] = (number ^ 1 << random.u8(..6)).to_string(),
            _ if piece.starts_with(|c: char| c.is_ascii_digit()) => _ = pieces[at].pop(),
            _ if let Some(kind) = KINDS.iter().find(|kind| kind.contains(&&*piece)) => {
                pieces[at] = kind[random.usize(..kind.len())].into()
            }
            // Another variable, label, member or function.
            _ if stem(&piece) != piece => {
                let alike: Vec<_> = pieces.iter().filter(|it| stem(it) == stem(&piece)).collect();
                pieces[at] = alike[random.usize(..alike.len())].clone();
            }
            _ => continue,
        }
        break;
    }
    pieces.concat()
}

fn tamper_with_hints(definition: &mut String, hints: &mut Hints, random: &mut Rng) {
    let Hints { globals, literals, frames, helpers, .. } = hints;
    let mut index = |count: usize| random.usize(..count.max(1));
    match index(5) {
        // One name takes the place of another, and is said to lie there.
        0 if let (Some(old), new) = (globals.get(index(globals.len())).cloned(), index(globals.len())) => {
            *definition = definition.replace(&old.0, &globals[new].0);
            globals[new].1 = old.1;
        }
        // Literals that nothing uses claim that two addresses are one.
        1 if let (Some(old), new) = (globals.get(index(globals.len())), index(globals.len())) => {
            *definition = definition.replace(&old.0, &globals[new].0);
            literals.extend([old.1, globals[new].1].map(|address| ([0].into(), address)));
        }
        2 if let (at, [first, ..]) = (index(frames.len()), &frames.clone()[..]) => {
            *definition = definition.replacen(&format!("{}.", first.name), &format!("{}.", frames[at].name), 1);
            (frames[at].start, frames[at].slot_offset) = (first.start, first.slot_offset);
        }
        3 if let (at, [_, ..]) = (index(frames.len()), &frames[..]) => frames[at].start += [-16, -4, 8][index(3)],
        _ if let (at, [_, ..]) = (index(helpers.len()), &helpers[..]) => {
            let operators = BinaryOp::all();
            helpers[at].1 = Primitive::Binary(operators[index(operators.len())]);
        }
        _ => {}
    }
}
