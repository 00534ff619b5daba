//! Decompiles one function from its bytes: `cargo run --example decompile_bytes`.

use minidec::prototypes::Prototypes;
use minidec::{Program, c, passes};

/// What a compiler makes of `unsigned tenth(unsigned x) { return x / 10; }`.
const CODE: &[u8] = &[
    0x89, 0xf9, // mov ecx, edi
    0xb8, 0xcd, 0xcc, 0xcc, 0xcc, // mov eax, 0xcccccccd
    0x48, 0x0f, 0xaf, 0xc1, // imul rax, rcx
    0x48, 0xc1, 0xe8, 0x23, // shr rax, 35
    0xc3, // ret
];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // A declaration is optional. This one gives the function and its parameter their names.
    let prototypes = Prototypes::parse(r#"unsigned tenth(unsigned x) asm("0x1000");"#)?;
    let program = Program::raw(CODE, 0x1000, &prototypes)?;
    let mut function = program.find("tenth")?[0].lift()?.function;
    passes::optimize(&mut function, &passes::Options::default());
    println!("{function}");

    let text = c::to_c(function);
    print!("{text}");
    assert!(text.contains("return x / 10;"));
    Ok(())
}

#[test]
fn runs() {
    main().unwrap();
}
