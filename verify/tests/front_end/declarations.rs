//! Where declarations come from: DWARF, headers and the C library's table.

use minidec::ir::{Class, Function};

use super::*;

/// The widths of the parameters and the results of a function, such as `i64 f32 -> i8`.
fn shape(program: &Program, name: &str) -> String {
    let Function { params, results, .. } = program.find(name).unwrap()[0].lift().unwrap().function;
    let letter = |class| if class == Class::Int { "i" } else { "f" };
    let params = params.iter().map(|it| {
        format!("{}{}", letter(it.class), it.source_name.as_deref().map_or(String::new(), |name| format!(":{name}")))
    });
    let results = results.iter().map(|it| format!("{}{}", letter(it.class), it.width.bits()));
    params.chain(["->".into()]).chain(results).collect::<Vec<_>>().join(" ")
}

fn simplified(program: &Program, name: &str) -> String {
    let mut function = program.find(name).unwrap()[0].lift().unwrap().function;
    minidec::passes::optimize(&mut function, &Default::default());
    function.to_string()
}

#[test]
fn dwarf_places_structs_and_the_hidden_result_pointer() {
    let source =
        "struct mixed { long l; double d; }; struct big { long a[3]; }; struct bits { int a : 3, b : 9; float f; };
        struct mixed pair(struct mixed m) { m.l++; return m; }
        struct big large(int n) { return (struct big){{n}}; }
        double _Complex same(double _Complex z, struct bits b) { return z; }";
    for compiler in ["gcc -g", "clang -g", "gcc -gdwarf-2", "gcc -g -gz"] {
        let bytes = build(&format!("{compiler} -O2 -c $FILE -o out"), "case.c", source);
        let shapes = ["pair", "large", "same"].map(|name| shape(&open(&bytes), name));
        assert_eq!(
            shapes,
            ["i:m_0 f:m_8 -> i64 f64", "i:result i:n -> i64", "f:z_0 f:z_8 i:b -> f64 f64"],
            "{compiler}"
        );
    }
}

#[test]
fn a_class_that_cannot_be_copied_as_bytes_goes_by_reference() {
    let source = "struct Plain { double d; Plain(const Plain &) = default; }; struct Copied { double d; Copied(const Copied &); };
        struct Ended { double d; ~Ended(); }; struct Holder { Ended e[1]; }; struct Pinned { double d; Pinned(Pinned &&) = delete; };
        struct Empty {};
        extern \"C\" double f(Plain a, Copied b, Empty, Holder c, Pinned d) { return a.d + b.d + c.e[0].d + d.d; }";
    for compiler in ["g++", "clang -fstandalone-debug"] {
        let bytes = build(&format!("{compiler} -O2 -g -c $FILE -o out"), "case.cc", source);
        assert_eq!(shape(&open(&bytes), "f"), "f:a i:b i:c i:d -> f64", "{compiler}");
    }
}

#[test]
fn each_constructor_has_its_own_hidden_parameters() {
    let source = "struct B { int b; }; void show(void *, long); struct D : virtual B { D(long n); }; D::D(long n) { show(this, n); }";
    let bytes = build("g++ -O2 -g -c $FILE -o out", "case.cc", source);
    let shapes = ["_ZN1DC1El", "_ZN1DC2El"].map(|name| shape(&open(&bytes), name));
    assert_eq!(shapes, ["i:this i:n ->", "i:this i:__vtt_parm i:n ->"]);
}

#[test]
fn dwarf_without_types_declares_nothing() {
    let source = "static int twice(int x) { return x * x; } int area(int w, int h) { return twice(w) * h; }";
    for compiler in ["gcc -g1", "clang -gline-tables-only", "gcc -S $FILE -o case.s; FILE=case.s; gcc -g"] {
        let bytes = build(&format!("{compiler} -O2 -c $FILE -o out"), "case.c", source);
        assert_eq!(shape(&open(&bytes), "area"), "i i -> i32", "{compiler}");
    }
}

#[test]
fn an_old_style_definition_takes_a_float_as_a_double() {
    let bytes = build("gcc -O2 -g -c $FILE -o out", "case.c", "void g(); void f(x) float x; { g(x); }");
    let program = open(&bytes);
    let prototype = program.units()[0].binary().prototype_at(0).unwrap();
    assert!(prototype.parameter_types().eq([minidec::types::TypeId::DOUBLE]));
    assert_has(&simplified(&program, "f"), "call @g(float ");
}

#[test]
fn dwarf_declares_imports() {
    let source = "struct two { float x, y, z; } g(float, int); struct two f(float x) { return g(x, 2); }";
    for compiler in ["gcc", "clang", "gcc -flto -shared -fPIC"] {
        let output = if compiler.contains("shared") { "" } else { "-c" };
        let bytes = build(&format!("{compiler} -O2 -g {output} $FILE -o out"), "case.c", source);
        assert_has(&checked(&open(&bytes), "f"), "float xmm0_1:64, float xmm1_1 = call @g(float xmm0_0, 2)");
    }
}

#[test]
fn gcc_s_unmarked_ms_abi_is_not_taken_for_system_v() {
    let source = "__attribute__((ms_abi)) long f(long wanted) { return wanted * 3; }";
    for level in ["-O0", "-O2"] {
        let bytes = build(&format!("gcc {level} -g -c $FILE -o out"), "case.c", source);
        assert_lacks(&simplified(&open(&bytes), "f"), "rdi_0 as wanted");
    }
}

#[test]
fn an_import_that_is_called_with_ms_abi_loses_its_declaration() {
    let source = "__attribute__((ms_abi)) long g(long, long); long f(void) { return g(11, 22) + 1; }";
    let bytes = build("gcc -O2 -g -c $FILE -o out", "case.c", source);
    assert_has(&simplified(&open(&bytes), "f"), "11:64");
}

#[test]
fn a_preprocessed_system_header_declares_its_functions() {
    let headers =
        ["stdio", "stdlib", "signal", "math", "complex", "pthread", "sys/socket", "sys/epoll", "arpa/inet", "link"];
    let includes: String = headers.map(|name| format!("#include <{name}.h>\n")).concat();
    let source =
        format!("#define _GNU_SOURCE\n{includes}void mine(struct epoll_event, struct sigaction, fd_set, max_align_t);");
    for compiler in ["gcc -E -O2", "gcc -E -P", "clang -E"] {
        let text = build(&format!("{compiler} -include stddef.h $FILE -o out"), "case.c", &source);
        let found = Prototypes::parse(std::str::from_utf8(&text).unwrap())
            .unwrap_or_else(|error| panic!("{compiler}: {error}"));
        let sizes = |name| {
            let it = found.get(name, minidec::types::DataModel::Lp64).unwrap();
            Vec::from_iter(
                it.parameter_types().chain([it.function.result]).filter_map(|ty| Some(it.types.layout(ty)?.size)),
            )
        };
        assert_eq!(sizes("mine"), [12, 152, 128, 32]);
        assert_eq!([sizes("ldiv"), sizes("cexp"), sizes("__isoc99_scanf")], [vec![8, 8, 16], vec![16, 16], vec![8, 4]]);
    }
}

#[test]
fn a_library_name_means_the_library_s_function() {
    let source = "#include <err.h>\n#include <math.h>\n#include <stdlib.h>
        double tail(double x) { return erfc(x); }
        long rest(long a, long b) { return ldiv(a, b).rem; }
        int guard(int x) { if (x) errx(1, \"%d\", x); return 7; }";
    for flags in ["-c", "-shared -fPIC -lm"] {
        let bytes = build(&format!("gcc -O2 $FILE {flags} -o out"), "case.c", source);
        let program = open(&bytes);
        assert_eq!([shape(&program, "tail"), shape(&program, "rest")], ["f -> f64", "i i -> i64"]);
        assert_has(&checked(&program, "guard"), "unreachable");
    }
}

#[test]
fn a_program_may_have_its_own_function_of_a_library_s_name() {
    let source = "void err(const char *), log(const char *), link(long, long, long); int done(void);
        int goes_on(void) { err(\"warning\"); return done() + 1; }
        void logs(void) { log(\"text\"); done(); }
        void links(void) { link(1, 2, 3); done(); }";
    for flags in ["-O0", "-O2", "-O2 -g"] {
        let bytes = build(&format!("gcc -w -fno-builtin {flags} -c $FILE -o out"), "case.c", source);
        let program = open(&bytes);
        assert_has(&simplified(&program, "goes_on"), "call @done");
        assert_has(&simplified(&program, "logs"), "call @log(\"text\"");
        assert_has(&simplified(&program, "links"), "call @link(1:64, 2:64, 3:64");
    }
}

#[test]
fn a_library_s_own_definitions_have_their_declarations() {
    let script =
        "echo 'GLIBC_2.2.5 { global: pow; };' > versions; gcc -shared $FILE -Wl,--version-script=versions -o out";
    let bytes = build(script, "case.s", &source("fn pow; ret"));
    assert_eq!(shape(&open(&bytes), "pow"), "f:x f:y -> f64");
}
