//! Functions in the shapes that a compiler's back end leaves, or nearly so. Random graphs seldom have them.

use arbitrary::Unstructured;
use minidec::ir::{Form, Function};

/// Bodies over `p0`, `p1:64` and `p2`. `<|a|b|>` is one of `a` and `b`, and `$` is one small constant throughout.
const SHAPES: [&str; 19] = [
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
    // A binary search and a bit test.
    "b0: x = <|p0 & 15|(load32(p1) & 15) - $|>; if x <|<=s|<=u|<s|> 5 goto low else high
     low: if x == <|1|5|> goto one else next
     next: if x == 3 goto two else out
     high: if x <=u 12 goto bits else out
     bits: if <|x == 9|(0x640 >>u (x & 31) & 1) != 0|(p2 & 1) == 0|> goto <|one|three|> else out
     one: return p2
     two: store32(p1) = x; goto <|out|three|>
     three: return <|x|2|>
     out: return 0",
    // A loop with a pointer for its counter, whose guard may or may not go with its end.
    "b0: n = <|p0 & 7|(p0 & 7) - 2|>; m = <|n|n|n + 1|>; r = p2; if <|n >s 0|n >s 0|n >s 1|> goto start else done
     start: p:64 = p1; end:64 = p1 + sext64(m) * <|4|4|8|>; goto body
     body: r = r * 3 + load32(p); p = p + 4; if p != <|end|end|p1 + 20|> goto body else done
     done: return r",
    // Tests and arithmetic under a branch that may settle them.
    "b0: x = <|p0 & 0x7fff|(p0 & 31) - 16|>; if <|x <u 1000|x <u 30000|x >=s 0|x <s p2|> goto inside else done
     inside: if <|x <u 1000|x <u 9|x != p2|x >=s 0|> goto value else done
     value: return <|x * 6554 >>u 16|x >>s $|min_s(x, 2000)|abs(x)|>
     done: return 1",
    // A division that corrects a negative dividend under a branch.
    "b0: x = p0; if <|p0 <s 0|p0 <s 0|p2 <s 0|> goto fix else done
     fix: x = x + <|7|7|3|>; goto done
     done: return x >>s 3",
    // One tail that has been copied into two arms.
    "symbol @g = function 0x10
     b0: if (p0 & 1) != 0 goto left else right
     left: r = <|p2 + 1|load32(p1)|>; store32(p1 + 4) = r; call @g(r, <|p0|p0|p2|>); <|return r * 3|goto done|>
     right: r = <|p2 + 2|p2 ^ p0|>; store32(p1 + <|4|4|8|>) = r; call @g(r, p0); <|return r * 3|goto done|>
     done: return r",
    // An edge that has been threaded past a test.
    "b0: if (p0 & 1) != 0 goto left else right
     left: n = 0; store32(p1) = p0; if (p0 & 2) != 0 goto skip else test
     skip: n = <|8|8|4|p2|>; goto arm
     right: n = p2 & 7; goto test
     test: if n >s 4 goto arm else done
     arm: store32(p1 + 4) = n; goto done
     done: return p2",
    // A comparison of floats, which is two branches.
    "b0: x = <|p0|p0 >>s 9|>; if <|funordered(x, p2)|funordered(x, p2)|x == 0|> goto <|two|two|one|> else test
     test: if <|feq(x, p2)|flt(x, p2)|x != 0|> goto one else two
     one: return 1
     two: return 2",
    // A first value that an `if` may replace, perhaps through a join of its own.
    "b0: r = <|0|$|>; if p0 <u 9 goto set else done
     set: r = load32(p1); store32(p1) = p2; <|goto done|if r == 0 goto again else inner|>
     again: r = load32(p1 + 8); goto inner
     inner: goto done
     done: store32(p1 + 4) = r; return p2",
    // An exact division, and a division in each lane.
    "b0: v:128 = load128(p1)
         store128(p1) = lanes16_shr_u(lanes16_mul_high_u(v, <|0xcccdcccdcccdcccdcccdcccdcccdcccd|0xcccdcccdcccccccdcccdcccdcccdcccd|>), <|3|3|2|>)
         return <|(p0 >>s $)|(p0 >>u $)|> * <|0xaaaaaaab|0xb6db6db7|0xaaaaaaa9|>",
    // A division of two words.
    "b0: a:64 = load64(p1); b:64 = load64(p1 + 8); t:64 = a + b; r:64 = (t + zext64(t <u a)) %u <|3|3|5|>; low:64 = a - r
         store64(p1) = low * 0xaaaaaaaaaaaaaaab
         carried:64 = trunc64(zext128(low) * 0xaaaaaaaaaaaaaaab >>u 64)
         store64(p1 + 8) = (b - zext64(<|a|a|b|> <u r)) * 0xaaaaaaaaaaaaaaab + low * 0xaaaaaaaaaaaaaaaa + carried
         return p0",
    // The stores of a text, out of order and with a part in common.
    "b0: store64(p1 + 5) = <|0x21646c726f7720|0x21646c726f7720|0x21646c726f7721|>
         <|r = p0|r = load32(p1 + 2)|store32(p1 + 2) = p2; r = p0|store32(p1 + 16) = p2; r = p0|>
         store64(p1) = 0x6f77206f6c6c6568; return r",
    // A store to the frame, and a load of a part of it.
    "symbol @g = function 0x10
     b0: store32(frame - 16) = p0; <|r = p2|store8(frame - 15) = 7; r = p2|call @g(frame - 16); r = 1|>
         return r + zext32(load16(frame - <|16|15|14|>))",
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
    let mut function = Function { form: Form::Mutable, ..text.parse().expect("every choice in a shape is valid") };
    function.exprs.source.is_unoptimized = below(3) == 2;
    function.exprs.source.has_leftover_result = below(4) == 3 && !function.exprs.source.is_unoptimized;
    function
}
