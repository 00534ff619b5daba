//! One function of each shape that could make some part of the decompiler quadratic, in assembly.

use std::fmt::Write;

/// Makes a body of about so many instructions.
type Shape = fn(usize) -> String;

pub const SHAPES: [(&str, Shape); 8] = [
    ("straight-line code", straight),
    ("hash mixing", mixing),
    ("chain of branches", branches),
    ("nested ifs", ifs),
    ("branches over slots", slots),
    ("nested loops", loops),
    ("huge switch", switch),
    ("stores and loads", memory),
];

pub fn source(body: &str) -> String {
    format!(".text\n.globl f\n.type f, @function\nf: mov %rdi, %rax\n{body}ret\n.size f, .-f\n")
}

fn repeat(count: usize, part: impl Fn(usize) -> String) -> String {
    (0..count).map(part).collect()
}

fn straight(size: usize) -> String {
    repeat(size / 5, |i| {
        format!(
            "add %rsi, %rax\nrol ${}, %rsi\nxor %rax, %rdx\nlea {i}(%rdx,%rax,2), %rax\nsub %rdx, %rsi\n",
            i % 61 + 1
        )
    })
}

/// Every step looks like the end of a division.
fn mixing(size: usize) -> String {
    repeat(size / 4, |i| format!("imul ${}, %rax, %rax\nmov %rax, %rcx\nshr $7, %rcx\nadd %rcx, %rax\n", 2 * i + 3))
}

fn branches(size: usize) -> String {
    repeat(size / 5, |i| format!("cmp ${i}, %rax\njl .L{i}\nadd %rsi, %rax\nxor ${i}, %rsi\n.L{i}: add %rdx, %rax\n"))
}

/// Every `if` lies inside the one before it, as an unoptimized build leaves them.
fn ifs(size: usize) -> String {
    let depth = size / 10;
    let test = |i| {
        format!(
            "mov -8(%rsp), %rcx\nmov {}(%rcx), %edx\nlea {i}(%rsi), %eax\ncmp %eax, %edx\nje .L{i}\naddl ${i}, -12(%rsp)\n",
            i % 64 * 4
        )
    };
    let join =
        |i| format!("mov -12(%rsp), %eax\nxor %esi, %eax\nrol $3, %eax\nmov %eax, -12(%rsp)\n.L{}:\n", depth - 1 - i);
    format!(
        "mov %rdi, -8(%rsp)\nmovl $0, -12(%rsp)\n{}{}mov -12(%rsp), %eax\n",
        repeat(depth, test),
        repeat(depth, join)
    )
}

/// Every branch updates a stack slot of its own, and every run goes through them all.
fn slots(size: usize) -> String {
    let count = size / 5;
    let set = repeat(count, |i| format!("mov %rdi, {}(%rsp)\n", i * 8));
    let step = |i| format!("cmp %rdx, %rax\njl .L{i}\nadd %rsi, {0}(%rsp)\n.L{i}: add {0}(%rsp), %rax\n", i * 8);
    format!("sub ${0}, %rsp\n{set}{1}add ${0}, %rsp\n", count * 8, repeat(count, step))
}

/// Every loop lies inside the one before it.
fn loops(size: usize) -> String {
    let depth = size / 5;
    let heads = repeat(depth, |i| format!(".L{i}: add %rsi, %rax\n"));
    heads + &repeat(depth, |i| format!("xor %rax, %rsi\nadd ${i}, %rdx\ncmp %rdx, %rax\njb .L{}\n", depth - 1 - i))
}

fn switch(size: usize) -> String {
    let cases = size / 4;
    let mut text = format!("cmp ${}, %rdi\nja .Lend\nlea .Ltable(%rip), %rcx\n", cases - 1);
    text += "movslq (%rcx,%rdi,4), %r8\nadd %rcx, %r8\njmp *%r8\n";
    text += &repeat(cases, |i| {
        format!(".L{i}: lea {i}(%rsi,%rdx), %rax\nxor %rdx, %rax\nmov %eax, {}(%r9)\njmp .Lend\n", i % 64 * 4)
    });
    let table = repeat(cases, |i| format!(".long .L{i} - .Ltable\n"));
    _ = write!(text, ".section .rodata\n.Ltable:\n{table}.text\n.Lend: imul %rsi, %rax\n");
    text
}

fn memory(size: usize) -> String {
    let step = |i| {
        format!(
            "mov {}(%rsi), %rcx\nadd %rcx, %rax\nmov %rax, {}(%rdx)\nmov %rcx, {}(%rsp)\nxor {}(%rsp), %rax\n",
            i * 8,
            i * 8,
            i * 8,
            i / 2 * 8
        )
    };
    format!("sub ${0}, %rsp\n{1}add ${0}, %rsp\n", size / 5 * 8, repeat(size / 5, step))
}
