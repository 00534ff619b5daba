//! Functions in the shapes that a compiler's back end leaves, or nearly so. Random graphs seldom have them.

use arbitrary::Unstructured;
use minidec::ir::{Form, Function};

/// Bodies over `p0`, `p1:64` and `p2`. `<|a|b|>` is one of `a` and `b`, and `$` is one small constant throughout.
const SHAPES: [&str; 7] = [
    // A jump table behind its range check.
    "b0: r = p2; i = <|(p0 & 7)|(load32(p1) & 7)|> - $
         if <|i <=u 2 goto table else out|i >u 2 goto out else table|i <=u 3 goto table else out|i <u 2 goto table else out|>
     table: switch <|i|zext64(i)|trunc8(i)|> { 0 => one, 1 => <|two|done|>, 2 => <|two|out|>, else <|dead|dead|dead|two|> }
     one: r = r * 3; goto <|two|done|out|>
     two: r = r + p0; goto done
     out: r = ~r; goto done
     done: return r
     dead: unreachable",
    // A state machine that subtracts its first state on each way into its switch.
    "b0: state = p0 & 7; if (p2 & 1) != 0 goto left else right
     left: s = <|state - $|(load32(p1) & 3) - $|1|>; goto join
     right: s = <|(p2 >>u 1 & 3) - $|(p2 >>u 2) - $|(p2 & 6) - 5|2|>; store32(p1) = state; goto join
     join: switch s { 0 => one, 1 => two, 2 => one, else done }
     one: return <|state|p2|p2|s|>
     two: return p0
     done: return 7",
    // A rotated loop, whose test also stands before it.
    "b0: i = p0 & 7; r = p2; p:64 = p1
         if <|i <u 5 goto body else done|i >=u 5 goto done else body|i <u 4 goto body else done|i <u 5 goto done else body|>
     body: i = i + 1; p = p + 4; r = r * 3 + <|load32(p - 4)|load32(p + 4)|i|>; <|store32(p - 8) = r|r = r ^ i|>
         if i <u 5 goto body else done
     done: return <|r|r + i|>",
    // A search, with a load in both of its tests, and a result that is loaded through a phi.
    "b0: p:64 = p1; if load8(p) <u 200 goto body else done
     body: p = p + 1; if load8(<|p|p|p + 1|>) <u 200 goto body else done
     done: return <|load32(p)|trunc32(p)|p0 / load32(p)|>",
    // A counter that starts from a tested pointer, in a loop whose back edge needs copies.
    "b0: n:64 = p1 & 1; a = p0; b = p2; if n <|==|==|!=|> <|0|0|1|> goto body else done
     body: <|t = a; a = b; b = t|t = a; a = b; b = b + t|t = a; a = 9; b = b * t|>; store32(frame - 8) = t
         n = n + 1; if n <u 4 goto body else last
     last: return <|t|trunc32(n)|b + trunc32(n)|>
     done: return 0",
    // Two words that are stored as one vector.
    "b0: low:64 = zext64(p0); high:64 = <|sext64(p2)|low * low|>
         store128(p1 + $) = zext128(<|low|load64(p1 + 8)|>) | zext128(<|high|high|load64(p1 + $)|>) << 64
         return load32(p1 + 8)",
    // An element of an array of structs, whose stride is made in two steps, and two small numbers stored as one word.
    "b0: t:64 = <|zext64(p0)|sext64(p2)|> * 5; store64(p1 + t * 4) = <|0x700000000|0x3ffffffff|zext64(p2)|>
         return load32(p1 + t * 4 + $) + <|p0|trunc32(t)|>",
];

/// A valid function before SSA.
pub(super) fn function(bytes: &mut Unstructured<'_>) -> Function {
    from_shapes(&SHAPES, bytes)
}

/// The same from other bodies in the notation of [`SHAPES`].
pub(super) fn from_shapes(shapes: &[&str], bytes: &mut Unstructured<'_>) -> Function {
    let mut below = |count: usize| bytes.choose_index(count).unwrap_or(0);
    let (shape, mut body) = (shapes[below(shapes.len())], String::new());
    for (index, part) in shape.split("<|").flat_map(|part| part.split("|>")).enumerate() {
        let choices: Vec<_> = if index % 2 == 0 { vec![part] } else { part.split('|').collect() };
        body += choices[below(choices.len())];
    }
    let body = body.replace('$', &(1 + below(3)).to_string());
    let text = format!("function generated(p0, p1:64, p2) -> 32 {{ frame -32..0\n {body} }}");
    Function { form: Form::Mutable, ..text.parse().expect("every choice in a shape is valid") }
}
